//! `stackpull.dev/freeze` holds releases, and nothing else.

use crate::client::{assert_pending, start_serving, wait};
use crate::on_call::{image, run};
use crate::support::*;

const FREEZE: &str = "stackpull.dev/freeze";
const ALWAYS: &str = "2000-01-01/2999-12-31 UTC";

fn namespace(w: &World, windows: &str) -> Manifest {
    object("v1", "Namespace", &w.namespace).annotated(FREEZE, windows)
}

#[test]
fn a_release_gets_no_pods_until_the_window_ends_by_itself() {
    let w = control_plane!();
    let shop = w.stackset("shop").annotated(FREEZE, ALWAYS);
    let agent = start_serving(&w, &[&image(&shop, 1)]);
    let [v1] = w.serves("shop", [("shop-v1", 100)]);

    let release = w.commit(&[&image(&shop, 2)]);

    w.wait_for_condition("shop", "Reconciling", true, "frozen until 3000-01-01");
    assert_pending(&w, &agent, &release);
    w.delete(Deployment, &v1);
    w.wait_for_pods(&v1, 1, 1);
    assert_eq!(w.names(Deployment), [v1]);

    let end = jiff::Timestamp::now() + std::time::Duration::from_secs(3);
    let soon = format!("2000-01-01/{} UTC", end.strftime("%Y-%m-%dT%H:%M:%S"));
    w.commit(&[&image(&shop.annotated(FREEZE, &soon), 2)]);
    wait(&w, &release).ends_with(0);
    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn a_canary_takes_no_step_and_ways_back_and_urgent_commits_pass() {
    let w = control_plane!();
    let shop = w.stackset("shop").with_step("1h");
    let agent = start_serving(&w, &[&image(&shop, 1)]);
    w.commit(&[&image(&shop, 2)]);
    let split = [("shop-v1", 90), ("shop-v2", 10)];
    w.serves("shop", split);

    let brief = shop.with_step("0s");
    let frozen = w.commit(&[&image(&brief, 2), &namespace(&w, ALWAYS)]);
    w.wait_for_condition("shop", "Frozen", true, "frozen until");
    assert_pending(&w, &agent, &frozen);
    w.serves("shop", split);

    run(&w, "rollback shop --commit");
    w.serves("shop", [("shop-v1", 100)]);

    w.repo.write(&brief.path, &image(&brief, 3).yaml());
    w.repo.git(&[
        "commit",
        "--all",
        "--message",
        "Mend\n\nStackpull-Urgent: yes",
    ]);
    w.serves("shop", [("shop-v3", 100)]);

    // The trailer was for that release alone.
    let next = w.commit(&[&image(&brief, 4)]);
    w.wait_for_condition("shop", "Reconciling", true, "frozen until");
    assert_pending(&w, &agent, &next);
    run(&w, "promote shop --now --commit");
    w.serves("shop", [("shop-v4", 100)]);
}

#[test]
fn a_malformed_window_of_a_namespace_freezes_and_leaves_the_way_back_open() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let _agent = start_serving(&w, &[&image(&shop, 1)]);
    wait(&w, &w.commit(&[&image(&shop, 2)])).ends_with(0);

    let typo = w.commit(&[&image(&shop, 3), &namespace(&w, "Fri 16:00/Mon 08:00")]);

    assert_has(&wait(&w, &typo).ends_with(1), "time zone");
    w.wait_for_condition(
        "shop",
        "Stalled",
        true,
        "frozen until its Namespace's freeze",
    );
    assert_eq!(w.names(Deployment).len(), 2);
    run(&w, "rollback shop --to v1 --commit");
    w.serves("shop", [("shop-v1", 100)]);
}

#[test]
fn a_set_that_is_added_waits_and_one_that_is_lost_is_rebuilt() {
    let w = control_plane!();
    let agent = start_serving(&w, &[&w.stackset("shop"), &namespace(&w, ALWAYS)]);
    let added = w.commit(&[&w.stackset("blog")]);
    w.wait_for_condition("blog", "Reconciling", true, "frozen until");

    let lost = w.wait_for(StackSet, "shop")["metadata"]["uid"].take();
    w.delete(StackSet, "shop");

    eventually("it is made again", || {
        w.wait_for(StackSet, "shop")["metadata"]["uid"] != lost
    });
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    assert_pending(&w, &agent, &added);
    assert_eq!(w.names(Deployment), [v1]);
}
