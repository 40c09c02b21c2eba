//! Generated secrets are made once, and change only on request.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::client::wait;
use crate::support::*;

/// The annotations are given without their prefix.
fn generated(name: &str, annotations: &[(&str, &str)]) -> Manifest {
    let mut file = object("v1", "Secret", name);
    for (key, value) in annotations {
        let key = format!("secret-generator.v1.mittwald.de/{key}");
        file = file.with(json!({"metadata": {"annotations": {key: value}}}));
    }
    file
}

#[track_caller]
fn value(w: &World, secret: &str, key: &str) -> String {
    let base64 = w.wait_for(Secret, secret)["data"][key].clone();
    String::from_utf8(BASE64_STANDARD.decode(base64.as_str().unwrap()).unwrap()).unwrap()
}

#[test]
fn each_type_is_made_whole_and_stays_the_same() {
    let w = control_plane!();
    let db = generated("db", &[("autogenerate", "password")]);
    let ssh = generated("ssh", &[("type", "ssh-keypair"), ("length", "1024")])
        .with(json!({"type": "kubernetes.io/ssh-auth", "immutable": true}));
    let web = generated("web", &[("type", "basic-auth"), ("encoding", "hex")]);
    w.commit(&[&w.stackset("shop").password_from("db"), &db, &ssh, &web]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let all = || ["db", "ssh", "web"].map(|name| w.wait_for(Secret, name)["data"].clone());
    let before = all();
    assert_eq!(value(&w, "db", "password").len(), 40);
    assert!(value(&w, "ssh", "ssh-privatekey").starts_with("-----BEGIN RSA PRIVATE KEY-----\n"));
    assert!(value(&w, "ssh", "ssh-publickey").starts_with("ssh-rsa AAAA"));
    let auth = value(&w, "web", "auth");
    assert!(
        bcrypt::verify(
            value(&w, "web", "password"),
            auth.strip_prefix("admin:").unwrap()
        )
        .unwrap()
    );

    let label = json!({"metadata": {"labels": {"team": "a"}}});
    let db = db.with(json!({"stringData": {"user": "shop"}}));
    let change = w.commit(&[&db, &ssh.with(label.clone()), &web.with(label)]);
    assert_eq!(agent.catch_up(), "");
    assert_eq!(value(&w, "db", "user"), "shop");
    w.repo.revert(&change);
    agent.wait_for_silence();
    agent.kill();
    let agent = w.start_agent();
    agent.wait_for_silence();

    assert_eq!(agent.audit_from_start().writes_to("secrets"), []);
    assert_eq!(all(), before);
    assert_eq!(w.rollouts(&v1), 1);
}

#[test]
fn regenerate_acts_once_for_each_new_value() {
    let w = control_plane!();
    let db = |request| {
        generated(
            "db",
            &[("autogenerate", "password,salt"), ("regenerate", request)],
        )
    };
    w.commit(&[&w.stackset("shop").password_from("db"), &db("1")]);
    let agent = w.start_agent();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    let values = |agent: &Agent| {
        agent.wait_for_silence();
        ["password", "salt"].map(|key| value(&w, "db", key))
    };
    let first = values(&agent);

    let request = w.commit(&[&db("2")]);
    let second = values(&agent);
    assert!(first[0] != second[0] && first[1] != second[1]);
    w.wait_for_rollouts(&v1, 2);

    agent.stop();
    w.repo.revert(&request);
    let agent = w.start_agent();
    assert_eq!(values(&agent), second);
    w.commit(&[&db("2")]);
    assert_eq!(values(&agent), second);

    w.commit(&[&db("salt,3")]);
    let third = values(&agent);
    assert!(third[0] == second[0] && third[1] != second[1]);
}

#[test]
fn a_commit_that_regenerates_serves_only_after_the_restart() {
    let w = control_plane!();
    let db = |request| {
        generated(
            "db",
            &[("autogenerate", "password"), ("regenerate", request)],
        )
    };
    let first = w.commit(&[&w.stackset("shop").password_from("db"), &db("1")]);
    let agent = w.start_agent();
    wait(&w, &first).ends_with(0);
    let [v1] = w.serves("shop", [("shop-v1", 100)]);
    agent.wait_for_silence();
    let audit = agent.audit_from_now();

    wait(&w, &w.commit(&[&db("2")])).ends_with(0);

    w.wait_for_rollouts(&v1, 2);
    agent.wait_for_silence();
    let writes = audit.writes();
    let restart = writes.iter().position(|it| it.resource == "deployments");
    let verdict = writes.iter().rposition(|it| it.records_the_commit());
    assert!(restart.unwrap() < verdict.unwrap(), "{writes:?}");
}

#[test]
fn a_misspelt_key_and_a_revert_to_before_the_secret_renew_nothing() {
    let w = control_plane!();
    let db = |request| {
        generated(
            "db",
            &[("autogenerate", "password,salt"), ("regenerate", request)],
        )
    };
    w.commit(&[&db("2025-01-01")]);
    w.commit(&[&db("2026-01-01")]);
    w.repo.git(&["mv", &db("").path, "moved.yaml"]);
    w.repo.commit();
    let agent = w.start_agent();
    let values = || {
        agent.wait_for_silence();
        ["password", "salt"].map(|key| value(&w, "db", key))
    };
    let first = values();

    w.commit(&[&db("2025-01-01").at("moved.yaml")]);
    assert_eq!(values(), first);
    w.commit(&[&db("pasword,2026-02-01").at("moved.yaml")]);
    assert_has(&agent.catch_up(), "write `password` for `pasword`");
    assert_eq!(values(), first);

    w.commit(&[&db("password,2026-02-01").at("moved.yaml")]);
    eventually("the password is new", || {
        value(&w, "db", "password") != first[0]
    });
    assert_eq!(values()[1], first[1]);
}

#[test]
fn values_outlive_their_place_in_git_unless_marked() {
    let w = control_plane!();
    let db = |keys| generated("db", &[("autogenerate", keys)]);
    let marked = generated("scratch", &[("autogenerate", "a")])
        .with(json!({"metadata": {"annotations": {"stackpull.dev/prune": "true"}}}));
    w.commit(&[&db("a,b"), &marked, &config_map("other", "x")]);
    let agent = w.start_agent();
    let before = w.wait_for(Secret, "db")["data"].clone();
    w.wait_for(Secret, "scratch");

    for file in [db("a"), generated("db", &[])] {
        w.commit(&[&file]);
        agent.wait_for_silence();
        assert_eq!(w.wait_for(Secret, "db")["data"], before);
    }
    w.repo.git(&["rm", &db("a").path, &marked.path]);
    w.repo.commit();
    eventually("the marked one is pruned", || {
        w.get(Secret, "scratch").is_none()
    });
    agent.wait_for_silence();
    w.commit(&[&db("a,b")]);
    agent.wait_for_silence();

    assert_eq!(w.wait_for(Secret, "db")["data"], before);
}

#[test]
fn values_from_elsewhere_are_kept_and_lost_ones_made_again() {
    let w = control_plane!();
    w.create(Secret, &secret("db", "from the old controller").object);
    let db = generated(
        "db",
        &[("autogenerate", "password,salt"), ("regenerate", "yes")],
    );
    w.commit(&[&db.with(json!({"metadata": {"annotations": {"stackpull.dev/adopt": "true"}}}))]);
    let agent = w.start_agent();
    agent.wait_for_silence();
    assert_eq!(value(&w, "db", "password"), "from the old controller");
    let salt = value(&w, "db", "salt");

    let edit = json!({"stringData": {"password": "by hand"}, "data": {"salt": null}});
    w.patch_as("kubectl-patch", Secret, "db", edit);

    eventually("the salt is back", || {
        w.wait_for(Secret, "db")["data"]["salt"].is_string()
    });
    agent.wait_for_silence();
    assert_eq!(value(&w, "db", "password"), "by hand");
    assert!(value(&w, "db", "salt").len() == 40 && value(&w, "db", "salt") != salt);
}
