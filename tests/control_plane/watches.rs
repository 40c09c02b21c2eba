//! Watches that break, and an API server that is overloaded or restarts.

use crate::support::*;

/// An agent at rest that serves shop-v2, with shop-v1 warm, and the commit that released v2.
fn released<'w>(w: &'w World, agent: AgentBuilder<'w>) -> (Agent<'w>, [String; 2], String) {
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let agent = agent.start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let release = w.commit(&[&shop.version("v2")]);
    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    agent.wait_for_silence();
    (agent, [v1, v2], release)
}

#[test]
fn a_deletion_that_a_watch_missed_is_found_after_410() {
    let w = control_plane!();
    let proxy = ApiProxy::of(&w.cluster);
    let (agent, [_, v2], _) = released(&w, w.agent().through(&proxy));
    let is_watch = |call: &Call| call.is_watch() && call.is_for("services");

    // The server says 410 inside the stream, or as the status of the request.
    for verdict in [Verdict::Expire, Verdict::Refuse(410)] {
        let seen = proxy.calls().len();
        proxy.when(is_watch, Verdict::Delay);
        eventually("the watch is cut", || {
            proxy.calls()[seen..].iter().any(is_watch)
        });
        w.delete(Service, &v2);
        proxy.when(is_watch, verdict);

        eventually("it lists again", || {
            proxy.calls()[seen..].iter().any(Call::is_list)
        });

        proxy.heal();
        w.wait_for(Service, &v2);
        agent.wait_for_silence();
    }
}

#[test]
fn no_traffic_moves_on_the_word_of_a_broken_watch() {
    let w = control_plane!();
    let proxy = ApiProxy::of(&w.cluster);
    let (agent, [v1, v2], release) = released(&w, w.agent().through(&proxy));
    let audit = agent.audit_from_now();
    let is_blind = |call: &Call| call.is_for("deployments") && !call.is_write();
    proxy.when(is_blind, Verdict::Refuse(429));
    assert_has(&agent.wait_for_source_error(), "cannot list Deployment");
    w.hold_pods(&v1);
    w.delete(Deployment, &v1);
    w.wait_for_pods(&v1, 0, 0);

    w.repo.revert(&release);

    let seen = proxy.calls().len();
    eventually("it has tried for a while", || {
        proxy.calls()[seen..]
            .iter()
            .filter(|call| is_blind(call))
            .count()
            >= 3
    });
    proxy.heal();
    w.wait_for_pods(&v1, 1, 0);
    agent.catch_up();
    assert_eq!(audit.writes_to("httproutes"), []);
    w.serves("shop", [(&v2, 100)]);
    w.release_pods(&v1);
    w.serves("shop", [(&v1, 100)]);
}

#[test]
fn a_new_leader_does_nothing_until_all_is_listed() {
    let w = control_plane!();
    let proxy = ApiProxy::of(&w.cluster);
    released(&w, w.agent()).0.stop();
    let is_slow = |call: &Call| call.is_list() && call.is_for("stacks");
    proxy.when(is_slow, Verdict::Delay);

    let agent = w.agent().through(&proxy).start();

    let renewals = || {
        proxy
            .calls()
            .iter()
            .filter(|call| call.is_write() && call.is_for("leases"))
            .count()
    };
    eventually("it has led for a while", || renewals() >= 2);
    assert_has(&agent.page("/readyz").unwrap_err(), "503");
    proxy.heal();
    agent.catch_up();
    assert_eq!(agent.audit_from_start().writes(), []);
}

#[test]
fn a_release_goes_through_when_each_write_first_gets_429() {
    let w = control_plane!();
    let proxy = ApiProxy::of(&w.cluster);
    let (agent, ..) = released(&w, w.agent().through(&proxy));
    let tried = std::sync::Mutex::new(std::collections::BTreeSet::new());
    proxy.when(
        move |call| call.is_write() && tried.lock().unwrap().insert(call.path.clone()),
        Verdict::Refuse(429),
    );

    w.commit(&[&w.stackset("shop").version("v3")]);

    w.serves("shop", [("shop-v3", 100)]);
    agent.wait_for_silence();
    let refused = |call: &Call| call.code == Some(429) && call.is_for("httproutes");
    assert!(proxy.calls().iter().any(refused));
}

#[test]
fn a_restart_of_the_api_server_changes_nothing_and_work_goes_on() {
    let Some(cluster) = Cluster::bare_control_plane() else {
        return;
    };
    cluster.install_crds();
    let w = World::new(cluster);
    let (agent, [v1, v2], release) = released(&w, w.agent());
    let (before, audit) = (w.inventory(), agent.audit_from_now());

    w.cluster.restart_api_server();

    // The outage can be too short for the agent to report.
    let answers = || w.api.send("GET", &w.path(Stack, &v2), &Value::Null).is_ok();
    eventually("the server is away", || !answers());
    eventually("the server is back", answers);
    agent.wait_for_status("the error has gone", |status| status["error"].is_null());
    agent.wait_for_silence();
    let writes = audit.noise().into_iter().filter(Request::is_write);
    assert_eq!((Vec::from_iter(writes), w.inventory()), (vec![], before));
    w.delete(Service, &v2);
    w.wait_for(Service, &v2);
    w.repo.revert(&release);
    w.serves("shop", [(&v1, 100)]);
}
