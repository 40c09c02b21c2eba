//! The earlier versions of one object.

use std::sync::Arc;

use super::builds::Patience;
use super::changes::{Change, Walk};
use super::git::{Commit, Objects};
use super::parsed::{Parsed, may_hold};
use super::reader::Loader;
use super::scan::{is_manifest, scan};
use super::tree::Kind;
use super::{Error, Reader};
use crate::manifest::{Content, Document};
use crate::model::{CommitId, ObjectKey};

/// Runs of kustomize for one search.
const MOST_BUILDS: usize = 100;

/// An object, with the file or build that defines it.
type Found = (Arc<Parsed>, Arc<Document>);

impl Reader {
    /// The valid versions of an object along first parents, from that of `tip` back. It may leave
    /// out those that differ only in files that never mention one of the `words`.
    pub fn versions(
        &mut self,
        tip: &CommitId,
        key: &ObjectKey,
        words: &[Arc<str>],
        mut is_enough: impl FnMut(&CommitId, &Document) -> bool,
    ) -> Result<(), Error> {
        let loader = &mut self.loader;
        loader.parser.patience = Patience::For(vec![key.clone()]);
        let result = self.store.read(&self.listings, |objects| {
            let mut walk = Walk::from(objects, objects.find(tip)?);
            let most_builds = loader.parser.builds + MOST_BUILDS;
            let mut home: Option<Arc<Parsed>> = None;
            while loader.parser.builds <= most_builds {
                // Where the object is absent, its last file is still the likeliest place.
                if let Some((parsed, document)) =
                    find(objects, loader, &walk.commit, key, home.as_deref())?
                {
                    let is_valid = !matches!(document.content, Content::Invalid(_));
                    if is_valid && is_enough(&super::git::commit_id(walk.commit.id), &document) {
                        break;
                    }
                    parsed.seen.iter().for_each(|seen| walk.follow(&seen.path));
                    home = Some(parsed);
                }
                let Some(home) = &home else {
                    break;
                };
                if !step_to_a_change(objects, &mut walk, home, words)? {
                    break;
                }
            }
            Ok(())
        });
        self.loader.parser.release();
        self.listings.sweep();
        result
    }
}

/// False where history ends.
fn step_to_a_change(
    objects: &Objects,
    walk: &mut Walk,
    home: &Parsed,
    words: &[Arc<str>],
) -> Result<bool, Error> {
    loop {
        let Some(changes) = walk.step()? else {
            return Ok(false);
        };
        let is_input = |change: &&Change| {
            let below = |path: &str| {
                path.strip_prefix(&change.path)
                    .is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
            };
            home.seen
                .iter()
                .any(|seen| below(&seen.path) || change.ends(&seen.path))
        };
        for change in changes.iter().filter(is_input) {
            // Reading a file alone costs no more than looking for the words.
            let (Some((Kind::File, older)), true) =
                (change.older, home.is_built && is_manifest(&change.path))
            else {
                return Ok(true);
            };
            let seen = home.seen.iter().find(|seen| *seen.path == change.path);
            let newer = seen.and_then(|seen| seen.id).map(|id| objects.blob(id));
            let texts = [objects.blob(older)?, newer.transpose()?.flatten()];
            let mentions = |bytes: &Vec<u8>| {
                may_hold(bytes, words)
                    || crate::sops::may_be_encrypted(&String::from_utf8_lossy(bytes))
            };
            if texts
                .iter()
                .any(|bytes| bytes.as_ref().is_none_or(mentions))
            {
                return Ok(true);
            }
        }
    }
}

fn find(
    objects: &Objects,
    loader: &mut Loader,
    commit: &Commit,
    key: &ObjectKey,
    home: Option<&Parsed>,
) -> Result<Option<Found>, Error> {
    let tree = objects.tree(commit);
    let default_namespace = loader.parser.default_namespace.clone();
    let pick = |all: Vec<Arc<Parsed>>| {
        all.into_iter().find_map(|parsed| {
            let document = parsed.manifest.documents.iter().find(|document| {
                let namespace = document.namespace.as_deref().unwrap_or(&default_namespace);
                document.kind == key.kind
                    && document.name == *key.name
                    && namespace == &*key.namespace
            });
            Some((parsed.clone(), document?.clone()))
        })
    };
    if let Some(home) = home
        && let Some(found) =
            pick(scan(&tree, &[home.path.to_string()], &mut loader.parser, None)?.parsed)
    {
        return Ok(Some(found));
    }
    Ok(pick(
        loader
            .scan(&tree, Some(std::slice::from_ref(&key.name)))?
            .parsed,
    ))
}
