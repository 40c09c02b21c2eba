//! Gateway API's HTTPRoute: its checks, the requests that it claims, and how it spells a split. All
//! but its matches holds for a GRPCRoute too.

use serde_json::{Value, json};

use super::claims::{Entrance, Request};
use super::header::{Previews, TAKEN};
use super::{GatewayRef, IngressRouter, Ports, check_hosts, unique};
use crate::manifest::stackset::{HttpRoute, HttpRule, Ingress, PathType, StackSetSpec};
use crate::model::{SetId, Split, StackName, items, json, text};
use crate::release::{Mistake, Settings};

const GATEWAY_GROUP: &str = "gateway.networking.k8s.io";

/// Gateway API's limits.
const MOST_RULES: usize = 16;
const MOST_MATCHES_IN_A_RULE: usize = 64;
const MOST_MATCHES: usize = 128;
const MOST_HEADERS_IN_A_MATCH: usize = 16;

impl HttpRoute {
    /// A route without rules has one for every request.
    pub fn rules_or_default(&self) -> &[HttpRule] {
        const EVERYTHING: &[HttpRule] = &[HttpRule {
            name: None,
            matches: None,
            filters: None,
            timeouts: None,
        }];
        if self.rules.is_empty() {
            EVERYTHING
        } else {
            &self.rules
        }
    }
}

impl HttpRule {
    pub fn redirects(&self) -> bool {
        let mut filters = self.filters.iter().flatten();
        filters.any(|filter| filter["type"] == "RequestRedirect")
    }
}

pub(super) fn of_ingress(ingress: &Ingress, gateway: &GatewayRef) -> HttpRoute {
    let path = ingress.path.as_deref().filter(|path| !path.is_empty());
    let matches = match ingress.path_type {
        Some(PathType::Exact) => Some(("Exact", path.unwrap_or("/"))),
        _ => path.map(|path| ("PathPrefix", path)),
    };
    let matches = matches.map(|(how, path)| vec![json!({"path": {"type": how, "value": path}})]);
    HttpRoute {
        metadata: ingress.metadata.clone(),
        parent_refs: vec![gateway.0.clone()],
        hostnames: ingress.hosts.clone(),
        backend_port: None,
        rules: vec![HttpRule {
            matches,
            ..HttpRule::default()
        }],
    }
}

/// `field` is the one of the StackSet's `spec` that has the route.
pub(super) fn with_parent(
    (field, mut route): (&str, HttpRoute),
    settings: &Settings,
    mistakes: &mut Vec<Mistake>,
) -> HttpRoute {
    check_hosts(
        &format!("/spec/{field}/hostnames"),
        &route.hostnames,
        false,
        mistakes,
    );
    check_gateway_annotations(field, route.metadata.annotations.keys(), mistakes);
    match &settings.ingress_router {
        _ if !route.parent_refs.is_empty() => {}
        IngressRouter::Gateway(gateway) => route.parent_refs.push(gateway.0.clone()),
        IngressRouter::Unnamed => {}
        _ => mistakes.push(Mistake::at(
            format!("/spec/{field}"),
            "the route names no Gateway",
            "add `parentRefs`, or run with --gateway",
        )),
    }
    route
}

pub(super) fn check_for_gateway(
    spec: &StackSetSpec,
    ingress: &Ingress,
    mistakes: &mut Vec<Mistake>,
) {
    check_gateway_annotations("ingress", ingress.metadata.annotations.keys(), mistakes);
    if spec.http_route.is_some() {
        mistakes.push(Mistake::at(
            "/spec/ingress",
            "with --gateway, `ingress` and `httpRoute` would both be the set's one HTTPRoute",
            "move the hosts to `httpRoute.hostnames` and remove `ingress`",
        ));
    }
    for (field, given) in [
        ("tls", ingress.tls.is_some()),
        ("ingressClassName", ingress.ingress_class_name.is_some()),
    ] {
        if given {
            mistakes.push(Mistake::at(
                format!("/spec/ingress/{field}"),
                format!("an HTTPRoute has no `{field}`: that is the Gateway's to set"),
                "configure it on the Gateway and remove it here, or run without --gateway",
            ));
        }
    }
}

/// A Gateway would ignore these, and one of them may be all that guards the service.
fn check_gateway_annotations<'a>(
    field: &str,
    keys: impl Iterator<Item = &'a String>,
    mistakes: &mut Vec<Mistake>,
) {
    const PREFIXES: [&str; 10] = [
        "zalando.org/skipper-",
        "zalando.org/ratelimit",
        "zalando.org/aws-",
        "zalando.org/backend-weights",
        "kubernetes.io/ingress.",
        "nginx.org/",
        "nginx.com/",
        "haproxy.org/",
        "haproxy-ingress.github.io/",
        "projectcontour.io/",
    ];
    let is_for_ingress = |key: &&String| {
        let domain = key.split_once('/').map_or("", |(domain, _)| domain);
        domain.split('.').any(|part| part == "ingress")
            || PREFIXES.iter().any(|prefix| key.starts_with(prefix))
    };
    mistakes.extend(keys.filter(is_for_ingress).map(|key| {
        Mistake::at(
            format!("/spec/{field}/metadata/annotations/{}", key.replace('~', "~0").replace('/', "~1")),
            format!("`{key}` is meant for an Ingress controller, and a Gateway would ignore it"),
            "replace it with a filter under `httpRoute.rules` or a policy of your Gateway, then remove it",
        )
    }));
}

/// `request` reads one of its matches.
pub(super) fn claims(
    set: &SetId,
    route: &HttpRoute,
    request: fn(&Value) -> Request,
) -> (Vec<Entrance>, Vec<Request>) {
    let parents = route.parent_refs.iter().map(|parent| Entrance::Parent {
        object: format!(
            "{} {}/{}",
            parent.kind.as_deref().unwrap_or("Gateway"),
            parent.namespace.as_deref().unwrap_or(&set.namespace),
            parent.name
        ),
        section: parent.section_name.clone(),
        port: parent.port,
    });
    let unnamed = route.parent_refs.is_empty().then_some(Entrance::Unnamed);
    let matches = route
        .rules_or_default()
        .iter()
        .flat_map(|rule| match rule.matches.as_deref() {
            None | Some([]) => &[Value::Null],
            Some(matches) => matches,
        });
    (
        parents.chain(unnamed).collect(),
        matches.map(request).collect(),
    )
}

pub(super) fn request(found: &Value) -> Request {
    Request::new(
        found["path"]["type"].as_str(),
        found["path"]["value"].as_str(),
        found["method"].as_str(),
        conditions(found),
    )
}

/// The headers and query parameters of a match.
pub(super) fn conditions(found: &Value) -> impl Iterator<Item = String> {
    let condition = |field: &str, name: &str, one: &Value| {
        let how = one["type"].as_str().unwrap_or("Exact");
        format!("{field} {name} {how} {}", one["value"])
    };
    let headers = (items(&found["headers"]).iter())
        .map(move |header| condition("header", &text(&header["name"]).to_lowercase(), header));
    let parameters = (items(&found["queryParams"]).iter())
        .map(move |parameter| condition("query", text(&parameter["name"]), parameter));
    headers.chain(parameters)
}

fn backend(stack: &StackName, port: u16, weight: u32) -> Value {
    json!({"group": "", "kind": "Service", "name": stack, "port": port, "weight": weight})
}

/// Defaults are written out, so that the route also works under a CRD that has none.
pub(super) fn spell(route: &HttpRoute, split: &Split, ports: &Ports) -> Value {
    let mut spec = with_backends(route, split, ports);
    for rule in spec["rules"].as_array_mut().into_iter().flatten() {
        if items(&rule["matches"]).is_empty() {
            rule["matches"] = json!([{}]);
        }
        for found in rule["matches"].as_array_mut().into_iter().flatten() {
            for (field, default) in [("type", "PathPrefix"), ("value", "/")] {
                if found["path"][field].is_null() {
                    json::set(found, &["path", field], default);
                }
            }
        }
    }
    spec
}

/// The route's spec, with its matches as they were written.
pub(super) fn with_backends(route: &HttpRoute, split: &Split, ports: &Ports) -> Value {
    let weights = split.route_weights();
    let mut listed = Vec::from_iter(ports);
    listed.sort_by_key(|(stack, _)| !split.has(stack));
    let backends = Vec::from_iter(
        (listed.into_iter())
            .map(|(stack, port)| backend(stack, *port, weights.get(stack).copied().unwrap_or(0))),
    );
    let parents = route.parent_refs.iter().map(|parent| {
        let mut written = json!(parent);
        written["group"] = parent.group.as_deref().unwrap_or(GATEWAY_GROUP).into();
        written["kind"] = parent.kind.as_deref().unwrap_or("Gateway").into();
        written
    });
    let rules = route.rules_or_default().iter().map(|rule| {
        let mut written = json!(rule);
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

/// Whether the rule gets a copy for each version. A copy could not have the rule's name, so it
/// would escape a policy that targets the rule by `sectionName`.
fn is_copied(rule: &HttpRule) -> bool {
    rule.name.is_none() && !rule.redirects()
}

pub(super) fn room(route: &HttpRoute, header: &str) -> Result<usize, &'static str> {
    let matches = route
        .rules
        .iter()
        .flat_map(|rule| rule.matches.iter().flatten());
    for headers in matches.map(|found| items(&found["headers"])) {
        if headers
            .iter()
            .any(|other| text(&other["name"]).eq_ignore_ascii_case(header))
        {
            return Err(TAKEN);
        }
        if headers.len() >= MOST_HEADERS_IN_A_MATCH {
            return Err("one of its matches has no room for another header");
        }
    }
    room_in(route)
}

/// Each version repeats every match: in a copy of its rule, or else in the rule itself.
fn room_in(route: &HttpRoute) -> Result<usize, &'static str> {
    let rules = route.rules_or_default();
    let matches = |rule: &HttpRule| rule.matches.as_ref().map_or(0, Vec::len).max(1);
    let copied = rules.iter().filter(|rule| is_copied(rule)).count();
    let by_rules = (MOST_RULES.saturating_sub(rules.len()).checked_div(copied))
        .ok_or("each of its rules has a name or redirects")?;
    let in_all = MOST_MATCHES / rules.iter().map(matches).sum::<usize>();
    let in_a_rule = (rules.iter().filter(|rule| !is_copied(rule)))
        .map(|rule| MOST_MATCHES_IN_A_RULE / matches(rule));
    match by_rules.min(in_a_rule.fold(in_all, usize::min).saturating_sub(1)) {
        0 => Err("its rules cannot be repeated within Gateway API's 16 rules and 128 matches"),
        versions => Ok(versions),
    }
}

pub(super) fn with_header(
    route: &HttpRoute,
    written: &[Value],
    header: &str,
    previews: &Previews,
    ports: &Ports,
) -> Value {
    // A GRPCRoute's rule with no match takes every call, as one with an empty match does.
    let matches_of = |rule: &Value| match items(&rule["matches"]) {
        [] => vec![json!({})],
        matches => matches.to_vec(),
    };
    let with_header = |rule: &Value, value: &str| {
        let header = json!({"type": "Exact", "name": header, "value": value});
        let mut matches = matches_of(rule);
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
                let matches = Value::from_iter(matches_of(&rule).into_iter().chain(repeats));
                json::set(&mut rule, &["matches"], matches);
            }
            rules.push(rule);
        }
    }
    rules.into()
}

/// Whether a rule of a route is one of `previews`, and not edited to take other requests.
pub fn is_header_rule(rule: &Value, previews: &Previews) -> bool {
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
