//! How each router spells a split, and how to read the backends of a live route.

pub(super) mod header;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::objects::Owner;
use crate::manifest::stackset::{HttpRoute, Ingress, RouteGroup};
use crate::model::json::{items, text};
use crate::model::marks;
use crate::model::names::{Kind, StackName};
use crate::model::weights::Split;
use crate::release::Router;

pub const KINDS: [Kind; 3] = [Kind::HTTP_ROUTE, Kind::INGRESS, Kind::ROUTE_GROUP];
const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// The backend port of each stack that a route may list: those with weight, and other awake ones.
pub type Ports = BTreeMap<StackName, u16>;

pub fn route(owner: &Owner, name: &str, router: &Router, split: &Split, ports: &Ports) -> Value {
    let weighted = || ports.iter().filter(|(stack, _)| split.has(stack));
    let (api_version, mut annotations, spec) = match router {
        Router::HttpRoute(route) => {
            let weights = split.route_weights();
            let backends = weighted().map(|(stack, port)| {
                backend(stack, *port, weights.get(stack).copied().unwrap_or(0))
            });
            (
                "gateway.networking.k8s.io/v1",
                route.metadata.annotations.clone(),
                http_route(route, backends.collect()),
            )
        }
        Router::SkipperIngress(ingress) => {
            let mut annotations = ingress.metadata.annotations.clone();
            annotations.insert(marks::BACKEND_WEIGHTS.into(), split.to_annotation());
            (
                "networking.k8s.io/v1",
                annotations,
                self::ingress(ingress, None, weighted()),
            )
        }
        Router::PlainIngress(ingress) => (
            "networking.k8s.io/v1",
            ingress.metadata.annotations.clone(),
            self::ingress(ingress, Some("/"), weighted()),
        ),
        Router::RouteGroup(group) => (
            "zalando.org/v1",
            group.metadata.annotations.clone(),
            route_group(group, split, ports),
        ),
    };
    annotations.insert(marks::TRAFFIC.into(), split.to_annotation());
    owner.with_spec(api_version, &router.kind(), name, &annotations, spec)
}

fn backend(stack: &StackName, port: u16, weight: u32) -> Value {
    json!({"group": "", "kind": "Service", "name": stack, "port": port, "weight": weight})
}

/// Defaults are written out, so that the route also works under a CRD that has none.
fn http_route(route: &HttpRoute, backends: Vec<Value>) -> Value {
    let parents = route.parent_refs.iter().map(|parent| {
        let mut written = json!(parent);
        written["group"] = parent.group.as_deref().unwrap_or(GATEWAY_GROUP).into();
        written["kind"] = parent.kind.as_deref().unwrap_or("Gateway").into();
        written
    });
    let rules = route.rules_or_default().iter().map(|rule| {
        let mut written = json!(rule);
        if items(&written["matches"]).is_empty() {
            written["matches"] = json!([{}]);
        }
        for found in written["matches"].as_array_mut().into_iter().flatten() {
            for (field, default) in [("type", "PathPrefix"), ("value", "/")] {
                if found["path"][field].is_null() {
                    crate::model::json::set(found, &["path", field], default);
                }
            }
        }
        // Gateway API refuses a rule that both redirects and has backends.
        if !rule.redirects() {
            written["backendRefs"] = json!(backends);
        }
        written
    });
    json!({
        "parentRefs": parents.collect::<Vec<_>>(),
        "hostnames": (!route.hostnames.is_empty()).then_some(unique(&route.hostnames)),
        "rules": rules.collect::<Vec<_>>(),
    })
}

/// Skipper wants the same path once for each backend, within one rule.
fn ingress<'a>(
    ingress: &Ingress,
    default_path: Option<&str>,
    backends: impl Iterator<Item = (&'a StackName, &'a u16)>,
) -> Value {
    let (path, path_type) = match (
        ingress.path.as_deref().filter(|path| !path.is_empty()),
        default_path,
    ) {
        (None, Some(everything)) => (Some(everything), "Prefix"),
        (path, _) => (path, "ImplementationSpecific"),
    };
    let paths: Vec<Value> = backends
        .map(|(stack, port)| json!({"path": path, "pathType": path_type, "backend": {"service": {"name": stack, "port": {"number": port}}}}))
        .collect();
    let rules: Vec<Value> = unique(&ingress.hosts)
        .iter()
        .map(|host| json!({"host": host, "http": {"paths": paths}}))
        .collect();
    json!({"ingressClassName": ingress.ingress_class_name, "tls": ingress.tls, "rules": rules})
}

/// Idle stacks are listed at weight 0: kube-metrics-adapter credits any stack with the whole load
/// when a RouteGroup has only one default backend.
fn route_group(group: &RouteGroup, split: &Split, ports: &Ports) -> Value {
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

fn unique(hosts: &[String]) -> BTreeSet<&String> {
    hosts.iter().collect()
}

/// The Services to which a live route sends requests, whoever wrote it, but for our header rules.
pub fn backends(route: &Value) -> BTreeSet<StackName> {
    let spec = &route["spec"];
    let rules = items(&spec["rules"]);
    let weighted = |backend: &&Value| backend["weight"] != 0;
    let previews = header::recorded(route);
    let gateway = rules
        .iter()
        .filter(|rule| !header::is_rule(rule, &previews))
        .flat_map(|rule| items(&rule["backendRefs"]))
        .filter(weighted)
        .map(|backend| &backend["name"]);
    let ingress = rules
        .iter()
        .flat_map(|rule| items(&rule["http"]["paths"]))
        .map(|path| &path["backend"]["service"]["name"]);
    let skipper = items(&spec["defaultBackends"])
        .iter()
        .filter(weighted)
        .map(|backend| &backend["backendName"]);
    gateway
        .chain(ingress)
        .chain(skipper)
        .map(|name| StackName::new(text(name)))
        .collect()
}

/// Why a Gateway does not accept the route as it is now.
pub fn rejection(route: &Value) -> Option<String> {
    let conditions = items(&route["status"]["parents"])
        .iter()
        .flat_map(|parent| items(&parent["conditions"]));
    let mut current = conditions.filter(|c| {
        c["observedGeneration"].is_null()
            || c["observedGeneration"] == route["metadata"]["generation"]
    });
    let failed = current.find(|c| {
        (c["type"] == "Accepted" || c["type"] == "ResolvedRefs")
            && c["status"] == "False"
            && c["reason"] != "Pending"
    })?;
    Some(
        format!("{} {}", text(&failed["reason"]), text(&failed["message"]))
            .trim_end()
            .into(),
    )
}
