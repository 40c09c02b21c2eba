//! Builds one stack, or puts it back: its Stack, its memory, then config, Service, autoscaler and pods.

use serde_json::Value;

use super::companions::{autoscalers, policies};
use super::objects::{self, Owner};
use super::recreate::{self, Start};
use super::size::{self, Size};
use super::stack_state::StackState;
use super::{SetContext, order, restarts, status};
use crate::model::{Kind, ObjectKey};
use crate::plan::base::{DesiredObject, Memory, Notice, PlanBuilder, Wait, WriteState};
use crate::plan::rules::removal::Cause;
use crate::release::{Stack, autoscaler};

/// `is_serving` is whether any stack of the set has traffic.
pub fn build(
    context: &SetContext,
    state: &mut StackState,
    is_serving: bool,
    plan: &mut PlanBuilder,
) {
    let (set, agent) = (context.set, &context.settings.id);
    let stack = state.stack.clone();
    let size = stack
        .as_ref()
        .filter(|_| !state.memory.asleep && !state.is_in_the_way)
        .map(|stack| size::size(context, state, &stack.spec));
    state.replicas = size
        .as_ref()
        .map_or(state.live_replicas(), |size| size.replicas);

    if let Some(stack) = &stack {
        let object = objects::stack(&Owner::of_stack(set, agent, stack, context.live), stack);
        let notice = state
            .live
            .is_none()
            .then(|| Notice::new("StackCreated", format!("created stack {}", stack.name)));
        plan.ensure(DesiredObject {
            notice,
            ..object.into()
        });
    }
    let Some(live) = state.live.filter(|live| !live.is_terminating()) else {
        return;
    };
    // Memory goes first: an idle clock is cleared before weight rises, and a prescaled size is
    // recorded before the pods exist that a later sum would mistake for load.
    if state.memory != Memory::read(live) {
        state.recorded = plan.status(
            &state.key(context, Kind::STACK),
            live,
            status::of_stack(context, state, live),
            None,
        );
    }
    if let (Some(stack), Some(size), false) = (stack, size, state.recorded == WriteState::Blocked) {
        build_awake(
            context,
            state,
            &stack,
            &Owner::of_stack(set, agent, &stack, live),
            size,
            is_serving,
            plan,
        );
    }
}

fn build_awake(
    context: &SetContext,
    state: &mut StackState,
    stack: &Stack,
    owner: &Owner,
    size: Size,
    is_serving: bool,
    plan: &mut PlanBuilder,
) {
    let config = config(context, stack, owner, plan);
    let service = if stack.ports().is_empty() {
        WriteState::Done
    } else {
        let labels = &context.facts.companions.service_labels;
        let service = plan.ensure(objects::service(owner, stack, labels));
        service.max(policies::cover_service(context, stack, owner, plan))
    };

    // An autoscaler that is there must allow the new size first, or it would take it back.
    // A new one comes after the Deployment, or it would report its target missing.
    let present = autoscalers::present(context, state);
    let is_put_off = size.bounds.is_some()
        && present.is_none()
        && (context.takeover.has_autoscaler()
            || (stack.spec.followed_bounds.is_some() && autoscalers::are_put_off(context))
            || (state.start != Start::BesideOthers && plan.awaits_history()));
    let autoscaler = |state: &StackState, plan: &mut PlanBuilder| match is_put_off {
        true => WriteState::Done,
        false => autoscalers::keep(context, state, stack, owner, &size, plan),
    };
    let early = present.map(|_| autoscaler(state, plan));
    let deployment = match state.deployment {
        None if config == WriteState::Blocked => WriteState::Blocked,
        // As in a set that is rebuilt: its migration must not run again.
        None if state.is_rejected => WriteState::Blocked,
        None if !order::lets_start(context, state, stack, owner, is_serving, plan) => {
            WriteState::Blocked
        }
        // Just put to sleep: its status still counts pods that are on their way out.
        Some(live)
            if state.live_replicas() == 0
                && size.replicas > 0
                && (!live.is_observed() || live.available() > 0) =>
        {
            WriteState::Blocked
        }
        live => {
            let is_withheld = state.start == Start::NotYet;
            let wakes =
                live.is_some() && state.live_replicas() == 0 && size.replicas > 0 && !is_withheld;
            // An autoscaler that we cannot remove yet would undo our count as often as we set it.
            let yields = size.bounds.is_none()
                && early.is_some_and(|removal| removal != WriteState::Writing)
                && size.replicas.min(state.live_replicas()) > 0;
            if yields {
                state.replicas = state.live_replicas();
            }
            // So would one whose maximum we cannot raise.
            let most = present
                .filter(|_| early == Some(WriteState::Blocked))
                .map_or(u32::MAX, |it| {
                    let most = it
                        .count("/spec/maxReplicas")
                        .max(it.count("/spec/maxReplicaCount"));
                    most.max(state.live_replicas())
                });
            let wanted = DesiredObject {
                replicas: Some(if is_withheld {
                    0
                } else {
                    state.replicas.min(most)
                }),
                // The count that we repeat is the autoscaler's, and may have changed since we read it.
                // Under `Recreate`, a stale count could start a stack that was stopped meanwhile.
                conditional: yields
                    || autoscaler::bounds(&stack.spec).is_some()
                    || stack.spec.recreates(),
                notice: wakes.then(|| {
                    Notice::new(
                        "StackWoken",
                        format!("woke stack {} with {} pods", stack.name, size.replicas),
                    )
                }),
                ..objects::deployment(owner, &context.settings.id, stack, live).into()
            };
            restarts::of_stack(context, state, wanted, plan).map_or(WriteState::Blocked, |wanted| {
                ensure_deployment(context, state, wanted, plan)
            })
        }
    };
    state.autoscaled = early.unwrap_or_else(|| {
        if deployment == WriteState::Blocked {
            deployment
        } else {
            autoscaler(state, plan)
        }
    });
    state.built = config.max(service).max(deployment);
}

fn ensure_deployment(
    context: &SetContext,
    state: &StackState,
    wanted: DesiredObject,
    plan: &mut PlanBuilder,
) -> WriteState {
    let planned = plan.writes.len();
    if state.start != Start::Alone {
        return plan.ensure(wanted);
    }
    let is_verified = recreate::verify_others(context, state, plan);
    let verified = plan.writes.len();
    let progress = match is_verified {
        true => plan.ensure(wanted),
        false => WriteState::Blocked,
    };
    // Reads with no write after them would be planned again at once, for ever.
    if plan.writes.len() == verified {
        plan.writes.truncate(planned);
    }
    progress
}

/// A copy is immutable. One with other bytes than Git's, as from a faulty decryption, would be
/// refused for ever, and would block the way back to its stack. Running pods do not read it again.
fn ensure_copy(context: &SetContext, copy: Value, plan: &mut PlanBuilder) -> WriteState {
    let key = ObjectKey::of(&copy);
    let invalid = context.observed.invalid.get(&key);
    match context.has(&key) && invalid.is_some_and(|it| it.is_valid_as_new) {
        true => plan.remove(&key, Cause::InTheWay).max(WriteState::Blocked),
        false => plan.ensure(copy),
    }
}

fn config(
    context: &SetContext,
    stack: &Stack,
    owner: &Owner,
    plan: &mut PlanBuilder,
) -> WriteState {
    if !stack.copies.is_empty() {
        return stack
            .copies
            .iter()
            .map(|copy| ensure_copy(context, objects::copy(owner, stack, copy), plan))
            .fold(WriteState::Done, Ord::max);
    }
    let mut keys = stack
        .copy_names()
        .map(|(kind, name)| context.set.beside(kind, name));
    let Some(lost) = keys.find(|key| !context.has(key)) else {
        return WriteState::Done;
    };
    if context.facts.recalled.contains_key(stack.name.as_str()) {
        plan.wait(Wait::Lost(lost));
    }
    WriteState::Blocked
}
