//! Canaries that a real Prometheus judges, by what it scrapes from Traefik.

use std::net::TcpListener;
use std::process::{Child, Command, Stdio};

use crate::support::*;

const V1: &str = "version=v1 config=";
const V2: &str = "version=v2 config=";
/// The query of docs/rollouts.md, over a shorter time.
const ERRORS: &str = r#"(sum(rate(traefik_service_requests_total{service=~"(.*-svc-)?$namespace-$stack-.*", code=~"5.."}[10s])) or vector(0))
    / sum(rate(traefik_service_requests_total{service=~"(.*-svc-)?$namespace-$stack-.*"}[10s]))"#;

struct Prometheus(Child);

impl Drop for Prometheus {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// None where the cluster's Traefik has no metrics that we know of.
fn start(w: &World) -> Option<(Prometheus, Agent<'_>)> {
    let Ok(traefik) = std::env::var("E2E_METRICS") else {
        assert!(
            std::env::var("CI").as_deref() != Ok("true"),
            "set E2E_METRICS"
        );
        eprintln!("SKIPPED: E2E_METRICS does not name Traefik's metrics");
        return None;
    };
    let job = json!({"job_name": "traefik", "scrape_interval": "1s", "static_configs": [{"targets": [traefik]}]});
    std::fs::write(
        w.folder().join("prometheus.yml"),
        json!({"scrape_configs": [job]}).to_string(),
    )
    .unwrap();
    let address = TcpListener::bind("127.0.0.1:0")
        .unwrap()
        .local_addr()
        .unwrap();
    let mut command = Command::new("prometheus");
    command
        .arg(format!("--web.listen-address={address}"))
        .current_dir(w.folder());
    let prometheus = Prometheus(command.stderr(Stdio::null()).spawn().unwrap());
    Some((
        prometheus,
        w.agent()
            .flag("--prometheus-url", &format!("http://{address}"))
            .start(),
    ))
}

fn careful(w: &World, checks: Value) -> Manifest {
    let steps = json!([{"weight": 10, "hold": "8s"}, {"weight": 50, "hold": "8s"}]);
    w.stackset("shop")
        .spec(json!({"rollout": {"steps": steps, "checks": checks}}))
}

fn errors() -> Value {
    json!({"name": "errors", "interval": "2s", "prometheus": {"query": ERRORS, "max": 0.01}})
}

fn smoke() -> Value {
    json!({"name": "smoke", "interval": "2s", "http": {"path": "/"}})
}

/// Its pods are ready, and answer 500.
fn failing(set: &Manifest) -> Manifest {
    let app = include_str!("../support/app.sh")
        .replace("Content-Type:", r"Status: 500 Failing\r\nContent-Type:");
    let probe = json!({"httpGet": null, "tcpSocket": {"port": "http"}});
    set.container(json!({"command": ["sh", "-c", app], "readinessProbe": probe}))
}

#[test]
fn a_good_release_walks_its_steps_and_its_revert_is_one_write() {
    let w = real_node!();
    let shop = careful(&w, json!([errors(), smoke()]));
    w.commit(&[&shop]);
    let Some((_prometheus, agent)) = start(&w) else {
        return;
    };
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let requests = w.constant_requests("shop");

    let release = w.commit(&[&shop.version("v2")]);

    w.serves("shop", [(&v1, 90), ("shop-v2", 10)]);
    w.serves("shop", [(&v1, 50), ("shop-v2", 50)]);
    w.serves("shop", [("shop-v2", 100)]);
    requests.wait_for_answers([V2]);
    let audit = agent.audit_from_now();

    w.repo.revert(&release);

    requests.wait_for_answers([V1]);
    agent.wait_for_silence();
    assert_eq!(audit.writes_to("httproutes").len(), 1);
    requests.assert_none_failed([V1, V2]);
}

#[test]
fn a_release_that_answers_500_is_back_at_zero_after_its_first_step() {
    let w = real_node!();
    let shop = careful(&w, json!([errors()]));
    w.commit(&[&shop]);
    let Some((_prometheus, agent)) = start(&w) else {
        return;
    };
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let requests = w.constant_requests("shop");
    let audit = agent.audit_from_now();

    w.commit(&[&failing(&shop.version("v2"))]);

    w.wait_for_condition(
        "shop",
        "Stalled",
        true,
        "failed at step 1 of 2 (10%): check errors measured 1, above its max of 0.01",
    );
    w.serves("shop", [(&v1, 100)]);
    requests.wait_for_answers([V1]);
    assert_eq!(audit.writes_to("httproutes").len(), 2);
    let failures = requests.finish().into_iter().filter_map(Result::err);
    assert_eq!(
        Vec::from_iter(failures),
        ["HTTP/1.0 500 Internal Server Error"]
    );
}

#[test]
fn a_request_check_rejects_a_release_before_any_request_fails_and_the_header_still_reaches_it() {
    let w = real_node!();
    let shop = careful(&w, json!([smoke()])).spec(json!({"previewHeader": "X-Stack"}));
    w.commit(&[&shop]);
    let _agent = w.start_agent();
    let requests = w.constant_requests("shop");

    w.commit(&[&failing(&shop.version("v2"))]);

    w.wait_for_condition(
        "shop",
        "Stalled",
        true,
        "check smoke measured status 500, not 200",
    );
    eventually("the header reaches v2", || {
        w.request_with("shop", "X-Stack: shop-v2")
            .is_err_and(|status| status.contains("500"))
    });
    assert_eq!(w.request_with("shop", "X-Stack: shop-v9"), Ok(V1.into()));
    requests.wait_for_answers([V1]);
    requests.assert_none_failed([V1]);
}
