//! The decisions that sets, plain objects and pruning share.

pub mod health;
pub mod removal;
pub mod restarts;
pub mod way_back;
