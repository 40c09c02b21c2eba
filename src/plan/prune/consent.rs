//! Whether a removal looks meant.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::fault::Fault;
use crate::json::{items, text};
use crate::manifest::{Content, Lookup, Snapshot};
use crate::marks;
use crate::names::{Kind, SetId};
use crate::plan::Live;

/// The StackSets that one commit may remove without the trailer.
const MOST_AT_ONCE: usize = 10;

/// Decided once for each commit, and stored: as sets go, what is left would look like ever more.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Consent {
    /// The sets that may go.
    pub sets: BTreeSet<SetId>,
    /// Others have left Git too, and so nothing goes.
    pub is_withheld: bool,
}

/// `in_cluster` is from before the commit. `at_trailer` holds the sets that Git had at the newest
/// commit with the trailer, if there is one since the last decision.
pub fn consent(
    before: &Consent,
    snapshot: &Snapshot,
    at_trailer: Option<&BTreeSet<SetId>>,
    in_cluster: &[SetId],
    live: &dyn Fn(&SetId) -> Option<Live>,
) -> Consent {
    let gone = in_cluster
        .iter()
        .filter(|set| matches!(snapshot.lookup(&set.key()), Lookup::Absent));
    let gone: Vec<(&SetId, Live)> = gone.filter_map(|set| Some((set, live(set)?))).collect();
    let (kept, gone): (Vec<_>, Vec<_>) = gone
        .into_iter()
        .partition(|(set, live)| super::is_kept(&set.key(), live));
    let (reverted, gone): (Vec<_>, Vec<_>) = gone
        .into_iter()
        .partition(|(_, live)| super::is_unserved_takeover(live));
    let (settled, open): (Vec<_>, Vec<_>) = gone.iter().partition(|(set, _)| {
        before.sets.contains(set) || at_trailer.is_some_and(|sets| !sets.contains(set))
    });

    // A set whose host goes to a new one has been renamed, not removed.
    let mut newcomers: BTreeSet<SetId> = BTreeSet::new();
    let mut is_renamed = |live: &Live| {
        heirs(live, snapshot)
            .any(|heir| in_cluster.binary_search(&heir).is_err() && newcomers.insert(heir))
    };
    let removed = open.iter().filter(|(_, live)| !is_renamed(live)).count();
    let total = in_cluster.len() - kept.len() - reverted.len() - settled.len();
    let is_too_many =
        removed > MOST_AT_ONCE || removed * 2 > total || (before.is_withheld && removed > 0);
    let is_emptied = snapshot.objects.is_empty() && at_trailer.is_none() && settled.is_empty();
    let agreed = settled
        .into_iter()
        .chain(&reverted)
        .chain(open.into_iter().filter(|_| !is_too_many));
    Consent {
        sets: agreed.map(|(set, _)| (*set).clone()).collect(),
        is_withheld: is_too_many || is_emptied,
    }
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
    Unread(String),
    NoConsent,
}

pub fn hold(faults: &[Fault], is_withheld: bool) -> Option<Hold> {
    let unread = faults
        .first()
        .map(|fault| Hold::Unread(fault.file.to_string()));
    unread.or(is_withheld.then_some(Hold::NoConsent))
}

impl Hold {
    pub fn explain(&self) -> String {
        let Fault {
            message, remedy, ..
        } = self.fault();
        format!("{message}; {remedy}")
    }

    /// For a StackSet that has left Git.
    pub fn fault(&self) -> Fault {
        match self {
            Self::Unread(file) => Fault::in_file(
                file,
                format!("what has left Git is not pruned while {file} is at fault"),
                "mend it; `stackpull validate` shows how",
            ),
            Self::NoConsent => Fault::nowhere(
                format!(
                    "pruning is held, because Git has lost more than half of its StackSets, more than {MOST_AT_ONCE}, or all it had"
                ),
                format!(
                    "revert that, or push a commit with the trailer `{}: yes`",
                    marks::PRUNE_TRAILER
                ),
            ),
        }
    }
}
