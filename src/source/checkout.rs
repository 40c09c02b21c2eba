//! A folder or a file as it is on disk, and the history of the checkout around it.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use git2::{ErrorCode, Oid, Repository};

use super::builds::Patience;
use super::disk::Disk;
use super::reader::{Reader, Store};
use super::tree::clean;
use super::work_tree::{WorkTree, unreadable};
use super::{Charts, Error, Layout, git, libgit2, refs};
use crate::manifest::{Document, Snapshot};
use crate::model::marks;
use crate::model::{Change, CommitId, ObjectKey, SetId, shell_word};
use crate::plan::rules::removal;
use crate::release::{Recalled, Wanted};

pub struct Checkout {
    /// Its root is the checkout's; without a checkout, the folder, or the file's folder.
    disk: Disk,
    pub(super) reader: Reader,
    /// Why there is a checkout whose history cannot be read.
    trouble: Option<Error>,
}

impl Checkout {
    pub fn open(path: &Path, default_namespace: &str, charts: Charts) -> Result<Self, Error> {
        libgit2::configure();
        let unread = |error| Error::io("read", path, &error);
        // A sparse checkout may leave it out.
        let absolute = std::path::absolute(path).map_err(unread)?;
        let on_disk = absolute
            .ancestors()
            .find(|it| it.exists())
            .unwrap_or(&absolute);
        let (absence, rest) = (path.metadata().err(), absolute.strip_prefix(on_disk));
        let on_disk = on_disk.canonicalize().map_err(unread)?;
        let folder = match on_disk.is_dir() {
            true => &on_disk,
            false => on_disk.parent().unwrap_or(&on_disk),
        };
        let path = PathBuf::from_iter(on_disk.iter().chain(rest.into_iter().flatten()));
        let (repository, trouble) = match Repository::discover(folder) {
            Ok(repository) => (Some(repository), None),
            Err(error) if error.code() == ErrorCode::NotFound => (None, None),
            Err(error) => (None, Some(unreadable(error))),
        };
        let around = repository.and_then(|repository| {
            let root = repository.workdir()?.canonicalize().ok()?;
            path.starts_with(&root).then_some((repository, root))
        });
        let (repository, root) = around.unzip();
        let root = root.unwrap_or_else(|| folder.to_owned());
        let inside = path.strip_prefix(&root).unwrap_or(&path);
        let layout = Layout {
            paths: vec![inside.to_string_lossy().into_owned()],
            default_namespace: default_namespace.to_owned(),
            sops_keys: crate::sops::Keys::Unneeded,
            charts: charts.into(),
        };
        let git_dir = repository.as_ref().map(|found| found.path().to_owned());
        let (work_tree, trouble) = match repository.map(WorkTree::of).transpose() {
            Ok(work_tree) => (work_tree, trouble),
            Err(error) => (None, Some(error)),
        };
        if let Some(error) = absence
            && !work_tree
                .iter()
                .any(|it| it.leaves_out(&inside.to_string_lossy()))
        {
            return Err(unread(error));
        }
        Ok(Self {
            reader: Reader::new(Store::at(git_dir.unwrap_or_default()), layout)?,
            disk: Disk {
                root,
                work_tree,
                drafts: BTreeMap::new(),
            },
            trouble,
        })
    }

    /// From now on, snapshots leave out the charts and remote bases that have nothing to do with this
    /// object, so a way back needs no registry. None takes them all in again.
    pub fn narrow_to(&mut self, key: Option<ObjectKey>) {
        self.reader.patience = key.map_or(Patience::Endless, |it| Patience::For(vec![it]));
    }

    /// The files on disk, committed or not.
    pub fn snapshot(&mut self) -> Result<Snapshot, Error> {
        let head = self.head();
        let Reader {
            store,
            listings,
            loader,
            patience,
            ..
        } = &mut self.reader;
        loader.parser.patience = patience.clone();
        let scan = loader.scan(&self.disk, None)?;
        if let Some(path) = scan.missing.first() {
            return Err(Error::new(
                format!(
                    "{} is no file or folder",
                    self.disk.root.join(path).display()
                ),
                "name a manifest, or a folder of them",
            ));
        }
        match head {
            Some(head) => store.read(listings, |objects| {
                loader.finish(scan, None, Some((objects, head)))
            }),
            None => loader.finish(scan, None, None),
        }
    }

    /// As `snapshot`, if these files had these bytes.
    pub fn snapshot_with(&mut self, drafts: &BTreeMap<String, Vec<u8>>) -> Result<Snapshot, Error> {
        self.disk.drafts = drafts
            .iter()
            .map(|(file, bytes)| (clean(file), bytes.clone()))
            .collect();
        let snapshot = self.snapshot();
        self.disk.drafts.clear();
        snapshot
    }

    /// Whether a kustomization of the checkout takes in the object's file, or the one that has built it.
    pub fn is_in_a_base(&self, document: &Document) -> bool {
        super::scan::taken(&self.disk).is_ok_and(|taken| match &document.built_by {
            Some(file) => taken.has_folder(super::tree::split(file).0),
            None => taken.has_file(&document.file),
        })
    }

    /// As `Reader::revisions`, from HEAD.
    pub fn revisions(
        &mut self,
        set: &SetId,
        is_enough: impl FnMut(Change, Snapshot) -> bool,
    ) -> Result<bool, Error> {
        match (self.head(), &self.trouble) {
            (_, Some(trouble)) => Err(trouble.clone()),
            (Some(head), _) => self.reader.revisions(&git::commit_id(head), set, is_enough),
            (None, _) => Ok(true),
        }
    }

    /// The same path at a revision such as `origin/main` or `HEAD~2`; empty if it was not there.
    pub fn snapshot_at(&mut self, rev: &str) -> Result<Snapshot, Error> {
        let repository = self.repository()?.ok_or_else(|| {
            self.trouble.clone().unwrap_or_else(|| {
                let root = self.disk.root.display();
                Error::new(
                    format!("{root} is in no Git checkout, so there is no revision {rev}"),
                    "run this in a clone of the repository",
                )
            })
        })?;
        let commit = refs::resolve(&repository, rev).map_err(|it| format!(": {}", it.message()));
        let commit = commit
            .and_then(|it| it.ok_or_else(String::new))
            .map_err(|why| {
                Error::new(
                    format!("cannot find the revision {rev}{why}"),
                    match repository.is_shallow() {
                        true => "this checkout is shallow: run `git fetch --unshallow`",
                        false => "check its spelling, and that it has been fetched",
                    },
                )
            })?;
        (self.reader).snapshot_if(&git::commit_id(commit), |_| Ok(()))
    }

    /// As `Reader::recall`, from HEAD if `from` is None. Without history, all is `Unknown`.
    pub fn recall(
        &mut self,
        from: Option<&CommitId>,
        wanted: &[Wanted],
    ) -> BTreeMap<Wanted, Recalled> {
        let tip = match (from, &self.trouble) {
            (_, Some(trouble)) => Err(trouble.clone()),
            (Some(commit), _) => Ok(Some(commit.clone())),
            (None, _) => Ok(self.head().map(git::commit_id)),
        };
        let answer = match tip {
            Ok(Some(tip)) => return self.reader.recall(&tip, wanted),
            Ok(None) => Recalled::Unknown,
            Err(error) => Recalled::Failed(error.to_string()),
        };
        (wanted.iter().map(|one| (one.clone(), answer.clone()))).collect()
    }

    /// As `Reader::versions`.
    pub fn versions(
        &mut self,
        from: &CommitId,
        key: &ObjectKey,
        words: &[Arc<str>],
        is_enough: impl FnMut(&CommitId, &Document) -> bool,
    ) -> Result<(), Error> {
        self.reader.versions(from, key, words, is_enough)
    }

    /// The workloads at the newest commit after `base` that has the trailer which allows pruning.
    pub fn workloads_at_consent(
        &mut self,
        base: &CommitId,
    ) -> Result<Option<BTreeSet<ObjectKey>>, Error> {
        let Some(head) = self.head().map(git::commit_id).filter(|head| head != base) else {
            return Ok(None);
        };
        let trailers = self.reader.trailers(&head, Some(base))?;
        let consent = trailers.iter().find(|it| it.says_yes(marks::PRUNE_TRAILER));
        let snapshot = consent.map(|it| self.reader.snapshot_if(&it.commit, |_| Ok(())));
        Ok(snapshot.transpose()?.as_ref().map(removal::workloads))
    }

    /// Whether HEAD is `commit` or descends from it. A shallow checkout cannot tell, and says yes.
    pub fn head_contains(&self, commit: &CommitId) -> Result<bool, Error> {
        let (Some(repository), Some(head)) = (self.repository()?, self.head()) else {
            return Ok(false);
        };
        let contains = |commit| Ok(head == commit || repository.graph_descendant_of(head, commit)?);
        Ok(repository.is_shallow()
            || (Oid::from_str(commit.as_str()).and_then(contains))
                .map_err(|error| Error::damaged("HEAD", error.message()))?)
    }

    /// An error for a file that is not on disk as Git has it.
    pub fn check_editable(&self, file: &str) -> Result<(), Error> {
        let file = clean(file);
        if self.disk.leaves_out(&file) {
            let folder = shell_word(super::tree::split(&file).0);
            let remedy = format!("run `git sparse-checkout add {folder}` at the checkout's root");
            return Err(Error::new(
                format!("this sparse checkout leaves out {file}"),
                remedy,
            ));
        }
        if self.disk.is_link_as_file(&file) {
            let cause = format!("{file} is a link, and this clone has `core.symlinks` off");
            return Err(Error::new(cause, "give --path the file that it leads to"));
        }
        Ok(())
    }

    /// Where the `file` of a `Fault` or a `Document` is on disk.
    pub fn disk_path(&self, file: &str) -> PathBuf {
        self.disk.root.join(clean(file))
    }

    fn repository(&self) -> Result<Option<Repository>, Error> {
        let open = || git::open(&self.reader.store.git_dir);
        self.disk.work_tree.is_some().then(open).transpose()
    }

    /// None outside a checkout, and before the first commit.
    fn head(&self) -> Option<Oid> {
        self.disk.work_tree.as_ref()?.head
    }
}
