//! Which rollout is under way, what it would go back to, and what becomes of it when it fails.

use super::RolloutTarget;
use super::walk::Walk;
use crate::model::{Split, StackName, Weight};
use crate::plan::base::record::{Failure, Percent, Record, RolloutState};
use crate::plan::base::{Notice, PlanBuilder, Wait};
use crate::plan::set::SetContext;
use crate::release::rollout::Rollout;
use crate::release::{Desired, Goal};

pub(super) struct Steering<'a> {
    pub context: &'a SetContext<'a>,
    pub desired: &'a Desired,
    pub goal: &'a Goal,
    pub rollout: &'a Rollout,
    pub actual: &'a Split,
}

impl Steering<'_> {
    /// The rollout that is under way, brought in line with the commit; or a new one.
    pub fn take_up(
        &self,
        record: &mut Record,
        canaries: Vec<StackName>,
        notice: &mut Option<Notice>,
    ) -> RolloutState {
        let (to, facts) = (&self.goal.split, self.context.facts);
        let earlier = record.current.take();
        let follows_another = earlier.is_some();
        let good = match &earlier {
            Some(earlier) if earlier.stacks == canaries || !earlier.is_frozen() => {
                earlier.from.clone()
            }
            _ => self.actual.clone(),
        };
        if earlier.is_none() {
            record.carry_all(good.iter().filter(|(stack, _)| !canaries.contains(stack)));
        }
        let mut progress = match earlier {
            Some(same) if same.stacks == canaries && same.to == *to => same,
            Some(similar) if similar.stacks == canaries => RolloutState {
                from: self.last_good(&good, &canaries),
                to: to.clone(),
                ..similar
            },
            _ => {
                let progress = RolloutState {
                    from: self.last_good(&good, &canaries),
                    to: to.clone(),
                    stacks: canaries,
                    commit: (facts.author.map(|author| &author.commit))
                        .or(facts.commit)
                        .map(ToString::to_string),
                    ..RolloutState::default()
                };
                let message = format!("rolling out {}", progress.names());
                *notice = Some(Notice::new("RolloutStarted", message));
                progress
            }
        };
        progress.urgent |= facts.is_urgent();
        progress.from = self.without_failures(record, &progress);
        // A set that has just moved to a plain Ingress cannot go back to a split, so an override's stack stands in.
        let is_on_one_good_stack =
            self.actual.len() == 1 && !progress.stacks.iter().any(|stack| self.actual.has(stack));
        if !self.desired.routing.can_split() && progress.from.len() > 1 && is_on_one_good_stack {
            progress.from = self.actual.clone();
        }

        let rejection = record.rejection(&progress.stacks, self.desired.retry());
        match (&progress.failure, rejection) {
            (None, Some(failure)) => {
                progress.failure = Some(Failure {
                    frozen: false,
                    // A revert of one failed release has uncovered another. To revert that revert
                    // would only bring the first back.
                    commit: if follows_another {
                        failure.commit.clone()
                    } else {
                        progress.commit.clone()
                    },
                    ..failure.clone()
                });
                let message = format!("{} was rejected before", progress.names());
                *notice = Some(Notice::warning("StackRejected", message));
            }
            (Some(failure), None) => {
                // What cannot go back goes on from the step at which it failed.
                progress.passed = if failure.frozen {
                    progress.passed
                } else {
                    Percent::default()
                };
                (progress.failure, progress.checks) = (None, Vec::new());
                progress.urgent = facts.is_urgent();
                progress.stop_clocks();
                let message = format!("trying {} again", progress.names());
                *notice = Some(Notice::new("RolloutStarted", message));
            }
            _ => {}
        }
        progress
    }

    /// Where traffic goes if the rollout fails. What the commit gives back is given back at once.
    fn last_good(&self, good: &Split, canaries: &[StackName]) -> Split {
        let to = &self.goal.split;
        let returns = to.gains_over(good).any(|stack| !canaries.contains(stack));
        // Not what a canary once carried: Git took that away, and a rejected stack would keep it.
        let floor = |stack: &StackName| to.get(stack).min(good.get(stack));
        let floors = canaries.iter().map(|stack| (stack.clone(), floor(stack)));
        (if returns { to } else { good })
            .beside(floors.collect())
            .unwrap_or_else(|| good.clone())
    }

    /// `onFailure: hold` can leave a failed stack in the last good split. Once something else, such
    /// as an override, has taken its traffic, it gets none back.
    fn without_failures(&self, record: &Record, progress: &RolloutState) -> Split {
        let is_retried = |stack: &StackName| {
            let alone = std::slice::from_ref(stack);
            progress.to.has(stack) && record.rejection(alone, self.desired.retry()).is_none()
        };
        let rejected = record.rejected.iter().map(|entry| &entry.stack);
        let gone = rejected
            .filter(|stack| progress.from.has(stack) && !self.actual.has(stack))
            .filter(|stack| !is_retried(stack) && !record.carried(stack).is_positive())
            .map(|stack| (stack.clone(), Weight::ZERO));
        (progress.from.beside(gone.collect())).unwrap_or_else(|| progress.from.clone())
    }

    pub fn go_on(
        &self,
        record: &mut Record,
        progress: &mut RolloutState,
        notice: &mut Option<Notice>,
        plan: &mut PlanBuilder,
    ) -> RolloutTarget {
        if progress.failure.is_none() {
            let walk = Walk {
                context: self.context,
                goal: self.goal,
                rollout: self.rollout,
                actual: self.actual,
                starts_at_a_failure: record.rejected.iter().any(|entry| {
                    progress.stacks.contains(&entry.stack)
                        && progress.from.get(&entry.stack) > record.carried(&entry.stack)
                }),
            };
            let cause = match walk.advance(progress, notice, plan) {
                Ok(aim) => return aim,
                Err(cause) => cause,
            };
            let failure = Failure {
                message: format!(
                    "{} failed at {}: {cause}",
                    progress.names(),
                    progress.stage()
                ),
                commit: progress.commit.clone(),
                frozen: self.rollout.freezes,
            };
            progress
                .stacks
                .iter()
                .for_each(|stack| record.reject(stack, self.desired.retry(), &failure));
            *notice = Some(Notice::warning("StackRejected", &failure.message));
            progress.failure = Some(failure);
        }
        progress.stop_clocks();
        let mut target = progress.from.clone();
        if let Some(failure) = &mut progress.failure {
            failure.frozen &= self.rollout.freezes;
            if failure.frozen {
                let canaries = progress.stacks.iter().map(|stack| {
                    (
                        stack.clone(),
                        self.actual.get(stack).min(progress.to.get(stack)),
                    )
                });
                target = progress.from.beside(canaries.collect()).unwrap_or(target);
            }
            plan.wait(Wait::RolloutFailed {
                failure: failure.clone(),
                split: target.clone(),
            });
        }
        RolloutTarget::at(target)
    }
}
