//! The image from `scripts/image`, as pods from `stackpull install`, with only their own rights.

use std::collections::BTreeSet;
use std::io::Write as _;

use crate::support::*;

const V1: &str = "version=v1 config=one";
const V2: &str = "version=v2 config=two";

struct Pods<'w> {
    w: &'w World,
    home: String,
}

impl Pods<'_> {
    fn all(&self) -> Vec<Value> {
        let list = self
            .w
            .api
            .send("GET", &Pod.path(&self.home), &Value::Null)
            .unwrap_or_default();
        list["items"].as_array().cloned().unwrap_or_default()
    }

    /// Waits until there are just two, and both are ready.
    fn wait_for_two(&self) -> BTreeSet<String> {
        let is_ready = |pod: &Value| {
            pod["status"]["containerStatuses"][0]["ready"] == true
                && pod["metadata"]["deletionTimestamp"].is_null()
        };
        eventually_some("two agents are ready", || {
            let all = self.all();
            (all.len() == 2 && all.iter().all(is_ready))
                .then(|| all.iter().map(|pod| name(pod).into()).collect())
        })
    }

    fn leader(&self) -> String {
        let path = format!(
            "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}",
            self.home,
            self.w.agent_name()
        );
        let lease = self.w.api.get(&path).unwrap();
        text(&lease["spec"]["holderIdentity"])
            .split('_')
            .next()
            .unwrap()
            .into()
    }

    fn log(&self, pod: &str) -> String {
        self.w
            .cluster
            .kubectl(&["logs", "--namespace", &self.home, pod])
    }
}

impl Drop for Pods<'_> {
    fn drop(&mut self) {
        for pod in self.all().iter().filter(|_| std::thread::panicking()) {
            eprintln!("\n--- {} {}", name(pod), pod["status"]);
            // A pod that never started has no log, and a second panic must not get out of here.
            let log =
                std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| self.log(name(pod))));
            eprintln!("{}", log.unwrap_or_default());
        }
    }
}

#[test]
fn the_installed_pods_release_and_fail_over_and_fail_no_request() {
    let w = real_node!();
    let [Ok(image), Ok(host)] = ["E2E_AGENT_IMAGE", "E2E_HOST"].map(std::env::var) else {
        let reason = "the installed pods need E2E_AGENT_IMAGE and E2E_HOST";
        assert_ne!(std::env::var("CI").as_deref(), Ok("true"), "{reason}");
        let _ = writeln!(std::io::stderr(), "SKIPPED {reason}");
        return;
    };
    let server = GitServer::at(&host, &w.repo);
    let shop = w.stackset("shop").mounting("settings").ttl(0);
    // So that the image's kustomize and helm run, on a root that cannot be written.
    let generator = |message| {
        let settings = json!({"name": "settings", "literals": [format!("message={message}")]});
        let kustomization = json!({"resources": [shop.path], "configMapGenerator": [settings], "helmCharts": [{"name": "note"}]});
        w.repo
            .write("kustomization.yaml", &kustomization.to_string());
    };
    w.repo
        .write("charts/note/Chart.yaml", &chart_file("note", "1.0.0"));
    w.repo.write(
        "charts/note/templates/a.yaml",
        &config_map("note", "hello").yaml(),
    );
    generator("one");
    w.commit(&[&shop]);

    let home = w.agent_name();
    w.api
        .create("/api/v1/namespaces", &json!({"metadata": {"name": home}}));
    let files = json!({"metadata": {"name": format!("{home}-files")}, "stringData": {"hook": "a long enough secret"}});
    w.api.create(&Secret.path(&home), &files);

    // Without its file, the agent would not start.
    w.install(&[
        "--webhook-listen",
        "0.0.0.0:9292",
        "--webhook-secret-file",
        "hook",
        "--repo",
        &server.url,
        "--image",
        &image,
        "--interval",
        "500ms",
        "--drain",
        "8s",
    ]);

    let pods = Pods { w: &w, home };
    let first = pods.wait_for_two();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.wait_for(ConfigMap, "note");
    let requests = w.constant_requests("shop");
    let leader = pods.leader();
    let standby = first.iter().find(|pod| **pod != leader).unwrap();
    assert_has(&pods.log(standby), "standing by");

    generator("two");
    let release = w.commit(&[&shop.version("v2")]);
    w.wait_for_stack("shop-v2");
    let eviction =
        json!({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": leader}});
    let path = format!("{}/{leader}/eviction", Pod.path(&pods.home));
    eventually("the budget lets the leader go", || {
        w.api.send("POST", &path, &eviction).is_ok()
    });

    requests.wait_for_answers([V2]);
    w.wait_for_pods(&v1, 0, 0);
    let second = pods.wait_for_two();
    assert!(
        !second.contains(&leader) && second.contains(&pods.leader()),
        "{second:?}"
    );
    w.repo.revert(&release);
    requests.wait_for_answers([V1]);
    requests.assert_none_failed([V1, V2]);
    for pod in pods.all() {
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
        let log = pods.log(name(&pod));
        assert!(!log.contains("forbidden"), "{log}");
    }
}
