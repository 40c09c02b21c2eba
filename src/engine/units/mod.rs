//! When each unit is planned, and when its plan's calls are made.

mod outcome;
mod queue;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use queue::Turn;
pub use work::Work;

use super::known::Known;
use super::{Calls, Effect, Outbox, Query, Renewal, Unit};
use crate::model::{Kind, Now, Tick, Timestamp, after, marks};
use crate::plan::base::{Action, Ask, Plan, State, Wait, rank};
use crate::plan::rules::way_back;
use crate::release::{self, Wanted};
use queue::Queue;

/// How long a busy agent may put off a status.
const STATUS_DELAY: Duration = Duration::from_secs(60);
/// Pods that start at once would otherwise cost a status for each step on the way.
const PROGRESS_DELAY: Duration = Duration::from_millis(500);
/// The plan for leftovers is costly, so one serves for all that other plans free within this.
const PRUNING_DELAY: Duration = Duration::from_secs(1);
/// Timers do not count the time that a machine is suspended, nor follow a clock that is set.
const LONGEST_SLEEP: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Units {
    queue: Queue,
    work: BTreeMap<Unit, Work>,
    timers: BTreeSet<(Tick, Unit)>,
}

/// When a plan's report counts.
#[derive(PartialEq)]
pub enum Publish {
    Now,
    /// The unit is planned again, and that plan's counts instead.
    Later,
}

impl Units {
    pub fn work(&mut self, unit: &Unit) -> &mut Work {
        self.work.entry(unit.clone()).or_default()
    }

    fn turn(&self, unit: &Unit, known: &Known) -> Turn {
        let work = self.work.get(unit);
        match unit {
            Unit::Set(_) if work.is_some_and(|work| work.is_way_back) => Turn::WayBack,
            Unit::Set(set) if known.catalog.has_set(set) => Turn::Set,
            Unit::Manifest(_) if work.is_some_and(Work::has_failed) => Turn::Retry,
            Unit::Manifest(key) => Turn::Manifest(rank(&key.kind)),
            Unit::Set(_) | Unit::Leftovers => Turn::Prune,
        }
    }

    pub fn enqueue(&mut self, unit: Unit, known: &Known) {
        let turn = match &unit {
            // An override comes through the cluster, and is as urgent as a revert.
            Unit::Set(set)
                if self.queue.waiting() > 0
                    && known.cache.mentions(&set.key(), marks::OVERRIDE) =>
            {
                Turn::WayBack
            }
            _ => self.turn(&unit, known),
        };
        self.queue.push(unit, turn);
    }

    /// Its calls have ended, and it is planned again before others that have not begun.
    pub fn resume(&mut self, unit: Unit, known: &Known) {
        let turn = self.turn(&unit, known);
        self.queue.resume(unit, turn);
    }

    pub fn on_git_change(&mut self, unit: &Unit, known: &Known) {
        let work = self.work(unit);
        work.reset();
        if let Unit::Set(set) = unit
            && let Some(Ok(desired)) = known.catalog.desired(set)
            && let Ok(goal) = desired.goal(&[])
        {
            work.is_way_back = way_back::goes_first(&goal.split, |stack| {
                known
                    .cache
                    .contains(&set.beside(Kind::STACK, stack.as_str()))
            });
        }
    }

    /// History's answers hold for one commit. Returns the units that had asked.
    pub fn forget_history(&mut self) -> impl Iterator<Item = Unit> {
        (self.work.iter_mut())
            .filter_map(|(unit, work)| work.forget_history().then(|| unit.clone()))
    }

    pub fn next(&mut self, known: &Known, now: Tick) -> Option<(Unit, Turn)> {
        self.queue.pop(now, |turn, unit| match unit {
            Unit::Manifest(key) => !known.kinds.is_starting(&key.kind),
            _ => turn != Turn::Prune || known.is_complete(),
        })
    }

    pub fn fire_timers(&mut self, now: Tick, out: &mut Outbox) {
        while self.timers.first().is_some_and(|(time, _)| *time <= now)
            && let Some((_, unit)) = self.timers.pop_first()
        {
            self.work(&unit).wake(now);
            out.due.push(unit);
        }
    }

    pub fn set_timer(&mut self, unit: &Unit, wake: Option<Timestamp>, now: Now) {
        let work = self.work(unit);
        let wait =
            wake.map(|wake| Duration::try_from(now.wall.duration_until(wake)).unwrap_or_default());
        let wake = wait.map(|wait| now.tick + wait.min(LONGEST_SLEEP));
        let time = wake.into_iter().chain(work.next_time()).min();
        if let Some(old) = std::mem::replace(&mut work.timer, time) {
            self.timers.remove(&(old, unit.clone()));
        }
        self.timers.extend(time.map(|time| (time, unit.clone())));
    }

    /// Has a plan's questions to history asked, and its calls made. A standby makes no call.
    pub fn begin(
        &mut self,
        (unit, turn): (&Unit, Turn),
        plan: &mut Plan,
        known: &Known,
        may_act: bool,
        now: Now,
        out: &mut Outbox,
    ) -> Publish {
        let looks = Vec::from_iter(plan.looks().cloned());
        let is_quiet = looks.is_empty()
            && (plan.writes.iter()).all(|write| matches!(write.action, Action::Status { .. }));
        let only_reports = is_quiet
            && !plan.writes.is_empty()
            && plan.writes.iter().all(|write| write.notice.is_none());
        if may_act
            && only_reports
            && let Some(report) = self.put_off_status(unit, turn, plan, now)
        {
            return report;
        }
        let work = self.work(unit);
        // Keep `unreported` while the plan only reads: each timer causes new reads, so to reset it would
        // put the status off for ever.
        if looks.is_empty() {
            work.unreported = None;
        }
        let has_calls = !(plan.writes.is_empty() && looks.is_empty());
        let is_anothers = |wait: &Wait| {
            matches!(
                wait,
                Wait::InTheWay(_) | Wait::OfAnotherAgent { .. } | Wait::TakeoverRefused(_)
            )
        };
        if plan.status.report.waits.iter().any(is_anothers) {
            // No watch tells when another's object goes.
            work.retry_later(now.tick);
        } else if !has_calls && work.refused.is_empty() {
            work.succeed();
        }
        work.is_way_back &= !is_quiet || plan.status.report.state == State::Reconciling;
        ask_history(unit, &plan.asks, work, known, out);
        let goes_first = std::mem::take(&mut work.is_fresh) && matches!(unit, Unit::Manifest(_));
        if may_act && has_calls {
            work.count_plan(now.tick);
            let is_confidential = match unit {
                Unit::Set(set) => release::is_confidential(&set.key(), &known.catalog.snapshot),
                Unit::Manifest(key) => {
                    (known.catalog.manifests.get(key)).is_some_and(|it| it.is_encrypted)
                }
                Unit::Leftovers => false,
            };
            let writes = std::mem::take(&mut plan.writes);
            let calls = Calls {
                looks,
                writes,
                is_confidential,
            };
            out.effects.push(Effect::Perform(unit.clone(), calls));
            self.queue.begin(unit.clone(), turn, goes_first, now.tick);
        }
        self.set_timer(unit, plan.wake, now);
        if *unit != Unit::Leftovers
            && (self.work.get(&Unit::Leftovers)).is_some_and(|work| work.timer.is_none())
        {
            self.set_timer(&Unit::Leftovers, Some(after(now.wall, PRUNING_DELAY)), now);
        }
        if may_act && has_calls {
            Publish::Later
        } else {
            Publish::Now
        }
    }

    /// For a plan that only writes statuses: if more happens meanwhile, one write serves for both.
    /// None if they are to be written now.
    fn put_off_status(
        &mut self,
        unit: &Unit,
        turn: Turn,
        plan: &Plan,
        now: Now,
    ) -> Option<Publish> {
        let since = *self.work(unit).unreported.get_or_insert(now.tick);
        if turn < Turn::Status && self.queue.waiting() > 0 && now.tick < since + STATUS_DELAY {
            self.queue.push(unit.clone(), Turn::Status);
            return Some(Publish::Later);
        }
        // An interim plan has no report on the release. With the queue idle meanwhile, a commit
        // would be judged without one.
        if plan.status.is_interim
            || plan.status.report.state != State::Reconciling
            || now.tick >= since + PROGRESS_DELAY
        {
            return None;
        }
        let soon = after(now.wall, PROGRESS_DELAY);
        self.set_timer(unit, Some(plan.wake.unwrap_or(soon).min(soon)), now);
        // Publish the report although its write waits, or the commit would be judged by the previous
        // report, which may say Ready.
        Some(Publish::Now)
    }

    pub fn forget(&mut self, unit: &Unit) {
        if let Some(time) = self.work.remove(unit).and_then(|work| work.timer) {
            self.timers.remove(&(time, unit.clone()));
        }
    }

    pub fn times(&self) -> impl Iterator<Item = Tick> {
        (self.timers.first().map(|(time, _)| *time).into_iter()).chain(self.queue.times())
    }

    pub fn is_idle(&self) -> bool {
        self.queue.is_idle()
    }

    pub fn is_settled(&self) -> bool {
        self.is_idle()
            && !(self.work.values()).any(|work| work.is_paused() || work.unreported.is_some())
    }

    pub fn is_still_trying(&self) -> bool {
        self.work.values().any(Work::is_still_trying)
    }

    /// Its last try has failed, and may have been a moment early, as for a namespace of the same commit.
    pub fn is_unsure(&self, unit: &Unit) -> bool {
        (self.work.get(unit)).is_some_and(|work| work.is_paused() || work.is_still_trying())
    }

    /// Also while a Secret waits to hear whether its `regenerate` is a revert: its commit would
    /// otherwise serve before the pods that use the new values have restarted.
    pub fn is_being_written(&self, unit: &Unit) -> bool {
        let awaits_renewal = |work: &Work| !work.asked.is_empty() && work.is_revert.is_none();
        self.queue.has(unit)
            || self.is_unsure(unit)
            || self.work.get(unit).is_some_and(awaits_renewal)
    }
}

/// Each question is asked once for a commit.
fn ask_history(unit: &Unit, asks: &[Ask], work: &mut Work, known: &Known, out: &mut Outbox) {
    let Some(tip) = known.commit() else {
        return;
    };
    let new = asks.iter().filter_map(|ask| match ask {
        Ask::Recall(name) | Ask::Renewal(name) => {
            work.asked.insert(name.clone()).then(|| name.clone())
        }
        _ => None,
    });
    match unit {
        Unit::Set(set) => {
            let wanted = new.map(|name| Wanted {
                set: set.clone(),
                name,
                commit: None,
            });
            out.recall(tip, Some(set), wanted.collect());
        }
        Unit::Manifest(key) => out.effects.extend(new.map(|request| {
            Effect::Ask(Query::Renewal(Renewal {
                tip: tip.clone(),
                secret: key.clone(),
                request,
            }))
        })),
        Unit::Leftovers => {}
    }
}
