//! Gathers what one unit's planner needs, and calls it.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};

use super::Unit;
use super::commits::Commits;
use super::known::Known;
use super::measurements::Measurements;
use super::order::Order;
use super::reports::Reports;
use super::units::Work;
use crate::manifest::Lookup;
use crate::model::{Fault, Kind, ObjectKey, SetId, Timestamp};
use crate::plan::base::config::Sources;
use crate::plan::base::{Facts, Live, Look, Observed, Plan, PlanBuilder, State, Wait};
use crate::plan::rules::health;
use crate::plan::rules::removal::{self, Needs, Pruning};
use crate::plan::{object, prune, set};

pub type SetPlanner<'a> = &'a mut dyn FnMut(set::Input, &Observed, Timestamp) -> Plan;

pub struct Planner<'a> {
    pub known: &'a Known,
    pub commits: &'a Commits,
    pub order: &'a Order,
    pub measurements: &'a Measurements,
    pub reports: &'a Reports,
    pub work: &'a Work,
    /// None for a standby, which reads no Secret.
    pub sources: Option<Sources>,
    pub now: Timestamp,
}

impl Planner<'_> {
    /// None where there is nothing to plan, or not yet. A panic stalls this unit alone.
    pub fn plan(&self, unit: &Unit, plan_set: SetPlanner) -> Option<Plan> {
        let plan = || match unit {
            Unit::Set(id) => self.set(id, plan_set),
            Unit::Manifest(key) => self.manifest(key),
            Unit::Leftovers => self.leftovers(),
        };
        catch_unwind(AssertUnwindSafe(plan)).unwrap_or_else(|_| {
            let nothing = Observed::default();
            let mut plan = PlanBuilder::new(&nothing, self.now);
            plan.wait(Wait::Bug);
            Some(plan.finish_waiting())
        })
    }

    fn observe(&self, objects: BTreeMap<ObjectKey, Live>) -> Observed {
        let mut foreign = self.work.foreign.clone();
        foreign.retain(|key, _| !objects.contains_key(key));
        let keys = foreign.keys().chain(objects.keys());
        Observed {
            in_git: keys
                .filter(|key| self.known.catalog.manifests.contains_key(key))
                .cloned()
                .collect(),
            objects,
            foreign,
            looked: self.work.looked.clone(),
            refused: self.work.refused.clone(),
            invalid: self.work.invalid.clone(),
            unavailable: self.known.kinds.unavailable(),
        }
    }

    fn facts(&self) -> Facts<'_> {
        Facts {
            commit: self.known.commit(),
            recalled: &self.work.recalled,
            is_revert: self.work.is_revert,
            features: &self.measurements.features,
            sources: self.sources.as_ref(),
            has_prometheus: self.known.config.has_prometheus,
            has_rollout_limit: self.known.config.most_rollouts.is_some(),
            ..Facts::NONE
        }
    }

    fn pruning(&self) -> Pruning<'_> {
        Pruning {
            faults: &self.known.catalog.faults,
            consent: self.commits.state().map(|state| &state.consent),
        }
    }

    fn set(&self, id: &SetId, plan_set: SetPlanner) -> Option<Plan> {
        let Known { catalog, cache, .. } = self.known;
        let observed = self.observe(cache.of_set(id));
        let live = observed.objects.get(&id.key());
        let held;
        let desired = match catalog.has_set(id) {
            true => catalog.admitted(id, live.map(|live| &live.value))?,
            false => match self.removal(id, live?, &observed) {
                Ok(plan) => return Some(plan),
                Err(fault) => {
                    held = [fault?];
                    Err(&held[..])
                }
            },
        };
        let facts = &Facts {
            author: self.commits.authors.get(id),
            readings: (self.measurements.readings.get(id)).unwrap_or(Facts::NONE.readings),
            ..self.facts()
        };
        let permits = &self.order.permits(id, facts.is_urgent(), self.known);
        let input = set::Input {
            set: id,
            desired,
            settings: &self.known.config.settings,
            facts,
            permits,
        };
        Some(plan_set(input, &observed, self.now))
    }

    /// For a set that Git lacks. The error is as of `prune::set`.
    fn removal(&self, id: &SetId, live: &Live, observed: &Observed) -> Result<Plan, Option<Fault>> {
        let Known { catalog, cache, .. } = self.known;
        if let Lookup::Broken(fault) = catalog.snapshot.lookup(&id.key()) {
            return Err(Some(fault.clone()));
        }
        let serves = |set: &SetId| cache.get(&set.key()).is_some_and(|it| health::serves(&it));
        let heir = removal::heirs(live, &catalog.snapshot).find(|heir| !serves(heir));
        let heir = heir.map(|heir| {
            let is_stalled = self
                .reports
                .sets
                .get(&heir)
                .is_some_and(|it| it.state == State::Stalled);
            Wait::Successor { heir, is_stalled }
        });
        let (set, settings) = ((id, live), &self.known.config.settings);
        prune::set(set, self.pruning(), heir, observed, settings, self.now)
    }

    fn manifest(&self, key: &ObjectKey) -> Option<Plan> {
        let Known { catalog, cache, .. } = self.known;
        let own = cache.manifest(key);
        let observed = self.observe(own.map(|live| (key.clone(), live)).into_iter().collect());
        let no_jobs = BTreeMap::new();
        let input = object::Input {
            key,
            document: catalog.manifests.get(key)?,
            agent: &self.known.config.settings.id,
            adopt: !observed.foreign.is_empty() && catalog.is_config_of_adopter(key),
            autoscaler: catalog.autoscalers.get(key).copied(),
            jobs: self.commits.state().map_or(&no_jobs, |state| &state.jobs),
            facts: &self.facts(),
        };
        Some(object::plan(&input, &observed, self.now))
    }

    fn leftovers(&self) -> Option<Plan> {
        let Known { catalog, cache, .. } = self.known;
        let read = |key: &ObjectKey| Some((key.clone(), cache.get(key)?));
        let unwanted = (cache.manifests()).filter(|key| {
            !catalog.manifests.contains_key(key) && !catalog.snapshot.objects.contains_key(key)
        });
        let mut objects = BTreeMap::from_iter(unwanted.filter_map(read));
        objects.retain(|key, live| removal::is_leftover(key, live));
        let leftovers = Vec::from_iter(objects.keys().cloned());
        if leftovers.is_empty() || !self.commits.may_act() {
            return None;
        }
        let namespaces = BTreeSet::from_iter(leftovers.iter().map(removal::namespace_of));
        // Under a hold nothing goes, so what pods need does not matter.
        let is_open = self.pruning().hold().is_none();
        for namespace in namespaces
            .into_iter()
            .filter(|it| is_open && !it.is_empty())
        {
            for kind in [Kind::STACK_SET, Kind::STACK, Kind::DEPLOYMENT] {
                objects.extend(cache.keys(&kind, namespace).filter_map(read));
            }
        }
        let mut observed = self.observe(objects);
        // A controller may have copied our labels to the Secret that it made.
        (observed.foreign).extend(observed.looked.iter().map(Look::key).filter_map(read));
        let unapplied = &Vec::from_iter(self.reports.objects.keys());
        let needs = Needs {
            leftovers: &leftovers,
            snapshot: &catalog.snapshot,
            unapplied,
        };
        Some(prune::leftovers(
            &needs,
            self.pruning(),
            &observed,
            self.now,
        ))
    }
}
