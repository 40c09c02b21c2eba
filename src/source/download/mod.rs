//! Charts, bases and files from other hosts. Each is fetched once, and must never change.

mod bases;
mod charts;
mod client;
mod credentials;
mod hosts;

use std::collections::{BTreeMap, HashMap};
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use reqwest::Url;
use sha2::Digest as _;

pub use bases::{Base, RemotePath};
pub use credentials::is_loopback;
pub use hosts::{AllowedHost, Hosts};

use super::{Access, Error, Network};
use client::Client;

/// Not `Debug`: a URL may hold a password.
#[derive(Clone, Default)]
pub struct Sources {
    pub hosts: Hosts,
    pub credentials_file: Option<PathBuf>,
    pub ssh_key_file: Option<PathBuf>,
    pub known_hosts_file: Option<PathBuf>,
    pub network: Network,
    /// The agent's own, whose credentials are good for bases on the same host too.
    pub repository: Option<(String, Access)>,
    pub cache_dir: PathBuf,
}

#[derive(Default)]
pub struct Downloads {
    sources: Sources,
    /// The digest that each address had at its first use.
    remembered: Mutex<BTreeMap<String, String>>,
    indexes: charts::Indexes,
    turns: Mutex<HashMap<String, Weak<Mutex<()>>>>,
}

pub struct Download {
    pub address: String,
    pub digest: String,
    pub bytes: Vec<u8>,
}

/// A chart in a repository or a registry.
#[derive(Clone)]
pub struct RemoteChart {
    repo: Url,
    name: String,
    version: String,
}

impl RemoteChart {
    pub fn new(repo: &str, name: &str, version: &str) -> Result<Self, Error> {
        let repo = repo
            .parse()
            .ok()
            .filter(|it: &Url| ["https", "http", "oci"].contains(&it.scheme()));
        let repo = repo.ok_or_else(|| {
            Error::new(
                "this is no address of a chart repository",
                "write its https:// or oci:// URL",
            )
        })?;
        if repo.authority().contains('@') {
            return Err(has_login());
        }
        let is_word = |it: &str| {
            it.starts_with(char::is_alphanumeric)
                && it
                    .chars()
                    .all(|c| c.is_ascii_alphanumeric() || "-_.".contains(c))
        };
        if !name.split('/').all(is_word) {
            return Err(Error::new(
                "this is no name of a chart",
                "use letters, digits and dashes",
            ));
        }
        match semver::Version::parse(version.trim_start_matches('v')) {
            Ok(_) => Ok(Self {
                repo,
                name: name.into(),
                version: version.into(),
            }),
            Err(_) => Err(Error::new(
                format!(
                    "the chart {name} has no exact version, so it could change with no commit here"
                ),
                "write one such as `version: 1.2.3`",
            )),
        }
    }

    pub fn address(&self) -> String {
        format!(
            "{}/{}:{}",
            client::shown(&self.repo).trim_end_matches('/'),
            self.name,
            self.version
        )
    }
}

impl Downloads {
    pub fn new(sources: Sources) -> Self {
        Self {
            sources,
            ..Self::default()
        }
    }

    pub fn remember(&self, digests: BTreeMap<String, String>) {
        *lock(&self.remembered) = digests;
    }

    pub fn agrees_with(&self, digests: &BTreeMap<String, String>) -> bool {
        digests
            .iter()
            .all(|(address, digest)| self.check(address, digest).is_ok())
    }

    fn check(&self, address: &str, digest: &str) -> Result<(), Error> {
        match lock(&self.remembered).get(address) {
            Some(first) if first != digest => Err(Error::new(
                format!(
                    "{address} is not what it was at its first use: its digest is {digest}, and was {first}"
                ),
                "name a version that has not been replaced, or commit its files to this repository",
            )),
            _ => Ok(()),
        }
    }

    pub fn chart(&self, chart: &RemoteChart) -> Result<Download, Error> {
        let RemoteChart {
            repo,
            name,
            version,
        } = chart;
        let registry = charts::registry_url(repo).filter(|_| repo.scheme() == "oci");
        self.sources
            .hosts
            .check_url(registry.as_ref().unwrap_or(repo))?;
        self.cached(chart.address(), || {
            let mut client = Client::new(&self.sources)?;
            let bytes = match registry {
                Some(_) => charts::from_registry(&mut client, repo, name, version)?,
                None => self.indexes.chart(&mut client, repo, name, version)?,
            };
            // A proxy's page of apology must not be remembered as the chart.
            super::helm::unpack(&bytes, &mut 0).map(|_| bytes)
        })
    }

    fn cached(
        &self,
        address: String,
        fetch: impl FnOnce() -> Result<Vec<u8>, Error>,
    ) -> Result<Download, Error> {
        let (turn, place) = (self.turn(&address), self.place(&address));
        let _turn = lock(&turn);
        let checked = |bytes: Vec<u8>| {
            let (address, digest) = (address.clone(), hex_digest(&bytes));
            self.check(&address, &digest).map(|()| Download {
                address,
                digest,
                bytes,
            })
        };
        if let Ok(Ok(known)) = std::fs::read(&place).map(checked) {
            return Ok(known);
        }
        let fetched = checked(fetch()?)?;
        tracing::info!("fetched {address}");
        self.store(&place, &fetched.bytes).map(|()| fetched)
    }

    /// Whoever holds it fetches the address for all.
    fn turn(&self, address: &str) -> Arc<Mutex<()>> {
        let mut turns = lock(&self.turns);
        turns.retain(|_, it| it.strong_count() > 0);
        let turn = turns
            .get(address)
            .and_then(Weak::upgrade)
            .unwrap_or_default();
        turns.insert(address.into(), Arc::downgrade(&turn));
        turn
    }

    fn place(&self, address: &str) -> PathBuf {
        self.sources.cache_dir.join(hex_digest(address.as_bytes()))
    }

    fn store(&self, place: &Path, bytes: &[u8]) -> Result<(), Error> {
        let folder = &self.sources.cache_dir;
        let store = || {
            super::cache::create_private(folder)?;
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            Ok(file.persist(place).map(drop)?)
        };
        store().map_err(|error| Error::io("write to the cache at", folder, &error))
    }
}

fn has_login() -> Error {
    Error::new(
        "this address has a login in it",
        "move the login to --remote-credentials-file",
    )
}

fn hex_digest(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(&sha2::Sha256::digest(bytes))
}

pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
