//! The list of sets: their stacks, rollouts and releases.

use maud::{Markup, html};

use super::{Page, command};
use crate::model::SetId;
use crate::plan::base::{Report, StackReport, State};
use crate::release::history::{Outcome, Release};

const SETS_PER_PAGE: usize = 100;
/// Those that need a person come first.
const STATES: [(State, &str); 3] = [
    (State::Stalled, "Stalled"),
    (State::Reconciling, "Reconciling"),
    (State::Ready, "Ready"),
];

impl Page<'_> {
    pub(super) fn sets(&self) -> Markup {
        let (status, filter) = (self.status, self.filter);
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
        let mut shown: Vec<_> = chosen.flat_map(|(state, _)| of(*state)).collect();
        // A set's exact name finds it first, and one that is rolled back or frozen comes before the plain ready ones.
        shown.sort_by_key(|(set, it)| {
            (
                *set.name != *filter.text.trim(),
                it.state == State::Ready && it.conditions.is_empty(),
            )
        });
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
            @for (id, report) in shown.iter().skip((page - 1) * SETS_PER_PAGE).take(SETS_PER_PAGE) { (self.set(id, report)) }
            @if shown.is_empty() {
                p.empty.muted { @if status.reports.sets.is_empty() { "There are no StackSets yet." } @else { "No StackSet matches." } }
            }
        }
    }

    fn set(&self, id: &SetId, report: &Report) -> Markup {
        let state = format!("{:?}", report.state);
        let (asleep, mut awake): (Vec<_>, Vec<_>) =
            report.stacks.iter().partition(|it| it.is_idle());
        awake.sort_by(|a, b| {
            b.actual_weight
                .total_cmp(&a.actual_weight)
                .then(b.desired_weight.total_cmp(&a.desired_weight))
        });
        // The split of a converged set is in its bars.
        let remarks = report.converged.as_ref().map(|it| it.remarks().join("; "));
        let remark = remarks.as_ref().unwrap_or(&report.message);
        let is_held =
            report.reason == "InvalidManifest" || report.rollout.iter().any(|it| it.is_frozen());
        let marks = report
            .conditions
            .keys()
            .map(|it| it.replace("RolledBack", "Rolled back"));
        let progress = report.rollout.iter().flat_map(|rollout| {
            let canaries = report
                .stacks
                .iter()
                .filter(|it| rollout.stacks.contains(&it.name));
            rollout.lines(canaries.map(|it| it.actual_weight).sum(), self.now)
        });
        let (serving, earlier): (Vec<_>, Vec<_>) = report
            .history
            .iter()
            .partition(|it| it.outcome == Outcome::Serving);
        html! {
            section.set id={ "set-" (id) } {
                div {
                    h2 { span.muted { (id.namespace) "/" } (id.name) }
                    span.badge.(state) { (state) }
                    @for mark in marks.chain(is_held.then(|| "Held".into())) { strong.mark { (mark) } }
                }
                div {
                    table aria-label="Stacks" { tbody { @for stack in awake { (row(id, stack)) } } }
                    div.progress { @for line in progress { p.why.muted { (line) } } }
                    div.state {
                        @if report.state != State::Ready || !remark.is_empty() {
                            p.why.(state) { @if report.state != State::Ready { b { (report.reason) } " " } (remark) }
                        }
                        @for message in report.conditions.values().filter(|it| !remark.contains(*it)) { p.why { (message) } }
                    }
                    div { @if let Some(text) = self.way_out(id, report) { (command(&text)) } }
                    // The last few are in plain sight, since they are what an incident asks for.
                    ol.releases aria-label="Releases" { @for release in serving.iter().chain(earlier.iter().take(2)) { (self.release(id, release)) } }
                    @if earlier.len() > 2 {
                        details id={ "history-" (id) } {
                            summary.muted { "Earlier releases" }
                            ol.releases { @for release in earlier.iter().skip(2) { (self.release(id, release)) } }
                            (command(&format!("stackpull history {id}")))
                        }
                    }
                    @if !asleep.is_empty() {
                        details id={ "asleep-" (id) } {
                            summary.muted { (asleep.len()) " asleep" }
                            @for stack in asleep { code.muted { (stack.name) } " " }
                        }
                    }
                }
            }
        }
    }

    fn release(&self, set: &SetId, release: &Release) -> Markup {
        let (class, word) = match release.outcome {
            Outcome::Serving => ("Ready", "Serving"),
            Outcome::Replaced => ("", "Replaced"),
            Outcome::Rejected => ("Stalled", "Rejected"),
            Outcome::RolledBack => ("Stalled", "Rolled back"),
            Outcome::NeverServed => ("", "Never served"),
        };
        let start = release.from.map_or(0, |it| it.as_second());
        html! {
            li id={ "release-" (set.namespace) "/" (release.stack) "/" (start) } {
                span.outcome.(class) { (word) }
                span {
                    @if let Some(version) = &release.version { b { (version) } " " }
                    @for image in &release.images { code.image { (image) } " " }
                    (self.origin_of(release))
                    @match (release.from, release.until) {
                        (_, Some(until)) => { " " span.muted { "· until " (self.ago(until)) } }
                        (Some(from), None) => { " " span.muted { "· for " (self.age(from)) } }
                        (None, None) => {}
                    }
                }
            }
        }
    }
}

fn row(set: &SetId, stack: &StackReport) -> Markup {
    let (actual, desired) = (stack.actual_weight, stack.desired_weight);
    html! {
        tr id={ "stack-" (set.namespace) "/" (stack.name) } {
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
            td.weight { (actual) "%" @if actual != desired { " → " (desired) "%" }
                @if let Some(share) = stack.share.filter(|it| *it != actual) { " " span.muted { "(" (share) "% of pods)" } }
            }
            td.pods.muted { (stack.available_pods) "/" (stack.wanted_pods) " pods" }
        }
    }
}
