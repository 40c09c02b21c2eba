//! Takes the pods of stacks whose time is up, and deletes sleeping stacks beyond the limit.

use super::SetContext;
use super::companions::autoscalers;
use super::live_traffic::LiveTraffic;
use super::objects::{self, Owner};
use super::stack_state::StackState;
use crate::model::Kind;
use crate::plan::base::{Dependents, Notice, PlanBuilder, WriteState};
use crate::plan::rules::removal::Cause;

const LIMIT: u32 = 10;

pub fn retire(
    context: &SetContext,
    traffic: &LiveTraffic,
    states: &[StackState],
    plan: &mut PlanBuilder,
) {
    let mut asleep: Vec<&StackState> = states
        .iter()
        .filter(|state| state.memory.asleep && state.recorded != WriteState::Blocked)
        // Under `Recreate`, a stack sleeps while it has weight, and `recreate::stop` takes its pods.
        .filter(|state| !state.serving)
        .filter(|state| !(state.is_in_the_way && state.has_pods(context)))
        .filter(|state| !traffic.previewed.contains(&state.name))
        // A Gateway that has not accepted the route may still follow an older one.
        .filter(|state| context.route_wait.is_none() || state.available() == 0)
        .collect();
    asleep.sort_by_key(|state| state.memory.idle_since);
    let limit = context
        .spec()
        .and_then(|spec| spec.stack_lifecycle.limit)
        .unwrap_or(LIMIT);
    let surplus = asleep.len().saturating_sub(limit as usize);
    let deletable = asleep
        .iter()
        .filter(|state| !state.declared)
        .take(surplus)
        .filter(|state| !super::order::has_unfinished_job(context, state));
    let deleted = deletable.filter(|state| !state.has_pods(context));
    let deleted = deleted.filter_map(|state| state.live.filter(|live| !live.is_terminating()));
    let deleted = Vec::from_iter(deleted);
    let sleepy = Vec::from_iter(asleep.iter().filter(|state| state.has_pods(context)));
    let start = plan.writes.len();
    if (deleted.is_empty() && sleepy.is_empty()) || !verify(context, traffic, plan) {
        plan.writes.truncate(start);
        return;
    }
    let verified = plan.writes.len();
    for state in sleepy {
        put_to_sleep(context, state, context.unused(), plan);
    }
    for live in deleted {
        let (name, cause) = (live.name(), context.unused());
        let message = format!("deleted stack {name}: more than {limit} were asleep");
        let notice = Some(Notice::new("StackDeleted", message));
        let key = context.set.beside(Kind::STACK, name);
        plan.delete(&key, live, cause, Dependents::Background, notice);
    }
    // Where every write is refused, reads alone would make a plan that never ends.
    if plan.writes.len() == verified {
        plan.writes.truncate(start);
    }
}

/// Our caches could be behind a hand edit that points a route at the stack.
fn verify(context: &SetContext, traffic: &LiveTraffic, plan: &mut PlanBuilder) -> bool {
    let keys = traffic
        .routes
        .keys()
        .chain(traffic.followers.keys())
        .cloned()
        .chain([context.main_key(Kind::SERVICE), context.set.key()]);
    let present: Vec<_> = keys.filter(|key| context.has(key)).collect();
    let is_being_written = plan.writes.iter().any(|write| present.contains(&write.key));
    !is_being_written
        && present
            .iter()
            .all(|key| plan.verify(key) != WriteState::Blocked)
}

pub fn put_to_sleep(
    context: &SetContext,
    state: &StackState,
    cause: Cause,
    plan: &mut PlanBuilder,
) {
    if autoscalers::remove(context, state, cause, plan) == WriteState::Blocked {
        return;
    }
    let Some(deployment) = state.deployment.filter(|_| state.live_replicas() > 0) else {
        return;
    };
    let message = format!("stack {} is asleep", state.name);
    let notice = Some(Notice::new("StackAsleep", message));
    let wanted = state.stack.as_ref().zip(state.live).map(|(stack, live)| {
        let agent = &context.settings.id;
        let owner = Owner::of_stack(context.set, agent, stack, live);
        super::restarts::keep(
            deployment,
            objects::deployment(&owner, agent, stack, Some(deployment)),
        )
        .into()
    });
    let key = state.key(context, Kind::DEPLOYMENT);
    plan.scale_to_zero(&key, deployment, cause, wanted, notice);
}
