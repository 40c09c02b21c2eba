use std::io::Write;
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, AtomicUsize, Ordering::SeqCst};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use jiff::Timestamp;
use serde_json::{Value, json};

use super::server::{Request, Server, response};
use super::*;
use crate::source::{GithubApp, Proxy};

struct Host {
    repo: Repo,
    server: Server,
    /// Holds the credentials.
    files: Repo,
}

impl Host {
    fn start() -> Option<Self> {
        have(&["openssl"]).then(|| {
            let (repo, files) = (Repo::new(), Repo(TempDir::new().unwrap()));
            repo.commit();
            let server =
                Server::behind_tls(&repo, "IP:127.0.0.1,DNS:localhost", &files.path("ca.pem"));
            Self {
                repo,
                server,
                files,
            }
        })
    }

    fn remote(&self, url: &str) -> Remote {
        let mut remote = open(url, None, self.server.cache.path());
        remote.access.network.ca_file =
            crate::source::CaFile::of("--git-ca-file", Some(&self.files.path("ca.pem")));
        remote
    }

    fn attempts(&self) -> Vec<String> {
        let mut attempts = std::mem::take(&mut *self.server.state.attempts.lock().unwrap());
        attempts.dedup();
        attempts
    }

    #[track_caller]
    fn assert_fetches(&self, remote: &mut Remote) {
        let tip = self.repo.commit();
        assert_eq!(remote.fetch().unwrap(), tip);
    }
}

#[track_caller]
fn assert_refused(remote: &mut Remote, expected: &str) {
    let error = remote.fetch().unwrap_err();
    assert_has(&error, expected);
    assert!(!format!("{error:?}").contains("TOKEN"), "{error}");
}

#[test]
fn a_certificate_needs_a_known_ca_and_the_right_name() {
    let Some(host) = Host::start() else { return };
    let url = &host.server.url;
    assert_refused(
        &mut host.server.remote(None),
        "give its CA in --git-ca-file",
    );
    let ca = fs::read(host.files.path("ca.pem")).unwrap();
    let mut remote = host.remote(url);
    host.files.write("ca.pem", "nonsense");
    assert_refused(&mut remote, "has no valid certificate");
    let folder = host.files.write("plain.pem", &ca).path("");
    let trusted = "x509 -in plain.pem -trustout -addtrust serverAuth -out ca.pem";
    run(&folder, "openssl", &Vec::from_iter(trusted.split(' ')));
    host.assert_fetches(&mut remote);
    host.files
        .write("ca.pem", ["\u{feff}".as_bytes(), &ca].concat());
    host.assert_fetches(&mut remote);
    host.assert_fetches(&mut host.remote(&url.replace("127.0.0.1", "localhost")));
    for names in ["IP:127.0.0.2", "DNS:localhost"] {
        let other = Server::behind_tls(&host.repo, names, &host.files.path("ca.pem"));
        assert_refused(
            &mut host.remote(&other.url),
            "its certificate is refused: IP address mismatch; check the URL's host",
        );
    }
}

#[test]
fn a_self_signed_certificate_is_trusted_for_fetches_and_for_the_api_alike() {
    let Some(host) = Host::start() else { return };
    let server = Server::self_signed(&host.repo, &host.files.path("ca.pem"));
    let url = server.url.replace("127.0.0.1", "localhost");
    let mut remote = host.remote(&url);
    host.assert_fetches(&mut remote);

    let client = remote.access.network.client().unwrap();
    crate::cluster::runtime::block_on(async { client.get(&url).send().await.unwrap() }).unwrap();
}

#[test]
fn polls_share_one_connection_and_one_challenge() {
    let repo = Repo::new();
    let tip = repo.commit();
    let server = Server::of(&repo);
    server.wants("git:TOKEN");
    server.state.keeps_alive.store(true, SeqCst);
    let mut remote = open(
        &server.url.replace("//", "//git:TOKEN@"),
        None,
        server.cache.path(),
    );

    assert_eq!(remote.fetch().unwrap(), tip);
    assert_eq!(remote.fetch().unwrap(), tip);

    // The challenge, the greeting, the refs and the pack; then the refs again.
    assert_eq!(server.state.requests.load(SeqCst), 5);
    assert_eq!(
        server.state.connections.load(SeqCst),
        2,
        "the challenge closes its own"
    );
}

#[test]
fn a_kept_connection_that_the_host_closes_unanswered_costs_one_retry() {
    let repo = Repo::new();
    repo.commit();
    let server = Server::of(&repo);
    server.state.keeps_alive.store(true, SeqCst);
    let mut remote = server.remote(None);
    remote.fetch().unwrap();
    let (tip, before) = (repo.commit(), server.state.requests.load(SeqCst));
    let is_next = std::sync::atomic::AtomicBool::new(true);
    let hang_up = move |_: &_| is_next.swap(false, SeqCst).then(String::new);
    *server.state.handler.lock().unwrap() = Some(Box::new(hang_up));

    assert_eq!(remote.fetch().unwrap(), tip);

    // The refs twice, and the pack.
    assert_eq!(server.state.requests.load(SeqCst) - before, 3);
    assert_eq!(server.state.connections.load(SeqCst), 2);
}

#[test]
fn a_password_in_the_url_counts_after_a_redirect_within_the_host() {
    let Some(host) = Host::start() else { return };
    host.server.wants("git:TOKEN");
    host.server.intercept(|request| {
        let rest = request.target.strip_prefix("/acme/deploy/")?;
        Some(response(
            301,
            &format!("Location: /acme/deploy.git/{rest}\r\n"),
            "",
        ))
    });
    let url = host.server.url.replace("//", "//git:TOKEN@");
    host.assert_fetches(&mut host.remote(url.trim_end_matches(".git")));
}

/// As Azure DevOps Server challenges.
#[test]
fn basic_is_used_where_other_schemes_are_offered_first() {
    let Some(host) = Host::start() else { return };
    host.server.intercept(|request| {
        let schemes = ["Negotiate", "NTLM", "Basic realm=\"https://tfs.invalid/\""];
        let headers = schemes.map(|it| format!("WWW-Authenticate: {it}\r\n"));
        let is_known = request.login("authorization").as_deref() == Some("git:TOKEN");
        (!is_known).then(|| response(401, &headers.concat(), ""))
    });
    let mut remote = host.remote(&host.server.url);
    assert_refused(&mut remote, "wants valid credentials");
    remote.access.password_file = Some(host.files.write("token", "TOKEN").path("token"));
    host.assert_fetches(&mut remote);
}

#[test]
fn a_password_in_the_url_does_not_follow_a_redirect_to_another_host() {
    let Some(host) = Host::start() else { return };
    host.server.wants("git:TOKEN");
    let elsewhere = host.server.url.replace("127.0.0.1", "localhost");
    host.server.intercept(move |request| {
        let header = format!("Location: {elsewhere}/info/refs?service=git-upload-pack\r\n");
        (request.header("host")?.starts_with("127.")).then(|| response(301, &header, ""))
    });
    let mut remote = host.remote(&host.server.url.replace("//", "//git:TOKEN@"));
    assert_refused(&mut remote, "redirects to another server");
    assert_eq!(host.attempts(), [""; 0]);
}

#[test]
fn a_redirect_to_plain_http_and_a_login_page_are_refused() {
    let Some(host) = Host::start() else { return };
    let header = format!("Location: {}/info/refs\r\n", Server::of(&host.repo).url);
    host.server
        .intercept(move |_| Some(response(302, &header, "")));
    assert_refused(&mut host.remote(&host.server.url), "from https to http");
    host.server
        .intercept(|_| Some(response(200, "Content-Type: text/html\r\n", "Sign in")));
    assert_refused(&mut host.remote(&host.server.url), "is not a Git server's");
}

#[test]
fn a_token_is_read_at_each_fetch_and_tried_once() {
    let Some(host) = Host::start() else { return };
    host.server.wants("git:TOKEN-1");
    let mut remote = host.remote(&host.server.url);
    assert_refused(&mut remote, "wants valid credentials");
    remote.access.password_file = Some(host.files.path("token"));
    assert_refused(&mut remote, "cannot read the file of --git-password-file");
    host.files.write("token", "\n");
    assert_refused(&mut remote, "is empty");
    host.files.write("token", "TOKEN-1\n");
    host.assert_fetches(&mut remote);

    host.server.wants("git:TOKEN 2:@/");
    host.attempts();
    assert_refused(&mut remote, "the server refused the credentials");
    assert_eq!(*host.server.state.attempts.lock().unwrap(), ["git:TOKEN-1"]);
    host.files.write("token", "\u{feff}TOKEN 2:@/\r\n");
    host.assert_fetches(&mut remote);
}

#[test]
fn the_user_comes_from_the_flag_or_the_url() {
    let Some(host) = Host::start() else { return };
    host.server.wants("a@b:TOKEN");
    let with = |user: &str| host.remote(&host.server.url.replace("//", &format!("//{user}@")));
    host.assert_fetches(&mut with("a%40b:TOKEN"));
    assert_refused(&mut with("a%40b:TOKEN-2"), "wants valid credentials");
    host.attempts();
    for (user, flag) in [("a%40b", None), ("other", Some("a@b".to_owned()))] {
        let mut remote = with(user);
        remote.access.username = flag;
        remote.access.password_file = Some(host.files.write("token", "TOKEN").path("token"));
        host.assert_fetches(&mut remote);
        assert_eq!(host.attempts(), ["a@b:TOKEN"]);
    }
}

#[test]
fn a_redirect_takes_the_token_to_no_other_server() {
    let Some(host) = Host::start() else { return };
    let front = Server::of(&host.repo);
    let url = host.server.url.clone();
    front.intercept(move |_| {
        let header = format!("Location: {url}/info/refs?service=git-upload-pack\r\n");
        Some(response(301, &header, ""))
    });
    let mut remote = host.remote(&front.url);
    remote.access.password_file = Some(host.files.write("token", "TOKEN").path("token"));
    host.assert_fetches(&mut remote);
    host.server.wants("git:TOKEN");
    assert_refused(&mut remote, "redirects to another server");
    assert_eq!(host.attempts(), [""; 0]);

    // Nor when the first server asks for the token before it redirects.
    front.wants("git:TOKEN");
    let header = format!(
        "Location: {}/info/refs?service=git-upload-pack\r\n",
        host.server.url
    );
    front.intercept(move |request| {
        request
            .login("authorization")
            .map(|_| response(301, &header, ""))
    });
    assert_refused(&mut remote, "redirects to another server");
    assert_eq!(host.attempts(), [""; 0]);
}

#[test]
fn a_server_that_repeats_the_token_is_not_quoted() {
    let Some(host) = Host::start() else { return };
    host.server.intercept(|_| {
        let header = "Content-Type: application/x-git-upload-pack-advertisement\r\n";
        Some(response(200, header, "0011ERR bad TOKEN"))
    });
    let mut remote = host.remote(&host.server.url);
    remote.access.password_file = Some(host.files.write("token", "TOKEN").path("token"));
    assert_refused(&mut remote, "bad ***");
}

/// Tunnels to this one server for `user:TOKEN`. Gives its address, and a count of tunnels.
fn proxy_to(server: &Server) -> (String, Arc<AtomicUsize>) {
    let target = server.url.split('/').nth(2).unwrap().to_owned();
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let result = (
        listener.local_addr().unwrap().to_string(),
        Arc::<AtomicUsize>::default(),
    );
    let tunnels = result.1.clone();
    std::thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let request = Request::read(&client).unwrap();
            assert_eq!((&*request.method, &request.target), ("CONNECT", &target));
            if request.login("proxy-authorization").as_deref() != Some("user:TOKEN") {
                let answer = response(407, "Proxy-Authenticate: Basic realm=\"p\"\r\n", "");
                client.write_all(answer.as_bytes()).unwrap();
                continue;
            }
            tunnels.fetch_add(1, SeqCst);
            let server = TcpStream::connect(&target).unwrap();
            client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
            for (from, to) in [(&client, &server), (&server, &client)] {
                let (mut from, mut to) = (from.try_clone().unwrap(), to.try_clone().unwrap());
                std::thread::spawn(move || {
                    let _ = (
                        std::io::copy(&mut from, &mut to),
                        to.shutdown(Shutdown::Write),
                    );
                });
            }
        }
    });
    result
}

#[test]
fn a_proxy_carries_the_whole_fetch() {
    let Some(host) = Host::start() else { return };
    let (address, tunnels) = proxy_to(&host.server);
    let mut remote = host.remote(&host.server.url);
    remote.access.network.proxy = Proxy::at(&format!("user:TOKEN-2@{address}")).unwrap();
    assert_refused(&mut remote, "the proxy wants valid credentials");
    remote.access.network.proxy = Proxy::at(&format!("http://user:TOKEN@{address}")).unwrap();
    host.assert_fetches(&mut remote);
    assert_eq!(
        tunnels.load(SeqCst),
        3,
        "the greeting, the refs and the pack"
    );
    let plain = Server::of(&host.repo);
    let mut direct = plain.remote(None);
    direct.access = remote.access;
    assert_refused(&mut direct, "only https goes through --git-proxy");
    let error = Proxy::at("socks5://user:TOKEN@127.0.0.1:1").err().unwrap();
    assert_has(error, "--git-proxy socks5://127.0.0.1:1 is no HTTP proxy");
}

/// The two calls of GitHub's API that make a token. openssl judges the JWT's signature.
struct Api {
    folder: PathBuf,
    tokens: AtomicUsize,
    /// Of the next token. Zero for an outage.
    seconds: AtomicI64,
}

impl Api {
    fn answer(&self, request: &Request) -> Option<String> {
        let path = request.target.strip_prefix("/api/v3")?;
        let seconds = self.seconds.load(SeqCst);
        let (status, body) = match (&*request.method, path) {
            _ if seconds == 0 => (503, json!({})),
            _ if !self.is_from_the_app(request) => (401, json!({})),
            ("GET", "/repos/acme/deploy/installation") => (200, json!({"id": 7})),
            ("POST", "/app/installations/7/access_tokens") => {
                assert_eq!(request.body, br#"{"repositories":["deploy"]}"#);
                let token = format!("TOKEN-{}", self.tokens.fetch_add(1, SeqCst) + 1);
                let end = Timestamp::from_second(Timestamp::now().as_second() + seconds).unwrap();
                (201, json!({"token": token, "expires_at": end}))
            }
            _ => (404, json!({})),
        };
        Some(response(status, "", &body.to_string()))
    }

    fn is_from_the_app(&self, request: &Request) -> bool {
        let jwt = request
            .header("authorization")
            .unwrap()
            .strip_prefix("Bearer ")
            .unwrap();
        let decode = |part| {
            BASE64_URL_SAFE_NO_PAD
                .decode(jwt.split('.').nth(part).unwrap().as_bytes())
                .unwrap()
        };
        let [head, claims] =
            [0, 1].map(|part| serde_json::from_slice::<Value>(&decode(part)).unwrap());
        fs::write(self.folder.join("signed"), jwt.rsplit_once('.').unwrap().0).unwrap();
        fs::write(self.folder.join("signature"), decode(2)).unwrap();
        let verified = Command::new("openssl")
            .current_dir(&self.folder)
            .args("dgst -sha256 -prverify registered.pem -signature signature signed".split(' '))
            .output();
        let ahead = |claim: &str| claims[claim].as_i64().unwrap() - Timestamp::now().as_second();
        verified.unwrap().status.success()
            && request.header("user-agent").is_some()
            && (head["alg"] == "RS256" && claims["iss"] == "Iv1.app")
            && (ahead("iat") <= 0 && (1..=600).contains(&ahead("exp")))
    }
}

#[test]
fn a_github_app_gets_a_token_keeps_it_and_renews_it() {
    let Some(host) = Host::start() else { return };
    let folder = host.files.path("");
    // GitHub hands out PKCS#1; other tools rewrite it as PKCS#8.
    run(
        &folder,
        "openssl",
        &["genrsa", "-traditional", "-out", "registered.pem", "2048"],
    );
    let api = Arc::new(Api {
        folder: folder.clone(),
        tokens: 0.into(),
        seconds: 3600.into(),
    });
    let shared = api.clone();
    host.server.intercept(move |request| shared.answer(request));
    let (proxy, tunnels) = proxy_to(&host.server);
    let of_app = |url: &str| {
        let mut remote = host.remote(url);
        let mut network = remote.access.network.clone();
        network.proxy = Proxy::at(&format!("user:TOKEN@{proxy}")).unwrap();
        let app = GithubApp::new("Iv1.app", folder.join("key.pem"), url, network);
        remote.access.github_app = Some(Arc::new(app.unwrap()));
        remote
    };
    let mut remote = of_app(&host.server.url);
    host.server.wants("x-access-token:TOKEN-1");
    host.files.write("key.pem", "TOKEN");
    assert_refused(&mut remote, "has no RSA private key");
    run(&folder, "openssl", &["genrsa", "-out", "key.pem", "2048"]);
    assert_refused(&mut remote, "401 Unauthorized; check --github-app-id");
    fs::copy(folder.join("registered.pem"), folder.join("key.pem")).unwrap();
    assert_refused(
        &mut of_app(&host.server.url.replace("deploy", "other")),
        "install the app",
    );
    host.assert_fetches(&mut remote);
    host.assert_fetches(&mut remote);
    assert_eq!(api.tokens.load(SeqCst), 1);
    assert!(tunnels.load(SeqCst) > 0);

    // A revoked token is dropped. The next one nears its end at once, yet outlasts an outage.
    host.server.wants("x-access-token:TOKEN-2");
    assert_refused(&mut remote, "refused the GitHub App's token");
    api.seconds.store(500, SeqCst);
    host.assert_fetches(&mut remote);
    api.seconds.store(0, SeqCst);
    host.assert_fetches(&mut remote);
    api.seconds.store(3600, SeqCst);
    host.server.wants("x-access-token:TOKEN-3");
    host.assert_fetches(&mut remote);

    let app = remote.access.github_app.unwrap();
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()
        .unwrap();
    let token = runtime.block_on(runtime.spawn(async move { app.token().await }));
    assert_eq!(token.unwrap().unwrap(), "TOKEN-3");
}
