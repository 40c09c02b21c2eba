use serde_json::json;

use super::{SET, THING, assert_fault, bodies, faults};
use crate::manifest::{Content, read};

const SECRET: &str = "apiVersion: v1\nkind: Secret\nmetadata:\n  name: db\n";
const CONFIG_MAP: &str = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: app\n";

fn with_stack(lines: &str) -> String {
    SET.replace(
        "      version: v1\n",
        &format!("      version: v1\n      {lines}\n"),
    )
}

#[test]
fn lists_are_opened_and_typed_ones_lend_their_type() {
    let found = bodies(
        "apiVersion: v1\nitems:\n- {apiVersion: v1, kind: ConfigMapList, items: [{metadata: {name: a}}]}\n- {apiVersion: v1, kind: Secret, metadata: {name: b}}\nkind: List\n",
    );
    assert_eq!(
        found[0],
        json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}})
    );
    assert_eq!(found[1]["kind"], "Secret");
    assert_eq!(bodies(THING.replace("Thing", "AllowList")).len(), 1);
    assert_fault(
        "apiVersion: v1\nkind: List\nitems: [{kind: Secret}]",
        "no `apiVersion`",
    );
}

#[test]
fn a_dump_is_the_object_that_was_applied() {
    let dump = format!(
        "{CONFIG_MAP}  uid: u\n  resourceVersion: '7'\n  creationTimestamp: null\n  labels:\n  managedFields: [{{manager: m}}]\n  ownerReferences: [{{uid: x}}]\n  annotations:\n    kubectl.kubernetes.io/last-applied-configuration: '{{}}'\ndata:\nstatus: {{a: 1}}\n"
    );
    assert_eq!(bodies(dump), bodies(CONFIG_MAP));
}

#[test]
fn yaml_of_other_tools_is_skipped_visibly() {
    for text in [
        "replicaCount: 1\nimage: {tag: '{{ x }}'}\n",
        "on: push\njobs:\n  a: {if: '${{ x }}'}\n",
        "apiVersion: v2\nname: chart\nversion: 1.0.0\n",
        "apiVersion: 1\ndatasources: []\n",
        "kind: pipeline\nsteps: []\n",
        "apiVersion: skaffold/v4\nkind: Config\n",
        "- op: replace\n",
        "just words\n",
    ] {
        let manifest = read("f.yaml", text.as_bytes());
        assert_eq!(
            (
                manifest.skipped.len(),
                manifest.faults.len(),
                manifest.documents.len()
            ),
            (1, 0, 0),
            "{text}"
        );
    }
}

#[test]
fn a_truncated_stack_set_is_never_skipped_or_lost() {
    for end in 1..SET.len() {
        let manifest = read("f.yaml", &SET.as_bytes()[..end]);
        assert!(
            !manifest.faults.is_empty() || manifest.documents.len() == 1,
            "{}",
            &SET[..end]
        );
    }
}

#[test]
fn an_object_that_cannot_be_identified_spoils_its_file() {
    for (text, wanted) in [
        (
            SET.replace("apiVersion", "apiversion"),
            "check the spelling of `apiVersion`",
        ),
        (
            SET.replace("StackSet", "Stackset"),
            "did you mean `StackSet`?",
        ),
        (
            SET.replace("zalando.org/v1", "apps/v1"),
            "write `apiVersion: zalando.org/v1`",
        ),
        (
            SET.replace("name: shop", "generateName: shop"),
            "a fixed name",
        ),
        (SET.replace("name: shop", "name: 12"), "must be text"),
        (
            SET.replace("name: shop", "name: a\n  namespace: 12"),
            "must be text",
        ),
        (
            format!("{CONFIG_MAP}---\ndata: {{a: b}}"),
            "delete the `---`",
        ),
    ] {
        assert!(
            read("f.yaml", format!("{THING}---\n{text}").as_bytes())
                .documents
                .is_empty(),
            "{text}"
        );
        assert_fault(text, wanted);
    }
    assert!(faults(format!("{THING}{CONFIG_MAP}"))[0].contains("put a line `---`"));
}

#[test]
fn a_fault_within_an_object_leaves_its_neighbours_alone() {
    let manifest = read(
        "f.yaml",
        format!("{CONFIG_MAP}data: {{a: 1}}\n---\n{SET}").as_bytes(),
    );
    assert!(matches!(manifest.documents[0].content, Content::Invalid(_)));
    assert!(matches!(
        manifest.documents[1].content,
        Content::StackSet(_)
    ));
}

#[test]
fn a_secret_is_decoded_and_folded_into_data() {
    let text = format!(
        "{SECRET}data:\n  a: |\n    aGVs\n    bG8=\n  b: b2xk\n  c:\nstringData:\n  b: new\n"
    );
    assert_eq!(
        bodies(&text)[0]["data"],
        json!({"a": "aGVsbG8=", "b": "bmV3", "c": ""})
    );
    assert!(bodies(&text)[0].get("stringData").is_none());
    let Content::Config(data) = &read("f.yaml", text.as_bytes()).documents[0].content else {
        panic!("not config");
    };
    assert_eq!(*data.0["a"], *b"hello");
}

#[test]
fn a_mangled_secret_shows_no_value() {
    for lines in [
        "stringData:\n  password: 7654321",
        "stringData:\n  password:7654321",
        "stringData: {password:7654321}",
        "stringData:\n  password 7654321: x",
        "stringData:\n  password: \"7654321",
        "stringData:\n  password: *7654321",
        "stringData:\n  password: {{7654321}}",
        "stringData:\n  password: x\n  x7654321:\n  x7654321:",
        "stringData:\n  password:\n    x7654321: .inf",
        "stringData:\n  password: !!int x7654321",
        "stringData:\n  file: |\n    a\nx7654321: b",
        "data:\n  password: x7654321!",
        "immutable: x7654321",
        "    x7654321",
        "  labels: {password: x7654321!}",
        "stringData: {a: x7654321}\nsops: {}",
    ] {
        let text = format!("{SECRET}{lines}\n");
        assert!(!faults(&text).is_empty(), "{lines}");
        let manifest = read("f.yaml", text.as_bytes());
        let bodies: Vec<_> = manifest.documents.iter().map(|d| d.body.unpack()).collect();
        let all = format!("{manifest:?}{bodies:?}");
        assert!(!all.contains("7654321"), "{lines}: {all}");
    }
    assert_fault(
        format!("{SECRET}stringData:\n  password: 7654321"),
        "6:13: `password` must be text",
    );
}

#[test]
fn config_is_checked_as_the_api_server_would() {
    assert_fault(format!("{CONFIG_MAP}data: {{a/b: c}}"), "not a valid key");
    assert_fault(
        format!("{CONFIG_MAP}data: {{a: b}}\nbinaryData: {{a: YQ==}}"),
        "in both",
    );
    assert_fault(
        format!("{CONFIG_MAP}date: {{a: b}}"),
        "did you mean `data`?",
    );
    assert_fault(
        format!("{CONFIG_MAP}  data: {{a: b}}"),
        "belongs at the top level",
    );
    assert_fault(
        format!("{CONFIG_MAP}  namespace: Prod"),
        "not a valid namespace",
    );
    assert_fault(
        format!("{CONFIG_MAP}  labels: {{a: b c}}"),
        "not a valid label value",
    );
    assert_eq!(
        bodies(format!("{CONFIG_MAP}data: {{a: {}}}", "x".repeat(1 << 20))).len(),
        1
    );
    assert_fault(
        format!("{CONFIG_MAP}data: {{b: x, a: {}}}", "x".repeat(1 << 20)),
        "limit of 1 MiB",
    );
}

#[test]
fn older_spellings_are_normalised() {
    let text = with_stack(
        "autoscaler: {maxReplicas: 2, behavior: null, metrics: [{type: cpu}, {metricType: PodJson, average: 0.5}]}",
    );
    assert_eq!(
        bodies(text)[0]["spec"]["stackTemplate"]["spec"]["autoscaler"],
        json!({"maxReplicas": 2, "metrics": [{"type": "CPU"}, {"type": "PodJSON", "average": 0.5}]})
    );
}

#[test]
fn a_stack_set_is_checked_against_its_schema() {
    for (text, wanted) in [
        (
            SET.replace("version: v1", "version: 1.10"),
            "10:16: `version` must be text, but YAML reads `1.10` as a number; put it in quotes: \"1.10\"",
        ),
        (SET.replace("Port: 80", "Port: \"80\""), "remove the quotes"),
        (SET.replace("hosts:", "host:"), "did you mean `hosts`?"),
        (SET.replace("[shop.example.org]", "a.org"), "must be a list"),
        (with_stack("traffic: []"), "belongs under `spec`"),
        (
            with_stack("nodeSelector: {}"),
            "belongs under `spec.stackTemplate.spec.podTemplate.spec`",
        ),
        (with_stack("replicas: -1"), "write 0 or more"),
        (with_stack("replicas: 3000000000"), "or less"),
        (with_stack("replicas: 1.5"), "a fraction"),
        (with_stack("replicas: ${N}"), "unfilled placeholder"),
        (with_stack("autoscaler: {}"), "has no `maxReplicas`"),
        (
            with_stack("autoscaler: {maxReplicas: 1, metrics: [{type: Memroy}]}"),
            "did you mean `Memory`?",
        ),
        (
            format!("{SET}            resources: {{limits: {{memory: 512MB}}}}"),
            "not a quantity",
        ),
    ] {
        assert_fault(text, wanted);
    }
}

#[test]
fn an_unknown_pod_field_is_doubted_and_kept() {
    let text = format!("{SET}            imagePullPolcy: Always\n");
    let doubts = &read("f.yaml", text.as_bytes()).documents[0].doubts;
    assert_eq!(doubts[0].remedy, "did you mean `imagePullPolicy`?");
    assert!(bodies(text)[0].to_string().contains("imagePullPolcy"));
}

#[test]
fn placeholders_count_in_names_but_not_in_text() {
    for placeholder in ["'{{ v }}'", "${V}", "$(V)", "<version>", "__VERSION__"] {
        assert_fault(
            SET.replace("version: v1", &format!("version: {placeholder}")),
            "unfilled placeholder",
        );
    }
    let text = with_stack(
        "ingress: {hosts: [$(STACK_NAME).example.org]}\n      configurationResources: [{configMap: {name: a, data: {name: '{{x}}'}}}]",
    );
    bodies(format!(
        "{text}            args: ['{{{{x}}}}']\n            env: [{{name: A__B__C, value: $(B)}}]\n"
    ));
}

#[test]
fn a_pointer_leads_to_its_line_or_its_nearest_parent() {
    let document = &read("f.yaml", format!("{}{SET}", "#\n".repeat(200)).as_bytes()).documents[0];
    for (pointer, place) in [
        ("", "201:1"),
        ("/spec/ingress/hosts/0", "207:13"),
        ("/spec/ingress/backendPort", "206:3"),
        ("/spec/stackTemplate/spec/version", "210:16"),
        (
            "/spec/stackTemplate/spec/podTemplate/spec/containers/0/ports/0/containerPort",
            "217:30",
        ),
    ] {
        assert_eq!(
            document.fault(pointer, "", "").place(),
            format!("f.yaml:{place}")
        );
    }
}

#[test]
fn a_placeholder_is_a_fault_in_the_pods_and_hosts_of_plain_objects() {
    let object =
        |kind: &str, spec: &str| format!("{{{kind}, metadata: {{name: a}}, spec: {spec}}}");
    let pod = |container: &str| {
        format!("{{template: {{spec: {{containers: [{{name: a, {container}}}]}}}}}}")
    };
    let (deployment, unfilled) = (
        "apiVersion: apps/v1, kind: Deployment",
        pod("image: <REPO>/x:1"),
    );
    for (kind, spec) in [
        (deployment, unfilled.clone()),
        (
            deployment,
            pod("image: a, envFrom: [{secretRef: {name: '${NAME}'}}]"),
        ),
        (
            deployment,
            "{template: {metadata: {labels: {version: __TAG__}}}}".into(),
        ),
        (
            "apiVersion: batch/v1, kind: CronJob",
            format!("{{jobTemplate: {{spec: {unfilled}}}}}"),
        ),
        (
            "apiVersion: networking.k8s.io/v1, kind: Ingress",
            "{rules: [{host: '${DOMAIN}'}]}".into(),
        ),
        (
            "apiVersion: gateway.networking.k8s.io/v1, kind: HTTPRoute",
            "{hostnames: [<HOST>]}".into(),
        ),
    ] {
        assert_fault(object(kind, &spec), "unfilled placeholder");
    }
    bodies(object(
        deployment,
        &pod("image: a, args: [$(X)], env: [{name: A, value: <b>}]"),
    ));
    bodies(object(
        "apiVersion: example.org/v1, kind: Template",
        &unfilled,
    ));
}
