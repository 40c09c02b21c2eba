//! What a planner is told beyond its unit's own objects: answers, and what it may do.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;

use super::Behind;
use super::config::Sources;
use crate::model::{Change, CommitId, ObjectKey};
use crate::plan::base::{Obstacle, Report, Wait};
use crate::release::Recalled;
use crate::release::companions::Companions;
use crate::release::router::claims::Claim;

#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub commit: Option<&'a CommitId>,
    /// The commit that made the set's release, where it is known.
    pub author: Option<&'a Author>,
    /// Answers `Ask::Recall`.
    pub recalled: &'a BTreeMap<String, Recalled>,
    /// Answers `Ask::Renewal`.
    pub is_revert: Option<bool>,
    /// Answers `Ask::Probe`, by id. None while the measurement is under way.
    pub readings: &'a BTreeMap<String, Option<Reading>>,
    /// Answers `Ask::Features`.
    pub features: &'a BTreeMap<ObjectKey, Features>,
    /// Answers `Ask::Config`. None where nobody will, as in `render`: stamps then stay as they are.
    pub sources: Option<&'a Sources>,
    /// Of the unit's last plan.
    pub last: Option<&'a Report>,
    /// For a set that has left Git, and is kept in repair meanwhile.
    pub obstacle: Option<&'a Obstacle>,
    /// The set that is to take one of these claims, if it does not yet serve it.
    pub heir: &'a dyn Fn(&[Claim]) -> Option<Wait>,
    pub companions: &'a Companions,
    /// A commit that has yet to serve has added the set. None until Git has told.
    pub is_added: Option<bool>,
    /// As it is typed in the repository's root.
    pub rollback_command: &'a dyn Fn() -> String,
    pub has_prometheus: bool,
    /// Under `--max-concurrent-rollouts`, a way back to a deleted stack must be told from a new one.
    pub has_rollout_limit: bool,
}

impl Facts<'_> {
    pub const NONE: Facts<'static> = Facts {
        commit: None,
        author: None,
        recalled: &BTreeMap::new(),
        is_revert: None,
        readings: &BTreeMap::new(),
        features: &BTreeMap::new(),
        sources: None,
        last: None,
        obstacle: None,
        heir: &|_| None,
        companions: &Companions::NONE,
        is_added: Some(false),
        rollback_command: &String::new,
        has_prometheus: true,
        has_rollout_limit: false,
    };

    pub fn is_urgent(&self) -> bool {
        self.author.is_some_and(|author| author.is_urgent)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct Author {
    pub commit: CommitId,
    /// The last commit to change the set has the trailer that skips the steps.
    pub is_urgent: bool,
    /// The last commit to change the set's stacks or their weights, where it is known.
    pub change: Option<Change>,
}

/// What a new stack, or a plain object's change, needs from other units. A way back needs neither.
#[derive(Clone, Debug)]
pub struct Permits {
    /// To start its Jobs and pods.
    pub change: Result<(), Behind>,
    /// To run its pods beside those that it is to relieve.
    pub overlap: Result<(), Behind>,
}

impl Permits {
    pub const ALL: Self = Self {
        change: Ok(()),
        overlap: Ok(()),
    };
}

/// What a Gateway's class lists, or why that is unknown.
pub type Features = Result<BTreeSet<String>, String>;

/// One measurement to take, once.
#[derive(Clone, Debug, PartialEq)]
pub struct Probe {
    /// It differs from one measurement to the next, so no reading counts twice.
    pub id: String,
    pub question: Question,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Question {
    /// An instant query.
    Prometheus(String),
    /// A GET, which is answered with its status.
    Http { address: SocketAddr, path: String },
}

/// The value of each series, or why there is none.
pub type Reading = Result<Vec<f64>, String>;

/// How long what a GatewayClass lists is believed. No watch tells when it gains a feature.
pub const FEATURES_LIFE: std::time::Duration = std::time::Duration::from_secs(60);
