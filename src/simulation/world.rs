//! A repository, a cluster, and between them a loop that drives the planner as the agent does.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash};
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::checker::{Checker, Finding, Promise, Verdict, Written, broken};
use super::cluster::{Cluster, Failure, Objects, count, key};
use super::commit::{Commit, is_faulty};
use super::dice::Dice;
use super::planted::Planted;
use super::repository::Repository;
use crate::engine::{Outcome, Stop};
use crate::model::fault::Fault;
use crate::model::names::{Kind, ObjectKey, SetId};
use crate::plan::base::{
    Action, Ask, Author, Facts, Features, Live, Look, Observed, Permits, Plan, Probe, Question,
    Reading, Verb, Write,
};
use crate::plan::set::{Input, plan};
use crate::release::{Desired, Recalled, Settings, Wanted};

const BACK_OFF: Duration = Duration::from_secs(5);
/// After a call that got no answer, the agent leaves the set alone for this long.
const PAUSE: Duration = Duration::from_millis(250);
/// How long a pod that is told to stop takes to go.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
/// No honest set takes this many passes to come to rest. A crash forgets what was refused, so with
/// eleven refused routes, each write that gets through takes twelve passes.
const MOST_PASSES: usize = 600;
/// With nothing recorded and nothing remembered, it takes the same measurement for ever.
const MOST_PASSES_WITHOUT_A_RECORD: usize = 150;

pub struct World {
    pub set: SetId,
    pub settings: Settings,
    pub repository: Repository,
    pub cluster: Cluster,
    pub checker: Checker,
    pub dice: Dice,
    /// The chance, in percent, that the agent is killed after a write.
    pub crashes: u32,
    /// The chance that a write takes effect, and its answer is lost.
    pub lost_answers: u32,
    /// Stacks whose new pods do not start, by the beginning of their names.
    pub stuck: BTreeSet<String>,
    /// The stacks that have pods, each with the time at which those that are terminating go.
    running: BTreeMap<String, Option<Duration>>,
    /// No check gets any data.
    pub is_blind: bool,
    pub planted: Option<Planted>,
    /// What the planner gets in place of the engine's, for a story about one set.
    pub permits: Option<Permits>,
    pub has_prometheus: bool,
    pub most_rollouts: Option<usize>,
    /// What the Gateway's class lists.
    pub features: BTreeMap<ObjectKey, Features>,
    /// Real time, which unlike the agent's clock never goes back.
    pub elapsed: Duration,
    pub agent: Agent,
    pub desired: Result<Desired, Vec<Fault>>,
    pub last_plan: Plan,
    /// The writes that took effect.
    pub written: Vec<ObjectKey>,
    /// The reasons of their events.
    pub events: Vec<&'static str>,
    pub plans: usize,
    /// Of every write and report, to show that a change of the code is no change of behaviour.
    pub trace: DefaultHasher,
    /// Whether to print all that happens.
    pub verbose: bool,
}

/// All that a crash loses.
#[derive(Default)]
pub struct Agent {
    pub observed: Observed,
    /// The same objects, for the checker: nobody can blame the planner for what it has not been told.
    pub told: Objects,
    pub recalled: BTreeMap<String, Recalled>,
    pub readings: BTreeMap<String, Option<Reading>>,
    retry: Option<Duration>,
    paused: Option<Duration>,
    wake: Option<Timestamp>,
    is_due: bool,
}

impl World {
    pub fn new(settings: Settings) -> Self {
        let mut cluster = Cluster::default();
        cluster.now = "2030-01-01T00:00:00Z".parse().unwrap();
        Self {
            set: SetId::new("default", "shop"),
            checker: Checker::new(&settings),
            settings,
            repository: Repository::default(),
            cluster,
            dice: Dice(0),
            crashes: 0,
            lost_answers: 0,
            stuck: BTreeSet::new(),
            running: BTreeMap::new(),
            is_blind: false,
            planted: None,
            permits: None,
            has_prometheus: true,
            most_rollouts: None,
            features: BTreeMap::new(),
            elapsed: Duration::ZERO,
            agent: Agent::default(),
            desired: Err(Vec::new()),
            last_plan: Plan::default(),
            written: Vec::new(),
            events: Vec::new(),
            plans: 0,
            trace: DefaultHasher::new(),
            verbose: false,
        }
    }

    pub fn say(&self, what: std::fmt::Arguments) {
        if self.verbose {
            println!("{:9.1}  {what}", self.elapsed.as_secs_f64());
        }
    }

    pub fn commit(&mut self, commit: Commit) {
        self.repository.commit(commit);
        self.checker.commit(&self.repository.commits, self.elapsed);
        let desired = self.repository.desired(&self.set, &self.settings);
        if desired.is_ok() || self.planted != Some(Planted::IgnoresErrors) {
            self.desired = desired;
        }
        self.agent.recalled.clear();
        self.forget_pods();
        self.agent.is_due = true;
    }

    pub fn wait(&mut self, time: Duration) {
        self.elapsed += time;
        self.cluster.now += time;
    }

    /// A new process, which lists everything and remembers nothing.
    pub fn restart(&mut self) {
        let Agent {
            mut observed, told, ..
        } = std::mem::take(&mut self.agent);
        observed
            .objects
            .values_mut()
            .for_each(|live| live.just_applied = false);
        // Cheaper than a list, and the same: only what is in `news` differs.
        self.agent.observed.objects = observed.objects;
        self.agent.told = told;
        self.agent.is_due = true;
        self.deliver(100);
    }

    /// Each waiting watch event arrives with this chance.
    pub fn deliver(&mut self, percent: u32) {
        for key in self.cluster.news.clone() {
            if self.dice.chance(percent) {
                self.read(&key, false);
            }
        }
    }

    fn read(&mut self, key: &ObjectKey, just_applied: bool) {
        self.cluster.news.remove(key);
        let Agent { observed, told, .. } = &mut self.agent;
        observed.objects.remove(key);
        observed.foreign.remove(key);
        told.remove(key);
        if let Some(object) = self.cluster.objects.get(key) {
            let live = Live {
                value: Value::clone(object),
                just_applied,
            };
            let is_ours = live.belongs_to(&self.settings.id)
                || self.planted == Some(Planted::TakesWhatIsNotOurs);
            let cache = if is_ours {
                &mut observed.objects
            } else {
                &mut observed.foreign
            };
            cache.insert(key.clone(), live);
            told.insert(key.clone(), object.clone());
        }
        self.agent.is_due = true;
    }

    /// Each object's controller gets a turn with this chance. Returns whether anything changed.
    pub fn control(&mut self, percent: u32) -> bool {
        let mut changed = false;
        for key in self.cluster.objects.keys().cloned().collect::<Vec<_>>() {
            let starts = match self.stuck.iter().any(|stuck| key.name.starts_with(stuck)) {
                true => 0,
                false if percent < 100 && self.dice.chance(40) => 1,
                false => u32::MAX,
            };
            changed |= self.dice.chance(percent) && self.cluster.control(&key, starts);
        }
        self.follow_pods();
        changed
    }

    /// A Deployment's status stops counting a pod when it is told to stop, long before it is gone.
    fn follow_pods(&mut self) {
        let deployments = self.cluster.objects.iter();
        let with_pods: BTreeSet<&str> = deployments
            .filter(|(key, object)| {
                key.kind == Kind::DEPLOYMENT && count(&object["status"]["replicas"]) > 0
            })
            .map(|(key, _)| &*key.name)
            .collect();
        let now = self.elapsed;
        self.running.retain(|stack, gone| {
            *gone = (!with_pods.contains(&**stack)).then(|| gone.unwrap_or(now + GRACE_PERIOD));
            gone.is_none_or(|gone| now < gone)
        });
        for stack in with_pods {
            if !self.running.contains_key(stack) {
                self.running.insert(stack.into(), None);
            }
        }
    }

    fn list_pods(&mut self) {
        for stack in self.running.keys() {
            let labels = json!({"stackset": "shop", "stack-version": stack.strip_prefix("shop-")});
            let pod = json!({"metadata": {"name": stack, "labels": labels}});
            (self.agent.observed.foreign).insert(key(Kind::POD, &format!("{stack}-0")), pod.into());
        }
        self.agent.is_due = true;
    }

    /// No watch keeps a list current, so the agent drops it with each write, timer and commit.
    fn forget_pods(&mut self) {
        let observed = &mut self.agent.observed;
        observed.foreign.retain(|key, _| key.kind != Kind::POD);
        observed.looked.retain(|look| look.key().kind != Kind::POD);
    }

    pub fn wait_out_a_pause(&mut self) -> bool {
        let left = (self.agent.paused).and_then(|until| until.checked_sub(self.elapsed));
        self.wait(left.unwrap_or_default());
        left.is_some()
    }

    pub fn plan(&mut self) -> Plan {
        self.plans += 1;
        let missing = self.cluster.missing.iter();
        self.agent.observed.unavailable = missing
            .map(|kind| (kind.clone(), format!("{kind} is not installed")))
            .collect();
        let author = Author {
            commit: self.repository.tip_id().unwrap().clone(),
            is_urgent: self.repository.tip().is_urgent,
        };
        let facts = &Facts {
            commit: self.repository.tip_id(),
            author: Some(&author),
            recalled: &self.agent.recalled,
            readings: &self.agent.readings,
            features: &self.features,
            has_prometheus: self.has_prometheus,
            has_rollout_limit: self.most_rollouts.is_some(),
            ..Facts::NONE
        };
        let input = Input {
            set: &self.set,
            desired: self.desired.as_ref().map_err(Vec::as_slice),
            settings: &self.settings,
            facts,
            permits: self.permits.as_ref().unwrap_or(&Permits::ALL),
        };
        match self.planted {
            Some(fault) => fault.plan(input, self),
            None => plan(input, &self.agent.observed, self.cluster.now),
        }
    }

    /// One pass, if the agent has a reason for one: so a plan that forgets to wake is found out.
    pub fn pass(&mut self) -> Verdict<bool> {
        let (agent, elapsed) = (&mut self.agent, self.elapsed);
        if agent.paused.is_some_and(|until| elapsed < until) {
            return Ok(false);
        }
        let is_retry = agent.retry.take_if(|retry| *retry <= elapsed).is_some();
        if is_retry {
            agent.observed.refused.clear();
        }
        let has_woken = agent.paused.take().is_some()
            || is_retry
            || agent.wake.is_some_and(|wake| wake <= self.cluster.now);
        if !std::mem::take(&mut agent.is_due) && !has_woken {
            return Ok(false);
        }
        if has_woken {
            self.forget_pods();
        }
        let plan = self.plan();
        self.checker.words(&plan)?;
        (json!(plan.status.report).to_string(), plan.wake).hash(&mut self.trace);
        self.agent.wake = plan.wake;
        for look in plan.looks() {
            match look {
                Look::One(key) => self.read(key, false),
                Look::All(_) => self.list_pods(),
            }
            self.agent.observed.looked.insert(look.clone());
        }
        for ask in &plan.asks {
            let Ask::Recall(name) = ask else { continue };
            let wanted = Wanted {
                set: self.set.clone(),
                name: name.clone(),
                commit: None,
            };
            self.agent
                .recalled
                .insert(name.clone(), self.repository.recall(&wanted));
            self.agent.is_due = true;
        }
        let probes = Vec::from_iter(plan.asks.iter().filter_map(|ask| match ask {
            Ask::Probe(probe) => Some(probe),
            _ => None,
        }));
        let readings = &mut self.agent.readings;
        readings.retain(|id, _| probes.iter().any(|probe| probe.id == *id));
        probes.iter().for_each(|probe| self.measure(probe));
        if plan.writes.is_empty() && plan.looks().next().is_none() {
            self.forget_pods();
        }
        match self.perform(&plan.writes)? {
            Some(outcome) => self.hear(outcome),
            None => self.restart(),
        }
        self.last_plan = plan;
        Ok(true)
    }

    fn measure(&mut self, Probe { id, question }: &Probe) {
        if self.agent.readings.contains_key(id) {
            return;
        }
        let (stack, good, bad) = match question {
            Question::Prometheus(stack) => (Some(stack.clone()), 0.0, 0.9),
            Question::Http { address, .. } => {
                let found =
                    self.cluster.objects.iter().find(|(_, object)| {
                        object["spec"]["clusterIP"] == address.ip().to_string()
                    });
                (found.map(|(key, _)| key.name.to_string()), 200.0, 500.0)
            }
        };
        let stack = stack.unwrap_or_default();
        let pods = self
            .cluster
            .objects
            .get(&key(Kind::DEPLOYMENT, &stack))
            .filter(|_| !self.is_blind);
        let value = pods.map(|pods| if is_faulty(pods) { bad } else { good });
        self.say(format_args!("  (measured {value:?} of {stack})"));
        let finding = match value {
            Some(value) if value == good => Finding::Good,
            Some(_) => Finding::Bad,
            None => Finding::NoData,
        };
        let is_request = matches!(question, Question::Http { .. });
        (self.checker).measured(&stack, is_request, finding, self.elapsed);
        self.agent
            .readings
            .insert(id.clone(), Some(Ok(Vec::from_iter(value))));
        self.agent.is_due = true;
    }

    /// As the agent's writer does it. None if the agent is killed on the way.
    fn perform(&mut self, writes: &[Write]) -> Verdict<Option<Outcome>> {
        let planned_on = self.agent.told.clone();
        let mut outcome = Outcome::default();
        for write in writes {
            let Write { key, action, .. } = write;
            let before = self.cluster.objects.get(key).cloned();
            let result = self.cluster.perform(key, action);
            self.agent.is_due = true;
            let (verb, why) = (action.verb(), || format!("could not {action:?} {key}"));
            if let Err(failure) = result {
                self.say(format_args!("  {action:?} {key}: {failure:?}"));
                outcome.stop = Some(match failure {
                    Failure::Conflict => {
                        self.read(key, false);
                        Stop::Outdated
                    }
                    Failure::Refused => Stop::Refused {
                        key: key.clone(),
                        verb,
                        why: why(),
                        invalid: None,
                    },
                });
                break;
            }
            if verb == Verb::Read {
                continue;
            }
            self.judge(write, before.as_deref(), &planned_on)?;
            self.wait(Duration::from_millis(10));
            if self.dice.chance(self.crashes) {
                return Ok(None);
            }
            if self.dice.chance(self.lost_answers) {
                self.say(format_args!("  (the answer is lost)"));
                outcome.stop = Some(Stop::Unreachable {
                    key: key.clone(),
                    verb,
                    why: why(),
                    is_timeout: false,
                });
                break;
            }
            self.read(key, matches!(action, Action::Create(_) | Action::Apply(_)));
            outcome.done.push(write.clone());
        }
        Ok(Some(outcome))
    }

    /// As `Agent::hear_outcome`: a refused write is left out for a while, and a lost answer pauses
    /// the set, which is then planned afresh from a cache that may lack the write.
    fn hear(&mut self, outcome: Outcome) {
        if (outcome.done.iter()).any(|write| write.action.verb() != Verb::WriteStatus) {
            self.forget_pods();
        }
        match outcome.stop {
            Some(Stop::Refused { key, verb, why, .. }) => {
                self.agent.observed.refused.insert((key, verb), why);
                self.agent.retry.get_or_insert(self.elapsed + BACK_OFF);
            }
            Some(Stop::Unreachable { .. }) => self.agent.paused = Some(self.elapsed + PAUSE),
            Some(Stop::Outdated) | None => {}
        }
    }

    /// Shows the checker a write that has taken effect.
    fn judge(&mut self, write: &Write, before: Option<&Value>, planned_on: &Objects) -> Verdict {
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
        (key, &after, notice.as_ref().map(|notice| &notice.message)).hash(&mut self.trace);
        self.written.push(key.clone());
        self.events.extend(notice.iter().map(|notice| {
            if notice.message.ends_with(" again") {
                "Retried"
            } else {
                notice.reason
            }
        }));
        let refused = &self.agent.observed.refused;
        self.checker.write(&Written {
            key,
            cannot_record: refused.contains_key(&(self.set.key(), Verb::WriteStatus)),
            cannot_back_up: refused.contains_key(&(super::checker::backup(), Verb::Write)),
            is_patch: matches!(action, Action::Patch(_)),
            before,
            after: after.as_deref(),
            cluster: &self.cluster.objects,
            told: &self.agent.told,
            planned_on,
            running: self.running.keys().map(String::as_str).collect(),
            now: self.elapsed,
        })
    }

    /// Runs until nothing more happens without time passing.
    pub fn rest(&mut self) -> Verdict {
        let has_no_record = self.crashes == 100 && self.cluster.refusing == Some(Kind::STACK_SET);
        for passes in 0..MOST_PASSES {
            if has_no_record && passes == MOST_PASSES_WITHOUT_A_RECORD {
                return Ok(());
            }
            let changed = self.control(100);
            self.deliver(100);
            if !self.pass()? && !changed && !self.wait_out_a_pause() {
                let is_well = self.cluster.refusing.is_none() && self.agent.retry.is_none();
                return self
                    .checker
                    .at_rest(&self.cluster.objects, is_well, self.cluster.now);
            }
        }
        broken(
            Promise::Silence,
            format!("it never comes to rest: {:?}", self.last_plan.writes),
        )
    }

    /// Runs until no timer is left.
    pub fn finish(&mut self) -> Verdict {
        for _ in 0..60 {
            self.rest()?;
            let left = self
                .agent
                .wake
                .and_then(|wake| wake.duration_since(self.cluster.now).try_into().ok());
            match left.max(self.agent.retry.map(|_| BACK_OFF)) {
                Some(left) => self.wait(left),
                None => return Ok(()),
            }
        }
        broken(Promise::Silence, "it always has another timer")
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
