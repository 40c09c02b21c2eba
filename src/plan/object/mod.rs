//! Plans one object that Git defines by itself, outside any StackSet.

mod blanks;
pub mod generated;
mod replace;
mod size;

use std::collections::BTreeMap;

use serde_json::Value;

use super::base::{
    Dependents, DesiredObject, Live, Notice, Observed, Plan, Report, State, Verb, Wait, WriteState,
    drift,
};
use super::rules::restarts;
use crate::manifest::{Document, Lookup, Snapshot};
use crate::model::{Digest, Kind, ObjectKey, Timestamp, json, marks, members};
use crate::plan::base::{Ask, Facts, PlanBuilder, ValuesToGenerate};
use crate::plan::rules::removal::Cause;
use crate::release::autoscaler::Autoscaler;

pub struct Input<'a> {
    pub key: &'a ObjectKey,
    pub document: &'a Document,
    pub agent: &'a str,
    /// Take it over even without an annotation of its own.
    pub adopt: bool,
    /// The one in Git that scales it.
    pub autoscaler: Option<Autoscaler>,
    /// See `note_jobs`.
    pub jobs: &'a BTreeMap<String, String>,
    pub facts: &'a Facts<'a>,
}

/// The object as it is applied.
pub fn object(key: &ObjectKey, document: &Document, agent: &str) -> Value {
    let mut object = document.body.unpack();
    json::remove(&mut object, &["metadata", "namespace"]);
    if !key.namespace.is_empty() {
        json::set(&mut object, &["metadata", "namespace"], &*key.namespace);
    }
    json::label(&mut object, marks::AGENT, agent);
    json::label(&mut object, marks::MANIFEST, "true");
    object
}

pub fn plan(input: &Input, observed: &Observed, now: Timestamp) -> Plan {
    let Input { key, document, .. } = *input;
    let mut plan = PlanBuilder::new(observed, now);
    let mut object = object(key, document, input.agent);
    let (live, other) = (observed.objects.get(key), observed.foreign.get(key));
    let request = generated::new_request(document, live);
    let order = generated::prepare(
        document,
        live,
        input.facts.is_revert == Some(true),
        &mut object,
    );
    let mut for_config = Vec::new();
    let has_run = key.kind == Kind::JOB
        && live.is_none()
        && input
            .jobs
            .get(&job_name(key))
            .is_some_and(|ran| ran == Digest::of_json(&object).short());
    let stays_headless = live.is_some_and(|live| replace::stays_headless(key, &object, live));
    let is_in_its_own_way = |live: &&Live| {
        (stays_headless
            || (observed.invalid.get(key)).is_some_and(|invalid| invalid.is_valid_as_new))
            && !live.is_terminating()
            && plan.claim_refused_defaults(key, live, &object).is_none()
    };
    let replacement = (live.filter(is_in_its_own_way))
        .map(|live| replace::check(key, &object, live).map(|()| live));
    let progress = match (observed.unavailable.get(&key.kind), &replacement, request) {
        (Some(why), ..) => {
            plan.wait(Wait::Unavailable(why.clone()));
            WriteState::Blocked
        }
        _ if has_run || other.is_some_and(|other| is_shared_namespace(input, other)) => {
            WriteState::Done
        }
        (_, Some(Ok(live)), _) => {
            let notice = Notice::new(
                "Replacing",
                format!(
                    "deleted {key}, to create it again: a field that cannot change has changed"
                ),
            );
            plan.delete(
                key,
                live,
                Cause::Replaced,
                Dependents::Foreground,
                Some(notice),
            )
        }
        (_, Some(Err(_)), _) if stays_headless => {
            let why = format!("cannot update {key}: `spec.clusterIP` cannot change from `None`");
            plan.wait(Wait::Refused(why));
            WriteState::Blocked
        }
        (_, _, Some(request)) if input.facts.is_revert.is_none() => {
            match observed.refused.get(&(key.clone(), Verb::Read)) {
                Some(why) => plan.wait(Wait::Refused(why.clone())),
                None => {
                    plan.asks.push(Ask::Renewal(request));
                    plan.wait(Wait::Renewal(key.clone()));
                }
            }
            WriteState::Blocked
        }
        _ => {
            let size = size::owner(key, &object, live.or(other), input.autoscaler, &mut plan);
            let wanted = wanted(input, object, live.or(other), order, size);
            let stamped = restarts::of_workload(
                key,
                document,
                input.facts,
                wanted,
                &mut for_config,
                &mut plan,
            );
            (stamped.filter(|_| size.is_some()))
                .map_or(WriteState::Blocked, |wanted| plan.ensure(wanted))
        }
    };
    plan.waits.extend(for_config);
    let mut report = Report::of_waits(&plan.waits);
    if progress == WriteState::Done && plan.waits.is_empty() {
        report = Report::ready();
    } else if report.state == State::Stalled {
        report.message = format!(
            "{}: {}",
            document.fault("/metadata/name", "", "").place(),
            report.message
        );
        if let Some(Err(way_out)) = replacement {
            report.message += &format!("; {way_out}");
        }
    }
    plan.finish(report)
}

/// Git decides the fields to which it gives a value, and which no autoscaler is there to decide.
fn wanted(
    input: &Input,
    object: Value,
    live: Option<&Live>,
    order: Option<ValuesToGenerate>,
    size: Option<size::Owner>,
) -> DesiredObject {
    let kind = &input.key.kind;
    // The generated values are blank until just before the write.
    let mut omitted = match order.is_some() {
        true => Vec::new(),
        false => blanks::find(kind, &object, live),
    };
    // The spec of these can lose no field, so one that we once applied as null must stay filled in.
    let is_storage = [Kind::CLAIM, Kind::VOLUME].contains(kind);
    let of_spec = omitted
        .iter()
        .filter_map(|pointer| pointer.strip_prefix("/spec/"));
    let mut released = Vec::from_iter(of_spec.filter(|_| is_storage).map(String::from));
    if size == Some(size::Owner::Autoscaler) {
        omitted.push("/spec/replicas".into());
        released.push("replicas".into());
    }
    let asks_to_adopt = input.document.annotation(marks::ADOPT) == Some("true");
    DesiredObject {
        // A Namespace is often made by hand before the agent is installed in it.
        adopt: input.adopt || asks_to_adopt || *kind == Kind::NAMESPACE,
        conditional: order.is_some(),
        order,
        // No revert could bring back a key that Git never had.
        is_exclusive: !is_storage && ![Kind::CONFIG_MAP, Kind::SECRET].contains(kind),
        omitted,
        released,
        ..object.into()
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
            .filter(|_| !job.spec()["ttlSecondsAfterFinished"].is_null())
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
