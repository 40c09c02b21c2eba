use serde_json::json;

use super::*;
use crate::model::{ObjectKey, items, marks, text};
use crate::simulation::commit::{Flaw, Routers};

const BY_HEADER: [Kind; 2] = [Kind::HTTP_ROUTE, Kind::ROUTE_GROUP];

fn with_header() -> Commit {
    Commit {
        has_preview_header: true,
        routers: Routers {
            ingress: true,
            route_group: true,
            ..Routers::default()
        },
        ..fixed(1)
    }
}

/// v1 serves, and v2 is awake beside it.
fn previewing() -> World {
    let v1 = with_header();
    after(&[&v1, &v1.version(2).traffic(&[(1, 100)])])
}

fn rules(w: &World) -> &[Value] {
    items(&w.object(Kind::HTTP_ROUTE, "shop")["spec"]["rules"])
}

/// The versions that the HTTPRoute has header rules for.
fn previewed(w: &World) -> Vec<u32> {
    let has_header = |rule: &&Value| !rule["matches"][0]["headers"].is_null();
    (rules(w).iter().filter(has_header))
        .map(|rule| version(text(&rule["backendRefs"][0]["name"])))
        .collect()
}

fn route_writes(w: &mut World, story: impl FnOnce(&mut World)) -> usize {
    let writes = w.writes_during(story);
    writes.iter().filter(|kind| *kind == "HTTPRoute").count()
}

#[test]
fn no_weight_of_an_http_route_is_above_999() {
    let v1 = fixed(1);
    let mut w = after(&[&v1]);
    assert_eq!(rules(&w)[0]["backendRefs"][0]["weight"], 100);

    w.commit(v1.version(2).traffic(&[(1, 9999), (2, 1)]));

    let objects = crate::plan::set::render(
        &w.repository
            .last_desired(&w.set, &w.config.settings)
            .unwrap(),
        &w.config.settings,
    )
    .unwrap();
    let route = objects
        .iter()
        .find(|one| one["kind"] == "HTTPRoute")
        .unwrap();
    let backends = items(&route["spec"]["rules"][0]["backendRefs"]).iter();
    assert_eq!(Vec::from_iter(backends.map(|to| &to["weight"])), [999, 1]);
    let record = text(&route["metadata"]["annotations"][marks::TRAFFIC]);
    assert!(record.contains(":99.99,") && record.ends_with(":0.01}"));
}

#[test]
fn the_preview_header_has_rules_in_the_sets_own_routes_while_a_version_is_awake() {
    let mut w = previewing();

    for kind in BY_HEADER {
        assert_eq!(w.cluster.keys(&kind), [key(kind, "shop")]);
    }
    assert_eq!(previewed(&w), [1, 2]);
    assert_eq!(
        rules(&w)[1]["matches"][0]["headers"],
        json!([{"type": "Exact", "name": "X-Stack", "value": "shop-v2"}])
    );
    assert_eq!(
        w.object(Kind::ROUTE_GROUP, "shop")["spec"]["routes"][1],
        json!({
            "pathSubtree": "/",
            "predicates": [r#"Header("X-Stack", "shop-v2")"#, "Weight(2)"],
            "backends": [{"backendName": w.stack(2)}],
        })
    );
    assert_eq!(w.split(), [(1, 100)]);
    w.restart();
    assert_eq!(w.writes_during(|w| w.later(0)), [""; 0]);

    let writes = w.writes_during(|w| w.later(3600));

    assert_eq!((previewed(&w), w.pods(2)), (vec![1], 0));
    let at = |kind| writes.iter().position(|written| written == kind).unwrap();
    assert!(at("HTTPRoute").max(at("RouteGroup")) < at("Deployment"));
}

#[test]
fn a_stack_keeps_its_pods_while_the_write_that_would_drop_its_header_rule_is_refused() {
    let mut w = previewing();
    w.cluster.refusing = Some(Kind::HTTP_ROUTE);

    w.later(3600);

    assert_eq!((previewed(&w), w.pods(2)), (vec![1, 2], 1));
    w.cluster.refusing = None;
    w.finish().unwrap();
    assert_eq!((previewed(&w), w.pods(2)), (vec![1], 0));
}

#[test]
fn a_revert_with_a_preview_header_writes_the_route_once() {
    let v1 = with_header();
    let mut w = after(&[&v1, &v1.version(2)]);

    assert_eq!(route_writes(&mut w, |w| w.push(&v1)), 1);

    assert_eq!((w.split(), previewed(&w)), (vec![(1, 100)], vec![1, 2]));
}

#[test]
fn a_held_set_keeps_its_header_rules() {
    let mut w = previewing();
    let broken = Commit {
        flaw: Some(Flaw::SetDoesNotParse),
        ..with_header().version(3)
    };

    let writes = route_writes(&mut w, |w| {
        w.push(&broken);
        w.restart();
        w.later(86_400);
    });

    assert_eq!((writes, previewed(&w)), (0, vec![1, 2]));
}

#[test]
fn more_versions_than_a_route_has_room_for_hold_up_no_traffic() {
    let v1 = with_header();
    let mut w = after(&[&v1]);
    for version in 2..=16 {
        let mut traffic = Vec::from_iter((1..version).map(|older| (older, 1)));
        traffic.push((version, 101 - version));
        w.wait(Duration::from_secs(1));
        w.push(&v1.version(version).traffic(&traffic));
    }

    assert_eq!((rules(&w).len(), w.split().len()), (16, 16));
    assert!(previewed(&w).contains(&16) && !previewed(&w).contains(&1));
}

#[test]
fn a_header_route_of_an_earlier_release_goes_once_the_own_route_has_its_rules() {
    let v1 = Commit {
        has_preview_header: false,
        ..with_header()
    };
    let mut w = after(&[&v1]);
    for kind in BY_HEADER {
        let mut old = w.object(kind.clone(), "shop").clone();
        old["metadata"]["name"] = "shop-v1-header".into();
        old["metadata"]["labels"][marks::PREVIEW] = "v1".into();
        w.cluster.store(&key(kind, "shop-v1-header"), old);
    }
    w.commit(with_header());
    w.restart();

    w.writes_during(|w| w.later(0));

    for kind in BY_HEADER {
        let written = w.written.iter().filter(|key| key.kind == kind);
        let names = Vec::from_iter(written.map(|key| &*key.name));
        assert_eq!(names, ["shop", "shop-v1-header"]);
        assert!(w.object(kind, "shop-v1-header").is_null());
    }
}

#[test]
fn requests_with_the_header_are_not_mirrored() {
    let mut w = mirroring(100, &["Mirror"]);
    w.push(&Commit {
        mirror: Some((2, 100)),
        has_preview_header: true,
        ..fixed(1).version(2).traffic(&[(1, 100)])
    });

    let mirrors = rules(&w).iter().map(|rule| !rule["filters"].is_null());
    assert_eq!(Vec::from_iter(mirrors), [false, false, true]);
}

fn mirroring(percent: u32, features: &[&str]) -> World {
    let mut w = after(&[&fixed(1)]);
    let gateway = ObjectKey::new(
        Kind::of_group("gateway.networking.k8s.io", "Gateway"),
        "edge",
        "public",
    );
    let features = features
        .iter()
        .map(|feature| format!("HTTPRouteRequest{feature}"));
    w.features.insert(gateway, Ok(features.collect()));
    w.push(&Commit {
        mirror: Some((2, percent)),
        ..fixed(1).version(2).traffic(&[(1, 100)])
    });
    w
}

fn filters(w: &World) -> &Value {
    &w.object(Kind::HTTP_ROUTE, "shop")["spec"]["rules"][0]["filters"]
}

#[test]
fn requests_are_mirrored_only_where_the_class_lists_the_feature() {
    let table: [(u32, &[&str], bool); 4] = [
        (100, &[], false),
        (100, &["Mirror"], true),
        (10, &["Mirror"], false),
        (10, &["Mirror", "PercentageMirror"], true),
    ];
    for (percent, features, is_mirrored) in table {
        let w = mirroring(percent, features);
        let reason = if is_mirrored {
            "Converged"
        } else {
            "MirrorUnsupported"
        };
        assert_eq!(
            (!filters(&w).is_null(), w.reason()),
            (is_mirrored, reason),
            "{percent}% with {features:?}"
        );
        assert_eq!(w.split(), [(1, 100)]);
    }
}

#[test]
fn a_mirror_keeps_its_stack_awake_and_survives_a_restart() {
    let mut w = mirroring(10, &["Mirror", "PercentageMirror"]);
    w.later(86_400);
    w.restart();
    let writes = w.writes_during(|w| w.later(0));

    assert!(!writes.contains(&"HTTPRoute".into()));
    let mirror = &filters(&w)[0]["requestMirror"];
    assert_eq!(
        (&mirror["backendRef"]["name"], &mirror["percent"]),
        (&json!(w.stack(2)), &json!(10))
    );
    assert_eq!(w.pods(2), 1);
}
