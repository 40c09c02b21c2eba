//! Wave's annotations, which have pods restart for objects that Git lacks.

use serde_json::Value;

use super::refuse;
use crate::manifest::Report;
use crate::model::{Kind, is_dns_name};

pub const OPT_IN: &str = "wave.pusher.com/update-on-config-change";
pub const EXTRAS: [(&str, Kind); 2] = [
    ("wave.pusher.com/extra-configmaps", Kind::CONFIG_MAP),
    ("wave.pusher.com/extra-secrets", Kind::SECRET),
];
/// The kinds besides StackSet that may opt in.
pub const WORKLOADS: [Kind; 3] = [Kind::DEPLOYMENT, Kind::STATEFUL_SET, Kind::DAEMON_SET];

/// The entries of a list of extras. One of another namespace keeps its slash, and so names nothing.
pub fn names<'a>(list: &'a str, namespace: Option<&'a str>) -> impl Iterator<Item = &'a str> {
    let entries = list.split(',').map(str::trim);
    entries
        .filter(|entry| !entry.is_empty())
        .map(move |entry| match entry.split_once('/') {
            Some((own, name)) if Some(own) == namespace => name,
            _ => entry,
        })
}

pub fn check(report: &mut Report<'_>, kind: &Kind, metadata: &Value) {
    let annotation = |name: &str| metadata["annotations"][name].as_str();
    if (*kind != Kind::STACK_SET && !WORKLOADS.contains(kind)) || annotation(OPT_IN) != Some("true")
    {
        return;
    }
    for (extras, _) in EXTRAS {
        let list = annotation(extras).unwrap_or_default();
        match names(list, metadata["namespace"].as_str()).find(|name| !is_dns_name(name)) {
            Some(name) if name.contains('/') => refuse(
                report,
                extras,
                "names a namespace that is not this object's `metadata.namespace`",
                "write the name alone: only objects of the same namespace can restart pods",
            ),
            Some(_) => refuse(
                report,
                extras,
                "holds something that is not a name",
                "write names with commas between them",
            ),
            None => {}
        }
    }
}
