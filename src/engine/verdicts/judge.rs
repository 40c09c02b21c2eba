//! The outcome of each open commit, from what it changed and how that stands.

use std::collections::BTreeSet;
use std::iter::successors;

use super::blame;
use super::changes::{Changes, may_have_removed};
use super::subject::{self, Evidence, Standing, Subject};
use crate::engine::Unit;
use crate::engine::journal::{CommitState, Journal, Note, Notes, Outcome};
use crate::engine::units::Turn;
use crate::model::{CommitId, Kind, ObjectKey, SetId};
use crate::plan::base::{Rank, State};
use crate::plan::rules::removal::WORKLOADS;
use crate::release::edits::{self, Edit, Edits};

/// Of objects that wait for each other. Two sets that swap hosts make a circle.
const LONGEST_LINE: usize = 10;

pub struct Judge<'a> {
    pub journal: &'a Journal,
    pub changes: &'a mut Changes,
    pub evidence: Evidence<'a>,
}

impl Judge<'_> {
    /// All that the commit answers for. None while that cannot be told.
    fn subjects(&self, outcome: &Outcome, edits: &Edits) -> Option<BTreeSet<Subject>> {
        let Evidence {
            known, units, live, ..
        } = self.evidence;
        let objects = edits.objects.keys().cloned().map(Subject::Object);
        let mut all =
            BTreeSet::from_iter(objects.chain(edits.files.keys().cloned().map(Subject::File)));
        if edits.answers_for_pruning || edits.answers_for_all {
            known.kinds.is_settled().then_some(())?;
            let is_its_own = |key: &ObjectKey| {
                let later = self
                    .journal
                    .outcomes
                    .iter()
                    .take_while(|it| it.commit != outcome.commit);
                let is_removed_later = (later.filter_map(|it| self.changes.get(it)))
                    .any(|it| it.edits.objects.contains_key(key));
                (edits.answers_for_pruning && !is_removed_later)
                    || may_have_removed(outcome, edits, key, &known.cache)
            };
            all.extend(known.leaving().filter(is_its_own).map(Subject::Object));
        }
        if edits.answers_for_all
            && (edits.objects.is_empty() || known.commit() == Some(&outcome.commit))
        {
            all.extend(
                known
                    .units()
                    .iter()
                    .filter_map(Unit::key)
                    .map(Subject::Object),
            );
            all.extend(
                known
                    .catalog
                    .faults
                    .iter()
                    .map(|it| Subject::File(it.file.clone())),
            );
        }
        // A workload restarts for its config, and tells what that is only when it is planned.
        let config = edits.objects.keys().filter(|key| is_config(key));
        let mut config = config.peekable();
        if config.peek().is_some() && units.has_waiting(Turn::Manifest(Rank::Workloads)) {
            return None;
        }
        all.extend(
            config
                .flat_map(|key| live.plain_users(key))
                .cloned()
                .map(Subject::Object),
        );
        let accompanied = edits
            .objects
            .keys()
            .flat_map(|key| known.sets_of_companion(key));
        all.extend(accompanied.map(|set| Subject::Object(set.key())));
        // A takeover is refused while Git still has the old Deployment or its autoscaler.
        let removed = edits
            .objects
            .iter()
            .filter(|(_, edit)| edit.after.is_none());
        let takeovers = known.takeovers_beside(removed.map(|(key, _)| key));
        all.extend(takeovers.iter().map(|set| Subject::Object(set.key())));
        Some(all)
    }

    /// Closes each subject that is healthy. What happens to it later is not the commit's doing.
    pub fn settle(&mut self, outcome: &Outcome) {
        let (evidence, Some(change)) = (self.evidence, self.changes.get(outcome)) else {
            return;
        };
        let is_compared = change.compared_with.as_ref() == evidence.known.commit();
        // A later commit may put back what this one has only consented to remove, or give its
        // companion to another set.
        let may_shrink = !change.edits.answers_for_all;
        let open = match &change.open {
            Some(open) if is_compared || !may_shrink => Some(open.clone()),
            Some(open) => (self.subjects(outcome, &change.edits)).map(|all| open & &all),
            None => self.subjects(outcome, &change.edits),
        };
        let Some(mut open) = open else {
            return;
        };
        let (overtaken_by, withdrawn) = match is_compared {
            true => (None, Vec::new()),
            false => self.compare_with_tip(outcome, &change.edits, &open),
        };
        // Config that waits for `after` has yet to restart its users.
        let unwritten = BTreeSet::from_iter(open.iter().filter_map(|subject| match subject {
            Subject::Object(key) if is_config(key) && evidence.report(subject).is_some() => {
                Some(key.namespace.clone())
            }
            _ => None,
        }));
        open.retain(|subject| {
            if let Subject::Object(key) = subject
                && WORKLOADS.contains(&key.kind)
                && unwritten.contains(&key.namespace)
            {
                return true;
            }
            // Most subjects of a large commit only wait, so that is asked first.
            let is_done = match (evidence.standing(subject), subject) {
                (Standing::Healthy, _) => true,
                (_, Subject::Object(key)) => (change.edits.objects.get(key)).is_some_and(|edit| {
                    (evidence.report(subject))
                        .is_some_and(|it| blame::is_anothers_new_stack(edit, it))
                        && evidence.is_reported(key)
                }),
                (_, Subject::File(_)) => false,
            };
            !(is_done && evidence.is_sure(subject))
        });
        if let Some(change) = self.changes.get_mut(outcome) {
            (change.open, change.compared_with) = (Some(open), evidence.known.commit().cloned());
            change.overtaken_by = overtaken_by.or(change.overtaken_by.take());
            change.withdrawn.extend(withdrawn);
        }
    }

    /// The open commits' edits of an object, oldest first.
    fn edits_of(&self, key: &ObjectKey) -> impl DoubleEndedIterator<Item = (&CommitId, &Edit)> {
        let open = self.journal.outcomes.iter().rev().filter(|it| !it.serves());
        open.filter_map(move |it| Some((&it.commit, self.changes.get(it)?.edits.objects.get(key)?)))
    }

    /// The later commit that has changed what this one did, and the objects that it has taken back.
    fn compare_with_tip(
        &self,
        outcome: &Outcome,
        edits: &Edits,
        open: &BTreeSet<Subject>,
    ) -> (Option<CommitId>, Vec<ObjectKey>) {
        let known = self.evidence.known;
        let Some(tip) = known.commit().filter(|tip| **tip != outcome.commit) else {
            return (None, Vec::new());
        };
        let (mut later, mut withdrawn) = (None, Vec::new());
        for subject in open {
            match subject {
                Subject::Object(key) => {
                    // A snapshot has a cluster-wide custom resource under another key, and so cannot tell.
                    let is_elsewhere = known.catalog.has(key)
                        && !known.catalog.snapshot.keys().any(|it| it == key);
                    let own = edits
                        .objects
                        .get(key)
                        .filter(|_| !(key.namespace.is_empty() && is_elsewhere));
                    if own.is_none_or(|edit| {
                        edit.after == edits::digest(key, &known.catalog.snapshot)
                    }) {
                        continue;
                    }
                    let all = Vec::from_iter(self.edits_of(key));
                    let place = all
                        .iter()
                        .position(|(commit, _)| **commit == outcome.commit)
                        .unwrap_or(0);
                    let last = all
                        .last()
                        .map(|(commit, _)| *commit)
                        .filter(|it| **it != outcome.commit);
                    later = Some(last.unwrap_or(tip).clone());
                    let earlier = Vec::from_iter(all.iter().take(place + 1).map(|(_, edit)| *edit));
                    withdrawn.extend(
                        blame::is_taken_back(key, &earlier, outcome, known).then(|| key.clone()),
                    );
                }
                Subject::File(file) if edits.files.get(file) == Some(&true) => {
                    let is_mended = matches!(self.evidence.standing(subject), Standing::Healthy);
                    later = later.or(is_mended.then(|| tip.clone()));
                }
                Subject::File(_) => {}
            }
        }
        (later, withdrawn)
    }

    /// The open commit that has caused the subject's stall, this one if it can be. Where a removal
    /// waits for a set that has stalled, that is the commit that broke the set.
    fn culprit<'o>(&'o self, outcome: &'o Outcome, subject: &Subject) -> &'o CommitId {
        let line = successors(Some(subject.clone()), |it| self.evidence.stalled_ahead(it));
        let line = Vec::from_iter(line.take(LONGEST_LINE));
        let mut causes = line.iter().rev().filter_map(|it| self.cause(outcome, it));
        &causes.next().unwrap_or(outcome).commit
    }

    fn cause<'o>(&'o self, outcome: &'o Outcome, subject: &Subject) -> Option<&'o Outcome> {
        let is_in_force = |edit: &Edit| {
            let Subject::Object(key) = subject else {
                return false;
            };
            self.edits_of(key)
                .rfind(|(_, it)| !it.is_minor)
                .is_some_and(|(_, it)| std::ptr::eq(it, edit))
        };
        let has_caused = |other: &&Outcome| {
            self.changes.get(other).is_some_and(|change| {
                change
                    .open
                    .as_ref()
                    .is_some_and(|open| open.contains(subject))
                    && blame::has_caused(
                        &change.edits,
                        subject,
                        self.evidence.report(subject),
                        is_in_force,
                    )
            })
        };
        let mut open = [outcome]
            .into_iter()
            .chain(self.journal.outcomes.iter().filter(|it| it.is_open()));
        open.find(has_caused)
    }

    /// The plain objects that have stalled, or that an open commit waits for. A set says that in its
    /// own status. None while a plan may be about to change it.
    pub fn unhealthy(&self, journal: &Journal) -> Option<Notes> {
        let open = journal.outcomes.iter().filter(|it| it.is_open());
        let awaited = Vec::from_iter(open.filter_map(|it| self.changes.get(it)?.open.as_ref()));
        let mut notes = Vec::new();
        for (key, report) in &self.evidence.reports.objects {
            let subject = Subject::Object(key.clone());
            if report.state == State::Stalled || awaited.iter().any(|it| it.contains(&subject)) {
                self.evidence.is_sure(&subject).then_some(())?;
                notes.push(Note::new(key, report.reason, &report.message));
            }
        }
        Some(Notes::from_iter(notes))
    }

    /// None if nothing worth a write has changed.
    pub fn judge(&self, old: &Outcome) -> Option<Outcome> {
        let (evidence, change) = (self.evidence, self.changes.get(old)?);
        let open = change.open.as_ref()?;
        let overtaken_by = change.overtaken_by.clone().or(old.overtaken_by.clone());
        let mut new = Outcome {
            overtaken_by,
            held_by: None,
            ..old.clone()
        };
        if let (Some(later), [_, ..]) = (&new.overtaken_by, &change.withdrawn[..]) {
            let message = format!("reverted or replaced by {} before it served", later.short());
            let notes = change
                .withdrawn
                .iter()
                .map(|key| Note::new(&subject::name(key), "Reverted", &message));
            let own = old.problems.items.iter().filter(|_| old.held_by.is_none());
            new.problems = own.cloned().chain(notes).collect();
            (new.state, new.has_stalled, new.is_withdrawn) = (CommitState::Stalled, true, true);
            return Some(new);
        }
        // A failure stands while its cause is being looked at again, as after a restart.
        let is_sure = || evidence.known.is_complete() && open.iter().all(|it| evidence.is_sure(it));
        if !old.problems.is_empty() && !open.is_empty() && !is_sure() {
            return None;
        }
        let stall = |subject: &Subject| match evidence.standing(subject) {
            Standing::Stalled(note) => Some(note),
            _ => None,
        };
        let stalls = open.iter().filter_map(|it| {
            let note = stall(it).filter(|_| evidence.is_sure(it))?;
            Some((note, self.culprit(old, it)))
        });
        let (own, others): (Vec<_>, Vec<_>) =
            stalls.partition(|(_, culprit)| **culprit == old.commit);
        new.state = match (open.is_empty(), own.is_empty()) {
            (true, _) => CommitState::Serving,
            (false, true) => CommitState::Pending,
            (false, false) => CommitState::Stalled,
        };
        new.held_by = others
            .first()
            .filter(|_| own.is_empty())
            .map(|(_, it)| (*it).clone());
        new.problems = (if own.is_empty() { others } else { own })
            .into_iter()
            .map(|(note, _)| note)
            .collect();
        let gist = |it: &Outcome| (it.state, it.overtaken_by.is_some(), it.held_by.clone());
        if gist(&new) == gist(old) && new.problems.has_same_causes(&old.problems) {
            return None;
        }
        new.has_stalled |= new.state == CommitState::Stalled;
        let sets = change
            .edits
            .objects
            .keys()
            .filter(|key| key.kind == Kind::STACK_SET);
        let released = sets.map(SetId::from).filter_map(|set| {
            let report = evidence.reports.sets.get(&set)?;
            let mut ids = [&old.commit].into_iter().chain(&old.fetched_with);
            let is_its_own = ids.any(|id| report.commit.as_deref() == Some(id.as_str()));
            Some((set, report.converged.as_ref().filter(|_| is_its_own)?))
        });
        if new.serves() {
            new.changes = (released.clone())
                .map(|(set, it)| Note::new(&set, "Converged", &it.traffic()))
                .collect();
        }
        let unused =
            released.filter_map(|(set, it)| Some(Note::new(&set, "NoWeight", &it.remark()?)));
        let staying = (evidence.reports.remaining())
            .filter(|(key, it)| it.is_in_use() && change.edits.objects.contains_key(key));
        let others = evidence
            .subjects()
            .into_iter()
            .filter(|it| !open.contains(it))
            // What has waited for this commit's fix says so until its next plan.
            .filter(|it| {
                !evidence
                    .stalled_ahead(it)
                    .is_some_and(|ahead| matches!(evidence.standing(&ahead), Standing::Healthy))
            });
        new.warnings = Notes::from_iter(
            (unused.chain(staying.map(|(key, it)| subject::of_leftover(key, it))))
                .chain(others.filter_map(|it| stall(&it))),
        );
        Some(new)
    }
}

fn is_config(key: &ObjectKey) -> bool {
    [Kind::CONFIG_MAP, Kind::SECRET].contains(&key.kind)
}
