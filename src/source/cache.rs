//! The bare repository that fetches go into. It holds nothing that a fetch cannot bring again.

use std::fs::{self, File, TryLockError};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use git2::{Oid, Repository, RepositoryInitOptions};

use super::Error;
use crate::yaml::MAX_FILE_BYTES;

/// Tells the server what we have, so that it sends only the rest.
const TIP: &str = "refs/stackpull/tip";
/// Each fetch leaves a pack, and each pack costs every reader a file and a search.
pub const MAX_PACKS: usize = 32;

/// The right to write to a cache. The system ends it with the process, so it is never stale.
pub struct Cache {
    git_dir: PathBuf,
    lock: File,
}

/// To close it is not enough: a child that another thread is starting has a copy for a moment.
impl Drop for Cache {
    fn drop(&mut self) {
        drop(self.lock.unlock());
    }
}

impl Cache {
    /// Makes sure that there is a repository for readers to open.
    pub fn prepare(git_dir: &Path) -> Result<(), Error> {
        if Repository::open_bare(git_dir).is_err() {
            Self::lock(git_dir, Instant::now() + Duration::from_secs(10))?.open()?;
        }
        Ok(())
    }

    pub fn lock(git_dir: &Path, end: Instant) -> Result<Self, Error> {
        let path = git_dir.with_extension("lock");
        let failed = |error| Error::io("write to the cache at", &path, &error);
        create_private(git_dir).map_err(failed)?;
        let lock = File::create(&path).map_err(failed)?;
        loop {
            match lock.try_lock() {
                Ok(()) => break,
                Err(TryLockError::Error(error)) => return Err(failed(error)),
                Err(TryLockError::WouldBlock) if Instant::now() < end => {
                    std::thread::sleep(Duration::from_millis(20));
                }
                Err(TryLockError::WouldBlock) => {
                    return Err(Error::new(
                        format!("another fetch is still using {}", git_dir.display()),
                        "give each agent its own --cache-dir",
                    ));
                }
            }
        }
        let cache = Self {
            git_dir: git_dir.to_owned(),
            lock,
        };
        cache.remove_leftovers();
        Ok(cache)
    }

    pub fn open(&self) -> Result<Repository, Error> {
        Repository::open_bare(&self.git_dir).or_else(|_| self.empty())
    }

    pub fn empty(&self) -> Result<Repository, Error> {
        fs::remove_dir_all(&self.git_dir)
            .and_then(|()| create_private(&self.git_dir))
            .map_err(|error| Error::io("clear the cache at", &self.git_dir, &error))?;
        let mut options = RepositoryInitOptions::new();
        options.bare(true).external_template(false);
        Repository::init_opts(&self.git_dir, &options).map_err(|error| {
            let place = self.git_dir.display();
            Error::new(
                format!("cannot make a cache at {place}: {}", error.message()),
                "give --cache-dir a folder that can be written",
            )
        })
    }

    pub fn marked(repository: &Repository) -> Option<Oid> {
        repository.refname_to_id(TIP).ok()
    }

    pub fn mark(repository: &Repository, tip: Oid) -> Result<(), git2::Error> {
        repository.reference(TIP, tip, true, "").map(drop)
    }

    /// Joins packs when there are too many. A failure loses nothing, so it is only logged.
    pub fn tidy(git_dir: &Path) {
        let packs = || {
            let is_pack = |path: &PathBuf| path.extension().is_some_and(|found| found == "pack");
            Vec::from_iter(pack_files(git_dir).filter(is_pack))
        };
        if packs().len() <= MAX_PACKS {
            return;
        }
        // If another has the lock, there is a next time.
        let Ok(cache) = Self::lock(git_dir, Instant::now()) else {
            return;
        };
        let mut packs = packs();
        // The largest stay as they are, so the first fetch is never packed again.
        packs.sort_by_cached_key(|pack| fs::metadata(pack).map_or(0, |found| found.len()));
        packs.truncate(packs.len().saturating_sub(MAX_PACKS / 4));
        if let Err(error) = cache.join(&packs) {
            tracing::warn!("cannot repack {}: {error}", git_dir.display());
        }
    }

    fn join(&self, packs: &[PathBuf]) -> Result<(), Box<dyn std::error::Error>> {
        let repository = self.open()?;
        let mut builder = repository.packbuilder()?;
        let odb = repository.odb()?;
        let is_small =
            |id: &Oid| (odb.read_header(*id)).is_ok_and(|(size, _)| size <= MAX_FILE_BYTES);
        let mut taken = Vec::new();
        for pack in packs {
            let index = fs::read(pack.with_extension("idx"))?;
            let ids = indexed(&index).ok_or("a pack's index is malformed")?;
            let ids: Vec<Oid> = ids.map(Oid::from_bytes).collect::<Result<_, _>>()?;
            // To pack an object is to read it, and a huge file may shrink to a small pack.
            if ids.iter().all(is_small) {
                ids.iter()
                    .try_for_each(|id| builder.insert_object(*id, None))?;
                taken.push(pack);
            }
        }
        if taken.len() < 2 {
            return Ok(());
        }
        builder.write(&self.git_dir.join("objects/pack"), 0)?;
        let joined = format!(
            "pack-{}.pack",
            builder.name()?.ok_or("the pack has no name")?
        );
        // A reader that misses an object looks for new packs, and finds it there.
        for pack in taken.iter().filter(|pack| !pack.ends_with(&joined)) {
            fs::remove_file(pack.with_extension("idx"))?;
            fs::remove_file(pack)?;
        }
        Ok(())
    }

    /// What a process that was killed in a fetch leaves: a ref's lock, and half a pack.
    fn remove_leftovers(&self) {
        let is_whole = |path: &PathBuf| {
            let exists = |extension| path.with_extension(extension).exists();
            exists("pack") && exists("idx")
        };
        let halves = pack_files(&self.git_dir).filter(|path| !is_whole(path));
        for path in halves.chain([self.git_dir.join(format!("{TIP}.lock"))]) {
            // If one stays and is in the way, the fetch says so.
            let _ = fs::remove_file(path);
        }
    }
}

fn pack_files(git_dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(git_dir.join("objects/pack"));
    (entries.into_iter().flatten().flatten()).map(|entry| entry.path())
}

/// A repository may hold Secrets.
pub fn create_private(folder: &Path) -> std::io::Result<()> {
    let mut builder = fs::DirBuilder::new();
    builder.recursive(true).mode(0o700).create(folder)
}

/// The ids in a version 2 pack index: after the header come 256 running counts, then the ids.
fn indexed(index: &[u8]) -> Option<impl Iterator<Item = &[u8]>> {
    let (counts, rest) = (index.strip_prefix(b"\xfftOc\0\0\0\x02")?).split_at_checked(256 * 4)?;
    let total = u32::from_be_bytes(*counts.last_chunk()?) as usize;
    Some(rest.get(..total.checked_mul(20)?)?.chunks_exact(20))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_copy_of_the_lock_file_does_not_keep_the_lock() {
        let folder = tempfile::tempdir().unwrap();
        let lock = || Cache::lock(&folder.path().join("cache"), Instant::now());
        let cache = lock().unwrap();
        let _inherited = cache.lock.try_clone().unwrap();
        assert!(lock().is_err());
        drop(cache);
        assert!(lock().is_ok());
    }
}
