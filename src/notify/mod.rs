//! Tells Git hosts and webhooks how commits went. It has a thread of its own, and each receiver
//! a queue of its own, so no receiver can hold up the agent or another receiver.

mod commit_status;
mod delivery;
mod webhook;

use std::path::{Path, PathBuf};

use tokio::sync::{mpsc, oneshot};

pub use commit_status::{CommitStatus, Host, Token, commit_url};
pub use webhook::Webhook;

use crate::cluster::lease::Leadership;
use crate::engine::journal::Outcome;
use crate::model::agent_name;
use crate::report::metrics::Counters;

/// For each receiver. Beyond it news is dropped, and counted as a failure.
const BACKLOG: usize = 256;

/// Who speaks.
#[derive(Clone, Default)]
pub struct Sender {
    pub agent: String,
    pub cluster: Option<String>,
}

impl Sender {
    /// Such as `stackpull/production`. No two agents that report on one commit may share it.
    fn context(&self) -> String {
        let cluster = self.cluster.iter().map(|cluster| format!("/{cluster}"));
        agent_name(&self.agent) + &String::from_iter(cluster)
    }
}

pub enum Receiver {
    CommitStatus(Box<CommitStatus>),
    Slack(Webhook),
    Webhook(Webhook),
}

impl Receiver {
    /// For the log and for metrics.
    fn kind(&self) -> &'static str {
        match self {
            Self::CommitStatus(_) => "commit_status",
            Self::Slack(_) => "slack",
            Self::Webhook(_) => "webhook",
        }
    }
}

#[derive(Default)]
pub struct Notifier {
    queues: Vec<(&'static str, mpsc::Sender<(Outcome, Leadership)>)>,
    counters: Counters,
    done: Option<oneshot::Receiver<()>>,
}

impl Notifier {
    pub fn start(
        sender: Sender,
        receivers: Vec<Receiver>,
        counters: Counters,
    ) -> Result<Self, String> {
        if receivers.is_empty() {
            return Ok(Self::default());
        }
        let (mut queues, mut couriers) = (Vec::new(), Vec::new());
        for receiver in receivers {
            let (queue, news) = mpsc::channel(BACKLOG);
            let failures = counters.notification_failures(receiver.kind());
            queues.push((receiver.kind(), queue));
            couriers.push(delivery::serve(sender.clone(), receiver, news, failures));
        }
        let (finish, done) = oneshot::channel();
        let work = move || {
            match tokio::runtime::Builder::new_current_thread()
                .enable_all()
                .build()
            {
                Ok(runtime) => drop(runtime.block_on(futures::future::join_all(couriers))),
                Err(error) => tracing::error!("cannot send notifications: {error}"),
            }
            finish.send(()).unwrap_or_default();
        };
        let thread = std::thread::Builder::new()
            .name("notify".into())
            .spawn(work);
        thread.map_err(|error| format!("cannot start a thread: {error}"))?;
        Ok(Self {
            queues,
            counters,
            done: Some(done),
        })
    }

    /// `leadership` is of the term in which the outcome was stored.
    pub fn tell(&self, outcome: &Outcome, leadership: &Leadership) {
        for (kind, queue) in &self.queues {
            if queue
                .try_send((outcome.clone(), leadership.clone()))
                .is_err()
            {
                tracing::warn!(receiver = %kind, commit = %outcome.commit, "a notification is dropped: too many are waiting");
                self.counters.notification_failures(kind).inc();
            }
        }
    }

    /// Ends when all has been sent, or given up.
    pub async fn flush(self) {
        drop(self.queues);
        if let Some(done) = self.done {
            drop(done.await);
        }
    }
}

/// A file with one secret line. It is read at each use, so a rotated Secret needs no restart.
#[derive(Clone)]
pub struct SecretFile {
    flag: &'static str,
    path: PathBuf,
}

impl SecretFile {
    /// Reads it once, so that a mistake shows at the start and not at the first release.
    pub fn open(flag: &'static str, path: &Path) -> Result<Self, String> {
        let file = Self {
            flag,
            path: path.into(),
        };
        file.read().map(|_| file)
    }

    fn read(&self) -> Result<String, String> {
        use std::io::Read as _;
        let mut text = String::new();
        let read = std::fs::File::open(&self.path)
            .and_then(|file| file.take(1 << 16).read_to_string(&mut text));
        read.map_err(|error| format!("cannot read {self}: {error}"))?;
        match text.trim() {
            line if line.is_empty() || line.contains(char::is_control) => {
                Err(format!("{self} must hold exactly one line"))
            }
            line => Ok(line.into()),
        }
    }
}

impl std::fmt::Display for SecretFile {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // The secret itself, given in place of its file, must not end up in the log.
        match self.path.exists() {
            true => write!(f, "{} {}", self.flag, self.path.display()),
            false => write!(f, "the file of {}", self.flag),
        }
    }
}
