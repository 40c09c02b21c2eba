//! `spec.grpcRoute`, against the real CRD.

use crate::client::wait;
use crate::support::*;

/// The backends of each rule, by name, port and weight.
fn backends(w: &World, route: &str) -> Value {
    let route = w.get(GrpcRoute, route).unwrap_or_default();
    let of_rule = |rule: &Value| {
        let all = items(&rule["backendRefs"]).iter();
        Value::from_iter(all.map(|it| json!([it["name"], it["port"], it["weight"]])))
    };
    items(&route["spec"]["rules"]).iter().map(of_rule).collect()
}

fn shop(w: &World) -> Manifest {
    let rules = json!([{"matches": [{"method": {"service": "shop.Cart"}}]}]);
    let ports =
        json!([{"name": "http", "containerPort": 8080}, {"name": "grpc", "containerPort": 9000}]);
    let route = json!({"hostnames": [w.host("grpc")], "backendPort": "grpc", "rules": rules});
    (w.stackset("shop").container(json!({"ports": ports}))).spec(json!({"grpcRoute": route}))
}

#[test]
fn it_has_weights_steps_and_previews_beside_an_http_route() {
    let w = control_plane!();
    let shop = shop(&w).with_step("1h");
    let first = w.commit(&[&shop]);
    let domain = format!("{}.invalid", w.namespace);
    let agent = w.agent().flag("--cluster-domain", &domain).start();
    wait(&w, &first).ends_with(0);

    let release = w.commit(&[&shop.version("v2")]);
    let [v1, v2] = w.serves("shop", [("shop-v1", 90), ("shop-v2", 10)]);
    let split = json!([[v1, 9000, 90], [v2, 9000, 10]]);
    eventually_eq("the backends", json!([split]), || backends(&w, "shop"));
    eventually_eq("the preview's", json!([[[v2, 9000, 100]]]), || {
        backends(&w, "shop-v2-preview")
    });

    w.commit(&[&shop.version("v2").spec(json!({"previewHeader": "X-Stack"}))]);
    let rule = eventually_some("the header has a rule for v2", || {
        let rules = w.wait_for(GrpcRoute, "shop")["spec"]["rules"].take();
        let mut all = items(&rules).iter();
        all.find(|it| it["matches"][0]["headers"][0]["value"] == "shop-v2")
            .cloned()
    });
    assert_eq!(rule["matches"][0]["method"]["service"], "shop.Cart");
    assert_eq!(rule["backendRefs"][0]["name"], v2);

    w.commit(&[&shop]);
    wait(&w, &release).ends_with(1);
    eventually_eq(
        "the backends",
        json!([[[v1, 9000, 100], [v2, 9000, 0]]]),
        || backends(&w, "shop"),
    );
    agent.wait_for_silence();
}

#[test]
fn a_release_does_not_serve_until_the_gateway_accepts_it() {
    let w = control_plane!();
    let shop = shop(&w).without_route().ttl(0);
    let first = w.commit(&[&shop]);
    let _agent = w.start_agent();
    wait(&w, &first).ends_with(0);
    let v1 = w.wait_for_stack("shop-v1");

    w.turn_gateway(Gateway::Reject);
    let release = w.commit(&[&shop.version("v2")]);

    assert_has(&wait(&w, &release).ends_with(1), "GRPCRoute");
    assert_eq!(w.replicas(&v1), 1);
    w.turn_gateway(Gateway::Accept);
    w.wait_for_phase(&v1, "Asleep");
}
