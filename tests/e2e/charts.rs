//! A release of Helm's own, taken over, upgraded and reverted under constant requests.

use std::process::Command;

use crate::support::*;

const SECRET: &str = "\
apiVersion: v1
kind: Secret
metadata: {name: login}
stringData: {message: {{ randAlphaNum 20 | quote }} }
";

#[test]
fn a_helm_release_is_taken_over_upgraded_through_a_hook_and_reverted() {
    let w = real_node!();
    let volume = json!({"volumes": [{"name": "config", "secret": {"secretName": "login"}}]});
    let shop = (w.stackset("shop").pod(volume))
        .container(json!({"volumeMounts": [{"name": "config", "mountPath": "/config"}]}))
        .container(json!({"lifecycle": {"preStop": {"sleep": {"seconds": 8}}}}));
    let image = &w.cluster.node.as_ref().unwrap().image;
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": image, "command": ["true"]}]});
    let hook = object("batch/v1", "Job", "migrate").spec(json!({"template": {"spec": pod}}));
    let write_chart = |version: &str| {
        w.repo
            .write("app/charts/shop/Chart.yaml", &chart_file("shop", "1.0.0"));
        w.repo.write("app/charts/shop/templates/login.yaml", SECRET);
        let manifests = w.plain_manifests(&shop.version(version));
        let all = manifests
            .iter()
            .cloned()
            .chain([hook.annotated("helm.sh/hook", "pre-upgrade")]);
        for (index, manifest) in all.enumerate() {
            w.repo.write(
                &format!("app/charts/shop/templates/{index}.yaml"),
                &manifest.yaml(),
            );
        }
    };
    write_chart("v1");
    let mut helm = Command::new("helm");
    helm.args(["install", "shop", "--wait", "--namespace", &w.namespace])
        .arg(w.repo.path.join("app/charts/shop"));
    output_of(
        helm.env("PATH", path_with_tools())
            .env("KUBECONFIG", &w.cluster.kubeconfig)
            .env("HOME", w.folder()),
    );
    let password = w.kubectl("get secret login -o go-template={{.data.message|base64decode}}");
    let [v1, v2] = ["v1", "v2"].map(|it| format!("version={it} config={password}"));
    eventually_eq("the answer", Ok(v1.clone()), || w.request("shop"));
    let (requests, pods) = (w.constant_requests("shop"), w.names(Pod));

    w.repo.write(
        "app/kustomization.yaml",
        "helmCharts: [{name: shop, releaseName: shop}]",
    );
    w.repo.write("app/.stackpull.yaml", "adopt: true");
    let takeover = w.repo.commit();
    let _agent = w.start_agent();
    let serves = |commit: &str| {
        let flags = format!("wait --commit {commit} --id {}", w.namespace);
        output_of(
            Command::new(env!("CARGO_BIN_EXE_stackpull"))
                .args(flags.split(' '))
                .env("KUBECONFIG", &w.cluster.kubeconfig),
        );
    };
    serves(&takeover);
    assert!(pods.iter().all(|it| w.has(Pod, it)) && w.rollouts("shop") == 1);
    let run = || w.wait_for(Job, "migrate")["metadata"]["uid"].clone();
    let first_run = run();

    write_chart("v2");
    let upgrade = w.repo.commit();
    serves(&upgrade);
    assert!(run() != first_run && w.status(Job, "migrate")["succeeded"] == 1);
    eventually_eq("the answer", Ok(v2.clone()), || w.request("shop"));

    serves(&w.repo.revert(&upgrade));
    eventually_eq("the answer", Ok(v1.clone()), || w.request("shop"));
    requests.assert_none_failed([&v1, &v2]);
}
