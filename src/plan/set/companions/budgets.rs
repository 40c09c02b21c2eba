//! A disruption budget for each stack that serves. One for all pods would be satisfied by warm ones.

use serde_json::{Value, json};

use super::{copy, name_for};
use crate::model::{Kind, json};
use crate::plan::set::SetContext;
use crate::plan::set::objects::{self, Owner};
use crate::plan::set::stack_state::StackState;
use crate::release::Stack;

pub fn of_stack(
    context: &SetContext,
    state: &StackState,
    stack: &Stack,
    owner: &Owner,
) -> Option<Value> {
    let companions = context.facts.companions;
    let has_followed = || context.observed.of_kind(Kind::BUDGET).next().is_some();
    let original =
        (companions.budget.as_ref()).filter(|_| !companions.is_in_doubt || has_followed())?;
    let name = name_for(stack, original);
    // Until its idle clock starts, the Gateway may still send it requests.
    let may_still_serve = context.find(Kind::BUDGET, &name).is_some()
        && state.memory.idle_since.is_none()
        && context.route_wait.is_some();
    (state.serving || may_still_serve).then(|| {
        let mut object = copy(owner, original, &name);
        let selector = json!({"matchLabels": objects::selector(context.set, stack)});
        json::set(&mut object, &["spec", "selector"], selector);
        object
    })
}
