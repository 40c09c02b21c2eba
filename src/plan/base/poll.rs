//! When to look again at what no watch shows, such as the pods of others.

use std::time::Duration;

use crate::model::{Timestamp, after};

const SHORTEST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(300);

/// A plan hands this to the unit's next one, or every event of the unit would cost a list.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Poll {
    pub since: Timestamp,
    pub next: Timestamp,
}

impl Poll {
    /// After a look at `now`. What has lasted for 20 s is looked at again in 5 s.
    pub fn after_look(since: Timestamp, now: Timestamp) -> Self {
        let age = Duration::try_from(now.duration_since(since)).unwrap_or_default();
        let next = after(now, (age / 4).clamp(SHORTEST_PAUSE, LONGEST_PAUSE));
        Self { since, next }
    }
}
