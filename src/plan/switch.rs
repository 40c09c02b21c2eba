//! The readiness gate, and the writes that move traffic.
//!
//! One pointer leads: the first route, or the status where there is none. It moves only through
//! the gate. The other pointers follow it, in the next pass.

use super::member::{Member, find};
use super::pointers::{Pointers, main_key};
use super::rollout::Course;
use super::write::{Dependents, Progress, Wish};
use super::{Draft, Notice, Scene, Verb, Wait, mirror, previews, routes, service, size};
use crate::model::names::{Kind, StackName};
use crate::model::weights::Split;
use crate::release::Router;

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
    scene: &Scene,
    pointers: &Pointers,
    members: &[Member],
    target: &Split,
    course: &Course,
    draft: &mut Draft,
) -> Switched {
    let actual = &pointers.actual;
    let next = if gate(scene, members, target, draft) && !course.is_held {
        target
    } else {
        actual
    };
    let notice = (next != actual)
        .then(|| Notice::new("TrafficSwitched", format!("traffic: {next} (was {actual})")));
    let Some(routing) = &scene.intent.routing else {
        return Switched {
            status: pointers.status.clone(),
            notice: None,
            writes_routes: false,
            is_complete: false,
        };
    };

    let written = draft.writes.list.len();
    let must_stay = members.iter().any(Member::is_timed_as_idle);
    let mut progress = if must_stay {
        Progress::Blocked
    } else {
        Progress::Done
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
        progress = progress.max(route(scene, pointers, members, router, to, notice, draft));
        is_leaving = index == 0 && next != actual && progress == Progress::Writing;
    }
    let leads = routing.routers.is_empty();
    // The last route may be the only record of the split. Without one, the next release would skip its checks.
    let is_recorded = !leads || pointers.status == *actual;
    if progress == Progress::Done && is_recorded && !scene.intent.is_held() {
        remove_other_routes(scene, pointers, &routing.routers, draft);
    }
    let writes_routes = draft.writes.list.len() > written;
    if !is_leaving {
        progress = progress.max(service::keep(scene, pointers, members, draft));
    }

    let status = match leads {
        true => next,
        // Only an external router acts on the status, so only then can it send requests to nothing.
        false if routing.external && !may_point(scene, members, &pointers.status, actual) => {
            &pointers.status
        }
        false => actual,
    };
    let is_complete = progress == Progress::Done && actual == target && status == target;
    if !is_complete && draft.writes.waits.is_empty() {
        draft.wait(Wait::Switching);
    }
    Switched {
        status: status.clone(),
        notice: notice.filter(|_| leads),
        writes_routes,
        is_complete,
    }
}

/// Whether every stack that gains weight is ready for it. Weights move together or not at all.
fn gate(scene: &Scene, members: &[Member], target: &Split, draft: &mut Draft) -> bool {
    let percent = scene
        .intent
        .spec
        .as_ref()
        .and_then(|spec| spec.min_ready_percent);
    let mut open = target.stacks().all(|name| find(members, name).is_some());
    for member in members.iter().filter(|member| member.target.is_positive()) {
        let is_parked = member.replicas == 0 && member.stack.is_some() && !scene.intent.is_routed();
        let needed = match member.is_gaining() {
            _ if is_parked => 0,
            true => size::needed(member, members, percent),
            false => 1,
        };
        let is_way_back = member
            .memory
            .carried
            .is_some_and(|carried| carried.weight >= member.target);
        let is_ready = member.built == Progress::Done
            && member.recorded != Progress::Blocked
            && (member.autoscaled != Progress::Blocked || is_way_back)
            && member
                .deployment
                .is_some_and(|deployment| deployment.is_observed())
            && member.available() >= needed;
        if member.is_gaining() && !is_ready {
            open = false;
        }
        if member.available() < needed {
            draft.wait(Wait::Pods {
                stack: member.name.clone(),
                available: member.available(),
                needed,
                trouble: member.trouble(scene),
            });
        }
    }
    open
}

/// A pointer that lags behind the lead passed the gate earlier, but pods may have died since.
/// One that points nowhere yet is better off with any stack that answers.
fn may_point(scene: &Scene, members: &[Member], from: &Split, to: &Split) -> bool {
    let answers = |name| find(members, name).is_some_and(|member| member.can_answer(scene));
    if from.is_empty() {
        to.stacks().any(answers)
    } else {
        to.gains_over(from).all(answers)
    }
}

fn route(
    scene: &Scene,
    pointers: &Pointers,
    members: &[Member],
    router: &Router,
    to: &Split,
    notice: Option<Notice>,
    draft: &mut Draft,
) -> Progress {
    let key = main_key(scene, router.kind());
    let live = pointers.routes.get(&key);
    let from = live
        .map(|(_, recorded)| recorded.as_ref().unwrap_or(&pointers.actual).clone())
        .unwrap_or_default();
    let split = if may_point(scene, members, &from, to) {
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
            && !find(members, name).is_some_and(|member| member.can_answer(scene))
    };
    if split.stacks().any(is_dead_end) {
        return Progress::Blocked;
    }
    let listed = members
        .iter()
        .filter(|member| previews::is_listed(scene, member, split));
    let ports: routes::Ports = listed
        .filter_map(|member| Some((member.name.clone(), member.backend_port()?)))
        .collect();
    let can_spell = split.stacks().all(|stack| ports.contains_key(stack))
        && (split.len() == 1 || !matches!(router, Router::PlainIngress(_)));
    if split.is_empty() || !can_spell || scene.observed.unavailable.contains_key(&key.kind) {
        return Progress::Blocked;
    }
    let mut object = routes::route(&scene.owner(), &key.name, router, split, &ports);
    if let Some(header) = previews::header(scene) {
        let previews = previews::by_header(scene, members, router, split);
        routes::header::add(&mut object, router, header, &previews, &ports);
    }
    if let Router::HttpRoute(route) = router {
        mirror::add(
            scene,
            route,
            members,
            live.map(|(live, _)| *live),
            &mut object,
            draft,
        );
    }
    // Conditional, so that a late write of an earlier leader cannot bring back old weights.
    let wish = Wish {
        conditional: true,
        adopt: scene.intent.adopts(),
        notice: notice.filter(|_| split == to),
        ..object.into()
    };
    let progress = draft.writes.ensure(wish);
    if let Some(why) = live
        .filter(|_| progress == Progress::Done)
        .and_then(|(live, _)| routes::rejection(&live.value))
    {
        draft.wait(Wait::RouteRejected { route: key, why });
    }
    if split == to {
        progress
    } else {
        Progress::Blocked
    }
}

/// A route of a kind that the set no longer uses goes once its successor has had time to take effect.
fn remove_other_routes(scene: &Scene, pointers: &Pointers, routers: &[Router], draft: &mut Draft) {
    let is_used = |kind: &Kind| routers.iter().any(|router| router.kind() == *kind);
    let newest = pointers
        .routes
        .iter()
        .filter(|(key, _)| is_used(&key.kind))
        .map(|(_, (live, _))| live.created())
        .max();
    for (key, (live, _)) in pointers
        .routes
        .iter()
        .filter(|(key, _)| !is_used(&key.kind))
    {
        // A read with no write after it would be planned again at once, for ever.
        let is_refused = scene
            .observed
            .refused
            .contains_key(&(key.clone(), Verb::Delete));
        // Read afresh: a hand edit that we have not seen may send requests to an idle stack.
        if newest.is_none_or(|created| draft.has_come(scene.drained(created), scene.now))
            && (is_refused || draft.writes.verify(key) != Progress::Blocked)
        {
            draft.writes.delete(
                key,
                live,
                Dependents::Background,
                Some(Notice::new("RouteDeleted", format!("deleted {key}"))),
            );
        }
    }
}
