//! Canaries through kube-proxy and through a GRPCRoute, and evictions, with real pods.

use std::io::Write;
use std::process::{Command, Stdio};

use crate::support::*;

const V1: &str = "version=v1 config=";
const V2: &str = "version=v2 config=";

fn variable_or_skip(name: &str) -> Option<String> {
    let value = std::env::var(name).ok();
    if value.is_none() {
        assert!(std::env::var("CI").as_deref() != Ok("true"), "set {name}");
        eprintln!("SKIPPED: {name} is not set");
    }
    value
}

#[test]
fn an_internal_canary_gets_its_share_and_is_reverted_with_no_failed_call() {
    let w = real_node!();
    if variable_or_skip("E2E_REACHES_SERVICES").is_none() {
        return;
    }
    let shop = w.stackset("shop").as_app().without_route().replicas(3);
    let ports = json!([{"name": "http", "containerPort": 8080}, {"containerPort": 8081}]);
    let shop = shop.container(json!({"ports": ports}));
    let split =
        |weight| (shop.version("v2")).traffic(&[("shop-v1", 100 - weight), ("shop-v2", weight)]);
    w.commit(&[&shop]);
    let agent = w.start_agent();
    let address = text(&w.wait_for(Service, "shop")["spec"]["clusterIP"]).to_owned();
    // A call that comes before kube-proxy's rules leaves an entry in conntrack, which fails the next
    // one from the same source port. So the first calls go to a port on which nothing listens.
    eventually("kube-proxy knows the Service", || {
        get(&format!("{address}:8081"), "shop", "/").is_err_and(|why| why.contains("refused"))
    });
    let calls = Load::of(move || get(&format!("{address}:8080"), "shop", "/"));
    // Of 200 calls, a share of 25% is outside these bounds less than once in a million times.
    let has_its_share = || {
        calls.wait_for_answers([V1, V2]);
        let [_, share] = calls.wait_for_answers([V1, V2]);
        assert!((9..=42).contains(&share), "the canary gets {share}%");
    };

    let release = w.commit(&[&split(25)]);
    has_its_share();
    agent.kill();
    has_its_share();
    w.repo.revert(&release);
    let agent = w.start_agent();
    calls.wait_for_answers([V1]);
    let v2 = w.wait_for_stack("shop-v2");
    w.wait_for_pods(&v2, 0, 0);

    // The Service changes its selector in the middle of a split, and again on the way back.
    let release = w.commit(&[&split(75)]);
    w.wait_until_selected("shop", &v2);
    calls.wait_for_answers([V1, V2]);
    w.repo.revert(&release);
    calls.wait_for_answers([V1]);
    agent.wait_for_silence();
    calls.assert_none_failed([V1, V2]);
}

/// The version that answers. The pods are etcd, and a member's name is in its list of members.
fn call(address: &str, host: &str) -> Answer {
    let mut curl = Command::new("curl")
        .args([
            "--silent",
            "--show-error",
            "--fail",
            "--max-time",
            "20",
            "--noproxy",
            "*",
        ])
        .args(["--http2-prior-knowledge", "--data-binary", "@-"])
        .args(["-H", "Content-Type: application/grpc", "-H", "TE: trailers"])
        .args(["-H", &format!("Host: {host}")])
        .arg(format!("http://{address}/etcdserverpb.Cluster/MemberList"))
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap();
    let empty_message = [0; 5];
    drop(curl.stdin.take().unwrap().write_all(&empty_message));
    let output = curl.wait_with_output().unwrap();
    let answer = String::from_utf8_lossy(&output.stdout);
    let found = ["member-v1", "member-v2"]
        .into_iter()
        .find(|it| answer.contains(it));
    found.map(String::from).ok_or(format!("{output:?}"))
}

#[test]
fn a_grpc_canary_takes_its_step_through_the_gateway() {
    let w = real_node!();
    let Some(image) = variable_or_skip("E2E_ETCD_IMAGE") else {
        return;
    };
    let urls = [
        "--listen-client-urls=http://0.0.0.0:8080",
        "--advertise-client-urls=http://localhost:8080",
    ];
    let shop = (w.stackset("shop").without_route().with_step("1h"))
        .spec(json!({"grpcRoute": {"hostnames": [w.host("shop")]}}))
        .container(json!({
            "image": image,
            "command": ["etcd", "--name=member-$(VERSION)", "--data-dir=/data", "--unsafe-no-fsync"],
            "args": urls,
            "readinessProbe": {"httpGet": {"path": "/health"}},
        }));
    w.commit(&[&shop]);
    let _agent = w.start_agent();
    let (address, host) = (
        w.cluster.node.as_ref().unwrap().address.clone(),
        w.host("shop"),
    );
    let calls = Load::of(move || call(&address, &host));

    w.commit(&[&shop.version("v2")]);
    let [_, share] = calls.wait_for_answers(["member-v1", "member-v2"]);
    assert!(share <= 25, "the canary gets {share}%");
    w.commit(&[&shop.version("v2").with_step("1s")]);
    calls.wait_for_answers(["member-v2"]);
    w.commit(&[&shop]);
    calls.wait_for_answers(["member-v1"]);
    calls.assert_none_failed(["member-v1", "member-v2"]);
}

#[test]
fn evictions_leave_a_serving_pod() {
    let w = real_node!();
    // As a real application does, it answers until the proxy has heard that it stops. And it is slow
    // to start, so that no new pod is there by the second eviction.
    let shop = w.stackset("shop").as_app().replicas(2).container(json!({
        "lifecycle": {"preStop": {"sleep": {"seconds": 10}}},
        "readinessProbe": {"initialDelaySeconds": 5},
    }));
    w.commit(&[&shop, &budget("shop")]);
    let _agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let requests = w.constant_requests("shop");
    w.commit(&[&shop.version("v2")]);
    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    requests.wait_for_answers([V2]);
    w.wait_for_budget_of(&v2, 2);

    let evicted = |stack| Vec::from_iter(w.pods(stack).iter().map(|pod| w.evict(pod)));
    assert_eq!(evicted(&v2), [true, false]);
    assert_eq!(evicted(&v1), [true, true]);

    w.wait_for_pods(&v2, 2, 2);
    requests.wait_for_answers([V2]);
    requests.assert_none_failed([V1, V2]);
}
