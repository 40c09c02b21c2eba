//! `status.rollout`: all that a rollout remembers. It is a stored format, and changes in one write.

use std::fmt;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::{Value, json};

use crate::model::{Split, StackName, Timestamp, Weight, json};
use crate::release::rollout::Way;

/// A revert can name a stack that was deleted long ago, but the status must not grow for ever.
const MOST_REMEMBERED: usize = 50;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Record {
    /// The most weight that each stack has carried to the end. The newest entry is last.
    pub carried: Vec<Carried>,
    pub rejected: Vec<Rejection>,
    pub current: Option<RolloutState>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Carried {
    pub stack: StackName,
    pub weight: Percent,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rejection {
    pub stack: StackName,
    /// The value of `stackpull.dev/retry` with which it was tried.
    pub retry: Option<String>,
    pub failure: Failure,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Failure {
    /// What failed, with the measured value.
    pub message: String,
    /// The commit to revert.
    pub commit: Option<String>,
    /// The weights stay as they were at the failure.
    pub frozen: bool,
}

/// One rollout.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct RolloutState {
    /// The canaries.
    pub stacks: Vec<StackName>,
    /// The last good split.
    #[serde(with = "split")]
    pub from: Split,
    #[serde(with = "split")]
    pub to: Split,
    /// The commit that started it.
    pub commit: Option<String>,
    pub urgent: bool,
    pub steps: Vec<StepReport>,
    /// The weight of the last step that has passed.
    pub passed: Percent,
    /// The current step, from 1; none once all have passed.
    pub step: Option<usize>,
    /// When the step began. The deadline counts from here until the step has its traffic.
    pub started_at: Option<Timestamp>,
    pub serving_since: Option<Timestamp>,
    pub hold_until: Option<Timestamp>,
    /// When a canary first lacked pods in this step's hold. The deadline then counts from here.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub interrupted_at: Option<Timestamp>,
    pub checks: Vec<CheckReport>,
    pub failure: Option<Failure>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct StepReport {
    pub weight: Percent,
    pub hold_seconds: u64,
}

/// A check's last measurement of one canary.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct CheckReport {
    pub name: String,
    pub stack: StackName,
    pub result: Verdict,
    /// As text, because JSON has no infinity. Without data, the reason.
    pub value: String,
    /// Such as `max 0.01`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub limit: Option<String>,
    pub at: Timestamp,
    /// In this step.
    pub failures: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Verdict {
    Passed,
    Failed,
    NoData,
}

impl Record {
    pub fn carry_all<'a>(&mut self, weights: impl Iterator<Item = (&'a StackName, Weight)>) {
        weights.for_each(|(stack, weight)| self.carry(stack, weight));
    }

    pub fn read(status: &Value) -> Option<Self> {
        Self::deserialize(status.get("rollout")?).ok()
    }

    /// Of a record that cannot be read whole, as much as says what a way back is.
    pub fn only_carried(value: &Value) -> Self {
        let entries = json::items(&value["carried"]).iter();
        Self {
            carried: entries.flat_map(Carried::deserialize).collect(),
            ..Self::default()
        }
    }

    /// Takes in the rejections of a newer record, as when the status is from an older backup of
    /// the cluster. What this one has carried since, or has no room for, it has dropped itself.
    pub fn add_rejections(&mut self, other: &Self) {
        for entry in &other.rejected {
            if !self.rejected.contains(entry)
                && self.carried(&entry.stack) <= other.carried(&entry.stack)
                && self.rejected.len() < MOST_REMEMBERED
            {
                self.rejected.push(entry.clone());
            }
        }
    }

    pub fn json(&self) -> Value {
        let mut value = json!(self);
        json::drop_nulls(&mut value);
        value
    }

    pub fn carried(&self, stack: &StackName) -> Weight {
        let entry = self.carried.iter().find(|entry| entry.stack == *stack);
        entry.map_or(Weight::ZERO, |entry| entry.weight.0)
    }

    pub fn carry(&mut self, stack: &StackName, weight: Weight) {
        if weight > self.carried(stack) {
            self.carried.retain(|entry| entry.stack != *stack);
            self.carried.push(Carried {
                stack: stack.clone(),
                weight: Percent(weight),
            });
            self.rejected.retain(|entry| entry.stack != *stack);
            self.carried
                .drain(..self.carried.len().saturating_sub(MOST_REMEMBERED));
        }
    }

    pub fn reject(&mut self, stack: &StackName, retry: Option<&str>, failure: &Failure) {
        self.rejected.push(Rejection {
            stack: stack.clone(),
            retry: retry.map(String::from),
            failure: failure.clone(),
        });
        self.rejected
            .drain(..self.rejected.len().saturating_sub(MOST_REMEMBERED));
    }

    /// Only a value of `retry` that is new lifts a rejection: to revert a retry does not.
    pub fn rejection(&self, stacks: &[StackName], retry: Option<&str>) -> Option<&Failure> {
        let applies = |entry: &&Rejection| {
            stacks.contains(&entry.stack) && (retry.is_none() || entry.retry.as_deref() == retry)
        };
        self.rejected
            .iter()
            .rfind(applies)
            .map(|entry| &entry.failure)
    }
}

impl RolloutState {
    pub fn way(&self) -> Way<'_> {
        Way {
            from: &self.from,
            to: &self.to,
            canaries: &self.stacks,
        }
    }

    pub fn names(&self) -> String {
        Vec::from_iter(self.stacks.iter().map(StackName::as_str)).join(" and ")
    }

    /// The checks that have not passed, each after a semicolon.
    pub fn troubles(&self) -> String {
        let open = self
            .checks
            .iter()
            .filter(|report| report.result != Verdict::Passed);
        open.map(|report| format!("; {report}")).collect()
    }

    pub fn is_frozen(&self) -> bool {
        self.failure.as_ref().is_some_and(|failure| failure.frozen)
    }

    pub fn stop_clocks(&mut self) {
        (self.started_at, self.serving_since, self.hold_until) = (None, None, None);
        self.interrupted_at = None;
    }

    /// `step 1 of 2 (5%)`
    pub fn stage(&self) -> String {
        match self
            .step
            .and_then(|number| Some((number, self.steps.get(number.checked_sub(1)?)?)))
        {
            Some((number, step)) => {
                format!("step {number} of {} ({})", self.steps.len(), step.weight.0)
            }
            None => "the move to the committed weight".into(),
        }
    }

    /// Of the current step's hold.
    pub fn seconds_left(&self, now: Timestamp) -> Option<u64> {
        let until = self.hold_until.filter(|_| self.failure.is_none())?;
        Some(until.duration_since(now).as_secs().try_into().unwrap_or(0))
    }

    /// For people: the steps with the current one in brackets and its time left, then each check.
    /// `weight` is what the canaries have now, in percent.
    pub fn lines(&self, weight: f64, now: Timestamp) -> Vec<String> {
        let steps = self.steps.iter().enumerate().map(|(index, step)| {
            let hold =
                jiff::SignedDuration::from_secs(step.hold_seconds.try_into().unwrap_or(i64::MAX));
            let text = format!("{} for {hold:#}", step.weight.0);
            if self.step == Some(index + 1) {
                format!("[{text}]")
            } else {
                text
            }
        });
        let last = if self.step.is_none() {
            "[as committed]"
        } else {
            "as committed"
        };
        let steps: Vec<String> = steps.chain([last.into()]).collect();
        let state = match self.seconds_left(now) {
            _ if self.failure.is_some() => "failed".into(),
            Some(0) => "waiting for its checks".into(),
            Some(left) => format!(
                "{:#} left",
                jiff::SignedDuration::from_secs(left.try_into().unwrap_or(i64::MAX))
            ),
            None if weight > 0. => "waiting".into(),
            None => "not yet serving".into(),
        };
        let share = if weight > 0. {
            format!("at {weight}%, ")
        } else {
            String::new()
        };
        let first = format!(
            "rollout of {}: {}; {share}{state}",
            self.names(),
            steps.join(" > ")
        );
        [first]
            .into_iter()
            .chain(self.checks.iter().map(ToString::to_string))
            .collect()
    }
}

impl fmt::Display for CheckReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let verb = match self.result {
            Verdict::Passed => "passed with",
            Verdict::Failed => "failed with",
            Verdict::NoData => "has no data:",
        };
        write!(
            f,
            "check {} of {} {verb} {}",
            self.name, self.stack, self.value
        )?;
        // A value that has failed names its limit itself.
        match self
            .limit
            .as_ref()
            .filter(|_| self.result != Verdict::Failed)
        {
            Some(limit) => write!(f, " ({limit})"),
            None => Ok(()),
        }
    }
}

/// A weight that is written as a percentage.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Percent(pub Weight);

impl Serialize for Percent {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.percent_json().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Percent {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        f64::deserialize(deserializer).map(|percent| Self(Weight::from_percent(percent)))
    }
}

mod split {
    use std::collections::BTreeMap;

    use super::*;

    pub fn serialize<S: Serializer>(split: &Split, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(split.iter().map(|(stack, weight)| (stack, Percent(weight))))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Split, D::Error> {
        BTreeMap::<StackName, f64>::deserialize(deserializer).map(Split::of)
    }
}
