//! GET requests that stay on the allowed hosts, through every redirect and token exchange.

use std::io::Read as _;
use std::time::{Duration, Instant};

use regex_lite::Regex;
use reqwest::blocking::{ClientBuilder, Response};
use reqwest::header::{ACCEPT, LOCATION, WWW_AUTHENTICATE};
use reqwest::{StatusCode, Url, redirect};
use serde_json::Value;

use super::Sources;
use super::credentials::{self, is_loopback};
use crate::source::Error;
use crate::source::access::SILENCE;

const MOST_REDIRECTS: usize = 10;
const DEADLINE: Duration = Duration::from_secs(300);
/// The index of a large chart repository has 30 MiB.
const MAX_BYTES: u64 = 64 << 20;
const TRIED_AGAIN: &str = "check the address, the server and the network";

pub struct Client<'a> {
    sources: &'a Sources,
    client: reqwest::blocking::Client,
    /// A registry's, with the address that asked for it.
    token: Option<(Url, String)>,
}

impl<'a> Client<'a> {
    pub fn new(sources: &'a Sources) -> Result<Self, Error> {
        let client = sources.network.build(|builder| {
            let builder = builder.redirect(redirect::Policy::none());
            ClientBuilder::from(builder).timeout(SILENCE).build()
        })?;
        Ok(Self {
            sources,
            client,
            token: None,
        })
    }

    /// None if the server has no such thing.
    pub fn get(&mut self, first: &Url, accept: &str) -> Result<Option<Vec<u8>>, Error> {
        let mut url = first.clone();
        let mut has_asked_for_token = false;
        for _ in 0..MOST_REDIRECTS {
            let login = credentials::login(self.sources.credentials_file.as_deref(), &url)?;
            let response = self.send(&url, accept, login.as_ref())?;
            let header = |name| response.headers().get(name)?.to_str().ok();
            let challenge =
                header(WWW_AUTHENTICATE).filter(|it| it.to_lowercase().starts_with("bearer "));
            match (response.status(), challenge) {
                (StatusCode::OK, _) => return self.body(&url, response).map(Some),
                (StatusCode::NOT_FOUND, _) => return Ok(None),
                (StatusCode::UNAUTHORIZED, Some(challenge)) if !has_asked_for_token => {
                    let token = self.exchange(&url, challenge, login.as_ref())?;
                    (self.token, has_asked_for_token) = (Some((url.clone(), token)), true);
                }
                (status, _) if status.is_redirection() => {
                    let next = header(LOCATION).and_then(|place| url.join(place).ok());
                    url = as_safe(&url, next)?;
                }
                (status, _) => return Err(refused(&url, status)),
            }
        }
        Err(failure(first, "it redirects too often", TRIED_AGAIN))
    }

    fn send(
        &self,
        url: &Url,
        accept: &str,
        login: Option<&(String, String)>,
    ) -> Result<Response, Error> {
        self.sources.hosts.check_url(url)?;
        let request = self.client.get(url.clone()).header(ACCEPT, accept);
        let request = match (&self.token, login) {
            (Some((registry, token)), _) if registry.origin() == url.origin() => {
                request.bearer_auth(token)
            }
            (_, Some((user, password))) => request.basic_auth(user, Some(password)),
            _ => request,
        };
        request
            .send()
            .map_err(|error| failure(url, &self.sources.network.describe(error), TRIED_AGAIN))
    }

    /// The registry names the server that takes its login, as Docker Hub names auth.docker.io.
    fn exchange(
        &mut self,
        registry: &Url,
        challenge: &str,
        login: Option<&(String, String)>,
    ) -> Result<String, Error> {
        let parameter = |name: &str| {
            let pattern = Regex::new(&format!(r#"(?i)\b{name}=(?:"([^"]*)"|([^", ]+))"#)).ok()?;
            let found = pattern.captures(challenge)?;
            Some(found.get(1).or(found.get(2))?.as_str().to_owned())
        };
        let mut realm = as_safe(
            registry,
            parameter("realm").and_then(|it| registry.join(&it).ok()),
        )?;
        for name in ["service", "scope"] {
            realm
                .query_pairs_mut()
                .extend_pairs(parameter(name).map(|value| (name, value)));
        }
        self.token = None;
        let login = login.filter(|_| realm.scheme() == "https" || is_loopback(&realm));
        let response = self.send(&realm, "application/json", login)?;
        if !response.status().is_success() {
            return Err(refused(registry, response.status()));
        }
        let answer: Value =
            serde_json::from_slice(&self.body(&realm, response)?).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token
            .map(String::from)
            .ok_or_else(|| failure(&realm, "its answer has no token", TRIED_AGAIN))
    }

    fn body(&self, url: &Url, mut response: Response) -> Result<Vec<u8>, Error> {
        let too_large = || {
            failure(
                url,
                "it is larger than 64 MiB",
                "commit the files that you need instead",
            )
        };
        if response.content_length() > Some(MAX_BYTES) {
            return Err(too_large());
        }
        let (mut bytes, mut piece, began) = (Vec::new(), [0; 16 << 10], Instant::now());
        loop {
            match response.read(&mut piece) {
                Ok(0) => return Ok(bytes),
                Ok(_) if bytes.len() as u64 > MAX_BYTES => return Err(too_large()),
                Ok(length) if began.elapsed() < DEADLINE => bytes.extend(&piece[..length]),
                _ => {
                    return Err(failure(
                        url,
                        "the answer broke off, or took 5 minutes",
                        TRIED_AGAIN,
                    ));
                }
            }
        }
    }
}

pub fn as_safe(from: &Url, next: Option<Url>) -> Result<Url, Error> {
    let next = next.filter(|it| it.scheme() == "https" || it.scheme() == from.scheme());
    next.ok_or_else(|| {
        failure(
            from,
            "it leads to no URL, or from https to http",
            "use another address",
        )
    })
}

fn refused(url: &Url, status: StatusCode) -> Error {
    let remedy = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => {
            format!(
                "check the name, and the login for {} in --remote-credentials-file",
                site(url)
            )
        }
        _ => TRIED_AGAIN.into(),
    };
    failure(url, &format!("the server answers {status}"), &remedy)
}

fn site(url: &Url) -> &str {
    url.authority().rsplit('@').next().unwrap_or_default()
}

/// Without the login and the query: either may be a token.
pub fn shown(url: &Url) -> String {
    format!("{}://{}{}", url.scheme(), site(url), url.path())
}

pub fn failure(url: &Url, why: &str, remedy: &str) -> Error {
    Error::new(format!("cannot fetch {}: {why}", shown(url)), remedy)
}
