//! Keeps `status.history`, and tells from it whether a failed set can go back.

use std::cmp::Reverse;

use super::SetContext;
use super::rollout::RolloutTarget;
use super::stack_state::{StackState, find};
use crate::model::{Split, Weight};
use crate::plan::base::{Report, State};
use crate::release::history::{History, Moment, Outcome, Release};

pub fn advance(
    context: &SetContext,
    states: &[StackState],
    split: &Split,
    aim: &RolloutTarget,
) -> History {
    let status = context.live.status();
    let mut history = match status["history"].is_null() && !status["traffic"].is_null() {
        true => from_stacks(context, states, aim),
        false => History::read(status),
    };
    let goal = context.intent.goal().filter(|_| !context.is_overridden());
    let is_under_way = aim
        .current()
        .is_some_and(|it| it.failure.is_none() && it.step.is_some());
    history.advance(&Moment {
        time: context.now,
        split,
        goal,
        stack: &|name| find(states, name)?.stack.as_deref(),
        is_rejected: &|name| aim.has_rejected(name),
        is_rolling_out: is_under_way && !context.is_overridden(),
        is_rolled_back: context.is_rolled_back(),
        change: context.facts.author.and_then(|it| it.change.as_ref()),
    });
    history
}

/// For a set that an earlier version ran. A Stack tells when it was made, and when it lost its traffic.
fn from_stacks(context: &SetContext, states: &[StackState], aim: &RolloutTarget) -> History {
    let mut served = Vec::from_iter(states.iter().filter_map(|state| {
        let (live, carried) = (state.live?, state.memory.carried?);
        let is_rejected = aim.has_ever_rejected(&state.name);
        let is_canary = aim
            .current()
            .is_some_and(|it| it.stacks.contains(&state.name));
        Some(Release {
            from: Some(live.created()),
            until: (!state.serving).then(|| state.memory.idle_since.unwrap_or(context.now)),
            outcome: match (state.serving, is_rejected) {
                (true, _) => Outcome::Serving,
                (false, true) => Outcome::Rejected,
                (false, false) => Outcome::Replaced,
            },
            completed: carried.weight == Weight::ALL && !is_rejected && !is_canary,
            ..Release::new(&state.name, state.stack.as_deref(), None)
        })
    }));
    served.sort_by_key(|it| Reverse((it.until.is_none(), it.until, it.from)));
    History(served)
}

/// The command that takes a failed release back.
pub fn way_out(context: &SetContext, history: &History, report: &Report) -> Option<String> {
    let desired = context.desired().filter(|_| !context.is_overridden())?;
    let is_of_a_release =
        ["RolloutFailed", "PodsFailing", "JobFailed", "NoCommonPort"].contains(&report.reason);
    (report.state == State::Stalled && is_of_a_release && history.way_back(desired).is_some())
        .then(|| (context.facts.rollback_command)())
}
