//! When `run --once` ends, and how.

use std::time::Duration;

use super::Outcome;
use super::reports::Reports;
use crate::model::time::Tick;
use crate::plan::base::{Report, State};

/// How long it waits for a cluster or a Git host that has stopped answering.
const PATIENCE: Duration = Duration::from_secs(60);
/// A holder that has died loses the Lease within this.
const RIVAL_PATIENCE: Duration = Duration::from_secs(17);

pub struct Once {
    /// Another agent that holds the Lease, and since when we know.
    pub rival: Option<(String, Tick)>,
    /// When the whole agent last had no error.
    last_well: Tick,
    last_write: Tick,
}

impl Once {
    pub fn new(now: Tick) -> Self {
        Self {
            rival: None,
            last_well: now,
            last_write: now,
        }
    }

    pub fn on_outcome(&mut self, outcome: &Outcome, now: Tick) {
        if !outcome.done.is_empty() {
            self.last_write = now;
        }
    }

    /// Whether all is as committed, once that is decided. `reports` are None while work is under way.
    pub fn result(
        &mut self,
        reports: Option<&Reports>,
        has_errors: bool,
        has_given_up: bool,
        now: Tick,
    ) -> Option<bool> {
        if let Some((holder, _)) =
            (self.rival.as_ref()).filter(|(_, since)| now > *since + RIVAL_PATIENCE)
        {
            tracing::error!(
                "{holder} is running with the same --id; stop it, or use `stackpull wait`"
            );
            return Some(false);
        }
        if !has_errors {
            self.last_well = now;
        }
        if has_given_up || now > self.last_well + PATIENCE {
            return Some(false);
        }
        let Reports {
            sets,
            objects,
            faults,
            held,
        } = reports?;
        // Another controller's finalizer may never be removed.
        let is_stuck = |report: &Report| {
            report.reason == "WaitingForDeletion" && now > self.last_write + 5 * PATIENCE
        };
        let mut all = sets.values().chain(objects.values());
        let is_decided =
            (all.clone()).all(|report| report.state != State::Reconciling || is_stuck(report));
        is_decided.then(|| {
            !has_errors
                && faults.is_empty()
                && held.is_none()
                && all.all(|report| report.state == State::Ready)
        })
    }
}
