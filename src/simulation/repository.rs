//! A branch in memory, read by the real manifest reader and release code.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::commit::Commit;
use crate::manifest::{self, Document, Part, Snapshot};
use crate::model::fault::Fault;
use crate::model::names::{CommitId, SetId};
use crate::release::{self, Desired, Recalled, Settings, Wanted};

#[derive(Default)]
pub struct Repository {
    pub commits: Vec<Commit>,
    snapshots: Vec<Snapshot>,
    /// What each file defined when it last parsed.
    past: [Vec<Arc<Document>>; 2],
}

impl Repository {
    pub fn commit(&mut self, commit: Commit) {
        let files = commit.files().map(|(path, text)| {
            (
                path,
                manifest::read(path, text.as_bytes()),
                Arc::<str>::from(text),
            )
        });
        for ((_, manifest, _), past) in files.iter().zip(&mut self.past) {
            if manifest.faults.is_empty() {
                past.clone_from(&manifest.documents);
            }
        }
        let parts: Vec<Part> = (files.iter().zip(&self.past))
            .map(|((path, manifest, text), past)| Part {
                path,
                manifest,
                text,
                past: past.iter().collect(),
            })
            .collect();
        let id = CommitId::new(&format!("{:08x}", self.commits.len() + 1).repeat(5));
        self.snapshots
            .push(Snapshot::build(Some(id), "default", &parts));
        self.commits.push(commit);
    }

    pub fn tip(&self) -> &Commit {
        self.commits.last().unwrap()
    }

    pub fn tip_id(&self) -> Option<&CommitId> {
        self.snapshots.last()?.commit.as_ref()
    }

    pub fn recall(&self, wanted: &Wanted) -> Recalled {
        let found = self
            .snapshots
            .iter()
            .rev()
            .find_map(|snapshot| wanted.answer(snapshot));
        found.map_or(Recalled::Unknown, Recalled::Found)
    }

    pub fn desired(&self, set: &SetId, settings: &Settings) -> Result<Desired, Vec<Fault>> {
        let tip = self.snapshots.last().unwrap();
        let recalled: BTreeMap<Wanted, Recalled> = release::wanted(set, tip)
            .into_iter()
            .map(|wanted| (wanted.clone(), self.recall(&wanted)))
            .collect();
        release::desired(set, tip, &recalled, settings)
    }
}
