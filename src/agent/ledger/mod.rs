//! Decides how each commit went. A commit answers for what it changed, until that is as committed
//! for the first time; whatever else is stalled is only a warning to it.

mod review;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::Instant;

use super::Unit;
use super::board::View;
use crate::model::names::CommitId;
use crate::plan::{Report, State};
use crate::report::journal::{CommitState, Journal, Note, Outcome};

/// A fetch or a reading that fails for less than this is not worth a write, or a failed commit.
const GRACE: Duration = Duration::from_secs(15);
const INVALID: &str = "InvalidManifest";
const PRUNING: Subject = Subject::Unit(Unit::Leftovers);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Subject {
    Unit(Unit),
    File(Arc<str>),
}

impl fmt::Display for Subject {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Unit(Unit::Set(set)) => set.fmt(f),
            Self::Unit(Unit::Manifest(key)) => key.fmt(f),
            Self::Unit(Unit::Leftovers) => f.write_str("pruning"),
            Self::File(file) => f.write_str(file),
        }
    }
}

/// One commit's part in a subject that is not yet as committed.
struct Debt {
    commit: CommitId,
    /// How the subject stood before the commit, where it was not as committed and the commit may
    /// have left it alone.
    before: Option<(State, Note)>,
}

/// A leader's. It is lost with the term, and the next one rebuilds it from the journal.
#[derive(Default)]
pub struct Ledger {
    /// Oldest commit first.
    debts: BTreeMap<Subject, Vec<Debt>>,
    /// The term's first commit seems to change everything. These are the files that it did change.
    inherited_files: Option<BTreeSet<String>>,
    faults: BTreeSet<(Arc<str>, String)>,
    overtaken: BTreeMap<CommitId, CommitId>,
    /// The journal as it was last stored, and as it is to be.
    stored: Option<Journal>,
    wanted: Option<Journal>,
    /// A report or the journal may have changed since the last review.
    is_stale: bool,
    rests_until: Option<Instant>,
    is_behind: bool,
    updated: Option<Instant>,
    next_update: Option<Instant>,
    fetch_failing_since: Option<Instant>,
    /// The tip that cannot be read, and since when.
    unreadable: Option<(CommitId, Instant)>,
    next_reading: Option<Instant>,
}

impl Ledger {
    pub fn expect_reports(&mut self) {
        self.is_stale = true;
    }

    /// A review has been put off.
    pub fn is_behind(&self) -> bool {
        self.is_behind
    }

    pub fn next_time(&self, now: Instant) -> Option<Instant> {
        let review = (self.rests_until.filter(|_| self.is_behind)).or(self.next_update);
        let unreadable_since = self.unreadable.as_ref().map(|(_, since)| *since);
        let graces = [self.fetch_failing_since, unreadable_since].map(|since| Some(since? + GRACE));
        let times = [review, self.next_reading].into_iter().chain(graces);
        times.flatten().filter(|time| *time > now).min()
    }

    /// Brings a journal that is about to be written up to the last review.
    pub fn amend(&self, journal: &mut Journal) {
        let is_same_line = |wanted: &&Journal| wanted.history.first() == journal.history.first();
        if let Some(wanted) = self.wanted.as_ref().filter(is_same_line) {
            journal.clone_from(wanted);
        }
    }

    fn owe(&mut self, subject: Subject, commit: &CommitId, before: Option<(State, Note)>) {
        let debts = self.debts.entry(subject).or_default();
        if debts.iter().all(|debt| debt.commit != *commit) {
            debts.push(Debt {
                commit: commit.clone(),
                before,
            });
        }
    }

    /// Guesses who owes what, after a restart. In doubt a commit is blamed: a false failure does
    /// less harm than a false success.
    fn inherit(&mut self, journal: &Journal, files: &BTreeSet<String>, view: &View) {
        self.debts.clear();
        let Some(newest) = journal.outcomes.first() else {
            return;
        };
        for outcome in journal.outcomes.iter().filter(|outcome| outcome.is_open()) {
            let is_its_own =
                |report: &Report| report.commit.as_deref() == Some(outcome.commit.as_str());
            let has_lost_all =
                outcome.commit != newest.commit && !view.sets.values().any(is_its_own);
            let later = outcome
                .overtaken_by
                .as_ref()
                .or(has_lost_all.then_some(&newest.commit));
            self.overtaken
                .extend(later.map(|later| (outcome.commit.clone(), later.clone())));
        }
        for subject in subjects(view) {
            let Some((_, note)) = standing(&subject, view) else {
                continue;
            };
            let lists = |outcome: &Outcome| {
                outcome
                    .problems
                    .items
                    .iter()
                    .any(|old| old.subject == note.subject)
            };
            let is_known = journal.outcomes.iter().any(|outcome| {
                let mut notes = outcome.problems.items.iter().chain(&outcome.warnings.items);
                notes.any(|old| {
                    old.reason == note.reason
                        && (old.subject == note.subject || old.message == note.message)
                })
            });
            let file = note.message.split(':').next().unwrap_or_default();
            let is_edited = note.reason == INVALID && files.contains(file);
            let changed_by = released_by(&subject, view).filter(|_| note.reason != INVALID);
            // A release that has served can stall anew by a later commit, as to a live Secret.
            let is_explained = (journal.outcomes.iter())
                .any(|outcome| outcome.is_open() && changed_by == Some(outcome.commit.as_str()));
            let is_newest_to_blame =
                newest.after.is_none() || is_edited || (!is_explained && !is_known);
            let culprit = journal.outcomes.iter().position(|outcome| {
                is_newest_to_blame || changed_by == Some(outcome.commit.as_str())
            });
            for (place, outcome) in journal.outcomes.iter().enumerate().rev() {
                let may_be_overtaken = outcome.state == CommitState::Pending
                    && self.overtaken.contains_key(&outcome.commit)
                    && culprit.is_some_and(|culprit| culprit < place);
                if outcome.is_open()
                    && (culprit == Some(place) || may_be_overtaken || lists(outcome))
                {
                    self.owe(subject.clone(), &outcome.commit, None);
                }
            }
        }
    }

    /// Drops the debts that are paid, or that turn out to be none.
    fn settle(&mut self, journal: &Journal, view: &View, is_unsure: impl Fn(&Subject) -> bool) {
        let outcome = |commit: &CommitId| {
            journal
                .outcomes
                .iter()
                .find(|outcome| outcome.commit == *commit)
        };
        self.debts.retain(|subject, debts| {
            // What a force-push or the journal's limit has removed is owed by the oldest that is left.
            for debt in debts
                .iter_mut()
                .filter(|debt| outcome(&debt.commit).is_none())
            {
                if let Some(oldest) = journal.outcomes.last() {
                    debt.commit = oldest.commit.clone();
                }
            }
            debts.retain(|debt| outcome(&debt.commit).is_some_and(Outcome::is_open));
            if is_unsure(subject) {
                return !debts.is_empty();
            }
            let present = standing(subject, view);
            let released_by = released_by(subject, view);
            // Only the first look tells, for a later commit may change the release.
            debts.retain_mut(|debt| match (debt.before.take(), &present) {
                (Some(before), Some(present)) if *subject == PRUNING => before != *present,
                // Its file has changed, but the set in it has not: the edit is to its neighbour.
                (Some((state, before)), Some((_, note))) if note.reason != INVALID => {
                    let is_same_release = released_by.is_some_and(|by| by != debt.commit.as_str());
                    !is_same_release || (state == State::Stalled && before.reason != note.reason)
                }
                _ => true,
            });
            if let Some((last, earlier)) = debts.split_last().filter(|_| *subject != PRUNING) {
                let replaced = earlier.iter().filter(|debt| {
                    debt.commit != last.commit && released_by != Some(debt.commit.as_str())
                });
                self.overtaken
                    .extend(replaced.map(|debt| (debt.commit.clone(), last.commit.clone())));
            }
            present.is_some() && !debts.is_empty()
        });
        self.overtaken
            .retain(|commit, _| outcome(commit).is_some_and(Outcome::is_open));
    }

    /// None if nothing worth a write has changed.
    fn judge(
        &self,
        old: &Outcome,
        view: &View,
        is_unsure: impl Fn(&Subject) -> bool,
    ) -> Option<Outcome> {
        let owes = |debts: &Vec<Debt>| debts.iter().any(|debt| debt.commit == old.commit);
        let owed: Vec<&Subject> = self
            .debts
            .iter()
            .filter(|(_, debts)| owes(debts))
            .map(|(subject, _)| subject)
            .collect();
        if old.state == CommitState::Stalled && owed.iter().any(|subject| is_unsure(subject)) {
            return None;
        }
        let stall = |subject: &Subject| match standing(subject, view)? {
            (State::Stalled, note) => Some(note),
            _ => None,
        };
        let mut new = old.clone();
        new.problems = owed
            .iter()
            .filter(|subject| !is_unsure(subject))
            .filter_map(|subject| stall(subject))
            .collect();
        new.state = match (owed.is_empty(), new.problems.is_empty()) {
            (true, _) => CommitState::Serving,
            (false, true) => CommitState::Pending,
            (false, false) => CommitState::Stalled,
        };
        new.overtaken_by = self.overtaken.get(&old.commit).cloned();
        let gist = |outcome: &Outcome| (outcome.state, outcome.overtaken_by.is_some());
        if gist(&new) == gist(old) && new.problems.has_same_causes(&old.problems) {
            return None;
        }
        new.has_stalled |= new.state == CommitState::Stalled;
        let changed = view.sets.iter().filter(|(_, report)| {
            report.state == State::Ready && report.commit.as_deref() == Some(old.commit.as_str())
        });
        if new.state == CommitState::Serving {
            new.changes = changed
                .clone()
                .map(|(set, report)| {
                    Note::new(
                        set,
                        &report.reason,
                        report.message.split(';').next().unwrap_or_default(),
                    )
                })
                .collect();
        }
        let unused = changed.filter_map(|(set, report)| {
            let remark = report
                .message
                .split("; ")
                .find(|part| part.ends_with("has no weight"))?;
            Some(Note::new(set, "NoWeight", remark))
        });
        let others = subjects(view).filter(|subject| !self.debts.get(subject).is_some_and(owes));
        new.warnings = unused
            .chain(others.filter_map(|subject| stall(&subject)))
            .collect();
        Some(new)
    }
}

fn subjects(view: &View) -> impl Iterator<Item = Subject> {
    let sets = view.sets.keys().cloned().map(Unit::Set);
    let objects = view.objects.keys().cloned().map(Unit::Manifest);
    let files: BTreeSet<_> = view.faults.iter().map(|fault| fault.file.clone()).collect();
    (sets
        .chain(objects)
        .chain([Unit::Leftovers])
        .map(Subject::Unit))
    .chain(files.into_iter().map(Subject::File))
}

/// None if it is as committed.
fn standing(subject: &Subject, view: &View) -> Option<(State, Note)> {
    let stalled = |reason, message: &str| (State::Stalled, Note::new(subject, reason, message));
    let report = match subject {
        Subject::Unit(Unit::Set(set)) => view.sets.get(set)?,
        Subject::Unit(Unit::Manifest(key)) => view.objects.get(key)?,
        Subject::Unit(Unit::Leftovers) => return Some(stalled("PruningHeld", view.held.as_ref()?)),
        Subject::File(file) => {
            let first = view.faults.partition_point(|fault| fault.file < *file);
            let fault = view.faults.get(first).filter(|fault| fault.file == *file)?;
            return Some(stalled(INVALID, &fault.to_string()));
        }
    };
    (report.state != State::Ready).then(|| {
        (
            report.state,
            Note::new(subject, &report.reason, &report.message),
        )
    })
}

/// The commit that last changed a set's release.
fn released_by<'a>(subject: &Subject, view: &'a View) -> Option<&'a str> {
    match subject {
        Subject::Unit(Unit::Set(set)) => view.sets.get(set)?.commit.as_deref(),
        _ => None,
    }
}
