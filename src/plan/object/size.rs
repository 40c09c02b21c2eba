//! Whether Git or an autoscaler decides the `replicas` of a plain workload.

use serde_json::Value;

use crate::model::{Kind, ObjectKey};
use crate::plan::base::{Live, Look, PlanBuilder, drift};
use crate::release::autoscaler::Autoscaler;

#[derive(Clone, Copy, PartialEq)]
pub enum Owner {
    Git,
    Autoscaler,
}

/// None until the namespace's autoscalers have been read.
pub fn owner(
    key: &ObjectKey,
    wanted: &Value,
    live: Option<&Live>,
    in_git: Option<Autoscaler>,
    plan: &mut PlanBuilder,
) -> Option<Owner> {
    let wanted = &wanted["spec"]["replicas"];
    // `replicas: 0` is how people stop a workload that has an autoscaler.
    let Some(live) = live.filter(|_| *wanted != 0 && !key.namespace.is_empty()) else {
        return Some(Owner::Git);
    };
    let is_ours = drift::our_fields(&live.value)
        .is_some_and(|fields| !fields["f:spec"]["f:replicas"].is_null());
    let size = &live.spec()["replicas"];
    // Of a custom resource we keep only the metadata, so our own value may be a zero.
    if is_ours && (*size == 0 || (size.is_null() && !wanted.is_null())) {
        return Some(Owner::Git);
    }
    // Git has dropped the field, or someone else has changed it. Only then is a list worth it.
    let is_disputed = is_ours == wanted.is_null();
    let look = Look::All(ObjectKey::new(Kind::AUTOSCALER, &key.namespace, ""));
    if in_git.is_none() && is_disputed {
        plan.look([look])?;
    }
    let mut in_cluster = (plan.observed.foreign_of_kind(Kind::AUTOSCALER))
        .filter(|(_, live)| !live.is_terminating())
        .map(|(key, live)| Autoscaler::read(key, &live.value));
    match in_git.or_else(|| Some(in_cluster.find(|(target, _)| target == key)?.1)) {
        Some(autoscaler) if *size != 0 || autoscaler.scales_from_zero => Some(Owner::Autoscaler),
        _ => Some(Owner::Git),
    }
}
