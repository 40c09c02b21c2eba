//! The cluster once all is calm and every timer has run out.

use serde_json::Value;

use super::pods::replicas_in;
use super::routers::{previewed, shares, shares_in};
use super::traffic::{follows, lacks_pods};
use super::{Checker, Shares, Verdict, require};
use crate::model::{Kind, items};
use crate::simulation::cluster::{Objects, count, key};
use crate::simulation::commit::Release;
use crate::simulation::commit::{BROKEN, is_faulty};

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
        let split = shares_in(cluster, &Kind::STACK_SET);
        let Some(goal) = &self.goal else {
            require!(
                Convergence,
                set.is_null() || says("Stalled"),
                "an error is not reported: {conditions:?}"
            );
            return self.is_kept_in_repair(cluster);
        };
        let reason = conditions
            .first()
            .map_or("", |ready| crate::model::json::text(&ready["reason"]));
        if reason == "JobFailed" {
            let mut stacks = self.stacks.keys().filter(|stack| self.is_declared(stack));
            let has_failed = |stack: &String| {
                cluster.iter().any(|(key, job)| {
                    key.kind == Kind::JOB
                        && is_faulty(job)
                        && job["metadata"]["labels"]["stack-version"] == stack["shop-".len()..]
                })
            };
            require!(
                Convergence,
                stacks.any(has_failed),
                "a sound Job has failed"
            );
        } else if reason == "RolloutFailed" {
            self.end_of_a_failure(&split)?;
        } else if goal.keys().any(|release| release.image == BROKEN)
            || self.has_a_broken_new_stack(cluster)
        {
            require!(
                Convergence,
                says("Stalled"),
                "failing pods are not reported: {conditions:?}"
            );
        } else {
            require!(
                Convergence,
                says("Ready"),
                "the set is not Ready: {conditions:?}"
            );
            require!(
                Convergence,
                self.by_release(&split).as_ref() == Some(goal),
                "the status has {split:?}, and Git {goal:?}"
            );
        }
        // A stalled set stays at the last split that the agent decided on.
        require!(
            Convergence,
            says("Ready")
                || follows(&key(Kind::STACK_SET, "shop"), &split, &self.decided)
                || self.is_lost
                || self.left_to_the_status.as_ref() == Some(&split)
                || (self.decided.keys()).any(|stack| self.has_made_way(cluster, stack)),
            "the status has {split:?}, and the last move was to {:?}",
            self.decided
        );
        self.pointers_agree(cluster, &split)?;
        self.stacks_are_sized(cluster, &split, says("Ready"))
    }

    /// A declared stack counts without weight too, unless it must not run beside the others.
    fn has_a_broken_new_stack(&self, cluster: &Objects) -> bool {
        let tip = self.tip();
        let broken = self.stacks.keys().filter(|it| {
            self.release(it).is_some_and(|it| it.image == BROKEN)
                && self.is_declared(it)
                && cluster.contains_key(&key(Kind::STACK, it))
        });
        let (own, listed): (Vec<_>, Vec<_>) =
            broken.partition(|it| self.release(it) == Some(tip.release));
        !self.recreates()
            && self.rolled_back_to.is_none()
            && ((tip.release.image == BROKEN && !own.iter().any(|it| self.was_rejected(it)))
                || listed.iter().any(|it| replicas_in(cluster, it) > 0))
    }

    /// Git has pinned the traffic to another stack, so what left with this release is still needed.
    pub(super) fn has_a_rejected_template(&self, cluster: &Objects) -> bool {
        let split = shares_in(cluster, &Kind::STACK_SET);
        let has_passed = |release: Release| {
            let mut stacks = self.stacks.iter();
            stacks
                .any(|(it, known)| self.release(it) == Some(release) && known.trial.carried == 100)
        };
        let rollback = self.rolled_back_to.and(self.tip().rollback);
        rollback.is_some_and(|it| !has_passed(it.from))
            || self.stacks.keys().any(|it| {
                self.release(it) == Some(self.tip().release)
                    && self.was_rejected(it)
                    && !split.contains_key(it)
            })
    }

    fn recreates(&self) -> bool {
        let has_it = |release: &Release| {
            let mut commits = self.commits.iter().filter(|commit| commit.parses());
            commits
                .rfind(|commit| commit.release == *release)
                .is_some_and(|it| it.recreates)
        };
        self.tip().recreates || self.goal.iter().any(|goal| goal.keys().all(has_it))
    }

    fn end_of_a_failure(&self, split: &Shares) -> Verdict {
        let mut asked = self.stacks.keys().filter(|stack| self.is_in_goal(stack));
        require!(
            Convergence,
            asked.any(|stack| self.was_rejected(stack)),
            "the rollout has failed, and none of its stacks was rejected"
        );
        let freezes = (self.tip().rollout.as_ref()).is_some_and(|rollout| rollout.freezes);
        for (stack, share) in split.iter().filter(|_| !freezes) {
            // Git can come to a canary's weight, so that it is carried with no move that settles it.
            let trial = &self.stacks[stack].trial;
            require!(
                Convergence,
                trial.is_settled || trial.carried >= *share || self.was_gone_back_to(stack),
                "{stack} has weight after the rollback"
            );
        }
        Ok(())
    }

    /// While Git is at fault, what the agent last gave a pointer still has pods and a Service.
    fn is_kept_in_repair(&self, cluster: &Objects) -> Verdict {
        if self.is_lost {
            return Ok(());
        }
        for stack in self.decided.keys() {
            let has_made_way = self.has_made_way(cluster, stack);
            require!(
                Convergence,
                has_made_way
                    || (replicas_in(cluster, stack) > 0
                        && cluster.contains_key(&key(Kind::SERVICE, stack))),
                "{stack} has weight, and no pods or no Service"
            );
        }
        let set = &cluster.get(&key(Kind::STACK_SET, "shop"));
        let is_edited = set.is_some_and(|set| set["spec"]["traffic"][0]["weight"] == 1);
        let spec = set.map_or(&Value::Null, |set| &set["spec"]);
        let (_, can_split) = self.ingress.clone().unwrap();
        let is_spellable = can_split || spec["ingress"].is_null() || self.decided.len() == 1;
        let answers = self.decided.keys().all(|stack| !lacks_pods(cluster, stack));
        for kind in self.live_routes(cluster) {
            let found = shares_in(cluster, &kind);
            require!(
                Convergence,
                is_edited
                    || !is_spellable
                    || !answers
                    || follows(&key(kind.clone(), "shop"), &found, &self.decided),
                "the {kind} has {found:?}, and the last move was to {:?}",
                self.decided
            );
        }
        Ok(())
    }

    /// Under `Recreate`, a stack that has weight stays without pods while another has them.
    fn has_made_way(&self, cluster: &Objects, stack: &str) -> bool {
        let has_pods = |other: &String| other != stack && replicas_in(cluster, other) > 0;
        replicas_in(cluster, stack) == 0
            && self.commits.iter().any(|commit| commit.recreates)
            && self.stacks.keys().any(has_pods)
    }

    fn pointers_agree(&self, cluster: &Objects, split: &Shares) -> Verdict {
        // No pointer is made or moved for a stack that cannot answer, and a plain Ingress has one.
        let is_plain =
            self.tip().routers.ingress && self.ingress.as_ref().is_some_and(|(_, splits)| !splits);
        if split.is_empty()
            || (is_plain && split.len() > 1)
            || split.keys().any(|stack| self.has_made_way(cluster, stack))
        {
            return Ok(());
        }
        for kind in [Kind::HTTP_ROUTE, Kind::ROUTE_GROUP, Kind::INGRESS] {
            let found = shares_in(cluster, &kind);
            let is_right = if self.routes().contains(&kind) {
                follows(&key(kind.clone(), "shop"), &found, split)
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
        for stack in previewed(cluster) {
            require!(
                Convergence,
                replicas_in(cluster, stack) > 0,
                "the preview header reaches {stack}, which has no pods"
            );
        }
        // A set that has left Git, and is held, loses nothing: not even the preview of a stack that was deleted by hand.
        let is_in_git = |name: &str| {
            name.starts_with("shop-") || self.tip().sets.keys().any(|it| name.starts_with(it))
        };
        for (key, preview) in cluster
            .iter()
            .filter(|(key, _)| key.name.ends_with("-preview") && is_in_git(&key.name))
        {
            let shown = shares(&key.kind, Some(preview));
            require!(
                Convergence,
                shown.keys().all(|stack| replicas_in(cluster, stack) > 0),
                "{key} shows {shown:?}"
            );
        }
        Ok(())
    }

    fn stacks_are_sized(&self, cluster: &Objects, split: &Shares, is_ready: bool) -> Verdict {
        let mut asleep = 0;
        for stack in self.stacks.keys() {
            let (pods, hpa) = (
                replicas_in(cluster, stack),
                cluster.get(&key(Kind::AUTOSCALER, stack)),
            );
            let release = self.release(stack);
            let Some(share) = split.get(stack) else {
                // A stalled set keeps what it is trying to start, and what it would go back to.
                let is_awaited = !is_ready
                    && (self.is_in_goal(stack)
                        || release == Some(self.tip().release)
                        || (self.is_declared(stack)
                            && release.is_some_and(|it| it.image == BROKEN))
                        || self.fallbacks.iter().any(|split| split.contains_key(stack)));
                require!(
                    Convergence,
                    is_awaited || (pods == 0 && hpa.is_none()),
                    "{stack} is idle, and awake"
                );
                let is_kept = is_awaited || self.is_declared(stack);
                asleep += u32::from(!is_kept && cluster.contains_key(&key(Kind::STACK, stack)));
                continue;
            };
            if !is_ready {
                // Its size is held while it waits to lose weight, or to gain it.
                let own = self
                    .commits
                    .iter()
                    .filter(|commit| Some(commit.release) == release);
                let least = own
                    .map(|commit| commit.autoscaler.map_or(commit.replicas, |(min, _)| min))
                    .min();
                require!(
                    Convergence,
                    Some(pods) >= least || self.has_made_way(cluster, stack),
                    "{stack} serves with {pods} pods"
                );
                require!(
                    Convergence,
                    pods == 0 || cluster.contains_key(&key(Kind::SERVICE, stack)),
                    "{stack} has no Service"
                );
                continue;
            }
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
