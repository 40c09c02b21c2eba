//! Webhooks, signatures and their flags, through the whole agent. Each way of logging in has its
//! tests beside the code, in `src/source/tests`.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use crate::support::*;

/// The status line of the answer.
fn post_webhook(agent: &Agent, token: &str) -> String {
    let address = eventually_some("it takes webhooks", || {
        let log = agent.log();
        let (_, rest) = log.split_once("taking webhooks address=")?;
        Some(rest.split_once('\n')?.0.to_owned())
    });
    let mut stream = TcpStream::connect(address).unwrap();
    let request = format!("POST / HTTP/1.1\r\nX-Gitlab-Token: {token}\r\n\r\n");
    stream.write_all(request.as_bytes()).unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer.lines().next().unwrap().into()
}

#[test]
fn a_webhook_takes_effect_whichever_replica_receives_it() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    let place = |name| w.folder().join(name).to_str().unwrap().to_owned();
    std::fs::write(place("secret"), "sesame\n").unwrap();
    let start = |cache| {
        (w.agent().flag("--repo", &server.url))
            .flag("--cache-dir", &place(cache))
            .flag("--interval", "3600s")
            .flag("--webhook-listen", "127.0.0.1:0")
            .flag("--webhook-secret-file", &place("secret"))
            .start()
    };
    let leader = start("one");
    w.serves("shop", [("shop-v1", 100)]);
    let standby = start("two");
    standby.wait_for_log("standing by");

    for (agent, version) in [(&leader, "v2"), (&standby, "v3"), (&standby, "v4")] {
        w.commit(&[&shop.version(version)]);
        assert_eq!(post_webhook(agent, "wrong"), "HTTP/1.1 401 Unauthorized");
        assert_eq!(post_webhook(agent, "sesame"), "HTTP/1.1 202 Accepted");
        w.serves("shop", [(&format!("shop-{version}"), 100)]);
    }
    assert_eq!(standby.log().matches("refused a webhook").count(), 1);
    assert!(!(leader.log() + &standby.log()).contains("sesame"));
}

#[test]
fn an_unsigned_tip_or_a_deleted_branch_changes_nothing() {
    let w = control_plane!();
    let server = GitServer::of(&w.repo);
    let key = w.folder().join("key").to_str().unwrap().to_owned();
    let made = Command::new("ssh-keygen")
        .args(["-q", "-N", "", "-t", "ed25519", "-f", &key])
        .status();
    assert!(made.unwrap().success());
    w.repo.git(&["config", "gpg.format", "ssh"]);
    w.repo.git(&["config", "user.signingKey", &key]);
    let sign = || {
        w.repo
            .git(&["commit", "-qS", "--allow-empty", "-m", "Approve"])
    };
    let publish = || w.repo.git(&["branch", "--force", "production", "main"]);
    let shop = w.stackset("shop");
    w.commit(&[&shop]);
    sign();
    publish();
    let agent = (w.agent().flag("--repo", &server.url))
        .flag("--ref", "production")
        .flag("--allowed-signers", &format!("{key}.pub"))
        .start();
    w.serves("shop", [("shop-v1", 100)]);
    let stacks = w.names(Stack);

    w.commit(&[&shop.version("v2")]);
    publish();
    agent.wait_for_log("is not signed");
    w.repo.git(&["branch", "-D", "production"]);
    agent.wait_for_log("has no branch, tag or commit production");
    assert_eq!(w.names(Stack), stacks);
    w.serves("shop", [("shop-v1", 100)]);

    sign();
    publish();
    w.serves("shop", [("shop-v2", 100)]);
}

#[test]
fn a_fetch_takes_the_proxy_of_the_environment_and_shows_none_of_its_password() {
    let w = control_plane!();
    let [server, proxy] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [host, via] = [&server, &proxy].map(|one| one.local_addr().unwrap());
    let agent = (w
        .agent()
        .flag("--repo", &format!("https://{host}/deploy.git")))
    .variable("HTTPS_PROXY", &format!("http://user:sesame@{via}"))
    .start();
    proxy.set_nonblocking(true).unwrap();
    // The calls to the API server take the same proxy, and may come first.
    let mut stream = eventually_some("the proxy is asked for the Git host", || {
        let (stream, _) = proxy.accept().ok()?;
        stream.set_nonblocking(false).unwrap();
        let mut line = String::new();
        BufReader::new(&stream).read_line(&mut line).unwrap();
        (line == format!("CONNECT {host} HTTP/1.1\r\n")).then_some(stream)
    });
    stream
        .write_all(b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n")
        .unwrap();
    agent.wait_for_log("the proxy refuses to connect to the host");
    assert!(!agent.log().contains("sesame"));
}

#[test]
fn flags_that_cannot_work_are_usage_errors() {
    for (flags, expected) in [
        (
            "--webhook-listen 127.0.0.1:0",
            "--webhook-secret-file go together",
        ),
        ("--github-app-key-file key", "--github-app-id and"),
        (
            "--github-app-id 1 --github-app-key-file key",
            "names no GitHub repository",
        ),
        (
            "--git-proxy socks5://user:sesame@127.0.0.1:1",
            "is no HTTP proxy",
        ),
        ("--git-timeout 0", "from 1s to 24h"),
    ] {
        let mut command = Command::new(STACKPULL);
        command.env_clear().env("KUBECONFIG", "/dev/null");
        let output = command
            .args(["run", "--repo", "."])
            .args(flags.split(' '))
            .output()
            .unwrap();
        let message = String::from_utf8(output.stderr).unwrap();
        assert_eq!(output.status.code(), Some(2), "{message}");
        assert!(
            message.contains(expected) && !message.contains("sesame"),
            "{message}"
        );
    }
}
