//! Differences between two values, field by field and key by key.

use std::collections::BTreeSet;
use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::manifest::ConfigData;
use crate::model::{CommitId, Kind, items, members};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum How {
    Added,
    Changed,
    Removed,
}

impl How {
    pub fn of(was_there: bool, is_there: bool) -> Self {
        match (was_there, is_there) {
            (false, _) => Self::Added,
            (true, true) => Self::Changed,
            (true, false) => Self::Removed,
        }
    }
}

#[derive(Serialize)]
pub struct Change {
    /// A ConfigMap or Secret by its own name, or a stack. None for the subject at hand.
    pub of: Option<String>,
    /// A path such as `podTemplate.spec.containers[app].image`, or a key of the config.
    pub field: String,
    pub change: How,
    /// Null where the field is absent, or hidden.
    pub before: Value,
    pub after: Value,
    pub hidden: Option<Hidden>,
    /// For a Secret's value that is not new: the last commit that had it.
    #[serde(rename = "backFrom", skip_serializing_if = "Option::is_none")]
    pub back_from: Option<CommitId>,
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Hidden {
    Secret,
    Binary,
}

pub fn fields(of: Option<&str>, before: &Value, after: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    walk("", before, after, &mut |field, before, after| {
        found.push(Change {
            of: of.map(String::from),
            field,
            change: How::of(!before.is_null(), !after.is_null()),
            before: before.clone(),
            after: after.clone(),
            hidden: None,
            back_from: None,
        });
    });
    found
}

fn walk(path: &str, before: &Value, after: &Value, note: &mut dyn FnMut(String, &Value, &Value)) {
    let is_filled_map = |value: &Value| members(value).next().is_some();
    // A map that comes or goes is listed by its fields, but `emptyDir: {}` has none.
    let are_maps = match (before, after) {
        (Value::Null, map) | (map, Value::Null) => is_filled_map(map),
        _ => before.is_object() && after.is_object(),
    };
    if before == after {
    } else if are_maps {
        let keys = members(before).chain(members(after)).map(|(key, _)| key);
        for key in BTreeSet::from_iter(keys) {
            let path = match path {
                "" => key.clone(),
                _ if key.contains(['.', '/']) => format!("{path}[{key}]"),
                _ => format!("{path}.{key}"),
            };
            walk(&path, &before[key], &after[key], note);
        }
    } else if let Some((old, new)) = names(before).zip(names(after)) {
        let added = new.iter().filter(|name| !old.contains(name));
        for name in old.iter().chain(added) {
            let (was, is) = (named(before, name), named(after, name));
            match was.is_null() || is.is_null() {
                true => note(format!("{path}[{name}]"), was, is),
                false => walk(&format!("{path}[{name}]"), was, is, note),
            }
        }
        let shared = |these: &[&str], others: &[&str]| {
            Value::from_iter(these.iter().copied().filter(|name| others.contains(name)))
        };
        let (was, is) = (shared(&old, &new), shared(&new, &old));
        if was != is {
            note(format!("{path} (order)"), &was, &is);
        }
    } else if let (Some(old), Some(new)) = (before.as_array(), after.as_array())
        && old.len() == new.len()
        && old.iter().all(Value::is_object)
    {
        for (index, (old, new)) in old.iter().zip(new).enumerate() {
            walk(&format!("{path}[{index}]"), old, new, note);
        }
    } else {
        note(path.into(), before, after);
    }
}

/// Of a list whose items each have a name of their own, as containers and variables do.
fn names(list: &Value) -> Option<Vec<&str>> {
    let names = list.as_array()?.iter().map(|item| item["name"].as_str());
    let names: Vec<&str> = names.collect::<Option<_>>()?;
    (BTreeSet::from_iter(&names).len() == names.len()).then_some(names)
}

fn named<'a>(list: &'a Value, name: &str) -> &'a Value {
    let found = items(list).iter().find(|item| item["name"] == name);
    found.unwrap_or(&Value::Null)
}

/// This is the only way by which config reaches a plan, and it lets no value of a Secret through.
pub fn config(
    kind: &Kind,
    of: Option<&str>,
    before: &ConfigData,
    after: &ConfigData,
) -> Vec<Change> {
    let keys = BTreeSet::from_iter(before.0.keys().chain(after.0.keys()));
    let change = |key: &String| {
        let (old, new) = (before.0.get(key), after.0.get(key));
        let text = |bytes: Option<&Arc<[u8]>>| match bytes {
            Some(bytes) => std::str::from_utf8(bytes).ok().map(Value::from),
            None => Some(Value::Null),
        };
        let shown = match *kind == Kind::SECRET {
            true => Err(Hidden::Secret),
            false => text(old).zip(text(new)).ok_or(Hidden::Binary),
        };
        let hidden = shown.as_ref().err().copied();
        let (before, after) = shown.unwrap_or_default();
        Change {
            of: of.map(String::from),
            field: key.clone(),
            change: How::of(old.is_some(), new.is_some()),
            before,
            after,
            hidden,
            back_from: None,
        }
    };
    keys.into_iter()
        .filter(|key| before.0.get(*key) != after.0.get(*key))
        .map(change)
        .collect()
}
