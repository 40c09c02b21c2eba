//! What `plan` and `validate` say of things that leave Git.

use serde_json::Value;

use crate::folder::{Folder, SETTINGS, SHOP};

fn warnings(folder: &Folder, base: &str) -> Vec<String> {
    let plan = folder.run(&format!("plan --base {base} --router skipper -o json"));
    let plan: Value = serde_json::from_str(&plan.exits(0)).unwrap();
    let reason = |warning: &Value| warning["reason"].as_str().unwrap().to_owned();
    plan["warnings"]
        .as_array()
        .unwrap()
        .iter()
        .map(reason)
        .collect()
}

#[test]
fn plan_warns_that_a_renamed_set_takes_no_steps_with_its_new_image() {
    let steps = "  rollout: {steps: [{weight: 10, hold: 5m}]}\n  ingress:";
    let shop = SHOP.replace("  ingress:", steps);
    let folder = Folder::checkout(&[("shop.yaml", &shop), ("settings.yaml", SETTINGS)]);

    folder.replace("shop.yaml", "shop:1", "shop:2");
    assert_eq!(warnings(&folder, "HEAD"), [""; 0]);

    folder.replace("shop.yaml", "name: shop", "name: store");
    assert_eq!(warnings(&folder, "HEAD"), ["RenamedWithoutSteps"]);
}

#[test]
fn plan_reads_the_trailer_in_the_commits_after_its_base_alone() {
    let folder = Folder::checkout(&[("shop.yaml", SHOP), ("settings.yaml", SETTINGS)]);
    let consent = || folder.git("commit -q --allow-empty -m go --trailer Stackpull-Prune:yes");
    consent();
    folder.git("tag base");
    folder.git("rm -q shop.yaml");
    folder.commit();
    assert_eq!(warnings(&folder, "base"), ["RemovalHeld"]);

    consent();
    folder.commit();

    assert_eq!(warnings(&folder, "base"), [""; 0]);
}

/// What `validate` says once `change` has been made to the Secret that only v1 reads, first
/// while v1 has weight and then when the set no longer names it.
fn names_what_only_v1_uses(name: &str, change: impl FnOnce(&Folder)) {
    let variable = "            env:
            - {name: TOKEN, valueFrom: {secretKeyRef: {name: legacy, key: old-token}}}\n";
    let secret = "{apiVersion: v1, kind: Secret, metadata: {name: legacy}, stringData: {old-token: a, other: b}}";
    let folder = Folder::checkout(&[
        ("shop.yaml", &format!("{SHOP}{variable}")),
        ("settings.yaml", SETTINGS),
        ("secret.yaml", secret),
    ]);
    folder.write("shop.yaml", SHOP.replace("version: v1", "version: v2"));
    folder.run("traffic shop v1=90 v2=10").exits(0);
    folder.commit();

    change(&folder);

    let said = folder.run("validate").exits(0);
    assert!(said.contains("warning") && said.contains(name), "{said}");
    folder.write("shop.yaml", SHOP.replace("version: v1", "version: v2"));
    let said = folder.run("validate").exits(0);
    assert!(!said.contains(name), "{said}");
}

#[test]
fn validate_names_a_secret_that_has_left_while_a_stack_with_weight_needs_it() {
    names_what_only_v1_uses("legacy", |folder| drop(folder.git("rm -q secret.yaml")));
}

#[test]
fn validate_names_a_key_that_has_left_while_a_stack_with_weight_needs_it() {
    names_what_only_v1_uses("old-token", |folder| {
        folder.replace("secret.yaml", "old-token: a, ", "");
    });
}

#[test]
fn plan_removes_nothing_while_another_file_is_at_fault() {
    let notes = "{apiVersion: v1, kind: ConfigMap, metadata: {name: notes}}";
    let blog = SHOP.replace("shop", "blog");
    let folder = Folder::checkout(&[
        ("shop.yaml", SHOP),
        ("blog.yaml", &blog),
        ("settings.yaml", SETTINGS),
        ("notes.yaml", notes),
    ]);
    let named = |code| {
        let plan = folder.run("plan --base HEAD").exits(code);
        ["blog", "notes"].map(|name| plan.contains(name))
    };
    folder.git("rm -q blog.yaml notes.yaml");
    assert_eq!(named(0), [true; 2]);

    folder.write("other.yaml", "a: [\n");

    assert_eq!(named(1), [false; 2]);
}

#[test]
fn plan_says_that_what_the_repository_still_needs_stays() {
    let namespace = "{apiVersion: v1, kind: Namespace, metadata: {name: team, annotations: {stackpull.dev/prune: 'true'}}}";
    let notes = "{apiVersion: v1, kind: ConfigMap, metadata: {name: notes, namespace: team}}";
    let web = "{apiVersion: apps/v1, kind: Deployment, metadata: {name: web, namespace: team}, spec: {selector: {matchLabels: {app: web}},
        template: {metadata: {labels: {app: web}}, spec: {containers: [{name: app, image: web, envFrom: [{configMapRef: {name: notes}}]}]}}}}";
    let files = [
        ("team.yaml", namespace),
        ("notes.yaml", notes),
        ("web.yaml", web),
    ];
    let folder = Folder::checkout(&files);
    let count = |fate| {
        folder
            .run("plan --base HEAD")
            .exits(0)
            .matches(fate)
            .count()
    };

    folder.git("rm -q team.yaml notes.yaml");
    assert_eq!(["is removed", "stays in the cluster"].map(count), [0, 2]);

    folder.git("rm -q web.yaml");
    assert_eq!(["is removed", "stays in the cluster"].map(count), [3, 0]);
}
