//! The key that live values are digested with, in a Secret of the agent's own.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use hmac::{Hmac, KeyInit, Mac};
use serde_json::Value;
use sha2::Sha256;

use crate::model::{Kind, ObjectKey, Timestamp, hex, items, members, parse_stamp, text};
use crate::plan::base::config::{Digested, Digests};

/// The HMAC key. It has no `Debug`, so it cannot reach a log.
#[derive(Clone, PartialEq)]
pub struct Key(pub Arc<[u8]>);

impl Key {
    fn digest(&self, parts: &[&str]) -> [u8; 16] {
        let mut digest = [0; 16];
        // HMAC takes a key of any length.
        if let Ok(mut mac) = Hmac::<Sha256>::new_from_slice(&self.0) {
            for part in parts {
                mac.update(part.as_bytes());
                mac.update(&[0]);
            }
            digest.copy_from_slice(&mac.finalize().into_bytes()[..16]);
        }
        digest
    }

    /// All that is kept of a ConfigMap or Secret. Its name counts, so that nobody can tell that two
    /// hold the same password.
    pub fn read(&self, key: &ObjectKey, object: &Value) -> Digests {
        let metadata = &object["metadata"];
        let created = parse_stamp(&metadata["creationTimestamp"]).unwrap_or_default();
        let mut values = BTreeMap::new();
        for field in ["data", "binaryData"] {
            for (name, value) in members(&object[field]) {
                // The server's base64 is canonical, so one spelling of the bytes serves for all.
                let base64 = match field == "data" && key.kind == Kind::CONFIG_MAP {
                    true => &BASE64_STANDARD.encode(text(value)),
                    false => text(value),
                };
                let parts = [&*key.kind.name, &key.namespace, &key.name, name, base64];
                let digested = Digested {
                    digest: self.digest(&parts),
                    written: written(metadata, field, name).unwrap_or(created),
                };
                values.insert(name.clone(), digested);
            }
        }
        Digests::Present {
            key_id: hex(&self.digest(&[])[..4]),
            created,
            values,
        }
    }
}

/// Whoever changes a value takes it from its other owners, so it is older than each owner's last write.
fn written(metadata: &Value, field: &str, name: &str) -> Option<Timestamp> {
    let times = |field: &str| {
        let (field, name) = (format!("f:{field}"), format!("f:{name}"));
        items(&metadata["managedFields"])
            .iter()
            .filter(move |entry| !entry["fieldsV1"][&field][&name].is_null())
            .filter_map(|entry| parse_stamp(&entry["time"]))
    };
    // A server-side apply of `stringData` owns that alone, and leaves `data` its old owners.
    times(field).min().max(times("stringData").min())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn digest(key: u8, object: Value) -> String {
        let place = ObjectKey::new(Kind::CONFIG_MAP, "shop", "settings");
        match Key([key; 32].into()).read(&place, &object) {
            Digests::Present { key_id, values, .. } => {
                format!("{key_id} {}", hex(&values["a"].digest))
            }
            Digests::Absent => unreachable!(),
        }
    }

    /// Another digest with the same key's id would restart every pod after an upgrade.
    #[test]
    fn digests_are_pinned_and_depend_on_the_key_and_the_bytes() {
        let one = digest(1, json!({"data": {"a": "one"}}));
        assert_eq!(one, "2e72eb66 05fb8ad57765afb02020383ae09ac1e9");
        assert_eq!(digest(1, json!({"binaryData": {"a": "b25l"}})), one);
        assert_ne!(digest(1, json!({"data": {"a": "two"}})), one);
        assert_ne!(digest(2, json!({"data": {"a": "one"}}))[9..], one[9..]);
    }
}
