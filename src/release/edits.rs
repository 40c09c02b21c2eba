//! What one commit changes. Verdicts and pruning rest on this, so they are the same for every leader,
//! however many commits came in one fetch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::stack::templates;
use super::{Settings, Stack, Wanted, after, catalog, identity, order};
use crate::manifest::{Content, Document, Lookup, Snapshot};
use crate::model::{Digest, Fault, Kind, ObjectKey, SetId, StackName, json, marks};

#[derive(Default)]
pub struct Edits {
    /// A set is edited with its config and its Jobs too.
    pub objects: BTreeMap<ObjectKey, Edit>,
    /// The files that it edits or puts at fault, each with whether it is at fault then.
    pub files: BTreeMap<Arc<str>, bool>,
    /// It has the trailer, and so answers for all that is to be pruned.
    pub answers_for_pruning: bool,
    /// What came before it is not known, so any object or removal may be its doing.
    pub answers_for_all: bool,
}

pub struct Edit {
    /// None where Git lacks the object.
    pub before: Option<Digest>,
    pub after: Option<Digest>,
    /// What it was before, if it is a plain object whose change can wait for `after`.
    pub replaced: Option<Arc<Document>>,
    pub is_at_fault: bool,
    /// It leaves the pods as they are: a set has the same release, or a plain object differs only in
    /// `replicas` and, if it is a workload, in its own metadata.
    pub is_minor: bool,
    /// Empty for a plain object.
    pub release: Release,
}

/// A set's stacks, by their full names or as `traffic` has them.
#[derive(Default)]
pub struct Release {
    /// Those that had weight before.
    pub earlier: Vec<String>,
    /// Those that it declares anew or gives weight anew, each with whether it has weight.
    pub made: Vec<(String, bool)>,
    /// It edits a Job or a live Secret, or asks for a retry, and so gives the stacks another try.
    pub tries_again: bool,
}

impl Release {
    pub fn has_made(&self, stack: &StackName) -> bool {
        self.made
            .iter()
            .any(|(name, _)| is_same(name, stack.as_str()))
    }
}

/// `shop-v1` stands for any `shop-v1-<hash>`.
pub fn is_same(one: &str, other: &str) -> bool {
    let is_version_of = |short: &str, full: &str| {
        identity::ends_in_hash(full)
            && full
                .rsplit_once('-')
                .is_some_and(|(start, _)| start == identity::dashed(short))
    };
    one == other || is_version_of(one, other) || is_version_of(other, one)
}

/// A set's stacks that are declared or have weight, each with whether it has weight.
pub fn stacks(set: &SetId, snapshot: &Snapshot) -> Vec<(String, bool)> {
    let Some((document, Content::StackSet(spec))) =
        (snapshot.objects.get(&set.key())).map(|it| (it, &it.content))
    else {
        return Vec::new();
    };
    let built = templates(spec)
        .flat_map(|(pointer, it)| Stack::build(set, document, spec, (&pointer, it), snapshot));
    let declared = Vec::from_iter(built.map(Arc::new));
    // Whether it holds for a later template takes history to tell. Such a commit makes no stack then.
    let is_from = |name: &str| declared.first().is_some_and(|it| it.name.as_str() == name);
    if let Some(rollback) = spec
        .rollback
        .as_ref()
        .filter(|it| it.taken_back().any(|it| is_from(it)))
    {
        return vec![(rollback.to.clone(), true)];
    }
    let listed = spec
        .traffic
        .iter()
        .filter(|entry| entry.weight > 0.)
        .map(|entry| {
            let found =
                Wanted::of(set, entry).pick(&declared, document.name_before_build.as_deref());
            found.map_or(entry.stack_name.clone(), |stack| stack.name.to_string())
        });
    let by_default = declared.first().filter(|_| spec.traffic.is_empty());
    let mut all = BTreeMap::from_iter(declared.iter().map(|stack| (stack.name.to_string(), false)));
    all.extend(
        listed
            .chain(by_default.map(|it| it.name.to_string()))
            .map(|name| (name, true)),
    );
    Vec::from_iter(all)
}

/// Of all that Git says about the object, whatever files that is in.
pub fn digest(key: &ObjectKey, snapshot: &Snapshot) -> Option<Digest> {
    let of = |key: &ObjectKey| match snapshot.lookup(key) {
        Lookup::Found(document) => Some(document.body.digest()),
        Lookup::Broken(fault) => Some(Digest::of(fault.message.as_bytes())),
        Lookup::Absent => None,
    };
    let own = of(key)?;
    if key.kind != Kind::STACK_SET {
        let release = release_of_hook(key, snapshot).map(|it| Digest::of_json(&json!([own, it])));
        return Some(release.unwrap_or(own));
    }
    let set = &key.into();
    let jobs = order::sources(set, snapshot).jobs;
    Some(Digest::of_json(&json!([
        Vec::from_iter(catalog::keys_of(set, snapshot).map(|key| of(&key))),
        Vec::from_iter(jobs.iter().map(|job| job.digest())),
        order::doubt(set, snapshot).map(|fault| fault.message),
        Vec::from_iter(after::ahead(key, snapshot).iter().map(ToString::to_string)),
    ])))
}

/// A hook runs again for any change of its release, so that is a change of the hook too.
fn release_of_hook<'a>(key: &ObjectKey, snapshot: &'a Snapshot) -> Option<&'a Digest> {
    let release = snapshot.places.get(key)?.release.as_ref()?;
    snapshot
        .objects
        .get(key)?
        .hook_that_runs()
        .map(|_| &release.digest)
}

fn faults(snapshot: &Snapshot) -> Vec<Fault> {
    let unordered = after::of_plain_objects(snapshot).filter_map(|(_, found)| found.err());
    Vec::from_iter(
        (snapshot.faults().into_iter().chain(order::strays(snapshot)))
            .chain(unordered.flatten())
            .chain(super::freeze::faults(snapshot)),
    )
}

impl Edits {
    /// For a commit that cannot be read. A false failure does less harm than a false success.
    pub fn unknown() -> Self {
        Self {
            answers_for_all: true,
            ..Self::default()
        }
    }

    /// `files` are those that differ between the two.
    pub fn between(
        before: &Snapshot,
        after: &Snapshot,
        files: &BTreeSet<String>,
        settings: &Settings,
    ) -> Self {
        let mut changed = after.objects.differing(&before.objects);
        changed.extend(before.held.keys().chain(after.held.keys()));
        // To digest every set of a large repository would take long.
        let users = super::touched::sets(&changed, before, after);
        let is_in_doubt = |it: &Snapshot| !(it.unreadable.is_empty() && it.held.is_empty());
        let may_all_differ =
            (is_in_doubt(before) || is_in_doubt(after)) && !after.has_outline_of(before);
        let sets = after.objects.iter().filter(|(key, document)| {
            key.kind == Kind::STACK_SET
                && (may_all_differ
                    || document.annotation(marks::AFTER).is_some()
                    || users.contains(&SetId::from(*key)))
        });
        let mut touched = BTreeSet::from_iter(changed.into_iter().chain(sets.map(|(key, _)| key)));
        touched.extend(
            after
                .places
                .keys()
                .filter(|key| release_of_hook(key, after).is_some()),
        );
        let objects = touched
            .into_iter()
            .filter_map(|key| Some((key.clone(), Edit::of(key, before, after, settings)?)));

        let earlier =
            BTreeSet::from_iter(faults(before).into_iter().map(|it| (it.file, it.message)));
        let mut files =
            BTreeMap::from_iter(files.iter().map(|file| (Arc::from(file.as_str()), false)));
        for Fault { file, message, .. } in faults(after) {
            if files.contains_key(&file) || !earlier.contains(&(file.clone(), message)) {
                files.insert(file, true);
            }
        }
        Self {
            objects: objects.collect(),
            files,
            ..Self::default()
        }
    }
}

impl Edit {
    fn of(
        key: &ObjectKey,
        before: &Snapshot,
        after: &Snapshot,
        settings: &Settings,
    ) -> Option<Self> {
        let (old, new) = (digest(key, before), digest(key, after));
        if old == new {
            return None;
        }
        let is_set = key.kind == Kind::STACK_SET && new.is_some();
        let unsized_in = |snapshot: &Snapshot| {
            let mut body = snapshot.objects.get(key)?.body.unpack();
            json::remove(&mut body, &["spec", "replicas"]);
            let is_workload = key.kind.group == "apps";
            Some(match is_workload {
                true => body["spec"].take(),
                false => body,
            })
        };
        let can_wait = |it: &Arc<Document>| {
            !is_set && (it.annotation(marks::AFTER).is_some() || after.places.contains_key(key))
        };
        let release = is_set.then(|| Release::between(&key.into(), before, after));
        Some(Self {
            is_minor: match &release {
                Some(release) => release.made.is_empty() && !release.tries_again,
                None if release_of_hook(key, after).is_some() => false,
                None => unsized_in(before).is_some_and(|old| Some(old) == unsized_in(after)),
            },
            is_at_fault: is_set
                && super::desired(&key.into(), after, &BTreeMap::new(), settings).is_err(),
            replaced: (before.objects.get(key).cloned())
                .filter(|_| after.objects.get(key).is_some_and(can_wait)),
            release: release.unwrap_or_default(),
            before: old,
            after: new,
        })
    }
}

impl Release {
    fn between(set: &SetId, before: &Snapshot, after: &Snapshot) -> Self {
        let (old, mut made) = (stacks(set, before), stacks(set, after));
        made.retain(|(name, has_weight)| {
            !old.iter()
                .any(|(other, had)| is_same(name, other) && (*had || !has_weight))
        });
        let attempt = |snapshot: &Snapshot| {
            let retry = (snapshot.objects.get(&set.key()))
                .and_then(|it| it.annotation(marks::RETRY).map(String::from));
            let mut config = catalog::content(set, snapshot);
            config.pop();
            (retry, config, order::sources(set, snapshot).jobs)
        };
        Self {
            tries_again: made.is_empty() && attempt(before) != attempt(after),
            earlier: Vec::from_iter(
                old.into_iter()
                    .filter(|(_, had)| *had)
                    .map(|(name, _)| name),
            ),
            made,
        }
    }
}
