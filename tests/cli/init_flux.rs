//! `stackpull init` on Flux's objects. The real kustomize and helm build what it writes.

use serde_json::{Value, json};

use crate::folder::Folder;
use crate::install::{Objects, objects, tool};

pub const CHART: [(&str, &str); 4] = [
    (
        "charts/app/Chart.yaml",
        "{apiVersion: v2, name: app, version: 1.0.0}",
    ),
    (
        "charts/app/values.yaml",
        "{a: chart, b: chart, c: chart, gone: chart}",
    ),
    ("charts/app/prod.yaml", "{a: file, b: file}"),
    (
        "charts/app/templates/all.yaml",
        "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}
data:
  values: {{ toJson .Values | quote }}
",
    ),
];

pub const WEB: &str = "\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  selector: {matchLabels: {app: web}}
  template:
    metadata: {labels: {app: web}}
    spec: {containers: [{name: web, image: 'web:1'}]}
";

const HERE: &str = "sourceRef: {kind: GitRepository, name: flux-system, namespace: flux-system}";

fn release(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: helm.toolkit.fluxcd.io/v2\nkind: HelmRelease\nmetadata: {{name: {name}, namespace: ops}}\nspec: {{{spec}}}\n"
    )
}

fn kustomization(name: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: kustomize.toolkit.fluxcd.io/v1\nkind: Kustomization\nmetadata: {{name: {name}, namespace: ops}}\nspec: {{{spec}}}\n"
    )
}

fn source(kind: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: source.toolkit.fluxcd.io/v1\nkind: {kind}\nmetadata: {{name: up, namespace: ops}}\nspec: {{{spec}}}\n"
    )
}

/// A release of a chart repository's chart, with that repository.
fn redis(version: &str, more: &str) -> String {
    let chart = format!(
        "chart: {{spec: {{chart: redis, version: '{version}', sourceRef: {{kind: HelmRepository, name: up}}}}}}, {more}"
    );
    source(
        "HelmRepository",
        "url: 'https://charts.example.org/', interval: 1h",
    ) + &release("redis", &chart)
}

pub fn yaml(folder: &Folder, file: &str) -> Value {
    serde_saphyr::from_str(&folder.read(file)).unwrap()
}

/// None where kustomize is missing.
pub fn built(folder: &Folder, path: &str) -> Option<Objects> {
    let output = tool(
        "kustomize",
        folder,
        &format!("build --enable-helm --load-restrictor LoadRestrictionsNone {path}"),
    )?;
    assert!(
        output.status.success(),
        "{}",
        String::from_utf8_lossy(&output.stderr)
    );
    Some(objects(&String::from_utf8(output.stdout).unwrap()))
}

pub fn values_of(object: &Value) -> Value {
    serde_json::from_str(object["data"]["values"].as_str().unwrap()).unwrap()
}

/// With the notes.
#[track_caller]
pub fn convert(files: &[(&str, &str)], input: &str, code: i32) -> (Folder, String) {
    let folder = Folder::checkout(files);
    folder.git("remote add origin git@git.example.org:Team/deploy.git");
    folder.write("in.yaml", input);
    let run = folder.run("init in.yaml --write .");
    let notes = run.err.clone();
    assert_eq!(run.exits(code), "");
    (folder, notes)
}

#[test]
fn a_release_is_printed_as_files_under_their_paths() {
    let input = redis(
        "1.2.3",
        "targetNamespace: data, interval: 5m, values: {replicas: 2}, install: {createNamespace: true, crds: Skip, remediation: {retries: 3}}",
    );
    let run = Folder::with(&[("in.yaml", &input)]).run("init in.yaml");

    assert!(run.err.contains("replaces HelmRelease ops/redis, HelmRepository ops/up.\nnote: the agent and the commands need --allow-remote charts.example.org\n"), "{run:?}");
    assert_eq!(
        run.exits(0),
        "\
# stackpull/namespaces/.stackpull.yaml
adopt: true
---
# stackpull/namespaces/data.yaml
apiVersion: v1
kind: Namespace
metadata:
  name: data
---
# stackpull/releases/ops/redis/.stackpull.yaml
namespace: data
adopt: true
---
# stackpull/releases/ops/redis/kustomization.yaml
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
helmCharts:
- name: redis
  namespace: data
  version: \"1.2.3\"
  includeCRDs: false
  releaseName: data-redis
  repo: https://charts.example.org
  valuesInline:
    replicas: 2
"
    );
}

fn chart(folder: &Folder, name: &str) -> Value {
    yaml(
        folder,
        &format!("stackpull/releases/ops/{name}/kustomization.yaml"),
    )["helmCharts"][0]
        .take()
}

#[test]
fn a_long_release_name_is_shortened_as_flux_does() {
    let input = redis(
        "1.2.3",
        "releaseName: release-name-with-very-long-name-which-is-longer-than-53-characters",
    );
    let (folder, _) = convert(&[], &input, 0);
    assert_eq!(
        chart(&folder, "redis")["releaseName"],
        "release-name-with-very-long-name-which-i-788ca0d0d7b0"
    );
}

#[test]
fn a_range_needs_the_status() {
    let (_, notes) = convert(&[], &redis("1.2", ""), 1);
    assert!(
        notes.contains("`chart.spec.version` is no exact version: write"),
        "{notes}"
    );

    let status = "status: {history: [{status: failed, chartVersion: 1.2.9}, {status: deployed, chartVersion: 1.2.8}]}";
    let (folder, _) = convert(&[], &(redis("1.2", "") + status), 0);
    assert_eq!(chart(&folder, "redis")["version"], "1.2.8");
}

#[test]
fn a_chart_reference_leads_to_a_registry() {
    let by = |kind: &str| release("app", &format!("chartRef: {{kind: {kind}, name: up}}"));
    let direct = source(
        "OCIRepository",
        "url: 'oci://r.example.org/charts/app', ref: {tag: 1.0.0_b}",
    ) + &by("OCIRepository");
    let indirect = source("HelmRepository", "url: 'oci://r.example.org', type: oci")
        + &source(
            "HelmChart",
            "chart: charts/app, version: 1.0.0+b, sourceRef: {kind: HelmRepository, name: up}",
        )
        + &by("HelmChart");
    for input in [direct, indirect] {
        let wanted = json!({"name": "app", "repo": "oci://r.example.org/charts", "version": "1.0.0+b", "releaseName": "app", "namespace": "ops"});
        assert_eq!(chart(&convert(&[], &input, 0).0, "app"), wanted);
    }
}

#[test]
fn a_local_chart_gets_its_values_in_fluxs_order_and_its_patches() {
    let spec = format!("
  chart: {{spec: {{chart: ./charts/app, valuesFiles: [charts/app/values.yaml, charts/app/prod.yaml], {HERE}}}}},
  valuesFrom: [{{kind: ConfigMap, name: more}}, {{kind: ConfigMap, name: more, valuesKey: port, targetPath: 'x\\.y.ports[0]'}}],
  values: {{a: inline, gone: null}},
  commonMetadata: {{labels: {{team: ops}}}},
  postRenderers: [{{kustomize: {{patches: [{{patch: '{{apiVersion: v1, kind: ConfigMap, metadata: {{name: app}}, data: {{patched: here}}}}'}}]}}}}],
  driftDetection: {{mode: enabled, ignore: [{{paths: [/data/a]}}, {{paths: [/data/b], target: {{kind: ConfigMap}}}}, {{paths: [/data/c], target: {{name: app, namespace: ops}}}}, {{paths: [/spec], target: {{kind: Job}}}}]}}");
    let more = "---\n{apiVersion: v1, kind: ConfigMap, metadata: {name: more, namespace: ops}, data: {values.yaml: '{a: map, d: map}', port: '80'}}";
    let (folder, _) = convert(&CHART, &(release("app", &spec) + more), 0);

    let Some(objects) = built(&folder, "stackpull/releases/ops/app") else {
        return;
    };
    let object = objects.values().next().unwrap();
    assert_eq!(
        values_of(object),
        json!({"a": "inline", "b": "file", "c": "chart", "d": "map", "x.y": {"ports": [80]}})
    );
    assert_eq!(object["data"]["patched"], "here");
    assert_eq!(object["metadata"]["name"], "app");
    assert_eq!(object["metadata"]["labels"], json!({"team": "ops"}));
    assert_eq!(
        object["metadata"]["annotations"]["stackpull.dev/ignore"],
        "/data/a,/data/b,/data/c"
    );
}

#[test]
fn what_has_no_equal_is_named_without_its_value() {
    let more = "valuesFrom: [{kind: Secret, name: s}], novelty: hunter2, kubeConfig: {secretRef: {name: hunter2}}, dependsOn: [{name: db}]";
    let secret = "---\n{apiVersion: v1, kind: Secret, metadata: {name: s, namespace: ops}, stringData: {values.yaml: 'a: hunter2'}}";
    let input = redis("1.2.3", more).replace("https://", "https://me:hunter2@") + secret;
    let run = Folder::with(&[("in.yaml", &input)]).run("init in.yaml");

    for part in [
        "`valuesFrom[0]` is a Secret",
        "`novelty` has no equal",
        "`kubeConfig`",
        "`url` has credentials",
        "names HelmRelease ops/db",
    ] {
        assert!(run.err.contains(part), "{part}: {run:?}");
    }
    assert!(!format!("{run:?}").contains("hunter2"), "{run:?}");
    run.refuses("needs mending");
}

#[test]
fn a_folder_that_is_there_gets_only_its_settings_and_its_releases_keep_their_order() {
    let files = [
        ("infra/redis.yaml", &*redis("1.2.3", "")),
        ("base/web.yaml", WEB),
        ("apps/web.yaml", WEB),
    ];
    let folder = Folder::checkout(&files);
    let all = kustomization("base", &format!("path: ./base, {HERE}"))
        + &kustomization(
            "infra",
            &format!("path: ./infra, targetNamespace: ops, dependsOn: [{{name: base}}], {HERE}"),
        )
        + &kustomization(
            "apps",
            &format!("path: ./apps, prune: true, dependsOn: [{{name: infra}}], {HERE}"),
        );
    folder.write("in.yaml", all);
    folder.replace("infra/redis.yaml", "redis, namespace: ops", "redis");

    folder
        .run("init in.yaml infra/redis.yaml --write .")
        .exits(0);

    let release = "stackpull/releases/ops/redis";
    assert_eq!(
        folder.git("ls-files --others"),
        format!(
            "apps/.stackpull.yaml\nbase/.stackpull.yaml\nin.yaml\n{release}/.stackpull.yaml\n{release}/kustomization.yaml\n"
        )
    );
    assert_eq!(
        yaml(&folder, "apps/.stackpull.yaml"),
        json!({"adopt": true, "after": ["../base", format!("../{release}")]})
    );
    assert_eq!(
        yaml(&folder, &format!("{release}/.stackpull.yaml"))["after"],
        json!(["../../../../base"])
    );
}

#[test]
fn edits_go_into_the_folder_or_into_an_overlay_of_its_kustomization() {
    let spec = format!(
        "path: apps, targetNamespace: shop, namePrefix: a-, components: [../part], images: [{{name: web, newTag: '2'}}], ignore: [{{paths: [/spec/replicas], target: {{name: a-web}}}}], {HERE}"
    );
    let part = (
        "part/kustomization.yaml",
        "{apiVersion: kustomize.config.k8s.io/v1alpha1, kind: Component, replicas: [{name: web, count: 3}]}",
    );
    let base = (
        "apps/kustomization.yaml",
        "{resources: [deep/web.yaml], images: [{name: web, newName: mirror/web}]}",
    );
    for (more, path, image) in [
        (("apps/notes.yaml", "a: b"), "apps", "web:2"),
        (base, "stackpull/overlays/ops/web", "mirror/web:2"),
    ] {
        let (folder, _) = convert(
            &[("apps/deep/web.yaml", WEB), part, more],
            &kustomization("web", &spec),
            0,
        );

        assert_eq!(
            yaml(&folder, &format!("{path}/.stackpull.yaml")),
            json!({"adopt": true})
        );
        let Some(objects) = built(&folder, path) else {
            return;
        };
        let web = &objects["Deployment shop/a-web"];
        assert_eq!(
            web["spec"]["template"]["spec"]["containers"][0]["image"],
            image
        );
        assert_eq!(web["spec"]["replicas"], 3);
        assert_eq!(
            web["metadata"]["annotations"]["stackpull.dev/ignore"],
            "/spec/replicas"
        );
        folder.run("init in.yaml --write .").exits(0);
    }
}

#[test]
fn another_repository_is_a_base_at_a_tag_or_a_commit() {
    let commit = "0123456789".repeat(4);
    let status = format!("status: {{artifact: {{revision: 'main@sha1:{commit}'}}}}\n");
    for (pin, status, revision, code) in [
        ("tag: v1", "", "v1", 0),
        ("branch: main", &status, &commit, 0),
        ("branch: main", "", "TAG_OR_COMMIT", 1),
    ] {
        let input = source(
            "GitRepository",
            &format!("url: 'ssh://git@example.org:22/a/b.git', ref: {{{pin}}}"),
        ) + status
            + &kustomization(
                "web",
                "path: ./deploy, sourceRef: {kind: GitRepository, name: up}",
            );
        let (folder, notes) = convert(&[], &input, code);

        let resources =
            &yaml(&folder, "stackpull/overlays/ops/web/kustomization.yaml")["resources"];
        assert_eq!(
            *resources,
            json!([format!("https://example.org/a/b//deploy?ref={revision}")])
        );
        assert!(notes.contains("--allow-remote example.org\n"), "{notes}");
    }
}

#[test]
fn nothing_is_written_if_a_file_differs_or_is_behind_a_link() {
    let file = "stackpull/releases/ops/redis/kustomization.yaml";
    let (folder, notes) = convert(&[(file, "mine")], &redis("1.2.3", ""), 1);
    assert!(
        notes.contains("kustomization.yaml exists, and differs"),
        "{notes}"
    );
    assert_eq!(folder.git("status --short"), "?? in.yaml\n");

    let elsewhere = Folder::with(&[]);
    std::os::unix::fs::symlink(elsewhere.path(), folder.path().join("link")).unwrap();
    folder
        .run("init in.yaml --write . --into link")
        .refuses("symbolic link");
    assert_eq!(elsewhere.path().read_dir().unwrap().count(), 0);
}

#[test]
fn bad_input_is_refused_with_its_place() {
    for (input, reason) in [
        (
            kustomization("a", &format!("path: ../out, {HERE}")),
            "`path` is no path within the repository",
        ),
        (
            kustomization("a", &format!("path: .git/hooks, {HERE}")),
            "`path` is no path within the repository",
        ),
        (
            release("a", "chartRef: {kind: OCIRepository, name: up}"),
            "names OCIRepository ops/up, which is not among the inputs",
        ),
        (release("a", "chart: 3"), "names no source"),
        (redis("1.2.3", "values: [1]"), "`values` is not a map"),
        (redis("1.2.3", "") + &release("redis", ""), "more than once"),
    ] {
        let run = Folder::with(&[("in.yaml", &input)]).run("init in.yaml");
        assert!(
            run.err.contains("in.yaml:") && run.out.is_empty(),
            "{run:?}"
        );
        run.refuses(reason);
    }
}

#[test]
fn beside_a_deployment_a_release_is_converted_only_if_asked_for() {
    let folder = Folder::with(&[("web.yaml", WEB), ("in.yaml", &redis("1.2.3", ""))]);
    assert!(
        folder
            .run("init web.yaml in.yaml")
            .exits(0)
            .contains("kind: StackSet")
    );
    assert!(
        folder
            .run("init web.yaml in.yaml --into prod")
            .exits(0)
            .starts_with("# prod/releases/")
    );
    folder
        .run("init web.yaml --write .")
        .refuses("these files have none");
}
