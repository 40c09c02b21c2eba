//! Restarts pods when the ConfigMaps and Secrets that they use live have changed.
//!
//! A workload carries a record of what its pods started with, and its pod template a stamp. The
//! two are apart so that the record can change, as when the agent has a new key, without a restart.

mod decide;
mod record;
mod uses;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::Value;

use super::member::StackState;
use super::write::DesiredObject;
use super::{Live, Notice, Observed, PlanBuilder, SetContext, Wait};
use crate::manifest::Document;
use crate::manifest::annotations::reloader::Marks;
use crate::manifest::annotations::wave;
use crate::model::json::{condition, condition_if};
use crate::model::names::{Digest, ObjectKey};
use decide::{Pods, Verdict};
use record::Record;
pub use uses::{Reason, Use, Uses, listing};

/// Changes that are closer together than this cause one restart.
pub const QUIET: Duration = Duration::from_secs(5);
/// How long new pods wait for an object that is being written or read.
const PATIENCE: Duration = Duration::from_secs(30);
const PATIENCE_OF_A_WAY_BACK: Duration = Duration::from_secs(2);

pub type Sources = BTreeMap<ObjectKey, Arc<Source>>;

/// The objects that a plan wants to know of, each with whether it wants that even if Git lacks it.
pub type Followed = BTreeMap<ObjectKey, bool>;

/// What the agent knows of one ConfigMap or Secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub is_in_git: bool,
    /// The last reading that succeeded.
    pub reading: Option<Reading>,
    /// Since when it is being written or read, so that `reading` may be behind.
    pub pending_since: Option<Timestamp>,
    /// The first and the last of its latest changes, which had no quiet time between them.
    pub changes: (Timestamp, Timestamp),
    /// As it last had them, so that one that is ignored restarts nothing by going either.
    pub marks: Marks,
    /// What was written before this time, this agent has not seen change.
    pub leading_since: Timestamp,
    /// Of a `listing`, in place of a reading.
    pub names: Option<Vec<Arc<str>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Absent,
    Present {
        /// Digests that were made with different keys cannot be compared.
        key_id: String,
        created: Timestamp,
        values: BTreeMap<String, Digested>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Digested {
    /// Keyed, so that whoever may read a Deployment cannot try passwords against it.
    pub digest: [u8; 16],
    /// The value has not changed since this second.
    pub written: Timestamp,
}

/// Stamps the Deployment of an awake stack. None while its pods should not start yet.
pub(super) fn of_stack(
    context: &SetContext,
    state: &StackState,
    mut wanted: DesiredObject,
    plan: &mut PlanBuilder,
) -> Option<DesiredObject> {
    let annotation = |name: &str| context.live.annotation(name);
    let template = &wanted.object["spec"]["template"];
    let (namespace, stack) = (&context.input.set.namespace, state.stack.as_deref());
    let names = |key: &ObjectKey| names(context.observed, key);
    let uses = Uses::of(namespace, template, &annotation, stack, &names);
    plan.followed.extend(uses.followed());

    let earlier = state.deployment.map(Record::read);
    let sources = context.observed.sources.as_ref();
    let Some(sources) = sources.filter(|_| wanted.replicas != Some(0)) else {
        earlier.unwrap_or_default().write(&mut wanted.object);
        return Some(wanted);
    };
    let has_served = state.memory.carried.is_some();
    let pods = match earlier.filter(|_| state.live_replicas() > 0) {
        Some(record) => Pods::Running {
            record,
            is_urgent_to_keep: has_served && state.is_gaining() && state.available() > 0,
        },
        None if has_served => Pods::Starting(PATIENCE_OF_A_WAY_BACK),
        None => Pods::Starting(PATIENCE),
    };
    let verdict = decide::decide(&uses, sources, pods, context.now);
    let name = format!("stack {}", state.name);
    let mut waits = verdict.waits(&name);
    waits.retain(|wait| state.is_needed() || !wait.stalls());
    if state.is_needed() && is_restarting(state, context.now) {
        waits.push(Wait::Restarting {
            stack: state.name.clone(),
            trouble: state.trouble(context),
        });
    }
    waits.into_iter().for_each(|wait| plan.wait(wait));
    if let Some(time) = verdict.wake {
        plan.has_come(time, context.now);
    }
    verdict.grant(&name, wanted)
}

fn names(observed: &Observed, listing: &ObjectKey) -> Vec<Arc<str>> {
    let source = observed.sources.as_ref().and_then(|all| all.get(listing));
    source.and_then(|it| it.names.clone()).unwrap_or_default()
}

/// For a write of a stack's Deployment that starts no pod.
pub(super) fn keep(deployment: &Live, mut object: Value) -> Value {
    Record::read(deployment).write(&mut object);
    object
}

fn is_restarting(state: &StackState, now: Timestamp) -> bool {
    state.deployment.is_some_and(|deployment| {
        let record = Record::read(deployment);
        let is_unnoticed =
            !deployment.is_observed() && now < crate::model::time::after(record.since, QUIET);
        let is_rolling = condition(&deployment.value, "Progressing")
            .is_some_and(|found| found["reason"] != "NewReplicaSetAvailable");
        record.restarted && (is_unnoticed || is_rolling)
    })
}

/// The most pods that a way back may ask of a stack. A restart takes as many away as the stack's
/// strategy allows, and keeps them away for good if the new ones fail.
pub(super) fn pods_during_restart(state: &StackState) -> u32 {
    let is_within_strategy = state
        .deployment
        .is_some_and(|live| condition_if(&live.value, "Available", true).is_some());
    match is_within_strategy && is_restarting(state, Timestamp::MAX) {
        true => state.available(),
        false => u32::MAX,
    }
}

/// What stamping adds to the plan of a manifest.
#[derive(Default)]
pub(super) struct Plain {
    pub waits: Vec<Wait>,
    pub wake: Option<Timestamp>,
    pub followed: Followed,
}

impl Plain {
    /// Stamps a Deployment, StatefulSet or DaemonSet of Git's that asks for it, and lets any other
    /// object pass. None while its pods should not start yet.
    pub fn stamp(
        &mut self,
        key: &ObjectKey,
        document: &Document,
        observed: &Observed,
        now: Timestamp,
        mut wanted: DesiredObject,
    ) -> Option<DesiredObject> {
        if !wave::WORKLOADS.contains(&key.kind) {
            return Some(wanted);
        }
        let template = &wanted.object["spec"]["template"];
        let annotation = |name: &str| document.annotations.get(name).map(String::as_str);
        let names = |key: &ObjectKey| names(observed, key);
        let uses = Uses::of(&key.namespace, template, &annotation, None, &names);
        let template = Some(Digest::of_json(template).short().to_owned());
        let earlier = match (observed.objects.get(key), observed.foreign.get(key)) {
            (Some(live), _) => match Record::read(live) {
                // Its pods ran before it opted in, or before the agent knew its annotation.
                record if !record.is_kept && !Record::is_stamped(live) => Some(record),
                // Another template replaces the pods anyway.
                record => Some(record).filter(|record| record.template == template),
            },
            // Taking a workload over should not restart it. One `kubectl apply` often made both it
            // and its Secret within a second.
            (None, Some(other)) => {
                let record = Record::read(other);
                Some(Record {
                    template: template.clone(),
                    since: crate::model::time::after(record.since, Duration::from_secs(1)),
                    ..record
                })
            }
            (None, None) => None,
        };
        let Some(sources) = observed.sources.as_ref().filter(|_| uses.is_opted_in) else {
            earlier.unwrap_or_default().write(&mut wanted.object);
            return Some(wanted);
        };
        let pods = earlier.map_or(Pods::Starting(PATIENCE), |record| Pods::Running {
            record,
            is_urgent_to_keep: false,
        });
        let mut verdict = decide::decide(&uses, sources, pods, now);
        if let Some(record) = &mut verdict.record {
            (record.template, record.is_kept) = (template, true);
        }
        let name = key.to_string();
        *self = Self {
            waits: verdict.waits(&name),
            wake: verdict.wake,
            followed: uses.followed(),
        };
        verdict.grant(&name, wanted)
    }
}

impl Verdict {
    fn waits(&self, workload: &str) -> Vec<Wait> {
        let mut waits = Vec::new();
        if !self.missing.is_empty() {
            waits.push(Wait::ConfigMissing(format!(
                "{workload} needs {}, which is missing or lacks a key; its pods keep running, but no new one can start until that is back",
                self.missing.join(" and ")
            )));
        } else if self.record.is_none() {
            waits.push(Wait::Config(format!(
                "{workload} starts once its ConfigMaps and Secrets are in place"
            )));
        } else if !self.changed.is_empty() && !self.restarts {
            waits.push(Wait::Config(format!(
                "{workload} is about to restart: {} changed",
                self.changed.join(" and ")
            )));
        }
        waits
    }

    fn grant(self, workload: &str, mut wanted: DesiredObject) -> Option<DesiredObject> {
        self.record?.write(&mut wanted.object);
        if self.restarts {
            let causes = self.changed.join(" and ");
            let message = format!("restarting {workload}: {causes} changed");
            wanted.notice = Some(Notice::new("Restarted", message));
        }
        Some(wanted)
    }
}

#[cfg(test)]
mod tests;
