//! Records a commit in the state before the agent acts on it.

use std::sync::Arc;
use std::time::Duration;

use super::{Adoption, Commits, Recorded, State, Stored};
use crate::engine::journal::Journal;
use crate::engine::known::Known;
use crate::engine::{Effect, Outbox};
use crate::manifest::Lookup;
use crate::manifest::Snapshot;
use crate::model::ObjectKey;
use crate::model::Timestamp;
use crate::model::{Kind, SetId, Tick};
use crate::plan::rules::removal::{self, Change, Consent, WORKLOADS};
use std::collections::BTreeSet;

const RETRY: Duration = Duration::from_secs(1);

impl Commits {
    /// Stores the state if it is not as it should be; if it is, the candidate may be acted on.
    pub(super) fn record(
        &mut self,
        known: &Known,
        now: Timestamp,
        out: &mut Outbox,
    ) -> Option<Adoption> {
        let stored = self.stored.as_ref()?;
        // The guard on pruning must not judge a commit by half a list of workloads.
        let is_unlisted = |kind| stored.state.kinds.contains(kind) && known.kinds.is_starting(kind);
        if !known.kinds.can_plan_sets() || WORKLOADS.iter().any(is_unlisted) {
            return None;
        }
        let state = self.next_state(&stored.state, known, now);
        self.is_state_outdated = false;
        if state != stored.state || self.must_restore {
            let version = stored.version.clone();
            self.attempt = Some(state.clone());
            self.use_store(Effect::Store(Stored { state, version }.into()), out);
            return None;
        }
        let commit = self.candidate.take()?;
        if !self.may_act || known.commit() != Some(&commit.id) {
            tracing::info!(commit = %commit.id, "syncing");
        }
        let before = std::mem::replace(&mut self.consented, state.consent.workloads);
        let sets = (self.consented.difference(&before)).filter(|key| key.kind == Kind::STACK_SET);
        let recorded = Recorded {
            newly_removable: sets.map(SetId::from).collect(),
            is_first_of_term: !std::mem::replace(&mut self.may_act, true),
        };
        Some(Adoption {
            commit,
            recorded: Some(recorded),
        })
    }

    pub fn is_unjudged(&self, workload: &ObjectKey) -> bool {
        let consent = self
            .state()
            .filter(|_| self.may_act)
            .map(|state| &state.consent);
        consent.is_some_and(|it| !it.is_withheld && !it.workloads.contains(workload))
    }

    pub fn store_journal(&mut self, journal: Journal) {
        (self.journal, self.is_state_outdated) = (Some(journal), true);
    }

    fn next_state(&self, before: &State, known: &Known, now: Timestamp) -> State {
        let mut next = before.clone();
        let is_same_line = |it: &&Journal| it.history.first() == before.journal.history.first();
        if let Some(journal) = self.journal.as_ref().filter(is_same_line) {
            next.journal.clone_from(journal);
        }
        let mut snapshot = &known.catalog.snapshot;
        if let Some(commit) = &self.candidate {
            snapshot = &commit.snapshot;
            // With other flags the same commit asks for other objects, and has yet to serve.
            if before
                .source
                .as_ref()
                .is_some_and(|it| *it != known.config.source)
            {
                next.journal = Journal::default();
            }
            next.journal
                .begin(&commit.id, &commit.lineage, &before.journal, now);
            (next.commit, next.source) =
                (Some(commit.id.clone()), Some(known.config.source.clone()));
            next.note_downloads(&snapshot.downloads);
            // The guard judges once it is known what the charts have dropped.
            let is_built_anew = self.may_act && !Arc::ptr_eq(snapshot, &known.catalog.snapshot);
            let is_new = next.commit != before.commit || is_built_anew;
            if next.source != before.source || (is_new && snapshot.is_whole()) {
                next.consent = consent(
                    snapshot,
                    commit.workloads_at_consent.as_ref(),
                    before,
                    known,
                );
            }
        } else if has_unjudged_workload(before, known) {
            next.consent = consent(snapshot, None, before, known);
        }
        let cache = &known.cache;
        (next.kinds)
            .retain(|kind| !snapshot.is_whole() || !known.kinds.is_known_to_be_unused(kind, cache));
        let kinds = (snapshot.objects.kinds()).chain(snapshot.held.keys().map(|key| &key.kind));
        (next.kinds).extend(kinds.filter(|it| **it != Kind::STACK_SET).cloned());
        let jobs = (cache.keys(&Kind::JOB, "")).filter_map(|key| Some((key, cache.manifest(key)?)));
        self.gone_jobs.note(&mut next.jobs, jobs, snapshot);
        next
    }

    /// Returns the state, if a leader now has it.
    pub fn on_stored(
        &mut self,
        result: Result<Stored, Option<String>>,
        now: Tick,
    ) -> Option<&State> {
        self.is_store_busy = false;
        if std::mem::take(&mut self.is_answer_late) {
            return None;
        }
        self.state_error = None;
        match result {
            Ok(stored) if !self.is_leading() => self.standby_commit = stored.state.commit,
            Ok(mut stored) => {
                // Nobody else writes it while we lead, so any other content is a deletion or an old backup.
                let attempt = self.attempt.take();
                let was_read = std::mem::take(&mut self.is_stored_in_doubt);
                let known = self.stored.take().map(|it| it.state);
                let is_ours = |known: &State| {
                    stored.state == *known || Some(&stored.state) == attempt.as_ref()
                };
                match known.filter(|known| was_read && !is_ours(known)) {
                    Some(known) => {
                        tracing::warn!("the state was changed outside the agent; putting it back");
                        (stored.state, self.must_restore, self.is_state_outdated) =
                            (known, true, true);
                    }
                    None => self.must_restore = false,
                }
                self.journal = None;
                return Some(&self.stored.insert(stored).state);
            }
            Err(error) => {
                // Without the Lease every write is refused unsent, and would be tried in a tight loop.
                self.store_retry = Some(now + error.as_ref().map_or(RETRY / 20, |_| RETRY));
                (self.is_stored_in_doubt, self.is_state_outdated) = (true, true);
                self.state_error = error;
            }
        }
        None
    }
}

/// As when a repair makes a workload just as the commit that removes it is recorded.
fn has_unjudged_workload(state: &State, known: &Known) -> bool {
    let is_unjudged = |key: &ObjectKey| {
        WORKLOADS.contains(&key.kind)
            && !state.consent.workloads.contains(key)
            && matches!(known.catalog.snapshot.lookup(key), Lookup::Absent)
            && known
                .cache
                .get(key)
                .is_some_and(|live| !removal::is_kept(key, &live) && !live.is_terminating())
    };
    !state.consent.is_withheld && known.leaving().any(|key| is_unjudged(&key))
}

fn consent(
    snapshot: &Snapshot,
    at_trailer: Option<&BTreeSet<ObjectKey>>,
    before: &State,
    known: &Known,
) -> Consent {
    let Known {
        cache,
        config,
        catalog,
        ..
    } = known;
    // An operator may copy our labels to the workloads that it makes, and those are not ours to count.
    let is_applied = |key| {
        cache
            .get(key)
            .is_some_and(|live| removal::is_applied(&live) && !live.is_terminating())
    };
    let plain = cache.manifests().filter(|key| {
        WORKLOADS.contains(&key.kind)
            && (!matches!(snapshot.lookup(key), Lookup::Absent) || is_applied(key))
    });
    let in_cluster = cache.keys(&Kind::STACK_SET, "").chain(plain).cloned();
    // The workloads that stay count only against those that go.
    let may_remove = !snapshot.objects.has_keys_of(&catalog.snapshot.objects)
        || snapshot.held != catalog.snapshot.held
        || known.unplanned().any(|key| WORKLOADS.contains(&key.kind));
    let change = match &before.source {
        Some(source) if *source != config.source => Change::Flags,
        _ => Change::Commit(at_trailer),
    };
    removal::consent(
        &before.consent,
        snapshot,
        change,
        &in_cluster.take_while(|_| may_remove).collect(),
        &|key| cache.get(key),
        &config.settings,
    )
}
