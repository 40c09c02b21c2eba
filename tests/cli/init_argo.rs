use serde_json::json;

use crate::folder::Folder;
use crate::init::{Converted, app, edited};

const ROLLOUT: &str = include_str!("init/rollout.yaml");

/// A Rollout that takes its pods from the Deployment `shop`.
fn referring(strategy: &str) -> String {
    format!(
        "{}---
apiVersion: argoproj.io/v1alpha1
kind: Rollout
metadata: {{name: shop, namespace: retail}}
spec:
  replicas: 5
  workloadRef: {{apiVersion: apps/v1, kind: Deployment, name: shop}}
  strategy: {strategy}
",
        edited(&app(), "replicas: 2", "replicas: 0")
    )
}

#[test]
fn a_rollout_keeps_its_pods_steps_and_checks() {
    let it = Converted::of(ROLLOUT);
    assert_eq!(
        it.the("ScaledObject")["spec"]["scaleTargetRef"]["name"],
        it.stack()
    );
    insta::assert_snapshot!(format!("{}\n{}", it.output, it.notes));
}

#[test]
fn a_rollout_takes_only_the_template_of_its_deployment() {
    let it = Converted::of(&referring("{canary: {steps: [{setWeight: 20}]}}"));
    assert_eq!(
        it.replaced,
        ["Rollout/shop", "Deployment/shop", "Service/shop"]
    );
    let spec = &it.the("Deployment")["spec"];
    assert_eq!(spec["replicas"], 5);
    assert_eq!(spec["template"]["spec"]["containers"][0]["image"], "shop:1");

    let alone = referring("{}").split("---\n").last().unwrap().to_owned();
    Folder::with(&[("rollout.yaml", &alone)])
        .run("init rollout.yaml")
        .refuses("rollout.yaml:6:");
}

#[test]
fn an_ingress_stays_in_front_of_the_service_that_is_split() {
    let ingress = crate::init::WORKLOAD.split("---\n").nth(2).unwrap();
    let it = Converted::of(&format!(
        "{}---\n{ingress}",
        referring("{canary: {steps: [{setWeight: 20}]}}")
    ));
    assert!(it.set["spec"]["ingress"].is_null() && !it.replaces("Ingress/shop"));
    it.says(&["a plain Ingress could not take its steps"]);
}

#[test]
fn blue_green_is_one_step_with_all_traffic() {
    let strategy = "{blueGreen: {activeService: shop, autoPromotionEnabled: false, postPromotionAnalysis: {templates: [{templateName: errors}], args: [{name: service, value: shop}]}}}";
    let template = ROLLOUT.split("---\n").nth(1).unwrap().replace(":8000", "");
    let template = edited(&template, "interval: 1m", "interval: 1m\n    count: 6");
    let it = Converted::of(&format!("{}---\n{template}", referring(strategy)));
    let rollout = &it.set["spec"]["rollout"];
    assert_eq!(rollout["steps"], json!([{"weight": 100, "hold": "5m"}]));
    assert_eq!(
        rollout["checks"][0]["prometheus"]["query"],
        r#"sum(rate(failed_total{service="$stack"}[2m]))"#
    );
    it.says(&["`strategy.blueGreen.autoPromotionEnabled` waits for a person"]);
}

#[test]
fn what_has_no_equal_is_named() {
    let step = "      - setWeight: 40\n";
    let address = "address: http://reader:hunter2@prometheus.example.org";
    for (old, new, words) in [
        (
            step,
            "      - pause: {}\n",
            "`strategy.canary.steps[2].pause` waits for a person",
        ),
        (step, "      - setWeight: 5\n", "steps only rise"),
        (
            step,
            "      - setHeaderRoute: {name: beta}\n",
            "`strategy.canary.steps[2].setHeaderRoute` has no place",
        ),
        (
            "  replicas: 4\n",
            "  notYetInvented: {a: 1}\n",
            "`notYetInvented` has no place",
        ),
        (
            "plugins: {argoproj-labs/gatewayAPI:",
            "istio: {virtualService:",
            "`strategy.canary.trafficRouting.istio` is left out",
        ),
        (
            address,
            "headers: [{key: Authorization, value: hunter2}]",
            "`metrics[0].provider.prometheus.headers` has no place",
        ),
        (
            "value: shop-next",
            "value: elsewhere",
            "the query of `Error_Share` does not select the canary",
        ),
        (
            "templateName: errors",
            "templateName: absent",
            "these files lack AnalysisTemplate retail/absent",
        ),
    ] {
        let it = Converted::of(&edited(ROLLOUT, old, new));
        it.says(&[words]);
        assert!(!format!("{}{}", it.output, it.notes).contains("hunter2"));
    }
}

#[test]
fn a_metric_that_a_check_would_judge_otherwise_gives_none() {
    let address = "address: http://reader:hunter2@prometheus.example.org";
    for (old, new, why) in [
        (
            "result[0] <= {{ args.limit }}",
            "result[0] < 1 || result[0] > 2",
            "its `successCondition` is no comparison",
        ),
        (address, "rangeQuery: {step: 1m}", "it is a range query"),
        (
            "prometheus:\n        address",
            "datadog:\n        address",
            "its provider is `datadog`",
        ),
        (
            "value: \"0.02\"",
            "valueFrom: {secretKeyRef: {name: a, key: b}}",
            "`args.limit` has no value",
        ),
        ("[2m]", "[$window]", "`$window` is not a variable"),
        (
            "spec:\n  args: [{name: service}",
            "spec:\n  dryRun: [{metricName: Err.*}]\n  args: [{name: service}",
            "it is a dry run",
        ),
    ] {
        let it = Converted::of(&edited(ROLLOUT, old, new));
        it.says(&[&format!(
            "(Error_Share) gives no check, so a release passes without it: {why}"
        )]);
        assert_eq!(it.set["spec"]["rollout"]["checks"][0]["name"], "alive");
    }
}

#[test]
fn a_query_by_service_is_noted_where_no_route_leads_to_the_stacks_own() {
    let inputs = r#"
{apiVersion: argoproj.io/v1alpha1, kind: Rollout, metadata: {name: shop}, spec: {
  template: {metadata: {labels: {app: shop}}, spec: {containers: [{name: app, image: shop, ports: [{containerPort: 80}]}]}},
  strategy: {canary: {canaryService: shop-canary, steps: [{setWeight: 20}], analysis: {templates: [{templateName: errors}]}}}}}
---
{apiVersion: argoproj.io/v1alpha1, kind: AnalysisTemplate, metadata: {name: errors}, spec: {metrics: [
  {name: errors, successCondition: "result[0] < 1", provider: {prometheus: {query: 'errors{service="shop-canary"}'}}}]}}
"#;
    let notes = Converted::of(inputs).notes;
    assert!(notes.contains("finds the canary by its Service"), "{notes}");
}
