//! Plain objects whose fields the server fills in, or others own.

use std::collections::BTreeSet;

use crate::support::*;

/// Only the first line matters: the API server does not parse a webhook's bundle.
fn bundle(name: &str) -> String {
    let pem = format!("-----BEGIN CERTIFICATE-----\n{name}\n-----END CERTIFICATE-----\n");
    data_encoding::BASE64.encode(pem.as_bytes())
}

fn webhooks(w: &World, bundle: Value, timeout: u32) -> Manifest {
    let service = json!({"namespace": w.namespace, "name": "hook"});
    let hook = json!({
        "name": "hook.example.org", "sideEffects": "None", "admissionReviewVersions": ["v1"],
        "timeoutSeconds": timeout, "clientConfig": {"service": service, "caBundle": bundle},
    });
    let kind = "ValidatingWebhookConfiguration";
    object("admissionregistration.k8s.io/v1", kind, &w.namespace).with(json!({"webhooks": [hook]}))
}

fn webhooks_path(w: &World) -> String {
    let path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations";
    let path = format!("{path}/{}", w.namespace);
    w.delete_afterwards(&path);
    path
}

fn autoscaler(kind: &str, name: &str, min: u32) -> Manifest {
    let target = json!({"apiVersion": "apps/v1", "kind": kind, "name": name});
    object("autoscaling/v2", "HorizontalPodAutoscaler", name)
        .spec(json!({"scaleTargetRef": target, "minReplicas": min, "maxReplicas": 10}))
}

fn pods(w: &World, count: usize) -> BTreeSet<String> {
    let uid = |pod: &Value| text(&pod["metadata"]["uid"]).to_owned();
    eventually_some(&format!("there are {count} pods"), || {
        Some(BTreeSet::from_iter(w.list(Pod).iter().map(uid))).filter(|pods| pods.len() == count)
    })
}

fn apply_with_kubectl(w: &World, manifest: &Manifest) {
    let file = w.folder().join("applied.yaml");
    std::fs::write(&file, manifest.yaml()).unwrap();
    w.kubectl(&format!("apply -f {}", file.display()));
}

fn with_container(web: &Manifest, fields: Value) -> Manifest {
    let mut web = web.clone();
    let container = &mut web.object["spec"]["template"]["spec"]["containers"][0];
    (container.as_object_mut().unwrap()).extend(fields.as_object().unwrap().clone());
    web
}

#[test]
fn an_injected_bundle_stays_where_git_has_no_certificate() {
    let w = control_plane!();
    let path = webhooks_path(&w);
    let hook = || w.api.get(&path).unwrap_or_default()["webhooks"][0].clone();
    let injection = "cert-manager.io/inject-ca-from";
    w.commit(&[&webhooks(&w, "".into(), 1)]);
    let agent = w.start_agent();
    eventually_eq("the timeout", 1, || hook()["timeoutSeconds"].clone());

    for (timeout, injector, in_git) in [
        (2, "cainjector", webhooks(&w, "".into(), 2)),
        (3, "cainjector", webhooks(&w, "Cg==".into(), 3)),
        (4, "kubectl-patch", webhooks(&w, "${CA_BUNDLE}".into(), 4)),
        (5, "cainjector", webhooks(&w, Value::Null, 5)),
        (
            6,
            "cainjector",
            webhooks(&w, bundle("dummy").into(), 6).annotated(injection, "a/b"),
        ),
    ] {
        let real = bundle(&format!("real-{timeout}"));
        let inject =
            json!([{"op": "add", "path": "/webhooks/0/clientConfig/caBundle", "value": real}]);
        let as_injector = format!("{path}?fieldManager={injector}");
        w.api.send("PATCH", &as_injector, &inject).unwrap();
        w.commit(&[&in_git]);
        eventually_eq("the timeout", timeout, || hook()["timeoutSeconds"].clone());
        agent.wait_for_silence();
        assert_eq!(hook()["clientConfig"]["caBundle"], real, "{timeout}");
    }

    w.commit(&[&webhooks(&w, bundle("own").into(), 7)]);
    eventually_eq("the bundle of Git", bundle("own"), || {
        hook()["clientConfig"]["caBundle"].clone()
    });
}

#[test]
fn a_crd_with_a_placeholder_bundle_is_served() {
    let w = control_plane!();
    let name = format!("gizmos.{}.example.org", w.namespace);
    let path = format!("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/{name}");
    w.delete_afterwards(&path);
    let client = json!({"caBundle": "Cg==", "service": {"namespace": w.namespace, "name": "hook"}});
    w.commit(&[&object("apiextensions.k8s.io/v1", "CustomResourceDefinition", &name).spec(json!({
        "group": format!("{}.example.org", w.namespace), "scope": "Namespaced",
        "names": {"kind": "Gizmo", "plural": "gizmos"},
        "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": {"type": "object"}}}],
        "conversion": {"strategy": "Webhook", "webhook": {"conversionReviewVersions": ["v1"], "clientConfig": client}},
    }))]);

    let agent = w.start_agent();

    eventually("it is established", || {
        let crd = w.api.get(&path).unwrap_or_default();
        (items(&crd["status"]["conditions"]).iter())
            .any(|found| found["type"] == "Established" && found["status"] == "True")
    });
    agent.wait_for_silence();
}

#[test]
fn a_default_that_no_longer_fits_goes_and_the_pods_stay() {
    let w = control_plane!();
    let (web, db) = (workload("Deployment", "web"), workload("StatefulSet", "db"));
    let shop = w.stackset("shop");
    w.commit(&[&web, &db, &shop]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let before = pods(&w, 3);

    w.commit(&[
        &web.spec(json!({"strategy": {"type": "Recreate"}}))
            .annotated("kapp.k14s.io/update-strategy", "fallback-on-replace"),
        &db.spec(json!({"updateStrategy": {"type": "OnDelete"}})),
        &shop.recreating(),
    ]);

    for name in ["web", &v1] {
        eventually_eq("the strategy", json!({"type": "Recreate"}), || {
            w.wait_for(Deployment, name)["spec"]["strategy"].clone()
        });
    }
    eventually_eq("the strategy", json!({"type": "OnDelete"}), || {
        w.wait_for(StatefulSet, "db")["spec"]["updateStrategy"].clone()
    });
    agent.wait_for_silence();
    assert_eq!(pods(&w, 3), before);
    assert!(!agent.log().contains("WriteRefused"), "{}", agent.log());
}

#[test]
fn a_service_account_that_leaves_git_leaves_the_pods() {
    let w = control_plane!();
    let web = workload("Deployment", "web");
    let account = json!({"template": {"spec": {"serviceAccountName": "admin"}}});
    w.commit(&[&web.spec(account), &object("v1", "ServiceAccount", "admin")]);
    let agent = w.start_agent();
    w.wait_for(Deployment, "web");

    w.commit(&[&web]);

    agent.wait_for_silence();
    assert_eq!(w.pod_spec("web")["serviceAccountName"], Value::Null);
}

#[test]
fn the_pods_stay_when_an_autoscaler_takes_the_place_of_replicas() {
    let w = control_plane!();
    let [web, api, lone] = ["web", "api", "lone"].map(|name| workload("Deployment", name));
    let db = workload("StatefulSet", "db");
    let sized = |workload: &Manifest, count: u32| workload.spec(json!({"replicas": count}));
    w.commit(&[
        &sized(&web, 6),
        &sized(&api, 3),
        &sized(&lone, 2),
        &sized(&db, 2),
    ]);
    let agent = w.start_agent();
    pods(&w, 13);
    w.create(Autoscaler, &autoscaler("Deployment", "api", 1).object);

    w.commit(&[
        &web,
        &autoscaler("Deployment", "web", 1),
        &sized(&db, 1),
        &autoscaler("StatefulSet", "db", 1),
        &api,
        &lone,
    ]);

    eventually_eq("the one without an autoscaler", 1, || w.replicas("lone"));
    agent.wait_for_silence();
    assert_eq!([w.replicas("web"), w.replicas("api")], [6, 3]);
    assert_eq!(w.wait_for(StatefulSet, "db")["spec"]["replicas"], 2);
}

#[test]
fn an_autoscaler_decides_the_size_until_it_goes_or_git_says_zero() {
    let w = control_plane!();
    let [web, api] =
        ["web", "api"].map(|name| workload("Deployment", name).spec(json!({"replicas": 2})));
    let scaler = autoscaler("Deployment", "web", 4);
    w.create(Autoscaler, &autoscaler("Deployment", "api", 3).object);
    w.commit(&[&web, &api, &scaler]);
    let agent = w.start_agent();
    pods(&w, 7);
    agent.wait_for_silence();

    let newer = |old: &Manifest| with_container(old, json!({"image": "registry.invalid/two"}));
    let (web, api) = (newer(&web), newer(&api));
    let generations = || {
        ["web", "api"].map(|name| {
            w.wait_for(Deployment, name)["metadata"]["generation"]
                .as_u64()
                .unwrap()
        })
    };
    let before = generations();
    w.commit(&[&web, &api]);
    agent.wait_for_silence();
    assert_eq!([w.replicas("web"), w.replicas("api")], [4, 3]);
    assert_eq!(
        w.pod_spec("api")["containers"][0]["image"],
        "registry.invalid/two"
    );
    // One for the image, and one for the controller's annotation. A change of size would add two.
    assert!(
        generations()
            .iter()
            .zip(before)
            .all(|(now, before)| *now <= before + 2)
    );

    let stop = w.commit(&[&web.spec(json!({"replicas": 0}))]);
    eventually_eq("the size", 0, || w.replicas("web"));
    w.repo.revert(&stop);
    eventually_eq("the size", 4, || w.replicas("web"));

    w.repo.git(&["rm", &scaler.path]);
    w.repo.commit();
    eventually_eq("the size", 2, || w.replicas("web"));
}

#[test]
fn after_adoption_git_alone_decides() {
    let w = control_plane!();
    let [web, api] = ["web", "api"].map(|name| workload("Deployment", name));
    let probing = |workload: &Manifest, how: &str| {
        with_container(workload, json!({"readinessProbe": {how: {"port": 8080}}}))
    };
    apply_with_kubectl(&w, &probing(&web, "httpGet"));
    w.kubectl("rollout restart deployment/web");
    w.kubectl("rollout status deployment/web");
    let before = pods(&w, 1);
    w.commit(&[&probing(&web, "httpGet").adopting()]);
    let agent = w.start_agent();
    agent.wait_for_log("took over");
    agent.wait_for_silence();
    assert_eq!(pods(&w, 1), before);

    let debugging = json!({"env": [{"name": "DEBUG", "value": "on"}]});
    let unknown_tool = with_container(&probing(&api, "httpGet"), debugging);
    w.create_as("some-deployer", Deployment, &unknown_tool.object);
    w.commit(&[
        &probing(&web, "tcpSocket"),
        &probing(&api, "tcpSocket").adopting(),
    ]);

    for name in ["web", "api"] {
        eventually_eq("the probe", 8080, || {
            w.pod_spec(name)["containers"][0]["readinessProbe"]["tcpSocket"]["port"].clone()
        });
    }
    assert_eq!(w.pod_spec("api")["containers"][0]["env"], Value::Null);
    agent.wait_for_silence();
}

#[test]
fn a_blank_does_not_undo_what_the_server_or_a_controller_filled_in() {
    let w = control_plane!();
    let mut data = claim("data").annotated("kapp.k14s.io/update-strategy", "fallback-on-replace");
    data.object["spec"]["storageClassName"] = Value::Null;
    data.object["spec"]["volumeName"] = "".into();
    let settings = config_map("settings", "");
    w.commit(&[&data, &settings]);
    let agent = w.start_agent();
    w.wait_for(ConfigMap, "settings");
    w.wait_for(Claim, "data");
    let filled = json!({"spec": {"storageClassName": "standard", "volumeName": "pv-1"}});
    let before = w.patch_as("kube-controller-manager", Claim, "data", filled);
    w.patch_as(
        "script",
        ConfigMap,
        "settings",
        json!({"data": {"message": "on"}}),
    );

    w.commit(&[&data.annotated("team", "shop")]);

    let after = eventually_some("it has the annotation", || {
        w.get(Claim, "data")
            .filter(|claim| claim["metadata"]["annotations"]["team"] == "shop")
    });
    assert_eq!(after["metadata"]["uid"], before["metadata"]["uid"]);
    assert_eq!(after["spec"], before["spec"]);
    eventually_eq("an empty setting, which is a value", "", || {
        w.wait_for(ConfigMap, "settings")["data"]["message"].clone()
    });
    agent.wait_for_silence();
}

#[test]
fn hooks_for_tests_deletions_and_rollbacks_never_run() {
    let w = control_plane!();
    let hook = |name: &str, events: &str| config_map(name, "x").annotated("helm.sh/hook", events);
    w.commit(&[
        &hook("test", "test"),
        &hook("delete", "pre-delete, post-delete"),
        &hook("rollback", "pre-rollback"),
        &hook("upgrade", "pre-upgrade,pre-rollback"),
        &config_map("argo", "x").annotated("argocd.argoproj.io/hook", "PostDelete"),
    ]);

    assert_eq!(w.agent().once().exit_code(), Some(0));

    let names = ["test", "delete", "rollback", "upgrade", "argo"];
    assert_eq!(
        names.map(|name| w.get(ConfigMap, name).is_some()),
        [false, false, false, true, false]
    );
}

#[test]
fn adoption_keeps_an_empty_map_of_the_pod_template() {
    let w = control_plane!();
    let blanks = json!({"securityContext": {"seLinuxOptions": {}}, "lifecycle": {}});
    let web = with_container(&workload("Deployment", "web"), blanks);
    apply_with_kubectl(&w, &web);
    let before = pods(&w, 1);
    w.commit(&[&web.adopting()]);

    let agent = w.start_agent();

    agent.wait_for_log("took over");
    agent.wait_for_silence();
    w.commit(&[&web.annotated("note", "later")]);
    agent.wait_for_silence();
    assert_eq!((w.rollouts("web"), pods(&w, 1)), (1, before));
}
