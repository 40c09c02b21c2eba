//! From a Canary's metrics, built in or of a MetricTemplate, to checks.

use serde_json::Value;

use crate::edit::convert::query::{NAMESPACE, STABLE, STACK, Terms, filled};
use crate::edit::convert::rollout::Bounds;
use crate::edit::convert::{App, Field, find};
use crate::model::{Kind, ObjectKey, known_kind, text};

const TEMPLATE: Kind = known_kind!("flagger.app", "MetricTemplate");
const SUCCESS_RATE: &str = "request-success-rate";
const DURATION: &str = "request-duration";

/// The series from which Flagger takes its built-in metrics for one provider.
struct Series {
    providers: &'static [&'static str],
    requests: &'static str,
    /// The matcher of those that succeeded.
    good: &'static str,
    /// A histogram. One in seconds has that word in its name; the others are in milliseconds.
    durations: &'static str,
    canary: &'static str,
}

const PODS: &str = r#"kubernetes_namespace="$namespace", kubernetes_pod_name=~"$stack-.*""#;

/// The other providers count by routing objects that only Flagger makes.
const SERIES: [Series; 6] = [
    Series {
        providers: &["gatewayapi", "kubernetes"],
        requests: "http_request_duration_seconds_count",
        good: r#"status!~"5.*""#,
        durations: "http_request_duration_seconds_bucket",
        canary: PODS,
    },
    Series {
        providers: &["istio"],
        requests: "istio_requests_total",
        good: r#"response_code!~"5.*""#,
        durations: "istio_request_duration_milliseconds_bucket",
        canary: r#"reporter="destination", destination_workload_namespace="$namespace", destination_workload="$stack""#,
    },
    Series {
        providers: &["linkerd"],
        requests: "response_total",
        good: r#"classification!="failure""#,
        durations: "response_latency_ms_bucket",
        canary: r#"direction="inbound", namespace="$namespace", deployment="$stack""#,
    },
    Series {
        providers: &["traefik"],
        requests: "traefik_service_requests_total",
        good: r#"code!~"5..""#,
        durations: "traefik_service_request_duration_seconds_bucket",
        canary: r#"service=~"(.*-svc-)?$namespace-$stack-.*""#,
    },
    Series {
        providers: &["contour"],
        requests: "envoy_cluster_upstream_rq",
        good: r#"envoy_response_code!~"5.*""#,
        durations: "envoy_cluster_upstream_rq_time_bucket",
        canary: r#"envoy_cluster_name=~"${namespace}_${stack}_.+""#,
    },
    Series {
        providers: &["appmesh"],
        requests: "envoy_cluster_upstream_rq",
        good: r#"envoy_response_code!~"5.*""#,
        durations: "envoy_cluster_upstream_rq_time_bucket",
        canary: PODS,
    },
];

impl<'a> App<'a> {
    /// With the MetricTemplate that it is made of, and that one's spec.
    pub(super) fn flaggers_check(
        &mut self,
        canary: &Field,
        metric: &Field,
        apex: &str,
        provider: &str,
    ) -> (Result<Value, String>, Option<(&'a Value, Field<'a>)>) {
        let (name, reference) = (metric.text("name"), metric.at("templateRef").take());
        let window = metric.read("interval", Value::as_str).unwrap_or("1m");
        let namespace = reference["namespace"]
            .as_str()
            .unwrap_or(&self.key.namespace);
        let key = ObjectKey::new(TEMPLATE, namespace, text(&reference["name"]));
        let template = find(self.inputs, &key).map(|it| (it, Field::spec_of(it)));
        let mut rendered = |query: &str| self.rendered(canary, metric, (query, window), apex);
        let query = match (&template, metric.text("query")) {
            (Some((_, spec)), _) => {
                let source = spec.at("provider");
                source.skip(&["address"]);
                match source.text("type") {
                    "prometheus" | "" => rendered(spec.text("query")),
                    other => Err(format!("the provider of {key} is `{other}`")),
                }
            }
            _ if !reference.is_null() => Err(format!("these files lack {key}")),
            (None, "") => built_in(name, provider, window).inspect(|_| {
                if canary.value["provider"].is_null() {
                    self.note(canary.owner(), format!(
                        "it names no provider, so its built-in metrics are those of {provider}; if Flagger ran with another, write `provider` and convert it again"
                    ));
                }
            }),
            (None, query) => rendered(query),
        };
        let (range, threshold) = (
            metric.at("thresholdRange"),
            metric.get("threshold").as_f64(),
        );
        let bounds = match (range.exists(), Some(threshold.unwrap_or(0.0))) {
            (true, _) => Bounds {
                min: range.read("min", Value::as_f64),
                max: range.read("max", Value::as_f64),
            },
            (false, min) if name == SUCCESS_RATE && reference.is_null() => {
                Bounds { min, max: None }
            }
            (false, max) => Bounds { min: None, max },
        };
        (query.map(|query| bounds.check(query)), template)
    }

    fn rendered(
        &mut self,
        canary: &Field,
        metric: &Field,
        (query, window): (&str, &str),
        apex: &str,
    ) -> Result<String, String> {
        let target = self.key.name.to_string();
        let named = |field: &str| canary.value[field]["name"].as_str().unwrap_or(&target);
        let variables = metric.at("templateVariables").take();
        let query = filled(query, |name| {
            let value = match name {
                "name" => &canary.owner().name,
                "namespace" => NAMESPACE,
                "target" => &target,
                "service" => apex,
                "ingress" => named("ingressRef"),
                "route" => named("routeRef"),
                "interval" => window,
                _ => variables[name.strip_prefix("variables.")?].as_str()?,
            };
            Some(value.into())
        })?;
        // The target's own pods are the canary, and those that serve are its copy `-primary`.
        let terms = Terms {
            releases: vec![
                (format!("{apex}-canary"), STACK),
                (format!("{target}-canary"), STACK),
                (format!("{apex}-primary"), STABLE),
                (format!("{target}-primary"), STABLE),
            ],
            names: vec![target, apex.into()],
            ..Terms::default()
        };
        self.query(metric, &query, &terms)
    }
}

/// In percent, and in milliseconds at the 99th percentile, as Flagger's bounds are.
fn built_in(name: &str, provider: &str, window: &str) -> Result<String, String> {
    if ![SUCCESS_RATE, DURATION].contains(&name) {
        return Err("it is not built in, and has no query".into());
    }
    let series = SERIES.iter().find(|it| it.providers.contains(&provider));
    let Series {
        requests,
        good,
        durations,
        canary,
        ..
    } = series.ok_or_else(|| {
        format!(
            "the series of {provider} cannot tell one stack from another; write a query with $namespace and $stack"
        )
    })?;
    Ok(match name {
        // Where every request fails, the good ones have no series, and that must fail the check.
        SUCCESS_RATE => format!(
            "100 * (sum(rate({requests}{{{canary}, {good}}}[{window}])) or vector(0))\n  / sum(rate({requests}{{{canary}}}[{window}]))"
        ),
        _ => format!(
            "{}histogram_quantile(0.99, sum by (le) (rate({durations}{{{canary}}}[{window}])))",
            if durations.contains("_seconds") {
                "1000 * "
            } else {
                ""
            }
        ),
    })
}
