//! What the cluster holds for one StackSet, as far as the agent knows.

use std::collections::{BTreeMap, BTreeSet};

use jiff::Timestamp;
use serde_json::Value;

use super::drift;
use crate::model::json::text;
use crate::model::marks;
use crate::model::names::{Kind, ObjectKey};

/// One object in the cluster. Of a ConfigMap or Secret we keep only the metadata.
#[derive(Clone, Debug)]
pub struct Live {
    pub value: Value,
    /// This is the server's answer to our own apply, so applying the same again would be futile.
    pub just_applied: bool,
}

impl From<Value> for Live {
    fn from(value: Value) -> Self {
        Self {
            value,
            just_applied: false,
        }
    }
}

impl Live {
    pub fn name(&self) -> &str {
        text(&self.value["metadata"]["name"])
    }

    pub fn uid(&self) -> &str {
        text(&self.value["metadata"]["uid"])
    }

    pub fn resource_version(&self) -> &str {
        text(&self.value["metadata"]["resourceVersion"])
    }

    pub fn label(&self, key: &str) -> Option<&str> {
        self.value["metadata"]["labels"][key].as_str()
    }

    pub fn annotation(&self, key: &str) -> Option<&str> {
        self.value["metadata"]["annotations"][key].as_str()
    }

    pub fn created(&self) -> Timestamp {
        crate::model::time::parse_stamp(&self.value["metadata"]["creationTimestamp"])
            .unwrap_or_default()
    }

    pub fn is_terminating(&self) -> bool {
        !self.value["metadata"]["deletionTimestamp"].is_null()
    }

    /// A count at a JSON pointer; Kubernetes leaves a zero out.
    pub fn count(&self, pointer: &str) -> u32 {
        // `Value::pointer` would allocate twice for each step.
        let steps = pointer.split('/').skip(1);
        steps
            .fold(&self.value, |place, step| &place[step])
            .as_u64()
            .map_or(0, |n| u32::try_from(n).unwrap_or(u32::MAX))
    }

    /// Whether its status speaks of its present spec.
    pub fn is_observed(&self) -> bool {
        self.count("/status/observedGeneration") >= self.count("/metadata/generation")
    }

    /// An object stays ours when someone strips our label from it.
    pub fn belongs_to(&self, agent: &str) -> bool {
        self.label(marks::AGENT).map_or_else(
            || drift::our_fields(&self.value).is_some(),
            |id| id == agent,
        )
    }
}

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// Our own objects. Of pods, only those in trouble.
    pub objects: BTreeMap<ObjectKey, Live>,
    /// Objects of others, from a `Look` or from a create that found its name taken.
    pub foreign: BTreeMap<ObjectKey, Live>,
    /// Those of `objects` and `foreign` that Git defines outside any StackSet.
    pub in_git: BTreeSet<ObjectKey>,
    /// The looks that `foreign` answers.
    pub looked: BTreeSet<Look>,
    /// Kinds that cannot be watched, with the reason.
    pub unavailable: BTreeMap<Kind, String>,
    /// Writes that failed, with the reason. They are left out until the agent tries again.
    pub refused: BTreeMap<(ObjectKey, Verb), String>,
    /// What the server found wrong with those of `refused` that were applies.
    pub invalid: BTreeMap<ObjectKey, Invalid>,
    /// Answers `Plan::followed`. None where nobody will, as in `render`: stamps then stay as they are.
    pub sources: Option<super::stamps::Sources>,
}

#[derive(Clone, Debug, Default)]
pub struct Invalid {
    /// As the server names them, such as `spec.ports[0].port`.
    pub fields: Vec<String>,
    /// The object is valid, and only the existing one stands in its way.
    pub is_valid_as_new: bool,
}

/// Which part of an object a write is for: one part's refusal does not stop another's.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verb {
    Read,
    Write,
    WriteStatus,
    Delete,
}

/// A read of objects that our watches do not show, because they are not ours.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Look {
    One(ObjectKey),
    /// The key's name is a label selector; empty for the whole namespace.
    All(ObjectKey),
}

impl Look {
    pub fn key(&self) -> &ObjectKey {
        let (Self::One(key) | Self::All(key)) = self;
        key
    }
}

impl Observed {
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&ObjectKey, &Live)> {
        self.objects.iter().filter(move |(key, _)| key.kind == kind)
    }

    pub fn foreign_of_kind(&self, kind: Kind) -> impl Iterator<Item = (&ObjectKey, &Live)> {
        self.foreign.iter().filter(move |(key, _)| key.kind == kind)
    }
}
