//! The output of `stackpull install`, applied to the test's cluster.

use std::process::Command;

use serde_json::json;

use super::{STACKPULL, World, eventually, output_of};

impl World {
    /// The name of all that is installed, and of a cluster-wide agent's namespace.
    pub fn agent_name(&self) -> String {
        format!("stackpull-{}", self.namespace)
    }

    /// Returns the namespace of its pods. What is cluster-wide goes when the test ends.
    pub fn install(&self, flags: &[&str]) -> String {
        let (id, name) = (&self.namespace, self.agent_name());
        let mut install = Command::new(STACKPULL);
        install.args([
            "install",
            "--id",
            id,
            "--default-namespace",
            id,
            "--gateway",
            &self.cluster.gateway,
        ]);
        let file = self.folder().join("install.yaml");
        std::fs::write(&file, output_of(install.args(flags))).unwrap();
        let (rbac, admission) = (
            "/apis/rbac.authorization.k8s.io/v1",
            "/apis/admissionregistration.k8s.io/v1",
        );
        for path in [
            format!("/api/v1/namespaces/{name}"),
            format!("{rbac}/clusterroles/{name}"),
            format!("{rbac}/clusterroles/{name}:view"),
            format!("{rbac}/clusterroles/{name}:edit"),
            format!("{rbac}/clusterrolebindings/{name}"),
            format!("{admission}/validatingadmissionpolicies/{name}-serving-stacks"),
            format!("{admission}/validatingadmissionpolicybindings/{name}-serving-stacks"),
        ] {
            self.delete_afterwards(&path);
        }
        // A pod that breaks the restricted standard would only be a warning.
        let apply = [
            "apply",
            "--server-side",
            "--warnings-as-errors",
            "-f",
            file.to_str().unwrap(),
        ];
        self.cluster.kubectl(&apply);

        let home = if flags.contains(&"--namespace") {
            id
        } else {
            &name
        };
        eventually("the agent has its rights", || {
            self.may(home, "create", "apps", "deployments", id)
        });
        home.clone()
    }

    /// Whether the agent that is installed in `home` may do this in `namespace`.
    pub fn may(
        &self,
        home: &str,
        verb: &str,
        group: &str,
        resource: &str,
        namespace: &str,
    ) -> bool {
        let question = json!({"spec": {
            "user": format!("system:serviceaccount:{home}:{}", self.agent_name()),
            "resourceAttributes": {"verb": verb, "group": group, "resource": resource, "namespace": namespace},
        }});
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        self.api.create(reviews, &question)["status"]["allowed"] == true
    }
}
