//! From a file's bytes to documents with positions. Pure: no I/O, no clock.

pub mod annotations;
mod by_key;
mod check;
mod config;
mod document;
mod encrypted;
mod file;
pub mod folder;
pub mod generated;
pub mod hooks;
mod metadata;
mod object;
mod placeholders;
mod places;
mod pods;
mod recognise;
mod repeats;
mod report;
mod schema;
mod set;
pub mod shape;
mod snapshot;
pub mod stackset;
pub mod stages;
mod wrapped;

pub use document::{ConfigData, Content, Document, Manifest, Unbuilt};
pub use file::{read, read_built, read_with};
pub use pods::slips;
pub use report::{Report, is_config_key};
pub use schema::editor_schema;
pub use snapshot::{Lookup, Part, Snapshot};

#[cfg(test)]
mod tests;
