//! The changes of each commit that are not yet as committed, and the outcome that follows from them.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::sync::Arc;

use crate::engine::Unit;
use crate::engine::journal::{CommitState, Journal, Note, Outcome};
use crate::engine::reports::Reports;
use crate::model::CommitId;
use crate::plan::base::{Report, State, Wait};
use crate::release::catalog::Catalog;

const INVALID: &str = "InvalidManifest";
const PRUNING: Subject = Subject::Unit(Unit::Leftovers);

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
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
struct PendingChange {
    commit: CommitId,
    /// How the subject stood before the commit, where it was not as committed and the commit may
    /// have left it alone.
    before: Option<Report>,
}

#[derive(Default)]
pub struct Pending {
    /// Oldest commit first.
    changes: BTreeMap<Subject, Vec<PendingChange>>,
    overtaken: BTreeMap<CommitId, CommitId>,
}

impl Pending {
    pub fn len(&self) -> usize {
        self.changes.len()
    }

    pub fn add(&mut self, subject: Subject, commit: &CommitId, before: Option<Report>) {
        let changes = self.changes.entry(subject).or_default();
        if changes.iter().all(|change| change.commit != *commit) {
            changes.push(PendingChange {
                commit: commit.clone(),
                before,
            });
        }
    }

    /// A commit that edits a faulty file overtakes the one that broke it, also if it mends it.
    pub fn add_to_files(&mut self, files: &BTreeSet<String>, commit: &CommitId) {
        let edited = (self.changes.keys())
            .filter(|it| matches!(it, Subject::File(file) if files.contains(&**file)));
        for subject in Vec::from_iter(edited.cloned()) {
            self.add(subject, commit, None);
        }
    }

    /// Guesses, after a restart, which commit answers for what. In doubt a commit is blamed: a false failure does
    /// less harm than a false success.
    pub fn inherit(
        &mut self,
        journal: &Journal,
        files: &BTreeSet<String>,
        reports: &Reports,
        catalog: &Catalog,
    ) {
        self.changes.clear();
        let Some(newest) = journal.outcomes.first() else {
            return;
        };
        for outcome in journal.outcomes.iter().filter(|outcome| outcome.is_open()) {
            let is_its_own =
                |report: &Report| report.commit.as_deref() == Some(outcome.commit.as_str());
            let has_lost_all =
                outcome.commit != newest.commit && !reports.sets.values().any(is_its_own);
            let later = outcome
                .overtaken_by
                .as_ref()
                .or(has_lost_all.then_some(&newest.commit));
            self.overtaken
                .extend(later.map(|later| (outcome.commit.clone(), later.clone())));
        }
        for subject in subjects(reports) {
            let Some((_, note)) = standing(&subject, reports) else {
                continue;
            };
            let lists = |it: &Outcome| {
                it.problems
                    .items
                    .iter()
                    .any(|it| it.subject == note.subject)
            };
            let is_known = journal.outcomes.iter().any(|outcome| {
                let mut notes = outcome.problems.items.iter().chain(&outcome.warnings.items);
                notes.any(|old| {
                    old.reason == note.reason
                        && (old.subject == note.subject || old.message == note.message)
                })
            });
            let is_edited = faulty_file(&subject, reports).is_some_and(|file| files.contains(file));
            let changed_by = released_by(&subject, reports).filter(|_| note.reason != INVALID);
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
                    self.add(subject.clone(), &outcome.commit, None);
                }
            }
        }
        // A set's status does not name the commit that edited its Job, so the files must tell.
        for set in catalog.valid_sets() {
            if (set.order.jobs.iter()).any(|job| files.contains(&*job.document.file)) {
                self.add(
                    Subject::Unit(Unit::Set(set.id.clone())),
                    &newest.commit,
                    None,
                );
            }
        }
    }

    /// Drops the changes that are as committed, or that turn out to be none of their commit.
    pub fn settle(
        &mut self,
        journal: &Journal,
        reports: &Reports,
        is_unsure: impl Fn(&Subject) -> bool,
    ) {
        let outcome = |commit: &CommitId| journal.outcomes.iter().find(|it| it.commit == *commit);
        self.changes.retain(|subject, changes| {
            // What a force-push or the journal's limit has removed passes to the oldest commit that is left.
            for change in changes
                .iter_mut()
                .filter(|change| outcome(&change.commit).is_none())
            {
                if let Some(oldest) = journal.outcomes.last() {
                    change.commit = oldest.commit.clone();
                }
            }
            changes.retain(|change| outcome(&change.commit).is_some_and(Outcome::is_open));
            if is_unsure(subject) {
                return !changes.is_empty();
            }
            let present = standing(subject, reports);
            let released_by = released_by(subject, reports);
            // Compare with `before` only at the first review: a later commit may change the release, and hide this one's part.
            changes.retain_mut(|change| match (change.before.take(), &present) {
                (Some(before), Some(_)) if *subject == PRUNING => reports
                    .held
                    .as_ref()
                    .is_none_or(|held| held.waits != before.waits),
                // Its file has changed, but the set in it has not: the edit is to its neighbour.
                (Some(before), Some((_, note))) if note.reason != INVALID => {
                    let is_same_release =
                        released_by.is_some_and(|by| by != change.commit.as_str());
                    !is_same_release
                        || (before.state == State::Stalled && before.reason != note.reason)
                }
                _ => true,
            });
            if let Some((last, earlier)) = changes.split_last().filter(|_| *subject != PRUNING) {
                let replaced = earlier.iter().filter(|change| {
                    change.commit != last.commit && released_by != Some(change.commit.as_str())
                });
                self.overtaken
                    .extend(replaced.map(|change| (change.commit.clone(), last.commit.clone())));
            }
            present.is_some() && !changes.is_empty()
        });
        self.overtaken
            .retain(|commit, _| outcome(commit).is_some_and(Outcome::is_open));
    }

    /// None if nothing worth a write has changed.
    pub fn judge(
        &self,
        old: &Outcome,
        reports: &Reports,
        is_unsure: impl Fn(&Subject) -> bool,
    ) -> Option<Outcome> {
        let has_part =
            |changes: &Vec<PendingChange>| changes.iter().any(|change| change.commit == old.commit);
        let open = self.changes.iter().filter(|(_, changes)| has_part(changes));
        let open = Vec::from_iter(open.map(|(subject, _)| subject));
        if old.state == CommitState::Stalled && open.iter().any(|subject| is_unsure(subject)) {
            return None;
        }
        let stall = |subject: &Subject| match standing(subject, reports)? {
            (State::Stalled, note) => Some(note),
            _ => None,
        };
        let mut new = old.clone();
        new.problems = open
            .iter()
            .filter(|subject| !is_unsure(subject))
            .filter_map(|subject| stall(subject))
            .collect();
        new.state = match (open.is_empty(), new.problems.is_empty()) {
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
        let changed = reports.sets.iter().filter_map(|(set, report)| {
            let is_its_own = report.commit.as_deref() == Some(old.commit.as_str());
            Some((set, report.converged.as_ref().filter(|_| is_its_own)?))
        });
        if new.state == CommitState::Serving {
            new.changes = (changed
                .clone()
                .map(|(set, it)| Note::new(set, "Converged", &it.traffic())))
            .collect();
        }
        let unused =
            changed.filter_map(|(set, it)| Some(Note::new(set, "NoWeight", &it.remark()?)));
        let others =
            subjects(reports).filter(|subject| !self.changes.get(subject).is_some_and(has_part));
        new.warnings = unused
            .chain(others.filter_map(|subject| stall(&subject)))
            .collect();
        Some(new)
    }
}

fn subjects(reports: &Reports) -> impl Iterator<Item = Subject> {
    let sets = reports.sets.keys().cloned().map(Unit::Set);
    let objects = reports.objects.keys().cloned().map(Unit::Manifest);
    let units = sets.chain(objects).chain([Unit::Leftovers]);
    let files = BTreeSet::from_iter(reports.faults.iter().map(|fault| fault.file.clone()));
    (units.map(Subject::Unit)).chain(files.into_iter().map(Subject::File))
}

/// None if it is as committed.
fn standing(subject: &Subject, reports: &Reports) -> Option<(State, Note)> {
    let report = match subject {
        Subject::Unit(unit) => reports.of(unit)?,
        Subject::File(file) => {
            let first = reports.faults.partition_point(|fault| fault.file < *file);
            let fault = reports
                .faults
                .get(first)
                .filter(|fault| fault.file == *file)?;
            return Some((
                State::Stalled,
                Note::new(subject, INVALID, &fault.to_string()),
            ));
        }
    };
    let reason = if *subject == PRUNING {
        "PruningHeld"
    } else {
        report.reason
    };
    (report.state != State::Ready)
        .then(|| (report.state, Note::new(subject, reason, &report.message)))
}

/// The commit that last changed a set's release.
fn released_by<'a>(subject: &Subject, reports: &'a Reports) -> Option<&'a str> {
    match subject {
        Subject::Unit(Unit::Set(set)) => reports.sets.get(set)?.commit.as_deref(),
        _ => None,
    }
}

fn faulty_file<'a>(subject: &'a Subject, reports: &'a Reports) -> Option<&'a str> {
    match subject {
        Subject::Unit(Unit::Set(set)) => match reports.sets.get(set)?.waits.first()? {
            Wait::Invalid(fault) => Some(&fault.file),
            _ => None,
        },
        Subject::Unit(_) => None,
        Subject::File(file) => Some(file),
    }
}
