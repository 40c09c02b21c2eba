//! What a commit can answer for, and how each such thing stands.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::engine::journal::Note;
use crate::engine::known::Known;
use crate::engine::live::LiveConfig;
use crate::engine::units::Units;
use crate::engine::{Reports, Unit};
use crate::model::{Kind, ObjectKey, SetId};
use crate::plan::base::{Obstacle, Remaining, Report, State, Wait};

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    /// A set or a plain object, also one that has left Git.
    Object(ObjectKey),
    File(Arc<str>),
}

#[derive(Clone, Copy)]
pub struct Evidence<'a> {
    pub known: &'a Known,
    pub reports: &'a Reports,
    pub units: &'a Units,
    pub live: &'a LiveConfig,
}

pub enum Standing {
    Healthy,
    Waiting,
    Stalled(Note),
}

pub fn name(key: &ObjectKey) -> String {
    match key.kind == Kind::STACK_SET {
        true => SetId::from(key).to_string(),
        false => key.to_string(),
    }
}

pub fn of_leftover(key: &ObjectKey, Remaining { wait, .. }: &Remaining) -> Note {
    match wait {
        Wait::PruningHeld { .. } => Note::new(&"pruning", "PruningHeld", &wait.to_string()),
        _ => Note::new(key, wait.reason(), &wait.to_string()),
    }
}

impl<'a> Evidence<'a> {
    fn unit(&self, key: &ObjectKey) -> Unit {
        match key.kind == Kind::STACK_SET || self.known.catalog.manifests.contains_key(key) {
            true => Unit::of(key),
            false => Unit::Leftovers,
        }
    }

    pub fn report(&self, subject: &Subject) -> Option<&'a Report> {
        match subject {
            Subject::Object(key) => self.reports.of(&Unit::of(key)),
            Subject::File(_) => None,
        }
    }

    /// False while the write of its status is put off.
    pub fn is_reported(&self, key: &ObjectKey) -> bool {
        (self.units.get(&Unit::of(key))).is_some_and(|it| it.unreported.is_none())
    }

    /// Whether its report is about the present commit and config, and no try is about to change it.
    pub fn is_sure(&self, subject: &Subject) -> bool {
        let Subject::Object(key) = subject else {
            return true;
        };
        let unit = self.unit(key);
        let is_stalled = || matches!(self.standing(subject), Standing::Stalled(_));
        !self.units.is_being_written(&unit)
            && self.live.is_settled_for(&unit)
            // A CRD from the same commit may be a moment late.
            && !(self.known.kinds.is_still_trying() && is_stalled())
    }

    pub fn standing(&self, subject: &Subject) -> Standing {
        let key = match subject {
            Subject::Object(key) => key,
            Subject::File(file) => {
                let faults = &self.reports.faults;
                let first = faults.get(faults.partition_point(|fault| fault.file < *file));
                return first.filter(|fault| fault.file == *file).map_or(
                    Standing::Healthy,
                    |fault| {
                        Standing::Stalled(Note::new(file, "InvalidManifest", &fault.to_string()))
                    },
                );
            }
        };
        if self.unit(key) == Unit::Leftovers {
            return match self.reports.leftover(key) {
                // A warm stack can use a Secret for minutes, and another's pod for ever. That is a warning.
                Some(remaining) if remaining.is_in_use() => Standing::Healthy,
                Some(remaining) if remaining.wait.stalls() => {
                    Standing::Stalled(of_leftover(key, remaining))
                }
                Some(_) => Standing::Waiting,
                None => Standing::Healthy,
            };
        }
        match self.report(subject).map(|report| (report.state, report)) {
            None | Some((State::Ready, _)) => Standing::Healthy,
            Some((State::Reconciling, _)) => Standing::Waiting,
            Some((State::Stalled, report)) => Standing::Stalled(Note {
                command: report.command.clone(),
                ..Note::new(&name(key), report.reason, &report.message)
            }),
        }
    }

    /// The stalled object for which a stalled one waits.
    pub fn stalled_ahead(&self, subject: &Subject) -> Option<Subject> {
        let Subject::Object(key) = subject else {
            return None;
        };
        let leftover = self.reports.leftover(key).map(|it| &it.wait);
        let own = self.report(subject).into_iter().flat_map(|it| &it.waits);
        let key = match leftover.into_iter().chain(own).find(|it| it.stalls())? {
            Wait::Stays(Obstacle::Dependent { key, .. }) => key.clone(),
            other => other.awaited()?,
        };
        Some(Subject::Object(key))
    }

    /// The sets and plain objects that have left Git, and are still there.
    fn removals(&self) -> impl Iterator<Item = Subject> {
        let sets = self.known.unplanned_sets();
        let plain = self.reports.leftovers().map(|(key, _)| key.clone());
        sets.chain(plain).map(Subject::Object)
    }

    /// All that may not be healthy.
    pub fn subjects(&self) -> BTreeSet<Subject> {
        let sets = self
            .reports
            .sets
            .iter()
            .filter(|(_, it)| it.state != State::Ready);
        let keys = (sets.map(|(set, _)| set.key())).chain(self.reports.objects.keys().cloned());
        let files = self
            .reports
            .faults
            .iter()
            .map(|it| Subject::File(it.file.clone()));
        keys.map(Subject::Object)
            .chain(self.removals())
            .chain(files)
            .collect()
    }
}
