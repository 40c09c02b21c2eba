//! The schema of the objects that we understand, in a form that is quick to check against.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::stackset::StackSetSpec;
use crate::model::{items, text};

/// A service whose every release is a stack that never changes.
#[derive(JsonSchema)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
#[expect(dead_code, reason = "only its schema is used")]
pub struct StackSet {
    #[schemars(extend("enum" = ["zalando.org/v1"]))]
    api_version: String,
    #[schemars(extend("enum" = ["StackSet"]))]
    kind: String,
    metadata: ObjectMeta,
    spec: StackSetSpec,
    /// Written by the agent, and ignored in a file.
    status: Option<Value>,
}

pub static STACK_SET: LazyLock<Shape> = LazyLock::new(|| object("StackSet"));
pub static CONFIG_MAP: LazyLock<Shape> = LazyLock::new(|| object("io.k8s.api.core.v1.ConfigMap"));
pub static SECRET: LazyLock<Shape> = LazyLock::new(|| object("io.k8s.api.core.v1.Secret"));
pub static METADATA: LazyLock<Shape> =
    LazyLock::new(|| object("io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta"));

/// Generated, because deriving it at each start would take megabytes. Tests keep it sound and current.
static OBJECTS: LazyLock<BTreeMap<String, Object>> =
    LazyLock::new(|| serde_json::from_str(include_str!("objects.json")).unwrap_or_default());

fn object(name: &str) -> Shape {
    Shape::Object(Named(name.into()))
}

#[derive(Serialize, Deserialize)]
pub enum Shape {
    Any,
    Text,
    Bool,
    Number,
    Integer { min: i64, max: i64 },
    IntegerOrText,
    Quantity,
    OneOf(Vec<String>),
    List(Box<Shape>),
    Map(Box<Shape>),
    Object(Named),
}

/// An object, by the name of its definition.
#[derive(Serialize, Deserialize)]
pub struct Named(String);

impl std::ops::Deref for Named {
    type Target = Object;

    fn deref(&self) -> &Object {
        static EMPTY: LazyLock<Object> = LazyLock::new(Object::default);
        OBJECTS.get(&self.0).unwrap_or(&EMPTY)
    }
}

#[derive(Default, Serialize, Deserialize)]
pub struct Object {
    pub fields: BTreeMap<String, Shape>,
    pub required: Vec<String>,
    /// The cluster may know fields of a pod that we do not.
    pub is_pod_template: bool,
}

/// Looks through `Option` and `$ref`. Returns the definition's name too, if it has one.
pub fn resolve<'a>(schema: &'a Value, root: &'a Value) -> (&'a str, &'a Value) {
    let schema = items(&schema["anyOf"]).first().unwrap_or(schema);
    match text(&schema["$ref"]).strip_prefix("#/$defs/") {
        Some(name) => (name, &root["$defs"][name]),
        None => ("", schema),
    }
}

/// The schema's type, other than null.
pub fn type_of(schema: &Value) -> &str {
    let types = items(&schema["type"]);
    text(
        types
            .iter()
            .find(|name| *name != "null")
            .unwrap_or(&schema["type"]),
    )
}

#[cfg(test)]
mod tests;
