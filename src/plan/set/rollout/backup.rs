//! What a rollout must not forget when its StackSet is deleted, or restored without a status.
//!
//! All else of a set has the StackSet for its owner, and goes with it. So while a set has a rollout
//! under way or a rejected stack, a ConfigMap with no owner holds a copy of the record. It is in
//! annotations, because the agent caches only the metadata of a ConfigMap.

use serde_json::Value;

use super::{RolloutTarget, paused};
use crate::model::{Kind, ObjectKey, SetId, Split, json, marks};
use crate::plan::base::record::{Percent, Record, RolloutState};
use crate::plan::base::{PlanBuilder, Rollout, UnreadableRecord, Wait, WriteState};
use crate::plan::rules::way_back;
use crate::plan::set::SetContext;
use crate::plan::set::objects::{Owner, Texts};
use crate::release::Desired;

struct Backup {
    record: Record,
    /// The split that a set with no route is rebuilt at.
    split: Split,
}

/// What the status and the backup say together.
pub(super) struct Stored {
    pub in_status: Option<Record>,
    pub known: Option<Record>,
    /// The split that a set with no route is rebuilt at.
    pub split: Option<Split>,
}

/// A record that a newer version wrote, or a person.
pub(super) struct Unreadable {
    wait: Wait,
    carried: Record,
}

impl Unreadable {
    fn new(why: UnreadableRecord, record: &Value) -> Box<Self> {
        Box::new(Self {
            wait: Wait::UnreadableRecord(why),
            carried: Record::only_carried(record),
        })
    }
}

impl Stored {
    pub(super) fn read(context: &SetContext, actual: &Split) -> Result<Self, Box<Unreadable>> {
        let (set, backup) = (context.set, Backup::read(context));
        let in_status = context.live.status().get("rollout").map(|value| {
            serde_path_to_error::deserialize(value).map_err(|why| {
                let (set, why) = (set.clone(), why.to_string());
                let has_backup = matches!(backup, Ok(Some(_)));
                Unreadable::new(
                    UnreadableRecord::Status {
                        set,
                        why,
                        has_backup,
                    },
                    value,
                )
            })
        });
        let in_status: Option<Record> = in_status.transpose()?;
        let backup = match backup {
            // It is not needed, and is written anew.
            Err(_) if in_status.is_some() && !actual.is_empty() => None,
            backup => backup?,
        };
        let mut known = (in_status.clone()).or_else(|| Some(backup.as_ref()?.record.clone()));
        if let Some((known, backup)) = known.as_mut().zip(backup.as_ref()) {
            known.add_rejections(&backup.record);
        }
        Ok(Self {
            in_status,
            known,
            split: backup.map(|backup| backup.split),
        })
    }
}

pub fn key(set: &SetId) -> ObjectKey {
    set.beside(Kind::CONFIG_MAP, &format!("stackpull-rollout-{}", set.name))
}

impl Backup {
    /// None where there is nothing to lose. Clocks, measurements and passed steps are left out: a
    /// rebuilt canary has new pods, so it starts again, and a step costs no second write.
    fn of(record: &Record, actual: &Split) -> Option<Self> {
        let current = record.current.as_ref().map(|progress| RolloutState {
            stacks: progress.stacks.clone(),
            from: progress.from.clone(),
            to: progress.to.clone(),
            commit: progress.commit.clone(),
            urgent: progress.urgent,
            failure: progress.failure.clone(),
            step: Some(1),
            passed: match progress.is_frozen() {
                true => progress.passed,
                false => Percent::default(),
            },
            ..RolloutState::default()
        });
        let split = match &current {
            Some(progress) if !progress.is_frozen() => progress.from.clone(),
            _ => actual.clone(),
        };
        (current.is_some() || !record.rejected.is_empty()).then(|| Self {
            record: Record {
                current,
                ..record.clone()
            },
            split,
        })
    }

    fn read(context: &SetContext) -> Result<Option<Self>, Box<Unreadable>> {
        let key = key(context.set);
        let Some(live) = context.get(&key) else {
            return Ok(None);
        };
        let annotation = |name| live.annotation(name).unwrap_or_default();
        let value: Value = serde_json::from_str(annotation(marks::ROLLOUT)).unwrap_or_default();
        let split = Split::from_annotation(annotation(marks::TRAFFIC));
        let why = match (serde_path_to_error::deserialize(&value), split) {
            (Ok(record), Some(split)) if !split.is_empty() => {
                return Ok(Some(Self { record, split }));
            }
            (Ok(_), _) => format!("{} is no split", marks::TRAFFIC),
            (Err(why), _) => format!("{}: {why}", marks::ROLLOUT),
        };
        Err(Unreadable::new(
            UnreadableRecord::Backup { key, why },
            &value,
        ))
    }
}

/// Writes the backup, or deletes the one that is no longer needed.
pub(super) fn keep(record: &Record, actual: &Split, context: &SetContext, plan: &mut PlanBuilder) {
    let (set, key) = (context.set, key(context.set));
    let Some(backup) = Backup::of(record, actual) else {
        plan.remove(&key, context.unused());
        return;
    };
    let annotations = Texts::from([
        (marks::ROLLOUT.into(), backup.record.json().to_string()),
        (marks::TRAFFIC.into(), backup.split.to_annotation()),
    ]);
    let owner = Owner::of_set(set, &context.settings.id, &Texts::new(), None);
    plan.ensure(owner.object(&key.kind, &key.name, &annotations));
}

/// A set that was lost gets its last good split first. Its rollout goes on from there.
pub(super) fn rebuild(
    desired: &Desired,
    record: Record,
    split: &Split,
    plan: &mut PlanBuilder,
) -> RolloutTarget {
    let split = match split.heaviest().filter(|_| !desired.routing.can_split()) {
        Some(heaviest) => Split::all_to(heaviest),
        None => split.clone(),
    };
    plan.wait(Wait::RollingOut(Rollout::Rebuilding(split.clone())));
    RolloutTarget {
        standing_by: split.stacks().cloned().collect(),
        target: Some(split),
        record: Some(paused(record)),
        ..RolloutTarget::default()
    }
}

/// Any stack may be a rejected one, so only a way back moves traffic. None where the plan ends here, with a write.
pub(super) fn stand_still(
    context: &SetContext,
    actual: &Split,
    unreadable: Unreadable,
    plan: &mut PlanBuilder,
) -> Option<RolloutTarget> {
    let Unreadable { wait, carried } = unreadable;
    let is_free = (context.intent.committed.as_ref()).is_some_and(|(desired, goal)| {
        (desired.rollout.is_none() && context.freeze().is_none())
            || desired.is_rolled_back()
            || (goal.split.iter())
                .all(|(stack, weight)| way_back::skips_steps(&carried, stack, weight))
    });
    if !is_free {
        plan.wait(wait);
        return Some(RolloutTarget {
            target: Some(actual.clone()),
            ..RolloutTarget::default()
        });
    }
    // That move has ended the rollout. Once it could be read again, it would go back to its own old split.
    let has_arrived =
        context.intent.goal().is_some_and(|it| it.split == *actual) && !context.is_overridden();
    let mut status = context.live.status().clone();
    let is_ended = has_arrived
        && json::remove(&mut status, &["rollout", "current"]).is_some()
        && plan.status(&context.set.key(), context.live, status, None) != WriteState::Blocked;
    (!is_ended).then(RolloutTarget::default)
}
