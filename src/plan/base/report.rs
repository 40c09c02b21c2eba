//! How a unit stands.

use std::sync::Arc;

use serde::Serialize;

use super::Wait;
use super::record::RolloutState;
use crate::model::names::StackName;
use crate::model::weights::Split;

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
    #[serde(skip)]
    pub converged: Option<Converged>,
    /// The file whose fault holds the set.
    #[serde(skip)]
    pub faulty_file: Option<Arc<str>>,
}

/// Where a set that is as committed sends its traffic.
#[derive(Clone, Debug, PartialEq)]
pub struct Converged {
    pub split: Split,
    /// The template's stack, if `traffic` leaves it out.
    pub unweighted: Option<StackName>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StackReport {
    pub name: StackName,
    pub phase: &'static str,
    pub desired_weight: f64,
    pub actual_weight: f64,
    pub available_pods: u32,
    pub wanted_pods: u32,
}

impl Report {
    /// For a set that is not yet as committed.
    pub fn of_waits(waits: &[Wait]) -> Self {
        let (stalling, passing): (Vec<&Wait>, Vec<&Wait>) =
            waits.iter().partition(|wait| wait.stalls());
        let mut sentences: Vec<String> = stalling
            .iter()
            .chain(&passing)
            .map(ToString::to_string)
            .collect();
        sentences.dedup();
        let mut message = sentences.join(". ");
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self {
            state: if stalling.is_empty() {
                State::Reconciling
            } else {
                State::Stalled
            },
            reason: stalling
                .first()
                .or(passing.first())
                .map_or("Building", |wait| wait.reason()),
            faulty_file: match stalling.first() {
                Some(Wait::Invalid(fault)) => Some(fault.file.clone()),
                _ => None,
            },
            message,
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

impl Converged {
    pub fn traffic(&self) -> String {
        format!("traffic: {}", self.split)
    }

    pub fn remark(&self) -> Option<String> {
        (self.unweighted.as_ref()).map(|stack| format!("the newest stack, {stack}, has no weight"))
    }
}
