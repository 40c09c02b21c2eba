//! The rig itself: if it could not show a fault, the other tests would prove nothing.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Command, Stdio};

use crate::support::*;

fn wait_for_reason(w: &World, deployment: &str, reason: &str) {
    eventually_eq("the pod's reason", reason, || {
        let pod = w.pods(deployment).pop_first().unwrap_or("none".into());
        w.status(Pod, &pod)["containerStatuses"][0]["state"]["waiting"]["reason"].clone()
    });
}

#[test]
fn the_stand_in_starts_only_pods_that_could_run() {
    let w = control_plane!();
    w.create(Deployment, &w.stackset("good").plain_deployment());
    w.create(Deployment, &w.stackset("bad").broken().plain_deployment());
    w.create(
        Deployment,
        &w.stackset("needy").mounting("settings").plain_deployment(),
    );

    w.wait_for_pods("good", 1, 1);
    wait_for_reason(&w, "bad", "ImagePullBackOff");
    wait_for_reason(&w, "needy", "CreateContainerConfigError");

    w.create(ConfigMap, &config_map("settings", "here").object);
    w.wait_for_pods("needy", 1, 1);
}

#[test]
fn the_stand_in_holds_and_fails_pods_when_told_to() {
    let w = control_plane!();
    w.hold_pods("shop");
    w.create(Deployment, &w.stackset("shop").plain_deployment());
    wait_for_reason(&w, "shop", "ContainerCreating");

    w.release_pods("shop");
    w.wait_for_pods("shop", 1, 1);

    w.fail_pods("shop", "CrashLoopBackOff");
    wait_for_reason(&w, "shop", "CrashLoopBackOff");
    w.wait_for_pods("shop", 1, 0);

    w.fail_readiness("shop");
    let status = &w.list(Pod)[0]["status"]["containerStatuses"][0];
    assert!(status["started"] == true && status["ready"] == false);
    w.release_pods("shop");
    w.wait_for_pods("shop", 1, 1);
}

#[test]
fn the_stand_in_for_the_gateway_answers_as_it_is_told_to() {
    let w = control_plane!();
    let route = object("gateway.networking.k8s.io/v1", "HTTPRoute", "shop")
        .spec(json!({"parentRefs": [{"name": "inner"}, {"name": "outer"}]}));
    let says = |expected: &str| {
        eventually_eq("the status for each parent", [expected; 2], || {
            let brief = |c: &Value| format!("{}@{}", text(&c["reason"]), c["observedGeneration"]);
            let all =
                |parent: &Value| Vec::from_iter(items(&parent["conditions"]).iter().map(brief));
            let status = w.status(HttpRoute, "shop");
            Vec::from_iter(
                items(&status["parents"])
                    .iter()
                    .map(|parent| all(parent).join(" ")),
            )
        });
    };
    w.create(HttpRoute, &route.object);
    says("Accepted@1 ResolvedRefs@1");

    w.turn_gateway(Gateway::Silent);
    let change = json!({"spec": {"hostnames": [w.host("shop")]}});
    w.patch_as("test", HttpRoute, "shop", change);
    says("Accepted@1 ResolvedRefs@1");

    w.turn_gateway(Gateway::Reject);
    says("NotAllowedByListeners@2 ResolvedRefs@2");
    w.turn_gateway(Gateway::PartiallyInvalid);
    says("Accepted@2 ResolvedRefs@2 UnsupportedValue@2");
    w.turn_gateway(Gateway::Accept);
    says("Accepted@2 ResolvedRefs@2");
}

#[test]
fn a_control_plane_goes_when_its_parent_is_killed() {
    drop(control_plane!());
    let mut parent = Command::new("sleep")
        .arg("600")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut plane = Command::new(Path::new(CHECKOUT).join("scripts/control-plane"))
        .stdin(parent.stdout.take().unwrap())
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut output = BufReader::new(plane.stdout.take().unwrap()).lines();
    let folder = output.next().unwrap().unwrap();
    let existed = Path::new(&folder).join("admin.kubeconfig").exists();

    parent.kill().unwrap();
    parent.wait().unwrap();

    assert!(plane.wait().unwrap().success());
    assert!(existed && !Path::new(&folder).exists());
}
