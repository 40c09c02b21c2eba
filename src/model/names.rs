//! Names, digests and the keys of objects.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use sha2::{Digest as _, Sha256};

use super::Kind;

macro_rules! text_type {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        #[serde(transparent)]
        pub struct $name(Arc<str>);

        impl $name {
            pub fn new(text: &str) -> Self {
                Self(text.into())
            }

            pub fn as_str(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.pad(&self.0)
            }
        }
    };
}

text_type! {
    /// A stack's full name, such as `shop-v1-3fa9c2d1`.
    StackName
}

text_type! {
    /// A Git commit's full id, in hex.
    CommitId
}

text_type! {
    /// A SHA-256, in hex.
    Digest
}

impl CommitId {
    pub fn short(&self) -> &str {
        self.0.get(..8).unwrap_or(&self.0)
    }
}

impl Digest {
    pub fn of(bytes: &[u8]) -> Self {
        Self::new(&hex(&Sha256::digest(bytes)))
    }

    /// Over the RFC 8785 form, so that neither key order nor number format counts.
    pub fn of_json(value: &Value) -> Self {
        let mut bytes = Vec::with_capacity(2048);
        // The only failures are NaN and infinity, which a `Value` cannot hold.
        drop(write_canonically(value, &mut bytes));
        Self::of(&bytes)
    }

    pub fn short(&self) -> &str {
        self.0.get(..8).unwrap_or(&self.0)
    }
}

/// Lower-case letters, digits, dashes and dots, with a letter or digit at each end of each part.
pub fn is_dns_name(name: &str) -> bool {
    name.split('.').all(|part| {
        !part.is_empty()
            && !part.starts_with('-')
            && !part.ends_with('-')
            && part
                .bytes()
                .all(|b| matches!(b, b'a'..=b'z' | b'0'..=b'9' | b'-'))
    })
}

/// What an agent's own objects are named after: `stackpull`, or `stackpull-<id>`.
pub fn agent_name(id: &str) -> String {
    match id {
        "stackpull" => id.into(),
        _ => format!("stackpull-{id}"),
    }
}

/// serde_json's own form is many times cheaper than the canonicalizer's. They differ only in numbers
/// that are not exact integers, and in the order of keys, so only those go to the canonicalizer.
fn write_canonically(value: &Value, bytes: &mut Vec<u8>) -> serde_json::Result<()> {
    let is_exact = |number: i64| number.unsigned_abs() < 1 << 53;
    match value {
        Value::Array(list) => {
            bytes.push(b'[');
            for (index, item) in list.iter().enumerate() {
                bytes.extend((index > 0).then_some(b','));
                write_canonically(item, bytes)?;
            }
            bytes.push(b']');
        }
        Value::Object(map) if map.keys().all(|key| key.is_ascii()) && map.keys().is_sorted() => {
            bytes.push(b'{');
            for (index, (key, member)) in map.iter().enumerate() {
                bytes.extend((index > 0).then_some(b','));
                serde_json::to_writer(&mut *bytes, key)?;
                bytes.push(b':');
                write_canonically(member, bytes)?;
            }
            bytes.push(b'}');
        }
        Value::Null | Value::Bool(_) | Value::String(_) => serde_json::to_writer(bytes, value)?,
        _ if value.as_i64().is_some_and(is_exact) => serde_json::to_writer(bytes, value)?,
        _ => serde_json_canonicalizer::to_writer(value, bytes)?,
    }
    Ok(())
}

pub fn hex(bytes: &[u8]) -> String {
    data_encoding::HEXLOWER.encode(bytes)
}

/// What tells one object of a cluster from all others.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ObjectKey {
    pub kind: Kind,
    /// Empty for a cluster-wide object.
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl ObjectKey {
    pub fn new(kind: Kind, namespace: &str, name: &str) -> Self {
        Self {
            kind,
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    pub fn of(object: &Value) -> Self {
        use crate::model::json::text;
        Self::new(
            Kind::new(text(&object["apiVersion"]), text(&object["kind"])),
            text(&object["metadata"]["namespace"]),
            text(&object["metadata"]["name"]),
        )
    }
}

impl fmt::Display for ObjectKey {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.namespace {
            "" => write!(f, "{} {}", self.kind, self.name),
            namespace => write!(f, "{} {namespace}/{}", self.kind, self.name),
        }
    }
}

/// A StackSet is known by its namespace and name, whatever its file.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SetId {
    pub namespace: Arc<str>,
    pub name: Arc<str>,
}

impl SetId {
    pub fn new(namespace: &str, name: &str) -> Self {
        Self {
            namespace: namespace.into(),
            name: name.into(),
        }
    }

    /// The key of the StackSet itself.
    pub fn key(&self) -> ObjectKey {
        self.beside(Kind::STACK_SET, &self.name)
    }

    /// The key of an object in the set's namespace.
    pub fn beside(&self, kind: Kind, name: &str) -> ObjectKey {
        ObjectKey {
            kind,
            namespace: self.namespace.clone(),
            name: name.into(),
        }
    }
}

impl From<&ObjectKey> for SetId {
    fn from(key: &ObjectKey) -> Self {
        Self {
            namespace: key.namespace.clone(),
            name: key.name.clone(),
        }
    }
}

impl fmt::Display for SetId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use serde_json::json;

    use super::*;

    #[test]
    fn a_digest_is_over_the_canonical_form_whichever_way_it_is_made() {
        let text: String = ('\0'..='\u{a0}').chain(['\u{2028}', '😀']).collect();
        let keys: BTreeMap<String, u32> = ('\0'..='\x7f').map(|c| (format!("a{c}"), 1)).collect();
        for value in [
            json!({"b": [text, null, true, -1], "a": {}, "ab": 0}),
            json!(keys),
            json!({"😀": 1, "\u{fb33}": 2}),
            json!([90.0, 0.5]),
            json!({"b": [{"é": 1e21, "z": [[], -0.0]}, {"weight": 12.5}], "a": u64::MAX}),
            json!([(1u64 << 53) + 1]),
        ] {
            let canonical = serde_json_canonicalizer::to_vec(&value).unwrap();
            assert_eq!(Digest::of_json(&value), Digest::of(&canonical), "{value}");
        }
    }
}
