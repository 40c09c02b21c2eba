//! Who owns the fields of an adopted object, in `managedFields`.
//!
//! An apply removes what only we own, and `drift` removes what was added by hand. So a field that is
//! to outlive the adoption gets an earlier manager, which is neither.

use serde_json::{Map, Value, json};

use super::Live;
use super::drift::{entries, is_by_hand, is_ours, merge, our_fields, take};
use crate::model::{Kind, ObjectKey, items, json, marks, members, text};
use crate::release::router;

/// How the names of earlier managers start.
const EARLIER: &str = "before-stackpull";
/// Marks a Service that was reached from outside when we adopted it. It owns `clusterIP`, which
/// cannot change, so no edit takes the entry away.
const EXPOSED: &str = "before-stackpull-exposed";
/// The managers of tools that we take objects over from, besides kubectl.
const APPLIERS: [&str; 6] = [
    "helm",
    "helm-controller",
    "kustomize-controller",
    "argocd-controller",
    "argocd-application-controller",
    "kapp",
];
/// All that a set says about its Service.
const FROM_THE_SET: [&str; 2] = ["f:selector", "f:ports"];
/// The server fills these in, so a value alone does not show that anyone asked for it.
const ALLOCATED: [&str; 4] = [
    "clusterIP",
    "clusterIPs",
    "ipFamilies",
    "healthCheckNodePort",
];

pub fn is_earlier(entry: &Value) -> bool {
    text(&entry["manager"]).starts_with(EARLIER)
}

pub fn mark_as_earlier(entry: &mut Value) {
    if !is_earlier(entry) {
        entry["manager"] = format!("{EARLIER}-{}", text(&entry["manager"])).into();
    }
}

fn earlier_entry(manager: &str, fields: Value) -> Value {
    json!({"manager": manager, "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields})
}

/// A merge patch for an object that we are about to adopt as `wanted`. What it was given, such as
/// a Service's `type: LoadBalancer`, must look neither like a hand edit nor like ours afterwards.
pub fn keep_earlier_fields(live: &Value, wanted: &Value) -> Option<Value> {
    let kind = ObjectKey::of(wanted).kind;
    if kind == Kind::STACK_SET {
        return None;
    }
    // No controller writes the spec of these kinds, so whoever did is a tool, known to us or not.
    let is_passive = kind == Kind::SERVICE || router::KINDS.contains(&kind);
    let is_released = !live["metadata"]["annotations"][marks::RELEASED].is_null();
    let is_tool = |entry: &Value| {
        is_by_hand(entry)
            // Our apply would renew the time of another agent's entry, and so restart a Secret's pods.
            || (is_released && is_ours(entry))
            || APPLIERS.contains(&text(&entry["manager"]))
            || (is_passive
                && !entry["fieldsV1"]["f:spec"].is_null()
                && entry["manager"] != marks::FIELD_MANAGER
                && !is_earlier(entry))
    };
    let mut all = entries(live).to_vec();
    (all.iter_mut().filter(|entry| is_tool(entry))).for_each(mark_as_earlier);
    let labels = &wanted["metadata"]["labels"];
    if !labels[marks::SERVICE].is_null() && labels[marks::MANIFEST].is_null() {
        keep_service(live, &mut all);
    }
    (all != entries(live)).then(|| json!({"metadata": {"managedFields": all}}))
}

/// A StackSet cannot say what its Service's address depends on, and which label or annotation a
/// load balancer reads is not ours to know. So all settings stay, also those from our own Git.
fn keep_service(live: &Value, all: &mut Vec<Value>) {
    let mut kept = match all.iter_mut().find(|entry| is_ours(entry)) {
        Some(ours) => take_settings(&mut ours["fieldsV1"]),
        None if entries(live).is_empty() => take_settings(&mut fields_by_value(live)),
        None => Value::Null,
    };
    if !kept.is_null() {
        let manager = format!("{EARLIER}-manifest");
        // From an earlier takeover, which was reverted.
        if let Some(index) = all.iter().position(|entry| entry["manager"] == *manager) {
            merge(&mut kept, &all.remove(index)["fieldsV1"]);
        }
        all.push(earlier_entry(&manager, kept));
    }
    if is_exposed(live) && !all.iter().any(|entry| entry["manager"] == EXPOSED) {
        all.push(earlier_entry(
            EXPOSED,
            json!({"f:spec": {"f:clusterIP": {}}}),
        ));
    }
}

fn is_exposed(service: &Value) -> bool {
    let spec = &service["spec"];
    matches!(text(&spec["type"]), "LoadBalancer" | "NodePort")
        || !items(&spec["externalIPs"]).is_empty()
}

/// Takes a Service's fields out, but for its selector and our own marks. Null if there are none.
fn take_settings(fields: &mut Value) -> Value {
    let mut taken = Value::Null;
    for parent in [
        &["f:spec"][..],
        &["f:metadata", "f:labels"],
        &["f:metadata", "f:annotations"],
    ] {
        let children = members(parent.iter().fold(&*fields, |place, key| &place[key]));
        let names: Vec<String> = children
            .map(|(name, _)| name.clone())
            .filter(|name| name != "f:selector" && !name.starts_with("f:stackpull.dev/"))
            .collect();
        for name in names {
            let path = [parent, &[name.as_str()]].concat();
            if let Some(field) = take(fields, &path) {
                json::set(&mut taken, &path, field);
            }
        }
    }
    taken
}

/// For a Service whose `managedFields` were wiped.
fn fields_by_value(live: &Value) -> Value {
    let of = |map: &Value, skipped: &[&str]| -> Map<String, Value> {
        members(map)
            .filter(|(name, _)| !skipped.contains(&name.as_str()))
            .map(|(name, _)| (format!("f:{name}"), json!({})))
            .collect()
    };
    let metadata = &live["metadata"];
    json!({
        "f:spec": of(&live["spec"], &[&ALLOCATED[..], &["ports"]].concat()),
        "f:metadata": {"f:labels": of(&metadata["labels"], &[]), "f:annotations": of(&metadata["annotations"], &[])},
    })
}

/// The fields of the spec whose hand edits are not undone. Git has no value to put back, so an
/// edit of `loadBalancerSourceRanges` would end with no ranges at all.
pub fn edited_by_hand(live: &Live) -> Vec<&str> {
    let all = entries(&live.value);
    // A Service that an earlier version adopted lacks the mark.
    let has_kept_type = |entry: &Value| {
        is_earlier(entry)
            && !entry["fieldsV1"]["f:spec"]["f:type"].is_null()
            && is_exposed(&live.value)
    };
    let has_kept_address = live.label(marks::SERVICE).is_some()
        && (all.iter()).any(|entry| entry["manager"] == EXPOSED || has_kept_type(entry));
    all.iter()
        .filter(|entry| has_kept_address && is_by_hand(entry))
        .flat_map(|entry| members(&entry["fieldsV1"]["f:spec"]))
        .map(|(field, _)| field.as_str())
        .filter(|field| !FROM_THE_SET.contains(field))
        .collect()
}

/// The fields that an adopted object has from before, or from edits of those, and not from us.
pub fn kept_fields(live: &Value) -> Value {
    let mut kept = json!({});
    if entries(live).iter().any(is_earlier) {
        for entry in entries(live) {
            if (is_earlier(entry) || is_by_hand(entry)) && entry["manager"] != EXPOSED {
                merge(&mut kept, &entry["fieldsV1"]);
            }
        }
        subtract(&mut kept, our_fields(live).unwrap_or(&Value::Null));
    }
    kept
}

/// A merge patch for an object that we have adopted. Its earlier manager shares the fields whose
/// value we kept, and a shared field would stay when it leaves Git.
///
/// A key of a ConfigMap or Secret stays shared for as long as `wanted` has it. The earlier entry's
/// time is the only proof that the value is older than the pods, which would otherwise restart.
pub fn end_shared_ownership(live: &Value, wanted: &Value) -> Option<Value> {
    let mut ours = (our_fields(live).filter(|_| entries(live).iter().any(is_earlier))?).clone();
    if matches!(text(&wanted["kind"]), "ConfigMap" | "Secret") {
        for field in ["data", "binaryData"] {
            for (key, _) in members(&wanted[field]) {
                take(&mut ours, &[&format!("f:{field}"), &format!("f:{key}")]);
            }
        }
    }
    let mut remaining = entries(live).to_vec();
    for entry in remaining.iter_mut().filter(|entry| is_earlier(entry)) {
        subtract(&mut entry["fieldsV1"], &ours);
    }
    remaining.retain(|entry| members(&entry["fieldsV1"]).next().is_some());
    (remaining != entries(live)).then(|| json!({"metadata": {"managedFields": remaining}}))
}

fn subtract(fields: &mut Value, ours: &Value) {
    if let Some(fields) = fields.as_object_mut() {
        fields.retain(|key, child| {
            ours.get(key).is_none_or(|ours| {
                subtract(child, ours);
                members(child).any(|(key, _)| key != ".")
            })
        });
    }
}
