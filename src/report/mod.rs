//! How things stand, in the forms that people and other programs read. No I/O.

pub mod metrics;
pub mod page;

use std::time::Duration;

use jiff::Timestamp;

/// In its largest unit: `45s`, `12m`, `3h`, `9d`.
pub fn age(since: Timestamp, now: Timestamp) -> String {
    let passed = Duration::try_from(since.duration_until(now)).unwrap_or_default();
    match passed.as_secs() {
        seconds @ ..120 => format!("{seconds}s"),
        seconds @ ..7200 => format!("{}m", seconds / 60),
        seconds @ ..172_800 => format!("{}h", seconds / 3600),
        seconds => format!("{}d", seconds / 86_400),
    }
}
