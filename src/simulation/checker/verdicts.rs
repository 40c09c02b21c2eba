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
use crate::simulation::commit::Flaw;
use crate::simulation::controllers::is_accepted;
use crate::simulation::others::WIDGET;
use crate::simulation::repository::place;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// With whether there was a commit before.
    Shop(bool),
    Set(String),
    Worker(String),
    ConfigMap(String),
    Widget,
    BrokenFile,
}

/// A commit that the agent has come to, or that came in one fetch with such a commit.
pub(super) struct Judged {
    place: usize,
    /// The place of the commit that was recorded with it.
    pub fetch: usize,
    pub before: Option<Commit>,
    pub commit: Commit,
    /// What it has changed, and has not been healthy since.
    pub open: BTreeSet<Subject>,
    /// The tip has taken one of those back.
    is_reverted: bool,
    outcome: Value,
}

impl Judged {
    /// `shop` counts only where its files differ.
    pub fn touched(&self) -> BTreeSet<Subject> {
        let mut all = Subject::changed(self.before.as_ref(), &self.commit);
        if let Some(before) = &self.before {
            all.retain(|it| !it.is_same_in(before, &self.commit));
            // A Job that cannot be read may be any set's.
            let has_doubt = |it: &Commit| it.migrates && it.flaw == Some(Flaw::ConfigDoesNotParse);
            let doubted = self.commit.sets.keys().filter(|name| {
                let line = |it: &Commit| {
                    Vec::from_iter(std::iter::successors(Some((*name).clone()), |name| {
                        it.sets.get(name)?.after.clone()
                    }))
                };
                has_doubt(before) != has_doubt(&self.commit) || line(before) != line(&self.commit)
            });
            all.extend(doubted.cloned().map(Subject::Set));
        }
        all
    }

    pub fn removes(&self) -> bool {
        let earlier = self.before.iter().flat_map(|it| Subject::changed(None, it));
        let has_lost_a_part = self.before.as_ref().is_some_and(|it| {
            (it.copies_a_secret && !self.commit.copies_a_secret)
                || it.companions.has_more_than(&self.commit.companions)
        });
        has_lost_a_part
            || earlier
                .into_iter()
                .any(|it| it != Subject::BrokenFile && !it.is_in(&self.commit))
    }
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
            .chain((after.has_widget != earlier.has_widget).then_some(Self::Widget))
            .chain([Self::Shop(before.is_some())])
            .collect()
    }

    pub fn is_in(&self, commit: &Commit) -> bool {
        match self {
            Self::Shop(_) => true,
            Self::Set(name) => commit.sets.contains_key(name),
            Self::Worker(name) => commit.workers.contains_key(name),
            Self::ConfigMap(name) => commit.config_maps.contains_key(name),
            Self::Widget => commit.has_widget,
            Self::BrokenFile => false,
        }
    }

    fn is_same_in(&self, one: &Commit, other: &Commit) -> bool {
        match self {
            Self::Shop(_) => one.files() == other.files(),
            Self::Set(name) => one.sets.get(name) == other.sets.get(name),
            Self::Worker(name) => one.workers.get(name) == other.workers.get(name),
            Self::ConfigMap(name) => one.config_maps.get(name) == other.config_maps.get(name),
            Self::Widget => one.has_widget == other.has_widget,
            Self::BrokenFile => one.has_broken_file == other.has_broken_file,
        }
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
        let is_followed = |set| get(Kind::HTTP_ROUTE, set).is_none_or(|it| is_accepted(it));
        match subject {
            Subject::Shop(_) => {
                shop.has_the_split_of(at.place, objects)
                    && (is_followed("shop") || !shop.has_an_http_route(&at.commit))
            }
            Subject::Set(name) => match at.commit.sets.get(name) {
                Some(set) => {
                    routed(objects, name)
                        .is_some_and(|it| image(it) == Some(set.image) && has_a_pod(it))
                        && is_followed(name)
                }
                None => get(Kind::STACK_SET, name).is_none(),
            },
            Subject::Worker(name) => {
                match (at.commit.workers.get(name), get(Kind::DEPLOYMENT, name)) {
                    (Some(worker), Some(live)) => {
                        (image(live), config_name(live)) == (Some(worker.image), &worker.config)
                            && live["status"]["running"] == live["spec"]["template"]
                    }
                    (worker, live) => worker.is_none() && live.is_none(),
                }
            }
            Subject::Widget => get(WIDGET, "widget").is_some() == at.commit.has_widget,
            Subject::ConfigMap(name) => (at.commit.config_maps.get(name))
                .is_none_or(|map| value(objects, name) == Some(map.value)),
            Subject::BrokenFile => !at.commit.has_broken_file,
        }
    }

    /// At the end.
    pub(super) fn is_healthy(&self, subject: &Subject, cluster: &Objects, shop: &Checker) -> bool {
        let is_ready = |name: &str| {
            (cluster.get(&key(Kind::STACK_SET, name)))
                .is_some_and(|it| it["status"]["conditions"][0]["status"] == "True")
        };
        let tip = self.recorded.last().unwrap();
        match subject {
            Subject::Shop(_) => is_ready("shop"),
            Subject::Set(name) if subject.is_in(&tip.commit) => is_ready(name),
            Subject::Worker(name) if let Some(worker) = tip.commit.workers.get(name) => {
                let annotations = cluster
                    .get(&key(Kind::DEPLOYMENT, name))
                    .map(|it| &it["metadata"]["annotations"]);
                self.is_as_committed(subject, tip, cluster, shop)
                    && value(cluster, &worker.config).is_some()
                    && annotations.and_then(|it| it["stackpull.dev/after"].as_str())
                        == worker.after.as_deref()
            }
            _ => self.is_as_committed(subject, tip, cluster, shop),
        }
    }

    /// `commits` end with the one that has just been recorded.
    pub(super) fn begin_commits(&mut self, first: usize, commits: &[Commit]) {
        let fetch = commits.len() - 1;
        for (place, commit) in commits.iter().enumerate().skip(first) {
            let before = self.judged.last().map(|it| it.commit.clone());
            let open = Subject::changed(before.as_ref(), commit);
            self.judged.push(Judged {
                place,
                fetch,
                before,
                commit: commit.clone(),
                open,
                is_reverted: false,
                outcome: Value::Null,
            });
        }
        for Judged {
            before,
            commit,
            open,
            is_reverted,
            ..
        } in &mut self.judged
        {
            let is_back = |it: &Subject, before| {
                it.is_same_in(before, &commits[fetch]) && !it.is_same_in(before, commit)
            };
            // The checker cannot tell when a change of `shop` that moves no traffic has served.
            let is_release = |it: &Subject, before: &Commit| match it {
                Subject::Shop(_) => {
                    before.parses()
                        && commit.parses()
                        && before.release != commit.release
                        && commit.traffic.is_empty()
                }
                other => *other != Subject::BrokenFile,
            };
            *is_reverted = (before.as_ref()).is_some_and(|before| {
                open.iter()
                    .any(|it| is_release(it, before) && is_back(it, before))
            });
        }
    }

    /// Closes the changes that are as their commit has them, or as a later one that overtook it does.
    pub fn observe(&mut self, objects: &Objects, shop: &Checker) {
        for index in 0..self.judged.len() {
            let (mut open, place) = (
                std::mem::take(&mut self.judged[index].open),
                self.judged[index].place,
            );
            open.retain(|subject| {
                let is_unchanged =
                    *subject == Subject::Shop(true) && shop.has_same_goal(place - 1, place);
                let mut since = self.recorded.iter().filter(|at| at.place >= place);
                !is_unchanged && !since.any(|at| self.is_as_committed(subject, at, objects, shop))
            });
            self.judged[index].open = open;
        }
    }

    /// `outcomes` are those of the state object.
    pub(super) fn verdicts(&mut self, outcomes: &Value) -> Verdict {
        for outcome in items(outcomes) {
            let place = place(text(&outcome["commit"]));
            let index = self.judged.iter().position(|it| it.place == place).unwrap();
            let (judged, later) = self.judged[index..].split_first_mut().unwrap();
            let was = std::mem::replace(&mut judged.outcome, outcome.clone());
            if was["state"] == "Serving" || was["isWithdrawn"] == true {
                require!(
                    Verdicts,
                    was["state"] == outcome["state"],
                    "commit {place} was {was} for good, and is {outcome}"
                );
            } else if outcome["state"] == "Serving" {
                require!(
                    Verdicts,
                    judged.open.is_empty(),
                    "commit {place} serves, and these have not been healthy: {:?}",
                    judged.open
                );
                require!(
                    Verdicts,
                    !judged.is_reverted,
                    "commit {place} serves, and was reverted before it had"
                );
            } else if outcome["isWithdrawn"] == true {
                let is_changed_again = |it: &Subject| {
                    later.iter().any(|later| {
                        later.touched().contains(if *it == Subject::Shop(false) {
                            &Subject::Shop(true)
                        } else {
                            it
                        })
                    })
                };
                require!(
                    Verdicts,
                    judged.touched().iter().any(is_changed_again)
                        || (judged.removes() && !later.is_empty())
                        || later.iter().any(Judged::removes),
                    "commit {place} is withdrawn, and no later one has changed what it did"
                );
            }
        }
        Ok(())
    }

    /// A notification or commit status.
    pub fn announced(&self, outcome: &Value) -> Verdict {
        let place = place(text(&outcome["commit"]));
        require!(
            Verdicts,
            (self.judged.iter())
                .any(|it| it.place == place && it.outcome["state"] == outcome["state"]),
            "it announces what it has not recorded: {outcome}"
        );
        Ok(())
    }

    pub(super) fn last_verdicts(&self, cluster: &Objects, shop: &Checker) -> Verdict {
        let tip = self.recorded.last().unwrap();
        let has_leftovers = self.has_leftovers(cluster, shop) || tip.holds_pruning();
        for judged in &self.judged {
            let Judged {
                place,
                outcome,
                commit,
                ..
            } = judged;
            let is_stalled = |id: &str| {
                self.judged
                    .iter()
                    .any(|it| it.outcome["commit"] == id && it.outcome["state"] == "Stalled")
            };
            require!(
                Verdicts,
                outcome["state"] != "Pending" || outcome["heldBy"].as_str().is_some_and(is_stalled),
                "commit {place} is pending for ever"
            );
            // A workload restarts for its config.
            let is_restarted = |config: &String| {
                let maps = |it: &Commit| it.config_maps.get(config).cloned();
                judged.before.as_ref().map(maps) != Some(maps(commit))
            };
            let users = (cluster.iter()).filter(|(_, it)| is_restarted(&config_name(it).into()));
            let mut own = judged.touched();
            own.extend(
                users
                    .filter(|(key, _)| key.kind == Kind::DEPLOYMENT)
                    .map(|(key, _)| Subject::Worker(key.name.to_string())),
            );
            let since = self.judged.iter().filter(|it| it.place >= *place);
            let workers = since.flat_map(|it| &it.commit.workers);
            own.extend(
                (workers.filter(|(_, it)| is_restarted(&it.config)))
                    .map(|(name, _)| Subject::Worker(name.clone())),
            );
            let has_a_reason = own.iter().any(|it| !self.is_healthy(it, cluster, shop))
                || (has_leftovers
                    && (judged.removes()
                        || commit.allows_pruning
                        || judged
                            .before
                            .as_ref()
                            .is_some_and(|it| !it.parses() && commit.parses())
                        || own.iter().any(|it| !it.is_in(&tip.commit))));
            require!(
                Verdicts,
                outcome["state"] == "Serving" || outcome["isWithdrawn"] == true || has_a_reason,
                "commit {place} has stalled for no reason of its own"
            );
        }
        Ok(())
    }
}
