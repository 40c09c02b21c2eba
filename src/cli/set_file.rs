//! One StackSet of a checkout, opened to be edited: in its file, or by a patch in its kustomization.

use std::collections::BTreeMap;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::workspace::{Refusal, Workspace};
use crate::edit::{Editor, overlay};
use crate::manifest::stackset::StackSetSpec;
use crate::manifest::{Content, Document, Lookup};
use crate::model::{Fault, Kind, ObjectKey, SetId, closest, shown};
use crate::release::{self, Desired, Goal, Settings, Stack};
use crate::sops;
use crate::source::Checkout;

/// Which StackSet a command is about.
#[derive(Clone, clap::Args)]
pub struct Target {
    /// The StackSet, as NAME or NAMESPACE/NAME
    pub set: String,
    /// The folder or file to look in: what the agent is given as --path
    #[arg(long, default_value = ".")]
    pub path: PathBuf,
    /// The namespace of objects that name none
    #[arg(long, default_value = "default", value_name = "NAMESPACE", value_parser = super::shape::namespace)]
    default_namespace: String,
    #[command(flatten)]
    offline: super::remote::Offline,
}

/// The new bytes of files, by their paths in the repository.
pub type Draft = BTreeMap<String, Vec<u8>>;

pub struct SetFile {
    pub workspace: Workspace,
    pub set: SetId,
    pub document: Arc<Document>,
    pub spec: Arc<StackSetSpec>,
    /// The Stacks of the cluster, where a command has read them.
    pub in_cluster: Vec<Arc<Stack>>,
}

impl Target {
    pub fn find(&self) -> Result<(Workspace, SetId), Refusal> {
        let mut checkout =
            Checkout::open(&self.path, &self.default_namespace, self.offline.charts())?;
        let (namespace, name) = self.set.split_once('/').unwrap_or(("", &self.set));
        checkout.narrow_to(Some(ObjectKey::new(Kind::STACK_SET, namespace, name)));
        let mut workspace = Workspace::of(checkout)?;
        if !workspace.snapshot.sets().any(|it| *it.name == *name) {
            workspace.checkout.narrow_to(None);
            workspace = Workspace::of(workspace.checkout)?;
        }
        let (name, snapshot) = (&self.set, &workspace.snapshot);
        let sets = Vec::from_iter(snapshot.sets());
        let is_called =
            |set: &SetId, own: &str| own == name || format!("{}/{own}", set.namespace) == *name;
        let mut found = Vec::from_iter(sets.iter().filter(|set| is_called(set, &set.name)));
        if found.is_empty() {
            found.extend(sets.iter().filter(|set| {
                let before = snapshot
                    .objects
                    .get(&set.key())
                    .and_then(|it| it.name_before_build.as_ref());
                before.is_some_and(|it| is_called(set, it))
            }));
        }
        let set = match found[..] {
            [set] => set.clone(),
            [] => {
                let remedy = match (
                    closest(name, sets.iter().map(|set| &*set.name)),
                    snapshot.unreadable.len(),
                ) {
                    (Some(near), _) => format!("did you mean `{near}`?"),
                    (None, 0) => {
                        "run this in the repository, or give its folder with --path".into()
                    }
                    (None, _) => {
                        "some files cannot be read: run `stackpull validate` with the same flags"
                            .into()
                    }
                };
                return Err(Refusal(format!(
                    "there is no StackSet {}; {remedy}",
                    shown(name)
                )));
            }
            _ => {
                return Err(Refusal(format!(
                    "several StackSets are called {}; write one of {}, or give one cluster's folder with --path",
                    shown(name),
                    Vec::from_iter(found.iter().map(ToString::to_string)).join(", ")
                )));
            }
        };
        Ok((workspace, set))
    }
}

impl SetFile {
    pub fn open(target: &Target) -> Result<Self, Refusal> {
        let (workspace, set) = target.find()?;
        let (document, spec) = match workspace.snapshot.lookup(&set.key()) {
            Lookup::Broken(fault) => return Err(fault.clone().into()),
            Lookup::Found(document)
                if let Some(chart) = document
                    .built_by
                    .as_ref()
                    .filter(|it| it.ends_with("Chart.yaml")) =>
            {
                let remedy =
                    "change its values, or render it from a kustomization, which can hold a patch";
                return Err(Fault::in_file(
                    chart,
                    format!("this chart renders {set}, so no file has it to edit"),
                    remedy,
                )
                .into());
            }
            Lookup::Found(document) if let Content::StackSet(spec) = &document.content => {
                (document.clone(), spec.clone())
            }
            _ => return Err(Refusal(format!("there is no StackSet {set}"))),
        };
        Ok(Self {
            workspace,
            set,
            document,
            spec,
            in_cluster: Vec::new(),
        })
    }

    pub fn is_patched(&self) -> bool {
        self.document.built_by.is_some()
    }

    /// The file that an edit changes.
    pub fn name(&self) -> String {
        let Some(kustomization) = &self.document.built_by else {
            return self.document.file.to_string();
        };
        let name = overlay::file_name(&self.set.name, self.document.written_namespace().as_deref());
        Path::new(&**kustomization)
            .with_file_name(name)
            .to_string_lossy()
            .into()
    }

    pub fn disk_path(&self, file: &str) -> PathBuf {
        self.workspace.checkout.disk_path(file)
    }

    fn read(&self, file: &str) -> Result<Option<Vec<u8>>, Refusal> {
        self.workspace.checkout.check_editable(file)?;
        let path = self.disk_path(file);
        let bytes = match std::fs::read(&path) {
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => return Ok(None),
            read => read.map_err(|error| Refusal::io("read", &path, &error))?,
        };
        if sops::has_ciphertext(&crate::yaml::decode(file, &bytes)?.0) {
            let message = "this file is encrypted with SOPS, and an edit would break its MAC";
            return Err(
                Fault::in_file(file, message, "move the StackSet to a file of its own").into(),
            );
        }
        Ok(Some(bytes))
    }

    /// The files with an edit of the set. A patch replaces a list whole, so it first gets the `lists`
    /// of `spec` that the edit changes, as they are now.
    pub fn draft(
        &self,
        lists: &[&str],
        edit: impl FnOnce(&mut Editor) -> Result<(), Fault>,
    ) -> Result<Draft, Refusal> {
        let (name, mut draft) = (self.name(), Draft::new());
        let present = self.read(&name)?;
        let mut editor = match &self.document.built_by {
            None => Editor::new(&self.document, present.as_deref().unwrap_or_default())?,
            Some(_) => overlay::patch(&name, present.as_deref(), &self.document, lists)?,
        };
        let before = editor.bytes();
        edit(&mut editor)?;
        if editor.bytes() == before {
            return Ok(draft);
        }
        if let Some(file) = &self.document.built_by {
            let bytes = self.read(file)?.unwrap_or_default();
            let listing = overlay::with_patch(file, &bytes, &name, &self.document)?;
            draft.extend(listing.map(|it| (file.to_string(), it)));
        }
        draft.insert(name, editor.bytes());
        Ok(draft)
    }

    /// What the set would ask for with the draft, built as the agent builds it.
    pub fn try_out(&mut self, draft: &Draft) -> Result<(Desired, Goal), Vec<Fault>> {
        let checkout = &mut self.workspace.checkout;
        let unread =
            |error: crate::source::Error| vec![Fault::nowhere(error.to_string(), "try again")];
        let snapshot = match draft.is_empty() {
            true => self.workspace.snapshot.clone(),
            false => checkout.snapshot_with(draft).map_err(unread)?.into(),
        };
        let recalled = checkout.recall(None, &release::wanted(&self.set, &snapshot));
        let desired = release::desired(&self.set, &snapshot, &recalled, &Settings::default())?;
        let goal = desired.goal(&self.in_cluster)?;
        Ok((desired, goal))
    }

    /// Each file in one step, so that a full disk or a Ctrl-C cannot leave half of it. A patch comes
    /// before the kustomization that names it.
    pub fn save(&self, draft: &Draft) -> Result<(), Refusal> {
        let mut files = Vec::from_iter(draft);
        files.sort_by_key(|(file, _)| **file != self.name());
        files.into_iter().try_for_each(|(file, bytes)| {
            let path = self.disk_path(file);
            let save = || {
                if !path.exists() {
                    return std::fs::write(&path, bytes);
                }
                let path = path.canonicalize()?;
                let mut file = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
                file.write_all(bytes)?;
                file.as_file()
                    .set_permissions(path.metadata()?.permissions())?;
                file.as_file().sync_all()?;
                file.persist(&path).map(drop).map_err(|error| error.error)
            };
            save().map_err(|error| Refusal::io("write", &path, &error))
        })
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

/// For a patch that has no effect.
pub fn overruled(file: &SetFile) -> Fault {
    let kustomization = file
        .document
        .built_by
        .as_deref()
        .unwrap_or(&file.document.file);
    let message = format!("something here undoes the edit of StackSet {}", file.set);
    Fault::in_file(
        kustomization,
        message,
        format!(
            "make the entry of {} the last of `transformers`",
            file.name()
        ),
    )
}
