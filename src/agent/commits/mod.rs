//! Which commit the agent acts on.
//!
//! A leader acts only on a commit that it has recorded: the tip of a fetch that began in its own
//! term, or else the commit that was recorded before. Its clone alone could be out of date.

mod record;

use std::collections::BTreeSet;
use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::git::{self, Commit, Question, Reading};
use super::rollouts::authors::Author;
use super::state::{State, Store, Stored};
use super::{Agent, Unit};
use crate::model::names::{CommitId, Kind, ObjectKey, SetId};
use crate::plan::Verb;

/// How long a new leader waits for its first fetch before it goes on at the recorded commit.
const FETCH_PATIENCE: Duration = Duration::from_secs(3);

pub struct Commits {
    store: Store,
    /// When we began to lead.
    term: Option<Instant>,
    /// Known only to a leader.
    stored: Option<Stored>,
    /// A write has failed, so the state is read again before the next.
    is_stored_in_doubt: bool,
    is_store_busy: bool,
    /// The store was asked before the term changed, so another leader may have written since.
    is_answer_late: bool,
    /// The recorded commit, which keeps a standby warm if it has never reached Git.
    spare: Option<CommitId>,
    store_retry: Option<Instant>,
    /// The tip of the last fetch that counts.
    tip: Option<CommitId>,
    unreadable_tip: Option<CommitId>,
    has_failed: bool,
    /// The last commit that the reader was asked for, and whether it turned out unreadable.
    asked: Option<(CommitId, bool)>,
    /// Read, and not yet recorded.
    candidate: Option<Commit>,
    /// The revision was recorded in this term.
    may_act: bool,
    /// The workloads that the revision may remove.
    consented: BTreeSet<ObjectKey>,
    /// A Job or a kind may have come or gone.
    is_state_outdated: bool,
}

impl Commits {
    pub fn new(store: Store) -> Self {
        Self {
            store,
            term: None,
            stored: None,
            is_stored_in_doubt: false,
            is_store_busy: false,
            is_answer_late: false,
            spare: None,
            store_retry: None,
            tip: None,
            unreadable_tip: None,
            has_failed: false,
            asked: None,
            candidate: None,
            may_act: false,
            consented: BTreeSet::new(),
            is_state_outdated: false,
        }
    }

    pub fn is_leading(&self) -> bool {
        self.term.is_some()
    }

    pub fn may_act(&self) -> bool {
        self.may_act
    }

    pub fn has_failed(&self) -> bool {
        self.has_failed
    }

    pub fn is_current(&self) -> bool {
        self.may_act
            && self.tip.is_some()
            && self.candidate.is_none()
            && !self.is_store_busy
            && !self.is_state_outdated
    }

    /// It acts on the recorded commit, and no write of the state is due or under way.
    pub fn is_at_rest(&self) -> bool {
        self.may_act && self.candidate.is_none() && !self.is_store_busy && !self.is_state_outdated
    }

    pub fn is_at_tip(&self) -> bool {
        self.tip.is_some() && self.state().is_some_and(|state| state.commit == self.tip)
    }

    pub fn unreadable_tip(&self) -> Option<&CommitId> {
        self.unreadable_tip
            .as_ref()
            .filter(|_| self.unreadable_tip == self.tip)
    }

    pub fn state(&self) -> Option<&State> {
        self.stored.as_ref().map(|stored| &stored.state)
    }

    pub fn review_state(&mut self) {
        self.is_state_outdated = true;
    }

    pub fn next_time(&self) -> Option<Instant> {
        let now = Instant::now();
        let fallback = self
            .term
            .filter(|_| !self.may_act)
            .map(|began| began + FETCH_PATIENCE);
        [self.store_retry, fallback]
            .into_iter()
            .flatten()
            .filter(|time| *time > now)
            .min()
    }

    /// The commit to read next, if any.
    fn target(&self, now: Instant, once: bool) -> Option<&CommitId> {
        let is_overdue = self.term.is_some_and(|began| now >= began + FETCH_PATIENCE);
        let falls_back =
            !once && !self.may_act && (self.has_failed || (is_overdue && self.tip.is_none()));
        let recorded = self
            .state()
            .and_then(|state| state.commit.as_ref())
            .filter(|_| falls_back);
        recorded
            .or(self.tip.as_ref())
            .or(self.spare.as_ref())
            .filter(|_| self.term.is_none() || self.stored.is_some())
    }
}

impl Agent {
    pub(super) fn begin_term(&mut self) {
        self.end_term();
        self.leadership.enter_term();
        self.commits.term = Some(Instant::now());
        (self.commits.tip, self.commits.spare) = (None, None);
        self.git.waker.fetch();
    }

    pub(super) fn end_term(&mut self) {
        let commits = &mut self.commits;
        commits.is_answer_late = commits.is_store_busy;
        (
            commits.term,
            commits.stored,
            commits.asked,
            commits.candidate,
        ) = (None, None, None, None);
        commits.may_act = false;
        self.live.end_term();
        self.ledger = Default::default();
        self.board.set_error("key", None);
    }

    pub(super) fn follow_commits(&mut self, now: Instant) {
        let commits = &mut self.commits;
        let may_use_store = commits.is_leading()
            && !commits.is_store_busy
            && commits.store_retry.is_none_or(|time| time <= now);
        if may_use_store && (commits.stored.is_none() || commits.is_stored_in_doubt) {
            commits.is_store_busy = true;
            return commits.store.read();
        }
        let target = commits.target(now, self.options.once).cloned();
        if let Some(commit) = target.filter(|commit| {
            commits
                .asked
                .as_ref()
                .is_none_or(|(asked, _)| asked != commit)
        }) {
            commits.asked = Some((commit.clone(), false));
            self.git.read(Reading {
                commit,
                since: commits.state().and_then(|state| state.commit.clone()),
            });
        }
        if !commits.is_leading() {
            if let Some(commit) = commits.candidate.take() {
                self.adopt(&commit);
            }
        } else if may_use_store
            && self.kinds.can_plan_sets()
            && (commits.candidate.is_some() || (commits.may_act && commits.is_state_outdated))
            && self.can_count_workloads()
        {
            self.record();
        }
    }

    pub(super) fn hear_git(&mut self, message: git::Message) {
        match message {
            git::Message::Fetched { began, tip } => self.hear_fetch(began, tip),
            git::Message::Read { reading, result } => self.hear_reading(&reading, result),
            git::Message::Recalled { tip, .. }
            | git::Message::Renewal {
                asked: git::Renewal { tip, .. },
                ..
            } if Some(&tip) != self.revision.snapshot.commit.as_ref() => {}
            git::Message::Recalled {
                asker: Some(set),
                answers,
                ..
            } => {
                let unit = Unit::Set(set);
                let answers = answers
                    .into_iter()
                    .map(|(wanted, answer)| (wanted.name, answer));
                self.work
                    .entry(unit.clone())
                    .or_default()
                    .recalled
                    .extend(answers);
                self.touch(unit);
            }
            git::Message::Renewal { asked, is_revert } => {
                let unit = Unit::Manifest(asked.secret.clone());
                let work = self.work.entry(unit.clone()).or_default();
                match is_revert {
                    Ok(is_revert) => work.is_revert = Some(is_revert),
                    Err(why) => {
                        work.asked.clear();
                        work.refused.insert((asked.secret, Verb::Read), why);
                        work.retry_later();
                    }
                }
                self.touch(unit);
            }
            git::Message::Recalled { answers, .. } => {
                let changed = self.revision.answer(answers, &self.options.settings);
                self.want_kinds();
                changed
                    .into_iter()
                    .for_each(|set| self.renew(Unit::Set(set)));
                self.touch(Unit::Leftovers);
            }
        }
    }

    fn hear_fetch(&mut self, began: Instant, tip: Result<CommitId, String>) {
        let commits = &mut self.commits;
        self.board.set_error("fetch", tip.as_ref().err().cloned());
        let Ok(tip) = tip else {
            commits.has_failed = true;
            if commits.is_leading() {
                self.stand_aside_if_stuck();
            } else if self.revision.snapshot.commit.is_none() && !commits.is_store_busy {
                commits.is_store_busy = true;
                commits.store.read();
            }
            return;
        };
        // A standby that reaches Git has no more need of the state.
        if !commits.is_leading() {
            self.board.set_error("state", None);
            self.board.set_error("recorded commit", None);
        }
        self.board
            .update(|view| view.fetched_at = Some(Timestamp::now()));
        if commits.term.is_none_or(|term| began >= term) {
            // What could not be read gets another try: the cache may have been rebuilt.
            commits.asked.take_if(|(_, is_unreadable)| *is_unreadable);
            (commits.tip, commits.has_failed) = (Some(tip.clone()), false);
        }
        if self.revision.snapshot.commit.as_ref() == Some(&tip) {
            self.git.ask(Question {
                tip,
                wanted: self.revision.failed_questions(),
                asker: None,
            });
        }
    }

    fn hear_reading(&mut self, reading: &Reading, result: Result<Commit, String>) {
        let commits = &mut self.commits;
        let Some((_, is_unreadable)) = commits
            .asked
            .as_mut()
            .filter(|(asked, _)| *asked == reading.commit)
        else {
            return;
        };
        let is_tip = commits.tip.as_ref() == Some(&reading.commit);
        match result {
            // Its trailers count from a commit that is no longer the recorded one.
            Ok(_)
                if reading.since
                    != commits
                        .stored
                        .as_ref()
                        .and_then(|stored| stored.state.commit.clone()) =>
            {
                commits.asked = None
            }
            Ok(commit) => {
                commits.candidate = Some(commit);
                if commits.is_leading() || !is_tip {
                    self.board.set_error("recorded commit", None);
                }
                if is_tip {
                    self.board.set_error("read", None);
                }
            }
            Err(error) => {
                (*is_unreadable, commits.has_failed) = (true, true);
                if is_tip {
                    commits.unreadable_tip = Some(reading.commit.clone());
                }
                match is_tip {
                    true => self.board.set_error("read", Some(error)),
                    false => self.board.set_error(
                        "recorded commit",
                        Some(format!("changing nothing until a fetch succeeds, because this clone cannot show the recorded commit {}", reading.commit.short())),
                    ),
                }
                self.stand_aside_if_stuck();
            }
        }
    }

    /// With Git away, a standby's clone may have the recorded commit that ours lacks.
    fn stand_aside_if_stuck(&self) {
        let Commits {
            asked,
            tip,
            may_act,
            ..
        } = &self.commits;
        if !may_act && tip.is_none() && matches!(asked, Some((_, true))) {
            self.leadership.stand_aside();
        }
    }

    fn adopt(&mut self, commit: &Commit) {
        let earlier = self.revision.snapshot.clone();
        let step = self.revision.advance(
            commit.snapshot.clone(),
            &self.options,
            &self.kinds.resources,
        );
        // A set keeps its author, and so its urgency, until a commit changes it again.
        for unit in &step.changed {
            let author = Author {
                commit: commit.id.clone(),
                is_urgent: false,
            };
            match unit {
                Unit::Set(set) if self.revision.has_set(set) => {
                    self.rollouts.authors.insert(set.clone(), author)
                }
                Unit::Set(set) => self.rollouts.authors.remove(set),
                _ => None,
            };
        }
        self.rollouts.authors.extend(commit.authors.clone());
        self.git.ask(Question {
            tip: commit.id.clone(),
            wanted: step.questions,
            asker: None,
        });
        self.show_faults();
        self.board
            .update(|view| view.commit = Some(commit.id.clone()));
        self.want_kinds();
        self.charge_edited_sets(&step.changed, &earlier);
        self.charge_takeovers(&step.changed);
        step.changed.into_iter().for_each(|unit| self.renew(unit));
        let gone = self
            .cache
            .keys(&Kind::STACK_SET, "")
            .map(SetId::from)
            .filter(|set| !self.revision.has_set(set));
        let asking = self
            .work
            .iter_mut()
            .filter_map(|(unit, work)| work.forget_history().then(|| unit.clone()));
        let again: Vec<Unit> = gone
            .map(Unit::Set)
            .chain(asking)
            .chain([Unit::Leftovers])
            .collect();
        again.into_iter().for_each(|unit| self.touch(unit));
    }

    pub(super) fn show_faults(&self) {
        self.board.update(|view| {
            let is_new = |fault: &&_| view.faults.binary_search(*fault).is_err();
            self.revision
                .faults
                .iter()
                .filter(is_new)
                .for_each(|fault| tracing::error!("{fault}"));
            view.faults.clone_from(&self.revision.faults);
        });
    }

    fn want_kinds(&mut self) {
        let recorded = self
            .commits
            .state()
            .map(|state| state.kinds.clone())
            .unwrap_or_default();
        self.kinds.want(self.revision.kinds(), recorded);
    }
}
