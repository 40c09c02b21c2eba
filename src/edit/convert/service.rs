//! The Services: which lead to the pods, the ports that they give the stacks, and which stay in Git.

use serde_json::{Value, json};

use super::{App, Field, anywhere, argo, name};
use crate::manifest::stackset::ROUTE_FIELDS;
use crate::model::{Kind, ObjectKey, items, json, marks, members, text};
use crate::release::{companions, identity};

/// The Services that Argo Rollouts or Flagger points at one release.
#[derive(Clone, Default)]
pub struct Roles {
    /// It is for callers.
    pub serving: Option<String>,
    /// A stack's own Service does their job.
    pub per_release: Vec<String>,
}

pub fn selects(service: &Value, labels: &Value) -> bool {
    let selector = members(&service["spec"]["selector"]);
    let mut selector = selector
        .filter(|(label, _)| *label != argo::HASH)
        .peekable();
    selector.peek().is_some() && selector.all(|(label, value)| labels[label] == *value)
}

/// Whether its spec has the name, alone or in a host name.
pub fn mentions(object: &Value, name: &str) -> bool {
    anywhere(&object["spec"], &|it| {
        text(it).split(['/', '.', ':']).any(|it| it == name)
    })
}

/// By number or by name.
pub fn port_of<'v>(ports: &'v Value, asked: &Value) -> Option<&'v Value> {
    let is_asked = |port: &&Value| port["port"] == *asked || port["name"] == *asked;
    let mut ports = items(ports).iter().filter(|_| !asked.is_null());
    ports.find(|port| is_asked(port) && matches!(text(&port["protocol"]), "" | "TCP"))
}

impl<'a> App<'a> {
    /// Of the Service that the set makes, unless Git has it.
    pub(super) fn service_name(&self) -> String {
        identity::dashed(&self.key.name)
    }

    pub(super) fn find_services(&mut self, roles: Roles) {
        let own = self.service_name();
        let is_routed = |service: &str| {
            let kinds = [Kind::INGRESS, Kind::HTTP_ROUTE, Kind::GRPC_ROUTE];
            let mut routes = kinds.into_iter().flat_map(|kind| self.beside(kind));
            routes.any(|route| anywhere(&route["spec"], &|it| it == service))
        };
        let mut found = self.beside(Kind::SERVICE);
        found.retain(|it| selects(it, self.pod_labels()));
        found.retain(|it| name(it) == own || !roles.per_release.iter().any(|one| one == name(it)));
        found.sort_by_key(|it| {
            let is_serving = roles.serving.as_deref() == Some(name(it));
            (name(it) != own, !is_serving, !is_routed(name(it)))
        });
        if let Some(first) = found.first() {
            self.put_in_stack(&["service", "ports"], ports(first));
        }
        for service in found {
            let key = ObjectKey::of(service);
            let has_pods = |it: &&Value| {
                // A dump may have the workload's own ReplicaSets, and a Job takes no requests.
                !matches!(text(&it["kind"]), "ReplicaSet" | "Job")
                    && selects(service, &it["spec"]["template"]["metadata"]["labels"])
            };
            let other = self.staying().into_iter().find(has_pods);
            match other.map(ObjectKey::of) {
                _ if service["metadata"]["annotations"][marks::FOLLOW] == "false" => {}
                Some(other) if *key.name == own => self.note(key, format!(
                    "it selects the pods of {other} too, but with the set's name it will reach only the set's; to keep both, give it the annotation `{}: \"false\"`",
                    marks::FOLLOW
                )),
                // The note above is that other set's to make.
                Some(other) if identity::dashed(&other.name) == *key.name => {}
                Some(other) => self.note(key, format!(
                    "it selects the pods of {other} too, so it stays as it is with its routes, and reaches all awake stacks, whatever their weight"
                )),
                None => self.services.push(service),
            }
        }
        if let Some(serving) = roles.serving.as_deref()
            && self.services.iter().all(|it| name(it) != serving)
        {
            self.note(self.key.clone(), format!(
                "these files have no Service `{serving}` that selects its pods alone; its callers need one in Git, unless the set has that name"
            ));
        }
        self.roles = roles;
    }

    /// The port of the stacks' Services that leads where this one of another Service does. It is
    /// added if there is none.
    pub(super) fn stack_port(&mut self, service: &Value, asked: &Value) -> Result<Value, String> {
        let all = ports(service);
        let port = port_of(&all, asked);
        let port = port.ok_or_else(|| format!("{} lacks its port", ObjectKey::of(service)))?;
        let mut own = items(&self.stack()["service"]["ports"]).to_vec();
        if own.contains(port) {
            return Ok(asked.clone());
        }
        let leads_there = |it: &&Value| {
            self.target(it) == self.target(port)
                && it["appProtocol"] == port["appProtocol"]
                && matches!(text(&it["protocol"]), "" | "TCP")
        };
        if let Some(same) = own.iter().find(leads_there) {
            return Ok(same["port"].clone());
        }
        own.push(port.clone());
        for port in own.iter_mut().filter(|it| it["name"].is_null()) {
            let name = format!("port-{}", port["port"]);
            json::set(port, &["name"], name);
        }
        self.put_in_stack(&["service", "ports"], own);
        Ok(port["port"].clone())
    }

    /// The pods' port, as a number where they declare it.
    pub(super) fn target(&self, port: &Value) -> Value {
        let target = port.get("targetPort").unwrap_or(&port["port"]);
        let containers = items(&self.stack()["podTemplate"]["spec"]["containers"]).iter();
        let mut declared = containers.flat_map(|it| items(&it["ports"]));
        let named = declared.find(|it| it["name"] == *target);
        named.map_or(target, |it| &it["containerPort"]).clone()
    }

    /// The set's route leads to the stacks' Services, so they need what a router reads on a backend,
    /// such as its protocol. Others must not be copied: each stack would claim the same DNS name.
    pub(super) fn annotate_backends(&mut self, service: &Value) {
        const ROUTERS: [&str; 7] = [
            "konghq.com/",
            "projectcontour.io/",
            "haproxy.org/",
            "cloud.google.com/app-protocols",
            "cloud.google.com/backend-config",
            "cloud.google.com/neg",
            "beta.cloud.google.com/backend-config",
        ];
        let mut others = Vec::new();
        for (key, value) in members(&service["metadata"]["annotations"]) {
            if key.contains("ingress.") || ROUTERS.iter().any(|it| key.starts_with(it)) {
                self.put_in_stack(&["service", "metadata", "annotations", key], value.clone());
            } else if key != argo::MANAGED {
                others.push(format!("`{key}`"));
            }
        }
        if !others.is_empty() {
            self.note(ObjectKey::of(service), format!(
                "it keeps its annotations, but the route now leads to the stacks' Services; if your router reads {}, add that under `service.metadata.annotations`",
                others.join(" or ")
            ));
        }
        let settings = [
            "sessionAffinity",
            "trafficDistribution",
            "publishNotReadyAddresses",
        ];
        let is_set =
            |it: &&str| ![json!(null), json!("None"), json!(false)].contains(&service["spec"][it]);
        for setting in settings.into_iter().filter(is_set) {
            self.note(ObjectKey::of(service), format!(
                "it keeps `{setting}`, but the route now leads to the stacks' Services, which do not have that"
            ));
        }
    }

    /// Comes last: whether a Service is needed depends on what else stays.
    pub(super) fn settle_services(&mut self) {
        let own = self.service_name();
        let is_routed = (ROUTE_FIELDS.iter()).any(|it| !self.set["spec"][it].is_null());
        let checks = items(&self.set["spec"]["rollout"]["checks"]).to_vec();
        for check in checks.iter().filter(|_| !is_routed) {
            if super::query::selects_by_service(text(&check["prometheus"]["query"])) {
                self.note(self.key.clone(), format!(
                    "the query of `{}` finds the canary by its Service, but with no route all requests go through `{own}`; select by `pod=~\"$stack-.*\"`, unless the label comes from scraping",
                    text(&check["name"])
                ));
            }
        }
        for service in self.beside(Kind::SERVICE) {
            let key = ObjectKey::of(service);
            if self.services.contains(&service) && *key.name == own {
                let has_labels = members(&service["metadata"]["labels"])
                    .all(|(label, value)| self.set["metadata"]["labels"][label] == *value);
                let has_ports = service["spec"]["ports"] == self.stack()["service"]["ports"];
                if is_plain(service) && has_labels && has_ports {
                    self.replace(service);
                }
            } else if self.services.contains(&service) {
                let is_first = self.services.first() == Some(&service);
                if self.splits() && is_first && (!is_routed || self.caller(&key.name).is_some()) {
                    self.note(&key, format!(
                        "only the Service `{own}` and the set's route are split, so requests to this one reach no canary; point its callers and routes at `{own}`, or give the StackSet this one's name"
                    ));
                }
            } else if self.roles.per_release.iter().any(|it| **it == *key.name) {
                let fate = "it will no longer lead to the one release that it does now";
                match self.caller(&key.name) {
                    Some(caller) => self.note(&key, format!("it stays, since {caller} names it, but {fate}; each stack has a Service and can have a preview")),
                    None if !is_plain(service) => self.note(&key, format!("it stays for its settings, but {fate}; each stack has a Service and can have a preview")),
                    None => {
                        self.replace(service);
                        self.note(&key, "each stack has a Service of its own in its place, under the stack's name");
                    }
                }
            } else {
                continue;
            }
            if !self.replaces.contains(&key) && !service["spec"]["selector"][argo::HASH].is_null() {
                self.note(
                    key,
                    format!(
                        "remove `{}` from its selector: no stack's pods have that label",
                        argo::HASH
                    ),
                );
            }
        }
    }

    /// The first object that stays and names the Service.
    fn caller(&self, service: &str) -> Option<ObjectKey> {
        let mut others = self.staying().into_iter().chain([&self.set]);
        let other = others.find(|it| it["kind"] != "Service" && mentions(it, service));
        other.map(ObjectKey::of)
    }

    /// The first policy that stays and is attached to the Service or route.
    pub(super) fn policy_of(&self, object: &Value) -> Option<ObjectKey> {
        let key = ObjectKey::of(object);
        let is_attached = |policy: &&Value| {
            let spec = &policy["spec"];
            let mut references = items(&spec["targetRefs"])
                .iter()
                .chain([&spec["targetRef"]]);
            references.any(|it| companions::target(it, &key.namespace).as_ref() == Some(&key))
        };
        self.staying()
            .into_iter()
            .find(is_attached)
            .map(ObjectKey::of)
    }
}

/// As a stack's Service can have them.
fn ports(service: &Value) -> Value {
    let mut ports = service["spec"]["ports"].clone();
    for port in ports.as_array_mut().into_iter().flatten() {
        json::remove(port, &["nodePort"]);
    }
    ports
}

/// Whether it has no setting that a Service of the set's own would lack.
fn is_plain(service: &Value) -> bool {
    let spec = Field::spec_of(service);
    spec.skip(&["ports", "selector"]);
    spec.skip_defaults(json!({
        "type": "ClusterIP",
        "sessionAffinity": "None",
        "internalTrafficPolicy": "Cluster",
        "ipFamilyPolicy": "SingleStack",
    }));
    // In a dump these are the API server's choice; `clusterIP` alone is its author's.
    if spec.at("clusterIPs").exists() && spec.value["clusterIP"] != "None" {
        spec.skip(&["clusterIP", "clusterIPs", "ipFamilies"]);
    }
    let mut annotations = members(&service["metadata"]["annotations"]);
    spec.rest().is_empty() && annotations.all(|(key, _)| key == argo::MANAGED)
}
