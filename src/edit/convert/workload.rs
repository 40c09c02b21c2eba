//! The pods, and how many.

use serde_json::{Value, json};

use super::{App, Field, anywhere};
use crate::manifest::annotations::reloader;
use crate::model::{ObjectKey, json, members};

impl App<'_> {
    pub(super) fn deployment(&mut self, spec: &Field) {
        self.size(spec);
        self.put_in_stack(&["strategy"], spec.get("strategy"));
        self.pods(spec);
    }

    /// Of a Deployment or a Rollout.
    pub(super) fn size(&mut self, spec: &Field) {
        for name in ["replicas", "minReadySeconds"] {
            self.put_in_stack(&[name], spec.get(name));
        }
        spec.skip(&["selector"]);
        spec.skip_defaults(json!({"revisionHistoryLimit": 10, "progressDeadlineSeconds": 600}));
    }

    pub(super) fn pods(&mut self, spec: &Field) {
        let mut template = spec.get("template");
        let restarted = "kubectl.kubernetes.io/restartedAt";
        json::remove(&mut template, &["metadata", "annotations", restarted]);
        reloader::remove_traces(&mut template);
        if reloader::is_mentioned(&self.set) || reloader::is_mentioned(&template) {
            self.note(
                spec.owner(),
                "the agent follows Reloader's annotations; turn Reloader off for it, or its pods restart twice",
            );
        }
        self.put_in_stack(&["podTemplate"], template);
        self.keep_pods_unselected();
    }

    pub(super) fn pod_labels(&self) -> &Value {
        &self.stack()["podTemplate"]["metadata"]["labels"]
    }

    /// A set's labels go on its pods, and a Deployment's do not. None may bring the pods under a
    /// Service or a network policy that they were not under.
    fn keep_pods_unselected(&mut self) {
        let labels = self.set["metadata"]["labels"].clone();
        for (label, value) in members(&labels) {
            let asks = |it: &Value| it[label] == *value || it["key"] == **label;
            let selects_pods = |it: &Value| {
                let is_monitor = it["kind"] == "ServiceMonitor";
                let has_pod_selector = |within: &Value| anywhere(&within["podSelector"], &asks);
                (!is_monitor && anywhere(&it["spec"]["selector"], &asks))
                    || anywhere(&it["spec"], &has_pod_selector)
            };
            // Another workload's selector also asks for its own hash.
            let mut others = self.staying().into_iter();
            let other = others.find(|it| it["spec"]["template"].is_null() && selects_pods(it));
            if let Some(other) = other.filter(|_| self.pod_labels()[label].is_null()) {
                json::remove(&mut self.set, &["metadata", "labels", label]);
                let other = ObjectKey::of(other);
                self.note(
                    self.key.clone(),
                    format!("its label `{label}` is left out: a set's labels go on its pods, and {other} selects by it"),
                );
            }
        }
    }
}
