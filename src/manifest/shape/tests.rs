//! Makes `objects.json` from the schemas of our types.

use k8s_openapi::api::core::v1::{ConfigMap, Secret};
use serde_json::json;

use super::*;
use crate::model::members;

fn shape(schema: &Value, root: &Value) -> Shape {
    let (name, schema) = resolve(schema, root);
    if name.ends_with(".Quantity") {
        return Shape::Quantity;
    }
    if name.ends_with(".IntOrString") {
        return Shape::IntegerOrText;
    }
    if let Some(names) = schema["enum"].as_array() {
        return Shape::OneOf(
            names
                .iter()
                .filter_map(Value::as_str)
                .map(Into::into)
                .collect(),
        );
    }
    match type_of(schema) {
        "string" => Shape::Text,
        "boolean" => Shape::Bool,
        "number" => Shape::Number,
        "integer" => {
            // Kubernetes has no unsigned numbers: our u32 ends up in its int32.
            let (min, max) = match text(&schema["format"]) {
                "int32" | "uint32" => (i32::MIN.into(), i32::MAX.into()),
                _ => (i64::MIN, i64::MAX),
            };
            Shape::Integer {
                min: schema["minimum"].as_i64().unwrap_or(min),
                max: schema["maximum"].as_i64().unwrap_or(max),
            }
        }
        "array" => Shape::List(shape(&schema["items"], root).into()),
        "object" if schema["properties"].is_object() => {
            assert_ne!(name, "", "an object needs a definition: {schema}");
            Shape::Object(Named(name.into()))
        }
        "object" => Shape::Map(shape(&schema["additionalProperties"], root).into()),
        _ => Shape::Any,
    }
}

#[test]
fn the_generated_shapes_are_current() {
    let root = schemars::schema_for!((StackSet, ConfigMap, Secret)).to_value();
    let objects = members(&root["$defs"]).filter(|(_, schema)| schema["properties"].is_object());
    let lines = objects.map(|(name, schema)| {
        let fields = members(&schema["properties"]);
        let object = Object {
            fields: fields
                .map(|(key, field)| (key.clone(), shape(field, &root)))
                .collect(),
            required: items(&schema["required"])
                .iter()
                .map(|key| text(key).into())
                .collect(),
            is_pod_template: name.ends_with(".PodTemplateSpec"),
        };
        format!("{}:{}", json!(name), json!(object))
    });
    let wanted = format!("{{\n{}\n}}\n", Vec::from_iter(lines).join(",\n"));
    crate::generated::assert_current("src/manifest/shape/objects.json", &wanted);
}

#[test]
fn every_object_that_a_shape_names_is_defined() {
    fn walk(shape: &Shape) {
        match shape {
            Shape::List(inner) | Shape::Map(inner) => walk(inner),
            Shape::Object(Named(name)) => OBJECTS[name].fields.values().for_each(walk),
            _ => {}
        }
    }
    for root in [&STACK_SET, &CONFIG_MAP, &SECRET, &METADATA] {
        walk(root);
    }
}
