//! From what Git asks and what the cluster holds to ordered writes, for one StackSet.
//! Pure: no client, no clock, no randomness.
//!
//! A plan takes the steps that are safe now. The agent performs them and plans again, until a
//! plan is empty. Nothing is remembered between plans but what is in the cluster, so the agent
//! may be killed after any write.

mod build;
mod claims;
pub mod drift;
pub mod generated;
mod intent;
pub mod manifests;
mod member;
mod memory;
mod mirror;
mod objects;
mod observed;
mod order;
pub mod pods;
mod pointers;
mod previews;
pub mod prune;
mod recreate;
mod render;
mod retire;
pub mod rollout;
pub mod routes;
mod service;
mod size;
pub mod stamps;
mod status;
mod switch;
mod takeover;
mod wait;
mod write;

use std::collections::BTreeMap;

use jiff::Timestamp;

pub use observed::{Invalid, Live, Look, Observed, Verb};
pub use render::render;
pub use status::{Report, StackReport, State};
pub use wait::Wait;
pub use write::{Action, Dependents, Notice, Write};

use crate::model::fault::Fault;
use crate::model::names::{CommitId, Kind, ObjectKey, SetId};
use crate::release::{Desired, Recalled, Settings};
use intent::Intent;
use pointers::LiveTraffic;
use rollout::{Probe, Surroundings};
use takeover::Takeover;
use write::{DesiredObject, Writes};

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub set: &'a SetId,
    /// With faults, the set is held: it is kept in repair, but no traffic moves and nothing is deleted.
    pub desired: Result<&'a Desired, &'a [Fault]>,
    pub commit: Option<&'a CommitId>,
    /// History's answers to `Plan::recall`.
    pub recalled: &'a BTreeMap<String, Recalled>,
    pub settings: &'a Settings,
    pub surroundings: &'a Surroundings,
}

#[derive(Debug, Default)]
pub struct Plan {
    /// To be performed in order, stopping at the first that fails.
    pub writes: Vec<Write>,
    pub waits: Vec<Wait>,
    /// When to plan again even if nothing changes.
    pub wake: Option<Timestamp>,
    /// Reads to perform before planning again.
    pub looks: Vec<Look>,
    /// Stacks to look up in history: they are needed, and the cluster has lost part of them.
    pub recall: Vec<String>,
    /// The live ConfigMaps and Secrets that the next plan should find in `Observed::sources`.
    pub followed: stamps::Followed,
    /// For the write of a generated Secret: the values that it still lacks.
    pub order: Option<crate::plan::generated::Order>,
    /// Measurements to take for a rollout's checks.
    pub probes: Vec<Probe>,
    /// Gateways whose features the plan depends on.
    pub gateways: Vec<ObjectKey>,
    /// Whether new pods run beside those that they are to replace. None if the plan ended early.
    pub is_rolling_out: Option<bool>,
    /// It only writes the StackSet, and has not come to the stacks and their config.
    pub is_interim: bool,
    pub report: Report,
}

/// What every part of the planner reads.
struct SetContext<'a> {
    input: Input<'a>,
    observed: &'a Observed,
    intent: &'a Intent<'a>,
    takeover: &'a Takeover<'a>,
    /// The StackSet in the cluster.
    live: &'a Live,
    now: Timestamp,
}

impl SetContext<'_> {
    fn owner(&self) -> objects::Owner<'_> {
        objects::Owner::of_set(
            self.input.set,
            &self.input.settings.id,
            &self.intent.labels,
            Some(self.live),
        )
    }

    fn drained(&self, since: Timestamp) -> Timestamp {
        crate::model::time::after(since, self.input.settings.drain)
    }
}

/// What every part of the planner adds to.
struct PlanBuilder<'a> {
    writes: Writes<'a>,
    wake: Option<Timestamp>,
    looks: Vec<Look>,
    recall: Vec<String>,
    followed: stamps::Followed,
    probes: Vec<Probe>,
    gateways: Vec<ObjectKey>,
}

impl PlanBuilder<'_> {
    fn wait(&mut self, wait: Wait) {
        self.writes.waits.push(wait);
    }

    /// Whether `time` has come; if not, the plan wakes then.
    fn has_come(&mut self, time: Timestamp, now: Timestamp) -> bool {
        if time > now {
            self.wake = Some(self.wake.map_or(time, |wake| wake.min(time)));
        }
        time <= now
    }

    fn finish(self, report: Report) -> Plan {
        Plan {
            writes: self.writes.list,
            waits: self.writes.waits,
            wake: self.wake,
            looks: self.looks,
            recall: self.recall,
            followed: self.followed,
            order: None,
            probes: self.probes,
            gateways: self.gateways,
            is_rolling_out: None,
            is_interim: false,
            report,
        }
    }

    /// For a set that does not get as far as its stacks.
    fn finish_early(self) -> Plan {
        let report = Report::of_waits(&self.writes.waits);
        let mut writes = self.writes.list.iter();
        Plan {
            is_interim: writes.any(|write| write.key.kind == Kind::STACK_SET),
            ..self.finish(report)
        }
    }
}

pub fn plan(input: Input, observed: &Observed, now: Timestamp) -> Plan {
    let mut plan = PlanBuilder {
        writes: Writes::new(observed),
        wake: None,
        looks: Vec::new(),
        recall: Vec::new(),
        followed: BTreeMap::new(),
        probes: Vec::new(),
        gateways: Vec::new(),
    };
    let live = observed.objects.get(&input.set.key());
    if let Some(live) = live {
        if live.is_terminating() {
            plan.wait(Wait::Terminating(input.set.key()));
            return plan.finish_early();
        }
        if live
            .annotation(crate::model::marks::SUSPEND)
            .is_some_and(|value| value != "false")
        {
            status::suspended(input, live, now, &mut plan);
            return plan.finish_early();
        }
    }
    let intent = Intent::of(input, observed, live, &mut plan);
    let Some(takeover) = Takeover::survey(input, &intent, observed, live, &mut plan) else {
        takeover::report(input, &intent, observed, now, &mut plan);
        return plan.finish_early();
    };
    if let Some((desired, _)) = &intent.committed {
        let object = objects::stack_set(desired, &input.settings.id, takeover.annotation());
        plan.writes.ensure(DesiredObject {
            adopt: desired.adopts(),
            ..object.into()
        });
    }
    // Owner references need the StackSet's uid, and its status needs its generation.
    let Some(live) = live.filter(|_| plan.writes.list.is_empty()) else {
        return plan.finish_early();
    };
    let context = SetContext {
        input,
        observed,
        intent: &intent,
        takeover: &takeover,
        live,
        now,
    };
    if !takeover.has_let_go(&context, &mut plan) {
        return plan.finish_early();
    }

    let traffic = LiveTraffic::read(&context);
    let is_taking_over = takeover.annotation().is_some();
    let Some(aim) = rollout::steer(&context, &traffic.actual, is_taking_over, &mut plan) else {
        return plan.finish_early();
    };
    let (mut states, target) = member::gather(&context, &traffic, &aim, &mut plan);
    let recreates = recreate::applies(&context, &states);
    memory::advance(&context, &mut states, recreates, &mut plan);
    if recreates {
        recreate::take_turns(&context, &mut states, &mut plan);
    }
    for state in &mut states {
        build::build(&context, state, !traffic.actual.is_empty(), &mut plan);
    }
    recreate::stop(&context, &states, &mut plan);
    let switched = switch::switch(&context, &traffic, &states, &target, &aim, &mut plan);
    previews::keep(&context, &states, &mut plan);
    if !intent.is_held() && !switched.writes_routes {
        retire::retire(&context, &traffic, &states, &mut plan);
    }
    aim.back_up(&context, &traffic.actual, &mut plan);
    let takeover_status = takeover.finish(&context, switched.is_complete, &mut plan);
    order::tend_jobs(&context, &mut plan);
    let report = status::write(
        &context,
        &states,
        &switched,
        takeover_status,
        &aim,
        &mut plan,
    );
    // A set that waits for another must leave that one its place.
    let waits_for_another = !input.surroundings.unconverged.is_empty()
        && plan
            .writes
            .waits
            .iter()
            .any(|wait| matches!(wait, Wait::InLine(_)));
    let is_rolling_out = report.state != State::Stalled
        && !waits_for_another
        && states.iter().any(|state| aim.is_doubling(state));
    Plan {
        is_rolling_out: Some(is_rolling_out),
        ..plan.finish(report)
    }
}

#[cfg(test)]
mod tests;
