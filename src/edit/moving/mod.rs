//! From the objects of Flux and Argo CD to the folders that mean the same to stackpull.
//!
//! Notes name fields and never their values, which may be secret.

mod application;
mod chart;
mod folder;
mod git;
mod helm_release;
mod ignore;
mod kustomization;
mod layout;
mod paths;
mod values;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;

use serde_json::{Value, json};

use super::convert::field::Field;
use crate::model::{Kind, ObjectKey, is_dns_name, known_kind, text};
pub use folder::Repository;
pub use layout::Outcome;
pub use paths::join;

const HELM_RELEASE: Kind = known_kind!("helm.toolkit.fluxcd.io", "HelmRelease");
const KUSTOMIZATION: Kind = known_kind!("kustomize.toolkit.fluxcd.io", "Kustomization");
const APPLICATION: Kind = known_kind!("argoproj.io", "Application");
const APPLICATION_SET: Kind = known_kind!("argoproj.io", "ApplicationSet");
const FLUX_SOURCES: &str = "source.toolkit.fluxcd.io/v1";

pub fn is_convertible(kind: &Kind) -> bool {
    [HELM_RELEASE, KUSTOMIZATION, APPLICATION, APPLICATION_SET].contains(kind)
}

#[derive(Clone)]
pub struct Input {
    /// With its status, which tells what a range or a branch has come to.
    pub object: Value,
    /// From the repository's root, if it lies there.
    pub file: Option<String>,
}

pub struct Setting<'a> {
    pub repository: &'a dyn Repository,
    /// The repository's own URLs.
    pub urls: &'a [String],
    /// Where new folders go, from the root.
    pub into: &'a str,
}

/// Why an input is not converted.
pub struct Obstacle {
    pub pointer: String,
    pub message: String,
    pub remedy: String,
}

impl Obstacle {
    fn at(field: &Field, problem: impl Display, remedy: impl Into<String>) -> Self {
        let steps = field.path().replace(['.', '['], "/").replace(']', "");
        Self {
            pointer: format!("/spec/{steps}"),
            message: format!("`{}` {problem}", field.path()),
            remedy: remedy.into(),
        }
    }

    fn whole(message: &str, remedy: &str) -> Self {
        Self {
            pointer: "/metadata/name".into(),
            message: message.into(),
            remedy: remedy.into(),
        }
    }
}

pub fn convert(inputs: &[Input], setting: &Setting) -> Outcome {
    let mut inputs = inputs.to_vec();
    let origins = kustomization::place(&mut inputs, setting);
    let all = |shared: &BTreeSet<String>| {
        let convertible =
            |(_, it): &(usize, &Input)| is_convertible(&ObjectKey::of(&it.object).kind);
        let each = inputs
            .iter()
            .enumerate()
            .filter(convertible)
            .map(|(index, input)| {
                let mut job = Job {
                    key: ObjectKey::of(&input.object),
                    object: &input.object,
                    inputs: &inputs,
                    setting,
                    shared,
                    made: Made {
                        origin: origins[index].clone(),
                        ..Made::default()
                    },
                };
                let result = job.run();
                (index, job.key, result.map(|()| job.made))
            });
        Vec::from_iter(each)
    };
    // What an input may write into a folder depends on whether another one uses it too.
    let (mut seen, mut shared) = (BTreeSet::new(), BTreeSet::new());
    for made in all(&BTreeSet::new())
        .into_iter()
        .flat_map(|(_, _, made)| made)
    {
        shared.extend(made.reads.into_iter().filter(|it| !seen.insert(it.clone())));
    }
    layout::assemble(all(&shared), &inputs, setting)
}

/// What one input becomes.
#[derive(Default)]
struct Made {
    origin: kustomization::Origin,
    /// By path.
    files: BTreeMap<String, Value>,
    /// Those that hold its objects, each with its default namespace.
    folders: Vec<(String, String)>,
    /// The folders of the repository that it takes its objects from.
    reads: Vec<String>,
    /// The Namespaces to create, with their metadata.
    namespaces: Vec<(String, Value)>,
    depends_on: Vec<ObjectKey>,
    /// It was Ready only once the Kustomizations that it applied were.
    waits: bool,
    hosts: BTreeSet<String>,
    sources: Vec<ObjectKey>,
    notes: Vec<String>,
    needs_mending: bool,
}

/// A conversion under way.
struct Job<'a> {
    key: ObjectKey,
    object: &'a Value,
    inputs: &'a [Input],
    setting: &'a Setting<'a>,
    shared: &'a BTreeSet<String>,
    made: Made,
}

impl<'a> Job<'a> {
    fn run(&mut self) -> Result<(), Obstacle> {
        let key = &self.key;
        if !is_dns_name(&key.name) || !(key.namespace.is_empty() || is_dns_name(&key.namespace)) {
            return Err(Obstacle::whole(
                "its name or namespace is not valid",
                "use lower-case letters, digits and dashes",
            ));
        }
        if self
            .inputs
            .iter()
            .filter(|it| ObjectKey::of(&it.object) == *key)
            .count()
            > 1
        {
            return Err(Obstacle::whole(
                "the inputs have it more than once",
                "give one cluster's objects, as `kustomize build` or `kubectl get` prints them",
            ));
        }
        let spec = Field::spec_of(self.object);
        match key.kind.clone() {
            kind if kind == HELM_RELEASE => self.helm_release(&spec)?,
            kind if kind == KUSTOMIZATION => self.kustomization(&spec)?,
            kind if kind == APPLICATION => self.application(&spec)?,
            _ => {
                return Err(Obstacle::whole(
                    "it is a template",
                    "give the Applications that it has made, from `kubectl get applications -A -o yaml`",
                ));
            }
        }
        self.note_the_rest(&spec);
        Ok(())
    }

    fn note(&mut self, field: &Field, says: impl Display) {
        field.take();
        let note = format!("{}: `{}` {says}", field.owner(), field.path());
        self.made.notes.push(note);
    }

    /// The files do not work until the user has done what it says.
    fn demand(&mut self, field: &Field, says: impl Display) {
        self.made.needs_mending = true;
        self.note(field, says);
    }

    fn note_the_rest(&mut self, spec: &Field) {
        for field in spec.rest().iter().filter(|it| *it.value != json!({})) {
            let says = match field.path() {
                "postBuild" => {
                    "has no equal: no variables are filled in, so write their values into the files"
                }
                "suspend" => "has no equal: the folder is applied once it is committed",
                "kubeConfig" => "has no equal: give the folder to an agent in that cluster",
                "serviceAccountName" => "has no equal: the agent applies with its own rights",
                "force" => {
                    "has no equal: annotate the objects with `kapp.k14s.io/update-strategy: fallback-on-replace`"
                }
                _ => "has no equal, and is left out",
            };
            self.note(field, says);
        }
    }

    /// Such as `stackpull/releases/shop/redis`.
    fn new_folder(&self, group: &str) -> String {
        let parts = [
            self.setting.into,
            group,
            &self.key.namespace,
            &self.key.name,
        ];
        Vec::from_iter(parts.into_iter().filter(|it| !it.is_empty())).join("/")
    }

    fn write_kustomization(&mut self, folder: &str, mut fields: Value) {
        for (name, value) in [
            ("apiVersion", "kustomize.config.k8s.io/v1beta1"),
            ("kind", "Kustomization"),
        ] {
            crate::model::json::set(&mut fields, &[name], value);
        }
        self.made
            .files
            .insert(paths::within(folder, "kustomization.yaml"), fields);
    }

    /// The Flux source that `reference` names, for an object in the namespace `home`.
    fn source(&mut self, reference: &Field, home: &str) -> Result<&'a Value, Obstacle> {
        let key = source_key(reference.take(), home);
        let found = find(self.inputs, &key).ok_or_else(|| {
            let problem = match key.name.is_empty() {
                true => "names no source".into(),
                false => format!("names {key}, which is not among the inputs"),
            };
            Obstacle::at(reference, problem, "give the source's file too")
        })?;
        self.made.sources.push(ObjectKey::of(found));
        Ok(found)
    }

    fn depends_on(&mut self, spec: &Field) {
        for other in spec.at("dependsOn").items() {
            let namespace = or(other.text("namespace"), &self.key.namespace);
            let key = ObjectKey::new(self.key.kind.clone(), namespace, other.text("name"));
            self.made.depends_on.push(key);
        }
    }
}

fn source_key(reference: &Value, home: &str) -> ObjectKey {
    let kind = Kind::new(FLUX_SOURCES, text(&reference["kind"]));
    ObjectKey::new(
        kind,
        or(text(&reference["namespace"]), home),
        text(&reference["name"]),
    )
}

/// An object that names no namespace gets one when it is built, which may be the one asked for.
fn find<'a>(inputs: &'a [Input], key: &ObjectKey) -> Option<&'a Value> {
    let with = |key: &ObjectKey| {
        inputs
            .iter()
            .map(|it| &it.object)
            .find(|it| ObjectKey::of(it) == *key)
    };
    with(key).or_else(|| with(&ObjectKey::new(key.kind.clone(), "", &key.name)))
}

fn or<'a>(text: &'a str, default: &'a str) -> &'a str {
    if text.is_empty() { default } else { text }
}

/// Adds to a list of a kustomization.
fn push(fields: &mut Value, list: &str, item: Value) {
    match fields.get_mut(list).and_then(Value::as_array_mut) {
        Some(items) => items.push(item),
        None => crate::model::json::set(fields, &[list], vec![item]),
    }
}

/// Copies the members that are text and not empty.
fn copy_texts(from: &Field, names: &[&str], to: &mut Value) {
    for name in names {
        if let Some(value) = from.read(name, Value::as_str).filter(|it| !it.is_empty()) {
            crate::model::json::set(to, &[name], value);
        }
    }
}

fn is_on(field: &Field, name: &str) -> bool {
    field.read(name, Value::as_bool) == Some(true)
}
