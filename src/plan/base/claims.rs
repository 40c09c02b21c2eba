//! Merge patches of `managedFields`, which decide what our next apply removes.
//!
//! An apply removes a field only if we own it, and nobody else does. So we claim a field that must
//! go, and release one that must stay although we no longer apply it.

use serde_json::{Map, Value, json};

use super::drift::{self, entries, is_by_hand, is_ours, merge, our_fields, take};
use super::ownership;
use crate::model::{items, json, marks, members};

/// Nobody expects Git to undo these: labels and annotations, the size, and `rollout restart`.
const NEVER_CLAIMED: [&[&str]; 4] = [
    &["f:metadata"],
    &["f:status"],
    &["f:spec", "f:replicas"],
    &[
        "f:spec",
        "f:template",
        "f:metadata",
        "f:annotations",
        "f:kubectl.kubernetes.io/restartedAt",
    ],
];

fn patch(mut entries: Vec<Value>) -> Value {
    entries.retain(|entry| members(&entry["fieldsV1"]).next().is_some());
    json!({"metadata": {"managedFields": entries}})
}

/// Takes from an entry all that may be claimed. `spared` are further fields of the spec.
fn take_claimable(entry: &mut Value, spared: &[&str]) -> Value {
    let mut fields = entry["fieldsV1"].take();
    let mut kept = json!({});
    let spared = spared.iter().map(|field| vec!["f:spec", field]);
    // An install script often injects a certificate with `kubectl patch`.
    let bundles = paths_to(&fields, "f:caBundle");
    let bundles = (bundles.iter()).map(|path| path.iter().map(String::as_str).collect());
    for path in (NEVER_CLAIMED.map(Vec::from).into_iter().chain(spared)).chain(bundles) {
        if let Some(part) = take(&mut fields, &path) {
            json::set(&mut kept, &path, part);
        }
    }
    entry["fieldsV1"] = kept;
    fields
}

/// Every place in a tree of fields that has this name.
fn paths_to(fields: &Value, name: &str) -> Vec<Vec<String>> {
    let below = |(key, child): (&String, &Value)| {
        let mut paths = match key == name {
            true => vec![Vec::new()],
            false => paths_to(child, name),
        };
        paths
            .iter_mut()
            .for_each(|path| path.insert(0, key.clone()));
        paths
    };
    members(fields).flat_map(below).collect()
}

/// Claims fields that were added by hand, as with `kubectl set env`. It also drops our digest, so
/// that the apply follows even after a crash.
pub fn of_hand_edits(live: &Value, spared: &[&str]) -> Option<Value> {
    if !entries(live).iter().any(is_by_hand) {
        return None;
    }
    let mut all = entries(live).to_vec();
    let mut claimed = json!({});
    for entry in all.iter_mut().filter(|entry| is_by_hand(entry)) {
        merge(&mut claimed, &take_claimable(entry, spared));
    }
    if claimed.as_object().is_none_or(Map::is_empty) {
        return None;
    }
    let ours = all.iter_mut().find(|entry| is_ours(entry))?;
    merge(&mut ours["fieldsV1"], &claimed);
    let mut patch = patch(all);
    json::annotate(&mut patch, marks::APPLIED, Value::Null);
    Some(patch)
}

/// Claims the fields of whoever applied the object before us. `kubectl apply` owns the defaults
/// too, so `httpGet.scheme` would keep a probe's `httpGet` alive beside the `tcpSocket` of Git.
///
/// Before our first apply, any manager that owns a part of `wanted` counts, whatever its name.
pub fn of_predecessors(live: &Value, wanted: &Value) -> Option<Value> {
    let is_first = our_fields(live).is_none();
    let mut claimed = json!({});
    let mut all = entries(live).to_vec();
    for entry in &mut all {
        let is_known = ownership::is_earlier(entry) || entry["manager"] == "before-first-apply";
        if !entry["subresource"].is_null() || !(is_known || is_first) {
            continue;
        }
        let mut rest = entry.clone();
        let fields = take_claimable(&mut rest, &[]);
        if is_known || overlaps(&fields, wanted) {
            merge(&mut claimed, &fields);
            ownership::mark_as_earlier(&mut rest);
            *entry = rest;
        }
    }
    if claimed.as_object().is_none_or(Map::is_empty) {
        return None;
    }
    match all.iter_mut().find(|entry| is_ours(entry)) {
        Some(ours) => merge(&mut ours["fieldsV1"], &claimed),
        None => all.push(json!({
            "manager": marks::FIELD_MANAGER, "operation": "Apply", "apiVersion": wanted["apiVersion"],
            "fieldsType": "FieldsV1", "fieldsV1": claimed,
        })),
    }
    Some(patch(all))
}

/// Whether one of the fields has a value in `wanted`.
fn overlaps(fields: &Value, wanted: &Value) -> bool {
    members(fields).any(|(key, below)| {
        let value = match key.strip_prefix("f:") {
            Some(name) => Some(&wanted[name]),
            None => (items(wanted).iter()).find(|item| drift::identifies(key, item)),
        };
        value.is_some_and(|value| match members(below).next() {
            Some(_) => overlaps(below, value),
            None => !drift::is_hollow(value) && *value != "",
        })
    })
}

/// Claims the `refused` fields that `wanted` lacks. The server once filled them in, and nobody owns
/// them: the default `rollingUpdate` is refused for ever beside `type: Recreate`.
pub fn of_refused_defaults(live: &Value, wanted: &Value, refused: &[String]) -> Option<Value> {
    edit_ours(live, |ours| {
        for field in refused {
            if let Some(path) = path_of_absent(field, wanted, ours) {
                claim(ours, &path);
            }
        }
    })
}

/// From `spec.ports[0].nodePort` to `f:spec`, `f:ports`, `k:{"port":80,…}`, `f:nodePort`.
fn path_of_absent(field: &str, mut wanted: &Value, mut ours: &Value) -> Option<Vec<String>> {
    let mut path = Vec::new();
    for step in field.split(['.', '[']) {
        let key = match step.strip_suffix(']') {
            Some(index) => {
                wanted = wanted.get(index.parse::<usize>().ok()?)?;
                let mut ids = members(ours).map(|(id, _)| id);
                ids.find(|id| drift::identifies(id, wanted))?.clone()
            }
            None => {
                wanted = &wanted[step];
                format!("f:{step}")
            }
        };
        ours = &ours[&key];
        path.push(key);
    }
    (wanted.is_null() && path.len() > 1 && path[0] != "f:metadata").then_some(path)
}

fn claim(fields: &mut Value, path: &[String]) {
    let nest = |below, key: &String| json!({key: below});
    merge(fields, &path.iter().rev().fold(json!({}), nest));
}

/// What an apply of `wanted` needs first, where we own fields that it lacks.
///
/// The `released` fields of the spec keep their values. A pod's `serviceAccountName` goes only with
/// `serviceAccount`, which the server keeps equal to it, and would restore it from.
pub fn before_apply(live: &Value, wanted: &Value, released: &[String]) -> Option<Value> {
    edit_ours(live, |ours| {
        for name in released {
            take(ours, &["f:spec", &format!("f:{name}")]);
        }
        for mut path in paths_to(ours, "f:serviceAccountName") {
            path.pop();
            let step = |place, key: &String| Value::get(place, key.strip_prefix("f:")?);
            let pod = path.iter().try_fold(wanted, step);
            if pod.is_some_and(|pod| {
                pod["containers"].is_array() && pod["serviceAccountName"].is_null()
            }) {
                path.push("f:serviceAccount".into());
                claim(ours, &path);
            }
        }
    })
}

/// None if the edit changes nothing.
fn edit_ours(live: &Value, edit: impl FnOnce(&mut Value)) -> Option<Value> {
    let before = our_fields(live)?;
    let mut fields = before.clone();
    edit(&mut fields);
    if fields == *before {
        return None;
    }
    let mut all = entries(live).to_vec();
    all.iter_mut().find(|entry| is_ours(entry))?["fieldsV1"] = fields;
    Some(patch(all))
}
