//! The little of each document that decides what follows which set.

use std::collections::BTreeMap;

use serde_json::Value;

use super::selector::{Labels, Selector, labels};
use super::{SERVICE_MONITOR, VERTICAL};
use crate::manifest::stackset::StackSetSpec;
use crate::manifest::{Content, Document};
use crate::model::{Fault, Kind, ObjectKey, Packed, items, known_kind, marks, text};
use crate::release::autoscaler::{self, SCALED_OBJECT};
use crate::release::identity;
use crate::release::router::{self, ports};
use crate::release::stack::templates;

/// Jobs are left out: a migration often has its application's labels, and takes no requests.
const WORKLOADS: [Kind; 6] = [
    Kind::DEPLOYMENT,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::REPLICA_SET,
    Kind::POD,
    known_kind!("argoproj.io", "Rollout"),
];

#[derive(Debug, PartialEq)]
pub enum Part {
    Set(Box<Set>),
    /// With the labels of its pods.
    Workload(Labels),
    Service(Box<Service>),
    Budget(Selector),
    /// Horizontal or vertical, with the workload that it names.
    Autoscaler(Box<ObjectKey>),
    /// With the Services and routes that it names.
    Policy(Vec<ObjectKey>),
    Monitor(Box<Monitor>),
    Broken(Box<Fault>),
    Other,
}

#[derive(Debug, PartialEq)]
pub struct Set {
    pub labels: Labels,
    /// Of the pods of each template.
    pub pods: Vec<Labels>,
    /// Of the template's stack.
    pub ports: Vec<Port>,
    pub container_ports: Packed,
    /// Where the pods take the routes' requests; without routes, the first port's.
    pub request_targets: Vec<String>,
    pub has_autoscaler: bool,
}

#[derive(Debug, PartialEq)]
pub struct Service {
    pub labels: Labels,
    pub selector: Selector,
    pub ports: Vec<Port>,
    /// `spec.type`
    pub exposure: String,
    /// It has `prometheus.io/scrape`.
    pub asks_to_be_scraped: bool,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Port {
    pub name: String,
    /// `targetPort`, a number or a name.
    pub target: String,
}

#[derive(Debug, PartialEq)]
pub struct Monitor {
    pub selector: Selector,
    /// None for all.
    pub namespaces: Option<Vec<String>>,
    /// The names of the Service's ports that it scrapes. An empty one stands for any.
    pub ports: Vec<String>,
}

pub fn is_workload(kind: &Kind) -> bool {
    *kind == Kind::STACK_SET || WORKLOADS.contains(kind)
}

/// Whether the document is worth reading. Those left out can be large, and point at nothing.
pub fn may_matter(kind: &Kind) -> bool {
    ![Kind::CONFIG_MAP, Kind::SECRET, Kind::CRD, Kind::JOB].contains(kind)
}

/// The Service or route that an entry of a policy's `targetRefs` names.
pub fn target(reference: &Value, namespace: &str) -> Option<ObjectKey> {
    let is_beside = reference["namespace"]
        .as_str()
        .is_none_or(|it| it == namespace);
    let mut kinds = [Kind::SERVICE].into_iter().chain(router::KINDS);
    let kind = kinds.find(|kind| {
        let group = text(&reference["group"]);
        reference["kind"] == *kind.name && (["", "core"].contains(&group) || group == kind.group)
    })?;
    is_beside.then(|| ObjectKey::new(kind, namespace, text(&reference["name"])))
}

impl Part {
    pub fn read(key: &ObjectKey, document: &Document) -> Self {
        match &document.content {
            Content::StackSet(spec) => return Self::Set(Set::read(document, spec).into()),
            Content::Invalid(faults) => {
                return faults
                    .first()
                    .map_or(Self::Other, |it| Self::Broken(it.clone().into()));
            }
            _ => {}
        }
        let body = document.body.unpack();
        let spec = &body["spec"];
        let named = |target: &Value| {
            let kind = target["kind"].as_str().unwrap_or("Deployment");
            // After `init`, the autoscaler of an Argo Rollout stays as it was.
            let kind = WORKLOADS
                .into_iter()
                .find(|it| it.name == kind && matches!(kind, "Deployment" | "Rollout"));
            let key = kind.map(|kind| ObjectKey::new(kind, &key.namespace, text(&target["name"])));
            key.map(Box::new).map_or(Self::Other, Self::Autoscaler)
        };
        match &key.kind {
            kind if *kind == Kind::POD => Self::Workload(document.labels.clone().into()),
            kind if is_workload(kind) => {
                Self::Workload(labels(&spec["template"]["metadata"]["labels"]).into())
            }
            kind if *kind == Kind::SERVICE => Self::Service(Box::new(Service {
                labels: document.labels.clone().into(),
                selector: Selector::of_labels(&spec["selector"]),
                ports: items(&spec["ports"]).iter().map(Port::read).collect(),
                exposure: spec["type"].as_str().unwrap_or("ClusterIP").into(),
                asks_to_be_scraped: document.annotation("prometheus.io/scrape") == Some("true"),
            })),
            kind if *kind == Kind::BUDGET => Self::Budget(Selector::read(&spec["selector"])),
            kind if [Kind::AUTOSCALER, SCALED_OBJECT].contains(kind) => {
                named(&spec["scaleTargetRef"])
            }
            kind if *kind == VERTICAL => named(&spec["targetRef"]),
            kind if *kind == SERVICE_MONITOR => Self::Monitor(Monitor::read(key, spec).into()),
            _ => {
                let references = items(&spec["targetRefs"])
                    .iter()
                    .chain([&spec["targetRef"]]);
                let targets =
                    Vec::from_iter(references.filter_map(|it| target(it, &key.namespace)));
                match targets.is_empty() {
                    true => Self::Other,
                    false => Self::Policy(targets),
                }
            }
        }
    }
}

impl Set {
    fn read(document: &Document, spec: &StackSetSpec) -> Self {
        let normal = Vec::from_iter(templates(spec).map(|(_, it)| {
            identity::normal_template(it.spec.pod_template.unpack(), &document.labels)
        }));
        let own = |mut labels: BTreeMap<String, String>| {
            labels.insert(marks::SET.into(), document.name.clone());
            Labels::from(labels)
        };
        let (current, template) = (
            &spec.stack_template.spec,
            normal.first().unwrap_or(&Value::Null),
        );
        let all = ports::service_ports(current, template).unwrap_or_default();
        let routed = ports::backend_port(spec, &all).ok().flatten();
        let port = all
            .iter()
            .find(|it| routed.is_none_or(|port| it["port"] == port));
        // Another Service may know the same port of the pods by its name, or by its number.
        let target = port.map(|it| Port::read(it).target);
        let containers = items(&template["spec"]["containers"]).iter();
        let spellings = containers
            .flat_map(|it| items(&it["ports"]))
            .map(|it| [it["containerPort"].to_string(), text(&it["name"]).into()]);
        let same = spellings.filter(|both| target.iter().any(|it| both.contains(it)));
        Self {
            labels: own(document.labels.clone()),
            pods: Vec::from_iter(
                normal
                    .iter()
                    .map(|it| own(labels(&it["metadata"]["labels"]))),
            ),
            ports: all.iter().map(Port::read).collect(),
            container_ports: Packed::new(&super::ports::declared(template).into()),
            request_targets: same.flatten().chain(target.clone()).collect(),
            has_autoscaler: autoscaler::bounds(current).is_some(),
        }
    }
}

impl Port {
    fn read(port: &Value) -> Self {
        let target = port.get("targetPort").unwrap_or(&port["port"]);
        Self {
            name: text(&port["name"]).into(),
            target: target
                .as_str()
                .map_or_else(|| target.to_string(), String::from),
        }
    }
}

impl Monitor {
    fn read(key: &ObjectKey, spec: &Value) -> Self {
        let namespaces = &spec["namespaceSelector"];
        let named = items(&namespaces["matchNames"])
            .iter()
            .map(|it| text(it).into());
        // An endpoint with a `targetPort` names the pods' port, which any Service leads to.
        let endpoints = items(&spec["endpoints"]).iter();
        let endpoints = endpoints.filter(|it| !it["port"].is_null() || it["targetPort"].is_null());
        Self {
            selector: Selector::read(&spec["selector"]),
            namespaces: (namespaces["any"] != true).then(|| match Vec::from_iter(named) {
                named if named.is_empty() => vec![key.namespace.to_string()],
                named => named,
            }),
            ports: endpoints.map(|it| text(&it["port"]).into()).collect(),
        }
    }

    pub fn scrapes(&self, port: &Port) -> bool {
        (self.ports.iter()).any(|name| name.is_empty() || *name == port.name)
    }

    pub fn looks_in(&self, namespace: &str) -> bool {
        (self.namespaces.as_ref()).is_none_or(|all| all.iter().any(|it| it == namespace))
    }
}
