//! With neither `--gateway` nor `--router`, a set gets a plain Ingress: all or nothing.

use crate::client::wait;
use crate::support::*;

fn backends(w: &World) -> Vec<Value> {
    let ingress = w.get(Ingress, "shop").unwrap_or_default();
    let paths = ingress["spec"]["rules"][0]["http"]["paths"]
        .as_array()
        .into_iter()
        .flatten();
    paths
        .map(|path| path["backend"]["service"].clone())
        .collect()
}

fn backend(stack: &str) -> [Value; 1] {
    [json!({"name": stack, "port": {"number": 8080}})]
}

#[test]
fn a_plain_ingress_moves_to_a_new_stack_once_that_is_ready() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let agent = w.agent().without("--gateway").start();
    let v1 = w.wait_for_stack("shop-v1");
    eventually_eq("the backend", backend(&v1), || backends(&w));
    assert_eq!(
        w.wait_for(Ingress, "shop")["spec"]["rules"][0]["host"],
        w.host("shop")
    );

    w.hold_pods("shop-v2");
    w.commit(&[&shop.version("v2")]);
    let v2 = w.wait_for_stack("shop-v2");
    agent.wait_for_silence();
    assert_eq!(backends(&w), backend(&v1));

    w.release_pods("shop-v2");
    eventually_eq("the backend", backend(&v2), || backends(&w));
    assert_eq!(w.get(HttpRoute, "shop"), None);
}

#[test]
fn a_split_on_a_plain_ingress_is_an_error_that_names_the_flags() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let agent = w.agent().without("--gateway").start();
    let v1 = w.wait_for_stack("shop-v1");
    eventually_eq("the backend", backend(&v1), || backends(&w));

    w.commit(&[&shop
        .version("v2")
        .traffic(&[("shop-v1", 90), ("shop-v2", 10)])]);

    let stalled = w.wait_for_condition("shop", "Stalled", true, "--gateway");
    assert_has(text(&stalled["message"]), "--router skipper");
    agent.take_a_turn();
    assert_eq!(backends(&w), backend(&v1));
}

#[test]
fn an_ingress_controllers_annotation_is_an_error_under_the_gateway_api() {
    let w = control_plane!();
    let annotations = json!({"zalando.org/skipper-filter": "oauthTokeninfoAnyScope(\"uid\")"});
    w.commit(&[&w
        .stackset("shop")
        .spec(json!({"ingress": {"metadata": {"annotations": annotations}}}))]);
    let agent = w.start_agent();

    assert_has(&agent.catch_up(), "zalando.org/skipper-filter");
    assert_eq!(w.get(HttpRoute, "shop"), None);
}

fn serve_behind_nginx<'w>(w: &'w World, files: &[&Manifest]) -> Agent<'w> {
    w.refuse_second_ingresses();
    let first = w.commit(files);
    let agent = w.agent().without("--gateway").start();
    wait(w, &first).ends_with(0);
    agent
}

fn holders(w: &World, host: &str) -> Vec<String> {
    let mut all = w.list(Ingress);
    all.retain(|it| {
        items(&it["spec"]["rules"])
            .iter()
            .any(|rule| rule["host"] == host)
    });
    all.iter().map(|it| name(it).into()).collect()
}

#[test]
fn a_renamed_set_gets_its_host_from_ingress_nginx_once_its_pods_are_ready() {
    let w = control_plane!();
    let (shop, host) = (w.stackset("shop"), w.host("shop"));
    let agent = serve_behind_nginx(&w, &[&shop]);
    w.hold_pods("store");

    let rename = w.commit(&[&shop.renamed("store")]);

    w.wait_for_stack("store-v1");
    agent.keeps("the old set has the host", 2, || {
        holders(&w, &host) == ["shop"]
    });
    w.release_pods("store");
    wait(&w, &rename).ends_with(0);
    assert_eq!(holders(&w, &host), ["store"]);
    w.wait_until_gone(StackSet, "shop");
}

#[test]
fn two_sets_are_renamed_in_one_commit_behind_ingress_nginx() {
    let w = control_plane!();
    let [shop, blog] = ["shop", "blog"].map(|it| w.stackset(it));
    let _agent = serve_behind_nginx(&w, &[&shop, &blog]);

    let rename = w.commit(&[&shop.renamed("store"), &blog.renamed("news")]);

    wait(&w, &rename).ends_with(0);
    assert_eq!(holders(&w, &w.host("shop")), ["store"]);
    assert_eq!(holders(&w, &w.host("blog")), ["news"]);
}

#[test]
fn what_comes_after_a_renamed_set_does_not_keep_its_host_from_it() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let _agent = serve_behind_nginx(&w, &[&shop]);
    let after = json!({"metadata": {"annotations": {"stackpull.dev/after": "store"}}});
    let worker = workload("Deployment", "worker").with(after);

    let rename = w.commit(&[&shop.renamed("store"), &worker]);

    wait(&w, &rename).ends_with(0);
    assert_eq!(holders(&w, &w.host("shop")), ["store"]);
}

#[test]
fn a_set_that_becomes_two_keeps_its_hosts_until_both_are_ready() {
    let w = control_plane!();
    let hosts = ["store", "outlet"].map(|it| w.host(it));
    let shop = w
        .stackset("shop")
        .spec(json!({"ingress": {"hosts": hosts}}));
    let agent = serve_behind_nginx(&w, &[&shop]);
    w.hold_pods("outlet");

    w.remove(&[&shop]);
    let split = w.commit(&[&w.stackset("store"), &w.stackset("outlet")]);

    w.wait_for_stack("outlet-v1");
    agent.keeps("the old set has the host", 2, || {
        holders(&w, &hosts[1]) == ["shop"]
    });
    w.release_pods("outlet");
    wait(&w, &split).ends_with(0);
    assert_eq!(holders(&w, &hosts[0]), ["store"]);
    assert_eq!(holders(&w, &hosts[1]), ["outlet"]);
}

#[test]
fn a_host_moves_between_two_sets_behind_ingress_nginx() {
    let w = control_plane!();
    let (shop, host) = (w.stackset("shop"), w.host("outlet"));
    let both = shop.spec(json!({"ingress": {"hosts": [w.host("shop"), host]}}));
    let agent = serve_behind_nginx(&w, &[&both]);
    w.hold_pods("outlet");

    let moved = w.commit(&[&shop, &w.stackset("outlet")]);

    w.wait_for_stack("outlet-v1");
    agent.keeps("the shop has the host", 2, || {
        holders(&w, &host) == ["shop"]
    });
    w.release_pods("outlet");
    wait(&w, &moved).ends_with(0);
    assert_eq!(holders(&w, &host), ["outlet"]);
    assert_eq!(holders(&w, &w.host("shop")), ["shop"]);
}

#[test]
fn a_plain_ingress_is_renamed_behind_ingress_nginx_once_the_new_pods_are_ready() {
    let w = control_plane!();
    let (host, web) = (w.host("web"), workload("Deployment", "web"));
    let ingress = object("networking.k8s.io/v1", "Ingress", "web")
        .with(json!({"metadata": {"annotations": {"stackpull.dev/health": "false"}}}))
        .spec(ingress_spec(&[&host]));
    let agent = serve_behind_nginx(&w, &[&ingress, &web]);
    w.hold_pods("site");

    let rename = w.commit(&[&ingress.renamed("site"), &web.renamed("site")]);

    agent.keeps("the old one has the host", 2, || {
        holders(&w, &host) == ["web"]
    });
    w.release_pods("site");
    wait(&w, &rename).ends_with(0);
    assert_eq!(holders(&w, &host), ["site"]);
}

#[test]
fn the_host_of_anothers_ingress_stalls_the_set_and_stays_where_it_is() {
    let w = control_plane!();
    let _agent = serve_behind_nginx(&w, &[&w.stackset("blog")]);
    let spec = ingress_spec(&[&w.host("shop")]);
    w.create(
        Ingress,
        &json!({"metadata": {"name": "theirs"}, "spec": spec}),
    );

    let said = wait(&w, &w.commit(&[&w.stackset("shop")])).ends_with(1);

    assert_has(&said, "is already defined in ingress");
    assert_eq!(holders(&w, &w.host("shop")), ["theirs"]);
}

/// The refusal names only one clash. Which one varies, so the test lasts for several tries.
#[test]
fn no_host_is_given_up_for_an_ingress_that_would_still_be_refused() {
    let w = control_plane!();
    let [shop, blog] = ["shop", "blog"].map(|it| w.stackset(it));
    let [old, moved, theirs, plain] = ["shop", "moved", "theirs", "plain"].map(|it| w.host(it));
    let hosts = |all: &[&String]| json!({"ingress": {"hosts": all}});
    let ingress = object("networking.k8s.io/v1", "Ingress", "zplain")
        .with(json!({"metadata": {"annotations": {"stackpull.dev/health": "false"}}}))
        .spec(ingress_spec(&[&plain]));
    let agent = serve_behind_nginx(
        &w,
        &[
            &shop,
            &blog.spec(hosts(&[&w.host("blog"), &moved])),
            &ingress,
        ],
    );
    w.create(
        Ingress,
        &json!({"metadata": {"name": "theirs"}, "spec": ingress_spec(&[&theirs])}),
    );

    w.commit(&[
        &shop.renamed("store").spec(hosts(&[&old, &theirs])),
        &blog,
        &w.stackset("news").spec(hosts(&[&moved, &plain])),
    ]);

    w.wait_for_condition("store", "Stalled", true, "/theirs");
    eventually("the other set is refused too", || {
        agent.log().contains("/zplain")
    });
    agent.keeps("both keep their hosts", 8, || {
        holders(&w, &old) == ["shop"] && holders(&w, &moved) == ["blog"]
    });

    w.delete(Ingress, "theirs");
    w.remove(&[&ingress]);
    w.commit(&[]);
    eventually("the hosts move", || {
        holders(&w, &old) == ["store"] && holders(&w, &moved) == ["news"]
    });
}
