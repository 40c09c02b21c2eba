//! All that one commit asks for. The agent, `plan`, `render` and `validate` all read this, and so
//! cannot disagree, given the same flags. A new commit recomputes only the sets that it touches.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use serde_json::Value;

use super::autoscaler::{Autoscaler, SCALED_OBJECT};
use super::companions::{self, Companions};
use super::freeze::{self, Freeze};
use super::router::claims;
use super::{Desired, Goal, Recalled, Settings, Wanted, order};
use crate::manifest::stages::Place;
use crate::manifest::{Content, Document, Lookup, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, Packed, SetId};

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
    sets: BTreeMap<SetId, Entry>,
    collisions: BTreeMap<SetId, Fault>,
    settings: Settings,
    /// Those that the agent may touch. Empty for all.
    namespaces: Vec<String>,
    /// Kinds of other projects that the cluster has shown to have no namespace.
    cluster_wide: BTreeSet<Kind>,
    /// What history has yet to answer for this commit.
    unanswered: BTreeSet<Wanted>,
}

struct Entry {
    /// The StackSet and its config, with what each was when `outcome` was computed.
    sources: Vec<(ObjectKey, Source)>,
    order: order::Sources,
    /// Of its Namespace.
    freeze: Freeze,
    answers: BTreeMap<Wanted, Option<Recalled>>,
    /// None until history has answered.
    outcome: Option<Result<Desired, Vec<Fault>>>,
}

enum Source {
    Found(Arc<Document>),
    Broken(Fault),
    Absent,
}

impl Source {
    fn of(lookup: Lookup) -> Self {
        match lookup {
            Lookup::Found(document) => Self::Found(document.clone()),
            Lookup::Broken(fault) => Self::Broken(fault.clone()),
            Lookup::Absent => Self::Absent,
        }
    }

    fn is(&self, lookup: &Lookup) -> bool {
        match (self, lookup) {
            (Self::Found(old), Lookup::Found(new)) => Arc::ptr_eq(old, new),
            (Self::Broken(old), Lookup::Broken(new)) => old == *new,
            (Self::Absent, Lookup::Absent) => true,
            _ => false,
        }
    }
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
        // Collisions are costly to find among thousands of sets, and a release seldom makes one.
        let mut may_collide = !self.collisions.is_empty()
            || !self.snapshot.objects.keys().eq(snapshot.objects.keys());
        self.snapshot = snapshot.clone();

        let mut before = std::mem::take(&mut self.sets);
        let mut changed = BTreeSet::new();
        for set in snapshot.sets() {
            if self.may_touch(&set.key()) {
                let is_same = |entry: &Entry| {
                    entry
                        .sources
                        .iter()
                        .all(|(key, source)| source.is(&snapshot.lookup(key)))
                        && entry.order == order::sources(&set, &snapshot)
                        && entry.freeze == Freeze::of_namespace(&set, &snapshot)
                };
                let entry = match before.remove(&set) {
                    Some(entry) if is_same(&entry) => entry,
                    old => {
                        changed.insert(set.clone());
                        let new = Entry::new(&set, &snapshot, &self.settings);
                        may_collide |= old.is_none_or(|old| old.claims() != new.claims());
                        new
                    }
                };
                self.sets.insert(set, entry);
            }
        }
        changed.extend(before.into_keys());
        let (accompanied, mut manifests) = self.companions.advance(&snapshot);
        may_collide |= !accompanied.is_empty();
        changed.extend(
            accompanied
                .into_iter()
                .filter(|set| self.sets.contains_key(set)),
        );
        self.give_companions(&changed);
        if may_collide {
            changed.extend(self.find_collisions());
        }
        if !changed.is_empty() {
            changed.extend(self.find_clashes());
        }
        // Also for sets that look the same: the commits between may have held another revision.
        let questions = self.sets.values().flat_map(|entry| entry.answers.keys());
        let questions = Vec::from_iter(questions.cloned());
        self.unanswered = questions.iter().cloned().collect();
        let placed = self.place_manifests();
        manifests.retain(|key| self.manifests.contains_key(key) && !placed.contains(key));
        manifests.extend(placed);
        Changes {
            manifests,
            sets: changed,
            questions,
        }
    }

    fn give_companions(&mut self, sets: &BTreeSet<SetId>) {
        for set in sets {
            let outcome = self.sets.get_mut(set).and_then(|it| it.outcome.as_mut());
            if let Some(Ok(desired)) = outcome {
                desired.companions = self.companions.of(set).cloned().unwrap_or_default();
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

    /// Returns the keys whose documents have come, gone or changed.
    fn place_manifests(&mut self) -> Vec<ObjectKey> {
        let snapshot = &self.snapshot;
        self.faults = snapshot.faults();
        for (key, document) in &snapshot.objects {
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
        for (set, entry) in (self.sets.iter_mut()).filter(|(set, _)| changed.contains(set)) {
            entry.compute(set, &self.snapshot, &self.settings);
        }
        self.give_companions(&changed);
        if !changed.is_empty() {
            changed.extend(self.find_collisions());
            changed.extend(self.find_clashes());
        }
        changed
    }

    pub fn failed_questions(&self) -> Vec<Wanted> {
        let answers = self.sets.values().flat_map(|entry| &entry.answers);
        answers
            .filter(|(_, answer)| matches!(answer, Some(Recalled::Failed(_))))
            .map(|(wanted, _)| wanted.clone())
            .collect()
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

    pub fn valid_sets(&self) -> impl Iterator<Item = &Desired> {
        self.sets
            .values()
            .filter_map(|entry| entry.outcome.as_ref()?.as_ref().ok())
    }

    /// None if Git lacks the set, or history has not yet answered.
    pub fn desired(&self, set: &SetId) -> Option<Result<&Desired, &[Fault]>> {
        if let Some(collision) = self.collisions.get(set) {
            return Some(Err(std::slice::from_ref(collision)));
        }
        let outcome = self.sets.get(set)?.outcome.as_ref()?;
        Some(outcome.as_ref().map_err(Vec::as_slice))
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
                        Ok(goal) => drop(sets.insert(id.clone(), (desired, goal))),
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
        let adopts =
            |entry: &&Entry| matches!(&entry.outcome, Some(Ok(desired)) if desired.adopts());
        match self.companions.role(key) {
            Some(role) => role
                .sets()
                .iter()
                .filter_map(|set| self.sets.get(set))
                .any(|it| adopts(&it)),
            None => (self.sets.values().filter(adopts))
                .flat_map(|entry| &entry.sources)
                .any(|(source, _)| source == key),
        }
    }

    /// The kinds of manifests and routes that the commit has.
    pub fn kinds(&self) -> BTreeSet<Kind> {
        let routes = self
            .valid_sets()
            .flat_map(|desired| desired.routing.routers.iter().map(|router| router.kind()));
        let kinds = self.snapshot.objects.keys().map(|key| &key.kind);
        let may_split = |it: &Desired| {
            it.splits_service() && (it.spec.traffic.len() > 1 || it.rollout.is_some())
        };
        let slices = self
            .valid_sets()
            .any(may_split)
            .then_some(Kind::ENDPOINT_SLICE);
        // To collect would sort one for each object.
        let mut all = BTreeSet::from_iter(slices);
        all.extend(routes);
        for kind in kinds {
            if !all.contains(kind) {
                all.insert(kind.clone());
            }
        }
        all
    }
}

impl Entry {
    fn new(set: &SetId, snapshot: &Snapshot, settings: &Settings) -> Self {
        let wanted =
            catch_unwind(AssertUnwindSafe(|| super::wanted(set, snapshot))).unwrap_or_default();
        let mut entry = Self {
            sources: keys_of(set, snapshot)
                .map(|key| (key.clone(), Source::of(snapshot.lookup(&key))))
                .collect(),
            order: order::sources(set, snapshot),
            freeze: Freeze::of_namespace(set, snapshot),
            answers: wanted.into_iter().map(|wanted| (wanted, None)).collect(),
            outcome: None,
        };
        entry.compute(set, snapshot, settings);
        entry
    }

    fn claims(&self) -> Vec<ObjectKey> {
        let desired = self.outcome.iter().flatten();
        desired.flat_map(Desired::named_objects).collect()
    }

    fn compute(&mut self, set: &SetId, snapshot: &Snapshot, settings: &Settings) {
        let answers = self
            .answers
            .iter()
            .map(|(wanted, answer)| Some((wanted.clone(), answer.clone()?)));
        self.outcome = answers.collect::<Option<BTreeMap<_, _>>>().map(|answers| {
            catch_unwind(AssertUnwindSafe(|| {
                super::desired(set, snapshot, &answers, settings)
            }))
            .unwrap_or_else(|_| {
                Err(vec![Fault::nowhere(
                    format!("StackSet {set} ran into a bug in stackpull"),
                    "please report it, with the log",
                )])
            })
        });
        // It is planned when its chart is there, and has no fault meanwhile.
        let is_pending = |fault: &Fault| snapshot.pending().any(|it| it == fault);
        (self.outcome).take_if(|it| it.as_ref().is_err_and(|all| all.iter().any(is_pending)));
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
