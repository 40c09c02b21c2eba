//! Kubernetes' own controllers, each acting on one object when it is given a turn.

use serde_json::{Value, json};

use super::cluster::Gateway;
use super::cluster::{Cluster, count, key};
use super::commit::{BROKEN, is_faulty};
use super::companions;
use super::others::{OPERATOR, WIDGET};
use crate::model::{Kind, ObjectKey, items, text};

pub fn is_accepted(route: &Value) -> bool {
    let accepted = &route["status"]["parents"][0]["conditions"][0];
    accepted["status"] == "True"
        && accepted["observedGeneration"] == route["metadata"]["generation"]
}

impl Cluster {
    /// At most `starts` new pods become available. Returns whether anything changed.
    pub fn control(&mut self, key: &ObjectKey, starts: u32) -> bool {
        let Some(object) = self.objects.get(key).cloned() else {
            return false;
        };
        if self.is_orphan(&object) {
            self.delete(key);
            true
        } else if key.kind == Kind::HTTP_ROUTE {
            self.answer_route(key, &object)
        } else if key.kind == WIDGET && starts > 0 {
            self.operate(key, &object)
        } else if key.kind == Kind::DEPLOYMENT && !key.name.contains('-') {
            self.roll(key, &object, starts)
        } else if key.kind == Kind::DEPLOYMENT {
            self.run_pods(key, &object, starts)
        } else if key.kind.name == "Job" && starts > 0 {
            let outcome = if is_faulty(&object) {
                "Failed"
            } else {
                "Complete"
            };
            let status = json!({"conditions": [{"type": outcome, "status": "True", "reason": "BackoffLimitExceeded"}]});
            self.change(key, |job| job["status"] = status)
        } else if key.kind == Kind::AUTOSCALER {
            self.autoscale(&key.name, None)
        } else {
            false
        }
    }

    fn answer_route(&mut self, key: &ObjectKey, route: &Value) -> bool {
        let generation = &route["metadata"]["generation"];
        let is_answered =
            route["status"]["parents"][0]["conditions"][0]["observedGeneration"] == *generation;
        let accepts = match self.gateway {
            _ if is_accepted(route) => return false,
            Gateway::Accepts => "True",
            Gateway::Rejects if !is_answered => "False",
            _ => return false,
        };
        let conditions = [("Accepted", accepts), ("ResolvedRefs", "True")]
            .map(|(kind, status)| json!({"type": kind, "status": status, "observedGeneration": generation}));
        let parent = json!({"parentRef": route["spec"]["parentRefs"][0], "conditions": conditions});
        self.change(key, |route| route["status"] = json!({"parents": [parent]}))
    }

    /// While it has a pod, the operator gives each widget a finalizer, and ends those that are deleted.
    fn operate(&mut self, widget: &ObjectKey, object: &Value) -> bool {
        let operator = self.objects.get(&key(Kind::DEPLOYMENT, OPERATOR));
        if operator.is_none_or(|it| it["status"]["running"].is_null()) {
            false
        } else if object["metadata"]["deletionTimestamp"].is_null() {
            self.change(widget, |it| {
                it["metadata"]["finalizers"] = json!(["example.org/cleanup"])
            })
        } else {
            self.delete(widget);
            true
        }
    }

    fn can_start(&self, template: &Value) -> bool {
        let container = &template["spec"]["containers"][0];
        container["image"] != format!("shop:{BROKEN}")
            && items(&container["envFrom"]).iter().all(|source| {
                self.objects
                    .contains_key(&match source["secretRef"]["name"].as_str() {
                        Some(name) => key(Kind::SECRET, name),
                        None => key(Kind::CONFIG_MAP, text(&source["configMapRef"]["name"])),
                    })
            })
    }

    /// A plain Deployment has one pod, which runs until one of the newest template has started. Its
    /// template is in the status, where the agent does not look for it.
    fn roll(&mut self, deployment: &ObjectKey, object: &Value, starts: u32) -> bool {
        let (template, mut running) = (&object["spec"]["template"], &object["status"]["running"]);
        if starts > 0 && self.can_start(template) {
            running = template;
        }
        let status = json!({
            "observedGeneration": object["metadata"]["generation"],
            "replicas": 1 + u32::from(!running.is_null() && running != template),
            "updatedReplicas": 1,
            "availableReplicas": u32::from(!running.is_null()),
            "running": running,
        });
        object["status"] != status && self.change(deployment, |object| object["status"] = status)
    }

    fn is_orphan(&self, object: &Value) -> bool {
        items(&object["metadata"]["ownerReferences"])
            .iter()
            .any(|owner| {
                let kind = Kind::new(text(&owner["apiVersion"]), text(&owner["kind"]));
                if kind == Kind::POD {
                    return companions::pod(&self.objects, owner).is_none();
                }
                let found = self.objects.get(&key(kind, text(&owner["name"])));
                found.is_none_or(|found| found["metadata"]["uid"] != owner["uid"])
            })
    }

    fn run_pods(&mut self, deployment: &ObjectKey, object: &Value, starts: u32) -> bool {
        let (metadata, template) = (&object["metadata"], &object["spec"]["template"]);
        let container = &template["spec"]["containers"][0];
        let is_broken = container["image"] == format!("shop:{BROKEN}");
        let wanted = count(&object["spec"]["replicas"]);
        let starts = if self.can_start(template) { starts } else { 0 };
        let available = count(&object["status"]["availableReplicas"])
            .saturating_add(starts)
            .min(wanted);

        let pod = key(Kind::POD, &deployment.name);
        if wanted == 0 {
            self.delete(&pod);
        } else if is_broken && !self.objects.contains_key(&pod) {
            let owner = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": metadata["name"], "uid": metadata["uid"]});
            let waiting =
                json!({"name": "app", "state": {"waiting": {"reason": "ImagePullBackOff"}}});
            self.store(&pod, json!({
                "metadata": {"labels": template["metadata"]["labels"], "ownerReferences": [owner]},
                "status": {"containerStatuses": [waiting]},
            }));
            return true;
        }
        let status = json!({"observedGeneration": metadata["generation"], "replicas": wanted, "availableReplicas": available});
        object["status"] != status && self.change(deployment, |object| object["status"] = status)
    }

    /// The autoscaler sets the size that the load asks for, within its bounds. It leaves zero alone.
    pub fn autoscale(&mut self, stack: &str, load: Option<u32>) -> bool {
        let deployment = key(Kind::DEPLOYMENT, stack);
        let (Some(hpa), Some(target)) = (
            self.objects.get(&key(Kind::AUTOSCALER, stack)),
            self.objects.get(&deployment),
        ) else {
            return false;
        };
        let present = count(&target["spec"]["replicas"]);
        let size = load.unwrap_or(present).clamp(
            count(&hpa["spec"]["minReplicas"]),
            count(&hpa["spec"]["maxReplicas"]),
        );
        present > 0
            && size != present
            && self.edit(
                &deployment,
                "kube-controller-manager",
                &["spec", "replicas"],
                size,
            )
    }

    /// All but `survivors` of a stack's pods stop being available.
    pub fn fail_pods(&mut self, stack: &str, survivors: u32) {
        self.change(&key(Kind::DEPLOYMENT, stack), |object| {
            let available = count(&object["status"]["availableReplicas"]).min(survivors);
            object["status"]["availableReplicas"] = available.into();
        });
    }
}
