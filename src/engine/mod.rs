//! Makes every decision of the agent. Events go in, and effects come out: there is no client, clock
//! or randomness here. Each part owns its state, and this file passes news between them.

mod cache;
mod commits;
mod companions;
mod compressed;
pub mod journal;
pub mod kinds;
mod known;
pub mod live;
mod measurements;
mod notes;
mod object;
mod once;
mod order;
mod pause;
mod planner;
mod protocol;
mod reports;
mod status;
mod units;
mod verdicts;

use std::time::Duration;

pub use cache::Cache;
pub use commits::{State, Stored, authors};
pub use known::Config;
pub use object::{Item, Object};
pub use planner::SetPlanner;
pub use protocol::*;
pub use reports::Reports;
pub use status::Status;

use crate::model::{Kind, Now, Tick};
use crate::plan::base::{Rank, Report, rank};
use crate::plan::rules::removal::WORKLOADS;
use crate::release::companions::Role;
use crate::release::router;
use commits::{Adoption, Commits};
use known::Known;
use live::LiveConfig;
use measurements::Measurements;
use once::Once;
use order::Order;
use pause::Pause;
use planner::Planner;
use status::Errors;
use std::collections::BTreeSet;
use units::{Publish, Turn, Units};
use verdicts::Evidence;
use verdicts::Verdicts;

/// Live config and verdicts are costly to go through, so a busy engine does so only this often.
const REVIEW_PAUSE: Duration = Duration::from_millis(5);

/// A new leader waits for config, and tries refused writes, before it finds the stalls that the last
/// one found. For this long it does not take them back, only to report them again.
const INHERITED_STALL: Duration = Duration::from_secs(40);

/// The most units that a commit may change, and still overtake those of earlier ones.
const SMALL_COMMIT: usize = 16;

pub struct Engine {
    known: Known,
    commits: Commits,
    units: Units,
    pause: Pause,
    /// The sets that have an occupant in their way. Any news from Git may free them.
    kept_out: BTreeSet<Unit>,
    order: Order,
    measurements: Measurements,
    live: LiveConfig,
    reports: Reports,
    verdicts: Verdicts,
    errors: Errors,
    once: Once,
    out: Outbox,
    now: Now,
    next_review: Tick,
    is_ready: bool,
}

impl Engine {
    pub fn new(config: Config, now: Now) -> Self {
        let mut engine = Self {
            known: Known::new(config),
            commits: Commits::default(),
            units: Units::default(),
            pause: Pause::default(),
            kept_out: BTreeSet::new(),
            order: Order::default(),
            measurements: Measurements::default(),
            live: LiveConfig::default(),
            reports: Reports::default(),
            verdicts: Verdicts::default(),
            errors: Errors::default(),
            once: Once::new(now.tick),
            out: Outbox::default(),
            now,
            next_review: now.tick,
            is_ready: false,
        };
        engine.known.kinds.start(&mut engine.out);
        engine
    }

    /// Takes news in. What follows from it comes out of the next `step`.
    pub fn handle(&mut self, event: Event, now: Now) {
        self.now = now;
        let (known, out) = (&mut self.known, &mut self.out);
        match event {
            Event::Pushed(time) => self.commits.pushed_at = Some(time),
            Event::Fetched { began, tip } => self.commits.on_fetch(began, tip, known, now, out),
            Event::Read(range, commit) => self.commits.on_read(&range, commit, out),
            Event::Built => self.commits.is_read_outdated = true,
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

    /// Plans at most one unit. None when there is nothing to do until an event or `next_wake`.
    pub fn step(&mut self, now: Now) -> Option<Vec<Effect>> {
        self.step_with(now, &mut crate::plan::set::plan)
    }

    /// As `step`. The simulation passes faulty planners, to show that its checker can fail.
    pub fn step_with(&mut self, now: Now, plan_set: SetPlanner) -> Option<Vec<Effect>> {
        self.now = now;
        self.units.fire_timers(now.tick, &mut self.out);
        if self.known.kinds.start_due_calls(now.tick, &mut self.out) {
            self.out.due.extend(self.known.units());
        }
        if let Some(adoption) = self.commits.follow(&self.known, now, &mut self.out) {
            self.adopt(adoption);
        }
        self.flush();
        // A standby plans too, for its status page.
        let may_plan = self.commits.may_act() || !self.commits.is_leading();
        self.verdicts.is_stale |= !self.units.is_idle();
        let next =
            (may_plan && self.known.can_plan()).then(|| self.units.next(&self.known, now.tick));
        let mut is_busy = next
            .flatten()
            .map(|(unit, turn)| self.take_turn(unit, turn, plan_set))
            .is_some();
        self.flush();
        if !is_busy || self.units.is_idle() || now.tick >= self.next_review {
            self.next_review = now.tick + REVIEW_PAUSE;
            is_busy |= self.review();
        }
        let may_go_back = self.commits.is_on_its_way() || self.units.has_way_back();
        (self.pause).follow(may_go_back && self.commits.may_act(), now.tick);
        let others = [
            ("cluster", self.known.kinds.trouble()),
            ("key", self.live.key_error.as_ref()),
        ];
        for (topic, error) in self.commits.errors().into_iter().chain(others) {
            self.errors.set(topic, error, &mut self.out);
        }
        // Readiness must not depend on leadership, or a standby would never be ready. It needs a
        // commit, or an upgrade with wrong credentials would replace every warm clone.
        self.is_ready = self.is_ready || self.known.can_plan();
        (is_busy || !self.out.effects.is_empty()).then(|| std::mem::take(&mut self.out.effects))
    }

    pub fn next_wake(&self) -> Option<Tick> {
        let now = self.now.tick;
        let times = (self.units.times().chain(self.known.kinds.times()))
            .chain(self.commits.times())
            .chain(self.pause.end())
            .chain(self.live.retry)
            .chain(self.verdicts.times())
            .chain(self.known.config.once.then(|| now + Duration::from_secs(1)));
        times.filter(|time| *time > now).min()
    }

    /// The only units whose calls are to go on for now. None for all.
    pub fn right_of_way(&self) -> Option<Vec<Unit>> {
        (self.pause.is_on()).then(|| self.units.running_ways_back().cloned().collect())
    }

    /// A copy, for people. No decision reads it.
    pub fn status(&self) -> Status {
        Status {
            commit: self.known.commit().cloned(),
            fetched_at: self.commits.fetched_at,
            is_settled: self.is_settled(),
            is_leader: self.commits.is_leading(),
            errors: self.errors.clone(),
            journal: (self.commits.state().map(|it| it.journal.clone())).unwrap_or_default(),
            reports: self.reports.clone(),
        }
    }

    /// The error says why it is not ready.
    pub fn readiness(&self) -> Result<(), String> {
        let why = || self.errors.text().unwrap_or("starting".into());
        self.is_ready.then_some(()).ok_or_else(why)
    }

    /// For a shutdown: the effects that are worth performing without another step.
    pub fn notifications(&mut self) -> impl Iterator<Item = Effect> {
        (self.out.effects.drain(..)).filter(|effect| matches!(effect, Effect::Notify(_)))
    }

    /// Nothing is left to do until the cluster or Git changes, or a timer ends.
    pub fn is_settled(&self) -> bool {
        self.commits.is_current()
            && !self.verdicts.is_behind
            && !self.verdicts.changes.is_awaiting_git()
            && self.known.is_complete()
            && self.live.is_settled()
            && self.units.is_settled()
            && self.known.catalog.snapshot.is_whole()
    }

    /// Queues what the parts have found due. Returns whether anything was due.
    fn flush(&mut self) -> bool {
        let due = std::mem::take(&mut self.out.due);
        let is_any = !due.is_empty();
        for unit in due {
            if let Unit::Manifest(key) = &unit {
                self.live.mark_stale(key, &self.known, self.now);
            }
            self.units.enqueue(unit, &self.known);
        }
        is_any
    }

    /// Returns whether it has found more to do.
    fn review(&mut self) -> bool {
        self.live
            .start_due_calls(&self.known, &self.units, self.now, &mut self.out);
        let has_due = self.flush();
        let Self {
            known,
            units,
            commits,
            out,
            now,
            reports,
            ..
        } = self;
        let evidence = Evidence {
            known,
            reports,
            units,
            live: &self.live,
        };
        let journal = self.verdicts.review(commits, evidence, now.tick, out);
        let must_store = journal
            .map(|journal| commits.store_journal(journal))
            .is_some();
        if self.known.config.once {
            let is_decided = self.is_settled()
                && !self.known.kinds.is_still_trying()
                && !self.units.is_still_trying();
            let has_given_up = self.commits.has_no_commit() || self.known.kinds.has_given_up();
            let reports = is_decided.then_some(&self.reports);
            let result = self.once.result(
                reports,
                !self.errors.0.is_empty(),
                has_given_up,
                self.now.tick,
            );
            self.out.effects.extend(result.map(Effect::Exit));
        }
        has_due || must_store
    }

    fn on_lease(&mut self, news: LeaseNews) {
        let is_leading = matches!(news, LeaseNews::Leading);
        match news {
            LeaseNews::Wake => {
                self.commits.pushed_at = Some(self.now.tick);
                return self.out.effects.push(Effect::Fetch);
            }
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
            self.reports.set_faults(&self.known.catalog);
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
        if let kinds::News::Put(_, object) | kinds::News::Gone(object) = &news {
            let is_gone = matches!(news, kinds::News::Gone(_));
            let originals = self
                .known
                .originals_of(object, is_gone)
                .into_iter()
                .map(Unit::Manifest);
            self.out.due.extend(
                originals.filter(|it| self.units.get(it).is_some_and(|it| it.follows_copies)),
            );
            if *kind == Kind::INGRESS {
                self.units.on_ingress_change(&object.key, &mut self.out);
            }
            if let Some(set) = object.set.as_ref().filter(|_| *kind == Kind::POD) {
                self.units.on_pod_change(set, &mut self.out);
            }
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
            // Its label does not tell of a Service that has only just come to follow.
            if let Some(Role::Service(set)) = catalog.companions.role(&key) {
                self.out.due.push(Unit::Set(set.clone()));
            }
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
                let frozen = self.reports.sets.iter().filter(|(_, it)| it.awaits_edits());
                out.due
                    .extend(frozen.map(|(set, _)| Unit::Set(set.clone())));
                out.due.extend(self.known.removal_units());
            }
            Answer::Probe(set, id, reading) => self.measurements.on_reading(set, &id, reading, out),
            Answer::Features(gateway, features) => {
                self.measurements.on_features(gateway, features, out)
            }
        }
    }

    /// Makes a commit the one that plans are for.
    fn adopt(&mut self, Adoption { commit, recorded }: Adoption) {
        let earlier = self.known.catalog.snapshot.clone();
        let changes = self.known.catalog.advance(commit.snapshot.clone());
        if earlier.commit == commit.snapshot.commit {
            // What the open commits have changed was told without a chart, or with its earlier objects.
            self.verdicts.changes = Default::default();
        }
        if !earlier.is_whole() {
            self.out.due.extend(self.order.take_waiting());
        }
        self.commits
            .note_authors(&commit, &changes.sets, &earlier, &self.known.catalog);
        self.out.recall(&commit.id, None, changes.questions.clone());
        self.reports.set_faults(&self.known.catalog);
        self.watch_kinds();
        let known = &self.known;
        let removed = changes
            .manifests
            .iter()
            .filter(|key| !known.catalog.manifests.contains_key(key));
        let takeovers = known.takeovers_beside(removed);
        // A commit that only brings the trailer lets these go.
        let removable = recorded.iter().flat_map(|it| it.newly_removable.clone());
        let sets = BTreeSet::from_iter(changes.sets.into_iter().chain(takeovers).chain(removable));
        let manifests = changes.manifests.into_iter().map(Unit::Manifest);
        self.out.due.extend(known.following_by_their_labels());
        let is_small =
            self.on_git_changes(manifests.chain(sets.into_iter().map(Unit::Set)).collect());
        self.units.work(&Unit::Leftovers).is_of_small_commit = is_small;
        (self.out.due).extend(
            self.known
                .removal_units()
                .chain(self.units.forget_history()),
        );
        if recorded.is_some_and(|it| it.is_first_of_term) {
            self.units.forget_reads();
            self.order
                .begin_term(&self.known, self.now.tick, &mut self.out);
            self.out.due.extend(self.known.units());
        }
        self.verdicts.is_stale = true;
    }

    /// Clears each unit's back-off and report, and queues it: the new commit may fix what failed.
    /// Returns whether they are so few that they go before others.
    fn on_git_changes(&mut self, units: Vec<Unit>) -> bool {
        self.out.due.extend(std::mem::take(&mut self.kept_out));
        // To a new process everything has changed.
        let is_small = units.len() <= SMALL_COMMIT && self.is_ready;
        for unit in units {
            self.units.on_git_change(&unit, is_small, &self.known);
            if let Unit::Set(set) = &unit {
                self.reports.reset(set);
            }
            unit.key()
                .inspect(|key| self.order.on_git_change(key, &mut self.out));
            self.out.due.push(unit);
        }
        is_small
    }

    fn watch_kinds(&mut self) {
        let recorded = self.commits.state().map(|state| state.kinds.clone());
        let Known { kinds, catalog, .. } = &mut self.known;
        let mut needed = catalog.kinds.clone();
        // A file at fault may have a set, which is kept in repair by its live spec.
        if !catalog.faults.is_empty() {
            needed.extend(router::KINDS);
        }
        kinds.want(needed, recorded.unwrap_or_default(), &mut self.out);
    }

    fn take_turn(&mut self, unit: Unit, turn: Turn, plan_set: SetPlanner) {
        let (now, may_act) = (self.now, self.commits.may_act());
        if self.units.work(&unit).is_paused() {
            return self.units.set_timer(&unit, None, now);
        }
        let Some(work) = self.units.get(&unit) else {
            return;
        };
        let planner = Planner {
            is_kept_out: Default::default(),
            changes: &self.verdicts.changes,
            units: &self.units,
            last: self.reports.last(&unit),
            known: &self.known,
            commits: &self.commits,
            order: &self.order,
            measurements: &self.measurements,
            reports: &self.reports,
            work,
            sources: may_act.then(|| self.live.sources(&unit)),
            now: now.wall,
        };
        let plan = planner.plan(&unit, plan_set);
        (self.kept_out).extend(planner.is_kept_out.get().then(|| unit.clone()));
        if may_act && plan.as_ref().is_none_or(|plan| !plan.status.is_interim) {
            let asks = plan.as_ref().map_or(&[][..], |plan| &plan.asks);
            self.live.follow(&unit, asks, &self.known, now);
        }
        let Some(mut plan) = plan else {
            return self.forget(&unit);
        };
        if let Unit::Set(set) = &unit {
            self.measurements
                .follow(set, &plan.asks, may_act, now, &mut self.out);
        }
        self.order.keep_inherited_stall(&mut plan, &self.known, now);
        let when = self.units.begin(
            (&unit, turn),
            &mut plan,
            &self.known,
            may_act,
            now,
            &mut self.out,
        );
        // A CRD from the same commit may be a moment late.
        let awaits_a_kind = plan.status.report.lacks_a_kind() && self.known.kinds.is_still_trying();
        let work = self.units.work(&unit);
        let is_final = when == Publish::Now
            && !(work.is_still_trying() || work.awaits_history() || awaits_a_kind);
        self.order
            .follow(&unit, &plan.status, is_final, &self.known, &mut self.out);
        // A report waits for the plan's writes, or a commit could be reported as serving too soon.
        if when == Publish::Now {
            self.publish(&unit, plan.status.report);
        }
    }

    fn publish(&mut self, unit: &Unit, report: Report) {
        if self.commits.may_act() {
            self.units.work(unit).log_stall(unit, &report);
        }
        let known = self
            .reports
            .of(unit)
            .map_or(&[][..], Report::holders_of_its_hosts);
        for holder in report
            .holders_of_its_hosts()
            .iter()
            .filter(|it| !known.contains(it))
        {
            self.out.due.push(match Unit::of(holder) {
                Unit::Manifest(_) => Unit::Leftovers,
                set => set,
            });
        }
        self.reports.publish(unit, report);
    }

    /// For a unit with nothing to plan: it is gone, or is a set that waits for history.
    fn forget(&mut self, unit: &Unit) {
        if matches!(unit, Unit::Set(set) if self.known.catalog.has_set(set)) {
            return self.units.work(unit).unreported = None;
        }
        self.units.forget(unit);
        self.reports.forget(unit);
        self.units.wake_those_keeping(unit, self.now.tick);
        unit.key()
            .inspect(|key| self.order.forget(key, &mut self.out));
        if let Unit::Set(set) = unit {
            self.measurements.forget(set);
        }
        (self.out.due).extend((*unit != Unit::Leftovers).then_some(Unit::Leftovers));
    }
}
