//! The annotations of the secret generator and of Wave are checked without a cluster.

use crate::folder::{Folder, SETTINGS, SHOP};

fn secret(name: &str, annotations: &[&str]) -> String {
    let lines: String = annotations
        .iter()
        .map(|line| format!("    {line}\n"))
        .collect();
    let lines = lines.replace('@', "secret-generator.v1.mittwald.de/");
    format!("---\napiVersion: v1\nkind: Secret\nmetadata:\n  name: {name}\n  annotations:\n{lines}")
}

fn validate(set: &str, secrets: &str, code: i32) -> String {
    let files = [
        ("shop.yaml", set),
        ("settings.yaml", SETTINGS),
        ("secrets.yaml", secrets),
    ];
    Folder::with(&files).run("validate").exits(code)
}

#[test]
fn a_pod_may_require_a_generated_key_but_no_other() {
    let needing = |key| {
        format!(
            "{SHOP}            env:\n            - name: P\n              valueFrom: {{secretKeyRef: {{name: db, key: {key}}}}}\n"
        )
    };
    let db = secret("db", &["@type: basic-auth"]);
    validate(&needing("auth"), &db, 0);
    assert!(validate(&needing("token"), &db, 1).contains("needs the key `token`"));
}

#[test]
fn faulty_annotations() {
    let secrets = [
        secret("a", &["@autogenerat: password"]),
        secret("b", &["@autogenerate: password", "@length: long"]),
        secret(
            "c",
            &["@autogenerate: password", "stackpull.dev/copy: \"true\""],
        ),
        secret("d", &["@regenerate: \"1\""]),
    ];
    let wave = "  name: shop\n  annotations:\n    wave.pusher.com/update-on-config-change: \"true\"\n    wave.pusher.com/extra-secrets: kube-system/token\n";
    insta::assert_snapshot!(validate(
        &SHOP.replace("  name: shop\n", wave),
        &secrets.concat(),
        1
    ));
}

#[test]
fn a_generated_secret_in_configuration_resources_must_stay_live() {
    let resources = "      configurationResources: [{secretRef: {name: db}}]\n      podTemplate:";
    let set = SHOP.replace("      podTemplate:", resources);
    let said = validate(&set, &secret("db", &["@autogenerate: a"]), 1);
    assert!(said.contains("`stackpull.dev/copy: \"false\"`"), "{said}");
    validate(
        &set,
        &secret("db", &["@autogenerate: a", "stackpull.dev/copy: \"false\""]),
        0,
    );
}

#[test]
fn reloaders_annotations_that_restart_nothing_are_named() {
    let annotations = [
        "reloader.stakater.com/auto: \"yes\"",
        "secret.reloader.stakater.com/reload: \"db, tls-(\"",
        "configmap.reloader.stakater.com/reload: \"flags-.*\"",
        "secretproviderclass.reloader.stakater.com/auto: \"true\"",
    ];
    let annotated = format!(
        "  name: shop\n  annotations:\n    {}\n",
        annotations.join("\n    ")
    );
    insta::assert_snapshot!(validate(&SHOP.replace("  name: shop\n", &annotated), "", 0));
}

#[test]
fn plan_names_the_restarts_that_reloaders_annotations_ask_for() {
    let worker = |name: &str, annotation: &str| {
        let pod = "{spec: {containers: [{name: a, image: a, envFrom: [{secretRef: {name: db}}]}]}}";
        format!(
            "---\n{{apiVersion: apps/v1, kind: Deployment, metadata: {{name: {name}, annotations: {{{annotation}}}}}, spec: {{template: {pod}}}}}\n"
        )
    };
    let workers = [
        worker("by-auto", "reloader.stakater.com/auto: 'true'"),
        worker("by-pattern", "secret.reloader.stakater.com/reload: 'd.*'"),
        worker("by-search", "reloader.stakater.com/search: 'true'"),
        worker("by-type", "configmap.reloader.stakater.com/auto: 'true'"),
    ];
    for (mark, restarted) in [
        ("other", &["by-auto", "by-pattern"][..]),
        ("match", &["by-auto", "by-pattern", "by-search"]),
        ("ignore", &[]),
    ] {
        let db = secret("db", &[&format!("reloader.stakater.com/{mark}: 'true'")]);
        let db = db + "stringData: {password: one}\n";
        let folder = Folder::checkout(&[("db.yaml", &db), ("workers.yaml", &workers.concat())]);
        folder.replace("db.yaml", "one", "two");
        let said = folder.run("plan --base HEAD").exits(0);
        let all = ["by-auto", "by-pattern", "by-search", "by-type"].into_iter();
        assert_eq!(
            Vec::from_iter(all.filter(|name| said.contains(name))),
            restarted,
            "{said}"
        );
    }
}
