//! What sizes a stack: the autoscaler of its own spec, or a copy of the one that Git has for the set.

use serde_json::{Value, json};

use super::{copy, name_for};
use crate::model::{Kind, ObjectKey, json};
use crate::plan::base::{Live, PlanBuilder, WriteState};
use crate::plan::rules::removal::{self, Cause};
use crate::plan::set::SetContext;
use crate::plan::set::objects::{self, Owner};
use crate::plan::set::size::Size;
use crate::plan::set::stack_state::StackState;
use crate::release::autoscaler::{Bounds, SCALED_OBJECT};
use crate::release::companions::Original;
use crate::release::{Stack, identity};

/// KEDA puts `keda-hpa-` before it, and refuses more than 63 characters in all.
const SCALED_OBJECT_NAME_LIMIT: usize = 54;
const KEDAS_HPA_NAME: [&str; 4] = ["spec", "advanced", "horizontalPodAutoscalerConfig", "name"];

/// Those that the stack's horizontal autoscaler can have.
pub fn keys(context: &SetContext, state: &StackState) -> [ObjectKey; 2] {
    let short = identity::shortened(&state.name, SCALED_OBJECT_NAME_LIMIT);
    [
        state.key(context, Kind::AUTOSCALER),
        context.set.beside(SCALED_OBJECT, &short),
    ]
}

pub fn present<'a>(context: &SetContext<'a>, state: &StackState) -> Option<&'a Live> {
    keys(context, state).iter().find_map(|key| context.get(key))
}

/// The first copy ends its original, which the old pods need until a takeover is over.
pub fn are_put_off(context: &SetContext) -> bool {
    context.takeover.annotation().is_some()
}

/// None for a stack that its own spec scales.
fn original<'a>(context: &SetContext<'a>, stack: &Stack) -> Option<&'a Original> {
    stack
        .spec
        .followed_bounds
        .and(context.facts.companions.autoscaler.as_ref())
}

fn target(stack: &Stack) -> Value {
    json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": stack.name})
}

/// Gives an awake stack the autoscaler for its size, or none.
pub fn keep(
    context: &SetContext,
    state: &StackState,
    stack: &Stack,
    owner: &Owner,
    size: &Size,
    plan: &mut PlanBuilder,
) -> WriteState {
    let keys = keys(context, state);
    let Some(bounds) = size.bounds else {
        let is_kept = |key: &ObjectKey| {
            let live = context.get(key).filter(|live| live.original(key).is_some());
            !state.is_parked() && live.is_some_and(|live| removal::is_kept(key, live))
        };
        return match keys.iter().any(is_kept) {
            true => WriteState::Done,
            false => remove(context, state, context.unused(), plan),
        };
    };
    let original = original(context, stack);
    let [hpa, scaled_object] = keys;
    let (key, other) = match original {
        Some(it) if it.key.kind == SCALED_OBJECT => (scaled_object, hpa),
        _ => (hpa, scaled_object),
    };
    // KEDA refuses a workload that has an autoscaler. Without KEDA, the old one had better stay.
    if context.has(&other) && !context.observed.unavailable.contains_key(&key.kind) {
        let removal = plan.remove(&other, context.unused());
        if removal != WriteState::Writing && !context.get(&other).is_some_and(Live::is_terminating)
        {
            return removal;
        }
    }
    let object = match original {
        Some(original) => horizontal(owner, original, &key.name, stack, bounds, size.may_idle),
        None => objects::hpa(owner, stack, bounds, state.actual),
    };
    super::ensure(object, plan)
}

pub fn remove(
    context: &SetContext,
    state: &StackState,
    cause: Cause,
    plan: &mut PlanBuilder,
) -> WriteState {
    let removals = keys(context, state).map(|key| plan.remove(&key, cause));
    removals.into_iter().fold(WriteState::Done, Ord::max)
}

fn horizontal(
    owner: &Owner,
    original: &Original,
    name: &str,
    stack: &Stack,
    bounds: Bounds,
    may_idle: bool,
) -> Value {
    let mut object = copy(owner, original, name);
    for (field, value) in json::members(&target(stack)) {
        json::set(
            &mut object,
            &["spec", "scaleTargetRef", field],
            value.clone(),
        );
    }
    let [least, most] = original.bound_fields();
    let written = object["spec"][least]
        .as_u64()
        .unwrap_or(u64::from(original.key.kind != SCALED_OBJECT));
    json::set(&mut object, &["spec", most], bounds.max);
    json::set(
        &mut object,
        &["spec", least],
        if may_idle && written == 0 {
            0
        } else {
            bounds.min
        },
    );
    if !may_idle {
        json::remove(&mut object, &["spec", "idleReplicaCount"]);
    }
    // KEDA would give a stack its pods back when it goes to sleep.
    json::remove(
        &mut object,
        &["spec", "advanced", "restoreToOriginalReplicaCount"],
    );
    // No two stacks can share the HorizontalPodAutoscaler that KEDA makes.
    json::remove(&mut object, &KEDAS_HPA_NAME);
    json::remove(
        &mut object,
        &[
            "metadata",
            "annotations",
            "scaledobject.keda.sh/transfer-hpa-ownership",
        ],
    );
    object
}

pub fn verticals(
    context: &SetContext,
    state: &StackState,
    stack: &Stack,
    owner: &Owner,
) -> Vec<Value> {
    let is_awake = !state.memory.asleep && state.deployment.is_some() && !are_put_off(context);
    let originals = context
        .facts
        .companions
        .verticals
        .iter()
        .filter(|_| is_awake);
    Vec::from_iter(originals.map(|original| {
        let mut object = copy(owner, original, &name_for(stack, original));
        json::set(&mut object, &["spec", "targetRef"], target(stack));
        object
    }))
}
