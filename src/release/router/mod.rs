//! Which routers a StackSet uses, given the agent's flags, and whether they can do what it asks.

pub mod claims;
mod grpc_route;
pub mod header;
pub mod http_route;
mod ingress;
pub(super) mod ports;
pub mod preview;
mod route_group;

use std::collections::{BTreeMap, BTreeSet};
use std::str::FromStr;

use serde_json::Value;

use super::{Mistake, Settings, Stack};
use crate::manifest::stackset::{
    HttpRoute, Ingress, MetricType, ParentRef, RouteGroup, RouteMetadata, StackSetSpec,
};
use crate::model::{Kind, Split, StackName, marks};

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
                    && parts.iter().all(|part| crate::model::is_dns_name(part)) =>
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
    /// Its rules have the fields of an HTTPRoute's, with other matches.
    GrpcRoute(HttpRoute),
    SkipperIngress(Ingress),
    PlainIngress(Ingress),
    RouteGroup(RouteGroup),
}

pub const KINDS: [Kind; 4] = [
    Kind::HTTP_ROUTE,
    Kind::INGRESS,
    Kind::ROUTE_GROUP,
    Kind::GRPC_ROUTE,
];

/// The backend port of each stack that a route lists: those with weight, and other awake ones.
pub type Ports = BTreeMap<StackName, u16>;

impl Router {
    pub fn kind(&self) -> Kind {
        match self {
            Self::HttpRoute(_) => Kind::HTTP_ROUTE,
            Self::GrpcRoute(_) => Kind::GRPC_ROUTE,
            Self::SkipperIngress(_) | Self::PlainIngress(_) => Kind::INGRESS,
            Self::RouteGroup(_) => Kind::ROUTE_GROUP,
        }
    }

    /// The route's annotations and spec.
    pub fn spell(&self, split: &Split, ports: &Ports) -> (BTreeMap<String, String>, Value) {
        let spec = match self {
            Self::HttpRoute(it) => http_route::spell(it, split, ports),
            Self::GrpcRoute(it) => http_route::with_backends(it, split, ports),
            Self::SkipperIngress(it) => ingress::spell(it, None, split, ports),
            Self::PlainIngress(it) => ingress::spell(it, Some("/"), split, ports),
            Self::RouteGroup(it) => route_group::spell(it, split, ports),
        };
        let mut annotations = self.metadata().annotations.clone();
        if matches!(self, Self::SkipperIngress(_)) {
            annotations.insert(marks::BACKEND_WEIGHTS.into(), split.to_annotation());
        }
        annotations.insert(marks::TRAFFIC.into(), split.to_annotation());
        (annotations, spec)
    }

    pub fn metadata(&self) -> &RouteMetadata {
        match self {
            Self::HttpRoute(route) | Self::GrpcRoute(route) => &route.metadata,
            Self::SkipperIngress(ingress) | Self::PlainIngress(ingress) => &ingress.metadata,
            Self::RouteGroup(group) => &group.metadata,
        }
    }

    /// Only a route of the Gateway API has a status that tells whether it is followed.
    pub fn has_status(&self) -> bool {
        matches!(self, Self::HttpRoute(_) | Self::GrpcRoute(_))
    }

    pub fn hosts(&self) -> &[String] {
        match self {
            Self::HttpRoute(route) | Self::GrpcRoute(route) => &route.hostnames,
            Self::SkipperIngress(ingress) | Self::PlainIngress(ingress) => &ingress.hosts,
            Self::RouteGroup(group) => &group.hosts,
        }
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
                    http_route::check_for_gateway(spec, ingress, &mut mistakes);
                    Router::HttpRoute(http_route::of_ingress(ingress, gateway))
                }
                IngressRouter::Skipper | IngressRouter::Unnamed => {
                    Router::SkipperIngress(ingress.clone())
                }
                IngressRouter::Plain => Router::PlainIngress(ingress.clone()),
            });
        }
        if let Some(route) = &spec.http_route {
            routers.push(Router::HttpRoute(http_route::with_parent(
                ("httpRoute", (**route).clone()),
                settings,
                &mut mistakes,
            )));
        }
        if let Some(group) = &spec.routegroup {
            route_group::check(group, &mut mistakes);
            routers.push(Router::RouteGroup((**group).clone()));
        }
        if let Some(route) = &spec.grpc_route {
            let route = ("grpcRoute", grpc_route::of(route));
            routers.push(Router::GrpcRoute(http_route::with_parent(
                route,
                settings,
                &mut mistakes,
            )));
        }
        routers.shrink_to_fit();
        let routing = Self {
            routers,
            external: spec.external_ingress.is_some(),
        };
        routing.check_metrics(spec, &mut mistakes);
        mistakes.is_empty().then_some(routing).ok_or(mistakes)
    }

    /// False for a set that takes no requests, such as a queue worker.
    pub fn is_routed(&self) -> bool {
        self.external || !self.routers.is_empty()
    }

    /// `annotation` is the set's `stackpull.dev/split-service`. Without a route, the Service is all
    /// that there is to split.
    pub fn splits_service(&self, annotation: Option<&str>) -> bool {
        annotation.map_or(!self.is_routed(), |it| it == "true")
    }

    /// The port of the stack's Service to which one of the routers sends requests.
    pub fn port(&self, router: &Router, stack: &Stack) -> Option<u16> {
        match router {
            Router::GrpcRoute(route) if self.routers.len() > 1 => {
                ports::resolve(route.backend_port.as_ref(), stack.ports()).ok()
            }
            // Its commit may have had another kind of route, on another port.
            Router::GrpcRoute(route) => {
                (ports::resolve(route.backend_port.as_ref(), stack.ports()).ok())
                    .or(stack.backend_port)
            }
            _ => stack.backend_port,
        }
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

fn check_hosts(at: &str, hosts: &[String], required: bool, mistakes: &mut Vec<Mistake>) {
    if required && hosts.is_empty() {
        mistakes.push(Mistake::at(at, "there are no hosts", "name at least one"));
    }
    for (index, host) in hosts.iter().enumerate() {
        if host.len() > 253 || !crate::model::is_dns_name(host.strip_prefix("*.").unwrap_or(host)) {
            mistakes.push(Mistake::at(
                format!("{at}/{index}"),
                format!("`{host}` is not a host name"),
                "write it in lower case, without a scheme, port or path",
            ));
        }
    }
}

fn unique(hosts: &[String]) -> BTreeSet<&String> {
    hosts.iter().collect()
}
