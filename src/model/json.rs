//! Small helpers for raw JSON, which is how Kubernetes objects travel through the crate.

use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer};
use serde_json::Value;

/// JSON kept as text. A parsed `Value` takes about twenty times the memory, so whatever lives
/// as long as a commit or a cache is packed, and unpacked while it is worked on.
#[derive(Clone, PartialEq, Eq)]
pub struct Packed(Arc<str>);

impl Packed {
    pub fn new(value: &Value) -> Self {
        Self(value.to_string().into())
    }

    /// For what `text` has given.
    pub fn of_text(text: &str) -> Self {
        Self(text.into())
    }

    pub fn text(&self) -> &str {
        &self.0
    }

    /// A search of the text, which is far cheaper than unpacking.
    pub fn mentions(&self, word: &str) -> bool {
        self.0.contains(word)
    }

    pub fn digest(&self) -> super::Digest {
        super::Digest::of(self.0.as_bytes())
    }

    pub fn unpack(&self) -> Value {
        // The text came from a `Value`, and the manifest reader bounds nesting, so the parser's
        // own limit (127) could only refuse what we have accepted.
        let mut parser = serde_json::Deserializer::from_str(&self.0);
        parser.disable_recursion_limit();
        Value::deserialize(&mut parser).unwrap_or_default()
    }
}

/// The text may be a Secret, so it is never shown.
impl std::fmt::Debug for Packed {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Packed({} bytes)", self.0.len())
    }
}

impl Serialize for Packed {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.unpack().serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Packed {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Value::deserialize(deserializer).map(|value| Self::new(&value))
    }
}

/// The elements of a list; none for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

/// The members of a map; none for anything else.
pub fn members(value: &Value) -> impl Iterator<Item = (&String, &Value)> {
    value.as_object().into_iter().flatten()
}

/// The text of a string; empty for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// The object's status condition of this type, whether it holds or not.
pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    let conditions = items(&object["status"]["conditions"]);
    conditions.iter().find(|found| found["type"] == kind)
}

/// The same, if its status is `True` where `holds`, and `False` where not.
pub fn condition_if<'a>(object: &'a Value, kind: &str, holds: bool) -> Option<&'a Value> {
    let status = if holds { "True" } else { "False" };
    condition(object, kind).filter(|found| found["status"] == status)
}

/// Sets a nested member, making maps on the way. Unlike `value[a][b] = x`, it cannot panic.
pub fn set(value: &mut Value, path: &[&str], new: impl Into<Value>) {
    let mut place = value;
    for key in path {
        if !place.is_object() {
            *place = Value::Object(serde_json::Map::new());
        }
        place = &mut place[*key];
    }
    *place = new.into();
}

pub fn annotate(object: &mut Value, name: &str, value: impl Into<Value>) {
    set(object, &["metadata", "annotations", name], value);
}

pub fn label(object: &mut Value, name: &str, value: impl Into<Value>) {
    set(object, &["metadata", "labels", name], value);
}

/// Takes a nested member out.
pub fn remove(value: &mut Value, path: &[&str]) -> Option<Value> {
    let (last, parents) = path.split_last()?;
    let parent = parents
        .iter()
        .try_fold(value, |place, key| place.get_mut(*key))?;
    parent.as_object_mut()?.remove(*last)
}

/// Takes out the member of a map that a JSON pointer names.
pub fn remove_at(value: &mut Value, pointer: &str) -> Option<Value> {
    let (parent, name) = pointer.rsplit_once('/')?;
    let name = name.replace("~1", "/").replace("~0", "~");
    value.pointer_mut(parent)?.as_object_mut()?.remove(&name)
}

/// Removes the members that are null, at every depth.
pub fn drop_nulls(value: &mut Value) {
    match value {
        Value::Object(map) => {
            map.retain(|_, member| !member.is_null());
            map.values_mut().for_each(drop_nulls);
        }
        Value::Array(list) => list.iter_mut().for_each(drop_nulls),
        _ => {}
    }
}
