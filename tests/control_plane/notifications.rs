//! Commit statuses, Slack and webhooks.

use std::time::Duration;

use hmac::{Hmac, KeyInit as _, Mac as _};

use crate::client::{Client, wait};
use crate::receiver::{Mock, SECRET, Service, secret_file};
use crate::support::*;

fn reporting_to<'w>(w: &'w World, name: &str, host: &Mock) -> AgentBuilder<'w> {
    w.agent()
        .flag("--cluster-name", "production")
        .flag("--commit-status", name)
        .flag("--commit-status-url", &host.url())
        .flag(
            "--commit-status-token-file",
            &secret_file(w, "token", SECRET),
        )
}

#[track_caller]
fn ends_as(mock: &Mock, commit: &str, state: &str) {
    eventually_eq("the last state", Some(state.into()), || {
        mock.states(commit).pop()
    });
}

fn statuses_follow_commits(service: Service, name: &str, context: &str, failure: &str) {
    let w = control_plane!();
    let (host, shop) = (Mock::start(service), w.stackset("shop"));
    w.hold_pods("shop-v1");
    let first = w.commit(&[&shop]);
    let _agent = reporting_to(&w, name, &host).flag("--ref", "main").start();
    ends_as(&host, &first, "pending");
    w.release_pods("shop-v1");
    ends_as(&host, &first, "success");

    host.record().token = "rotated".into();
    secret_file(&w, "token", "rotated");
    w.repo
        .write(&format!("{}.yaml", "🚀long".repeat(30)), "a: [\n");
    let bad = w.commit(&[&shop.version("v2").broken()]);
    ends_as(&host, &bad, failure);
    let revert = w.repo.revert(&bad);
    ends_as(&host, &revert, "success");

    assert_eq!(host.states(&first), ["pending", "success"]);
    ends_as(&host, &bad, failure);
    let posts = host.record().posts.clone();
    for post in &posts {
        assert_eq!(post.code, 201, "{post:?}");
        assert_eq!(
            post.body["ref"].as_str(),
            (name == "gitlab").then_some("main")
        );
        assert_eq!(
            post.body[context],
            format!("stackpull-{}/production", w.namespace)
        );
    }
    let failed = posts
        .iter()
        .find(|post| post.body["state"] == failure)
        .unwrap();
    assert_has(text(&failed.body["description"]), "long");
    assert!(
        posts
            .windows(2)
            .all(|pair| pair[1].at - pair[0].at >= Duration::from_secs(1))
    );
}

#[test]
fn github_gets_statuses() {
    statuses_follow_commits(Service::Github, "github", "context", "failure");
}

#[test]
fn gitlab_gets_statuses() {
    statuses_follow_commits(Service::Gitlab, "gitlab", "name", "failed");
}

#[test]
fn gitlab_ends_with_no_job_pending_through_a_conflict_a_lost_answer_and_a_recovery() {
    let w = control_plane!();
    let host = Mock::start(Service::Gitlab);
    host.record().loses_an_answer = true;
    w.hold_pods("shop-v1");
    let commit = w.commit(&[&w.stackset("shop")]);
    let agent = reporting_to(&w, "gitlab", &host).start();
    let codes = || Vec::from_iter(host.record().posts.iter().map(|post| post.code));
    eventually_eq("the answers", [201, 400], codes);

    host.record().script = [(409, "")].into();
    w.fail_pods("shop-v1", "ImagePullBackOff");
    ends_as(&host, &commit, "failed");
    w.release_pods("shop-v1");
    ends_as(&host, &commit, "success");

    assert_eq!(host.states(&commit), ["pending", "failed", "success"]);
    assert_eq!(codes(), [201, 400, 409, 201, 201]);
    assert_has(
        &agent.page("/metrics").unwrap(),
        "receiver=\"commit_status\"} 0\n",
    );
}

#[test]
fn gitea_gets_statuses() {
    statuses_follow_commits(Service::Gitea, "gitea", "context", "failure");
}

#[test]
fn slack_hears_of_releases_and_stalls_once_across_restarts() {
    let w = control_plane!();
    let (slack, hook, shop) = (
        Mock::start(Service::Slack),
        Mock::start(Service::Webhook),
        w.stackset("shop"),
    );
    let start = |cache: &str| {
        w.agent()
            .flag("--cache-dir", w.folder().join(cache).to_str().unwrap())
            .flag("--slack-url-file", &slack.url_file(&w))
            .flag("--notify-url-file", &hook.url_file(&w))
            .flag("--notify-key-file", &secret_file(&w, "key", "signing key"))
            .start()
    };
    w.commit(&[&shop]);
    w.repo
        .git(&["commit", "--amend", "--message", "Tell <!channel> & all"]);
    let first = w.repo.head();
    let leader = start("one");
    ends_as(&hook, &first, "Serving");
    let empty = w.repo.commit();
    ends_as(&hook, &empty, "Serving");
    let bad = w.commit(&[&shop.version("v2").broken()]);
    ends_as(&hook, &bad, "Stalled");

    let standby = start("two");
    standby.wait_for_log("standing by");
    assert_eq!(leader.stop(), Some(0));
    standby.catch_up();
    standby.kill();
    let agent = start("two");
    agent.catch_up();
    let mended = w.commit(&[&shop.version("v3")]);
    ends_as(&hook, &mended, "Serving");
    assert_eq!(agent.stop(), Some(0));

    assert_eq!(hook.states(&first), ["Pending", "Serving"]);
    assert_eq!(hook.states(&bad), ["Pending", "Stalled", "Serving"]);
    let messages = Vec::from_iter(
        slack
            .accepted()
            .iter()
            .map(|post| text(&post.body["text"]).to_owned()),
    );
    let expected = [
        format!(
            "{} serves: Tell &lt;!channel&gt; &amp; all\n• {}/shop: traffic: shop-v1",
            &first[..8],
            w.namespace
        ),
        "ImagePullBackOff".into(),
        format!("{} was overtaken by {}", &bad[..8], &mended[..8]),
        "shop-v3".into(),
    ];
    assert_eq!(messages.len(), expected.len(), "{messages:#?}");
    messages
        .iter()
        .zip(expected)
        .for_each(|(message, part)| assert_has(message, &part));
    for post in hook.accepted() {
        let mac = Hmac::<sha2::Sha256>::new_from_slice(b"signing key")
            .unwrap()
            .chain_update(&post.raw);
        let hex = data_encoding::HEXLOWER.encode(&mac.finalize().into_bytes());
        assert_eq!(
            post.headers["x-stackpull-signature-256"],
            format!("sha256={hex}")
        );
    }
}

#[test]
fn a_receiver_that_hangs_or_refuses_holds_up_nothing_and_reveals_nothing() {
    let w = control_plane!();
    let (host, slack, hook) = (
        Mock::start(Service::Gitlab),
        Mock::start(Service::Slack),
        Mock::start(Service::Webhook),
    );
    hook.record().hangs = true;
    slack.record().script = [(404, "")].into();
    host.record().script = [(429, "Retry-After: 3\r\n"), (502, "")].into();
    let shop = w.stackset("shop");
    w.hold_pods("shop-v1");
    let first = w.commit(&[&shop]);
    let agent = reporting_to(&w, "gitlab", &host)
        .flag("--slack-url-file", &slack.url_file(&w))
        .flag("--notify-url-file", &hook.url_file(&w))
        .flag("--log-level", "debug")
        .start();
    eventually_eq("the number of tries", 3, || host.record().posts.len());
    w.release_pods("shop-v1");
    ends_as(&host, &first, "success");

    let second = w.commit(&[&shop.version("v2")]);

    wait(&w, &second).ends_with(0);
    ends_as(&host, &second, "success");
    eventually_eq("Slack's answers", [404, 200], || {
        Vec::from_iter(slack.record().posts.iter().map(|post| post.code))
    });
    let posts = host.record().posts.clone();
    assert!(posts[1].at - posts[0].at >= Duration::from_secs(3));
    let hung = hook.record().posts.clone();
    assert!(!hung.is_empty() && hung.iter().all(|post| post.body["commit"] == first));
    let [log, metrics] = [agent.log(), agent.page("/metrics").unwrap()];
    assert_has(
        &log,
        "it answered 404 Not Found; check the URL in --slack-url-file",
    );
    assert_has(&metrics, "receiver=\"slack\"} 1\n");
    assert_has(&metrics, "receiver=\"commit_status\"} 0\n");
    let state = w.kubectl("get configmaps,events,stacksets -o yaml");
    assert!(
        ![log, metrics, state, agent.page("/").unwrap()]
            .concat()
            .contains(SECRET)
    );
}

#[test]
fn a_single_run_reports_before_it_ends() {
    let w = control_plane!();
    let host = Mock::start(Service::Github);
    let commit = w.commit(&[&w.stackset("shop").broken()]);

    assert_eq!(
        reporting_to(&w, "github", &host).once().exit_code(),
        Some(1)
    );

    assert_eq!(host.states(&commit).pop().unwrap(), "failure");
}

#[test]
fn mistaken_flags_are_refused_at_the_start_without_the_secret() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("token"), SECRET).unwrap();
    let status = "--commit-status github --cluster-name x";
    let app = "--repo http://127.0.0.1:1/a/b --github-app-id 1 --github-app-key-file token";
    for (flags, remedy) in [
        ("--commit-status github".into(), "needs --cluster-name"),
        (format!("--prometheus-header {SECRET}"), "takes NAME=VALUE"),
        (
            format!("--prometheus-header Authorization={SECRET}"),
            "--prometheus-token-file",
        ),
        (status.into(), "needs --commit-status-token-file"),
        (
            format!("{status} --commit-status-token-file token"),
            "give --commit-status-url",
        ),
        (
            format!(
                "{status} --commit-status-token-file token --commit-status-url http://{SECRET}@127.0.0.1"
            ),
            "without credentials",
        ),
        (
            "--commit-status-token-file token".into(),
            "--commit-status github, gitlab or gitea",
        ),
        (
            format!("{status} {app} --commit-status-url http://127.0.0.1:2/repos/a/b"),
            "is not at the API that the GitHub App's token is for",
        ),
        (
            "--slack-url-file token".into(),
            "--slack-url-file token holds no https or http URL",
        ),
        (
            format!("--slack-url-file http://127.0.0.1/{SECRET}"),
            "cannot read the file of --slack-url-file",
        ),
    ] {
        let repo = if flags.contains("--repo") {
            ""
        } else {
            "--repo . "
        };
        let said = Client::start_in(
            folder.path(),
            &folder.path().join("none"),
            &format!("run {repo}{flags}"),
        )
        .ends_with(2);
        assert_has(&said, remedy);
        assert!(!said.contains(SECRET));
    }
}
