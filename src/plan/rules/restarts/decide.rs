//! Whether pods start, restart or stay.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::record::{Entry, Record};
use super::uses::{Reason, Use, Uses};
use super::{PATIENCE, QUIET};
use crate::model::{ObjectKey, Timestamp, after};
use crate::plan::base::config::{Digests, Source, Sources};

/// The longest that a restart is put off, by changes that keep coming or by a way back.
const LONGEST_DELAY: Duration = Duration::from_secs(30);

pub enum Pods {
    /// With how long they wait for an object that is being written or read.
    Starting(Duration),
    Running {
        record: Record,
        /// They are about to take traffic back.
        is_urgent_to_keep: bool,
    },
}

#[derive(Debug, Default)]
pub struct Verdict {
    /// None where the workload should not be written yet.
    pub record: Option<Record>,
    pub restarts: bool,
    /// The objects that are not what the pods started with.
    pub changed: Vec<String>,
    /// The objects for whose lack new pods would not start.
    pub missing: Vec<String>,
    pub wake: Option<Timestamp>,
}

/// An object that may restart pods.
struct Object<'a> {
    key: &'a ObjectKey,
    usage: &'a Use,
    source: &'a Source,
}

impl Object<'_> {
    fn entry_name(&self) -> String {
        self.usage.entry_name(self.key)
    }
}

pub fn decide(uses: &Uses, sources: &Sources, pods: Pods, now: Timestamp) -> Verdict {
    let objects: Vec<Object> = (uses.objects.iter())
        .filter_map(|(key, usage)| {
            let source = sources.get(key)?;
            usage
                .may_count(source.is_in_git)
                .then_some(Object { key, usage, source })
        })
        .collect();
    // The agent learns from this very plan which objects it should look at.
    let mut keys = (uses.objects.iter().map(|(key, _)| key)).chain(&uses.listings);
    let is_unasked = keys.any(|key| !sources.contains_key(key));
    let listings = || {
        uses.listings
            .iter()
            .map(|key| sources.get(key).map(Arc::as_ref))
    };
    let pending_since = (objects.iter().map(|object| object.source))
        .chain(listings().flatten())
        .filter_map(|source| source.pending_since)
        .chain(is_unasked.then_some(now))
        .min();
    let pending = |patience| Some(after(pending_since?, patience)).filter(|until| *until > now);
    match pods {
        Pods::Starting(patience) => {
            let wake = pending(patience);
            let record = match objects.is_empty() {
                true => Record::default(),
                false => current(&objects, now),
            };
            Verdict {
                record: wake.is_none().then_some(record),
                wake,
                ..Verdict::default()
            }
        }
        Pods::Running {
            mut record,
            is_urgent_to_keep,
        } => {
            // Our own next write would move the time that an unrecorded start is told by.
            record.is_kept |= !objects.is_empty();
            // Until the names are known, any entry may be that of a pattern's match.
            if listings().all(|source| source.is_some_and(|it| it.names.is_some())) {
                let used = uses.objects.iter().map(|(key, it)| it.entry_name(key));
                let used = BTreeSet::from_iter(used);
                record.objects.retain(|name, _| used.contains(name));
                record.rewritten.retain(|name, _| used.contains(name));
            }
            compare(&objects, record, is_urgent_to_keep, pending(PATIENCE), now)
        }
    }
}

fn current(objects: &[Object], now: Timestamp) -> Record {
    let entry = |object: &Object| {
        let reading = object.source.reading.as_ref()?;
        Some((object.entry_name(), object.usage.entry(reading)))
    };
    Record::new(BTreeMap::from_iter(objects.iter().filter_map(entry)), now)
}

fn compare(
    objects: &[Object],
    mut record: Record,
    is_urgent_to_keep: bool,
    pending_until: Option<Timestamp>,
    now: Timestamp,
) -> Verdict {
    let mut verdict = Verdict::default();
    let (mut first, mut last) = (Timestamp::MAX, Timestamp::MIN);
    let mut can_start = true;
    for object in objects {
        let Some(reading) = &object.source.reading else {
            continue;
        };
        let name = object.entry_name();
        let (old, new) = (record.objects.get(&name), object.usage.entry(reading));
        let (first_change, last_change) = object.source.changes;
        can_start &= new.lets_pods_start();
        if !new.lets_pods_start() && old.is_none_or(Entry::lets_pods_start) {
            // Some tools replace an object by deleting it first.
            match after(last_change, QUIET) {
                time if time > now => verdict.wake = Some(time),
                _ => verdict.missing.push(object.key.to_string()),
            }
        } else if new.lets_pods_start() && has_changed(object, reading, &record, &new) {
            if !verdict.changed.contains(&object.key.to_string()) {
                verdict.changed.push(object.key.to_string());
            }
            (first, last) = (first.min(first_change), last.max(last_change));
        } else if object.source.pending_since.is_none() {
            if let Some(written) = object
                .usage
                .written(reading)
                .filter(|it| *it > record.since)
            {
                record.rewritten.insert(name.clone(), written);
            }
            record.objects.insert(name, new);
        }
    }
    // A restart would trade pods that work for pods that cannot start.
    if !verdict.changed.is_empty() && can_start {
        let latest = after(first.max(record.since), LONGEST_DELAY);
        let due = match is_urgent_to_keep {
            true => latest,
            false => after(last, QUIET).max(pending_until.unwrap_or(last)),
        };
        if now < due.min(latest) {
            verdict.wake = Some(due.min(latest));
        } else {
            let fresh = current(objects, now);
            verdict.restarts = fresh.stamp != record.stamp;
            record = Record {
                restarted: true,
                ..fresh
            };
            // The new pods may get a later value than we have read, and must not restart for that again.
            for object in objects
                .iter()
                .filter(|it| it.source.pending_since.is_some())
            {
                record.objects.remove(&object.entry_name());
            }
        }
    }
    verdict.record = Some(record);
    verdict
}

/// Whether running pods may have other values than `new`, and should restart for that.
fn has_changed(object: &Object, reading: &Digests, record: &Record, new: &Entry) -> bool {
    let Object { usage, source, .. } = object;
    if !usage.counts(source.is_in_git, source.marks) {
        return false;
    }
    let (name, written) = (object.entry_name(), usage.written(reading));
    let is_edited = matches!(reading, Digests::Present { created, .. } if written > Some(*created));
    match (record.objects.get(&name), new) {
        // It could not be read when they started, or did not count then.
        (None, _) if usage.counts_without_reloader(source.is_in_git) => {
            written >= Some(record.since)
        }
        // An earlier agent may not have followed Reloader, and an upgrade must restart nothing.
        // Nor is it a change that one more object matches a pattern.
        (None, _) => {
            written >= Some(record.since.max(source.leading_since))
                && (is_edited || usage.by_reloader != Some(Reason::Pattern))
        }
        // The kubelet started them when it came, with what it was then.
        (Some(Entry::Absent), _) => is_edited,
        (Some(Entry::Incomplete), _) => false,
        // The digests cannot be compared, so only the time of the last write can tell.
        (Some(Entry::Values { key: old, .. }), Entry::Values { key: new, .. }) if old != new => {
            written > Some(*record.rewritten.get(&name).unwrap_or(&record.since))
        }
        (Some(old), _) => old != new,
    }
}
