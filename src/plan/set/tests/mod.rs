//! Worked numbers and known pitfalls, told as stories on the simulation's cluster. Its checker
//! judges every write of these too.

mod health;
mod order;
mod pitfalls;
mod prescaling;
mod previews;
mod readiness;
mod recreate;
mod retiring;
mod rollouts;

use std::time::Duration;

use serde_json::Value;

use crate::model::Kind;
use crate::simulation::checker::shares_in;
use crate::simulation::cluster::{count, key};
use crate::simulation::commit::Commit;
use crate::simulation::script::{Setup, Step};
use crate::simulation::world::World;

/// A cluster behind a Gateway that has come to rest at each of these commits in turn.
fn after(commits: &[&Commit]) -> World {
    let mut world = World::of(&Setup::default());
    commits.iter().for_each(|commit| world.push(commit));
    world
}

fn fixed(replicas: u32) -> Commit {
    Commit {
        replicas,
        ..Commit::default()
    }
}

fn autoscaled(min: u32, max: u32) -> Commit {
    Commit {
        autoscaler: Some((min, max)),
        ..fixed(min)
    }
}

impl World {
    fn push(&mut self, commit: &Commit) {
        self.commit(commit.clone());
        self.rest().unwrap();
    }

    fn later(&mut self, seconds: u64) {
        self.wait(Duration::from_secs(seconds));
        self.rest().unwrap();
    }

    fn versions(&self) -> Vec<u32> {
        self.cluster
            .keys(&Kind::STACK)
            .iter()
            .map(|key| version(&key.name))
            .collect()
    }

    fn object(&self, kind: Kind, name: &str) -> &Value {
        self.cluster
            .objects
            .get(&key(kind, name))
            .map_or(&Value::Null, |object| object)
    }

    fn pods(&self, version: u32) -> u32 {
        count(&self.object(Kind::DEPLOYMENT, &self.stack(version))["spec"]["replicas"])
    }

    /// Versions and percentages, as the HTTPRoute has them.
    fn split(&self) -> Vec<(u32, u32)> {
        let shares = shares_in(&self.cluster.objects, &Kind::HTTP_ROUTE).into_iter();
        shares
            .map(|(stack, share)| (version(&stack), share))
            .collect()
    }

    /// From now on, no pod of this version starts by itself.
    fn hold_pods(&mut self, version: u32) {
        self.stuck.insert(format!("shop-v{version}-"));
    }

    fn set_available(&mut self, version: u32, pods: u32) {
        self.hold_pods(version);
        let deployment = key(Kind::DEPLOYMENT, &self.stack(version));
        self.cluster.change(&deployment, |object| {
            object["status"]["availableReplicas"] = pods.into()
        });
        self.rest().unwrap();
    }

    fn load(&mut self, version: u32, pods: u32) {
        self.cluster.autoscale(&self.stack(version), Some(pods));
        self.rest().unwrap();
        assert_eq!(self.pods(version), pods);
    }

    fn reason(&self) -> &str {
        self.status.report.reason
    }

    fn writes_during(&mut self, story: impl FnOnce(&mut Self)) -> Vec<String> {
        self.written.clear();
        story(self);
        self.written
            .iter()
            .map(|key| key.kind.to_string())
            .collect()
    }
}

fn version(stack: &str) -> u32 {
    stack.split('-').nth(1).unwrap()[1..].parse().unwrap()
}
