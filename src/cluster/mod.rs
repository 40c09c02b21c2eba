//! The Kubernetes API: watches, the one writer, the Lease and the state object. Decides nothing.

mod api;
mod connect;
pub mod events;
mod failure;
pub mod gateways;
mod identity;
mod ingress_nginx;
pub mod kinds;
mod kubeconfig;
pub mod lease;
mod resource;
pub mod runtime;
pub mod state;
pub mod watch;
pub mod writer;

pub use api::{Api, Body};
pub use failure::Failure;
pub use identity::Identity;
pub use resource::{Resource, Resources};
