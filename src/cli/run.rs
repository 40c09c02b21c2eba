//! `stackpull run`: the agent's flags.

use std::io::IsTerminal as _;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use tracing::level_filters::LevelFilter;
use tracing_subscriber::filter::Targets;
use tracing_subscriber::prelude::*;

use super::git::Git;
use super::notify::Notify;
use super::remote::{Remote, user_cache};
use super::shape::{Shape, namespace};
use crate::agent::{self, Options};
use crate::model::parse_duration;
use crate::release::{IngressRouter, Settings};
use crate::sops::Keys;
use crate::source::{Charts, Discovery, Downloads, Layout, Origin};

#[derive(clap::Args)]
pub struct Run {
    /// A YAML file whose keys are these flags; flags and variables override it
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
    /// The repository: an https, ssh or file URL, or a path
    #[arg(long, value_name = "URL")]
    repo: String,
    /// A branch, a tag, a commit or semver:RANGE [default: the remote's HEAD]
    #[arg(long = "ref", value_name = "REF")]
    reference: Option<String>,
    /// A folder or file of the repository; may be repeated [default: all of it]
    #[arg(long, value_name = "DIR")]
    path: Vec<String>,
    /// How often to look for a new commit
    #[arg(long, default_value = "10s", value_name = "DURATION", value_parser = interval)]
    interval: Duration,
    /// End once all is as committed (status 0) or stalled (status 1)
    #[arg(long)]
    once: bool,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    rollouts: super::rollout_flags::RolloutFlags,
    /// Work only in this namespace; may be repeated [default: all]
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    namespace: Vec<String>,
    /// Where the Lease and the state are kept [default: one of --namespace, or the agent's own]
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    state_namespace: Option<String>,
    /// How long a stack keeps its pods after its last route has left it
    #[arg(long, default_value = "15s", value_name = "DURATION", value_parser = parse_duration)]
    drain: Duration,
    /// Where to keep the clone [default: stackpull/<id> in the user's cache folder]
    #[arg(long, value_name = "DIR")]
    cache_dir: Option<PathBuf>,
    /// The address of /healthz, /readyz, /metrics and the status page
    #[arg(long, default_value = "127.0.0.1:7979", value_name = "ADDRESS")]
    listen: SocketAddr,
    /// A file of age keys, with which to decrypt SOPS files
    #[arg(long, value_name = "FILE")]
    sops_age_key_file: Option<PathBuf>,
    /// How to write the log, on standard error
    #[arg(long, value_enum, default_value = "text")]
    log_format: LogFormat,
    /// error, warn, info or debug
    #[arg(long, default_value = "info", value_name = "LEVEL")]
    log_level: LevelFilter,
    #[command(flatten)]
    git: Git,
    #[command(flatten)]
    remote: Remote,
    #[command(flatten)]
    notify: Notify,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum LogFormat {
    Text,
    Json,
}

fn interval(text: &str) -> Result<Duration, String> {
    let interval = parse_duration(text)?;
    if interval.is_zero() {
        Err("it must be more than zero".into())
    } else {
        Ok(interval)
    }
}

impl Run {
    pub fn run(self) -> ExitCode {
        self.start_log();
        let options = self.options().unwrap_or_else(|error| {
            clap::Error::raw(clap::error::ErrorKind::InvalidValue, format!("{error}\n")).exit()
        });
        match agent::run(options) {
            Ok(true) => return ExitCode::SUCCESS,
            Ok(false) => {}
            Err(error) => tracing::error!("{error}"),
        }
        ExitCode::FAILURE
    }

    fn options(mut self) -> Result<Options, Box<dyn std::error::Error>> {
        let sops_keys = self.sops_age_key_file.as_deref().map(read_keys);
        let settings = Settings {
            drain: self.drain,
            ..self.shape.settings(IngressRouter::Plain)
        };
        self.namespace.sort();
        self.namespace.dedup();
        let origin = Origin {
            access: self.git.access(&self.repo)?,
            url: self.repo,
            reference: self.reference,
            cache_dir: self
                .cache_dir
                .unwrap_or_else(|| user_cache().join(&settings.id)),
        };
        let mut sources = self.remote.sources(&origin.cache_dir);
        sources
            .known_hosts_file
            .clone_from(&origin.access.known_hosts_file);
        sources.repository = Some((origin.url.clone(), origin.access.clone()));
        Ok(Options {
            allowed_hosts: self
                .remote
                .allow_remote
                .iter()
                .map(ToString::to_string)
                .collect(),
            webhook: self.git.webhook()?,
            receivers: self.notify.receivers(&origin)?,
            commit_url: crate::notify::commit_url(&origin.url, self.notify.commit_status),
            cluster_name: self.notify.cluster_name,
            origin,
            layout: Layout {
                paths: self.path,
                default_namespace: self.shape.default_namespace,
                sops_keys: sops_keys.transpose()?.unwrap_or_default(),
                charts: Charts::new(Downloads::new(sources), Discovery::of(None)).into(),
            },
            settings,
            interval: self.interval,
            once: self.once,
            namespaces: self.namespace,
            state_namespace: self.state_namespace,
            listen: self.listen,
            prometheus: self.rollouts.prometheus(),
            most_rollouts: self.rollouts.max_concurrent_rollouts.map(usize::from),
        })
    }

    fn start_log(&self) {
        // Libraries log whole objects and requests, and so secrets.
        let ours = Targets::new().with_target(env!("CARGO_CRATE_NAME"), self.log_level);
        let lines = tracing_subscriber::fmt::layer()
            .with_writer(std::io::stderr)
            .with_target(false);
        let lines = match self.log_format {
            LogFormat::Text => lines
                .with_ansi(
                    std::io::stderr().is_terminal() && std::env::var_os("NO_COLOR").is_none(),
                )
                .boxed(),
            LogFormat::Json => lines.json().flatten_event(true).boxed(),
        };
        tracing_subscriber::registry().with(lines).with(ours).init();
        // A panic's own message can quote the text that it stumbled over.
        std::panic::set_hook(Box::new(|panic| {
            if !crate::source::EXPECTS_A_PANIC.get() {
                tracing::error!(
                    at = panic.location().map(tracing::field::display),
                    "a bug in stackpull"
                );
            }
        }));
    }
}

fn read_keys(path: &std::path::Path) -> Result<Keys, String> {
    let text = std::fs::read_to_string(path).map_err(|error| error.to_string());
    text.and_then(|text| Keys::read(&text)).map_err(|why| {
        // The flag's value may be the key itself, given by mistake.
        let path = Some(path.to_string_lossy()).filter(|path| !path.contains("AGE-SECRET-KEY"));
        let path = path.unwrap_or("(a key, not a path)".into());
        format!("cannot use --sops-age-key-file {path}: {why}; name a file that `age-keygen` wrote")
    })
}

#[test]
fn a_key_that_is_given_in_place_of_its_file_is_not_quoted() {
    let error = read_keys("AGE-SECRET-KEY-1QQQQ".as_ref()).unwrap_err();
    assert!(!error.contains("AGE-SECRET"), "{error}");
}
