//! Whether an object is deleted, to be created again, when its change is refused.

use serde_json::Value;

use crate::model::{Kind, ObjectKey, marks, text};
use crate::plan::base::{Live, drift};
use crate::plan::rules::removal::{Cause, may_remove};

const FALLBACK: &str = "fallback-on-replace";

/// The error is the way out.
pub fn check(key: &ObjectKey, wanted: &Value, live: &Live) -> Result<(), String> {
    let deletes_claims =
        live.spec()["persistentVolumeClaimRetentionPolicy"]["whenDeleted"] == "Delete";
    // A keep mark in the refused change has not reached the cluster.
    if [live, &wanted.clone().into()]
        .iter()
        .any(|it| may_remove(key, it, Cause::Replaced).is_err())
    {
        Err("it is not replaced, because pruning would keep it; revert the change, or delete it yourself".into())
    } else if deletes_claims {
        Err("it is not replaced, because its claims would go with it; revert the change, or first commit `whenDeleted: Retain` alone".into())
    } else if wanted["metadata"]["annotations"][marks::UPDATE_STRATEGY] != FALLBACK {
        Err(format!(
            "revert the change, or have the object deleted and created again with the annotation `{}: {FALLBACK}`",
            marks::UPDATE_STRATEGY
        ))
    } else {
        Ok(())
    }
}

/// Git has dropped our `clusterIP: None`. The server would accept that change and keep the value,
/// so the commit would serve with nothing changed.
pub fn stays_headless(key: &ObjectKey, wanted: &Value, live: &Live) -> bool {
    let is_ours = |fields: &Value| !fields["f:spec"]["f:clusterIP"].is_null();
    key.kind == Kind::SERVICE
        && live.spec()["clusterIP"] == "None"
        && drift::our_fields(&live.value).is_some_and(is_ours)
        && text(&wanted["spec"]["clusterIP"]).is_empty()
        && wanted["spec"]["clusterIPs"][0] != "None"
        && wanted["spec"]["type"] != "ExternalName"
}
