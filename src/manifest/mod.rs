//! From a file's bytes to documents with positions. Pure: no I/O, no clock.

mod check;
mod config;
mod document;
mod encrypted;
mod file;
mod hooks;
mod metadata;
mod object;
mod places;
mod recognise;
mod repeats;
mod report;
mod schema;
mod set;
pub mod shape;
mod snapshot;
pub mod stackset;
mod wrapped;
pub mod yaml;

pub use document::{ConfigData, Content, Document, Manifest};
pub use file::{read, read_built, read_with};
pub use report::{Report, closest, is_config_key, shown};
pub use schema::editor_schema;
pub use snapshot::{Lookup, Part, Snapshot};
pub use yaml::{MAX_FILE_BYTES, to_yaml};

#[cfg(test)]
mod tests;
