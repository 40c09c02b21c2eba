//! Marks of a template that nothing has filled in, outside an object's own metadata.

use serde_json::Value;

use super::metadata::placeholder;
use super::pods;
use super::report::Report;
use crate::model::{Kind, items, members, text};
use crate::yaml::escape;

/// Of Kubernetes' own kinds. A custom resource may be a template itself.
pub fn of_plain_object(report: &mut Report<'_>, kind: &Kind, body: &Value) {
    // A message would quote what was encrypted.
    if report.secret {
        return;
    }
    for template in pods::templates(kind, body) {
        below(report, &format!("{template}/spec"), body);
        let labels = format!("{template}/metadata/labels");
        for (key, value) in body.pointer(&labels).into_iter().flat_map(members) {
            placeholder(report, &format!("{labels}/{}", escape(key)), text(value));
        }
    }
    if *kind == Kind::INGRESS {
        below(report, "/spec", body);
        for (index, rule) in items(&body["spec"]["rules"]).iter().enumerate() {
            placeholder(
                report,
                &format!("/spec/rules/{index}/host"),
                text(&rule["host"]),
            );
        }
    } else if [Kind::HTTP_ROUTE, Kind::GRPC_ROUTE].contains(kind) {
        below(report, "/spec", body);
    }
}

pub fn below(report: &mut Report<'_>, pointer: &str, body: &Value) {
    if let Some(value) = body.pointer(pointer) {
        walk(report, &mut pointer.into(), "spec", value);
    }
}

/// Looks only at fields that name something. Config text, commands, annotations and the values of
/// variables may hold `{{x}}` or `$(X)` for the application.
fn walk(report: &mut Report<'_>, pointer: &mut String, field: &str, value: &Value) {
    const NAMES: [&str; 11] = [
        "name",
        "version",
        "hosts",
        "hostnames",
        "image",
        "stackName",
        "commit",
        "secretName",
        "serviceAccountName",
        "claimName",
        "backendPort",
    ];
    // Maps whose keys are the user's own, and lists whose names are not those of objects.
    const FREE: [&str; 12] = [
        "data",
        "binaryData",
        "annotations",
        "labels",
        "tags",
        "volumeAttributes",
        "options",
        "matches",
        "filters",
        "httpHeaders",
        "endpoint",
        "nodeSelector",
    ];
    let length = pointer.len();
    match value {
        _ if FREE.contains(&field) => {}
        Value::String(text) if NAMES.contains(&field) => {
            let is_variable = pointer.rsplit('/').nth(2) == Some("env");
            let is_preview = field == "hosts" && pointer.matches("/spec/").count() > 1;
            if is_preview {
                placeholder(report, pointer, &text.replace("$(STACK_NAME)", "stack"));
            } else if !is_variable {
                placeholder(report, pointer, text);
            }
        }
        Value::Array(list) => {
            for (index, item) in list.iter().enumerate() {
                pointer.push_str(&format!("/{index}"));
                walk(report, pointer, field, item);
                pointer.truncate(length);
            }
        }
        _ => {
            for (key, member) in members(value) {
                pointer.extend(["/", &escape(key)]);
                walk(report, pointer, key, member);
                pointer.truncate(length);
            }
        }
    }
}
