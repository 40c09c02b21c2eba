//! The flags of `run` that say whom to tell how commits went.

use std::path::PathBuf;

use reqwest::Url;

use crate::notify::{CommitStatus, Host, Receiver, SecretFile, Token, Webhook};
use crate::source::Origin;

#[derive(clap::Args)]
#[command(next_help_heading = "Notifications")]
pub struct Notify {
    /// What notifications call this cluster, such as production
    #[arg(long, value_name = "NAME", value_parser = cluster_name)]
    pub cluster_name: Option<String>,
    /// Set a status on each commit, at this kind of Git host; needs --cluster-name
    #[arg(long, value_enum, value_name = "HOST")]
    pub commit_status: Option<Host>,
    /// A token that may write commit statuses [default: the GitHub App's, or the one that fetches]
    #[arg(long, value_name = "FILE")]
    commit_status_token_file: Option<PathBuf>,
    /// The repository's address in the host's API [default: made from --repo]
    #[arg(long, value_name = "URL")]
    commit_status_url: Option<String>,
    /// The URL of a Slack incoming webhook, which hears of releases and stalls; may be repeated
    #[arg(long, value_name = "FILE")]
    slack_url_file: Vec<PathBuf>,
    /// A URL that is sent JSON about each commit; may be repeated
    #[arg(long, value_name = "FILE")]
    notify_url_file: Vec<PathBuf>,
    /// A key with which to sign what --notify-url-file is sent
    #[arg(long, value_name = "FILE")]
    notify_key_file: Option<PathBuf>,
}

fn cluster_name(text: &str) -> Result<String, String> {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_./:".contains(c);
    match (1..=100).contains(&text.len()) && text.chars().all(allowed) {
        true => Ok(text.into()),
        false => Err("use 1 to 100 letters, digits and characters of -_./:".into()),
    }
}

impl Notify {
    pub fn receivers(&self, origin: &Origin) -> Result<Vec<Receiver>, String> {
        let mut receivers = Vec::new();
        match self.commit_status {
            Some(host) => receivers.push(Receiver::CommitStatus(
                self.commit_status(host, origin)?.into(),
            )),
            None if self.commit_status_token_file.is_some() || self.commit_status_url.is_some() => {
                return Err("say which kind of host takes the statuses: --commit-status github, gitlab or gitea".into());
            }
            None => {}
        }
        for path in &self.slack_url_file {
            receivers.push(Receiver::Slack(Webhook::new(
                SecretFile::open("--slack-url-file", path)?,
                None,
            )?));
        }
        let key = self
            .notify_key_file
            .as_ref()
            .map(|path| SecretFile::open("--notify-key-file", path))
            .transpose()?;
        for path in &self.notify_url_file {
            receivers.push(Receiver::Webhook(Webhook::new(
                SecretFile::open("--notify-url-file", path)?,
                key.clone(),
            )?));
        }
        Ok(receivers)
    }

    fn commit_status(&self, host: Host, origin: &Origin) -> Result<CommitStatus, String> {
        if self.cluster_name.is_none() {
            return Err("--commit-status needs --cluster-name, which keeps this cluster's statuses apart from another's".into());
        }
        let is_plain = |url: &Url| {
            matches!(url.scheme(), "https" | "http") && !url.as_str().contains(['@', '?', '#'])
        };
        let url = match &self.commit_status_url {
            Some(url) => (Url::parse(url).ok().filter(is_plain)).ok_or(
                "--commit-status-url must be an https or http URL, without credentials or a query",
            ),
            None => (host.api_of(&origin.url).filter(is_plain))
                .ok_or("--repo does not tell where the host's API is; give --commit-status-url"),
        };
        let access = &origin.access;
        // Over SSH, the password is a key's passphrase. Nor may it go to an address it is not for.
        let is_fetched_there = origin.url.starts_with("http") && self.commit_status_url.is_none();
        let token = match (
            &self.commit_status_token_file,
            &access.github_app,
            &access.password_file,
        ) {
            (Some(path), ..) => Token::File(SecretFile::open("--commit-status-token-file", path)?),
            (None, Some(app), _) if host == Host::Github => {
                if url.as_ref().is_ok_and(|url| !app.has_api_at(url)) {
                    return Err("--commit-status-url is not at the API that the GitHub App's token is for; correct it, or give --commit-status-token-file".into());
                }
                Token::App(app.clone())
            }
            (None, _, Some(path)) if is_fetched_there => {
                Token::File(SecretFile::open("--git-password-file", path)?)
            }
            _ => return Err("--commit-status needs --commit-status-token-file".into()),
        };
        Ok(CommitStatus {
            host,
            url: url?,
            followed: origin.followed(),
            token,
            network: access.network.clone(),
        })
    }
}
