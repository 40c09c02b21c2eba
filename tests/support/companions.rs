//! Objects that point at a set's pods, and questions about what they have become.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::api::{Api, Kind, items, name, text};
use super::{Manifest, World, eventually, eventually_eq, object};

/// For the pods with the label `app: <app>`.
pub fn budget(app: &str) -> Manifest {
    object("policy/v1", "PodDisruptionBudget", "budget")
        .spec(json!({"minAvailable": 1, "selector": {"matchLabels": {"app": app}}}))
}

impl Manifest {
    /// Its pods get the label `app: <set>`, and an address from the stand-in for the kubelet.
    pub fn as_app(&self) -> Self {
        let labels = json!({"app": name(&self.object)});
        let annotations = json!({"stand-in.stackpull.dev/address": "true"});
        self.stack(
            json!({"podTemplate": {"metadata": {"labels": labels, "annotations": annotations}}}),
        )
    }

    pub fn without_route(&self) -> Self {
        self.spec(json!({"ingress": null}))
    }
}

impl World {
    /// A CRD with no schema. It stays, for other tests use it at the same time.
    pub fn install_kind(&self, api_version: &str, kind: &str, plural: &str) {
        let (group, version) = api_version.split_once('/').unwrap();
        let schema = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
        let crd = json!({
            "metadata": {
                "name": format!("{plural}.{group}"),
                "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for tests"},
            },
            "spec": {
                "group": group,
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": version, "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        });
        let all = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
        if let Err(refusal) = self.api.send("POST", all, &crd) {
            assert_eq!(refusal.code, 409, "{}", refusal.message);
        }
        eventually(&format!("{kind} is served"), || {
            let served = self.api.get(&format!("/apis/{api_version}"));
            served.is_some_and(|it| items(&it["resources"]).iter().any(|it| it["kind"] == kind))
        });
    }

    /// Waits until the Service selects just the pods of this stack.
    #[track_caller]
    pub fn wait_until_selected(&self, service: &str, stack: &str) {
        let selector =
            |name| self.get(Kind::Service, name).unwrap_or_default()["spec"]["selector"].take();
        self.wait_for(Kind::Service, stack);
        eventually_eq(
            &format!("the selector of {service}"),
            selector(stack),
            || selector(service),
        );
    }

    /// The agent's endpoints for a Service: each pod's name, with its EndpointSlice.
    pub fn added_endpoints(&self, service: &str) -> BTreeMap<String, Value> {
        let slices = self.list(Kind::EndpointSlice).into_iter().filter(|slice| {
            let labels = &slice["metadata"]["labels"];
            labels["kubernetes.io/service-name"] == service
                && labels["endpointslice.kubernetes.io/managed-by"] == "stackpull.dev"
        });
        let pod = |slice: &Value| text(&slice["endpoints"][0]["targetRef"]["name"]).to_owned();
        slices.map(|slice| (pod(&slice), slice)).collect()
    }

    /// Waits until the agent's endpoints are this many pods, all of one stack.
    #[track_caller]
    pub fn wait_for_endpoints(&self, service: &str, stack: &str, pods: usize) {
        eventually_eq(
            "the stacks of the added endpoints",
            vec![true; pods],
            || {
                let all = self.added_endpoints(service).into_keys();
                Vec::from_iter(all.map(|pod| pod.starts_with(stack)))
            },
        );
    }

    /// As a node's drain does it. False if a budget forbids it.
    #[track_caller]
    pub fn evict(&self, pod: &str) -> bool {
        let eviction =
            json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}});
        let path = format!("{}/eviction", self.path(Kind::Pod, pod));
        match Api::without_retries(&self.cluster.kubeconfig).send("POST", &path, &eviction) {
            Err(refusal) if refusal.code == 429 => false,
            answer => answer.map(|_| true).unwrap(),
        }
    }

    /// Waits until the only budget is the stack's, and has counted its pods.
    #[track_caller]
    pub fn wait_for_budget_of(&self, stack: &str, healthy: u64) {
        let copy = format!("budget-{}", stack.rsplit('-').next().unwrap());
        eventually_eq("the budgets", [&*copy], || self.names(Kind::Budget));
        eventually_eq("the pods under it", healthy, || {
            self.status(Kind::Budget, &copy)["currentHealthy"].take()
        });
    }
}
