//! How a Git host is reached, and whom to trust. Credentials are kept as paths and read at each
//! use, so a rotated Secret needs no restart.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use super::{Error, GithubApp, Proxy};
use crate::model::Digest;

/// The longest wait for a server to accept a connection, or to send its next byte.
pub const SILENCE: Duration = Duration::from_secs(30);
/// Far above any key or bundle. It stops a path to something endless.
const MAX_FILE_BYTES: u64 = 16 << 20;

/// Not `Debug`: the proxy's URL may hold a password.
#[derive(Clone)]
pub struct Access {
    pub network: Network,
    pub username: Option<String>,
    /// A token or password over HTTP; the key's passphrase over SSH.
    pub password_file: Option<PathBuf>,
    pub github_app: Option<Arc<GithubApp>>,
    pub ssh_key_file: Option<PathBuf>,
    pub known_hosts_file: Option<PathBuf>,
    pub allowed_signers: Option<PathBuf>,
    /// For a whole fetch, the first one too. A server that falls silent is given up much sooner.
    pub deadline: Duration,
    /// A tag is fetched without its history.
    pub is_shallow: bool,
}

impl Default for Access {
    fn default() -> Self {
        Self {
            network: Network::default(),
            username: None,
            password_file: None,
            github_app: None,
            ssh_key_file: None,
            known_hosts_file: None,
            allowed_signers: None,
            deadline: Duration::from_secs(600),
            is_shallow: false,
        }
    }
}

/// Certificates that are trusted beside the system's.
#[derive(Clone)]
pub struct CaFile {
    /// For messages.
    pub flag: &'static str,
    pub path: PathBuf,
}

impl CaFile {
    pub fn of(flag: &'static str, path: Option<&Path>) -> Option<Self> {
        let path = path?.into();
        Some(Self { flag, path })
    }
}

/// The way to a server over HTTP. A Git host has one, for fetches and for its API alike.
#[derive(Clone, Default)]
pub struct Network {
    pub ca_file: Option<CaFile>,
    pub proxy: Proxy,
    /// The only ones that a fetch may be redirected to.
    pub hosts: Option<Arc<super::Hosts>>,
}

impl Network {
    /// A client for the host's API, with the CA file as it is now.
    pub fn client(&self) -> Result<reqwest::Client, Error> {
        self.build(|builder| builder.timeout(SILENCE).build())
    }

    /// Changes when a client must be made anew.
    fn settings(&self) -> Result<String, Error> {
        let certificates = self.ca_file.as_ref().map(|it| read(it.flag, &it.path));
        let digest = Digest::of(&certificates.transpose()?.unwrap_or_default());
        Ok(match &self.proxy {
            Proxy::At(url) => format!("{} {}", digest.as_str(), url.with_credentials()),
            _ => digest.as_str().into(),
        })
    }

    pub(super) fn build<T>(
        &self,
        finish: impl FnOnce(reqwest::ClientBuilder) -> reqwest::Result<T>,
    ) -> Result<T, Error> {
        let roots = (self.ca_file.as_ref())
            .map(|it| certificates(it.flag, &it.path))
            .transpose()?;
        // OpenSSL, as git has. rustls refuses a server's self-signed certificate even where it is trusted.
        let builder = (reqwest::Client::builder().tls_backend_native())
            .user_agent(concat!("stackpull/", env!("CARGO_PKG_VERSION")))
            .tls_certs_merge(roots.unwrap_or_default());
        self.proxy.apply(builder).and_then(finish).map_err(|error| {
            Error::new(
                format!("cannot set up HTTPS: {}", self.describe(error)),
                "check the CA file, the proxy's URL and the system's certificates",
            )
        })
    }

    pub fn describe(&self, error: reqwest::Error) -> String {
        self.proxy.scrub(describe(error))
    }
}

/// A client that lasts, with its connections, until the CA file or the proxy changes.
pub struct KeptClient<T>(Mutex<Option<(String, T)>>);

impl<T> Default for KeptClient<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone> KeptClient<T> {
    pub fn get(
        &self,
        network: &Network,
        finish: impl FnOnce(reqwest::ClientBuilder) -> reqwest::Result<T>,
    ) -> Result<T, Error> {
        let settings = network.settings()?;
        let mut kept = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let client = match kept.take().filter(|(earlier, _)| *earlier == settings) {
            Some((_, client)) => client,
            None => network.build(finish)?,
        };
        Ok(kept.insert((settings, client)).1.clone())
    }
}

/// The last of an error's sources. Those above it say only what was being done.
pub fn root_cause(error: &dyn std::error::Error) -> String {
    let chain = std::iter::successors(Some(error), |error| error.source());
    chain.last().unwrap_or(error).to_string()
}

/// reqwest's own message says only that a request failed. The reason is among its sources.
pub fn describe(error: reqwest::Error) -> String {
    let first: &dyn std::error::Error = &error.without_url();
    let chain = std::iter::successors(Some(first), |error| error.source());
    let reasons = Vec::from_iter(chain.map(ToString::to_string));
    let all = reasons.join("\n");
    // OpenSSL names what is wrong with a certificate in brackets, after a place in its own code.
    let of_certificate = (all.split_once("certificate verify failed"))
        .and_then(|(_, rest)| Some(rest.split_once('(')?.1.split_once(')')?.0));
    let last = reasons.last().cloned().unwrap_or_default();
    match of_certificate {
        Some(why) => format!("its certificate is refused: {why}"),
        None if all.contains("tunnel error: failed") => format!("cannot reach the proxy: {last}"),
        None => last,
    }
}

/// Also with byte order marks, and as `openssl x509 -trustout` writes them.
fn certificates(flag: &str, path: &Path) -> Result<Vec<reqwest::Certificate>, Error> {
    let text = String::from_utf8_lossy(&read(flag, path)?).replace('\u{feff}', "");
    let text = text.replace("TRUSTED CERTIFICATE-----", "CERTIFICATE-----");
    let found = reqwest::Certificate::from_pem_bundle(text.as_bytes());
    found.ok().filter(|all| !all.is_empty()).ok_or_else(|| {
        let cause = format!("{flag} {} has no valid certificate", path.display());
        Error::new(cause, "give it one or more certificates in PEM")
    })
}

pub fn read(flag: &str, path: &Path) -> Result<Vec<u8>, Error> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| {
        match file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)? as u64 {
            ..=MAX_FILE_BYTES => Ok(()),
            _ => Err(std::io::ErrorKind::FileTooLarge.into()),
        }
    });
    read.map(|()| bytes).map_err(|error| {
        // The secret itself, given in place of its file, must not end up in the log.
        let file = match path.exists() {
            true => format!("{flag} {}", path.display()),
            false => format!("the file of {flag}"),
        };
        Error::new(
            format!("cannot read {file}: {error}"),
            "check the path and its permissions",
        )
    })
}

/// Without a byte order mark, or the line end that editors and `echo` add. Never empty.
pub fn read_text(flag: &str, path: &Path) -> Result<String, Error> {
    let refuse = |what| {
        Error::new(
            format!("{flag} {} is {what}", path.display()),
            "check what the file, or the Secret behind it, holds",
        )
    };
    let text = String::from_utf8(read(flag, path)?).ok();
    let text =
        (text.filter(|text| !text.contains('\0'))).ok_or_else(|| refuse("not UTF-8 text"))?;
    match (text.trim_start_matches('\u{feff}')).trim_end_matches(['\r', '\n']) {
        text if text.trim().is_empty() => Err(refuse("empty")),
        text => Ok(text.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_path_is_quoted_only_if_it_exists() {
        let refusal = |path: &Path| read("--flag", path).unwrap_err().to_string();
        for secret in ["hunter2".into(), "hunter2\n".repeat(1000)] {
            let said = refusal(Path::new(&secret));
            assert!(said.contains("the file of --flag") && !said.contains("hunter2"));
        }
        let folder = tempfile::tempdir().unwrap();
        assert!(refusal(folder.path()).contains(folder.path().to_str().unwrap()));
    }
}
