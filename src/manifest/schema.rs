//! The JSON Schema of a StackSet, for editors. It accepts what the reader accepts.

use serde_json::{Value, json};

use super::shape::{StackSet, type_of};
use crate::model::{items, json, json::set};

pub fn editor_schema() -> Value {
    // Draft 7 is the newest that most editors know in full.
    let generator = schemars::generate::SchemaSettings::draft07().into_generator();
    let mut schema = generator.into_root_schema_for::<StackSet>().to_value();
    for (name, definition) in maps_mut(&mut schema, "definitions") {
        if json::remove(definition, &["x-kubernetes-int-or-string"]).is_some() {
            let number = if name.ends_with(".Quantity") {
                "number"
            } else {
                "integer"
            };
            set(definition, &["type"], json!([number, "string"]));
        }
        if name.starts_with("io.k8s.") && definition.get("properties").is_some() {
            set(definition, &["additionalProperties"], false);
        }
        allow_nulls(definition);
    }
    let mut types = items(&schema["definitions"]["MetricType"]["enum"]).to_vec();
    types.extend(["cpu", "memory", "PodJson"].map(Value::from));
    let metric_type = json!({"type": "string", "enum": types});
    set(&mut schema, &["definitions", "MetricType"], metric_type);
    schema
}

fn maps_mut<'a>(
    schema: &'a mut Value,
    key: &str,
) -> impl Iterator<Item = (&'a String, &'a mut Value)> + use<'a> {
    schema
        .get_mut(key)
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
}

/// `labels:` with nothing below it, and a dump's `creationTimestamp: null`, are fine.
fn allow_nulls(object: &mut Value) {
    let required = object["required"].clone();
    for (name, field) in maps_mut(object, "properties") {
        if items(&required).iter().any(|key| key == name) {
            continue;
        }
        let own_type = type_of(field).to_owned();
        if !own_type.is_empty() {
            set(field, &["type"], json!([own_type, "null"]));
        } else if let Some(reference) = json::remove(field, &["allOf"]) {
            set(field, &["anyOf"], json!([reference[0], {"type": "null"}]));
        } else if let Some(reference) = json::remove(field, &["$ref"]) {
            set(
                field,
                &["anyOf"],
                json!([{"$ref": reference}, {"type": "null"}]),
            );
        }
    }
}
