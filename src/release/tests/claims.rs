use super::*;
use crate::release;
use crate::release::router::claims;

const HOST: &str = "shop.example.org";

fn settings() -> Settings {
    Settings {
        cluster_domains: vec!["example.org".into()],
        ..Settings::default()
    }
}

/// `routing` replaces the `ingress` of the shop.
fn set(namespace: &str, name: &str, routing: &Value) -> Value {
    let set = with(
        shop(),
        "/metadata",
        json!({"namespace": namespace, "name": name}),
    );
    with(
        with(set, "/spec", json!({"ingress": null})),
        "/spec",
        routing.clone(),
    )
}

/// With their clashes, by namespace and name.
fn resolved(sets: &[&Value]) -> Vec<Desired> {
    let snapshot = snapshot(sets);
    let desired = |set| release::desired(&set, &snapshot, &BTreeMap::new(), &settings()).unwrap();
    let mut all = Vec::from_iter(snapshot.sets().map(desired));
    let mut found = claims::clashes(&all);
    for one in &mut all {
        one.clashes = found.remove(&one.id).unwrap_or_default();
    }
    all
}

fn ingress(fields: Value) -> Value {
    json!({"ingress": with(json!({"hosts": [HOST]}), "", fields)})
}

fn route(parent: Value, found: Value) -> Value {
    json!({"httpRoute": {"hostnames": [HOST], "parentRefs": [parent], "rules": [{"matches": [found]}]}})
}

fn group(route: Value) -> Value {
    json!({"routegroup": {"hosts": [HOST], "routes": [route]}})
}

#[test]
fn sets_clash_only_over_the_same_requests_at_the_same_entrance() {
    let edge = || json!({"namespace": "edge", "name": "public"});
    let matching = |found| route(edge(), found);
    let at = |fields| route(with(edge(), "", fields), json!({}));
    let header = |name, value| matching(json!({"headers": [{"name": name, "value": value}]}));
    let class = |name| ingress(json!({"ingressClassName": name}));
    let path = |path| ingress(json!({"path": path}));
    let hostless =
        |name| json!({"httpRoute": {"parentRefs": [{"namespace": "edge", "name": name}]}});
    let all = || ingress(json!({}));
    let get = || matching(json!({"method": "GET"}));
    let table = [
        (all(), all(), true),
        (
            all(),
            ingress(json!({"hosts": ["blog.example.org"]})),
            false,
        ),
        (all(), path("/"), true),
        (all(), path("/api"), false),
        (all(), matching(json!({})), true),
        (all(), group(json!({"pathSubtree": "/"})), true),
        (all(), group(json!({"path": "/"})), false),
        (
            all(),
            group(json!({"predicates": ["Cookie(\"a\", \"b\")"]})),
            false,
        ),
        (
            path("/api/"),
            matching(json!({"path": {"value": "/api"}})),
            true,
        ),
        (
            group(json!({"path": "/a"})),
            matching(json!({"path": {"type": "Exact", "value": "/a"}})),
            true,
        ),
        (get(), group(json!({"methods": ["PUT", "GET"]})), true),
        (get(), matching(json!({"method": "PUT"})), false),
        (get(), all(), false),
        (header("X-A", "1"), header("x-a", "1"), true),
        (header("X-A", "1"), header("X-A", "2"), false),
        (class("a"), class("a"), true),
        (class("a"), all(), true),
        (class("a"), class("b"), false),
        (at(json!({})), at(json!({"name": "internal"})), false),
        (
            at(json!({"namespace": null})),
            at(json!({"namespace": null})),
            false,
        ),
        (at(json!({})), at(json!({"sectionName": "https"})), true),
        (
            at(json!({"sectionName": "http"})),
            at(json!({"sectionName": "https"})),
            false,
        ),
        (hostless("public"), hostless("public"), true),
        (hostless("public"), hostless("internal"), false),
    ];
    for (one, other, clash) in table {
        let sets = resolved(&[&set("a", "one", &one), &set("b", "other", &other)]);
        let found = Vec::from_iter(sets.iter().map(|set| !set.clashes.is_empty()));
        assert_eq!(found, [clash; 2], "{one} and {other}");
    }
}

#[test]
fn a_clash_holds_the_set_that_does_not_yet_have_the_host() {
    let on = |host: &str| set("a", "shop", &ingress(json!({"hosts": [host]})));
    let sets = resolved(&[&on(HOST), &set("b", "blog", &ingress(json!({})))]);
    let is_held =
        |live: Option<Value>| claims::trespass(&sets[0], live.as_ref(), &settings()).is_some();

    assert!(is_held(None));
    assert!(is_held(Some(on("old.example.org"))));
    assert!(!is_held(Some(with(
        on(HOST),
        STACK,
        json!({"version": "v2"})
    ))));
}

#[test]
fn a_preview_host_clashes_with_previews_and_own_hosts_but_holds_no_set() {
    let on = |host: &str| ingress(json!({"hosts": [host]}));
    let shop = set("a", "shop", &on("a.example.org"));
    let namesake = set("b", "shop", &on("b.example.org"));
    for other in [&namesake, &set("b", "blog", &on("shop-v1.example.org"))] {
        let sets = resolved(&[&shop, other]);

        let message = &sets[0].clashes[0].fault.message;
        assert!(message.contains("the preview host `shop-v1.example.org`"));
        assert_eq!(sets[1].clashes.len(), 1);
        assert_eq!(claims::trespass(&sets[0], None, &settings()), None);
    }
    let without = with(namesake, STACK, json!({"ingress": {"enabled": false}}));
    assert_eq!(resolved(&[&shop, &without])[0].clashes, []);
}
