//! Plans one object that Git defines by itself, outside any StackSet.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde_json::Value;

use super::write::{Dependents, Progress, Wish, Writes};
use super::{Live, Notice, Observed, Plan, Report, State, Wait, drift, generated, stamps};
use crate::json::{self, members};
use crate::manifest::{Document, Lookup, Snapshot};
use crate::marks;
use crate::names::{Digest, Kind, ObjectKey};

/// Objects are applied in this order, and pruned in the reverse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rank {
    Foundation,
    /// Who a pod is, what it may do, and what it mounts.
    Supplies,
    /// The server checks that we may grant a role, so the role comes first.
    Bindings,
    Other,
    Workloads,
    /// A webhook whose pods do not exist yet would refuse all else.
    Admission,
}

pub fn rank(kind: &Kind) -> Rank {
    match (&*kind.group, &*kind.name) {
        ("", "Namespace") | ("apiextensions.k8s.io", _) => Rank::Foundation,
        ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => Rank::Bindings,
        ("", "Pod" | "ReplicationController") | ("apps" | "batch" | "autoscaling", _) => {
            Rank::Workloads
        }
        (
            ""
            | "rbac.authorization.k8s.io"
            | "storage.k8s.io"
            | "scheduling.k8s.io"
            | "node.k8s.io",
            _,
        ) => Rank::Supplies,
        ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Rank::Admission,
        _ => Rank::Other,
    }
}

pub struct Input<'a> {
    pub key: &'a ObjectKey,
    pub document: &'a Document,
    pub agent: &'a str,
    /// Take it over even without an annotation of its own.
    pub adopt: bool,
    /// The last write was refused for nothing but a field that cannot change.
    pub is_immutable_field: bool,
    /// See `note_jobs`.
    pub jobs: &'a BTreeMap<String, String>,
    pub now: Timestamp,
}

/// The object as it is applied.
pub fn object(key: &ObjectKey, document: &Document, agent: &str) -> Value {
    let mut object = document.body.unpack();
    json::remove(&mut object, &["metadata", "namespace"]);
    if !key.namespace.is_empty() {
        json::set(&mut object, &["metadata", "namespace"], &*key.namespace);
    }
    json::set(&mut object, &["metadata", "labels", marks::AGENT], agent);
    json::set(
        &mut object,
        &["metadata", "labels", marks::MANIFEST],
        "true",
    );
    object
}

pub fn plan(input: &Input, observed: &Observed) -> Plan {
    let Input { key, document, .. } = *input;
    let mut writes = Writes::new(observed);
    let mut object = object(key, document, input.agent);
    let (live, other) = (observed.objects.get(key), observed.foreign.get(key));
    let order = generated::prepare(document, live, &mut object);
    let mut stamped = stamps::Plain::default();
    let annotation = |name: &str| document.annotations.get(name).map(String::as_str);
    let has_run = key.kind == Kind::JOB
        && live.is_none()
        && input
            .jobs
            .get(&job_name(key))
            .is_some_and(|ran| ran == Digest::of_json(&object).short());
    let progress = match (observed.unavailable.get(&key.kind), live) {
        (Some(why), _) => {
            writes.waits.push(Wait::Unavailable(why.clone()));
            Progress::Blocked
        }
        _ if has_run || other.is_some_and(|other| is_shared_namespace(input, other)) => {
            Progress::Done
        }
        (_, Some(live))
            if input.is_immutable_field
                && !live.is_terminating()
                && annotation(marks::UPDATE_STRATEGY) == Some("fallback-on-replace") =>
        {
            let notice = Notice::new(
                "Replacing",
                format!(
                    "deleted {key}, to create it again: a field that cannot change has changed"
                ),
            );
            writes.delete(key, live, Dependents::Foreground, Some(notice))
        }
        _ => {
            // A Namespace is often made by hand before the agent is installed in it.
            let adopt = input.adopt
                || annotation(marks::ADOPT) == Some("true")
                || key.kind == Kind::NAMESPACE;
            let wish = Wish {
                adopt,
                conditional: order.is_some(),
                ..object.into()
            };
            stamped
                .stamp(key, document, observed, input.now, wish)
                .map_or(Progress::Blocked, |wish| writes.ensure(wish))
        }
    };
    writes.waits.extend(stamped.waits);
    let mut report = Report::of_waits(&writes.waits);
    if progress == Progress::Done && writes.waits.is_empty() {
        report = Report {
            state: State::Ready,
            reason: "Converged".into(),
            ..Report::default()
        };
    } else if report.state == State::Stalled {
        report.message = format!(
            "{}: {}",
            document.fault("/metadata/name", "", "").place(),
            report.message
        );
        if input.is_immutable_field {
            report.message += &format!(
                "; revert the change, or have the object deleted and created again with the annotation `{}: fallback-on-replace`",
                marks::UPDATE_STRATEGY
            );
        }
    }
    Plan {
        writes: writes.list,
        waits: writes.waits,
        wake: stamped.wake,
        followed: stamped.followed,
        order,
        report,
        ..Plan::default()
    }
}

/// Agents that share a namespace may each declare it, as long as they agree.
fn is_shared_namespace(input: &Input, other: &Live) -> bool {
    let wanted = &input.document.body.unpack()["metadata"];
    let has = |part: &&str| {
        members(&wanted[*part]).all(|(key, value)| other.value["metadata"][*part][key] == *value)
    };
    input.key.kind == Kind::NAMESPACE
        && other.label(marks::AGENT).is_some()
        && !other.is_terminating()
        && ["labels", "annotations"].iter().all(has)
}

fn job_name(key: &ObjectKey) -> String {
    format!("{}/{}", key.namespace, key.name)
}

/// Keeps the record of Jobs with a TTL. Once such a Job is gone, nothing else says that it ran.
pub fn note_jobs<'a>(
    jobs: &mut BTreeMap<String, String>,
    live: impl Iterator<Item = (&'a ObjectKey, Live)>,
    snapshot: &Snapshot,
) {
    for (key, job) in live.filter(|(_, job)| {
        job.label(marks::MANIFEST).is_some() && drift::our_fields(&job.value).is_some()
    }) {
        match job
            .annotation(marks::APPLIED)
            .filter(|_| !job.value["spec"]["ttlSecondsAfterFinished"].is_null())
        {
            Some(digest) => jobs.insert(job_name(key), Digest::new(digest).short().into()),
            None => jobs.remove(&job_name(key)),
        };
    }
    let is_in_git = |job: &str| {
        job.split_once('/').is_some_and(|(namespace, name)| {
            !matches!(
                snapshot.lookup(&ObjectKey::new(Kind::JOB, namespace, name)),
                Lookup::Absent
            )
        })
    };
    jobs.retain(|job, _| is_in_git(job));
}
