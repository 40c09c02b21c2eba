//! The versions of ConfigMaps and Secrets that are not ours.
//!
//! A watch is a connection, and cannot select several names. So one watch of metadata covers a
//! kind in the whole cluster, or in one `--namespace`. Only names and versions are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Call, CallId, LiveConfig};
use crate::engine::known::Known;
use crate::engine::{Effect, Object, Outbox};
use crate::model::{Kind, Now, ObjectKey, marks};
use crate::plan::rules::restarts::listing;

#[derive(Clone, PartialEq)]
pub enum Version {
    Absent,
    At(String),
}

/// An empty namespace stands for all.
pub type Scope = (Kind, Arc<str>);

pub struct Watch {
    pub call: CallId,
    /// None until it has listed.
    pub versions: Option<Versions>,
    /// Why it has not listed.
    pub trouble: Option<String>,
}

/// By namespace and name.
#[derive(Default)]
pub struct Versions(BTreeMap<Arc<str>, BTreeMap<Arc<str>, Seen>>);

pub struct Seen {
    version: u64,
    /// An agent's state or key, or a stack's copy. `.*` must not restart pods for those.
    is_an_agents: bool,
}

pub enum Change {
    Listed(Versions),
    Put(Seen, ObjectKey),
    Gone(ObjectKey),
    Failed(String),
}

impl Seen {
    pub fn of(object: &Object) -> Self {
        let is_labelled = (object.content.iter()).any(|content| content.mentions(marks::AGENT));
        Self {
            version: object.version,
            is_an_agents: is_labelled && !object.is_manifest,
        }
    }
}

impl Versions {
    pub fn of(&self, key: &ObjectKey) -> Version {
        let names = self.0.get(&key.namespace);
        let seen = names.and_then(|names| names.get(&key.name));
        seen.map_or(Version::Absent, |it| Version::At(it.version.to_string()))
    }

    pub fn names(&self, namespace: &str) -> Vec<Arc<str>> {
        let all = self.0.get(namespace).into_iter().flatten();
        let theirs = all.filter(|(_, seen)| !seen.is_an_agents);
        theirs.map(|(name, _)| name.clone()).collect()
    }

    /// Returns whether the name is new.
    pub fn put(&mut self, key: &ObjectKey, seen: Seen) -> bool {
        let names = self.0.entry(key.namespace.clone()).or_default();
        names.insert(key.name.clone(), seen).is_none()
    }

    fn remove(&mut self, key: &ObjectKey) {
        if let Some(names) = self.0.get_mut(&key.namespace) {
            names.remove(&key.name);
            if names.is_empty() {
                self.0.remove(&key.namespace);
            }
        }
    }
}

/// The scope that the agent's own objects are watched in, so that it needs no further right.
pub fn scope_of(key: &ObjectKey, known: &Known) -> Scope {
    let namespace = (!known.config.namespaces.is_empty()).then(|| key.namespace.clone());
    (key.kind.clone(), namespace.unwrap_or_default())
}

impl LiveConfig {
    pub(super) fn on_change(&mut self, scope: &Scope, change: Change, known: &Known, now: Now) {
        let Some(watch) = self.watches.get_mut(scope) else {
            return;
        };
        let all = || Vec::from_iter(self.objects.keys().cloned());
        let mut affected = match (change, &mut watch.versions) {
            (Change::Listed(versions), _) => {
                (watch.versions, watch.trouble) = (Some(versions), None);
                all()
            }
            (Change::Put(seen, key), Some(versions)) => match versions.put(&key, seen) {
                true => vec![listing(&key.kind, &key.namespace), key],
                false => vec![key],
            },
            (Change::Gone(key), Some(versions)) => {
                versions.remove(&key);
                vec![listing(&key.kind, &key.namespace), key]
            }
            // It lists again, as the watches of our own objects do.
            (Change::Failed(why), Some(_)) => {
                return tracing::debug!("the watch of each {} broke: {why}", scope.0);
            }
            (Change::Failed(why), None) if watch.trouble.as_ref() != Some(&why) => {
                watch.trouble = Some(why);
                all()
            }
            _ => return,
        };
        affected.retain(|key| self.watch_for(key, known).as_ref() == Some(scope));
        affected
            .iter()
            .for_each(|key| self.mark_stale(key, known, now));
    }

    fn watch_for(&self, key: &ObjectKey, known: &Known) -> Option<Scope> {
        (self.objects.get(key)?.is_watched).then(|| scope_of(key, known))
    }

    pub(super) fn end_unused_watches(&mut self, known: &Known, out: &mut Outbox) {
        let used = (self.objects.keys()).filter_map(|key| self.watch_for(key, known));
        let used = BTreeSet::from_iter(used);
        let unused = self
            .watches
            .extract_if(.., |scope, _| !used.contains(scope));
        (out.effects).extend(unused.map(|(_, watch)| Effect::Config(watch.call, Call::Stop)));
    }
}
