//! Reloader's annotations restart pods as Wave's do.

use crate::restarts::{annotated, come_to_rest, next_second, set_key};
use crate::support::*;
use crate::upgrade::released_program;

const AUTO: &str = "reloader.stakater.com/auto";
const SECRETS: &str = "secret.reloader.stakater.com/reload";

fn deployment(w: &World, name: &str, secret: &str, annotations: Value) -> Manifest {
    let plain = w.stackset(name).password_from(secret).plain_deployment();
    annotated(
        &object("apps/v1", "Deployment", name).with(plain),
        annotations,
    )
}

/// No restart is put off, of a set or of any other workload.
#[track_caller]
fn all_come_to_rest(w: &World, agent: &Agent) {
    come_to_rest(w, agent);
    agent.wait_for_status("no restart is due", |status| {
        !status.to_string().contains("WaitingForConfig")
    });
}

#[test]
fn each_annotation_restarts_for_the_objects_that_it_means() {
    let w = control_plane!();
    let marked = |name, mark: &str| annotated(&secret(name, "one"), json!({mark: "true"}));
    let secrets = [
        secret("db", "one"),
        secret("tls-a", "one"),
        secret("still", "one"),
        marked("matched", "reloader.stakater.com/match"),
        marked("ignored", "reloader.stakater.com/ignore"),
    ];
    for secret in &secrets {
        w.create(Secret, &secret.object);
    }
    let search = json!({"reloader.stakater.com/search": "true"});
    #[rustfmt::skip]
    let cases = [
        ("auto", "db", json!({AUTO: "true"}), 2),
        ("typed", "db", json!({"secret.reloader.stakater.com/auto": "true"}), 2),
        ("other-type", "db", json!({"configmap.reloader.stakater.com/auto": "true"}), 1),
        ("found", "matched", search.clone(), 2),
        ("not-found", "db", search, 1),
        ("listed", "still", json!({SECRETS: "absent, db"}), 2),
        ("not-listed", "db", json!({SECRETS: "still"}), 1),
        ("pattern", "still", json!({SECRETS: "tls-.*"}), 2),
        ("newcomer", "still", json!({SECRETS: "new-.*"}), 1),
        ("ignoring", "ignored", json!({AUTO: "true"}), 1),
        ("excluding", "db", json!({AUTO: "true", "secrets.exclude.reloader.stakater.com/reload": "db"}), 1),
    ];
    for (name, secret, annotations, _) in &cases {
        w.commit(&[&deployment(&w, name, secret, annotations.clone())]);
    }
    let in_template = json!({"podTemplate": {"metadata": {"annotations": {AUTO: "true"}}}});
    w.commit(&[&w.stackset("shop").password_from("db").stack(in_template)]);
    let agent = w.start_agent();
    let [shop] = w.serves("shop", [("shop-v1", 100)]);
    all_come_to_rest(&w, &agent);

    w.create(Secret, &secret("new-a", "one").object);
    for name in ["ignored", "db", "tls-a", "matched"] {
        set_key(&w, name, "password", "two");
    }

    w.wait_for_rollouts(&shop, 2);
    w.wait_for_rollouts("found", 2);
    all_come_to_rest(&w, &agent);
    assert_eq!(
        cases.each_ref().map(|(name, ..)| (*name, w.rollouts(name))),
        cases.each_ref().map(|(name, .., count)| (*name, *count))
    );

    agent.stop();
    set_key(&w, "new-a", "password", "two");
    let agent = w.start_agent();
    w.wait_for_rollouts("newcomer", 2);
    all_come_to_rest(&w, &agent);
    assert_eq!(agent.audit_from_start().writes_to("deployments").len(), 1);
}

#[test]
fn a_listed_config_map_that_is_copied_makes_a_new_stack_and_restarts_no_old_one() {
    let w = control_plane!();
    let list = json!({"configmap.reloader.stakater.com/reload": "settings, .*"});
    let shop = annotated(&w.stackset("shop").mounting("settings").ttl(3600), list);
    w.commit(&[&shop, &config_map("settings", "one")]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    come_to_rest(&w, &agent);
    next_second();

    w.commit(&[&config_map("settings", "two")]);

    w.wait_for_phase(&v1, "Warm");
    come_to_rest(&w, &agent);
    assert_eq!(agent.log().matches("restarting").count(), 0);
}

#[test]
fn an_upgrade_restarts_no_workload_that_has_the_annotations() {
    let Some(released) = released_program() else {
        return;
    };
    let w = control_plane!();
    w.create(Secret, &secret("db", "one").object);
    let auto = json!({AUTO: "true"});
    let stateful = w.stackset("store").password_from("db").plain_deployment();
    w.commit(&[
        &annotated(&w.stackset("shop").password_from("db"), auto.clone()),
        &annotated(
            &object("apps/v1", "StatefulSet", "store").with(stateful),
            auto.clone(),
        ),
        &deployment(&w, "plain", "db", auto),
    ]);
    let old = w.agent().program(&released).start();
    let shop = w.wait_for_stack("shop-v1");
    come_to_rest(&w, &old);
    set_key(&w, "db", "password", "two");
    old.stop();
    let templates = || w.kubectl("get deployments,statefulsets -o jsonpath={..template}");
    let before = templates();

    let new = w.start_agent();

    all_come_to_rest(&w, &new);
    assert_eq!(templates(), before);
    set_key(&w, "db", "password", "three");
    w.wait_for_rollouts(&shop, 2);
    w.wait_for_rollouts("plain", 2);
    eventually_eq("the stamps", 3, || {
        templates().matches("config-stamp").count()
    });
}
