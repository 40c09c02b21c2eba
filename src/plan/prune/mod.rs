//! What has left Git leaves the cluster: last, and only when that cannot be an accident.

mod leftovers;
mod set;

pub use leftovers::{Input, leftovers};
pub use set::{Stays, is_given_back, set};
