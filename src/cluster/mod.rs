//! The Kubernetes API: watches, a cache of our own objects, and the one writer. Decides nothing.

mod api;
mod cache;
mod connect;
pub mod events;
mod failure;
mod identity;
pub mod lease;
mod object;
mod resource;
pub mod runtime;
pub mod watch;
pub mod writer;

pub use api::{Api, Body};
pub use cache::{Cache, Touched};
pub use failure::Failure;
pub use identity::Identity;
pub use object::Object;
pub use resource::{Resource, Resources};
