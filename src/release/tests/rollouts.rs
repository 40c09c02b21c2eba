use super::*;
use crate::release::{order, rollout};

fn with_spec(fields: Value) -> Value {
    with(shop(), "/spec", fields)
}

#[test]
fn each_mistake_in_a_rollout_has_its_own_message() {
    let step = json!([{"weight": 5}]);
    let check =
        |check: Value| json!({"steps": step, "checks": [with(json!({"name": "a"}), "", check)]});
    for (rollout, wanted) in [
        (
            json!({"steps": [{"weight": 0}]}),
            "a step's weight is a percentage",
        ),
        (
            json!({"steps": [{"weight": 101}]}),
            "a step's weight is a percentage",
        ),
        (
            json!({"steps": [{"weight": 25}, {"weight": 5}]}),
            "by rising weight",
        ),
        (
            json!({"steps": [{"weight": 5, "hold": "soon"}]}),
            "`soon` is not a duration",
        ),
        (json!({"progressDeadline": "0"}), "too short"),
        (
            json!({"checks": [{"name": "a", "prometheus": {"query": "up", "min": 1}}]}),
            "a query measures a step",
        ),
        (check(json!({})), "either `prometheus` or `http`"),
        (
            check(json!({"prometheus": {"query": "up"}})),
            "could never fail",
        ),
        (
            check(json!({"prometheus": {"query": "up", "min": 2, "max": 1}})),
            "could never pass",
        ),
        (
            check(json!({"prometheus": {"query": "up{a=\"$stak\"}", "min": 1}})),
            "`$stak` is not a variable",
        ),
        (
            check(json!({"http": {"path": "http://example.org/"}})),
            "own Service",
        ),
        (
            check(json!({"http": {"path": "/a\r\nHost: b"}})),
            "own Service",
        ),
        (
            check(json!({"http": {"path": "/", "port": 22}})),
            "no such port",
        ),
        (
            check(json!({"http": {"path": "/", "status": 20}})),
            "not an HTTP status",
        ),
    ] {
        assert_fault(
            desired(&snapshot(&[&with_spec(json!({"rollout": rollout}))])),
            wanted,
        );
    }
    for (spec, wanted) in [
        (
            json!({"previewHeader": "X\") || True("}),
            "not the name of a header",
        ),
        (
            json!({"ingress": null, "previewHeader": "X-Stack"}),
            "can route by a header",
        ),
        (
            json!({"mirror": {"stackName": "shop-v9"}}),
            "no stack of this commit",
        ),
        (
            json!({"mirror": {"stackName": "shop-v1", "percent": 0}}),
            "not a percentage",
        ),
    ] {
        assert_fault(desired(&snapshot(&[&with_spec(spec)])), wanted);
    }
}

#[test]
fn variables_are_filled_in_and_promqls_own_dollars_stay() {
    let filled = rollout::fill(
        r#"f(a{s=~"$stack-.*$",t="${set}x"}, "$1", "${2}")$"#,
        str::to_uppercase,
    );
    assert_eq!(filled, r#"f(a{s=~"STACK-.*$",t="SETx"}, "$1", "${2}")$"#);
}

fn after(name: &str, other: &str) -> Value {
    with(
        shop(),
        "/metadata",
        json!({"name": name, "annotations": {"stackpull.dev/after": other}}),
    )
}

#[test]
fn a_set_cannot_wait_for_itself_or_for_nothing() {
    assert_fault(
        desired(&snapshot(&[&after("a", "a")])),
        "in turn waits for StackSet default/a",
    );
    assert_fault(
        desired(&snapshot(&[
            &after("a", "b"),
            &after("b", "c"),
            &after("c", "default/a"),
        ])),
        "in turn waits for StackSet default/a",
    );
    assert_fault(
        desired(&snapshot(&[&after("a", "shop, b"), &shop()])),
        "no StackSet `b`",
    );
    let behind_a_cycle = desired(&snapshot(&[&after("a", "b"), &after("b", "b")]));
    assert_eq!(
        behind_a_cycle.unwrap().order.after,
        [SetId::new("default", "b").key()]
    );
}

fn job(set: &str) -> Value {
    let container = json!({"name": "migrate", "envFrom": [{"configMapRef": {"name": "settings"}}]});
    let metadata = json!({"name": "migrate", "annotations": {"stackpull.dev/before": set}});
    json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "spec": {"template": {"spec": {"containers": [container]}}}})
}

#[test]
fn a_job_needs_a_set_and_a_copy_with_its_keys() {
    assert_eq!(
        order::strays(&snapshot(&[&shop(), &job("shop")])).count(),
        0
    );
    assert_eq!(
        order::strays(&snapshot(&[&shop(), &job("shpo")])).count(),
        1
    );

    let one_key = json!({"env": [{"name": "A", "valueFrom": {"configMapKeyRef": {"name": "settings", "key": "a"}}}]});
    let settings = config_map("settings", json!({"a": "1", "b": "2"}));
    assert_fault(
        desired(&snapshot(&[
            &with(shop(), CONTAINER, one_key),
            &settings,
            &job("shop"),
        ])),
        "lacks the key `b`",
    );
}

#[test]
fn a_job_that_does_not_parse_is_not_an_absent_one() {
    let files = [
        crate::yaml::to_yaml(&shop()),
        crate::yaml::to_yaml(&job("shop")) + "spec: [\n",
    ];
    let order = desired(&snapshot_of(&files.map(Vec::from))).unwrap().order;
    assert_eq!(&*order.doubt.unwrap().file, "1.yaml");
}
