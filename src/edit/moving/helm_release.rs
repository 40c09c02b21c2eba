//! Flux's HelmRelease, with its source.

use serde_json::{Value, json};
use sha2::{Digest as _, Sha256};

use super::chart::{COMMIT_THE_CHART, Chart, SECRET_VALUES};
use super::git::{IF_IT_IS_THIS_ONE, Place};
use super::kustomization::common_metadata;
use super::{Field, Job, Obstacle, find, is_on, or, paths, push, values};
use crate::model::{Kind, ObjectKey, hex, is_dns_name, items, json, text};
use crate::yaml::{self, to_yaml};

/// How Helm goes about a release, which says nothing about its objects.
const PROCEDURE: [&str; 14] = [
    "timeout",
    "strategy",
    "remediation",
    "disableWait",
    "disableWaitForJobs",
    "disableOpenAPIValidation",
    "disableTakeOwnership",
    "replace",
    "cleanupOnFail",
    "serverSideApply",
    "chartNameChangeStrategy",
    "crds",
    "skipCRDs",
    "disableHooks",
];

/// As helm-controller's `ShortenName`.
fn shortened(name: &str) -> String {
    match name.get(..40).filter(|_| name.len() > 53) {
        Some(start) => format!("{start}-{}", &hex(&Sha256::digest(name))[..12]),
        None => name.into(),
    }
}

impl<'a> Job<'a> {
    pub(super) fn helm_release(&mut self, spec: &Field<'a>) -> Result<(), Obstacle> {
        let key = self.key.clone();
        let target = spec.text("targetNamespace");
        let namespace = or(target, &key.namespace);
        if !is_dns_name(namespace) {
            return Err(Obstacle::whole(
                "its namespace is unknown or not valid",
                "write it, or give the Kustomization that sets it too",
            ));
        }
        let mut chart = self.flux_chart(spec)?;
        let composed = format!("{target}-{}", key.name);
        chart.set(
            "releaseName",
            shortened(or(
                spec.text("releaseName"),
                composed.trim_start_matches('-'),
            )),
        );
        chart.set("namespace", namespace);
        self.flux_values(spec, &mut chart.values)?;
        self.actions(spec, &mut chart, namespace);
        self.depends_on(spec);
        self.note_patches_on_the_way();
        spec.skip(&[
            "interval",
            "timeout",
            "maxHistory",
            "storageNamespace",
            "persistentClient",
            "rollback",
            "uninstall",
            "waitStrategy",
        ]);

        let mut fields = json!({});
        for renderer in spec.at("postRenderers").items() {
            if fields["images"].is_array() {
                self.note(
                    &renderer,
                    "came after an earlier one's `images`, but now all patches come first",
                );
            }
            self.patches_and_images(&renderer.at("kustomize"), &mut fields);
        }
        for patch in items(&json::remove(&mut fields, &["patches"]).unwrap_or_default()) {
            targeted(patch)
                .into_iter()
                .for_each(|it| push(&mut fields, "patches", it));
        }
        common_metadata(spec, &mut fields);
        let drift = spec.at("driftDetection");
        if matches!(drift.text("mode"), "warn" | "disabled") {
            self.note(&drift.at("mode"), "has no equal: drift is always undone");
        }
        self.flux_ignore(&drift.at("ignore"), namespace, &mut fields);

        let folder = self.new_folder("releases");
        self.add_chart(&folder, chart, &mut fields);
        self.write_kustomization(&folder, fields);
        self.made.folders.push((folder, namespace.into()));
        Ok(())
    }

    fn actions(&mut self, spec: &Field, chart: &mut Chart, namespace: &str) {
        let (install, upgrade) = (spec.at("install"), spec.at("upgrade"));
        let skips = or(
            install.text("crds"),
            if is_on(&install, "skipCRDs") {
                "Skip"
            } else {
                ""
            },
        ) == "Skip";
        if skips && !upgrade.text("crds").starts_with("Create") {
            chart.set("includeCRDs", false);
        }
        match [&install, &upgrade].map(|it| is_on(it, "disableHooks")) {
            [true, true] => chart.set("skipHooks", true),
            [true, false] => self.note(
                &install.at("disableHooks"),
                "has no equal: hooks run, unless you write `skipHooks` for all",
            ),
            [false, true] => self.note(
                &upgrade.at("disableHooks"),
                "has no equal: hooks run, unless you write `skipHooks` for all",
            ),
            [false, false] => {}
        }
        if is_on(&install, "createNamespace") {
            self.made.namespaces.push((namespace.into(), json!({})));
        }
        install.skip(&PROCEDURE);
        upgrade.skip(&PROCEDURE);
        let test = spec.at("test");
        if test.take()["enable"] == true {
            self.note(&test, "has no equal: a chart's tests are not run");
        }
    }

    fn flux_chart(&mut self, spec: &Field<'a>) -> Result<Chart, Obstacle> {
        let (home, reference) = (self.key.namespace.clone(), spec.at("chartRef"));
        let status = &self.object["status"];
        let deployed = items(&status["history"])
            .iter()
            .find(|it| it["status"] == "deployed");
        let mut running = vec![
            text(&deployed.unwrap_or(&Value::Null)["chartVersion"]),
            text(&status["lastAppliedRevision"]),
        ];
        if !reference.exists() {
            spec.at("chart").skip(&["metadata"]);
            running.push(text(&status["lastAttemptedRevision"]));
            return self.chart_template(&spec.at("chart").at("spec"), &home, &running);
        }
        let source = self.source(&reference, &home)?;
        let of = Field::spec_of(source);
        let fetched = text(&source["status"]["artifact"]["revision"]);
        let chart = match text(&source["kind"]) {
            "HelmChart" => {
                running.push(fetched);
                let home = or(text(&source["metadata"]["namespace"]), &home);
                // The obstacle is shown in the HelmRelease's file.
                self.chart_template(&of, home, &running)
                    .map_err(|it| Obstacle {
                        pointer: "/spec/chartRef".into(),
                        message: format!("in {}, {}", of.owner(), it.message),
                        ..it
                    })?
            }
            "OCIRepository" => {
                // Flux adds the digest to the version, as `1.2.3+0123456789ab`.
                let running = running.iter().filter_map(|it| it.split('+').next());
                let fetched = fetched
                    .split('@')
                    .next()
                    .unwrap_or_default()
                    .replace('_', "+");
                self.oci_chart(&of, &Vec::from_iter(running.chain([fetched.as_str()])))
            }
            _ => {
                return Err(Obstacle::at(
                    &reference,
                    "is neither an OCIRepository nor a HelmChart",
                    COMMIT_THE_CHART,
                ));
            }
        };
        self.note_the_rest(&of);
        Ok(chart)
    }

    fn oci_chart(&mut self, of: &Field, running: &[&str]) -> Chart {
        of.skip(&["interval", "timeout", "layerSelector"]);
        of.skip_defaults(json!({"provider": "generic"}));
        let pin = of.at("ref");
        // A registry's tag cannot have a `+`.
        let tag = text(&pin.value["tag"]).replace('_', "+");
        if pin.at("digest").exists() {
            self.note(
                &pin.at("digest"),
                "has no equal: the chart is fetched by its version",
            );
        }
        let version = self.version(&pin, or(text(&pin.value["semver"]), &tag), running);
        let (repo, name) = paths::split(of.text("url").trim_end_matches('/'));
        self.remote_chart(&of.at("url"), repo, name, &version)
    }

    /// The `spec` of a HelmChart, or of the template for one.
    fn chart_template(
        &mut self,
        of: &Field,
        home: &str,
        running: &[&str],
    ) -> Result<Chart, Obstacle> {
        of.skip(&["interval", "reconcileStrategy"]);
        let reference = of.at("sourceRef");
        let is_optional = is_on(of, "ignoreMissingValuesFiles");
        let files = of.at("valuesFiles").items();
        if matches!(text(&reference.value["kind"]), "HelmRepository" | "") {
            let source = Field::spec_of(self.source(&reference, home)?);
            source.skip(&["interval", "timeout", "type"]);
            source.skip_defaults(json!({"provider": "generic"}));
            let version = self.version(&of.at("version"), of.text("version"), running);
            let chart = self.remote_chart(
                &source.at("url"),
                source.text("url"),
                of.text("chart"),
                &version,
            );
            self.note_the_rest(&source);
            for file in files.iter().filter(|it| *it.take() != "values.yaml") {
                self.demand(
                    file,
                    "is a file within the chart, and is left out: copy its values",
                );
            }
            return Ok(chart);
        }
        if let Place::Remote { .. } = self.flux_place(&reference, home)? {
            return Err(Obstacle::at(
                &reference,
                "has the chart in another Git repository",
                format!("{COMMIT_THE_CHART}; {IF_IT_IS_THIS_ONE}"),
            ));
        }
        // Flux ignores it for a chart in Git.
        of.skip(&["version"]);
        let mut chart = self.local_chart(&of.at("chart"))?;
        let defaults = paths::within(&self.path("", &of.at("chart"))?, "values.yaml");
        for file in &files {
            let path = self.path("", file)?;
            chart
                .files
                .extend(self.values_file(file, path, is_optional));
        }
        match chart.files.iter().position(|it| *it == defaults) {
            Some(0) => drop(chart.files.remove(0)),
            None if !chart.files.is_empty() => self.note(
                &of.at("valuesFiles"),
                "stood in place of the chart's values.yaml, and now comes on top of it",
            ),
            _ => {}
        }
        Ok(chart)
    }

    /// In the order of Flux's `ChartValuesFromReferences`.
    fn flux_values(&mut self, spec: &Field, all: &mut Value) -> Result<(), Obstacle> {
        let inline = match spec.get("values") {
            Value::Null => json!({}),
            map @ Value::Object(_) => map,
            _ => {
                return Err(Obstacle::at(
                    &spec.at("values"),
                    "is not a map",
                    "write the values as keys below it",
                ));
            }
        };
        for from in spec.at("valuesFrom").items() {
            let reference = from.take();
            if reference["kind"] != "ConfigMap" {
                self.demand(
                    &from,
                    format!("is a Secret, whose values are left out: {SECRET_VALUES}"),
                );
                continue;
            }
            let key = ObjectKey::new(
                Kind::CONFIG_MAP,
                &self.key.namespace,
                text(&reference["name"]),
            );
            let name = or(text(&reference["valuesKey"]), "values.yaml");
            let Some(content) = find(self.inputs, &key).and_then(|it| it["data"][name].as_str())
            else {
                self.made.needs_mending |= reference["optional"] != true;
                self.note(
                    &from,
                    format!("is left out: give {key} too, with that key and not encrypted"),
                );
                continue;
            };
            let merged = match text(&reference["targetPath"]) {
                "" => values::parse(content).map(|it| values::merge(all, &it)),
                path => {
                    values::merge(all, &inline);
                    let is_quoted = ['"', '\'']
                        .iter()
                        .any(|it| content.starts_with(*it) && content.ends_with(*it));
                    let value = match (reference["literal"] == true, is_quoted) {
                        (true, _) => content.into(),
                        (_, true) => values::typed(content.trim_matches(['"', '\'']), true),
                        _ => values::typed(content, false),
                    };
                    values::set(all, path, value)
                }
            };
            match merged {
                Some(()) => self.note(
                    &from,
                    format!("is copied into the values: edits of {key} no longer reach the chart"),
                ),
                None => self.demand(
                    &from,
                    "is left out: its values are no YAML map, or its `targetPath` is no path",
                ),
            }
        }
        values::merge(all, &inline);
        let parent = self
            .made
            .origin
            .parent
            .as_ref()
            .and_then(|it| find(self.inputs, it));
        let is_substituted = parent.is_some_and(|it| it["spec"]["postBuild"].is_object());
        if is_substituted && self.object["status"].is_null() && all.to_string().contains("${") {
            self.demand(&spec.at("values"), "has variables for `postBuild`: write their values, or give the output of `kubectl get`");
        }
        Ok(())
    }
}

/// A patch without a target must have its object's namespace, which the chart's objects may have
/// only now. A target of its kind and name finds the object either way.
fn targeted(patch: &Value) -> Vec<Value> {
    let mut documents = Vec::new();
    let faults = yaml::parse("", text(&patch["patch"]), |node| {
        documents.push(node.to_value())
    });
    let is_named =
        |it: &Value| it["metadata"]["name"].is_string() && it["metadata"]["namespace"].is_null();
    if !patch["target"].is_null() || !faults.is_empty() || !documents.iter().any(is_named) {
        return vec![patch.clone()];
    }
    let each = documents.iter().filter(|it| !it.is_null()).map(|it| match is_named(it) {
        true => json!({"target": {"kind": it["kind"], "name": it["metadata"]["name"]}, "patch": to_yaml(it)}),
        false => json!({"patch": to_yaml(it)}),
    });
    each.collect()
}
