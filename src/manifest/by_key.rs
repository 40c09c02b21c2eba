//! A commit's documents by their keys. Most commits edit a few objects and add none, so snapshots
//! share their keys, and two that do are compared in microseconds.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Document;
use crate::model::{Kind, ObjectKey};

#[derive(Clone, Debug, Default)]
pub struct ByKey {
    /// Sorted.
    keys: Arc<[ObjectKey]>,
    documents: Arc<[Arc<Document>]>,
}

impl From<BTreeMap<ObjectKey, Arc<Document>>> for ByKey {
    fn from(all: BTreeMap<ObjectKey, Arc<Document>>) -> Self {
        let (keys, documents): (Vec<_>, Vec<_>) = all.into_iter().unzip();
        Self {
            keys: keys.into(),
            documents: documents.into(),
        }
    }
}

impl ByKey {
    pub fn get(&self, key: &ObjectKey) -> Option<&Arc<Document>> {
        self.documents.get(self.keys.binary_search(key).ok()?)
    }

    pub fn contains_key(&self, key: &ObjectKey) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &ObjectKey> + Clone {
        self.keys.iter()
    }

    pub fn values(&self) -> impl Iterator<Item = &Arc<Document>> + Clone {
        self.documents.iter()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&ObjectKey, &Arc<Document>)> + Clone {
        self.keys().zip(self.values())
    }

    pub fn of_kind<'a>(
        &'a self,
        kind: &Kind,
        namespace: &str,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a Arc<Document>)> + use<'a> {
        let order = |key: &ObjectKey| (&key.kind, &*key.namespace).cmp(&(kind, namespace));
        let start = self.keys.partition_point(|key| order(key).is_lt());
        let end = self.keys.partition_point(|key| order(key).is_le());
        self.keys[start..end].iter().zip(&self.documents[start..])
    }

    /// Each once.
    pub fn kinds(&self) -> impl Iterator<Item = &Kind> {
        let next = |kind: &&Kind| {
            let place = self.keys.partition_point(|key| key.kind <= **kind);
            Some(&self.keys.get(place)?.kind)
        };
        std::iter::successors(self.keys.first().map(|key| &key.kind), next)
    }

    pub fn has_keys_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.keys, &other.keys) || self.keys == other.keys
    }

    /// The keys that only one of the two has, or that come from another reading of a file.
    pub fn differing<'a>(&'a self, other: &'a Self) -> Vec<&'a ObjectKey> {
        if self.has_keys_of(other) {
            let pairs = self.iter().zip(other.values());
            let pairs = pairs.filter(|((_, own), its)| !Arc::ptr_eq(own, its));
            return Vec::from_iter(pairs.map(|((key, _), _)| key));
        }
        let own = self.iter();
        let own = own.filter(|(key, own)| !other.get(key).is_some_and(|it| Arc::ptr_eq(own, it)));
        let others = other.keys().filter(|key| !self.contains_key(key));
        Vec::from_iter(own.map(|(key, _)| key).chain(others))
    }

    /// With each first document replaced by the second. None if one of the first is not here.
    pub(super) fn replacing(&self, pairs: &[(&Arc<Document>, &Arc<Document>)]) -> Option<Self> {
        let mut new = BTreeMap::from_iter(pairs.iter().map(|(old, new)| (Arc::as_ptr(old), *new)));
        let documents = (self.values()).map(|it| new.remove(&Arc::as_ptr(it)).unwrap_or(it));
        let documents = documents.cloned().collect();
        new.is_empty().then(|| Self {
            keys: self.keys.clone(),
            documents,
        })
    }
}
