//! Hooks of Helm and Argo CD that are not part of an installation. A chart's `pre-delete` Job may
//! uninstall the product.

use crate::model::shown;
use crate::yaml::Node;

/// Each annotation, with the events at which the object belongs in the cluster. Argo CD's wins.
const HOOKS: [(&str, &[&str]); 2] = [
    ("argocd.argoproj.io/hook", &["PreSync", "Sync", "PostSync"]),
    (
        "helm.sh/hook",
        &[
            "pre-install",
            "post-install",
            "pre-upgrade",
            "post-upgrade",
            "crd-install",
        ],
    ),
];

/// Why the object is never applied, if it is such a hook.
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
