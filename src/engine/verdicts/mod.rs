//! Decides how each commit went. A commit answers for what it changed, until that is healthy
//! for the first time; whatever else is stalled is only a warning to it.

mod blame;
mod changes;
mod judge;
mod source;
mod subject;

use std::time::Duration;

use super::commits::Commits;
use super::journal::{CommitState, Journal, Notes, Outcome};
use super::{Effect, Notification, Outbox};
use crate::model::{CommitId, Tick};
use crate::plan::base::{Obstacle, Wait};
pub use changes::Changes;
use judge::Judge;
use source::SourceTrouble;
pub use subject::Evidence;

/// A review takes a few microseconds for each pending subject. With this rest after it, reviews take
/// a small part of the agent's time, however many sets are under way.
const REST_PER_SUBJECT: Duration = Duration::from_micros(100);
const LONGEST_REST: Duration = Duration::from_secs(1);
/// A commit that has stalled costs at most one write in this time, until it serves.
const UPDATE_PAUSE: Duration = Duration::from_secs(5);
/// A commit that serves within this time costs no write to say what it waits for.
const QUIET_START: Duration = Duration::from_secs(3);

/// A leader's. It is lost with the term, and the next leader rebuilds it from the journal and Git.
#[derive(Default)]
pub struct Verdicts {
    /// A report or the journal may have changed since the last review.
    pub is_stale: bool,
    /// A review has been put off.
    pub is_behind: bool,
    pub changes: Changes,
    source: SourceTrouble,
    /// The journal as it was last stored.
    stored: Option<Journal>,
    rests_until: Tick,
    tip: Option<CommitId>,
    /// `QUIET_START` after `tip` was first reviewed.
    quiet_until: Tick,
    /// When the outcome of a stalled commit may be written again, and whether one waits for that.
    next_update: (Tick, bool),
}

impl Verdicts {
    pub fn times(&self) -> impl Iterator<Item = Tick> {
        let (update, is_awaited) = self.next_update;
        let review = (self.is_behind.then_some(self.rests_until)).or(is_awaited.then_some(update));
        self.source.times().chain(review)
    }

    /// Returns the journal, if a commit has stalled or has come to serve, or if what stays or is
    /// not healthy has changed.
    pub fn review(
        &mut self,
        commits: &Commits,
        evidence: Evidence,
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
        if !self.is_stale
            || !evidence.known.can_plan()
            || !evidence.known.catalog.snapshot.is_whole()
        {
            return wanted;
        }
        if self.tip.as_ref() != journal.history.first() {
            let has_stalls = !(journal.unhealthy.is_empty() && journal.leftovers.is_empty())
                || (journal.outcomes.iter()).any(|it| it.is_open() && !it.problems.is_empty());
            let is_inherited = self.tip.is_none() && has_stalls;
            self.next_update.0 = match is_inherited {
                true => now + super::INHERITED_STALL,
                false => update.min(now + UPDATE_PAUSE),
            };
            self.tip = journal.history.first().cloned();
            self.quiet_until = now + QUIET_START;
        }
        let update = self.next_update.0;
        // To read Git again takes a core that a way back can use.
        let may_ask = !evidence.units.has_way_back();
        let has_removals = std::cell::LazyCell::new(|| evidence.known.leaving().next().is_some());
        let is_needed = |it: &Outcome| {
            let catalog = &evidence.known.catalog;
            it.is_open()
                || !(catalog.after.is_empty() && catalog.places.is_empty())
                || *has_removals
        };
        let is_told = self.changes.follow(journal, is_needed, may_ask, out);
        let open = || {
            journal
                .outcomes
                .iter()
                .enumerate()
                .filter(|(_, it)| it.is_open())
        };
        self.is_behind = is_told && now < self.rests_until;
        if !is_told || self.is_behind {
            return wanted;
        }
        (self.next_update.1, self.is_stale) = (false, false);
        let mut judge = Judge {
            journal,
            changes: &mut self.changes,
            evidence,
        };
        open().for_each(|(_, outcome)| judge.settle(outcome));
        for (place, old) in open() {
            match judge.judge(old) {
                Some(new)
                    if !old.problems.is_empty()
                        && new.is_open()
                        && new.has_stalled == old.has_stalled
                        && now < update =>
                {
                    self.next_update.1 = true
                }
                Some(new) => wanted.get_or_insert_with(|| journal.clone()).outcomes[place] = new,
                None => {}
            }
        }
        match leftovers(evidence).filter(|new| !new.has_same_causes(&journal.leftovers)) {
            Some(_) if wanted.is_none() && now < update => self.next_update.1 = true,
            Some(new) => wanted.get_or_insert_with(|| journal.clone()).leftovers = new,
            None => {}
        }
        let latest = wanted.as_ref().unwrap_or(journal);
        let is_early = now < self.quiet_until;
        match (judge.unhealthy(latest)).filter(|new| *new != journal.unhealthy) {
            Some(new) if wanted.is_none() && (now < update || (is_early && !new.is_empty())) => {
                self.next_update = (self.quiet_until.max(update), true)
            }
            Some(new) => wanted.get_or_insert_with(|| journal.clone()).unhealthy = new,
            None => {}
        }
        if wanted.is_some() {
            self.next_update.0 = now + UPDATE_PAUSE;
        }
        self.rests_until =
            now + LONGEST_REST.min(REST_PER_SUBJECT * self.changes.open_count() as u32);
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

/// What `status` and `wait` say of the objects that stay. What is about to go is not worth a write.
/// None while a plan may be about to change it.
fn leftovers(Evidence { reports, units, .. }: Evidence) -> Option<Notes> {
    let waits = |wait: &Wait| !matches!(wait, Wait::Pruning | Wait::Stays(Obstacle::Drain));
    let staying = reports.remaining().filter(|(_, it)| waits(&it.wait));
    let notes = staying.map(|(key, it)| subject::of_leftover(key, it));
    (!units.is_being_written(&super::Unit::Leftovers)).then(|| notes.collect())
}
