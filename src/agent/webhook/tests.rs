use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;

use super::*;

const BODY: &str = r#"{"ref":"refs/heads/main"}"#;
// These signatures of `BODY` come from Python's hmac module.
const BY_FIRST: &str = "9d11a0aec810db84ce95b2dbccaaa04740bc1b9cb08776a3f1f31f755b91bc12";
const BY_EMPTY: &str = "70f408f0cf4971860f1ae76a84a59fed54c23b666a5c1069573bd17b46168283";
const BY_SIGNING_TOKEN: &str = "DSZbu7N8IEKoc6BbvuZQlq6Ah/u5UVjKz/V9Uak3RAE=";
const SECRETS: &str = "first secret\r\n\nwhsec_a2tra2tra2tra2tra2tra2tra2tra2tra2tra2tra2s=\n";

struct Running {
    address: SocketAddr,
    wakes: Arc<AtomicUsize>,
    secrets: tempfile::NamedTempFile,
}

impl Running {
    async fn start() -> Self {
        let secrets = tempfile::NamedTempFile::new().unwrap();
        let webhook = Webhook {
            listen: "127.0.0.1:0".parse().unwrap(),
            secret_file: secrets.path().into(),
        };
        assert!(webhook.start(|| ()).await.unwrap_err().contains("is empty"));
        std::fs::write(&secrets, SECRETS).unwrap();
        let wakes = Arc::<AtomicUsize>::default();
        let counter = wakes.clone();
        let address = webhook
            .start(move || _ = counter.fetch_add(1, SeqCst))
            .await;
        Self {
            address: address.unwrap(),
            wakes,
            secrets,
        }
    }

    /// The status, and how often the agent was woken.
    async fn send(&self, request: &str) -> (u16, usize) {
        let mut stream = TcpStream::connect(self.address).await.unwrap();
        stream.write_all(request.as_bytes()).await.unwrap();
        let mut start = [0; 12];
        stream.read_exact(&mut start).await.unwrap();
        let status = std::str::from_utf8(&start[9..]).unwrap().parse().unwrap();
        (status, self.wakes.swap(0, SeqCst))
    }

    async fn post(&self, headers: &str, body: &str) -> (u16, usize) {
        let length = body.len();
        self.send(&format!(
            "POST /any HTTP/1.1\r\n{headers}\r\nContent-Length: {length}\r\n\r\n{body}"
        ))
        .await
    }
}

#[tokio::test]
async fn each_host_wakes_the_agent_with_its_own_proof_and_no_other() {
    let hook = Running::start().await;
    let signed =
        "webhook-id: id1\r\nwebhook-timestamp: 1700000000\r\nwebhook-signature: v1,AAAA v1,";
    for header in [
        format!("X-Hub-Signature-256: sha256={BY_FIRST}"),
        format!("X-Hub-Signature: sha256={BY_FIRST}"),
        format!("X-Hub-Signature: sha1=00\r\nX-Gitea-Signature: {BY_FIRST}"),
        format!("{signed}{BY_SIGNING_TOKEN}"),
    ] {
        assert_eq!(hook.post(&header, BODY).await, (202, 1), "{header}");
        assert_eq!(hook.post(&header, "{}").await, (401, 0), "{header}");
    }
    for header in [
        "X-GitHub-Event: push",
        "X-Gitlab-Token:",
        "X-Gitlab-Token: first",
        "X-Gitea-Signature:",
        &format!("X-Hub-Signature: sha1={BY_FIRST}"),
        &format!("X-Gitea-Signature: {}", &BY_FIRST[..32]),
        &format!("X-Gitea-Signature: {BY_EMPTY}"),
        &format!("{signed}{BY_SIGNING_TOKEN}").replace("id1", "id2"),
    ] {
        assert_eq!(hook.post(header, BODY).await, (401, 0), "{header}");
    }
    let token = "X-Gitlab-Token: first secret";
    assert_eq!(hook.post(token, BODY).await, (202, 1));
    assert_eq!(
        hook.send(&format!("GET / HTTP/1.1\r\n{token}\r\n\r\n"))
            .await,
        (405, 0)
    );

    std::fs::write(&hook.secrets, "second").unwrap();
    assert_eq!(hook.post(token, BODY).await, (401, 0));
    assert_eq!(hook.post("X-Gitlab-Token: second", BODY).await, (202, 1));
    std::fs::write(&hook.secrets, "").unwrap();
    assert_eq!(hook.post("X-Gitlab-Token:", BODY).await, (503, 0));
}

#[tokio::test]
async fn a_body_is_capped_whether_or_not_it_declares_its_size() {
    let hook = Running::start().await;
    let start = "POST / HTTP/1.1\r\nX-Gitlab-Token: first secret\r\n";
    let size = MAX_BYTES as usize + 1;
    let declared = format!("{start}Content-Length: {size}\r\n\r\n");
    assert_eq!(hook.send(&declared).await, (413, 0));
    let chunked = |size| {
        format!(
            "{start}Transfer-Encoding: chunked\r\n\r\n{size:x}\r\n{}",
            " ".repeat(size)
        )
    };
    assert_eq!(hook.send(&chunked(size)).await, (413, 0));
    assert_eq!(
        hook.send(&(chunked(size - 1) + "\r\n0\r\n\r\n")).await,
        (202, 1)
    );
}

#[tokio::test]
async fn silent_clients_are_few_and_are_cut_off() {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap();
    let time = Duration::from_millis(200);
    let start = Instant::now();
    tokio::spawn(axum::serve(Connections::new(listener, time), axum::Router::new()).into_future());
    let mut clients = Vec::new();
    for _ in 0..=connections::MAX_AT_ONCE {
        clients.push(TcpStream::connect(address).await.unwrap());
    }
    for mut client in clients {
        assert_eq!(client.read(&mut [0]).await.unwrap(), 0);
    }
    // The last one was let in only when another had gone.
    assert!(start.elapsed() >= 2 * time);
}
