//! What rollouts need from outside the planner: measurements, and news of other sets.

pub mod authors;
mod gateways;
mod measure;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use tokio::time::Instant;

pub use measure::Prometheus;

use super::{Agent, Unit};
use crate::model::names::{ObjectKey, SetId};
use crate::plan::rollout::{Reading, Surroundings};
use crate::plan::{Plan, State, Wait};
use authors::Author;

/// How long what a GatewayClass lists is believed.
const FEATURES_LIFE: Duration = Duration::from_secs(60);

#[derive(Clone, Default)]
pub struct Options {
    pub prometheus: Option<Prometheus>,
    pub most_at_once: Option<usize>,
}

pub enum Message {
    Reading {
        set: SetId,
        id: String,
        reading: Reading,
    },
    /// None where the API server did not answer.
    Features(ObjectKey, Option<gateways::Features>),
}

/// All of it may be lost at any time.
#[derive(Default)]
pub struct Rollouts {
    pub authors: BTreeMap<SetId, Author>,
    /// None while the measurement is under way.
    readings: BTreeMap<SetId, BTreeMap<String, Option<Reading>>>,
    features: BTreeMap<ObjectKey, gateways::Features>,
    /// When each Gateway was last asked about, and the sets that want to know.
    asked: BTreeMap<ObjectKey, (Option<Instant>, BTreeSet<SetId>)>,
    /// The sets whose last plan, since Git changed them, found them as committed.
    converged: BTreeSet<SetId>,
    /// The sets that have been reported as stalled since Git changed them.
    stalled: BTreeSet<SetId>,
    /// The sets whose new pods wait for other sets.
    in_line: BTreeSet<SetId>,
    /// The sets that have been planned since the start, and so have shown whether they roll out.
    known: BTreeSet<SetId>,
    rolling: BTreeSet<SetId>,
}

impl Agent {
    /// Git has changed the set, so it has neither converged nor stalled until a plan says so.
    pub(super) fn renew_rollout(&mut self, set: &SetId) {
        self.rollouts.converged.remove(set);
        self.note_stall(set, false);
    }

    /// The sets that come after this one stall with it, and in turn those after them.
    pub(super) fn note_stall(&mut self, set: &SetId, is_stalled: bool) {
        let has_changed = match is_stalled {
            true => self.rollouts.stalled.insert(set.clone()),
            false => self.rollouts.stalled.remove(set),
        };
        if has_changed {
            self.wake_those_in_line();
        }
    }

    pub(super) fn surroundings(&self, set: &SetId) -> Surroundings {
        let Rollouts {
            authors,
            readings,
            features,
            converged,
            stalled,
            ..
        } = &self.rollouts;
        let desired = self.revision.desired(set).and_then(Result::ok);
        let after = desired.iter().flat_map(|desired| &desired.order.after);
        let unconverged = after.filter(|other| !converged.contains(other));

        let taken = readings.get(set).into_iter().flatten();
        Surroundings {
            author: authors.get(set).map(|author| author.commit.clone()),
            is_urgent: authors.get(set).is_some_and(|author| author.is_urgent),
            unconverged: unconverged.clone().cloned().collect(),
            stalled: unconverged
                .filter(|other| stalled.contains(other))
                .cloned()
                .collect(),
            is_crowded: self.is_crowded(set),
            is_limited: self.options.rollouts.most_at_once.is_some(),
            lacks_prometheus: self.options.rollouts.prometheus.is_none(),
            readings: taken
                .filter_map(|(id, reading)| Some((id.clone(), reading.clone()?)))
                .collect(),
            features: desired
                .filter(|desired| desired.mirrored.is_some())
                .map(|_| features.clone())
                .unwrap_or_default(),
        }
    }

    /// A set that we have not yet looked at counts: it may be in the middle of a rollout.
    fn is_crowded(&self, set: &SetId) -> bool {
        let Rollouts { known, rolling, .. } = &self.rollouts;
        self.options.rollouts.most_at_once.is_some_and(|most| {
            let unknown = self
                .revision
                .set_ids()
                .filter(|other| !known.contains(other));
            unknown
                .chain(rolling)
                .filter(|other| *other != set)
                .take(most)
                .count()
                >= most
        })
    }

    /// Takes note of a set's plan, and starts the measurements that it asks for.
    pub(super) fn follow_rollout(&mut self, set: &SetId, plan: &mut Plan) {
        self.measure(set, plan);
        for gateway in &plan.gateways {
            self.ask_about(gateway, set);
        }
        if plan
            .waits
            .iter()
            .any(|wait| matches!(wait, Wait::CannotMirror(_)))
            || !plan
                .gateways
                .iter()
                .all(|gateway| self.rollouts.features.contains_key(gateway))
        {
            // No watch tells us when a GatewayClass gains the feature.
            let again = crate::model::time::after(jiff::Timestamp::now(), FEATURES_LIFE);
            plan.wake = Some(plan.wake.map_or(again, |wake| wake.min(again)));
        }

        let rollouts = &mut self.rollouts;
        let mut frees = false;
        match plan.report.state {
            State::Ready => frees = rollouts.converged.insert(set.clone()),
            _ => _ = rollouts.converged.remove(set),
        }
        // A plan that ends before it comes to the stacks says nothing about them.
        match plan
            .is_rolling_out
            .or((plan.report.state == State::Stalled).then_some(false))
        {
            Some(true) => _ = rollouts.rolling.insert(set.clone()),
            Some(false) => frees |= rollouts.rolling.remove(set),
            None => {}
        }
        if plan.is_rolling_out.is_some() || plan.report.state == State::Stalled {
            frees |= rollouts.known.insert(set.clone())
                && !self.rollouts.in_line.is_empty()
                && !self.is_crowded(set);
        }
        if frees {
            self.wake_those_in_line();
        }
        if plan
            .waits
            .iter()
            .any(|wait| matches!(wait, Wait::InLine(_) | Wait::DependencyStalled { .. }))
        {
            self.rollouts.in_line.insert(set.clone());
        }
    }

    /// The set has left Git and the cluster.
    pub(super) fn forget_rollout(&mut self, set: &SetId) {
        let rollouts = &mut self.rollouts;
        rollouts.readings.remove(set);
        rollouts.converged.remove(set);
        rollouts.stalled.remove(set);
        rollouts.known.remove(set);
        rollouts.rolling.remove(set);
        self.wake_those_in_line();
    }

    fn wake_those_in_line(&mut self) {
        for set in std::mem::take(&mut self.rollouts.in_line) {
            self.touch(Unit::Set(set));
        }
    }

    fn measure(&mut self, set: &SetId, plan: &Plan) {
        let mut earlier = self.rollouts.readings.remove(set).unwrap_or_default();
        for probe in plan.probes.iter().filter(|_| self.commits.may_act()) {
            let reading = earlier.remove(&probe.id).unwrap_or_else(|| {
                let (set, probe, inbox) = (set.clone(), probe.clone(), self.inbox.clone());
                let prometheus = self.options.rollouts.prometheus.clone();
                tokio::spawn(async move {
                    let reading = measure::take(&probe.question, prometheus.as_ref()).await;
                    drop(inbox.send(super::Message::Rollout(Message::Reading {
                        set,
                        id: probe.id,
                        reading,
                    })));
                });
                None
            });
            self.rollouts
                .readings
                .entry(set.clone())
                .or_default()
                .insert(probe.id.clone(), reading);
        }
    }

    fn ask_about(&mut self, gateway: &ObjectKey, set: &SetId) {
        let (asked, askers) = self.rollouts.asked.entry(gateway.clone()).or_default();
        askers.insert(set.clone());
        if asked.is_none_or(|asked| asked.elapsed() >= FEATURES_LIFE - Duration::from_secs(1)) {
            *asked = Some(Instant::now());
            let (api, gateway, inbox) = (self.api.clone(), gateway.clone(), self.inbox.clone());
            tokio::spawn(async move {
                let features = gateways::features(&api, &gateway).await;
                drop(inbox.send(super::Message::Rollout(Message::Features(
                    gateway, features,
                ))));
            });
        }
    }

    pub(super) fn hear_rollout(&mut self, message: Message) {
        match message {
            Message::Reading { set, id, reading } => {
                if let Some(slot) = self
                    .rollouts
                    .readings
                    .get_mut(&set)
                    .and_then(|readings| readings.get_mut(&id))
                {
                    *slot = Some(reading);
                    self.touch(Unit::Set(set));
                }
            }
            Message::Features(_, None) => {}
            Message::Features(gateway, Some(features)) => {
                if self
                    .rollouts
                    .features
                    .insert(gateway.clone(), features.clone())
                    != Some(features)
                {
                    let askers = self
                        .rollouts
                        .asked
                        .get_mut(&gateway)
                        .map(|(_, askers)| std::mem::take(askers));
                    askers
                        .into_iter()
                        .flatten()
                        .for_each(|set| self.touch(Unit::Set(set)));
                }
            }
        }
    }
}
