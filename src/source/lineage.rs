//! Where a commit stands in history, for reports on how it went.

use std::collections::BTreeSet;
use std::path::Path;

use git2::{Oid, Repository};

use super::{Error, Reader, git};
use crate::model::{CommitId, Lineage, Timestamp};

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
            let repository = objects.repository;
            let details = repository.find_commit(tip.id).ok();
            let title = details.as_ref().and_then(git2::Commit::summary_bytes);
            let files = (earlier.as_ref())
                .and_then(|earlier| differing(repository, earlier.tree, tip.tree).ok());
            let end = earlier.map(|earlier| earlier.id);
            let line = std::iter::successors(Some(tip), |commit| {
                (Some(commit.id) != end).then(|| objects.first_parent(commit).ok()?)?
            });
            Ok(Lineage {
                title: String::from_utf8_lossy(title.unwrap_or_default()).into(),
                committed_at: (details.as_ref())
                    .and_then(|commit| Timestamp::from_second(commit.time().seconds()).ok()),
                line: line.take(limit).map(|one| git::commit_id(one.id)).collect(),
                files: files.unwrap_or_default(),
            })
        })
    }
}

fn differing(repository: &Repository, old: Oid, new: Oid) -> Result<BTreeSet<String>, git2::Error> {
    let mut files = BTreeSet::new();
    // libgit2's own diff reads every folder, also those that are the same.
    let mut folders = vec![(String::new(), Some(old), new)];
    while let Some((prefix, old, new)) = folders.pop() {
        let old = old.and_then(|old| repository.find_tree(old).ok());
        for entry in &repository.find_tree(new)? {
            let before = (old.as_ref()).and_then(|old| old.get_name_bytes(entry.name_bytes()));
            let before = before.map(|before| before.id());
            if before != Some(entry.id()) {
                let path = format!("{prefix}{}", String::from_utf8_lossy(entry.name_bytes()));
                match entry.kind() {
                    Some(git2::ObjectType::Tree) => folders.push((path + "/", before, entry.id())),
                    _ => drop(files.insert(path)),
                }
            }
        }
    }
    Ok(files)
}

/// The history of the checkout around a folder, however shallow.
pub struct LocalHistory(Repository);

impl LocalHistory {
    pub fn around(folder: &Path) -> Option<Self> {
        super::libgit2::configure();
        Repository::discover(folder).ok().map(Self)
    }

    pub fn resolve(&self, rev: &str) -> Option<CommitId> {
        let commit = self.0.revparse_single(rev).ok()?.peel_to_commit().ok()?;
        Some(git::commit_id(commit.id()))
    }

    /// False too where the checkout lacks one of the two.
    pub fn is_ancestor(&self, commit: &str, of: &CommitId) -> bool {
        let ids = Oid::from_str(of.as_str())
            .ok()
            .zip(Oid::from_str(commit).ok());
        ids.is_some_and(|(of, commit)| self.0.graph_descendant_of(of, commit) == Ok(true))
    }
}
