//! Passes each event to the parts of the engine that it concerns, and queues the units that it affects.

use super::verdicts::Verdicts;
use super::{
    Answer, Effect, Engine, Event, Known, LeaseNews, Object, Recall, Renewal, Unit, kinds,
};
use crate::model::{Kind, Now};
use crate::plan::base::{Rank, rank};
use crate::plan::rules::removal::WORKLOADS;

impl Engine {
    /// Takes news in. What follows from it comes out of the next `step`.
    pub fn handle(&mut self, event: Event, now: Now) {
        self.now = now;
        let (known, out) = (&mut self.known, &mut self.out);
        match event {
            Event::Fetched { began, tip } => self.commits.on_fetch(began, tip, known, now, out),
            Event::Read(range, commit) => self.commits.on_read(&range, commit, out),
            Event::Watched(kind, news) => self.on_watch(&kind, news),
            Event::Lease(news) => self.on_lease(news),
            Event::Stored(stored) => {
                if let Some(state) = self.commits.on_stored(stored.map(|it| *it), now.tick) {
                    self.verdicts.on_stored(&state.journal, out);
                    let jobs = state.jobs.clone();
                    (self.commits.gone_jobs).on_stored(&jobs, &known.catalog.snapshot);
                    // The guard, or a commit that has served, may have freed a removal.
                    out.due.extend(known.removal_units());
                    self.watch_kinds();
                }
            }
            Event::StateSeen(version) => self.commits.on_state_seen(version),
            Event::Performed(unit, outcome) => {
                self.once.on_outcome(&outcome, now.tick);
                let affected = self.units.on_outcome(&unit, outcome, known, now.tick, out);
                self.on_cache_change(affected);
                self.units.resume(unit, &self.known);
            }
            Event::Answered(answer) => self.on_answer(answer),
            Event::Config(call, news) => self.live.on_news(call, news, known, now),
        }
        self.flush();
    }

    fn on_lease(&mut self, news: LeaseNews) {
        let is_leading = matches!(news, LeaseNews::Leading);
        match news {
            LeaseNews::Wake => return self.out.effects.push(Effect::Fetch),
            LeaseNews::Trouble(trouble) => {
                return self.errors.set("lease", trouble.as_ref(), &mut self.out);
            }
            LeaseNews::Leading => {
                tracing::info!("leading");
                self.once.rival = None;
            }
            LeaseNews::Following(holder) => {
                match &holder {
                    Some(holder) => tracing::info!(leader = %holder, "standing by"),
                    None if self.commits.is_leading() => {
                        tracing::warn!("cannot renew the Lease, so no longer writing")
                    }
                    None => {}
                }
                self.once.rival = holder.map(|holder| (holder, self.now.tick));
            }
            LeaseNews::Resigned => {}
        }
        self.commits
            .change_term(is_leading.then_some(self.now.tick), &mut self.out);
        self.live.end_term(&self.known, &mut self.out);
        self.verdicts = Verdicts::default();
    }

    fn on_watch(&mut self, kind: &Kind, news: kinds::News) {
        if let kinds::News::Found { is_namespaced, .. } = news
            && !is_namespaced
        {
            let moved = self.known.catalog.make_cluster_wide(kind);
            self.reports.set_faults(&self.known.catalog.faults);
            self.on_git_changes(moved.into_iter().map(Unit::Manifest).collect());
        }
        match &news {
            _ if *kind != Kind::JOB => {}
            kinds::News::Put(_, job) => self.commits.gone_jobs.on_present(&job.key),
            kinds::News::Gone(Object {
                key,
                content: Some(job),
                ..
            }) => self.commits.gone_jobs.on_gone(key, &job.unpack().into()),
            _ => {}
        }
        let Known { kinds, cache, .. } = &mut self.known;
        let was_trying = kinds.is_still_trying();
        let (affected, is_availability_changed) = kinds.on_news(kind, news, cache, self.now.tick);
        if is_availability_changed {
            self.out.due.extend(self.known.units());
        } else if was_trying && !kinds.is_still_trying() {
            self.out.due.extend(self.reports.lacking_a_kind());
        }
        self.on_cache_change(affected);
    }

    fn on_cache_change(&mut self, affected: Vec<Unit>) {
        let Known { catalog, cache, .. } = &self.known;
        for unit in affected {
            // The guard judges a workload that it has not seen before.
            self.commits.is_state_outdated |= unit.key().is_some_and(|key| {
                WORKLOADS.contains(&key.kind)
                    && cache.contains(&key)
                    && !catalog.has(&key)
                    && self.commits.is_unjudged(&key)
            });
            let Unit::Manifest(key) = unit else {
                self.out.due.push(unit);
                continue;
            };
            self.live.mark_stale(&key, &self.known, self.now);
            // The state records that a Job has run, before its TTL removes it.
            self.commits.is_state_outdated |= key.kind == Kind::JOB;
            if key.kind == Kind::SERVICE && !cache.contains(&key) {
                self.units.retry_refused(&key.kind, &mut self.out);
            }
            // Without its autoscaler, a workload gets Git's size again.
            if key.kind == Kind::AUTOSCALER && !cache.contains(&key) {
                let beside = catalog
                    .manifests
                    .keys()
                    .filter(|other| other.namespace == key.namespace);
                let scalable = beside.filter(|other| rank(&other.kind) >= Rank::Other);
                self.out.due.extend(scalable.cloned().map(Unit::Manifest));
            }
            let unit = catalog
                .manifests
                .contains_key(&key)
                .then_some(Unit::Manifest(key));
            self.out.due.push(unit.unwrap_or(Unit::Leftovers));
        }
    }

    fn on_answer(&mut self, answer: Answer) {
        let out = &mut self.out;
        match answer {
            Answer::Recall(Recall { tip, .. }, _) | Answer::Renewal(Renewal { tip, .. }, _)
                if Some(&tip) != self.known.commit() => {}
            Answer::Recall(
                Recall {
                    asker: Some(set), ..
                },
                answers,
            ) => {
                let answers = answers.into_iter().map(|(wanted, it)| (wanted.name, it));
                self.units
                    .work(&Unit::Set(set.clone()))
                    .recalled
                    .extend(answers);
                out.due.push(Unit::Set(set));
            }
            Answer::Recall(_, answers) => {
                let changed = self.known.catalog.answer(answers);
                self.watch_kinds();
                self.on_git_changes(changed.into_iter().map(Unit::Set).collect());
                self.out.due.push(Unit::Leftovers);
            }
            Answer::Renewal(Renewal { secret, .. }, is_revert) => {
                let unit = Unit::Manifest(secret.clone());
                self.units
                    .work(&unit)
                    .on_renewal(secret, is_revert, self.now.tick);
                out.due.push(unit);
            }
            Answer::Edits(range, edits) => {
                let can_wait = edits.objects.iter().filter(|(_, it)| it.replaced.is_some());
                let keys = can_wait.map(|(key, _)| self.known.catalog.key_in_cluster(key));
                out.due.extend(keys.map(Unit::Manifest));
                self.verdicts
                    .changes
                    .on_edits(&range, edits, &self.known.catalog);
                self.verdicts.is_stale = true;
                out.due.extend(self.known.removal_units());
            }
            Answer::Probe(set, id, reading) => self.measurements.on_reading(set, &id, reading, out),
            Answer::Features(gateway, features) => {
                self.measurements.on_features(gateway, features, out)
            }
        }
    }
}
