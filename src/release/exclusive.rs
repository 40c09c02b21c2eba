//! Pods that may be unable to start beside those of the stack that they replace.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::{Selector, SelectorExt};
use serde_json::Value;

use super::Desired;
use super::stack::templates;
use crate::manifest::Snapshot;
use crate::model::{Fault, Kind, ObjectKey, SetId, items, marks, members, text};

const REQUIRED: &str = "/affinity/podAntiAffinity/requiredDuringSchedulingIgnoredDuringExecution";

type Labels = BTreeMap<String, String>;
/// A pointer from the pod's spec, and what is there.
type Finding = (String, String);

/// A warning for each thing that two stacks of the set could not both have.
pub fn warnings(desired: &Desired, snapshot: &Snapshot) -> Vec<Fault> {
    if desired.current().spec.recreates() {
        return Vec::new();
    }
    let mut warnings = Vec::new();
    for (base, template) in templates(&desired.spec).filter(|(_, one)| !one.spec.recreates()) {
        let template = template.spec.pod_template.unpack();
        let found = (claims(&desired.id, &template["spec"], snapshot).into_iter())
            .chain(
                host_ports(&template["spec"])
                    .into_iter()
                    .map(|(pointer, port)| {
                        (
                            pointer,
                            format!("each pod takes the port {port} of its node"),
                        )
                    }),
            )
            .chain(anti_affinity(desired, &template, snapshot));
        warnings.extend(found.map(|(pointer, what)| {
            desired.document.fault(
                &format!("{base}/spec/podTemplate/spec{pointer}"),
                format!("{what}, so a new stack may never start beside the old one"),
                "set `strategy: {type: Recreate}` beside `podTemplate`, which stops the old stack first",
            )
        }));
    }
    warnings
}

fn claims(set: &SetId, pod: &Value, snapshot: &Snapshot) -> Vec<Finding> {
    let volumes = items(&pod["volumes"]).iter().enumerate();
    let exclusive = volumes.filter_map(|(index, volume)| {
        let source = &volume["persistentVolumeClaim"];
        let name = source["claimName"].as_str()?;
        let claim = snapshot
            .objects
            .get(&set.beside(Kind::CLAIM, name))?
            .body
            .unpack();
        let modes = Vec::from_iter(items(&claim["spec"]["accessModes"]).iter().map(text));
        let is_shared = modes.contains(&"ReadWriteMany")
            || (modes.contains(&"ReadOnlyMany") && source["readOnly"] == true);
        let mode = (modes.iter()).find(|mode| !is_shared && mode.starts_with("ReadWriteOnce"))?;
        Some((
            format!("/volumes/{index}/persistentVolumeClaim/claimName"),
            format!("the claim `{name}` is {mode}"),
        ))
    });
    exclusive.collect()
}

/// Each with a pointer from the pod's spec.
pub fn host_ports(pod: &Value) -> Vec<(String, u64)> {
    // On the host's network, every port of a container is one of its node.
    let field = if pod["hostNetwork"] == true {
        "containerPort"
    } else {
        "hostPort"
    };
    let mut found = Vec::new();
    for list in ["initContainers", "containers"] {
        for (c, container) in items(&pod[list]).iter().enumerate() {
            for (p, port) in items(&container["ports"]).iter().enumerate() {
                found.extend(
                    port[field]
                        .as_u64()
                        .filter(|port| *port > 0)
                        .map(|port| (format!("/{list}/{c}/ports/{p}/{field}"), port)),
                );
            }
        }
    }
    found
}

fn anti_affinity(desired: &Desired, template: &Value, snapshot: &Snapshot) -> Vec<Finding> {
    let mut sibling = desired.document.labels.clone();
    let own = members(&template["metadata"]["labels"]);
    sibling.extend(own.map(|(key, value)| (key.clone(), text(value).into())));
    sibling.insert(marks::SET.into(), desired.id.name.to_string());
    // No selector can name this value, as none can know the hash of the next stack.
    sibling.insert(marks::STACK_VERSION.into(), "(another)".into());

    let repels_sibling = |term: &Value| {
        let is_per_stack = (items(&term["matchLabelKeys"]).iter())
            .any(|key| key == marks::STACK_VERSION || key == "pod-template-hash");
        // Such a term repels only pods that differ in the label, as those of other tenants.
        let is_for_others = items(&term["mismatchLabelKeys"])
            .iter()
            .map(text)
            .any(|key| key != marks::STACK_VERSION && sibling.contains_key(key));
        !is_per_stack
            && !is_for_others
            && selects(&term["labelSelector"], &sibling)
            && covers(term, &desired.id.namespace, snapshot)
    };
    let terms = template["spec"]
        .pointer(REQUIRED)
        .into_iter()
        .flat_map(items);
    let found = terms.enumerate().filter(|(_, term)| repels_sibling(term));
    let what = "this required anti-affinity selects the set's own pods";
    found
        .map(|(index, _)| (format!("{REQUIRED}/{index}"), what.into()))
        .collect()
}

/// Whether an affinity term of a pod in `namespace` looks at that namespace.
fn covers(term: &Value, namespace: &str, snapshot: &Snapshot) -> bool {
    let (listed, selector) = (items(&term["namespaces"]), &term["namespaceSelector"]);
    let in_git = snapshot
        .objects
        .get(&ObjectKey::new(Kind::NAMESPACE, "", namespace));
    let mut labels = in_git.map(|one| one.labels.clone()).unwrap_or_default();
    labels.insert("kubernetes.io/metadata.name".into(), namespace.into());
    (listed.is_empty() && selector.is_null())
        || listed.iter().any(|name| name == namespace)
        || selects(selector, &labels)
}

/// An absent selector selects nothing, and an empty one everything.
fn selects(selector: &Value, labels: &Labels) -> bool {
    let written: Option<LabelSelector> = serde_json::from_value(selector.clone()).ok().flatten();
    let selector = written.and_then(|written| Selector::try_from(written).ok());
    selector.is_some_and(|selector| selector.matches(labels))
}
