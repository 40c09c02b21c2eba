//! The record of Jobs with a TTL. Once such a Job is gone, nothing else says that it ran, or how it
//! ended. A stored format: the Job's short digest, and one of the endings below unless it has passed.

use std::collections::BTreeMap;

use serde_json::Value;

use crate::manifest::{Lookup, Snapshot};
use crate::model::{Digest, Kind, ObjectKey, marks};
use crate::plan::base::{Live, Symptom, drift};

const FAILED: &str = ":failed";
const RUNNING: &str = ":running";

fn name(key: &ObjectKey) -> String {
    format!("{}/{}", key.namespace, key.name)
}

fn is_ours(job: &Live) -> bool {
    job.label(marks::MANIFEST).is_some() && drift::our_fields(&job.value).is_some()
}

/// None for a Job without a TTL.
fn record(job: &Live) -> Option<String> {
    job.spec()["ttlSecondsAfterFinished"].as_u64()?;
    let ending = match job.failure() {
        Some(_) => FAILED,
        None if job.is_complete() => "",
        None => RUNNING,
    };
    Some([Digest::new(job.annotation(marks::APPLIED)?).short(), ending].concat())
}

/// None if the record is of another Job, so that this one has yet to run.
pub(super) fn end_of(job: &Value, record: &str) -> Option<Result<(), Symptom>> {
    Some(match record.strip_prefix(Digest::of_json(job).short())? {
        FAILED => Err(Symptom::Failed(
            "an error, and its TTL has removed it".into(),
        )),
        RUNNING => Err(Symptom::EndedUnseen),
        _ => Ok(()),
    })
}

/// What watches have shown of Jobs as they went. With a TTL of 0, a Job ends and goes before the
/// state object can be written.
#[derive(Default)]
pub struct GoneJobs(BTreeMap<ObjectKey, Option<String>>);

impl GoneJobs {
    pub fn on_gone(&mut self, key: &ObjectKey, job: &Live) {
        if is_ours(job) {
            // One that someone has deleted before its end runs again.
            let ended = record(job).filter(|it| !it.ends_with(RUNNING));
            self.0.insert(key.clone(), ended);
        }
    }

    pub fn on_present(&mut self, key: &ObjectKey) {
        self.0.remove(key);
    }

    pub fn record(&self, key: &ObjectKey, stored: &BTreeMap<String, String>) -> Option<String> {
        (key.kind == Kind::JOB).then_some(())?;
        (self.0.get(key).cloned()).unwrap_or_else(|| stored.get(&name(key)).cloned())
    }

    /// Forgets what the state object has by now.
    pub fn on_stored(&mut self, stored: &BTreeMap<String, String>, snapshot: &Snapshot) {
        (self.0).retain(|key, it| stored.get(&name(key)) != it.as_ref() && is_in(key, snapshot));
    }

    /// Brings the stored records up to date.
    pub fn note<'a>(
        &self,
        stored: &mut BTreeMap<String, String>,
        live: impl Iterator<Item = (&'a ObjectKey, Live)>,
        snapshot: &Snapshot,
    ) {
        let gone = self.0.iter().map(|(key, it)| (name(key), it.clone()));
        let live = live.filter(|(_, job)| is_ours(job));
        for (name, record) in gone.chain(live.map(|(key, job)| (name(key), record(&job)))) {
            match record {
                Some(record) => stored.insert(name, record),
                None => stored.remove(&name),
            };
        }
        stored.retain(|job, _| {
            job.split_once('/').is_some_and(|(namespace, name)| {
                is_in(&ObjectKey::new(Kind::JOB, namespace, name), snapshot)
            })
        });
    }
}

/// A chart that is not rendered yet may have it, and its hook must not run again for that.
fn is_in(key: &ObjectKey, snapshot: &Snapshot) -> bool {
    !matches!(snapshot.lookup(key), Lookup::Absent) || !snapshot.unreadable.is_empty()
}
