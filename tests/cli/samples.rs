//! Files that other projects wrote. They are not part of this repository, so these tests run only
//! where ../shared/samples has them.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};

use crate::folder::{Folder, objects, of_kind, stackpull};

fn samples(folder: &str) -> Option<PathBuf> {
    let path = Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/samples");
    if !path.is_dir() {
        crate::skip::skip(&format!("there is no {}", path.display()));
        return None;
    }
    Some(path.join(folder))
}

fn entries(folder: &Path) -> Vec<String> {
    let names = folder
        .read_dir()
        .unwrap()
        .map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<_> = names.filter(|name| name != "LICENSE").collect();
    assert!(!names.is_empty());
    names
}

#[test]
fn each_stack_set_passes_or_fails_for_its_reason() {
    let Some(folder) = samples("stacksets") else {
        return;
    };
    for name in entries(&folder) {
        let (code, wanted) = match name.as_str() {
            "unknown-version.yaml" => (1, "`my-app-v2` is unknown"),
            "misplaced-field.yaml" => (1, "it belongs under `spec`"),
            "placeholders.yaml" => (1, "unfilled placeholder"),
            _ => (0, "Valid: 1 StackSet"),
        };
        let output = stackpull(&folder, &format!("validate {name}")).exits(code);
        assert!(output.contains(wanted), "{name}: {output}");
    }
}

#[test]
fn each_stack_set_gives_its_objects() {
    let Some(folder) = samples("stacksets") else {
        return;
    };
    let render = |name: &str| objects(stackpull(&folder, &format!("render {name} -o json")));
    let spec = |name: &str, kind: &str| of_kind(&render(name), kind)[0]["spec"].clone();
    assert_eq!(
        spec("minimal.yaml", "Service")["ports"],
        json!([{"name": "port-0-0", "port": 80, "protocol": "TCP", "targetPort": 80}])
    );
    let path = &spec("named-port.yaml", "Ingress")["rules"][0]["http"]["paths"][0];
    assert_eq!(path["backend"]["service"]["port"]["number"], 80);
    let ports = &spec("service-ports.yaml", "Service")["ports"];
    assert_eq!(
        [0, 1].map(|n| [&ports[n]["port"], &ports[n]["targetPort"]]),
        [[80, 8080], [79, 7979]]
    );
    assert_eq!(of_kind(&render("routegroup.yaml"), "RouteGroup").len(), 1);

    let legacy = render("legacy-hpa.yaml");
    let hpa = of_kind(&legacy, "HorizontalPodAutoscaler")[0];
    assert_eq!(hpa["apiVersion"], "autoscaling/v2");
    assert_eq!(
        [&hpa["spec"]["minReplicas"], &hpa["spec"]["maxReplicas"]],
        [3, 10]
    );
    assert_eq!(
        hpa["spec"]["metrics"][0]["resource"],
        json!({"name": "cpu", "target": {"type": "Utilization", "averageUtilization": 50}})
    );
    let external = render("external-ingress.yaml");
    for kind in ["Ingress", "HTTPRoute", "RouteGroup"] {
        assert!(of_kind(&external, kind).is_empty());
    }
    let dump = json!(render("cluster-dump.json")).to_string();
    for dropped in ["\"status\"", "\"uid\"", "resourceVersion", "last-applied"] {
        assert!(!dump.contains(dropped), "{dropped}");
    }
}

#[test]
fn the_unknown_version_passes_once_history_has_it() {
    let Some(folder) = samples("stacksets") else {
        return;
    };
    let text = std::fs::read_to_string(folder.join("unknown-version.yaml")).unwrap();
    let checkout = Folder::checkout(&[("set.yaml", &text.replace("version: v1", "version: v2"))]);
    checkout.write("set.yaml", text);
    checkout.run("validate").exits(0);
}

#[test]
fn each_workload_passes_and_renders_as_kubectl_reads_it() {
    let Some(folder) = samples("workloads") else {
        return;
    };
    for name in entries(&folder) {
        let output = stackpull(&folder, &format!("validate {name}")).exits(0);
        assert!(!output.contains("warning"), "{name}: {output}");
        let ours = objects(stackpull(&folder, &format!("render {name} -o json")));
        let theirs = kubectl(&folder.join(&name));
        assert_eq!(ours.len(), theirs.len(), "{name}");
        for object in theirs.into_iter().map(comparable) {
            let is_it = |one: &&Value| {
                one["kind"] == object["kind"]
                    && one["metadata"]["name"] == object["metadata"]["name"]
            };
            assert_eq!(
                ours.iter().find(is_it).cloned().map(comparable),
                Some(object)
            );
        }
    }
}

fn kubectl(path: &Path) -> Vec<Value> {
    let is_built = path.join("kustomization.yaml").exists();
    let output = std::process::Command::new("kubectl")
        .env("KUBECONFIG", "/dev/null")
        .env("PATH", crate::folder::path_with_tools())
        .args(["patch", "--local", "--type=merge", "-p={}", "-o=json"])
        .arg(if is_built { "-k" } else { "-f" })
        .arg(path)
        .output()
        .expect("run `scripts/tools` to fetch kubectl");
    assert!(output.status.success(), "{output:?}");
    let objects = serde_json::Deserializer::from_slice(&output.stdout).into_iter();
    objects.map(Result::unwrap).collect()
}

/// Without what `render` adds, drops and masks.
fn comparable(mut object: Value) -> Value {
    let mut metadata = object["metadata"].take();
    let mut labels = metadata["labels"]
        .take()
        .as_object()
        .cloned()
        .unwrap_or_default();
    labels.retain(|key, _| !key.starts_with("stackpull.dev/"));
    let annotations = metadata["annotations"]
        .as_object()
        .cloned()
        .unwrap_or_default();
    let namespace = metadata["namespace"].as_str().unwrap_or("default");
    object["metadata"] = json!({"name": metadata["name"], "namespace": namespace, "labels": labels, "annotations": annotations});
    object["status"].take();
    if object["kind"] == "Secret" {
        let maps = [object["data"].take(), object["stringData"].take()];
        let keys = maps
            .iter()
            .filter_map(Value::as_object)
            .flat_map(|map| map.keys().cloned());
        object["data"] = keys.collect();
    }
    object
}

/// The sample, with its Deployments turned into StackSets by `init`.
fn as_stack_sets(sample: &Path, workloads: &[&str]) -> Vec<Value> {
    let folder = Folder::with(&[]);
    match sample.is_dir() {
        true => entries(sample)
            .iter()
            .for_each(|name| folder.write(name, std::fs::read(sample.join(name)).unwrap())),
        false => folder.write(workloads[0], std::fs::read(sample).unwrap()),
    }
    let sets = folder
        .run(&format!("init {}", workloads.join(" ")))
        .exits(0);
    let mut rest = workloads
        .iter()
        .flat_map(|name| objects(folder.run(&format!("render {name} -o json"))))
        .collect::<Vec<_>>();
    rest.retain(|one| one["kind"] != "Deployment" && one["kind"] != "Service");
    workloads.iter().for_each(|name| folder.write(name, ""));
    let rest = json!({"apiVersion": "v1", "kind": "List", "items": rest});
    folder.write(workloads[0], format!("{sets}---\n{rest}\n"));
    objects(folder.run("render -o json"))
}

#[test]
fn each_workload_works_as_a_stack_set() {
    let Some(folder) = samples("workloads") else {
        return;
    };
    let convert = |name: &str, workloads: &[&str]| {
        let all = as_stack_sets(&folder.join(name), workloads);
        let is_copy =
            |one: &&Value| one["metadata"]["annotations"]["stackpull.dev/copy-of"].is_string();
        let copies = Vec::from_iter(all.iter().filter(is_copy).cloned());
        (
            of_kind(&all, "Deployment")[0]["spec"]["template"].to_string(),
            copies,
        )
    };
    let (pod, copies) = convert("kube-prometheus-grafana", &["grafana-deployment.yaml"]);
    assert_eq!((copies.len(), of_kind(&copies, "Secret").len()), (34, 0));
    assert!(pod.contains(r#""secretName":"grafana-config""#));

    let (pod, copies) = convert("gke-hubble-ui.yaml", &["all.yaml"]);
    assert!(pod.contains(r#""defaultMode":256"#));
    assert_eq!((copies.len(), of_kind(&copies, "Secret").len()), (1, 0));

    let (pod, copies) = convert("podinfo-cache", &["deployment.yaml", "service.yaml"]);
    let name = copies[0]["metadata"]["name"].as_str().unwrap();
    assert!(name.starts_with("redis-config-") && pod.contains(name));

    let (pod, _) = convert("knative-webhook-merge-keys.yaml", &["all.yaml"]);
    assert!(pod.contains("livenessProbe") && !pod.contains("<<"));
    convert("linkerd-list.yaml", &["all.yaml"]);
}
