//! A tree of files, so that a commit and a folder on disk read alike.

use std::sync::Arc;

use git2::{ObjectType, Oid};

use super::Error;
use crate::model::Fault;

/// As many as Linux follows in one path.
const MAX_LINKS: usize = 40;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    File,
    Folder,
    Link,
    Submodule,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Node {
    /// From the root, through no link. Empty for the root.
    pub path: Arc<str>,
    pub kind: Kind,
    /// None on disk.
    pub id: Option<Oid>,
}

impl Node {
    pub fn name(&self) -> &str {
        split(&self.path).1
    }
}

/// What was found at a path. Whatever was made from some sightings holds while they all do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Sighting {
    pub path: Arc<str>,
    /// None where there was nothing.
    pub kind: Option<Kind>,
    /// Of the content of a file or a link; or, where the path ends in a slash, of a folder's names.
    pub id: Option<Oid>,
}

/// Why a path leads to no file or folder.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeadEnd {
    Missing,
    Outside,
    Loop,
    Submodule,
}

pub trait Tree {
    fn root(&self) -> Node;

    /// Sorted by name.
    fn list(&self, folder: &Node) -> Result<Arc<[Node]>, Error>;

    fn child(&self, folder: &Node, name: &str) -> Result<Option<Node>, Error>;

    /// A file's content or a link's target. None, and nothing loaded, above `MAX_FILE_BYTES`.
    fn read(&self, node: &Node) -> Result<Option<Vec<u8>>, Error>;

    /// True for a folder outside any checkout: nothing marks where its project ends, so a
    /// kustomization in it may use `../base`.
    fn is_open_above(&self) -> bool {
        false
    }
}

impl dyn Tree + '_ {
    /// The id that Git gives, or would give, to the content.
    pub fn content_id(&self, node: &Node) -> Result<Option<Oid>, Error> {
        match (node.kind, node.id) {
            (Kind::Folder | Kind::Submodule, _) => Ok(None),
            (_, Some(id)) => Ok(Some(id)),
            (_, None) => Ok(self.read(node)?.and_then(|bytes| blob_id(&bytes))),
        }
    }

    /// Reads a file or link, and notes what was read.
    pub fn read_noting(
        &self,
        node: &Node,
        seen: &mut Vec<Sighting>,
    ) -> Result<Option<Vec<u8>>, Error> {
        let bytes = self.read(node)?;
        seen.push(Sighting {
            path: node.path.clone(),
            kind: Some(node.kind),
            id: node.id.or_else(|| blob_id(bytes.as_ref()?)),
        });
        Ok(bytes)
    }

    /// Lists a folder, all of whose files count.
    pub fn list_noting(
        &self,
        folder: &Node,
        seen: &mut Vec<Sighting>,
    ) -> Result<Arc<[Node]>, Error> {
        let nodes = self.list(folder)?;
        seen.push(Sighting {
            path: format!("{}/", folder.path).into(),
            kind: Some(Kind::Folder),
            id: names_id(&nodes),
        });
        Ok(nodes)
    }

    /// Follows a path through its links, noting each link and the place of a dead end.
    /// Only leading `..`s may leave the root, and only of a tree that is open above.
    pub fn resolve(
        &self,
        path: &str,
        seen: &mut Vec<Sighting>,
    ) -> Result<Result<Node, DeadEnd>, Error> {
        let steps = |path: &str| -> Vec<String> { path.rsplit('/').map(str::to_owned).collect() };
        let mut ahead = steps(path);
        let mut here = self.root();
        let mut parents = Vec::new();
        let mut links = 0;
        while let Some(step) = ahead.pop() {
            if step.is_empty() || step == "." {
                continue;
            }
            if here.kind != Kind::Folder {
                self.read_noting(&here, seen)?;
                return Ok(Err(DeadEnd::Missing));
            }
            if step == ".." {
                match parents.pop() {
                    Some(parent) => here = parent,
                    None if links == 0 && self.is_open_above() => {
                        here.path = join(&here.path, "..").into();
                    }
                    None => return Ok(Err(DeadEnd::Outside)),
                }
                continue;
            }
            let child = self.child(&here, &step)?;
            let Some(child) = child.clone().filter(|child| child.kind != Kind::Submodule) else {
                seen.push(Sighting {
                    path: join(&here.path, &step).into(),
                    kind: child.as_ref().map(|child| child.kind),
                    id: None,
                });
                return Ok(Err(child.map_or(DeadEnd::Missing, |_| DeadEnd::Submodule)));
            };
            if child.kind != Kind::Link {
                parents.push(std::mem::replace(&mut here, child));
                continue;
            }
            let target = self.read_noting(&child, seen)?.unwrap_or_default();
            links += 1;
            match target.first() {
                _ if links > MAX_LINKS => return Ok(Err(DeadEnd::Loop)),
                None => return Ok(Err(DeadEnd::Missing)),
                Some(b'/') => return Ok(Err(DeadEnd::Outside)),
                Some(_) => ahead.extend(steps(&String::from_utf8_lossy(&target))),
            }
        }
        Ok(Ok(here))
    }

    pub fn still_has(&self, sighting: &Sighting) -> Result<bool, Error> {
        let mut here = self.root();
        for step in sighting.path.split('/').filter(|step| !step.is_empty()) {
            let child = match here.kind {
                Kind::Folder => self.child(&here, step)?,
                _ => None,
            };
            match child {
                Some(child) => here = child,
                None => return Ok(sighting.kind.is_none()),
            }
        }
        let id = || match sighting.path.ends_with('/') {
            true => Ok(names_id(&self.list(&here)?)),
            false => self.content_id(&here),
        };
        Ok(Some(here.kind) == sighting.kind && id()? == sighting.id)
    }
}

impl DeadEnd {
    /// The fault of the link or submodule at `path`.
    pub fn fault(self, path: &str) -> Fault {
        let (message, remedy) = match self {
            Self::Missing => ("the link leads to nothing", "mend it"),
            Self::Outside => (
                "the link leads out of the repository",
                "make it a relative link to something inside",
            ),
            Self::Loop => ("the link leads in a circle", "remove it"),
            Self::Submodule => (
                "submodules are not read",
                "commit its files to this repository",
            ),
        };
        let remedy = format!("{remedy}, or list it in .stackpullignore");
        Fault::in_file(path, message, remedy)
    }
}

/// The content that `Tree::read` gave, or why it is of no use.
pub fn usable(path: &str, bytes: Option<Vec<u8>>) -> Result<Vec<u8>, Fault> {
    match bytes {
        None => Err(Fault::in_file(
            path,
            "the file is larger than 16 MiB",
            "split it, or list it in .stackpullignore",
        )),
        Some(bytes) if bytes.starts_with(b"version https://git-lfs.github.com/spec/") => {
            Err(Fault::in_file(
                path,
                "this is a Git LFS pointer, not the file's content",
                "commit the file without LFS, or list it in .stackpullignore",
            ))
        }
        Some(bytes) => Ok(bytes),
    }
}

fn names_id(nodes: &[Node]) -> Option<Oid> {
    blob_id(
        Vec::from_iter(nodes.iter().map(Node::name))
            .join("/")
            .as_bytes(),
    )
}

fn blob_id(bytes: &[u8]) -> Option<Oid> {
    Oid::hash_object(ObjectType::Blob, bytes).ok()
}

pub fn join(folder: &str, name: &str) -> String {
    match folder {
        "" => name.to_owned(),
        _ => format!("{folder}/{name}"),
    }
}

/// A path's folder and name.
pub fn split(path: &str) -> (&str, &str) {
    path.rsplit_once('/').unwrap_or(("", path))
}

/// The folders that hold a path, nearest first: `a/b`, `a` and the root for `a/b/c`.
pub fn ancestors(path: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(path), |path| (!path.is_empty()).then(|| split(path).0)).skip(1)
}

/// Without `.`, empty steps, or any `..` but leading ones: `./a//b/../c/` is `a/c`.
pub fn clean(path: &str) -> String {
    let mut steps = Vec::new();
    for step in path.split('/') {
        match step {
            "" | "." => {}
            ".." if steps.last().is_some_and(|last| *last != "..") => drop(steps.pop()),
            _ => steps.push(step),
        }
    }
    steps.join("/")
}
