//! Whether a removal looks meant.

use std::collections::BTreeSet;

use serde_json::Value;

use super::users::pod_template;
use crate::manifest::{Content, Document, Lookup, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, items, marks, members, text};
use crate::plan::base::Live;
use crate::release::router::claims::{self, Claim};
use crate::release::{Routing, Settings};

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
    settings: &Settings,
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
            let mut found = (successors_of(key, &live, snapshot, in_cluster, settings).into_iter())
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

/// The workloads in Git that may be this one under another name or kind. A set's successor is new,
/// and has its name or its host and path. Any other has its name, or is new and has the labels that it selects.
fn successors_of(
    key: &ObjectKey,
    live: &Live,
    snapshot: &Snapshot,
    in_cluster: &BTreeSet<ObjectKey>,
    settings: &Settings,
) -> Vec<ObjectKey> {
    let claims = claims_of(key, &live.value, settings);
    let found = snapshot.objects.iter().filter(|(other, document)| {
        let is_beside = other.namespace == key.namespace && WORKLOADS.contains(&other.kind);
        match (key.kind == Kind::STACK_SET, in_cluster.contains(other)) {
            (true, true) => false,
            // The revert of a takeover.
            (true, false) if is_beside && other.name == key.name => true,
            (true, false) if !claims.is_empty() => is_heir(&claims, other, document, settings),
            (true, false) => is_beside && has_same_images(&live.value, document),
            (false, true) => is_beside && other.kind == Kind::STACK_SET && other.name == key.name,
            (false, false) => {
                is_beside && (other.name == key.name || has_pods_of(live, other, document))
            }
        }
    });
    found.map(|(other, _)| other.clone()).collect()
}

/// A set without hosts has nothing else to be known by. Tags do not count.
fn has_same_images(set: &Value, other: &Document) -> bool {
    let images = |workload: &Value| {
        let containers = items(&pod_template(workload)["spec"]["containers"]).iter();
        let names = containers.map(|it| text(&it["image"]).split('@').next().unwrap_or_default());
        let untagged = names.map(|name| {
            name.rsplit_once(':')
                .filter(|(_, tag)| !tag.contains('/'))
                .map_or(name, |it| it.0)
        });
        Vec::from_iter(untagged.map(String::from))
    };
    images(set) == images(&other.body.unpack())
}

/// Whether the other workload's pods have the labels that this one selects.
pub fn has_pods_of(workload: &Live, other: &ObjectKey, document: &Document) -> bool {
    has_pods_with(&workload.spec()["selector"]["matchLabels"], other, document)
}

pub fn has_pods_with(selector: &Value, other: &ObjectKey, document: &Document) -> bool {
    selector.is_object() && WORKLOADS.contains(&other.kind) && {
        let body = document.body.unpack();
        members(selector)
            .all(|(name, value)| pod_template(&body)["metadata"]["labels"][name] == *value)
    }
}

/// None for anything but a set with a route.
pub fn claims_of(key: &ObjectKey, object: &Value, settings: &Settings) -> Vec<Claim> {
    match key.kind == Kind::STACK_SET {
        true => claims::of_spec(&key.into(), &object["spec"], settings),
        false => Vec::new(),
    }
}

/// Whether the document is a set that takes a host and path of those claims.
pub fn is_heir(
    claims: &[Claim],
    key: &ObjectKey,
    document: &Document,
    settings: &Settings,
) -> bool {
    let Content::StackSet(spec) = &document.content else {
        return false;
    };
    !claims.is_empty()
        && Routing::of(spec, settings).is_ok_and(|routing| {
            let theirs = claims::of(&key.into(), spec, &routing, std::iter::empty(), settings);
            theirs
                .iter()
                .any(|it| claims.iter().any(|own| own.has_address_of(it)))
        })
}

/// Why nothing is pruned.
pub enum Hold {
    /// What looks gone may be in this file.
    Unread(Box<Fault>),
    NoConsent,
}

impl Hold {
    pub fn fault(&self) -> Fault {
        match self {
            Self::Unread(fault) => Fault {
                message: format!(
                    "it may have left Git, but nothing is pruned while {} is at fault: {}",
                    fault.file, fault.message
                ),
                ..(**fault).clone()
            },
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
