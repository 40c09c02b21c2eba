//! One thing takes another's place, under constant requests. Each successor is slow to start, so
//! what goes too early shows as failed requests.

use crate::support::*;

const V1: &str = "version=v1 config=";
const V2: &str = "version=v2 config=";

fn slow_to_start(set: &Manifest) -> Manifest {
    set.container(json!({"readinessProbe": {"initialDelaySeconds": 8}}))
}

#[test]
fn renaming_a_deployment_fails_no_request() {
    let w = real_node!();
    // Nobody drains a plain Deployment, so its pods have to outlast their endpoints themselves.
    let linger = json!({"lifecycle": {"preStop": {"exec": {"command": ["sleep", "5"]}}}});
    let web = w.stackset("web").container(linger);
    w.commit(&w.plain_manifests(&web).each_ref());
    let _agent = w.start_agent();
    let requests = w.constant_requests("web");

    let site = slow_to_start(&web.version("v2")).plain("Deployment");
    w.commit(&[&site.renamed("site")]);

    w.wait_until_gone(Deployment, "web");
    eventually_eq("the old pods", 0, || w.pods("web").len());
    requests.wait_for_answers([V2]);
    requests.assert_none_failed([V1, V2]);
}

#[test]
fn removing_a_cache_with_the_release_that_stops_using_it_fails_no_request() {
    let w = real_node!();
    let cache = [
        w.stackset("cache").version("cached").plain("Deployment"),
        service("cache"),
    ];
    w.commit(&cache.each_ref());
    let _agent = w.start_agent();
    w.wait_for_pods("cache", 1, 1);
    // For its config, v1 asks the cache at each request.
    let address = w.wait_for(Service, "cache")["spec"]["clusterIP"].take();
    let ask = format!(
        "config=$(busybox wget -qO- http://{}:8080/)",
        text(&address)
    );
    let script = include_str!("../support/app.sh").replace("read -r config </config/message", &ask);
    let shop = w.stackset("shop");
    w.commit(&[&shop.container(json!({"command": ["sh", "-c", script]}))]);
    let cached = "version=v1 config=version=cached config=";
    eventually_eq("the answer", Ok(cached.into()), || w.request("shop"));
    let requests = w.constant_requests("shop");

    w.remove(&cache.each_ref());
    w.commit(&[&slow_to_start(&shop.version("v2"))]);

    w.wait_until_gone(Service, "cache");
    eventually_eq("the cache's pods", 0, || w.pods("cache").len());
    requests.wait_for_answers([V2]);
    requests.assert_none_failed([cached, V2]);
}

#[test]
fn moving_a_host_to_a_new_set_fails_no_request() {
    let w = real_node!();
    let shop = w.stackset("shop");
    w.commit(&[&shop.spec(json!({"ingress": {"hosts": [w.host("shop"), w.host("outlet")]}}))]);
    let _agent = w.start_agent();
    let [staying, moving] = ["shop", "outlet"].map(|host| w.constant_requests(host));

    w.commit(&[&shop, &slow_to_start(&w.stackset("outlet").version("v2"))]);

    eventually_eq("the shop's hosts", json!([w.host("shop")]), || {
        w.wait_for(HttpRoute, "shop")["spec"]["hostnames"].take()
    });
    moving.wait_for_answers([V2]);
    moving.assert_none_failed([V1, V2]);
    staying.assert_none_failed([V1]);
}

#[test]
fn reverting_a_finished_takeover_fails_no_request() {
    let w = real_node!();
    let shop = w.stackset("shop");
    let plain = w.plain_manifests(&slow_to_start(&shop));
    w.commit(&plain.each_ref());
    let _agent = w.agent().without("--gateway").start();
    let requests = w.constant_requests("shop");
    let address = || w.wait_for(Service, "shop")["spec"]["clusterIP"].take();
    let before = address();
    w.remove(&plain.each_ref());
    let takeover = w.commit(&[&shop.version("v2").adopting()]);
    w.wait_until_gone(Deployment, "shop");
    requests.wait_for_answers([V2]);

    w.repo.revert(&takeover);

    w.wait_until_gone(StackSet, "shop");
    eventually_eq("the stack's pods", 0, || w.pods("shop-v2").len());
    requests.wait_for_answers([V1]);
    requests.assert_none_failed([V1, V2]);
    assert_eq!(address(), before);
}
