//! The rules of preview hosts, `previewHeader` and `mirror`, which reach a stack before it has any weight.

use std::sync::Arc;

use crate::manifest::stackset::{PreviewOverride, RouteMetadata, StackSetSpec};
use crate::model::{SetId, StackName, items, text};
use crate::release::{
    IngressRouter, Mistake, Recalled, Router, Routing, Settings, Stack, Wanted, identity,
};

/// Pointers are from the StackSet's root.
pub fn check(spec: &StackSetSpec, routing: &Routing, settings: &Settings) -> Vec<Mistake> {
    let may_be_gateway =
        spec.ingress.is_some() && settings.ingress_router == IngressRouter::Unnamed;
    let has_http_route = may_be_gateway
        || routing
            .routers
            .iter()
            .any(|router| matches!(router, Router::HttpRoute(_)));
    let mut mistakes = Vec::new();
    if let Some(header) = &spec.preview_header {
        let at = "/spec/previewHeader";
        if !(1..=256).contains(&header.len())
            || !header
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-')
        {
            mistakes.push(Mistake::at(
                at,
                "this is not the name of a header",
                "use letters, digits and dashes, such as X-Stack",
            ));
        } else if !has_http_route && spec.routegroup.is_none() && spec.grpc_route.is_none() {
            mistakes.push(Mistake::at(
                at,
                "only an HTTPRoute, a GRPCRoute or a RouteGroup can route by a header",
                "run with --gateway, add `httpRoute`, `grpcRoute` or `routegroup`, or remove it",
            ));
        }
    }
    if let Some(mirror) = &spec.mirror {
        if !has_http_route {
            mistakes.push(Mistake::at(
                "/spec/mirror",
                "only an HTTPRoute can mirror requests",
                "run with --gateway, add `httpRoute`, or remove it",
            ));
        }
        if mirror
            .percent
            .is_some_and(|percent| !(1..=100).contains(&percent))
        {
            mistakes.push(Mistake::at(
                "/spec/mirror/percent",
                "this is not a percentage",
                "write a whole number from 1 to 100",
            ));
        }
    }
    mistakes
}

/// The stack that `mirror` names, of those that the commit declares or lists under `traffic`.
pub fn mirrored(
    set: &SetId,
    spec: &StackSetSpec,
    declared: &[Arc<Stack>],
    named: &[Option<Recalled>],
    before: Option<&str>,
) -> Result<Option<StackName>, Mistake> {
    let Some(mirror) = &spec.mirror else {
        return Ok(None);
    };
    let listed = named.iter().flatten().filter_map(Recalled::found);
    let stacks: Vec<Arc<Stack>> = declared.iter().chain(listed).cloned().collect();
    let wanted = Wanted::named(set, &mirror.stack_name);
    match wanted.pick(&stacks, before) {
        Some(stack) => Ok(Some(stack.name.clone())),
        None => Err(Mistake::at(
            "/spec/mirror/stackName",
            format!("`{}` is no stack of this commit", mirror.stack_name),
            "name the template's version, or list an older one under `traffic` with the weight 0",
        )),
    }
}

/// What a version's preview host starts with. None where that is too long for a DNS label.
pub fn label(set: &SetId, stack: &Stack) -> Option<String> {
    let label = identity::dashed(&identity::versioned(&set.name, Some(stack.version()?)));
    (label.len() <= 63).then_some(label)
}

/// The set's own route, with its filters and annotations, on other hosts.
pub fn router(router: &Router, stack: &Stack, label: &str, domains: &[String]) -> Option<Router> {
    let overrides = if matches!(router, Router::RouteGroup(_)) {
        &stack.spec.routegroup
    } else {
        &stack.spec.ingress
    };
    let hosts = match overrides.as_deref() {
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
    let annotate = |metadata: &mut RouteMetadata| {
        if let Some(own) = overrides
            .as_ref()
            .filter(|own| !own.metadata.annotations.is_empty())
        {
            metadata.annotations.clone_from(&own.metadata.annotations);
        }
        // This one would claim the set's own DNS name for the preview.
        metadata
            .annotations
            .remove("external-dns.alpha.kubernetes.io/hostname");
    };
    let mut router = router.clone();
    match &mut router {
        Router::HttpRoute(route) | Router::GrpcRoute(route) => {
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
