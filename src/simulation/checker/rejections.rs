//! Why a stack may be rejected, and how long that must hold.

use std::time::Duration;

use serde_json::Value;

use super::{Checker, Verdict, Written, require};
use crate::model::{Kind, items, text};
use crate::simulation::cluster::{count, key};
use crate::simulation::commit::{DEADLINE, Rollout};

/// What a check found.
#[derive(Clone, Copy, PartialEq)]
pub enum Finding {
    Good,
    Bad,
    NoData,
}

/// A rejection that the agent has shown, by a rollback or in the status.
#[derive(Clone, Copy)]
pub struct Rejected {
    /// The number of commits at the time.
    pub at: usize,
    /// The set has reported it, so it must outlive the StackSet too.
    pub is_reported: bool,
}

fn rejections(set: Option<&Value>) -> &[Value] {
    set.map_or(&[], |set| items(&set["status"]["rollout"]["rejected"]))
}

impl Checker {
    /// A write of the status, or of its backup, that rejects stacks. Canaries fail together, so
    /// one of them must have given a cause.
    pub(super) fn rejection(&mut self, write: &Written) -> Verdict {
        let is_backup = *write.key == super::backup();
        if !is_backup && write.key.kind != Kind::STACK_SET {
            return Ok(());
        }
        let backup = write.after.filter(|_| is_backup).map(|backup| {
            let record = text(&backup["metadata"]["annotations"]["stackpull.dev/rollout"]);
            serde_json::json!({"status": {"rollout": serde_json::from_str::<Value>(record).ok()}})
        });
        let set = backup.as_ref().or(write.after);
        let new: Vec<&Value> = (rejections(set).iter())
            .filter(|entry| !self.judged_rejections.contains(entry))
            .collect();
        let canaries: Vec<&str> = new.iter().map(|entry| text(&entry["stack"])).collect();
        let rollout = self.tip().rollout.clone().unwrap_or_default();
        require!(
            Rejection,
            canaries.is_empty()
                || (canaries.iter()).any(|stack| self.has_failed(write, stack, &rollout)),
            "{canaries:?} is rejected for no cause of its own"
        );
        self.judged_rejections.extend(new.into_iter().cloned());

        let status = set.map_or(&Value::Null, |set| &set["status"]);
        let is_reported = status["conditions"][0]["reason"] == "RolloutFailed"
            && status["conditions"] != write.before.unwrap_or(&Value::Null)["status"]["conditions"]
            && write.cluster.contains_key(&super::backup())
            && !write.cannot_back_up;
        let retry = self.tip().retry.map(|retry| retry.to_string());
        let holds = |entry: &&Value| retry.is_none() || entry["retry"].as_str() == retry.as_deref();
        for stack in items(&status["rollout"]["current"]["stacks"]) {
            if is_reported
                && rejections(set)
                    .iter()
                    .filter(holds)
                    .any(|entry| entry["stack"] == *stack)
            {
                let trial = &mut self.stacks.entry(text(stack).into()).or_default().trial;
                trial.rejected = Some(Rejected {
                    at: self.commits.len(),
                    is_reported,
                });
            }
        }
        Ok(())
    }

    fn has_failed(&self, write: &Written, stack: &str, rollout: &Rollout) -> bool {
        let (Some(known), Some(release)) = (self.stacks.get(stack), self.release(stack)) else {
            return false;
        };
        if !self
            .goal
            .as_ref()
            .is_some_and(|goal| goal.contains_key(&release))
        {
            return false;
        }
        let deployment = write.planned_on.get(&key(Kind::DEPLOYMENT, stack));
        let pods = |part: &str, field: &str| deployment.map_or(0, |it| count(&it[part][field]));
        let (available, wanted) = (
            pods("status", "availableReplicas"),
            pods("spec", "replicas"),
        );
        let [query, request] = known.trial.findings;
        let has_no_address = !write.planned_on.contains_key(&key(Kind::SERVICE, stack));
        let is_unanswered =
            rollout.has_request && (request == Some(Finding::NoData) || has_no_address);
        let is_late = rollout.has_deadline
            && write.now >= self.first_asked[&release] + Duration::from_secs(DEADLINE);
        known.trial.findings.contains(&Some(Finding::Bad))
            || (is_unanswered && available == 0)
            || (is_late && (available < wanted.max(1) || wanted == 0))
            || (is_late && (is_unanswered || query == Some(Finding::NoData)))
    }

    /// Whether a commit since the rejection has a new value of `retry`.
    pub(super) fn is_retried(&self, rejected: Rejected) -> bool {
        let (earlier, later) = self.commits.split_at(rejected.at);
        later.iter().any(|commit| {
            commit.retry.is_some() && earlier.last().map(|last| last.retry) != Some(commit.retry)
        })
    }

    /// Whether the status or its backup has ever rejected the stack.
    pub(super) fn was_rejected(&self, stack: &str) -> bool {
        (self.judged_rejections.iter()).any(|entry| entry["stack"] == stack)
    }
}
