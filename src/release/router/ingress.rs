//! The Ingress, Skipper's or any other: the requests that it claims, and how it spells a split.

use serde_json::{Value, json};

use super::claims::{Entrance, Request};
use super::{Ports, unique};
use crate::manifest::stackset::{Ingress, PathType};
use crate::model::Split;

const INGRESS_CLASS: &str = "kubernetes.io/ingress.class";

/// Annotations by which an Ingress takes only some of the requests for its path.
const NARROWING: [&str; 2] = [
    "zalando.org/skipper-predicate",
    "nginx.ingress.kubernetes.io/canary",
];

pub(super) fn claims(ingress: &Ingress) -> (Vec<Entrance>, Vec<Request>) {
    let annotations = &ingress.metadata.annotations;
    let class = (ingress.ingress_class_name.as_ref()).or(annotations.get(INGRESS_CLASS));
    let conditions = (NARROWING.iter()).filter_map(|key| annotations.get(*key).cloned());
    let exact = (ingress.path_type == Some(PathType::Exact)).then_some("Exact");
    let request = Request::new(exact, ingress.path.as_deref(), None, conditions);
    (vec![Entrance::of_class(class)], vec![request])
}

/// Skipper wants the same path once for each backend, within one rule.
pub(super) fn spell(
    ingress: &Ingress,
    default_path: Option<&str>,
    split: &Split,
    ports: &Ports,
) -> Value {
    let path = ingress.path.as_deref().filter(|path| !path.is_empty());
    let (path, path_type) = match (path, default_path, ingress.path_type) {
        // Kubernetes refuses these two types without a path.
        (_, _, Some(how @ (PathType::Prefix | PathType::Exact))) => (path.or(Some("/")), how),
        (None, Some(everything), None) => (Some(everything), PathType::Prefix),
        _ => (path, PathType::ImplementationSpecific),
    };
    let paths: Vec<Value> = ports.iter().filter(|(stack, _)| split.has(stack))
        .map(|(stack, port)| json!({"path": path, "pathType": path_type, "backend": {"service": {"name": stack, "port": {"number": port}}}}))
        .collect();
    let rules: Vec<Value> = unique(&ingress.hosts)
        .iter()
        .map(|host| json!({"host": host, "http": {"paths": paths}}))
        .collect();
    json!({"ingressClassName": ingress.ingress_class_name, "tls": ingress.tls, "rules": rules})
}
