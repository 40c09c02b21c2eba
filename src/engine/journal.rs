//! How the recent commits went: the part of the agent's state that `wait`, `status` and
//! notifications rest on. A stored format.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

pub use super::notes::{Note, Notes};
use crate::model::{CommitId, Lineage, Timestamp, plain, text};

// Whatever the text, these limits keep the journal within a ConfigMap's 1 MiB. Beyond that, no
// further commit could be recorded.
pub const HISTORY_LIMIT: usize = 200;
const OUTCOME_LIMIT: usize = 30;
/// Of one fetch. Those further back share the outcome of the oldest of these.
pub const MOST_OUTCOMES_AT_ONCE: usize = 20;
/// Older commits that serve are known only by `history`.
const SERVING_LIMIT: usize = 5;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Journal {
    /// The recorded commit and its first parents, newest first.
    pub history: Vec<CommitId>,
    /// Of the commits that were recorded, newest first.
    pub outcomes: Vec<Outcome>,
    /// A tip that could not be read, and so was not recorded.
    pub refused: Option<Outcome>,
    /// Why fetches have been failing.
    pub fetch_error: Option<String>,
    /// The plain objects that have left Git and are still there, each with what holds it.
    pub leftovers: Notes,
    /// The plain objects that have stalled, or that a commit waits for, each with what it lacks.
    pub unhealthy: Notes,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum CommitState {
    #[default]
    Pending,
    Stalled,
    /// Final: what goes wrong later is not the commit's doing.
    Serving,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Outcome {
    pub commit: CommitId,
    /// The commit recorded before. Those between the two share this outcome.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub after: Option<CommitId>,
    #[serde(default)]
    pub title: String,
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub author: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_merge: bool,
    /// The commit whose message says that it reverts this one, unless that is reverted too.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub reverted_by: Option<CommitId>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<Timestamp>,
    /// Only without `after`. What was in the cluster by then, and is not in the commit, it has removed.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recorded_at: Option<Timestamp>,
    pub state: CommitState,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_stalled: bool,
    /// The newest commit of the fetch that brought it, unless that is this one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub fetched_with: Option<CommitId>,
    /// It is stalled for good: `overtaken_by` took its change back before it had served.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub is_withdrawn: bool,
    /// It is pending, and `problems` are the fault of this other commit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub held_by: Option<CommitId>,
    /// A later commit changed the same thing before this one served.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub overtaken_by: Option<CommitId>,
    /// Why it is stalled.
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub problems: Notes,
    /// What is amiss without being the commit's fault, or without keeping it from serving.
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub warnings: Notes,
    /// The sets that it changed, once it serves.
    #[serde(default, skip_serializing_if = "Notes::is_empty")]
    pub changes: Notes,
}

impl Outcome {
    pub fn pending(commit: &CommitId) -> Self {
        Self {
            commit: commit.clone(),
            after: None,
            title: String::new(),
            author: String::new(),
            is_merge: false,
            reverted_by: None,
            committed_at: None,
            recorded_at: None,
            state: CommitState::Pending,
            has_stalled: false,
            fetched_with: None,
            is_withdrawn: false,
            held_by: None,
            overtaken_by: None,
            problems: Notes::default(),
            warnings: Notes::default(),
            changes: Notes::default(),
        }
    }

    pub fn refused(commit: &CommitId, why: &str) -> Self {
        Self {
            state: CommitState::Stalled,
            has_stalled: true,
            problems: Notes::from_iter([Note::new(&"repository", "Unreadable", why)]),
            ..Self::pending(commit)
        }
    }

    pub fn serves(&self) -> bool {
        self.state == CommitState::Serving
    }

    /// Its state may still change.
    pub fn is_open(&self) -> bool {
        !self.serves() && !self.is_withdrawn
    }

    /// The way out of its failure: that of one of its problems, or else its revert.
    pub fn command(&self) -> Option<String> {
        let first = self.problems.items.first().filter(|_| self.is_open())?;
        // Without `after`, there may be nothing before it to go back to.
        let is_to_blame = self.after.is_some() && self.held_by.is_none();
        // What waits for another's fix is no reason to revert all that came with it.
        let is_in_git = ![
            "Suspended",
            "Overridden",
            "UnknownOverride",
            "Pruning",
            "DependencyStalled",
        ]
        .contains(&&*first.reason);
        let mainline = if self.is_merge { " -m 1" } else { "" };
        let revert = || {
            format!(
                "git revert{mainline} {}",
                self.commit.as_str().get(..12).unwrap_or_default()
            )
        };
        (self.problems.items.iter().find_map(|it| it.command.clone()))
            .or_else(|| (is_to_blame && is_in_git).then(revert))
    }

    /// Its problems, and then the way out.
    pub fn failure_lines(&self) -> impl Iterator<Item = String> {
        self.problems
            .lines()
            .chain(self.command().as_deref().map(way_out))
    }

    /// One line, such as `3fa9c2d1 serves`.
    pub fn headline(&self) -> String {
        let commit = self.commit.short();
        plain(&match (self.state, &self.overtaken_by) {
            (CommitState::Pending, _) => match &self.held_by {
                Some(other) => format!("{commit} waits for {}, which has stalled", other.short()),
                None => format!("{commit} is rolling out"),
            },
            (CommitState::Stalled, Some(later)) if self.is_withdrawn => {
                format!(
                    "{commit} never served, and {} has taken its place",
                    later.short()
                )
            }
            (CommitState::Stalled, _) => format!("{commit} has stalled"),
            (CommitState::Serving, None) => format!("{commit} serves"),
            (CommitState::Serving, Some(later)) => {
                format!("{commit} was overtaken by {}, which serves", later.short())
            }
        })
    }
}

pub fn way_out(command: &str) -> String {
    format!("The way out: {command}")
}

impl Journal {
    /// The open commit that has failed for this set or object.
    pub fn blamed_for(&self, subject: &str) -> Option<&Outcome> {
        let mut failed = self
            .outcomes
            .iter()
            .filter(|it| it.is_open() && it.held_by.is_none());
        failed.find(|it| it.problems.items.iter().any(|note| note.subject == subject))
    }

    /// From the ConfigMap's `data`. What cannot be read counts as absent.
    pub fn read(data: &Value) -> Self {
        let outcomes: Vec<Value> =
            serde_json::from_str(text(&data["outcomes"])).unwrap_or_default();
        Self {
            history: text(&data["history"]).lines().map(CommitId::new).collect(),
            outcomes: outcomes
                .into_iter()
                .flat_map(serde_json::from_value)
                .collect(),
            refused: serde_json::from_str(text(&data["refused"])).ok(),
            leftovers: serde_json::from_str(text(&data["leftovers"])).unwrap_or_default(),
            unhealthy: serde_json::from_str(text(&data["unhealthy"])).unwrap_or_default(),
            fetch_error: data["fetchError"].as_str().map(String::from),
        }
    }

    /// Sets its keys of a merge patch.
    pub fn write(&self, data: &mut Value) {
        let history: Vec<&str> = self.history.iter().map(CommitId::as_str).collect();
        data["history"] = json!((!history.is_empty()).then(|| history.join("\n")));
        data["outcomes"] =
            json!((!self.outcomes.is_empty()).then(|| json!(self.outcomes).to_string()));
        data["refused"] = json!(self.refused.as_ref().map(|one| json!(one).to_string()));
        data["fetchError"] = json!(self.fetch_error);
        for (key, notes) in [
            ("leftovers", &self.leftovers),
            ("unhealthy", &self.unhealthy),
        ] {
            data[key] = json!((!notes.is_empty()).then(|| json!(notes).to_string()));
        }
    }

    /// Makes `commit` the newest, unless it is already. `stored` is the journal as it was last written:
    /// a verdict that is forgotten before it is written is never announced.
    pub fn begin(&mut self, commit: &CommitId, lineage: &Lineage, stored: &Self, now: Timestamp) {
        let before = self.history.first();
        if before == Some(commit) && !self.outcomes.is_empty() {
            return;
        }
        let new = lineage.line.iter().take_while(|one| Some(*one) != before);
        let new: Vec<CommitId> = new.cloned().collect();
        let after = before
            .filter(|_| (1..lineage.line.len()).contains(&new.len()))
            .cloned();
        let count = after
            .as_ref()
            .map_or(1, |_| new.len().min(MOST_OUTCOMES_AT_ONCE));
        if after.is_some() {
            self.history.splice(..0, new);
            self.history.truncate(HISTORY_LIMIT);
        } else {
            // After a force-push, the old commits say nothing about this one.
            self.history = vec![commit.clone()];
            self.history.extend(lineage.line.iter().skip(1).cloned());
            self.outcomes.clear();
        }
        let mut serving = 0;
        self.outcomes.retain(|outcome| {
            serving += usize::from(outcome.serves());
            match outcome.serves() {
                true => serving <= SERVING_LIMIT || !stored.outcomes.contains(outcome),
                false => outcome.is_open() || self.history.contains(&outcome.commit),
            }
        });
        let new = self
            .history
            .iter()
            .take(count)
            .enumerate()
            .map(|(place, one)| {
                let header = lineage.headers.get(place).cloned().unwrap_or_default();
                Outcome {
                    after: self
                        .history
                        .get(place + 1)
                        .filter(|_| place + 1 < count)
                        .or(after.as_ref())
                        .cloned(),
                    fetched_with: (place > 0).then(|| commit.clone()),
                    title: header.title,
                    author: header.author,
                    is_merge: header.is_merge,
                    committed_at: header.committed_at,
                    recorded_at: after.is_none().then_some(now),
                    ..Outcome::pending(one)
                }
            });
        self.outcomes.splice(..0, new);
        for (one, header) in self.history.iter().zip(&lineage.headers).take(count).rev() {
            let is_reverted =
                |it: &CommitId| header.reverts.iter().any(|id| it.as_str().starts_with(id));
            for outcome in &mut self.outcomes {
                outcome.reverted_by.take_if(|by| is_reverted(by));
                if is_reverted(&outcome.commit) {
                    outcome.reverted_by = Some(one.clone());
                }
            }
        }
        while self.outcomes.len() > OUTCOME_LIMIT {
            // One that is forgotten would pass for served, so the next stands for both.
            let forgotten = self.outcomes.pop().filter(|it| !it.serves());
            match self.outcomes.last_mut().zip(forgotten) {
                Some((last, forgotten)) if last.serves() => *last = forgotten,
                Some((last, forgotten)) => last.after = forgotten.after,
                None => {}
            }
        }
        self.refused = None;
    }

    /// Oldest first. A commit is news when it is recorded, when it first stalls, and when it serves.
    pub fn news_since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a Outcome> {
        let is_news = |new: &&Outcome| {
            let old = before.outcomes.iter().find(|old| old.commit == new.commit);
            match old {
                Some(old) => (old.serves(), old.has_stalled) != (new.serves(), new.has_stalled),
                // Twenty pending statuses would only delay the verdicts behind them.
                None => new.fetched_with.is_none() || new.state != CommitState::Pending,
            }
        };
        let is_new_tip = |new: &&Outcome| {
            before
                .refused
                .as_ref()
                .is_none_or(|old| old.commit != new.commit)
        };
        self.outcomes
            .iter()
            .rev()
            .filter(is_news)
            .chain(self.refused.iter().filter(is_new_tip))
    }

    /// How a commit went, by its id or the start of that. None if the agent has not come to it.
    /// `is_ancestor_of` is asked where `history` cannot tell.
    pub fn outcome_of(
        &self,
        commit: &str,
        is_ancestor_of: impl Fn(&CommitId) -> bool,
    ) -> Option<Outcome> {
        let is_it = |other: &CommitId| other.as_str().starts_with(commit);
        let place = self.history.iter().position(is_it);
        let is_part_of = |tip: &CommitId| match place {
            Some(place) => self.history[..=place].contains(tip),
            None => is_it(tip) || is_ancestor_of(tip),
        };
        let brought = |outcome: &&Outcome| {
            is_part_of(&outcome.commit) && !outcome.after.as_ref().is_some_and(is_part_of)
        };
        if let Some(outcome) = self.outcomes.iter().find(brought) {
            return Some(outcome.clone());
        }
        if self
            .outcomes
            .iter()
            .any(|outcome| outcome.after.as_ref().is_some_and(is_part_of))
        {
            return Some(Outcome {
                state: CommitState::Serving,
                ..Outcome::pending(&CommitId::new(commit))
            });
        }
        (self.refused.clone()).filter(|tip| is_it(&tip.commit) || is_ancestor_of(&tip.commit))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// `line` is one letter for each commit, newest first.
    fn begin(journal: &mut Journal, line: &str, state: CommitState) {
        let line: Vec<_> = line
            .chars()
            .map(|id| CommitId::new(&id.to_string()))
            .collect();
        let lineage = Lineage {
            line,
            ..Lineage::default()
        };
        journal.begin(
            &lineage.line[0],
            &lineage,
            &journal.clone(),
            Timestamp::UNIX_EPOCH,
        );
        journal.outcomes[0].state = state;
    }

    fn state_of(journal: &Journal, commit: &str) -> Option<CommitState> {
        journal
            .outcome_of(commit, |_| false)
            .map(|outcome| outcome.state)
    }

    #[test]
    fn each_commit_of_a_fetch_has_its_own_outcome() {
        let mut journal = Journal::default();
        begin(&mut journal, "ba", CommitState::Serving);
        begin(&mut journal, "dcb", CommitState::Stalled);
        begin(&mut journal, "ed", CommitState::Pending);

        let states = ["a", "b", "c", "d", "e", "f"].map(|id| state_of(&journal, id));

        use CommitState::*;
        assert_eq!(
            states,
            [
                Some(Serving),
                Some(Serving),
                Some(Pending),
                Some(Stalled),
                Some(Pending),
                None
            ]
        );
        let merged = journal.outcome_of("x", |tip| ["d", "e"].contains(&tip.as_str()));
        assert_eq!(merged.unwrap().commit.as_str(), "d");
    }

    #[test]
    fn the_oldest_commits_of_a_long_fetch_share_one_outcome() {
        let mut journal = Journal::default();
        begin(&mut journal, "a", CommitState::Serving);
        begin(
            &mut journal,
            &String::from_iter(('a'..='z').rev()),
            CommitState::Serving,
        );
        let shared = |commit| {
            journal
                .outcome_of(commit, |_| false)
                .unwrap()
                .commit
                .to_string()
        };
        assert_eq!(
            ["a", "b", "g", "h", "z"].map(shared),
            ["a", "g", "g", "h", "z"]
        );
    }

    #[test]
    fn a_force_push_forgets_the_commits_that_it_removes() {
        let mut journal = Journal::default();
        begin(&mut journal, "a", CommitState::Serving);
        begin(&mut journal, "ba", CommitState::Serving);
        begin(&mut journal, "a", CommitState::Pending);
        assert_eq!(state_of(&journal, "b"), None);
        assert_eq!(state_of(&journal, "a"), Some(CommitState::Pending));
    }

    #[test]
    fn it_stays_small_and_never_takes_a_stalled_commit_for_served() {
        for later in [CommitState::Serving, CommitState::Stalled] {
            let mut journal = Journal::default();
            let ids: Vec<char> = ('\u{100}'..).take(150).collect();
            begin(&mut journal, "a", CommitState::Serving);
            begin(&mut journal, "\u{100}a", CommitState::Stalled);
            for pair in ids.windows(2) {
                begin(&mut journal, &format!("{}{}", pair[1], pair[0]), later);
            }
            assert!(journal.outcomes.len() <= OUTCOME_LIMIT);
            assert_eq!(state_of(&journal, "a"), Some(CommitState::Serving));
            assert_eq!(state_of(&journal, "\u{100}"), Some(CommitState::Stalled));
            assert_eq!(state_of(&journal, "\u{101}"), Some(later));
        }
    }

    #[test]
    fn the_worst_text_fits_a_config_map() {
        for letter in ["\"", "🚀", "\u{1}"] {
            let note = |number| {
                Note::new(
                    &format!("{number}{}", letter.repeat(999)),
                    "InvalidManifest",
                    &letter.repeat(999),
                )
            };
            let notes: Notes = (0..99).map(note).collect();
            let outcome = Outcome {
                problems: notes.clone(),
                warnings: notes,
                ..Outcome::pending(&CommitId::new("a"))
            };
            let mut data = json!({});
            Journal {
                outcomes: vec![outcome; OUTCOME_LIMIT],
                ..Journal::default()
            }
            .write(&mut data);
            assert!(text(&data["outcomes"]).len() < 800_000);
        }
    }

    #[test]
    fn the_stored_form_is_read_and_written_whole() {
        let problems = json!({"count": 1, "items": [{"subject": "shop/cart", "reason": "PodsFailing", "message": "no image"}]});
        let outcome = json!({"commit": "b", "after": "a", "title": "Release v2", "committedAt": "2026-01-01T00:00:00Z",
            "state": "Stalled", "hasStalled": true, "overtakenBy": "c", "problems": problems});
        let stored = json!({"history": "b\na", "outcomes": json!([outcome]).to_string(), "refused": outcome.to_string(), "fetchError": "no route", "leftovers": problems.to_string(), "unhealthy": problems.to_string()});
        let mut written = json!({});
        Journal::read(&stored).write(&mut written);
        assert_eq!(written, stored);
    }
}
