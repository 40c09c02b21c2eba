//! How a plain object that is as committed stands, and what its pods say if it is not healthy.
//!
//! Those pods have none of our labels, so no watch shows them. They are listed instead, ever less
//! often, until the workload is healthy or has failed.

use std::time::Duration;

use crate::model::{Kind, ObjectKey, after, members, text};
use crate::plan::base::pods::{self, Trouble};
use crate::plan::base::{Live, Look, PlanBuilder, PodFilter, Poll, Report, Symptom, Wait, drift};
use crate::plan::rules::health;

use super::Input;

/// Pods that start at once cost no list.
const FIRST_LOOK: Duration = Duration::from_secs(2);

pub fn report(input: &Input, live: &Live, plan: &mut PlanBuilder) -> Report {
    let Some(mut wait) = health::check(input.key, live, plan) else {
        return Report::ready();
    };
    let mut poll = None;
    match &mut wait {
        Wait::Unhealthy {
            symptom,
            trouble,
            has_failed,
            ..
        } if symptom.is_of_pods() => {
            (*trouble, poll) = diagnose(input, live, *has_failed, plan);
        }
        // A controller's message can quote the object's values.
        Wait::Unhealthy {
            symptom: Symptom::Condition { message, .. },
            ..
        }
        | Wait::RouteRejected { why: message, .. }
            if input.document.is_encrypted =>
        {
            *message = "(not shown for an encrypted file)".into();
        }
        _ => {}
    }
    Report {
        poll,
        ..Report::of_waits(&[wait])
    }
}

fn diagnose(
    input: &Input,
    live: &Live,
    has_failed: bool,
    plan: &mut PlanBuilder,
) -> (Option<Trouble>, Option<(u32, Poll)>) {
    if input.key.kind == Kind::POD {
        return (pods::of_workload(None, [&live.value].into_iter()), None);
    }
    let generation = live.count("/metadata/generation");
    let last = (input.facts.last).and_then(|last| match (&last.waits[..], last.poll?) {
        ([Wait::Unhealthy { trouble, .. }], (of, poll)) if of == generation => {
            Some((trouble.clone(), poll, last.waits.iter().any(Wait::stalls)))
        }
        _ => None,
    });
    let since = drift::applied_at(&live.value)
        .unwrap_or(live.created())
        .min(plan.now);
    let first = Poll {
        since,
        next: after(since, FIRST_LOOK),
    };
    let (known, poll, was_stalled) = last.unwrap_or((None, first, false));
    // A failing pod alternates between backing off and trying again. The verdict stands meanwhile.
    let is_decided = was_stalled && (has_failed || known.as_ref().is_some_and(|it| it.lasting));
    if is_decided || !plan.has_come(poll.next) || list_pods(input.key, live, plan).is_none() {
        return (known, Some((generation, poll)));
    }
    // A Job's `backoffLimit` decides whether a crash loop is a failure.
    let counts = |pod: &&Live| input.key.kind != Kind::JOB || !pods::crashes(&pod.value);
    let listed = plan.observed.others(Kind::POD).filter(counts);
    let is_current = |pod: &&Live| {
        input.key.kind != Kind::STATEFUL_SET
            || pod.label("controller-revision-hash") == live.status()["updateRevision"].as_str()
    };
    let (current, old): (Vec<_>, Vec<_>) = listed.partition(is_current);
    let trouble = pods::of_workload(Some(&live.value), current.iter().map(|pod| &pod.value))
        .or_else(|| old.into_iter().find_map(|pod| blocks_its_update(pod, live)));
    let poll = Poll::after_look(poll.since, plan.now);
    plan.has_come(poll.next);
    (trouble, Some((generation, poll)))
}

/// A StatefulSet that starts its pods in order replaces none that is not ready, even after a revert.
fn blocks_its_update(pod: &Live, set: &Live) -> Option<Trouble> {
    let is_ordered = set.spec()["podManagementPolicy"] != "Parallel";
    let trouble = pods::of_pod(&pod.value).filter(|it| it.lasting && is_ordered)?;
    let (name, namespace) = (pod.name(), text(&pod.value["metadata"]["namespace"]));
    let text = format!(
        "Kubernetes does not replace an old pod that fails, so run `kubectl delete pod {name} -n {namespace}`"
    );
    Some(Trouble { text, ..trouble })
}

/// Only those of the present template, but for a StatefulSet: the old ones may be the failure that it mends.
fn list_pods(key: &ObjectKey, live: &Live, plan: &mut PlanBuilder) -> Option<()> {
    let labels = members(&live.spec()["template"]["metadata"]["labels"]);
    let mut selector =
        Vec::from_iter(labels.map(|(name, value)| format!("{name}={}", text(value))));
    let all = |kind, selector: &[String]| ObjectKey::new(kind, &key.namespace, &selector.join(","));
    let revision = match &key.kind {
        kind if *kind == Kind::DEPLOYMENT => {
            plan.try_look(Look::All(all(Kind::REPLICA_SET, &selector)))?;
            const REVISION: &str = "deployment.kubernetes.io/revision";
            let mut sets = plan.observed.others(Kind::REPLICA_SET);
            let newest = sets.find(|it| {
                it.is_owned_by(live) && it.annotation(REVISION) == live.annotation(REVISION)
            });
            Some((
                "pod-template-hash",
                newest.and_then(|it| it.label("pod-template-hash")),
            ))
        }
        kind if *kind == Kind::DAEMON_SET => Some((
            "pod-template-generation",
            live.annotation("deprecated.daemonset.template.generation"),
        )),
        _ => None,
    };
    match revision {
        Some((label, Some(value))) => selector.push(format!("{label}={value}")),
        Some((_, None)) => return Some(()),
        None => {}
    }
    plan.try_look(Look::Pods(all(Kind::POD, &selector), PodFilter::Unready))
}
