//! The flags of `run` for private repositories, signatures and webhooks.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::agent::webhook::Webhook;
use crate::source::{Access, CaFile, GithubApp, Network, Proxy};

#[derive(clap::Args)]
#[command(next_help_heading = "Git access")]
pub struct Git {
    /// A token or password for HTTPS, or the passphrase of --ssh-key-file
    #[arg(long, value_name = "FILE")]
    git_password_file: Option<PathBuf>,
    /// The user that goes with it [default: the one in --repo, or git]
    #[arg(long, value_name = "NAME")]
    git_username: Option<String>,
    /// Certificates in PEM to trust for the Git host, beside the system's
    #[arg(long, value_name = "FILE")]
    git_ca_file: Option<PathBuf>,
    /// An HTTP proxy for the Git host alone [default: by HTTPS_PROXY and NO_PROXY]
    // Checked later, since clap would repeat a bad value, password and all.
    #[arg(long, value_name = "URL")]
    git_proxy: Option<String>,
    /// Fetch as this GitHub App, named by its client ID or its number
    #[arg(long, value_name = "ID")]
    github_app_id: Option<String>,
    /// The GitHub App's private key
    #[arg(long, value_name = "FILE")]
    github_app_key_file: Option<PathBuf>,
    /// A private key for SSH
    #[arg(long, value_name = "FILE")]
    ssh_key_file: Option<PathBuf>,
    /// The SSH servers to trust; any other is refused [default: ~/.ssh/known_hosts]
    #[arg(long, value_name = "FILE")]
    ssh_known_hosts_file: Option<PathBuf>,
    /// Accept only a tip that one of these SSH or OpenPGP keys has signed
    #[arg(long, value_name = "FILE")]
    allowed_signers: Option<PathBuf>,
    /// The longest that one fetch may take
    #[arg(long, value_name = "DURATION", default_value = "10m", value_parser = timeout)]
    git_timeout: Duration,
    /// Fetch at once when GitHub, GitLab, Gitea or Bitbucket posts a push to this address
    #[arg(long, value_name = "ADDRESS")]
    webhook_listen: Option<SocketAddr>,
    /// The webhook's secret; several may be given, one on each line
    #[arg(long, value_name = "FILE")]
    webhook_secret_file: Option<PathBuf>,
}

impl Git {
    /// Reads no file: a Secret that is mounted late only fails the fetches before it.
    pub fn access(&self, repo: &str) -> Result<Access, Box<dyn std::error::Error>> {
        let network = Network {
            ca_file: CaFile::of("--git-ca-file", self.git_ca_file.as_deref()),
            proxy: (self.git_proxy.as_deref()).map_or(Ok(Proxy::FromEnvironment), Proxy::at)?,
            hosts: None,
        };
        let flags = "--github-app-id and --github-app-key-file";
        let app = pair(
            self.github_app_id.as_ref(),
            self.github_app_key_file.clone(),
            flags,
        )?;
        let app = app.map(|(id, key)| GithubApp::new(id, key, repo, network.clone()));
        let usual_hosts = || Some(std::env::home_dir()?.join(".ssh/known_hosts"));
        Ok(Access {
            network,
            username: self.git_username.clone(),
            password_file: self.git_password_file.clone(),
            github_app: app.transpose()?.map(Arc::new),
            ssh_key_file: self.ssh_key_file.clone(),
            known_hosts_file: self.ssh_known_hosts_file.clone().or_else(usual_hosts),
            allowed_signers: self.allowed_signers.clone(),
            deadline: self.git_timeout,
            is_shallow: false,
        })
    }

    pub fn webhook(&self) -> Result<Option<Webhook>, String> {
        let flags = "--webhook-listen and --webhook-secret-file";
        let both = pair(self.webhook_listen, self.webhook_secret_file.clone(), flags)?;
        Ok(both.map(|(listen, secret_file)| Webhook {
            listen,
            secret_file,
        }))
    }
}

/// clap's own `requires` does not see values that come from `--config`.
fn pair<A, B>(a: Option<A>, b: Option<B>, flags: &str) -> Result<Option<(A, B)>, String> {
    match a.is_some() == b.is_some() {
        true => Ok(a.zip(b)),
        false => Err(format!("{flags} go together; give both, or neither")),
    }
}

fn timeout(text: &str) -> Result<Duration, String> {
    let time = crate::model::parse_duration(text)?;
    match (1..=24 * 3600).contains(&time.as_secs()) {
        true => Ok(time),
        false => Err("give from 1s to 24h".into()),
    }
}
