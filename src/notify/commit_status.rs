//! Commit statuses on GitHub, GitLab and Gitea.

use std::sync::Arc;

use reqwest::header::{ACCEPT, AUTHORIZATION};
use reqwest::{StatusCode, Url};
use serde_json::{Value, json};

use super::delivery::{DEADLINE, Failure};
use super::{SecretFile, Sender};
use crate::engine::journal::{CommitState, Outcome};
use crate::model::clip;
use crate::source::{GithubApp, Network};

/// The characters of a description that a command must leave for the cause.
const LEAST_CAUSE: usize = 20;

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Host {
    Github,
    Gitlab,
    /// Forgejo too
    Gitea,
}

pub enum Token {
    File(SecretFile),
    App(Arc<GithubApp>),
}

pub struct CommitStatus {
    pub host: Host,
    /// Of the repository in the host's API.
    pub url: Url,
    /// The branch or tag. GitLab keeps a commit's statuses apart by it.
    pub followed: Option<String>,
    pub token: Token,
    pub network: Network,
}

/// The host, the address of its web site, and the repository's path there. No credentials.
fn place_of(repo: &str) -> Option<(String, String, String)> {
    let url = match repo.split_once(':')? {
        (_, rest) if rest.starts_with("//") => Url::parse(repo),
        (host, path) => Url::parse(&format!("ssh://{host}/{path}")),
    };
    let url = url.ok()?;
    let host = url.host_str()?;
    let site = match url.scheme() {
        "https" | "http" => url.origin().ascii_serialization(),
        _ => format!("https://{host}"),
    };
    let path = url.path().trim_matches('/');
    Some((
        host.into(),
        site,
        path.strip_suffix(".git").unwrap_or(path).into(),
    ))
}

/// What stands before a commit's id in its address. `kind` is that of `--commit-status`.
pub fn commit_url(repo: &str, kind: Option<Host>) -> Option<String> {
    let (host, site, path) = place_of(repo)?;
    Some(match (&*host, kind) {
        ("ssh.github.com", _) => format!("https://github.com/{path}/commit/"),
        ("bitbucket.org", _) => format!("{site}/{path}/commits/"),
        ("gitlab.com", _) | (_, Some(Host::Gitlab)) => format!("{site}/{path}/-/commit/"),
        ("github.com" | "codeberg.org" | "gitea.com" | "dev.azure.com", _) | (_, Some(_)) => {
            format!("{site}/{path}/commit/")
        }
        _ => return None,
    })
}

impl Host {
    /// The repository's address in the API, from the one that Git fetches.
    pub fn api_of(self, repo: &str) -> Option<Url> {
        let (host, site, path) = place_of(repo)?;
        let (rest, name) = path.rsplit_once('/')?;
        let api = match (self, &*host) {
            (Self::Github, "github.com" | "www.github.com" | "ssh.github.com") => {
                format!("https://api.github.com/repos/{path}")
            }
            (Self::Github, _) if host.ends_with(".ghe.com") => {
                format!("https://api.{host}/repos/{path}")
            }
            (Self::Github, _) => format!("{site}/api/v3/repos/{path}"),
            (Self::Gitlab, _) => format!("{site}/api/v4/projects/{}", path.replace('/', "%2F")),
            // Gitea has no subgroups, so what stands before the owner is where it is mounted.
            (Self::Gitea, _) => match rest.rsplit_once('/') {
                Some((root, owner)) => format!("{site}/{root}/api/v1/repos/{owner}/{name}"),
                None => format!("{site}/api/v1/repos/{path}"),
            },
        };
        Url::parse(&api).ok()
    }

    fn body(self, sender: &Sender, outcome: &Outcome) -> Value {
        let (state, description) = match outcome.state {
            CommitState::Pending => ("pending", "Rolling out".into()),
            CommitState::Stalled => {
                let state = if self == Self::Gitlab {
                    "failed"
                } else {
                    "failure"
                };
                // There is little room, and a set's message names its stack or its file.
                let messages = outcome
                    .problems
                    .items
                    .iter()
                    .map(|note| note.message.as_str());
                (state, Vec::from_iter(messages).join(". "))
            }
            CommitState::Serving => ("success", served(outcome)),
        };
        // GitHub refuses characters of four bytes.
        let description = description.replace(|c| c > '\u{ffff}', "\u{fffd}");
        let (key, limit) = match self {
            Self::Github => ("context", 140),
            Self::Gitlab => ("name", 255),
            Self::Gitea => ("context", 255),
        };
        // A command is of use only whole, so it is the cause that is cut.
        let command = outcome
            .command()
            .filter(|_| outcome.state == CommitState::Stalled);
        let end = command
            .map(|it| format!(" Run: {it}"))
            .filter(|it| it.chars().count() + LEAST_CAUSE <= limit);
        let end = end
            .filter(|it| it.chars().all(|c| c <= '\u{ffff}'))
            .unwrap_or_default();
        let description = clip(&description, limit - end.chars().count()) + &end;
        json!({"state": state, key: sender.context(), "description": description})
    }
}

fn served(outcome: &Outcome) -> String {
    let unused = outcome
        .warnings
        .items
        .iter()
        .find(|note| note.reason == "NoWeight");
    match (&outcome.overtaken_by, unused) {
        (Some(later), _) => format!("Overtaken by {}, which serves", later.short()),
        (None, Some(unused)) => format!("Serving, but {}", unused.message),
        (None, None) => "Serving".into(),
    }
}

impl CommitStatus {
    pub(super) async fn send(&self, sender: &Sender, outcome: &Outcome) -> Result<(), Failure> {
        let token = match &self.token {
            Token::File(file) => file.read()?,
            Token::App(app) => app.token().await.map_err(|error| error.to_string())?,
        };
        let (scheme, accept) = match self.host {
            Host::Github => ("Bearer", "application/vnd.github+json"),
            Host::Gitlab => ("Bearer", "application/json"),
            Host::Gitea => ("token", "application/json"),
        };
        let client = self.network.client().map_err(|error| error.to_string())?;
        let url = format!(
            "{}/statuses/{}",
            self.url.as_str().trim_end_matches('/'),
            outcome.commit
        );
        let request = client
            .post(url)
            .timeout(DEADLINE)
            .header(AUTHORIZATION, format!("{scheme} {token}"))
            .header(ACCEPT, accept);
        let mut body = self.host.body(sender, outcome);
        if let (Host::Gitlab, Some(name)) = (self.host, &self.followed) {
            body["ref"] = name.as_str().into();
        }
        let answer = request.json(&body).send().await;
        let mut answer = answer.map_err(|error| {
            format!(
                "no answer from {} ({})",
                self.url,
                self.network.describe(error)
            )
        })?;
        let mut failure = Failure::of(
            &answer,
            &format!(
                "check that the token may write commit statuses at {}",
                self.url
            ),
        );
        let status = answer.status();
        let mut says = async |phrase: &str| {
            let start = answer.chunk().await.ok().flatten().unwrap_or_default();
            String::from_utf8_lossy(&start).contains(phrase)
        };
        match (status, &self.token) {
            // Not any 2xx: a redirect can turn the POST into a GET that lists the statuses.
            (StatusCode::CREATED, _) => return Ok(()),
            // GitLab refuses to make pending what is pending, as after a try whose answer was lost.
            (StatusCode::BAD_REQUEST, _)
                if outcome.state == CommitState::Pending
                    && says("Cannot transition status").await =>
            {
                return Ok(());
            }
            (StatusCode::FORBIDDEN, _) if failure.pause.is_none() && says("rate limit").await => {
                failure = Failure {
                    why: "it limits the rate of requests".into(),
                    pause: Some(super::delivery::LIMITED_PAUSE),
                };
            }
            (StatusCode::UNAUTHORIZED, Token::App(app)) => {
                app.forget();
                failure.pause = Some(std::time::Duration::ZERO);
            }
            _ => {}
        }
        Err(failure)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_commit_has_an_address_where_the_host_is_known() {
        for (repo, kind, url) in [
            (
                "https://x:secret@github.com/acme/deploy.git",
                None,
                Some("https://github.com/acme/deploy/commit/"),
            ),
            (
                "git@gitlab.com:acme/ops/deploy.git",
                None,
                Some("https://gitlab.com/acme/ops/deploy/-/commit/"),
            ),
            (
                "ssh://git@example.org:2222/acme/deploy",
                Some(Host::Gitea),
                Some("https://example.org/acme/deploy/commit/"),
            ),
            ("https://example.org/acme/deploy", None, None),
            ("/srv/acme/deploy", Some(Host::Github), None),
        ] {
            assert_eq!(commit_url(repo, kind).as_deref(), url);
        }
    }

    #[test]
    fn the_api_is_found_from_the_repository() {
        use Host::*;
        for (host, repo, api) in [
            (
                Github,
                "https://x:secret@github.com/acme/deploy.git",
                "https://api.github.com/repos/acme/deploy",
            ),
            (
                Github,
                "git@github.com:acme/deploy.git",
                "https://api.github.com/repos/acme/deploy",
            ),
            (
                Github,
                "https://acme.ghe.com/acme/deploy",
                "https://api.acme.ghe.com/repos/acme/deploy",
            ),
            (
                Github,
                "https://git.example.org/acme/deploy/",
                "https://git.example.org/api/v3/repos/acme/deploy",
            ),
            (
                Gitlab,
                "ssh://git@example.org:2222/acme/ops/deploy.git",
                "https://example.org/api/v4/projects/acme%2Fops%2Fdeploy",
            ),
            (
                Gitea,
                "http://example.org:3000/acme/deploy.git?token=secret",
                "http://example.org:3000/api/v1/repos/acme/deploy",
            ),
            (
                Gitea,
                "https://example.org/git/acme/deploy.git",
                "https://example.org/git/api/v1/repos/acme/deploy",
            ),
        ] {
            assert_eq!(host.api_of(repo).unwrap().as_str(), api);
        }
        for local in [
            "/srv/acme/deploy",
            "file:///srv/acme/deploy",
            "https://example.org/deploy",
        ] {
            assert_eq!(Github.api_of(local), None);
        }
    }
}
