//! The agent's service account, what it may do, and what people may do with its kinds.

use std::str::FromStr;

use serde_json::{Value, json};

use super::{Install, built_in};
use crate::model::{items, json, members, text};

pub(super) const RULES: &str = include_str!("../../deploy/chart/rules.yaml");
pub(super) const USER_ROLES: &str = include_str!("../../deploy/user-roles.yaml");
const RBAC: &str = "rbac.authorization.k8s.io";
const RBAC_V1: &str = "rbac.authorization.k8s.io/v1";

/// One more kind that the agent may apply and prune, as `kubectl` spells it: `roles.rbac.authorization.k8s.io`.
#[derive(Clone)]
pub struct Grant {
    resource: String,
    group: String,
}

impl FromStr for Grant {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_word = |word: &str| {
            let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
            word == "*" || (!word.is_empty() && word.chars().all(allowed))
        };
        if !text.split('.').all(is_word) {
            return Err(
                "write the plural in lower case and then the API group, such as cronjobs.batch",
            );
        }
        let (resource, group) = text.split_once('.').unwrap_or((text, ""));
        Ok(Self {
            resource: resource.into(),
            group: group.into(),
        })
    }
}

impl Grant {
    fn rule(&self) -> Value {
        let verbs = ["get", "list", "watch", "create", "patch", "delete"];
        json!({"apiGroups": [self.group], "resources": [self.resource], "verbs": verbs})
    }
}

pub fn objects(install: &Install) -> Vec<Value> {
    let (name, home) = (install.name(), &install.home);
    let table = built_in(&RULES.replace("NAME", &name))
        .pop()
        .unwrap_or_default();
    let mut work = items(&table["namespaced"]).to_vec();
    if install.has_add_ons {
        work.extend_from_slice(items(&table["addOns"]));
    }
    work.extend(install.grants.iter().map(Grant::rule));

    let mut objects = vec![install.object(["v1", "ServiceAccount"], home, &name, json!({}))];
    // No agent's name has a colon, so this is never the name of another agent's Role.
    objects.extend(bound(
        install,
        home,
        &format!("{name}:state"),
        items(&table["own"]),
    ));
    for namespace in &install.namespaces {
        objects.extend(bound(install, namespace, &name, &work));
    }
    if install.namespaces.is_empty() {
        work.extend_from_slice(items(&table["cluster"]));
        objects.extend(bound(install, "", &name, &work));
    }
    objects
}

/// Under this agent's name, so that agents come and go without sharing an object.
pub fn user_roles(install: &Install) -> Vec<Value> {
    let own = |mut role: Value| {
        let name = text(&role["metadata"]["name"]).replace("stacksets", &install.name());
        json::set(&mut role, &["metadata", "name"], name);
        for (label, value) in members(&install.labels()) {
            json::label(&mut role, label, value.clone());
        }
        role
    };
    built_in(USER_ROLES).into_iter().map(own).collect()
}

/// A role and its binding. An empty namespace stands for all.
fn bound(install: &Install, namespace: &str, name: &str, rules: &[Value]) -> [Value; 2] {
    let kind = if namespace.is_empty() {
        "ClusterRole"
    } else {
        "Role"
    };
    let binding = json!({
        "roleRef": {"apiGroup": RBAC, "kind": kind, "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": install.name(), "namespace": install.home}],
    });
    [
        install.object([RBAC_V1, kind], namespace, name, json!({"rules": rules})),
        install.object(
            [RBAC_V1, &format!("{kind}Binding")],
            namespace,
            name,
            binding,
        ),
    ]
}
