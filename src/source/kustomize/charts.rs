//! The `helmCharts` of a kustomization, with kustomize's fields, and the files of local charts.

use std::sync::Arc;

use serde_json::Value;

use super::gather::{Context, Gatherer, each, field, flaws, folded};
use super::inputs::ChartUse;
use crate::model::{Fault, closest, shown};
use crate::source::Error;
use crate::source::download::RemoteChart;
use crate::source::folders::is_namespace;
use crate::source::helm::{self, CHART_FILE, Chart, Content, Dependency, Files};
use crate::source::tree::{Kind, clean, join, usable};
use crate::yaml::{self, Body, Node as Yaml, Scalar};

const TEXTS: [&str; 9] = [
    "name",
    "version",
    "repo",
    "releaseName",
    "namespace",
    "valuesFile",
    "valuesMerge",
    "kubeVersion",
    "nameTemplate",
];
const SWITCHES: [&str; 5] = ["includeCRDs", "skipHooks", "skipTests", "debug", "devel"];
const LISTS: [&str; 2] = ["additionalValuesFiles", "apiVersions"];
const INLINE: &str = "valuesInline";
/// It ends a circle of links, or of charts that depend on one another.
const MAX_DEPTH: usize = 24;

impl Gatherer<'_> {
    pub(super) fn chart_entry(
        &mut self,
        at: Context,
        all: &Yaml,
        entry: &Yaml,
    ) -> Result<(), Error> {
        let before = self.inputs.faults.len();
        self.check_fields(at, entry);
        if self.inputs.faults.len() > before {
            return Ok(());
        }
        let get = |name: &str| {
            entry
                .members()
                .find(|(key, _)| folded(key) == folded(name))
                .map(|(_, it)| &it.value)
                .filter(|it| !it.is_null())
        };
        let text = |name| {
            get(name)
                .and_then(Yaml::written)
                .filter(|it| !it.is_empty())
        };
        let is = |name, wanted| get(name).is_some_and(|it| it.to_value() == Value::Bool(wanted));
        let place = Fault {
            position: Some(entry.at),
            ..Fault::in_file(at.file, "", "")
        };
        let Some(name) = text("name") else {
            self.refuse(at, entry, "this chart has no `name`".into(), "add one");
            return Ok(());
        };
        let home = field(all, "helmglobals")
            .flat_map(|it| field(it, "charthome"))
            .find_map(Yaml::written);
        let Some(content) = self.content(
            at,
            (home.unwrap_or("charts"), name),
            text("repo"),
            text("version"),
            &place,
        )?
        else {
            return Ok(());
        };
        let file = get("valuesFile")
            .map(|it| self.values(at, it))
            .transpose()?
            .flatten();
        let inline = get(INLINE).map(Yaml::to_value);
        let merge = text("valuesMerge").unwrap_or("override");
        let restores_defaults = merge == "merge" && file.is_none() && inline.is_some();
        let mut values = Vec::from_iter(
            match merge {
                "merge" => [inline, file],
                "replace" => [inline.or(file), None],
                _ => [file, inline],
            }
            .into_iter()
            .flatten(),
        );
        for file in get("additionalValuesFiles").into_iter().flat_map(each) {
            values.extend(self.values(at, file)?);
        }
        let mut flags =
            Vec::from_iter(text("nameTemplate").map(|it| format!("--name-template={it}")));
        flags.extend((!is("includeCRDs", false)).then(|| "--include-crds".into()));
        flags.extend(is("skipHooks", true).then(|| "--no-hooks".into()));
        let versions = get("apiVersions")
            .into_iter()
            .flat_map(each)
            .filter_map(Yaml::written);
        flags.extend(versions.map(|it| format!("--api-versions={it}")));
        let chart = Chart {
            entry: place,
            name: name.into(),
            content,
            release: text("releaseName")
                .or(text("nameTemplate").is_none().then_some("release-name"))
                .map(String::from),
            namespace: text("namespace").unwrap_or(self.namespace()).into(),
            kube_version: text("kubeVersion").map(String::from),
            flags,
            values,
            restores_defaults,
        };
        match self
            .inputs
            .charts
            .iter()
            .find(|it| it.chart.entry == chart.entry)
        {
            Some(first) if first.chart.namespace == chart.namespace => {}
            Some(_) => self.refuse(
                at,
                entry,
                "one build takes this chart in under two namespaces".into(),
                "give each overlay its own entry for the chart",
            ),
            None => self.inputs.charts.push(ChartUse {
                folder: at.folder.into(),
                has_outermost_namespace: self.namespaces.first() == Some(&chart.namespace),
                chart,
            }),
        }
        Ok(())
    }

    /// The chart that `--path` names, with its own values.
    pub(super) fn chart_alone(&mut self, folder: &str) -> Result<(), Error> {
        self.inputs.file = join(folder, CHART_FILE).into();
        let entry = Fault::in_file(&self.inputs.file, "", "");
        let content = self.local_chart(folder)?;
        let name = match &content {
            Content::Local { files, .. } => helm::name_of(files).unwrap_or("release-name".into()),
            Content::Remote(_) => return Ok(()),
        };
        let chart = Chart {
            entry,
            release: Some(name.clone()),
            name,
            content,
            namespace: self.namespace().into(),
            kube_version: None,
            flags: vec!["--include-crds".into()],
            values: Vec::new(),
            restores_defaults: false,
        };
        self.inputs.charts.push(ChartUse {
            folder: folder.into(),
            has_outermost_namespace: false,
            chart,
        });
        Ok(())
    }

    fn check_fields(&mut self, at: Context, entry: &Yaml) {
        self.inputs.faults.extend(flaws(at.file, entry));
        let all = || {
            TEXTS
                .into_iter()
                .chain(SWITCHES)
                .chain(LISTS)
                .chain([INLINE])
        };
        for (key, member) in entry.members() {
            let value = &member.value;
            let Some(name) = all().find(|it| folded(it) == folded(key)) else {
                let remedy = closest(key, all())
                    .map_or(format!("a chart's values go in `{INLINE}`"), |it| {
                        format!("did you mean `{it}`?")
                    });
                let message = format!("{} is no field of `helmCharts`", shown(key));
                self.inputs.faults.push(Fault {
                    position: Some(member.key_at),
                    ..Fault::in_file(at.file, message, remedy)
                });
                continue;
            };
            let expected = match (name, &value.body, value.written()) {
                (_, Body::Scalar(Scalar::Null, _) | Body::Flawed(_), _)
                | (INLINE, Body::Map(_), _) => continue,
                (INLINE, ..) => "a map of values",
                ("valuesMerge", _, Some("override" | "merge" | "replace")) => continue,
                ("valuesMerge", ..) => "`override`, `merge` or `replace`",
                ("namespace", _, Some(text)) if !is_namespace(text) => "the name of a namespace",
                (_, Body::Scalar(Scalar::Bool(_), _), _) if SWITCHES.contains(&name) => continue,
                _ if SWITCHES.contains(&name) => "true or false",
                (_, Body::List(_), _) if LISTS.contains(&name) => continue,
                _ if LISTS.contains(&name) => "a list",
                (_, _, Some(_)) => continue,
                _ => "one word",
            };
            self.refuse(at, value, format!("`{name}` takes {expected}"), "mend it");
        }
    }

    /// As in kustomize, a copy in the repository goes before a download.
    fn content(
        &mut self,
        at: Context,
        (home, name): (&str, &str),
        repo: Option<&str>,
        version: Option<&str>,
        place: &Fault,
    ) -> Result<Option<Content>, Error> {
        let below = repo
            .and(version)
            .map_or(name.into(), |version| format!("{name}-{version}/{name}"));
        let folder = clean(&format!("{}/{below}", join(at.folder, home)));
        if !home.starts_with('/')
            && let Some(folder) = self.chart_folder(&folder)?
        {
            return self.local_chart(&folder).map(Some);
        }
        let remote = match repo {
            Some(repo) => RemoteChart::new(repo, name, version.unwrap_or_default()),
            None => Err(Error::new(
                format!(
                    "there is no chart at {} in the repository",
                    shown(&format!("{home}/{below}"))
                ),
                "give its `repo` and `version`, or the folder that holds it in `helmGlobals.chartHome`",
            )),
        };
        Ok(remote
            .map_err(|it| self.inputs.faults.push(it.at(place)))
            .ok()
            .map(Content::Remote))
    }

    /// Without links. None if it is no chart's.
    pub(super) fn chart_folder(&mut self, folder: &str) -> Result<Option<Arc<str>>, Error> {
        let found = self
            .tree
            .resolve(&join(folder, CHART_FILE), &mut self.inputs.seen)?;
        Ok(found
            .ok()
            .and(self.tree.resolve(folder, &mut Vec::new())?.ok())
            .map(|it| it.path))
    }

    fn local_chart(&mut self, folder: &str) -> Result<Content, Error> {
        if let Some(known) = self.local_charts.get(folder) {
            return Ok(known.clone());
        }
        let (mut files, mut subcharts) = (Files::new(), Vec::new());
        let mut due = vec![(Arc::<str>::from(folder), String::new())];
        while let Some((folder, inside)) = due.pop() {
            let mut own = Files::new();
            self.chart_files(&folder, "", &mut own)?;
            for dependency in helm::missing(&own) {
                let here = |fault: Fault| Fault {
                    file: join(&folder, &fault.file).into(),
                    ..fault
                };
                match dependency {
                    Err(fault) => self.inputs.faults.push(here(fault)),
                    Ok((_, Dependency::Remote(chart), place)) => {
                        subcharts.push((join(&inside, "charts"), chart, here(place)))
                    }
                    Ok((name, Dependency::Local(path), place)) => {
                        let is_near = !path.starts_with('/')
                            && !name.contains(['/', '.'])
                            && inside.split('/').count() < MAX_DEPTH;
                        match self
                            .chart_folder(&clean(&join(&folder, &path)))?
                            .filter(|_| is_near && self.inputs.faults.is_empty())
                        {
                            Some(found) => {
                                due.push((found, join(&inside, &format!("charts/{name}"))))
                            }
                            None if !self.inputs.faults.is_empty() => {}
                            None => self.inputs.faults.push(
                                Error::new(
                                    format!(
                                        "{} is no chart of this repository, or depends on itself",
                                        shown(&path)
                                    ),
                                    "write the path from this chart's folder",
                                )
                                .at(&here(place)),
                            ),
                        }
                    }
                }
            }
            files.extend(
                own.into_iter()
                    .map(|(path, bytes)| (join(&inside, &path), bytes)),
            );
        }
        let content = Content::Local {
            folder: Some(folder.into()),
            files: files.into(),
            subcharts,
        };
        self.local_charts.insert(folder.into(), content.clone());
        Ok(content)
    }

    /// helm gets copies, so no link leads it anywhere.
    fn chart_files(&mut self, path: &str, inside: &str, files: &mut Files) -> Result<(), Error> {
        let node = match self.tree.resolve(path, &mut self.inputs.seen)? {
            Ok(node) if inside.split('/').count() <= MAX_DEPTH => node,
            found => {
                let end = found.err().unwrap_or(crate::source::tree::DeadEnd::Loop);
                self.inputs.faults.push(end.fault(path));
                return Ok(());
            }
        };
        if node.kind == Kind::Folder {
            for child in self.tree.list_noting(&node, &mut self.inputs.seen)?.iter() {
                if self.has_room(0) {
                    self.chart_files(&child.path, &join(inside, child.name()), files)?;
                }
            }
            return Ok(());
        }
        match usable(
            &node.path,
            self.tree.read_noting(&node, &mut self.inputs.seen)?,
        ) {
            Ok(bytes) if self.has_room(bytes.len()) => drop(files.insert(inside.into(), bytes)),
            Ok(_) => {}
            Err(fault) => self.inputs.faults.push(fault),
        }
        Ok(())
    }

    fn values(&mut self, at: Context, value: &Yaml) -> Result<Option<Value>, Error> {
        let Some(file) = self.values_file(at, value)? else {
            return Ok(None);
        };
        let bytes = self.inputs.files.get(&file).map_or(&[][..], Vec::as_slice);
        let (mut first, mut faults) = (None, Vec::new());
        match yaml::decode(&file, bytes) {
            Ok((text, _)) if crate::sops::has_ciphertext(&text) => faults.push(Fault::in_file(
                &file,
                "a chart's values cannot be encrypted, for it may put them anywhere",
                "commit an encrypted Secret, and give the chart its name",
            )),
            Ok((text, _)) => {
                let syntax =
                    yaml::parse_with(&file, &text, yaml::Merges::LastKeyWins, |document| {
                        faults.extend(flaws(&file, &document));
                        if first.replace(document.to_value()).is_some()
                            || !matches!(document.body, Body::Map(_))
                        {
                            let fault = Fault::in_file(
                                &file,
                                "a values file is one map",
                                "put each further part in a file of its own",
                            );
                            faults.push(Fault {
                                position: Some(document.at),
                                ..fault
                            });
                        }
                    });
                faults.extend(syntax);
            }
            Err(fault) => faults.push(fault),
        }
        self.inputs.faults.extend(faults);
        Ok(first)
    }
}
