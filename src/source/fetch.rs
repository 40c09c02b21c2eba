//! One fetch over the network, into the cache.

use std::sync::atomic::Ordering;
use std::time::Instant;

use git2::{ErrorClass, Oid, Repository};

use super::cache::Cache;
use super::login::{Connections, Login};
use super::protocol::Server;
use super::reader::Store;
use super::reference::{Reference, Tip};
use super::url::Url;
use super::{Access, Error, libgit2};

pub struct Fetch {
    pub store: Store,
    pub reference: Reference,
    pub url: Url,
    pub access: Access,
    pub connections: Connections,
    pub end: Instant,
}

#[derive(thiserror::Error, Debug)]
#[error(transparent)]
enum Failure {
    Git(#[from] git2::Error),
    Ours(#[from] Error),
}

impl Fetch {
    pub fn run(&self) -> Result<Tip, Error> {
        let login = Login::prepare(&self.url, &self.access, &self.connections, self.end)?;
        match self.update_or_rebuild(&login) {
            Ok(tip) => {
                login.ssh.iter().for_each(|it| it.keep());
                tip.ok_or_else(|| self.reference.missing(&self.url))
            }
            Err(Failure::Git(error)) => Err(login.explain(&error)),
            Err(Failure::Ours(error)) => Err(error),
        }
    }

    fn update_or_rebuild(&self, login: &Login) -> Result<Option<Tip>, Failure> {
        let repository = Repository::open_bare(&self.store.git_dir);
        let repository = repository.or_else(|_| self.lock()?.open())?;
        if self.store.damaged.load(Ordering::Relaxed) {
            // While the server is away, a damaged clone is better than none.
            login.connect(&mut repository.remote_anonymous(login.target())?)?;
        } else {
            match self.update(&repository, login) {
                Err(Failure::Git(error)) if is_damage(&error) => {}
                result => return result,
            }
        }
        tracing::warn!(
            "the cache of {} is damaged, so it is fetched anew",
            self.url
        );
        drop(repository);
        let repository = self.lock()?.empty()?;
        self.store.damaged.store(false, Ordering::Relaxed);
        self.update(&repository, login)
    }

    /// None if the server has no such ref.
    fn update(&self, repository: &Repository, login: &Login) -> Result<Option<Tip>, Failure> {
        // A shallow fetch happens once, and libgit2 keeps the books for it.
        if !self.access.is_shallow
            && let Some((server, refs)) = Server::list(login, &self.reference.prefixes(), self.end)?
        {
            let chosen = self
                .reference
                .choose(refs.iter().map(|(name, id)| (&**name, *id)));
            match (self.reference.tip(repository, &chosen), &chosen) {
                (Some(tip), _) => return Ok(Some(tip)),
                (None, Some((_, id))) => {
                    let fetch = || match repository.odb()?.exists(*id) {
                        true => Ok(()),
                        false => server.fetch(repository, *id, Cache::marked(repository)),
                    };
                    return self.download(repository, &chosen, fetch);
                }
                (None, None) if self.reference.may_be_commit() => {}
                (None, None) => return Ok(None),
            }
        }
        self.update_by_libgit2(repository, login)
    }

    fn update_by_libgit2(
        &self,
        repository: &Repository,
        login: &Login,
    ) -> Result<Option<Tip>, Failure> {
        let mut remote = repository.remote_anonymous(login.target())?;
        let mut connection = login.connect(&mut remote)?;
        let heads = connection.list()?.iter();
        let refs = heads.filter_map(|head| Some((libgit2::name(head)?, head.oid())));
        let chosen = self.reference.choose(refs);
        // Packs arrive whole, so to have a commit is to have all that it needs.
        if let Some(tip) = self.reference.tip(repository, &chosen) {
            return Ok(Some(tip));
        }
        let wanted = match &chosen {
            Some((name, _)) => vec![name.as_str()],
            // Not every server gives out a commit by its id.
            None if self.reference.may_be_commit() => {
                vec!["+refs/heads/*:refs/heads/*", "+refs/tags/*:refs/tags/*"]
            }
            None => return Ok(None),
        };
        let mut options = login.options();
        options.depth((self.access.is_shallow && chosen.is_some()).into());
        self.download(repository, &chosen, move || {
            connection.remote().download(&wanted, Some(&mut options))
        })
    }

    fn download(
        &self,
        repository: &Repository,
        chosen: &Option<(String, Oid)>,
        transfer: impl FnOnce() -> Result<(), git2::Error>,
    ) -> Result<Option<Tip>, Failure> {
        // Only now: until here libgit2 cannot be interrupted, and a fetch that was left behind at
        // its deadline must not keep the next one out.
        let _cache = self.lock()?;
        transfer().map_err(|error| match libgit2::too_large() {
            Some(why) => {
                let cause = format!("cannot fetch {}: {why}", self.url);
                Failure::Ours(Error::new(cause, libgit2::WITHOUT_DELTAS))
            }
            None => error.into(),
        })?;
        let tip = self.reference.tip(repository, chosen);
        match (&tip, chosen) {
            (Some(tip), _) => Cache::mark(repository, tip.commit)?,
            // Nothing that an index lists is fetched, even if the pack is corrupt.
            (None, Some((_, id))) => match repository.find_object(*id, None)?.peel_to_commit() {
                Err(error) if is_no_commit(&error) => {}
                found => drop(found?),
            },
            (None, None) => {}
        }
        Ok(tip)
    }

    fn lock(&self) -> Result<Cache, Error> {
        Cache::lock(&self.store.git_dir, self.end)
    }
}

/// A tag may name a file or a tree.
fn is_no_commit(error: &git2::Error) -> bool {
    matches!(
        error.code(),
        git2::ErrorCode::Peel | git2::ErrorCode::InvalidSpec
    )
}

/// Whether the cache, and not the server or the network, is at fault.
fn is_damage(error: &git2::Error) -> bool {
    use ErrorClass::{Object, Odb, Reference, Zlib};
    matches!(error.class(), Object | Odb | Reference | Zlib)
}
