//! `stackpull init` on Argo CD's Applications.

use serde_json::json;

use crate::init_flux::{CHART, WEB, built, convert, values_of, yaml};

const HERE: &str = "repoURL: 'https://git.example.org/team/deploy', targetRevision: HEAD";

fn application(name: &str, spec: &str) -> String {
    format!(
        "---
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {{name: {name}, namespace: argocd}}
spec:
  project: default
  destination: {{server: 'https://kubernetes.default.svc', namespace: {name}}}
  syncPolicy: {{automated: {{prune: true, selfHeal: true}}, syncOptions: [CreateNamespace=true]}}
  {spec}
"
    )
}

#[test]
fn a_chart_gets_files_then_values_then_parameters() {
    let helm = r"{valueFiles: [prod.yaml, absent.yaml], ignoreMissingValueFiles: true, values: 'c: ignored', valuesObject: {a: inline, d: inline},
      parameters: [{name: d, value: '1'}, {name: e, value: '1', forceString: true}, {name: 'f\.g', value: '{a,true}'}, {name: h, value: '007,8'}]}";
    let input = application(
        "shop",
        &format!("source: {{{HERE}, path: charts/app, helm: {helm}}}"),
    );
    let (folder, notes) = convert(&CHART, &input, 0);

    assert!(!notes.contains("note:"), "{notes}");
    let home = "stackpull/applications/argocd/shop";
    assert_eq!(
        yaml(&folder, &format!("{home}/.stackpull.yaml")),
        json!({"adopt": true, "namespace": "shop"})
    );
    assert_eq!(
        yaml(&folder, "stackpull/namespaces/shop.yaml")["kind"],
        "Namespace"
    );
    let Some(objects) = built(&folder, home) else {
        return;
    };
    let object = objects.values().next().unwrap();
    assert_eq!(object["metadata"]["name"], "shop");
    let wanted = json!({"a": "inline", "b": "file", "c": "chart", "d": 1, "e": "1", "f.g": ["a", true], "h": "007,8", "gone": "chart"});
    assert_eq!(values_of(object), wanted);
}

#[test]
fn several_sources_share_a_values_file_and_the_status() {
    let sources = format!("sources:
  - {{{HERE}, ref: own}}
  - {{repoURL: r.example.org/charts, chart: db, targetRevision: 2.*, helm: {{releaseName: store, skipCrds: true, valueFiles: [$own/db.yaml]}}}}
  - {{{HERE}, path: web}}
status: {{sync: {{revisions: [a, 2.1.0, a]}}}}");
    let (folder, _) = convert(
        &[("db.yaml", "a: b"), ("web/web.yaml", WEB)],
        &application("shop", &sources),
        0,
    );

    assert_eq!(
        yaml(
            &folder,
            "stackpull/applications/argocd/shop/2/kustomization.yaml"
        )["helmCharts"],
        json!([{
            "name": "db", "repo": "oci://r.example.org/charts", "version": "2.1.0", "releaseName": "store", "namespace": "shop",
            "includeCRDs": false, "additionalValuesFiles": ["../../../../../db.yaml"],
        }])
    );
    assert_eq!(
        yaml(&folder, "web/.stackpull.yaml"),
        json!({"adopt": true, "namespace": "shop"})
    );
}

#[test]
fn two_applications_of_one_folder_get_an_overlay_each() {
    let edits = "kustomize: {nameSuffix: -b, images: ['web=r.example.org:5000/web:2'], replicas: [{name: web, count: '4'}], commonLabels: {tier: b}}";
    let ignored = "ignoreDifferences: [{group: apps, kind: '*', name: web-b, jsonPointers: [/spec/replicas], jqPathExpressions: [.x]}]";
    let input = application("a", &format!("source: {{{HERE}, path: web}}"))
        + &application(
            "b",
            &format!("source: {{{HERE}, path: web, {edits}}}\n  {ignored}"),
        );
    let (folder, notes) = convert(
        &[
            ("web/web.yaml", WEB),
            ("web/kustomization.yaml", "resources: [web.yaml]"),
        ],
        &input,
        0,
    );

    assert!(
        notes.contains("`ignoreDifferences[0].jqPathExpressions` has no equal"),
        "{notes}"
    );
    assert_eq!(folder.git("status --short web"), "");
    let [Some(a), Some(b)] =
        ["a", "b"].map(|it| built(&folder, &format!("stackpull/applications/argocd/{it}")))
    else {
        return;
    };
    assert!(a.contains_key("Deployment /web"));
    let web = &b["Deployment /web-b"];
    assert_eq!(web["spec"]["replicas"], 4);
    assert_eq!(web["spec"]["selector"]["matchLabels"]["tier"], "b");
    assert_eq!(
        web["spec"]["template"]["spec"]["containers"][0]["image"],
        "r.example.org:5000/web:2"
    );
    assert_eq!(
        web["metadata"]["annotations"]["stackpull.dev/ignore"],
        "/spec/replicas"
    );
}

#[test]
fn files_that_argo_leaves_out_stay_out() {
    let files = [
        ("web/a.yaml", WEB),
        ("web/b.yaml", WEB),
        ("web/old/c.yaml", WEB),
    ];
    for (directory, wanted) in [
        ("{}", json!(["a.yaml", "b.yaml"])),
        (
            "{recurse: true, exclude: '{b.*,x}'}",
            json!(["a.yaml", "old/c.yaml"]),
        ),
    ] {
        let input = application(
            "shop",
            &format!("source: {{{HERE}, path: web, directory: {directory}}}"),
        );
        let (folder, _) = convert(&files, &input, 0);
        assert_eq!(yaml(&folder, "web/kustomization.yaml")["resources"], wanted);
        folder.run("init in.yaml --write .").exits(0);
    }
}

#[test]
fn a_namespace_that_git_has_is_not_defined_again() {
    let files = [(
        "web/all.yaml",
        "{apiVersion: v1, kind: Namespace, metadata: {name: shop}}",
    )];
    let (folder, _) = convert(
        &files,
        &application("shop", &format!("source: {{{HERE}, path: web}}")),
        0,
    );
    assert_eq!(
        folder.git("ls-files --others"),
        "in.yaml\nweb/.stackpull.yaml\n"
    );
}

#[test]
fn what_cannot_be_converted_leaves_the_others_alone() {
    let good = application("good", &format!("source: {{{HERE}, path: web}}"));
    for (source, reason) in [
        (
            "{repoURL: 'https://example.org/a/b', path: c, helm: {}}",
            "another Git repository",
        ),
        (
            "{repoURL: 'https://example.org/a/b', plugin: {name: x}}",
            "`source.plugin` has no equal",
        ),
        (
            "{repoURL: example.org, chart: c, helm: {values: 'a: [hunter2'}}",
            "`source.helm.values` is not what Helm takes",
        ),
        ("7", "is not a map"),
    ] {
        let input = application("bad", &format!("source: {source}")) + &good;
        let (folder, notes) = convert(&[("web/web.yaml", WEB)], &input, 1);
        assert!(
            notes.contains(reason) && notes.contains("in.yaml:9:") && !notes.contains("hunter2"),
            "{notes}"
        );
        assert_eq!(yaml(&folder, "web/.stackpull.yaml")["namespace"], "good");
    }
}

#[test]
fn a_new_kustomization_keeps_json_files_and_another_branch_is_named() {
    let files = [
        (
            "web/a.json",
            r#"{"apiVersion": "v1", "kind": "Service", "metadata": {"name": "a"}}"#,
        ),
        ("web/b.yaml", WEB),
    ];
    let spec = format!(
        "source: {{{HERE}, path: web}}\n  ignoreDifferences: [{{kind: Deployment, jsonPointers: [/spec/replicas]}}]"
    );
    let (folder, notes) = convert(
        &files,
        &application("shop", &spec.replace("HEAD", "staging")),
        0,
    );
    assert_eq!(
        yaml(&folder, "web/kustomization.yaml")["resources"],
        json!(["a.json", "b.yaml"])
    );
    assert!(
        notes.contains("`source.targetRevision` has no equal"),
        "{notes}"
    );
}
