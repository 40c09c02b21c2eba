//! What a new stack's pods wait for: Jobs marked `stackpull.dev/before`, and the objects named in
//! `stackpull.dev/after`.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde_json::Value;

use super::after;
use super::{Stack, identity, references};
use crate::manifest::stages::Place;
use crate::manifest::{Content, Document, Lookup, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, Packed, SetId, json, marks};

const BEFORE: &str = "/metadata/annotations/stackpull.dev~1before";

#[derive(Debug, Default)]
pub struct Order {
    pub after: Vec<ObjectKey>,
    /// A folder, a hook or a sync wave comes before it.
    is_staged: bool,
    /// For the template's stack, by name.
    pub jobs: Vec<Job>,
    /// A Job that cannot be read may be one of ours, and to skip a migration is worse than to wait.
    pub doubt: Option<Fault>,
}

#[derive(Debug)]
pub struct Job {
    pub document: Arc<Document>,
    /// Its references name the stack's copies.
    pub spec: Packed,
}

/// Such a Job is a template, and is never applied as it is.
pub fn is_before_job(document: &Document) -> bool {
    document.kind == Kind::JOB && document.annotations.contains_key(marks::BEFORE)
}

/// kustomize renames a set, but not the annotations that name it: `shop` still means `prod-shop`
/// where that is the only set that was `shop` before the build.
pub(super) fn find_set(
    written: &str,
    namespace: &str,
    by: &Document,
    snapshot: &Snapshot,
) -> Option<SetId> {
    let (namespace, name) = written.split_once('/').unwrap_or((namespace, written));
    let set = SetId::new(namespace, name);
    if !matches!(snapshot.lookup(&set.key()), Lookup::Absent) {
        return Some(set);
    }
    let mut renamed = snapshot
        .objects
        .of_kind(&Kind::STACK_SET, namespace)
        .filter(|(_, other)| {
            by.built_by.is_some() && other.name_before_build.as_deref() == Some(name)
        });
    renamed
        .next()
        .filter(|_| renamed.next().is_none())
        .map(|(key, _)| key.into())
}

pub(super) fn set_of(key: &ObjectKey, job: &Document, snapshot: &Snapshot) -> Option<SetId> {
    let name = job.annotations.get(marks::BEFORE)?;
    find_set(name, &key.namespace, job, snapshot).filter(|set| set.namespace == key.namespace)
}

fn jobs<'a>(
    set: &'a SetId,
    snapshot: &'a Snapshot,
) -> impl Iterator<Item = (&'a ObjectKey, &'a Arc<Document>)> {
    // Only kustomize makes a set go by another name, and to look each Job's set up is slow.
    let may_name_it = |job: &Document| {
        job.built_by.is_some()
            || job
                .annotation(marks::BEFORE)
                .is_some_and(|it| it.ends_with(&*set.name))
    };
    (snapshot.objects.of_kind(&Kind::JOB, &set.namespace)).filter(move |(key, job)| {
        may_name_it(job) && set_of(key, job, snapshot).as_ref() == Some(set)
    })
}

pub(super) fn doubt(set: &SetId, snapshot: &Snapshot) -> Option<Fault> {
    let held = snapshot
        .held
        .iter()
        .find(|(key, _)| key.kind == Kind::JOB && key.namespace == set.namespace);
    let mut unreadable = snapshot.unreadable.iter();
    let mentioned = || {
        unreadable
            .find(|file| file.text.contains(marks::BEFORE) && file.text.contains(&*set.name))?
            .faults
            .first()
    };
    held.map(|(_, fault)| fault).or_else(mentioned).cloned()
}

/// What a set's `Order` is made from, so that a commit that leaves it alone costs nothing.
#[derive(PartialEq)]
pub struct Sources {
    pub(super) jobs: Vec<Packed>,
    ahead: BTreeSet<ObjectKey>,
    place: Option<Place>,
    doubt: Option<Fault>,
}

pub fn sources(set: &SetId, snapshot: &Snapshot) -> Sources {
    Sources {
        jobs: jobs(set, snapshot)
            .map(|(_, job)| job.body.clone())
            .collect(),
        ahead: after::ahead(&set.key(), snapshot),
        place: snapshot.places.get(&set.key()).cloned(),
        doubt: doubt(set, snapshot),
    }
}

/// Jobs that would silently never run.
pub fn strays(snapshot: &Snapshot) -> impl Iterator<Item = Fault> {
    let marked = snapshot
        .objects
        .iter()
        .filter(|(_, document)| is_before_job(document));
    marked
        .filter(|(key, job)| set_of(key, job, snapshot).is_none())
        .map(|(_, job)| {
            job.fault(
                BEFORE,
                format!(
                    "`{}` names no StackSet of this Job's namespace, so the Job would never run",
                    marks::BEFORE
                ),
                "write the name of one",
            )
        })
}

impl Order {
    /// `current` is the template's stack, if it is valid.
    pub(super) fn of(
        set: &SetId,
        current: Option<&Stack>,
        snapshot: &Snapshot,
        faults: &mut Vec<Fault>,
    ) -> Self {
        let mut order = Self {
            doubt: doubt(set, snapshot),
            is_staged: snapshot.places.contains_key(&set.key()),
            ..Self::default()
        };
        order.after = after::of(&set.key(), snapshot, faults);
        for (_, job) in jobs(set, snapshot) {
            faults.extend(after::on_a_migration(job));
            match (&job.content, current) {
                (Content::Invalid(found), _) => faults.extend(found.iter().cloned()),
                (_, Some(stack)) => order.jobs.push(Job {
                    spec: Packed::new(&with_copies(set, job, stack, snapshot, faults)),
                    document: job.clone(),
                }),
                _ => {}
            }
        }
        order
    }

    pub fn is_empty(&self) -> bool {
        self.after.is_empty() && self.jobs.is_empty() && !self.is_staged
    }
}

fn with_copies(
    set: &SetId,
    job: &Document,
    stack: &Stack,
    snapshot: &Snapshot,
    faults: &mut Vec<Fault>,
) -> Value {
    let mut spec = json::remove(&mut job.body.unpack(), &["spec"]).unwrap_or_default();
    // The Job is the record that it ran, so it stays for as long as its stack.
    json::remove(&mut spec, &["ttlSecondsAfterFinished"]);
    for reference in references::find(&spec["template"]) {
        let Some(copy) = stack
            .copies
            .iter()
            .find(|copy| copy.kind == reference.kind && copy.original == reference.name)
        else {
            continue;
        };
        let original = snapshot
            .objects
            .get(&set.beside(reference.kind.clone(), &reference.name));
        let keys = original
            .into_iter()
            .flat_map(|original| match &original.content {
                Content::Config(data) => data.0.keys().collect(),
                _ => Vec::new(),
            });
        let mut used = keys.filter(|key| {
            reference
                .keys
                .as_ref()
                .is_none_or(|keys| keys.contains(key))
        });
        if let Some(key) = used.find(|key| !copy.data.0.contains_key(*key)) {
            faults.push(job.fault(
                &format!("/spec/template{}", reference.pointer),
                format!("the stack's copy of {} `{}` lacks the key `{key}`, because no pod of the stack uses it", copy.kind, copy.original),
                "list the object under the stack's `configurationResources`, so that all its keys are copied",
            ));
        }
        if let Some(name) = spec.pointer_mut(&format!("/template{}", reference.pointer)) {
            *name = identity::copy_name(&copy.original, &stack.digest).into();
        }
    }
    spec
}
