//! `stackpull.dev/after`: the objects that must be healthy before another one changes.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::order;
use crate::manifest::{Document, Snapshot};
use crate::model::{Fault, ObjectKey, marks};

const POINTER: &str = "/metadata/annotations/stackpull.dev~1after";

/// `shop` and `billing/ledger` are StackSets. `Deployment/db` and `infra/StatefulSet/db` have a kind,
/// which unlike a namespace begins with a capital.
fn find(written: &str, from: &ObjectKey, by: &Document, snapshot: &Snapshot) -> Option<ObjectKey> {
    let is_kind = |part: &str| part.starts_with(|c: char| c.is_ascii_uppercase());
    let (namespace, kind, name) = match written.splitn(3, '/').collect::<Vec<_>>()[..] {
        [kind, name] if is_kind(kind) => (&*from.namespace, kind, name),
        [namespace, kind, name] => (namespace, kind, name),
        _ => return Some(order::find_set(written, &from.namespace, by, snapshot)?.key()),
    };
    if kind == "StackSet" {
        return Some(order::find_set(name, namespace, by, snapshot)?.key());
    }
    let is_there = |key: &&ObjectKey| {
        key.kind.name == kind && (*key.namespace == *namespace || key.namespace.is_empty())
    };
    // kustomize renames objects, but not the annotations that name them. It renames both alike.
    let is_renamed = |key: &&ObjectKey| {
        let affixes = key.name.rsplit_once(name).filter(|_| by.built_by.is_some());
        affixes.is_some_and(|(prefix, suffix)| {
            by.name.starts_with(prefix) && by.name.ends_with(suffix)
        })
    };
    let mut renamed = snapshot.keys().filter(is_there).filter(is_renamed);
    let found = snapshot
        .keys()
        .filter(is_there)
        .find(|key| *key.name == *name);
    found
        .or_else(|| renamed.next().filter(|_| renamed.next().is_none()))
        .cloned()
}

fn named<'a>(
    key: &'a ObjectKey,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'a str, Option<ObjectKey>)> {
    snapshot
        .objects
        .get(key)
        .into_iter()
        .flat_map(move |document| {
            let names = document
                .annotation(marks::AFTER)
                .into_iter()
                .flat_map(|names| names.split(','));
            names
                .map(str::trim)
                .filter(|name| !name.is_empty())
                .map(move |name| (name, find(name, key, document, snapshot)))
        })
}

/// All that the object waits for, directly or not.
pub fn ahead(key: &ObjectKey, snapshot: &Snapshot) -> BTreeSet<ObjectKey> {
    let (mut found, mut due) = (BTreeSet::new(), vec![key.clone()]);
    while let Some(next) = due.pop() {
        let others = named(&next, snapshot).filter_map(|(_, other)| other);
        due.extend(others.filter(|other| found.insert(other.clone())));
    }
    found
}

/// Whether `key` waits for `other`, also by way of folders, hooks and waves.
fn waits_for(key: &ObjectKey, other: &ObjectKey, snapshot: &Snapshot) -> bool {
    let (mut found, mut stages, mut due) = (BTreeSet::new(), BTreeSet::new(), vec![key.clone()]);
    while let Some(next) = due.pop() {
        let ahead = snapshot
            .places
            .get(&next)
            .into_iter()
            .flat_map(|it| &it.ahead);
        let ahead = ahead.filter(|(stage, _)| stages.insert(Arc::as_ptr(stage)));
        let staged = ahead.flat_map(|(stage, _)| stage.keys.iter().cloned());
        let others = named(&next, snapshot).filter_map(|(_, other)| other);
        due.extend(
            others
                .chain(staged)
                .filter(|other| found.insert(other.clone())),
        );
    }
    found.contains(other)
}

fn remedy(written: &str, from: &ObjectKey, snapshot: &Snapshot) -> String {
    let name = written.rsplit('/').next().unwrap_or(written);
    let mut beside = snapshot.keys().filter(|it| it.namespace == from.namespace);
    match beside.find(|it| *it.name == *name && *it != from) {
        Some(near) => format!("did you mean `{}/{name}`?", near.kind.name),
        None => {
            "write [NAMESPACE/]SET or [NAMESPACE/]Kind/NAME, with commas between several".into()
        }
    }
}

/// What the object waits for directly.
pub fn of(key: &ObjectKey, snapshot: &Snapshot, faults: &mut Vec<Fault>) -> Vec<ObjectKey> {
    let mut found = Vec::new();
    for (name, other) in named(key, snapshot) {
        let is_template = |other| {
            snapshot
                .objects
                .get(other)
                .is_some_and(|it| order::is_before_job(it))
        };
        let (message, remedy) = match &other {
            None => (
                match name.starts_with(char::is_uppercase) || name.matches('/').count() > 1 {
                    true => format!("the repository has no `{name}` to wait for"),
                    false => format!("there is no StackSet `{name}` to wait for"),
                },
                remedy(name, key, snapshot),
            ),
            Some(other) if is_template(other) => (
                format!(
                    "{other} has `{}`, and so runs only as a part of its set's releases",
                    marks::BEFORE
                ),
                "name that StackSet instead".into(),
            ),
            Some(other) if waits_for(other, key, snapshot) => (
                format!("{key} waits for {other}, which in turn waits for {key}"),
                format!("remove `{}` from one object of the cycle", marks::AFTER),
            ),
            Some(other) => {
                found.push(other.clone());
                continue;
            }
        };
        faults.extend(
            snapshot
                .objects
                .get(key)
                .map(|it| it.fault(POINTER, message, remedy)),
        );
    }
    found
}

pub(super) fn on_a_migration(job: &Document) -> Option<Fault> {
    job.annotation(marks::AFTER)
        .filter(|_| order::is_before_job(job))?;
    let message = format!(
        "a Job with `{}` starts with its set's new stack",
        marks::BEFORE
    );
    Some(job.fault(POINTER, message, "move the annotation to that StackSet"))
}

/// As `of`, for each plain object that has the annotation.
pub fn of_plain_objects(
    snapshot: &Snapshot,
) -> impl Iterator<Item = (&ObjectKey, Result<Vec<ObjectKey>, Vec<Fault>>)> {
    let all = snapshot.objects.iter();
    let marked = all.filter(|(key, it)| {
        key.kind != crate::model::Kind::STACK_SET && it.annotation(marks::AFTER).is_some()
    });
    marked.map(|(key, document)| {
        let mut faults = Vec::new();
        let found = of(key, snapshot, &mut faults);
        faults.extend(on_a_migration(document));
        (
            key,
            if faults.is_empty() {
                Ok(found)
            } else {
                Err(faults)
            },
        )
    })
}
