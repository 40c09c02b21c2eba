//! One random history: commits and mishaps while the agent works, then calm.

use std::time::Duration;

use serde_json::{Value, json};

use super::checker::{Promise, Verdict, broken};
use super::cluster::key;
use super::commit::{BROKEN, Commit, FAULTY, Flaw, Release, Rollout, Routers};
use super::dice::Dice;
use super::world::World;
use crate::json::items;
use crate::marks;
use crate::names::Kind;
use crate::release::{IngressRouter, Settings};

const ROUTES: [Kind; 3] = [Kind::HTTP_ROUTE, Kind::INGRESS, Kind::ROUTE_GROUP];
const WRITTEN: [Kind; 9] = [
    Kind::STACK_SET,
    Kind::STACK,
    Kind::CONFIG_MAP,
    Kind::SERVICE,
    Kind::DEPLOYMENT,
    Kind::AUTOSCALER,
    Kind::HTTP_ROUTE,
    Kind::INGRESS,
    Kind::ROUTE_GROUP,
];

pub fn world(seed: u64) -> World {
    let mut dice = Dice(seed);
    let gateway = IngressRouter::Gateway("edge/public".parse().unwrap());
    let settings = Settings {
        ingress_router: dice.one_of(&[
            gateway.clone(),
            gateway,
            IngressRouter::Skipper,
            IngressRouter::Plain,
        ]),
        cluster_domains: dice
            .chance(15)
            .then(|| "example.org".into())
            .into_iter()
            .collect(),
        ..Settings::default()
    };
    let mut world = World::new(settings, dice.0);
    world.crashes = [100, 0, 10][(seed % 3) as usize];
    world.timeouts = world.dice.one_of(&[0, 0, 5]);
    world
}

impl World {
    pub fn live(&mut self) -> Verdict {
        self.begin();
        if self.dice.chance(80) {
            self.rest()?;
        }
        for _ in 0..self.dice.between(2, 6) {
            let commit = self.next_commit();
            self.commit(commit);
            for _ in 0..self.dice.between(0, 3) {
                self.work()?;
                self.mishap()?;
            }
            if self.dice.chance(40) {
                self.work()?;
                continue;
            }
            self.rest()?;
            let holds = self
                .repository
                .tip()
                .rollout
                .as_ref()
                .map_or(0, |_| self.dice.between(0, 3));
            for _ in 0..holds {
                self.wait(Duration::from_secs(61));
                self.rest()?;
            }
        }
        self.calm_down();
        self.finish()?;
        self.checker.end(&self.cluster.objects)?;

        self.wait(Duration::from_secs(86_400));
        self.commit(self.repository.tip().clone());
        self.restart();
        match self.plan().writes.first() {
            Some(write) => broken(
                Promise::Silence,
                format!("a day, a restart and an empty commit later: {write:?}"),
            ),
            None => Ok(()),
        }
    }

    fn begin(&mut self) {
        let routers = self.routers();
        let dice = &mut self.dice;
        let steps = dice
            .one_of(&[&[5, 25][..], &[5, 25], &[20], &[10, 100], &[]])
            .to_vec();
        let rollout = Rollout {
            has_deadline: dice.chance(50),
            has_query: !steps.is_empty() && dice.chance(85),
            has_request: dice.chance(30),
            failure_limit: dice.between(0, 1),
            freezes: dice.chance(20),
            steps,
        };
        let can_split = routers != Routers::default()
            && !(routers.ingress && self.settings.ingress_router == IngressRouter::Plain);
        let first = Commit {
            rollout: (can_split && dice.chance(55)).then_some(rollout),
            migrates: dice.chance(15),
            has_preview_header: (routers.http_route || routers.route_group) && dice.chance(20),
            replicas: dice.between(1, 4),
            autoscaler: dice
                .chance(50)
                .then(|| (dice.between(1, 3), dice.between(3, 12))),
            routers,
            min_ready_percent: dice.one_of(&[None, None, Some(50), Some(85)]),
            ttl: dice.one_of(&[None, Some(0), Some(0), Some(60)]),
            limit: dice.one_of(&[None, Some(1), Some(1), Some(2)]),
            prescale: dice.one_of(&[None, None, Some(true), Some(false)]),
            copies_a_secret: dice.chance(15),
            ..Commit::default()
        };
        if dice.chance(5) {
            self.cluster.missing = Some(dice.one_of(&[Kind::HTTP_ROUTE, Kind::ROUTE_GROUP]));
        }
        if dice.chance(5) {
            let service =
                json!({"metadata": {"name": "shop"}, "spec": {"selector": {"app": "other"}}});
            self.cluster.store(&key(Kind::SERVICE, "shop"), service);
        }
        self.commit(first);
    }

    fn routers(&mut self) -> Routers {
        let ingress = self.dice.chance(60);
        let is_taken = ingress && matches!(self.settings.ingress_router, IngressRouter::Gateway(_));
        Routers {
            ingress,
            http_route: !is_taken && self.dice.chance(20),
            route_group: self.dice.chance(25),
            external: self.dice.chance(20),
        }
    }

    fn next_commit(&mut self) -> Commit {
        let routers = self.routers();
        let (commits, dice) = (&self.repository.commits, &mut self.dice);
        let mut next = Commit {
            flaw: None,
            is_urgent: false,
            ..self.repository.tip().clone()
        };
        let newest = commits
            .iter()
            .map(|commit| commit.release.version)
            .max()
            .unwrap();
        let fresh = commits.len() as u32 + 1;
        let split = |dice: &mut Dice, first: u32| {
            let mut versions: Vec<u32> = (1..=newest).filter(|version| *version != first).collect();
            let shares: &[u32] =
                dice.one_of(&[&[100][..], &[10, 90], &[50, 50], &[0, 100], &[25, 50, 25]]);
            let mut traffic = vec![(first, shares[0])];
            for share in &shares[1..] {
                match dice.any(0..versions.len()) {
                    Some(index) => traffic.push((versions.remove(index), *share)),
                    None => traffic[0].1 += share,
                }
            }
            traffic
        };
        let is_failing = next.release.image >= FAULTY || next.release.image == BROKEN;
        if next.rollout.is_some() && is_failing && dice.chance(45) {
            return Commit {
                retry: Some(fresh),
                ..next
            };
        }
        if next.rollout.is_some() && dice.chance(25) {
            next.release = Release {
                version: newest + 1,
                image: FAULTY + fresh,
                ..next.release
            };
            return next.traffic(&[]);
        }
        match dice.between(1, 100) {
            1..=35 => {
                let faulty = if next.rollout.is_some() {
                    FAULTY + fresh
                } else {
                    fresh
                };
                let image = dice.one_of(&[BROKEN, faulty, faulty, fresh, fresh, fresh, fresh]);
                next.is_urgent = dice.chance(8);
                next.release = Release {
                    version: newest + 1,
                    image,
                    ..next.release
                };
                next.traffic = if dice.chance(50) {
                    Vec::new()
                } else {
                    split(dice, newest + 1)
                };
            }
            36..=37 if next.rollout.is_some() => next.retry = Some(fresh),
            36..=45 => next.release.config = fresh,
            46..=58 => {
                let first = dice.between(1, newest);
                next.traffic = split(dice, first);
            }
            59..=70 => next = commits[commits.len().saturating_sub(2)].clone(),
            71..=77 => next = dice.one_of(commits),
            78..=82 => next.replicas = dice.between(1, 6),
            83..=86 => {
                next.autoscaler = dice
                    .chance(70)
                    .then(|| (dice.between(1, 4), dice.between(4, 12)))
            }
            87..=91 => next.routers = routers,
            _ => {
                next.flaw = Some(dice.one_of(&[
                    Flaw::SetDoesNotParse,
                    Flaw::ConfigDoesNotParse,
                    Flaw::UnknownVersion,
                ]))
            }
        }
        next
    }

    /// A few passes, with slow controllers and late watches.
    fn work(&mut self) -> Verdict {
        let promptness = self.dice.one_of(&[0, 50, 90, 100]);
        let passes = self.dice.between(0, 6) * if self.crashes == 100 { 2 } else { 1 };
        for _ in 0..passes {
            self.pass()?;
            self.control(60);
            self.deliver(promptness);
        }
        Ok(())
    }

    fn mishap(&mut self) -> Verdict {
        let stack = self
            .dice
            .any(self.cluster.keys(&Kind::STACK))
            .map_or("none".into(), |key| key.name);
        match self.dice.between(1, 100) {
            1..=4 => self.point_at_the_last_moment(&stack)?,
            5..=7 => self.scale_during_a_repair(&stack, 9)?,
            8..=10 => self.is_blind = true,
            11..=22 => {
                let seconds = self.dice.one_of(&[5, 14, 16, 16, 61, 301, 4000]);
                self.wait(Duration::from_secs(seconds));
            }
            23..=25 => {
                self.say(format_args!("THE CLOCK GOES BACK"));
                self.cluster.now -= Duration::from_secs(self.dice.one_of(&[10, 600]));
            }
            26..=35 => {
                self.say(format_args!("PODS OF {stack} FAIL"));
                self.cluster.fail_pods(&stack, self.dice.between(0, 1));
                self.checker.pods_failed(&stack);
                self.stuck
                    .extend(self.dice.chance(50).then(|| stack.to_string()));
            }
            36..=47 => {
                let load = self.dice.between(1, 12);
                self.say(format_args!("LOAD FOR {load} PODS"));
                for hpa in self.cluster.keys(&Kind::AUTOSCALER) {
                    self.cluster.autoscale(&hpa.name, Some(load));
                }
            }
            48..=55 => {
                self.cluster.refusing = Some(self.dice.one_of(&WRITTEN));
                self.say(format_args!("REFUSING {:?}", self.cluster.refusing));
            }
            56..=63 => self.mend(),
            64..=68 => {
                let name = if self.dice.chance(85) {
                    &stack
                } else {
                    "nonsense"
                };
                self.annotate(marks::OVERRIDE, name);
            }
            69..=71 => self.annotate(marks::SUSPEND, "true"),
            72..=81 => self.point_by_hand(&stack),
            82..=90 => self.edit_by_hand(&stack),
            _ => {
                let kind = self.dice.one_of(&WRITTEN);
                if let Some(key) = self.dice.any(self.cluster.keys(&kind)) {
                    self.say(format_args!("BY HAND: delete {key}"));
                    self.checker.edited_by_hand(&key);
                    self.cluster.delete(&key);
                }
            }
        }
        Ok(())
    }

    /// A route is pointed at a stack just as its time is up, and the watch has not yet told.
    pub fn point_at_the_last_moment(&mut self, stack: &str) -> Verdict {
        self.point_by_hand(stack);
        self.wait(Duration::from_secs(301));
        self.pass().map(drop)
    }

    /// The autoscaler acts between the agent's read of a Deployment and its write.
    pub fn scale_during_a_repair(&mut self, stack: &str, load: u32) -> Verdict {
        self.say(format_args!(
            "BY HAND: {stack} is paused, and then scaled to {load}"
        ));
        self.cluster.edit(
            &key(Kind::DEPLOYMENT, stack),
            "kubectl-edit",
            &["spec", "paused"],
            true,
        );
        self.deliver(100);
        self.pass()?;
        self.cluster.autoscale(stack, Some(load));
        self.pass().map(drop)
    }

    pub fn annotate(&mut self, name: &str, value: impl Into<Value>) {
        let value = value.into();
        self.say(format_args!("ANNOTATE {name}={value}"));
        self.cluster.edit(
            &self.set.key(),
            "kubectl-annotate",
            &["metadata", "annotations", name],
            value,
        );
    }

    /// Someone gives a stack all the traffic of one route.
    pub fn point_by_hand(&mut self, stack: &str) {
        let routes = ROUTES.map(|kind| key(kind, "shop"));
        let Some(route) = self.dice.any(
            routes
                .iter()
                .filter(|key| self.cluster.objects.contains_key(key)),
        ) else {
            return;
        };
        self.say(format_args!("BY HAND: {route} points at {stack}"));
        let (field, value) = if route.kind == Kind::HTTP_ROUTE {
            (
                "rules",
                json!([{"backendRefs": [{"name": stack, "weight": 1}]}]),
            )
        } else if route.kind == Kind::INGRESS {
            (
                "rules",
                json!([{"http": {"paths": [{"backend": {"service": {"name": stack}}}]}}]),
            )
        } else {
            (
                "defaultBackends",
                json!([{"backendName": stack, "weight": 1}]),
            )
        };
        self.cluster
            .edit(route, "kubectl-edit", &["spec", field], value);
    }

    fn edit_by_hand(&mut self, stack: &str) {
        let (key, field, value) = match self.dice.between(1, 5) {
            1 | 2 => (
                key(Kind::DEPLOYMENT, stack),
                "replicas",
                json!(self.dice.between(0, 8)),
            ),
            3 => (key(Kind::DEPLOYMENT, stack), "paused", json!(true)),
            4 => (key(Kind::STACK, stack), "replicas", json!(9)),
            _ => (
                self.set.key(),
                "traffic",
                json!([{"stackName": stack, "weight": 100}]),
            ),
        };
        self.say(format_args!("BY HAND: {key} {field}={value}"));
        self.checker.edited_by_hand(&key);
        self.cluster
            .edit(&key, "kubectl-edit", &["spec", field], value);
    }

    fn mend(&mut self) {
        self.say(format_args!("ALL IS MENDED"));
        self.stuck.clear();
        self.is_blind = false;
        self.cluster.refusing = None;
        if self.cluster.missing.take().is_some() {
            self.restart();
        }
        let service = key(Kind::SERVICE, "shop");
        if self
            .cluster
            .objects
            .get(&service)
            .is_some_and(|found| items(&found["metadata"]["managedFields"]).is_empty())
        {
            self.cluster.delete(&service);
        }
        self.annotate(marks::SUSPEND, Value::Null);
        self.annotate(marks::OVERRIDE, Value::Null);
    }

    fn calm_down(&mut self) {
        self.timeouts = 0;
        self.mend();
    }
}
