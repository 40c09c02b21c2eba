//! A Flagger Canary, with its Deployment.

mod metrics;
mod objects;

use std::time::Duration;

use serde_json::{Value, json};

use super::rollout::{Steps, duration, whole, written};
use super::service::mentions;
use super::{App, Conversion, Field, Podless, Roles, deployment_of, find};
use crate::model::{Kind, ObjectKey, json, known_kind, members, text};

pub const CANARY: Kind = known_kind!("flagger.app", "Canary");

pub fn convert(canary: &Value, inputs: &[&Value]) -> Result<Conversion, Box<Podless>> {
    let deployment = deployment_of(canary, "/spec/targetRef", inputs)?;
    let spec = Field::spec_of(canary);
    let (service, target) = (spec.at("service"), super::name(deployment));
    let apex = service.read("name", Value::as_str).unwrap_or(target);

    // What Flagger makes is converted like any input, and stands in for one of the same name.
    let namespace = [deployment, canary].map(|it| text(&it["metadata"]["namespace"]));
    let namespace = namespace.into_iter().max().unwrap_or_default();
    let made = objects::of(&service, (namespace, apex), deployment, inputs);
    let hidden = Vec::from_iter(
        made.iter()
            .filter_map(|it| find(inputs, &ObjectKey::of(it))),
    );
    let shown = inputs.iter().copied().filter(|it| !hidden.contains(it));
    let all = Vec::from_iter(shown.chain(&made));

    let mut app = App::new(deployment, &all);
    if !namespace.is_empty() {
        json::set(&mut app.set, &["metadata", "namespace"], namespace);
        app.key.namespace = namespace.into();
    }
    app.replace(canary);
    app.flaggers_deployment(deployment);
    app.find_services(Roles {
        serving: Some(apex.into()),
        per_release: ["primary", "canary"]
            .map(|it| format!("{apex}-{it}"))
            .into(),
    });
    let provider = provider(&spec);
    let analysis = match spec.at("analysis") {
        analysis if analysis.exists() => analysis,
        _ => spec.at("canaryAnalysis"),
    };
    if spec.get("skipAnalysis") != true && analysis.exists() {
        app.flaggers_analysis(&spec, &analysis, apex, provider);
    }
    app.routes();
    if !["gatewayapi", "kubernetes", "nginx", "skipper"].contains(&provider) {
        app.note(spec.owner(), format!(
            "the routing objects that Flagger made for {provider} go with it, and the set makes none; to serve their hosts, give it a route, or commit one that leads to the Service `{}`",
            app.service_name()
        ));
    }
    app.autoscaler();
    app.primary_scaler(&spec.at("autoscalerRef"));
    spec.skip(&[
        "targetRef",
        "ingressRef",
        "metricsServer",
        "revertOnDeletion",
    ]);
    app.note_the_rest(&spec);
    app.note_flaggers_names();

    let mut conversion = app.finish();
    for object in &made {
        let key = ObjectKey::of(object);
        match conversion.replaces.contains(&key) {
            true => conversion.replaces.retain(|it| *it != key),
            false => conversion.companions.push(object.clone()),
        }
    }
    conversion
        .replaces
        .extend(hidden.into_iter().map(ObjectKey::of));
    Ok(conversion)
}

/// Without its version. Where the Canary names none, a flag of Flagger's does, so this is a guess.
fn provider<'v>(spec: &Field<'v>) -> &'v str {
    match spec.text("provider").split(':').next().unwrap_or_default() {
        "" if spec.value["service"]["gatewayRefs"].is_array() => "gatewayapi",
        "" if spec.value["ingressRef"].is_object() => "nginx",
        "" => "istio",
        named => named,
    }
}

impl App<'_> {
    fn flaggers_deployment(&mut self, deployment: &Value) {
        let name = format!("{}-primary", self.key.name);
        let primary = find(
            self.inputs,
            &ObjectKey::new(Kind::DEPLOYMENT, &self.key.namespace, &name),
        );
        if let Some(primary) = primary {
            self.replace(primary);
            for hpa in self.beside(Kind::AUTOSCALER) {
                if hpa["spec"]["scaleTargetRef"]["name"] == *name {
                    self.replace(hpa);
                }
            }
        }
        let spec = Field::spec_of(deployment);
        self.deployment(&spec);
        let mut leave_out = |field: &str, why: &str| {
            json::remove(&mut self.set, &["spec", "stackTemplate", "spec", field]);
            self.note_field(&spec.at(field), format!("is left out: {why}"));
        };
        if spec.value["strategy"]["type"] == "Recreate" {
            leave_out(
                "strategy",
                "Flagger ran two releases at once, and `Recreate` would forbid that",
            );
        }
        if spec.value["replicas"] == 0 {
            match primary {
                Some(primary) => {
                    self.put_in_stack(&["replicas"], primary["spec"]["replicas"].clone())
                }
                None => leave_out(
                    "replicas",
                    "Flagger keeps it at 0 between releases; write the size that serves",
                ),
            }
        }
        self.note_the_rest(&spec);
    }

    fn flaggers_analysis(&mut self, spec: &Field, analysis: &Field, apex: &str, provider: &str) {
        let interval = analysis
            .read("interval", duration)
            .unwrap_or(Duration::from_secs(60));
        let interval = interval.max(Duration::from_secs(10));
        let positive = |value: &Value| whole(value).filter(|it| *it > 0);
        let iterations = analysis
            .read("iterations", positive)
            .or((provider == "kubernetes").then_some(10));
        let mut steps = match iterations {
            Some(count) => {
                self.note(spec.owner(), "its iterations judged a release before it had the traffic, and its checks now run while it has all; add a small first step to risk less");
                vec![(100.0, interval.saturating_mul(count))]
            }
            None => Steps::from_iter(
                weights(analysis)
                    .into_iter()
                    .map(|it| (it.into(), interval)),
            ),
        };
        if steps.is_empty() {
            self.note(
                spec.owner(),
                "it has neither weights nor iterations, so the set has one step, with all traffic",
            );
            steps.push((100.0, interval));
        }
        self.steps(&steps);
        let deadline = spec
            .read("progressDeadlineSeconds", duration)
            .filter(|it| !it.is_zero());
        self.put(
            &["rollout", "progressDeadline"],
            written(deadline.unwrap_or(Duration::from_secs(600))),
        );
        self.put(
            &["minReadyPercent"],
            analysis.read("canaryReadyThreshold", positive),
        );
        analysis.skip_defaults(json!({"primaryReadyThreshold": 100}));

        // Flagger rolls back at the failure that reaches its threshold, and a check at the one beyond its limit.
        let limit = analysis
            .read("threshold", whole)
            .and_then(|it| it.checked_sub(1));
        for metric in analysis.at("metrics").items() {
            let (check, template) = self.flaggers_check(spec, &metric, apex, provider);
            let check = check.map(|mut check| {
                json::set(&mut check, &["interval"], written(interval));
                json::set(&mut check, &["failureLimit"], limit.filter(|it| *it > 0));
                check
            });
            if let (true, Some((template, its_spec))) = (self.add_check(&metric, check), template) {
                self.replace(template);
                self.note_the_rest(&its_spec);
                if !super::is_in(template, &self.key.namespace) {
                    self.note(
                        its_spec.owner(),
                        "keep it for as long as other Canaries use it",
                    );
                }
            }
        }
        self.note_checks();
        for hook in analysis.at("webhooks").items() {
            let loss = match hook.text("type") {
                kind if kind.starts_with("confirm-") => {
                    "a release no longer waits for it; to stop one, commit a split under `traffic`"
                }
                "" | "rollout" | "pre-rollout" => {
                    "a release passes without it, and gets no load from it; an `http` check or a Job with `stackpull.dev/before` may do"
                }
                _ => "the agent calls no hooks, but has flags for notifications",
            };
            self.note_field(
                &hook,
                format!("({}) is left out: {loss}", hook.text("name")),
            );
        }
    }

    /// Flagger adds `-primary` to a label of the pods that serve, so that is what a budget selects.
    fn note_flaggers_names(&mut self) {
        let values = members(self.pod_labels()).map(|(_, value)| text(value));
        let primaries = values
            .chain([&*self.key.name])
            .map(|it| format!("{it}-primary"));
        let mut names = Vec::from_iter(primaries.chain(self.roles.per_release.clone()));
        let services = self.beside(Kind::SERVICE);
        names.retain(|name| services.iter().all(|it| super::name(it) != name));
        for object in self.staying() {
            if let Some(name) = names.iter().find(|name| mentions(object, name)) {
                self.note(ObjectKey::of(object), format!(
                    "it names `{name}`, which goes with Flagger; write that without its suffix, so that it follows the stacks"
                ));
            }
        }
    }

    /// The bounds of the release that serves may differ from those in the autoscaler's own file.
    fn primary_scaler(&mut self, reference: &Field) {
        reference.skip(&["apiVersion", "kind", "name"]);
        if self.stack()["autoscaler"].is_object() {
            let bounds = reference.at("primaryScalerReplicas");
            for name in ["minReplicas", "maxReplicas"] {
                self.put_in_stack(&["autoscaler", name], bounds.read(name, whole));
            }
        }
    }
}

/// With a step of 20 and a maximum of 50, Flagger goes on to 60.
fn weights(analysis: &Field) -> Vec<u32> {
    let positive = |value: &Value| whole(value).filter(|it| *it > 0).map(|it| it.min(100));
    let listed = analysis.read("stepWeights", |it| {
        let all = it
            .as_array()?
            .iter()
            .map(positive)
            .collect::<Option<Vec<_>>>()?;
        (!all.is_empty() && all.is_sorted_by(|one, next| one < next)).then_some(all)
    });
    let most = analysis.read("maxWeight", positive);
    let most = listed
        .as_ref()
        .and_then(|it| it.last().copied())
        .or(most)
        .unwrap_or(100);
    match analysis.read("stepWeight", positive) {
        Some(step) => Vec::from_iter((1..=most.div_ceil(step)).map(|it| (it * step).min(100))),
        None => listed.unwrap_or_default(),
    }
}
