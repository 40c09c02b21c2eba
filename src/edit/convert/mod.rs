//! From a Deployment, an Argo Rollout or a Flagger Canary, with what belongs to it, to a StackSet.
//!
//! An input is replaced only if the set keeps its meaning, or a note says what is lost. Any other
//! stays in Git, where it follows the set as a companion.

mod argo;
mod autoscaler;
pub(super) mod field;
mod flagger;
mod query;
mod rollout;
mod route;
mod service;
mod workload;

use std::fmt::Display;

use serde_json::{Value, json};

use crate::manifest::{self, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, SetId, items, json, members, text};
use crate::release::{self, IngressRouter, Settings};
use field::Field;
use service::Roles;

pub struct Conversion {
    pub stack_set: Value,
    /// What Flagger would have made, and the set cannot stand for.
    pub companions: Vec<Value>,
    /// The inputs that are to leave Git.
    pub replaces: Vec<ObjectKey>,
    /// What could not be carried over. They name fields and never their values, which may be secret.
    pub notes: Vec<String>,
}

/// A Rollout or Canary whose pods are not among the inputs.
pub struct Podless {
    pub key: ObjectKey,
    pub pointer: &'static str,
    pub message: String,
    pub remedy: &'static str,
}

/// One for each Rollout, each Canary, and each Deployment that belongs to neither.
pub fn convert(objects: &[Value]) -> Vec<Result<Conversion, Box<Podless>>> {
    let inputs = Vec::from_iter(objects);
    let mut all = Vec::new();
    for object in objects {
        match ObjectKey::of(object).kind {
            kind if kind == argo::ROLLOUT => all.push(argo::convert(object, &inputs)),
            kind if kind == flagger::CANARY => all.push(flagger::convert(object, &inputs)),
            _ => {}
        }
    }
    for object in objects {
        let key = ObjectKey::of(object);
        let is_taken = all.iter().flatten().any(|it| it.replaces.contains(&key));
        if key.kind == Kind::DEPLOYMENT && !is_taken {
            let mut app = App::new(object, &inputs);
            let spec = Field::spec_of(object);
            app.deployment(&spec);
            app.note_the_rest(&spec);
            app.find_services(Roles::default());
            app.routes();
            app.autoscaler();
            all.push(Ok(app.finish()));
        }
    }
    all
}

/// What is wrong with these StackSets, whatever the router and whatever else Git has.
pub fn faults(sets: &str) -> Vec<Fault> {
    let manifest = manifest::read("output", sets.as_bytes());
    let settings = Settings {
        ingress_router: IngressRouter::Unnamed,
        ..Settings::default()
    };
    let mut faults = manifest.faults;
    for document in (manifest.documents.into_iter()).filter(|it| it.kind == Kind::STACK_SET) {
        let namespace = document.namespace.as_deref().unwrap_or("default");
        let set = SetId::new(namespace, &document.name);
        let snapshot = Snapshot {
            objects: std::collections::BTreeMap::from([(set.key(), document)]).into(),
            ..Snapshot::default()
        };
        let desired = release::desired(&set, &snapshot, &Default::default(), &settings);
        faults.extend(desired.err().into_iter().flatten());
    }
    faults
}

/// A conversion under way.
struct App<'a> {
    /// Of the workload that the set is named after.
    key: ObjectKey,
    inputs: &'a [&'a Value],
    set: Value,
    replaces: Vec<ObjectKey>,
    notes: Vec<String>,
    roles: Roles,
    /// The Services that lead to its pods and no others. The stacks get the ports of the first.
    services: Vec<&'a Value>,
}

impl<'a> App<'a> {
    fn new(workload: &Value, inputs: &'a [&'a Value]) -> Self {
        let (key, metadata) = (ObjectKey::of(workload), &workload["metadata"]);
        Self {
            set: json!({
                "apiVersion": "zalando.org/v1",
                "kind": "StackSet",
                "metadata": {
                    "name": metadata["name"],
                    "namespace": metadata["namespace"],
                    "labels": metadata["labels"],
                    "annotations": metadata["annotations"],
                },
                "spec": {"stackTemplate": {"spec": {"version": "v1"}}},
            }),
            replaces: vec![key.clone()],
            key,
            inputs,
            notes: Vec::new(),
            roles: Roles::default(),
            services: Vec::new(),
        }
    }

    fn finish(mut self) -> Conversion {
        self.settle_services();
        self.replaces.sort_by_key(|key| match &*key.kind.name {
            "Deployment" | "Rollout" | "Canary" => 0,
            "Service" => 1,
            _ => 2,
        });
        json::drop_nulls(&mut self.set);
        Conversion {
            stack_set: self.set,
            companions: Vec::new(),
            replaces: self.replaces,
            notes: self.notes,
        }
    }

    fn beside(&self, kind: Kind) -> Vec<&'a Value> {
        let mut all = self.staying();
        all.retain(|object| ObjectKey::of(object).kind == kind);
        all
    }

    /// The inputs in the set's namespace that it does not replace, so far.
    fn staying(&self) -> Vec<&'a Value> {
        let stays = |object: &&Value| {
            is_in(object, &self.key.namespace) && !self.replaces.contains(&ObjectKey::of(object))
        };
        self.inputs.iter().copied().filter(stays).collect()
    }

    fn replace(&mut self, object: &Value) {
        let key = ObjectKey::of(object);
        if !self.replaces.contains(&key) {
            self.replaces.push(key);
        }
    }

    fn note(&mut self, about: impl Display, what: impl Display) {
        let note = format!("{about}: {what}");
        if !self.notes.contains(&note) {
            self.notes.push(note);
        }
    }

    /// Names the field, and so spares it the general words of `note_the_rest`.
    fn note_field(&mut self, field: &Field, what: impl Display) {
        field.take();
        self.note(field.owner(), format!("`{}` {what}", field.path()));
    }

    fn note_the_rest(&mut self, field: &Field) {
        for rest in field.rest() {
            self.note_field(&rest, "has no place in a StackSet, and is left out");
        }
    }

    fn stack(&self) -> &Value {
        &self.set["spec"]["stackTemplate"]["spec"]
    }

    fn put(&mut self, path: &[&str], value: impl Into<Value>) {
        let value = value.into();
        if !value.is_null() {
            json::set(&mut self.set, &[&["spec"], path].concat(), value);
        }
    }

    fn put_in_stack(&mut self, path: &[&str], value: impl Into<Value>) {
        self.put(&[&["stackTemplate", "spec"], path].concat(), value);
    }

    /// Makes an edit, and undoes it if it fails or gives the set a fault. So each rule of the
    /// format holds here too, with no second copy.
    fn attempt(
        &mut self,
        edit: impl FnOnce(&mut Self) -> Result<(), String>,
    ) -> Result<(), String> {
        let before = self.set.clone();
        let outcome = edit(self).and_then(|()| {
            let old = faults(&before.to_string());
            let mut new = faults(&self.set.to_string()).into_iter();
            let fault = new.find(|fault| old.iter().all(|it| it.message != fault.message));
            fault.map_or(Ok(()), |fault| Err(fault.message))
        });
        if outcome.is_err() {
            self.set = before;
        }
        outcome
    }
}

fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

/// A file that names no namespace gets one later, from kustomize or a flag.
fn is_in(object: &Value, namespace: &str) -> bool {
    let own = text(&object["metadata"]["namespace"]);
    own == namespace || own.is_empty() || namespace.is_empty()
}

fn find<'a>(inputs: &[&'a Value], key: &ObjectKey) -> Option<&'a Value> {
    let mut named = inputs.iter().copied().filter(|it| name(it) == &*key.name);
    named.find(|it| ObjectKey::of(it).kind == key.kind && is_in(it, &key.namespace))
}

/// Whether it holds of the value, or of one at any depth within it.
fn anywhere(value: &Value, holds: &impl Fn(&Value) -> bool) -> bool {
    let mut within = members(value).map(|(_, it)| it).chain(items(value));
    holds(value) || within.any(|it| anywhere(it, holds))
}

/// The Deployment that a Rollout or a Canary names at `pointer`.
fn deployment_of<'a>(
    owner: &Value,
    pointer: &'static str,
    inputs: &[&'a Value],
) -> Result<&'a Value, Box<Podless>> {
    let key = ObjectKey::of(owner);
    let reference = owner.pointer(pointer).unwrap_or(&Value::Null);
    let (kind, name) = (text(&reference["kind"]), text(&reference["name"]));
    let podless = |message, remedy| {
        Box::new(Podless {
            message: format!("{key} is not converted: {message}"),
            key: key.clone(),
            pointer,
            remedy,
        })
    };
    if !matches!(kind, "Deployment" | "") {
        let message = format!("its pods are those of a {kind}");
        return Err(podless(message, "write them as a Deployment first"));
    }
    let deployment = ObjectKey::new(Kind::DEPLOYMENT, &key.namespace, name);
    find(inputs, &deployment).ok_or_else(|| {
        let message = format!("its pods are those of {deployment}, which these files lack");
        podless(message, "give its file too")
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pointers(value: &Value, at: String, all: &mut Vec<String>) {
        for (key, member) in members(value) {
            pointers(member, format!("{at}/{}", crate::yaml::escape(key)), all);
        }
        for (index, item) in items(value).iter().enumerate() {
            pointers(item, format!("{at}/{index}"), all);
        }
        all.push(at);
    }

    #[test]
    fn no_value_of_a_wrong_type_causes_a_panic() {
        let canary = concat!(
            include_str!("../../../tests/cli/init/canary.yaml"),
            "---\n{apiVersion: apps/v1, kind: Deployment, metadata: {name: shop}, spec: {template: {metadata: {labels: {app: shop}}}}}"
        );
        for inputs in [include_str!("../../../tests/cli/init/rollout.yaml"), canary] {
            let documents = manifest::read("all.yaml", inputs.as_bytes()).documents;
            let whole = Value::from_iter(documents.iter().map(|it| it.body.unpack()));
            let mut all = Vec::new();
            pointers(&whole, String::new(), &mut all);
            for pointer in all.iter().filter(|it| it.contains("/spec")) {
                for value in [json!("é{{"), json!(u32::MAX), json!([null])] {
                    let mut changed = whole.clone();
                    *changed.pointer_mut(pointer).unwrap() = value;
                    assert!(!convert(items(&changed)).is_empty(), "{pointer}");
                }
            }
        }
    }
}
