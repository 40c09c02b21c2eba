//! What a stack remembers, in its status: its idle clock, what it has carried, and its prescaling.

use serde_json::{Value, json};

use super::Live;
use crate::model::{Timestamp, Weight, parse_stamp, stamp};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Memory {
    pub idle_since: Option<Timestamp>,
    pub asleep: bool,
    /// It has no weight, and its pods have yet to be ready for the first time.
    pub was_never_ready: bool,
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
    pub fn read(stack: &Live) -> Self {
        let status = stack.status();
        let count = |value: &Value| value.as_u64().and_then(|n| u32::try_from(n).ok());
        let weight = |value: &Value| value.as_f64().map(Weight::from_percent);
        let (carried, prescale) = (&status["carried"], &status["prescalingStatus"]);
        Self {
            idle_since: parse_stamp(&status["noTrafficSince"]),
            asleep: stack.is_asleep(),
            was_never_ready: status["neverReady"] == true,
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
            "neverReady": self.was_never_ready.then_some(true),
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
