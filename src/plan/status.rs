//! The status of a StackSet and of its Stacks.

use jiff::Timestamp;
use serde::Serialize;
use serde_json::{Value, json};

use super::member::Member;
use super::rollout::{self, Course, Record};
use super::switch::Switched;
use super::write::Progress;
use super::{Action, Draft, Input, Live, Notice, Scene, Wait, size, takeover};
use crate::model::json::{self, condition_if, items, text};
use crate::model::marks;
use crate::model::names::{Digest, Kind, StackName};

/// More would not be read, and an Event's note may hold only 1 kB.
const MESSAGE_LIMIT: usize = 1000;
/// The condition of a set whose Service or route keeps settings from before its takeover.
const NOT_IN_GIT: &str = "SettingsNotInGit";

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub enum State {
    /// As committed.
    Ready,
    #[default]
    Reconciling,
    /// It takes a person to go on.
    Stalled,
}

/// How a set stands, for people.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Report {
    pub state: State,
    pub reason: String,
    pub message: String,
    /// The commit that last changed the set.
    pub commit: Option<String>,
    pub stacks: Vec<StackReport>,
    /// The rollout that is under way, or that has failed.
    pub rollout: Option<rollout::Progress>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct StackReport {
    pub name: StackName,
    pub phase: &'static str,
    pub desired_weight: f64,
    pub actual_weight: f64,
    pub available_pods: u32,
    pub wanted_pods: u32,
}

impl Report {
    /// For a set that is not yet as committed.
    pub fn of_waits(waits: &[Wait]) -> Self {
        let (stalling, passing): (Vec<&Wait>, Vec<&Wait>) =
            waits.iter().partition(|wait| wait.stalls());
        let mut sentences: Vec<String> = stalling
            .iter()
            .chain(&passing)
            .map(ToString::to_string)
            .collect();
        sentences.dedup();
        let mut message = sentences.join(". ");
        message.truncate(message.floor_char_boundary(MESSAGE_LIMIT));
        Self {
            state: if stalling.is_empty() {
                State::Reconciling
            } else {
                State::Stalled
            },
            reason: stalling
                .first()
                .or(passing.first())
                .map_or("Building", |wait| wait.reason())
                .into(),
            message,
            ..Self::default()
        }
    }

    fn conditions(&self, extra: Option<&Wait>, kept: &str, live: &Live, now: Timestamp) -> Value {
        let mut list: Vec<Value> = [
            ("Ready", State::Ready),
            ("Reconciling", State::Reconciling),
            ("Stalled", State::Stalled),
        ]
        .into_iter()
        .map(|(kind, state)| {
            let message = if state == self.state || state == State::Ready {
                &self.message
            } else {
                ""
            };
            condition(kind, state == self.state, &self.reason, message, live, now)
        })
        .collect();
        list.extend(extra.map(|wait| {
            condition(
                wait.reason(),
                true,
                wait.reason(),
                &wait.to_string(),
                live,
                now,
            )
        }));
        if !kept.is_empty() {
            list.push(condition(NOT_IN_GIT, true, "TakenOver", kept, live, now));
        }
        list.into()
    }
}

fn condition(
    kind: &str,
    holds: bool,
    reason: &str,
    message: &str,
    live: &Live,
    now: Timestamp,
) -> Value {
    let since = condition_if(&live.value, kind, holds).map_or_else(
        || format!("{now:.0}").into(),
        |c| c["lastTransitionTime"].clone(),
    );
    json!({"type": kind, "status": if holds { "True" } else { "False" }, "reason": reason, "message": message, "lastTransitionTime": since})
}

fn is_ready(scene: &Scene, member: &Member) -> bool {
    let percent = scene
        .intent
        .spec
        .as_ref()
        .and_then(|spec| spec.min_ready_percent);
    !member.memory.asleep && member.available() >= size::percent_of(member.replicas, percent)
}

fn phase(scene: &Scene, member: &Member) -> &'static str {
    match &member.memory {
        memory if memory.asleep => "Asleep",
        _ if member.actual.is_positive() => "Serving",
        memory if memory.carried.is_some() && !member.is_gaining() => "Warm",
        _ if is_ready(scene, member) => "Ready",
        _ => "Starting",
    }
}

pub fn of_stack(scene: &Scene, member: &Member, live: &Live) -> Value {
    let phase = phase(scene, member);
    let report = if member.memory.asleep || member.replicas == 0 || is_ready(scene, member) {
        Report {
            state: State::Ready,
            reason: phase.into(),
            ..Report::default()
        }
    } else {
        Report::of_waits(&[Wait::Pods {
            stack: member.name.clone(),
            available: member.available(),
            needed: member.replicas,
            trouble: member.trouble(scene),
        }])
    };
    let count = |pointer| {
        member
            .deployment
            .map_or(0, |deployment| deployment.count(pointer))
    };
    let mut status = member.memory.write();
    let selector = [marks::STACK_VERSION, marks::SET]
        .map(|label| format!("{label}={}", live.label(label).unwrap_or_default()));
    for (field, value) in [
        (
            "observedGeneration",
            live.value["metadata"]["generation"].clone(),
        ),
        ("phase", phase.into()),
        ("actualTrafficWeight", member.actual.percent_json()),
        ("desiredTrafficWeight", member.target.percent_json()),
        ("desiredReplicas", member.live_replicas().into()),
        ("replicas", count("/status/replicas").into()),
        ("readyReplicas", count("/status/readyReplicas").into()),
        ("updatedReplicas", count("/status/updatedReplicas").into()),
        ("labelSelector", selector.join(",").into()),
        ("conditions", report.conditions(None, "", live, scene.now)),
    ] {
        status[field] = value;
    }
    json::drop_nulls(&mut status);
    status
}

/// Writes the statuses, but only in a pass that changes nothing else: the next pass follows at
/// once, and would write them again.
pub fn write(
    scene: &Scene,
    members: &[Member],
    switched: &Switched,
    takeover: Option<Value>,
    course: &Course,
    draft: &mut Draft,
) -> Report {
    let before = &scene.live.value["status"];
    // With history or a read still to answer, the status would speak of what is only half known.
    let is_quiet = draft.recall.is_empty()
        && draft.looks.is_empty()
        && draft
            .writes
            .list
            .iter()
            .all(|write| matches!(write.action, Action::Status { .. }));
    for member in members
        .iter()
        .filter(|member| is_quiet && member.recorded == Progress::Done)
    {
        if let Some(live) = member.live.filter(|live| !live.is_terminating()) {
            draft.writes.status(
                &member.key(scene, Kind::STACK),
                live,
                of_stack(scene, member, live),
                None,
            );
        }
    }

    // A commit that leaves the set alone must cost it no write, so the commit is kept until the release differs.
    let release = release_digest(scene)
        .map_or_else(|| before["release"].clone(), |digest| digest.short().into());
    let is_same_release = release == before["release"];
    let commit = if is_same_release {
        before["commit"].as_str()
    } else {
        scene.input.commit.map(|commit| commit.as_str())
    };
    let mut report = verdict(scene, switched, is_same_release, &draft.writes.waits);
    let mut kept = takeover::kept::remarks(scene).join("; ");
    kept.truncate(kept.floor_char_boundary(MESSAGE_LIMIT));
    if report.state == State::Ready && !kept.is_empty() {
        report.message += &format!("; {kept}");
    }
    report.commit = commit.map(String::from);
    report.rollout = course
        .record
        .as_ref()
        .and_then(|record| record.current.clone());
    report.stacks = members
        .iter()
        .map(|member| stack_report(scene, member))
        .collect();
    if !is_quiet && switched.notice.is_none() {
        return report;
    }

    let traffic = switched.status.iter().map(|(name, weight)| {
        let known = members.iter().find(|member| member.name == *name).and_then(Member::backend_port);
        let earlier = || items(&before["traffic"]).iter().find(|entry| entry["serviceName"] == name.as_str()).map(|entry| entry["servicePort"].clone());
        json!({"stackName": name, "serviceName": name, "servicePort": known.map(Value::from).or_else(earlier), "weight": weight.percent_json()})
    });
    let overridden = draft
        .writes
        .waits
        .iter()
        .find(|wait| matches!(wait, Wait::Overridden(_)));
    let version = scene
        .intent
        .committed
        .as_ref()
        .map(|(desired, _)| desired.current().version());
    let mut status = json!({
        "observedGeneration": scene.live.value["metadata"]["generation"],
        "commit": commit,
        "release": release,
        "observedStackVersion": version.unwrap_or(before["observedStackVersion"].as_str()),
        "stacks": members.iter().filter(|member| member.live.is_some()).count(),
        "readyStacks": members.iter().filter(|member| is_ready(scene, member)).count(),
        "stacksWithTraffic": members.iter().filter(|member| member.actual.max(member.target).is_positive()).count(),
        "traffic": (!switched.status.is_empty()).then(|| traffic.collect::<Vec<_>>()),
        "takeover": takeover,
        "rollout": course.stored(before),
        "conditions": report.conditions(overridden, &kept, scene.live, scene.now),
    });
    json::drop_nulls(&mut status);
    let notice = switched
        .notice
        .clone()
        .or_else(|| course.notice.clone())
        .or_else(|| stall_notice(&report, &draft.writes.waits, scene.live));
    if draft
        .writes
        .status(&scene.input.set.key(), scene.live, status, notice)
        == Progress::Blocked
    {
        return Report {
            commit: report.commit,
            stacks: report.stacks,
            rollout: report.rollout,
            ..Report::of_waits(&draft.writes.waits)
        };
    }
    report
}

fn verdict(scene: &Scene, switched: &Switched, is_same_release: bool, waits: &[Wait]) -> Report {
    if !waits.is_empty() || !switched.is_complete {
        let report = Report::of_waits(waits);
        // A failing pod alternates between backing off and trying again. The verdict stands meanwhile.
        let failing = condition_if(&scene.live.value, "Stalled", true)
            .filter(|c| c["reason"] == "PodsFailing" && is_same_release);
        return match failing.filter(|_| report.reason == "WaitingForPods") {
            Some(c) => Report {
                state: State::Stalled,
                reason: text(&c["reason"]).into(),
                message: text(&c["message"]).into(),
                ..report
            },
            None => report,
        };
    }
    let mut message = format!("traffic: {}", switched.status);
    if let Some(goal) = scene
        .intent
        .goal()
        .filter(|goal| !goal.split.has(&goal.current))
    {
        message += &format!("; the newest stack, {}, has no weight", goal.current);
    }
    Report {
        state: State::Ready,
        reason: "Converged".into(),
        message,
        ..Report::default()
    }
}

fn release_digest(scene: &Scene) -> Option<Digest> {
    let goal = scene.intent.goal()?;
    let stacks: Vec<&StackName> = goal.stacks.keys().collect();
    Some(Digest::of_json(&json!([
        scene.live.annotation(marks::SPEC_DIGEST),
        stacks,
        goal.split.to_annotation()
    ])))
}

fn stack_report(scene: &Scene, member: &Member) -> StackReport {
    StackReport {
        name: member.name.clone(),
        phase: phase(scene, member),
        desired_weight: member.target.percent(),
        actual_weight: member.actual.percent(),
        available_pods: member.available(),
        wanted_pods: member.replicas,
    }
}

/// Once for each new cause.
fn stall_notice(report: &Report, waits: &[Wait], live: &Live) -> Option<Notice> {
    let is_known = condition_if(&live.value, "Stalled", true)
        .is_some_and(|c| c["message"] == report.message.as_str());
    let cause = waits
        .iter()
        .find(|wait| wait.stalls())
        .filter(|_| !is_known)?;
    Some(Notice::warning(cause.reason(), &report.message))
}

/// The one write that a suspended set gets: the condition that says so.
pub fn suspended(input: Input, live: &Live, now: Timestamp, draft: &mut Draft) {
    draft.wait(Wait::Suspended);
    conditions_only(input, live, Some(&Wait::Suspended), now, draft);
}

/// For a set that does not get as far as its stacks.
pub fn conditions_only(
    input: Input,
    live: &Live,
    extra: Option<&Wait>,
    now: Timestamp,
    draft: &mut Draft,
) {
    let report = Report::of_waits(&draft.writes.waits);
    let kept = json::condition(&live.value, NOT_IN_GIT).map_or("", |c| text(&c["message"]));
    let mut status = live.value["status"].clone();
    json::set(
        &mut status,
        &["conditions"],
        report.conditions(extra, kept, live, now),
    );
    json::set(
        &mut status,
        &["observedGeneration"],
        live.value["metadata"]["generation"].clone(),
    );
    if let Some(record) = Record::read(&status) {
        status["rollout"] = rollout::paused(record).json();
    }
    let notice = stall_notice(&report, &draft.writes.waits, live);
    draft.writes.status(&input.set.key(), live, status, notice);
}
