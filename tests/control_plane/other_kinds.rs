//! Manifests of any kind.

use crate::support::*;

fn path(w: &World, api: &str, plural: &str, name: &str) -> String {
    format!("/apis/{api}/namespaces/{}/{plural}/{name}", w.namespace)
}

fn job(image: &str) -> Manifest {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "seed", "image": image}]});
    object("batch/v1", "Job", "seed").spec(json!({"template": {"spec": pod}}))
}

fn problems(agent: &Agent) -> String {
    agent.catch_up();
    agent.wait_for_status("anything", |_| true)["objects"].to_string()
}

#[test]
fn they_come_before_the_stacks_and_drift_is_undone() {
    let w = control_plane!();
    let rules = json!({"rules": [{"apiGroups": [""], "resources": ["pods"], "verbs": ["get"]}]});
    let binding = json!({"roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "look?"}, "subjects": [{"kind": "ServiceAccount", "name": "shop"}]});
    w.commit(&[
        &w.stackset("shop")
            .pod(json!({"serviceAccountName": "shop"})),
        &object("policy/v1", "PodDisruptionBudget", "shop")
            .spec(json!({"minAvailable": 1, "selector": {"matchLabels": {"app": "other"}}})),
        &object("rbac.authorization.k8s.io/v1", "RoleBinding", "look").with(binding),
        &object("rbac.authorization.k8s.io/v1", "Role", "look?")
            .with(rules)
            .at("role.yaml"),
        &object("v1", "ServiceAccount", "shop"),
    ]);
    let agent = w.start_agent();
    w.serves("shop", [("shop-v1", 100)]);

    let order: Vec<String> = agent
        .audit_from_start()
        .writes()
        .into_iter()
        .map(|write| write.resource)
        .collect();
    let at = |resource: &str| order.iter().position(|other| other == resource).unwrap();
    assert!(
        at("roles") < at("rolebindings")
            && at("serviceaccounts") < at("stacks")
            && at("poddisruptionbudgets") < at("stacks"),
        "{order:?}"
    );

    let budget = path(&w, "policy/v1", "poddisruptionbudgets", "shop");
    w.api
        .send("PATCH", &budget, &json!({"spec": {"minAvailable": 0}}))
        .unwrap();
    eventually_eq("the budget", 1, || {
        w.api.get(&budget).unwrap()["spec"]["minAvailable"].clone()
    });
    w.delete(ServiceAccount, "shop");
    w.wait_for(ServiceAccount, "shop");
    agent.wait_for_silence();
    agent.stop();
    let again = w.start_agent();
    again.catch_up();
    assert_eq!(again.audit_from_start().writes(), []);
}

#[test]
fn a_crd_and_its_objects_come_in_one_commit() {
    let w = control_plane!();
    let group = format!("{}.example.org", w.namespace);
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    let crd = object(
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        &format!("widgets.{group}"),
    )
    .spec(json!({
        "group": group, "scope": "Cluster", "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }));
    let crd_path =
        format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/widgets.{group}");
    w.delete_afterwards(&crd_path);
    let widget = object(&format!("{group}/v1"), "Widget", "one").spec(json!({"size": 3}));
    w.commit(&[&widget, &crd, &config_map("settings", "one")]);
    let agent = w.start_agent();
    let widget_path = format!("/apis/{group}/v1/widgets/one");
    let uid =
        eventually_some("the widget exists", || w.api.get(&widget_path))["metadata"]["uid"].clone();

    // Without its CRD, Git no longer says that a Widget has no namespace.
    w.repo.git(&["rm", &crd.path]);
    w.repo.commit();
    agent.wait_for_silence();
    assert_eq!(w.api.get(&widget_path).unwrap()["metadata"]["uid"], uid);

    agent.stop();
    w.repo.git(&["rm", &widget.path]);
    w.repo.commit();
    assert_eq!(w.agent().once().exit_code(), Some(0));
    assert_eq!(w.api.get(&widget_path), None);
    assert!(w.api.get(&crd_path).is_some());
}

#[test]
fn one_refusal_blocks_nothing_else() {
    let w = control_plane!();
    w.create(
        ConfigMap,
        &json!({"metadata": {"name": "theirs"}, "data": {"message": "theirs"}}),
    );
    w.patch_as(
        "helm",
        ConfigMap,
        "theirs",
        json!({"data": {"old": "same"}}),
    );
    w.commit(&[
        &object("v1", "Service", "odd").spec(json!({"ports": [{"port": 70000}]})),
        &object("example.org/v1", "Gadget", "unknown"),
        &config_map("theirs", "ours"),
        &config_map("settings", "one"),
        &w.stackset("shop"),
    ]);

    let agent = w.start_agent();

    w.serves("shop", [("shop-v1", 100)]);
    w.wait_for(ConfigMap, "settings");
    for part in [
        "odd.service.yaml:",
        "spec.ports[0].port",
        "no kind Gadget",
        "theirs is in the way",
    ] {
        eventually(part, || problems(&agent).contains(part));
    }
    assert_eq!(
        w.get(ConfigMap, "theirs").unwrap()["data"]["message"],
        "theirs"
    );
    let ours = config_map("theirs", "ours").adopting();
    w.commit(&[&ours.with(json!({"data": {"old": "same"}}))]);
    eventually_eq("its content", "ours", || {
        w.get(ConfigMap, "theirs").unwrap()["data"]["message"].clone()
    });
    w.commit(&[&ours]);
    eventually_eq("a key that has left Git", Value::Null, || {
        w.get(ConfigMap, "theirs").unwrap()["data"]["old"].clone()
    });
}

#[test]
fn a_refusal_for_lack_of_rights_names_the_rule() {
    let w = control_plane!();
    let groups = [
        "",
        "apps",
        "autoscaling",
        "zalando.org",
        "gateway.networking.k8s.io",
        "coordination.k8s.io",
        "events.k8s.io",
    ];
    let rules = json!([{"apiGroups": groups, "resources": ["*"], "verbs": ["*"]}]);
    let rbac = "rbac.authorization.k8s.io/v1";
    w.api.create(
        &path(&w, rbac, "roles", ""),
        &json!({"metadata": {"name": "agent"}, "rules": rules}),
    );
    let binding = json!({"metadata": {"name": "agent"}, "roleRef": {"kind": "Role", "name": "agent"}, "subjects": [{"kind": "ServiceAccount", "name": "agent-1"}]});
    w.api.create(&path(&w, rbac, "rolebindings", ""), &binding);
    w.commit(&[&job("registry.invalid/seed"), &w.stackset("shop")]);

    let agent = w.agent().without_rights().start();

    agent.wait_for_log(r#"{apiGroups: ["batch"], resources: [jobs], verbs: [list]}"#);
    w.serves("shop", [("shop-v1", 100)]);
}

#[test]
fn an_immutable_field_names_the_way_out_and_that_leaves_no_pod_behind() {
    let w = control_plane!();
    w.commit(&[&job("registry.invalid/one")]);
    let agent = w.start_agent();
    let images = || {
        Vec::from_iter(
            w.list(Pod)
                .iter()
                .map(|pod| text(&pod["spec"]["containers"][0]["image"]).to_owned()),
        )
    };
    eventually_eq("the images", ["registry.invalid/one"], images);

    w.commit(&[&job("registry.invalid/two")]);
    agent.wait_for_log("fallback-on-replace");
    assert_has(&agent.log(), "spec.template cannot be changed");
    assert_eq!(images(), ["registry.invalid/one"]);

    w.commit(&[&job("registry.invalid/two")
        .annotated("kapp.k14s.io/update-strategy", "fallback-on-replace")]);
    eventually_eq("the images", ["registry.invalid/two"], images);
}

#[test]
fn a_job_that_its_ttl_removed_runs_again_only_when_it_changes() {
    let w = control_plane!();
    let with_ttl = |image| job(image).spec(json!({"ttlSecondsAfterFinished": 0}));
    w.commit(&[&with_ttl("registry.invalid/one")]);
    let agent = w.start_agent();
    let job_path = path(&w, "batch/v1", "jobs", "seed");
    let pod = eventually_some("its pod runs", || {
        w.list(Pod)
            .into_iter()
            .find(|pod| pod["status"]["phase"] == "Running")
    });

    w.patch_as(
        "kubelet",
        Pod,
        &format!("{}/status", name(&pod)),
        json!({"status": {"phase": "Succeeded"}}),
    );

    eventually_eq("the Job", None, || w.api.get(&job_path));
    agent.wait_for_silence();
    assert_eq!(agent.audit_from_start().writes_to("jobs").len(), 1);
    agent.stop();
    let agent = w.start_agent();
    agent.catch_up();
    assert_eq!(w.api.get(&job_path), None);
    w.commit(&[&with_ttl("registry.invalid/two")]);
    eventually("the Job is back", || w.api.get(&job_path).is_some());
}

#[test]
fn any_text_reaches_the_cluster_unchanged() {
    let w = control_plane!();
    let odd =
        "del \u{7f} next \u{85} line \u{2028} mark \u{feff} nul \0 cat \u{1f408} slash \\/ end";
    let escaped: String = odd
        .chars()
        .map(|c| format!("\\U{:08x}", u32::from(c)))
        .collect();
    w.repo.write("odd.yaml", &format!("apiVersion: v1\nkind: ConfigMap\nmetadata: {{name: odd}}\ndata: {{text: \"{escaped}\"}}\n"));
    w.repo.commit();

    assert_eq!(w.agent().once().exit_code(), Some(0));

    assert_eq!(w.get(ConfigMap, "odd").unwrap()["data"]["text"], odd);
}

#[test]
fn a_kind_whose_api_service_is_down_holds_up_no_set() {
    // Discovery that fails would keep the shared control plane from deleting namespaces.
    let Some(cluster) = Cluster::bare_control_plane() else {
        return;
    };
    cluster.install_crds();
    let w = World::new(cluster);
    let spec = json!({
        "group": "example.org", "version": "v1", "groupPriorityMinimum": 100, "versionPriority": 100,
        "service": {"namespace": w.namespace, "name": "absent"}, "insecureSkipTLSVerify": true,
    });
    w.api.create(
        "/apis/apiregistration.k8s.io/v1/apiservices",
        &json!({"metadata": {"name": "v1.example.org"}, "spec": spec}),
    );
    w.commit(&[
        &object("example.org/v1", "Gadget", "one"),
        &w.stackset("shop"),
    ]);

    let agent = w.agent().once();

    assert_eq!(agent.exit_code(), Some(1));
    assert_has(&agent.log(), "Gadget");
    assert_eq!(w.route("shop").len(), 1);
}
