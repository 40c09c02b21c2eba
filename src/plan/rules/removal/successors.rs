//! What must be healthy before something that has left Git may go.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::guard::{self, WORKLOADS};
use super::users::pod_template;
use crate::manifest::Document;
use crate::model::{Kind, ObjectKey, items, marks};
use crate::plan::base::{Live, Obstacle, Report, Wait};
use crate::release::{Settings, exclusive};

/// The commits that took an object out of Git.
#[derive(Clone, Default)]
pub struct Origin {
    /// Objects that one fetch removed have the same number. None once those commits have served.
    pub fetch: Option<usize>,
    /// What those commits add or change, in any namespace.
    pub changed: Arc<BTreeSet<ObjectKey>>,
    /// The selectors of the Services among those, each with its namespace.
    pub selectors: Arc<Vec<(Arc<str>, Value)>>,
}

/// A set or plain object of Git's that is not healthy.
pub struct Unhealthy<'a> {
    pub key: &'a ObjectKey,
    pub is_stalled: bool,
    pub document: &'a Document,
    pub report: Option<&'a Report>,
    /// The fields for which the server refuses it.
    pub invalid: &'a [String],
}

pub enum Succession {
    /// What replaces it serves, if anything does.
    Done,
    Awaited(Obstacle),
    /// It has something that its successor cannot do without.
    InTheWay,
}

impl Origin {
    /// Whether the commits change anything where the object was.
    pub fn has_successors(&self, key: &ObjectKey) -> bool {
        (self.changed.iter()).any(|other| is_near(key, other) || other.name == key.name)
    }
}

fn is_near(removed: &ObjectKey, other: &ObjectKey) -> bool {
    removed.namespace.is_empty() || removed.namespace == other.namespace
}

pub fn of(
    key: &ObjectKey,
    live: &Live,
    origin: &Origin,
    unhealthy: &[Unhealthy],
    settings: &Settings,
) -> Succession {
    let claims = guard::claims_of(key, &live.value, settings);
    let is_heir = |other: &Unhealthy| guard::is_heir(&claims, other.key, other.document, settings);
    let is_successor = |other: &&Unhealthy| {
        let is_refused = other.waits().any(|wait| {
            matches!(
                wait,
                Wait::Refused(_) | Wait::Retrying(_) | Wait::HostTaken { .. }
            )
        });
        let is_beside = is_near(key, other.key);
        let is_selected = |(namespace, selector): &(Arc<str>, Value)| {
            *namespace == other.key.namespace
                && guard::has_pods_with(selector, other.key, other.document)
        };
        ((is_beside || other.key.name == key.name) && origin.changed.contains(other.key))
            || (is_beside && origin.selectors.iter().any(is_selected))
            // A rename may take two commits, and a host may move to another namespace.
            || (is_beside && is_refused && other.key.kind == key.kind && !other.has_traffic())
            || (is_beside && guard::has_pods_of(live, other.key, other.document))
            || (is_beside && takes_over(other, key))
            || is_heir(other)
    };
    let (blocked, others): (Vec<_>, Vec<_>) =
        (unhealthy.iter()).partition(|other| is_in_its_way(key, live, other));
    // What is in the way waits only for what is to get its requests. Any other successor may itself be
    // waiting for this removal, as with two renames in one commit, or with `after`.
    let has_backends = blocked.iter().any(|it| it.key.kind == Kind::INGRESS);
    let gets_its_requests = |other: &Unhealthy| {
        (is_heir(other) || (has_backends && WORKLOADS.contains(&other.key.kind)))
            && other.holders_of_its_hosts().is_empty()
    };
    let mut all = (others.into_iter().filter(is_successor))
        .filter(|it| blocked.is_empty() || gets_its_requests(it));
    match all.clone().find(|it| it.is_stalled).or(all.next()) {
        Some(other) => Succession::Awaited(Obstacle::Successor {
            key: other.key.clone(),
            is_stalled: other.is_stalled,
        }),
        None if blocked.is_empty() => Succession::Done,
        None => Succession::InTheWay,
    }
}

impl Unhealthy<'_> {
    fn waits(&self) -> impl Iterator<Item = &Wait> {
        self.report.iter().flat_map(|report| &report.waits)
    }

    fn holders_of_its_hosts(&self) -> &[ObjectKey] {
        self.report.map_or(&[], Report::holders_of_its_hosts)
    }

    fn has_traffic(&self) -> bool {
        let mut stacks = self.report.iter().flat_map(|report| &report.stacks);
        stacks.any(|it| it.actual_weight > 0.)
    }
}

/// A takeover is refused until the old Deployment has left Git, which may be a commit later.
fn takes_over(set: &Unhealthy, key: &ObjectKey) -> bool {
    let carries_requests = crate::release::router::KINDS.contains(&key.kind)
        || [Kind::SERVICE, Kind::DEPLOYMENT, Kind::AUTOSCALER].contains(&key.kind);
    let has_served =
        set.has_traffic() && !set.waits().any(|wait| matches!(wait, Wait::TakingOver(_)));
    carries_requests
        && set.key.kind == Kind::STACK_SET
        && !has_served
        && (set.document.annotation(marks::ADOPT) == Some("true") || set.key.name == key.name)
}

/// Only on evidence that nothing else is wrong with the successor, or the removal would be an outage
/// for nothing.
fn is_in_its_way(key: &ObjectKey, live: &Live, other: &Unhealthy) -> bool {
    if other.holders_of_its_hosts().contains(key) {
        return true;
    }
    if key.kind == Kind::SERVICE && other.key.kind == Kind::SERVICE {
        let is_allocated = |field: &String| {
            ["nodePort", "NodePort", "clusterIP"]
                .iter()
                .any(|it| field.contains(it))
        };
        return !other.invalid.is_empty()
            && other.invalid.iter().all(is_allocated)
            && shares(
                allocated(&live.value),
                allocated(&other.document.body.unpack()),
            );
    }
    if !WORKLOADS.contains(&key.kind) || !is_near(key, other.key) {
        return false;
    }
    let Some(trouble) = other.waits().find_map(|wait| match wait {
        Wait::Pods { trouble, .. } => Some(trouble),
        Wait::Unhealthy {
            trouble, symptom, ..
        } if symptom.is_of_pods() => Some(trouble),
        _ => None,
    }) else {
        return false;
    };
    let successor = other.document.body.unpack();
    let [old, new] = [&live.value, &successor].map(|it| &pod_template(it)["spec"]);
    let ports = |pod| Vec::from_iter(exclusive::host_ports(pod).into_iter().map(|(_, port)| port));
    let claims = |pod: &Value| {
        let volumes = items(&pod["volumes"]).iter();
        Vec::from_iter(volumes.filter_map(|it| {
            it["persistentVolumeClaim"]["claimName"]
                .as_str()
                .map(String::from)
        }))
    };
    let spec = &successor["spec"];
    let recreates = [spec, &spec["stackTemplate"]["spec"]]
        .iter()
        .any(|it| it["strategy"]["type"] == "Recreate");
    match trouble {
        Some(trouble) if trouble.is_unscheduled && shares(ports(old), ports(new)) => true,
        Some(trouble) if trouble.lasting && !trouble.is_unscheduled => false,
        _ => recreates && shares(claims(old), claims(new)),
    }
}

/// What no two Services of a cluster can both have.
fn allocated(service: &Value) -> Vec<Value> {
    let spec = &service["spec"];
    let ports = items(&spec["ports"]).iter().map(|port| &port["nodePort"]);
    let all = ports.chain([&spec["healthCheckNodePort"], &spec["clusterIP"]]);
    Vec::from_iter(all.filter(|it| !it.is_null() && **it != "None").cloned())
}

fn shares<T: PartialEq>(one: Vec<T>, other: Vec<T>) -> bool {
    one.iter().any(|it| other.contains(it))
}
