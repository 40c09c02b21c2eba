//! Rollbacks and freezes of `shop`, as a commit has them.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::commit::{Commit, Release};
use super::repository::Repository;
use crate::model::Timestamp;

/// What the agent's clock shows when a history begins.
pub const START: Timestamp = Timestamp::constant(1_893_456_000, 0);

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Rollback {
    pub from: Release,
    pub to: Release,
}

/// From and until, in seconds after `START`.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Window(pub u64, pub u64);

impl Rollback {
    /// A person copies the names from `stackpull history`. Here they come from the real reader.
    pub fn json(&self, commit: &Commit) -> Value {
        thread_local!(static NAMES: RefCell<BTreeMap<(Release, bool), String>> = RefCell::default());
        let copies_a_secret = commit.copies_a_secret;
        let name = |release| {
            let alone = Commit {
                release,
                copies_a_secret,
                ..Commit::default()
            };
            NAMES.with_borrow_mut(|names| {
                let name = names.entry((release, copies_a_secret));
                name.or_insert_with(|| Repository::stack_of(alone)).clone()
            })
        };
        json!({"from": name(self.from), "to": name(self.to)})
    }
}

impl Window {
    pub fn bounds(self) -> [Timestamp; 2] {
        [self.0, self.1].map(|it| START + Duration::from_secs(it))
    }

    pub fn text(self) -> String {
        let [from, until] = self.bounds().map(|it| it.strftime("%Y-%m-%d %H:%M:%S"));
        format!("{from}/{until} UTC")
    }
}
