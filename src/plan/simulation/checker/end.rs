//! The cluster once all is calm and every timer has run out.

use serde_json::Value;

use super::pods::replicas_in;
use super::routers::{shares, shares_in};
use super::{Checker, Shares, Verdict, require};
use crate::json::items;
use crate::names::Kind;
use crate::plan::simulation::cluster::{Objects, count, key};
use crate::plan::simulation::commit::{BROKEN, FAULTY};

impl Checker {
    pub fn end(&self, cluster: &Objects) -> Verdict {
        let set = cluster
            .get(&key(Kind::STACK_SET, "shop"))
            .map_or(&Value::Null, |set| set);
        let conditions = items(&set["status"]["conditions"]);
        let says = |kind: &str| {
            conditions
                .iter()
                .any(|c| c["type"] == kind && c["status"] == "True")
        };
        let Some(goal) = &self.goal else {
            require!(
                Convergence,
                set.is_null() || says("Stalled"),
                "an error is not reported: {conditions:?}"
            );
            return Ok(());
        };
        let reason = conditions
            .first()
            .map_or("", |ready| crate::json::text(&ready["reason"]));
        if reason == "JobFailed" {
            let tip = self.tip();
            let is_named = |version| {
                version == tip.release.version || tip.traffic.iter().any(|entry| entry.0 == version)
            };
            let mut releases = self.commits.iter().map(|commit| commit.release);
            require!(
                Convergence,
                releases.any(|release| release.image >= FAULTY && is_named(release.version)),
                "a sound Job has failed"
            );
            return Ok(());
        }
        if reason == "RolloutFailed" {
            return self.end_of_a_failure(&shares_in(cluster, &Kind::STACK_SET));
        }
        if goal.keys().any(|release| release.image == BROKEN) {
            require!(
                Convergence,
                says("Stalled"),
                "failing pods are not reported: {conditions:?}"
            );
            return Ok(());
        }
        require!(
            Convergence,
            says("Ready"),
            "the set is not Ready: {conditions:?}"
        );
        let split = shares_in(cluster, &Kind::STACK_SET);
        require!(
            Convergence,
            self.by_release(&split).as_ref() == Some(goal),
            "the status has {split:?}, and Git {goal:?}"
        );
        self.pointers_agree(cluster, &split)?;
        self.stacks_are_sized(cluster, &split)
    }

    fn pointers_agree(&self, cluster: &Objects, split: &Shares) -> Verdict {
        for kind in [Kind::HTTP_ROUTE, Kind::ROUTE_GROUP, Kind::INGRESS] {
            let found = shares_in(cluster, &kind);
            let is_right = if self.routes().contains(&kind) {
                found == *split
            } else {
                found.is_empty()
            };
            require!(
                Convergence,
                is_right,
                "the {kind} has {found:?}, and the status {split:?}"
            );
        }
        let selected = shares_in(cluster, &Kind::SERVICE)
            .into_keys()
            .next()
            .unwrap_or_default();
        require!(
            Convergence,
            split.get(&selected) == split.values().max(),
            "the Service selects `{selected}`"
        );
        for (key, preview) in cluster
            .iter()
            .filter(|(key, _)| key.name.ends_with("-preview") || key.name.ends_with("-header"))
        {
            let shown = shares(&key.kind, Some(preview));
            require!(
                Convergence,
                shown.keys().all(|stack| split.contains_key(stack)),
                "{key} shows {shown:?}"
            );
        }
        Ok(())
    }

    fn stacks_are_sized(&self, cluster: &Objects, split: &Shares) -> Verdict {
        let mut asleep = 0;
        for stack in self.stacks.keys() {
            let (pods, hpa) = (
                replicas_in(cluster, stack),
                cluster.get(&key(Kind::AUTOSCALER, stack)),
            );
            let release = self.release(stack);
            let Some(share) = split.get(stack) else {
                require!(
                    Convergence,
                    pods == 0 && hpa.is_none(),
                    "{stack} is idle, and awake"
                );
                let version = |commit: &(u32, u32)| format!("shop-v{}-", commit.0);
                let is_declared = stack.starts_with(&version(&(self.tip().release.version, 0)))
                    || self
                        .tip()
                        .traffic
                        .iter()
                        .any(|entry| stack.starts_with(&version(entry)));
                asleep += u32::from(!is_declared && cluster.contains_key(&key(Kind::STACK, stack)));
                continue;
            };
            let commit = self
                .commits
                .iter()
                .rfind(|commit| commit.parses() && Some(commit.release) == release)
                .unwrap();
            let bounds = hpa.map(|hpa| {
                (
                    count(&hpa["spec"]["minReplicas"]),
                    count(&hpa["spec"]["maxReplicas"]),
                )
            });
            require!(
                Convergence,
                bounds == commit.autoscaler,
                "{stack} scales within {bounds:?}, not {:?}",
                commit.autoscaler
            );
            require!(
                Convergence,
                bounds.is_some() || pods == commit.replicas,
                "{stack} has {pods} pods, not {}",
                commit.replicas
            );
            if let Some(hpa) = hpa {
                let told = &hpa["metadata"]["annotations"]
                    [format!("metric-config.external.{stack}-rps.requests-per-second/weight")];
                require!(
                    Convergence,
                    told.as_str() == Some(&share.to_string()),
                    "the autoscaler of {stack} takes its share for {told}"
                );
            }
            let deployment = &cluster[&key(Kind::DEPLOYMENT, stack)];
            require!(
                Convergence,
                deployment["spec"]["paused"].is_null(),
                "a hand edit of {stack} stays"
            );
            require!(
                Convergence,
                cluster.contains_key(&key(Kind::SERVICE, stack)),
                "{stack} has no Service"
            );
        }
        require!(
            Convergence,
            asleep <= self.tip().limit.unwrap_or(10),
            "{asleep} stacks are asleep"
        );
        Ok(())
    }
}
