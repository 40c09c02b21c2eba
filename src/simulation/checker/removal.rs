//! What may be deleted once it has left Git, by the rules of docs/pruning.md.

use std::collections::BTreeSet;

use serde_json::Value;

use super::Checker;
use super::repository::{Recorded, RepositoryChecker, config_name};
use super::verdicts::{Judged, Subject};
use super::{Verdict, Written, require};
use crate::model::{Kind, ObjectKey};
use crate::simulation::cluster::{Objects, key};
use crate::simulation::commit::Commit;
use crate::simulation::companions::{BUDGET, SECOND_SERVICE};
use crate::simulation::others::{OPERATOR, WIDGET};

fn is_in(commit: &Commit, key: &ObjectKey) -> bool {
    let name = &*key.name;
    ["shop", "settings"].contains(&name)
        || (name == "key" && commit.copies_a_secret)
        || (name == BUDGET && commit.companions.budget)
        || (name == SECOND_SERVICE && commit.companions.second_service)
        || (name == "widget" && commit.has_widget)
        || commit.sets.contains_key(name)
        || commit.workers.contains_key(name)
        || commit.config_maps.contains_key(name)
}

/// The StackSets and the plain objects: what Git defines.
fn defined(objects: &Objects) -> impl Iterator<Item = (&ObjectKey, &Value)> {
    let all = objects.iter().map(|(key, object)| (key, &**object));
    all.filter(|(key, object)| {
        key.kind == Kind::STACK_SET
            || !object["metadata"]["labels"]["stackpull.dev/manifest"].is_null()
    })
}

fn is_workload(key: &ObjectKey) -> bool {
    [Kind::STACK_SET, Kind::DEPLOYMENT].contains(&key.kind)
}

fn is_kept(object: &Value) -> bool {
    object["metadata"]["annotations"]["stackpull.dev/prune"] == "false"
}

fn is_used(config_map: &ObjectKey, objects: &Objects) -> bool {
    objects
        .values()
        .any(|user| config_name(user) == &*config_map.name)
}

impl Recorded {
    pub fn holds_pruning(&self) -> bool {
        self.is_held || self.commit.has_broken_file || !self.commit.parses()
    }
}

impl RepositoryChecker {
    /// For the last of `commits`: the workloads that may go, and whether all pruning is held.
    pub(super) fn guard(&self, commits: &[Commit], told: &Objects) -> (BTreeSet<ObjectKey>, bool) {
        let (tip, before) = (commits.last().unwrap(), self.recorded.last());
        let new = &commits[before.map_or(commits.len() - 1, |before| before.place + 1)..];
        let confirming = new.iter().rfind(|commit| commit.allows_pruning);
        let workloads = defined(told)
            .map(|(key, _)| key.clone())
            .filter(is_workload);
        let (staying, gone): (Vec<_>, Vec<_>) = workloads.partition(|key| is_in(tip, key));
        let (mut may_go, asked): (BTreeSet<_>, BTreeSet<_>) = gone.into_iter().partition(|key| {
            before.is_some_and(|before| before.may_go.contains(key))
                || confirming.is_some_and(|commit| !is_in(commit, key))
        });
        let is_most = |kind: Option<Kind>, least: usize| {
            let is_counted = |key: &&ObjectKey| kind.as_ref().is_none_or(|kind| key.kind == *kind);
            let asked = asked.iter().filter(is_counted).count();
            asked >= least && asked > staying.iter().filter(is_counted).count()
        };
        let is_held = is_most(None, 1)
            || is_most(Some(Kind::STACK_SET), 1)
            || is_most(Some(Kind::DEPLOYMENT), 2)
            || (!asked.is_empty() && before.is_some_and(|before| before.is_held));
        may_go.extend(asked.into_iter().filter(|_| !is_held));
        (may_go, is_held)
    }

    pub(super) fn removal(&mut self, write: &Written) -> Verdict {
        let Some(object) = write.before else {
            return Ok(());
        };
        // As it was written, it serves only until a stack has a copy.
        let is_copy = |it: &ObjectKey| it.kind == Kind::BUDGET && *it.name != *BUDGET;
        if write.key.kind == Kind::BUDGET && write.planned_on.keys().any(is_copy) {
            return Ok(());
        }
        // A set's route goes for the set's removal. Its stacks go by their own limit.
        let is_route = write.key.kind == Kind::HTTP_ROUTE && !write.key.name.contains('-');
        let subject = match is_route {
            true => key(Kind::STACK_SET, &write.key.name),
            false if write.key.name.contains('-') => return Ok(()),
            false => write.key.clone(),
        };
        let is_allowed = |it: &Recorded| {
            !is_in(&it.commit, &subject)
                && !it.holds_pruning()
                && (!is_workload(&subject) || it.may_go.contains(&subject))
        };
        require!(
            Removal,
            self.is_so(is_allowed),
            "{} is deleted while Git has it, a file is at fault, or the guard holds",
            write.key
        );
        // A later commit may bring it back with a mark, while the deletion is under way.
        let is_back = self.is_so(|it| is_in(&it.commit, &subject));
        require!(
            Removal,
            !is_kept(object) || is_back,
            "{subject} has a keep mark"
        );
        require!(
            Removal,
            !is_used(&subject, write.cluster) || !is_used(&subject, write.planned_on),
            "{subject} is deleted while pods use it"
        );
        require!(
            Removal,
            !write.mounted.iter().any(|it| **it == *subject.name),
            "{subject} is deleted under a pod"
        );
        // A set's removal begins with its route.
        if subject.kind != Kind::STACK_SET {
            let waiting = self
                .successors(&subject)
                .find(|(it, subject)| it.open.contains(subject));
            require!(
                Removal,
                waiting.is_none(),
                "{subject} goes before {:?} has served",
                waiting.map(|it| it.1)
            );
        }
        let widget = key(WIDGET, "widget");
        let is_leaving = |it: &Value| !it["metadata"]["finalizers"].is_null();
        require!(
            Removal,
            *subject.name != *OPERATOR
                || self.removal_of(&widget).map(|it| it.fetch)
                    != self.removal_of(&subject).map(|it| it.fetch)
                || [write.cluster, write.planned_on]
                    .iter()
                    .any(|it| !it.get(&widget).is_some_and(|it| is_leaving(it))),
            "the operator goes before its widget"
        );
        let name = &*subject.name;
        if is_route {
            self.unrouted.insert(name.into(), write.now);
        } else if subject.kind == Kind::STACK_SET {
            let route = key(Kind::HTTP_ROUTE, name);
            require!(
                Drain,
                !(write.cluster.contains_key(&route) && write.planned_on.contains_key(&route))
                    && (self.unrouted.remove(name))
                        .is_none_or(|since| write.now >= since + self.drain),
                "{subject} is deleted before its route has been gone for the drain"
            );
        }
        Ok(())
    }

    /// The commit that last removed it, of those that the agent may be acting on.
    fn removal_of(&self, key: &ObjectKey) -> Option<&Judged> {
        let mut all = self.judged.iter().rev();
        all.find(|it| {
            it.before.as_ref().is_some_and(|before| is_in(before, key)) && !is_in(&it.commit, key)
        })
    }

    /// What the same fetch has added or changed, and Git still has.
    fn successors(&self, key: &ObjectKey) -> impl Iterator<Item = (&Judged, Subject)> {
        let fetch = self.removal_of(key).map(|it| it.fetch);
        let is_acted_on = fetch.is_some_and(|fetch| fetch <= self.heard);
        let same = self
            .judged
            .iter()
            .filter(move |it| is_acted_on && Some(it.fetch) == fetch);
        let all = same.flat_map(|it| it.touched().into_iter().map(move |subject| (it, subject)));
        all.filter(|(it, subject)| {
            subject.is_in(&it.commit) && !self.is_so(|at| !subject.is_in(&at.commit))
        })
    }

    /// One that was made after the guard had judged the commit that removes it.
    pub(super) fn has_a_late_workload(&self, told: &Objects) -> bool {
        let tip = self.recorded.last().unwrap();
        !tip.is_held
            && defined(told).any(|(key, _)| {
                is_workload(key) && !is_in(&tip.commit, key) && !tip.may_go.contains(key)
            })
    }

    /// Those that have left Git, and are neither kept nor used.
    pub(super) fn leftovers<'a>(&self, cluster: &'a Objects) -> Vec<&'a ObjectKey> {
        let tip = &self.recorded.last().unwrap().commit;
        let all = defined(cluster).filter(|(key, object)| {
            !is_in(tip, key) && !is_kept(object) && !is_held_by_pods(key, cluster)
        });
        Vec::from_iter(all.map(|(key, _)| key))
    }

    fn awaits_a_successor(&self, key: &ObjectKey, cluster: &Objects, shop: &Checker) -> bool {
        let (tip, Some(removal)) = (self.recorded.last().unwrap(), self.removal_of(key)) else {
            return false;
        };
        // A commit that renames a successor brings the next one.
        let same = (self.judged.iter())
            .filter(|it| it.fetch == removal.fetch || (it.fetch > removal.fetch && it.removes()));
        same.flat_map(Judged::touched).any(|it| {
            let is_rejected =
                matches!(it, Subject::Shop(_)) && shop.has_a_rejected_template(cluster);
            is_rejected || (it.is_in(&tip.commit) && !self.is_healthy(&it, cluster, shop))
        })
    }

    /// Whether something that has left Git stays for another reason than a keep mark or pods alone.
    pub(super) fn has_leftovers(&self, cluster: &Objects, shop: &Checker) -> bool {
        let tip = &self.recorded.last().unwrap().commit;
        let mut gone = defined(cluster).filter(|(key, it)| !is_in(tip, key) && !is_kept(it));
        !self.leftovers(cluster).is_empty()
            || gone.any(|(key, _)| self.awaits_a_successor(key, cluster, shop))
    }

    pub(super) fn nothing_is_left(
        &self,
        tip: &Recorded,
        cluster: &Objects,
        shop: &Checker,
    ) -> Verdict {
        let widget = cluster.get(&key(WIDGET, "widget"));
        let has_stuck_widget =
            widget.is_some_and(|it| !it["metadata"]["deletionTimestamp"].is_null());
        for key in self.leftovers(cluster) {
            require!(
                Convergence,
                tip.holds_pruning()
                    || has_stuck_widget
                    || self.removal_of(key).is_none()
                    || self.awaits_a_successor(key, cluster, shop),
                "{key} has left Git, and stays"
            );
        }
        Ok(())
    }
}

pub(super) fn is_held_by_pods(config_map: &ObjectKey, objects: &Objects) -> bool {
    let of_pod = |it: &Value| {
        it["status"]["running"]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"]
            == *config_map.name
    };
    is_used(config_map, objects) || objects.values().any(|it| of_pod(it))
}
