//! Questions about a set's stacks and traffic. Those named `wait_*` or `serves*` wait.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::api::{Kind, items, name, text};
use super::wait::poll;
use super::{World, eventually_eq};

/// `shop-v1` for `shop-v1-3fa9c2d1`.
fn without_hash(stack: &str) -> &str {
    stack.rsplit_once('-').map_or(stack, |(start, _)| start)
}

fn is_called(stack: &str, wanted: &str) -> bool {
    stack == wanted || without_hash(stack) == wanted
}

impl World {
    /// The weights above zero of the HTTPRoute's split, by stack: percentages, where those are whole.
    pub fn route(&self, set: &str) -> BTreeMap<String, u64> {
        let route = self.get(Kind::HttpRoute, set).unwrap_or_default();
        // Rules for the preview header come before those of the split.
        let last = items(&route["spec"]["rules"]).last().into_iter();
        let backends = last.flat_map(|rule| items(&rule["backendRefs"]));
        backends
            .filter(|to| to["weight"] != 0)
            .map(|to| (text(&to["name"]).into(), to["weight"].as_u64().unwrap()))
            .collect()
    }

    /// The weights above zero in `status.traffic`, out of 10,000, by stack.
    pub fn reported_traffic(&self, set: &str) -> BTreeMap<String, u64> {
        let status = self.status(Kind::StackSet, set);
        let share = |entry: &Value| (entry["weight"].as_f64().unwrap() * 100.0).round() as u64;
        items(&status["traffic"])
            .iter()
            .map(|entry| (text(&entry["stackName"]).into(), share(entry)))
            .filter(|(_, share)| *share > 0)
            .collect()
    }

    /// Waits until the route and the status both show just this split, in percent. Stacks are
    /// named with or without their hash; their full names are returned.
    #[track_caller]
    pub fn serves<const N: usize>(&self, set: &str, split: [(&str, u64); N]) -> [String; N] {
        poll(&format!("{set} serves {split:?}"), || {
            let (route, reported) = (self.route(set), self.reported_traffic(set));
            let stacks = split.map(|(wanted, percent)| {
                let mut backends = route.iter();
                backends.find(|(stack, weight)| is_called(stack, wanted) && **weight == percent)
            });
            let in_parts = route
                .iter()
                .map(|(stack, percent)| (stack.clone(), percent * 100));
            if route.len() == N
                && in_parts.eq(reported.clone())
                && stacks.iter().all(Option::is_some)
            {
                return Ok(stacks.map(|found| found.unwrap().0.clone()));
            }
            Err(format!("the route has {route:?}, the status {reported:?}"))
        })
    }

    /// Waits until one stack other than `old` has all traffic, and returns its name.
    #[track_caller]
    pub fn serves_successor_of(&self, set: &str, old: &str) -> String {
        let new = poll(&format!("another stack takes over from {old}"), || {
            let route = self.route(set);
            let found = route
                .iter()
                .find(|(stack, weight)| *stack != old && **weight == 100);
            found
                .map(|(stack, _)| stack.clone())
                .ok_or(format!("the route has {route:?}"))
        });
        self.serves(set, [(&new, 100)]);
        new
    }

    /// The full name of the one stack called, say, `shop-v2`.
    #[track_caller]
    pub fn wait_for_stack(&self, wanted: &str) -> String {
        poll(&format!("there is one stack {wanted}"), || {
            let all = self.names(Kind::Stack);
            let found: Vec<_> = all
                .iter()
                .filter(|stack| is_called(stack, wanted))
                .collect();
            match found[..] {
                [stack] => Ok(stack.clone()),
                _ => Err(format!("there are {all:?}")),
            }
        })
    }

    #[track_caller]
    pub fn wait_for_phase(&self, stack: &str, phase: &str) {
        eventually_eq(&format!("the phase of {stack}"), phase, || {
            self.status(Kind::Stack, stack)["phase"].clone()
        });
    }

    /// Waits for a condition of the set with this status, and with `part` in its message.
    #[track_caller]
    pub fn wait_for_condition(&self, set: &str, kind: &str, status: bool, part: &str) -> Value {
        let status = if status { "True" } else { "False" };
        poll(
            &format!("{set} has {kind}={status}, saying {part:?}"),
            || {
                let all = self.status(Kind::StackSet, set)["conditions"].clone();
                let found = items(&all).iter().find(|condition| {
                    condition["type"] == kind
                        && condition["status"] == status
                        && text(&condition["message"]).contains(part)
                });
                found.cloned().ok_or(format!("it has {all}"))
            },
        )
    }

    /// Waits until the stack has this many pods, and `ready` of them count as available.
    #[track_caller]
    pub fn wait_for_pods(&self, stack: &str, total: usize, ready: usize) {
        let what = format!("the number of all and of available pods of {stack}");
        eventually_eq(&what, (total, ready), || {
            let available = self.status(Kind::Deployment, stack)["availableReplicas"].as_u64();
            (self.pods(stack).len(), available.unwrap_or(0) as usize)
        });
    }

    /// How many pod templates a Deployment has had: one, and one more for each restart.
    pub fn rollouts(&self, deployment: &str) -> u64 {
        let deployment = self.get(Kind::Deployment, deployment).unwrap_or_default();
        let revision = &deployment["metadata"]["annotations"]["deployment.kubernetes.io/revision"];
        text(revision).parse().unwrap_or(0)
    }

    #[track_caller]
    pub fn wait_for_rollouts(&self, deployment: &str, count: u64) {
        let what = format!("the number of rollouts of {deployment}");
        eventually_eq(&what, count, || self.rollouts(deployment));
    }

    /// Null while there is none.
    pub fn status(&self, kind: Kind, name: &str) -> Value {
        self.get(kind, name).unwrap_or_default()["status"].clone()
    }

    /// The names of a stack's pods. A pod that is replaced gets another name.
    pub fn pods(&self, stack: &str) -> BTreeSet<String> {
        let all = self.names(Kind::Pod).into_iter();
        all.filter(|pod| pod.starts_with(&format!("{stack}-")))
            .collect()
    }

    #[track_caller]
    pub fn replicas(&self, stack: &str) -> u64 {
        let deployment = self.get(Kind::Deployment, stack).unwrap();
        deployment["spec"]["replicas"].as_u64().unwrap()
    }

    #[track_caller]
    pub fn pod_spec(&self, stack: &str) -> Value {
        self.get(Kind::Deployment, stack).unwrap()["spec"]["template"]["spec"].clone()
    }

    /// The ConfigMap that the stack's pods mount, as made by `Manifest::mounting`.
    #[track_caller]
    pub fn mounted_config(&self, stack: &str) -> Value {
        let spec = self.pod_spec(stack);
        let config = text(&spec["volumes"][0]["configMap"]["name"]);
        self.get(Kind::ConfigMap, config).unwrap()
    }

    /// Everything that makes up the sets, down to their pods. If two of these are equal, then
    /// nothing was created, deleted or replaced in between.
    pub fn inventory(&self) -> BTreeSet<String> {
        use Kind::*;
        let kinds = [
            StackSet, Stack, Deployment, ReplicaSet, Pod, Service, HttpRoute, ConfigMap, Secret,
        ];
        let entry = |kind, object: &Value| {
            format!("{kind:?} {} {}", name(object), object["metadata"]["uid"])
        };
        kinds
            .into_iter()
            .flat_map(|kind| {
                self.list(kind)
                    .into_iter()
                    .map(move |object| entry(kind, &object))
            })
            .collect()
    }
}
