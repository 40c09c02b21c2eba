//! Fields that are left to others, as patches that set `stackpull.dev/ignore`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Field, Job, push};
use crate::model::{members, text};
use crate::yaml::to_yaml;

/// Rules that cross each other multiply.
const MAX_TARGETS: usize = 256;

/// The fields of a kustomize target. All must match.
type Target = BTreeMap<String, String>;

pub struct Rule<'a> {
    pub target: Value,
    pub pointers: Field<'a>,
}

/// A patch of the metadata of every object that `target` selects.
pub fn metadata_patch(mut target: Value, mut metadata: Value) -> Value {
    if members(&target).next().is_none() {
        target = json!({"name": ".*"});
    }
    // With a target, kustomize looks at neither the patch's kind nor its name.
    crate::model::json::set(&mut metadata, &["name"], "any");
    json!({"target": target, "patch": to_yaml(&json!({"apiVersion": "v1", "kind": "Any", "metadata": metadata}))})
}

impl Job<'_> {
    pub(super) fn flux_ignore(&mut self, rules: &Field, namespace: &str, fields: &mut Value) {
        let all = rules.items().into_iter().map(|it| Rule {
            target: it.get("target"),
            pointers: it.at("paths"),
        });
        self.ignore(&Vec::from_iter(all), namespace, fields);
    }

    /// An object has one such annotation, so the last patch that selects it must have the pointers
    /// of all the rules that do.
    pub(super) fn ignore(&mut self, rules: &[Rule], namespace: &str, fields: &mut Value) {
        let mut wanted: Vec<(Target, BTreeSet<&str>)> = Vec::new();
        for rule in rules {
            let mut pointers = BTreeSet::new();
            for pointer in rule.pointers.items() {
                match text(pointer.take()) {
                    it if it.starts_with('/') && !it.contains(',') => drop(pointers.insert(it)),
                    _ => self.note(
                        &pointer,
                        "has no equal: a pointer must name a field, and have no comma",
                    ),
                }
            }
            let target = as_patches_see_it(&rule.target, namespace, fields);
            if pointers.is_empty() {
                continue;
            }
            if wanted
                .iter()
                .any(|(other, _)| may_overlap_unseen(&target, other))
            {
                self.note(&rule.pointers, "may be for the same objects as an earlier rule, and only one of them would count there");
            }
            wanted.push((target, pointers));
        }
        let mut targets = BTreeSet::new();
        for (target, _) in &wanted {
            let crossings = targets.iter().filter_map(|other| both(target, other));
            let crossings =
                Vec::from_iter(crossings.take(MAX_TARGETS.saturating_sub(targets.len())));
            targets.extend(crossings.into_iter().chain([target.clone()]));
        }
        let mut targets = Vec::from_iter(targets);
        targets.sort_by_key(BTreeMap::len);
        for target in targets {
            let covering = wanted
                .iter()
                .filter(|(it, _)| both(it, &target).as_ref() == Some(&target));
            let pointers = BTreeSet::from_iter(covering.flat_map(|(_, it)| it).copied());
            let annotations = json!({"annotations": {(crate::model::marks::IGNORE): Vec::from_iter(pointers).join(",")}});
            push(
                fields,
                "patches",
                metadata_patch(json!(target), annotations),
            );
        }
    }
}

/// A rule is about live objects. Patches run before an object has its prefix and its namespace.
fn as_patches_see_it(target: &Value, namespace: &str, fields: &Value) -> Target {
    let mut seen = Target::new();
    for (field, value) in members(target) {
        let mut value = text(value);
        if field == "name" {
            value = value
                .strip_prefix(text(&fields["namePrefix"]))
                .unwrap_or(value);
            value = value
                .strip_suffix(text(&fields["nameSuffix"]))
                .unwrap_or(value);
        }
        let is_given_later =
            field == "namespace" && [namespace, text(&fields["namespace"])].contains(&value);
        if !value.is_empty() && !is_given_later {
            seen.insert(field.clone(), value.into());
        }
    }
    seen
}

/// What selects the objects that both do, unless they differ in a field.
fn both(one: &Target, other: &Target) -> Option<Target> {
    let agree = one
        .iter()
        .all(|(field, value)| other.get(field).is_none_or(|it| it == value));
    agree.then(|| one.clone().into_iter().chain(other.clone()).collect())
}

/// They differ only in patterns or selectors.
fn may_overlap_unseen(one: &Target, other: &Target) -> bool {
    let is_pattern = |it: &str| it.contains(['*', '+', '?', '|', '[', '(']);
    let mut differences = one.iter().filter_map(|(field, value)| {
        Some((field, value, other.get(field).filter(|it| *it != value)?))
    });
    both(one, other).is_none()
        && differences
            .all(|(field, a, b)| field.ends_with("Selector") || is_pattern(a) || is_pattern(b))
}
