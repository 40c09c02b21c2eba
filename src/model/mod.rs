//! What every layer speaks of: names, marks, weights, faults, JSON and time.

pub mod fault;
pub mod json;
pub mod lineage;
pub mod marks;
pub mod names;
pub mod text;
pub mod time;
pub mod weights;
