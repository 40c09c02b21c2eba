//! Judges what spans objects and commits: the writes that are not `shop`'s, and the state object.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde_json::Value;

use super::routers::shares;
use super::verdicts::Judged;
use super::verdicts::Subject;
use super::{Checker, Verdict, Written, require};
use crate::model::{Kind, ObjectKey, text};
use crate::release::Settings;
use crate::simulation::cluster::{Objects, count, key};
use crate::simulation::commit::{BROKEN, Commit, Flaw};
use crate::simulation::others::Worker;
use crate::simulation::repository::place;

#[derive(Default)]
pub struct RepositoryChecker {
    pub(super) drain: Duration,
    /// Oldest first.
    pub(super) recorded: Vec<Recorded>,
    /// Every commit from the first that was recorded, oldest first.
    pub(super) judged: Vec<Judged>,
    /// What each plain Deployment has had since it was made.
    applied: BTreeMap<String, Vec<(Option<u32>, String)>>,
    /// The newest commit of whose record the agent has heard. It can act on no earlier one.
    pub(super) heard: usize,
    /// The image to which the agent last pointed each set's route.
    routed: BTreeMap<String, u32>,
    /// The stacks that have had pods.
    started: BTreeSet<String>,
    /// When each set that has left Git lost its route.
    pub(super) unrouted: BTreeMap<String, Duration>,
    /// The value of the ConfigMap with which each plain Deployment's pods last started.
    started_with: BTreeMap<String, Option<u32>>,
    /// The plain Deployments whose ConfigMap has been written or lost since then.
    may_restart: BTreeSet<String>,
}

/// A commit that the state object has named.
pub(super) struct Recorded {
    pub place: usize,
    pub commit: Commit,
    /// The workloads that the guard lets go, and whether it holds all pruning.
    pub may_go: BTreeSet<ObjectKey>,
    pub is_held: bool,
}

fn number(value: &Value, prefix: &str) -> Option<u32> {
    text(value).strip_prefix(prefix)?.parse().ok()
}

pub(super) fn image(deployment: &Value) -> Option<u32> {
    number(
        &deployment["spec"]["template"]["spec"]["containers"][0]["image"],
        "shop:",
    )
}

pub(super) fn config_name(deployment: &Value) -> &str {
    text(
        &deployment["spec"]["template"]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"],
    )
}

pub(super) fn value(objects: &Objects, config_map: &str) -> Option<u32> {
    number(
        &objects.get(&key(Kind::CONFIG_MAP, config_map))?["data"]["number"],
        "",
    )
}

pub(super) fn has_a_pod(deployment: &Value) -> bool {
    count(&deployment["status"]["availableReplicas"]) > 0
}

/// The Deployment behind a set's route.
pub(super) fn routed<'a>(objects: &'a Objects, set: &str) -> Option<&'a Value> {
    let route = objects.get(&key(Kind::HTTP_ROUTE, set))?;
    let (stack, _) = shares(&Kind::HTTP_ROUTE, Some(route)).pop_first()?;
    Some(objects.get(&key(Kind::DEPLOYMENT, &stack))?)
}

impl RepositoryChecker {
    pub fn new(settings: &Settings) -> Self {
        Self {
            drain: settings.drain,
            ..Self::default()
        }
    }

    /// Called once the calls that were planned before it heard have ended.
    pub fn agent_has_heard(&mut self, commit: usize) {
        self.heard = commit;
    }

    pub fn deleted_by_hand(&mut self, key: &ObjectKey, cluster: &Objects) {
        if key.kind == Kind::CONFIG_MAP {
            self.config_changes(&key.name, cluster);
        }
        // What the garbage collector takes needs no drain.
        if [Kind::STACK_SET, Kind::HTTP_ROUTE].contains(&key.kind) {
            self.unrouted.remove(&*key.name);
        }
    }

    /// Whether it holds for a commit that the agent may be acting on.
    pub(super) fn is_so(&self, holds: impl Fn(&Recorded) -> bool) -> bool {
        (self.recorded.iter()).any(|recorded| recorded.place >= self.heard && holds(recorded))
    }

    /// A write of the state object.
    pub fn stored(
        &mut self,
        data: &Value,
        commits: &[Commit],
        views: [&Objects; 2],
        shop: &Checker,
    ) -> Verdict {
        let (place, last) = (place(text(&data["commit"])), self.recorded.last());
        require!(
            GitDecides,
            last.is_none_or(|last| last.place <= place),
            "it goes back to commit {place}"
        );
        if last.is_none_or(|last| last.place < place) {
            let first = last.map_or(place, |last| last.place + 1);
            let (may_go, is_held) = self.guard(&commits[..=place], views[1]);
            views.iter().for_each(|view| self.observe(view, shop));
            self.recorded.push(Recorded {
                place,
                commit: commits[place].clone(),
                may_go,
                is_held,
            });
            self.begin_commits(first, &commits[..=place]);
        } else if self.has_a_late_workload(views[1]) {
            let judgement = self.guard(&commits[..=place], views[1]);
            let last = self.recorded.last_mut().unwrap();
            (last.may_go, last.is_held) = (&last.may_go | &judgement.0, judgement.1);
        }
        views.iter().for_each(|view| self.observe(view, shop));
        self.verdicts(&serde_json::from_str(text(&data["outcomes"])).unwrap())
    }

    pub fn write(&mut self, write: &Written) -> Verdict {
        let is_deleted = |it: &&Value| !it["metadata"]["deletionTimestamp"].is_null();
        let Some(after) = write.after.filter(|it| !is_deleted(it)) else {
            return self.removal(write);
        };
        let name = &*write.key.name;
        // What has left Git and stays is released, and that changes nothing else.
        if write.is_patch
            && write
                .before
                .is_some_and(|it| (&it["spec"], &it["data"]) == (&after["spec"], &after["data"]))
        {
            return Ok(());
        }
        match (
            &*write.key.kind.name,
            after["metadata"]["labels"]["stackset"].as_str(),
        ) {
            ("HTTPRoute", Some(set)) if set == name => self.route(write, set),
            ("Deployment", Some(set)) => self.stack(write, set, after),
            ("Service", None) => super::companions::keeps_its_selector(write),
            ("Deployment", None) => self.worker(write, after),
            ("ConfigMap", None) => {
                let value = value(write.cluster, name);
                let in_git = |commit: &Commit| match name {
                    "settings" => Some(commit.release.config),
                    _ => Some(commit.config_maps.get(name)?.value),
                };
                require!(
                    GitDecides,
                    self.is_so(|it| in_git(&it.commit) == value),
                    "{name} gets {value:?}"
                );
                if write
                    .before
                    .is_none_or(|before| before["data"] != after["data"])
                {
                    self.config_changes(name, write.cluster);
                }
                Ok(())
            }
            _ => Ok(()),
        }
    }

    fn config_changes(&mut self, config_map: &str, cluster: &Objects) {
        let users = cluster
            .iter()
            .filter(|(_, object)| config_name(object) == config_map);
        // One that is gone may be made again by a plan that has read the old value.
        let known = (self.applied.iter())
            .filter(|(_, all)| all.last().is_some_and(|(_, config)| config == config_map));
        let names = users.map(|(key, _)| key.name.to_string());
        self.may_restart
            .extend(names.chain(known.map(|(name, _)| name.clone())));
    }

    fn route(&mut self, write: &Written, set: &str) -> Verdict {
        let (stack, _) = shares(&Kind::HTTP_ROUTE, write.after).pop_first().unwrap();
        let image = stack
            .split('-')
            .nth(1)
            .and_then(|version| version[1..].parse().ok())
            .unwrap();
        self.unrouted.remove(set);
        let status = write.planned_on.get(&key(Kind::STACK_SET, set));
        let is_rebuilt = write.before.is_none()
            && shares(&Kind::STACK_SET, status.map(|it| &**it)).contains_key(&stack);
        if self.routed.insert(set.into(), image) == Some(image) || is_rebuilt {
            return Ok(());
        }
        require!(
            GitDecides,
            self.is_so(|it| it
                .commit
                .sets
                .get(set)
                .is_some_and(|set| set.image == image)),
            "{set} is routed to {stack}"
        );
        let is_ready = |view: &&Objects| {
            view.get(&key(Kind::DEPLOYMENT, &stack))
                .is_some_and(|it| has_a_pod(it))
        };
        require!(
            Readiness,
            [write.cluster, write.planned_on].iter().any(is_ready),
            "{set} is routed to {stack}, which has no pod"
        );
        Ok(())
    }

    fn stack(&mut self, write: &Written, set: &str, deployment: &Value) -> Verdict {
        let stack = &*write.key.name;
        if count(&deployment["spec"]["replicas"]) == 0 {
            require!(
                Drain,
                routed(write.cluster, set) != Some(deployment),
                "{stack} loses its pods while it serves"
            );
        } else if self.started.insert(stack.into()) {
            let is_its_turn = |commit: &Commit| {
                let after = commit.sets.get(set).map(|set| &set.after);
                after.is_some_and(|after| {
                    after
                        .iter()
                        .all(|other| self.routed.get(other) == Some(&commit.sets[other].image))
                })
            };
            require!(
                Order,
                self.is_so(|it| is_its_turn(&it.commit)),
                "{stack} gets pods before the set that it comes after serves"
            );
        }
        Ok(())
    }

    fn worker(&mut self, write: &Written, after: &Value) -> Verdict {
        let name = &*write.key.name;
        let content = |deployment| (image(deployment), config_name(deployment));
        let is_committed = |commit: &Commit| {
            (commit.workers.get(name))
                .is_some_and(|it| (Some(it.image), &*it.config) == content(after))
        };
        // While its change waits for a set, it is repaired as it was.
        let is_waiting = |it: &Recorded| {
            it.commit
                .workers
                .get(name)
                .is_some_and(|it| it.after.is_some())
        };
        let is_repair = self.is_so(is_waiting)
            && (self.applied.get(name).into_iter().flatten())
                .any(|(image, config)| (*image, &**config) == content(after));
        require!(
            GitDecides,
            is_repair || self.is_so(|it| is_committed(&it.commit)),
            "{name} gets {:?}",
            content(after)
        );
        let is_its_turn = |commit: &Commit| {
            let first = commit.workers[name].after.as_ref();
            first.is_none_or(|set| self.routed.get(set) == Some(&commit.sets[set].image))
        };
        let is_its_turn = self.is_so(|it| is_committed(&it.commit) && is_its_turn(&it.commit));
        let (had, has) = (
            self.applied.entry(name.into()).or_default(),
            (image(after), config_name(after).into()),
        );
        require!(
            Order,
            is_its_turn || had.contains(&has),
            "{name} changes before the set that it comes after serves"
        );
        had.push(has);
        if write
            .before
            .is_some_and(|before| before["spec"]["template"] == after["spec"]["template"])
        {
            return Ok(());
        }
        require!(
            Silence,
            self.may_restart.contains(name)
                || write
                    .before
                    .is_none_or(|before| content(before) != content(after)),
            "{name} restarts, and nothing that it uses has changed"
        );
        let value = value(write.cluster, config_name(after));
        // Pods that start while a ConfigMap is being written may be restarted for the new value.
        if self.started_with.insert(name.into(), value).is_some()
            && write.before.is_some_and(|it| content(it) == content(after))
        {
            self.may_restart.remove(name);
        }
        if value.is_some() && value != self::value(write.planned_on, config_name(after)) {
            self.may_restart.insert(name.into());
        }
        Ok(())
    }

    /// The cluster once all is calm and every timer has run out.
    pub fn end(&self, commits: &[Commit], cluster: &Objects, shop: &Checker) -> Verdict {
        let tip = self.recorded.last().unwrap();
        require!(
            Convergence,
            tip.place + 1 == commits.len(),
            "it has stopped at commit {}",
            tip.place
        );
        let Commit { sets, workers, .. } = &tip.commit;
        let may_hide_a_job =
            tip.commit.migrates && tip.commit.flaw == Some(Flaw::ConfigDoesNotParse);
        let is_stuck = |name: &String| {
            let mut line =
                std::iter::successors(sets.get(name), |set| sets.get(set.after.as_ref()?));
            may_hide_a_job || line.any(|set| set.image == BROKEN)
        };
        for subject in Subject::changed(None, &tip.commit) {
            let is_excused = match &subject {
                Subject::Set(name) => is_stuck(name),
                Subject::Shop(_) | Subject::BrokenFile => true,
                Subject::Worker(name) => {
                    let Worker {
                        image,
                        config,
                        after,
                    } = &workers[name];
                    after.as_ref().is_some_and(is_stuck)
                        || *image == BROKEN
                        || value(cluster, config).is_none()
                }
                Subject::ConfigMap(_) | Subject::Widget => false,
            };
            require!(
                Convergence,
                is_excused || self.is_as_committed(&subject, tip, cluster, shop),
                "{subject:?} is not as committed"
            );
        }
        for (name, worker) in workers
            .iter()
            .filter(|(_, it)| !it.after.as_ref().is_some_and(is_stuck))
        {
            let (started, present) = (self.started_with[name], value(cluster, &worker.config));
            require!(
                Convergence,
                started == present
                    || started.is_none()
                    || !tip.commit.config_maps.contains_key(&worker.config),
                "{name} runs with {started:?}, and its ConfigMap has {present:?}"
            );
        }
        self.nothing_is_left(tip, cluster, shop)?;
        self.last_verdicts(cluster, shop)
    }
}
