//! What has left Git stays for as long as something needs it, and then goes by itself.

use crate::client::{Client, assert_pending, start_serving, wait};
use crate::health::widget;
use crate::support::*;

#[test]
fn old_config_stays_until_the_last_pod_that_uses_it_has_gone() {
    let w = control_plane!();
    let version = |name: &str| {
        let web = w.stackset("web").mounting(name).password_from(name);
        [
            web.plain("Deployment"),
            config_map(name, "one"),
            secret(name, "one"),
        ]
    };
    let ([web, config, password], unused) = (version("old"), config_map("unused", "one"));
    let agent = start_serving(&w, &[&web, &config, &password, &unused]);
    let present = || [w.has(ConfigMap, "old"), w.has(Secret, "old")];
    w.wait_for_pods("web", 1, 1);
    let pod = w.slow_to_stop("web");
    w.hold_pods("web");

    w.remove(&[&config, &password]);
    w.commit(&version("new").each_ref());
    w.wait_for_pods("web", 2, 1);
    w.remove(&[&unused]);
    w.repo.commit();

    w.wait_until_gone(ConfigMap, "unused");
    agent.take_a_turn();
    assert_eq!(present(), [true; 2]);

    w.release_pods("web");
    eventually("the old pod is terminating", || !w.has(Pod, &pod));
    (0..2).for_each(|_| agent.take_a_turn());
    assert_eq!(present(), [true; 2]);
    w.let_stop(&pod);
    eventually_eq("the old config", [false; 2], present);
}

#[test]
fn a_secret_that_is_still_used_stays_and_is_named_with_its_holder() {
    let w = control_plane!();
    let (ledger, leaked) = (w.stackset("ledger"), secret("leaked", "one"));
    let using = ledger.password_from("leaked").plain("StatefulSet");
    let agent = start_serving(&w, &[&using, &leaked]);
    let names_both = |said: &str| said.contains("leaked") && said.contains("ledger");

    w.remove(&[&leaked]);
    let waiting = wait(&w, &w.repo.commit());

    waiting.ends_with(0);
    assert!(w.has(Secret, "leaked"));
    assert!(names_both(&waiting.errors()), "{}", waiting.errors());
    eventually("`status` names them", || {
        names_both(&Client::start(&w, "status").ends_with(0))
    });
    eventually("the page names them", || {
        names_both(&agent.page("/").unwrap())
    });

    w.commit(&[&ledger.plain("StatefulSet")]);
    w.wait_until_gone(Secret, "leaked");
    eventually("`status` has forgotten it", || {
        !Client::start(&w, "status").ends_with(0).contains("leaked")
    });
}

#[test]
fn an_unfinished_job_and_a_strangers_pod_keep_their_config() {
    let w = control_plane!();
    let (rows, notes) = (config_map("rows", "one"), config_map("notes", "one"));
    w.commit(&[
        &w.stackset("seed").mounting("rows").plain("Job"),
        &rows,
        &notes,
    ]);
    let agent = w.start_agent();
    let pod = w.stackset("debug").mounting("notes").plain_deployment();
    w.create(
        Pod,
        &json!({"metadata": {"name": "debug"}, "spec": pod["spec"]["template"]["spec"]}),
    );
    eventually_eq("the number of pods", 2, || w.names(Pod).len());
    agent.catch_up();

    w.remove(&[&rows, &notes]);
    w.repo.commit();

    (0..3).for_each(|_| agent.take_a_turn());
    assert!(w.has(ConfigMap, "rows") && w.has(ConfigMap, "notes"));
    w.end_job("seed", "Succeeded");
    w.wait_until_gone(ConfigMap, "rows");
    assert!(w.has(ConfigMap, "notes"));
    w.delete(Pod, "debug");
    w.wait_until_gone(ConfigMap, "notes");
}

#[test]
fn an_operator_and_all_that_it_needs_outlive_its_resource() {
    let w = control_plane!();
    let (widget, path) = widget(&w, json!({"type": "Ready", "status": "True"}));
    let rbac = |kind| object("rbac.authorization.k8s.io/v1", kind, "operator");
    let operator = w.stackset("operator").mounting("operator");
    let files = [
        widget,
        operator.pod(json!({"serviceAccountName": "operator"})).plain("Deployment"),
        config_map("operator", "one"),
        service("operator"),
        object("v1", "ServiceAccount", "operator"),
        rbac("Role"),
        rbac("RoleBinding").with(json!({
            "roleRef": {"apiGroup": "rbac.authorization.k8s.io", "kind": "Role", "name": "operator"},
            "subjects": [{"kind": "ServiceAccount", "name": "operator"}],
        })),
    ];
    w.commit(&[&config_map("other", "one")]);
    let agent = start_serving(&w, &files.each_ref());
    let finalize = |finalizers: Value| {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        w.api.send("PATCH", &path, &patch).unwrap();
    };
    let parts = || {
        let kinds = "deployment,configmap,service,serviceaccount,role,rolebinding";
        let found = w.kubectl(&format!("get {kinds} operator --ignore-not-found -o name"));
        found.lines().count()
    };
    finalize(json!(["example.org/clean-up"]));

    w.remove(&files.each_ref());
    let removal = w.commit_with_consent(&[]);

    eventually("the widget is being deleted", || {
        w.api.get(&path).unwrap()["metadata"]["deletionTimestamp"].is_string()
    });
    (0..2).for_each(|_| agent.take_a_turn());
    assert_eq!(parts(), 6);
    assert_pending(&w, &agent, &removal);
    let waiting = wait(&w, &removal);
    waiting.reports("gizmo");
    finalize(json!([]));
    waiting.ends_with(0);
    eventually_eq("the number of the operator's parts", 0, parts);
}

#[test]
fn a_secret_and_a_key_that_only_the_old_stack_uses_stay_until_it_sleeps() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let from = |key: &str| json!({"name": "KEY", "valueFrom": {"secretKeyRef": {"name": "keys", "key": key}}});
    let keys = |data: Value| object("v1", "Secret", "keys").with(json!({"stringData": data}));
    let (old, new) = (
        shop.env(from("old")).password_from("legacy"),
        shop.version("v2").env(from("new")),
    );
    let legacy = secret("legacy", "one");
    let agent = start_serving(&w, &[&old, &legacy, &keys(json!({"old": "1", "new": "2"}))]);
    let present = || {
        [
            w.has(Secret, "legacy"),
            w.wait_for(Secret, "keys")["data"]["old"].is_string(),
        ]
    };

    w.remove(&[&legacy]);
    w.commit(&[
        &new.traffic(&[("shop-v1", 50), ("shop-v2", 50)]),
        &keys(json!({"new": "2"})),
    ]);

    let [v1, _] = w.serves("shop", [("shop-v1", 50), ("shop-v2", 50)]);
    agent.take_a_turn();
    assert_eq!(present(), [true; 2]);

    w.commit(&[&new]);
    w.wait_for_phase(&v1, "Warm");
    agent.take_a_turn();
    assert_eq!(present(), [true; 2]);

    w.commit(&[&new.ttl(0)]);
    eventually_eq("what v1 used", [false; 2], present);
}

#[test]
fn a_workload_without_pods_keeps_its_config() {
    let w = control_plane!();
    let idle = w.stackset("idle").mounting("rows").plain("Deployment");
    let rows = config_map("rows", "one");
    let _agent = start_serving(&w, &[&idle.spec(json!({"replicas": 0})), &rows]);

    w.remove(&[&rows]);

    assert_has(&wait(&w, &w.repo.commit()).ends_with(0), "idle uses it");
    assert!(w.has(ConfigMap, "rows"));
}
