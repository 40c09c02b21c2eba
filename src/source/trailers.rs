//! Lines such as `Stackpull-Prune: yes` in commit messages.

use git2::{ObjectType, Oid};

use super::git::{Commit, Objects, commit_id};
use super::{Error, Reader};
use crate::model::CommitId;

/// Of the commits that one merge brings.
const MOST_MERGED: usize = 1000;

pub struct Trailer {
    /// On the first-parent line: the merge, where a commit that it brings has the trailer.
    pub commit: CommitId,
    pub key: String,
    pub value: String,
}

impl Trailer {
    pub fn says_yes(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key) && self.value.eq_ignore_ascii_case("yes")
    }
}

impl Reader {
    /// Our trailers in `since..tip`, newest commit first. Those of the tip alone if `since` is
    /// None, or is not on its first-parent line.
    pub fn trailers(
        &mut self,
        tip: &CommitId,
        since: Option<&CommitId>,
    ) -> Result<Vec<Trailer>, Error> {
        self.store.read(&self.listings, |objects| {
            let tip = objects.find(tip)?;
            let alone = vec![tip.id];
            let since = since.and_then(|since| objects.find(since).ok());
            let mut range = Vec::new();
            let mut next = since.as_ref().and(Some(tip));
            let range = loop {
                match next {
                    Some(commit) if since.as_ref().is_some_and(|end| end.id == commit.id) => {
                        break range;
                    }
                    Some(commit) => {
                        range.push(commit.id);
                        next = objects.first_parent(&commit)?;
                    }
                    None => break alone,
                }
            };
            let mut trailers = Vec::new();
            for id in range {
                let merged = merged_by(objects, &objects.commit(id)?);
                let merged = merged.map_err(|error| Error::damaged(id, error.message()))?;
                for carrier in [id].into_iter().chain(merged) {
                    let commit = objects.read(carrier, ObjectType::Commit)?;
                    let text = String::from_utf8_lossy(commit.data());
                    let message = text.split_once("\n\n").map_or("", |(_, message)| message);
                    trailers.extend(message.lines().filter_map(trailer).map(|(key, value)| {
                        Trailer {
                            commit: commit_id(id),
                            key: key.into(),
                            value: value.into(),
                        }
                    }));
                }
            }
            Ok(trailers)
        })
    }
}

/// The commits that the first parent lacks.
fn merged_by(objects: &Objects, commit: &Commit) -> Result<Vec<Oid>, git2::Error> {
    let [first, others @ ..] = &commit.parents[..] else {
        return Ok(Vec::new());
    };
    if others.is_empty() {
        return Ok(Vec::new());
    }
    let mut walk = objects.repository.revwalk()?;
    others.iter().try_for_each(|parent| walk.push(*parent))?;
    walk.hide(*first)?;
    walk.take(MOST_MERGED).collect()
}

/// Any line counts, because a squash joins messages, and indents them or makes a list of them.
fn trailer(line: &str) -> Option<(&str, &str)> {
    let (key, value) = line
        .trim_start_matches([' ', '\t', '*', '-'])
        .split_once(':')?;
    let is_ours =
        (key.split_once('-')).is_some_and(|(tool, _)| tool.eq_ignore_ascii_case("stackpull"));
    is_ours.then(|| (key.trim(), value.trim()))
}
