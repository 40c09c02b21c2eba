//! The objects that run the agent in a cluster. `deploy/chart` makes the same ones.

pub mod crds;
mod rights;
#[cfg(test)]
mod tests;
mod workload;

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

pub use rights::Grant;

use crate::model::{agent_name, json, marks};
use crate::yaml::{self, to_yaml};

/// No registry holds this: it is the name that `make image` gives.
pub const IMAGE: &str = concat!("localhost/stackpull:", env!("CARGO_PKG_VERSION"));
pub const PORT: u16 = 7979;
pub const CACHE: &str = "/var/cache/stackpull";
/// Where the Secret with the user's files is mounted.
pub const FILES: &str = "/etc/stackpull";
const POLICY: &str = include_str!("../../deploy/protect-serving-stacks.yaml");

pub struct Install {
    pub id: String,
    /// The namespace of its pods, its Lease and its state.
    pub home: String,
    /// Where it works. Empty for all.
    pub namespaces: BTreeSet<String>,
    pub image: String,
    /// What follows `stackpull run`.
    pub arguments: Vec<String>,
    /// By name. The probes go to `http`.
    pub ports: BTreeMap<String, u16>,
    pub grants: Vec<Grant>,
    /// All rights, wherever it works.
    pub has_add_ons: bool,
    pub has_crds: bool,
}

impl Install {
    /// In an order that one `kubectl apply` can follow.
    pub fn yaml(&self) -> String {
        let crds = self
            .has_crds
            .then(crate::install::crds::all)
            .into_iter()
            .flatten();
        documents(
            self.namespace()
                .into_iter()
                .chain(crds)
                .chain(self.own_objects()),
        )
    }

    /// For `kubectl delete`, with the pods first. Not the CRDs, which would take every agent's
    /// StackSets with them, nor the Namespace, which others may have moved into.
    pub fn removal(&self) -> String {
        documents(self.own_objects().into_iter().rev().map(|object| {
            json!({"apiVersion": object["apiVersion"], "kind": object["kind"], "metadata": object["metadata"]})
        }))
    }

    fn own_objects(&self) -> Vec<Value> {
        let mut objects = rights::objects(self);
        if self.namespaces.is_empty() {
            objects.extend(rights::user_roles(self));
            objects.extend(self.policy());
        }
        objects.extend(workload::objects(self));
        objects
    }

    pub fn name(&self) -> String {
        agent_name(&self.id)
    }

    pub fn files_secret(&self) -> String {
        format!("{}-files", self.name())
    }

    /// Without `stackpull.dev/agent`, which would make the agent take itself for its own work.
    fn labels(&self) -> Value {
        json!({"app.kubernetes.io/name": "stackpull", "app.kubernetes.io/instance": self.name()})
    }

    /// An empty namespace makes it cluster-wide.
    fn object(
        &self,
        [api, kind]: [&str; 2],
        namespace: &str,
        name: &str,
        mut rest: Value,
    ) -> Value {
        json::set(&mut rest, &["apiVersion"], api);
        json::set(&mut rest, &["kind"], kind);
        json::set(&mut rest, &["metadata", "name"], name);
        json::set(&mut rest, &["metadata", "labels"], self.labels());
        if !namespace.is_empty() {
            json::set(&mut rest, &["metadata", "namespace"], namespace);
        }
        rest
    }

    /// Any other namespace may hold other people's pods: it is not ours to restrict or to delete.
    fn namespace(&self) -> Option<Value> {
        (self.namespaces.is_empty() && self.home == self.name()).then(|| {
            let mut namespace = self.object(["v1", "Namespace"], "", &self.home, json!({}));
            let level = ["metadata", "labels", "pod-security.kubernetes.io/enforce"];
            json::set(&mut namespace, &level, "restricted");
            namespace
        })
    }

    /// For this agent's stacks alone, so that agents come and go without sharing an object.
    fn policy(&self) -> Vec<Value> {
        let name = format!("{}-serving-stacks", self.name());
        let narrow = |mut object: Value| {
            object["metadata"] = json!({"name": name, "labels": self.labels()});
            if object["kind"] == "ValidatingAdmissionPolicy" {
                let ours = json!({"matchLabels": {marks::AGENT: self.id}});
                json::set(
                    &mut object,
                    &["spec", "matchConstraints", "objectSelector"],
                    ours,
                );
            } else {
                json::set(&mut object, &["spec", "policyName"], name.as_str());
            }
            object
        };
        built_in(POLICY).into_iter().map(narrow).collect()
    }
}

fn documents(objects: impl Iterator<Item = Value>) -> String {
    let document = |object| format!("---\n{}", to_yaml(&object));
    objects.map(document).collect()
}

/// The documents of a file in the binary. Tests show that it has no faults.
fn built_in(text: &str) -> Vec<Value> {
    let mut documents = Vec::new();
    yaml::parse("", text, |node| documents.push(node.to_value()));
    documents
}
