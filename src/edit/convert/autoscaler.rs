//! A HorizontalPodAutoscaler becomes the set's own where nothing is lost. Any other stays, and follows.

use serde_json::{Value, json};

use super::{App, Field};
use crate::model::{Kind, ObjectKey, items, members, text};

impl App<'_> {
    pub(super) fn autoscaler(&mut self) {
        let mut horizontal = Vec::new();
        for object in self.staying() {
            let target = match text(&object["kind"]) {
                "HorizontalPodAutoscaler" | "ScaledObject" => &object["spec"]["scaleTargetRef"],
                "VerticalPodAutoscaler" => &object["spec"]["targetRef"],
                _ => continue,
            };
            let kind = target["kind"].as_str().unwrap_or("Deployment");
            let is_target = |it: &ObjectKey| it.kind.name == kind && target["name"] == *it.name;
            if !self.replaces.iter().any(is_target) {
                continue;
            }
            if target["name"] != *self.key.name {
                let own = self.key.name.clone();
                let what =
                    format!("it will follow the stacks only if its target is called `{own}`");
                self.note(ObjectKey::of(object), what);
            } else if object["kind"] != "VerticalPodAutoscaler" {
                horizontal.push(object);
            }
        }
        if let [hpa] = horizontal[..]
            && ObjectKey::of(hpa).kind == Kind::AUTOSCALER
            && self.attempt(|app| app.own_autoscaler(hpa)).is_ok()
        {
            self.replace(hpa);
        }
    }

    fn own_autoscaler(&mut self, hpa: &Value) -> Result<(), String> {
        let (spec, metadata) = (Field::spec_of(hpa), &hpa["metadata"]);
        let mut metrics = items(spec.at("metrics").take()).to_vec();
        if metrics.is_empty() {
            // With no metric at all, Kubernetes aims for 80% CPU.
            let target = spec.read("targetCPUUtilizationPercentage", Value::as_u64);
            let cpu = json!({"name": "cpu", "targetAverageUtilization": target.unwrap_or(80)});
            metrics.push(json!({"type": "Resource", "resource": cpu}));
        }
        // The agent sorts the metrics of `autoscaler`.
        let short = (metrics.iter().map(short_form).collect::<Option<Vec<_>>>())
            .filter(|all| all.is_sorted_by(|one, next| text(&one["type"]) < text(&next["type"])));
        let has_metadata = metadata["annotations"].is_object()
            || members(&metadata["labels"])
                .any(|(label, value)| self.set["metadata"]["labels"][label] != *value);
        let (field, metrics) = match short {
            Some(short) if !has_metadata => ("autoscaler", short),
            // No cluster would take it from Git, but a set converts this spelling to v2.
            _ if hpa["apiVersion"] == "autoscaling/v2beta1"
                && !metadata["annotations"].is_object() =>
            {
                ("horizontalPodAutoscaler", metrics)
            }
            _ => return Err("it has more than a set's autoscaler can".into()),
        };
        self.put_in_stack(&[field, "metrics"], metrics);
        for name in ["minReplicas", "maxReplicas", "behavior"] {
            self.put_in_stack(&[field, name], spec.get(name));
        }
        spec.skip(&["scaleTargetRef"]);
        spec.has_no_rest()
    }
}

fn short_form(metric: &Value) -> Option<Value> {
    let source = metric.get("resource").or(metric.get("containerResource"))?;
    let kind = match source["name"].as_str()? {
        "cpu" => "CPU",
        "memory" => "Memory",
        _ => return None,
    };
    let target = match &source["target"] {
        target if target["type"] == "Utilization" => &target["averageUtilization"],
        _ => &source["targetAverageUtilization"],
    };
    Some(
        json!({"type": kind, "averageUtilization": target.as_u64()?, "container": source["container"]}),
    )
}
