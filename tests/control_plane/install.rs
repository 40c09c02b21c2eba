//! The rights that `stackpull install` gives. No pod runs here, so a process uses its account.

use crate::support::*;

const REPO: &str = "https://git.invalid/deploy.git";

/// Takes over, releases, retires and prunes, with every router. No call may be forbidden.
fn works_with_its_own_rights(w: &World, agent: AgentBuilder) {
    let plain = w.stackset("blog");
    w.create(Deployment, &plain.plain_deployment());
    let ports = json!([{"name": "http", "port": 8080, "targetPort": 8080}]);
    w.create(Service, &json!({"metadata": {"name": "blog"}, "spec": {"selector": {"app": "blog"}, "ports": ports}}));
    w.create(
        Secret,
        &json!({"metadata": {"name": "outside"}, "stringData": {"password": "one"}}),
    );
    let blog = plain
        .password_from("outside")
        .with(json!({"metadata": {"annotations": {
            "stackpull.dev/adopt": "true",
            "wave.pusher.com/update-on-config-change": "true",
        }}}));
    let shop = w
        .stackset("shop")
        .mounting("settings")
        .password_from("database")
        .autoscaled(1, 2)
        .ttl(0);
    let group =
        json!({"hosts": [w.host("cart")], "backendPort": 8080, "routes": [{"pathSubtree": "/"}]});
    let cart = w
        .stackset("cart")
        .spec(json!({"ingress": null, "routegroup": group}));
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "seed", "image": "seed"}]});
    let others = [
        object("v1", "ServiceAccount", "shop"),
        object("batch/v1", "Job", "seed").spec(json!({"template": {"spec": pod}})),
        object("policy/v1", "PodDisruptionBudget", "shop").spec(json!({"maxUnavailable": 1})),
        object("networking.k8s.io/v1", "Ingress", "old")
            .spec(json!({"defaultBackend": {"service": {"name": "old", "port": {"number": 80}}}})),
        workload("StatefulSet", "db"),
        workload("DaemonSet", "logs"),
        w.stackset("report").plain("CronJob"),
        // By --grant.
        object("v1", "LimitRange", "shop").spec(json!({"limits": [{"type": "Container"}]})),
        object("networking.k8s.io/v1", "NetworkPolicy", "shop").spec(json!({"podSelector": {}})),
        cart,
    ];
    w.commit(&Vec::from_iter(&others));
    w.commit(&[
        &shop,
        &blog,
        &config_map("settings", "one"),
        &secret("database", "one"),
    ]);
    let agent = agent.start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.serves("blog", [("blog-v1", 100)]);
    w.wait_for(RouteGroup, "cart");
    agent.catch_up();
    let all_others = "get serviceaccounts,jobs,poddisruptionbudgets,ingresses,networkpolicies,statefulsets,daemonsets,cronjobs,limitranges -l stackpull.dev/manifest -o name";
    assert_eq!(w.kubectl(all_others).lines().count(), 9);

    w.commit(&[&shop.version("v2").limit(1), &secret("database", "two")]);
    w.wait_for_phase(&v1, "Asleep");
    others
        .iter()
        .for_each(|file| drop(w.repo.git(&["rm", &file.path])));
    w.commit_with_consent(&[&shop.version("v3").limit(1)]);

    eventually("what is over has gone", || {
        let over = [(Stack, &*v1), (StackSet, "cart"), (Deployment, "blog")];
        over.iter().all(|(kind, name)| w.get(*kind, name).is_none())
    });
    eventually_eq("the other objects", "", || w.kubectl(all_others));
    let audit = agent.audit_from_start();
    assert_ne!(audit.writes_to("events"), []);
    let forbidden = audit
        .requests()
        .into_iter()
        .filter(|request| request.code == 403);
    assert_eq!(Vec::from_iter(forbidden), []);
}

#[test]
fn roles_are_enough_for_a_namespace_and_reach_no_other() {
    let w = control_plane!();
    let home = w.install(&[
        "--repo",
        REPO,
        "--namespace",
        &w.namespace,
        "--no-crds",
        "--grant",
        "limitranges",
    ]);

    works_with_its_own_rights(&w, w.agent().with_account(&home, &w.agent_name()));

    assert!(!w.may(&home, "get", "", "secrets", "default"));
    assert!(!w.may(&home, "list", "", "namespaces", ""));
}

#[test]
fn a_cluster_wide_install_is_enough_and_protects_serving_stacks() {
    let w = control_plane!();
    let home = w.install(&["--repo", REPO, "--grant", "limitranges"]);
    w.commit(&[&object("v1", "Namespace", &w.namespace)]);
    let agent = w
        .agent()
        .without("--namespace")
        .flag("--state-namespace", &home);

    works_with_its_own_rights(&w, agent.with_account(&home, &w.agent_name()));

    let serving = w.path(Stack, &w.wait_for_stack("shop-v3"));
    let refusal = w.api.send("DELETE", &serving, &Value::Null).unwrap_err();
    assert_has(&refusal.message, "is serving");
    for (verb, group, resource) in [
        ("create", "rbac.authorization.k8s.io", "rolebindings"),
        ("create", "", "pods"),
        ("delete", "", "namespaces"),
        ("patch", "coordination.k8s.io", "leases"),
    ] {
        assert!(
            !w.may(&home, verb, group, resource, &w.namespace),
            "{verb} {resource}"
        );
    }
    // Its namespace admits only pods of the restricted standard.
    eventually_eq("the number of its pods", 2, || {
        w.api.get(&Pod.path(&home)).unwrap()["items"]
            .as_array()
            .unwrap()
            .len()
    });
}

#[test]
fn a_refusal_names_the_flag_that_lets_an_add_on_in() {
    let w = control_plane!();
    let rbac = "rbac.authorization.k8s.io";
    let (roles, bindings) = (format!("roles.{rbac}"), format!("rolebindings.{rbac}"));
    let flags = ["--repo", REPO, "--grant", &roles, "--grant", &bindings];
    let home = w.install(&flags);
    let (v1, name) = (format!("{rbac}/v1"), &w.namespace);
    let rules =
        json!({"rules": [{"apiGroups": [""], "resources": ["pods/exec"], "verbs": ["create"]}]});
    let binding = json!({
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": "cluster-admin"},
        "subjects": [{"kind": "ServiceAccount", "name": "operator", "namespace": name}],
    });
    let group = format!("{name}.example.org");
    let definition = json!({
        "group": group, "scope": "Namespaced", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
    });
    let hooks = "admissionregistration.k8s.io/v1";
    w.delete_afterwards(&format!(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}"
    ));
    w.delete_afterwards(&format!(
        "/apis/{hooks}/validatingwebhookconfigurations/{name}"
    ));
    w.commit(&[
        &object(&v1, "Role", "operator").with(rules),
        &object(&v1, "RoleBinding", "operator").with(binding),
        &object(
            "apiextensions.k8s.io/v1",
            "CustomResourceDefinition",
            &format!("widgets.{group}"),
        )
        .spec(definition),
        &object(&format!("{group}/v1"), "Widget", "one"),
        &object(hooks, "ValidatingWebhookConfiguration", name),
        &claim("data"),
    ]);
    let start = || {
        let agent = w
            .agent()
            .without("--namespace")
            .flag("--state-namespace", &home);
        agent.with_account(&home, &w.agent_name()).start()
    };

    let agent = start();
    for part in [
        "--grant customresourcedefinitions.apiextensions.k8s.io or --add-ons",
        "`escalate` on the role; `stackpull install --add-ons` gives that. It lacks {APIGroups:",
        "`bind` on the role; `stackpull install --add-ons`",
    ] {
        agent.wait_for_log(part);
    }
    agent.stop();
    w.install(&["--repo", REPO, "--add-ons"]);
    let _agent = start();

    let hook = format!("/apis/{hooks}/validatingwebhookconfigurations/{name}");
    for path in [
        format!("/apis/{v1}/namespaces/{name}/roles/operator"),
        format!("/apis/{v1}/namespaces/{name}/rolebindings/operator"),
        format!("/apis/{group}/v1/namespaces/{name}/widgets/one"),
        format!("/api/v1/namespaces/{name}/persistentvolumeclaims/data"),
        hook,
    ] {
        eventually(&path, || w.api.get(&path).is_some());
    }
}

#[test]
fn with_a_namespace_the_rights_for_add_ons_end_there() {
    let w = control_plane!();
    let home = w.install(&[
        "--repo",
        REPO,
        "--namespace",
        &w.namespace,
        "--no-crds",
        "--add-ons",
    ]);

    let rbac = "rbac.authorization.k8s.io";
    assert!(w.may(&home, "escalate", rbac, "roles", &w.namespace));
    assert!(w.may(&home, "create", "example.org", "widgets", &w.namespace));
    assert!(!w.may(&home, "create", rbac, "clusterroles", ""));
    assert!(!w.may(&home, "get", "", "secrets", "default"));
}

#[test]
fn the_built_in_roles_cover_sets_and_stacks() {
    let w = control_plane!();
    w.install(&["--repo", REPO, "--no-crds"]);
    let may = |role: &str, verb: &str, resource: &str| {
        let asked = json!({"verb": verb, "group": "zalando.org", "resource": resource, "namespace": w.namespace});
        let question = json!({"spec": {"user": role, "resourceAttributes": asked}});
        let reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews";
        w.api.create(reviews, &question)["status"]["allowed"] == true
    };
    for role in ["view", "edit", "admin"] {
        w.kubectl(&format!(
            "create rolebinding {role} --clusterrole {role} --user {role}"
        ));
        for resource in ["stacksets", "stacks"] {
            eventually("the role has its rights", || {
                may(role, "list", resource) && may(role, "patch", resource) == (role != "view")
            });
        }
    }
}

/// On a control plane of its own, since a failure would take the CRDs from all other tests.
#[test]
fn the_documented_removal_takes_nothing_from_another_agent() {
    let Some(cluster) = Cluster::bare_control_plane() else {
        return;
    };
    let w = World::new(cluster);
    let programs = std::path::Path::new(STACKPULL).parent().unwrap().display();
    let path = std::env::var("PATH").unwrap();
    let shell = |script: &str| {
        output_of(
            std::process::Command::new("sh")
                .args(["-ec", script])
                .current_dir(CHECKOUT)
                .env_clear()
                .env(
                    "PATH",
                    format!("{programs}:{CHECKOUT}/.tools/env/bin:{path}"),
                )
                .env("HOME", w.folder())
                .env("KUBECONFIG", &w.cluster.kubeconfig)
                .env("URL", REPO),
        )
    };
    let manual = std::fs::read_to_string(format!("{CHECKOUT}/docs/install.md")).unwrap();
    let (_, section) = manual.split_once("## Removing it").unwrap();
    let removal = section
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("sh")
        .unwrap();
    let kinds = "crds,namespaces,deployments,services,poddisruptionbudgets,roles,rolebindings,clusterroles,clusterrolebindings,validatingadmissionpolicies,validatingadmissionpolicybindings,serviceaccounts";
    let inventory = || {
        let columns = "K:.kind,N:.metadata.name,D:.metadata.deletionTimestamp";
        let all = shell(&format!(
            "kubectl get {kinds} -A -o custom-columns={columns} | tr -s ' '"
        ));
        let is_ours = |line: &&str| line.contains("stack");
        Vec::from_iter(all.lines().filter(is_ours).map(String::from))
    };
    let apply = "kubectl apply --server-side";
    shell(&format!(
        "kubectl create namespace stackpull
         stackpull install --repo $URL --id other --state-namespace stackpull | {apply} -f -"
    ));
    let before = inventory();

    for (install, remove) in [
        (
            &*format!("stackpull install --repo $URL | {apply} -f -"),
            removal,
        ),
        (&format!("{apply} -k deploy/base"), removal),
        (
            "helm install stackpull deploy/chart --namespace stackpull --set flags.repo=$URL",
            "helm uninstall stackpull --namespace stackpull",
        ),
    ] {
        shell(install);
        assert_ne!(inventory(), before);
        shell(remove);
        assert_eq!(inventory(), before, "after {install}");
    }
}
