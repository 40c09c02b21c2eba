//! Plans one StackSet: its stacks, its traffic, its rollout and its takeover.

mod adoption;
mod build;
mod companions;
mod endpoints;
mod history;
mod hosts;
mod intent;
mod live_traffic;
mod memory;
mod mirror;
mod objects;
mod order;
mod previews;
mod recreate;
mod render;
mod restarts;
mod retire;
mod rollout;
mod routes;
mod service;
mod size;
mod stack_state;
mod status;
mod switch;
mod takeover;

use super::base::record::Record;
use super::base::{DesiredObject, Facts, Live, Observed, Permits, Plan, PlanBuilder, State, Wait};
use super::rules::removal::Cause;
use crate::manifest::stackset::StackSetSpec;
use crate::model::{Fault, Kind, ObjectKey, SetId, Timestamp, marks};
use crate::plan::base::pods::{self, Trouble};
use crate::plan::rules::health;
use crate::release::freeze::Frozen;
use crate::release::history::History;
use crate::release::{Desired, Router, Settings, Stack, identity};
use intent::Intent;
use live_traffic::LiveTraffic;
pub use live_traffic::has_split;
pub use objects::{read_stack, selector};
pub use render::render;
pub use rollout::backup::key as backup_key;
pub use takeover::POD_TEMPLATE_HASH;
use takeover::Takeover;
pub use takeover::stop::start_again;

#[derive(Clone, Copy)]
pub struct Input<'a> {
    pub set: &'a SetId,
    /// With faults, the set is held: it is kept in repair, but no traffic moves and nothing is deleted.
    pub desired: Result<&'a Desired, &'a [Fault]>,
    pub settings: &'a Settings,
    pub facts: &'a Facts<'a>,
    pub permits: &'a Permits,
}

/// What every part of the planner reads.
struct SetContext<'a> {
    set: &'a SetId,
    settings: &'a Settings,
    facts: &'a Facts<'a>,
    permits: &'a Permits,
    observed: &'a Observed,
    intent: &'a Intent<'a>,
    takeover: &'a Takeover<'a>,
    /// The StackSet in the cluster.
    live: &'a Live,
    /// Why the Gateway may not be following the set's route.
    route_wait: Option<Wait>,
    /// Also where this release may pass.
    frozen: Option<Frozen>,
    now: Timestamp,
}

impl<'a> SetContext<'a> {
    fn get(&self, key: &ObjectKey) -> Option<&'a Live> {
        self.observed.objects.get(key)
    }

    fn has(&self, key: &ObjectKey) -> bool {
        self.observed.objects.contains_key(key)
    }

    /// Our object of this name in the set's namespace.
    fn find(&self, kind: Kind, name: &str) -> Option<&'a Live> {
        self.get(&self.set.beside(kind, name))
    }

    fn has_copies(&self, stack: &Stack) -> bool {
        (stack.copy_names()).all(|(kind, name)| self.find(kind, name).is_some())
    }

    /// Of the route or the Service that is named after the set.
    fn main_key(&self, kind: Kind) -> ObjectKey {
        self.set.beside(kind, &identity::dashed(&self.set.name))
    }

    fn spec(&self) -> Option<&'a StackSetSpec> {
        self.intent.spec.as_deref()
    }

    /// None while the set is held.
    fn desired(&self) -> Option<&'a Desired> {
        Some(self.intent.committed.as_ref()?.0)
    }

    fn is_overridden(&self) -> bool {
        self.live.annotation(marks::OVERRIDE).is_some()
    }

    fn is_rolled_back(&self) -> bool {
        self.desired().is_some_and(Desired::is_rolled_back)
    }

    /// The wait for a release that a freeze holds.
    fn freeze(&self) -> Option<Wait> {
        let frozen = self.frozen.clone()?;
        // The next leader may not read the commit that has the trailer.
        let current = Record::read(self.live.status()).and_then(|it| it.current);
        let was_urgent = (current.zip(self.intent.goal()))
            .is_some_and(|(it, goal)| it.urgent && it.to == goal.split);
        (!self.facts.is_urgent() && !was_urgent).then_some(Wait::Frozen(frozen))
    }

    /// The port of the stack's Service to which this router sends requests.
    fn port(&self, router: &Router, stack: Option<&Stack>) -> Option<u16> {
        self.intent.routing.as_ref()?.port(router, stack?)
    }

    fn min_ready_percent(&self) -> Option<i32> {
        self.spec()?.min_ready_percent
    }

    fn owner(&self) -> objects::Owner<'_> {
        objects::Owner::of_set(
            self.set,
            &self.settings.id,
            &self.intent.labels,
            Some(self.live),
        )
    }

    fn unused(&self) -> Cause<'static> {
        Cause::Unused {
            is_held: self.intent.is_held(),
        }
    }

    fn drained(&self, since: Timestamp) -> Timestamp {
        crate::model::after(since, self.settings.drain)
    }

    /// Why the pods of a stack's Deployment are not ready.
    fn trouble(&self, deployment: &Live) -> Option<Trouble> {
        let version = deployment.label(marks::STACK_VERSION);
        let own =
            (self.observed.ours(Kind::POD)).filter(|it| it.label(marks::STACK_VERSION) == version);
        let observed = deployment.is_observed().then_some(&deployment.value);
        pods::of_workload(observed, own.map(|pod| &pod.value))
    }
}

/// Of the set's routes that have a status, the one that is worst off.
fn route_wait(set: &SetId, intent: &Intent, live: &Live, plan: &mut PlanBuilder) -> Option<Wait> {
    let routers = intent.routing.iter().flat_map(|routing| &routing.routers);
    let judged = routers.filter(|router| router.has_status() && health::is_judged(live));
    let waits = judged.filter_map(|router| {
        let key = set.beside(router.kind(), &identity::dashed(&set.name));
        health::check(&key, plan.observed.objects.get(&key)?, plan)
    });
    waits.max_by_key(Wait::stalls)
}

/// The plan wakes when that changes.
fn frozen(intent: &Intent, plan: &mut PlanBuilder) -> Option<Frozen> {
    let (desired, _) = intent.committed.as_ref()?;
    let frozen = desired.freeze.at(plan.now);
    let change = match &frozen {
        Some(Frozen::Until(end)) => Some(*end),
        Some(Frozen::Always | Frozen::InDoubt(_)) => None,
        None => desired.freeze.next_start(plan.now),
    };
    change.map(|time| plan.has_come(time));
    frozen
}

/// For a set that does not get as far as its stacks.
fn finish_early(plan: PlanBuilder) -> Plan {
    let (observed, now) = (plan.observed, plan.now);
    let mut plan = plan.finish_waiting();
    status::as_it_stands(&mut plan.status.report, observed, now);
    plan.status.is_interim = (plan.writes.iter()).any(|write| write.key.kind == Kind::STACK_SET);
    plan
}

pub fn plan(input: Input, observed: &Observed, now: Timestamp) -> Plan {
    let mut plan = PlanBuilder::new(observed, now);
    let live = observed.objects.get(&input.set.key());
    if let Some(live) = live {
        if live.is_terminating() {
            plan.wait(Wait::Terminating(input.set.key()));
            return finish_early(plan);
        }
        if live.is_suspended() {
            plan.wait(Wait::Suspended);
            status::conditions_only(input, live, Some(&Wait::Suspended), &mut plan);
            return finish_early(plan);
        }
    }
    if live.is_none() && adoption::take_released(input, &mut plan).is_none() {
        return finish_early(plan);
    }
    let intent = Intent::of(input, live, &mut plan);
    let Some(takeover) = Takeover::survey(input, &intent, live, &mut plan) else {
        takeover::report(input, &intent, &mut plan);
        return finish_early(plan);
    };
    if let Some((desired, _)) = &intent.committed {
        let object = objects::stack_set(
            desired,
            intent.kept_routes.as_ref(),
            &input.settings.id,
            takeover.annotation(),
        );
        plan.ensure(DesiredObject {
            adopt: desired.adopts(),
            ..object.into()
        });
    }
    // Owner references need the StackSet's uid, and its status needs its generation.
    let Some(live) = live.filter(|_| plan.writes.is_empty()) else {
        return finish_early(plan);
    };
    let context = SetContext {
        set: input.set,
        settings: input.settings,
        facts: input.facts,
        permits: input.permits,
        observed,
        intent: &intent,
        takeover: &takeover,
        live,
        route_wait: route_wait(input.set, &intent, live, &mut plan),
        frozen: frozen(&intent, &mut plan),
        now,
    };
    if !takeover.has_let_go(&context, &mut plan) {
        return finish_early(plan);
    }

    let traffic = LiveTraffic::read(&context);
    let is_taking_over = takeover.annotation().is_some();
    let Some(aim) = rollout::steer(&context, &traffic.actual, is_taking_over, &mut plan) else {
        return finish_early(plan);
    };
    let (mut states, target) = stack_state::gather(&context, &traffic, &aim, &mut plan);
    let recreates = recreate::applies(&context, &states);
    memory::advance(&context, &mut states, &aim, recreates, &mut plan);
    if recreates {
        recreate::take_turns(&context, &mut states, &mut plan);
    }
    // An autoscaler that reaches zero must leave the pods that a move of traffic has yet to see.
    let is_at_rest = aim.current().is_none()
        && (states.iter())
            .all(|it| it.actual == it.committed && it.serving == it.actual.is_positive());
    let share = endpoints::share(&context, &traffic, &states);
    for state in &mut states {
        state.share =
            (share.as_ref().filter(|_| state.actual.is_positive())).map(|it| it.get(&state.name));
        state.may_idle = is_at_rest && state.serving;
        build::build(&context, state, !traffic.actual.is_empty(), &mut plan);
    }
    recreate::stop(&context, &states, &mut plan);
    let switched = switch::switch(&context, &traffic, &states, &target, &aim, &mut plan);
    let previews = previews::keep(&context, &states, &mut plan);
    companions::keep(
        &context,
        &states,
        &previews,
        switched.is_complete,
        &mut plan,
    );
    if !intent.is_held() && !switched.writes_routes {
        retire::retire(&context, &traffic, &states, &mut plan);
    }
    aim.back_up(&context, &traffic.actual, &mut plan);
    let clocks = takeover.finish(&context, switched.is_complete, &mut plan);
    plan.waits.extend(intent.host_moving.clone());
    plan.waits
        .extend(states.iter().filter_map(|state| state.first_pods(&context)));
    order::tend_jobs(&context, &mut plan);
    let report = status::write(&context, &states, &switched, clocks, &aim, &mut plan);
    // A set that waits for another must leave that one its place.
    let waits_for_another =
        input.permits.change.is_err() && plan.has_wait(|wait| matches!(wait, Wait::InLine(..)));
    let is_rolling_out = report.state != State::Stalled
        && !waits_for_another
        && states.iter().any(|state| aim.is_doubling(state));
    let mut plan = plan.finish(report);
    plan.status.has_failed_release = context.desired().is_some_and(|desired| {
        let stack = &desired.current().name;
        let rollback = desired.rollback.as_ref().filter(|it| it.is_in_force);
        let has_never_passed = rollback.is_some_and(|it| {
            let history = History::read(live.status());
            let mut periods = history
                .0
                .iter()
                .filter(|period| period.stack == it.from)
                .peekable();
            periods.peek().is_some() && periods.all(|it| !it.completed)
        });
        (aim.has_ever_rejected(stack) || has_never_passed) && !traffic.actual.has(stack)
    });
    plan.status.is_rolling_out = Some(is_rolling_out);
    plan
}

#[cfg(test)]
mod tests;
