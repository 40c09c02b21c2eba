//! Where a checkout's files differ from what Git would commit, though nobody has touched them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use git2::{FileMode, Oid, Repository, TreeWalkMode, TreeWalkResult};
use ignore::gitignore::Gitignore;

use super::Error;
use super::git::{Listings, Objects};
use super::tree::{Kind, Node, ancestors, split};

pub struct WorkTree {
    repository: Repository,
    /// On disk they look like folders, but the agent will not see their files.
    pub submodules: BTreeSet<String>,
    /// What a sparse checkout leaves out of HEAD, with the folders above it, by folder and name.
    left_out: BTreeMap<String, BTreeMap<String, Node>>,
}

impl WorkTree {
    pub fn of(repository: Repository, head: Option<Oid>) -> Result<Self, git2::Error> {
        // `converts_line_ends` makes blobs, and they must not reach the disk.
        repository.odb()?.add_new_mempack_backend(i32::MAX)?;
        let mut tree = Self {
            submodules: submodules(&repository),
            left_out: BTreeMap::new(),
            repository,
        };
        let is_sparse = tree.repository.config()?.get_bool("core.sparseCheckout") == Ok(true);
        if let Some(head) = head.filter(|_| is_sparse) {
            for file in files_left_out(&tree.repository, head)? {
                let folders = ancestors(&file.path)
                    .filter(|it| !it.is_empty())
                    .map(|path| Node {
                        path: path.into(),
                        kind: Kind::Folder,
                        id: None,
                    });
                for node in folders.chain([file.clone()]) {
                    let (folder, name) = split(&node.path);
                    (tree.left_out.entry(folder.into()).or_default())
                        .insert(name.into(), node.clone());
                }
            }
        }
        Ok(tree)
    }

    /// By name.
    pub fn left_out_of(&self, folder: &str) -> Option<&BTreeMap<String, Node>> {
        self.left_out.get(folder)
    }

    pub fn blob(&self, id: Oid) -> Result<Option<Vec<u8>>, Error> {
        Objects::new(&self.repository, &Listings::default())?.blob(id)
    }

    /// Whether Git commits the file with LF for CRLF, by `core.autocrlf` or by its attributes.
    pub fn converts_line_ends(&self, file: &Path) -> bool {
        let blob = (self.repository.blob_path(file)).and_then(|id| self.repository.find_blob(id));
        blob.is_ok_and(|it| !has_crlf(it.content()))
            && std::fs::read(file).is_ok_and(|it| has_crlf(&it))
    }
}

pub fn has_crlf(bytes: &[u8]) -> bool {
    bytes.windows(2).any(|it| it == b"\r\n")
}

/// By the patterns and not by the index, which libgit2 cannot read if it is sparse too. A file that a
/// partial clone has not fetched stays out.
fn files_left_out(repository: &Repository, head: Oid) -> Result<Vec<Node>, git2::Error> {
    let mut patterns = ignore::gitignore::GitignoreBuilder::new("");
    patterns.add(repository.path().join("info/sparse-checkout"));
    let patterns = patterns.build().unwrap_or_else(|_| Gitignore::empty());
    let (odb, mut files) = (repository.odb()?, Vec::new());
    (repository.find_commit(head)?.tree()?).walk(TreeWalkMode::PreOrder, |folder, entry| {
        let path = format!("{folder}{}", String::from_utf8_lossy(entry.name_bytes()));
        let kind = match entry.filemode() {
            mode if mode == i32::from(FileMode::Tree) => return TreeWalkResult::Ok,
            mode if mode == i32::from(FileMode::Commit) => Kind::Submodule,
            mode if mode == i32::from(FileMode::Link) => Kind::Link,
            _ => Kind::File,
        };
        // The patterns have the form of .gitignore, and match what is checked out.
        let is_checked_out = patterns
            .matched_path_or_any_parents(&path, false)
            .is_ignore();
        if !is_checked_out && (kind == Kind::Submodule || odb.exists(entry.id())) {
            let (path, id) = (path.into(), Some(entry.id()));
            files.push(Node { path, kind, id });
        }
        TreeWalkResult::Ok
    })?;
    Ok(files)
}

/// By the index. One that libgit2 cannot read (a sparse one) only costs this early warning.
fn submodules(repository: &Repository) -> BTreeSet<String> {
    let Ok(index) = repository.index() else {
        return BTreeSet::new();
    };
    (index
        .iter()
        .filter(|entry| entry.mode == u32::from(FileMode::Commit)))
    .map(|entry| String::from_utf8_lossy(&entry.path).into_owned())
    .collect()
}
