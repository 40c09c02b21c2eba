//! The trailers of commit messages.

use super::{Error, Reader};
use crate::names::CommitId;

impl Reader {
    /// The trailers of the first-parent commits in `since..tip`, newest commit first. Those of
    /// the tip alone if `since` is None, or is not on that line.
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
                let commit = objects.read(id, git2::ObjectType::Commit)?;
                trailers.extend(trailers_of(commit.data()).into_iter().map(|(key, value)| {
                    Trailer {
                        commit: super::git::commit_id(id),
                        key,
                        value,
                    }
                }));
            }
            Ok(trailers)
        })
    }
}

pub struct Trailer {
    pub commit: CommitId,
    pub key: String,
    pub value: String,
}

impl Trailer {
    pub fn says_yes(&self, key: &str) -> bool {
        self.key.eq_ignore_ascii_case(key) && self.value.trim().eq_ignore_ascii_case("yes")
    }
}

fn trailers_of(commit: &[u8]) -> Vec<(String, String)> {
    // A message typed into a web form has CRLF.
    let text = String::from_utf8_lossy(commit).replace(['\0', '\r'], "");
    let message = text.split_once("\n\n").map_or("", |(_, message)| message);
    let Ok(trailers) = git2::message_trailers_bytes(message) else {
        return Vec::new();
    };
    let owned = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let pairs = trailers.iter();
    pairs
        .map(|(key, value)| (owned(key), owned(value)))
        .collect()
}
