//! What leaves Git goes only once that which came in its place serves.

use crate::client::{assert_pending, start_serving, wait};
use crate::support::*;

/// Longer than the drain.
const SECONDS: u64 = 2;

fn at_path(w: &World, set: &str) -> Manifest {
    let ingress = json!({"hosts": [w.host("www")], "path": format!("/{set}")});
    w.stackset(set).spec(json!({"ingress": ingress}))
}

#[test]
fn a_renamed_deployment_stays_until_the_new_one_is_healthy() {
    let w = control_plane!();
    let web = workload("Deployment", "web");
    let agent = start_serving(&w, &[&web]);
    w.hold_pods("site");

    let rename = w.commit(&[&web.renamed("site")]);

    w.wait_for_pods("site", 1, 0);
    agent.take_a_turn();
    assert!(w.has(Deployment, "web"));
    assert_pending(&w, &agent, &rename);
    w.release_pods("site");
    wait(&w, &rename).ends_with(0);
    assert!(!w.has(Deployment, "web"));
}

#[test]
fn a_cache_stays_until_the_release_that_came_with_its_removal_serves() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let (cache, address) = (workload("StatefulSet", "cache"), service("cache"));
    let agent = start_serving(&w, &[&shop, &cache, &address]);
    let present = || [w.has(StatefulSet, "cache"), w.has(Service, "cache")];
    w.hold_pods("shop-v2");

    w.remove(&[&cache, &address]);
    let release = w.commit(&[&shop.version("v2")]);

    assert_pending(&w, &agent, &release);
    assert_eq!(present(), [true; 2]);
    w.release_pods("shop-v2");
    wait(&w, &release).ends_with(0);
    assert_eq!(present(), [false; 2]);
}

#[test]
fn what_another_commit_has_broken_holds_no_removal() {
    let w = control_plane!();
    let cache = workload("Deployment", "cache");
    let agent = start_serving(&w, &[&cache, &workload("Deployment", "db")]);
    let broken = |name| w.stackset(name).broken();
    w.commit(&[&broken("shop"), &broken("web").plain("Deployment")]);
    agent.catch_up();

    w.remove(&[&cache]);

    wait(&w, &w.repo.commit()).ends_with(0);
    assert!(!w.has(Deployment, "cache"));
}

#[test]
fn a_service_goes_first_if_its_successor_needs_its_node_port() {
    let w = control_plane!();
    // Node ports are cluster-wide, and no other test has this one.
    let ports = json!([{"port": 8080, "nodePort": 30011}]);
    let web = service("web").spec(json!({"type": "NodePort", "ports": ports}));
    let _agent = start_serving(&w, &[&web, &config_map("other", "one")]);

    let rename = w.commit(&[&web.renamed("site")]);

    wait(&w, &rename).ends_with(0);
    assert_eq!(w.names(Service), ["site"]);
}

#[test]
fn a_host_keeps_its_old_route_until_the_new_one_is_accepted() {
    let w = control_plane!();
    let (shop, host) = (w.stackset("shop"), w.host("outlet"));
    let both = shop.spec(json!({"ingress": {"hosts": [w.host("shop"), host]}}));
    let agent = start_serving(&w, &[&both]);
    let is_the_shops =
        || items(&w.wait_for(HttpRoute, "shop")["spec"]["hostnames"]).contains(&json!(host));
    w.hold_pods("outlet");
    w.turn_gateway(Gateway::Silent);

    let moved = w.commit(&[&shop, &w.stackset("outlet")]);

    w.wait_for_pods(&w.wait_for_stack("outlet-v1"), 1, 0);
    agent.keeps("the shop has the host", 0, is_the_shops);
    w.release_pods("outlet");
    eventually("the new set has its route", || {
        !w.route("outlet").is_empty()
    });
    agent.keeps("the shop has the host", SECONDS, is_the_shops);
    w.turn_gateway(Gateway::Accept);
    wait(&w, &moved).ends_with(0);
    eventually("the shop has given it up", || !is_the_shops());
}

#[test]
fn a_renamed_set_without_hosts_keeps_its_pods_until_the_new_one_has_some() {
    let w = control_plane!();
    let worker = w.stackset("worker").spec(json!({"ingress": null}));
    let agent = start_serving(&w, &[&worker]);
    let pods = w.pods("worker");
    w.hold_pods("mailer");

    let rename = w.commit(&[&worker.renamed("mailer")]);

    agent.keeps("the old pod runs", SECONDS, || w.pods("worker") == pods);
    w.release_pods("mailer");
    wait(&w, &rename).ends_with(0);
    eventually_eq("the number of old pods", 0, || w.pods("worker").len());
}

#[test]
fn a_set_on_another_path_of_the_host_does_not_hold_a_removal_up() {
    let w = control_plane!();
    let shop = at_path(&w, "shop");
    let _agent = start_serving(&w, &[&shop]);
    wait(&w, &w.commit(&[&at_path(&w, "blog").broken()])).ends_with(1);

    w.remove(&[&shop]);
    w.repo.commit();

    w.wait_until_gone(StackSet, "shop");
}

#[test]
fn a_set_on_another_path_of_the_host_does_not_get_a_removal_past_the_guard() {
    let w = control_plane!();
    let shop = at_path(&w, "shop");
    let _agent = start_serving(&w, &[&shop]);

    w.remove(&[&shop]);
    let swap = w.commit(&[&at_path(&w, "blog")]);

    assert_has(&wait(&w, &swap).ends_with(1), "pruning is held");
    w.serves("blog", [("blog-v1", 100)]);
    w.serves("shop", [("shop-v1", 100)]);
}

#[test]
fn a_workload_stays_until_the_one_that_its_service_turns_to_is_healthy() {
    let w = control_plane!();
    let (web, address) = (workload("Deployment", "web"), service("web"));
    let agent = start_serving(&w, &[&web, &address, &workload("Deployment", "db")]);
    w.hold_pods("site");
    w.commit(&[&workload("Deployment", "site")]);
    agent.catch_up();

    w.remove(&[&web]);
    let switch = w.commit(&[&address.spec(json!({"selector": {"app": "site"}}))]);

    agent.keeps("it stays", SECONDS, || w.has(Deployment, "web"));
    assert_pending(&w, &agent, &switch);
    w.release_pods("site");
    w.wait_until_gone(Deployment, "web");
}

#[test]
fn a_workload_that_moves_to_another_namespace_stays_until_it_is_healthy_there() {
    let w = control_plane!();
    let other = w.another();
    let web = workload("Deployment", "web");
    let first = w.commit(&[&web, &workload("Deployment", "db")]);
    let agent = (w
        .agent()
        .flags("--namespace", &[&w.namespace, &other.namespace]))
    .flag("--state-namespace", &w.namespace)
    .start();
    wait(&w, &first).ends_with(0);
    other.hold_pods("web");

    w.commit(&[&web.with(json!({"metadata": {"namespace": other.namespace}}))]);

    agent.keeps("it stays", SECONDS, || w.has(Deployment, "web"));
    other.release_pods("web");
    w.wait_until_gone(Deployment, "web");
}
