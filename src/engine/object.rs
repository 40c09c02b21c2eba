//! An object from the API server, cut down to what is worth keeping.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::model::{Kind, ObjectKey, Packed, SetId, json, marks, text};
use crate::plan::base::pods;

#[derive(Clone, Debug)]
pub struct Object {
    pub key: ObjectKey,
    pub uid: Arc<str>,
    /// Zero from a server whose versions are not numbers.
    pub version: u64,
    /// The StackSet that its labels name.
    pub set: Option<SetId>,
    /// Git defines it by itself.
    pub is_manifest: bool,
    /// None for a stack's pod that is doing well.
    pub content: Option<Packed>,
}

/// An object before its kind is known, which the items of a list do not say.
#[derive(Clone, Debug)]
pub struct Item {
    namespace: Arc<str>,
    name: Arc<str>,
    uid: Arc<str>,
    version: u64,
    set: Option<Arc<str>>,
    is_manifest: bool,
    content: Packed,
}

impl Object {
    pub fn new(kind: &Kind, value: Value) -> Self {
        Item::new(value).of_kind(kind)
    }
}

impl Item {
    pub fn new(mut value: Value) -> Self {
        // On a Secret, this holds the values.
        json::remove(
            &mut value,
            &[
                "metadata",
                "annotations",
                "kubectl.kubernetes.io/last-applied-configuration",
            ],
        );
        if let Some(entries) = value
            .pointer_mut("/metadata/managedFields")
            .and_then(Value::as_array_mut)
        {
            // We never read who owns which field of a status, and that is a third of a Deployment.
            for entry in entries
                .iter_mut()
                .filter(|entry| entry["subresource"] == "status" && entry["operation"] == "Update")
            {
                entry["fieldsV1"] = json!({"f:status": {}});
            }
        }
        let metadata = &value["metadata"];
        Self {
            namespace: text(&metadata["namespace"]).into(),
            name: text(&metadata["name"]).into(),
            uid: text(&metadata["uid"]).into(),
            version: text(&metadata["resourceVersion"]).parse().unwrap_or(0),
            set: metadata["labels"][marks::SET].as_str().map(Arc::from),
            is_manifest: !metadata["labels"][marks::MANIFEST].is_null(),
            content: Packed::new(&value),
        }
    }

    pub fn of_kind(self, kind: &Kind) -> Object {
        let Self {
            namespace,
            name,
            uid,
            version,
            set,
            is_manifest,
            content,
        } = self;
        let set = if *kind == Kind::STACK_SET {
            Some(name.clone())
        } else {
            set
        };
        let content = if *kind == Kind::POD && !is_manifest {
            let pod = content.unpack();
            let labels = &pod["metadata"]["labels"];
            pods::of_pod(&pod).map(|_| {
                Packed::new(&json!({"metadata": {"labels": labels}, "status": pod["status"]}))
            })
        } else {
            Some(content)
        };
        Object {
            set: set.filter(|_| !is_manifest).map(|name| SetId {
                namespace: namespace.clone(),
                name,
            }),
            key: ObjectKey {
                kind: kind.clone(),
                namespace,
                name,
            },
            uid,
            version,
            is_manifest,
            content,
        }
    }
}
