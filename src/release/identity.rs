//! A stack's hash and the names made from it.
//!
//! This is a stored format: a change here renames every stack in every cluster, and so restarts
//! every pod. Nothing in it may depend on a library's idea of Kubernetes types.

use std::collections::BTreeMap;

use serde_json::{Map, Value, json};

use super::Copy;
use crate::model::{Digest, StackName, json};

const FORMAT: u32 = 1;
/// A stack's name is also a Service's name, and so a DNS label.
const STACK_NAME_LIMIT: usize = 63;
const COPY_NAME_LIMIT: usize = 253;

/// The pod template as it is hashed, and as it is applied once its references are rewritten.
pub fn normal_template(mut template: Value, set_labels: &BTreeMap<String, String>) -> Value {
    json::drop_nulls(&mut template);
    quantities_to_strings(&mut template);
    for (key, value) in set_labels {
        if template["metadata"]["labels"][key].is_null() {
            json::label(&mut template, key, value.as_str());
        }
    }
    // `labels:` with nothing under it, `labels: {}` and no `labels` at all are the same pod.
    for path in [
        &["metadata", "labels"][..],
        &["metadata", "annotations"],
        &["metadata"],
    ] {
        let found = path.iter().fold(&template, |place, key| &place[*key]);
        if found.as_object().is_some_and(Map::is_empty) {
            json::remove(&mut template, path);
        }
    }
    template
}

/// `cpu: 0.5` and `cpu: "0.5"` are the same pod.
fn quantities_to_strings(value: &mut Value) {
    fn quote(value: &mut Value) {
        if value.is_number() {
            *value = serde_json_canonicalizer::to_string(value)
                .unwrap_or_default()
                .into();
        }
    }
    match value {
        Value::Array(list) => list.iter_mut().for_each(quantities_to_strings),
        Value::Object(map) => {
            for (key, member) in map {
                match (key.as_str(), member) {
                    ("limits" | "requests" | "overhead", Value::Object(amounts)) => {
                        amounts.values_mut().for_each(quote)
                    }
                    ("sizeLimit" | "divisor", amount) => quote(amount),
                    (_, member) => quantities_to_strings(member),
                }
            }
        }
        _ => {}
    }
}

pub fn digest(
    set: &str,
    version: Option<&str>,
    template: &Value,
    ports: &[Value],
    copies: &[Copy],
) -> Digest {
    let config: BTreeMap<String, BTreeMap<&String, Digest>> = copies
        .iter()
        .map(|copy| {
            let keys = copy
                .data
                .0
                .iter()
                .map(|(key, bytes)| (key, Digest::of(bytes)));
            (format!("{}/{}", copy.kind, copy.original), keys.collect())
        })
        .collect();
    Digest::of_json(&json!({
        "format": FORMAT,
        "set": set,
        "version": version,
        "template": template,
        "ports": ports,
        "config": config,
    }))
}

pub fn stack_name(set: &str, version: Option<&str>, digest: &Digest) -> StackName {
    StackName::new(&hashed(
        &dashed(&versioned(set, version)),
        digest,
        STACK_NAME_LIMIT,
    ))
}

pub fn copy_name(original: &str, digest: &Digest) -> String {
    hashed(&dashed(original), digest, COPY_NAME_LIMIT)
}

/// A stack's name, cut to `limit` characters before its hash.
pub fn shortened(stack: &StackName, limit: usize) -> String {
    let (start, hash) = stack.as_str().rsplit_once('-').unwrap_or_default();
    format!("{}-{hash}", stem(start, limit))
}

/// The value of the `stack-version` label.
pub fn stack_version(version: Option<&str>, digest: &Digest) -> String {
    match version {
        Some(version) => hashed(version, digest, STACK_NAME_LIMIT),
        None => digest.short().into(),
    }
}

/// `<set>-<version>`, as `traffic` and preview hosts spell it.
pub fn versioned(set: &str, version: Option<&str>) -> String {
    version.map_or_else(|| set.into(), |version| format!("{set}-{version}"))
}

pub fn dashed(name: &str) -> String {
    name.replace('.', "-")
}

/// Whether `name` ends as a stack's full name does.
pub fn ends_in_hash(name: &str) -> bool {
    name.rsplit_once('-').is_some_and(|(_, hash)| {
        hash.len() == 8 && hash.bytes().all(|b| matches!(b, b'0'..=b'9' | b'a'..=b'f'))
    })
}

/// Whether `name` could be the full name of a stack of this set and version, whatever its hash.
pub fn could_name(name: &str, set: &str, version: Option<&str>) -> bool {
    let stem = stem(&dashed(&versioned(set, version)), STACK_NAME_LIMIT);
    ends_in_hash(name)
        && name
            .rsplit_once('-')
            .is_some_and(|(found, _)| found == stem)
}

fn hashed(name: &str, digest: &Digest, limit: usize) -> String {
    format!("{}-{}", stem(name, limit), digest.short())
}

fn stem(name: &str, limit: usize) -> String {
    let cut: String = name.chars().take(limit - "-12345678".len()).collect();
    cut.trim_end_matches(['-', '.']).into()
}
