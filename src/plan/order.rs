//! What a new stack's pods wait for: other sets, its Jobs, and a free place among the rollouts.

mod stuck;

use serde_json::json;

pub use stuck::tend_jobs;

use super::member::StackState;
use super::objects::Owner;
use super::write::{DesiredObject, WriteState};
use super::{Live, Notice, PlanBuilder, SetContext, Wait};
use crate::model::json::{self, condition_if, text};
use crate::model::marks;
use crate::model::names::{Digest, Kind, ObjectKey, StackName};
use crate::release::order::Job;
use crate::release::{Desired, Stack, identity};
use stuck::Stuck;

/// Whether the Deployment of a stack that has none may be created.
pub fn lets_start(
    context: &SetContext,
    state: &StackState,
    stack: &Stack,
    owner: &Owner,
    is_doubling: bool,
    plan: &mut PlanBuilder,
) -> bool {
    if !state.is_new {
        return true;
    }
    // What it would have to wait for is not known while Git is at fault.
    let Some((desired, _)) = &context.intent.committed else {
        return false;
    };
    // Git has moved on while it waited.
    if !state.declared {
        return false;
    }
    let around = context.input.surroundings;
    let wait = |plan: &mut PlanBuilder, what: String| {
        plan.wait(Wait::InLine(format!(
            "the pods of {} wait {what}",
            stack.name
        )))
    };
    if let Some(other) = around.stalled.first() {
        plan.wait(Wait::DependencyStalled {
            stack: stack.name.clone(),
            other: other.clone(),
        });
        return false;
    }
    if let Some(other) = around.unconverged.first() {
        wait(plan, format!("until the StackSet {other} has converged"));
        return false;
    }
    if stack.name == desired.current().name {
        if let Some(doubt) = &desired.order.doubt {
            plan.wait(Wait::Invalid(doubt.clone()));
            return false;
        }
        if let Some(job) = next_job(context, desired) {
            run(context, desired, job, stack, owner, plan);
            return false;
        }
    }
    let mut own = context
        .observed
        .of_kind(Kind::JOB)
        .map(|(_, job)| job)
        .filter(|job| job.label(marks::STACK_VERSION) == Some(&stack.stack_version()));
    // Its Job ran while it was the template's stack, and only `traffic` names it now.
    let has_succeeded = |job: &Live| {
        context.observed.of_kind(Kind::JOB).any(|(_, other)| {
            other.label(marks::STACK_VERSION) == job.label(marks::STACK_VERSION)
                && other.annotation(marks::COPY_OF) == job.annotation(marks::COPY_OF)
                && condition_if(&other.value, "Complete", true).is_some()
        })
    };
    if stack.name != desired.current().name
        && let Some(job) = own.find(|job| !has_succeeded(job))
    {
        match condition_if(&job.value, "Failed", true) {
            Some(_) => plan.wait(Wait::JobFailed(format!(
                "the Job {} failed, so {} gets no pods; take it out of `traffic`",
                job.name(),
                stack.name
            ))),
            None => plan.wait(wait_for(context, desired, job, stack)),
        }
        return false;
    }
    // It was the template's stack too briefly for a Job of its own, so the newer one's must do.
    let current = &desired.current().name;
    let find = |kind| {
        context
            .observed
            .objects
            .get(&context.input.set.beside(kind, current.as_str()))
    };
    let is_migrating = find(Kind::DEPLOYMENT).is_none()
        && find(Kind::STACK).is_none_or(|live| live.value["status"]["phase"] != "Asleep");
    let has_own = context
        .observed
        .of_kind(Kind::JOB)
        .any(|(_, job)| job.label(marks::STACK_VERSION) == Some(&stack.stack_version()));
    if stack.name != *current && !desired.order.jobs.is_empty() && !has_own && is_migrating {
        wait(plan, format!("for the Jobs of {current}"));
        return false;
    }
    if around.is_crowded && is_doubling && state.committed.is_positive() && !around.is_urgent {
        wait(
            plan,
            "for another rollout to end (--max-concurrent-rollouts)".into(),
        );
        return false;
    }
    true
}

fn is_of(job: &Live, stack: &Stack) -> bool {
    job.label(marks::STACK_VERSION) == Some(&stack.stack_version())
}

/// The set's Jobs, of any stack, that have neither succeeded nor failed.
fn unfinished<'a>(
    context: &SetContext<'a>,
) -> impl Iterator<Item = (&'a ObjectKey, &'a Live)> + use<'a> {
    context.observed.of_kind(Kind::JOB).filter(|(_, job)| {
        let has = |condition| condition_if(&job.value, condition, true).is_some();
        job.annotation(marks::COPY_OF).is_some() && !has("Complete") && !has("Failed")
    })
}

/// Jobs go with their stack, so deleting this one could stop a migration halfway.
pub fn has_unfinished_job(context: &SetContext, state: &StackState) -> bool {
    let stack = state.live.map(Live::uid);
    unfinished(context).any(|(_, job)| {
        let mut owners = json::items(&job.value["metadata"]["ownerReferences"]).iter();
        owners.any(|owner| owner["uid"].as_str() == stack)
    })
}

/// The first Job in Git that has yet to succeed for the template's stack.
fn next_job<'a>(context: &SetContext, desired: &'a Desired) -> Option<&'a Job> {
    desired.order.jobs.iter().find(|job| {
        !context.observed.of_kind(Kind::JOB).any(|(_, live)| {
            is_of(live, desired.current())
                && live.annotation(marks::COPY_OF) == Some(&job.document.name)
                && condition_if(&live.value, "Complete", true).is_some()
        })
    })
}

/// An edit of the Job, or a new value of `retry`, gives another name and so another attempt.
fn attempt_name(desired: &Desired, job: &Job) -> StackName {
    let (original, digest) = (&job.document.name, &desired.current().digest);
    let attempt = json!([original, digest, job.spec.unpack(), desired.retry()]);
    identity::stack_name(original, Some(digest.short()), &Digest::of_json(&attempt))
}

/// Whether Git still asks for this unfinished Job. While Git is at fault, it may.
fn is_wanted(context: &SetContext, job: &Live) -> bool {
    let Some((desired, goal)) = &context.intent.committed else {
        return true;
    };
    if desired.order.doubt.is_some() {
        return true;
    }
    if !is_of(job, desired.current()) {
        // Without its Job, a stack under `traffic` would get pods with no migration.
        return goal.stacks.values().any(|stack| is_of(job, stack));
    }
    next_job(context, desired)
        .is_some_and(|next| attempt_name(desired, next).as_str() == job.name())
}

/// How an unfinished Job holds the pods of `stack`. One that is about to be deleted stalls nothing.
fn wait_for(context: &SetContext, desired: &Desired, job: &Live, stack: &Stack) -> Wait {
    let (name, stack) = (job.name(), &stack.name);
    let Some(stuck) = Stuck::of(job).filter(|stuck| stuck.is_running || is_wanted(context, job))
    else {
        return Wait::InLine(format!("the pods of {stack} wait for the Job {name}"));
    };
    let advice = if stuck.is_running {
        "one of its containers runs, so mend the Job and then delete this one yourself".into()
    } else if is_of(job, desired.current()) {
        format!(
            "revert, mend the Job, or give the annotation {} a new value",
            marks::RETRY
        )
    } else {
        "take the Job's stack out of `traffic`".into()
    };
    Wait::JobFailed(format!(
        "the Job {name} cannot start, so {stack} gets no pods: {}; {advice}",
        stuck.why
    ))
}

/// Starts the Job for the template's stack, unless this attempt has failed or any Job has yet to end.
fn run(
    context: &SetContext,
    desired: &Desired,
    job: &Job,
    stack: &Stack,
    owner: &Owner,
    plan: &mut PlanBuilder,
) {
    if let Some(why) = context.observed.unavailable.get(&Kind::JOB) {
        return plan.wait(Wait::Unavailable(why.clone()));
    }
    // That of an earlier stack counts too: both would migrate the same database.
    if let Some((_, other)) = unfinished(context).next() {
        return plan.wait(wait_for(context, desired, other, stack));
    }
    let name = attempt_name(desired, job);
    let key = context.input.set.beside(Kind::JOB, name.as_str());
    let attempt = context.observed.objects.get(&key);
    if let Some(failed) = attempt.and_then(|live| condition_if(&live.value, "Failed", true)) {
        return plan.wait(Wait::JobFailed(format!(
            "the Job {name} failed with {}, so {} gets no pods; see `kubectl logs job/{name}`, then revert, mend the Job, or give the annotation {} a new value",
            text(&failed["reason"]),
            stack.name,
            marks::RETRY
        )));
    }
    let mut annotations = job.document.annotations.clone();
    annotations.insert(marks::COPY_OF.into(), job.document.name.clone());
    // Its pods get none of the stack's labels, or the stack's Service would send them requests.
    let spec = job.spec.unpack();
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
    let created = plan.writes.ensure(DesiredObject {
        notice: Some(notice),
        ..object.into()
    });
    if created != WriteState::Blocked {
        plan.wait(Wait::InLine(format!(
            "the pods of {} wait for the Job {name}",
            stack.name
        )));
    }
}
