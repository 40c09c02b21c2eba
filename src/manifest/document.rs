//! One Kubernetes object of a file.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::folder::Folder;
use super::generated::Generated;
use super::places::Places;
use super::stackset::StackSetSpec;
use crate::model::{Fault, Kind, Packed, marks};

/// What one file holds.
#[derive(Debug, Default)]
pub struct Manifest {
    /// Empty when the file is unreadable: never half a file.
    pub documents: Vec<Arc<Document>>,
    /// Why the file cannot be read. A fault within one object is in its `Content` instead.
    pub faults: Vec<Fault>,
    /// YAML that is no manifest, such as a values file, with the reason.
    pub skipped: Vec<Fault>,
    pub folder: Arc<Folder>,
    /// The digest of each chart or base from elsewhere, by its address and version.
    pub downloads: BTreeMap<String, String>,
    /// For a kustomization with such parts, while it has faults.
    pub unbuilt: Option<Unbuilt>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Unbuilt {
    /// Nothing is wrong: it is still being fetched or rendered.
    pub is_pending: bool,
    /// Of its charts, which name their objects after these.
    pub releases: Vec<String>,
    /// Where its charts and remote parts put their objects.
    pub namespaces: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Document {
    pub file: Arc<str>,
    pub kind: Kind,
    pub name: String,
    /// As written, or else its chart's or its folder's.
    pub namespace: Option<String>,
    pub labels: BTreeMap<String, String>,
    pub annotations: BTreeMap<String, String>,
    /// The object as it is applied: without status and the server's metadata, and a Secret's
    /// `stringData` folded into `data`.
    pub body: Packed,
    pub content: Content,
    /// Unknown fields of its pods. `validate` refuses them, and the agent lets the API server judge: that may be newer.
    pub doubts: Vec<Fault>,
    /// The file of the outermost kustomization that has made it, and may have changed its name.
    pub built_by: Option<Arc<str>>,
    /// Of a StackSet that kustomize has made: the name that its file gives it.
    pub name_before_build: Option<String>,
    /// Some of its values were encrypted with SOPS, so any of them may be secret, whatever its kind.
    pub is_encrypted: bool,
    /// Of a ConfigMap or Secret from an encrypted file: its values with a stand-in for each
    /// encrypted one. They are known even where it cannot be decrypted, and so is `Invalid`.
    pub committed: Option<ConfigData>,
    /// The namespace and name of the release, for what a chart has rendered.
    pub chart: Option<Arc<str>>,
    /// What the stand-ins in `body` are for.
    pub generated: Generated,
    pub(super) places: Places,
}

#[derive(Clone, Debug)]
pub enum Content {
    StackSet(Arc<StackSetSpec>),
    /// A ConfigMap or a Secret.
    Config(ConfigData),
    Other,
    /// We know which object this is, but not what it should be. Never empty.
    Invalid(Vec<Fault>),
}

/// The decoded values of a ConfigMap or a Secret, by key.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct ConfigData(pub Arc<BTreeMap<String, Arc<[u8]>>>);

/// Keys only: the values may be secret.
impl std::fmt::Debug for ConfigData {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.0.keys()).finish()
    }
}

impl Document {
    pub fn annotation(&self, name: &str) -> Option<&str> {
        self.annotations.get(name).map(String::as_str)
    }

    pub fn written_namespace(&self) -> Option<String> {
        self.body.unpack()["metadata"]["namespace"]
            .as_str()
            .map(String::from)
    }

    /// The pointers of `stackpull.dev/ignore`.
    pub fn ignored(&self) -> Vec<String> {
        let all = super::metadata::pointers(self.annotation(marks::IGNORE).unwrap_or_default());
        all.map(String::from).collect()
    }

    /// This object as the output of kustomize: its lines are those of no file that the user has.
    pub fn into_built(mut self, kustomization: &str) -> Self {
        self.built_by = Some(kustomization.into());
        self.places = Places::default();
        let invalid = match &mut self.content {
            Content::Invalid(faults) => faults.as_mut_slice(),
            _ => &mut [],
        };
        for fault in invalid.iter_mut().chain(&mut self.doubts) {
            fault.position = None;
            fault.message = format!("in {} {}: {}", self.kind, self.name, fault.message);
        }
        self
    }

    /// A fault at a JSON pointer such as `/spec/traffic/0/weight`, or at its nearest parent.
    pub fn fault(
        &self,
        pointer: &str,
        message: impl Into<String>,
        remedy: impl Into<String>,
    ) -> Fault {
        Fault {
            position: self.places.find(&self.body.unpack(), pointer),
            ..Fault::in_file(&self.file, message, remedy)
        }
    }
}
