//! Removes the plain objects that have left Git, a step at a time, and says what holds each that stays.

use std::collections::{BTreeMap, BTreeSet};

use crate::manifest::Snapshot;
use crate::model::{Kind, ObjectKey, Timestamp, after};
use crate::plan::base::{
    Dependents, Live, Notice, Observed, Obstacle, Plan, PlanBuilder, Poll, Rank, Remaining, Report,
    Wait, WriteState, rank,
};
use crate::plan::rules::removal::dependents::{self, Earlier, Step};
use crate::plan::rules::removal::{
    self, Cause, Kept, Origin, Pruning, Surroundings, Unhealthy, Users, may_remove,
};
use crate::release::Settings;

/// A router may still send requests to these when their successor has just become healthy.
const DRAINED: [Kind; 4] = [
    Kind::DEPLOYMENT,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::SERVICE,
];

/// The plan observes all of `leaving`.
pub struct Input<'a> {
    /// The plain objects and the sets that have left Git.
    pub leaving: &'a BTreeMap<ObjectKey, Origin>,
    pub unhealthy: &'a [Unhealthy<'a>],
    pub pruning: Pruning<'a>,
    pub snapshot: &'a Snapshot,
    pub settings: &'a Settings,
    pub last: Option<&'a Report>,
}

type Leftover<'a> = (&'a ObjectKey, &'a Live);

struct Pruner<'a> {
    input: &'a Input<'a>,
    plan: PlanBuilder<'a>,
    users: Users,
    earlier: Vec<Earlier<'a>>,
    remaining: BTreeMap<ObjectKey, Remaining>,
}

/// `users` are our workloads in the namespaces of what has left.
pub fn leftovers<'a>(
    input: &'a Input<'a>,
    users: Users,
    observed: &'a Observed,
    now: Timestamp,
) -> Plan {
    let mut pruner = Pruner {
        input,
        plan: PlanBuilder::new(observed, now),
        users,
        earlier: Vec::new(),
        remaining: BTreeMap::new(),
    };
    let mut steps = BTreeMap::<Step, Vec<Leftover>>::new();
    for (key, live) in input
        .leaving
        .keys()
        .filter_map(|key| observed.objects.get_key_value(key))
    {
        let is_plain = key.kind != Kind::STACK_SET;
        let is_kept = removal::is_kept(key, live);
        if is_plain
            && (is_kept
                || pruner
                    .users
                    .of(key)
                    .iter()
                    .any(|user| pruner.is_of_kept_set(user)))
        {
            pruner.plan.release(key, live);
        }
        if !is_kept {
            steps
                .entry(dependents::step(key, live))
                .or_default()
                .push((key, live));
        }
    }
    if pruner.hold(&steps).is_none() {
        for (step, all) in &steps {
            if pruner.take(*step, all).is_none() {
                // What was not come to must not pass for gone.
                let rest = steps
                    .range(step..)
                    .flat_map(|(_, all)| all)
                    .filter(|(key, _)| key.kind != Kind::STACK_SET);
                let wait = pruner.plan.waits.last().cloned().unwrap_or(Wait::Pruning);
                pruner
                    .remaining
                    .extend(rest.map(|(key, _)| ((*key).clone(), wait.clone().into())));
                break;
            }
        }
    }
    let Pruner {
        plan, remaining, ..
    } = pruner;
    let report = match plan.waits.is_empty() {
        true => Report::ready(),
        false => Report::of_waits(&plan.waits),
    };
    plan.finish(Report {
        remaining,
        ..report
    })
}

impl<'a> Pruner<'a> {
    /// Such a set's config is released with it. The user is one of its stacks or, once another agent
    /// has those, a pod.
    fn is_of_kept_set(&self, user: &ObjectKey) -> bool {
        let objects = &self.plan.observed.objects;
        let Some(set) = self.users.set_of(user) else {
            return false;
        };
        let set = ObjectKey::new(Kind::STACK_SET, &user.namespace, set);
        !self.input.snapshot.objects.contains_key(&set)
            && objects
                .get(&set)
                .is_none_or(|live| removal::is_kept(&set, live))
    }

    /// A hold holds everything: the config of a workload that stays must not go.
    fn hold(&mut self, steps: &BTreeMap<Step, Vec<Leftover>>) -> Option<()> {
        let all = steps.values().flatten();
        let plain = Vec::from_iter(
            all.filter(|(key, live)| key.kind != Kind::STACK_SET && !live.is_terminating()),
        );
        let hold = plain.iter().find_map(|(key, live)| {
            match may_remove(key, live, Cause::LeftGit(self.input.pruning)) {
                Err(Kept::Held(hold)) => Some(hold),
                _ => None,
            }
        })?;
        let first = plain.iter().map(|(key, _)| *key).min()?.clone();
        let wait = Wait::PruningHeld {
            first,
            more: plain.len() - 1,
            why: hold.fault(),
        };
        self.remaining.extend(
            plain
                .iter()
                .map(|(key, _)| ((*key).clone(), wait.clone().into())),
        );
        self.plan.wait(wait);
        Some(())
    }

    /// None until the cluster has told what else uses the step's objects.
    fn take(&mut self, step: Step, all: &[Leftover<'a>]) -> Option<()> {
        let mut staying = Vec::new();
        let mut free = Vec::new();
        for (key, live) in all.iter().copied() {
            match self.wait_of(key, live) {
                Some(remaining) => staying.push((key, live, remaining)),
                None => free.push((key, live)),
            }
        }
        // Only now are lists worth it: nothing that the agent watches holds these.
        let keys = BTreeSet::from_iter(free.iter().map(|(key, _)| (*key).clone()));
        let makers = keys
            .iter()
            .filter(|key| step == Step::Operated || rank(&key.kind) == Rank::Other);
        let owners = self
            .users
            .add_owners_of_secrets(&makers.map(|key| &*key.namespace).collect(), &mut self.plan);
        self.users.add_pods(&keys, &mut self.plan).and(owners)?;
        for (key, live) in free {
            let remaining = self.delete(key, live);
            staying.push((key, live, remaining));
        }
        for (key, live, remaining) in staying {
            let fetch = self.input.leaving.get(key).and_then(|origin| origin.fetch);
            self.earlier.push(Earlier {
                key,
                live,
                fetch,
                wait: remaining.wait.clone(),
            });
            self.remaining
                .extend((step != Step::Sets).then(|| (key.clone(), remaining)));
        }
        Some(())
    }

    fn last(&self, key: &ObjectKey) -> Option<&'a Remaining> {
        self.input.last?.remaining.get(key)
    }

    fn with_cause<T>(
        &self,
        key: &ObjectKey,
        has_drained: bool,
        decide: impl FnOnce(Cause) -> T,
    ) -> T {
        let Input {
            leaving,
            unhealthy,
            snapshot,
            settings,
            ..
        } = *self.input;
        let mut users = self.users.of(key);
        if [Kind::NAMESPACE, Kind::CRD].contains(&key.kind) {
            let is_going = |other: &&ObjectKey| {
                self.earlier.iter().any(|it| {
                    it.key == *other && !matches!(&it.wait, Wait::Stays(it) if it.is_use())
                })
            };
            let mut all = snapshot
                .objects
                .keys()
                .chain(leaving.keys().filter(|other| !is_going(other)));
            users.extend(all.find(|other| dependents::contains(key, other)).cloned());
        }
        let origin = &leaving.get(key).cloned().unwrap_or_default();
        let cluster = Surroundings {
            origin,
            unhealthy,
            users: &users,
            earlier: &self.earlier,
            has_drained,
            settings,
        };
        decide(Cause::LeftGit(Pruning {
            cluster: Some(cluster),
            ..self.input.pruning
        }))
    }

    fn obstacle(&self, key: &ObjectKey, live: &Live, has_drained: bool) -> Option<Obstacle> {
        match self.with_cause(key, has_drained, |cause| may_remove(key, live, cause)) {
            Err(Kept::Waits(obstacle)) => Some(obstacle),
            _ => None,
        }
    }

    /// By all that is known without a call.
    fn wait_of(&mut self, key: &ObjectKey, live: &Live) -> Option<Remaining> {
        if live.is_terminating() {
            return Some(dependents::until_gone(live, &mut self.plan).into());
        }
        // A set has a plan of its own.
        if key.kind == Kind::STACK_SET {
            return Some(
                self.obstacle(key, live, true)
                    .map_or(Wait::Pruning, Wait::Stays)
                    .into(),
            );
        }
        let must_drain = DRAINED.contains(&key.kind)
            && self
                .input
                .leaving
                .get(key)
                .is_some_and(|it| it.has_successors(key));
        let last = self.last(key);
        match self.obstacle(key, live, !must_drain) {
            Some(Obstacle::Drain) => {
                let (wait, now) = (Wait::Stays(Obstacle::Drain), self.plan.now);
                let poll = last
                    .filter(|last| last.wait == wait)
                    .and_then(|last| last.poll);
                let poll = poll.unwrap_or(Poll {
                    since: now,
                    next: after(now, self.input.settings.drain),
                });
                (!self.plan.has_come(poll.next)).then_some(Remaining {
                    wait,
                    poll: Some(poll),
                })
            }
            Some(obstacle) => Some(Wait::Stays(obstacle).into()),
            None => last
                .filter(|last| {
                    last.is_in_use() && last.poll.is_some_and(|poll| !self.plan.has_come(poll.next))
                })
                .cloned(),
        }
    }

    /// Deletes it, unless the lists have shown a user.
    fn delete(&mut self, key: &ObjectKey, live: &Live) -> Remaining {
        if let Some(obstacle) = self.obstacle(key, live, true) {
            if self
                .users
                .of(key)
                .iter()
                .any(|user| self.is_of_kept_set(user))
            {
                self.plan.release(key, live);
            }
            let since = self
                .last(key)
                .and_then(|last| last.poll)
                .map_or(self.plan.now, |poll| poll.since);
            let poll = Poll::after_look(since, self.plan.now);
            self.plan.has_come(poll.next);
            return Remaining {
                wait: Wait::Stays(obstacle),
                poll: Some(poll),
            };
        }
        let notice = Notice::new("Pruned", format!("deleted {key}, which has left Git"));
        let mut plan = PlanBuilder::new(self.plan.observed, self.plan.now);
        let state = self.with_cause(key, true, |cause| {
            plan.delete(key, live, cause, Dependents::Background, Some(notice))
        });
        self.plan.writes.append(&mut plan.writes);
        self.plan.waits.extend(plan.waits.iter().cloned());
        plan.waits
            .pop()
            .filter(|_| state == WriteState::Blocked)
            .unwrap_or(Wait::Pruning)
            .into()
    }
}
