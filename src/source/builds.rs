//! Kustomizations with charts or remote parts. They may take minutes, or fail for a while, so each
//! is built on a thread of its own, and a reader waits only for as long as it can afford to.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Condvar, Mutex, OnceLock, PoisonError};
use std::time::{Duration, Instant};

use super::download::lock;
use super::helm::{Capabilities, Charts, Rendered};
use super::kustomize::{self, Inputs};
use super::parsed::{Parsed, Parser, may_hold};
use super::threads::STACK_BYTES;
use super::{Error, Setback};
use crate::manifest::Document;
use crate::model::{Fault, Kind, ObjectKey, SetId};
use crate::release;

/// Most builds end within it, and their commit is then read whole. A way back does not wait for that.
const GRACE: Duration = Duration::from_secs(1);
const FIRST_PAUSE: Duration = Duration::from_secs(2);
const LONGEST_PAUSE: Duration = Duration::from_secs(120);

#[derive(Clone, Default, PartialEq)]
pub enum Patience {
    #[default]
    Endless,
    /// What is not done is a fault that says so. `Builds::on_end` tells when to read again.
    Brief,
    /// Waits for those that may hold one of these objects, or a set's config, and leaves out the others.
    /// An empty namespace stands for any.
    For(Vec<ObjectKey>),
}

/// What such a build depends on, beside the repository.
#[derive(Default)]
pub struct Circumstances {
    pub renders: Vec<Arc<Rendered>>,
    pub capabilities: Option<Arc<Capabilities>>,
    /// For a failure that may pass: when to try again, and the pause until then.
    pub retry: Option<(Instant, Duration)>,
}

impl Circumstances {
    pub fn have_changed(&self, charts: &Charts) -> bool {
        self.retry.is_some_and(|(at, _)| at <= Instant::now())
            || self
                .capabilities
                .as_ref()
                .is_some_and(|it| !charts.discovery.is_current(it))
    }
}

/// A build that is due, with its result under earlier circumstances.
pub type Due = (Inputs, Option<Arc<Parsed>>);

#[derive(Default)]
pub struct Builds {
    running: Mutex<Vec<Arc<Build>>>,
    /// Keeps each result known until the reader that gave up on it comes back.
    unread: Mutex<HashMap<Arc<str>, Arc<Parsed>>>,
    /// The commits that wait to be read. While there is one, brief patience is none.
    newer_commits: AtomicUsize,
    on_end: OnceLock<Box<dyn Fn() + Send + Sync>>,
}

struct Build {
    inputs: Inputs,
    began: Instant,
    state: Mutex<State>,
    ended: Condvar,
}

#[derive(Default)]
struct State {
    result: Option<Arc<Parsed>>,
    was_given_up_on: bool,
}

impl Builds {
    pub fn on_end(&self, tell: impl Fn() + Send + Sync + 'static) {
        self.on_end.get_or_init(|| Box::new(tell));
    }

    pub fn begin_reading(&self) {
        self.newer_commits.fetch_sub(1, SeqCst);
    }

    pub fn queue_commit(&self) {
        self.newer_commits.fetch_add(1, SeqCst);
        for build in lock(&self.running).iter() {
            let _state = lock(&build.state);
            build.ended.notify_all();
        }
    }

    pub fn forget_what_was_read(&self) {
        lock(&self.unread).retain(|_, it| Arc::strong_count(it) == 1);
    }
}

/// Adds a result for each of `due` to `parsed`, which has all the other files.
pub fn finish(
    mut due: Vec<Due>,
    parsed: &mut Vec<Arc<Parsed>>,
    parser: &mut Parser,
) -> Result<(), Error> {
    let is_new = |file: &&Arc<Parsed>| {
        let place = parser.last.binary_search_by(|it| it.path.cmp(&file.path));
        !place.is_ok_and(|place| Arc::ptr_eq(&parser.last[place], file))
    };
    let mut documents = parsed
        .iter()
        .filter(is_new)
        .flat_map(|it| &it.manifest.documents);
    let changes_a_set = !due.is_empty()
        && !parser.last.is_empty()
        && documents.any(|it| it.kind == Kind::STACK_SET);
    while !due.is_empty() {
        let needed = match &parser.patience {
            Patience::For(keys) => {
                let missing = missing(keys, parsed, &parser.default_namespace);
                let matters = |(inputs, _): &mut Due| may_define(inputs, &missing, keys, parser);
                due.extract_if(.., matters).collect()
            }
            _ => std::mem::take(&mut due),
        };
        if needed.is_empty() {
            break;
        }
        let started = needed
            .into_iter()
            .map(|(inputs, earlier)| Ok((start(inputs, &earlier, parser)?, earlier)));
        for (build, earlier) in started.collect::<Result<Vec<_>, Error>>()? {
            parsed.push(
                match build
                    .wait(parser, changes_a_set || earlier.is_some())
                    .or(earlier)
                {
                    Some(result) => parser.hold(result),
                    None => build.inputs.pending().into(),
                },
            );
        }
    }
    parsed.extend(
        due.iter()
            .map(|(inputs, _)| Arc::new(inputs.parsed(Default::default()))),
    );
    Ok(())
}

fn is_it(document: &Document, key: &ObjectKey, default_namespace: &str) -> bool {
    let namespace = document.namespace.as_deref().unwrap_or(default_namespace);
    document.kind == key.kind
        && document.name == *key.name
        && (key.namespace.is_empty() || namespace == &*key.namespace)
}

/// Those of the keys, and of their sets' config, that no file has so far.
fn missing(keys: &[ObjectKey], parsed: &[Arc<Parsed>], default_namespace: &str) -> Vec<ObjectKey> {
    let documents = || parsed.iter().flat_map(|it| &it.manifest.documents);
    let sets = documents().filter(|it| {
        it.kind == Kind::STACK_SET && keys.iter().any(|key| is_it(it, key, default_namespace))
    });
    let config = sets.flat_map(|set| {
        let key = ObjectKey::new(
            Kind::STACK_SET,
            set.namespace.as_deref().unwrap_or(default_namespace),
            &set.name,
        );
        release::inputs(&SetId::from(&key), set)
    });
    let all = keys.iter().cloned().chain(config);
    Vec::from_iter(all.filter(|key| !documents().any(|it| is_it(it, key, default_namespace))))
}

fn may_define(
    inputs: &Inputs,
    missing: &[ObjectKey],
    asked: &[ObjectKey],
    parser: &Parser,
) -> bool {
    let text = inputs.text_with_charts();
    let names = |keys: &[ObjectKey]| Vec::from_iter(keys.iter().map(|it| it.name.clone()));
    let others = parser.versions_of(&inputs.folder);
    let mut documents = others.iter().flat_map(|it| &it.manifest.documents);
    documents.any(|it| missing.iter().chain(asked).any(|key| is_it(it, key, &parser.default_namespace)))
        || missing.iter().any(|key| inputs.releases().iter().any(|it| key.name.contains(it)))
        || (!missing.is_empty() && may_hold(text.as_bytes(), &names(missing)))
        // A second set of that name must not be overlooked.
        || (!asked.is_empty() && text.contains("StackSet") && may_hold(text.as_bytes(), &names(asked)))
}

fn start(
    inputs: Inputs,
    earlier: &Option<Arc<Parsed>>,
    parser: &mut Parser,
) -> Result<Arc<Build>, Error> {
    let shared = parser.shared.clone();
    let mut running = lock(&shared.builds.running);
    let is_same = |it: &&Arc<Build>| {
        (&it.inputs.folder, &it.inputs.seen, &it.inputs.settings)
            == (&inputs.folder, &inputs.seen, &inputs.settings)
    };
    if let Some(build) = running.iter().find(is_same) {
        return Ok(build.clone());
    }
    let build = Arc::new(Build {
        inputs,
        began: Instant::now(),
        state: Mutex::default(),
        ended: Condvar::new(),
    });
    let pause = earlier
        .as_ref()
        .and_then(|it| it.circumstances.as_ref()?.retry);
    let pause = pause.map_or(FIRST_PAUSE, |(_, pause)| LONGEST_PAUSE.min(2 * pause));
    let (own, all, program, charts) = (
        build.clone(),
        shared.clone(),
        parser.kustomize.clone(),
        parser.charts.clone(),
    );
    let work = move || {
        let (inputs, mut circumstances) = (&own.inputs, Circumstances::default());
        let build = || kustomize::build_with_charts(inputs, &program, &charts, &mut circumstances);
        let built = catch_unwind(AssertUnwindSafe(build)).unwrap_or_else(|_| {
            Err(Fault::in_file(
                &inputs.file,
                "building it ran into a bug in stackpull",
                "please report it, with the log",
            )
            .into())
        });
        let mut parsed = built.unwrap_or_else(|Setback { faults, may_pass }| {
            circumstances.retry = may_pass.then(|| (Instant::now() + pause, pause));
            inputs.failed(faults)
        });
        parsed.circumstances = Some(circumstances);
        let parsed = all.insert(parsed);
        lock(&all.builds.running).retain(|it| !Arc::ptr_eq(it, &own));
        super::malloc::return_free_memory();
        let mut state = lock(&own.state);
        state.result = Some(parsed.clone());
        own.ended.notify_all();
        if state.was_given_up_on {
            lock(&all.builds.unread).insert(inputs.folder.clone(), parsed);
            all.builds.on_end.get().inspect(|tell| tell());
        }
    };
    let thread = std::thread::Builder::new()
        .name("build".into())
        .stack_size(STACK_BYTES);
    thread.spawn(work).map_err(|error| {
        Error::new(
            format!("cannot start a thread: {error}"),
            "raise the limit on processes",
        )
    })?;
    parser.builds += 1;
    running.push(build.clone());
    Ok(build)
}

impl Build {
    fn wait(&self, parser: &Parser, is_in_a_hurry: bool) -> Option<Arc<Parsed>> {
        let (state, is_running) = (lock(&self.state), |it: &mut State| it.result.is_none());
        if parser.patience != Patience::Brief {
            return self
                .ended
                .wait_while(state, is_running)
                .unwrap_or_else(PoisonError::into_inner)
                .result
                .clone();
        }
        let time = if is_in_a_hurry {
            Duration::ZERO
        } else {
            GRACE.saturating_sub(self.began.elapsed())
        };
        let newer = &parser.shared.builds.newer_commits;
        let (mut state, _) = self
            .ended
            .wait_timeout_while(state, time, |it| is_running(it) && newer.load(SeqCst) == 0)
            .unwrap_or_else(PoisonError::into_inner);
        state.was_given_up_on |= state.result.is_none();
        state.result.clone()
    }
}
