//! What is known of the ConfigMaps and Secrets that pods use live.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::manifest::annotations::reloader::Marks;
use crate::model::{ObjectKey, Timestamp};

pub type Sources = BTreeMap<ObjectKey, Arc<Source>>;

/// The objects that a plan wants to know of, each with whether it wants that even if Git lacks it.
pub type Followed = BTreeMap<ObjectKey, bool>;

/// What the agent knows of one ConfigMap or Secret.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Source {
    pub is_in_git: bool,
    /// The last reading that succeeded.
    pub reading: Option<Digests>,
    /// Since when it is being written or read, so that `reading` may be behind.
    pub pending_since: Option<Timestamp>,
    /// The first and the last of its latest changes, which had no quiet time between them.
    pub changes: (Timestamp, Timestamp),
    /// Its last known Reloader annotations, so that to delete an ignored object restarts nothing.
    pub marks: Marks,
    /// When this leader began to plan. It cannot have seen earlier writes happen.
    pub leading_since: Timestamp,
    /// Of a `listing`, in place of a reading.
    pub names: Option<Vec<Arc<str>>>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Digests {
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
