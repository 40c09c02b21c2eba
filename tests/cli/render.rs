use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::folder::{Folder, SETTINGS, SHOP, objects, of_kind};

pub const SECRET: &str = "\
apiVersion: v1
kind: Secret
metadata:
  name: db
stringData:
  PASSWORD: hunter2
";
/// `hunter2`
const IN_BASE64: &str = "aHVudGVyM";

pub fn with_secret(set: &str) -> String {
    format!("{set}            - secretRef:\n                name: db\n")
}

#[test]
fn a_set_with_its_config_and_a_namespace() {
    let folder = Folder::with(&[
        ("shop.yaml", SHOP),
        ("settings.yaml", SETTINGS),
        (
            "team.yaml",
            "{apiVersion: v1, kind: Namespace, metadata: {name: team}}",
        ),
    ]);
    let flags = "--default-namespace team --id blue --gateway infra/public";
    assert_snapshot!(folder.run(&format!("render {flags}")).exits(0));
}

#[test]
fn each_router_has_its_flag_and_a_plain_ingress_cannot_split() {
    let folder = Folder::checkout(&[("shop.yaml", SHOP)]);
    let render = |flags: &str| objects(folder.run(&format!("render -o json{flags}")));
    assert_eq!(of_kind(&render(""), "Ingress").len(), 1);
    folder.replace("shop.yaml", "version: v1", "version: v2");
    folder.run("traffic shop v1=80 v2=20").exits(0);

    folder.run("render").refuses("--gateway");
    let skipper = render(" --router skipper");
    assert_eq!(of_kind(&skipper, "Deployment").len(), 2);
    let annotations = &of_kind(&skipper, "Ingress")[0]["metadata"]["annotations"];
    assert!(
        annotations["zalando.org/backend-weights"]
            .as_str()
            .unwrap()
            .contains(":80,")
    );
    let gateway = render(" --gateway infra/public");
    let backends = &of_kind(&gateway, "HTTPRoute")[0]["spec"]["rules"][0]["backendRefs"];
    assert_eq!([&backends[0]["weight"], &backends[1]["weight"]], [80, 20]);
    let previews = render(" --gateway infra/public --cluster-domain example.org");
    assert!(json!(previews).to_string().contains("shop-v2.example.org"));
}

#[test]
fn flags_that_cannot_work_are_usage_errors() {
    let folder = Folder::with(&[("shop.yaml", SHOP)]);
    for flags in [
        "--gateway a/b --router skipper",
        "--gateway public",
        "--id Blue",
        "--id a2345678901234567890123456789012345678901",
        "--cluster-domain https://example.org",
        "--default-namespace a.b",
    ] {
        assert_eq!(folder.run(&format!("render {flags}")).exits(2), "");
    }
}

#[test]
fn a_secret_and_its_copy_show_neither_values_nor_digests() {
    let copied = SECRET.replace(
        "db\n",
        "db\n  annotations: {stackpull.dev/copy: \"true\"}\n",
    );
    let folder = Folder::with(&[("shop.yaml", &with_secret(SHOP)), ("db.yaml", &copied)]);
    let render = || objects(folder.run("render -o json"));
    let first = render();
    let secrets = of_kind(&first, "Secret");
    assert_eq!(secrets.len(), 2);
    assert!(
        secrets
            .iter()
            .all(|secret| secret["data"] == json!({"PASSWORD": "***"}))
    );
    let yaml = folder.run("render").exits(0);
    assert!(
        !yaml.contains("hunter2") && !yaml.contains(IN_BASE64),
        "{yaml}"
    );

    // Nothing depends on the value but the name's hash, and the digest of a spec that has that name.
    folder.replace("db.yaml", "hunter2", "hunter3");
    let without_hash = |mut objects: Vec<Value>| {
        let stack = objects
            .iter_mut()
            .find(|one| one["kind"] == "Stack")
            .unwrap();
        stack["metadata"]["annotations"]["stackpull.dev/spec-digest"].take();
        let hash = stack["metadata"]["name"]
            .as_str()
            .unwrap()
            .replace("shop-v1-", "");
        json!(objects).to_string().replace(&hash, "HASH")
    };
    assert_ne!(first, render());
    assert_eq!(without_hash(first), without_hash(render()));
}

#[test]
fn one_fault_and_nothing_is_printed() {
    let folder = Folder::with(&[("shop.yaml", SHOP), ("settings.yaml", "kind: [")]);
    let run = folder.run("render");
    assert_eq!(run.out, "");
    run.refuses("settings.yaml:");
}
