//! What shows that an object is not healthy.

use thiserror::Error;

#[derive(Clone, Debug, PartialEq, Error)]
pub enum Symptom {
    #[error("has no status for its present spec")]
    Unobserved,
    #[error("has {available} of {wanted} pods available")]
    Unavailable { available: u32, wanted: u32 },
    #[error("has updated {updated} of {wanted} pods")]
    Updating { updated: u32, wanted: u32 },
    #[error("has yet to replace {0} old pods")]
    OldPods(u32),
    #[error("has not finished")]
    Unfinished,
    #[error(
        "was removed by its TTL while no agent ran, and may have failed; change it to run it again"
    )]
    EndedUnseen,
    /// With the controller's reason.
    #[error("has failed with {0}")]
    Failed(String),
    #[error("is not bound to a volume")]
    Unbound,
    #[error("has no address from a load balancer")]
    NoAddress,
    /// `message` is the controller's.
    #[error(
        "has `{kind}: {status}`{}{}",
        part(" with ", reason),
        part(": ", message)
    )]
    Condition {
        kind: &'static str,
        status: String,
        reason: String,
        message: String,
    },
}

fn part(start: &str, text: &str) -> String {
    match text {
        "" => String::new(),
        text => [start, text].concat(),
    }
}

impl Symptom {
    /// The workload's pods may tell more.
    pub fn is_of_pods(&self) -> bool {
        matches!(
            self,
            Self::Unavailable { .. } | Self::Updating { .. } | Self::OldPods(_) | Self::Unfinished
        )
    }
}
