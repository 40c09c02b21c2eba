//! `spec.rollout`, mirrors, and the order of releases.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::sync::{Arc, Mutex};

use crate::support::*;

/// Answers every query with one value. The real Prometheus is in tests/e2e.
pub struct Prometheus {
    pub url: String,
    value: Arc<Mutex<&'static str>>,
}

impl Prometheus {
    pub fn answering(value: &'static str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let value = Arc::new(Mutex::new(value));
        let shared = value.clone();
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                lines.take_while(|line| !line.is_empty()).for_each(drop);
                let data = json!({"resultType": "scalar", "result": [0, *shared.lock().unwrap()]});
                let _ = write!(
                    stream,
                    "HTTP/1.0 200 OK\r\n\r\n{}",
                    json!({"status": "success", "data": data})
                );
            }
        });
        Self { url, value }
    }

    pub fn answer(&self, value: &'static str) {
        *self.value.lock().unwrap() = value;
    }

    pub fn agent<'w>(&self, w: &'w World) -> Agent<'w> {
        w.agent().flag("--prometheus-url", &self.url).start()
    }
}

pub fn careful(w: &World, set: &str) -> Manifest {
    w.stackset(set).spec(json!({"rollout": {
        "steps": [{"weight": 5, "hold": "1s"}, {"weight": 25, "hold": "1s"}],
        "checks": [{"name": "errors", "interval": "1s", "prometheus": {"query": "errors{stack=\"$stack\"}", "max": 0.01}}],
    }}))
}

fn annotated(manifest: &Manifest, name: &str, value: &str) -> Manifest {
    manifest.with(json!({"metadata": {"annotations": {format!("stackpull.dev/{name}"): value}}}))
}

#[test]
fn steps_go_on_after_a_kill_and_the_way_back_is_one_write() {
    let w = control_plane!();
    let (prometheus, shop) = (Prometheus::answering("NaN"), careful(&w, "shop"));
    w.commit(&[&shop]);
    let agent = prometheus.agent(&w);
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let release = w.commit(&[&shop.version("v2")]);
    w.wait_for_condition(
        "shop",
        "Reconciling",
        true,
        "has no data: the query returned NaN",
    );
    w.serves("shop", [(&v1, 95), ("shop-v2", 5)]);
    agent.wait_for_status("it shows the step and the check", |status| {
        let rollout = &status["sets"][0]["rollout"];
        rollout["step"] == 1 && rollout["checks"][0]["result"] == "NoData"
    });
    let mut status = std::process::Command::new(STACKPULL);
    status.args(["status", "--namespace", &w.namespace, "--id", &w.namespace]);
    status.env("KUBECONFIG", &w.cluster.kubeconfig);
    let is_shown =
        |text: String| text.contains("[5% for 1s]") && text.contains("waiting for its checks");
    eventually("`status` shows the step", || {
        is_shown(String::from_utf8(status.output().unwrap().stdout).unwrap())
    });
    eventually("the page shows the step", || {
        is_shown(agent.page("/").unwrap())
    });
    agent.kill();

    prometheus.answer("0.001");
    let agent = prometheus.agent(&w);

    w.serves("shop", [("shop-v2", 100)]);
    agent.wait_for_silence();
    assert_eq!(
        agent.audit_from_start().writes_to("httproutes").len(),
        2,
        "25%, and then all"
    );
    let audit = agent.audit_from_now();
    w.repo.revert(&release);
    w.serves("shop", [(&v1, 100)]);
    agent.wait_for_silence();
    assert_eq!(audit.writes_to("httproutes").len(), 1);
}

#[test]
fn a_failed_check_names_the_commit_to_revert_and_only_a_retry_tries_again() {
    let w = control_plane!();
    let (prometheus, shop) = (Prometheus::answering("0.25"), careful(&w, "shop"));
    w.commit(&[&shop]);
    let agent = prometheus.agent(&w);
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    agent.kill();
    let release = w.commit(&[&shop.version("v2")]);
    w.commit(&[&config_map("unrelated", "one")]);
    let agent = prometheus.agent(&w);

    let stalled = w.wait_for_condition(
        "shop",
        "Stalled",
        true,
        "check errors measured 0.25, above its max of 0.01",
    );
    assert_has(
        text(&stalled["message"]),
        &format!("with commit {}", &release[..12]),
    );
    w.serves("shop", [(&v1, 100)]);
    eventually("an event says so", || {
        w.list(Event).iter().any(|event| {
            event["reason"] == "StackRejected" && text(&event["note"]).contains("0.25")
        })
    });

    let is_raised =
        |line: &str| line.starts_with("stackpull_rollout_failed{") && line.ends_with(" 1.0");
    eventually("a metric says so", || {
        agent.page("/metrics").unwrap().lines().any(is_raised)
    });

    prometheus.answer("0");
    agent.kill();
    let agent = prometheus.agent(&w);
    agent.wait_for_silence();
    assert_eq!(agent.audit_from_start().writes_to("httproutes").len(), 0);

    w.commit(&[&annotated(&shop.version("v2"), "retry", "1")]);
    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn an_urgent_commit_skips_the_steps_of_its_own_sets_alone() {
    let w = control_plane!();
    let (prometheus, shop, cart) = (
        Prometheus::answering("NaN"),
        careful(&w, "shop"),
        careful(&w, "cart"),
    );
    w.commit(&[&shop, &cart]);
    let agent = prometheus.agent(&w);
    w.serves("shop", [("shop-v1", 100)]);
    w.serves("cart", [("cart-v1", 100)]);
    agent.kill();

    w.commit(&[&shop.version("v2")]);
    w.repo.git(&[
        "commit",
        "--amend",
        "--message",
        "Mend it\n\nStackpull-Urgent: yes",
    ]);
    w.commit(&[&cart.version("v2")]);
    let _agent = prometheus.agent(&w);

    w.serves("shop", [("shop-v2", 100)]);
    w.serves("cart", [("cart-v1", 95), ("cart-v2", 5)]);
}

#[test]
fn a_job_runs_before_the_pods_with_their_config_and_its_failure_stalls_the_set() {
    let w = control_plane!();
    let container = json!({"name": "migrate", "image": "registry.invalid/migrate", "envFrom": [{"configMapRef": {"name": "settings"}}]});
    let job = annotated(&object("batch/v1", "Job", "migrate"), "before", "shop")
        .spec(json!({"backoffLimit": 0, "template": {"spec": {"restartPolicy": "Never", "containers": [container]}}}));
    let shop = w.stackset("shop").mounting("settings");
    w.commit(&[&shop, &job, &config_map("settings", "one")]);
    let agent = w.start_agent();
    w.wait_for_condition("shop", "Reconciling", true, "wait for the Job migrate-");
    assert_eq!(w.names(Deployment), [""; 0]);

    let pod = w.end_job("migrate", "Succeeded");
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    assert_eq!(
        pod["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"],
        name(&w.mounted_config(&v1))
    );
    assert!(pod["metadata"]["labels"]["stack-version"].is_null());

    let release = w.commit(&[&shop.version("v2")]);
    w.end_job("migrate", "Failed");
    w.wait_for_condition("shop", "Stalled", true, "failed with BackoffLimitExceeded");
    assert_eq!(w.names(Deployment), [v1]);

    w.repo.revert(&release);
    w.wait_for_condition("shop", "Ready", true, "");
    agent.wait_for_silence();
    assert_eq!(w.kubectl("get jobs -o name").lines().count(), 2);
}

#[test]
fn a_set_waits_for_the_one_that_it_comes_after() {
    let w = control_plane!();
    let (api, shop) = (
        w.stackset("api"),
        annotated(&w.stackset("shop"), "after", "api"),
    );
    w.commit(&[&api, &shop]);
    let agent = w.start_agent();
    w.serves("shop", [("shop-v1", 100)]);
    w.hold_pods("api-v2");

    w.commit(&[&api.version("v2"), &shop.version("v2")]);

    w.wait_for_condition("shop", "Reconciling", true, "/api has converged");
    agent.take_a_turn();
    assert_eq!(w.get(Deployment, &w.wait_for_stack("shop-v2")), None);
    w.release_pods("api-v2");
    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn only_so_many_sets_roll_out_at_once_also_across_a_restart() {
    let w = control_plane!();
    let names = ["a", "b", "c"];
    let [a, b, c] = names.map(|name| w.stackset(name));
    let start = || w.agent().flag("--max-concurrent-rollouts", "1").start();
    w.commit(&[&a, &b, &c]);
    let agent = start();
    names
        .iter()
        .for_each(|set| _ = w.serves(set, [(&format!("{set}-v1"), 100)]));
    names
        .iter()
        .for_each(|set| w.hold_pods(&format!("{set}-v2")));
    w.commit(&[&c.version("v2")]);
    w.wait_for(Deployment, &w.wait_for_stack("c-v2"));

    w.commit(&[&a.version("v2"), &b.version("v2")]);
    w.wait_for_condition("a", "Reconciling", true, "--max-concurrent-rollouts");
    agent.kill();
    let agent = start();

    agent.wait_for_silence();
    assert_eq!(w.names(Deployment).len(), 4);
    w.release_pods("c-v2");
    w.serves("c", [("c-v2", 100)]);
    agent.wait_for_silence();
    assert_eq!(w.names(Deployment).len(), 5);
    names
        .iter()
        .for_each(|set| w.release_pods(&format!("{set}-v2")));
    names
        .iter()
        .for_each(|set| _ = w.serves(set, [(&format!("{set}-v2"), 100)]));
}

#[test]
fn a_mirror_needs_the_gateways_class_to_list_it() {
    let w = control_plane!();
    let gateways = "/apis/gateway.networking.k8s.io/v1";
    let typed = |kind: &str, name: &str, spec: Value| {
        object("gateway.networking.k8s.io/v1", kind, name)
            .spec(spec)
            .object
    };
    let class = typed(
        "GatewayClass",
        &w.namespace,
        json!({"controllerName": "example.org/gateway"}),
    );
    let class = w.create_cluster_wide(&format!("{gateways}/gatewayclasses"), &class);
    let listeners = json!([{"name": "web", "protocol": "HTTP", "port": 80}]);
    let gateway = typed(
        "Gateway",
        "edge",
        json!({"gatewayClassName": w.namespace, "listeners": listeners}),
    );
    w.api.create(
        &format!("{gateways}/namespaces/{}/gateways", w.namespace),
        &gateway,
    );
    let start = || {
        w.agent()
            .flag("--gateway", &format!("{}/edge", w.namespace))
            .start()
    };
    let filters = || w.wait_for(HttpRoute, "shop")["spec"]["rules"][0]["filters"].clone();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    w.commit(&[
        &shop.version("v2").traffic(&[("shop-v1", 100)]).spec(json!({
            "mirror": {"stackName": "shop-v2", "percent": 10},
        })),
    ]);
    let agent = start();

    w.serves("shop", [("shop-v1", 100)]);
    w.wait_for_condition(
        "shop",
        "Stalled",
        true,
        "does not list HTTPRouteRequestMirror",
    );
    assert_eq!(filters(), Value::Null);

    let features =
        json!([{"name": "HTTPRouteRequestMirror"}, {"name": "HTTPRouteRequestPercentageMirror"}]);
    w.api
        .send(
            "PATCH",
            &format!("{class}/status"),
            &json!({"status": {"supportedFeatures": features}}),
        )
        .unwrap();
    agent.kill();
    let agent = start();

    w.wait_for_condition("shop", "Ready", true, "");
    assert_eq!(
        filters()[0]["requestMirror"]["backendRef"]["name"],
        w.wait_for_stack("shop-v2")
    );
    agent.wait_for_silence();
}
