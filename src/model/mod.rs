//! What every layer speaks of: names, marks, weights, faults, JSON and time.

mod fault;
pub mod json;
mod kind;
mod lineage;
pub mod marks;
mod names;
mod time;
mod weights;
mod words;

pub use fault::*;
pub use jiff::Timestamp;
pub use json::{Packed, condition_if, items, members, text};
pub(crate) use kind::known_kind;
pub use kind::{GroupKind, Kind};
pub use lineage::*;
pub use names::*;
pub use time::*;
pub use weights::*;
pub use words::*;
