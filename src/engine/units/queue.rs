//! Which unit is planned next.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::engine::Unit;
use crate::model::Tick;
use crate::plan::base::Rank;

/// Plans whose calls are under way at once. More only queue up inside the API server.
const AT_ONCE: usize = 16;
/// Ways back have room of their own.
const AT_ONCE_WITH_MANY_WAYS_BACK: usize = 32;
/// So do those of a small commit, while a large one's fill theirs.
const AT_ONCE_WITH_WAYS_BACK: usize = 64;
/// How long an object that hangs, as on a dead webhook, keeps later turns waiting.
const HEAD_START: Duration = Duration::from_secs(2);
/// Retries leave most of the room to others.
const AT_ONCE_FOR_RETRIES: usize = 6;

/// Earlier turns go first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Turn {
    /// The set's traffic is to move, and needs no new stack.
    WayBack,
    /// The same, in a large commit.
    ManyWaysBack,
    Manifest(Rank),
    /// A set or a removal of a small commit, whose verdict should not wait for a large one's.
    SmallCommit,
    Set,
    /// A plan that only reports. If more happens to the set meanwhile, one write serves for both.
    Status,
    Prune,
    /// An object that has been refused, perhaps by a webhook that takes long over it.
    Retry,
}

#[derive(Default)]
pub struct Queue {
    /// May hold units that have moved to another turn.
    lines: BTreeMap<Turn, VecDeque<Unit>>,
    waiting: BTreeMap<Unit, Turn>,
    /// With the time until which later turns wait for it.
    running: BTreeMap<Unit, (Turn, Tick)>,
}

impl Queue {
    /// A running unit is always planned again when it ends.
    pub fn push(&mut self, unit: Unit, turn: Turn) {
        if !self.running.contains_key(&unit)
            && self.waiting.get(&unit).is_none_or(|old| turn < *old)
        {
            self.waiting.insert(unit.clone(), turn);
            self.lines.entry(turn).or_default().push_back(unit);
        }
    }

    /// A running unit goes before the others of its turn, so that what has been begun is finished.
    pub fn resume(&mut self, unit: Unit, turn: Turn) {
        self.running.remove(&unit);
        self.waiting.insert(unit.clone(), turn);
        self.lines.entry(turn).or_default().push_front(unit);
    }

    /// `may_go` can hold a turn up, and with it all later ones.
    pub fn pop(&mut self, now: Tick, may_go: impl Fn(Turn, &Unit) -> bool) -> Option<(Unit, Turn)> {
        loop {
            let mut line = self.lines.first_entry()?;
            let turn = *line.key();
            let Some(unit) = line.get().front() else {
                line.remove();
                continue;
            };
            if self.waiting.get(unit) != Some(&turn) {
                line.get_mut().pop_front();
                continue;
            }
            let room = match turn {
                Turn::WayBack => AT_ONCE_WITH_WAYS_BACK,
                Turn::ManyWaysBack => AT_ONCE_WITH_MANY_WAYS_BACK,
                Turn::Retry => AT_ONCE_FOR_RETRIES,
                _ => AT_ONCE,
            };
            let is_behind = |(other, until): &(Turn, Tick)| {
                *other < turn && (now < *until || turn == Turn::Prune)
            };
            if self.running.len() >= room
                || self.running.values().any(is_behind)
                || !may_go(turn, unit)
            {
                return None;
            }
            self.waiting.remove(unit);
            return line.get_mut().pop_front().map(|unit| (unit, turn));
        }
    }

    /// With `goes_first`, later turns wait for it a little.
    pub fn begin(&mut self, unit: Unit, turn: Turn, goes_first: bool, now: Tick) {
        let head_start = if goes_first {
            HEAD_START
        } else {
            Duration::ZERO
        };
        self.running.insert(unit, (turn, now + head_start));
    }

    /// When each running unit stops holding later turns up.
    pub fn times(&self) -> impl Iterator<Item = Tick> {
        self.running.values().map(|(_, until)| *until)
    }

    pub fn waiting(&self) -> usize {
        self.waiting.len()
    }

    pub fn has_waiting(&self, turn: Turn) -> bool {
        let mut line = self.lines.get(&turn).into_iter().flatten();
        line.any(|unit| self.waiting.get(unit) == Some(&turn))
    }

    pub fn running(&self) -> impl Iterator<Item = (&Unit, Turn)> {
        self.running.iter().map(|(unit, (turn, _))| (unit, *turn))
    }

    pub fn has(&self, unit: &Unit) -> bool {
        self.waiting.contains_key(unit) || self.running.contains_key(unit)
    }

    pub fn is_idle(&self) -> bool {
        self.waiting.is_empty() && self.running.is_empty()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::SetId;

    fn set(name: impl ToString) -> Unit {
        Unit::Set(SetId::new("n", &name.to_string()))
    }

    fn start_next(queue: &mut Queue) -> Option<Unit> {
        let (unit, turn) = queue.pop(Tick::default(), |_, _| true)?;
        queue.begin(
            unit.clone(),
            turn,
            matches!(turn, Turn::Manifest(_)),
            Tick::default(),
        );
        Some(unit)
    }

    #[test]
    fn a_way_back_passes_a_full_queue() {
        let mut queue = Queue::default();
        (0..100).for_each(|n| queue.push(set(n), Turn::Set));
        assert_eq!(
            std::iter::from_fn(|| start_next(&mut queue)).count(),
            AT_ONCE
        );

        queue.push(set(99), Turn::WayBack);

        assert_eq!(start_next(&mut queue), Some(set(99)));
        assert_eq!(start_next(&mut queue), None);
    }

    #[test]
    fn a_way_back_passes_those_of_a_large_commit() {
        let mut queue = Queue::default();
        (0..100).for_each(|n| queue.push(set(n), Turn::ManyWaysBack));
        while start_next(&mut queue).is_some() {}

        queue.push(set("shop"), Turn::WayBack);

        assert_eq!(start_next(&mut queue), Some(set("shop")));
    }

    #[test]
    fn a_set_waits_for_a_manifest_but_not_for_one_that_hangs() {
        let mut queue = Queue::default();
        queue.push(set("shop"), Turn::Set);
        queue.push(set("first"), Turn::Manifest(Rank::Foundation));
        assert_eq!(start_next(&mut queue), Some(set("first")));

        assert_eq!(queue.pop(Tick::default(), |_, _| true), None);
        assert_eq!(
            queue.pop(Tick::default() + HEAD_START, |_, _| true),
            Some((set("shop"), Turn::Set))
        );
    }
}
