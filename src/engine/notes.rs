//! The lists of problems and warnings in the journal. A stored format.

use serde::{Deserialize, Serialize};

use crate::model::{clip, plain};

// With the journal's own limits, these keep it within a ConfigMap's 1 MiB.
const NOTE_LIMIT: usize = 10;
const SUBJECT_BYTES: usize = 200;
const MESSAGE_BYTES: usize = 400;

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
    /// The way out, where the subject knows one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub command: Option<String>,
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
            command: None,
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
                *listed == note
                    || (listed.message == note.message && note.message.starts_with(&note.subject))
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
        let cause = |note: &Note| {
            (
                note.subject.clone(),
                note.reason.clone(),
                note.command.clone(),
            )
        };
        self.items
            .iter()
            .map(cause)
            .eq(other.items.iter().map(cause))
    }
}
