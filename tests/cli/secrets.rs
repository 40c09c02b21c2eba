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

#[test]
fn regenerate_names_only_generated_keys() {
    for (request, fault) in [
        ("2026-02-01", None),
        ("password, token, after the leak", None),
        ("1,2", None),
        ("rotation-2026", None),
        ("password 2026-03-01", Some("write `password` with a comma")),
        ("pasword-2026-03-01", Some("write `password` with a comma")),
        ("2026;token", Some("write `token` with a comma")),
        ("pasword", Some("write `password` for `pasword`")),
        ("password,tokn", Some("write `token` for `tokn`")),
        (
            "2026-02-01,pw",
            Some("write one of `autogenerate` for `pw`"),
        ),
    ] {
        let db = secret(
            "db",
            &[
                "@autogenerate: password,token",
                &format!("@regenerate: \"{request}\""),
            ],
        );
        let said = validate(SHOP, &db, fault.is_some().into());
        assert!(fault.is_none_or(|fault| said.contains(fault)), "{said}");
    }
}

#[test]
fn plan_tells_a_value_that_comes_back_from_a_new_one_and_shows_neither() {
    let plain = "{apiVersion: v1, kind: Secret, metadata: {name: db}, stringData: {password: alpha1, token: beta1}}";
    let generator = "secretGenerator: [{name: db, envs: [db.env]}]\ngeneratorOptions: {disableNameSuffixHash: true}\n";
    for files in [
        &[("db.yaml", plain)][..],
        &[
            ("db.env", "password=alpha1\ntoken=beta1\n"),
            ("kustomization.yaml", generator),
        ],
    ] {
        let (folder, file) = (Folder::checkout(files), files[0].0);
        let revoked = folder.git("rev-parse HEAD");
        folder.replace(file, "alpha1", "alpha2");
        folder.commit();
        folder.replace(file, "alpha2", "alpha1");
        folder.replace(file, "beta1", "beta2");

        let [text, json] = ["text", "json"]
            .map(|form| folder.run(&format!("plan --base HEAD -o {form}")).exits(0));

        let back = format!(
            "password (an earlier secret value comes back, last seen in {})",
            &revoked[..8]
        );
        assert!(
            text.contains(&back) && text.contains("token (secret value changed)"),
            "{text}"
        );
        assert_eq!(json.matches("backFrom").count(), 1);
        assert!(!(text + &json).contains("alpha") && !json.contains("beta"));
    }
}
