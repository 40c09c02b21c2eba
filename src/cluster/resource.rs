//! Where the API server keeps each kind.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use super::api::escape;
use super::{Api, Failure};
use crate::model::{Kind, ObjectKey, items, text};

#[derive(Clone, Debug)]
pub struct Resource {
    pub kind: Kind,
    pub version: String,
    pub plural: String,
    pub is_namespaced: bool,
    /// ConfigMaps and Secrets have no status, and `managedFields` shows their drift.
    pub is_metadata_only: bool,
}

/// The kinds that the planner names, which need no discovery.
const KNOWN: [(Kind, &str, &str); 20] = [
    (Kind::STORAGE_CLASS, "v1", "storageclasses"),
    (Kind::STACK_SET, "v1", "stacksets"),
    (Kind::STACK, "v1", "stacks"),
    (Kind::DEPLOYMENT, "v1", "deployments"),
    (Kind::STATEFUL_SET, "v1", "statefulsets"),
    (Kind::DAEMON_SET, "v1", "daemonsets"),
    (Kind::SERVICE, "v1", "services"),
    (Kind::AUTOSCALER, "v2", "horizontalpodautoscalers"),
    (Kind::POD, "v1", "pods"),
    (Kind::CONFIG_MAP, "v1", "configmaps"),
    (Kind::SECRET, "v1", "secrets"),
    (Kind::INGRESS, "v1", "ingresses"),
    (Kind::HTTP_ROUTE, "v1", "httproutes"),
    (Kind::GRPC_ROUTE, "v1", "grpcroutes"),
    (Kind::ENDPOINT_SLICE, "v1", "endpointslices"),
    (Kind::ROUTE_GROUP, "v1", "routegroups"),
    (Kind::REPLICA_SET, "v1", "replicasets"),
    (Kind::JOB, "v1", "jobs"),
    (Kind::LEASE, "v1", "leases"),
    (Kind::EVENT, "v1", "events"),
];

impl Resource {
    pub fn namespaced(kind: Kind, version: &str, plural: &str) -> Self {
        let is_metadata_only = kind == Kind::CONFIG_MAP || kind == Kind::SECRET;
        Self {
            kind,
            version: version.into(),
            plural: plural.into(),
            is_namespaced: true,
            is_metadata_only,
        }
    }

    pub fn known(kind: &Kind) -> Option<Self> {
        let (kind, version, plural) = KNOWN.into_iter().find(|(known, ..)| known == kind)?;
        let is_namespaced = kind != Kind::STORAGE_CLASS;
        Some(Self {
            is_namespaced,
            ..Self::namespaced(kind, version, plural)
        })
    }

    /// Tries the group's versions, the preferred one first. None if the cluster lacks the kind.
    pub async fn discover(api: &Api, kind: &Kind) -> Result<Option<Self>, Failure> {
        let read = async |path: String| match api.read(&path).await {
            Err(failure) if failure.code == 404 => Ok(serde_json::Value::Null),
            other => other,
        };
        let versions: Vec<String> = match &*kind.group {
            "" => vec!["v1".into()],
            group => {
                let group = read(format!("/apis/{}", escape(group))).await?;
                let versions = items(&group["versions"]).iter();
                versions.map(|it| text(&it["version"]).into()).collect()
            }
        };
        for version in versions {
            let mut resource = Self::namespaced(kind.clone(), &version, "");
            let served = read(resource.root()).await?;
            let mut whole = items(&served["resources"])
                .iter()
                .filter(|entry| !text(&entry["name"]).contains('/'));
            if let Some(entry) = whole.find(|entry| entry["kind"] == *kind.name) {
                resource.plural = text(&entry["name"]).into();
                resource.is_namespaced = entry["namespaced"] == true;
                return Ok(Some(resource));
            }
        }
        Ok(None)
    }

    pub fn whole(self) -> Self {
        Self {
            is_metadata_only: false,
            ..self
        }
    }

    /// An object is applied in the version that it is written in.
    pub fn in_version(&self, api_version: &str) -> Self {
        Self {
            version: api_version.rsplit('/').next().unwrap_or_default().into(),
            ..self.clone()
        }
    }

    fn root(&self) -> String {
        match &*self.kind.group {
            "" => format!("/api/{}", escape(&self.version)),
            group => format!("/apis/{}/{}", escape(group), escape(&self.version)),
        }
    }

    pub fn collection(&self, namespace: &str) -> String {
        match namespace {
            "" => format!("{}/{}", self.root(), self.plural),
            _ => format!(
                "{}/namespaces/{}/{}",
                self.root(),
                escape(namespace),
                self.plural
            ),
        }
    }

    pub fn path(&self, key: &ObjectKey) -> String {
        format!("{}/{}", self.collection(&key.namespace), escape(&key.name))
    }
}

/// The known kinds, and those that the watches have discovered so far.
#[derive(Clone, Default)]
pub struct Resources(Arc<Mutex<BTreeMap<Kind, Resource>>>);

impl Resources {
    pub fn get(&self, kind: &Kind) -> Option<Resource> {
        Resource::known(kind).or_else(|| self.0.lock().ok()?.get(kind).cloned())
    }

    pub fn add(&self, resource: Resource) {
        if let Ok(mut all) = self.0.lock() {
            all.insert(resource.kind.clone(), resource);
        }
    }
}
