//! One history in which every planted fault has its chance. The honest planner gets through it.

use std::time::Duration;

use serde_json::{Value, json};

use super::checker::Verdict;
use super::cluster::key;
use super::commit::{Commit, FAULTY, Flaw, Rollout};
use super::planted::Planted;
use super::script::{Setup, Step};
use super::world::World;
use crate::marks;
use crate::names::Kind;

impl World {
    fn then(&mut self, seconds: u64, commit: &Commit) -> Verdict {
        self.wait(Duration::from_secs(seconds));
        self.commit(commit.clone());
        self.rest()
    }

    /// The name of the first stack of this version.
    pub fn stack(&self, version: u32) -> String {
        let mut stacks = self.cluster.keys(&Kind::STACK).into_iter();
        let found = stacks.find(|key| key.name.starts_with(&format!("shop-v{version}-")));
        found.unwrap().name.to_string()
    }
}

pub fn take(planted: Option<Planted>) -> Verdict {
    let mut w = World::of(&Setup::default());
    w.planted = planted;
    let v1 = Commit {
        autoscaler: Some((2, 12)),
        ttl: Some(0),
        limit: Some(1),
        copies_a_secret: true,
        ..Commit::default()
    };
    let (v2, v3) = (v1.version(2), v1.version(3));

    // Another's Service is in the way.
    w.cluster.store(
        &key(Kind::SERVICE, "shop"),
        json!({"metadata": {"name": "shop"}}),
    );
    w.then(0, &v1)?;
    w.cluster.delete(&key(Kind::SERVICE, "shop"));
    w.rest()?;

    // A release under load whose pods are slow, a revert, and the release again.
    w.cluster.autoscale(&w.stack(1), Some(6));
    w.stuck.insert("shop-v2".into());
    w.then(0, &v2)?;
    w.cluster.control(&key(Kind::DEPLOYMENT, &w.stack(2)), 1);
    w.rest()?;
    w.stuck.clear();
    w.rest()?;
    w.then(10, &v1)?;
    w.then(10, &v2)?;

    // Hand edits, two of them in a race with the agent.
    w.take(&Step::PointAtTheLastMoment {
        route: 0,
        stack: (1, 0),
    })?;
    w.rest()?;
    w.cluster.edit(
        &key(Kind::DEPLOYMENT, &w.stack(2)),
        "kubectl-edit",
        &["spec", "paused"],
        true,
    );
    w.rest()?;
    w.take(&Step::ScaleDuringARepair((2, 0)))?;
    for copy in w.cluster.keys(&Kind::CONFIG_MAP) {
        w.cluster.delete(&copy);
    }
    w.rest()?;

    // An error, then a release under an override and a suspension.
    w.then(
        16,
        &Commit {
            flaw: Some(Flaw::SetDoesNotParse),
            ..v2.clone()
        },
    )?;
    w.annotate(marks::OVERRIDE, w.stack(2));
    w.then(0, &v3)?;
    w.annotate(marks::SUSPEND, "true");
    w.annotate(marks::OVERRIDE, Value::Null);
    w.rest()?;
    w.annotate(marks::SUSPEND, Value::Null);
    w.rest()?;

    // A good canary after a slow Job, a bad one, and the way back.
    let rollout = Some(Rollout {
        steps: vec![20],
        has_query: true,
        ..Rollout::default()
    });
    let careful = Commit { rollout, ..v3 };
    w.stuck.insert("migrate".into());
    w.then(
        0,
        &Commit {
            migrates: true,
            ..careful.version(4)
        },
    )?;
    w.stuck.clear();
    w.finish()?;
    let mut bad = careful.version(5);
    bad.release.image = FAULTY;
    w.then(0, &bad)?;
    w.finish()?;
    w.then(0, &careful)?;
    w.finish()?;
    w.checker.end(&w.cluster.objects)
}
