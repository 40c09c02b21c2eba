//! The bounds that an autoscaler of Git's gives a set's stacks.

use serde_json::Value;

use super::{Companions, Original};
use crate::manifest::stackset::{FollowedBounds, StackSpec};
use crate::model::Fault;
use crate::release::autoscaler::{self, SCALED_OBJECT};

/// KEDA's default.
const MOST_REPLICAS: u32 = 100;
const PAUSED_REPLICAS: &str = "autoscaling.keda.sh/paused-replicas";

impl Original {
    /// Of an autoscaler: the fields of its spec that have the least and the most pods.
    pub fn bound_fields(&self) -> [&'static str; 2] {
        match self.key.kind == SCALED_OBJECT {
            true => ["minReplicaCount", "maxReplicaCount"],
            false => ["minReplicas", "maxReplicas"],
        }
    }

    fn bounds(&self) -> Result<FollowedBounds, Fault> {
        let spec = &self.document.body.unpack()["spec"];
        let count = |value: &Value| u32::try_from(value.as_u64()?).ok();
        let is_kedas = self.key.kind == SCALED_OBJECT;
        let paused = self
            .document
            .annotation(PAUSED_REPLICAS)
            .filter(|_| is_kedas);
        if let Some(pods) = paused.and_then(|it| it.parse().ok()) {
            return Ok(FollowedBounds {
                min: pods,
                max: pods,
                reaches_zero: false,
            });
        }
        let [least, most] = self.bound_fields();
        let min = count(&spec[least]).unwrap_or(u32::from(!is_kedas));
        let max = count(&spec[most]).unwrap_or(MOST_REPLICAS * u32::from(is_kedas));
        if max < min.max(1) {
            return Err(self.document.fault(
                &format!("/spec/{most}"),
                format!("an autoscaler cannot run from {min} to {max} pods"),
                format!("make `{most}` at least 1, and at least as large as `{least}`"),
            ));
        }
        Ok(FollowedBounds {
            min: min.max(1),
            max,
            reaches_zero: min == 0 || spec["idleReplicaCount"] == 0,
        })
    }
}

impl Companions {
    /// A stack that has an autoscaler from its own commit keeps that one.
    pub fn scale(&self, spec: &mut StackSpec) -> Result<(), Fault> {
        if let Some(original) = self
            .autoscaler
            .as_ref()
            .filter(|_| autoscaler::bounds(spec).is_none())
        {
            spec.followed_bounds = Some(original.bounds()?);
        }
        Ok(())
    }
}
