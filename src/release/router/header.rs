//! Which of a route's rules `previewHeader` reaches, and for how many versions there is room.

use super::{Ports, http_route, route_group};
use crate::model::{Fault, StackName, items, json, marks};
use crate::release::{Desired, Router};
use serde_json::{Value, json};
use std::collections::BTreeMap;

pub(super) const TAKEN: &str = "one of its rules matches on that header itself";

/// The stack that each value of the header reaches.
pub type Previews = BTreeMap<String, StackName>;

/// For how many versions the route can have header rules, or why for none.
pub fn room(router: &Router, header: &str) -> Result<usize, &'static str> {
    match router {
        Router::HttpRoute(route) | Router::GrpcRoute(route) => http_route::room(route, header),
        Router::RouteGroup(group) => route_group::room(group, header),
        Router::SkipperIngress(_) | Router::PlainIngress(_) => Ok(0),
    }
}

/// A warning for each route and rule in which the set's header changes nothing.
pub fn warnings(desired: &Desired) -> Vec<Fault> {
    let Some(header) = &desired.spec.preview_header else {
        return Vec::new();
    };
    let mut warnings = Vec::new();
    for router in &desired.routing.routers {
        if let Err(why) = room(router, header) {
            warnings.push(desired.document.fault(
                "/spec/previewHeader",
                format!(
                    "the header reaches no version through the {}: {why}",
                    router.kind()
                ),
                "change its rules or the header, or use preview hosts",
            ));
        } else if let Router::HttpRoute(route) | Router::GrpcRoute(route) = router {
            let field = match router {
                Router::GrpcRoute(_) => "grpcRoute",
                _ => "httpRoute",
            };
            let rules = route.rules.iter().enumerate();
            let named = rules.filter(|(_, rule)| rule.name.is_some() && !rule.redirects());
            warnings.extend(named.map(|(index, _)| {
                desired.document.fault(
                    &format!("/spec/{field}/rules/{index}/name"),
                    "in a rule with a name, requests with the preview header follow the split",
                    "remove the name, unless a policy targets it by `sectionName`",
                )
            }));
        }
    }
    warnings
}

/// `object` is the route as spelled for `router` and `ports`.
pub fn add(object: &mut Value, router: &Router, header: &str, previews: &Previews, ports: &Ports) {
    let (field, rules) = match router {
        _ if previews.is_empty() => return,
        Router::HttpRoute(route) | Router::GrpcRoute(route) => {
            let written = items(&object["spec"]["rules"]);
            (
                "rules",
                http_route::with_header(route, written, header, previews, ports),
            )
        }
        Router::RouteGroup(group) => (
            "routes",
            route_group::with_header(group, header, previews, ports),
        ),
        Router::SkipperIngress(_) | Router::PlainIngress(_) => return,
    };
    json::set(object, &["spec", field], rules);
    json::annotate(object, marks::HEADER_RULES, json!(previews).to_string());
}
