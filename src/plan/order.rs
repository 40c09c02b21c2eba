//! What a new stack's pods wait for: other sets, its Jobs, and a free place among the rollouts.

use serde_json::json;

use super::member::Member;
use super::objects::Owner;
use super::write::{Progress, Wish};
use super::{Draft, Live, Notice, Scene, Wait};
use crate::json::{self, condition_if, text};
use crate::marks;
use crate::names::{Digest, Kind};
use crate::release::order::Job;
use crate::release::{Desired, Stack, identity};

/// Whether the Deployment of a stack that has none may be created.
pub fn lets_start(
    scene: &Scene,
    member: &Member,
    stack: &Stack,
    owner: &Owner,
    is_doubling: bool,
    draft: &mut Draft,
) -> bool {
    if !member.is_new {
        return true;
    }
    // What it would have to wait for is not known while Git is at fault.
    let Some((desired, _)) = &scene.intent.committed else {
        return false;
    };
    // Git has moved on while it waited.
    if !member.declared {
        return false;
    }
    let around = scene.input.surroundings;
    let wait = |draft: &mut Draft, what: String| {
        draft.wait(Wait::InLine(format!(
            "the pods of {} wait {what}",
            stack.name
        )))
    };
    if let Some(other) = around.unconverged.first() {
        wait(draft, format!("until the StackSet {other} has converged"));
        return false;
    }
    if stack.name == desired.current().name {
        if let Some(doubt) = &desired.order.doubt {
            draft.wait(Wait::Invalid(doubt.clone()));
            return false;
        }
        if !desired
            .order
            .jobs
            .iter()
            .all(|job| has_run(scene, desired, job, stack, owner, draft))
        {
            return false;
        }
    }
    let mut own = scene
        .observed
        .of_kind(Kind::JOB)
        .map(|(_, job)| job)
        .filter(|job| job.label(marks::STACK_VERSION) == Some(&stack.stack_version()));
    // Its Job ran while it was the template's stack, and only `traffic` names it now.
    let has_succeeded = |job: &Live| {
        scene.observed.of_kind(Kind::JOB).any(|(_, other)| {
            other.label(marks::STACK_VERSION) == job.label(marks::STACK_VERSION)
                && other.annotation(marks::COPY_OF) == job.annotation(marks::COPY_OF)
                && condition_if(&other.value, "Complete", true).is_some()
        })
    };
    if stack.name != desired.current().name
        && let Some(job) = own.find(|job| !has_succeeded(job))
    {
        match condition_if(&job.value, "Failed", true) {
            Some(_) => draft.wait(Wait::JobFailed(format!(
                "the Job {} failed, so {} gets no pods; take it out of `traffic`",
                job.name(),
                stack.name
            ))),
            None => wait(draft, format!("for the Job {}", job.name())),
        }
        return false;
    }
    // It was the template's stack too briefly for a Job of its own, so the newer one's must do.
    let current = &desired.current().name;
    let find = |kind| {
        scene
            .observed
            .objects
            .get(&scene.input.set.beside(kind, current.as_str()))
    };
    let is_migrating = find(Kind::DEPLOYMENT).is_none()
        && find(Kind::STACK).is_none_or(|live| live.value["status"]["phase"] != "Asleep");
    let has_own = scene
        .observed
        .of_kind(Kind::JOB)
        .any(|(_, job)| job.label(marks::STACK_VERSION) == Some(&stack.stack_version()));
    if stack.name != *current && !desired.order.jobs.is_empty() && !has_own && is_migrating {
        wait(draft, format!("for the Jobs of {current}"));
        return false;
    }
    if around.is_crowded && is_doubling && member.committed.is_positive() && !around.is_urgent {
        wait(
            draft,
            "for another rollout to end (--max-concurrent-rollouts)".into(),
        );
        return false;
    }
    true
}

/// A Job that has failed runs again once it is edited, or with a new value of `retry`.
fn has_run(
    scene: &Scene,
    desired: &Desired,
    job: &Job,
    stack: &Stack,
    owner: &Owner,
    draft: &mut Draft,
) -> bool {
    if let Some(why) = scene.observed.unavailable.get(&Kind::JOB) {
        draft.wait(Wait::Unavailable(why.clone()));
        return false;
    }
    let (original, spec) = (&job.document.name, job.spec.unpack());
    let attempt = Digest::of_json(&json!([original, stack.digest, spec, desired.retry()]));
    let name = identity::stack_name(original, Some(stack.digest.short()), &attempt);
    let attempts: Vec<&Live> = (scene.observed.of_kind(Kind::JOB).map(|(_, live)| live))
        .filter(|live| {
            live.label(marks::STACK_VERSION) == Some(&stack.stack_version())
                && live.annotation(marks::COPY_OF) == Some(original)
        })
        .collect();
    if attempts
        .iter()
        .any(|live| condition_if(&live.value, "Complete", true).is_some())
    {
        return true;
    }
    let running = attempts
        .iter()
        .find(|live| condition_if(&live.value, "Failed", true).is_none());
    let failed = attempts
        .iter()
        .find(|live| live.name() == name.as_str())
        .and_then(|live| condition_if(&live.value, "Failed", true));
    if let (Some(failed), None) = (failed, running) {
        draft.wait(Wait::JobFailed(format!(
            "the Job {name} failed with {}, so {} gets no pods; see `kubectl logs job/{name}`, then revert, mend the Job, or give the annotation {} a new value",
            text(&failed["reason"]),
            stack.name,
            marks::RETRY
        )));
        return false;
    }
    let mut created = Progress::Done;
    if running.is_none() {
        let mut annotations = job.document.annotations.clone();
        annotations.insert(marks::COPY_OF.into(), original.clone());
        // Its pods get none of the stack's labels, or the stack's Service would send them requests.
        let mut object = owner.with_spec("batch/v1", &Kind::JOB, name.as_str(), &annotations, spec);
        for (key, value) in &job.document.labels {
            if object["metadata"]["labels"][key].is_null() {
                json::set(&mut object, &["metadata", "labels", key], value.as_str());
            }
        }
        let notice = Notice::new(
            "JobStarted",
            format!("started the Job {name} for {}", stack.name),
        );
        created = draft.writes.ensure(Wish {
            notice: Some(notice),
            ..object.into()
        });
    }
    if created != Progress::Blocked {
        let name = running.map_or(name.as_str(), |live| live.name());
        draft.wait(Wait::InLine(format!(
            "the pods of {} wait for the Job {name}",
            stack.name
        )));
    }
    false
}
