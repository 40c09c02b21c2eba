//! An entry of `helmCharts`.

use serde_json::{Value, json};

use super::{Field, Job, Obstacle, paths, push, values};
use crate::model::json;

pub struct Chart {
    /// The entry, without its values.
    pub entry: Value,
    /// The folder that holds the chart's own, if that is in the repository.
    home: Option<String>,
    /// From the repository's root. Later ones win.
    pub files: Vec<String>,
    /// These win over all files.
    pub values: Value,
}

pub const COMMIT_THE_CHART: &str =
    "commit the chart to this repository, or take it from a chart repository";

pub fn is_exact(version: &str) -> bool {
    semver::Version::parse(version.strip_prefix('v').unwrap_or(version)).is_ok()
}

impl Chart {
    fn new(entry: Value, home: Option<String>) -> Self {
        Self {
            entry,
            home,
            files: Vec::new(),
            values: json!({}),
        }
    }

    pub fn set(&mut self, name: &str, value: impl Into<Value>) {
        json::set(&mut self.entry, &[name], value);
    }
}

impl Job<'_> {
    pub(super) fn local_chart(&mut self, path: &Field) -> Result<Chart, Obstacle> {
        let folder = self.path("", path)?;
        let (home, name) = paths::split(&folder);
        if name.is_empty() {
            return Err(Obstacle::at(
                path,
                "is the repository's root",
                "move the chart into a folder",
            ));
        }
        if self
            .setting
            .repository
            .read(&paths::within(&folder, "Chart.yaml"))
            .is_none()
        {
            self.demand(path, "has no Chart.yaml in this checkout");
        }
        Ok(Chart::new(json!({"name": name}), Some(home.into())))
    }

    /// `repo` is what `url` has come to, in the form that kustomize takes.
    pub(super) fn remote_chart(
        &mut self,
        url: &Field,
        repo: &str,
        name: &str,
        version: &str,
    ) -> Chart {
        url.take();
        let (scheme, rest) = repo.split_once("://").unwrap_or(("", repo));
        let plain = rest.rsplit('@').next().and_then(|it| it.split('?').next());
        let plain = plain.unwrap_or_default();
        if plain != rest {
            self.note(url, "has credentials or a query, which are left out");
        }
        if !matches!(scheme, "https" | "http" | "oci") || plain.is_empty() || name.is_empty() {
            self.demand(
                url,
                "must lead to a chart by https:// or oci://: mend `repo` and `name`",
            );
        }
        // kustomize takes the name for that of a folder, so a registry's path belongs to `repo`.
        let (path, name) = if scheme == "oci" {
            paths::split(name)
        } else {
            ("", name)
        };
        let repo = format!("{scheme}://{}/{path}", plain.trim_end_matches('/'));
        self.made
            .hosts
            .extend(plain.split('/').next().map(String::from));
        Chart::new(
            json!({"name": name, "repo": repo.trim_end_matches('/'), "version": version}),
            None,
        )
    }

    /// `running` is what statuses say, the most trusted first.
    pub(super) fn version(&mut self, field: &Field, written: &str, running: &[&str]) -> String {
        field.take();
        if is_exact(written) {
            return written.into();
        }
        match running.iter().find(|it| is_exact(it)) {
            Some(version) => {
                self.note(
                    field,
                    "is no exact version, so the one from the status stands in its place",
                );
                (*version).into()
            }
            None => {
                self.demand(field, "is no exact version: write the one that runs as `version`, or give the object with its status, from `kubectl get`");
                super::or(written, "*").into()
            }
        }
    }

    pub(super) fn add_chart(&mut self, folder: &str, mut chart: Chart, fields: &mut Value) {
        let mut files = Vec::from_iter(chart.files.iter().map(|it| paths::relative(folder, it)));
        let values = chart.values.take();
        // kustomize lets `additionalValuesFiles` win over `valuesInline`. It also drops a null
        // there, which would bring back the default that the null is to remove.
        if values == json!({}) {
        } else if files.is_empty() && !values::has_null(&values) {
            chart.set("valuesInline", values);
        } else {
            files.push("values.yaml".into());
            self.made
                .files
                .insert(paths::within(folder, "values.yaml"), values);
        }
        if !files.is_empty() {
            chart.set("additionalValuesFiles", files);
        }
        if let Some(home) = &chart.home {
            json::set(
                fields,
                &["helmGlobals", "chartHome"],
                paths::relative(folder, home),
            );
        }
        push(fields, "helmCharts", chart.entry);
    }

    /// A values file, unless it cannot be used. `field` names it.
    pub(super) fn values_file(
        &mut self,
        field: &Field,
        path: String,
        is_optional: bool,
    ) -> Option<String> {
        match self.setting.repository.read(&path) {
            None if is_optional => return None,
            None => self.demand(field, "is not in this checkout"),
            Some(text) if values::parse(&text).is_some_and(|it| it["sops"]["mac"].is_string()) => {
                self.demand(
                    field,
                    format!("is encrypted, and is left out: {SECRET_VALUES}"),
                );
                return None;
            }
            Some(_) => {}
        }
        Some(path)
    }
}

pub const SECRET_VALUES: &str =
    "commit an encrypted Secret, and name it in the chart's `existingSecret` or the like";
