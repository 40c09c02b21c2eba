//! What the agent keeps about one unit between plans. All of it may be lost at any time.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

use crate::model::names::ObjectKey;
use crate::plan::{Invalid, Live, Look, Verb};
use crate::release::Recalled;

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// When the server is away, every unit fails; all should be back soon after it is.
const LONGEST_PAUSE_UNREACHABLE: Duration = Duration::from_secs(4);
/// A namespace or service account from the same commit is there within these.
const FAIR_TRIES: u32 = 4;
/// When another controller undoes our writes, we answer only this often.
const PACE: Duration = Duration::from_millis(500);
/// The plans that may come at once before `PACE` applies. A release takes about ten.
const BURST: u32 = 60;

#[derive(Default)]
pub struct Work {
    pub foreign: BTreeMap<ObjectKey, Live>,
    pub looked: BTreeSet<Look>,
    pub refused: BTreeMap<(ObjectKey, Verb), String>,
    pub invalid: BTreeMap<ObjectKey, Invalid>,
    /// History's answer for a Secret's `regenerate`.
    pub is_revert: Option<bool>,
    pub recalled: BTreeMap<String, Recalled>,
    pub asked: BTreeSet<String>,
    pub is_way_back: bool,
    /// Git has changed it, and no write has been tried since.
    pub is_fresh: bool,
    /// Since when a status has been left unwritten.
    pub unreported: Option<Instant>,
    pub timer: Option<Instant>,
    pub logged_stall: Option<String>,
    pub is_outage_logged: bool,
    failures: u32,
    retry: Option<Instant>,
    paused: Option<Instant>,
    /// When all the plans so far would have been made, at `PACE`.
    paced: Option<Instant>,
}

impl Work {
    /// Git has changed it, so what failed before may work now.
    pub fn renewed(&self) -> Self {
        Self {
            is_fresh: true,
            timer: self.timer,
            ..Self::default()
        }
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

    fn back_off(&mut self, longest: Duration) -> Instant {
        self.failures += 1;
        Instant::now()
            + FIRST_PAUSE
                .saturating_mul(1 << (self.failures - 1).min(10))
                .min(longest)
    }

    /// The rest of the plan goes on, and this part is tried again later.
    pub fn retry_later(&mut self) {
        if self.retry.is_none() {
            self.retry = Some(self.back_off(LONGEST_PAUSE));
        }
    }

    pub fn pause(&mut self) {
        self.paused = Some(self.back_off(LONGEST_PAUSE_UNREACHABLE));
    }

    pub fn count_plan(&mut self, now: Instant) {
        let paced = self.paced.map_or(now, |paced| paced.max(now)) + PACE;
        self.paced = Some(paced);
        if paced > now + PACE * BURST {
            self.paused = Some(now + PACE);
        }
    }

    pub fn succeed(&mut self) {
        (self.failures, self.retry, self.is_outage_logged) = (0, None, false);
        self.forget_others();
    }

    pub fn is_paused(&self) -> bool {
        self.paused.is_some()
    }

    pub fn has_failed(&self) -> bool {
        self.failures > 0
    }

    pub fn keeps_failing(&self) -> bool {
        self.failures > 1
    }

    pub fn is_still_trying(&self) -> bool {
        self.retry.is_some() && self.failures < FAIR_TRIES
    }

    pub fn next_time(&self) -> Option<Instant> {
        self.paused.or(self.retry)
    }

    pub fn wake(&mut self, now: Instant) {
        self.timer = None;
        self.paused.take_if(|until| *until <= now);
        self.forget_others();
        if self.retry.take_if(|time| *time <= now).is_some() {
            self.refused.clear();
            self.invalid.clear();
        }
    }
}
