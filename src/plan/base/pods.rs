//! Why pods are not coming up.

use serde_json::Value;

use crate::model::{condition_if, items, text};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trouble {
    /// The kubelet has already tried and failed, so more time is unlikely to help.
    pub lasting: bool,
    /// Without the pod's name, so that it stays the same from pod to pod.
    pub text: String,
}

pub fn of_pod(pod: &Value) -> Option<Trouble> {
    let status = &pod["status"];
    let containers = items(&status["initContainerStatuses"])
        .iter()
        .chain(items(&status["containerStatuses"]));
    let waiting = containers.filter_map(|container| {
        let (name, waiting) = (text(&container["name"]), &container["state"]["waiting"]);
        let reason = waiting["reason"]
            .as_str()
            .filter(|reason| !matches!(*reason, "ContainerCreating" | "PodInitializing"))?;
        let text = match (reason, text(&waiting["message"])) {
            ("CrashLoopBackOff", _) | (_, "") => format!("{reason} in container {name}"),
            (_, message) => format!("{reason} in container {name} ({message})"),
        };
        let lasting = matches!(
            reason,
            "ImagePullBackOff" | "CrashLoopBackOff" | "InvalidImageName" | "ErrImageNeverPull"
        );
        Some(Trouble { lasting, text })
    });
    let trouble = waiting
        .max()
        .or_else(|| told_by(condition_if(pod, "PodScheduled", false), false));
    trouble.filter(|_| pod["metadata"]["deletionTimestamp"].is_null())
}

/// The worst of what a Deployment and its pods report.
pub fn of_stack<'a>(
    deployment: Option<&Value>,
    pods: impl Iterator<Item = &'a Value>,
) -> Option<Trouble> {
    let deadline = deployment
        .and_then(|deployment| told_by(condition_if(deployment, "Progressing", false), true));
    let cause = pods
        .filter_map(of_pod)
        .max()
        .or_else(|| told_by(condition_if(deployment?, "ReplicaFailure", true), false));
    match (cause, deadline) {
        (Some(cause), Some(_)) => Some(Trouble {
            lasting: true,
            ..cause
        }),
        (cause, deadline) => cause.or(deadline),
    }
}

fn told_by(condition: Option<&Value>, lasting: bool) -> Option<Trouble> {
    let found = condition?;
    Some(Trouble {
        lasting,
        text: format!("{} ({})", text(&found["reason"]), text(&found["message"])),
    })
}
