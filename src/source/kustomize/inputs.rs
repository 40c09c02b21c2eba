//! Every file that a kustomization reads. kustomize gets these and no others, so the list is also
//! what a build is cached by: a file that we missed fails the build, and cannot go stale.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use serde_json::Value;

use crate::manifest::folder::Folder;
use crate::manifest::{Manifest, Unbuilt};
use crate::model::{Fault, Position};
use crate::sops::{Keys, Tokens, Use};
use crate::source::download::RemotePath;
use crate::source::helm::{CHART_FILE, Chart, Content};
use crate::source::parsed::{Parsed, searchable};
use crate::source::tree::{Sighting, split};

#[derive(Clone, Default)]
pub struct Inputs {
    pub folder: Arc<str>,
    /// The kustomization file of `folder`, or else its Chart.yaml.
    pub file: Arc<str>,
    pub settings: Arc<Folder>,
    pub default_namespace: String,
    /// By path. A link to a file is a copy of it, which kustomize accepts from any folder.
    pub files: BTreeMap<Arc<str>, Vec<u8>>,
    /// Links to folders, and where they lead.
    pub links: BTreeMap<Arc<str>, Arc<str>>,
    pub seen: Vec<Sighting>,
    /// The user's own `openapi` schema.
    pub schema: Option<Value>,
    pub build_metadata: Vec<String>,
    /// What `files` has in place of encrypted values.
    pub tokens: Tokens,
    pub keys: Keys,
    /// The names of the StackSets that each resource file has.
    pub sets: BTreeMap<String, Vec<String>>,
    pub charts: Vec<ChartUse>,
    pub remotes: Vec<RemoteUse>,
    /// By the file to be rewritten.
    pub rewrites: BTreeMap<Arc<str>, Rewrite>,
    /// Of those `files` that we have added.
    pub provenance: BTreeMap<Arc<str>, Provenance>,
    pub faults: Vec<Fault>,
    pub is_component: bool,
}

#[derive(Clone)]
pub struct ChartUse {
    /// Of its kustomization.
    pub folder: String,
    pub chart: Chart,
    pub has_outermost_namespace: bool,
}

#[derive(Clone)]
pub struct RemoteUse {
    /// Where it is named, as a fault without words.
    pub entry: Fault,
    pub folder: String,
    pub written: String,
    /// The `name=` before the path of a generator's file.
    pub key: String,
    pub path: RemotePath,
    pub is_yaml: bool,
    /// Of the kustomizations on the way to it, outermost first.
    pub namespaces: Vec<String>,
}

#[derive(Clone, Default)]
pub struct Rewrite {
    /// The new text, by the place and the text as written.
    pub paths: BTreeMap<(Option<Position>, String), String>,
    pub resources: Vec<String>,
}

#[derive(Clone)]
pub struct Provenance {
    /// The file of the repository that answers for it.
    pub file: Arc<str>,
    /// Its namespace and name.
    pub release: Option<(String, String)>,
}

impl Provenance {
    pub fn of(file: &Arc<str>) -> Self {
        Self {
            file: file.clone(),
            release: None,
        }
    }
}

impl Inputs {
    pub fn is_chart(&self) -> bool {
        split(&self.file).1 == CHART_FILE
    }

    pub fn is_slow(&self) -> bool {
        !(self.charts.is_empty() && self.remotes.is_empty())
    }

    pub fn releases(&self) -> Vec<String> {
        Vec::from_iter(self.charts.iter().map(|it| it.chart.release_name().into()))
    }

    fn namespaces(&self) -> Vec<String> {
        let of_remotes = self
            .remotes
            .iter()
            .map(|it| it.namespaces.first().unwrap_or(&self.default_namespace));
        Vec::from_iter(
            self.charts
                .iter()
                .map(|it| &it.chart.namespace)
                .chain(of_remotes)
                .cloned(),
        )
    }

    pub fn add(&mut self, path: String, bytes: Vec<u8>, provenance: Provenance) {
        let path = Arc::<str>::from(path);
        self.files.insert(path.clone(), bytes);
        self.provenance.insert(path, provenance);
    }

    pub fn replace(&mut self, entry: &Fault, written: &str, key: &str, path: &str) {
        let paths = &mut self.rewrites.entry(entry.file.clone()).or_default().paths;
        paths.insert((entry.position, written.into()), format!("{key}{path}"));
    }

    pub fn rewrite_files(&mut self) {
        for (file, rewrite) in std::mem::take(&mut self.rewrites) {
            self.files
                .entry(file)
                .and_modify(|bytes| *bytes = rewrite.apply(bytes));
        }
    }

    pub fn parsed(&self, manifest: Manifest) -> Parsed {
        let mut manifest = manifest.placed_in(&self.settings);
        let is_broken = !manifest.faults.is_empty();
        manifest.unbuilt = is_broken.then(|| Unbuilt {
            is_pending: false,
            releases: self.releases(),
            namespaces: self.namespaces(),
        });
        Parsed {
            path: self.folder.clone(),
            text: if is_broken {
                self.text().into()
            } else {
                "".into()
            },
            manifest,
            seen: self.seen.clone(),
            is_built: true,
            circumstances: None,
        }
    }

    pub fn failed(&self, faults: Vec<Fault>) -> Parsed {
        self.parsed(Manifest {
            faults,
            ..Manifest::default()
        })
    }

    pub fn pending(&self) -> Parsed {
        let fault = Fault::in_file(
            &self.file,
            "its charts or remote bases are still being fetched or rendered",
            "wait a moment",
        );
        let mut parsed = self.failed(vec![fault]);
        parsed
            .manifest
            .unbuilt
            .iter_mut()
            .for_each(|it| it.is_pending = true);
        parsed.circumstances = Some(Default::default());
        parsed
    }

    pub fn hide_encrypted(&mut self, uses: &[(Arc<str>, Use)], keys: &Keys) {
        let is_manifest = |r#use: &Use| matches!(r#use, Use::Manifest);
        // By content, since a link to a file is a copy of it.
        let mut hidden = HashMap::<Vec<u8>, (String, &Use)>::new();
        for (file, r#use) in uses {
            let Some(bytes) = self.files.get(file) else {
                continue;
            };
            match hidden.get(bytes) {
                Some((_, first)) if is_manifest(first) == is_manifest(r#use) => {}
                Some(_) => self.faults.push(Fault::in_file(
                    file,
                    "this encrypted file is both a manifest and a generator's input",
                    "encrypt a separate file for each",
                )),
                None => match self.tokens.hide(file, bytes, r#use, keys) {
                    Ok(text) => hidden.extend(text.map(|text| (bytes.clone(), (text, r#use)))),
                    Err(fault) => self.faults.push(fault),
                },
            }
        }
        for bytes in self.files.values_mut() {
            if let Some((text, _)) = hidden.get(bytes) {
                *bytes = text.clone().into();
            }
        }
    }

    /// The result, where it is plain without running kustomize.
    pub fn verdict(&self) -> Option<Manifest> {
        let mut manifest = Manifest::default();
        if self.is_component {
            manifest.skipped.push(Fault::in_file(
                &self.file,
                "no kustomization here uses this component",
                "list its folder in .stackpullignore to silence this",
            ));
        } else if self.faults.is_empty() {
            return None;
        } else {
            manifest.faults = self.faults.clone();
        }
        Some(manifest)
    }

    /// All the files, to be searched and never shown.
    pub fn text(&self) -> String {
        let texts: Vec<_> = self.files.values().map(|bytes| searchable(bytes)).collect();
        texts.join("\n")
    }

    pub fn text_with_charts(&self) -> String {
        let mut text = self.text();
        for one in &self.charts {
            if let Content::Local { files, .. } = &one.chart.content {
                text.extend(files.values().map(|bytes| searchable(bytes)));
            }
        }
        text
    }
}
