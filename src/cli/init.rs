//! `stackpull init`: prints a StackSet for each Deployment.

use std::collections::BTreeSet;
use std::io::Read as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use super::workspace::{Refusal, print};
use crate::edit::convert::convert;
use crate::manifest::annotations::reloader;
use crate::manifest::{self, Content, Snapshot};
use crate::model::{ObjectKey, SetId};
use crate::release::{self, Settings};
use crate::sops::Keys;
use crate::yaml::{MAX_FILE_BYTES, to_yaml};

#[derive(clap::Args)]
pub struct Init {
    /// Files with a Deployment and its Service, Ingress and autoscaler; - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
}

impl Init {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        let (mut objects, mut faults) = (Vec::new(), Vec::new());
        for path in &self.files {
            let bytes = read(path).map_err(|error| Refusal::io("read", path, &error))?;
            let manifest = manifest::read_with(&path.to_string_lossy(), &bytes, &Keys::Unneeded);
            faults.extend(manifest.faults);
            for document in manifest.documents {
                match &document.content {
                    Content::Invalid(found) => faults.extend_from_slice(found),
                    _ if document.is_encrypted && document.committed.is_none() => {
                        faults.push(document.fault(
                            "/kind",
                            "this object has encrypted values, which a StackSet cannot hold",
                            "leave its file out, or move the values to a Secret",
                        ))
                    }
                    _ => objects.push(document.body.unpack()),
                }
            }
        }
        if !faults.is_empty() {
            return Err(faults.into());
        }
        let conversions = convert(&objects);
        if conversions.is_empty() {
            return Err(Refusal("these files have no Deployment; give one, such as the output of `kubectl get deployment NAME -o yaml`".into()));
        }
        let documents = conversions
            .iter()
            .map(|conversion| to_yaml(&conversion.stack_set));
        let output = Vec::from_iter(documents).join("---\n");
        print(&output)?;

        let mut others = BTreeSet::from_iter(objects.iter().map(ObjectKey::of));
        for conversion in &conversions {
            let set = ObjectKey::of(&conversion.stack_set);
            eprintln!("{set} replaces {}.", listed(&conversion.replaces));
            others.retain(|key| !conversion.replaces.contains(key));
            conversion
                .notes
                .iter()
                .for_each(|note| eprintln!("note: {note}"));
        }
        if !others.is_empty() {
            eprintln!(
                "Not part of the output, so keep them in the repository: {}.",
                listed(&others)
            );
        }
        eprintln!(
            "To take over from objects that are running, add the annotation `{}: \"true\"`.",
            crate::model::marks::ADOPT
        );
        check(&output).map(|()| ExitCode::SUCCESS)
    }
}

fn read(path: &Path) -> std::io::Result<Vec<u8>> {
    let source: Box<dyn std::io::Read> = match path.to_str() {
        Some("-") => Box::new(std::io::stdin()),
        _ => Box::new(std::fs::File::open(path)?),
    };
    let mut bytes = Vec::new();
    source
        .take(MAX_FILE_BYTES as u64 + 1)
        .read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn listed<'a>(keys: impl IntoIterator<Item = &'a ObjectKey>) -> String {
    Vec::from_iter(keys.into_iter().map(ToString::to_string)).join(", ")
}

/// A Deployment can have what a StackSet cannot, such as a name that starts with a digit.
fn check(output: &str) -> Result<(), Refusal> {
    let manifest = manifest::read("output", output.as_bytes());
    let mut faults = manifest.faults;
    for document in manifest.documents {
        for warning in reloader::warnings(&document) {
            eprintln!("warning: {warning}");
        }
        let set = SetId::new(
            document.namespace.as_deref().unwrap_or("default"),
            &document.name,
        );
        let snapshot = Snapshot {
            objects: [(set.key(), document)].into(),
            ..Snapshot::default()
        };
        let desired = release::desired(&set, &snapshot, &Default::default(), &Settings::default());
        faults.extend(desired.err().into_iter().flatten());
    }
    match faults.is_empty() {
        true => Ok(()),
        false => Err(Refusal(format!(
            "the output needs mending by hand:\n{}",
            Refusal::from(faults)
        ))),
    }
}
