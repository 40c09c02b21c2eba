//! `stackpull init`: prints a StackSet for each Deployment, Argo Rollout and Flagger Canary.
//! `init_folders` takes the objects of Flux and Argo CD.

use std::collections::{BTreeMap, BTreeSet};
use std::io::Read as _;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use super::init_folders::{self, Folders};
use super::workspace::{Refusal, harmless, print};
use crate::edit::convert::{self, Conversion};
use crate::edit::moving;
use crate::manifest::annotations::reloader;
use crate::manifest::{self, Content, Document, Manifest, Part, Snapshot};
use crate::model::{Kind, ObjectKey, marks};
use crate::release::catalog::Catalog;
use crate::release::{IngressRouter, Settings};
use crate::sops::Keys;
use crate::yaml::{MAX_FILE_BYTES, to_yaml};

#[derive(clap::Args)]
pub struct Init {
    /// Files with a Deployment, Rollout, Canary, HelmRelease, Flux Kustomization or Application, and all that belongs to it; - for standard input
    #[arg(required = true, value_name = "FILE")]
    files: Vec<PathBuf>,
    #[command(flatten)]
    folders: Folders,
}

impl Init {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        let (mut documents, mut faults) = (Vec::new(), Vec::new());
        let mut statuses = BTreeMap::new();
        for path in &self.files {
            let bytes = read(path).map_err(|error| Refusal::io("read", path, &error))?;
            let manifest = manifest::read_with(&path.to_string_lossy(), &bytes, &Keys::Unneeded);
            faults.extend(manifest.faults);
            statuses.extend(init_folders::statuses(&bytes));
            for document in manifest.documents {
                match &document.content {
                    Content::Invalid(found) => faults.extend_from_slice(found),
                    _ if document.is_encrypted && document.committed.is_none() => {
                        faults.push(document.fault(
                            "/kind",
                            "this object has encrypted values, which the output cannot hold",
                            "leave its file out, or move the values to a Secret",
                        ))
                    }
                    _ => documents.push(document),
                }
            }
        }
        if !faults.is_empty() {
            return Err(faults.into());
        }
        let objects = Vec::from_iter(documents.iter().map(|it| it.body.unpack()));
        let outcomes = convert::convert(&objects);
        let has_folders = documents.iter().any(|it| moving::is_convertible(&it.kind));
        match (has_folders, self.folders.is_asked_for()) {
            (true, is_asked) if is_asked || outcomes.is_empty() => return self.folders.run(&documents, &statuses),
            (true, _) => say("note: ", "only the workloads are converted; for the objects of Flux or Argo CD, add --into stackpull"),
            (false, true) => return Err(Refusal("--write, --into and --repo are for a HelmRelease, a Flux Kustomization or an Application, and these files have none; give one, or leave the flag out".into())),
            (false, false) => {}
        }
        let mut conversions = Vec::new();
        for outcome in outcomes {
            match outcome {
                Ok(conversion) => conversions.push(conversion),
                Err(it) => faults.extend(
                    (documents.iter().find(|document| key(document) == it.key))
                        .map(|document| document.fault(it.pointer, it.message, it.remedy)),
                ),
            }
        }
        match (conversions.is_empty(), faults.is_empty()) {
            (true, true) => return Err(Refusal("these files have no Deployment, Argo Rollout, Flagger Canary, HelmRelease, Flux Kustomization or Application; give one, such as the output of `kubectl get deployment NAME -o yaml`".into())),
            (true, false) => return Err(faults.into()),
            _ => faults.iter().for_each(|fault| say("warning: ", fault)),
        }
        let printed = conversions
            .iter()
            .flat_map(|it| [&it.stack_set].into_iter().chain(&it.companions));
        let output = Vec::from_iter(printed.map(to_yaml)).join("---\n");
        print(&output)?;
        report(&conversions, documents, &output);
        // A Deployment can have what a StackSet cannot, such as a name that starts with a digit.
        match convert::faults(&output) {
            faults if faults.is_empty() => Ok(ExitCode::SUCCESS),
            faults => Err(Refusal(format!(
                "the output needs mending by hand:\n{}",
                Refusal::from(faults)
            ))),
        }
    }
}

/// Scripts find what is to leave Git by the word "replaces", so no other line may have it.
fn report(conversions: &[Conversion], mut inputs: Vec<Arc<Document>>, output: &str) {
    for conversion in conversions {
        let set = ObjectKey::of(&conversion.stack_set);
        say(
            "",
            format!("{set} replaces {}.", listed(&conversion.replaces)),
        );
        inputs.retain(|it| !conversion.replaces.contains(&key(it)));
        for made in conversion.companions.iter().map(ObjectKey::of) {
            say(
                "note: ",
                format!("{made}: Flagger made it and the set does not, so it is in the output too"),
            );
        }
        conversion.notes.iter().for_each(|note| say("note: ", note));
    }
    let staying = BTreeSet::from_iter(inputs.iter().map(|it| key(it)));
    let printed = manifest::read("output", output.as_bytes()).documents;
    for warning in printed.iter().flat_map(|it| reloader::warnings(it)) {
        say("warning: ", warning);
    }
    let catalog = catalog(printed, inputs);
    let (sets, faults) = catalog.goals();
    let own = convert::faults(output);
    let warnings = sets.values().flat_map(|(it, _)| &it.companions.warnings);
    for warning in warnings.chain(faults.iter().filter(|it| !own.contains(it))) {
        say("warning: ", warning);
    }
    if !staying.is_empty() {
        let line = "Not part of the output, so keep them in the repository";
        say("", format!("{line}: {}.", listed(&staying)));
    }
    let following = catalog.companions.roles();
    let following = following.filter_map(|(it, _)| catalog.snapshot.objects.get(it));
    let following = BTreeSet::from_iter(following.map(|it| key(it)));
    let following = Vec::from_iter(following.intersection(&staying));
    if !following.is_empty() {
        say(
            "",
            format!(
                "These follow the stacks, with no edit: {}.",
                listed(following)
            ),
        );
    }
    eprintln!(
        "To take over from objects that are running, add the annotation `{}: \"true\"`.",
        marks::ADOPT
    );
}

/// Of the repository as it will be, so that what is said to follow is what the agent finds.
fn catalog(printed: Vec<Arc<Document>>, staying: Vec<Arc<Document>>) -> Catalog {
    let set = printed.iter().find(|it| it.kind == Kind::STACK_SET);
    let namespace = set.and_then(|it| it.namespace.clone());
    let manifest = Manifest {
        documents: [printed, staying].concat(),
        ..Manifest::default()
    };
    let part = Part {
        path: "",
        manifest: &manifest,
        text: &"".into(),
        past: Vec::new(),
    };
    let snapshot = Snapshot::build(None, namespace.as_deref().unwrap_or("default"), &[part]);
    let settings = Settings {
        ingress_router: IngressRouter::Unnamed,
        ..Settings::default()
    };
    let mut catalog = Catalog::new(settings, Vec::new());
    catalog.advance(snapshot.into());
    catalog
}

/// With its namespace as it is written.
fn key(document: &Document) -> ObjectKey {
    let namespace = document.namespace.as_deref().unwrap_or_default();
    ObjectKey::new(document.kind.clone(), namespace, &document.name)
}

pub(super) fn say(level: &str, line: impl ToString) {
    eprintln!("{level}{}", harmless(&line.to_string()));
}

pub(super) fn read(path: &Path) -> std::io::Result<Vec<u8>> {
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

pub(super) fn listed<'a>(keys: impl IntoIterator<Item = &'a ObjectKey>) -> String {
    Vec::from_iter(keys.into_iter().map(ToString::to_string)).join(", ")
}
