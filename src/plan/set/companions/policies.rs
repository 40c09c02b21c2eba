//! Copies of a policy for the stacks' Services and the preview routes.
//!
//! They are copies, and not more entries of its `targetRefs`: that list holds 16, and a Gateway need
//! not support more than one.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{copy, name_for};
use crate::model::{Kind, ObjectKey, items, json, marks};
use crate::plan::base::{PlanBuilder, WriteState};
use crate::plan::set::SetContext;
use crate::plan::set::objects::Owner;
use crate::release::Stack;
use crate::release::companions::{self, Original};

/// What a copy for one preview route is called. A version may have a route of each kind.
fn name_for_preview(original: &Original, route: &ObjectKey) -> String {
    let name = original
        .key
        .name
        .get(..160)
        .unwrap_or(&original.key.name)
        .trim_end_matches(['-', '.']);
    format!("{name}-{}-{}", route.name, route.kind.name.to_lowercase())
}

/// The keys of a stack's copies. They stay while it sleeps, as its Service does.
pub fn of_service(context: &SetContext, stack: &Stack) -> Vec<ObjectKey> {
    let originals = context.facts.companions.policies_of(Kind::SERVICE);
    let originals = originals.filter(|_| !stack.ports().is_empty());
    Vec::from_iter(originals.map(|it| {
        context
            .set
            .beside(it.key.kind.clone(), &name_for(stack, it))
    }))
}

/// The keys of the copies for these preview routes, and for those that are still there.
pub fn of_previews(context: &SetContext, wanted: &BTreeSet<ObjectKey>) -> BTreeSet<ObjectKey> {
    let present =
        (context.observed.objects.iter()).filter(|(_, live)| live.label(marks::PREVIEW).is_some());
    let copies = present.map(|(key, _)| key).chain(wanted).flat_map(|route| {
        let originals = context.facts.companions.policies_of(route.kind.clone());
        originals.map(|it| {
            context
                .set
                .beside(it.key.kind.clone(), &name_for_preview(it, route))
        })
    });
    copies.collect()
}

/// `Blocked` while the stack's Service lacks one of its policies, and so may get no requests.
pub fn cover_service(
    context: &SetContext,
    stack: &Stack,
    owner: &Owner,
    plan: &mut PlanBuilder,
) -> WriteState {
    let service = context.set.beside(Kind::SERVICE, stack.name.as_str());
    let name = |original: &Original| name_for(stack, original);
    cover(context, owner, (&service, Some(stack)), name, plan)
}

/// The same for a preview route.
pub fn cover_preview(
    context: &SetContext,
    route: &ObjectKey,
    plan: &mut PlanBuilder,
) -> WriteState {
    cover(
        context,
        &context.owner(),
        (route, None),
        |original| name_for_preview(original, route),
        plan,
    )
}

fn cover(
    context: &SetContext,
    owner: &Owner,
    (target, stack): (&ObjectKey, Option<&Stack>),
    name: impl Fn(&Original) -> String,
    plan: &mut PlanBuilder,
) -> WriteState {
    let main = context.main_key(target.kind.clone());
    let retarget = |reference: &Value| {
        let mut reference = reference.clone();
        (companions::target(&reference, &main.namespace)? == main).then(|| {
            json::set(&mut reference, &["name"], &*target.name);
            // Git's Service and the stack's may call one port of the pods by two names.
            let ports = context.facts.companions.services.get(&main);
            let port = (ports.and_then(Option::as_ref).zip(stack))
                .and_then(|(ports, stack)| ports.of_stack(reference.get("sectionName")?, stack));
            if let Some(port) = port {
                json::set(&mut reference, &["sectionName"], port["name"].clone());
            }
            reference
        })
    };
    let mut progress = WriteState::Done;
    for original in context.facts.companions.policies_of(target.kind.clone()) {
        let mut object = copy(owner, original, &name(original));
        let spec = &mut object["spec"];
        let one = json::remove(spec, &["targetRef"])
            .as_ref()
            .and_then(retarget);
        let list = json::remove(spec, &["targetRefs"]).unwrap_or_default();
        let list = Vec::from_iter(items(&list).iter().filter_map(retarget));
        // It would select the same objects as the original.
        json::remove(spec, &["targetSelectors"]);
        json::set(spec, &["targetRef"], one);
        json::set(spec, &["targetRefs"], (!list.is_empty()).then_some(list));
        json::drop_nulls(spec);
        let is_there = context.has(&ObjectKey::of(&object));
        let state = super::ensure(object, plan);
        // A refused edit of a policy must not close the way back.
        progress = progress.max(if is_there { WriteState::Done } else { state });
    }
    progress
}
