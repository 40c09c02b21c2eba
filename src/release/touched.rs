//! The sets that a change of some objects may bear on, found without working any set out.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::order;
use crate::manifest::Snapshot;
use crate::model::{Kind, ObjectKey, SetId};

/// With more changed ConfigMaps and Secrets in a namespace, all its sets count.
const MOST_SEARCHES: usize = 16;

/// The sets among `keys`, and those that may have one of them as their config or their Job.
pub fn sets(keys: &[&ObjectKey], before: &Snapshot, after: &Snapshot) -> BTreeSet<SetId> {
    let (mut sets, mut config) = (BTreeSet::new(), BTreeMap::<&str, Vec<String>>::new());
    for key in keys {
        if key.kind == Kind::STACK_SET {
            sets.insert(SetId::from(*key));
        } else if key.kind == Kind::JOB {
            let set_in = |it: &Snapshot| order::set_of(key, it.objects.get(key)?, it);
            sets.extend([before, after].into_iter().filter_map(set_in));
        } else if [Kind::CONFIG_MAP, Kind::SECRET].contains(&key.kind) {
            let quoted = Value::from(&*key.name).to_string();
            config.entry(&key.namespace).or_default().push(quoted);
        }
    }
    for (namespace, names) in config {
        let users = (after.objects.of_kind(&Kind::STACK_SET, namespace)).filter(|(_, set)| {
            names.len() > MOST_SEARCHES || names.iter().any(|name| set.body.mentions(name))
        });
        sets.extend(users.map(|(key, _)| SetId::from(key)));
    }
    sets
}
