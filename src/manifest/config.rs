//! The values of ConfigMaps and Secrets.

use std::collections::BTreeMap;
use std::sync::Arc;

use base64::Engine as _;
use base64::engine::{GeneralPurpose, GeneralPurposeConfig};
use serde_json::Value;

use super::ConfigData;
use super::metadata::nulls_to_text;
use super::report::{FILL_IT_IN, Report, has_placeholder, is_config_key};
use crate::model::json;
use crate::yaml::escape;

const MAX_BYTES: usize = 1 << 20;

/// Go's decoder, which the API server uses, lets spare bits in the last character pass.
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_allow_trailing_bits(true),
);

/// Decodes the ConfigMap at `pointer`, which may be one inside a StackSet, and unwraps its base64.
pub fn config_map(report: &mut Report<'_>, pointer: &str, object: &mut Value) -> ConfigData {
    let mut data = field(report, pointer, object, "data", None);
    for (key, bytes) in field(report, pointer, object, "binaryData", Some("data")) {
        let place = format!("{pointer}/binaryData/{}", escape(&key));
        if data.insert(key, bytes).is_some() {
            let message = format!("{} is in both `data` and `binaryData`", report.name(&place));
            report.add(&place, message, "keep one of them");
        }
    }
    within_limit(report, pointer, data)
}

/// Decodes a Secret, and folds `stringData` into `data`. As in Kubernetes, `stringData` wins.
pub fn secret(report: &mut Report<'_>, object: &mut Value) -> ConfigData {
    let mut data = field(report, "", object, "data", Some("stringData"));
    for (key, bytes) in field(report, "", object, "stringData", None) {
        json::set(object, &["data", &key], BASE64.encode(&bytes));
        data.insert(key, bytes);
    }
    json::remove(object, &["stringData"]);
    within_limit(report, "", data)
}

/// One map of values. If they are in base64, `plain_twin` names the field that takes plain text.
fn field(
    report: &mut Report<'_>,
    pointer: &str,
    object: &mut Value,
    name: &str,
    plain_twin: Option<&str>,
) -> BTreeMap<String, Arc<[u8]>> {
    nulls_to_text(object.get_mut(name));
    let parent = format!("{pointer}/{name}");
    let mut data = BTreeMap::new();
    for (key, value) in object
        .get_mut(name)
        .and_then(Value::as_object_mut)
        .into_iter()
        .flatten()
    {
        let place = format!("{parent}/{}", escape(key));
        if !is_config_key(key) {
            report.add_at(
                report.key_place(&parent, key),
                format!(
                    "{} is not a valid key of `{name}`",
                    if report.secret {
                        "this".into()
                    } else {
                        report.name(&place)
                    }
                ),
                "use letters, digits, dashes, dots and underscores, then a colon and a space",
            );
            continue;
        }
        // The schema check reports what is not text.
        let Some(text) = value.as_str() else { continue };
        let Some(twin) = plain_twin else {
            data.insert(key.clone(), text.as_bytes().into());
            continue;
        };
        match BASE64.decode(text.replace(['\r', '\n'], "")) {
            Ok(bytes) => {
                *value = BASE64.encode(&bytes).into();
                data.insert(key.clone(), bytes.into());
            }
            Err(_) => {
                let remedy = if BASE64.decode(text.replace(['\r', '\n', ' '], "")).is_ok()
                    && text.len() > 60
                {
                    "start wrapped base64 with `|`: without it, YAML joins the lines with spaces"
                        .into()
                } else if (text.starts_with("{{") || text.starts_with("${"))
                    && has_placeholder(text)
                {
                    FILL_IT_IN.into()
                } else {
                    format!("encode it, or move it to `{twin}`, which takes plain text")
                };
                report.add(
                    &place,
                    format!("the value of {} is not base64", report.name(&place)),
                    remedy,
                );
            }
        }
    }
    data
}

fn within_limit(
    report: &mut Report<'_>,
    pointer: &str,
    data: BTreeMap<String, Arc<[u8]>>,
) -> ConfigData {
    let size: usize = data.values().map(|value| value.len()).sum();
    if size > MAX_BYTES {
        report.add(
            &format!("{pointer}/data"),
            format!(
                "the values come to {size} bytes, over Kubernetes' limit of 1 MiB ({MAX_BYTES})"
            ),
            "split them over several objects, or put the data in an image or a volume",
        );
    }
    ConfigData(data.into())
}
