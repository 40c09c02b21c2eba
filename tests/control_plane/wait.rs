//! `stackpull wait`: a commit answers for what it changed, and for nothing else.

use crate::client::{Client, account_with, wait};
use crate::support::*;

fn serving<'w>(w: &'w World, files: &[&Manifest]) -> (Agent<'w>, String) {
    let first = w.commit(files);
    let agent = w.start_agent();
    wait(w, &first).ends_with(0);
    (agent, first)
}

#[test]
fn it_shows_progress_and_ends_once_the_traffic_has_moved() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let first = w.commit(&[&shop]);
    let early = wait(&w, &first);
    early.reports("no agent has recorded a commit");
    let agent = w.start_agent();
    early.ends_with(0);
    w.hold_pods("shop-v2");
    let audit = agent.audit_from_now();

    w.commit(&[&shop.version("v2")]);
    let arguments = format!("wait --commit HEAD --id {}", w.namespace);
    let waiting = Client::start_in(&w.repo.path, &w.cluster.kubeconfig, &arguments);

    waiting.reports("has 0 of 1 pods available");
    let impatient = Client::start(&w, &format!("wait --commit {} --timeout 3s", w.repo.head()));
    assert_has(&impatient.ends_with(1), "does not serve after 3s");
    w.release_pods("shop-v2");
    assert_has(&waiting.ends_with(0), "serves\n");
    let v2 = w.wait_for_stack("shop-v2");
    assert_eq!(Vec::from_iter(w.route("shop").into_keys()), [v2]);
    agent.catch_up();
    eventually_eq("the number of writes of the state", 2, || {
        audit.writes_to("configmaps").len()
    });
    wait(&w, &first[..7]).ends_with(0);
}

#[test]
fn a_stall_fails_its_own_commit_and_only_warns_a_stranger() {
    let w = control_plane!();
    let (shop, blog) = (w.stackset("shop"), w.stackset("blog"));
    // In one file, so that an edit of one set has both read again.
    let commit = |shop: &Manifest, blog: &Manifest| {
        w.repo
            .write("all.yaml", &format!("{}---\n{}", shop.yaml(), blog.yaml()));
        w.repo.commit()
    };
    commit(&shop, &blog);
    let (agent, first) = serving(&w, &[]);
    let broken = shop.version("v2").broken();

    let bad = commit(&broken, &blog);
    assert_has(&wait(&w, &bad).ends_with(1), "ImagePullBackOff");
    let good = commit(&broken, &blog.version("v2"));
    let warning = format!("warning: {}/shop: shop-v2", w.namespace);
    assert_has(&wait(&w, &good).ends_with(0), &warning);
    wait(&w, &first).ends_with(0);

    agent.wait_for_silence();
    assert_eq!(agent.stop(), Some(0));
    let agent = w.start_agent();
    agent.catch_up();
    assert_eq!(agent.audit_from_start().writes(), []);
    agent.kill();
    let unseen = commit(&broken, &blog.version("v3"));
    let _agent = w.start_agent();
    assert_has(&wait(&w, &unseen).ends_with(0), &warning);
    wait(&w, &bad).ends_with(1);

    let again = commit(&broken.version("v3"), &blog.version("v3"));
    wait(&w, &again).ends_with(1);
    let mended = commit(&shop.version("v4"), &blog.version("v3"));
    wait(&w, &mended).ends_with(0);
    assert_has(
        &wait(&w, &bad).ends_with(0),
        &format!("overtaken by {}", &mended[..8]),
    );
}

#[test]
fn a_commit_that_only_consents_to_a_removal_serves_once_the_set_is_gone() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let (_agent, _) = serving(&w, &[&shop]);
    w.repo.git(&["rm", "--quiet", &shop.path]);
    assert_has(
        &wait(&w, &w.repo.commit()).ends_with(1),
        "/shop: pruning is held",
    );

    w.repo.git(&[
        "commit",
        "--allow-empty",
        "--message",
        "Go\n\nStackpull-Prune: yes",
    ]);

    wait(&w, &w.repo.head()).ends_with(0);
    assert_eq!(w.names(StackSet), [""; 0]);
}

#[test]
fn a_later_commit_to_another_set_neither_ends_nor_fails_the_wait() {
    let w = control_plane!();
    let (shop, blog) = (w.stackset("shop"), w.stackset("blog"));
    let (agent, _) = serving(&w, &[&shop, &blog]);
    w.hold_pods("shop-v2");
    let slow = w.commit(&[&shop.version("v2")]);
    let waiting = wait(&w, &slow);
    waiting.reports("has 0 of 1 pods");

    wait(&w, &w.commit(&[&blog.version("v2")])).ends_with(0);
    wait(&w, &w.commit(&[&blog.version("v3").broken()])).ends_with(1);
    agent.kill();
    let agent = w.start_agent();
    agent.catch_up();

    waiting.reports("is rolling out");
    w.release_pods("shop-v2");
    assert_has(&waiting.ends_with(0), &format!("{} serves", &slow[..8]));
}

#[test]
fn commits_that_the_agent_never_saw_by_themselves_count() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let (agent, _) = serving(&w, &[&shop]);
    assert_eq!(agent.stop(), Some(0));
    let skipped = w.commit(&[&shop.version("v2")]);
    w.repo.git(&["switch", "--create", "topic"]);
    let merged = w.commit(&[&shop.version("v3")]);
    w.repo.git(&["switch", "main"]);
    w.repo.git(&["merge", "--no-ff", "--no-edit", "topic"]);
    let late = Client::start(&w, &format!("wait --commit {skipped} --timeout 5s")).ends_with(1);
    assert_has(&late, "has not come to");
    assert_has(&late, "no replica of the agent is leading");

    let _agent = w.start_agent();

    assert_has(&wait(&w, &skipped).ends_with(0), "shop-v3");
    let arguments = format!("wait --commit {merged} --id {}", w.namespace);
    Client::start_in(&w.repo.path, &w.cluster.kubeconfig, &arguments).ends_with(0);
    assert_has(
        &wait(&w, "main").ends_with(1),
        "cannot find the revision `main`",
    );
}

#[test]
fn a_force_push_does_not_turn_a_stall_into_a_strangers() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    let (_agent, _) = serving(&w, &[&shop]);
    wait(&w, &w.commit(&[&shop.version("v2").broken()])).ends_with(1);

    let rewritten = w.repo.squash_history();

    assert_has(&wait(&w, &rewritten).ends_with(1), "ImagePullBackOff");
}

#[test]
fn a_broken_file_fails_each_commit_that_edits_it() {
    let w = control_plane!();
    let (_agent, _) = serving(&w, &[&w.stackset("shop")]);
    let write = |text: &str| {
        w.repo.write("apps/notes.yaml", text);
        wait(&w, &w.repo.commit())
    };

    assert_has(&write("a: [\n").ends_with(1), "\n  apps/notes.yaml:");
    write("b: [\n").ends_with(1);
    let stranger = w.commit(&[&w.stackset("blog")]);
    assert_has(
        &wait(&w, &stranger).ends_with(0),
        "warning: apps/notes.yaml:",
    );
    assert!(!write("").ends_with(0).contains("warning"));
}

#[test]
fn a_refused_object_a_held_deletion_and_an_unreadable_commit_fail() {
    let w = control_plane!();
    let shop = w.stackset("shop").at("apps/shop.yaml");
    let settings = config_map("settings", "one").at("apps/settings.yaml");
    let first = w.commit(&[&shop, &settings]);
    // No poll may be needed to end the grace of an unreadable commit.
    let _agent = w
        .agent()
        .flag("--path", "apps")
        .flag("--interval", "1h")
        .start();
    wait(&w, &first).ends_with(0);

    let refused = w.commit(&[&object("v1", "Service", "portless")
        .with(json!({"spec": {}}))
        .at("apps/service.yaml")]);
    assert_has(&wait(&w, &refused).ends_with(1), "spec.ports");
    wait(&w, &w.repo.revert(&refused)).ends_with(0);

    w.repo.git(&["mv", "apps", "renamed"]);
    let unreadable = w.repo.commit();
    assert_has(
        &wait(&w, &unreadable).ends_with(1),
        "--path apps does not exist",
    );
    wait(&w, &w.repo.revert(&unreadable)).ends_with(0);

    w.repo.write("apps/notes.yaml", "a: [\n");
    wait(&w, &w.repo.commit()).ends_with(1);
    w.repo.git(&["rm", &settings.path]);
    assert_has(&wait(&w, &w.repo.commit()).ends_with(1), "pruning: ");
    wait(&w, &w.commit(&[&shop.version("v2")])).ends_with(0);
}

#[test]
fn a_rotated_secret_counts_once_its_pods_are_being_restarted() {
    let w = control_plane!();
    let shop = w.stackset("shop").password_from("database");
    let (_agent, _) = serving(&w, &[&shop, &secret("database", "one")]);
    let v1 = w.wait_for_stack("shop-v1");
    let template = || w.get(Deployment, &v1).unwrap()["spec"]["template"].take();
    let before = template();

    wait(&w, &w.commit(&[&secret("database", "two")])).ends_with(0);

    assert_ne!(template(), before);
}

#[test]
fn a_rotated_secret_fails_with_its_restart_also_under_a_new_leader() {
    for has_new_leader in [false, true] {
        let w = control_plane!();
        let shop = w.stackset("shop").password_from("database");
        let (agent, _) = serving(&w, &[&shop, &secret("database", "one")]);
        let v1 = w.wait_for_stack("shop-v1");
        w.hold_pods(&v1);
        let rotation = w.commit(&[&secret("database", "two")]);
        w.wait_for_rollouts(&v1, 2);
        let _agent = if has_new_leader {
            assert_eq!(agent.stop(), Some(0));
            let next = w.start_agent();
            next.catch_up();
            next
        } else {
            agent
        };

        w.fail_pods(&v1, "ImagePullBackOff");

        assert_has(&wait(&w, &rotation).ends_with(1), "ImagePullBackOff");
    }
}

#[test]
fn a_passing_error_in_reading_a_commit_does_not_fail_it() {
    use std::os::unix::fs::PermissionsExt as _;
    let w = control_plane!();
    let first = w.commit(&[&w.stackset("shop")]);
    let program = w.folder().join("kustomize");
    let agent = (w.agent().flag("--interval", "1h"))
        .variable("STACKPULL_KUSTOMIZE", program.to_str().unwrap())
        .start();
    wait(&w, &first).ends_with(0);
    w.repo.write("more/kustomization.yaml", "resources: []\n");
    let second = w.repo.commit();
    assert_has(&agent.wait_for_source_error(), "kustomize");
    let waiting = wait(&w, &second);
    waiting.reports("has not come to");

    let draft = w.folder().join("draft");
    std::fs::write(&draft, "#!/bin/sh\n").unwrap();
    std::fs::set_permissions(&draft, std::fs::Permissions::from_mode(0o755)).unwrap();
    std::fs::rename(draft, program).unwrap();

    waiting.ends_with(0);
}

#[test]
fn a_new_stack_without_weight_is_a_warning() {
    let w = control_plane!();
    let shop = w.stackset("shop").traffic(&[("shop-v1", 100)]);
    let (_agent, _) = serving(&w, &[&shop]);

    let said = wait(&w, &w.commit(&[&shop.version("v2")])).ends_with(0);

    let v2 = w.wait_for_stack("shop-v2");
    assert_has(
        &said,
        &format!(
            "warning: {}/shop: the newest stack, {v2}, has no weight",
            w.namespace
        ),
    );
}

#[test]
fn it_needs_only_the_right_to_read_the_state() {
    let w = control_plane!();
    let (shop, id) = (w.stackset("shop"), &w.namespace);
    let rule = json!({"apiGroups": [""], "resources": ["configmaps"], "resourceNames": [format!("stackpull-{id}-state")], "verbs": ["get", "list", "watch"]});
    let account = account_with(&w, json!([rule]));
    let (_agent, _) = serving(&w, &[&shop]);
    let commit = w.commit(&[&shop.version("v2")]);
    let start = |more: &str| {
        Client::start_in(
            w.folder(),
            &account,
            &format!("wait --commit {commit} --id {id}{more}"),
        )
    };

    start(&format!(" -n {id}")).ends_with(0);
    assert_has(&start("").ends_with(1), "--state-namespace");
}

fn with_steps(shop: &Manifest, hold: &str) -> Manifest {
    let steps = json!([{"weight": 10, "hold": hold}]);
    shop.spec(json!({"rollout": {"steps": steps, "progressDeadline": "5s"}}))
}

#[test]
fn a_release_that_interrupts_a_rollout_fails_when_it_is_rejected() {
    let w = control_plane!();
    let shop = with_steps(&w.stackset("shop"), "1h");
    let (agent, _) = serving(&w, &[&shop]);
    w.commit(&[&shop.version("v2")]);
    w.serves("shop", [("shop-v1", 90), ("shop-v2", 10)]);
    w.hold_pods("shop-v3");

    let bad = w.commit(&[&shop.version("v3")]);

    assert_has(&wait(&w, &bad).ends_with(1), "progressDeadline");
    assert!(!agent.log().contains(&format!("{} serves", &bad[..8])));
}

#[test]
fn a_release_right_after_another_or_after_a_revert_fails_when_it_is_rejected() {
    for is_reverted in [true, false] {
        let w = control_plane!();
        let shop = with_steps(&w.stackset("shop"), "0s");
        let (agent, _) = serving(&w, &[&shop]);
        let is_routed_to = |stack: &str| {
            let route = w.route("shop");
            route.len() == 1 && route.keys().all(|name| name.starts_with(stack))
        };
        w.hold_pods("shop-v3");
        let release = w.commit(&[&shop.version("v2")]);
        eventually("the route is at v2", || is_routed_to("shop-v2"));
        if is_reverted {
            w.repo.revert(&release);
            eventually("the route is at v1", || is_routed_to("shop-v1"));
        }

        let bad = w.commit(&[&shop.version("v3")]);

        assert_has(&wait(&w, &bad).ends_with(1), "progressDeadline");
        assert!(!agent.log().contains(&format!("{} serves", &bad[..8])));
    }
}
