//! The agent's one state object, a ConfigMap. Its keys are a stored format.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use crate::engine::journal::Journal;
use crate::model::{CommitId, Kind, ObjectKey, text};
use crate::plan::rules::removal::Consent;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// Written before the agent acts on it.
    pub commit: Option<CommitId>,
    /// A digest of the flags that say what is read.
    pub source: Option<String>,
    /// The kinds of other manifests that the cluster may hold, so that they can be pruned.
    pub kinds: BTreeSet<Kind>,
    pub consent: Consent,
    /// The Jobs that their TTL will remove, as `namespace/name`, with the digest they ran with.
    pub jobs: BTreeMap<String, String>,
    /// The digest that each chart or base from elsewhere had when it was first used.
    pub downloads: BTreeMap<String, String>,
    pub journal: Journal,
}

/// 100 kB of the object's 1 MiB.
const MOST_DOWNLOADS: usize = 700;

impl State {
    /// Those that are no longer used stay too while there is room, for a revert brings them back.
    pub fn note_downloads(&mut self, used: &BTreeMap<String, String>) {
        for (address, digest) in used {
            self.downloads
                .entry(address.clone())
                .or_insert_with(|| digest.clone());
        }
        let unused = self.downloads.keys().filter(|it| !used.contains_key(*it));
        let surplus = Vec::from_iter(
            unused
                .take(self.downloads.len().saturating_sub(MOST_DOWNLOADS))
                .cloned(),
        );
        self.downloads.retain(|it, _| !surplus.contains(it));
    }

    pub fn read(data: &Value) -> Self {
        let lines = |key: &str| text(&data[key]).lines();
        let kind = |line: &str| {
            let (name, group) = line.split_once('.').unwrap_or((line, ""));
            Kind::of_group(group, name)
        };
        let key = |kind, place: &str| {
            let (namespace, name) = place.split_once('/')?;
            Some(ObjectKey::new(kind, namespace, name))
        };
        let sets = lines("removing").filter_map(|line| key(Kind::STACK_SET, line));
        let plain = lines("removingWorkloads").filter_map(|line| line.split_once(' '));
        let plain = plain.filter_map(|(name, place)| key(kind(name), place));
        Self {
            commit: lines("commit").next().map(CommitId::new),
            source: lines("source").next().map(String::from),
            kinds: lines("kinds").map(kind).collect(),
            journal: Journal::read(data),
            consent: Consent {
                workloads: sets.chain(plain).collect(),
                is_withheld: data["pruning"] == "held",
            },
            downloads: (lines("downloads").filter_map(|line| line.rsplit_once(' ')))
                .map(|(address, digest)| (address.into(), digest.into()))
                .collect(),
            jobs: lines("jobs")
                .filter_map(|line| line.split_once(' '))
                .map(|(job, digest)| (job.into(), digest.into()))
                .collect(),
        }
    }

    /// As a merge patch, which leaves the keys of later releases be.
    pub fn data(&self) -> Value {
        let lines = |lines: Vec<String>| (!lines.is_empty()).then(|| lines.join("\n"));
        let kinds = self.kinds.iter().map(|kind| {
            format!("{}.{}", kind.name, kind.group)
                .trim_end_matches('.')
                .into()
        });
        let (sets, plain): (Vec<_>, Vec<_>) =
            (self.consent.workloads.iter()).partition(|key| key.kind == Kind::STACK_SET);
        let place = |key: &ObjectKey| format!("{}/{}", key.namespace, key.name);
        let plain = (plain.into_iter())
            .map(|key| format!("{}.{} {}", key.kind.name, key.kind.group, place(key)));
        let mut data = json!({
            "source": self.source,
            "commit": self.commit,
            "kinds": lines(kinds.collect()),
            "removing": lines(sets.into_iter().map(place).collect()),
            "removingWorkloads": lines(plain.collect()),
            "pruning": self.consent.is_withheld.then_some("held"),
            "downloads": lines(self.downloads.iter().map(|(address, digest)| format!("{address} {digest}")).collect()),
            "jobs": lines(self.jobs.iter().map(|(job, digest)| format!("{job} {digest}")).collect()),
        });
        self.journal.write(&mut data);
        data
    }
}

#[derive(Clone, Default)]
pub struct Stored {
    pub state: State,
    /// None while there is no such object.
    pub version: Option<String>,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_and_written_whole() {
        let stored = json!({
            "commit": "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
            "kinds": "ServiceAccount\nCronJob.batch\nRole.rbac.authorization.k8s.io",
            "removing": "shop/cart\nshop/search",
            "removingWorkloads": "StatefulSet.apps shop/db",
            "source": "5e0c7a41",
            "pruning": "held",
            "jobs": "shop/seed 3fa9c2d1",
            "downloads": "oci://example.org/charts/db:1.0.0 5e0c7a41",
        });
        let state = State::read(&stored);
        assert!(
            state
                .kinds
                .contains(&Kind::of_group("rbac.authorization.k8s.io", "Role"))
        );
        assert!(
            state
                .consent
                .workloads
                .contains(&ObjectKey::new(Kind::STACK_SET, "shop", "cart"))
        );
        let mut written = state.data();
        crate::model::json::drop_nulls(&mut written);
        assert_eq!(written, stored);
    }
}
