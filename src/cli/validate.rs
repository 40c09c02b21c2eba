//! `stackpull validate`: every fault of a folder, in one run.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use serde_json::{Value, json};

use super::excerpt::Excerpts;
use super::remote::Offline;
use super::shape::Shape;
use super::workspace::{Refusal, Workspace, count, fault_json, harmless, print};
use crate::manifest;
use crate::model::Fault;
use crate::release::missing;
use crate::release::router::header;
use crate::release::{IngressRouter, Settings, exclusive};

#[derive(clap::Args)]
pub struct Validate {
    /// A folder or a file, as it is on disk
    #[arg(default_value = ".")]
    path: PathBuf,
    /// How to print the faults
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
    /// Accept fields of a pod template that this version of stackpull does not know
    #[arg(long)]
    allow_unknown_pod_fields: bool,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    offline: Offline,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    /// With the lines at fault
    Text,
    /// One object, for scripts
    Json,
    /// Annotations for GitHub Actions
    Github,
}

#[derive(Default)]
struct Findings {
    errors: BTreeSet<Fault>,
    warnings: BTreeSet<Fault>,
    skipped: Vec<Fault>,
    sets: usize,
    objects: usize,
}

impl Validate {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        let settings = &self.shape.settings(IngressRouter::Unnamed);
        let (findings, workspace) =
            match Workspace::open(&self.path, &self.shape.default_namespace, &self.offline) {
                Ok(mut workspace) => (self.examine(&mut workspace, settings), workspace),
                Err(refusal) => return self.unreadable(refusal),
            };
        print(&match self.output {
            Output::Text => findings.text(&workspace),
            Output::Json => format!("{:#}\n", findings.json()),
            Output::Github => findings.github(),
        })?;
        Ok(ExitCode::from(u8::from(!findings.errors.is_empty())))
    }

    fn examine(&self, workspace: &mut Workspace, settings: &Settings) -> Findings {
        let catalog = workspace.catalog(settings);
        let (sets, mut errors) = catalog.goals();
        let snapshot = &workspace.snapshot;
        let mut warnings = BTreeSet::new();
        for (desired, goal) in sets.values() {
            warnings.extend(missing::warnings(desired, goal, snapshot));
            warnings.extend(exclusive::warnings(desired, snapshot));
            warnings.extend(header::warnings(desired));
            warnings.extend(desired.companions.warnings.iter().cloned());
        }
        let documents = snapshot.objects.values();
        warnings.extend(
            documents
                .clone()
                .filter_map(|it| crate::release::freeze::warning(it)),
        );
        warnings.extend(documents.flat_map(|it| manifest::annotations::reloader::warnings(it)));
        for doubt in snapshot.objects.values().flat_map(|it| &it.doubts) {
            match self.allow_unknown_pod_fields {
                true => warnings.insert(Fault {
                    remedy: "the API server will judge it".into(),
                    ..doubt.clone()
                }),
                false => errors.insert(doubt.clone()),
            };
        }
        // A set's port that is out of range is a fault of its Service too.
        let places = BTreeSet::from_iter(
            errors
                .iter()
                .filter_map(|it| Some((it.file.clone(), it.position?))),
        );
        let slips = snapshot.objects.values().flat_map(|it| manifest::slips(it));
        errors.extend(slips.filter(|it| {
            it.position
                .is_none_or(|at| !places.contains(&(it.file.clone(), at)))
        }));
        let objects = snapshot.objects.keys().len() + snapshot.held.len();
        if objects == 0 && errors.is_empty() {
            warnings.insert(self.of_the_path(
                "there are no Kubernetes objects here",
                "check the path and .stackpullignore",
            ));
        }
        Findings {
            errors,
            warnings,
            skipped: snapshot.skipped.clone(),
            sets: snapshot.sets().count(),
            objects,
        }
    }

    /// A script that asked for JSON gets JSON, also when nothing could be read.
    fn unreadable(&self, refusal: Refusal) -> Result<ExitCode, Refusal> {
        let Output::Json = self.output else {
            return Err(refusal);
        };
        let (message, remedy) = refusal.0.rsplit_once("; ").unwrap_or((&refusal.0, ""));
        let findings = Findings {
            errors: [self.of_the_path(message, remedy)].into(),
            ..Findings::default()
        };
        print(&format!("{:#}\n", findings.json())).map(|()| ExitCode::FAILURE)
    }

    fn of_the_path(&self, message: &str, remedy: &str) -> Fault {
        Fault::in_file(&self.path.to_string_lossy(), message, remedy)
    }
}

impl Findings {
    fn by_level(&self) -> impl Iterator<Item = (&'static str, &Fault)> {
        let warnings = self.warnings.iter().map(|fault| ("warning", fault));
        warnings.chain(self.errors.iter().map(|fault| ("error", fault)))
    }

    fn text(&self, workspace: &Workspace) -> String {
        let mut out = String::new();
        for skipped in &self.skipped {
            out += &format!(
                "{}: skipped: {}\n",
                harmless(&skipped.file),
                skipped.message
            );
        }
        let mut excerpts = Excerpts::default();
        for (level, fault) in self.by_level() {
            out += &harmless(&format!("{}: {level}: {}", fault.place(), fault.message));
            out.push('\n');
            let path: &Path = &workspace.checkout.disk_path(&fault.file);
            out += &fault
                .position
                .and_then(|at| excerpts.show(path, at))
                .unwrap_or_default();
            out += &format!("  help: {}\n\n", harmless(&fault.remedy));
        }
        out + &self.summary()
    }

    fn summary(&self) -> String {
        let files = BTreeSet::from_iter(self.errors.iter().map(|fault| &fault.file));
        match self.errors.len() {
            0 => format!(
                "Valid: {} and {}.\n",
                count(self.sets, "StackSet"),
                count(self.objects - self.sets, "other object")
            ),
            errors => format!(
                "{} in {}.\n",
                count(errors, "error"),
                count(files.len(), "file")
            ),
        }
    }

    fn json(&self) -> Value {
        json!({
            "valid": self.errors.is_empty(),
            "stackSets": self.sets,
            "objects": self.objects,
            "errors": Value::from_iter(self.errors.iter().map(fault_json)),
            "warnings": Value::from_iter(self.warnings.iter().map(fault_json)),
            "skipped": Value::from_iter(self.skipped.iter().map(fault_json)),
        })
    }

    /// Escaped as workflow commands ask, so that no text from a pull request can start one.
    fn github(&self) -> String {
        let data = |text: &str| {
            harmless(
                &text
                    .replace('%', "%25")
                    .replace('\r', "%0D")
                    .replace('\n', "%0A"),
            )
        };
        let mut out = String::new();
        for (level, fault) in self
            .skipped
            .iter()
            .map(|fault| ("notice", fault))
            .chain(self.by_level())
        {
            let file = data(&fault.file).replace(':', "%3A").replace(',', "%2C");
            let at = fault
                .position
                .map(|at| format!(",line={},col={}", at.line, at.column));
            let message = data(&format!("{}; {}", fault.message, fault.remedy));
            out += &format!(
                "::{level} file={file}{}::{message}\n",
                at.unwrap_or_default()
            );
        }
        out + &self.summary()
    }
}
