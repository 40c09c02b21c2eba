//! Wires the agent up, and winds it down.

use std::sync::Arc;
use std::time::Duration;

use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::time::{Instant, timeout};

use super::board::Board;
use super::commits::Commits;
use super::kinds::Kinds;
use super::state::Store;
use super::{Agent, Inbox, Message, Options, git, http};
use crate::cluster::events::Events;
use crate::cluster::lease::{self, Request};
use crate::cluster::{Api, Identity};
use crate::notify::{Notifier, Sender};

/// Returns whether it ended well. An error is one that kept it from starting.
pub fn run(options: Options) -> Result<bool, String> {
    crate::cluster::runtime::block_on(serve(options))?
}

async fn serve(mut options: Options) -> Result<bool, String> {
    let (inbox, messages) = mpsc::unbounded_channel();
    listen_for_signals(&inbox)?;
    let api = Api::connect().await?;
    let id = &options.settings.id;
    let home = options
        .state_namespace
        .as_deref()
        .or(options.namespaces.first().map(String::as_str));
    let home = home.unwrap_or(api.default_namespace());
    let board = Arc::new(Board::default());
    match http::serve(options.listen, id, board.clone()).await {
        // Nobody is likely to look, and an agent beside it may have the port.
        Err(error) if options.once => tracing::warn!("{error}"),
        other => other?,
    }

    let identity = Identity::claim(&options.origin.cache_dir);
    let to_loop = inbox.clone();
    let tell = move |news| drop(to_loop.send(Message::Lease(news)));
    let election = lease::start(
        api.clone(),
        home,
        &crate::model::names::agent_name(id),
        id,
        &identity.name,
        tell,
    );
    let git = git::Threads::start(&options, inbox.clone(), election.requests.clone())?;
    if let Some(webhook) = &options.webhook {
        let waker = git.waker.clone();
        let address = webhook.start(move || waker.wake_all_replicas()).await?;
        tracing::info!(%address, "taking webhooks");
    }
    let sender = Sender {
        agent: id.clone(),
        cluster: options.cluster_name.clone(),
    };
    let receivers = std::mem::take(&mut options.receivers);
    let mut agent = Agent {
        notifier: Notifier::start(sender, receivers, board.counters.clone())?,
        commits: Commits::new(Store::new(api.clone(), home, id, inbox.clone())),
        kinds: Kinds::start(api.clone(), &options, inbox.clone()),
        events: Events::start(api.clone(), identity.name.clone()),
        live: super::live::LiveConfig::new(home, id),
        leadership: election.leadership,
        ledger: Default::default(),
        revision: Default::default(),
        rollouts: Default::default(),
        cache: Default::default(),
        queue: Default::default(),
        work: Default::default(),
        timers: Default::default(),
        rival: None,
        last_well: Instant::now(),
        last_write: Instant::now(),
        options,
        api,
        inbox,
        board,
        git,
    };
    let is_good = agent.run(messages).await;

    drop(election.requests.send(Request::Resign).await);
    let patience = Duration::from_secs(if agent.options.once { 30 } else { 1 });
    drop(tokio::join!(
        election.task,
        timeout(patience.max(Duration::from_secs(5)), agent.notifier.flush()),
        timeout(patience, agent.events.flush())
    ));
    Ok(is_good)
}

fn listen_for_signals(inbox: &Inbox) -> Result<(), String> {
    for kind in [SignalKind::terminate(), SignalKind::interrupt()] {
        let mut signals =
            signal(kind).map_err(|error| format!("cannot listen for signals: {error}"))?;
        let inbox = inbox.clone();
        tokio::spawn(async move {
            signals.recv().await;
            drop(inbox.send(Message::Shutdown));
        });
    }
    Ok(())
}
