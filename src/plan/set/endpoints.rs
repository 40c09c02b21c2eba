//! Gives canaries their share of the Service `<set>`, which can select only one stack.
//!
//! Each of their pods that is to get connections has an EndpointSlice of its own, and owns it. So an
//! endpoint goes with its pod, also while no agent runs.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::SetContext;
use super::live_traffic::LiveTraffic;
use super::objects::Owner;
use super::stack_state::{StackState, find};
use crate::model::{Kind, ObjectKey, Split, StackName, items, json, marks, text};
use crate::plan::base::{Live, Look, PlanBuilder, PodFilter, Wait, WriteState, pods};
use crate::plan::rules::removal::Cause;
use crate::release::Stack;
use crate::release::companions::{ports, shares};

const MANAGER: &str = "stackpull.dev";

/// `next` is the split that serves once this plan's writes are done. What loses all its weight there
/// loses its endpoints first.
pub fn keep(
    context: &SetContext,
    traffic: &LiveTraffic,
    states: &[StackState],
    next: &Split,
    plan: &mut PlanBuilder,
) -> WriteState {
    let service = context.get(&context.main_key(Kind::SERVICE));
    let split = (service.zip(traffic.service.as_ref())).filter(|_| context.intent.splits_service);
    let is_listed = |state: &&StackState| {
        split.is_some_and(|(_, selected)| state.name != *selected)
            && state.actual.is_positive()
            && next.has(&state.name)
            // As the last one with weight, it is about to be selected, and needs its endpoints until then.
            && (traffic.actual.len() > 1 || traffic.endpoints.values().any(|it| *it == state.name))
    };
    let listed = Vec::from_iter(states.iter().filter(is_listed));
    let (mut progress, wanted) = match split.filter(|_| !listed.is_empty()) {
        Some((service, selected)) => {
            add(context, traffic, (service, selected), states, &listed, plan)
        }
        None => (WriteState::Done, Some(BTreeSet::new())),
    };
    for (key, _) in context.observed.of_kind(Kind::ENDPOINT_SLICE) {
        let is_of_listed = traffic
            .endpoints
            .get(key)
            .is_some_and(|stack| listed.iter().any(|it| it.name == *stack));
        if !wanted
            .as_ref()
            .map_or(is_of_listed, |wanted| wanted.contains(key))
        {
            progress = progress.max(plan.remove(key, Cause::NoEndpoint));
        }
    }
    progress
}

/// Returns the slices that should be there too; none until the pods are known.
fn add(
    context: &SetContext,
    traffic: &LiveTraffic,
    (service, selected): (&Live, &StackName),
    states: &[StackState],
    listed: &[&StackState],
    plan: &mut PlanBuilder,
) -> (WriteState, Option<BTreeSet<ObjectKey>>) {
    if let Some(why) = context.observed.unavailable.get(&Kind::ENDPOINT_SLICE) {
        plan.wait(Wait::Unavailable(why.clone()));
        return (WriteState::Blocked, None);
    }
    let stacks = Vec::from_iter(listed.iter().filter_map(|state| state.stack.as_deref()));
    let versions = Vec::from_iter(stacks.iter().map(|stack| stack.stack_version())).join(",");
    let selector = format!(
        "{}={},{} in ({versions})",
        marks::SET,
        context.set.name,
        marks::STACK_VERSION
    );
    plan.follows_pods = true;
    let look = Look::Pods(context.set.beside(Kind::POD, &selector), PodFilter::Ready);
    if stacks.len() < listed.len() || plan.look([look]).is_none() {
        return (WriteState::Blocked, None);
    }
    let ready = |stack: &Stack| {
        let version = stack.stack_version();
        let own = (context.observed.others(Kind::POD)).filter(|pod| {
            pod.label(marks::SET) == Some(&context.set.name)
                && pod.label(marks::STACK_VERSION) == Some(&version)
                && pods::is_endpoint(&pod.value)
        });
        let mut own = Vec::from_iter(own);
        // Callers' connections stay with the pods that have them.
        own.sort_by_key(|pod| context.find(Kind::ENDPOINT_SLICE, pod.name()).is_none());
        own
    };
    let counts = shares::pods(&traffic.actual, selected, |name| {
        match stacks.iter().find(|it| it.name == *name) {
            Some(stack) => u32::try_from(ready(stack).len()).unwrap_or(u32::MAX),
            None if name == selected => find(states, name).map_or(0, StackState::ready),
            None => 0,
        }
    });
    let (mut progress, mut wanted) = (WriteState::Done, BTreeSet::new());
    for stack in &stacks {
        let ports = ports(context, service, stack);
        if ports.is_empty() {
            plan.wait(Wait::NoCommonPort(stack.name.clone()));
        }
        let count = counts
            .get(&stack.name)
            .filter(|_| !ports.is_empty())
            .map_or(0, |it| *it as usize);
        let chosen = ready(stack).into_iter().take(count);
        let slices =
            Vec::from_iter(chosen.flat_map(|pod| slices(context, service, stack, pod, &ports)));
        if slices.is_empty()
            && !find(states, &stack.name).is_some_and(|it| it.is_empty_on_purpose(context))
        {
            progress = WriteState::Blocked;
        }
        for slice in slices {
            wanted.insert(ObjectKey::of(&slice));
            progress = progress.max(plan.ensure(slice));
        }
    }
    (progress, Some(wanted))
}

/// For each port of the Service, the number on which the stack's pods take it.
fn ports(context: &SetContext, service: &Live, stack: &Stack) -> Vec<Value> {
    let declared = ports::declared(&stack.spec.pod_template.unpack());
    let key = context.main_key(Kind::SERVICE);
    let all = super::service::ports_for(context, &key, service, stack);
    let found = all.iter().filter_map(|port| {
        // The set's own Service has the ports of the stack that it selects, and a release may move them.
        let own = match service.is_manifest() {
            true => port,
            false => ports::counterpart(port, &all, stack.ports())?,
        };
        Some(json!({
            "name": text(&port["name"]),
            "port": ports::number(&declared, own)?,
            "protocol": port["protocol"].as_str().unwrap_or("TCP"),
            "appProtocol": port["appProtocol"],
        }))
    });
    found.collect()
}

/// One for each of the pod's addresses that is of a family of the Service's.
fn slices(
    context: &SetContext,
    service: &Live,
    stack: &Stack,
    pod: &Live,
    ports: &[Value],
) -> Vec<Value> {
    let families = items(&service.spec()["ipFamilies"]);
    let addresses =
        pods::addresses(&pod.value).map(|it| (if it.contains(':') { "IPv6" } else { "IPv4" }, it));
    let addresses = addresses
        .filter(|(family, _)| families.is_empty() || families.iter().any(|it| it == family));
    let labels = [
        (marks::STACK_VERSION.into(), stack.stack_version()),
        ("kubernetes.io/service-name".into(), service.name().into()),
        (
            "endpointslice.kubernetes.io/managed-by".into(),
            MANAGER.into(),
        ),
    ];
    let owner = Owner::of_set(context.set, &context.settings.id, &labels.into(), None);
    let slices = addresses.enumerate().map(|(index, (family, address))| {
        let name = match index {
            0 => pod.name().to_owned(),
            _ => format!("{}-{}", pod.name(), family.to_lowercase()),
        };
        let mut slice = owner.object(&Kind::ENDPOINT_SLICE, &name, &Default::default());
        let reference = json!({"apiVersion": "v1", "kind": "Pod", "name": pod.name(), "uid": pod.uid()});
        slice["metadata"]["ownerReferences"] = json!([reference]);
        (slice["addressType"], slice["ports"]) = (family.into(), ports.into());
        slice["endpoints"] = json!([{
            "addresses": [address],
            "conditions": {"ready": true, "serving": true, "terminating": false},
            "nodeName": pod.spec()["nodeName"],
            "targetRef": {"kind": "Pod", "namespace": context.set.namespace, "name": pod.name(), "uid": pod.uid()},
        }]);
        json::drop_nulls(&mut slice);
        slice
    });
    slices.collect()
}

/// How the Service's connections are spread now. None where there is no split, or only a route has it.
pub fn share(context: &SetContext, traffic: &LiveTraffic, states: &[StackState]) -> Option<Split> {
    let counts = context.intent.splits_service || !context.intent.is_routed();
    let selected = (traffic.service.as_ref()).filter(|_| counts && traffic.actual.len() > 1)?;
    // A pod with two addresses has two slices, and the same owner.
    let owners = traffic
        .endpoints
        .iter()
        .filter(|(_, stack)| *stack != selected)
        .filter_map(|(key, stack)| {
            Some((
                stack,
                text(&context.get(key)?.value["metadata"]["ownerReferences"][0]["uid"]),
            ))
        });
    let others = BTreeSet::from_iter(owners)
        .into_iter()
        .map(|(stack, _)| (stack.clone(), 1));
    Some(shares::of(others.chain([(
        selected.clone(),
        find(states, selected)?.ready(),
    )])))
}
