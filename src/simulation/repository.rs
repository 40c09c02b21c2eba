//! A branch in memory, read by the real manifest reader.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;

use super::commit::Commit;
use crate::engine::{self, Range, authors};
use crate::manifest::{self, Document, Manifest, Part, Snapshot};
use crate::model::{Change, CommitId, Fault, Lineage, SetId};
use crate::plan::base::Author;
use crate::plan::rules::removal::workloads;
use crate::release::edits::Edits;
use crate::release::{self, Desired, Recalled, Settings, Wanted, rollback};

type Files = BTreeMap<String, Rc<(Arc<str>, Manifest)>>;

#[derive(Default)]
pub struct Repository {
    pub commits: Vec<Commit>,
    trees: Vec<(Files, Arc<Snapshot>)>,
    /// What each file defined when it last parsed.
    past: BTreeMap<String, Vec<Arc<Document>>>,
}

pub fn id(place: usize) -> CommitId {
    CommitId::new(&format!("{:08x}", place + 1).repeat(5))
}

pub fn place(id: &str) -> usize {
    usize::from_str_radix(&id[..8], 16).unwrap() - 1
}

impl Repository {
    /// `as_read` differs from `commit` only where a fault is planted in the reader.
    pub fn commit(&mut self, commit: Commit, as_read: &Commit) {
        let mut files = Files::new();
        for (path, text) in as_read.files().into_iter().chain(as_read.other_files()) {
            let before = self.trees.last().and_then(|(files, _)| files.get(&path));
            let file = (before.filter(|file| *file.0 == text).cloned()).unwrap_or_else(|| {
                Rc::new((text.as_str().into(), manifest::read(&path, text.as_bytes())))
            });
            let past = self.past.entry(path.clone()).or_default();
            if file.1.faults.is_empty() {
                past.clone_from(&file.1.documents);
            }
            files.insert(path, file);
        }
        let parts = Vec::from_iter(files.iter().map(|(path, file)| Part {
            path,
            manifest: &file.1,
            text: &file.0,
            past: self.past[path].iter().collect(),
        }));
        let snapshot = Snapshot::build(Some(id(self.commits.len())), "default", &parts);
        self.trees.push((files, snapshot.into()));
        self.commits.push(commit);
    }

    /// The name of the stack of a commit's template.
    pub fn stack_of(commit: Commit) -> String {
        let mut alone = Self::default();
        alone.commit(commit.clone(), &commit);
        let found = rollback::template_of(&SetId::new("default", "shop"), &alone.trees[0].1);
        found.unwrap().0.name.to_string()
    }

    pub fn tip(&self) -> &Commit {
        self.commits.last().unwrap()
    }

    /// What the agent's reader gives.
    pub fn read(&self, Range { commit, since }: &Range, is_first: bool) -> engine::Commit {
        let tip = place(commit.as_str());
        let since = since.as_ref().map(|since| place(since.as_str()));
        let (_, snapshot) = &self.trees[tip];
        let new = since.map_or(tip, |since| since + 1);
        let consent = (new..=tip).rfind(|place| self.commits[*place].allows_pruning);
        let fetched = Vec::from_iter((new.min(tip)..=tip).rev().map(|place| Author {
            commit: id(place),
            is_urgent: self.commits[place].is_urgent,
            change: Some(Change {
                commit: id(place),
                header: Default::default(),
            }),
        }));
        let parent_of = |back: usize| {
            (tip.checked_sub(back + 1))
                .map_or_else(Snapshot::default, |it| Snapshot::clone(&self.trees[it].1))
        };
        engine::Commit {
            id: commit.clone(),
            snapshot: snapshot.clone(),
            lineage: Lineage {
                line: (since.unwrap_or(0)..=tip).rev().map(id).collect(),

                ..Lineage::default()
            },
            workloads_at_consent: consent.map(|place| workloads(&self.trees[place].1)),
            authors: authors::find(snapshot, &fetched, is_first, parent_of),
        }
    }

    pub fn edits(&self, Range { commit, since }: &Range, settings: &Settings) -> Edits {
        let tip = place(commit.as_str());
        let since = since.as_ref().map(|since| place(since.as_str()));
        let nothing = Default::default();
        let ((old, before), (new, after)) = (
            since.map_or(&nothing, |it| &self.trees[it]),
            &self.trees[tip],
        );
        let edited = new
            .keys()
            .filter(|path| old.get(*path).is_none_or(|old| old.0 != new[*path].0));
        Edits {
            answers_for_pruning: (since.map_or(tip, |it| it + 1)..=tip)
                .any(|it| self.commits[it].allows_pruning),
            answers_for_all: since.is_none(),
            ..Edits::between(before, after, &edited.cloned().collect(), settings)
        }
    }

    pub fn recall(&self, tip: usize, wanted: &Wanted) -> Recalled {
        let mut history = self.trees[..=tip].iter().rev();
        let Some(written) = &wanted.rollback else {
            let found = history.find_map(|(_, snapshot)| wanted.answer(snapshot));
            return found.map_or(Recalled::Unknown, Recalled::Found);
        };
        let [from, to] = [&written.from, &written.to]
            .map(|it| self.recall(tip, &Wanted::named(&wanted.set, it)));
        let templates = history.filter_map(|(_, it)| rollback::template_of(&wanted.set, it));
        let under_it = templates.take_while(|(_, it)| *it == wanted.rollback);
        let templates = Vec::from_iter(under_it.map(|(it, _)| Arc::new(it)));
        let found = (from.found().zip(to.found())).and_then(|(from, to)| {
            rollback::ended_by((&[from], to), templates.iter().rev(), &wanted.name).cloned()
        });
        found.map_or(Recalled::Unknown, Recalled::Found)
    }

    /// At the newest commit at which the set has no fault.
    pub fn last_desired(&self, set: &SetId, settings: &Settings) -> Result<Desired, Vec<Fault>> {
        let mut history = self
            .trees
            .iter()
            .enumerate()
            .rev()
            .map(|(tip, (_, snapshot))| {
                let wanted = release::wanted(set, snapshot).into_iter();
                let recalled = wanted.map(|wanted| (wanted.clone(), self.recall(tip, &wanted)));
                release::desired(set, snapshot, &recalled.collect(), settings)
            });
        history.find(Result::is_ok).unwrap_or(Err(Vec::new()))
    }
}
