//! The Service `<set>`, for callers inside the cluster, and the Services of Git's that follow it.

use serde_json::{Value, json};

use super::live_traffic::{self, LiveTraffic};
use super::stack_state::{StackState, find};
use super::{SetContext, objects};
use crate::model::{Kind, ObjectKey, Split, items, marks, members};
use crate::plan::base::{DesiredObject, Live, PlanBuilder, WriteState};
use crate::plan::rules::removal;
use crate::release::Stack;
use crate::release::companions::MainService;

/// They select the pods of the stack with the most weight.
pub fn keep(
    context: &SetContext,
    traffic: &LiveTraffic,
    states: &[StackState],
    target: &Split,
    plan: &mut PlanBuilder,
) -> WriteState {
    let main = context.main_key(Kind::SERVICE);
    let is_gits = is_gits(context, &main);
    let mut progress = match is_gits {
        true => WriteState::Done,
        false => keep_own(context, traffic, states, plan),
    };
    for (key, live) in context.observed.of_kind(Kind::SERVICE) {
        let follows = if *key == main {
            is_gits
        } else {
            live.is_manifest()
        };
        if follows && !live.is_terminating() {
            // Pods that find one another through a Service need it before they are ready. The main one
            // must wait: where all else is lost, it is the record of what has served.
            let is_early =
                traffic.actual.is_empty() && *key != main && live.selects_a_stack_of(context.set);
            let split = if is_early { target } else { &traffic.actual };
            progress = progress.max(point(context, key, live, split, states, plan));
        }
    }
    progress
}

/// Whether Git decides all of the Service `<set>` but its selector. One that has left Git passes to
/// the set, and so keeps its address.
fn is_gits(context: &SetContext, key: &ObjectKey) -> bool {
    let stays = |live: &Live| {
        live.is_manifest() && (context.intent.is_held() || removal::is_kept(key, live))
    };
    context.facts.companions.main_service != MainService::Set || context.get(key).is_some_and(stays)
}

fn may_select(context: &SetContext, state: &StackState) -> bool {
    state.can_answer(context) || state.is_empty_on_purpose(context)
}

/// The Service's ports, each leading to this stack's pods.
pub fn ports_for(context: &SetContext, key: &ObjectKey, live: &Live, stack: &Stack) -> Vec<Value> {
    let present = items(&live.spec()["ports"]);
    match context.facts.companions.services.get(key) {
        Some(Some(ports)) => ports.for_stack(present, stack),
        _ => present.to_vec(),
    }
}

/// Sets the selector of a Service of Git's and the pods' ports that it leads to, and nothing else.
fn point(
    context: &SetContext,
    key: &ObjectKey,
    live: &Live,
    split: &Split,
    states: &[StackState],
    plan: &mut PlanBuilder,
) -> WriteState {
    let Some(heaviest) = split.heaviest().and_then(|name| find(states, name)) else {
        return WriteState::Blocked;
    };
    let selected = live_traffic::selected(context, live).and_then(|name| find(states, &name));
    let reaches_nothing =
        live.selects_a_stack_of(context.set) && selected.is_none_or(|it| !it.serving);
    let chosen = match may_select(context, heaviest) || reaches_nothing {
        true => Some(heaviest),
        false => selected,
    };
    let Some(stack) = chosen.and_then(|it| it.stack.as_ref()) else {
        return WriteState::Blocked;
    };
    let (present, mut selector) = (
        &live.spec()["selector"],
        json!(objects::selector(context.set, stack)),
    );
    let ports = ports_for(context, key, live, stack);
    let moves_ports = ports != items(&live.spec()["ports"]);
    let progress = match stack.name == heaviest.name {
        true => WriteState::Done,
        false => WriteState::Blocked,
    };
    if *present == selector && !moves_ports {
        return progress;
    }
    for (label, _) in members(present)
        .filter(|(label, _)| ![marks::SET, marks::STACK_VERSION].contains(&label.as_str()))
    {
        selector[label] = Value::Null;
    }
    let mut patch = json!({"spec": {"selector": selector}});
    if moves_ports {
        patch["spec"]["ports"] = ports.into();
    }
    progress.max(plan.patch(key, live, patch, None))
}

fn keep_own(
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
    let foreign = context.observed.foreign.get(&key);
    let chosen = if may_select(context, heaviest) || (present.is_none() && foreign.is_none()) {
        Some(heaviest)
    } else {
        present
    };
    let Some(stack) = chosen.and_then(|state| state.stack.as_ref()) else {
        return WriteState::Blocked;
    };
    let has_left_git = |live: &Live| {
        live.is_manifest() && live.belongs_to(&context.settings.id) && !context.intent.is_held()
    };
    let wanted = DesiredObject {
        conditional: true,
        adopt: context.intent.adopts() || foreign.is_some_and(has_left_git),
        ..objects::main_service(&context.owner(), stack).into()
    };
    let progress = plan.ensure(wanted);
    if stack.name == heaviest.name {
        progress
    } else {
        WriteState::Blocked
    }
}
