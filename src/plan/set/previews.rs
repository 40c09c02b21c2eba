//! Which stack shows each awake version: through a route of its own on the host
//! `<set>-<version>.<domain>`, and through rules of the set's route for the preview header.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::companions::policies;
use super::live_traffic::{self};
use super::stack_state::StackState;
use super::{SetContext, routes};
use crate::model::{ObjectKey, Split, json, marks};
use crate::plan::base::{Live, PlanBuilder, Wait, WriteState};
use crate::release::router::claims::Clash;
use crate::release::router::header::Previews;
use crate::release::router::preview;
use crate::release::{self, Desired, Router, Stack, identity};

/// Returns the preview routes that should be there.
pub fn keep(
    context: &SetContext,
    states: &[StackState],
    plan: &mut PlanBuilder,
) -> BTreeSet<ObjectKey> {
    let Some(Desired { routing, .. }) = context.desired() else {
        return BTreeSet::new();
    };
    let existing: BTreeMap<&ObjectKey, _> = context
        .observed
        .objects
        .iter()
        .filter(|(_, live)| live.label(marks::PREVIEW).is_some())
        .collect();
    let is_shown = |state: &StackState| {
        existing
            .values()
            .any(|live| routes::backends(&live.value).contains(&state.name))
    };

    // Of a version's revisions: one that answers, then the one that Git means by the version.
    let mut awake: Vec<&StackState> = states
        .iter()
        .filter(|m| !m.memory.asleep && (m.can_answer(context) || is_shown(m)))
        .collect();
    awake.sort_by_key(|state| {
        (
            state.can_answer(context),
            state.declared,
            state.actual,
            state.live.map(|live| live.created()),
        )
    });
    let versions: BTreeMap<String, (&Stack, &str)> = awake
        .iter()
        .filter_map(|state| {
            let stack = state.stack.as_deref()?;
            let version = stack.version()?;
            let label = stack.backend_port.and(preview::label(context.set, stack));
            Some((label?, (stack, version)))
        })
        .collect();

    let mut kept = BTreeSet::new();
    for (label, (stack, version)) in &versions {
        let routers = routing
            .routers
            .iter()
            .filter(|router| !context.observed.unavailable.contains_key(&router.kind()));
        let domains = &context.settings.cluster_domains;
        for router in routers.filter_map(|router| preview::router(router, stack, label, domains)) {
            let name = format!("{label}-preview");
            let key = context.set.beside(router.kind(), &name);
            if let Some(clash) = clash(context, &router).filter(|_| !existing.contains_key(&key)) {
                plan.wait(Wait::Invalid(clash.fault.clone()));
                continue;
            }
            let Some(port) = routing.port(&router, stack) else {
                continue;
            };
            let ports = crate::release::router::Ports::from([(stack.name.clone(), port)]);
            let split = Split::all_to(&stack.name);
            let mut object = routes::route(&context.owner(), &name, &router, &split, &ports);
            json::label(&mut object, marks::PREVIEW, *version);
            if policies::cover_preview(context, &key, plan) != WriteState::Blocked {
                plan.ensure(object);
            }
            kept.insert(key);
        }
    }
    // Until history has answered, a stack that was edited by hand would seem to have no preview.
    let is_known = !plan.awaits_history();
    for (key, live) in existing {
        if is_known && !kept.contains(key) && !stands_in(context, states, key, live) {
            plan.remove(key, context.unused());
        }
    }
    kept
}

/// A preview whose host another set claims is left out. It holds no traffic, for a revert may be
/// what brings its version back.
fn clash<'a>(context: &SetContext<'a>, preview: &Router) -> Option<&'a Clash> {
    let desired = context.desired()?;
    (desired.clashes.iter()).find(|clash| clash.is_of_preview(preview))
}

/// Release 0.1 gave each version a route `<set>-<version>-header`. It stays until the set's own
/// route is seen to have that version's rules.
fn stands_in(context: &SetContext, states: &[StackState], key: &ObjectKey, live: &Live) -> bool {
    let mut routers = (context.intent.routing.iter()).flat_map(|routing| &routing.routers);
    let Some(router) =
        routers.find(|router| key.name.ends_with("-header") && router.kind() == key.kind)
    else {
        return false;
    };
    let own = context.get(&context.main_key(router.kind()));
    let present = own
        .map(|own| routes::previews(&own.value))
        .unwrap_or_default();
    let split = own.and_then(live_traffic::recorded).unwrap_or_default();
    let reached = routes::backends(&live.value);
    let wanted = by_header(context, states, router, &split);
    wanted
        .iter()
        .any(|(value, stack)| reached.contains(stack) && !present.contains_key(value))
}

pub fn header<'a>(context: &SetContext<'a>) -> Option<&'a str> {
    context.spec()?.preview_header.as_deref()
}

/// Whether the set's own route may name the stack.
pub fn is_listed(context: &SetContext, state: &StackState, split: &Split) -> bool {
    // An idle stack that only history knows would come and go with history's answer.
    let is_known = || {
        state.declared || (context.intent.in_cluster.iter()).any(|stack| stack.name == state.name)
    };
    split.has(&state.name) || (!state.memory.asleep && state.has_service(context) && is_known())
}

/// What the header is to reach through the set's own route, once that has `split`.
pub fn by_header(
    context: &SetContext,
    states: &[StackState],
    router: &Router,
    split: &Split,
) -> Previews {
    let room =
        header(context).and_then(|header| release::router::header::room(router, header).ok());
    let live = context.get(&context.main_key(router.kind()));
    let present = live
        .map(|live| routes::previews(&live.value))
        .unwrap_or_default();
    // A rule stays while its stack's pods are not ready, or each restart would write the route.
    let is_shown = |state: &StackState| {
        present.values().any(|stack| *stack == state.name)
            || (!context.intent.is_held() && state.can_answer(context))
    };
    let mut awake = Vec::from_iter(states.iter().filter(|state| {
        is_listed(context, state, split)
            && context.port(router, state.stack.as_deref()).is_some()
            && state.replicas > 0
            && is_shown(state)
    }));
    let created = |state: &StackState| state.live.map(Live::created);
    // Of a version's revisions: one that answers, then the one that Git means by the version.
    awake.sort_by_key(|state| {
        (
            state.can_answer(context),
            state.declared,
            split.get(&state.name),
            created(state),
        )
    });
    let versions = BTreeMap::from_iter(awake.into_iter().filter_map(|state| {
        let version = state.stack.as_deref()?.version()?;
        Some((identity::versioned(&context.set.name, Some(version)), state))
    }));

    // Where not all fit, the template's goes first, then what Git names, then the newest.
    let current = context.intent.goal().map(|goal| &goal.current);
    let mut versions = Vec::from_iter(versions);
    versions.sort_by_key(|(_, state)| {
        Reverse((current == Some(&state.name), state.declared, created(state)))
    });
    let fitting = versions.into_iter().take(room.unwrap_or(0));
    fitting
        .map(|(value, state)| (value, state.name.clone()))
        .collect()
}
