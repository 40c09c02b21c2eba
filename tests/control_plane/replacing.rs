//! `fallback-on-replace`: what is deleted to be created again, and what never is.

use crate::support::*;

fn replaceable(manifest: Manifest) -> Manifest {
    manifest.annotated("kapp.k14s.io/update-strategy", "fallback-on-replace")
}

#[test]
fn what_pruning_protects_is_not_replaced() {
    let w = control_plane!();
    let frozen = |name: &str, message: &str| {
        replaceable(config_map(name, message).with(json!({"immutable": true})))
    };
    let data = replaceable(claim("data"));
    let scratch = replaceable(claim("scratch")).annotated("stackpull.dev/prune", "true");
    let db = replaceable(workload("StatefulSet", "db"))
        .spec(json!({"persistentVolumeClaimRetentionPolicy": {"whenDeleted": "Delete"}}));
    w.commit(&[&data, &scratch, &db, &frozen("marked", "one")]);
    let agent = w.start_agent();
    let uid = |kind, name| w.wait_for(kind, name)["metadata"]["uid"].clone();
    let protected = || {
        [
            uid(Claim, "data"),
            uid(StatefulSet, "db"),
            uid(ConfigMap, "marked"),
        ]
    };
    let before = protected();
    w.wait_for(Claim, "scratch");

    let shared = json!({"accessModes": ["ReadWriteMany"]});
    w.commit(&[
        &data.spec(shared.clone()),
        &scratch.spec(shared),
        &db.spec(json!({"podManagementPolicy": "Parallel"})),
        &frozen("marked", "two").annotated("helm.sh/resource-policy", "keep"),
    ]);

    eventually_eq("the claim that may go", "ReadWriteMany", || {
        w.wait_for(Claim, "scratch")["spec"]["accessModes"][0].clone()
    });
    agent.wait_for_status("three are not replaced", |status| {
        status["objects"]
            .to_string()
            .matches("it is not replaced")
            .count()
            == 3
    });
    assert_eq!(protected(), before);
    assert_eq!(
        w.wait_for(Claim, "data")["metadata"]["deletionTimestamp"],
        Value::Null
    );
}

#[test]
fn an_object_that_would_be_valid_as_a_new_one_is_replaced_however_the_refusal_is_worded() {
    let w = control_plane!();
    let path = format!("/apis/storage.k8s.io/v1/storageclasses/{}", w.namespace);
    w.delete_afterwards(&path);
    let class = |policy: &str| {
        replaceable(object("storage.k8s.io/v1", "StorageClass", &w.namespace))
            .with(json!({"provisioner": "example.org/disk", "reclaimPolicy": policy}))
    };
    let policy = || w.api.get(&path).unwrap_or_default()["reclaimPolicy"].clone();
    w.commit(&[&class("Delete")]);
    let agent = w.start_agent();
    eventually_eq("the policy", "Delete", policy);

    w.commit(&[&class("Retain")]);
    eventually_eq("the policy", "Retain", policy);

    w.commit(&[&class("Misspelt")]);
    agent.wait_for_log("Misspelt");
    assert_eq!(policy(), "Retain");
}

#[test]
fn a_stacks_copy_that_holds_other_bytes_is_made_again_and_its_pods_stay() {
    let w = control_plane!();
    w.commit(&[
        &w.stackset("shop").mounting("settings"),
        &config_map("settings", "one"),
    ]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    agent.stop();
    let (pods, copy) = (w.pods(&v1), w.mounted_config(&v1));
    w.delete(ConfigMap, name(&copy));
    let metadata = json!({"name": name(&copy), "labels": copy["metadata"]["labels"]});
    w.create(
        ConfigMap,
        &json!({"metadata": metadata, "immutable": true, "data": {"message": "one\r"}}),
    );

    assert_eq!(w.agent().once().exit_code(), Some(0));

    assert_eq!(w.mounted_config(&v1)["data"], copy["data"]);
    assert_eq!(w.pods(&v1), pods);
}

#[test]
fn a_service_that_is_no_longer_headless_in_git_is_replaced_or_stalls() {
    let w = control_plane!();
    let service = object("v1", "Service", "db").spec(json!({"ports": [{"port": 5432}]}));
    let address = || w.wait_for(Service, "db")["spec"]["clusterIP"].clone();
    w.commit(&[&service.clone().spec(json!({"clusterIP": "None"}))]);
    let agent = w.start_agent();
    assert_eq!(address(), "None");

    w.commit(&[&service]);
    agent.wait_for_log("cannot change from `None`; revert the change");

    w.commit(&[&replaceable(service)]);
    eventually("it has an address", || address() != "None");
}
