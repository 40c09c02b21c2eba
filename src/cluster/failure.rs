//! Why a call failed, and how to say so without quoting a secret.

use serde_json::Value;

use crate::model::{items, text};
use crate::source::root_cause;

const MESSAGE_LIMIT: usize = 500;
const NOT_HELD: &str = " is attempting to grant RBAC permissions not currently held:";

/// Not `Display`: the server's message can quote what was sent.
#[derive(Clone)]
pub struct Failure {
    /// Zero where there was no answer.
    pub code: u16,
    message: String,
    /// Each field at fault, with its message.
    causes: Vec<(String, String)>,
    /// The resource that a 404 is about.
    absent: String,
}

impl Failure {
    pub(super) fn unanswered(error: &dyn std::error::Error) -> Self {
        let message = format!("no answer from the API server ({})", root_cause(error));
        Self::of_status(0, &serde_json::json!({"message": message}))
    }

    pub(super) fn of_status(code: u16, status: &Value) -> Self {
        let causes = items(&status["details"]["causes"]).iter();
        Self {
            code,
            message: status["message"]
                .as_str()
                .map_or_else(|| format!("the API server answered {code}"), String::from),
            causes: causes
                .map(|cause| (text(&cause["field"]).into(), text(&cause["message"]).into()))
                .collect(),
            absent: text(&status["details"]["kind"]).into(),
        }
    }

    /// The trouble is the server's or the network's, not that of the object.
    pub fn is_passing(&self) -> bool {
        matches!(self.code, 0 | 401 | 408 | 410 | 429 | 502..=504)
    }

    /// The fields at fault, if the refusal is about nothing else. A policy's denial names none.
    pub fn invalid_fields(&self) -> Option<Vec<String>> {
        let fields = Vec::from_iter(self.causes.iter().map(|(field, _)| field.clone()));
        (self.code == 422 && !fields.is_empty() && !fields.iter().any(String::is_empty))
            .then_some(fields)
    }

    /// To be read, and not to be shown.
    pub(super) fn message(&self) -> &str {
        &self.message
    }

    /// Whether the server says that the only fault is a change of what cannot change.
    pub fn is_immutable_field(&self) -> bool {
        const PHRASES: [&str; 3] = ["immutable", "may not change", "updates to statefulset spec"];
        let is_about_change = |(_, message): &(String, String)| {
            // What is between the two ends is the user's own value.
            let ends = [message.split('"').next(), message.rsplit(['"', '}']).next()];
            ends.into_iter()
                .flatten()
                .any(|end| PHRASES.iter().any(|phrase| end.contains(phrase)))
        };
        self.code == 422 && !self.causes.is_empty() && self.causes.iter().all(is_about_change)
    }

    /// For a read, or a write of nothing secret.
    pub fn explain(&self) -> String {
        let lacking = self.message.split_once(NOT_HELD).map(|(_, rules)| rules);
        if let Some((refusal, rules)) = self.escalation().zip(lacking) {
            return format!("{refusal}. It lacks {}", shorten(rules));
        }
        self.known()
            .unwrap_or_else(|| match self.is_immutable_field() {
                true => format!("{} cannot be changed", self.fields()),
                false => shorten(&self.message),
            })
    }

    /// For a write that held a secret. Validators and webhooks quote values, in any encoding.
    pub fn explain_discreetly(&self) -> String {
        if self.code == 0 || self.is_immutable_field() {
            return self.explain();
        }
        self.known().unwrap_or_else(|| {
            let about = if self.causes.is_empty() { String::new() } else { format!(" about {}", self.fields()) };
            format!(
                "the API server answered {}{about}; its message could quote a secret, so see it with `kubectl apply --dry-run=server`",
                self.code
            )
        })
    }

    fn fields(&self) -> String {
        let mut fields: Vec<&str> = self
            .causes
            .iter()
            .map(|(field, _)| {
                if field.is_empty() {
                    "the object"
                } else {
                    field
                }
            })
            .collect();
        fields.dedup();
        fields.join(", ")
    }

    fn known(&self) -> Option<String> {
        match self.code {
            403 => self.missing_rule().or_else(|| self.escalation()),
            404 if self.absent == "namespaces" => Some(
                "its namespace does not exist; add a Namespace to the repository, or create it"
                    .into(),
            ),
            _ => None,
        }
    }

    /// From `… is forbidden: User "u" cannot list resource "pods" in API group "" in the namespace "n"`.
    fn missing_rule(&self) -> Option<String> {
        let (_, denial) = self.message.split_once(" is forbidden: User \"")?;
        let parts: Vec<&str> = denial.split('"').collect();
        let [user, verb, resource, " in API group ", group, rest @ ..] = parts.as_slice() else {
            return None;
        };
        let verb = verb.strip_prefix(" cannot ")?.strip_suffix(" resource ")?;
        let place = match rest {
            [" in the namespace ", namespace, ..] => format!("in namespace {namespace}"),
            _ => "cluster-wide".into(),
        };
        let remedy = remedy(user, resource, group, rest.len() > 1);
        Some(format!(
            "forbidden: {user} needs the RBAC rule {{apiGroups: [\"{group}\"], resources: [{resource}], verbs: [{verb}]}} {place}{remedy}"
        ))
    }

    /// From `roles.rbac.authorization.k8s.io "r" is forbidden: user "u" (groups=[…]) is attempting to grant …`.
    fn escalation(&self) -> Option<String> {
        let (head, _) = self
            .message
            .split_once(NOT_HELD)
            .filter(|_| self.code == 403)?;
        let (resource, _) = head.split_once(".rbac.authorization.k8s.io ")?;
        let (user, _) = head
            .split_once(" is forbidden: user \"")?
            .1
            .split_once('"')?;
        let verb = match resource {
            "roles" | "clusterroles" => "escalate",
            "rolebindings" | "clusterrolebindings" => "bind",
            _ => return None,
        };
        Some(format!(
            "forbidden: {user} may not grant rights that it lacks, without the verb `{verb}` on the role; `stackpull install --add-ons` gives that"
        ))
    }
}

/// The flags that give a right to an agent. A person who runs `status` has no use for them.
fn remedy(user: &str, resource: &str, group: &str, is_in_a_namespace: bool) -> String {
    if !user.starts_with("system:serviceaccount:") {
        return String::new();
    }
    let grant = match group {
        "" => resource.into(),
        _ => format!("{resource}.{group}"),
    };
    let flags = match resource.contains('/') {
        true => "--add-ons".into(),
        false => format!("--grant {grant} or --add-ons"),
    };
    let reach = if is_in_a_namespace {
        ""
    } else {
        ", and without --namespace"
    };
    format!("; an agent gets it from `stackpull install` with {flags}{reach}")
}

fn shorten(message: &str) -> String {
    let line = message.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.len() <= MESSAGE_LIMIT {
        return line;
    }
    // A long message quotes an object in its middle, and has the reason at its end.
    let (head, tail) = (
        line.floor_char_boundary(MESSAGE_LIMIT / 2),
        line.ceil_char_boundary(line.len() - MESSAGE_LIMIT / 2),
    );
    format!("{} … {}", &line[..head], &line[tail..])
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn invalid(causes: &[(&str, &str)]) -> Failure {
        let causes: Vec<Value> = causes
            .iter()
            .map(|(field, message)| json!({"field": field, "message": message}))
            .collect();
        Failure::of_status(
            422,
            &json!({"message": "it holds hunter2", "details": {"causes": causes}}),
        )
    }

    #[test]
    fn a_denial_names_the_missing_rule() {
        let message = r#"cronjobs.batch is forbidden: User "ci" cannot list resource "cronjobs" in API group "batch" in the namespace "shop""#;
        assert_eq!(
            Failure::of_status(403, &json!({"message": message})).explain_discreetly(),
            r#"forbidden: ci needs the RBAC rule {apiGroups: ["batch"], resources: [cronjobs], verbs: [list]} in namespace shop"#
        );
    }

    #[test]
    fn an_agent_is_told_the_flags_that_give_a_right() {
        let message = r#"nodes is forbidden: User "system:serviceaccount:a:b" cannot list resource "nodes" in API group "" at the cluster scope"#;
        let said = Failure::of_status(403, &json!({"message": message})).explain();
        assert!(
            said.ends_with("with --grant nodes or --add-ons, and without --namespace"),
            "{said}"
        );
    }

    #[test]
    fn the_rules_of_an_encrypted_role_are_not_quoted() {
        let message = format!(
            r#"roles.rbac.authorization.k8s.io "r" is forbidden: user "u" (groups=["g"]){NOT_HELD} {{ResourceNames:["hunter2"]}}"#
        );
        let failure = Failure::of_status(403, &json!({"message": message}));
        assert!(failure.explain().contains("hunter2"));
        let said = failure.explain_discreetly();
        assert!(
            said.contains("`escalate`") && !said.contains("hunter2"),
            "{said}"
        );
    }

    #[test]
    fn the_refusal_of_a_secret_names_fields_only() {
        let said = invalid(&[("data[a b]", "Invalid value: \"hunter2\"")]).explain_discreetly();
        assert!(
            said.contains("data[a b]") && !said.contains("hunter2"),
            "{said}"
        );
    }

    #[test]
    fn an_object_with_any_other_fault_is_not_replaced() {
        let selector = (
            "spec.selector",
            "Invalid value: {\"a\":\"b\"}: field is immutable",
        );
        assert!(invalid(&[selector]).is_immutable_field());
        assert!(!invalid(&[selector, ("spec.replicas", "must be positive")]).is_immutable_field());
        assert!(
            !invalid(&[("spec.type", "Unsupported value: \"immutable\": not known")])
                .is_immutable_field()
        );
    }
}
