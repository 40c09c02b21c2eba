//! One object in the cluster, and read-only views of its JSON.

use serde_json::Value;

use super::drift;
use crate::model::{Kind, ObjectKey, SetId, Timestamp, condition_if, items, marks, members, text};

/// One object in the cluster. Of a ConfigMap or Secret we keep only the metadata, and of a kind that
/// no planner names, little more than its conditions.
#[derive(Clone, Debug)]
pub struct Live {
    pub value: Value,
    /// This is the server's answer to our own apply, so applying the same again would be futile.
    pub just_applied: bool,
}

impl From<Value> for Live {
    fn from(value: Value) -> Self {
        Self {
            value,
            just_applied: false,
        }
    }
}

impl Live {
    pub fn name(&self) -> &str {
        text(&self.value["metadata"]["name"])
    }

    pub fn uid(&self) -> &str {
        text(&self.value["metadata"]["uid"])
    }

    pub fn resource_version(&self) -> &str {
        text(&self.value["metadata"]["resourceVersion"])
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.value["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.value["metadata"]["annotations"][key].as_str()
    }

    pub fn created(&self) -> Timestamp {
        crate::model::parse_stamp(&self.value["metadata"]["creationTimestamp"]).unwrap_or_default()
    }

    pub fn is_terminating(&self) -> bool {
        !self.value["metadata"]["deletionTimestamp"].is_null()
    }

    /// A count at a JSON pointer; Kubernetes leaves a zero out.
    pub fn count(&self, pointer: &str) -> u32 {
        // `Value::pointer` would allocate twice for each step.
        let steps = pointer.split('/').skip(1);
        steps
            .fold(&self.value, |place, step| &place[step])
            .as_u64()
            .map_or(0, |n| u32::try_from(n).unwrap_or(u32::MAX))
    }

    /// Whether its status speaks of its present spec.
    pub fn is_observed(&self) -> bool {
        self.count("/status/observedGeneration") >= self.count("/metadata/generation")
    }

    /// An object stays ours when someone strips our label from it.
    pub fn belongs_to(&self, agent: &str) -> bool {
        self.label(marks::AGENT).map_or_else(
            || drift::our_fields(&self.value).is_some(),
            |id| id == agent,
        )
    }

    /// Git defines it by itself, outside any StackSet.
    pub fn is_manifest(&self) -> bool {
        self.label(marks::MANIFEST).is_some()
    }

    /// For a set's copy of a companion: what it was made from. KEDA passes a copy's annotations on to
    /// an autoscaler of its own, so the owner must be ours.
    pub fn original(&self, key: &ObjectKey) -> Option<ObjectKey> {
        let name = self.annotation(marks::COPY_OF)?;
        let owner = text(&self.value["metadata"]["ownerReferences"][0]["kind"]);
        (matches!(owner, "Stack" | "StackSet")
            && ![Kind::CONFIG_MAP, Kind::SECRET, Kind::JOB].contains(&key.kind))
        .then(|| ObjectKey::new(key.kind.clone(), &key.namespace, name))
    }

    /// Of a Service. That stack need not exist.
    pub fn selects_a_stack_of(&self, set: &SetId) -> bool {
        let selector = &self.spec()["selector"];
        selector[marks::SET] == *set.name && !selector[marks::STACK_VERSION].is_null()
    }

    /// It has left its agent's Git, and another agent may adopt it.
    pub fn is_released(&self) -> bool {
        self.annotation(marks::RELEASED) == Some("true")
    }

    pub fn spec(&self) -> &Value {
        &self.value["spec"]
    }

    pub fn status(&self) -> &Value {
        &self.value["status"]
    }

    pub fn is_owned_by(&self, owner: &Self) -> bool {
        let owners = items(&self.value["metadata"]["ownerReferences"]);
        owners.iter().any(|other| other["uid"] == owner.uid())
    }

    /// Of a workload or a Job, each as `key=value`.
    pub fn selector(&self) -> Vec<String> {
        let labels = members(&self.spec()["selector"]["matchLabels"]);
        labels
            .map(|(key, value)| format!("{key}={}", text(value)))
            .collect()
    }

    /// The pods that a Deployment asks for.
    pub fn replicas(&self) -> u32 {
        self.count("/spec/replicas")
    }

    /// Of a Deployment. It counts pods that have just been told to stop, until its next status.
    pub fn available(&self) -> u32 {
        self.count("/status/availableReplicas")
    }

    /// Of a Job.
    pub fn is_complete(&self) -> bool {
        condition_if(&self.value, "Complete", true).is_some()
    }

    /// The reason, if a Job has failed.
    pub fn failure(&self) -> Option<&str> {
        Some(text(&condition_if(&self.value, "Failed", true)?["reason"]))
    }

    /// A pod that was evicted stays until someone deletes it, and holds no volume or port.
    pub fn may_run(&self) -> bool {
        self.is_terminating() || !matches!(text(&self.status()["phase"]), "Succeeded" | "Failed")
    }

    /// Of a Stack.
    pub fn is_asleep(&self) -> bool {
        self.status()["phase"] == "Asleep"
    }

    /// Of a Stack, ours or stackset-controller's.
    pub fn has_weight(&self) -> bool {
        self.status()["actualTrafficWeight"].as_f64() > Some(0.0)
    }

    /// Of a StackSet.
    pub fn is_suspended(&self) -> bool {
        self.annotation(marks::SUSPEND)
            .is_some_and(|value| value != "false")
    }

    /// The Deployment that a StackSet is taking over from.
    pub fn predecessor(&self) -> Option<&str> {
        self.annotation(marks::TAKING_OVER)?
            .strip_prefix("Deployment/")
    }
}
