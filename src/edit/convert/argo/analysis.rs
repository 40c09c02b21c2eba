//! From the metrics of AnalysisTemplates to checks.

use std::collections::BTreeMap;
use std::time::Duration;

use serde_json::{Value, json};

use super::condition;
use crate::edit::convert::query::{LATEST_HASH, NAMESPACE, STABLE_HASH, STACK, Terms, filled};
use crate::edit::convert::rollout::{Steps, duration, whole, written};
use crate::edit::convert::service::port_of;
use crate::edit::convert::{App, Field, find};
use crate::model::{Kind, ObjectKey, items, json, known_kind, text};

const TEMPLATE: Kind = known_kind!("argoproj.io", "AnalysisTemplate");
const CLUSTER_TEMPLATE: Kind = known_kind!("argoproj.io", "ClusterAnalysisTemplate");

/// One place in a Rollout that runs templates.
pub struct Analysis<'v> {
    field: Field<'v>,
    terms: Terms,
    /// The step that waits for it. None for one in the background.
    step: Option<usize>,
}

impl<'v> Analysis<'v> {
    pub fn of(field: Field<'v>, terms: &Terms, step: Option<usize>) -> Option<Self> {
        field.exists().then(|| Self {
            field,
            terms: terms.clone(),
            step,
        })
    }
}

/// None for an argument whose value only the cluster knows, such as a Secret's.
type Arguments<'v> = BTreeMap<&'v str, Option<String>>;

impl<'a> App<'a> {
    pub(super) fn analyses(&mut self, rollout: &Value, mut steps: Steps, analyses: &[Analysis]) {
        // A query measures a step.
        if steps.is_empty() && !analyses.is_empty() {
            steps.push((100.0, Duration::ZERO));
        }
        self.steps(&steps);
        for analysis in analyses {
            let time = self.analysis(rollout, analysis);
            if let Some((_, hold)) = analysis.step.and_then(|step| steps.get_mut(step)) {
                *hold = hold.saturating_add(time);
            }
        }
        self.steps(&steps);
        self.note_checks();
    }

    /// Returns how long its checks took to run.
    fn analysis(&mut self, rollout: &Value, analysis: &Analysis) -> Duration {
        let Analysis { field, terms, .. } = analysis;
        field.skip(&["measurementRetention", "analysisRunMetadata"]);
        let templates = self.templates(field);
        let mut arguments = Arguments::new();
        let mut dry_runs = Vec::new();
        // The templates of one run share their arguments, and the Rollout's go before their defaults.
        for source in templates.iter().map(|(_, spec)| spec).chain([field]) {
            dry_runs.extend(
                items(source.at("dryRun").take())
                    .iter()
                    .map(|it| text(&it["metricName"])),
            );
            for argument in items(source.at("args").take()) {
                if !argument["value"].is_null() || !argument["valueFrom"].is_null() {
                    arguments.insert(text(&argument["name"]), value_of(argument, rollout));
                }
            }
        }
        let mut longest = Duration::ZERO;
        for (template, spec) in &templates {
            let metrics = spec.at("metrics").items();
            let mut is_used = metrics.is_empty();
            for metric in metrics {
                let is_dry = dry_runs.iter().any(|it| {
                    regex_lite::Regex::new(it).is_ok_and(|it| it.is_match(metric.text("name")))
                });
                let check = match is_dry {
                    true => Err("it is a dry run, and a check always counts".into()),
                    false => self.check(&metric, &arguments, terms),
                };
                let time = check.as_ref().map_or(Duration::ZERO, |(_, time)| *time);
                if self.add_check(&metric, check.map(|(check, _)| check)) {
                    longest = longest.max(time);
                    is_used = true;
                }
            }
            spec.skip(&["measurementRetention"]);
            self.note_the_rest(spec);
            if is_used {
                self.replace(template);
            }
            if is_used && spec.owner().kind == CLUSTER_TEMPLATE {
                self.note(spec.owner(), "keep it for as long as other Rollouts use it");
            }
        }
        longest
    }

    /// Those that it names, and those that they name in turn, each once.
    fn templates(&mut self, analysis: &Field) -> Vec<(&'a Value, Field<'a>)> {
        let mut found: Vec<(&Value, Field)> = Vec::new();
        let mut wanted = self.references(analysis);
        while !wanted.is_empty() {
            let key = wanted.remove(0);
            match find(self.inputs, &key) {
                Some(template) if found.iter().any(|(it, _)| *it == template) => {}
                Some(template) => {
                    let spec = Field::spec_of(template);
                    wanted.extend(self.references(&spec));
                    found.push((template, spec));
                }
                None => self.note(analysis.owner(), format!(
                    "these files lack {key}, so a release passes without its checks; give its file too"
                )),
            }
        }
        found
    }

    fn references(&self, owner: &Field) -> Vec<ObjectKey> {
        let key = |it: &Field| match it.get("clusterScope") == true {
            true => ObjectKey::new(CLUSTER_TEMPLATE, "", it.text("templateName")),
            false => ObjectKey::new(TEMPLATE, &self.key.namespace, it.text("templateName")),
        };
        owner.at("templates").items().iter().map(key).collect()
    }

    /// With the time from its start to its last measurement.
    fn check(
        &mut self,
        metric: &Field,
        arguments: &Arguments,
        terms: &Terms,
    ) -> Result<(Value, Duration), String> {
        let fill = |text: &str| {
            filled(text, |name| {
                arguments.get(name.strip_prefix("args.")?)?.clone()
            })
        };
        let resolved = |value: &Value| match value.as_str() {
            Some(text) => fill(text).map_or(Value::Null, Value::from),
            None => value.clone(),
        };
        let success = fill(metric.text("successCondition"))?;
        let failure = fill(metric.text("failureCondition"))?;
        let provider = metric.at("provider");
        let mut check = match provider.members().first() {
            Some(("prometheus", source)) => {
                if source.at("rangeQuery").exists() {
                    return Err("it is a range query".into());
                }
                let (bounds, differences) = condition::bounds(&success, &failure)?;
                let query = self.query(metric, &fill(source.text("query"))?, terms)?;
                for difference in differences {
                    self.note(
                        metric.owner(),
                        format!("in `{}`, {difference}", metric.text("name")),
                    );
                }
                source.skip(&["address"]);
                bounds.check(query)
            }
            Some(("web", _)) if !(success.is_empty() && failure.is_empty()) => {
                return Err("it judges the answer's body, and a check only its status".into());
            }
            Some(("web", source)) => self.request(source, &fill(source.text("url"))?, terms)?,
            Some((other, _)) => return Err(format!("its provider is `{other}`")),
            None => return Err("it has no provider".into()),
        };
        let interval = metric.read("interval", |it| duration(&resolved(it)));
        let count = metric.read("count", |it| whole(&resolved(it)));
        let limit = metric.read("failureLimit", |it| whole(&resolved(it)));
        json::set(&mut check, &["interval"], interval.map(written));
        json::set(&mut check, &["failureLimit"], limit.filter(|it| *it > 0));
        // It stays among the rest, since a check measures from the start of its step.
        let delay = duration(&resolved(&metric.value["initialDelay"])).unwrap_or_default();
        let repeats = count.unwrap_or(1).saturating_sub(1);
        let time = interval.unwrap_or_default().saturating_mul(repeats);
        Ok((check, time.saturating_add(delay)))
    }

    /// A check can ask only the new stack's own Service.
    fn request(&mut self, web: &Field, url: &str, terms: &Terms) -> Result<Value, String> {
        web.skip_defaults(json!({"method": "GET", "timeoutSeconds": 10}));
        web.has_no_rest()?;
        let elsewhere = "it is no plain HTTP request to a Service of the new release";
        let url = url.replace(NAMESPACE, "namespace");
        let rest = url.strip_prefix("http://").ok_or(elsewhere)?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (host, port) = authority.split_once(':').unwrap_or((authority, "80"));
        let mut parts = host.split('.');
        let name = parts.next().unwrap_or_default();
        let is_beside = parts.next().is_none_or(|it| {
            ["namespace", &self.key.namespace].contains(&it) || self.key.namespace.is_empty()
        }) && parts.next().is_none_or(|it| it == "svc");
        let release = terms.releases.iter().find(|(it, _)| it == name);
        let is_new = release.map_or(terms.names.iter().any(|it| it == name), |it| it.1 == STACK);
        let port = port
            .parse::<u16>()
            .ok()
            .filter(|_| is_beside && is_new)
            .ok_or(elsewhere)?;
        let key = ObjectKey::new(Kind::SERVICE, &self.key.namespace, name);
        let port = match find(self.inputs, &key) {
            Some(service) if port_of(&service["spec"]["ports"], &port.into()).is_some() => {
                self.stack_port(service, &port.into())?
            }
            _ => port.into(),
        };
        Ok(json!({"http": {"path": if path.is_empty() { "/" } else { path }, "port": port}}))
    }
}

fn value_of(argument: &Value, rollout: &Value) -> Option<String> {
    let from = &argument["valueFrom"];
    let scalar = |value: &Value| match value {
        Value::String(text) => Some(text.clone()),
        Value::Number(_) | Value::Bool(_) => Some(value.to_string()),
        _ => None,
    };
    match (
        text(&from["podTemplateHashValue"]),
        text(&from["fieldRef"]["fieldPath"]),
    ) {
        ("Latest", _) => Some(LATEST_HASH.into()),
        ("Stable", _) => Some(STABLE_HASH.into()),
        (_, "") => scalar(&argument["value"]),
        (_, "metadata.namespace") => Some(NAMESPACE.into()),
        // One that a release changes, such as a version, would be frozen at today's value.
        (_, path) if path.contains("version") || path.starts_with("spec.template") => None,
        (_, path) => {
            let (path, key) = path.split_once("['").unwrap_or((path, ""));
            let map = path.split('.').fold(rollout, |value, name| &value[name]);
            scalar(key.strip_suffix("']").map_or(map, |key| &map[key]))
        }
    }
}
