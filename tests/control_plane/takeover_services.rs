//! What a Service or route keeps when a set takes it over.

use crate::support::*;

const NOT_IN_GIT: &str = "SettingsNotInGit";

fn service() -> Manifest {
    object("v1", "Service", "shop")
        .spec(json!({"selector": {"app": "shop"}, "ports": [{"name": "http", "port": 8080}]}))
}

/// Node ports are cluster-wide, so each test has its own, below those that the server hands out.
fn load_balancer(node_port: u16) -> Manifest {
    service()
        .annotated("lb.example/scheme", "internal")
        .with(json!({"metadata": {"labels": {"pool": "blue"}}}))
        .spec(json!({
            "type": "LoadBalancer",
            "loadBalancerClass": "lb.example/fast",
            "loadBalancerSourceRanges": ["192.0.2.0/24"],
            "externalTrafficPolicy": "Local",
            "ports": [{"name": "http", "port": 8080, "nodePort": node_port}],
        }))
}

fn kubectl_apply(w: &World, flags: &str, manifest: &Manifest) {
    let file = w.folder().join(&manifest.path);
    std::fs::write(&file, manifest.yaml()).unwrap();
    w.kubectl(&format!("apply {flags} --filename {}", file.display()));
}

/// All that decides where the Service is reached, and by whom.
fn address(w: &World) -> Value {
    let mut service = w.get(Service, "shop").unwrap();
    service["spec"]["selector"].take();
    let metadata = &service["metadata"];
    json!([
        metadata["uid"],
        metadata["annotations"]["lb.example/scheme"],
        metadata["labels"]["pool"],
        service["spec"],
        service["status"],
    ])
}

#[track_caller]
fn wait_until_selected(w: &World, stack: &str) {
    let [stack] = w.serves("shop", [(stack, 100)]);
    let selector = |name| w.get(Service, name).unwrap()["spec"]["selector"].clone();
    eventually_eq("the selector", selector(&stack), || selector("shop"));
    w.wait_for_condition("shop", "Ready", true, &stack);
}

/// Takes the Service over, releases, restarts the agent, and releases again.
fn keeps_its_address<'w>(w: &'w World, agent: Agent<'w>) -> Agent<'w> {
    let assigned = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}});
    if w.wait_for(Service, "shop")["spec"]["type"] == "LoadBalancer" {
        w.patch_as("cloud", Service, "shop/status", assigned);
    }
    let (shop, before) = (w.stackset("shop"), address(w));
    w.repo
        .git(&["rm", "--ignore-unmatch", "shop.service.yaml", "old.yaml"]);

    w.commit(&[&shop.adopting()]);
    wait_until_selected(w, "shop-v1");
    assert_eq!(address(w), before);

    w.commit(&[&shop.version("v2")]);
    wait_until_selected(w, "shop-v2");
    agent.stop();
    w.commit(&[&shop.version("v3")]);
    let agent = w.start_agent();
    wait_until_selected(w, "shop-v3");
    agent.wait_for_silence();
    assert_eq!(address(w), before);
    w.wait_for_condition("shop", NOT_IN_GIT, true, "type");
    agent
}

fn beside_a_plain_deployment(w: &World) -> Agent<'_> {
    w.create(Deployment, &w.stackset("shop").plain_deployment());
    w.commit(&[&config_map("settings", "one")]);
    w.start_agent()
}

#[test]
fn a_load_balancer_from_git_keeps_its_address() {
    let w = control_plane!();
    let old = object("apps/v1", "Deployment", "shop").with(w.stackset("shop").plain_deployment());
    w.commit(&[&old.at("old.yaml"), &load_balancer(30001)]);
    let agent = w.start_agent();
    w.wait_for_pods("shop", 1, 1);

    let _agent = keeps_its_address(&w, agent);

    let kept = "annotation lb.example/scheme, externalTrafficPolicy, label pool, loadBalancerClass, \
        loadBalancerSourceRanges, nodePort of port 8080, type";
    w.wait_for_condition("shop", "Ready", true, &format!("Git lacks: {kept}"));
    // A release may still move the port, and the node port goes with it.
    w.commit(&[&w.stackset("shop").version("v4").port(9090)]);
    wait_until_selected(&w, "shop-v4");
    assert_eq!(
        w.get(Service, "shop").unwrap()["spec"]["ports"],
        json!([{"name": "http", "port": 9090, "targetPort": 9090, "nodePort": 30001, "protocol": "TCP"}])
    );
}

#[test]
fn a_node_port_from_git_keeps_the_port_that_it_was_given() {
    let w = control_plane!();
    let agent = beside_a_plain_deployment(&w);
    w.commit(&[&service().spec(json!({"type": "NodePort"}))]);

    keeps_its_address(&w, agent);
}

#[test]
fn a_load_balancer_from_kubectl_keeps_its_address() {
    let w = control_plane!();
    kubectl_apply(&w, "--server-side=false", &load_balancer(30002));

    keeps_its_address(&w, beside_a_plain_deployment(&w));
}

#[test]
fn a_load_balancer_from_helm_keeps_its_address() {
    let w = control_plane!();
    let chart = load_balancer(30003).annotated("meta.helm.sh/release-name", "shop");
    w.create_as("helm", Service, &chart.object);

    let _agent = keeps_its_address(&w, beside_a_plain_deployment(&w));

    assert!(!w.status(StackSet, "shop").to_string().contains("helm"));
}

/// Git cannot hold these settings, so undoing an edit would remove them: no source ranges at all.
#[test]
fn a_load_balancer_that_was_taken_over_can_be_edited_by_hand() {
    let w = control_plane!();
    kubectl_apply(&w, "--server-side", &load_balancer(30004));
    let agent = keeps_its_address(&w, beside_a_plain_deployment(&w));
    let mut expected = address(&w);

    let ranges = json!(["198.51.100.0/24"]);
    let edited = load_balancer(30004).spec(json!({"loadBalancerSourceRanges": ranges}));
    kubectl_apply(&w, "--server-side --force-conflicts", &edited);

    wait_until_selected(&w, "shop-v3");
    agent.wait_for_silence();
    expected[3]["loadBalancerSourceRanges"] = ranges;
    assert_eq!(address(&w), expected);
    w.wait_for_condition("shop", NOT_IN_GIT, true, "loadBalancerSourceRanges");
}

#[test]
fn the_status_names_settings_that_git_lacks_until_they_go() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.run_as_plain_deployment(&shop);
    let sticky = json!({"spec": {"sessionAffinity": "ClientIP"}});
    w.patch_as("Terraform", Service, "shop", sticky);
    let guarded = json!({"metadata": {"annotations": {"router.example/auth": "on"}}});
    w.patch_as("kubectl-annotate", Ingress, "shop", guarded);
    w.commit(&[&shop.adopting()]);

    let agent = w.agent().without("--gateway").start();

    let (v1, namespace) = (w.wait_for_stack("shop-v1"), &w.namespace);
    let ready = w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(
        Vec::from_iter(text(&ready["message"]).split("; ")),
        [
            format!("traffic: {v1} 100%"),
            format!(
                "Service {namespace}/shop keeps settings that Git lacks: sessionAffinity, sessionAffinityConfig"
            ),
            format!(
                "Ingress {namespace}/shop keeps settings that Git lacks: annotation router.example/auth"
            ),
        ]
    );
    w.commit(&[&shop.version("v2").broken()]);
    w.wait_for_condition("shop", "Stalled", true, "ImagePullBackOff");
    w.wait_for_condition("shop", NOT_IN_GIT, true, "sessionAffinity");

    w.commit(&[&shop]);
    w.kubectl("annotate ingress shop router.example/auth-");
    w.kubectl(r#"patch service shop --patch {"spec":{"sessionAffinity":"None"}}"#);
    w.wait_for_condition("shop", "Ready", true, "");
    eventually("the status names nothing", || {
        !w.status(StackSet, "shop").to_string().contains("Git lacks")
    });
    agent.wait_for_silence();
}

#[test]
fn a_setting_with_no_recorded_owner_is_named_too() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.run_as_plain_deployment(&shop);
    let wiped = json!({"metadata": {"managedFields": [{}]}, "spec": {"type": "NodePort"}});
    w.patch_as("restore", Service, "shop", wiped);
    w.commit(&[&shop.adopting()]);

    let agent = w.start_agent();

    w.wait_for_condition("shop", "Ready", true, "Git lacks: type");
    agent.wait_for_silence();
    assert_eq!(w.get(Service, "shop").unwrap()["spec"]["type"], "NodePort");
}

#[test]
fn a_load_balancer_that_returns_to_git_keeps_its_address() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let old = object("apps/v1", "Deployment", "shop").with(shop.plain_deployment());
    let service = load_balancer(30005);
    w.commit(&[&old, &service]);
    let agent = w.start_agent();
    w.wait_for_pods("shop", 1, 1);
    let granted = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}});
    w.patch_as("cloud", Service, "shop/status", granted);
    let before = address(&w);
    w.repo.git(&["rm", &old.path, &service.path]);
    let takeover = w.commit(&[&shop.adopting()]);
    wait_until_selected(&w, "shop-v1");

    w.repo.revert(&takeover);

    eventually_eq("the Deployments", ["shop"], || w.names(Deployment));
    eventually_eq("the selector", json!({"app": "shop"}), || {
        w.get(Service, "shop").unwrap_or_default()["spec"]["selector"].clone()
    });
    agent.wait_for_silence();
    assert_eq!(address(&w), before);
    // Its settings are Git's again.
    w.commit(&[&service.spec(json!({"loadBalancerSourceRanges": null}))]);
    eventually_eq("the source ranges", Value::Null, || {
        w.get(Service, "shop").unwrap()["spec"]["loadBalancerSourceRanges"].clone()
    });
}
