//! Which of a pod's ConfigMaps and Secrets are copied into its stack, and with which keys.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::Mistake;
use super::references::{self, Reference};
use crate::manifest::annotations::recipe::Recipe;
use crate::manifest::stackset::{InlineConfigMap, StackSpec};
use crate::manifest::{ConfigData, Content, Document, Lookup, Snapshot};
use crate::model::{Fault, Kind, SetId, marks};

/// What Kubernetes allows for the values of one ConfigMap or Secret.
const COPY_LIMIT: usize = 1 << 20;

/// A stack's own copy of a ConfigMap or Secret: only the keys that its pods can see.
#[derive(Clone, Debug, PartialEq)]
pub struct Copy {
    pub kind: Kind,
    pub original: String,
    pub data: ConfigData,
}

#[derive(Default)]
pub struct Copies {
    /// What the hash sees: encrypted values count as they are committed.
    pub committed: Vec<Copy>,
    /// What the cluster gets. Empty if any of them could not be decrypted.
    pub plain: Vec<Copy>,
}

/// Every reference of a stack, with pointers from the stack's `spec`.
pub fn all_references(spec: &StackSpec, template: &Value) -> Vec<Reference> {
    let mut found = references::find(template);
    for reference in &mut found {
        reference.pointer.insert_str(0, "/podTemplate");
    }
    for (index, resource) in spec.configuration_resources.iter().enumerate() {
        let named = [
            (
                Kind::CONFIG_MAP,
                "configMap",
                resource.config_map.as_ref().map(|inline| &inline.name),
            ),
            (
                Kind::CONFIG_MAP,
                "configMapRef",
                resource.config_map_ref.as_ref().map(|named| &named.name),
            ),
            (
                Kind::SECRET,
                "secretRef",
                resource.secret_ref.as_ref().map(|named| &named.name),
            ),
        ];
        for (kind, field, name) in named {
            found.extend(name.filter(|name| !name.is_empty()).map(|name| Reference {
                kind,
                name: name.clone(),
                keys: None,
                optional: false,
                pointer: format!("/configurationResources/{index}/{field}/name"),
            }));
        }
    }
    found
}

/// `place` puts a mistake in the stack's `spec` into its file.
pub fn copies(
    set: &SetId,
    spec: &StackSpec,
    template: &Value,
    snapshot: &Snapshot,
    place: &dyn Fn(Mistake) -> Fault,
) -> Result<Copies, Vec<Fault>> {
    let mut by_object = BTreeMap::<(Kind, String), Vec<Reference>>::new();
    for reference in all_references(spec, template) {
        by_object
            .entry((reference.kind.clone(), reference.name.clone()))
            .or_default()
            .push(reference);
    }
    let mut faults = Vec::new();
    let inline = inline_config(spec, &mut |mistake| faults.push(place(mistake)));
    let mut copies = Copies::default();
    for ((kind, name), uses) in by_object {
        let key = set.beside(kind.clone(), &name);
        let written = inline
            .get(name.as_str())
            .filter(|_| kind == Kind::CONFIG_MAP);
        // A lost key must not change which stack an old commit means.
        let found = match snapshot.locked(&key) {
            Some((document, _)) => Lookup::Found(document),
            None => snapshot.lookup(&key),
        };
        let (data, plain, copied) = match (written, found) {
            (Some(data), _) => (data, Some(data), true),
            (None, Lookup::Absent) => continue,
            (None, Lookup::Broken(fault)) => {
                faults.push(fault.clone());
                continue;
            }
            (None, Lookup::Found(document)) => {
                let plain = match &document.content {
                    Content::Config(data) => Some(data),
                    _ => None,
                };
                let Some(data) = document.committed.as_ref().or(plain) else {
                    continue;
                };
                match is_copied(document, &uses) {
                    Ok(false) if is_filled_in_later(document) => continue,
                    Ok(true) if Recipe::of(document).is_some() => {
                        faults.push(document.fault(
                                "/metadata/name",
                                format!("StackSet {set} would copy this Secret, since `configurationResources` names it, but Git lacks its generated values"),
                                format!("keep it live with the annotation `{}: \"false\"`", marks::COPY),
                            ));
                        continue;
                    }
                    Ok(copied) => (data, plain, copied),
                    Err(fault) => {
                        faults.push(fault);
                        continue;
                    }
                }
            }
        };
        faults.extend(
            uses.iter()
                .flat_map(|reference| missing_keys(reference, data))
                .map(place),
        );
        if copied {
            let data = visible(data, &uses);
            let size: usize = data.0.values().map(|bytes| bytes.len()).sum();
            if let Some(first) = uses.first().filter(|_| size > COPY_LIMIT) {
                faults.push(place(Mistake::at(
                    &first.pointer,
                    format!("the copy of {kind} `{name}` would hold {size} bytes, and Kubernetes allows 1 MiB"),
                    format!("split it into several {kind}s, or name only the keys that the pod needs"),
                )));
            }
            let copy = |data| Copy {
                kind: kind.clone(),
                original: name.clone(),
                data,
            };
            copies.committed.push(copy(data));
            copies
                .plain
                .extend(plain.map(|plain| copy(visible(plain, &uses))));
        }
    }
    if copies.plain.len() < copies.committed.len() {
        copies.plain.clear();
    }
    faults.is_empty().then_some(copies).ok_or(faults)
}

fn is_copied(document: &Document, uses: &[Reference]) -> Result<bool, Fault> {
    match document.annotation(marks::COPY) {
        // Even its name is encrypted, so the offline commands take it for one that is not in Git.
        _ if document.is_encrypted && document.committed.is_none() => Ok(false),
        Some("false") => Ok(false),
        None if !document.generated.0.is_empty() => Ok(false),
        _ if !document.generated.0.is_empty() => Err(document.fault(
            "/metadata/annotations/stackpull.dev~1copy",
            format!(
                "{} `{}` has values that its chart generates, so no stack can have a copy of it",
                document.kind, document.name
            ),
            format!(
                "remove `{}`, or give those values in the chart's",
                marks::COPY
            ),
        )),
        Some("true") => Ok(true),
        Some(_) => Err(document.fault(
            "/metadata/annotations/stackpull.dev~1copy",
            format!("`{}` is neither \"true\" nor \"false\"", marks::COPY),
            "write one of the two, in quotes",
        )),
        None => Ok(document.kind == Kind::CONFIG_MAP
            || uses
                .iter()
                .any(|reference| reference.pointer.starts_with("/configurationResources"))),
    }
}

/// Kubernetes itself adds the keys of a service account's token.
fn is_filled_in_later(document: &Document) -> bool {
    document
        .annotations
        .contains_key("kubernetes.io/service-account.name")
}

fn missing_keys(reference: &Reference, data: &ConfigData) -> Vec<Mistake> {
    let required = reference
        .keys
        .iter()
        .flatten()
        .filter(|_| !reference.optional);
    required
        .filter(|key| !data.0.contains_key(*key))
        .map(|key| {
            Mistake::at(
                &reference.pointer,
                format!(
                    "the pod needs the key `{key}`, which {} `{}` lacks",
                    reference.kind, reference.name
                ),
                "add the key, correct its name, or mark the reference `optional: true`",
            )
        })
        .collect()
}

fn visible(data: &ConfigData, uses: &[Reference]) -> ConfigData {
    let seen = |key: &String| {
        uses.iter().any(|reference| {
            reference
                .keys
                .as_ref()
                .is_none_or(|keys| keys.contains(key))
        })
    };
    let mut visible = data.clone();
    if !data.0.keys().all(seen) {
        Arc::make_mut(&mut visible.0).retain(|key, _| seen(key));
    }
    visible
}

fn inline_config<'a>(
    spec: &'a StackSpec,
    report: &mut dyn FnMut(Mistake),
) -> BTreeMap<&'a str, ConfigData> {
    let mut found = BTreeMap::new();
    for (index, resource) in spec.configuration_resources.iter().enumerate() {
        let at = format!("/configurationResources/{index}");
        if resource.platform_credentials_set.is_some() {
            report(Mistake::at(
                format!("{at}/platformCredentialsSet"),
                "`platformCredentialsSet` needs Zalando's internal credentials service, which stackpull does not use",
                "remove it, and give the pod its credentials in a Secret",
            ));
        }
        if let Some(inline) = &resource.config_map {
            let data = decode(inline, &at, report);
            if found.insert(inline.name.as_str(), data).is_some()
                || !crate::model::is_dns_name(&inline.name)
            {
                report(Mistake::at(
                    format!("{at}/configMap/name"),
                    format!(
                        "`{}` is written twice, or is no valid name for a ConfigMap",
                        inline.name
                    ),
                    "give each inline ConfigMap a name of its own, in lower-case letters, digits, dashes and dots",
                ));
            }
        }
    }
    found
}

fn decode(inline: &InlineConfigMap, at: &str, report: &mut dyn FnMut(Mistake)) -> ConfigData {
    let mut data: BTreeMap<String, Arc<[u8]>> = inline
        .data
        .iter()
        .map(|(key, text)| (key.clone(), text.as_bytes().into()))
        .collect();
    for (key, text) in &inline.binary_data {
        match BASE64_STANDARD.decode(text.replace(['\r', '\n'], "")) {
            Ok(bytes) if !data.contains_key(key) => drop(data.insert(key.clone(), bytes.into())),
            _ => report(Mistake::at(
                format!("{at}/configMap/binaryData/{key}"),
                format!("`{key}` is not base64, or is in `data` too"),
                "write each key once, and encode the values of `binaryData` with base64",
            )),
        }
    }
    ConfigData(data.into())
}
