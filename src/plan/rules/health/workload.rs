//! Whether a workload has all its pods, of its present template.

use crate::model::{Kind, json, text};
use crate::plan::base::{Live, Symptom};

/// None too for a kind that is no workload.
pub fn symptom(kind: &Kind, live: &Live) -> Option<Symptom> {
    let count = |field: &str| live.count(&format!("/status/{field}"));
    let strategy = &live.spec()["updateStrategy"];
    let size = || {
        live.spec()["replicas"]
            .as_u64()
            .map_or(1, |_| live.replicas())
    };
    // The pods that are wanted, updated, available, and there at all.
    let (wanted, updated, available, present) = match kind {
        // Git asks it not to roll out.
        _ if *kind == Kind::DEPLOYMENT && live.spec()["paused"] == true => return None,
        _ if [Kind::DEPLOYMENT, Kind::STATEFUL_SET].contains(kind) => (
            size(),
            count("updatedReplicas"),
            count("availableReplicas"),
            count("replicas"),
        ),
        _ if *kind == Kind::REPLICA_SET => (
            size(),
            size(),
            count("availableReplicas"),
            count("replicas"),
        ),
        _ if *kind == Kind::DAEMON_SET => {
            let wanted = count("desiredNumberScheduled");
            (
                wanted,
                count("updatedNumberScheduled"),
                count("numberAvailable"),
                wanted,
            )
        }
        _ if *kind == Kind::JOB => return of_job(live),
        _ if *kind == Kind::POD => return of_pod(live),
        _ => return None,
    };
    let to_update = match strategy["type"] == "OnDelete" {
        true => 0,
        false => wanted.saturating_sub(live.count("/spec/updateStrategy/rollingUpdate/partition")),
    };
    if !live.is_observed() {
        Some(Symptom::Unobserved)
    } else if available < wanted {
        Some(Symptom::Unavailable { available, wanted })
    } else if updated < to_update {
        Some(Symptom::Updating {
            updated,
            wanted: to_update,
        })
    } else {
        (present > wanted).then(|| Symptom::OldPods(present - wanted))
    }
}

/// kstatus takes a Job that has started for current. Then one whose pod never runs would serve, and
/// what comes `after` a migration would not wait for it.
fn of_job(job: &Live) -> Option<Symptom> {
    let is_suspended = json::condition_if(&job.value, "Suspended", true).is_some();
    match job.failure() {
        Some(reason) => Some(Symptom::Failed(reason.into())),
        None => (!job.is_complete() && !is_suspended).then_some(Symptom::Unfinished),
    }
}

fn of_pod(pod: &Live) -> Option<Symptom> {
    let is_ready = json::condition_if(&pod.value, "Ready", true).is_some();
    match text(&pod.status()["phase"]) {
        "Succeeded" => None,
        "Failed" => Some(Symptom::Failed(
            pod.status()["reason"].as_str().unwrap_or("an error").into(),
        )),
        _ => (!is_ready).then_some(Symptom::Unavailable {
            available: 0,
            wanted: 1,
        }),
    }
}
