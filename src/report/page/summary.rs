//! The top of the page: what is wrong, since when, by whose commit, and what to run.

use maud::{Markup, html};

use super::{Page, command};
use crate::engine::journal::{CommitState, Outcome};
use crate::model::SetId;
use crate::plan::base::{Report, State, Wait};
use crate::release::history::{self, Release};

const FAILURES_SHOWN: usize = 3;
const PROBLEMS_SHOWN: usize = 20;
const COMMITS_SHOWN: usize = 5;

impl Page<'_> {
    pub(super) fn summary(&self) -> Markup {
        let (status, journal) = (self.status, &self.status.journal);
        let mut problems: Vec<String> = status.errors.0.values().cloned().collect();
        problems.extend(status.reports.held.iter().map(|it| it.message.clone()));
        problems.extend(status.reports.faults.iter().map(ToString::to_string));
        let stalled = status
            .reports
            .objects
            .iter()
            .filter(|(_, report)| report.state == State::Stalled);
        problems.extend(stalled.map(|(key, report)| format!("{key}: {}", report.message)));
        let is_held = |wait: &Wait| matches!(wait, Wait::PruningHeld { .. } | Wait::Refused(_));
        let staying = status
            .reports
            .remaining()
            .filter(|(_, it)| !is_held(&it.wait));
        problems.extend(staying.map(|(key, it)| format!("{key}: {}", it.wait)));
        html! {
            header {
                h1 { "stackpull" @if self.agent != "stackpull" { " " span.muted { (self.agent) } } }
                p.muted {
                    @if status.is_leader { "Leader" } @else { "Standby" }
                    @if let Some(commit) = &status.commit { " · at " (self.commit_id(commit.as_str())) }
                    @match status.fetched_at {
                        Some(time) => { " · fetched " (self.ago(time)) }
                        None => " · nothing fetched yet",
                    }
                }
            }
            div #failures { (self.failures()) }
            div #problems {
                @for problem in problems.iter().take(PROBLEMS_SHOWN) { p.problem { (problem) } }
                @if problems.len() > PROBLEMS_SHOWN {
                    p.problem { "And " (problems.len() - PROBLEMS_SHOWN) " more, in " a href="status.json" { "status.json" } "." }
                }
                @for line in journal.unhealthy.lines().filter(|it| !problems.contains(it)) { p.muted { (line) } }
            }
            @if status.is_leader {
                ol.commits aria-label="Recent commits" {
                    @for outcome in journal.refused.iter().chain(&journal.outcomes).take(COMMITS_SHOWN) { (self.commit(outcome)) }
                }
            }
        }
    }

    /// The stalled sets, the newest failure first, and the commits that have failed for something else.
    fn failures(&self) -> Markup {
        let (sets, journal) = (&self.status.reports.sets, &self.status.journal);
        let mut stalled = Vec::from_iter(
            sets.iter()
                .filter(|(set, it)| it.state == State::Stalled && self.filter.finds(set, it)),
        );
        stalled.sort_by_key(|(_, it)| std::cmp::Reverse(it.since));
        let is_of_a_set = |subject: &str| {
            subject
                .split_once('/')
                .is_some_and(|(namespace, name)| sets.contains_key(&SetId::new(namespace, name)))
        };
        let others = journal
            .outcomes
            .iter()
            .filter(|it| it.is_open() && it.state == CommitState::Stalled);
        let others =
            others.filter(|it| !it.problems.items.iter().any(|it| is_of_a_set(&it.subject)));
        html! {
            @for (set, report) in stalled.iter().take(FAILURES_SHOWN) { (self.failed_set(set, report)) }
            @if stalled.len() > FAILURES_SHOWN {
                p { a href=(self.filter.link("Stalled", 1)) { "And " (stalled.len() - FAILURES_SHOWN) " more stalled sets" } }
            }
            @for outcome in others.take(FAILURES_SHOWN) {
                section.failure id={ "failure-" (outcome.commit) } {
                    h2 { "A commit has failed" @if let Some(time) = outcome.committed_at { " " span.muted { "from " (self.ago(time)) } } }
                    p.cause { (outcome.problems.lines().next().unwrap_or_default()) }
                    p.origin { (self.origin(outcome.commit.as_str(), &outcome.author, &outcome.title)) }
                    @if let Some(text) = outcome.command() { (command(&text)) }
                }
            }
        }
    }

    fn failed_set(&self, set: &SetId, report: &Report) -> Markup {
        let blamed = self.status.journal.blamed_for(&set.to_string());
        // The commit that made the failing stack may have served, or be known to no standby.
        let canaries = report.rollout.iter().flat_map(|it| &it.stacks);
        let mut failing = report
            .waits
            .iter()
            .filter(|it| it.stalls())
            .filter_map(Wait::stack)
            .chain(canaries);
        let release = failing.find_map(|stack| report.history.iter().find(|it| it.stack == *stack));
        html! {
            section.failure id={ "failure-" (set) } {
                h2 {
                    a href={ "?q=" (set) } { (set) } " " (report.reason)
                    @if let Some(time) = report.since { " " span.muted { "for " (self.age(time)) ", since " (time.strftime("%H:%M UTC")) } }
                }
                p.cause { (report.message) }
                @match (blamed, release) {
                    (Some(it), _) => p.origin { (self.origin(it.commit.as_str(), &it.author, &it.title)) },
                    (None, Some(release)) => p.origin { (self.origin_of(release)) },
                    (None, None) => {}
                }
                @if let Some(text) = self.way_out(set, report) { (command(&text)) }
            }
        }
    }

    pub(super) fn way_out(&self, set: &SetId, report: &Report) -> Option<String> {
        let of_its_commit = || self.status.journal.blamed_for(&set.to_string())?.command();
        report
            .command
            .clone()
            .or_else(|| (report.state == State::Stalled).then(of_its_commit)?)
    }

    pub(super) fn origin_of(&self, release: &Release) -> Markup {
        let [author, title] =
            [&release.author, &release.title].map(|it| it.as_deref().unwrap_or_default());
        html! { @if let Some(commit) = &release.commit { (self.origin(commit, author, title)) } }
    }

    fn commit(&self, outcome: &Outcome) -> Markup {
        let mut releases = self
            .status
            .reports
            .sets
            .values()
            .flat_map(|it| it.history.iter());
        let is_rolled_back = releases.any(|it| {
            it.outcome == history::Outcome::RolledBack
                && it.commit.as_deref() == Some(outcome.commit.as_str())
        });
        let (class, word) = match outcome.state {
            _ if outcome.reverted_by.is_some() => ("Stalled", "Reverted"),
            CommitState::Serving if is_rolled_back => ("Stalled", "Rolled back"),
            CommitState::Pending if outcome.held_by.is_some() => ("Reconciling", "Waiting"),
            CommitState::Pending => ("Reconciling", "Rolling out"),
            CommitState::Stalled if outcome.is_withdrawn => ("Stalled", "Never served"),
            CommitState::Stalled => ("Stalled", "Stalled"),
            CommitState::Serving if outcome.overtaken_by.is_some() => ("", "Overtaken"),
            CommitState::Serving => ("Ready", "Serving"),
        };
        html! {
            li id={ "commit-" (outcome.commit) } {
                span.badge.(class) { (word) }
                span {
                    (self.origin(outcome.commit.as_str(), &outcome.author, &outcome.title))
                    @if let Some(time) = outcome.committed_at { " " span.muted { "· " (self.ago(time)) } }
                }
            }
        }
    }
}
