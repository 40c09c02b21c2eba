//! What has left Git leaves the cluster: last, and only when that cannot be an accident.

mod consent;
mod leftovers;
mod set;

pub use consent::{Consent, Hold, consent, heirs, hold};
pub use leftovers::{held, is_leftover, leftovers, namespace_of};
pub use set::{is_unserved_takeover, serves, set, unfinished_takeover, would_take_predecessor};

use super::Live;
use crate::marks;
use crate::names::{Kind, ObjectKey};

const CLAIM: Kind = Kind::known("", "PersistentVolumeClaim");
const VOLUME: Kind = Kind::known("", "PersistentVolume");

/// Whether it stays when it leaves Git. Deleting these kinds would lose data.
pub fn is_kept(key: &ObjectKey, live: &Live) -> bool {
    match live.annotation(marks::PRUNE) {
        Some("true") => false,
        // A misspelt "false" must not delete.
        Some(_) => true,
        None if live.annotation(marks::GENERATED).is_some() => true,
        None => [Kind::NAMESPACE, Kind::CRD, CLAIM, VOLUME].contains(&key.kind),
    }
}
