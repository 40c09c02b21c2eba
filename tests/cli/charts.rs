//! Charts of the repository itself, rendered by the real helm.

use serde_json::{Value, json};

use crate::folder::{Folder, objects, of_kind};
use crate::registry::chart_file;

pub const SETTINGS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ .Release.Name }}-settings
  labels: {tier: web, tier: front}
data:
  namespace: {{ .Release.Namespace }}
  colour: {{ .Values.colour | default \"none\" }}
  size: {{ .Values.size | default \"none\" }}
";
const CRD: &str = "\
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: hats.example.org}
spec: {group: example.org, scope: Namespaced, names: {kind: Hat}}
";

/// Without helm and kustomize, the test ends here and says so.
macro_rules! needs_helm {
    () => {
        if !crate::sops_program::tool("helm").exists() {
            return crate::skip::skip("helm is missing; run `scripts/tools test`");
        }
    };
}
pub(crate) use needs_helm;

/// The chart `web`, and a kustomization in `app` with these further fields for it.
fn web(fields: &str) -> Folder {
    let entry = format!(
        "helmGlobals: {{chartHome: ../charts}}\nhelmCharts:\n- {{name: web, releaseName: shop, {fields}}}\n"
    );
    Folder::checkout(&[
        ("charts/web/Chart.yaml", &chart_file("web", "1.0.0")),
        ("charts/web/values.yaml", "colour: grey\nsize: small\n"),
        ("charts/web/templates/settings.yaml", SETTINGS),
        ("app/kustomization.yaml", &entry),
    ])
}

pub fn data(folder: &Folder, flags: &str) -> Value {
    let all = objects(folder.run(format!("render -o json {flags}").trim()));
    of_kind(&all, "ConfigMap")[0]["data"].clone()
}

#[test]
fn values_merge_as_in_kustomize() {
    needs_helm!();
    for (fields, colour, size) in [
        ("", "grey", "small"),
        ("valuesFile: ../file.yaml", "red", "large"),
        (
            "valuesFile: ../file.yaml, valuesInline: {colour: blue}",
            "blue",
            "large",
        ),
        (
            "valuesFile: ../file.yaml, valuesInline: {colour: blue}, valuesMerge: merge",
            "red",
            "large",
        ),
        (
            "valuesInline: {colour: blue}, valuesMerge: merge",
            "grey",
            "small",
        ),
        (
            "valuesFile: ../file.yaml, valuesInline: {colour: blue}, valuesMerge: replace",
            "blue",
            "small",
        ),
        (
            "valuesInline: {colour: blue}, additionalValuesFiles: [../file.yaml]",
            "red",
            "large",
        ),
        ("valuesInline: {colour: null}", "none", "small"),
    ] {
        let folder = web(fields);
        folder.write("file.yaml", "\u{feff}colour: red\r\nsize: large\r\n");
        let found = data(&folder, "");
        assert_eq!(
            [&found["colour"], &found["size"]],
            [colour, size],
            "{fields}"
        );
    }
}

#[test]
fn a_chart_gets_its_namespace_its_crds_and_patches_and_no_tests() {
    needs_helm!();
    let folder = web("namespace: store");
    folder.write("charts/web/crds/hats.yaml", CRD);
    let pod =
        "{apiVersion: v1, kind: Pod, metadata: {name: probe, annotations: {helm.sh/hook: test}}}";
    folder.write("charts/web/templates/probe.yaml", pod);
    let role =
        "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: far, namespace: kube-system}";
    folder.write("charts/web/templates/far.yaml", role);
    let patch = "patches: [{target: {kind: ConfigMap}, patch: '- {op: add, path: /data/size, value: huge}'}]";
    folder.replace(
        "app/kustomization.yaml",
        "helmCharts:",
        &format!("namespace: other\n{patch}\nhelmCharts:"),
    );

    let all = objects(folder.run("render -o json"));

    let places = Vec::from_iter(
        all.iter()
            .map(|it| json!([it["kind"], it["metadata"]["namespace"]])),
    );
    assert_eq!(
        json!(places),
        json!([
            ["CustomResourceDefinition", null],
            ["ConfigMap", "store"],
            ["ServiceAccount", "kube-system"]
        ])
    );
    assert_eq!(
        all[1]["data"],
        json!({"namespace": "store", "colour": "grey", "size": "huge"})
    );
    assert!(!json!(all).to_string().contains("config.kubernetes.io"));
    folder.replace(
        "app/kustomization.yaml",
        "namespace: store",
        "includeCRDs: false",
    );
    assert_eq!(objects(folder.run("render -o json")).len(), 2);
    assert_eq!(data(&folder, "")["namespace"], "other");
}

#[test]
fn a_chart_folder_is_read_whole_or_not_at_all() {
    needs_helm!();
    let folder = web("");
    folder.write(
        "charts/web/templates/plain.yaml",
        "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: a}",
    );
    folder.write("charts/.stackpull.yaml", "namespace: store");
    assert_eq!(data(&folder, "charts/web")["namespace"], "store");
    assert!(!folder.run("validate").exits(0).contains("skipped"));

    folder.git("rm -rq app");

    let said = folder.run("validate").exits(0);
    assert!(
        said.contains("charts/web/Chart.yaml") && said.contains("helmCharts: [{name: web"),
        "{said}"
    );
    assert_eq!(objects(folder.run("render -o json")).len(), 0);
}

#[test]
fn plan_shows_what_new_values_and_new_templates_change_and_no_generated_value() {
    needs_helm!();
    let folder = web("valuesInline: {colour: red}");
    let secret = "apiVersion: v1\nkind: Secret\nmetadata: {name: login}\nstringData:\n  password: {{ randAlphaNum 20 }}\n";
    folder.write("charts/web/templates/login.yaml", secret);
    folder.replace(
        "charts/web/templates/settings.yaml",
        "\ndata:\n",
        "\ndata:\n  at: {{ now | date \"2006-01-02\" | quote }}\n",
    );
    folder.commit();
    let plan = folder.run("plan --base HEAD").exits(0);
    assert!(
        !plan.contains("login") && !plan.contains("settings"),
        "{plan}"
    );

    folder.replace("app/kustomization.yaml", "red", "blue");
    folder.write(
        "charts/web/templates/more.yaml",
        "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: more}",
    );

    let plan = folder.run("plan --base HEAD").exits(0);
    assert!(
        plan.contains("blue") && plan.contains("more") && !plan.contains("login"),
        "{plan}"
    );
    assert_eq!(folder.run("render").exits(0), folder.run("render").exits(0));
}

#[test]
fn capabilities_come_from_the_flags() {
    needs_helm!();
    let folder = web("");
    let lines = "\ndata:\n  version: {{ .Capabilities.KubeVersion.Version }}\n  \
                 hats: {{ .Capabilities.APIVersions.Has \"example.org/v1\" | quote }}\n";
    folder.replace("charts/web/templates/settings.yaml", "\ndata:\n", lines);
    assert_eq!(data(&folder, "")["hats"], "false");
    let found = data(
        &folder,
        "--kube-version 1.31.2 --api-versions example.org/v1",
    );
    assert_eq!([&found["version"], &found["hats"]], ["v1.31.2", "true"]);
}

#[test]
fn a_fault_names_its_file_and_line_and_shows_no_value() {
    needs_helm!();
    for (template, expected) in [
        (
            "a: 1\nb: {{ required \"set size\" .Values.gone }}",
            "templates/bad.yaml:2:7",
        ),
        (
            "a: 1\n\nb: {{ .Values.gone.deeper }}",
            "templates/bad.yaml:3:",
        ),
        ("a: 1\nb: {{ nosuch }}", "templates/bad.yaml:2:"),
        (
            "{{ fail (printf \"%s %s\" .Values.key (b64enc .Values.key)) }}",
            "*** ***",
        ),
        (
            "{{ $a := repeat 1000000 \"x\" }}{{ range until 11 }}{{ $a = cat $a $a }}{{ end }}",
            "512 MiB of memory",
        ),
        ("a: b: {{ .Values.key }}", "templates/bad.yaml"),
        (
            "apiVersion: v1\nkind: Secret\nmetadata:\n  name: a{{ randNumeric 12 }}",
            "another name at each render",
        ),
        (
            "{{ define \"a\" }}{{ include \"a\" . }}{{ end }}{{ include \"a\" . }}",
            "templates/bad.yaml",
        ),
    ] {
        let folder = web("valuesInline: {key: hunter2}");
        folder.write("charts/web/templates/bad.yaml", template);
        let said = folder.run("validate -o json").exits(1);
        let fault = &serde_json::from_str::<Value>(&said).unwrap()["errors"][0];
        let text = |name: &str| {
            fault[name]
                .as_str()
                .map_or(fault[name].to_string(), String::from)
        };
        let line = ["file", "line", "column", "message"].map(text).join(":");
        assert!(
            line.contains(expected) && !said.contains("hunter2") && !said.contains("aHVudGVy"),
            "{said}"
        );
    }
    for (fields, expected) in [
        ("valueFile: a.yaml", "did you mean `valuesFile`?"),
        ("includeCRDs: maybe", "takes true or false"),
        ("valuesMerge: both", "`override`, `merge` or `replace`"),
        ("valuesFile: gone.yaml", "no file of the repository"),
        (
            "repo: 'https://example.invalid', version: 1.x",
            "no exact version",
        ),
    ] {
        let said = web(fields).run("validate").exits(1);
        assert!(
            said.contains("app/kustomization.yaml:3:") && said.contains(expected),
            "{said}"
        );
    }
}

#[test]
fn a_chart_reads_nothing_outside_the_repository() {
    needs_helm!();
    let outside = Folder::with(&[
        ("values.yaml", "colour: outside"),
        ("schema.json", r#"{"const": "outside"}"#),
    ]);
    let far = outside.path().display();
    for fields in [
        format!("valuesFile: {far}/values.yaml"),
        format!("valuesFile: ../../../..{far}/values.yaml"),
        format!("valuesFile: 'file://{far}/values.yaml'"),
    ] {
        assert!(
            web(&fields)
                .run("validate")
                .exits(1)
                .contains("no file of the repository")
        );
    }
    let folder = web("");
    folder.write(
        "charts/web/values.schema.json",
        json!({"properties": {"colour": {"$ref": format!("file://{far}/schema.json")}}})
            .to_string(),
    );
    assert_eq!(data(&folder, "")["colour"], "grey");
    folder.write(
        "charts/web/values.schema.json",
        r#"{"required": ["shape"]}"#,
    );
    assert!(folder.run("validate").exits(1).contains("shape"));

    let folder = web("");
    std::os::unix::fs::symlink(
        outside.path().join("values.yaml"),
        folder.path().join("charts/web/far.txt"),
    )
    .unwrap();
    assert!(
        folder
            .run("validate")
            .exits(1)
            .contains("leads out of the repository")
    );

    let folder = web("");
    let dependency =
        format!("dependencies: [{{name: far, version: 1.0.0, repository: 'file://{far}'}}]\n");
    outside.write("Chart.yaml", chart_file("far", "1.0.0"));
    folder.write(
        "charts/web/Chart.yaml",
        chart_file("web", "1.0.0") + &dependency,
    );
    assert!(
        folder
            .run("validate")
            .exits(1)
            .contains("is no chart of this repository")
    );
}

#[test]
fn files_and_subcharts_come_from_anywhere_in_the_repository() {
    needs_helm!();
    let folder = web("valuesInline: {base: {colour: green}}");
    folder.git("mv charts/web base");
    folder.write("base/Chart.yaml", chart_file("base", "2.0.0"));
    let dependency =
        "dependencies: [{name: base, version: 2.x, repository: 'file://../../base'}]\n";
    folder.write(
        "charts/web/Chart.yaml",
        chart_file("web", "1.0.0") + dependency,
    );
    folder.write("shared/app.conf", "a=1");
    folder.write(
        "shared/account.yaml",
        "{apiVersion: v1, kind: ServiceAccount, metadata: {name: a}}",
    );
    let more = "resources: [../shared/account.yaml]\nconfigMapGenerator: [{name: z, files: [../shared/app.conf, b=../shared/app.conf]}]\n";
    folder.replace(
        "app/kustomization.yaml",
        "helmCharts:",
        &format!("{more}helmCharts:"),
    );

    let all = objects(folder.run("render -o json"));

    assert_eq!(all.len(), 3);
    assert_eq!(of_kind(&all, "ConfigMap")[0]["data"]["colour"], "green");
    assert_eq!(
        of_kind(&all, "ConfigMap")[1]["data"],
        json!({"app.conf": "a=1", "b": "a=1"})
    );
}

#[test]
fn a_set_that_a_chart_renders_is_recalled_and_rolled_back() {
    needs_helm!();
    let folder = web("valuesInline: {tag: v1}");
    let set = "\
apiVersion: zalando.org/v1
kind: StackSet
metadata: {name: shop}
spec:
  stackTemplate:
    spec:
      version: {{ .Values.tag }}
      podTemplate:
        spec:
          containers:
          - name: app
            image: shop:{{ .Values.tag }}
            ports: [{containerPort: 80}]
            envFrom: [{configMapRef: {name: shop-settings}}]
";
    folder.write("charts/web/templates/set.yaml", set);
    // It cannot be fetched, and has nothing to do with the set.
    folder.write(
        "db/kustomization.yaml",
        "helmCharts: [{name: db, version: 1.0.0, repo: 'oci://example.invalid/a'}]",
    );
    folder.commit();
    folder.replace("app/kustomization.yaml", "v1", "v2, colour: red");
    folder.commit();

    folder.run("rollback shop --offline").exits(0);

    let all = objects(folder.run("render -o json app"));
    let deployments = of_kind(&all, "Deployment");
    assert!(
        deployments.len() == 1 && deployments[0].to_string().contains("shop:v1"),
        "{deployments:?}"
    );
    let copy = deployments[0]["spec"]["template"]["spec"]["containers"][0]["envFrom"][0]["configMapRef"]["name"].clone();
    assert_eq!(
        all.iter()
            .find(|it| it["metadata"]["name"] == copy)
            .unwrap()["data"]["colour"],
        "grey"
    );
}

#[test]
fn a_slip_in_what_a_chart_renders_names_the_container() {
    needs_helm!();
    let folder = web("");
    let pod = "{apiVersion: v1, kind: Pod, metadata: {name: web}, spec: {containers: [{name: app, image: a}, {name: logs}]}}";
    folder.write("charts/web/templates/pod.yaml", pod);

    let said = folder.run("validate").exits(1);

    let expected = "in Pod web, container `logs`: the container has no `image` (as built by app/kustomization.yaml)";
    assert!(said.contains(expected), "{said}");
}
