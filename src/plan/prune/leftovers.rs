//! Removes the plain objects that have left Git.

use crate::model::{ObjectKey, Timestamp};
use crate::plan::base::{
    Dependents, Notice, Observed, Plan, PlanBuilder, Report, Wait, WriteState, rank,
};
use crate::plan::rules::removal::{Cause, Kept, Needs, Pruning, may_remove};

pub fn leftovers(needs: &Needs, pruning: Pruning, observed: &Observed, now: Timestamp) -> Plan {
    let (mut plan, cause) = (PlanBuilder::new(observed, now), Cause::LeftGit(pruning));
    let hold = |key: &ObjectKey| match may_remove(key, observed.objects.get(key)?, cause) {
        Err(Kept::Held(hold)) => Some(hold),
        _ => None,
    };
    // A hold holds everything: the config of a workload that stays must not go.
    if let (Some(hold), [first, others @ ..]) =
        (needs.leftovers.iter().find_map(hold), needs.leftovers)
    {
        plan.wait(Wait::PruningHeld {
            first: first.clone(),
            more: others.len(),
            why: hold.fault(),
        });
        return plan.finish_waiting();
    }
    let mut free = needs.free(&mut plan);
    free.sort_by_key(|key| std::cmp::Reverse(rank(&key.kind)));
    let mut last = None;
    for (key, live) in free
        .into_iter()
        .filter_map(|key| observed.objects.get_key_value(key))
    {
        // One rank at a time: a workload that goes now frees its config for the next plan.
        if last.is_some_and(|last| last != rank(&key.kind)) {
            break;
        }
        let notice = Notice::new("Pruned", format!("deleted {key}, which has left Git"));
        if plan.delete(key, live, cause, Dependents::Background, Some(notice))
            == WriteState::Writing
        {
            last = Some(rank(&key.kind));
        }
    }
    match plan.waits.is_empty() {
        true => plan.finish(Report::ready()),
        false => plan.finish_waiting(),
    }
}
