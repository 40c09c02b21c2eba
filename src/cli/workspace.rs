//! A checkout's files and history, as the commands without a cluster see them.

use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::{Value, json};

use crate::edit::Editor;
use crate::manifest::{self, Content, Document, Lookup, Snapshot};
use crate::model::{Fault, SetId, closest, shown};
use crate::release::catalog::Catalog;
use crate::release::{self, Desired, Goal, Settings};
use crate::sops;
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

/// Which StackSet a command edits.
#[derive(clap::Args)]
pub struct Target {
    /// The StackSet, as NAME or NAMESPACE/NAME
    set: String,
    /// The folder or file to look in: what the agent is given as --path
    #[arg(long, default_value = ".")]
    path: PathBuf,
    /// The namespace of objects that name none
    #[arg(long, default_value = "default", value_name = "NAMESPACE", value_parser = super::shape::namespace)]
    default_namespace: String,
}

pub struct Workspace {
    pub checkout: Checkout,
    pub snapshot: Arc<Snapshot>,
}

impl Workspace {
    pub fn open(path: &Path, default_namespace: &str) -> Result<Self, Refusal> {
        let mut checkout = Checkout::open(path, default_namespace)?;
        let snapshot = checkout.snapshot()?.into();
        Ok(Self { checkout, snapshot })
    }

    pub fn catalog(&mut self, settings: &Settings) -> Catalog {
        catalog(&mut self.checkout, &self.snapshot, settings)
    }

    fn find(&self, name: &str) -> Result<SetId, Refusal> {
        let sets: Vec<_> = self.snapshot.sets().collect();
        let found: Vec<_> = sets
            .iter()
            .filter(|set| *set.name == *name || set.to_string() == name)
            .collect();
        match found.as_slice() {
            [set] => Ok((*set).clone()),
            [] => {
                let remedy = match (
                    closest(name, sets.iter().map(|set| &*set.name)),
                    self.snapshot.unreadable.len(),
                ) {
                    (Some(near), _) => format!("did you mean `{near}`?"),
                    (None, 0) => {
                        "run this in the repository, or give its folder with --path".into()
                    }
                    (None, _) => "some files cannot be read: run `stackpull validate`".into(),
                };
                Err(Refusal(format!(
                    "there is no StackSet {}; {remedy}",
                    shown(name)
                )))
            }
            several => Err(Refusal(format!(
                "several StackSets are called {}; write one of {}",
                shown(name),
                Vec::from_iter(several.iter().map(ToString::to_string)).join(", ")
            ))),
        }
    }
}

/// One StackSet's file, opened to be edited.
pub struct SetFile {
    pub workspace: Workspace,
    pub set: SetId,
    pub document: Arc<Document>,
    pub spec: Arc<manifest::stackset::StackSetSpec>,
    pub path: PathBuf,
    pub bytes: Vec<u8>,
}

impl SetFile {
    pub fn open(target: &Target) -> Result<Self, Refusal> {
        let workspace = Workspace::open(&target.path, &target.default_namespace)?;
        let set = workspace.find(&target.set)?;
        let (document, spec) = match workspace.snapshot.lookup(&set.key()) {
            Lookup::Broken(fault) => return Err(fault.clone().into()),
            Lookup::Found(document) if let Content::StackSet(spec) = &document.content => {
                (document.clone(), spec.clone())
            }
            _ => return Err(Refusal(format!("there is no StackSet {set}"))),
        };
        if document.built {
            let remedy = "give the file that holds it with --path, or edit that file by hand";
            return Err(document
                .fault("", format!("StackSet {set} is built by kustomize"), remedy)
                .into());
        }
        let path = workspace.checkout.disk_path(&document.file);
        let bytes = std::fs::read(&path).map_err(|error| Refusal::io("read", &path, &error))?;
        let text = crate::yaml::decode(&document.file, &bytes)?.0;
        if sops::has_ciphertext(&text) {
            let message = "this file is encrypted with SOPS, and an edit would break its MAC";
            return Err(document
                .fault("", message, "move the StackSet to a file of its own")
                .into());
        }
        Ok(Self {
            workspace,
            set,
            document,
            spec,
            path,
            bytes,
        })
    }

    pub fn editor(&self) -> Result<Editor<'_>, Fault> {
        Editor::new(&self.document, &self.bytes)
    }

    /// What the set would ask for if its file held `bytes`.
    pub fn try_out(&mut self, bytes: &[u8]) -> Result<(Desired, Goal), Vec<Fault>> {
        let old = &self.document;
        let manifest = manifest::read(&old.file, bytes);
        let mut documents = manifest.documents.into_iter();
        let same = |new: &Arc<Document>| {
            (&new.kind, &new.name, &new.namespace) == (&old.kind, &old.name, &old.namespace)
        };
        let document = documents.find(same).ok_or(manifest.faults)?;
        let Workspace { checkout, snapshot } = &mut self.workspace;
        Arc::make_mut(snapshot)
            .objects
            .insert(self.set.key(), document);
        let recalled = checkout.recall(None, &release::wanted(&self.set, snapshot));
        let desired = release::desired(&self.set, snapshot, &recalled, &Settings::default())?;
        let goal = desired.goal(&[])?;
        Ok((desired, goal))
    }

    /// In one step, so that a full disk or a Ctrl-C cannot leave half a file.
    pub fn save(&self, bytes: &[u8]) -> Result<(), Refusal> {
        let save = || {
            let path = self.path.canonicalize()?;
            let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
            file.write_all(bytes)?;
            file.as_file()
                .set_permissions(path.metadata()?.permissions())?;
            file.as_file().sync_all()?;
            file.persist(&path).map(drop).map_err(|error| error.error)
        };
        save().map_err(|error| Refusal::io("write", &self.path, &error))
    }
}

/// The faults of a file that was never written, whose lines the user therefore cannot look up.
pub fn unwritten(faults: Vec<Fault>) -> Refusal {
    let unplaced = faults.into_iter().map(|fault| Fault {
        position: None,
        ..fault
    });
    Refusal(format!(
        "{}\nNothing was changed.",
        Refusal::from(Vec::from_iter(unplaced))
    ))
}
