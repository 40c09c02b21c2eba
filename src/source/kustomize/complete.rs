//! Fetches the remote parts of a kustomization and renders its charts. They become files beside it,
//! and it is rewritten to name those, so kustomize itself needs no network and no helm.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::{Value, json};

use super::gather::folded;
use super::inputs::{ChartUse, Inputs, Provenance, RemoteUse, Rewrite};
use super::origin;
use crate::manifest::generated::Generated;
use crate::model::{Digest, Fault, json};
use crate::source::Setback;
use crate::source::builds::Circumstances;
use crate::source::download::{Base, RemotePath};
use crate::source::helm::{Charts, Content, Rendered};
use crate::source::program::map_at_once;
use crate::source::tree::{join, split};
use crate::yaml::{self, Body, Node};

/// Also those that bases name in turn, so a circle of them ends.
const MOST_BASES: usize = 64;
/// kustomize does not move an object with this annotation to the kustomization's namespace, and removes it.
const OF_HELM: &str = "internal.config.kubernetes.io/helm-generated";

pub struct Completion<'a> {
    pub charts: &'a Charts,
    pub circumstances: &'a mut Circumstances,
    pub downloads: BTreeMap<String, String>,
    pub generated: Generated,
    pub bases: usize,
}

/// From a kustomization's folder: where we put what it calls `name`.
pub fn place_for(name: &str) -> String {
    format!(".stackpull/{}", Digest::of(name.as_bytes()).short())
}

impl Completion<'_> {
    pub fn complete(&mut self, inputs: &mut Inputs) -> Result<(), Setback> {
        for remote in std::mem::take(&mut inputs.remotes) {
            let place = place_for(&remote.written);
            let path = match &remote.path {
                RemotePath::Base(base) => self
                    .base(inputs, &remote, base, &place)
                    .map(|()| join(&place, &base.folder))?,
                RemotePath::File(url) => {
                    let found = self
                        .charts
                        .downloads
                        .file(url)
                        .map_err(|it| Setback::at(&remote.entry, it))?;
                    self.downloads.insert(found.address.clone(), found.digest);
                    let path = format!("{place}/{}", split(url.path()).1);
                    let names = remote.is_yaml.then(|| set_names(&found.bytes)).transpose();
                    let names =
                        names.map_err(|it| within(&remote.entry, &found.address, it.into()))?;
                    inputs
                        .sets
                        .entry(remote.entry.file.to_string())
                        .or_default()
                        .extend(names.into_iter().flatten());
                    inputs.add(
                        join(&remote.folder, &path),
                        found.bytes,
                        Provenance::of(&remote.entry.file),
                    );
                    path
                }
            };
            inputs.replace(&remote.entry, &remote.written, &remote.key, &path);
        }
        let uses = std::mem::take(&mut inputs.charts);
        if !uses.is_empty() {
            let capabilities = self
                .circumstances
                .capabilities
                .get_or_insert_with(|| self.charts.discovery.wait());
            let results = map_at_once(&uses, |it| self.charts.render(&it.chart, capabilities));
            self.circumstances
                .renders
                .extend(results.iter().flatten().cloned());
            let mut setback = Setback::default();
            for (one, result) in uses.iter().zip(results) {
                match result {
                    Ok(rendered) => self.add_objects(inputs, one, &rendered),
                    Err(more) => setback.add(more),
                }
            }
            if !setback.faults.is_empty() {
                return Err(setback);
            }
        }
        inputs.rewrite_files();
        Ok(())
    }

    fn base(
        &mut self,
        inputs: &mut Inputs,
        remote: &RemoteUse,
        base: &Base,
        place: &str,
    ) -> Result<(), Setback> {
        let (entry, address) = (&remote.entry, base.address());
        self.bases += 1;
        if self.bases > MOST_BASES {
            return Err(Fault {
                message: "this leads to more than 64 remote bases".into(),
                remedy: "commit some of them".into(),
                ..entry.clone()
            }
            .into());
        }
        let gathered = self.charts.downloads.base(base, |tree| {
            inputs.gather_base(tree, &base.folder, &remote.namespaces)
        });
        let (mut part, commit) = gathered.map_err(|it| Setback::at(entry, it))?;
        self.downloads.insert(address.clone(), commit);
        for one in &mut part.charts {
            if let Content::Local { folder, .. } = &mut one.chart.content {
                *folder = None;
            }
        }
        let result = match part.faults.is_empty() {
            true => self.complete(&mut part),
            false => Err(Setback {
                faults: std::mem::take(&mut part.faults),
                may_pass: false,
            }),
        };
        result.map_err(|it| within(entry, &address, it))?;
        let root = join(&remote.folder, place);
        for (path, bytes) in part.files {
            let release = part.provenance.remove(&path).and_then(|it| it.release);
            inputs.add(
                join(&root, &path),
                bytes,
                Provenance {
                    file: entry.file.clone(),
                    release,
                },
            );
        }
        let moved = |path: &str| Arc::from(join(&root, path));
        inputs.links.extend(
            part.links
                .iter()
                .map(|(link, folder)| (moved(link), moved(folder))),
        );
        inputs
            .sets
            .entry(entry.file.to_string())
            .or_default()
            .extend(part.sets.into_values().flatten());
        Ok(())
    }

    fn add_objects(&mut self, inputs: &mut Inputs, one: &ChartUse, rendered: &Rendered) {
        let chart = &one.chart;
        self.downloads.extend(rendered.downloads.clone());
        self.generated.0.extend(rendered.generated.0.clone());
        let mut texts = BTreeMap::<Arc<str>, Vec<String>>::new();
        for (source, body) in &rendered.objects {
            let (file, mut body) = (
                chart
                    .file_of(source)
                    .map_or(chart.entry.file.clone(), Arc::from),
                body.unpack(),
            );
            if body["kind"] == "StackSet" {
                inputs
                    .sets
                    .entry(file.to_string())
                    .or_default()
                    .push(json::text(&body["metadata"]["name"]).into());
            }
            // Only within one namespace does kustomize give a workload the name of a generated ConfigMap.
            let may_move = one.has_outermost_namespace && body["metadata"]["namespace"].is_null();
            if !may_move && !inputs.is_chart() && body["metadata"].is_object() {
                json::annotate(&mut body, OF_HELM, "true");
            }
            texts.entry(file).or_default().push(yaml::to_yaml(&body));
        }
        let mut added = Vec::new();
        for (file, texts) in texts {
            let path = format!(
                "{}.yaml",
                place_for(&format!("{} {file}", chart.entry.place()))
            );
            let release = Some((chart.namespace.clone(), chart.release_name().to_owned()));
            inputs.add(
                join(&one.folder, &path),
                texts.join("---\n").into(),
                Provenance { file, release },
            );
            added.push(path);
        }
        inputs
            .rewrites
            .entry(chart.entry.file.clone())
            .or_default()
            .resources
            .extend(added);
    }
}

/// A fault in a download, told at the line that names it.
fn within(entry: &Fault, address: &str, mut setback: Setback) -> Setback {
    for fault in &mut setback.faults {
        let message = format!("in {address}, at {}: {}", fault.place(), fault.message);
        *fault = Fault {
            message,
            remedy: fault.remedy.clone(),
            ..entry.clone()
        };
    }
    setback
}

/// Our own limits stop an alias bomb before kustomize sees it.
fn set_names(bytes: &[u8]) -> Result<Vec<String>, Fault> {
    let (text, _) = yaml::decode("line", bytes)?;
    let mut names = Vec::new();
    let faults = yaml::parse("line", &text, |it| names.extend(origin::set_names(&it)));
    faults.into_iter().next().map_or(Ok(names), Err)
}

impl Rewrite {
    pub fn apply(&self, bytes: &[u8]) -> Vec<u8> {
        let mut texts = Vec::new();
        let text = yaml::decode("", bytes)
            .map(|(text, _)| text)
            .unwrap_or_default();
        yaml::parse("", &text, |document| {
            let mut all = self.value(&document);
            if let Some(fields) = all.as_object_mut() {
                fields.retain(|name, _| !["helmcharts", "helmglobals"].contains(&&*folded(name)));
                let name = fields.keys().find(|it| folded(it) == "resources").cloned();
                if fields.get("apiVersion").is_none_or(|it| it != "builtin") {
                    let resources = fields
                        .entry(name.unwrap_or("resources".into()))
                        .or_insert(Value::Null);
                    *resources = json::items(resources)
                        .iter()
                        .cloned()
                        .chain(self.resources.iter().map(|it| json!(it)))
                        .collect();
                }
            }
            texts.push(yaml::to_yaml(&all));
        });
        texts.join("---\n").into()
    }

    fn value(&self, node: &Node) -> Value {
        match &node.body {
            Body::List(items) => items.iter().map(|it| self.value(it)).collect(),
            Body::Map(members) => members
                .iter()
                .map(|(key, it)| (key.clone(), self.value(&it.value)))
                .collect(),
            _ => match node
                .written()
                .and_then(|it| self.paths.get(&(Some(node.at), it.into())))
            {
                Some(path) => json!(path),
                None => node.to_value(),
            },
        }
    }
}
