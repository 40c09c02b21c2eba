//! When `run --once` ends, and how.

use std::time::Duration;

use super::CallResults;
use super::reports::Reports;
use crate::model::Tick;
use crate::plan::base::{Report, State, Wait};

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

    pub fn on_outcome(&mut self, outcome: &CallResults, now: Tick) {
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
        let reports = reports?;
        // Another controller's finalizer may never be removed.
        let is_stuck = |report: &Report| {
            matches!(report.waits[..], [Wait::Terminating(_), ..])
                && now > self.last_write + 5 * PATIENCE
        };
        let mut all = (reports.sets.values().map(|it| &**it)).chain(reports.objects.values());
        let mut removals = reports.leftovers().filter(|(_, it)| !it.is_in_use());
        let is_decided = (all.clone())
            .all(|report| report.state != State::Reconciling || is_stuck(report))
            && reports
                .leftovers()
                .all(|(_, it)| it.is_in_use() || it.wait.stalls());
        is_decided.then(|| {
            !has_errors
                && reports.faults.is_empty()
                && reports.held.is_none()
                && removals.next().is_none()
                && all.all(|report| report.state == State::Ready)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::{Kind, ObjectKey};

    fn at(seconds: u64) -> Tick {
        Tick(Duration::from_secs(seconds))
    }

    #[test]
    fn an_error_ends_it_only_once_it_has_lasted() {
        let mut once = Once::new(at(0));
        assert_eq!(once.result(None, false, false, at(100)), None);
        assert_eq!(once.result(None, true, false, at(160)), None);
        assert_eq!(once.result(None, true, false, at(161)), Some(false));
    }

    #[test]
    fn an_object_that_never_finishes_terminating_does_not_hold_it_for_ever() {
        let key = ObjectKey::new(Kind::SERVICE, "shop", "db");
        let mut reports = Reports::default();
        let report = Report::of_waits(&[Wait::Terminating(key.clone())]);
        reports.objects.insert(key, report);
        let mut once = Once::new(at(0));
        assert_eq!(once.result(Some(&reports), false, false, at(300)), None);
        assert_eq!(
            once.result(Some(&reports), false, false, at(301)),
            Some(false)
        );
    }
}
