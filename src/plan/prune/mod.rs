//! What has left Git leaves the cluster: last, and only when that cannot be an accident.

mod leftovers;
mod set;

pub use leftovers::leftovers;
pub use set::set;
