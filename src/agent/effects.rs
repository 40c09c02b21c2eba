//! Starts the I/O of each effect. Its result comes back through the inbox, as an event.

use std::collections::BTreeMap;

use jiff::Timestamp;
use tokio::sync::watch;
use tokio::task::AbortHandle;

use super::{Inbox, Prometheus, generate, live, measure};
use crate::cluster::events::Events;
use crate::cluster::state::Store;
use crate::cluster::writer::{RightOfWay, Writer};
use crate::cluster::{gateways, kinds};
use crate::engine::live::{Call, CallId};
use crate::engine::{Answer, Config, Effect, Event, Notification, Query, Unit};
use crate::notify::Notifier;
use crate::report::metrics::Counters;
use crate::source::Threads;

pub struct Adapters {
    pub config: Config,
    pub inbox: Inbox,
    pub git: Threads,
    pub writer: Writer,
    pub store: Store,
    pub events: Events,
    pub notifier: Notifier,
    pub counters: Counters,
    pub prometheus: Option<Prometheus>,
    /// The watches of live config, which end when no pod needs them.
    pub watches: BTreeMap<CallId, AbortHandle>,
    /// See `Engine::right_of_way`.
    pub right_of_way: watch::Sender<Option<Vec<Unit>>>,
}

impl Adapters {
    pub fn perform(&mut self, effect: Effect) {
        let (writer, inbox) = (self.writer.clone(), self.inbox.clone());
        match effect {
            Effect::Fetch => self.git.fetcher.wake(),
            Effect::Read(request) => self.git.read(request),
            Effect::Watch(kind) => {
                let Config {
                    settings,
                    namespaces,
                    ..
                } = self.config.clone();
                tokio::spawn(async move {
                    let tell = |news| inbox.tell(Event::Watched(kind.clone(), news));
                    tell(kinds::watch(&writer, &kind, &settings.id, &namespaces, &tell).await);
                });
            }
            Effect::Load => {
                let store = self.store.clone();
                self.spawn(
                    async move { Event::Stored(store.load(&writer.api).await.map(Box::new)) },
                );
            }
            Effect::Store(stored) => {
                let store = self.store.clone();
                self.spawn(async move {
                    Event::Stored(store.store(&writer, *stored).await.map(Box::new))
                });
            }
            Effect::StandAside => writer.leadership.stand_aside(),
            Effect::Perform(unit, calls) => {
                let right_of_way = RightOfWay(unit.clone(), self.right_of_way.subscribe());
                self.spawn(async {
                    Event::Performed(unit, generate::perform(writer, calls, right_of_way).await)
                })
            }
            Effect::Ask(Query::Recall(recall, wanted)) => self.git.recall(recall, wanted),
            Effect::Ask(Query::Edits(range)) => self.git.compare(range),
            Effect::Ask(Query::Renewal(renewal)) => self.git.judge(renewal),
            Effect::Ask(Query::Probe(set, probe)) => {
                let prometheus = self.prometheus.clone();
                self.spawn(async move {
                    let reading = measure::take(&probe.question, prometheus.as_ref()).await;
                    Event::Answered(Answer::Probe(set, probe.id, reading))
                });
            }
            Effect::Ask(Query::Features(gateway)) => drop(tokio::spawn(async move {
                if let Some(features) = gateways::features(&writer.api, &gateway).await {
                    inbox.tell(Event::Answered(Answer::Features(gateway, features)));
                }
            })),
            Effect::Config(id, Call::Stop) => {
                self.watches.remove(&id).iter().for_each(AbortHandle::abort)
            }
            Effect::Config(id, call) => {
                let is_watch = matches!(call, Call::Watch(_));
                let tell = move |news| inbox.tell(Event::Config(id, news));
                let task = tokio::spawn(live::perform(call, writer, self.config.clone(), tell));
                self.watches
                    .extend(is_watch.then(|| (id, task.abort_handle())));
            }
            Effect::Notify(Notification::Commit(outcome)) => {
                self.notifier.tell(&outcome, &writer.leadership);
                self.counters.count_commit(&outcome, Timestamp::now());
            }
            Effect::Notify(Notification::Event(set, uid, notice)) => {
                self.events.record(&set, &uid, notice)
            }
            Effect::Notify(Notification::Error(topic)) => self.counters.count_error(topic),
            Effect::Exit(_) => {}
        }
    }

    fn spawn(&self, call: impl Future<Output = Event> + Send + 'static) {
        let inbox = self.inbox.clone();
        tokio::spawn(async move { inbox.tell(call.await) });
    }
}
