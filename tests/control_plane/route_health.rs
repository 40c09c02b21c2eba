//! Until the Gateway has accepted a route, its commit does not serve and old stacks keep their pods.

use crate::client::{assert_pending, comes_to_serve, start_serving, wait};
use crate::support::*;

/// Longer than the drain and the holds here.
const SECONDS: u64 = 3;

#[track_caller]
fn wait_for_reason(w: &World, kind: &str, reason: &str) {
    eventually_eq("the reason", reason, || {
        w.wait_for_condition("shop", kind, true, "")["reason"].clone()
    });
}

/// Releases v2 while the Gateway is silent, and returns once the route has been written.
fn release_unanswered(w: &World, shop: &Manifest) -> String {
    w.turn_gateway(Gateway::Silent);
    let release = w.commit(&[&shop.version("v2")]);
    let v2 = w.wait_for_stack("shop-v2");
    eventually("the route has v2", || w.route("shop").contains_key(&v2));
    release
}

#[test]
fn a_route_without_a_status_does_not_serve_unless_its_set_opts_out() {
    let w = control_plane!();
    w.turn_gateway(Gateway::Silent);
    let blog = w
        .stackset("blog")
        .annotated("stackpull.dev/health", "false");
    let agent = start_serving(&w, &[&blog]);

    let commit = w.commit(&[&w.stackset("shop")]);

    w.wait_for(HttpRoute, "shop");
    assert_pending(&w, &agent, &commit);
    wait_for_reason(&w, "Reconciling", "WaitingForRoute");
    w.turn_gateway(Gateway::Accept);
    wait(&w, &commit).ends_with(0);
}

#[test]
fn a_status_for_an_older_generation_keeps_the_old_stack_awake() {
    let w = control_plane!();
    let shop = w.stackset("shop").ttl(0);
    let agent = start_serving(&w, &[&shop]);
    let v1 = w.wait_for_stack("shop-v1");

    let release = release_unanswered(&w, &shop);

    agent.keeps("v1 has its pod", SECONDS, || w.replicas(&v1) == 1);
    assert_pending(&w, &agent, &release);
    wait_for_reason(&w, "Reconciling", "WaitingForRoute");
    w.turn_gateway(Gateway::Accept);
    wait(&w, &release).ends_with(0);
    w.wait_for_pods(&v1, 0, 0);
}

#[test]
fn a_hold_starts_only_once_its_route_is_accepted() {
    let w = control_plane!();
    let shop = w.stackset("shop").with_step("1s");
    let agent = start_serving(&w, &[&shop]);

    release_unanswered(&w, &shop);

    agent.keeps("the step is held", SECONDS, || w.route("shop").len() == 2);
    w.turn_gateway(Gateway::Accept);
    w.serves("shop", [("shop-v2", 100)]);
}

fn stalls_and_keeps_the_old_stack_awake(answer: Gateway) {
    let w = control_plane!();
    let shop = w.stackset("shop").ttl(0);
    let agent = start_serving(&w, &[&shop]);
    let v1 = w.wait_for_stack("shop-v1");
    let pods = w.pods(&v1);
    let release = release_unanswered(&w, &shop);

    w.turn_gateway(answer);

    agent.keeps("v1 has its pod", SECONDS, || w.pods(&v1) == pods);
    wait(&w, &release).ends_with(1);
    wait_for_reason(&w, "Stalled", "RouteRejected");
    agent.take_a_turn();
    assert_eq!(w.pods(&v1), pods);
    w.turn_gateway(Gateway::Accept);
    comes_to_serve(&w, &release);
    w.wait_for_pods(&v1, 0, 0);
}

#[test]
fn a_rejected_route_stalls_and_keeps_the_old_stack_awake() {
    stalls_and_keeps_the_old_stack_awake(Gateway::Reject);
}

#[test]
fn a_partially_invalid_route_stalls_and_keeps_the_old_stack_awake() {
    stalls_and_keeps_the_old_stack_awake(Gateway::PartiallyInvalid);
}
