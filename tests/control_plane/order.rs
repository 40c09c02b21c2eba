//! What a new stack's pods wait for, when that does not come: Jobs that cannot start, and sets
//! that have stalled.

use crate::client::wait;
use crate::support::*;

pub fn annotated(manifest: &Manifest, name: &str, value: &str) -> Manifest {
    manifest.with(json!({"metadata": {"annotations": {format!("stackpull.dev/{name}"): value}}}))
}

/// The Job `migrate`, which runs before each new stack of `set`.
pub fn migration(set: &str, image: &str) -> Manifest {
    let container = json!({"name": "migrate", "image": format!("registry.invalid/{image}")});
    let pod = json!({"restartPolicy": "Never", "containers": [container]});
    annotated(&object("batch/v1", "Job", "migrate"), "before", set)
        .spec(json!({"template": {"spec": pod}}))
}

fn migration_pod(w: &World, phase: &str) -> Value {
    eventually_some(&format!("a Job's pod is {phase}"), || {
        let mut pods = w.list(Pod).into_iter();
        pods.find(|pod| name(pod).starts_with("migrate-") && pod["status"]["phase"] == phase)
    })
}

/// Has the Job's running pod succeed, and returns it.
pub fn finish_migration(w: &World) -> Value {
    let path = w.path(Pod, name(&migration_pod(w, "Running"))) + "/status";
    let succeeded = json!({"status": {"phase": "Succeeded"}});
    w.api.send("PATCH", &path, &succeeded).unwrap()
}

pub fn jobs(w: &World) -> Vec<Value> {
    let path = format!("/apis/batch/v1/namespaces/{}/jobs", w.namespace);
    items(&w.api.get(&path).unwrap()["items"]).to_vec()
}

fn job_of(pod: &Value) -> &str {
    text(&pod["metadata"]["ownerReferences"][0]["name"])
}

fn has_job(w: &World, wanted: &str) -> bool {
    jobs(w).iter().any(|job| name(job) == wanted)
}

/// v1 of `shop` serves, after its Job.
fn migrated(w: &World) -> (Agent<'_>, Manifest) {
    let shop = w.stackset("shop");
    let first = w.commit(&[&shop, &migration("shop", "migrate")]);
    let agent = w.start_agent();
    finish_migration(w);
    wait(w, &first).ends_with(0);
    (agent, shop)
}

#[test]
fn a_job_that_cannot_start_stalls_the_set_and_the_mended_one_runs_once_it_is_gone() {
    let w = control_plane!();
    let (agent, shop) = migrated(&w);

    let bad = w.commit(&[&shop.version("v2"), &migration("shop", "broken")]);

    let stalled = w.wait_for_condition("shop", "Stalled", true, "ImagePullBackOff");
    assert_eq!(stalled["reason"], "JobFailed");
    assert_has(&wait(&w, &bad).ends_with(1), "registry.invalid/broken");
    agent.catch_up();
    let audit = agent.audit_from_now();
    eventually("it has looked at the pod twice more", || {
        let requests = audit.requests();
        requests.iter().filter(|it| it.resource == "pods").count() >= 2
    });
    assert_eq!(audit.writes_to("stacksets/status"), []);
    let stuck = migration_pod(&w, "Pending");
    let hold = |finalizers: Value| {
        let patch = json!({"metadata": {"finalizers": finalizers}});
        w.patch_as("test", Pod, name(&stuck), patch);
    };
    hold(json!(["example.org/slow-to-stop"]));

    let mended = wait(&w, &w.commit(&[&migration("shop", "mended")]));

    eventually("the stuck pod is told to stop", || {
        w.get(Pod, name(&stuck)).unwrap()["metadata"]["deletionTimestamp"].is_string()
    });
    agent.take_a_turn();
    assert_eq!(jobs(&w).len(), 2, "that of v1, and the stuck one");
    mended.reports("is rolling out");
    hold(Value::Null);
    let pod = finish_migration(&w);
    assert_has(text(&pod["spec"]["containers"][0]["image"]), "mended");
    mended.ends_with(0);
    w.serves("shop", [("shop-v2", 100)]);
    assert!(!has_job(&w, job_of(&stuck)));
    agent.wait_for_silence();
}

#[test]
fn a_retry_replaces_a_stuck_job_and_one_that_starts_after_all_goes_on() {
    let w = control_plane!();
    let (_agent, shop) = migrated(&w);
    w.fail_pods("migrate-", "InvalidImageName");
    w.commit(&[&shop.version("v2")]);
    let first = w.wait_for_condition("shop", "Stalled", true, "InvalidImageName");

    let retry = w.commit(&[&annotated(&shop.version("v2"), "retry", "1")]);

    assert_has(&wait(&w, &retry).ends_with(1), "InvalidImageName");
    let second = migration_pod(&w, "Pending");
    assert!(!text(&first["message"]).contains(job_of(&second)));
    assert_eq!(jobs(&w).len(), 2);

    w.release_pods("migrate-");

    w.wait_for_condition("shop", "Reconciling", true, "wait for the Job");
    assert_eq!(name(&finish_migration(&w)), name(&second));
    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn a_running_job_is_neither_stopped_nor_joined_by_an_edit_or_a_newer_stack() {
    let w = control_plane!();
    let (agent, shop) = migrated(&w);
    w.commit(&[&shop.version("v2")]);
    let running = migration_pod(&w, "Running");

    for file in [migration("shop", "edited"), shop.version("v3")] {
        w.commit(&[&file]);
        agent.wait_for_silence();
        assert_eq!(jobs(&w).len(), 2, "those of v1 and v2");
    }

    assert_eq!(name(&finish_migration(&w)), name(&running));
    assert_ne!(job_of(&finish_migration(&w)), job_of(&running));
    w.serves("shop", [("shop-v3", 100)]);
}

#[test]
fn the_stuck_job_of_a_stack_that_git_has_left_never_runs() {
    let w = control_plane!();
    let (agent, shop) = migrated(&w);
    let get_stuck = |version| {
        let commit = w.commit(&[&shop.version(version), &migration("shop", "broken")]);
        assert_has(&wait(&w, &commit).ends_with(1), "ImagePullBackOff");
        (commit, migration_pod(&w, "Pending"))
    };

    let (release, stuck) = get_stuck("v2");
    wait(&w, &w.repo.revert(&release)).ends_with(0);
    eventually("the Job is gone", || !has_job(&w, job_of(&stuck)));
    agent.wait_for_silence();

    let (_, stuck) = get_stuck("v3");
    w.commit(&[&shop.version("v4"), &migration("shop", "mended")]);
    finish_migration(&w);
    assert!(!has_job(&w, job_of(&stuck)));
    w.serves("shop", [("shop-v4", 100)]);
}

#[test]
fn a_job_that_was_mended_while_the_agent_was_down_serves_only_after_it_has_run() {
    let w = control_plane!();
    let (agent, shop) = migrated(&w);
    let bad = w.commit(&[&shop.version("v2"), &migration("shop", "broken")]);
    wait(&w, &bad).ends_with(1);
    assert_eq!(agent.stop(), Some(0));

    let mended = w.commit(&[&migration("shop", "mended")]);
    let agent = w.start_agent();

    migration_pod(&w, "Running");
    agent.catch_up();
    let waiting = wait(&w, &mended);
    waiting.reports("is rolling out");
    finish_migration(&w);
    waiting.ends_with(0);
}

#[test]
fn sets_behind_a_stalled_one_stall_too_and_go_on_when_it_converges() {
    let w = control_plane!();
    let db = w.stackset("db");
    let api = annotated(&w.stackset("api"), "after", "db");
    let shop = annotated(&w.stackset("shop"), "after", "api");
    w.commit(&[&db.broken(), &api, &shop]);

    assert_eq!(w.agent().once().exit_code(), Some(1));

    for (set, other) in [("api", "db"), ("shop", "api")] {
        let stalled = w.wait_for_condition(set, "Stalled", true, &format!("/{other}"));
        assert_eq!(stalled["reason"], "DependencyStalled");
    }
    let agent = w.start_agent();
    let behind = w.commit(&[&shop.version("v2")]);
    assert_has(&wait(&w, &behind).ends_with(1), "/api, which has stalled");
    agent.wait_for_silence();

    w.hold_pods("db-v2");
    w.commit(&[&db.version("v2")]);

    w.wait_for_condition("shop", "Reconciling", true, "/api has converged");
    w.release_pods("db-v2");
    w.serves("shop", [("shop-v2", 100)]);
    agent.wait_for_log(&format!("{} serves", &behind[..8]));
}
