//! `stackpull install`, and the chart and the base beside it, with the real helm and kustomize.

use std::collections::BTreeMap;
use std::io::Write as _;
use std::process::{Command, Output};

use serde_json::{Value, json};

use crate::folder::Folder;

const REPO: &str = "https://git.example.org/deploy.git";
const CHECKOUT: &str = env!("CARGO_MANIFEST_DIR");

/// By `Kind namespace/name`.
pub type Objects = BTreeMap<String, Value>;

pub fn objects(yaml: &str) -> Objects {
    let documents = yaml
        .split("---\n")
        .map(|text| serde_saphyr::from_str::<Option<Value>>(text).unwrap());
    let keyed = |object: Value| {
        let part = |pointer| {
            object
                .pointer(pointer)
                .and_then(Value::as_str)
                .unwrap_or("")
        };
        let key = format!(
            "{} {}/{}",
            part("/kind"),
            part("/metadata/namespace"),
            part("/metadata/name")
        );
        (key, object)
    };
    documents.flatten().map(keyed).collect()
}

fn install(flags: &str) -> Objects {
    let command = format!("install --repo {REPO} {flags}");
    objects(&Folder::with(&[]).run(command.trim()).exits(0))
}

fn container(objects: &Objects) -> &Value {
    let deployment = objects
        .values()
        .find(|object| object["kind"] == "Deployment");
    &deployment.unwrap()["spec"]["template"]["spec"]["containers"][0]
}

/// None, after saying so, if the program is missing.
pub fn tool(program: &str, folder: &Folder, arguments: &str) -> Option<Output> {
    let path = format!(
        "{CHECKOUT}/.tools/env/bin:{}",
        std::env::var("PATH").unwrap()
    );
    let mut command = Command::new(program);
    command
        .env_clear()
        .env("PATH", path)
        .env("HOME", folder.path())
        .env("KUBECONFIG", "/dev/null");
    let output = command
        .current_dir(folder.path())
        .args(arguments.split(' '))
        .output();
    if output.is_err() {
        assert_ne!(
            std::env::var("CI").as_deref(),
            Ok("true"),
            "{program} is missing"
        );
        // Not eprintln: the test harness hides that when a test does not fail.
        let _ = writeln!(
            std::io::stderr(),
            "SKIPPED a test that needs {program}: run `make test`"
        );
    }
    output.ok()
}

fn helm(values: &Value, namespace: &str) -> Option<Output> {
    let folder = Folder::with(&[("values.yaml", &values.to_string())]);
    std::os::unix::fs::symlink(
        format!("{CHECKOUT}/deploy/chart"),
        folder.path().join("chart"),
    )
    .unwrap();
    tool(
        "helm",
        &folder,
        &format!("template any ./chart --include-crds -f values.yaml -n {namespace}"),
    )
}

#[track_caller]
fn assert_same(output: Output, wanted: &Objects) {
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let found = objects(&String::from_utf8(output.stdout).unwrap());
    assert_eq!(Vec::from_iter(found.keys()), Vec::from_iter(wanted.keys()));
    for (key, object) in wanted {
        assert_eq!(&found[key], object, "{key}");
    }
}

#[test]
fn flags_reach_the_pod_from_the_command_line_and_the_file() {
    let folder = Folder::with(&[(
        "agent.yaml",
        "repo: git@example.org:deploy.git\ninterval: 1m\ndrain: 5s\npath: [b, a]\nonce: false\n",
    )]);
    let printed = folder.run("install --config agent.yaml --drain 15s --ref a$(HOME) --id blue --image example.org/agent:2");

    let objects = objects(&printed.exits(0));
    assert_eq!(container(&objects)["image"], "example.org/agent:2");
    assert_eq!(
        container(&objects)["args"],
        json!([
            "run",
            "--cache-dir=/var/cache/stackpull",
            "--drain=15s",
            "--id=blue",
            "--interval=1m",
            "--listen=0.0.0.0:7979",
            "--path=b",
            "--path=a",
            "--ref=a$$(HOME)",
            "--repo=git@example.org:deploy.git",
            "--state-namespace=stackpull-blue",
        ])
    );
}

#[test]
fn a_commit_that_looks_like_an_octal_number_is_passed_as_written() {
    let folder = Folder::with(&[("agent.yaml", &format!("repo: {REPO}\nref: 0123456\n"))]);
    let printed = folder.run("install --config agent.yaml").exits(0);
    assert!(printed.contains("--ref=0123456"));
}

#[test]
fn uninstall_names_what_install_makes_but_for_the_crds_and_the_namespace() {
    for flags in [
        "--id blue",
        "--namespace shop --namespace cart --state-namespace ops",
    ] {
        let printed = Folder::with(&[]).run(&format!("uninstall {flags}"));
        let mut made = install(&format!("{flags} --no-crds"));
        made.remove("Namespace /stackpull-blue");
        assert!(objects(&printed.exits(0)).keys().eq(made.keys()));
    }
}

#[test]
fn with_namespaces_nothing_but_the_crds_is_cluster_wide() {
    let objects = install("--namespace shop --namespace cart --no-crds --add-ons");
    assert_eq!(
        Vec::from_iter(objects.keys()),
        [
            "Deployment shop/stackpull",
            "PodDisruptionBudget shop/stackpull",
            "Role cart/stackpull",
            "Role shop/stackpull",
            "Role shop/stackpull:state",
            "RoleBinding cart/stackpull",
            "RoleBinding shop/stackpull",
            "RoleBinding shop/stackpull:state",
            "Service shop/stackpull",
            "ServiceAccount shop/stackpull",
        ]
    );
}

#[test]
fn two_ids_share_only_the_crds_and_a_namespace_of_the_users_is_left_alone() {
    let (blue, green) = (install("--id blue"), install("--id green"));
    let shared = blue.keys().filter(|key| green.contains_key(*key));
    assert_eq!(
        Vec::from_iter(shared),
        [
            "CustomResourceDefinition /stacks.zalando.org",
            "CustomResourceDefinition /stacksets.zalando.org"
        ]
    );
    assert!(blue.contains_key("Namespace /stackpull-blue"));
    assert!(!install("--state-namespace ops").contains_key("Namespace /ops"));
}

#[test]
fn a_secret_in_a_url_is_refused_and_not_repeated() {
    for url in [
        "https://me:hunter2@example.org/a.git",
        "https://hunter2@example.org/a.git",
        "https://me:a/hunter2@example.org/a.git",
        "https://example.org/a.git?token=hunter2",
        "ssh://me:hunter2@example.org/a.git",
        "me:hunter2@example.org:a.git",
    ] {
        let run = Folder::with(&[]).run(&format!("install --repo {url}"));
        assert!(
            run.err.contains("--git-password-file") && !run.err.contains("hunter2"),
            "{run:?}"
        );
        assert_eq!(run.exits(2), "");

        if let Some(chart) = helm(&json!({"flags": {"repo": url}}), "ops") {
            let said = String::from_utf8([chart.stdout, chart.stderr].concat()).unwrap();
            assert!(
                said.contains("flags.repo has a user") && !said.contains("hunter2"),
                "{said}"
            );
        }
    }
    Folder::with(&[])
        .run("install --repo ssh://git@example.org:2222/a.git")
        .exits(0);
}

#[test]
fn a_secret_in_place_of_its_file_is_refused_and_not_repeated() {
    for value in ["https://hooks.example.org/a/hunter2", "hunter2\nmore/key"] {
        let run = Folder::with(&[]).run(&format!("install --repo {REPO} --slack-url-file {value}"));
        assert!(
            run.err.contains("--slack-url-file takes a path") && !run.err.contains("hunter2"),
            "{run:?}"
        );
        assert_eq!(run.exits(2), "");
    }
}

#[test]
fn what_a_pod_cannot_use_is_refused_with_a_remedy() {
    for (flags, remedy) in [
        ("--once", "leave it out"),
        ("--cache-dir /cache", "leave it out"),
        ("--listen 127.0.0.1:7979", "0.0.0.0:PORT"),
        ("--webhook-listen 0.0.0.0:7979", "choose another"),
        ("--git-ca-file a/key --ssh-key-file b/key", "rename one"),
        ("--git-ca-file a+b", "letters, digits"),
        ("--git-proxy me:hunter2@proxy:3128", "STACKPULL_GIT_PROXY"),
        ("--grant CronJob", "cronjobs.batch"),
        ("--image https://example.org/a", "stackpull:TAG"),
    ] {
        let run = Folder::with(&[]).run(&format!("install --repo {REPO} {flags}"));
        assert!(run.err.contains(remedy), "{run:?}");
        assert_eq!(run.exits(2), "");
    }
}

#[test]
fn files_come_from_one_secret_and_are_never_read() {
    let folder = Folder::with(&[("keys/token", "hunter2")]);
    let flags = "--git-password-file keys/token --git-ca-file /it's/ca.pem";

    let run = folder.run(&format!("install --repo {REPO} {flags}"));

    let advice = "kubectl --namespace stackpull create secret generic stackpull-files \
        --from-file='/it'\\''s/ca.pem' --from-file=keys/token";
    assert!(
        run.err.contains(advice) && !format!("{run:?}").contains("hunter2"),
        "{}",
        run.err
    );
    let objects = objects(&run.exits(0));
    let arguments = container(&objects)["args"].as_array().unwrap();
    assert!(arguments.contains(&json!("--git-password-file=/etc/stackpull/token")));
}

#[test]
fn the_chart_makes_what_install_makes() {
    let cases = [
        (
            "--webhook-listen 0.0.0.0:9292 --webhook-secret-file hook",
            "stackpull",
            json!({"flags": {"repo": REPO, "webhook-listen": "0.0.0.0:9292", "webhook-secret-file": "/etc/stackpull/hook"}}),
        ),
        ("", "stackpull", json!({"flags": {"repo": REPO}})),
        (
            "--add-ons --grant nodes",
            "stackpull",
            json!({"addOns": true, "grant": ["nodes"], "flags": {"repo": REPO}}),
        ),
        (
            "--add-ons --namespace shop",
            "shop",
            json!({"addOns": true, "flags": {"repo": REPO, "namespace": "shop"}}),
        ),
        (
            "--id blue --state-namespace ops --grant cronjobs.batch --grant limitranges --ref a$(B) --listen [::]:80",
            "ops",
            json!({"grant": ["cronjobs.batch", "limitranges"], "flags": {"repo": REPO, "id": "blue", "ref": "a$(B)", "listen": "[::]:80"}}),
        ),
        (
            "--namespace shop --namespace cart --gateway a/b --ref 1234567 --image example.org/agent:2",
            "shop",
            json!({"image": "example.org/agent:2", "flags": {"repo": REPO, "namespace": ["shop", "cart"], "gateway": "a/b", "ref": 1234567}}),
        ),
        (
            "--namespace shop --state-namespace ops",
            "ops",
            json!({"flags": {"repo": REPO, "namespace": "shop"}}),
        ),
    ];
    for (flags, namespace, values) in cases {
        let Some(output) = helm(&values, namespace) else {
            return;
        };
        let mut wanted = install(flags);
        // Helm makes that itself.
        wanted.remove("Namespace /stackpull");
        assert_same(output, &wanted);
    }
}

#[test]
fn an_overlay_of_the_base_makes_what_install_makes() {
    let add = |flag: String| json!({"op": "add", "path": "/spec/template/spec/containers/0/args/-", "value": flag});
    let patch = json!([
        add(format!("--repo={REPO}")),
        add("--state-namespace=stackpull".into())
    ]);
    let overlay = json!({"resources": ["base"], "patches": [{"target": {"kind": "Deployment"}, "patch": patch.to_string()}]});
    let folder = Folder::with(&[("kustomization.yaml", &overlay.to_string())]);
    std::os::unix::fs::symlink(
        format!("{CHECKOUT}/deploy/base"),
        folder.path().join("base"),
    )
    .unwrap();
    if let Some(output) = tool("kustomize", &folder, "build .") {
        assert_same(output, &install(""));
    }
}
