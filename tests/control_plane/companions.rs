//! Budgets, autoscalers, policies and monitors in Git follow a set's stacks.

use crate::client::wait;
use crate::support::*;

fn shop(w: &World) -> Manifest {
    w.stackset("shop").as_app().replicas(2)
}

fn hash(stack: &str) -> &str {
    stack.rsplit('-').next().unwrap()
}

fn autoscaler() -> Manifest {
    let metric = json!({"metric": {"name": "queue"}, "target": {"type": "AverageValue", "averageValue": "30"}});
    object("autoscaling/v2", "HorizontalPodAutoscaler", "scaler").spec(json!({
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "shop"},
        "minReplicas": 2,
        "maxReplicas": 9,
        "metrics": [{"type": "External", "external": metric}],
    }))
}

fn scaled_object(w: &World) -> Manifest {
    w.install_kind("keda.sh/v1alpha1", "ScaledObject", "scaledobjects");
    object("keda.sh/v1alpha1", "ScaledObject", "scaler").spec(json!({
        "scaleTargetRef": {"name": "shop"},
        "maxReplicaCount": 9,
        "triggers": [{"type": "cron", "metadata": {"desiredReplicas": "3"}}],
    }))
}

fn scale(w: &World, stack: &str, replicas: usize) {
    let patch = json!({"spec": {"replicas": replicas}});
    w.patch_as("autoscaler", Deployment, &format!("{stack}/scale"), patch);
    w.wait_for_pods(stack, replicas, replicas);
}

/// The names in the `targetRefs` of all objects of a kind.
fn targets(w: &World, kind: Kind) -> Vec<String> {
    let all = w.list(kind);
    let references = all.iter().flat_map(|it| items(&it["spec"]["targetRefs"]));
    let mut names = Vec::from_iter(references.map(|it| text(&it["name"]).to_owned()));
    names.sort();
    names
}

#[test]
fn warm_pods_satisfy_no_budget() {
    let w = control_plane!();
    w.commit(&[&shop(&w), &budget("shop")]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.commit(&[&shop(&w).version("v2")]);
    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    w.wait_for_budget_of(&v2, 2);
    w.hold_pods(&v2);

    let evicted = |stack| Vec::from_iter(w.pods(stack).iter().map(|pod| w.evict(pod)));
    assert_eq!(evicted(&v2), [true, false]);
    assert_eq!(evicted(&v1), [true, true]);

    // In a split each stack has its own, and a budget that leaves Git takes them all along.
    w.release_pods(&v2);
    w.commit(&[&shop(&w)
        .version("v2")
        .traffic(&[("shop-v1", 50), ("shop-v2", 50)])]);
    eventually_eq("the budgets", 2, || w.names(Budget).len());
    agent.wait_for_silence();
    w.remove(&[&budget("shop")]);
    wait(&w, &w.repo.commit()).ends_with(0);
    eventually_eq("the budgets", 0, || w.names(Budget).len());
}

#[test]
fn a_budget_that_opts_out_or_selects_more_is_applied_as_written() {
    let w = control_plane!();
    w.commit(&[&shop(&w), &budget("shop")]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.wait_for_budget_of(&v1, 2);

    w.commit(&[&budget("shop").annotated("stackpull.dev/follow", "false")]);
    eventually_eq("the budgets", ["budget"], || w.names(Budget));
    w.commit(&[&budget("shop")]);
    w.wait_for_budget_of(&v1, 2);

    w.commit(&[&workload("StatefulSet", "shop")]);
    eventually_eq("the budgets", ["budget"], || w.names(Budget));
    assert_eq!(
        w.wait_for(Budget, "budget")["spec"]["selector"],
        json!({"matchLabels": {"app": "shop"}})
    );
    agent.wait_for_silence();
}

#[test]
fn each_awake_stack_has_its_autoscalers_and_prescaling_works_through_them() {
    let w = control_plane!();
    w.install_kind(
        "autoscaling.k8s.io/v1",
        "VerticalPodAutoscaler",
        "verticalpodautoscalers",
    );
    let vertical = object("autoscaling.k8s.io/v1", "VerticalPodAutoscaler", "sizer")
        .spec(json!({"targetRef": autoscaler().object["spec"]["scaleTargetRef"]}))
        .annotated("stackpull.dev/health", "false");
    w.commit(&[&shop(&w), &autoscaler(), &vertical]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let copy = w.wait_for(Autoscaler, &v1);
    assert_eq!(
        copy["spec"]["metrics"],
        autoscaler().object["spec"]["metrics"]
    );
    assert_eq!(copy["spec"]["scaleTargetRef"]["name"], v1);
    scale(&w, &v1, 5);

    w.commit(&[&shop(&w).version("v2")]);
    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    agent.wait_for_silence();
    for stack in [&v1, &v2] {
        assert_eq!(w.wait_for(Autoscaler, stack)["spec"]["minReplicas"], 5);
        let copy = w.wait_for(VerticalAutoscaler, &format!("sizer-{}", hash(stack)));
        assert_eq!(copy["spec"]["targetRef"]["name"], **stack);
    }

    // An edit reaches the running stack, and a sleeping one has none.
    let pods = w.pods(&v2);
    w.commit(&[
        &shop(&w).version("v2").ttl(0),
        &autoscaler().spec(json!({"maxReplicas": 12})),
    ]);
    eventually_eq("the autoscalers", [&*v2], || w.names(Autoscaler));
    eventually_eq("the vertical ones", 1, || w.names(VerticalAutoscaler).len());
    eventually_eq("the maximum", 12, || {
        w.wait_for(Autoscaler, &v2)["spec"]["maxReplicas"].take()
    });
    agent.wait_for_silence();
    assert_eq!(w.pods(&v2), pods);
}

#[test]
fn a_scaled_object_takes_an_autoscalers_place_and_may_reach_zero() {
    let w = control_plane!();
    let (worker, scaled) = (shop(&w).without_route(), scaled_object(&w));
    let first = w.commit(&[&worker, &autoscaler()]);
    let agent = w.start_agent();
    wait(&w, &first).ends_with(0);
    let v1 = w.wait_for_stack("shop-v1");

    w.remove(&[&autoscaler()]);
    wait(&w, &w.commit(&[&scaled])).ends_with(0);
    let least = |stack| w.wait_for(ScaledObject, stack)["spec"]["minReplicaCount"].take();
    eventually_eq("the minimum", 0, || least(&v1));
    assert_eq!(w.names(Autoscaler), [""; 0]);
    assert_eq!(
        w.wait_for(ScaledObject, &v1)["spec"]["triggers"],
        scaled.object["spec"]["triggers"]
    );
    scale(&w, &v1, 0);
    agent.wait_for_silence();
    assert_eq!(w.replicas(&v1), 0);
    w.wait_for_condition("shop", "Ready", true, "");

    // A release must show that its pods start.
    w.hold_pods("shop-v2");
    let release = w.commit(&[&worker.version("v2")]);
    let v2 = w.wait_for_stack("shop-v2");
    assert_ne!(least(&v2), 0);
    w.release_pods("shop-v2");
    wait(&w, &release).ends_with(0);
    eventually_eq("the autoscalers", [&*v2], || w.names(ScaledObject));
    agent.wait_for_silence();
}

#[test]
fn a_broken_companion_holds_its_set_and_keeps_its_copies() {
    let w = control_plane!();
    w.commit(&[&shop(&w), &autoscaler(), &budget("shop")]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.wait_for_budget_of(&v1, 2);

    for broken in [autoscaler(), budget("shop"), shop(&w)] {
        let text = format!("{}  [", broken.yaml());
        w.repo.write(&broken.path, &text);
        w.repo.commit();
        w.wait_for_condition("shop", "Stalled", true, &broken.path);
        agent.wait_for_silence();
        assert_eq!(w.names(Autoscaler), [&*v1]);
        w.wait_for_budget_of(&v1, 2);
        wait(&w, &w.commit(&[&broken])).ends_with(0);
    }
}

#[test]
fn policies_cover_each_stacks_service_and_each_preview_before_they_get_requests() {
    let w = control_plane!();
    w.install_kind(
        "gateway.envoyproxy.io/v1alpha1",
        "SecurityPolicy",
        "securitypolicies",
    );
    let tls = object("gateway.networking.k8s.io/v1", "BackendTLSPolicy", "tls").spec(json!({
        "targetRefs": [{"group": "", "kind": "Service", "name": "shop"}],
        "validation": {"hostname": "shop.example.org", "wellKnownCACertificates": "System"},
    }));
    let guard = object("gateway.envoyproxy.io/v1alpha1", "SecurityPolicy", "guard").spec(json!({
        "targetRefs": [{"group": "gateway.networking.k8s.io", "kind": "HTTPRoute", "name": "shop"}],
        "authorization": {"defaultAction": "Deny"},
    }));
    w.commit(&[&shop(&w), &tls, &guard]);
    let domain = format!("{}.invalid", w.namespace);
    let agent = w.agent().flag("--cluster-domain", &domain).start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    w.wait_for(HttpRoute, "shop-v1-preview");

    w.while_refusing(SecurityPolicy, "guard", || {
        w.while_refusing(TlsPolicy, "tls", || {
            w.commit(&[&shop(&w).version("v2")]);
            w.wait_for_pods(&w.wait_for_stack("shop-v2"), 2, 2);
            w.wait_for_condition("shop", "Stalled", true, "refused by the test");
            agent.take_a_turn();
            assert_eq!(Vec::from_iter(w.route("shop").into_keys()), [&*v1]);
            assert!(!w.has(HttpRoute, "shop-v2-preview"));
        });
    });

    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    w.wait_for(HttpRoute, "shop-v2-preview");
    assert_eq!(targets(&w, TlsPolicy), ["shop", &v1, &v2]);
    assert_eq!(
        targets(&w, SecurityPolicy),
        ["shop", "shop-v1-preview", "shop-v2-preview"]
    );
    for policy in w.list(SecurityPolicy) {
        assert_eq!(policy["spec"]["authorization"]["defaultAction"], "Deny");
    }

    w.remove(&[&tls]);
    w.commit(&[&shop(&w).version("v2").ttl(0)]);
    eventually_eq("the guarded routes", ["shop", "shop-v2-preview"], || {
        targets(&w, SecurityPolicy)
    });
    eventually_eq("the Services with TLS", [""; 0], || targets(&w, TlsPolicy));
    agent.wait_for_silence();
}

#[test]
fn a_monitor_finds_each_pod_through_one_service() {
    let w = control_plane!();
    w.install_kind(
        "monitoring.coreos.com/v1",
        "ServiceMonitor",
        "servicemonitors",
    );
    let labels = json!({"metadata": {"labels": {"app": "shop"}}});
    let monitor = object("monitoring.coreos.com/v1", "ServiceMonitor", "shop").spec(
        json!({"selector": {"matchLabels": {"app": "shop"}}, "endpoints": [{"port": "http"}]}),
    );
    w.commit(&[&shop(&w).with(labels.clone()), &monitor]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    // The API server applies the monitor's selector.
    let scraped = || {
        let selector = w.wait_for(ServiceMonitor, "shop")["spec"]["selector"].take();
        let excluded = &selector["matchExpressions"][0];
        assert_eq!(excluded["operator"], "NotIn");
        let values = Vec::from_iter(items(&excluded["values"]).iter().map(text)).join(",");
        let query = format!("app=shop,{}+notin+({values})", text(&excluded["key"]));
        let list = w.api.get(&format!(
            "{}?labelSelector={query}",
            Service.path(&w.namespace)
        ));
        Vec::from_iter(
            items(&list.unwrap()["items"])
                .iter()
                .map(|it| name(it).to_owned()),
        )
    };
    w.wait_until_selected("shop", &v1);
    assert_eq!(scraped(), [&*v1]);

    // Now only Git's Services have the label.
    let main = service("shop").with(labels);
    let second = main.renamed("admin").at("admin.yaml");
    let split = shop(&w)
        .version("v2")
        .traffic(&[("shop-v1", 90), ("shop-v2", 10)]);
    wait(&w, &w.commit(&[&split, &main, &second])).ends_with(0);
    agent.wait_for_silence();
    assert_eq!(scraped(), [v1, w.wait_for_stack("shop-v2")]);
}

#[test]
fn an_application_becomes_a_set_and_back_with_its_companions_unedited() {
    let w = control_plane!();
    let old = shop(&w).plain("Deployment").spec(json!({"replicas": 2}));
    let admin = service("shop").renamed("admin").at("admin.yaml");
    let first = w.commit(&[
        &old,
        &service("shop"),
        &admin,
        &budget("shop"),
        &autoscaler(),
    ]);
    let agent = w.start_agent();
    wait(&w, &first).ends_with(0);
    let addresses =
        || ["shop", "admin"].map(|it| w.wait_for(Service, it)["spec"]["clusterIP"].take());
    let before = addresses();

    w.hold_pods("shop-v1");
    w.remove(&[&old]);
    let takeover = w.commit(&[&shop(&w).adopting()]);
    let v1 = w.wait_for_stack("shop-v1");
    w.wait_for_pods(&v1, 2, 0);
    agent.take_a_turn();
    // Until the stack serves, the old pods keep their callers, budget and autoscaler.
    for service in ["shop", "admin"] {
        assert_eq!(
            w.wait_for(Service, service)["spec"]["selector"]["app"],
            "shop"
        );
    }
    assert_eq!(
        (w.names(Budget), w.names(Autoscaler)),
        (vec!["budget".into()], vec!["scaler".into()])
    );
    w.release_pods("shop-v1");
    wait(&w, &takeover).ends_with(0);
    w.wait_until_selected("shop", &v1);
    w.wait_until_selected("admin", &v1);
    w.wait_for_budget_of(&v1, 2);
    eventually_eq("the autoscalers", [&*v1], || w.names(Autoscaler));
    eventually_eq("the Deployments", [&*v1], || w.names(Deployment));

    w.repo.revert(&takeover);
    eventually_eq("the Deployments", ["shop"], || w.names(Deployment));
    for service in ["shop", "admin"] {
        eventually_eq("the selector", json!({"app": "shop"}), || {
            w.wait_for(Service, service)["spec"]["selector"].take()
        });
    }
    eventually_eq("the budgets", ["budget"], || w.names(Budget));
    eventually_eq("the autoscalers", ["scaler"], || w.names(Autoscaler));
    agent.wait_for_silence();
    assert_eq!(addresses(), before);
}

#[test]
fn the_old_pods_keep_their_scaled_object_until_a_takeover_is_over() {
    let w = control_plane!();
    let old = shop(&w).plain("Deployment");
    let first = w.commit(&[&old, &service("shop"), &scaled_object(&w)]);
    let agent = w.start_agent();
    wait(&w, &first).ends_with(0);

    w.hold_pods("shop-v1");
    w.remove(&[&old]);
    let takeover = w.commit(&[&shop(&w).adopting()]);
    let v1 = w.wait_for_stack("shop-v1");
    w.wait_for(Deployment, &v1);
    agent.take_a_turn();
    assert_eq!(w.names(ScaledObject), ["scaler"]);

    w.release_pods("shop-v1");
    wait(&w, &takeover).ends_with(0);
    eventually_eq("the ScaledObjects", [&*v1], || w.names(ScaledObject));
}
