//! A blocking Kubernetes client that deals in plain JSON.

use std::path::Path;
use std::time::Duration;

use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::Value;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    StackSet,
    Stack,
    Deployment,
    StatefulSet,
    DaemonSet,
    Job,
    CronJob,
    Claim,
    ReplicaSet,
    Pod,
    Service,
    Autoscaler,
    HttpRoute,
    Ingress,
    RouteGroup,
    ConfigMap,
    Secret,
    ServiceAccount,
    Event,
    Budget,
    EndpointSlice,
    GrpcRoute,
    TlsPolicy,
    ScaledObject,
    VerticalAutoscaler,
    SecurityPolicy,
    ServiceMonitor,
}

impl Kind {
    pub fn path(self, namespace: &str) -> String {
        let (api, plural) = match self {
            Self::StackSet => ("apis/zalando.org/v1", "stacksets"),
            Self::Stack => ("apis/zalando.org/v1", "stacks"),
            Self::Deployment => ("apis/apps/v1", "deployments"),
            Self::StatefulSet => ("apis/apps/v1", "statefulsets"),
            Self::DaemonSet => ("apis/apps/v1", "daemonsets"),
            Self::Job => ("apis/batch/v1", "jobs"),
            Self::CronJob => ("apis/batch/v1", "cronjobs"),
            Self::Claim => ("api/v1", "persistentvolumeclaims"),
            Self::ReplicaSet => ("apis/apps/v1", "replicasets"),
            Self::Pod => ("api/v1", "pods"),
            Self::Service => ("api/v1", "services"),
            Self::Autoscaler => ("apis/autoscaling/v2", "horizontalpodautoscalers"),
            Self::HttpRoute => ("apis/gateway.networking.k8s.io/v1", "httproutes"),
            Self::Ingress => ("apis/networking.k8s.io/v1", "ingresses"),
            Self::RouteGroup => ("apis/zalando.org/v1", "routegroups"),
            Self::ConfigMap => ("api/v1", "configmaps"),
            Self::Secret => ("api/v1", "secrets"),
            Self::ServiceAccount => ("api/v1", "serviceaccounts"),
            Self::Event => ("apis/events.k8s.io/v1", "events"),
            Self::Budget => ("apis/policy/v1", "poddisruptionbudgets"),
            Self::EndpointSlice => ("apis/discovery.k8s.io/v1", "endpointslices"),
            Self::GrpcRoute => ("apis/gateway.networking.k8s.io/v1", "grpcroutes"),
            Self::TlsPolicy => ("apis/gateway.networking.k8s.io/v1", "backendtlspolicies"),
            Self::ScaledObject => ("apis/keda.sh/v1alpha1", "scaledobjects"),
            Self::VerticalAutoscaler => ("apis/autoscaling.k8s.io/v1", "verticalpodautoscalers"),
            Self::SecurityPolicy => ("apis/gateway.envoyproxy.io/v1alpha1", "securitypolicies"),
            Self::ServiceMonitor => ("apis/monitoring.coreos.com/v1", "servicemonitors"),
        };
        format!("/{api}/namespaces/{namespace}/{plural}")
    }
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

#[derive(Debug)]
pub struct Refusal {
    /// Zero when there was no answer.
    pub code: u16,
    pub message: String,
}

pub struct Api {
    client: kube::Client,
    runtime: tokio::runtime::Runtime,
}

impl Api {
    pub fn new(kubeconfig: &Path) -> Self {
        Self::connect(kubeconfig, true)
    }

    /// It does not try again after a 429, with which a budget refuses an eviction.
    pub fn without_retries(kubeconfig: &Path) -> Self {
        Self::connect(kubeconfig, false)
    }

    fn connect(kubeconfig: &Path, retries: bool) -> Self {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_all().build().unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).unwrap();
            let options = KubeConfigOptions::default();
            let config = kube::Config::from_custom_kubeconfig(file, &options).await;
            let mut config = config.unwrap();
            config.default_retry = retries;
            kube::Client::try_from(config).unwrap()
        });
        Self { client, runtime }
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Option<Value> {
        match self.send("GET", path, &Value::Null) {
            Err(Refusal { code: 404, .. }) => None,
            answer => Some(answer.unwrap()),
        }
    }

    #[track_caller]
    pub fn create(&self, path: &str, object: &Value) -> Value {
        self.send("POST", path, object).unwrap()
    }

    /// A PATCH is a JSON patch if its body is a list, and otherwise a merge patch.
    pub fn send(&self, method: &str, path: &str, body: &Value) -> Result<Value, Refusal> {
        let content_type = match (method, body) {
            ("PATCH", Value::Array(_)) => "application/json-patch+json",
            ("PATCH", _) => "application/merge-patch+json",
            _ => "application/json",
        };
        let bytes = match body {
            Value::Null => Vec::new(),
            body => body.to_string().into_bytes(),
        };
        let request = http::Request::builder().method(method).uri(path);
        let request = request.header("content-type", content_type);
        let request = request.body(bytes.into()).unwrap();
        let exchange = async {
            let response = self.client.send(request).await?;
            let status = response.status();
            Ok::<_, kube::Error>((status, response.into_body().collect_bytes().await?))
        };
        let limited = async { tokio::time::timeout(Duration::from_secs(60), exchange).await };
        let (code, detail) = match self.runtime.block_on(limited) {
            Ok(Ok((status, body))) if status.is_success() => {
                return Ok(serde_json::from_slice(&body).unwrap());
            }
            Ok(Ok((status, body))) => (status.as_u16(), String::from_utf8_lossy(&body).into()),
            Ok(Err(error)) => (0, error.to_string()),
            Err(elapsed) => (0, elapsed.to_string()),
        };
        let message = format!("{method} {path}: {detail}");
        Err(Refusal { code, message })
    }
}
