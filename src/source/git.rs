//! Commits and trees, read as raw objects. libgit2's own revwalk and object cache take several
//! times the time and the memory on a long history.

use std::cell::RefCell;
use std::collections::{HashMap, HashSet, VecDeque};
use std::path::Path;
use std::sync::Arc;

use git2::{ObjectType, Odb, OdbObject, Oid, Repository, RepositoryOpenFlags};

use super::tree::{Kind, Node, Tree, join};
use super::{Error, libgit2};
use crate::model::CommitId;
use crate::yaml::MAX_FILE_BYTES;

/// Opens the repository at exactly this place.
pub fn open(path: &Path) -> Result<Repository, Error> {
    Repository::open_ext(path, RepositoryOpenFlags::NO_SEARCH, [""; 0]).map_err(|error| {
        Error::new(
            format!(
                "cannot open the Git repository {}: {}",
                path.display(),
                error.message()
            ),
            "name the top folder of a repository with SHA-1 ids, and a folder in it with --path",
        )
    })
}

pub fn commit_id(id: Oid) -> CommitId {
    CommitId::new(&id.to_string())
}

#[derive(Clone)]
pub struct Commit {
    pub id: Oid,
    pub tree: Oid,
    /// Empty at a shallow boundary too.
    pub parents: Vec<Oid>,
}

/// The last listing of each folder, so that a commit costs only the folders that it changes.
#[derive(Default)]
pub struct Listings(RefCell<HashMap<Arc<str>, Listing>>);

struct Listing {
    id: Oid,
    nodes: Arc<[Node]>,
    used: bool,
}

impl Listings {
    /// Forgets the folders that nobody has asked for since the last sweep.
    pub fn sweep(&self) {
        let mut listings = self.0.borrow_mut();
        listings.retain(|_, listing| std::mem::take(&mut listing.used));
    }
}

/// The objects of one repository.
pub struct Objects<'a> {
    pub repository: &'a Repository,
    odb: Odb<'a>,
    listings: &'a Listings,
    shallow: HashSet<Oid>,
}

impl<'a> Objects<'a> {
    pub fn new(repository: &'a Repository, listings: &'a Listings) -> Result<Self, Error> {
        let odb = repository.odb();
        let odb = odb.map_err(|error| Error::damaged("database", error.message()))?;
        let path = repository.commondir().join("shallow");
        let shallow = match std::fs::read_to_string(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => String::new(),
            text => text.map_err(|error| Error::io("read", &path, &error))?,
        };
        Ok(Self {
            repository,
            odb,
            listings,
            shallow: shallow.lines().flat_map(Oid::from_str).collect(),
        })
    }

    pub fn read(&self, id: Oid, kind: ObjectType) -> Result<OdbObject<'_>, Error> {
        match self.odb.read(id) {
            Ok(object) if object.kind() == kind => Ok(object),
            Ok(_) => Err(Error::damaged(id, &format!("it is no {kind}"))),
            Err(error) => Err(match libgit2::too_large() {
                Some(why) => {
                    let cause = format!("cannot read the Git object {id}: {why}");
                    Error::new(cause, libgit2::WITHOUT_DELTAS)
                }
                None => Error::damaged(id, error.message()),
            }),
        }
    }

    /// None, and nothing loaded, above `MAX_FILE_BYTES`.
    pub fn blob(&self, id: Oid) -> Result<Option<Vec<u8>>, Error> {
        let header = self.odb.read_header(id);
        let (size, _) = header.map_err(|error| match self.is_partial() {
            true => Error::new(
                "this is a partial clone, and it has not fetched a file that is needed",
                "clone it without --filter",
            ),
            false => Error::damaged(id, error.message()),
        })?;
        if size > MAX_FILE_BYTES {
            return Ok(None);
        }
        Ok(Some(self.read(id, ObjectType::Blob)?.data().to_vec()))
    }

    fn is_partial(&self) -> bool {
        (self.repository.config()).is_ok_and(|config| {
            (config.entries(Some(r"^remote\..*\.promisor$")))
                .is_ok_and(|mut it| it.next().is_some())
        })
    }

    /// A commit that a caller names. Its absence is no damage: it may never have been fetched.
    pub fn find(&self, commit: &CommitId) -> Result<Commit, Error> {
        match Oid::from_str(commit.as_str()) {
            Ok(id) if self.odb.exists(id) => self.commit(id),
            _ => Err(Error::new(
                format!("this clone does not have the commit {}", commit.short()),
                "a successful fetch brings it, unless a force-push has removed it",
            )),
        }
    }

    pub fn commit(&self, id: Oid) -> Result<Commit, Error> {
        let object = self.read(id, ObjectType::Commit)?;
        let mut lines = object.data().split(|byte| *byte == b'\n');
        let mut field = |name: &[u8]| {
            let hex = lines.next()?.strip_prefix(name)?;
            Oid::from_str(std::str::from_utf8(hex).ok()?).ok()
        };
        let tree = field(b"tree ").ok_or_else(|| Error::damaged(id, "it names no tree"))?;
        let parents = match self.ends_shallow(id) {
            true => Vec::new(),
            false => std::iter::from_fn(|| field(b"parent ")).collect(),
        };
        Ok(Commit { id, tree, parents })
    }

    pub fn first_parent(&self, commit: &Commit) -> Result<Option<Commit>, Error> {
        let parent = commit.parents.first();
        parent.map(|id| self.commit(*id)).transpose()
    }

    /// Whether this commit's parents were left out of a shallow clone.
    pub fn ends_shallow(&self, commit: Oid) -> bool {
        self.shallow.contains(&commit)
    }

    pub fn is_shallow(&self) -> bool {
        !self.shallow.is_empty()
    }

    pub fn tree(&self, commit: &Commit) -> GitTree<'_> {
        GitTree {
            objects: self,
            root: commit.tree,
        }
    }
}

/// A commit and all before it, through every parent. It is walked only as far as questions need.
pub struct Ancestry {
    seen: HashSet<Oid>,
    ahead: VecDeque<Oid>,
    most_commits: usize,
}

impl Ancestry {
    pub fn of(tip: Oid, most_commits: usize) -> Self {
        Self {
            seen: [tip].into(),
            ahead: [tip].into(),
            most_commits,
        }
    }

    /// None if it takes more than `most_commits` to tell.
    pub fn contains(&mut self, objects: &Objects, commit: Oid) -> Result<Option<bool>, Error> {
        while !self.seen.contains(&commit) {
            let Some(&next) = self.ahead.front() else {
                return Ok(Some(false));
            };
            if self.seen.len() > self.most_commits {
                return Ok(None);
            }
            let parents = objects.commit(next)?.parents;
            self.ahead.pop_front();
            let new = parents.into_iter().filter(|id| self.seen.insert(*id));
            self.ahead.extend(new);
        }
        Ok(Some(true))
    }
}

/// One entry of a tree object: `<octal mode> <name>\0<20 bytes of id>`.
#[derive(Clone, Copy)]
pub struct RawEntry<'a> {
    pub kind: Kind,
    pub name: &'a [u8],
    pub id: Oid,
}

impl<'a> RawEntry<'a> {
    /// The length of the entry that `bytes` starts with.
    pub fn length(bytes: &[u8]) -> Option<usize> {
        let head = std::ffi::CStr::from_bytes_until_nul(bytes).ok()?;
        Some(head.count_bytes() + 21).filter(|length| *length <= bytes.len())
    }

    /// Takes the first entry off `bytes`. None if it is malformed.
    pub fn take(bytes: &mut &'a [u8]) -> Option<Self> {
        let (entry, rest) = bytes.split_at(Self::length(bytes)?);
        let (head, id) = entry.split_at(entry.len() - 20);
        let space = head.iter().position(|byte| *byte == b' ')?;
        let name = &head[space + 1..head.len() - 1];
        if matches!(name, b"" | b"." | b"..") || name.contains(&b'/') {
            return None;
        }
        let kind = match &head[..space] {
            b"40000" | b"040000" => Kind::Folder,
            b"120000" => Kind::Link,
            b"160000" => Kind::Submodule,
            _ => Kind::File,
        };
        let id = Oid::from_bytes(id).ok()?;
        *bytes = rest;
        Some(Self { kind, name, id })
    }

    pub fn path_in(&self, folder: &str) -> String {
        join(folder, &String::from_utf8_lossy(self.name))
    }
}

pub fn malformed(folder: &str) -> Error {
    Error::new(
        format!("the Git tree of /{folder} has a malformed entry"),
        "check the repository with `git fsck`",
    )
}

/// The files of one commit.
pub struct GitTree<'a> {
    objects: &'a Objects<'a>,
    root: Oid,
}

fn id_of(node: &Node) -> Result<Oid, Error> {
    node.id.ok_or_else(|| malformed(&node.path))
}

impl Tree for GitTree<'_> {
    fn root(&self) -> Node {
        Node {
            path: "".into(),
            kind: Kind::Folder,
            id: Some(self.root),
        }
    }

    fn list(&self, folder: &Node) -> Result<Arc<[Node]>, Error> {
        let id = id_of(folder)?;
        let mut listings = self.objects.listings.0.borrow_mut();
        if let Some(listing) = listings.get_mut(&folder.path).filter(|old| old.id == id) {
            listing.used = true;
            return Ok(listing.nodes.clone());
        }
        let object = self.objects.read(id, ObjectType::Tree)?;
        let mut bytes = object.data();
        let mut nodes = Vec::new();
        while !bytes.is_empty() {
            let entry = RawEntry::take(&mut bytes).ok_or_else(|| malformed(&folder.path))?;
            nodes.push(Node {
                path: entry.path_in(&folder.path).into(),
                kind: entry.kind,
                id: Some(entry.id),
            });
        }
        nodes.sort_by(|a, b| a.path.cmp(&b.path));
        let nodes: Arc<[Node]> = nodes.into();
        let listing = Listing {
            id,
            nodes: nodes.clone(),
            used: true,
        };
        listings.insert(folder.path.clone(), listing);
        Ok(nodes)
    }

    fn child(&self, folder: &Node, name: &str) -> Result<Option<Node>, Error> {
        let nodes = self.list(folder)?;
        let found = nodes.binary_search_by(|node| node.name().cmp(name));
        Ok(found.ok().map(|index| nodes[index].clone()))
    }

    fn read(&self, node: &Node) -> Result<Option<Vec<u8>>, Error> {
        self.objects.blob(id_of(node)?)
    }
}
