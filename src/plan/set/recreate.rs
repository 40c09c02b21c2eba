//! `strategy: Recreate` between stacks: no pod starts while a pod of another stack exists.
//!
//! The stack that is to serve first gets a Deployment with no pods. So its Jobs have run, and the
//! API server has accepted it, before anything stops. Then the other stacks sleep, although the
//! route still names one of them. Once their pods are gone, it gets its own.

use std::time::Duration;

use super::stack_state::StackState;
use super::takeover::stop;
use super::{SetContext, retire};
use crate::model::{Kind, after, marks, parse_stamp};
use crate::plan::base::{Live, Look, Memory, PlanBuilder, Wait, WriteState};
use crate::plan::rules::removal::Cause;

/// The cache holds no pod that is merely terminating, so the pods are listed this often.
const POLL: Duration = Duration::from_secs(1);
/// A pod that outlives its grace period by this much has a dead node or a finalizer.
pub const PATIENCE: Duration = Duration::from_secs(120);
const POLL_WHEN_STUCK: Duration = Duration::from_secs(10);

/// As for a Deployment, the strategy of what is to come decides, not that of what runs.
pub fn applies(context: &SetContext, states: &[StackState]) -> bool {
    let template = context.spec().map(|spec| &spec.stack_template.spec);
    let recreates =
        |state: &StackState| (state.stack.as_ref()).is_some_and(|it| it.spec.recreates());
    let mut coming = states.iter().filter(|m| m.target.is_positive()).peekable();
    template.is_some_and(|spec| spec.recreates())
        || (coming.peek().is_some() && coming.all(recreates))
}

/// Decides which stacks stop now, and which must not start yet.
pub fn take_turns(context: &SetContext, states: &mut [StackState], plan: &mut PlanBuilder) {
    // Until history has answered, an override may seem to name no stack, and the turn another's.
    if plan.awaits_history() {
        for state in states.iter_mut() {
            if state.live_replicas() > 0 {
                state.start = Start::Undecided;
                continue;
            }
            let stored = state.live.map(Memory::read);
            state.memory = stored.unwrap_or_default();
            state.start = Start::NotYet;
        }
        return;
    }
    // Until the next stack has its Deployment, the turn is still that of what serves.
    let has_successor = (states.iter()).any(|m| m.target.is_positive() && m.deployment.is_some());
    let has_the_turn = |state: &StackState| match has_successor {
        true => state.target.is_positive(),
        false => state.actual.is_positive(),
    };
    // Git's faults stop no pod, but an override works whatever Git says.
    let may_stop =
        !context.intent.is_held() || plan.has_wait(|wait| matches!(wait, Wait::Overridden(_)));
    let must_stop =
        may_stop && (states.iter()).any(|m| has_the_turn(m) && lacks_only_pods(context, m));
    for state in states.iter_mut() {
        if has_the_turn(state) || state.target.is_positive() {
            continue;
        }
        state.is_in_the_way = must_stop;
        if state.live_replicas() == 0 {
            state.memory.asleep = true;
            state.memory.warm_replicas = None;
        }
    }
    for index in 0..states.len() {
        let state = &states[index];
        if !state.memory.asleep && state.live_replicas() == 0 && !state.is_parked() {
            // A rollout that fails can go back to a split from before the set had this strategy.
            let (partners, others): (Vec<&StackState>, Vec<&StackState>) =
                (states.iter()).partition(|other| has_the_turn(other) && other.live_replicas() > 0);
            let is_alone =
                state.deployment.is_some() && is_alone(context, state, &partners, &others, plan);
            states[index].start = if is_alone {
                Start::Alone
            } else {
                Start::NotYet
            };
        }
    }
}

/// Whether a stack that has no pods may get some.
#[derive(Clone, Copy, PartialEq)]
pub enum Start {
    BesideOthers,
    Alone,
    NotYet,
    /// It has pods, and may be about to stop. If it got back the autoscaler that it has just lost,
    /// an agent that crashes after each write would never get further.
    Undecided,
}

/// A stack that serves, or has all its pods, needs nothing to stop: the others get their drain.
fn lacks_only_pods(context: &SetContext, state: &StackState) -> bool {
    (state.stack.as_ref()).is_some_and(|stack| context.has_copies(stack))
        && !state.is_parked()
        && state.deployment.is_some_and(|live| !live.is_terminating())
        && (state.available() == 0
            || (state.is_gaining() && state.available() < state.live_replicas()))
}

fn is_alone(
    context: &SetContext,
    state: &StackState,
    partners: &[&StackState],
    others: &[&StackState],
    plan: &mut PlanBuilder,
) -> bool {
    let is_running = |live: &Live| {
        live.replicas() > 0 || live.count("/status/replicas") > 0 || !live.is_observed()
    };
    if let Some(other) = (others.iter()).find(|other| other.deployment.is_some_and(is_running)) {
        if other.name != state.name {
            plan.wait(Wait::OldStack {
                stack: state.name.clone(),
                old: other.name.clone(),
            });
        }
        return false;
    }
    if !stop::has_stopped(context, plan) {
        return false;
    }

    let set = context.set;
    let selector = format!("{}={},{}", marks::SET, set.name, marks::STACK_VERSION);
    let pods = Look::All(set.beside(Kind::POD, &selector));
    if plan.look([pods]).is_none() {
        return false;
    }
    let is_of = |pod: &Live, partner: &StackState| {
        let version = (partner.deployment).and_then(|live| live.label(marks::STACK_VERSION));
        pod.label(marks::STACK_VERSION) == version
    };
    let mut pods = context.observed.foreign_of_kind(Kind::POD);
    let Some((_, pod)) = pods.find(|(_, pod)| {
        pod.label(marks::SET) == Some(&set.name)
            && pod.label(marks::STACK_VERSION).is_some()
            && pod.may_run()
            && !partners.iter().any(|partner| is_of(pod, partner))
    }) else {
        return true;
    };
    let is_stuck = parse_stamp(&pod.value["metadata"]["deletionTimestamp"])
        .is_some_and(|due| context.now >= after(due, PATIENCE));
    let poll = if is_stuck { POLL_WHEN_STUCK } else { POLL };
    plan.wake_in(poll);
    plan.wait(Wait::OldPod {
        stack: state.name.clone(),
        pod: pod.name().into(),
        is_stuck,
    });
    false
}

/// Reads the set's other Deployments afresh, just before a stack starts alone: the answer to the
/// write that started another may have been lost.
pub fn verify_others(context: &SetContext, state: &StackState, plan: &mut PlanBuilder) -> bool {
    let stacks = context.observed.of_kind(Kind::STACK);
    let mut others = stacks.filter(|(key, _)| *key.name != *state.name.as_str());
    others.all(|(key, _)| {
        let deployment = context.set.beside(Kind::DEPLOYMENT, &key.name);
        plan.verify(&deployment) != WriteState::Blocked
    })
}

/// With no drain: the requests have nowhere else to go.
pub fn stop(context: &SetContext, states: &[StackState], plan: &mut PlanBuilder) {
    for state in states.iter().filter(|state| state.is_in_the_way) {
        retire::put_to_sleep(context, state, Cause::InTheWay, plan);
    }
}
