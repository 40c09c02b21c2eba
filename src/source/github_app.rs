//! Installation tokens of a GitHub App, for fetches and for GitHub's API.

use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use reqwest::{RequestBuilder, StatusCode};
use rustls::pki_types::{PrivateKeyDer, pem::PemObject};
use serde_json::{Value, json};

use super::Error;
use super::access::{self, Network};
use super::url::Address;
use crate::model::{Digest, Timestamp};

/// GitHub's tokens last an hour.
const LIFE: Duration = Duration::from_secs(3600);
/// A token is renewed this long before its end, so that it outlasts a slow fetch.
const MARGIN: Duration = Duration::from_secs(600);
const MAX_ANSWER_BYTES: usize = 1 << 20;

pub struct GithubApp {
    id: String,
    key_file: PathBuf,
    api: String,
    owner: String,
    repository: String,
    network: Network,
    last: Mutex<Option<Token>>,
}

#[derive(Clone)]
struct Token {
    value: String,
    end: Instant,
    /// Of the key that it was made with.
    key: Digest,
}

impl GithubApp {
    /// Uses no network. `id` is the app's client ID or its number.
    pub fn new(id: &str, key_file: PathBuf, repo: &str, network: Network) -> Result<Self, Error> {
        let refuse = || {
            Error::new(
                "--repo names no GitHub repository, which --github-app-id needs",
                "write it as https://github.com/OWNER/NAME",
            )
        };
        let Address::Network(url) = Address::parse(repo)? else {
            return Err(refuse());
        };
        let path = url.path().trim_matches('/');
        let (owner, repository) = (path.strip_suffix(".git").unwrap_or(path))
            .split_once('/')
            .filter(|(_, name)| !name.contains('/'))
            .ok_or_else(refuse)?;
        let api = match url.host() {
            "github.com" | "www.github.com" | "ssh.github.com" => "https://api.github.com".into(),
            host if host.ends_with(".ghe.com") => format!("https://api.{host}"),
            _ if url.is_http() => format!("{}/api/v3", url.site()),
            host => format!("https://{host}/api/v3"),
        };
        Ok(Self {
            id: id.into(),
            key_file,
            api,
            owner: owner.into(),
            repository: repository.into(),
            network,
            last: Mutex::default(),
        })
    }

    /// A token for this one repository, with the app's permissions. It works in any runtime, and
    /// makes a request only when the last token nears its end or the key has changed.
    pub async fn token(&self) -> Result<String, Error> {
        let pem = access::read("--github-app-key-file", &self.key_file)?;
        let last = self.last().clone();
        let lasts = |token: &Token, time| token.end > Instant::now() + time;
        if let Some(token) = &last
            && token.key == Digest::of(&pem)
            && lasts(token, MARGIN)
        {
            return Ok(token.value.clone());
        }
        match self.renew(&pem).await {
            Ok(token) => Ok(self.last().insert(token).value.clone()),
            Err(error) => {
                let token = last.filter(|token| lasts(token, Duration::ZERO));
                token.map(|token| token.value).ok_or(error)
            }
        }
    }

    /// Whether the URL has the scheme, host and port of the API, and so may be given a token.
    pub fn has_api_at(&self, url: &reqwest::Url) -> bool {
        reqwest::Url::parse(&self.api).is_ok_and(|api| api.origin() == url.origin())
    }

    /// For a token that GitHub has refused: the next one is a new one.
    pub fn forget(&self) {
        *self.last() = None;
    }

    pub(super) fn token_blocking(&self) -> Result<String, Error> {
        let mut builder = tokio::runtime::Builder::new_current_thread();
        let runtime = builder.enable_all().build();
        let runtime = runtime.map_err(|error| self.failure(&error.to_string(), "try again"))?;
        runtime.block_on(self.token())
    }

    fn last(&self) -> MutexGuard<'_, Option<Token>> {
        self.last.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn renew(&self, pem: &[u8]) -> Result<Token, Error> {
        let Self {
            api,
            owner,
            repository,
            ..
        } = self;
        let (jwt, client) = (self.jwt(pem)?, self.network.client()?);
        let odd = || self.failure("its answer is not GitHub's", "check --repo and the proxy");
        let request = client.get(format!("{api}/repos/{owner}/{repository}/installation"));
        let installation = self.send(request, &jwt).await?["id"].as_u64();
        let installation = installation.ok_or_else(odd)?;
        let request = client.post(format!(
            "{api}/app/installations/{installation}/access_tokens"
        ));
        let request = request.json(&json!({"repositories": [repository]}));
        let answer = self.send(request, &jwt).await?;
        let value = answer["token"]
            .as_str()
            .filter(|token| !token.is_empty() && token.bytes().all(|byte| byte.is_ascii_graphic()));
        let end = answer["expires_at"].as_str().and_then(|at| at.parse().ok());
        let left = end.and_then(|end| Timestamp::now().duration_until(end).try_into().ok());
        Ok(Token {
            value: value.ok_or_else(odd)?.into(),
            end: Instant::now() + left.unwrap_or(LIFE).min(LIFE),
            key: Digest::of(pem),
        })
    }

    /// GitHub allows ten minutes. The minute at each end is for clocks that differ.
    fn jwt(&self, pem: &[u8]) -> Result<String, Error> {
        let now = Timestamp::now().as_second();
        let encode = |value: Value| BASE64_URL_SAFE_NO_PAD.encode(value.to_string().as_bytes());
        let head = encode(json!({"alg": "RS256", "typ": "JWT"}));
        let claims = encode(json!({"iat": now - 60, "exp": now + 540, "iss": self.id}));
        let signed = format!("{head}.{claims}");
        let sign = || {
            let key = PrivateKeyDer::from_pem_slice(pem).ok()?;
            let key = rustls::crypto::ring::sign::any_supported_type(&key).ok()?;
            let signer = key.choose_scheme(&[rustls::SignatureScheme::RSA_PKCS1_SHA256])?;
            signer.sign(signed.as_bytes()).ok()
        };
        let signature = sign().ok_or_else(|| {
            let path = self.key_file.display();
            Error::new(
                format!("--github-app-key-file {path} has no RSA private key"),
                "use the .pem file from the app's settings",
            )
        })?;
        Ok(format!(
            "{signed}.{}",
            BASE64_URL_SAFE_NO_PAD.encode(&signature)
        ))
    }

    async fn send(&self, request: RequestBuilder, jwt: &str) -> Result<Value, Error> {
        let lost = |error| self.failure(&self.network.describe(error), "check the network");
        let request = request.bearer_auth(jwt);
        let request = request.header("accept", "application/vnd.github+json");
        let mut response = request.send().await.map_err(lost)?;
        let mut body = Vec::new();
        while body.len() < MAX_ANSWER_BYTES
            && let Some(chunk) = response.chunk().await.map_err(lost)?
        {
            body.extend(chunk);
        }
        let remedy = match response.status() {
            status if status.is_success() => {
                return Ok(serde_json::from_slice(&body).unwrap_or_default());
            }
            StatusCode::UNAUTHORIZED => "check --github-app-id, the key and this machine's clock",
            StatusCode::NOT_FOUND | StatusCode::UNPROCESSABLE_ENTITY => {
                "install the app on this repository, and check --repo"
            }
            _ => "check that the app is not suspended, and GitHub's status",
        };
        Err(self.failure(&format!("it answered {}", response.status()), remedy))
    }

    fn failure(&self, why: &str, remedy: &str) -> Error {
        let cause = format!("cannot get a GitHub App token from {}: {why}", self.api);
        Error::new(cause, remedy)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_only_for_the_origin_of_the_api() {
        let repo = "https://g.example/a/b";
        let app = GithubApp::new("1", "key".into(), repo, Network::default()).unwrap();
        let is_for = |url: &str| app.has_api_at(&url.parse().unwrap());
        assert!(is_for("https://g.example/api/v3/repos/a/b"));
        for other in [
            "http://g.example",
            "https://g.example:8443",
            "https://g.example.org",
        ] {
            assert!(!is_for(other), "{other}");
        }
    }

    #[test]
    fn the_api_follows_from_the_repository() {
        let of = |repo| {
            let app = GithubApp::new("1", "key".into(), repo, Network::default()).ok()?;
            Some(format!("{} {} {}", app.api, app.owner, app.repository))
        };
        for (repo, expected) in [
            ("https://GitHub.com/a/b.git", "https://api.github.com a b"),
            ("git@github.com:a/b.git", "https://api.github.com a b"),
            ("https://x.ghe.com/a/b/", "https://api.x.ghe.com a b"),
            (
                "https://u:p@g.example:8443/a/b",
                "https://g.example:8443/api/v3 a b",
            ),
            (
                "ssh://git@g.example:2222/a/b",
                "https://g.example/api/v3 a b",
            ),
        ] {
            assert_eq!(of(repo).as_deref(), Some(expected));
        }
        for repo in ["/a/b", "https://github.com/a", "https://github.com/a/b/c"] {
            assert_eq!(of(repo), None);
        }
    }
}
