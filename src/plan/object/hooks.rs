//! A Job or Pod that is a hook runs once for each change of its release. The object is the record of
//! that run, so it stays until the next.

use serde_json::Value;

use super::{Input, health};
use crate::manifest::hooks::Hook;
use crate::manifest::stages::Release;
use crate::model::{Kind, json, marks};
use crate::plan::base::{Dependents, Live, Look, Notice, PlanBuilder, Report, State, Wait};
use crate::plan::rules::removal::Cause;

fn of<'a>(input: &Input<'a>) -> Option<(Hook, &'a Release)> {
    Some((input.document.hook_that_runs()?, input.release?))
}

pub fn mark(input: &Input, object: &mut Value) {
    if let Some((_, release)) = of(input) {
        json::annotate(object, marks::RELEASE, release.digest.short());
    }
}

/// A witness says which content of its release has created it, until the release changes.
pub fn mark_witness(input: &Input, object: &mut Value, present: Option<&Live>) {
    let digest = (input.release.filter(|_| of(input).is_none())).map(|it| it.digest.short());
    // An installation goes on until its hooks have passed.
    let mut hooks = input.release.iter().flat_map(|it| &it.install_hooks);
    let has_failed = hooks.any(|key| (input.cached)(key).is_some_and(|it| it.failure().is_some()));
    if digest.is_some()
        && (has_failed || present.is_none_or(|it| it.annotation(marks::INSTALLED_AS) == digest))
    {
        json::annotate(object, marks::INSTALLED_AS, digest);
    }
}

/// Whether nothing of the release was there before its present content. None until that is known.
fn is_installation(input: &Input, release: &Release, plan: &mut PlanBuilder) -> Option<bool> {
    let ours = Vec::from_iter(
        release
            .witnesses
            .iter()
            .map(|key| (key, (input.cached)(key))),
    );
    let is_new = |it: &Live| it.annotation(marks::INSTALLED_AS) == Some(release.digest.short());
    if !ours.iter().flat_map(|(_, it)| it).all(is_new) {
        return Some(false);
    }
    let others = || {
        ours.iter()
            .filter(|(_, it)| it.is_none())
            .map(|(key, _)| *key)
    };
    plan.look(others().cloned().map(Look::One))?;
    Some(
        others()
            .filter_map(|key| plan.observed.foreign.get(key))
            .all(is_new),
    )
}

/// The report of a hook that is not to be applied now: it is not for this event, or its last run is in the way.
pub fn instead(input: &Input, plan: &mut PlanBuilder) -> Option<Report> {
    let ((hook, release), key) = (of(input)?, input.key);
    if hook.on_install != hook.on_upgrade && !release.witnesses.is_empty() {
        match is_installation(input, release, plan) {
            None => return Some(Report::of_waits(&plan.waits)),
            Some(is) if is != hook.on_install => return Some(Report::ready()),
            Some(_) => {}
        }
    }
    let adopts = input.document.annotation(marks::ADOPT) == Some("true");
    let is_earlier = |it: &&Live| {
        it.annotation(marks::RELEASE)
            .is_some_and(|it| it != release.digest.short())
    };
    let ours = plan.observed.objects.get(key).filter(is_earlier);
    let helms =
        (plan.observed.foreign.get(key)).filter(|it| adopts && it.label(marks::AGENT).is_none());
    let earlier = ours.or(helms)?;
    if let Some(Err(behind)) = input.permit.clone() {
        return Some(Report::of_waits(&[Wait::After(behind)]));
    }
    // A migration is not cut short. One that cannot start stalls, and then gives way.
    let report = health::report(input, earlier, plan);
    if report.state == State::Reconciling && !earlier.is_terminating() {
        // No watch tells of another's.
        helms.inspect(|_| plan.wake_in(std::time::Duration::from_secs(5)));
        return Some(report);
    }
    let notice = Notice::new(
        "Replacing",
        format!("deleted the last run of the hook {key}, for the next"),
    );
    plan.delete(
        key,
        earlier,
        Cause::InTheWay,
        Dependents::Foreground,
        Some(notice),
    );
    Some(Report::of_waits(&[Wait::Terminating(key.clone())]))
}

/// Any other Pod is healthy once it is ready.
pub fn unfinished(input: &Input, live: &Live) -> Option<Wait> {
    (of(input).is_some() && input.key.kind == Kind::POD && live.may_run())
        .then(|| Wait::Hook(input.key.clone()))
}
