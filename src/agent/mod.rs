//! `stackpull run`: turns the engine's effects into I/O, and I/O into its events.
//!
//! The loop waits for nothing but its inbox. Git has threads of its own, and each call to the
//! cluster is a task that reports back.

mod discovery;
mod effects;
mod generate;
mod http;
mod live;
mod measure;
mod start;
pub mod webhook;

use std::time::Duration;

use tokio::sync::{mpsc, oneshot};
use tokio::time::{Instant, sleep_until};

pub use measure::Prometheus;
pub use start::{Options, run};

use crate::engine::{Effect, Engine, Event, LeaseNews};
use crate::model::{Now, Tick, Timestamp};
use effects::Adapters;

/// How often a busy loop lets its calls and watches proceed.
const SLICE: Duration = Duration::from_millis(5);
const LONGEST_SLEEP: Duration = Duration::from_secs(3600);

type Reader = Box<dyn FnOnce(&Engine) + Send>;

enum Message {
    Event(Box<Event>),
    Read(Reader),
    Shutdown,
}

#[derive(Clone)]
struct Inbox(mpsc::UnboundedSender<Message>);

impl Inbox {
    fn tell(&self, event: Event) {
        drop(self.0.send(Message::Event(event.into())));
    }

    /// None once the process is ending.
    async fn read<T: Send + 'static>(&self, read: fn(&Engine) -> T) -> Option<T> {
        let (sender, answer) = oneshot::channel();
        let reader: Reader = Box::new(move |engine| drop(sender.send(read(engine))));
        self.0.send(Message::Read(reader)).ok()?;
        answer.await.ok()
    }
}

/// Counts from the start of the process.
#[derive(Clone, Copy)]
struct Clock(Instant);

impl Clock {
    fn now(self) -> Now {
        Now {
            wall: Timestamp::now(),
            tick: Tick(self.0.elapsed()),
        }
    }
}

/// Returns whether all is as committed, for `--once`; None on a signal.
async fn drive(
    engine: &mut Engine,
    adapters: &mut Adapters,
    messages: &mut mpsc::UnboundedReceiver<Message>,
    clock: Clock,
) -> Option<bool> {
    let mut readers: Vec<Reader> = Vec::new();
    loop {
        let end_of_slice = Instant::now() + SLICE;
        let mut is_busy = false;
        while !is_busy && let Some(effects) = engine.step(clock.now()) {
            for effect in effects {
                if let Effect::Exit(is_good) = effect {
                    return Some(is_good);
                }
                adapters.perform(effect);
            }
            is_busy = Instant::now() > end_of_slice;
        }
        let allowed = engine.right_of_way();
        (adapters.right_of_way).send_if_modified(|old| std::mem::replace(old, allowed) != *old);
        // Only after the steps, or a status could say "settled" with an event not yet acted on.
        readers.drain(..).for_each(|reader| reader(engine));
        let first = if is_busy {
            tokio::task::yield_now().await;
            None
        } else {
            let wake = engine
                .next_wake()
                .map(|Tick(since_start)| clock.0 + since_start);
            tokio::select! {
                message = messages.recv() => message,
                () = sleep_until(wake.unwrap_or(end_of_slice + LONGEST_SLEEP)) => None,
            }
        };
        for message in (first.into_iter()).chain(std::iter::from_fn(|| messages.try_recv().ok())) {
            match message {
                Message::Event(event) => {
                    if matches!(*event, Event::Lease(LeaseNews::Leading)) {
                        adapters.writer.leadership.enter_term();
                    }
                    engine.handle(*event, clock.now());
                }
                Message::Read(reader) => readers.push(reader),
                // The next leader takes a stored verdict for announced, so what is due is sent now.
                Message::Shutdown => {
                    engine.notifications().for_each(|it| adapters.perform(it));
                    return None;
                }
            }
        }
    }
}
