//! Reading the repository, and failing to.

use crate::support::*;

#[test]
fn a_commit_to_a_local_repository_is_seen_without_polling() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let _agent = w.agent().flag("--interval", "3600s").start();
    w.serves("shop", [("shop-v1", 100)]);

    w.commit(&[&shop.version("v2")]);

    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn only_what_is_committed_on_the_named_branch_counts() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    w.repo.git(&["branch", "production"]);
    w.commit(&[&shop.version("v2")]);
    w.repo.write(&shop.path, &shop.version("v3").yaml());
    let _agent = w.agent().flag("--ref", "production").start();
    w.serves("shop", [("shop-v1", 100)]);

    w.repo.git(&["branch", "--force", "production", "main"]);

    w.serves("shop", [("shop-v2", 100)]);
    assert_eq!(w.names(Stack).len(), 2);
}

#[test]
fn several_paths_are_read_as_one_and_the_rest_is_ignored() {
    let w = control_plane!();
    w.commit(&[
        &w.stackset("shop")
            .mounting("settings")
            .at("apps/shop/set.yaml"),
        &config_map("settings", "shared").at("common/settings.yaml"),
        &w.stackset("blog").at("apps-staging/blog.yaml"),
    ]);
    let agent = w.agent().flags("--path", &["apps", "common"]).start();

    let [v1] = w.serves("shop", [("shop-v1", 100)]);

    let copy = w.mounted_config(&v1);
    assert_eq!(
        [&copy["immutable"], &copy["data"]["message"]],
        [&json!(true), &json!("shared")]
    );
    agent.catch_up();
    assert_eq!(w.names(StackSet), ["shop"]);
}

#[test]
fn a_path_that_goes_missing_is_an_error_and_not_an_empty_folder() {
    let w = control_plane!();
    let shop = w.stackset("shop").mounting("settings").at("apps/shop.yaml");
    w.commit(&[
        &shop,
        &config_map("settings", "one").at("common/settings.yaml"),
    ]);
    let agent = w.agent().flags("--path", &["apps", "common"]).start();
    w.serves("shop", [("shop-v1", 100)]);
    agent.wait_for_silence();
    let before = w.inventory();

    for folder in ["common", "apps"] {
        w.repo.git(&["mv", folder, "renamed"]);
        let renamed = w.repo.commit();
        agent.wait_for_status("it names the missing folder", |status| {
            format!("{} {}", status["error"], status["faults"]).contains(folder)
        });
        assert_eq!(w.inventory(), before);

        w.repo.revert(&renamed);
        assert_eq!(agent.catch_up(), "");
        agent.wait_for_silence();
        assert_eq!(w.inventory(), before);
    }
}

#[test]
fn an_unreachable_remote_is_reported_and_reconciling_goes_on() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let agent = w.agent().flag("--repo", &server.url).start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    agent.wait_for_silence();
    let (before, audit) = (w.inventory(), agent.audit_from_now());

    server.turn(Mood::Down);

    assert_has(&agent.wait_for_source_error(), "deploy.git");
    assert_eq!((w.inventory(), audit.noise()), (before, vec![]));
    w.delete(Service, &v1);
    w.wait_for(Service, &v1);

    w.commit(&[&shop.version("v2")]);
    server.turn(Mood::Serving);
    w.serves("shop", [("shop-v2", 100)]);
    agent.wait_for_status("the error has gone", |status| status["error"].is_null());
}

#[test]
fn an_agent_that_has_never_reached_the_remote_writes_nothing() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    w.commit(&[&w.stackset("shop")]);
    let first = w.agent().flag("--repo", &server.url).start();
    w.serves("shop", [("shop-v1", 100)]);
    first.wait_for_silence();
    first.stop();
    server.turn(Mood::Down);
    std::fs::remove_dir_all(w.folder().join("cache")).unwrap();

    let agent = w.agent().flag("--repo", &server.url).start();

    agent.wait_for_source_error();
    server.turn(Mood::Serving);
    agent.catch_up();
    assert_eq!(agent.audit_from_start().writes(), []);
}

#[test]
fn a_server_that_never_answers_is_given_up_on_and_holds_up_no_repair() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    w.commit(&[&w.stackset("shop")]);
    let agent = w.agent().flag("--repo", &server.url).start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);

    server.turn(Mood::Silent);
    eventually("a request is waiting", || server.stalled() > 0);
    w.delete(Service, &v1);

    w.wait_for(Service, &v1);
    assert_eq!(server.stalled(), 1, "the repair waited for the fetch");
    agent.wait_for_source_error();
}

#[test]
fn an_agent_that_is_killed_during_a_fetch_recovers_with_the_same_cache() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let start_agent = || w.agent().flag("--repo", &server.url).start();
    let agent = start_agent();
    w.serves("shop", [("shop-v1", 100)]);
    server.turn(Mood::StallingMidPack);
    // So large that half of the response reaches well into the pack.
    let noise = (0..50_000).map(|_| format!("{:x}\n", getrandom::u64().unwrap()));
    w.repo.write("noise.txt", &noise.collect::<String>());
    w.commit(&[&shop.version("v2")]);
    eventually("the fetch is half done", || server.stalled() > 0);

    agent.kill();
    server.turn(Mood::Serving);
    let _agent = start_agent();

    w.serves("shop", [("shop-v2", 100)]);
}
