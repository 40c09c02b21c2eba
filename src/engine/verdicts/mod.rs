//! Decides how each commit went. A commit answers for what it changed, until that is as committed
//! for the first time; whatever else is stalled is only a warning to it.

mod pending;
mod source;

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::commits::Commits;
use super::journal::{CommitState, Journal, Outcome};
use super::known::Known;
use super::reports::Reports;
use super::units::Units;
use super::{Commit, Effect, Notification, Outbox, Unit};
use crate::manifest::Snapshot;
use crate::model::{CommitId, Kind, SetId, Tick};
use crate::plan::base::State;
use crate::release::catalog::{Catalog, Changes, content};
use crate::release::order;
use pending::{Pending, Subject};
use source::SourceTrouble;

/// A review takes a few microseconds for each pending subject. With this rest after it, reviews take
/// a small part of the agent's time, however many sets are under way.
const REST_PER_SUBJECT: Duration = Duration::from_micros(100);
const LONGEST_REST: Duration = Duration::from_secs(1);
/// A commit that has stalled costs at most one write in this time, until it serves.
const UPDATE_PAUSE: Duration = Duration::from_secs(5);

/// A leader's. It is lost with the term, and the next leader rebuilds it from the journal.
#[derive(Default)]
pub struct Verdicts {
    /// A report or the journal may have changed since the last review.
    pub is_stale: bool,
    /// A review has been put off.
    pub is_behind: bool,
    pending: Pending,
    source: SourceTrouble,
    /// The term's first commit seems to change everything. These are the files that it did change.
    inherited_files: Option<BTreeSet<String>>,
    /// Of the commit before, by file and message.
    faults: BTreeSet<(Arc<str>, String)>,
    /// The journal as it was last stored.
    stored: Option<Journal>,
    rests_until: Tick,
    /// When the outcome of a stalled commit may be written again, and whether one waits for that.
    next_update: (Tick, bool),
}

impl Verdicts {
    pub fn times(&self) -> impl Iterator<Item = Tick> {
        let (update, is_awaited) = self.next_update;
        let review = (self.is_behind.then_some(self.rests_until)).or(is_awaited.then_some(update));
        self.source.times().chain(review)
    }

    /// The commit has changed the unit. This must come before the unit's report is reset.
    pub fn record_change(&mut self, unit: &Unit, commit: &CommitId, reports: &Reports) {
        let before = reports.of(unit).filter(|it| it.state != State::Ready);
        (self.pending).add(Subject::Unit(unit.clone()), commit, before.cloned());
    }

    /// The new commit answers for each set that it has edited, however the set stood before. Git
    /// tells which those are. A report cannot: its `commit` stays for an edit of a Job, and names the
    /// later of two commits that came before one status.
    ///
    /// It also answers for a takeover that was refused while Git still had the old Deployment or its
    /// autoscaler, if it removes one. Those sets are returned, to be planned again.
    pub fn record_edits(
        &mut self,
        commit: &CommitId,
        changes: &Changes,
        earlier: &Snapshot,
        known: &Known,
    ) -> Vec<SetId> {
        let Known { catalog, cache, .. } = known;
        let present = &catalog.snapshot;
        let edited = changes.sets.iter().filter(|set| {
            earlier.commit.is_some()
                && (content(set, earlier) != content(set, present)
                    || order::sources(set, earlier) != order::sources(set, present))
        });
        let removed = changes.manifests.iter().filter(|key| {
            [Kind::DEPLOYMENT, Kind::AUTOSCALER].contains(&key.kind)
                && !catalog.manifests.contains_key(key)
        });
        let namespaces = BTreeSet::from_iter(removed.map(|key| &key.namespace));
        let has_no_stack = |set: &SetId| {
            (cache.keys(&Kind::STACK, &set.namespace)).all(|stack| cache.set_of(stack) != Some(set))
        };
        let takeovers = (catalog.valid_sets()).filter(|set| {
            namespaces.contains(&set.id.namespace) && set.adopts() && has_no_stack(&set.id)
        });
        let takeovers = Vec::from_iter(takeovers.map(|set| set.id.clone()));
        for set in edited.chain(&takeovers) {
            (self.pending).add(Subject::Unit(Unit::Set(set.clone())), commit, None);
        }
        takeovers
    }

    /// A leader has begun to act on the commit. It answers for pruning, and for the faults of files
    /// that it has edited or that are new.
    pub fn begin_commit(&mut self, commit: &Commit, is_first_of_term: bool, reports: &Reports) {
        let (id, files) = (&commit.id, &commit.lineage.files);
        self.record_change(&Unit::Leftovers, id, reports);
        if is_first_of_term || self.inherited_files.is_some() {
            (self.inherited_files.get_or_insert_default()).extend(files.iter().cloned());
        }
        let earlier = std::mem::take(&mut self.faults);
        for fault in &reports.faults {
            let key = (fault.file.clone(), fault.message.clone());
            if files.contains(&*fault.file) || !earlier.contains(&key) {
                self.pending
                    .add(Subject::File(fault.file.clone()), id, None);
            }
            self.faults.insert(key);
        }
        self.pending.add_to_files(files, id);
    }

    /// Returns the journal, if a commit has stalled or has come to serve. `evidence` is None while a
    /// report may still be about the commit before.
    pub fn review(
        &mut self,
        commits: &Commits,
        evidence: Option<(&Reports, &Units, &Catalog)>,
        now: Tick,
        out: &mut Outbox,
    ) -> Option<Journal> {
        self.is_behind = false;
        let journal = &commits.state().filter(|_| commits.is_at_rest())?.journal;
        let mut wanted = self.source.review(journal, commits, now, out);
        let (update, is_awaited) = self.next_update;
        if is_awaited && now >= update {
            (self.is_stale, self.next_update.1) = (true, false);
        }
        let has_work = self.is_stale
            && (self.pending.len() > 0
                || self.inherited_files.is_some()
                || journal.outcomes.iter().any(Outcome::is_open));
        let Some((reports, units, catalog)) = evidence.filter(|_| has_work) else {
            return wanted;
        };
        self.is_behind = now < self.rests_until;
        if self.is_behind {
            return wanted;
        }
        if let Some(files) = self.inherited_files.take() {
            self.pending.inherit(journal, &files, reports, catalog);
        }
        let is_unsure = |it: &Subject| matches!(it, Subject::Unit(unit) if units.is_unsure(unit));
        self.pending.settle(journal, reports, is_unsure);
        (self.next_update.1, self.is_stale) = (false, false);
        for (place, old) in journal
            .outcomes
            .iter()
            .enumerate()
            .filter(|(_, old)| old.is_open())
        {
            match self.pending.judge(old, reports, is_unsure) {
                Some(new) if old.has_stalled && new.is_open() && now < update => {
                    self.next_update.1 = true
                }
                Some(new) => {
                    self.next_update.0 = now + UPDATE_PAUSE;
                    wanted.get_or_insert_with(|| journal.clone()).outcomes[place] = new;
                }
                None => {}
            }
        }
        self.rests_until = now + LONGEST_REST.min(REST_PER_SUBJECT * self.pending.len() as u32);
        wanted
    }

    /// Announces what the stored journal newly says. What it said when the term began is old news.
    pub fn on_stored(&mut self, journal: &Journal, out: &mut Outbox) {
        self.is_stale = true;
        let Some(before) = self.stored.replace(journal.clone()) else {
            return;
        };
        for outcome in journal.news_since(&before) {
            match outcome.state {
                CommitState::Pending => {}
                CommitState::Stalled => {
                    tracing::warn!(commit = %outcome.commit, "the commit has stalled")
                }
                CommitState::Serving => {
                    tracing::info!(commit = %outcome.commit, "{}", outcome.headline())
                }
            }
            out.effects
                .push(Effect::Notify(Notification::Commit(outcome.clone().into())));
        }
    }
}
