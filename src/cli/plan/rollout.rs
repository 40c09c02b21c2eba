//! What a change waits for, and the steps that its traffic takes.

use std::collections::BTreeMap;

use jiff::SignedDuration;
use serde::Serialize;
use serde_json::Value;

use super::outline::{Block, Quote};
use crate::model::StackName;
use crate::release::rollout::Way;
use crate::release::{Desired, Goal};

#[derive(Serialize)]
pub struct Rollout {
    /// The sets and the Jobs that the new stack's pods wait for.
    after: Vec<String>,
    jobs: Vec<String>,
    steps: Vec<Step>,
    checks: Vec<String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Step {
    /// In percent.
    traffic: BTreeMap<StackName, Value>,
    hold_seconds: u64,
}

impl Rollout {
    /// None where there is nothing to tell. Only the cluster knows whether a change is a way back.
    pub fn of(desired: &Desired, goal: &Goal, base: Option<&Goal>) -> Option<Self> {
        let is_new = base.is_none_or(|base| !base.stacks.contains_key(&goal.current));
        let order = is_new.then_some(&desired.order);
        let mut plan = Self {
            after: Vec::from_iter(
                order
                    .iter()
                    .flat_map(|order| &order.after)
                    .map(ToString::to_string),
            ),
            jobs: Vec::from_iter(
                order
                    .iter()
                    .flat_map(|order| &order.jobs)
                    .map(|job| job.document.name.clone()),
            ),
            steps: Vec::new(),
            checks: Vec::new(),
        };
        let moved = base.filter(|base| base.split != goal.split);
        if let Some((rollout, base)) = desired.rollout.as_ref().zip(moved) {
            let canaries = Vec::from_iter(goal.split.gains_over(&base.split).cloned());
            let way = Way {
                from: &base.split,
                to: &goal.split,
                canaries: &canaries,
            };
            plan.steps.extend(rollout.steps_on(&way).iter().map(|step| {
                Step {
                    traffic: (way.at(step.ceiling).iter())
                        .map(|(stack, weight)| (stack.clone(), weight.percent_json()))
                        .collect(),
                    hold_seconds: step.hold.as_secs(),
                }
            }));
            plan.checks
                .extend(rollout.checks.iter().map(|check| check.name.clone()));
        }
        (plan.after.len() + plan.jobs.len() + plan.steps.len() + plan.checks.len() > 0)
            .then_some(plan)
    }

    pub fn blocks(&self, quote: Quote) -> Vec<Block> {
        let sentence = |lead: &str, names: &[String]| {
            let names = Vec::from_iter(names.iter().map(|name| quote(name))).join(", ");
            (!names.is_empty())
                .then(|| Block::Sentence(format!("Unless it is a way back, {lead}: {names}.")))
        };
        let mut blocks = Vec::new();
        blocks.extend(sentence(
            "the new pods wait for these StackSets",
            &self.after,
        ));
        blocks.extend(sentence("these Jobs run before the new pods", &self.jobs));
        if !self.steps.is_empty() {
            let lines = self.steps.iter().map(|step| {
                let shares = Vec::from_iter(
                    step.traffic
                        .iter()
                        .map(|(stack, percent)| format!("{stack} {percent}%")),
                );
                let hold =
                    SignedDuration::from_secs(step.hold_seconds.try_into().unwrap_or(i64::MAX));
                (' ', format!("{}, for {hold:#}", shares.join(", ")))
            });
            blocks.push(Block::Sentence(
                "Unless it is a way back or urgent, traffic takes these steps:".into(),
            ));
            blocks.push(Block::Listing(lines.collect()));
        }
        blocks.extend(sentence("these checks must pass", &self.checks));
        blocks
    }
}
