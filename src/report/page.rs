//! The status page. The server filters and pages, so its size does not grow with the cluster, and
//! it works without its script. Links are relative, for `kubectl proxy`.

use form_urlencoded::byte_serialize;
use maud::{DOCTYPE, Markup, html};

use super::age;
use crate::engine::Status;
use crate::engine::journal::{CommitState, Outcome};
use crate::model::{SetId, Timestamp};
use crate::plan::base::Wait;
use crate::plan::base::{Report, StackReport, State};

pub const STYLE: &str = include_str!("page.css");
pub const SCRIPT: &str = include_str!("page.js");
const SETS_PER_PAGE: usize = 100;
const PROBLEMS_SHOWN: usize = 20;
const COMMITS_SHOWN: usize = 5;
/// Those that need a person come first.
const STATES: [(State, &str); 3] = [
    (State::Stalled, "Stalled"),
    (State::Reconciling, "Reconciling"),
    (State::Ready, "Ready"),
];

#[derive(Default)]
pub struct Filter {
    /// Each word must be somewhere in a set's name, stacks, commit or reason.
    text: String,
    state: String,
    /// From 1.
    page: usize,
}

impl Filter {
    pub fn parse(query: &str) -> Self {
        let mut filter = Self::default();
        for (key, value) in form_urlencoded::parse(query.as_bytes()) {
            match &*key {
                "q" => filter.text = value.chars().take(200).collect(),
                "state" => filter.state = value.into(),
                "page" => filter.page = value.parse().unwrap_or(1),
                _ => {}
            }
        }
        filter
    }

    fn finds(&self, set: &SetId, report: &Report) -> bool {
        let stacks = Vec::from_iter(report.stacks.iter().map(|it| it.name.as_str())).join(" ");
        let (commit, reason) = (report.commit.as_deref().unwrap_or_default(), report.reason);
        let all = format!("{set} {stacks} {commit} {reason} {}", report.message).to_lowercase();
        (self.text.to_lowercase().split_whitespace()).all(|word| all.contains(word))
    }

    fn link(&self, state: &str, page: usize) -> String {
        let encode = |text: &str| String::from_iter(byte_serialize(text.as_bytes()));
        format!(
            "?q={}&state={}&page={page}",
            encode(&self.text),
            encode(state)
        )
    }
}

pub fn render(agent: &str, status: &Status, filter: &Filter, now: Timestamp) -> String {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                title { (agent) " · stackpull" }
                link rel="icon" href="data:,";
                link rel="stylesheet" href="page.css";
                script src="page.js" defer {}
            }
            body {
                p #offline .problem role="alert" hidden { "The agent does not answer. This is what it last said." }
                div #summary { (summary(agent, status, now)) }
                form role="search" {
                    input type="search" name="q" value=(filter.text) autocomplete="off"
                        aria-label="Filter" placeholder="Filter by name, stack, commit or reason";
                    input type="hidden" name="state" value=(filter.state);
                }
                main #sets { (sets(status, filter, now)) }
            }
        }
    }
    .into_string()
}

fn summary(agent: &str, status: &Status, now: Timestamp) -> Markup {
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
    let journal = &status.journal;
    html! {
        header {
            h1 { "stackpull" @if agent != "stackpull" { " " span.muted { (agent) } } }
            p.muted {
                @if status.is_leader { "Leader" } @else { "Standby" }
                @if let Some(commit) = &status.commit { " · at " code title=(commit) { (commit.short()) } }
                @match status.fetched_at {
                    Some(time) => { " · fetched " (age(time, now)) " ago" }
                    None => " · nothing fetched yet",
                }
            }
        }
        @for problem in problems.iter().take(PROBLEMS_SHOWN) { p.problem { (problem) } }
        @if problems.len() > PROBLEMS_SHOWN {
            p.problem { "And " (problems.len() - PROBLEMS_SHOWN) " more, in " a href="status.json" { "status.json" } "." }
        }
        @for line in journal.unhealthy.lines().filter(|it| !problems.contains(it)) { p.muted { (line) } }
        @if status.is_leader {
            ol.commits aria-label="Recent commits" {
                @for outcome in journal.refused.iter().chain(&journal.outcomes).take(COMMITS_SHOWN) { (commit(outcome, now)) }
            }
        }
    }
}

fn commit(outcome: &Outcome, now: Timestamp) -> Markup {
    let (class, word) = match outcome.state {
        CommitState::Pending if outcome.held_by.is_some() => ("Reconciling", "Waiting"),
        CommitState::Pending => ("Reconciling", "Rolling out"),
        CommitState::Stalled if outcome.is_withdrawn => ("Stalled", "Never served"),
        CommitState::Stalled => ("Stalled", "Stalled"),
        CommitState::Serving if outcome.overtaken_by.is_some() => ("", "Overtaken"),
        CommitState::Serving => ("Ready", "Serving"),
    };
    html! {
        li {
            span.badge.(class) { (word) }
            code title=(outcome.commit) { (outcome.commit.short()) }
            span.title { (outcome.title) }
            @if let Some(time) = outcome.committed_at { span.muted { (age(time, now)) " ago" } }
        }
    }
}

fn sets(status: &Status, filter: &Filter, now: Timestamp) -> Markup {
    let found: Vec<_> = status
        .reports
        .sets
        .iter()
        .filter(|(set, report)| filter.finds(set, report))
        .collect();
    let of = |state: State| {
        found
            .iter()
            .filter(move |(_, report)| report.state == state)
    };
    let chosen = STATES
        .iter()
        .filter(|(_, name)| filter.state.is_empty() || filter.state == *name);
    let shown: Vec<_> = chosen.flat_map(|(state, _)| of(*state)).collect();
    let pages = shown.len().div_ceil(SETS_PER_PAGE).max(1);
    let page = filter.page.clamp(1, pages);
    let tab = |state: &str, label: &str, count: usize| {
        html! {
            a href=(filter.link(state, 1)) aria-current=[(filter.state == state).then_some("true")] { (label) " " b { (count) } }
        }
    };
    html! {
        nav aria-label="States" {
            (tab("", "All", found.len()))
            @for (state, name) in STATES { (tab(name, name, of(state).count())) }
            @if pages > 1 {
                span.pages {
                    @if page > 1 { a rel="prev" href=(filter.link(&filter.state, page - 1)) { "Previous" } }
                    span.muted { "Page " (page) " of " (pages) }
                    @if page < pages { a rel="next" href=(filter.link(&filter.state, page + 1)) { "Next" } }
                }
            }
        }
        @for (id, report) in shown.iter().skip((page - 1) * SETS_PER_PAGE).take(SETS_PER_PAGE) { (set(id, report, now)) }
        @if shown.is_empty() {
            p.empty.muted { @if status.reports.sets.is_empty() { "There are no StackSets yet." } @else { "No StackSet matches." } }
        }
    }
}

fn set(id: &SetId, report: &Report, now: Timestamp) -> Markup {
    let state = format!("{:?}", report.state);
    let (asleep, mut awake): (Vec<_>, Vec<_>) = report.stacks.iter().partition(|it| it.is_idle());
    awake.sort_by(|a, b| {
        b.actual_weight
            .total_cmp(&a.actual_weight)
            .then(b.desired_weight.total_cmp(&a.desired_weight))
    });
    // The split of a converged set is in its bars.
    let remarks = report.converged.as_ref().map(|it| it.remarks().join("; "));
    let remark = remarks.as_ref().unwrap_or(&report.message);
    html! {
        section.set {
            div {
                h2 { span.muted { (id.namespace) "/" } (id.name) }
                span.badge.(state) { (state) }
                @if let Some(commit) = &report.commit {
                    code.muted title={ "Last changed by " (commit) } { (commit.get(..8).unwrap_or(commit)) }
                }
            }
            div {
                table aria-label="Stacks" { @for stack in awake { (row(stack)) } }
                @for line in report.rollout.iter().flat_map(|rollout| rollout.lines(now)) { p.why.muted { (line) } }
                @if !asleep.is_empty() {
                    details id={ "asleep-" (id) } {
                        summary.muted { (asleep.len()) " asleep" }
                        @for stack in asleep { code.muted { (stack.name) } " " }
                    }
                }
                @if report.state != State::Ready || !remark.is_empty() {
                    p.why.(state) { @if report.state != State::Ready { b { (report.reason) } " " } (remark) }
                }
            }
        }
    }
}

fn row(stack: &StackReport) -> Markup {
    let (actual, desired) = (stack.actual_weight, stack.desired_weight);
    html! {
        tr {
            td.name { code { (stack.name) } }
            td.phase.muted { (stack.phase) }
            td.bar {
                svg viewBox="0 0 100 10" preserveAspectRatio="none" role="img"
                    aria-label={ "has " (actual) "% of the traffic, and is to have " (desired) "%" } {
                    rect.desired width=(desired) height="10" {}
                    rect.leaving width=(actual) height="10" {}
                    rect.actual width=(actual.min(desired)) height="10" {}
                }
            }
            td.weight { (actual) "%" @if actual != desired { " → " (desired) "%" } }
            td.pods.muted { (stack.available_pods) "/" (stack.wanted_pods) " pods" }
        }
    }
}
