//! Files for the deployment repository. Each builder method returns a changed copy, so a test
//! can keep `v1` and derive `v2` from it.

use serde_json::{Value, json};

use super::World;

#[derive(Clone)]
pub struct Manifest {
    pub path: String,
    pub object: Value,
}

const STACK: &str = "/spec/stackTemplate/spec";
const POD: &str = "/spec/stackTemplate/spec/podTemplate/spec";
const CONTAINER: &str = "/spec/stackTemplate/spec/podTemplate/spec/containers/0";

pub fn object(api_version: &str, kind: &str, name: &str) -> Manifest {
    Manifest {
        path: format!("{name}.{}.yaml", kind.to_lowercase()),
        object: json!({"apiVersion": api_version, "kind": kind, "metadata": {"name": name}}),
    }
}

/// With the one key `message`.
pub fn config_map(name: &str, message: &str) -> Manifest {
    object("v1", "ConfigMap", name).with(json!({"data": {"message": message}}))
}

/// With the one key `password`.
pub fn secret(name: &str, password: &str) -> Manifest {
    object("v1", "Secret", name).with(json!({"stringData": {"password": password}}))
}

/// A Deployment, StatefulSet or DaemonSet, whose pods have the label `app: <name>`.
pub fn workload(kind: &str, name: &str) -> Manifest {
    let labels = json!({"app": name});
    let container = json!({"name": "app", "image": format!("registry.invalid/{name}")});
    let pod = json!({"metadata": {"labels": labels}, "spec": {"containers": [container]}});
    object("apps/v1", kind, name)
        .spec(json!({"selector": {"matchLabels": labels}, "template": pod}))
}

/// On port 8080, for the pods with the label `app: <name>`.
pub fn service(name: &str) -> Manifest {
    let ports = json!([{"name": "http", "port": 8080}]);
    object("v1", "Service", name).spec(json!({"selector": {"app": name}, "ports": ports}))
}

pub fn claim(name: &str) -> Manifest {
    let resources = json!({"requests": {"storage": "1Gi"}});
    object("v1", "PersistentVolumeClaim", name)
        .spec(json!({"accessModes": ["ReadWriteOnce"], "resources": resources}))
}

impl World {
    /// A set at version v1, with one pod on port 8080 and an `ingress` for [`World::host`]. On
    /// a real node the pod runs app.sh.
    pub fn stackset(&self, name: &str) -> Manifest {
        let mut container = json!({"name": "app", "image": format!("registry.invalid/{name}")});
        if let Some(node) = &self.cluster.node {
            container["image"] = node.image.clone().into();
            container["command"] = json!(["sh", "-c", include_str!("app.sh")]);
            container["readinessProbe"] =
                json!({"httpGet": {"port": "http"}, "periodSeconds": 1, "timeoutSeconds": 10});
        }
        object("zalando.org/v1", "StackSet", name)
            .spec(json!({
                "ingress": {"hosts": [self.host(name)]},
                "stackTemplate": {"spec": {"podTemplate": {"spec": {"containers": [container]}}}},
            }))
            .version("v1")
            .port(8080)
    }

    pub fn host(&self, set: &str) -> String {
        format!("{set}.{}.invalid", self.namespace)
    }
}

impl Manifest {
    pub fn yaml(&self) -> String {
        serde_saphyr::to_string(&self.object).unwrap()
    }

    pub fn at(&self, path: &str) -> Self {
        Self {
            path: path.into(),
            object: self.object.clone(),
        }
    }

    /// Applies a merge patch to the whole object: null removes a field.
    pub fn with(&self, patch: Value) -> Self {
        self.merged("", patch)
    }

    pub fn spec(&self, patch: Value) -> Self {
        self.with(json!({"spec": patch}))
    }

    /// Patches `stackTemplate.spec`.
    pub fn stack(&self, patch: Value) -> Self {
        self.merged(STACK, patch)
    }

    /// Patches the pod's spec.
    pub fn pod(&self, patch: Value) -> Self {
        self.merged(POD, patch)
    }

    pub fn container(&self, patch: Value) -> Self {
        self.merged(CONTAINER, patch)
    }

    /// Sets `version`, and tells the app, so that the pods differ too.
    pub fn version(&self, version: &str) -> Self {
        self.stack(json!({"version": version}))
            .env(json!({"name": "VERSION", "value": version}))
    }

    /// An image that cannot be pulled.
    pub fn broken(&self) -> Self {
        self.container(json!({"image": "registry.invalid/broken"}))
    }

    /// Moves the app's port and `backendPort` together.
    pub fn port(&self, port: u16) -> Self {
        self.container(json!({"ports": [{"name": "http", "containerPort": port}]}))
            .env(json!({"name": "PORT", "value": port.to_string()}))
            .spec(json!({"ingress": {"backendPort": port}}))
    }

    pub fn replicas(&self, replicas: u32) -> Self {
        self.stack(json!({"replicas": replicas}))
    }

    pub fn recreating(&self) -> Self {
        self.stack(json!({"strategy": {"type": "Recreate"}}))
    }

    pub fn autoscaled(&self, min: u32, max: u32) -> Self {
        let metrics = json!([{"type": "CPU", "averageUtilization": 70}]);
        self.stack(
            json!({"autoscaler": {"minReplicas": min, "maxReplicas": max, "metrics": metrics}}),
        )
    }

    pub fn traffic(&self, split: &[(&str, u32)]) -> Self {
        let entry = |(stack, weight): &(&str, u32)| json!({"stackName": stack, "weight": weight});
        self.spec(json!({"traffic": split.iter().map(entry).collect::<Value>()}))
    }

    /// Lists another file's template under `extraStacks`.
    pub fn extra_stack(&self, other: &Self) -> Self {
        self.spec(json!({"extraStacks": [other.object["spec"]["stackTemplate"]]}))
    }

    /// How long a stack stays warm.
    pub fn ttl(&self, seconds: u32) -> Self {
        self.spec(json!({"stackLifecycle": {"scaledownTTLSeconds": seconds}}))
    }

    pub fn limit(&self, sleeping: u32) -> Self {
        self.spec(json!({"stackLifecycle": {"limit": sleeping}}))
    }

    /// Mounts a ConfigMap at /config.
    pub fn mounting(&self, config_map: &str) -> Self {
        self.pod(json!({"volumes": [{"name": "config", "configMap": {"name": config_map}}]}))
            .container(json!({"volumeMounts": [{"name": "config", "mountPath": "/config"}]}))
    }

    /// Sets PASSWORD from a Secret.
    pub fn password_from(&self, secret: &str) -> Self {
        let source = json!({"secretKeyRef": {"name": secret, "key": "password"}});
        self.env(json!({"name": "PASSWORD", "valueFrom": source}))
    }

    /// Adds a variable, or replaces the one of that name.
    pub fn env(&self, variable: Value) -> Self {
        let mut all = super::api::items(&self.object.pointer(CONTAINER).unwrap()["env"]).to_vec();
        match all.iter_mut().find(|old| old["name"] == variable["name"]) {
            Some(old) => *old = variable,
            None => all.push(variable),
        }
        self.container(json!({"env": all}))
    }

    /// The set's pods as a Deployment that is not stackpull's, with the label `app: <set>`.
    pub fn plain_deployment(&self) -> Value {
        let name = super::name(&self.object);
        let labels = json!({"app": name});
        let pod = json!({"metadata": {"labels": labels}, "spec": self.object.pointer(POD)});
        let spec = json!({"selector": {"matchLabels": labels}, "template": pod});
        json!({"metadata": {"name": name}, "spec": spec})
    }

    /// The set's pods as a Deployment, StatefulSet, Job or suspended CronJob, to be committed.
    pub fn plain(&self, kind: &str) -> Self {
        let name = super::name(&self.object);
        let mut spec = self.plain_deployment()["spec"].take();
        if !kind.ends_with("Job") {
            return object("apps/v1", kind, name).spec(spec);
        }
        spec["template"]["spec"]["restartPolicy"] = "Never".into();
        let job = json!({"backoffLimit": 0, "template": spec["template"]});
        object("batch/v1", kind, name).spec(match kind {
            "Job" => job,
            _ => json!({"schedule": "@daily", "suspend": true, "jobTemplate": {"spec": job}}),
        })
    }

    /// In the same file, so that the old name leaves Git.
    pub fn renamed(&self, name: &str) -> Self {
        self.with(json!({"metadata": {"name": name}}))
    }

    /// One step of 10%.
    pub fn with_step(&self, hold: &str) -> Self {
        self.spec(json!({"rollout": {"steps": [{"weight": 10, "hold": hold}]}}))
    }

    fn merged(&self, pointer: &str, patch: Value) -> Self {
        let mut copy = self.clone();
        merge(copy.object.pointer_mut(pointer).unwrap(), patch);
        copy
    }
}

fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                match change {
                    Value::Null => drop(fields.remove(&key)),
                    change => merge(fields.entry(key).or_insert(Value::Null), change),
                }
            }
        }
        (target, patch) => *target = patch,
    }
}

/// Of an Ingress that takes all paths of the hosts.
pub fn ingress_spec(hosts: &[&str]) -> Value {
    let backend = json!({"service": {"name": "web", "port": {"number": 80}}});
    let paths = json!([{"path": "/", "pathType": "Prefix", "backend": backend}]);
    let rules = hosts
        .iter()
        .map(|host| json!({"host": host, "http": {"paths": paths}}));
    json!({"rules": Value::from_iter(rules)})
}
