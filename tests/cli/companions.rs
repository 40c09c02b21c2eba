//! What `validate`, `render` and `plan` make of the objects beside a set.

use insta::assert_snapshot;
use serde_json::{Value, json};

use crate::folder::{Folder, objects, of_kind};

const SET: &str = "\
apiVersion: zalando.org/v1
kind: StackSet
metadata: {name: shop}
spec:
  stackTemplate:
    spec:
      version: v1
      replicas: 4
      podTemplate:
        metadata: {labels: {app: shop, tier: web}}
        spec:
          containers: [{name: app, image: shop, ports: [{name: http, containerPort: 8080}]}]
";
const SERVICE: &str = "\
apiVersion: v1
kind: Service
metadata: {name: shop, annotations: {lb.example/scheme: internal}}
spec: {type: LoadBalancer, selector: {app: shop}, ports: [{port: 80, targetPort: http}]}
";
const BUDGET: &str = "\
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: budget}
spec:
  minAvailable: 1
  selector: {matchLabels: {app: shop}}
";
const AUTOSCALER: &str = "\
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata: {name: scaler}
spec: {scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: shop}, minReplicas: 2, maxReplicas: 8}
";
const NEIGHBOUR: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: blog}
spec:
  selector: {matchLabels: {app: blog}}
  template:
    metadata: {labels: {app: blog, tier: web}}
    spec: {containers: [{name: app, image: blog}]}
";

fn application() -> Folder {
    Folder::checkout(&[
        ("shop.yaml", SET),
        ("service.yaml", SERVICE),
        ("budget.yaml", BUDGET),
        ("scaler.yaml", AUTOSCALER),
        ("blog.yaml", NEIGHBOUR),
    ])
}

fn names(objects: &[Value], kind: &str) -> Vec<String> {
    let all = of_kind(objects, kind).into_iter();
    all.map(|it| it["metadata"]["name"].as_str().unwrap().into())
        .collect()
}

#[test]
fn render_shows_what_each_becomes_and_no_stack_changes_for_them() {
    let alone = objects(Folder::with(&[("shop.yaml", SET)]).run("render -o json"));

    let all = objects(application().run("render -o json"));

    let stacks = names(&all, "Stack");
    assert_eq!(stacks, names(&alone, "Stack"));
    assert_eq!(names(&all, "HorizontalPodAutoscaler"), stacks);
    let hash = stacks[0].rsplit('-').next().unwrap();
    assert_eq!(
        names(&all, "PodDisruptionBudget"),
        [format!("budget-{hash}")]
    );
    assert_eq!(names(&all, "Service"), ["shop", &stacks[0]]);
    let selector = json!({"stackset": "shop", "stack-version": format!("v1-{hash}")});
    let service = &of_kind(&all, "Service")[0]["spec"];
    assert_eq!(
        [&service["type"], &service["selector"]],
        [&json!("LoadBalancer"), &selector]
    );
    let budget = &of_kind(&all, "PodDisruptionBudget")[0]["spec"];
    assert_eq!(budget["selector"]["matchLabels"], selector);
}

#[test]
fn a_selector_follows_only_if_it_selects_the_sets_pods_and_no_others() {
    for (selector, follows) in [
        (
            "{matchExpressions: [{key: app, operator: In, values: [shop, gone]}]}",
            true,
        ),
        (
            "{matchLabels: {tier: web}, matchExpressions: [{key: app, operator: NotIn, values: [blog]}]}",
            true,
        ),
        ("{matchLabels: {stackset: shop}}", true),
        ("{matchLabels: {tier: web}}", false),
        ("{matchExpressions: [{key: app, operator: Exists}]}", false),
        (
            "{matchExpressions: [{key: app, operator: NotIn, values: [blog]}]}",
            false,
        ),
        (
            "{matchLabels: {app: shop, stackpull.dev/version: v1}}",
            false,
        ),
        ("{}", false),
    ] {
        let folder = application();
        folder.replace("budget.yaml", "{matchLabels: {app: shop}}", selector);
        let budgets = names(
            &objects(folder.run("render -o json")),
            "PodDisruptionBudget",
        );
        assert_eq!(budgets != ["budget"], follows, "{selector}");
    }
}

#[test]
fn plan_gives_the_true_share_and_the_copies() {
    let folder = application();
    folder.replace("shop.yaml", "version: v1", "version: v2");
    folder.run("traffic shop v1=75 v2=25").exits(0);

    assert_snapshot!(folder.plan_for_a_snapshot());
    let plan: Value =
        serde_json::from_str(&folder.run("plan --base HEAD -o json").exits(0)).unwrap();
    let canary = &plan["stackSets"][0]["shares"][1];
    assert_eq!([&canary["pods"], &canary["share"]], [1, 20]);
}

#[test]
fn validate_names_what_cannot_follow() {
    let folder = application();
    folder.write(
        "second.yaml",
        BUDGET.replace("name: budget", "name: second"),
    );
    let warned = folder.run("validate -o json").exits(0);
    assert!(warned.contains("second is left out"), "{warned}");

    for (file, old, new, reason) in [
        ("service.yaml", "{app: shop}", "{app: blog}", "Service"),
        (
            "scaler.yaml",
            "maxReplicas: 8",
            "maxReplicas: 1",
            "from 2 to 1 pods",
        ),
        (
            "budget.yaml",
            "name: budget",
            "name: budget, annotations: {stackpull.dev/follow: never}",
            "neither",
        ),
        (
            "shop.yaml",
            "name: shop",
            "name: shop, annotations: {stackpull.dev/split-service: always}",
            "split-service",
        ),
    ] {
        let folder = application();
        folder.replace(file, old, new);
        let report = folder.run("validate -o json").exits(1);
        assert!(report.contains(reason), "{report}");
    }
}

#[test]
fn a_service_must_lead_to_a_port_of_the_template() {
    let folder = application();
    folder.replace("shop.yaml", "name: http", "name: web");
    assert!((folder.run("validate -o json").exits(1)).contains("use one of: 8080 (web)"));

    // Pods may listen on a number that they do not declare.
    folder.replace("service.yaml", "targetPort: http", "targetPort: 9090");
    assert!((folder.run("validate -o json").exits(0)).contains("does not declare"));
}

#[test]
fn a_policy_for_one_port_names_the_same_port_of_the_stacks_service() {
    let folder = application();
    folder.replace("service.yaml", "{port: 80", "{name: public, port: 80");
    let policy = json!({
        "apiVersion": "gateway.networking.k8s.io/v1", "kind": "BackendTLSPolicy", "metadata": {"name": "tls"},
        "spec": {"targetRefs": [{"group": "", "kind": "Service", "name": "shop", "sectionName": "public"}]},
    });
    folder.write("policy.json", policy.to_string());
    let all = objects(folder.run("render -o json"));
    let policies = of_kind(&all, "BackendTLSPolicy").into_iter();
    let sections = Vec::from_iter(policies.map(|it| &it["spec"]["targetRefs"][0]["sectionName"]));
    assert_eq!(sections, ["public", "http"]);
}

#[test]
fn plan_says_what_no_longer_follows() {
    let folder = application();
    folder.replace("blog.yaml", "app: blog", "app: shop");
    folder.git("rm -q service.yaml");
    let plan = folder.run("plan --base HEAD").exits(0);
    assert!(plan.contains("budget no longer follows the set"), "{plan}");
}

#[test]
fn steps_need_a_route_or_a_service_that_is_split() {
    for (file, old, new) in [
        (
            "shop.yaml",
            "name: shop",
            "name: shop, annotations: {stackpull.dev/split-service: \"false\"}",
        ),
        (
            "service.yaml",
            "lb.example/scheme: internal",
            "stackpull.dev/follow: \"false\"",
        ),
    ] {
        let folder = application();
        folder.write(
            "shop.yaml",
            format!("{SET}  rollout: {{steps: [{{weight: 10}}]}}\n"),
        );
        folder.run("validate").exits(0);
        folder.replace(file, old, new);
        assert!((folder.run("validate -o json").exits(1)).contains("would get no requests"));
    }
}
