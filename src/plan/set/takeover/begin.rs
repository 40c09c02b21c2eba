//! What must hold before a takeover starts its first pod.

use serde_json::{Value, json};

use super::{FROM_STACK_SET, POD_TEMPLATE_HASH};
use crate::model::{Kind, ObjectKey, SetId, Split, StackName, items, marks, members, text};
use crate::plan::base::{
    Live, Look, Notice, Observed, PlanBuilder, TakeoverRefusal as Refusal, Wait,
};
use crate::plan::set::live_traffic;
use crate::release::companions::{self, MainService};
use crate::release::{Desired, Goal, Stack, identity};

/// What there is to take over, if anything. None where the takeover cannot start.
pub fn begin(desired: &Desired, goal: &Goal, plan: &mut PlanBuilder) -> Option<Option<String>> {
    let observed = plan.observed;
    let set = &desired.id;
    let all = |kind| Look::All(set.beside(kind, &format!("!{}", marks::STACK_VERSION)));
    let is_gits = desired.companions.main_service == MainService::Git;
    let mut service = old_service(set, observed).filter(|_| has_service(desired));
    if let Some(found) = service {
        plan.look([all(Kind::DEPLOYMENT)])?;
        // Git's own Service is made in an empty cluster too.
        let has_pods =
            || (observed.others(Kind::DEPLOYMENT)).any(|it| selects(found, &it.spec()["template"]));
        service = service.filter(|_| !is_gits || has_pods());
    }
    let outcome = if let Some(theirs) = observed.foreign.get(&set.key()) {
        same_split(set, &live_traffic::in_status(theirs), goal)
            .map(|()| Some(FROM_STACK_SET.into()))
    } else if let Some(service) = service {
        let ports = if is_gits {
            Ok(())
        } else {
            same_ports(service, goal)
        };
        ports.and_then(|()| behind(service, observed))
    } else {
        let key = set.beside(Kind::DEPLOYMENT, &set.name);
        plan.look([Look::One(key.clone())])?;
        let Some(deployment) = observed.foreign.get(&key) else {
            return Some(None);
        };
        plan.look([all(Kind::SERVICE)])?;
        let following = Vec::from_iter(desired.companions.services.keys().cloned());
        keeps_endpoints(deployment, &following, goal, observed)
            .map(|()| Some(format!("Deployment/{}", set.name)))
    };
    outcome
        .map_err(|why| plan.wait(Wait::TakeoverRefused(why)))
        .ok()
}

/// Whether the set decides what the Service of its name selects.
pub fn has_service(desired: &Desired) -> bool {
    let key = companions::main_service(&desired.id);
    match desired.companions.main_service {
        MainService::Git => desired.companions.services.contains_key(&key),
        _ => desired.named_objects().contains(&key),
    }
}

/// The Service of the set's name, for as long as it selects what ran before. It is another's, or Git's.
pub fn old_service<'a>(set: &SetId, observed: &'a Observed) -> Option<&'a Live> {
    let key = companions::main_service(set);
    let gits =
        (observed.objects.get(&key)).filter(|it| it.is_manifest() && !it.selects_a_stack_of(set));
    gits.or(observed.foreign.get(&key))
}

/// None if an agent, this one or another, would make one of them again.
pub fn may_delete(
    workloads: &[(&ObjectKey, &Live)],
    agent: &str,
    plan: &mut PlanBuilder,
) -> Option<()> {
    let observed = plan.observed;
    for (key, live) in workloads {
        let why = match live.label(marks::AGENT) {
            Some(other) if other != agent => Refusal::OfAnotherAgent {
                key: (*key).clone(),
                agent: other.into(),
            },
            _ if observed.in_git.contains(key) => Refusal::StillInGit((*key).clone()),
            _ => continue,
        };
        plan.wait(Wait::TakeoverRefused(why));
        return None;
    }
    Some(())
}

fn heaviest(goal: &Goal) -> Option<&Stack> {
    Some(goal.stacks.get(goal.split.heaviest()?)?)
}

fn selects(service: &Live, template: &Value) -> bool {
    let mut selector = members(&service.spec()["selector"])
        .filter(|(key, _)| *key != POD_TEMPLATE_HASH)
        .peekable();
    selector.peek().is_some()
        && selector.all(|(key, value)| template["metadata"]["labels"][key] == *value)
}

/// A Service that the set does not take over must find the stack's pods once the old ones are gone.
fn keeps_endpoints(
    deployment: &Live,
    following: &[ObjectKey],
    goal: &Goal,
    observed: &Observed,
) -> Result<(), Refusal> {
    let template = heaviest(goal).map_or(Value::Null, |stack| stack.spec.pod_template.unpack());
    let lost = observed
        .foreign_of_kind(Kind::SERVICE)
        .find(|(key, service)| {
            let has_left_git =
                service.label(marks::MANIFEST).is_some() && !observed.in_git.contains(key);
            !has_left_git
                && !following.contains(key)
                && selects(service, &deployment.spec()["template"])
                && !selects(service, &template)
        });
    match lost {
        Some((key, _)) => Err(Refusal::LosesEndpoints {
            service: key.name.to_string(),
            deployment: deployment.name().into(),
        }),
        None => Ok(()),
    }
}

/// A takeover must not move traffic between versions as a side effect.
fn same_split(set: &SetId, live: &Split, goal: &Goal) -> Result<(), Refusal> {
    let by_version = goal.split.iter().map(|(name, weight)| {
        let version = goal
            .stacks
            .get(name)
            .and_then(|stack| stack.version())
            .unwrap_or("default");
        (
            StackName::new(&identity::versioned(&set.name, Some(version))),
            weight.percent(),
        )
    });
    let committed = Split::of(by_version);
    // stackset-controller rounds to whole percents.
    if live.is_empty()
        || live
            .stacks()
            .chain(committed.stacks())
            .all(|name| live.get(name).parts().abs_diff(committed.get(name).parts()) < 100)
    {
        return Ok(());
    }
    Err(Refusal::OtherSplit {
        live: live.clone(),
        committed,
    })
}

/// The Service's callers must find their ports afterwards too, and an Ingress may know one by name.
fn same_ports(service: &Live, goal: &Goal) -> Result<(), Refusal> {
    let ports = heaviest(goal).map_or(&[][..], Stack::ports);
    let is_kept = |old: &&Value| {
        ports.iter().any(|new| {
            new["port"] == old["port"]
                && new["protocol"] == old["protocol"]
                && (old["name"].is_null() || new["name"] == old["name"])
        })
    };
    match items(&service.spec()["ports"])
        .iter()
        .find(|old| !is_kept(old))
    {
        Some(lost) => Err(Refusal::LosesPort {
            service: service.name().into(),
            port: lost["port"].to_string(),
            name: lost["name"].as_str().map(String::from),
        }),
        None => Ok(()),
    }
}

fn behind(service: &Live, observed: &Observed) -> Result<Option<String>, Refusal> {
    let behind =
        (observed.others(Kind::DEPLOYMENT)).filter(|it| selects(service, &it.spec()["template"]));
    let names = Vec::from_iter(behind.map(Live::name));
    match names.as_slice() {
        [only] => Ok(Some(format!("Deployment/{only}"))),
        _ => Err(Refusal::NotOneDeployment {
            service: service.name().into(),
            count: names.len(),
        }),
    }
}

/// Our pods carry the app's labels too, so the old Service would send them requests before the
/// gate has opened. None until it selects the old pods alone.
pub fn narrow(
    key: &ObjectKey,
    service: &Live,
    deployment: &Live,
    plan: &mut PlanBuilder,
) -> Option<()> {
    let observed = plan.observed;
    let is_running = |set: &&Live| set.replicas() > 0 && set.is_owned_by(deployment);
    let running: Vec<&Live> = observed
        .others(Kind::REPLICA_SET)
        .filter(is_running)
        .collect();
    let present = &service.spec()["selector"][POD_TEMPLATE_HASH];
    let hash = match running.as_slice() {
        [only] => only.label(POD_TEMPLATE_HASH).unwrap_or_default(),
        [] if present.is_null() => "none",
        _ if !present.is_null() => text(present),
        _ => {
            plan.wait(Wait::TakeoverRefused(Refusal::MidRollout(
                deployment.name().into(),
            )));
            return None;
        }
    };
    if present == hash {
        return Some(());
    }
    let notice = Notice::new(
        "ServiceNarrowed",
        format!(
            "{key} now selects only the pods of Deployment {}",
            deployment.name()
        ),
    );
    let patch = json!({"spec": {"selector": {POD_TEMPLATE_HASH: hash}}});
    plan.patch(key, service, patch, Some(notice));
    None
}
