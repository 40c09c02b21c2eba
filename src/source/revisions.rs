//! Each state that one set and its config have had, for what depends on their whole sequence.

use std::collections::HashSet;
use std::sync::Arc;

use super::builds::Patience;
use super::changes::Walk;
use super::git::{Commit, Objects, commit_id};
use super::reader::Loader;
use super::{Error, Reader, lineage};
use crate::manifest::{Lookup, Snapshot};
use crate::model::{Change, CommitId, SetId};
use crate::release::{self, Recalled, Stack, Wanted, rollback};

/// Each costs a snapshot, and perhaps a run of kustomize.
const MOST_REVISIONS: usize = 300;

/// Newest first, each with the commit that made it. Returns whether it came to the set's first.
fn walk(
    objects: &Objects,
    loader: &mut Loader,
    tip: Commit,
    set: &SetId,
    mut is_enough: impl FnMut(Change, Snapshot) -> bool,
) -> Result<bool, Error> {
    let (mut walk, mut paths) = (Walk::from(objects, tip), HashSet::new());
    for _ in 0..MOST_REVISIONS {
        let (scan, snapshot) = match loader.near_latest(objects, &walk.commit)? {
            Some(near) => near,
            None => {
                let (scan, id) = (
                    loader.scan(&objects.tree(&walk.commit), None)?,
                    walk.commit.id,
                );
                let snapshot =
                    loader.finish(scan.clone(), Some(commit_id(id)), Some((objects, id)))?;
                (scan, snapshot)
            }
        };
        paths.extend(scan.signposts.iter().map(|seen| seen.path.clone()));
        let mut keys = vec![set.key()];
        match snapshot.lookup(&set.key()) {
            Lookup::Absent => return Ok(true),
            Lookup::Found(document) => keys.extend(release::inputs(set, document)),
            Lookup::Broken(_) => {}
        }
        let homes = scan.parsed.iter().filter(|file| {
            let mut documents = file.manifest.documents.iter();
            file.is_broken()
                || documents.any(|it| {
                    keys.iter()
                        .any(|key| it.kind == key.kind && it.name == *key.name)
                })
        });
        paths.extend(homes.flat_map(|it| &it.seen).map(|seen| seen.path.clone()));
        paths.iter().for_each(|path: &Arc<str>| walk.follow(path));
        let (made_by, is_first) = loop {
            let newer = walk.commit.id;
            let Some(changes) = walk.step()? else {
                break (newer, true);
            };
            let is_within = |path: &str, changed: &str| {
                (path.strip_prefix(changed)).is_some_and(|it| it.is_empty() || it.starts_with('/'))
            };
            if changes.iter().any(|it| {
                paths
                    .iter()
                    .any(|path| is_within(path, &it.path) || it.ends(path))
            }) {
                break (newer, false);
            }
        };
        let change = Change {
            commit: commit_id(made_by),
            header: lineage::header(objects.repository, made_by),
        };
        if is_enough(change, snapshot) || is_first {
            return Ok(is_first && !objects.ends_shallow(made_by));
        }
    }
    Ok(false)
}

/// Answers a question with `rollback`: the template that has ended it, if one has.
pub fn ending(
    objects: &Objects,
    loader: &mut Loader,
    tip: Commit,
    wanted: &Wanted,
    (from, to): (&[&Arc<Stack>], &Stack),
) -> Result<Recalled, Error> {
    let mut templates = Vec::new();
    walk(objects, loader, tip, &wanted.set, |_, snapshot| {
        let Some((template, written)) = rollback::template_of(&wanted.set, &snapshot) else {
            return false;
        };
        let has_ended_it =
            template.name.as_str() == wanted.name && rollback::ends(from, to, &template);
        let is_under_it = written == wanted.rollback;
        templates.extend(is_under_it.then(|| Arc::new(template)));
        has_ended_it || !is_under_it
    })?;
    let found = rollback::ended_by((from, to), templates.iter().rev(), &wanted.name);
    Ok(found.cloned().map_or(Recalled::Unknown, Recalled::Found))
}

impl Reader {
    /// From `tip` back. Returns whether it came to the set's first commit.
    pub fn revisions(
        &mut self,
        tip: &CommitId,
        set: &SetId,
        is_enough: impl FnMut(Change, Snapshot) -> bool,
    ) -> Result<bool, Error> {
        let loader = &mut self.loader;
        loader.parser.patience = Patience::For(vec![set.key()]);
        let result = (self.store).read(&self.listings, |objects| {
            walk(objects, loader, objects.find(tip)?, set, is_enough)
        });
        self.listings.sweep();
        result
    }
}
