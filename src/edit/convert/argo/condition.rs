//! From a metric's `successCondition` and `failureCondition` to the bounds of a check.

use crate::edit::convert::rollout::Bounds;

/// A check's bounds are inclusive, and a count is often exactly a whole number: with `max: 1` for
/// `result[0] < 1`, one error would pass.
const MARGIN: f64 = 0.0001;

const NO_DATA: &str = "an empty result or NaN now holds the step, and neither passes nor fails it";
const AT_THE_BOUND: &str = "a value that is exactly at the bound now passes";
const INCONCLUSIVE: &str =
    "a value that meets neither condition now fails, where it paused the Rollout";

/// With what they do otherwise than the conditions did.
pub fn bounds(success: &str, failure: &str) -> Result<(Bounds, Vec<&'static str>), String> {
    let mut found = Found::default();
    let mut each = Vec::new();
    for (field, text, passes) in [
        ("successCondition", success, true),
        ("failureCondition", failure, false),
    ] {
        let text = text
            .replace(" and ", "&&")
            .replace(" or ", "||")
            .replace(char::is_whitespace, "");
        if !text.is_empty() {
            let read = found.condition(&text, passes, 0);
            read.ok_or_else(|| {
                format!("its `{field}` is no comparison of the result with a number")
            })?;
            each.push((text, passes));
        }
    }
    if let [_, (failure, _)] = &each[..] {
        let mut alone = Found::default();
        alone.condition(failure, false, 0);
        found
            .differences
            .extend((alone.bounds != found.bounds).then_some(INCONCLUSIVE));
    }
    if found.bounds == Bounds::default() {
        return Err("no condition puts a bound on its result".into());
    }
    Ok((found.bounds, found.differences))
}

#[derive(Default)]
struct Found {
    bounds: Bounds,
    differences: Vec<&'static str>,
}

impl Found {
    /// Narrows the bounds to the values for which the condition is `wanted`. None if those are no
    /// single range, or the condition cannot be read.
    fn condition(&mut self, text: &str, wanted: bool, depth: usize) -> Option<()> {
        if depth > 8 {
            return None;
        }
        for (operator, is_each_wanted) in [("||", !wanted), ("&&", wanted)] {
            let mut parts = split(text, operator);
            if parts.len() > 1 {
                let count = parts.len();
                parts.retain(|it| !is_about_missing_data(it));
                self.differences
                    .extend((parts.len() < count).then_some(NO_DATA));
                return (is_each_wanted || parts.len() == 1)
                    .then_some(())
                    .and_then(|()| {
                        parts
                            .iter()
                            .try_for_each(|it| self.condition(it, wanted, depth + 1))
                    });
            }
        }
        // A check asks the same of every series.
        let each = if wanted { "all(result," } else { "any(result," };
        let inner = [("(", ")"), ("{", "}"), (each, ")")]
            .into_iter()
            .find_map(|(open, close)| {
                let inner = text.strip_prefix(open)?.strip_suffix(close)?;
                is_balanced(inner).then_some(inner)
            });
        match inner {
            Some(inner) => self.condition(inner, wanted, depth + 1),
            None if is_about_missing_data(text) => {
                self.differences.push(NO_DATA);
                Some(())
            }
            None => self.comparison(text, wanted),
        }
    }

    fn comparison(&mut self, text: &str, wanted: bool) -> Option<()> {
        let mut operators = ["<=", ">=", "==", "!=", "<", ">"].into_iter();
        let (operator, (left, right)) =
            operators.find_map(|it| Some((it, text.split_once(it)?)))?;
        let number = |text: &str| text.parse::<f64>().ok().filter(|it| it.is_finite());
        let (subject, limit, is_mirrored) = match number(right) {
            Some(limit) => (left, limit, false),
            None => (right, number(left)?, true),
        };
        let (has_min, has_max, is_strict) = match operator {
            "==" | "!=" if (operator == "==") == wanted => (true, true, false),
            "==" | "!=" => return None,
            _ => {
                let is_min = (operator.starts_with('>') == wanted) != is_mirrored;
                (is_min, !is_min, (operator.len() == 1) == wanted)
            }
        };
        let unwrapped = |text: &'_ str, call: &str| {
            Some(text.strip_prefix(call)?.strip_suffix(')')?.to_owned())
        };
        let mut subject = unwrapped(subject, "asFloat(").unwrap_or(subject.into());
        if let Some(arguments) = unwrapped(&subject, "default(") {
            subject = arguments.split_once(',')?.0.into();
            self.differences.push(NO_DATA);
        }
        match &*subject {
            "result" | "result[0]" | "#" => {}
            "max(result)" if !has_min => {}
            "min(result)" if !has_max => {}
            _ => return None,
        }
        let is_whole = limit.fract() == 0.0;
        self.differences
            .extend((is_strict && !is_whole).then_some(AT_THE_BOUND));
        let margin = if is_strict && is_whole { MARGIN } else { 0.0 };
        let Bounds { min, max } = &mut self.bounds;
        if has_min {
            *min = Some((limit + margin).max(min.unwrap_or(f64::MIN)));
        }
        if has_max {
            *max = Some((limit - margin).min(max.unwrap_or(f64::MAX)));
        }
        Some(())
    }
}

fn is_about_missing_data(text: &str) -> bool {
    const GUARDS: [&str; 8] = [
        "len(result)==0",
        "len(result)>0",
        "len(result)!=0",
        "len(result)>=1",
        "isNaN(result)",
        "isNaN(result[0])",
        "isNil(result)",
        "result==nil",
    ];
    GUARDS.contains(&text.trim_start_matches('!'))
}

/// At the operator, outside any brackets.
fn split<'t>(text: &'t str, operator: &str) -> Vec<&'t str> {
    let (mut parts, mut start) = (Vec::new(), 0);
    for (at, _) in text.match_indices(operator) {
        if is_balanced(&text[start..at]) {
            parts.push(&text[start..at]);
            start = at + operator.len();
        }
    }
    parts.push(&text[start..]);
    parts
}

fn is_balanced(text: &str) -> bool {
    let depth = text.chars().try_fold(0usize, |depth, it| match it {
        '(' | '{' => Some(depth + 1),
        ')' | '}' => depth.checked_sub(1),
        _ => Some(depth),
    });
    depth == Some(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn conditions_become_the_range_that_passes() {
        for (success, failure, min, max, differences) in [
            ("result[0] >= 0.95", "", Some(0.95), None, &[][..]),
            ("0.95 <= asFloat(result)", "", Some(0.95), None, &[]),
            ("", "result[0] > 0.1", None, Some(0.1), &[]),
            ("", "result[0] >= 1", None, Some(0.9999), &[]),
            ("result[0] < 0.1", "", None, Some(0.1), &[AT_THE_BOUND]),
            ("result[0] == 0", "", Some(0.0), Some(0.0), &[]),
            (
                "(result >= 1) and (result <= 2)",
                "",
                Some(1.0),
                Some(2.0),
                &[],
            ),
            ("", "result < 1 || result > 2", Some(1.0), Some(2.0), &[]),
            ("all(result, {# <= 5})", "", None, Some(5.0), &[]),
            ("max(result) <= 5", "result[0] > 5", None, Some(5.0), &[]),
            (
                "len(result) == 0 || result[0] >= 9",
                "",
                Some(9.0),
                None,
                &[NO_DATA],
            ),
            (
                "result[0] >= 0.9",
                "result[0] < 0.5",
                Some(0.9),
                None,
                &[INCONCLUSIVE],
            ),
        ] {
            let wanted = (Bounds { min, max }, differences.to_vec());
            assert_eq!(
                bounds(success, failure),
                Ok(wanted),
                "{success} / {failure}"
            );
        }
    }

    #[test]
    fn what_is_no_single_range_is_refused() {
        for (success, failure) in [
            ("", ""),
            ("len(result) == 0", ""),
            ("result < 1 || result > 2", ""),
            ("", "result > 1 && result < 2"),
            ("result[0] != 0", ""),
            ("result[1] > 0", ""),
            ("max(result) > 1", ""),
            ("any(result, # < 1)", ""),
            ("result[0] * 2 > 1", ""),
            ("result[0] > 1", "result.ok"),
        ] {
            assert!(bounds(success, failure).is_err(), "{success} / {failure}");
        }
    }
}
