//! The addresses of remote bases, as kustomize reads them, and their commits.

use std::path::PathBuf;
use std::sync::Arc;

use super::client::Client;
use super::{Downloads, credentials, hex_digest};
use crate::model::CommitId;
use crate::source::git::{Listings, Objects};
use crate::source::reader::Store;
use crate::source::tree::{Tree, clean};
use crate::source::url::{Address, Url};
use crate::source::{Access, Error, Origin, Remote};

/// What a kustomization names on another host.
#[derive(Clone)]
pub enum RemotePath {
    File(reqwest::Url),
    Base(Base),
}

#[derive(Clone)]
pub struct Base {
    repository: Url,
    pub folder: String,
    reference: String,
}

impl RemotePath {
    /// `https://host/org/repo//deploy?ref=v1`, `github.com/org/repo/deploy?ref=v1`,
    /// `git@host:org/repo.git/deploy?ref=v1`, or the URL of a file.
    pub fn parse(text: &str) -> Result<Self, Error> {
        let text = text.trim_start_matches("git::");
        let (place, query) = text.split_once('?').unwrap_or((text, ""));
        let mut query = form_urlencoded::parse(query.as_bytes());
        let reference = query
            .find(|(name, _)| name == "ref" || name == "version")
            .map(|(_, it)| it.into_owned());
        let place = match place.strip_prefix("github.com") {
            Some(rest) => format!("https://github.com/{}", rest.trim_start_matches([':', '/'])),
            None => place.into(),
        };
        let url = match Address::parse(&place) {
            Ok(Address::Network(url)) if url.is_ssh() || url.is_http() => url,
            _ => {
                return Err(Error::new(
                    "this is no address that can be fetched",
                    "write an https or ssh URL",
                ));
            }
        };
        if url.is_http() && url.login().is_some() {
            return Err(super::has_login());
        }
        let path = url.path().trim_start_matches('/');
        let is_marked = path.contains("//") || path.contains(".git/") || path.ends_with(".git");
        let is_file = url.is_http()
            && !is_marked
            && path.rsplit('/').next().is_some_and(|it| it.contains('.'));
        match (reference, text.parse()) {
            (None, Ok(file)) if is_file => Ok(Self::File(file)),
            (None, _) => Err(Error::new(
                "this base names no version, so it could change with no commit here",
                "add `?ref=` with a tag or a whole commit id",
            )),
            (Some(reference), _) => {
                let end = repository_length(path) + place.len() - path.len();
                let (repository, folder) = place.split_at(end);
                let folder = clean(folder);
                match Address::parse(repository)? {
                    Address::Network(repository) if !folder.starts_with("..") => {
                        Ok(Self::Base(Base {
                            repository,
                            folder,
                            reference,
                        }))
                    }
                    _ => Err(Error::new(
                        "this path leads out of its repository",
                        "mend it",
                    )),
                }
            }
        }
    }
}

/// Without any mark of its end, a repository's path has two steps.
fn repository_length(path: &str) -> usize {
    let after_steps = |start: usize, steps: usize| {
        path[start..]
            .match_indices('/')
            .nth(steps - 1)
            .map_or(path.len(), |(at, _)| start + at)
    };
    let of_azure = path.find("_git/").map(|at| after_steps(at, 2));
    let with_suffix = || format!("{path}/").find(".git/").map(|at| at + 4);
    of_azure
        .or(path.find("//"))
        .or_else(with_suffix)
        .unwrap_or(after_steps(0, 2))
}

impl Base {
    pub fn address(&self) -> String {
        format!("{}?ref={}", self.repository, self.reference)
    }
}

impl Downloads {
    pub fn file(&self, url: &reqwest::Url) -> Result<super::Download, Error> {
        self.sources.hosts.check_url(url)?;
        // The query may be a token, and it may choose the file.
        let query = url
            .query()
            .map(|it| format!("?{}", &hex_digest(it.as_bytes())[..12]));
        self.cached(
            super::client::shown(url) + &query.unwrap_or_default(),
            || {
                let found = Client::new(&self.sources)?.get(url, "*/*")?;
                found.ok_or_else(|| super::client::failure(url, "it is not there", "check the URL"))
            },
        )
    }

    /// Gives `read` the files of the base's repository, and returns its result with the commit.
    pub fn base<T>(
        &self,
        base: &Base,
        read: impl FnOnce(&dyn Tree) -> Result<T, Error>,
    ) -> Result<(T, String), Error> {
        let (url, address) = (&base.repository, base.address());
        let port = url
            .port()
            .parse()
            .ok()
            .filter(|port| ![22, 80, 443].contains(port));
        self.sources.hosts.check(url.host(), port)?;
        let turn = self.turn(&address);
        let _turn = super::lock(&turn);
        let folder = self.place(&address);
        let mut remote = Remote::open(self.origin(base, folder.with_extension("git"))?)?;
        let has = |store: &Store, commit: &CommitId| {
            store
                .read(&Listings::default(), |it| it.find(commit))
                .is_ok()
        };
        let known = std::fs::read_to_string(&folder).map(|it| CommitId::new(&it));
        let commit = match known {
            Ok(commit)
                if has(&remote.store, &commit) && self.check(&address, commit.as_str()).is_ok() =>
            {
                commit
            }
            _ => remote.fetch().map_err(Error::about_a_base)?,
        };
        self.check(&address, commit.as_str())?;
        self.store(&folder, commit.as_str().as_bytes())?;
        let work = |objects: &Objects| read(&objects.tree(&objects.find(&commit)?));
        Ok((
            remote.store.read(&Listings::default(), work)?,
            commit.as_str().into(),
        ))
    }

    fn origin(
        &self,
        Base {
            repository,
            reference,
            ..
        }: &Base,
        cache_dir: PathBuf,
    ) -> Result<Origin, Error> {
        let sources = &self.sources;
        let own = sources.repository.as_ref().filter(|(url, _)| {
            matches!(Address::parse(url), Ok(Address::Network(it)) if it.site() == repository.site())
        });
        let mut access = own.map_or_else(
            || Access {
                network: sources.network.clone(),
                ..Access::default()
            },
            |(_, it)| it.clone(),
        );
        (access.allowed_signers, access.is_shallow) = (None, true);
        access.network.hosts = Some(Arc::new(sources.hosts.clone()));
        access.ssh_key_file = sources.ssh_key_file.clone().or(access.ssh_key_file);
        access
            .known_hosts_file
            .clone_from(&sources.known_hosts_file);
        let mut url = repository.with_credentials().to_owned();
        if let Ok(mut parsed) = url.parse::<reqwest::Url>()
            && repository.is_http()
        {
            let of_own = || match Address::parse(&own?.0) {
                Ok(Address::Network(it)) => it.login(),
                _ => None,
            };
            let listed = credentials::login(sources.credentials_file.as_deref(), &parsed)?;
            if listed.is_some() {
                (access.password_file, access.github_app) = (None, None);
            }
            if let Some((user, password)) = listed.or_else(of_own) {
                let escaped = |it| {
                    percent_encoding::utf8_percent_encode(it, percent_encoding::NON_ALPHANUMERIC)
                        .to_string()
                };
                let _ = (
                    parsed.set_username(&escaped(&user)),
                    parsed.set_password(Some(&escaped(&password))),
                );
                url = parsed.into();
            }
        }
        let is_commit = reference.len() == 40 && reference.bytes().all(|it| it.is_ascii_hexdigit());
        let tag = || {
            format!(
                "refs/tags/{}",
                reference
                    .trim_start_matches("refs/")
                    .trim_start_matches("tags/")
            )
        };
        Ok(Origin {
            url,
            reference: Some(if is_commit { reference.clone() } else { tag() }),
            cache_dir,
            access,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_split_as_kustomize_splits_them() {
        for (text, expected) in [
            (
                "https://host.test/a/b//c/d?ref=v1",
                "https://host.test/a/b?ref=v1 c/d",
            ),
            (
                "https://host.test/a/b/c/d/?timeout=9&ref=v1",
                "https://host.test/a/b?ref=v1 c/d",
            ),
            (
                "https://host.test/a/b/c.git/d?version=v1",
                "https://host.test/a/b/c.git?ref=v1 d",
            ),
            (
                "https://host.test/a/b/_git/c/d?ref=v1",
                "https://host.test/a/b/_git/c?ref=v1 d",
            ),
            ("github.com/a/b?ref=v1", "https://github.com/a/b?ref=v1 "),
            (
                "git@host.test:a/b.git/c?ref=v1",
                "host.test:a/b.git?ref=v1 c",
            ),
            (
                "git::ssh://git@host.test:2222/a/b//c?ref=v1",
                "ssh://host.test:2222/a/b?ref=v1 c",
            ),
            (
                "https://host.test/a/b/releases/download/v1/all.yaml",
                "a file",
            ),
            ("https://host.test/a/b//c", "this base names no version"),
            ("https://host.test/a/b//../c?ref=v1", "this path leads out"),
            ("file:///etc//a?ref=v1", "this is no address"),
        ] {
            let found = match RemotePath::parse(text) {
                Ok(RemotePath::Base(base)) => format!("{} {}", base.address(), base.folder),
                Ok(RemotePath::File(_)) => "a file".into(),
                Err(error) => error.to_string(),
            };
            assert!(found.starts_with(expected), "{text}: {found}");
        }
    }
}
