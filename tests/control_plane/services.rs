//! Git's Services follow a set, and a set without a route splits its own.

use crate::client::wait;
use crate::support::*;

fn internal(w: &World) -> Manifest {
    w.stackset("shop").as_app().without_route().replicas(3)
}

fn canary(set: &Manifest, weight: u32) -> Manifest {
    set.version("v2")
        .traffic(&[("shop-v1", 100 - weight), ("shop-v2", weight)])
}

fn admin() -> Manifest {
    service("shop").renamed("admin").at("admin.yaml")
}

#[track_caller]
fn wait_for_shares(w: &World, shares: Value) {
    eventually_eq("the shares", shares, || {
        let status = w.status(StackSet, "shop");
        Value::from_iter(
            items(&status["traffic"])
                .iter()
                .map(|it| it["share"].clone()),
        )
    });
}

#[test]
fn a_second_service_reaches_only_the_heaviest_stack_and_one_for_metrics_all() {
    let w = control_plane!();
    let shop = w.stackset("shop").as_app();
    let metrics = (service("shop").renamed("metrics").at("metrics.yaml"))
        .spec(json!({"ports": [{"name": "metrics", "port": 9090}]}));
    w.commit(&[&shop, &admin(), &metrics]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.wait_until_selected("admin", &v1);

    // An edit of the Service leaves its selector alone, and a hand edit of that is undone.
    wait(
        &w,
        &w.commit(&[&canary(&shop, 10), &admin().annotated("team", "blue")]),
    )
    .ends_with(0);
    w.wait_until_selected("admin", &v1);
    w.patch_as(
        "kubectl",
        Service,
        "admin",
        json!({"spec": {"selector": {"stack-version": null}}}),
    );
    w.wait_until_selected("admin", &v1);

    w.commit(&[&canary(&shop, 90)]);
    let v2 = w.wait_for_stack("shop-v2");
    w.wait_until_selected("admin", &v2);
    agent.wait_for_silence();
    let selector = |name| w.wait_for(Service, name)["spec"]["selector"].take();
    assert_eq!(selector("metrics"), json!({"app": "shop"}));

    w.commit(&[&admin().annotated("stackpull.dev/follow", "false")]);
    eventually_eq("the selector", json!({"app": "shop"}), || selector("admin"));
    agent.wait_for_silence();
}

#[test]
fn gits_service_of_the_sets_name_comes_and_goes_with_the_same_address() {
    let w = control_plane!();
    let shop = w.stackset("shop").as_app();
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let address = || w.wait_for(Service, "shop")["spec"]["clusterIP"].take();
    let before = address();

    let ports = json!([{"name": "web", "port": 80, "targetPort": "http"}]);
    let balancer = service("shop")
        .annotated("lb.example/scheme", "internal")
        .spec(json!({"type": "LoadBalancer", "ports": ports}));
    let added = w.commit(&[&balancer]);
    eventually_eq("the type", "LoadBalancer", || {
        w.wait_for(Service, "shop")["spec"]["type"].take()
    });
    let granted = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}});
    w.patch_as("cloud", Service, "shop/status", granted);
    wait(&w, &added).ends_with(0);
    w.wait_until_selected("shop", &v1);

    wait(&w, &w.commit(&[&shop.version("v2").port(9090)])).ends_with(0);
    let v2 = w.wait_for_stack("shop-v2");
    w.wait_until_selected("shop", &v2);
    agent.wait_for_silence();
    let live = w.wait_for(Service, "shop");
    assert_eq!(
        live["metadata"]["annotations"]["lb.example/scheme"],
        "internal"
    );
    assert_eq!(items(&live["spec"]["ports"]).len(), 1);
    assert_eq!(live["spec"]["ports"][0]["port"], 80);
    assert!(!w.status(StackSet, "shop").to_string().contains("Git lacks"));

    w.remove(&[&balancer]);
    wait(&w, &w.repo.commit()).ends_with(0);
    eventually_eq("the port", 9090, || {
        w.wait_for(Service, "shop")["spec"]["ports"][0]["port"].take()
    });
    w.wait_until_selected("shop", &v2);
    agent.wait_for_silence();
    assert_eq!(address(), before);
}

#[test]
fn a_set_without_a_route_splits_by_a_ratio_of_ready_pods() {
    let w = control_plane!();
    let first = w.commit(&[&internal(&w)]);
    let agent = w.start_agent();
    wait(&w, &first).ends_with(0);

    let release = w.commit(&[&canary(&internal(&w).port(9090).without_route(), 25)]);
    assert_has(&wait(&w, &release).ends_with(0), "serves");
    let (v1, v2) = (w.wait_for_stack("shop-v1"), w.wait_for_stack("shop-v2"));
    let [(pod, slice)] = &Vec::from_iter(w.added_endpoints("shop"))[..] else {
        panic!("there are {:?}", w.added_endpoints("shop").keys());
    };
    w.wait_until_selected("shop", &v1);
    assert!(pod.starts_with(&v2));
    assert_eq!(
        slice["endpoints"][0]["addresses"][0],
        w.status(Pod, pod)["podIP"]
    );
    assert_eq!(
        slice["ports"],
        json!([{"name": "http", "port": 9090, "protocol": "TCP"}])
    );
    wait_for_shares(&w, json!([75, 25]));
    agent.wait_for_silence();

    // Another pod takes the place of one that goes, and none stands in for unready ones.
    w.delete(Pod, pod);
    eventually("another pod is listed", || {
        let listed = w.added_endpoints("shop");
        listed.len() == 1 && !listed.contains_key(pod)
    });
    w.fail_readiness(&v2);
    w.wait_for_endpoints("shop", &v2, 0);
    w.release_pods(&v2);
    w.wait_for_endpoints("shop", &v2, 1);

    w.commit(&[&canary(&internal(&w).port(9090).without_route(), 55)]);
    w.wait_until_selected("shop", &v2);
    w.wait_for_endpoints("shop", &v1, 2);
    wait_for_shares(&w, json!([40, 60]));
    w.wait_for_condition("shop", "Ready", true, "60%");

    wait(&w, &w.commit(&[&internal(&w)])).ends_with(0);
    w.wait_until_selected("shop", &v1);
    assert!(w.added_endpoints("shop").is_empty());
    agent.wait_for_silence();
}

#[test]
fn an_endpoint_goes_with_its_pod_while_no_agent_runs() {
    let w = control_plane!();
    let routed = w.stackset("shop").as_app();
    w.commit(&[&routed]);
    let agent = w.start_agent();
    w.serves("shop", [("shop-v1", 100)]);
    wait(&w, &w.commit(&[&canary(&routed, 25)])).ends_with(0);
    assert!(w.added_endpoints("shop").is_empty());
    let v2 = w.wait_for_stack("shop-v2");

    w.commit(&[&canary(&routed, 25).annotated("stackpull.dev/split-service", "true")]);
    w.wait_for_endpoints("shop", &v2, 1);
    agent.kill();
    w.pods(&v2).iter().for_each(|pod| w.delete(Pod, pod));

    w.wait_for_endpoints("shop", &v2, 0);
    let _agent = w.start_agent();
    w.wait_for_endpoints("shop", &v2, 1);
}

#[test]
fn a_set_without_a_route_takes_steps_and_loses_a_rejected_canary() {
    let w = control_plane!();
    let rollout = json!({"steps": [{"weight": 25, "hold": "1h"}], "progressDeadline": "1h"});
    let shop = internal(&w).spec(json!({"rollout": rollout}));
    let first = w.commit(&[&shop, &service("shop"), &admin()]);
    let agent = w.start_agent();
    wait(&w, &first).ends_with(0);

    w.commit(&[&shop.version("v2")]);
    let (v1, v2) = (w.wait_for_stack("shop-v1"), w.wait_for_stack("shop-v2"));
    w.wait_for_endpoints("shop", &v2, 1);
    eventually("the hold begins", || {
        !w.status(StackSet, "shop")["rollout"]["current"]["holdUntil"].is_null()
    });
    assert!(w.added_endpoints("admin").is_empty());
    w.fail_readiness(&v2);
    w.commit(&[&shop
        .version("v2")
        .spec(json!({"rollout": {"progressDeadline": "1s"}}))]);
    w.wait_for_condition("shop", "Stalled", true, "failed at step 1");
    w.release_pods(&v2);
    agent.wait_for_silence();
    assert!(w.added_endpoints("shop").is_empty());
    w.wait_until_selected("admin", &v1);

    let brief = json!({"rollout": {"steps": [{"weight": 25, "hold": "1s"}]}});
    wait(&w, &w.commit(&[&shop.version("v3").spec(brief)])).ends_with(0);
    let v3 = w.wait_for_stack("shop-v3");
    w.wait_until_selected("shop", &v3);
    w.wait_until_selected("admin", &v3);
    assert!(w.added_endpoints("shop").is_empty());
}

#[test]
fn gits_service_leads_to_the_port_of_the_stack_that_it_selects() {
    let w = control_plane!();
    let leading_to = |target: Value| {
        service("shop").spec(json!({"ports": [{"name": "web", "port": 80, "targetPort": target}]}))
    };
    let target = || w.wait_for(Service, "shop")["spec"]["ports"][0]["targetPort"].take();
    let first = w.commit(&[&internal(&w), &leading_to(json!(8080))]);
    let agent = w.start_agent();
    wait(&w, &first).ends_with(0);

    w.hold_pods("shop-v2");
    let moved = internal(&w).port(9090).without_route();
    let edited = leading_to(json!(9090)).annotated("team", "blue");
    let release = w.commit(&[&canary(&moved, 25), &edited]);
    let (v1, v2) = (w.wait_for_stack("shop-v1"), w.wait_for_stack("shop-v2"));
    eventually_eq("the edit", "blue", || {
        w.wait_for(Service, "shop")["metadata"]["annotations"]["team"].take()
    });
    agent.wait_for_silence();
    assert_eq!(target(), 8080);
    w.release_pods("shop-v2");
    wait(&w, &release).ends_with(0);
    let (_, slice) = w.added_endpoints("shop").pop_first().unwrap();
    assert_eq!([&target(), &slice["ports"][0]["port"]], [8080, 9090]);

    w.commit(&[&canary(&moved, 100)]);
    w.wait_until_selected("shop", &v2);
    assert_eq!(target(), 9090);

    // The way back leaves the Service's file as it is, with a name that v1 has never had.
    let renamed = moved.container(json!({"ports": [{"name": "api", "containerPort": 9090}]}));
    let back = renamed.version("v3").traffic(&[("shop-v1", 100)]);
    wait(&w, &w.commit(&[&back, &leading_to(json!("api"))])).ends_with(0);
    w.wait_until_selected("shop", &v1);
    assert_eq!(target(), 8080);
    agent.wait_for_silence();
    assert!(!agent.log().contains("changed outside Git"));
}

#[test]
fn a_service_that_is_not_split_reports_its_true_share() {
    let w = control_plane!();
    let whole = internal(&w).annotated("stackpull.dev/split-service", "false");
    w.commit(&[&whole]);
    w.commit(&[&canary(&whole, 25)]);
    let _agent = w.start_agent();
    wait_for_shares(&w, json!([100, 0]));
}
