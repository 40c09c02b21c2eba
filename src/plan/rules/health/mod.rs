//! Whether an object does what it was applied for, by the rules of kstatus.
//!
//! A unit's report rests on this, and verdicts, order and pruning rest on the reports. A StackSet
//! asks it about its route, and counts its stacks' pods itself.

mod route;
#[cfg(test)]
mod tests;
mod workload;

use std::time::Duration;

use serde_json::Value;

use crate::model::{Kind, ObjectKey, Timestamp, after, items, json, marks, parse_stamp, text};
use crate::plan::base::{Live, Look, PlanBuilder, Symptom, Wait, drift};

/// As a Deployment's default `progressDeadlineSeconds`.
pub const DEADLINE: Duration = Duration::from_secs(600);
/// A new custom resource has no status until its controller has seen it. Many kinds never get one.
const FIRST_STATUS: Duration = Duration::from_secs(3);

pub fn is_judged(live: &Live) -> bool {
    live.annotation(marks::HEALTH) != Some("false")
}

/// None if the object is healthy. The plan wakes when the answer would change by time alone.
pub fn check(key: &ObjectKey, live: &Live, plan: &mut PlanBuilder) -> Option<Wait> {
    if !is_judged(live) {
        return None;
    }
    if route::is_route(key) {
        return route::check(key, live, plan);
    }
    let symptom = of_any_kind(live).or_else(|| of_its_kind(key, live, plan))?;
    let has_failed = match &symptom {
        Symptom::Failed(_)
        | Symptom::Condition {
            kind: "Stalled" | "NamesAccepted",
            ..
        } => true,
        Symptom::Unobserved => plan.has_come(deadline(live)),
        // A Job may run for hours.
        Symptom::Unfinished if live.count("/status/ready") > 0 => false,
        _ => {
            let progress = json::condition_if(&live.value, "Progressing", false);
            progress.is_some_and(|it| it["reason"] == "ProgressDeadlineExceeded")
                || plan.has_come(deadline(live))
        }
    };
    Some(Wait::Unhealthy {
        key: key.clone(),
        symptom,
        trouble: None,
        has_failed,
    })
}

fn of_any_kind(live: &Live) -> Option<Symptom> {
    let generation = live.value["metadata"]["generation"].as_u64();
    let is_stale = |part: &Value| {
        part["observedGeneration"]
            .as_u64()
            .is_some_and(|seen| Some(seen) < generation)
    };
    let ready = json::condition(&live.value, "Ready");
    if is_stale(live.status()) || ready.is_some_and(is_stale) {
        return Some(Symptom::Unobserved);
    }
    condition(live, "Stalled", &["True"]).or_else(|| condition(live, "Reconciling", &["True"]))
}

fn of_its_kind(key: &ObjectKey, live: &Live, plan: &mut PlanBuilder) -> Option<Symptom> {
    match &key.kind {
        kind if *kind == Kind::SERVICE => {
            let has_address = !items(&live.status()["loadBalancer"]["ingress"]).is_empty();
            (live.spec()["type"] == "LoadBalancer" && !has_address).then_some(Symptom::NoAddress)
        }
        kind if *kind == Kind::CLAIM => (live.status()["phase"] != "Bound"
            && !awaits_a_consumer(live, plan))
        .then_some(Symptom::Unbound),
        kind if *kind == Kind::CRD => condition(live, "NamesAccepted", &["False"]).or_else(|| {
            let is_established = json::condition_if(&live.value, "Established", true).is_some();
            (!is_established).then_some(Symptom::Unobserved)
        }),
        kind if kind.is_built_in() && matches!(&*kind.group, "" | "apps" | "batch") => {
            workload::symptom(kind, live)
        }
        kind => condition(live, "Ready", &["False", "Unknown"]).or_else(|| {
            // By a server whose clock is far ahead, the object would be new for as long.
            let is_new = live.created() <= after(plan.now, FIRST_STATUS);
            let awaits_status = !kind.is_built_in() && live.status().is_null() && is_new;
            (awaits_status && !plan.has_come(after(live.created(), FIRST_STATUS)))
                .then_some(Symptom::Unobserved)
        }),
    }
}

fn condition(live: &Live, kind: &'static str, statuses: &[&str]) -> Option<Symptom> {
    let found = json::condition(&live.value, kind)?;
    statuses
        .contains(&text(&found["status"]))
        .then(|| Symptom::Condition {
            kind,
            status: text(&found["status"]).into(),
            reason: text(&found["reason"]).into(),
            message: text(&found["message"]).into(),
        })
}

/// Only its class can tell. Where that may not be read, a claim that has been handed to no
/// provisioner is taken to wait.
fn awaits_a_consumer(claim: &Live, plan: &mut PlanBuilder) -> bool {
    let name = text(&claim.spec()["storageClassName"]);
    let is_under_way = ["selected-node", "storage-provisioner"].iter().any(|mark| {
        claim
            .annotation(&format!("volume.kubernetes.io/{mark}"))
            .is_some()
    });
    if name.is_empty() || is_under_way {
        return false;
    }
    let key = ObjectKey::new(Kind::STORAGE_CLASS, "", name);
    let look = Look::One(key.clone());
    plan.try_look(look.clone()).is_some()
        && match plan.observed.foreign.get(&key) {
            Some(class) => class.value["volumeBindingMode"] == "WaitForFirstConsumer",
            None => !plan.observed.looked.contains(&look),
        }
}

/// It counts from the last sign of progress, so a DaemonSet may take hours over a thousand nodes.
fn deadline(live: &Live) -> Timestamp {
    let statuses = drift::entries(&live.value)
        .iter()
        .filter(|entry| entry["subresource"] == "status");
    // Some controllers write a status every minute, although nothing has changed.
    let progress = match json::condition(&live.value, "Ready") {
        Some(ready) => parse_stamp(&ready["lastTransitionTime"]),
        None => statuses
            .filter_map(|entry| parse_stamp(&entry["time"]))
            .max(),
    };
    let since = (progress.max(drift::applied_at(&live.value))).unwrap_or(live.created());
    let seconds = |field: &str| live.spec()[field].as_u64().map(Duration::from_secs);
    let wait = seconds("progressDeadlineSeconds").unwrap_or(DEADLINE);
    after(
        after(since, wait),
        seconds("minReadySeconds").unwrap_or_default(),
    )
}
