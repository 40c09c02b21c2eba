//! What a rollout must not forget when its StackSet is deleted, or restored without a status.
//!
//! All else of a set has the StackSet for its owner, and goes with it. So while a set has a rollout
//! under way or a rejected stack, a ConfigMap with no owner holds a copy of the record. It is in
//! annotations, because the agent caches only the metadata of a ConfigMap.

use serde_json::Value;

use super::record::{Percent, Progress, Record, Unreadable};
use crate::marks;
use crate::names::{Kind, ObjectKey, SetId};
use crate::plan::objects::{Owner, Texts};
use crate::plan::{Draft, Scene, drift};
use crate::weights::Split;

pub struct Backup {
    pub record: Record,
    /// The split that a set with no route is rebuilt at.
    pub split: Split,
}

pub fn key(set: &SetId) -> ObjectKey {
    set.beside(Kind::CONFIG_MAP, &format!("stackpull-rollout-{}", set.name))
}

impl Backup {
    /// None where there is nothing to lose. Clocks, measurements and passed steps are left out: a
    /// rebuilt canary has new pods, so it starts again, and a step costs no second write.
    pub fn of(record: &Record, actual: &Split) -> Option<Self> {
        let current = record.current.as_ref().map(|progress| Progress {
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
            ..Progress::default()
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

    pub(super) fn read(scene: &Scene) -> Result<Option<Self>, Unreadable> {
        let Some(live) = scene.observed.objects.get(&key(scene.input.set)) else {
            return Ok(None);
        };
        let ours = |name| {
            (live.annotation(name)).filter(|_| drift::owns(&live.value, "annotations", name))
        };
        let Some(text) = ours(marks::ROLLOUT) else {
            return Ok(None);
        };
        let value = serde_json::from_str(text).unwrap_or_else(|_| Value::from(text));
        Ok(Some(Self {
            record: Record::parse(&value)?,
            split: (ours(marks::TRAFFIC).and_then(Split::from_annotation)).unwrap_or_default(),
        }))
    }

    /// Writes the copy, or deletes the one that is no longer needed.
    pub(super) fn keep(backup: Option<&Self>, scene: &Scene, draft: &mut Draft) {
        let (set, key) = (scene.input.set, key(scene.input.set));
        let Some(backup) = backup else {
            draft.writes.remove(&key);
            return;
        };
        let annotations = Texts::from([
            (marks::ROLLOUT.into(), backup.record.json().to_string()),
            (marks::TRAFFIC.into(), backup.split.to_annotation()),
        ]);
        let owner = Owner::of_set(set, &scene.input.settings.id, &Texts::new(), None);
        (draft.writes).ensure(owner.object("v1", &key.kind, &key.name, &annotations));
    }
}
