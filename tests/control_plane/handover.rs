//! A Service that passes from a set back to plain manifests, and a set that passes to another agent.

use crate::client::{start_serving, wait};
use crate::support::*;

/// Whether the Service selects a pod that is ready.
fn has_ready_pod(w: &World, service: &str) -> bool {
    let selector = || w.get(Service, service).unwrap_or_default()["spec"]["selector"].take();
    let before = selector();
    let is_selected = |pod: &Value| {
        let has = |(key, value): (&String, &Value)| pod["metadata"]["labels"][key] == *value;
        before
            .as_object()
            .is_some_and(|labels| labels.iter().all(has))
    };
    let is_ready = |pod: &Value| pod["status"]["containerStatuses"][0]["ready"] == true;
    let found = w
        .list(Pod)
        .iter()
        .any(|pod| is_selected(pod) && is_ready(pod));
    found || (selector() != before && has_ready_pod(w, service))
}

#[test]
fn reverting_a_finished_takeover_leaves_the_service_its_address_and_ready_pods() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let old = [shop.plain("Deployment"), service("shop")];
    let agent = start_serving(&w, &old.each_ref());
    let address = || w.wait_for(Service, "shop")["spec"]["clusterIP"].take();
    let before = address();
    w.wait_for_pods("shop", 1, 1);
    w.remove(&old.each_ref());
    let takeover = w.commit(&[&shop.adopting()]);
    wait(&w, &takeover).ends_with(0);
    w.wait_until_gone(Deployment, "shop");
    eventually_eq("the number of pods", 1, || w.names(Pod).len());
    w.hold_pods("shop");

    let revert = w.repo.revert(&takeover);

    w.wait_for(Deployment, "shop");
    agent.keeps("the Service has a pod", 2, || has_ready_pod(&w, "shop"));
    w.release_pods("shop");
    eventually("the stack's pod has gone", || {
        assert!(has_ready_pod(&w, "shop"));
        w.pods("shop-v1").is_empty()
    });
    wait(&w, &revert).ends_with(0);
    assert!(has_ready_pod(&w, "shop") && !w.has(StackSet, "shop"));
    assert_eq!(address(), before);
}

#[test]
fn a_kept_set_passes_to_another_agent_with_its_pods_once_it_has_left_git() {
    let w = control_plane!();
    let (shop, database) = (
        w.stackset("shop").password_from("database"),
        secret("database", "one"),
    );
    let kept = shop.annotated("stackpull.dev/prune", "false");
    let first = start_serving(&w, &[&kept, &database, &config_map("other", "one")]);
    let v1 = w.wait_for_stack("shop-v1");
    let parts = [
        (StackSet, "shop"),
        (Stack, &v1),
        (Deployment, &v1),
        (HttpRoute, "shop"),
        (Secret, "database"),
    ];
    let metadata = |(kind, name)| w.wait_for(kind, name)["metadata"].take();
    let owners = || parts.map(|part| metadata(part)["labels"]["stackpull.dev/agent"].take());
    let identities = || (parts.map(|part| metadata(part)["uid"].take()), w.pods(&v1));
    let before = identities();

    let theirs = w.another();
    theirs.commit(&[&shop.adopting(), &database]);
    let start_second = || {
        let agent = theirs.agent().flag("--namespace", &w.namespace);
        agent.flag("--default-namespace", &w.namespace).start()
    };
    let second = start_second();
    (0..2).for_each(|_| second.take_a_turn());
    assert_eq!(owners(), [&*w.namespace; 5]);
    assert_eq!(second.stop(), Some(0));

    w.remove(&[&kept, &database]);
    w.commit_with_consent(&[]);
    eventually("the set is released", || {
        metadata(parts[0])["annotations"]["stackpull.dev/released"].is_string()
    });

    let second = start_second();
    eventually_eq("the owners", [&*theirs.namespace; 5], owners);
    w.wait_for_condition("shop", "Ready", true, "");
    first.wait_for_silence();
    second.wait_for_silence();
    assert_eq!(identities(), before);
    wait(&theirs, &theirs.commit(&[&shop.version("v2")])).ends_with(0);
    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn reverting_a_takeover_that_was_refused_needs_no_trailer() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let old = [shop.plain("Deployment"), service("shop")];
    let _agent = start_serving(&w, &old.each_ref());
    w.remove(&old.each_ref());
    let takeover = w.commit(&[&shop.port(9090).adopting()]);
    w.wait_for_condition("shop", "Stalled", true, "8080");

    wait(&w, &w.repo.revert(&takeover)).ends_with(0);

    assert!(!w.has(StackSet, "shop") && has_ready_pod(&w, "shop"));
}
