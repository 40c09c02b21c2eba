//! Steps, ways back, rejections and Jobs.

use std::time::Duration;

use super::routers::shares;
use super::traffic::gaining;
use super::{Checker, Known, Shares, Verdict, Written, require};
use crate::json::{items, text};
use crate::names::Kind;
use crate::plan::simulation::commit::{BROKEN, FAULTY, HOLD, Rollout};

/// What the checker has seen of one stack as a canary.
#[derive(Default)]
pub struct Trial {
    /// It has had its committed weight, or an override's, so steps no longer bind it.
    pub is_settled: bool,
    /// The most weight with which the set was reported Ready.
    carried: u32,
    /// The most weight with which it has been through a hold and the checks after it.
    proven: u32,
    /// When its weight last changed.
    since: Duration,
    /// When a query, and a request, last found it well.
    passes: [Option<Duration>; 2],
    /// The number of commits when it last gained weight, and when it was then rolled back.
    gained_at: Option<usize>,
    rejected_at: Option<usize>,
    has_migrated: bool,
    has_lost_pods: bool,
}

impl Trial {
    fn is_held(&self, now: Duration) -> bool {
        now >= self.since + Duration::from_secs(HOLD)
    }

    fn is_checked(&self, rollout: &Rollout) -> bool {
        let is_late = |pass: Option<Duration>| pass.is_some_and(|time| self.is_held(time));
        let [query, request] = self.passes;
        (!rollout.has_query || is_late(query)) && (!rollout.has_request || is_late(request))
    }
}

impl Checker {
    pub fn passed(&mut self, stack: &str, is_request: bool, now: Duration) {
        self.stacks.entry(stack.into()).or_default().trial.passes[usize::from(is_request)] =
            Some(now);
    }

    pub fn pods_failed(&mut self, stack: &str) {
        self.stacks
            .entry(stack.into())
            .or_default()
            .trial
            .has_lost_pods = true;
    }

    /// The record of rollouts goes with the StackSet.
    fn has_lost_its_record(&self) -> bool {
        self.edited.contains("shop")
    }

    pub(super) fn note_urgency(&mut self) {
        if self.tip().is_urgent {
            self.urgent
                .extend(self.goal.iter().flat_map(|goal| goal.keys()));
        }
    }

    pub(super) fn note_convergence(&mut self, write: &Written) {
        let is_ready =
            |set: &&serde_json::Value| set["status"]["conditions"][0]["status"] == "True";
        let set = write
            .after
            .filter(|_| write.key.kind == Kind::STACK_SET)
            .filter(is_ready);
        for (stack, share) in shares(&Kind::STACK_SET, set) {
            let trial = &mut self.stacks.entry(stack).or_default().trial;
            trial.carried = trial.carried.max(share);
        }
    }

    /// `to` is about to become the decided split.
    pub(super) fn note_split(&mut self, write: &Written, to: &Shares) {
        let is_overridden = write.annotation("stackpull.dev/override").is_some();
        let has_arrived = self.by_release(to) == self.goal;
        let is_settled = is_overridden || has_arrived;
        if has_arrived && !is_overridden {
            self.fallbacks.clear();
        }
        self.fallbacks.extend(to.keys().cloned());
        let (commits, rollout) = (self.commits.len(), self.tip().rollout.clone());
        for (stack, known) in &mut self.stacks {
            let (before, after, trial) = (self.decided.get(stack), to.get(stack), &mut known.trial);
            trial.is_settled |= is_settled && after.is_some();
            if before != after {
                if trial.is_held(write.now)
                    && rollout
                        .as_ref()
                        .is_some_and(|rollout| trial.is_checked(rollout))
                {
                    trial.proven = trial.proven.max(before.copied().unwrap_or(0));
                }
                trial.since = write.now;
            }
            if is_overridden {
                trial.gained_at = None;
            } else if after > before {
                trial.gained_at = Some(commits);
            } else if before.is_some() && after.is_none() && trial.gained_at == Some(commits) {
                // A rollback does not wait for its record, and without one it is forgotten.
                trial.rejected_at = (!write.cannot_record).then_some(commits);
            }
        }
    }

    /// A new split, of a commit that has a rollout.
    pub(super) fn on_the_way(&self, write: &Written, to: &Shares) -> Verdict {
        let (Some(rollout), Some(goal)) = (&self.tip().rollout, &self.goal) else {
            return Ok(());
        };
        if self.decided.is_empty() {
            require!(
                WayBack,
                self.by_release(to).as_ref() == Some(goal),
                "an empty cluster starts with {to:?}"
            );
            return Ok(());
        }
        if self.has_lost_its_record() {
            return Ok(());
        }
        let is_way_back = goal.iter().all(|(release, share)| {
            self.stacks.iter().any(|(stack, known)| {
                self.release(stack) == Some(*release) && known.trial.carried >= *share
            })
        });
        require!(
            WayBack,
            !is_way_back || self.by_release(to).as_ref() == Some(goal),
            "{to:?} is a step on a way back"
        );

        for stack in gaining(&self.decided, to) {
            let (known, release) = (&self.stacks[stack], self.release(stack).unwrap());
            let (trial, before, after) = (
                &known.trial,
                self.decided.get(stack).copied().unwrap_or(0),
                to[stack],
            );
            if trial.is_settled {
                continue;
            }
            let (earlier, later) = self.commits.split_at(trial.rejected_at.unwrap_or(0));
            let is_retried = later.iter().any(|commit| {
                commit.retry.is_some()
                    && earlier.last().map(|last| last.retry) != Some(commit.retry)
            });
            require!(
                Rejection,
                trial.rejected_at.is_none() || is_retried,
                "{stack} is tried again unasked"
            );
            if after <= known.most_weight {
                continue;
            }
            require!(
                GitDecides,
                goal.get(&release) >= Some(&after),
                "{stack} gets {after}, more than Git gives it"
            );
            if self.urgent.contains(&release) {
                continue;
            }
            let [_, request] = trial.passes;
            require!(
                Steps,
                !rollout.has_request || request.is_some(),
                "{stack} gets traffic before its request check"
            );
            match rollout
                .steps
                .iter()
                .filter(|step| (before..after).contains(step))
                .count()
            {
                0 => {}
                1 if before > 0 && before <= trial.proven => {}
                1 if before > 0 => {
                    require!(
                        Steps,
                        trial.is_held(write.now),
                        "{stack} leaves {before}% before its hold is over"
                    );
                    require!(
                        Steps,
                        trial.is_checked(rollout),
                        "{stack} leaves {before}% unchecked"
                    );
                }
                _ => require!(
                    Steps,
                    false,
                    "{stack} skips a step, from {before}% to {after}%"
                ),
            }
        }
        Ok(())
    }

    pub(super) fn order(&mut self, write: &Written) -> Verdict {
        let Some(created) = write.after.filter(|_| write.before.is_none()) else {
            return Ok(());
        };
        let version = &created["metadata"]["labels"]["stack-version"];
        let stack = format!("shop-{}", text(version));
        let has_succeeded = write.told.iter().any(|(key, job)| {
            key.kind.name == "Job"
                && job["metadata"]["labels"]["stack-version"] == *version
                && items(&job["status"]["conditions"])
                    .iter()
                    .any(|c| c["type"] == "Complete")
        });
        let is_lost = self.has_lost_its_record() || self.edited.contains(&stack);
        if write.key.kind.name == "Job" {
            require!(Order, !has_succeeded, "the Job of {stack} runs again");
            require!(
                Order,
                is_lost || self.stacks[&stack].trial.carried == 0,
                "a way back to {stack} runs a Job"
            );
            let config = &created["spec"]["template"]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]
                ["name"];
            require!(
                Order,
                *config == format!("settings{}", &stack[stack.len() - 9..]),
                "the Job of {stack} reads {config}"
            );
        } else if write.key.kind == Kind::DEPLOYMENT {
            let is_bound = self.tip().migrates
                && self.release(&stack) == Some(self.tip().release)
                && write.annotation("stackpull.dev/override") != Some(&stack);
            let known = self.stacks.entry(stack.clone()).or_default();
            known.trial.has_migrated |= has_succeeded;
            require!(
                Order,
                !is_bound || known.most_weight > 0 || known.trial.has_migrated,
                "{stack} gets pods before its Job is done"
            );
        }
        Ok(())
    }

    pub(super) fn end_of_a_failure(&self, split: &Shares) -> Verdict {
        let rollout = self.tip().rollout.clone().unwrap_or_default();
        // Canaries fail together, so a sound one may have been rejected beside another.
        let has_failed_as_canary = |(stack, known): (&String, &Known)| {
            let is_asked = (self.goal.as_ref().zip(self.release(stack)))
                .is_some_and(|(goal, release)| goal.contains_key(&release));
            known.trial.has_lost_pods && (is_asked || !known.trial.is_settled)
        };
        let has_cause = rollout.has_deadline
            || (rollout.has_request && self.stacks.iter().any(has_failed_as_canary))
            || self
                .commits
                .iter()
                .any(|commit| commit.release.image >= FAULTY || commit.release.image == BROKEN);
        require!(Convergence, has_cause, "a sound release is rejected");
        for (stack, share) in split
            .iter()
            .filter(|_| !rollout.freezes && !self.has_lost_its_record())
        {
            // Git can come to a canary's weight, so that it is carried with no move that settles it.
            let trial = &self.stacks[stack].trial;
            require!(
                Convergence,
                trial.is_settled || trial.carried >= *share,
                "{stack} has weight after the rollback"
            );
        }
        Ok(())
    }
}
