//! An object's name, labels and annotations, and what a dump from a cluster adds to them.

use std::collections::BTreeMap;

use serde_json::Value;

use super::report::{FILL_IT_IN, Report, has_placeholder};
use crate::model::{Kind, json, marks, members, shown};
use crate::yaml::escape;

const SERVER_FIELDS: [&str; 8] = [
    "uid",
    "resourceVersion",
    "generation",
    "creationTimestamp",
    "deletionTimestamp",
    "deletionGracePeriodSeconds",
    "selfLink",
    "managedFields",
];
const SERVER_ANNOTATIONS: [&str; 2] = [
    "kubectl.kubernetes.io/last-applied-configuration",
    "deployment.kubernetes.io/revision",
];
const MAX_ANNOTATION_BYTES: usize = 256 << 10;

/// Takes out what the API server wrote, and the nulls of `metadata`.
pub fn clean(body: &mut Value) {
    json::remove(body, &["status"]);
    let Some(metadata) = body.get_mut("metadata") else {
        return;
    };
    // A dump's owners are named by another cluster's uids: the garbage collector would find them
    // gone, and delete the object.
    if metadata.get("uid").is_some_and(Value::is_string) {
        json::remove(metadata, &["ownerReferences"]);
    }
    for field in SERVER_FIELDS {
        json::remove(metadata, &[field]);
    }
    for annotation in SERVER_ANNOTATIONS {
        json::remove(metadata, &["annotations", annotation]);
    }
    for map in ["labels", "annotations"] {
        nulls_to_text(metadata.get_mut(map));
    }
    if let Some(fields) = metadata.as_object_mut() {
        fields.retain(|key, field| {
            let empty = field.as_object().is_some_and(|map| map.is_empty());
            !(field.is_null() || empty || (key == "namespace" && *field == ""))
        });
    }
}

/// In a map of strings, Kubernetes reads `key:` as an empty string.
pub fn nulls_to_text(map: Option<&mut Value>) {
    let members = map.and_then(Value::as_object_mut).into_iter().flatten();
    for (_, value) in members.filter(|(_, value)| value.is_null()) {
        *value = "".into();
    }
}

pub fn texts(map: &Value) -> BTreeMap<String, String> {
    members(map)
        .filter_map(|(key, value)| Some((key.clone(), value.as_str()?.to_owned())))
        .collect()
}

pub fn check(report: &mut Report<'_>, kind: &Kind, metadata: &Value) {
    const LABEL: &str =
        "use at most 63 lower-case letters, digits and dashes, with no dash at either end";
    const SUBDOMAIN: &str = "use at most 253 lower-case letters, digits, dashes and dots, with a letter or digit at each end";
    let name = json::text(&metadata["name"]);
    // Other kinds have rules of their own: a ClusterRole may be called `system:Reader`.
    let (valid, rule) = if [Kind::NAMESPACE, Kind::SERVICE].contains(kind) {
        (is_dns_label(name), LABEL)
    } else if [
        Kind::CONFIG_MAP,
        Kind::SECRET,
        Kind::DEPLOYMENT,
        Kind::STACK_SET,
    ]
    .contains(kind)
    {
        (is_subdomain(name), SUBDOMAIN)
    } else {
        (
            !matches!(name, "." | "..")
                && !name.contains(['/', '%'])
                && !name.contains(char::is_control),
            "leave out / and %",
        )
    };
    check_name(report, "/metadata/name", name, valid, rule);
    if let Some(namespace) = metadata["namespace"].as_str() {
        check_name(
            report,
            "/metadata/namespace",
            namespace,
            is_dns_label(namespace),
            LABEL,
        );
    }
    check_maps(report, "/metadata", metadata);
    check_ignored(report, kind, metadata);
    let follow = metadata["annotations"][marks::FOLLOW].as_str();
    if follow.is_some_and(|it| it != "true" && it != "false") {
        report.add(
            "/metadata/annotations/stackpull.dev~1follow",
            format!(
                "the annotation `{}` is neither \"true\" nor \"false\"",
                marks::FOLLOW
            ),
            "write one of the two, in quotes",
        );
    }
}

pub fn pointers(list: &str) -> impl Iterator<Item = &str> {
    let all = list.split([',', '\n']).map(str::trim);
    all.filter(|it| !it.is_empty())
}

fn check_ignored(report: &mut Report<'_>, kind: &Kind, metadata: &Value) {
    // Without these, the agent would not know the object for its own.
    let is_needed = |pointer: &str| {
        let whole = [
            "/",
            "/apiVersion",
            "/kind",
            "/metadata",
            "/metadata/labels",
            "/metadata/annotations",
        ];
        whole.contains(&pointer) || pointer.contains("/stackpull.dev~1")
    };
    for pointer in pointers(json::text(&metadata["annotations"][marks::IGNORE])) {
        let (problem, remedy) = match pointer {
            _ if *kind == Kind::STACK_SET => (
                "is of a StackSet, which Git alone decides",
                "remove the annotation",
            ),
            _ if !pointer.starts_with('/') => (
                "is no JSON pointer",
                "write fields such as /spec/replicas, with commas between them",
            ),
            _ if pointer.split('/').any(|step| step == "*") => (
                "has a wildcard",
                "name each item by its number, as in /webhooks/0/clientConfig",
            ),
            _ if is_needed(pointer) => (
                "holds the agent's own marks",
                "name single labels or annotations, with ~1 for a slash",
            ),
            _ => continue,
        };
        let message = format!("the ignored field {} {problem}", shown(pointer));
        report.add(
            "/metadata/annotations/stackpull.dev~1ignore",
            message,
            remedy,
        );
    }
}

fn check_name(report: &mut Report<'_>, pointer: &str, name: &str, valid: bool, rule: &str) {
    if !placeholder(report, pointer, name) && !valid {
        let what = pointer.rsplit('/').next().unwrap_or_default();
        report.add(
            pointer,
            format!("{} is not a valid {what}", shown(name)),
            rule,
        );
    }
}

/// Reports a placeholder in `text`, if there is one.
pub fn placeholder(report: &mut Report<'_>, pointer: &str, text: &str) -> bool {
    let found = has_placeholder(text);
    if found {
        let message = format!(
            "{} holds an unfilled placeholder: {}",
            report.name(pointer),
            shown(text)
        );
        report.add_once(pointer, message, FILL_IT_IN);
    }
    found
}

/// The labels and annotations of the `metadata` at `pointer`.
pub fn check_maps(report: &mut Report<'_>, pointer: &str, metadata: &Value) {
    const RULE: &str = "at most 63 letters, digits, dashes, dots and underscores, with a letter or digit at each end";
    let secret = report.secret;
    let show = |text: &str| if secret { "this".into() } else { shown(text) };
    for (map, what) in [("labels", "label"), ("annotations", "annotation")] {
        let parent = format!("{pointer}/{map}");
        for (key, value) in members(&metadata[map]) {
            let valid = match map {
                "labels" => is_qualified(key),
                _ => is_qualified(&key.to_ascii_lowercase()),
            };
            if !valid {
                report.add_at(
                    report.key_place(&parent, key),
                    format!("{} is not a valid {what} key", show(key)),
                    format!("after an optional prefix such as example.org/, use {RULE}"),
                );
            }
            let text = json::text(value);
            if map == "labels" && !text.is_empty() && !is_label_value(text) {
                let pointer = format!("{parent}/{}", escape(key));
                if secret || !placeholder(report, &pointer, text) {
                    report.add(
                        &pointer,
                        format!("{} is not a valid label value", show(text)),
                        format!("use {RULE}, or make it an annotation"),
                    );
                }
            }
        }
    }
    let sizes =
        members(&metadata["annotations"]).map(|(key, value)| key.len() + json::text(value).len());
    if sizes.sum::<usize>() > MAX_ANNOTATION_BYTES {
        report.add(
            &format!("{pointer}/annotations"),
            "the annotations are over Kubernetes' limit of 256 KiB",
            "move the text to a ConfigMap",
        );
    }
}

fn is_word(text: &str, end: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(end)
        && text.ends_with(end)
        && text.chars().all(|c| end(c) || inner.contains(c))
}

fn is_lower(c: char) -> bool {
    c.is_ascii_lowercase() || c.is_ascii_digit()
}

pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_word(text, is_lower, "-")
}

pub fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, is_lower, "-"))
}

fn is_label_value(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_qualified(key: &str) -> bool {
    match key.split_once('/') {
        Some((prefix, name)) => is_subdomain(prefix) && is_label_value(name),
        None => is_label_value(key),
    }
}
