//! One set of the catalog, with what it was worked out from.

use std::collections::BTreeMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use super::keys_of;
use crate::manifest::{Document, Lookup, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, SetId};
use crate::release::freeze::Freeze;
use crate::release::router::claims::Claim;
use crate::release::{self, Desired, Recalled, Settings, Wanted, order};

/// All of a set that bears on other sets, or on the agent as a whole. A release seldom changes it.
#[derive(PartialEq)]
pub struct Outline {
    is_at_fault: bool,
    takes: Option<(Vec<ObjectKey>, Vec<Claim>, Vec<Kind>)>,
}

pub struct Entry {
    /// The StackSet and its config, with what each was when `outcome` was computed.
    pub sources: Box<[(ObjectKey, Source)]>,
    order: order::Sources,
    /// Of its Namespace.
    freeze: Freeze,
    pub answers: BTreeMap<Wanted, Option<Recalled>>,
    /// None until history has answered.
    pub outcome: Option<Result<Box<Desired>, Vec<Fault>>>,
}

pub enum Source {
    Found(Arc<Document>),
    Broken(Fault),
    Absent,
}

impl Source {
    fn of(lookup: Lookup) -> Self {
        match lookup {
            Lookup::Found(document) => Self::Found(document.clone()),
            Lookup::Broken(fault) => Self::Broken(fault.clone()),
            Lookup::Absent => Self::Absent,
        }
    }

    fn is(&self, lookup: &Lookup) -> bool {
        match (self, lookup) {
            (Self::Found(old), Lookup::Found(new)) => Arc::ptr_eq(old, new),
            (Self::Broken(old), Lookup::Broken(new)) => old == *new,
            (Self::Absent, Lookup::Absent) => true,
            _ => false,
        }
    }
}

impl Entry {
    pub fn new(set: &SetId, snapshot: &Snapshot, settings: &Settings) -> Self {
        let wanted =
            catch_unwind(AssertUnwindSafe(|| release::wanted(set, snapshot))).unwrap_or_default();
        let mut entry = Self {
            sources: keys_of(set, snapshot)
                .map(|key| (key.clone(), Source::of(snapshot.lookup(&key))))
                .collect(),
            order: order::sources(set, snapshot),
            freeze: Freeze::of_namespace(set, snapshot),
            answers: wanted.into_iter().map(|wanted| (wanted, None)).collect(),
            outcome: None,
        };
        entry.compute(set, snapshot, settings);
        entry
    }

    pub fn is_current(&self, set: &SetId, snapshot: &Snapshot) -> bool {
        (self.sources.iter()).all(|(key, source)| source.is(&snapshot.lookup(key)))
            && self.order == order::sources(set, snapshot)
            && self.freeze == Freeze::of_namespace(set, snapshot)
    }

    pub fn valid(&self) -> Option<&Desired> {
        self.outcome.as_ref()?.as_deref().ok()
    }

    pub fn outline(&self) -> Outline {
        Outline {
            is_at_fault: matches!(self.outcome, Some(Err(_))),
            takes: (self.valid())
                .map(|it| (it.named_objects(), it.claims.clone(), kinds(it).collect())),
        }
    }

    pub fn compute(&mut self, set: &SetId, snapshot: &Snapshot, settings: &Settings) {
        let answers = self
            .answers
            .iter()
            .map(|(wanted, answer)| Some((wanted.clone(), answer.clone()?)));
        self.outcome = answers.collect::<Option<BTreeMap<_, _>>>().map(|answers| {
            catch_unwind(AssertUnwindSafe(|| {
                release::desired(set, snapshot, &answers, settings).map(Box::new)
            }))
            .unwrap_or_else(|_| {
                Err(vec![Fault::nowhere(
                    format!("StackSet {set} ran into a bug in stackpull"),
                    "please report it, with the log",
                )])
            })
        });
        // It is planned when its chart is there, and has no fault meanwhile.
        let is_pending = |fault: &Fault| snapshot.pending().any(|it| it == fault);
        (self.outcome).take_if(|it| it.as_ref().is_err_and(|all| all.iter().any(is_pending)));
    }
}

/// Those that the set needs beside what every set does.
pub fn kinds(set: &Desired) -> impl Iterator<Item = Kind> {
    let may_split = set.splits_service() && (set.spec.traffic.len() > 1 || set.rollout.is_some());
    let routes = set.routing.routers.iter().map(|router| router.kind());
    routes.chain(may_split.then_some(Kind::ENDPOINT_SLICE))
}
