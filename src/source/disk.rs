//! A folder on disk as a `Tree`: in a checkout, as Git would commit it.

use std::collections::BTreeMap;
use std::fs::{self, File, FileType};
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::Arc;

use super::Error;
use super::tree::{Kind, Node, Tree, join};
use super::work_tree::WorkTree;
use crate::yaml::MAX_FILE_BYTES;

pub struct Disk {
    pub root: PathBuf,
    /// None outside a checkout.
    pub work_tree: Option<WorkTree>,
    /// Files as they are about to be written.
    pub drafts: BTreeMap<String, Vec<u8>>,
}

impl Disk {
    pub fn is_link_as_file(&self, path: &str) -> bool {
        (self.work_tree.iter()).any(|it| it.links_as_files.contains(path))
    }

    /// Whether only Git has it, in a sparse checkout.
    pub fn leaves_out(&self, path: &str) -> bool {
        self.work_tree.iter().any(|it| it.leaves_out(path)) && !self.root.join(path).exists()
    }

    fn left_out_of(&self, folder: &Node) -> Option<&BTreeMap<String, Node>> {
        self.work_tree.as_ref()?.left_out_of(&folder.path)
    }

    /// None for what Git would not hold either: `.git`, sockets, pipes and devices.
    fn node(&self, folder: &Node, name: &str, file_type: FileType) -> Option<Node> {
        let path = join(&folder.path, name);
        let kind = match file_type {
            _ if name == ".git" => return None,
            found if found.is_symlink() => Kind::Link,
            found if found.is_file() && self.is_link_as_file(&path) => Kind::Link,
            found if found.is_file() => Kind::File,
            _ if self
                .work_tree
                .iter()
                .any(|it| it.submodules.contains(&path)) =>
            {
                Kind::Submodule
            }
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
            let mut nodes = self.left_out_of(folder).cloned().unwrap_or_default();
            if nodes.is_empty() || path.exists() {
                for entry in fs::read_dir(&path)? {
                    let entry = entry?;
                    let name = entry.file_name().to_string_lossy().into_owned();
                    let node = self.node(folder, &name, entry.file_type()?);
                    nodes.extend(node.map(|node| (name, node)));
                }
            }
            Ok(nodes.into_values().collect())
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
                Ok(self
                    .left_out_of(folder)
                    .and_then(|it| it.get(name))
                    .cloned())
            }
            Err(error) => Err(Error::io("read", &path, &error)),
        }
    }

    fn read(&self, node: &Node) -> Result<Option<Vec<u8>>, Error> {
        if let Some((work_tree, id)) = self.work_tree.as_ref().zip(node.id) {
            return work_tree.blob(id);
        }
        let path = self.root.join(&*node.path);
        let read = || {
            if node.kind == Kind::Link && path.is_symlink() {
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
            let committed = (self.work_tree.as_ref()).and_then(|it| it.as_committed(&path, &bytes));
            Ok(Some(committed.unwrap_or(bytes)))
        };
        read().map_err(|error| Error::io("read", &path, &error))
    }

    fn is_open_above(&self) -> bool {
        self.work_tree.is_none()
    }
}
