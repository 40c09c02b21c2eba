//! Steps, ways back and Jobs.

use std::time::Duration;

use super::rejections::{Finding, Rejected};
use super::routers::shares;
use super::traffic::gaining;
use super::{Checker, Shares, Verdict, Written, require};
use crate::model::{Kind, items, text};
use crate::simulation::commit::{HOLD, Rollout};

/// What the checker has seen of one stack as a canary.
#[derive(Default)]
pub struct Trial {
    /// It has had its committed weight, or an override's, so steps no longer bind it.
    pub is_settled: bool,
    /// The most weight with which the set was reported Ready.
    pub carried: u32,
    /// The most weight with which it has been through a hold and the checks after it.
    proven: u32,
    /// When its weight last changed.
    since: Duration,
    /// When a query, and a request, last found it well.
    passes: [Option<Duration>; 2],
    /// What a query, and a request, last found.
    pub findings: [Option<Finding>; 2],
    /// The number of commits when it last gained weight.
    gained_at: Option<usize>,
    pub rejected: Option<Rejected>,
    has_migrated: bool,
}

impl Trial {
    pub fn begin_hold(&mut self, now: Duration) {
        self.since = now;
    }

    pub fn is_held(&self, now: Duration) -> bool {
        now >= self.since + Duration::from_secs(HOLD)
    }

    fn is_checked(&self, rollout: &Rollout) -> bool {
        let is_late = |pass: Option<Duration>| pass.is_some_and(|time| self.is_held(time));
        let [query, request] = self.passes;
        (!rollout.has_query || is_late(query)) && (!rollout.has_request || is_late(request))
    }
}

impl Checker {
    pub fn measured(&mut self, stack: &str, is_request: bool, finding: Finding, now: Duration) {
        let trial = &mut self.stacks.entry(stack.into()).or_default().trial;
        trial.findings[usize::from(is_request)] = Some(finding);
        if finding == Finding::Good {
            trial.passes[usize::from(is_request)] = Some(now);
        }
    }

    /// What was carried goes with the StackSet, and so does a rejection that it had yet to report.
    pub(super) fn lose_the_set(&mut self) {
        self.is_lost = true;
        for known in self.stacks.values_mut() {
            known.trial.carried = 0;
            known.trial.gained_at = None;
            known
                .trial
                .rejected
                .take_if(|rejected| !rejected.is_reported);
        }
    }

    pub(super) fn lose_the_backup(&mut self) {
        for known in self.stacks.values_mut() {
            if let Some(rejected) = &mut known.trial.rejected {
                rejected.is_reported = false;
            }
            known.trial.rejected.take_if(|_| self.is_lost);
        }
    }

    /// Whether a rollout has a reason to give this stack its traffic back: the stacks that have it
    /// now include one that was rejected, or one that Git does not give so much.
    pub(super) fn could_return_to(&self, stack: &str) -> bool {
        let is_unwanted = |(other, share): (&String, &u32)| {
            let asked = (self.goal.as_ref().zip(self.release(other)))
                .and_then(|(goal, release)| goal.get(&release));
            // A rollback does not wait for its record.
            let has_failed = self.stacks[other]
                .trial
                .findings
                .contains(&Some(Finding::Bad));
            self.was_rejected(other) || (has_failed && self.cannot_record) || asked < Some(share)
        };
        self.tip().rollout.is_some()
            && self.fallbacks.iter().any(|split| split.contains_key(stack))
            && (self.is_lost || self.decided.iter().any(is_unwanted))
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
        if set.is_some()
            && write.after.map(|set| &set["status"]["conditions"])
                != write.before.map(|set| &set["status"]["conditions"])
        {
            self.fallbacks = vec![shares(&Kind::STACK_SET, set)];
        }
    }

    /// `to` is about to become the decided split.
    pub(super) fn note_split(&mut self, write: &Written, to: &Shares) {
        let is_overridden = write.annotation("stackpull.dev/override").is_some();
        let has_arrived = self.by_release(to) == self.goal;
        let is_settled = is_overridden || has_arrived;
        let freezes = (self.tip().rollout.as_ref()).is_some_and(|rollout| rollout.freezes);
        if is_settled || freezes {
            self.fallbacks.push(to.clone());
        }
        self.note_holds(to, write.now);
        let commits = self.commits.len();
        for (stack, known) in &mut self.stacks {
            let (before, after, trial) = (self.decided.get(stack), to.get(stack), &mut known.trial);
            trial.is_settled |= is_settled && after.is_some();
            if is_overridden {
                trial.gained_at = None;
            } else if after > before {
                trial.gained_at = Some(commits);
            } else if before.is_some() && after.is_none() && trial.gained_at == Some(commits) {
                // A rollback does not wait for its record, and without one it is forgotten.
                let rejected = Rejected {
                    at: commits,
                    is_reported: false,
                };
                trial.rejected = trial
                    .rejected
                    .filter(|earlier| earlier.at == commits)
                    .or((!write.cannot_record).then_some(rejected));
            }
        }
    }

    /// A stack whose weight changes ends one hold, and begins the next.
    pub(super) fn note_holds(&mut self, to: &Shares, now: Duration) {
        let rollout = self.tip().rollout.clone();
        for (stack, known) in &mut self.stacks {
            let (before, trial) = (self.decided.get(stack), &mut known.trial);
            if before != to.get(stack) {
                if trial.is_held(now) && rollout.as_ref().is_some_and(|it| trial.is_checked(it)) {
                    trial.proven = trial.proven.max(before.copied().unwrap_or(0));
                }
                trial.since = now;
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
        if self.is_lost && self.fallbacks.contains(to) {
            return Ok(());
        }
        for stack in gaining(&self.decided, to) {
            let trial = &self.stacks[stack].trial;
            let is_barred = trial
                .rejected
                .is_some_and(|rejected| !self.is_retried(rejected));
            // `onFailure: hold` has left it weight, of which a later canary took a part for a time.
            let mut splits = [&self.decided].into_iter().chain(&self.left_to_the_status);
            let regains = splits.any(|it| it.contains_key(stack))
                && to[stack] <= self.stacks[stack].most_weight;
            require!(
                Rejection,
                !is_barred
                    || regains
                    || self.was_gone_back_to(stack)
                    || trial.is_settled
                    || to[stack] <= trial.carried,
                "{stack} is tried again unasked"
            );
        }
        // With no backup, a set that was lost is built as in an empty cluster.
        if self.is_lost
            && self.by_release(to).as_ref() == Some(goal)
            && !write.planned_on.contains_key(&super::backup())
        {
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
            if trial.is_settled || self.was_gone_back_to(stack) {
                continue;
            }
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
        if write.key.kind.name == "Job" {
            require!(Order, !has_succeeded, "the Job of {stack} runs again");
            require!(
                Order,
                self.stacks[&stack].trial.carried == 0,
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
                && !self.was_gone_back_to(&stack)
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
}
