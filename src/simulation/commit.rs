//! What a commit means, and the files that say it. The checker reads the meaning, the agent the files.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::companions::Companions;
use super::on_call::{Rollback, Window};
use super::others::{ConfigMap, OtherSet, Worker};
use crate::model::json;

pub const SECRET: &str = "s3cr3t-marker";
/// No pod of this image ever starts.
pub const BROKEN: u32 = 0;
/// Images from here on start, and fail every check and every Job.
pub const FAULTY: u32 = 1000;
/// Of every step, in seconds.
pub const HOLD: u64 = 60;
pub const DEADLINE: u64 = 600;

/// All that makes one stack differ from another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Release {
    pub version: u32,
    pub image: u32,
    pub config: u32,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Routers {
    pub ingress: bool,
    pub http_route: bool,
    pub route_group: bool,
    pub external: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Flaw {
    SetDoesNotParse,
    ConfigDoesNotParse,
    UnknownVersion,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Commit {
    pub release: Release,
    pub replicas: u32,
    /// The least and the most pods.
    pub autoscaler: Option<(u32, u32)>,
    /// Versions, with percentages that add up to 100.
    pub traffic: Vec<(u32, u32)>,
    pub routers: Routers,
    pub min_ready_percent: Option<i32>,
    pub ttl: Option<u32>,
    pub limit: Option<u32>,
    pub warm_limit: Option<u32>,
    /// It has `strategy: Recreate`.
    pub recreates: bool,
    pub prescale: Option<bool>,
    pub copies_a_secret: bool,
    pub flaw: Option<Flaw>,
    pub rollout: Option<Rollout>,
    pub retry: Option<u32>,
    pub rollback: Option<Rollback>,
    pub freeze: Option<Window>,
    /// It has the trailer.
    pub is_urgent: bool,
    /// It has a Job that runs before each new stack.
    pub migrates: bool,
    pub has_preview_header: bool,
    /// A version, and a percentage.
    pub mirror: Option<(u32, u32)>,
    pub companions: Companions,
    /// The fields above are about the set `shop`, and these about the rest of the repository.
    pub sets: BTreeMap<String, OtherSet>,
    pub workers: BTreeMap<String, Worker>,
    pub config_maps: BTreeMap<String, ConfigMap>,
    pub has_widget: bool,
    pub has_broken_file: bool,
    /// It has the trailer.
    pub allows_pruning: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Rollout {
    pub steps: Vec<u32>,
    pub has_deadline: bool,
    pub has_query: bool,
    pub has_request: bool,
    pub failure_limit: u32,
    pub freezes: bool,
}

impl Rollout {
    fn json(&self) -> Value {
        let steps = self
            .steps
            .iter()
            .map(|weight| json!({"weight": weight, "hold": format!("{HOLD}s")}));
        let checks = [
            self.has_query.then(|| json!({"name": "errors", "prometheus": {"query": "$stack", "max": 0.01}, "failureLimit": self.failure_limit})),
            self.has_request.then(|| json!({"name": "smoke", "http": {"path": "/healthz"}})),
        ];
        json!({
            "steps": Vec::from_iter(steps),
            "checks": Vec::from_iter(checks.into_iter().flatten()),
            "progressDeadline": self.has_deadline.then(|| format!("{DEADLINE}s")),
            "onFailure": self.freezes.then_some("hold"),
        })
    }
}

impl Default for Commit {
    fn default() -> Self {
        Self {
            release: Release {
                version: 1,
                image: 1,
                config: 1,
            },
            replicas: 2,
            autoscaler: None,
            traffic: Vec::new(),
            routers: Routers {
                ingress: true,
                ..Routers::default()
            },
            min_ready_percent: None,
            ttl: None,
            limit: None,
            warm_limit: None,
            recreates: false,
            prescale: None,
            copies_a_secret: false,
            flaw: None,
            rollout: None,
            retry: None,
            rollback: None,
            freeze: None,
            is_urgent: false,
            migrates: false,
            has_preview_header: false,
            mirror: None,
            companions: Companions::default(),
            sets: BTreeMap::new(),
            workers: BTreeMap::new(),
            config_maps: BTreeMap::new(),
            has_widget: false,
            has_broken_file: false,
            allows_pruning: false,
        }
    }
}

/// Whether an image, such as `shop:3`, is one of the faulty ones.
pub fn is_faulty(workload: &Value) -> bool {
    let image = json::text(&workload["spec"]["template"]["spec"]["containers"][0]["image"]);
    image
        .strip_prefix("shop:")
        .and_then(|number| number.parse::<u32>().ok())
        >= Some(FAULTY)
}

impl Commit {
    pub fn version(&self, version: u32) -> Self {
        Self {
            release: Release {
                version,
                image: version,
                ..self.release
            },
            ..self.clone()
        }
    }

    pub fn traffic(&self, traffic: &[(u32, u32)]) -> Self {
        Self {
            traffic: traffic.into(),
            ..self.clone()
        }
    }

    pub fn parses(&self) -> bool {
        matches!(self.flaw, None | Some(Flaw::UnknownVersion))
    }

    pub fn own_size(&self) -> u32 {
        self.autoscaler
            .map_or(self.replicas, |(min, max)| self.replicas.clamp(min, max))
    }

    /// The paths and texts of `shop`.
    pub fn files(&self) -> [(String, String); 2] {
        let cut = |flaw, text: String| match self.flaw == Some(flaw) {
            true => text[..text.len() - 3].into(),
            false => text,
        };
        let mut config = format!(
            "apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: settings}}\ndata: {{number: \"{}\"}}\n",
            self.release.config
        );
        if self.migrates {
            let container = json!({"name": "migrate", "image": format!("shop:{}", self.release.image), "envFrom": [{"configMapRef": {"name": "settings"}}]});
            let metadata =
                json!({"name": "migrate", "annotations": {"stackpull.dev/before": "shop"}});
            let job = json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": {"containers": [container]}}}});
            config += &format!("---\n{job}\n");
        }
        for document in self.companions.documents() {
            config += &format!("---\n{document}\n");
        }
        if self.copies_a_secret {
            config += &format!(
                "---\napiVersion: v1\nkind: Secret\nmetadata: {{name: key, annotations: {{stackpull.dev/copy: \"true\"}}}}\nstringData: {{key: {SECRET}}}\n"
            );
        }
        [
            (
                "set.yaml".into(),
                cut(Flaw::SetDoesNotParse, self.stack_set().to_string()),
            ),
            ("config.yaml".into(), cut(Flaw::ConfigDoesNotParse, config)),
        ]
    }

    fn stack_set(&self) -> Value {
        let unknown = (self.flaw == Some(Flaw::UnknownVersion)).then_some(&(999, 1));
        let traffic: Vec<Value> = (self.traffic.iter().chain(unknown))
            .map(|(version, weight)| json!({"stackName": format!("shop-v{version}"), "weight": weight}))
            .collect();
        let mut sources = vec![json!({"configMapRef": {"name": "settings"}})];
        sources.extend(
            self.copies_a_secret
                .then(|| json!({"secretRef": {"name": "key"}})),
        );
        let hosts = ["shop.example.org"];
        let metric = json!({"type": "RequestsPerSecond", "average": 10, "requestsPerSecond": {"hostnames": hosts}});
        let mut set = json!({
            "apiVersion": "zalando.org/v1",
            "kind": "StackSet",
            "metadata": {"name": "shop", "annotations": {
                "stackpull.dev/prescale": self.prescale.map(|on| on.to_string()),
                "stackpull.dev/split-service": self.companions.split_service.then_some("true"),
                "stackpull.dev/freeze": self.freeze.map(Window::text),
                "stackpull.dev/retry": self.retry.map(|retry| retry.to_string()),
            }},
            "spec": {
                "ingress": self.routers.ingress.then(|| json!({"hosts": hosts})),
                "httpRoute": self.routers.http_route.then(|| json!({"hostnames": hosts, "parentRefs": [{"name": "edge"}]})),
                "routegroup": self.routers.route_group.then(|| json!({"hosts": hosts, "routes": [{"pathSubtree": "/"}]})),
                "externalIngress": self.routers.external.then(|| json!({"backendPort": 80})),
                "traffic": traffic,
                "rollback": self.rollback.map(|it| it.json(self)),
                "minReadyPercent": self.min_ready_percent,
                "rollout": self.rollout.as_ref().map(Rollout::json),
                "previewHeader": self.has_preview_header.then_some("X-Stack"),
                "mirror": self.mirror.map(|(version, percent)| json!({"stackName": format!("shop-v{version}"), "percent": percent})),
                "stackLifecycle": {"scaledownTTLSeconds": self.ttl, "limit": self.limit, "warmLimit": self.warm_limit},
                "stackTemplate": {"spec": {
                    "version": format!("v{}", self.release.version),
                    "replicas": self.replicas,
                    "strategy": self.recreates.then(|| json!({"type": "Recreate"})),
                    "autoscaler": self.autoscaler.map(|(min, max)| json!({"minReplicas": min, "maxReplicas": max, "metrics": [metric]})),
                    "podTemplate": {"spec": {"containers": [{
                        "name": "app",
                        "image": format!("shop:{}", self.release.image),
                        "ports": [{"containerPort": 80}],
                        "envFrom": sources,
                    }]}},
                }},
            },
        });
        json::drop_nulls(&mut set);
        set
    }
}
