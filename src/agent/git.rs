//! Git blocks, so it has threads of its own: a silent server must not keep us from reading the
//! recorded commit, and a long walk through history must hold up neither the next commit nor a set
//! that needs only a short one.

use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;

use tokio::time::Instant;

use super::rollouts::authors::{self, Author};
use super::{Inbox, Options};
use crate::cluster::lease::Request;
use crate::manifest::Snapshot;
use crate::manifest::annotations::recipe::Recipe;
use crate::model::marks;
use crate::model::names::{CommitId, ObjectKey, SetId};
use crate::plan::prune::WORKLOADS;
use crate::release::{Recalled, Wanted};
use crate::report::journal::HISTORY_LIMIT;
use crate::source::{self, Reach, Reader, Remote};

/// Deeply nested manifests are read by recursion.
const STACK_BYTES: usize = 8 << 20;

pub enum Message {
    Fetched {
        began: Instant,
        tip: Result<CommitId, String>,
    },
    Read {
        reading: Reading,
        result: Result<Commit, String>,
    },
    /// For all of a question, or for a part.
    Recalled {
        tip: CommitId,
        asker: Option<SetId>,
        answers: BTreeMap<Wanted, Recalled>,
    },
    Renewal {
        asked: Renewal,
        is_revert: Result<bool, String>,
    },
}

#[derive(Clone, PartialEq)]
pub struct Reading {
    pub commit: CommitId,
    /// Trailers count from after this commit.
    pub since: Option<CommitId>,
}

pub struct Commit {
    pub id: CommitId,
    pub snapshot: Arc<Snapshot>,
    pub lineage: crate::model::lineage::Lineage,
    /// The workloads that Git had at the newest commit with the trailer that allows pruning.
    pub workloads_at_consent: Option<BTreeSet<ObjectKey>>,
    pub authors: BTreeMap<SetId, Author>,
}

pub struct Question {
    pub tip: CommitId,
    pub wanted: Vec<Wanted>,
    /// The set whose plan asks; none for the names in `traffic`.
    pub asker: Option<SetId>,
}

/// Asks whether a generated Secret's `regenerate` is back at a value that it had before.
pub struct Renewal {
    pub tip: CommitId,
    pub secret: ObjectKey,
    pub request: String,
}

/// Makes the agent fetch now. Wake-ups that come during a fetch fold into one more.
#[derive(Clone)]
pub struct Waker {
    fetcher: SyncSender<()>,
    election: tokio::sync::mpsc::Sender<Request>,
}

impl Waker {
    pub(super) fn fetch(&self) {
        self.fetcher.try_send(()).unwrap_or_default();
    }

    /// For news of a push, which may have reached a standby.
    pub fn wake_all_replicas(&self) {
        self.fetch();
        drop(self.election.try_send(Request::PassOnWake));
    }
}

pub struct Threads {
    pub waker: Waker,
    readings: Sender<Reading>,
    questions: Sender<Question>,
    renewals: Sender<Renewal>,
    _watch: Option<source::Watch>,
}

impl Threads {
    pub fn start(
        options: &Options,
        inbox: Inbox,
        election: tokio::sync::mpsc::Sender<Request>,
    ) -> Result<Self, String> {
        let remote = Remote::open(options.origin.clone()).map_err(|error| error.to_string())?;
        let reader = || {
            remote
                .reader(options.layout.clone())
                .map_err(|error| error.to_string())
        };
        let (tip_reader, near_reader, mut far_reader) = (reader()?, reader()?, reader()?);
        let mut secret_reader = reader()?;
        far_reader.share_answers_with(&near_reader);
        let (fetcher, wake_ups) = mpsc::sync_channel(1);
        let (readings, to_read) = mpsc::channel();
        let (questions, to_answer) = mpsc::channel();
        let (far_questions, far_to_answer) = mpsc::channel();
        let (renewals, renewals_to_judge) = mpsc::channel();
        let waker = Waker { fetcher, election };
        let on_change = waker.clone();
        let watch = remote.watch(move || on_change.fetch());
        let interval = options.interval;
        spawn("fetch", &inbox, move |tell| {
            fetch(remote, interval, &wake_ups, tell)
        })?;
        spawn("read", &inbox, move |tell| read(tip_reader, &to_read, tell))?;
        spawn("history", &inbox, move |tell| {
            recall(near_reader, &to_answer, Some(far_questions), tell)
        })?;
        spawn("far-history", &inbox, move |tell| {
            recall(far_reader, &far_to_answer, None, tell)
        })?;
        spawn("secret-history", &inbox, move |tell| {
            for asked in renewals_to_judge {
                let is_revert = guarded(|| is_revert(&mut secret_reader, &asked));
                tell(Message::Renewal { asked, is_revert });
            }
        })?;
        Ok(Self {
            waker,
            readings,
            questions,
            renewals,
            _watch: watch,
        })
    }

    pub fn read(&self, reading: Reading) {
        drop(self.readings.send(reading));
    }

    pub fn ask_about_renewal(&self, renewal: Renewal) {
        drop(self.renewals.send(renewal));
    }

    pub fn ask(&self, question: Question) {
        if !question.wanted.is_empty() {
            drop(self.questions.send(question));
        }
    }
}

fn spawn(
    name: &str,
    inbox: &Inbox,
    work: impl FnOnce(&dyn Fn(Message)) + Send + 'static,
) -> Result<(), String> {
    let inbox = inbox.clone();
    let thread = std::thread::Builder::new()
        .name(name.into())
        .stack_size(STACK_BYTES);
    let started =
        thread.spawn(move || work(&|message| drop(inbox.send(super::Message::Git(message)))));
    started
        .map(drop)
        .map_err(|error| format!("cannot start a thread: {error}"))
}

/// A thread that died would leave the agent deaf to Git, with nothing to show for it.
fn guarded<T>(work: impl FnOnce() -> Result<T, source::Error>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err(
            "reading the repository ran into a bug in stackpull; please report it, with the log"
                .into(),
        ),
    }
}

fn fetch(mut remote: Remote, interval: Duration, wake_ups: &Receiver<()>, tell: &dyn Fn(Message)) {
    loop {
        let began = Instant::now();
        tell(Message::Fetched {
            began,
            tip: guarded(|| remote.fetch()),
        });
        drop(catch_unwind(AssertUnwindSafe(|| remote.tidy())));
        if wake_ups.recv_timeout(interval) == Err(RecvTimeoutError::Disconnected) {
            return;
        }
    }
}

fn read(mut reader: Reader, readings: &Receiver<Reading>, tell: &dyn Fn(Message)) {
    while let Ok(first) = readings.recv() {
        let reading = readings.try_iter().last().unwrap_or(first);
        let result = guarded(|| read_commit(&mut reader, &reading));
        tell(Message::Read { reading, result });
    }
}

fn read_commit(
    reader: &mut Reader,
    Reading { commit, since }: &Reading,
) -> Result<Commit, source::Error> {
    let trailers = reader.trailers(commit, since.as_ref())?;
    let authors = authors::find(reader, commit, since.as_ref())?;
    let consent = trailers
        .iter()
        .find(|trailer| trailer.says_yes(marks::PRUNE_TRAILER))
        .map(|trailer| &trailer.commit);
    let earlier = consent
        .filter(|consent| *consent != commit)
        .and_then(|consent| reader.snapshot(consent).ok());
    let snapshot = reader.snapshot(commit)?;
    let workloads_at_consent = earlier
        .as_ref()
        .or((consent == Some(commit)).then_some(&snapshot))
        .map(|snapshot| {
            let keys = snapshot.objects.keys().chain(snapshot.held.keys());
            keys.filter(|key| WORKLOADS.contains(&key.kind))
                .cloned()
                .collect()
        });
    Ok(Commit {
        id: commit.clone(),
        snapshot: snapshot.into(),
        lineage: reader.lineage(commit, since.as_ref(), HISTORY_LIMIT)?,
        authors,
        workloads_at_consent,
    })
}

/// Whether the request was there before another one, or none, took its place.
fn is_revert(reader: &mut Reader, asked: &Renewal) -> Result<bool, source::Error> {
    let (mut was_otherwise, mut is_revert) = (false, false);
    reader.versions(
        &asked.tip,
        &asked.secret,
        &[asked.request.as_str().into()],
        |_, secret| {
            let request = Recipe::of(secret).and_then(|recipe| recipe.regenerate);
            let is_same = request.as_ref() == Some(&asked.request);
            is_revert = is_same && was_otherwise;
            was_otherwise |= !is_same;
            is_revert
        },
    )?;
    Ok(is_revert)
}

/// With `far`, it answers what the recent commits can tell, and passes the rest on.
fn recall(
    mut reader: Reader,
    questions: &Receiver<Question>,
    far: Option<Sender<Question>>,
    tell: &dyn Fn(Message),
) {
    let reach = far.as_ref().map_or(Reach::ALL, |_| Reach::NEAR);
    for Question {
        tip,
        mut wanted,
        asker,
    } in questions
    {
        let answers = guarded(|| Ok(reader.recall_within(reach, &tip, &wanted)));
        let answers = answers.unwrap_or_else(|why| {
            let failed = |wanted: &Wanted| (wanted.clone(), Recalled::Failed(why.clone()));
            wanted.iter().map(failed).collect()
        });
        wanted.retain(|wanted| !answers.contains_key(wanted));
        if !answers.is_empty() {
            let (tip, asker) = (tip.clone(), asker.clone());
            tell(Message::Recalled {
                tip,
                asker,
                answers,
            });
        }
        if let Some(far) = far.as_ref().filter(|_| !wanted.is_empty()) {
            drop(far.send(Question { tip, wanted, asker }));
        }
    }
}
