//! The one traversal that finds a pod's ConfigMaps and Secrets.
//!
//! Pull secrets and storage drivers' secrets are not among them: the kubelet reads those, not the
//! pod, so they are never copied and restart nothing.

use serde_json::Value;

use crate::model::{Kind, items, text};

#[derive(Clone, Debug, PartialEq)]
pub struct Reference {
    pub kind: Kind,
    pub name: String,
    /// None where the pod sees every key.
    pub keys: Option<Vec<String>>,
    pub optional: bool,
    /// Where the name stands, from the pod template's root.
    pub pointer: String,
}

pub fn find(template: &Value) -> Vec<Reference> {
    let mut found = Vec::new();
    let mut note = |kind: Kind, parent: &Value, at: &str, field: &str, name_field: &str| {
        let source = &parent[field];
        let Some(name) = source[name_field].as_str() else {
            return;
        };
        let mut keys: Vec<String> = items(&source["items"])
            .iter()
            .map(|item| text(&item["key"]).into())
            .collect();
        keys.extend(source["key"].as_str().map(String::from));
        found.push(Reference {
            kind,
            name: name.into(),
            keys: (!keys.is_empty()).then_some(keys),
            optional: source["optional"] == true,
            pointer: format!("{at}/{field}/{name_field}"),
        });
    };
    let spec = &template["spec"];
    for list in ["initContainers", "containers"] {
        for (c, container) in items(&spec[list]).iter().enumerate() {
            for (e, variable) in items(&container["env"]).iter().enumerate() {
                let at = format!("/spec/{list}/{c}/env/{e}/valueFrom");
                note(
                    Kind::CONFIG_MAP,
                    &variable["valueFrom"],
                    &at,
                    "configMapKeyRef",
                    "name",
                );
                note(
                    Kind::SECRET,
                    &variable["valueFrom"],
                    &at,
                    "secretKeyRef",
                    "name",
                );
            }
            for (e, source) in items(&container["envFrom"]).iter().enumerate() {
                let at = format!("/spec/{list}/{c}/envFrom/{e}");
                note(Kind::CONFIG_MAP, source, &at, "configMapRef", "name");
                note(Kind::SECRET, source, &at, "secretRef", "name");
            }
        }
    }
    for (v, volume) in items(&spec["volumes"]).iter().enumerate() {
        let at = format!("/spec/volumes/{v}");
        note(Kind::CONFIG_MAP, volume, &at, "configMap", "name");
        note(Kind::SECRET, volume, &at, "secret", "secretName");
        for (s, source) in items(&volume["projected"]["sources"]).iter().enumerate() {
            let at = format!("{at}/projected/sources/{s}");
            note(Kind::CONFIG_MAP, source, &at, "configMap", "name");
            note(Kind::SECRET, source, &at, "secret", "name");
        }
    }
    found
}
