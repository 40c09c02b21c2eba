//! Which measurements are due, and what their readings mean. The agent takes them.

use std::net::IpAddr;

use serde_json::json;

use super::walk::Walk;
use crate::model::{Digest, Kind, StackName, Timestamp, after};
use crate::plan::base::record::{CheckReport, RolloutState, Verdict};
use crate::plan::base::{Ask, PlanBuilder, Probe, Question, Reading};
use crate::release::rollout::{Check, Test, fill, port_of};

/// The checks of one phase of a step.
pub struct Round<'a> {
    pub checks: Vec<&'a Check>,
    pub stacks: &'a [StackName],
    /// When the phase began.
    pub first: Timestamp,
    /// Times at which every check is measured, whatever its interval.
    pub marks: [Option<Timestamp>; 2],
    pub repeats_a_pass: bool,
}

impl Round<'_> {
    fn pairs(&self) -> impl Iterator<Item = (&Check, &StackName)> {
        self.checks
            .iter()
            .flat_map(|check| self.stacks.iter().map(move |stack| (*check, stack)))
    }

    pub fn is_empty(&self) -> bool {
        self.pairs().next().is_none()
    }

    pub fn reports<'p>(
        &self,
        progress: &'p RolloutState,
    ) -> impl Iterator<Item = Option<&'p CheckReport>> {
        self.pairs().map(|(check, stack)| {
            progress
                .checks
                .iter()
                .find(|report| report.is_of(check, stack))
        })
    }

    pub fn has_passed(&self, progress: &RolloutState, since: Option<Timestamp>) -> bool {
        self.reports(progress).all(|report| {
            report
                .is_some_and(|report| report.result == Verdict::Passed && Some(report.at) >= since)
        })
    }

    fn due(&self, check: &Check, last: Option<&CheckReport>) -> Option<Timestamp> {
        let regular = match (last, &check.test) {
            (Some(last), _) if last.result == Verdict::Passed && !self.repeats_a_pass => {
                return None;
            }
            (Some(last), _) => after(last.at, check.interval),
            // The step's requests have yet to be made and scraped.
            (None, Test::Prometheus(_)) => after(self.first, check.interval),
            (None, Test::Http(_)) => self.first,
        };
        let marks = self
            .marks
            .iter()
            .flatten()
            .filter(|mark| last.is_none_or(|last| last.at < **mark));
        Some(marks.copied().fold(regular, Ord::min))
    }
}

impl CheckReport {
    fn is_of(&self, check: &Check, stack: &StackName) -> bool {
        self.name == check.name && self.stack == *stack
    }
}

/// Asks for what is due, and takes in what has come. An error names the check that has failed.
pub fn measure(
    walk: &Walk,
    round: &Round,
    progress: &mut RolloutState,
    plan: &mut PlanBuilder,
) -> Result<(), String> {
    let now = walk.context.now;
    progress.checks.retain(|report| {
        walk.rollout
            .checks
            .iter()
            .any(|check| check.name == report.name)
    });
    for (check, stack) in round.pairs() {
        let index = progress
            .checks
            .iter()
            .position(|report| report.is_of(check, stack));
        let last = index.and_then(|index| progress.checks.get(index));
        if !round.due(check, last).is_some_and(|due| plan.has_come(due)) {
            continue;
        }
        let reading = match question(walk, check, stack, progress) {
            Err(why) => Err(why),
            Ok(question) => {
                // A reading that was asked for before a mark must not count as one from after it.
                let marks = round.marks.map(|mark| mark.is_some_and(|mark| mark <= now));
                let asked = json!([
                    check.name,
                    format!("{question:?}"),
                    progress.started_at,
                    progress.serving_since,
                    last.map(|last| last.at),
                    marks
                ]);
                let id = Digest::of_json(&asked).to_string();
                let reading = walk.context.facts.readings.get(&id).cloned().flatten();
                plan.asks.push(Ask::Probe(Probe { id, question }));
                let Some(reading) = reading else { continue };
                reading
            }
        };
        let (result, value) = match (&check.test, judge(&check.test, reading)) {
            // With pods, silence may be a network policy's. Without, users get no answer either.
            (Test::Http(_), (Verdict::NoData, _)) if walk.serves_without_pods(stack) => {
                (Verdict::Failed, "no answer, with no pod available".into())
            }
            (_, judged) => judged,
        };
        let report = CheckReport {
            name: check.name.clone(),
            stack: stack.clone(),
            failures: last.map_or(0, |last| last.failures) + u32::from(result == Verdict::Failed),
            result,
            value,
            limit: limit(&check.test),
            at: now,
        };
        let failure = (result == Verdict::Failed && report.failures > check.failure_limit)
            .then(|| format!("check {} measured {}", report.name, report.value));
        progress.checks.retain(|other| !other.is_of(check, stack));
        progress
            .checks
            .insert(index.unwrap_or(progress.checks.len()), report);
        failure.map_or(Ok(()), Err)?;
    }
    Ok(())
}

fn question(
    walk: &Walk,
    check: &Check,
    stack: &StackName,
    progress: &RolloutState,
) -> Result<Question, String> {
    let set = walk.context.set;
    match &check.test {
        Test::Prometheus(check) => {
            let others = progress
                .from
                .iter()
                .filter(|(other, _)| !progress.stacks.contains(other));
            let stable = others
                .max_by_key(|(_, weight)| *weight)
                .map_or(stack, |(stable, _)| stable);
            // All four are DNS names, so none can end a string of the query.
            Ok(Question::Prometheus(fill(
                &check.query,
                |name| match name {
                    "stack" => stack.to_string(),
                    "stable" => stable.to_string(),
                    "set" => set.name.to_string(),
                    _ => set.namespace.to_string(),
                },
            )))
        }
        // The address is the API server's choice, and never the repository's.
        Test::Http(check) => {
            let service = walk.find(Kind::SERVICE, stack);
            let ip =
                service.and_then(|live| live.spec()["clusterIP"].as_str()?.parse::<IpAddr>().ok());
            let port = walk
                .goal
                .stacks
                .get(stack)
                .and_then(|stack| port_of(check, stack));
            Ok(Question::Http {
                address: (
                    ip.ok_or("its Service has no address")?,
                    port.ok_or("its Service lacks the check's port")?,
                )
                    .into(),
                path: check.path.clone(),
            })
        }
    }
}

fn limit(test: &Test) -> Option<String> {
    let Test::Prometheus(check) = test else {
        return None;
    };
    let bounds = [("min", check.min), ("max", check.max)].into_iter();
    Some(Vec::from_iter(bounds.filter_map(|(name, it)| Some(format!("{name} {}", it?)))).join(", "))
}

/// Every series must be within the bounds.
fn judge(test: &Test, reading: Reading) -> (Verdict, String) {
    let values = match reading {
        Ok(values) => values,
        Err(why) => return (Verdict::NoData, why),
    };
    let fault = |value: &f64| match test {
        Test::Http(check) => {
            let wanted = check.status.unwrap_or(200);
            (*value != f64::from(wanted)).then(|| format!("status {value}, not {wanted}"))
        }
        Test::Prometheus(check) => {
            let above = check
                .max
                .filter(|max| value > max)
                .map(|max| format!("{}, above its max of {max}", shown(*value)));
            above.or_else(|| {
                check
                    .min
                    .filter(|min| value < min)
                    .map(|min| format!("{}, below its min of {min}", shown(*value)))
            })
        }
    };
    match (
        values.iter().find_map(fault),
        values.iter().copied().reduce(f64::max),
    ) {
        (Some(fault), _) => (Verdict::Failed, fault),
        (None, None) => (Verdict::NoData, "the query returned no series".into()),
        _ if values.iter().any(|value| value.is_nan()) => {
            (Verdict::NoData, "the query returned NaN".into())
        }
        (None, Some(status)) if matches!(test, Test::Http(_)) => {
            (Verdict::Passed, format!("status {status}"))
        }
        (None, Some(highest)) => (Verdict::Passed, shown(highest)),
    }
}

/// With six significant digits.
fn shown(value: f64) -> String {
    format!("{value:.5e}").parse().unwrap_or(value).to_string()
}
