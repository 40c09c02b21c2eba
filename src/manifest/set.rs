//! From a StackSet as it was written to its typed spec.

use serde::Deserialize;
use serde_json::Value;

use super::check::check;
use super::metadata::check_maps;
use super::report::Report;
use super::stackset::{MetricType, ROUTE_FIELDS, StackSetSpec};
use super::{config, placeholders, shape};
use crate::model::{items, json};

/// Normalises `body`. Returns nothing if the report has a fault.
pub fn stack_set(report: &mut Report<'_>, body: &mut Value) -> Option<StackSetSpec> {
    let extra =
        (0..items(&body["spec"]["extraStacks"]).len()).map(|i| format!("/spec/extraStacks/{i}"));
    let templates: Vec<_> = extra.chain(["/spec/stackTemplate".into()]).collect();
    for template in &templates {
        if let Some(stack) = body.pointer_mut(&format!("{template}/spec")) {
            respell_metrics(stack);
            inline_config(report, &format!("{template}/spec"), stack);
        }
    }
    json::drop_nulls(body);
    check(report, "", body, &shape::STACK_SET);
    placeholders::below(report, "/spec", body);

    let owners = templates.iter().flat_map(|template| {
        ["", "/spec/podTemplate", "/spec/service"].map(|part| format!("{template}{part}"))
    });
    for owner in owners.chain(ROUTE_FIELDS.map(|route| format!("/spec/{route}"))) {
        let pointer = format!("{owner}/metadata");
        if let Some(metadata) = body.pointer(&pointer) {
            check_maps(report, &pointer, metadata);
        }
    }
    if !report.faults.is_empty() {
        return None;
    }
    StackSetSpec::deserialize(&body["spec"])
        .inspect_err(|error| {
            report.add(
                "/spec",
                error.to_string(),
                "compare it with `stackpull schema`",
            )
        })
        .ok()
}

fn list_mut<'a>(
    value: &'a mut Value,
    pointer: &str,
) -> impl Iterator<Item = &'a mut Value> + use<'a> {
    value
        .pointer_mut(pointer)
        .and_then(Value::as_array_mut)
        .into_iter()
        .flatten()
}

/// `metricType` for `type`, and types in any case, such as `cpu` and `PodJson`.
fn respell_metrics(stack: &mut Value) {
    use MetricType as M;
    const TYPES: [M; 10] = [
        M::AmazonSqs,
        M::Cpu,
        M::ClusterScalingSchedule,
        M::Ingress,
        M::Memory,
        M::PodJson,
        M::RequestsPerSecond,
        M::RouteGroup,
        M::ScalingSchedule,
        M::Zmon,
    ];
    for metric in list_mut(stack, "/autoscaler/metrics") {
        if metric.get("type").is_none()
            && let Some(name) = json::remove(metric, &["metricType"])
        {
            json::set(metric, &["type"], name);
        }
        let mut names = TYPES
            .iter()
            .filter_map(|known| serde_json::to_value(known).ok());
        let written = json::text(&metric["type"]);
        if let Some(name) = names.find(|name| json::text(name).eq_ignore_ascii_case(written)) {
            json::set(metric, &["type"], name);
        }
    }
}

fn inline_config(report: &mut Report<'_>, pointer: &str, stack: &mut Value) {
    for (index, resource) in list_mut(stack, "/configurationResources").enumerate() {
        if let Some(inline) = resource.get_mut("configMap") {
            config::config_map(
                report,
                &format!("{pointer}/configurationResources/{index}/configMap"),
                inline,
            );
        }
    }
}
