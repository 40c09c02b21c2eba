//! The credentials of one fetch, and its checks of the server's identity.

use std::sync::Arc;
use std::time::Instant;

use git2::RemoteCallbacks;
use reqwest::StatusCode;

use super::Proxy;
use super::access::{self, Access, Network};
use super::download::lock;
use super::http::{Connection, Failure, Session};
use super::known_hosts::KnownHost;
use super::url::Url;
use super::{Error, ssh};

const CHECK_ALL: &str = "check the URL, the server and the network";

pub struct Login<'a> {
    url: &'a Url,
    access: &'a Access,
    end: Instant,
    /// Over SSH, the key's passphrase.
    password: Option<String>,
    pub ssh: Option<Arc<ssh::Session>>,
    pub http: Option<Arc<Session>>,
}

/// What one fetch leaves to the next.
#[derive(Clone, Default)]
pub struct Connections {
    http: Arc<Connection>,
    pub ssh: Arc<ssh::Connection>,
}

impl<'a> Login<'a> {
    /// Reads each file anew.
    pub fn prepare(
        url: &'a Url,
        access: &'a Access,
        connections: &Connections,
        end: Instant,
    ) -> Result<Self, Error> {
        // Beside SSH, the proxy may be meant for the host's API.
        if matches!(access.network.proxy, Proxy::At(_)) && !url.is_https() && !url.is_ssh() {
            return Err(Error::new(
                format!("cannot fetch {url}: only https goes through --git-proxy"),
                "use an https URL, or no proxy",
            ));
        }
        let password = match (&access.github_app, &access.password_file) {
            (Some(app), _) if url.is_http() => Some(app.token_blocking()?),
            (_, Some(path)) => Some(access::read_text("--git-password-file", path)?),
            _ => None,
        };
        let http = (url
            .is_http()
            .then(|| session(url, access, password.clone(), &connections.http)))
        .transpose()?;
        let ssh = match (&access.ssh_key_file, &access.known_hosts_file) {
            _ if !url.is_ssh() => None,
            (Some(key), Some(hosts)) => {
                let keys = ssh::Keys {
                    user: url
                        .user()
                        .or(access.username.as_deref())
                        .unwrap_or("git")
                        .into(),
                    private: access::read_text("--ssh-key-file", key)?.replace('\r', "") + "\n",
                    passphrase: password.clone(),
                    host: KnownHost::read(hosts, url)?,
                };
                Some(ssh::Session::begin(url, keys, &connections.ssh))
            }
            _ => {
                return Err(Error::new(
                    format!("cannot fetch {url}: SSH needs a key and the host's key"),
                    "give --ssh-key-file and --ssh-known-hosts-file",
                ));
            }
        };
        Ok(Self {
            url,
            access,
            end,
            password,
            ssh,
            http,
        })
    }

    /// Over HTTP and SSH, libgit2 needs only the scheme.
    pub fn target(&self) -> &str {
        match self.url.is_ssh() {
            true => "ssh://host/repository",
            false => self.url.without_user(),
        }
    }

    pub fn connect<'r, 'c>(
        &self,
        remote: &'c mut git2::Remote<'r>,
    ) -> Result<git2::RemoteConnection<'r, 'c, '_>, git2::Error> {
        remote.connect_auth(git2::Direction::Fetch, Some(self.callbacks()), None)
    }

    pub fn options(&self) -> git2::FetchOptions<'_> {
        let mut options = git2::FetchOptions::new();
        options
            .remote_callbacks(self.callbacks())
            .download_tags(git2::AutotagOption::None);
        options
    }

    fn callbacks(&self) -> RemoteCallbacks<'_> {
        let mut callbacks = RemoteCallbacks::new();
        callbacks.transfer_progress(|_| Instant::now() < self.end);
        callbacks.sideband_progress(|_| Instant::now() < self.end);
        callbacks
    }

    /// The cause and the remedy.
    fn explain_request(&self, failure: &Failure) -> (String, &'static str) {
        let (why, remedy) = match (failure, &self.access.github_app) {
            (Failure::Status(StatusCode::UNAUTHORIZED), Some(app)) => {
                app.forget();
                (
                    "the server refused the GitHub App's token",
                    "give the app read access to the repository's contents",
                )
            }
            (Failure::Status(StatusCode::UNAUTHORIZED), None) if self.password.is_some() => (
                "the server refused the credentials",
                "check --git-username and --git-password-file, and that the token has not expired",
            ),
            (Failure::Status(StatusCode::UNAUTHORIZED), None) => (
                "the server wants valid credentials",
                "check the URL, and give --git-password-file or --github-app-id",
            ),
            (Failure::Status(status), _) => {
                let remedy = match *status {
                    StatusCode::FORBIDDEN | StatusCode::NOT_FOUND => {
                        "check the URL, and that the credentials may read this repository"
                    }
                    _ => CHECK_ALL,
                };
                return (
                    format!("unexpected http status code: {}", status.as_u16()),
                    remedy,
                );
            }
            (Failure::LoginElsewhere, _) => (
                "it redirects to another server, which is given no credentials",
                "put the repository's new URL in --repo",
            ),
            (Failure::BadRedirect | Failure::NotAllowed(_), _) => (
                "it redirects too often, to no URL, or from https to http",
                "put the repository's new URL in --repo",
            ),
            (Failure::NoGitServer, _) => ("the answer is not a Git server's", "check the URL"),
            (Failure::Request(why), _) => match why.clone() {
                why if why.contains("proxy authorization required") => (
                    "the proxy wants valid credentials",
                    "write its URL as http://USER:PASSWORD@HOST:PORT",
                ),
                why if why == "tunnel error: unsuccessful" => (
                    "the proxy refuses to connect to the host",
                    "allow the host there, or list it in NO_PROXY",
                ),
                why if why.contains("certificate") => {
                    return (
                        why,
                        "check the URL's host, and give its CA in --git-ca-file",
                    );
                }
                why => return (why, CHECK_ALL),
            },
        };
        (why.into(), remedy)
    }

    pub fn explain(&self, error: &git2::Error) -> Error {
        if let Some(refusal) = self.ssh.as_ref().and_then(|it| lock(&it.failure).take()) {
            return refusal;
        }
        let failure = (self.http.as_ref()).and_then(|http| lock(&http.failure).take());
        let (mut why, remedy) = match (&failure, error.message()) {
            (Some(Failure::NotAllowed(error)), _) => return error.clone(),
            (Some(failure), _) => self.explain_request(failure),
            (_, why) => (why.into(), CHECK_ALL),
        };
        if let Some(password) = &self.password {
            why = why.replace(password, "***");
        }
        let why = self.access.network.proxy.scrub(self.url.scrub(&why));
        self.failure(&why, remedy)
    }

    fn failure(&self, why: &str, remedy: &str) -> Error {
        Error::new(format!("cannot fetch {}: {why}", self.url), remedy)
    }
}

fn session(
    url: &Url,
    access: &Access,
    password: Option<String>,
    connection: &Arc<Connection>,
) -> Result<Arc<Session>, Error> {
    let user = match &access.github_app {
        Some(_) => Some("x-access-token"),
        None => access.username.as_deref().or(url.user()),
    };
    let login = match password {
        Some(password) => Some((user.unwrap_or("git").into(), password)),
        None => url.login(),
    };
    let network = Network {
        proxy: access.network.proxy.for_fetch(url),
        ..access.network.clone()
    };
    let repository = url.without_user().parse();
    let repository = repository
        .map_err(|why| Error::new(format!("cannot fetch {url}: {why}"), "check the URL"))?;
    Session::begin(repository, login, &network, connection)
}
