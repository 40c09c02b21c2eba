//! `/metrics`. Gauges are read off the board when they are scraped, so the loop pays nothing for
//! them, and the series of a stack end with the stack.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::engine::Status;
use crate::engine::journal::Outcome;
use crate::model::marks;
use crate::plan::base::{Report, StackReport, State};
use jiff::Timestamp;

pub const CONTENT_TYPE: &str = "application/openmetrics-text; version=1.0.0; charset=utf-8";
const BUCKETS: [f64; 12] = [
    1., 2.5, 5., 10., 20., 30., 60., 120., 300., 600., 1800., 3600.,
];
/// Each is a series from the start, or `increase` would miss its first error.
const ERRORS: [&str; 7] = [
    "cluster",
    "fetch",
    "key",
    "lease",
    "read",
    "recorded commit",
    "state",
];

type Label = (&'static str, String);

#[derive(Clone)]
pub struct Counters {
    errors: Family<[Label; 1], Counter>,
    notification_failures: Family<[Label; 1], Counter>,
    pub commit_to_traffic: Histogram,
}

impl Default for Counters {
    fn default() -> Self {
        let errors = Family::default();
        ERRORS
            .iter()
            .for_each(|topic| drop(errors.get_or_create(&[reason(topic)])));
        Self {
            errors,
            notification_failures: Family::default(),
            commit_to_traffic: Histogram::new(BUCKETS),
        }
    }
}

impl Counters {
    pub fn notification_failures(&self, receiver: &str) -> Counter {
        self.notification_failures
            .get_or_create(&[("receiver", receiver.into())])
            .clone()
    }

    pub fn count_commit(&self, outcome: &Outcome, now: Timestamp) {
        // The first commit that an agent sees may be years old.
        let is_release = outcome.after.is_some()
            && outcome.overtaken_by.is_none()
            && !outcome.changes.is_empty();
        if let Some(committed) = outcome.committed_at.filter(|_| is_release) {
            self.commit_to_traffic
                .observe(committed.duration_until(now).as_secs_f64().max(0.0));
        }
    }

    pub fn count_error(&self, topic: &str) {
        self.errors.get_or_create(&[reason(topic)]).inc();
    }
}

fn reason(topic: &str) -> Label {
    ("reason", topic.replace(' ', "_"))
}

pub fn encode(agent: &str, status: Status, counters: Counters) -> Result<String, fmt::Error> {
    let labels = [("agent".into(), agent.to_owned().into())];
    let mut registry = Registry::with_prefix_and_labels("stackpull", labels.into_iter());
    registry.register(
        "errors",
        "Errors that kept the whole agent from its work, when they began or changed",
        counters.errors,
    );
    registry.register(
        "commit_to_traffic_seconds",
        "From a commit's committer date until the sets that it changed were as committed",
        counters.commit_to_traffic,
    );
    registry.register(
        "notification_failures",
        "Notifications that were given up",
        counters.notification_failures,
    );
    registry.register_collector(Box::new(Gauges(status)));
    let mut page = String::new();
    text::encode(&mut page, &registry)?;
    Ok(page)
}

struct Gauges(Status);

impl fmt::Debug for Gauges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Gauges")
    }
}

impl Collector for Gauges {
    fn encode(&self, mut out: DescriptorEncoder) -> fmt::Result {
        of_agent(&mut out, &self.0)?;
        // So that no query has to pick the leader's series from among the replicas'.
        match self.0.is_leader {
            true => of_sets(&mut out, &self.0),
            false => Ok(()),
        }
    }
}

fn gauge<const N: usize>(
    out: &mut DescriptorEncoder,
    name: &str,
    help: &str,
    series: impl IntoIterator<Item = ([Label; N], f64)>,
) -> fmt::Result {
    let mut metric = out.encode_descriptor(name, help, None, MetricType::Gauge)?;
    series.into_iter().try_for_each(|(labels, value)| match N {
        0 => metric.encode_gauge(&value),
        _ => metric.encode_family(&labels)?.encode_gauge(&value),
    })
}

fn of_agent(out: &mut DescriptorEncoder, status: &Status) -> fmt::Result {
    let version = [("version", env!("CARGO_PKG_VERSION").into())];
    gauge(
        out,
        "build_info",
        "The version of stackpull.",
        [(version, 1.)],
    )?;
    gauge(
        out,
        "leader",
        "1 on the replica that writes.",
        [([], status.is_leader.into())],
    )?;
    let commit = status
        .commit
        .iter()
        .map(|commit| ([("commit", commit.to_string())], 1.));
    gauge(
        out,
        "commit_info",
        "The commit that this replica is at.",
        commit,
    )?;
    let fetched = status
        .fetched_at
        .map_or(0., |time| time.as_millisecond() as f64 / 1e3);
    gauge(
        out,
        "last_fetch_timestamp_seconds",
        "When a fetch last succeeded; 0 if none has.",
        [([], fetched)],
    )?;
    let others = status.errors.keys().filter(|topic| !ERRORS.contains(topic));
    let failing = ERRORS
        .iter()
        .chain(others)
        .map(|topic| ([reason(topic)], status.errors.contains_key(topic).into()));
    gauge(
        out,
        "failing",
        "1 while an error keeps the whole agent from its work.",
        failing,
    )
}

fn of_sets(out: &mut DescriptorEncoder, status: &Status) -> fmt::Result {
    gauge(
        out,
        "file_faults",
        "Faults in the files of the commit.",
        [([], status.faults.len() as f64)],
    )?;
    gauge(
        out,
        "pruning_held",
        "1 while what has left Git is not deleted.",
        [([], status.held.is_some().into())],
    )?;
    let stalled = status
        .objects
        .values()
        .filter(|report| report.state == State::Stalled);
    gauge(
        out,
        "objects_stalled",
        "Objects other than StackSets that cannot be applied.",
        [([], stalled.count() as f64)],
    )?;

    let sets = || {
        status
            .sets
            .iter()
            .map(|(set, report)| (("set", set.to_string()), report))
    };
    let status = sets().map(|(set, report)| {
        (
            [
                set,
                ("state", format!("{:?}", report.state)),
                ("reason", report.reason.into()),
            ],
            1.,
        )
    });
    gauge(
        out,
        "set_status",
        "1, with the state of a StackSet and its reason.",
        status,
    )?;
    let overridden = sets().map(|(set, report)| ([set], is_overridden(report).into()));
    gauge(
        out,
        "set_overridden",
        "1 while an annotation, not Git, decides the traffic.",
        overridden,
    )?;

    let rollouts = || sets().filter_map(|(set, report)| Some((set, report.rollout.as_ref()?)));
    let steps = rollouts().map(|(set, rollout)| {
        (
            [set],
            rollout.step.unwrap_or(rollout.steps.len() + 1) as f64,
        )
    });
    gauge(
        out,
        "rollout_step",
        "The step of a rollout, from 1; the move to the committed weight comes last.",
        steps,
    )?;
    let failed = sets().map(|(set, report)| {
        let mut rollout = report.rollout.iter();
        (
            [set],
            rollout.any(|rollout| rollout.failure.is_some()).into(),
        )
    });
    gauge(
        out,
        "rollout_failed",
        "1 from the failure of a rollout until Git agrees.",
        failed,
    )?;

    let mut of_stacks = |name, help, value: fn(&StackReport) -> f64| {
        // Most stacks are asleep, and all their values are zero.
        let series = sets().flat_map(|(set, report)| {
            let awake = report.stacks.iter().filter(|stack| {
                stack.phase != "Asleep" || stack.desired_weight + stack.actual_weight > 0.
            });
            awake.map(move |stack| {
                (
                    [set.clone(), ("stack", stack.name.to_string())],
                    value(stack),
                )
            })
        });
        gauge(out, name, help, series)
    };
    of_stacks(
        "stack_desired_weight",
        "The percentage of traffic that a stack is to have.",
        |stack| stack.desired_weight,
    )?;
    of_stacks(
        "stack_actual_weight",
        "The percentage of traffic that a stack has.",
        |stack| stack.actual_weight,
    )?;
    of_stacks(
        "stack_wanted_pods",
        "The pods that a stack is to have.",
        |stack| stack.wanted_pods.into(),
    )?;
    of_stacks(
        "stack_available_pods",
        "The pods of a stack that are available.",
        |stack| stack.available_pods.into(),
    )
}

/// Another cause may come first, and so give the reason.
fn is_overridden(report: &Report) -> bool {
    report.reason == "Overridden"
        || report
            .message
            .contains(&format!("{} is removed", marks::OVERRIDE))
}
