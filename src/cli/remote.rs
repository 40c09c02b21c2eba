//! The flags for charts and remote bases, which `run` and the offline commands share.

use std::path::PathBuf;

use crate::source::{
    AllowedHost, CaFile, Capabilities, Charts, Discovery, Downloads, Hosts, Network, Proxy, Sources,
};

const HEADING: &str = "Charts and remote bases";

#[derive(Clone, Default, clap::Args)]
pub struct Remote {
    /// Fetch charts and bases from this host, or from all below '*.DOMAIN'; may be repeated
    #[arg(long, help_heading = HEADING, value_name = "HOST[:PORT]")]
    pub allow_remote: Vec<AllowedHost>,
    /// Logins for those hosts, in the format of Docker's config.json
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    remote_credentials_file: Option<PathBuf>,
    /// Certificates in PEM to trust for those hosts, beside the system's
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    remote_ca_file: Option<PathBuf>,
    /// A private key for bases over SSH
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    remote_ssh_key_file: Option<PathBuf>,
}

impl Remote {
    pub fn sources(&self, cache_dir: &std::path::Path) -> Sources {
        Sources {
            hosts: Hosts(self.allow_remote.clone()),
            credentials_file: self.remote_credentials_file.clone(),
            ssh_key_file: self.remote_ssh_key_file.clone(),
            known_hosts_file: std::env::home_dir().map(|it| it.join(".ssh/known_hosts")),
            network: Network {
                ca_file: CaFile::of("--remote-ca-file", self.remote_ca_file.as_deref()),
                proxy: Proxy::FromEnvironment,
                hosts: None,
            },
            repository: None,
            cache_dir: cache_dir.join("remote"),
        }
    }
}

/// What a command without a cluster tells charts in its place.
#[derive(Clone, Default, clap::Args)]
pub struct Offline {
    #[command(flatten)]
    remote: Remote,
    /// The SSH servers to trust for bases [default: ~/.ssh/known_hosts]
    #[arg(long, help_heading = HEADING, value_name = "FILE")]
    ssh_known_hosts_file: Option<PathBuf>,
    /// The cluster's version, for charts [default: helm's own]
    #[arg(long, help_heading = HEADING, value_name = "VERSION")]
    kube_version: Option<String>,
    /// An API that the cluster has beside Kubernetes' own, for charts; may be repeated
    #[arg(long, help_heading = HEADING, value_name = "GROUP/VERSION[/KIND]", value_delimiter = ',')]
    api_versions: Vec<String>,
}

impl Offline {
    pub fn charts(&self) -> Charts {
        let capabilities = Capabilities {
            kube_version: self.kube_version.clone(),
            api_versions: self.api_versions.iter().cloned().collect(),
        };
        let mut sources = self.remote.sources(&user_cache());
        sources.known_hosts_file = self
            .ssh_known_hosts_file
            .clone()
            .or(sources.known_hosts_file);
        Charts::new(Downloads::new(sources), Discovery::of(Some(capabilities)))
    }
}

pub fn user_cache() -> PathBuf {
    let variable = |name| {
        std::env::var_os(name)
            .map(PathBuf::from)
            .filter(|path| path.is_absolute())
    };
    let all = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    all.unwrap_or_else(std::env::temp_dir).join("stackpull")
}
