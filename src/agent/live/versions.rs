//! The versions of ConfigMaps and Secrets that are not ours.
//!
//! A watch is a connection, and cannot select several names. So one watch of metadata covers a
//! kind in the whole cluster, or in one `--namespace`. Only names and versions are kept.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use futures::StreamExt;

use super::calls::{News, Task, Version};
use crate::agent::Agent;
use crate::cluster::watch::{Change, Select, changes};
use crate::cluster::{Object, Resource};
use crate::model::marks;
use crate::model::names::{Kind, ObjectKey};
use crate::plan::stamps::listing;

/// An empty namespace stands for all.
pub type Scope = (Kind, Arc<str>);

pub struct Watch {
    pub task: Task,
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

pub enum Event {
    Listed(Versions),
    Put(ObjectKey, Seen),
    Gone(ObjectKey),
    Failed(String),
}

impl Seen {
    fn of(object: &Object) -> Self {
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
    fn put(&mut self, key: &ObjectKey, seen: Seen) -> bool {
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

impl Agent {
    /// The scope that the agent's own objects are watched in, so it needs no further right.
    pub(super) fn scope_of(&self, key: &ObjectKey) -> Scope {
        match self.options.namespaces.is_empty() {
            true => (key.kind.clone(), "".into()),
            false => (key.kind.clone(), key.namespace.clone()),
        }
    }

    pub(super) fn watch_versions(&mut self, scope: Scope) {
        let Some(resource) = Resource::known(&scope.0) else {
            return;
        };
        let mut stream = changes(&self.api, &resource, &scope.1, &Select::All);
        let watched = scope.clone();
        let task = self.start_task(|tell| async move {
            let mut list: Option<Versions> = None;
            while let Some(change) = stream.next().await {
                let event = match (change, &mut list) {
                    (Change::Listing, _) => {
                        list = Some(Versions::default());
                        continue;
                    }
                    (Change::Put(object), Some(list)) => {
                        list.put(&object.key, Seen::of(&object));
                        continue;
                    }
                    (Change::Listed, _) => Event::Listed(list.take().unwrap_or_default()),
                    (Change::Put(object), None) => {
                        Event::Put(object.key.clone(), Seen::of(&object))
                    }
                    (Change::Gone(object), _) => Event::Gone(object.key),
                    (Change::Failed(failure), _) if failure.code == 410 => continue,
                    (Change::Failed(failure), _) => Event::Failed(failure.explain()),
                };
                tell(News::Watched(watched.clone(), event));
            }
        });
        let watch = Watch {
            task,
            versions: None,
            trouble: None,
        };
        self.live.watches.insert(scope, watch);
    }

    pub(super) fn hear_versions(&mut self, scope: &Scope, event: Event) {
        let Some(watch) = self.live.watches.get_mut(scope) else {
            return;
        };
        let all = || Vec::from_iter(self.live.objects.keys().cloned());
        let mut touched = match (event, &mut watch.versions) {
            (Event::Listed(versions), _) => {
                (watch.versions, watch.trouble) = (Some(versions), None);
                all()
            }
            (Event::Put(key, seen), Some(versions)) => match versions.put(&key, seen) {
                true => vec![listing(&key.kind, &key.namespace), key],
                false => vec![key],
            },
            (Event::Gone(key), Some(versions)) => {
                versions.remove(&key);
                vec![listing(&key.kind, &key.namespace), key]
            }
            // It lists again, as the watches of our own objects do.
            (Event::Failed(why), Some(_)) => {
                return tracing::debug!("the watch of each {} broke: {why}", scope.0);
            }
            (Event::Failed(why), None) if watch.trouble.as_ref() != Some(&why) => {
                watch.trouble = Some(why);
                all()
            }
            _ => return,
        };
        touched.retain(|key| self.watch_for(key).as_ref() == Some(scope));
        touched.iter().for_each(|key| self.stir(key));
    }

    fn watch_for(&self, key: &ObjectKey) -> Option<Scope> {
        let object = self.live.objects.get(key)?;
        object.is_watched.then(|| self.scope_of(key))
    }

    pub(super) fn end_unused_watches(&mut self) {
        let keys = self.live.objects.keys();
        let used = BTreeSet::from_iter(keys.filter_map(|key| self.watch_for(key)));
        self.live.watches.retain(|scope, _| used.contains(scope));
    }
}
