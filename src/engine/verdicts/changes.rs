//! What each commit that has not served has changed, as Git tells it.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::subject::Subject;
use crate::engine::Cache;
use crate::engine::journal::{Journal, Outcome};
use crate::engine::known::Known;
use crate::engine::{Effect, Outbox, Query, Range};
use crate::manifest::Document;
use crate::model::{CommitId, Kind, ObjectKey, json};
use crate::plan::rules::removal::Origin;
use crate::release::catalog::Catalog;
use crate::release::edits::Edits;

#[derive(Default)]
pub struct Changes {
    /// By an outcome's `commit` and `after`. None until Git has answered.
    all: BTreeMap<Range, Option<Change>>,
}

pub struct Change {
    pub edits: Edits,
    /// What has not been healthy since. None before the first review.
    pub open: Option<BTreeSet<Subject>>,
    /// The tip against which it was last looked at for a revert.
    pub compared_with: Option<CommitId>,
    pub overtaken_by: Option<CommitId>,
    /// The objects whose change has been taken back.
    pub withdrawn: Vec<ObjectKey>,
}

fn range(outcome: &Outcome) -> Range {
    Range {
        commit: outcome.commit.clone(),
        since: outcome.after.clone(),
    }
}

/// After a force-push or a change of flags, no commit shows what has been removed.
pub fn may_have_removed(outcome: &Outcome, edits: &Edits, key: &ObjectKey, cache: &Cache) -> bool {
    let was_there = || {
        (outcome.recorded_at)
            .is_none_or(|time| cache.get(key).is_some_and(|it| it.created() < time))
    };
    edits.answers_for_all && !edits.objects.contains_key(key) && was_there()
}

impl Changes {
    /// Asks for the outcomes that pass the test, and forgets those that have served. Returns whether
    /// Git has told of them all.
    pub fn follow(
        &mut self,
        journal: &Journal,
        is_needed: impl Fn(&Outcome) -> bool,
        may_ask: bool,
        out: &mut Outbox,
    ) -> bool {
        let unserved = || journal.outcomes.iter().rev().filter(|it| !it.serves());
        self.all
            .retain(|known, _| unserved().any(|it| range(it) == *known));
        let needed = || unserved().filter(|it| is_needed(it));
        for range in needed().map(range).filter(|_| may_ask) {
            self.all.entry(range.clone()).or_insert_with(|| {
                out.effects.push(Effect::Ask(Query::Edits(range)));
                None
            });
        }
        needed().all(|it| self.get(it).is_some())
    }

    pub fn on_edits(&mut self, range: &Range, mut edits: Edits, catalog: &Catalog) {
        if let Some(slot @ None) = self.all.get_mut(range) {
            let objects = std::mem::take(&mut edits.objects).into_iter();
            edits.objects = objects
                .map(|(key, edit)| (catalog.key_in_cluster(&key), edit))
                .collect();
            *slot = Some(Change {
                edits,
                open: None,
                compared_with: None,
                overtaken_by: None,
                withdrawn: Vec::new(),
            });
        }
    }

    pub fn is_awaiting_git(&self) -> bool {
        self.all.values().any(Option::is_none)
    }

    pub fn get(&self, outcome: &Outcome) -> Option<&Change> {
        self.all.get(&range(outcome))?.as_ref()
    }

    pub fn get_mut(&mut self, outcome: &Outcome) -> Option<&mut Change> {
        self.all.get_mut(&range(outcome))?.as_mut()
    }

    /// What the object was before each commit that has changed it and has not served, newest first.
    pub fn replaced(&self, journal: &Journal, key: &ObjectKey) -> Vec<Option<&Document>> {
        let unserved = journal.outcomes.iter().filter(|it| !it.serves());
        let edits = unserved.filter_map(|it| self.get(it)?.edits.objects.get(key));
        edits.map(|edit| edit.replaced.as_deref()).collect()
    }

    /// Whether a commit that is still open has added it. None until Git has told of them all.
    pub fn has_added(&self, journal: &Journal, key: &ObjectKey) -> Option<bool> {
        let mut open = journal
            .outcomes
            .iter()
            .filter(|it| it.is_open() && it.after.is_some());
        open.try_fold(false, |has, it| {
            let edit = self.get(it)?.edits.objects.get(key);
            Some(has || edit.is_some_and(|edit| edit.before.is_none()))
        })
    }

    pub fn open_count(&self) -> usize {
        let all = self.all.values().flatten();
        all.filter_map(|it| it.open.as_ref())
            .map(BTreeSet::len)
            .sum()
    }

    /// For objects that have left Git. None until Git has told of every commit that may have removed one.
    pub fn origins(
        &self,
        journal: &Journal,
        Known { cache, catalog, .. }: &Known,
        keys: impl Iterator<Item = ObjectKey>,
    ) -> Option<BTreeMap<ObjectKey, Origin>> {
        let unserved = journal.outcomes.iter().filter(|it| !it.serves());
        let newest_first: Vec<_> = unserved
            .map(|it| Some((it, &self.get(it)?.edits)))
            .collect::<Option<_>>()?;
        let fetch_of = |outcome: &Outcome| {
            outcome
                .fetched_with
                .clone()
                .unwrap_or(outcome.commit.clone())
        };
        let removes = |edits: &Edits, key| {
            edits
                .objects
                .get(key)
                .is_some_and(|edit| edit.after.is_none())
        };
        let mut by_fetch = BTreeMap::<CommitId, Origin>::new();
        let mut origin_of = |key: &ObjectKey| {
            let (remover, _) = (newest_first
                .iter()
                .find(|(_, edits)| edits.objects.get(key).is_some_and(|it| it.after.is_none())))
            .or_else(|| {
                newest_first
                    .iter()
                    .find(|(outcome, edits)| may_have_removed(outcome, edits, key, cache))
            })?;
            let (fetch, number) = (fetch_of(remover), by_fetch.len());
            let origin = by_fetch.entry(fetch.clone()).or_insert_with(|| {
                let mut changed = BTreeSet::new();
                for (outcome, edits) in newest_first.iter().rev() {
                    // A commit that renames a successor once more brings the next one.
                    if fetch_of(outcome) == fetch || changed.iter().any(|key| removes(edits, *key))
                    {
                        changed.extend(
                            edits
                                .objects
                                .iter()
                                .filter(|(_, it)| it.after.is_some())
                                .map(|(key, _)| key),
                        );
                    }
                }
                let services = changed.iter().filter(|key| key.kind == Kind::SERVICE);
                let selectors = services.filter_map(|key| {
                    let mut service = catalog.manifests.get(*key)?.body.unpack();
                    Some((
                        key.namespace.clone(),
                        json::remove(&mut service, &["spec", "selector"])?,
                    ))
                });
                Origin {
                    selectors: Arc::new(selectors.collect()),
                    fetch: Some(number),
                    changed: Arc::new(changed.into_iter().cloned().collect()),
                }
            });
            Some(origin.clone())
        };
        Some(
            keys.map(|key| (key.clone(), origin_of(&key).unwrap_or_default()))
                .collect(),
        )
    }
}
