//! The objects of a converged StackSet, found by planning against a cluster in which every write
//! succeeds, every pod is ready and every Job done at once, and the Gateway can mirror.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::{Input, mirror, plan};
use crate::model::{Fault, Kind, Timestamp, json};
use crate::plan::base::{Action, Ask, Facts, Live, Observed, Permits};
use crate::release::{Desired, Settings};

/// A set converges in about six passes.
const MOST_PASSES: usize = 32;

/// In the order of their creation, without owner references: those need the cluster's uids.
pub fn render(desired: &Desired, settings: &Settings) -> Result<Vec<Value>, Vec<Fault>> {
    desired.goal(&[])?;
    let mut features = BTreeMap::new();
    let mut observed = Observed::default();
    let mut order = Vec::new();
    let mut applied = BTreeMap::new();
    for _ in 0..MOST_PASSES {
        let facts = &Facts {
            features: &features,
            companions: &desired.companions,
            ..Facts::NONE
        };
        let input = Input {
            set: &desired.id,
            desired: Ok(desired),
            settings,
            facts,
            permits: &Permits::ALL,
        };
        let plan = plan(input, &observed, Timestamp::UNIX_EPOCH);
        if plan.writes.is_empty() && plan.looks().next().is_none() {
            break;
        }
        observed.looked.extend(plan.looks().cloned());
        for ask in plan.asks {
            if let Ask::Features(gateway) = ask {
                let all = [mirror::MIRROR, mirror::PERCENTAGE].map(String::from);
                features.insert(gateway, Ok(all.into()));
            }
        }
        for write in plan.writes {
            match write.action {
                Action::Create(mut object) | Action::Apply(mut object) => {
                    let mut value = object.clone();
                    value["status"] = match observed.objects.get(&write.key) {
                        _ if write.key.kind == Kind::DEPLOYMENT => {
                            json!({"availableReplicas": object["spec"]["replicas"]})
                        }
                        _ if write.key.kind == Kind::JOB => {
                            json!({"conditions": [{"type": "Complete", "status": "True"}]})
                        }
                        earlier => earlier
                            .map(|live| live.status().clone())
                            .unwrap_or_default(),
                    };
                    observed.objects.insert(
                        write.key.clone(),
                        Live {
                            value,
                            just_applied: true,
                        },
                    );
                    for field in ["ownerReferences", "uid", "resourceVersion"] {
                        json::remove(&mut object, &["metadata", field]);
                    }
                    json::remove(
                        &mut object,
                        &["metadata", "annotations", crate::model::marks::APPLIED],
                    );
                    if applied.insert(write.key.clone(), object).is_none() {
                        order.push(write.key);
                    }
                }
                Action::Status { status, .. } => {
                    if let Some(live) = observed.objects.get_mut(&write.key) {
                        live.value["status"] = status;
                    }
                }
                Action::Patch(_) | Action::Delete { .. } | Action::Verify(_) => {}
            }
        }
    }
    Ok(order.iter().filter_map(|key| applied.remove(key)).collect())
}
