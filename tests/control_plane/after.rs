//! `stackpull.dev/after` on objects of any kind.

use crate::client::{assert_pending, start_serving, wait};
use crate::rollouts::{Prometheus, careful};
use crate::support::*;

const AFTER: &str = "stackpull.dev/after";

#[test]
fn a_cron_job_gets_the_image_once_the_release_has_passed_and_gives_it_back_at_once() {
    let w = control_plane!();
    let prometheus = Prometheus::answering("NaN");
    let commit = |version: &str| {
        let image = json!({"image": format!("registry.invalid/shop:{version}")});
        let shop = careful(&w, "shop").ttl(0).version(version);
        let report = w
            .stackset("report")
            .container(image.clone())
            .plain("CronJob");
        w.commit(&[&shop.container(image), &report.annotated(AFTER, "shop")])
    };
    let runs = |image: &str| {
        w.wait_for(CronJob, "report")["spec"]
            .to_string()
            .contains(image)
    };
    let first = commit("v1");
    let agent = prometheus.agent(&w);
    wait(&w, &first).ends_with(0);

    let release = commit("v2");

    let [v1, _] = w.serves("shop", [("shop-v1", 95), ("shop-v2", 5)]);
    assert_pending(&w, &agent, &release);
    assert!(runs("shop:v1"));
    prometheus.answer("0");
    wait(&w, &release).ends_with(0);
    assert!(runs("shop:v2"));

    w.wait_for_pods(&v1, 0, 0);
    w.hold_pods(&v1);
    w.repo.revert(&release);
    eventually("it has the old image again", || runs("shop:v1"));
}

#[test]
fn each_object_waits_for_the_one_that_it_names_and_for_no_other() {
    let w = control_plane!();
    let namespace = &w.namespace;
    let after = |name: &str, other: &str| config_map(name, "one").annotated(AFTER, other);
    for name in ["api", "db", "queue"] {
        w.hold_pods(name);
    }
    let commit = w.commit(&[
        &w.stackset("api"),
        &workload("Deployment", "db"),
        &workload("StatefulSet", "queue"),
        &after("after-api", &format!("{namespace}/api")),
        &after("after-db", "Deployment/db"),
        &after("after-queue", &format!("{namespace}/StatefulSet/queue")),
        &w.stackset("shop").annotated(AFTER, "Deployment/db"),
    ]);
    let agent = w.start_agent();
    let applied = || ["after-db", "after-queue", "after-api"].map(|name| w.has(ConfigMap, name));

    assert_eq!(agent.catch_up(), "");
    assert_pending(&w, &agent, &commit);
    assert_eq!(applied(), [false; 3]);
    assert_eq!(w.pods("shop").len(), 0);

    w.release_pods("db");
    w.serves("shop", [("shop-v1", 100)]);
    eventually_eq("what is applied", [true, false, false], applied);
    w.release_pods("queue");
    eventually_eq("what is applied", [true, true, false], applied);
    w.release_pods("api");
    wait(&w, &commit).ends_with(0);
    assert_eq!(applied(), [true; 3]);
}

fn with_image(name: &str, tag: &str, set: &Manifest) -> Manifest {
    let image = json!({"image": format!("registry.invalid/{name}:{tag}")});
    set.container(image).plain("Deployment")
}

fn following_config(workload: &Manifest) -> Manifest {
    workload.annotated("wave.pusher.com/update-on-config-change", "true")
}

#[test]
fn while_its_change_waits_an_object_is_repaired_and_restarts_for_config() {
    let w = control_plane!();
    let version = |tag| {
        let app = with_image("app", tag, &w.stackset("app").password_from("password"));
        let app = following_config(&app).annotated(AFTER, "Deployment/db");
        [app, with_image("db", tag, &w.stackset("db"))]
    };
    w.commit(&[&secret("password", "one")]);
    let agent = start_serving(&w, &version("1").each_ref());
    let template = || w.get(Deployment, "app").unwrap_or_default()["spec"]["template"].take();
    let image = || template()["spec"]["containers"][0]["image"].clone();
    w.hold_pods("db");
    let release = w.commit(&version("2").each_ref());
    assert_pending(&w, &agent, &release);

    let before = template();
    w.commit(&[&secret("password", "two")]);
    eventually("it restarts", || template() != before);
    assert_eq!(image(), "registry.invalid/app:1");

    w.kubectl("set image deployment/app app=registry.invalid/other");
    eventually_eq("the image", "registry.invalid/app:1", image);

    agent.kill();
    w.delete(Deployment, "app");
    let _agent = w.start_agent();
    eventually_eq("the image", "registry.invalid/app:1", image);

    w.release_pods("db");
    wait(&w, &release).ends_with(0);
    assert_eq!(image(), "registry.invalid/app:2");
}

#[test]
fn a_commit_whose_secret_has_waited_serves_only_after_the_restarts() {
    let w = control_plane!();
    let version = |tag| {
        let password = secret("password", tag).annotated(AFTER, "Deployment/db");
        [password, with_image("db", tag, &w.stackset("db"))]
    };
    let app = w.stackset("app").password_from("password");
    w.commit(&[&following_config(&app.plain("Deployment"))]);
    let agent = start_serving(&w, &version("1").each_ref());
    w.hold_pods("db");
    let rotation = w.commit(&version("2").each_ref());
    assert_pending(&w, &agent, &rotation);

    w.hold_pods("app");
    w.release_pods("db");

    w.wait_for_pods("app", 2, 1);
    assert_pending(&w, &agent, &rotation);
    w.release_pods("app");
    wait(&w, &rotation).ends_with(0);
}

#[test]
fn traffic_that_is_pinned_after_a_rejection_frees_nothing_that_waits_for_the_release() {
    let w = control_plane!();
    let (prometheus, shop) = (Prometheus::answering("0.25"), careful(&w, "shop"));
    let report = |tag| config_map("report", tag).annotated(AFTER, "shop");
    let cache = workload("Deployment", "cache");
    let first = w.commit(&[&shop, &report("one"), &cache]);
    let agent = prometheus.agent(&w);
    wait(&w, &first).ends_with(0);
    w.remove(&[&cache]);
    wait(&w, &w.commit(&[&shop.version("v2"), &report("two")])).ends_with(1);
    let message = || w.wait_for(ConfigMap, "report")["data"]["message"].take();

    let pin = w.commit(&[&shop.version("v2").traffic(&[("shop-v1", 100)])]);

    wait(&w, &pin).ends_with(0);
    agent.keeps("all is as for v1", 3, || {
        message() == "one" && w.has(Deployment, "cache")
    });
    prometheus.answer("0");
    w.commit(&[&shop.version("v3")]);
    eventually_eq("the message", "two", message);
    w.wait_until_gone(Deployment, "cache");
}

#[test]
fn a_job_that_its_ttl_removed_unseen_has_not_passed() {
    let w = control_plane!();
    let job = w.stackset("seed").plain("Job");
    let commit = w.commit(&[
        &job.spec(json!({"ttlSecondsAfterFinished": 0})),
        &config_map("rows", "one").annotated(AFTER, "Job/seed"),
    ]);
    let agent = w.start_agent();
    assert_pending(&w, &agent, &commit);
    agent.kill();
    w.end_job("seed", "Failed");
    eventually("the Job is gone", || {
        w.kubectl("get jobs -o name").is_empty()
    });

    let _agent = w.start_agent();

    assert_has(&wait(&w, &commit).ends_with(1), "TTL");
    assert!(!w.has(ConfigMap, "rows"));
}

#[test]
fn a_migration_with_after_does_not_run() {
    let w = control_plane!();
    let job = w.stackset("migrate").plain("Job");
    let job = job.annotated("stackpull.dev/before", "shop");
    let db = workload("Deployment", "db");
    w.commit(&[
        &w.stackset("shop"),
        &db,
        &job.annotated(AFTER, "Deployment/db"),
    ]);

    let agent = w.start_agent();

    assert_has(&agent.catch_up(), "move the annotation");
    agent.wait_for_silence();
    assert_eq!(w.kubectl("get jobs -o name"), "");
}

#[test]
fn a_resource_whose_crd_comes_with_it_stalls_nothing_that_comes_after_it() {
    let w = control_plane!();
    let _agent = start_serving(&w, &[&config_map("other", "one")]);
    let group = format!("{}.example.org", w.namespace);
    let name = format!("widgets.{group}");
    let schema = json!({"openAPIV3Schema": {"type": "object"}});
    let crd = object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name).spec(json!({
        "group": group,
        "scope": "Namespaced",
        "names": {"kind": "Widget", "plural": "widgets"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": schema}],
    }));
    let crds = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions";
    w.delete_afterwards(&format!("{crds}/{name}"));

    let commit = w.commit(&[
        &crd,
        &object(&format!("{group}/v1"), "Widget", "gizmo"),
        &config_map("rows", "one").annotated(AFTER, "Widget/gizmo"),
    ]);

    wait(&w, &commit).ends_with(0);
}
