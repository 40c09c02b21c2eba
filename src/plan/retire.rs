//! Takes the pods of stacks whose time is up, and deletes sleeping stacks beyond the limit.

use super::member::StackState;
use super::objects::{self, Owner};
use super::pointers::{LiveTraffic, main_key};
use super::write::{Dependents, DesiredObject, WriteState};
use super::{Notice, PlanBuilder, SetContext};
use crate::model::names::Kind;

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
        .collect();
    asleep.sort_by_key(|state| state.memory.idle_since);
    let limit = context
        .intent
        .spec
        .as_ref()
        .and_then(|spec| spec.stack_lifecycle.limit)
        .unwrap_or(LIMIT);
    let surplus = asleep.len().saturating_sub(limit as usize);
    let deletable = asleep
        .iter()
        .filter(|state| !state.declared)
        .take(surplus)
        .filter(|state| !super::order::has_unfinished_job(context, state));
    let deleted: Vec<&&StackState> = deletable
        .filter(|state| {
            !state.has_pods(context) && state.live.is_some_and(|live| !live.is_terminating())
        })
        .collect();
    let sleepy: Vec<&&StackState> = asleep
        .iter()
        .filter(|state| state.has_pods(context))
        .collect();
    let start = plan.writes.list.len();
    if (deleted.is_empty() && sleepy.is_empty()) || !verify(context, traffic, plan) {
        plan.writes.list.truncate(start);
        return;
    }
    let verified = plan.writes.list.len();
    for state in sleepy {
        put_to_sleep(context, state, plan);
    }
    for state in deleted {
        if let Some(live) = state.live {
            let notice = Notice::new(
                "StackDeleted",
                format!(
                    "deleted stack {}: more than {limit} were asleep",
                    state.name
                ),
            );
            plan.writes.delete(
                &state.key(context, Kind::STACK),
                live,
                Dependents::Background,
                Some(notice),
            );
        }
    }
    // Where every write is refused, reads alone would make a plan that never ends.
    if plan.writes.list.len() == verified {
        plan.writes.list.truncate(start);
    }
}

/// Our caches could be behind a hand edit that points a route at the stack.
fn verify(context: &SetContext, traffic: &LiveTraffic, plan: &mut PlanBuilder) -> bool {
    let keys = traffic
        .routes
        .keys()
        .cloned()
        .chain([main_key(context, Kind::SERVICE), context.input.set.key()]);
    let present: Vec<_> = keys
        .filter(|key| context.observed.objects.contains_key(key))
        .collect();
    let is_being_written = plan
        .writes
        .list
        .iter()
        .any(|write| present.contains(&write.key));
    !is_being_written
        && present
            .iter()
            .all(|key| plan.writes.verify(key) != WriteState::Blocked)
}

pub fn put_to_sleep(context: &SetContext, state: &StackState, plan: &mut PlanBuilder) {
    if plan.writes.remove(&state.key(context, Kind::AUTOSCALER)) == WriteState::Blocked {
        return;
    }
    let Some(deployment) = state.deployment.filter(|_| state.live_replicas() > 0) else {
        return;
    };
    let notice = Some(Notice::new(
        "StackAsleep",
        format!("stack {} is asleep", state.name),
    ));
    match state.stack.as_ref().zip(state.live) {
        Some((stack, live)) => {
            let agent = &context.input.settings.id;
            let object = objects::deployment(
                &Owner::of_stack(context.input.set, agent, stack, live),
                agent,
                stack,
            );
            plan.writes.ensure(DesiredObject {
                replicas: Some(0),
                notice,
                ..super::stamps::keep(deployment, object).into()
            })
        }
        None => plan
            .writes
            .scale(&state.key(context, Kind::DEPLOYMENT), deployment, 0, notice),
    };
}
