//! How the recent commits went: the part of the agent's state that `wait`, `status` and
//! notifications rest on. A stored format.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::{CommitId, Lineage, Timestamp, clip, plain, text};

// Whatever the text, these limits keep the journal within a ConfigMap's 1 MiB. Beyond that, no
// further commit could be recorded.
pub const HISTORY_LIMIT: usize = 200;
const OUTCOME_LIMIT: usize = 30;
/// Older commits that serve are known only by `history`.
const SERVING_LIMIT: usize = 5;
const NOTE_LIMIT: usize = 10;
const SUBJECT_BYTES: usize = 200;
const MESSAGE_BYTES: usize = 400;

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
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub committed_at: Option<Timestamp>,
    pub state: CommitState,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_stalled: bool,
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

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Notes {
    /// With those that are not listed.
    pub count: usize,
    pub items: Vec<Note>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Note {
    /// A set as `namespace/name`, an object, a file, `pruning` or `repository`.
    pub subject: String,
    pub reason: String,
    pub message: String,
}

impl Note {
    pub fn new(subject: &impl ToString, reason: &str, message: &str) -> Self {
        let fit = |text: &str, bytes| {
            let text = plain(text);
            clip(
                &text,
                text[..text.floor_char_boundary(bytes)].chars().count(),
            )
        };
        Self {
            subject: fit(&subject.to_string(), SUBJECT_BYTES),
            reason: reason.into(),
            message: fit(message, MESSAGE_BYTES),
        }
    }

    pub fn line(&self) -> String {
        // A fault begins with its file.
        plain(&match self.message.starts_with(&self.subject) {
            true => self.message.clone(),
            false => format!("{}: {}", self.subject, self.message),
        })
    }
}

impl FromIterator<Note> for Notes {
    fn from_iter<T: IntoIterator<Item = Note>>(all: T) -> Self {
        let mut notes = Self::default();
        for note in all {
            // A broken file, and the set that it holds, say the same.
            let is_repeat = |listed: &Note| {
                listed.message == note.message && note.message.starts_with(&note.subject)
            };
            if !notes.items.iter().any(is_repeat) {
                notes.count += 1;
                notes
                    .items
                    .extend((notes.count <= NOTE_LIMIT).then_some(note));
            }
        }
        notes
    }
}

impl Notes {
    pub fn is_empty(&self) -> bool {
        self.items.is_empty()
    }

    pub fn lines(&self) -> impl Iterator<Item = String> {
        let more = self.count.saturating_sub(self.items.len());
        let more = (more > 0).then(|| format!("and {more} more"));
        self.items.iter().map(Note::line).chain(more)
    }

    /// Messages count pods and quote the kubelet, so they change while the cause stays.
    pub fn has_same_causes(&self, other: &Self) -> bool {
        let cause = |note: &Note| (note.subject.clone(), note.reason.clone());
        self.items
            .iter()
            .map(cause)
            .eq(other.items.iter().map(cause))
    }
}

impl Outcome {
    pub fn pending(commit: &CommitId) -> Self {
        Self {
            commit: commit.clone(),
            after: None,
            title: String::new(),
            committed_at: None,
            state: CommitState::Pending,
            has_stalled: false,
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

    pub fn is_open(&self) -> bool {
        self.state != CommitState::Serving
    }

    /// One line, such as `3fa9c2d1 serves`.
    pub fn headline(&self) -> String {
        let commit = self.commit.short();
        plain(&match (self.state, &self.overtaken_by) {
            (CommitState::Pending, _) => format!("{commit} is rolling out"),
            (CommitState::Stalled, _) => format!("{commit} has stalled"),
            (CommitState::Serving, None) => format!("{commit} serves"),
            (CommitState::Serving, Some(later)) => {
                format!("{commit} was overtaken by {}, which serves", later.short())
            }
        })
    }
}

impl Journal {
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
    }

    /// Makes `commit` the newest, unless it is already.
    pub fn begin(&mut self, commit: &CommitId, lineage: &Lineage) {
        let before = self.history.first();
        if before == Some(commit) && !self.outcomes.is_empty() {
            return;
        }
        let new = lineage.line.iter().take_while(|one| Some(*one) != before);
        let new: Vec<CommitId> = new.cloned().collect();
        let after = before
            .filter(|_| (1..lineage.line.len()).contains(&new.len()))
            .cloned();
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
            serving += usize::from(!outcome.is_open());
            outcome.is_open() || serving <= SERVING_LIMIT
        });
        let outcome = Outcome {
            after,
            title: clip(&plain(&lineage.title), 100),
            committed_at: lineage.committed_at,
            ..Outcome::pending(commit)
        };
        self.outcomes.insert(0, outcome);
        if self.outcomes.len() > OUTCOME_LIMIT {
            // An open one that is forgotten would pass for served, so the next stands for both.
            let forgotten = self.outcomes.pop();
            if let Some((last, forgotten)) = self.outcomes.last_mut().zip(forgotten) {
                match forgotten.is_open() {
                    true if last.is_open() => last.after = forgotten.after,
                    true => *last = forgotten,
                    false => {}
                }
            }
        }
        self.refused = None;
    }

    /// Oldest first. A commit is news when it is recorded, when it first stalls, and when it serves.
    pub fn news_since<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a Outcome> {
        let is_news = |new: &&Outcome| {
            let old = before.outcomes.iter().find(|old| old.commit == new.commit);
            old.is_none_or(|old| {
                (old.is_open(), old.has_stalled) != (new.is_open(), new.has_stalled)
            })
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
        journal.begin(&lineage.line[0], &lineage);
        journal.outcomes[0].state = state;
    }

    fn state_of(journal: &Journal, commit: &str) -> Option<CommitState> {
        journal
            .outcome_of(commit, |_| false)
            .map(|outcome| outcome.state)
    }

    #[test]
    fn a_commit_that_was_skipped_shares_the_outcome_of_the_next() {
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
                Some(Stalled),
                Some(Stalled),
                Some(Pending),
                None
            ]
        );
        let merged = journal.outcome_of("x", |tip| ["d", "e"].contains(&tip.as_str()));
        assert_eq!(merged.unwrap().commit.as_str(), "d");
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
        let stored = json!({"history": "b\na", "outcomes": json!([outcome]).to_string(), "refused": outcome.to_string(), "fetchError": "no route"});
        let mut written = json!({});
        Journal::read(&stored).write(&mut written);
        assert_eq!(written, stored);
    }
}
