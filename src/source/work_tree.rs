//! Where a checkout's files differ from what Git would commit, though nobody has touched them.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use git2::{FileMode, Oid, Repository};
use ignore::gitignore::GitignoreBuilder;

use super::git::{Listings, Objects};
use super::tree::{Kind, Node, Tree, ancestors, split};
use super::{Error, refs};

pub struct WorkTree {
    repository: Repository,
    /// None before the first commit.
    pub head: Option<Oid>,
    /// On disk they look like folders, but the agent will not see their files.
    pub submodules: BTreeSet<String>,
    /// The links that are on disk as files with their target, for `core.symlinks` is off.
    pub links_as_files: BTreeSet<Arc<str>>,
    /// What a sparse checkout leaves out, with the folders above it, by folder and name.
    left_out: BTreeMap<String, BTreeMap<String, Node>>,
}

impl WorkTree {
    pub fn of(repository: Repository) -> Result<Self, Error> {
        let head = refs::resolve(&repository, "HEAD").map_err(unreadable)?;
        // `tracked` and `as_committed` make objects, and those must not reach the disk.
        let in_memory = repository
            .odb()
            .and_then(|it| it.add_new_mempack_backend(i32::MAX).map(drop));
        let config = in_memory.and(repository.config()).map_err(unreadable)?;
        let is_sparse = config.get_bool("core.sparseCheckout") == Ok(true);
        let has_links = config.get_bool("core.symlinks") != Ok(false);
        let files = match head {
            Some(head) if is_sparse || !has_links => tracked(&repository, head)?,
            _ => Vec::new(),
        };
        let links = files
            .iter()
            .filter(|it| !has_links && it.kind == Kind::Link);
        Ok(Self {
            submodules: submodules(&repository),
            links_as_files: links.map(|it| it.path.clone()).collect(),
            left_out: match is_sparse {
                true => left_out(&repository, files).map_err(unreadable)?,
                false => BTreeMap::new(),
            },
            head,
            repository,
        })
    }

    pub fn leaves_out(&self, path: &str) -> bool {
        let (folder, name) = split(path);
        self.left_out_of(folder)
            .is_some_and(|it| it.contains_key(name))
    }

    /// By name.
    pub fn left_out_of(&self, folder: &str) -> Option<&BTreeMap<String, Node>> {
        self.left_out.get(folder)
    }

    pub fn blob(&self, id: Oid) -> Result<Option<Vec<u8>>, Error> {
        Objects::new(&self.repository, &Listings::default())?.blob(id)
    }

    /// The file after Git's own conversions: of line ends, and of `$Id$`. None if they do not apply.
    pub fn as_committed(&self, file: &Path, on_disk: &[u8]) -> Option<Vec<u8>> {
        let text = String::from_utf8_lossy(on_disk);
        let id = (text.contains('\r') || text.contains("$Id:"))
            .then(|| self.repository.blob_path(file).ok())??;
        Some(self.repository.find_blob(id).ok()?.content().to_vec()).filter(|it| it != on_disk)
    }
}

/// The files of the index. libgit2 cannot read a sparse one, and for that it is those of HEAD.
fn tracked(repository: &Repository, head: Oid) -> Result<Vec<Node>, Error> {
    let listings = Listings::default();
    let objects = Objects::new(repository, &listings)?;
    let mut commit = objects.commit(head)?;
    if let Ok(staged) = repository.index().and_then(|mut it| it.write_tree()) {
        commit.tree = staged;
    }
    let tree = objects.tree(&commit);
    let (mut files, mut ahead) = (Vec::new(), vec![tree.root()]);
    while let Some(node) = ahead.pop() {
        match node.kind {
            Kind::Folder => ahead.extend(tree.list(&node)?.iter().cloned()),
            _ => files.push(node),
        }
    }
    Ok(files)
}

/// A file that a partial clone has not fetched stays out.
fn left_out(
    repository: &Repository,
    files: Vec<Node>,
) -> Result<BTreeMap<String, BTreeMap<String, Node>>, git2::Error> {
    // The patterns have the form of .gitignore, and match what is checked out.
    let mut patterns = GitignoreBuilder::new("");
    patterns.add(repository.path().join("info/sparse-checkout"));
    let patterns = patterns
        .build()
        .map_err(|it| git2::Error::from_str(&it.to_string()))?;
    let (odb, mut all) = (repository.odb()?, BTreeMap::<String, BTreeMap<_, _>>::new());
    for file in files {
        let is_fetched =
            || file.kind == Kind::Submodule || file.id.is_some_and(|it| odb.exists(it));
        if patterns
            .matched_path_or_any_parents(&*file.path, false)
            .is_ignore()
            || !is_fetched()
        {
            continue;
        }
        let folders = (ancestors(&file.path).filter(|it| !it.is_empty())).map(|path| Node {
            path: path.into(),
            kind: Kind::Folder,
            id: None,
        });
        for node in folders.chain([file.clone()]) {
            let (folder, name) = split(&node.path);
            (all.entry(folder.into()).or_default()).insert(name.into(), node.clone());
        }
    }
    Ok(all)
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

pub fn unreadable(error: git2::Error) -> Error {
    let cause = format!("cannot read the checkout's history: {}", error.message());
    Error::new(
        cause,
        "use a whole clone with SHA-1 ids, and refs in files if there is no git",
    )
}
