//! A drain and a hold count only while the Gateway follows the route, and a hold only with pods.

use std::time::Duration;

use super::routers::shares_in;
use super::traffic::has_a_pod;
use super::{Checker, Verdict, Written, require};
use crate::model::Kind;
use crate::simulation::cluster::{Objects, key};
use crate::simulation::controllers::is_accepted;

impl Checker {
    pub fn gateway_follows(&mut self, cluster: &Objects, now: Duration) {
        let key = key(Kind::HTTP_ROUTE, "shop");
        let Some(route) = cluster
            .get(&key)
            .filter(|_| self.live_routes(cluster).contains(&key.kind))
        else {
            return self.followed.clear();
        };
        let Some(to) = self
            .given
            .get(&key)
            .filter(|to| is_accepted(route) && **to != self.followed)
        else {
            return;
        };
        let edited = shares_in(cluster, &key.kind);
        if *to != edited {
            // What neither the agent's route nor the edited one has gets no more requests.
            let is_left = |stack: &String, _: &mut u32| {
                !to.contains_key(stack) && !edited.contains_key(stack)
            };
            for (stack, _) in self.followed.extract_if(.., is_left) {
                let known = self.stacks.get_mut(&stack).unwrap();
                known.released = known.released.map(|_| now);
            }
            return;
        }
        for (stack, known) in self.stacks.iter_mut().filter(|_| !self.followed.is_empty()) {
            match (self.followed.get(stack), to.get(stack)) {
                (Some(_), None) => known.released = known.released.map(|_| now),
                (before, after) if before != after && after == self.decided.get(stack) => {
                    known.trial.begin_hold(now)
                }
                _ => {}
            }
        }
        self.followed = to.clone();
    }

    /// The agent is at rest, and so has seen each canary that has no pod.
    pub fn holds_need_pods(&mut self, cluster: &Objects, is_well: bool, now: Duration) {
        for (stack, known) in self.stacks.iter_mut().filter(|_| is_well) {
            if self.decided.contains_key(stack)
                && !has_a_pod(cluster, stack)
                && !known.trial.is_held(now)
            {
                known.trial.begin_hold(now);
            }
        }
    }

    /// For a write that takes a stack's pods.
    pub(super) fn is_not_followed(&self, write: &Written, stack: &str) -> Verdict {
        require!(
            Drain,
            !self.followed.contains_key(stack)
                || !self.routes().contains(&Kind::HTTP_ROUTE)
                || !has_a_pod(write.planned_on, stack),
            "{stack} loses its pods, and the Gateway has accepted no route without it"
        );
        Ok(())
    }
}
