//! How carefully traffic goes to the committed split. Git says where it ends up; this chooses the
//! split to aim for now.
//!
//! A step forward is recorded before it is taken, so a crash neither repeats nor skips one. A way
//! back waits for no record.

pub mod backup;
mod checks;
mod steering;
mod walk;

use std::collections::BTreeSet;

use serde_json::Value;

use super::SetContext;
use super::stack_state::StackState;
use crate::model::{Kind, Split, StackName, json};
use crate::plan::base::record::{Record, RolloutState};
use crate::plan::base::{Memory, Notice, PlanBuilder, Wait, WriteState};
use crate::plan::rules::way_back;
use backup::{Stored, rebuild, stand_still};
use steering::Steering;

#[derive(Default)]
pub struct RolloutTarget {
    /// None where the committed split is the one to aim for.
    pub target: Option<Split>,
    /// The target's stacks get their pods, but no traffic moves yet.
    pub is_held: bool,
    /// The stacks of the last good split, which must be there if the rollout fails.
    pub standing_by: BTreeSet<StackName>,
    /// None for a set that has never had a rollout, a Job, a set or a limit to wait for.
    pub record: Option<Record>,
    /// The backup of `record` is yet to be brought up to date.
    pub needs_backup: bool,
    /// For the write of the status that has `record`.
    pub notice: Option<Notice>,
}

impl RolloutTarget {
    fn at(split: Split) -> Self {
        Self {
            target: Some(split),
            ..Self::default()
        }
    }

    pub(super) fn current(&self) -> Option<&RolloutState> {
        self.record.as_ref()?.current.as_ref()
    }

    /// What `status.rollout` should be. A record that cannot be read is left as it is.
    pub(super) fn stored(&self, status: &Value) -> Value {
        (self.record.as_ref()).map_or_else(|| status["rollout"].clone(), Record::json)
    }

    /// Comes after the writes that move traffic, so that a way back does not wait for it.
    pub(super) fn back_up(&self, context: &SetContext, actual: &Split, plan: &mut PlanBuilder) {
        if let Some(record) = self.record.as_ref().filter(|_| self.needs_backup) {
            backup::keep(record, actual, context, plan);
        }
    }

    /// Whether a stack's pods run, or are about to, beside those that it is to relieve.
    pub(super) fn is_doubling(&self, state: &StackState) -> bool {
        state.committed.is_positive()
            && (state.is_new || (self.current()).is_some_and(|it| it.stacks.contains(&state.name)))
            && (state.deployment.is_some() || state.built != WriteState::Blocked)
    }

    pub(super) fn has_ever_rejected(&self, stack: &StackName) -> bool {
        let mut rejected = self.record.iter().flat_map(|record| &record.rejected);
        rejected.any(|entry| entry.stack == *stack)
    }

    /// Whether the stack is a canary of a rollout that has failed.
    pub(super) fn has_rejected(&self, stack: &StackName) -> bool {
        (self.current()).is_some_and(|it| it.failure.is_some() && it.stacks.contains(stack))
    }
}

/// `actual` is the split that serves. None where the plan ends here, with a write of the record.
pub(super) fn steer(
    context: &SetContext,
    actual: &Split,
    is_taking_over: bool,
    plan: &mut PlanBuilder,
) -> Option<RolloutTarget> {
    let Stored {
        in_status: stored,
        known,
        split,
    } = match Stored::read(context, actual) {
        Ok(found) => found,
        Err(unreadable) => return stand_still(context, actual, *unreadable, plan),
    };
    let is_paused =
        context.is_overridden() || plan.has_wait(|wait| matches!(wait, Wait::Unavailable(_)));
    let Some((desired, goal)) = context.intent.committed.as_ref().filter(|_| !is_paused) else {
        return Some(RolloutTarget {
            record: known.map(paused),
            ..RolloutTarget::default()
        });
    };
    let can_wait = desired.rollout.is_some()
        || !desired.order.is_empty()
        || !desired.freeze.is_empty()
        || context.facts.has_rollout_limit;
    if known.is_none() && !can_wait {
        return Some(RolloutTarget::default());
    }
    let is_first_record = known.is_none();
    let mut record = known.unwrap_or_else(|| from_stacks(context));
    let mut notice = finish(&mut record, actual);
    let rollout = desired
        .rollout
        .as_ref()
        .filter(|_| !actual.is_empty() && !is_taking_over);
    if record.current.is_none() && (*actual == goal.split || is_first_record) {
        record.carry_all(actual.iter());
    }
    // What an override has left with its committed weight, or more, has nothing to gain.
    if record.current.is_none() {
        let kept = actual
            .iter()
            .filter(|(stack, weight)| goal.split.has(stack) && *weight >= goal.split.get(stack));
        record.carry_all(kept);
    }
    for stack in goal.split.stacks().filter_map(|name| goal.stacks.get(name)) {
        let earlier = &context.intent.in_cluster;
        let weight = way_back::carried_under_another_version(
            &context.set.name,
            stack,
            earlier,
            actual,
            &record,
        );
        record.carry(&stack.name, weight);
    }
    // A rollback is a way back, also to a stack that the record has forgotten.
    if desired.is_rolled_back() {
        record.carry_all(goal.split.iter());
    }
    let gaining = goal
        .split
        .stacks()
        .filter(|stack| !way_back::skips_steps(&record, stack, goal.split.get(stack)));
    let canaries: Vec<StackName> = gaining.cloned().collect();
    // With no route, a canary would get all traffic at once, even one that was rejected.
    let was_urgent = (record.current.as_ref()).is_some_and(|it| it.urgent && it.to == goal.split);
    let is_urgent = (context.facts.is_urgent() || was_urgent)
        && record.rejection(&canaries, desired.retry()).is_none();
    if actual.is_empty()
        && !canaries.is_empty()
        && desired.rollout.is_some()
        && let Some(split) = split
    {
        if !is_urgent {
            return Some(rebuild(desired, record, &split, plan));
        }
        // The next leader may not read the commit that has the trailer.
        record.current = Some(RolloutState {
            stacks: canaries.clone(),
            from: split,
            to: goal.split.clone(),
            urgent: true,
            commit: record.current.and_then(|it| it.commit),
            ..RolloutState::default()
        });
    }
    let Some(rollout) = rollout.filter(|_| !canaries.is_empty()) else {
        // An abandoned rollout is kept until its weight is gone, or that would look like carried.
        record.current = record.current.take().filter(|_| *actual != goal.split);
        let is_release = !canaries.is_empty() && !actual.is_empty() && !is_taking_over;
        let frozen = context.freeze().filter(|_| is_release);
        return Some(RolloutTarget {
            target: frozen.map(|wait| plan.wait(wait)).map(|()| actual.clone()),
            record: Some(paused(record)),
            needs_backup: !actual.is_empty(),
            notice,
            ..RolloutTarget::default()
        });
    };

    let steering = Steering {
        context,
        desired,
        goal,
        rollout,
        actual,
    };
    let mut progress = steering.take_up(&mut record, canaries, &mut notice);
    let mut aim = steering.go_on(&mut record, &mut progress, &mut notice, plan);
    aim.standing_by.extend(progress.from.stacks().cloned());
    let has_failed = progress.failure.is_some();
    record.current = Some(progress);
    let is_recorded = stored.as_ref() == Some(&record);
    if !is_recorded {
        let mut status = context.live.status().clone();
        json::set(&mut status, &["rollout"], record.json());
        if plan.status(&context.set.key(), context.live, status, notice) != WriteState::Blocked {
            return None;
        }
        // Under `Recreate`, to go back for the deadline's clock would stop the pods that have started it.
        let may_go_on = desired.current().spec.recreates()
            && stored.map(without_start) == Some(without_start(record.clone()));
        // Nothing else goes forward unrecorded, but a failure is undone all the same.
        if !has_failed && !may_go_on {
            aim.target = Some(actual.clone());
        }
    }
    // The backup is never ahead of the status. It comes before the first step, for a set that is
    // lost without it gives the canary all traffic.
    match (is_recorded, has_failed) {
        (true, false) => backup::keep(&record, actual, context, plan),
        _ => aim.needs_backup = is_recorded,
    }
    Some(RolloutTarget {
        record: Some(record),
        ..aim
    })
}

fn without_start(mut record: Record) -> Record {
    (record.current.iter_mut()).for_each(|progress| progress.started_at = None);
    record
}

/// Time in which nothing may move counts neither for a hold nor for the deadline.
pub fn paused(mut record: Record) -> Record {
    record
        .current
        .iter_mut()
        .for_each(RolloutState::stop_clocks);
    record
}

/// Until a set has a record, all weight that its stacks have had was carried to the end.
fn from_stacks(context: &SetContext) -> Record {
    let mut record = Record::default();
    // Unless its record has been removed: then some of that weight was only a step.
    let ready = json::condition(&context.live.value, "Ready");
    let reason = ready.map(|ready| json::text(&ready["reason"]));
    if matches!(
        reason,
        Some("RollingOut" | "RolloutFailed" | "RecordUnreadable")
    ) {
        return record;
    }
    for (key, live) in context.observed.of_kind(Kind::STACK) {
        if let Some(carried) = Memory::read(live).carried {
            record.carry(&StackName::new(&key.name), carried.weight);
        }
    }
    record
}

/// Ends a rollout that has arrived, whatever Git says by now.
fn finish(record: &mut Record, actual: &Split) -> Option<Notice> {
    let done = record.current.take_if(|progress| {
        progress.step.is_none() && progress.failure.is_none() && progress.to == *actual
    })?;
    record.carry_all(actual.iter());
    Some(Notice::new(
        "RolloutFinished",
        format!("{} passed every step", done.names()),
    ))
}
