//! Jobs whose pods do not start: finds out why, and deletes those that Git no longer asks for.
//!
//! A Job's pods have none of our labels, so no watch shows them. They are listed instead, for as
//! long as the Job's own status counts a pod that is not ready.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::{Kind, ObjectKey, Timestamp, after, items, marks, parse_stamp, text};
use crate::plan::base::{Dependents, Live, Look, Notice, PlanBuilder, pods};
use crate::plan::set::SetContext;

/// As long as a Deployment's default `progressDeadlineSeconds`.
const START_DEADLINE: Duration = Duration::from_secs(600);
const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

/// Kept in an annotation of the Job, or the set's stall would come and go between two lists.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Stuck {
    pub why: String,
    /// Another of its containers runs, and that may be the migration.
    pub is_running: bool,
}

impl Stuck {
    pub fn of(job: &Live) -> Option<Self> {
        let recorded = serde_json::from_str(job.annotation(marks::STUCK)?).ok();
        recorded.filter(|_| starting_since(job).is_some() && !job.is_terminating())
    }
}

#[derive(Debug, PartialEq)]
struct Finding {
    stuck: Option<Stuck>,
    /// Nothing of the Job runs, or is about to.
    may_be_deleted: bool,
}

/// A Job that Git has moved on from would otherwise run whenever its image turns up, even after a
/// revert.
pub fn tend_jobs(context: &SetContext, plan: &mut PlanBuilder) {
    // Lists go before a plan's writes, and must not delay a way back. Another plan follows.
    if !plan.writes.is_empty() {
        return;
    }
    for (key, job) in super::unfinished(context).filter(|(_, job)| !job.is_terminating()) {
        let Some(since) = starting_since(job) else {
            record(key, job, None, plan);
            continue;
        };
        // A pod that has been pending for 20 s is looked at again in 10 s.
        let age = Duration::try_from(context.now.duration_since(since)).unwrap_or_default();
        let pause = (age / 2).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
        plan.wake_in(pause);
        let Some(pods) = list_pods(context, job, plan) else {
            continue;
        };
        let finding = examine(job, &pods, context.now);
        if finding.may_be_deleted && (context.is_rolled_back() || !super::is_wanted(context, job)) {
            let message = format!(
                "deleted the Job {}: it has not started, and Git no longer asks for it",
                job.name()
            );
            let notice = Some(Notice::new("JobDeleted", message));
            // The Job stays until its pods are gone, and until then no other starts.
            plan.delete(key, job, context.unused(), Dependents::Foreground, notice);
        } else {
            record(key, job, finding.stuck, plan);
        }
    }
}

/// None while all its pods are ready, and while it is suspended.
fn starting_since(job: &Live) -> Option<Timestamp> {
    let lacks_pods = job.count("/status/ready") < job.count("/status/active").max(1);
    parse_stamp(&job.status()["startTime"]).filter(|_| lacks_pods && job.spec()["suspend"] != true)
}

/// None until the list has been read.
fn list_pods<'a>(
    context: &SetContext<'a>,
    job: &Live,
    plan: &mut PlanBuilder,
) -> Option<Vec<&'a Value>> {
    let selector = job.selector().join(",");
    plan.look([Look::All(context.set.beside(Kind::POD, &selector))])?;
    let all = context.observed.others(Kind::POD);
    Some(
        all.filter(|pod| pod.is_owned_by(job))
            .map(|pod| &pod.value)
            .collect(),
    )
}

fn record(key: &ObjectKey, job: &Live, stuck: Option<Stuck>, plan: &mut PlanBuilder) {
    let value = stuck.map(|stuck| json!(stuck).to_string());
    if value.as_deref() != job.annotation(marks::STUCK) {
        let patch = json!({"metadata": {"annotations": {marks::STUCK: value}}});
        plan.patch(key, job, patch, None);
    }
}

fn examine(job: &Live, pods: &[&Value], now: Timestamp) -> Finding {
    let is_overdue =
        |since: Option<Timestamp>| since.is_some_and(|at| now >= after(at, START_DEADLINE));
    if pods.is_empty() && job.count("/status/succeeded") + job.count("/status/failed") == 0 {
        // As when a quota is used up, or its service account is missing.
        return Finding {
            stuck: is_overdue(starting_since(job)).then(|| Stuck {
                why: "it has had no pod for ten minutes".into(),
                is_running: false,
            }),
            may_be_deleted: true,
        };
    }
    let has_ended = |pod: &Value| matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed");
    let active = Vec::from_iter(pods.iter().copied().filter(|pod| !has_ended(pod)));
    // The Job's `backoffLimit` ends a crash loop, and the next try may begin at any moment.
    let crashes =
        |pod| own_states(job, pod).any(|it| it["waiting"]["reason"] == "CrashLoopBackOff");
    let runs = |pod| crashes(pod) || own_states(job, pod).any(|it| it["running"].is_object());
    let trouble = |pod| pods::of_pod(pod).filter(|_| !crashes(pod));
    let is_held_up = |pod| trouble(pod).is_some() || (!runs(pod) && is_overdue(waiting_since(pod)));
    let held_up = Vec::from_iter(active.iter().copied().filter(|pod| is_held_up(pod)));
    let is_running = active.iter().any(|pod| runs(pod));

    let worst = held_up.iter().filter_map(|pod| trouble(pod)).max();
    let why = match (worst, Stuck::of(job)) {
        _ if held_up.is_empty() => None,
        (Some(worst), _) if worst.lasting => Some(worst.text),
        // The kubelet alternates between ImagePullBackOff and ErrImagePull.
        (_, Some(recorded)) => Some(recorded.why),
        _ if !held_up.iter().any(|pod| is_overdue(waiting_since(pod))) => None,
        (Some(worst), None) => Some(worst.text),
        (None, None) => Some("its pod has been pending for ten minutes".into()),
    };
    Finding {
        stuck: why.map(|why| Stuck { why, is_running }),
        may_be_deleted: !is_running && !active.is_empty() && held_up.len() == active.len(),
    }
}

fn container_statuses(pod: &Value) -> impl Iterator<Item = &Value> {
    let lists = ["initContainerStatuses", "containerStatuses"].into_iter();
    lists.flat_map(|list| items(&pod["status"][list]))
}

/// The states of the containers that may be the migration: no sidecar, and none that was injected.
fn own_states<'a>(job: &'a Live, pod: &'a Value) -> impl Iterator<Item = &'a Value> {
    let spec = &job.spec()["template"]["spec"];
    let is_own = |status: &&Value| {
        let init = items(&spec["initContainers"]).iter();
        init.filter(|container| container["restartPolicy"] != "Always")
            .chain(items(&spec["containers"]))
            .any(|container| container["name"] == status["name"])
    };
    container_statuses(pod)
        .filter(is_own)
        .map(|status| &status["state"])
}

/// An init container that has run for an hour does not make the next one late.
fn waiting_since(pod: &Value) -> Option<Timestamp> {
    let ends = container_statuses(pod).map(|status| &status["state"]["terminated"]["finishedAt"]);
    ends.chain([&pod["metadata"]["creationTimestamp"]])
        .filter_map(parse_stamp)
        .max()
}

#[cfg(test)]
mod tests {
    use super::*;

    const START: &str = "2026-01-01T00:00:00Z";

    fn job() -> Live {
        let init = json!([{"name": "proxy", "restartPolicy": "Always"}, {"name": "schema"}]);
        let pod = json!({"initContainers": init, "containers": [{"name": "data"}]});
        json!({"spec": {"template": {"spec": pod}}, "status": {"startTime": START}}).into()
    }

    /// A pod whose containers are `running`, have `ended` after 20 minutes, or wait for a reason.
    fn pod(states: &[(&str, &str)]) -> Value {
        let statuses = states.iter().map(|(name, state)| {
            let state = match *state {
                "running" => json!({"running": {}}),
                "ended" => json!({"terminated": {"finishedAt": "2026-01-01T00:20:00Z"}}),
                reason => json!({"waiting": {"reason": reason}}),
            };
            json!({"name": name, "state": state})
        });
        let status = json!({"phase": "Pending", "containerStatuses": Value::from_iter(statuses)});
        json!({"metadata": {"creationTimestamp": START}, "status": status})
    }

    /// Whether it is stuck, and whether it may be deleted.
    fn judge(job: &Live, pods: &[&Value], minutes: u64) -> (bool, bool) {
        let now = after(START.parse().unwrap(), Duration::from_secs(60 * minutes));
        let finding = examine(job, pods, now);
        (finding.stuck.is_some(), finding.may_be_deleted)
    }

    #[test]
    fn only_a_job_of_which_nothing_runs_may_be_deleted() {
        let pull = ("data", "ImagePullBackOff");
        let config = ("data", "CreateContainerConfigError");
        let creating = ("data", "ContainerCreating");
        for (states, minutes, expected) in [
            (&[pull][..], 0, (true, true)),
            (&[("proxy", "running"), pull], 0, (true, true)),
            (&[("injected", "running"), pull], 0, (true, true)),
            (&[("schema", "running"), pull], 0, (true, false)),
            (&[config], 9, (false, true)),
            (&[config], 10, (true, true)),
            (&[creating], 9, (false, false)),
            (&[creating], 10, (true, true)),
            (&[("schema", "running"), creating], 60, (false, false)),
            (&[("schema", "ended"), creating], 21, (false, false)),
            (&[("data", "CrashLoopBackOff")], 60, (false, false)),
        ] {
            let found = judge(&job(), &[&pod(states)], minutes);
            assert_eq!(found, expected, "{states:?} after {minutes} minutes");
        }
    }

    #[test]
    fn a_job_that_gets_no_pod_is_stuck_but_not_one_whose_pod_has_just_succeeded() {
        assert_eq!(judge(&job(), &[], 9), (false, true));
        assert_eq!(judge(&job(), &[], 10), (true, true));
        let succeeded = json!({"status": {"phase": "Succeeded"}});
        assert_eq!(judge(&job(), &[&succeeded], 10), (false, false));
    }

    #[test]
    fn the_stall_stands_while_the_kubelet_tries_again() {
        let mut job = job();
        let recorded = json!({"why": "ImagePullBackOff", "isRunning": false});
        job.value["metadata"] = json!({"annotations": {marks::STUCK: recorded.to_string()}});
        assert!(judge(&job, &[&pod(&[("data", "ErrImagePull")])], 0).0);
        assert!(!judge(&job, &[&pod(&[("data", "running")])], 0).0);
    }
}
