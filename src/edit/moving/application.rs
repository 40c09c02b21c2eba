//! Argo CD's Application.

use regex_lite::Regex;
use serde_json::{Value, json};

use super::chart::{COMMIT_THE_CHART, Chart};
use super::folder::{MUST_HAVE_A_KUSTOMIZATION, Manifests};
use super::git::{IF_IT_IS_THIS_ONE, Place};
use super::ignore::Rule;
use super::{Field, Job, Obstacle, copy_texts, is_on, or, paths, push, values};
use crate::model::{is_dns_name, items, json, text};

/// These say how Argo CD syncs, and not what.
const PROCEDURE: [&str; 8] = [
    "ApplyOutOfSyncOnly",
    "CreateNamespace",
    "PruneLast",
    "PrunePropagationPolicy",
    "RespectIgnoreDifferences",
    "ServerSideApply",
    "SkipDryRunOnMissingResource",
    "Validate",
];

/// One of an application's sources, with what its status says of it.
struct Source<'a> {
    field: Field<'a>,
    revision: &'a Value,
    is_kustomization: bool,
    /// The folder to make for it, if it needs one.
    folder: String,
    namespace: &'a str,
}

impl<'a> Job<'a> {
    pub(super) fn application(&mut self, spec: &Field<'a>) -> Result<(), Obstacle> {
        spec.skip(&["project", "info", "revisionHistoryLimit"]);
        let destination = spec.at("destination");
        let namespace = destination.text("namespace");
        if !namespace.is_empty() && !is_dns_name(namespace) {
            return Err(Obstacle::at(
                &destination.at("namespace"),
                "is no namespace",
                "write its name",
            ));
        }
        for (name, own) in [
            ("server", "https://kubernetes.default.svc"),
            ("name", "in-cluster"),
        ] {
            if !["", own].contains(
                &destination
                    .text(name)
                    .trim_end_matches('/')
                    .trim_end_matches(":443"),
            ) {
                self.note(
                    &destination.at(name),
                    "may be another cluster: give the folder to the agent there",
                );
            }
        }
        self.sync_policy(&spec.at("syncPolicy"), namespace);
        if self.object["metadata"]["annotations"]["argocd.argoproj.io/sync-wave"].is_string() {
            self.made.notes.push(format!("{}: its own sync wave has no equal: name the folders that it waits for under `after`", self.key));
        }
        self.note_patches_on_the_way();

        let mut fields = spec.at("sources").items();
        // With `sources`, Argo CD ignores `source`.
        match fields.is_empty() {
            true => fields.push(spec.at("source")),
            false => spec.skip(&["source"]),
        }
        let has_objects = |it: &Field| {
            !it.value["ref"].is_string()
                || ["path", "chart"]
                    .iter()
                    .any(|name| !text(&it.value[name]).is_empty())
        };
        let is_one = fields.iter().filter(|it| has_objects(it)).count() == 1;
        let status = &self.object["status"];
        let synced = items(&status["history"]).last().unwrap_or(&status["sync"]);
        for (index, field) in fields.iter().enumerate() {
            if !field.value.is_object() {
                return Err(Obstacle::at(
                    field,
                    "is missing, or is not a map",
                    "give it a `repoURL`, and a `path` or a `chart`",
                ));
            }
            field.skip(&["name", "ref", "repoURL", "targetRevision"]);
            let of_it =
                |of: &'a Value, one: &str| of[format!("{one}s")].get(index).unwrap_or(&of[one]);
            let folder = self.new_folder("applications");
            let source = Source {
                field: field.clone(),
                revision: of_it(synced, "revision"),
                is_kustomization: of_it(status, "sourceType") == "Kustomize"
                    || field.value["kustomize"].is_object(),
                folder: if is_one {
                    folder
                } else {
                    format!("{folder}/{}", index + 1)
                },
                namespace,
            };
            if has_objects(field) {
                self.argo_source(spec, &source)?;
            }
        }
        Ok(())
    }

    fn sync_policy(&mut self, policy: &Field, namespace: &str) {
        policy.skip(&["retry"]);
        let automated = policy.at("automated");
        let it = automated.take();
        if it.is_null() || it["enabled"] == false {
            self.note(
                &automated,
                "is off, but now each commit is applied, with pruning and self-healing",
            );
        } else if it["prune"] != true || it["selfHeal"] != true {
            self.note(
                &automated,
                "lacks `prune` or `selfHeal`, but now both are always on",
            );
        }
        for option in policy.at("syncOptions").items() {
            let (name, value) = text(option.value).split_once('=').unwrap_or_default();
            if (name, value) == ("CreateNamespace", "true") && !namespace.is_empty() {
                let metadata = policy.read("managedNamespaceMetadata", |it| {
                    it.is_object().then(|| it.clone())
                });
                self.made
                    .namespaces
                    .push((namespace.into(), metadata.unwrap_or(json!({}))));
            }
            if PROCEDURE.contains(&name) || (name, value) == ("Replace", "false") {
                option.take();
            }
        }
    }

    fn argo_source(&mut self, spec: &Field, source: &Source) -> Result<(), Obstacle> {
        let of = &source.field;
        if of.at("plugin").exists() {
            return Err(Obstacle::at(
                &of.at("plugin"),
                "has no equal",
                "commit the plugin's output",
            ));
        }
        let (url, name, path) = (of.text("repoURL"), of.text("chart"), of.at("path"));
        let is_helm = of.at("helm").exists();
        if !name.is_empty() || (url.starts_with("oci://") && is_helm) {
            let version = self.version(
                &of.at("targetRevision"),
                of.text("targetRevision"),
                &[text(source.revision)],
            );
            // With oci:// the URL is the chart's own. Without a scheme, it is a registry's folder.
            let (repo, name) = match url.split_once("://") {
                Some(("oci", _)) => paths::split(url.trim_end_matches('/')),
                _ => (url, name),
            };
            let scheme = if repo.contains("://") { "" } else { "oci://" };
            path.take();
            let chart = self.remote_chart(
                &of.at("repoURL"),
                &format!("{scheme}{repo}"),
                name,
                &version,
            );
            return self.argo_chart(spec, source, chart, None);
        }
        if url.starts_with("oci://") {
            return Err(Obstacle::at(
                &of.at("repoURL"),
                "is an OCI artifact",
                "commit its files; if it is a chart, add `helm: {}`",
            ));
        }
        let place = self.argo_place(of, source.revision)?;
        let (folder, repository) = (self.path("", &path)?, self.setting.repository);
        let is_plain = of.at("directory").exists();
        let mut only = None;
        let mut fields = json!({});
        match place {
            Place::Remote { .. } if is_helm => {
                return Err(Obstacle::at(
                    &path,
                    "is a chart in another Git repository",
                    format!("{COMMIT_THE_CHART}; {IF_IT_IS_THIS_ONE}"),
                ));
            }
            Place::Remote { .. } if !source.is_kustomization => {
                self.note(&path, MUST_HAVE_A_KUSTOMIZATION)
            }
            Place::Remote { .. } => {}
            Place::Here
                if is_helm
                    || (!is_plain
                        && !source.is_kustomization
                        && repository
                            .read(&paths::within(&folder, "Chart.yaml"))
                            .is_some()) =>
            {
                let chart = self.local_chart(&path)?;
                return self.argo_chart(spec, source, chart, Some(&folder));
            }
            Place::Here if repository.kustomization(&folder).is_none() => {
                only = self.directory(&of.at("directory"), &folder)?
            }
            Place::Here => {}
        }
        self.argo_kustomize(&of.at("kustomize"), &mut fields);
        self.components(&of.at("kustomize"), &path, &place, &mut fields)?;
        self.argo_ignore(spec, source.namespace, &mut fields);
        self.manifests(
            Manifests {
                place,
                path,
                only,
                fields,
                namespace: source.namespace,
            },
            &source.folder,
        )
    }

    /// The files that Argo CD takes, unless they are just those that Flux and stackpull would.
    fn directory(&mut self, of: &Field, folder: &str) -> Result<Option<Vec<String>>, Obstacle> {
        let repository = self.setting.repository;
        let pattern = |name| match of.text(name) {
            "" => Ok(None),
            written => glob(written).map(Some).ok_or_else(|| {
                Obstacle::at(&of.at(name), "is no pattern", "write one such as *.yaml")
            }),
        };
        let (include, exclude, recurses) = (
            pattern("include")?,
            pattern("exclude")?,
            is_on(of, "recurse"),
        );
        let counts = |file: &String| {
            let name = paths::relative(folder, file);
            (recurses || !name.contains('/'))
                && include.as_ref().is_none_or(|it| it.is_match(&name))
                && !exclude.as_ref().is_some_and(|it| it.is_match(&name))
        };
        let files = repository.files(folder);
        if files
            .iter()
            .any(|it| it.ends_with(".jsonnet") && counts(it))
        {
            self.demand(
                &of.at("jsonnet"),
                "has no equal, and the folder has such files: commit their output",
            );
        }
        let files = repository.manifests(folder);
        Ok((!files.iter().all(counts)).then(|| files.into_iter().filter(counts).collect()))
    }

    fn argo_kustomize(&mut self, of: &Field, fields: &mut Value) {
        of.skip(&["version", "forceCommonLabels", "forceCommonAnnotations"]);
        copy_texts(of, &["namePrefix", "nameSuffix", "namespace"], fields);
        let (selectors, templates) = (
            !is_on(of, "labelWithoutSelector"),
            is_on(of, "labelIncludeTemplates"),
        );
        if let Some(pairs) = of.read("commonLabels", Value::as_object) {
            push(
                fields,
                "labels",
                json!({"pairs": pairs, "includeSelectors": selectors, "includeTemplates": templates}),
            );
        }
        if let Some(pairs) = of.read("commonAnnotations", Value::as_object) {
            json::set(fields, &["commonAnnotations"], pairs.clone());
        }
        for name in ["commonLabels", "images"] {
            self.note_variables(&of.at(name));
        }
        for written in of
            .at("images")
            .items()
            .iter()
            .filter(|it| it.value.is_string())
        {
            push(fields, "images", image(text(written.take())));
        }
        for replicas in of.at("replicas").items() {
            let count = &replicas.value["count"];
            if let Some(count) = count.as_u64().or_else(|| text(count).parse().ok()) {
                push(
                    fields,
                    "replicas",
                    json!({"name": replicas.take()["name"], "count": count}),
                );
            }
        }
        for patch in of.at("patches").items() {
            match patch.value["patch"].is_string() {
                true => push(fields, "patches", patch.take().clone()),
                false => self.demand(
                    &patch,
                    "is not inline, and is left out: add it to the kustomization",
                ),
            }
        }
    }

    fn note_variables(&mut self, field: &Field) {
        if field.value.to_string().contains('$') {
            self.demand(
                field,
                "has a `$`, and no variables are filled in: write what Argo CD made of it",
            );
        }
    }

    fn argo_ignore(&mut self, spec: &Field, namespace: &str, fields: &mut Value) {
        let rules = spec
            .at("ignoreDifferences")
            .items()
            .into_iter()
            .map(|rule| {
                let mut target = json!({});
                for name in ["group", "kind", "name", "namespace"] {
                    // Argo CD has globs where kustomize has regular expressions.
                    let written = Some(rule.text(name)).filter(|it| *it != "*");
                    json::set(
                        &mut target,
                        &[name],
                        written.unwrap_or_default().replace('*', ".*"),
                    );
                }
                Rule {
                    target,
                    pointers: rule.at("jsonPointers"),
                }
            });
        self.ignore(&Vec::from_iter(rules), namespace, fields);
    }

    /// `home` is the chart's folder, if it is in the repository.
    fn argo_chart(
        &mut self,
        spec: &Field,
        source: &Source,
        mut chart: Chart,
        home: Option<&str>,
    ) -> Result<(), Obstacle> {
        let helm = source.field.at("helm");
        helm.skip(&["version"]);
        chart.set("releaseName", or(helm.text("releaseName"), &self.key.name));
        match or(helm.text("namespace"), source.namespace) {
            "" => {}
            namespace => chart.set("namespace", namespace),
        }
        copy_texts(&helm, &["kubeVersion"], &mut chart.entry);
        if let Some(versions) = helm.read("apiVersions", Value::as_array) {
            chart.set("apiVersions", versions.clone());
        }
        if is_on(&helm, "skipCrds") {
            chart.set("includeCRDs", false);
        }
        if is_on(&helm, "skipTests") {
            chart.set("skipTests", true);
        }
        let is_optional = is_on(&helm, "ignoreMissingValueFiles");
        for file in helm.at("valueFiles").items() {
            if let Some(path) = self.argo_values_file(spec, &file, home)? {
                chart
                    .files
                    .extend(self.values_file(&file, path, is_optional));
            }
        }
        // With `valuesObject`, Argo CD ignores `values`.
        let (written, object) = (helm.get("values"), helm.at("valuesObject"));
        let (field, inline) = match object.take() {
            Value::Null => (
                helm.at("values"),
                values::parse(text(&written)).filter(|_| written.is_null() || written.is_string()),
            ),
            map => (object.clone(), map.is_object().then(|| map.clone())),
        };
        chart.values = inline.ok_or_else(|| Obstacle::at(&field, "is not what Helm takes as values", "write a YAML map with each key once: as text in `values`, or as it is in `valuesObject`"))?;
        self.parameters(&helm, &mut chart);

        let mut fields = json!({});
        self.argo_ignore(spec, source.namespace, &mut fields);
        self.add_chart(&source.folder, chart, &mut fields);
        self.write_kustomization(&source.folder, fields);
        self.made
            .folders
            .push((source.folder.clone(), source.namespace.into()));
        Ok(())
    }

    fn parameters(&mut self, helm: &Field, chart: &mut Chart) {
        let mut parameters = helm.at("parameters").items();
        // Helm reads --set-string after --set.
        parameters.sort_by_key(|it| is_on(it, "forceString"));
        for it in parameters {
            let (name, value) = (it.text("name"), it.get("value"));
            let written = if value.is_string() || value.is_null() {
                text(&value).into()
            } else {
                value.to_string()
            };
            self.note_variables(&it.at("value"));
            if values::set(
                &mut chart.values,
                name,
                values::typed(&written, is_on(&it, "forceString")),
            )
            .is_none()
            {
                self.demand(&it, "is left out: its name is no path such as a.b[0]");
            } else if name.contains('[') && !chart.files.is_empty() {
                self.note(&it, "sets one element, and now stands for the whole list: add any others that a values file has");
            }
        }
    }

    /// From the repository's root, if the file is there.
    fn argo_values_file(
        &mut self,
        spec: &Field,
        file: &Field,
        home: Option<&str>,
    ) -> Result<Option<String>, Obstacle> {
        let written = text(file.take());
        let (folder, path) = match written.strip_prefix('$').and_then(|it| it.split_once('/')) {
            Some((name, path)) => {
                let source = items(&spec.value["sources"])
                    .iter()
                    .find(|it| it["ref"] == name);
                (
                    source
                        .filter(|it| self.setting.is_own(text(&it["repoURL"])))
                        .map(|_| ""),
                    path,
                )
            }
            // The chart's own, which it has anyway.
            None if home.is_none() && written == "values.yaml" => return Ok(None),
            None if written.starts_with('/') => (home.map(|_| ""), written),
            None => (home, written),
        };
        let Some(folder) = folder.filter(|_| !path.contains(['$', '*', ':'])) else {
            self.demand(file, format!("is no plain path in this repository, and is left out: commit the file, and add it to `additionalValuesFiles`; {IF_IT_IS_THIS_ONE}"));
            return Ok(None);
        };
        let path = paths::join(folder, path).ok_or_else(|| {
            Obstacle::at(
                file,
                "is no path within the repository",
                "write one such as values-prod.yaml",
            )
        })?;
        Ok(Some(path))
    }
}

/// From `[name=]newName[:tag][@digest]`, as `kustomize edit set image` reads it.
fn image(written: &str) -> Value {
    let (name, new) = written.split_once('=').unwrap_or(("", written));
    let (new, digest) = new.split_once('@').unwrap_or((new, ""));
    let (new, tag) = new
        .rsplit_once(':')
        .filter(|(_, tag)| !tag.contains('/'))
        .unwrap_or((new, ""));
    let mut image = json!({"name": or(name, new)});
    for (field, value) in [
        ("newName", if name.is_empty() { "" } else { new }),
        ("newTag", tag),
        ("digest", digest),
    ] {
        if !["", "*"].contains(&value) {
            json::set(&mut image, &[field], value);
        }
    }
    image
}

/// In Argo CD's patterns, `*` also matches a slash.
fn glob(pattern: &str) -> Option<Regex> {
    let mut depth = 0;
    let parts = pattern.chars().map(|c| {
        depth += i32::from(c == '{') - i32::from(c == '}');
        match c {
            '*' => ".*".into(),
            '?' => ".".into(),
            '{' => "(".into(),
            '}' => ")".into(),
            ',' if depth > 0 => "|".into(),
            '[' | ']' | '-' => c.to_string(),
            _ => regex_lite::escape(&c.to_string()),
        }
    });
    Regex::new(&format!(
        "^{}$",
        String::from_iter(parts).replace("[!", "[^")
    ))
    .ok()
}
