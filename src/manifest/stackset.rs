//! The StackSet format. These types are also its schema: the doc comments on them reach users,
//! in editors and in `kubectl explain`.

use std::collections::BTreeMap;

use k8s_openapi::api::apps::v1::DeploymentStrategy;
use k8s_openapi::api::autoscaling::v2::HorizontalPodAutoscalerBehavior;
use k8s_openapi::api::core::v1::{PodTemplateSpec, ServicePort};
use k8s_openapi::api::networking::v1::IngressTLS;
use k8s_openapi::apimachinery::pkg::api::resource::Quantity;
use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::model::Packed;

/// The fields of `spec` that each make a route.
pub const ROUTE_FIELDS: [&str; 4] = ["ingress", "httpRoute", "routegroup", "grpcRoute"];

macro_rules! format_types {
    ($($item:item)*) => {$(
        #[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
        #[serde(rename_all = "camelCase", deny_unknown_fields)]
        $item
    )*};
}

format_types! {
    /// A service's current release, how it is reached, and how its traffic is split.
    pub struct StackSetSpec {
        /// Hosts to serve, through an Ingress or, with --gateway, an HTTPRoute.
        pub ingress: Option<Ingress>,
        /// Hosts and routes to serve through a Skipper RouteGroup.
        pub routegroup: Option<Box<RouteGroup>>,
        /// Hosts and rules to serve through a Gateway API HTTPRoute.
        pub http_route: Option<Box<HttpRoute>>,
        /// Hosts and rules to serve through a Gateway API GRPCRoute.
        pub grpc_route: Option<Box<GrpcRoute>>,
        /// Another controller routes, by reading status.traffic.
        pub external_ingress: Option<ExternalIngress>,
        /// Gives an earlier stack all traffic until the template has its fix. `stackpull rollback` writes it.
        pub rollback: Option<Rollback>,
        /// The split between versions. Without it, the current template gets all traffic.
        #[serde(default)]
        pub traffic: Vec<TrafficEntry>,
        /// The share of a stack's pods that must be available before it gains traffic (100).
        pub min_ready_percent: Option<i32>,
        /// How long stacks without traffic are kept.
        #[serde(default)]
        pub stack_lifecycle: Lifecycle,
        /// The current release.
        pub stack_template: StackTemplate,
        /// More releases that this commit declares.
        #[serde(default)]
        pub extra_stacks: Vec<StackTemplate>,
        /// How carefully a new stack gets to its committed weight.
        pub rollout: Option<Rollout>,
        /// Requests with this header, set to <set>-<version>, go to that version.
        pub preview_header: Option<String>,
        /// Sends copies of requests to a stack, and drops its answers.
        pub mirror: Option<Mirror>,
    }

    pub struct Rollout {
        /// Ceilings on a gaining stack's weight, in rising order.
        #[serde(default)]
        pub steps: Vec<RolloutStep>,
        /// How long a step may wait for pods, or for its checks to pass. Without it, for ever.
        pub progress_deadline: Option<String>,
        #[serde(default)]
        pub checks: Vec<RolloutCheck>,
        /// rollback returns traffic to the last good split; hold leaves it as it is (rollback).
        pub on_failure: Option<OnFailure>,
    }

    pub struct RolloutStep {
        /// In percent.
        pub weight: f64,
        /// How long the step serves before the next, such as 2m (0).
        pub hold: Option<String>,
    }

    pub struct RolloutCheck {
        pub name: String,
        pub prometheus: Option<PrometheusCheck>,
        /// A request to the new stack's own Service, also before its first traffic.
        pub http: Option<HttpCheck>,
        /// The time between measurements (30s).
        pub interval: Option<String>,
        /// How many failed measurements one step tolerates (0).
        pub failure_limit: Option<u32>,
    }

    pub struct PrometheusCheck {
        /// An instant query. It may use $stack, $stable, $set and $namespace.
        pub query: String,
        pub min: Option<f64>,
        pub max: Option<f64>,
    }

    pub struct HttpCheck {
        pub path: String,
        /// The status to expect (200).
        pub status: Option<u16>,
        /// A port of the stack's Service. Without it, the one that routes use.
        pub port: Option<u16>,
    }

    pub struct Mirror {
        /// <set>-<version>, or a stack's full name.
        pub stack_name: String,
        /// The share of requests to copy (100).
        pub percent: Option<u32>,
    }

    #[derive(Default)]
    pub struct Annotated {
        #[serde(default)]
        pub annotations: BTreeMap<String, String>,
    }

    #[derive(Default)]
    pub struct RouteMetadata {
        #[serde(default)]
        pub annotations: BTreeMap<String, String>,
        /// Beside the StackSet's own.
        #[serde(default)]
        pub labels: BTreeMap<String, String>,
    }

    pub struct Ingress {
        #[serde(default)]
        pub metadata: RouteMetadata,
        pub hosts: Vec<String>,
        /// A port of the stack's Service, by number or name. Needless where there is only one.
        pub backend_port: Option<IntOrString>,
        pub path: Option<String>,
        /// Prefix, Exact or ImplementationSpecific (ImplementationSpecific).
        pub path_type: Option<PathType>,
        pub ingress_class_name: Option<String>,
        #[schemars(with = "Option<Vec<IngressTLS>>")]
        pub tls: Option<Value>,
    }

    pub struct RouteGroup {
        #[serde(default)]
        pub metadata: RouteMetadata,
        pub hosts: Vec<String>,
        /// A port of the stack's Service. Needless where there is only one.
        pub backend_port: Option<IntOrString>,
        pub routes: Vec<SkipperRoute>,
        #[serde(default)]
        pub additional_backends: Vec<SkipperBackend>,
        /// roundRobin, random, consistentHash or powerOfRandomNChoices.
        pub lb_algorithm: Option<String>,
    }

    pub struct SkipperRoute {
        pub path: Option<String>,
        pub path_subtree: Option<String>,
        pub path_regexp: Option<String>,
        pub methods: Option<Vec<String>>,
        pub predicates: Option<Vec<String>>,
        pub filters: Option<Vec<String>>,
        pub backends: Option<Vec<SkipperBackendRef>>,
    }

    pub struct SkipperBackendRef {
        pub backend_name: String,
        pub weight: Option<u32>,
    }

    pub struct SkipperBackend {
        pub name: String,
        /// service, shunt, loopback, dynamic, lb, network or forward.
        pub r#type: String,
        pub address: Option<String>,
        pub algorithm: Option<String>,
        pub endpoints: Option<Vec<String>>,
        pub service_name: Option<String>,
        pub service_port: Option<u16>,
    }

    pub struct HttpRoute {
        #[serde(default)]
        pub metadata: RouteMetadata,
        /// The Gateways to attach to. Without it, the one named by --gateway.
        #[serde(default)]
        pub parent_refs: Vec<ParentRef>,
        #[serde(default)]
        pub hostnames: Vec<String>,
        /// A port of the stack's Service, by number or name. Needless where there is only one.
        pub backend_port: Option<IntOrString>,
        /// Rules without backends: stackpull adds them. Without it, one rule for every path.
        #[serde(default)]
        pub rules: Vec<HttpRule>,
    }

    pub struct ParentRef {
        pub group: Option<String>,
        pub kind: Option<String>,
        pub namespace: Option<String>,
        pub name: String,
        pub section_name: Option<String>,
        pub port: Option<u16>,
    }

    #[derive(Default)]
    pub struct HttpRule {
        pub name: Option<String>,
        /// As in an HTTPRoute.
        pub matches: Option<Vec<Value>>,
        /// As in an HTTPRoute.
        pub filters: Option<Vec<Value>>,
        /// As in an HTTPRoute.
        pub timeouts: Option<BTreeMap<String, String>>,
    }

    #[derive(Eq, PartialOrd, Ord)]
    pub struct Rollback {
        /// The full name of the stack that is taken back.
        pub from: String,
        /// The full name of the stack that gets all traffic.
        pub to: String,
        /// The stacks that rollbacks before this one took back. To return to one of them is no fix.
        #[serde(default, skip_serializing_if = "Vec::is_empty")]
        pub earlier: Vec<String>,
    }

    pub struct GrpcRoute {
        #[serde(default)]
        pub metadata: RouteMetadata,
        /// The Gateways to attach to. Without it, the one named by --gateway.
        #[serde(default)]
        pub parent_refs: Vec<ParentRef>,
        #[serde(default)]
        pub hostnames: Vec<String>,
        /// A port of the stack's Service, by number or name. It may differ from that of other routes.
        pub backend_port: Option<IntOrString>,
        /// Rules without backends: stackpull adds them. Without it, one rule for every method.
        #[serde(default)]
        pub rules: Vec<GrpcRule>,
    }

    pub struct GrpcRule {
        pub name: Option<String>,
        /// As in a GRPCRoute.
        pub matches: Option<Vec<Value>>,
        /// As in a GRPCRoute.
        pub filters: Option<Vec<Value>>,
    }

    pub struct ExternalIngress {
        /// A port of the stack's Service, by number or name. Needless where there is only one.
        pub backend_port: Option<IntOrString>,
    }

    pub struct TrafficEntry {
        /// <set>-<version> for that version's newest revision, or a stack's full name.
        pub stack_name: String,
        /// Relative to the other weights.
        pub weight: f64,
        /// Takes the version as it was at this commit.
        pub commit: Option<String>,
        /// Replaces the stack's own replicas.
        pub replicas: Option<u32>,
        /// Replaces the minimum of the stack's autoscaler.
        pub min_replicas: Option<u32>,
        /// Replaces the maximum of the stack's autoscaler.
        pub max_replicas: Option<u32>,
    }

    #[derive(Default)]
    pub struct Lifecycle {
        /// How long a stack keeps its pods after it has lost its traffic (300).
        #[serde(rename = "scaledownTTLSeconds")]
        pub scaledown_ttl_seconds: Option<u64>,
        /// How long a declared stack that has never served keeps its pods (3600).
        #[serde(rename = "unusedTTLSeconds")]
        pub unused_ttl_seconds: Option<u64>,
        /// How many replaced stacks keep their pods; the oldest sleeps first (2).
        pub warm_limit: Option<u32>,
        /// How many sleeping stacks are kept (10).
        #[schemars(range(min = 1))]
        pub limit: Option<u32>,
    }

    pub struct StackTemplate {
        /// Annotations for the Stack object.
        #[serde(default)]
        pub metadata: Annotated,
        pub spec: StackSpec,
    }

    pub struct StackSpec {
        /// The name by which `traffic` knows this release.
        pub version: Option<String>,
        /// The number of pods (1); with an autoscaler, the number to start with.
        pub replicas: Option<u32>,
        pub min_ready_seconds: Option<u32>,
        #[schemars(with = "Option<DeploymentStrategy>")]
        pub strategy: Option<Value>,
        #[schemars(with = "PodTemplateSpec")]
        pub pod_template: Packed,
        pub service: Option<Service>,
        pub autoscaler: Option<Box<Autoscaler>>,
        /// The older spelling of `autoscaler`, with autoscaling/v2beta1 metrics.
        pub horizontal_pod_autoscaler: Option<Box<LegacyAutoscaler>>,
        /// Config that is versioned with the stack.
        #[serde(default)]
        pub configuration_resources: Vec<ConfigurationResource>,
        /// Overrides for this stack's preview Ingress (an older spelling).
        pub ingress: Option<Box<PreviewOverride>>,
        /// Overrides for this stack's preview RouteGroup (an older spelling).
        pub routegroup: Option<Box<PreviewOverride>>,
        /// No part of the format: they come from an autoscaler that Git has beside the set.
        #[serde(skip)]
        pub followed_bounds: Option<FollowedBounds>,
    }

    pub struct Service {
        #[serde(default)]
        pub metadata: Annotated,
        /// Without it, one port for each port of the containers.
        #[serde(default)]
        #[schemars(with = "Vec<ServicePort>")]
        pub ports: Vec<Value>,
    }

    pub struct PreviewOverride {
        /// False leaves the stack without a preview.
        pub enabled: Option<bool>,
        /// Each holds $(STACK_NAME), which becomes <set>-<version>.
        #[serde(default)]
        pub hosts: Vec<String>,
        #[serde(default)]
        pub metadata: Annotated,
    }

    pub struct ConfigurationResource {
        /// A ConfigMap, written in place.
        pub config_map: Option<InlineConfigMap>,
        pub config_map_ref: Option<Named>,
        /// A Secret to copy into the stack, as a ConfigMap is.
        pub secret_ref: Option<Named>,
        /// Not supported: it needs Zalando's internal services.
        pub platform_credentials_set: Option<Value>,
    }

    pub struct InlineConfigMap {
        pub name: String,
        #[serde(default)]
        pub data: BTreeMap<String, String>,
        /// Values in base64.
        #[serde(default)]
        pub binary_data: BTreeMap<String, String>,
    }

    pub struct Named {
        pub name: String,
    }

    pub struct Autoscaler {
        pub min_replicas: Option<u32>,
        pub max_replicas: u32,
        #[serde(default)]
        pub metrics: Vec<Metric>,
        #[schemars(with = "Option<HorizontalPodAutoscalerBehavior>")]
        pub behavior: Option<Value>,
    }

    pub struct Metric {
        pub r#type: MetricType,
        /// The target for each pod, for all types but CPU and Memory.
        #[schemars(with = "Option<Quantity>")]
        pub average: Option<Value>,
        /// The target for CPU and Memory, in percent of the pod's request.
        pub average_utilization: Option<u32>,
        /// For CPU and Memory: measure this container alone.
        pub container: Option<String>,
        pub queue: Option<Queue>,
        pub endpoint: Option<Endpoint>,
        pub zmon: Option<Zmon>,
        pub scaling_schedule: Option<Named>,
        pub cluster_scaling_schedule: Option<Named>,
        pub requests_per_second: Option<Hostnames>,
    }

    pub struct Queue {
        pub name: String,
        pub region: String,
    }

    pub struct Endpoint {
        pub name: Option<String>,
        pub port: u16,
        pub path: String,
        pub key: String,
    }

    pub struct Zmon {
        #[serde(rename = "checkID")]
        pub check_id: String,
        pub key: Option<String>,
        pub duration: Option<String>,
        #[serde(default)]
        pub aggregators: Vec<String>,
        #[serde(default)]
        pub tags: BTreeMap<String, String>,
    }

    pub struct Hostnames {
        pub hostnames: Vec<String>,
    }

    pub struct LegacyAutoscaler {
        pub min_replicas: Option<u32>,
        pub max_replicas: u32,
        #[serde(default)]
        pub metrics: Vec<LegacyMetric>,
        #[schemars(with = "Option<HorizontalPodAutoscalerBehavior>")]
        pub behavior: Option<Value>,
    }

    /// An autoscaling/v2beta1 metric.
    pub struct LegacyMetric {
        /// Resource, ContainerResource, Pods, Object or External.
        pub r#type: String,
        pub resource: Option<LegacyResource>,
        pub container_resource: Option<LegacyResource>,
        pub pods: Option<LegacySource>,
        pub object: Option<LegacySource>,
        pub external: Option<LegacySource>,
    }

    pub struct LegacyResource {
        pub name: String,
        pub container: Option<String>,
        pub target_average_utilization: Option<u32>,
        #[schemars(with = "Option<Quantity>")]
        pub target_average_value: Option<Value>,
    }

    pub struct LegacySource {
        pub metric_name: String,
        pub selector: Option<Value>,
        pub metric_selector: Option<Value>,
        /// The described object, for an Object metric.
        pub target: Option<Value>,
        #[schemars(with = "Option<Quantity>")]
        pub target_value: Option<Value>,
        #[schemars(with = "Option<Quantity>")]
        pub target_average_value: Option<Value>,
        #[schemars(with = "Option<Quantity>")]
        pub average_value: Option<Value>,
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct FollowedBounds {
    pub min: u32,
    pub max: u32,
    /// With nothing to do, the autoscaler takes all pods, whatever `min` says.
    pub reaches_zero: bool,
}

impl StackSpec {
    /// Whether its pods never run beside those of another stack.
    pub fn recreates(&self) -> bool {
        (self.strategy.as_ref()).is_some_and(|strategy| strategy["type"] == "Recreate")
    }
}

/// In the order in which an autoscaler lists its metrics, which some metric names depend on.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema,
)]
pub enum MetricType {
    #[serde(rename = "AmazonSQS")]
    AmazonSqs,
    #[serde(rename = "CPU")]
    Cpu,
    ClusterScalingSchedule,
    Ingress,
    Memory,
    #[serde(rename = "PodJSON")]
    PodJson,
    RequestsPerSecond,
    RouteGroup,
    ScalingSchedule,
    #[serde(rename = "ZMON")]
    Zmon,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum OnFailure {
    Rollback,
    Hold,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub enum PathType {
    Prefix,
    Exact,
    ImplementationSpecific,
}
