//! Which values of a generated Secret stay, and which are made anew.
//!
//! The planned object has an empty value for each. The agent fills them in just before the write,
//! so no value is in a plan or a cache, and the Secret is whole from its creation.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::manifest::Document;
use crate::manifest::annotations::recipe::{self, Recipe};
use crate::model::{Digest, Kind, items, json, marks};
use crate::plan::base::{Live, ValuesToGenerate};

/// More than a year of daily renewals, in 6 kB.
const MOST_REMEMBERED: usize = 500;

/// In an annotation of the Secret, so that it changes in the same write as the values. A stored format.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Record {
    keys: BTreeSet<String>,
    /// Digests of the values of `regenerate` that have been acted on, the oldest first.
    regenerated: Vec<String>,
}

fn record(live: Option<&Live>) -> Option<Record> {
    serde_json::from_str(live?.annotation(marks::GENERATED)?).ok()
}

fn digest(request: &str) -> String {
    Digest::of(request.as_bytes()).short().into()
}

/// The value of `regenerate`, if the Secret has not met it. It may still be a revert, to a value
/// that is older than the Secret.
pub fn new_request(document: &Document, live: Option<&Live>) -> Option<String> {
    let record = record(live)?;
    (Recipe::of(document)?.regenerate)
        .filter(|request| !record.regenerated.contains(&digest(request)))
}

/// Adds the generated keys to the object. None where it has none. `live` is our own.
pub fn prepare(
    document: &Document,
    live: Option<&Live>,
    is_revert: bool,
    object: &mut Value,
) -> Option<ValuesToGenerate> {
    if document.kind != Kind::SECRET {
        return None;
    }
    let recipe = Recipe::of(document);
    let earlier = record(live);
    // Without a record nothing says that the request is new, and a value cannot be brought back.
    let has_record = earlier.is_some();
    let mut record = earlier.unwrap_or_default();
    // A key that Git no longer asks for stays, so that a revert of the revert finds its value.
    let is_left =
        |key: &String| object["data"][key].is_null() && live.is_some_and(|live| has_key(live, key));
    record.keys.retain(is_left);
    let mut renewed = BTreeSet::new();
    if let Some(recipe) = &recipe {
        record.keys.extend(recipe.keys.iter().cloned());
        let digest = recipe.regenerate.as_deref().map(digest);
        if let Some(digest) = digest.filter(|digest| !record.regenerated.contains(digest)) {
            record.regenerated.push(digest);
            let surplus = record.regenerated.len().saturating_sub(MOST_REMEMBERED);
            record.regenerated.drain(..surplus);
            if has_record && !is_revert {
                renewed = recipe.keys_to_regenerate();
            }
        }
    }
    if record.keys.is_empty() {
        return None;
    }
    for key in &record.keys {
        json::set(object, &["data", key], "");
    }
    let annotation = |name| ["metadata", "annotations", name];
    json::set(
        object,
        &annotation(marks::GENERATED),
        json!(record).to_string(),
    );
    // A kubernetes-secret-generator that still runs would act on it, remove it, and find it again.
    json::remove(object, &annotation(recipe::REGENERATE));
    Some(ValuesToGenerate {
        recipe,
        kept: &record.keys - &renewed,
        renewed,
        ..ValuesToGenerate::default()
    })
}

/// Told from who owns which field, because the agent keeps only the metadata.
fn has_key(live: &Live, key: &str) -> bool {
    let field = format!("f:{key}");
    items(&live.value["metadata"]["managedFields"])
        .iter()
        .any(|entry| !entry["fieldsV1"]["f:data"][&field].is_null())
}
