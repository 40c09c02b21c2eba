//! The Service and the HTTPRoute that Flagger makes of a Canary's `service`.

use serde_json::{Value, json};

use crate::edit::convert::service::selects;
use crate::edit::convert::{Field, find};
use crate::model::{Kind, ObjectKey, items, json, members, text};

/// `apex` is their namespace and name.
pub fn of(
    service: &Field,
    apex: (&str, &str),
    deployment: &Value,
    inputs: &[&Value],
) -> Vec<Value> {
    let (namespace, name) = apex;
    let object = |kind: &Kind, spec: Value| {
        let metadata = json!({
            "name": name,
            "namespace": (!namespace.is_empty()).then_some(namespace),
            "labels": service.at("apex").get("labels"),
            "annotations": service.at("apex").get("annotations"),
        });
        let mut object = json!({"apiVersion": kind.api_version(), "kind": kind.name, "metadata": metadata, "spec": spec});
        json::drop_nulls(&mut object);
        object
    };
    let template = &deployment["spec"]["template"];
    let selector = deployment["spec"]["selector"].get("matchLabels");
    let own = object(
        &Kind::SERVICE,
        json!({
            "selector": selector.unwrap_or(&template["metadata"]["labels"]),
            "ports": ports(service, template),
            "clusterIP": (service.get("headless") == true).then_some("None"),
            "trafficDistribution": service.get("trafficDistribution"),
        }),
    );
    let mut made = Vec::new();
    // Of a Service that was there before it, Flagger sets only the selector and the ports.
    match find(inputs, &ObjectKey::new(Kind::SERVICE, namespace, name)) {
        Some(old)
            if selects(old, &template["metadata"]["labels"]) && sockets(old) == sockets(&own) => {}
        Some(old) => {
            let mut new = old.clone();
            for field in ["selector", "ports"] {
                json::set(&mut new, &["spec", field], own["spec"][field].clone());
            }
            made.push(new);
        }
        None => made.push(own),
    }
    if service.at("gatewayRefs").exists() {
        made.push(object(&Kind::HTTP_ROUTE, route(service, name)));
    }
    made
}

fn sockets(service: &Value) -> Vec<&Value> {
    Vec::from_iter(
        items(&service["spec"]["ports"])
            .iter()
            .map(|it| &it["port"]),
    )
}

fn ports(service: &Field, template: &Value) -> Vec<Value> {
    let port = service.get("port");
    let target = Some(service.get("targetPort")).filter(|it| !it.is_null() && *it != 0);
    let target = target.unwrap_or(port.clone());
    let name = service.read("portName", Value::as_str).unwrap_or("http");
    let mut ports = vec![
        json!({"name": name, "port": port, "targetPort": target, "appProtocol": service.get("appProtocol")}),
    ];
    let discovers = service.get("portDiscovery") == true;
    for container in items(&template["spec"]["containers"]) {
        let owner = text(&container["name"]);
        for (index, port) in items(&container["ports"]).iter().enumerate() {
            let number = &port["containerPort"];
            let is_known = *number == target || port["name"] == target;
            if discovers && !is_known && !["istio-proxy", "envoy"].contains(&owner) {
                let name = port["name"]
                    .as_str()
                    .map_or(format!("tcp-{owner}-{index}"), String::from);
                ports.push(json!({"name": name, "port": number, "targetPort": number}));
            }
        }
    }
    ports
}

fn route(service: &Field, name: &str) -> Value {
    let some = |list: Vec<Value>| (!list.is_empty()).then_some(list);
    let timeouts =
        json!({"request": service.get("timeout"), "backendRequest": service.get("backendTimeout")});
    json!({
        "parentRefs": service.get("gatewayRefs"),
        "hostnames": service.get("hosts"),
        "rules": [{
            "matches": some(service.at("match").items().iter().filter_map(request).collect()),
            "filters": some(filters(service)),
            "timeouts": members(&timeouts).any(|(_, it)| !it.is_null()).then_some(&timeouts),
            "backendRefs": [{"name": name, "port": service.get("port")}],
        }],
    })
}

/// From a match in Istio's spelling.
fn request(found: &Field) -> Option<Value> {
    let how = |field: &Field, spellings: &[(&str, &str)]| {
        spellings.iter().find_map(|(from, to)| {
            field
                .read(from, Value::as_str)
                .map(|value| json!({"type": to, "value": value}))
        })
    };
    let spellings = [
        ("regex", "RegularExpression"),
        ("exact", "Exact"),
        ("prefix", "PathPrefix"),
    ];
    let conditions = |name: &str| {
        let all = found
            .at(name)
            .members()
            .into_iter()
            .filter_map(|(name, field)| {
                let mut condition = how(&field, &spellings[..2])?;
                json::set(&mut condition, &["name"], name);
                Some(condition)
            });
        Some(Vec::from_iter(all)).filter(|it| !it.is_empty())
    };
    let request = json!({
        "path": how(&found.at("uri"), &spellings),
        "method": found.at("method").get("exact"),
        "headers": conditions("headers"),
        "queryParams": conditions("queryParams"),
    });
    let is_set = members(&request).any(|(_, it)| !it.is_null());
    is_set.then_some(request)
}

fn filters(service: &Field) -> Vec<Value> {
    let mut filters = Vec::new();
    for (side, kind, field) in [
        ("request", "RequestHeaderModifier", "requestHeaderModifier"),
        (
            "response",
            "ResponseHeaderModifier",
            "responseHeaderModifier",
        ),
    ] {
        let edits = service.at("headers").at(side);
        let pairs = |name: &str| {
            let all = edits.read(name, Value::as_object)?.iter();
            Some(Value::from_iter(
                all.map(|(name, value)| json!({"name": name, "value": value})),
            ))
        };
        if edits.exists() {
            let edits =
                json!({"add": pairs("add"), "set": pairs("set"), "remove": edits.get("remove")});
            filters.push(json!({"type": kind, field: edits}));
        }
    }
    let rewrite = service.at("rewrite");
    if rewrite.exists() {
        let (kind, field) = match rewrite.text("type") {
            "ReplacePrefixMatch" => ("ReplacePrefixMatch", "replacePrefixMatch"),
            _ => ("ReplaceFullPath", "replaceFullPath"),
        };
        let path = rewrite
            .read("uri", Value::as_str)
            .map(|uri| json!({"type": kind, field: uri}));
        filters.push(json!({"type": "URLRewrite", "urlRewrite": {"hostname": rewrite.get("authority"), "path": path}}));
    }
    let mirrors = items(service.at("mirror").take()).iter();
    filters.extend(mirrors.map(|it| json!({"type": "RequestMirror", "requestMirror": it})));
    filters
}
