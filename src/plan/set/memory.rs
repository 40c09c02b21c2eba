//! Keeps each stack's `Memory`: when it goes to sleep, and how far it is prescaled.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use super::rollout::RolloutTarget;
use super::stack_state::StackState;
use super::{SetContext, size};
use crate::manifest::stackset::Lifecycle;
use crate::model::{StackName, Timestamp, Weight, after};
use crate::plan::base::{Carried, Memory, PlanBuilder, Prescale};
use crate::plan::rules::way_back;
use crate::release::autoscaler;

const SCALEDOWN_TTL: u64 = 300;
const UNUSED_TTL: u64 = 3600;
const WARM_LIMIT: u32 = 2;

/// Brings every stack's memory up to now. Where the set `recreates`, no idle stack keeps its pods.
pub fn advance(
    context: &SetContext,
    states: &mut [StackState],
    aim: &RolloutTarget,
    recreates: bool,
    plan: &mut PlanBuilder,
) {
    let serving = size::serving_pods(states) + context.takeover.serving_pods();
    let lifecycle = context
        .spec()
        .map(|spec| spec.stack_lifecycle.clone())
        .unwrap_or_default();
    let warm = warmest(states, lifecycle.warm_limit.unwrap_or(WARM_LIMIT));
    for state in states {
        state.memory.prescale = prescale(context, state, serving, plan);
        if state.actual.is_positive()
            && state
                .memory
                .carried
                .is_none_or(|carried| state.actual >= carried.weight)
        {
            state.memory.carried = Some(Carried {
                weight: state.actual,
                pods: state.available().max(1),
            });
        }
        if state.is_needed() {
            state.memory = Memory {
                idle_since: None,
                asleep: false,
                was_never_ready: false,
                warm_replicas: None,
                ..state.memory
            };
            continue;
        }
        let has_served = way_back::has_served(&state.memory);
        let is_ready = state.available()
            >= size::percent_of(state.live_replicas(), context.min_ready_percent());
        state.memory.was_never_ready = !has_served
            && !is_ready
            && (state.memory.was_never_ready || state.memory.idle_since.is_none());
        // Asleep, a release that never starts would pass for one that has nothing to do.
        state.is_awaited = state.memory.was_never_ready
            && state.declared
            && !recreates
            && !state.is_parked()
            && !aim.has_ever_rejected(&state.name);
        if state.is_awaited {
            (state.memory.idle_since, state.memory.asleep) = (None, false);
            continue;
        }
        // The clock starts only once we see that nothing points at the stack, and that the Gateway has
        // accepted that route. Never at the write.
        let may_get_requests =
            context.route_wait.is_some() && (has_served || state.available() > 0);
        let since = (state.memory.idle_since).or((!may_get_requests).then_some(context.now));
        state.memory.idle_since = since;
        if state.stays_awake && !recreates {
            state.memory.asleep = false;
        } else if !context.intent.is_held() {
            let time = match recreates || (has_served && !warm.contains(&state.name)) {
                true => context.settings.drain,
                false => time_awake(context, state, &lifecycle),
            };
            // One that never served wakes for its unused time if Git declares it anew, and for its
            // drain if a pod has come to answer before it was stopped.
            let stays_asleep = has_served || (!state.declared && state.live_replicas() == 0);
            state.memory.asleep = (state.memory.asleep && stays_asleep)
                || since.is_some_and(|since| plan.has_come(after(since, time)));
        }
        let would_shrink = (state.stack.as_ref())
            .is_some_and(|stack| autoscaler::own_size(&stack.spec) < state.live_replicas());
        state.is_draining = !has_served
            && would_shrink
            && !since.is_some_and(|since| plan.has_come(context.drained(since)));
        let size = Some(state.live_replicas()).filter(|replicas| has_served && *replicas > 0);
        state.memory.warm_replicas = state
            .memory
            .warm_replicas
            .or(size)
            .filter(|_| !state.memory.asleep);
    }
}

/// Of the stacks that have served and still have pods, the `limit` that lost their traffic last.
fn warmest(states: &[StackState], limit: u32) -> BTreeSet<StackName> {
    let mut warm: Vec<&StackState> = states
        .iter()
        .filter(|state| way_back::has_served(&state.memory) && !state.memory.asleep)
        .filter(|state| !state.is_needed() && !state.stays_awake)
        .collect();
    last_idle_first(&mut warm);
    let kept = warm.into_iter().take(limit as usize);
    kept.map(|state| state.name.clone()).collect()
}

/// A stack whose idle clock starts in this plan is the last.
pub fn last_idle_first(states: &mut [&StackState]) {
    states.sort_by_key(|state| {
        let since = state.memory.idle_since.unwrap_or(Timestamp::MAX);
        Reverse((since, state.live.map(|live| live.created())))
    });
}

/// How long a stack keeps its pods without traffic.
fn time_awake(context: &SetContext, state: &StackState, lifecycle: &Lifecycle) -> Duration {
    let has_served = way_back::has_served(&state.memory);
    // With no pod that answers, there is no request to drain, not even of a preview.
    if !has_served && !state.declared && state.available() == 0 {
        return Duration::ZERO;
    }
    let seconds = if state.is_parked() || (!has_served && !state.declared) {
        0
    } else if !has_served {
        lifecycle.unused_ttl_seconds.unwrap_or(UNUSED_TTL)
    } else {
        // An old queue worker that stayed warm would go on taking work.
        let default = SCALEDOWN_TTL * u64::from(context.intent.is_routed());
        lifecycle.scaledown_ttl_seconds.unwrap_or(default)
    };
    Duration::from_secs(seconds).max(context.settings.drain)
}

fn prescale(
    context: &SetContext,
    state: &StackState,
    serving: u32,
    plan: &mut PlanBuilder,
) -> Option<Prescale> {
    let earlier = state.memory.prescale;
    let desired = context.desired();
    let stack = state.stack.as_ref()?;
    if state.is_gaining() {
        let wanted = desired.map_or_else(
            || autoscaler::bounds(&stack.spec).is_some(),
            |desired| desired.prescales(stack),
        );
        if let Some(same) = earlier.filter(|earlier| wanted && earlier.weight == state.target) {
            return Some(Prescale {
                since: None,
                ..same
            });
        }
        let replicas = size::share_of(serving, state.target, &stack.spec)
            .max(state.memory.warm_replicas.unwrap_or(0));
        let serving_now = state.actual.is_positive().then(|| state.live_replicas());
        let own = earlier.map_or(serving_now.unwrap_or(0), |earlier| earlier.own);
        let least = autoscaler::bounds(&stack.spec)
            .map_or_else(|| autoscaler::own_size(&stack.spec), |bounds| bounds.min);
        // A canary's minimum may be more than its share. Those pods are no load, so what served
        // before them is recorded even where nothing is added: 2 pods at 5% and 2 at 95% are 2.
        let is_raised = replicas > least;
        let joins_others = serving > 0 && (state.target < Weight::ALL || earlier.is_some());
        return (wanted && least > 0 && (is_raised || joins_others)).then_some(Prescale {
            replicas: if is_raised { replicas } else { 0 },
            weight: state.target,
            serving,
            own,
            since: None,
        });
    }
    let earlier = earlier?;
    let since = earlier.since.unwrap_or(context.now);
    let has_its_weight =
        state.actual >= earlier.weight || (state.serving && !state.actual.is_positive());
    let is_held = earlier.replicas > 0
        && has_its_weight
        && !desired.is_some_and(|desired| plan.has_come(after(since, desired.prescale_delay())));
    if is_held {
        return Some(Prescale {
            since: Some(since),
            ..earlier
        });
    }
    (state.actual.is_positive() && state.actual < Weight::ALL).then_some(Prescale {
        replicas: 0,
        weight: state.actual,
        since: None,
        ..earlier
    })
}
