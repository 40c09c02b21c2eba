//! Wakes the agent when a ref of a local repository moves.

use std::path::Path;

use notify::{Event, EventKind, RecommendedWatcher, RecursiveMode, Watcher};

use super::git;

/// Watches until it is dropped.
pub struct Watch {
    _watcher: RecommendedWatcher,
}

impl Watch {
    pub(super) fn start(git_dir: &Path, wake: impl Fn() + Send + 'static) -> Result<Self, String> {
        let repository = git::open(git_dir).map_err(|error| error.to_string())?;
        // A linked worktree has its own HEAD, and shares the other refs.
        let (own, common) = (repository.path(), repository.commondir());
        let refs = common.join(match super::refs::has_reftable(&repository) {
            true => "reftable",
            false => "refs",
        });
        let start = || {
            let watched = refs.clone();
            let mut watcher = notify::recommended_watcher(move |event: notify::Result<Event>| {
                // After an error, events may have been lost.
                if event.map_or(true, |event| moves_a_ref(&event, &watched)) {
                    wake();
                }
            })?;
            watcher.watch(&refs, RecursiveMode::Recursive)?;
            watcher.watch(common, RecursiveMode::NonRecursive)?;
            if own != common {
                watcher.watch(own, RecursiveMode::NonRecursive)?;
            }
            Ok(Self { _watcher: watcher })
        };
        start().map_err(|error: notify::Error| error.to_string())
    }
}

/// Git writes `NAME.lock` and renames it to `NAME`. Our own reads are `Access` events.
fn moves_a_ref(event: &Event, refs: &Path) -> bool {
    let is_ref = |path: &Path| {
        path.extension().is_none_or(|extension| extension != "lock")
            && (path.starts_with(refs) || path.ends_with("HEAD") || path.ends_with("packed-refs"))
    };
    event.need_rescan()
        || !matches!(event.kind, EventKind::Access(_))
            && event.paths.iter().any(|path| is_ref(path))
}
