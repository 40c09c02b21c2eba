//! Which commit serves, which fails, and what a step takes for evidence.

use std::time::{Duration, Instant};

use crate::client::{assert_pending, comes_to_serve, start_serving, verdict, wait};
use crate::rollouts::{Prometheus, careful};
use crate::support::*;

#[test]
fn a_release_that_never_starts_does_not_serve_in_the_middle_of_a_canary() {
    let w = control_plane!();
    let (shop, split) = (w.stackset("shop"), [("shop-v1", 90), ("shop-v2", 10)]);
    w.commit(&[&shop]);
    let agent = start_serving(&w, &[&shop.version("v2").traffic(&split)]);
    w.hold_pods("shop-v3");

    let release = w.commit(&[&shop.version("v3").traffic(&split)]);

    w.wait_for_pods(&w.wait_for_stack("shop-v3"), 1, 0);
    assert_pending(&w, &agent, &release);
    w.fail_pods("shop-v3", "CrashLoopBackOff");
    assert_has(&wait(&w, &release).ends_with(1), "CrashLoopBackOff");
    w.serves("shop", [("shop-v1", 90), ("shop-v2", 10)]);
}

#[test]
fn a_hold_in_which_the_canary_lost_its_pods_begins_again() {
    let w = control_plane!();
    let shop = w.stackset("shop").with_step("8s");
    let agent = start_serving(&w, &[&shop]);
    w.commit(&[&shop.version("v2")]);
    let [_, v2] = w.serves("shop", [("shop-v1", 90), ("shop-v2", 10)]);

    w.fail_readiness(&v2);
    w.wait_for_pods(&v2, 1, 0);
    agent.keeps("v1 has traffic", 2, || w.route("shop").len() == 2);
    let back = Instant::now();
    w.release_pods(&v2);

    w.serves("shop", [(&v2, 100)]);
    // Times in a status are whole seconds.
    let held = back.elapsed();
    assert!(held > Duration::from_secs(7), "it passed after {held:?}");
}

#[test]
fn the_fix_for_a_stack_that_crashes_takes_its_steps_and_serves() {
    let w = control_plane!();
    let shop = w.stackset("shop").with_step("2s");
    let _agent = start_serving(&w, &[&shop]);
    w.fail_pods("shop-v1", "CrashLoopBackOff");
    w.wait_for_condition("shop", "Stalled", true, "CrashLoopBackOff");

    let fix = w.commit(&[&shop.version("v2")]);

    wait(&w, &fix).ends_with(0);
    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn a_woken_stack_whose_pods_do_not_start_stalls_at_the_deadline_and_is_still_taken() {
    let w = control_plane!();
    let shop = w.stackset("shop").with_step("0s").ttl(0);
    let _agent = start_serving(&w, &[&shop]);
    let v1 = w.wait_for_stack("shop-v1");
    wait(&w, &w.commit(&[&shop.version("v2")])).ends_with(0);
    w.wait_for_pods(&v1, 0, 0);
    w.hold_pods(&v1);

    let back = w.commit(&[&shop.spec(json!({"rollout": {"progressDeadline": "2s"}}))]);

    let stalled = w.wait_for_condition("shop", "Stalled", true, &v1);
    assert_eq!(stalled["reason"], "PodsFailing");
    wait(&w, &back).ends_with(1);
    w.release_pods(&v1);
    w.serves("shop", [(&v1, 100)]);
    comes_to_serve(&w, &back);
}

#[test]
fn what_served_before_is_a_way_back_under_a_new_version_too() {
    let w = control_plane!();
    let (prometheus, shop) = (Prometheus::answering("0"), careful(&w, "shop"));
    let first = w.commit(&[&shop]);
    let agent = prometheus.agent(&w);
    wait(&w, &first).ends_with(0);
    wait(&w, &w.commit(&[&shop.version("v2")])).ends_with(0);
    prometheus.answer("NaN");
    let audit = agent.audit_from_now();

    let again = shop.stack(json!({"version": "v3"}));
    let back = w.commit(&[&again.spec(json!({"rollout": {"progressDeadline": "20s"}}))]);

    wait(&w, &back).ends_with(0);
    w.serves("shop", [("shop-v3", 100)]);
    assert_eq!(audit.writes_to("httproutes").len(), 1);

    // The same pods as those that serve now are no way back.
    w.commit(&[&shop.stack(json!({"version": "v4"}))]);
    w.serves("shop", [("shop-v3", 95), ("shop-v4", 5)]);
}

#[test]
fn of_the_commits_of_one_fetch_only_the_one_that_broke_a_set_fails() {
    let w = control_plane!();
    let (shop, blog) = (w.stackset("shop"), w.stackset("blog"));
    let agent = start_serving(&w, &[&shop, &blog]);
    let broken = shop.version("v2").broken();

    let files = [
        blog.version("v2"),
        broken.clone(),
        config_map("notes", "one"),
    ];
    let [before, bad, after] = agent.in_one_fetch(|| files.map(|file| w.commit(&[&file])));

    assert_has(&wait(&w, &bad).ends_with(1), "ImagePullBackOff");
    wait(&w, &before).ends_with(0);
    wait(&w, &after).ends_with(0);

    let resized = w.commit(&[&broken.replicas(2)]);
    assert_has(&wait(&w, &resized).ends_with(1), &bad[..8]);
    assert_pending(&w, &agent, &resized);
    assert_eq!(verdict(&w, &bad), "Stalled");
}

#[test]
fn the_commit_to_revert_is_the_one_that_made_the_stack_and_not_a_later_edit() {
    let w = control_plane!();
    let (prometheus, shop) = (Prometheus::answering("NaN"), careful(&w, "shop"));
    let first = w.commit(&[&shop]);
    let agent = prometheus.agent(&w);
    wait(&w, &first).ends_with(0);
    let files = [shop.version("v2"), shop.version("v2").replicas(2)];
    let [release, _] = agent.in_one_fetch(|| files.map(|file| w.commit(&[&file])));
    w.serves("shop", [("shop-v1", 95), ("shop-v2", 5)]);
    let resized = w.commit(&[&shop.version("v2").replicas(3)]);
    agent.catch_up();

    prometheus.answer("0.25");

    let stalled = w.wait_for_condition("shop", "Stalled", true, "with commit");
    let advice = format!("with commit {}", &release[..12]);
    assert_has(text(&stalled["message"]), &advice);
    wait(&w, &release).ends_with(1);
    assert_pending(&w, &agent, &resized);
}

#[test]
fn five_seconds_of_server_errors_fail_no_commit() {
    let w = control_plane!();
    let (shop, proxy) = (w.stackset("shop"), ApiProxy::of(&w.cluster));
    let first = w.commit(&[&shop]);
    let _agent = w.agent().through(&proxy).start();
    wait(&w, &first).ends_with(0);
    let is_refused = |call: &Call| call.is_write() && call.is_for("deployments");
    proxy.when(is_refused, Verdict::Refuse(500));

    let release = w.commit(&[&shop.version("v2"), &workload("Deployment", "web")]);

    let waiting = wait(&w, &release);
    eventually("a write is refused", || {
        proxy.calls().iter().any(|call| call.code == Some(500))
    });
    let start = Instant::now();
    eventually("the errors have lasted", || {
        assert_ne!(verdict(&w, &release), "Stalled");
        start.elapsed().as_secs() >= 5
    });
    proxy.heal();
    waiting.ends_with(0);
}

#[test]
fn a_release_that_is_reverted_before_it_served_has_failed_for_good() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let agent = start_serving(&w, &[&shop]);
    w.hold_pods("shop-v2");
    let release = w.commit(&[&shop.version("v2")]);
    let waiting = wait(&w, &release);
    waiting.reports("has 0 of 1 pods");

    let revert = w.repo.revert(&release);

    assert_has(&waiting.ends_with(1), "reverted");
    wait(&w, &revert).ends_with(0);
    assert_eq!(agent.stop(), Some(0));
    let agent = w.start_agent();
    agent.take_a_turn();
    assert_has(&wait(&w, &release).ends_with(1), "reverted");
}

#[test]
fn a_verdict_does_not_wait_for_the_work_on_another_set() {
    let w = control_plane!();
    let sets = [w.stackset("slow"), w.stackset("shop")];
    let proxy = ApiProxy::of(&w.cluster);
    let first = w.commit(&sets.each_ref());
    let agent = w.agent().through(&proxy).start();
    wait(&w, &first).ends_with(0);
    let is_slow = |call: &Call| call.is_write() && call.path.contains("/deployments/slow-v2");
    proxy.when(is_slow, Verdict::Delay);

    let [slow, quick] = agent.in_one_fetch(|| sets.map(|set| w.commit(&[&set.version("v2")])));

    wait(&w, &quick).ends_with(0);
    assert_eq!(verdict(&w, &slow), "Pending");
    proxy.heal();
    wait(&w, &slow).ends_with(0);
}

#[test]
fn a_removal_that_waits_for_another_commits_stall_is_not_at_fault() {
    let w = control_plane!();
    let (shop, notes) = (w.stackset("shop"), config_map("notes", "one"));
    let agent = start_serving(&w, &[&shop, &notes]);

    let [bad, removal] = agent.in_one_fetch(|| {
        let bad = w.commit(&[&shop.version("v2").broken()]);
        w.remove(&[&notes]);
        [bad, w.repo.commit()]
    });

    assert_has(
        &wait(&w, &removal).ends_with(1),
        &format!("for {}", &bad[..8]),
    );
    assert_eq!(verdict(&w, &removal), "Pending");
}
