//! Previews by header, as the routers' own CRDs take them.

use crate::support::*;

/// The values of the header for which the set's route has rules.
fn previewed(w: &World, kind: Kind) -> Vec<String> {
    let route = w.get(kind, "shop").unwrap_or_default();
    let record = text(&route["metadata"]["annotations"]["stackpull.dev/header-rules"]);
    let record: serde_json::Map<String, Value> = serde_json::from_str(record).unwrap_or_default();
    record.into_iter().map(|(value, _)| value).collect()
}

#[test]
fn the_header_has_rules_in_the_sets_own_routes_until_its_version_sleeps() {
    let w = control_plane!();
    let redirect = json!([{"type": "RequestRedirect", "requestRedirect": {"scheme": "https"}}]);
    let rules = json!([
        {"name": "admin", "matches": [{"path": {"value": "/admin"}}]},
        {"matches": [{"path": {"value": "/old"}}], "filters": redirect},
        {},
    ]);
    let shop = w.stackset("shop").ttl(0).spec(json!({
        "previewHeader": "X-Stack",
        "ingress": null,
        "httpRoute": {"hostnames": [w.host("shop")], "rules": rules},
        "routegroup": {"hosts": [w.host("shop")], "routes": [{"pathSubtree": "/"}]},
    }));
    let v2 = shop.version("v2");
    w.commit(&[&v2.extra_stack(&shop).traffic(&[("shop-v1", 100)])]);

    let agent = w.start_agent();

    w.serves("shop", [("shop-v1", 100)]);
    for kind in [HttpRoute, RouteGroup] {
        eventually_eq("the previews", ["shop-v1", "shop-v2"], || {
            previewed(&w, kind)
        });
        assert_eq!(w.names(kind), ["shop"]);
    }
    let rule = &w.get(HttpRoute, "shop").unwrap()["spec"]["rules"][3];
    assert_eq!(rule["matches"][0]["headers"][0]["value"], "shop-v2");
    assert_eq!(rule["backendRefs"][0]["name"], w.wait_for_stack("shop-v2"));
    agent.wait_for_silence();

    w.commit(&[&v2]);

    w.wait_for_pods(&w.wait_for_stack("shop-v1"), 0, 0);
    for kind in [HttpRoute, RouteGroup] {
        assert_eq!(previewed(&w, kind), ["shop-v2"]);
    }
    agent.wait_for_silence();
}

#[test]
fn a_full_route_previews_the_templates_version_and_still_splits() {
    let w = control_plane!();
    let matches =
        |rule| Vec::from_iter((0..8).map(|n| json!({"path": {"value": format!("/{rule}/{n}")}})));
    let rules = Vec::from_iter((0..8).map(|rule| json!({"matches": matches(rule)})));
    let shop = w.stackset("shop").spec(json!({
        "previewHeader": "X-Stack",
        "ingress": null,
        "httpRoute": {"hostnames": [w.host("shop")], "rules": rules},
    }));
    let split = [("shop-v1", 75), ("shop-v2", 25)];
    w.commit(&[&shop.version("v2").extra_stack(&shop).traffic(&split)]);

    let agent = w.start_agent();

    w.serves("shop", [("shop-v1", 75), ("shop-v2", 25)]);
    agent.wait_for_silence();
    assert_eq!(previewed(&w, HttpRoute), ["shop-v2"]);
}
