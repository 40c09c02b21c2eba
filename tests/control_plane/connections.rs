//! How the agent logs in to the API server, and how many connections it needs.

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::path::Path;
use std::sync::mpsc;

use crate::restarts::{annotated, set_key};
use crate::support::*;

fn reading(set: &Manifest, secrets: &[String]) -> Manifest {
    let annotations = json!({
        "wave.pusher.com/update-on-config-change": "true",
        "wave.pusher.com/extra-secrets": secrets.join(","),
    });
    annotated(set, annotations)
}

#[test]
fn more_secrets_than_descriptors_hold_up_nothing() {
    let w = control_plane!();
    let secrets = Vec::from_iter((0..150).map(|number| format!("db-{number}")));
    for name in &secrets {
        w.create(Secret, &secret(name, "one").object);
    }
    let shop = reading(&w.stackset("shop"), &secrets);
    w.commit(&[&shop]);
    let agent = w.agent().with_descriptors("128:128").start();
    w.serves("shop", [("shop-v1", 100)]);

    w.commit(&[&shop.version("v2")]);

    let [v2] = w.serves("shop", [("shop-v2", 100)]);
    set_key(&w, "db-99", "password", "two");
    w.wait_for_rollouts(&v2, 2);
    assert!(!agent.log().contains("open files"));
}

#[test]
fn a_cluster_wide_agent_watches_the_secrets_of_all_namespaces_at_once() {
    let w = control_plane!();
    w.commit(&[&reading(&w.stackset("shop"), &["db".into()])]);
    let agent = w.agent().without("--namespace");
    let agent = agent.flag("--state-namespace", &w.namespace).start();
    let [v1] = w.serves("shop", [("shop-v1", 100)]);

    w.create(Secret, &secret("db", "one").object);

    w.wait_for_rollouts(&v1, 2);
    let mut watches = agent.audit_from_start().requests();
    watches.retain(|it| it.verb == "watch" && it.resource == "secrets" && !it.namespace.is_empty());
    assert_eq!(watches, []);
}

#[test]
fn many_namespaces_are_not_bound_by_the_soft_limit() {
    let w = control_plane!();
    w.commit(&[&w.stackset("shop")]);
    let others = Vec::from_iter((0..15).map(|number| format!("{}-{number}", w.namespace)));
    let all = Vec::from_iter(
        [&w.namespace]
            .into_iter()
            .chain(&others)
            .map(String::as_str),
    );

    let agent = w.agent().flags("--namespace", &all);
    let _agent = agent.with_descriptors("128:").start();

    w.serves("shop", [("shop-v1", 100)]);
}

/// A token of the first agent's account, which is revoked when the Secret `anchor` is deleted.
fn token(w: &World, anchor: &str) -> String {
    w.create(Secret, &secret(anchor, "x").object);
    let bound = json!({"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": anchor}});
    let path = format!("{}/token", w.path(ServiceAccount, "agent-1"));
    text(&w.api.create(&path, &json!({"spec": bound}))["status"]["token"]).into()
}

/// `user` takes its token from `file`, in the spelling of `spell`.
fn outlives_its_first_token(w: &World, user: Value, file: &Path, spell: fn(&str) -> String) {
    w.commit(&[&w.stackset("shop")]);
    // This makes the account, and gives it its rights.
    w.start_agent().stop();
    let first = token(w, "first");
    std::fs::write(file, spell(&first)).unwrap();
    let agent = w.agent().logging_in(user).start();
    agent.catch_up();

    std::fs::write(file, spell(&token(w, "second"))).unwrap();
    w.delete(Secret, "first");
    eventually("the server refuses the first token", || {
        let review = json!({"spec": {"token": first}});
        let reviews = "/apis/authentication.k8s.io/v1/tokenreviews";
        w.api.create(reviews, &review)["status"]["authenticated"] != true
    });

    w.commit(&[&w.stackset("shop").version("v2")]);
    w.serves("shop", [("shop-v2", 100)]);
    assert!(!agent.log().contains(&first));
}

#[test]
fn a_token_file_may_end_in_a_newline_and_is_read_again() {
    let w = control_plane!();
    let file = w.folder().join("token");
    outlives_its_first_token(&w, json!({"tokenFile": file}), &file, |token| {
        format!("{token}\r\n")
    });
}

const EXEC: &str = "client.authentication.k8s.io/v1";

fn plugin(script: &str) -> Value {
    json!({"exec": {"apiVersion": EXEC, "command": "sh", "args": ["-c", script], "interactiveMode": "Never"}})
}

#[test]
fn a_plugin_is_asked_again_when_its_token_is_revoked() {
    let w = control_plane!();
    let file = w.folder().join("credential");
    let user = plugin(&format!("cat {}", file.display()));
    outlives_its_first_token(&w, user, &file, |token| {
        let status = json!({"token": token, "expirationTimestamp": "2999-01-01T00:00:00Z"});
        json!({"apiVersion": EXEC, "kind": "ExecCredential", "status": status}).to_string()
    });
}

#[test]
fn credentials_that_cannot_be_had_are_named_and_not_shown() {
    let w = control_plane!();
    w.commit(&[&w.stackset("shop")]);
    for (user, part) in [
        (
            plugin("echo hunter2; echo log in first >&2; false"),
            "log in first",
        ),
        (plugin("echo hunter2"), "ExecCredential"),
        (json!({"tokenFile": "/dev/null"}), "/dev/null"),
    ] {
        let agent = w.agent().logging_in(user).once();
        assert_eq!(agent.exit_code(), Some(1));
        assert_has(&agent.log(), part);
        assert!(!agent.log().contains("hunter2"));
    }
}

/// An HTTP proxy that leads only to loopback, and tells each request's head.
fn tunnel() -> (SocketAddr, mpsc::Receiver<String>) {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let (address, (tell, told)) = (listener.local_addr().unwrap(), mpsc::channel());
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let lines = BufReader::new(&client).lines().map_while(Result::ok);
            let head = Vec::from_iter(lines.take_while(|it| !it.is_empty())).join("\n");
            let target = head
                .split(' ')
                .nth(1)
                .and_then(|it| it.parse::<SocketAddr>().ok());
            let target = target.filter(|it| it.ip().is_loopback());
            let Some(server) = target.and_then(|it| TcpStream::connect(it).ok()) else {
                continue;
            };
            drop((
                tell.send(head),
                client.write_all(b"HTTP/1.1 200 OK\r\n\r\n"),
            ));
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    drop(std::io::copy(&mut from, &mut to));
                    to.shutdown(std::net::Shutdown::Both)
                });
            }
        }
    });
    (address, told)
}

#[test]
fn the_api_server_is_reached_through_the_kubeconfigs_proxy_whatever_no_proxy_says() {
    let w = control_plane!();
    let (proxy, requests) = tunnel();
    w.commit(&[&w.stackset("shop")]);

    let agent = w
        .agent()
        .with_proxy_url(&format!("http://me:hunter2@{proxy}"));
    let _agent = agent.variable("NO_PROXY", ",127.0.0.1,").start();

    w.serves("shop", [("shop-v1", 100)]);
    assert_has(&requests.try_recv().unwrap(), "Basic bWU6aHVudGVyMg==");
}

#[test]
fn a_proxy_that_fails_is_named_without_its_password() {
    let w = control_plane!();
    w.commit(&[&w.stackset("shop")]);
    // Nothing can listen on port 0.
    for (url, expected) in [
        (
            "socks5://me:hunter2@127.0.0.1:0",
            "write the proxy as http://",
        ),
        (
            "http://127.0.0.1:hunter2/@127.0.0.1:0",
            "write the proxy as http://",
        ),
        (
            "me:hunter2@127.0.0.1:0",
            "through the proxy http://127.0.0.1:0",
        ),
    ] {
        let agent = w.agent().with_proxy_url(url).start();

        agent.wait_for_log(expected);

        assert!(!agent.log().contains("hunter2"), "{}", agent.log());
    }
}
