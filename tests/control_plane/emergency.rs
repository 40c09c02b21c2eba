//! The two annotations for the night when the Git host is down.

use crate::support::*;

#[test]
fn an_override_wakes_a_stack_and_gives_it_all_traffic_until_it_is_removed() {
    let w = control_plane!();
    let shop = w.stackset("shop").ttl(0);
    w.commit(&[&shop]);
    let server = GitServer::of(&w.repo);
    let agent = w.agent().flag("--repo", &server.url).start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.commit(&[&shop.version("v2")]);
    w.wait_for_pods(&v1, 0, 0);
    server.turn(Mood::Down);
    agent.wait_for_source_error();

    w.kubectl("annotate stackset shop stackpull.dev/override=shop-v9");
    w.wait_for_condition("shop", "Stalled", true, "shop-v9");
    w.serves("shop", [("shop-v2", 100)]);

    w.kubectl("annotate --overwrite stackset shop stackpull.dev/override=shop-v1");
    w.serves("shop", [(&v1, 100)]);
    w.wait_for_condition("shop", "Overridden", true, &v1);

    w.kubectl("annotate --overwrite stackset shop stackpull.dev/override=v2");
    w.wait_for_condition("shop", "Overridden", true, "shop-v2-");

    w.kubectl("annotate stackset shop stackpull.dev/override-");
    w.serves("shop", [("shop-v2", 100)]);
    w.wait_for_condition("shop", "Ready", true, "");
    assert!(
        !w.status(StackSet, "shop")
            .to_string()
            .contains("Overridden")
    );
}

#[test]
fn a_suspended_set_gets_no_writes_until_the_annotation_is_removed() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.kubectl("annotate stackset shop stackpull.dev/suspend=true");
    w.wait_for_condition("shop", "Suspended", true, "");
    agent.wait_for_silence();
    let audit = agent.audit_from_now();

    w.kubectl(&format!(
        "set image deployment/{v1} app=registry.invalid/hotfix"
    ));
    w.commit(&[&shop.version("v2")]);

    agent.catch_up();
    assert_eq!(audit.noise(), []);
    w.kubectl("annotate stackset shop stackpull.dev/suspend-");
    w.serves("shop", [("shop-v2", 100)]);
    assert_eq!(
        w.pod_spec(&v1)["containers"][0]["image"],
        "registry.invalid/shop"
    );
}
