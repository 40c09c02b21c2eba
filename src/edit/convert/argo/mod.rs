//! An Argo Rollout: its pods, its Services and its strategy.

mod analysis;
mod condition;

use std::time::Duration;

use serde_json::Value;

use super::query::{STABLE, STACK, Terms};
use super::rollout::{Steps, duration, whole, written};
use super::{App, Conversion, Field, Podless, Roles, anywhere, deployment_of, name};
use crate::model::{Kind, json, known_kind, marks, members, text};
use analysis::Analysis;

pub const ROLLOUT: Kind = known_kind!("argoproj.io", "Rollout");
/// The label that Argo Rollouts gives pods, and adds to the selectors of Services.
pub const HASH: &str = "rollouts-pod-template-hash";
/// Its annotation on such a Service.
pub const MANAGED: &str = "argo-rollouts.argoproj.io/managed-by-rollouts";
const GATEWAY_PLUGIN: &str = "argoproj-labs/gatewayAPI";

pub fn convert(rollout: &Value, inputs: &[&Value]) -> Result<Conversion, Box<Podless>> {
    let mut app = App::new(rollout, inputs);
    let spec = Field::spec_of(rollout);
    app.size(&spec);
    if spec.at("workloadRef").take().is_null() {
        app.pods(&spec);
    } else {
        // Only its template counts: the Deployment itself is kept at no pods.
        let deployment = deployment_of(rollout, "/spec/workloadRef", inputs)?;
        app.replace(deployment);
        // Reloader's annotations, for one, belong on the Deployment.
        for (key, value) in members(&deployment["metadata"]["annotations"]) {
            if rollout["metadata"]["annotations"][key].is_null() {
                json::annotate(&mut app.set, key, value.clone());
            }
        }
        app.pods(&Field::spec_of(deployment));
    }
    app.note_argos_marks();
    // How many finished AnalysisRuns are kept.
    spec.skip(&["analysis"]);

    let strategy = spec.at("strategy");
    let (canary, blue_green) = (strategy.at("canary"), strategy.at("blueGreen"));
    let (strategy, (steps, analyses)) = match blue_green.exists() {
        true => (&blue_green, app.blue_green(&blue_green)),
        false => (&canary, app.canary(&canary)),
    };
    for (from, to) in [
        ("scaleDownDelaySeconds", "scaledownTTLSeconds"),
        ("scaleDownDelayRevisionLimit", "warmLimit"),
    ] {
        app.put(&["stackLifecycle", to], strategy.read(from, whole));
    }
    app.analyses(rollout, steps, &analyses);
    if spec.get("progressDeadlineAbort") == true {
        let deadline = spec.read("progressDeadlineSeconds", duration);
        let deadline = deadline.unwrap_or(Duration::from_secs(600));
        app.put(&["rollout", "progressDeadline"], written(deadline));
    }
    app.routes();
    app.traffic_routing(&canary.at("trafficRouting"));
    app.autoscaler();
    app.note_the_rest(&spec);
    Ok(app.finish())
}

impl App<'_> {
    fn note_argos_marks(&mut self) {
        let annotations = self.set["metadata"]["annotations"].clone();
        for (key, _) in members(&annotations) {
            if key.starts_with("rollout.argoproj.io/") {
                json::remove(&mut self.set, &["metadata", "annotations", key]);
            } else if key.starts_with("notifications.argoproj.io/") {
                let what = "its subscriptions to notifications have no effect; the agent has flags for those";
                self.note(self.key.clone(), what);
            }
        }
        if anywhere(&self.stack()["podTemplate"], &|it| text(it).contains(HASH)) {
            let what = format!(
                "its pods use the label `{HASH}`, which a stack's lack; write `{}`",
                marks::STACK_VERSION
            );
            self.note(self.key.clone(), what);
        }
    }

    /// `fields` name the Service and the pods' labels of the serving release, and of the new one.
    fn releases(&mut self, strategy: &Field, fields: [[&str; 2]; 2]) -> Terms {
        let mut terms = Terms {
            names_are_shared: true,
            ..Terms::default()
        };
        let services =
            fields.map(|[service, _]| Some(strategy.text(service)).filter(|it| !it.is_empty()));
        for (([_, metadata], service), variable) in fields.iter().zip(services).zip([STABLE, STACK])
        {
            terms
                .releases
                .extend(service.map(|it| (it.into(), variable)));
            let labels = members(&strategy.value[metadata]["labels"]);
            (terms.pod_labels)
                .extend(labels.map(|(key, value)| (key.clone(), text(value).into(), variable)));
        }
        // `shop-canary` must be tried before `shop`.
        terms
            .releases
            .sort_by_key(|(name, _)| std::cmp::Reverse(name.len()));
        let [serving, new] = services.map(|it| it.map(String::from));
        self.find_services(Roles {
            serving,
            per_release: Vec::from_iter(new),
        });
        terms.names.push(self.key.name.to_string());
        terms
            .names
            .extend(self.services.iter().map(|it| name(it).into()));
        terms
    }

    fn canary<'v>(&mut self, canary: &Field<'v>) -> (Steps, Vec<Analysis<'v>>) {
        let fields = [
            ["stableService", "stableMetadata"],
            ["canaryService", "canaryMetadata"],
        ];
        let terms = self.releases(canary, fields);
        let routing = canary.at("trafficRouting");
        let total = routing.read("maxTrafficWeight", |it| whole(it).filter(|it| *it > 0));
        let (mut steps, mut analyses) = (Steps::new(), Vec::new());
        analyses.extend(Analysis::of(canary.at("analysis"), &terms, None));
        for step in canary.at("steps").items() {
            if let Some(weight) = step.read("setWeight", whole) {
                let weight =
                    (f64::from(weight) * 100.0 / f64::from(total.unwrap_or(100))).min(100.0);
                let last = steps.last().map_or(0.0, |(weight, _)| *weight);
                if weight > last {
                    steps.push((weight, Duration::ZERO));
                } else if weight < last {
                    let what =
                        format!("is left out: steps only rise, so the canary stays at {last}%");
                    self.note_field(&step.at("setWeight"), what);
                }
            }
            let pause = step.at("pause");
            match (pause.read("duration", duration), steps.last_mut()) {
                (Some(time), Some((_, hold))) => *hold = hold.saturating_add(time),
                (Some(_), None) => self.note_field(
                    &pause,
                    "is left out: no step waits before the canary has weight",
                ),
                (None, last) if pause.exists() && !pause.at("duration").exists() => {
                    let weight = last.map_or(0.0, |(weight, _)| *weight);
                    self.note_gate(&pause, weight);
                }
                _ => {}
            }
            if let Some(analysis) = Analysis::of(
                step.at("analysis"),
                &terms,
                Some(steps.len().saturating_sub(1)),
            ) {
                self.note(
                    canary.owner(),
                    format!(
                        "the checks of `{}` run in every step, and only once the canary has weight",
                        step.at("analysis").path()
                    ),
                );
                analyses.push(analysis);
            }
        }
        (steps, analyses)
    }

    fn blue_green<'v>(&mut self, strategy: &Field<'v>) -> (Steps, Vec<Analysis<'v>>) {
        let fields = [
            ["activeService", "activeMetadata"],
            ["previewService", "previewMetadata"],
        ];
        let mut terms = self.releases(strategy, fields);
        let automatic = strategy.at("autoPromotionEnabled");
        if *automatic.take() == false {
            self.note_gate(&automatic, 0.0);
        }
        let before = Analysis::of(strategy.at("prePromotionAnalysis"), &terms, Some(0));
        if before.is_some() {
            self.note(
                strategy.owner(),
                "the queries of `prePromotionAnalysis` now run after the switch, while the new stack has all traffic; add a small first step to risk less",
            );
        }
        // After the switch, the active Service and labels are the new release's.
        terms.releases.iter_mut().for_each(|it| it.1 = STACK);
        terms.pod_labels.iter_mut().for_each(|it| it.2 = STACK);
        let after = Analysis::of(strategy.at("postPromotionAnalysis"), &terms, Some(0));
        (Steps::new(), before.into_iter().chain(after).collect())
    }

    fn note_gate(&mut self, gate: &Field, weight: f64) {
        self.note_field(gate, format!(
            "waits for a person, and no step does, so a release goes on by itself; to stop one at {weight}%, commit that split under `traffic`"
        ));
    }

    fn traffic_routing(&mut self, routing: &Field) {
        let has = |field: &str| !self.set["spec"][field].is_null();
        let has_gateway = has("httpRoute") || has("grpcRoute");
        // With no router, Argo Rollouts splits by the ratio of pods, for callers in the cluster too.
        if !routing.exists() && self.splits() && (has_gateway || has("ingress")) {
            json::annotate(&mut self.set, marks::SPLIT_SERVICE, "true");
        }
        if has_gateway {
            routing.at("plugins").skip(&[GATEWAY_PLUGIN]);
        }
        // They hold the routes of header and mirror steps, which are named one by one.
        routing.skip(&["managedRoutes"]);
        for router in routing.rest() {
            self.note_field(&router, format!(
                "is left out, and nothing moves that router's weights any more; a canary gets its share through the set's route, or else through the Service `{}`",
                self.service_name()
            ));
        }
    }
}
