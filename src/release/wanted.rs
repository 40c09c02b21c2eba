//! Names in `traffic` that only history can answer.

use std::sync::Arc;

use super::stack::{Stack, templates};
use super::{config, identity, rollback};
use crate::manifest::stackset::{Rollback, StackSetSpec, TrafficEntry};
use crate::manifest::{Content, Document, Lookup, Snapshot};
use crate::model::{Kind, ObjectKey, SetId};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Wanted {
    pub set: SetId,
    /// `<set>-<version>` or a stack's full name, as written.
    pub name: String,
    /// A pinned commit, as written.
    pub commit: Option<String>,
    /// With it, the question is which earlier template has ended this rollback for the stack `name`.
    pub rollback: Option<Rollback>,
}

#[derive(Clone, Debug)]
pub enum Recalled {
    Found(Arc<Stack>),
    Unknown,
    /// History ended at a shallow boundary.
    Shallow,
    Failed(String),
}

impl Recalled {
    pub fn found(&self) -> Option<&Arc<Stack>> {
        match self {
            Self::Found(stack) => Some(stack),
            _ => None,
        }
    }
}

impl Wanted {
    pub fn named(set: &SetId, name: &str) -> Self {
        Self {
            set: set.clone(),
            name: name.into(),
            commit: None,
            rollback: None,
        }
    }

    pub fn of(set: &SetId, entry: &TrafficEntry) -> Self {
        Self {
            commit: entry.commit.clone(),
            ..Self::named(set, &entry.stack_name)
        }
    }

    /// Whether this StackSet could declare the stack. Cheap: it hashes nothing.
    pub fn may_be_in(&self, set: &Document) -> bool {
        let Content::StackSet(spec) = &set.content else {
            return false;
        };
        templates(spec).any(|(_, template)| {
            self.may_be(
                template.spec.version.as_deref(),
                set.name_before_build.as_deref(),
            )
        })
    }

    /// The stack, if the set declares it in this snapshot and it is valid there.
    pub fn answer(&self, snapshot: &Snapshot) -> Option<Arc<Stack>> {
        let Lookup::Found(document) = snapshot.lookup(&self.set.key()) else {
            return None;
        };
        let Content::StackSet(spec) = &document.content else {
            return None;
        };
        let before = document.name_before_build.as_deref();
        let stacks: Vec<Arc<Stack>> = templates(spec)
            .filter(|(_, template)| self.may_be(template.spec.version.as_deref(), before))
            .filter_map(|(pointer, template)| {
                Stack::build(&self.set, document, spec, (&pointer, template), snapshot).ok()
            })
            .map(Arc::new)
            .collect();
        self.pick(&stacks, before).cloned()
    }

    /// The first stack of this version, or else the one of this full name. `before` is the set's
    /// name before kustomize built it.
    pub fn pick<'a>(
        &self,
        stacks: &'a [Arc<Stack>],
        before: Option<&str>,
    ) -> Option<&'a Arc<Stack>> {
        let by_version = stacks
            .iter()
            .find(|stack| self.is_version(stack.version(), before));
        by_version.or_else(|| stacks.iter().find(|stack| stack.name.as_str() == self.name))
    }

    fn may_be(&self, version: Option<&str>, before: Option<&str>) -> bool {
        self.is_version(version, before)
            || identity::could_name(&self.name, &self.set.name, version)
    }

    /// kustomize renames the set but not the names in `traffic`: under `namePrefix: prod-`,
    /// `shop-v1` still means version v1 of `prod-shop`.
    fn is_version(&self, version: Option<&str>, before: Option<&str>) -> bool {
        let Some(version) = version else {
            return false;
        };
        let (name, set) = (
            identity::dashed(&self.name),
            identity::dashed(&self.set.name),
        );
        let Some(stem) = name.strip_suffix(&format!("-{}", identity::dashed(version))) else {
            return false;
        };
        let before = before.map(identity::dashed);
        stem == set || (before.as_deref() == Some(stem) && !name.starts_with(&format!("{set}-")))
    }
}

/// What history must be asked before `desired` can be built for this set.
pub fn wanted(set: &SetId, snapshot: &Snapshot) -> Vec<Wanted> {
    let Some((document, spec)) = stack_set(set, snapshot) else {
        return Vec::new();
    };
    let before = document.name_before_build.as_deref();
    let is_declared = |wanted: &Wanted| {
        wanted.commit.is_none()
            && wanted.rollback.is_none()
            && (templates(spec)
                .any(|(_, template)| wanted.is_version(template.spec.version.as_deref(), before))
                || wanted.answer(snapshot).is_some())
    };
    let of_rollback = spec.rollback.iter().flat_map(|written| {
        let template = rollback::template_of(set, snapshot);
        template.map_or_else(Vec::new, |(it, _)| rollback::questions(set, written, &it))
    });
    spec.traffic
        .iter()
        .map(|entry| Wanted::of(set, entry))
        .chain(of_rollback)
        .filter(|wanted| !is_declared(wanted))
        .collect()
}

fn stack_set<'a>(set: &SetId, snapshot: &'a Snapshot) -> Option<(&'a Document, &'a StackSetSpec)> {
    let document = snapshot.objects.get(&set.key())?;
    match &document.content {
        Content::StackSet(spec) => Some((document, spec)),
        _ => None,
    }
}

/// The ConfigMaps and Secrets whose content, or presence, the set's stacks depend on.
pub fn inputs(set: &SetId, document: &Document) -> Vec<ObjectKey> {
    let Content::StackSet(spec) = &document.content else {
        return Vec::new();
    };
    let mut keys: Vec<ObjectKey> = templates(spec)
        .flat_map(|(_, template)| {
            config::all_references(&template.spec, &template.spec.pod_template.unpack())
        })
        .map(|reference| set.beside(reference.kind, &reference.name))
        .collect();
    keys.sort();
    keys.dedup();
    keys
}

/// Whether what is written for this object may hold decrypted values outside a Secret.
pub fn is_confidential(key: &ObjectKey, snapshot: &Snapshot) -> bool {
    let is_encrypted = |key: &ObjectKey| {
        key.kind != Kind::SECRET
            && snapshot
                .objects
                .get(key)
                .is_some_and(|one| one.is_encrypted)
    };
    let document = snapshot.objects.get(key);
    is_encrypted(key)
        || document.is_some_and(|one| inputs(&key.into(), one).iter().any(is_encrypted))
}
