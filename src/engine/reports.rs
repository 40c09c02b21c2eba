//! The latest report of each unit. Verdicts, pruning and `--once` rest on these.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Unit;
use crate::model::{Fault, ObjectKey, SetId};
use crate::plan::base::Remaining;
use crate::plan::base::{Report, State};
use crate::release::catalog::Catalog;

#[derive(Clone, Default)]
pub struct Reports {
    /// Of the commit's files. Sorted.
    pub faults: Vec<Fault>,
    /// Why what has left Git is not pruned.
    pub held: Option<Report>,
    /// Shared, because each look at the page or the metrics copies them all.
    pub sets: BTreeMap<SetId, Arc<Report>>,
    /// The plain objects that are not healthy.
    pub objects: BTreeMap<ObjectKey, Report>,
    /// Of the units that keep something which has left Git.
    keeping: BTreeMap<Unit, Report>,
}

impl Reports {
    pub fn of(&self, unit: &Unit) -> Option<&Report> {
        match unit {
            Unit::Set(set) => self.sets.get(set).map(Arc::as_ref),
            Unit::Manifest(key) => self.objects.get(key),
            Unit::Leftovers => self.held.as_ref(),
        }
    }

    /// As `of`, but also one that only says what stays.
    pub fn last(&self, unit: &Unit) -> Option<&Report> {
        self.keeping.get(unit).or(self.of(unit))
    }

    pub fn leftovers(&self) -> impl Iterator<Item = (&ObjectKey, &Remaining)> {
        self.keeping
            .get(&Unit::Leftovers)
            .into_iter()
            .flat_map(|it| &it.remaining)
    }

    pub fn leftover(&self, key: &ObjectKey) -> Option<&Remaining> {
        self.keeping.get(&Unit::Leftovers)?.remaining.get(key)
    }

    /// The leftovers, and the objects that keep keys which have left Git.
    pub fn remaining(&self) -> impl Iterator<Item = (&ObjectKey, &Remaining)> {
        self.keeping.values().flat_map(|it| &it.remaining)
    }

    pub fn lacking_a_kind(&self) -> impl Iterator<Item = Unit> {
        let sets = self.sets.iter().map(|(set, it)| (set.key(), &**it));
        let all = sets.chain(self.objects.iter().map(|(key, it)| (key.clone(), it)));
        all.filter(|(_, it)| it.lacks_a_kind())
            .map(|(key, _)| Unit::of(&key))
    }

    /// Logs those that are new.
    pub fn set_faults(
        &mut self,
        Catalog {
            faults, snapshot, ..
        }: &Catalog,
    ) {
        let new = faults
            .iter()
            .filter(|it| !snapshot.pending().any(|pending| pending == *it))
            .filter(|it| self.faults.binary_search(it).is_err());
        new.for_each(|fault| tracing::error!("{fault}"));
        self.faults.clone_from(faults);
    }

    /// Git has changed the set, so its last report must not vouch for the new commit.
    pub fn reset(&mut self, set: &SetId) {
        let report = Arc::make_mut(self.sets.entry(set.clone()).or_default());
        *report = Report {
            stacks: std::mem::take(&mut report.stacks),
            commit: report.commit.take(),
            history: std::mem::take(&mut report.history),
            ..Report::of_waits(&[])
        };
    }

    pub fn publish(&mut self, unit: &Unit, report: Report) {
        match report.remaining.is_empty() {
            true => self.keeping.remove(unit),
            false => self.keeping.insert(unit.clone(), report.clone()),
        };
        match unit {
            Unit::Set(set) => drop(self.sets.insert(set.clone(), report.into())),
            Unit::Manifest(key) if report.state == State::Ready => drop(self.objects.remove(key)),
            Unit::Manifest(key) => drop(self.objects.insert(key.clone(), report)),
            Unit::Leftovers => self.held = (report.state == State::Stalled).then_some(report),
        }
    }

    pub fn forget(&mut self, unit: &Unit) {
        self.keeping.remove(unit);
        match unit {
            Unit::Set(set) => drop(self.sets.remove(set)),
            Unit::Manifest(key) => drop(self.objects.remove(key)),
            Unit::Leftovers => self.held = None,
        }
    }
}
