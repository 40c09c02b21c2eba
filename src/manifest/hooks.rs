//! The hooks of Helm and Argo CD, and Argo CD's sync waves.

use super::Document;
use crate::model::{Kind, Packed, json, shown};
use crate::yaml::Node;

const ARGO: &str = "argocd.argoproj.io/hook";
const HELM: &str = "helm.sh/hook";
const WAVE: &str = "argocd.argoproj.io/sync-wave";
const WEIGHT: &str = "helm.sh/hook-weight";

/// Each annotation, with the events at which the object belongs in the cluster. Argo CD's wins.
const HOOKS: [(&str, &[&str]); 2] = [
    (ARGO, &["PreSync", "Sync", "PostSync"]),
    (
        HELM,
        &[
            "pre-install",
            "post-install",
            "pre-upgrade",
            "post-upgrade",
            "crd-install",
        ],
    ),
];

/// When an object is applied, beside the others of its release.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Phase {
    /// Namespaces and CRDs, which a hook may need too.
    Foundation,
    Before,
    With,
    After,
}

#[derive(Clone, Copy, Debug)]
pub struct Hook {
    pub phase: Phase,
    pub is_helms: bool,
    pub on_install: bool,
    pub on_upgrade: bool,
}

/// The annotation that counts, and those of its events that we honour.
fn events(document: &Document) -> Option<(&'static str, Vec<&'static str>)> {
    HOOKS.iter().find_map(|(name, known)| {
        let written = document
            .annotation(name)
            .filter(|it| !it.trim().is_empty())?;
        let is_there = |event: &&str| {
            (written.split(',')).any(|it| event.eq_ignore_ascii_case(it.trim()))
                && *event != "crd-install"
        };
        Some((*name, known.iter().copied().filter(is_there).collect()))
    })
}

fn phase(event: &str) -> Phase {
    match event {
        "PreSync" | "pre-install" | "pre-upgrade" => Phase::Before,
        "Sync" => Phase::With,
        _ => Phase::After,
    }
}

impl Document {
    pub fn hook(&self) -> Option<Hook> {
        let (name, events) = events(self)?;
        let has = |end: &str| name == ARGO || events.iter().any(|it| it.ends_with(end));
        Some(Hook {
            phase: events.iter().map(|it| phase(it)).min()?,
            is_helms: name == HELM,
            on_install: has("install"),
            on_upgrade: has("upgrade"),
        })
    }

    /// A hook of any other kind is an ordinary object that comes early or late.
    pub fn hook_that_runs(&self) -> Option<Hook> {
        [Kind::JOB, Kind::POD]
            .contains(&self.kind)
            .then(|| self.hook())?
    }

    /// As in both tools, what is no number counts as 0.
    pub fn wave(&self) -> Option<i64> {
        let written = self.annotation(WAVE);
        let written = written.or_else(|| self.hook().and(self.annotation(WEIGHT)))?;
        Some(written.trim().parse().unwrap_or(0))
    }

    pub fn is_ordered_for_argo(&self) -> bool {
        self.annotations.contains_key(WAVE) || self.annotations.contains_key(ARGO)
    }

    pub fn is_ordered(&self) -> bool {
        self.is_ordered_for_argo() || self.annotations.contains_key(HELM)
    }
}

/// A migration often has `post-install,pre-upgrade`. It becomes two Jobs, each with one place in the order.
pub fn split(document: Document) -> Vec<Document> {
    let Some((name, events)) = document.hook_that_runs().and_then(|_| events(&document)) else {
        return vec![document];
    };
    let (late, early): (Vec<_>, Vec<_>) =
        events.into_iter().partition(|it| phase(it) == Phase::After);
    if late.is_empty() || early.is_empty() {
        return vec![document];
    }
    let with = |events: Vec<&str>, own: String| {
        let (mut one, mut body) = (document.clone(), document.body.unpack());
        json::annotate(&mut body, name, events.join(","));
        json::set(&mut body, &["metadata", "name"], own.as_str());
        one.annotations.insert(name.into(), events.join(","));
        (one.name, one.body) = (own, Packed::new(&body));
        one
    };
    // A Job's name is a label of its pods, and so has at most 63 characters.
    let start = String::from_iter(document.name.chars().take(58));
    vec![
        with(early, document.name.clone()),
        with(late, format!("{}-post", start.trim_end_matches(['-', '.']))),
    ]
}

/// A hook is made anew for each run, so the start of a generated name will do for its name.
pub fn generated_name(object: &Node) -> Option<&str> {
    let metadata = object
        .get("metadata")
        .filter(|it| it.get("name").is_none())?;
    HOOKS
        .iter()
        .find_map(|(name, _)| metadata.get("annotations")?.get(name))?;
    let start = metadata
        .get("generateName")?
        .text()?
        .trim_end_matches(['-', '.']);
    (!start.is_empty()).then_some(start)
}

/// Why the object is never applied, if it is such a hook. A `pre-delete` Job may uninstall the product.
pub fn reason_to_skip(object: &Node) -> Option<String> {
    let annotations = object.find("/metadata/annotations")?;
    let (events, applied) = HOOKS.iter().find_map(|(name, applied)| {
        let events = annotations.get(name)?.text()?.trim();
        (!events.is_empty()).then_some((events, applied))
    })?;
    let is_applied = |event: &str| {
        applied
            .iter()
            .any(|one| one.eq_ignore_ascii_case(event.trim()))
    };
    let word = |pointer| {
        object
            .find(pointer)
            .and_then(Node::text)
            .unwrap_or_default()
    };
    let name = [word("/kind"), word("/metadata/name")].join(" ");
    (!events.split(',').any(is_applied)).then(|| {
        format!(
            "{} is a hook for {}, which never runs",
            shown(name.trim()),
            shown(events)
        )
    })
}
