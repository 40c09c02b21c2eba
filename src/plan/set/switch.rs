//! The readiness gate, and the writes that move traffic.
//!
//! One pointer leads: the first route, or the status where there is none. It moves only through
//! the gate. The other pointers follow it, in the next pass.

use super::live_traffic::LiveTraffic;
use super::rollout::RolloutTarget;
use super::stack_state::{StackState, find};
use super::{SetContext, endpoints, mirror, previews, routes, service, size};
use crate::model::after;
use crate::model::{Kind, Split, StackName};
use crate::plan::base::drift;
use crate::plan::base::pods::Trouble;
use crate::plan::base::{Dependents, DesiredObject, Notice, PlanBuilder, Verb, Wait, WriteState};
use crate::plan::rules::{health, way_back};
use crate::release::Router;
use crate::release::router::Ports;

/// The most target groups that an AWS load balancer takes for one rule.
const MOST_BACKENDS: usize = 5;

pub struct Switched {
    /// What `status.traffic` should say.
    pub status: Split,
    /// For the write of the status, where that is what moves the traffic.
    pub notice: Option<Notice>,
    pub writes_routes: bool,
    /// Every pointer is seen to be at the target.
    pub is_complete: bool,
}

pub fn switch(
    context: &SetContext,
    traffic: &LiveTraffic,
    states: &[StackState],
    target: &Split,
    aim: &RolloutTarget,
    plan: &mut PlanBuilder,
) -> Switched {
    let actual = &traffic.actual;
    let next = if gate(context, states, target, aim, plan) && !aim.is_held {
        target
    } else {
        actual
    };
    let notice = (next != actual)
        .then(|| Notice::new("TrafficSwitched", format!("traffic: {next} (was {actual})")));
    let Some(routing) = &context.intent.routing else {
        endpoints::keep(context, traffic, states, actual, plan);
        return Switched {
            status: traffic.status.clone(),
            notice: None,
            writes_routes: false,
            is_complete: false,
        };
    };

    let written = plan.writes.len();
    let must_stay = states.iter().any(StackState::is_timed_as_idle);
    let mut progress = if must_stay {
        WriteState::Blocked
    } else {
        WriteState::Done
    };
    // While the lead moves, the others stay: one that lags would go to the split that it is leaving.
    let mut is_leaving = false;
    for (index, router) in routing.routers.iter().enumerate() {
        if is_leaving || must_stay {
            break;
        }
        let (to, notice) = if index == 0 {
            (next, notice.clone())
        } else {
            (actual, None)
        };
        progress = progress.max(route(context, traffic, states, router, to, notice, plan));
        is_leaving = index == 0 && next != actual && progress == WriteState::Writing;
    }
    let leads = routing.routers.is_empty();
    // The last route may be the only record of the split. Without one, the next release would skip its checks.
    let is_recorded = !leads || traffic.status == *actual;
    if progress == WriteState::Done
        && is_recorded
        && context.route_wait.is_none()
        && !context.intent.is_held()
    {
        remove_other_routes(context, traffic, &routing.routers, plan);
    }
    let writes_routes = plan.writes.len() > written;
    let serving = if leads || is_leaving { next } else { actual };
    progress = progress.max(endpoints::keep(context, traffic, states, serving, plan));
    if !is_leaving {
        progress = progress.max(service::keep(context, traffic, states, target, plan));
    }

    let status = match leads {
        true => next,
        // Only an external router acts on the status, so only then can it send requests to nothing.
        false if routing.external && !may_point(context, states, &traffic.status, actual) => {
            &traffic.status
        }
        false => actual,
    };
    let is_complete = progress == WriteState::Done && actual == target && status == target;
    if !is_complete && plan.waits.is_empty() {
        plan.wait(Wait::Switching);
    }
    Switched {
        status: status.clone(),
        notice: notice.filter(|_| leads),
        writes_routes,
        is_complete,
    }
}

/// Whether every stack that gains weight is ready for it. Weights move together or not at all.
fn gate(
    context: &SetContext,
    states: &[StackState],
    target: &Split,
    aim: &RolloutTarget,
    plan: &mut PlanBuilder,
) -> bool {
    let percent = context.min_ready_percent();
    let mut open = target.stacks().all(|name| find(states, name).is_some());
    for state in states.iter().filter(|state| state.target.is_positive()) {
        let needed = match state.is_gaining() {
            _ if state.is_empty_on_purpose(context) => 0,
            true => size::needed(state, states, percent),
            false => 1,
        };
        let is_way_back = way_back::eases_gate(&state.memory, state.target).is_some();
        let is_ready = state.built == WriteState::Done
            && state.recorded != WriteState::Blocked
            && (state.autoscaled != WriteState::Blocked || is_way_back)
            && state
                .deployment
                .is_some_and(|deployment| deployment.is_observed())
            && state.available() >= needed;
        if state.is_gaining() && !is_ready {
            open = false;
        }
        if state.available() < needed {
            let trouble = trouble(context, state, aim, plan);
            plan.wait(Wait::Pods {
                stack: state.name.clone(),
                available: state.available(),
                needed,
                trouble,
            });
        }
    }
    open
}

/// What keeps a stack with weight from its pods, and whether that stalls the set.
fn trouble(
    context: &SetContext,
    state: &StackState,
    aim: &RolloutTarget,
    plan: &mut PlanBuilder,
) -> Option<Trouble> {
    let trouble = state.trouble(context);
    // The release that relieves a crashing stack is its fix, and must not fail for it.
    if !state.is_gaining() && !state.committed.is_positive() {
        return trouble.map(|it| Trouble {
            lasting: false,
            ..it
        });
    }
    // A Deployment has a deadline only for a new template, and none for pods that are woken. A canary
    // is rejected at the rollout's.
    let deadline = (context.desired()).and_then(|desired| desired.rollout.as_ref()?.deadline);
    let is_canary = (aim.current()).is_some_and(|it| it.stacks.contains(&state.name));
    let asked = (state.deployment.into_iter().chain([context.live]))
        .filter_map(|it| drift::applied_at(&it.value));
    let is_late = state.live_replicas() > 0
        && !(is_canary && deadline.is_some())
        && asked.max().is_some_and(|since| {
            state.is_gaining() && plan.has_come(after(since, deadline.unwrap_or(health::DEADLINE)))
        });
    match trouble {
        Some(trouble) => Some(Trouble {
            lasting: trouble.lasting || is_late,
            ..trouble
        }),
        None => is_late.then(|| Trouble {
            lasting: true,
            text: "the progress deadline has passed".into(),
            is_unscheduled: false,
        }),
    }
}

/// A pointer that lags behind the lead passed the gate earlier, but pods may have died since.
/// One that points nowhere yet is better off with any stack that answers.
fn may_point(context: &SetContext, states: &[StackState], from: &Split, to: &Split) -> bool {
    let answers = |name| find(states, name).is_some_and(|state| state.can_answer(context));
    if from.is_empty() {
        to.stacks().any(answers)
    } else {
        to.gains_over(from).all(answers)
    }
}

fn route(
    context: &SetContext,
    traffic: &LiveTraffic,
    states: &[StackState],
    router: &Router,
    to: &Split,
    notice: Option<Notice>,
    plan: &mut PlanBuilder,
) -> WriteState {
    let key = context.main_key(router.kind());
    let live = traffic.routes.get(&key);
    let from = live
        .map(|(_, recorded)| recorded.as_ref().unwrap_or(&traffic.actual).clone())
        .unwrap_or_default();
    let split = if may_point(context, states, &from, to) {
        to
    } else {
        &from
    };
    // Someone may have pointed the route away from a stack because it has no pods.
    let reached = live.map(|(live, _)| routes::backends(&live.value));
    let is_dead_end = |name: &StackName| {
        reached
            .as_ref()
            .is_some_and(|reached| !reached.contains(name))
            && !find(states, name).is_some_and(|state| state.can_answer(context))
    };
    if split.stacks().any(is_dead_end) {
        return WriteState::Blocked;
    }
    let listed = states
        .iter()
        .filter(|state| previews::is_listed(context, state, split));
    let ports: Ports = listed
        .filter_map(|state| {
            Some((
                state.name.clone(),
                context.port(router, state.stack.as_deref())?,
            ))
        })
        .collect();
    let can_spell = split.stacks().all(|stack| ports.contains_key(stack))
        && (split.len() == 1 || !matches!(router, Router::PlainIngress(_)));
    if split.is_empty() || !can_spell || context.observed.unavailable.contains_key(&key.kind) {
        return WriteState::Blocked;
    }
    let backends = match router {
        Router::HttpRoute(_) | Router::GrpcRoute(_) => &weighted_and_warm(states, split, &ports),
        _ => &ports,
    };
    let mut object = routes::route(&context.owner(), &key.name, router, split, backends);
    if let Some(header) = previews::header(context) {
        let previews = previews::by_header(context, states, router, split);
        crate::release::router::header::add(&mut object, router, header, &previews, &ports);
    }
    let live = live.map(|(live, _)| *live);
    if let Router::HttpRoute(route) = router {
        mirror::add(context, route, states, live, &mut object, plan);
    }
    // Conditional, so that a late write of an earlier leader cannot bring back old weights.
    let wanted = DesiredObject {
        conditional: true,
        adopt: context.intent.adopts(),
        notice: notice.filter(|_| split == to),
        ..object.into()
    };
    let progress = plan.ensure(wanted);
    if progress == WriteState::Done && router.has_status() {
        plan.waits.extend(context.route_wait.clone());
    }
    if split == to {
        progress
    } else {
        WriteState::Blocked
    }
}

/// A cloud load balancer drops the targets of a backend that is not listed, and a way back would wait
/// for their health checks. Where there is no room for all, those that lost their traffic last stay.
fn weighted_and_warm(states: &[StackState], split: &Split, ports: &Ports) -> Ports {
    let mut warm = Vec::from_iter(states.iter().filter(|it| {
        !split.has(&it.name) && way_back::has_served(&it.memory) && ports.contains_key(&it.name)
    }));
    super::memory::last_idle_first(&mut warm);
    warm.truncate(MOST_BACKENDS.saturating_sub(split.len()));
    let mut ports = ports.clone();
    ports.retain(|stack, _| split.has(stack) || warm.iter().any(|it| it.name == *stack));
    ports
}

/// A route of a kind that the set no longer uses goes once its successor has had time to take effect.
fn remove_other_routes(
    context: &SetContext,
    traffic: &LiveTraffic,
    routers: &[Router],
    plan: &mut PlanBuilder,
) {
    let is_used = |kind: &Kind| routers.iter().any(|router| router.kind() == *kind);
    let newest = traffic
        .routes
        .iter()
        .filter(|(key, _)| is_used(&key.kind))
        .map(|(_, (live, _))| live.created())
        .max();
    for (key, (live, _)) in traffic.routes.iter().filter(|(key, _)| !is_used(&key.kind)) {
        // A read with no write after it would be planned again at once, for ever.
        let is_refused = context
            .observed
            .refused
            .contains_key(&(key.clone(), Verb::Delete));
        // Read afresh: a hand edit that we have not seen may send requests to an idle stack.
        if newest.is_none_or(|created| plan.has_come(context.drained(created)))
            && (is_refused || plan.verify(key) != WriteState::Blocked)
        {
            let notice = Some(Notice::new("RouteDeleted", format!("deleted {key}")));
            plan.delete(key, live, context.unused(), Dependents::Background, notice);
        }
    }
}
