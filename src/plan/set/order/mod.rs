//! What a new stack's pods wait for: other sets, its Jobs, and a free place among the rollouts.

mod stuck;

use serde_json::json;

pub use stuck::tend_jobs;

use super::SetContext;
use super::objects::Owner;
use super::stack_state::StackState;
use crate::model::{Digest, Kind, ObjectKey, StackName, json, marks};
use crate::plan::base::{
    Behind, DesiredObject, JobAdvice, Live, Notice, PlanBuilder, Wait, WriteState,
};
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
        // A Service may select a stack that has never had a pod, and a rollback moves it on.
        let has_weight = state.target.is_positive() || state.actual.is_positive();
        return !context.is_rolled_back() || has_weight || state.memory.carried.is_some();
    }
    // What it would have to wait for is not known while Git is at fault.
    let Some(desired) = context.desired() else {
        return false;
    };
    // Git has moved on while it waited.
    if !state.declared {
        return false;
    }
    // A set with no traffic is being rebuilt, as in an empty cluster, unless a commit has just added it.
    if let Some(frozen) = context
        .freeze()
        .filter(|_| is_doubling || context.facts.is_added != Some(false))
    {
        let is_certain = is_doubling || context.facts.is_added.is_some();
        plan.wait(if is_certain { frozen } else { Wait::Edits });
        return false;
    }
    let permits = context.permits;
    let in_line = |behind: &Behind| Wait::InLine(stack.name.clone(), behind.clone());
    if let Err(behind) = &permits.change {
        plan.wait(in_line(behind));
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
        .ours(Kind::JOB)
        .filter(|job| is_of(job, stack));
    // Its Job ran while it was the template's stack, and only `traffic` names it now.
    let has_succeeded = |job: &Live| {
        context.observed.ours(Kind::JOB).any(|other| {
            other.label(marks::STACK_VERSION) == job.label(marks::STACK_VERSION)
                && other.annotation(marks::COPY_OF) == job.annotation(marks::COPY_OF)
                && other.is_complete()
        })
    };
    if stack.name != desired.current().name
        && let Some(job) = own.find(|job| !has_succeeded(job))
    {
        plan.wait(match job.failure() {
            Some(_) => Wait::OldJobFailed {
                job: job.name().into(),
                stack: stack.name.clone(),
            },
            None => wait_for(context, desired, job, stack),
        });
        return false;
    }
    // It was the template's stack too briefly for a Job of its own, so the newer one's must do.
    let current = &desired.current().name;
    let find = |kind| context.find(kind, current.as_str());
    let is_migrating =
        find(Kind::DEPLOYMENT).is_none() && find(Kind::STACK).is_none_or(|live| !live.is_asleep());
    let has_own = context
        .observed
        .ours(Kind::JOB)
        .any(|job| is_of(job, stack));
    if stack.name != *current && !desired.order.jobs.is_empty() && !has_own && is_migrating {
        plan.wait(in_line(&Behind::JobsOf(current.clone())));
        return false;
    }
    if let Err(behind) = &permits.overlap
        && is_doubling
        && state.committed.is_positive()
    {
        plan.wait(in_line(behind));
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
        job.annotation(marks::COPY_OF).is_some() && !job.is_complete() && job.failure().is_none()
    })
}

/// Jobs go with their stack, so deleting this one could stop a migration halfway.
pub fn has_unfinished_job(context: &SetContext, state: &StackState) -> bool {
    unfinished(context).any(|(_, job)| state.live.is_some_and(|stack| job.is_owned_by(stack)))
}

/// The first Job in Git that has yet to succeed for the template's stack.
fn next_job<'a>(context: &SetContext, desired: &'a Desired) -> Option<&'a Job> {
    desired.order.jobs.iter().find(|job| {
        !context.observed.ours(Kind::JOB).any(|live| {
            is_of(live, desired.current())
                && live.annotation(marks::COPY_OF) == Some(&job.document.name)
                && live.is_complete()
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
    let (name, stack) = (job.name().into(), stack.name.clone());
    let Some(stuck) = Stuck::of(job).filter(|stuck| stuck.is_running || is_wanted(context, job))
    else {
        return Wait::InLine(stack, Behind::Job(name));
    };
    let advice = match (stuck.is_running, is_of(job, desired.current())) {
        (true, _) => JobAdvice::Delete,
        (false, true) => JobAdvice::Retry,
        (false, false) => JobAdvice::Drop,
    };
    Wait::JobStuck {
        job: name,
        stack,
        why: stuck.why,
        advice,
    }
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
    let key = context.set.beside(Kind::JOB, name.as_str());
    let attempt = context.get(&key);
    if let Some(reason) = attempt.and_then(Live::failure) {
        return plan.wait(Wait::JobFailed {
            job: name,
            reason: reason.into(),
            stack: stack.name.clone(),
        });
    }
    let mut annotations = job.document.annotations.clone();
    annotations.insert(marks::COPY_OF.into(), job.document.name.clone());
    // Its pods get none of the stack's labels, or the stack's Service would send them requests.
    let spec = job.spec.unpack();
    let mut object = owner.with_spec(&Kind::JOB, name.as_str(), &annotations, spec);
    for (key, value) in &job.document.labels {
        if object["metadata"]["labels"][key].is_null() {
            json::label(&mut object, key, value.as_str());
        }
    }
    let message = format!("started the Job {name} for {}", stack.name);
    let notice = Notice::new("JobStarted", message);
    let created = plan.ensure(DesiredObject {
        notice: Some(notice),
        ..object.into()
    });
    if created != WriteState::Blocked {
        plan.wait(Wait::InLine(
            stack.name.clone(),
            Behind::Job(name.to_string()),
        ));
    }
}
