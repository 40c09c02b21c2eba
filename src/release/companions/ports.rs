//! Where the ports of a Service in Git lead for each stack.
//!
//! Git's Service is written for the template's pods. A release that moves or renames a port edits both
//! in one commit, and the stack that serves until then, or after a rollback, still has the old one.

use serde_json::Value;

use crate::manifest::Document;
use crate::model::{Fault, SetId, items, text};
use crate::release::Stack;

#[derive(Clone, Debug, PartialEq)]
pub struct Ports {
    /// The Service's, as in Git.
    pub written: Vec<Value>,
    /// Of the template's containers.
    pub template: Vec<Value>,
}

/// The ports of a pod template's containers.
pub fn declared(template: &Value) -> Vec<Value> {
    let containers = ["containers", "initContainers"].map(|it| items(&template["spec"][it]));
    let ports = containers.into_iter().flatten();
    ports.flat_map(|it| items(&it["ports"])).cloned().collect()
}

fn protocol(port: &Value) -> &str {
    port["protocol"].as_str().unwrap_or("TCP")
}

pub fn target(port: &Value) -> &Value {
    port.get("targetPort").unwrap_or(&port["port"])
}

/// The container's port to which a Service's leads.
fn find<'a>(declared: &'a [Value], port: &Value) -> Option<&'a Value> {
    let names_it = |it: &&Value| [&it["name"], &it["containerPort"]].contains(&target(port));
    let mut alike = declared.iter().filter(|it| protocol(it) == protocol(port));
    alike.find(names_it)
}

/// The number on which pods with these ports take a port of a Service. None for an unknown name.
pub fn number<'a>(declared: &'a [Value], port: &'a Value) -> Option<&'a Value> {
    match target(port) {
        Value::String(_) => Some(&find(declared, port)?["containerPort"]),
        number => Some(number),
    }
}

/// What `port`, one of `own`, is among `others`: that of its name, of its number, or the only one.
pub fn counterpart<'a>(port: &Value, own: &[Value], others: &'a [Value]) -> Option<&'a Value> {
    let alike = || others.iter().filter(|it| protocol(it) == protocol(port));
    let same = |field: &str| alike().find(|it| !port[field].is_null() && it[field] == port[field]);
    (["name", "port", "containerPort"].into_iter().find_map(same))
        .or_else(|| alike().next().filter(|_| own.len() + others.len() == 2))
}

impl Ports {
    /// `ports` are those of the Service in the cluster. Each gets the `targetPort` for this stack.
    pub fn for_stack(&self, ports: &[Value], stack: &Stack) -> Vec<Value> {
        let own = declared(&stack.spec.pod_template.unpack());
        let retarget = |port: &Value| {
            let mut port = port.clone();
            let Some(written) = counterpart(&port, ports, &self.written) else {
                return port;
            };
            let meant = find(&self.template, written);
            let moved = meant.and_then(|it| counterpart(it, &self.template, &own));
            port["targetPort"] = match moved.filter(|it| find(&own, written) != Some(it)) {
                Some(moved) => moved["containerPort"].clone(),
                None => target(written).clone(),
            };
            port
        };
        ports.iter().map(retarget).collect()
    }

    /// The port of the stack's own Service that leads where Git's of this name does.
    pub fn of_stack<'a>(&self, name: &Value, stack: &'a Stack) -> Option<&'a Value> {
        let own = declared(&stack.spec.pod_template.unpack());
        let ports = self.for_stack(&self.written, stack);
        let port = ports.iter().find(|it| it["name"] == *name)?;
        let leads_there = |it: &&Value| {
            protocol(it) == protocol(port)
                && number(&own, it).is_some_and(|it| Some(it) == number(&own, port))
        };
        (stack.ports().iter().filter(leads_there)).min_by_key(|it| it["name"] != *name)
    }

    /// For a Service that leads to a port that the template's pods do not declare. It comes with
    /// whether no request can arrive: pods may well listen on a number that they do not declare.
    pub fn check(&self, service: &Document, set: &SetId) -> Option<(Fault, bool)> {
        let is_declared = |port: &Value| find(&self.template, port).is_some();
        let is_dead = |port: &Value| target(port).is_string() && !is_declared(port);
        let is_moved = !self.template.is_empty() && !self.written.iter().any(is_declared);
        let index = (self.written.iter()).position(|it| is_dead(it) || is_moved)?;
        let known = self.template.iter().map(|it| match text(&it["name"]) {
            "" => it["containerPort"].to_string(),
            name => format!("{} ({name})", it["containerPort"]),
        });
        let remedy = match Vec::from_iter(known).join(", ") {
            known if known.is_empty() => "declare it under the container's `ports`".into(),
            known => format!("declare it under the container's `ports`, or use one of: {known}"),
        };
        let message = format!(
            "Service `{}` leads to the port {}, which the template of {set} does not declare",
            service.name,
            target(&self.written[index])
        );
        let fault = service.fault(&format!("/spec/ports/{index}"), message, remedy);
        Some((fault, self.written.iter().all(is_dead)))
    }
}
