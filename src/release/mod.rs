//! From documents to the stacks and weights that a commit asks for. Pure: no I/O, no clock.

mod after;
pub mod autoscaler;
pub mod catalog;
pub mod companions;
mod config;
mod desired;
pub mod edits;
pub mod exclusive;
pub mod freeze;
pub mod history;
pub mod identity;
mod metrics;
pub mod missing;
pub mod order;
mod recreate;
pub mod references;
pub mod rollback;
pub mod rollout;
pub mod router;
mod stack;
pub mod touched;
mod traffic;
mod wanted;

pub use config::Copy;
pub use desired::{Desired, Goal, collisions, desired};
pub use router::{GatewayRef, IngressRouter, Router, Routing};
pub use stack::Stack;
pub use wanted::{Recalled, Wanted, inputs, is_confidential, wanted};

use std::time::Duration;

use crate::manifest::Document;
use crate::model::Fault;

/// The flags that shape objects. None of them feeds a stack's hash.
#[derive(Clone, Debug)]
pub struct Settings {
    pub id: String,
    pub ingress_router: IngressRouter,
    pub cluster_domains: Vec<String>,
    pub drain: Duration,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            id: "stackpull".into(),
            ingress_router: IngressRouter::Unnamed,
            cluster_domains: Vec::new(),
            drain: Duration::from_secs(15),
        }
    }
}

/// A mistake at a JSON pointer, before it is placed in a file.
#[derive(Debug)]
pub struct Mistake {
    pointer: String,
    message: String,
    remedy: String,
}

impl Mistake {
    fn at(
        pointer: impl Into<String>,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Self {
        Self {
            pointer: pointer.into(),
            message: message.into(),
            remedy: remedy.into(),
        }
    }

    /// `base` is the pointer of the part of `document` that was being checked.
    fn place(self, document: &Document, base: &str) -> Fault {
        document.fault(
            &format!("{base}{}", self.pointer),
            self.message,
            self.remedy,
        )
    }
}

#[cfg(test)]
pub mod tests;
