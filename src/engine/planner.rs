//! Gathers what one unit's planner needs, and calls it.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::Unit;
use super::commits::Commits;
use super::known::Known;
use super::measurements::Measurements;
use super::order::Order;
use super::reports::Reports;
use super::units::Units;
use super::units::Work;
use super::verdicts::Changes;
use crate::manifest::Lookup;
use crate::model::{Fault, Kind, ObjectKey, SetId, Timestamp, json, marks};
use crate::plan::base::Report;
use crate::plan::base::config::Sources;
use crate::plan::base::{Author, Facts, Live, Look, Observed, Plan, PlanBuilder, Wait};
use crate::plan::prune::Stays;
use crate::plan::rules::removal::{self, Pruning};
use crate::plan::rules::removal::{Origin, Surroundings, USER_KINDS, Unhealthy, Users};
use crate::plan::{object, prune, set};
use crate::release::Desired;
use crate::release::companions::Role;
use crate::release::identity;
use crate::release::router::{self, claims::Claim};

pub type SetPlanner<'a> = &'a mut dyn FnMut(set::Input, &Observed, Timestamp) -> Plan;

pub struct Planner<'a> {
    pub known: &'a Known,
    pub commits: &'a Commits,
    pub order: &'a Order,
    pub measurements: &'a Measurements,
    pub reports: &'a Reports,
    pub changes: &'a Changes,
    pub units: &'a Units,
    pub work: &'a Work,
    /// Set once the unit is found to have an occupant in its way.
    pub is_kept_out: Cell<bool>,
    /// Of the unit's last plan.
    pub last: Option<&'a Report>,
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
        let catalog = &self.known.catalog;
        let mut foreign = self.work.foreign.clone();
        foreign.retain(|key, _| !objects.contains_key(key));
        let keys = foreign.keys().chain(objects.keys());
        Observed {
            in_git: keys
                .filter(|key| catalog.manifests.contains_key(key))
                .filter(|key| !matches!(catalog.companions.role(key), Some(Role::Template(_))))
                .cloned()
                .collect(),
            objects,
            foreign,
            looked: self.work.looked.clone(),
            refused: self.work.refused.clone(),
            passing: self.work.passing.clone(),
            invalid: self.work.invalid.clone(),
            unavailable: self.known.kinds.unavailable(),
        }
    }

    fn facts(&self) -> Facts<'_> {
        Facts {
            commit: self.known.commit(),
            last: self.last,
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
            cluster: None,
        }
    }

    fn set(&self, id: &SetId, plan_set: SetPlanner) -> Option<Plan> {
        let catalog = &self.known.catalog;
        // A chart that is being rendered may have it.
        (catalog.has_set(id) || catalog.snapshot.is_whole()).then_some(())?;
        let observed = self.observe(self.known.objects_of(id));
        let live = observed.objects.get(&id.key());
        let (held, mut obstacle) = (&mut Vec::new(), None);
        let occupant = self.known.occupant(id, live.map(|live| &live.value));
        self.is_kept_out.set(occupant.is_some());
        let desired = match catalog.has_set(id) {
            true if let Some((occupant, fault)) = &occupant => {
                // History's answer will tell whether they clash.
                catalog.desired(occupant).map(drop)?;
                Err(std::slice::from_ref(fault))
            }
            true => catalog.admitted(id, live.map(|live| &live.value))?,
            false => {
                match self.removal(id, live?, &observed) {
                    Ok(plan) => return plan,
                    Err(Stays::Held(fault)) => held.push(fault),
                    Err(Stays::Waits(found)) => obstacle = Some(found),
                }
                Err(&held[..])
            }
        };
        // A set at rest need not report a fault that is none, and that ends in a moment.
        let is_pending = |fault: &Fault| catalog.snapshot.pending().any(|it| it == fault);
        let is_at_rest = |it: &Live| {
            json::condition_if(&it.value, "Ready", true).is_some()
                && it.annotation(marks::OVERRIDE).is_none()
        };
        if desired.is_err_and(|faults| faults.iter().any(is_pending))
            && live.is_some_and(is_at_rest)
        {
            return None;
        }
        let author = self.commits.authors.get(id).map(|it| Author {
            is_urgent: it.is_urgent || desired.is_ok_and(Desired::is_promoted),
            ..it.clone()
        });
        let may_be_frozen = desired.is_ok_and(|it| !it.freeze.is_empty());
        let journal = self
            .commits
            .state()
            .map(|it| &it.journal)
            .filter(|_| may_be_frozen);
        let facts = &Facts {
            author: author.as_ref(),
            is_added: journal.map_or(Some(false), |it| self.changes.has_added(it, &id.key())),
            rollback_command: &|| self.known.rollback_command(id),
            readings: (self.measurements.readings.get(id)).unwrap_or(Facts::NONE.readings),
            obstacle: obstacle.as_ref(),
            companions: catalog.companions_of(id),
            heir: &|claims| self.heir(id, claims),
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

    /// The set that Git gives one of the claims that `from` gives up, if it does not serve it yet.
    fn heir(&self, from: &SetId, claims: &[Claim]) -> Option<Wait> {
        let takes = |set: &Desired| {
            set.claims
                .iter()
                .any(|new| claims.iter().any(|old| old.has_address_of(new)))
        };
        claims.first()?;
        let mut heirs = self.known.catalog.valid_sets().filter(|set| takes(set));
        heirs.find_map(|Desired { id, .. }| {
            let report = self.reports.sets.get(id);
            if report.is_some_and(|it| it.holders_of_its_hosts().contains(&from.key())) {
                return None;
            }
            let unhealthy = self.order.unhealthy().find(|(key, _)| **key == id.key());
            // It keeps its own old routes for a third set. Two sets that swap hosts must not wait for each other.
            let mut waits = report.into_iter().flat_map(|it| &it.waits);
            let moving =
                waits.find(|wait| matches!(wait, Wait::HostMoving { heir, .. } if heir != from));
            let is_stalled = unhealthy.map(|(_, it)| it).or(moving.map(Wait::stalls))?;
            Some(Wait::HostMoving {
                heir: id.clone(),
                is_stalled,
            })
        })
    }

    /// None until Git has told what the commits that have yet to serve have changed.
    fn origins(
        &self,
        keys: impl Iterator<Item = ObjectKey>,
    ) -> Option<BTreeMap<ObjectKey, Origin>> {
        self.changes
            .origins(&self.commits.state()?.journal, self.known, keys)
    }

    fn unhealthy(&self) -> Vec<Unhealthy<'_>> {
        let catalog = &self.known.catalog;
        let all = self.order.unhealthy().filter_map(|(key, is_stalled)| {
            Some(Unhealthy {
                key,
                is_stalled,
                document: (catalog.manifests.get(key)).or(catalog.snapshot.objects.get(key))?,
                report: self.reports.of(&Unit::of(key)),
                invalid: self.units.invalid_fields(key),
            })
        });
        all.collect()
    }

    /// For a removal that cannot be judged yet. It is planned again when Git has answered.
    fn undecided(&self, observed: &Observed) -> Plan {
        let report = self
            .last
            .cloned()
            .unwrap_or_else(|| Report::of_waits(&[Wait::Pruning]));
        PlanBuilder::new(observed, self.now).finish(report)
    }

    /// For a set that Git lacks. No plan if it is kept, and has been released.
    fn removal(&self, id: &SetId, live: &Live, observed: &Observed) -> Result<Option<Plan>, Stays> {
        let Known {
            catalog,
            cache,
            config,
            ..
        } = self.known;
        if let Lookup::Broken(fault) = catalog.snapshot.lookup(&id.key()) {
            return Err(Stays::Held(fault.clone()));
        }
        let origin = match self.origins([id.key()].into_iter()) {
            Some(mut origins) => origins.remove(&id.key()).unwrap_or_default(),
            None if self.pruning().hold().is_some() => Origin::default(),
            None => return Ok(Some(self.undecided(observed))),
        };
        // These wait for the set to give them their object.
        let mut unhealthy = self.unhealthy();
        unhealthy.retain(|it| !observed.objects.contains_key(it.key));
        let surroundings = Surroundings {
            origin: &origin,
            unhealthy: &unhealthy,
            users: &[],
            earlier: &[],
            has_drained: true,
            settings: &config.settings,
        };
        let pruning = Pruning {
            cluster: Some(surroundings),
            ..self.pruning()
        };
        let named = [Kind::SERVICE].into_iter().chain(router::KINDS);
        let mut named = named.map(|kind| id.beside(kind, &identity::dashed(&id.name)));
        let has_given_back = named.any(|key| {
            catalog.manifests.contains_key(&key)
                && cache.manifest(&key).is_some()
                && cache.follows(&key) != Some(id)
        });
        prune::set(
            (id, live),
            pruning,
            has_given_back,
            observed,
            &config.settings,
            self.now,
        )
    }

    fn users_in(&self, namespaces: &BTreeSet<Arc<str>>) -> Users {
        let cache = &self.known.cache;
        let namespaces = namespaces.iter().filter(|it| !it.is_empty());
        let keys = namespaces.flat_map(|it| {
            USER_KINDS
                .into_iter()
                .flat_map(|kind| cache.keys(&kind, it))
        });
        Users::of_workloads(keys.filter_map(|key| Some((key.clone(), cache.get(key)?))))
    }

    fn manifest(&self, key: &ObjectKey) -> Option<Plan> {
        let Known { catalog, cache, .. } = self.known;
        let document = catalog.manifests.get(key)?;
        let live = cache
            .get(key)
            .filter(|_| cache.set_of(key).is_none() || self.known.passes_to_git(key));
        let observed = self.observe(BTreeMap::from_iter(live.map(|live| (key.clone(), live))));
        let role = self.known.role(key);
        let is_copied = self.known.is_copied(key, role.as_ref());
        let state = self.commits.state();
        let replaced = state.map(|it| self.changes.replaced(&it.journal, key));
        let job = state.and_then(|it| self.commits.gone_jobs.record(key, &it.jobs));
        let (after, place) = (catalog.after.get(key), catalog.places.get(key));
        let is_staged = place.is_some_and(|it| !it.ahead.is_empty());
        let input = object::Input {
            key,
            document,
            holder: (cache.set_of(key))
                .filter(|set| prune::is_given_back(key) && self.known.is_to_be_pruned(set)),
            permit: (is_staged || after.is_some()).then(|| {
                self.order
                    .permit(key, after.map_or(&[], Vec::as_slice), self.known)
            }),
            is_staged,
            release: place.and_then(|it| it.release.as_deref()),
            cached: &|key| cache.get(key),
            agent: &self.known.config.settings.id,
            adopt: (is_copied || !observed.foreign.is_empty()) && catalog.is_of_adopter(key),
            role: role.as_ref(),
            is_copied,
            autoscaler: catalog.autoscalers.get(key).copied(),
            users: &|| self.users_in(&BTreeSet::from([key.namespace.clone()])),
            job: job.as_deref(),
            replaced: &replaced.unwrap_or_default(),
            facts: &self.facts(),
        };
        Some(object::plan(&input, &observed, self.now))
    }

    fn leftovers(&self) -> Option<Plan> {
        let Known {
            catalog,
            cache,
            config,
            ..
        } = self.known;
        let read = |key: &ObjectKey| Some((key.clone(), cache.get(key)?));
        let leaving = Vec::from_iter(self.known.leaving());
        let objects = BTreeMap::from_iter(leaving.iter().filter_map(read));
        let plain = objects.iter().filter(|(key, live)| {
            key.kind != Kind::STACK_SET && !(live.is_released() && removal::is_kept(key, live))
        });
        let namespaces = BTreeSet::from_iter(plain.map(|(key, _)| key.namespace.clone()));
        if namespaces.is_empty() || !self.commits.may_act() {
            return None;
        }
        // A write for the commit before may be about to give one of them a keep mark.
        let is_in_flight =
            |key: &ObjectKey| self.units.is_being_written(&Unit::Manifest(key.clone()));
        let is_settled = !leaving.iter().any(is_in_flight);
        let Some(leaving) = self.origins(leaving.into_iter()).filter(|_| is_settled) else {
            return Some(self.undecided(&Observed::default()));
        };
        let mut observed = self.observe(objects);
        // A controller may have copied our labels to the Secret that it made.
        (observed.foreign).extend(observed.looked.iter().map(Look::key).filter_map(read));
        let unhealthy = &self.unhealthy();
        let input = prune::Input {
            leaving: &leaving,
            unhealthy,
            pruning: self.pruning(),
            snapshot: &catalog.snapshot,
            settings: &config.settings,
            last: self.last,
        };
        Some(prune::leftovers(
            &input,
            self.users_in(&namespaces),
            &observed,
            self.now,
        ))
    }
}
