//! A split as a ratio of pods, which is all that a Service can do.

use std::collections::BTreeMap;

use crate::model::{Split, StackName};

/// How many pods of each weighted stack a Service should reach. It reaches all of the `selected`
/// stack's, and of each other the number that comes nearest to the split, but at least one.
///
/// For 75/25 beside 4 pods, one more makes 20% and two make 33%, so it is one.
pub fn pods(
    split: &Split,
    selected: &StackName,
    ready: impl Fn(&StackName) -> u32,
) -> BTreeMap<StackName, u32> {
    let mut pods = BTreeMap::from_iter(split.stacks().map(|stack| (stack.clone(), ready(stack))));
    let base = pods.get(selected).copied().unwrap_or(0);
    // With no pod to measure against, each pod that can answer is needed.
    if base == 0 {
        return pods;
    }
    let others = Vec::from_iter(
        pods.clone()
            .into_iter()
            .filter(|(stack, most)| stack != selected && *most > 0),
    );
    for (stack, most) in &others {
        let exact = f64::from(base) * split.get(stack).percent() / split.get(selected).percent();
        pods.insert(stack.clone(), (exact.round() as u32).clamp(1, *most));
    }
    let error = |pods: &BTreeMap<StackName, u32>| {
        let total: f64 = pods.values().copied().map(f64::from).sum();
        let gaps = pods
            .iter()
            .map(|(stack, n)| 100. * f64::from(*n) / total - split.get(stack).percent());
        gaps.map(|gap| gap * gap).sum::<f64>()
    };
    // Each turn lowers the error, so the search ends.
    loop {
        let neighbours = others.iter().flat_map(|(stack, most)| {
            let present = pods.get(stack).copied().unwrap_or(1);
            [present - 1, present + 1].map(|count| {
                let mut next = pods.clone();
                next.insert(stack.clone(), count.clamp(1, *most));
                next
            })
        });
        match neighbours.min_by(|one, other| error(one).total_cmp(&error(other))) {
            Some(best) if error(&best) < error(&pods) => pods = best,
            _ => return pods,
        }
    }
}

/// What each stack gets where connections are spread evenly over these pods.
pub fn of(pods: impl IntoIterator<Item = (StackName, u32)>) -> Split {
    Split::of(
        pods.into_iter()
            .map(|(stack, count)| (stack, f64::from(count))),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_ratio_is_the_nearest_and_never_none() {
        let names = ["a", "b", "c"].map(StackName::new);
        // Weights, ready pods, and the pods that get connections.
        let cases: [(&[f64], &[u32], &[u32]); 7] = [
            (&[75., 25.], &[3, 3], &[3, 1]),
            (&[75., 25.], &[4, 4], &[4, 1]),
            (&[99., 1.], &[2, 2], &[2, 1]),
            (&[60., 40.], &[9, 1], &[9, 1]),
            (&[60., 40.], &[9, 0], &[9, 0]),
            (&[90., 10.], &[0, 5], &[0, 5]),
            (&[50., 30., 20.], &[10, 10, 10], &[10, 6, 4]),
        ];
        for (weights, ready, expected) in cases {
            let split = Split::of(names.iter().cloned().zip(weights.iter().copied()));
            let ready = BTreeMap::from_iter(names.iter().zip(ready));
            let found = pods(&split, &names[0], |name| *ready[name]);
            assert_eq!(Vec::from_iter(found.into_values()), expected, "{weights:?}");
        }
    }
}
