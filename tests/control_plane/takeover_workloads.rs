//! What becomes of a plain Deployment and its autoscaler when a set takes over.

use crate::client::wait;
use crate::support::*;

/// Its pods have the old Deployment's label, as `stackpull init` leaves them.
fn labelled(set: &Manifest) -> Manifest {
    set.stack(json!({"podTemplate": {"metadata": {"labels": {"app": "shop"}}}}))
}

fn worker(w: &World) -> Manifest {
    labelled(&w.stackset("shop"))
        .spec(json!({"ingress": null}))
        .container(json!({"ports": null}))
}

fn deployment(set: &Manifest) -> Manifest {
    object("apps/v1", "Deployment", "shop").with(set.plain_deployment())
}

fn autoscaler(min: u32) -> Manifest {
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"});
    object("autoscaling/v2", "HorizontalPodAutoscaler", "old")
        .spec(json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": 9}))
}

/// The old Deployment has four pods and the autoscaler `old`; `set` asks for two or more.
fn ends_with_the_only_autoscaler(w: &World, agent: &Agent, set: &Manifest) {
    w.wait_for_pods("shop", 4, 4);
    w.hold_pods("shop-v1");
    let audit = agent.audit_from_now();

    w.commit(&[&set.autoscaled(2, 9).adopting()]);

    let v1 = w.wait_for_stack("shop-v1");
    w.wait_for_pods(&v1, 4, 0);
    agent.take_a_turn();
    assert_eq!(w.names(Autoscaler), ["old"]);
    w.release_pods("shop-v1");
    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(w.names(Deployment), [&*v1]);
    assert_eq!(w.names(Autoscaler), [&*v1]);
    assert_eq!(w.get(Autoscaler, &v1).unwrap()["spec"]["minReplicas"], 4);
    let first = &audit.writes_to("horizontalpodautoscalers")[0];
    assert_eq!((&*first.verb, &*first.name), ("delete", "old"));
    agent.wait_for_silence();
}

#[test]
fn no_pod_is_under_two_autoscalers() {
    let w = control_plane!();
    let shop = labelled(&w.stackset("shop"));
    w.run_as_plain_deployment(&shop);
    w.create(Autoscaler, &autoscaler(4).object);
    w.commit(&[&config_map("settings", "one")]);

    ends_with_the_only_autoscaler(&w, &w.start_agent(), &shop);
}

#[test]
fn a_worker_and_its_autoscaler_that_leave_git_go_once_the_stack_is_ready() {
    let w = control_plane!();
    let (old, hpa) = (deployment(&worker(&w)), autoscaler(4));
    w.commit(&[&old, &hpa]);
    let agent = w.start_agent();
    agent.catch_up();
    w.repo.git(&["rm", &old.path, &hpa.path]);

    ends_with_the_only_autoscaler(&w, &agent, &worker(&w));
}

#[test]
fn what_git_still_defines_is_not_taken_over() {
    let w = control_plane!();
    let (old, hpa) = (deployment(&worker(&w)), autoscaler(1));
    w.commit(&[&old, &hpa]);
    let _agent = w.start_agent();
    w.wait_for_pods("shop", 1, 1);

    w.commit(&[&worker(&w).adopting()]);
    w.wait_for_condition("shop", "Stalled", true, "/old is still in Git");
    w.repo.git(&["rm", &hpa.path]);
    w.repo.commit();
    w.wait_for_condition("shop", "Stalled", true, "/shop is still in Git");
    assert_eq!(w.names(Stack), [""; 0]);

    w.repo.git(&["rm", &old.path]);
    w.repo.commit();
    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(w.names(Deployment), w.names(Stack));
}

#[test]
fn a_worker_goes_once_the_stack_is_ready() {
    let w = control_plane!();
    w.create(Deployment, &worker(&w).plain_deployment());
    w.wait_for_pods("shop", 1, 1);
    w.hold_pods("shop-v1");
    w.commit(&[&worker(&w).adopting()]);

    let agent = w.start_agent();

    w.wait_for_condition("shop", "Reconciling", true, "has 0 of 1 pods");
    agent.take_a_turn();
    assert_eq!(w.status(Deployment, "shop")["availableReplicas"], 1);
    w.release_pods("shop-v1");
    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(w.names(Deployment), [w.wait_for_stack("shop-v1")]);
    agent.wait_for_silence();
}

#[test]
fn a_service_of_another_name_does_not_lose_its_pods() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.create(Deployment, &shop.plain_deployment());
    let spec = json!({"selector": {"app": "shop"}, "ports": [{"port": 8080}]});
    w.create(Service, &json!({"metadata": {"name": "web"}, "spec": spec}));
    w.commit(&[&shop.adopting()]);
    let _agent = w.start_agent();
    w.wait_for_condition("shop", "Stalled", true, "Service web selects");
    assert_eq!(w.names(Stack), [""; 0]);

    w.commit(&[&labelled(&shop).adopting()]);

    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(w.names(Deployment), [&*v1]);
    let selector = &w.get(Service, "web").unwrap()["spec"]["selector"];
    assert_eq!(*selector, spec["selector"]);
}

#[test]
fn reverting_the_takeover_of_a_worker_restarts_no_pod() {
    let w = control_plane!();
    let old = deployment(&worker(&w));
    w.commit(&[&old]);
    let agent = w.start_agent();
    w.wait_for_pods("shop", 1, 1);
    let before = w.inventory();
    w.repo.git(&["rm", &old.path]);
    let takeover = w.commit(&[&worker(&w).broken().adopting()]);
    w.wait_for_condition("shop", "Stalled", true, "ImagePullBackOff");

    w.repo.revert(&takeover);

    eventually_eq("the objects", before, || w.inventory());
    agent.wait_for_silence();
}

#[test]
fn with_recreate_the_old_pods_are_gone_before_the_first_new_one() {
    let w = control_plane!();
    let shop = labelled(&w.stackset("shop")).recreating();
    w.run_as_plain_deployment(&shop);
    w.create(Autoscaler, &autoscaler(3).object);
    w.wait_for_pods("shop", 3, 3);
    let pod = w.slow_to_stop("shop");
    w.commit(&[&shop.autoscaled(1, 9).adopting()]);

    let agent = w.start_agent();

    w.wait_for_condition("shop", "Reconciling", true, "Deployment shop have stopped");
    w.wait_until_only_terminating(&agent, &pod);
    w.let_stop(&pod);
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(w.names(Deployment), [&*v1]);
    assert_eq!(w.names(Autoscaler), [&*v1]);
    assert_eq!(w.replicas(&v1), 3);
    agent.wait_for_silence();
}

/// The old Deployment has two pods, and the takeover's stack never gets ready.
fn a_revert_brings_the_old_pods_back(w: &World, agent: &Agent, set: &Manifest) {
    w.wait_for_pods("shop", 2, 2);
    let takeover = w.commit(&[&set.recreating().broken().adopting()]);
    w.wait_for_condition("shop", "Stalled", true, "ImagePullBackOff");
    assert_eq!(w.replicas("shop"), 0);
    let pod = w.slow_to_stop(&w.wait_for_stack("shop-v1"));

    w.repo.revert(&takeover);

    w.wait_until_only_terminating(agent, &pod);
    assert_eq!(w.replicas("shop"), 0);
    w.let_stop(&pod);
    eventually_eq("the sets", [""; 0], || w.names(StackSet));
    w.wait_for_pods("shop", 2, 2);
    agent.wait_for_silence();
}

#[test]
fn with_recreate_a_revert_brings_the_old_pods_back() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.run_as_plain_deployment(&shop);
    w.kubectl("scale deployment shop --replicas 2");
    // So the revert empties the repository, which holds all other pruning.
    w.repo.commit();

    a_revert_brings_the_old_pods_back(&w, &w.start_agent(), &shop);

    let selector = &w.get(Service, "shop").unwrap()["spec"]["selector"];
    assert_eq!(*selector, json!({"app": "shop"}));
}

#[test]
fn with_recreate_a_worker_that_returns_to_git_waits_for_the_stacks_pods() {
    let w = control_plane!();
    let old = deployment(&worker(&w)).spec(json!({"replicas": 2}));
    w.commit(&[&old]);
    let agent = w.start_agent();
    agent.catch_up();
    w.repo.git(&["rm", &old.path]);

    a_revert_brings_the_old_pods_back(&w, &agent, &worker(&w));
}

#[test]
fn the_commit_that_lets_a_takeover_begin_answers_for_it() {
    let w = control_plane!();
    let hpa = autoscaler(1).annotated("stackpull.dev/follow", "false");
    let old = deployment(&worker(&w));
    w.commit(&[&old, &hpa]);
    let _agent = w.start_agent();
    w.wait_for_pods("shop", 1, 1);
    w.repo.git(&["rm", &old.path]);
    let refused = w.commit(&[&worker(&w).broken().adopting()]);
    assert_has(&wait(&w, &refused).ends_with(1), "/old is still in Git");

    w.repo.git(&["rm", &hpa.path]);

    assert_has(&wait(&w, &w.repo.commit()).ends_with(1), "ImagePullBackOff");
}
