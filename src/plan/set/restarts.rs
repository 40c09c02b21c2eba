//! Restarts of a stack's pods for its live ConfigMaps and Secrets.

use std::time::Duration;

use serde_json::Value;

use super::SetContext;
use super::stack_state::StackState;
use crate::model::{ObjectKey, Timestamp, condition_if, json::condition};
use crate::plan::base::{DesiredObject, Live, PlanBuilder, Wait};
use crate::plan::rules::restarts::{PATIENCE, Pods, QUIET, Record, Uses, decide, names};
use crate::plan::rules::way_back;

const PATIENCE_OF_A_WAY_BACK: Duration = Duration::from_secs(2);

/// Stamps the Deployment of an awake stack. None while its pods should not start yet.
pub fn of_stack(
    context: &SetContext,
    state: &StackState,
    mut wanted: DesiredObject,
    plan: &mut PlanBuilder,
) -> Option<DesiredObject> {
    let annotation = |name: &str| context.live.annotation(name);
    let template = &wanted.object["spec"]["template"];
    let (namespace, stack) = (&context.set.namespace, state.stack.as_deref());
    let names = |key: &ObjectKey| names(context.facts, key);
    let uses = Uses::of(namespace, template, &annotation, stack, &names);
    plan.asks.extend(uses.asks());

    let earlier = state.deployment.map(Record::read);
    let sources = context.facts.sources;
    let Some(sources) = sources.filter(|_| wanted.replicas != Some(0)) else {
        earlier.unwrap_or_default().write(&mut wanted.object);
        return Some(wanted);
    };
    let has_served = way_back::has_served(&state.memory);
    let pods = match earlier.filter(|_| state.live_replicas() > 0) {
        Some(record) => Pods::Running {
            record,
            is_urgent_to_keep: has_served && state.is_gaining() && state.available() > 0,
        },
        None if has_served => Pods::Starting(PATIENCE_OF_A_WAY_BACK),
        None => Pods::Starting(PATIENCE),
    };
    let verdict = decide(&uses, sources, pods, context.now);
    let name = format!("stack {}", state.name);
    let mut waits = verdict.waits(&name);
    // A stack that Git is done with must not fail the release that relieves it.
    let is_wanted = state.is_gaining() || state.committed.is_positive();
    waits.retain(|wait| is_wanted || !wait.stalls());
    if is_wanted && is_restarting(state, context.now) {
        waits.push(Wait::Restarting {
            stack: state.name.clone(),
            trouble: state.trouble(context),
        });
    }
    waits.into_iter().for_each(|wait| plan.wait(wait));
    if let Some(time) = verdict.wake {
        plan.has_come(time);
    }
    verdict.grant(&name, wanted)
}

/// For a write of a stack's Deployment that starts no pod.
pub fn keep(deployment: &Live, mut object: Value) -> Value {
    Record::read(deployment).write(&mut object);
    object
}

fn is_restarting(state: &StackState, now: Timestamp) -> bool {
    state.deployment.is_some_and(|deployment| {
        let record = Record::read(deployment);
        let is_unnoticed =
            !deployment.is_observed() && now < crate::model::after(record.since, QUIET);
        let is_rolling = condition(&deployment.value, "Progressing")
            .is_some_and(|found| found["reason"] != "NewReplicaSetAvailable");
        record.restarted && (is_unnoticed || is_rolling)
    })
}

/// The most pods that a way back may ask of a stack. A restart takes as many away as the stack's
/// strategy allows, and keeps them away for good if the new ones fail.
pub fn pods_during_restart(state: &StackState) -> u32 {
    let is_within_strategy = state
        .deployment
        .is_some_and(|live| condition_if(&live.value, "Available", true).is_some());
    match is_within_strategy && is_restarting(state, Timestamp::MAX) {
        true => state.available(),
        false => u32::MAX,
    }
}
