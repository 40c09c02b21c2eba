//! Names the settings that a set's Service and routes keep from before the takeover. A cluster
//! that is rebuilt from Git would lack them.

use serde_json::{Value, json};

use crate::model::{Kind, members, text};
use crate::plan::base::ownership::kept_fields;
use crate::plan::set::SetContext;

/// Labels and annotations by which tools find their own objects again.
const BOOKKEEPING: [&str; 9] = [
    "app.kubernetes.io/managed-by",
    "argocd.argoproj.io/",
    "helm.sh/",
    "helm.toolkit.fluxcd.io/",
    "kapp.k14s.io/",
    "kubectl.kubernetes.io/",
    "kustomize.toolkit.fluxcd.io/",
    "meta.helm.sh/",
    "stackpull.dev/",
];

/// One sentence for each object that keeps any.
pub fn remarks(context: &SetContext) -> Vec<String> {
    let kinds = [Kind::SERVICE]
        .into_iter()
        .chain(crate::release::router::KINDS);
    kinds
        .filter_map(|kind| {
            let key = context.main_key(kind);
            let live = context.get(&key).filter(|it| !it.is_manifest())?;
            let names = settings(&live.value).join(", ");
            (!names.is_empty()).then(|| format!("{key} keeps settings that Git lacks: {names}"))
        })
        .collect()
}

/// Names alone: the values may have come from an encrypted file.
fn settings(live: &Value) -> Vec<String> {
    let kept = kept_fields(live);
    let mut names = Vec::new();
    for (part, word) in [("labels", "label"), ("annotations", "annotation")] {
        let keys = named(&kept["f:metadata"][format!("f:{part}")])
            .filter(|key| !BOOKKEEPING.iter().any(|start| key.starts_with(start)));
        names.extend(keys.map(|key| format!("{word} {key}")));
    }
    let fields = named(&kept["f:spec"])
        .filter(|field| *field != "ports" && !is_default(field, &live["spec"][field]));
    names.extend(fields.map(String::from));
    // A port is known as `k:{"port":80,"protocol":"TCP"}`.
    for (id, fields) in members(&kept["f:spec"]["f:ports"]) {
        let Some(Ok(id)) = id.strip_prefix("k:").map(serde_json::from_str::<Value>) else {
            continue;
        };
        let port = format!("port {}", id["port"]);
        match fields["."].is_null() {
            true => names.extend(named(fields).map(|field| format!("{field} of {port}"))),
            false => names.push(port),
        }
    }
    names.sort();
    names.dedup();
    names
}

fn named(fields: &Value) -> impl Iterator<Item = &str> {
    members(fields).filter_map(|(key, _)| key.strip_prefix("f:"))
}

/// Whoever creates a Service without server-side apply also owns the defaults that it gets.
fn is_default(field: &str, value: &Value) -> bool {
    match field {
        "type" => text(value) == "ClusterIP",
        "sessionAffinity" => text(value) == "None",
        "internalTrafficPolicy" | "externalTrafficPolicy" => text(value) == "Cluster",
        "ipFamilyPolicy" => text(value) == "SingleStack",
        "allocateLoadBalancerNodePorts" => *value == json!(true),
        _ => value.is_null(),
    }
}
