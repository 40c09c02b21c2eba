//! Traffic weights, as integers out of 10,000.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::names::StackName;

/// The most that an AWS load balancer takes as the weight of a target group.
const MOST_IN_A_ROUTE: u32 = 999;
/// How far a share in a route may be from its weight: 0.1 point.
const TOLERANCE: u32 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Weight(u16);

impl Weight {
    pub const ZERO: Self = Self(0);
    pub const ALL: Self = Self(10_000);

    pub fn parts(self) -> u32 {
        self.0.into()
    }

    pub fn is_positive(self) -> bool {
        self.0 > 0
    }

    pub fn percent(self) -> f64 {
        f64::from(self.0) / 100.0
    }

    /// A whole percentage is written as an integer, which is how the API server returns it.
    pub fn percent_json(self) -> Value {
        match self.0 % 100 {
            0 => (self.0 / 100).into(),
            _ => self.percent().into(),
        }
    }

    pub fn from_percent(percent: f64) -> Self {
        Self((percent * 100.0).round().clamp(0.0, 10_000.0) as u16)
    }
}

impl fmt::Display for Weight {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(&format!("{}%", self.percent()))
    }
}

/// The stacks that have weight. Their weights add up to 10,000, unless there are none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Split(BTreeMap<StackName, Weight>);

impl Split {
    pub fn all_to(stack: &StackName) -> Self {
        Self(BTreeMap::from([(stack.clone(), Weight::ALL)]))
    }

    /// From relative weights. Entries for one stack add up.
    pub fn of(weights: impl IntoIterator<Item = (StackName, f64)>) -> Self {
        let mut relative = BTreeMap::<StackName, u128>::new();
        for (stack, weight) in weights.into_iter().filter(|(_, weight)| *weight > 0.0) {
            // Nine decimals are exact, so that 49.5 and 50.5 have equal remainders.
            *relative.entry(stack).or_default() +=
                ((weight.min(1e18) * 1e9).round() as u128).max(1);
        }
        let shares = apportion(&relative, Weight::ALL.parts());
        Self(
            shares
                .into_iter()
                .map(|(stack, parts)| (stack, Weight(parts as u16)))
                .collect(),
        )
    }

    /// The stacks of `fixed` get those weights, and the others share the rest as they do here.
    /// None if there is a rest, and nobody to take it.
    pub fn beside(&self, mut fixed: BTreeMap<StackName, Weight>) -> Option<Self> {
        let taken: u32 = fixed.values().map(|weight| weight.parts()).sum();
        let rest = Weight::ALL.parts().checked_sub(taken)?;
        let others: BTreeMap<StackName, u128> = (self.iter())
            .filter(|(stack, _)| rest > 0 && !fixed.contains_key(stack))
            .map(|(stack, weight)| (stack.clone(), weight.parts().into()))
            .collect();
        if rest > 0 && (others.is_empty() || others.len() > rest as usize) {
            return None;
        }
        let shares = apportion(&others, rest).into_iter();
        fixed.extend(shares.map(|(stack, parts)| (stack, Weight(parts as u16))));
        fixed.retain(|_, weight| weight.is_positive());
        Some(Self(fixed))
    }

    pub fn get(&self, stack: &StackName) -> Weight {
        self.0.get(stack).copied().unwrap_or_default()
    }

    pub fn has(&self, stack: &StackName) -> bool {
        self.0.contains_key(stack)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn iter(&self) -> impl Iterator<Item = (&StackName, Weight)> {
        self.0.iter().map(|(stack, weight)| (stack, *weight))
    }

    pub fn stacks(&self) -> impl Iterator<Item = &StackName> {
        self.0.keys()
    }

    /// The stacks that have more weight here than `before`.
    pub fn gains_over<'a>(&'a self, before: &'a Self) -> impl Iterator<Item = &'a StackName> {
        self.stacks()
            .filter(|stack| self.get(stack) > before.get(stack))
    }

    /// The stack with the most weight; of equals, the first by name.
    pub fn heaviest(&self) -> Option<&StackName> {
        self.0
            .iter()
            .rev()
            .max_by_key(|(_, weight)| **weight)
            .map(|(stack, _)| stack)
    }

    /// Whole percentages that add up to 100.
    pub fn whole_percents(&self) -> BTreeMap<StackName, u32> {
        apportion(
            &self
                .iter()
                .map(|(stack, weight)| (stack.clone(), weight.parts().into()))
                .collect(),
            100,
        )
    }

    /// Relative weights from 1 to 999, for an HTTPRoute: percentages where those are whole, else
    /// parts of 1,000, or of another total if it takes that to keep each share
    /// within 0.1 point.
    ///
    /// No total can where several tiny shares stand beside one that is nearly all: 99.98, 0.01 and
    /// 0.01 are at best 999, 1 and 1, which is 0.18 off. The nearest weights are taken then.
    pub fn route_weights(&self) -> BTreeMap<StackName, u32> {
        let parts = Vec::from_iter(self.iter().map(|(_, weight)| weight.parts()));
        if parts.iter().all(|part| part % 100 == 0) {
            return self.whole_percents();
        }
        let heaviest = f64::from(parts.iter().copied().fold(0, u32::max));
        let lightest = f64::from(parts.iter().copied().fold(u32::MAX, u32::min));
        let count = parts.len() as u32;
        let mut nearest = (f64::INFINITY, Vec::new());
        for total in (1000..=MOST_IN_A_ROUTE * count).chain((count..1000).rev()) {
            // The error that the bounds alone force on this total, which rules out most totals.
            let least = (heaviest - share(MOST_IN_A_ROUTE, total)).max(share(1, total) - lightest);
            if least >= nearest.0 {
                continue;
            }
            let weights = fit(&parts, total);
            let error = largest_error(&parts, &weights);
            if error < nearest.0 {
                nearest = (error, weights);
            }
            if error <= f64::from(TOLERANCE) {
                break;
            }
        }
        self.stacks().cloned().zip(nearest.1).collect()
    }

    /// `{"shop-v1-3fa9c2d1":90,"shop-v2-77b0e4aa":10}`
    pub fn to_annotation(&self) -> String {
        Value::Object(
            self.iter()
                .map(|(stack, weight)| (stack.to_string(), weight.percent_json()))
                .collect(),
        )
        .to_string()
    }

    pub fn from_annotation(text: &str) -> Option<Self> {
        serde_json::from_str::<BTreeMap<StackName, f64>>(text)
            .ok()
            .map(Self::of)
    }
}

impl fmt::Display for Split {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shares: Vec<String> = self
            .iter()
            .map(|(stack, weight)| format!("{stack} {weight}"))
            .collect();
        f.pad(&if shares.is_empty() {
            "none".into()
        } else {
            shares.join(", ")
        })
    }
}

/// What `weight` of `total` is in parts of 10,000.
fn share(weight: u32, total: u32) -> f64 {
    f64::from(weight * Weight::ALL.parts()) / f64::from(total)
}

fn largest_error(parts: &[u32], weights: &[u32]) -> f64 {
    let total = weights.iter().sum();
    let errors = (parts.iter().zip(weights))
        .map(|(part, weight)| (share(*weight, total) - f64::from(*part)).abs());
    errors.fold(0.0, f64::max)
}

/// The weights from 1 to 999 that add up to `total` and come nearest to `parts`.
fn fit(parts: &[u32], total: u32) -> Vec<u32> {
    let all = Weight::ALL.parts();
    let rounded_down = |part: &u32| (part * total / all).clamp(1, MOST_IN_A_ROUTE);
    let mut weights = Vec::from_iter(parts.iter().map(rounded_down));
    let sum: u32 = weights.iter().sum();
    let surplus =
        |(weight, part): &(&mut u32, &u32)| i64::from(**weight * all) - i64::from(*part * total);
    for _ in total..sum {
        let may_fall = weights
            .iter_mut()
            .zip(parts)
            .filter(|(weight, _)| **weight > 1);
        if let Some((weight, _)) = may_fall.max_by_key(surplus) {
            *weight -= 1;
        }
    }
    for _ in sum..total {
        let may_rise = weights
            .iter_mut()
            .zip(parts)
            .filter(|(weight, _)| **weight < MOST_IN_A_ROUTE);
        if let Some((weight, _)) = may_rise.min_by_key(surplus) {
            *weight += 1;
        }
    }
    weights
}

/// Shares `total` out by largest remainder; ties go to the larger share, then to the first name.
/// A share that would round to nothing gets one part, from the largest: 99.9 and 0.1 of 100 are
/// 99 and 1, so a small canary never vanishes.
fn apportion(relative: &BTreeMap<StackName, u128>, total: u32) -> BTreeMap<StackName, u32> {
    let sum: u128 = relative.values().sum();
    let mut shares: Vec<(&StackName, u32, u128)> = relative
        .iter()
        .map(|(stack, weight)| {
            let exact = weight * u128::from(total);
            (stack, (exact / sum) as u32, exact % sum)
        })
        .collect();
    let left = total - shares.iter().map(|(_, whole, _)| whole).sum::<u32>();
    shares.sort_by(|a, b| (b.2, b.1, a.0).cmp(&(a.2, a.1, b.0)));
    for share in shares.iter_mut().take(left as usize) {
        share.1 += 1;
    }
    for index in 0..shares.len() {
        if shares[index].1 == 0 {
            if let Some(largest) = shares
                .iter_mut()
                .max_by_key(|share| share.1)
                .filter(|share| share.1 > 1)
            {
                largest.1 -= 1;
            }
            shares[index].1 = 1;
        }
    }
    shares
        .into_iter()
        .map(|(stack, parts, _)| (stack.clone(), parts))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn split(weights: &[f64]) -> Split {
        Split::of(
            weights
                .iter()
                .enumerate()
                .map(|(i, weight)| (StackName::new(&format!("s{i:02}")), *weight)),
        )
    }

    #[test]
    fn worked_numbers() {
        let table: [(&[f64], &[u32], &[u32]); 10] = [
            (&[1.0, 2.0, 1.0], &[2500, 5000, 2500], &[25, 50, 25]),
            (&[7.0, 3.0, 0.0], &[7000, 3000], &[70, 30]),
            (&[49.5, 50.5], &[4950, 5050], &[49, 51]),
            (&[72.3, 27.7], &[7230, 2770], &[72, 28]),
            (&[1.0, 1.0, 1.0], &[3334, 3333, 3333], &[34, 33, 33]),
            (&[99.9, 0.1], &[9990, 10], &[99, 1]),
            (&[99.5, 0.5], &[9950, 50], &[99, 1]),
            (&[99.4, 0.6], &[9940, 60], &[99, 1]),
            (&[71.0, 29.0], &[7100, 2900], &[71, 29]),
            (&[1e9, 1e-12], &[9999, 1], &[99, 1]),
        ];
        for (weights, parts, percents) in table {
            let split = split(weights);
            assert_eq!(
                split.iter().map(|(_, w)| w.parts()).collect::<Vec<_>>(),
                parts,
                "{weights:?}"
            );
            assert_eq!(
                split.whole_percents().into_values().collect::<Vec<_>>(),
                percents,
                "{weights:?}"
            );
        }
    }

    #[test]
    fn worked_weights_of_a_route() {
        let table: [(&[f64], &[u32]); 7] = [
            (&[1.0], &[100]),
            (&[90.0, 10.0], &[90, 10]),
            (&[72.3, 27.7], &[723, 277]),
            (&[1.0, 1.0, 1.0], &[334, 333, 333]),
            (&[99.99, 0.01], &[999, 1]),
            (&[99.98, 0.01, 0.01], &[999, 1, 1]),
            (&[49.99, 49.99, 0.01, 0.01], &[499, 499, 1, 1]),
        ];
        for (weights, written) in table {
            let found = Vec::from_iter(split(weights).route_weights().into_values());
            assert_eq!(found, written, "{weights:?}");
        }
    }

    /// Whether any weights from 1 to 999 keep each share within `tolerance` parts of 10,000.
    fn is_possible(parts: &[u32], tolerance: u32) -> bool {
        (1..=999 * parts.len() as u32).any(|total| {
            let least = |part: &u32| {
                (part.saturating_sub(tolerance) * total)
                    .div_ceil(10_000)
                    .max(1)
            };
            let most = |part: &u32| ((part + tolerance) * total / 10_000).min(999);
            parts.iter().all(|part| least(part) <= most(part))
                && (parts.iter().map(least).sum()..=parts.iter().map(most).sum()).contains(&total)
        })
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: proptest::test_runner::RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

        #[test]
        fn a_routes_weights_are_from_1_to_999_and_as_near_as_can_be(
            large in prop::collection::vec(1.0..100.0, 1..=16),
            kept in prop_oneof![1..=3usize, 1..=16usize],
            tiny in prop::collection::vec(1e-4..0.2, 0..=15),
        ) {
            let split = split(&Vec::from_iter(large.into_iter().take(kept).chain(tiny).take(16)));
            let parts = Vec::from_iter(split.iter().map(|(_, weight)| weight.parts()));
            let weights = Vec::from_iter(split.route_weights().into_values());
            prop_assert_eq!(weights.len(), parts.len());
            prop_assert!(weights.iter().all(|weight| (1..=999).contains(weight)));
            let error = largest_error(&parts, &weights);
            if error > 10.000_001 {
                let nearer = (error - 1e-6) as u32;
                prop_assert!(!is_possible(&parts, nearer), "{:?} as {:?}", parts, weights);
            }
        }

        #[test]
        fn weights_add_up_stay_positive_and_survive_an_annotation(weights in prop::collection::vec(prop_oneof![1e-6..1.0, 1.0..1e6], 1..=16)) {
            let split = split(&weights);
            prop_assert_eq!(split.iter().map(|(_, w)| w.parts()).sum::<u32>(), 10_000);
            prop_assert_eq!(split.iter().filter(|(_, w)| w.is_positive()).count(), weights.len());
            prop_assert_eq!(split.whole_percents().values().sum::<u32>(), 100);
            prop_assert_eq!(Split::from_annotation(&split.to_annotation()), Some(split));
        }
    }
}
