//! When the ledger is kept, and what comes of it: writes of the journal, and news.

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::{Debt, GRACE, Subject, standing};
use crate::agent::revision::Revision;
use crate::agent::rollouts::authors::content;
use crate::agent::{Agent, Unit};
use crate::manifest::Snapshot;
use crate::model::names::{CommitId, Kind, SetId};
use crate::model::text::{clip, plain};
use crate::release::order;
use crate::report::journal::{CommitState, Journal, Outcome};

/// A review is followed by a rest this many times as long, so reviews take about 5% of the loop's
/// time, however many sets are under way.
const REST: u32 = 20;
/// A review seems long too if the process was kept from running.
const LONGEST_REST: Duration = Duration::from_secs(1);
/// A commit that has stalled costs at most one write in this time, until it serves.
const UPDATE_PAUSE: Duration = Duration::from_secs(5);
/// Between tries of an unreadable tip within its grace, which may be shorter than `--interval`.
const READING_PAUSE: Duration = Duration::from_secs(4);

impl Agent {
    /// The present commit has changed it. Comes before its report is reset.
    pub(in crate::agent) fn charge(&mut self, unit: &Unit) {
        if let Some(commit) = self
            .revision
            .snapshot
            .commit
            .as_ref()
            .filter(|_| self.commits.may_act())
        {
            let subject = Subject::Unit(unit.clone());
            let before = self.board.update(|view| standing(&subject, view));
            self.ledger.owe(subject, commit, before);
        }
    }

    /// The present commit answers for each set that it has edited, however the set stood before.
    /// Git tells which those are. A report cannot: its `commit` stays for an edit of a Job, and
    /// names the later of two commits that came before one status.
    pub(in crate::agent) fn charge_edited_sets(&mut self, changed: &[Unit], earlier: &Snapshot) {
        let present = &self.revision.snapshot;
        let is_comparable = self.commits.may_act() && earlier.commit.is_some();
        let Some(commit) = present.commit.as_ref().filter(|_| is_comparable) else {
            return;
        };
        for unit in changed {
            if let Unit::Set(set) = unit
                && (content(set, earlier) != content(set, present)
                    || order::sources(set, earlier) != order::sources(set, present))
            {
                self.ledger.owe(Subject::Unit(unit.clone()), commit, None);
            }
        }
    }

    /// A takeover is refused while Git still has the old Deployment or its autoscaler. The commit
    /// that removes one may begin it, and so answers for the set, although it has not edited it.
    pub(in crate::agent) fn charge_takeovers(&mut self, changed: &[Unit]) {
        let may_act = self.commits.may_act();
        let Some(commit) = self.revision.snapshot.commit.clone().filter(|_| may_act) else {
            return;
        };
        let removed = changed.iter().filter_map(|unit| match unit {
            Unit::Manifest(key) if [Kind::DEPLOYMENT, Kind::AUTOSCALER].contains(&key.kind) => {
                Some(key)
            }
            _ => None,
        });
        let removed = removed.filter(|key| !self.revision.manifests.contains_key(key));
        let namespaces = BTreeSet::from_iter(removed.map(|key| &key.namespace));
        let has_no_stack = |set: &SetId| {
            let mut stacks = self.cache.keys(&Kind::STACK, &set.namespace);
            stacks.all(|stack| self.cache.set_of(stack) != Some(set))
        };
        let waiting = (self.revision.valid_sets()).filter(|set| {
            namespaces.contains(&set.id.namespace) && set.adopts() && has_no_stack(&set.id)
        });
        for unit in Vec::from_iter(waiting.map(|set| Unit::Set(set.id.clone()))) {
            self.ledger.owe(Subject::Unit(unit.clone()), &commit, None);
            self.renew(unit);
        }
    }

    /// A leader has begun to act on a commit, which changed `files`.
    pub(in crate::agent) fn open_account(
        &mut self,
        commit: &CommitId,
        files: &BTreeSet<String>,
        is_first: bool,
    ) {
        self.charge(&Unit::Leftovers);
        let ledger = &mut self.ledger;
        if is_first || ledger.inherited_files.is_some() {
            ledger
                .inherited_files
                .get_or_insert_default()
                .extend(files.iter().cloned());
        }
        let known = std::mem::take(&mut ledger.faults);
        for fault in &self.revision.faults {
            let key = (fault.file.clone(), fault.message.clone());
            if files.contains(&*fault.file) || !known.contains(&key) {
                ledger.owe(Subject::File(fault.file.clone()), commit, None);
            }
            ledger.faults.insert(key);
        }
        // Only a commit can mend a file.
        for (subject, debts) in &mut ledger.debts {
            if matches!(subject, Subject::File(file) if files.contains(&**file))
                && debts.iter().all(|debt| debt.commit != *commit)
            {
                debts.push(Debt {
                    commit: commit.clone(),
                    before: None,
                });
            }
        }
    }

    /// Has the journal written if a commit has stalled or has come to serve.
    pub(in crate::agent) fn review(&mut self, now: Instant) {
        let is_resting = self.ledger.rests_until.is_some_and(|until| now < until);
        let Some(journal) = self
            .commits
            .state()
            .map(|state| &state.journal)
            .filter(|_| self.commits.is_at_rest())
        else {
            self.ledger.is_behind = false;
            return;
        };
        // Until every unit has had its turn, a report may be about the commit before.
        let can_judge = self.queue.is_idle()
            && self.revision.is_complete()
            && self.kinds.can_plan_sets()
            && self.kinds.is_settled()
            && self.live.is_settled()
            && !self.kinds.is_still_trying();
        let ledger = &mut self.ledger;
        ledger.is_stale |= ledger.next_update.take_if(|time| *time <= now).is_some();
        let has_work = can_judge
            && ledger.is_stale
            && (!ledger.debts.is_empty()
                || ledger.inherited_files.is_some()
                || journal.outcomes.iter().any(Outcome::is_open));
        ledger.is_behind = has_work && is_resting;
        let began = Instant::now();
        // A namespace from the same commit may be a moment late, and that is no stall.
        let is_unsure = |subject: &Subject| match subject {
            Subject::Unit(unit) => self
                .work
                .get(unit)
                .is_some_and(|work| work.is_paused() || work.is_still_trying()),
            Subject::File(_) => false,
        };
        let mut wanted = None::<Journal>;
        self.board.update(|view| {
            let unreadable = self.commits.unreadable_tip().zip(view.errors.get("read"));
            let earlier = ledger.unreadable.take();
            ledger.unreadable = unreadable.map(|(tip, _)| {
                (earlier.filter(|(commit, _)| commit == tip)).unwrap_or_else(|| (tip.clone(), now))
            });
            let is_in_grace =
                (ledger.unreadable.as_ref()).is_some_and(|(_, since)| now < *since + GRACE);
            if ledger.next_reading.take_if(|time| *time <= now).is_some() {
                // A fetch mends a damaged cache, and has the tip read again.
                self.git.waker.fetch();
            }
            ledger.next_reading =
                is_in_grace.then(|| ledger.next_reading.unwrap_or(now + READING_PAUSE));
            let refused = unreadable.filter(|_| !is_in_grace);
            let refused = refused.map(|(tip, why)| Outcome::refused(tip, why));
            let commit_of =
                |outcome: &Option<Outcome>| outcome.as_ref().map(|outcome| outcome.commit.clone());
            if commit_of(&refused) != commit_of(&journal.refused)
                && (refused.is_some() || self.commits.is_at_tip())
            {
                wanted.get_or_insert_with(|| journal.clone()).refused = refused;
            }
            let error = view.errors.get("fetch");
            ledger.fetch_failing_since = error.map(|_| ledger.fetch_failing_since.unwrap_or(now));
            let has_lasted = ledger
                .fetch_failing_since
                .is_some_and(|since| now >= since + GRACE);
            let is_over = error.is_none() && self.commits.is_at_tip();
            if if journal.fetch_error.is_some() {
                is_over
            } else {
                has_lasted
            } {
                wanted.get_or_insert_with(|| journal.clone()).fetch_error =
                    error.map(|error| clip(&plain(error), 1000));
            }
            if !has_work || is_resting {
                return;
            }
            if let Some(files) = ledger.inherited_files.take() {
                ledger.inherit(journal, &files, view);
                if let Some(newest) = journal.outcomes.first() {
                    for set in sets_with_a_job_in(&files, &self.revision) {
                        ledger.owe(Subject::Unit(Unit::Set(set.clone())), &newest.commit, None);
                    }
                }
            }
            ledger.settle(journal, view, is_unsure);
            let update = ledger
                .updated
                .map(|last| last + UPDATE_PAUSE)
                .filter(|time| now < *time);
            (ledger.next_update, ledger.is_stale) = (None, false);
            for (place, old) in journal
                .outcomes
                .iter()
                .enumerate()
                .filter(|(_, old)| old.is_open())
            {
                match ledger.judge(old, view, is_unsure) {
                    Some(new) if old.has_stalled && new.is_open() && update.is_some() => {
                        ledger.next_update = update
                    }
                    Some(new) => {
                        ledger.updated = Some(now);
                        wanted.get_or_insert_with(|| journal.clone()).outcomes[place] = new;
                    }
                    None => {}
                }
            }
            ledger.rests_until = Some(Instant::now() + LONGEST_REST.min(began.elapsed() * REST));
        });
        if wanted.is_some() {
            ledger.wanted = wanted;
            self.commits.review_state();
            self.follow_commits(now);
        }
    }

    /// The state has been read or written. What it said when the term began is old news.
    pub(in crate::agent) fn hear_journal(&mut self) {
        let Some(journal) = self.commits.state().map(|state| state.journal.clone()) else {
            return;
        };
        (self.ledger.wanted, self.ledger.is_stale) = (None, true);
        if let Some(before) = self.ledger.stored.replace(journal.clone()) {
            for outcome in journal.news_since(&before) {
                self.announce(outcome);
            }
        }
        self.board.update(|view| view.journal = journal);
    }

    fn announce(&self, outcome: &Outcome) {
        self.notifier.tell(outcome, &self.leadership);
        // The first commit that an agent sees may be years old.
        let is_release = outcome.after.is_some()
            && outcome.overtaken_by.is_none()
            && !outcome.changes.is_empty();
        if let Some(committed) = outcome.committed_at.filter(|_| is_release) {
            let taken = committed.duration_until(Timestamp::now()).as_secs_f64();
            self.board
                .counters
                .commit_to_traffic
                .observe(taken.max(0.0));
        }
        match outcome.state {
            CommitState::Pending => {}
            CommitState::Stalled => {
                tracing::warn!(commit = %outcome.commit, "the commit has stalled")
            }
            CommitState::Serving => {
                tracing::info!(commit = %outcome.commit, "{}", outcome.headline())
            }
        }
    }
}

/// A set's status does not name the commit that edited its Job, so a new leader goes by the files.
fn sets_with_a_job_in<'a>(
    files: &'a BTreeSet<String>,
    revision: &'a Revision,
) -> impl Iterator<Item = &'a SetId> {
    let edited = revision.valid_sets().filter(|desired| {
        let mut jobs = desired.order.jobs.iter();
        jobs.any(|job| files.contains(&*job.document.file))
    });
    edited.map(|desired| &desired.id)
}
