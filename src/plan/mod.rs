//! From what Git asks and what the cluster holds to one unit's next safe writes.
//!
//! A plan takes the steps that are safe now. The agent performs them and plans again, until a
//! plan is empty. Nothing is remembered between plans but what is in the cluster, so the agent
//! may be killed after any write.

pub mod base;
pub mod object;
pub mod prune;
pub mod rules;
pub mod set;
