//! A commit becomes a stack, traffic moves, and a revert moves it back.

use crate::support::*;

#[test]
fn a_first_commit_becomes_a_serving_stack() {
    let w = control_plane!();
    let commit = w.commit(&[&w.stackset("shop").replicas(2)]);
    let _agent = w.start_agent();

    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.wait_for_phase(&v1, "Serving");
    w.wait_for_pods(&v1, 2, 2);

    let selector = json!({"stackset": "shop", "stack-version": v1.strip_prefix("shop-")});
    assert_eq!(
        w.wait_for(Deployment, &v1)["spec"]["selector"]["matchLabels"],
        selector
    );
    assert_eq!(w.wait_for(Service, &v1)["spec"]["selector"], selector);
    let main = w.wait_for(Service, "shop");
    assert_eq!(main["spec"]["selector"], selector);
    assert_eq!(main["metadata"]["labels"]["stackpull.dev/service"], "main");

    let route = w.wait_for(HttpRoute, "shop")["spec"].clone();
    assert_eq!(route["hostnames"], json!([w.host("shop")]));
    assert_eq!(route["parentRefs"][0]["namespace"], "gateways");
    assert_eq!(route["parentRefs"][0]["name"], "public");
    assert_eq!(route["rules"][0]["backendRefs"][0]["port"], 8080);

    w.wait_for_condition("shop", "Ready", true, "");
    w.wait_for_condition("shop", "Reconciling", false, "");
    w.wait_for_condition("shop", "Stalled", false, "");
    let set = w.wait_for(StackSet, "shop");
    let status = &set["status"];
    assert_eq!(status["observedGeneration"], set["metadata"]["generation"]);
    assert_eq!(status["commit"], commit);
    assert_eq!(status["observedStackVersion"], "v1");
    for count in ["stacks", "readyStacks", "stacksWithTraffic"] {
        assert_eq!(status[count], 1, "{count}");
    }
    assert_eq!(status["traffic"][0]["serviceName"], v1);
    assert_eq!(status["traffic"][0]["servicePort"], 8080);

    let state = w.wait_for(ConfigMap, &format!("stackpull-{}-state", w.namespace));
    assert_eq!(state["data"]["commit"], commit);
    eventually("an event about the set names the stack", || {
        let about = |event: &Value| {
            event["regarding"]["name"] == "shop" && text(&event["note"]).contains(&v1)
        };
        w.list(Event).iter().any(about)
    });
}

#[test]
fn every_object_has_its_owner_and_the_agents_label() {
    let w = control_plane!();
    let shop = w.stackset("shop").mounting("settings").autoscaled(1, 3);
    w.commit(&[&shop, &config_map("settings", "one")]);
    let _agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);

    let (set, stack) = (w.wait_for(StackSet, "shop"), w.wait_for(Stack, &v1));
    let controller = &set["metadata"]["annotations"]["stackset-controller.zalando.org/controller"];
    assert_eq!(*controller, w.namespace);
    for (object, owner) in [
        (stack.clone(), &set),
        (w.wait_for(HttpRoute, "shop"), &set),
        (w.wait_for(Service, "shop"), &set),
        (w.wait_for(Deployment, &v1), &stack),
        (w.wait_for(Service, &v1), &stack),
        (w.wait_for(Autoscaler, &v1), &stack),
        (w.mounted_config(&v1), &stack),
    ] {
        let metadata = &object["metadata"];
        assert_eq!(
            metadata["ownerReferences"][0]["uid"], owner["metadata"]["uid"],
            "{object}"
        );
        assert_eq!(
            metadata["labels"]["stackpull.dev/agent"], w.namespace,
            "{object}"
        );
        assert_eq!(metadata["finalizers"], Value::Null, "{object}");
    }
}

#[test]
fn a_canary_is_promoted_with_one_replica_set_for_each_stack() {
    let w = control_plane!();
    let shop = w
        .stackset("shop")
        .mounting("settings")
        .password_from("database");
    w.commit(&[
        &shop,
        &config_map("settings", "one"),
        &secret("database", "first"),
    ]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let main_stack = || {
        let selector = &w.wait_for(Service, "shop")["spec"]["selector"];
        format!("shop-{}", text(&selector["stack-version"]))
    };

    let shop = shop.version("v2");
    w.commit(&[&shop.traffic(&[("shop-v1", 9), ("shop-v2", 1)])]);
    let [_, v2] = w.serves("shop", [(&v1, 90), ("shop-v2", 10)]);
    agent.catch_up();
    assert_eq!(main_stack(), v1);

    w.commit(&[&shop.traffic(&[("shop-v2", 100)])]);
    w.serves("shop", [(&v2, 100)]);
    eventually_eq("the stack behind the set's Service", v2, main_stack);

    agent.wait_for_silence();
    assert_eq!(w.names(ReplicaSet).len(), 2, "{:?}", w.names(ReplicaSet));
}

#[test]
fn a_revert_to_a_warm_stack_creates_no_pod_and_writes_the_route_once() {
    let w = control_plane!();
    let shop = w.stackset("shop").replicas(2).mounting("settings");
    w.commit(&[&shop, &config_map("settings", "one")]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let release = w.commit(&[&shop.version("v2"), &config_map("settings", "two")]);
    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    w.wait_for_phase(&v1, "Warm");
    agent.wait_for_silence();
    let (before, audit) = (w.inventory(), agent.audit_from_now());

    w.repo.revert(&release);

    w.serves("shop", [(&v1, 100)]);
    w.wait_for_phase(&v2, "Warm");
    agent.wait_for_silence();
    assert_eq!(w.inventory(), before);
    assert_eq!(
        audit.writes_to("httproutes").len(),
        1,
        "{:?}",
        audit.writes()
    );
    assert_eq!(audit.writes_to("deployments"), []);
    assert_eq!(w.mounted_config(&v1)["data"]["message"], "one");
}

#[test]
fn scale_and_routing_change_in_place() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let _agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let first_pod = w.pods(&v1);

    w.commit(&[&shop
        .replicas(3)
        .spec(json!({"ingress": {"hosts": ["new.invalid"]}}))]);

    w.wait_for_pods(&v1, 3, 3);
    eventually_eq("the route's hosts", json!(["new.invalid"]), || {
        w.wait_for(HttpRoute, "shop")["spec"]["hostnames"].clone()
    });
    assert!(w.pods(&v1).is_superset(&first_pod));
    assert_eq!(w.names(Stack), [v1]);
}

#[test]
fn each_stack_is_routed_to_the_port_of_its_own_commit() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    w.commit(&[&shop
        .version("v2")
        .port(9090)
        .traffic(&[("shop-v1", 50), ("shop-v2", 50)])]);
    let _agent = w.start_agent();

    let [v1, v2] = w.serves("shop", [("shop-v1", 50), ("shop-v2", 50)]);

    let route = w.wait_for(HttpRoute, "shop");
    let backends = route["spec"]["rules"][0]["backendRefs"].as_array().unwrap();
    for (stack, port) in [(v1, 8080), (v2, 9090)] {
        assert_eq!(
            backends.iter().find(|to| to["name"] == stack).unwrap()["port"],
            port
        );
        assert_eq!(
            w.wait_for(Service, &stack)["spec"]["ports"][0]["port"],
            port
        );
    }
}

#[test]
fn a_tiny_weight_is_not_rounded_away() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let split = [("shop-v1", 1_000_000), ("shop-v2", 1)];
    w.commit(&[&shop.version("v2").extra_stack(&shop).traffic(&split)]);
    let _agent = w.start_agent();

    eventually_eq("the weights", [999, 1], || {
        w.route("shop").into_values().collect::<Vec<_>>()
    });
}
