//! Which routers a StackSet uses, given the agent's flags, and whether they can do what it asks.

use std::str::FromStr;

use serde_json::json;

use super::{Mistake, Settings};
use crate::manifest::stackset::{
    HttpRoute, HttpRule, Ingress, MetricType, ParentRef, RouteGroup, StackSetSpec,
};
use crate::model::names::Kind;

/// What serves `spec.ingress`.
#[derive(Clone, Debug, PartialEq)]
pub enum IngressRouter {
    Gateway(GatewayRef),
    Skipper,
    /// Any Ingress controller: it cannot split traffic.
    Plain,
    /// For checks without a cluster, where no router's own rules apply.
    Unnamed,
}

/// `NAMESPACE/NAME[/SECTION]`
#[derive(Clone, Debug, PartialEq)]
pub struct GatewayRef(ParentRef);

impl FromStr for GatewayRef {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text.split('/').collect::<Vec<_>>().as_slice() {
            parts @ [namespace, name, section @ ..]
                if section.len() <= 1
                    && parts
                        .iter()
                        .all(|part| crate::model::names::is_dns_name(part)) =>
            {
                Ok(Self(ParentRef {
                    group: None,
                    kind: None,
                    namespace: Some((*namespace).into()),
                    name: (*name).into(),
                    section_name: section.first().map(|section| (*section).into()),
                    port: None,
                }))
            }
            _ => Err("write it as NAMESPACE/NAME or NAMESPACE/NAME/SECTION".into()),
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Router {
    HttpRoute(HttpRoute),
    SkipperIngress(Ingress),
    PlainIngress(Ingress),
    RouteGroup(RouteGroup),
}

impl Router {
    pub fn kind(&self) -> Kind {
        match self {
            Self::HttpRoute(_) => Kind::HTTP_ROUTE,
            Self::SkipperIngress(_) | Self::PlainIngress(_) => Kind::INGRESS,
            Self::RouteGroup(_) => Kind::ROUTE_GROUP,
        }
    }

    pub fn hosts(&self) -> &[String] {
        match self {
            Self::HttpRoute(route) => &route.hostnames,
            Self::SkipperIngress(ingress) | Self::PlainIngress(ingress) => &ingress.hosts,
            Self::RouteGroup(group) => &group.hosts,
        }
    }
}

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

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Routing {
    pub routers: Vec<Router>,
    /// Another controller reads `status.traffic`.
    pub external: bool,
}

impl Routing {
    /// Pointers are from the StackSet's root.
    pub fn of(spec: &StackSetSpec, settings: &Settings) -> Result<Self, Vec<Mistake>> {
        let mut mistakes = Vec::new();
        let mut routers = Vec::new();
        if let Some(ingress) = &spec.ingress {
            check_hosts("/spec/ingress/hosts", &ingress.hosts, true, &mut mistakes);
            routers.push(match &settings.ingress_router {
                IngressRouter::Gateway(gateway) => {
                    check_for_gateway(spec, ingress, &mut mistakes);
                    Router::HttpRoute(as_http_route(ingress, gateway))
                }
                IngressRouter::Skipper | IngressRouter::Unnamed => {
                    Router::SkipperIngress(ingress.clone())
                }
                IngressRouter::Plain => Router::PlainIngress(ingress.clone()),
            });
        }
        if let Some(route) = &spec.http_route {
            routers.push(Router::HttpRoute(with_parent(
                route,
                settings,
                &mut mistakes,
            )));
        }
        if let Some(group) = &spec.routegroup {
            check_route_group(group, &mut mistakes);
            routers.push(Router::RouteGroup(group.clone()));
        }
        let routing = Self {
            routers,
            external: spec.external_ingress.is_some(),
        };
        routing.check_metrics(spec, &mut mistakes);
        if mistakes.is_empty() {
            Ok(routing)
        } else {
            Err(mistakes)
        }
    }

    /// False for a set that takes no requests, such as a queue worker.
    pub fn is_routed(&self) -> bool {
        self.external || !self.routers.is_empty()
    }

    pub fn can_split(&self) -> bool {
        !self
            .routers
            .iter()
            .any(|router| matches!(router, Router::PlainIngress(_)))
    }

    fn check_metrics(&self, spec: &StackSetSpec, mistakes: &mut Vec<Mistake>) {
        for (pointer, template) in super::stack::templates(spec) {
            for (index, metric) in template
                .spec
                .autoscaler
                .iter()
                .flat_map(|a| &a.metrics)
                .enumerate()
            {
                let kind = match metric.r#type {
                    MetricType::Ingress => Kind::INGRESS,
                    MetricType::RouteGroup => Kind::ROUTE_GROUP,
                    _ => continue,
                };
                if !self.routers.iter().any(|router| router.kind() == kind) {
                    mistakes.push(Mistake::at(
                        format!("{pointer}/spec/autoscaler/metrics/{index}/type"),
                        format!("this metric measures the set's {kind}, and the set has none"),
                        "use the type RequestsPerSecond, with the set's hostnames",
                    ));
                }
            }
        }
    }
}

fn as_http_route(ingress: &Ingress, gateway: &GatewayRef) -> HttpRoute {
    let path = ingress.path.as_deref().filter(|path| !path.is_empty());
    let matches = path.map(|path| vec![json!({"path": {"type": "PathPrefix", "value": path}})]);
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

fn with_parent(route: &HttpRoute, settings: &Settings, mistakes: &mut Vec<Mistake>) -> HttpRoute {
    check_hosts(
        "/spec/httpRoute/hostnames",
        &route.hostnames,
        false,
        mistakes,
    );
    check_gateway_annotations("httpRoute", route.metadata.annotations.keys(), mistakes);
    let mut route = route.clone();
    match &settings.ingress_router {
        _ if !route.parent_refs.is_empty() => {}
        IngressRouter::Gateway(gateway) => route.parent_refs.push(gateway.0.clone()),
        IngressRouter::Unnamed => {}
        _ => mistakes.push(Mistake::at(
            "/spec/httpRoute",
            "the route names no Gateway",
            "add `parentRefs`, or run with --gateway",
        )),
    }
    route
}

fn check_for_gateway(spec: &StackSetSpec, ingress: &Ingress, mistakes: &mut Vec<Mistake>) {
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

fn check_hosts(at: &str, hosts: &[String], required: bool, mistakes: &mut Vec<Mistake>) {
    if required && hosts.is_empty() {
        mistakes.push(Mistake::at(at, "there are no hosts", "name at least one"));
    }
    for (index, host) in hosts.iter().enumerate() {
        if host.len() > 253
            || !crate::model::names::is_dns_name(host.strip_prefix("*.").unwrap_or(host))
        {
            mistakes.push(Mistake::at(
                format!("{at}/{index}"),
                format!("`{host}` is not a host name"),
                "write it in lower case, without a scheme, port or path",
            ));
        }
    }
}

fn check_route_group(group: &RouteGroup, mistakes: &mut Vec<Mistake>) {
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
