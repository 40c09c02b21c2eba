//! Taking over what ran before, and leaving again. `tests/e2e` does it under requests.

use crate::support::*;

#[test]
fn stackset_controllers_stacks_serve_until_ours_are_ready() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.run_under_stackset_controller(&shop.version("v2"), &[("v1", 80), ("v2", 20)]);
    let config = json!({"metadata": {"name": "shop-v1-config", "ownerReferences": w.get(Service, "shop-v1").unwrap()["metadata"]["ownerReferences"]}});
    w.create(ConfigMap, &config);
    let theirs = ["shop-v1-traffic-segment", "shop-v2-traffic-segment"];
    w.hold_pods("shop-v2");
    w.commit(&[&shop
        .version("v2")
        .extra_stack(&shop)
        .traffic(&[("shop-v1", 80), ("shop-v2", 20)])
        .adopting()]);

    let agent = w
        .agent()
        .without("--gateway")
        .flag("--router", "skipper")
        .start();

    w.wait_for_condition("shop", "Reconciling", true, "has 0 of 1 pods");
    let annotations = &w.get(StackSet, "shop").unwrap()["metadata"]["annotations"];
    assert_eq!(
        annotations["stackset-controller.zalando.org/controller"],
        w.namespace
    );
    assert_eq!(w.names(Ingress), theirs);

    w.release_pods("shop-v2");
    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(w.names(Ingress), ["shop"]);
    let ours: Vec<String> = w.reported_traffic("shop").into_keys().collect();
    eventually_eq("the stacks", ours.clone(), || w.names(Stack));
    assert_eq!(w.names(Deployment), ours);
    assert!(
        w.get(ConfigMap, "shop-v1-config").is_some(),
        "config that their Stack owned stays"
    );
    agent.wait_for_silence();
}

#[test]
fn another_live_split_stalls_with_the_traffic_block_that_matches() {
    let w = control_plane!();
    let shop = w.stackset("shop").version("v2");
    w.run_under_stackset_controller(&shop, &[("v1", 70), ("v2", 30)]);
    let before = w.inventory();
    w.commit(&[&shop.adopting()]);

    let agent = w.agent().once();

    assert_eq!(agent.exit_code(), Some(1));
    assert_has(
        &agent.log(),
        "traffic: [{stackName: shop-v1, weight: 70}, {stackName: shop-v2, weight: 30}]",
    );
    assert_eq!(
        agent
            .audit_from_start()
            .writes()
            .iter()
            .filter(|write| !write.records_the_commit())
            .count(),
        0
    );
    assert!(w.inventory().is_superset(&before));
}

#[test]
fn without_the_annotation_their_stackset_is_named_and_left_alone() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.run_under_stackset_controller(&shop, &[("v1", 100)]);
    let theirs = w.get(StackSet, "shop");
    w.commit(&[&shop]);

    let agent = w.agent().once();

    assert_eq!(agent.exit_code(), Some(1));
    assert_has(
        &agent.log(),
        &format!("StackSet {}/shop is in the way", w.namespace),
    );
    assert_eq!(w.get(StackSet, "shop"), theirs);
}

#[test]
fn a_plain_deployments_service_is_narrowed_before_our_pods_exist() {
    let w = control_plane!();
    let shop = w
        .stackset("shop")
        .with(json!({"metadata": {"labels": {"app": "shop"}}}));
    w.run_as_plain_deployment(&shop);
    let address = w.get(Service, "shop").unwrap()["spec"]["clusterIP"].clone();
    w.commit(&[&shop]);
    let agent = w.agent().without("--gateway").start();
    w.wait_for_condition("shop", "Stalled", true, "stackpull.dev/adopt");
    assert_eq!(w.names(Stack), [""; 0]);
    w.hold_pods("shop-v1");

    w.commit(&[&shop.adopting()]);

    let v1 = w.wait_for_stack("shop-v1");
    let hash = &w
        .list(ReplicaSet)
        .into_iter()
        .find(|set| !name(set).starts_with(&v1))
        .unwrap()["metadata"]["labels"]["pod-template-hash"];
    assert_eq!(
        w.get(Service, "shop").unwrap()["spec"]["selector"],
        json!({"app": "shop", "pod-template-hash": hash})
    );
    w.release_pods("shop-v1");
    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(w.names(Deployment), [&*v1]);
    let service = w.get(Service, "shop").unwrap();
    assert_eq!(service["spec"]["clusterIP"], address);
    assert_eq!(
        service["spec"]["selector"],
        w.get(Service, &v1).unwrap()["spec"]["selector"]
    );
    agent.wait_for_silence();
}

#[test]
fn a_deployment_in_git_that_becomes_a_stackset_is_pruned_only_once_that_serves() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let deployment = object("apps/v1", "Deployment", "shop").with(shop.plain_deployment());
    let service = object("v1", "Service", "shop")
        .spec(json!({"selector": {"app": "shop"}, "ports": [{"name": "http", "port": 8080}]}));
    w.commit(&[&deployment, &service]);
    let agent = w.start_agent();
    w.wait_for_pods("shop", 1, 1);
    let uid = w.wait_for(Service, "shop")["metadata"]["uid"].clone();
    w.hold_pods("shop-v1");

    w.repo.git(&["rm", &deployment.path, &service.path]);
    w.commit(&[&shop.adopting()]);

    w.wait_for_stack("shop-v1");
    agent.take_a_turn();
    assert_eq!(w.status(Deployment, "shop")["availableReplicas"], 1);
    w.release_pods("shop-v1");
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    eventually_eq("the Deployments", [&*v1], || w.names(Deployment));
    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(w.get(Service, "shop").unwrap()["metadata"]["uid"], uid);
}

#[test]
fn reverting_a_takeover_leaves_what_ran_before_as_it_was() {
    let w = control_plane!();
    let (shop, blog) = (w.stackset("shop"), w.stackset("blog"));
    w.run_as_plain_deployment(&shop);
    w.run_under_stackset_controller(&blog, &[("v1", 100)]);
    w.commit(&[&config_map("settings", "one")]);
    w.commit(&[&shop.broken().adopting(), &blog.broken().adopting()]);
    let agent = w.agent().without("--gateway").start();
    for set in ["shop", "blog"] {
        w.wait_for_condition(set, "Stalled", true, "ImagePullBackOff");
    }

    w.repo.git(&["revert", "--no-commit", "HEAD"]);
    w.repo
        .git(&["commit", "--message", "Back\n\nStackpull-Prune: yes"]);

    eventually_eq("the sets", ["blog"], || w.names(StackSet));
    assert_eq!(
        w.get(Service, "shop").unwrap()["spec"]["selector"],
        json!({"app": "shop"})
    );
    w.wait_for_condition("blog", "Stalled", true, "in the middle of a takeover");
    // The steps of docs/migrating.md.
    w.kubectl("annotate stackset blog stackpull.dev/suspend=true");
    w.wait_for_condition("blog", "Suspended", true, "");
    w.kubectl("delete stacks --selector stackset=blog,stackpull.dev/agent");
    w.kubectl("label stackset blog stackpull.dev/agent-");
    w.kubectl(
        "annotate stackset blog stackset-controller.zalando.org/controller- stackpull.dev/suspend-",
    );
    eventually_eq("the Deployments", ["blog-v1", "shop"], || {
        w.names(Deployment)
    });
    agent.wait_for_silence();
    assert_eq!(w.names(Ingress), ["blog-v1-traffic-segment", "shop"]);
}

/// The steps of docs/migrating.md.
#[test]
fn the_apps_go_on_running_when_stackpull_is_removed() {
    let w = control_plane!();
    w.commit(&[
        &w.stackset("shop").mounting("settings"),
        &config_map("settings", "one"),
    ]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let pods = w.pods(&v1);

    agent.stop();
    w.kubectl("delete stacksets --all --cascade=orphan");
    w.kubectl("delete stacks --all --cascade=orphan");

    for (kind, name) in [
        (Deployment, &*v1),
        (Service, &v1),
        (Service, "shop"),
        (HttpRoute, "shop"),
    ] {
        assert_eq!(
            w.get(kind, name).unwrap()["metadata"]["ownerReferences"],
            Value::Null
        );
    }
    assert_eq!(w.mounted_config(&v1)["data"]["message"], "one");
    assert_eq!(w.pods(&v1), pods);
}

#[test]
fn a_port_that_would_lose_its_name_stalls_the_takeover() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.run_as_plain_deployment(&shop);
    w.commit(&[&shop
        .container(json!({"ports": [{"containerPort": 8080}]}))
        .adopting()]);

    let _agent = w.start_agent();

    w.wait_for_condition("shop", "Stalled", true, "port 8080 with the name `http`");
    assert_eq!(w.names(Stack), [""; 0]);
}
