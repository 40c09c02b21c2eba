//! Writes to a stack's own objects.

use serde_json::Value;

use super::routers::{POINTERS, previewed, shares_in};
use super::{Checker, Verdict, Written, require};
use crate::model::{Kind, text};
use crate::simulation::cluster::{Objects, count, key};

fn replicas(deployment: Option<&Value>) -> u32 {
    deployment.map_or(0, |deployment| count(&deployment["spec"]["replicas"]))
}

pub fn replicas_in(objects: &Objects, stack: &str) -> u32 {
    replicas(
        objects
            .get(&key(Kind::DEPLOYMENT, stack))
            .map(|object| &**object),
    )
}

impl Checker {
    pub(super) fn pods(&mut self, write: &Written) -> Verdict {
        for objects in [write.cluster, write.told] {
            let serving = self
                .given
                .values()
                .map(|shares| shares.keys().map(|stack| replicas_in(objects, stack)).sum());
            self.most_serving_pods = serving.fold(self.most_serving_pods, u32::max);
        }
        let Some(object) = write.after.or(write.before) else {
            return Ok(());
        };
        let version = text(&object["metadata"]["labels"]["stack-version"]);
        if version.is_empty() {
            return Ok(());
        }
        let (stack, kind) = (format!("shop-{version}"), &write.key.kind);
        let known = self.stacks.entry(stack.clone()).or_default();
        known.most_pods = known.most_pods.max(replicas_in(write.told, &stack));
        let is_new = *kind == Kind::DEPLOYMENT && known.template.is_none();
        let content = match &*kind.name {
            "Deployment" => Some((&mut known.template, &object["spec"]["template"])),
            "ConfigMap" => Some((&mut known.config, &object["data"])),
            _ => None,
        };
        if let Some((first, now)) = content {
            require!(
                StacksNeverChange,
                first.get_or_insert_with(|| now.clone()) == now,
                "{} is now {now}",
                write.key
            );
        }

        if is_new {
            self.may_be_released(write, &stack)?;
        }
        let (before, after) = (replicas(write.before), replicas(write.after));
        if *kind == Kind::DEPLOYMENT && before == 0 && after > 0 {
            self.starts(write, &stack)?;
        }
        if *kind == Kind::DEPLOYMENT && after > 0 && after != before {
            return self.resized(write, &stack, before, after);
        }
        let had_pods = if *kind == Kind::DEPLOYMENT {
            before > 0
        } else {
            replicas_in(write.cluster, &stack) > 0
        };
        let is_retired = match &*kind.name {
            "Deployment" => before > 0 && after == 0,
            "Stack" | "Service" | "ConfigMap" | "Secret" => write.after.is_none(),
            _ => false,
        };
        if is_retired && !(*kind == Kind::DEPLOYMENT && self.makes_way(write, &stack)) {
            require!(
                ErrorsChangeNothing,
                self.goal.is_some(),
                "{stack} loses its pods"
            );
            // A stack that was woken by hand, and pointed at by hand, is none of the agent's doing.
            let is_ours = had_pods || self.given.values().any(|given| given.contains_key(&stack));
            for pointer in POINTERS.iter().filter(|_| is_ours) {
                let serves = shares_in(write.cluster, pointer).contains_key(&stack);
                require!(
                    Drain,
                    !serves,
                    "{} is retired while the {pointer} points at it",
                    write.key
                );
            }
            require!(
                Drain,
                !had_pods || !previewed(write.cluster).contains(&&*stack),
                "{} is retired while the preview header reaches it",
                write.key
            );
            if *kind == Kind::DEPLOYMENT {
                self.is_not_followed(write, &stack)?;
                self.has_no_callers(write, &stack)?;
            }
            // No pod of it answers, and the agent has never seen it with weight.
            let is_abandoned = !self.is_in_goal(&stack)
                && write
                    .planned_on
                    .get(&key(Kind::STACK, &stack))
                    .is_some_and(|it| it["status"]["carried"].is_null())
                && !super::traffic::has_a_pod(write.planned_on, &stack);
            require!(
                Drain,
                !had_pods || is_abandoned || !self.is_draining(write, &stack),
                "{} is retired during its drain",
                write.key
            );
        }
        Ok(())
    }

    fn is_draining(&self, write: &Written, stack: &str) -> bool {
        self.stacks[stack]
            .released
            .is_some_and(|released| write.now < released + self.drain)
    }

    fn resized(&self, write: &Written, stack: &str, before: u32, after: u32) -> Verdict {
        let release = self.release(stack);
        let commits = || {
            self.commits
                .iter()
                .filter(|commit| release.is_none_or(|release| commit.release == release))
        };
        if after > before {
            let own = commits().map(|commit| commit.own_size()).max().unwrap_or(0);
            let earned = own.max(self.stacks[stack].most_pods);
            require!(
                Size,
                after <= earned.max(self.most_serving_pods),
                "{stack} grows to {after}, and at most {} have ever served",
                self.most_serving_pods
            );
            let most = commits()
                .map(|commit| commit.autoscaler.map_or(u32::MAX, |(_, max)| max))
                .max()
                .unwrap_or(0);
            require!(
                Size,
                after <= earned.max(most),
                "{stack} grows to {after}, beyond its maximum"
            );
            return Ok(());
        }
        require!(
            Size,
            commits().any(|commit| commit.autoscaler.is_none()),
            "{stack} is cut from its autoscaler's {before} pods to {after}"
        );
        let least = commits().map(|commit| commit.own_size()).min().unwrap_or(0);
        // An idle stack is kept at the size that it was first seen idle with, even a hand edit's.
        let undoes_an_edit =
            self.scaled_by_hand.contains(write.key) && !self.decided.contains_key(stack);
        require!(
            Size,
            after >= least || undoes_an_edit,
            "{stack} is cut to {after} pods, below its own size"
        );
        // What it had at the start of its drain may be a hand edit, which is undone.
        let is_wanted = write.annotation("stackpull.dev/override") == Some(stack)
            || self.scaled_by_hand.contains(write.key)
            || self.could_return_to(stack)
            || self.decided.contains_key(stack)
            || self.is_in_goal(stack);
        require!(
            Drain,
            is_wanted
                || !self.is_draining(write, stack)
                || after >= self.stacks[stack].draining_pods,
            "{stack} is cut from {before} pods to {after} during its drain"
        );
        Ok(())
    }
}
