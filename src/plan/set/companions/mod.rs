//! The copies that a set's stacks get of Git's budget, autoscalers and policies.

pub mod autoscalers;
mod budgets;
pub mod policies;

use std::collections::BTreeSet;

use serde_json::Value;

use super::SetContext;
use super::objects::{self, Owner};
use super::stack_state::StackState;
use crate::model::{Fault, Kind, ObjectKey, json, marks};
use crate::plan::base::{Observed, PlanBuilder, Wait, WriteState};
use crate::plan::rules::{health, removal};
use crate::release::companions::{Companions, Original, VERTICAL};
use crate::release::{Stack, identity};

/// The original as an object of `owner`'s.
fn copy(owner: &Owner, original: &Original, name: &str) -> Value {
    let document = &original.document;
    let mut annotations = document.annotations.clone();
    annotations.insert(marks::COPY_OF.into(), original.key.name.to_string());
    let mut own = owner.object(&original.key.kind, name, &annotations);
    let mut object = document.body.unpack();
    json::set(&mut object, &["metadata"], own["metadata"].take());
    objects::label(&mut object, &document.labels);
    json::drop_nulls(&mut object);
    object
}

fn name_for(stack: &Stack, original: &Original) -> String {
    identity::copy_name(&original.key.name, &stack.digest)
}

/// A kind that cannot be watched cannot be written either.
fn ensure(object: Value, plan: &mut PlanBuilder) -> WriteState {
    match plan.observed.unavailable.get(&ObjectKey::of(&object).kind) {
        Some(why) => {
            plan.wait(Wait::Unavailable(why.clone()));
            WriteState::Blocked
        }
        None => plan.ensure(object),
    }
}

/// The faults of the files from which the set has copies. Such a set is held, as for a broken
/// ConfigMap: its next stack would lack the copy.
pub fn faults(companions: &Companions, observed: &Observed) -> Vec<Fault> {
    let originals = (observed.objects.iter()).filter_map(|(key, live)| live.original(key));
    let found = BTreeSet::from_iter(originals.filter_map(|key| companions.broken.get(&key)));
    found.into_iter().cloned().collect()
}

/// Comes after the writes that move traffic, so that a way back waits for none of these. `previews`
/// are the preview routes that should be there. `is_complete`: the traffic is where it should be.
pub fn keep(
    context: &SetContext,
    states: &[StackState],
    previews: &BTreeSet<ObjectKey>,
    is_complete: bool,
    plan: &mut PlanBuilder,
) {
    let mut wanted = policies::of_previews(context, previews);
    for state in states {
        let Some((stack, live)) = state
            .stack
            .as_deref()
            .zip(state.live.filter(|it| !it.is_terminating()))
        else {
            continue;
        };
        let owner = Owner::of_stack(context.set, &context.settings.id, stack, live);
        let budget = budgets::of_stack(context, state, stack, &owner);
        for object in budget
            .into_iter()
            .chain(autoscalers::verticals(context, state, stack, &owner))
        {
            wanted.insert(ObjectKey::of(&object));
            ensure(object, plan);
        }
        wanted.extend(policies::of_service(context, stack));
    }
    let autoscalers =
        BTreeSet::from_iter(states.iter().flat_map(|it| autoscalers::keys(context, it)));
    // What takes another's place is there first: a policy may be all that guards a preview.
    let is_replaced = !wanted
        .iter()
        .any(|key| !context.has(key) && is_awaited(key, plan));
    for (key, live) in &context.observed.objects {
        let Some(original) = live.original(key) else {
            continue;
        };
        let version = live.label(marks::STACK_VERSION);
        let state = (states.iter().filter(|_| version.is_some()))
            .find(|state| state.live.and_then(|it| it.label(marks::STACK_VERSION)) == version);
        if wanted.contains(key) || autoscalers.contains(key) {
            if !key.kind.is_built_in()
                && state.is_some_and(StackState::is_needed)
                && !live.is_terminating()
            {
                let wait = health::check(key, live, plan);
                plan.waits.extend(wait);
            }
            continue;
        }
        let has_left = !context
            .facts
            .companions
            .originals()
            .any(|it| it.key == original);
        // The release that can do without a policy often comes in the commit that removes it.
        let is_policy = ![Kind::BUDGET, VERTICAL].contains(&key.kind);
        let can_do_without =
            is_complete && state.is_none_or(|it| it.committed.is_positive() || it.memory.asleep);
        let may_be_needed = is_policy && !can_do_without;
        let is_unknown = version.is_some() && state.is_none_or(|it| it.stack.is_none());
        let stays = is_unknown
            || (has_left && (may_be_needed || !is_replaced || removal::is_kept(key, live)));
        if !stays {
            plan.remove(key, context.unused());
        }
    }
}

/// Whether the object is being made, or has been refused.
fn is_awaited(key: &ObjectKey, plan: &PlanBuilder) -> bool {
    plan.writes.iter().any(|write| write.key == *key)
        || plan
            .observed
            .refused
            .keys()
            .any(|(refused, _)| refused == key)
        || plan.observed.unavailable.contains_key(&key.kind)
}
