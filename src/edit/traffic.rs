//! From `NAME=WEIGHT` arguments to a StackSet's whole `traffic` list.

use std::str::FromStr;

use serde_json::{Value, json};

use super::Editor;
use crate::manifest::stackset::TrafficEntry;
use crate::model::{Fault, shown};
use crate::release::identity::dashed;

#[derive(Clone, Debug, PartialEq)]
pub struct Share {
    pub name: String,
    pub weight: f64,
}

impl FromStr for Share {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let parts = text.split_once('=').filter(|(name, _)| !name.is_empty());
        let (name, weight) = parts.ok_or("write NAME=WEIGHT, such as v2=10")?;
        let weight = weight.strip_suffix('%').unwrap_or(weight).parse().ok();
        let weight = weight.filter(|weight| (0.0..=100.0).contains(weight));
        Ok(Self {
            name: name.into(),
            weight: weight.ok_or("a weight is a percentage, from 0 to 100")?,
        })
    }
}

/// `v2` and `shop-v2` both mean version v2 of `shop`.
pub fn stack_name(set: &str, name: &str, declared_versions: &[&str]) -> String {
    let prefix = format!("{set}-");
    if dashed(name).starts_with(&dashed(&prefix)) && !declared_versions.contains(&name) {
        name.into()
    } else {
        prefix + name
    }
}

/// The entries of `before` in their order, then the new ones. What `asked` leaves of 100 is shared
/// among the others as they stand to each other now: `v2=10` must never mean all the traffic.
pub fn rebalance(before: &[Share], asked: &[Share]) -> Result<Vec<Share>, String> {
    let same = |a: &Share, b: &Share| dashed(&a.name) == dashed(&b.name);
    for share in asked {
        let times = |list: &[Share]| list.iter().filter(|other| same(share, other)).count();
        if times(asked) > 1 {
            return Err(format!(
                "{} is given twice; give it one weight",
                shown(&share.name)
            ));
        }
        if times(before) > 1 {
            return Err(format!(
                "{} has several entries in `traffic`; edit their weights by hand",
                shown(&share.name)
            ));
        }
    }
    let given = |share: &Share| asked.iter().find(|other| same(share, other));
    let total = round(asked.iter().map(|share| share.weight).sum());
    let others: f64 = before
        .iter()
        .filter(|share| given(share).is_none())
        .map(|share| share.weight.max(0.0))
        .sum();
    let rest = round(100.0 - total);
    if rest < 0.0 {
        return Err(format!(
            "the weights add up to {total}; they are percentages, so give at most 100"
        ));
    }
    if rest > 0.0 && others == 0.0 {
        return Err(format!(
            "the weights add up to {total}, and no other stack has traffic; name the one that gets the other {rest}"
        ));
    }
    let kept = before.iter().map(|share| Share {
        name: share.name.clone(),
        weight: match given(share) {
            Some(given) => given.weight,
            None if rest == 0.0 || share.weight <= 0.0 => 0.0,
            None => round(share.weight / others * rest).max(0.01),
        },
    });
    let new = asked
        .iter()
        .filter(|share| !before.iter().any(|old| same(share, old)));
    Ok(kept.chain(new.cloned()).collect())
}

/// To a hundredth of a percent, which is as fine as a route gets.
fn round(weight: f64) -> f64 {
    (weight * 100.0).round() / 100.0
}

/// `after` starts with the entries of `written`, in their order.
pub fn write(editor: &mut Editor, written: &[TrafficEntry], after: &[Share]) -> Result<(), Fault> {
    for (index, share) in after.iter().enumerate() {
        let weight = match share.weight {
            whole if whole.fract() == 0.0 => Value::from(whole as u32),
            fraction => fraction.into(),
        };
        match written.get(index) {
            Some(entry) if entry.weight == share.weight => {}
            Some(_) => editor.replace(&format!("/spec/traffic/{index}/weight"), &weight)?,
            None => editor.append(
                "/spec",
                "traffic",
                &json!({"stackName": share.name, "weight": weight}),
            )?,
        }
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shares(text: &str) -> Vec<Share> {
        text.split(' ')
            .map(|share| share.parse().unwrap())
            .collect()
    }

    #[test]
    fn the_rest_goes_to_those_that_have_traffic() {
        for (before, asked, after) in [
            ("a=100", "b=10", "a=90 b=10"),
            ("a=90 b=10", "b=100", "a=0 b=100"),
            ("a=90 b=10", "b=0", "a=100 b=0"),
            ("a=3 b=1 c=0", "d=20%", "a=60 b=20 c=0 d=20"),
            ("a=1", "c=33.3 b=66.7", "a=0 c=33.3 b=66.7"),
            ("a-1.0=1 b=1", "a-1-0=25", "a-1.0=25 b=75"),
        ] {
            assert_eq!(
                rebalance(&shares(before), &shares(asked)),
                Ok(shares(after))
            );
        }
    }

    #[test]
    fn a_split_that_would_not_mean_what_it_says_is_refused() {
        for asked in ["a=10", "a=0", "a=60 b=60", "b=1 b=2"] {
            assert!(
                rebalance(&shares("a=100"), &shares(asked)).is_err(),
                "{asked}"
            );
        }
        for share in ["a", "=1", "a=-1", "a=NaN", "a=101"] {
            assert!(share.parse::<Share>().is_err(), "{share}");
        }
    }
}
