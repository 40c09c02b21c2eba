//! An object from the API server, cut down to what is worth keeping.

use std::sync::Arc;

use serde_json::{Value, json};

use crate::model::{Kind, ObjectKey, Packed, SetId, json, marks, text};
use crate::plan::base::pods;
use crate::release::companions::SERVICE_MONITOR;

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
    /// For a Service or a monitor of Git's: the set that it follows.
    pub follows: Option<SetId>,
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
    follows: Option<Arc<str>>,
    is_manifest: bool,
    content: Packed,
}

/// The kinds whose content a planner or a command reads. ConfigMaps and Secrets come as metadata.
const WHOLE: [Kind; 17] = [
    Kind::STACK_SET,
    Kind::STACK,
    Kind::DEPLOYMENT,
    Kind::STATEFUL_SET,
    Kind::DAEMON_SET,
    Kind::REPLICA_SET,
    Kind::JOB,
    Kind::POD,
    Kind::SERVICE,
    Kind::AUTOSCALER,
    Kind::INGRESS,
    Kind::HTTP_ROUTE,
    Kind::GRPC_ROUTE,
    Kind::ROUTE_GROUP,
    Kind::CONFIG_MAP,
    Kind::SECRET,
    Kind::LEASE,
];

/// Of any other kind, only what tells its health and what its pods need. A CRD can have a megabyte.
fn cut_down(mut object: Value) -> Value {
    let mut kept = json!({"metadata": json::remove(&mut object, &["metadata"])});
    let of_spec = [
        "parentRefs",
        "storageClassName",
        "jobTemplate",
        "finalizers",
        "maxReplicaCount",
    ]
    .map(|field| ["spec", field]);
    let of_status =
        ["observedGeneration", "conditions", "phase", "parents"].map(|field| ["status", field]);
    if object["status"].is_object() {
        kept["status"] = json!({});
    }
    for path in of_spec.iter().chain(&of_status) {
        if let Some(value) = json::remove(&mut object, path) {
            json::set(&mut kept, path, value);
        }
    }
    kept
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
            follows: metadata["labels"][marks::FOLLOWS].as_str().map(Arc::from),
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
            follows,
            is_manifest,
            content,
        } = self;
        let set = if *kind == Kind::STACK_SET {
            Some(name.clone())
        } else {
            set
        };
        let content = match kind {
            _ if *kind == Kind::POD && !is_manifest => {
                pods::gist(&content.unpack()).map(|it| Packed::new(&it))
            }
            _ if WHOLE.contains(kind) => Some(content),
            _ => Some(Packed::new(&cut_down(content.unpack()))),
        };
        let id = |name| SetId {
            namespace: namespace.clone(),
            name,
        };
        Object {
            set: set.filter(|_| !is_manifest).map(id),
            follows: follows
                .filter(|_| is_manifest && [Kind::SERVICE, SERVICE_MONITOR].contains(kind))
                .map(id),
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
