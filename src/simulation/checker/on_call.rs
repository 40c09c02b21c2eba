//! When a rollback is in force, and what a freeze holds.

use super::traffic::gaining;
use super::{Checker, Shares, Verdict, Written, require};
use crate::simulation::commit::{Commit, Release};
use crate::simulation::on_call::Rollback;

fn is_fix(Rollback { from, to }: Rollback, release: Release) -> bool {
    let parts = |it: Release| [it.image, it.config];
    let differing = (0..2).filter(|part| parts(from)[*part] != parts(to)[*part]);
    match Vec::from_iter(differing) {
        none if none.is_empty() => release.version != from.version,
        some => (some.into_iter()).any(|part| parts(release)[part] != parts(from)[part]),
    }
}

/// The release that a rollback of the last commit's gives all traffic.
pub fn rolled_back_to(commits: &[Commit]) -> Option<Release> {
    let tip = commits.last().filter(|it| it.parses())?;
    let rollback = tip.rollback?;
    let newest_first = commits.iter().rev().filter(|it| it.parses());
    let under_it = Vec::from_iter(newest_first.take_while(|it| it.rollback == tip.rollback));
    let until_the_fix =
        (under_it.iter().rev().map(|it| it.release)).take_while(|it| !is_fix(rollback, *it));
    let mut held = until_the_fix.chain([rollback.from]);
    held.any(|it| it == tip.release).then_some(rollback.to)
}

impl Checker {
    /// Whether a rollback has ever named the stack, or its pods under another version. It then counts as one that has served to the end.
    pub(super) fn was_gone_back_to(&self, stack: &str) -> bool {
        let pods = |it: &Release| (it.image, it.config);
        (self.release(stack))
            .is_some_and(|own| self.gone_back_to.iter().any(|it| pods(it) == pods(&own)))
    }

    fn is_frozen(&self, write: &Written, stack: &str) -> bool {
        let [from, until] = match self.tip().freeze {
            Some(window) if self.goal.is_some() => window.bounds(),
            _ => return false,
        };
        let passes = self.was_gone_back_to(stack)
            || (self.release(stack)).is_some_and(|it| self.urgent.contains(&it))
            || write.annotation("stackpull.dev/override").is_some()
            || self.decided.is_empty()
            || self.is_lost;
        (from..until).contains(&write.clock) && !passes
    }

    /// For the first Deployment that a stack has ever had.
    pub(super) fn may_be_released(&self, write: &Written, stack: &str) -> Verdict {
        let declares_it_urgently = |it: &Commit| {
            let listed =
                |(version, _): &(u32, u32)| stack.starts_with(&format!("shop-v{version}-"));
            it.is_urgent
                && (self.release(stack) == Some(it.release) || it.traffic.iter().any(listed))
        };
        require!(
            Freeze,
            !self.is_frozen(write, stack) || self.commits.iter().any(declares_it_urgently),
            "{stack} gets pods during a freeze"
        );
        require!(
            GitDecides,
            self.rolled_back_to.is_none()
                || self
                    .release(stack)
                    .is_none_or(|it| self.rolled_back_to == Some(it))
                || write.annotation("stackpull.dev/override").is_some(),
            "{stack} gets pods while a rollback is in force"
        );
        Ok(())
    }

    /// For a new split that no override asks for.
    pub(super) fn may_move(&self, write: &Written, to: &Shares) -> Verdict {
        require!(
            WayBack,
            self.rolled_back_to.is_none() || self.by_release(to) == self.goal,
            "{to:?} is not where the rollback leads"
        );
        for stack in gaining(&self.decided, to) {
            require!(
                Freeze,
                !self.is_frozen(write, stack) || to[stack] <= self.stacks[stack].most_weight,
                "{stack} gains weight during a freeze"
            );
        }
        Ok(())
    }
}
