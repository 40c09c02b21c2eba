//! Removes a StackSet: first its routes, and after the drain all the rest.

use std::time::Duration;

use jiff::Timestamp;

use crate::model::fault::Fault;
use crate::model::names::{Kind, SetId};
use crate::model::time::{after, parse_stamp, stamp};
use crate::model::{json, marks};
use crate::plan::rollout::backup;
use crate::plan::takeover::{POD_TEMPLATE_HASH, stop};
use crate::plan::write::{Dependents, WriteState, Writes};
use crate::plan::{Live, Look, Notice, Observed, Plan, Report, Verb, Wait, recreate, routes};
use crate::release::{Settings, identity};

/// Another set's progress is no event of this one.
const POLL: Duration = Duration::from_secs(1);

pub fn serves(set: &Live) -> bool {
    json::condition_if(&set.value, "Ready", true).is_some() && set.is_observed()
}

/// Whether a set that left Git in the middle of a takeover owns something that the old pods need.
pub fn would_take_predecessor(set: &SetId, observed: &Observed) -> bool {
    let from = observed
        .objects
        .get(&set.key())
        .and_then(|live| live.annotation(marks::TAKING_OVER));
    let name = identity::dashed(&set.name);
    let has_adopted = observed
        .objects
        .keys()
        .any(|key| key.kind != Kind::STACK_SET && *key.name == name);
    from.is_some_and(|from| has_adopted || !from.starts_with("Deployment/"))
}

/// A set that has left Git before it relieved the old Deployment. Removing it takes nothing that
/// serves, and may be what gives that Deployment its pods back, so it needs no consent.
pub fn is_unserved_takeover(set: &Live) -> bool {
    old_deployment(set).is_some() && json::items(&set.value["status"]["traffic"]).is_empty()
}

fn old_deployment(set: &Live) -> Option<&str> {
    set.annotation(marks::TAKING_OVER)?
        .strip_prefix("Deployment/")
}

pub fn unfinished_takeover() -> Fault {
    Fault::nowhere(
        "this StackSet left Git in the middle of a takeover, and deleting it would stop what ran before",
        "commit it again, or hand it back as docs/migrating.md describes",
    )
}

/// `heir` is a set that claims one of its hosts, and does not serve yet.
pub fn set(
    set: &SetId,
    observed: &Observed,
    heir: Option<&SetId>,
    settings: &Settings,
    now: Timestamp,
) -> Plan {
    let mut writes = Writes::new(observed);
    let (mut wake, mut looks) = (None, Vec::new());
    let key = set.key();
    let live = observed
        .objects
        .get(&key)
        .filter(|live| !live.is_terminating());
    let mut doing = "it has left Git, and is being removed".to_owned();
    match (live, heir) {
        (Some(live), _)
            if live
                .annotation(marks::SUSPEND)
                .is_some_and(|value| value != "false") =>
        {
            writes.waits.push(Wait::Suspended)
        }
        (Some(_), Some(heir)) => {
            doing = format!("it has left Git, and is removed once {heir} serves its host");
            wake = Some(after(now, POLL));
        }
        (Some(live), None) => {
            let has_handed_back = old_deployment(live).is_none_or(|name| {
                hand_back(set, name, observed, &mut writes, &mut looks).is_some()
            });
            wake = match has_handed_back {
                true => remove(set, live, observed, settings, now, &mut writes),
                // No event tells that a pod has gone.
                false => Some(after(now, POLL)),
            };
        }
        (None, _) => {}
    }
    writes.waits.push(Wait::Pruning(doing));
    Plan {
        report: Report::of_waits(&writes.waits),
        writes: writes.list,
        waits: writes.waits,
        wake,
        looks,
        ..Plan::default()
    }
}

/// Once our pods are gone, undoes the narrowing of a plain Deployment's Service, and starts the
/// Deployment if we stopped it. None until that is done.
fn hand_back(
    set: &SetId,
    name: &str,
    observed: &Observed,
    writes: &mut Writes,
    looks: &mut Vec<Look>,
) -> Option<()> {
    for kind in [Kind::STACK, Kind::DEPLOYMENT] {
        for (key, live) in observed.of_kind(kind) {
            writes.delete(key, live, Dependents::Foreground, None);
        }
    }
    if observed
        .objects
        .keys()
        .any(|key| key.kind == Kind::STACK || key.kind == Kind::DEPLOYMENT)
    {
        return None;
    }
    let key = set.beside(Kind::SERVICE, &identity::dashed(&set.name));
    let old = set.beside(Kind::DEPLOYMENT, name);
    let ours = format!("{}={},{}", marks::SET, set.name, marks::AGENT);
    let needed = [
        Look::One(key.clone()),
        Look::One(old.clone()),
        Look::All(set.beside(Kind::POD, &ours)),
    ];
    if !needed.iter().all(|look| observed.looked.contains(look)) {
        for look in needed {
            match observed.refused.get(&(look.key().clone(), Verb::Read)) {
                Some(why) => writes.waits.push(Wait::Refused(why.clone())),
                None if observed.looked.contains(&look) => {}
                None => looks.push(look),
            }
        }
        return None;
    }
    let stopped = (observed.foreign.get(&old))
        .filter(|deployment| deployment.annotation(marks::STOPPED_REPLICAS).is_some());
    if let Some(deployment) = stopped {
        let is_ours = |pod: &Live| {
            pod.label(marks::AGENT).is_some() && pod.label(marks::SET) == Some(&set.name)
        };
        let mut pods = (observed.foreign_of_kind(Kind::POD)).chain(observed.of_kind(Kind::POD));
        if pods.any(|(_, pod)| is_ours(pod) && recreate::may_run(pod)) {
            return None;
        }
        stop::start_again(&old, deployment, writes);
    }
    let narrowed = observed
        .foreign
        .get(&key)
        .filter(|service| !service.value["spec"]["selector"][POD_TEMPLATE_HASH].is_null());
    if let Some(service) = narrowed {
        let notice = Notice::new(
            "ServiceRestored",
            format!("{key} selects all its pods again"),
        );
        writes.patch(
            &key,
            service,
            serde_json::json!({"spec": {"selector": {POD_TEMPLATE_HASH: null}}}),
            Some(notice),
        );
    }
    (narrowed.is_none() && stopped.is_none()).then_some(())
}

/// Passes the set's Service to a manifest of its name, as after the revert of a takeover. Deleted
/// with the set and made again, it would get another address.
fn release_service(set: &SetId, observed: &Observed, writes: &mut Writes) -> WriteState {
    let key = set.beside(Kind::SERVICE, &identity::dashed(&set.name));
    let Some(service) = (observed.objects.get(&key)).filter(|_| observed.in_git.contains(&key))
    else {
        return WriteState::Done;
    };
    let labels =
        serde_json::json!({marks::MANIFEST: "true", marks::SET: null, marks::SERVICE: null});
    let patch = serde_json::json!({"metadata": {"ownerReferences": null, "labels": labels}});
    let notice = Notice::new(
        "ServiceRestored",
        format!("{key} follows its own manifest again"),
    );
    writes.patch(&key, service, patch, Some(notice))
}

/// Returns when to look again.
fn remove(
    set: &SetId,
    live: &Live,
    observed: &Observed,
    settings: &Settings,
    now: Timestamp,
    writes: &mut Writes,
) -> Option<Timestamp> {
    let key = set.key();
    let mut status = live.value["status"].clone();
    let unrouted = parse_stamp(&json::remove(&mut status, &["unroutedAt"]).unwrap_or_default());
    let mut routes = observed
        .objects
        .iter()
        .filter(|(key, _)| routes::KINDS.contains(&key.kind))
        .peekable();
    if routes.peek().is_some() {
        // The clock of an earlier removal, which a revert interrupted.
        if unrouted.is_none() || writes.status(&key, live, status, None) != WriteState::Blocked {
            for (key, route) in routes {
                writes.delete(key, route, Dependents::Background, None);
            }
        }
        return None;
    }
    let Some(unrouted) = unrouted else {
        json::set(&mut status, &["unroutedAt"], stamp(now));
        if !live.value["spec"]["externalIngress"].is_null() {
            json::remove(&mut status, &["traffic"]);
        }
        writes.status(
            &key,
            live,
            status,
            Some(Notice::new(
                "Unrouted",
                "it has left Git; its pods go after the drain",
            )),
        );
        return None;
    };
    let drained = after(unrouted, settings.drain);
    // The backup has no owner, so it would outlive the set.
    if drained <= now
        && release_service(set, observed, writes) != WriteState::Blocked
        && writes.remove(&backup::key(set)) != WriteState::Blocked
    {
        writes.delete(
            &key,
            live,
            Dependents::Background,
            Some(Notice::new(
                "Pruned",
                format!("deleted {key}, which has left Git"),
            )),
        );
    }
    (drained > now).then_some(drained)
}
