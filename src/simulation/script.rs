//! A history as a person can read and keep it: what happens to the agent, whatever it does.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::cluster::Gateway;
use super::commit::Commit;
use crate::model::{items, members};

#[derive(Clone, Debug, PartialEq)]
pub struct Script {
    pub setup: Setup,
    pub steps: Vec<Step>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Setup {
    pub ingress: Ingress,
    pub has_preview_hosts: bool,
    /// The chance, in percent, that the agent is killed after a write.
    pub crashes: u32,
    /// The chance that a write takes effect, and its answer is lost.
    pub lost_answers: u32,
    /// A kind whose CRD is not installed.
    pub missing: Option<String>,
    pub has_foreign_service: bool,
    pub has_standby: bool,
    /// Seeds what the steps leave open: which write is the last, and which event is late.
    pub timing: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub enum Ingress {
    #[default]
    Gateway,
    Skipper,
    Plain,
}

/// A stack, by its version and its place among the Stacks of that version. `[2, 0]` is `shop-v2`.
pub type Which = (u32, u32);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[expect(
    clippy::large_enum_variant,
    reason = "a script has some dozens of steps"
)]
pub enum Step {
    Commit(Commit),
    /// Passes of the agent with slow controllers. A watch event arrives with the chance `prompt`.
    Work {
        passes: u32,
        prompt: u32,
    },
    /// Until nothing more happens without time passing.
    Rest,
    Wait(u64),
    ClockGoesBack(u64),
    PodsFail {
        stack: Which,
        survivors: u32,
        for_good: bool,
    },
    /// The pods that each autoscaler wants.
    Load(u32),
    /// The API server refuses the agent's writes of this kind.
    Refuse(String),
    NoData,
    Gateway(Gateway),
    /// A pod of nobody's starts with this ConfigMap.
    ForeignPod(String),
    /// Every fetch fails.
    GitIsDown,
    /// The standby takes the Lease, and the leader stands by.
    Failover,
    /// Ends every outage, refusal, failure, override and suspension, and the foreign pod.
    Mend,
    Override(Which),
    Suspend,
    /// One of the set's routes, by its place, gets all traffic for one stack.
    Point {
        route: u32,
        stack: Which,
    },
    /// The same, between the route's write that drops a warm stack and the write that takes its pods.
    PointAsItFallsAsleep {
        route: u32,
        stack: Which,
    },
    /// The same, just as the stack's time is up and before the watch has told.
    PointAtTheLastMoment {
        route: u32,
        stack: Which,
    },
    ScaleDuringARepair(Which),
    Scale {
        stack: Which,
        replicas: u32,
    },
    Pause(Which),
    EditStack(Which),
    EditStackSet,
    /// A newer release has written a field of `status.rollout` that this one cannot read.
    GarbleRecord,
    /// One object of a kind, by its place. It may be another set's, or a plain one.
    Delete {
        kind: String,
        place: u32,
    },
}

impl Script {
    /// YAML, a step a line. A commit lists only what it changes.
    pub fn text(&self) -> String {
        // No text in a script needs its quotes.
        let flow = |value: &Value| {
            let text = value.to_string().replace('"', "");
            text.replace(':', ": ").replace(',', ", ")
        };
        let setup = changes(&json!(Setup::default()), &json!(self.setup));
        let mut text = format!("setup: {}\nsteps:\n", flow(&setup));
        let mut tip = json!(Commit::default());
        for step in &self.steps {
            let mut step = json!(step);
            if let Some(commit) = step.get_mut("commit") {
                let parent = std::mem::replace(&mut tip, commit.clone());
                *commit = changes(&parent, commit);
            }
            text += &match members(&step).next() {
                Some((name, details)) => format!("- {name}: {}\n", flow(details)),
                None => format!("- {}\n", flow(&step)),
            };
        }
        text
    }

    pub fn read(text: &str) -> Self {
        let script: Value = serde_saphyr::from_str(text).unwrap();
        let mut tip = json!(Commit::default());
        let steps = items(&script["steps"]).iter().map(|step| {
            let Some(changes) = step.get("commit") else {
                return Step::deserialize(step).unwrap();
            };
            members(changes).for_each(|(field, value)| tip[field] = value.clone());
            Step::Commit(Commit::deserialize(&tip).unwrap())
        });
        Self {
            steps: steps.collect(),
            setup: Setup::deserialize(&script["setup"]).unwrap(),
        }
    }
}

fn changes(before: &Value, after: &Value) -> Value {
    let changed = members(after).filter(|(field, value)| before[*field] != **value);
    Value::Object(changed.map(|(f, v)| (f.clone(), v.clone())).collect())
}
