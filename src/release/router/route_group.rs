//! Skipper's RouteGroup: its checks, the requests that it claims, and how it spells a split.

use serde_json::{Value, json};

use super::claims::{Entrance, Request};
use super::header::{Previews, TAKEN};
use super::{Ports, check_hosts, unique};
use crate::manifest::stackset::{RouteGroup, SkipperBackendRef, SkipperRoute};
use crate::model::{Split, json};
use crate::release::Mistake;

const ROUTE_GROUP_CLASS: &str = "zalando.org/routegroup.class";

pub(super) fn check(group: &RouteGroup, mistakes: &mut Vec<Mistake>) {
    check_hosts("/spec/routegroup/hosts", &group.hosts, true, mistakes);
    if group.routes.is_empty() {
        mistakes.push(Mistake::at(
            "/spec/routegroup/routes",
            "there are no routes",
            "add one, such as `pathSubtree: /`",
        ));
    }
    for (r, route) in group.routes.iter().enumerate() {
        for (b, backend) in route.backends.iter().flatten().enumerate() {
            if !group
                .additional_backends
                .iter()
                .any(|known| known.name == backend.backend_name)
            {
                mistakes.push(Mistake::at(
                    format!("/spec/routegroup/routes/{r}/backends/{b}/backendName"),
                    format!(
                        "the backend `{}` is not among `additionalBackends`",
                        backend.backend_name
                    ),
                    "add it there, or leave `backends` out to reach the stacks",
                ));
            }
        }
    }
}

pub(super) fn claims(group: &RouteGroup) -> (Vec<Entrance>, Vec<Request>) {
    let requests = group.routes.iter().flat_map(|route| {
        let methods = route.methods.as_deref().unwrap_or_default();
        let any = methods.is_empty().then_some(None);
        let methods = methods
            .iter()
            .map(|method| Some(method.as_str()))
            .chain(any);
        methods.map(|method| {
            Request::new(
                route.path.as_ref().map(|_| "Exact"),
                route.path.as_deref().or(route.path_subtree.as_deref()),
                method,
                route
                    .predicates
                    .iter()
                    .flatten()
                    .chain(&route.path_regexp)
                    .cloned(),
            )
        })
    });
    let class = group.metadata.annotations.get(ROUTE_GROUP_CLASS);
    (vec![Entrance::of_class(class)], requests.collect())
}

/// Idle stacks are listed at weight 0: kube-metrics-adapter credits any stack with the whole load
/// when a RouteGroup has only one default backend.
pub(super) fn spell(group: &RouteGroup, split: &Split, ports: &Ports) -> Value {
    let percents = split.whole_percents();
    let stacks = ports.iter().map(|(stack, port)| json!({"name": stack, "type": "service", "serviceName": stack, "servicePort": port, "algorithm": group.lb_algorithm}));
    let defaults = ports
        .keys()
        .map(|stack| json!({"backendName": stack, "weight": percents.get(stack).unwrap_or(&0)}));
    json!({
        "hosts": unique(&group.hosts),
        "backends": stacks.chain(group.additional_backends.iter().map(|backend| json!(backend))).collect::<Vec<_>>(),
        "defaultBackends": defaults.collect::<Vec<_>>(),
        "routes": group.routes,
    })
}

pub(super) fn room(group: &RouteGroup, header: &str) -> Result<usize, &'static str> {
    let quoted = ['"', '`'].map(|quote| format!("({quote}{}{quote},", header.to_lowercase()));
    let mut predicates = group
        .routes
        .iter()
        .flat_map(|route| route.predicates.iter().flatten());
    let is_taken = predicates.any(|predicate| {
        let predicate = predicate.to_lowercase().replace(char::is_whitespace, "");
        quoted.iter().any(|name| predicate.contains(name))
    });
    if is_taken { Err(TAKEN) } else { Ok(usize::MAX) }
}

/// Of the routes for a path, Skipper takes the one with the most predicates, and `Weight(n)` counts
/// as n. It spells a split between n listed backends with up to n − 1, even if some have weight 0.
pub(super) fn with_header(
    group: &RouteGroup,
    header: &str,
    previews: &Previews,
    ports: &Ports,
) -> Value {
    let own_backends = |route: &SkipperRoute| route.backends.as_ref().map_or(0, Vec::len);
    let weight = group
        .routes
        .iter()
        .map(own_backends)
        .fold(ports.len(), usize::max);
    let copies = previews.iter().flat_map(|(value, stack)| {
        group.routes.iter().map(move |route| {
            let mut copy = route.clone();
            copy.predicates.get_or_insert_default().extend([
                format!("Header(\"{header}\", \"{value}\")"),
                format!("Weight({weight})"),
            ]);
            if own_backends(route) == 0 {
                copy.backends = Some(vec![SkipperBackendRef {
                    backend_name: stack.to_string(),
                    weight: None,
                }]);
            }
            copy
        })
    });
    let mut routes = json!(Vec::from_iter(copies.chain(group.routes.iter().cloned())));
    json::drop_nulls(&mut routes);
    routes
}
