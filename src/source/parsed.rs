//! What files parse to, kept so that the same content is parsed once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::Error;
use super::kustomize::Program;
use super::tree::{Node, Sighting, Tree, usable};
use crate::manifest::{self, Manifest};
use crate::model::Fault;
use crate::sops::Keys;

/// What came of one file, one kustomization, or one link that leads nowhere.
pub struct Parsed {
    pub path: Arc<str>,
    pub manifest: Manifest,
    /// For `Unreadable::text`; empty if all went well.
    pub text: Arc<str>,
    /// All that it was made from.
    pub seen: Vec<Sighting>,
    /// `path` is then the kustomization's folder.
    pub is_built: bool,
}

impl Parsed {
    pub fn broken(path: &Arc<str>, faults: Vec<Fault>, seen: Vec<Sighting>) -> Self {
        Self {
            path: path.clone(),
            manifest: Manifest {
                faults,
                ..Manifest::default()
            },
            text: "".into(),
            seen,
            is_built: false,
        }
    }

    /// A file of no bytes at all, as a failed `generate > file` leaves.
    pub fn is_empty(&self) -> bool {
        const EMPTY_BLOB: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
        let is_empty = |seen: &Sighting| seen.id.is_some_and(|id| id.to_string() == EMPTY_BLOB);
        self.manifest.documents.is_empty() && !self.is_built && self.seen.iter().any(is_empty)
    }

    pub fn is_broken(&self) -> bool {
        !self.manifest.faults.is_empty()
    }
}

type ByPath = HashMap<Arc<str>, Vec<Weak<Parsed>>>;

/// Whatever any reader of one repository holds, so that a walk through history parses only
/// what differs from the tip. It keeps nothing alive itself.
#[derive(Clone, Default)]
pub struct Shared(Arc<Mutex<ByPath>>);

impl Shared {
    fn lock(&self) -> MutexGuard<'_, ByPath> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.lock().values().map(Vec::len).sum()
    }
}

pub struct Parser {
    shared: Shared,
    /// The latest result for each path, until the next `release`.
    recent: HashMap<Arc<str>, Arc<Parsed>>,
    pub kustomize: Program,
    pub keys: Keys,
    /// Counts the kustomizations that were not known.
    pub builds: usize,
}

impl Parser {
    pub fn new(shared: Shared, keys: Keys) -> Self {
        Self {
            keys,
            shared,
            recent: HashMap::new(),
            kustomize: Program::from_environment(),
            builds: 0,
        }
    }

    /// An earlier result for this path that `holds` for the tree at hand.
    pub fn known(
        &mut self,
        path: &Arc<str>,
        holds: impl Fn(&Parsed) -> Result<bool, Error>,
    ) -> Result<Option<Arc<Parsed>>, Error> {
        let earlier = self.shared.lock().get(path).cloned().unwrap_or_default();
        for parsed in earlier.iter().filter_map(Weak::upgrade) {
            if holds(&parsed)? {
                self.recent.insert(path.clone(), parsed.clone());
                return Ok(Some(parsed));
            }
        }
        Ok(None)
    }

    pub fn keep(&mut self, parsed: Parsed) -> Arc<Parsed> {
        let parsed = Arc::new(parsed);
        self.recent.insert(parsed.path.clone(), parsed.clone());
        let mut shared = self.shared.lock();
        let versions = shared.entry(parsed.path.clone()).or_default();
        versions.retain(|version| version.strong_count() > 0);
        versions.push(Arc::downgrade(&parsed));
        parsed
    }

    /// Parses a file. With `names`, a new file that cannot hold any of them is passed over.
    pub fn file(
        &mut self,
        tree: &dyn Tree,
        file: &Node,
        names: Option<&[Arc<str>]>,
    ) -> Result<Option<Arc<Parsed>>, Error> {
        let same = |parsed: &Parsed| match &parsed.seen[..] {
            [seen] if !parsed.is_built => Ok(seen.id == tree.content_id(file)?),
            _ => Ok(false),
        };
        if let Some(parsed) = self.known(&file.path, same)? {
            return Ok(Some(parsed));
        }
        let mut seen = Vec::with_capacity(1);
        let parsed = match usable(&file.path, tree.read_noting(file, &mut seen)?) {
            Err(fault) => Parsed::broken(&file.path, vec![fault], seen),
            Ok(bytes) if names.is_some_and(|names| !may_hold(&bytes, names)) => return Ok(None),
            Ok(bytes) => {
                let manifest = manifest::read_with(&file.path, &bytes, &self.keys);
                let unread = if manifest.faults.is_empty() {
                    &[][..]
                } else {
                    &bytes
                };
                Parsed {
                    path: file.path.clone(),
                    text: searchable(unread).into(),
                    manifest,
                    seen,
                    is_built: false,
                }
            }
        };
        Ok(Some(self.keep(parsed)))
    }

    /// Lets go of all results. Those that the caller still holds stay known.
    pub fn release(&mut self) {
        self.recent = HashMap::new();
        self.shared.lock().retain(|_, versions| {
            versions.retain(|version| version.strong_count() > 0);
            !versions.is_empty()
        });
    }
}

/// Without NULs, the ASCII words of UTF-16 can be found too.
pub fn searchable(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "")
}

/// False only if no object in the file can have one of these names.
pub fn may_hold(bytes: &[u8], names: &[Arc<str>]) -> bool {
    let text = searchable(bytes);
    // An escape, a line continued or a `!!binary` may spell a name in another way.
    let respelt = ["\\x", "\\u", "\\U", "\\\n", "\\\r", "!!"];
    names.iter().any(|name| text.contains(&**name)) || respelt.iter().any(|how| text.contains(how))
}
