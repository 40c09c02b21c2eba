//! Where a commit stands in history, for reports on how it went.

use std::collections::BTreeSet;

use jiff::Timestamp;

use super::names::CommitId;

#[derive(Clone, Default)]
pub struct Lineage {
    /// The first line of the commit's message.
    pub title: String,
    pub committed_at: Option<Timestamp>,
    /// The commit and its first parents, as far back as the earlier commit.
    pub line: Vec<CommitId>,
    /// The files that differ from the earlier commit's.
    pub files: BTreeSet<String>,
}
