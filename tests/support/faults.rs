//! Ways to make the cluster misbehave, for one test's namespace alone.

use serde_json::{Value, json};

use super::api::{Kind, name, text};
use super::{Agent, World, eventually, eventually_eq, eventually_some};

const RULES: &str = "stand-in.stackpull.dev/rules";
const RULES_IN_FORCE: &str = "stand-in.stackpull.dev/rules-in-force";
const GATEWAY_RULE: &str = "stand-in.stackpull.dev/gateway";
const GATEWAY_RULE_IN_FORCE: &str = "stand-in.stackpull.dev/gateway-in-force";
const ADMISSION: &str = "/apis/admissionregistration.k8s.io";

/// What the stand-in for the Gateway does with HTTPRoutes.
#[derive(Clone, Copy, Debug)]
pub enum Gateway {
    Accept,
    /// It writes nothing, so a status stays absent or goes stale.
    Silent,
    /// `Accepted` is false, for the reason `NotAllowedByListeners`.
    Reject,
    /// Accepted, but with that condition, for the reason `UnsupportedValue`.
    PartiallyInvalid,
}

impl World {
    /// Holds for the routes that this namespace has, and for those to come.
    pub fn turn_gateway(&self, rule: Gateway) {
        self.tell_stand_in([GATEWAY_RULE, GATEWAY_RULE_IN_FORCE], &format!("{rule:?}"));
    }

    /// Pods whose names start so do not start. Those that run go on running.
    pub fn hold_pods(&self, stack: &str) {
        self.set_pod_rule(stack, Some("Hold"));
    }

    /// Pods whose names start so are unready, for a reason such as CrashLoopBackOff.
    pub fn fail_pods(&self, stack: &str, reason: &str) {
        self.set_pod_rule(stack, Some(reason));
    }

    /// Pods whose names start so run and have started, but are not ready.
    pub fn fail_readiness(&self, stack: &str) {
        self.set_pod_rule(stack, Some("Unready"));
    }

    /// Waits for a running pod of a Job whose name starts so, and ends it in the phase
    /// `Succeeded` or `Failed`. Returns the pod.
    #[track_caller]
    pub fn end_job(&self, job: &str, phase: &str) -> Value {
        let runs = |pod: &Value| {
            name(pod).starts_with(&format!("{job}-")) && pod["status"]["phase"] == "Running"
        };
        let pod = eventually_some("the Job's pod runs", || {
            self.list(Kind::Pod).into_iter().find(runs)
        });
        let status = format!("{}/status", name(&pod));
        self.patch_as(
            "test",
            Kind::Pod,
            &status,
            json!({"status": {"phase": phase}}),
        )
    }

    pub fn release_pods(&self, stack: &str) {
        self.set_pod_rule(stack, None);
    }

    /// Returns a pod of the Deployment that, once deleted, stays terminating until `let_stop`.
    pub fn slow_to_stop(&self, deployment: &str) -> String {
        let pod = eventually_some("it has a pod", || self.pods(deployment).pop_first());
        self.set_finalizers(&pod, &["test.example/slow"]);
        pod
    }

    pub fn let_stop(&self, pod: &str) {
        self.set_finalizers(pod, &[]);
    }

    fn set_finalizers(&self, pod: &str, finalizers: &[&str]) {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        self.patch_as("test", Kind::Pod, pod, patch);
    }

    /// Waits until this pod is terminating, and shows that the agent starts no other meanwhile.
    #[track_caller]
    pub fn wait_until_only_terminating(&self, agent: &Agent, pod: &str) {
        eventually("the pod is terminating", || {
            self.get(Kind::Pod, pod).unwrap()["metadata"]["deletionTimestamp"].is_string()
        });
        eventually_eq("the pods", [pod], || self.names(Kind::Pod));
        (0..3).for_each(|_| agent.take_a_turn());
        assert_eq!(self.names(Kind::Pod), [pod]);
    }

    fn set_pod_rule(&self, stack: &str, rule: Option<&str>) {
        let mut rules: serde_json::Map<_, _> =
            serde_json::from_str(text(&self.namespace_annotation(RULES))).unwrap_or_default();
        match rule {
            Some(rule) => rules.insert(stack.into(), rule.into()),
            None => rules.remove(stack),
        };
        self.tell_stand_in([RULES, RULES_IN_FORCE], &Value::from(rules).to_string());
    }

    fn tell_stand_in(&self, [key, confirmation]: [&str; 2], value: &str) {
        assert!(self.cluster.node.is_none(), "a real node takes no rules");
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        let patch = json!({"metadata": {"annotations": {key: value}}});
        self.api.send("PATCH", &path, &patch).unwrap();
        eventually("the stand-in has the rule", || {
            self.namespace_annotation(confirmation) == value
        });
    }

    fn namespace_annotation(&self, key: &str) -> Value {
        let path = format!("/api/v1/namespaces/{}", self.namespace);
        self.api.get(&path).unwrap()["metadata"]["annotations"][key].clone()
    }

    /// The API server refuses every change to this existing object's kind, while `story` runs.
    pub fn while_refusing(&self, kind: Kind, name: &str, story: impl FnOnce()) {
        let collection = kind.path(&self.namespace);
        let resource = collection.rsplit('/').next().unwrap();
        let binding = self.admit(
            [
                "v1/validatingadmissionpolicies",
                "v1/validatingadmissionpolicybindings",
            ],
            resource,
            json!({"validations": [{"expression": "false", "message": "refused by the test"}]}),
            json!({"validationActions": ["Deny"]}),
        );
        let dry_run = format!("{}?dryRun=All", self.path(kind, name));
        let change = json!({"metadata": {"annotations": {"probe": "probe"}}});
        let accepted = || self.api.send("PATCH", &dry_run, &change).is_ok();
        eventually("changes are refused", || !accepted());
        story();
        self.api.send("DELETE", &binding, &Value::Null).unwrap();
        eventually("changes are accepted", accepted);
    }

    /// As the webhook of ingress-nginx does, in its words: no Ingress may have the host of another.
    pub fn refuse_second_ingresses(&self) {
        let taken = "object.spec.rules.filter(new, params.spec.rules.exists(old, old.host == new.host \
            && old.http.paths.exists(it, it.path == new.http.paths[0].path)))";
        let rule = json!({
            "expression": format!("params.metadata.name == object.metadata.name || size({taken}) == 0"),
            "messageExpression": format!(r#"'host "' + {taken}[0].host + '" and path "' + {taken}[0].http.paths[0].path
                + '" is already defined in ingress ' + params.metadata.namespace + '/' + params.metadata.name"#),
        });
        self.admit(
            ["v1/validatingadmissionpolicies", "v1/validatingadmissionpolicybindings"],
            "ingresses",
            json!({"paramKind": {"apiVersion": "networking.k8s.io/v1", "kind": "Ingress"}, "validations": [rule]}),
            json!({"validationActions": ["Deny"], "paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"}}),
        );
        let probe = |name| json!({"metadata": {"name": name}, "spec": super::ingress_spec(&["probe.invalid"])});
        self.create(Kind::Ingress, &probe("probe"));
        let dry_run = format!("{}?dryRun=All", Kind::Ingress.path(&self.namespace));
        eventually("a second Ingress is refused", || {
            let answer = self.api.send("POST", &dry_run, &probe("second"));
            answer.is_err_and(|it| it.message.contains("is already defined"))
        });
        self.delete(Kind::Ingress, "probe");
    }

    /// As a mesh's webhook does: every Deployment that is written gains a container `sidecar`.
    pub fn inject_sidecars(&self) {
        let expression = r#"Object{spec: Object.spec{template: Object.spec.template{
            spec: Object.spec.template.spec{containers: [
                Object.spec.template.spec.containers{name: "sidecar", image: "registry.invalid/mesh"}
            ]}}}}"#;
        let mutation = json!({"patchType": "ApplyConfiguration", "applyConfiguration": {"expression": expression}});
        let policy = json!({"mutations": [mutation], "reinvocationPolicy": "Never"});
        self.admit(
            [
                "v1beta1/mutatingadmissionpolicies",
                "v1beta1/mutatingadmissionpolicybindings",
            ],
            "deployments",
            policy,
            json!({}),
        );

        let labels = json!({"app": "probe"});
        let probe = json!({"metadata": {"name": "probe"}, "spec": {
            "selector": {"matchLabels": labels},
            "template": {
                "metadata": {"labels": labels},
                "spec": {"containers": [{"name": "app", "image": "probe"}]},
            },
        }});
        let dry_run = format!("{}?dryRun=All", Kind::Deployment.path(&self.namespace));
        eventually("sidecars are injected", || {
            let answer = self.api.send("POST", &dry_run, &probe);
            answer.is_ok_and(|deployment| deployment.to_string().contains("sidecar"))
        });
    }

    /// Makes an admission policy and its binding, and returns the binding's path.
    fn admit(
        &self,
        [policies, bindings]: [&str; 2],
        resource: &str,
        mut policy: Value,
        mut binding: Value,
    ) -> String {
        let name = format!("{}-{resource}", self.namespace);
        policy["matchConstraints"] = json!({
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": self.namespace}},
            "resourceRules": [{
                "apiGroups": ["*"],
                "apiVersions": ["*"],
                "operations": ["CREATE", "UPDATE"],
                "resources": [resource],
            }],
        });
        binding["policyName"] = name.clone().into();
        let create = |collection, spec| {
            let object = json!({"metadata": {"name": name}, "spec": spec});
            self.create_cluster_wide(&format!("{ADMISSION}/{collection}"), &object)
        };
        create(policies, policy);
        create(bindings, binding)
    }
}
