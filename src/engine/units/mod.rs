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
use crate::model::ObjectKey;
use crate::model::{Kind, Now, SetId, StackName, Tick, Timestamp, after};
use crate::plan::base::{Action, Ask, Plan, State, Wait, rank};
use crate::plan::rules::way_back;
use crate::plan::set;
use crate::release::{self, Wanted};
use queue::Queue;

/// How long a busy agent may put off a status.
const STATUS_DELAY: Duration = Duration::from_secs(60);
/// Pods that start at once would otherwise cost a status for each step on the way.
const PROGRESS_DELAY: Duration = Duration::from_millis(500);
/// A plan for what has left Git is costly, so one serves for all that other plans free within this.
const PRUNING_DELAY: Duration = Duration::from_secs(1);
/// Timers do not count the time that a machine is suspended, nor follow a clock that is set.
const LONGEST_SLEEP: Duration = Duration::from_secs(300);

#[derive(Default)]
pub struct Units {
    queue: Queue,
    work: BTreeMap<Unit, Box<Work>>,
    /// The units that have asked history about the current commit.
    asking: BTreeSet<Unit>,
    timers: BTreeSet<(Tick, Unit)>,
    /// The units that keep something which has left Git. Any other unit's plan may free it.
    keeping: BTreeSet<Unit>,
    /// By the Ingress that has their host.
    refused_for: BTreeMap<ObjectKey, BTreeSet<Unit>>,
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
        let work = self.get(unit);
        match unit {
            Unit::Set(_) if let Some(work) = work.filter(|it| it.is_way_back) => {
                match work.is_of_small_commit {
                    true => Turn::WayBack,
                    false => Turn::ManyWaysBack,
                }
            }
            Unit::Set(_) | Unit::Leftovers
                if work.is_some_and(|work| work.is_of_small_commit)
                    && (known.is_complete() || !is_removal(unit, known)) =>
            {
                Turn::SmallCommit
            }
            Unit::Set(set) if known.catalog.has_set(set) => Turn::Set,
            Unit::Manifest(_) if work.is_some_and(Work::has_failed) => Turn::Retry,
            Unit::Manifest(key) => Turn::Manifest(rank(&key.kind)),
            Unit::Set(_) | Unit::Leftovers => Turn::Prune,
        }
    }

    pub fn enqueue(&mut self, unit: Unit, known: &Known) {
        let turn = match &unit {
            // An override comes through the cluster, and is as urgent as a revert.
            Unit::Set(set) if self.queue.waiting() > 0 && known.cache.may_be_overridden(set) => {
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

    pub fn on_git_change(&mut self, unit: &Unit, is_small: bool, known: &Known) {
        let is_under_way = self.queue.running().any(|(it, _)| it == unit);
        let work = self.work(unit);
        work.reset();
        work.is_of_small_commit = is_small;
        if let Unit::Set(set) = unit
            && let Some(Ok(desired)) = known.catalog.desired(set)
            && let Ok(goal) = desired.goal(&[])
        {
            let exists = |stack: &StackName| {
                known
                    .cache
                    .contains(&set.beside(Kind::STACK, stack.as_str()))
            };
            // Calls that are under way may be moving the traffic just now.
            work.is_way_back = way_back::goes_first(&goal.split, exists)
                && (is_under_way || !set::has_split(set, &goal.split, |key| known.cache.get(key)));
        }
    }

    /// The cache has no pod that is doing well, so a set that lists such pods must list them again.
    pub fn on_pod_change(&mut self, set: &SetId, out: &mut Outbox) {
        let unit = Unit::Set(set.clone());
        if let Some(work) = self.work.get_mut(&unit).filter(|it| it.follows_pods) {
            work.have_pods_changed = true;
            work.forget_others();
            out.due.push(unit);
        }
    }

    /// What we read in an earlier term, such as that no pod is left, may no longer be so.
    pub fn forget_reads(&mut self) {
        self.work.values_mut().for_each(|it| it.forget_others());
    }

    /// History's answers hold for one commit. Returns the units that had asked.
    pub fn forget_history(&mut self) -> impl Iterator<Item = Unit> {
        let asking = std::mem::take(&mut self.asking).into_iter();
        asking.filter(|unit| {
            self.work
                .get_mut(unit)
                .is_some_and(|it| it.forget_history())
        })
    }

    pub fn next(&mut self, known: &Known, now: Tick) -> Option<(Unit, Turn)> {
        self.queue.pop(now, |turn, unit| match unit {
            Unit::Manifest(key) => !known.kinds.is_starting(&key.kind),
            // Its copies must be known, or it would take them for missing. A way back does not wait for that.
            Unit::Set(set) if turn > Turn::ManyWaysBack && known.catalog.has_set(set) => {
                !(known.catalog.companions_of(set).originals())
                    .any(|it| known.kinds.is_starting(&it.key.kind))
            }
            _ => turn <= Turn::ManyWaysBack || !is_removal(unit, known) || known.is_complete(),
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
        let work = self.work(unit);
        (work.follows_pods, work.follows_copies) =
            (plan.status.follows_pods, plan.status.follows_copies);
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
        work.is_of_small_commit &= has_calls
            || plan.status.report.state == State::Reconciling
            || !plan.status.report.remaining.is_empty();
        let goes_first = std::mem::take(&mut work.is_fresh) && matches!(unit, Unit::Manifest(_));
        if may_act && has_calls {
            work.count_plan(now.tick);
            work.have_pods_changed = false;
            let is_confidential = match unit {
                Unit::Set(set) => {
                    release::is_confidential(&set.key(), &known.catalog.snapshot)
                        || (known.catalog.companions_of(set).originals())
                            .any(|it| it.document.is_encrypted)
                }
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
        if self.get(unit).is_some_and(|it| !it.asked.is_empty()) {
            self.asking.insert(unit.clone());
        }
        self.set_timer(unit, plan.wake, now);
        if has_calls || !self.keeping.contains(unit) {
            self.wake_those_keeping(unit, now.tick);
        }
        if !has_calls {
            match plan.status.report.remaining.is_empty() {
                true => self.keeping.remove(unit),
                false => self.keeping.insert(unit.clone()),
            };
        }
        if may_act && has_calls {
            Publish::Later
        } else {
            Publish::Now
        }
    }

    pub fn wake_those_keeping(&mut self, cause: &Unit, now: Tick) {
        let soon = now + PRUNING_DELAY;
        for unit in self.keeping.iter().filter(|unit| *unit != cause) {
            let work = self.work.entry(unit.clone()).or_default();
            if work.timer.is_none_or(|time| time > soon) {
                work.timer
                    .replace(soon)
                    .map(|old| self.timers.remove(&(old, unit.clone())));
                self.timers.insert((soon, unit.clone()));
            }
        }
    }

    /// Has the objects of a kind tried again that were refused: one that has gone may have had their port.
    pub fn retry_refused(&mut self, kind: &Kind, out: &mut Outbox) {
        let first = Unit::Manifest(ObjectKey::new(kind.clone(), "", ""));
        let all = self.work.range_mut(first..);
        for (unit, work) in
            all.take_while(|(unit, _)| matches!(unit, Unit::Manifest(key) if key.kind == *kind))
        {
            if !work.invalid.is_empty() {
                work.retry_now();
                out.due.push(unit.clone());
            }
        }
    }

    /// A host that the Ingress has given up has no route until its next one is tried again.
    pub fn on_ingress_change(&mut self, key: &ObjectKey, out: &mut Outbox) {
        for unit in self.refused_for.remove(key).into_iter().flatten() {
            self.work(&unit).retry_now();
            out.due.push(unit);
        }
    }

    pub fn invalid_fields(&self, key: &ObjectKey) -> &[String] {
        let invalid = self
            .work
            .get(&Unit::of(key))
            .and_then(|work| work.invalid.get(key));
        invalid.map_or(&[], |it| &it.fields)
    }

    pub fn get(&self, unit: &Unit) -> Option<&Work> {
        self.work.get(unit).map(Box::as_ref)
    }

    pub fn has_waiting(&self, turn: Turn) -> bool {
        self.queue.has_waiting(turn)
    }

    pub fn has_way_back(&self) -> bool {
        self.queue.has_waiting(Turn::WayBack) || self.running_ways_back().next().is_some()
    }

    /// Also a set whose calls began before its way back came, and which cannot be planned until they end.
    pub fn running_ways_back(&self) -> impl Iterator<Item = &Unit> {
        let is_due = |unit| {
            self.get(unit)
                .is_some_and(|it| it.is_way_back && it.is_of_small_commit)
        };
        let all = self.queue.running();
        all.filter_map(move |(unit, turn)| (turn == Turn::WayBack || is_due(unit)).then_some(unit))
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
        let is_awaited = self.work(unit).is_of_small_commit;
        if !is_awaited
            && turn < Turn::Status
            && self.queue.waiting() > 0
            && now.tick < since + STATUS_DELAY
        {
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
        self.keeping.remove(unit);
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
        self.work.values().any(|it| it.is_still_trying())
    }

    /// Its last try has failed, and may have been a moment early, as for a namespace of the same commit.
    pub fn is_unsure(&self, unit: &Unit) -> bool {
        (self.work.get(unit)).is_some_and(|work| work.is_paused() || work.is_still_trying())
    }

    /// Also while it waits for history. A Secret's commit would otherwise serve before the pods that
    /// use its regenerated values have restarted, and a set's before its status says so.
    pub fn is_being_written(&self, unit: &Unit) -> bool {
        self.queue.has(unit)
            || self.is_unsure(unit)
            || self.get(unit).is_some_and(Work::awaits_history)
    }
}

fn is_removal(unit: &Unit, known: &Known) -> bool {
    match unit {
        Unit::Set(set) => !known.catalog.has_set(set),
        Unit::Manifest(_) => false,
        Unit::Leftovers => true,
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
                rollback: None,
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
