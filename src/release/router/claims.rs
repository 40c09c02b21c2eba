//! The requests that a set's routes take, and sets that would take the same ones.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::{grpc_route, http_route, ingress, preview, route_group};
use crate::manifest::stackset::StackSetSpec;
use crate::model::{Fault, SetId};
use crate::release::{Desired, Router, Routing, Settings, Stack};

#[derive(Clone, Debug, PartialEq)]
pub struct Claim {
    /// None for an HTTPRoute that takes all hosts of its parent.
    host: Option<String>,
    request: Request,
    entrance: Entrance,
    is_preview: bool,
    /// Where the StackSet asks for it.
    pointer: String,
}

/// A match, spelled the same for every kind of router.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Request {
    /// `Exact`, `PathPrefix` or `RegularExpression`.
    path_type: String,
    path: String,
    method: Option<String>,
    /// Headers, query parameters and predicates.
    conditions: BTreeSet<String>,
}

/// Where requests come in.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Entrance {
    /// The cluster's default, which may be any of the others.
    Unnamed,
    Class(String),
    Parent {
        /// `Gateway edge/public`
        object: String,
        section: Option<String>,
        port: Option<u16>,
    },
}

/// A claim that another set makes too.
#[derive(Clone, Debug, PartialEq)]
pub struct Clash {
    claim: Claim,
    pub fault: Fault,
}

/// `stacks` are those that the commit names.
pub fn of<'a>(
    set: &SetId,
    spec: &StackSetSpec,
    routing: &Routing,
    stacks: impl Iterator<Item = &'a Arc<Stack>>,
    settings: &Settings,
) -> Vec<Claim> {
    let mut claims = Vec::new();
    for router in &routing.routers {
        let hosts = match router {
            Router::RouteGroup(_) => "/spec/routegroup/hosts",
            Router::GrpcRoute(_) => "/spec/grpcRoute/hostnames",
            Router::HttpRoute(_) if spec.http_route.is_some() => "/spec/httpRoute/hostnames",
            _ => "/spec/ingress/hosts",
        };
        claims.extend(of_router(set, router, false, |index| {
            format!("{hosts}/{index}")
        }));
    }
    for stack in stacks {
        let Some(label) = preview::label(set, stack) else {
            continue;
        };
        let previews = (routing.routers.iter())
            .filter_map(|router| preview::router(router, stack, &label, &settings.cluster_domains));
        for router in previews {
            claims.extend(of_router(set, &router, true, |_| "/metadata/name".into()));
        }
    }
    claims.shrink_to_fit();
    claims
}

/// Without previews. None for a spec that is at fault.
pub fn of_spec(set: &SetId, spec: &Value, settings: &Settings) -> Vec<Claim> {
    let claims = serde_json::from_value(spec.clone()).ok().and_then(|spec| {
        let routing = Routing::of(&spec, settings).ok()?;
        Some(of(set, &spec, &routing, std::iter::empty(), settings))
    });
    claims.unwrap_or_default()
}

/// `pointer` gives the place of a host, by its index.
fn of_router(
    set: &SetId,
    router: &Router,
    is_preview: bool,
    pointer: impl Fn(usize) -> String,
) -> Vec<Claim> {
    let (entrances, requests) = match router {
        Router::HttpRoute(route) => http_route::claims(set, route, http_route::request),
        Router::GrpcRoute(route) => http_route::claims(set, route, grpc_route::request),
        Router::SkipperIngress(ingress) | Router::PlainIngress(ingress) => ingress::claims(ingress),
        Router::RouteGroup(group) => route_group::claims(group),
    };
    let any = router.hosts().is_empty().then_some(None);
    let hosts = router.hosts().iter().map(Some).chain(any);
    let mut claims = Vec::new();
    for (index, host) in hosts.enumerate() {
        for entrance in &entrances {
            claims.extend(requests.iter().map(|request| Claim {
                host: host.cloned(),
                request: request.clone(),
                entrance: entrance.clone(),
                is_preview,
                pointer: pointer(index),
            }));
        }
    }
    claims
}

impl Request {
    pub(super) fn new(
        path_type: Option<&str>,
        path: Option<&str>,
        method: Option<&str>,
        conditions: impl Iterator<Item = String>,
    ) -> Self {
        let path_type = path_type.unwrap_or("PathPrefix");
        let path = path.unwrap_or("/");
        Self {
            path_type: path_type.into(),
            path: match path_type {
                // `/api` and `/api/` are one prefix.
                "PathPrefix" => format!("/{}", path.trim_matches('/')),
                _ => path.into(),
            },
            method: method.map(str::to_uppercase),
            conditions: conditions.collect(),
        }
    }
}

impl Entrance {
    pub(super) fn of_class(class: Option<&String>) -> Self {
        class.cloned().map_or(Self::Unnamed, Self::Class)
    }

    fn may_be(&self, other: &Self) -> bool {
        fn overlap<T: PartialEq>(one: &Option<T>, other: &Option<T>) -> bool {
            one.is_none() || other.is_none() || one == other
        }
        match (self, other) {
            (Self::Unnamed, _) | (_, Self::Unnamed) => true,
            (
                Self::Parent {
                    object,
                    section,
                    port,
                },
                Self::Parent {
                    object: its_object,
                    section: its_section,
                    port: its_port,
                },
            ) => object == its_object && overlap(section, its_section) && overlap(port, its_port),
            _ => self == other,
        }
    }
}

impl Claim {
    /// Claims can clash only if this is equal. Without a host the parent tells them apart, or a
    /// thousand routes on as many parents would all be compared with one another.
    fn address(&self) -> (&str, &Request) {
        let host = match (&self.host, &self.entrance) {
            (Some(host), _) | (None, Entrance::Parent { object: host, .. }) => host,
            (None, _) => "",
        };
        (host, &self.request)
    }

    /// The same host and path, by whichever Gateway or class. A preview's host is no address to serve.
    pub fn has_address_of(&self, other: &Self) -> bool {
        !self.is_preview && !other.is_preview && self.address() == other.address()
    }

    fn overlaps(&self, other: &Self) -> bool {
        self.address() == other.address() && self.entrance.may_be(&other.entrance)
    }

    fn what(&self) -> String {
        let path = &self.request.path;
        match &self.host {
            Some(host) if self.is_preview => format!("the preview host `{host}`"),
            Some(host) => format!("the host `{host}` with the path `{path}`"),
            None => format!("the path `{path}` of every host"),
        }
    }

    fn fault(&self, set: &Desired, (other, theirs): (&Desired, &Claim)) -> Fault {
        let what = self.what();
        let how = if theirs.is_preview {
            ", for a preview"
        } else {
            ""
        };
        let place = other.document.fault(&theirs.pointer, "", "").place();
        let remedy = match self.is_preview {
            true => {
                "rename one of the two, or set `hosts` or `enabled: false` under the template's `ingress` or `routegroup`"
            }
            false => {
                "give one of them another host or path, or name a different Gateway or ingress class in each"
            }
        };
        let message = format!(
            "StackSet {} claims {what}, and so does StackSet {} at {place}{how}",
            set.id, other.id
        );
        set.document.fault(&self.pointer, message, remedy)
    }
}

impl Clash {
    pub fn is_of_preview(&self, preview: &Router) -> bool {
        let mut host = self.claim.host.iter();
        self.claim.is_preview && host.any(|host| preview.hosts().contains(host))
    }
}

/// The sets that claim what another claims too. A clash names the first such set.
pub fn clashes<'a>(sets: impl IntoIterator<Item = &'a Desired>) -> BTreeMap<SetId, Vec<Clash>> {
    let mut by_address = BTreeMap::<_, Vec<(&Desired, &Claim)>>::new();
    for set in sets {
        for claim in &set.claims {
            by_address
                .entry(claim.address())
                .or_default()
                .push((set, claim));
        }
    }
    let mut found = BTreeMap::<SetId, Vec<Clash>>::new();
    for claimants in by_address.values() {
        for (set, claim) in claimants {
            let mut others = claimants.iter().filter(|(other, _)| other.id != set.id);
            if let Some(rival) = others.find(|(_, theirs)| claim.entrance.may_be(&theirs.entrance))
            {
                found.entry(set.id.clone()).or_default().push(Clash {
                    claim: Claim::clone(claim),
                    fault: claim.fault(set, *rival),
                });
            }
        }
    }
    found
}

/// The fault that holds a set: a clash over requests that `live`, its StackSet in the cluster, does
/// not yet take. So the set that came first goes on releasing and reverting, also after a restart.
pub fn trespass<'a>(
    set: &'a Desired,
    live: Option<&Value>,
    settings: &Settings,
) -> Option<&'a Fault> {
    if set.clashes.is_empty() {
        return None;
    }
    let new = new_claims(set, live, settings);
    let clash = set.clashes.iter().find(|it| new.contains(&&it.claim));
    clash.map(|clash| &clash.fault)
}

/// Those that `live` does not make yet. A preview's holds no set.
fn new_claims<'a>(set: &'a Desired, live: Option<&Value>, settings: &Settings) -> Vec<&'a Claim> {
    let taken = live.map(|live| of_spec(&set.id, &live["spec"], settings));
    let is_new = |claim: &&Claim| {
        !claim.is_preview && !taken.iter().flatten().any(|old| old.overlaps(claim))
    };
    set.claims.iter().filter(is_new).collect()
}

/// As `trespass`, against `others`: the live specs of sets whose claims Git cannot tell, and which
/// therefore keep their routes. Returns the first that is in the way.
pub fn occupied<'a>(
    set: &Desired,
    live: Option<&Value>,
    mut others: impl Iterator<Item = (&'a SetId, Value)>,
    settings: &Settings,
) -> Option<(&'a SetId, Fault)> {
    let new = new_claims(set, live, settings);
    new.first()?;
    others.find_map(|(other, live)| {
        let theirs = of_spec(other, &live["spec"], settings);
        let claim = new
            .iter()
            .find(|it| theirs.iter().any(|old| old.overlaps(it)))?;
        let message = format!(
            "StackSet {} claims {}, which StackSet {other} still serves while it is at fault",
            set.id,
            claim.what()
        );
        let remedy =
            format!("correct StackSet {other} first, or give this one another host or path");
        Some((other, set.document.fault(&claim.pointer, message, remedy)))
    })
}
