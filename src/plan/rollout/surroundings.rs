//! What a set's rollout needs to know of the world beyond the set.

use std::collections::{BTreeMap, BTreeSet};

use super::Reading;
use crate::model::names::{CommitId, ObjectKey, SetId};

#[derive(Clone, Debug, Default)]
pub struct Surroundings {
    /// The commit that last changed the set, where it is known.
    pub author: Option<CommitId>,
    /// That commit has the trailer that skips the steps.
    pub is_urgent: bool,
    /// Of the sets that it comes after, those that have not converged.
    pub unconverged: Vec<SetId>,
    /// Of those, the ones that will not converge until a person acts.
    pub stalled: Vec<SetId>,
    /// As many other sets are rolling out as may.
    pub is_crowded: bool,
    /// There is such a limit, so a way back to a deleted stack must be told from a new one.
    pub is_limited: bool,
    pub lacks_prometheus: bool,
    /// Answers to `Plan::probes`, by id.
    pub readings: BTreeMap<String, Reading>,
    /// Answers to `Plan::gateways`: the features that each one's class lists, or why that is unknown.
    pub features: BTreeMap<ObjectKey, Result<BTreeSet<String>, String>>,
}
