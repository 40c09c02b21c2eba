//! What Git has beside `shop` that follows it, and the pods that its endpoints name.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cluster::{Objects, count, key};
use super::dice::Dice;
use crate::model::{Kind, ObjectKey, text};

pub const BUDGET: &str = "budget";
pub const SECOND_SERVICE: &str = "admin";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Companions {
    pub budget: bool,
    pub second_service: bool,
    /// Git has a Service `shop`.
    pub main_service: bool,
    /// The set has `stackpull.dev/split-service: "true"`.
    pub split_service: bool,
}

impl Companions {
    pub fn documents(&self) -> impl Iterator<Item = Value> {
        let pods = json!({"stackset": "shop"});
        let service = |name: &str| {
            let spec = json!({"selector": pods, "ports": [{"port": 80}]});
            json!({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": spec})
        };
        let budget = json!({
            "apiVersion": "policy/v1",
            "kind": "PodDisruptionBudget",
            "metadata": {"name": BUDGET},
            "spec": {"minAvailable": 1, "selector": {"matchLabels": pods}},
        });
        let all = [
            self.budget.then_some(budget),
            self.second_service.then(|| service(SECOND_SERVICE)),
            self.main_service.then(|| service("shop")),
        ];
        all.into_iter().flatten()
    }

    /// Each comes or goes with this chance.
    pub fn change(&mut self, dice: &mut Dice, percent: u32) {
        self.budget ^= dice.chance(percent);
        self.second_service ^= dice.chance(percent);
        self.main_service ^= dice.chance(percent);
        self.split_service ^= dice.chance(percent);
    }

    pub fn has_more_than(&self, later: &Self) -> bool {
        (self.budget && !later.budget)
            || (self.second_service && !later.second_service)
            || (self.main_service && !later.main_service)
    }
}

/// The model keeps only counts. A Deployment's pods are numbered from 0, and the first ones are ready.
pub fn pods(deployment: &Value) -> impl Iterator<Item = Value> {
    let (metadata, status) = (&deployment["metadata"], &deployment["status"]);
    (0..count(&status["replicas"])).map(move |number| {
        let is_ready = number < count(&status["availableReplicas"]);
        json!({
            "metadata": {
                "name": format!("{}-{number}", text(&metadata["name"])),
                "namespace": "default",
                "uid": format!("{}-{number}", text(&metadata["uid"])),
                "resourceVersion": metadata["resourceVersion"],
                "labels": deployment["spec"]["template"]["metadata"]["labels"],
            },
            "status": {
                "podIP": format!("10.0.0.{number}"),
                "conditions": [{"type": "Ready", "status": if is_ready { "True" } else { "False" }}],
            },
        })
    })
}

pub fn is_of_shop(key: &ObjectKey) -> bool {
    key.kind == Kind::DEPLOYMENT && key.name.starts_with("shop-")
}

/// The pod that an owner reference or an endpoint names.
pub fn pod(objects: &Objects, reference: &Value) -> Option<Value> {
    let (stack, _) = text(&reference["name"]).rsplit_once('-')?;
    pods(objects.get(&key(Kind::DEPLOYMENT, stack))?)
        .find(|pod| pod["metadata"]["uid"] == reference["uid"])
}

pub fn is_ready(pod: &Value) -> bool {
    pod["status"]["conditions"][0]["status"] == "True"
}
