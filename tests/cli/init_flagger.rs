use serde_json::json;

use crate::init::{Converted, WORKLOAD, edited};

const CANARY: &str = include_str!("init/canary.yaml");

/// With the Deployment and its autoscaler.
fn inputs() -> String {
    let parts = Vec::from_iter(WORKLOAD.split("---\n"));
    [parts[0], parts[3], CANARY].join("---\n")
}

#[test]
fn a_canary_keeps_its_pods_route_steps_and_checks() {
    let it = Converted::of(&inputs());
    insta::assert_snapshot!(format!("{}\n{}", it.output, it.notes));
}

#[test]
fn the_steps_are_those_that_flagger_takes() {
    for (new, steps) in [
        (
            "stepWeights: [1, 30]",
            json!([{"weight": 1, "hold": "2m"}, {"weight": 30, "hold": "2m"}]),
        ),
        (
            "stepWeight: 70",
            json!([{"weight": 70, "hold": "2m"}, {"weight": 100, "hold": "2m"}]),
        ),
        ("iterations: 4", json!([{"weight": 100, "hold": "8m"}])),
    ] {
        let it = Converted::of(&edited(&inputs(), "stepWeight: 20\n    maxWeight: 50", new));
        assert_eq!(it.set["spec"]["rollout"]["steps"], steps);
    }
    let it = Converted::of(&edited(
        &inputs(),
        "progressDeadlineSeconds: 120",
        "skipAnalysis: true",
    ));
    assert!(it.set["spec"]["rollout"].is_null());
    it.says(&["`analysis` has no place"]);
}

#[test]
fn a_service_that_the_set_would_not_make_is_printed_with_it() {
    let new = "name: front\n    port: 80\n    apex: {annotations: {dns: shop}}";
    let it = Converted::of(&edited(
        &inputs(),
        "port: 80\n    target",
        &format!("{new}\n    target"),
    ));
    let front = it.service("front");
    assert_eq!(front["metadata"]["annotations"]["dns"], "shop");
    assert_eq!(front["spec"]["selector"]["stackset"], "shop");
    assert_eq!(
        front["spec"]["ports"],
        json!([{"name": "http", "port": 80, "targetPort": 8080}])
    );
}

#[test]
fn in_a_dump_the_primary_gives_the_size_and_no_set_of_its_own() {
    let primary = WORKLOAD
        .split("---\n")
        .next()
        .unwrap()
        .replace("shop,", "shop-primary,");
    let it = Converted::of(&format!(
        "{}---\n{primary}",
        edited(&inputs(), "replicas: 2", "replicas: 0")
    ));
    assert!(it.replaces("Deployment/shop-primary"));
    assert_eq!(
        it.the("StackSet")["spec"]["stackTemplate"]["spec"]["replicas"],
        2
    );
}

#[test]
fn what_has_no_equal_is_named() {
    let caller = "---\n{apiVersion: example.org/v1, kind: Probe, metadata: {name: ping}, spec: {url: 'http://shop-canary.retail'}}\n";
    let budget = "---\n{apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: shop}, spec: {selector: {matchLabels: {app: shop-primary}}}}\n";
    for (inputs, words) in [
        (
            inputs() + budget,
            "PodDisruptionBudget shop: it names `shop-primary`",
        ),
        (
            edited(&inputs(), "gatewayapi:v1", "gloo"),
            "(request-duration) gives no check",
        ),
        (
            edited(&inputs(), "type: prometheus", "type: datadog"),
            "is `datadog`",
        ),
        (
            edited(&inputs(), "{name: carts}", "{name: absent}"),
            "lack MetricTemplate retail/absent",
        ),
        (
            edited(&inputs(), "{{ interval }}", "{{ interval | quote }}"),
            "`interval | quote` has no value",
        ),
        (
            edited(&inputs(), "threshold: 3", "mirror: true"),
            "`analysis.mirror` has no place",
        ),
        (
            edited(&inputs(), "timeout: 5s", "retries: {attempts: 3}"),
            "`service.retries` has no place",
        ),
        (
            edited(&inputs(), "replicas: 2", "strategy: {type: Recreate}"),
            "`strategy` is left out",
        ),
        (inputs() + caller, "Probe ping: it names `shop-canary`"),
    ] {
        Converted::of(&inputs).says(&[words]);
    }
}
