//! `spec.rollout`: its rules, and the splits on the way to a committed one.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{Mistake, Routing, Stack};
use crate::manifest::stackset::{self, HttpCheck, OnFailure, PrometheusCheck};
use crate::model::{Split, StackName, Weight, parse_duration};

const INTERVAL: Duration = Duration::from_secs(30);
/// Each result is a write to the StackSet's status.
const LEAST_INTERVAL: Duration = Duration::from_secs(1);
const MOST_CHECKS: usize = 16;
const VARIABLES: [&str; 4] = ["stack", "stable", "set", "namespace"];

#[derive(Clone, Debug, PartialEq)]
pub struct Rollout {
    /// By rising weight.
    pub steps: Vec<Step>,
    pub deadline: Option<Duration>,
    pub checks: Vec<Check>,
    /// On a failure, the weights stay as they are.
    pub freezes: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Step {
    pub ceiling: Weight,
    pub hold: Duration,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Check {
    pub name: String,
    pub test: Test,
    pub interval: Duration,
    /// The failed measurements that one step tolerates.
    pub failure_limit: u32,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Test {
    Prometheus(PrometheusCheck),
    Http(HttpCheck),
}

impl Rollout {
    /// Pointers are from the StackSet's root. `current` is the template's stack, if it is valid.
    pub(super) fn of(
        written: &stackset::Rollout,
        routing: &Routing,
        current: Option<&Stack>,
    ) -> Result<Self, Vec<Mistake>> {
        let mut found = Findings(Vec::new());
        let mut steps: Vec<Step> = Vec::new();
        for (index, step) in written.steps.iter().enumerate() {
            let ceiling = Weight::from_percent(step.weight);
            if !ceiling.is_positive() || step.weight > 100.0 {
                found.add(
                    format!("/steps/{index}/weight"),
                    "a step's weight is a percentage",
                    "write a number from 0.01 to 100",
                );
            } else if steps.last().is_some_and(|last| last.ceiling >= ceiling) {
                found.add(
                    format!("/steps/{index}/weight"),
                    "this step has no more weight than the one before",
                    "list the steps by rising weight",
                );
            }
            let hold = found.duration(format!("/steps/{index}/hold"), &step.hold, Duration::ZERO);
            steps.push(Step {
                ceiling,
                hold: hold.unwrap_or_default(),
            });
        }
        if !routing.can_split() && steps.iter().any(|step| step.ceiling < Weight::ALL) {
            found.add("/steps", "a plain Ingress cannot split traffic between stacks", "run with --gateway NAMESPACE/NAME or --router skipper, or keep only a step of weight 100");
        }
        if written.checks.len() > MOST_CHECKS {
            found.add(
                "/checks",
                format!("a rollout has at most {MOST_CHECKS} checks"),
                "combine some queries",
            );
        }
        let mut names = BTreeSet::new();
        let mut checks = Vec::new();
        for (index, check) in written.checks.iter().enumerate() {
            let at = format!("/checks/{index}");
            if check.name.len() > 63
                || !crate::model::is_dns_name(&check.name)
                || !names.insert(&check.name)
            {
                found.add(format!("{at}/name"), "this name is taken, or is no valid name for a check", "give each check a name of its own, in lower-case letters, digits, dashes and dots");
            }
            let test = match (&check.prometheus, &check.http) {
                (Some(query), None) => {
                    found.prometheus(&format!("{at}/prometheus"), query, !steps.is_empty())
                }
                (None, Some(request)) => found.http(&format!("{at}/http"), request, current),
                _ => {
                    found.add(
                        at,
                        "a check has either `prometheus` or `http`",
                        "give it exactly one of the two",
                    );
                    continue;
                }
            };
            checks.push(Check {
                name: check.name.clone(),
                test,
                interval: found
                    .duration(format!("{at}/interval"), &check.interval, LEAST_INTERVAL)
                    .unwrap_or(INTERVAL),
                failure_limit: check.failure_limit.unwrap_or(0),
            });
        }
        let rollout = Self {
            steps,
            checks,
            deadline: found.duration(
                "/progressDeadline".into(),
                &written.progress_deadline,
                LEAST_INTERVAL,
            ),
            freezes: written.on_failure == Some(OnFailure::Hold),
        };
        if found.0.is_empty() {
            Ok(rollout)
        } else {
            Err(found.0)
        }
    }

    pub fn needs_prometheus(&self) -> bool {
        self.checks
            .iter()
            .any(|check| matches!(check.test, Test::Prometheus(_)))
    }

    /// The steps that move traffic: to a weight of 10%, steps of 5, 25 and 50 are two.
    pub fn steps_on(&self, way: &Way) -> Vec<Step> {
        let mut last = way.at(Weight::ZERO);
        let moves = |step: &&Step| {
            let split = way.at(step.ceiling);
            split != std::mem::replace(&mut last, split.clone())
        };
        self.steps.iter().filter(moves).copied().collect()
    }
}

struct Findings(Vec<Mistake>);

impl Findings {
    fn add(&mut self, at: impl AsRef<str>, message: impl Into<String>, remedy: impl Into<String>) {
        self.0.push(Mistake::at(
            format!("/spec/rollout{}", at.as_ref()),
            message,
            remedy,
        ));
    }

    fn duration(
        &mut self,
        at: String,
        written: &Option<String>,
        least: Duration,
    ) -> Option<Duration> {
        let text = written.as_ref()?;
        match parse_duration(text) {
            Ok(duration) if duration >= least => return Some(duration),
            Ok(_) => self.add(at, format!("`{text}` is too short"), "write 1s or more"),
            Err(_) => self.add(
                at,
                format!("`{text}` is not a duration"),
                "write one such as 30s, 5m or 1h30m",
            ),
        }
        None
    }

    fn prometheus(&mut self, at: &str, check: &PrometheusCheck, has_steps: bool) -> Test {
        if !has_steps {
            self.add(at, "a query measures a step, and there is none", "add a step; `{weight: 100, hold: 5m}` moves all traffic at once and then watches it");
        }
        match (check.min, check.max) {
            (None, None) => self.add(
                at,
                "this check could never fail",
                "add `min`, `max` or both",
            ),
            (Some(min), Some(max)) if min > max => self.add(
                format!("{at}/min"),
                "`min` is above `max`, so this check could never pass",
                "swap them",
            ),
            _ => {}
        }
        if check.query.trim().is_empty() {
            self.add(
                format!("{at}/query"),
                "the query is empty",
                "write one in PromQL",
            );
        }
        fill(&check.query, |name| {
            if !VARIABLES.contains(&name) {
                self.add(format!("{at}/query"), format!("`${name}` is not a variable"), "use $stack, $stable, $set or $namespace, in braces where a letter follows: ${stack}");
            }
            String::new()
        });
        Test::Prometheus(check.clone())
    }

    fn http(&mut self, at: &str, check: &HttpCheck, current: Option<&Stack>) -> Test {
        if !check.path.starts_with('/') || !check.path.bytes().all(|byte| byte.is_ascii_graphic()) {
            self.add(
                format!("{at}/path"),
                "this is not a path: the request always goes to the new stack's own Service",
                "start it with a slash, and percent-encode spaces and other letters than ASCII",
            );
        }
        if check
            .status
            .is_some_and(|status| !(100..600).contains(&status))
        {
            self.add(
                format!("{at}/status"),
                "this is not an HTTP status",
                "write one such as 200",
            );
        }
        if current.is_some_and(|stack| port_of(check, stack).is_none()) {
            self.add(
                format!("{at}/port"),
                "the stack's Service has no such port, or it has several and the check names none",
                "set `port` to the number of one of its ports",
            );
        }
        Test::Http(check.clone())
    }
}

/// The port of a stack's Service that a check asks.
pub fn port_of(check: &HttpCheck, stack: &Stack) -> Option<u16> {
    let ports = stack.ports().iter();
    let ports: Vec<u16> = ports
        .filter_map(|port| port["port"].as_u64()?.try_into().ok())
        .collect();
    match (check.port, &ports[..]) {
        (Some(port), _) => ports.contains(&port).then_some(port),
        (None, [only]) => Some(*only),
        (None, _) => stack.backend_port,
    }
}

/// Replaces `$name` and `${name}`. PromQL's own `$1`, and `$` in a regular expression, stay.
pub fn fill(query: &str, mut value: impl FnMut(&str) -> String) -> String {
    let mut parts = query.split('$');
    let mut filled = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let braced = part.strip_prefix('{').and_then(|rest| rest.split_once('}'));
        let end = part
            .find(|c: char| !c.is_ascii_alphabetic())
            .unwrap_or(part.len());
        match braced.unwrap_or(part.split_at(end)) {
            (name, rest) if name.starts_with(|c: char| c.is_ascii_alphabetic()) => {
                filled.extend([&value(name), rest])
            }
            _ => filled.extend(["$", part]),
        }
    }
    filled
}

/// From the last good split to a committed one.
pub struct Way<'a> {
    pub from: &'a Split,
    pub to: &'a Split,
    /// The stacks that are to get more weight than they have ever carried to the end.
    pub canaries: &'a [StackName],
}

impl Way<'_> {
    /// The split in which no canary gains beyond `ceiling`. The others keep the rest, in
    /// proportion: from 80/20, a ceiling of 5 gives 76/19/5.
    pub fn at(&self, ceiling: Weight) -> Split {
        let capped = |stack: &StackName| self.to.get(stack).min(ceiling.max(self.from.get(stack)));
        if self
            .canaries
            .iter()
            .all(|stack| capped(stack) == self.to.get(stack))
        {
            return self.to.clone();
        }
        let canaries = || {
            self.canaries
                .iter()
                .map(|stack| (stack.clone(), capped(stack)))
        };
        // Where only canaries serve, those that lose weight keep the rest.
        let gains = |(stack, _): &(StackName, Weight)| self.to.get(stack) > self.from.get(stack);
        (self.from.beside(canaries().collect()))
            .or_else(|| self.from.beside(canaries().filter(gains).collect()))
            .unwrap_or_else(|| self.to.clone())
    }
}
