//! `stackpull status`: the StackSets of a cluster, as their statuses show them.

use std::collections::BTreeMap;
use std::io::{IsTerminal as _, Write as _};
use std::process::ExitCode;
use std::time::Duration;

use futures::StreamExt as _;
use futures::stream::select_all;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::time::{Instant, timeout_at};

use super::live::{self, Agent, Scope};
use super::workspace::{Refusal, print};
use crate::cluster::watch::{self, Change, Select};
use crate::cluster::{Api, Resource};
use crate::engine::Object;
use crate::engine::journal::way_out;
use crate::model::{
    Kind, ObjectKey, SetId, Timestamp, closest, condition_if, marks, parse_stamp, plain, text,
};
use crate::plan::base::record::{Record, RolloutState};
use crate::release::history::History;

const BAR_CELLS: f64 = 20.;
/// A switch changes several statuses within this, and they are shown together.
const GATHER: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Status {
    /// One StackSet, as NAME or NAMESPACE/NAME, with its sleeping stacks too [default: all]
    set: Option<String>,
    /// Show it again whenever it changes
    #[arg(long, short)]
    watch: bool,
    /// With --watch, json is one line for each change
    #[arg(long, short, value_enum, default_value = "text")]
    output: Format,
    #[command(flatten)]
    scope: Scope,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Format {
    Text,
    Json,
}

/// Has the fields of a set in `/status.json`.
#[derive(Serialize)]
pub struct Set {
    pub namespace: String,
    pub name: String,
    agent: String,
    pub state: &'static str,
    reason: String,
    pub message: String,
    commit: Option<String>,
    stacks: Vec<Stack>,
    pub rollout: Option<RolloutState>,
    #[serde(skip_serializing_if = "Option::is_none")]
    since: Option<Timestamp>,
    #[serde(skip_serializing_if = "Option::is_none")]
    command: Option<String>,
    /// Such as `Frozen` and `RolledBack`, each with its message.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    conditions: BTreeMap<String, String>,
    #[serde(skip)]
    ended_rollback: Option<String>,
    #[serde(skip)]
    history: History,
}

#[derive(Clone, Serialize)]
#[serde(rename_all = "camelCase")]
struct Stack {
    name: String,
    phase: String,
    desired_weight: f64,
    actual_weight: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    share: Option<f64>,
    available_pods: u64,
    wanted_pods: u64,
}

impl Set {
    /// Without its stacks.
    pub fn of(object: &Value) -> Self {
        let (metadata, status) = (&object["metadata"], &object["status"]);
        let holding = ["Stalled", "Reconciling", "Ready"]
            .into_iter()
            .find_map(|state| Some((state, condition_if(object, state, true)?)));
        let is_outdated = status["observedGeneration"] != metadata["generation"];
        let (state, reason, message) = match holding {
            Some((state, condition)) if state != "Ready" || !is_outdated => (
                state,
                text(&condition["reason"]),
                text(&condition["message"]),
            ),
            _ => ("Reconciling", "Building", ""),
        };
        Self {
            namespace: text(&metadata["namespace"]).into(),
            name: text(&metadata["name"]).into(),
            agent: text(&metadata["labels"][marks::AGENT]).into(),
            state,
            reason: reason.into(),
            message: message.into(),
            commit: status["commit"].as_str().map(String::from),
            stacks: Vec::new(),
            rollout: Record::read(status).and_then(|record| record.current),
            since: holding.and_then(|(_, it)| parse_stamp(&it["lastTransitionTime"])),
            command: status["command"]
                .as_str()
                .filter(|_| state == "Stalled")
                .map(String::from),
            conditions: BTreeMap::from_iter(
                ["Suspended", "Overridden", "RolledBack", "Frozen"]
                    .into_iter()
                    .filter_map(|kind| {
                        Some((
                            kind.into(),
                            text(&condition_if(object, kind, true)?["message"]).into(),
                        ))
                    }),
            ),
            ended_rollback: condition_if(object, "RolledBack", false)
                .map(|it| text(&it["message"]).into()),
            history: History::read(status),
        }
    }
}

impl Stack {
    fn of(object: &Value) -> Self {
        let status = &object["status"];
        Self {
            name: text(&object["metadata"]["name"]).into(),
            phase: status["phase"].as_str().unwrap_or("Starting").into(),
            desired_weight: status["desiredTrafficWeight"].as_f64().unwrap_or(0.),
            actual_weight: status["actualTrafficWeight"].as_f64().unwrap_or(0.),
            share: status["actualTrafficShare"].as_f64(),
            available_pods: status["availableReplicas"].as_u64().unwrap_or(0),
            wanted_pods: status["desiredReplicas"].as_u64().unwrap_or(0),
        }
    }
}

/// What the watches have shown so far.
#[derive(Default)]
struct Picture {
    agents: BTreeMap<ObjectKey, Agent>,
    /// By the agent's id.
    absences: BTreeMap<String, String>,
    sets: BTreeMap<ObjectKey, Value>,
    stacks: BTreeMap<SetId, BTreeMap<ObjectKey, Stack>>,
}

impl Picture {
    fn put(&mut self, object: Object) {
        let value = object
            .content
            .map(|packed| packed.unpack())
            .unwrap_or_default();
        match (&object.key.kind, object.set) {
            (kind, _) if *kind == Kind::STACK_SET => drop(self.sets.insert(object.key, value)),
            (_, Some(set)) => drop(
                self.stacks
                    .entry(set)
                    .or_default()
                    .insert(object.key, Stack::of(&value)),
            ),
            _ => self
                .agents
                .extend(Agent::of(&value).map(|agent| (object.key, agent))),
        }
    }

    fn remove(&mut self, object: &Object) {
        self.sets.remove(&object.key);
        self.agents.remove(&object.key);
        if let Some(stacks) = object.set.as_ref().and_then(|set| self.stacks.get_mut(set)) {
            stacks.remove(&object.key);
        }
    }
}

impl Status {
    pub fn run(mut self) -> Result<ExitCode, Refusal> {
        if let Some((namespace, name)) = self
            .set
            .clone()
            .as_deref()
            .and_then(|set| set.split_once('/'))
        {
            let namespace = super::shape::namespace(namespace)
                .map_err(|why| Refusal(format!("`{namespace}` is no namespace; {why}")))?;
            (self.scope.namespace, self.set) = (Some(namespace), Some(name.into()));
        }
        live::on_cluster(async |api| self.follow(&api).await)
    }

    async fn follow(&self, api: &Api) -> Result<ExitCode, Refusal> {
        let mut picture = Picture::default();
        let namespace = self.scope.readable_namespace(api).await;
        if self.scope.namespace.is_none() && !namespace.is_empty() {
            eprintln!(
                "warning: you may not list StackSets in all namespaces, so this is only {namespace}; see --namespace"
            );
        }
        let labels = || Select::Labels(self.scope.labels());
        let stacks = Resource::namespaced(Kind::STACK, "v1", "stacks");
        let mut watches = vec![
            (live::stack_sets(), &*namespace, labels()),
            (stacks, &namespace, labels()),
        ];
        // The sets are worth showing to a user who may not read the state.
        let agents = match self.scope.agents(api).await {
            Err(failure) if failure.code != 403 => {
                return Err(live::cannot_read("the cluster", &failure));
            }
            found => found.unwrap_or_default(),
        };
        let states = Vec::from_iter(agents.iter().map(|agent| agent.state.clone()));
        for state in states.iter().filter(|_| self.watch) {
            let name = Select::Name(state.name.to_string());
            watches.push((live::config_maps(), &state.namespace, name));
        }
        for agent in agents {
            picture
                .absences
                .extend(agent.absence(api).await.map(|why| (agent.id.clone(), why)));
            picture.agents.insert(agent.state.clone(), agent);
        }
        let mut is_listed = vec![false; watches.len()];
        let mut changes = select_all(watches.iter().enumerate().map(
            |(number, (resource, namespace, select))| {
                watch::changes(api, resource, namespace, select).map(move |change| (number, change))
            },
        ));
        let (mut shown, mut due, mut has_warned) = (None, None, false);
        loop {
            let next = match due {
                Some(due) => timeout_at(due, changes.next()).await.ok().flatten(),
                None => changes.next().await,
            };
            let has_gathered = next.is_none();
            if let Some((number, change)) = next {
                let kind = &watches[number].0.kind;
                match change {
                    Change::Listing => {
                        is_listed[number] = false;
                        picture.sets.retain(|key, _| key.kind != *kind);
                        picture.stacks.retain(|_, _| *kind != Kind::STACK);
                    }
                    Change::Listed => (is_listed[number], has_warned) = (true, false),
                    Change::Put(object) => {
                        if *kind == Kind::CONFIG_MAP && shown.is_some() {
                            picture.absences.clear();
                        }
                        picture.put(object)
                    }
                    Change::Gone(object) => picture.remove(&object),
                    Change::Failed(failure) if failure.code == 404 => {
                        return Err(Refusal(
                            "this cluster has no StackSets; install stackpull, or check KUBECONFIG"
                                .into(),
                        ));
                    }
                    Change::Failed(failure) if shown.is_none() || !failure.is_passing() => {
                        return Err(live::cannot_read(&format!("{kind}s"), &failure));
                    }
                    Change::Failed(failure) if !std::mem::replace(&mut has_warned, true) => {
                        eprintln!("warning: {}; trying again", plain(&failure.explain()));
                    }
                    Change::Failed(_) => {}
                }
            }
            if is_listed.contains(&false) {
                due = None;
            } else if shown.is_some() && !has_gathered {
                due.get_or_insert_with(|| Instant::now() + GATHER);
            } else {
                let text = self.render(&picture)?;
                if !self.watch {
                    return print(&text).map(|()| ExitCode::SUCCESS);
                }
                if shown.as_ref() != Some(&text) && self.redraw(&text, shown.is_none()).is_err() {
                    return Ok(ExitCode::SUCCESS);
                }
                (shown, due) = (Some(text), None);
            }
        }
    }

    /// Fails when the reader has had enough.
    fn redraw(&self, text: &str, is_first: bool) -> std::io::Result<()> {
        let before = match self.output {
            Format::Text if std::io::stdout().is_terminal() => "\x1b[H\x1b[2J",
            Format::Text if !is_first => "---\n",
            _ => "",
        };
        write!(std::io::stdout(), "{before}{text}")
    }

    fn render(&self, picture: &Picture) -> Result<String, Refusal> {
        let chosen = picture
            .sets
            .iter()
            .filter(|(key, _)| self.set.as_ref().is_none_or(|name| *key.name == **name));
        let sets: Vec<Set> = chosen
            .map(|(key, object)| {
                let stacks = picture.stacks.get(&key.into()).into_iter();
                let mut stacks = Vec::from_iter(stacks.flat_map(BTreeMap::values).cloned());
                stacks.sort_by(|a, b| {
                    b.actual_weight
                        .total_cmp(&a.actual_weight)
                        .then(b.desired_weight.total_cmp(&a.desired_weight))
                });
                let mut set = Set {
                    stacks,
                    ..Set::of(object)
                };
                let blamed = (picture.agents.values().filter(|it| it.id == set.agent))
                    .find_map(|it| it.journal.blamed_for(&SetId::from(key).to_string()));
                set.command = (set.command.take())
                    .or_else(|| blamed.filter(|_| set.state == "Stalled")?.command());
                set
            })
            .collect();
        if let Some(name) = self.set.as_ref().filter(|_| sets.is_empty() && !self.watch) {
            let remedy = closest(name, picture.sets.keys().map(|key| &*key.name)).map_or_else(
                || "`stackpull status` lists them all".into(),
                |near| format!("did you mean `{near}`?"),
            );
            return Err(Refusal(format!(
                "no agent has a StackSet `{name}` here; {remedy}"
            )));
        }
        let is_narrowed = self.set.is_some() || self.scope.namespace.is_some();
        let agents = picture.agents.values().filter(|agent| {
            !is_narrowed || sets.is_empty() || sets.iter().any(|set| set.agent == agent.id)
        });
        let errors = |agent: &Agent| {
            let absence = picture.absences.get(&agent.id).into_iter();
            Vec::from_iter(absence.chain(&agent.journal.fetch_error).cloned())
        };
        if self.output == Format::Json {
            let agents = agents.map(|agent| {
                let journal = &agent.journal;
                let outcomes = Vec::from_iter(journal.refused.iter().chain(&journal.outcomes));
                json!({"id": agent.id, "namespace": agent.state.namespace, "commit": journal.history.first(), "errors": errors(agent), "outcomes": outcomes, "unhealthy": journal.unhealthy, "leftovers": journal.leftovers})
            });
            let all = json!({"agents": Vec::from_iter(agents), "sets": sets});
            return Ok(if self.watch {
                format!("{all}\n")
            } else {
                format!("{all:#}\n")
            });
        }
        let mut lines = Vec::new();
        for agent in agents {
            let journal = &agent.journal;
            for outcome in journal.refused.iter().chain(journal.outcomes.first()) {
                let title = Some(&outcome.title).filter(|title| !title.is_empty());
                let title = title.map(|title| format!(" ({title})")).unwrap_or_default();
                lines.push(format!("Agent {}: {}{title}", agent.id, outcome.headline()));
                // A set speaks for itself, below.
                let is_of_set = |line: &String| {
                    sets.iter()
                        .any(|set| line.starts_with(&format!("{}/{}: ", set.namespace, set.name)))
                };
                let warnings = outcome.warnings.items.iter();
                let faults = warnings.filter(|note| note.reason == "InvalidManifest");
                let notes = outcome.problems.lines().chain(faults.map(|it| it.line()));
                let notes = notes.filter(|line| !is_of_set(line));
                lines.extend(notes.map(|line| format!("  {line}")));
                let command = outcome
                    .command()
                    .filter(|it| !sets.iter().any(|set| set.command.as_ref() == Some(it)));
                lines.extend(command.map(|it| format!("  {}", way_out(&it))));
            }
            let staying = Vec::from_iter(
                (journal.unhealthy.lines().chain(journal.leftovers.lines()))
                    .map(|line| format!("  {line}"))
                    .filter(|line| !lines.contains(line)),
            );
            lines.extend(staying);
            lines.extend(errors(agent).iter().map(|error| format!("  {error}")));
            lines.push(String::new());
        }
        for set in &sets {
            self.describe(set, &mut lines);
        }
        match sets.is_empty() {
            true => lines.push("No StackSets.".into()),
            false => drop(lines.pop()),
        }
        Ok(lines.iter().map(|line| plain(line) + "\n").collect())
    }

    fn describe(&self, set: &Set, lines: &mut Vec<String>) {
        let commit = set
            .commit
            .as_deref()
            .map(|commit| format!("  commit {}", commit.get(..8).unwrap_or(commit)));
        lines.push(format!(
            "{}/{}  {}{}",
            set.namespace,
            set.name,
            set.state,
            commit.unwrap_or_default()
        ));
        match (set.state, set.message.split_once("; ")) {
            ("Ready", Some((_, remark))) => lines.push(format!("  {remark}")),
            ("Ready", None) => {}
            _ if set.message.is_empty() => {}
            _ => lines.push(format!("  {}: {}", set.reason, set.message)),
        }
        lines.extend(set.command.iter().map(|it| format!("  {}", way_out(it))));
        let others = set.conditions.values().chain(&set.ended_rollback);
        lines.extend(
            others
                .filter(|it| !set.message.contains(*it))
                .map(|it| format!("  {it}")),
        );
        // A set that is ready says so in its message, unless the share is the split.
        let shares = set
            .stacks
            .iter()
            .filter_map(|it| Some(format!("{} {}%", it.name, it.share?)));
        let shares = Vec::from_iter(shares.filter(|_| set.state != "Ready")).join(", ");
        lines.extend(
            (!shares.is_empty())
                .then(|| format!("  as a ratio of pods, its Service gives {shares}")),
        );
        let progress = set.rollout.iter().flat_map(|rollout| {
            let is_canary =
                |it: &&Stack| rollout.stacks.iter().any(|name| name.as_str() == it.name);
            let weight = set
                .stacks
                .iter()
                .filter(is_canary)
                .map(|it| it.actual_weight)
                .sum();
            rollout.lines(weight, Timestamp::now())
        });
        lines.extend(progress.map(|line| format!("  {line}")));
        let is_shown = |stack: &&Stack| {
            self.set.is_some()
                || stack.phase != "Asleep"
                || stack.desired_weight + stack.actual_weight > 0.
        };
        let (shown, hidden): (Vec<_>, Vec<_>) = set.stacks.iter().partition(is_shown);
        let width = shown.iter().map(|stack| stack.name.len()).max();
        if let Some(width) = width.map(|width| width.max("STACK".len())) {
            lines.push(format!(
                "  {:width$}  {:8}  {:>7}  {:27}  DESIRED",
                "STACK", "PHASE", "PODS", "ACTUAL"
            ));
            lines.extend(shown.iter().map(|stack| {
                let pods = format!("{}/{}", stack.available_pods, stack.wanted_pods);
                format!(
                    "  {:width$}  {:8}  {pods:>7}  {}  {}",
                    stack.name,
                    stack.phase,
                    bar(stack.actual_weight),
                    bar(stack.desired_weight)
                )
            }));
        }
        let with_weight = set
            .stacks
            .iter()
            .filter(|it| it.actual_weight + it.desired_weight > 0.);
        for release in
            with_weight.filter_map(|it| set.history.newest(&crate::model::StackName::new(&it.name)))
        {
            let origin = release
                .origin()
                .map(|it| format!(", from {it}"))
                .unwrap_or_default();
            lines.push(format!(
                "  {} runs {}{origin}",
                release.stack,
                release.images.join(", ")
            ));
        }
        if !hidden.is_empty() {
            lines.push(format!("  and {} asleep", hidden.len()));
        }
        lines.push(String::new());
    }
}

/// Only none of the traffic looks empty, and only all of it looks full.
fn bar(percent: f64) -> String {
    let cells = match percent {
        ..=0. => 0.,
        100.0.. => BAR_CELLS,
        _ => (percent / 100. * BAR_CELLS)
            .round()
            .clamp(1., BAR_CELLS - 1.),
    };
    let (full, empty) = (
        "█".repeat(cells as usize),
        "░".repeat((BAR_CELLS - cells) as usize),
    );
    format!("{full}{empty} {percent:>5}%")
}
