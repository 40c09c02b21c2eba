//! Endpoints, budgets, and the Services of Git's that follow `shop`.

use serde_json::Value;

use super::routers::{POINTERS, shares, shares_in};
use super::traffic::has_a_pod;
use super::{Checker, Shares, Verdict, Written, require};
use crate::model::{Kind, ObjectKey, text};
use crate::simulation::cluster::{Objects, count, key};
use crate::simulation::companions::{SECOND_SERVICE, is_ready, pod};

fn of_kind(objects: &Objects, kind: Kind) -> impl Iterator<Item = (&ObjectKey, &Value)> {
    let all = objects.iter().filter(move |(key, _)| key.kind == kind);
    all.map(|(key, object)| (key, &**object))
}

fn target(slice: &Value) -> &Value {
    &slice["endpoints"][0]["targetRef"]
}

fn stack_of(slice: &Value) -> &str {
    text(&target(slice)["name"]).rsplit_once('-').unwrap().0
}

fn endpoints(objects: &Objects, stack: &str) -> u32 {
    let slices = of_kind(objects, Kind::ENDPOINT_SLICE);
    slices.filter(|(_, it)| stack_of(it) == stack).count() as u32
}

fn selected(service: Option<&Value>) -> Option<String> {
    shares(&Kind::SERVICE, service).into_keys().next()
}

fn selected_in(objects: &Objects, name: &str) -> Option<String> {
    selected(objects.get(&key(Kind::SERVICE, name)).map(|it| &**it))
}

/// The names of the budgets that select the stack's pods.
fn budgets<'a>(objects: &'a Objects, stack: &str) -> Vec<&'a str> {
    let selecting = of_kind(objects, Kind::BUDGET).filter(|(_, budget)| {
        let version = budget["spec"]["selector"]["matchLabels"]["stack-version"].as_str();
        version.is_none_or(|it| stack.strip_prefix("shop-") == Some(it))
    });
    selecting.map(|(key, _)| &*key.name).collect()
}

/// For a write of a Service as a plain object.
pub fn keeps_its_selector(write: &Written) -> Verdict {
    let before = selected(write.before);
    require!(
        Endpoints,
        before.is_none() || before == selected(write.after),
        "{} is taken away from {before:?}, and not by its set",
        write.key
    );
    Ok(())
}

impl Checker {
    fn has_weight(&self, write: &Written, stack: &str) -> bool {
        let told = POINTERS
            .into_iter()
            .map(|kind| shares_in(write.planned_on, &kind));
        let mut splits = (self.given.values().chain([&self.decided]).cloned()).chain(told);
        splits.any(|split| split.contains_key(stack))
    }

    pub(super) fn companions(&mut self, write: &Written) -> Verdict {
        let (key, mut left) = (write.key, None);
        if let (true, Some(slice)) = (key.kind == Kind::ENDPOINT_SLICE, write.after) {
            let (stack, uid) = (stack_of(slice), &target(slice)["uid"]);
            require!(
                Endpoints,
                pod(write.cluster, target(slice)).is_some_and(|it| is_ready(&it))
                    || write.listed_as_ready.contains(uid),
                "{key} names a pod that is not ready"
            );
            require!(
                Endpoints,
                self.has_weight(write, stack),
                "{key} names a pod of a stack without weight"
            );
            require!(
                Endpoints,
                slice["metadata"]["ownerReferences"][0]["uid"] == *uid,
                "{key} would outlive its pod"
            );
        } else if key.kind == Kind::ENDPOINT_SLICE {
            left = write.before.map(|it| stack_of(it).to_owned());
        } else if *key.name == *SECOND_SERVICE {
            let stack = selected(write.after).unwrap_or_default();
            left = selected(write.before).filter(|it| *it != stack);
            // Pods that find one another through it need it before any of them serves.
            let is_first = self.decided.is_empty() || self.is_lost;
            require!(
                Endpoints,
                is_first || self.has_weight(write, &stack),
                "{key} selects `{stack}`, which has no weight"
            );
        }
        // It had connections until now.
        let has_lost_it =
            |it: &String| !self.decided.contains_key(it) && has_a_pod(write.cluster, it);
        if let Some(known) = left
            .filter(has_lost_it)
            .and_then(|it| self.stacks.get_mut(&it))
        {
            known.released = known.released.map(|_| write.now);
        }
        Ok(())
    }

    /// For a write that takes a stack's pods.
    pub(super) fn has_no_callers(&self, write: &Written, stack: &str) -> Verdict {
        let is_reached = |objects: &Objects| {
            endpoints(objects, stack) > 0
                || selected_in(objects, SECOND_SERVICE).as_deref() == Some(stack)
        };
        require!(
            Drain,
            !is_reached(write.cluster)
                || !has_a_pod(write.cluster, stack)
                || self.stacks[stack].most_weight == 0,
            "{stack} loses its pods while a Service reaches them"
        );
        Ok(())
    }

    /// The agent has seen all that there is to see, and nothing is refused.
    pub(super) fn companions_at_rest(&self, cluster: &Objects) -> Verdict {
        let Some(set) = cluster.get(&key(Kind::STACK_SET, "shop")) else {
            return Ok(());
        };
        if !set["metadata"]["annotations"]["stackpull.dev/suspend"].is_null() {
            return Ok(());
        }
        let split = shares_in(cluster, &Kind::STACK_SET);
        for (key, slice) in of_kind(cluster, Kind::ENDPOINT_SLICE) {
            require!(
                Endpoints,
                pod(cluster, target(slice)).is_some_and(|it| is_ready(&it)),
                "{key} stays, and its pod is not ready"
            );
            // For an external router, the status stays behind the first route while a stack of the new split lacks pods.
            let is_ahead = !set["spec"]["externalIngress"].is_null()
                && self.decided.contains_key(stack_of(slice));
            require!(
                Endpoints,
                is_ahead || split.contains_key(stack_of(slice)),
                "{key} stays, and its stack has no weight"
            );
        }
        if set["status"]["conditions"][0]["status"] != "True" || self.goal.is_none() {
            return Ok(());
        }
        let wanted = self.tip().companions;
        for stack in self.stacks.keys() {
            // A hand edit wakes no stack, and one without pods must have no budget.
            let can_serve = has_a_pod(cluster, stack)
                || split.contains_key(stack)
                || self.given.values().any(|it| it.contains_key(stack));
            let has_weight =
                can_serve && (POINTERS.iter()).any(|it| shares_in(cluster, it).contains_key(stack));
            let found = budgets(cluster, stack);
            // A route that Git has dropped is not repaired during its drain, so a hand edit of it stays.
            let may_have_one = !wanted.budget
                || (self.given.iter()).any(|(route, given)| {
                    cluster.contains_key(route) && given.contains_key(stack) && !has_weight
                });
            require!(
                Budgets,
                found.len() == usize::from(has_weight) || (may_have_one && found.len() <= 1),
                "{stack} is under {found:?}, and the split is {split:?}"
            );
        }
        let is_heaviest = |it: String| split.get(&it) == split.values().max();
        require!(
            Endpoints,
            !wanted.second_service || selected_in(cluster, SECOND_SERVICE).is_none_or(is_heaviest),
            "the second Service does not select the heaviest of {split:?}"
        );
        let splits = wanted.split_service || self.tip().routers == Default::default();
        match selected_in(cluster, "shop") {
            Some(heaviest) if splits => has_the_nearest_ratio(cluster, &split, &heaviest),
            _ => {
                let slice = of_kind(cluster, Kind::ENDPOINT_SLICE).next();
                require!(Endpoints, slice.is_none(), "the Service is split unasked");
                Ok(())
            }
        }
    }
}

fn has_the_nearest_ratio(cluster: &Objects, split: &Shares, selected: &str) -> Verdict {
    let ready = |stack: &str| {
        let deployment = cluster.get(&key(Kind::DEPLOYMENT, stack));
        deployment.map_or(0, |it| count(&it["status"]["availableReplicas"]))
    };
    for (stack, weight) in split.iter().filter(|(stack, _)| *stack != selected) {
        let (found, base) = (endpoints(cluster, stack), ready(selected));
        let gap = |pods: u32| {
            (100. * f64::from(pods) / f64::from(pods + base) - f64::from(*weight)).abs()
        };
        // Three shares cannot all be the nearest.
        let is_nearest =
            split.len() > 2 || (1..=ready(stack)).all(|it| gap(found) <= gap(it) + 1e-6);
        require!(
            Endpoints,
            found > 0 && is_nearest,
            "{stack} has {found} endpoints beside {base}, for {weight}%"
        );
    }
    Ok(())
}
