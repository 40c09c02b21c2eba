//! Judges every write by the product's promises.
//!
//! It shares no decision with the engine, and trusts none of its records. It knows what each commit
//! means, and reads the cluster as a router or a kubelet would.

mod companions;
mod end;
mod health;
mod lifecycle;
mod on_call;
mod pods;
mod rejections;
mod removal;
mod repository;
mod rollouts;
mod routers;
mod traffic;
mod verdicts;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

pub use rejections::Finding;
pub use repository::RepositoryChecker;
pub use routers::shares_in;

use super::cluster::{Objects, key};
use super::commit::{Commit, Release, SECRET};
use crate::model::{Kind, ObjectKey, text};
use crate::plan::base::Plan;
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
    /// Within a window, no new stack gets pods, and none gets weight that it has not had.
    Freeze,
    /// A stack is rejected only for a cause, and stays so until Git asks for a retry.
    Rejection,
    /// A new stack's pods, and a plain object's change, wait for the sets that they come after. A stack
    /// waits for its Job, which succeeds once.
    Order,
    /// Under `strategy: Recreate`, no pod starts while another stack has one.
    Recreate,
    /// After its drain, an idle stack has pods only if it is declared, or among the warm ones.
    WarmLimit,
    /// An endpoint of ours names a ready pod of a stack with weight, as many as come nearest to that
    /// weight. A Service of Git's reaches no stack without weight.
    Endpoints,
    /// Each stack with weight is under one budget, and no other is under any.
    Budgets,
    /// What has left Git goes only if nothing holds pruning, its successors serve, its dependents are
    /// gone, and nothing keeps or needs it.
    Removal,
    /// A commit serves on evidence, and stalls only for a reason of its own.
    Verdicts,
    OneLeader,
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
    /// So has its last try to write the backup of that status.
    pub cannot_back_up: bool,
    pub before: Option<&'a Value>,
    pub after: Option<&'a Value>,
    pub cluster: &'a Objects,
    /// The cluster as the agent's watches have shown it so far.
    pub told: &'a Objects,
    /// The same, before the answers to this plan's earlier writes.
    pub planned_on: &'a Objects,
    /// The stacks that have pods, also terminating ones.
    pub running: Vec<&'a str>,
    /// The ConfigMaps of pods that are no stack's.
    pub mounted: Vec<String>,
    /// The uids of the pods that were ready when the agent last listed them.
    pub listed_as_ready: &'a [Value],
    pub now: Duration,
    /// The agent's, which may jump.
    pub clock: jiff::Timestamp,
}

/// The ConfigMap in which a set's rejections outlive it.
pub fn backup() -> ObjectKey {
    key(Kind::CONFIG_MAP, "stackpull-rollout-shop")
}

impl Written<'_> {
    fn annotation(&self, name: &str) -> Option<&str> {
        self.told.get(&key(Kind::STACK_SET, "shop"))?["metadata"]["annotations"][name].as_str()
    }
}

/// Judges the set `shop`.
#[derive(Default)]
pub struct Checker {
    drain: Duration,
    /// The kind that serves `spec.ingress`, and whether it can split traffic.
    ingress: Option<(Kind, bool)>,
    commits: Vec<Commit>,
    /// The split that the tip asks for; none if the tip is at fault.
    goal: Option<BTreeMap<Release, u32>>,
    /// The same for each commit.
    goals: Vec<Option<BTreeMap<Release, u32>>>,
    stacks: BTreeMap<String, Known>,
    /// The split that the agent last gave each route, and the status.
    given: BTreeMap<ObjectKey, Shares>,
    /// The resource version that each of those writes made.
    given_at: BTreeMap<ObjectKey, u32>,
    given_before: BTreeSet<Shares>,
    /// The newest of those splits.
    decided: Shares,
    /// The last of the agent's splits that the Gateway has accepted.
    followed: Shares,
    most_serving_pods: u32,
    /// Deployments that were scaled by hand, until the agent next writes them.
    scaled_by_hand: BTreeSet<ObjectKey>,
    /// The StackSet or the only record of its split was deleted, until the agent has reported a split again.
    is_lost: bool,
    /// The status, when Git dropped the last route. What goes by the status never saw a
    /// move that only the route had made.
    left_to_the_status: Option<Shares>,
    /// The splits that a rollout can go back to: the last that was Git's, and those that an
    /// override or `onFailure: hold` has left since.
    fallbacks: Vec<Shares>,
    /// The latest time from which the agent's clock has gone back.
    latest: jiff::Timestamp,
    /// When Git first gave each release weight.
    first_asked: BTreeMap<Release, Duration>,
    /// The entries of `status.rollout.rejected` whose cause has been checked.
    judged_rejections: Vec<Value>,
    /// Releases that may skip their steps.
    urgent: BTreeSet<Release>,
    /// While the tip has a rollback in force.
    rolled_back_to: Option<Release>,
    /// The same, of all commits so far.
    gone_back_to: BTreeSet<Release>,
    /// As of the last write.
    cannot_record: bool,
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
    /// When it was first seen to have pods and no requests, by the agent's clock.
    idle_at: Option<jiff::Timestamp>,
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

    pub fn commit(&mut self, commits: &[Commit], now: Duration) {
        self.commits = commits.into();
        self.rolled_back_to = on_call::rolled_back_to(commits);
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
        let goal = match (self.rolled_back_to, tip.rollback) {
            (Some(to), _) => Some([(to, 100)].into()),
            (None, rollback) => goal.map(|mut goal| {
                if let Some((share, to)) =
                    rollback.and_then(|it| Some((goal.remove(&it.from)?, it.to)))
                {
                    *goal.entry(to).or_default() += share;
                }
                goal
            }),
        };
        let can_split =
            !tip.routers.ingress || self.ingress.as_ref().is_some_and(|(_, splits)| *splits);
        let steps = tip
            .rollout
            .as_ref()
            .map_or(&[][..], |rollout| &rollout.steps);
        let is_sound = (tip.flaw.is_none() || self.rolled_back_to.is_some())
            && (steps.is_empty() || can_split || steps == [100])
            && (!tip.has_preview_header || self.routes().iter().any(|kind| *kind != Kind::INGRESS));
        // A stack that history holds has the strategy of its last commit.
        let recreates = |release: &Release| {
            let mut commits = commits.iter().filter(|commit| commit.parses());
            commits
                .rfind(|commit| commit.release == *release)
                .is_some_and(|commit| commit.recreates)
        };
        let is_sound = is_sound && !(tip.recreates && steps.iter().any(|step| *step < 100));
        let may_split = |goal: &BTreeMap<Release, u32>| {
            can_split && !tip.recreates && !goal.keys().any(recreates)
        };
        self.goal = goal.filter(|goal| is_sound && (goal.len() == 1 || may_split(goal)));
        (self.gone_back_to).extend(self.rolled_back_to.filter(|_| self.goal.is_some()));
        self.goals.push(self.goal.clone());
        for release in self.goal.iter().flat_map(|goal| goal.keys()) {
            self.first_asked.entry(*release).or_insert(now);
        }
        self.stacks
            .values_mut()
            .for_each(|known| known.idle_at = None);
        self.note_urgency();
    }

    pub fn commit_count(&self) -> usize {
        self.commits.len()
    }

    fn has_same_goal(&self, commit: usize, later: usize) -> bool {
        self.goals
            .get(later)
            .is_some_and(|goal| *goal == self.goals[commit])
    }

    fn has_the_split_of(&self, commit: usize, objects: &Objects) -> bool {
        let split = || self.by_release(&shares_in(objects, &Kind::STACK_SET));
        (self.goals.get(commit)).is_some_and(|goal| goal.is_some() && *goal == split())
    }

    pub fn edited_by_hand(&mut self, key: &ObjectKey, field: &str) {
        if key.kind == Kind::DEPLOYMENT && field == "replicas" {
            self.scaled_by_hand.insert(key.clone());
        }
        self.stacks
            .values_mut()
            .for_each(|known| known.idle_at = None);
    }

    pub fn deleted_by_hand(&mut self, key: &ObjectKey) {
        if key.kind == Kind::STACK_SET {
            self.lose_the_set();
        } else if *key == backup() {
            self.lose_the_backup();
        } else if self.given.keys().eq([key]) {
            // The first route was the only record of the split.
            self.is_lost = true;
        }
    }

    fn is_in_goal(&self, stack: &str) -> bool {
        let asked = self.goal.as_ref().zip(self.release(stack));
        asked.is_some_and(|(goal, release)| goal.contains_key(&release))
    }

    /// Whether the tip names the stack's version.
    fn is_declared(&self, stack: &str) -> bool {
        let tip = self.tip();
        let listed = tip.traffic.iter().map(|(version, _)| *version);
        let mut versions = (listed.chain([tip.release.version]))
            .filter(|_| self.rolled_back_to.is_none())
            .chain(self.goal.iter().flatten().map(|(it, _)| it.version));
        versions.any(|version| stack.starts_with(&format!("shop-v{version}-")))
    }

    /// One that a commit has dropped stays for the drain, and need not be accepted.
    fn has_an_http_route(&self, commit: &Commit) -> bool {
        let spelled = self.ingress.as_ref().filter(|_| commit.routers.ingress);
        commit.routers.http_route || spelled.is_some_and(|(kind, _)| *kind == Kind::HTTP_ROUTE)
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

    /// The same for the StackSet in the cluster, which is what a set at fault keeps in repair.
    fn live_routes(&self, cluster: &Objects) -> Vec<Kind> {
        let set = cluster.get(&key(Kind::STACK_SET, "shop"));
        let kinds = [
            ("ingress", self.ingress.clone().unwrap().0),
            ("httpRoute", Kind::HTTP_ROUTE),
            ("routegroup", Kind::ROUTE_GROUP),
        ];
        let asked = kinds
            .into_iter()
            .filter(|(field, _)| set.is_some_and(|set| !set["spec"][field].is_null()));
        asked.map(|(_, kind)| kind).collect()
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
        self.cannot_record = write.cannot_record;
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
        let makes_way = key.kind == Kind::AUTOSCALER && self.makes_way(write, &key.name);
        // These say where requests go now, which no error of Git's can keep as it was.
        let follows_traffic = key.kind == Kind::ENDPOINT_SLICE;
        if self.goal.is_none() && write.after.is_none() && !makes_way && !follows_traffic {
            return broken(Promise::ErrorsChangeNothing, format!("{key} is deleted"));
        }
        if let Some(after) = write
            .after
            .filter(|_| key.kind != Kind::SECRET && self.tip().copies_a_secret)
        {
            keeps_secrets(&after.to_string())?;
        }
        self.pods(write)?;
        if !write.is_patch {
            self.scaled_by_hand.remove(key);
        }
        self.companions(write)?;
        self.order(write)?;
        self.rejection(write)?;
        self.note_convergence(write);
        self.traffic(write)
    }

    /// What a plan has to say goes into logs and events.
    pub fn words(&self, plan: &Plan) -> Verdict {
        let notices = plan.writes.iter().filter_map(|write| write.notice.as_ref());
        let mut words = notices
            .map(|notice| &notice.message)
            .chain([&plan.status.report.message]);
        words.try_for_each(|words| keeps_secrets(words))
    }
}

fn keeps_secrets(words: &str) -> Verdict {
    match words.contains(SECRET) || words.contains(&BASE64_STANDARD.encode(SECRET)) {
        true => broken(Promise::Secrecy, words),
        false => Ok(()),
    }
}
