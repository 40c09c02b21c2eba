//! When other calls wait for a way back. Sixteen plans at once keep an API server so busy that each
//! write takes ten times as long. A push may be a way back, so they stop from its webhook on.

use std::time::Duration;

use crate::model::Tick;

const LONGEST: Duration = Duration::from_secs(1);
/// A pause is made up for by this many times its length, so a stream of pushes costs other work at
/// most a fifth of its time.
const REST: u32 = 4;

#[derive(Default)]
pub struct Pause {
    /// Paused time that has not been made up for, as of `at`.
    spent: Duration,
    at: Tick,
    is_on: bool,
    /// It has run out, and what wanted it has not ended since.
    has_run_out: bool,
}

impl Pause {
    pub fn follow(&mut self, is_wanted: bool, now: Tick) {
        let passed = now.0.saturating_sub(std::mem::replace(&mut self.at, now).0);
        self.spent = match self.is_on {
            true => self.spent + passed,
            false => self.spent.saturating_sub(passed / REST),
        };
        self.has_run_out = is_wanted && (self.has_run_out || self.spent >= LONGEST);
        self.is_on = is_wanted && !self.has_run_out;
    }

    pub fn is_on(&self) -> bool {
        self.is_on
    }

    pub fn end(&self) -> Option<Tick> {
        self.is_on.then(|| self.at + (LONGEST - self.spent))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn at(milliseconds: u64) -> Tick {
        Tick(Duration::from_millis(milliseconds))
    }

    #[test]
    fn a_silent_git_host_holds_others_up_once() {
        let mut pause = Pause::default();
        pause.follow(true, at(0));
        assert_eq!(pause.end(), Some(at(1000)));
        for time in [1000, 60_000] {
            pause.follow(true, at(time));
            assert!(!pause.is_on());
        }
        pause.follow(false, at(60_001));
        pause.follow(true, at(60_002));
        assert_eq!(pause.end(), Some(at(61_002)));
    }

    #[test]
    fn a_stream_of_pushes_leaves_others_four_fifths_of_the_time() {
        let mut pause = Pause::default();
        let paused = (0..600_000).filter(|time| {
            pause.follow(time % 300 != 0, at(*time));
            pause.is_on()
        });
        assert!((60_000..=121_000).contains(&paused.count()));
    }
}
