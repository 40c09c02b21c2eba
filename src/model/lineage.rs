//! Where a commit stands in history, for reports on how it went.

use jiff::Timestamp;

use super::names::CommitId;

#[derive(Clone, Default)]
pub struct Lineage {
    /// The commit and its first parents, as far back as the earlier commit.
    pub line: Vec<CommitId>,
    /// Of the first few of `line`.
    pub headers: Vec<Header>,
}

#[derive(Clone, Default)]
pub struct Header {
    /// The first line of the commit's message.
    pub title: String,
    pub committed_at: Option<Timestamp>,
}
