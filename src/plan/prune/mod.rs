//! What has left Git leaves the cluster: last, and only when that cannot be an accident.

mod consent;
mod leftovers;
mod set;

pub use consent::{Cause, Consent, Hold, WORKLOADS, consent, heirs, hold};
pub use leftovers::{held, is_leftover, leftovers, namespace_of};
pub use set::{is_unserved_takeover, serves, set, unfinished_takeover, would_take_predecessor};

use super::Live;
use crate::model::marks;
use crate::model::names::{Kind, ObjectKey};

/// Whether it stays when it leaves Git. Deleting these kinds would lose data.
pub fn is_kept(key: &ObjectKey, live: &Live) -> bool {
    match live.annotation(marks::PRUNE) {
        Some("true") => false,
        // A misspelt "false" must not delete.
        Some(_) => true,
        None if live.annotation(marks::GENERATED).is_some() || has_foreign_keep_mark(live) => true,
        None => [Kind::NAMESPACE, Kind::CRD, Kind::CLAIM, Kind::VOLUME].contains(&key.kind),
    }
}

/// Helm's, Argo CD's, Flux's and kapp's, each with the values that keep an object.
const KEEP_MARKS: [(&str, &[&str]); 5] = [
    ("helm.sh/resource-policy", &["keep"]),
    (
        "argocd.argoproj.io/sync-options",
        &[
            "Prune=false",
            "Prune=confirm",
            "Delete=false",
            "Delete=confirm",
        ],
    ),
    ("kustomize.toolkit.fluxcd.io/prune", &["disabled"]),
    ("kustomize.toolkit.fluxcd.io/reconcile", &["disabled"]),
    ("kapp.k14s.io/delete-strategy", &["orphan"]),
];

fn has_foreign_keep_mark(live: &Live) -> bool {
    KEEP_MARKS.iter().any(|(name, keeping)| {
        let values = live.annotation(name).into_iter().chain(live.label(name));
        let mut options = values.flat_map(|value| value.split(','));
        options.any(|option| {
            keeping
                .iter()
                .any(|one| one.eq_ignore_ascii_case(option.trim()))
        })
    })
}
