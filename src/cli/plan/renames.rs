//! A renamed set is a new one, and has no earlier stack to take steps from.

use super::compare::Side;
use super::report::Warning;
use crate::release::{Desired, Goal, Stack};

/// What its pods are, apart from labels, which often have the set's name.
fn pods(stack: &Stack) -> (serde_json::Value, Vec<crate::release::Copy>) {
    (
        stack.written_template()["spec"].take(),
        stack.copies.clone(),
    )
}

fn weighted(goal: &Goal) -> impl Iterator<Item = &Stack> {
    goal.split
        .stacks()
        .filter_map(|name| Some(&**goal.stacks.get(name)?))
}

/// For each new set that takes another's host with other pods, where one of the two has a rollout.
pub fn without_steps(before: &Side, after: &Side) -> Vec<Warning> {
    let takes = |new: &Desired, old: &Desired| {
        new.claims
            .iter()
            .any(|it| old.claims.iter().any(|old| old.has_address_of(it)))
    };
    let added = after
        .sets
        .iter()
        .filter(|(id, _)| !before.sets.contains_key(id));
    let warnings = added.filter_map(|(id, (new, goal))| {
        let (old, old_goal) = before.sets.values().find(|(old, _)| takes(new, old))?;
        let is_release =
            weighted(goal).any(|stack| weighted(old_goal).all(|old| pods(old) != pods(stack)));
        (is_release && (new.rollout.is_some() || old.rollout.is_some())).then(|| {
            Warning::RenamedWithoutSteps {
                stack_set: id.to_string(),
                from: old.id.to_string(),
            }
        })
    });
    warnings.collect()
}
