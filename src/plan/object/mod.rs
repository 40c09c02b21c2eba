//! Plans one object that Git defines by itself, outside any StackSet.

mod blanks;
mod companion;
pub mod generated;
mod health;
mod hooks;
pub mod jobs;
mod keys;
mod replace;
mod revisions;
mod size;

use serde_json::Value;

use super::base::{
    Dependents, DesiredObject, Live, Notice, Observed, Plan, Report, State, Verb, Wait, WriteState,
};
use super::rules::restarts;
use crate::manifest::Document;
use crate::manifest::stages::Release;
use crate::model::SetId;
use crate::model::{Kind, ObjectKey, Timestamp, json, marks, members};
use crate::plan::base::Behind;
use crate::plan::base::{Ask, Facts, KeptValues, PlanBuilder, ValuesToGenerate};
use crate::plan::rules::removal::{Cause, Users};
use crate::release::autoscaler::Autoscaler;
use crate::release::companions::Role;

#[derive(Clone)]
pub struct Input<'a> {
    pub key: &'a ObjectKey,
    pub document: &'a Document,
    pub agent: &'a str,
    /// Take it over even without an annotation of its own.
    pub adopt: bool,
    /// The one in Git that scales it.
    pub autoscaler: Option<Autoscaler>,
    /// For a Job with a TTL: its record.
    pub job: Option<&'a str>,
    /// What it was before each commit that has yet to serve, newest first. None where it was absent.
    pub replaced: &'a [Option<&'a Document>],
    /// The set that has left Git, and still has an object of this name.
    pub holder: Option<&'a SetId>,
    /// What it is to a set.
    pub role: Option<&'a Role>,
    /// A stack has a copy of it.
    pub is_copied: bool,
    /// Our workloads in its namespace.
    pub users: &'a dyn Fn() -> Users,
    /// None without `after`.
    pub permit: Option<Result<(), Behind>>,
    /// A folder, a hook or a sync wave comes before it.
    pub is_staged: bool,
    /// For a hook that runs, and for a witness.
    pub release: Option<&'a Release>,
    /// Any object of ours.
    pub cached: &'a dyn Fn(&ObjectKey) -> Option<Live>,
    pub facts: &'a Facts<'a>,
}

/// The object as it is applied, but for the selector of a Service that follows a set.
pub fn object(key: &ObjectKey, document: &Document, role: Option<&Role>, agent: &str) -> Value {
    let mut object = document.body.unpack();
    json::remove(&mut object, &["metadata", "namespace"]);
    if !key.namespace.is_empty() {
        json::set(&mut object, &["metadata", "namespace"], &*key.namespace);
    }
    json::label(&mut object, marks::AGENT, agent);
    json::label(&mut object, marks::MANIFEST, "true");
    role.inspect(|role| companion::follow(key, role, &mut object));
    object
}

pub fn plan(input: &Input, observed: &Observed, now: Timestamp) -> Plan {
    let key = input.key;
    let mut plan = PlanBuilder::new(observed, now);
    let (live, other) = (observed.objects.get(key), observed.foreign.get(key));
    // A budget that no longer follows waits for its copies to go, so that no pod is under two.
    let awaits_its_copies = key.kind == Kind::BUDGET && input.is_copied && live.is_none();
    if matches!(input.role, Some(Role::Template(_))) || awaits_its_copies {
        return companion::template(input, plan);
    }
    if let Some(report) = hooks::instead(input, &mut plan) {
        return plan.finish(report);
    }
    let (mut object, is_new) = revisions::of(input, live);
    let behind = (input.permit.clone())
        .and_then(Result::err)
        .filter(|_| is_new);
    // While its change waits, it is kept in repair as it was.
    let earlier = (behind.as_ref().filter(|_| other.is_none()))
        .and_then(|_| revisions::in_force(input, live));
    let input = earlier.as_ref().unwrap_or(input);
    let document = input.document;
    if earlier.is_some() {
        object = revisions::of(input, live).0;
    }
    hooks::mark_witness(input, &mut object, live.or(other));
    let request = generated::new_request(document, live);
    let order = generated::prepare(
        document,
        live,
        input.facts.is_revert == Some(true),
        &mut object,
    );
    let mut for_config = Vec::new();
    let ran = (input.job.filter(|_| live.is_none())).and_then(|it| jobs::end_of(&object, it));
    let mut remaining = None;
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
        _ if ran.is_some() || other.is_some_and(|other| is_shared_namespace(input, other)) => {
            let failure = ran.and_then(Result::err);
            plan.waits.extend(failure.map(|symptom| Wait::Unhealthy {
                key: key.clone(),
                symptom,
                trouble: None,
                has_failed: true,
            }));
            WriteState::Done
        }
        _ if let Some(set) = input.holder => {
            plan.wait(Wait::OfLeavingSet(set.clone()));
            WriteState::Blocked
        }
        _ if behind.is_some() && earlier.is_none() => WriteState::Blocked,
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
            if !plan.is_refused(key, Verb::Read) {
                plan.asks.push(Ask::Renewal(request));
                plan.wait(Wait::Renewal(key.clone()));
            }
            WriteState::Blocked
        }
        _ => {
            let kept = live.map_or(Some(None), |live| {
                keys::keep(input, &object, live, &mut plan)
            });
            let may_apply = kept.is_some();
            remaining = kept.flatten();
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
            (stamped.filter(|_| size.is_some() && may_apply))
                .map_or(WriteState::Blocked, |wanted| plan.ensure(wanted))
        }
    };
    plan.waits.extend(for_config);
    let is_applied_once = revisions::runs_once(input) && progress == WriteState::Done;
    plan.waits
        .extend(behind.filter(|_| !is_applied_once).map(Wait::After));
    let mut report = Report::of_waits(&plan.waits);
    let is_applied = progress == WriteState::Done && plan.waits.is_empty();
    if is_applied {
        report = live.map_or_else(Report::ready, |live| health::report(input, live, &mut plan));
        let unfinished = live.and_then(|live| hooks::unfinished(input, live));
        if let (State::Ready, Some(wait)) = (report.state, unfinished) {
            report = Report::of_waits(&[wait]);
        }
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
    report
        .remaining
        .extend(remaining.map(|it| (key.clone(), it)));
    let mut plan = plan.finish(report);
    plan.status.is_applied = is_applied;
    plan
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
    let from_cluster = KeptValues {
        generated: input.document.generated.clone(),
        ignored: input.document.ignored(),
    };
    let order = match from_cluster.is_empty() {
        true => order,
        false => Some(ValuesToGenerate {
            from_cluster,
            ..order.unwrap_or_default()
        }),
    };
    let asks_to_adopt = input.document.annotation(marks::ADOPT) == Some("true");
    let pointing = match input.role {
        Some(Role::Service(set)) => Some(companion::pointing(set, &object, live)),
        _ => None,
    };
    let targets = pointing.iter().flat_map(|it| &it.targets);
    omitted.extend(targets.map(|(index, _)| format!("/spec/ports/{index}/targetPort")));
    DesiredObject {
        // A Namespace is often made by hand before the agent is installed in it.
        adopt: input.adopt || asks_to_adopt || *kind == Kind::NAMESPACE,
        conditional: order.is_some() || pointing.is_some(),
        pointing,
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
