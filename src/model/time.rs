//! Durations as Kubernetes users write them, and times as Kubernetes stores them.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};

/// A moment by the monotonic clock, which a change of the system's time does not move.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Tick(pub Duration);

impl std::ops::Add<Duration> for Tick {
    type Output = Self;

    fn add(self, later: Duration) -> Self {
        Self(self.0 + later)
    }
}

/// What is stored in the cluster goes by `wall`, and the agent's own timers by `tick`.
#[derive(Clone, Copy)]
pub struct Now {
    pub wall: Timestamp,
    pub tick: Tick,
}

/// `200ms`, `15s`, `1h30m`; a bare `0` too.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let parsed = if text == "0" {
        Some(SignedDuration::ZERO)
    } else {
        text.parse::<SignedDuration>().ok()
    };
    parsed
        .and_then(|duration| Duration::try_from(duration).ok())
        .ok_or_else(|| format!("`{text}` is not a duration; write one such as 200ms, 15s or 1h30m"))
}

/// A time that never comes stands in for one that is out of range.
pub fn after(start: Timestamp, wait: Duration) -> Timestamp {
    start.checked_add(wait).unwrap_or(Timestamp::MAX)
}

/// RFC 3339 with milliseconds, so that a drain of one second is not cut short by rounding.
pub fn stamp(time: Timestamp) -> String {
    format!("{time:.3}")
}

pub fn parse_stamp(value: &serde_json::Value) -> Option<Timestamp> {
    value.as_str()?.parse().ok()
}
