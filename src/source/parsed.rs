//! What files parse to, kept so that the same content is parsed once.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use super::builds::{Builds, Circumstances, Patience};
use super::helm::Charts;
use super::program::Program;
use super::tree::{Node, Sighting, Tree, usable};
use super::{Error, Layout};
use crate::manifest::folder::Folder;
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
    /// For a kustomization with charts or remote parts.
    pub circumstances: Option<Circumstances>,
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
            circumstances: None,
        }
    }

    /// A file of no bytes at all, as a failed `generate > file` leaves.
    pub fn is_empty(&self) -> bool {
        const EMPTY_BLOB: &str = "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391";
        let is_empty = |seen: &Sighting| seen.id.is_some_and(|id| id.to_string() == EMPTY_BLOB);
        self.manifest.documents.is_empty() && !self.is_built && self.seen.iter().any(is_empty)
    }

    pub fn is_stale(&self, charts: &Charts) -> bool {
        self.circumstances
            .as_ref()
            .is_some_and(|it| it.have_changed(charts))
    }

    pub fn is_broken(&self) -> bool {
        !self.manifest.faults.is_empty()
    }
}

type ByPath = HashMap<Arc<str>, Vec<Weak<Parsed>>>;

/// Whatever any reader of one repository holds, so that a walk through history parses only
/// what differs from the tip. It keeps nothing alive itself.
#[derive(Clone, Default)]
pub struct Shared {
    by_path: Arc<Mutex<ByPath>>,
    pub builds: Arc<Builds>,
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, ByPath> {
        self.by_path.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn insert(&self, parsed: Parsed) -> Arc<Parsed> {
        let parsed = Arc::new(parsed);
        let mut all = self.lock();
        let versions = all.entry(parsed.path.clone()).or_default();
        versions.retain(|version| version.strong_count() > 0);
        versions.reserve_exact(1);
        versions.push(Arc::downgrade(&parsed));
        parsed
    }

    #[cfg(test)]
    pub fn len(&self) -> usize {
        self.lock().values().map(Vec::len).sum()
    }
}

pub struct Parser {
    pub shared: Shared,
    /// The latest result for each path, until the next `release`.
    recent: HashMap<Arc<str>, Arc<Parsed>>,
    /// The last snapshot's files, by path. They stay known, so that the next one has the same documents.
    pub last: Arc<[Arc<Parsed>]>,
    pub kustomize: Program,
    pub charts: Arc<Charts>,
    pub patience: Patience,
    pub default_namespace: String,
    pub keys: Keys,
    /// Counts the kustomizations that were not known.
    pub builds: usize,
}

impl Parser {
    pub fn new(shared: Shared, layout: Layout) -> Self {
        Self {
            keys: layout.sops_keys,
            charts: layout.charts,
            default_namespace: layout.default_namespace,
            patience: Patience::default(),
            shared,
            recent: HashMap::new(),
            last: Arc::default(),
            kustomize: Program::from_environment("kustomize", 768),
            builds: 0,
        }
    }

    /// The newest first.
    pub fn versions_of(&self, path: &str) -> Vec<Arc<Parsed>> {
        let all = self.shared.lock();
        Vec::from_iter(
            all.get(path)
                .into_iter()
                .flatten()
                .rev()
                .filter_map(Weak::upgrade),
        )
    }

    /// An earlier result for this path that `holds` for the tree at hand.
    pub fn known(
        &mut self,
        path: &Arc<str>,
        holds: impl Fn(&Parsed) -> Result<bool, Error>,
    ) -> Result<Option<Arc<Parsed>>, Error> {
        for parsed in self.versions_of(path) {
            if holds(&parsed)? {
                return Ok(Some(self.hold(parsed)));
            }
        }
        Ok(None)
    }

    pub fn hold(&mut self, parsed: Arc<Parsed>) -> Arc<Parsed> {
        self.recent.insert(parsed.path.clone(), parsed.clone());
        parsed
    }

    pub fn keep(&mut self, parsed: Parsed) -> Arc<Parsed> {
        self.hold(self.shared.insert(parsed))
    }

    /// Parses a file. With `names`, a new file that cannot hold any of them is passed over.
    pub fn file(
        &mut self,
        tree: &dyn Tree,
        file: &Node,
        folder: &Arc<Folder>,
        names: Option<&[Arc<str>]>,
    ) -> Result<Option<Arc<Parsed>>, Error> {
        let same = |parsed: &Parsed| match &parsed.seen[..] {
            [seen] if !parsed.is_built && parsed.manifest.folder == *folder => {
                Ok(seen.id == tree.content_id(file)?)
            }
            _ => Ok(false),
        };
        if let Some(parsed) = self.known(&file.path, same)? {
            return Ok(Some(parsed));
        }
        let mut seen = Vec::with_capacity(1);
        let parsed = match usable(&file.path, tree.read_noting(file, &mut seen)?) {
            Err(fault) => {
                let mut parsed = Parsed::broken(&file.path, vec![fault], seen);
                parsed.manifest.folder = folder.clone();
                parsed
            }
            Ok(bytes) if names.is_some_and(|names| !may_hold(&bytes, names)) => return Ok(None),
            Ok(bytes) => {
                let manifest =
                    manifest::read_with(&file.path, &bytes, &self.keys).placed_in(folder);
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
                    circumstances: None,
                }
            }
        };
        Ok(Some(self.keep(parsed)))
    }

    /// Lets go of all results. Those that the caller still holds stay known.
    pub fn forget_recent(&mut self) {
        self.recent = HashMap::new();
    }

    /// Makes these the `last` files, and releases all others.
    pub fn keep_only(&mut self, files: Arc<[Arc<Parsed>]>) {
        self.last = files;
        self.release();
    }

    /// As `forget_recent`, and clears away what is left of files that are gone.
    pub fn release(&mut self) {
        self.forget_recent();
        if self.patience == Patience::Brief {
            self.shared.builds.forget_what_was_read();
        }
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
