//! Judges every write by the product's promises.
//!
//! It shares no code with the planner, and trusts none of its records. It knows what each commit
//! means, and reads the cluster as a router or a kubelet would.

mod end;
mod pods;
mod rollouts;
mod routers;
mod traffic;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

pub use routers::shares_in;

use super::cluster::{Objects, key};
use super::commit::{Commit, Release, SECRET};
use crate::json::text;
use crate::names::{Kind, ObjectKey};
use crate::plan::Plan;
use crate::release::{IngressRouter, Settings};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Promise {
    /// Traffic moves only to where Git, or an override, says.
    GitDecides,
    StacksNeverChange,
    /// Weight rises only on a stack that is ready for it.
    Readiness,
    /// A stack keeps its pods, Service and config while it serves, and for the drain after.
    Drain,
    /// No pods are taken from an autoscaler, and none are added beyond what serves.
    Size,
    /// A new stack gains one step at a time, each after its hold and its checks.
    Steps,
    /// Weight that was carried to the end is given back at once.
    WayBack,
    /// A stack that was rolled back stays so until Git asks for a retry.
    Rejection,
    /// A new stack's pods wait for its Job, which succeeds once.
    Order,
    ErrorsChangeNothing,
    Suspension,
    Silence,
    Convergence,
    OnlyWhatIsOurs,
    Secrecy,
}

#[derive(Debug)]
pub struct Broken {
    pub promise: Promise,
    pub how: String,
}

pub type Verdict<T = ()> = Result<T, Broken>;

pub fn broken<T>(promise: Promise, how: impl Into<String>) -> Verdict<T> {
    Err(Broken {
        promise,
        how: how.into(),
    })
}

macro_rules! require {
    ($promise:ident, $holds:expr, $($how:tt)*) => {
        if !$holds {
            return super::broken(super::Promise::$promise, format!($($how)*));
        }
    };
}
use require;

/// Percentages by stack name, without zeros.
pub type Shares = BTreeMap<String, u32>;

/// One write of the agent that took effect.
pub struct Written<'a> {
    pub key: &'a ObjectKey,
    /// It changes some fields, and says nothing about the others.
    pub is_patch: bool,
    /// The agent's last try to write the StackSet's status has failed.
    pub cannot_record: bool,
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
    pub cluster: &'a Objects,
    /// The cluster as the agent's watches have shown it so far.
    pub told: &'a Objects,
    /// The same, before the answers to this plan's earlier writes.
    pub planned_on: &'a Objects,
    pub now: Duration,
}

impl Written<'_> {
    fn annotation(&self, name: &str) -> Option<&str> {
        self.told.get(&key(Kind::STACK_SET, "shop"))?["metadata"]["annotations"][name].as_str()
    }
}

#[derive(Default)]
pub struct Checker {
    drain: Duration,
    /// The kind that serves `spec.ingress`, and whether it can split traffic.
    ingress: Option<(Kind, bool)>,
    commits: Vec<Commit>,
    /// The split that the tip asks for; none if the tip is at fault.
    goal: Option<BTreeMap<Release, u32>>,
    stacks: BTreeMap<String, Known>,
    /// The split that the agent last gave each route, and the status.
    given: BTreeMap<ObjectKey, Shares>,
    /// The resource version that each of those writes made.
    given_at: BTreeMap<ObjectKey, u32>,
    given_before: BTreeSet<Shares>,
    /// The newest of those splits.
    decided: Shares,
    most_serving_pods: u32,
    edited: BTreeSet<String>,
    /// The stacks that have had weight since Git's split last served. A rollout can go back to these.
    fallbacks: BTreeSet<String>,
    /// Releases that may skip their steps.
    urgent: BTreeSet<Release>,
}

/// What the checker has seen of one stack.
#[derive(Default)]
struct Known {
    template: Option<Value>,
    config: Option<Value>,
    most_weight: u32,
    most_pods: u32,
    /// When the agent last took traffic away from it altogether.
    released: Option<Duration>,
    /// The pods that it had then.
    draining_pods: u32,
    trial: rollouts::Trial,
}

impl Checker {
    pub fn new(settings: &Settings) -> Self {
        let ingress = match settings.ingress_router {
            IngressRouter::Gateway(_) => (Kind::HTTP_ROUTE, true),
            IngressRouter::Plain => (Kind::INGRESS, false),
            _ => (Kind::INGRESS, true),
        };
        Self {
            drain: settings.drain,
            ingress: Some(ingress),
            ..Self::default()
        }
    }

    pub fn commit(&mut self, commits: &[Commit]) {
        self.commits = commits.into();
        let tip = self.tip();
        let newest = |version| {
            commits
                .iter()
                .rev()
                .filter(|commit| commit.parses())
                .map(|commit| commit.release)
                .find(|release| release.version == version)
        };
        let weighted = tip.traffic.iter().filter(|(_, share)| *share > 0);
        let goal: Option<BTreeMap<Release, u32>> = match tip.traffic.is_empty() {
            true => Some([(tip.release, 100)].into()),
            false => weighted
                .map(|(version, share)| Some((newest(*version)?, *share)))
                .collect(),
        };
        let can_split =
            !tip.routers.ingress || self.ingress.as_ref().is_some_and(|(_, splits)| *splits);
        let steps = tip
            .rollout
            .as_ref()
            .map_or(&[][..], |rollout| &rollout.steps);
        let is_sound = tip.flaw.is_none()
            && (steps.is_empty() || (can_split && tip.routers != Default::default()))
            && (!tip.has_preview_header || self.routes().iter().any(|kind| *kind != Kind::INGRESS));
        self.goal = goal.filter(|goal| is_sound && (can_split || goal.len() == 1));
        self.note_urgency();
    }

    pub fn edited_by_hand(&mut self, key: &ObjectKey) {
        self.edited.insert(key.name.to_string());
    }

    /// The kinds of route that the tip asks for. The first is the one that moves first.
    fn routes(&self) -> Vec<Kind> {
        let routers = self.tip().routers;
        let ingress = self.ingress.clone().filter(|_| routers.ingress);
        let asked = [
            ingress.map(|(kind, _)| kind),
            routers.http_route.then_some(Kind::HTTP_ROUTE),
            routers.route_group.then_some(Kind::ROUTE_GROUP),
        ];
        asked.into_iter().flatten().collect()
    }

    fn tip(&self) -> &Commit {
        self.commits.last().unwrap()
    }

    /// What the pods of a stack run, by its Deployment and its copy of the config.
    fn release(&self, stack: &str) -> Option<Release> {
        let known = self.stacks.get(stack)?;
        let template = known.template.as_ref()?;
        let number = |value: &Value, prefix| text(value).strip_prefix(prefix)?.parse().ok();
        Some(Release {
            version: number(
                &template["metadata"]["labels"]["stackpull.dev/version"],
                "v",
            )?,
            image: number(&template["spec"]["containers"][0]["image"], "shop:")?,
            config: number(&known.config.as_ref()?["number"], "")?,
        })
    }

    fn by_release(&self, shares: &Shares) -> Option<BTreeMap<Release, u32>> {
        shares
            .iter()
            .map(|(stack, share)| Some((self.release(stack)?, *share)))
            .collect()
    }

    pub fn write(&mut self, write: &Written) -> Verdict {
        let key = write.key;
        if write.before.is_some_and(|before| {
            before["metadata"]["labels"]["stackpull.dev/agent"] != "stackpull"
        }) {
            return broken(Promise::OnlyWhatIsOurs, format!("{key} is someone else's"));
        }
        let is_status = key.kind == Kind::STACK_SET
            && write.before.map(|set| &set["spec"]) == write.after.map(|set| &set["spec"]);
        if write.annotation("stackpull.dev/suspend").is_some() && !is_status {
            return broken(
                Promise::Suspension,
                format!("{key} is written while the set is suspended"),
            );
        }
        if self.goal.is_none() && write.after.is_none() {
            return broken(Promise::ErrorsChangeNothing, format!("{key} is deleted"));
        }
        if let Some(after) = write
            .after
            .filter(|_| key.kind != Kind::SECRET && self.tip().copies_a_secret)
        {
            keeps_secrets(&after.to_string())?;
        }
        self.pods(write)?;
        self.order(write)?;
        self.note_convergence(write);
        self.traffic(write)
    }

    /// What a plan has to say goes into logs and events.
    pub fn words(&self, plan: &Plan) -> Verdict {
        if !self.tip().copies_a_secret {
            return Ok(());
        }
        let notices = plan.writes.iter().filter_map(|write| write.notice.as_ref());
        let mut words = notices
            .map(|notice| &notice.message)
            .chain([&plan.report.message]);
        words.try_for_each(|words| keeps_secrets(words))
    }
}

fn keeps_secrets(words: &str) -> Verdict {
    match words.contains(SECRET) || words.contains(&BASE64_STANDARD.encode(SECRET)) {
        true => broken(Promise::Secrecy, words),
        false => Ok(()),
    }
}
