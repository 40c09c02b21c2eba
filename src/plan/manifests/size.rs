//! Whether Git or an autoscaler decides the `replicas` of a plain workload.

use serde_json::Value;

use crate::model::json::text;
use crate::model::names::{Kind, ObjectKey};
use crate::plan::{Live, Look, Observed, drift};

pub const SCALED_OBJECT: Kind = Kind::known("keda.sh", "ScaledObject");

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Autoscaler {
    /// A plain HorizontalPodAutoscaler never leaves zero, so there Git must start the pods.
    scales_from_zero: bool,
}

impl Autoscaler {
    /// Of a HorizontalPodAutoscaler or a ScaledObject, with the workload that it scales.
    pub fn read(key: &ObjectKey, object: &Value) -> (ObjectKey, Self) {
        let target = &object["spec"]["scaleTargetRef"];
        let or = |field: &str, default| target[field].as_str().unwrap_or(default);
        let kind = Kind::new(or("apiVersion", "apps/v1"), or("kind", "Deployment"));
        let is_kedas = key.kind == SCALED_OBJECT
            || !object["metadata"]["labels"]["scaledobject.keda.sh/name"].is_null();
        (
            ObjectKey::new(kind, &key.namespace, text(&target["name"])),
            Self {
                scales_from_zero: is_kedas || object["spec"]["minReplicas"] == 0,
            },
        )
    }
}

pub enum Owner {
    Git,
    Autoscaler,
    /// The namespace's autoscalers will tell.
    Unknown(Look),
}

pub fn owner(
    key: &ObjectKey,
    wanted: &Value,
    live: Option<&Live>,
    in_git: Option<Autoscaler>,
    observed: &Observed,
) -> Owner {
    let wanted = &wanted["spec"]["replicas"];
    // `replicas: 0` is how people stop a workload that has an autoscaler.
    let Some(live) = live.filter(|_| *wanted != 0 && !key.namespace.is_empty()) else {
        return Owner::Git;
    };
    let is_ours = drift::our_fields(&live.value)
        .is_some_and(|fields| !fields["f:spec"]["f:replicas"].is_null());
    let size = &live.value["spec"]["replicas"];
    // Of a custom resource we keep only the metadata, so our own value may be a zero.
    if is_ours && (*size == 0 || (size.is_null() && !wanted.is_null())) {
        return Owner::Git;
    }
    // Git has dropped the field, or someone else has changed it. Only then is a list worth it.
    let is_disputed = is_ours == wanted.is_null();
    let look = Look::All(ObjectKey::new(Kind::AUTOSCALER, &key.namespace, ""));
    if in_git.is_none() && is_disputed && !observed.looked.contains(&look) {
        return Owner::Unknown(look);
    }
    let mut in_cluster = (observed.foreign_of_kind(Kind::AUTOSCALER))
        .filter(|(_, live)| !live.is_terminating())
        .map(|(key, live)| Autoscaler::read(key, &live.value));
    match in_git.or_else(|| Some(in_cluster.find(|(target, _)| target == key)?.1)) {
        Some(autoscaler) if *size != 0 || autoscaler.scales_from_zero => Owner::Autoscaler,
        _ => Owner::Git,
    }
}
