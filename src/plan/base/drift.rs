//! Whether a live object still is what we applied.
//!
//! Comparing values would fight the server (`0.5` comes back as `500m`) and webhooks (which
//! rewrite images). So we ask the API server's own record instead: whoever changes or removes a
//! field that we applied takes it out of our entry in `managedFields`.

use serde_json::{Value, json};

use crate::model::{items, marks, members, text};

pub fn entries(live: &Value) -> &[Value] {
    items(&live["metadata"]["managedFields"])
}

pub fn is_ours(entry: &Value) -> bool {
    entry["manager"] == marks::FIELD_MANAGER
        && entry["operation"] == "Apply"
        && entry["subresource"].is_null()
}

pub fn is_by_hand(entry: &Value) -> bool {
    let manager = text(&entry["manager"]);
    // stackset-controller leaves a `spec.traffic` of its own on a StackSet that we take over.
    (manager.starts_with("kubectl") || matches!(manager, "k9s" | "stackset-controller"))
        && entry["subresource"].is_null()
}

pub fn our_fields(live: &Value) -> Option<&Value> {
    entries(live)
        .iter()
        .find(|entry| is_ours(entry))
        .map(|entry| &entry["fieldsV1"])
}

/// When an apply of ours last changed the object, by the server's clock.
pub fn applied_at(live: &Value) -> Option<jiff::Timestamp> {
    crate::model::parse_stamp(&entries(live).iter().find(|entry| is_ours(entry))?["time"])
}

/// Whether one of the `labels` or `annotations` has the value that we gave it.
pub fn owns(live: &Value, part: &str, key: &str) -> bool {
    entries(live).is_empty()
        || our_fields(live)
            .is_some_and(|fields| !field(field(&fields["f:metadata"], part), key).is_null())
}

/// Whether every field of `applied` is still as we applied it.
pub fn is_intact(applied: &Value, live: &Value) -> bool {
    let Some(fields) = our_fields(live) else {
        return contains(live, applied);
    };
    members(applied).all(|(key, value)| match key.as_str() {
        "apiVersion" | "kind" => true,
        "metadata" => ["labels", "annotations", "ownerReferences", "finalizers"]
            .iter()
            .all(|part| covers(field(&fields["f:metadata"], part), &value[*part])),
        _ => covers(field(fields, key), value),
    })
}

fn field<'a>(fields: &'a Value, name: &str) -> &'a Value {
    &fields[["f:", name].concat()]
}

fn covers(fields: &Value, applied: &Value) -> bool {
    if is_hollow(applied) {
        return true;
    }
    let Some(owned) = fields.as_object() else {
        return false;
    };
    match applied {
        // A scalar, or a list or map that is owned as a whole.
        _ if owned.is_empty() => true,
        Value::Object(map) => map
            .iter()
            .all(|(key, value)| covers(field(fields, key), value)),
        Value::Array(list) => list.iter().all(|item| {
            owned
                .iter()
                .any(|(id, fields)| identifies(id, item) && covers(fields, item))
        }),
        _ => true,
    }
}

/// Nothing but empty maps and lists, which the server may not record.
pub fn is_hollow(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Object(map) => map.values().all(is_hollow),
        Value::Array(list) => list.is_empty(),
        _ => false,
    }
}

/// `k:{"containerPort":80,"protocol":"TCP"}` identifies `{containerPort: 80}`: keys have defaults.
pub fn identifies(id: &str, item: &Value) -> bool {
    let parsed = |text| serde_json::from_str::<Value>(text).unwrap_or_default();
    match id.split_once(':') {
        Some(("k", key)) => {
            members(&parsed(key)).all(|(name, value)| item[name].is_null() || item[name] == *value)
        }
        Some(("v", value)) => parsed(value) == *item,
        _ => false,
    }
}

/// By value, for an object whose `managedFields` were wiped.
fn contains(live: &Value, applied: &Value) -> bool {
    match applied {
        _ if is_hollow(applied) => true,
        Value::Object(map) => map.iter().all(|(key, value)| contains(&live[key], value)),
        Value::Array(list) => {
            items(live).len() == list.len()
                && items(live).iter().zip(list).all(|(a, b)| contains(a, b))
        }
        _ => live == applied,
    }
}

/// Removes a field, and the parents that held nothing else.
pub fn take(fields: &mut Value, path: &[&str]) -> Option<Value> {
    let (first, rest) = path.split_first()?;
    let map = fields.as_object_mut()?;
    if rest.is_empty() {
        return map.remove(*first);
    }
    let child = map.get_mut(*first)?;
    let taken = take(child, rest)?;
    if members(child).all(|(key, _)| key == ".") {
        map.remove(*first);
    }
    Some(taken)
}

pub fn merge(into: &mut Value, from: &Value) {
    if let Some(into) = into.as_object_mut() {
        for (key, value) in members(from) {
            merge(into.entry(key).or_insert_with(|| json!({})), value);
        }
    }
}
