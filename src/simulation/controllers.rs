//! Kubernetes' own controllers, each acting on one object when it is given a turn.

use serde_json::{Value, json};

use super::cluster::{Cluster, count, key};
use super::commit::{BROKEN, is_faulty};
use crate::model::{Kind, ObjectKey, items, text};

impl Cluster {
    /// At most `starts` new pods become available. Returns whether anything changed.
    pub fn control(&mut self, key: &ObjectKey, starts: u32) -> bool {
        let Some(object) = self.objects.get(key).cloned() else {
            return false;
        };
        if self.is_orphan(&object) {
            self.delete(key);
            true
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

    fn is_orphan(&self, object: &Value) -> bool {
        items(&object["metadata"]["ownerReferences"])
            .iter()
            .any(|owner| {
                let kind = Kind::new(text(&owner["apiVersion"]), text(&owner["kind"]));
                let found = self.objects.get(&key(kind, text(&owner["name"])));
                found.is_none_or(|found| found["metadata"]["uid"] != owner["uid"])
            })
    }

    fn run_pods(&mut self, deployment: &ObjectKey, object: &Value, starts: u32) -> bool {
        let (metadata, template) = (&object["metadata"], &object["spec"]["template"]);
        let container = &template["spec"]["containers"][0];
        let has_config = items(&container["envFrom"]).iter().all(|source| {
            self.objects
                .contains_key(&match source["secretRef"]["name"].as_str() {
                    Some(name) => key(Kind::SECRET, name),
                    None => key(Kind::CONFIG_MAP, text(&source["configMapRef"]["name"])),
                })
        });
        let is_broken = container["image"] == format!("shop:{BROKEN}");
        let wanted = count(&object["spec"]["replicas"]);
        let starts = if has_config && !is_broken { starts } else { 0 };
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
