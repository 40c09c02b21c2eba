//! The Service `<set>`, for callers inside the cluster.

use super::live_traffic::LiveTraffic;
use super::stack_state::{StackState, find};
use super::{SetContext, objects};
use crate::model::Kind;
use crate::plan::base::{DesiredObject, PlanBuilder, WriteState};

/// The Service `<set>` selects the pods of the stack with the most weight.
pub fn keep(
    context: &SetContext,
    traffic: &LiveTraffic,
    states: &[StackState],
    plan: &mut PlanBuilder,
) -> WriteState {
    let key = context.main_key(Kind::SERVICE);
    let Some(heaviest) = traffic
        .actual
        .heaviest()
        .and_then(|name| find(states, name))
    else {
        return WriteState::Blocked;
    };
    if heaviest
        .stack
        .as_ref()
        .is_some_and(|stack| stack.ports().is_empty())
    {
        return plan.remove(&key, context.unused());
    }
    let present = traffic.service.as_ref().and_then(|name| find(states, name));
    // A foreign Service that we are to adopt has pods behind it, as ours has.
    let is_parked =
        heaviest.replicas == 0 && !heaviest.memory.asleep && !context.intent.is_routed();
    let may_move = heaviest.can_answer(context) || is_parked;
    let chosen = if may_move || (present.is_none() && !context.observed.foreign.contains_key(&key))
    {
        Some(heaviest)
    } else {
        present
    };
    let Some(stack) = chosen.and_then(|state| state.stack.as_ref()) else {
        return WriteState::Blocked;
    };
    let wanted = DesiredObject {
        conditional: true,
        adopt: context.intent.adopts(),
        ..objects::main_service(&context.owner(), stack).into()
    };
    let progress = plan.ensure(wanted);
    if stack.name == heaviest.name {
        progress
    } else {
        WriteState::Blocked
    }
}
