//! A folder on disk as a `Tree`.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File, FileType};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use super::Error;
use super::tree::{Kind, Node, Tree, join};
use crate::yaml::MAX_FILE_BYTES;

pub struct Disk {
    pub root: PathBuf,
    pub is_checkout: bool,
    /// On disk they look like folders, but the agent will not see their files.
    pub submodules: BTreeSet<String>,
    /// Files as they are about to be written.
    pub drafts: BTreeMap<String, Vec<u8>>,
}

impl Disk {
    /// None for what Git would not hold either: `.git`, sockets, pipes and devices.
    fn node(&self, folder: &Node, name: &str, file_type: FileType) -> Option<Node> {
        let path = join(&folder.path, name);
        let kind = match file_type {
            _ if name == ".git" => return None,
            found if found.is_symlink() => Kind::Link,
            found if found.is_file() => Kind::File,
            _ if self.submodules.contains(&path) => Kind::Submodule,
            found if found.is_dir() => Kind::Folder,
            _ => return None,
        };
        Some(Node {
            path: path.into(),
            kind,
            id: None,
        })
    }
}

impl Tree for Disk {
    fn root(&self) -> Node {
        Node {
            path: "".into(),
            kind: Kind::Folder,
            id: None,
        }
    }

    fn list(&self, folder: &Node) -> Result<Arc<[Node]>, Error> {
        let path = self.root.join(&*folder.path);
        let list = || {
            let mut nodes = Vec::new();
            for entry in fs::read_dir(&path)? {
                let entry = entry?;
                let name = entry.file_name();
                nodes.extend(self.node(folder, &name.to_string_lossy(), entry.file_type()?));
            }
            nodes.sort_by(|a, b| a.path.cmp(&b.path));
            Ok(nodes.into())
        };
        list().map_err(|error| Error::io("list", &path, &error))
    }

    fn child(&self, folder: &Node, name: &str) -> Result<Option<Node>, Error> {
        use io::ErrorKind::{InvalidFilename, InvalidInput, NotFound};
        let draft = join(&folder.path, name);
        let path = self.root.join(&draft);
        if self.drafts.contains_key(&draft) && !path.exists() {
            return Ok(Some(Node {
                path: draft.into(),
                kind: Kind::File,
                id: None,
            }));
        }
        match fs::symlink_metadata(&path) {
            Ok(found) => Ok(self.node(folder, name, found.file_type())),
            Err(error) if matches!(error.kind(), NotFound | InvalidFilename | InvalidInput) => {
                Ok(None)
            }
            Err(error) => Err(Error::io("read", &path, &error)),
        }
    }

    fn read(&self, node: &Node) -> Result<Option<Vec<u8>>, Error> {
        let path = self.root.join(&*node.path);
        let read = || {
            if node.kind == Kind::Link {
                let target = fs::read_link(&path)?;
                return Ok(Some(target.into_os_string().into_encoded_bytes()));
            }
            // A draft may name the file by a link to it.
            let is_it = |name: &String| {
                *name == *node.path
                    || self
                        .root
                        .join(name)
                        .canonicalize()
                        .is_ok_and(|it| it == path)
            };
            if let Some((_, bytes)) = self.drafts.iter().find(|(name, _)| is_it(name)) {
                return Ok(Some(bytes.clone()));
            }
            let mut file = File::open(&path)?;
            if file.metadata()?.len() > MAX_FILE_BYTES as u64 {
                return Ok(None);
            }
            let mut bytes = Vec::new();
            file.read_to_end(&mut bytes)?;
            Ok(Some(bytes))
        };
        read().map_err(|error| Error::io("read", &path, &error))
    }

    fn is_open_above(&self) -> bool {
        !self.is_checkout
    }
}
