//! Tells an object from other YAML, and from what is left of an object after a bad edit.
//!
//! Skipping the remains of an object would delete it from the cluster, so doubt means a fault.

use super::report::Report;
use crate::model::{closest, shown};
use crate::yaml::{Body, Node};

pub enum Recognised<'a> {
    Object(Identity<'a>),
    List(Type<'a>, &'a [Node]),
    /// With the reason.
    Foreign(String),
    /// The report says why.
    Broken,
}

#[derive(Clone, Copy)]
pub struct Type<'a> {
    pub api_version: &'a str,
    pub kind: &'a str,
}

pub struct Identity<'a> {
    pub r#type: Type<'a>,
    pub name: &'a str,
    pub namespace: Option<&'a str>,
}

const KNOWN: [(&str, &str); 4] = [
    ("zalando.org/v1", "StackSet"),
    ("v1", "ConfigMap"),
    ("v1", "Secret"),
    ("v1", "Namespace"),
];

/// `list` is the type of the List that the document is an item of.
pub fn recognise<'a>(report: &mut Report<'a>, list: Option<Type<'a>>) -> Recognised<'a> {
    let root = report.root;
    if list.is_none() && !resembles_an_object(root) {
        return Recognised::Foreign("it is not a Kubernetes object".into());
    }
    // The items of a ConfigMapList need not repeat their type.
    let inherited = list
        .filter(|list| list.kind != "List" && root.get("kind").is_none())
        .and_then(|list| Some((list.api_version, list.kind.strip_suffix("List")?)));
    let found = match &root.body {
        Body::Map(_) => {
            inherited.or_else(|| required(report, "/apiVersion").zip(required(report, "/kind")))
        }
        Body::Flawed(_) => None,
        Body::List(_) => {
            report.add(
                "",
                "this is a bare list of objects",
                "separate them with `---`, or make them the `items` of a `kind: List`",
            );
            None
        }
        Body::Scalar(..) => {
            report.add(
                "",
                "this is not a whole object",
                "write apiVersion, kind and metadata, each followed by a colon and a space",
            );
            None
        }
    };
    let Some((api_version, kind)) = found else {
        return Recognised::Broken;
    };
    let r#type = Type { api_version, kind };
    if list.is_none() && configures_a_tool(r#type) {
        return Recognised::Foreign(format!("{} configures a tool, not a cluster", shown(kind)));
    }
    if kind == "List" || (kind.ends_with("List") && root.get("items").is_some()) {
        return match root.get("items") {
            Some(items) if items.is_null() || matches!(items.body, Body::List(_)) => {
                Recognised::List(r#type, items.items())
            }
            _ => {
                report.add(
                    "/items",
                    "a List needs a list called `items`",
                    "add it, with `- ` before each object",
                );
                Recognised::Broken
            }
        };
    }
    check_type(report, r#type);
    let name = super::hooks::generated_name(root).or_else(|| required(report, "/metadata/name"));
    let namespace = match root.find("/metadata/namespace") {
        Some(node) if !node.is_null() && node.text() != Some("") => {
            required(report, "/metadata/namespace")
        }
        _ => None,
    };
    match name {
        Some(name) if report.faults.is_empty() && !report.is_flawed("/metadata/namespace") => {
            Recognised::Object(Identity {
                r#type,
                name,
                namespace,
            })
        }
        _ => Recognised::Broken,
    }
}

/// A field that says which object this is. Flawed ones are left for the caller to report.
fn required<'a>(report: &mut Report<'a>, pointer: &str) -> Option<&'a str> {
    let (parent, key) = pointer.rsplit_once('/')?;
    let field = pointer[1..].replace('/', ".");
    let node = report.root.find(pointer);
    let (message, remedy) = match node.map(|node| (node.text(), node)) {
        _ if report.is_flawed(pointer) || report.is_flawed(parent) => return None,
        // A stray line below it becomes part of the value, and may be a Secret's.
        Some((Some(text), _))
            if text.contains(char::is_whitespace) && (report.secret || parent.is_empty()) =>
        {
            (
                format!("`{field}` has a space in it"),
                "write one word, and check the indentation of the next line".into(),
            )
        }
        Some((Some(text), _)) if !text.is_empty() => return Some(text),
        Some((None, node)) if !node.is_null() => {
            (format!("`{field}` must be text"), "put it in quotes".into())
        }
        _ => {
            let keys = report.root.find(parent).into_iter().flat_map(Node::members);
            let mut keys = keys.map(|(name, _)| name.as_str());
            let remedy = if key == "name" && report.root.find("/metadata/generateName").is_some() {
                "replace `generateName` by a fixed name: each sync must find the same object".into()
            } else if keys.any(|name| name != key && closest(name, [key]).is_some()) {
                format!("check the spelling of `{key}`")
            } else {
                "add it, or list the file in .stackpullignore if it is not for the cluster"
                    .to_owned()
            };
            (format!("this object has no `{field}`"), remedy)
        }
    };
    report.add(pointer, message, remedy);
    None
}

/// With a slip in its type, a StackSet would count as removed, and as some unknown object added.
fn check_type(report: &mut Report<'_>, Type { api_version, kind }: Type<'_>) {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    let ours = !group.contains('.') || closest(group, ["zalando.org"]).is_some();
    let meant = KNOWN.iter().find(|(_, known)| {
        kind.len().abs_diff(known.len()) <= 4
            && strsim::osa_distance(&kind.to_lowercase(), &known.to_lowercase()) <= 1
    });
    match meant {
        Some((_, known)) if ours && kind != *known => {
            report.add(
                "/kind",
                format!("there is no kind {}", shown(kind)),
                format!("did you mean `{known}`?"),
            );
        }
        Some((version, known)) if ours && api_version != *version => report.add(
            "/apiVersion",
            format!("there is no {known} in {}", shown(api_version)),
            format!("write `apiVersion: {version}`"),
        ),
        _ => {
            let word = |text: &str, more: &str| {
                !text.is_empty()
                    && text
                        .chars()
                        .all(|c| c.is_ascii_alphanumeric() || more.contains(c))
            };
            if !api_version.splitn(2, '/').all(|part| word(part, ".-")) {
                report.add(
                    "/apiVersion",
                    format!("{} is not an API version", shown(api_version)),
                    "write one such as v1 or apps/v1",
                );
            }
            if !word(kind, "-") {
                report.add(
                    "/kind",
                    format!("{} is not a kind", shown(kind)),
                    "write one such as ConfigMap",
                );
            }
        }
    }
}

fn resembles_an_object(root: &Node) -> bool {
    let has = |pointer| root.find(pointer).is_some();
    let has_content = ["/metadata", "/spec", "/data", "/stringData", "/items"]
        .into_iter()
        .any(has);
    match &root.body {
        Body::Flawed(_) => true,
        Body::List(_) => has("/0/apiVersion") && has("/0/kind"),
        // A file cut within its first line, or one without spaces after its colons.
        Body::Scalar(_, text) => ["apiVersion", "kind"]
            .iter()
            .any(|key| key.starts_with(&**text) || text.starts_with(key)),
        Body::Map(members) => match (root.get("apiVersion"), has("/kind")) {
            (Some(_), true) => true,
            // Helm's Chart.yaml has a `name` at the top, and Grafana's files say `apiVersion: 1`.
            (Some(version), false) => {
                let is_number =
                    version.text().is_none() && version.written().is_some() && !version.is_null();
                has("/metadata") || !(has("/name") || is_number)
            }
            (None, true) => has_content || members.len() == 1,
            (None, false) => {
                has("/spec/stackTemplate")
                    || (has("/metadata/name")
                        && (has("/spec") || has("/data") || has("/stringData")))
            }
        },
    }
}

/// Files in the style of Kubernetes that no API server takes.
fn configures_a_tool(Type { api_version, kind }: Type<'_>) -> bool {
    let group = api_version.split_once('/').map_or("", |(group, _)| group);
    group.ends_with(".config.k8s.io")
        || (api_version, kind) == ("v1", "Config")
        || matches!(
            group,
            "skaffold"
                | "kind.x-k8s.io"
                | "k3d.io"
                | "kubeadm.k8s.io"
                | "backstage.io"
                | "eksctl.io"
                | "kpt.dev"
        )
}
