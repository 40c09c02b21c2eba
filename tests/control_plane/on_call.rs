//! `history`, `rollback` and `promote` beside a running agent, and the way out of a failure.

use crate::client::{Client, start_serving, wait};
use crate::receiver::{Mock, SECRET, Service, secret_file};
use crate::rollouts::{Prometheus, careful};
use crate::support::*;

/// Runs a command in the repository, and returns all that it wrote.
#[track_caller]
pub fn run(w: &World, command: &str) -> String {
    w.repo.git(&["config", "user.name", "On Call"]);
    w.repo.git(&["config", "user.email", "on-call@example.org"]);
    let command = format!("{command} --default-namespace {}", w.namespace);
    Client::start_in(&w.repo.path, &w.cluster.kubeconfig, &command).ends_with(0)
}

fn releases(w: &World) -> Value {
    let said = run(w, "history shop -o json");
    let all: Value = serde_json::from_str(&said[said.find('{').unwrap()..]).unwrap();
    assert_eq!(all["source"], "cluster");
    all["releases"].clone()
}

#[track_caller]
fn wait_for_history(w: &World, expected: &[&str]) {
    let line = |it: &Value| format!("{} {}", text(&it["version"]), text(&it["outcome"]));
    eventually_eq("the history", expected, || {
        Vec::from_iter(items(&releases(w)).iter().map(line))
    });
}

pub fn image(set: &Manifest, number: u32) -> Manifest {
    (set.stack(json!({"version": format!("v{number}")})))
        .container(json!({"image": format!("registry.invalid/shop:{number}")}))
}

#[test]
fn a_rollback_is_one_route_write_outlasts_other_edits_and_ends_with_the_fix() {
    let w = control_plane!();
    let shop = w.stackset("shop").with_step("1s");
    let agent = start_serving(&w, &[&image(&shop, 1)]);
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    wait(&w, &w.commit(&[&image(&shop, 2)])).ends_with(0);
    wait(&w, &w.commit(&[&image(&shop, 2).replicas(2)])).ends_with(0);
    agent.wait_for_silence();
    let (pods, audit) = (w.pods(&v1), agent.audit_from_now());

    let said = run(&w, "rollback shop --commit");

    for part in ["version  v1", "registry.invalid/shop:1", "It is warm"] {
        assert_has(&said, part);
    }
    assert_has(
        &wait(&w, &w.repo.head()).ends_with(0),
        "rolled back from shop-v2",
    );
    w.serves("shop", [(&v1, 100)]);
    assert_eq!(
        (audit.writes_to("httproutes").len(), w.pods(&v1)),
        (1, pods)
    );

    let rollback = json!({"rollback": w.wait_for(StackSet, "shop")["spec"]["rollback"]});
    let edited = shop
        .spec(rollback)
        .env(json!({"name": "LOG", "value": "debug"}));
    wait(&w, &w.commit(&[&image(&edited, 2)])).ends_with(0);
    assert_eq!(w.names(Stack).len(), 2);
    assert_has(
        &Client::start(&w, "status").ends_with(0),
        "no new stack starts",
    );

    wait(&w, &w.commit(&[&image(&edited, 3)])).ends_with(0);
    w.serves("shop", [("shop-v3", 100)]);
    assert_has(&Client::start(&w, "status").ends_with(0), "has ended");
    wait_for_history(
        &w,
        &["v3 Serving", "v1 Replaced", "v2 RolledBack", "v1 Replaced"],
    );
    agent.wait_for_silence();
}

#[test]
fn history_outlives_agents_and_stacks_and_a_rollback_passes_over_what_was_rejected() {
    let w = control_plane!();
    let prometheus = Prometheus::answering("0");
    let shop = careful(&w, "shop").ttl(0).limit(1);
    let first = w.commit(&[&image(&shop, 1)]);
    let agent = prometheus.agent(&w);
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    for number in [2, 3] {
        prometheus.answer("0.5");
        wait(&w, &w.commit(&[&image(&shop, number)])).ends_with(1);
    }
    agent.kill();
    prometheus.answer("0");
    let _agent = prometheus.agent(&w);
    wait(&w, &w.commit(&[&image(&shop, 4)])).ends_with(0);
    w.hold_pods("shop-v5");
    w.commit(&[&image(&shop, 5)]);
    w.wait_for_condition("shop", "Reconciling", true, "shop-v5");
    wait(&w, &w.commit(&[&image(&shop, 4)])).ends_with(0);
    w.wait_until_gone(Stack, &v1);

    wait_for_history(
        &w,
        &[
            "v5 NeverServed",
            "v4 Serving",
            "v3 Rejected",
            "v2 Rejected",
            "v1 Replaced",
        ],
    );
    let oldest = releases(&w)[4].take();
    assert_eq!(
        json!([
            oldest["stack"],
            oldest["commit"],
            oldest["author"],
            oldest["title"],
            oldest["images"]
        ]),
        json!([v1, first, "Test", "Change", ["registry.invalid/shop:1"]])
    );
    let then = run(&w, &format!("history shop --at {}", text(&oldest["from"])));
    assert!(then.contains(&v1) && !then.contains("shop-v4"), "{then}");

    assert_has(&run(&w, "rollback shop --commit"), "must wake");
    w.serves("shop", [(&v1, 100)]);
}

#[test]
fn with_an_empty_cluster_history_is_gits_and_a_rollback_builds_only_its_stack() {
    let w = control_plane!();
    let shop = w.stackset("shop");
    for number in [1, 2] {
        w.commit(&[&image(&shop, number)]);
    }
    assert_has(&run(&w, "history shop"), "what Git alone can tell");
    run(&w, "rollback shop --offline --commit");

    let agent = w.start_agent();

    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    agent.wait_for_silence();
    assert_eq!(w.names(Stack), [v1]);
}

#[test]
fn promote_now_skips_the_remaining_steps_of_this_release_alone() {
    let w = control_plane!();
    let shop = w.stackset("shop").with_step("1h");
    let _agent = start_serving(&w, &[&image(&shop, 1)]);
    w.commit(&[&image(&shop, 2)]);
    w.serves("shop", [("shop-v1", 90), ("shop-v2", 10)]);

    run(&w, "promote shop --now --commit");

    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    w.commit(&[&image(&shop.annotated("stackpull.dev/promoted", &v2), 3)]);
    w.serves("shop", [("shop-v2", 90), ("shop-v3", 10)]);
}

#[test]
fn every_output_gives_the_same_cause_and_a_command_that_works() {
    let w = control_plane!();
    let [host, slack, hook] = [Service::Github, Service::Slack, Service::Webhook].map(Mock::start);
    let shop = w.stackset("shop").at("apps/shop.yaml");
    let first = w.commit(&[&shop]);
    let agent = (w.agent().flag("--path", "apps"))
        .flag("--cluster-name", "production")
        .flag("--commit-status", "github")
        .flag("--commit-status-url", &host.url())
        .flag(
            "--commit-status-token-file",
            &secret_file(&w, "token", SECRET),
        )
        .flag("--slack-url-file", &slack.url_file(&w))
        .flag("--notify-url-file", &hook.url_file(&w))
        .start();
    wait(&w, &first).ends_with(0);
    let bad = w.commit(&[&shop.version("v2").broken()]);

    let waited = wait(&w, &bad).ends_with(1);
    let sent = |mock: &Mock, part: &str| {
        eventually_some("it has heard", || {
            (mock.accepted().into_iter().map(|it| it.raw)).find(|it| it.contains(part))
        })
    };
    let command = format!(
        "stackpull rollback shop --path apps --default-namespace {} --push",
        w.namespace
    );
    for output in [
        waited,
        Client::start(&w, "status").ends_with(0),
        agent.page("/").unwrap(),
        sent(&host, "failure"),
        sent(&slack, "stalled"),
        sent(&hook, "Stalled"),
    ] {
        assert_has(&output, &command);
        assert_has(&output, "has 0 of 1 pods available");
    }

    let clone = w.folder().join("clone");
    w.repo
        .git(&["config", "receive.denyCurrentBranch", "updateInstead"]);
    let identity = ["-c", "user.name=Me", "-c", "user.email=me@example.org"];
    w.repo
        .git(&[&["clone", ".", clone.to_str().unwrap()], &identity[..]].concat());
    let arguments = command.strip_prefix("stackpull ").unwrap();
    Client::start_in(&clone, &w.cluster.kubeconfig, arguments).ends_with(0);
    wait(&w, &w.repo.head()).ends_with(0);
    w.wait_for_condition("shop", "Ready", true, "rolled back");

    // What no rollback mends has its commit's revert for a way out.
    let broken = w.commit(&[&w
        .stackset("worker")
        .broken()
        .plain("Deployment")
        .at("apps/worker.yaml")]);
    assert_has(
        &wait(&w, &broken).ends_with(1),
        &format!("git revert {}", &broken[..12]),
    );
}

#[test]
fn a_rollback_to_a_stack_whose_secret_is_gone_is_refused() {
    let w = control_plane!();
    let shop = w.stackset("shop").recreating();
    let old = secret("old", "a").at("secret.yaml");
    let _agent = start_serving(&w, &[&image(&shop, 1).password_from("old"), &old]);
    w.commit(&[&image(&shop, 2).password_from("new"), &old.renamed("new")]);
    w.wait_until_gone(Secret, "old");

    let command = format!("rollback shop --default-namespace {}", w.namespace);
    let said = Client::start_in(&w.repo.path, &w.cluster.kubeconfig, &command).ends_with(1);

    assert_has(&said, "neither in Git nor in the cluster");
    assert_eq!(w.repo.git(&["status", "--porcelain"]), "");
}
