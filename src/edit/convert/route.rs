//! The Ingress, HTTPRoute and GRPCRoute. Each is taken whole or not at all: half of one would change
//! who can reach what.

use serde_json::{Value, json};

use super::{App, Field, anywhere, is_in, name};
use crate::model::{Kind, ObjectKey, items, json, marks, text};

/// A Service's name, and its port by number or name.
type Backend<'v> = (&'v str, &'v Value);

impl<'a> App<'a> {
    /// Comes after the steps, which a plain Ingress cannot take.
    pub(super) fn routes(&mut self) {
        for (kind, field) in [
            (Kind::HTTP_ROUTE, "httpRoute"),
            (Kind::GRPC_ROUTE, "grpcRoute"),
            (Kind::INGRESS, "ingress"),
        ] {
            let mut routes = Vec::from_iter(self.inputs.iter().copied());
            routes.retain(|it| ObjectKey::of(it).kind == kind && self.is_led_to_by(it));
            routes.sort_by_key(|it| name(it) != &*self.key.name);
            for route in routes {
                let (key, notes) = (ObjectKey::of(route), self.notes.len());
                match self.attempt(|app| app.route(route, field)) {
                    Ok(()) => self.replace(route),
                    Err(why) => {
                        self.notes.truncate(notes);
                        let own = self.service_name();
                        self.note(key, format!(
                            "it stays, since {why}. Through a Service it reaches the stack with the most weight; a canary gets a share only through `{own}`, and only if the set has no route or has `{}: \"true\"`",
                            marks::SPLIT_SERVICE
                        ));
                    }
                }
            }
        }
        if !self.set["spec"]["ingress"].is_null() && !self.set["spec"]["httpRoute"].is_null() {
            self.note(
                self.key.clone(),
                "its set has both `ingress` and `httpRoute`, so the agent must run without --gateway",
            );
        }
    }

    fn is_led_to_by(&self, route: &Value) -> bool {
        let is_ours = |name: &Value| self.service(text(name)).is_some();
        let spec = &route["spec"];
        let mut references = items(&spec["rules"])
            .iter()
            .flat_map(|it| items(&it["backendRefs"]));
        let is_beside = is_in(route, &self.key.namespace);
        let in_ingress =
            |it: &Value| is_ours(&it["service"]["name"]) || is_ours(&it["serviceName"]);
        (is_beside && anywhere(spec, &in_ingress))
            || references.any(|it| {
                let namespace = it["namespace"].as_str();
                it["kind"].as_str().is_none_or(|it| it == "Service")
                    && is_ours(&it["name"])
                    && namespace.map_or(is_beside, |it| is_in(&self.set, it))
            })
    }

    fn service(&self, wanted: &str) -> Option<&'a Value> {
        self.services.iter().copied().find(|it| name(it) == wanted)
    }

    fn route(&mut self, route: &Value, field: &str) -> Result<(), String> {
        let (key, own) = (ObjectKey::of(route), self.key.name.clone());
        if !is_in(route, &self.key.namespace) {
            return Err("it is in another namespace".into());
        }
        if !self.set["spec"][field].is_null() {
            return Err(format!("a StackSet has one {}", key.kind));
        }
        if key.name != own {
            let names_it = |it: &Value| it["kind"] == *key.kind.name && it["name"] == *key.name;
            let mut others = self.staying().into_iter();
            if let Some(other) = others.find(|it| anywhere(&it["spec"], &names_it)) {
                let other = ObjectKey::of(other);
                return Err(format!(
                    "{other} names it, and would miss the set's route (to convert it, call it `{own}` in both)"
                ));
            }
            if self
                .beside(key.kind.clone())
                .iter()
                .any(|it| name(it) == &*own)
            {
                return Err(format!("another {} has the set's name", key.kind));
            }
            self.note(&key, format!(
                "the set's route is called `{own}`; a policy outside these files that names this one needs the new name"
            ));
        }
        let spec = Field::spec_of(route);
        let (mut written, backends) = match field {
            "ingress" => self.ingress(route, &spec)?,
            _ => self.gateway_route(&spec)?,
        };
        spec.has_no_rest()?;
        json::set(
            &mut written,
            &["backendPort"],
            self.backend_port(&backends)?,
        );
        for map in ["labels", "annotations"] {
            if route["metadata"][map].is_object() {
                json::set(
                    &mut written,
                    &["metadata", map],
                    route["metadata"][map].clone(),
                );
            }
        }
        self.put(&[field], written);
        Ok(())
    }

    fn backend_port(&mut self, backends: &[Backend]) -> Result<Value, String> {
        let mut found: Option<Value> = None;
        for (name, asked) in backends {
            let service = self.service(name).ok_or("it has other backends too")?;
            let own = self.service_name();
            if let Some(policy) = self.policy_of(service).filter(|_| *name != own) {
                return Err(format!(
                    "{policy} names its backend, and would miss the stacks' Services (to convert it, call that Service `{own}`)"
                ));
            }
            let port = self.stack_port(service, asked)?;
            let ports = &self.stack()["service"]["ports"];
            let first = found.get_or_insert_with(|| port.clone());
            if super::service::port_of(ports, first) != super::service::port_of(ports, &port) {
                return Err("it leads to several ports".into());
            }
            self.annotate_backends(service);
        }
        Ok(found.into())
    }

    fn gateway_route<'v>(&self, spec: &Field<'v>) -> Result<(Value, Vec<Backend<'v>>), String> {
        if items(&spec.value["parentRefs"]).is_empty() {
            return Err("it names no parent".into());
        }
        let (mut rules, mut backends) = (Vec::new(), Vec::new());
        for rule in spec.at("rules").items() {
            let mut has_weight = false;
            for backend in rule.at("backendRefs").items() {
                backend.skip_defaults(json!({"group": "", "kind": "Service"}));
                backend.skip_defaults(json!({"group": "core"}));
                backend.read("namespace", |it| is_in(&self.set, text(it)).then_some(()));
                let (name, port) = (backend.text("name"), backend.at("port").take());
                let weight = backend.get("weight");
                // Argo Rollouts shifts weight to its canary Service, as the agent will to a stack's.
                if !self.roles.per_release.iter().any(|it| it == name) {
                    has_weight |= weight != 0;
                    backends.push((name, port));
                }
            }
            let filters = rule.get("filters");
            if !has_weight
                && items(&filters)
                    .iter()
                    .all(|it| it["type"] != "RequestRedirect")
            {
                return Err(format!(
                    "its `{}` sends no requests to the Service",
                    rule.path()
                ));
            }
            let mut written = json!({
                "name": rule.get("name"),
                "matches": rule.get("matches"),
                "filters": filters,
                "timeouts": rule.get("timeouts"),
            });
            json::drop_nulls(&mut written);
            rules.push(written);
        }
        let route = json!({
            "parentRefs": spec.get("parentRefs"),
            "hostnames": spec.get("hostnames"),
            "rules": (rules != [json!({})]).then_some(rules),
        });
        Ok((route, backends))
    }

    fn ingress<'v>(
        &mut self,
        ingress: &Value,
        spec: &Field<'v>,
    ) -> Result<(Value, Vec<Backend<'v>>), String> {
        let class = spec.get("ingressClassName");
        if self.splits() {
            let annotated = &ingress["metadata"]["annotations"]["kubernetes.io/ingress.class"];
            if ![&class, annotated]
                .iter()
                .any(|it| text(it).contains("skipper"))
            {
                return Err("as the set's route, a plain Ingress could not take its steps".into());
            }
            self.note(
                spec.owner(),
                "for its steps, run the agent with --router skipper",
            );
        }
        let (mut hosts, mut paths, mut backends) = (Vec::new(), Vec::new(), Vec::new());
        for rule in spec.at("rules").items() {
            let (host, own_paths) = (rule.text("host"), rule.at("http").at("paths").items());
            if host.is_empty() || own_paths.is_empty() {
                return Err("it has a rule without a host or a path".into());
            }
            if !hosts.contains(&host) {
                hosts.push(host);
            }
            for path in own_paths {
                paths.push([path.get("path"), path.get("pathType")]);
                backends.push(backend(&path.at("backend")));
            }
        }
        if backends
            .iter()
            .any(|(name, _)| self.service(name).is_none())
        {
            return Err("it has other backends too".into());
        }
        paths.dedup();
        let [[path, path_type]] = &paths[..] else {
            return Err("it does not have exactly one path".into());
        };
        let route = json!({
            "hosts": hosts,
            "path": path,
            "pathType": path_type,
            "ingressClassName": class,
            "tls": spec.get("tls"),
        });
        Ok((route, backends))
    }
}

/// In the spelling of v1 or of v1beta1.
fn backend<'v>(backend: &Field<'v>) -> Backend<'v> {
    let service = backend.at("service");
    if !service.exists() {
        return (
            backend.text("serviceName"),
            backend.at("servicePort").take(),
        );
    }
    let port = service.at("port").take();
    (
        service.text("name"),
        port.get("number").unwrap_or(&port["name"]),
    )
}
