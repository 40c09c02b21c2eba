//! What a stack remembers, in its status: its idle clock, what it has carried, and its prescaling.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use serde_json::{Value, json};

use super::member::Member;
use super::{Draft, Scene, size};
use crate::manifest::stackset::Lifecycle;
use crate::model::names::StackName;
use crate::model::time::{after, parse_stamp, stamp};
use crate::model::weights::Weight;
use crate::release::autoscaler;

const SCALEDOWN_TTL: u64 = 300;
const UNUSED_TTL: u64 = 3600;
const WARM_LIMIT: u32 = 2;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub idle_since: Option<Timestamp>,
    pub asleep: bool,
    /// Its size when it lost its traffic.
    pub warm_replicas: Option<u32>,
    pub carried: Option<Carried>,
    pub prescale: Option<Prescale>,
}

/// The most weight that a stack has had, and the pods with which it last had it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Carried {
    pub weight: Weight,
    pub pods: u32,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Prescale {
    /// Zero where no size is held, and only the measurement of `serving` is kept.
    pub replicas: u32,
    /// The weight that `replicas` is for.
    pub weight: Weight,
    /// The serving pods, of all stacks, that `replicas` is a share of.
    pub serving: u32,
    /// How many of those were this stack's own.
    pub own: u32,
    /// When it got the weight; none while it waits.
    pub since: Option<Timestamp>,
}

impl Memory {
    pub fn read(status: &Value) -> Self {
        let count = |value: &Value| value.as_u64().and_then(|n| u32::try_from(n).ok());
        let weight = |value: &Value| value.as_f64().map(Weight::from_percent);
        let (carried, prescale) = (&status["carried"], &status["prescalingStatus"]);
        Self {
            idle_since: parse_stamp(&status["noTrafficSince"]),
            asleep: status["phase"] == "Asleep",
            warm_replicas: count(&status["warmReplicas"]),
            carried: weight(&carried["weight"])
                .zip(count(&carried["pods"]))
                .map(|(weight, pods)| Carried { weight, pods }),
            prescale: count(&prescale["replicas"])
                .zip(weight(&prescale["desiredTrafficWeight"]))
                .map(|(replicas, weight)| Prescale {
                    replicas,
                    weight,
                    serving: count(&prescale["servingReplicas"]).unwrap_or(0),
                    own: count(&prescale["ownReplicas"]).unwrap_or(0),
                    since: parse_stamp(&prescale["lastTrafficIncrease"]),
                }),
        }
    }

    /// The fields of a status, but `phase`, that `read` reads.
    pub fn write(&self) -> Value {
        json!({
            "noTrafficSince": self.idle_since.map(stamp),
            "warmReplicas": self.warm_replicas,
            "carried": self.carried.map(|carried| json!({"weight": carried.weight.percent_json(), "pods": carried.pods})),
            "prescalingStatus": self.prescale.map(|prescale| json!({
                "active": prescale.replicas > 0,
                "replicas": prescale.replicas,
                "desiredTrafficWeight": prescale.weight.percent_json(),
                "servingReplicas": prescale.serving,
                "ownReplicas": prescale.own,
                "lastTrafficIncrease": prescale.since.map(stamp),
            })),
        })
    }
}

/// Brings every stack's memory up to now. Where the set `recreates`, no idle stack keeps its pods.
pub fn advance(scene: &Scene, members: &mut [Member], recreates: bool, draft: &mut Draft) {
    let serving = size::serving_pods(members) + scene.takeover.serving_pods();
    let lifecycle = (scene.intent.spec.as_ref())
        .map(|spec| spec.stack_lifecycle.clone())
        .unwrap_or_default();
    let warm = warmest(members, lifecycle.warm_limit.unwrap_or(WARM_LIMIT));
    for member in members {
        member.memory.prescale = prescale(scene, member, serving, draft);
        if member.actual.is_positive()
            && member
                .memory
                .carried
                .is_none_or(|carried| member.actual >= carried.weight)
        {
            member.memory.carried = Some(Carried {
                weight: member.actual,
                pods: member.available().max(1),
            });
        }
        if member.is_needed() {
            member.memory = Memory {
                idle_since: None,
                asleep: false,
                warm_replicas: None,
                ..member.memory
            };
            continue;
        }
        // The clock starts only once we see that nothing points at the stack, never at the write.
        let since = *member.memory.idle_since.get_or_insert(scene.now);
        let has_served = member.memory.carried.is_some();
        if member.stays_awake && !recreates {
            member.memory.asleep = false;
        } else if !scene.intent.is_held() {
            let time = match recreates || (has_served && !warm.contains(&member.name)) {
                true => scene.input.settings.drain,
                false => time_awake(scene, member, &lifecycle),
            };
            // One that never served wakes for its unused time if Git declares it anew, and for its
            // drain if a pod has come to answer before it was stopped.
            let stays_asleep = has_served || (!member.declared && member.live_replicas() == 0);
            member.memory.asleep = (member.memory.asleep && stays_asleep)
                || draft.has_come(after(since, time), scene.now);
        }
        let would_shrink = (member.stack.as_ref())
            .is_some_and(|stack| autoscaler::own_size(&stack.spec) < member.live_replicas());
        member.is_draining =
            !has_served && would_shrink && !draft.has_come(scene.drained(since), scene.now);
        let size = Some(member.live_replicas()).filter(|replicas| has_served && *replicas > 0);
        member.memory.warm_replicas = member
            .memory
            .warm_replicas
            .or(size)
            .filter(|_| !member.memory.asleep);
    }
}

/// Of the stacks that have served and still have pods, the `limit` that lost their traffic last.
fn warmest(members: &[Member], limit: u32) -> BTreeSet<StackName> {
    let mut warm: Vec<&Member> = members
        .iter()
        .filter(|member| member.memory.carried.is_some() && !member.memory.asleep)
        .filter(|member| !member.is_needed() && !member.stays_awake)
        .collect();
    // A stack whose idle clock starts in this plan is the newest.
    warm.sort_by_key(|member| {
        let since = member.memory.idle_since.unwrap_or(Timestamp::MAX);
        Reverse((since, member.live.map(|live| live.created())))
    });
    let kept = warm.into_iter().take(limit as usize);
    kept.map(|member| member.name.clone()).collect()
}

/// How long a stack keeps its pods without traffic.
fn time_awake(scene: &Scene, member: &Member, lifecycle: &Lifecycle) -> Duration {
    let has_served = member.memory.carried.is_some();
    // With no pod that answers, there is no request to drain, not even of a preview.
    if !has_served && !member.declared && member.available() == 0 {
        return Duration::ZERO;
    }
    let is_parked = member
        .stack
        .as_ref()
        .is_some_and(|stack| autoscaler::own_size(&stack.spec) == 0);
    let seconds = if is_parked || (!has_served && !member.declared) {
        0
    } else if !has_served {
        lifecycle.unused_ttl_seconds.unwrap_or(UNUSED_TTL)
    } else {
        // An old queue worker that stayed warm would go on taking work.
        lifecycle
            .scaledown_ttl_seconds
            .unwrap_or(if scene.intent.is_routed() {
                SCALEDOWN_TTL
            } else {
                0
            })
    };
    Duration::from_secs(seconds).max(scene.input.settings.drain)
}

fn prescale(scene: &Scene, member: &Member, serving: u32, draft: &mut Draft) -> Option<Prescale> {
    let earlier = member.memory.prescale;
    let desired = scene.intent.committed.as_ref().map(|(desired, _)| *desired);
    let stack = member.stack.as_ref()?;
    if member.is_gaining() {
        let wanted = desired.map_or_else(
            || autoscaler::bounds(&stack.spec).is_some(),
            |desired| desired.prescales(stack),
        );
        if let Some(same) = earlier.filter(|earlier| wanted && earlier.weight == member.target) {
            return Some(Prescale {
                since: None,
                ..same
            });
        }
        let replicas = size::share_of(serving, member.target, &stack.spec)
            .max(member.memory.warm_replicas.unwrap_or(0));
        let own = earlier.map_or(
            if member.actual.is_positive() {
                member.live_replicas()
            } else {
                0
            },
            |earlier| earlier.own,
        );
        let least = autoscaler::bounds(&stack.spec)
            .map_or_else(|| autoscaler::own_size(&stack.spec), |bounds| bounds.min);
        // A canary's minimum may be more than its share. Those pods are no load, so what served
        // before them is recorded even where nothing is added: 2 pods at 5% and 2 at 95% are 2.
        let is_raised = replicas > least;
        let joins_others = serving > 0 && (member.target < Weight::ALL || earlier.is_some());
        return (wanted && least > 0 && (is_raised || joins_others)).then_some(Prescale {
            replicas: if is_raised { replicas } else { 0 },
            weight: member.target,
            serving,
            own,
            since: None,
        });
    }
    let earlier = earlier?;
    let since = earlier.since.unwrap_or(scene.now);
    let has_its_weight =
        member.actual >= earlier.weight || (member.serving && !member.actual.is_positive());
    let is_held = earlier.replicas > 0
        && has_its_weight
        && !desired.is_some_and(|desired| {
            draft.has_come(after(since, desired.prescale_delay()), scene.now)
        });
    if is_held {
        return Some(Prescale {
            since: Some(since),
            ..earlier
        });
    }
    (member.actual.is_positive() && member.actual < Weight::ALL).then_some(Prescale {
        replicas: 0,
        weight: member.actual,
        since: None,
        ..earlier
    })
}
