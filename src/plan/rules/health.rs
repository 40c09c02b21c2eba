//! Whether an object does what it was applied for.

use serde_json::Value;

use crate::model::{items, json, text};
use crate::plan::base::Live;

pub fn serves(set: &Live) -> bool {
    json::condition_if(&set.value, "Ready", true).is_some() && set.is_observed()
}

/// Why a Gateway does not accept the route as it is now.
pub fn rejection(route: &Value) -> Option<String> {
    let conditions = items(&route["status"]["parents"])
        .iter()
        .flat_map(|parent| items(&parent["conditions"]));
    let mut current = conditions.filter(|c| {
        c["observedGeneration"].is_null()
            || c["observedGeneration"] == route["metadata"]["generation"]
    });
    let failed = current.find(|c| {
        (c["type"] == "Accepted" || c["type"] == "ResolvedRefs")
            && c["status"] == "False"
            && c["reason"] != "Pending"
    })?;
    Some(
        format!("{} {}", text(&failed["reason"]), text(&failed["message"]))
            .trim_end()
            .into(),
    )
}
