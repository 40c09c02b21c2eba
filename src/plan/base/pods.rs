//! Why pods are not coming up.

use serde_json::Value;

use crate::model::{condition_if, items, text};
use serde_json::json;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Trouble {
    /// The kubelet has already tried and failed, so more time is unlikely to help.
    pub lasting: bool,
    /// Without the pod's name, so that it stays the same from pod to pod.
    pub text: String,
    /// No node will take it.
    pub is_unscheduled: bool,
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
        Some(Trouble {
            lasting,
            text,
            is_unscheduled: false,
        })
    });
    let trouble = waiting.max().or_else(|| {
        Some(Trouble {
            is_unscheduled: true,
            ..told_by(condition_if(pod, "PodScheduled", false), false)?
        })
    });
    trouble.filter(|_| pod["metadata"]["deletionTimestamp"].is_null())
}

/// For a pod whose containers run, and that is not ready.
pub fn of_probes(pod: &Value) -> Option<Trouble> {
    condition_if(pod, "Ready", false).filter(|_| pod["metadata"]["deletionTimestamp"].is_null())?;
    let mut statuses = items(&pod["status"]["containerStatuses"]).iter();
    let status = statuses.find(|it| it["state"]["running"].is_object() && it["ready"] == false)?;
    let mut containers = items(&pod["spec"]["containers"]).iter();
    let container = containers.find(|container| container["name"] == status["name"]);
    let kind = if status["started"] == false {
        "startup"
    } else {
        "readiness"
    };
    let probe = container.map_or(&Value::Null, |it| &it[format!("{kind}Probe")]);
    let port = |of: &Value| of["port"].to_string().replace('"', "");
    // A command or a query may hold a password.
    let how = match (&probe["httpGet"], &probe["tcpSocket"], &probe["grpc"]) {
        (get @ Value::Object(_), ..) => {
            let path = text(&get["path"]).split('?').next().unwrap_or_default();
            format!(" (GET {path} on port {})", port(get))
        }
        (_, tcp @ Value::Object(_), _) => format!(" (TCP on port {})", port(tcp)),
        (.., grpc @ Value::Object(_)) => format!(" (gRPC on port {})", port(grpc)),
        _ => String::new(),
    };
    let name = text(&status["name"]);
    Some(Trouble {
        lasting: false,
        text: format!("container {name} runs, and has not passed its {kind} probe{how}"),
        is_unscheduled: false,
    })
}

/// All that `of_pod` and `of_probes` read. None for a pod in which they find nothing.
pub fn gist(pod: &Value) -> Option<Value> {
    of_pod(pod).or_else(|| of_probes(pod))?;
    let containers = items(&pod["spec"]["containers"]).iter().map(|it| {
        json!({"name": it["name"], "readinessProbe": it["readinessProbe"], "startupProbe": it["startupProbe"]})
    });
    let metadata = &pod["metadata"];
    Some(json!({
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"], "labels": metadata["labels"]},
        "spec": {"containers": Value::from_iter(containers)},
        "status": pod["status"],
    }))
}

pub fn crashes(pod: &Value) -> bool {
    let lists = ["initContainerStatuses", "containerStatuses"].into_iter();
    let mut statuses = lists.flat_map(|list| items(&pod["status"][list]));
    statuses.any(|status| status["state"]["waiting"]["reason"] == "CrashLoopBackOff")
}

/// The worst of what a workload and its pods report.
pub fn of_workload<'a>(
    deployment: Option<&Value>,
    pods: impl Iterator<Item = &'a Value> + Clone,
) -> Option<Trouble> {
    let deadline = deployment
        .and_then(|deployment| told_by(condition_if(deployment, "Progressing", false), true));
    let cause = (pods.clone().filter_map(of_pod).max())
        .or_else(|| pods.filter_map(of_probes).max())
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
        is_unscheduled: false,
    })
}

/// One for each family.
pub fn addresses(pod: &Value) -> impl Iterator<Item = &str> {
    let all = items(&pod["status"]["podIPs"]).iter().map(|it| &it["ip"]);
    let only = Some(&pod["status"]["podIP"]).filter(|_| all.len() == 0);
    all.chain(only).filter_map(Value::as_str)
}

/// Whether a Service may send it connections. A pod that is told to stop stays ready for a while.
pub fn is_endpoint(pod: &Value) -> bool {
    condition_if(pod, "Ready", true).is_some()
        && pod["metadata"]["deletionTimestamp"].is_null()
        && addresses(pod).next().is_some()
}

/// All that an EndpointSlice says of a pod. None for one that is no endpoint.
pub fn as_endpoint(pod: &Value) -> Option<Value> {
    let (metadata, status) = (&pod["metadata"], &pod["status"]);
    is_endpoint(pod).then(|| json!({
        "metadata": {"name": metadata["name"], "namespace": metadata["namespace"], "uid": metadata["uid"], "labels": metadata["labels"]},
        "spec": {"nodeName": pod["spec"]["nodeName"]},
        "status": {"conditions": [condition_if(pod, "Ready", true)], "podIP": status["podIP"], "podIPs": status["podIPs"]},
    }))
}
