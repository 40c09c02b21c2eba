//! The ports of a stack's Service, and which of them routes use.

use k8s_openapi::apimachinery::pkg::util::intstr::IntOrString;
use serde_json::{Value, json};

use crate::manifest::stackset::{GrpcRoute, StackSetSpec, StackSpec};
use crate::model::{items, json, text};
use crate::release::Mistake;

/// As given, or one for each port of the containers. Pointers are from the stack's `spec`.
pub fn service_ports(spec: &StackSpec, template: &Value) -> Result<Vec<Value>, Mistake> {
    let given = spec
        .service
        .as_ref()
        .map_or(&[][..], |service| &service.ports);
    let (places, mut ports): (Vec<_>, Vec<_>) = match given {
        [] => derived(template).into_iter().unzip(),
        given => (0..)
            .map(|index| format!("/service/ports/{index}/port"))
            .zip(given.to_vec())
            .unzip(),
    };
    for port in &mut ports {
        json::drop_nulls(port);
        if port["protocol"].is_null() {
            json::set(port, &["protocol"], "TCP");
        }
    }
    for (index, (port, at)) in ports.iter().zip(places).enumerate() {
        if number(port).is_none() {
            return Err(Mistake::at(
                at,
                format!("{} is not a port number", port["port"]),
                "use a number from 1 to 65535",
            ));
        }
        if ports.len() > 1 && text(&port["name"]).is_empty() {
            return Err(Mistake::at(
                at,
                "a Service with several ports needs a name for each",
                "add `name`",
            ));
        }
        if ports[..index]
            .iter()
            .any(|other| other["name"] == port["name"] || same_socket(other, port))
        {
            return Err(Mistake::at(
                at,
                format!(
                    "the Service would have port {} twice, by name or by number",
                    describe(port)
                ),
                "give each port its own name and number",
            ));
        }
    }
    ports.shrink_to_fit();
    Ok(ports)
}

fn derived(template: &Value) -> Vec<(String, Value)> {
    let mut ports: Vec<(String, Value)> = Vec::new();
    for (c, container) in items(&template["spec"]["containers"]).iter().enumerate() {
        for (p, port) in items(&container["ports"]).iter().enumerate() {
            let name = port["name"].as_str().filter(|name| !name.is_empty());
            let port = json!({
                "name": name.map_or_else(|| format!("port-{c}-{p}"), String::from),
                "port": port["containerPort"],
                "targetPort": port["containerPort"],
                "protocol": port["protocol"].as_str().unwrap_or("TCP"),
            });
            if !ports.iter().any(|(_, other)| same_socket(other, &port)) {
                let at = format!("/podTemplate/spec/containers/{c}/ports/{p}/containerPort");
                ports.push((at, port));
            }
        }
    }
    ports
}

fn same_socket(a: &Value, b: &Value) -> bool {
    a["port"] == b["port"] && a["protocol"] == b["protocol"]
}

fn number(port: &Value) -> Option<u16> {
    port["port"]
        .as_u64()
        .and_then(|n| u16::try_from(n).ok())
        .filter(|n| *n > 0)
}

fn describe(port: &Value) -> String {
    match text(&port["name"]) {
        "" => port["port"].to_string(),
        name => format!("{} ({name})", port["port"]),
    }
}

/// The port that the set's routes use on a Service with these ports; none without routing.
/// Pointers are from the StackSet's root.
pub fn backend_port(set: &StackSetSpec, ports: &[Value]) -> Result<Option<u16>, Mistake> {
    let mut asked: Vec<(&str, &Option<IntOrString>)> = Vec::new();
    asked.extend(set.ingress.as_ref().map(|r| ("ingress", &r.backend_port)));
    asked.extend(
        set.routegroup
            .as_ref()
            .map(|r| ("routegroup", &r.backend_port)),
    );
    asked.extend(
        set.http_route
            .as_ref()
            .map(|r| ("httpRoute", &r.backend_port)),
    );
    // A server often has one port for HTTP and another for gRPC.
    if let Some(route) = &set.grpc_route {
        let port = grpc_port(route, ports)?;
        if asked.is_empty() {
            return Ok(Some(port));
        }
    }
    if asked.is_empty() {
        asked.extend(
            set.external_ingress
                .as_ref()
                .map(|r| ("externalIngress", &r.backend_port)),
        );
    }
    let mut agreed = None;
    for (router, port) in asked {
        let at = format!("/spec/{router}/backendPort");
        let found = resolve(port.as_ref(), ports)
            .map_err(|(message, remedy)| Mistake::at(&at, message, remedy))?;
        if let Some(other) = agreed.replace(found).filter(|other| *other != found) {
            return Err(Mistake::at(
                at,
                format!(
                    "`{router}` uses port {found}, but another route of this StackSet uses {other}"
                ),
                "give all its routes the same `backendPort`",
            ));
        }
    }
    Ok(agreed)
}

pub fn grpc_port(route: &GrpcRoute, ports: &[Value]) -> Result<u16, Mistake> {
    resolve(route.backend_port.as_ref(), ports)
        .map_err(|(message, remedy)| Mistake::at("/spec/grpcRoute/backendPort", message, remedy))
}

pub(super) fn resolve(
    asked: Option<&IntOrString>,
    ports: &[Value],
) -> Result<u16, (String, String)> {
    let found = match (asked, ports) {
        (None, [only]) => Some(only),
        // stackset-controller's examples rely on this name.
        (None, _) => ports.iter().find(|port| port["name"] == "ingress"),
        (Some(IntOrString::Int(n)), _) => ports.iter().find(|port| port["port"] == *n),
        (Some(IntOrString::String(name)), _) => {
            ports.iter().find(|port| port["name"] == name.as_str())
        }
    };
    found.and_then(number).ok_or_else(|| {
        let message = match asked {
            None => "`backendPort` is missing, and the stack does not have exactly one port".into(),
            Some(IntOrString::Int(n)) => {
                format!("`backendPort` {n} matches no port of the stack's Service")
            }
            Some(IntOrString::String(name)) => {
                format!("`backendPort` \"{name}\" matches no port's name in the stack's Service")
            }
        };
        let remedy = match (asked, ports) {
            (_, []) => {
                "declare the port under the container's `ports`, or under `service.ports`".into()
            }
            (Some(IntOrString::String(name)), _) if name.parse::<u16>().is_ok() => {
                "remove the quotes to make it a number".into()
            }
            _ => format!(
                "use one of: {}",
                ports.iter().map(describe).collect::<Vec<_>>().join(", ")
            ),
        };
        (message, remedy)
    })
}
