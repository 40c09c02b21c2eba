//! One replica: the real engine, with the model in place of the driver's I/O.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::Value;

use super::checker::{Promise, Verdict, broken};
use super::cluster::Objects;
use super::companions;
use super::repository::{id, place};
use super::world::World;
use crate::engine::kinds::News;
use crate::engine::live::{self, Call, CallId, Change, Key, Scope, Versions};
use crate::engine::{Answer, Config, Effect, Engine, Event, Notification, Object, Query, Request};
use crate::manifest::annotations::reloader::Marks;
use crate::model::{Kind, Now, ObjectKey, Timestamp, marks};
use crate::plan::base::config::Digests;
use crate::plan::base::{Facts, Observed, Plan, Verb};
use crate::plan::set::{Input, plan};

/// An engine that takes more has units that queue each other for ever.
const MOST_STEPS: usize = 2000;

/// All that a crash loses.
pub struct Agent {
    pub engine: Rc<RefCell<Engine>>,
    pub is_leading: bool,
    /// The cluster as it has been shown: nobody can blame it for what it has not been told.
    pub told: Objects,
    /// The changes that its watches have not yet delivered.
    pub news: BTreeSet<ObjectKey>,
    /// The writes of `shop` that its last plan knew to be refused.
    pub refused: BTreeSet<(ObjectKey, Verb)>,
    /// It has had an event since its last step.
    pub is_due: bool,
    /// The commit that the state had when it last heard of it.
    pub recorded: Option<usize>,
    watched: BTreeSet<Kind>,
    config_watches: BTreeMap<CallId, Scope>,
}

impl Agent {
    pub fn new(config: Config, now: Now, cluster: &Objects) -> Self {
        Self {
            engine: Rc::new(Engine::new(config, now).into()),
            is_leading: false,
            told: cluster.clone(),
            news: BTreeSet::new(),
            refused: BTreeSet::new(),
            is_due: true,
            recorded: None,
            watched: BTreeSet::new(),
            config_watches: BTreeMap::new(),
        }
    }
}

fn is_ours(object: &Value) -> bool {
    object["metadata"]["labels"][marks::AGENT] == "stackpull"
}

impl World {
    pub fn tell(&mut self, event: Event) {
        if let Event::Stored(Ok(stored)) = &event {
            self.agent.recorded = stored.state.commit.as_ref().map(|it| place(it.as_str()));
        }
        self.agent.engine.borrow_mut().handle(event, self.now());
        self.agent.is_due = true;
    }

    pub fn fetch(&mut self) {
        let tip = (self.repository.commits.len().checked_sub(1)).filter(|_| !self.is_git_down);
        let tip = tip.map(|tip| id(self.planted.map_or(tip, |fault| fault.misfetch(tip, self))));
        let (began, tip) = (self.now().tick, tip.ok_or("no answer".into()));
        self.tell(Event::Fetched { began, tip });
    }

    /// Each waiting watch event arrives with this chance.
    pub fn deliver(&mut self, percent: u32) {
        self.spread_news();
        for key in self.agent.news.clone() {
            if !self.dice.chance(percent) {
                continue;
            }
            let found = self.show(&key);
            self.agent.news.remove(&key);
            let gone = || Object::new(&key.kind, self.cluster.tombstone(&key));
            let object = found.clone().map(|found| Object::new(&key.kind, found));
            let scopes = self.agent.config_watches.iter();
            let mut events = Vec::from_iter(scopes.filter(|(_, scope)| scope.0 == key.kind).map(
                |(call, scope)| {
                    let change = match &object {
                        Some(object) => Change::Put(live::Seen::of(object), key.clone()),
                        None => Change::Gone(key.clone()),
                    };
                    Event::Config(*call, live::News::Watched(scope.clone(), change))
                },
            ));
            if self.agent.watched.contains(&key.kind) {
                let news = match object.filter(|_| found.as_ref().is_some_and(is_ours)) {
                    Some(object) => News::Put("".into(), object),
                    None => News::Gone(gone()),
                };
                events.push(Event::Watched(key.kind.clone(), news));
            }
            events.extend(self.pod_event(&key));
            events.into_iter().for_each(|event| self.tell(event));
        }
    }

    /// A change of a stack's Deployment stands for one of its pods too.
    fn pod_event(&self, deployment: &ObjectKey) -> Option<Event> {
        let is_watched =
            companions::is_of_shop(deployment) && self.agent.watched.contains(&Kind::POD);
        let mut pod = self.cluster.tombstone(deployment);
        pod["metadata"]["name"] = format!("{}-0", deployment.name).into();
        pod["metadata"]["labels"] = serde_json::json!({marks::SET: "shop"});
        is_watched.then(|| Event::Watched(Kind::POD, News::Gone(Object::new(&Kind::POD, pod))))
    }

    /// The object as the agent gets it.
    pub fn show(&mut self, key: &ObjectKey) -> Option<Value> {
        let Some(object) = self.cluster.objects.get(key) else {
            self.agent.told.remove(key);
            return None;
        };
        self.agent.told.insert(key.clone(), object.clone());
        let mut object = Value::clone(object);
        self.planted.inspect(|fault| fault.misshow(&mut object));
        Some(object)
    }

    /// Steps the engine until it is idle. Returns the effects that take a while, and None if the
    /// agent was killed.
    pub fn think(&mut self) -> Verdict<Option<Vec<Effect>>> {
        let (engine, mut calls) = (self.agent.engine.clone(), Vec::new());
        self.repository_checker
            .observe(&self.agent.told, &self.checker);
        for _ in 0..MOST_STEPS {
            let (now, mut verdict) = (self.now(), Ok(()));
            let effects = engine
                .borrow_mut()
                .step_with(now, &mut |input, observed, now| {
                    // The engine catches a panic, which would otherwise go unnoticed.
                    verdict = broken(Promise::Convergence, "the planner has panicked");
                    let plan = self.plan(input, observed, now);
                    verdict = self.checker.words(&plan);
                    plan
                });
            verdict?;
            let Some(effects) = effects else {
                self.agent.is_due = false;
                return Ok(Some(calls));
            };
            for effect in effects {
                let is_leaders = matches!(
                    effect,
                    Effect::Store(_)
                        | Effect::Perform(..)
                        | Effect::Notify(Notification::Commit(_))
                );
                if is_leaders && !self.agent.is_leading {
                    return broken(Promise::OneLeader, "a standby acts");
                }
                match effect {
                    Effect::Store(stored) => match self.store(*stored)? {
                        Some(answer) => self.tell(Event::Stored(answer.map(Box::new))),
                        None => return Ok(None),
                    },
                    // With a planted fault, the checker may have been shown other outcomes.
                    Effect::Notify(Notification::Commit(outcome)) if self.planted.is_none() => self
                        .repository_checker
                        .announced(&serde_json::json!(outcome))?,
                    Effect::Perform(..) | Effect::Ask(_) => calls.push(effect),
                    _ => self.answer(effect),
                }
            }
        }
        broken(Promise::Silence, "the engine is never idle")
    }

    fn plan(&mut self, input: Input, observed: &Observed, now: Timestamp) -> Plan {
        self.plans += 1;
        if *input.set != self.set || !self.agent.is_leading {
            let permits = self.planted.and_then(|fault| fault.permits());
            let permits = permits.as_ref().unwrap_or(input.permits);
            return plan(Input { permits, ..input }, observed, now);
        }
        self.catch_checker_up(place(input.facts.commit.unwrap().as_str()));
        self.agent.refused = observed.refused.keys().cloned().collect();
        let permits = self.permits.clone();
        let input = Input {
            permits: permits.as_ref().unwrap_or(input.permits),
            facts: &Facts {
                features: &self.features,
                ..*input.facts
            },
            ..input
        };
        let plan = match self.planted {
            Some(fault) => fault.plan(input, observed, self),
            None => plan(input, observed, now),
        };
        self.status = plan.status.clone();
        plan
    }

    /// For every effect that changes nothing.
    pub fn answer(&mut self, effect: Effect) {
        match effect {
            Effect::Fetch => self.fetch(),
            Effect::Read(Request {
                range, is_first, ..
            }) => {
                let mut commit = self.repository.read(&range, is_first);
                self.planted
                    .inspect(|fault| fault.misread_commit(&mut commit));
                self.tell(Event::Read(range, Ok(commit)));
            }
            Effect::Watch(kind) => self.watch(kind),
            Effect::Load => self.tell(Event::Stored(Ok(self.cluster.stored().into()))),
            Effect::Ask(Query::Recall(recall, wanted)) => {
                let tip = place(recall.tip.as_str());
                let answers = wanted
                    .into_iter()
                    .map(|it| (it.clone(), self.repository.recall(tip, &it)));
                self.tell(Event::Answered(Answer::Recall(recall, answers.collect())));
            }
            Effect::Ask(Query::Edits(range)) => {
                let mut edits = self.repository.edits(&range, &self.config.settings);
                self.planted
                    .inspect(|fault| fault.misread_edits(&mut edits));
                self.tell(Event::Answered(Answer::Edits(range, edits)));
            }
            Effect::Ask(Query::Probe(set, probe)) => {
                let reading = self.measure(&probe.question);
                self.tell(Event::Answered(Answer::Probe(set, probe.id, reading)));
            }
            Effect::Config(id, call) => self.call_for_config(id, call),
            Effect::Ask(Query::Features(_)) | Effect::Notify(_) => {}
            Effect::Ask(Query::Renewal(_)) | Effect::StandAside | Effect::Exit(_) => {
                unreachable!("no history leads to this effect")
            }
            Effect::Perform(..) | Effect::Store(_) => unreachable!(),
        }
    }

    fn watch(&mut self, kind: Kind) {
        if self.cluster.missing.as_ref() == Some(&kind) {
            return self.tell(Event::Watched(kind, News::Missing));
        }
        let found = News::Found {
            is_namespaced: true,
            watches: 1,
        };
        self.agent.told.retain(|key, _| key.kind != kind);
        let mut all = vec![found, News::Listing("".into())];
        for key in self.cluster.keys(&kind) {
            let object = self.show(&key).filter(is_ours);
            all.extend(object.map(|object| News::Put("".into(), Object::new(&kind, object))));
        }
        for news in all.into_iter().chain([News::Listed("".into())]) {
            self.tell(Event::Watched(kind.clone(), news));
        }
        self.agent.watched.insert(kind);
    }

    fn call_for_config(&mut self, id: CallId, call: Call) {
        let news = match call {
            Call::LoadKey(_) => live::News::Key(Ok(Key([7; 32].into()))),
            Call::Read(key, secret) => {
                let mut object = self.cluster.objects.get(&key).map(|it| Value::clone(it));
                if let (Some(fault), Some(object)) = (self.planted, &mut object) {
                    fault.misread_config(object, self);
                }
                let reading = object.map_or((Digests::Absent, None), |object| {
                    (secret.read(&key, &object), Some(Marks::of(&|_| None)))
                });
                live::News::Read(key, Ok(reading))
            }
            Call::Watch(scope) => {
                let mut versions = Versions::default();
                for key in self.cluster.keys(&scope.0) {
                    let object = Object::new(&key.kind, Value::clone(&self.cluster.objects[&key]));
                    versions.put(&key, live::Seen::of(&object));
                }
                self.agent.config_watches.insert(id, scope.clone());
                live::News::Watched(scope, Change::Listed(versions))
            }
            Call::Stop => return drop(self.agent.config_watches.remove(&id)),
        };
        self.tell(Event::Config(id, news));
    }
}
