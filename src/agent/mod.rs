//! `stackpull run`: one loop that hears of commits and of changes in the cluster, and plans.
//!
//! The loop owns all state and never waits for anything but its inbox. Git has threads of its own,
//! and each call to the cluster is a task that reports back.

pub mod board;
mod commits;
mod dispatch;
mod generate;
mod git;
mod http;
mod kinds;
mod ledger;
mod live;
mod outcomes;
mod queue;
mod revision;
pub mod rollouts;
mod start;
mod state;
mod units;
pub mod webhook;
mod work;

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

pub use start::run;

use crate::cluster::events::Events;
use crate::cluster::lease::{self, Leadership, News};
use crate::cluster::writer::Outcome;
use crate::cluster::{Api, Cache, Touched};
use crate::model::names::{Kind, ObjectKey, SetId};
use crate::notify::{Notifier, Receiver};
use crate::plan::State as Standing;
use crate::release::Settings;
use crate::source::{Layout, Origin};
use board::Board;
use commits::Commits;
use kinds::Kinds;
use queue::Queue;
use revision::Revision;
use work::Work;

pub struct Options {
    pub origin: Origin,
    pub layout: Layout,
    pub settings: Settings,
    pub interval: Duration,
    pub once: bool,
    /// Empty for all.
    pub namespaces: Vec<String>,
    pub state_namespace: Option<String>,
    pub listen: SocketAddr,
    pub cluster_name: Option<String>,
    pub receivers: Vec<Receiver>,
    pub rollouts: rollouts::Options,
    pub webhook: Option<webhook::Webhook>,
}

/// What is planned as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Unit {
    Set(SetId),
    /// An object that Git defines by itself.
    Manifest(ObjectKey),
    /// All such objects that have left Git.
    Leftovers,
}

enum Message {
    Git(git::Message),
    Kind(kinds::Message),
    State(state::Message),
    Live(live::Message),
    Lease(News),
    Rollout(rollouts::Message),
    Performed(Unit, Outcome),
    Shutdown,
}

type Inbox = mpsc::UnboundedSender<Message>;

struct Agent {
    options: Options,
    api: Api,
    inbox: Inbox,
    leadership: Leadership,
    events: Events,
    notifier: Notifier,
    board: Arc<Board>,
    git: git::Threads,
    commits: Commits,
    ledger: ledger::Ledger,
    revision: Revision,
    rollouts: rollouts::Rollouts,
    kinds: Kinds,
    cache: Cache,
    live: live::LiveConfig,
    queue: Queue,
    work: BTreeMap<Unit, Work>,
    timers: BTreeSet<(Instant, Unit)>,
    /// Another agent that holds the Lease, and since when we know.
    rival: Option<(String, Instant)>,
    /// For `--once`: when nothing last kept the whole agent from its work.
    last_well: Instant,
    last_write: Instant,
}

/// How often a busy loop lets its calls and watches proceed.
const SLICE: Duration = Duration::from_millis(5);
/// How long `--once` waits for a cluster or a Git host that has stopped answering.
const PATIENCE: Duration = Duration::from_secs(60);

impl Agent {
    /// Returns whether all is as committed; without `--once`, only on a signal.
    async fn run(&mut self, mut messages: mpsc::UnboundedReceiver<Message>) -> bool {
        loop {
            let now = Instant::now();
            self.fire_timers(now);
            self.kinds.retry(now);
            if self.kinds.give_up_on_laggards(now) {
                self.touch_all();
            }
            self.follow_commits(now);
            if !self.queue.is_idle() {
                self.ledger.expect_reports();
            }
            let has_more = self.dispatch(now + SLICE) | self.tend_live_config(now);
            self.review(now);
            let is_settled = self.is_settled();
            self.publish(is_settled);
            if let Some(is_good) = self
                .options
                .once
                .then(|| self.verdict(is_settled))
                .flatten()
            {
                return is_good;
            }
            let first = if has_more {
                tokio::task::yield_now().await;
                None
            } else {
                tokio::select! {
                    message = messages.recv() => message,
                    () = sleep_until(self.next_time(now)) => None,
                }
            };
            for message in first
                .into_iter()
                .chain(std::iter::from_fn(|| messages.try_recv().ok()))
            {
                match message {
                    Message::Git(message) => self.hear_git(message),
                    Message::Kind(message) => self.hear_kind(message),
                    Message::State(message) => self.hear_state(message),
                    Message::Live(message) => self.hear_live_config(message),
                    Message::Lease(news) => self.hear_lease(news),
                    Message::Rollout(message) => self.hear_rollout(message),
                    Message::Performed(unit, outcome) => self.hear_outcome(unit, outcome),
                    Message::Shutdown => return !self.options.once,
                }
            }
        }
    }

    fn next_time(&self, now: Instant) -> Instant {
        let times = [
            self.timers.first().map(|(time, _)| *time),
            self.kinds.next_retry(),
            self.commits.next_time(),
            self.queue.next_time(),
            self.live.next_time(),
            self.ledger.next_time(now),
        ];
        let latest = now + Duration::from_secs(if self.options.once { 1 } else { 3600 });
        times
            .into_iter()
            .flatten()
            .filter(|time| *time > now)
            .fold(latest, Ord::min)
    }

    fn hear_lease(&mut self, news: News) {
        match news {
            News::Leading => {
                tracing::info!("leading");
                self.rival = None;
                self.begin_term();
            }
            News::Following(holder) => {
                match &holder {
                    Some(holder) => tracing::info!(leader = %holder, "standing by"),
                    None if self.commits.is_leading() => {
                        tracing::warn!("cannot renew the Lease, so no longer writing")
                    }
                    None => {}
                }
                self.rival = holder.map(|holder| (holder, Instant::now()));
                self.end_term();
            }
            News::Resigned => self.end_term(),
            News::Wake => self.git.waker.fetch(),
            News::Trouble(trouble) => self.board.set_error("lease", trouble),
        }
    }

    fn hear_kind(&mut self, message: kinds::Message) {
        let heard = self.kinds.hear(message, &mut self.cache);
        if heard.is_discovered {
            let changed = self.revision.place_manifests(&self.kinds.resources);
            self.show_faults();
            changed
                .into_iter()
                .for_each(|key| self.renew(Unit::Manifest(key)));
        }
        if heard.is_availability_changed {
            self.touch_all();
        }
        self.touch_cached(heard.touched);
    }

    fn touch_cached(&mut self, touched: Vec<Touched>) {
        for touched in touched {
            if let Touched::Manifest(key) = &touched {
                self.stir(key);
                if key.kind == Kind::JOB {
                    self.commits.review_state();
                }
                if key.kind == Kind::AUTOSCALER && !self.cache.contains(key) {
                    self.touch_autoscaled(&key.namespace);
                }
            }
            self.touch(match touched {
                Touched::Set(set) => Unit::Set(set),
                Touched::Manifest(key) if self.revision.manifests.contains_key(&key) => {
                    Unit::Manifest(key)
                }
                Touched::Manifest(_) => Unit::Leftovers,
            });
        }
    }

    /// Nothing is left to do until the cluster or Git changes, or a timer ends.
    fn is_settled(&self) -> bool {
        self.commits.is_current()
            && !self.ledger.is_behind()
            && self.revision.is_complete()
            && self.kinds.is_settled()
            && self.queue.is_idle()
            && self.live.is_settled()
            && !self
                .work
                .values()
                .any(|work| work.is_paused() || work.unreported.is_some())
    }

    fn publish(&self, is_settled: bool) {
        self.board.set_error("cluster", self.kinds.trouble());
        self.board.update(|view| {
            view.is_settled = is_settled;
            view.is_leader = self.commits.is_leading();
            // Readiness must not depend on leadership, or a standby would never be ready. It needs
            // a commit, or an upgrade with wrong credentials would replace every warm clone.
            view.is_ready |= self.kinds.can_plan_sets() && self.revision.snapshot.commit.is_some();
        });
    }

    /// For `--once`: whether all is as committed, once that is decided.
    fn verdict(&mut self, is_settled: bool) -> Option<bool> {
        if let Some((holder, _)) = self
            .rival
            .as_ref()
            .filter(|(_, since)| since.elapsed() > lease::DURATION + Duration::from_secs(2))
        {
            tracing::error!(
                "{holder} is running with the same --id; stop it, or use `stackpull wait`"
            );
            return Some(false);
        }
        let has_errors = self.board.update(|view| !view.errors.is_empty());
        if !has_errors {
            self.last_well = Instant::now();
        }
        let has_no_commit = self.commits.has_failed() && !self.commits.may_act();
        if has_no_commit || self.kinds.has_given_up() || self.last_well.elapsed() > PATIENCE {
            return Some(false);
        }
        if !is_settled
            || self.kinds.is_still_trying()
            || self.work.values().any(Work::is_still_trying)
        {
            return None;
        }
        self.board.update(|view| {
            // Another controller's finalizer may never be removed.
            let is_stuck = |reason: &str| {
                reason == "WaitingForDeletion" && self.last_write.elapsed() > 5 * PATIENCE
            };
            let reports = view.sets.values().chain(view.objects.values());
            let mut standings = reports.map(|report| {
                if is_stuck(&report.reason) {
                    Standing::Stalled
                } else {
                    report.state
                }
            });
            let is_decided = standings
                .clone()
                .all(|state| state != Standing::Reconciling);
            is_decided.then(|| {
                !has_errors
                    && view.faults.is_empty()
                    && view.held.is_none()
                    && standings.all(|state| state == Standing::Ready)
            })
        })
    }
}
