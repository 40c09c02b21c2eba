//! The Ingress, Skipper's or any other: the requests that it claims, and how it spells a split.

use serde_json::{Value, json};

use super::claims::{Entrance, Request};
use super::{Ports, unique};
use crate::manifest::stackset::Ingress;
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
    let request = Request::new(None, ingress.path.as_deref(), None, conditions);
    (vec![Entrance::of_class(class)], vec![request])
}

/// Skipper wants the same path once for each backend, within one rule.
pub(super) fn spell(
    ingress: &Ingress,
    default_path: Option<&str>,
    split: &Split,
    ports: &Ports,
) -> Value {
    let (path, path_type) = match (
        ingress.path.as_deref().filter(|path| !path.is_empty()),
        default_path,
    ) {
        (None, Some(everything)) => (Some(everything), "Prefix"),
        (path, _) => (path, "ImplementationSpecific"),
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
