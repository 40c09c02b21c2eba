//! The real reader, release and planner against a model of the cluster. See docs/simulation.md.

pub mod checker;
pub mod cluster;
pub mod commit;
mod controllers;
mod dice;
mod history;
mod planted;
mod repository;
mod tour;
pub mod world;

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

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
    fn add(&mut self, seed: u64, world: &world::World, failure: Option<String>) {
        if let Some(how) = failure {
            println!("SEED={seed} {how}");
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
    if let Some(seed) = setting("SEED") {
        let mut world = history::world(seed);
        world.verbose = true;
        return world.live().unwrap();
    }
    let first = setting("FIRST_SEED").unwrap_or(0);
    let histories = setting("HISTORIES").unwrap_or(if cfg!(debug_assertions) { 60 } else { 2000 });
    let (next, tally) = (AtomicU64::new(first), Mutex::new(Tally::default()));
    let work = || {
        loop {
            let seed = next.fetch_add(1, Relaxed);
            if seed >= first + histories || tally.lock().unwrap().failures.len() >= MOST_FAILURES {
                return;
            }
            let mut world = history::world(seed);
            let failure = match catch_unwind(AssertUnwindSafe(|| world.live())) {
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

#[test]
fn histories_that_once_found_a_fault_keep_the_promises() {
    for seed in [
        1092, 1116, 1257, 1648, 2461, 2495, 2808, 4168, 4351, 5079, 5807, 6966, 7470, 9046, 11151,
        11617, 12994, 13983, 14944, 15396, 15788, 15906, 15977, 16369, 16757, 16895, 17129, 22683,
        23089, 25084, 27014, 27330, 34866, 36268, 51252, 58797, 64309, 73739, 78059, 80992, 87875,
        90094, 92613, 95621, 96147, 96904, 132915, 135104, 191782, 214574, 236388, 237170, 272299,
        310605, 349106, 386281, 433829, 449636, 483518, 563507, 614715, 700151, 730054, 771942,
        787858, 871208, 922310,
    ] {
        let verdict = history::world(seed).live();
        assert!(verdict.is_ok(), "SEED={seed} {verdict:?}");
    }
}

#[test]
fn the_checker_finds_every_planted_fault() {
    tour::take(None).unwrap();
    let wrong =
        planted::ALL
            .into_iter()
            .filter_map(|(fault, promise)| match tour::take(Some(fault)) {
                Err(broken) if broken.promise == promise => None,
                verdict => Some(format!("{fault:?} should break {promise:?}: {verdict:?}")),
            });
    assert_eq!(Vec::from_iter(wrong), [""; 0]);
}
