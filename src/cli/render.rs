//! `stackpull render`: the objects that an empty cluster has once it has converged.

use std::path::PathBuf;
use std::process::ExitCode;

use serde_json::{Value, json};

use super::remote::Offline;
use super::shape::Shape;
use super::workspace::{Refusal, Workspace, harmless, print};
use crate::model::{Kind, ObjectKey, json, marks};
use crate::plan::object::{self, generated};
use crate::plan::set;
use crate::release::companions::Role;
use crate::release::{Goal, IngressRouter};
use crate::yaml::to_yaml;

/// Not base64, so the API server refuses a masked Secret, and none is overwritten by mistake.
const MASK: &str = "***";

#[derive(clap::Args)]
pub struct Render {
    /// A folder or a file, as it is on disk
    #[arg(default_value = ".")]
    path: PathBuf,
    /// How to print the objects
    #[arg(short, long, value_enum, default_value = "yaml")]
    output: Output,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    offline: Offline,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    /// One document for each object
    Yaml,
    /// One v1 List
    Json,
}

impl Render {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        let settings = self.shape.settings(IngressRouter::Plain);
        let mut workspace =
            Workspace::open(&self.path, &self.shape.default_namespace, &self.offline)?;
        let catalog = workspace.catalog(&settings);
        let (sets, faults) = catalog.goals();
        if !faults.is_empty() {
            return Err(Vec::from_iter(faults).into());
        }
        let snapshot = &workspace.snapshot;
        if snapshot.objects.is_empty() {
            eprintln!(
                "warning: there are no Kubernetes objects here; check the path and .stackpullignore"
            );
        }
        for skipped in &snapshot.skipped {
            let line = format!("{}: skipped: {}", skipped.file, skipped.message);
            eprintln!("{}", harmless(&line));
        }
        let documents = snapshot.objects.values();
        for doubt in
            documents.flat_map(|it| [it.doubts.clone(), crate::manifest::slips(it)].concat())
        {
            let line = format!("{}: warning: {}", doubt.place(), doubt.message);
            eprintln!("{}", harmless(&line));
        }

        let mut others = Vec::from_iter(&catalog.manifests);
        others.retain(|(key, _)| !matches!(catalog.companions.role(key), Some(Role::Template(_))));
        others.sort_by_key(|(key, _)| crate::plan::base::rank(&key.kind));
        let mut objects: Vec<Value> = others
            .into_iter()
            .map(|(key, document)| {
                let role = catalog.companions.role(key);
                let mut object = object::object(key, document, role, &settings.id);
                if let Some(Role::Service(id)) = role
                    && let Some((desired, goal)) = sets.get(id)
                    && let Some(stack) = goal.split.heaviest().and_then(|it| goal.stacks.get(it))
                {
                    json::set(
                        &mut object,
                        &["spec", "selector"],
                        json!(set::selector(id, stack)),
                    );
                    let ports = desired.companions.services.get(key).into_iter().flatten();
                    for ports in ports.filter(|it| !it.written.is_empty()) {
                        let ports = ports.for_stack(&ports.written, stack);
                        json::set(&mut object, &["spec", "ports"], ports);
                    }
                }
                generated::prepare(document, None, false, &mut object);
                object
            })
            .collect();
        for (desired, goal) in sets.values() {
            let mut of_set = set::render(desired, &settings)?;
            of_set.iter_mut().for_each(|one| mask_digest(one, goal));
            objects.append(&mut of_set);
        }
        objects.iter_mut().for_each(mask_values);

        print(&match self.output {
            Output::Yaml => Vec::from_iter(objects.iter().map(to_yaml)).join("---\n"),
            Output::Json => {
                let list = json!({"apiVersion": "v1", "kind": "List", "items": objects});
                format!("{list:#}\n")
            }
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

fn mask_values(object: &mut Value) {
    if ObjectKey::of(object).kind == Kind::SECRET {
        let data = object.get_mut("data").and_then(Value::as_object_mut);
        data.into_iter()
            .flatten()
            .for_each(|(_, value)| *value = MASK.into());
    }
}

/// All else that feeds the digest is in the output, so it would confirm a guess at a Secret.
fn mask_digest(object: &mut Value, goal: &Goal) {
    let name = json::text(&object["metadata"]["name"]);
    let copies_a_secret = goal.stacks.values().any(|stack| {
        stack.name.as_str() == name && stack.copy_names().any(|(kind, _)| kind == Kind::SECRET)
    });
    if copies_a_secret && !object["metadata"]["annotations"][marks::DIGEST].is_null() {
        json::annotate(object, marks::DIGEST, MASK);
    }
}
