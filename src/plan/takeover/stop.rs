//! Stops what ran before, for a stack with `strategy: Recreate`, and starts it again after a revert.

use serde_json::json;

use super::{POD_TEMPLATE_HASH, REPLICA_SET, is_owned_by, look};
use crate::model::json::{members, text};
use crate::model::marks;
use crate::model::names::{Kind, ObjectKey};
use crate::model::time::{after, parse_stamp};
use crate::plan::recreate::{PATIENCE, may_run};
use crate::plan::write::Writes;
use crate::plan::{Live, Look, Notice, PlanBuilder, SetContext, Wait};

/// The pods that a Deployment has, or had until we stopped it.
pub fn replicas(deployment: &Live) -> u32 {
    let stopped = deployment.annotation(marks::STOPPED_REPLICAS);
    match deployment.count("/spec/replicas") {
        0 => stopped.and_then(|count| count.parse().ok()).unwrap_or(0),
        running => running,
    }
}

/// Scales the old Deployment to zero, and says whether its last pod has gone. Its autoscaler can
/// stay: Kubernetes does not scale up from zero.
pub fn has_stopped(context: &SetContext, plan: &mut PlanBuilder) -> bool {
    let mut has_stopped = true;
    for (key, deployment) in context.takeover.deployments() {
        if stop(context, key, deployment, plan).is_none() {
            has_stopped = false;
            plan.wait(Wait::TakingOver(format!(
                "new pods start once those of Deployment {} have stopped",
                key.name
            )));
        }
    }
    has_stopped
}

/// None while it has a pod, or may still make one.
fn stop(
    context: &SetContext,
    key: &ObjectKey,
    deployment: &Live,
    plan: &mut PlanBuilder,
) -> Option<()> {
    let SetContext {
        input, observed, ..
    } = context;
    let running = deployment.count("/spec/replicas");
    if running > 0 {
        if !context.intent.is_held() {
            // One write, so that no crash loses the count.
            let annotations = json!({marks::STOPPED_REPLICAS: running.to_string()});
            let patch = json!({"metadata": {"annotations": annotations}, "spec": {"replicas": 0}});
            let notice = Notice::new(
                "DeploymentStopped",
                format!("scaled {key} to zero, for the stack's strategy is Recreate"),
            );
            plan.writes.patch(key, deployment, patch, Some(notice));
        }
        return None;
    }
    let labels = members(&deployment.value["spec"]["selector"]["matchLabels"]);
    let mut selector: Vec<String> = labels
        .map(|(key, value)| format!("{key}={}", text(value)))
        .collect();
    let all = |kind, selector: &[String]| [Look::All(input.set.beside(kind, &selector.join(",")))];
    look(observed, plan, all(REPLICA_SET, &selector))?;
    let sets: Vec<&Live> = (observed.foreign_of_kind(REPLICA_SET))
        .map(|(_, set)| set)
        .filter(|set| is_owned_by(set, deployment))
        .collect();
    let is_at_rest = |live: &&Live| live.is_observed() && live.count("/spec/replicas") == 0;
    if !sets.iter().chain([&deployment]).all(is_at_rest) {
        return None;
    }
    // The Deployment's own selector may match other pods too, such as those of a CronJob.
    let hashes = sets.iter().filter_map(|set| set.label(POD_TEMPLATE_HASH));
    let hashes = Vec::from_iter(hashes).join(",");
    selector.push(format!("{POD_TEMPLATE_HASH} in ({hashes})"));
    look(observed, plan, all(Kind::POD, &selector))?;
    let mut pods = observed.foreign_of_kind(Kind::POD).map(|(_, pod)| pod);
    let is_old = |pod: &Live| sets.iter().any(|set| is_owned_by(pod, set));
    let Some(pod) = pods.find(|pod| is_old(pod) && may_run(pod)) else {
        return Some(());
    };
    let due = parse_stamp(&pod.value["metadata"]["deletionTimestamp"]);
    if due.is_some_and(|due| context.now >= after(due, PATIENCE)) {
        plan.wait(Wait::TakeoverRefused(format!(
            "the pod {} should long have stopped; check its node and its finalizers",
            pod.name()
        )));
    }
    None
}

/// Gives a Deployment that we stopped its pods back.
pub fn start_again(key: &ObjectKey, deployment: &Live, writes: &mut Writes) {
    let patch = json!({
        "metadata": {"annotations": {marks::STOPPED_REPLICAS: null}},
        "spec": {"replicas": replicas(deployment)},
    });
    let notice = Notice::new("DeploymentRestored", format!("{key} has its pods again"));
    writes.patch(key, deployment, patch, Some(notice));
}
