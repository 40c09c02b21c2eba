//! How things stand, for the page, the metrics and `/status.json`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::journal::Journal;
use super::reports::Reports;
use super::{Effect, Notification, Outbox};
use crate::model::{CommitId, Fault, ObjectKey, Timestamp};
use crate::plan::base::Report;

#[derive(Clone, Default)]
pub struct Status {
    /// The commit that the reports are about.
    pub commit: Option<CommitId>,
    /// The last fetch that succeeded.
    pub fetched_at: Option<Timestamp>,
    /// All that can be done at once about the commit has been done.
    pub is_settled: bool,
    pub is_leader: bool,
    pub errors: Errors,
    pub reports: Reports,
    /// Known only to a leader.
    pub journal: Journal,
}

/// What keeps the whole agent from its work, by topic.
#[derive(Clone, Default)]
pub struct Errors(pub BTreeMap<&'static str, String>);

impl Errors {
    pub fn text(&self) -> Option<String> {
        let errors: Vec<&str> = self.0.values().map(String::as_str).collect();
        (!errors.is_empty()).then(|| errors.join(". "))
    }

    /// Logs an error when it begins, changes or ends, however often it is set.
    pub fn set(&mut self, topic: &'static str, error: Option<&String>, out: &mut Outbox) {
        match error {
            Some(error) if self.0.get(topic) != Some(error) => {
                tracing::error!("{error}");
                out.effects.push(Effect::Notify(Notification::Error(topic)));
                self.0.insert(topic, error.clone());
            }
            None if self.0.remove(topic).is_some() => tracing::info!(from = %topic, "recovered"),
            _ => {}
        }
    }
}

impl Status {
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
            "error": self.errors.text(),
            "faults": self.reports.faults.iter().map(Fault::to_string).collect::<Vec<_>>(),
            "pruningHeld": self.reports.held.as_ref().map(|it| &it.message),
            "leftovers": Value::from_iter(self.reports.remaining().map(|(key, it)| {
                entry(key, &Report::of_waits(std::slice::from_ref(&it.wait)))
            })),
            "sets": self.reports.sets.iter().map(|(set, report)| entry(&set.key(), report)).collect::<Vec<_>>(),
            "objects": self.reports.objects.iter().map(|(key, report)| entry(key, report)).collect::<Vec<_>>(),
        })
    }
}
