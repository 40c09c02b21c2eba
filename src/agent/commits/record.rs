//! Records a commit in the state before the agent acts on it.

use std::time::Duration;

use tokio::time::Instant;

use crate::agent::state::{self, State};
use crate::agent::{Agent, Unit};
use crate::manifest::Lookup;
use crate::model::names::Kind;
use crate::plan::{manifests, prune};

const RETRY: Duration = Duration::from_secs(1);

impl Agent {
    /// Writes the state if it is not as it should be; if it is, the candidate may be acted on.
    pub(super) fn record(&mut self) {
        let Some(stored) = &self.commits.stored else {
            return;
        };
        let next = self.next_state(&stored.state);
        self.commits.is_state_outdated = false;
        if next != stored.state {
            if self.leadership.is_held() {
                self.commits.is_store_busy = true;
                self.commits.store.write(&next, stored);
            }
        } else if let Some(commit) = self.commits.candidate.take() {
            let is_first = !std::mem::replace(&mut self.commits.may_act, true);
            tracing::info!(commit = %commit.id, "syncing");
            self.adopt(&commit);
            // A commit that only brings the trailer answers for the removal too.
            let before =
                std::mem::replace(&mut self.commits.consented, next.consent.workloads.clone());
            let allowed = next.consent.workloads.difference(&before);
            for set in allowed.filter(|key| key.kind == Kind::STACK_SET) {
                self.renew(Unit::Set(set.into()));
            }
            self.open_account(&commit.id, &commit.lineage.files, is_first);
            if is_first {
                self.touch_all();
            }
        }
    }

    /// The guard on pruning must not judge a commit by half a list.
    pub(super) fn can_count_workloads(&self) -> bool {
        let is_recorded =
            |kind| (self.commits.state()).is_some_and(|state| state.kinds.contains(kind));
        !(prune::WORKLOADS.iter()).any(|kind| is_recorded(kind) && self.kinds.is_starting(kind))
    }

    fn next_state(&self, before: &State) -> State {
        let mut next = before.clone();
        self.ledger.amend(&mut next.journal);
        if let Some(commit) = &self.commits.candidate {
            next.journal.begin(&commit.id, &commit.lineage);
        }
        let snapshot = self
            .commits
            .candidate
            .as_ref()
            .map_or(&self.revision.snapshot, |commit| &commit.snapshot);
        let source = || {
            self.options
                .origin
                .digest(&self.options.layout)
                .short()
                .to_owned()
        };
        if let Some((commit, source)) =
            (self.commits.candidate.as_ref()).map(|commit| (commit, source()))
            && (before.commit.as_ref() != Some(&commit.id)
                || before.source.as_ref() != Some(&source))
        {
            // An operator may copy our labels to the workloads that it makes.
            let is_applied = |key| {
                self.cache
                    .get(key)
                    .is_some_and(|live| prune::is_leftover(key, &live))
            };
            let plain = self.cache.manifests().filter(|key| {
                prune::WORKLOADS.contains(&key.kind)
                    && (!matches!(snapshot.lookup(key), Lookup::Absent) || is_applied(key))
            });
            let in_cluster = self.cache.keys(&Kind::STACK_SET, "").chain(plain);
            let cause = match &before.source {
                Some(before) if *before != source => prune::Cause::Flags,
                _ => prune::Cause::Commit(commit.workloads_at_consent.as_ref()),
            };
            next.consent = prune::consent(
                &before.consent,
                snapshot,
                cause,
                &in_cluster.cloned().collect(),
                &|key| self.cache.get(key),
            );
            (next.commit, next.source) = (Some(commit.id.clone()), Some(source));
        }
        next.kinds
            .retain(|kind| !self.kinds.is_known_to_be_unused(kind, &self.cache));
        next.kinds.extend(
            snapshot
                .objects
                .keys()
                .chain(snapshot.held.keys())
                .filter(|key| key.kind != Kind::STACK_SET)
                .map(|key| key.kind.clone()),
        );
        let seen = self
            .cache
            .keys(&Kind::JOB, "")
            .filter_map(|key| Some((key, self.cache.get(key)?)));
        manifests::note_jobs(&mut next.jobs, seen, snapshot);
        next
    }

    pub(in crate::agent) fn hear_state(&mut self, state::Message(result): state::Message) {
        let commits = &mut self.commits;
        commits.is_store_busy = false;
        if std::mem::take(&mut commits.is_answer_late) {
            return;
        }
        match result {
            Ok(stored) if !commits.is_leading() => {
                commits.spare = stored.state.commit;
                self.board.set_error("state", None);
            }
            Ok(stored) => {
                self.board.set_error("state", None);
                (commits.stored, commits.is_stored_in_doubt) = (Some(stored), false);
                self.hear_journal();
                self.want_kinds();
            }
            Err(error) => {
                commits.store_retry = error.is_some().then(|| Instant::now() + RETRY);
                (commits.is_stored_in_doubt, commits.is_state_outdated) = (true, true);
                self.board.set_error("state", error);
            }
        }
    }
}
