//! Snapshots and history of one repository, for one thread.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use git2::Oid;

use super::answers::{Answers, Memory};
use super::builds::Patience;
use super::git::{self, Commit, Listings, Objects};
use super::kustomize::Taken;
use super::latest::{Latest, Reading};
use super::parsed::{Parsed, Parser, Shared};
use super::past::Pasts;
use super::recall::{Reach, recall};
use super::scan::{Scan, scan};
use super::tree::{Tree, clean};
use super::{Error, Layout};
use crate::manifest::{Part, Snapshot};
use crate::model::CommitId;
use crate::release::{Recalled, Wanted};

/// To parse more would cost more than a scan that only skims them.
const MOST_EDITED_FILES: usize = 64;

/// What a `Remote` and all its readers have in common.
#[derive(Clone)]
pub struct Store {
    pub git_dir: PathBuf,
    pub parsed: Shared,
    /// Set by a reader that meets a missing or corrupt object.
    pub damaged: Arc<AtomicBool>,
}

impl Store {
    pub fn at(git_dir: PathBuf) -> Self {
        Self {
            git_dir,
            parsed: Shared::default(),
            damaged: Arc::default(),
        }
    }

    /// Each call opens the repository anew, so that a cache can be repacked or rebuilt.
    pub fn read<T>(
        &self,
        listings: &Listings,
        work: impl FnOnce(&Objects) -> Result<T, Error>,
    ) -> Result<T, Error> {
        let repository = git::open(&self.git_dir)?;
        let result = Objects::new(&repository, listings).and_then(|objects| work(&objects));
        if result.as_ref().is_err_and(Error::is_damage) {
            self.damaged.store(true, Ordering::Relaxed);
        }
        result
    }
}

/// Turns trees into snapshots, by one layout.
pub struct Loader {
    /// Clean, and never empty.
    pub paths: Vec<String>,
    pub parser: Parser,
    pasts: Pasts,
    pub latest: Latest,
}

impl Loader {
    pub fn new(layout: Layout, parsed: Shared) -> Result<Self, Error> {
        let mut paths: Vec<_> = layout.paths.iter().map(|path| clean(path)).collect();
        if let Some(path) = paths
            .iter()
            .find(|path| path.split('/').next() == Some(".."))
        {
            return Err(Error::new(
                format!("--path {path} leads out of the repository"),
                "give a path from the repository's root",
            ));
        }
        if paths.is_empty() {
            paths.push(String::new());
        }
        paths.sort();
        Ok(Self {
            paths,
            parser: Parser::new(parsed, layout),
            pasts: Pasts::default(),
            latest: Latest::default(),
        })
    }

    pub fn scan(&mut self, tree: &dyn Tree, names: Option<&[Arc<str>]>) -> Result<Scan, Error> {
        scan(tree, &self.paths, &mut self.parser, names)
    }

    /// `history` is where to start looking for the past of an unreadable file.
    pub fn assemble(
        &mut self,
        scan: &Scan,
        commit: Option<CommitId>,
        history: Option<(&Objects, Oid)>,
    ) -> Result<Snapshot, Error> {
        self.pasts.learn(&scan.parsed, history, &mut self.parser)?;
        // A broken overlay no longer says which base it takes in, but its past does.
        let mut taken = Taken::default();
        let pasts = scan.parsed.iter().flat_map(|parsed| self.pasts.of(parsed));
        pasts
            .filter(|past| past.is_built)
            .for_each(|past| taken.add(&past.path, &past.seen));
        let is_own = |parsed: &&Arc<Parsed>| {
            parsed.is_broken()
                || !(taken.has_folder(&parsed.path) || taken.has_file(&parsed.path))
                || self.paths.iter().any(|path| **path == *parsed.path)
        };
        let emptied = scan
            .parsed
            .iter()
            .filter_map(|parsed| Some((&parsed.path, self.pasts.of_emptied(parsed)?)));
        let emptied: BTreeMap<_, _> = emptied.collect();
        let parts = scan.parsed.iter().filter(is_own).map(|parsed| Part {
            path: &parsed.path,
            manifest: emptied.get(&parsed.path).unwrap_or(&parsed.manifest),
            text: &parsed.text,
            past: (self.pasts.of(parsed).iter())
                .flat_map(|past| &past.manifest.documents)
                .collect(),
        });
        let parts: Vec<_> = parts.collect();
        Ok(Snapshot::build(
            commit,
            &self.parser.default_namespace,
            &parts,
        ))
    }

    /// A commit of history that differs little from the latest one. An unreadable file has another past there.
    pub fn near_latest(
        &mut self,
        objects: &Objects,
        commit: &Commit,
    ) -> Result<Option<(Scan, Snapshot)>, Error> {
        let reading = (self.latest).at(objects, commit, &mut self.parser, MOST_EDITED_FILES)?;
        Ok(reading
            .filter(|it| it.snapshot.unreadable.is_empty())
            .map(|it| {
                let scan = Scan {
                    parsed: it.files.to_vec(),
                    signposts: it.signposts.to_vec(),
                    missing: Vec::new(),
                };
                (scan, it.snapshot)
            }))
    }

    /// As `assemble`, for a snapshot that is handed out.
    pub fn finish(
        &mut self,
        scan: Scan,
        commit: Option<CommitId>,
        history: Option<(&Objects, Oid)>,
    ) -> Result<Snapshot, Error> {
        let snapshot = self.assemble(&scan, commit, history)?;
        self.parser.keep_only(scan.parsed.into());
        Ok(snapshot)
    }
}

pub struct Reader {
    pub(super) store: Store,
    pub(super) listings: Listings,
    pub(super) loader: Loader,
    memory: Memory,
    /// For snapshots.
    pub(super) patience: Patience,
}

impl Reader {
    pub(super) fn new(store: Store, layout: Layout) -> Result<Self, Error> {
        Ok(Self {
            loader: Loader::new(layout, store.parsed.clone())?,
            store,
            listings: Listings::default(),
            memory: Memory::default(),
            patience: Patience::default(),
        })
    }

    /// A file that the previous snapshot had too gives the very same `Arc<Document>`s.
    pub fn snapshot(&mut self, commit: &CommitId) -> Result<Snapshot, Error> {
        self.snapshot_if(commit, |scan| match scan.missing.first() {
            None => Ok(()),
            Some(path) => Err(Error::new(
                format!("--path {path} does not exist at commit {}", commit.short()),
                "restore it, or change --path",
            )),
        })
    }

    pub(super) fn has_charts(&self) -> bool {
        self.loader
            .parser
            .last
            .iter()
            .any(|it| it.circumstances.is_some())
    }

    /// Whether the last snapshot has a download to try again, or a chart that the cluster has changed for.
    pub(super) fn is_stale(&self) -> bool {
        self.loader
            .parser
            .last
            .iter()
            .any(|it| it.is_stale(&self.loader.parser.charts))
    }

    pub(super) fn snapshot_if(
        &mut self,
        id: &CommitId,
        check: impl FnOnce(&Scan) -> Result<(), Error>,
    ) -> Result<Snapshot, Error> {
        self.loader.parser.patience = self.patience.clone();
        let loader = &mut self.loader;
        self.store.read(&self.listings, |objects| {
            let commit = objects.find(id)?;
            let Loader { latest, parser, .. } = loader;
            if let Some(reading) = latest.at(objects, &commit, parser, usize::MAX)? {
                latest.set(&reading);
                parser.last = reading.files;
                parser.forget_recent();
                return Ok(reading.snapshot);
            }
            let mut scan = loader.scan(&objects.tree(&commit), None)?;
            check(&scan)?;
            let signposts = scan
                .missing
                .is_empty()
                .then(|| std::mem::take(&mut scan.signposts));
            let snapshot = loader.assemble(&scan, Some(id.clone()), Some((objects, commit.id)))?;
            let files: Arc<[_]> = scan.parsed.into();
            if let Some(signposts) = signposts {
                (loader.latest).set(&Reading::new(
                    &commit,
                    snapshot.clone(),
                    files.clone(),
                    signposts,
                ));
            }
            // Only now has the earlier reading let go of its files.
            loader.parser.keep_only(files);
            self.listings.sweep();
            Ok(snapshot)
        })
    }

    /// Finds each version at the last commit, from `tip` itself back along first parents, at
    /// which its set had it and was valid. Every one of `wanted` gets an answer.
    pub fn recall(&mut self, tip: &CommitId, wanted: &[Wanted]) -> Answers {
        self.recall_within(Reach::ALL, tip, wanted)
    }

    /// Each of the two readers then knows what the other has found in history.
    pub fn share_answers_with(&mut self, other: &Self) {
        self.memory = other.memory.clone();
    }

    pub fn recall_within(&mut self, reach: Reach, tip: &CommitId, wanted: &[Wanted]) -> Answers {
        let mut answers = BTreeMap::new();
        if wanted.is_empty() {
            return answers;
        }
        self.loader.parser.patience = Patience::For(wanted.iter().map(|it| it.set.key()).collect());
        let result = self.store.read(&self.listings, |objects| {
            let tip = objects.find(tip)?;
            let (loader, memory) = (&mut self.loader, &self.memory);
            recall(objects, loader, memory, reach, tip, wanted, &mut answers)
        });
        self.loader.parser.forget_recent();
        self.listings.sweep();
        if let Err(error) = result {
            for wanted in wanted {
                let failed = || Recalled::Failed(error.to_string());
                answers.entry(wanted.clone()).or_insert_with(failed);
            }
        }
        answers
    }

    /// At most `most` commits, from `tip` itself back.
    pub fn first_parents(&mut self, tip: &CommitId, most: usize) -> Result<Vec<CommitId>, Error> {
        self.store.read(&self.listings, |objects| {
            let (mut line, mut next) = (Vec::new(), Some(objects.find(tip)?));
            while let Some(commit) = next.filter(|_| line.len() < most) {
                line.push(git::commit_id(commit.id));
                next = objects.first_parent(&commit)?;
            }
            Ok(line)
        })
    }
}
