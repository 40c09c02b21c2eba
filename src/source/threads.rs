//! Git blocks, so it has threads of its own: a silent server must not keep us from reading the
//! recorded commit, and a long walk through history must hold up neither the next commit nor a set
//! that needs only a short one.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender, SyncSender};
use std::time::Duration;

use super::builds::{Builds, Patience};
use super::{Error, Layout, Origin, Reach, Reader, Remote, Watch};
use crate::engine::journal::HISTORY_LIMIT;
use crate::engine::{Answer, Commit, Event, Range, Recall, Renewal, Request, authors};
use crate::manifest::Snapshot;
use crate::manifest::annotations::recipe::Recipe;
use crate::model::{Change, CommitId, Tick, marks};
use crate::plan::base::Author;
use crate::plan::rules::removal::workloads;
use crate::release::Settings;
use crate::release::edits::Edits;
use crate::release::{Recalled, Wanted};

/// Deeply nested manifests are read by recursion.
pub const STACK_BYTES: usize = 8 << 20;
/// How often we look whether a build is due without a new commit.
const STALENESS_CHECK: Duration = Duration::from_secs(1);

type Search = (Recall, Vec<Wanted>);

#[derive(Clone)]
pub struct Fetcher(SyncSender<()>);

impl Fetcher {
    /// Fetches now. Wake-ups that come during a fetch fold into one more.
    pub fn wake(&self) {
        self.0.try_send(()).unwrap_or_default();
    }
}

pub struct Threads {
    pub fetcher: Fetcher,
    ranges: Sender<Request>,
    builds: Arc<Builds>,
    searches: Sender<Search>,
    renewals: Sender<Renewal>,
    comparisons: Sender<Range>,
    _watch: Option<Watch>,
}

impl Threads {
    pub fn start(
        (origin, layout, settings, interval): (Origin, &Layout, &Settings, Duration),
        waits_for_charts: bool,
        clock: impl Fn() -> Tick + Send + 'static,
        tell: impl Fn(Event) + Clone + Send + Sync + 'static,
    ) -> Result<Self, String> {
        let mut remote = Remote::open(origin).map_err(|error| error.to_string())?;
        let reader = || remote.reader(layout.clone()).map_err(|it| it.to_string());
        let [mut tips, mut near, mut far, mut secrets] =
            [reader()?, reader()?, reader()?, reader()?];
        let (mut commits, settings) = (reader()?, settings.clone());
        far.share_answers_with(&near);
        for other in [&mut near, &mut commits] {
            other.loader.latest = tips.loader.latest.follower();
        }
        if !waits_for_charts {
            let tell = tell.clone();
            tips.patience = Patience::Brief;
            tips.store.parsed.builds.on_end(move || tell(Event::Built));
        }
        let builds = tips.store.parsed.builds.clone();
        let (fetcher, wake_ups) = mpsc::sync_channel(1);
        let (ranges, to_read) = mpsc::channel();
        let (searches, to_search) = mpsc::channel();
        let (far_searches, to_search_far) = mpsc::channel();
        let (renewals, to_judge) = mpsc::channel();
        let (comparisons, to_compare) = mpsc::channel();
        let on_change = Fetcher(fetcher.clone());
        let watch = remote.watch(move || on_change.wake());
        spawn("fetch", tell.clone(), move |tell| {
            loop {
                tell(Event::Fetched {
                    began: clock(),
                    tip: guarded(|| remote.fetch()),
                });
                drop(catch_unwind(AssertUnwindSafe(|| remote.tidy())));
                if wake_ups.recv_timeout(interval) == Err(RecvTimeoutError::Disconnected) {
                    return;
                }
            }
        })?;
        spawn("read", tell.clone(), move |tell| {
            read_tips(tips, &to_read, tell)
        })?;
        spawn("history", tell.clone(), move |tell| {
            search(near, &to_search, Some(far_searches), tell)
        })?;
        spawn("far-history", tell.clone(), move |tell| {
            search(far, &to_search_far, None, tell)
        })?;
        spawn("edits", tell.clone(), move |tell| {
            let mut last = Snapshot::default();
            for range in to_compare {
                let edits = guarded(|| Ok(edits(&mut commits, &range, &mut last, &settings)));
                tell(Event::Answered(Answer::Edits(
                    range,
                    edits.unwrap_or_else(|_| Edits::unknown()),
                )));
            }
        })?;
        spawn("secret-history", tell, move |tell| {
            for renewal in to_judge {
                let is_revert = guarded(|| is_revert(&mut secrets, &renewal));
                tell(Event::Answered(Answer::Renewal(renewal, is_revert)));
            }
        })?;
        Ok(Self {
            fetcher: Fetcher(fetcher),
            ranges,
            builds,
            searches,
            renewals,
            comparisons,
            _watch: watch,
        })
    }

    pub fn read(&self, request: Request) {
        self.builds.queue_commit();
        drop(self.ranges.send(request));
    }

    pub fn recall(&self, recall: Recall, wanted: Vec<Wanted>) {
        drop(self.searches.send((recall, wanted)));
    }

    pub fn compare(&self, range: Range) {
        drop(self.comparisons.send(range));
    }

    pub fn judge(&self, renewal: Renewal) {
        drop(self.renewals.send(renewal));
    }
}

fn spawn(
    name: &str,
    tell: impl Fn(Event) + Send + 'static,
    work: impl FnOnce(&dyn Fn(Event)) + Send + 'static,
) -> Result<(), String> {
    let thread = std::thread::Builder::new().name(name.into());
    let started = thread.stack_size(STACK_BYTES).spawn(move || work(&tell));
    started
        .map(drop)
        .map_err(|error| format!("cannot start a thread: {error}"))
}

/// A thread that died would leave the agent deaf to Git, with nothing to show for it.
fn guarded<T>(work: impl FnOnce() -> Result<T, Error>) -> Result<T, String> {
    match catch_unwind(AssertUnwindSafe(work)) {
        Ok(result) => result.map_err(|error| error.to_string()),
        Err(_) => Err(
            "reading the repository ran into a bug in stackpull; please report it, with the log"
                .into(),
        ),
    }
}

fn read_tips(mut reader: Reader, requests: &Receiver<Request>, tell: &dyn Fn(Event)) {
    // The last commit, and the newest one before it with the trailer that allows pruning.
    let mut last: Option<(CommitId, Option<CommitId>)> = None;
    loop {
        let wait = if reader.has_charts() {
            STALENESS_CHECK
        } else {
            Duration::MAX
        };
        let request = match (requests.recv_timeout(wait), &last) {
            (Ok(first), _) => {
                let mut newest = first;
                reader.store.parsed.builds.begin_reading();
                for newer in requests.try_iter() {
                    reader.store.parsed.builds.begin_reading();
                    newest = newer;
                }
                newest
            }
            (Err(RecvTimeoutError::Disconnected), _) => return,
            (Err(_), Some((commit, _))) if reader.is_stale() => {
                // This begins the builds, and one that is over already is news too.
                let before = reader.loader.parser.last.clone();
                drop(guarded(|| reader.snapshot(commit)));
                if !before
                    .iter()
                    .zip(&*reader.loader.parser.last)
                    .all(|(a, b)| Arc::ptr_eq(a, b))
                {
                    tell(Event::Built);
                }
                continue;
            }
            (Err(_), _) => continue,
        };
        let Request {
            range,
            is_first,
            downloads,
        } = request;
        reader.loader.parser.charts.downloads.remember(downloads);
        let commit = guarded(|| {
            let trailers = reader.trailers(&range.commit, range.since.as_ref())?;
            let consent = trailers
                .into_iter()
                .find(|it| it.says_yes(marks::PRUNE_TRAILER));
            // When a chart is done the same commit is read again, and its trailer still counts.
            let earlier = last
                .take()
                .filter(|(it, _)| *it == range.commit)
                .and_then(|(_, it)| it);
            let (_, consent) = last.insert((
                range.commit.clone(),
                consent.map(|it| it.commit).or(earlier),
            ));
            read(&mut reader, &range, is_first, consent.as_ref())
        });
        tell(Event::Read(range, commit));
    }
}

fn read(
    reader: &mut Reader,
    Range { commit, since }: &Range,
    is_first: bool,
    consent: Option<&CommitId>,
) -> Result<Commit, Error> {
    let snapshot = reader.snapshot(commit)?;
    // A look back must not make us forget what the tip's charts have rendered.
    let _kept = reader.loader.parser.last.clone();
    let mut has_looked_back = consent.is_some_and(|it| it != commit);
    let workloads_at_consent = consent.and_then(|consent| match consent == commit {
        true => Some(workloads(&snapshot)),
        false => Some(workloads(&reader.snapshot(consent).ok()?)),
    });
    let line = reader.first_parents(commit, authors::MOST_COMMITS + 1)?;
    let end = line.iter().position(|it| Some(it) == since.as_ref());
    // The tip always counts, so that a restart does not lose its urgency.
    let end = end
        .or(since.as_ref().map(|_| authors::MOST_COMMITS))
        .unwrap_or(0)
        .max(1);
    // A new process looks further back, for the commits that made the stacks; but not where each step
    // could run kustomize.
    let is_cheap = || snapshot.objects.values().all(|it| it.built_by.is_none());
    let depth = if is_first && is_cheap() {
        authors::MOST_COMMITS
    } else {
        end
    };
    let headers = reader.lineage(commit, None, depth)?.headers;
    let mut commits = Vec::new();
    for (place, (commit, header)) in line.iter().cloned().zip(headers).enumerate() {
        let is_urgent = place < end
            && (reader.trailers(&commit, None)?.iter())
                .any(|it| it.says_yes(marks::URGENT_TRAILER));
        commits.push(Author {
            commit: commit.clone(),
            is_urgent,
            change: Some(Change { commit, header }),
        });
    }
    // A commit that cannot be read has no sets.
    // No chart is rendered only to name an author.
    let patience = std::mem::replace(&mut reader.patience, Patience::For(Vec::new()));
    let parent_of = |place: usize| {
        has_looked_back = true;
        line.get(place + 1)
            .and_then(|it| reader.snapshot(it).ok())
            .unwrap_or_default()
    };
    let authors = authors::find(&snapshot, &commits, is_first, parent_of);
    reader.patience = patience;
    Ok(Commit {
        id: commit.clone(),
        // The reader keeps the files of its last snapshot, and the next commit will share the tip's.
        snapshot: match has_looked_back {
            true => reader.snapshot(commit)?.into(),
            false => snapshot.into(),
        },
        lineage: reader.lineage(commit, since.as_ref(), HISTORY_LIMIT)?,
        authors,
        workloads_at_consent,
    })
}

/// `last` is the snapshot of the commit that was compared before, and usually this one's parent.
fn edits(
    reader: &mut Reader,
    Range { commit, since }: &Range,
    last: &mut Snapshot,
    settings: &Settings,
) -> Edits {
    // Against a parent that cannot be read, the commit changes everything.
    let before = match since {
        Some(_) if last.commit == *since => std::mem::take(last),
        Some(parent) => reader.snapshot(parent).unwrap_or_default(),
        None => Snapshot::default(),
    };
    let Ok(after) = reader.snapshot(commit) else {
        return Edits::unknown();
    };
    let files = since
        .as_ref()
        .and_then(|it| reader.edited_files(commit, it).ok());
    let trailers = reader.trailers(commit, since.as_ref()).unwrap_or_default();
    let edits = Edits {
        answers_for_pruning: trailers.iter().any(|it| it.says_yes(marks::PRUNE_TRAILER)),
        answers_for_all: before.commit.is_none(),
        ..Edits::between(&before, &after, &files.unwrap_or_default(), settings)
    };
    *last = after;
    edits
}

/// Whether the request was there before another one, or none, took its place.
fn is_revert(
    reader: &mut Reader,
    Renewal {
        tip,
        secret,
        request,
    }: &Renewal,
) -> Result<bool, Error> {
    let (mut was_otherwise, mut is_revert) = (false, false);
    reader.versions(tip, secret, &[request.as_str().into()], |_, secret| {
        let is_same = Recipe::of(secret).and_then(|it| it.regenerate).as_ref() == Some(request);
        is_revert = is_same && was_otherwise;
        was_otherwise |= !is_same;
        is_revert
    })?;
    Ok(is_revert)
}

/// With `far`, it answers what the recent commits can tell, and passes the rest on.
fn search(
    mut reader: Reader,
    searches: &Receiver<Search>,
    far: Option<Sender<Search>>,
    tell: &dyn Fn(Event),
) {
    for (recall, mut wanted) in searches {
        // Answers come together, so a set that goes back a few commits must not search with the others.
        let has_several_sets = wanted.windows(2).any(|it| it[0].set != it[1].set);
        let reaches = match far {
            Some(_) if has_several_sets => &[Reach::LATEST, Reach::NEAR][..],
            Some(_) => &[Reach::NEAR],
            None => &[Reach::ALL],
        };
        for reach in reaches {
            let answers = guarded(|| Ok(reader.recall_within(*reach, &recall.tip, &wanted)));
            let answers = answers.unwrap_or_else(|why| {
                let failed = |wanted: &Wanted| (wanted.clone(), Recalled::Failed(why.clone()));
                wanted.iter().map(failed).collect()
            });
            wanted.retain(|wanted| !answers.contains_key(wanted));
            if !answers.is_empty() {
                tell(Event::Answered(Answer::Recall(recall.clone(), answers)));
            }
        }
        if let Some(far) = far.as_ref().filter(|_| !wanted.is_empty()) {
            drop(far.send((recall, wanted)));
        }
    }
}
