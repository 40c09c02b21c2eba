//! Makes a `Document` of a node whose identity is known.

use std::sync::Arc;

use serde_json::Value;

use super::check::check;
use super::places::Places;
use super::recognise::Identity;
use super::report::Report;
use super::{
    Content, Document, annotations as secrets, config, hooks, metadata, placeholders, repeats, set,
    shape,
};
use crate::model::{Kind, Packed, json};

pub fn document(file: &Arc<str>, mut report: Report<'_>, identity: &Identity<'_>) -> Document {
    let root = report.root;
    let kind = Kind::new(identity.r#type.api_version, identity.r#type.kind);
    let mut body = root.to_value();
    json::set(&mut body, &["apiVersion"], identity.r#type.api_version);
    json::set(&mut body, &["kind"], identity.r#type.kind);
    if hooks::generated_name(root).is_some() {
        json::remove(&mut body, &["metadata", "generateName"]);
        json::set(&mut body, &["metadata", "name"], identity.name);
    }
    metadata::clean(&mut body);

    report.flaws(root, &mut String::new());
    metadata::check(&mut report, &kind, &body["metadata"]);
    let content = content(&mut report, &kind, &mut body);
    repeats::check(&mut report, &kind, &body);
    let content = match content {
        Some(content) if report.faults.is_empty() => content,
        _ => {
            if report.secret {
                // Its values may be anywhere now, beyond the reach of whatever masks `data`.
                body = serde_json::json!({
                    "apiVersion": body["apiVersion"],
                    "kind": body["kind"],
                    "metadata": { "name": identity.name, "namespace": identity.namespace },
                });
            }
            report.faults.sort();
            Content::Invalid(report.faults)
        }
    };
    report.doubts.sort();
    Document {
        file: file.clone(),
        kind,
        name: identity.name.into(),
        namespace: identity.namespace.map(Into::into),
        labels: metadata::texts(&body["metadata"]["labels"]),
        annotations: metadata::texts(&body["metadata"]["annotations"]),
        places: Places::new(&body, root),
        body: Packed::new(&body),
        content,
        doubts: report.doubts,
        built_by: None,
        name_before_build: None,
        is_encrypted: false,
        committed: None,
        chart: None,
        generated: Default::default(),
    }
}

fn content(report: &mut Report<'_>, kind: &Kind, body: &mut Value) -> Option<Content> {
    secrets::wave::check(report, kind, &body["metadata"]);
    if *kind == Kind::STACK_SET {
        return set::stack_set(report, body).map(|spec| Content::StackSet(spec.into()));
    }
    let data = if *kind == Kind::CONFIG_MAP {
        check(report, "", body, &shape::CONFIG_MAP);
        config::config_map(report, "", body)
    } else if *kind == Kind::SECRET {
        check(report, "", body, &shape::SECRET);
        let mut data = config::secret(report, body);
        let annotations = metadata::texts(&body["metadata"]["annotations"]);
        secrets::recipe::check(report, &annotations, &mut data);
        data
    } else {
        check(report, "/metadata", &body["metadata"], &shape::METADATA);
        placeholders::of_plain_object(report, kind, body);
        return Some(Content::Other);
    };
    json::drop_nulls(body);
    Some(Content::Config(data))
}
