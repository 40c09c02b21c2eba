//! The real reader and engine against a model of the cluster. See docs/simulation.md.

mod agent;
pub mod checker;
pub mod cluster;
pub mod commit;
mod companions;
mod controllers;
mod dice;
mod history;
mod on_call;
mod others;
mod planted;
mod play;
mod repository;
pub mod script;
mod tour;
pub mod world;
mod writer;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use script::Script;
use world::World;

/// A history makes many small allocations, for which the system's allocator is slower.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const MOST_FAILURES: usize = 20;

#[derive(Default)]
struct Tally {
    histories: u64,
    plans: usize,
    writes: usize,
    events: BTreeMap<&'static str, u64>,
    failures: Vec<String>,
}

impl Tally {
    /// A soak takes hours, so it tells of failures and progress as they come.
    fn add(&mut self, seed: u64, world: &World, failure: Option<String>) {
        if let Some(how) = failure {
            let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("target/simulation");
            let file = folder.join(format!("{seed}.yaml"));
            std::fs::create_dir_all(&folder).unwrap();
            std::fs::write(&file, history::script(seed).text()).unwrap();
            println!("SCRIPT={} {how}", file.display());
            self.failures.push(format!("SEED={seed}"));
        }
        self.histories += 1;

        self.plans += world.plans;
        self.writes += world.written.len();
        for event in &world.events {
            *self.events.entry(event).or_default() += 1;
        }
        if self.histories.is_multiple_of(10_000) {
            println!("{} histories so far", self.histories);
        }
    }
}

fn setting(name: &str) -> Option<u64> {
    let text = std::env::var(name).ok().filter(|text| !text.is_empty())?;
    Some(
        text.parse()
            .unwrap_or_else(|_| panic!("{name} is not a number")),
    )
}

#[test]
fn every_history_keeps_the_promises() {
    let saved = std::env::var("SCRIPT").ok().map(|file| read(file.as_ref()));
    if let Some(script) = saved.or(setting("SEED").map(history::script)) {
        let mut world = World::of(&script.setup);
        world.verbose = true;
        return world.play(&script).unwrap();
    }
    let first = setting("FIRST_SEED").unwrap_or(0);
    let histories = setting("HISTORIES").unwrap_or(if cfg!(debug_assertions) { 20 } else { 1000 });
    let (next, tally) = (AtomicU64::new(first), Mutex::new(Tally::default()));
    let work = || {
        loop {
            let seed = next.fetch_add(1, Relaxed);
            if seed >= first + histories || tally.lock().unwrap().failures.len() >= MOST_FAILURES {
                return;
            }
            let script = history::script(seed);
            let mut world = World::of(&script.setup);
            let failure = match catch_unwind(AssertUnwindSafe(|| world.play(&script))) {
                Ok(verdict) => verdict
                    .err()
                    .map(|broken| format!("{:?}: {}", broken.promise, broken.how)),
                Err(_) => Some("panicked".into()),
            };
            tally.lock().unwrap().add(seed, &world, failure);
        }
    };
    std::thread::scope(|scope| {
        for _ in 0..std::thread::available_parallelism().map_or(1, usize::from) {
            scope.spawn(work);
        }
    });
    let Tally {
        histories,
        plans,
        writes,
        events,
        failures,
    } = tally.into_inner().unwrap();
    println!("{histories} histories, {plans} plans, {writes} writes, {events:?}");
    assert!(
        failures.is_empty(),
        "run this test again with one of these variables to see its history:\n{}",
        failures.join("\n")
    );
}

fn read(file: &Path) -> Script {
    Script::read(&std::fs::read_to_string(file).unwrap())
}

fn scripts_in(folder: &str) -> Vec<PathBuf> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("src/simulation")
        .join(folder);
    let files = Vec::from_iter(
        folder
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().path()),
    );
    assert!(!files.is_empty());
    files
}

/// A fault can hang on one late event, and a change of the planner moves that. So each script is
/// played with several timings.
#[test]
fn histories_that_once_found_a_fault_keep_the_promises() {
    let files = scripts_in("scripts");
    let mut failures = Vec::new();
    for file in files {
        let mut script = read(&file);
        for _ in 0..if cfg!(debug_assertions) { 1 } else { 5 } {
            if let Err(broken) = World::of(&script.setup).play(&script) {
                let timing = script.setup.timing;
                failures.push(format!(
                    "SCRIPT={} at timing {timing}: {broken:?}",
                    file.display()
                ));
            }
            script.setup.timing += 1;
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn a_saved_script_reads_as_it_was() {
    for script in (0..200).map(history::script) {
        assert_eq!(Script::read(&script.text()), script);
    }
}

#[test]
fn the_checker_finds_every_planted_fault() {
    tour::take(None).unwrap();
    let wrong =
        planted::ALL
            .iter()
            .copied()
            .filter_map(|(fault, promise)| match tour::take(Some(fault)) {
                Err(broken) if broken.promise == promise => None,
                verdict => Some(format!("{fault:?} should break {promise:?}: {verdict:?}")),
            });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}
