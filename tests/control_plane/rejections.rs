//! A rejection outlives its StackSet, and a status that cannot be read.

use crate::support::*;

const BACKUP: &str = "stackpull-rollout-shop";

/// v1 serves, and v2 has been rejected for want of pods. Its pods would start if they were asked.
fn rejected(w: &World) -> (Agent<'_>, String) {
    let rollout = json!({"steps": [{"weight": 50}], "progressDeadline": "1s"});
    let shop = w.stackset("shop").spec(json!({"rollout": rollout}));
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.hold_pods("shop-v2");
    w.commit(&[&shop.version("v2")]);
    w.wait_for_condition("shop", "Stalled", true, "the progressDeadline passed");
    w.release_pods("shop-v2");
    w.wait_for_pods(&w.wait_for_stack("shop-v2"), 1, 1);
    (agent, v1)
}

#[track_caller]
fn stays_rejected(w: &World, agent: &Agent, v1: &str) {
    w.wait_for_condition("shop", "Stalled", true, "the progressDeadline passed");
    agent.wait_for_silence();
    w.serves("shop", [(v1, 100)]);
    assert!(!agent.log().contains("traffic: shop-v2"), "{}", agent.log());
}

#[test]
fn a_set_that_is_deleted_is_rebuilt_at_its_last_good_split() {
    let w = control_plane!();
    let (agent, v1) = rejected(&w);
    agent.kill();
    w.delete(StackSet, "shop");
    eventually_eq("the pods", [""; 0], || w.names(Pod));
    eventually_eq("the routes", [""; 0], || w.names(HttpRoute));

    let agent = w.start_agent();

    stays_rejected(&w, &agent, &v1);
    assert_eq!(w.names(Deployment), [v1], "the rejected stack gets no pods");
    w.repo.git(&["rm", "--quiet", "shop.stackset.yaml"]);
    w.repo
        .git(&["commit", "--message", "Go\n\nStackpull-Prune: yes"]);
    eventually_eq("the sets", [""; 0], || w.names(StackSet));
    assert_eq!(w.get(ConfigMap, BACKUP), None);
}

#[test]
fn a_record_that_cannot_be_read_moves_no_traffic_and_is_restored_as_its_message_says() {
    let w = control_plane!();
    let (agent, v1) = rejected(&w);
    let newer = json!({"status": {"rollout": {"current": {"step": "Verifying"}}}});

    w.patch_as("newer", StackSet, "shop/status", newer);

    let stalled = w.wait_for_condition("shop", "Stalled", true, "current.step");
    agent.wait_for_silence();
    w.serves("shop", [(&v1, 100)]);
    assert_eq!(
        w.status(StackSet, "shop")["rollout"]["current"]["step"],
        "Verifying"
    );

    let (_, command) = text(&stalled["message"]).split_once("`kubectl ").unwrap();
    w.kubectl(&command.split('`').next().unwrap().replace('\'', ""));
    stays_rejected(&w, &agent, &v1);
}
