//! A checkout's files and history, as the commands without a cluster see them.

use std::io::Write as _;
use std::path::Path;
use std::sync::Arc;

use serde_json::{Value, json};

use super::remote::Offline;
use crate::manifest::Snapshot;
use crate::model::Fault;
use crate::release::Settings;
use crate::release::catalog::Catalog;
use crate::source::{self, Checkout};

/// Why a command did nothing. It may have several lines.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Refusal(pub String);

impl From<Fault> for Refusal {
    fn from(fault: Fault) -> Self {
        Self(fault.to_string())
    }
}

impl From<Vec<Fault>> for Refusal {
    fn from(faults: Vec<Fault>) -> Self {
        let lines = faults.iter().map(|fault| harmless(&fault.to_string()));
        Self(Vec::from_iter(lines).join("\n"))
    }
}

impl From<source::Error> for Refusal {
    fn from(error: source::Error) -> Self {
        Self(error.to_string())
    }
}

impl Refusal {
    pub fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        Self(format!("cannot {action} {}: {error}", path.display()))
    }
}

/// Writes to standard output. A reader that has had enough, such as `head`, is no failure.
pub fn print(text: &str) -> Result<(), Refusal> {
    match std::io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != std::io::ErrorKind::BrokenPipe => {
            Err(Refusal(format!("cannot write the output: {error}")))
        }
        _ => Ok(()),
    }
}

/// A file's name or text must not be able to steer a terminal.
pub fn harmless(text: &str) -> String {
    text.replace(char::is_control, "\u{fffd}")
}

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn fault_json(fault: &Fault) -> Value {
    json!({
        "file": fault.file,
        "line": fault.position.map(|at| at.line),
        "column": fault.position.map(|at| at.column),
        "message": fault.message,
        "remedy": fault.remedy,
    })
}

/// As the agent would read the snapshot, with one walk through history.
pub fn catalog(checkout: &mut Checkout, snapshot: &Arc<Snapshot>, settings: &Settings) -> Catalog {
    let mut catalog = Catalog::new(settings.clone(), Vec::new());
    let questions = catalog.advance(snapshot.clone()).questions;
    catalog.answer(checkout.recall(snapshot.commit.as_ref(), &questions));
    catalog
}

pub struct Workspace {
    pub checkout: Checkout,
    pub snapshot: Arc<Snapshot>,
}

impl Workspace {
    pub fn open(path: &Path, default_namespace: &str, offline: &Offline) -> Result<Self, Refusal> {
        Self::of(Checkout::open(path, default_namespace, offline.charts())?)
    }

    pub fn of(mut checkout: Checkout) -> Result<Self, Refusal> {
        let snapshot = checkout.snapshot()?.into();
        Ok(Self { checkout, snapshot })
    }

    pub fn catalog(&mut self, settings: &Settings) -> Catalog {
        catalog(&mut self.checkout, &self.snapshot, settings)
    }
}
