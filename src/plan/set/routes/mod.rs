//! A set's routes as objects, and what a live one sends requests to.

use std::collections::BTreeSet;

use serde_json::Value;

use super::objects::{self, Owner};
use crate::model::{Split, StackName, items, marks, text};
use crate::plan::base::drift;
use crate::release::Router;
use crate::release::router::Ports;
use crate::release::router::header::Previews;
use crate::release::router::http_route::is_header_rule;

pub fn route(owner: &Owner, name: &str, router: &Router, split: &Split, ports: &Ports) -> Value {
    let (annotations, spec) = router.spell(split, ports);
    let mut object = owner.with_spec(&router.kind(), name, &annotations, spec);
    objects::label(&mut object, &router.metadata().labels);
    object
}

/// The Services to which a live route sends requests, whoever wrote it, but for our header rules.
pub fn backends(route: &Value) -> BTreeSet<StackName> {
    let spec = &route["spec"];
    let rules = items(&spec["rules"]);
    let weighted = |backend: &&Value| backend["weight"] != 0;
    let previews = previews(route);
    let gateway = rules
        .iter()
        .filter(|rule| !is_header_rule(rule, &previews))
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

/// The header rules that we gave a route, unless that record was edited.
pub fn previews(route: &Value) -> Previews {
    let record = route["metadata"]["annotations"][marks::HEADER_RULES].as_str();
    record
        .filter(|_| drift::owns(route, "annotations", marks::HEADER_RULES))
        .and_then(|record| serde_json::from_str(record).ok())
        .unwrap_or_default()
}

#[cfg(test)]
mod tests;
