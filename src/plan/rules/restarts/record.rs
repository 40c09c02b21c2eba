//! What a workload's pods started with. It is kept in an annotation, and is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::model::{Digest, Timestamp, items, json, marks};
use crate::plan::base::Live;

const STAMP: [&str; 5] = [
    "spec",
    "template",
    "metadata",
    "annotations",
    marks::CONFIG_STAMP,
];

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Record {
    /// By `Secret/<name>` or `ConfigMap/<name>`, with `/*` if Reloader's list names it. One that
    /// could not be read has no entry.
    pub objects: BTreeMap<String, Entry>,
    /// For each entry, the last write after `since` that is known to have left the values alone.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub rewritten: BTreeMap<String, Timestamp>,
    /// The second in which the pods were started.
    pub since: Timestamp,
    /// They replaced pods that had other config.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub restarted: bool,
    /// As in the pod template. Of a StatefulSet or DaemonSet, the agent sees only the metadata.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stamp: Option<String>,
    /// For a workload whose pod template can change: a digest of it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub template: Option<String>,
    /// Whether it is written at all.
    #[serde(skip)]
    pub is_kept: bool,
}

/// What a pod can see of one object.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Entry {
    /// It is required, so the pod cannot start.
    Absent,
    /// It lacks a required key, so the pod cannot start.
    Incomplete,
    /// The pod starts, and sees no key.
    Empty,
    #[serde(untagged)]
    Values { key: String, digest: String },
}

impl Entry {
    pub fn lets_pods_start(&self) -> bool {
        !matches!(self, Self::Absent | Self::Incomplete)
    }
}

impl Record {
    /// For pods that start now.
    pub fn new(objects: BTreeMap<String, Entry>, now: Timestamp) -> Self {
        let digest = Digest::of_json(&json!(objects));
        Self {
            stamp: digest.as_str().get(..16).map(String::from),
            since: Timestamp::from_second(now.as_second()).unwrap_or(now),
            is_kept: true,
            objects,
            ..Self::default()
        }
    }

    pub fn read(live: &Live) -> Self {
        let stored = live.annotation(marks::LIVE_CONFIG);
        if let Some(record) = stored.and_then(|text| serde_json::from_str::<Self>(text).ok()) {
            return Self {
                is_kept: true,
                ..record
            };
        }
        let stamp = STAMP.iter().fold(&live.value, |value, key| &value[*key]);
        let writes_of_template = items(&live.value["metadata"]["managedFields"])
            .iter()
            .filter(|entry| !entry["fieldsV1"]["f:spec"]["f:template"].is_null())
            .filter_map(|entry| crate::model::parse_stamp(&entry["time"]));
        Self {
            since: writes_of_template.fold(live.created(), Ord::max),
            stamp: stamp.as_str().map(String::from),
            is_kept: stamp.is_string(),
            ..Self::default()
        }
    }

    /// Even where the agent sees only the metadata.
    pub fn is_stamped(live: &Live) -> bool {
        items(&live.value["metadata"]["managedFields"])
            .iter()
            .any(|entry| {
                let steps = STAMP.iter().map(|key| format!("f:{key}"));
                !steps
                    .fold(&entry["fieldsV1"], |fields, key| &fields[key])
                    .is_null()
            })
    }

    pub fn write(&self, workload: &mut Value) {
        if !self.is_kept {
            return;
        }
        let place = ["metadata", "annotations", marks::LIVE_CONFIG];
        json::set(workload, &place, json!(self).to_string());
        if let Some(stamp) = &self.stamp {
            json::set(workload, &STAMP, stamp.as_str());
        }
    }
}
