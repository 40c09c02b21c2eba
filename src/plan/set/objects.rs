//! The objects of a StackSet and its stacks, apart from routes.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::manifest::stackset::StackSpec;
use crate::model::{Digest, Kind, SetId, StackName, Weight, json, marks};
use crate::plan::base::Live;
use crate::release::autoscaler::{self, Bounds, Target};
use crate::release::companions::ServiceClass;
use crate::release::{Copy, Desired, Stack, identity};

const API_VERSION: &str = "zalando.org/v1";

pub type Texts = BTreeMap<String, String>;

/// Makes the objects that one StackSet or Stack owns.
pub struct Owner<'a> {
    pub set: &'a SetId,
    labels: Texts,
    reference: Option<Value>,
}

impl<'a> Owner<'a> {
    /// `live` is the StackSet; none while it is being made itself.
    pub fn of_set(set: &'a SetId, agent: &str, labels: &Texts, live: Option<&Live>) -> Self {
        let mut labels = labels.clone();
        labels.extend([
            (marks::AGENT.into(), agent.into()),
            (marks::SET.into(), set.name.to_string()),
        ]);
        Self {
            set,
            labels,
            reference: live.map(|live| reference("StackSet", live)),
        }
    }

    /// `owner` is the StackSet for the Stack itself, and the Stack for its objects.
    pub fn of_stack(set: &'a SetId, agent: &str, stack: &Stack, owner: &Live) -> Self {
        let mut labels = stack.labels.clone();
        labels.extend(pod_labels(set, agent, stack));
        Self {
            set,
            labels,
            reference: Some(reference(json::text(&owner.value["kind"]), owner)),
        }
    }

    pub fn object(&self, kind: &Kind, name: &str, annotations: &Texts) -> Value {
        let mut metadata =
            json!({"name": name, "namespace": self.set.namespace, "labels": self.labels});
        if !annotations.is_empty() {
            metadata["annotations"] = json!(annotations);
        }
        if let Some(reference) = &self.reference {
            metadata["ownerReferences"] = vec![reference.clone()].into();
        }
        // `json!` would copy it.
        let mut object = json!({"apiVersion": kind.api_version(), "kind": kind.name});
        object["metadata"] = metadata;
        object
    }

    pub fn with_spec(
        &self,
        kind: &Kind,
        name: &str,
        annotations: &Texts,
        mut spec: Value,
    ) -> Value {
        let mut object = self.object(kind, name, annotations);
        json::drop_nulls(&mut spec);
        object["spec"] = spec;
        object
    }
}

/// Without `blockOwnerDeletion`, so that deleting the owner never waits for us.
fn reference(kind: &str, owner: &Live) -> Value {
    json!({"apiVersion": API_VERSION, "kind": kind, "name": owner.name(), "uid": owner.uid(), "controller": true})
}

pub fn selector(set: &SetId, stack: &Stack) -> Texts {
    Texts::from([
        (marks::SET.into(), set.name.to_string()),
        (marks::STACK_VERSION.into(), stack.stack_version()),
    ])
}

/// Changing these would restart every pod.
fn pod_labels(set: &SetId, agent: &str, stack: &Stack) -> Texts {
    let mut labels = selector(set, stack);
    labels.insert(marks::AGENT.into(), agent.into());
    labels.extend(
        stack
            .version()
            .map(|version| (marks::VERSION.into(), version.into())),
    );
    labels
}

/// Records a digest of the spec, so that it can be read back later and trusted.
fn sealed(mut object: Value) -> Value {
    let digest = Digest::of_json(&object["spec"]);
    json::annotate(&mut object, marks::SPEC_DIGEST, digest.as_str());
    object
}

/// The spec of a StackSet or Stack, unless it has been edited since we wrote it.
pub fn sealed_spec(live: &Live) -> Option<&Value> {
    let spec = live.spec();
    (live.annotation(marks::SPEC_DIGEST) == Some(Digest::of_json(spec).as_str())).then_some(spec)
}

/// Git's spec, as the StackSet in the cluster gets it.
pub fn mirrored_spec(desired: &Desired) -> Value {
    let mut spec = json::remove(&mut desired.document.body.unpack(), &["spec"]).unwrap_or_default();
    // stackset-controller has a number here, and could not list any StackSet while one had a name.
    if let Some(port) = spec
        .pointer_mut("/routegroup/backendPort")
        .filter(|it| it.is_string())
    {
        *port = desired.current().backend_port.into();
    }
    spec
}

/// `routes` stand in for those of Git, while a host moves.
pub fn stack_set(
    desired: &Desired,
    routes: Option<&Value>,
    agent: &str,
    taking_over: Option<&str>,
) -> Value {
    let mut annotations = desired.document.annotations.clone();
    annotations.insert(marks::CONTROLLER.into(), agent.into());
    annotations.extend(taking_over.map(|from| (marks::TAKING_OVER.into(), from.into())));
    let owner = Owner::of_set(&desired.id, agent, &desired.document.labels, None);
    let mut spec = mirrored_spec(desired);
    for (field, route) in routes.into_iter().flat_map(json::members) {
        json::set(&mut spec, &[field], route.clone());
    }
    sealed(owner.with_spec(&Kind::STACK_SET, &desired.id.name, &annotations, spec))
}

/// A Stack holds all that is needed to rebuild its objects, but the content of its copies.
pub fn stack(owner: &Owner, stack: &Stack) -> Value {
    let mut spec = json!(stack.spec);
    // The scale subresource needs the field.
    spec["replicas"] = stack.spec.replicas.unwrap_or(1).into();
    spec["backendPort"] = json!(stack.backend_port);
    spec["labels"] = json!(stack.labels);
    spec["annotations"] = json!(stack.annotations);
    let mut annotations = stack.annotations.clone();
    annotations.insert(marks::DIGEST.into(), stack.digest.to_string());
    sealed(owner.with_spec(&Kind::STACK, stack.name.as_str(), &annotations, spec))
}

/// The reverse of `stack`.
pub fn read_stack(live: &Live) -> Option<Stack> {
    let mut spec = sealed_spec(live)?.clone();
    let mut take = |field| json::remove(&mut spec, &[field]).unwrap_or_default();
    let digest = Digest::new(live.annotation(marks::DIGEST)?);
    Some(Stack {
        name: StackName::new(live.name()),
        digest: live.name().ends_with(digest.short()).then_some(digest)?,
        backend_port: serde_json::from_value(take("backendPort")).ok()?,
        labels: serde_json::from_value(take("labels")).ok()?,
        annotations: serde_json::from_value(take("annotations")).ok()?,
        spec: serde_json::from_value::<StackSpec>(spec).ok()?,
        copies: Vec::new(),
        hashed_copies: None,
        live_config: Vec::new(),
    })
}

pub fn copy(owner: &Owner, stack: &Stack, copy: &Copy) -> Value {
    let annotations = Texts::from([(marks::COPY_OF.into(), copy.original.clone())]);
    let mut object = owner.object(
        &copy.kind,
        &identity::copy_name(&copy.original, &stack.digest),
        &annotations,
    );
    object["immutable"] = true.into();
    if copy.kind == Kind::SECRET {
        object["type"] = "Opaque".into();
    }
    for (key, bytes) in copy.data.0.iter() {
        match std::str::from_utf8(bytes) {
            _ if copy.kind == Kind::SECRET => {
                json::set(&mut object, &["data", key], BASE64_STANDARD.encode(bytes))
            }
            Ok(text) => json::set(&mut object, &["data", key], text),
            Err(_) => json::set(
                &mut object,
                &["binaryData", key],
                BASE64_STANDARD.encode(bytes),
            ),
        }
    }
    object
}

/// Without `replicas`.
pub fn deployment(owner: &Owner, agent: &str, stack: &Stack, live: Option<&Live>) -> Value {
    let agent = live
        .and_then(|it| it.annotation(marks::POD_AGENT))
        .unwrap_or(agent);
    let mut template = stack.spec.pod_template.unpack();
    for (key, value) in pod_labels(owner.set, agent, stack) {
        json::label(&mut template, &key, value);
    }
    let mut spec = json!({
        "selector": {"matchLabels": selector(owner.set, stack)},
        "minReadySeconds": stack.spec.min_ready_seconds,
        "strategy": stack.spec.strategy,
    });
    spec["template"] = template;
    owner.with_spec(&Kind::DEPLOYMENT, stack.name.as_str(), &Texts::new(), spec)
}

/// `labels` are those by which a monitor finds it, beside its owner's.
pub fn service(owner: &Owner, stack: &Stack, labels: &Texts) -> Value {
    let annotations = stack
        .spec
        .service
        .as_ref()
        .map(|service| service.metadata.annotations.clone());
    let mut object = service_named(
        owner,
        stack,
        stack.name.as_str(),
        &annotations.unwrap_or_default(),
    );
    label(&mut object, labels);
    object
}

/// Adds labels from Git, but none by which the agent finds its objects.
pub fn label(object: &mut Value, labels: &Texts) {
    let is_ours = |key: &str| {
        [marks::SET, marks::STACK_VERSION].contains(&key) || key.starts_with("stackpull.dev/")
    };
    for (key, value) in labels.iter().filter(|(key, _)| !is_ours(key)) {
        json::label(object, key, value.as_str());
    }
}

/// The Service that is named after the set, for callers inside the cluster.
pub fn main_service(owner: &Owner, stack: &Stack) -> Value {
    let mut object = service_named(
        owner,
        stack,
        &identity::dashed(&owner.set.name),
        &Texts::new(),
    );
    json::label(&mut object, marks::SERVICE, ServiceClass::Main.label());
    object
}

fn service_named(owner: &Owner, stack: &Stack, name: &str, annotations: &Texts) -> Value {
    let spec = json!({"selector": selector(owner.set, stack), "ports": stack.ports()});
    owner.with_spec(&Kind::SERVICE, name, annotations, spec)
}

pub fn hpa(owner: &Owner, stack: &Stack, bounds: Bounds, share: Weight) -> Value {
    let route = identity::dashed(&owner.set.name);
    let target = Target {
        namespace: &owner.set.namespace,
        route: &route,
        stack: stack.name.as_str(),
        share,
    };
    // A stack with a faulty metric is never built.
    let metrics = autoscaler::metrics(&stack.spec, &target).unwrap_or_default();
    let spec = json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": stack.name},
        "minReplicas": bounds.min,
        "maxReplicas": bounds.max,
        "metrics": (!metrics.list.is_empty()).then_some(metrics.list),
        "behavior": autoscaler::behavior(&stack.spec),
    });
    owner.with_spec(
        &Kind::AUTOSCALER,
        stack.name.as_str(),
        &metrics.annotations,
        spec,
    )
}
