//! Writes, and the list that a plan collects them in.

use serde_json::{Value, json};

use super::observed::{Live, Observed, Verb};
use super::takeover::ownership;
use super::{Wait, claims, drift};
use crate::model::names::{Digest, Kind, ObjectKey};
use crate::model::{json, marks};

#[derive(Clone, Debug)]
pub struct Write {
    pub key: ObjectKey,
    pub action: Action,
    /// What to tell the user once it is done.
    pub notice: Option<Notice>,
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

/// Where an object stands once the plan has considered it. Ordered from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WriteState {
    Done,
    /// It is written earlier in this plan, so later writes can rely on it.
    Writing,
    Blocked,
}

/// An object as it should be.
pub struct DesiredObject {
    pub object: Value,
    /// A Deployment's `replicas`. It has owners besides us, so it is compared by value.
    pub replicas: Option<u32>,
    /// Write only if the object is exactly as observed.
    pub conditional: bool,
    /// Take the object over if it is someone else's.
    pub adopt: bool,
    /// Remove what only an earlier tool gave the object.
    pub is_exclusive: bool,
    /// JSON pointers to what others decide. They count for the digest, and are not applied.
    pub omitted: Vec<String>,
    /// Fields of the spec that keep their values, although we applied them before and now do not.
    pub released: Vec<String>,
    pub notice: Option<Notice>,
}

impl From<Value> for DesiredObject {
    fn from(object: Value) -> Self {
        Self {
            object,
            replicas: None,
            conditional: false,
            adopt: false,
            is_exclusive: false,
            omitted: Vec::new(),
            released: Vec::new(),
            notice: None,
        }
    }
}

pub struct Writes<'a> {
    observed: &'a Observed,
    pub list: Vec<Write>,
    pub waits: Vec<Wait>,
}

impl<'a> Writes<'a> {
    pub fn new(observed: &'a Observed) -> Self {
        Self {
            observed,
            list: Vec::new(),
            waits: Vec::new(),
        }
    }

    /// Writes the object unless it is already as wished.
    pub fn ensure(&mut self, wanted: impl Into<DesiredObject>) -> WriteState {
        let DesiredObject {
            mut object,
            replicas,
            mut conditional,
            adopt,
            is_exclusive,
            omitted,
            released,
            mut notice,
        } = wanted.into();
        let key = ObjectKey::of(&object);
        let digest = Digest::of_json(&object);
        json::set(
            &mut object,
            &["metadata", "annotations", marks::APPLIED],
            digest.as_str(),
        );

        for pointer in &omitted {
            json::remove_at(&mut object, pointer);
        }
        let of_predecessors =
            |live: &Live| is_exclusive.then(|| claims::of_predecessors(&live.value, &object))?;

        let live = match (
            self.observed.objects.get(&key),
            self.observed.foreign.get(&key),
        ) {
            (Some(live), _) | (None, Some(live)) if live.is_terminating() => {
                self.waits.push(Wait::Terminating(key));
                return WriteState::Blocked;
            }
            // After a revert, its pods must not start beside those of the stack.
            (Some(live), _) if live.annotation(marks::STOPPED_REPLICAS).is_some() => {
                self.waits.push(Wait::TakingOver(format!(
                    "a takeover has stopped {key}; it starts again once the StackSet's pods are gone, or its annotation {} is removed",
                    marks::STOPPED_REPLICAS
                )));
                return WriteState::Blocked;
            }
            (Some(live), _) => {
                let spared = ownership::edited_by_hand(live);
                let is_current = live.annotation(marks::APPLIED) == Some(digest.as_str());
                if let Some(patch) = claims::of_hand_edits(&live.value, &spared) {
                    // The apply comes in the next pass, so nothing in this one may rely on it.
                    self.patch(&key, live, patch, Some(restored(&key)));
                    return WriteState::Blocked;
                }
                if let Some(patch) = ownership::end_shared_ownership(&live.value, &object) {
                    self.patch(&key, live, patch, None);
                    return WriteState::Blocked;
                }
                if is_current && !live.just_applied && !drift::is_intact(&object, &live.value) {
                    notice = notice.or(Some(restored(&key)));
                } else if is_current && replicas.is_none_or(|n| n == live.count("/spec/replicas")) {
                    return WriteState::Done;
                }
                if let Some(patch) = self.claim_refused_defaults(&key, live, &object) {
                    // The patch is what ends the refusal, so the refusal must not hold it back.
                    self.list.push(Write {
                        key,
                        action: Action::Patch(conditional_on(live, patch)),
                        notice: None,
                    });
                    return WriteState::Blocked;
                }
                // An object that an earlier release adopted keeps what it has until Git changes it.
                let patch = (!is_current).then(|| of_predecessors(live)).flatten();
                if let Some(patch) =
                    patch.or_else(|| claims::before_apply(&live.value, &object, &released))
                {
                    self.patch(&key, live, patch, None);
                    return WriteState::Blocked;
                }
                Some(live)
            }
            (None, Some(other)) if adopt && is_adoptable(other, &object) => {
                if let Some(patch) = ownership::keep_earlier_fields(&other.value, &object) {
                    self.patch(&key, other, patch, None);
                    return WriteState::Blocked;
                }
                // Once the patch has made it ours, it is no longer adopted, so the apply cannot wait.
                let patch = of_predecessors(other);
                conditional = patch.is_none();
                if patch.is_some_and(|patch| {
                    self.patch(&key, other, patch, None) == WriteState::Blocked
                }) {
                    return WriteState::Blocked;
                }
                notice = notice.or(Some(Notice::new("Adopted", format!("took over {key}"))));
                Some(other)
            }
            (None, Some(other)) => {
                self.waits.push(Wait::in_the_way(&key, other));
                return WriteState::Blocked;
            }
            (None, None) => None,
        };
        if let Some(replicas) = replicas {
            json::set(&mut object, &["spec", "replicas"], replicas);
        }
        let Some(live) = live else {
            return self.push(&key, Action::Create(object), notice);
        };
        json::set(&mut object, &["metadata", "uid"], live.uid());
        if conditional {
            json::set(
                &mut object,
                &["metadata", "resourceVersion"],
                live.resource_version(),
            );
        }
        self.push(&key, Action::Apply(object), notice)
    }

    pub fn patch(
        &mut self,
        key: &ObjectKey,
        live: &Live,
        patch: Value,
        notice: Option<Notice>,
    ) -> WriteState {
        self.push(key, Action::Patch(conditional_on(live, patch)), notice)
    }

    pub fn claim_refused_defaults(
        &self,
        key: &ObjectKey,
        live: &Live,
        object: &Value,
    ) -> Option<Value> {
        claims::of_refused_defaults(&live.value, object, &self.observed.invalid.get(key)?.fields)
    }

    pub fn scale(
        &mut self,
        key: &ObjectKey,
        live: &Live,
        replicas: u32,
        notice: Option<Notice>,
    ) -> WriteState {
        self.patch(key, live, json!({"spec": {"replicas": replicas}}), notice)
    }

    pub fn status(
        &mut self,
        key: &ObjectKey,
        live: &Live,
        status: Value,
        notice: Option<Notice>,
    ) -> WriteState {
        if live.value["status"] == status {
            return WriteState::Done;
        }
        // A set's status can be its route, and it records its rollout. A write from a stale cache
        // must not bring back old weights or an earlier step, nor drop a rejection.
        let resource_version =
            (key.kind == Kind::STACK_SET).then(|| live.resource_version().into());
        self.push(
            key,
            Action::Status {
                status,
                uid: live.uid().into(),
                resource_version,
            },
            notice,
        )
    }

    pub fn delete(
        &mut self,
        key: &ObjectKey,
        live: &Live,
        dependents: Dependents,
        notice: Option<Notice>,
    ) -> WriteState {
        if live.is_terminating() {
            return WriteState::Done;
        }
        self.push(
            key,
            Action::Delete {
                uid: live.uid().into(),
                dependents,
            },
            notice,
        )
    }

    /// Deletes an object of ours, if it is there.
    pub fn remove(&mut self, key: &ObjectKey) -> WriteState {
        match self.observed.objects.get(key) {
            Some(live) => self.delete(key, live, Dependents::Background, None),
            None => WriteState::Done,
        }
    }

    pub fn verify(&mut self, key: &ObjectKey) -> WriteState {
        let live = self
            .observed
            .objects
            .get(key)
            .or_else(|| self.observed.foreign.get(key));
        self.push(
            key,
            Action::Verify(live.map(|live| live.resource_version().into())),
            None,
        )
    }

    fn push(&mut self, key: &ObjectKey, action: Action, notice: Option<Notice>) -> WriteState {
        if let Some(why) = self.observed.refused.get(&(key.clone(), action.verb())) {
            self.waits.push(Wait::Refused(why.clone()));
            return WriteState::Blocked;
        }
        self.list.push(Write {
            key: key.clone(),
            action,
            notice,
        });
        WriteState::Writing
    }
}

fn conditional_on(live: &Live, mut patch: Value) -> Value {
    json::set(
        &mut patch,
        &["metadata", "resourceVersion"],
        live.resource_version(),
    );
    patch
}

/// Never from another agent, nor from another of our own StackSets: both would take it back.
fn is_adoptable(other: &Live, wanted: &Value) -> bool {
    let ours = wanted["metadata"]["labels"][marks::AGENT].as_str();
    other
        .label(marks::AGENT)
        .is_none_or(|id| Some(id) == ours && other.label(marks::MANIFEST).is_some())
}

fn restored(key: &ObjectKey) -> Notice {
    Notice::warning(
        "DriftUndone",
        format!("{key} was changed outside Git; putting it back"),
    )
}
