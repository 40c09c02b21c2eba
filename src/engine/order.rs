//! Which sets may start a new stack: those whose `after` sets have converged, up to the rollout limit.

use std::collections::BTreeSet;

use super::known::Known;
use super::{Outbox, Unit};
use crate::model::SetId;
use crate::plan::base::{Behind, Permits, State, UnitStatus, Wait};

/// Kept only in memory: plans rebuild it after a restart.
#[derive(Default)]
pub struct Order {
    /// The sets whose last plan, since Git changed them, found them as committed.
    converged: BTreeSet<SetId>,
    /// The sets that have been reported as stalled since Git changed them.
    stalled: BTreeSet<SetId>,
    /// The sets whose new pods wait for other sets.
    in_line: BTreeSet<SetId>,
    /// The sets that have been planned since the start, and so have shown whether they roll out.
    planned: BTreeSet<SetId>,
    rolling: BTreeSet<SetId>,
}

impl Order {
    pub fn permits(&self, set: &SetId, is_urgent: bool, known: &Known) -> Permits {
        let desired = known.catalog.desired(set).and_then(Result::ok);
        let after = desired.iter().flat_map(|desired| &desired.order.after);
        let mut open = after
            .filter(|other| !self.converged.contains(other))
            .cloned();
        let stalled = open.clone().find(|other| self.stalled.contains(other));
        let behind = stalled
            .map(Behind::StalledSet)
            .or(open.next().map(Behind::Set));
        let is_at_rollout_limit = !is_urgent && self.is_at_rollout_limit(set, known);
        Permits {
            change: behind.map_or(Ok(()), Err),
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

    /// The set has neither converged nor stalled until a plan for the new commit says so.
    pub fn on_git_change(&mut self, set: &SetId, out: &mut Outbox) {
        self.converged.remove(set);
        self.set_stalled(set, false, out);
    }

    /// The sets that come after this one stall with it, and in turn those after them.
    pub fn set_stalled(&mut self, set: &SetId, is_stalled: bool, out: &mut Outbox) {
        if put(&mut self.stalled, set, is_stalled) {
            self.wake_those_in_line(out);
        }
    }

    /// Takes note of a set's plan.
    pub fn follow(&mut self, set: &SetId, status: &UnitStatus, known: &Known, out: &mut Outbox) {
        let state = status.report.state;
        let mut frees =
            put(&mut self.converged, set, state == State::Ready) && state == State::Ready;
        // A plan that ends before it comes to the stacks says nothing about them.
        if let Some(is_rolling) = status
            .is_rolling_out
            .or((state == State::Stalled).then_some(false))
        {
            frees |= put(&mut self.rolling, set, is_rolling) && !is_rolling;
            frees |= self.planned.insert(set.clone())
                && !self.in_line.is_empty()
                && !self.is_at_rollout_limit(set, known);
        }
        if frees {
            self.wake_those_in_line(out);
        }
        if (status.report.waits.iter()).any(|wait| matches!(wait, Wait::InLine(..))) {
            self.in_line.insert(set.clone());
        }
    }

    /// The set has left Git and the cluster.
    pub fn forget(&mut self, set: &SetId, out: &mut Outbox) {
        for sets in [
            &mut self.converged,
            &mut self.stalled,
            &mut self.planned,
            &mut self.rolling,
        ] {
            sets.remove(set);
        }
        self.wake_those_in_line(out);
    }

    fn wake_those_in_line(&mut self, out: &mut Outbox) {
        (out.due).extend(std::mem::take(&mut self.in_line).into_iter().map(Unit::Set));
    }
}

/// Returns whether that is a change.
fn put(sets: &mut BTreeSet<SetId>, set: &SetId, is_member: bool) -> bool {
    match is_member {
        true => sets.insert(set.clone()),
        false => sets.remove(set),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sets_in_line_are_planned_again_when_another_stalls_and_only_then() {
        let (api, shop) = (SetId::new("n", "api"), SetId::new("n", "shop"));
        let (mut order, mut out) = (Order::default(), Outbox::default());
        order.in_line.insert(shop.clone());
        order.set_stalled(&api, false, &mut out);
        assert_eq!(out.due, []);
        order.set_stalled(&api, true, &mut out);
        assert_eq!(out.due, [Unit::Set(shop)]);
    }
}
