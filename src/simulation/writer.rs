//! Makes the agent's calls on the model as its writer would, and shows each write to the checkers.

use std::time::Duration;

use serde_json::{Value, json};

use super::checker::{Finding, Verdict, Written, backup};
use super::cluster::{Failure, Objects, key};
use super::commit::is_faulty;
use super::companions;
use super::planted::Planted;
use super::repository::place;
use super::world::World;
use crate::engine::{
    CallFailure, CallResults, Calls, FailedCall, Seen, Stop, Stored, Unit, journal,
};
use crate::model::{Kind, ObjectKey};
use crate::plan::base::PodFilter;
use crate::plan::base::{Action, Look, Question, Reading, Verb, Write};
use crate::plan::rules::removal::PodSieve;

/// What becomes of the answer to a write that has taken effect.
enum Fate {
    Heard,
    Lost,
    Killed,
}

impl World {
    fn fate(&mut self) -> Fate {
        self.wait(Duration::from_millis(10));
        if self.dice.chance(self.crashes) {
            Fate::Killed
        } else if self.dice.chance(self.lost_answers) {
            self.say(format_args!("  (the answer is lost)"));
            Fate::Lost
        } else {
            Fate::Heard
        }
    }

    /// Writes the state object. None if the agent is killed.
    pub fn store(&mut self, stored: Stored) -> Verdict<Option<Result<Stored, Option<String>>>> {
        let before = self.cluster.stored().state;
        // A verdict is written when no plan is under way, perhaps with none made for `shop`.
        let is_judged = |old: &journal::Outcome| {
            (stored.state.journal.outcomes.iter())
                .any(|new| new.commit == old.commit && new.state != old.state)
        };
        if before.journal.outcomes.iter().any(is_judged) {
            self.catch_checker_up(place(before.commit.unwrap().as_str()));
        }
        let Some(mut data) = self.cluster.store_state(stored) else {
            return Ok(Some(Err(None)));
        };
        self.say(format_args!(
            "  state: {} {}",
            data["pruning"], data["outcomes"]
        ));
        self.planted.inspect(|fault| fault.misreport(&mut data));
        let (commits, views) = (
            &self.repository.commits,
            [&self.cluster.objects, &self.agent.told],
        );
        (self.repository_checker).stored(&data, commits, views, &self.checker)?;
        Ok(match self.fate() {
            Fate::Heard => Some(Ok(self.cluster.stored())),
            Fate::Lost => Some(Err(Some("no answer".into()))),
            Fate::Killed => None,
        })
    }

    /// None if the agent is killed on the way.
    pub fn perform(
        &mut self,
        unit: &Unit,
        calls: Calls,
        planned_on: &Objects,
    ) -> Verdict<Option<CallResults>> {
        let mut outcome = CallResults::default();
        for look in calls.looks {
            let seen = match &look {
                Look::One(key) => vec![self.read(key, false)],
                Look::Pods(_, PodFilter::Ready) => self.list_ready_pods(),
                Look::Pods(_, filter) => self.sieve_pods(filter),
                Look::All(all) if all.kind == Kind::POD => self.list_pods(),
                Look::All(all) => (self.cluster.keys(&all.kind).iter())
                    .map(|key| self.read(key, false))
                    .collect(),
            };
            outcome.seen.extend(seen);
            outcome.looked.push(look);
        }
        for write in calls.writes {
            let Write { key, action, .. } = &write;
            let before = self.cluster.objects.get(key).cloned();
            let verb = action.verb();
            let stop = |cause| {
                let (key, why) = (key.clone(), format!("could not {action:?} {key}"));
                Stop::Failed(Box::new(FailedCall {
                    key,
                    verb,
                    why,
                    cause,
                }))
            };
            if let Err(failure) = self.cluster.perform(key, action) {
                self.say(format_args!("  {action:?} {key}: {failure:?}"));
                outcome.stop = Some(match failure {
                    Failure::Conflict => {
                        outcome.seen.push(self.read(key, false));
                        Stop::Outdated
                    }
                    Failure::Refused => stop(CallFailure::Refused(None)),
                });
                break;
            }
            if verb != Verb::Read {
                self.judge(unit, &write, before.as_deref(), planned_on)?;
                match self.fate() {
                    Fate::Heard => {}
                    Fate::Killed => return Ok(None),
                    Fate::Lost => {
                        outcome.stop = Some(stop(CallFailure::Unreachable));
                        break;
                    }
                }
            }
            let seen = self.read(key, matches!(action, Action::Create(_) | Action::Apply(_)));
            outcome.seen.push(match action {
                Action::Delete { uid, .. } => Seen::Deleted {
                    key: key.clone(),
                    uid: uid.clone(),
                },
                _ => seen,
            });
            outcome.done.push(write);
        }
        Ok(Some(outcome))
    }

    fn read(&mut self, key: &ObjectKey, just_applied: bool) -> Seen {
        match self.show(key) {
            Some(value) => Seen::Object {
                kind: key.kind.clone(),
                value,
                just_applied,
            },
            None => Seen::Absent(key.clone()),
        }
    }

    /// One for each stack of `shop` that has any, also terminating ones.
    fn list_pods(&self) -> Vec<Seen> {
        let pods = self.running.keys().map(|stack| {
            let labels = json!({"stackset": "shop", "stack-version": stack.strip_prefix("shop-")});
            let metadata =
                json!({"name": format!("{stack}-0"), "namespace": "default", "labels": labels});
            seen_pod(json!({"metadata": metadata}))
        });
        pods.collect()
    }

    fn list_ready_pods(&mut self) -> Vec<Seen> {
        let (filter, mut ready) = (PodFilter::Ready, Vec::new());
        let mut sieve = PodSieve::new(&filter);
        let stacks = self
            .cluster
            .objects
            .iter()
            .filter(|(key, _)| companions::is_of_shop(key));
        for mut pod in stacks.flat_map(|(_, it)| companions::pods(it)) {
            ready.extend(companions::is_ready(&pod).then(|| pod["metadata"]["uid"].clone()));
            if self.planted == Some(Planted::ListsUnreadyPods) {
                pod["status"]["conditions"][0]["status"] = "True".into();
            }
            sieve.add(pod);
        }
        self.listed_as_ready = ready;
        sieve.kept.into_iter().map(seen_pod).collect()
    }

    fn sieve_pods(&mut self, filter: &PodFilter) -> Vec<Seen> {
        let mut sieve = PodSieve::new(filter);
        self.listed_pods = self.plain_pods();
        for (name, config) in self.plain_pods().into_iter().filter(|_| {
            !matches!(
                self.planted,
                Some(Planted::OverlooksOldPods | Planted::IgnoresWhatPodsUse)
            )
        }) {
            let container = json!({"envFrom": [{"configMapRef": {"name": config}}]});
            sieve.add(json!({"metadata": {"name": name, "namespace": "default"}, "spec": {"containers": [container]}}));
        }
        sieve.kept.into_iter().map(seen_pod).collect()
    }

    pub fn measure(&mut self, question: &Question) -> Reading {
        let (stack, good, bad) = match question {
            Question::Prometheus(stack) => (Some(stack.clone()), 0.0, 0.9),
            Question::Http { address, .. } => {
                let mut all = self.cluster.objects.iter();
                let found =
                    all.find(|(_, object)| object["spec"]["clusterIP"] == address.ip().to_string());
                (found.map(|(key, _)| key.name.to_string()), 200.0, 500.0)
            }
        };
        let stack = stack.unwrap_or_default();
        let pods = self.cluster.objects.get(&key(Kind::DEPLOYMENT, &stack));
        let value =
            (pods.filter(|_| !self.is_blind)).map(|pods| if is_faulty(pods) { bad } else { good });
        self.say(format_args!("  (measured {value:?} of {stack})"));
        let finding = match value {
            Some(value) if value == good => Finding::Good,
            Some(_) => Finding::Bad,
            None => Finding::NoData,
        };
        let is_request = matches!(question, Question::Http { .. });
        (self.checker).measured(&stack, is_request, finding, self.elapsed);
        Ok(Vec::from_iter(value))
    }

    /// Shows the checkers a write that has taken effect.
    fn judge(
        &mut self,
        unit: &Unit,
        write: &Write,
        before: Option<&Value>,
        planned_on: &Objects,
    ) -> Verdict {
        let Write {
            key,
            action,
            notice,
            ..
        } = write;
        let after = self.cluster.objects.get(key).cloned();
        if self.verbose {
            let gist = gist(after.as_deref());
            self.say(format_args!("  {action:?} {key} {gist}"));
        }
        self.written.push(key.clone());
        self.events.extend(notice.iter().map(|notice| {
            if notice.message.ends_with(" again") {
                "Retried"
            } else {
                notice.reason
            }
        }));
        self.repository_checker.observe(planned_on, &self.checker);
        let refused = &self.agent.refused;
        let written = Written {
            key,
            cannot_record: refused.contains(&(self.set.key(), Verb::WriteStatus)),
            cannot_back_up: refused.contains(&(backup(), Verb::Write)),
            is_patch: matches!(action, Action::Patch(_)),
            before,
            after: after.as_deref(),
            cluster: &self.cluster.objects,
            told: &self.agent.told,
            planned_on,
            running: self.running.keys().map(String::as_str).collect(),
            mounted: self
                .plain_pods()
                .into_iter()
                .filter(|pod| self.listed_pods.contains(pod))
                .map(|(_, config)| config)
                .collect(),
            listed_as_ready: &self.listed_as_ready,
            now: self.elapsed,
            clock: self.cluster.now,
        };
        match *unit == Unit::Set(self.set.clone()) {
            true => self.checker.write(&written)?,
            false => self.repository_checker.write(&written)?,
        }
        self.repository_checker
            .observe(&self.cluster.objects, &self.checker);
        Ok(())
    }
}

fn seen_pod(value: Value) -> Seen {
    Seen::Object {
        kind: Kind::POD,
        value,
        just_applied: false,
    }
}

fn gist(object: Option<&Value>) -> String {
    let pointers = [
        "/metadata/annotations/stackpull.dev~1traffic",
        "/metadata/annotations/stackpull.dev~1rollout",
        "/spec/selector/stack-version",
        "/spec/replicas",
        "/spec/minReplicas",
        "/status/availableReplicas",
        "/status/phase",
        "/status/noTrafficSince",
        "/status/carried",
        "/status/prescalingStatus",
        "/status/traffic",
        "/status/rollout",
        "/status/conditions/0/reason",
    ];
    let found = pointers
        .iter()
        .filter_map(|pointer| Some((pointer.rsplit('/').next()?, object?.pointer(pointer)?)));
    found
        .map(|(name, value)| format!("{name}={value} "))
        .collect()
}
