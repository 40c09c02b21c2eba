use serde_json::{Value, json};

use super::{STACK, assert_fault, desired, shop, snapshot, stack, with};
use crate::model::Weight;
use crate::release::metrics::{Metrics, Target, metrics};

fn set(field: &str, list: &[Value]) -> Value {
    let routes = json!({"hosts": ["shop.example.org"], "routes": [{"pathSubtree": "/"}]});
    let set = with(shop(), "/spec", json!({"routegroup": routes}));
    with(
        set,
        STACK,
        json!({field: {"maxReplicas": 9, "metrics": list}}),
    )
}

fn spelled(field: &str, list: &[Value]) -> Metrics {
    let target = Target {
        namespace: "default",
        route: "my-app",
        stack: "my-app-v1",
        share: Weight::from_percent(29.0),
    };
    metrics(&stack(&[&set(field, list)]).spec, &target).unwrap()
}

fn average() -> Value {
    json!({"type": "AverageValue", "averageValue": "30"})
}

fn external(name: &str, labels: Value) -> Value {
    let metric = json!({"name": name, "selector": {"matchLabels": labels}});
    json!({"type": "External", "external": {"metric": metric, "target": average()}})
}

fn object(metric: Value, api_version: &str, kind: &str, name: &str) -> Value {
    let described = json!({"apiVersion": api_version, "kind": kind, "name": name});
    json!({"type": "Object", "object": {"metric": metric, "describedObject": described, "target": average()}})
}

#[test]
fn each_type_is_spelled_as_the_metrics_adapter_reads_it() {
    let half = json!({"type": "Utilization", "averageUtilization": 50});
    let table = [
        (
            json!({"type": "CPU", "averageUtilization": 50}),
            json!({"type": "Resource", "resource": {"name": "cpu", "target": half}}),
            json!({}),
        ),
        (
            json!({"type": "Memory", "averageUtilization": 50, "container": "app"}),
            json!({"type": "ContainerResource", "containerResource": {"name": "memory", "container": "app", "target": half}}),
            json!({}),
        ),
        (
            json!({"type": "AmazonSQS", "average": 30, "queue": {"name": "q", "region": "r"}}),
            external(
                "sqs-queue-len-0",
                json!({"type": "sqs-queue-length", "queue-name": "q", "region": "r"}),
            ),
            json!({}),
        ),
        (
            json!({"type": "PodJSON", "average": "30", "endpoint": {"name": "load", "port": 8080, "path": "/m", "key": "$.a"}}),
            json!({"type": "Pods", "pods": {"metric": {"name": "load"}, "target": average()}}),
            json!({
                "metric-config.pods.load.json-path/json-key": "$.a",
                "metric-config.pods.load.json-path/path": "/m",
                "metric-config.pods.load.json-path/port": "8080",
            }),
        ),
        (
            json!({"type": "Ingress", "average": 30}),
            object(
                json!({"name": "requests-per-second,my-app-v1"}),
                "networking.k8s.io/v1",
                "Ingress",
                "my-app",
            ),
            json!({}),
        ),
        (
            json!({"type": "RouteGroup", "average": 30}),
            object(
                json!({"name": "requests-per-second", "selector": {"matchLabels": {"backend": "my-app-v1"}}}),
                "zalando.org/v1",
                "RouteGroup",
                "my-app",
            ),
            json!({}),
        ),
        (
            json!({"type": "RequestsPerSecond", "average": 30, "requestsPerSecond": {"hostnames": ["a.org", "b.org"]}}),
            external("my-app-v1-rps", json!({"type": "requests-per-second"})),
            json!({
                "metric-config.external.my-app-v1-rps.requests-per-second/hostnames": "a.org,b.org",
                "metric-config.external.my-app-v1-rps.requests-per-second/weight": "29",
            }),
        ),
        (
            json!({"type": "ZMON", "average": 30, "zmon": {"checkID": "12", "key": "k", "aggregators": ["avg"], "tags": {"t": "u"}}}),
            external(
                "zmon-check-0",
                json!({"type": "zmon", "check-id": "12", "duration": "5m", "aggregators": "avg", "stack": "4efa0951fd000df298558a5ee117f5b09be00c78"}),
            ),
            json!({
                "metric-config.external.zmon-check-0.zmon/key": "k",
                "metric-config.external.zmon-check-0.zmon/tag-t": "u",
            }),
        ),
        (
            json!({"type": "ScalingSchedule", "average": 30, "scalingSchedule": {"name": "s"}}),
            object(
                json!({"name": "s"}),
                "zalando.org/v1",
                "ScalingSchedule",
                "s",
            ),
            json!({}),
        ),
        (
            json!({"type": "ClusterScalingSchedule", "average": 30, "clusterScalingSchedule": {"name": "s"}}),
            object(
                json!({"name": "s"}),
                "zalando.org/v1",
                "ClusterScalingSchedule",
                "s",
            ),
            json!({}),
        ),
    ];
    for (written, metric, annotations) in table {
        let found = spelled("autoscaler", &[written]);
        assert_eq!(
            (found.list, json!(found.annotations)),
            (vec![metric], annotations)
        );
    }
}

#[test]
fn metrics_are_sorted_and_numbered_whatever_their_order_in_the_file() {
    let zmon = |id: &str, average: &str| json!({"type": "ZMON", "average": average, "zmon": {"checkID": id}});
    let rps = |host: &str| json!({"type": "RequestsPerSecond", "average": 1, "requestsPerSecond": {"hostnames": [host]}});
    let mut list = [
        zmon("1", "1k"),
        json!({"type": "CPU", "averageUtilization": 50}),
        rps("b.org"),
        zmon("2", "20000m"),
        rps("a.org"),
        json!({"type": "AmazonSQS", "average": 1, "queue": {"name": "q", "region": "r"}}),
    ];
    let found = spelled("autoscaler", &list).list;
    let names = found
        .iter()
        .map(|one| one["external"]["metric"]["name"].as_str().unwrap_or("cpu"));
    assert_eq!(
        Vec::from_iter(names),
        [
            "sqs-queue-len-0",
            "cpu",
            "my-app-v1-rps",
            "my-app-v1-rps-3",
            "zmon-check-4",
            "zmon-check-5"
        ]
    );
    assert_eq!(found[4]["external"]["target"]["averageValue"], "20000m");
    list.reverse();
    assert_eq!(spelled("autoscaler", &list).list, found);
}

#[test]
fn v2beta1_metrics_become_v2_in_their_own_order() {
    let (selector, total) = (
        json!({"matchLabels": {"a": "b"}}),
        json!({"type": "Value", "value": "7"}),
    );
    let target = json!({"apiVersion": "v1", "kind": "Service", "name": "s"});
    let (written, wanted): (Vec<_>, Vec<_>) = [
        (
            json!({"type": "Resource", "resource": {"name": "cpu", "targetAverageUtilization": 50, "targetAverageValue": 30}}),
            json!({"type": "Resource", "resource": {"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}}}),
        ),
        (
            json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "app", "targetAverageValue": 30}}),
            json!({"type": "ContainerResource", "containerResource": {"name": "cpu", "container": "app", "target": average()}}),
        ),
        (
            json!({"type": "Pods", "pods": {"metricName": "m", "selector": selector, "targetAverageValue": 30}}),
            json!({"type": "Pods", "pods": {"metric": {"name": "m", "selector": selector}, "target": average()}}),
        ),
        (
            json!({"type": "Object", "object": {"metricName": "m", "target": target, "targetValue": 7, "averageValue": 30}}),
            object(json!({"name": "m"}), "v1", "Service", "s"),
        ),
        (
            json!({"type": "Object", "object": {"metricName": "m", "target": target, "targetValue": 7}}),
            json!({"type": "Object", "object": {"metric": {"name": "m"}, "describedObject": target, "target": total}}),
        ),
        (
            json!({"type": "External", "external": {"metricName": "m", "metricSelector": selector, "targetAverageValue": 30}}),
            external("m", json!({"a": "b"})),
        ),
        (
            json!({"type": "External", "external": {"metricName": "m", "targetValue": 7, "targetAverageValue": 30}}),
            json!({"type": "External", "external": {"metric": {"name": "m"}, "target": total}}),
        ),
    ]
    .into_iter()
    .unzip();
    assert_eq!(spelled("horizontalPodAutoscaler", &written).list, wanted);
}

#[test]
fn a_metric_that_lacks_a_part_says_which() {
    for (field, metric, wanted) in [
        (
            "autoscaler",
            json!({"type": "CPU", "average": 1}),
            "needs `averageUtilization`",
        ),
        ("autoscaler", json!({"type": "Ingress"}), "needs `average`"),
        (
            "autoscaler",
            json!({"type": "PodJSON", "average": 1}),
            "needs `endpoint`",
        ),
        (
            "horizontalPodAutoscaler",
            json!({"type": "Pods"}),
            "needs `pods`",
        ),
    ] {
        assert_fault(desired(&snapshot(&[&set(field, &[metric])])), wanted);
    }
    let set = set("autoscaler", &[json!({"type": "RouteGroup", "average": 1})]);
    let set = with(set, "/spec", json!({"routegroup": null}));
    assert_fault(desired(&snapshot(&[&set])), "the set has none");
}
