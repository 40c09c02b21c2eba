//! Where a commit stands in history, for reports on how it went.

use std::collections::BTreeSet;
use std::path::Path;

use git2::{Oid, Repository};

use super::{Error, Reader, changes, git};
use crate::engine::journal::MOST_OUTCOMES_AT_ONCE;
use crate::model::Header;
use crate::model::{CommitId, Lineage, Timestamp, clip, plain};

impl Reader {
    /// `line` has at most `limit` commits, and ends early where history cannot be read.
    pub fn lineage(
        &self,
        tip: &CommitId,
        earlier: Option<&CommitId>,
        limit: usize,
    ) -> Result<Lineage, Error> {
        self.store.read(&self.listings, |objects| {
            let tip = objects.find(tip)?;
            let earlier = earlier.and_then(|earlier| objects.find(earlier).ok());
            let end = earlier.map(|earlier| earlier.id);
            let line = std::iter::successors(Some(tip), |commit| {
                (Some(commit.id) != end).then(|| objects.first_parent(commit).ok()?)?
            });
            let line = Vec::from_iter(line.take(limit).map(|one| one.id));
            let headers =
                (line.iter().take(MOST_OUTCOMES_AT_ONCE)).map(|id| header(objects.repository, *id));
            Ok(Lineage {
                headers: headers.collect(),
                line: line.into_iter().map(git::commit_id).collect(),
            })
        })
    }

    /// The files of `commit` that `earlier` lacks, or has with other bytes.
    pub fn edited_files(
        &self,
        commit: &CommitId,
        earlier: &CommitId,
    ) -> Result<BTreeSet<String>, Error> {
        self.store.read(&self.listings, |objects| {
            let (old, new) = (objects.find(earlier)?.tree, objects.find(commit)?.tree);
            changes::new_files(objects, old, new)
        })
    }
}

/// Empty for a commit that cannot be read.
pub fn header(repository: &Repository, id: Oid) -> Header {
    let Ok(commit) = repository.find_commit(id) else {
        return Header::default();
    };
    let short = |bytes: &[u8]| clip(&plain(&String::from_utf8_lossy(bytes)), 100);
    let message = String::from_utf8_lossy(commit.message_bytes());
    let reverted = message
        .split("This reverts commit ")
        .skip(1)
        .filter_map(|rest| {
            let id = rest.split(|c: char| !c.is_ascii_hexdigit()).next()?;
            (id.len() >= 7).then(|| id.to_owned())
        });
    Header {
        title: short(commit.summary_bytes().unwrap_or_default()),
        author: short(commit.author().name_bytes()),
        committed_at: Timestamp::from_second(commit.time().seconds()).ok(),
        is_merge: commit.parent_count() > 1,
        reverts: reverted.take(MOST_OUTCOMES_AT_ONCE).collect(),
    }
}

/// The history of the checkout around a folder, however shallow.
pub struct LocalHistory(Repository);

impl LocalHistory {
    pub fn around(folder: &Path) -> Option<Self> {
        super::libgit2::configure();
        Repository::discover(folder).ok().map(Self)
    }

    pub fn resolve(&self, rev: &str) -> Option<CommitId> {
        super::refs::resolve(&self.0, rev).ok()?.map(git::commit_id)
    }

    /// False too where the checkout lacks one of the two.
    pub fn is_ancestor(&self, commit: &str, of: &CommitId) -> bool {
        let ids = Oid::from_str(of.as_str())
            .ok()
            .zip(Oid::from_str(commit).ok());
        ids.is_some_and(|(of, commit)| self.0.graph_descendant_of(of, commit) == Ok(true))
    }
}
