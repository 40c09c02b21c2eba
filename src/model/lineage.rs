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

/// Its texts are short, and on one line.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Header {
    /// The first line of the commit's message.
    pub title: String,
    /// A name, without the address.
    pub author: String,
    pub committed_at: Option<Timestamp>,
    pub is_merge: bool,
    /// The commits that its message says it reverts, as `git revert` does.
    pub reverts: Vec<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Change {
    pub commit: CommitId,
    pub header: Header,
}
