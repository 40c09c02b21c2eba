//! Reloader's annotations, which choose the ConfigMaps and Secrets that restart a workload's pods.

use regex_lite::Regex;
use serde_json::Value;

use super::wave::WORKLOADS;
use crate::manifest::Document;
use crate::model::{Fault, Kind, is_dns_name, json, members, text};
use crate::yaml;

pub const KINDS: [Kind; 2] = [Kind::CONFIG_MAP, Kind::SECRET];
const DOMAIN: &str = "reloader.stakater.com/";
const AUTO: &str = "reloader.stakater.com/auto";
const SEARCH: &str = "reloader.stakater.com/search";
/// What Go reads as true, and as false.
const TRUE: [&str; 6] = ["true", "True", "TRUE", "t", "T", "1"];
const FALSE: [&str; 6] = ["false", "False", "FALSE", "f", "F", "0"];

/// What a ConfigMap or Secret says of itself.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Marks {
    pub is_match: bool,
    pub is_ignored: bool,
}

impl Marks {
    pub fn of<'a>(annotation: &dyn Fn(&str) -> Option<&'a str>) -> Self {
        Self {
            is_match: annotation("reloader.stakater.com/match") == Some("true"),
            is_ignored: annotation("reloader.stakater.com/ignore") == Some("true"),
        }
    }
}

/// What a workload asks for, of one kind of object.
pub struct Request<'a> {
    /// All that its pods refer to.
    pub auto: bool,
    /// Those of them that are marked as a match.
    pub search: bool,
    reload: &'a str,
    exclude: &'a str,
}

impl<'a> Request<'a> {
    pub fn of<'w: 'a>(
        kind: &Kind,
        workload: &dyn Fn(&str) -> Option<&'w str>,
        template: &'a Value,
    ) -> Self {
        let [typed_auto, reload, exclude] = match *kind == Kind::SECRET {
            true => [
                "secret.reloader.stakater.com/auto",
                "secret.reloader.stakater.com/reload",
                "secrets.exclude.reloader.stakater.com/reload",
            ],
            false => [
                "configmap.reloader.stakater.com/auto",
                "configmap.reloader.stakater.com/reload",
                "configmaps.exclude.reloader.stakater.com/reload",
            ],
        };
        let names = [AUTO, typed_auto, SEARCH, reload];
        // So `auto: "false"` on the workload overrules `auto: "true"` on its pod template.
        let values = match names.map(workload) {
            [None, None, None, None] => {
                names.map(|name| template["metadata"]["annotations"][name].as_str())
            }
            own => own,
        };
        let [auto, typed_auto, search, reload] = values.map(Option::unwrap_or_default);
        Self {
            auto: TRUE.contains(&auto) || TRUE.contains(&typed_auto),
            search: search == "true",
            reload,
            exclude: workload(exclude).unwrap_or_default(),
        }
    }

    pub fn is_made(&self) -> bool {
        self.auto || self.search || entries(self.reload).next().is_some()
    }

    pub fn excludes(&self, name: &str) -> bool {
        entries(self.exclude).any(|entry| entry == name)
    }

    pub fn names(&self) -> impl Iterator<Item = &'a str> {
        entries(self.reload).filter(|entry| is_dns_name(entry))
    }

    pub fn patterns(&self) -> Vec<Regex> {
        patterns(self.reload).flatten().collect()
    }
}

fn entries(list: &str) -> impl Iterator<Item = &str> {
    let entries = list.split(',').map(str::trim);
    entries.filter(|entry| !entry.is_empty())
}

fn patterns(list: &str) -> impl Iterator<Item = Result<Regex, regex_lite::Error>> {
    let patterns = entries(list).filter(|entry| !is_dns_name(entry));
    patterns.map(|pattern| Regex::new(&format!("^{pattern}$")))
}

/// The annotations that do not do what they seem to. No errors: Reloader passes over a bad one too.
pub fn warnings(document: &Document) -> Vec<Fault> {
    let template = match &document.kind {
        kind if *kind == Kind::STACK_SET => "/spec/stackTemplate/spec/podTemplate",
        kind if WORKLOADS.contains(kind) => "/spec/template",
        _ => return Vec::new(),
    };
    let body = document.body.unpack();
    let mut warnings = Vec::new();
    for place in ["", template] {
        let pointer = format!("{place}/metadata/annotations");
        for (name, value) in body.pointer(&pointer).into_iter().flat_map(members) {
            if let Some((message, remedy)) = flaw(name, text(value), place == template) {
                let pointer = format!("{pointer}/{}", yaml::escape(name));
                warnings.push(document.fault(&pointer, format!("`{name}` {message}"), remedy));
            }
        }
    }
    warnings
}

fn flaw(name: &str, value: &str, is_in_template: bool) -> Option<(&'static str, &'static str)> {
    let not_true = (
        "is neither true nor false, so it restarts nothing",
        "write \"true\"",
    );
    match name.split_once(DOMAIN)? {
        ("" | "configmap." | "secret.", "auto") => {
            (!TRUE.contains(&value) && !FALSE.contains(&value)).then_some(not_true)
        }
        ("", "search") => (value != "true" && !FALSE.contains(&value)).then_some(not_true),
        ("configmap." | "secret.", "reload") => patterns(value).any(|it| it.is_err()).then_some((
            "holds something that is neither a name nor a regular expression",
            "write names or expressions with commas between them",
        )),
        ("configmaps.exclude." | "secrets.exclude.", "reload") => is_in_template.then_some((
            "excludes nothing on a pod template",
            "move it to the workload's own `metadata`",
        )),
        ("", "match" | "ignore") => Some((
            "has no effect on a workload",
            "move it to the ConfigMap or Secret",
        )),
        _ => Some((
            "is not followed",
            "remove it; docs/secrets.md lists Reloader's annotations that are",
        )),
    }
}

/// Whether a workload or its pod template has any of the annotations.
pub fn is_mentioned(object: &Value) -> bool {
    members(&object["metadata"]["annotations"]).any(|(name, _)| name.contains(DOMAIN))
}

/// Reloader restarts pods by setting an annotation, or a variable such as `STAKATER_DB_SECRET`.
pub fn remove_traces(template: &mut Value) {
    let last = "reloader.stakater.com/last-reloaded-from";
    json::remove(template, &["metadata", "annotations", last]);
    let is_trace = |variable: &Value| {
        let name = text(&variable["name"]);
        name.starts_with("STAKATER_") && (name.ends_with("_SECRET") || name.ends_with("_CONFIGMAP"))
    };
    let containers = template.pointer_mut("/spec/containers");
    for container in containers
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
    {
        if let Some(variables) = container.get_mut("env").and_then(Value::as_array_mut) {
            variables.retain(|variable| !is_trace(variable));
        }
    }
}
