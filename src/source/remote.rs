//! The repository that the agent follows.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Instant;

use super::cache::Cache;
use super::fetch::Fetch;
use super::login::Connections;
use super::reader::Store;
use super::reference::{Reference, Tip};
use super::signers::Signers;
use super::url::{Address, Url};
use super::{Access, Error, Layout, Origin, Reader, Watch, git, libgit2};
use crate::model::{CommitId, Digest};

pub struct Remote {
    pub(super) store: Store,
    reference: Reference,
    /// None for a local repository.
    url: Option<Url>,
    pub(super) access: Access,
    connections: Connections,
}

impl Remote {
    /// Uses no network. A local repository is read in place; any other gets a bare cache.
    pub fn open(origin: Origin) -> Result<Self, Error> {
        libgit2::configure();
        let reference = Reference::parse(origin.reference.as_deref())?;
        let (git_dir, url) = match Address::parse(&origin.url)? {
            Address::Local(path) => (git::open(&path)?.path().to_owned(), None),
            Address::Network(url) => {
                // Without credentials, so that a new token keeps the cache.
                let name = Digest::of(url.to_string().as_bytes());
                let git_dir = origin.cache_dir.join(format!("{}.git", name.short()));
                Cache::prepare(&git_dir)?;
                (git_dir, Some(url))
            }
        };
        Ok(Self {
            store: Store::at(git_dir),
            reference,
            url,
            access: origin.access,
            connections: Connections::default(),
        })
    }

    /// The commit that the ref names now. Readers can read it when this returns.
    pub fn fetch(&mut self) -> Result<CommitId, Error> {
        let signers = self.access.allowed_signers.as_deref();
        let signers = signers.map(Signers::read).transpose()?;
        let tip = match &self.url {
            Some(url) => self.fetch_from(url)?,
            None => self.local_tip()?,
        };
        if let Some(signers) = signers {
            signers.check(&git::open(&self.store.git_dir)?, &tip)?;
        }
        Ok(git::commit_id(tip.commit))
    }

    /// For after a fetch, once its commit is on its way.
    pub fn tidy(&self) {
        if self.url.is_some() {
            self.connections.ssh.tidy();
            Cache::tidy(&self.store.git_dir);
        }
    }

    /// Calls `wake` when a ref of a local repository may have moved. Keep polling as well:
    /// network filesystems send no events.
    pub fn watch(&self, wake: impl Fn() + Send + 'static) -> Option<Watch> {
        if self.url.is_some() {
            return None;
        }
        Watch::start(&self.store.git_dir, wake)
            .inspect_err(|error| tracing::warn!("cannot watch the repository, so polling: {error}"))
            .ok()
    }

    /// Readers may work on other threads, and see what later fetches bring.
    pub fn reader(&self, layout: Layout) -> Result<Reader, Error> {
        Reader::new(self.store.clone(), layout)
    }

    fn local_tip(&self) -> Result<Tip, Error> {
        let repository = git::open(&self.store.git_dir)?;
        let place = self.store.git_dir.display();
        let chosen = self.reference.choose_in(&repository).map_err(|error| {
            let cause = format!("cannot list the refs of {place}: {}", error.message());
            Error::new(cause, "check it with `git fsck`")
        })?;
        (self.reference.tip(&repository, &chosen)).ok_or_else(|| self.reference.missing(place))
    }

    /// Each wait for a byte is bounded, but neither a name lookup nor a server that drips.
    /// So the fetch has a thread of its own, which is left behind at the deadline.
    fn fetch_from(&self, url: &Url) -> Result<Tip, Error> {
        let deadline = self.access.deadline;
        let fetch = Fetch {
            store: self.store.clone(),
            reference: self.reference.clone(),
            url: url.clone(),
            access: self.access.clone(),
            connections: self.connections.clone(),
            end: Instant::now() + deadline,
        };
        let (sender, receiver) = mpsc::channel();
        let thread = std::thread::Builder::new().name("git-fetch".into());
        let failed = |why: String| {
            Error::new(
                format!("cannot fetch {url}: {why}"),
                "check the server and the network; a large repository may need a longer --git-timeout",
            )
        };
        (thread.spawn(move || drop(sender.send(fetch.run()))))
            .map_err(|why| failed(why.to_string()))?;
        receiver.recv_timeout(deadline).map_err(|why| match why {
            RecvTimeoutError::Timeout => {
                failed(format!("it did not finish within {} s", deadline.as_secs()))
            }
            RecvTimeoutError::Disconnected => failed("the fetch crashed".into()),
        })?
    }
}
