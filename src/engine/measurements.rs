//! The measurements of rollouts' checks, and what Gateways say that they support.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::{Effect, Outbox, Query, Unit};
use crate::model::{Now, ObjectKey, SetId, Tick};
use crate::plan::base::{Ask, FEATURES_LIFE, Features, Reading};

/// Kept only in memory: plans rebuild it after a restart.
#[derive(Default)]
pub struct Measurements {
    /// None while the measurement is under way.
    pub readings: BTreeMap<SetId, BTreeMap<String, Option<Reading>>>,
    pub features: BTreeMap<ObjectKey, Features>,
    /// When each Gateway may be asked about again, and the sets that want to know.
    asked: BTreeMap<ObjectKey, (Tick, BTreeSet<SetId>)>,
}

impl Measurements {
    /// Starts what a set's plan asks for, and drops the readings that it no longer does.
    pub fn follow(&mut self, set: &SetId, asks: &[Ask], may_act: bool, now: Now, out: &mut Outbox) {
        let mut earlier = self.readings.remove(set).unwrap_or_default();
        for ask in asks {
            match ask {
                Ask::Probe(probe) if may_act => {
                    let reading = earlier.remove(&probe.id).unwrap_or_else(|| {
                        out.effects
                            .push(Effect::Ask(Query::Probe(set.clone(), probe.clone())));
                        None
                    });
                    (self.readings.entry(set.clone()).or_default())
                        .insert(probe.id.clone(), reading);
                }
                Ask::Features(gateway) => {
                    let (next, askers) = self.asked.entry(gateway.clone()).or_default();
                    askers.insert(set.clone());
                    if now.tick >= *next {
                        // A second early, so that the set's own timer finds the question due.
                        *next = now.tick + (FEATURES_LIFE - Duration::from_secs(1));
                        out.effects
                            .push(Effect::Ask(Query::Features(gateway.clone())));
                    }
                }
                _ => {}
            }
        }
    }

    pub fn on_reading(&mut self, set: SetId, id: &str, reading: Reading, out: &mut Outbox) {
        if let Some(slot) = self.readings.get_mut(&set).and_then(|all| all.get_mut(id)) {
            *slot = Some(reading);
            out.due.push(Unit::Set(set));
        }
    }

    pub fn on_features(&mut self, gateway: ObjectKey, features: Features, out: &mut Outbox) {
        if self.features.insert(gateway.clone(), features.clone()) != Some(features)
            && let Some((_, askers)) = self.asked.get_mut(&gateway)
        {
            out.due
                .extend(std::mem::take(askers).into_iter().map(Unit::Set));
        }
    }

    pub fn forget(&mut self, set: &SetId) {
        self.readings.remove(set);
    }
}
