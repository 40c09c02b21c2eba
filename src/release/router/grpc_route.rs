//! Gateway API's GRPCRoute, where it differs from an HTTPRoute: in its matches.

use serde_json::Value;

use super::claims::Request;
use super::http_route::conditions;
use crate::manifest::stackset::{GrpcRoute, HttpRoute, HttpRule};
use crate::model::text;

pub(super) fn of(route: &GrpcRoute) -> HttpRoute {
    let rules = route.rules.iter().map(|rule| HttpRule {
        name: rule.name.clone(),
        matches: rule.matches.clone(),
        filters: rule.filters.clone(),
        timeouts: None,
    });
    HttpRoute {
        metadata: route.metadata.clone(),
        parent_refs: route.parent_refs.clone(),
        hostnames: route.hostnames.clone(),
        backend_port: route.backend_port.clone(),
        rules: rules.collect(),
    }
}

/// A call is a request for the path `/<service>/<method>`.
pub(super) fn request(found: &Value) -> Request {
    let method = &found["method"];
    let path = format!("/{}/{}", text(&method["service"]), text(&method["method"]));
    let path_type = match method["type"].as_str() {
        Some("RegularExpression") => "RegularExpression",
        _ if method["method"].is_null() => "PathPrefix",
        _ => "Exact",
    };
    Request::new(Some(path_type), Some(&path), None, conditions(found))
}
