//! One rollout's steps: when each has its traffic, when it has passed, and when it is too late.

use super::RolloutTarget;
use super::checks::{self, Round};
use crate::model::{Kind, Split, StackName, Timestamp, Weight, after};
use crate::model::{json, parse_stamp};
use crate::plan::base::record::{Percent, RolloutState, StepReport, Verdict};
use crate::plan::base::{Live, Notice, PlanBuilder, Rollout as Phase, Wait, drift};
use crate::plan::set::live_traffic;
use crate::plan::set::{SetContext, routes, size};
use crate::release::Goal;
use crate::release::autoscaler;
use crate::release::freeze::Frozen;
use crate::release::rollout::{Rollout, Step, Test};

pub struct Walk<'a> {
    pub context: &'a SetContext<'a>,
    pub goal: &'a Goal,
    pub rollout: &'a Rollout,
    pub actual: &'a Split,
    /// A canary starts with the weight that `onFailure: hold` left it, and that step has not passed.
    pub starts_at_a_failure: bool,
}

impl Walk<'_> {
    /// An error says why the rollout has failed.
    pub fn advance(
        &self,
        progress: &mut RolloutState,
        notice: &mut Option<Notice>,
        plan: &mut PlanBuilder,
    ) -> Result<RolloutTarget, String> {
        let Some(step) = self.choose_step(progress) else {
            return self.approach(progress, progress.to.clone(), plan);
        };
        if self.rollout.needs_prometheus() && !self.context.facts.has_prometheus {
            plan.wait(Wait::CannotCheck);
            progress.stop_clocks();
            return Ok(RolloutTarget::at(progress.way().at(progress.passed.0)));
        }
        let split = progress.way().at(step.ceiling);
        if *self.actual != split {
            return self.approach(progress, split, plan);
        }
        if self.hold(progress, step, plan)? {
            let message = format!("{} passed {}", progress.names(), progress.stage());
            *notice = Some(Notice::new("StepPassed", message));
            progress.passed = Percent(step.ceiling);
            progress.stop_clocks();
            progress.started_at = Some(self.context.now);
            self.choose_step(progress);
        }
        Ok(RolloutTarget::at(split))
    }

    fn choose_step(&self, progress: &mut RolloutState) -> Option<Step> {
        let way = progress.way();
        let is_behind = |step: &&Step| way.at(step.ceiling) == way.at(Weight::ZERO);
        let failed = self.rollout.steps.iter().take_while(is_behind).last();
        let steps: Vec<Step> = (failed
            .copied()
            .filter(|_| self.starts_at_a_failure)
            .into_iter())
        .chain(self.rollout.steps_on(&way))
        .filter(|_| !progress.urgent)
        .collect();
        let index = steps
            .iter()
            .position(|step| step.ceiling > progress.passed.0);
        let report = |step: &Step| StepReport {
            weight: Percent(step.ceiling),
            hold_seconds: step.hold.as_secs(),
        };
        progress.steps = steps.iter().map(report).collect();
        progress.step = index.map(|index| index + 1);
        steps.get(index?).copied()
    }

    /// Until `split` serves.
    fn approach(
        &self,
        progress: &mut RolloutState,
        split: Split,
        plan: &mut PlanBuilder,
    ) -> Result<RolloutTarget, String> {
        let now = self.context.now;
        if progress.serving_since.is_some() || progress.interrupted_at.is_some() {
            progress.stop_clocks();
        }
        // A way back must not wait at the gate for a canary's pods, so it is a move of its own.
        let mut earlier = progress.way().at(progress.passed.0);
        let gaining: Vec<StackName> = split
            .gains_over(self.actual)
            .filter(|stack| progress.stacks.contains(stack))
            .cloned()
            .collect();
        if gaining
            .iter()
            .any(|stack| earlier.get(stack) < self.actual.get(stack))
        {
            let kept = |stack: &StackName| {
                earlier
                    .get(stack)
                    .max(self.actual.get(stack).min(split.get(stack)))
            };
            let canaries = progress
                .stacks
                .iter()
                .map(|stack| (stack.clone(), kept(stack)));
            earlier = progress
                .from
                .beside(canaries.collect())
                .unwrap_or_else(|| self.actual.clone());
        }
        // A stack that serves without pods cannot take weight back, and this release may be its fix.
        let is_way_back = !gaining.is_empty()
            && earlier.gains_over(self.actual).any(|stack| {
                self.goal.split.has(stack) || !(progress.urgent || self.serves_without_pods(stack))
            });
        if is_way_back {
            progress.stop_clocks();
            plan.wait(Wait::RollingOut(Phase::GivingBack(progress.clone().into())));
            return Ok(RolloutTarget::at(earlier));
        }

        if let Some(frozen) = self.context.freeze().filter(|_| !gaining.is_empty()) {
            progress.stop_clocks();
            plan.wait(frozen);
            return Ok(RolloutTarget::at(self.actual.clone()));
        }
        // While its pods wait for a Job, for their turn, or for old pods to go, the deadline does not run.
        if progress.stacks.iter().all(|stack| {
            self.deployment(stack)
                .is_some_and(|live| live.replicas() > 0)
        }) {
            progress.started_at.get_or_insert(now);
        }
        // An agent that was down asks for the pods only after the deadline. They get their time too.
        let asked = gaining
            .iter()
            .filter_map(|stack| drift::applied_at(&self.deployment(stack)?.value))
            .max();
        if let (Some(asked), Some(start), Some(wait)) =
            (asked, progress.started_at, self.rollout.deadline)
            && asked > after(start, wait)
        {
            progress.started_at = Some(asked);
        }
        let deadline = progress
            .started_at
            .zip(self.rollout.deadline)
            .map(|(start, wait)| after(start, wait));
        let is_late = deadline.is_some_and(|deadline| plan.has_come(deadline));
        let lacking = gaining
            .iter()
            .find_map(|stack| self.lack_of_pods(stack, u32::MAX));
        if let Some(lack) = lacking.as_ref().filter(|_| is_late) {
            return Err(format!("the progressDeadline passed, and {lack}"));
        }

        let mut is_held = false;
        let untried: Vec<StackName> = gaining
            .into_iter()
            .filter(|stack| !self.actual.has(stack))
            .collect();
        let requests = self
            .rollout
            .checks
            .iter()
            .filter(|check| matches!(check.test, Test::Http(_)));
        let round = Round {
            checks: requests.collect(),
            stacks: &untried,
            first: now,
            marks: [None, deadline],
            repeats_a_pass: false,
        };
        if !progress.urgent && !round.is_empty() {
            if lacking.is_none() {
                checks::measure(self, &round, progress, plan)?;
            }
            self.miss_deadline(&round, progress, deadline)?;
            is_held = !round.has_passed(progress, None);
        }
        let phase = match is_held && lacking.is_none() {
            true => Phase::Checking,
            false => Phase::Approaching,
        };
        plan.wait(Wait::RollingOut(phase(progress.clone().into())));
        Ok(RolloutTarget {
            is_held,
            ..RolloutTarget::at(split)
        })
    }

    /// While the step serves. Returns whether it has passed.
    fn hold(
        &self,
        progress: &mut RolloutState,
        step: Step,
        plan: &mut PlanBuilder,
    ) -> Result<bool, String> {
        let now = self.context.now;
        let stacks = progress.stacks.clone();
        let lacking = stacks.iter().find_map(|stack| self.lack_in_hold(stack));
        let route_wait = self.context.route_wait.as_ref();
        // A write for a preview leaves the weights as the Gateway has accepted them.
        let has_begun = progress.serving_since.is_some();
        let lacks_route = route_wait.is_some_and(|wait| wait.stalls() || !has_begun)
            || (!has_begun && self.has_a_route_behind())
            || self.is_routed_elsewhere()
            || (self.context.intent.splits_service
                && !(stacks.iter())
                    .all(|it| live_traffic::is_behind_the_service(self.context, it)));
        if lacking.is_some() || lacks_route {
            return self.interrupt(progress, lacking, plan).map(|()| false);
        }
        if progress.serving_since.is_none() && progress.interrupted_at.is_none() {
            progress.checks.clear();
        }
        // The pods may have gone and come back while no agent ran.
        let back = stacks.iter().filter_map(|stack| {
            let available = json::condition_if(&self.deployment(stack)?.value, "Available", true)?;
            parse_stamp(&available["lastTransitionTime"]).filter(|time| *time <= now)
        });
        let since = back.fold(progress.serving_since.unwrap_or(now), Ord::max);
        progress.serving_since = Some(since);
        // A hold lasts to the end of a freeze, so the checks go on, and their deadline counts from there.
        let frozen = self.context.freeze();
        let least = match &frozen {
            Some(Wait::Frozen(Frozen::Until(end))) => Some(*end),
            _ => progress.hold_until.filter(|until| *until <= now),
        };
        let until = *progress
            .hold_until
            .insert(least.into_iter().fold(after(since, step.hold), Ord::max));
        let deadline = self.rollout.deadline.filter(|_| frozen.is_none());
        let deadline = deadline.map(|wait| after(until, wait));
        let round = Round {
            checks: self.rollout.checks.iter().collect(),
            stacks: &stacks,
            first: since,
            marks: [Some(until), deadline],
            repeats_a_pass: true,
        };
        checks::measure(self, &round, progress, plan)?;
        self.miss_deadline(&round, progress, deadline)?;
        plan.wait(Wait::RollingOut(Phase::Holding {
            state: progress.clone().into(),
            until,
        }));
        let is_free = frozen.map(|wait| plan.wait(wait)).is_none() && route_wait.is_none();
        Ok(plan.has_come(until) && round.has_passed(progress, Some(until)) && is_free)
    }

    /// The canaries do not get the step's requests, or cannot answer them. The hold begins again once
    /// they do. Without pods, the checks go on: users' requests are failing.
    fn interrupt(
        &self,
        progress: &mut RolloutState,
        lacking: Option<String>,
        plan: &mut PlanBuilder,
    ) -> Result<(), String> {
        (progress.serving_since, progress.hold_until) = (None, None);
        if let Some(lack) = lacking {
            let since = *progress.interrupted_at.get_or_insert(self.context.now);
            if (self.rollout.deadline).is_some_and(|wait| plan.has_come(after(since, wait))) {
                return Err(format!("the progressDeadline passed, and {lack}"));
            }
            let stacks = progress.stacks.clone();
            let round = Round {
                checks: self.rollout.checks.iter().collect(),
                stacks: &stacks,
                first: since,
                marks: [None, None],
                repeats_a_pass: true,
            };
            checks::measure(self, &round, progress, plan)?;
        }
        plan.wait(Wait::RollingOut(Phase::Interrupted(
            progress.clone().into(),
        )));
        Ok(())
    }

    /// Only by a measurement from after the deadline: an agent that was down has not yet looked.
    fn miss_deadline(
        &self,
        round: &Round,
        progress: &RolloutState,
        deadline: Option<Timestamp>,
    ) -> Result<(), String> {
        let late = round.reports(progress).flatten().find(|report| {
            report.result != Verdict::Passed
                && deadline.is_some_and(|deadline| report.at >= deadline)
        });
        late.map_or(Ok(()), |report| {
            Err(format!("the progressDeadline passed, and {report}"))
        })
    }

    fn routes(&self) -> impl Iterator<Item = &Live> {
        let routers = (self.context.intent.routing.iter()).flat_map(|routing| &routing.routers);
        routers.filter_map(|router| self.context.get(&self.context.main_key(router.kind())))
    }

    /// Only the first route moves at once, and the others follow it.
    fn has_a_route_behind(&self) -> bool {
        let mut splits = self.routes().filter_map(live_traffic::recorded);
        splits.any(|split| split != *self.actual)
    }

    /// Someone has pointed a route away from a stack to which our record gives weight.
    fn is_routed_elsewhere(&self) -> bool {
        self.routes().any(|route| {
            let reached = routes::backends(&route.value);
            let is_left_out = |it: &StackName| !reached.is_empty() && !reached.contains(it);
            live_traffic::recorded(route).is_some_and(|given| given.stacks().any(is_left_out))
        })
    }

    pub fn find(&self, kind: Kind, stack: &StackName) -> Option<&Live> {
        self.context.find(kind, stack.as_str())
    }

    fn deployment(&self, stack: &StackName) -> Option<&Live> {
        self.find(Kind::DEPLOYMENT, stack)
    }

    pub fn serves_without_pods(&self, stack: &StackName) -> bool {
        let is_empty = |live: &Live| live.available() == 0;
        self.actual.has(stack) && self.deployment(stack).is_some_and(is_empty)
    }

    /// Pods that an autoscaler has just added do not count, or a busy canary would never pass.
    fn lack_in_hold(&self, stack: &StackName) -> Option<String> {
        self.lack_of_pods(
            stack,
            autoscaler::own_size(&self.goal.stacks.get(stack)?.spec),
        )
    }

    /// Of at most `most` pods.
    fn lack_of_pods(&self, stack: &StackName, most: u32) -> Option<String> {
        let deployment = self.deployment(stack);
        let count = |pointer| deployment.map_or(0, |live| live.count(pointer));
        let percent = self.context.min_ready_percent();
        let needed = size::percent_of(count("/spec/replicas").min(most), percent);
        let available = count("/status/availableReplicas").min(count("/spec/replicas"));
        (available < needed).then(|| {
            let trouble = deployment.and_then(|it| self.context.trouble(it));
            Wait::Pods {
                stack: stack.clone(),
                available,
                needed,
                trouble,
            }
            .to_string()
        })
    }
}
