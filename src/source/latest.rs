//! One snapshot from another, where the commits between only edit plain files. A way back then costs
//! what it changes, and not a scan of the repository.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};

use git2::Oid;

use super::Error;
use super::changes::Trees;
use super::download::lock;
use super::git::{Commit, Objects, commit_id};
use super::parsed::{Parsed, Parser};
use super::tree::{Kind, Node, Sighting};
use crate::manifest::Snapshot;

/// A snapshot, with what it was made from.
#[derive(Clone)]
pub struct Reading {
    pub snapshot: Snapshot,
    /// By path.
    pub files: Arc<[Arc<Parsed>]>,
    pub signposts: Arc<[Sighting]>,
    tree: Oid,
    /// The files that have a say in more than their own objects, such as a kustomization's.
    shared: Arc<HashSet<Arc<str>>>,
}

impl Reading {
    pub fn new(
        commit: &Commit,
        snapshot: Snapshot,
        files: Arc<[Arc<Parsed>]>,
        signposts: Vec<Sighting>,
    ) -> Self {
        let others = files.iter().filter(|it| it.is_built || it.is_broken());
        let seen = others.flat_map(|it| &it.seen).chain(&signposts);
        Self {
            shared: Arc::new(seen.map(|it| it.path.clone()).collect()),
            signposts: signposts.into(),
            tree: commit.tree,
            snapshot,
            files,
        }
    }
}

/// A reader's latest reading, or that of the reader which it follows.
#[derive(Default)]
pub struct Latest {
    reading: Arc<Mutex<Option<Reading>>>,
    is_anothers: bool,
    trees: Trees,
}

impl Latest {
    pub fn follower(&self) -> Self {
        Self {
            reading: self.reading.clone(),
            is_anothers: true,
            trees: Trees::default(),
        }
    }

    pub fn set(&self, reading: &Reading) {
        if !self.is_anothers {
            *lock(&self.reading) = Some(reading.clone());
        }
    }

    /// None if it takes a scan, or parsing more than `most_files`.
    pub fn at(
        &mut self,
        objects: &Objects,
        commit: &Commit,
        parser: &mut Parser,
        most_files: usize,
    ) -> Result<Option<Reading>, Error> {
        let charts = &parser.charts;
        let is_unfinished = |it: &Arc<Parsed>| {
            it.is_built
                && (it.manifest.documents.is_empty()
                    || it.is_stale(charts)
                    || !charts.downloads.agrees_with(&it.manifest.downloads))
        };
        let latest = lock(&self.reading).clone();
        let Some(latest) = latest.filter(|it| !it.files.iter().any(is_unfinished)) else {
            return Ok(None);
        };
        let edited = self.trees.edited(objects, latest.tree, commit.tree);
        let is_own = |(path, _): &(String, Oid)| !latest.shared.contains(&**path);
        let Some(edited) = edited.filter(|all| all.len() <= most_files && all.iter().all(is_own))
        else {
            return Ok(None);
        };
        let (tree, mut files, mut places) =
            (objects.tree(commit), latest.files.to_vec(), Vec::new());
        for (path, id) in edited {
            // Any other file is one that nothing reads, such as another cluster's.
            let Ok(place) = files.binary_search_by(|it| (*it.path).cmp(&path)) else {
                continue;
            };
            let old = &latest.files[place];
            let file = Node {
                path: old.path.clone(),
                kind: Kind::File,
                id: Some(id),
            };
            if let Some(new) = parser.file(&tree, &file, &old.manifest.folder, None)? {
                files[place] = new;
                places.push(place);
            }
        }
        let pairs =
            (places.into_iter()).map(|it| (&latest.files[it].manifest, &files[it].manifest));
        let snapshot = (latest.snapshot).with_edits(commit_id(commit.id), &Vec::from_iter(pairs));
        Ok(snapshot.map(|snapshot| Reading {
            snapshot,
            files: files.into(),
            tree: commit.tree,
            ..latest
        }))
    }
}
