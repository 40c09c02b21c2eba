//! The faults that are planted in the engine's events and effects.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::Planted;
use crate::engine;
use crate::model::Digest;
use crate::model::{json, marks, text};
use crate::plan::base::Permits;
use crate::release::edits::Edits;
use crate::simulation::commit::Commit;
use crate::simulation::world::World;

impl Planted {
    pub fn misfetch(self, tip: usize, world: &World) -> usize {
        tip - usize::from(self == Self::TrustsAnOldClone && world.has_failed_over)
    }

    pub fn misread_files(self, commit: &Commit, world: &World) -> Commit {
        let mut commit = commit.clone();
        commit.has_broken_file &= self != Self::OverlooksABrokenFile;
        match (self, commit.rollback) {
            (Self::IgnoresAFreeze, _) => commit.freeze = None,
            (Self::StepsOnInAFreeze, _) if commit.rollout.is_some() => commit.freeze = None,
            (Self::IgnoresARollback, _) => commit.rollback = None,
            (Self::RollsBackHalfway, Some(it)) => {
                (commit.rollback, commit.rollout) = (None, None);
                commit.traffic = vec![(it.from.version, 50), (it.to.version, 50)];
            }
            (Self::EndsARollbackAtAnyEdit, Some(it)) if it.from != commit.release => {
                commit.rollback = None
            }
            (Self::HoldsARollbackForEver, Some(it)) => commit.release = it.from,
            _ => {}
        }
        if self == Self::IgnoresAfterOnPlainObjects {
            commit.workers.values_mut().for_each(|it| it.after = None);
        }
        let earlier = world.repository.commits.iter().rev();
        for (name, map) in earlier
            .flat_map(|it| &it.config_maps)
            .filter(|_| self == Self::NeverPrunes)
        {
            commit
                .config_maps
                .entry(name.clone())
                .or_insert(map.clone());
        }
        commit
    }

    pub fn misread_commit(self, commit: &mut engine::Commit) {
        if self == Self::TakesEveryCommitForConsent {
            commit.workloads_at_consent = Some(BTreeSet::new());
        }
    }

    pub fn misread_edits(self, edits: &mut Edits) {
        let removes = edits
            .objects
            .iter()
            .any(|(key, edit)| &*key.name == "mailer" && edit.after.is_none());
        match self {
            Self::OverlooksSuccessors if removes => {
                edits.objects.retain(|_, edit| edit.after.is_none())
            }
            Self::ForgetsAReversal => edits.objects.values_mut().for_each(|edit| {
                (edit.before, edit.release) = (Some(Digest::new("")), Default::default());
            }),
            _ => {}
        }
    }

    /// For an object in a watch event or an answer.
    pub fn misshow(self, object: &mut Value) {
        let is_plain = !object["metadata"]["labels"][marks::MANIFEST].is_null();
        match self {
            Self::IgnoresKeepMarks => drop(json::remove(
                object,
                &["metadata", "annotations", marks::PRUNE],
            )),
            Self::IgnoresWhatPodsUse if is_plain && object["kind"] == "Deployment" => {
                object["spec"]["template"]["spec"]["containers"][0]["envFrom"] = json!([]);
            }
            Self::ServesWithoutPods if is_plain => json::annotate(object, marks::HEALTH, "false"),
            Self::ServesWithoutARoute if object["kind"] == "HTTPRoute" => {
                json::annotate(object, marks::HEALTH, "false")
            }
            Self::OverlooksFinalizers if !object["metadata"]["deletionTimestamp"].is_null() => {
                object["metadata"]["labels"] = json!({});
            }
            Self::PrunesWithNoDrain if !object["status"]["unroutedAt"].is_null() => {
                object["status"]["unroutedAt"] = "2020-01-01T00:00:00Z".into();
            }
            _ => {}
        }
    }

    /// For a ConfigMap that pods use live.
    pub fn misread_config(self, object: &mut Value, world: &World) {
        if self == Self::MissesAChangeOfConfig
            || (self == Self::RestartsPodsAfterAFailover && world.has_failed_over)
        {
            object["data"]["number"] = "other".into();
        }
    }

    /// For the sets beside `shop`.
    pub fn permits(self) -> Option<Permits> {
        (self == Self::IgnoresAfter).then_some(Permits::ALL)
    }

    /// For the data of the state object.
    pub fn misreport(self, data: &mut Value) {
        let mut outcomes: Vec<Value> = serde_json::from_str(text(&data["outcomes"])).unwrap();
        let is_any_stalled = outcomes.iter().any(|it| it["state"] == "Stalled");
        for (age, outcome) in outcomes.iter_mut().enumerate() {
            outcome["state"] = match self {
                Self::ServesAtOnce => "Serving",
                Self::NeverServes => "Pending",
                Self::TakesAVerdictBack if is_any_stalled => "Stalled",
                Self::BlamesTheNewestCommit if is_any_stalled && age == 0 => "Stalled",
                _ => continue,
            }
            .into();
        }
        data["outcomes"] = json!(outcomes).to_string().into();
    }
}
