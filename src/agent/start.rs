//! Wires the agent up, and winds it down.

use std::net::SocketAddr;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::effects::Adapters;
use super::webhook::Webhook;
use super::{Clock, Inbox, Message, Prometheus, drive, http};
use crate::cluster::events::Events;
use crate::cluster::lease::{self, Request};
use crate::cluster::state::Store;
use crate::cluster::writer::Writer;
use crate::cluster::{Api, Identity};
use crate::engine::{Config, Engine, Event};
use crate::model::{Kind, ObjectKey, agent_name};
use crate::notify::{Notifier, Receiver, Sender};
use crate::release::Settings;
use crate::report::metrics::Counters;
use crate::source::{Layout, Origin, Threads};

pub struct Options {
    pub origin: Origin,
    pub layout: Layout,
    pub settings: Settings,
    pub allowed_hosts: Vec<String>,
    pub interval: Duration,
    pub once: bool,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub state_namespace: Option<String>,
    pub listen: SocketAddr,
    pub cluster_name: Option<String>,
    /// What stands before a commit's id in its address.
    pub commit_url: Option<String>,
    pub receivers: Vec<Receiver>,
    pub prometheus: Option<Prometheus>,
    pub most_rollouts: Option<usize>,
    pub webhook: Option<Webhook>,
}

/// Returns whether it ended well. An error is one that kept it from starting.
pub fn run(options: Options) -> Result<bool, String> {
    crate::source::malloc::share_one_heap();
    crate::cluster::runtime::block_on(serve(options))?
}

async fn serve(options: Options) -> Result<bool, String> {
    let (sender, mut messages) = mpsc::unbounded_channel();
    let (inbox, clock) = (Inbox(sender), Clock(Instant::now()));
    listen_for_signals(&inbox)?;
    let api = Api::connect().await?;
    let (id, name) = (&options.settings.id, agent_name(&options.settings.id));
    let counters = Counters::default();
    match http::serve(
        options.listen,
        id,
        options.commit_url.as_deref(),
        inbox.clone(),
        counters.clone(),
    )
    .await
    {
        // Nobody is likely to look at the page of `--once`, and an agent beside it may have the port.
        Err(error) if options.once => tracing::warn!("{error}"),
        other => other?,
    }
    let home = &match (options.state_namespace, &options.namespaces[..]) {
        (Some(namespace), _) => namespace,
        (None, []) => api.default_namespace().into(),
        (None, [only]) => only.clone(),
        (None, several) => tokio::select! {
            found = lease::find_namespace(&api, several, &name) => found?,
            () = wait_for_shutdown(&mut messages) => return Ok(!options.once),
        },
    };
    let config = Config {
        settings: options.settings.clone(),
        namespaces: options.namespaces,
        paths: options.layout.paths.clone(),
        default_namespace: options.layout.default_namespace.clone(),
        allowed_hosts: options.allowed_hosts,
        source: options.origin.digest(&options.layout).short().into(),
        key_secret: ObjectKey::new(Kind::SECRET, home, &format!("{name}-key")),
        once: options.once,
        has_prometheus: options.prometheus.is_some(),
        most_rollouts: options.most_rollouts,
    };

    let identity = Identity::claim(&options.origin.cache_dir);
    let (from_lease, from_git) = (inbox.clone(), inbox.clone());
    let tell = move |news| from_lease.tell(Event::Lease(news));
    let election = lease::start(api.clone(), home, &name, id, &identity.name, tell);
    let source = (
        options.origin,
        &options.layout,
        &options.settings,
        options.interval,
    );
    let git = Threads::start(
        source,
        options.once,
        move || clock.now().tick,
        move |it| from_git.tell(it),
    )?;
    tokio::spawn(super::discovery::follow(
        api.clone(),
        options.layout.charts.clone(),
    ));
    if let Some(webhook) = &options.webhook {
        let (fetcher, requests) = (git.fetcher.clone(), election.requests.clone());
        // News of a push may have reached a standby, so the leader is told too.
        let from_webhook = inbox.clone();
        let wake = move || {
            from_webhook.tell(Event::Pushed(clock.now().tick));
            fetcher.wake();
            drop(requests.try_send(Request::PassOnWake));
        };
        let address = webhook.start(wake).await?;
        tracing::info!(%address, "taking webhooks");
    }
    let sender = Sender {
        agent: id.clone(),
        cluster: options.cluster_name,
    };
    let store = Store::new(home, id);
    let (watched, of_state, from_state) = (store.clone(), api.clone(), inbox.clone());
    tokio::spawn(async move {
        watched
            .watch(&of_state, |it| from_state.tell(Event::StateSeen(it)))
            .await
    });
    let mut adapters = Adapters {
        notifier: Notifier::start(sender, options.receivers, counters.clone())?,
        store,
        events: Events::start(api.clone(), identity.name.clone()),
        writer: Writer {
            api,
            resources: Default::default(),
            leadership: election.leadership,
        },
        prometheus: options.prometheus,
        watches: Default::default(),
        right_of_way: Default::default(),
        config: config.clone(),
        inbox,
        git,
        counters,
    };
    let mut engine = Engine::new(config, clock.now());
    let result = drive(&mut engine, &mut adapters, &mut messages, clock).await;
    // The page and the metrics go on answering while the last notifications are sent.
    tokio::spawn(async move {
        while let Some(message) = messages.recv().await {
            if let Message::Read(reader) = message {
                reader(&engine);
            }
        }
    });
    drop(election.requests.send(Request::Resign).await);
    let patience = Duration::from_secs(if options.once { 30 } else { 1 });
    let longer = patience.max(Duration::from_secs(5));
    let notifications = timeout(longer, adapters.notifier.flush());
    let events = timeout(patience, adapters.events.flush());
    drop(tokio::join!(election.task, notifications, events));
    Ok(result.unwrap_or(!options.once))
}

/// Before there is an engine, a reader of the page gets no answer.
async fn wait_for_shutdown(messages: &mut mpsc::UnboundedReceiver<Message>) {
    while !matches!(messages.recv().await, Some(Message::Shutdown) | None) {}
}

fn listen_for_signals(inbox: &Inbox) -> Result<(), String> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals =
            signal(kind).map_err(|error| format!("cannot listen for signals: {error}"))?;
        let inbox = inbox.clone();
        tokio::spawn(async move {
            signals.recv().await;
            drop(inbox.0.send(Message::Shutdown));
        });
    }
    Ok(())
}
