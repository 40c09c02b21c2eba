//! How a unit stands.

use serde::Serialize;

use super::Wait;
use super::record::RolloutState;
use crate::model::ObjectKey;
use crate::model::{Split, StackName, Timestamp};
use crate::plan::base::Poll;
use crate::release::history::Release;
use std::collections::BTreeMap;
use std::sync::Arc;

/// More would not be read, and an Event's note may hold only 1 kB.
pub const MESSAGE_LIMIT: usize = 1000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum State {
    /// As committed.
    Ready,
    #[default]
    Reconciling,
    /// It takes a person to go on.
    Stalled,
}

/// As `/status.json` has it.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub state: State,
    pub reason: &'static str,
    pub message: String,
    /// The commit that last changed the set.
    pub commit: Option<String>,
    pub stacks: Vec<StackReport>,
    /// The rollout that is under way, or that has failed.
    pub rollout: Option<RolloutState>,
    /// When a set came into this state.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since: Option<Timestamp>,
    /// What to run to get a stalled set going again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
    /// Such as `Frozen` and `RolledBack`, each with its message.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub conditions: BTreeMap<&'static str, String>,
    /// The newest few.
    #[serde(skip)]
    pub history: Arc<[Release]>,
    #[serde(skip)]
    pub converged: Option<Converged>,
    /// What `message` says, as data: those that stall come first.
    #[serde(skip)]
    pub waits: Vec<Wait>,
    /// For a workload whose pods were listed: the generation that they were of, and the next look.
    #[serde(skip)]
    pub poll: Option<(u32, Poll)>,
    /// The objects, or keys of an object, that have left Git and are still there.
    #[serde(skip)]
    pub remaining: BTreeMap<ObjectKey, Remaining>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Remaining {
    pub wait: Wait,
    /// Where no watch tells when the wait ends.
    pub poll: Option<Poll>,
}

impl Remaining {
    pub fn is_in_use(&self) -> bool {
        matches!(&self.wait, Wait::Stays(obstacle) if obstacle.is_use())
    }
}

impl From<Wait> for Remaining {
    fn from(wait: Wait) -> Self {
        Self { wait, poll: None }
    }
}

/// Where a set that is as committed sends its traffic.
#[derive(Clone, Debug, PartialEq)]
pub struct Converged {
    pub split: Split,
    /// What the pods behind the Service `<set>` make of it.
    pub share: Option<Split>,
    /// The template's stack, if `traffic` leaves it out.
    pub unweighted: Option<StackName>,
    /// What a rollback that is in force does.
    pub rollback: Option<String>,
    /// Names the settings that its Service and routes keep from before a takeover.
    pub kept: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StackReport {
    pub name: StackName,
    pub phase: &'static str,
    pub desired_weight: f64,
    pub actual_weight: f64,
    /// Its part of the pods behind the set's Service, while that has a split.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub share: Option<f64>,
    pub available_pods: u32,
    pub wanted_pods: u32,
}

impl Report {
    pub fn awaits_edits(&self) -> bool {
        self.waits.contains(&Wait::Edits)
    }

    /// The sets and plain Ingresses that must give up a host, if the unit has all the pods that it needs to serve it.
    pub fn holders_of_its_hosts(&self) -> &[ObjectKey] {
        let has_pods = !(self.waits.iter()).any(|wait| matches!(wait, Wait::Pods { .. }));
        let holders = self.waits.iter().find_map(|wait| match wait {
            Wait::HostTaken { holders, .. } if has_pods => Some(&holders[..]),
            _ => None,
        });
        holders.unwrap_or_default()
    }

    pub fn lacks_a_kind(&self) -> bool {
        (self.waits.iter()).any(|wait| matches!(wait, Wait::Unavailable(_)))
    }

    /// For a set that is not yet as committed.
    pub fn of_waits(waits: &[Wait]) -> Self {
        let mut waits = waits.to_vec();
        waits.sort_by_key(|wait| !wait.stalls());
        let mut sentences = Vec::from_iter(waits.iter().map(ToString::to_string));
        sentences.dedup();
        let mut message = sentences.join(". ");
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        let stalled = waits.iter().any(Wait::stalls).then_some(State::Stalled);
        Self {
            state: stalled.unwrap_or(State::Reconciling),
            reason: waits.first().map_or("Building", Wait::reason),
            message,
            waits,
            ..Self::default()
        }
    }

    pub fn ready() -> Self {
        Self {
            state: State::Ready,
            reason: "Converged",
            ..Self::default()
        }
    }
}

impl StackReport {
    pub fn is_idle(&self) -> bool {
        self.phase == "Asleep" && self.desired_weight + self.actual_weight == 0.
    }
}

impl Converged {
    pub fn traffic(&self) -> String {
        format!("traffic: {}", self.split)
    }

    /// All that its message says beside the traffic.
    pub fn remarks(&self) -> Vec<String> {
        let share = self.share.iter().filter(|it| **it != self.split);
        let share = share.map(|it| format!("as a ratio of pods, its Service gives {it}"));
        share
            .chain(self.remark())
            .chain(self.kept.clone())
            .collect()
    }

    pub fn remark(&self) -> Option<String> {
        let unweighted = self.unweighted.as_ref();
        (self.rollback.clone())
            .or(unweighted.map(|it| format!("the newest stack, {it}, has no weight")))
    }
}
