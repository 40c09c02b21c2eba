//! Which objects restart a workload's pods, and by which of their keys.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::Value;

use super::record::Entry;
use crate::manifest::annotations::reloader::{self, Marks, Request};
use crate::manifest::annotations::wave;
use crate::model::{Digest, Kind, ObjectKey, Timestamp};
use crate::plan::base::Ask;
use crate::plan::base::config::{Digested, Digests, Followed};
use crate::release::{Stack, identity, references};

pub struct Uses {
    /// An object comes twice if pods refer to it and Reloader's list names it.
    pub objects: Vec<(ObjectKey, Use)>,
    /// The `listing` of each kind that Reloader's list has a pattern for.
    pub listings: Vec<ObjectKey>,
    /// It has an annotation that asks for restarts.
    pub is_opted_in: bool,
}

/// All references to one object taken together, or its place in Reloader's list.
#[derive(Default)]
pub struct Use {
    sees_all: bool,
    keys: BTreeSet<String>,
    is_required: bool,
    required_keys: BTreeSet<String>,
    by_wave: bool,
    by_stack: bool,
    pub by_reloader: Option<Reason>,
    heeds_ignore: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Reason {
    Auto,
    Search,
    Name,
    Pattern,
}

/// Stands for the names of all objects of a kind in a namespace.
pub fn listing(kind: &Kind, namespace: &str) -> ObjectKey {
    ObjectKey::new(kind.clone(), namespace, "")
}

impl Uses {
    /// `names` answers for a `listing`.
    pub fn of<'a>(
        namespace: &str,
        template: &Value,
        annotation: &dyn Fn(&str) -> Option<&'a str>,
        stack: Option<&Stack>,
        names: &dyn Fn(&ObjectKey) -> Vec<Arc<str>>,
    ) -> Self {
        let by_wave = annotation(wave::OPT_IN) == Some("true");
        let requests = reloader::KINDS.map(|kind| (Request::of(&kind, annotation, template), kind));
        let heeds_ignore = requests.iter().any(|(request, _)| request.is_made());
        let mut uses = Self {
            objects: Vec::new(),
            listings: Vec::new(),
            is_opted_in: by_wave || heeds_ignore,
        };
        let is_copy = |kind: &Kind, name: &str| {
            let mut copies = stack.iter().flat_map(|stack| stack.copy_names());
            copies.any(|copy| copy == (kind.clone(), name))
        };
        for (key, mut usage) in referred_to(namespace, template, annotation, by_wave) {
            let request = requests.iter().find(|(_, kind)| *kind == key.kind);
            if let Some((request, _)) = request.filter(|(it, _)| !it.excludes(&key.name)) {
                usage.by_stack = stack.is_some();
                usage.by_reloader = (request.auto.then_some(Reason::Auto))
                    .or(request.search.then_some(Reason::Search));
            }
            (usage.by_wave, usage.heeds_ignore) = (by_wave, heeds_ignore);
            if usage.may_count(true) && !is_copy(&key.kind, &key.name) {
                uses.objects.push((key, usage));
            }
        }
        for (request, kind) in &requests {
            let (patterns, mut listed) = (request.patterns(), BTreeMap::new());
            if !patterns.is_empty() {
                let all = listing(kind, namespace);
                let mut found = names(&all);
                found.retain(|name| patterns.iter().any(|pattern| pattern.is_match(name)));
                listed.extend(found.into_iter().map(|name| (name, Reason::Pattern)));
                uses.listings.push(all);
            }
            listed.extend(request.names().map(|name| (name.into(), Reason::Name)));
            // A change of what is copied makes a new stack, and leaves this one as it is.
            let is_copied = |name: &str| {
                stack.is_some_and(|stack| is_copy(kind, &identity::copy_name(name, &stack.digest)))
            };
            listed.retain(|name, _| !request.excludes(name) && !is_copied(name));
            uses.objects
                .extend(listed.into_iter().map(|(name, reason)| {
                    let usage = Use {
                        sees_all: true,
                        by_reloader: Some(reason),
                        heeds_ignore,
                        ..Use::default()
                    };
                    (ObjectKey::new(kind.clone(), namespace, &name), usage)
                }));
        }
        uses
    }

    pub fn asks(&self) -> impl Iterator<Item = Ask> {
        (self.followed().into_iter()).map(|(key, outside_git)| Ask::Config(key, outside_git))
    }

    pub fn followed(&self) -> Followed {
        let mut followed = Followed::from_iter(self.listings.iter().map(|key| (key.clone(), true)));
        for (key, usage) in &self.objects {
            *followed.entry(key.clone()).or_default() |= usage.may_count(false);
        }
        followed
    }
}

/// By the pod template, or as Wave's extras.
fn referred_to<'a>(
    namespace: &str,
    template: &Value,
    annotation: &dyn Fn(&str) -> Option<&'a str>,
    by_wave: bool,
) -> BTreeMap<ObjectKey, Use> {
    let mut objects = BTreeMap::<ObjectKey, Use>::new();
    for reference in references::find(template) {
        let key = ObjectKey::new(reference.kind, namespace, &reference.name);
        let entry = objects.entry(key).or_default();
        entry.sees_all |= reference.keys.is_none();
        let keys = reference.keys.unwrap_or_default();
        if !reference.optional {
            entry.is_required = true;
            entry.required_keys.extend(keys.iter().cloned());
        }
        entry.keys.extend(keys);
    }
    for (name, kind) in wave::EXTRAS.iter().filter(|_| by_wave) {
        for extra in wave::names(annotation(name).unwrap_or_default(), Some(namespace)) {
            let key = ObjectKey::new(kind.clone(), namespace, extra);
            objects.entry(key).or_default().sees_all = true;
        }
    }
    // No object has such a name.
    objects.retain(|key, _| crate::model::is_dns_name(&key.name));
    objects
}

impl Use {
    /// Whether the object is worth reading.
    pub fn may_count(&self, is_in_git: bool) -> bool {
        self.by_reloader.is_some() || self.counts_without_reloader(is_in_git)
    }

    pub fn counts_without_reloader(&self, is_in_git: bool) -> bool {
        self.by_wave || (self.by_stack && is_in_git)
    }

    /// Whether a change of the object restarts pods.
    pub fn counts(&self, is_in_git: bool, marks: Marks) -> bool {
        let by_reloader =
            (self.by_reloader).is_some_and(|it| it != Reason::Search || marks.is_match);
        match self.heeds_ignore && marks.is_ignored {
            true => self.by_wave,
            false => by_reloader || self.counts_without_reloader(is_in_git),
        }
    }

    /// A listed object has an entry of its own, for all its keys. Were they added to the entry for
    /// the pod's references, that would change, and the list alone would restart the pods.
    pub fn entry_name(&self, key: &ObjectKey) -> String {
        match self.by_reloader {
            Some(Reason::Name | Reason::Pattern) => format!("{}/{}/*", key.kind, key.name),
            _ => format!("{}/{}", key.kind, key.name),
        }
    }

    pub fn sees(&self, key: &str) -> bool {
        self.sees_all || self.keys.contains(key)
    }

    fn visible<'a>(&self, reading: &'a Digests) -> Vec<(&'a String, &'a Digested)> {
        let Digests::Present { values, .. } = reading else {
            return Vec::new();
        };
        let is_seen = |(key, _): &(&String, _)| self.sees(key);
        values.iter().filter(is_seen).collect()
    }

    pub fn entry(&self, reading: &Digests) -> Entry {
        let visible = self.visible(reading);
        match reading {
            Digests::Absent if self.is_required => Entry::Absent,
            Digests::Present { values, .. }
                if !self
                    .required_keys
                    .iter()
                    .all(|key| values.contains_key(key)) =>
            {
                Entry::Incomplete
            }
            Digests::Present { key_id, .. } if !visible.is_empty() => {
                // Each value's digest covers its key too.
                let all: Vec<u8> = visible.iter().flat_map(|(_, value)| value.digest).collect();
                Entry::Values {
                    key: key_id.clone(),
                    digest: Digest::of(&all).as_str().chars().take(16).collect(),
                }
            }
            _ => Entry::Empty,
        }
    }

    /// The latest second in which a visible value may have changed.
    pub fn written(&self, reading: &Digests) -> Option<Timestamp> {
        let visible = self.visible(reading);
        visible.iter().map(|(_, value)| value.written).max()
    }
}
