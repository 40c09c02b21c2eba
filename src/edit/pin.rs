//! From a stack back to an entry of `extraStacks` that builds it.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use crate::model::{Kind, json};
use crate::release::{Copy, Stack};
use crate::sops;

/// Entries that may build `stack` in a set with `set_labels`, the shortest first. The caller takes
/// the first that does: only building it tells whether its ports and Secrets need writing out.
pub fn entries(stack: &Stack, set_labels: &BTreeMap<String, String>) -> Vec<Value> {
    let mut template = stack.written_template();
    for (key, value) in set_labels {
        if template["metadata"]["labels"][key] == *value {
            json::remove(&mut template, &["metadata", "labels", key]);
        }
    }
    let mut entry = json!({"metadata": {"annotations": stack.annotations}, "spec": stack.spec});
    json::drop_nulls(&mut entry);
    json::set(&mut entry, &["spec", "podTemplate"], template);
    let mut entries = Vec::new();
    for (with_secrets, with_ports) in [(false, false), (false, true), (true, false), (true, true)] {
        let mut entry = entry.clone();
        let copies = stack
            .copies
            .iter()
            .filter(|copy| with_secrets || !is_secret(copy));
        json::set(
            &mut entry,
            &["spec", "configurationResources"],
            copies.map(resource).collect::<Value>(),
        );
        if !with_ports {
            json::remove(&mut entry, &["spec", "service", "ports"]);
        }
        entries.push(without_empty_parts(entry));
    }
    entries.dedup();
    entries
}

/// Its values are never written out: it can only be named.
pub fn is_secret(copy: &Copy) -> bool {
    copy.kind == Kind::SECRET || copy.data.0.values().any(|value| sops::has_stand_in(value))
}

fn resource(copy: &Copy) -> Value {
    if is_secret(copy) {
        let field = if copy.kind == Kind::SECRET {
            "secretRef"
        } else {
            "configMapRef"
        };
        return json!({field: {"name": copy.original}});
    }
    let mut inline = json!({"name": copy.original});
    for (key, bytes) in copy.data.0.iter() {
        match std::str::from_utf8(bytes) {
            Ok(text) => json::set(&mut inline, &["data", key], text),
            Err(_) => json::set(
                &mut inline,
                &["binaryData", key],
                BASE64_STANDARD.encode(bytes),
            ),
        }
    }
    json!({"configMap": inline})
}

/// Only these, since `emptyDir: {}` and its like mean something.
fn without_empty_parts(mut entry: Value) -> Value {
    for path in [
        "metadata/annotations",
        "metadata",
        "spec/configurationResources",
        "spec/service/metadata/annotations",
        "spec/service/metadata",
        "spec/service/ports",
        "spec/service",
        "spec/podTemplate/metadata/labels",
        "spec/podTemplate/metadata",
    ] {
        if entry
            .pointer(&format!("/{path}"))
            .is_some_and(|part| *part == json!({}) || *part == json!([]))
        {
            json::remove(&mut entry, &path.split('/').collect::<Vec<_>>());
        }
    }
    entry
}
