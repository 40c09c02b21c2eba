//! `validate` and the API server agree on everyday slips in pods, and on what only looks like one.

use crate::client::Client;
use crate::support::*;

fn validate(w: &World, file: &Manifest, code: i32) -> String {
    w.repo.write("one.yaml", &file.yaml());
    let command = "validate one.yaml --allow-unknown-pod-fields";
    Client::start_in(&w.repo.path, &w.folder().join("none"), command).ends_with(code)
}

/// `said` is empty where both take it.
#[track_caller]
fn assert_agree(w: &World, kind: Kind, file: &Manifest, said: &str) {
    let dry_run = format!("{}?dryRun=All", kind.path(&w.namespace));
    let answer = w.api.send("POST", &dry_run, &file.object);
    let refusal = answer.err().map(|it| it.message);
    assert_eq!(
        refusal.is_none(),
        said.is_empty(),
        "{refusal:?} for {}",
        file.object
    );
    assert_has(&validate(w, file, (!said.is_empty()).into()), said);
}

#[test]
fn in_the_container_of_a_deployment_and_of_a_set() {
    let w = control_plane!();
    let port = |name: &str| json!({"ports": [{"name": name, "containerPort": 8080}]});
    let mount = |name: &str, path: &str| json!({"volumeMounts": [{"name": name, "mountPath": "/a", "subPath": path}]});
    let sizes = |name: &str, request: Value, limit: Value| json!({"resources": {"requests": {name: request}, "limits": {name: limit}}});
    let probe = |port: Value| json!({"readinessProbe": {"httpGet": {"port": port}}});
    let twice = |probe: &str| json!({probe: {"tcpSocket": {"port": 1}, "successThreshold": 2}});
    let variable = |value: &str| json!({"env": [{"name": "A", "value": value, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}}]});
    for (container, said) in [
        (mount("cache", "a..b"), ""),
        (mount("cahce", ""), "did you mean `cache`?"),
        (mount("cache", "/a"), "leads out of the volume"),
        (sizes("cpu", json!("700m"), json!(0.7)), ""),
        (sizes("memory", json!("1G"), json!("1Gi")), ""),
        (
            sizes("memory", json!("1Gi"), json!("1e9")),
            "above its limit",
        ),
        (sizes("cpu", json!(500), json!("500m")), "above its limit"),
        (port("metrics-port-15"), ""),
        (port("metrics-port-016"), "at most 15"),
        (port("HTTP"), "not a valid name for a port"),
        (
            json!({"ports": [{"containerPort": 8080, "protocol": "tcp"}]}),
            "are: TCP, UDP",
        ),
        (
            json!({"ports": [{"containerPort": 8080}, {"containerPort": 80800}]}),
            "not a port number",
        ),
        (
            json!({"ports": [{"name": "a", "containerPort": 8080}, {"name": "a", "containerPort": 1}]}),
            "two ports are called",
        ),
        (probe(json!("undeclared")), ""),
        (probe(json!("8080")), "remove the quotes"),
        (
            json!({"livenessProbe": {"periodSeconds": 1}}),
            "exactly one way",
        ),
        (twice("readinessProbe"), ""),
        (twice("startupProbe"), "must be 1"),
        (variable(""), ""),
        (variable("a"), "both `value` and `valueFrom`"),
        (
            json!({"name": "my_app"}),
            "not a valid name for a container",
        ),
        (json!({"image": null}), "has no `image`"),
        (
            json!({"imagePullPolicy": "always"}),
            "are: Always, IfNotPresent",
        ),
    ] {
        let volumes = json!({"volumes": [{"name": "cache", "emptyDir": {}}]});
        let set = w.stackset("shop").pod(volumes).container(container);
        assert_agree(&w, Deployment, &set.plain("Deployment"), said);
        assert_has(&validate(&w, &set, (!said.is_empty()).into()), said);
    }
}

#[test]
fn in_workloads() {
    let w = control_plane!();
    let pod = |it: &Manifest, spec: Value| it.spec(json!({"template": {"spec": spec}}));
    let web = workload("Deployment", "web");
    assert_agree(
        &w,
        Deployment,
        &pod(&web, json!({"restartPolicy": "Never"})),
        "are: Always",
    );
    let other = json!({"selector": {"matchLabels": {"app": "site"}}});
    assert_agree(
        &w,
        Deployment,
        &web.spec(other),
        "the selector asks for the label `app`",
    );

    let job =
        object("batch/v1", "Job", "once").spec(json!({"template": web.object["spec"]["template"]}));
    assert_agree(&w, Job, &job, "has no `restartPolicy`");
    assert_agree(&w, Job, &pod(&job, json!({"restartPolicy": "Never"})), "");

    let container = json!({"name": "app", "image": "db", "volumeMounts": [{"name": "data", "mountPath": "/a"}]});
    let db =
        workload("StatefulSet", "db").spec(json!({"volumeClaimTemplates": [claim("data").object]}));
    assert_agree(
        &w,
        StatefulSet,
        &pod(&db, json!({"containers": [container]})),
        "",
    );
}
