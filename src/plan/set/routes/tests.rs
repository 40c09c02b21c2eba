use serde_json::json;

use super::*;
use crate::model::json;
use crate::release::router::header::{add, room};

fn stack(version: usize) -> StackName {
    StackName::new(&format!("shop-v{version}-0"))
}

/// The route of `versions` awake stacks, of which the first has all traffic.
fn spelled(router: &Router, versions: usize) -> Value {
    let ports = Ports::from_iter((1..=versions).map(|version| (stack(version), 80)));
    let previewed = 1..=versions.min(room(router, "X-Stack").unwrap_or(0));
    let previews = previewed.map(|version| (format!("shop-v{version}"), stack(version)));
    let mut object = json!({"spec": router.spell(&Split::all_to(&stack(1)), &ports).1});
    json::drop_nulls(&mut object);
    add(&mut object, router, "X-Stack", &previews.collect(), &ports);
    object
}

fn gateway(rules: Value) -> Router {
    Router::HttpRoute(serde_json::from_value(json!({"rules": rules})).unwrap())
}

fn skipper(routes: Value) -> Router {
    Router::RouteGroup(serde_json::from_value(json!({"hosts": [], "routes": routes})).unwrap())
}

/// The rule that a Gateway picks among those of one path. A query parameter counts as a header.
fn winner<'a>(route: &'a Value, request: &[(&str, &str)]) -> &'a Value {
    let is_sent = |one: &Value| request.contains(&(text(&one["name"]), text(&one["value"])));
    let rank = |found: &Value| {
        let asked = [items(&found["headers"]), items(&found["queryParams"])];
        (asked.concat().iter().all(is_sent)).then_some(asked.map(<[_]>::len))
    };
    let rules = items(&route["spec"]["rules"]).iter().rev();
    rules
        .max_by_key(|rule| items(&rule["matches"]).iter().filter_map(rank).max())
        .unwrap()
}

#[test]
fn the_header_changes_the_backend_and_never_which_of_the_users_rules_wins() {
    let asks = |field: &str, name: &str| json!([{field: [{"name": name, "value": "1"}]}]);
    let filter = |kind: &str| json!([{"type": kind}]);
    let route = spelled(
        &gateway(json!([
            {"matches": asks("headers", "a"), "filters": filter("A")},
            {"matches": asks("headers", "b"), "filters": filter("B"), "name": "guarded"},
            {"matches": asks("queryParams", "c"), "filters": filter("RequestRedirect")},
            {"matches": asks("headers", "d"), "filters": filter("D")},
            {},
        ])),
        2,
    );

    for sent in 0..16 {
        let names = ["a", "b", "c", "d"].into_iter().enumerate();
        let mut request = Vec::from_iter(
            names
                .filter(|(bit, _)| sent >> bit & 1 == 1)
                .map(|(_, name)| (name, "1")),
        );
        let without = winner(&route, &request);
        request.push(("X-Stack", "shop-v2"));
        let with = winner(&route, &request);

        assert_eq!(with["filters"], without["filters"], "{request:?}");
        if without["name"].is_null() && !without["backendRefs"].is_null() {
            assert_eq!(without["backendRefs"][0]["name"], "shop-v1-0");
            assert_eq!(with["backendRefs"][0]["name"], "shop-v2-0");
        } else {
            assert_eq!(with, without, "{request:?}");
        }
    }
}

#[test]
fn a_route_stays_within_the_limits_of_gateway_api() {
    let matching = |count: usize| vec![json!({}); count];
    let table = [
        (json!([]), 15),
        (json!([{}, {}, {}]), 4),
        (json!(vec![json!({}); 8]), 1),
        (json!(vec![json!({}); 9]), 0),
        (json!([{"matches": matching(40)}]), 2),
        (json!([{"matches": matching(30), "name": "a"}, {}]), 1),
        (json!([{"matches": matching(33), "name": "a"}, {}]), 0),
        (json!([{"name": "a"}]), 0),
        (
            json!([{"matches": [{"headers": [{"name": "x-stack", "value": "a"}]}]}]),
            0,
        ),
    ];
    for (rules, versions) in table {
        let route = spelled(&gateway(rules.clone()), 20);
        let written = items(&route["spec"]["rules"]).iter();
        let matches = Vec::from_iter(written.map(|rule| items(&rule["matches"]).len()));

        assert_eq!(previews(&route).len(), versions, "{rules}");
        assert!(matches.len() <= 16 && matches.iter().sum::<usize>() <= 128);
        assert!(matches.iter().all(|count| *count <= 64));
    }
}

#[test]
fn a_header_rule_serves_only_once_it_is_edited_to_take_other_requests() {
    let mut route = spelled(&gateway(json!([])), 2);
    assert_eq!(backends(&route), [stack(1)].into());

    route["spec"]["rules"][1]["matches"][0]["headers"] = json!([]);

    assert_eq!(backends(&route), [stack(1), stack(2)].into());
}

#[test]
fn for_skipper_the_header_outweighs_the_longest_split_and_own_backends_stay() {
    let own = json!([{"backendName": "a"}, {"backendName": "b"}, {"backendName": "c"}]);
    let router = skipper(json!([{"predicates": ["Cookie(\"a\", \"1\")"], "backends": own}, {}]));
    for (versions, weight) in [(2, "Weight(3)"), (5, "Weight(5)")] {
        let route = spelled(&router, versions);

        let header = r#"Header("X-Stack", "shop-v2")"#;
        assert_eq!(
            items(&route["spec"]["routes"])[2..4],
            [
                json!({"predicates": ["Cookie(\"a\", \"1\")", header, weight], "backends": own}),
                json!({"predicates": [header, weight], "backends": [{"backendName": "shop-v2-0"}]}),
            ]
        );
    }
    let taken = skipper(json!([{"predicates": ["Header( \"x-stack\", \"a\")"]}]));
    assert_eq!(previews(&spelled(&taken, 2)), Previews::new());
}
