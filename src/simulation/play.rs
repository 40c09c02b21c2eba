//! Plays a script, then mends everything and lets every timer run out.

use std::time::Duration;

use serde_json::{Value, json};

use super::checker::{Promise, Verdict, broken};
use super::cluster::key;
use super::commit::Commit;
use super::dice::Dice;
use super::script::{Ingress, Script, Setup, Step, Which};
use super::world::World;
use crate::model::{Kind, ObjectKey, items, marks};
use crate::release::{IngressRouter, Settings};

const ROUTES: [Kind; 3] = [Kind::HTTP_ROUTE, Kind::INGRESS, Kind::ROUTE_GROUP];
pub const WRITTEN: [Kind; 11] = [
    Kind::STACK_SET,
    Kind::STACK,
    Kind::CONFIG_MAP,
    Kind::SERVICE,
    Kind::DEPLOYMENT,
    Kind::AUTOSCALER,
    Kind::HTTP_ROUTE,
    Kind::INGRESS,
    Kind::ROUTE_GROUP,
    Kind::BUDGET,
    Kind::ENDPOINT_SLICE,
];
/// A verdict that this release does not know.
const GARBLED: &str = "Inconclusive";

fn kind(name: &str) -> Kind {
    WRITTEN.into_iter().find(|kind| kind.name == name).unwrap()
}

fn nth<T>(list: &[T], place: u32) -> Option<&T> {
    list.get((place as usize).checked_rem(list.len())?)
}

impl World {
    pub fn of(setup: &Setup) -> Self {
        let domains = setup.has_preview_hosts.then(|| "example.org".into());
        let mut world = Self::new(Settings {
            ingress_router: match setup.ingress {
                Ingress::Gateway => IngressRouter::Gateway("edge/public".parse().unwrap()),
                Ingress::Skipper => IngressRouter::Skipper,
                Ingress::Plain => IngressRouter::Plain,
            },
            cluster_domains: Vec::from_iter(domains),
            ..Settings::default()
        });
        (world.crashes, world.lost_answers) = (setup.crashes, setup.lost_answers);
        world.cluster.missing = setup.missing.as_deref().map(kind);
        world.standby = setup.has_standby.then(|| world.new_process());
        if setup.has_foreign_service {
            let service =
                json!({"metadata": {"name": "shop"}, "spec": {"selector": {"app": "other"}}});
            world.cluster.store(&key(Kind::SERVICE, "shop"), service);
        }
        world
    }

    pub fn play(&mut self, script: &Script) -> Verdict {
        // Each step has dice of its own, so that one more write in it leaves the later ones alone.
        let mut timing = Dice(!script.setup.timing);
        for step in &script.steps {
            self.dice = timing.another();
            self.say(format_args!("{step:?}"));
            self.take(step)?;
        }
        self.say(format_args!("The end"));
        self.lost_answers = 0;
        self.mend();
        self.finish()?;
        self.judge_the_end()?;
        self.wait(Duration::from_secs(86_400));
        self.commit(Commit {
            allows_pruning: false,
            ..self.repository.tip().clone()
        });
        self.restart();
        let before = self.written.len();
        self.finish()?;
        match self.written.get(before) {
            Some(key) => broken(
                Promise::Silence,
                format!("a day, a restart and an empty commit later, it writes {key}"),
            ),
            None => Ok(()),
        }
    }

    pub fn take(&mut self, step: &Step) -> Verdict {
        match *step {
            Step::Commit(ref commit) => self.commit(commit.clone()),
            Step::Work { passes, prompt } => {
                for _ in 0..passes {
                    self.pass()?;
                    self.control(60);
                    self.deliver(prompt);
                    self.wait_out_a_pause();
                }
            }
            Step::Rest => self.rest()?,
            Step::Wait(seconds) => self.wait(Duration::from_secs(seconds)),
            Step::ClockGoesBack(seconds) => {
                self.checker.clock_goes_back_from(self.cluster.now);
                self.cluster.now -= Duration::from_secs(seconds);
            }
            Step::PodsFail {
                stack,
                survivors,
                for_good,
            } => {
                let stack = self.name_of(stack);
                self.cluster.fail_pods(&stack, survivors);
                self.stuck.extend(for_good.then_some(stack));
            }
            Step::Load(pods) => {
                for hpa in self.cluster.keys(&Kind::AUTOSCALER) {
                    self.cluster.autoscale(&hpa.name, Some(pods));
                }
            }
            Step::Refuse(ref name) => self.cluster.refusing = Some(kind(name)),
            Step::NoData => self.is_blind = true,
            Step::Gateway(gateway) => self.cluster.gateway = gateway,
            Step::ForeignPod(ref config) => {
                let is_there = self
                    .cluster
                    .objects
                    .contains_key(&key(Kind::CONFIG_MAP, config));
                self.foreign_pod = is_there.then(|| config.clone());
            }
            Step::GitIsDown => self.is_git_down = true,
            Step::Failover => self.fail_over(),
            Step::Mend => self.mend(),
            Step::Override(stack) => self.annotate(marks::OVERRIDE, self.name_of(stack)),
            Step::Suspend => self.annotate(marks::SUSPEND, "true"),
            Step::Point { route, stack } => self.point_by_hand(route, &self.name_of(stack)),
            Step::PointAtTheLastMoment { route, stack } => {
                self.point_by_hand(route, &self.name_of(stack));
                self.wait(Duration::from_secs(301));
                self.pass()?;
            }
            Step::PointAsItFallsAsleep { route, stack } => {
                self.wait(Duration::from_secs(301));
                self.pass()?;
                self.control(100);
                self.deliver(100);
                self.point_by_hand(route, &self.name_of(stack));
                self.pass()?;
            }
            // The autoscaler acts between the agent's read of a Deployment and its write.
            Step::ScaleDuringARepair(stack) => {
                self.take(&Step::Pause(stack))?;
                self.deliver(100);
                self.pass()?;
                self.cluster.autoscale(&self.name_of(stack), Some(9));
                self.pass()?;
            }
            Step::Scale { stack, replicas } => {
                self.edit_stack(Kind::DEPLOYMENT, stack, "replicas", json!(replicas))
            }
            Step::Pause(stack) => self.edit_stack(Kind::DEPLOYMENT, stack, "paused", json!(true)),
            Step::EditStack(stack) => self.edit_stack(Kind::STACK, stack, "replicas", json!(9)),
            Step::EditStackSet => {
                let traffic = json!([{"stackName": "shop-v1", "weight": 1}]);
                self.edit_by_hand(&self.set.key(), "traffic", traffic);
            }
            Step::GarbleRecord => {
                self.cluster.change(&self.set.key(), |set| {
                    if let Some(rollout) = set.pointer_mut("/status/rollout/current") {
                        rollout["checks"] = json!([{"result": GARBLED}]);
                    }
                });
            }
            Step::Delete {
                kind: ref name,
                place,
            } => {
                if let Some(key) = nth(&self.cluster.keys(&kind(name)), place) {
                    self.say(format_args!("  (by hand: delete {key})"));
                    if key.name.contains("shop") {
                        self.checker.deleted_by_hand(key);
                    }
                    self.repository_checker
                        .deleted_by_hand(key, &self.cluster.objects);
                    self.cluster.delete(key);
                }
            }
        }
        Ok(())
    }

    fn name_of(&self, (version, place): Which) -> String {
        let mut stacks = self.cluster.keys(&Kind::STACK);
        stacks.retain(|key| key.name.starts_with(&format!("shop-v{version}-")));
        nth(&stacks, place).map_or("nonsense".into(), |key| key.name.to_string())
    }

    pub fn annotate(&mut self, name: &str, value: impl Into<Value>) {
        let path = ["metadata", "annotations", name];
        (self.cluster).edit(&self.set.key(), "kubectl-annotate", &path, value);
    }

    /// Someone gives a stack all the traffic of one route.
    pub fn point_by_hand(&mut self, place: u32, stack: &str) {
        let mut routes = ROUTES.map(|kind| key(kind, "shop")).to_vec();
        routes.retain(|key| self.cluster.objects.contains_key(key));
        let Some(route) = nth(&routes, place) else {
            return;
        };
        let (field, value) = match &*route.kind.name {
            "HTTPRoute" => (
                "rules",
                json!([{"backendRefs": [{"name": stack, "weight": 1}]}]),
            ),
            "Ingress" => (
                "rules",
                json!([{"http": {"paths": [{"backend": {"service": {"name": stack}}}]}}]),
            ),
            _ => (
                "defaultBackends",
                json!([{"backendName": stack, "weight": 1}]),
            ),
        };
        self.edit_by_hand(route, field, value);
    }

    fn edit_stack(&mut self, kind: Kind, stack: Which, field: &str, value: Value) {
        self.edit_by_hand(&key(kind, &self.name_of(stack)), field, value);
    }

    fn edit_by_hand(&mut self, key: &ObjectKey, field: &str, value: Value) {
        self.say(format_args!("  (by hand: {key} {field}={value})"));
        if (self.cluster).edit(key, "kubectl-edit", &["spec", field], value) {
            self.checker.edited_by_hand(key, field);
        }
    }

    fn mend(&mut self) {
        self.stuck.clear();
        self.is_blind = false;
        (self.cluster.gateway, self.foreign_pod) = (Default::default(), None);
        self.cluster.refusing = None;
        self.cluster.missing = None;
        if std::mem::take(&mut self.is_git_down) {
            self.fetch();
        }
        let service = key(Kind::SERVICE, "shop");
        let found = self.cluster.objects.get(&service);
        if found.is_some_and(|found| items(&found["metadata"]["managedFields"]).is_empty()) {
            self.cluster.delete(&service);
        }
        self.cluster.change(&self.set.key(), |set| {
            let checks = set.pointer_mut("/status/rollout/current/checks");
            if let Some(checks) = checks.filter(|checks| checks[0]["result"] == GARBLED) {
                *checks = json!([]);
            }
        });
        self.annotate(marks::SUSPEND, Value::Null);
        self.annotate(marks::OVERRIDE, Value::Null);
    }
}
