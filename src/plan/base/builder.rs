//! A plan, and how its writes, waits and asks are collected.

use std::borrow::Cow;

use serde_json::Value;

use super::{
    Action, Live, Look, Notice, Observed, Probe, Report, Takeover, ValuesToGenerate, Verb, Wait,
    Write, claims, drift, ownership,
};
use crate::model::{Digest, Kind, ObjectKey, Timestamp, json, marks};
use serde_json::json;

#[derive(Debug, Default)]
pub struct Plan {
    /// To be performed in order, stopping at the first that fails.
    pub writes: Vec<Write>,
    pub asks: Vec<Ask>,
    /// When to plan again even if nothing changes.
    pub wake: Option<Timestamp>,
    pub status: UnitStatus,
}

/// What a plan wants to know. The answer is in the `Facts` or the `Observed` of a later plan.
#[derive(Clone, Debug)]
pub enum Ask {
    Read(Look),
    /// A stack that is needed, and of which the cluster has lost a part.
    Recall(String),
    /// Whether a Secret's `regenerate` has had this value before.
    Renewal(String),
    Probe(Probe),
    /// A live ConfigMap or Secret, with whether it is wanted even if Git lacks it.
    Config(ObjectKey, bool),
    /// Of a Gateway.
    Features(ObjectKey),
}

#[derive(Clone, Debug, Default)]
pub struct UnitStatus {
    pub report: Report,
    /// Whether new pods run beside those that they are to replace. None if the plan ended early.
    pub is_rolling_out: Option<bool>,
    /// The template's stack was rejected, and Git has given its weight to others.
    pub has_failed_release: bool,
    /// A plain object is as Git has it, healthy or not.
    pub is_applied: bool,
    /// The plan only writes the StackSet, and has not come to the stacks and their config.
    pub is_interim: bool,
    /// The plan rests on a list of ready pods, which any change of a pod outdates.
    pub follows_pods: bool,
    /// A companion has more to do once its first copy has come, or its last has gone.
    pub follows_copies: bool,
}

impl Plan {
    pub fn looks(&self) -> impl Iterator<Item = &Look> {
        self.asks.iter().filter_map(|ask| match ask {
            Ask::Read(look) => Some(look),
            _ => None,
        })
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
#[derive(Default)]
pub struct DesiredObject {
    pub object: Value,
    /// A Deployment's `replicas`. It has owners besides us, so it is compared by value.
    pub replicas: Option<u32>,
    /// What a set decides of a Service. It is repeated in a write, and is no reason for one.
    pub pointing: Option<Pointing>,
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
    /// What the driver fills in.
    pub order: Option<ValuesToGenerate>,
    pub notice: Option<Notice>,
}

pub struct Pointing {
    pub selector: Value,
    /// Each `targetPort`, with the place of its port in the list.
    pub targets: Vec<(usize, Value)>,
}

impl From<Value> for DesiredObject {
    fn from(object: Value) -> Self {
        Self {
            object,
            ..Self::default()
        }
    }
}

pub struct PlanBuilder<'a> {
    pub observed: &'a Observed,
    pub now: Timestamp,
    pub writes: Vec<Write>,
    pub waits: Vec<Wait>,
    pub asks: Vec<Ask>,
    pub follows_pods: bool,
    wake: Option<Timestamp>,
}

impl<'a> PlanBuilder<'a> {
    pub fn new(observed: &'a Observed, now: Timestamp) -> Self {
        Self {
            observed,
            now,
            writes: Vec::new(),
            waits: Vec::new(),
            asks: Vec::new(),
            follows_pods: false,
            wake: None,
        }
    }

    pub fn finish(self, report: Report) -> Plan {
        let status = UnitStatus {
            report,
            follows_pods: self.follows_pods,
            ..UnitStatus::default()
        };
        Plan {
            writes: self.writes,
            asks: self.asks,
            wake: self.wake,
            status,
        }
    }

    /// For a unit that is not as committed: its waits say how it stands.
    pub fn finish_waiting(self) -> Plan {
        let report = Report::of_waits(&self.waits);
        self.finish(report)
    }

    pub fn wait(&mut self, wait: Wait) {
        self.waits.push(wait);
    }

    /// Whether `time` has come; if not, the plan wakes then.
    pub fn has_come(&mut self, time: Timestamp) -> bool {
        if time > self.now {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        time <= self.now
    }

    /// For what no watch tells of, such as another's pod that goes.
    pub fn wake_in(&mut self, pause: std::time::Duration) {
        self.has_come(crate::model::after(self.now, pause));
    }

    /// Asks for the looks that have no answer yet. None until all have one.
    pub fn look(&mut self, looks: impl IntoIterator<Item = Look>) -> Option<()> {
        let Observed {
            looked,
            unavailable,
            ..
        } = self.observed;
        let is_open =
            |look: &Look| !looked.contains(look) && !unavailable.contains_key(&look.key().kind);
        let mut is_answered = true;
        for look in looks.into_iter().filter(is_open) {
            is_answered = false;
            if !self.is_refused(look.key(), Verb::Read) {
                self.asks.push(Ask::Read(look));
            }
        }
        is_answered.then_some(())
    }

    /// As `look`, for what only adds detail: where the server refuses, the plan goes on without it.
    pub fn try_look(&mut self, look: Look) -> Option<()> {
        let refused = &self.observed.refused;
        self.look((!refused.contains_key(&(look.key().clone(), Verb::Read))).then_some(look))
    }

    /// Whether the last such call has failed. If so, the plan waits for the next try.
    pub fn is_refused(&mut self, key: &ObjectKey, verb: Verb) -> bool {
        let call = (key.clone(), verb);
        let why = self.observed.refused.get(&call).cloned();
        let is_passing = self.observed.passing.contains(&call);
        let holders = (self.observed.invalid.get(key)).map(|it| it.holders.clone());
        let wait =
            why.map(
                |why| match holders.filter(|it| !it.is_empty() && verb == Verb::Write) {
                    Some(holders) => Wait::HostTaken {
                        why,
                        holders,
                        is_overdue: !is_passing,
                    },
                    None if is_passing => Wait::Retrying(why),
                    None => Wait::Refused(why),
                },
            );
        wait.map(|wait| self.wait(wait)).is_some()
    }

    pub fn has_wait(&self, which: impl Fn(&Wait) -> bool) -> bool {
        self.waits.iter().any(which)
    }

    pub fn awaits_read(&self) -> bool {
        self.asks.iter().any(|ask| matches!(ask, Ask::Read(_)))
    }

    pub fn awaits_history(&self) -> bool {
        self.asks.iter().any(|ask| matches!(ask, Ask::Recall(_)))
    }

    /// Writes the object unless it is already as wanted.
    pub fn ensure(&mut self, wanted: impl Into<DesiredObject>) -> WriteState {
        let DesiredObject {
            mut object,
            replicas,
            pointing,
            mut conditional,
            adopt,
            is_exclusive,
            omitted,
            released,
            order,
            mut notice,
        } = wanted.into();
        let key = ObjectKey::of(&object);
        let digest = Digest::of_json(&object);
        json::annotate(&mut object, marks::APPLIED, digest.as_str());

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
                self.wait(Wait::Terminating(key));
                return WriteState::Blocked;
            }
            // After a revert, its pods must not start beside those of the stack.
            (Some(live), _) if live.annotation(marks::STOPPED_REPLICAS).is_some() => {
                self.wait(Wait::TakingOver(Takeover::Stopped(key)));
                return WriteState::Blocked;
            }
            // Git has it again, so no other agent may take it.
            (Some(live), _) if live.is_released() => {
                let patch = json!({"metadata": {"annotations": {marks::RELEASED: null}}});
                self.patch(&key, live, patch, None);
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
                if is_current
                    && !live.just_applied
                    && !drift::is_intact(&decided(&object, order.as_ref()), &live.value)
                {
                    notice = notice.or(Some(restored(&key)));
                } else if is_current && replicas.is_none_or(|n| n == live.replicas()) {
                    return WriteState::Done;
                }
                if let Some(patch) = self.claim_refused_defaults(&key, live, &object) {
                    // The patch is what ends the refusal, so the refusal must not hold it back.
                    self.writes.push(Write {
                        key,
                        action: Action::Patch(conditional_on(live, patch)),
                        notice: None,
                        order: None,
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
                self.wait(Wait::in_the_way(&key, other));
                return WriteState::Blocked;
            }
            (None, None) => None,
        };
        if let Some(replicas) = replicas {
            json::set(&mut object, &["spec", "replicas"], replicas);
        }
        if let Some(Pointing { selector, targets }) = pointing {
            json::set(&mut object, &["spec", "selector"], selector);
            for (index, target) in targets {
                if let Some(port) = object.pointer_mut(&format!("/spec/ports/{index}")) {
                    json::set(port, &["targetPort"], target);
                }
            }
        }
        let action = match live {
            None => Action::Create(object),
            Some(live) => {
                json::set(&mut object, &["metadata", "uid"], live.uid());
                Action::Apply(if conditional {
                    conditional_on(live, object)
                } else {
                    object
                })
            }
        };
        let state = self.push(&key, action, notice);
        if let (WriteState::Writing, Some(write)) = (state, self.writes.last_mut()) {
            write.order = order.map(Box::new);
        }
        state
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

    pub fn status(
        &mut self,
        key: &ObjectKey,
        live: &Live,
        status: Value,
        notice: Option<Notice>,
    ) -> WriteState {
        if *live.status() == status {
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

    pub(in crate::plan) fn push(
        &mut self,
        key: &ObjectKey,
        action: Action,
        notice: Option<Notice>,
    ) -> WriteState {
        if self.is_refused(key, action.verb()) {
            return WriteState::Blocked;
        }
        self.writes.push(Write {
            key: key.clone(),
            action,
            notice,
            order: None,
        });
        WriteState::Writing
    }
}

/// Without the fields that are left to others.
fn decided<'a>(object: &'a Value, order: Option<&ValuesToGenerate>) -> Cow<'a, Value> {
    let mut object = Cow::Borrowed(object);
    for pointer in order.iter().flat_map(|it| &it.from_cluster.ignored) {
        object.to_mut().pointer_mut(pointer).map(Value::take);
    }
    object
}

fn conditional_on(live: &Live, mut patch: Value) -> Value {
    json::set(
        &mut patch,
        &["metadata", "resourceVersion"],
        live.resource_version(),
    );
    patch
}

/// Never from an agent that still has it in Git, nor from another of our own StackSets: both would
/// take it back.
fn is_adoptable(other: &Live, wanted: &Value) -> bool {
    let ours = wanted["metadata"]["labels"][marks::AGENT].as_str();
    other.label(marks::AGENT).is_none_or(|id| {
        (Some(id) == ours || other.is_released()) && other.label(marks::MANIFEST).is_some()
    })
}

fn restored(key: &ObjectKey) -> Notice {
    Notice::warning(
        "DriftUndone",
        format!("{key} was changed outside Git; putting it back"),
    )
}
