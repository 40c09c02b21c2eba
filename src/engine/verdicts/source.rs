//! Puts in the journal that Git cannot be fetched, or its tip cannot be read, once that has lasted.

use std::time::Duration;

use crate::engine::commits::Commits;
use crate::engine::journal::{Journal, Outcome};
use crate::engine::{Effect, Outbox};
use crate::model::{CommitId, Tick, clip, plain};

/// A fetch or a reading that fails for less than this is not worth a write, or a failed commit.
const GRACE: Duration = Duration::from_secs(15);
/// Between tries of an unreadable tip within its grace, which may be shorter than `--interval`.
const READING_PAUSE: Duration = Duration::from_secs(4);

#[derive(Default)]
pub struct SourceTrouble {
    /// When the grace of failing fetches ends.
    fetch: Option<Tick>,
    /// The tip that cannot be read, and when its grace ends.
    unreadable: Option<(CommitId, Tick)>,
    next_reading: Option<Tick>,
}

impl SourceTrouble {
    pub fn times(&self) -> impl Iterator<Item = Tick> {
        let unreadable = self.unreadable.as_ref().map(|(_, end)| *end);
        [self.fetch, unreadable, self.next_reading]
            .into_iter()
            .flatten()
    }

    /// Returns the journal, if it is to change.
    pub fn review(
        &mut self,
        journal: &Journal,
        commits: &Commits,
        now: Tick,
        out: &mut Outbox,
    ) -> Option<Journal> {
        let mut wanted = None::<Journal>;
        let (unreadable, earlier) = (commits.unreadable_tip(), self.unreadable.take());
        self.unreadable = unreadable.map(|(tip, _)| {
            (earlier.filter(|(commit, _)| commit == tip))
                .unwrap_or_else(|| (tip.clone(), now + GRACE))
        });
        let is_in_grace = self.unreadable.as_ref().is_some_and(|(_, end)| now < *end);
        if self.next_reading.take_if(|time| *time <= now).is_some() {
            // A fetch mends a damaged clone, and has the tip read again.
            out.effects.push(Effect::Fetch);
        }
        self.next_reading = is_in_grace.then(|| self.next_reading.unwrap_or(now + READING_PAUSE));
        let refused = unreadable.filter(|_| !is_in_grace);
        if refused.map(|(tip, _)| tip) != journal.refused.as_ref().map(|it| &it.commit)
            && (refused.is_some() || commits.is_at_tip())
        {
            wanted.insert(journal.clone()).refused =
                refused.map(|(tip, why)| Outcome::refused(tip, why));
        }
        let error = commits.fetch_error.as_ref();
        self.fetch = error.map(|_| self.fetch.unwrap_or(now + GRACE));
        let is_news = match journal.fetch_error {
            Some(_) => error.is_none() && commits.is_at_tip(),
            None => self.fetch.is_some_and(|end| now >= end),
        };
        if is_news {
            wanted.get_or_insert_with(|| journal.clone()).fetch_error =
                error.map(|error| clip(&plain(error), 1000));
        }
        wanted
    }
}
