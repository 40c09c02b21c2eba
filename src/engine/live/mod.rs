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

pub use calls::{Call, CallId, News};
pub use key::Key;
pub use versions::{Change, Scope, Seen, Versions};

use super::known::Known;
use super::units::Units;
use super::{Outbox, Unit};
use crate::manifest::Lookup;
use crate::model::{Now, ObjectKey, Tick, Timestamp, after};
use crate::plan::base::Ask;
use crate::plan::base::config::{Digests, Followed, Source, Sources};
use crate::plan::rules::restarts::{QUIET, listing};
use versions::{Version, Watch, scope_of};

/// Each holds a whole object for a moment, of up to 1 MiB.
const READS_AT_ONCE: usize = 8;
const RETRY: Duration = Duration::from_secs(5);

#[derive(Default)]
pub struct LiveConfig {
    pub key_error: Option<String>,
    /// When to try again what has failed.
    pub retry: Option<Tick>,
    key: Option<Key>,
    /// It has been loaded in this term, and its Secret has not changed since.
    is_key_current: bool,
    key_call: Option<CallId>,
    has_key_failed: bool,
    followed: BTreeMap<Unit, Followed>,
    objects: BTreeMap<ObjectKey, Object>,
    /// The objects whose source may be behind.
    stale: BTreeSet<ObjectKey>,
    /// The objects that have lost a user.
    released: BTreeSet<ObjectKey>,
    /// Each with the version that it is for.
    reads: BTreeMap<ObjectKey, (CallId, Version)>,
    watches: BTreeMap<Scope, Watch>,
    /// When the first plan of this term was made.
    began: Option<Timestamp>,
    last_call: CallId,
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
    fn note(&mut self, reading: Digests, now: Timestamp) {
        let source = Arc::make_mut(&mut self.source);
        if source.reading.as_ref() != Some(&reading) {
            let (first, last) = source.changes;
            source.changes = (
                if now >= after(last, QUIET) {
                    now
                } else {
                    first
                },
                now,
            );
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
    /// Another leader may stamp newer values, and our old readings would take its restarts back.
    pub fn end_term(&mut self, known: &Known, out: &mut Outbox) {
        self.objects.clear();
        self.end_unused_watches(known, out);
        *self = Self {
            key: self.key.take(),
            last_call: self.last_call,
            ..Self::default()
        };
    }

    pub fn is_settled(&self) -> bool {
        self.stale.is_empty()
    }

    pub fn is_settled_for(&self, unit: &Unit) -> bool {
        let mut keys = self.followed.get(unit).into_iter().flat_map(BTreeMap::keys);
        !keys.any(|key| self.stale.contains(key))
    }

    /// The plain workloads that may restart when the object changes.
    pub fn plain_users(&self, key: &ObjectKey) -> impl Iterator<Item = &ObjectKey> {
        let users = self
            .objects
            .get(key)
            .into_iter()
            .flat_map(|it| it.users.keys());
        users.filter_map(|unit| match unit {
            Unit::Manifest(key) => Some(key),
            _ => None,
        })
    }

    pub fn sources(&self, unit: &Unit) -> Sources {
        let keys = self.followed.get(unit).into_iter().flat_map(BTreeMap::keys);
        (keys.filter_map(|key| Some((key.clone(), self.objects.get(key)?.source.clone()))))
            .collect()
    }

    /// Git or the cluster may have changed the object, so new pods wait until it has been read.
    pub fn mark_stale(&mut self, key: &ObjectKey, known: &Known, now: Now) {
        self.is_key_current &= *key != known.config.key_secret;
        if let Some(object) = self.objects.get_mut(key) {
            let source = Arc::make_mut(&mut object.source);
            source.is_in_git = !matches!(known.catalog.snapshot.lookup(key), Lookup::Absent);
            source.leading_since = self.began.unwrap_or_default();
            source.pending_since.get_or_insert(now.wall);
            self.stale.insert(key.clone());
        }
    }

    /// Takes note of the objects that a unit's latest plan asks for.
    pub fn follow(&mut self, unit: &Unit, asks: &[Ask], known: &Known, now: Now) {
        let before = self.followed.remove(unit).unwrap_or_default();
        let followed = Followed::from_iter(asks.iter().filter_map(|ask| match ask {
            Ask::Config(key, outside_git) => Some((key.clone(), *outside_git)),
            _ => None,
        }));
        self.began.get_or_insert(now.wall);
        for key in before.keys().filter(|key| !followed.contains_key(key)) {
            if let Some(object) = self.objects.get_mut(key) {
                object.users.remove(unit);
                self.released.insert(key.clone());
            }
        }
        for (key, outside_git) in &followed {
            if before.get(key) != Some(outside_git) {
                let object = self.objects.entry(key.clone()).or_default();
                object.users.insert(unit.clone(), *outside_git);
                self.mark_stale(key, known, now);
            }
        }
        if !followed.is_empty() {
            self.followed.insert(unit.clone(), followed);
        }
    }

    /// Starts the calls that are due, and has the users of each object that is current again planned.
    pub fn start_due_calls(&mut self, known: &Known, units: &Units, now: Now, out: &mut Outbox) {
        if self.retry.take_if(|time| *time <= now.tick).is_some() {
            if std::mem::take(&mut self.has_key_failed) {
                self.is_key_current = false;
                match self.objects.is_empty() {
                    true => self.key_error = None,
                    false => self.confirm_key(out),
                }
            }
            self.read_again(|object| object.has_read_failed, known, now);
        }
        if self.key.is_some() && !self.objects.is_empty() {
            self.confirm_key(out);
        }
        let count = self.objects.len();
        // A plan that ends early follows nothing, and the next may follow it all again.
        if units.is_idle() {
            for key in std::mem::take(&mut self.released) {
                if (self.objects.get(&key)).is_some_and(|object| object.users.is_empty()) {
                    self.objects.remove(&key);
                    self.reads.remove(&key);
                }
            }
        }
        let mut users = BTreeSet::new();
        for key in std::mem::take(&mut self.stale) {
            let is_being_written = units.is_being_written(&Unit::Manifest(key.clone()));
            if !self.catch_up(&key, is_being_written, known, now, out) {
                self.stale.insert(key);
            } else if let Some(object) = self.objects.get_mut(&key) {
                Arc::make_mut(&mut object.source).pending_since = None;
                users.extend(object.users.keys().cloned());
            }
        }
        if !users.is_empty() || self.objects.len() < count {
            self.end_unused_watches(known, out);
        }
        out.due.extend(users);
    }

    fn read_again(&mut self, which: impl Fn(&Object) -> bool, known: &Known, now: Now) {
        let mut keys = Vec::new();
        for (key, object) in self.objects.iter_mut().filter(|(_, object)| which(object)) {
            object.read = None;
            keys.push(key.clone());
        }
        keys.iter().for_each(|key| self.mark_stale(key, known, now));
    }

    /// Takes the next step for one object. Returns whether its source is as current as it can be.
    fn catch_up(
        &mut self,
        key: &ObjectKey,
        is_being_written: bool,
        known: &Known,
        now: Now,
        out: &mut Outbox,
    ) -> bool {
        let Some(object) = self.objects.get_mut(key) else {
            return true;
        };
        if !object.source.is_in_git && !object.users.values().any(|outside_git| *outside_git) {
            *object = Object {
                users: std::mem::take(&mut object.users),
                ..Object::default()
            };
            self.reads.remove(key);
            return true;
        }
        if is_being_written || self.reads.contains_key(key) {
            return false;
        }
        let own = known.cache.manifest(key);
        object.is_watched = own.is_none();
        let scope = scope_of(key, known);
        let version = match (own, self.watches.get(&scope)) {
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
                let call = self.call(Call::Watch(scope.clone()), out);
                self.watches.insert(
                    scope,
                    Watch {
                        call,
                        versions: None,
                        trouble: None,
                    },
                );
                return false;
            }
        };
        if object.read.as_ref() == Some(&version) {
            return true;
        }
        if version == Version::Absent {
            object.note(Digests::Absent, now.wall);
            (object.read, object.has_read_failed) = (Some(version), false);
            return true;
        }
        self.confirm_key(out);
        match self.key.clone() {
            _ if self.key_call.is_some() => false,
            // The key has failed to load. The object is read once it has.
            None => true,
            Some(secret) => {
                if self.reads.len() < READS_AT_ONCE {
                    let call = self.call(Call::Read(key.clone(), secret), out);
                    self.reads.insert(key.clone(), (call, version));
                }
                false
            }
        }
    }
}
