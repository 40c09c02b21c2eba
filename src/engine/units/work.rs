//! What the engine keeps about one unit between plans. All of it may be lost at any time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::engine::{CallFailure, FailedCall, Unit};
use crate::model::{ObjectKey, Tick};
use crate::plan::base::{Invalid, Live, Look, Report, State, Verb};
use crate::release::Recalled;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// When the server is away, every unit fails; all should be back soon after it is.
const LONGEST_PAUSE_UNREACHABLE: Duration = Duration::from_secs(4);
/// A namespace or service account from the same commit is there within these.
const FAIR_TRIES: u32 = 4;
/// A webhook that is restarted is back within this. Until then, the server's own errors stall nothing.
const PATIENCE: Duration = Duration::from_secs(30);
/// When another controller undoes our writes, we answer only this often.
const PACE: Duration = Duration::from_millis(500);
/// The plans that may come at once before `PACE` applies. A release takes about ten.
const BURST: u32 = 60;

#[derive(Default)]
pub struct Work {
    pub foreign: BTreeMap<ObjectKey, Live>,
    pub looked: BTreeSet<Look>,
    pub refused: BTreeMap<(ObjectKey, Verb), String>,
    pub passing: BTreeSet<(ObjectKey, Verb)>,
    pub invalid: BTreeMap<ObjectKey, Invalid>,
    /// History's answer for a Secret's `regenerate`.
    pub is_revert: Option<bool>,
    pub recalled: BTreeMap<String, Recalled>,
    pub asked: BTreeSet<String>,
    pub is_way_back: bool,
    /// See `UnitStatus::follows_pods`.
    pub follows_pods: bool,
    /// See `UnitStatus::follows_copies`.
    pub follows_copies: bool,
    /// Since its last calls began, which may have listed them.
    pub have_pods_changed: bool,
    /// A small commit has changed it, and it has not come to rest since.
    pub is_of_small_commit: bool,
    /// Git has changed it, and no write has been tried since.
    pub is_fresh: bool,
    /// Since when a status has been left unwritten.
    pub unreported: Option<Tick>,
    pub timer: Option<Tick>,
    pub(super) logged_stall: Option<String>,
    is_outage_logged: bool,
    failures: u32,
    failing_since: Option<Tick>,
    retry: Option<Tick>,
    paused: Option<Tick>,
    /// When all the plans so far would have been made, at `PACE`.
    paced: Option<Tick>,
}

impl Work {
    /// For a unit that Git has changed: what was refused before may work now.
    pub fn reset(&mut self) {
        *self = Self {
            is_fresh: true,
            timer: self.timer,
            ..Self::default()
        };
    }

    pub fn on_renewal(&mut self, secret: ObjectKey, is_revert: Result<bool, String>, now: Tick) {
        match is_revert {
            Ok(is_revert) => self.is_revert = Some(is_revert),
            Err(why) => {
                self.asked.clear();
                self.refused.insert((secret, Verb::Read), why);
                self.retry_later(now);
            }
        }
    }

    /// Logs each new reason for a stall once.
    pub fn log_stall(&mut self, unit: &Unit, report: &Report) {
        let stall = (report.state == State::Stalled).then(|| report.message.clone());
        if std::mem::replace(&mut self.logged_stall, stall.clone()) != stall
            && let Some(stall) = stall
        {
            match unit {
                Unit::Set(set) => tracing::warn!(%set, reason = %report.reason, "{stall}"),
                _ => tracing::warn!(reason = %report.reason, "{stall}"),
            }
        }
    }

    pub fn awaits_history(&self) -> bool {
        self.is_revert.is_none() && self.asked.iter().any(|it| !self.recalled.contains_key(it))
    }

    /// Returns whether it had asked for anything.
    pub fn forget_history(&mut self) -> bool {
        self.recalled.clear();
        self.is_revert = None;
        !std::mem::take(&mut self.asked).is_empty()
    }

    pub fn forget_others(&mut self) {
        self.foreign.clear();
        self.looked.clear();
    }

    fn back_off(&mut self, longest: Duration, now: Tick) -> Tick {
        self.failures += 1;
        now + FIRST_PAUSE
            .saturating_mul(1 << (self.failures - 1).min(10))
            .min(longest)
    }

    /// The rest of the plan goes on, and this part is tried again later.
    pub fn retry_later(&mut self, now: Tick) {
        if self.retry.is_none() {
            self.retry = Some(self.back_off(LONGEST_PAUSE, now));
        }
    }

    /// A refused call is left out for a while. With the server away, the whole unit pauses.
    pub fn fail(&mut self, call: FailedCall, now: Tick) {
        let keeps_failing = self.failures > 1;
        let is_recent = now < *self.failing_since.get_or_insert(now) + PATIENCE;
        let may_pass = match &call.cause {
            CallFailure::Refused(invalid) => {
                invalid.as_ref().is_some_and(|it| !it.holders.is_empty())
            }
            _ => true,
        };
        if is_recent && may_pass {
            self.passing.insert((call.key.clone(), call.verb));
        }
        match call.cause {
            CallFailure::Refused(Some(invalid)) => {
                drop(self.invalid.insert(call.key.clone(), invalid))
            }
            CallFailure::Refused(None) | CallFailure::ServerError => {
                drop(self.invalid.remove(&call.key))
            }
            CallFailure::Timeout if keeps_failing => {}
            CallFailure::Timeout | CallFailure::Unreachable => {
                if keeps_failing && !std::mem::replace(&mut self.is_outage_logged, true) {
                    tracing::warn!("{}", call.why);
                }
                return self.paused = Some(self.back_off(LONGEST_PAUSE_UNREACHABLE, now));
            }
        }
        self.refused.insert((call.key, call.verb), call.why);
        self.retry_later(now);
    }

    pub fn count_plan(&mut self, now: Tick) {
        let paced = self.paced.map_or(now, |paced| paced.max(now)) + PACE;
        self.paced = Some(paced);
        if paced > now + PACE * BURST {
            self.paused = Some(now + PACE);
        }
    }

    pub fn succeed(&mut self) {
        (self.failures, self.retry, self.is_outage_logged) = (0, None, false);
        self.failing_since = None;
        self.forget_others();
    }

    /// What was in its way has gone.
    pub fn retry_now(&mut self) {
        (self.retry, self.failures) = (None, 0);
        self.refused.clear();
        self.invalid.clear();
    }

    pub fn is_paused(&self) -> bool {
        self.paused.is_some()
    }

    pub fn has_failed(&self) -> bool {
        self.failures > 0
    }

    pub fn is_still_trying(&self) -> bool {
        self.retry.is_some() && self.failures < FAIR_TRIES
    }

    pub fn next_time(&self) -> Option<Tick> {
        self.paused.or(self.retry)
    }

    pub fn wake(&mut self, now: Tick) {
        self.timer = None;
        self.paused.take_if(|until| *until <= now);
        self.forget_others();
        if self.retry.take_if(|time| *time <= now).is_some() {
            self.refused.clear();
            self.passing.clear();
            self.invalid.clear();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Kind;

    fn call(cause: CallFailure) -> FailedCall {
        FailedCall {
            key: ObjectKey::new(Kind::SERVICE, "shop", "db"),
            verb: Verb::Write,
            why: "no answer".into(),
            cause,
        }
    }

    #[test]
    fn a_call_that_keeps_timing_out_is_left_out_so_that_the_rest_goes_on() {
        let (mut work, mut now) = (Work::default(), Tick::default());
        for _ in 0..2 {
            work.fail(call(CallFailure::Timeout), now);
            assert!(work.is_paused() && work.refused.is_empty());
            now = work.next_time().unwrap();
            work.wake(now);
        }
        work.fail(call(CallFailure::Timeout), now);
        assert!(!work.is_paused() && work.refused.len() == 1);
    }

    #[test]
    fn a_unit_whose_writes_keep_being_undone_is_slowed_down() {
        let mut work = Work::default();
        (0..BURST).for_each(|_| work.count_plan(Tick::default()));
        assert!(!work.is_paused());
        work.count_plan(Tick::default());
        assert!(work.is_paused());
    }
}
