//! One call that a plan asks for.

use std::collections::BTreeSet;

use serde_json::Value;

use super::{KeptValues, Verb};
use crate::manifest::annotations::recipe::Recipe;
use crate::model::ObjectKey;

#[derive(Clone, Debug)]
pub struct Write {
    pub key: ObjectKey,
    pub action: Action,
    /// What to tell the user once it is done.
    pub notice: Option<Notice>,
    /// What the driver fills in just before the call.
    pub order: Option<Box<ValuesToGenerate>>,
}

#[derive(Clone)]
pub enum Action {
    /// A server-side apply that fails if the name is taken.
    Create(Value),
    /// A server-side apply. The object carries its preconditions: `uid`, perhaps `resourceVersion`.
    Apply(Value),
    /// A JSON merge patch, with `resourceVersion` as its precondition.
    Patch(Value),
    Status {
        status: Value,
        uid: String,
        resource_version: Option<String>,
    },
    Delete {
        uid: String,
        dependents: Dependents,
    },
    /// Reads the object afresh, and stops the plan unless it has this version (or is absent).
    Verify(Option<String>),
}

/// Spelt as the API's `propagationPolicy`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dependents {
    Background,
    Foreground,
    Orphan,
}

/// Without the bodies, which may be Secrets.
impl std::fmt::Debug for Action {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(match self {
            Self::Create(_) => "create",
            Self::Apply(_) => "apply",
            Self::Patch(_) => "patch",
            Self::Status { .. } => "write the status of",
            Self::Delete { .. } => "delete",
            Self::Verify(_) => "read",
        })
    }
}

impl Action {
    pub fn verb(&self) -> Verb {
        match self {
            Self::Create(_) | Self::Apply(_) | Self::Patch(_) => Verb::Write,
            Self::Status { .. } => Verb::WriteStatus,
            Self::Delete { .. } => Verb::Delete,
            Self::Verify(_) => Verb::Read,
        }
    }
}

/// A line in the log, and an Event on the StackSet.
#[derive(Clone, Debug, PartialEq)]
pub struct Notice {
    pub reason: &'static str,
    pub message: String,
    pub warning: bool,
}

impl Notice {
    pub fn new(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            reason,
            message: message.into(),
            warning: false,
        }
    }

    pub fn warning(reason: &'static str, message: impl Into<String>) -> Self {
        Self {
            warning: true,
            ..Self::new(reason, message)
        }
    }
}

/// The values that no plan holds: the keys of a generated Secret, and what any object keeps.
#[derive(Clone, Debug, Default)]
pub struct ValuesToGenerate {
    /// None where Git no longer asks for any key.
    pub recipe: Option<Recipe>,
    /// These keep the value that they have in the cluster, if they have one.
    pub kept: BTreeSet<String>,
    pub renewed: BTreeSet<String>,
    pub from_cluster: KeptValues,
}
