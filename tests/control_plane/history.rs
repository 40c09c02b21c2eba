//! Git decides: the stacks that `traffic` names come from the tip or from its history.

use crate::support::*;

#[test]
fn an_empty_cluster_builds_the_same_stacks_as_one_that_saw_each_commit() {
    let w = control_plane!();
    let shop = w.stackset("shop").mounting("settings");
    w.commit(&[&shop, &config_map("settings", "draft")]);
    let _witness = w.start_agent();
    let [draft] = w.serves("shop", [("shop-v1", 100)]);
    w.commit(&[&shop.replicas(2), &config_map("settings", "one")]);
    let v1 = w.serves_successor_of("shop", &draft);
    let canary = shop
        .version("v2")
        .traffic(&[("shop-v1", 80), ("shop-v2", 20)]);
    w.commit(&[&canary, &config_map("settings", "two")]);
    let [_, v2] = w.serves("shop", [(&v1, 80), ("shop-v2", 20)]);

    let empty = w.another();
    let _newcomer = empty
        .agent()
        .flag("--repo", w.repo.path.to_str().unwrap())
        .start();

    empty.serves("shop", [(&v1, 80), (&v2, 20)]);
    assert_eq!(empty.mounted_config(&v1)["data"]["message"], "one");
    assert_eq!(empty.mounted_config(&v2)["data"]["message"], "two");
    assert_eq!((empty.replicas(&v1), empty.replicas(&v2)), (2, 1));
    assert_eq!(empty.names(Stack), [v1, v2]);
}

#[test]
fn a_version_is_found_beyond_the_recent_commits() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    w.commit(&[&shop.version("v2")]);
    w.repo.commit_nothing(1100);
    w.commit(&[&shop
        .version("v3")
        .traffic(&[("shop-v1", 50), ("shop-v2", 50)])]);
    let _agent = w.start_agent();

    w.serves("shop", [("shop-v1", 50), ("shop-v2", 50)]);
}

#[test]
fn a_set_is_followed_through_history_when_its_file_moves() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    w.repo.git(&["rm", &shop.path]);
    let moved = shop.at("apps/shop/all.yaml");
    w.commit(&[&moved.version("v2")]);
    w.commit(&[&moved
        .version("v3")
        .traffic(&[("shop-v1", 50), ("shop-v3", 50)])]);
    let _agent = w.start_agent();

    let stacks = w.serves("shop", [("shop-v1", 50), ("shop-v3", 50)]);

    assert_eq!(w.names(Stack), stacks);
}

#[test]
fn a_revision_that_was_not_valid_is_passed_over() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop.replicas(2)]);
    w.commit(&[&shop.stack(json!({"replicas": "many"}))]);
    w.commit(&[&shop
        .version("v2")
        .traffic(&[("shop-v1", 50), ("shop-v2", 50)])]);
    let _agent = w.start_agent();

    let [v1, _] = w.serves("shop", [("shop-v1", 50), ("shop-v2", 50)]);

    assert_eq!(w.replicas(&v1), 2);
}

#[test]
fn extra_stacks_need_no_history_and_take_the_tips_config() {
    let w = control_plane!();
    let shop = w.stackset("shop").mounting("settings");
    w.commit(&[&shop, &config_map("settings", "old")]);
    let both = shop.version("v2").extra_stack(&shop.replicas(2));
    w.commit(&[
        &both.traffic(&[("shop-v1", 70), ("shop-v2", 30)]),
        &config_map("settings", "new"),
    ]);
    let _agent = w.start_agent();

    let [v1, _] = w.serves("shop", [("shop-v1", 70), ("shop-v2", 30)]);

    assert_eq!(w.mounted_config(&v1)["data"]["message"], "new");
    assert_eq!(w.replicas(&v1), 2);
}

#[test]
fn a_commit_or_a_full_name_pins_an_older_revision_of_a_version() {
    let w = control_plane!();
    let shop = w.stackset("shop").mounting("settings");
    let first = w.commit(&[&shop, &config_map("settings", "one")]);
    let pinned = shop.spec(json!({"traffic": [
        {"stackName": "shop-v1", "commit": first, "weight": 75},
        {"stackName": "shop-v1", "weight": 25},
    ]}));
    w.commit(&[&pinned, &config_map("settings", "two")]);
    let _agent = w.start_agent();

    let [old, new] = w.serves("shop", [("shop-v1", 75), ("shop-v1", 25)]);
    assert_eq!(w.mounted_config(&old)["data"]["message"], "one");
    assert_eq!(w.mounted_config(&new)["data"]["message"], "two");

    w.commit(&[&shop.traffic(&[(&old, 40), ("shop-v1", 60)])]);
    w.serves("shop", [(&old, 40), (&new, 60)]);
}

#[test]
fn a_traffic_entry_scales_an_old_stack() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    w.commit(&[&shop.version("v2").autoscaled(1, 2)]);
    let split = |replicas: u32| {
        shop.version("v3").spec(json!({"traffic": [
            {"stackName": "shop-v1", "weight": 50, "replicas": replicas},
            {"stackName": "shop-v2", "weight": 50, "minReplicas": 2, "maxReplicas": 7},
        ]}))
    };
    w.commit(&[&split(3)]);
    let _agent = w.start_agent();

    let [v1, v2] = w.serves("shop", [("shop-v1", 50), ("shop-v2", 50)]);
    assert_eq!(w.replicas(&v1), 3);
    let bounds = &w.wait_for(Autoscaler, &v2)["spec"];
    assert_eq!([&bounds["minReplicas"], &bounds["maxReplicas"]], [2, 7]);

    w.commit(&[&split(2)]);
    w.wait_for_pods(&v1, 2, 2);
}

#[test]
fn after_a_force_push_the_clusters_own_stack_serves_a_version_that_history_lacks() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    let shop = w.stackset("shop").mounting("settings");
    w.commit(&[&shop, &config_map("settings", "one")]);
    let canary = |weight| {
        shop.version("v2")
            .traffic(&[("shop-v1", 100 - weight), ("shop-v2", weight)])
    };
    w.commit(&[&canary(20), &config_map("settings", "two")]);
    let start_agent = || w.agent().flag("--repo", &server.url).start();
    let agent = start_agent();
    let [v1, v2] = w.serves("shop", [("shop-v1", 80), ("shop-v2", 20)]);
    agent.wait_for_silence();
    let before = w.inventory();

    w.repo.squash_history();
    agent.catch_up();
    w.commit(&[&canary(10)]);
    w.serves("shop", [(&v1, 90), (&v2, 10)]);

    // And not only because this process remembers the old history.
    agent.stop();
    let agent = start_agent();
    w.commit(&[&canary(30)]);
    w.serves("shop", [(&v1, 70), (&v2, 30)]);
    agent.wait_for_silence();
    assert_eq!(w.inventory(), before);
    assert_eq!(w.mounted_config(&v1)["data"]["message"], "one");
}

#[test]
fn a_branch_that_is_pushed_back_to_an_older_commit_is_followed() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    let shop = w.stackset("shop");
    let first = w.commit(&[&shop]);
    let agent = w.agent().flag("--repo", &server.url).start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.commit(&[&shop.version("v2")]);
    w.serves("shop", [("shop-v2", 100)]);
    let before = w.inventory();

    w.repo.git(&["reset", "--hard", &first]);

    w.serves("shop", [(&v1, 100)]);
    agent.wait_for_silence();
    assert_eq!(w.inventory(), before);
}
