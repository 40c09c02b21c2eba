use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::folder::{Folder, SETTINGS, SHOP};

fn in_spec(lines: &str) -> String {
    SHOP.replace(
        "  stackTemplate:\n",
        &format!("{lines}\n  stackTemplate:\n"),
    )
}

fn named(name: &str, set: &str) -> String {
    set.replace("name: shop", &format!("name: {name}"))
}

#[test]
fn a_valid_folder_says_what_it_read_and_what_it_skipped() {
    let folder = Folder::with(&[
        ("shop.YML", SHOP),
        ("settings.yaml", SETTINGS),
        ("values.yaml", "replicas: 1\n"),
    ]);
    assert_eq!(
        folder.run("validate").exits(0),
        "values.yaml: skipped: it is not a Kubernetes object\nValid: 1 StackSet and 1 other object.\n"
    );
}

#[test]
fn slips_in_a_stack_set() {
    let text = in_spec("  stackLifecycle:\n    scaleDownTTL: 60\n  replicas: 3")
        .replace("version: v1", "version: 1.10\n      autoscaler:\n        metrics:\n        - type: Memroy")
        .replace("[shop.example.org]", "shop.example.org")
        .replace("shop:1", "shop:${TAG}\n            imagePullPolcy: Always\n            args: [--debug, yes]\n            resources:\n              limits: {memory: 512MB}")
        .replace("8080", "\"8080\"");
    assert_snapshot!(
        Folder::with(&[("shop.yaml", &text)])
            .run("validate")
            .exits(1)
    );
}

#[test]
fn broken_yaml() {
    let folder = Folder::with(&[
        ("colon.yaml", &SHOP.replace("image: shop:1", "image shop")),
        (
            "conflict.yaml",
            &SHOP.replace("      version: v1", "<<<<<<< HEAD\n      version: v1"),
        ),
        ("cut.yaml", "apiVersion: v1\nkind: ConfigMap\n"),
        (
            "indent.yaml",
            &SHOP.replace("      podTemplate", "     podTemplate"),
        ),
        ("quote.yaml", &SHOP.replace("shop:1", "\"shop:1")),
        ("tab.yaml", &SHOP.replace("    hosts", "\thosts")),
        (
            "template.yaml",
            &SHOP.replace("version: v1", "version: {{ .Values.version }}"),
        ),
        ("twice.yaml", &format!("{SETTINGS}  COLOUR: red\n")),
        ("wildcard.yaml", &SHOP.replace("[shop.", "[*.")),
    ]);
    assert_snapshot!(folder.run("validate").exits(1));
}

#[test]
fn faults_of_meaning() {
    let folder = Folder::with(&[
        (
            "again-1.yaml",
            SETTINGS.replace("settings", "twin").as_str(),
        ),
        ("again-2.yaml", &SETTINGS.replace("settings", "twin")),
        (
            "collide-1.yaml",
            &named("a.b", SHOP).replace("[shop.", "[one."),
        ),
        (
            "collide-2.yaml",
            &named("a-b", SHOP).replace("[shop.", "[two."),
        ),
        ("name.yaml", &named("1shop", SHOP)),
        ("port.yaml", &named("port", &in_spec("    backendPort: 80"))),
        (
            "traffic.yaml",
            &in_spec("  traffic:\n  - stackName: shop-v0\n    weight: 100"),
        ),
    ]);
    assert_snapshot!(folder.run("validate").exits(1));
}

#[test]
fn a_secret_is_never_quoted() {
    let secret = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\ndata:\n  password: ";
    let folder = Folder::with(&[
        (
            "base64.yaml",
            format!("{SHOP}---\n{secret}7654321!\n").as_str(),
        ),
        (
            "kind.yaml",
            &format!("{secret}x7654321\n")
                .replace("Secret", "Secrt")
                .replace('\n', " "),
        ),
        (
            "no-kind.yaml",
            "{apiVersion: v1, metadata: {name: db}, data: {password: x7654321}}",
        ),
        (
            "number.yaml",
            &format!("{secret}7654321\n").replace("db", "db2"),
        ),
        ("quote.yaml", &format!("{secret}\"7654321\n")),
        (
            "split.yaml",
            &format!("{secret}YQ==\n---\n  token: x7654321\n").replace("db", "db3"),
        ),
    ]);
    for output in ["text", "json", "github"] {
        let run = folder.run(&format!("validate -o {output}"));
        assert!(!format!("{run:?}").contains("7654321"), "{run:#?}");
    }
    assert_snapshot!(folder.run("validate").exits(1));
}

#[test]
fn a_version_is_known_once_history_has_it() {
    let folder = Folder::checkout(&[("shop.yaml", SHOP)]);
    let traffic = |name| {
        in_spec(&format!("  traffic: [{{stackName: {name}, weight: 1}}]"))
            .replace("version: v1", "version: v2")
    };
    folder.write("shop.yaml", traffic("shop-v1"));
    folder.run("validate").exits(0);
    folder.write("shop.yaml", traffic("shop-v3"));
    assert!(
        folder
            .run("validate")
            .exits(1)
            .contains("`shop-v3` is unknown")
    );
}

#[test]
fn unknown_pod_fields_pass_only_with_the_flag() {
    let folder = Folder::with(&[("shop.yaml", &format!("{SHOP}          futureField: 1\n"))]);
    assert!(
        folder
            .run("validate")
            .exits(1)
            .contains("--allow-unknown-pod-fields")
    );
    assert!(
        folder
            .run("validate --allow-unknown-pod-fields")
            .exits(0)
            .contains("warning: `futureField`")
    );
}

#[test]
fn json_has_each_fault_with_its_place() {
    let folder = Folder::with(&[("shop.yaml", &SHOP.replace("hosts", "host"))]);
    let report = |path| -> Value {
        serde_json::from_str(&folder.run(&format!("validate {path} -o json")).exits(1)).unwrap()
    };
    assert_eq!(
        report(".")["errors"],
        json!([{"file": "shop.yaml", "line": 8, "column": 5, "message": "`host` is not a field of `ingress`", "remedy": "did you mean `hosts`?"}])
    );
    assert_eq!(report("missing")["valid"], false);
}

#[test]
fn a_file_name_cannot_start_a_github_command() {
    let folder = Folder::with(&[("a,b\n::stop%.yaml", &SHOP.replace("hosts", "host"))]);
    assert_eq!(
        folder.run("validate -o github").exits(1),
        "::error file=a%2Cb%0A%3A%3Astop%25.yaml,line=8,col=5::`host` is not a field of `ingress`; did you mean `hosts`?\n1 error in 1 file.\n"
    );
}

#[test]
fn an_empty_folder_is_warned_of_and_a_missing_one_refused() {
    let folder = Folder::with(&[]);
    assert!(
        folder
            .run("validate")
            .exits(0)
            .contains("no Kubernetes objects")
    );
    folder
        .run("validate missing")
        .refuses("cannot read missing");
}

#[test]
fn two_sets_on_one_host_and_path_are_both_named() {
    let folder = Folder::checkout(&[("shop.yaml", SHOP)]);
    let blog = named("blog", SHOP);
    folder.write("blog.yaml", &blog);

    let said = folder.run("validate").exits(1);

    for line in [
        "blog.yaml:8:13: error: StackSet default/blog claims the host `shop.example.org` with the path `/`, and so does StackSet default/shop at shop.yaml:8:13",
        "shop.yaml:8:13: error: StackSet default/shop claims",
    ] {
        assert!(said.contains(line), "{said}");
    }
    let plan = folder.run("plan --base HEAD").exits(1);
    assert!(
        plan.contains("default/blog claims") && !plan.contains("It is new"),
        "{plan}"
    );
    folder.write(
        "blog.yaml",
        blog.replace("    hosts:", "    path: /blog\n    hosts:"),
    );
    folder.run("validate").exits(0);
}

#[test]
fn namesakes_in_two_namespaces_clash_once_they_have_previews() {
    let other = named("shop\n  namespace: other", SHOP).replace("shop.example", "other.example");
    let folder = Folder::with(&[("a.yaml", SHOP), ("b.yaml", &other)]);
    folder.run("validate").exits(0);

    let said = folder.run("validate --cluster-domain example.org").exits(1);

    let clash = "default/shop claims the preview host `shop-v1.example.org`, and so does StackSet other/shop at b.yaml:5:";
    assert!(said.contains(clash), "{said}");
}

#[test]
fn a_host_port_is_warned_of_with_its_line_until_the_set_recreates() {
    let set = SHOP.replace("8080\n", "8080\n              hostPort: 80\n");
    let folder = Folder::with(&[("shop.yaml", &set)]);

    let said = folder.run("validate").exits(0);

    assert!(
        said.starts_with("shop.yaml:19:25: warning: each pod takes the port 80"),
        "{said}"
    );
    assert!(said.contains("`strategy: {type: Recreate}`"));
    folder.write(
        "shop.yaml",
        set.replace(
            "v1\n      pod",
            "v1\n      strategy: {type: Recreate}\n      pod",
        ),
    );
    assert!(folder.run("validate").exits(0).starts_with("Valid"));
}

#[test]
fn rules_that_the_preview_header_cannot_reach_are_warned_of() {
    for (rules, warning) in [
        ("[{name: admin}, {}]", "in a rule with a name"),
        (
            "[{name: admin}]",
            "the header reaches no version through the HTTPRoute",
        ),
    ] {
        let set = in_spec(&format!(
            "  previewHeader: X-Stack\n  httpRoute: {{rules: {rules}}}"
        ));
        let said = Folder::with(&[("shop.yaml", &set)])
            .run("validate")
            .exits(0);
        assert!(said.contains(&format!("warning: {warning}")), "{said}");
    }
}

#[test]
fn a_repeated_variable_or_port_is_named_with_its_line() {
    let deployment = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  template:
    spec:
      containers:
      - name: app
        env:
        - {name: MODE, value: a}
        - {name: MODE, value: b}
        ports:
        - {containerPort: 53}
        - {containerPort: 53, protocol: UDP}
        - {containerPort: 53, protocol: TCP}
";
    let custom = deployment.replace("apps/v1", "example.org/v1");
    let set = format!("{SHOP}            env: [{{name: A}}, {{name: A}}]\n");
    let files = [
        ("web.yaml", deployment),
        ("custom.yaml", &custom),
        ("shop.yaml", &set),
        ("settings.yaml", SETTINGS),
    ];

    let said = Folder::with(&files).run("validate").exits(1);

    for part in [
        "web.yaml:11:",
        "`MODE` is twice in `env`, here and on line 10",
        "`53/TCP` is twice in `ports`, here and on line 13",
        "`A` is twice",
    ] {
        assert!(said.contains(part), "{said}");
    }
    assert_eq!(said.matches("is twice").count(), 3, "{said}");
}

#[test]
fn hooks_that_never_run_are_listed_as_skipped() {
    let hook = "{apiVersion: batch/v1, kind: Job, metadata: {generateName: x-, annotations: {helm.sh/hook: pre-delete}}}";
    let folder = Folder::with(&[("chart.yaml", &format!("{SETTINGS}---\n{hook}\n"))]);

    let said = folder.run("validate").exits(0);

    assert!(
        said.contains("chart.yaml: skipped: `Job` is a hook for `pre-delete`"),
        "{said}"
    );
}

#[test]
fn a_port_out_of_range_is_one_error_at_its_line() {
    let shop = SHOP.replace("8080", "80800");
    let folder = Folder::with(&[("shop.yaml", &shop), ("settings.yaml", SETTINGS)]);

    let said = folder.run("validate").exits(1);

    assert!(
        said.starts_with("shop.yaml:18:30: error: 80800 is not a port number"),
        "{said}"
    );
    assert!(said.ends_with("1 error in 1 file.\n"), "{said}");
}
