use serde_json::{Value, json};

use crate::folder::{Folder, SETTINGS, objects, of_kind};

pub const WORKLOAD: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: shop, namespace: retail, uid: '1'}
spec:
  replicas: 2
  revisionHistoryLimit: 3
  selector: {matchLabels: {app: shop}}
  template:
    metadata: {labels: {app: shop}, creationTimestamp: null}
    spec:
      containers: [{name: app, image: 'shop:1', ports: [{containerPort: 8080}]}]
      volumes: [{name: tmp, emptyDir: {}}]
---
apiVersion: v1
kind: Service
metadata: {name: shop, namespace: retail}
spec:
  selector: {app: shop}
  ports: [{name: http, port: 80, targetPort: 8080}]
---
apiVersion: networking.k8s.io/v1
kind: Ingress
metadata: {name: shop, namespace: retail, annotations: {example.org/owner: retail}}
spec:
  ingressClassName: public
  tls: [{hosts: [shop.example.org], secretName: shop-tls}]
  rules:
  - host: shop.example.org
    http:
      paths:
      - {path: /, pathType: Prefix, backend: {service: {name: shop, port: {name: http}}}}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: shop, namespace: retail}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}
  maxReplicas: 9
  metrics:
  - {type: Resource, resource: {name: cpu, target: {type: Utilization, averageUtilization: 60}}}
";

fn init(workload: &str) -> (String, String) {
    let run = Folder::with(&[("all.yaml", workload), ("settings.yaml", SETTINGS)])
        .run("init all.yaml settings.yaml");
    let notes = run.err.clone();
    let set = run.exits(0);
    Folder::with(&[("set.yaml", &set)]).run("validate").exits(0);
    (set, notes)
}

#[test]
fn four_objects_become_one_stack_set() {
    let (set, notes) = init(WORKLOAD);
    insta::assert_snapshot!(format!("{set}\n{notes}"));
}

/// The repository after a user has done as `init` says.
pub struct Converted {
    pub output: String,
    /// As `render` gives it.
    pub set: Value,
    pub notes: String,
    /// Each as `Kind/name`.
    pub replaced: Vec<String>,
    rendered: Vec<Value>,
}

impl Converted {
    #[track_caller]
    pub fn of(inputs: &str) -> Self {
        let folder = Folder::with(&[("all.yaml", inputs)]);
        let run = folder.run("init all.yaml");
        let notes = run.err.clone();
        let output = run.exits(0);
        let lines = notes.lines().filter_map(|it| it.split_once("replaces"));
        let keys = lines.flat_map(|(_, keys)| keys.trim_matches([' ', '.']).split(", "));
        let replaced = Vec::from_iter(keys.map(|it| it.replace(" retail/", " ").replace(' ', "/")));
        let word = |document: &str, label: &str| {
            let after = document.split_once(label).unwrap().1;
            after.split([',', '}', '\n']).next().unwrap().to_owned()
        };
        let staying = inputs.split("---\n").filter(|it| {
            !replaced.contains(&format!("{}/{}", word(it, "kind: "), word(it, "{name: ")))
        });
        folder.write("all.yaml", Vec::from_iter(staying).join("---\n"));
        folder.write("set.yaml", &output);
        folder.run("validate --default-namespace retail").exits(0);
        let rendered = objects(folder.run("render -o json --default-namespace retail"));
        Self {
            set: of_kind(&rendered, "StackSet")[0].clone(),
            rendered,
            output,
            notes,
            replaced,
        }
    }

    #[track_caller]
    pub fn the(&self, kind: &str) -> &Value {
        let all = of_kind(&self.rendered, kind);
        assert_eq!(all.len(), 1, "{all:#?}");
        all[0]
    }

    #[track_caller]
    pub fn service(&self, name: &str) -> &Value {
        let mut all = of_kind(&self.rendered, "Service").into_iter();
        all.find(|it| it["metadata"]["name"] == name).unwrap()
    }

    pub fn stack(&self) -> &str {
        self.the("Stack")["metadata"]["name"].as_str().unwrap()
    }

    #[track_caller]
    pub fn says(&self, words: &[&str]) {
        for words in words {
            assert!(
                self.notes.contains(words),
                "{words} is not in\n{}",
                self.notes
            );
        }
    }

    pub fn replaces(&self, key: &str) -> bool {
        self.replaced.iter().any(|it| it == key)
    }
}

#[track_caller]
pub fn edited(text: &str, old: &str, new: &str) -> String {
    assert!(text.contains(old), "{old} is not in {text}");
    text.replace(old, new)
}

const ROUTE: &str = "\
---
apiVersion: gateway.networking.k8s.io/v1
kind: HTTPRoute
metadata: {name: web, namespace: retail, labels: {tier: edge}, annotations: {example.org/owner: retail}}
spec:
  parentRefs: [{name: public, namespace: edge, sectionName: https}]
  hostnames: [shop.example.org]
  rules:
  - matches: [{path: {type: Exact, value: /old}}]
    filters: [{type: RequestRedirect, requestRedirect: {hostname: example.org}}]
  - name: cart
    matches: [{path: {type: PathPrefix, value: /cart}, method: POST}]
    filters: [{type: URLRewrite, urlRewrite: {hostname: cart}}]
    timeouts: {request: 5s}
    backendRefs: [{name: shop, port: 80}]
";

/// The Deployment and its Service.
pub fn app() -> String {
    Vec::from_iter(WORKLOAD.split("---\n").take(2)).join("---\n")
}

#[test]
fn an_ingress_keeps_its_path_type_and_labels() {
    for path_type in ["Prefix", "Exact", "ImplementationSpecific"] {
        let inputs = edited(
            WORKLOAD,
            "annotations: {example",
            "labels: {tier: edge}, annotations: {example",
        );
        let it = Converted::of(&inputs.replace("Prefix", path_type));
        let ingress = it.the("Ingress");
        assert!(it.replaces("Ingress/shop"));
        assert_eq!(ingress["metadata"]["labels"]["tier"], "edge");
        assert_eq!(
            ingress["spec"]["rules"][0]["http"]["paths"][0]["pathType"],
            path_type
        );
    }
}

#[test]
fn a_service_with_settings_of_its_own_stays_and_follows() {
    let metadata = "kind: Service\nmetadata: {";
    for (old, setting, pointer) in [
        (
            metadata,
            "annotations: {dns: shop}, ",
            "/metadata/annotations/dns",
        ),
        (
            metadata,
            "labels: {scrape: often}, ",
            "/metadata/labels/scrape",
        ),
        (
            "  selector: {app: shop}\n",
            "  type: LoadBalancer\n",
            "/spec/type",
        ),
        (
            "  selector: {app: shop}\n",
            "  clusterIP: None\n",
            "/spec/clusterIP",
        ),
        (
            "  selector: {app: shop}\n",
            "  clusterIP: 10.0.0.9\n",
            "/spec/clusterIP",
        ),
        (
            "  selector: {app: shop}\n",
            "  sessionAffinity: ClientIP\n",
            "/spec/sessionAffinity",
        ),
    ] {
        let it = Converted::of(&edited(WORKLOAD, old, &format!("{old}{setting}")));
        assert!(
            !it.replaces("Service/shop") && it.replaces("Ingress/shop"),
            "{setting}"
        );
        it.says(&["follow the stacks, with no edit: Service retail/shop."]);
        assert!(it.service("shop").pointer(pointer).is_some(), "{setting}");
        assert_eq!(it.service("shop")["spec"]["selector"]["stackset"], "shop");
        assert!(
            it.service(it.stack()).pointer(pointer).is_none(),
            "{setting}"
        );
    }
}

#[test]
fn the_stacks_services_get_the_annotations_that_a_router_reads() {
    let key = "traefik.ingress.kubernetes.io/service.serversscheme";
    let old = "kind: Service\nmetadata: {";
    let it = Converted::of(&edited(
        WORKLOAD,
        old,
        &format!("{old}annotations: {{{key}: h2c}}, "),
    ));
    assert_eq!(
        it.service(it.stack())["metadata"]["annotations"][key],
        "h2c"
    );
}

#[test]
fn a_service_of_another_name_keeps_it() {
    let inputs = edited(
        WORKLOAD,
        "Service\nmetadata: {name: shop",
        "Service\nmetadata: {name: front",
    );
    let it = Converted::of(&edited(
        &inputs,
        "service: {name: shop",
        "service: {name: front",
    ));
    assert!(!it.replaces("Service/front") && it.replaces("Ingress/shop"));
    assert_eq!(
        it.service("front")["spec"]["selector"],
        it.service(it.stack())["spec"]["selector"]
    );
}

#[test]
fn a_service_that_two_deployments_share_keeps_its_ingress() {
    let inputs = edited(
        WORKLOAD,
        "Deployment\nmetadata: {name: shop",
        "Deployment\nmetadata: {name: blue",
    );
    let green = inputs.split("---").next().unwrap().replace("blue", "green");
    let it = Converted::of(&format!("{inputs}---\n{green}"));
    assert_eq!(it.replaced, ["Deployment/blue", "Deployment/green"]);
    assert_eq!(
        it.service("shop")["spec"]["selector"],
        json!({"app": "shop"})
    );
    it.says(&["selects the pods of Deployment retail/green too"]);
}

#[test]
fn a_label_of_the_deployment_brings_its_pods_under_no_policy() {
    let policy = "---\n{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: open}, spec: {podSelector: {matchLabels: {zone: open}}}}\n";
    let it =
        Converted::of(&(edited(&app(), "uid: '1'", "labels: {zone: open, team: retail}") + policy));
    let labels = &it.the("Deployment")["spec"]["template"]["metadata"]["labels"];
    assert!(
        labels["team"] == "retail" && labels["zone"].is_null(),
        "{labels}"
    );
    it.says(&["its label `zone` is left out"]);
}

#[test]
fn an_autoscalers_metrics_stay_as_they_are() {
    for (more, is_replaced) in [
        (
            "  behavior: {scaleDown: {stabilizationWindowSeconds: 60}}\n",
            true,
        ),
        (
            "  - {type: Resource, resource: {name: memory, target: {type: Utilization, averageUtilization: 70}}}\n",
            true,
        ),
        (
            "  - {type: Resource, resource: {name: memory, target: {type: AverageValue, averageValue: 1Gi}}}\n",
            false,
        ),
        (
            "  - {type: Pods, pods: {metric: {name: queue}, target: {type: AverageValue, averageValue: 1k}}}\n",
            false,
        ),
    ] {
        let inputs = format!("{WORKLOAD}{more}");
        let before = objects(Folder::with(&[("all.yaml", &inputs)]).run("render -o json"));
        let it = Converted::of(&inputs);
        let (old, new) = (
            of_kind(&before, "HorizontalPodAutoscaler")[0],
            it.the("HorizontalPodAutoscaler"),
        );
        for field in ["metrics", "behavior", "maxReplicas"] {
            assert_eq!(new["spec"][field], old["spec"][field], "{more}");
        }
        assert_eq!(new["spec"]["scaleTargetRef"]["name"], it.stack());
        assert_eq!(
            it.replaces("HorizontalPodAutoscaler/shop"),
            is_replaced,
            "{more}"
        );
        assert!(!it.output.contains("horizontalPodAutoscaler"));
    }
}

#[test]
fn an_http_route_becomes_the_sets_own() {
    let inputs = app() + ROUTE;
    let before = objects(Folder::with(&[("all.yaml", &inputs)]).run("render -o json"));
    let it = Converted::of(&inputs);
    let (old, new) = (of_kind(&before, "HTTPRoute")[0], it.the("HTTPRoute"));
    let mut rules = old["spec"]["rules"].clone();
    rules[1]["backendRefs"] =
        json!([{"group": "", "kind": "Service", "name": it.stack(), "port": 80, "weight": 100}]);
    assert_eq!(new["spec"]["rules"], rules);
    for pointer in [
        "/spec/hostnames",
        "/spec/parentRefs/0/sectionName",
        "/metadata/labels/tier",
        "/metadata/annotations/example.org~1owner",
    ] {
        assert_eq!(new.pointer(pointer).unwrap(), old.pointer(pointer).unwrap());
    }
}

#[test]
fn a_grpc_route_brings_the_port_of_its_own_service() {
    let more = "\
---
{apiVersion: v1, kind: Service, metadata: {name: rpc}, spec: {selector: {app: shop}, ports: [{port: 9000}]}}
---
apiVersion: gateway.networking.k8s.io/v1
kind: GRPCRoute
metadata: {name: shop}
spec:
  parentRefs: [{name: public}]
  rules: [{matches: [{method: {service: shop.Cart}}], backendRefs: [{name: rpc, port: 9000}]}]
";
    let it = Converted::of(&(app() + more));
    let rule = &it.the("GRPCRoute")["spec"]["rules"][0];
    assert_eq!(
        rule["matches"],
        json!([{"method": {"service": "shop.Cart"}}])
    );
    assert_eq!(rule["backendRefs"][0]["name"], it.stack());
    assert_eq!(it.service(it.stack())["spec"]["ports"][1]["port"], 9000);
    assert_eq!(
        it.service("shop")["spec"]["ports"]
            .as_array()
            .unwrap()
            .len(),
        1
    );
}

#[test]
fn a_route_that_would_change_its_meaning_stays_and_is_named() {
    let policy = |kind: &str, name: &str| {
        format!(
            "---\n{{apiVersion: example.org/v1, kind: Guard, metadata: {{name: login}}, spec: {{targetRefs: [{{kind: {kind}, name: {name}}}]}}}}\n"
        )
    };
    let backend = |new: &str| app() + &edited(ROUTE, "port: 80}", new);
    let renamed = edited(
        &app(),
        "Service\nmetadata: {name: shop",
        "Service\nmetadata: {name: front",
    ) + &edited(ROUTE, "{name: shop", "{name: front");
    for (inputs, reason) in [
        (
            backend("port: 80}, {name: legacy, port: 80}"),
            "it has other backends too",
        ),
        (
            backend("port: 80, filters: [{type: URLRewrite}]}"),
            "`rules[1].backendRefs[0].filters`",
        ),
        (
            backend("port: 80, weight: 0}"),
            "`rules[1]` sends no requests",
        ),
        (backend("port: 81}"), "Service retail/shop lacks its port"),
        (
            app() + ROUTE + "    retry: {attempts: 2}\n",
            "`rules[1].retry`",
        ),
        (
            app() + &edited(ROUTE, "example.org/owner", "nginx.org/auth"),
            "meant for an Ingress controller",
        ),
        (
            app() + ROUTE + &policy("HTTPRoute", "web"),
            "Guard login names it",
        ),
        (
            renamed + &policy("Service", "front"),
            "Guard login names its backend",
        ),
    ] {
        let it = Converted::of(&inputs);
        it.says(&["HTTPRoute retail/web: it stays, since", reason]);
        assert!(it.set["spec"]["httpRoute"].is_null() && !it.replaces("HTTPRoute/web"));
    }
    let named = edited(ROUTE, "name: web", "name: shop");
    let it = Converted::of(&(app() + &named + &policy("HTTPRoute", "shop")));
    assert!(it.replaces("HTTPRoute/shop"));
    it.says(&["with no edit: Guard login."]);
}

#[test]
fn files_without_a_deployment_or_with_an_unusable_one_are_refused() {
    let folder = Folder::with(&[
        ("settings.yaml", SETTINGS),
        ("all.yaml", &WORKLOAD.replace("name: shop", "name: 1shop")),
    ]);
    folder.run("init settings.yaml").refuses("no Deployment");
    folder.run("init all.yaml").refuses("needs mending by hand");
}

#[test]
fn reloaders_annotations_are_kept_and_its_traces_are_not() {
    let deployment = r#"
apiVersion: apps/v1
kind: Deployment
metadata:
  name: shop
  annotations: {reloader.stakater.com/auto: "true", deployment.reloader.stakater.com/pause-period: 5m}
spec:
  template:
    metadata:
      annotations: {reloader.stakater.com/last-reloaded-from: "{}"}
    spec:
      containers:
      - name: shop
        image: shop
        env: [{name: STAKATER_DB_SECRET, value: 0a1b}, {name: MODE, value: fast}]
"#;
    let (set, notes) = init(deployment);
    assert!(
        set.contains("reloader.stakater.com/auto") && set.contains("MODE"),
        "{set}"
    );
    assert!(
        !set.contains("STAKATER") && !set.contains("last-reloaded"),
        "{set}"
    );
    assert!(
        notes.contains("turn Reloader off") && notes.contains("pause-period"),
        "{notes}"
    );
}

#[test]
fn what_a_service_does_and_a_stacks_does_not_is_noted() {
    let sticky = edited(
        WORKLOAD,
        "  selector: {app: shop}\n",
        "  selector: {app: shop}\n  sessionAffinity: ClientIP\n",
    );
    let (_, notes) = init(&sticky);
    assert!(notes.contains("it keeps `sessionAffinity`, but"), "{notes}");
}
