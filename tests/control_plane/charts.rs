//! Charts in a cluster: generated values, outages and capabilities.

use base64::prelude::{BASE64_STANDARD, Engine as _};

use crate::client::{comes_to_serve, verdict, wait};
use crate::support::*;

const TEMPLATES: &str = r#"
{{- $password := randAlphaNum 24 }}{{ $ca := genCA "ca" 10 }}
apiVersion: v1
kind: Secret
metadata: {name: db}
stringData:
  password: {{ $password }}
  url: postgres://app:{{ $password }}@{{ .Values.host | default "db" }}/shop
  config: |
    level: {{ .Values.level | default "info" }}
    salt: {{ randAlphaNum 12 }}
  dsn: Server={{ .Values.host | default "db" }};Password={{ randAlphaNum 16 }};
  link: pg://{{ .Values.host | default "db" }}:{{ randAlphaNum 16 }}@x
  auth: {{ printf "%s:%s" (.Values.host | default "db") $password | b64enc }}
  ca.crt: {{ $ca.Cert | quote }}
  {{- if .Values.copy }}
  copy: {{ $password }}
  hook: /hook/t-{{ $password }}
  {{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {name: db}
data:
  bundle: {{ $ca.Cert | b64enc }}
  version: {{ .Chart.Version }}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: db}
spec:
  selector: {matchLabels: {app: db}}
  template:
    metadata:
      labels: {app: db}
      annotations: {checksum: {{ print $password .Values.level | sha256sum | quote }} }
    spec:
      containers: [{name: db, image: registry.invalid/db, envFrom: [{secretRef: {name: db}}]}]
"#;

fn with_db() -> Registry {
    let registry = Registry::start();
    for version in ["1.0.0", "2.0.0"] {
        registry.publish("db", version, &[("templates/all.yaml", TEMPLATES)]);
    }
    registry
}

fn commit_db(w: &World, registry: &Registry, version: &str, values: Value) -> String {
    let entry = json!({"name": "db", "releaseName": "db", "repo": registry.oci(), "version": version, "valuesInline": values});
    w.repo.write(
        "db/kustomization.yaml",
        &json!({"helmCharts": [entry]}).to_string(),
    );
    w.repo.commit()
}

fn start<'w>(w: &'w World, registry: &Registry) -> Agent<'w> {
    w.agent().flag("--allow-remote", &registry.host).start()
}

fn value(w: &World, key: &str) -> String {
    String::from_utf8(
        BASE64_STANDARD
            .decode(text(&w.wait_for(Secret, "db")["data"][key]))
            .unwrap(),
    )
    .unwrap()
}

fn version(w: &World) -> String {
    text(&w.wait_for(ConfigMap, "db")["data"]["version"]).into()
}

#[test]
fn generated_values_stay_through_restarts_and_changes_and_a_real_change_reaches_the_pods() {
    let w = control_plane!();
    let registry = with_db();
    let first = commit_db(&w, &registry, "1.0.0", json!({}));
    let agent = start(&w, &registry);
    wait(&w, &first).ends_with(0);
    let (password, config, ca) = (
        value(&w, "password"),
        value(&w, "config"),
        value(&w, "ca.crt"),
    );
    assert_eq!(password.len(), 24);
    let texts = ["dsn", "link"].map(|key| (key, value(&w, key)));
    assert_eq!(
        value(&w, "url"),
        format!("postgres://app:{password}@db/shop")
    );
    agent.stop();

    let agent = start(&w, &registry);
    wait(&w, &w.repo.commit()).ends_with(0);
    agent.wait_for_silence();
    for resource in ["secrets", "deployments"] {
        assert_eq!(
            agent.audit_from_start().writes_to(resource).len(),
            0,
            "{resource}"
        );
    }

    wait(&w, &commit_db(&w, &registry, "2.0.0", json!({}))).ends_with(0);
    assert_eq!((&*version(&w), w.rollouts("db")), ("2.0.0", 1));

    let values = json!({"level": "debug", "host": "other", "copy": true});
    wait(&w, &commit_db(&w, &registry, "2.0.0", values)).ends_with(0);
    assert_eq!(
        [
            value(&w, "password"),
            value(&w, "copy"),
            value(&w, "ca.crt")
        ],
        [&*password, &password, &ca]
    );
    assert_eq!(
        value(&w, "url"),
        format!("postgres://app:{password}@other/shop")
    );
    for (key, before) in texts {
        assert_eq!(value(&w, key), before.replacen("db", "other", 1));
    }
    assert_eq!(value(&w, "hook"), format!("/hook/t-{password}"));
    assert_eq!(
        value(&w, "auth"),
        BASE64_STANDARD.encode(format!("other:{password}"))
    );
    assert_eq!(value(&w, "config"), config.replace("info", "debug"));
    assert_eq!(
        w.wait_for(ConfigMap, "db")["data"]["bundle"],
        BASE64_STANDARD.encode(&ca)
    );
    assert!(w.rollouts("db") > 1);
    assert!(!agent.log().contains(&password));
}

#[test]
fn a_silent_registry_holds_up_no_set_deletes_nothing_and_leaves_the_way_back_open() {
    let w = control_plane!();
    let (registry, shop) = (with_db(), w.stackset("shop"));
    w.commit(&[&shop]);
    let first = commit_db(&w, &registry, "1.0.0", json!({}));
    let agent = start(&w, &registry);
    wait(&w, &first).ends_with(0);
    let before = (
        w.wait_for(Deployment, "db")["metadata"]["uid"].clone(),
        registry.requests().len(),
    );
    wait(&w, &w.commit(&[&config_map("other", "one")])).ends_with(0);
    assert_eq!(registry.requests().len(), before.1);

    registry.set_silent(true);
    let upgrade = commit_db(&w, &registry, "2.0.0", json!({}));
    w.commit(&[&shop.version("v2")]);
    w.serves("shop", [("shop-v2", 100)]);
    assert_eq!(verdict(&w, &upgrade), "Pending");
    // A new process has never seen the chart's objects.
    agent.kill();
    let _agent = start(&w, &registry);
    w.commit(&[&shop.version("v3")]);
    w.serves("shop", [("shop-v3", 100)]);

    registry.set_down(true);
    registry.set_silent(false);
    assert_has(&wait(&w, &upgrade).ends_with(1), "503");
    wait(&w, &w.repo.revert(&upgrade)).ends_with(0);
    assert_eq!(
        (
            w.wait_for(Deployment, "db")["metadata"]["uid"].clone(),
            version(&w)
        ),
        (before.0, "1.0.0".into())
    );

    let again = commit_db(&w, &registry, "2.0.0", json!({}));
    wait(&w, &again).ends_with(1);
    registry.set_down(false);
    comes_to_serve(&w, &again);
    assert_eq!(version(&w), "2.0.0");
}

#[test]
fn other_bytes_under_the_same_version_are_a_fault_also_with_an_empty_cache() {
    let w = control_plane!();
    let registry = with_db();
    let first = commit_db(&w, &registry, "1.0.0", json!({}));
    let agent = start(&w, &registry);
    wait(&w, &first).ends_with(0);
    agent.stop();
    std::fs::remove_dir_all(w.folder().join("cache/remote")).unwrap();
    registry.publish(
        "db",
        "1.0.0",
        &[(
            "templates/all.yaml",
            &TEMPLATES.replace("{{ .Chart.Version }}", "forged"),
        )],
    );

    let agent = start(&w, &registry);

    agent.wait_for_status("it names the digest", |it| {
        it.to_string()
            .contains("is not what it was at its first use")
    });
    agent.take_a_turn();
    assert_eq!(version(&w), "1.0.0");
}

#[test]
fn a_chart_sees_the_cluster_and_each_commit_renders_only_what_it_changes() {
    let w = control_plane!();
    let template = "\
apiVersion: v1
kind: ConfigMap
metadata: {name: {{ .Release.Name }} }
data:
  version: {{ .Capabilities.KubeVersion.Version }}
  sets: {{ .Capabilities.APIVersions.Has \"zalando.org/v1/StackSet\" | quote }}
  note: {{ .Values.note }}
";
    w.repo
        .write("app/charts/probe/Chart.yaml", &chart_file("probe", "1.0.0"));
    w.repo.write("app/charts/probe/templates/a.yaml", template);
    let commit = |note: &str| {
        let entry = |name, note| json!({"name": "probe", "releaseName": name, "valuesInline": {"note": note}});
        w.repo.write(
            "app/kustomization.yaml",
            &json!({"helmCharts": [entry("a", "same"), entry("b", note)]}).to_string(),
        );
        w.repo.commit()
    };
    // Written by another process: a file that this one has open, in any thread's fork, cannot be run.
    let (spy, log) = (w.folder().join("helm"), w.folder().join("helm.log"));
    std::fs::write(
        w.folder().join("script"),
        format!(
            "#!/bin/sh\necho $KUBECONFIG$MARK >> {}\nexec helm \"$@\"\n",
            log.display()
        ),
    )
    .unwrap();
    output_of(
        std::process::Command::new("install")
            .arg(w.folder().join("script"))
            .arg(&spy),
    );
    let first = commit("one");
    let _agent = w
        .agent()
        .variable("STACKPULL_HELM", spy.to_str().unwrap())
        .variable("MARK", "ours")
        .start();
    wait(&w, &first).ends_with(0);
    let version: Value = serde_json::from_str(&w.kubectl("get --raw /version")).unwrap();
    assert_eq!(
        w.wait_for(ConfigMap, "a")["data"],
        json!({"version": version["gitVersion"], "sets": "true", "note": "same"})
    );
    let runs = || std::fs::read_to_string(&log).unwrap();
    assert!(
        !runs().contains("ours") && !runs().contains("agent-1"),
        "{}",
        runs()
    );

    // Other tests add APIs to this cluster, after which all charts are rendered again.
    eventually("only the changed chart is rendered", || {
        let before = runs().lines().count();
        wait(
            &w,
            &w.commit(&[&config_map("other", &format!("n{before}"))]),
        )
        .ends_with(0);
        wait(&w, &commit(&format!("n{before}"))).ends_with(0);
        runs().lines().count() == before + 1
    });
}

#[test]
fn a_new_process_that_waits_for_a_chart_writes_nothing_and_runs_no_hook_again() {
    let w = control_plane!();
    let pod = json!({"restartPolicy": "Never", "containers": [{"name": "a", "image": "registry.invalid/a"}]});
    let spec = json!({"ttlSecondsAfterFinished": 0, "template": {"spec": pod}});
    let hook = object("batch/v1", "Job", "seed")
        .spec(spec)
        .annotated("helm.sh/hook", "post-install,post-upgrade");
    let parts = [
        hook.yaml(),
        config_map("settings", "one").yaml(),
        w.stackset("inner").yaml(),
    ];
    let registry = Registry::start();
    registry.publish(
        "db",
        "1.0.0",
        &[("templates/all.yaml", &parts.join("\n---\n"))],
    );
    w.commit(&[
        &w.stackset("shop").mounting("settings"),
        &config_map("witness", "one"),
    ]);
    let first = commit_db(&w, &registry, "1.0.0", json!({}));
    let agent = start(&w, &registry);
    w.end_job("seed", "Succeeded");
    wait(&w, &first).ends_with(0);
    w.wait_until_gone(Job, "seed");
    agent.wait_for_silence();
    agent.stop();
    std::fs::remove_dir_all(w.folder().join("cache/remote")).unwrap();
    registry.set_silent(true);

    let agent = start(&w, &registry);

    agent.wait_for_log("syncing");
    // Once this drift is undone, it has had its chance to write anything else.
    w.delete(ConfigMap, "witness");
    w.wait_for(ConfigMap, "witness");
    registry.set_silent(false);
    agent.wait_for_status("it has the chart", |it| it["settled"] == true);
    let writes = agent.audit_from_start().writes();
    assert_eq!(writes.len(), 1, "{writes:?}");
    assert!(!agent.log().contains("ERROR"));
}
