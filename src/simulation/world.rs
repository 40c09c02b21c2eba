//! A repository, a cluster and the agent's replicas, and the passing of time among them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::agent::Agent;
use super::checker::{Checker, Promise, RepositoryChecker, Verdict, broken};
use super::cluster::{Cluster, count, key};
use super::commit::Commit;
use super::dice::Dice;
use super::planted::Planted;
use super::repository::Repository;
use crate::engine::{Config, Effect, Event, LeaseNews};
use crate::model::{Kind, Now, ObjectKey, SetId, Tick};
use crate::plan::base::{Features, Permits, UnitStatus};
use crate::release::Settings;

/// How long a pod that is told to stop takes to go.
const GRACE_PERIOD: Duration = Duration::from_secs(3);
/// No honest agent takes this many passes to come to rest. A crash forgets what was refused, so with
/// eleven refused routes, each write that gets through takes twelve passes.
const MOST_PASSES: usize = 1000;
/// For the loop that docs/simulation.md allows an agent that is killed after every write.
const MOST_PASSES_OF_A_LOOP: usize = 150;
const MOST_TIMERS: usize = 300;

pub struct World {
    /// The set that stories and mishaps are about.
    pub set: SetId,
    /// For the next process that starts.
    pub config: Config,
    pub repository: Repository,
    pub cluster: Cluster,
    pub checker: Checker,
    pub repository_checker: RepositoryChecker,
    pub dice: Dice,
    /// The chance, in percent, that the agent is killed after a write.
    pub crashes: u32,
    /// The chance that a write takes effect, and its answer is lost.
    pub lost_answers: u32,
    /// Stacks whose new pods do not start, by the beginning of their names.
    pub stuck: BTreeSet<String>,
    /// The stacks of `shop` that have pods, each with the time at which those that are terminating go.
    pub running: BTreeMap<String, Option<Duration>>,
    /// The ConfigMap that a pod of nobody's uses.
    pub foreign_pod: Option<String>,
    /// `plain_pods` when the agent last listed them, or was last at rest. It cannot know of later ones.
    pub listed_pods: Vec<(String, String)>,
    /// The uids of the pods that were ready when the agent last listed those of `shop`.
    pub listed_as_ready: Vec<serde_json::Value>,
    /// No check gets any data.
    pub is_blind: bool,
    pub is_git_down: bool,
    pub planted: Option<Planted>,
    /// What the planner of `shop` gets in place of the engine's, for a story with no other set.
    pub permits: Option<Permits>,
    /// What the Gateway's class lists.
    pub features: BTreeMap<ObjectKey, Features>,
    /// Real time, which unlike the agent's clock never goes back.
    pub elapsed: Duration,
    pub agent: Agent,
    pub standby: Option<Agent>,
    pub has_failed_over: bool,
    /// Of the last plan for `shop`.
    pub status: UnitStatus,
    /// The writes that took effect, but for those of the state.
    pub written: Vec<ObjectKey>,
    /// The reasons of their events.
    pub events: Vec<&'static str>,
    /// Of sets.
    pub plans: usize,
    /// Whether to print all that happens.
    pub verbose: bool,
}

impl World {
    pub fn new(settings: Settings) -> Self {
        let mut cluster = Cluster::default();
        cluster.now = super::on_call::START;
        let config = Config {
            settings,
            namespaces: Vec::new(),
            paths: Vec::new(),
            default_namespace: "default".into(),
            allowed_hosts: Vec::new(),
            source: "simulation".into(),
            key_secret: key(Kind::SECRET, "stackpull-key"),
            once: false,
            has_prometheus: true,
            most_rollouts: None,
        };
        let now = Now {
            wall: cluster.now,
            tick: Tick::default(),
        };
        let mut world = Self {
            set: SetId::new("default", "shop"),
            checker: Checker::new(&config.settings),
            repository_checker: RepositoryChecker::new(&config.settings),
            agent: Agent::new(config.clone(), now, &cluster.objects),
            config,
            repository: Repository::default(),
            cluster,
            dice: Dice(0),
            crashes: 0,
            lost_answers: 0,
            stuck: BTreeSet::new(),
            running: BTreeMap::new(),
            foreign_pod: None,
            listed_pods: Vec::new(),
            listed_as_ready: Vec::new(),
            is_blind: false,
            is_git_down: false,
            planted: None,
            permits: None,
            features: BTreeMap::new(),
            elapsed: Duration::ZERO,
            standby: None,
            has_failed_over: false,
            status: UnitStatus::default(),
            written: Vec::new(),
            events: Vec::new(),
            plans: 0,
            verbose: false,
        };
        world.set_leading(true);
        world
    }

    pub fn say(&self, what: std::fmt::Arguments) {
        if self.verbose {
            println!("{:9.1}  {what}", self.elapsed.as_secs_f64());
        }
    }

    pub fn now(&self) -> Now {
        Now {
            wall: self.cluster.now,
            tick: Tick(self.elapsed),
        }
    }

    /// The agent hears of it at once, and reads the tip in its next pass.
    pub fn commit(&mut self, commit: Commit) {
        let as_read = self
            .planted
            .map_or(commit.clone(), |fault| fault.misread_files(&commit, self));
        self.repository.commit(commit, &as_read);
        self.fetch();
    }

    /// The set's checker judges by the commit that the agent has come to, which may not be the tip.
    pub fn catch_checker_up(&mut self, commit: usize) {
        for next in self.checker.commit_count()..=commit {
            (self.checker).commit(&self.repository.commits[..=next], self.elapsed);
        }
    }

    pub fn wait(&mut self, time: Duration) {
        self.elapsed += time;
        self.cluster.now += time;
    }

    pub fn new_process(&self) -> Agent {
        Agent::new(self.config.clone(), self.now(), &self.cluster.objects)
    }

    /// A new process, which lists everything and remembers nothing.
    pub fn restart(&mut self) {
        self.spread_news();
        self.agent = self.new_process();
        self.set_leading(true);
    }

    fn set_leading(&mut self, is_leading: bool) {
        self.agent.is_leading = is_leading;
        let seems_to_lead = is_leading || self.planted == Some(Planted::LeadsWithoutTheLease);
        self.tell(Event::Lease(match seems_to_lead {
            true => LeaseNews::Leading,
            false => LeaseNews::Following(None),
        }));
    }

    /// The standby takes the Lease. Its watches are current by then, but its clone may be behind.
    pub fn fail_over(&mut self) {
        let Some(standby) = self.standby.take() else {
            return;
        };
        self.has_failed_over = true;
        self.set_leading(false);
        self.standby = Some(std::mem::replace(&mut self.agent, standby));
        self.deliver(100);
        self.set_leading(true);
    }

    fn crash(&mut self) {
        self.say(format_args!("  (the agent is killed)"));
        self.restart();
        if self.standby.is_some() && self.dice.chance(50) {
            self.fail_over();
        }
    }

    pub fn spread_news(&mut self) {
        let news = std::mem::take(&mut self.cluster.news);
        for agent in self.standby.iter_mut().chain([&mut self.agent]) {
            agent.news.extend(news.iter().cloned());
        }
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
        self.checker
            .gateway_follows(&self.cluster.objects, self.elapsed);
        changed
    }

    /// A Deployment's status stops counting a pod when it is told to stop, long before it is gone.
    fn follow_pods(&mut self) {
        let deployments = self.cluster.objects.iter();
        let with_pods: BTreeSet<&str> = deployments
            .filter(|(key, object)| {
                key.kind == Kind::DEPLOYMENT
                    && key.name.starts_with("shop-")
                    && count(&object["status"]["replicas"]) > 0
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

    fn next_wake(&self) -> Option<Duration> {
        let wake = self.agent.engine.borrow().next_wake();
        wake.map(|Tick(time)| time.saturating_sub(self.elapsed))
    }

    /// Lets a pause or a delay of the engine's own go by. Returns whether there was one.
    pub fn wait_out_a_pause(&mut self) -> bool {
        let is_paused = !self.agent.is_due && !self.agent.engine.borrow().is_settled();
        let left = self
            .next_wake()
            .filter(|left| is_paused && left.as_secs() < 5);
        self.wait(left.unwrap_or_default());
        left.is_some()
    }

    /// The engine plans all that is due, and then those plans' calls are made in any order. It runs
    /// only for an event or a timer, so a part that forgets to wake is found out.
    pub fn pass(&mut self) -> Verdict<bool> {
        if !self.agent.is_due && self.next_wake() != Some(Duration::ZERO) {
            return Ok(false);
        }
        let Some(mut calls) = self.think()? else {
            self.crash();
            return Ok(true);
        };
        let planned_on = self.agent.told.clone();
        while let Some(next) = self.dice.any(0..calls.len()) {
            match calls.remove(next) {
                Effect::Perform(unit, calls) => match self.perform(&unit, calls, &planned_on)? {
                    Some(outcome) => self.tell(Event::Performed(unit, outcome)),
                    None => {
                        self.crash();
                        break;
                    }
                },
                question => self.answer(question),
            }
        }
        if let Some(commit) = self.agent.recorded {
            self.repository_checker.agent_has_heard(commit);
        }
        self.stand_by()?;
        Ok(true)
    }

    /// The standby gets some of its events, and at times fetches.
    fn stand_by(&mut self) -> Verdict {
        let Some(standby) = self.standby.take_if(|_| self.dice.chance(30)) else {
            return Ok(());
        };
        self.standby = Some(std::mem::replace(&mut self.agent, standby));
        self.deliver(80);
        if self.dice.chance(30) {
            self.fetch();
        }
        for question in self.think()?.unwrap_or_default() {
            self.answer(question);
        }
        std::mem::swap(&mut self.agent, self.standby.as_mut().unwrap());
        Ok(())
    }

    /// Runs until nothing more happens without time passing.
    pub fn rest(&mut self) -> Verdict {
        let may_loop = self.crashes == 100 && self.cluster.refusing == Some(Kind::STACK_SET);
        for passes in 0..MOST_PASSES {
            if may_loop && passes == MOST_PASSES_OF_A_LOOP {
                return Ok(());
            }
            let changed = self.control(100);
            self.deliver(100);
            if self.pass()? || changed || self.wait_out_a_pause() {
                continue;
            }
            let is_settled = self.agent.engine.borrow().is_settled();
            let Some(recorded) = self.agent.recorded.filter(|_| is_settled) else {
                return Ok(());
            };
            self.catch_checker_up(recorded);
            self.listed_pods = self.plain_pods();

            let is_well = self.cluster.refusing.is_none() && self.agent.refused.is_empty();
            self.checker
                .holds_need_pods(&self.cluster.objects, is_well, self.elapsed);
            return (self.checker).at_rest(&self.cluster.objects, is_well, self.cluster.now);
        }
        let last = Vec::from_iter(self.written.iter().rev().take(4).map(ToString::to_string));
        broken(
            Promise::Silence,
            format!("it never comes to rest: {last:?}"),
        )
    }

    /// Runs until no timer is left.
    pub fn finish(&mut self) -> Verdict {
        let mut quiet = (self.written.len(), self.elapsed);
        for _ in 0..MOST_TIMERS {
            self.rest()?;
            if quiet.0 != self.written.len() {
                quiet = (self.written.len(), self.elapsed);
            }
            // No watch tells when a pod that is not ours goes, so the agent looks for it for ever.
            let only_polls = self.elapsed > quiet.1 + Duration::from_secs(4000)
                && self.has_a_pod_with_a_leftover();
            match self.next_wake().filter(|_| !only_polls) {
                Some(left) => self.wait(left),
                None => return Ok(()),
            }
        }
        broken(Promise::Silence, "it always has another timer")
    }

    /// The pods that are no stack's, each with the name of its ConfigMap.
    pub fn plain_pods(&self) -> Vec<(String, String)> {
        let running = self.cluster.objects.iter().filter_map(|(key, deployment)| {
            let container = &deployment["status"]["running"]["spec"]["containers"][0];
            let config = container["envFrom"][0]["configMapRef"]["name"].as_str()?;
            Some((format!("{}-0", key.name), config.into()))
        });
        Vec::from_iter(
            running.chain(
                self.foreign_pod
                    .clone()
                    .map(|config| ("foreign".into(), config)),
            ),
        )
    }

    fn has_a_pod_with_a_leftover(&self) -> bool {
        let in_git = &self.repository.tip().config_maps;
        self.plain_pods()
            .iter()
            .any(|(_, config)| !in_git.contains_key(config))
    }

    /// After `finish`, with nothing amiss but what Git itself has.
    pub fn judge_the_end(&self) -> Verdict {
        self.checker.end(&self.cluster.objects)?;
        (self.repository_checker).end(
            &self.repository.commits,
            &self.cluster.objects,
            &self.checker,
        )
    }
}
