//! Makes a PromQL query select the canary in stackpull's terms.
//!
//! Only label matchers are touched, and each by what its label means: `service="shop-canary"` becomes
//! `service="$stack"`, but `container="shop"` stays, and so does a metric called `shop_errors`.

use super::{App, Field};
use crate::release::rollout::fill;

pub const STACK: &str = "${stack}";
pub const STABLE: &str = "${stable}";
pub const NAMESPACE: &str = "${namespace}";

/// They stand in for Argo's hashes of pod templates, for which a stack has no equal of the same shape.
pub const LATEST_HASH: &str = "${latesthash}";
pub const STABLE_HASH: &str = "${stablehash}";

/// Words of the labels whose values are made of the name of a Service, or of that of a workload.
const SERVICES: [&str; 7] = [
    "service",
    "svc",
    "job",
    "cluster",
    "backend",
    "upstream",
    "authority",
];
const WORKLOADS: [&str; 4] = ["workload", "deployment", "replicaset", "pod"];

/// Words of the labels that come from a pod's own, and so are the same for all stacks.
const OF_PODS: [&str; 5] = ["app", "application", "name", "instance", "container"];

/// How the other tool's queries tell its releases apart.
#[derive(Clone, Default)]
pub struct Terms {
    /// Of Services and Deployments of one release, each with its variable.
    pub releases: Vec<(String, &'static str)>,
    /// The application's own names. They become the canary's.
    pub names: Vec<String>,
    /// Those names stood for all releases together.
    pub names_are_shared: bool,
    /// Labels of the pods of one release, with their value and its variable.
    pub pod_labels: Vec<(String, String, &'static str)>,
}

struct Matcher {
    label: String,
    operator: String,
    /// Between its quotes.
    value: String,
    quote: char,
}

#[derive(Default)]
struct Rewrite {
    has_added_pod: bool,
    has_narrowed: bool,
}

impl App<'_> {
    pub(super) fn query(
        &mut self,
        metric: &Field,
        query: &str,
        terms: &Terms,
    ) -> Result<String, String> {
        let mut rewrite = Rewrite::default();
        let query = rewrite.query(query.trim(), terms);
        if query.contains(LATEST_HASH) || query.contains(STABLE_HASH) {
            return Err("it uses the hash of a pod template in a way that has no equal".into());
        }
        let mut selects = false;
        fill(&query, |name| {
            selects |= name == "stack";
            String::new()
        });
        for (holds, what) in [
            (
                !selects,
                "does not select the canary, so it may pass a bad release or get no data; put $stack in it",
            ),
            (
                rewrite.has_narrowed,
                "measured all releases together, and now the canary alone; look at its bounds",
            ),
            (
                rewrite.has_added_pod,
                "now finds a release by the label `pod`; change that if your series name their pod otherwise",
            ),
        ] {
            if holds {
                self.note(
                    metric.owner(),
                    format!("the query of `{}` {what}", metric.text("name")),
                );
            }
        }
        Ok(unbraced(&query))
    }
}

/// Whether a label that names a Service picks the canary.
pub fn selects_by_service(query: &str) -> bool {
    let selectors = query.split('{').skip(1).filter_map(matchers);
    selectors.flat_map(|(all, _)| all).any(|it| {
        it.value.contains("$stack") && it.label.split('_').any(|word| SERVICES.contains(&word))
    })
}

/// `$stack`, as the manual writes it, where that cannot be misread.
fn unbraced(query: &str) -> String {
    let variable = regex_lite::Regex::new(r"\$\{(stack|stable|namespace)\}(\W|$)");
    variable.map_or(query.into(), |it| it.replace_all(query, "$$$1$2").into())
}

impl Rewrite {
    fn query(&mut self, mut rest: &str, terms: &Terms) -> String {
        let mut out = String::new();
        while let Some(at) = rest.find(['{', '"', '\'', '`', '#']) {
            out.push_str(&rest[..at]);
            rest = &rest[at..];
            let length = match rest.strip_prefix('{').map(matchers) {
                Some(Some((mut matchers, after))) => {
                    if self.selector(&mut matchers, terms) {
                        let all = matchers.iter().map(
                            |Matcher {
                                 label,
                                 operator,
                                 value,
                                 quote,
                             }| {
                                format!("{label}{operator}{quote}{value}{quote}")
                            },
                        );
                        out.extend(["{", &Vec::from_iter(all).join(", "), "}"]);
                        rest = after;
                        continue;
                    }
                    rest.len() - after.len()
                }
                Some(None) => 1,
                None if rest.starts_with('#') => rest.find('\n').unwrap_or(rest.len()),
                None => quoted(rest).map_or(1, |(_, value, _)| value.len() + 2),
            };
            out.push_str(&rest[..length]);
            rest = &rest[length..];
        }
        out + rest
    }

    /// Returns whether it has changed one.
    fn selector(&mut self, matchers: &mut Vec<Matcher>, terms: &Terms) -> bool {
        let (mut has_changed, mut has_app_label) = (false, false);
        let mut named_whole = Vec::new();
        for (index, matcher) in matchers.iter_mut().enumerate() {
            let (label, is_positive) = (
                matcher.label.to_lowercase(),
                matcher.operator.starts_with('='),
            );
            // `cluster="shop"` is a Kubernetes cluster, and `envoy_cluster_name` a backend.
            if label == "cluster" || label.contains("namespace") || label.contains("ingress") {
                continue;
            }
            // Istio's canonical service is the pod's label `app`.
            let is_of_pods = label.contains("canonical");
            let has = |words: &[&str]| label.split('_').any(|word| words.contains(&word));
            let is_naming = !is_of_pods && (has(&SERVICES) || has(&WORKLOADS));
            let of_pods = terms.pod_labels.iter().find(|(key, value, _)| {
                let key = key
                    .to_lowercase()
                    .replace(|it: char| !it.is_ascii_alphanumeric(), "_");
                *value == matcher.value
                    && (label == key || label.ends_with(&format!("label_{key}")))
            });
            let hashes = [(LATEST_HASH, STACK), (STABLE_HASH, STABLE)];
            // Argo's releases differ in their Services alone, and one may have the application's name.
            let is_of_services = is_naming && !has(&WORKLOADS);
            let releases = terms
                .releases
                .iter()
                .filter(|_| is_of_services || !terms.names_are_shared);
            let exactly = (hashes
                .iter()
                .find(|(hash, _)| *hash == matcher.value)
                .map(|it| it.1))
            .or(of_pods.map(|it| it.2))
            .or(releases
                .clone()
                .find(|(name, _)| !is_naming && *name == matcher.value)
                .map(|it| it.1));
            if let Some(variable) = exactly {
                *matcher = Matcher::of_pods(variable, is_positive);
                self.has_added_pod = true;
                has_changed = true;
            } else if is_naming {
                let mut value = matcher.value.clone();
                for (hash, variable) in hashes
                    .iter()
                    .filter(|_| label.contains("pod") && !label.contains("hash"))
                {
                    // A pod is called `<rollout>-<hash>-<random>`, and now `<stack>-<hash>-<random>`.
                    for name in &terms.names {
                        value =
                            value.replace(&format!("{name}-{hash}"), &format!("{variable}-[^-]+"));
                    }
                    value = value.replace(&format!(".*{hash}"), &format!(".*{variable}-[^-]+"));
                }
                // Beside a wildcard, the application's name stands for all its Services, and not for the stable one.
                let is_one = |name: &String| {
                    !terms.names.contains(name) || !value.contains(&format!("{name}.*"))
                };
                for (name, variable) in Vec::from_iter(releases.filter(|(name, _)| is_one(name))) {
                    value = renamed(&value, name, variable).unwrap_or(value);
                }
                has_changed |= value != matcher.value;
                let may_name_it = is_positive && value == matcher.value;
                named_whole.extend(may_name_it.then_some(index));
                matcher.value = value;
            } else if is_positive && (is_of_pods || has(&OF_PODS)) {
                has_app_label |= terms.names.contains(&matcher.value);
            }
        }
        // With a release selected, the application's name stands beside it for something else.
        if has_changed && terms.names_are_shared {
            return true;
        }
        for (index, matcher) in matchers.iter_mut().enumerate() {
            let mut names = terms.names.iter().filter(|_| named_whole.contains(&index));
            if let Some(value) = names.find_map(|name| renamed(&matcher.value, name, STACK)) {
                matcher.value = value;
                has_changed = true;
            }
        }
        // All stacks have `app="shop"`, so that alone would hide the canary among the others.
        if has_app_label && !has_changed {
            matchers.push(Matcher::of_pods(STACK, true));
            self.has_added_pod = true;
            has_changed = true;
        }
        self.has_narrowed |= has_changed && terms.names_are_shared;
        has_changed
    }
}

impl Matcher {
    fn of_pods(variable: &str, is_positive: bool) -> Self {
        Self {
            label: "pod".into(),
            operator: if is_positive { "=~" } else { "!~" }.into(),
            value: format!("{variable}-.*"),
            quote: '"',
        }
    }
}

/// Puts the variable for the name where that is no part of a longer one: in `shop.retail.svc` and
/// `shop-[0-9a-z]+`, but not in `shop-db` or `web-shop`.
fn renamed(value: &str, name: &str, variable: &str) -> Option<String> {
    // Traefik's `<namespace>-<service>-<port>@<provider>` has nothing but dashes between its names.
    let is_traefiks = value.contains('@');
    let stands_alone = |at: &usize| {
        let (before, after) = (&value[..*at], &value[at + name.len()..]);
        let is_word = |it: char| it.is_ascii_alphanumeric();
        let has_dash_before = before
            .strip_suffix('-')
            .is_some_and(|it| it.ends_with(is_word));
        let has_dash_after =
            (after.strip_prefix('-')).is_some_and(|it| it.starts_with(char::is_alphabetic));
        // A namespace may have the application's name: `shop.shop.svc`, `shop_shop_80`.
        let is_namespace = before.ends_with('.')
            || after
                .get(1..)
                .is_some_and(|it| it.starts_with(name) && !after.starts_with('.'));
        !(before.ends_with(is_word)
            || after.starts_with(is_word)
            || before.ends_with("${")
            || is_namespace)
            && (is_traefiks || !(has_dash_before || has_dash_after))
    };
    let at = value
        .match_indices(name)
        .map(|(at, _)| at)
        .find(stands_alone)
        .filter(|_| !name.is_empty())?;
    Some(format!(
        "{}{variable}{}",
        &value[..at],
        &value[at + name.len()..]
    ))
}

/// Those between braces, and what follows the closing one.
fn matchers(mut rest: &str) -> Option<(Vec<Matcher>, &str)> {
    let mut all = Vec::new();
    loop {
        rest = rest.trim_start_matches(|it: char| it.is_whitespace() || it == ',');
        if let Some(after) = rest.strip_prefix('}') {
            return Some((all, after));
        }
        let (label, after) =
            rest.split_at(rest.find(|it: char| !it.is_ascii_alphanumeric() && it != '_')?);
        let after = after.trim_start();
        let operator = ["=~", "!~", "!=", "="]
            .into_iter()
            .find(|it| after.starts_with(it))?;
        let (quote, value, after) = quoted(after[operator.len()..].trim_start())?;
        all.push(Matcher {
            label: label.into(),
            operator: operator.into(),
            value: value.into(),
            quote,
        });
        rest = after;
    }
}

/// The string that the text starts with: its quote, its content, and what follows it.
fn quoted(text: &str) -> Option<(char, &str, &str)> {
    let quote = text.chars().next().filter(|it| "\"'`".contains(*it))?;
    let mut is_escaped = false;
    let (end, _) = text.char_indices().skip(1).find(|(_, it)| {
        let ends = *it == quote && !is_escaped;
        is_escaped = *it == '\\' && !is_escaped && quote != '`';
        ends
    })?;
    Some((quote, &text[1..end], &text[end + 1..]))
}

/// Fills each `{{ name }}`, as both Argo Rollouts and Flagger write their variables.
pub fn filled(text: &str, value: impl Fn(&str) -> Option<String>) -> Result<String, String> {
    let mut parts = text.split("{{");
    let mut out = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (name, rest) = part
            .split_once("}}")
            .ok_or("it has a `{{` that is not closed")?;
        let name = name.trim();
        let unknown = || {
            format!(
                "{} has no value that a check can use",
                crate::model::shown(name)
            )
        };
        out.extend([&value(name).ok_or_else(unknown)?, rest]);
    }
    Ok(out)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewritten(query: &str) -> String {
        let terms = Terms {
            releases: vec![
                ("shop-canary".into(), STACK),
                ("shop-stable".into(), STABLE),
            ],
            names: vec!["shop".into()],
            names_are_shared: true,
            pod_labels: vec![("app/role".into(), "new".into(), STACK)],
        };
        unbraced(&Rewrite::default().query(query, &terms))
    }

    #[test]
    fn a_matcher_is_rewritten_by_what_its_label_means() {
        for (before, after) in [
            (r#"service="shop-canary""#, r#"service="$stack""#),
            (r#"job='shop-stable'"#, r#"job='$stable'"#),
            (
                r#"destination_service=~"shop.shop.svc.*""#,
                r#"destination_service=~"$stack.shop.svc.*""#,
            ),
            (
                r#"envoy_cluster_name="shop_shop_80""#,
                r#"envoy_cluster_name="shop_${stack}_80""#,
            ),
            (
                r#"service="web-shop-canary-http@kubernetes""#,
                r#"service="web-$stack-http@kubernetes""#,
            ),
            (
                r#"namespace="shop",pod=~"shop-.*""#,
                r#"namespace="shop", pod=~"$stack-.*""#,
            ),
            (r#"app="shop""#, r#"app="shop", pod=~"$stack-.*""#),
            (
                r#"app="shop",app_role="new""#,
                r#"app="shop", pod=~"$stack-.*""#,
            ),
            (
                r#"rollouts_pod_template_hash!="${stablehash}""#,
                r#"pod!~"$stable-.*""#,
            ),
            (
                r#"pod=~"shop-${latesthash}-\\w+""#,
                r#"pod=~"$stack-[^-]+-\\w+""#,
            ),
        ] {
            assert_eq!(
                rewritten(&format!("up{{{before}}}")),
                format!("up{{{after}}}")
            );
        }
    }

    #[test]
    fn a_stable_service_of_the_applications_name_does_not_stand_for_its_pods() {
        let terms = Terms {
            releases: vec![("shop".into(), STABLE)],
            names: vec!["shop".into()],
            names_are_shared: true,
            ..Terms::default()
        };
        let query =
            r#"a{app="shop"} + b{pod=~"shop-.*"} + c{service="shop"} + d{service=~"shop.*"}"#;
        assert_eq!(
            unbraced(&Rewrite::default().query(query, &terms)),
            r#"a{app="shop", pod=~"$stack-.*"} + b{pod=~"$stack-.*"} + c{service="$stable"} + d{service=~"$stack.*"}"#
        );
    }

    #[test]
    fn other_names_and_all_that_is_no_matcher_stay() {
        for query in [
            r#"shop_errors{service="shop-db", job="web-shop",  pod=~"shopper.*"}"#,
            r#"up{namespace="shop",ingress="shop",cluster="shop",service!="shop"}"#,
            r#"label_replace(up, "a", "{service=\"shop\"}", "b", "é{2}") # {job="shop"}"#,
            r#"up{service="shop"#,
        ] {
            assert_eq!(rewritten(query), query);
        }
    }

    proptest::proptest! {
        #[test]
        fn a_query_without_our_names_is_never_changed(query in r#"[{}"'`#=~!,\\ aé\n]{0,24}"#) {
            proptest::prop_assert_eq!(rewritten(&query), query);
        }
    }
}
