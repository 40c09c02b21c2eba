//! Kinds of objects.

use std::borrow::Cow;
use std::cmp::Ordering;
use std::sync::Arc;
use std::{fmt, hash, ops};

/// A kind of object, whatever its API version. Only a pointer, because every key has one.
#[derive(Clone)]
pub enum Kind {
    Known(&'static GroupKind),
    Other(Arc<GroupKind>),
}

#[derive(Debug, Hash)]
pub struct GroupKind {
    /// Empty for the core group.
    pub group: Cow<'static, str>,
    pub name: Cow<'static, str>,
}

/// A constant `Kind`, from its group and name.
macro_rules! known_kind {
    ($group:expr, $name:expr $(,)?) => {
        $crate::model::Kind::Known(
            const {
                &$crate::model::GroupKind {
                    group: std::borrow::Cow::Borrowed($group),
                    name: std::borrow::Cow::Borrowed($name),
                }
            },
        )
    };
}
pub(crate) use known_kind;

impl Kind {
    pub const CONFIG_MAP: Self = known_kind!("", "ConfigMap");
    pub const SECRET: Self = known_kind!("", "Secret");
    pub const NAMESPACE: Self = known_kind!("", "Namespace");
    pub const SERVICE: Self = known_kind!("", "Service");
    pub const POD: Self = known_kind!("", "Pod");
    pub const DEPLOYMENT: Self = known_kind!("apps", "Deployment");
    pub const STATEFUL_SET: Self = known_kind!("apps", "StatefulSet");
    pub const DAEMON_SET: Self = known_kind!("apps", "DaemonSet");
    pub const REPLICA_SET: Self = known_kind!("apps", "ReplicaSet");
    pub const STORAGE_CLASS: Self = known_kind!("storage.k8s.io", "StorageClass");
    pub const CRON_JOB: Self = known_kind!("batch", "CronJob");
    pub const CLAIM: Self = known_kind!("", "PersistentVolumeClaim");
    pub const VOLUME: Self = known_kind!("", "PersistentVolume");
    pub const JOB: Self = known_kind!("batch", "Job");
    pub const AUTOSCALER: Self = known_kind!("autoscaling", "HorizontalPodAutoscaler");
    pub const INGRESS: Self = known_kind!("networking.k8s.io", "Ingress");
    pub const HTTP_ROUTE: Self = known_kind!("gateway.networking.k8s.io", "HTTPRoute");
    pub const GRPC_ROUTE: Self = known_kind!("gateway.networking.k8s.io", "GRPCRoute");
    pub const ENDPOINT_SLICE: Self = known_kind!("discovery.k8s.io", "EndpointSlice");
    pub const BUDGET: Self = known_kind!("policy", "PodDisruptionBudget");
    pub const ROUTE_GROUP: Self = known_kind!("zalando.org", "RouteGroup");
    pub const STACK_SET: Self = known_kind!("zalando.org", "StackSet");
    pub const STACK: Self = known_kind!("zalando.org", "Stack");
    pub const LEASE: Self = known_kind!("coordination.k8s.io", "Lease");
    pub const EVENT: Self = known_kind!("events.k8s.io", "Event");
    pub const CRD: Self = known_kind!("apiextensions.k8s.io", "CustomResourceDefinition");

    /// From an object's `apiVersion` and `kind`.
    pub fn new(api_version: &str, name: &str) -> Self {
        let group = api_version.split_once('/').map_or("", |(group, _)| group);
        Self::of_group(group, name)
    }

    pub fn of_group(group: &str, name: &str) -> Self {
        // Nearly every document of a repository has one of these.
        let mut common = [Self::STACK_SET, Self::CONFIG_MAP, Self::SECRET].into_iter();
        common
            .find(|it| it.name == name && it.group == group)
            .unwrap_or_else(|| {
                Self::Other(Arc::new(GroupKind {
                    group: group.to_owned().into(),
                    name: name.to_owned().into(),
                }))
            })
    }

    /// Of the kinds that stackpull makes objects of.
    pub fn api_version(&self) -> String {
        let version = if *self == Self::AUTOSCALER { 2 } else { 1 };
        format!("{}/v{version}", self.group)
            .trim_start_matches('/')
            .into()
    }

    /// Kubernetes reserves these groups for itself.
    pub fn is_built_in(&self) -> bool {
        !self.group.contains('.') || self.group.ends_with(".k8s.io")
    }
}

impl ops::Deref for Kind {
    type Target = GroupKind;

    fn deref(&self) -> &GroupKind {
        match self {
            Self::Known(it) => it,
            Self::Other(it) => it,
        }
    }
}

/// As a derived one would be, but an empty group is not passed to `memcmp`. Its pointer leads to no
/// memory, which makes glibc's masked read of no bytes many times as slow as a real comparison.
impl Ord for Kind {
    fn cmp(&self, other: &Self) -> Ordering {
        let groups = match self.group.is_empty() || other.group.is_empty() {
            true => self.group.len().cmp(&other.group.len()),
            false => self.group.cmp(&other.group),
        };
        groups.then_with(|| self.name.cmp(&other.name))
    }
}

impl PartialOrd for Kind {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Kind {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
            && self.group.len() == other.group.len()
            && (self.group.is_empty() || self.group == other.group)
    }
}

impl Eq for Kind {}

impl hash::Hash for Kind {
    fn hash<H: hash::Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl fmt::Debug for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (**self).fmt(f)
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&self.name)
    }
}
