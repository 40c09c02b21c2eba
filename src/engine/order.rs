//! Which units are not healthy, and so hold up those that come `after` them and what they replace.
//! Also the rollout limit.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use super::known::Known;
use super::{INHERITED_STALL, Outbox, Unit};
use crate::manifest::stages::Until;
use crate::model::{Kind, Now, ObjectKey, SetId, Tick, after, json};
use crate::plan::base::{Action, Behind, Permits, Plan, State, UnitStatus, Wait};

#[derive(Clone, Copy, PartialEq)]
enum Health {
    /// Also if no plan has told since Git changed it or the term began.
    Waiting,
    Stalled,
}

/// Kept only in memory: plans rebuild it after a restart.
#[derive(Default)]
pub struct Order {
    unhealthy: BTreeMap<ObjectKey, Health>,
    /// Those of `unhealthy` that are as Git has them.
    applied: BTreeSet<ObjectKey>,
    /// The units that wait for each object.
    waiting: BTreeMap<ObjectKey, BTreeSet<Unit>>,
    /// The sets whose new pods wait for a place among the rollouts.
    in_line: BTreeSet<SetId>,
    /// The sets that have been planned since the start, and so have shown whether they roll out.
    planned: BTreeSet<SetId>,
    rolling: BTreeSet<SetId>,
    /// See `INHERITED_STALL`.
    stalls_stand_until: Tick,
}

impl Order {
    /// A standby's plans take their writes for done, so what they have told does not count.
    pub fn begin_term(&mut self, known: &Known, now: Tick, out: &mut Outbox) {
        self.stalls_stand_until = now + INHERITED_STALL;
        let keys = known.units().into_iter().filter_map(|unit| unit.key());
        for key in keys.filter(|key| known.catalog.has(key)) {
            self.on_git_change(&key, out);
        }
    }

    /// Drops a new leader's write that would only reword the stall of a set which waits for others.
    pub fn keep_inherited_stall(&self, plan: &mut Plan, known: &Known, now: Now) {
        let awaits_others = (plan.status.report.waits.iter()).any(|it| it.awaited().is_some());
        if now.tick >= self.stalls_stand_until || !awaits_others {
            return;
        }
        let count = plan.writes.len();
        plan.writes.retain(|write| {
            let (Action::Status { status, .. }, Some(live)) =
                (&write.action, known.cache.get(&write.key))
            else {
                return true;
            };
            let mut reworded = live.status().clone();
            json::set(&mut reworded, &["conditions"], status["conditions"].clone());
            let is_stalled = json::condition_if(&live.value, "Stalled", true).is_some();
            !(write.key.kind == Kind::STACK_SET && is_stalled && reworded == *status)
        });
        if plan.writes.len() < count {
            let end = after(now.wall, self.stalls_stand_until.0 - now.tick.0);
            plan.wake = Some(plan.wake.map_or(end, |wake| wake.min(end)));
        }
    }

    pub fn take_waiting(&mut self) -> impl Iterator<Item = Unit> + use<> {
        take(&mut self.waiting).into_values().flatten()
    }

    /// Each with whether it has stalled.
    pub fn unhealthy(&self) -> impl Iterator<Item = (&ObjectKey, bool)> {
        self.unhealthy
            .iter()
            .map(|(key, it)| (key, *it == Health::Stalled))
    }

    /// For an object that comes `after` these, and after the stages ahead of it.
    pub fn permit(
        &self,
        key: &ObjectKey,
        after: &[ObjectKey],
        known: &Known,
    ) -> Result<(), Behind> {
        let catalog = &known.catalog;
        let stages = catalog.places.get(key).into_iter().flat_map(|it| &it.ahead);
        let staged = stages.flat_map(|(stage, until)| stage.keys.iter().map(|it| (it, *until)));
        let all = after.iter().map(|it| (it, Until::Healthy)).chain(staged);
        let open = all.rev().filter_map(|(other, until)| {
            let other = catalog.key_in_cluster(other);
            let is_stalled = match catalog.has(&other) {
                _ if until == Until::Applied && self.applied.contains(&other) => return None,
                true => *self.unhealthy.get(&other)? == Health::Stalled,
                false => catalog.snapshot.is_whole(),
            };
            Some((other, is_stalled))
        });
        match open.max_by_key(|(_, is_stalled)| *is_stalled) {
            None => Ok(()),
            Some((set, true)) if set.kind == Kind::STACK_SET => {
                Err(Behind::StalledSet((&set).into()))
            }
            Some((set, false)) if set.kind == Kind::STACK_SET => Err(Behind::Set((&set).into())),
            Some((other, true)) => Err(Behind::StalledObject(other)),
            Some((other, false)) => Err(Behind::Object(other)),
        }
    }

    pub fn permits(&self, set: &SetId, is_urgent: bool, known: &Known) -> Permits {
        let desired = known.catalog.desired(set).and_then(Result::ok);
        let is_at_rollout_limit = !is_urgent && self.is_at_rollout_limit(set, known);
        Permits {
            change: self.permit(&set.key(), desired.map_or(&[], |it| &it.order.after), known),
            overlap: is_at_rollout_limit
                .then_some(Behind::Rollout)
                .map_or(Ok(()), Err),
        }
    }

    /// A set that has not been planned counts: after a restart it may be in the middle of a rollout.
    fn is_at_rollout_limit(&self, set: &SetId, known: &Known) -> bool {
        known.config.most_rollouts.is_some_and(|most| {
            let unknown = known
                .catalog
                .set_ids()
                .filter(|it| !self.planned.contains(it));
            let others = unknown.chain(&self.rolling).filter(|other| *other != set);
            others.take(most).count() >= most
        })
    }

    /// The unit is not healthy until a plan for the new commit says so.
    pub fn on_git_change(&mut self, key: &ObjectKey, out: &mut Outbox) {
        self.applied.remove(key);
        self.set(key, Some(Health::Waiting), out);
    }

    fn set(&mut self, key: &ObjectKey, state: Option<Health>, out: &mut Outbox) {
        let before = match state {
            Some(state) => self.unhealthy.insert(key.clone(), state),
            None => self.unhealthy.remove(key),
        };
        match state {
            _ if before == state => {}
            // A unit names only one of those that it waits for, and this may now be the one to name.
            Some(Health::Stalled) => out.due.extend(self.take_waiting()),
            _ => out
                .due
                .extend(self.waiting.remove(key).into_iter().flatten()),
        }
    }

    /// Takes note of a plan. `is_final` is false while its calls, or its first tries, are under way: a
    /// namespace from the same commit may be a moment late, and that stalls no other unit.
    pub fn follow(
        &mut self,
        unit: &Unit,
        status: &UnitStatus,
        is_final: bool,
        known: &Known,
        out: &mut Outbox,
    ) {
        let (report, Some(key)) = (&status.report, unit.key()) else {
            return;
        };
        // The set that is to take its host may come `after` it.
        let is_healthy =
            report.state == State::Ready || matches!(report.waits[..], [Wait::HostMoving { .. }]);
        let before = self.unhealthy.get(&key).copied();
        let state = match report.state {
            _ if !known.catalog.has(&key) => None,
            // A report takes its plan's writes for done, and they may yet fail.
            _ if !is_final => before.or((!is_healthy).then_some(Health::Waiting)),
            // What came with that release, or went, does not suit the stack that serves.
            _ if is_healthy => status.has_failed_release.then_some(Health::Stalled),
            State::Stalled => Some(Health::Stalled),
            _ => Some(Health::Waiting),
        };
        self.set(&key, state, out);
        if !(status.is_applied && state.is_some()) {
            self.applied.remove(&key);
        } else if self.applied.insert(key.clone()) {
            out.due
                .extend(self.waiting.remove(&key).into_iter().flatten());
        }
        // A set's removal also depends on why its successor is not healthy.
        let waiting = self.waiting.get(&key).into_iter().flatten();
        let has_left = |unit: &&Unit| unit.key().is_some_and(|it| !known.catalog.has(&it));
        out.due
            .extend(waiting.filter(|it| is_final && has_left(it)).cloned());
        for awaited in report.waits.iter().filter_map(Wait::awaited) {
            self.waiting
                .entry(awaited)
                .or_default()
                .insert(unit.clone());
        }
        if let Unit::Set(set) = unit {
            self.follow_rollout(set, status, known, out);
        }
    }

    fn follow_rollout(
        &mut self,
        set: &SetId,
        status: &UnitStatus,
        known: &Known,
        out: &mut Outbox,
    ) {
        // A plan that ends before it comes to the stacks says nothing about them.
        let is_stalled = status.report.state == State::Stalled;
        if let Some(is_rolling) = status.is_rolling_out.or(is_stalled.then_some(false)) {
            let has_ended = !is_rolling && self.rolling.remove(set);
            self.rolling.extend(is_rolling.then(|| set.clone()));
            let is_first = self.planned.insert(set.clone());
            if has_ended
                || (is_first && !self.in_line.is_empty() && !self.is_at_rollout_limit(set, known))
            {
                self.wake_those_in_line(out);
            }
        }
        if (status.report.waits.iter()).any(|wait| matches!(wait, Wait::InLine(_, Behind::Rollout)))
        {
            self.in_line.insert(set.clone());
        }
    }

    /// The unit has left Git, and has nothing more to do in the cluster.
    pub fn forget(&mut self, key: &ObjectKey, out: &mut Outbox) {
        self.applied.remove(key);
        self.set(key, None, out);
        out.due
            .extend(self.waiting.remove(key).into_iter().flatten());
        if key.kind == Kind::STACK_SET {
            self.planned.remove(&key.into());
            self.rolling.remove(&key.into());
            self.wake_those_in_line(out);
        }
    }

    fn wake_those_in_line(&mut self, out: &mut Outbox) {
        (out.due).extend(take(&mut self.in_line).into_iter().map(Unit::Set));
    }
}
