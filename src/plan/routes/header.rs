//! The rules by which a set's own route sends requests with the preview header to one version.
//!
//! Every match of the user's is repeated with the header, also those that reach no stack. So the
//! repeats outrank the split, and rank among themselves as the user's own matches do.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Ports, backend};
use crate::manifest::stackset::{HttpRoute, RouteGroup, SkipperBackendRef, SkipperRoute};
use crate::model::json::{self, items, text};
use crate::model::marks;
use crate::model::names::StackName;
use crate::plan::drift;
use crate::release::Router;
use crate::release::header::is_copied;

/// The stack that each value of the header reaches.
pub type Previews = BTreeMap<String, StackName>;

/// `object` is the route as spelled for `router` and `ports`.
pub fn add(object: &mut Value, router: &Router, header: &str, previews: &Previews, ports: &Ports) {
    let (field, rules) = match router {
        _ if previews.is_empty() => return,
        Router::HttpRoute(route) => {
            let written = items(&object["spec"]["rules"]);
            ("rules", http_rules(route, written, header, previews, ports))
        }
        Router::RouteGroup(group) => ("routes", skipper_routes(group, header, previews, ports)),
        Router::SkipperIngress(_) | Router::PlainIngress(_) => return,
    };
    json::set(object, &["spec", field], rules);
    json::set(
        object,
        &["metadata", "annotations", marks::HEADER_RULES],
        json!(previews).to_string(),
    );
}

fn http_rules(
    route: &HttpRoute,
    written: &[Value],
    header: &str,
    previews: &Previews,
    ports: &Ports,
) -> Value {
    let with_header = |rule: &Value, value: &str| {
        let header = json!({"type": "Exact", "name": header, "value": value});
        let mut matches = items(&rule["matches"]).to_vec();
        for found in &mut matches {
            let headers =
                Value::from_iter(items(&found["headers"]).iter().chain([&header]).cloned());
            json::set(found, &["headers"], headers);
        }
        matches
    };
    let own = Vec::from_iter(route.rules_or_default().iter().map(is_copied).zip(written));
    let mut rules = Vec::new();
    // Of equal matches the first wins, so a copy never moves ahead of a rule that has no copies.
    for run in own.chunk_by(|(one, _), (next, _)| one == next) {
        for (value, stack) in previews {
            let backends =
                Value::from_iter(ports.get(stack).map(|port| backend(stack, *port, 100)));
            for (_, rule) in run.iter().filter(|(is_copied, _)| *is_copied) {
                let mut copy = Value::clone(rule);
                json::set(&mut copy, &["matches"], with_header(rule, value));
                json::set(&mut copy, &["backendRefs"], backends.clone());
                rules.push(copy);
            }
        }
        for (is_copied, rule) in run {
            let mut rule = Value::clone(rule);
            if !is_copied {
                let repeats = previews.keys().flat_map(|value| with_header(&rule, value));
                let matches =
                    Value::from_iter(items(&rule["matches"]).iter().cloned().chain(repeats));
                json::set(&mut rule, &["matches"], matches);
            }
            rules.push(rule);
        }
    }
    rules.into()
}

/// Of the routes for a path, Skipper takes the one with the most predicates, and `Weight(n)` counts
/// as n. It spells a split between n listed backends with up to n − 1, even if some have weight 0.
fn skipper_routes(group: &RouteGroup, header: &str, previews: &Previews, ports: &Ports) -> Value {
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

/// The header rules that we gave a route, unless that record was edited.
pub fn recorded(route: &Value) -> Previews {
    let record = route["metadata"]["annotations"][marks::HEADER_RULES].as_str();
    record
        .filter(|_| drift::owns(route, "annotations", marks::HEADER_RULES))
        .and_then(|record| serde_json::from_str(record).ok())
        .unwrap_or_default()
}

/// Whether a rule of an HTTPRoute is one of `previews`, and not edited to take other requests.
pub fn is_rule(rule: &Value, previews: &Previews) -> bool {
    let ([backend], matches @ [_, ..]) = (items(&rule["backendRefs"]), items(&rule["matches"]))
    else {
        return false;
    };
    matches.iter().all(|found| {
        let stack = (items(&found["headers"]).last())
            .and_then(|header| previews.get(text(&header["value"])));
        stack.is_some_and(|stack| backend["name"] == stack.as_str())
    })
}

#[cfg(test)]
mod tests;
