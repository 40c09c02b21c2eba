//! Items of a list that have the same key. kubectl takes them, and server-side apply does not.

use std::collections::BTreeMap;

use serde_json::Value;

use super::pods;
use super::report::Report;
use crate::model::{Kind, items, shown, text};

/// A list's name, and the fields of its key.
type List = (&'static str, &'static [&'static str]);

const OF_POD: [List; 6] = [
    ("containers", &["name"]),
    ("initContainers", &["name"]),
    ("volumes", &["name"]),
    ("imagePullSecrets", &["name"]),
    ("hostAliases", &["ip"]),
    (
        "topologySpreadConstraints",
        &["topologyKey", "whenUnsatisfiable"],
    ),
];
const OF_CONTAINER: [List; 4] = [
    ("env", &["name"]),
    ("ports", &["containerPort", "protocol"]),
    ("volumeMounts", &["mountPath"]),
    ("volumeDevices", &["devicePath"]),
];

/// A custom resource's lists are its own: they may well allow repeats.
pub fn check(report: &mut Report<'_>, kind: &Kind, body: &Value) {
    match (&*kind.group, &*kind.name) {
        ("", "Service") => return list(report, body, "/spec", ("ports", &["port", "protocol"])),
        ("", "ServiceAccount") => return list(report, body, "", ("secrets", &["name"])),
        _ => {}
    }
    for template in pods::templates(kind, body) {
        let pod = format!("{template}/spec");
        OF_POD
            .into_iter()
            .for_each(|one| list(report, body, &pod, one));
        for containers in ["containers", "initContainers"].map(|name| format!("{pod}/{name}")) {
            for index in 0..body
                .pointer(&containers)
                .map_or(0, |list| items(list).len())
            {
                let container = format!("{containers}/{index}");
                OF_CONTAINER
                    .into_iter()
                    .for_each(|one| list(report, body, &container, one));
            }
        }
    }
}

fn list(report: &mut Report<'_>, body: &Value, parent: &str, (name, fields): List) {
    let pointer = format!("{parent}/{name}");
    let mut seen = BTreeMap::new();
    let all = body.pointer(&pointer).map_or(&[][..], items);
    for (index, item) in all
        .iter()
        .enumerate()
        .filter(|(_, item)| !item[fields[0]].is_null())
    {
        let part = |field: &&str| match &item[*field] {
            Value::Number(number) => number.to_string(),
            other if *field == "protocol" && text(other).is_empty() => "TCP".into(),
            other => text(other).into(),
        };
        let key = Vec::from_iter(fields.iter().map(part)).join("/");
        if let Some(first) = seen.insert(key.clone(), index) {
            let what = if report.secret {
                "an item".into()
            } else {
                shown(&key)
            };
            let line = report.root.place(&format!("{pointer}/{first}")).line;
            report.add_once(
                &format!("{pointer}/{index}"),
                format!("{what} is twice in `{name}`, here and on line {line}"),
                match name {
                    "env" => "keep only the last, which is the one that a container gets",
                    _ => "keep one of them",
                },
            );
        }
    }
}
