//! Which of the commits that changed a stalled thing has failed, and whose change has been taken back.

use super::subject::Subject;
use crate::engine::journal::Outcome;
use crate::engine::known::Known;
use crate::model::{Kind, ObjectKey, StackName};
use crate::plan::base::{Report, Wait};
use crate::release::edits::{self, Edit, Edits};

/// The stacks that a set's stall is about. None if it is about the whole set.
fn failing_stacks(report: &Report) -> Vec<&StackName> {
    let stalls = report.waits.iter().filter(|wait| wait.stalls());
    let canaries = report.rollout.iter().flat_map(|it| &it.stacks);
    match report.waits.first() {
        Some(Wait::RolloutFailed { .. }) => canaries.collect(),
        // A stall that stands from an earlier plan has only the wait that may be its next try.
        Some(first) => stalls.chain([first]).filter_map(Wait::stack).collect(),
        None => Vec::new(),
    }
}

/// Whether it is likely that this commit has caused the stall. If no open commit is, all have failed.
/// `is_in_force` tells whether an edit is the last of its object that is not minor.
pub fn has_caused(
    edits: &Edits,
    subject: &Subject,
    report: Option<&Report>,
    is_in_force: impl Fn(&Edit) -> bool,
) -> bool {
    let edit = match subject {
        Subject::File(file) => return edits.files.get(file) == Some(&true),
        Subject::Object(key) => edits.objects.get(key),
    };
    if edit.is_some_and(|edit| edit.after.is_none() && is_in_force(edit)) {
        return true;
    }
    let (Some(edit), Some(report)) = (edit, report) else {
        return false;
    };
    match (report.waits.first(), &failing_stacks(report)[..]) {
        (Some(Wait::Invalid(_)), _) => edit.is_at_fault,
        (Some(Wait::Unhealthy { .. }), _) => is_in_force(edit),
        (_, []) => false,
        (_, stacks) => {
            (edit.release.tries_again && is_in_force(edit))
                || stacks.iter().any(|it| edit.release.has_made(it))
        }
    }
}

/// Whether the set waits only for the pods of stacks that get no weight, and that this commit did not
/// make. So a way back by `stackpull traffic` serves, although the template still has the bad image.
pub fn is_anothers_new_stack(edit: &Edit, report: &Report) -> bool {
    let has_no_weight = |name: &StackName| {
        let mut stacks = report.stacks.iter();
        stacks.any(|it| it.name == *name && it.desired_weight + it.actual_weight == 0.)
    };
    let is_anothers = |wait: &Wait| matches!(wait, Wait::Pods { stack, .. } if has_no_weight(stack) && !edit.release.has_made(stack));
    let serves = |name: &String| {
        (report.stacks.iter())
            .any(|it| it.actual_weight > 0. && edits::is_same(name, it.name.as_str()))
    };
    let mut weighted = edit.release.made.iter().filter(|(_, has)| *has).peekable();
    weighted.peek().is_some()
        && weighted.all(|(name, _)| serves(name))
        && !report.waits.is_empty()
        && report.waits.iter().all(is_anothers)
}

/// Whether the tip no longer has what the commit asked of the object, and has nothing newer in its
/// place. `earlier` are the edits of the object by open commits, up to this one.
pub fn is_taken_back(key: &ObjectKey, earlier: &[&Edit], outcome: &Outcome, known: &Known) -> bool {
    let tip = &known.catalog.snapshot;
    let (Some(edit), present) = (earlier.last(), edits::digest(key, tip)) else {
        return false;
    };
    if edit.after == present {
        return false;
    }
    // Whatever content it has come back with, its removal has been taken back.
    if edit.after.is_none() || earlier.iter().any(|edit| edit.before == present) {
        return true;
    }
    // While the set is at fault, it is not known what Git wants of it.
    if key.kind != Kind::STACK_SET
        || edit.release.made.is_empty()
        || !matches!(known.catalog.desired(&key.into()), Some(Ok(_)))
    {
        return false;
    }
    let desired = known.catalog.desired(&key.into()).and_then(Result::ok);
    let stacks = match desired.and_then(|it| it.rollback.as_ref()) {
        Some(rollback) if rollback.is_in_force => vec![(rollback.to.clone(), true)],
        _ => edits::stacks(&key.into(), tip),
    };
    let is_still_wanted = edit.release.made.iter().any(|(name, had_weight)| {
        stacks
            .iter()
            .any(|(other, has_weight)| edits::is_same(name, other) && (*has_weight || !had_weight))
    });
    let created = |name: &str| {
        let mut all = known.cache.keys(&Kind::STACK, &key.namespace);
        Some(
            known
                .cache
                .get(all.find(|it| edits::is_same(&it.name, name))?)?
                .created(),
        )
    };
    let own = edit
        .release
        .made
        .iter()
        .filter_map(|(name, _)| created(name))
        .min();
    let is_older = |name: &String| {
        earlier
            .iter()
            .flat_map(|edit| &edit.release.earlier)
            .any(|old| edits::is_same(old, name))
            || created(name)
                .zip(own)
                .is_some_and(|(theirs, own)| theirs < own)
    };
    let was_rejected = outcome.held_by.is_none()
        && (outcome.problems.items.iter())
            .any(|it| it.reason == "RolloutFailed" && it.subject == super::subject::name(key));
    !is_still_wanted
        && (was_rejected
            || stacks
                .iter()
                .filter(|(_, has)| *has)
                .all(|(name, _)| is_older(name)))
}
