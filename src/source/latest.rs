//! The next snapshot from the last one, where a commit only edits plain files. A revert then costs
//! what it changes, and not a scan of the repository.

use std::collections::HashSet;
use std::sync::Arc;

use git2::Oid;

use super::Error;
use super::changes::Trees;
use super::git::{Commit, Objects, commit_id};
use super::parsed::Parsed;
use super::reader::Loader;
use super::tree::{Kind, Node, Sighting};
use crate::manifest::Snapshot;

pub struct Latest {
    tree: Oid,
    trees: Trees,
    snapshot: Snapshot,
    /// The files that have a say in more than their own objects, such as a kustomization's.
    shared: HashSet<Arc<str>>,
}

impl Latest {
    pub fn new(
        commit: &Commit,
        snapshot: &Snapshot,
        signposts: &[Sighting],
        files: &[Arc<Parsed>],
    ) -> Self {
        let others = files.iter().filter(|it| it.is_built || it.is_broken());
        let seen = others.flat_map(|it| &it.seen).chain(signposts);
        Self {
            tree: commit.tree,
            trees: Trees::default(),
            snapshot: snapshot.clone(),
            shared: seen.map(|it| it.path.clone()).collect(),
        }
    }

    /// None if it takes a scan. `loader.parser.last` has the files of this snapshot, and then of the next.
    pub fn advance(
        &mut self,
        objects: &Objects,
        commit: &Commit,
        loader: &mut Loader,
    ) -> Result<Option<Snapshot>, Error> {
        let charts = &loader.parser.charts;
        let is_unfinished = |it: &Arc<Parsed>| {
            it.is_built
                && (it.manifest.documents.is_empty()
                    || it.is_stale(charts)
                    || !charts.downloads.agrees_with(&it.manifest.downloads))
        };
        let edited = (!loader.parser.last.iter().any(is_unfinished))
            .then(|| self.trees.edited(objects, self.tree, commit.tree));
        let is_own = |(path, _): &(String, Oid)| !self.shared.contains(&**path);
        let Some(edited) = edited.flatten().filter(|all| all.iter().all(is_own)) else {
            return Ok(None);
        };
        let (tree, mut files) = (objects.tree(commit), Vec::new());
        for (path, id) in edited {
            // Any other file is one that nothing reads, such as another cluster's.
            let Ok(place) = loader
                .parser
                .last
                .binary_search_by(|it| (*it.path).cmp(&path))
            else {
                continue;
            };
            let old = loader.parser.last[place].clone();
            let file = Node {
                path: old.path.clone(),
                kind: Kind::File,
                id: Some(id),
            };
            let new = (loader.parser).file(&tree, &file, &old.manifest.folder, None)?;
            files.extend(new.map(|new| (place, new)));
        }
        let pairs = files
            .iter()
            .map(|(place, new)| (&loader.parser.last[*place].manifest, &new.manifest));
        let Some(snapshot) =
            (self.snapshot).with_edits(commit_id(commit.id), &Vec::from_iter(pairs))
        else {
            return Ok(None);
        };
        for (place, new) in files {
            loader.parser.last[place] = new;
        }
        loader.parser.forget_recent();
        (self.tree, self.snapshot) = (commit.tree, snapshot.clone());
        Ok(Some(snapshot))
    }
}
