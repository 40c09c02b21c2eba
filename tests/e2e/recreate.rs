//! `strategy: Recreate` with real pods, which take time to stop.

use crate::support::*;

#[test]
fn two_versions_never_hold_one_file_at_once() {
    let w = real_node!();
    // The lock is a folder on the node. A pod that finds it taken crashes, and one that is told
    // to stop gives it up only three seconds later.
    let lock = format!("/data/{}", w.namespace);
    let script = format!(
        "mkdir {lock} && {{ {} }}",
        include_str!("../support/app.sh")
    );
    let release = json!({"exec": {"command": ["sh", "-c", format!("sleep 3; rmdir {lock}")]}});
    let shop = w
        .stackset("shop")
        .recreating()
        .pod(json!({"volumes": [{"name": "data", "hostPath": {"path": "/tmp"}}]}))
        .container(json!({
            "command": ["sh", "-c", script],
            "lifecycle": {"preStop": release},
            "volumeMounts": [{"name": "data", "mountPath": "/data"}],
        }));
    let serves_at_its_first_try = |version: &str| {
        let [stack] = w.serves("shop", [(&format!("shop-{version}"), 100)]);
        eventually_eq(
            "the answer",
            Ok(format!("version={version} config=")),
            || w.request("shop"),
        );
        let [pod] = &w.list(Pod)[..] else {
            panic!("there are {:?}", w.names(Pod));
        };
        assert!(name(pod).starts_with(&stack));
        assert_eq!(pod["status"]["containerStatuses"][0]["restartCount"], 0);
    };
    w.commit(&[&shop]);
    let _agent = w.start_agent();
    serves_at_its_first_try("v1");

    let release = w.commit(&[&shop.version("v2")]);
    serves_at_its_first_try("v2");

    w.repo.revert(&release);
    serves_at_its_first_try("v1");
}
