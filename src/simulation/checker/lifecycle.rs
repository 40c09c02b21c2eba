//! Which stacks may have pods at the same time: `Recreate`, and the limit on warm stacks.

use jiff::Timestamp;

use super::pods::replicas_in;
use super::routers::{POINTERS, shares_in};
use super::{Checker, Verdict, Written, require};
use crate::simulation::cluster::Objects;

impl Checker {
    /// The stacks that the agent has a reason to run: by an override, or else by Git.
    fn is_called_for(&self, write: &Written, stack: &str) -> bool {
        match write.annotation("stackpull.dev/override") {
            Some(named) => named == stack || self.decided.contains_key(stack),
            None => {
                self.is_in_goal(stack)
                    || self.could_return_to(stack)
                    || self.decided.contains_key(stack)
            }
        }
    }

    /// Whether this stack may stop with no drain, because another that has `Recreate` needs it to.
    pub(super) fn makes_way(&self, write: &Written, stack: &str) -> bool {
        let waits = |other: &String| {
            other != stack
                && self.is_called_for(write, other)
                && (self.tip().recreates
                    || self.has_ever_recreated(other)
                    || (self.goal.is_none() && self.commits.iter().any(|commit| commit.recreates)))
                && super::traffic::lacks_pods(write.planned_on, other)
        };
        (self.goal.is_some() || write.annotation("stackpull.dev/override").is_some())
            && self.stacks.keys().any(waits)
    }

    fn has_ever_recreated(&self, stack: &str) -> bool {
        let release = self.release(stack);
        (self.commits.iter()).any(|commit| commit.recreates && Some(commit.release) == release)
    }

    /// A write that gives a stack its first pods.
    pub(super) fn starts(&self, write: &Written, stack: &str) -> Verdict {
        if self.goal.is_none() || !self.tip().recreates {
            return Ok(());
        }
        // A rollout can go back to a split from before the set had the strategy.
        let is_partner = |other: &str| {
            let mut splits = self.fallbacks.iter().chain([&self.decided]);
            other != stack
                && splits.any(|split| split.contains_key(other) && split.contains_key(stack))
        };
        let mut running = write.running.iter().filter(|other| !is_partner(other));
        let other = running.next();
        require!(
            Recreate,
            other.is_none(),
            "{stack} gets pods while {other:?} has some"
        );
        Ok(())
    }

    /// An idle clock may have started at any time that the agent's clock has shown.
    pub fn clock_goes_back_from(&mut self, time: Timestamp) {
        self.latest = self.latest.max(time);
    }

    /// The agent is at rest, and has seen all that there is to see. `is_well`: nothing is refused.
    pub fn at_rest(&mut self, cluster: &Objects, is_well: bool, now: Timestamp) -> Verdict {
        if is_well {
            self.companions_at_rest(cluster)?;
        }
        let set = cluster.get(&super::key(super::Kind::STACK_SET, "shop"));
        let is_ready = set.is_some_and(|set| set["status"]["conditions"][0]["status"] == "True");
        let serving: Vec<_> = POINTERS
            .iter()
            .map(|kind| shares_in(cluster, kind))
            .collect();
        let mut warm = Vec::new();
        let limit = match self.tip().recreates {
            true => 0,
            false => self.tip().warm_limit.unwrap_or(2),
        };
        let declared: Vec<String> = self
            .stacks
            .keys()
            .filter(|stack| self.is_declared(stack))
            .cloned()
            .collect();
        let may_idle = !self.tip().recreates;
        for (stack, known) in &mut self.stacks {
            let is_idle = is_ready
                && is_well
                && replicas_in(cluster, stack) > 0
                && !(serving.iter().chain(self.given.values())).any(|it| it.contains_key(stack));
            known.idle_at = is_idle.then(|| known.idle_at.unwrap_or(now.max(self.latest)));
            let has_drained = known.idle_at.is_some_and(|since| now > since + self.drain);
            if !has_drained || (may_idle && declared.contains(stack)) {
                continue;
            }
            require!(
                WarmLimit,
                known.released.is_some() || known.most_weight > 0,
                "{stack} never served, Git has dropped it, and it has pods"
            );
            warm.push(stack.clone());
        }
        require!(
            WarmLimit,
            warm.len() <= limit as usize,
            "{warm:?} are warm after their drain"
        );
        Ok(())
    }
}
