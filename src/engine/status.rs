//! How things stand, for the page, the metrics and `/status.json`.

use std::collections::BTreeMap;

use serde::Serialize;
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

#[derive(Serialize)]
struct Json<'a> {
    #[serde(flatten)]
    whole: Value,
    sets: Vec<Entry<'a>>,
}

#[derive(Serialize)]
struct Entry<'a> {
    kind: &'a str,
    namespace: &'a str,
    name: &'a str,
    #[serde(flatten)]
    report: &'a Report,
}

impl Status {
    pub fn json(&self) -> serde_json::Result<String> {
        let entry = |key: &ObjectKey, report: &Report| {
            let (kind, namespace, name) = (&*key.kind.name, &*key.namespace, &*key.name);
            json!(Entry {
                kind,
                namespace,
                name,
                report
            })
        };
        let whole = json!({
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
            "objects": self.reports.objects.iter().map(|(key, report)| entry(key, report)).collect::<Vec<_>>(),
        });
        // As a `Value`, a thousand sets would take 3 MiB.
        let sets = Vec::from_iter(self.reports.sets.iter().map(|(set, report)| Entry {
            kind: "StackSet",
            namespace: &set.namespace,
            name: &set.name,
            report,
        }));
        serde_json::to_string(&Json { whole, sets })
    }
}
