//! The tutorial and the examples, as a newcomer would run them. They name their namespaces, so each test has a cluster of its own.

use std::path::Path;
use std::process::Command;

use crate::support::*;

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

fn commands_of(page: &str) -> String {
    let page = std::fs::read_to_string(format!("{ROOT}/{page}")).unwrap();
    let blocks = page.split("```sh\n").skip(1);
    blocks.map(|it| it.split_once("```").unwrap().0).collect()
}

#[track_caller]
fn shell(w: &World, folder: &Path, script: &str) -> String {
    let programs = Path::new(STACKPULL).parent().unwrap().display();
    let script = format!("trap 'kill $(jobs -p) 2>/dev/null || true' EXIT\n{script}");
    let mut bash = Command::new("timeout");
    bash.args(["240", "bash", "-exo", "pipefail", "-c", &script])
        .current_dir(folder)
        .env_clear()
        .env("PATH", format!("{programs}:{}", path_with_tools()))
        .env("KUBECONFIG", &w.cluster.kubeconfig)
        .envs(["HOME", "TMPDIR"].map(|it| (it, w.folder())))
        .envs(["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME"].map(|it| (it, "Test")))
        .envs([("EMAIL", "test@example.org"), ("GIT_CONFIG_NOSYSTEM", "1")])
        .envs([
            ("STACKPULL_LISTEN", "127.0.0.1:0"),
            ("STACKPULL_DRAIN", "1s"),
        ]);
    output_of(&mut bash)
}

#[test]
fn the_tutorial_ends_with_the_first_version_serving() {
    let Some(cluster) = Cluster::bare_control_plane() else {
        return;
    };
    let w = World::new(cluster);

    let said = shell(&w, Path::new(ROOT), &commands_of("docs/tutorial.md"));

    assert_has(&said, "gets 10% of the traffic");
    assert_has(&said, "It is warm");
    let get = |what| {
        w.cluster
            .kubectl(&["--namespace=shop", "get", what, "-o=json"])
    };
    let route: Value = serde_json::from_str(&get("httproute/shop")).unwrap();
    let serving = &route["spec"]["rules"][0]["backendRefs"][0];
    assert!(
        text(&serving["name"]).starts_with("shop-v1-") && serving["weight"] == 100,
        "{route}"
    );
    let deployments: Value = serde_json::from_str(&get("deployments")).unwrap();
    assert!(
        items(&deployments["items"])
            .iter()
            .all(|it| name(it).starts_with("shop-v"))
    );
}

#[test]
fn each_example_comes_to_serve() {
    let Some(cluster) = Cluster::bare_control_plane() else {
        return;
    };
    let w = World::new(cluster);
    w.cluster.install_crds();
    // No container runs here, so someone must say that the migration has ended.
    let migrate = r#"until pod=$(kubectl -n $own get pods -l job-name --field-selector status.phase=Running -o name) && [ "$pod" ]; do sleep 0.2; done
        kubectl -n $own patch $pod --subresource status -p '{"status": {"phase": "Succeeded"}}'"#;
    let own_key = commands_of("examples/README.md");
    for (example, path, before) in [
        ("one-app", ".", String::new()),
        ("two-clusters", "staging", String::new()),
        ("two-clusters", "production", String::new()),
        ("canary", ".", format!("{{ {migrate}; }} &")),
        (
            "charts-and-sops",
            ".",
            own_key + "export STACKPULL_SOPS_AGE_KEY_FILE=~/agent.key",
        ),
    ] {
        let own = format!("{example}-{}", path.replace('.', "all"));
        let script = format!(
            r#"own={own}; cp -r {ROOT}/examples/{example} $own; cd $own
            find . -name '*.yaml' | xargs sed -i -E "s/namespace: (shop|demo)/namespace: $own/"
            find . -name namespace.yaml | xargs sed -i -E "s/name: .*/name: $own/"
            {before}
            git init -q; git add .; git commit -qm First
            stackpull run --once --repo . --path {path} --id $own --gateway gateways/public --prometheus-url {prometheus}
            kubectl -n $own get stackset shop -o jsonpath='{{.status.traffic[0].weight}}'"#,
            prometheus = crate::rollouts::Prometheus::answering("0").url,
        );
        assert!(shell(&w, w.folder(), &script).ends_with("100"), "{own}");
    }
}
