//! The order that folders, hooks and sync waves give, and fields that are left to others.

use crate::client::{assert_pending, start_serving, wait};
use crate::support::*;

const HELM: &str = "helm.sh/hook";

fn job(name: &str) -> Manifest {
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "registry.invalid/a"}]});
    object("batch/v1", "Job", name).spec(json!({"backoffLimit": 0, "template": {"spec": pod}}))
}

fn message(w: &World, name: &str) -> String {
    text(&w.get(ConfigMap, name).unwrap_or_default()["data"]["message"]).into()
}

#[test]
fn a_folder_waits_until_the_one_before_it_is_healthy() {
    let w = control_plane!();
    w.hold_pods("db");
    w.repo.write("app/.stackpull.yaml", "after: [../infra]");
    let first = w.commit(&[
        &workload("Deployment", "db").at("infra/deep/db.yaml"),
        &config_map("app", "one").at("app/config.yaml"),
        &w.stackset("shop").at("app/shop.yaml"),
        &config_map("free", "one"),
    ]);
    let agent = w.start_agent();

    w.wait_for(ConfigMap, "free");
    assert_pending(&w, &agent, &first);
    assert!(!w.has(ConfigMap, "app"));
    assert_eq!(w.names(Deployment), ["db"]);
    w.release_pods("db");
    wait(&w, &first).ends_with(0);
    assert_eq!(message(&w, "app"), "one");
}

#[test]
fn hooks_run_by_weight_once_for_each_change_and_a_failed_one_holds_what_follows() {
    let w = control_plane!();
    let hooks = [
        job("setup").annotated(HELM, "pre-install"),
        job("backup")
            .annotated(HELM, "pre-upgrade")
            .annotated("helm.sh/hook-weight", "-5"),
        job("alter").annotated(HELM, "pre-upgrade"),
        job("announce").annotated(HELM, "post-install,post-upgrade"),
        job("wipe").annotated(HELM, "pre-delete"),
    ];
    w.commit(&hooks.each_ref());
    let first = w.commit(&[&config_map("app", "one")]);
    let agent = w.start_agent();
    w.wait_for(Job, "setup");
    assert_pending(&w, &agent, &first);
    assert_eq!(
        (w.names(Job), message(&w, "app")),
        (vec!["setup".into()], "".into())
    );
    w.end_job("setup", "Succeeded");
    w.end_job("announce", "Succeeded");
    wait(&w, &first).ends_with(0);
    assert_eq!(w.names(Job), ["announce", "setup"]);

    let second = w.commit(&[&config_map("app", "two")]);
    w.wait_for(Job, "backup");
    assert_pending(&w, &agent, &second);
    assert!(!w.has(Job, "alter"));
    w.end_job("backup", "Succeeded");
    w.end_job("alter", "Failed");
    assert_has(&wait(&w, &second).ends_with(1), "alter");
    assert_eq!(message(&w, "app"), "one");

    let third = w.commit(&[&config_map("app", "three")]);
    for name in ["backup", "alter", "announce"] {
        w.end_job(name, "Succeeded");
    }
    wait(&w, &third).ends_with(0);
    assert_eq!(message(&w, "app"), "three");

    agent.stop();
    let agent = w.start_agent();
    wait(
        &w,
        &w.commit(&[&config_map("other", "one").at("other/a.yaml")]),
    )
    .ends_with(0);
    assert_eq!(agent.audit_from_start().writes_to("jobs").len(), 0);
    assert!(!w.has(Job, "wipe"));
}

#[test]
fn each_sync_wave_waits_for_the_health_of_those_before_it() {
    let w = control_plane!();
    let wave = |it: Manifest, number: &str| it.annotated("argocd.argoproj.io/sync-wave", number);
    w.hold_pods("db");
    let first = w.commit(&[
        &wave(workload("Deployment", "db"), "-1"),
        &config_map("middle", "one"),
        &wave(
            job("migrate").annotated("argocd.argoproj.io/hook", "Sync"),
            "1",
        ),
        &wave(config_map("last", "one"), "2"),
    ]);
    let agent = w.start_agent();
    w.wait_for(Deployment, "db");
    assert_pending(&w, &agent, &first);
    assert!(!w.has(ConfigMap, "middle"));
    w.release_pods("db");
    w.wait_for(Job, "migrate");
    assert_pending(&w, &agent, &first);
    assert!(w.has(ConfigMap, "middle") && !w.has(ConfigMap, "last"));
    w.end_job("migrate", "Succeeded");
    wait(&w, &first).ends_with(0);
}

#[test]
fn an_ignored_field_is_written_at_creation_and_then_left_to_others() {
    let w = control_plane!();
    let ignoring = |text: &str| {
        let data = json!({"data": {"mode": "first"}});
        config_map("app", text)
            .with(data)
            .annotated("stackpull.dev/ignore", "/data/mode")
    };
    let agent = start_serving(&w, &[&ignoring("one")]);
    assert_eq!(w.wait_for(ConfigMap, "app")["data"]["mode"], "first");

    w.patch_as(
        "operator",
        ConfigMap,
        "app",
        json!({"data": {"mode": "theirs", "message": "drift"}}),
    );

    eventually_eq("the other field", "one", || message(&w, "app"));
    agent.wait_for_silence();
    wait(&w, &w.commit(&[&ignoring("two")])).ends_with(0);
    assert_eq!(
        w.wait_for(ConfigMap, "app")["data"],
        json!({"message": "two", "mode": "theirs"})
    );
}

#[test]
fn a_failed_install_hook_runs_again_with_its_fix_and_no_hook_runs_for_a_new_weight() {
    let w = control_plane!();
    let (seed, shop) = (
        job("seed").annotated(HELM, "post-install"),
        w.stackset("shop"),
    );
    let first = w.commit(&[
        &seed,
        &config_map("app", "one"),
        &shop,
        &job("tell").annotated(HELM, "pre-install,pre-upgrade"),
    ]);
    let agent = w.start_agent();
    w.end_job("tell", "Succeeded");
    w.end_job("seed", "Failed");
    wait(&w, &first).ends_with(1);

    let fix = w.commit(&[&seed.annotated("note", "mended")]);

    w.end_job("tell", "Succeeded");
    w.end_job("seed", "Succeeded");
    wait(&w, &fix).ends_with(0);
    let audit = agent.audit_from_now();
    wait(&w, &w.commit(&[&shop.traffic(&[("shop-v1", 100)])])).ends_with(0);
    assert_eq!(audit.writes_to("jobs").len(), 0);
}
