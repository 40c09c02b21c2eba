//! What a change does. These types are `-o json`, and so a contract.

use std::sync::Arc;

use serde::{Serialize, Serializer};

use super::diff::Change;
use crate::cli::workspace::fault_json;
use crate::model::{CommitId, Fault, StackName, Weight};

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub base: Option<CommitId>,
    #[serde(serialize_with = "faults")]
    pub errors: Vec<Fault>,
    pub warnings: Vec<Warning>,
    pub stack_sets: Vec<SetChange>,
    pub objects: Vec<ObjectChange>,
}

#[derive(Serialize)]
#[serde(tag = "reason", rename_all_fields = "camelCase")]
pub enum Warning {
    /// The base has commits that the checkout lacks, which the plan shows as undone.
    BehindBase,
    RemovalHeld {
        removed: usize,
        of: usize,
    },
    NoTraffic {
        stack_set: String,
        stack: StackName,
    },
    OnlyOnThisBranch {
        stack_set: String,
        stack_name: String,
    },
    RenamedWithoutSteps {
        stack_set: String,
        from: String,
    },
    BrokenAtBase {
        stack_set: String,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct SetChange {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
    pub change: Fate,
    /// False for a set that takes no requests from a router, such as a queue worker.
    pub routed: bool,
    pub new_stacks: Vec<NewStack>,
    /// Every stack with weight on either side, if any weight moves.
    pub traffic: Vec<Move>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollout: Option<super::rollout::Rollout>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub rollback: Option<Rollback>,
    /// The end of the freeze that holds the set at the time of the plan.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub frozen: Option<String>,
    /// What the split comes to inside the cluster, if that changes.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub shares: Vec<super::companions::Share>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub companions: Vec<super::companions::Companion>,
    pub in_place: Vec<Change>,
    pub restarts: Vec<Restart>,
    /// No longer named by Git: they go to sleep, and are deleted in their turn.
    pub retired: Vec<StackName>,
    /// The retired stacks stop before the new one starts.
    #[serde(skip)]
    pub recreates: bool,
    /// Its weights decide where requests go: it has a route, or a Service that splits.
    #[serde(skip)]
    pub has_traffic: bool,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Rollback {
    pub from: StackName,
    pub to: String,
    pub in_force: bool,
    /// The change is to a template whose stack does not start.
    #[serde(skip)]
    pub holds_the_change: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Fate {
    Added,
    Changed,
    Removed,
    /// Gone from Git, but left in the cluster.
    Kept,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct NewStack {
    pub name: StackName,
    pub version: Option<String>,
    pub from_history: bool,
    #[serde(serialize_with = "percent")]
    pub weight: Weight,
    pub compared_with: Option<StackName>,
    /// The differences that make it another stack.
    pub because: Vec<Change>,
    /// Those that would not have, such as `replicas`.
    pub also: Vec<Change>,
}

#[derive(Serialize)]
pub struct Move {
    pub stack: StackName,
    #[serde(serialize_with = "percent")]
    pub before: Weight,
    #[serde(serialize_with = "percent")]
    pub after: Weight,
}

#[derive(Serialize)]
pub struct Restart {
    pub stack: StackName,
    #[serde(flatten)]
    pub cause: Cause,
}

#[derive(Serialize)]
pub struct Cause {
    /// The live ConfigMap or Secret, as `Secret db`.
    pub because: String,
    pub keys: Vec<String>,
    /// False where Git does not show whether the values differ from the cluster's.
    pub certain: bool,
}

#[derive(Serialize)]
pub struct ObjectChange {
    pub kind: String,
    pub namespace: Option<Arc<str>>,
    pub name: Arc<str>,
    pub change: Fate,
    pub changes: Vec<Change>,
    pub restarts: Vec<Cause>,
}

fn percent<S: Serializer>(weight: &Weight, serializer: S) -> Result<S::Ok, S::Error> {
    weight.percent_json().serialize(serializer)
}

fn faults<S: Serializer>(faults: &[Fault], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(faults.iter().map(fault_json))
}
