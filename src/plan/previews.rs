//! Routes of its own for each awake version: on the host `<set>-<version>.<domain>`, and on the
//! set's own hosts for requests with the preview header. The set's own route is left alone.

use std::collections::{BTreeMap, BTreeSet};

use super::member::Member;
use super::{Draft, Scene, routes};
use crate::json::{self, items, text};
use crate::manifest::stackset::{Annotated, PreviewOverride};
use crate::marks;
use crate::names::ObjectKey;
use crate::release::{Router, Stack, identity};
use crate::weights::Split;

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
                identity::dashed(&identity::versioned(&scene.input.set.name, Some(version))),
                (stack, version, stack.backend_port?),
            ))
        })
        .collect();

    let mut kept = BTreeSet::new();
    for (label, (stack, version, port)) in versions.iter().filter(|(label, _)| label.len() <= 63) {
        let routers = routing
            .routers
            .iter()
            .filter(|router| !scene.observed.unavailable.contains_key(&router.kind()));
        let header = scene
            .intent
            .spec
            .as_ref()
            .and_then(|spec| spec.preview_header.as_deref());
        let value = identity::versioned(&scene.input.set.name, Some(version));
        let previews = routers.flat_map(|router| {
            [
                (
                    "preview",
                    preview(router, stack, label, &scene.input.settings.cluster_domains),
                ),
                (
                    "header",
                    header.and_then(|header| by_header(router, header, &value)),
                ),
            ]
        });
        for (purpose, router) in previews.filter_map(|(purpose, router)| Some((purpose, router?))) {
            let ports = routes::Ports::from([(stack.name.clone(), *port)]);
            let mut object = routes::route(
                &scene.owner(),
                &format!("{label}-{purpose}"),
                &router,
                &Split::all_to(&stack.name),
                &ports,
            );
            json::set(
                &mut object,
                &["metadata", "labels", marks::PREVIEW],
                *version,
            );
            kept.insert(ObjectKey::of(&object));
            draft.writes.ensure(object);
        }
    }
    // Until history has answered, a stack that was edited by hand would seem to have no preview.
    let is_known = draft.recall.is_empty();
    for key in (existing.keys()).filter(|key| is_known && !kept.contains(**key)) {
        draft.writes.remove(key);
    }
}

/// The set's own route, with its filters and annotations, on other hosts.
fn preview(router: &Router, stack: &Stack, label: &str, domains: &[String]) -> Option<Router> {
    let overrides = if matches!(router, Router::RouteGroup(_)) {
        &stack.spec.routegroup
    } else {
        &stack.spec.ingress
    };
    let hosts = match overrides {
        Some(PreviewOverride {
            enabled: Some(false),
            ..
        }) => return None,
        Some(PreviewOverride { hosts, .. }) if !hosts.is_empty() => hosts
            .iter()
            .map(|host| host.replace("$(STACK_NAME)", label))
            .collect(),
        _ => hosts(label, router.hosts(), domains),
    };
    let annotate = |metadata: &mut Annotated| {
        if let Some(own) = overrides
            .as_ref()
            .filter(|own| !own.metadata.annotations.is_empty())
        {
            metadata.clone_from(&own.metadata);
        }
        // This one would claim the set's own DNS name for the preview.
        metadata
            .annotations
            .remove("external-dns.alpha.kubernetes.io/hostname");
    };
    let mut router = router.clone();
    match &mut router {
        Router::HttpRoute(route) => {
            annotate(&mut route.metadata);
            route.hostnames = hosts;
        }
        Router::SkipperIngress(ingress) | Router::PlainIngress(ingress) => {
            annotate(&mut ingress.metadata);
            let covers = |pattern: &str| {
                hosts.iter().any(|host| {
                    pattern.strip_prefix("*.") == host.split_once('.').map(|(_, domain)| domain)
                })
            };
            let entries = ingress
                .tls
                .iter()
                .flat_map(items)
                .filter(|tls| items(&tls["hosts"]).iter().any(|host| covers(text(host))));
            ingress.tls = Some(entries.cloned().collect()).filter(|tls| !items(tls).is_empty());
            ingress.hosts = hosts;
        }
        Router::RouteGroup(group) => {
            annotate(&mut group.metadata);
            group.hosts = hosts;
        }
    }
    (!router.hosts().is_empty()).then_some(router)
}

/// The set's own route, for requests with this header. Both kinds of router prefer the match that
/// asks for more.
fn by_header(router: &Router, name: &str, value: &str) -> Option<Router> {
    let mut router = router.clone();
    match &mut router {
        Router::HttpRoute(route) => {
            if route.rules.is_empty() {
                route.rules.push(Default::default());
            }
            let header = serde_json::json!({"type": "Exact", "name": name, "value": value});
            for rule in &mut route.rules {
                let matches = rule.matches.get_or_insert_default();
                if matches.is_empty() {
                    matches.push(serde_json::json!({}));
                }
                for found in matches {
                    let headers =
                        Vec::from_iter(items(&found["headers"]).iter().chain([&header]).cloned());
                    json::set(found, &["headers"], headers);
                }
            }
        }
        Router::RouteGroup(group) => {
            for route in &mut group.routes {
                route
                    .predicates
                    .get_or_insert_default()
                    .push(format!("Header(\"{name}\", \"{value}\")"));
            }
        }
        Router::SkipperIngress(_) | Router::PlainIngress(_) => return None,
    }
    Some(router)
}

/// With a public and an internal domain, a set that is only in one gets a preview only there.
fn hosts(label: &str, public: &[String], domains: &[String]) -> Vec<String> {
    let holds_a_host = |domain: &&String| {
        public
            .iter()
            .any(|host| host == *domain || host.ends_with(&format!(".{domain}")))
    };
    let any = domains.iter().any(|domain| holds_a_host(&domain));
    domains
        .iter()
        .filter(|domain| !any || holds_a_host(domain))
        .map(|domain| format!("{label}.{domain}"))
        .collect()
}
