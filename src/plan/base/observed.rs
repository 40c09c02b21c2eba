//! What the cluster holds for one unit, as far as the agent knows.

use std::collections::{BTreeMap, BTreeSet};

use super::Live;
use crate::model::{Kind, ObjectKey};

#[derive(Clone, Debug, Default)]
pub struct Observed {
    /// Our own objects. Of pods, only those in trouble. For a set, also Git's Services that follow it.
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
    /// Those of `refused` for which the server has an error of its own, as when a webhook restarts.
    pub passing: BTreeSet<(ObjectKey, Verb)>,
    /// What the server found wrong with those of `refused` that were applies or creations.
    pub invalid: BTreeMap<ObjectKey, Invalid>,
}

#[derive(Clone, Debug, Default)]
pub struct Invalid {
    /// As the server names them, such as `spec.ports[0].port`.
    pub fields: Vec<String>,
    /// The object is valid, and only the existing one stands in its way.
    pub is_valid_as_new: bool,
    /// The Ingresses that have this one's hosts and paths. For a plan, they are those that can give way, with
    /// a set in place of its Ingress.
    pub holders: Vec<ObjectKey>,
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
    /// As `All`, but of the pods only a few that pass the filter: a namespace may have thousands.
    Pods(ObjectKey, PodFilter),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum PodFilter {
    Unready,
    /// All that a Service may send connections to.
    Ready,
    /// Those that need one of these objects.
    Using(BTreeSet<ObjectKey>),
}

impl Look {
    pub fn key(&self) -> &ObjectKey {
        let (Self::One(key) | Self::All(key) | Self::Pods(key, _)) = self;
        key
    }
}

impl Observed {
    pub fn of_kind(&self, kind: Kind) -> impl Iterator<Item = (&ObjectKey, &Live)> + Clone {
        self.objects.iter().filter(move |(key, _)| key.kind == kind)
    }

    pub fn ours(&self, kind: Kind) -> impl Iterator<Item = &Live> + Clone {
        self.of_kind(kind).map(|(_, live)| live)
    }

    pub fn others(&self, kind: Kind) -> impl Iterator<Item = &Live> + Clone {
        self.foreign_of_kind(kind).map(|(_, live)| live)
    }

    pub fn foreign_of_kind(&self, kind: Kind) -> impl Iterator<Item = (&ObjectKey, &Live)> + Clone {
        self.foreign.iter().filter(move |(key, _)| key.kind == kind)
    }
}
