//! Removes a StackSet: first its routes, and after the drain all the rest.

use std::time::Duration;

use serde_json::json;

use crate::model::ObjectKey;
use crate::model::{Fault, Kind, SetId, Timestamp, after, json, marks, parse_stamp, stamp};
use crate::plan::base::Obstacle;
use crate::plan::base::{
    Dependents, Live, Look, Notice, Observed, Plan, PlanBuilder, Wait, WriteState,
};
use crate::plan::rules::removal::{Cause, Kept, Pruning, may_remove};
use crate::plan::set::{POD_TEMPLATE_HASH, backup_key, start_again};
use crate::release::router;
use crate::release::{Settings, identity};

/// No watch tells when the pods of a deleted Deployment are gone.
const POLL: Duration = Duration::from_secs(1);
/// For the objects of a set whose own removal has been allowed.
const WITH_ITS_SET: Cause = Cause::Unused { is_held: false };

/// Whether a set that left Git in the middle of a takeover owns something that the old pods need.
fn would_take_predecessor(set: &SetId, observed: &Observed) -> bool {
    let from = observed
        .objects
        .get(&set.key())
        .and_then(|live| live.annotation(marks::TAKING_OVER));
    let name = identity::dashed(&set.name);
    let has_adopted = observed
        .objects
        .iter()
        .any(|(key, live)| match live.is_manifest() {
            true => live.selects_a_stack_of(set),
            false => key.kind != Kind::STACK_SET && *key.name == name,
        });
    from.is_some_and(|from| has_adopted || !from.starts_with("Deployment/"))
}

/// Why a set that has left Git is kept in repair for now.
pub enum Stays {
    Held(Fault),
    Waits(Obstacle),
}

/// `has_given_back` once a plain object has got its Service or route. A repair would make it again.
pub fn set(
    (set, live): (&SetId, &Live),
    pruning: Pruning,
    has_given_back: bool,
    observed: &Observed,
    settings: &Settings,
    now: Timestamp,
) -> Result<Option<Plan>, Stays> {
    let mut plan = PlanBuilder::new(observed, now);
    let unfinished_takeover = || {
        Fault::nowhere(
            "this StackSet left Git in the middle of a takeover, and deleting it would stop what ran before",
            "commit it again, or hand it back as docs/migrating.md describes",
        )
    };
    let has_routes = observed
        .objects
        .keys()
        .any(|key| router::KINDS.contains(&key.kind));
    let is_unrouted = !has_routes && !live.status()["unroutedAt"].is_null();
    let obstacle = match may_remove(&set.key(), live, Cause::LeftGit(pruning)) {
        Err(Kept::Marked) => {
            plan.release(&set.key(), live);
            return Ok((!plan.writes.is_empty()).then(|| plan.finish_waiting()));
        }
        _ if would_take_predecessor(set, observed) => {
            return Err(Stays::Held(
                pruning
                    .hold()
                    .map_or_else(unfinished_takeover, |hold| hold.fault()),
            ));
        }
        Err(Kept::Held(hold)) => return Err(Stays::Held(hold.fault())),
        Err(Kept::Waits(obstacle)) if !is_unrouted => Some(obstacle),
        _ => None,
    };
    let mut wait = Wait::Pruning;
    match obstacle {
        _ if live.is_terminating() => {}
        _ if live.is_suspended() => plan.wait(Wait::Suspended),
        Some(obstacle) if has_given_back => wait = Wait::Stays(obstacle),
        Some(obstacle) => return Err(Stays::Waits(obstacle)),
        None => match live
            .predecessor()
            .map(|name| hand_back(set, name, &mut plan))
        {
            Some(None) => plan.wake_in(POLL),
            _ if give_back(&mut plan) == WriteState::Done => remove(set, live, settings, &mut plan),
            _ => {}
        },
    }
    plan.wait(wait);
    Ok(Some(plan.finish_waiting()))
}

/// Once our pods are gone, undoes the narrowing of a plain Deployment's Service, and starts the
/// Deployment if we stopped it. None until that is done.
fn hand_back(set: &SetId, name: &str, plan: &mut PlanBuilder) -> Option<()> {
    let observed = plan.observed;
    for kind in [Kind::STACK, Kind::DEPLOYMENT] {
        for (key, live) in observed.of_kind(kind) {
            plan.delete(key, live, WITH_ITS_SET, Dependents::Foreground, None);
        }
    }
    if (observed
        .ours(Kind::STACK)
        .chain(observed.ours(Kind::DEPLOYMENT)))
    .count()
        > 0
    {
        return None;
    }
    let key = set.beside(Kind::SERVICE, &identity::dashed(&set.name));
    let old = set.beside(Kind::DEPLOYMENT, name);
    let ours = format!("{}={},{}", marks::SET, set.name, marks::AGENT);
    plan.look([
        Look::One(key.clone()),
        Look::One(old.clone()),
        Look::All(set.beside(Kind::POD, &ours)),
    ])?;
    let stopped = (observed.foreign.get(&old))
        .filter(|deployment| deployment.annotation(marks::STOPPED_REPLICAS).is_some());
    if let Some(deployment) = stopped {
        let is_ours = |pod: &Live| {
            pod.label(marks::AGENT).is_some() && pod.label(marks::SET) == Some(&set.name)
        };
        let mut pods = (observed.foreign_of_kind(Kind::POD)).chain(observed.of_kind(Kind::POD));
        if pods.any(|(_, pod)| is_ours(pod) && pod.may_run()) {
            return None;
        }
        start_again(&old, deployment, plan);
    }
    let narrowed = observed
        .foreign
        .get(&key)
        .filter(|service| !service.spec()["selector"][POD_TEMPLATE_HASH].is_null());
    if let Some(service) = narrowed {
        let message = format!("{key} selects all its pods again");
        let notice = Notice::new("ServiceRestored", message);
        let patch = json!({"spec": {"selector": {POD_TEMPLATE_HASH: null}}});
        plan.patch(&key, service, patch, Some(notice));
    }
    (narrowed.is_none() && stopped.is_none()).then_some(())
}

/// Passes the set's Service and routes to the manifests of their names, as after the revert of a
/// takeover. Deleted with the set and made again, a Service would get another address, and a host
/// would have no route in between.
fn give_back(plan: &mut PlanBuilder) -> WriteState {
    let observed = plan.observed;
    let wanted = observed.objects.iter().filter(|(key, live)| {
        live.is_manifest() || (observed.in_git.contains(key) && is_given_back(key))
    });
    let states = wanted.map(|(key, live)| {
        let labels = json!({marks::MANIFEST: "true", marks::SET: null, marks::SERVICE: null, marks::FOLLOWS: null});
        let patch = json!({"metadata": {"ownerReferences": null, "labels": labels}});
        let reason = if key.kind == Kind::SERVICE {
            "ServiceRestored"
        } else {
            "RouteRestored"
        };
        let notice = Notice::new(reason, format!("{key} follows its own manifest again"));
        plan.patch(key, live, patch, Some(notice))
    });
    states.fold(WriteState::Done, Ord::max)
}

/// Whether a set that has left Git passes such an object of its own to a manifest.
pub fn is_given_back(key: &ObjectKey) -> bool {
    key.kind == Kind::SERVICE || router::KINDS.contains(&key.kind)
}

fn remove(set: &SetId, live: &Live, settings: &Settings, plan: &mut PlanBuilder) {
    let (observed, now) = (plan.observed, plan.now);
    let key = set.key();
    let mut status = live.status().clone();
    let unrouted = parse_stamp(&json::remove(&mut status, &["unroutedAt"]).unwrap_or_default());
    let mut routes = observed
        .objects
        .iter()
        .filter(|(key, _)| router::KINDS.contains(&key.kind) || key.kind == Kind::ENDPOINT_SLICE)
        .peekable();
    if routes.peek().is_some() {
        // The clock of an earlier removal, which a revert interrupted.
        if unrouted.is_none() || plan.status(&key, live, status, None) != WriteState::Blocked {
            for (key, route) in routes {
                plan.delete(key, route, WITH_ITS_SET, Dependents::Background, None);
            }
        }
        return;
    }
    let Some(unrouted) = unrouted else {
        json::set(&mut status, &["unroutedAt"], stamp(now));
        if !live.spec()["externalIngress"].is_null() {
            json::remove(&mut status, &["traffic"]);
        }
        let notice = Notice::new("Unrouted", "it has left Git; its pods go after the drain");
        plan.status(&key, live, status, Some(notice));
        return;
    };
    // The backup has no owner, so it would outlive the set.
    if plan.has_come(after(unrouted, settings.drain))
        && plan.remove(&backup_key(set), WITH_ITS_SET) != WriteState::Blocked
    {
        let notice = Notice::new("Pruned", format!("deleted {key}, which has left Git"));
        plan.delete(
            &key,
            live,
            WITH_ITS_SET,
            Dependents::Background,
            Some(notice),
        );
    }
}
