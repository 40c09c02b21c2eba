//! Gathers what each planner needs, and calls it.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use jiff::Timestamp;

use super::work::Work;
use super::{Agent, Unit};
use crate::manifest::Lookup;
use crate::model::names::{Kind, ObjectKey, SetId};
use crate::plan::prune::{self, Hold};
use crate::plan::{self, Input, Live, Look, Observed, Plan, Report, State, Wait, manifests};

impl Agent {
    /// None where there is nothing to plan, or not yet.
    pub(super) fn plan(&self, unit: &Unit) -> Option<Plan> {
        let idle = Work::default();
        let work = self.work.get(unit).unwrap_or(&idle);
        let plan = || match unit {
            Unit::Set(set) => self.plan_set(set, work),
            Unit::Manifest(key) => self.plan_manifest(key, work),
            Unit::Leftovers => self.plan_leftovers(work),
        };
        catch_unwind(AssertUnwindSafe(plan)).unwrap_or_else(|_| {
            let waits = vec![Wait::Refused(
                "planning ran into a bug in stackpull; please report it, with the log".into(),
            )];
            Some(Plan {
                report: Report::of_waits(&waits),
                waits,
                ..Plan::default()
            })
        })
    }

    fn observe(&self, objects: BTreeMap<ObjectKey, Live>, work: &Work) -> Observed {
        let mut observed = Observed::default();
        observed.foreign.extend(
            work.foreign
                .iter()
                .filter(|(key, _)| !objects.contains_key(key))
                .map(|(key, live)| (key.clone(), live.clone())),
        );
        observed.in_git = (observed.foreign.keys().chain(objects.keys()))
            .filter(|key| self.revision.manifests.contains_key(key))
            .cloned()
            .collect();
        observed.objects = objects;
        observed.looked.clone_from(&work.looked);
        observed.refused.clone_from(&work.refused);
        observed.invalid.clone_from(&work.invalid);
        observed.unavailable = self.kinds.unavailable();
        observed
    }

    fn plan_set(&self, set: &SetId, work: &Work) -> Option<Plan> {
        let snapshot = &self.revision.snapshot;
        let mut observed = self.observe(self.cache.of_set(set), work);
        observed.sources = self.sources(&Unit::Set(set.clone()));
        let gone;
        let desired = if self.revision.has_set(set) {
            let live = observed.objects.get(&set.key());
            self.revision.admitted(set, live, &self.options.settings)?
        } else {
            let live = observed.objects.get(&set.key())?;
            let has_consent = self
                .commits
                .state()
                .is_some_and(|state| state.consent.workloads.contains(&set.key()));
            gone = [match (snapshot.lookup(&set.key()), self.hold()) {
                (Lookup::Broken(fault), _) => fault.clone(),
                _ if prune::is_kept(&set.key(), live) => return None,
                (_, None) if prune::would_take_predecessor(set, &observed) => {
                    prune::unfinished_takeover()
                }
                (_, Some(Hold::NoConsent))
                    if prune::is_unserved_takeover(live)
                        && !prune::would_take_predecessor(set, &observed) =>
                {
                    return Some(self.plan_removal(set, live, &observed));
                }
                (_, None) if has_consent => return Some(self.plan_removal(set, live, &observed)),
                (_, hold) => hold.unwrap_or(Hold::NoConsent).fault(),
            }];
            Err(&gone[..])
        };
        let input = Input {
            set,
            desired,
            commit: snapshot.commit.as_ref(),
            recalled: &work.recalled,
            settings: &self.options.settings,
            surroundings: &self.surroundings(set),
        };
        Some(plan::plan(input, &observed, Timestamp::now()))
    }

    fn plan_removal(&self, set: &SetId, live: &Live, observed: &Observed) -> Plan {
        let serves = |set: &SetId| {
            self.cache
                .get(&set.key())
                .is_some_and(|live| prune::serves(&live))
        };
        let heir = prune::heirs(live, &self.revision.snapshot).find(|heir| !serves(heir));
        let mut plan = prune::set(
            set,
            observed,
            heir.as_ref(),
            &self.options.settings,
            Timestamp::now(),
        );
        if heir.is_some_and(|heir| {
            self.board.update(|view| {
                view.sets
                    .get(&heir)
                    .is_some_and(|report| report.state == State::Stalled)
            })
        }) {
            plan.report.state = State::Stalled;
        }
        plan
    }

    fn plan_manifest(&self, key: &ObjectKey, work: &Work) -> Option<Plan> {
        let document = self.revision.manifests.get(key)?;
        let own = self
            .cache
            .get(key)
            .filter(|_| self.cache.set_of(key).is_none());
        let mut observed = self.observe(
            own.map(|live| (key.clone(), live)).into_iter().collect(),
            work,
        );
        observed.sources = self.sources(&Unit::Manifest(key.clone()));
        let none = BTreeMap::new();
        let input = manifests::Input {
            key,
            document,
            agent: &self.options.settings.id,
            adopt: !observed.foreign.is_empty() && self.revision.is_config_of_adopter(key),
            autoscaler: self.revision.autoscalers.get(key).copied(),
            is_revert: work.is_revert,
            jobs: self.commits.state().map_or(&none, |state| &state.jobs),
            now: Timestamp::now(),
        };
        Some(manifests::plan(&input, &observed))
    }

    fn hold(&self) -> Option<Hold> {
        let is_withheld = self
            .commits
            .state()
            .is_none_or(|state| state.consent.is_withheld);
        prune::hold(&self.revision.faults, is_withheld)
    }

    fn plan_leftovers(&self, work: &Work) -> Option<Plan> {
        let revision = &self.revision;
        let unwanted = self.cache.manifests().filter(|key| {
            !revision.manifests.contains_key(key) && !revision.snapshot.objects.contains_key(key)
        });
        let mut objects: BTreeMap<ObjectKey, Live> = unwanted
            .filter_map(|key| Some((key.clone(), self.cache.get(key)?)))
            .collect();
        objects.retain(|key, live| prune::is_leftover(key, live));
        let leftovers: Vec<ObjectKey> = objects.keys().cloned().collect();
        if leftovers.is_empty() || !self.commits.may_act() {
            return None;
        }
        let lacks_consent = |key: &ObjectKey| {
            let state = self.commits.state();
            prune::WORKLOADS.contains(&key.kind)
                && state.is_none_or(|state| !state.consent.workloads.contains(key))
        };
        if let Some(hold) = self.hold().or_else(|| {
            leftovers
                .iter()
                .any(lacks_consent)
                .then_some(Hold::NoConsent)
        }) {
            return Some(prune::held(&leftovers, &hold));
        }
        let mut namespaces: Vec<&str> = leftovers
            .iter()
            .map(prune::namespace_of)
            .filter(|namespace| !namespace.is_empty())
            .collect();
        namespaces.sort_unstable();
        namespaces.dedup();
        for kind in [Kind::STACK_SET, Kind::STACK, Kind::DEPLOYMENT] {
            let keys = namespaces
                .iter()
                .flat_map(|namespace| self.cache.keys(&kind, namespace));
            objects.extend(keys.filter_map(|key| Some((key.clone(), self.cache.get(key)?))));
        }
        let mut observed = self.observe(objects, work);
        // A controller may have copied our labels to the Secret that it made.
        for key in observed.looked.iter().map(Look::key) {
            observed
                .foreign
                .extend(self.cache.get(key).map(|live| (key.clone(), live)));
        }
        let unapplied: Vec<ObjectKey> = self
            .board
            .update(|view| view.objects.keys().cloned().collect());
        Some(prune::leftovers(
            &leftovers,
            &revision.snapshot,
            &unapplied,
            &observed,
        ))
    }
}
