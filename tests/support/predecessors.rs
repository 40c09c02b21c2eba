//! Services that run without stackpull, for it to take over.

use serde_json::{Value, json};

use super::api::Kind;
use super::{Manifest, World, eventually_eq};

impl Manifest {
    pub fn annotated(&self, key: &str, value: &str) -> Self {
        self.with(json!({"metadata": {"annotations": {key: value}}}))
    }

    pub fn adopting(&self) -> Self {
        self.annotated("stackpull.dev/adopt", "true")
    }
}

impl World {
    /// Creates it under the name of a field manager.
    pub fn create_as(&self, manager: &str, kind: Kind, object: &Value) -> Value {
        let path = format!("{}?fieldManager={manager}", kind.path(&self.namespace));
        self.api.create(&path, object)
    }

    /// A Deployment, a Service and an Ingress, all named after the set, as kubectl makes them.
    pub fn run_as_plain_deployment(&self, set: &Manifest) {
        let name = super::name(&set.object);
        let create = |kind, object: Value| self.create_as("kubectl-create", kind, &object);
        create(Kind::Deployment, set.plain_deployment());
        create(
            Kind::Service,
            json!({"metadata": {"name": name}, "spec": {"selector": {"app": name}, "ports": ports()}}),
        );
        create(
            Kind::Ingress,
            json!({"metadata": {"name": name}, "spec": self.ingress_to(name, name)}),
        );
        self.wait_until_available(name);
    }

    /// The same three, to be committed.
    pub fn plain_manifests(&self, set: &Manifest) -> [Manifest; 3] {
        let name = super::name(&set.object);
        let ingress = super::object("networking.k8s.io/v1", "Ingress", name);
        [
            set.plain("Deployment"),
            super::service(name),
            ingress.spec(self.ingress_to(name, name)),
        ]
    }

    /// The objects that stackset-controller makes for these versions and weights.
    pub fn run_under_stackset_controller(&self, set: &Manifest, split: &[(&str, u32)]) {
        let name = super::name(&set.object);
        let create = |kind, object: &Value| self.create_as("stackset-controller", kind, object);
        let owner = |object: &Value| json!([{"apiVersion": "zalando.org/v1", "kind": object["kind"], "name": super::name(object), "uid": object["metadata"]["uid"]}]);
        let traffic = split.iter().map(|(version, weight)| {
            let stack = format!("{name}-{version}");
            json!({"stackName": stack, "serviceName": stack, "servicePort": 8080, "weight": weight})
        });
        let traffic: Vec<Value> = traffic.collect();
        let desired: Vec<Value> = traffic
            .iter()
            .map(|entry| json!({"stackName": entry["stackName"], "weight": entry["weight"]}))
            .collect();
        let theirs = create(
            Kind::StackSet,
            &set.spec(json!({"stackLifecycle": {}, "traffic": desired}))
                .object,
        );
        self.patch_as(
            "stackset-controller",
            Kind::StackSet,
            &format!("{name}/status"),
            json!({"status": {"traffic": traffic}}),
        );
        let mut from = 0;
        for (version, weight) in split {
            let stack_name = format!("{name}-{version}");
            let labels = json!({"stackset": name, "stack-version": version});
            let mut deployment = set.version(version).plain_deployment()["spec"].take();
            deployment["selector"]["matchLabels"] = labels.clone();
            deployment["template"]["metadata"]["labels"] = labels.clone();
            let metadata =
                json!({"name": stack_name, "labels": labels, "ownerReferences": owner(&theirs)});
            let spec = json!({"podTemplate": deployment["template"]});
            let stack = create(
                Kind::Stack,
                &json!({"apiVersion": "zalando.org/v1", "kind": "Stack", "metadata": metadata, "spec": spec}),
            );
            let status = json!({"status": {"actualTrafficWeight": weight, "replicas": 1}});
            self.patch_as(
                "stackset-controller",
                Kind::Stack,
                &format!("{stack_name}/status"),
                status,
            );

            let mut metadata =
                json!({"name": stack_name, "labels": labels, "ownerReferences": owner(&stack)});
            create(
                Kind::Deployment,
                &json!({"metadata": metadata, "spec": deployment}),
            );
            create(
                Kind::Service,
                &json!({"metadata": metadata, "spec": {"selector": labels, "ports": ports()}}),
            );
            let segment = format!(
                "TrafficSegment({:.2}, {:.2})",
                f64::from(from) / 100.0,
                f64::from(from + weight) / 100.0
            );
            from += weight;
            metadata["name"] = format!("{stack_name}-traffic-segment").into();
            metadata["annotations"] = json!({"zalando.org/skipper-predicate": segment});
            create(
                Kind::Ingress,
                &json!({"metadata": metadata, "spec": self.ingress_to(name, &stack_name)}),
            );
            self.wait_until_available(&stack_name);
        }
    }

    fn ingress_to(&self, set: &str, service: &str) -> Value {
        let path = json!({"path": "/", "pathType": "Prefix", "backend": {"service": {"name": service, "port": {"number": 8080}}}});
        json!({"rules": [{"host": self.host(set), "http": {"paths": [path]}}]})
    }

    fn wait_until_available(&self, deployment: &str) {
        eventually_eq(&format!("the available pods of {deployment}"), 1, || {
            self.status(Kind::Deployment, deployment)["availableReplicas"].clone()
        });
    }
}

fn ports() -> Value {
    json!([{"name": "http", "port": 8080}])
}
