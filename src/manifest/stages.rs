//! The order that folders, hooks and sync waves give.
//!
//! An object waits for whole stages. A folder of 300 that comes after another of 300 is then one list,
//! and not 90,000 pairs.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::folder::is_within;
use super::hooks::Phase;
use super::{Document, Part};
use crate::model::{Digest, Fault, Kind, ObjectKey, known_kind, marks};

/// Stands in a stage for a file that has never been read, and may hold anything.
const FILE: Kind = known_kind!("", "file");
const MOST_WITNESSES: usize = 8;

#[derive(Debug)]
pub struct Stage {
    pub keys: Vec<ObjectKey>,
    digest: Digest,
}

impl Stage {
    fn of(keys: Vec<ObjectKey>) -> Arc<Self> {
        let names = String::from_iter(keys.iter().map(|key| format!("{key}\n")));
        let digest = Digest::of(names.as_bytes());
        Arc::new(Self { keys, digest })
    }
}

impl PartialEq for Stage {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Until {
    Healthy,
    /// Helm does not wait for pods before a later hook, and some charts' pods need that hook to start.
    Applied,
}

/// The objects that hooks run for: a chart's, a kustomization's or a folder's.
#[derive(Debug, PartialEq)]
pub struct Release {
    /// Of them all.
    pub digest: Digest,
    /// A few, which tell an installation from an upgrade. None if no hook is for only one of the two.
    pub witnesses: Vec<ObjectKey>,
    pub install_hooks: Vec<ObjectKey>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Place {
    pub ahead: Vec<(Arc<Stage>, Until)>,
    /// For a hook that runs, and for a witness.
    pub release: Option<Arc<Release>>,
}

type Members<'a> = Vec<(ObjectKey, &'a Document)>;

pub struct Stages<'a> {
    parts: &'a [Part<'a>],
    key: &'a dyn Fn(&Document) -> ObjectKey,
    pub places: BTreeMap<ObjectKey, Place>,
    /// The objects of folders that wait for one another.
    pub in_cycles: Vec<(ObjectKey, Fault)>,
}

impl<'a> Stages<'a> {
    pub fn of(parts: &'a [Part<'a>], key: &'a dyn Fn(&Document) -> ObjectKey) -> Self {
        let mut this = Self {
            parts,
            key,
            places: BTreeMap::new(),
            in_cycles: Vec::new(),
        };
        this.order_folders();
        this.order_releases();
        this
    }

    /// A broken file counts as it last was. A Job that runs before a stack is its set's to order.
    fn members(&self, part: &'a Part) -> impl Iterator<Item = (ObjectKey, &'a Document)> + use<'a> {
        let (all, key) = (documents(part), self.key);
        all.filter(|it| !(it.kind == Kind::JOB && it.annotations.contains_key(marks::BEFORE)))
            .map(move |it| (key(it), it))
    }

    fn order_folders(&mut self) {
        let awaited = |part: &'a Part| {
            let all = part.manifest.folder.after.iter();
            all.filter(|(folder, _)| !is_within(part.path, folder))
        };
        let folders = BTreeSet::from_iter(self.parts.iter().flat_map(awaited).map(|(it, _)| &**it));
        let (mut stages, mut next) = (BTreeMap::new(), BTreeMap::new());
        for folder in folders {
            let within = || self.parts.iter().filter(|it| is_within(it.path, folder));
            let unread = within().filter(|it| !it.manifest.faults.is_empty() && it.past.is_empty());
            let unread = unread.map(|it| ObjectKey::new(FILE, "", it.path));
            let keys = within().flat_map(|it| self.members(it)).map(|(key, _)| key);
            stages.insert(folder, Stage::of(keys.chain(unread).collect()));
            next.insert(
                folder,
                BTreeSet::from_iter(within().flat_map(awaited).map(|(it, _)| &**it)),
            );
        }
        let ahead_of = |first: &'a str| {
            let (mut found, mut due) = (BTreeSet::new(), vec![first]);
            while let Some(folder) = due.pop() {
                due.extend(
                    next.get(folder)
                        .into_iter()
                        .flatten()
                        .filter(|it| found.insert(**it)),
                );
            }
            found
        };
        let ahead = BTreeMap::from_iter(stages.keys().map(|it| (*it, ahead_of(it))));
        for part in self.parts {
            for (folder, fault) in awaited(part) {
                let mut further = ahead.get(&**folder).into_iter().flatten();
                let is_cycle = further.any(|it| is_within(part.path, it));
                for (key, _) in self.members(part) {
                    match stages.get(&**folder).filter(|_| !is_cycle) {
                        Some(stage) => self.place(&key).ahead.push((stage.clone(), Until::Healthy)),
                        None => self.in_cycles.push((key, fault.clone())),
                    }
                }
            }
        }
    }

    fn place(&mut self, key: &ObjectKey) -> &mut Place {
        self.places.entry(key.clone()).or_default()
    }

    fn order_releases(&mut self) {
        // What Argo CD would call an application.
        let home = |part: &'a Part| match &part.manifest.folder.home {
            _ if documents(part).any(|it| it.built_by.is_some()) => (part.path, true),
            Some(home) => (&**home, false),
            None => (part.path.rsplit_once('/').map_or("", |(it, _)| it), false),
        };
        let ordered = self
            .parts
            .iter()
            .filter(|it| documents(it).any(Document::is_ordered));
        let mut homes = BTreeMap::from_iter(ordered.map(|it| (home(it), Members::new())));
        for part in self.parts {
            if !homes.is_empty()
                && let Some(members) = homes.get_mut(&home(part))
            {
                members.extend(self.members(part));
            }
        }
        for members in homes.into_values() {
            let is_argos = members.iter().any(|(_, it)| it.is_ordered_for_argo());
            let mut releases = BTreeMap::<_, Members>::new();
            for (key, document) in members {
                let chart = document.chart.as_ref().filter(|_| !is_argos);
                releases.entry(chart).or_default().push((key, document));
            }
            for members in releases
                .values()
                .filter(|it| it.iter().any(|(_, it)| it.is_ordered()))
            {
                self.order_release(members, is_argos);
                self.note_release(members);
            }
        }
    }

    fn order_release(&mut self, members: &Members, is_argos: bool) {
        let mut steps = BTreeMap::<_, Vec<ObjectKey>>::new();
        for (key, document) in members {
            let phase = match (document.hook(), document.wave()) {
                (Some(hook), _) => hook.phase,
                (None, None) if [Kind::NAMESPACE, Kind::CRD].contains(&key.kind) => {
                    Phase::Foundation
                }
                _ => Phase::With,
            };
            // Helm runs the hooks of one weight one at a time, after what they need.
            let turn = document
                .hook_that_runs()
                .filter(|it| it.is_helms)
                .map(|_| &key.name);
            let step = (phase, document.wave().unwrap_or(0), turn);
            steps.entry(step).or_default().push(key.clone());
        }
        let mut ahead = Vec::new();
        for ((phase, ..), keys) in steps {
            for key in keys.iter().filter(|_| !ahead.is_empty()) {
                self.place(key).ahead.extend_from_slice(&ahead);
            }
            let until = match phase == Phase::With && !is_argos {
                true => Until::Applied,
                false => Until::Healthy,
            };
            ahead.push((Stage::of(keys), until));
        }
    }

    fn note_release(&mut self, members: &Members) {
        let hooks = Vec::from_iter(
            members
                .iter()
                .filter_map(|(key, it)| Some((key, it.hook_that_runs()?))),
        );
        if hooks.is_empty() {
            return;
        }
        let is_needed = hooks.iter().any(|(_, it)| it.on_install != it.on_upgrade);
        let lasting = members.iter().filter(|(key, it)| {
            key.kind.is_built_in()
                && it.hook().is_none()
                && ![Kind::NAMESPACE, Kind::CRD, Kind::STACK_SET, Kind::JOB].contains(&key.kind)
        });
        let mut witnesses =
            Vec::from_iter(lasting.filter(|_| is_needed).map(|(key, _)| key.clone()));
        // A workload keeps its name through more versions than its config does.
        witnesses.sort_by_key(|key| (key.kind.group != "apps", key.clone()));
        witnesses.truncate(MOST_WITNESSES);
        // A new weight or a rollback is no reason to run the template's migration again.
        let digest_of = |it: &Document| match it.kind == Kind::STACK_SET {
            true => Digest::of_json(&it.body.unpack()["spec"]["stackTemplate"]),
            false => it.body.digest(),
        };
        let bodies = BTreeMap::from_iter(members.iter().map(|(key, it)| (key, digest_of(it))));
        let bodies = String::from_iter(bodies.values().map(Digest::as_str));
        let digest = Digest::of(bodies.as_bytes());
        let install_hooks = hooks
            .iter()
            .filter(|(_, it)| !it.on_upgrade)
            .map(|(key, _)| (*key).clone())
            .collect();
        let release = Arc::new(Release {
            digest,
            witnesses,
            install_hooks,
        });
        for key in hooks
            .into_iter()
            .map(|(key, _)| key)
            .chain(&release.witnesses)
        {
            self.place(key).release = Some(release.clone());
        }
    }
}

fn documents<'a>(part: &'a Part) -> impl Iterator<Item = &'a Document> {
    let all = part
        .manifest
        .documents
        .iter()
        .chain(part.past.iter().copied());
    all.map(Arc::as_ref)
}
