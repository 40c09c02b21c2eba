//! Autoscaler metrics, spelled for autoscaling/v2 and for kube-metrics-adapter.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use sha1::{Digest as _, Sha1};

use super::Mistake;
use crate::manifest::stackset::{LegacyMetric, Metric, MetricType, StackSpec};
use crate::model::{Weight, hex, json};

/// The stack that is being scaled.
#[derive(Default)]
pub struct Target<'a> {
    pub namespace: &'a str,
    /// The name of the set's Ingress or RouteGroup.
    pub route: &'a str,
    pub stack: &'a str,
    pub share: Weight,
}

#[derive(Debug, Default)]
pub struct Metrics {
    pub list: Vec<Value>,
    /// For the HorizontalPodAutoscaler, where kube-metrics-adapter reads them.
    pub annotations: BTreeMap<String, String>,
}

pub fn metrics(spec: &StackSpec, target: &Target) -> Result<Metrics, Vec<Mistake>> {
    let (mut out, mut made) = (Metrics::default(), Vec::new());
    if let Some(autoscaler) = &spec.autoscaler {
        let mut sorted = Vec::from_iter(autoscaler.metrics.iter().enumerate());
        sorted.sort_by_cached_key(|(_, metric)| order(metric));
        for (position, (index, metric)) in sorted.into_iter().enumerate() {
            let kind = json::text(&json!(metric.r#type)).to_owned();
            let metric = current(metric, position, target, &mut out.annotations);
            made.push(("autoscaler", index, kind, metric));
        }
    } else if let Some(autoscaler) = &spec.horizontal_pod_autoscaler {
        for (index, it) in autoscaler.metrics.iter().enumerate() {
            made.push((
                "horizontalPodAutoscaler",
                index,
                it.r#type.clone(),
                legacy(it),
            ));
        }
    }
    let mut mistakes = Vec::new();
    for (field, index, kind, metric) in made {
        match metric {
            Ok(metric) => out.list.push(metric),
            Err(needs) => mistakes.push(Mistake::at(
                format!("/{field}/metrics/{index}"),
                format!("a metric of type {kind} needs {needs}"),
                "add it, or change the metric's `type`",
            )),
        }
    }
    out.list.iter_mut().for_each(json::drop_nulls);
    mistakes.is_empty().then_some(out).ok_or(mistakes)
}

/// Some metrics are named after their position, so reordering the file must not move them.
fn order(metric: &Metric) -> (MetricType, u64, Option<u32>, String) {
    let name = [
        metric.container.clone(),
        metric.queue.as_ref().map(|queue| queue.name.clone()),
        metric
            .endpoint
            .as_ref()
            .and_then(|endpoint| endpoint.name.clone()),
        metric.zmon.as_ref().map(|zmon| zmon.check_id.clone()),
        metric
            .requests_per_second
            .as_ref()
            .map(|rps| rps.hostnames.join(",")),
        metric
            .scaling_schedule
            .as_ref()
            .or(metric.cluster_scaling_schedule.as_ref())
            .map(|named| named.name.clone()),
    ];
    let average = quantity(metric.average.as_ref()).map_or(0, |text| thousandths(&text));
    (
        metric.r#type,
        average,
        metric.average_utilization,
        name.into_iter().flatten().collect(),
    )
}

/// Only for ordering: `20000m` is 20, and less than `1k`.
fn thousandths(quantity: &str) -> u64 {
    let number = quantity.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let factor = match &quantity[number.len()..] {
        "m" => 1e-3,
        "k" => 1e3,
        "Ki" => 1024.0,
        "M" => 1e6,
        "Mi" => 1024.0 * 1024.0,
        "G" => 1e9,
        "Gi" => 1024.0 * 1024.0 * 1024.0,
        _ => 1.0,
    };
    (number.parse::<f64>().unwrap_or(0.0) * factor * 1e3) as u64
}

fn quantity(value: Option<&Value>) -> Option<String> {
    value.map(|value| {
        value
            .as_str()
            .map_or_else(|| value.to_string(), String::from)
    })
}

fn current(
    metric: &Metric,
    position: usize,
    target: &Target,
    annotations: &mut BTreeMap<String, String>,
) -> Result<Value, &'static str> {
    let Target {
        namespace,
        route,
        stack,
        share,
    } = target;
    let average = quantity(metric.average.as_ref())
        .map(|average| json!({"type": "AverageValue", "averageValue": average}))
        .ok_or("`average`");
    let external = |name: &str, labels: Value| {
        let metric = json!({"name": name, "selector": {"matchLabels": labels}});
        Ok(json!({"type": "External", "external": {"metric": metric, "target": average.clone()?}}))
    };
    let object = |metric: Value, api_version: &str, kind: &str, name: &str| {
        let described = json!({"apiVersion": api_version, "kind": kind, "name": name});
        Ok(
            json!({"type": "Object", "object": {"metric": metric, "describedObject": described, "target": average.clone()?}}),
        )
    };
    let schedule = |kind, name: &str| object(json!({"name": name}), "zalando.org/v1", kind, name);
    match metric.r#type {
        MetricType::Cpu | MetricType::Memory => {
            let name = if metric.r#type == MetricType::Cpu {
                "cpu"
            } else {
                "memory"
            };
            let percent = metric.average_utilization.ok_or("`averageUtilization`")?;
            Ok(resource(
                name,
                metric.container.as_deref(),
                json!({"type": "Utilization", "averageUtilization": percent}),
            ))
        }
        MetricType::AmazonSqs => {
            let queue = metric.queue.as_ref().ok_or("`queue`")?;
            external(
                &format!("sqs-queue-len-{position}"),
                json!({"type": "sqs-queue-length", "queue-name": queue.name, "region": queue.region}),
            )
        }
        MetricType::PodJson => {
            let endpoint = metric.endpoint.as_ref().ok_or("`endpoint`")?;
            let name = endpoint.name.as_ref().ok_or("`endpoint.name`")?;
            for (key, value) in [
                ("json-key", endpoint.key.clone()),
                ("path", endpoint.path.clone()),
                ("port", endpoint.port.to_string()),
            ] {
                annotations.insert(format!("metric-config.pods.{name}.json-path/{key}"), value);
            }
            Ok(json!({"type": "Pods", "pods": {"metric": {"name": name}, "target": average?}}))
        }
        MetricType::Ingress => object(
            json!({"name": format!("requests-per-second,{stack}")}),
            "networking.k8s.io/v1",
            "Ingress",
            route,
        ),
        MetricType::RouteGroup => {
            let metric = json!({"name": "requests-per-second", "selector": {"matchLabels": {"backend": stack}}});
            object(metric, "zalando.org/v1", "RouteGroup", route)
        }
        MetricType::RequestsPerSecond => {
            let hosts = metric
                .requests_per_second
                .as_ref()
                .filter(|rps| !rps.hostnames.is_empty())
                .ok_or("`requestsPerSecond.hostnames`")?;
            let key = |name: &str, key: &str| {
                format!("metric-config.external.{name}.requests-per-second/{key}")
            };
            let mut name = format!("{stack}-rps");
            if annotations.contains_key(&key(&name, "weight")) {
                name = format!("{name}-{position}");
            }
            annotations.insert(key(&name, "hostnames"), hosts.hostnames.join(","));
            annotations.insert(key(&name, "weight"), share.percent().to_string());
            external(&name, json!({"type": "requests-per-second"}))
        }
        MetricType::Zmon => {
            let zmon = metric.zmon.as_ref().ok_or("`zmon`")?;
            let name = format!("zmon-check-{position}");
            let mut annotate = |key: &str, value: &str| {
                annotations.insert(
                    format!("metric-config.external.{name}.zmon/{key}"),
                    value.into(),
                )
            };
            annotate("key", zmon.key.as_deref().unwrap_or_default());
            for (tag, value) in &zmon.tags {
                annotate(&format!("tag-{tag}"), value);
            }
            // A label's value cannot hold a comma. The adapter reads the same key from annotations.
            let aggregator = match zmon.aggregators.as_slice() {
                [] => None,
                [only] => Some(only),
                several => annotate("aggregators", &several.join(",")).and(None),
            };
            let labels = json!({
                "type": "zmon",
                "check-id": zmon.check_id,
                "duration": zmon.duration.as_deref().unwrap_or("5m"),
                "stack": hex(&Sha1::digest(format!("{namespace}-{stack}"))),
                "aggregators": aggregator,
            });
            external(&name, labels)
        }
        MetricType::ScalingSchedule => {
            let named = (metric.scaling_schedule.as_ref()).ok_or("`scalingSchedule.name`")?;
            schedule("ScalingSchedule", &named.name)
        }
        MetricType::ClusterScalingSchedule => {
            let named = metric.cluster_scaling_schedule.as_ref();
            schedule(
                "ClusterScalingSchedule",
                &named.ok_or("`clusterScalingSchedule.name`")?.name,
            )
        }
    }
}

fn resource(name: &str, container: Option<&str>, target: Value) -> Value {
    match container {
        None => json!({"type": "Resource", "resource": {"name": name, "target": target}}),
        Some(container) => {
            json!({"type": "ContainerResource", "containerResource": {"name": name, "container": container, "target": target}})
        }
    }
}

/// From autoscaling/v2beta1.
fn legacy(metric: &LegacyMetric) -> Result<Value, &'static str> {
    let average = |value: &Option<Value>| {
        quantity(value.as_ref()).map(|q| json!({"type": "AverageValue", "averageValue": q}))
    };
    let total = |value: &Option<Value>| {
        quantity(value.as_ref()).map(|q| json!({"type": "Value", "value": q}))
    };
    match metric.r#type.as_str() {
        kind @ ("Resource" | "ContainerResource") => {
            let source = match kind {
                "Resource" => metric.resource.as_ref().ok_or("`resource`")?,
                _ => metric
                    .container_resource
                    .as_ref()
                    .filter(|r| r.container.is_some())
                    .ok_or("`containerResource.container`")?,
            };
            let utilization = source
                .target_average_utilization
                .map(|percent| json!({"type": "Utilization", "averageUtilization": percent}));
            let target = utilization
                .or_else(|| average(&source.target_average_value))
                .ok_or("`targetAverageUtilization` or `targetAverageValue`")?;
            Ok(resource(&source.name, source.container.as_deref(), target))
        }
        "Pods" => {
            let pods = metric.pods.as_ref().ok_or("`pods`")?;
            let target = average(&pods.target_average_value).ok_or("`targetAverageValue`")?;
            Ok(
                json!({"type": "Pods", "pods": {"metric": {"name": pods.metric_name, "selector": pods.selector}, "target": target}}),
            )
        }
        "Object" => {
            let object = metric
                .object
                .as_ref()
                .filter(|object| object.target.is_some())
                .ok_or("`object.target`")?;
            let target = average(&object.average_value)
                .or_else(|| total(&object.target_value))
                .ok_or("`averageValue` or `targetValue`")?;
            let metric = json!({"name": object.metric_name, "selector": object.selector});
            Ok(
                json!({"type": "Object", "object": {"metric": metric, "describedObject": object.target, "target": target}}),
            )
        }
        "External" => {
            let external = metric.external.as_ref().ok_or("`external`")?;
            let target = total(&external.target_value)
                .or_else(|| average(&external.target_average_value))
                .ok_or("`targetValue` or `targetAverageValue`")?;
            let metric =
                json!({"name": external.metric_name, "selector": external.metric_selector});
            Ok(json!({"type": "External", "external": {"metric": metric, "target": target}}))
        }
        _ => Err("to be Resource, ContainerResource, Pods, Object or External here"),
    }
}
