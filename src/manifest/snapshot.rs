//! All the objects of a repository at one commit.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::by_key::ByKey;
use super::stages::{Place, Stages};
use super::{Content, Document, Manifest, Unbuilt};
use crate::model::{CommitId, Fault, Kind, ObjectKey, SetId, marks, text};

#[derive(Clone, Debug, Default)]
pub struct Snapshot {
    /// None for a folder on disk.
    pub commit: Option<CommitId>,
    /// Keys carry the default namespace where a namespaced object names none.
    pub objects: ByKey,
    /// Objects that are defined twice, or whose file no longer parses. They are not in `objects`.
    pub held: BTreeMap<ObjectKey, Fault>,
    pub unreadable: Vec<Unreadable>,
    pub skipped: Vec<Fault>,
    /// The Namespaces that have a freeze in any file, or had one when their file last parsed.
    pub may_be_frozen: BTreeSet<String>,
    /// Of the objects that a folder, a hook or a sync wave orders.
    pub places: Arc<BTreeMap<ObjectKey, Place>>,
    /// As in `Manifest`.
    pub downloads: BTreeMap<String, String>,
}

/// What one file or kustomization adds to a snapshot.
pub struct Part<'a> {
    /// Of the file, or of the kustomization's folder.
    pub path: &'a str,
    pub manifest: &'a Manifest,
    /// For `Unreadable::text`.
    pub text: &'a Arc<str>,
    /// If it is unreadable, what it defined when it last parsed.
    pub past: Vec<&'a Arc<Document>>,
}

/// A file, link or kustomization that could not be read.
#[derive(Clone, PartialEq)]
pub struct Unreadable {
    /// Never empty.
    pub faults: Vec<Fault>,
    /// What can be made of its bytes. It may hold secrets: search it, never show it.
    pub text: Arc<str>,
    pub unbuilt: Unbuilt,
}

impl std::fmt::Debug for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.faults.fmt(f)
    }
}

pub enum Lookup<'a> {
    Found(&'a Arc<Document>),
    /// A broken ConfigMap is not an absent one.
    Broken(&'a Fault),
    Absent,
}

impl Snapshot {
    pub fn build(commit: Option<CommitId>, default_namespace: &str, parts: &[Part]) -> Self {
        let documents = || parts.iter().flat_map(|part| &part.manifest.documents);
        let past = parts.iter().flat_map(|part| part.past.iter().copied());
        let scopes = Scopes::new(default_namespace, documents().chain(past.clone()));
        let frozen = (documents().chain(past))
            .filter(|it| it.kind == Kind::NAMESPACE && it.body.mentions(marks::FREEZE));
        let mut snapshot = Self {
            commit,
            may_be_frozen: frozen.map(|it| it.name.clone()).collect(),
            ..Self::default()
        };
        let mut objects = BTreeMap::new();
        let mut repeats: BTreeMap<ObjectKey, Vec<&Document>> = BTreeMap::new();
        for document in documents() {
            match objects.entry(scopes.key(document)) {
                Entry::Vacant(free) => drop(free.insert(document.clone())),
                Entry::Occupied(first) => {
                    let others = repeats.entry(first.key().clone()).or_default();
                    others.push(document);
                }
            }
        }
        for (key, others) in repeats {
            if let Some(first) = objects.remove(&key) {
                let fault = defined_again(&key, &first, &others, parts);
                snapshot.held.insert(key, fault);
            }
        }
        for part in parts {
            snapshot.skipped.extend_from_slice(&part.manifest.skipped);
            snapshot.hold(part, &scopes, &mut objects);
            snapshot.downloads.extend(part.manifest.downloads.clone());
        }
        let key = |document: &Document| scopes.key(document);
        let stages = Stages::of(parts, &key);
        for (key, fault) in stages.in_cycles {
            objects.remove(&key);
            snapshot.held.entry(key).or_insert(fault);
        }
        (snapshot.objects, snapshot.places) = (objects.into(), stages.places.into());
        snapshot
    }

    /// What `build` would give if each first file were the second, at a cost that hardly grows with
    /// the repository. None where the edits may bear on other objects' keys, faults or order.
    pub fn with_edits(&self, commit: CommitId, files: &[(&Manifest, &Manifest)]) -> Option<Self> {
        let is_sound = |file: &Manifest| {
            file.faults.is_empty() && file.skipped.is_empty() && !file.documents.is_empty()
        };
        let is_edit = |(old, new): &(&Arc<Document>, &Arc<Document>)| {
            (&old.kind, &old.namespace, &old.name) == (&new.kind, &new.namespace, &new.name)
                && ![Kind::CRD, Kind::NAMESPACE].contains(&old.kind)
                && old.annotation(marks::BEFORE) == new.annotation(marks::BEFORE)
                && !(old.is_ordered() || new.is_ordered())
        };
        // A release with hooks has a digest of all its objects. Those of a kustomization are no file's.
        let is_of_files = |key| self.objects.get(key).is_none_or(|it| it.built_by.is_none());
        let has_hooks =
            (self.places.iter()).any(|(key, it)| it.release.is_some() && is_of_files(key));
        let mut pairs = Vec::new();
        for (old, new) in files {
            (is_sound(old) && is_sound(new) && old.documents.len() == new.documents.len())
                .then_some(())?;
            pairs.extend(old.documents.iter().zip(&new.documents));
        }
        (!has_hooks && pairs.iter().all(is_edit)).then_some(())?;
        Some(Self {
            commit: Some(commit),
            objects: self.objects.replacing(&pairs)?,
            ..self.clone()
        })
    }

    /// Whether they differ in nothing but the content of objects that both have.
    pub fn has_outline_of(&self, other: &Self) -> bool {
        self.objects.has_keys_of(&other.objects)
            && (&self.held, &self.unreadable) == (&other.held, &other.unreadable)
            && self.may_be_frozen == other.may_be_frozen
            && (Arc::ptr_eq(&self.places, &other.places) || self.places == other.places)
    }

    fn hold(
        &mut self,
        part: &Part,
        scopes: &Scopes,
        objects: &mut BTreeMap<ObjectKey, Arc<Document>>,
    ) {
        let Some(fault) = part.manifest.faults.first() else {
            return;
        };
        for key in part.past.iter().map(|document| scopes.key(document)) {
            // Another file has it now, and this one no longer speaks of it: it has moved.
            if objects.contains_key(&key) && !mentions(part.text, &key.name) {
                continue;
            }
            objects.remove(&key);
            self.held.entry(key).or_insert_with(|| fault.clone());
        }
        let mut unbuilt = part.manifest.unbuilt.clone().unwrap_or_default();
        // Its past says better which objects it has.
        unbuilt.namespaces.retain(|_| part.past.is_empty());
        self.unreadable.push(Unreadable {
            faults: part.manifest.faults.clone(),
            text: part.text.clone(),
            unbuilt,
        });
    }

    /// The faults that only say that a kustomization is still being built.
    pub fn pending(&self) -> impl Iterator<Item = &Fault> {
        let pending = self.unreadable.iter().filter(|it| it.unbuilt.is_pending);
        pending.flat_map(|it| &it.faults)
    }

    pub fn is_whole(&self) -> bool {
        self.pending().next().is_none()
    }

    /// Also those that are at fault.
    pub fn sets(&self) -> impl Iterator<Item = SetId> {
        (self.keys().filter(|key| key.kind == Kind::STACK_SET)).map(SetId::from)
    }

    /// Also of objects that are at fault.
    pub fn keys(&self) -> impl Iterator<Item = &ObjectKey> {
        self.objects.keys().chain(self.held.keys())
    }

    /// Every fault once, in the order of files and lines. Doubts and skipped files are none.
    pub fn faults(&self) -> Vec<Fault> {
        let unreadable = self.unreadable.iter().flat_map(|file| &file.faults);
        let invalid = self
            .objects
            .values()
            .flat_map(|document| match &document.content {
                Content::Invalid(faults) => &faults[..],
                _ => &[],
            });
        let all: BTreeSet<_> = unreadable
            .chain(self.held.values())
            .chain(invalid)
            .collect();
        all.into_iter().cloned().collect()
    }

    /// A ConfigMap or Secret that is sound as it is committed, but could not be decrypted.
    pub fn locked(&self, key: &ObjectKey) -> Option<(&Arc<Document>, &Fault)> {
        let document = self.objects.get(key)?;
        match (&document.content, &document.committed) {
            (Content::Invalid(faults), Some(_)) => Some((document, faults.first()?)),
            _ => None,
        }
    }

    pub fn lookup(&self, key: &ObjectKey) -> Lookup<'_> {
        if let Some(fault) = self.held.get(key) {
            return Lookup::Broken(fault);
        }
        if let Some(document) = self.objects.get(key) {
            return match &document.content {
                Content::Invalid(faults) => faults.first().map_or(Lookup::Absent, Lookup::Broken),
                _ => Lookup::Found(document),
            };
        }
        // A file that has never parsed has no past to say what it defines. If it speaks of this
        // kind and this name, it may well be the object.
        self.unreadable
            .iter()
            .filter(|file| {
                // A stack would take a chart's ConfigMap for a live one, and so get another hash.
                let is_a_charts = key.kind == Kind::CONFIG_MAP
                    && (file.unbuilt.releases.iter().any(|it| key.name.contains(it))
                        || file
                            .unbuilt
                            .namespaces
                            .iter()
                            .any(|it| **it == *key.namespace));
                is_a_charts
                    || (mentions(&file.text, &key.kind.name) && mentions(&file.text, &key.name))
            })
            .find_map(|file| file.faults.first())
            .map_or(Lookup::Absent, Lookup::Broken)
    }
}

fn mentions(text: &str, word: &str) -> bool {
    text.split(|c: char| !(c.is_ascii_alphanumeric() || c == '-' || c == '.'))
        .any(|found| found == word)
}

fn defined_again(key: &ObjectKey, first: &Document, others: &[&Document], parts: &[Part]) -> Fault {
    // Two overlays of one base give the same file twice, so only the overlays tell them apart.
    let builder = |document: &Document| {
        let has = |part: &&Part| {
            part.manifest
                .documents
                .iter()
                .any(|one| std::ptr::eq(&**one, document))
        };
        let part = document
            .built_by
            .is_some()
            .then(|| parts.iter().find(has))
            .flatten();
        part.map(|part| {
            format!(
                " (as built in {}/)",
                if part.path.is_empty() { "." } else { part.path }
            )
        })
        .unwrap_or_default()
    };
    let place =
        |document: &Document| document.fault("/metadata/name", "", "").place() + &builder(document);
    let mut places: Vec<_> = others.iter().take(3).map(|other| place(other)).collect();
    if others.len() > places.len() {
        places.push(format!("{} more", others.len() - places.len()));
    }
    first.fault(
        "/metadata/name",
        format!(
            "{key} is defined here{} and at {}",
            builder(first),
            places.join(" and ")
        ),
        "keep one definition, or give each its own name or namespace",
    )
}

/// Kubernetes' own cluster-wide kinds, and those of Gateway API and Zalando's autoscaling,
/// by group.
const CLUSTER_WIDE: &[(&str, &str)] = &[
    ("", "ComponentStatus Namespace Node PersistentVolume"),
    (
        "admissionregistration.k8s.io",
        "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding MutatingWebhookConfiguration \
         ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding ValidatingWebhookConfiguration",
    ),
    ("apiextensions.k8s.io", "CustomResourceDefinition"),
    ("apiregistration.k8s.io", "APIService"),
    (
        "certificates.k8s.io",
        "CertificateSigningRequest ClusterTrustBundle",
    ),
    (
        "flowcontrol.apiserver.k8s.io",
        "FlowSchema PriorityLevelConfiguration",
    ),
    ("gateway.networking.k8s.io", "GatewayClass"),
    ("internal.apiserver.k8s.io", "StorageVersion"),
    ("networking.k8s.io", "IPAddress IngressClass ServiceCIDR"),
    ("node.k8s.io", "RuntimeClass"),
    (
        "rbac.authorization.k8s.io",
        "ClusterRole ClusterRoleBinding",
    ),
    (
        "resource.k8s.io",
        "DeviceClass DeviceTaintRule ResourceSlice",
    ),
    ("scheduling.k8s.io", "PriorityClass"),
    (
        "storage.k8s.io",
        "CSIDriver CSINode StorageClass VolumeAttachment VolumeAttributesClass",
    ),
    ("storagemigration.k8s.io", "StorageVersionMigration"),
    ("zalando.org", "ClusterScalingSchedule"),
];

/// Tells which namespace an object is in, without a cluster to ask.
struct Scopes {
    default_namespace: Arc<str>,
    cluster_wide: BTreeSet<Kind>,
}

impl Scopes {
    fn new<'a>(default: &str, documents: impl Iterator<Item = &'a Arc<Document>>) -> Self {
        let built_in = CLUSTER_WIDE.iter().flat_map(|(group, kinds)| {
            let kinds = kinds.split_whitespace();
            kinds.map(|kind| Kind::of_group(group, kind))
        });
        let definitions = documents.filter(|document| document.kind == Kind::CRD);
        let custom = definitions.filter_map(|definition| {
            let spec = &definition.body.unpack()["spec"];
            (spec["scope"] == "Cluster")
                .then(|| Kind::of_group(text(&spec["group"]), text(&spec["names"]["kind"])))
        });
        Self {
            default_namespace: default.into(),
            cluster_wide: built_in.chain(custom).collect(),
        }
    }

    fn key(&self, document: &Document) -> ObjectKey {
        ObjectKey {
            kind: document.kind.clone(),
            namespace: match document.namespace.as_deref() {
                _ if self.cluster_wide.contains(&document.kind) => "".into(),
                None | Some("") => self.default_namespace.clone(),
                Some(namespace) => namespace.into(),
            },
            name: document.name.as_str().into(),
        }
    }
}
