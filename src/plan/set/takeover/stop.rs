//! Stops what ran before, for a stack with `strategy: Recreate`, and starts it again after a revert.

use serde_json::json;

use super::POD_TEMPLATE_HASH;
use crate::model::{Kind, ObjectKey, after, marks, parse_stamp};
use crate::plan::base::{Live, Look, Notice, PlanBuilder, Takeover, TakeoverRefusal, Wait};
use crate::plan::set::SetContext;
use crate::plan::set::recreate::PATIENCE;

/// The pods that a Deployment has, or had until we stopped it.
pub fn replicas(deployment: &Live) -> u32 {
    let stopped = deployment.annotation(marks::STOPPED_REPLICAS);
    match deployment.replicas() {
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
            plan.wait(Wait::TakingOver(Takeover::OldPods(key.clone())));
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
    let SetContext { set, observed, .. } = context;
    if deployment.replicas() > 0 {
        let message = format!("scaled {key} to zero, for the stack's strategy is Recreate");
        let notice = Notice::new("DeploymentStopped", message);
        plan.stop_predecessor(key, deployment, context.unused(), notice);
        return None;
    }
    let mut selector = deployment.selector();
    let all = |kind, selector: &[String]| [Look::All(set.beside(kind, &selector.join(",")))];
    plan.look(all(Kind::REPLICA_SET, &selector))?;
    let sets: Vec<&Live> = (observed.others(Kind::REPLICA_SET))
        .filter(|set| set.is_owned_by(deployment))
        .collect();
    let is_at_rest = |live: &&Live| live.is_observed() && live.replicas() == 0;
    if !sets.iter().chain([&deployment]).all(is_at_rest) {
        return None;
    }
    // The Deployment's own selector may match other pods too, such as those of a CronJob.
    let hashes = sets.iter().filter_map(|set| set.label(POD_TEMPLATE_HASH));
    let hashes = Vec::from_iter(hashes).join(",");
    selector.push(format!("{POD_TEMPLATE_HASH} in ({hashes})"));
    plan.look(all(Kind::POD, &selector))?;
    let mut pods = observed.others(Kind::POD);
    let is_old = |pod: &Live| sets.iter().any(|set| pod.is_owned_by(set));
    let Some(pod) = pods.find(|pod| is_old(pod) && pod.may_run()) else {
        return Some(());
    };
    let due = parse_stamp(&pod.value["metadata"]["deletionTimestamp"]);
    if due.is_some_and(|due| context.now >= after(due, PATIENCE)) {
        plan.wait(Wait::TakeoverRefused(TakeoverRefusal::PodOverdue(
            pod.name().into(),
        )));
    }
    None
}

/// Gives a Deployment that we stopped its pods back.
pub fn start_again(key: &ObjectKey, deployment: &Live, plan: &mut PlanBuilder) {
    let patch = json!({
        "metadata": {"annotations": {marks::STOPPED_REPLICAS: null}},
        "spec": {"replicas": replicas(deployment)},
    });
    let notice = Notice::new("DeploymentRestored", format!("{key} has its pods again"));
    plan.patch(key, deployment, patch, Some(notice));
}
