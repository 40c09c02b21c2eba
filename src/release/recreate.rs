//! `strategy: Recreate`: what a set cannot ask for when two of its stacks never run at once.

use super::{Mistake, Stack};
use crate::manifest::stackset::StackSetSpec;
use crate::model::{Split, Weight};

const NEVER_TWO: &str = "has the strategy `Recreate`, so it never runs beside another stack";

/// Pointers are from the StackSet's root.
pub fn check(spec: &StackSetSpec) -> Vec<Mistake> {
    if !spec.stack_template.spec.recreates() {
        return Vec::new();
    }
    let mut steps = spec.rollout.iter().flat_map(|rollout| &rollout.steps);
    let partial = steps.position(|step| Weight::from_percent(step.weight) < Weight::ALL);
    let step = partial.map(|index| {
        Mistake::at(
            format!("/spec/rollout/steps/{index}/weight"),
            format!("this step splits traffic, but the template {NEVER_TWO}"),
            "keep only a step of weight 100, or remove `strategy`",
        )
    });
    let mirror = spec.mirror.as_ref().map(|_| {
        Mistake::at(
            "/spec/mirror",
            format!("a mirror needs a second stack, but the template {NEVER_TWO}"),
            "remove `mirror` or `strategy`",
        )
    });
    step.into_iter().chain(mirror).collect()
}

/// `stacks` are those that the commit names, and `current` is the template's.
pub fn check_split<'a>(
    current: &'a Stack,
    stacks: impl Iterator<Item = &'a Stack>,
    split: &Split,
) -> Option<Mistake> {
    let weighted = stacks.filter(|stack| split.has(&stack.name));
    let mut concerned = std::iter::once(current).chain(weighted);
    let lone = concerned.find(|stack| split.len() > 1 && stack.spec.recreates())?;
    Some(Mistake::at(
        "/spec/traffic",
        format!(
            "{} stacks have weight, but {} {NEVER_TWO}",
            split.len(),
            lone.name
        ),
        "give one stack all the weight",
    ))
}
