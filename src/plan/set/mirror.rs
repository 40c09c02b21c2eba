//! Copies of requests for one stack, only where the Gateway says that it can make them.
//!
//! A Gateway that lacks the feature may accept the route and then answer 500 to every request.

use serde_json::{Value, json};

use super::stack_state::StackState;
use super::{SetContext, routes};
use crate::manifest::stackset::HttpRoute;
use crate::model::{Kind, ObjectKey, items, known_kind};
use crate::plan::base::{Ask, FEATURES_LIFE, Live, MirrorGap, PlanBuilder, Rollout, Wait};

const GATEWAY: Kind = known_kind!("gateway.networking.k8s.io", "Gateway");
pub const MIRROR: &str = "HTTPRouteRequestMirror";
pub const PERCENTAGE: &str = "HTTPRouteRequestPercentageMirror";

/// Adds the filter to each rule of `object` that has the split. `live` is the route as it is now.
pub fn add(
    context: &SetContext,
    route: &HttpRoute,
    states: &[StackState],
    live: Option<&Live>,
    object: &mut Value,
    plan: &mut PlanBuilder,
) {
    let Some(filter) = filter(context, route, states, live, plan) else {
        return;
    };
    let previews = routes::previews(object);
    let rules = object
        .pointer_mut("/spec/rules")
        .and_then(Value::as_array_mut);
    for rule in rules.into_iter().flatten().filter(|rule| {
        !rule["backendRefs"].is_null()
            && !crate::release::router::http_route::is_header_rule(rule, &previews)
    }) {
        rule["filters"] = items(&rule["filters"])
            .iter()
            .chain([&filter])
            .cloned()
            .collect();
    }
}

fn filter(
    context: &SetContext,
    route: &HttpRoute,
    states: &[StackState],
    live: Option<&Live>,
    plan: &mut PlanBuilder,
) -> Option<Value> {
    let percent = context
        .spec()?
        .mirror
        .as_ref()?
        .percent
        .filter(|it| *it < 100);
    let spell = |state: &StackState| {
        let backend = json!({"group": "", "kind": "Service", "name": state.name, "port": state.backend_port()?});
        let mut filter = json!({"type": "RequestMirror", "requestMirror": {"backendRef": backend, "percent": percent}});
        crate::model::json::drop_nulls(&mut filter);
        Some(filter)
    };
    let rules = live.iter().flat_map(|live| items(&live.spec()["rules"]));
    let filters: Vec<&Value> = rules.flat_map(|rule| items(&rule["filters"])).collect();
    let present = |state: &StackState| spell(state).filter(|filter| filters.contains(&filter));
    let Some(desired) = context.desired() else {
        return states.iter().find_map(present);
    };
    let state = states
        .iter()
        .find(|state| Some(&state.name) == desired.mirrored.as_ref())?;

    let mut is_known = true;
    for parent in &route.parent_refs {
        let namespace = parent
            .namespace
            .as_deref()
            .unwrap_or(&context.set.namespace);
        let gateway = ObjectKey::new(GATEWAY, namespace, &parent.name);
        let lacking = match context.facts.features.get(&gateway) {
            _ if parent.kind.as_deref().is_some_and(|kind| kind != "Gateway") => {
                Some(MirrorGap::NoGateway(parent.name.clone()))
            }
            None => {
                is_known = false;
                None
            }
            Some(Err(why)) => Some(MirrorGap::Unread(why.clone())),
            Some(Ok(features)) => {
                let mut needed = [MIRROR].into_iter().chain(percent.map(|_| PERCENTAGE));
                needed
                    .find(|feature| !features.contains(*feature))
                    .map(|feature| MirrorGap::Lacks(gateway.clone(), feature))
            }
        };
        plan.asks.push(Ask::Features(gateway));
        if let Some(why) = lacking {
            plan.wait(Wait::CannotMirror(why));
            plan.wake_in(FEATURES_LIFE);
            return None;
        }
    }
    if !is_known {
        plan.wait(Wait::RollingOut(Rollout::Features));
        plan.wake_in(FEATURES_LIFE);
    }
    present(state).or_else(|| spell(state).filter(|_| is_known && state.can_answer(context)))
}
