//! An object counts for its commit once it is healthy, and the status says why it is not.

use crate::client::{Client, assert_pending, comes_to_serve, start_serving, verdict, wait};
use crate::support::*;

fn idle_agent(w: &World) -> Agent<'_> {
    start_serving(w, &[&config_map("settings", "one")])
}

/// Defines a kind whose objects start with this condition. Returns one to commit, and its path.
pub fn widget(w: &World, condition: Value) -> (Manifest, String) {
    let group = format!("{}.example.org", w.namespace);
    let anything = json!({"type": "object", "x-kubernetes-preserve-unknown-fields": true});
    let mut status = anything.clone();
    status["default"] = json!({"conditions": [condition]});
    let schema = json!({"type": "object", "properties": {"spec": anything, "status": status}});
    let version = json!({"name": "v1", "served": true, "storage": true, "subresources": {"status": {}}, "schema": {"openAPIV3Schema": schema}});
    let names = json!({"kind": "Widget", "plural": "widgets"});
    let spec =
        json!({"group": group, "scope": "Namespaced", "names": names, "versions": [version]});
    w.create_cluster_wide(
        "/apis/apiextensions.k8s.io/v1/customresourcedefinitions",
        &json!({"metadata": {"name": format!("widgets.{group}")}, "spec": spec}),
    );
    let all = format!("/apis/{group}/v1/namespaces/{}/widgets", w.namespace);
    eventually("the kind is served", || w.api.get(&all).is_some());
    let widget = object(&format!("{group}/v1"), "Widget", "gizmo").spec(json!({"size": 1}));
    (widget, format!("{all}/gizmo"))
}

#[test]
fn each_plain_workload_serves_once_it_is_healthy_whatever_the_others_do() {
    let w = control_plane!();
    let agent = idle_agent(&w);
    let kinds = [
        ("web", "Deployment"),
        ("db", "StatefulSet"),
        ("seed", "Job"),
    ];
    let [web, db, seed] = kinds.map(|(name, kind)| {
        w.hold_pods(name);
        w.commit(&[&w.stackset(name).plain(kind)])
    });

    assert_pending(&w, &agent, &web);
    w.release_pods("web");
    wait(&w, &web).ends_with(0);

    assert_eq!(verdict(&w, &db), "Pending");
    w.release_pods("db");
    wait(&w, &db).ends_with(0);

    w.release_pods("seed");
    assert_pending(&w, &agent, &seed);
    w.end_job("seed", "Succeeded");
    wait(&w, &seed).ends_with(0);
}

#[test]
fn a_plain_workload_whose_pod_fails_stalls_its_commit_until_the_pod_starts() {
    let w = control_plane!();
    let _agent = idle_agent(&w);
    for (name, kind, reason) in [
        ("web", "Deployment", "ImagePullBackOff"),
        ("db", "StatefulSet", "CrashLoopBackOff"),
    ] {
        w.fail_pods(name, reason);
        let commit = w.commit(&[&workload(kind, name)]);
        assert_has(&wait(&w, &commit).ends_with(1), reason);

        w.release_pods(name);
        comes_to_serve(&w, &commit);
    }
}

#[test]
fn a_job_that_fails_fails_its_commit() {
    let w = control_plane!();
    let _agent = idle_agent(&w);
    let commit = w.commit(&[&w.stackset("seed").plain("Job")]);

    w.end_job("seed", "Failed");

    assert_has(&wait(&w, &commit).ends_with(1), "seed");
}

#[test]
fn a_load_balancer_needs_its_address_and_a_claim_its_volume() {
    let w = control_plane!();
    let agent = idle_agent(&w);
    let balancer = w.commit(&[&service("edge").spec(json!({"type": "LoadBalancer"}))]);
    let storage = w.commit(&[&claim("data")]);

    assert_pending(&w, &agent, &balancer);
    let address = json!({"status": {"loadBalancer": {"ingress": [{"ip": "192.0.2.7"}]}}});
    w.patch_as("cloud", Service, "edge/status", address);
    wait(&w, &balancer).ends_with(0);

    assert_eq!(verdict(&w, &storage), "Pending");
    let uid = &w.wait_for(Claim, "data")["metadata"]["uid"];
    let volume = object("v1", "PersistentVolume", &w.namespace).spec(json!({
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "disks.example.org", "volumeHandle": "data"},
        "claimRef": {"namespace": w.namespace, "name": "data", "uid": uid},
    }));
    w.create_cluster_wide("/api/v1/persistentvolumes", &volume.object);
    wait(&w, &storage).ends_with(0);
}

#[test]
fn a_claim_that_waits_for_a_consumer_and_what_opts_out_serve_at_once() {
    let w = control_plane!();
    let class = object("storage.k8s.io/v1", "StorageClass", &w.namespace).with(
        json!({"provisioner": "disks.example.org", "volumeBindingMode": "WaitForFirstConsumer"}),
    );
    w.create_cluster_wide("/apis/storage.k8s.io/v1/storageclasses", &class.object);
    let lazy = claim("data").spec(json!({"storageClassName": w.namespace}));
    let broken = w.stackset("web").broken().plain("Deployment");

    start_serving(
        &w,
        &[&lazy, &broken.annotated("stackpull.dev/health", "false")],
    );
}

#[test]
fn a_custom_resource_waits_while_it_is_not_ready_and_fails_when_it_stalls() {
    let w = control_plane!();
    let (widget, path) = widget(&w, json!({"type": "Ready", "status": "False"}));
    let report = |kind: &str| {
        let condition = json!({"type": kind, "status": "True", "reason": "Said", "message": "out of sprockets"});
        let patch = json!({"status": {"conditions": [condition]}});
        w.api
            .send("PATCH", &format!("{path}/status"), &patch)
            .unwrap();
    };
    let agent = idle_agent(&w);

    let commit = w.commit(&[&widget]);

    eventually_some("the widget exists", || w.api.get(&path));
    assert_pending(&w, &agent, &commit);
    report("Stalled");
    assert_has(&wait(&w, &commit).ends_with(1), "out of sprockets");
    report("Ready");
    comes_to_serve(&w, &commit);
}

#[test]
fn the_status_names_a_readiness_probe_that_fails() {
    let w = control_plane!();
    w.fail_readiness("shop");
    let probe = json!({"readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}}});
    w.commit(&[&w.stackset("shop").container(probe)]);

    let _agent = w.start_agent();

    w.wait_for_condition("shop", "Reconciling", true, "readiness probe");
    assert_has(&Client::start(&w, "status").ends_with(0), "readiness probe");
}

#[test]
fn wait_and_status_name_the_plain_workload_that_a_commit_waits_for_and_its_probe() {
    let w = control_plane!();
    let agent = idle_agent(&w);
    w.fail_readiness("web");
    let probe = json!({"readinessProbe": {"httpGet": {"path": "/ready", "port": "http"}}});
    let status = || Client::start(&w, "status").ends_with(0);

    let commit = w.commit(&[&w.stackset("web").container(probe).plain("Deployment")]);

    let waiting = wait(&w, &commit);
    waiting.reports("readiness probe");
    assert_has(&status(), &format!("Deployment {}/web", w.namespace));
    assert_has(&agent.page("/").unwrap(), "readiness probe");
    w.release_pods("web");
    waiting.ends_with(0);
    assert!(!status().contains("Deployment"));
}

#[test]
fn the_status_does_not_count_a_pod_that_is_ready_but_not_yet_available() {
    let w = control_plane!();
    w.commit(&[&w.stackset("shop").stack(json!({"minReadySeconds": 300}))]);
    let agent = w.start_agent();
    let v1 = w.wait_for_stack("shop-v1");

    eventually_eq("the number of ready pods", 1, || {
        w.status(Deployment, &v1)["readyReplicas"].clone()
    });

    (0..2).for_each(|_| agent.take_a_turn());
    assert_has(&Client::start(&w, "status").ends_with(0), " 0/1 ");
    let page = agent.wait_for_status("anything", |_| true);
    assert_eq!(page["sets"][0]["stacks"][0]["availablePods"], 0);
}

#[test]
fn the_commit_that_broke_a_workloads_pods_fails_and_the_status_goes_on_naming_it() {
    let w = control_plane!();
    let web = w.stackset("web");
    let agent = start_serving(&w, &[&web.plain("Deployment")]);
    let broken = web.broken().plain("Deployment");
    let files = [broken.clone(), broken.annotated("example.org/team", "a")];

    let [bad, note] = agent.in_one_fetch(|| files.map(|file| w.commit(&[&file])));

    assert_has(&wait(&w, &note).ends_with(1), &format!("for {}", &bad[..8]));
    assert_eq!(verdict(&w, &bad), "Stalled");
    wait(&w, &w.commit(&[&config_map("notes", "one")])).ends_with(0);
    eventually("`status` names it", || {
        (Client::start(&w, "status").ends_with(0)).contains("ImagePullBackOff")
    });
}

#[test]
fn the_revert_of_a_stateful_set_names_the_pod_that_kubernetes_leaves_failing() {
    let w = control_plane!();
    let db = w.stackset("db");
    let _agent = start_serving(&w, &[&db.plain("StatefulSet")]);
    let bad = w.commit(&[&db.broken().plain("StatefulSet")]);
    wait(&w, &bad).ends_with(1);

    let revert = w.repo.revert(&bad);

    assert_has(&wait(&w, &revert).ends_with(1), "kubectl delete pod db-0");
    w.delete(Pod, "db-0");
    comes_to_serve(&w, &revert);
}
