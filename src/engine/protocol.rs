//! All that goes into the engine, and all that comes out.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::{Stored, journal, kinds, live};
use crate::manifest::Snapshot;
use crate::model::{CommitId, Kind, Lineage, ObjectKey, SetId, Tick};
use crate::plan::base::{Features, Invalid, Look, Notice, Probe, Reading, Verb, Write};
use crate::release::edits::Edits;
use crate::release::{Recalled, Wanted};

/// What is planned as one.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Unit {
    Set(SetId),
    /// An object that Git defines by itself.
    Manifest(ObjectKey),
    /// All such objects that have left Git.
    Leftovers,
}

impl Unit {
    /// For a set or a plain object of Git's.
    pub fn of(key: &ObjectKey) -> Self {
        match key.kind == Kind::STACK_SET {
            true => Self::Set(key.into()),
            false => Self::Manifest(key.clone()),
        }
    }

    pub fn key(&self) -> Option<ObjectKey> {
        match self {
            Self::Set(set) => Some(set.key()),
            Self::Manifest(key) => Some(key.clone()),
            Self::Leftovers => None,
        }
    }
}

/// Errors are in the words of the Git host or the API server.
pub enum Event {
    /// A webhook has come, at this time, and a fetch follows.
    Pushed(Tick),
    /// Fetches also come unasked, at each `--interval`.
    Fetched {
        began: Tick,
        tip: Result<CommitId, String>,
    },
    Read(Range, Result<Commit, String>),
    /// A kustomization that took its time has a new result, so the same commit reads differently.
    Built,
    Watched(Kind, kinds::News),
    Lease(LeaseNews),
    /// Answers `Load` and `Store`. No error text means that the object had changed.
    Stored(Result<Box<Stored>, Option<String>>),
    /// The version that a watch shows of the state object; none if it is gone.
    StateSeen(Option<u64>),
    Performed(Unit, CallResults),
    Answered(Answer),
    Config(live::CallId, live::News),
}

pub enum Effect {
    Fetch,
    Read(Request),
    Watch(Kind),
    /// Reads the state object.
    Load,
    /// Writes it, if it still has this version: a leader that was cut off must not record an older commit.
    Store(Box<Stored>),
    /// Gives the Lease up, for another replica to try.
    StandAside,
    Perform(Unit, Calls),
    Ask(Query),
    Config(live::CallId, live::Call),
    Notify(Notification),
    /// Ends `--once`, with whether all is as committed.
    Exit(bool),
}

pub enum LeaseNews {
    Leading,
    /// With the holder, where one is known.
    Following(Option<String>),
    /// It has given the Lease up by choice.
    Resigned,
    /// Another replica has heard of a push.
    Wake,
    Trouble(Option<String>),
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Range {
    pub commit: CommitId,
    /// Trailers and edits count from after this commit.
    pub since: Option<CommitId>,
}

pub struct Request {
    pub range: Range,
    /// The engine has had no commit yet, and so knows nothing of any set's past.
    pub is_first: bool,
    /// The digests that the state remembers of charts and bases from elsewhere.
    pub downloads: BTreeMap<String, String>,
}

pub struct Commit {
    pub id: CommitId,
    pub snapshot: Arc<Snapshot>,
    pub lineage: Lineage,
    /// The workloads that Git had at the newest commit with the trailer that allows pruning.
    pub workloads_at_consent: Option<BTreeSet<ObjectKey>>,
    pub authors: BTreeMap<SetId, super::authors::Found>,
}

/// To be made in order, stopping at the first that fails.
pub struct Calls {
    pub looks: Vec<Look>,
    pub writes: Vec<Write>,
    /// What is written came from an encrypted file, so no message of the server's may be relayed.
    pub is_confidential: bool,
}

#[derive(Default)]
pub struct CallResults {
    pub done: Vec<Write>,
    pub seen: Vec<Seen>,
    pub looked: Vec<Look>,
    pub stop: Option<Stop>,
}

pub enum Seen {
    Object {
        kind: Kind,
        value: serde_json::Value,
        just_applied: bool,
    },
    Absent(ObjectKey),
    Deleted {
        key: ObjectKey,
        uid: String,
    },
}

pub enum Stop {
    /// The cluster is not as the plan assumed, or we no longer lead.
    Outdated,
    Failed(Box<FailedCall>),
}

pub struct FailedCall {
    pub key: ObjectKey,
    pub verb: Verb,
    pub why: String,
    pub cause: CallFailure,
}

pub enum CallFailure {
    /// The server has refused this one call.
    Refused(Option<Invalid>),
    /// The server has an error of its own, as when a webhook is away.
    ServerError,
    /// The server has given up on it, as on a webhook that hangs.
    Timeout,
    Unreachable,
}

pub enum Query {
    Recall(Recall, Vec<Wanted>),
    Renewal(Renewal),
    Edits(Range),
    Probe(SetId, Probe),
    /// Of a Gateway.
    Features(ObjectKey),
}

pub enum Answer {
    /// For all that was wanted, or for a part.
    Recall(Recall, BTreeMap<Wanted, Recalled>),
    Renewal(Renewal, Result<bool, String>),
    Edits(Range, Edits),
    Probe(SetId, String, Reading),
    Features(ObjectKey, Features),
}

/// A search of history for stacks.
#[derive(Clone)]
pub struct Recall {
    pub tip: CommitId,
    /// The set whose plan asks; none for the names in `traffic`.
    pub asker: Option<SetId>,
}

/// Asks whether a generated Secret's `regenerate` is back at a value that it had before.
pub struct Renewal {
    pub tip: CommitId,
    pub secret: ObjectKey,
    pub request: String,
}

pub enum Notification {
    /// A commit has been recorded, has stalled, or serves.
    Commit(Box<journal::Outcome>),
    /// For the StackSet with this uid.
    Event(SetId, String, Notice),
    /// An error of the whole agent has begun, with its topic.
    Error(&'static str),
}

/// Where the engine's parts put what follows from their work.
#[derive(Default)]
pub struct Outbox {
    pub effects: Vec<Effect>,
    /// To be planned again.
    pub due: Vec<Unit>,
}

impl Outbox {
    pub fn recall(&mut self, tip: &CommitId, asker: Option<&SetId>, wanted: Vec<Wanted>) {
        let recall = Recall {
            tip: tip.clone(),
            asker: asker.cloned(),
        };
        (self.effects)
            .extend((!wanted.is_empty()).then_some(Effect::Ask(Query::Recall(recall, wanted))));
    }
}
