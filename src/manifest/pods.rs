//! Everyday slips in pods, which have the right types and which the API server refuses all the same.

use serde_json::Value;

use super::check::amount;
use super::metadata::is_dns_label;
use super::report::MAX_FAULTS;
use super::{Content, Document};
use crate::model::{Fault, Kind, closest, items, members, shown, text};
use crate::yaml::escape;

/// The pointers of what has a pod's `metadata` and `spec`, in the kinds that are known to have any.
pub fn templates(kind: &Kind, body: &Value) -> Vec<String> {
    match (&*kind.group, &*kind.name) {
        ("", "Pod") => vec![String::new()],
        ("batch", "CronJob") => vec!["/spec/jobTemplate/spec/template".into()],
        ("apps" | "batch", _) | ("", "ReplicationController") => vec!["/spec/template".into()],
        _ if *kind == Kind::STACK_SET => (0..items(&body["spec"]["extraStacks"]).len())
            .map(|index| format!("extraStacks/{index}"))
            .chain(["stackTemplate".into()])
            .map(|stack| format!("/spec/{stack}/spec/podTemplate"))
            .collect(),
        _ => Vec::new(),
    }
}

struct Slips<'a> {
    document: &'a Document,
    /// Of the one that is being checked.
    container: Option<String>,
    found: Vec<Fault>,
}

impl Slips<'_> {
    fn add(&mut self, pointer: &str, message: impl Into<String>, remedy: impl Into<String>) {
        if self.found.len() == MAX_FAULTS {
            return;
        }
        let Document { kind, name, .. } = self.document;
        let mut fault = self.document.fault(pointer, message, remedy);
        // What has been built has no lines to point at.
        if let Some(kustomization) = &self.document.built_by {
            let container = (self.container.as_ref()).map(|it| format!(", container {it}"));
            let (container, message) = (container.unwrap_or_default(), fault.message);
            fault.message =
                format!("in {kind} {name}{container}: {message} (as built by {kustomization})");
        }
        self.found.push(fault);
    }
}

/// `validate` refuses them, and the agent lets the API server judge, where a webhook may complete the pod.
pub fn slips(document: &Document) -> Vec<Fault> {
    let mut slips = Slips {
        document,
        container: None,
        found: Vec::new(),
    };
    // Whether a kind has pods does not depend on the body, and that of a CRD can be megabytes.
    if !document.is_encrypted && !templates(&document.kind, &Value::Null).is_empty() {
        check(&mut slips, &document.kind, &document.body.unpack());
    }
    // A value that is at fault is in the body as null, which would be a slip too.
    if let Content::Invalid(faults) = &document.content {
        let line = |fault: &Fault| fault.position.map(|at| at.line);
        (slips.found).retain(|slip| !faults.iter().any(|it| line(it) == line(slip)));
    }
    slips.found
}

fn check(slips: &mut Slips, kind: &Kind, body: &Value) {
    for at in templates(kind, body) {
        let Some(template) = body.pointer(&at).filter(|it| it["spec"].is_object()) else {
            continue;
        };
        // The server adds labels to a Job's pods.
        if kind.group == "apps" {
            selector(slips, &body["spec"]["selector"]["matchLabels"], template);
        }
        let (at, pod) = (format!("{at}/spec"), &template["spec"]);
        restart_policy(slips, &at, kind, pod);
        let mut volumes = Vec::new();
        for (at, volume) in entries(&at, pod, "volumes") {
            label(slips, &at, volume, "volume");
            volumes.push(text(&volume["name"]));
        }
        let claims = items(&body["spec"]["volumeClaimTemplates"]).iter();
        volumes.extend(claims.map(|it| text(&it["metadata"]["name"])));
        for (at, container) in
            entries(&at, pod, "initContainers").chain(entries(&at, pod, "containers"))
        {
            slips.container = container["name"].as_str().map(shown);
            label(slips, &at, container, "container");
            if text(&container["image"]).is_empty() {
                slips.add(
                    &format!("{at}/image"),
                    "the container has no `image`",
                    "add it",
                );
            }
            one_of(
                slips,
                &at,
                container,
                "imagePullPolicy",
                &["Always", "IfNotPresent", "Never"],
            );
            mounts(slips, &at, container, &volumes);
            resources(slips, &at, &container["resources"]);
            ports(slips, &at, container);
            probes(slips, &at, container);
            for (at, variable) in entries(&at, container, "env") {
                if !text(&variable["value"]).is_empty() && variable["valueFrom"].is_object() {
                    slips.add(
                        &at,
                        "the variable has both `value` and `valueFrom`",
                        "keep one of them",
                    );
                }
            }
        }
        slips.container = None;
    }
}

/// The maps in a list, each with its pointer.
fn entries<'a>(
    at: &str,
    parent: &'a Value,
    list: &str,
) -> impl Iterator<Item = (String, &'a Value)> + use<'a> {
    let at = format!("{at}/{list}");
    let all = items(&parent[list]).iter().enumerate();
    all.filter(|(_, it)| it.is_object())
        .map(move |(index, it)| (format!("{at}/{index}"), it))
}

fn one_of(slips: &mut Slips, at: &str, parent: &Value, field: &str, allowed: &[&str]) {
    let value = text(&parent[field]);
    if !value.is_empty() && !allowed.contains(&value) {
        let message = format!("`{field}` cannot be {} here", shown(value));
        slips.add(
            &format!("{at}/{field}"),
            message,
            format!("the choices are: {}", allowed.join(", ")),
        );
    }
}

fn label(slips: &mut Slips, at: &str, parent: &Value, what: &str) {
    if let Some(name) = parent["name"].as_str().filter(|it| !is_dns_label(it)) {
        slips.add(
            &format!("{at}/name"),
            format!("{} is not a valid name for a {what}", shown(name)),
            "use at most 63 lower-case letters, digits and dashes, with a letter or digit at each end",
        );
    }
}

fn selector(slips: &mut Slips, selector: &Value, template: &Value) {
    let labels = &template["metadata"]["labels"];
    for (key, _) in members(selector).filter(|(key, value)| text(&labels[*key]) != text(value)) {
        slips.add(
            &format!("/spec/selector/matchLabels/{}", escape(key)),
            format!(
                "the selector asks for the label {}, and the template's differs or is missing",
                shown(key)
            ),
            "give `template.metadata.labels` the same value",
        );
    }
}

fn restart_policy(slips: &mut Slips, at: &str, kind: &Kind, pod: &Value) {
    let allowed: &[&str] = match &*kind.name {
        "Pod" => &["Always", "OnFailure", "Never"],
        "Job" | "CronJob" => &["OnFailure", "Never"],
        _ => &["Always"],
    };
    one_of(slips, at, pod, "restartPolicy", allowed);
    if pod["restartPolicy"].is_null() && !allowed.contains(&"Always") {
        slips.add(
            at,
            "a Job's pod has no `restartPolicy`",
            "add it, with OnFailure or Never",
        );
    }
}

fn mounts(slips: &mut Slips, at: &str, container: &Value, volumes: &[&str]) {
    for (at, mount) in entries(at, container, "volumeMounts") {
        if let Some(name) = mount["name"].as_str().filter(|it| !volumes.contains(it)) {
            let remedy = match closest(name, volumes.iter().copied()) {
                Some(near) => format!("did you mean {}?", shown(near)),
                None => "add it under the pod's `volumes`".into(),
            };
            slips.add(
                &format!("{at}/name"),
                format!("the pod has no volume {}", shown(name)),
                remedy,
            );
        }
        let path = text(&mount["subPath"]);
        if path.starts_with('/') || path.split('/').any(|it| it == "..") {
            slips.add(
                &format!("{at}/subPath"),
                "`subPath` leads out of the volume",
                "write a path from the volume's root, with no `/` before it and no `..`",
            );
        }
    }
}

fn resources(slips: &mut Slips, at: &str, resources: &Value) {
    let read = |value: &Value| value.as_f64().or_else(|| amount(value.as_str()?));
    for (name, request) in members(&resources["requests"]) {
        // As floats, 700m is a little more than 0.7.
        let both = read(request).zip(read(&resources["limits"][name]));
        if both.is_some_and(|(request, limit)| request > limit * (1. + 1e-12)) {
            slips.add(
                &format!("{at}/resources/requests/{}", escape(name)),
                format!("the request for {} is above its limit", shown(name)),
                "lower the request, or raise the limit; check their units",
            );
        }
    }
}

fn ports(slips: &mut Slips, at: &str, container: &Value) {
    let mut names = Vec::new();
    for (at, entry) in entries(at, container, "ports") {
        if entry["containerPort"].is_number() {
            port(
                slips,
                &format!("{at}/containerPort"),
                &entry["containerPort"],
            );
        }
        one_of(slips, &at, entry, "protocol", &["TCP", "UDP", "SCTP"]);
        let (at, name) = (format!("{at}/name"), text(&entry["name"]));
        if names.contains(&name) {
            slips.add(
                &at,
                format!("two ports are called {}", shown(name)),
                "rename one of them",
            );
        } else if !name.is_empty() {
            port(slips, &at, &entry["name"]);
            names.push(name);
        }
    }
}

/// A number or a name.
fn port(slips: &mut Slips, at: &str, port: &Value) {
    let is_name = |name: &str| {
        name.len() <= 15
            && is_dns_label(name)
            && !name.contains("--")
            && name.contains(char::is_alphabetic)
    };
    match port {
        Value::Number(number) if !number.as_u64().is_some_and(|it| (1..=65535).contains(&it)) => {
            slips.add(
                at,
                format!("{number} is not a port number"),
                "use one from 1 to 65535",
            )
        }
        Value::String(name) if name.parse::<u16>().is_ok() && at.ends_with("/port") => slips.add(
            at,
            format!("in quotes, {name} is taken for a port's name"),
            "remove the quotes",
        ),
        Value::String(name) if !is_name(name) => slips.add(
            at,
            format!("{} is not a valid name for a port", shown(name)),
            "use at most 15 lower-case letters, digits and single dashes, with at least one letter",
        ),
        _ => {}
    }
}

fn probes(slips: &mut Slips, at: &str, container: &Value) {
    const HANDLERS: [&str; 4] = ["httpGet", "tcpSocket", "grpc", "exec"];
    for field in ["readinessProbe", "livenessProbe", "startupProbe"] {
        let (at, probe) = (format!("{at}/{field}"), &container[field]);
        if probe.is_object() && HANDLERS.iter().filter(|it| !probe[*it].is_null()).count() != 1 {
            let message = format!("`{field}` must have exactly one way to check");
            slips.add(
                &at,
                message,
                format!("give it one of {}", HANDLERS.join(", ")),
            );
        }
        for handler in HANDLERS {
            port(
                slips,
                &format!("{at}/{handler}/port"),
                &probe[handler]["port"],
            );
        }
        if field != "readinessProbe" && probe["successThreshold"].as_i64() > Some(1) {
            let message = format!("`successThreshold` must be 1 in a `{field}`");
            slips.add(&format!("{at}/successThreshold"), message, "remove it");
        }
    }
}
