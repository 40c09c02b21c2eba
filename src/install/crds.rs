//! The StackSet and Stack CRDs.
//!
//! They describe and do not judge: files are checked before they reach the cluster, and objects
//! that stackset-controller wrote must survive when these CRDs replace its own. So nothing is
//! required, defaulted or pruned.

use serde_json::{Map, Value, json};

use crate::manifest::shape::{resolve, type_of};
use crate::manifest::stackset::StackSetSpec;
use crate::model::{json::set, members};

const KEEP_UNKNOWN: &str = "x-kubernetes-preserve-unknown-fields";

pub fn all() -> Vec<Value> {
    vec![stack_set(), stack()]
}

pub fn yaml() -> String {
    let documents = all()
        .into_iter()
        .map(|crd| format!("---\n{}", crate::yaml::to_yaml(&crd)));
    documents.collect()
}

fn stack_set() -> Value {
    let schema = schemars::schema_for!(StackSetSpec).to_value();
    crd(
        "StackSet",
        "A service whose every release is a stack that never changes. It mirrors a file in Git.",
        structural(&schema, &schema),
        open("The stacks, the traffic that they have now, and conditions."),
        &[
            ("Stacks", "integer", ".status.stacks"),
            ("Ready", "integer", ".status.readyStacks"),
            ("Traffic", "integer", ".status.stacksWithTraffic"),
        ],
        json!({"status": {}}),
    )
}

fn stack() -> Value {
    let mut spec = open("The release: its pod template, Service, autoscaler and config.");
    let mut status = open("The stack's pods, its share of traffic, and conditions.");
    set(&mut spec, &["properties", "replicas", "type"], "integer");
    set(&mut status, &["properties", "replicas", "type"], "integer");
    set(
        &mut status,
        &["properties", "labelSelector", "type"],
        "string",
    );
    crd(
        "Stack",
        "One release of a StackSet, with its own Deployment, Service and config.",
        spec,
        status,
        &[
            ("Desired", "integer", ".status.desiredReplicas"),
            ("Current", "integer", ".status.replicas"),
            ("Up-To-Date", "integer", ".status.updatedReplicas"),
            ("Ready", "integer", ".status.readyReplicas"),
            ("Traffic", "number", ".status.actualTrafficWeight"),
            ("No-Traffic-Since", "date", ".status.noTrafficSince"),
        ],
        json!({
            "status": {},
            "scale": {
                "specReplicasPath": ".spec.replicas",
                "statusReplicasPath": ".status.replicas",
                "labelSelectorPath": ".status.labelSelector",
            },
        }),
    )
}

fn crd(
    kind: &str,
    description: &str,
    spec: Value,
    status: Value,
    columns: &[(&str, &str, &str)],
    subresources: Value,
) -> Value {
    let singular = kind.to_lowercase();
    let columns: Vec<_> = columns
        .iter()
        .chain(&[("Age", "date", ".metadata.creationTimestamp")])
        .map(|(name, kind, path)| json!({"name": name, "type": kind, "jsonPath": path}))
        .collect();
    json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{singular}s.zalando.org")},
        "spec": {
            "group": "zalando.org",
            "scope": "Namespaced",
            "names": {
                "kind": kind,
                "listKind": format!("{kind}List"),
                "singular": singular,
                "plural": format!("{singular}s"),
                "categories": ["all"],
            },
            "versions": [{
                "name": "v1",
                "served": true,
                "storage": true,
                "additionalPrinterColumns": columns,
                "subresources": subresources,
                "schema": {"openAPIV3Schema": {
                    "type": "object",
                    "description": description,
                    "properties": {
                        "apiVersion": {"type": "string"},
                        "kind": {"type": "string"},
                        "metadata": {"type": "object"},
                        "spec": spec,
                        "status": status,
                    },
                }},
            }],
        },
    })
}

fn open(description: &str) -> Value {
    json!({"type": "object", "description": description, KEEP_UNKNOWN: true})
}

/// A JSON Schema as a structural one: inlined, and with types and descriptions only.
fn structural(field: &Value, root: &Value) -> Value {
    let (name, schema) = resolve(field, root);
    let theirs = name.strip_prefix("io.k8s.");
    let mut out = match (theirs, type_of(schema)) {
        // No type, since `x-kubernetes-int-or-string` would refuse the quantity 0.5.
        (_, "") => json!({KEEP_UNKNOWN: true}),
        (Some(_), "object") => json!({"type": "object", KEEP_UNKNOWN: true}),
        (_, "object") if schema["properties"].is_object() => {
            let properties: Map<_, _> = members(&schema["properties"])
                .map(|(key, field)| (key.clone(), structural(field, root)))
                .collect();
            json!({"type": "object", "properties": properties, KEEP_UNKNOWN: true})
        }
        (_, "object") => json!({
            "type": "object",
            "additionalProperties": structural(&schema["additionalProperties"], root),
        }),
        (_, "array") => json!({
            "type": "array",
            "items": structural(&schema["items"], root),
            "x-kubernetes-list-type": "atomic",
        }),
        (_, scalar) => json!({"type": scalar}),
    };
    let description = match (field.get("description"), theirs) {
        (Some(own), _) => Some(own.clone()),
        (None, Some(name)) => name
            .rsplit('.')
            .next()
            .map(|name| format!("A Kubernetes {name}.").into()),
        (None, None) => schema
            .get("description")
            .filter(|_| type_of(schema) == "object")
            .cloned(),
    };
    if let Some(description) = description {
        set(&mut out, &["description"], description);
    }
    out
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_file_in_deploy_is_current() {
        crate::generated::assert_current("deploy/crds.yaml", &yaml());
    }

    #[test]
    fn nothing_is_required_defaulted_or_pruned() {
        fn walk(schema: &Value) {
            for keyword in ["required", "default", "enum", "minimum", "format", "$ref"] {
                assert!(schema.get(keyword).is_none(), "{keyword} in {schema}");
            }
            if schema["type"] == "object" && schema.get("additionalProperties").is_none() {
                assert_eq!(schema[KEEP_UNKNOWN], true, "{schema}");
            }
            members(&schema["properties"]).for_each(|(_, field)| walk(field));
            schema.get("items").into_iter().for_each(walk);
        }
        for crd in all() {
            let top = &crd["spec"]["versions"][0]["schema"]["openAPIV3Schema"]["properties"];
            for part in ["spec", "status"] {
                assert_eq!(top[part]["type"], "object");
                walk(&top[part]);
            }
        }
    }
}
