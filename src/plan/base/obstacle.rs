//! Why something that has left Git is still there.

use thiserror::Error;

use crate::model::ObjectKey;

#[derive(Clone, Debug, PartialEq, Error)]
pub enum Obstacle {
    /// It stalls with its successor, or the commit that renamed it would be pending for ever.
    #[error("it has left Git, and is removed once {key} is healthy{}", if *is_stalled { "; that has stalled, or awaits the fix of a release that was taken back" } else { "" })]
    Successor { key: ObjectKey, is_stalled: bool },
    #[error("it has left Git, and is removed after the drain")]
    Drain,
    /// `users` is never empty.
    #[error("it has left Git, and is still there: {} it", used_by(users))]
    InUse { users: Vec<ObjectKey> },
    #[error("the key `{}` has left Git, and is still there: {} it", keys.join("`, `"), used_by(users))]
    KeysInUse {
        keys: Vec<String>,
        users: Vec<ObjectKey>,
    },
    /// `is_in_use` where that one, in turn, stays for as long as something uses it.
    #[error("it has left Git, and is removed once {key} is gone")]
    Dependent {
        key: ObjectKey,
        is_stalled: bool,
        is_in_use: bool,
    },
    #[error("it is being deleted, and waits for the finalizer {}{}", names.join(", "),
        if *is_overdue { "; that is long overdue, so check its controller" } else { "" })]
    Finalizers {
        names: Vec<String>,
        is_overdue: bool,
    },
}

fn used_by(users: &[ObjectKey]) -> String {
    match users {
        [] => "something uses".into(),
        [only] => format!("{only} uses"),
        [first, others @ ..] => format!("{first} and {} more use", others.len()),
    }
}

impl Obstacle {
    /// Nothing is under way that would end it, so no commit waits for that.
    pub fn is_use(&self) -> bool {
        matches!(
            self,
            Self::InUse { .. }
                | Self::KeysInUse { .. }
                | Self::Dependent {
                    is_in_use: true,
                    ..
                }
        )
    }

    pub(super) fn class(&self) -> (&'static str, bool) {
        match self {
            _ if self.is_use() => ("StillInUse", false),
            Self::Successor { is_stalled, .. } | Self::Dependent { is_stalled, .. } => {
                ("Pruning", *is_stalled)
            }
            Self::Finalizers { is_overdue, .. } => ("WaitingForDeletion", *is_overdue),
            _ => ("Pruning", false),
        }
    }
}
