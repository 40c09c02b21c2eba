//! A stack's size: its replicas, and the bounds of its autoscaler in either spelling.

use serde_json::Value;

use super::Mistake;
pub use super::metrics::{Target, metrics};
use crate::manifest::stackset::{StackSpec, TrafficEntry};
use crate::model::{Kind, ObjectKey, known_kind, text};

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bounds {
    pub min: u32,
    pub max: u32,
}

/// None for a stack of fixed size. Where both spellings are present, `autoscaler` wins.
pub fn bounds(spec: &StackSpec) -> Option<Bounds> {
    let (min, max) = match (&spec.autoscaler, &spec.horizontal_pod_autoscaler) {
        (Some(a), _) => (a.min_replicas, a.max_replicas),
        (None, Some(a)) => (a.min_replicas, a.max_replicas),
        (None, None) => spec.followed_bounds.map(|it| (Some(it.min), it.max))?,
    };
    Some(Bounds {
        min: min.unwrap_or(1),
        max,
    })
}

pub fn behavior(spec: &StackSpec) -> Option<&Value> {
    match (&spec.autoscaler, &spec.horizontal_pod_autoscaler) {
        (Some(a), _) => a.behavior.as_ref(),
        (None, legacy) => legacy.as_ref()?.behavior.as_ref(),
    }
}

/// The pods that a stack starts or wakes with. `replicas: 0` parks it, autoscaled or not.
pub fn own_size(spec: &StackSpec) -> u32 {
    match (spec.replicas.unwrap_or(1), bounds(spec)) {
        (0, _) => 0,
        (replicas, Some(Bounds { min, max })) => replicas.max(min).min(max),
        (replicas, None) => replicas,
    }
}

/// Whether its autoscaler may leave it with no pods.
pub fn reaches_zero(spec: &StackSpec) -> bool {
    spec.followed_bounds.is_some_and(|it| it.reaches_zero)
}

/// Pointers are from the stack's `spec`.
pub(super) fn check(spec: &StackSpec) -> Vec<Mistake> {
    let field = if spec.autoscaler.is_some() {
        "autoscaler"
    } else {
        "horizontalPodAutoscaler"
    };
    let mut mistakes: Vec<Mistake> = check_bounds(spec, &format!("/{field}/maxReplicas"))
        .err()
        .into_iter()
        .collect();
    mistakes.extend(
        metrics(spec, &Target::default())
            .err()
            .into_iter()
            .flatten(),
    );
    mistakes
}

fn check_bounds(spec: &StackSpec, at: &str) -> Result<(), Mistake> {
    match bounds(spec) {
        Some(Bounds { min, max }) if min == 0 || min > max => Err(Mistake::at(
            at,
            format!("an autoscaler cannot run from {min} to {max} pods"),
            "make `minReplicas` at least 1, and `maxReplicas` at least as large",
        )),
        _ => Ok(()),
    }
}

/// Gives a stack the size that a `traffic` entry asks for. Pointers are from the entry.
pub fn rescale(spec: &mut StackSpec, entry: &TrafficEntry) -> Result<(), Mistake> {
    spec.replicas = entry.replicas.or(spec.replicas);
    let (min, max) = match (&mut spec.autoscaler, &mut spec.horizontal_pod_autoscaler) {
        (Some(a), _) => (&mut a.min_replicas, &mut a.max_replicas),
        (None, Some(a)) => (&mut a.min_replicas, &mut a.max_replicas),
        (None, None) if entry.min_replicas.or(entry.max_replicas).is_none() => return Ok(()),
        (None, None) if let Some(bounds) = &mut spec.followed_bounds => {
            bounds.min = entry.min_replicas.unwrap_or(bounds.min);
            bounds.max = entry.max_replicas.unwrap_or(bounds.max);
            bounds.reaches_zero &= entry.min_replicas.is_none();
            return check_bounds(spec, "");
        }
        (None, None) => {
            return Err(Mistake::at(
                "",
                format!(
                    "`{}` has no autoscaler, so `minReplicas` and `maxReplicas` cannot apply",
                    entry.stack_name
                ),
                "use `replicas`",
            ));
        }
    };
    *min = entry.min_replicas.or(*min);
    *max = entry.max_replicas.unwrap_or(*max);
    check_bounds(spec, "")
}

pub const SCALED_OBJECT: Kind = known_kind!("keda.sh", "ScaledObject");

/// One that Git or the cluster has for a plain workload.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Autoscaler {
    /// A plain HorizontalPodAutoscaler never leaves zero, so there Git must start the pods.
    pub scales_from_zero: bool,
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
