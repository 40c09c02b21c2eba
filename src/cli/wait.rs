//! `stackpull wait`: ends when a commit serves, or has stalled.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use futures::StreamExt as _;
use tokio::time::{Instant, sleep, timeout};

use super::live::{self, Agent, Scope};
use super::status::Set;
use super::workspace::{Refusal, print};
use crate::cluster::Api;
use crate::cluster::watch::{self, Change, Select};
use crate::engine::journal::Notes;
use crate::engine::journal::{CommitState, Outcome};
use crate::model::{Packed, marks, parse_duration, plain};
use crate::source::LocalHistory;

/// Git's own shortest abbreviation is four digits, which two of 200 commits may well share.
const SHORTEST_ID: usize = 7;

#[derive(clap::Args)]
pub struct Wait {
    /// A commit's id or, in a checkout, any revision such as HEAD
    #[arg(long, value_name = "REV")]
    commit: String,
    /// When to give up, with status 1
    #[arg(long, default_value = "10m", value_name = "DURATION", value_parser = parse_duration)]
    timeout: Duration,
    #[command(flatten)]
    scope: Scope,
}

/// Progress, on standard error: for each topic, a line when it changes.
struct Narrator {
    began: Instant,
    said: BTreeMap<String, String>,
}

impl Narrator {
    fn say(&mut self, topic: &str, line: String) {
        if self.said.get(topic) != Some(&line) {
            eprintln!("[{:>4}s] {}", self.began.elapsed().as_secs(), plain(&line));
            self.said.insert(topic.into(), line);
        }
    }
}

impl Wait {
    pub fn run(self) -> Result<ExitCode, Refusal> {
        let history = LocalHistory::around(Path::new("."));
        let commit = self.resolve(history.as_ref())?;
        live::on_cluster(async |api| {
            let mut narrator = Narrator {
                began: Instant::now(),
                said: BTreeMap::new(),
            };
            let mut agent = None;
            let follow = async {
                let agent = agent.insert(self.find_agent(&api, &mut narrator).await?);
                self.follow(&api, agent, &commit, history.as_ref(), &mut narrator)
                    .await
            };
            if let Ok(outcome) = timeout(self.timeout, follow).await {
                return conclude(&outcome?);
            }
            let mut lines = vec![format!(
                "{} does not serve after {:?}",
                short(&commit),
                self.timeout
            )];
            lines.extend(narrator.said.into_values());
            if let Some(agent) = agent {
                lines.extend(
                    timeout(Duration::from_secs(3), agent.absence(&api))
                        .await
                        .ok()
                        .flatten(),
                );
            }
            Err(Refusal(
                Vec::from_iter(lines.iter().map(|line| plain(line))).join("\n  "),
            ))
        })
    }

    /// A full id, or the start of one.
    fn resolve(&self, history: Option<&LocalHistory>) -> Result<String, Refusal> {
        let rev = &self.commit;
        let is_id = (SHORTEST_ID..=40).contains(&rev.len())
            && rev.bytes().all(|byte| byte.is_ascii_hexdigit());
        match history.and_then(|history| history.resolve(rev)) {
            Some(commit) => Ok(commit.to_string()),
            None if is_id => Ok(rev.to_lowercase()),
            None => Err(Refusal(format!(
                "cannot find the revision `{rev}`; run this in a checkout that has it, or give at least {SHORTEST_ID} digits of a commit's id"
            ))),
        }
    }

    /// An agent that has only just been installed has no state yet.
    async fn find_agent(&self, api: &Api, narrator: &mut Narrator) -> Result<Agent, Refusal> {
        loop {
            match self.scope.agents(api).await {
                Ok(agents) if agents.len() > 1 => {
                    let choices = agents.iter().map(|agent| format!("\n  --id {} --state-namespace {}", agent.id, agent.state.namespace));
                    return Err(Refusal(format!("this cluster has several agents; choose one with{}", String::from_iter(choices))));
                }
                Ok(mut agents) => match agents.pop() {
                    Some(agent) => return Ok(agent),
                    None => narrator.say("", "no agent has recorded a commit in this cluster; check --id and the agent's log".into()),
                },
                Err(failure) if failure.is_passing() && failure.code != 401 => narrator.say("", failure.explain()),
                Err(failure) => return Err(live::cannot_read("the agent's state (see --state-namespace and --id)", &failure)),
            }
            sleep(Duration::from_secs(1)).await;
        }
    }

    async fn follow(
        &self,
        api: &Api,
        agent: &mut Agent,
        commit: &str,
        history: Option<&LocalHistory>,
        narrator: &mut Narrator,
    ) -> Result<Outcome, Refusal> {
        let name = Select::Name(agent.state.name.to_string());
        let mut states = watch::changes(api, &live::config_maps(), &agent.state.namespace, &name);
        let namespace = self.scope.readable_namespace(api).await;
        let labels = Select::Labels(format!("{}={}", marks::AGENT, agent.id));
        let mut sets = watch::changes(api, &live::stack_sets(), &namespace, &labels);
        loop {
            let journal = &agent.journal;
            let outcome = journal.outcome_of(commit, |tip| {
                history.is_some_and(|history| history.is_ancestor(commit, tip))
            });
            let line = match (outcome, journal.history.first()) {
                (Some(mut outcome), _)
                    if outcome.state != CommitState::Pending || outcome.held_by.is_some() =>
                {
                    // What stayed when it served may have gone since.
                    let earlier = outcome
                        .warnings
                        .items
                        .iter()
                        .filter(|it| it.reason != "StillInUse");
                    let staying = (journal.leftovers.items.iter())
                        .filter(|it| !outcome.problems.items.contains(it));
                    let unlisted = |notes: &Notes| notes.count.saturating_sub(notes.items.len());
                    let more = unlisted(&outcome.warnings).max(unlisted(&journal.leftovers));
                    outcome.warnings = earlier.chain(staying).cloned().collect();
                    outcome.warnings.count += more;
                    return Ok(outcome);
                }
                (Some(outcome), _) => outcome.headline(),
                (None, at) => format!(
                    "the agent is at {}, and has not come to {}{}",
                    at.map_or("no commit", |at| at.short()),
                    short(commit),
                    journal
                        .fetch_error
                        .as_ref()
                        .map(|why| format!(": {why}"))
                        .unwrap_or_default()
                ),
            };
            narrator.say("", line);
            let notes = journal
                .unhealthy
                .items
                .iter()
                .chain(&journal.leftovers.items);
            let lines = notes.map(|note| (format!("object {}", note.subject), note.line()));
            let lines = BTreeMap::from_iter(lines);
            (narrator.said)
                .retain(|topic, _| !topic.starts_with("object ") || lines.contains_key(topic));
            for (topic, line) in lines {
                narrator.say(&topic, line);
            }
            tokio::select! {
                Some(change) = states.next() => match change {
                    Change::Put(object) => {
                        let read = object.content.as_ref().and_then(|state| Agent::of(&state.unpack()));
                        agent.journal = read.map(|read| read.journal).unwrap_or_default();
                        narrator.said.remove("cluster");
                    }
                    Change::Failed(failure) if failure.code == 403 => return Err(live::cannot_read("the agent's state", &failure)),
                    Change::Failed(failure) => narrator.say("cluster", failure.explain()),
                    _ => {}
                },
                Some(change) = sets.next() => match change {
                    Change::Put(object) => narrate(object.content.as_ref(), narrator),
                    // Only progress is lost.
                    Change::Failed(failure) if !failure.is_passing() => sets = futures::stream::pending().boxed(),
                    _ => {}
                },
            }
        }
    }
}

fn short(commit: &str) -> &str {
    commit.get(..8).unwrap_or(commit)
}

fn narrate(stack_set: Option<&Packed>, narrator: &mut Narrator) {
    let Some(set) = stack_set.map(|packed| Set::of(&packed.unpack())) else {
        return;
    };
    let topic = format!("{}/{}", set.namespace, set.name);
    if set.state != "Ready" && !set.message.is_empty() || narrator.said.contains_key(&topic) {
        narrator.say(&topic, format!("{topic}: {}", set.message));
    }
    let checks = set.rollout.iter().flat_map(|rollout| &rollout.checks);
    let checks = Vec::from_iter(checks.map(ToString::to_string)).join("; ");
    let of_checks = format!("{topic} checks");
    if checks.is_empty() {
        narrator.said.remove(&of_checks);
    } else {
        narrator.say(&of_checks, format!("{topic}: {checks}"));
    }
    if set.state == "Ready" {
        narrator.said.remove(&topic);
    }
}

fn conclude(outcome: &Outcome) -> Result<ExitCode, Refusal> {
    for warning in outcome.warnings.lines() {
        eprintln!("warning: {warning}");
    }
    let lines = outcome.failure_lines().chain(outcome.changes.lines());
    let text = lines.fold(outcome.headline(), |text, line| text + "\n  " + &line);
    match outcome.state {
        CommitState::Serving => print(&(text + "\n")).map(|()| ExitCode::SUCCESS),
        _ => Err(Refusal(text)),
    }
}
