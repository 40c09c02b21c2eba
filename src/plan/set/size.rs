//! The arithmetic of pods: how many a stack should have, and how many it needs to gain weight.

use super::SetContext;
use super::companions::autoscalers;
use super::stack_state::StackState;
use crate::manifest::stackset::StackSpec;
use crate::model::Weight;
use crate::plan::rules::way_back;
use crate::release::autoscaler::{self, Bounds};

pub struct Size {
    pub replicas: u32,
    /// None where the stack should have no autoscaler.
    pub bounds: Option<Bounds>,
    /// Its autoscaler may take all its pods.
    pub may_idle: bool,
}

/// The pods that today's traffic takes, without those that prescaling added, and those that a
/// canary has only because of its minimum.
///
/// v1 has 10 pods, and v2 is prescaled to 5 for half the traffic. Then 15 pods serve, but the
/// traffic still takes 10, and that is what v2 gets for all of it.
pub fn serving_pods(states: &[StackState]) -> u32 {
    let (mut total, mut earned, mut minimums, mut measured) = (0u32, 0u32, 0u32, 0);
    for state in states.iter().filter(|state| state.actual.is_positive()) {
        let replicas = state.live_replicas();
        let least = (state.stack.as_ref()).map_or(0, |stack| autoscaler::own_size(&stack.spec));
        let prescale = state
            .memory
            .prescale
            .filter(|prescale| replicas <= prescale.replicas.max(least));
        total = total.saturating_add(replicas);
        earned =
            earned.saturating_add(prescale.map_or(replicas, |prescale| prescale.own.min(replicas)));
        if let Some(prescale) = prescale {
            measured = measured.max(prescale.serving);
            let unearned = replicas.saturating_sub(prescale.own);
            minimums = minimums.saturating_add(if prescale.replicas == 0 { unearned } else { 0 });
        }
    }
    // Where the others have outgrown the measurement, a canary's few pods are likely busy too.
    match earned > measured {
        true => earned.saturating_add(minimums),
        false => measured.min(total),
    }
}

/// The pods for `weight` of what `serving` pods carry, within the stack's maximum.
pub fn share_of(serving: u32, weight: Weight, spec: &StackSpec) -> u32 {
    let share = fraction(serving, weight.parts(), Weight::ALL.parts());
    autoscaler::bounds(spec).map_or(share, |bounds| share.min(bounds.max))
}

/// Rounded up, in integers: 55% of 100 is 55, where floats make it 56.
fn fraction(whole: u32, parts: u32, of: u32) -> u32 {
    u32::try_from((u64::from(whole) * u64::from(parts)).div_ceil(of.into())).unwrap_or(u32::MAX)
}

/// For a stack that is awake.
pub fn size(context: &SetContext, state: &StackState, spec: &StackSpec) -> Size {
    let live = state.live_replicas();
    let takes_requests = state.is_needed() && context.intent.is_routed();
    let own = autoscaler::own_size(spec).max(takes_requests.into());
    // The commit that shrinks a stack is often the one that takes its weight. The weight goes first.
    let is_waiting_to_lose = state.serving
        && (state.actual > state.target.min(state.committed)
            || !state.actual.is_positive()
            || context.intent.is_held());
    let kept = state
        .memory
        .warm_replicas
        .unwrap_or(if is_waiting_to_lose || state.is_draining {
            live
        } else {
            0
        });
    let prescaled = state
        .memory
        .prescale
        .map_or(0, |prescale| prescale.replicas);

    let Some(bounds) = autoscaler::bounds(spec).filter(|_| own > 0) else {
        return Size {
            replicas: state
                .memory
                .warm_replicas
                .unwrap_or(own.max(prescaled).max(kept)),
            bounds: None,
            may_idle: false,
        };
    };
    let floor = state
        .memory
        .warm_replicas
        .unwrap_or(prescaled.min(bounds.max));
    let bounds = Bounds {
        min: bounds.min.max(floor),
        max: bounds.max.max(kept),
    };
    // The autoscaler has taken its pods, and gives them back when there is work.
    let is_idle = autoscaler::reaches_zero(spec)
        && live == 0
        && !state.is_gaining()
        && way_back::has_served(&state.memory)
        && autoscalers::present(context, state).is_some_and(|it| !it.is_terminating());
    let replicas = match live {
        0 if is_idle => 0,
        0 => own.max(bounds.min),
        live if state.is_gaining() => live.max(bounds.min),
        live => live,
    };
    Size {
        replicas,
        bounds: Some(bounds),
        may_idle: is_idle || (autoscaler::reaches_zero(spec) && state.may_idle && floor == 0),
    }
}

/// The available pods that a stack needs before it gains weight.
pub fn needed(state: &StackState, states: &[StackState], min_ready_percent: Option<i32>) -> u32 {
    let usual = percent_of(state.replicas, min_ready_percent);
    match way_back::eases_gate(&state.memory, state.target) {
        // A way back: it has done this before, and what it relieves may be failing.
        Some(carried) => {
            let relieved = states
                .iter()
                .filter(|other| other.actual > other.target)
                .map(StackState::available);
            usual
                .min(carried.pods)
                .min(super::restarts::pods_during_restart(state))
                .min(relieved.fold(0, u32::saturating_add))
                .max(1)
        }
        None => usual,
    }
}

pub fn percent_of(replicas: u32, min_ready_percent: Option<i32>) -> u32 {
    let percent = min_ready_percent
        .and_then(|percent| u32::try_from(percent).ok())
        .filter(|percent| (1..100).contains(percent));
    fraction(replicas, percent.unwrap_or(100), 100).max(1)
}
