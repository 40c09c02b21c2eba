//! Why a unit is not yet as committed. `Display` gives the English, and no code reads it back.

use thiserror::Error;

use super::Live;
use super::pods::Trouble;
use super::record::{Failure, RolloutState};
use crate::model::{Fault, ObjectKey, SetId, Split, StackName, Timestamp, marks};
use crate::plan::base::{Obstacle, Symptom};
use crate::release::freeze::Frozen;

#[derive(Clone, Debug, PartialEq, Error)]
pub enum Wait {
    #[error("{0}")]
    Invalid(Fault),
    /// A kind cannot be watched, in the API server's words.
    #[error("{0}")]
    Unavailable(String),
    /// A call has failed, in the words of whoever refused it.
    #[error("{0}")]
    Refused(String),
    /// The same, for an error that is likely to pass.
    #[error("{0}; trying again")]
    Retrying(String),
    /// The same, for an Ingress whose host and path another of ours has.
    #[error("{why}")]
    HostTaken {
        why: String,
        holders: Vec<ObjectKey>,
        is_overdue: bool,
    },
    #[error("planning ran into a bug in stackpull; please report it, with the log")]
    Bug,
    #[error("a different stack is already named {0}; change the version or anything in the pod")]
    NameTaken(StackName),
    #[error("{0} is in the way: it is someone else's; delete it, or take it over with the annotation `{adopt}: \"true\"` in Git", adopt = marks::ADOPT)]
    InTheWay(ObjectKey),
    #[error(
        "{key} is in the way: the agent `{agent}` made it for something else; rename one of the two"
    )]
    OfAnotherAgent { key: ObjectKey, agent: String },
    #[error("{0} is being deleted, and is made again once it is gone")]
    Terminating(ObjectKey),
    /// A stack's copy of its config.
    #[error(
        "{0} is gone, and the branch's history no longer has its content; move the traffic to another stack"
    )]
    Lost(ObjectKey),
    /// A stack that is to gain weight, or one that serves without a pod.
    #[error("{stack} has {available} of {needed} pods available{}", cause(trouble))]
    Pods {
        stack: StackName,
        available: u32,
        needed: u32,
        trouble: Option<Trouble>,
    },
    #[error(
        "{stack} is restarting for a changed ConfigMap or Secret{}",
        cause(trouble)
    )]
    Restarting {
        stack: StackName,
        trouble: Option<Trouble>,
    },
    #[error(
        "under `strategy: Recreate`, {stack} gets no pods yet: it waits for the pods of {old} to be gone"
    )]
    OldStack { stack: StackName, old: StackName },
    #[error("under `strategy: Recreate`, {stack} gets no pods yet: it waits for the pod {pod} to be gone{}",
        if *is_stuck { "; that is long overdue, so check its node and its finalizers" } else { "" })]
    OldPod {
        stack: StackName,
        pod: String,
        is_stuck: bool,
    },
    #[error(transparent)]
    UnreadableRecord(UnreadableRecord),
    #[error("{workload} starts once its ConfigMaps and Secrets are in place")]
    ConfigPending { workload: String },
    #[error("{workload} is about to restart: {} changed", changed.join(" and "))]
    RestartPending {
        workload: String,
        changed: Vec<String>,
    },
    #[error("{workload} needs {}, which is missing or lacks a key; its pods keep running, but no new one can start until that is back", missing.join(" and "))]
    ConfigMissing {
        workload: String,
        missing: Vec<String>,
    },
    #[error("{0} is renewed unless history shows that its `regenerate` is a revert")]
    Renewal(ObjectKey),
    /// Routes and status are catching up with one another.
    #[error("the hook {0} has not ended")]
    Hook(ObjectKey),
    #[error("traffic is moving")]
    Switching,
    #[error(
        "{0} has none of the ports of the set's Service, so it gets no share of it; keep a port's name or number, or give it all traffic in one step"
    )]
    NoCommonPort(StackName),
    #[error("the Gateway rejects {route}: {why}")]
    RouteRejected {
        route: ObjectKey,
        why: String,
        is_lasting: bool,
    },
    #[error("no Gateway has accepted {route} as it is now{}", if *is_overdue {
        format!("; check its `parentRefs` and the Gateway's controller, or annotate it with `{}: \"false\"` in Git", marks::HEALTH)
    } else { String::new() })]
    RoutePending { route: ObjectKey, is_overdue: bool },
    #[error("{key} {symptom}{}", cause(trouble))]
    Unhealthy {
        key: ObjectKey,
        symptom: Symptom,
        trouble: Option<Trouble>,
        has_failed: bool,
    },
    #[error("its change waits {0}")]
    After(Behind),
    #[error("it keeps its routes as they were until {heir} serves what it gives up")]
    HostMoving { heir: SetId, is_stalled: bool },
    #[error("it is taken back from the StackSet {0}, once what replaces that is healthy")]
    OfLeavingSet(SetId),
    #[error(
        "nothing is written for this StackSet until its annotation {} is removed",
        marks::SUSPEND
    )]
    Suspended,
    #[error("all traffic is for {0}, whatever Git says, until the annotation {mark} is removed", mark = marks::OVERRIDE)]
    Overridden(StackName),
    #[error("the annotation {mark} names `{0}`, which is no stack that can serve this StackSet; see `kubectl get stacks`", mark = marks::OVERRIDE)]
    UnknownOverride(String),
    #[error(transparent)]
    TakeoverRefused(TakeoverRefusal),
    #[error(transparent)]
    TakingOver(Takeover),
    #[error(transparent)]
    RollingOut(Rollout),
    #[error("{}. {}To try it again, give the annotation {} a new value. Traffic {} {split}",
        failure.message, origin(failure), marks::RETRY, if failure.frozen { "stays at" } else { "goes back to" })]
    RolloutFailed { failure: Failure, split: Split },
    #[error(
        "the rollout has a `prometheus` check, and the agent has no Prometheus to ask; run it with --prometheus-url, or remove the check"
    )]
    CannotCheck,
    #[error("the set is {0}, and its release waits; `stackpull promote SET --now` lets it pass")]
    Frozen(Frozen),
    #[error("finding out whether the set is new, or is being rebuilt")]
    Edits,
    #[error("the pods of {0} wait {1}")]
    InLine(StackName, Behind),
    #[error(
        "the Job {job} failed with {reason}, so {stack} gets no pods; see `kubectl logs job/{job}`, then {}",
        JobAdvice::Retry
    )]
    JobFailed {
        job: StackName,
        reason: String,
        stack: StackName,
    },
    /// Of a stack that only `traffic` names now.
    #[error("the Job {job} failed, so {stack} gets no pods; take it out of `traffic`")]
    OldJobFailed { job: String, stack: StackName },
    #[error("the Job {job} cannot start, so {stack} gets no pods: {why}; {advice}")]
    JobStuck {
        job: String,
        stack: StackName,
        why: String,
        advice: JobAdvice,
    },
    #[error("no requests are mirrored, because {0}; remove `mirror`. The route works as usual")]
    CannotMirror(MirrorGap),
    #[error("it has left Git, and is being removed")]
    Pruning,
    #[error(transparent)]
    Stays(Obstacle),
    #[error("keeping {first}{}: {}; {}", if *more > 0 { format!(" and {more} more") } else { String::new() }, why.message, why.remedy)]
    PruningHeld {
        first: ObjectKey,
        more: usize,
        why: Fault,
    },
}

/// What the pods of a new stack, or the change of a plain object, wait for.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum Behind {
    #[error("until the StackSet {0} has converged")]
    Set(SetId),
    #[error(
        "for the StackSet {0}, which has stalled or awaits the fix of a release that was taken back"
    )]
    StalledSet(SetId),
    #[error("until {0} is healthy")]
    Object(ObjectKey),
    #[error("for {0}, which has stalled, until it is healthy")]
    StalledObject(ObjectKey),
    #[error("for the Job {0}")]
    Job(String),
    #[error("for the Jobs of {0}")]
    JobsOf(StackName),
    #[error("for another rollout to end (--max-concurrent-rollouts)")]
    Rollout,
}

#[derive(Clone, Debug, PartialEq, Error)]
pub enum JobAdvice {
    #[error(
        "revert, mend the Job, or give the annotation {} a new value",
        marks::RETRY
    )]
    Retry,
    #[error("one of its containers runs, so mend the Job and then delete this one yourself")]
    Delete,
    #[error("take the Job's stack out of `traffic`")]
    Drop,
}

#[derive(Clone, Debug, PartialEq, Error)]
pub enum Rollout {
    #[error("giving traffic back before rolling out {}", .0.names())]
    GivingBack(Box<RolloutState>),
    #[error("{} is on its way to {}{}", .0.names(), .0.stage(), .0.troubles())]
    Approaching(Box<RolloutState>),
    #[error("{} is being checked before {}{}", .0.names(), .0.stage(), .0.troubles())]
    Checking(Box<RolloutState>),
    #[error("{} is held at {} until {until:.0}{}", state.names(), state.stage(), state.troubles())]
    Holding {
        state: Box<RolloutState>,
        until: Timestamp,
    },
    #[error("the hold of {} at {} begins once it has its pods and its route{}", .0.names(), .0.stage(), .0.troubles())]
    Interrupted(Box<RolloutState>),
    #[error("rebuilding the last good split, {0}")]
    Rebuilding(Split),
    #[error("finding out whether the Gateway can mirror requests")]
    Features,
}

/// It is not known which stacks were rejected. `why` is in the parser's words.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum UnreadableRecord {
    #[error(r#"`status.rollout` cannot be read ({why}), {ONLY_BACK}, or {}: `kubectl -n {} patch stackset {} --subresource status --type merge -p '{{"status":{{"rollout":null}}}}'`"#,
        if *has_backup { "have it restored from its backup" } else { "remove it, which forgets its rejections because it has no backup" },
        set.namespace, set.name)]
    Status {
        set: SetId,
        why: String,
        has_backup: bool,
    },
    #[error(
        "the record of rollouts in {key} cannot be read ({why}), {ONLY_BACK}, or delete that ConfigMap, which forgets the rejections"
    )]
    Backup { key: ObjectKey, why: String },
}

const ONLY_BACK: &str = "so traffic moves only back; run the version of stackpull that wrote it";

#[derive(Clone, Debug, PartialEq, Error)]
pub enum Takeover {
    #[error("taking over from the {} that served until now", .0.replace('/', " "))]
    From(String),
    #[error("waiting for stackset-controller to let go")]
    Controller,
    #[error("new pods start once those of Deployment {} have stopped", .0.name)]
    OldPods(ObjectKey),
    #[error("a takeover has stopped {0}; it starts again once the StackSet's pods are gone, or its annotation {mark} is removed", mark = marks::STOPPED_REPLICAS)]
    Stopped(ObjectKey),
}

/// A takeover cannot start, or go on, until the user acts.
#[derive(Clone, Debug, PartialEq, Error)]
pub enum TakeoverRefusal {
    #[error("{key} belongs to the agent `{agent}`, and a takeover would delete it")]
    OfAnotherAgent { key: ObjectKey, agent: String },
    #[error("{0} is still in Git, and a takeover would delete it; remove it there")]
    StillInGit(ObjectKey),
    #[error(
        "Service {service} selects the pods of Deployment {deployment}, and would not select the stack's; give `podTemplate` the labels of its selector, or delete it"
    )]
    LosesEndpoints { service: String, deployment: String },
    #[error(
        "the running split differs from the committed one ({committed}); to take over as it is, commit `traffic: [{}]`",
        as_traffic(live)
    )]
    OtherSplit { live: Split, committed: Split },
    #[error("Service {service} has port {port}{}, which the stack's Service lacks; list it under `service.ports`",
        name.as_ref().map_or(String::new(), |name| format!(" with the name `{name}`")))]
    LosesPort {
        service: String,
        port: String,
        name: Option<String>,
    },
    #[error(
        "Service {service} selects the pods of {count} Deployments, and a takeover needs exactly one; change its selector, or delete it"
    )]
    NotOneDeployment { service: String, count: usize },
    #[error(
        "Deployment {0} is in the middle of a rollout; the takeover starts once that has ended"
    )]
    MidRollout(String),
    #[error("the pod {0} should long have stopped; check its node and its finalizers")]
    PodOverdue(String),
}

#[derive(Clone, Debug, PartialEq, Error)]
pub enum MirrorGap {
    #[error("the route's parent `{0}` is not a Gateway")]
    NoGateway(String),
    /// Why the Gateway's class cannot be read.
    #[error("{0}")]
    Unread(String),
    #[error("the class of {0} does not list {1} in its `supportedFeatures`")]
    Lacks(ObjectKey, &'static str),
}

fn cause(trouble: &Option<Trouble>) -> String {
    trouble.iter().map(|it| format!(": {}", it.text)).collect()
}

fn origin(failure: &Failure) -> String {
    let commit = failure.commit.iter().map(|it| it.get(..12).unwrap_or(it));
    String::from_iter(commit.map(|it| format!("It came with commit {it}. ")))
}

fn as_traffic(split: &Split) -> String {
    let entries = (split.iter())
        .map(|(name, weight)| format!("{{stackName: {name}, weight: {}}}", weight.percent()));
    Vec::from_iter(entries).join(", ")
}

impl Wait {
    pub fn in_the_way(key: &ObjectKey, other: &Live) -> Self {
        match (other.label(marks::AGENT), other.label(marks::MANIFEST)) {
            (Some(agent), None) => Self::OfAnotherAgent {
                key: key.clone(),
                agent: agent.into(),
            },
            _ => Self::InTheWay(key.clone()),
        }
    }

    /// The `reason` of conditions and events, and the label of metrics.
    pub fn reason(&self) -> &'static str {
        self.class().0
    }

    /// Whether it takes a person, not time, to end the wait.
    pub fn stalls(&self) -> bool {
        self.class().1
    }

    /// The other unit whose health would end the wait.
    pub fn awaited(&self) -> Option<ObjectKey> {
        match self {
            Self::InLine(_, behind) | Self::After(behind) => match behind {
                Behind::Set(set) | Behind::StalledSet(set) => Some(set.key()),
                Behind::Object(key) | Behind::StalledObject(key) => Some(key.clone()),
                _ => None,
            },
            Self::HostMoving { heir, .. } => Some(heir.key()),
            Self::Stays(Obstacle::Successor { key, .. }) => Some(key.clone()),
            _ => None,
        }
    }

    /// The stack whose pods or Job it is about.
    pub fn stack(&self) -> Option<&StackName> {
        match self {
            Self::Pods { stack, .. }
            | Self::InLine(stack, _)
            | Self::NoCommonPort(stack)
            | Self::JobFailed { stack, .. }
            | Self::OldJobFailed { stack, .. }
            | Self::JobStuck { stack, .. } => Some(stack),
            _ => None,
        }
    }

    fn class(&self) -> (&'static str, bool) {
        match self {
            Self::Invalid(_) => ("InvalidManifest", true),
            Self::Unavailable(_) => ("KindUnavailable", true),
            Self::InTheWay(_) | Self::OfAnotherAgent { .. } => ("ObjectInTheWay", true),
            Self::Refused(_) | Self::Bug | Self::NameTaken(_) => ("WriteRefused", true),
            Self::PruningHeld { .. } => ("WriteRefused", true),
            Self::Lost(_) => ("ConfigLost", true),
            Self::Terminating(_) => ("WaitingForDeletion", false),
            Self::ConfigPending { .. } | Self::RestartPending { .. } | Self::Renewal(_) => {
                ("WaitingForConfig", false)
            }
            Self::ConfigMissing { .. } => ("ConfigMissing", true),
            Self::Pods { trouble, .. } | Self::Restarting { trouble, .. } => match trouble {
                Some(trouble) if trouble.lasting => ("PodsFailing", true),
                _ => ("WaitingForPods", false),
            },
            Self::OldStack { .. } => ("WaitingForOldPods", false),
            Self::OldPod { is_stuck, .. } => ("WaitingForOldPods", *is_stuck),
            Self::UnreadableRecord(_) => ("RecordUnreadable", true),
            Self::NoCommonPort(_) => ("NoCommonPort", true),
            Self::Switching => ("Switching", false),
            Self::RouteRejected {
                is_lasting: true, ..
            } => ("RouteRejected", true),
            Self::RoutePending {
                is_overdue: true, ..
            } => ("RouteUnanswered", true),
            Self::RouteRejected { .. } | Self::RoutePending { .. } => ("WaitingForRoute", false),
            Self::HostTaken {
                is_overdue: true, ..
            } => ("WriteRefused", true),
            Self::Retrying(_) | Self::HostTaken { .. } => ("Retrying", false),
            Self::Unhealthy {
                symptom,
                trouble,
                has_failed,
                ..
            } => {
                match (
                    symptom.is_of_pods(),
                    *has_failed || trouble.as_ref().is_some_and(|it| it.lasting),
                ) {
                    (true, true) => ("PodsFailing", true),
                    (true, false) => ("WaitingForPods", false),
                    (false, true) => ("Unhealthy", true),
                    (false, false) => ("WaitingForHealth", false),
                }
            }
            Self::HostMoving {
                is_stalled: true, ..
            } => ("DependencyStalled", true),
            Self::HostMoving { .. } | Self::OfLeavingSet(_) => ("WaitingInLine", false),
            Self::Suspended => ("Suspended", true),
            Self::Overridden(_) => ("Overridden", true),
            Self::UnknownOverride(_) => ("UnknownOverride", true),
            Self::TakeoverRefused(_) => ("TakeoverRefused", true),
            Self::TakingOver(_) => ("TakingOver", false),
            Self::RollingOut(_) => ("RollingOut", false),
            Self::RolloutFailed { .. } => ("RolloutFailed", true),
            Self::Frozen(frozen) => ("Frozen", matches!(frozen, Frozen::InDoubt(_))),
            Self::Edits => ("Building", false),
            Self::Hook(_) => ("WaitingForPods", false),
            Self::CannotCheck => ("PrometheusMissing", true),
            Self::InLine(_, behind) | Self::After(behind) => match behind {
                Behind::StalledSet(_) | Behind::StalledObject(_) => ("DependencyStalled", true),
                _ => ("WaitingInLine", false),
            },
            Self::JobFailed { .. } | Self::OldJobFailed { .. } | Self::JobStuck { .. } => {
                ("JobFailed", true)
            }
            Self::CannotMirror(_) => ("MirrorUnsupported", true),
            Self::Pruning => ("Pruning", false),
            Self::Stays(obstacle) => obstacle.class(),
        }
    }
}
