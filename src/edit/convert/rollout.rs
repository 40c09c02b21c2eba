//! Writes `spec.rollout`.

use std::time::Duration;

use serde_json::{Value, json};

use super::{App, Field};
use crate::model::{items, json, parse_duration};

/// Each with its weight in percent, and its hold.
pub type Steps = Vec<(f64, Duration)>;

/// The values of a query that pass.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Bounds {
    pub min: Option<f64>,
    pub max: Option<f64>,
}

impl Bounds {
    pub fn check(self, query: String) -> Value {
        let [min, max] = [self.min, self.max].map(|it| it.map(number));
        json!({"prometheus": {"query": query, "min": min, "max": max}})
    }
}

/// A number of seconds, or text such as `90s`.
pub fn duration(value: &Value) -> Option<Duration> {
    match whole(value) {
        Some(seconds) => Some(Duration::from_secs(seconds.into())),
        None => parse_duration(value.as_str()?).ok(),
    }
}

/// With quotes or without.
pub fn whole(value: &Value) -> Option<u32> {
    match value.as_str() {
        Some(text) => text.trim().parse().ok(),
        None => value.as_u64()?.try_into().ok(),
    }
}

pub fn written(duration: Duration) -> String {
    let seconds = (duration.as_secs()).saturating_add((duration.subsec_nanos() > 0).into());
    let parts = [
        (seconds / 3600, 'h'),
        (seconds / 60 % 60, 'm'),
        (seconds % 60, 's'),
    ];
    let parts = parts
        .iter()
        .filter(|(count, unit)| *count > 0 || (seconds, *unit) == (0, 's'));
    parts
        .map(|(count, unit)| format!("{count}{unit}"))
        .collect()
}

/// `20`, and not `20.0`.
fn number(value: f64) -> Value {
    match value.fract() == 0.0 && value.abs() < 1e15 {
        true => (value as i64).into(),
        false => value.into(),
    }
}

impl App<'_> {
    pub(super) fn steps(&mut self, steps: &Steps) {
        let step = |(weight, hold): &(f64, Duration)| json!({"weight": number(*weight), "hold": (!hold.is_zero()).then(|| written(*hold))});
        if !steps.is_empty() {
            self.put(
                &["rollout", "steps"],
                Value::from_iter(steps.iter().map(step)),
            );
        }
    }

    /// Whether a step divides the traffic.
    pub(super) fn splits(&self) -> bool {
        let mut steps = items(&self.set["spec"]["rollout"]["steps"]).iter();
        steps.any(|step| step["weight"] != 100)
    }

    /// `metric` is the input that `check` is made of. Returns whether the set has it now.
    pub(super) fn add_check(&mut self, metric: &Field, check: Result<Value, String>) -> bool {
        let name = metric.text("name");
        let outcome = self.attempt(|app| {
            let mut check = check?;
            let mut checks = items(&app.set["spec"]["rollout"]["checks"]).to_vec();
            let words = name.split(|it: char| !it.is_ascii_alphanumeric());
            let words = Vec::from_iter(words.filter(|it| !it.is_empty())).join("-");
            let stem = String::from_iter(words.to_lowercase().chars().take(60));
            let stem = Some(stem.trim_matches('-')).filter(|it| !it.is_empty());
            // One template often serves several steps, and its check then runs in all of them.
            for count in 1.. {
                let name = match (stem.unwrap_or("check"), count) {
                    (stem, 1) => stem.into(),
                    (stem, _) => format!("{stem}-{count}"),
                };
                json::set(&mut check, &["name"], name);
                match checks.iter().find(|it| it["name"] == check["name"]) {
                    Some(same) if *same == check => return Ok(()),
                    Some(_) => {}
                    None => break,
                }
            }
            checks.push(check);
            app.put(&["rollout", "checks"], checks);
            Ok(())
        });
        if let Err(why) = &outcome {
            let what = format!("({name}) gives no check, so a release passes without it: {why}");
            self.note_field(metric, what);
        }
        outcome.is_ok()
    }

    /// What holds of all checks.
    pub(super) fn note_checks(&mut self) {
        let rollout = self.set["spec"]["rollout"].clone();
        let checks = items(&rollout["checks"]);
        if checks.iter().any(|it| it["prometheus"].is_object()) {
            self.note(
                self.key.clone(),
                "its queries go to the one server that the agent's --prometheus-url names, whatever address they had",
            );
        }
        let is_tolerant = checks.iter().any(|it| it["failureLimit"].is_number());
        if is_tolerant && items(&rollout["steps"]).len().max(checks.len()) > 1 {
            self.note(
                self.key.clone(),
                "`failureLimit` counts for each check and in each step anew, so a whole release may have more failed measurements than before",
            );
        }
    }
}
