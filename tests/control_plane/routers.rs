//! Each router's objects, as the API server and the routers' own CRDs take them.

use crate::support::*;

fn canary(set: &Manifest) -> Manifest {
    set.version("v2")
        .extra_stack(set)
        .traffic(&[("shop-v1", 75), ("shop-v2", 25)])
}

fn with_route_group(w: &World, set: &Manifest) -> Manifest {
    let routes = json!([{"pathSubtree": "/"}, {"path": "/old", "filters": ["status(410)"], "backends": [{"backendName": "gone"}]}]);
    let group = json!({
        "hosts": [w.host("shop")], "backendPort": 8080, "routes": routes, "lbAlgorithm": "random",
        "additionalBackends": [{"name": "gone", "type": "shunt"}],
    });
    set.spec(json!({"ingress": null, "routegroup": group}))
}

fn converge(w: &World, agent: &Agent) -> [String; 2] {
    w.wait_for_condition("shop", "Ready", true, "");
    agent.wait_for_silence();
    ["shop-v1", "shop-v2"].map(|version| w.wait_for_stack(version))
}

#[test]
fn skipper_gets_one_ingress_with_weights_class_tls_and_annotations() {
    let w = control_plane!();
    let tls = json!([{"hosts": [w.host("shop")], "secretName": "certificate"}]);
    let ingress = json!({"ingressClassName": "skipper", "tls": tls, "metadata": {"annotations": {"zalando.org/skipper-filter": "compress()"}}});
    w.commit(&[&canary(
        &w.stackset("shop").spec(json!({"ingress": ingress})),
    )]);

    let agent = w
        .agent()
        .without("--gateway")
        .flag("--router", "skipper")
        .start();

    let [v1, v2] = converge(&w, &agent);
    let [ingress] = &w.list(Ingress)[..] else {
        panic!("there is not just one Ingress")
    };
    let annotations = &ingress["metadata"]["annotations"];
    let weights: Value =
        serde_json::from_str(text(&annotations["zalando.org/backend-weights"])).unwrap();
    assert_eq!(weights, json!({&v1: 75, &v2: 25}));
    assert_eq!(annotations["zalando.org/skipper-filter"], "compress()");
    assert_eq!(
        (
            &ingress["spec"]["tls"],
            text(&ingress["spec"]["ingressClassName"])
        ),
        (&tls, "skipper")
    );
    let paths = items(&ingress["spec"]["rules"][0]["http"]["paths"]);
    assert_eq!(
        Vec::from_iter(
            paths
                .iter()
                .map(|path| text(&path["backend"]["service"]["name"]))
        ),
        [v1, v2]
    );
}

#[test]
fn a_route_group_has_whole_percents_and_previews() {
    let w = control_plane!();
    w.commit(&[&canary(&with_route_group(&w, &w.stackset("shop")))]);

    let agent = w.agent().flag("--cluster-domain", "example.org").start();

    let [v1, v2] = converge(&w, &agent);
    let group = w.get(RouteGroup, "shop").unwrap();
    assert_eq!(
        group["spec"]["defaultBackends"],
        json!([{"backendName": v1, "weight": 75}, {"backendName": v2, "weight": 25}])
    );
    assert_eq!(
        group["spec"]["backends"][2],
        json!({"name": "gone", "type": "shunt"})
    );
    assert_eq!(
        w.get(RouteGroup, "shop-v2-preview").unwrap()["spec"]["hosts"],
        json!(["shop-v2.example.org"])
    );
}

#[test]
fn an_external_router_reads_the_status_and_gets_no_object() {
    let w = control_plane!();
    w.commit(&[&canary(&w.stackset("shop").spec(
        json!({"ingress": null, "externalIngress": {"backendPort": 8080}}),
    ))]);

    let agent = w.start_agent();

    let [v1, v2] = converge(&w, &agent);
    let entry = |stack: &str, weight| json!({"stackName": stack, "serviceName": stack, "servicePort": 8080, "weight": weight});
    assert_eq!(
        w.status(StackSet, "shop")["traffic"],
        json!([entry(&v1, 75), entry(&v2, 25)])
    );
    assert_eq!([w.names(HttpRoute), w.names(Ingress)].concat(), [""; 0]);
}

#[test]
fn every_rule_of_an_http_route_gets_the_backends() {
    let w = control_plane!();
    let filters = json!([{"type": "RequestHeaderModifier", "requestHeaderModifier": {"add": [{"name": "X-Area", "value": "api"}]}}]);
    let rules = json!([{"matches": [{"path": {"value": "/api"}}], "filters": filters, "timeouts": {"request": "5s"}}, {}]);
    let route = json!({"parentRefs": [{"name": "edge"}], "hostnames": [w.host("shop")], "backendPort": 8080, "rules": rules});
    w.commit(&[&canary(
        &w.stackset("shop")
            .spec(json!({"ingress": null, "httpRoute": route})),
    )]);

    let agent = w.agent().without("--gateway").start();

    converge(&w, &agent);
    w.serves("shop", [("shop-v1", 75), ("shop-v2", 25)]);
    let rules = &w.get(HttpRoute, "shop").unwrap()["spec"]["rules"];
    assert_eq!(rules[1]["backendRefs"], rules[0]["backendRefs"]);
    assert_eq!(
        (&rules[0]["filters"], text(&rules[0]["timeouts"]["request"])),
        (&filters, "5s")
    );
}

#[test]
fn a_version_has_its_preview_host_while_it_is_awake() {
    let w = control_plane!();
    let shop = w.stackset("shop").ttl(0);
    w.commit(&[&shop
        .version("v2")
        .extra_stack(&shop)
        .traffic(&[("shop-v1", 100)])]);
    let _agent = w.agent().flag("--cluster-domain", "example.org").start();

    let preview = w.wait_for(HttpRoute, "shop-v2-preview");
    assert_eq!(preview["spec"]["hostnames"], json!(["shop-v2.example.org"]));
    assert_eq!(
        w.route("shop-v2-preview"),
        [(w.wait_for_stack("shop-v2"), 100)].into()
    );
    w.wait_for(HttpRoute, "shop-v1-preview");

    w.commit(&[&shop.version("v2")]);
    eventually_eq("the routes", ["shop", "shop-v2-preview"], || {
        w.names(HttpRoute)
    });
}

#[test]
fn a_route_that_its_gateway_rejects_shows_in_the_status() {
    let w = control_plane!();
    w.commit(&[&w.stackset("shop")]);
    let _agent = w.start_agent();
    w.serves("shop", [("shop-v1", 100)]);

    w.turn_gateway(Gateway::Reject);

    w.wait_for_condition("shop", "Stalled", true, "NotAllowedByListeners");
}

#[test]
fn a_set_whose_crd_is_missing_stalls_alone_until_it_arrives() {
    let Some(cluster) = Cluster::bare_control_plane() else {
        return;
    };
    cluster.install_crds();
    let w = World::new(cluster);
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    let path = format!("{crds}/routegroups.zalando.org");
    let crd = w.api.get(&path).unwrap();
    w.api.send("DELETE", &path, &Value::Null).unwrap();
    eventually_eq("the CRD", None, || w.api.get(&path));
    w.commit(&[
        &with_route_group(&w, &w.stackset("shop")),
        &w.stackset("blog"),
    ]);
    let _agent = w.start_agent();

    w.wait_for_condition("shop", "Stalled", true, "no kind RouteGroup");
    w.serves("blog", [("blog-v1", 100)]);

    w.api.create(
        crds,
        &json!({"metadata": {"name": name(&crd)}, "spec": crd["spec"]}),
    );
    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(w.names(RouteGroup), ["shop"]);
}

#[test]
fn a_set_that_claims_anothers_host_is_held_alone_until_the_host_is_free() {
    let w = control_plane!();
    let on = |set: &Manifest, host| set.spec(json!({"ingress": {"hosts": [w.host(host)]}}));
    let (shop, blog) = (w.stackset("shop"), w.stackset("blog"));
    w.commit(&[&shop, &blog]);
    let agent = w.start_agent();
    w.serves("shop", [("shop-v1", 100)]);
    w.serves("blog", [("blog-v1", 100)]);
    let hosts = || w.get(HttpRoute, "blog").unwrap()["spec"]["hostnames"].clone();

    w.commit(&[&shop.version("v2"), &on(&blog, "shop")]);

    w.wait_for_condition("blog", "Stalled", true, "/shop at ");
    w.serves("shop", [("shop-v2", 100)]);
    agent.kill();
    w.commit(&[&shop, &on(&blog, "shop")]);
    let agent = w.start_agent();
    w.serves("shop", [("shop-v1", 100)]);
    agent.wait_for_silence();
    assert_eq!(hosts(), json!([w.host("blog")]));

    w.commit(&[&on(&shop, "old"), &on(&blog, "shop")]);

    eventually_eq("the blog's hosts", json!([w.host("shop")]), hosts);
}

#[test]
fn a_set_at_fault_keeps_its_host_from_another() {
    let w = control_plane!();
    let on = |set: &Manifest, host| set.spec(json!({"ingress": {"hosts": [w.host(host)]}}));
    let (shop, blog) = (w.stackset("shop"), w.stackset("blog"));
    w.commit(&[&shop, &blog]);
    let _agent = w.start_agent();
    w.serves("shop", [("shop-v1", 100)]);
    w.serves("blog", [("blog-v1", 100)]);
    let hosts = || w.get(HttpRoute, "blog").unwrap()["spec"]["hostnames"].clone();

    w.repo.write(&shop.path, &(shop.yaml() + "x: ["));
    w.commit(&[&on(&blog, "shop")]);

    w.wait_for_condition("blog", "Stalled", true, "still serves while it is at fault");
    assert_eq!(hosts(), json!([w.host("blog")]));

    w.commit(&[&on(&shop, "old")]);

    eventually_eq("the blog's hosts", json!([w.host("shop")]), hosts);
}

#[test]
fn a_preview_on_anothers_host_is_left_out_and_traffic_moves() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let blog = (w.stackset("blog")).spec(json!({"ingress": {"hosts": ["shop-v2.example.org"]}}));
    w.commit(&[&shop, &blog]);
    let agent = w.agent().flag("--cluster-domain", "example.org").start();
    w.serves("blog", [("blog-v1", 100)]);

    w.commit(&[&shop.version("v2"), &blog]);

    w.serves("shop", [("shop-v2", 100)]);
    w.wait_for_condition("shop", "Stalled", true, "the preview host");
    agent.wait_for_silence();
    assert_eq!(w.get(HttpRoute, "shop-v2-preview"), None);
    w.wait_for_condition("blog", "Ready", true, "");
}

#[test]
fn a_warm_stack_stays_in_the_http_route_at_weight_zero_until_it_sleeps() {
    let w = control_plane!();
    let shop = w.stackset("shop").ttl(3600);
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let listed = || {
        let route = w.wait_for(HttpRoute, "shop");
        let all = items(&route["spec"]["rules"][0]["backendRefs"]).iter();
        Value::from_iter(all.map(|it| json!([it["name"], it["weight"]])))
    };
    w.hold_pods("shop-v2");
    let release = w.commit(&[&shop.version("v2")]);
    let v2 = w.wait_for_stack("shop-v2");
    agent.wait_for_silence();
    assert_eq!(listed(), json!([[v1, 100]]));
    let generation = || {
        w.wait_for(HttpRoute, "shop")["metadata"]["generation"]
            .as_u64()
            .unwrap()
    };
    let before = generation();

    w.release_pods("shop-v2");
    w.wait_for_phase(&v1, "Warm");
    assert_eq!(listed(), json!([[v2, 100], [v1, 0]]));
    w.repo.revert(&release);
    w.wait_for_phase(&v2, "Warm");
    assert_eq!(listed(), json!([[v1, 100], [v2, 0]]));
    assert_eq!(
        generation(),
        before + 2,
        "no write has dropped it in between"
    );

    w.commit(&[&shop.ttl(0)]);
    w.wait_for_pods(&v2, 0, 0);
    assert_eq!(listed(), json!([[v1, 100]]));
}

/// stackset-controller reads every StackSet of the cluster, and has a number for this field.
#[test]
fn a_route_groups_named_port_reaches_the_cluster_as_its_number() {
    let w = control_plane!();
    let shop = |version, port| {
        with_route_group(&w, &w.stackset("shop").version(version).port(port))
            .spec(json!({"routegroup": {"backendPort": "http"}}))
    };
    let port = || w.wait_for(StackSet, "shop")["spec"]["routegroup"]["backendPort"].clone();
    let agent = crate::client::start_serving(&w, &[&shop("v1", 8080)]);
    assert_eq!(port(), 8080);

    crate::client::wait(&w, &w.commit(&[&shop("v2", 9090)])).ends_with(0);

    agent.wait_for_silence();
    assert_eq!(port(), 9090);
    assert_eq!(
        w.wait_for(RouteGroup, "shop")["spec"]["backends"][1]["servicePort"],
        9090
    );
}
