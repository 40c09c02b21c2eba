//! Warm, asleep, deleted, and back.

use jiff::Timestamp;

use crate::support::*;

#[test]
fn a_stack_that_loses_its_traffic_stays_warm_and_then_sleeps() {
    let w = control_plane!();
    let shop = w.stackset("shop").autoscaled(2, 4).mounting("settings");
    w.commit(&[&shop, &config_map("settings", "one")]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let pods = w.pods(&v1);

    w.commit(&[&shop.version("v2")]);
    w.wait_for_phase(&v1, "Warm");
    agent.wait_for_silence();
    assert_eq!(w.pods(&v1), pods);

    w.commit(&[&shop.version("v2").ttl(1)]);
    w.wait_for_phase(&v1, "Asleep");
    w.wait_for_pods(&v1, 0, 0);
    eventually_eq("its autoscaler", None, || w.get(Autoscaler, &v1));
    assert_eq!(w.mounted_config(&v1)["data"]["message"], "one");
}

#[test]
fn a_revert_wakes_a_sleeping_stack_before_it_moves_traffic() {
    let w = control_plane!();
    let shop = w.stackset("shop").replicas(2).ttl(0);
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let release = w.commit(&[&shop.version("v2")]);
    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    w.wait_for_pods(&v1, 0, 0);
    w.hold_pods(&v1);

    w.repo.revert(&release);

    w.wait_for_pods(&v1, 2, 0);
    agent.wait_for_silence();
    w.serves("shop", [(&v2, 100)]);
    w.wait_for_pods(&v2, 2, 2);

    w.release_pods(&v1);
    w.serves("shop", [(&v1, 100)]);
}

#[test]
fn the_longest_idle_stack_beyond_the_limit_is_deleted_and_weight_rebuilds_it() {
    let w = control_plane!();
    let shop = w.stackset("shop").mounting("settings").ttl(0).limit(1);
    w.commit(&[&shop, &config_map("settings", "one")]);
    let _agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let copy = w.mounted_config(&v1);
    w.commit(&[&shop.version("v2"), &config_map("settings", "two")]);
    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    w.wait_for_phase(&v1, "Asleep");

    // No commit follows this one: a timer has to put v2 to sleep, and so push v1 out.
    w.commit(&[&shop.version("v3")]);
    let [v3] = w.serves("shop", [("shop-v3", 100)]);
    eventually_eq("the stacks", [&*v2, &*v3], || w.names(Stack));
    w.wait_for_phase(&v2, "Asleep");
    for (kind, name) in [
        (Deployment, &*v1),
        (Service, &*v1),
        (ConfigMap, name(&copy)),
    ] {
        eventually_eq(&format!("{kind:?} {name}"), None, || w.get(kind, name));
    }

    w.commit(&[&shop.version("v3").traffic(&[("shop-v1", 100)])]);
    w.serves("shop", [(&v1, 100)]);
    assert_eq!(w.mounted_config(&v1)["data"], copy["data"]);
}

#[test]
fn the_idle_clock_starts_when_traffic_is_lost_and_outlives_a_restart() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let time = |value: &Value| text(value).parse::<Timestamp>().unwrap().as_second();
    let created = time(&w.wait_for(Stack, &v1)["metadata"]["creationTimestamp"]);
    let now = || Timestamp::now().as_second();
    eventually("the stack is some seconds old", || now() >= created + 3);

    let released = now();
    w.commit(&[&shop.version("v2")]);
    w.wait_for_phase(&v1, "Warm");
    let idle_since = || w.status(Stack, &v1)["noTrafficSince"].clone();
    eventually("its clock runs", || idle_since().is_string());
    let lost = time(&idle_since());
    assert!(lost >= released);

    agent.kill();
    eventually("some seconds have passed", || now() >= lost + 2);
    w.commit(&[&shop.version("v2").ttl(6)]);
    let _agent = w.start_agent();

    w.wait_for_pods(&v1, 0, 0);
    assert!(now() >= lost + 6, "it did not get its whole time");
    assert_eq!(time(&idle_since()), lost);
}

#[test]
fn a_stack_keeps_its_pods_for_the_drain_even_with_a_ttl_of_zero() {
    let w = control_plane!();
    let shop = w.stackset("shop").ttl(0);
    w.commit(&[&shop]);
    let agent = w.agent().flag("--drain", "3600s").start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let pods = w.pods(&v1);

    w.commit(&[&shop.version("v2")]);

    w.wait_for_phase(&v1, "Warm");
    agent.wait_for_silence();
    assert_eq!((w.replicas(&v1), w.pods(&v1)), (1, pods));
}

#[test]
fn a_declared_stack_without_weight_stays_awake_for_its_own_ttl() {
    let w = control_plane!();
    let shop = w.stackset("shop").ttl(0);
    w.commit(&[&shop]);
    let staged = shop.version("v2").traffic(&[("shop-v1", 100)]);
    w.commit(&[&staged]);
    let agent = w.agent().flag("--drain", "0s").start();
    w.serves("shop", [("shop-v1", 100)]);
    let v2 = w.wait_for_stack("shop-v2");
    w.wait_for_phase(&v2, "Ready");
    agent.wait_for_silence();
    assert_eq!(w.replicas(&v2), 1);

    w.commit(&[&staged.spec(json!({"stackLifecycle": {"unusedTTLSeconds": 1}}))]);

    w.wait_for_phase(&v2, "Asleep");
    w.wait_for_pods(&v2, 0, 0);
}

#[test]
fn an_old_queue_worker_stops_once_the_new_one_is_ready() {
    let w = control_plane!();
    let worker = w
        .stackset("worker")
        .spec(json!({"ingress": null}))
        .container(json!({"ports": null}));
    w.commit(&[&worker]);
    let agent = w.start_agent();
    let v1 = w.wait_for_stack("worker-v1");
    w.wait_for_phase(&v1, "Serving");
    w.hold_pods("worker-v2");

    w.commit(&[&worker.version("v2")]);
    w.wait_for_pods(&w.wait_for_stack("worker-v2"), 1, 0);
    agent.wait_for_silence();
    w.wait_for_phase(&v1, "Serving");

    w.release_pods("worker-v2");
    w.wait_for_pods(&v1, 0, 0);
    assert_eq!([w.names(Service), w.names(HttpRoute)].concat(), [""; 0]);
}

#[test]
fn two_stacks_stay_warm_and_one_that_never_got_ready_is_not_among_them() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let release = |version: &str| {
        w.commit(&[&shop.version(version)]);
        let [stack] = w.serves("shop", [(&format!("shop-{version}"), 100)]);
        stack
    };
    let [v1, v2, v3] = ["v1", "v2", "v3"].map(release);
    w.commit(&[&shop.version("v4").broken()]);
    w.wait_for_condition("shop", "Stalled", true, "ImagePullBackOff");
    let v4 = w.wait_for_stack("shop-v4");

    let v5 = release("v5");

    w.wait_for_pods(&v1, 0, 0);
    agent.wait_for_silence();
    assert_eq!(
        [v2, v3, v4, v5].map(|stack| w.replicas(&stack)),
        [1, 1, 0, 1]
    );
}
