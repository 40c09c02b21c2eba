//! A stored format: if one of these has to change, every pod of every user restarts.
//!
//! The digests were computed apart from this crate, from the rules in docs/stackset.md, with
//! Python's `hashlib.sha256` over `json.dumps(…, sort_keys=True, separators=(",", ":"), ensure_ascii=False)`.

use serde_json::json;

use super::{CONTAINER, STACK, assert_fault, desired, shop, snapshot, snapshot_of, stack, with};
use crate::model::Digest;
use crate::release::identity::{copy_name, stack_name, stack_version};

#[test]
fn the_simplest_stack() {
    let hashed = r#"{"config":{},"format":1,"ports":[{"name":"port-0-0","port":8080,"protocol":"TCP","targetPort":8080}],"set":"shop","template":{"spec":{"containers":[{"image":"shop:1","name":"app","ports":[{"containerPort":8080}]}]}},"version":"v1"}"#;
    let stack = stack(&[&shop()]);
    assert_eq!(stack.digest, Digest::of(hashed.as_bytes()));
    assert_eq!(
        stack.digest.as_str(),
        "a64d00d918bcac7e0e425fdde51e0f20cf89c47d59cf4f8d880222730fec892b"
    );
    assert_eq!(stack.name.as_str(), "shop-v1-a64d00d9");
    assert_eq!(stack.stack_version(), "v1-a64d00d9");
}

#[test]
fn a_stack_without_a_version() {
    let stack = stack(&[&with(shop(), STACK, json!({"version": null}))]);
    assert_eq!(stack.name.as_str(), "shop-f2b7a7c2");
    assert_eq!(stack.stack_version(), "f2b7a7c2");
}

const EVERY_RULE: &str = r#"
apiVersion: zalando.org/v1
kind: StackSet
metadata:
  name: my.shop
  labels: {team: sets-own, tier: web}
spec:
  stackTemplate:
    spec:
      version: 1.2.3
      service:
        ports: [{name: http, port: 80, targetPort: web}]
      podTemplate:
        metadata:
          creationTimestamp: null
          labels: {team: pod-own}
          annotations: {note: "Grüße\n\"€\""}
        spec:
          containers:
          - name: app
            image: shop:1
            args:
            ports: [{name: web, containerPort: 8080}]
            resources:
              limits: {cpu: 0.50, memory: 1e3}
            env:
            - name: A
              valueFrom: {configMapKeyRef: {name: some, key: used}}
            envFrom:
            - secretRef: {name: live}
            - secretRef: {name: copied}
          volumes:
          - {name: files, configMap: {name: all.files, defaultMode: 0644}}
          - {name: tmp, emptyDir: {}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: some}, data: {used: "yes", unused: "no"}}
---
{apiVersion: v1, kind: ConfigMap, metadata: {name: all.files}, data: {a.txt: "a\n"}, binaryData: {b.bin: AP8=}}
---
{apiVersion: v1, kind: Secret, metadata: {name: live}, stringData: {password: p}}
---
{apiVersion: v1, kind: Secret, metadata: {name: copied, annotations: {stackpull.dev/copy: "true"}}, data: {token: dA==}}
"#;

#[test]
fn a_stack_that_meets_every_rule() {
    let desired = desired(&snapshot_of(&[EVERY_RULE.into()])).unwrap();
    let stack = desired.current();
    assert_eq!(
        stack.digest.as_str(),
        "4cba2fd5226d3b9a96d3ccc372f651def23a4505cf4f2540e373f72993d70c23"
    );
    assert_eq!(stack.name.as_str(), "my-shop-1-2-3-4cba2fd5");
    assert_eq!(stack.stack_version(), "1.2.3-4cba2fd5");
    assert_eq!(
        Vec::from_iter(stack.copy_names().map(|(_, name)| name)),
        ["all-files-4cba2fd5", "some-4cba2fd5", "copied-4cba2fd5"]
    );
}

#[test]
fn long_names_are_cut_before_the_hash_and_never_at_a_dash() {
    let (digest, a) = (Digest::new("0123456789"), |n| "a".repeat(n));
    let name = |set: &str| stack_name(set, Some("v1"), &digest).to_string();
    assert_eq!(name(&a(51)), a(51) + "-v1-01234567");
    assert_eq!(name(&a(52)), a(52) + "-v-01234567");
    assert_eq!(name(&a(53)), a(53) + "-01234567");
    assert_eq!(name(&a(63)), a(54) + "-01234567");
    assert_eq!(copy_name(&a(253), &digest), a(244) + "-01234567");
    assert_eq!(
        stack_version(Some(&(a(53) + ".b")), &digest),
        a(53) + "-01234567"
    );
}

#[test]
fn what_changes_in_place_is_outside_the_hash() {
    let metrics = json!([{"type": "CPU", "averageUtilization": 50}]);
    let annotated = json!({"annotations": {"a": "b"}});
    for (pointer, fields) in [
        ("/metadata", json!({"namespace": "other"})),
        ("/metadata", annotated.clone()),
        ("/spec", json!({"ingress": null})),
        (
            "/spec",
            json!({"httpRoute": {"hostnames": ["a.example.org"]}}),
        ),
        (
            "/spec",
            json!({"traffic": [{"stackName": "shop-v1", "weight": 1}]}),
        ),
        (
            "/spec",
            json!({"stackLifecycle": {"limit": 1}, "minReadyPercent": 50}),
        ),
        ("/spec/stackTemplate", json!({"metadata": annotated})),
        (
            STACK,
            json!({"replicas": 9, "minReadySeconds": 5, "strategy": {"type": "Recreate"}}),
        ),
        (
            STACK,
            json!({"autoscaler": {"maxReplicas": 9, "metrics": metrics}}),
        ),
        (STACK, json!({"service": {"metadata": annotated}})),
        (
            STACK,
            json!({"service": {"ports": [{"name": "port-0-0", "port": 8080, "targetPort": 8080}]}}),
        ),
        (
            "/spec/stackTemplate/spec/podTemplate",
            json!({"metadata": {"labels": {}}}),
        ),
        (CONTAINER, json!({"env": null})),
    ] {
        let changed = with(shop(), pointer, fields.clone());
        assert_eq!(stack(&[&changed]).name, stack(&[&shop()]).name, "{fields}");
    }
}

#[test]
fn a_field_that_we_do_not_know_is_hashed_and_kept() {
    let stack_of = |n: u32| stack(&[&with(shop(), CONTAINER, json!({"futureField": n}))]);
    assert_ne!(stack_of(1).name, stack_of(2).name);
    let template = stack_of(1).spec.pod_template.unpack();
    assert_eq!(template["spec"]["containers"][0]["futureField"], 1);
}

#[test]
fn what_cannot_be_part_of_a_name_or_selector_is_refused() {
    for (pointer, fields, wanted) in [
        ("/metadata", json!({"name": "1shop"}), "start with a letter"),
        (STACK, json!({"version": "V1"}), "not a valid version"),
        (
            "/metadata",
            json!({"labels": {"stack-version": "v1"}}),
            "selector",
        ),
        (
            "/metadata",
            json!({"labels": {"stackset": "other"}}),
            "selector",
        ),
    ] {
        assert_fault(
            desired(&snapshot(&[&with(shop(), pointer, fields)])),
            wanted,
        );
    }
}
