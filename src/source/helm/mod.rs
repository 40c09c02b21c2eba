//! Charts, rendered by the `helm` program.

mod archive;
mod capabilities;
mod complaint;
mod dependencies;
mod difference;
mod links;
mod template;

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use serde_json::{Value, json};

pub use archive::unpack;
pub use capabilities::{Capabilities, Discovery};
pub use dependencies::{Dependency, missing, name_of};
pub use links::link;

use super::download::{Downloads, RemoteChart, lock};
use super::program::Program;
use super::tree::join;
use super::{Error, Setback};
use crate::manifest::generated::Generated;
use crate::model::{Digest, Fault, Packed};
use crate::yaml;
use template::{Needs, Template};

pub const CHART_FILE: &str = "Chart.yaml";

/// By path from a chart's folder.
pub type Files = BTreeMap<String, Vec<u8>>;

/// One use of a chart.
#[derive(Clone)]
pub struct Chart {
    /// Where it is named, as a fault without words.
    pub entry: Fault,
    pub name: String,
    pub content: Content,
    /// None where a flag gives a template for it.
    pub release: Option<String>,
    pub namespace: String,
    pub kube_version: Option<String>,
    pub flags: Vec<String>,
    /// The later ones win.
    pub values: Vec<Value>,
    /// `valuesMerge: merge` without a file: the chart's own values win over the first.
    pub restores_defaults: bool,
}

#[derive(Clone)]
pub enum Content {
    Local {
        /// None within a remote base.
        folder: Option<Arc<str>>,
        files: Arc<Files>,
        /// Each with the folder that its archive belongs in, and where it is named.
        subcharts: Vec<(String, RemoteChart, Fault)>,
    },
    Remote(RemoteChart),
}

impl Chart {
    /// The file of the repository that helm calls `web/templates/a.yaml`.
    pub fn file_of(&self, source: &str) -> Option<String> {
        let Content::Local {
            folder: Some(folder),
            files,
            ..
        } = &self.content
        else {
            return None;
        };
        let (_, path) = source.split_once('/')?;
        files.contains_key(path).then(|| join(folder, path))
    }

    pub fn release_name(&self) -> &str {
        self.release.as_ref().unwrap_or(&self.name)
    }

    fn digest(&self, capabilities: &Capabilities) -> Digest {
        let content = match &self.content {
            Content::Remote(chart) => json!(chart.address()),
            Content::Local { files, .. } => files
                .iter()
                .map(|(path, it)| json!([path, Digest::of(it).as_str()]))
                .collect(),
        };
        let Capabilities {
            kube_version,
            api_versions,
        } = capabilities;
        let settings = json!([
            self.release,
            self.namespace,
            self.kube_version,
            self.flags,
            self.restores_defaults
        ]);
        Digest::of_json(&json!([
            content,
            settings,
            self.values,
            kube_version,
            api_versions
        ]))
    }
}

pub struct Rendered {
    /// Each with the template that has made it.
    pub objects: Vec<(String, Packed)>,
    pub generated: Generated,
    pub downloads: BTreeMap<String, String>,
}

/// What all readers of a repository share to build its charts and remote bases.
pub struct Charts {
    pub downloads: Downloads,
    pub discovery: Discovery,
    pub(super) helm: Program,
    /// Whatever some build holds, so that a change of one chart's values renders that one alone.
    renders: Mutex<HashMap<String, Weak<Rendered>>>,
}

impl Default for Charts {
    fn default() -> Self {
        Self::new(Downloads::default(), Discovery::default())
    }
}

impl Charts {
    pub fn new(downloads: Downloads, discovery: Discovery) -> Self {
        Self {
            downloads,
            discovery,
            helm: Program::from_environment("helm", 512),
            renders: Mutex::default(),
        }
    }

    pub(super) fn render(
        &self,
        chart: &Chart,
        capabilities: &Capabilities,
    ) -> Result<Arc<Rendered>, Setback> {
        let digest = chart.digest(capabilities).as_str().to_owned();
        let known = lock(&self.renders).get(&digest).and_then(Weak::upgrade);
        if let Some(known) = known.filter(|it| self.downloads.agrees_with(&it.downloads)) {
            return Ok(known);
        }
        let rendered = Arc::new(self.render_anew(chart, capabilities)?);
        let mut renders = lock(&self.renders);
        renders.retain(|_, it| it.strong_count() > 0);
        renders.insert(digest, Arc::downgrade(&rendered));
        Ok(rendered)
    }

    fn render_anew(&self, chart: &Chart, capabilities: &Capabilities) -> Result<Rendered, Setback> {
        let (mut files, mut downloads) = (Files::new(), BTreeMap::new());
        let mut fetch = |remote, place: &Fault| {
            let found = self
                .downloads
                .chart(remote)
                .map_err(|it| Setback::at(place, it))?;
            downloads.insert(found.address, found.digest.clone());
            Ok::<_, Setback>((found.digest, found.bytes))
        };
        match &chart.content {
            Content::Remote(remote) => {
                drop(files.insert("chart.tgz".into(), fetch(remote, &chart.entry)?.1))
            }
            Content::Local {
                files: own,
                subcharts,
                ..
            } => {
                files.extend(
                    own.iter()
                        .map(|(path, it)| (format!("chart/{path}"), it.clone())),
                );
                for (folder, remote, place) in subcharts {
                    let (digest, bytes) = fetch(remote, place)?;
                    files.insert(format!("chart/{folder}/{digest}.tgz"), bytes);
                }
            }
        }
        let (needs, defaults) = survey(&files).map_err(|it| it.at(&chart.entry))?;
        let mut values = chart.values.clone();
        if chart.restores_defaults {
            values.insert(values.len().min(1), defaults);
        }
        let mut template = Template {
            program: &self.helm,
            chart,
            files,
            values,
            needs,
            capabilities,
        };
        template
            .values
            .iter()
            .for_each(|it| template.needs.note("", it.to_string().as_bytes()));
        let render = |is_shifted| {
            let printed = template
                .run(is_shifted)
                .map_err(|it| Setback::at(&chart.entry, it))?;
            Ok::<_, Setback>(
                template.objects(&printed.map_err(|said| complaint::fault(chart, &said))?)?,
            )
        };
        let (mut objects, mut generated) = (render(false)?, Generated::default());
        if template.needs.reads_the_clock {
            // A time in UTC differs only in another second.
            std::thread::sleep(Duration::from_secs(1));
        }
        if template.needs.is_random || template.needs.reads_the_clock {
            let release = format!("{}/{}", chart.namespace, chart.release_name());
            generated = difference::stand_in(&release, &mut objects, &mut render(true)?).map_err(
                |(source, why)| Fault {
                    remedy: "set the value that it generates in the chart's values".into(),
                    ..complaint::fault(chart, &format!("{source} this template {why}"))
                },
            )?;
        }
        let objects = objects
            .into_iter()
            .map(|it| (it.source, Packed::new(&it.body)))
            .collect();
        Ok(Rendered {
            objects,
            generated,
            downloads,
        })
    }
}

/// Looks through every file, also within archives. It gives the chart's own values too.
fn survey(files: &Files) -> Result<(Needs, Value), Error> {
    let (mut needs, mut defaults, mut total) = (Needs::default(), json!({}), 0);
    let mut due = Vec::from_iter(files.clone());
    while let Some((path, bytes)) = due.pop() {
        match path
            .strip_suffix(".tgz")
            .filter(|it| *it == "chart" || it.contains("/charts/"))
        {
            Some(folder) => due.extend(
                unpack(&bytes, &mut total)?
                    .into_iter()
                    .map(|(path, it)| (join(folder, &path), it)),
            ),
            None => needs.note(&path, &bytes),
        }
        if path == "chart/values.yaml" {
            yaml::parse(&path, &String::from_utf8_lossy(&bytes), |it| {
                defaults = it.to_value()
            });
        }
    }
    Ok((needs, defaults))
}
