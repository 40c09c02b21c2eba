//! Our objects as last seen, by a watch or in the answer to a call, whichever is newer.
//!
//! Answers go in at once, so no plan is made from a state older than our own last write.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use super::compressed::{Compressed, Compressor};
use super::{Object, Unit};
use crate::model::{Kind, ObjectKey, SetId, Tick, json, marks};
use crate::plan::base::Live;

/// Longer than a plan's answers can take to arrive.
const TOMBSTONE_LIFE: Duration = Duration::from_secs(300);

struct Entry {
    version: u64,
    set: Option<Arc<SetId>>,
    follows: Option<Arc<SetId>>,
    content: Compressed,
    just_applied: bool,
    /// We have deleted it, and the watch has not yet said so.
    deleted: bool,
    /// A StackSet that may have an override. Each change of a set's objects asks.
    is_overridden: bool,
    /// The value of `Cache::listings` when it was last seen.
    seen_in: u32,
}

#[derive(Default)]
pub struct Cache {
    /// Pointers, because a map's nodes are half empty, and this one has eight entries for each set.
    entries: BTreeMap<Arc<ObjectKey>, Box<Entry>>,
    /// Each set's objects, and those of Git's that follow it.
    members: BTreeMap<Arc<SetId>, Vec<Arc<ObjectKey>>>,
    /// The versions at which objects went, so that a late answer does not bring one back.
    tombstones: BTreeMap<ObjectKey, u64>,
    expiries: VecDeque<(Tick, ObjectKey, u64)>,
    listings: u32,
    /// Git's objects whose label names a set.
    followers: BTreeSet<ObjectKey>,
    /// Changes whenever a StackSet or one of `manifests` comes or goes.
    pub generation: u64,
    compressor: Compressor,
}

impl Entry {
    /// Seldom needed, and so not kept beside the content.
    fn uid(&self) -> Arc<str> {
        json::text(&self.content.expand().unpack()["metadata"]["uid"]).into()
    }

    fn is_unit(&self, key: &ObjectKey) -> bool {
        self.set.is_none() || key.kind == Kind::STACK_SET
    }
}

/// The unit to plan again after a change of the object.
fn affected(key: &ObjectKey, set: Option<&SetId>) -> Unit {
    set.map_or_else(|| Unit::Manifest(key.clone()), |set| Unit::Set(set.clone()))
}

impl Cache {
    pub fn put(&mut self, object: Object, just_applied: bool) -> Vec<Unit> {
        let Object {
            key,
            uid,
            version,
            set,
            is_manifest,
            follows,
            content,
        } = object;
        let Some(content) = content else {
            return self.remove(&key);
        };
        if (self.tombstones.get(&key)).is_some_and(|gone| version < *gone) {
            return Vec::new();
        }
        if let Some(entry) = self
            .entries
            .get_mut(&key)
            .filter(|entry| version != 0 && version <= entry.version)
        {
            entry.just_applied |= just_applied && version == entry.version;
            entry.seen_in = self.listings;
            return Vec::new();
        }
        let earlier = self.entries.get(&key);
        // It stays with its set when someone strips the label.
        let set = set.or_else(|| {
            let same = earlier.filter(|it| !is_manifest && it.uid() == uid);
            same?.set.as_deref().cloned()
        });
        let deleted = earlier.is_some_and(|entry| entry.deleted && entry.uid() == uid);
        let was_unit = self.entries.get(&key).is_some_and(|it| it.is_unit(&key));
        let generation = self.generation;
        let mut all = self.remove(&key);
        all.push(affected(&key, set.as_ref()));
        all.extend(follows.clone().map(Unit::Set));
        all.dedup();
        self.followers.extend(follows.as_ref().map(|_| key.clone()));
        let shared = |set: SetId| {
            (self.members.get_key_value(&set)).map_or_else(|| set.into(), |(it, _)| it.clone())
        };
        let (set, follows) = (set.map(shared), follows.map(shared));
        let mut key = key;
        if let Some(set) = set.as_ref().filter(|it| it.namespace == key.namespace) {
            key.namespace = set.namespace.clone();
            // A stack's objects share its name.
            let mut names = self
                .members
                .get(set)
                .into_iter()
                .flatten()
                .map(|it| &it.name);
            key.name = names
                .find(|it| **it == key.name)
                .unwrap_or(&key.name)
                .clone();
        }
        let key = Arc::new(key);
        if let Some(set) = set.as_ref().or(follows.as_ref()) {
            self.members
                .entry(set.clone())
                .or_default()
                .push(key.clone());
        }
        let entry = Entry {
            is_overridden: key.kind == Kind::STACK_SET && content.mentions(marks::OVERRIDE),
            version,
            set,
            follows,
            content: self.compressor.compress(&key.kind, &content),
            just_applied,
            deleted,
            seen_in: self.listings,
        };
        self.generation = generation + u64::from(was_unit != entry.is_unit(&key));
        self.entries.insert(key, entry.into());
        all
    }

    /// A list is newer than all that was known before its mark, even where its versions are lower,
    /// as after etcd is restored from a backup.
    pub fn put_listed(&mut self, object: Object, mark: u32) -> Vec<Unit> {
        self.tombstones.remove(&object.key);
        if let Some(entry) = self
            .entries
            .get_mut(&object.key)
            .filter(|entry| entry.seen_in < mark && entry.version > object.version)
        {
            entry.version = 0;
        }
        self.put(object, false)
    }

    /// A watch has seen it go.
    pub fn on_deleted(&mut self, object: &Object, now: Tick) -> Vec<Unit> {
        while let Some((_, key, version)) = self
            .expiries
            .pop_front_if(|(since, ..)| now > *since + TOMBSTONE_LIFE)
        {
            if self.tombstones.get(&key) == Some(&version) {
                self.tombstones.remove(&key);
            }
        }
        if object.content.is_some() {
            self.tombstones.insert(object.key.clone(), object.version);
            self.expiries
                .push_back((now, object.key.clone(), object.version));
        }
        match self.entries.get(&object.key) {
            Some(entry) if entry.version > object.version => Vec::new(),
            _ => self.remove(&object.key),
        }
    }

    pub fn remove(&mut self, key: &ObjectKey) -> Vec<Unit> {
        let Some(entry) = self.entries.remove(key) else {
            return Vec::new();
        };
        self.generation += u64::from(entry.is_unit(key));
        self.followers.remove(key);
        if let Some(set) = entry.set.as_ref().or(entry.follows.as_ref())
            && let Some(members) = self.members.get_mut(set)
        {
            members.retain(|it| **it != *key);
            if members.is_empty() {
                self.members.remove(set);
            }
        }
        let own = affected(key, entry.set.as_deref());
        [own]
            .into_iter()
            .chain(entry.follows.as_deref().cloned().map(Unit::Set))
            .collect()
    }

    pub fn mark_deleted(&mut self, key: &ObjectKey, uid: &str) {
        if let Some(entry) = self
            .entries
            .get_mut(key)
            .filter(|entry| *entry.uid() == *uid)
        {
            entry.deleted = true;
        }
    }

    /// Returns the mark for `end_listing`.
    pub fn begin_listing(&mut self) -> u32 {
        self.listings += 1;
        self.listings
    }

    /// Drops what neither the list nor an answer has shown since the mark. An empty namespace
    /// stands for all.
    pub fn end_listing(&mut self, kind: &Kind, namespace: &str, mark: u32) -> Vec<Unit> {
        let unseen = self
            .range(kind, namespace)
            .filter(|(_, entry)| entry.seen_in < mark);
        let unseen: Vec<ObjectKey> = unseen.map(|(key, _)| key.clone()).collect();
        unseen.iter().flat_map(|key| self.remove(key)).collect()
    }

    fn range<'a>(
        &'a self,
        kind: &Kind,
        namespace: &'a str,
    ) -> impl Iterator<Item = (&'a ObjectKey, &'a Entry)> + use<'a> {
        let kind = kind.clone();
        let rest = self
            .entries
            .range::<ObjectKey, _>(ObjectKey::new(kind.clone(), namespace, "")..);
        let rest = rest.map(|(key, entry)| (&**key, &**entry));
        rest.take_while(move |(key, _)| {
            key.kind == kind && (namespace.is_empty() || *key.namespace == *namespace)
        })
    }

    /// An empty namespace stands for all.
    pub fn keys<'a>(
        &'a self,
        kind: &Kind,
        namespace: &'a str,
    ) -> impl Iterator<Item = &'a ObjectKey> + use<'a> {
        self.range(kind, namespace).map(|(key, _)| key)
    }

    pub fn contains(&self, key: &ObjectKey) -> bool {
        self.entries.contains_key(key)
    }

    /// Whether the word is anywhere in the object.
    pub fn mentions(&self, key: &ObjectKey, word: &str) -> bool {
        self.entries
            .get(key)
            .is_some_and(|entry| entry.content.expand().mentions(word))
    }

    pub fn uid(&self, key: &ObjectKey) -> Option<Arc<str>> {
        Some(self.entries.get(key)?.uid())
    }

    pub fn may_be_overridden(&self, set: &SetId) -> bool {
        (self.entries.get(&set.key())).is_some_and(|it| it.is_overridden)
    }

    pub fn set_of(&self, key: &ObjectKey) -> Option<&SetId> {
        self.entries.get(key)?.set.as_deref()
    }

    /// The set that an object of Git's followed when it was last applied.
    pub fn follows(&self, key: &ObjectKey) -> Option<&SetId> {
        self.entries.get(key)?.follows.as_deref()
    }

    pub fn followers(&self) -> impl Iterator<Item = &ObjectKey> {
        self.followers.iter()
    }

    /// The objects that belong to no StackSet.
    pub fn manifests(&self) -> impl Iterator<Item = &ObjectKey> {
        self.entries
            .iter()
            .filter(|(_, entry)| entry.set.is_none())
            .map(|(key, _)| &**key)
    }

    pub fn get(&self, key: &ObjectKey) -> Option<Live> {
        let entry = self.entries.get(key)?;
        let mut value = entry.content.expand().unpack();
        if entry.deleted && value["metadata"]["deletionTimestamp"].is_null() {
            json::set(&mut value, &["metadata", "deletionTimestamp"], "");
        }
        Some(Live {
            value,
            just_applied: entry.just_applied,
        })
    }

    /// None for an object of a StackSet.
    pub fn manifest(&self, key: &ObjectKey) -> Option<Live> {
        self.set_of(key).is_none().then(|| self.get(key))?
    }

    pub fn of_set(&self, set: &SetId) -> BTreeMap<ObjectKey, Live> {
        let keys = self.members.get(set).into_iter().flatten();
        keys.filter_map(|key| Some((ObjectKey::clone(key), self.get(key)?)))
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn service(name: &str, version: u64) -> Object {
        let metadata = json!({"name": name, "namespace": "n", "uid": name, "resourceVersion": version.to_string(), "labels": {"stackset": "shop"}});
        Object::new(&Kind::SERVICE, json!({"metadata": metadata}))
    }

    fn versions(cache: &Cache) -> Vec<String> {
        let objects = cache.of_set(&SetId::new("n", "shop"));
        objects
            .values()
            .map(|live| format!("{}@{}", live.name(), live.resource_version()))
            .collect()
    }

    #[test]
    fn a_late_watch_event_does_not_undo_our_write() {
        let mut cache = Cache::default();
        cache.put(service("a", 10), true);
        assert_eq!(cache.put(service("a", 9), false), []);
        assert_eq!(cache.on_deleted(&service("a", 8), Tick::default()), []);
        assert_eq!(versions(&cache), ["a@10"]);
    }

    #[test]
    fn a_late_answer_does_not_bring_back_what_was_deleted() {
        let mut cache = Cache::default();
        cache.on_deleted(&service("a", 11), Tick::default());
        cache.put(service("a", 10), true);
        assert_eq!(versions(&cache), [""; 0]);
    }

    #[test]
    fn a_list_after_a_restore_replaces_higher_versions() {
        let mut cache = Cache::default();
        cache.put(service("a", 90), false);
        let mark = cache.begin_listing();
        cache.put(service("b", 8), true);
        cache.put_listed(service("a", 5), mark);
        cache.put_listed(service("b", 6), mark);
        assert_eq!(versions(&cache), ["a@5", "b@8"]);
    }

    #[test]
    fn a_new_list_drops_what_went_meanwhile_and_keeps_what_we_just_made() {
        let mut cache = Cache::default();
        cache.put(service("gone", 1), false);
        cache.put(service("kept", 2), false);
        let mark = cache.begin_listing();
        cache.put(service("kept", 2), false);
        cache.put(service("made", 9), true);
        assert_eq!(versions(&cache).len(), 3, "half a list drops nothing");

        let affected = cache.end_listing(&Kind::SERVICE, "", mark);

        assert_eq!(affected, [Unit::Set(SetId::new("n", "shop"))]);
        assert_eq!(versions(&cache), ["kept@2", "made@9"]);
    }
}
