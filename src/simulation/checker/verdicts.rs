//! What the agent says of each commit: it serves once all that it changed has been as committed, and
//! it stalls only for a reason of its own.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::repository::{
    Recorded, RepositoryChecker, config_name, has_a_pod, image, routed, value,
};
use super::{Checker, Verdict, require};
use crate::model::{Kind, items, text};
use crate::simulation::cluster::{Objects, key};
use crate::simulation::commit::Commit;
use crate::simulation::repository::place;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// With whether there was a commit before.
    Shop(bool),
    Set(String),
    Worker(String),
    ConfigMap(String),
    BrokenFile,
}

fn differing<T: PartialEq>(
    before: &BTreeMap<String, T>,
    after: &BTreeMap<String, T>,
) -> Vec<String> {
    let names = before.keys().chain(after.keys());
    names
        .filter(|name| before.get(*name) != after.get(*name))
        .cloned()
        .collect()
}

impl Subject {
    pub fn changed(before: Option<&Commit>, after: &Commit) -> BTreeSet<Self> {
        let nothing = Commit::default();
        let earlier = before.unwrap_or(&nothing);
        let sets = differing(&earlier.sets, &after.sets).into_iter();
        let workers = differing(&earlier.workers, &after.workers).into_iter();
        // One that has left Git may stay for good, for its keep mark or for the pods that use it.
        let config_maps = differing(&earlier.config_maps, &after.config_maps).into_iter();
        let config_maps = config_maps.filter(|name| after.config_maps.contains_key(name));
        (sets.map(Self::Set))
            .chain(workers.map(Self::Worker))
            .chain(config_maps.map(Self::ConfigMap))
            .chain((after.has_broken_file && !earlier.has_broken_file).then_some(Self::BrokenFile))
            .chain([Self::Shop(before.is_some())])
            .collect()
    }
}

impl RepositoryChecker {
    pub(super) fn is_as_committed(
        &self,
        subject: &Subject,
        at: &Recorded,
        objects: &Objects,
        shop: &Checker,
    ) -> bool {
        let get = |kind, name: &str| objects.get(&key(kind, name));
        match subject {
            Subject::Shop(_) => shop.has_the_split_of(at.place, objects),
            Subject::Set(name) => match at.commit.sets.get(name) {
                Some(set) => routed(objects, name)
                    .is_some_and(|it| image(it) == Some(set.image) && has_a_pod(it)),
                None => get(Kind::STACK_SET, name).is_none(),
            },
            Subject::Worker(name) => {
                match (at.commit.workers.get(name), get(Kind::DEPLOYMENT, name)) {
                    (Some(worker), Some(live)) => {
                        (image(live), config_name(live)) == (Some(worker.image), &worker.config)
                            && (has_a_pod(live) || !self.is_strict)
                    }
                    (None, live) => live.is_none() || !self.is_strict,
                    (Some(_), None) => false,
                }
            }
            Subject::ConfigMap(name) => (at.commit.config_maps.get(name))
                .is_none_or(|map| value(objects, name) == Some(map.value)),
            Subject::BrokenFile => !at.commit.has_broken_file,
        }
    }

    /// Closes the changes that are as their commit has them, or as a later one that overtook it does.
    pub fn observe(&mut self, objects: &Objects, shop: &Checker) {
        for index in 0..self.recorded.len() {
            let mut open = std::mem::take(&mut self.recorded[index].open);
            let (earlier, since) = self.recorded.split_at(index);
            open.retain(|subject| {
                let is_unchanged = *subject == Subject::Shop(true)
                    && shop.has_same_goal(earlier[index - 1].place, since[0].place);
                !is_unchanged
                    && !since
                        .iter()
                        .any(|at| self.is_as_committed(subject, at, objects, shop))
            });
            self.recorded[index].open = open;
        }
    }

    /// `outcomes` are those of the state object.
    pub(super) fn verdicts(&mut self, outcomes: &Value) -> Verdict {
        for outcome in items(outcomes) {
            let (place, verdict) = (place(text(&outcome["commit"])), text(&outcome["state"]));
            let recorded = self
                .recorded
                .iter_mut()
                .find(|it| it.place == place)
                .unwrap();
            require!(
                Verdicts,
                recorded.verdict != "Serving" || verdict == "Serving",
                "commit {place} has served, and is {verdict} again"
            );
            require!(
                Verdicts,
                verdict != "Serving"
                    || recorded.open.is_empty()
                    || recorded.verdict == verdict
                    || !(recorded.is_known_to_leader || self.is_strict),
                "commit {place} serves, and these have not been as committed: {:?}",
                recorded.open
            );
            recorded.verdict = verdict.into();
        }
        Ok(())
    }

    /// A notification or commit status.
    pub fn announced(&self, outcome: &Value) -> Verdict {
        let place = place(text(&outcome["commit"]));
        require!(
            Verdicts,
            (self.recorded.iter()).any(|it| it.place == place && it.verdict == outcome["state"]),
            "it announces what it has not recorded: {outcome}"
        );
        Ok(())
    }

    pub(super) fn last_verdicts(&self, cluster: &Objects) -> Verdict {
        let sets = cluster
            .iter()
            .filter(|(key, _)| key.kind == Kind::STACK_SET);
        let is_ready = |set: &Value| set["status"]["conditions"][0]["status"] == "True";
        let tip = self.recorded.last().unwrap();
        let is_all_well = !self.may_hold_pruning(tip, cluster)
            && cluster.contains_key(&key(Kind::STACK_SET, "shop"))
            && sets.clone().all(|(_, set)| is_ready(set));
        for (index, recorded) in self.recorded.iter().enumerate() {
            let Recorded {
                place,
                commit,
                verdict,
                ..
            } = recorded;
            require!(
                Verdicts,
                verdict != "Pending",
                "commit {place} is pending for ever"
            );
            // A later leader has to guess who changed what, and in doubt it blames a commit.
            let is_innocent = index.checked_sub(1).is_some_and(|before| {
                let before = &self.recorded[before].commit;
                recorded.is_known_to_leader
                    && !self.may_hold_pruning(recorded, cluster)
                    && !self.recorded[index - 1].holds_pruning()
                    && (before.files(), &before.sets) == (commit.files(), &commit.sets)
            });
            require!(
                Verdicts,
                verdict == "Serving" || !(is_all_well || is_innocent),
                "commit {place} has stalled for no reason of its own"
            );
        }
        Ok(())
    }
}
