//! Companions: objects in Git that point at "the" Deployment or its pods, and follow a set's stacks.

mod find;
mod part;
pub mod ports;
mod scaling;
mod scraping;
mod selector;
pub mod shares;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub use part::target;
pub use scraping::ServiceClass;

use super::identity;
use crate::manifest::{Document, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, SetId, known_kind, marks};
use part::Part;

pub const VERTICAL: Kind = known_kind!("autoscaling.k8s.io", "VerticalPodAutoscaler");
pub const SERVICE_MONITOR: Kind = known_kind!("monitoring.coreos.com", "ServiceMonitor");

/// What an object of Git's is to the sets.
#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// It is applied as written, but the set decides its selector.
    Service(SetId),
    /// A Service that keeps all pods. It gets a label, by which a monitor leaves it out.
    Scraped(SetId),
    /// A budget or an autoscaler. The set's stacks get copies, and it is not applied itself.
    Template(SetId),
    /// It is applied as written, and the stacks' Services or the previews get copies.
    Policy(Vec<SetId>),
    /// It leaves out these Services, whose pods it finds through the stacks' own.
    Monitor(Vec<SetId>, BTreeSet<ServiceClass>),
}

impl Role {
    pub fn sets(&self) -> &[SetId] {
        match self {
            Self::Service(set) | Self::Scraped(set) | Self::Template(set) => {
                std::slice::from_ref(set)
            }
            Self::Policy(sets) | Self::Monitor(sets, _) => sets,
        }
    }
}

/// An object of Git's that is copied.
#[derive(Clone, Debug)]
pub struct Original {
    pub key: ObjectKey,
    pub document: Arc<Document>,
}

impl PartialEq for Original {
    fn eq(&self, other: &Self) -> bool {
        self.key == other.key && self.document.body == other.document.body
    }
}

/// Who makes the Service that is named after the set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum MainService {
    Set,
    /// Also where its file is at fault.
    Git,
    /// Git has one of that name for other pods, which is an error.
    Taken,
}

/// Of one set.
#[derive(Clone, Debug, PartialEq)]
pub struct Companions {
    pub main_service: MainService,
    /// Those whose selector the set decides, and where their ports lead. None while the set is at fault.
    pub services: BTreeMap<ObjectKey, Option<ports::Ports>>,
    /// Of those that could bring the template's pods no request.
    pub dead_ends: Vec<Fault>,
    /// For the stacks' Services: the labels by which a monitor knows Git's Service of the set's name.
    pub service_labels: BTreeMap<String, String>,
    pub budget: Option<Original>,
    /// A workload beside the set is at fault, and the budget may select its pods too.
    pub is_in_doubt: bool,
    /// A HorizontalPodAutoscaler or a ScaledObject.
    pub autoscaler: Option<Original>,
    pub verticals: Vec<Original>,
    /// Each with the kinds, of the set's Service and routes, that it names.
    pub policies: Vec<(Original, BTreeSet<Kind>)>,
    /// The objects beside the set that are at fault. A copy of one must not pass for unwanted.
    pub broken: BTreeMap<ObjectKey, Fault>,
    pub warnings: Vec<Fault>,
}

impl Companions {
    pub const NONE: Self = Self {
        main_service: MainService::Set,
        services: BTreeMap::new(),
        dead_ends: Vec::new(),
        service_labels: BTreeMap::new(),
        budget: None,
        is_in_doubt: false,
        autoscaler: None,
        verticals: Vec::new(),
        policies: Vec::new(),
        broken: BTreeMap::new(),
        warnings: Vec::new(),
    };

    pub fn originals(&self) -> impl Iterator<Item = &Original> {
        let policies = self.policies.iter().map(|(original, _)| original);
        (self
            .budget
            .iter()
            .chain(&self.autoscaler)
            .chain(&self.verticals))
        .chain(policies)
    }

    /// The policies that name the set's Service, or its route of this kind.
    pub fn policies_of(&self, kind: Kind) -> impl Iterator<Item = &Original> {
        let naming = self
            .policies
            .iter()
            .filter(move |(_, kinds)| kinds.contains(&kind));
        naming.map(|(original, _)| original)
    }
}

impl Default for Companions {
    fn default() -> Self {
        Self::NONE
    }
}

pub fn main_service(set: &SetId) -> ObjectKey {
    set.beside(Kind::SERVICE, &identity::dashed(&set.name))
}

pub fn may_follow(document: &Document) -> bool {
    document.annotation(marks::FOLLOW) != Some("false")
}

/// All companions of a commit.
#[derive(Default)]
pub struct Index {
    /// No document for an object whose file does not parse.
    parts: BTreeMap<ObjectKey, (Option<Arc<Document>>, Part)>,
    found: find::Found,
}

impl Index {
    /// Returns the sets whose companions have changed, and the objects whose role has. With
    /// `edited`, no other object differs from the last snapshot's.
    pub fn advance(
        &mut self,
        snapshot: &Snapshot,
        edited: Option<&[&ObjectKey]>,
    ) -> (Vec<SetId>, Vec<ObjectKey>) {
        if !self.read(snapshot, edited) {
            return Default::default();
        }
        let before = std::mem::replace(&mut self.found, find::all(&self.parts, snapshot));
        (
            differing(&before.sets, &self.found.sets),
            differing(&before.roles, &self.found.roles),
        )
    }

    /// Returns whether anything has changed that matters here. A release seldom does, and so costs
    /// no search of the whole repository.
    fn read(&mut self, snapshot: &Snapshot, edited: Option<&[&ObjectKey]>) -> bool {
        let count = self.parts.len();
        let due: Vec<_> = match edited {
            Some(keys) => (keys.iter())
                .filter_map(|key| Some((*key, Ok(snapshot.objects.get(key)?))))
                .collect(),
            None => {
                (self.parts).retain(|key, _| {
                    snapshot.objects.contains_key(key) || snapshot.held.contains_key(key)
                });
                let valid = snapshot.objects.iter().map(|(key, it)| (key, Ok(it)));
                valid
                    .chain(snapshot.held.iter().map(|(key, fault)| (key, Err(fault))))
                    .collect()
            }
        };
        let mut has_changed = self.parts.len() != count;
        for (key, found) in due
            .into_iter()
            .filter(|(key, _)| part::may_matter(&key.kind))
        {
            let old = self.parts.get(key);
            let (document, part) = match (found, old) {
                (Ok(new), Some((Some(old), _))) if Arc::ptr_eq(old, new) => continue,
                (Ok(new), _) => (Some(new.clone()), Part::read(key, new)),
                (Err(fault), _) => (None, Part::Broken(fault.clone().into())),
            };
            let is_inert = matches!(
                part,
                Part::Set(_) | Part::Workload(_) | Part::Broken(_) | Part::Other
            );
            has_changed |= !(is_inert && old.is_some_and(|(_, old)| *old == part));
            self.parts.insert(key.clone(), (document, part));
        }
        has_changed
    }

    pub fn of(&self, set: &SetId) -> Option<&Arc<Companions>> {
        self.found.sets.get(set)
    }

    pub fn role(&self, key: &ObjectKey) -> Option<&Role> {
        self.found.roles.get(key)
    }

    pub fn roles(&self) -> impl Iterator<Item = (&ObjectKey, &Role)> {
        self.found.roles.iter()
    }

    /// Whether a set or another workload there is at fault, so that no selector can be judged.
    pub fn is_in_doubt(&self, namespace: &str) -> bool {
        self.found.in_doubt.contains(namespace)
    }
}

fn differing<K: Ord + Clone, V: PartialEq>(one: &BTreeMap<K, V>, other: &BTreeMap<K, V>) -> Vec<K> {
    let keys = BTreeSet::from_iter(one.keys().chain(other.keys())).into_iter();
    keys.filter(|key| one.get(key) != other.get(key))
        .cloned()
        .collect()
}
