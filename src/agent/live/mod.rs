//! Follows the ConfigMaps and Secrets that pods use live, and hands their digests to the planner.
//!
//! Our own objects are in the cache already. Of any other, a watch of metadata tells. An
//! object is read when its version changes, and only digests of its values are kept.

mod calls;
mod key;
mod versions;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Agent, Unit};
use crate::manifest::Lookup;
use crate::model::names::{self, Kind, ObjectKey};
use crate::plan::stamps::{Followed, QUIET, Reading, Source, Sources, listing};
use calls::{Task, Version};
use key::Key;
use versions::{Scope, Watch};

pub use calls::Message;

/// Each holds a whole object for a moment, of up to 1 MiB.
const READS_AT_ONCE: usize = 8;
const RETRY: Duration = Duration::from_secs(5);

pub struct LiveConfig {
    key_place: ObjectKey,
    key: Option<Key>,
    /// It has not been fetched in this term, or its Secret has changed since.
    is_key_in_doubt: bool,
    key_task: Option<Task>,
    has_key_failed: bool,
    followed: BTreeMap<Unit, Followed>,
    objects: BTreeMap<ObjectKey, Object>,
    /// The objects whose source may be behind.
    stirred: BTreeSet<ObjectKey>,
    /// The objects that have lost a user.
    released: BTreeSet<ObjectKey>,
    reads: BTreeMap<ObjectKey, Task>,
    watches: BTreeMap<Scope, Watch>,
    /// When the first plan of this term was made.
    began: Option<Timestamp>,
    /// When to try again what has failed.
    retry: Option<Instant>,
    tasks_started: u64,
}

#[derive(Default)]
struct Object {
    /// Each with whether it follows the object even outside Git.
    users: BTreeMap<Unit, bool>,
    source: Arc<Source>,
    /// Its version comes from a `Watch`, and not from the cache.
    is_watched: bool,
    /// The version for which the last read was made.
    read: Option<Version>,
    has_read_failed: bool,
    /// The failure that was logged last.
    trouble: Option<String>,
}

impl Object {
    fn note(&mut self, reading: Reading) {
        let (source, now) = (Arc::make_mut(&mut self.source), Timestamp::now());
        if source.reading.as_ref() != Some(&reading) {
            let (first, last) = source.changes;
            let was_quiet = now >= crate::model::time::after(last, QUIET);
            source.changes = (if was_quiet { now } else { first }, now);
            source.reading = Some(reading);
        }
    }

    /// Logs a failure when it begins, changes or ends, however often it is met.
    fn set_trouble(&mut self, key: &ObjectKey, trouble: Option<String>) {
        match &trouble {
            same if *same == self.trouble => {}
            Some(why) => tracing::warn!("no pod restarts for {key} while it cannot be read: {why}"),
            None => tracing::info!("{key} can be read again"),
        }
        self.trouble = trouble;
    }
}

impl LiveConfig {
    pub fn new(state_namespace: &str, agent: &str) -> Self {
        let name = format!("{}-key", names::agent_name(agent));
        Self::at(
            ObjectKey::new(Kind::SECRET, state_namespace, &name),
            None,
            0,
        )
    }

    fn at(key_place: ObjectKey, key: Option<Key>, tasks_started: u64) -> Self {
        Self {
            key_place,
            key,
            is_key_in_doubt: true,
            key_task: None,
            has_key_failed: false,
            followed: BTreeMap::new(),
            objects: BTreeMap::new(),
            stirred: BTreeSet::new(),
            released: BTreeSet::new(),
            reads: BTreeMap::new(),
            watches: BTreeMap::new(),
            began: None,
            retry: None,
            tasks_started,
        }
    }

    /// Another leader may stamp newer values, and our old readings would take its restarts back.
    pub fn end_term(&mut self) {
        *self = Self::at(self.key_place.clone(), self.key.take(), self.tasks_started);
    }

    pub fn is_settled(&self) -> bool {
        self.stirred.is_empty()
    }

    pub fn next_time(&self) -> Option<Instant> {
        self.retry
    }

    fn retry_later(&mut self) {
        self.retry.get_or_insert(Instant::now() + RETRY);
    }
}

impl Agent {
    /// None for a standby, which reads no Secret.
    pub(super) fn sources(&self, unit: &Unit) -> Option<Sources> {
        let keys = self
            .live
            .followed
            .get(unit)
            .into_iter()
            .flat_map(BTreeMap::keys);
        let source =
            |key: &ObjectKey| Some((key.clone(), self.live.objects.get(key)?.source.clone()));
        self.commits
            .may_act()
            .then(|| keys.filter_map(source).collect())
    }

    /// Git or the cluster may have changed it.
    pub(super) fn stir(&mut self, key: &ObjectKey) {
        self.live.is_key_in_doubt |= *key == self.live.key_place;
        if let Some(object) = self.live.objects.get_mut(key) {
            let source = Arc::make_mut(&mut object.source);
            source.is_in_git = !matches!(self.revision.snapshot.lookup(key), Lookup::Absent);
            source.leading_since = self.live.began.unwrap_or_default();
            source.pending_since.get_or_insert_with(Timestamp::now);
            self.live.stirred.insert(key.clone());
        }
    }

    /// Takes note of what a unit's latest plan follows.
    pub(super) fn follow(&mut self, unit: &Unit, followed: Followed) {
        let before = self.live.followed.remove(unit).unwrap_or_default();
        if !self.commits.may_act() {
            return;
        }
        self.live.began.get_or_insert_with(Timestamp::now);
        for key in before.keys().filter(|key| !followed.contains_key(key)) {
            if let Some(object) = self.live.objects.get_mut(key) {
                object.users.remove(unit);
                self.live.released.insert(key.clone());
            }
        }
        for (key, outside_git) in &followed {
            if before.get(key) != Some(outside_git) {
                let object = self.live.objects.entry(key.clone()).or_default();
                object.users.insert(unit.clone(), *outside_git);
                self.stir(key);
            }
        }
        if !followed.is_empty() {
            self.live.followed.insert(unit.clone(), followed);
        }
    }

    /// Starts the calls that are due. Returns whether it has given anything to plan.
    pub(super) fn tend_live_config(&mut self, now: Instant) -> bool {
        if self.live.retry.take_if(|time| *time <= now).is_some() {
            if std::mem::take(&mut self.live.has_key_failed) {
                self.live.is_key_in_doubt = true;
                match self.live.objects.is_empty() {
                    true => self.board.set_error("key", None),
                    false => self.confirm_key(),
                }
            }
            let objects = self.live.objects.iter_mut();
            let failed = objects.filter(|(_, object)| object.has_read_failed);
            let failed = failed.map(|(key, object)| {
                object.read = None;
                key.clone()
            });
            let failed: Vec<ObjectKey> = failed.collect();
            failed.iter().for_each(|key| self.stir(key));
        }
        if self.live.key.is_some() && !self.live.objects.is_empty() {
            self.confirm_key();
        }
        let count = self.live.objects.len();
        // A plan that ends early follows nothing, and the next may follow it all again.
        if self.queue.is_idle() {
            for key in std::mem::take(&mut self.live.released) {
                if (self.live.objects.get(&key)).is_some_and(|object| object.users.is_empty()) {
                    self.live.objects.remove(&key);
                    self.live.reads.remove(&key);
                }
            }
        }
        let mut users = BTreeSet::new();
        for key in std::mem::take(&mut self.live.stirred) {
            if !self.catch_up(&key) {
                self.live.stirred.insert(key);
            } else if let Some(object) = self.live.objects.get_mut(&key) {
                Arc::make_mut(&mut object.source).pending_since = None;
                users.extend(object.users.keys().cloned());
            }
        }
        let has_users = !users.is_empty();
        if has_users || self.live.objects.len() < count {
            self.end_unused_watches();
        }
        users.into_iter().for_each(|unit| self.touch(unit));
        has_users
    }

    /// Takes the next step for one object. Returns whether its source is as current as it can be.
    fn catch_up(&mut self, key: &ObjectKey) -> bool {
        let (unit, scope) = (Unit::Manifest(key.clone()), self.scope_of(key));
        let is_being_written = self.queue.has(&unit)
            || (self.work.get(&unit))
                .is_some_and(|work| work.is_paused() || work.is_still_trying());
        let Some(object) = self.live.objects.get_mut(key) else {
            return true;
        };
        if !object.source.is_in_git && !object.users.values().any(|outside_git| *outside_git) {
            *object = Object {
                users: std::mem::take(&mut object.users),
                ..Object::default()
            };
            self.live.reads.remove(key);
            return true;
        }
        if is_being_written || self.live.reads.contains_key(key) {
            return false;
        }
        let own = self.cache.get(key);
        let own = own.filter(|_| self.cache.set_of(key).is_none());
        object.is_watched = own.is_none();
        let version = match (own, self.live.watches.get(&scope)) {
            (Some(own), _) => Version::At(own.resource_version().into()),
            (None, Some(watch)) => {
                if !object.has_read_failed {
                    object.set_trouble(key, watch.trouble.clone());
                }
                let Some(versions) = &watch.versions else {
                    return watch.trouble.is_some();
                };
                if *key == listing(&key.kind, &key.namespace) {
                    Arc::make_mut(&mut object.source).names = Some(versions.names(&key.namespace));
                    return true;
                }
                versions.of(key)
            }
            (None, None) => {
                self.watch_versions(scope);
                return false;
            }
        };
        if object.read.as_ref() == Some(&version) {
            return true;
        }
        if version == Version::Absent {
            object.note(Reading::Absent);
            (object.read, object.has_read_failed) = (Some(version), false);
            return true;
        }
        self.confirm_key();
        match self.live.key.clone() {
            _ if self.live.key_task.is_some() => false,
            // It is read once there is a key.
            None => true,
            Some(secret) => {
                if self.live.reads.len() < READS_AT_ONCE {
                    self.read_to_digest(key, version, secret);
                }
                false
            }
        }
    }
}
