//! Replicas that come and go, with and without Git. The tests assert order and outcome; how long
//! a handover took is only printed, for `--nocapture`.

use std::time::Instant;

use crate::support::*;

/// Each replica has its own cache: a process inherits the name of the last one that used it.
fn replica<'w>(w: &'w World, name: &str) -> AgentBuilder<'w> {
    w.agent()
        .flag("--cache-dir", w.folder().join(name).to_str().unwrap())
}

fn lease_path(w: &World) -> String {
    format!(
        "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}",
        w.namespace,
        w.agent_name()
    )
}

fn lease(w: &World) -> Value {
    w.api.get(&lease_path(w)).unwrap_or_default()["spec"].clone()
}

fn wait_to_lead(agent: &Agent) {
    agent.wait_for_status("it leads", |status| status["leader"] == true);
}

fn wait_to_stand_by(w: &World, agent: &Agent) {
    let commit = w.repo.head();
    agent.wait_for_status("it stands by", |status| {
        status["leader"] == false && status["commit"] == commit
    });
    eventually("it is ready", || agent.page("/readyz").is_ok());
}

/// A leader at rest that serves shop-v1, and a standby.
fn pair<'w>(w: &'w World, first: AgentBuilder<'w>, second: AgentBuilder<'w>) -> [Agent<'w>; 2] {
    w.commit(&[&w.stackset("shop")]);
    let leader = first.start();
    w.serves("shop", [("shop-v1", 100)]);
    leader.wait_for_silence();
    let standby = second.start();
    wait_to_stand_by(w, &standby);
    // Its readiness does not wait for these two watches.
    eventually("it has listed the Lease and the state", || {
        let mut lists = standby.audit_from_start().requests();
        lists.retain(|it| it.verb == "list");
        lists.iter().any(|it| it.resource == "leases")
            && lists.iter().any(|it| it.records_the_commit())
    });
    [leader, standby]
}

/// How long after the last renewal in `old` the present holder took the Lease.
fn gap_after(w: &World, old: &Value) -> jiff::SignedDuration {
    let time = |value: &Value| text(value).parse::<jiff::Timestamp>().unwrap();
    time(&lease(w)["acquireTime"]).duration_since(time(&old["renewTime"]))
}

#[test]
fn a_standby_is_ready_and_follows_git_but_writes_nothing() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    let remote = |name| replica(&w, name).flag("--repo", &server.url);
    let [leader, standby] = pair(&w, remote("a"), remote("b"));

    w.commit(&[&w.stackset("shop").version("v2")]);

    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    wait_to_stand_by(&w, &standby);
    standby.wait_for_status("it knows the new stack", |status| {
        status["sets"].to_string().contains(&v2)
    });
    leader.catch_up();
    assert_eq!(standby.audit_from_start().writes(), []);
}

#[test]
fn on_sigterm_the_lease_is_given_up_and_the_new_leader_lists_and_writes_nothing() {
    let w = control_plane!();
    let proxy = ApiProxy::of(&w.cluster);
    let [leader, standby] = pair(&w, replica(&w, "a"), replica(&w, "b").through(&proxy));
    let (before, audit, holder) = (
        w.inventory(),
        standby.audit_from_now(),
        lease(&w)["holderIdentity"].clone(),
    );
    proxy.when(|call| call.is_write(), Verdict::Delay);

    assert_eq!(leader.stop(), Some(0));

    assert_eq!(lease(&w)["holderIdentity"], Value::Null);
    proxy.heal();
    standby.wait_for_silence();
    assert_ne!(lease(&w)["holderIdentity"], holder);
    assert_eq!((w.inventory(), audit.noise()), (before, vec![]));

    let third = replica(&w, "c").start();
    wait_to_stand_by(&w, &third);
    let start = Instant::now();
    standby.signal("TERM");
    wait_to_lead(&third);
    println!("handover after SIGTERM: {:?}", start.elapsed());
    w.commit(&[&w.stackset("shop").version("v2")]);
    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn after_kill_the_standby_waits_out_the_lease_and_finishes_the_release() {
    let w = control_plane!();
    let [leader, standby] = pair(&w, replica(&w, "a"), replica(&w, "b"));
    w.hold_pods("shop-v2");
    w.commit(&[&w.stackset("shop").version("v2")]);
    let v2 = w.wait_for_stack("shop-v2");

    leader.kill();
    let (start, last) = (Instant::now(), lease(&w));
    w.release_pods("shop-v2");

    wait_to_lead(&standby);
    println!("handover after SIGKILL: {:?}", start.elapsed());
    w.serves("shop", [(&v2, 100)]);
    assert!(gap_after(&w, &last).as_secs() >= last["leaseDurationSeconds"].as_i64().unwrap());
}

#[test]
fn a_process_that_is_restarted_in_place_keeps_the_lease() {
    let w = control_plane!();
    w.commit(&[&w.stackset("shop")]);
    let first = replica(&w, "a").start();
    first.catch_up();
    let before = lease(&w);
    let twin = replica(&w, "a").start();
    twin.wait_for_log("standing by");
    twin.stop();

    first.kill();
    replica(&w, "a").start().catch_up();

    let term = |lease: &Value| {
        [
            lease["holderIdentity"].clone(),
            lease["acquireTime"].clone(),
        ]
    };
    assert_eq!(term(&lease(&w)), term(&before));
}

#[test]
fn a_deleted_lease_is_made_again_by_its_holder() {
    let w = control_plane!();
    let [leader, standby] = pair(&w, replica(&w, "a"), replica(&w, "b"));
    let holder = lease(&w)["holderIdentity"].clone();

    w.api.send("DELETE", &lease_path(&w), &Value::Null).unwrap();

    eventually_eq("the holder", holder, || lease(&w)["holderIdentity"].clone());
    leader.take_a_turn();
    assert_eq!(standby.audit_from_start().writes(), []);
}

#[test]
fn a_leader_that_cannot_renew_stops_writing_and_comes_back() {
    let w = control_plane!();
    let proxy = ApiProxy::of(&w.cluster);
    w.commit(&[&w.stackset("shop")]);
    let agent = w.agent().through(&proxy).start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    agent.wait_for_silence();

    proxy.when(|call| call.is_for("leases"), Verdict::Refuse(503));

    agent.wait_for_log("no longer writing");
    let audit = agent.audit_from_now();
    w.delete(Service, &v1);
    w.commit(&[&w.stackset("shop").version("v2")]);
    wait_to_stand_by(&w, &agent);
    assert_has(&agent.wait_for_source_error(), "cannot hold Lease");
    assert_eq!(audit.writes(), []);

    proxy.heal();
    w.serves("shop", [("shop-v2", 100)]);
    w.wait_for(Service, &v1);
}

#[test]
fn a_late_route_write_cannot_bring_back_old_weights() {
    let w = control_plane!();
    let proxy = ApiProxy::of(&w.cluster);
    let [old, new] = pair(&w, replica(&w, "a").through(&proxy), replica(&w, "b"));
    let is_route_write = |call: &Call| call.is_write() && call.is_for("httproutes");
    let last_route_write = || proxy.calls().into_iter().rfind(is_route_write).unwrap();
    proxy.when(is_route_write, Verdict::Delay);
    w.commit(&[&w.stackset("shop").version("v2")]);
    eventually("the route write is on its way", || {
        last_route_write().code.is_none()
    });
    assert_eq!(old.stop(), Some(0));
    w.commit(&[&w.stackset("shop").version("v3")]);
    let [v3] = w.serves("shop", [("shop-v3", 100)]);
    // Or it would mend the route before the test has looked.
    new.stop();

    proxy.heal();

    assert_eq!(
        eventually_some("it arrives", || last_route_write().code),
        409
    );
    w.serves("shop", [(&v3, 100)]);
}

#[test]
fn a_frozen_leader_wakes_to_write_nothing_of_its_old_plan() {
    let w = control_plane!();
    let proxy = ApiProxy::of(&w.cluster);
    let [frozen, other] = pair(&w, replica(&w, "a").through(&proxy), replica(&w, "b"));
    let shop = w.stackset("shop").mounting("settings");
    // The plan for a new stack goes on after its Service, with the Deployment.
    let is_service_write = |call: &Call| call.is_write() && call.path.contains("/services/shop-v2");
    proxy.when(is_service_write, Verdict::DelayAnswer);
    w.commit(&[&shop.version("v2"), &config_map("settings", "one")]);
    eventually("it is in the middle of a plan", || {
        proxy
            .calls()
            .iter()
            .any(|call| is_service_write(call) && call.code.is_some())
    });
    frozen.signal("STOP");
    let audit = frozen.audit_from_now();
    wait_to_lead(&other);
    // A stack that never served would go to sleep a moment later, perhaps in the next term.
    w.serves("shop", [("shop-v2", 100)]);
    w.commit(&[&shop.version("v3")]);
    let [v3] = w.serves("shop", [("shop-v3", 100)]);
    other.wait_for_silence();
    other.stop();
    let before = w.inventory();

    // It leads again by the time that the answer from its last term comes.
    frozen.signal("CONT");
    eventually("it has a new term", || lease(&w)["leaseTransitions"] == 2);
    let head = w.repo.head();
    frozen.wait_for_status("it acts", |status| {
        status["leader"] == true && status["commit"] == head
    });
    proxy.heal();

    frozen.wait_for_silence();
    let writes = audit.noise().into_iter().filter(Request::is_write);
    assert_eq!((Vec::from_iter(writes), w.inventory()), (vec![], before));
    w.serves("shop", [(&v3, 100)]);
}

#[test]
fn without_git_a_restart_finishes_the_recorded_commit_and_undoes_drift() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    let start = || replica(&w, "a").flag("--repo", &server.url).start();
    w.commit(&[&w.stackset("shop")]);
    let mut agent = start();
    w.serves("shop", [("shop-v1", 100)]);

    for (version, mood) in [("v2", Mood::Down), ("v3", Mood::Silent)] {
        server.turn(Mood::Serving);
        w.hold_pods(&format!("shop-{version}"));
        w.commit(&[&w.stackset("shop").version(version)]);
        let stack = w.wait_for_stack(&format!("shop-{version}"));
        agent.kill();
        server.turn(mood);
        w.release_pods(&format!("shop-{version}"));

        agent = start();

        w.serves("shop", [(&stack, 100)]);
        w.delete(Service, &stack);
        w.wait_for(Service, &stack);
    }
}

#[test]
fn without_git_a_standby_that_restarts_is_warm_and_takes_over() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    let remote = |name| replica(&w, name).flag("--repo", &server.url);
    let [leader, standby] = pair(&w, remote("a"), remote("b"));
    standby.kill();
    server.turn(Mood::Down);

    let standby = remote("b").start();

    wait_to_stand_by(&w, &standby);
    leader.stop();
    w.delete(HttpRoute, "shop");
    w.serves("shop", [("shop-v1", 100)]);
}

#[test]
fn a_clone_that_lacks_the_recorded_commit_changes_nothing_says_why_and_gives_way() {
    let w = control_plane!();
    let (server, cut_off) = (GitServer::of(&w.repo), GitServer::of(&w.repo));
    let warm = || replica(&w, "a").flag("--repo", &server.url);
    let [leader, stale] = pair(&w, warm(), replica(&w, "b").flag("--repo", &cut_off.url));
    cut_off.turn(Mood::Down);
    stale.wait_for_source_error();
    let recorded = w.commit(&[&w.stackset("shop").version("v2")]);
    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    server.turn(Mood::Down);
    leader.stop();
    w.delete(Service, &v2);

    stale.wait_for_log("changing nothing until a fetch succeeds");
    assert_has(&stale.wait_for_source_error(), &recorded[..7]);
    let empty = replica(&w, "c").flag("--repo", &cut_off.url).start();
    empty.wait_for_log("changing nothing until a fetch succeeds");
    assert_has(&empty.page("/readyz").unwrap_err(), "503");
    assert_eq!(empty.audit_from_start().writes(), []);
    assert_eq!(stale.audit_from_start().writes(), []);
    empty.stop();
    stale.stop();

    // The one that can do nothing is first to the Lease, and the warm one second.
    let proxy = ApiProxy::of(&w.cluster);
    proxy.when(|call| call.path.contains("-state"), Verdict::Delay);
    let stale = replica(&w, "b")
        .flag("--repo", &cut_off.url)
        .through(&proxy)
        .start();
    wait_to_lead(&stale);
    let warm = warm().start();
    wait_to_stand_by(&w, &warm);
    proxy.heal();

    w.wait_for(Service, &v2);
    w.serves("shop", [(&v2, 100)]);
    assert_eq!(stale.audit_from_start().writes(), []);
    cut_off.turn(Mood::Serving);
    stale.wait_for_status("it has recovered", |status| {
        status["error"].is_null() && status["commit"] == recorded
    });
}

#[test]
fn agents_with_different_ids_lead_side_by_side_and_leave_each_other_alone() {
    let w = control_plane!();
    let (shop, blog) = (
        w.stackset("shop").at("blue/shop.yaml"),
        w.stackset("blog").at("green/blog.yaml"),
    );
    w.commit(&[
        &shop,
        &blog,
        &config_map("blue", "one").at("blue/settings.yaml"),
        &config_map("green", "one").at("green/settings.yaml"),
    ]);
    let start = |team: &str| {
        replica(&w, team)
            .flag("--id", team)
            .flag("--path", team)
            .start()
    };
    let (blue, green) = (start("blue"), start("green"));
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.serves("blog", [("blog-v1", 100)]);
    blue.wait_for_silence();
    let audit = blue.audit_from_now();

    // Green prunes what is its own, and claims what is blue's.
    w.repo.git(&["rm", "green/settings.yaml"]);
    w.repo.commit();
    w.wait_until_gone(ConfigMap, "green");
    let adopt = json!({"metadata": {"annotations": {"stackpull.dev/adopt": "true"}}});
    w.commit(&[
        &shop.version("v2").with(adopt).at("green/shop.yaml"),
        &blog.version("v2"),
    ]);

    w.serves("blog", [("blog-v2", 100)]);
    green.wait_for_status("it says what is in the way", |status| {
        let sets = status["sets"].as_array().unwrap();
        sets.iter()
            .any(|set| set["name"] == "shop" && text(&set["message"]).contains("blue"))
    });
    blue.take_a_turn();
    w.serves("shop", [(&v1, 100)]);
    assert_eq!(audit.noise(), []);
    let is_blues = |write: &Request| write.name.starts_with("shop") || write.name.contains("blue");
    assert_eq!(
        Vec::from_iter(
            green
                .audit_from_start()
                .writes()
                .into_iter()
                .filter(is_blues)
        ),
        []
    );
}
