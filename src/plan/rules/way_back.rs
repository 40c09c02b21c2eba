//! What makes a move of traffic a way back. That is several questions, each with its own answer.

use crate::model::{Split, StackName, Weight};
use crate::plan::base::record::Record;
use crate::plan::base::{Carried, Memory};
use crate::release::Stack;
use std::sync::Arc;

/// Such a stack is kept warm, and its pods wait only briefly for their config.
pub fn has_served(memory: &Memory) -> bool {
    memory.carried.is_some()
}

/// A stack that once had this weight, even as a step, needs only the pods that it had then.
pub fn eases_gate(memory: &Memory, weight: Weight) -> Option<Carried> {
    memory.carried.filter(|carried| carried.weight >= weight)
}

/// Only weight that a stack has carried to the end of a rollout is given back without steps.
pub fn skips_steps(record: &Record, stack: &StackName, weight: Weight) -> bool {
    record.carried(stack) >= weight
}

/// Its pods wait for no Job, other set or rollout, even if its Stack was deleted long ago.
pub fn needs_no_permit(stack: &StackName, memory: &Memory, record: Option<&Record>) -> bool {
    has_served(memory) || record.is_some_and(|record| record.carried(stack).is_positive())
}

/// A split that needs no new stack may be one write, so its set is planned before all others.
pub fn goes_first(split: &Split, exists: impl Fn(&StackName) -> bool) -> bool {
    split.stacks().all(exists)
}

/// What the same pods and config have carried to the end as an `earlier` stack. To commit the last
/// good image under a new version is a way back, unless those pods are what serves now: with a tag
/// such as `latest`, every release is like every other.
pub fn carried_under_another_version(
    set: &str,
    stack: &Stack,
    earlier: &[Arc<Stack>],
    serving: &Split,
    record: &Record,
) -> Weight {
    if record.carried(&stack.name) == Weight::ALL {
        return Weight::ZERO;
    }
    let others = earlier.iter().filter(|other| other.name != stack.name);
    let same = Vec::from_iter(
        others.filter(|other| stack.digest_as(set, other.version()) == other.digest),
    );
    let is_way_back = !same.iter().any(|other| serving.has(&other.name));
    let carried = same.iter().map(|other| record.carried(&other.name));
    carried
        .max()
        .filter(|_| is_way_back)
        .unwrap_or(Weight::ZERO)
}
