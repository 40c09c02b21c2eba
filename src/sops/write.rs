//! Decrypted YAML and JSON files as text again, with their keys in the order written.

use super::tree::in_written_order;
use crate::yaml::{Body, Node, flow_yaml};

pub fn yaml(documents: &[Node]) -> String {
    let text = |document| block(document, "").trim_start().to_owned();
    Vec::from_iter(documents.iter().map(text)).join("---\n")
}

/// What follows a key's colon or an item's dash.
fn block(node: &Node, indent: &str) -> String {
    let members = in_written_order(node).into_iter();
    let parts = members.map(|(key, member)| (flow_yaml(&key.as_str().into()) + ":", &member.value));
    let parts = parts.chain(node.items().iter().map(|item| ("-".into(), item)));
    let deeper = format!("{indent}  ");
    let lines = parts.map(|(head, part)| format!("{indent}{head}{}", block(part, &deeper)));
    match String::from_iter(lines) {
        lines if lines.is_empty() => format!(" {}\n", flow_yaml(&node.to_value())),
        lines => format!("\n{lines}"),
    }
}

pub fn json(node: &Node) -> String {
    match &node.body {
        Body::List(items) => format!("[{}]", Vec::from_iter(items.iter().map(json)).join(",")),
        Body::Map(_) => {
            let members = in_written_order(node).into_iter().map(|(key, member)| {
                format!(
                    "{}:{}",
                    serde_json::Value::from(key.as_str()),
                    json(&member.value)
                )
            });
            format!("{{{}}}", Vec::from_iter(members).join(","))
        }
        _ => node.to_value().to_string(),
    }
}
