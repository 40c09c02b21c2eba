//! What may be deleted once it has left Git, by the rules of docs/manifests.md.

use std::collections::BTreeSet;

use serde_json::Value;

use super::repository::{Recorded, RepositoryChecker, config_name};
use super::{Verdict, Written, require};
use crate::model::{Kind, ObjectKey, items};
use crate::simulation::cluster::{Objects, key};
use crate::simulation::commit::Commit;

fn is_in(commit: &Commit, key: &ObjectKey) -> bool {
    let name = &*key.name;
    ["shop", "settings"].contains(&name)
        || (name == "key" && commit.copies_a_secret)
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
        require!(Removal, !is_kept(object), "{subject} has a keep mark");
        require!(
            Removal,
            !is_used(&subject, write.cluster) || !is_used(&subject, write.planned_on),
            "{subject} is deleted while pods use it"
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

    /// Also for a workload that was made after the guard had judged the commit that removes it.
    pub(super) fn may_hold_pruning(&self, tip: &Recorded, cluster: &Objects) -> bool {
        let is_unjudged = |(key, _): (&ObjectKey, &Value)| {
            is_workload(key) && !is_in(&tip.commit, key) && !tip.may_go.contains(key)
        };
        tip.holds_pruning() || (!self.is_strict && defined(cluster).any(is_unjudged))
    }

    /// The next commit ends such a hold, even an empty one.
    pub fn is_held_for_a_late_workload(&self, cluster: &Objects) -> bool {
        let tip = self.recorded.last().unwrap();
        self.may_hold_pruning(tip, cluster) && !tip.holds_pruning()
    }

    pub(super) fn nothing_is_left(&self, tip: &Recorded, cluster: &Objects) -> Verdict {
        // A plain Deployment may be what a new set takes over from.
        let is_awaited = defined(cluster).any(|(key, set)| {
            key.kind == Kind::STACK_SET && items(&set["status"]["traffic"]).is_empty()
        });
        for (key, object) in defined(cluster) {
            require!(
                Convergence,
                is_in(&tip.commit, key)
                    || self.may_hold_pruning(tip, cluster)
                    || is_kept(object)
                    || is_used(key, cluster)
                    || (is_awaited && key.kind == Kind::DEPLOYMENT),
                "{key} has left Git, and stays"
            );
        }
        Ok(())
    }
}
