//! Why a StackSet is not yet as committed.

use std::fmt;

use super::Live;
use super::pods::Trouble;
use crate::model::fault::Fault;
use crate::model::marks;
use crate::model::names::{ObjectKey, SetId, StackName};

#[derive(Clone, Debug, PartialEq)]
pub enum Wait {
    Invalid(Fault),
    /// A kind that the set needs cannot be watched.
    Unavailable(String),
    InTheWay {
        key: ObjectKey,
        agent: Option<String>,
    },
    Refused(String),
    Terminating(ObjectKey),
    /// A stack's copy is gone, and history cannot make it again.
    Lost(ObjectKey),
    /// A stack that is to gain weight, or one that serves without a pod.
    Pods {
        stack: StackName,
        available: u32,
        needed: u32,
        trouble: Option<Trouble>,
    },
    /// Under `Recreate`, a stack's pods wait until those of the others are gone.
    OldPods {
        stack: StackName,
        old: String,
        is_stuck: bool,
    },
    /// The record of rollouts cannot be read, so it is not known which stacks were rejected.
    UnreadableRecord {
        fault: String,
        remedy: String,
    },
    /// Pods start or restart once their live ConfigMaps and Secrets have come to rest.
    Config(String),
    /// A live object that running pods require has gone.
    ConfigMissing(String),
    Restarting {
        stack: StackName,
        trouble: Option<Trouble>,
    },
    /// Routes and status are catching up with one another.
    Switching,
    RouteRejected {
        route: ObjectKey,
        why: String,
    },
    Suspended,
    Overridden(StackName),
    UnknownOverride(String),
    /// A takeover cannot start, or go on, until the user acts.
    TakeoverRefused(String),
    TakingOver(String),
    RollingOut(String),
    RolloutFailed(String),
    /// A rollout has a query, and the agent no Prometheus.
    CannotCheck,
    /// A new stack's pods wait for a Job, or for other sets.
    InLine(String),
    /// A new stack's pods wait for a set that has stalled.
    DependencyStalled {
        stack: StackName,
        other: SetId,
    },
    /// A Job has failed, or cannot start.
    JobFailed(String),
    CannotMirror(String),
    Pruning(String),
}

impl Wait {
    pub fn in_the_way(key: &ObjectKey, other: &Live) -> Self {
        let agent = other
            .label(marks::AGENT)
            .filter(|_| other.label(marks::MANIFEST).is_none());
        Self::InTheWay {
            key: key.clone(),
            agent: agent.map(String::from),
        }
    }

    /// The `reason` of conditions and events, and the label of metrics.
    pub fn reason(&self) -> &'static str {
        match self {
            Self::Invalid(_) => "InvalidManifest",
            Self::Unavailable(_) => "KindUnavailable",
            Self::InTheWay { .. } => "ObjectInTheWay",
            Self::Refused(_) => "WriteRefused",
            Self::Lost(_) => "ConfigLost",
            Self::Terminating(_) => "WaitingForDeletion",
            Self::Config(_) => "WaitingForConfig",
            Self::ConfigMissing(_) => "ConfigMissing",
            Self::Pods { .. } | Self::Restarting { .. } if self.stalls() => "PodsFailing",
            Self::Pods { .. } | Self::Restarting { .. } => "WaitingForPods",
            Self::OldPods { .. } => "WaitingForOldPods",
            Self::UnreadableRecord { .. } => "RecordUnreadable",
            Self::Switching => "Switching",
            Self::RouteRejected { .. } => "RouteRejected",
            Self::Suspended => "Suspended",
            Self::Overridden(_) => "Overridden",
            Self::UnknownOverride(_) => "UnknownOverride",
            Self::TakeoverRefused(_) => "TakeoverRefused",
            Self::TakingOver(_) => "TakingOver",
            Self::RollingOut(_) => "RollingOut",
            Self::RolloutFailed(_) => "RolloutFailed",
            Self::CannotCheck => "PrometheusMissing",
            Self::InLine(_) => "WaitingInLine",
            Self::DependencyStalled { .. } => "DependencyStalled",
            Self::JobFailed(_) => "JobFailed",
            Self::CannotMirror(_) => "MirrorUnsupported",
            Self::Pruning(_) => "Pruning",
        }
    }

    /// Whether it takes a person, not time, to end the wait.
    pub fn stalls(&self) -> bool {
        match self {
            Self::Pods { trouble, .. } | Self::Restarting { trouble, .. } => {
                trouble.as_ref().is_some_and(|trouble| trouble.lasting)
            }
            Self::OldPods { is_stuck, .. } => *is_stuck,
            Self::Config(_) | Self::RollingOut(_) | Self::InLine(_) => false,
            Self::Terminating(_) | Self::Switching | Self::TakingOver(_) | Self::Pruning(_) => {
                false
            }
            _ => true,
        }
    }
}

impl fmt::Display for Wait {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Invalid(fault) => fault.fmt(f),
            Self::RollingOut(why)
            | Self::RolloutFailed(why)
            | Self::InLine(why)
            | Self::JobFailed(why) => f.write_str(why),
            Self::DependencyStalled { stack, other } => write!(
                f,
                "the pods of {stack} wait for the StackSet {other}, which has stalled; they start once it has converged"
            ),
            Self::CannotCheck => f.write_str(
                "the rollout has a `prometheus` check, and the agent has no Prometheus to ask; run it with --prometheus-url, or remove the check",
            ),
            Self::CannotMirror(why) => write!(
                f,
                "no requests are mirrored, because {why}; remove `mirror`. The route works as usual"
            ),
            Self::Unavailable(why)
            | Self::Refused(why)
            | Self::Config(why)
            | Self::ConfigMissing(why)
            | Self::TakeoverRefused(why)
            | Self::TakingOver(why)
            | Self::Pruning(why) => f.write_str(why),
            Self::InTheWay {
                key,
                agent: Some(agent),
            } => write!(
                f,
                "{key} is in the way: the agent `{agent}` made it for something else; rename one of the two"
            ),
            Self::InTheWay { key, agent: None } => write!(
                f,
                "{key} is in the way: it is someone else's; delete it, or take it over with the annotation `{}: \"true\"` in Git",
                marks::ADOPT
            ),
            Self::Lost(key) => write!(
                f,
                "{key} is gone, and the branch's history no longer has its content; move the traffic to another stack"
            ),
            Self::Terminating(key) => write!(
                f,
                "{key} is being deleted, and is made again once it is gone"
            ),
            Self::Pods {
                stack,
                available,
                needed,
                trouble,
            } => {
                write!(f, "{stack} has {available} of {needed} pods available")?;
                trouble
                    .iter()
                    .try_for_each(|trouble| write!(f, ": {}", trouble.text))
            }
            Self::Restarting { stack, trouble } => {
                write!(f, "{stack} is restarting for a changed ConfigMap or Secret")?;
                trouble
                    .iter()
                    .try_for_each(|trouble| write!(f, ": {}", trouble.text))
            }
            Self::OldPods { stack, old, is_stuck } => {
                write!(f, "under `strategy: Recreate`, {stack} gets no pods yet: it waits for {old} to be gone")?;
                match is_stuck {
                    true => f.write_str("; that is long overdue, so check its node and its finalizers"),
                    false => Ok(()),
                }
            }
            Self::UnreadableRecord { fault, remedy } => write!(
                f,
                "{fault}, so traffic moves only back; run the version of stackpull that wrote it, or {remedy}"
            ),
            Self::Switching => f.write_str("traffic is moving"),
            Self::RouteRejected { route, why } => write!(f, "the Gateway rejects {route}: {why}"),
            Self::Suspended => write!(
                f,
                "nothing is written for this StackSet until its annotation {} is removed",
                marks::SUSPEND
            ),
            Self::Overridden(stack) => write!(
                f,
                "all traffic is for {stack}, whatever Git says, until the annotation {} is removed",
                marks::OVERRIDE
            ),
            Self::UnknownOverride(name) => write!(
                f,
                "the annotation {} names `{name}`, which is no stack that can serve this StackSet; see `kubectl get stacks`",
                marks::OVERRIDE
            ),
        }
    }
}
