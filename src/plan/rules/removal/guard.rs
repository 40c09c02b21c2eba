//! Whether a removal looks meant.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::manifest::{Content, Document, Lookup, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, SetId, items, marks, members, text};
use crate::plan::base::Live;

/// The workloads that one commit may remove without the trailer.
const MOST_AT_ONCE: usize = 10;

/// What the guard counts. Jobs and bare pods come and go with every release.
pub const WORKLOADS: [Kind; 5] = [
    Kind::STACK_SET,
    Kind::DEPLOYMENT,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::CRON_JOB,
];

pub fn workloads(snapshot: &Snapshot) -> BTreeSet<ObjectKey> {
    (snapshot
        .keys()
        .filter(|key| WORKLOADS.contains(&key.kind))
        .cloned())
    .collect()
}

/// Decided once for each commit, and stored: as workloads go, what is left would look like ever more.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Consent {
    /// Those that may go.
    pub workloads: BTreeSet<ObjectKey>,
    /// Others have left Git too, and so nothing goes.
    pub is_withheld: bool,
}

/// Why workloads may be missing from what the agent reads.
#[derive(Clone, Copy)]
pub enum Change<'a> {
    /// With the workloads that Git had at the newest commit with the trailer, if there is one
    /// since the last decision.
    Commit(Option<&'a BTreeSet<ObjectKey>>),
    /// A flag such as `--default-namespace` has changed. No trailer was written with that in mind,
    /// and every set that moves to another namespace would pass for renamed.
    Flags,
}

/// `in_cluster` are the workloads from before the change.
pub fn consent(
    before: &Consent,
    snapshot: &Snapshot,
    change: Change,
    in_cluster: &BTreeSet<ObjectKey>,
    live: &dyn Fn(&ObjectKey) -> Option<Live>,
) -> Consent {
    let (at_trailer, may_move) = match change {
        Change::Commit(at_trailer) => (at_trailer, true),
        Change::Flags => (None, false),
    };
    let (mut staying, mut removed) = (Vec::new(), Vec::new());
    let (mut agreed, mut open) = (BTreeSet::new(), Vec::new());
    let mut successors = BTreeSet::new();
    let mut has_settled = false;
    for key in in_cluster {
        let is_gone = matches!(snapshot.lookup(key), Lookup::Absent);
        let Some(live) = is_gone.then(|| live(key)).flatten() else {
            staying.push(key);
            continue;
        };
        if super::is_kept(key, &live) {
        } else if key.kind == Kind::STACK_SET && super::is_unserved_takeover(&live) {
            agreed.insert(key.clone());
        } else if before.workloads.contains(key)
            || at_trailer.is_some_and(|keys| !keys.contains(key))
        {
            has_settled = true;
            agreed.insert(key.clone());
        } else {
            open.push(key.clone());
            let mut found = (successors_of(key, &live, snapshot, in_cluster).into_iter())
                .filter(|successor| may_move || successor.namespace == key.namespace);
            match found.any(|successor| successors.insert(successor)) {
                true => staying.push(key),
                false => removed.push(key),
            }
        }
    }
    let is_most = |counts: &dyn Fn(&Kind) -> bool, least: usize| {
        let count = |keys: &[&ObjectKey]| keys.iter().filter(|key| counts(&key.kind)).count();
        count(&removed) > count(&staying) && count(&removed) >= least
    };
    // Many sets must not hide the loss of all plain workloads, nor the other way round. The last
    // Deployment among many sets is no such loss.
    let is_too_many = removed.len() > MOST_AT_ONCE
        || is_most(&|_| true, 1)
        || is_most(&|kind| *kind == Kind::STACK_SET, 1)
        || is_most(&|kind| kind.group == "apps", 2)
        || (before.is_withheld && !removed.is_empty());
    let is_emptied = snapshot.objects.is_empty() && at_trailer.is_none() && !has_settled;
    agreed.extend(open.into_iter().filter(|_| !is_too_many));
    Consent {
        workloads: agreed,
        is_withheld: is_too_many || is_emptied,
    }
}

/// The workloads in Git that may be this one under another name or kind. A set's successor is new
/// and claims its host. Any other's has its name, or is new and has the labels that it selects.
fn successors_of(
    key: &ObjectKey,
    live: &Live,
    snapshot: &Snapshot,
    in_cluster: &BTreeSet<ObjectKey>,
) -> Vec<ObjectKey> {
    if key.kind == Kind::STACK_SET {
        let heirs = heirs(live, snapshot).map(|heir| heir.key());
        return heirs.filter(|heir| !in_cluster.contains(heir)).collect();
    }
    let selector = &live.value["spec"]["selector"]["matchLabels"];
    let is_selected = |document: &Document| {
        let spec = &document.body.unpack()["spec"];
        [
            &spec["template"],
            &spec["stackTemplate"]["spec"]["podTemplate"],
        ]
        .iter()
        .any(|pod| {
            selector.is_object()
                && members(selector).all(|(name, value)| pod["metadata"]["labels"][name] == *value)
        })
    };
    let found = snapshot.objects.iter().filter(|(other, document)| {
        other.namespace == key.namespace
            && WORKLOADS.contains(&other.kind)
            && match in_cluster.contains(other) {
                true => other.kind == Kind::STACK_SET && other.name == key.name,
                false => other.name == key.name || is_selected(document),
            }
    });
    found.map(|(other, _)| other.clone()).collect()
}

fn hosts(spec: &Value) -> impl Iterator<Item = &str> {
    [
        &spec["ingress"]["hosts"],
        &spec["routegroup"]["hosts"],
        &spec["httpRoute"]["hostnames"],
    ]
    .into_iter()
    .flat_map(items)
    .map(text)
}

/// The sets in Git that claim a host of this one.
pub fn heirs<'a>(set: &'a Live, snapshot: &'a Snapshot) -> impl Iterator<Item = SetId> {
    let own: BTreeSet<&str> = hosts(&set.value["spec"]).collect();
    let sets = snapshot
        .objects
        .iter()
        .filter(|(key, _)| key.kind == Kind::STACK_SET);
    let claiming = sets.filter(move |(_, document)| {
        let Content::StackSet(spec) = &document.content else {
            return false;
        };
        let lists = [
            spec.ingress.as_ref().map(|it| &it.hosts),
            spec.routegroup.as_ref().map(|it| &it.hosts),
            spec.http_route.as_ref().map(|it| &it.hostnames),
        ];
        lists
            .into_iter()
            .flatten()
            .flatten()
            .any(|host| own.contains(host.as_str()))
    });
    claiming.map(|(key, _)| SetId::from(key))
}

/// Why nothing is pruned.
pub enum Hold {
    /// What looks gone may be in this file.
    Unread(std::sync::Arc<str>),
    NoConsent,
}

impl Hold {
    pub fn fault(&self) -> Fault {
        match self {
            Self::Unread(file) => Fault::in_file(
                file,
                format!("what has left Git is not pruned while {file} is at fault"),
                "mend it; `stackpull validate` shows how",
            ),
            Self::NoConsent => Fault::nowhere(
                format!(
                    "pruning is held, because Git has lost more than half of its StackSets or other workloads, more than {MOST_AT_ONCE}, or all it had"
                ),
                format!(
                    "revert that commit or change of flags, or push a commit with the trailer `{}: yes`",
                    marks::PRUNE_TRAILER
                ),
            ),
        }
    }
}
