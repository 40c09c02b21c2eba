//! Which commit the agent acts on.
//!
//! A leader acts only on a commit that it has recorded: the tip of a fetch that began in its own
//! term, or else the commit that was recorded before. Its clone alone could be out of date.

pub mod authors;
mod record;
mod state;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

pub use state::{State, Stored};

use super::journal::Journal;
use super::known::Known;
use super::{Commit, Effect, Outbox, Range, Request};
use crate::manifest::Snapshot;
use crate::model::{Change, CommitId, Now, ObjectKey, SetId, Tick, Timestamp};
use crate::plan::base::Author;
use crate::plan::object::jobs::GoneJobs;
use crate::release::catalog::Catalog;

/// How long a new leader waits for its first fetch before it goes on at the recorded commit.
const FETCH_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Default)]
pub struct Commits {
    /// The last fetch that succeeded.
    pub fetched_at: Option<Timestamp>,
    /// When a push was announced that no fetch has brought yet.
    pub pushed_at: Option<Tick>,
    pub authors: BTreeMap<SetId, Author>,
    /// A Job or a kind may have come or gone.
    pub is_state_outdated: bool,
    pub gone_jobs: GoneJobs,
    pub fetch_error: Option<String>,
    read_error: Option<String>,
    state_error: Option<String>,
    /// Why the recorded commit cannot stand in for the tip.
    recorded_error: Option<String>,
    /// When we began to lead.
    term: Option<Tick>,
    /// Known only to a leader.
    stored: Option<Stored>,
    /// The journal as it is to be stored.
    journal: Option<Journal>,
    /// A write has failed, so the state is read again before the next.
    is_stored_in_doubt: bool,
    /// What the last write was to store, if it failed: it may have taken effect all the same.
    attempt: Option<State>,
    /// Someone has deleted or replaced the object, so it is written although our state is the same.
    must_restore: bool,
    /// What a watch has shown of the object's version, until that has been compared with ours.
    seen: Option<Option<u64>>,
    is_store_busy: bool,
    /// The store was asked before the term changed, so another leader may have written since.
    is_answer_late: bool,
    store_retry: Option<Tick>,
    /// The recorded commit, which keeps a standby warm if it has never reached Git.
    standby_commit: Option<CommitId>,
    /// The newest fetched tip. A leader ignores fetches from before its term: they could be older than
    /// the recorded commit.
    tip: Option<CommitId>,
    unreadable_tip: Option<CommitId>,
    has_failed: bool,
    /// The last commit that the reader was asked for, and whether it turned out unreadable.
    asked: Option<(CommitId, bool)>,
    is_reading: bool,
    /// A build has ended since it was asked for.
    pub is_read_outdated: bool,
    /// Read, and not yet recorded.
    candidate: Option<Commit>,
    /// The catalog's commit was recorded in this term.
    may_act: bool,
    /// The workloads that the catalog's commit may remove.
    consented: BTreeSet<ObjectKey>,
}

/// A commit that plans are now to be for.
pub struct Adoption {
    pub commit: Commit,
    /// None for a standby.
    pub recorded: Option<Recorded>,
}

pub struct Recorded {
    pub is_first_of_term: bool,
    /// The sets that this commit allows to be pruned, and the one before did not.
    pub newly_removable: Vec<SetId>,
}

impl Commits {
    pub fn is_leading(&self) -> bool {
        self.term.is_some()
    }

    pub fn may_act(&self) -> bool {
        self.may_act
    }

    pub fn has_no_commit(&self) -> bool {
        self.has_failed && !self.may_act
    }

    pub fn is_current(&self) -> bool {
        self.is_at_rest() && self.tip.is_some()
    }

    /// It acts on the recorded commit, and no write of the state is due or under way.
    pub fn is_at_rest(&self) -> bool {
        self.may_act && self.candidate.is_none() && !self.is_store_busy && !self.is_state_outdated
    }

    /// Whether a commit is being fetched, read or recorded.
    pub fn is_on_its_way(&self) -> bool {
        self.pushed_at.is_some() || self.is_reading || self.candidate.is_some()
    }

    pub fn is_at_tip(&self) -> bool {
        self.tip.is_some() && self.state().is_some_and(|state| state.commit == self.tip)
    }

    /// The tip, if it cannot be read, and why.
    pub fn unreadable_tip(&self) -> Option<(&CommitId, &String)> {
        let tip = (self.unreadable_tip.as_ref()).filter(|_| self.unreadable_tip == self.tip);
        tip.zip(self.read_error.as_ref())
    }

    pub fn state(&self) -> Option<&State> {
        self.stored.as_ref().map(|stored| &stored.state)
    }

    /// By topic.
    pub fn errors(&self) -> [(&'static str, Option<&String>); 4] {
        [
            ("fetch", self.fetch_error.as_ref()),
            ("read", self.read_error.as_ref()),
            ("state", self.state_error.as_ref()),
            ("recorded commit", self.recorded_error.as_ref()),
        ]
    }

    pub fn times(&self) -> impl Iterator<Item = Tick> {
        let fallback = self.term.filter(|_| !self.may_act);
        (self.store_retry.into_iter()).chain(fallback.map(|began| began + FETCH_PATIENCE))
    }

    /// `term` is when we began to lead; none for a standby.
    pub fn change_term(&mut self, term: Option<Tick>, out: &mut Outbox) {
        self.is_answer_late = self.is_store_busy;
        (self.term, self.may_act) = (term, false);
        (self.stored, self.journal, self.asked, self.candidate) = (None, None, None, None);
        (self.attempt, self.must_restore, self.seen) = (None, false, None);
        if term.is_some() {
            (self.tip, self.standby_commit) = (None, None);
            out.effects.push(Effect::Fetch);
        }
    }

    /// Takes the next step towards the tip: load the state, read the commit, record it.
    pub fn follow(
        &mut self,
        known: &Known,
        Now { wall, tick: now }: Now,
        out: &mut Outbox,
    ) -> Option<Adoption> {
        if let Some(seen) = self.seen.take_if(|_| !self.is_store_busy)
            && let Some(stored) = &self.stored
        {
            self.is_stored_in_doubt |=
                stored.version.as_deref().and_then(|it| it.parse().ok()) != seen;
        }
        let may_use_store = self.is_leading()
            && !self.is_store_busy
            && self.store_retry.is_none_or(|time| time <= now);
        if may_use_store && (self.stored.is_none() || self.is_stored_in_doubt) {
            self.use_store(Effect::Load, out);
            return None;
        }
        if self.is_read_outdated && !self.is_reading && self.candidate.is_none() {
            self.asked = None;
        }
        let target = self.target(now, known.config.once);
        if let Some(commit) = target
            .filter(|it| self.asked.as_ref().is_none_or(|(asked, _)| asked != *it))
            .cloned()
        {
            self.asked = Some((commit.clone(), false));
            let since = self.state().and_then(|state| state.commit.clone());
            (self.is_reading, self.is_read_outdated) = (true, false);
            out.effects.push(Effect::Read(Request {
                range: Range { commit, since },
                is_first: known.commit().is_none(),
                downloads: self
                    .state()
                    .map(|it| it.downloads.clone())
                    .unwrap_or_default(),
            }));
        }
        if !self.is_leading() {
            return self.candidate.take().map(|commit| Adoption {
                commit,
                recorded: None,
            });
        }
        let is_due = self.candidate.is_some() || (self.may_act && self.is_state_outdated);
        (may_use_store && is_due).then(|| self.record(known, wall, out))?
    }

    /// The commit to read next, if any.
    fn target(&self, now: Tick, once: bool) -> Option<&CommitId> {
        let is_overdue = self.term.is_some_and(|began| now >= began + FETCH_PATIENCE);
        let falls_back =
            !once && !self.may_act && (self.has_failed || (is_overdue && self.tip.is_none()));
        let recorded = self.state().and_then(|state| state.commit.as_ref());
        (recorded
            .filter(|_| falls_back)
            .or(self.tip.as_ref())
            .or(self.standby_commit.as_ref()))
        .filter(|_| self.term.is_none() || self.stored.is_some())
    }

    fn use_store(&mut self, effect: Effect, out: &mut Outbox) {
        self.is_store_busy = true;
        out.effects.push(effect);
    }

    pub fn on_state_seen(&mut self, version: Option<u64>) {
        self.seen = Some(version);
    }

    pub fn on_fetch(
        &mut self,
        began: Tick,
        tip: Result<CommitId, String>,
        known: &Known,
        now: Now,
        out: &mut Outbox,
    ) {
        self.pushed_at.take_if(|it| *it <= began);
        self.fetch_error = tip.as_ref().err().cloned();
        let Ok(tip) = tip else {
            self.has_failed = true;
            if self.is_leading() {
                self.stand_aside_if_stuck(out);
            } else if known.commit().is_none() && !self.is_store_busy {
                self.use_store(Effect::Load, out);
            }
            return;
        };
        // A standby that reaches Git has no more need of the state.
        if !self.is_leading() {
            (self.state_error, self.recorded_error) = (None, None);
        }
        self.fetched_at = Some(now.wall);
        if self.term.is_none_or(|term| began >= term) {
            // A commit that could not be read gets another try: the clone may have been rebuilt.
            self.asked.take_if(|(_, is_unreadable)| *is_unreadable);
            (self.tip, self.has_failed) = (Some(tip.clone()), false);
        }
        if known.commit() == Some(&tip) {
            out.recall(&tip, None, known.catalog.failed_questions());
        }
    }

    pub fn on_read(&mut self, range: &Range, result: Result<Commit, String>, out: &mut Outbox) {
        if self
            .asked
            .as_ref()
            .is_none_or(|(asked, _)| *asked != range.commit)
        {
            return;
        }
        self.is_reading = false;
        let is_tip = self.tip.as_ref() == Some(&range.commit);
        match result {
            // Its trailers count from a commit that is no longer the recorded one, so it is read again.
            Ok(_) if range.since.as_ref() != self.state().and_then(|it| it.commit.as_ref()) => {
                self.asked = None
            }
            Ok(commit) => {
                self.candidate = Some(commit);
                if self.is_leading() || !is_tip {
                    self.recorded_error = None;
                }
                self.read_error.take_if(|_| is_tip);
            }
            Err(error) => {
                (self.asked, self.has_failed) = (Some((range.commit.clone(), true)), true);
                if is_tip {
                    (self.unreadable_tip, self.read_error) =
                        (Some(range.commit.clone()), Some(error));
                } else {
                    self.recorded_error = Some(format!(
                        "changing nothing until a fetch succeeds, because this clone cannot show the recorded commit {}",
                        range.commit.short()
                    ));
                }
                self.stand_aside_if_stuck(out);
            }
        }
    }

    /// With Git away, a standby's clone may have the recorded commit that ours lacks.
    fn stand_aside_if_stuck(&self, out: &mut Outbox) {
        if !self.may_act && self.tip.is_none() && matches!(self.asked, Some((_, true))) {
            out.effects.push(Effect::StandAside);
        }
    }

    /// A set keeps its urgency until a commit changes it again, and its author until one changes its release.
    pub fn note_authors(
        &mut self,
        commit: &Commit,
        changed: &BTreeSet<SetId>,
        earlier: &Snapshot,
        catalog: &Catalog,
    ) {
        for set in changed
            .iter()
            .chain(commit.authors.keys().filter(|set| !changed.contains(set)))
        {
            let found = commit.authors.get(set);
            let mut author = found.map(|it| it.author.clone()).unwrap_or_else(|| Author {
                commit: commit.id.clone(),
                is_urgent: false,
                // To a new process everything has changed.
                change: (commit.lineage.headers.first().cloned())
                    .filter(|_| earlier.commit.is_some())
                    .map(|header| Change {
                        commit: commit.id.clone(),
                        header,
                    }),
            });
            if let Some(before) = self.authors.remove(set) {
                let kept = authors::kept(set, earlier, &catalog.snapshot);
                if kept.release && !found.is_some_and(|it| it.has_made_the_release) {
                    author.commit = before.commit;
                }
                if kept.stacks && found.is_none_or(|it| it.author.change.is_none()) {
                    author.change = before.change;
                }
            }
            self.authors
                .extend(catalog.has_set(set).then(|| (set.clone(), author)));
        }
    }
}
