//! Pods restart once when a live ConfigMap or Secret changes, and at no other time.

use crate::support::*;

const WAVE: &str = "wave.pusher.com/update-on-config-change";

pub fn annotated(file: &Manifest, annotations: Value) -> Manifest {
    file.with(json!({"metadata": {"annotations": annotations}}))
}

fn with_wave(file: &Manifest) -> Manifest {
    annotated(file, json!({WAVE: "true"}))
}

fn stamp(workload: &Value) -> String {
    text(&workload["spec"]["template"]["metadata"]["annotations"]["stackpull.dev/config-stamp"])
        .into()
}

pub fn set_key(w: &World, secret: &str, key: &str, value: &str) {
    w.patch_as("vault", Secret, secret, json!({"stringData": {key: value}}));
}

fn key_secret(w: &World) -> String {
    format!("stackpull-{}-key", w.namespace)
}

/// Kubernetes dates writes in whole seconds.
pub fn next_second() {
    let now = || jiff::Timestamp::now().as_second();
    let this = now();
    eventually("the next second has begun", || now() > this);
}

/// A restart that is only put off shows as a wait, so silence and Ready mean that none is coming.
#[track_caller]
pub fn come_to_rest(w: &World, agent: &Agent) {
    agent.wait_for_silence();
    w.wait_for_condition("shop", "Ready", true, "");
    agent.wait_for_silence();
}

#[test]
fn a_secret_in_git_restarts_awake_stacks_once_and_a_woken_one_starts_current() {
    let w = control_plane!();
    let shop = w.stackset("shop").password_from("db");
    w.commit(&[&shop.ttl(0), &secret("db", "one")]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.commit(&[&shop.ttl(0).version("v2")]);
    w.wait_for_pods(&v1, 0, 0);
    let split = [("shop-v2", 50), ("shop-v3", 50)];
    w.commit(&[&shop.version("v3").ttl(0).traffic(&split)]);
    let [v2, v3] = w.serves("shop", [("shop-v2", 50), ("shop-v3", 50)]);
    come_to_rest(&w, &agent);
    assert_eq!([&v1, &v2, &v3].map(|stack| w.rollouts(stack)), [1, 1, 1]);

    w.commit(&[&secret("db", "two")]);

    w.wait_for_rollouts(&v2, 2);
    come_to_rest(&w, &agent);
    assert_eq!([&v1, &v2, &v3].map(|stack| w.rollouts(stack)), [1, 2, 2]);
    let current = stamp(&w.wait_for(Deployment, &v2));

    w.commit(&[&shop]);

    w.serves("shop", [(&v1, 100)]);
    assert_eq!(stamp(&w.wait_for(Deployment, &v1)), current);
    come_to_rest(&w, &agent);
    assert_eq!(w.rollouts(&v1), 2);
    assert_eq!(agent.log().matches("restarting stack").count(), 2);
}

#[test]
fn a_release_and_a_rotation_in_one_commit_make_one_replica_set() {
    let w = control_plane!();
    let shop = w.stackset("shop").password_from("db");
    w.commit(&[&shop, &secret("db", "one")]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);

    w.commit(&[&shop.version("v2"), &secret("db", "two")]);

    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    w.wait_for_rollouts(&v1, 2);
    come_to_rest(&w, &agent);
    assert_eq!(w.rollouts(&v2), 1);
}

#[test]
fn an_object_outside_git_counts_only_with_the_annotation_and_only_by_keys_in_use() {
    let w = control_plane!();
    w.create(Secret, &secret("db", "one").object);
    w.create(ConfigMap, &config_map("flags", "one").object);
    let extras = json!({WAVE: "true", "wave.pusher.com/extra-configmaps": "flags, absent"});
    let shop = annotated(&w.stackset("shop").password_from("db"), extras);
    w.commit(&[&shop, &w.stackset("blog").password_from("db")]);
    let agent = w.start_agent();
    let [shop] = w.serves("shop", [("shop-v1", 100)]);
    let [blog] = w.serves("blog", [("blog-v1", 100)]);
    come_to_rest(&w, &agent);

    let audit = agent.audit_from_now();
    set_key(&w, "db", "unused", "x");
    eventually("it has been read", || {
        audit.requests().iter().any(|r| r.name == "db")
    });
    come_to_rest(&w, &agent);
    assert_eq!(audit.noise(), []);

    set_key(&w, "db", "password", "two");
    w.patch_as("other", ConfigMap, "flags", json!({"data": {"more": "x"}}));
    set_key(&w, "db", "password", "three");

    agent.wait_for_log(&format!(
        "ConfigMap {0}/flags and Secret {0}/db changed",
        w.namespace
    ));
    come_to_rest(&w, &agent);
    assert_eq!([w.rollouts(&shop), w.rollouts(&blog)], [2, 1]);
}

#[test]
fn a_config_map_that_is_not_copied_restarts_its_stack() {
    let w = control_plane!();
    let live = |value| {
        annotated(
            &config_map("flags", value),
            json!({"stackpull.dev/copy": "false"}),
        )
    };
    w.commit(&[&w.stackset("shop").mounting("flags"), &live("one")]);
    let _agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);

    w.commit(&[&live("two")]);

    w.wait_for_rollouts(&v1, 2);
    assert_eq!(w.names(Stack), [v1]);
}

#[test]
fn a_required_secret_that_comes_late_or_comes_back_restarts_nothing() {
    let w = control_plane!();
    w.commit(&[&with_wave(&w.stackset("shop").password_from("db"))]);
    let agent = w.start_agent();
    w.wait_for_condition("shop", "Ready", false, "CreateContainerConfigError");

    w.create(Secret, &secret("db", "one").object);
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    come_to_rest(&w, &agent);
    w.delete(Secret, "db");
    w.wait_for_condition("shop", "Stalled", true, "/db, which is missing");
    w.create(Secret, &secret("db", "one").object);
    come_to_rest(&w, &agent);
    assert_eq!(w.rollouts(&v1), 1);

    set_key(&w, "db", "password", "two");
    w.wait_for_rollouts(&v1, 2);
}

#[test]
fn an_optional_secret_that_enters_git_restarts() {
    let w = control_plane!();
    let optional = json!({"envFrom": [{"secretRef": {"name": "extras", "optional": true}}]});
    w.commit(&[&w.stackset("shop").container(optional)]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    come_to_rest(&w, &agent);
    assert_eq!(w.names(Secret), [""; 0], "no key is needed yet");

    w.commit(&[&secret("extras", "one")]);

    w.wait_for_rollouts(&v1, 2);
}

#[test]
fn a_lost_key_restarts_nothing_and_a_change_in_the_agents_absence_does() {
    let w = control_plane!();
    w.commit(&[
        &w.stackset("shop").password_from("db"),
        &secret("db", "one"),
    ]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let key = || w.wait_for(Secret, &key_secret(&w))["data"].clone();
    let (first, pods) = (key(), w.pods(&v1));

    w.delete(Secret, &key_secret(&w));
    assert_eq!(key(), first, "a running agent puts it back");
    agent.stop();
    w.delete(Secret, &key_secret(&w));
    let agent = w.start_agent();
    assert_ne!(key(), first);
    come_to_rest(&w, &agent);
    assert_eq!(w.pods(&v1), pods);

    agent.stop();
    w.commit(&[&secret("db", "two")]);
    let _agent = w.start_agent();
    w.wait_for_rollouts(&v1, 2);
}

#[test]
fn a_change_while_the_key_is_lost_restarts_its_pods_and_no_others() {
    let w = control_plane!();
    let sets = ["shop", "blog", "cart", "wiki"];
    for set in sets {
        w.commit(&[&with_wave(&w.stackset(set).password_from(set))]);
    }
    w.commit(&[&secret("shop", "one"), &secret("cart", "one")]);
    w.create(Secret, &secret("blog", "one").object);
    w.create(Secret, &secret("wiki", "one").object);
    let agent = w.start_agent();
    let stacks = sets.map(|set| w.serves(set, [(&format!("{set}-v1"), 100)])[0].clone());
    come_to_rest(&w, &agent);
    next_second();
    // Kubernetes dates the password by this write, which leaves it as it is.
    w.commit(&[&secret("cart", "one").with(json!({"stringData": {"unused": "x"}}))]);
    come_to_rest(&w, &agent);
    agent.stop();

    w.delete(Secret, &key_secret(&w));
    w.commit(&[&secret("shop", "two")]);
    set_key(&w, "blog", "password", "two");
    set_key(&w, "wiki", "unused", "x");
    let agent = w.start_agent();

    w.wait_for_rollouts(&stacks[0], 2);
    w.wait_for_rollouts(&stacks[1], 2);
    come_to_rest(&w, &agent);
    for set in sets {
        w.wait_for_condition(set, "Ready", true, "");
    }
    assert_eq!(stacks.map(|stack| w.rollouts(&stack)), [2, 2, 1, 1]);
}

#[test]
fn a_failover_restarts_nothing() {
    let w = control_plane!();
    w.create(Secret, &secret("db", "one").object);
    w.commit(&[&with_wave(&w.stackset("shop").password_from("db"))]);
    let leader = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let cache = w.folder().join("other-cache");
    let standby = w
        .agent()
        .flag("--cache-dir", cache.to_str().unwrap())
        .start();
    standby.wait_for_log("standing by");
    set_key(&w, "db", "password", "two");
    w.wait_for_rollouts(&v1, 2);
    come_to_rest(&w, &leader);
    let pods = w.pods(&v1);

    leader.stop();

    come_to_rest(&w, &standby);
    assert_eq!(standby.audit_from_start().writes_to("deployments"), []);
    assert_eq!(w.pods(&v1), pods);
}

#[test]
fn a_secret_that_cannot_be_read_blocks_nothing_and_is_caught_up_with() {
    let w = control_plane!();
    let rbac = |plural| {
        format!(
            "/apis/rbac.authorization.k8s.io/v1/namespaces/{}/{plural}",
            w.namespace
        )
    };
    let grant = |name: &str, rules: Value| {
        w.api.create(
            &rbac("roles"),
            &json!({"metadata": {"name": name}, "rules": rules}),
        );
        let binding = json!({
            "metadata": {"name": name},
            "roleRef": {"kind": "Role", "name": name},
            "subjects": [{"kind": "ServiceAccount", "name": "agent-1"}],
        });
        w.api.create(&rbac("rolebindings"), &binding);
    };
    let groups = "apps autoscaling zalando.org networking.k8s.io gateway.networking.k8s.io coordination.k8s.io events.k8s.io";
    grant(
        "most",
        json!([
            {"apiGroups": Vec::from_iter(groups.split(' ')), "resources": ["*"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["pods", "services", "configmaps"], "verbs": ["*"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["list", "watch", "create"]},
            {"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"], "resourceNames": [key_secret(&w)]},
        ]),
    );
    w.create(Secret, &secret("db", "one").object);
    w.commit(&[&with_wave(&w.stackset("shop").password_from("db"))]);
    let agent = w.agent().without_rights().start();

    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    set_key(&w, "db", "password", "two");
    eventually("it has tried three times", || {
        let requests = agent.audit_from_start().requests();
        requests
            .iter()
            .filter(|r| r.name == "db" && r.code == 403)
            .count()
            >= 3
    });
    assert_eq!(agent.log().matches("cannot be read").count(), 1);
    assert_has(&agent.log(), "resources: [secrets], verbs: [get]");
    assert_eq!(w.rollouts(&v1), 1);

    grant(
        "rest",
        json!([{"apiGroups": [""], "resources": ["secrets"], "verbs": ["get"]}]),
    );
    w.wait_for_rollouts(&v1, 2);
}

#[test]
fn a_restart_that_hangs_is_reported_and_does_not_hold_up_a_way_back() {
    let w = control_plane!();
    let shop = w.stackset("shop").password_from("db").replicas(4);
    w.commit(&[&shop, &secret("db", "one")]);
    let _agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let release = w.commit(&[&w.stackset("shop").version("v2").replicas(4)]);
    w.serves("shop", [("shop-v2", 100)]);
    w.hold_pods(&v1);
    w.commit(&[&secret("db", "two")]);
    w.wait_for_pods(&v1, 5, 3);

    w.repo.revert(&release);

    w.serves("shop", [(&v1, 100)]);
    w.wait_for_condition("shop", "Ready", false, "is restarting");
    w.release_pods(&v1);
    w.wait_for_condition("shop", "Ready", true, "");
}

#[test]
fn plain_workloads_with_the_annotation_restart() {
    let w = control_plane!();
    let plain = |kind: &str, name: &str, version| {
        let set = w.stackset(name).password_from("db").version(version);
        object("apps/v1", kind, name).with(set.plain_deployment())
    };
    let kinds = ["Deployment", "StatefulSet", "DaemonSet"];
    let files = |version| kinds.map(|kind| with_wave(&plain(kind, &kind.to_lowercase(), version)));
    let path = |kind: &str| {
        let name = kind.to_lowercase();
        format!("/apis/apps/v1/namespaces/{}/{name}s/{name}", w.namespace)
    };
    let stamps = || kinds.map(|kind| stamp(&w.api.get(&path(kind)).unwrap()));
    let agent_writes = |agent: &Agent| {
        agent.wait_for_silence();
        let audit = agent.audit_from_start();
        ["statefulsets", "daemonsets"].map(|resource| audit.writes_to(resource).len())
    };
    w.commit(&files("v1").each_ref());
    w.commit(&[&plain("Deployment", "unasked", "v1"), &secret("db", "one")]);
    let agent = w.start_agent();
    assert_eq!(agent_writes(&agent), [1, 1]);
    let first = stamps();
    assert!(first.iter().all(|stamp| stamp.len() == 16), "{first:?}");

    w.commit(&[&secret("db", "two")]);
    eventually("all have restarted", || {
        stamps().iter().all(|stamp| *stamp != first[0])
    });
    assert_eq!(agent_writes(&agent), [2, 2]);
    let second = stamps();

    let [a, b, c] = files("v2");
    w.commit(&[&a, &b, &c, &secret("db", "three")]);
    assert_eq!(agent_writes(&agent), [3, 3]);
    assert!(stamps().iter().all(|stamp| *stamp != second[0]));
    let third = stamps();

    w.commit(
        &kinds
            .map(|kind| plain(kind, &kind.to_lowercase(), "v2"))
            .each_ref(),
    );
    agent.wait_for_silence();
    assert_eq!(stamps(), third, "opting out restarts nothing");
    w.wait_for_rollouts("deployment", 3);
    assert_eq!(w.rollouts("unasked"), 1);
}

#[test]
fn once_stays_for_the_restart() {
    let w = control_plane!();
    w.commit(&[
        &w.stackset("shop").password_from("db"),
        &secret("db", "one"),
    ]);
    assert_eq!(w.agent().once().exit_code(), Some(0));
    let v1 = w.wait_for_stack("shop-v1");
    w.commit(&[&secret("db", "two")]);

    assert_eq!(w.agent().once().exit_code(), Some(0));

    assert_eq!(w.rollouts(&v1), 2);
}

#[test]
fn taking_a_workload_over_restarts_nothing() {
    let w = control_plane!();
    let deployment = w.stackset("shop").password_from("db").plain_deployment();
    let by_kubectl = |kind: Kind, object: &Value| {
        let path = format!("{}?fieldManager=kubectl-create", kind.path(&w.namespace));
        w.api.create(&path, object)
    };
    let db = secret("db", "one").with(json!({"stringData": {"spare": "x"}}));
    let created = by_kubectl(Secret, &db.object)["metadata"]["creationTimestamp"].take();
    // Within one second, nobody can tell whether the value or the pods came first.
    let created: jiff::Timestamp = text(&created).parse().unwrap();
    eventually("the next second has begun", || {
        jiff::Timestamp::now().as_second() > created.as_second()
    });
    by_kubectl(Deployment, &deployment);
    w.wait_for_pods("shop", 1, 1);
    let adopted = |file: &Manifest| annotated(file, json!({"stackpull.dev/adopt": "true"}));
    // The Secret comes first, so that its adoption is over when the pods are judged.
    w.commit(&[&adopted(&db)]);
    assert_eq!(w.agent().once().exit_code(), Some(0));
    let shop = with_wave(&object("apps/v1", "Deployment", "shop").with(deployment));
    w.commit(&[&adopted(&shop)]);

    let agent = w.start_agent();
    agent.catch_up();
    agent.wait_for_silence();
    let taken = w.wait_for(Deployment, "shop");
    assert_eq!(stamp(&taken), "");
    let record = text(&taken["metadata"]["annotations"]["stackpull.dev/live-config"]);
    assert_has(record, "Secret/db");

    w.commit(&[&adopted(&secret("db", "one"))]);
    eventually("the key that has left Git is gone", || {
        w.wait_for(Secret, "db")["data"]["spare"].is_null()
    });
    w.commit(&[&adopted(&secret("db", "two"))]);
    w.wait_for_rollouts("shop", 2);
}

#[test]
fn a_key_that_cannot_be_used_is_reported_and_holds_nothing_up() {
    let w = control_plane!();
    w.create(Secret, &secret(&key_secret(&w), "no key").object);
    w.commit(&[
        &w.stackset("shop").password_from("db"),
        &secret("db", "one"),
    ]);
    let agent = w.start_agent();

    w.serves("shop", [("shop-v1", 100)]);
    agent.wait_for_status("it names the remedy", |status| {
        text(&status["error"]).contains("delete it")
    });

    w.delete(Secret, &key_secret(&w));
    agent.wait_for_status("it has a key", |status| status["error"].is_null());
    come_to_rest(&w, &agent);
    let v1 = w.wait_for_stack("shop-v1");
    let before = w.rollouts(&v1);
    w.commit(&[&secret("db", "two")]);
    w.wait_for_rollouts(&v1, before + 1);
}
