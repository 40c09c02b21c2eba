//! Plans each unit in its turn, and hands the plan to the writer.

use std::time::Duration;

use jiff::Timestamp;
use tokio::time::Instant;

use super::git::{Question, Renewal};
use super::queue::Turn;
use super::work::Work;
use super::{Agent, Message, Unit};
use crate::cluster::writer::Writer;
use crate::model::marks;
use crate::model::names::{Kind, SetId};
use crate::plan::{Action, Plan, Report, State, Wait, manifests};
use crate::release::{self, Wanted};

/// How long a busy agent may put off a status.
const STATUS_DELAY: Duration = Duration::from_secs(60);
/// Pods that start at once would otherwise cost a status for each step on the way.
const PROGRESS_DELAY: Duration = Duration::from_millis(500);
const PRUNING_DELAY: Duration = Duration::from_secs(1);
/// Timers do not count the time that a machine is suspended, nor follow a clock that is set.
const LONGEST_SLEEP: Duration = Duration::from_secs(300);

impl Agent {
    pub(super) fn turn(&self, unit: &Unit) -> Turn {
        match unit {
            Unit::Set(_) if self.work.get(unit).is_some_and(|work| work.is_way_back) => {
                Turn::WayBack
            }
            Unit::Set(set) if !self.revision.has_set(set) => Turn::Prune,
            Unit::Set(_) => Turn::Set,
            Unit::Manifest(_) if self.work.get(unit).is_some_and(|work| work.has_failed()) => {
                Turn::Retry
            }
            Unit::Manifest(key) => Turn::Manifest(manifests::rank(&key.kind)),
            Unit::Leftovers => Turn::Prune,
        }
    }

    /// Has it planned again.
    pub(super) fn touch(&mut self, unit: Unit) {
        if let Unit::Manifest(key) = &unit {
            self.stir(key);
        }
        // An override comes through the cluster, and is as urgent as a revert.
        let is_overridden = |set: &SetId| {
            self.queue.waiting() > 0 && self.cache.mentions(&set.key(), marks::OVERRIDE)
        };
        let turn = match &unit {
            Unit::Set(set) if is_overridden(set) => Turn::WayBack,
            _ => self.turn(&unit),
        };
        self.queue.push(unit, turn);
    }

    pub(super) fn touch_all(&mut self) {
        let sets = self
            .revision
            .set_ids()
            .cloned()
            .chain(self.cache.keys(&Kind::STACK_SET, "").map(SetId::from));
        let manifests = self.revision.manifests.keys().cloned().map(Unit::Manifest);
        let units: Vec<Unit> = manifests
            .chain(sets.map(Unit::Set))
            .chain([Unit::Leftovers])
            .collect();
        units.into_iter().for_each(|unit| self.touch(unit));
    }

    /// An autoscaler has gone, so Git may decide the size of its workload again.
    pub(super) fn touch_autoscaled(&mut self, namespace: &str) {
        let keys = self.revision.manifests.keys();
        let scalable = keys.filter(|key| {
            *key.namespace == *namespace && manifests::rank(&key.kind) >= manifests::Rank::Other
        });
        let units = Vec::from_iter(scalable.cloned().map(Unit::Manifest));
        units.into_iter().for_each(|unit| self.touch(unit));
    }

    /// Git has changed it.
    pub(super) fn renew(&mut self, unit: Unit) {
        self.charge(&unit);
        let work = self.work.entry(unit.clone()).or_default();
        *work = work.renewed();
        if let Unit::Set(set) = &unit {
            let goal = self
                .revision
                .desired(set)
                .and_then(Result::ok)
                .and_then(|desired| desired.goal(&[]).ok());
            work.is_way_back = goal.is_some_and(|goal| {
                goal.split.stacks().all(|stack| {
                    self.cache
                        .contains(&set.beside(Kind::STACK, stack.as_str()))
                })
            });
            self.board.update(|view| {
                let report = view.sets.entry(set.clone()).or_default();
                *report = Report {
                    stacks: std::mem::take(&mut report.stacks),
                    commit: report.commit.take(),
                    ..Report::of_waits(&[])
                };
            });
            self.renew_rollout(set);
        }
        self.touch(unit);
    }

    pub(super) fn fire_timers(&mut self, now: Instant) {
        while self.timers.first().is_some_and(|(time, _)| *time <= now) {
            if let Some((_, unit)) = self.timers.pop_first() {
                self.work.entry(unit.clone()).or_default().wake(now);
                self.touch(unit);
            }
        }
    }

    fn set_timer(&mut self, unit: &Unit, wake: Option<Timestamp>) {
        let work = self.work.entry(unit.clone()).or_default();
        let wait = wake.map(|wake| {
            Duration::try_from(Timestamp::now().duration_until(wake)).unwrap_or_default()
        });
        let wake = wait.map(|wait| Instant::now() + wait.min(LONGEST_SLEEP));
        let time = wake.into_iter().chain(work.next_time()).min();
        if let Some(old) = std::mem::replace(&mut work.timer, time) {
            self.timers.remove(&(old, unit.clone()));
        }
        self.timers.extend(time.map(|time| (time, unit.clone())));
    }

    /// Plans until nothing can go on, or until `deadline`. Returns whether there is more.
    pub(super) fn dispatch(&mut self, deadline: Instant) -> bool {
        // A standby plans too, for its status page.
        let may_plan = self.commits.may_act() || !self.commits.is_leading();
        if !may_plan || !self.kinds.can_plan_sets() || self.revision.snapshot.commit.is_none() {
            return false;
        }
        loop {
            let now = Instant::now();
            let may_go = |turn, unit: &Unit| match unit {
                Unit::Manifest(key) => !self.kinds.is_starting(&key.kind),
                _ => {
                    turn != Turn::Prune || (self.kinds.is_settled() && self.revision.is_complete())
                }
            };
            let Some((unit, turn)) = self.queue.pop(now, may_go) else {
                return false;
            };
            self.take_turn(unit, turn, now);
            if now > deadline {
                return true;
            }
        }
    }

    fn take_turn(&mut self, unit: Unit, turn: Turn, now: Instant) {
        if self.work.get(&unit).is_some_and(|work| work.is_paused()) {
            return self.set_timer(&unit, None);
        }
        let Some(mut plan) = self.plan(&unit) else {
            self.follow(&unit, Default::default());
            self.work
                .entry(unit.clone())
                .and_modify(|work| work.unreported = None);
            return self.forget(&unit);
        };
        if !plan.is_interim {
            self.follow(&unit, std::mem::take(&mut plan.followed));
        }
        if let Unit::Set(set) = &unit {
            self.follow_rollout(set, &mut plan);
        }
        let may_act = self.commits.may_act();
        let is_quiet = plan.looks.is_empty()
            && plan
                .writes
                .iter()
                .all(|write| matches!(write.action, Action::Status { .. }));
        let only_reports = is_quiet
            && !plan.writes.is_empty()
            && plan.writes.iter().all(|write| write.notice.is_none());
        if may_act && only_reports && self.put_off_status(&unit, turn, &plan, now) {
            return;
        }
        let work = self.work.entry(unit.clone()).or_default();
        // A timer has others' objects read anew. If that began the delay anew, it would never end.
        if plan.looks.is_empty() {
            work.unreported = None;
        }
        if plan
            .waits
            .iter()
            .any(|wait| matches!(wait, Wait::InTheWay { .. } | Wait::TakeoverRefused(_)))
        {
            // No watch tells us when another's object goes.
            work.retry_later();
        } else if plan.writes.is_empty() && plan.looks.is_empty() && work.refused.is_empty() {
            work.succeed();
        }
        work.is_way_back &= !is_quiet || plan.report.state == State::Reconciling;
        let new = (plan.recall.iter()).filter(|name| work.asked.insert((*name).clone()));
        let new: Vec<&String> = new.collect();
        if let (Unit::Manifest(key), Some(tip), [request]) =
            (&unit, &self.revision.snapshot.commit, &new[..])
        {
            self.git.ask_about_renewal(Renewal {
                tip: tip.clone(),
                secret: key.clone(),
                request: (*request).clone(),
            });
        }
        if let (Unit::Set(set), Some(tip)) = (&unit, &self.revision.snapshot.commit) {
            let wanted = new
                .into_iter()
                .map(|name| Wanted {
                    set: set.clone(),
                    name: name.clone(),
                    commit: None,
                })
                .collect();
            self.git.ask(Question {
                tip: tip.clone(),
                wanted,
                asker: Some(set.clone()),
            });
        }

        let Plan {
            writes,
            looks,
            wake,
            order,
            report,
            ..
        } = plan;
        let has_calls = may_act && !(writes.is_empty() && looks.is_empty());
        let goes_first = std::mem::take(&mut work.is_fresh) && matches!(unit, Unit::Manifest(_));
        if has_calls {
            work.count_plan(now);
            let writer = Writer {
                api: self.api.clone(),
                resources: self.kinds.resources.clone(),
                leadership: self.leadership.clone(),
                is_confidential: match &unit {
                    Unit::Set(set) => release::is_confidential(&set.key(), &self.revision.snapshot),
                    Unit::Manifest(key) => self
                        .revision
                        .manifests
                        .get(key)
                        .is_some_and(|document| document.is_encrypted),
                    Unit::Leftovers => false,
                },
            };
            let (inbox, unit) = (self.inbox.clone(), unit.clone());
            self.queue.begin(unit.clone(), turn, goes_first);
            tokio::spawn(async move {
                drop(inbox.send(Message::Performed(
                    unit,
                    super::generate::perform(writer, looks, writes, order).await,
                )))
            });
        }
        // Until its writes are done, a plan's report is only a hope.
        if !has_calls {
            self.show(&unit, report);
        }
        self.set_timer(&unit, wake);
        // It may have freed a leftover. That plan is costly, so one serves for many of these.
        if unit != Unit::Leftovers
            && self
                .work
                .get(&Unit::Leftovers)
                .is_some_and(|work| work.timer.is_none())
        {
            self.set_timer(
                &Unit::Leftovers,
                Some(crate::model::time::after(Timestamp::now(), PRUNING_DELAY)),
            );
        }
    }

    /// For a plan that only reports: if more happens meanwhile, one write serves for both.
    /// Returns whether it has been put off.
    fn put_off_status(&mut self, unit: &Unit, turn: Turn, plan: &Plan, now: Instant) -> bool {
        let work = self.work.entry(unit.clone()).or_default();
        let waited = now - *work.unreported.get_or_insert(now);
        if turn < Turn::Status && self.queue.waiting() > 0 && waited < STATUS_DELAY {
            self.queue.push(unit.clone(), Turn::Status);
            return true;
        }
        // An interim plan has no report on the release. With the queue idle meanwhile, a commit
        // would be judged without one.
        if plan.is_interim || plan.report.state != State::Reconciling || waited >= PROGRESS_DELAY {
            return false;
        }
        // Only the status waits. A commit would be judged by the report before, perhaps Ready.
        self.show(unit, plan.report.clone());
        let soon = crate::model::time::after(Timestamp::now(), PROGRESS_DELAY);
        self.set_timer(unit, Some(plan.wake.map_or(soon, |wake| wake.min(soon))));
        true
    }

    fn forget(&mut self, unit: &Unit) {
        if matches!(unit, Unit::Set(set) if self.revision.has_set(set)) {
            return;
        }
        if let Some(time) = self.work.remove(unit).and_then(|work| work.timer) {
            self.timers.remove(&(time, unit.clone()));
        }
        match unit {
            Unit::Set(set) => {
                self.board.update(|view| view.sets.remove(set));
                self.forget_rollout(set);
                self.touch(Unit::Leftovers);
            }
            Unit::Manifest(key) => drop(self.board.update(|view| view.objects.remove(key))),
            Unit::Leftovers => self.show(
                unit,
                Report {
                    state: State::Ready,
                    ..Report::default()
                },
            ),
        }
    }

    /// Puts the report on the board, and logs each new reason for a stall once.
    fn show(&mut self, unit: &Unit, report: Report) {
        let stall = (report.state == State::Stalled).then(|| report.message.clone());
        if let Some(work) = self.work.get_mut(unit).filter(|_| self.commits.may_act())
            && std::mem::replace(&mut work.logged_stall, stall.clone()) != stall
            && let Some(stall) = &stall
        {
            match unit {
                Unit::Set(set) => tracing::warn!(%set, reason = %report.reason, "{stall}"),
                _ => tracing::warn!(reason = %report.reason, "{stall}"),
            }
        }
        if let Unit::Set(set) = unit {
            // A namespace from the same commit may be a moment late, and that stalls no other set.
            let is_unsure = self.work.get(unit).is_some_and(Work::is_still_trying);
            self.note_stall(set, stall.is_some() && !is_unsure);
        }
        self.board.update(|view| match unit {
            Unit::Set(set) => drop(view.sets.insert(set.clone(), report)),
            Unit::Manifest(key) if report.state == State::Ready => drop(view.objects.remove(key)),
            Unit::Manifest(key) => drop(view.objects.insert(key.clone(), report)),
            Unit::Leftovers => view.held = stall,
        });
    }
}
