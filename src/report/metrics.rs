//! `/metrics`. Gauges are read off the status when they are scraped, so the loop pays nothing for
//! them, and the series of a stack end with the stack.

use std::fmt;

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, text};
use prometheus_client::metrics::MetricType;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;

use crate::engine::journal::Outcome;
use crate::engine::{Reports, Status};
use crate::model::Timestamp;
use crate::plan::base::{Report, StackReport, State, Wait};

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
    let help = "Errors that kept the whole agent from its work, when they began or changed";
    registry.register("errors", help, counters.errors);
    let help = "From a commit's committer date until the sets that it changed were as committed";
    registry.register(
        "commit_to_traffic_seconds",
        help,
        counters.commit_to_traffic,
    );
    let help = "Notifications that were given up";
    registry.register(
        "notification_failures",
        help,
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
            true => of_sets(&mut out, &self.0.reports),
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
    let help = "1 on the replica that writes.";
    gauge(out, "leader", help, [([], status.is_leader.into())])?;
    let help = "The commit that this replica is at.";
    let commit = (status.commit.iter()).map(|commit| ([("commit", commit.to_string())], 1.));
    gauge(out, "commit_info", help, commit)?;
    let help = "When a fetch last succeeded; 0 if none has.";
    let fetched = status.fetched_at.map_or(0, Timestamp::as_millisecond) as f64 / 1e3;
    gauge(out, "last_fetch_timestamp_seconds", help, [([], fetched)])?;
    let help = "1 while an error keeps the whole agent from its work.";
    let failing = ERRORS.map(|topic| ([reason(topic)], status.errors.0.contains_key(topic).into()));
    gauge(out, "failing", help, failing)
}

fn of_sets(out: &mut DescriptorEncoder, reports: &Reports) -> fmt::Result {
    let help = "Faults in the files of the commit.";
    gauge(
        out,
        "file_faults",
        help,
        [([], reports.faults.len() as f64)],
    )?;
    let help = "1 while what has left Git is not deleted.";
    gauge(
        out,
        "pruning_held",
        help,
        [([], reports.held.is_some().into())],
    )?;
    let help = "Objects other than StackSets that cannot be applied.";
    let stalled = (reports.objects.values()).filter(|report| report.state == State::Stalled);
    gauge(out, "objects_stalled", help, [([], stalled.count() as f64)])?;

    let sets = (reports.sets.iter()).map(|(set, report)| (("set", set.to_string()), &**report));
    let status = sets.clone().map(|(set, report)| {
        let state = ("state", format!("{:?}", report.state));
        ([set, state, ("reason", report.reason.into())], 1.)
    });
    let help = "1, with the state of a StackSet and its reason.";
    gauge(out, "set_status", help, status)?;
    let mut of_each = |name, help, value: fn(&Report) -> Option<f64>| {
        let series = (sets.clone()).filter_map(|(set, report)| Some(([set], value(report)?)));
        gauge(out, name, help, series)
    };
    let help = "1 while an annotation, not Git, decides the traffic.";
    of_each("set_overridden", help, |report| {
        let is_override = |wait: &Wait| matches!(wait, Wait::Overridden(_));
        Some(report.waits.iter().any(is_override).into())
    })?;
    let help = "The step of a rollout, from 1; the move to the committed weight comes last.";
    of_each("rollout_step", help, |report| {
        (report.rollout.as_ref()).map(|it| it.step.unwrap_or(it.steps.len() + 1) as f64)
    })?;
    let help = "1 from the failure of a rollout until Git agrees.";
    of_each("rollout_failed", help, |report| {
        Some(report.rollout.iter().any(|it| it.failure.is_some()).into())
    })?;

    let mut of_stacks = |name, help, value: fn(&StackReport) -> f64| {
        // Most stacks are asleep, and all their values are zero.
        let series = sets.clone().flat_map(|(set, report)| {
            let awake = report.stacks.iter().filter(|stack| !stack.is_idle());
            awake.map(move |it| ([set.clone(), ("stack", it.name.to_string())], value(it)))
        });
        gauge(out, name, help, series)
    };
    let help = "The percentage of traffic that a stack is to have.";
    of_stacks("stack_desired_weight", help, |it| it.desired_weight)?;
    let help = "The percentage of traffic that a stack has.";
    of_stacks("stack_actual_weight", help, |it| it.actual_weight)?;
    let help = "The pods that a stack is to have.";
    of_stacks("stack_wanted_pods", help, |it| it.wanted_pods.into())?;
    let help = "The pods of a stack that are available.";
    of_stacks("stack_available_pods", help, |it| it.available_pods.into())
}
