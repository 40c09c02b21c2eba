mod claims;
mod config;
mod exclusive;
mod identity;
mod metrics;
mod properties;
mod rollouts;
mod traffic;

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::{Desired, Settings, Stack};
use crate::manifest::{self, Part, Snapshot};
use crate::model::{Fault, SetId};

const STACK: &str = "/spec/stackTemplate/spec";
const POD: &str = "/spec/stackTemplate/spec/podTemplate/spec";
const CONTAINER: &str = "/spec/stackTemplate/spec/podTemplate/spec/containers/0";

fn shop() -> Value {
    let container = json!({"name": "app", "image": "shop:1", "ports": [{"containerPort": 8080}]});
    json!({
        "apiVersion": "zalando.org/v1",
        "kind": "StackSet",
        "metadata": {"name": "shop"},
        "spec": {
            "ingress": {"hosts": ["shop.example.org"]},
            "stackTemplate": {"spec": {"version": "v1", "podTemplate": {"spec": {"containers": [container]}}}},
        },
    })
}

/// `object` with `fields` set in the map at `pointer`.
#[track_caller]
fn with(mut object: Value, pointer: &str, fields: Value) -> Value {
    let map = object
        .pointer_mut(pointer)
        .unwrap()
        .as_object_mut()
        .unwrap();
    map.extend(fields.as_object().unwrap().clone());
    object
}

fn config_map(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}, "data": data})
}

fn secret(name: &str, data: Value) -> Value {
    json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "stringData": data})
}

fn snapshot_of(files: &[Vec<u8>]) -> Snapshot {
    let read = |(n, bytes): (usize, &Vec<u8>)| {
        let text: Arc<str> = String::from_utf8_lossy(bytes).into();
        (manifest::read(&format!("{n}.yaml"), bytes), text)
    };
    let files = Vec::from_iter(files.iter().enumerate().map(read));
    let parts = files.iter().map(|(manifest, text)| Part {
        path: "",
        manifest,
        text,
        past: Vec::new(),
    });
    Snapshot::build(None, "default", &Vec::from_iter(parts))
}

/// Each object is a file.
fn snapshot(objects: &[&Value]) -> Snapshot {
    let files = objects.iter().map(|one| crate::yaml::to_yaml(one).into());
    snapshot_of(&Vec::from_iter(files))
}

fn id(snapshot: &Snapshot) -> SetId {
    let first = snapshot.sets().next();
    first.unwrap_or_else(|| panic!("{:#?}", snapshot.faults()))
}

fn desired(snapshot: &Snapshot) -> Result<Desired, Vec<Fault>> {
    super::desired(
        &id(snapshot),
        snapshot,
        &BTreeMap::new(),
        &Settings::default(),
    )
}

#[track_caller]
fn stack(objects: &[&Value]) -> Arc<Stack> {
    desired(&snapshot(objects)).unwrap().current().clone()
}

#[track_caller]
fn assert_fault<T: std::fmt::Debug>(result: Result<T, Vec<Fault>>, wanted: &str) {
    let faults = result.unwrap_err();
    assert!(
        faults.len() == 1 && faults[0].to_string().contains(wanted),
        "wanted {wanted:?} alone, got {faults:#?}"
    );
}
