//! A stack gets pods for its share before it gets the share.

use crate::support::*;

#[test]
fn a_stack_is_sized_for_its_share_and_a_warm_one_keeps_its_size() {
    let w = control_plane!();
    let shop = w.stackset("shop").autoscaled(1, 10);
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.patch_as(
        "kube-controller-manager",
        Deployment,
        &format!("{v1}/scale"),
        json!({"spec": {"replicas": 6}}),
    );
    w.wait_for_pods(&v1, 6, 6);
    agent.wait_for_silence();
    let least = |stack: &str| w.get(Autoscaler, stack).unwrap()["spec"]["minReplicas"].clone();

    w.commit(&[&shop
        .version("v2")
        .traffic(&[("shop-v1", 50), ("shop-v2", 50)])]);
    let [_, v2] = w.serves("shop", [(&v1, 50), ("shop-v2", 50)]);
    assert_eq!(w.status(Deployment, &v2)["availableReplicas"], 3);

    w.commit(&[&shop.version("v2")]);
    w.serves("shop", [(&v2, 100)]);
    assert_eq!(
        w.status(Deployment, &v2)["availableReplicas"],
        6,
        "not the 9 that served"
    );
    w.wait_for_phase(&v1, "Warm");
    agent.wait_for_silence();
    assert_eq!([least(&v1), least(&v2)], [6, 6]);
}

#[test]
fn the_api_server_accepts_every_kind_of_metric() {
    let w = control_plane!();
    let metrics = json!([
        {"type": "CPU", "averageUtilization": 60, "container": "app"},
        {"type": "Memory", "averageUtilization": 80},
        {"type": "AmazonSQS", "average": 30, "queue": {"name": "orders", "region": "eu-west-1"}},
        {"type": "PodJSON", "average": "1k", "endpoint": {"name": "load", "port": 8080, "path": "/metrics", "key": "$.load"}},
        {"type": "Ingress", "average": "20000m"},
        {"type": "RouteGroup", "average": 20},
        {"type": "ZMON", "average": 5, "zmon": {"checkID": "1234", "key": "load", "aggregators": ["avg"], "tags": {"app": "shop"}}},
        {"type": "ScalingSchedule", "average": 10, "scalingSchedule": {"name": "sale"}},
        {"type": "ClusterScalingSchedule", "average": 10, "clusterScalingSchedule": {"name": "holidays"}},
        {"type": "RequestsPerSecond", "average": 100, "requestsPerSecond": {"hostnames": ["shop.example.org"]}},
    ]);
    let behavior = json!({"scaleDown": {"stabilizationWindowSeconds": 60}});
    let group = json!({"routegroup": {"hosts": [w.host("shop")], "backendPort": 8080, "routes": [{"pathSubtree": "/"}]}});
    let shop = w
        .stackset("shop")
        .spec(group)
        .autoscaled(1, 3)
        .stack(json!({"autoscaler": {"metrics": metrics, "behavior": behavior}}));
    w.commit(&[&shop
        .version("v2")
        .extra_stack(&shop)
        .traffic(&[("shop-v1", 71), ("shop-v2", 29)])]);

    let agent = w
        .agent()
        .without("--gateway")
        .flag("--router", "skipper")
        .start();

    w.wait_for_condition("shop", "Ready", true, "");
    agent.wait_for_silence();
    let v2 = w.wait_for_stack("shop-v2");
    let autoscaler = w.get(Autoscaler, &v2).unwrap();
    assert_eq!(items(&autoscaler["spec"]["metrics"]).len(), 10);
    assert_eq!(
        autoscaler["spec"]["behavior"]["scaleDown"]["stabilizationWindowSeconds"],
        60
    );
    let annotations = autoscaler["metadata"]["annotations"].as_object().unwrap();
    let share = annotations
        .iter()
        .find(|(key, _)| key.ends_with("requests-per-second/weight"));
    assert_eq!(share.unwrap().1, "29");
}

#[test]
fn releases_in_steps_end_with_the_pods_that_the_load_needs() {
    let w = control_plane!();
    let steps = json!({"rollout": {"steps": [{"weight": 5}, {"weight": 25}]}});
    let shop = w.stackset("shop").autoscaled(2, 20).spec(steps);
    w.commit(&[&shop]);
    let _agent = w.start_agent();
    w.serves("shop", [("shop-v1", 100)]);

    for version in ["v2", "v3"] {
        w.commit(&[&shop.version(version)]);
        let [stack] = w.serves("shop", [(&format!("shop-{version}"), 100)]);
        assert_eq!(w.replicas(&stack), 2);
    }
}
