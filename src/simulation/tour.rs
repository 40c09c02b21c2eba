//! One history in which every planted fault has its chance. The honest engine gets through it.

use std::time::Duration;

use serde_json::{Value, json};

use super::checker::Verdict;
use super::cluster::Gateway;
use super::cluster::key;
use super::commit::{BROKEN, Commit, FAULTY, Flaw, Rollout};
use super::companions::Companions;
use super::on_call::{Rollback, START, Window};
use super::others::OPERATOR;
use super::others::{ConfigMap, OtherSet, Worker};
use super::planted::Planted;
use super::script::{Setup, Step};
use super::world::World;
use crate::model::{Kind, marks};

impl World {
    fn then(&mut self, seconds: u64, commit: &Commit) -> Verdict {
        self.wait(Duration::from_secs(seconds));
        self.commit(commit.clone());
        self.rest()
    }

    fn ends_well(&mut self) -> Verdict {
        self.finish()?;
        self.judge_the_end()
    }

    pub fn delete(&mut self, kind: &str) -> Verdict {
        self.take(&Step::Delete {
            kind: kind.into(),
            place: 0,
        })
    }

    /// The name of the first stack of this version.
    pub fn stack(&self, version: u32) -> String {
        let mut stacks = self.cluster.keys(&Kind::STACK).into_iter();
        let found = stacks.find(|key| key.name.starts_with(&format!("shop-v{version}-")));
        found.unwrap().name.to_string()
    }
}

pub fn take(planted: Option<Planted>) -> Verdict {
    let mut w = World::of(&Setup {
        has_standby: true,
        ..Setup::default()
    });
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
    w.finish()?;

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
    w.take(&Step::PointAsItFallsAsleep {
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
        0,
        &Commit {
            flaw: Some(Flaw::SetDoesNotParse),
            ..v2.clone()
        },
    )?;
    w.wait(Duration::from_secs(16));
    w.rest()?;
    w.cluster.delete(&key(Kind::SERVICE, &w.stack(2)));
    w.ends_well()?;
    w.annotate(marks::OVERRIDE, w.stack(2));
    w.then(0, &v3)?;
    w.annotate(marks::SUSPEND, "true");
    w.annotate(marks::OVERRIDE, Value::Null);
    w.rest()?;
    w.annotate(marks::SUSPEND, Value::Null);
    w.rest()?;

    // The route has the set's name, and to lose it excuses nothing that follows.
    w.delete("HTTPRoute")?;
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
    w.delete("HTTPRoute")?;
    w.ends_well()?;
    w.then(0, &careful)?;
    w.ends_well()?;

    // The rejection outlives a record that cannot be read, and the StackSet.
    w.then(0, &bad)?;
    w.take(&Step::GarbleRecord)?;
    w.finish()?;
    w.take(&Step::Mend)?;
    w.delete("StackSet")?;
    w.ends_well()?;

    // Fixed sizes that once were smaller, and a hand edit that is long repaired.
    let fixed = Commit::default();
    let large = |version| Commit {
        replicas: 4,
        ..fixed.version(version)
    };
    w.then(0, &fixed.version(6))?;
    w.then(0, &large(6))?;
    w.take(&Step::Scale {
        stack: (6, 0),
        replicas: 8,
    })?;
    w.rest()?;
    w.then(0, &fixed.version(7))?;
    w.then(0, &large(7))?;

    // A sound canary with a deadline: its pods are slow, and then another stack's fail.
    let rollout = Some(Rollout {
        steps: vec![100],
        has_query: true,
        has_request: true,
        has_deadline: true,
        ..Rollout::default()
    });
    w.stuck.insert("shop-v8".into());
    w.then(
        0,
        &Commit {
            rollout,
            ..large(8)
        },
    )?;
    w.take(&Step::Mend)?;
    w.rest()?;
    w.take(&Step::PodsFail {
        stack: (7, 0),
        survivors: 0,
        for_good: true,
    })?;
    w.take(&Step::NoData)?;
    w.wait(Duration::from_secs(31));
    w.rest()?;
    w.take(&Step::Mend)?;
    w.ends_well()?;

    // More releases than may stay warm.
    let few = Commit {
        warm_limit: Some(1),
        ..fixed
    };
    w.then(0, &few.version(9))?;
    w.then(0, &few.version(10))?;
    w.wait(Duration::from_secs(16));
    w.rest()?;

    // A stack with no weight gets requests by hand, just before Git drops it.
    w.then(0, &few.version(20).traffic(&[(10, 100)]))?;
    w.take(&Step::Point {
        route: 0,
        stack: (20, 0),
    })?;
    w.rest()?;
    w.then(0, &few.version(10))?;

    // Stacks that take turns, the second after a slow Job.
    let alone = Commit {
        recreates: true,
        ..few
    };
    w.then(0, &alone.version(11))?;
    w.finish()?;
    w.stuck.insert("migrate".into());
    w.then(
        0,
        &Commit {
            migrates: true,
            ..alone.version(12)
        },
    )?;
    w.stuck.clear();
    w.ends_well()?;
    gateway_and_pods(&mut w)?;
    whole_repository(&mut w)?;
    successors_and_dependents(&mut w)?;
    companions(&mut w)?;
    on_call(&mut w)
}

fn on_call(w: &mut World) -> Verdict {
    let window = |w: &World| {
        let now = w.cluster.now.duration_since(START).unsigned_abs().as_secs();
        Some(Window(now, now + 900))
    };
    let mut tip = Commit {
        freeze: window(w),
        ..w.repository.tip().version(50)
    };
    w.then(0, &tip)?;
    w.ends_well()?;

    // A freeze begins during a canary's hold.
    let good = tip.release;
    tip = tip.version(51);
    tip.rollout = Some(Rollout {
        steps: vec![10],
        ..Rollout::default()
    });
    w.then(0, &tip)?;
    tip.freeze = window(w);
    w.then(0, &tip)?;
    w.ends_well()?;

    // The next is rolled back during its own. An unrelated edit follows, and then the fix.
    tip = tip.version(52);
    w.then(0, &tip)?;
    tip.rollback = Some(Rollback {
        from: tip.release,
        to: good,
    });
    w.then(0, &tip)?;
    w.wait(Duration::from_secs(61));
    w.rest()?;
    tip.release.config = 52;
    w.then(0, &tip)?;
    w.ends_well()?;
    w.then(0, &tip.version(53))?;
    w.ends_well()
}

fn companions(w: &mut World) -> Verdict {
    let internal = Commit {
        replicas: 3,
        routers: Default::default(),
        rollout: None,
        companions: Companions {
            budget: true,
            second_service: true,
            main_service: true,
            ..Companions::default()
        },
        ..w.repository.tip().version(40)
    };
    w.then(0, &internal)?;
    w.ends_well()?;
    // A canary loses a pod, gets the larger share, and is reverted.
    w.then(0, &internal.version(41).traffic(&[(40, 60), (41, 40)]))?;
    w.take(&Step::PodsFail {
        stack: (41, 0),
        survivors: 1,
        for_good: true,
    })?;
    w.rest()?;
    w.take(&Step::Mend)?;
    w.rest()?;
    w.then(0, &internal.version(41).traffic(&[(40, 25), (41, 75)]))?;
    w.then(0, &internal.version(41).traffic(&[(40, 75), (41, 25)]))?;
    w.then(0, &internal)?;
    w.ends_well()
}

fn gateway_and_pods(w: &mut World) -> Verdict {
    let plain = Commit {
        ttl: Some(0),
        ..Commit::default()
    };
    w.then(0, &plain.version(30))?;
    w.finish()?;

    // The Gateway is away for longer than a drain, and then for half of a hold.
    let rollout = Some(Rollout {
        steps: vec![20],
        ..Rollout::default()
    });
    let careful = Commit {
        rollout,
        ..plain.clone()
    };
    for commit in [plain.version(31), careful.version(32)] {
        w.take(&Step::Gateway(Gateway::IsSilent))?;
        w.then(0, &commit)?;
        w.wait(Duration::from_secs(30));
        w.rest()?;
        w.take(&Step::Mend)?;
        w.ends_well()?;
    }

    // A canary has no pod for half of its hold.
    w.then(0, &careful.version(33))?;
    w.take(&Step::PodsFail {
        stack: (33, 0),
        survivors: 0,
        for_good: true,
    })?;
    w.wait(Duration::from_secs(30));
    w.rest()?;
    w.take(&Step::Mend)?;
    w.ends_well()?;

    // A release is reverted before it has pods.
    w.stuck.insert("shop-v34".into());
    w.then(0, &careful.version(34))?;
    w.then(0, &careful.version(33))?;
    w.take(&Step::Mend)?;
    w.ends_well()
}

fn successors_and_dependents(w: &mut World) -> Verdict {
    let mut tip = Commit {
        allows_pruning: true,
        ..w.repository.tip().clone()
    };
    let worker = |image, config: &str| Worker {
        image,
        config: config.into(),
        after: None,
    };
    let map = ConfigMap {
        value: 1,
        is_kept: false,
    };
    tip.config_maps = ["flags", "texts"]
        .map(|name| (name.into(), map.clone()))
        .into();
    tip.workers = [
        ("mailer".into(), worker(1, "flags")),
        (OPERATOR.into(), worker(1, "flags")),
    ]
    .into();
    tip.has_widget = true;
    w.stuck.insert(OPERATOR.into());
    w.then(0, &tip)?;
    w.take(&Step::Mend)?;
    w.ends_well()?;

    // A Deployment's new pods are slow.
    w.stuck.insert("mailer".into());
    tip.workers.insert("mailer".into(), worker(2, "flags"));
    w.then(0, &tip)?;
    w.take(&Step::Mend)?;
    w.ends_well()?;

    // A Deployment is renamed, and its successor is slow.
    w.stuck.insert("sender".into());
    tip.workers.remove("mailer");
    tip.workers.insert("sender".into(), worker(1, "flags"));
    w.then(0, &tip)?;
    w.wait(Duration::from_secs(16));
    w.rest()?;
    w.take(&Step::Mend)?;
    w.ends_well()?;

    // Config leaves Git under another's pod.
    w.take(&Step::ForeignPod("texts".into()))?;
    tip.config_maps.remove("texts");
    w.then(0, &tip)?;
    w.take(&Step::Mend)?;
    w.ends_well()?;

    // A Deployment comes after a slow set.
    w.stuck.insert("cart".into());
    tip.sets.insert(
        "cart".into(),
        OtherSet {
            image: 2,
            after: None,
        },
    );
    tip.workers.insert(
        "sender".into(),
        Worker {
            after: Some("cart".into()),
            ..worker(2, "flags")
        },
    );
    w.then(0, &tip)?;
    w.take(&Step::Mend)?;
    w.ends_well()?;

    // An operator leaves with its resource, and is slow to let that go.
    w.stuck.insert("widget".into());
    tip.workers.remove(OPERATOR);
    tip.has_widget = false;
    w.then(0, &tip)?;
    w.wait(Duration::from_secs(16));
    w.rest()?;
    w.take(&Step::Mend)?;
    w.ends_well()
}

fn whole_repository(w: &mut World) -> Verdict {
    let mut tip = w.repository.tip().clone();
    let mut then = |w: &mut World, change: &dyn Fn(&mut Commit)| {
        change(&mut tip);
        w.then(0, &tip)?;
        w.ends_well()
    };
    let set = |image, after: Option<&str>| OtherSet {
        image,
        after: after.map(String::from),
    };
    let map = |value, is_kept| ConfigMap { value, is_kept };

    // Two sets in order, and a plain Deployment whose config changes.
    then(w, &|tip| {
        tip.sets = [
            ("api".into(), set(1, None)),
            ("blog".into(), set(1, Some("api"))),
        ]
        .into();
        tip.workers = [(
            "mailer".into(),
            Worker {
                image: 1,
                config: "flags".into(),
                after: None,
            },
        )]
        .into();
        for (name, is_kept) in [("flags", false), ("limits", true), ("texts", false)] {
            tip.config_maps.insert(name.into(), map(1, is_kept));
        }
    })?;
    then(w, &|tip| {
        _ = tip.config_maps.insert("flags".into(), map(2, false))
    })?;

    // A set stalls, and the next commit is about something else.
    then(w, &|tip| {
        drop(tip.sets.insert("api".into(), set(BROKEN, None)))
    })?;
    then(w, &|tip| {
        _ = tip.config_maps.insert("texts".into(), map(2, false))
    })?;
    w.fail_over();
    w.ends_well()?;

    // Config leaves Git beside a broken file, and then most sets do, at first without the trailer.
    then(w, &|tip| {
        tip.config_maps.clear();
        tip.has_broken_file = true;
    })?;
    then(w, &|tip| tip.has_broken_file = false)?;
    then(w, &|tip| tip.sets.clear())?;
    then(w, &|tip| tip.allows_pruning = true)
}
