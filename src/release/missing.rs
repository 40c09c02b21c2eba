//! Live config that a stack needs, and that Git no longer has. The agent keeps it for as long as the
//! stack is awake, but an empty cluster could not start its pods.

use super::{Desired, Goal, Stack, references};
use crate::manifest::annotations::recipe::Recipe;
use crate::manifest::{Content, Lookup, Snapshot};
use crate::model::{Fault, ObjectKey, SetId};

/// Each object, with words for it or for the key that it lacks.
pub fn of_stack(set: &SetId, stack: &Stack, snapshot: &Snapshot) -> Vec<(ObjectKey, String)> {
    let all = references::find(&stack.spec.pod_template.unpack()).into_iter();
    let missing = all.filter(|it| !it.optional).filter_map(|reference| {
        let key = set.beside(reference.kind, &reference.name);
        let what = match snapshot.lookup(&key) {
            Lookup::Absent if stack.live_config.contains(&key) => key.to_string(),
            Lookup::Found(document) if let Content::Config(data) = &document.content => {
                let generated = Recipe::of(document).map(|it| it.keys).unwrap_or_default();
                let mut names = reference.keys.iter().flatten();
                let name =
                    names.find(|it| !data.0.contains_key(*it) && !generated.contains(*it))?;
                format!("the key `{name}` of {key}")
            }
            _ => return None,
        };
        Some((key, what))
    });
    missing.collect()
}

pub fn warnings(desired: &Desired, goal: &Goal, snapshot: &Snapshot) -> Vec<Fault> {
    let mut warnings = Vec::new();
    for stack in goal.stacks.values() {
        let at = match desired.declared.iter().any(|it| it.name == stack.name) {
            true => "/spec/stackTemplate",
            false if desired.is_rolled_back() => "/spec/rollback/to",
            false => "/spec/traffic",
        };
        for (_, what) in of_stack(&desired.id, stack, snapshot) {
            warnings.push(desired.document.fault(
                at,
                format!("{} needs {what}, which is not in Git, so an empty cluster could not start its pods", stack.name),
                "keep that in Git for as long as the StackSet names the stack",
            ));
        }
    }
    warnings
}
