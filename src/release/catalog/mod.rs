//! All that one commit asks for. The agent, `plan`, `render` and `validate` all read this, and so
//! cannot disagree, given the same flags. A new commit recomputes only the sets that it touches.

mod entry;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::autoscaler::{Autoscaler, SCALED_OBJECT};
use super::companions::{self, Companions};
use super::router::claims;
use super::{Desired, Goal, Recalled, Settings, Wanted, freeze, order, router, touched};
use crate::manifest::stages::Place;
use crate::manifest::{Content, Document, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, Packed, SetId, marks};
use entry::{Entry, Outline};

#[derive(Default)]
pub struct Catalog {
    pub snapshot: Arc<Snapshot>,
    /// Of files, and of objects that we may not touch. Sorted.
    pub faults: Vec<Fault>,
    /// The valid objects other than StackSets, by their keys in the cluster.
    pub manifests: BTreeMap<ObjectKey, Arc<Document>>,
    /// Those of `manifests`, by the workload that each scales.
    pub autoscalers: BTreeMap<ObjectKey, Autoscaler>,
    /// What each of `manifests` that has `after` waits for.
    pub after: BTreeMap<ObjectKey, Vec<ObjectKey>>,
    /// The snapshot's, by the keys in the cluster.
    pub places: BTreeMap<ObjectKey, Place>,
    pub companions: companions::Index,
    /// The kinds of manifests and routes that the commit has.
    pub kinds: BTreeSet<Kind>,
    /// Changes whenever `has` may have a new answer.
    pub generation: u64,
    sets: BTreeMap<SetId, Box<Entry>>,
    no_companions: Arc<Companions>,
    has_clashes: bool,
    /// The sets that were not valid at the last `compare_sets`.
    invalid: BTreeSet<SetId>,
    /// Of the sets that have changed since `compare_sets`, as it found them.
    compared: BTreeMap<SetId, Option<Outline>>,
    /// Of all sets.
    questions: BTreeSet<Wanted>,
    collisions: BTreeMap<SetId, Fault>,
    settings: Settings,
    /// Those that the agent may touch. Empty for all.
    namespaces: Vec<String>,
    /// Kinds of other projects that the cluster has shown to have no namespace.
    cluster_wide: BTreeSet<Kind>,
    /// What history has yet to answer for this commit.
    unanswered: BTreeSet<Wanted>,
}

/// What has come, gone or changed.
pub struct Changes {
    pub manifests: Vec<ObjectKey>,
    pub sets: BTreeSet<SetId>,
    /// For history to answer.
    pub questions: Vec<Wanted>,
}

impl Catalog {
    pub fn new(settings: Settings, namespaces: Vec<String>) -> Self {
        Self {
            settings,
            namespaces,
            ..Self::default()
        }
    }

    pub fn advance(&mut self, snapshot: Arc<Snapshot>) -> Changes {
        let before = std::mem::replace(&mut self.snapshot, snapshot.clone());
        let edited = self.edited_alone(&before, &snapshot);
        let due = match &edited {
            Some(keys) => touched::sets(keys, &before, &snapshot),
            None => snapshot.sets().chain(self.sets.keys().cloned()).collect(),
        };
        let mut changed = BTreeSet::new();
        for set in due {
            let key = set.key();
            let is_there = self.may_touch(&key)
                && (snapshot.objects.contains_key(&key) || snapshot.held.contains_key(&key));
            let old = match self.sets.get(&set) {
                Some(entry) if is_there && entry.is_current(&set, &snapshot) => continue,
                None if !is_there => continue,
                _ if !is_there => self.sets.remove(&set),
                _ => {
                    let new = Entry::new(&set, &snapshot, &self.settings);
                    self.sets.insert(set.clone(), new.into())
                }
            };
            for question in old.iter().flat_map(|it| it.answers.keys()) {
                self.questions.remove(question);
            }
            let new = self.sets.get(&set).into_iter();
            (self.questions).extend(new.flat_map(|it| it.answers.keys().cloned()));
            (self.compared.entry(set.clone())).or_insert_with(|| old.map(|it| it.outline()));
            changed.insert(set);
        }
        let (accompanied, mut manifests) = self.companions.advance(&snapshot, edited.as_deref());
        let present = accompanied.iter().filter(|it| self.sets.contains_key(it));
        changed.extend(present.cloned());
        self.give_companions(&changed);
        let is_other = !(accompanied.is_empty() && before.objects.has_keys_of(&snapshot.objects));
        changed.extend(self.compare_sets(is_other));
        // Also for sets that look the same: the commits between may have held another revision.
        self.unanswered.clone_from(&self.questions);
        let placed = match edited {
            Some(keys) => self.replace_manifests(&keys),
            None => self.place_manifests(),
        };
        manifests.retain(|key| self.manifests.contains_key(key) && !placed.contains(key));
        manifests.extend(placed);
        Changes {
            manifests,
            sets: changed,
            questions: self.questions.iter().cloned().collect(),
        }
    }

    /// The objects that differ, if that can change no other object's faults or order, and no set
    /// but those of `touched::sets`. A release or its revert is such a commit, and so need not
    /// look at the rest of the repository.
    fn edited_alone<'a>(
        &self,
        before: &'a Snapshot,
        after: &'a Snapshot,
    ) -> Option<Vec<&'a ObjectKey>> {
        let is_alone = |old: &Document, new: &Document| {
            let order = [marks::AFTER, marks::BEFORE];
            old.kind != Kind::NAMESPACE
                && !self.cluster_wide.contains(&old.kind)
                && !matches!(new.content, Content::Invalid(_))
                && (self.faults.binary_search_by(|it| it.file.cmp(&old.file))).is_err()
                && order
                    .iter()
                    .all(|it| old.annotation(it) == new.annotation(it))
                && (&old.built_by, &old.name_before_build)
                    == (&new.built_by, &new.name_before_build)
                && !matches!(old.content, Content::Invalid(_))
        };
        let keys =
            (after.has_outline_of(before)).then(|| after.objects.differing(&before.objects))?;
        let mut pairs =
            (keys.iter()).filter_map(|key| before.objects.get(key).zip(after.objects.get(key)));
        pairs.all(|(old, new)| is_alone(old, new)).then_some(keys)
    }

    /// Works out all that depends on several sets, if it may differ. Returns the sets that this changes.
    fn compare_sets(&mut self, must: bool) -> Vec<SetId> {
        // A set that waits for history takes nothing meanwhile, and is likely to come back as it was.
        let mut has_another_outline = false;
        self.compared.retain(|set, old| {
            let new = self.sets.get(set);
            let is_waiting = old.is_some() && new.is_some_and(|it| it.outcome.is_none());
            has_another_outline |= !is_waiting && *old != new.map(|it| it.outline());
            is_waiting
        });
        // The faults of a collision or a clash name lines, which any edit may move.
        if !(must || has_another_outline || self.has_clashes) && self.collisions.is_empty() {
            return Vec::new();
        }
        self.compared.clear();
        let invalid = self.sets.iter().filter(|(_, it)| it.valid().is_none());
        self.invalid = invalid.map(|(set, _)| set.clone()).collect();
        let mut changed = self.find_collisions();
        changed.extend(self.find_clashes());
        let mut kinds = BTreeSet::from_iter(self.snapshot.objects.kinds().cloned());
        kinds.extend(self.valid_sets().flat_map(entry::kinds));
        // A set at fault is kept in repair by its live spec, which may have any kind of route.
        if self
            .set_ids()
            .any(|it| matches!(self.desired(it), Some(Err(_))))
        {
            kinds.extend(router::KINDS);
        }
        self.kinds = kinds;
        changed
    }

    fn give_companions(&mut self, sets: &BTreeSet<SetId>) {
        for set in sets {
            let outcome = self.sets.get_mut(set).and_then(|it| it.outcome.as_mut());
            if let Some(Ok(desired)) = outcome {
                desired.companions = self
                    .companions
                    .of(set)
                    .unwrap_or(&self.no_companions)
                    .clone();
            }
        }
    }

    /// Also of a set that is at fault: those that name it.
    pub fn companions_of(&self, set: &SetId) -> &Companions {
        self.companions
            .of(set)
            .map_or(const { &Companions::NONE }, Arc::as_ref)
    }

    /// Git alone cannot tell that another project's kind has no namespace. Returns the keys that change.
    pub fn make_cluster_wide(&mut self, kind: &Kind) -> Vec<ObjectKey> {
        self.cluster_wide.insert(kind.clone());
        self.place_manifests()
    }

    pub fn key_in_cluster(&self, key: &ObjectKey) -> ObjectKey {
        match self.cluster_wide.contains(&key.kind) {
            true => ObjectKey::new(key.kind.clone(), "", &key.name),
            false => key.clone(),
        }
    }

    /// As `place_manifests`, after a commit that has only edited these.
    fn replace_manifests(&mut self, keys: &[&ObjectKey]) -> Vec<ObjectKey> {
        let mut changed = Vec::from_iter(keys.iter().filter_map(|key| {
            *self.manifests.get_mut(key)? = self.snapshot.objects.get(key)?.clone();
            Some(ObjectKey::clone(key))
        }));
        if changed.iter().any(is_autoscaler) {
            changed.extend(self.find_autoscalers());
        }
        changed
    }

    /// Returns the keys whose documents have come, gone or changed.
    fn place_manifests(&mut self) -> Vec<ObjectKey> {
        self.generation += 1;
        let snapshot = &self.snapshot;
        self.faults = snapshot.faults();
        for (key, document) in snapshot.objects.iter() {
            if !self.may_touch(&self.key_in_cluster(key)) {
                let message = format!("{key} is outside this agent's namespaces");
                let remedy = "add a --namespace, or move it out of the agent's --path";
                (self.faults).push(document.fault("/metadata/namespace", message, remedy));
            }
        }
        self.faults
            .extend(order::strays(snapshot).chain(freeze::faults(snapshot)));
        let (mut after, mut unordered) = (BTreeMap::new(), BTreeSet::new());
        for (key, found) in super::after::of_plain_objects(snapshot) {
            match found {
                Ok(others) => drop(after.insert(self.key_in_cluster(key), others)),
                Err(faults) => {
                    self.faults.extend(faults);
                    unordered.insert(key);
                }
            }
        }
        self.after = after;
        self.faults.sort();

        let valid = self.snapshot.objects.iter().filter(|(key, document)| {
            !unordered.contains(key)
                && matches!(document.content, Content::Config(_) | Content::Other)
                && !order::is_before_job(document)
        });
        let placed = valid.map(|(key, document)| (self.key_in_cluster(key), document.clone()));
        let placed = placed.filter(|(key, _)| self.may_touch(key)).collect();
        let mut before = std::mem::replace(&mut self.manifests, placed);
        let places = self.snapshot.places.iter();
        let places = places
            .map(|(key, it)| (self.key_in_cluster(key), it.clone()))
            .collect();
        let places = std::mem::replace(&mut self.places, places);
        let changed = self.manifests.iter().filter(|(key, new)| {
            before.remove(key).is_none_or(|old| !Arc::ptr_eq(&old, new))
                || places.get(key) != self.places.get(key)
        });
        let mut changed = Vec::from_iter(changed.map(|(key, _)| key.clone()));
        changed.extend(before.into_keys());
        if changed.iter().any(is_autoscaler) {
            changed.extend(self.find_autoscalers());
        }
        changed
    }

    /// Returns the workloads that have gained or lost one.
    fn find_autoscalers(&mut self) -> Vec<ObjectKey> {
        let all = self.manifests.iter().filter(|(key, _)| is_autoscaler(key));
        let found = all.map(|(key, document)| Autoscaler::read(key, &document.body.unpack()));
        let before = std::mem::replace(&mut self.autoscalers, found.collect());
        (before.keys().chain(self.autoscalers.keys()))
            .filter(|key| {
                before.get(key) != self.autoscalers.get(key) && self.manifests.contains_key(key)
            })
            .cloned()
            .collect()
    }

    /// Returns the sets that the answers change.
    pub fn answer(&mut self, answers: BTreeMap<Wanted, Recalled>) -> BTreeSet<SetId> {
        let mut changed = BTreeSet::new();
        for (wanted, answer) in answers {
            self.unanswered.remove(&wanted);
            let entry = self.sets.get_mut(&wanted.set);
            if let Some(slot) = entry.and_then(|entry| entry.answers.get_mut(&wanted))
                && !slot.iter().any(|old| is_same_answer(old, &answer))
            {
                *slot = Some(answer);
                changed.insert(wanted.set);
            }
        }
        for set in &changed {
            if let Some(entry) = self.sets.get_mut(set) {
                (self.compared.entry(set.clone())).or_insert_with(|| Some(entry.outline()));
                entry.compute(set, &self.snapshot, &self.settings);
            }
        }
        self.give_companions(&changed);
        if !changed.is_empty() {
            changed.extend(self.compare_sets(false));
        }
        changed
    }

    pub fn failed_questions(&self) -> Vec<Wanted> {
        let answer = |it: &Wanted| self.sets.get(&it.set)?.answers.get(it)?.as_ref();
        let failed =
            (self.questions.iter()).filter(|it| matches!(answer(it), Some(Recalled::Failed(_))));
        failed.cloned().collect()
    }

    /// Returns the sets that have begun or ceased to collide.
    fn find_collisions(&mut self) -> Vec<SetId> {
        let found = super::collisions(self.valid_sets(), &self.snapshot);
        let before = std::mem::replace(&mut self.collisions, found);
        before
            .keys()
            .chain(self.collisions.keys())
            .filter(|set| before.get(set) != self.collisions.get(set))
            .cloned()
            .collect()
    }

    /// Returns the sets whose clashes have changed.
    fn find_clashes(&mut self) -> Vec<SetId> {
        let mut found = claims::clashes(self.valid_sets());
        self.has_clashes = !found.is_empty();
        let mut changed = Vec::new();
        for (set, entry) in &mut self.sets {
            let clashes = found.remove(set).unwrap_or_default();
            if let Some(Ok(desired)) = &mut entry.outcome
                && desired.clashes != clashes
            {
                desired.clashes = clashes;
                changed.push(set.clone());
            }
        }
        changed
    }

    fn may_touch(&self, key: &ObjectKey) -> bool {
        let is_listed = self.namespaces.iter().any(|it| **it == *key.namespace);
        is_listed || self.namespaces.is_empty() || key.namespace.is_empty()
    }

    pub fn is_complete(&self) -> bool {
        self.snapshot.commit.is_some() && self.unanswered.is_empty() && self.snapshot.is_whole()
    }

    pub fn has_set(&self, set: &SetId) -> bool {
        self.sets.contains_key(set)
    }

    /// Whether the agent plans it: a set, also one at fault, or a valid plain object.
    pub fn has(&self, key: &ObjectKey) -> bool {
        self.manifests.contains_key(key)
            || (key.kind == Kind::STACK_SET && self.has_set(&key.into()))
    }

    /// By its key in the cluster. Also for an object that is at fault.
    pub fn is_in_git(&self, key: &ObjectKey) -> bool {
        let is_elsewhere = || {
            let mut all = self.snapshot.keys();
            self.cluster_wide.contains(&key.kind)
                && all.any(|it| it.kind == key.kind && it.name == key.name)
        };
        self.manifests.contains_key(key)
            || self.snapshot.objects.contains_key(key)
            || is_elsewhere()
    }

    pub fn set_ids(&self) -> impl Iterator<Item = &SetId> {
        self.sets.keys()
    }

    /// Those at fault, and those that wait for history.
    pub fn sets_without_claims(&self) -> impl Iterator<Item = &SetId> {
        self.invalid.iter().chain(self.compared.keys())
    }

    pub fn valid_sets(&self) -> impl Iterator<Item = &Desired> {
        self.sets.values().filter_map(|entry| entry.valid())
    }

    /// None if Git lacks the set, or history has not yet answered.
    pub fn desired(&self, set: &SetId) -> Option<Result<&Desired, &[Fault]>> {
        if let Some(collision) = self.collisions.get(set) {
            return Some(Err(std::slice::from_ref(collision)));
        }
        let outcome = self.sets.get(set)?.outcome.as_ref()?;
        Some(outcome.as_deref().map_err(Vec::as_slice))
    }

    /// As `desired`, but a set is held rather than take another's host. `live` is its StackSet.
    pub fn admitted(
        &self,
        set: &SetId,
        live: Option<&Value>,
    ) -> Option<Result<&Desired, &[Fault]>> {
        Some(self.desired(set)?.and_then(|desired| {
            let fault = claims::trespass(desired, live, &self.settings);
            fault.map_or(Ok(desired), |fault| Err(std::slice::from_ref(fault)))
        }))
    }

    /// What an empty cluster would get: the sets without faults, and every fault.
    pub fn goals(&self) -> (BTreeMap<SetId, (&Desired, Goal)>, BTreeSet<Fault>) {
        let (mut sets, mut faults) = (BTreeMap::new(), BTreeSet::from_iter(self.faults.clone()));
        faults.extend(self.collisions.values().cloned());
        for (id, entry) in &self.sets {
            match &entry.outcome {
                Some(Ok(desired)) => {
                    faults.extend(desired.clashes.iter().map(|clash| clash.fault.clone()));
                    match desired.goal(&[]) {
                        Ok(_)
                            if self.collisions.contains_key(id) || !desired.clashes.is_empty() => {}
                        Ok(goal) => drop(sets.insert(id.clone(), (&**desired, goal))),
                        Err(found) => faults.extend(found),
                    }
                }
                Some(Err(found)) => faults.extend(found.clone()),
                None => {}
            }
        }
        (sets, faults)
    }

    /// A set that takes over what ran before it also takes over that one's config and companions.
    pub fn is_of_adopter(&self, key: &ObjectKey) -> bool {
        let adopts = |entry: &Entry| entry.valid().is_some_and(Desired::adopts);
        match self.companions.role(key) {
            Some(role) => role
                .sets()
                .iter()
                .filter_map(|set| self.sets.get(set))
                .any(|it| adopts(it)),
            None => (self.sets.values().filter(|it| adopts(it)))
                .flat_map(|entry| &entry.sources)
                .any(|(source, _)| source == key),
        }
    }
}

/// A StackSet and its config, whatever files they are in.
pub fn content(set: &SetId, snapshot: &Snapshot) -> Vec<Option<Packed>> {
    let body = |key| Some(snapshot.objects.get(&key)?.body.clone());
    keys_of(set, snapshot).map(body).collect()
}

pub(super) fn keys_of(set: &SetId, snapshot: &Snapshot) -> impl Iterator<Item = ObjectKey> + use<> {
    let inputs = snapshot
        .objects
        .get(&set.key())
        .map(|it| super::inputs(set, it));
    inputs.into_iter().flatten().chain([set.key()])
}

fn is_autoscaler(key: &ObjectKey) -> bool {
    [Kind::AUTOSCALER, SCALED_OBJECT].contains(&key.kind)
}

fn is_same_answer(old: &Recalled, new: &Recalled) -> bool {
    match (old, new) {
        (Recalled::Found(old), Recalled::Found(new)) => Arc::ptr_eq(old, new) || old == new,
        (Recalled::Failed(old), Recalled::Failed(new)) => old == new,
        _ => std::mem::discriminant(old) == std::mem::discriminant(new),
    }
}
