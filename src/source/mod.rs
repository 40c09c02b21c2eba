//! From Git, or from a folder on disk, to snapshots and to the stacks that history holds.
//! Everything here but `GithubApp` blocks, and this is the only module that knows git2.

mod access;
mod answers;
mod builds;
mod cache;
mod changes;
mod checkout;
mod disk;
mod download;
mod error;
mod fetch;
mod folders;
mod git;
mod github_app;
mod helm;
mod http;
mod known_hosts;
mod kustomize;
mod latest;
mod libgit2;
mod lineage;
mod login;
pub mod malloc;
mod parsed;
mod past;
mod program;
mod protocol;
mod proxy;
mod reader;
mod recall;
mod reference;
mod refs;
mod remote;
mod revisions;
mod scan;
mod signers;
mod ssh;
#[cfg(test)]
pub(crate) mod tests;
mod threads;
mod trailers;
mod tree;
mod url;
mod versions;
mod watch;
mod work_tree;

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde_json::json;

use crate::model::Digest;

pub use access::{Access, CaFile, KeptClient, Network, describe, read_text, root_cause};
pub use checkout::Checkout;
pub use download::{AllowedHost, Downloads, Hosts, Sources, is_loopback};
pub use error::Error;
use error::Setback;
pub use github_app::GithubApp;
pub use helm::{Capabilities, Charts, Discovery};
pub use libgit2::EXPECTS_A_PANIC;
pub use lineage::LocalHistory;
pub use proxy::Proxy;
pub use reader::Reader;
pub use recall::Reach;
pub use remote::Remote;
pub use threads::Threads;
pub use url::Url;
pub use watch::Watch;

/// Which part of a repository is read, and how.
#[derive(Clone)]
pub struct Layout {
    /// Folders or files, from the repository's root. Empty for the root itself.
    pub paths: Vec<String>,
    pub default_namespace: String,
    /// The readers of one repository share what they parse, and so must have the same keys.
    pub sops_keys: crate::sops::Keys,
    pub charts: std::sync::Arc<Charts>,
}

/// Where commits come from. Not `Debug`: the URL may hold a password.
#[derive(Clone)]
pub struct Origin {
    pub url: String,
    /// A branch, a tag, a commit or `semver:RANGE`. None for the remote's HEAD.
    pub reference: Option<String>,
    pub cache_dir: PathBuf,
    pub access: Access,
}

impl Origin {
    /// Tells whether the agent now reads something else than before a restart. A new password in
    /// the URL does not change it.
    pub fn digest(&self, layout: &Layout) -> Digest {
        let place = match url::Address::parse(&self.url) {
            Ok(url::Address::Network(url)) => url.without_user().to_owned(),
            _ => self.url.clone(),
        };
        let paths = BTreeSet::from_iter(layout.paths.iter().map(|path| tree::clean(path)));
        Digest::of_json(&json!([
            place,
            self.reference,
            paths,
            layout.default_namespace
        ]))
    }

    /// The branch or tag that is followed, if it is known without asking the server.
    pub fn followed(&self) -> Option<String> {
        let reference = reference::Reference::parse(self.reference.as_deref()).ok()?;
        reference.name().map(String::from)
    }
}
