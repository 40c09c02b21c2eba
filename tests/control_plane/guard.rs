//! The guard on pruning counts workloads of every kind, whatever made them leave.

use crate::support::*;

const HELD: &str = "Stackpull-Prune: yes";

fn commit_saying(w: &World, message: &str) {
    w.repo
        .git(&["commit", "--all", "--allow-empty", "--message", message]);
}

#[test]
fn the_keep_marks_of_other_tools_count() {
    let w = control_plane!();
    let marks = [
        ("helm.sh/resource-policy", "keep"),
        (
            "argocd.argoproj.io/sync-options",
            "Replace=true, Prune=false",
        ),
        ("argocd.argoproj.io/sync-options", "Prune=confirm"),
        ("argocd.argoproj.io/sync-options", "Delete=false"),
        ("kustomize.toolkit.fluxcd.io/prune", "disabled"),
        ("kapp.k14s.io/delete-strategy", "orphan"),
    ];
    let marked = marks.iter().enumerate();
    let mut files = Vec::from_iter(
        marked.map(|(n, (key, value))| config_map(&format!("kept-{n}"), "x").annotated(key, value)),
    );
    let label = json!({"metadata": {"labels": {"kustomize.toolkit.fluxcd.io/prune": "disabled"}}});
    files.push(config_map("kept-by-label", "x").with(label));
    files.push(
        config_map("gone", "x").annotated("argocd.argoproj.io/sync-options", "PruneLast=true"),
    );
    w.commit(&[&config_map("other", "x")]);
    w.commit(&Vec::from_iter(&files));
    let agent = w.start_agent();
    agent.wait_for_silence();
    let mut names = w.names(ConfigMap);

    files
        .iter()
        .for_each(|file| drop(w.repo.git(&["rm", &file.path])));
    w.repo.commit();

    eventually_eq("the one without a mark", None, || w.get(ConfigMap, "gone"));
    agent.wait_for_silence();
    names.retain(|name| name != "gone");
    assert_eq!(w.names(ConfigMap), names);
}

#[test]
fn most_plain_workloads_go_only_with_the_trailer() {
    let w = control_plane!();
    let [a, b, c] = ["a", "b", "c"].map(|name| workload("Deployment", name));
    let (db, logs) = (workload("StatefulSet", "db"), workload("DaemonSet", "logs"));
    let settings = config_map("settings", "one");
    w.commit(&[
        &a,
        &b,
        &c,
        &db,
        &logs,
        &settings,
        &w.stackset("shop"),
        &w.stackset("blog"),
    ]);
    let agent = w.start_agent();
    w.serves("shop", [("shop-v1", 100)]);
    w.repo.git(&["rm", &a.path]);
    w.repo.commit();
    eventually_eq("one of five", None, || w.get(Deployment, "a"));
    agent.stop();
    let present = || {
        let all = [
            (Deployment, "b"),
            (StatefulSet, "db"),
            (DaemonSet, "logs"),
            (ConfigMap, "settings"),
        ];
        all.map(|(kind, name)| w.get(kind, name).is_some())
    };

    w.repo
        .git(&["rm", &b.path, &db.path, &logs.path, &settings.path]);
    w.repo.commit();

    let agent = w.start_agent();
    agent.wait_for_log(HELD);
    agent.wait_for_silence();
    assert_eq!(present(), [true; 4]);
    commit_saying(&w, &format!("Go\n\n{HELD}"));
    eventually_eq("what has left Git", [false; 4], present);
}

#[test]
fn a_renamed_workload_is_not_a_removed_one() {
    let w = control_plane!();
    let web = workload("Deployment", "web");
    w.commit(&[&web]);
    let _agent = w.start_agent();
    w.wait_for(Deployment, "web");

    w.commit(&[&web.with(json!({"metadata": {"name": "prod-web"}}))]);

    eventually_eq("the Deployments", ["prod-web"], || w.names(Deployment));
}

#[test]
fn a_workload_that_another_path_renames_is_not_a_removed_one() {
    let w = control_plane!();
    let web = workload("Deployment", "web");
    let renamed = web.clone().with(json!({"metadata": {"name": "prod-web"}}));
    w.commit(&[&web.at("one/web.yaml"), &renamed.at("two/web.yaml")]);
    assert_eq!(w.agent().flag("--path", "one").once().exit_code(), Some(0));

    let _agent = w.agent().flag("--path", "two").start();

    eventually_eq("the Deployments", ["prod-web"], || w.names(Deployment));
}

#[test]
fn other_flags_meet_the_guard_and_an_earlier_trailer_does_not_answer_for_them() {
    let w = control_plane!();
    let other = w.another();
    w.commit(&[
        &w.stackset("shop").at("one/shop.yaml"),
        &workload("Deployment", "web").at("one/web.yaml"),
        &config_map("settings", "one").at("one/settings.yaml"),
        &config_map("unrelated", "one").at("two/unrelated.yaml"),
    ]);
    let agent = w.agent().flag("--path", "one").start();
    w.serves("shop", [("shop-v1", 100)]);
    agent.wait_for_silence();
    agent.stop();
    let before = w.inventory();

    let agent = w.agent().flag("--path", "two").start();
    agent.wait_for_log(HELD);
    agent.wait_for_silence();
    assert!(w.inventory().is_superset(&before));
    agent.stop();

    assert_eq!(w.agent().flag("--path", "one").once().exit_code(), Some(0));
    commit_saying(&w, &format!("Meant for something else\n\n{HELD}"));
    let agent = (w.agent().flag("--path", "one"))
        .flags("--namespace", &[&w.namespace, &other.namespace])
        .flag("--default-namespace", &other.namespace)
        .start();
    other.serves("shop", [("shop-v1", 100)]);
    agent.wait_for_log(HELD);
    agent.wait_for_silence();
    assert!(w.inventory().is_superset(&before));

    commit_saying(&w, &format!("Move\n\n{HELD}"));
    eventually_eq("the old ConfigMap", None, || w.get(ConfigMap, "settings"));
}

#[test]
fn the_trailer_survives_a_merge_and_a_squash() {
    let w = control_plane!();
    let settings = config_map("settings", "one");
    w.commit(&[&settings]);
    let agent = w.start_agent();

    for merge in [
        &["--no-ff", "--message", "Merge pull request"][..],
        &["--squash"],
    ] {
        let web = workload("Deployment", "web");
        w.commit(&[&web]);
        w.wait_for(Deployment, "web");
        let tip = w.repo.git(&[
            "commit-tree",
            "-p",
            "HEAD",
            "-m",
            &format!("Retire\n\n{HELD}"),
            "HEAD~^{tree}",
        ]);
        let tip = w
            .repo
            .git(&["commit-tree", "-p", &tip, "-m", "Review", "HEAD~^{tree}"]);

        w.repo.git(&[&["merge", &tip], merge].concat());
        if merge == ["--squash"] {
            w.repo.git(&["commit", "--no-edit"]);
        }

        eventually_eq("the Deployment", None, || w.get(Deployment, "web"));
    }
    assert!(!agent.log().contains(HELD));
}
