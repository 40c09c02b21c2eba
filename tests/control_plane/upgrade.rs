//! This build takes over a cluster from the last release, which scripts/released builds.

use std::collections::BTreeMap;
use std::path::Path;

use crate::client::wait;
use crate::order::{annotated, finish_migration, jobs, migration};
use crate::support::*;

pub fn released_program() -> Option<String> {
    let target = Path::new(env!("CARGO_TARGET_TMPDIR")).parent().unwrap();
    let program = target.join("released/stackpull");
    if !program.exists() {
        skip("it needs the last release: run `scripts/released`, in a clone with history");
        return None;
    }
    Some(program.to_str().unwrap().into())
}

/// The uid of each object, and its generation where a change of its spec would reach pods.
fn identities(w: &World) -> BTreeMap<String, Value> {
    let mut all = BTreeMap::new();
    let mut add = |kind: &str, objects: Vec<Value>, fields: &[&str]| {
        for object in objects {
            let values = fields.iter().map(|field| object["metadata"][field].clone());
            all.insert(format!("{kind} {}", name(&object)), values.collect());
        }
    };
    for kind in [Stack, Deployment, ReplicaSet, Pod, Autoscaler] {
        let fields = ["uid", "generation", "deletionTimestamp"];
        add(&format!("{kind:?}"), w.list(kind), &fields);
    }
    add("Job", jobs(w), &["uid", "generation", "deletionTimestamp"]);
    for kind in [StackSet, Service, ConfigMap, Secret] {
        add(&format!("{kind:?}"), w.list(kind), &["uid"]);
    }
    // Routes for `previewHeader` serve no request without the header, and may change their form.
    let mut routes = w.list(HttpRoute);
    routes.retain(|route| !name(route).ends_with("-header"));
    add("HttpRoute", routes, &["uid"]);
    all
}

/// In percent, whatever the route's weights add up to. The rules for a header do not count.
fn shares(w: &World, set: &str) -> BTreeMap<String, u64> {
    let route = w.get(HttpRoute, set).unwrap_or_default();
    let mut rules = items(&route["spec"]["rules"]).iter();
    let rule = rules.find(|rule| rule["matches"][0]["headers"].is_null());
    let backends = rule.map_or(&[][..], |rule| items(&rule["backendRefs"]));
    let weight = |backend: &Value| backend["weight"].as_f64().unwrap();
    let sum: f64 = backends.iter().map(weight).sum();
    let share = |backend| (100.0 * weight(backend) / sum).round() as u64;
    backends
        .iter()
        .filter(|backend| weight(backend) > 0.)
        .map(|backend| (text(&backend["name"]).into(), share(backend)))
        .collect()
}

/// The backends of the rules, in any route, that match a value of the header `X-Stack`.
fn header_rules(w: &World) -> BTreeMap<String, String> {
    let routes = w.list(HttpRoute);
    let rules = routes.iter().flat_map(|it| items(&it["spec"]["rules"]));
    let matched = rules.filter_map(|rule| {
        let value = rule["matches"][0]["headers"][0]["value"].as_str()?;
        Some((value.into(), text(&rule["backendRefs"][0]["name"]).into()))
    });
    matched.collect()
}

fn verdict(w: &World, set: &str) -> [Value; 3] {
    let status = w.status(StackSet, set);
    let mut conditions = items(&status["conditions"]).iter();
    let holding = conditions.find(|it| it["status"] == "True").unwrap();
    [&holding["type"], &holding["reason"], &status["commit"]].map(Value::clone)
}

#[test]
fn nothing_restarts_or_runs_again_and_a_rejection_holds() {
    let Some(released) = released_program() else {
        return;
    };
    let w = control_plane!();
    let set = |name| w.stackset(name).ttl(3600);
    let steps = json!({"rollout": {"steps": [{"weight": 10}]}});
    let scaled = (set("scaled").autoscaled(2, 5))
        .mounting("settings")
        .password_from("database");
    let split = set("split").spec(json!({"previewHeader": "X-Stack"}));
    let (passed, rejected) = (
        set("passed").spec(steps.clone()),
        set("rejected").spec(steps),
    );
    let migrated = annotated(&set("migrated"), "after", "scaled");
    let single = set("single").stack(json!({"strategy": {"type": "Recreate"}}));
    let plain = object("apps/v1", "Deployment", "plain")
        .with(set("plain").password_from("database").plain_deployment())
        .with(json!({"metadata": {"annotations": {"wave.pusher.com/update-on-config-change": "true"}}}));
    let sets = [
        "scaled", "split", "passed", "rejected", "migrated", "single",
    ];
    let first = w.commit(&[
        &scaled,
        &split,
        &passed,
        &rejected,
        &migrated,
        &single,
        &plain,
        &migration("migrated", "migrate"),
        &config_map("settings", "one"),
        &secret("database", "one"),
    ]);
    let old = w.agent().program(&released).start();
    finish_migration(&w);
    wait(&w, &first).ends_with(0);
    wait(&w, &w.commit(&[&secret("database", "two")])).ends_with(0);
    let second = w.commit(&[
        &config_map("settings", "two"),
        &split
            .version("v2")
            .traffic(&[("split-v1", 70), ("split-v2", 30)]),
        &passed.version("v2"),
    ]);
    wait(&w, &second).ends_with(0);
    // Its pods come up after the deadline, so only the rejection keeps traffic from it.
    w.hold_pods("rejected-v2");
    let impatient = json!({"rollout": {"progressDeadline": "1s"}});
    let bad = w.commit(&[&rejected.version("v2").spec(impatient)]);
    w.wait_for_condition("rejected", "Stalled", true, "progressDeadline");
    w.release_pods("rejected-v2");
    w.wait_for_pods(&w.wait_for_stack("rejected-v2"), 1, 1);
    w.wait_for_phase(&w.wait_for_stack("passed-v1"), "Warm");
    w.wait_for_rollouts("plain", 2);
    eventually("each Deployment has just its own pods", || {
        w.list(Deployment).iter().all(|deployment| {
            let wanted = &deployment["spec"]["replicas"];
            *wanted == w.pods(name(deployment)).len()
                && *wanted == deployment["status"]["availableReplicas"]
        })
    });
    old.wait_for_silence();
    assert_eq!(old.stop(), Some(0));
    let traffic = || (sets.map(|set| shares(&w, set)), header_rules(&w));
    let verdicts = || sets.map(|set| verdict(&w, set));
    let before = (identities(&w), traffic(), verdicts());
    assert_eq!(Vec::from_iter(shares(&w, "split").into_values()), [70, 30]);
    assert_eq!(header_rules(&w).len(), 2);

    let new = w.start_agent();

    new.wait_for_silence();
    let mut after = identities(&w);
    let backup = after.remove("ConfigMap stackpull-rollout-rejected");
    assert!(backup.is_some(), "the rejection gets its backup");
    assert_eq!(after, before.0);
    assert_eq!(traffic(), before.1);
    assert_eq!(verdicts(), before.2);
    assert_eq!(new.audit_from_start().writes_to("jobs"), []);
    assert_has(&wait(&w, &bad).ends_with(1), "progressDeadline");
    wait(&w, &second).ends_with(0);
}

#[test]
fn companions_begin_to_follow_and_no_pod_restarts() {
    let Some(released) = released_program() else {
        return;
    };
    let w = control_plane!();
    let shop = w.stackset("shop").as_app().without_route().replicas(3);
    let admin = service("shop").renamed("admin");
    let target = json!({"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"});
    let scaler = object("autoscaling/v2", "HorizontalPodAutoscaler", "shop")
        .spec(json!({"scaleTargetRef": target, "maxReplicas": 9}));
    let first = w.commit(&[&shop, &admin, &scaler, &budget("shop")]);
    let old = w.agent().program(&released).start();
    wait(&w, &first).ends_with(0);
    let split = shop
        .version("v2")
        .traffic(&[("shop-v1", 75), ("shop-v2", 25)]);
    wait(&w, &w.commit(&[&split])).ends_with(0);
    old.wait_for_silence();
    assert_eq!(old.stop(), Some(0));
    let kept = || {
        let mut all = identities(&w);
        all.retain(|key, _| !key.starts_with("Autoscaler") && !key.starts_with("Stack "));
        all
    };
    let (before, stacks) = (kept(), w.names(Stack));

    let new = w.start_agent();

    w.wait_until_selected("admin", &stacks[0]);
    w.wait_for_endpoints("shop", &stacks[1], 1);
    eventually_eq("the autoscalers", stacks, || w.names(Autoscaler));
    w.wait_until_gone(Budget, "budget");
    new.wait_for_silence();
    assert_eq!(w.names(Budget).len(), 2);
    assert_eq!(kept(), before);
}

#[test]
fn a_job_that_the_release_left_stuck_stalls_its_set_and_can_be_mended() {
    let Some(released) = released_program() else {
        return;
    };
    let w = control_plane!();
    w.commit(&[&w.stackset("shop"), &migration("shop", "broken")]);
    let old = w.agent().program(&released).start();
    eventually("the Job has a pod", || !w.pods("migrate").is_empty());
    assert_eq!(old.stop(), Some(0));
    let pods = w.pods("migrate");

    let _new = w.start_agent();

    w.wait_for_condition("shop", "Stalled", true, "ImagePullBackOff");
    assert_eq!(w.pods("migrate"), pods);
    w.commit(&[&migration("shop", "mended")]);
    finish_migration(&w);
    w.serves("shop", [("shop-v1", 100)]);
}
