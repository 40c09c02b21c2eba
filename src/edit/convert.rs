//! From a Deployment, with its Service, Ingress and autoscaler, to a StackSet.

use serde_json::{Value, json};

use crate::manifest::annotations::reloader;
use crate::model::{Kind, ObjectKey, items, json, json::set, members, text};

pub struct Conversion {
    pub stack_set: Value,
    /// The objects that the StackSet stands for.
    pub replaces: Vec<ObjectKey>,
    /// What could not be carried over.
    pub notes: Vec<String>,
}

/// One StackSet for each Deployment among `objects`.
pub fn convert(objects: &[Value]) -> Vec<Conversion> {
    let deployments = objects
        .iter()
        .filter(|object| ObjectKey::of(object).kind == Kind::DEPLOYMENT);
    deployments
        .map(|deployment| Conversion::of(deployment, objects))
        .collect()
}

impl Conversion {
    fn of(deployment: &Value, objects: &[Value]) -> Self {
        let key = ObjectKey::of(deployment);
        let beside = |kind: Kind| {
            let namespace = key.namespace.clone();
            objects.iter().filter(move |object| {
                let other = ObjectKey::of(object);
                other.kind == kind
                    && (other.namespace == namespace
                        || other.namespace.is_empty()
                        || namespace.is_empty())
            })
        };
        let mut this = Self {
            stack_set: json!({"apiVersion": "zalando.org/v1", "kind": "StackSet"}),
            replaces: vec![key.clone()],
            notes: Vec::new(),
        };
        this.deployment(deployment);

        let selects = |service: &Value, deployment: &Value| {
            let labels = &deployment["spec"]["template"]["metadata"]["labels"];
            let mut selector = members(&service["spec"]["selector"]).peekable();
            selector.peek().is_some() && selector.all(|(label, value)| labels[label] == *value)
        };
        let mut services: Vec<_> = beside(Kind::SERVICE)
            .filter(|service| selects(service, deployment))
            .collect();
        services.sort_by_key(|service| service["metadata"]["name"] != *key.name);
        if let Some(service) = services.first() {
            this.service(service);
            let name = &service["metadata"]["name"];
            for ingress in beside(Kind::INGRESS)
                .filter(|ingress| paths(ingress).any(|(_, path)| backend(path).0 == name))
            {
                this.ingress(ingress, name);
            }
        }
        let target = |hpa: &&Value| {
            let target = &hpa["spec"]["scaleTargetRef"];
            target["kind"] == "Deployment" && target["name"] == *key.name
        };
        if let Some(hpa) = beside(Kind::AUTOSCALER).find(target) {
            this.autoscaler(hpa);
        }
        json::drop_nulls(&mut this.stack_set);
        this
    }

    fn set_in_stack(&mut self, path: &[&str], value: &Value) {
        if !value.is_null() {
            set(
                &mut self.stack_set,
                &[&["spec", "stackTemplate", "spec"], path].concat(),
                value.clone(),
            );
        }
    }

    /// Names the fields of the object's `spec` that are neither `carried` nor at a default.
    fn note_the_rest(&mut self, object: &Value, carried: &[&str], defaults: &Value) {
        for (field, value) in members(&object["spec"]) {
            if !carried.contains(&field.as_str()) && !value.is_null() && defaults[field] != *value {
                self.notes.push(format!(
                    "{}: `{field}` has no place in a StackSet, and is left out",
                    ObjectKey::of(object)
                ));
            }
        }
    }

    fn deployment(&mut self, deployment: &Value) {
        for field in ["name", "namespace", "labels", "annotations"] {
            set(
                &mut self.stack_set,
                &["metadata", field],
                deployment["metadata"][field].clone(),
            );
        }
        let spec = &deployment["spec"];
        self.set_in_stack(&["version"], &"v1".into());
        for field in ["replicas", "minReadySeconds", "strategy"] {
            self.set_in_stack(&[field], &spec[field]);
        }
        let mut template = spec["template"].clone();
        json::remove(
            &mut template,
            &[
                "metadata",
                "annotations",
                "kubectl.kubernetes.io/restartedAt",
            ],
        );
        reloader::remove_traces(&mut template);
        if reloader::is_mentioned(deployment) || reloader::is_mentioned(&template) {
            self.notes.push(format!(
                "{}: the agent follows Reloader's annotations; turn Reloader off for it, or its pods restart twice",
                ObjectKey::of(deployment)
            ));
        }
        self.set_in_stack(&["podTemplate"], &template);
        self.note_the_rest(
            deployment,
            &[
                "replicas",
                "minReadySeconds",
                "strategy",
                "template",
                "selector",
            ],
            &json!({"revisionHistoryLimit": 10, "progressDeadlineSeconds": 600, "paused": false}),
        );
    }

    fn service(&mut self, service: &Value) {
        let (key, spec) = (ObjectKey::of(service), &service["spec"]);
        let mut ports = spec["ports"].clone();
        for port in ports.as_array_mut().into_iter().flatten() {
            json::remove(port, &["nodePort"]);
        }
        self.set_in_stack(&["service", "ports"], &ports);
        let is_plain = matches!(spec["type"].as_str(), None | Some("ClusterIP"))
            && spec["clusterIP"] != "None";
        let name = text(&self.stack_set["metadata"]["name"]).to_owned();
        if !is_plain && *key.name == name && spec["clusterIP"] != "None" {
            self.notes.push(format!(
                "{key}: a stack's Service is a plain ClusterIP one; a takeover keeps this one's type and address, but a cluster that is rebuilt from Git would lack them"
            ));
            return self.replaces.push(key);
        }
        if !is_plain {
            return self.notes.push(format!(
                "{key}: a stack's Service is a plain ClusterIP one; keep this one, under a name other than `{name}`, and it reaches the pods of all awake stacks"
            ));
        }
        self.set_in_stack(
            &["service", "metadata", "annotations"],
            &service["metadata"]["annotations"],
        );
        self.note_the_rest(
            service,
            &["ports", "selector", "type", "clusterIP", "clusterIPs", "ipFamilies"],
            &json!({"sessionAffinity": "None", "internalTrafficPolicy": "Cluster", "ipFamilyPolicy": "SingleStack"}),
        );
        if service["metadata"]["labels"].is_object()
            && service["metadata"]["labels"] != self.stack_set["metadata"]["labels"]
        {
            self.notes.push(format!(
                "{key}: its labels are left out; a stack's Service has those of the StackSet"
            ));
        }
        if *key.name != name {
            self.notes.push(format!("{key}: the StackSet's Service is called `{name}`; point clients at that name, or rename the StackSet"));
        }
        self.replaces.push(key);
    }

    /// An Ingress is taken whole or not at all: half of one would change who can reach what.
    fn ingress(&mut self, ingress: &Value, service: &Value) {
        let all: Vec<_> = paths(ingress).collect();
        let Some((_, first)) = all.first() else {
            return;
        };
        let obstacle = if !self.stack_set["spec"]["ingress"].is_null() {
            Some("a StackSet has one Ingress")
        } else if all.iter().any(|(_, path)| backend(path).0 != service)
            || !ingress["spec"]["defaultBackend"].is_null()
        {
            Some("it has other backends too")
        } else if all
            .iter()
            .any(|(_, path)| path["path"] != first["path"] || backend(path) != backend(first))
        {
            Some("it has several paths or ports")
        } else if all
            .iter()
            .any(|(host, path)| host.is_null() || path["pathType"] == "Exact")
        {
            Some("it has an Exact path, or a rule without a host")
        } else {
            None
        };
        let key = ObjectKey::of(ingress);
        if let Some(obstacle) = obstacle {
            let name = text(&self.stack_set["metadata"]["name"]);
            return self.notes.push(format!(
                "{key}: left out, since {obstacle}; keep it and point it at the Service `{name}`, which follows the stack with the most weight"
            ));
        }
        let mut hosts: Vec<_> = all.iter().map(|(host, _)| host).collect();
        hosts.dedup();
        let annotations = &ingress["metadata"]["annotations"];
        let route = json!({
            "metadata": annotations.is_object().then(|| json!({"annotations": annotations})),
            "hosts": hosts,
            "backendPort": backend(first).1,
            "path": first["path"],
            "ingressClassName": ingress["spec"]["ingressClassName"],
            "tls": ingress["spec"]["tls"],
        });
        set(&mut self.stack_set, &["spec", "ingress"], route);
        self.replaces.push(key);
    }

    fn autoscaler(&mut self, hpa: &Value) {
        let spec = &hpa["spec"];
        let mut metrics: Vec<_> = items(&spec["metrics"]).iter().map(to_v2beta1).collect();
        if metrics.is_empty() {
            // With no metric at all, Kubernetes aims for 80% CPU.
            let target = spec["targetCPUUtilizationPercentage"]
                .as_u64()
                .unwrap_or(80);
            metrics.push(json!({"type": "Resource", "resource": {"name": "cpu", "targetAverageUtilization": target}}));
        }
        // Only the older spelling can hold any metric.
        let (field, metrics) = match metrics.iter().map(to_short_form).collect() {
            Some(short) => ("autoscaler", short),
            None => ("horizontalPodAutoscaler", metrics),
        };
        self.set_in_stack(&[field, "metrics"], &metrics.into());
        for name in ["minReplicas", "maxReplicas", "behavior"] {
            self.set_in_stack(&[field, name], &spec[name]);
        }
        self.replaces.push(ObjectKey::of(hpa));
    }
}

/// Each path of an Ingress, with its host.
fn paths(ingress: &Value) -> impl Iterator<Item = (&Value, &Value)> {
    let rules = items(&ingress["spec"]["rules"]).iter();
    rules.flat_map(|rule| {
        items(&rule["http"]["paths"])
            .iter()
            .map(move |path| (&rule["host"], path))
    })
}

/// The Service's name and port, in the spelling of v1 or of v1beta1.
fn backend(path: &Value) -> (&Value, &Value) {
    let backend = &path["backend"];
    match backend.get("service") {
        Some(service) => (
            &service["name"],
            service["port"]
                .get("number")
                .unwrap_or(&service["port"]["name"]),
        ),
        None => (&backend["serviceName"], &backend["servicePort"]),
    }
}

fn to_v2beta1(metric: &Value) -> Value {
    let Some((key, source)) =
        members(metric).find(|(_, source)| source["target"].get("type").is_some())
    else {
        return metric.clone();
    };
    let (target, name, selector) = (
        &source["target"],
        &source["metric"]["name"],
        &source["metric"]["selector"],
    );
    let source = match key.as_str() {
        "pods" => {
            json!({"metricName": name, "selector": selector, "targetAverageValue": target["averageValue"]})
        }
        "object" => json!({
            "metricName": name, "selector": selector, "target": source["describedObject"],
            "targetValue": target["value"], "averageValue": target["averageValue"],
        }),
        "external" => json!({
            "metricName": name, "metricSelector": selector,
            "targetValue": target["value"], "targetAverageValue": target["averageValue"],
        }),
        _ => json!({
            "name": source["name"], "container": source["container"],
            "targetAverageUtilization": target["averageUtilization"], "targetAverageValue": target["averageValue"],
        }),
    };
    json!({"type": metric["type"], key: source})
}

fn to_short_form(metric: &Value) -> Option<Value> {
    let source = metric.get("resource").or(metric.get("containerResource"))?;
    let kind = match source["name"].as_str()? {
        "cpu" => "CPU",
        "memory" => "Memory",
        _ => return None,
    };
    let target = source["targetAverageUtilization"].as_u64()?;
    Some(json!({"type": kind, "averageUtilization": target, "container": source["container"]}))
}
