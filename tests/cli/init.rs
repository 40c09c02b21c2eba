use crate::folder::{Folder, SETTINGS};

const WORKLOAD: &str = "\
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

#[test]
fn other_metrics_are_kept_in_the_older_spelling() {
    let metric = "  - {type: Pods, pods: {metric: {name: queue}, target: {type: AverageValue, averageValue: 1k}}}\n";
    let (set, _) = init(&format!("{WORKLOAD}{metric}"));
    for part in [
        "horizontalPodAutoscaler",
        "targetAverageUtilization: 60",
        "metricName: queue",
        "targetAverageValue: 1k",
    ] {
        assert!(set.contains(part), "{set}");
    }
}

#[test]
fn what_cannot_be_carried_over_is_named() {
    let (set, notes) = init(
        &WORKLOAD
            .replace("Prefix", "Exact")
            .replace("  ports: [{name", "  type: LoadBalancer\n  ports: [{name"),
    );
    assert!(!set.contains("ingress"), "{set}");
    assert!(
        notes.contains("Exact path") && notes.contains("plain ClusterIP"),
        "{notes}"
    );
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
