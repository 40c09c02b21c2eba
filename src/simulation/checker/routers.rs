//! Reads routes as a router would.

use serde_json::Value;

use super::Shares;
use crate::model::{Kind, items, text};
use crate::simulation::cluster::{Objects, key};

/// The objects named `shop` that send requests somewhere.
pub const POINTERS: [Kind; 5] = [
    Kind::HTTP_ROUTE,
    Kind::INGRESS,
    Kind::ROUTE_GROUP,
    Kind::STACK_SET,
    Kind::SERVICE,
];

/// Where a router would send requests, given this object.
pub fn shares(kind: &Kind, object: Option<&Value>) -> Shares {
    let Some(object) = object else {
        return Shares::new();
    };
    let spec = &object["spec"];
    let parts = |weight: &Value| (weight.as_f64().unwrap_or(0.0) * 100.0).round() as u32;
    let listed = |list: &Value, name: &str| -> Vec<(String, u32)> {
        items(list)
            .iter()
            .map(|entry| (text(&entry[name]).into(), parts(&entry["weight"])))
            .collect()
    };
    let weights = match &*kind.name {
        "HTTPRoute" => {
            let last = items(&spec["rules"]).last().unwrap_or(&Value::Null);
            listed(&last["backendRefs"], "name")
        }
        "RouteGroup" => listed(&spec["defaultBackends"], "backendName"),
        "StackSet" => listed(&object["status"]["traffic"], "serviceName"),
        "Service" => (spec["selector"]["stack-version"].as_str().iter())
            .map(|version| (format!("shop-{version}"), 1))
            .collect(),
        _ => {
            let weights = text(&object["metadata"]["annotations"]["zalando.org/backend-weights"]);
            let weights: Value = serde_json::from_str(weights).unwrap_or_default();
            let paths = items(&spec["rules"][0]["http"]["paths"]);
            let names = paths
                .iter()
                .map(|path| text(&path["backend"]["service"]["name"]));
            names
                .map(|name| {
                    (
                        name.into(),
                        if paths.len() == 1 {
                            1
                        } else {
                            parts(&weights[name])
                        },
                    )
                })
                .collect()
        }
    };
    let total: u32 = weights.iter().map(|(_, weight)| weight).sum();
    let weighted = weights.into_iter().filter(|(_, weight)| *weight > 0);
    weighted
        .map(|(stack, weight)| (stack, ((weight * 100 + total / 2) / total).max(1)))
        .collect()
}

pub fn shares_in(cluster: &Objects, kind: &Kind) -> Shares {
    shares(
        kind,
        cluster
            .get(&key(kind.clone(), "shop"))
            .map(|object| &**object),
    )
}

/// The stacks that requests with the preview header reach through the set's own routes.
pub fn previewed(cluster: &Objects) -> Vec<&str> {
    let spec =
        |kind| (cluster.get(&key(kind, "shop"))).map_or(&Value::Null, |route| &route["spec"]);
    let rules = items(&spec(Kind::HTTP_ROUTE)["rules"]).iter();
    let gateway = rules
        .filter(|rule| !rule["matches"][0]["headers"].is_null())
        .flat_map(|rule| items(&rule["backendRefs"]))
        .map(|backend| text(&backend["name"]));
    let routes = items(&spec(Kind::ROUTE_GROUP)["routes"]).iter();
    let skipper = routes
        .flat_map(|route| items(&route["backends"]))
        .map(|backend| text(&backend["backendName"]));
    gateway.chain(skipper).collect()
}
