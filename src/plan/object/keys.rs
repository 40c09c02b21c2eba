//! Keeps the keys that have left a live ConfigMap or Secret in Git, for as long as pods name them.
//!
//! An apply removes a key that only we own. So such a key first goes to another entry of
//! `managedFields`, which is also the record that it is ours to remove later.

use std::collections::BTreeSet;

use serde_json::{Map, Value, json};

use super::Input;
use crate::model::{Kind, ObjectKey, members};
use crate::plan::base::{Live, Notice, Obstacle, PlanBuilder, Poll, Remaining, Wait, drift};
use crate::plan::rules::removal::{self};

const KEEPER: &str = "stackpull-kept-keys";
const FIELDS: [&str; 2] = ["data", "binaryData"];

/// A key, with the field that it is in.
type Entry = (&'static str, String);

fn absent_from(wanted: &Value, fields: Option<&Value>) -> Vec<Entry> {
    let owned = FIELDS.into_iter().flat_map(|field| {
        let keys = fields
            .into_iter()
            .flat_map(move |all| members(&all[format!("f:{field}")]));
        keys.filter_map(move |(key, _)| Some((field, key.strip_prefix("f:")?.to_owned())))
    });
    Vec::from_iter(owned.filter(|(_, key)| FIELDS.iter().all(|field| wanted[field][key].is_null())))
}

fn kept_fields(live: &Live) -> Option<&Value> {
    let mut entries = drift::entries(&live.value).iter();
    Some(&entries.find(|entry| entry["manager"] == KEEPER)?["fieldsV1"])
}

fn is_config(key: &ObjectKey) -> bool {
    [Kind::CONFIG_MAP, Kind::SECRET].contains(&key.kind)
}

/// Returns what stays. None while the object must not be applied yet.
pub fn keep(
    input: &Input,
    wanted: &Value,
    live: &Live,
    plan: &mut PlanBuilder,
) -> Option<Option<Remaining>> {
    let key = input.key;
    if !is_config(key) {
        return Some(None);
    }
    let leaving = absent_from(wanted, drift::our_fields(&live.value));
    let kept = absent_from(wanted, kept_fields(live));
    if leaving.is_empty() && kept.is_empty() {
        return Some(None);
    }
    let last = input.facts.last.and_then(|last| last.remaining.get(key));
    let mut users = (input.users)();
    let mut poll = None;
    if (leaving.iter().chain(&kept)).any(|(_, name)| users.of_key(key, name).is_empty()) {
        let earlier = last.and_then(|last| last.poll);
        if leaving.is_empty() && earlier.is_some_and(|poll| !plan.has_come(poll.next)) {
            return Some(last.cloned());
        }
        users.add_pods(&BTreeSet::from([key.clone()]), plan)?;
        poll = Some(Poll::after_look(
            earlier.map_or(plan.now, |it| it.since),
            plan.now,
        ));
    }
    let is_free = |(_, name): &Entry| removal::may_remove_key(key, name, &users);
    let (free, needed): (Vec<Entry>, Vec<Entry>) = kept.into_iter().partition(is_free);
    let to_keep = Vec::from_iter(
        leaving
            .into_iter()
            .filter(|it| !is_free(it) && !needed.contains(it)),
    );
    if !to_keep.is_empty() {
        plan.patch(key, live, hand_to_keeper(live, &to_keep), None);
        return None;
    }
    if let Some((_, name)) = free.first() {
        let mut patch = Value::Object(Map::new());
        free.iter()
            .for_each(|(field, name)| patch[field][name] = Value::Null);
        let message = format!("deleted the key `{name}` of {key}, which has left Git");
        plan.patch(key, live, patch, Some(Notice::new("Pruned", message)));
        return None;
    }
    let users = BTreeSet::from_iter(needed.iter().flat_map(|(_, name)| users.of_key(key, name)));
    Some((!needed.is_empty()).then(|| {
        poll.map(|poll| plan.has_come(poll.next));
        let keys = needed.into_iter().map(|(_, name)| name).collect();
        let wait = Wait::Stays(Obstacle::KeysInUse {
            keys,
            users: Vec::from_iter(users),
        });
        Remaining { wait, poll }
    }))
}

fn hand_to_keeper(live: &Live, keys: &[Entry]) -> Value {
    let mut fields = kept_fields(live).cloned().unwrap_or_else(|| json!({}));
    for (field, name) in keys {
        drift::merge(
            &mut fields,
            &json!({format!("f:{field}"): {format!("f:{name}"): {}}}),
        );
    }
    let mut entries = drift::entries(&live.value).to_vec();
    entries.retain(|entry| entry["manager"] != KEEPER);
    entries.push(json!({"manager": KEEPER, "operation": "Apply", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": fields}));
    json!({"metadata": {"managedFields": entries}})
}
