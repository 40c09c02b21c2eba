//! The status of a StackSet and of its Stacks.

use serde_json::{Value, json};

use super::rollout::{self, RolloutTarget};
use super::stack_state::{StackState, find};
use super::switch::Switched;
use super::{Input, SetContext, history, size, takeover};
use crate::model::{
    Digest, Kind, Split, StackName, Timestamp, Weight, condition_if, items, json, marks,
    parse_stamp, text,
};
use crate::plan::base::record::Record;
use crate::plan::base::{
    Action, Converged, Live, MESSAGE_LIMIT, Notice, Observed, PlanBuilder, Report, StackReport,
    State, Wait, WriteState,
};
use crate::release::history::History;

/// The condition of a set whose Service or route keeps settings from before its takeover.
const NOT_IN_GIT: &str = "SettingsNotInGit";

/// Of a set's history, for the page.
const RELEASES_REPORTED: usize = 6;
const STATES: [(&str, State); 3] = [
    ("Ready", State::Ready),
    ("Reconciling", State::Reconciling),
    ("Stalled", State::Stalled),
];

/// A condition's type, whether it holds, its reason and its message.
type Other = (&'static str, bool, &'static str, String);

fn of_wait(wait: &Wait) -> Other {
    (wait.reason(), true, wait.reason(), wait.to_string())
}

impl Report {
    fn conditions(&self, others: &[Other], live: &Live, now: Timestamp) -> Value {
        let condition = |kind, holds, reason, message: &str| {
            let status = if holds { "True" } else { "False" };
            let since = format!("{:.0}", since(live, kind, holds, now));
            json!({"type": kind, "status": status, "reason": reason, "message": message, "lastTransitionTime": since})
        };
        let states = STATES.map(|(kind, state)| {
            let has_message = state == self.state || state == State::Ready;
            let message = if has_message { &*self.message } else { "" };
            condition(kind, state == self.state, self.reason, message)
        });
        let others = others
            .iter()
            .map(|(kind, holds, reason, message)| condition(kind, *holds, reason, message));
        states.into_iter().chain(others).collect()
    }

    fn note(&mut self, others: &[Other], history: &History, live: &Live, now: Timestamp) {
        let state = STATES.iter().find(|(_, state)| *state == self.state);
        self.since = state.map(|(kind, _)| since(live, kind, true, now));
        let holding = others
            .iter()
            .filter(|(kind, holds, ..)| *holds && *kind != NOT_IN_GIT);
        self.conditions = holding
            .map(|(kind, _, _, message)| (*kind, message.clone()))
            .collect();
        let shown = history.0.iter().enumerate().filter(|(place, it)| {
            *place < RELEASES_REPORTED || it.outcome == crate::release::history::Outcome::Serving
        });
        self.history = shown.map(|(_, it)| it.clone()).collect();
    }
}

fn since(live: &Live, kind: &str, holds: bool, now: Timestamp) -> Timestamp {
    let condition = condition_if(&live.value, kind, holds);
    condition
        .and_then(|it| parse_stamp(&it["lastTransitionTime"]))
        .unwrap_or(now)
}

fn others(context: &SetContext, kept: &str, waits: &[Wait]) -> Vec<Other> {
    let overridden = waits
        .iter()
        .find(|wait| matches!(wait, Wait::Overridden(_)));
    let rollback = context
        .desired()
        .and_then(|it| it.rollback.as_ref())
        .map(|it| {
            let reason = if it.is_in_force { "InForce" } else { "Ended" };
            ("RolledBack", it.is_in_force, reason, it.describe())
        });
    let frozen = context
        .frozen
        .as_ref()
        .map(|it| ("Frozen", true, "InWindow", it.to_string()));
    let kept = (!kept.is_empty()).then(|| (NOT_IN_GIT, true, "TakenOver", kept.into()));
    [overridden.map(of_wait), rollback, frozen, kept]
        .into_iter()
        .flatten()
        .collect()
}

/// For a plan that cannot tell them anew: what a wait says, and what stays true without one.
fn standing(live: &Live, extra: Option<&Wait>) -> Vec<Other> {
    let lasting = [("RolledBack", "InForce"), (NOT_IN_GIT, "TakenOver")].into_iter();
    let lasting = lasting.filter_map(|(kind, reason)| {
        let found = condition_if(&live.value, kind, true)?;
        Some((kind, true, reason, text(&found["message"]).into()))
    });
    extra.map(of_wait).into_iter().chain(lasting).collect()
}

/// For a set that does not get as far as its stacks, such as a suspended one: what their statuses say.
pub fn as_it_stands(report: &mut Report, observed: &Observed, now: Timestamp) {
    let Some(live) = observed.ours(Kind::STACK_SET).next() else {
        return;
    };
    let suspended = report
        .waits
        .iter()
        .find(|it| **it == Wait::Suspended)
        .cloned();
    report.note(
        &standing(live, suspended.as_ref()),
        &History::read(live.status()),
        live,
        now,
    );
    if suspended.is_none() {
        return;
    }
    report.command = Some(resume_command(live, marks::SUSPEND));
    report.commit = live.status()["commit"].as_str().map(String::from);
    report.rollout = Record::read(live.status()).and_then(|it| rollout::paused(it).current);
    report.stacks = Vec::from_iter(observed.ours(Kind::STACK).map(|stack| {
        let weight = |field: &str| stack.status()[field].as_f64();
        let phase = ["Asleep", "Serving", "Warm", "Ready"]
            .into_iter()
            .find(|it| stack.status()["phase"] == *it);
        StackReport {
            name: StackName::new(stack.name()),
            phase: phase.unwrap_or("Starting"),
            desired_weight: weight("desiredTrafficWeight").unwrap_or(0.),
            actual_weight: weight("actualTrafficWeight").unwrap_or(0.),
            share: weight("actualTrafficShare"),
            available_pods: stack.count("/status/availableReplicas"),
            wanted_pods: stack.count("/status/desiredReplicas"),
        }
    }));
}

/// Removes the annotation.
fn resume_command(set: &Live, mark: &str) -> String {
    let namespace = text(&set.value["metadata"]["namespace"]);
    format!(
        "kubectl -n {namespace} annotate stackset {} {mark}-",
        set.name()
    )
}

fn is_ready(context: &SetContext, state: &StackState) -> bool {
    let percent = context.min_ready_percent();
    !state.memory.asleep && state.available() >= size::percent_of(state.replicas, percent)
}

fn phase(context: &SetContext, state: &StackState) -> &'static str {
    match &state.memory {
        memory if memory.asleep => "Asleep",
        _ if state.actual.is_positive() => "Serving",
        memory if memory.carried.is_some() && !state.is_gaining() => "Warm",
        _ if is_ready(context, state) => "Ready",
        _ => "Starting",
    }
}

pub fn of_stack(context: &SetContext, state: &StackState, live: &Live) -> Value {
    let phase = phase(context, state);
    let report = if state.memory.asleep || state.replicas == 0 || is_ready(context, state) {
        Report {
            state: State::Ready,
            reason: phase,
            ..Report::default()
        }
    } else {
        Report::of_waits(&[Wait::Pods {
            stack: state.name.clone(),
            available: state.available(),
            needed: state.replicas,
            trouble: state.trouble(context),
        }])
    };
    let count = |pointer| {
        state
            .deployment
            .map_or(0, |deployment| deployment.count(pointer))
    };
    let mut status = state.memory.write();
    let selector = [marks::STACK_VERSION, marks::SET]
        .map(|label| format!("{label}={}", live.label(label).unwrap_or_default()));
    for (field, value) in [
        (
            "observedGeneration",
            live.value["metadata"]["generation"].clone(),
        ),
        ("phase", phase.into()),
        ("actualTrafficWeight", state.actual.percent_json()),
        (
            "actualTrafficShare",
            json!(state.share.map(Weight::percent_json)),
        ),
        ("desiredTrafficWeight", state.target.percent_json()),
        ("desiredReplicas", state.live_replicas().into()),
        ("replicas", count("/status/replicas").into()),
        ("readyReplicas", count("/status/readyReplicas").into()),
        (
            "availableReplicas",
            count("/status/availableReplicas").into(),
        ),
        ("updatedReplicas", count("/status/updatedReplicas").into()),
        ("labelSelector", selector.join(",").into()),
        ("conditions", report.conditions(&[], live, context.now)),
    ] {
        status[field] = value;
    }
    json::drop_nulls(&mut status);
    status
}

/// Writes the statuses, but only in a pass that changes nothing else: the next pass follows at
/// once, and would write them again.
pub fn write(
    context: &SetContext,
    states: &[StackState],
    switched: &Switched,
    takeover: Option<Value>,
    aim: &RolloutTarget,
    plan: &mut PlanBuilder,
) -> Report {
    let before = context.live.status();
    // With history or a read still to answer, the status would speak of what is only half known.
    let is_quiet = !plan.awaits_history()
        && !plan.awaits_read()
        && plan
            .writes
            .iter()
            .all(|write| matches!(write.action, Action::Status { .. }));
    for state in states
        .iter()
        .filter(|state| is_quiet && state.recorded == WriteState::Done)
    {
        if let Some(live) = state.live.filter(|live| !live.is_terminating()) {
            let status = of_stack(context, state, live);
            plan.status(&state.key(context, Kind::STACK), live, status, None);
        }
    }

    // A commit that leaves the set alone must cost it no write, so the commit is kept until the release differs.
    let release = release_digest(context)
        .map_or_else(|| before["release"].clone(), |digest| digest.short().into());
    let is_same_release = release == before["release"];
    let commit = if is_same_release {
        before["commit"].as_str()
    } else {
        context.facts.commit.map(|commit| commit.as_str())
    };
    let mut kept = takeover::kept::remarks(context).join("; ");
    kept.truncate(kept.floor_char_boundary(MESSAGE_LIMIT));
    let mut report = verdict(
        context,
        states,
        switched,
        is_same_release,
        &kept,
        &plan.waits,
    );
    report.commit = commit.map(String::from);
    report.rollout = aim.current().cloned();
    report.stacks = states
        .iter()
        .map(|state| stack_report(context, state))
        .collect();
    let history = history::advance(context, states, &switched.status, aim);
    let others = others(context, &kept, &plan.waits);
    report.command = match report.reason {
        "UnknownOverride" => Some(resume_command(context.live, marks::OVERRIDE)),
        // To end an override is right only once Git agrees with it.
        "Overridden"
            if context
                .intent
                .goal()
                .is_some_and(|it| it.split == switched.status) =>
        {
            Some(resume_command(context.live, marks::OVERRIDE))
        }
        _ => history::way_out(context, &history, &report),
    };
    report.note(&others, &history, context.live, context.now);
    if !is_quiet && switched.notice.is_none() {
        return report;
    }

    let traffic = switched.status.iter().map(|(name, weight)| {
        let known = states.iter().find(|state| state.name == *name).and_then(StackState::backend_port);
        let earlier = || items(&before["traffic"]).iter().find(|entry| entry["serviceName"] == name.as_str()).map(|entry| entry["servicePort"].clone());
        json!({"stackName": name, "serviceName": name, "servicePort": known.map(Value::from).or_else(earlier), "weight": weight.percent_json(), "share": find(states, name).and_then(|it| it.share).map(Weight::percent_json)})
    });
    let version = context.desired().map(|desired| desired.current().version());
    let mut status = json!({
        "observedGeneration": context.live.value["metadata"]["generation"],
        "commit": commit,
        "release": release,
        "observedStackVersion": version.unwrap_or(before["observedStackVersion"].as_str()),
        "stacks": states.iter().filter(|state| state.live.is_some()).count(),
        "readyStacks": states.iter().filter(|state| is_ready(context, state)).count(),
        "stacksWithTraffic": states.iter().filter(|state| state.actual.max(state.target).is_positive()).count(),
        "traffic": (!switched.status.is_empty()).then(|| traffic.collect::<Vec<_>>()),
        "takeover": takeover,
        "rollout": aim.stored(before),
        "conditions": report.conditions(&others, context.live, context.now),
        "command": report.command,
        "history": (!history.0.is_empty()).then_some(&history.0),
    });
    json::drop_nulls(&mut status);
    let notice = switched
        .notice
        .clone()
        .or_else(|| aim.notice.clone())
        .or_else(|| stall_notice(&report, context.live));
    if plan.status(&context.set.key(), context.live, status, notice) == WriteState::Blocked {
        return Report {
            commit: report.commit,
            stacks: report.stacks,
            rollout: report.rollout,
            history: report.history,
            conditions: report.conditions,
            ..Report::of_waits(&plan.waits)
        };
    }
    report
}

fn verdict(
    context: &SetContext,
    states: &[StackState],
    switched: &Switched,
    is_same_release: bool,
    kept: &str,
    waits: &[Wait],
) -> Report {
    if !waits.is_empty() || !switched.is_complete {
        let report = Report::of_waits(waits);
        // A failing pod alternates between backing off and trying again. The verdict stands meanwhile.
        let failing = condition_if(&context.live.value, "Stalled", true)
            .filter(|c| c["reason"] == "PodsFailing" && is_same_release);
        let waits_for_pods = matches!(
            report.waits[..],
            [Wait::Pods { .. } | Wait::Restarting { .. }, ..]
        );
        return match failing.filter(|_| waits_for_pods && report.state != State::Stalled) {
            Some(c) => Report {
                state: State::Stalled,
                reason: "PodsFailing",
                message: text(&c["message"]).into(),
                ..report
            },
            None => report,
        };
    }
    let goal = (context.intent.goal()).filter(|goal| !goal.split.has(&goal.current));
    let shares = states
        .iter()
        .filter_map(|it| Some((it.name.clone(), it.share?.percent())));
    let converged = Converged {
        split: switched.status.clone(),
        share: Some(Split::of(shares)).filter(|it| !it.is_empty()),
        unweighted: goal.map(|goal| goal.current.clone()),
        rollback: (context.desired().and_then(|it| it.rollback.as_ref()))
            .filter(|it| it.is_in_force)
            .map(|it| it.describe()),
        kept: (!kept.is_empty()).then(|| kept.into()),
    };
    let parts = [converged.traffic()].into_iter().chain(converged.remarks());
    Report {
        message: Vec::from_iter(parts).join("; "),
        converged: Some(converged),
        ..Report::ready()
    }
}

fn release_digest(context: &SetContext) -> Option<Digest> {
    let goal = context.intent.goal()?;
    let stacks: Vec<&StackName> = goal.stacks.keys().collect();
    Some(Digest::of_json(&json!([
        context.live.annotation(marks::SPEC_DIGEST),
        stacks,
        goal.split.to_annotation()
    ])))
}

fn stack_report(context: &SetContext, state: &StackState) -> StackReport {
    StackReport {
        name: state.name.clone(),
        phase: phase(context, state),
        desired_weight: state.target.percent(),
        actual_weight: state.actual.percent(),
        share: state.share.map(Weight::percent),
        available_pods: state.available(),
        wanted_pods: state.replicas,
    }
}

/// Once for each new cause.
fn stall_notice(report: &Report, live: &Live) -> Option<Notice> {
    let is_known = condition_if(&live.value, "Stalled", true)
        .is_some_and(|c| c["message"] == report.message.as_str());
    let cause = report
        .waits
        .first()
        .filter(|wait| wait.stalls() && !is_known)?;
    Some(Notice::warning(cause.reason(), &report.message))
}

/// For a set that does not get as far as its stacks.
pub fn conditions_only(input: Input, live: &Live, extra: Option<&Wait>, plan: &mut PlanBuilder) {
    let report = Report::of_waits(&plan.waits);
    let mut status = live.status().clone();
    status["conditions"] = report.conditions(&standing(live, extra), live, plan.now);
    match extra == Some(&Wait::Suspended) {
        true => status["command"] = resume_command(live, marks::SUSPEND).into(),
        false => drop(json::remove(&mut status, &["command"])),
    }
    status["observedGeneration"] = live.value["metadata"]["generation"].clone();
    if let Some(record) = Record::read(&status) {
        status["rollout"] = rollout::paused(record).json();
    }
    let notice = stall_notice(&report, live);
    plan.status(&input.set.key(), live, status, notice);
}
