//! What is known of the ConfigMaps and Secrets that pods use live.

use std::collections::BTreeMap;
use std::sync::Arc;

use jiff::Timestamp;

use crate::manifest::annotations::reloader::Marks;
use crate::model::names::ObjectKey;

pub type Sources = BTreeMap<ObjectKey, Arc<Source>>;

/// The objects that a plan wants to know of, each with whether it wants that even if Git lacks it.
pub type Followed = BTreeMap<ObjectKey, bool>;

/// What the agent knows of one ConfigMap or Secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub is_in_git: bool,
    /// The last reading that succeeded.
    pub reading: Option<Reading>,
    /// Since when it is being written or read, so that `reading` may be behind.
    pub pending_since: Option<Timestamp>,
    /// The first and the last of its latest changes, which had no quiet time between them.
    pub changes: (Timestamp, Timestamp),
    /// As it last had them, so that one that is ignored restarts nothing by going either.
    pub marks: Marks,
    /// What was written before this time, this agent has not seen change.
    pub leading_since: Timestamp,
    /// Of a `listing`, in place of a reading.
    pub names: Option<Vec<Arc<str>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Reading {
    Absent,
    Present {
        /// Digests that were made with different keys cannot be compared.
        key_id: String,
        created: Timestamp,
        values: BTreeMap<String, Digested>,
    },
}

#[derive(Clone, Debug, PartialEq)]
pub struct Digested {
    /// Keyed, so that whoever may read a Deployment cannot try passwords against it.
    pub digest: [u8; 16],
    /// The value has not changed since this second.
    pub written: Timestamp,
}
