//! Which stack shows each awake version: through a route of its own on the host
//! `<set>-<version>.<domain>`, and through rules of the set's route for the preview header.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use super::member::Member;
use super::pointers::{self, main_key};
use super::routes::header::{Previews, recorded};
use super::{Draft, Live, Scene, Wait, routes};
use crate::model::names::ObjectKey;
use crate::model::weights::Split;
use crate::model::{json, marks};
use crate::release::claims::Clash;
use crate::release::{self, Router, Stack, identity, preview};

pub fn keep(scene: &Scene, members: &[Member], draft: &mut Draft) {
    let Some(routing) = scene
        .intent
        .routing
        .as_ref()
        .filter(|_| !scene.intent.is_held())
    else {
        return;
    };
    let existing: BTreeMap<&ObjectKey, _> = scene
        .observed
        .objects
        .iter()
        .filter(|(_, live)| live.label(marks::PREVIEW).is_some())
        .collect();
    let is_shown = |member: &Member| {
        existing
            .values()
            .any(|live| routes::backends(&live.value).contains(&member.name))
    };

    // Of a version's revisions: one that answers, then the one that Git means by the version.
    let mut awake: Vec<&Member> = members
        .iter()
        .filter(|m| !m.memory.asleep && (m.can_answer(scene) || is_shown(m)))
        .collect();
    awake.sort_by_key(|member| {
        (
            member.can_answer(scene),
            member.declared,
            member.actual,
            member.live.map(|live| live.created()),
        )
    });
    let versions: BTreeMap<String, (&Stack, &str, u16)> = awake
        .iter()
        .filter_map(|member| {
            let stack = member.stack.as_deref()?;
            let version = stack.version()?;
            Some((
                preview::label(scene.input.set, stack)?,
                (stack, version, stack.backend_port?),
            ))
        })
        .collect();

    let mut kept = BTreeSet::new();
    for (label, (stack, version, port)) in &versions {
        let routers = routing
            .routers
            .iter()
            .filter(|router| !scene.observed.unavailable.contains_key(&router.kind()));
        let domains = &scene.input.settings.cluster_domains;
        for router in routers.filter_map(|router| preview::router(router, stack, label, domains)) {
            let name = format!("{label}-preview");
            let key = scene.input.set.beside(router.kind(), &name);
            if let Some(clash) = clash(scene, &router).filter(|_| !existing.contains_key(&key)) {
                draft.wait(Wait::Invalid(clash.fault.clone()));
                continue;
            }
            let ports = routes::Ports::from([(stack.name.clone(), *port)]);
            let mut object = routes::route(
                &scene.owner(),
                &name,
                &router,
                &Split::all_to(&stack.name),
                &ports,
            );
            json::set(
                &mut object,
                &["metadata", "labels", marks::PREVIEW],
                *version,
            );
            kept.insert(key);
            draft.writes.ensure(object);
        }
    }
    // Until history has answered, a stack that was edited by hand would seem to have no preview.
    let is_known = draft.recall.is_empty();
    for (key, live) in existing {
        if is_known && !kept.contains(key) && !stands_in(scene, members, key, live) {
            draft.writes.remove(key);
        }
    }
}

/// A preview whose host another set claims is left out. It holds no traffic, for a revert may be
/// what brings its version back.
fn clash<'a>(scene: &Scene<'a>, preview: &Router) -> Option<&'a Clash> {
    let (desired, _) = scene.intent.committed.as_ref()?;
    (desired.clashes.iter()).find(|clash| clash.is_of_preview(preview))
}

/// Release 0.1 gave each version a route `<set>-<version>-header`. It stays until the set's own
/// route is seen to have that version's rules.
fn stands_in(scene: &Scene, members: &[Member], key: &ObjectKey, live: &Live) -> bool {
    let mut routers = (scene.intent.routing.iter()).flat_map(|routing| &routing.routers);
    let Some(router) =
        routers.find(|router| key.name.ends_with("-header") && router.kind() == key.kind)
    else {
        return false;
    };
    let own = scene.observed.objects.get(&main_key(scene, router.kind()));
    let present = own.map(|own| recorded(&own.value)).unwrap_or_default();
    let split = own.and_then(pointers::recorded).unwrap_or_default();
    let reached = routes::backends(&live.value);
    let wanted = by_header(scene, members, router, &split);
    wanted
        .iter()
        .any(|(value, stack)| reached.contains(stack) && !present.contains_key(value))
}

pub fn header<'a>(scene: &Scene<'a>) -> Option<&'a str> {
    scene.intent.spec.as_ref()?.preview_header.as_deref()
}

/// Whether the set's own route may name the stack.
pub fn is_listed(scene: &Scene, member: &Member, split: &Split) -> bool {
    // An idle stack that only history knows would come and go with history's answer.
    let is_known = || {
        member.declared || (scene.intent.in_cluster.iter()).any(|stack| stack.name == member.name)
    };
    split.has(&member.name) || (!member.memory.asleep && member.has_service(scene) && is_known())
}

/// What the header is to reach through the set's own route, once that has `split`.
pub fn by_header(scene: &Scene, members: &[Member], router: &Router, split: &Split) -> Previews {
    let room = header(scene).and_then(|header| release::header::room(router, header).ok());
    let live = scene.observed.objects.get(&main_key(scene, router.kind()));
    let present = live.map(|live| recorded(&live.value)).unwrap_or_default();
    // A rule stays while its stack's pods are not ready, or each restart would write the route.
    let is_shown = |member: &Member| {
        present.values().any(|stack| *stack == member.name)
            || (!scene.intent.is_held() && member.can_answer(scene))
    };
    let mut awake = Vec::from_iter(members.iter().filter(|member| {
        is_listed(scene, member, split)
            && member.backend_port().is_some()
            && member.replicas > 0
            && is_shown(member)
    }));
    let created = |member: &Member| member.live.map(Live::created);
    // Of a version's revisions: one that answers, then the one that Git means by the version.
    awake.sort_by_key(|member| {
        (
            member.can_answer(scene),
            member.declared,
            split.get(&member.name),
            created(member),
        )
    });
    let versions = BTreeMap::from_iter(awake.into_iter().filter_map(|member| {
        let version = member.stack.as_deref()?.version()?;
        Some((
            identity::versioned(&scene.input.set.name, Some(version)),
            member,
        ))
    }));

    // Where not all fit, the template's goes first, then what Git names, then the newest.
    let current = scene.intent.goal().map(|goal| &goal.current);
    let mut versions = Vec::from_iter(versions);
    versions.sort_by_key(|(_, member)| {
        Reverse((
            current == Some(&member.name),
            member.declared,
            created(member),
        ))
    });
    let fitting = versions.into_iter().take(room.unwrap_or(0));
    fitting
        .map(|(value, member)| (value, member.name.clone()))
        .collect()
}
