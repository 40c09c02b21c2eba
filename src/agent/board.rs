//! How things stand, for whoever wants to show it. The loop writes; others read.

use std::collections::BTreeMap;
use std::sync::{Mutex, PoisonError};

use jiff::Timestamp;
use serde_json::{Value, json};

use crate::model::fault::Fault;
use crate::model::names::{CommitId, ObjectKey, SetId};
use crate::plan::Report;
use crate::report::journal::Journal;
use crate::report::metrics::Counters;

#[derive(Default)]
pub struct Board {
    view: Mutex<View>,
    pub counters: Counters,
}

#[derive(Clone, Default)]
pub struct View {
    /// The commit that the reports are about.
    pub commit: Option<CommitId>,
    /// The last fetch that succeeded.
    pub fetched_at: Option<Timestamp>,
    /// All that can be done at once about the commit has been done.
    pub is_settled: bool,
    pub is_leader: bool,
    pub is_ready: bool,
    /// What keeps the whole agent from its work, by topic.
    pub errors: BTreeMap<&'static str, String>,
    /// Of the commit's files.
    pub faults: Vec<Fault>,
    /// Why what has left Git is not pruned.
    pub held: Option<String>,
    pub sets: BTreeMap<SetId, Report>,
    /// The other objects that are not as committed.
    pub objects: BTreeMap<ObjectKey, Report>,
    /// Known only to a leader.
    pub journal: Journal,
}

impl Board {
    pub fn update<T>(&self, change: impl FnOnce(&mut View) -> T) -> T {
        change(&mut self.view.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// Logs an error when it begins, changes or ends, however often it is set.
    pub fn set_error(&self, topic: &'static str, error: Option<String>) {
        self.update(|view| match error {
            Some(error) if view.errors.get(topic) != Some(&error) => {
                tracing::error!("{error}");
                self.counters.count_error(topic);
                view.errors.insert(topic, error);
            }
            None if view.errors.remove(topic).is_some() => {
                tracing::info!(from = %topic, "recovered")
            }
            _ => {}
        });
    }
}

impl View {
    pub fn error(&self) -> Option<String> {
        let errors: Vec<&str> = self.errors.values().map(String::as_str).collect();
        (!errors.is_empty()).then(|| errors.join(". "))
    }

    pub fn json(&self) -> Value {
        let entry = |key: &ObjectKey, report: &Report| {
            let mut entry = json!(report);
            for (field, value) in [
                ("kind", &*key.kind.name),
                ("namespace", &key.namespace),
                ("name", &key.name),
            ] {
                entry[field] = value.into();
            }
            entry
        };
        json!({
            "commit": self.commit,
            "fetchedAt": self.fetched_at,
            "settled": self.is_settled,
            "leader": self.is_leader,
            "error": self.error(),
            "faults": self.faults.iter().map(Fault::to_string).collect::<Vec<_>>(),
            "pruningHeld": self.held,
            "sets": self.sets.iter().map(|(set, report)| entry(&set.key(), report)).collect::<Vec<_>>(),
            "objects": self.objects.iter().map(|(key, report)| entry(key, report)).collect::<Vec<_>>(),
        })
    }
}
