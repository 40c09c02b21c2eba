//! Takes a set that another agent has released, with its stacks and their running pods.

use std::collections::BTreeSet;

use serde_json::json;

use super::Input;
use crate::model::{Kind, json, marks};
use crate::plan::base::{Look, Notice, PlanBuilder, WriteState};
use crate::release::router;

const OWNED: [Kind; 8] = [
    Kind::ENDPOINT_SLICE,
    Kind::CONFIG_MAP,
    Kind::SECRET,
    Kind::SERVICE,
    Kind::AUTOSCALER,
    Kind::JOB,
    Kind::DEPLOYMENT,
    Kind::STACK,
];

/// For a set that we do not have. None while its objects are being read or labelled as ours. The
/// StackSet comes last, so after a crash it still says that there is more to take.
pub fn take_released(input: Input, plan: &mut PlanBuilder) -> Option<()> {
    let (set, observed, agent) = (input.set, plan.observed, &input.settings.id);
    if !input.desired.is_ok_and(|desired| desired.adopts()) {
        return Some(());
    }
    let key = set.key();
    plan.look([Look::One(key.clone())])?;
    let released = observed.foreign.get(&key).filter(|it| it.is_released());
    let Some((theirs, other)) = released.and_then(|it| Some((it, it.label(marks::AGENT)?))) else {
        return Some(());
    };
    let selector = format!("{}={},{}={other}", marks::SET, set.name, marks::AGENT);
    let copied = input
        .facts
        .companions
        .originals()
        .map(|it| it.key.kind.clone());
    let kinds =
        BTreeSet::from_iter(OWNED.into_iter().chain(router::KINDS).chain(copied)).into_iter();
    plan.look(kinds.map(|kind| Look::All(set.beside(kind, &selector))))?;
    let labels = json!({"metadata": {"labels": {marks::AGENT: agent}}});
    for (key, live) in observed.foreign.iter().filter(|(found, live)| {
        **found != key
            && live.label(marks::SET) == Some(&set.name)
            && live.label(marks::AGENT) == Some(other)
    }) {
        let mut patch = labels.clone();
        // With our id in their template, the pods would restart.
        if key.kind == Kind::DEPLOYMENT && live.replicas() > 0 {
            let of_pods = &live.spec()["template"]["metadata"]["labels"][marks::AGENT];
            json::annotate(&mut patch, marks::POD_AGENT, of_pods.clone());
        }
        if plan.patch(key, live, patch, None) == WriteState::Blocked {
            return None;
        }
    }
    let notice = Notice::new(
        "Adopted",
        format!("took over {key} from the agent `{other}`"),
    );
    plan.patch(&key, theirs, labels, Some(notice));
    None
}
