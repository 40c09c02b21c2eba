//! What leaves Git leaves the cluster, unless that looks like an accident.

use crate::support::*;

fn remove(w: &World, files: &[&Manifest]) {
    for file in files {
        w.repo.git(&["rm", "--quiet", &file.path]);
    }
}

fn consent(w: &World) {
    w.repo.git(&[
        "commit",
        "--all",
        "--allow-empty",
        "--message",
        "Go\n\nStackpull-Prune: yes",
    ]);
}

fn start_with<'w, const N: usize>(
    w: &'w World,
    names: [&str; N],
    others: &[&Manifest],
) -> (Agent<'w>, [Manifest; N]) {
    let sets = names.map(|name| w.stackset(name));
    w.commit(&[&sets.each_ref()[..], others].concat());
    let agent = w.start_agent();
    for name in names {
        w.serves(name, [(&format!("{name}-v1"), 100)]);
    }
    (agent, sets)
}

#[test]
fn a_set_loses_its_route_first_and_its_pods_after_the_drain() {
    let w = control_plane!();
    let (agent, [shop, _]) = start_with(&w, ["shop", "blog"], &[]);
    agent.stop();
    let v1 = w.wait_for_stack("shop-v1");
    let agent = w.agent().flag("--drain", "1h").start();

    remove(&w, &[&shop]);
    let removal = w.repo.commit();

    eventually_eq("the routes", ["blog"], || w.names(HttpRoute));
    agent.wait_for_silence();
    let pods = w.pods(&v1);
    assert_eq!(pods.len(), 1);
    let restoration = w.repo.revert(&removal);
    w.serves("shop", [(&v1, 100)]);
    assert_eq!(w.pods(&v1), pods);

    agent.stop();
    w.repo.revert(&restoration);
    assert_eq!(w.agent().once().exit_code(), Some(0));
    assert_eq!(w.names(StackSet), ["blog"]);
    eventually_eq("its pods", 0, || w.pods(&v1).len());
}

#[test]
fn most_sets_go_only_with_the_trailer_on_that_or_a_later_commit() {
    let w = control_plane!();
    let settings = config_map("settings", "one");
    let (agent, [a, b, _]) = start_with(&w, ["a", "b", "c"], &[&settings]);
    let before = w.inventory();
    agent.stop();
    consent(&w);
    remove(&w, &[&a, &b, &settings]);
    w.repo.commit();

    let agent = w.start_agent();

    w.wait_for_condition("a", "Stalled", true, "Stackpull-Prune: yes");
    // With more sets, two are no longer most of them; the hold stands all the same.
    w.commit(&[&w.stackset("d"), &w.stackset("e")]);
    w.serves("e", [("e-v1", 100)]);
    agent.wait_for_silence();
    assert!(w.inventory().is_superset(&before));

    agent.stop();
    consent(&w);
    w.repo.commit();
    let _agent = w.start_agent();
    eventually_eq("the sets", ["c", "d", "e"], || w.names(StackSet));
    eventually_eq("the ConfigMap", None, || w.get(ConfigMap, "settings"));
}

#[test]
fn accidents_delete_nothing_and_a_moved_file_changes_nothing() {
    let w = control_plane!();
    let (settings, spare) = (config_map("settings", "one"), config_map("spare", "one"));
    let (agent, [shop, ..]) = start_with(&w, ["shop", "blog", "news"], &[&settings, &spare]);
    agent.wait_for_silence();
    let (before, good) = (w.inventory(), w.repo.head());
    let accidents: [&dyn Fn(); 7] = [
        &|| {
            w.repo.write(
                &spare.path,
                &spare
                    .with(json!({"metadata": {"namespace": "typo"}}))
                    .yaml(),
            )
        },
        &|| {
            w.repo.write(
                &spare.path,
                &spare
                    .with(json!({"metadata": {"name": "refused"}, "novel": true}))
                    .yaml(),
            )
        },
        &|| {
            w.repo.write(
                &shop.path,
                &shop.yaml()[..shop.yaml().find("stackTemplate").unwrap()],
            )
        },
        &|| w.repo.write(&shop.path, ""),
        &|| w.repo.write(&settings.path, ""),
        &|| {
            remove(&w, &[&shop, &spare]);
            w.repo.write("other.yaml", "kind: a: b\n");
        },
        &|| drop(w.repo.git(&["rm", "-r", "--quiet", "."])),
    ];
    for (number, accident) in accidents.iter().enumerate() {
        accident();
        w.repo.commit();
        agent.wait_for_silence();
        assert_eq!(w.inventory(), before, "accident {number}");
        w.repo.git(&["read-tree", "--reset", "-u", &good]);
        w.repo.commit();
    }
    agent.wait_for_silence();
    let audit = agent.audit_from_now();

    remove(&w, &[&shop, &settings]);
    w.commit(&[&shop.at("moved/a.yaml"), &settings.at("moved/b.yml")]);

    agent.catch_up();
    assert_eq!(audit.noise(), []);
}

#[test]
fn an_empty_tree_deletes_nothing_even_where_there_are_no_sets() {
    let w = control_plane!();
    let settings = config_map("settings", "one");
    let (agent, []) = start_with(&w, [], &[&settings]);
    w.wait_for(ConfigMap, "settings");

    remove(&w, &[&settings]);
    w.repo.commit();

    agent.wait_for_log("Stackpull-Prune: yes");
    assert!(w.get(ConfigMap, "settings").is_some());
    consent(&w);
    eventually_eq("the ConfigMap", None, || w.get(ConfigMap, "settings"));
}

#[test]
fn marked_objects_claims_and_copies_of_our_labels_stay() {
    let w = control_plane!();
    let files = [
        config_map("plain", "one"),
        config_map("marked", "one").annotated("stackpull.dev/prune", "false"),
        w.stackset("blog").annotated("stackpull.dev/prune", "false"),
        claim("data"),
        claim("scratch").annotated("stackpull.dev/prune", "true"),
    ];
    let (agent, _) = start_with(&w, ["shop"], &files.each_ref());
    let labels = w.wait_for(ConfigMap, "plain")["metadata"]["labels"].clone();
    w.create(
        ConfigMap,
        &json!({"metadata": {"name": "lookalike", "labels": labels}}),
    );
    w.serves("blog", [("blog-v1", 100)]);

    remove(&w, &files.each_ref());
    w.repo.commit();

    eventually_eq("the plain one", None, || w.get(ConfigMap, "plain"));
    eventually_eq("the claims", "persistentvolumeclaim/data", || {
        w.kubectl("get pvc -o name")
    });
    agent.wait_for_silence();
    assert!(w.get(ConfigMap, "marked").is_some() && w.get(ConfigMap, "lookalike").is_some());
    w.serves("blog", [("blog-v1", 100)]);
}

#[test]
fn what_an_awake_stack_uses_stays_until_it_sleeps() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    // Any kind that a controller turns into a Secret would do.
    let maker =
        object("networking.k8s.io/v1", "NetworkPolicy", "maker").spec(json!({"podSelector": {}}));
    let used = [
        secret("database", "one"),
        object("v1", "ServiceAccount", "shop"),
        maker,
    ];
    let old = shop
        .password_from("database")
        .pod(json!({"serviceAccountName": "shop", "imagePullSecrets": [{"name": "made"}]}));
    w.commit(&[&used[0], &used[1], &used[2], &old]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let labels = w.wait_for(Secret, "database")["metadata"]["labels"].clone();
    let uid = w.kubectl("get networkpolicy maker -o jsonpath={.metadata.uid}");
    let owner = json!({"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy", "name": "maker", "uid": uid});
    w.create(
        Secret,
        &json!({"metadata": {"name": "made", "labels": labels, "ownerReferences": [owner]}}),
    );

    remove(&w, &used.each_ref());
    w.commit(&[&shop.version("v2")]);

    w.wait_for_phase(&v1, "Warm");
    agent.wait_for_silence();
    let present = || {
        [
            (Secret, "database"),
            (ServiceAccount, "shop"),
            (Secret, "made"),
        ]
        .map(|(kind, name)| w.get(kind, name).is_some())
    };
    assert_eq!(present(), [true; 3]);
    w.commit(&[&shop.version("v2").ttl(0)]);
    eventually_eq("what v1 used", [false; 3], present);
}

#[test]
fn a_renamed_set_serves_until_its_successor_does() {
    let w = control_plane!();
    let (agent, [shop]) = start_with(&w, ["shop"], &[]);
    w.hold_pods("store");

    remove(&w, &[&shop]);
    w.commit(&[&shop
        .with(json!({"metadata": {"name": "store"}}))
        .at("store.yaml")]);

    w.wait_for_stack("store-v1");
    agent.wait_for_silence();
    w.serves("shop", [("shop-v1", 100)]);
    w.release_pods("store");
    eventually_eq("the sets", ["store"], || w.names(StackSet));
    assert_eq!(w.names(HttpRoute), ["store"]);
}
