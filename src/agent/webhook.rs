//! `--webhook-listen`: a Git host says that something was pushed. The payload is checked against
//! its signature and never read, so a request can do no more than a poll does.

mod connections;
#[cfg(test)]
mod tests;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use axum::body::{Body, HttpBody};
use axum::extract::Request;
use base64::prelude::{BASE64_STANDARD, Engine};
use data_encoding::HEXLOWER_PERMISSIVE;
use futures::StreamExt;
use hmac::{Hmac, KeyInit, Mac};
use http::{HeaderMap, Method, StatusCode, header};
use sha2::{Digest, Sha256};
use tokio::net::TcpListener;

use crate::source::{self, read_text};
use connections::Connections;

/// GitHub sends no larger payload. It is hashed as it arrives, and never held.
const MAX_BYTES: u64 = 25 << 20;
/// GitHub and GitLab wait no longer for an answer.
const CONNECTION_TIME: Duration = Duration::from_secs(10);
/// Anyone can cause a refusal, so they must not fill the log.
const WARNING_PAUSE: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub struct Webhook {
    pub listen: SocketAddr,
    /// One secret on each line, so that a new one can be added before the old one goes.
    pub secret_file: PathBuf,
}

impl Webhook {
    /// Binds, and serves in the background for as long as the runtime does.
    pub async fn start(
        &self,
        wake: impl Fn() + Send + Sync + 'static,
    ) -> Result<SocketAddr, String> {
        self.secrets().map_err(|error| error.to_string())?;
        let failed = |error| {
            format!(
                "cannot listen on {}: {error}; change --webhook-listen",
                self.listen
            )
        };
        let listener = TcpListener::bind(self.listen).await.map_err(failed)?;
        let address = listener.local_addr().map_err(failed)?;
        let receiver = Arc::new(Receiver {
            webhook: self.clone(),
            wake: Box::new(wake),
            warned: Mutex::default(),
        });
        // Any path: an Ingress may leave its prefix on.
        let router = axum::Router::new().fallback(move |request: Request| async move {
            let (status, text) = receiver.answer(request).await;
            (status, [(header::CONNECTION, "close")], format!("{text}\n"))
        });
        let server = axum::serve(Connections::new(listener, CONNECTION_TIME), router);
        tokio::spawn(server.into_future());
        Ok(address)
    }

    fn secrets(&self) -> Result<String, source::Error> {
        read_text("--webhook-secret-file", &self.secret_file)
    }
}

struct Receiver {
    webhook: Webhook,
    wake: Box<dyn Fn() + Send + Sync>,
    warned: Mutex<Option<Instant>>,
}

type Answer = (StatusCode, &'static str);

const UNPROVEN: Answer = (
    StatusCode::UNAUTHORIZED,
    "its signature or token matches no secret",
);
const TOO_LARGE: Answer = (StatusCode::PAYLOAD_TOO_LARGE, "it is larger than 25 MiB");

impl Receiver {
    async fn answer(&self, request: Request) -> Answer {
        let (head, body) = request.into_parts();
        if head.method != Method::POST {
            return (StatusCode::METHOD_NOT_ALLOWED, "only POST is taken here");
        }
        let secrets = match self.webhook.secrets() {
            Ok(secrets) => secrets,
            Err(error) => {
                self.warn(&error.to_string());
                return (StatusCode::SERVICE_UNAVAILABLE, "the secret cannot be read");
            }
        };
        let secrets = secrets
            .lines()
            .map(str::trim)
            .filter(|line| !line.is_empty());
        let proofs = secrets.filter_map(|secret| Proof::offered(&head.headers, secret));
        match check(proofs.collect(), body).await {
            Ok(()) => {
                (self.wake)();
                (StatusCode::ACCEPTED, "fetching")
            }
            Err(answer) => {
                self.warn(answer.1);
                answer
            }
        }
    }

    fn warn(&self, why: &str) {
        let mut warned = self.warned.lock().unwrap_or_else(PoisonError::into_inner);
        if warned.is_none_or(|last| last.elapsed() > WARNING_PAUSE) {
            *warned = Some(Instant::now());
            tracing::warn!("refused a webhook: {why}");
        }
    }
}

async fn check(mut proofs: Vec<Proof>, body: Body) -> Result<(), Answer> {
    if body.size_hint().lower() > MAX_BYTES {
        return Err(TOO_LARGE);
    }
    // Even a refused body is read: its sender would see a broken pipe, and not the answer.
    let (mut chunks, mut size) = (body.into_data_stream(), 0);
    while let Some(chunk) = chunks.next().await {
        let chunk = chunk.map_err(|_| (StatusCode::BAD_REQUEST, "its body was cut short"))?;
        size += chunk.len() as u64;
        if size > MAX_BYTES {
            return Err(TOO_LARGE);
        }
        for proof in &mut proofs {
            if let Proof::Signature(mac, _) = proof {
                mac.update(&chunk);
            }
        }
    }
    proofs
        .iter()
        .any(Proof::holds)
        .then_some(())
        .ok_or(UNPROVEN)
}

/// How a request shows that its sender knows one secret.
enum Proof {
    /// It has the secret itself.
    Token,
    /// What the body should come to, and the signatures that came with it.
    Signature(Box<Hmac<Sha256>>, Vec<Vec<u8>>),
}

impl Proof {
    fn offered(headers: &HeaderMap, secret: &str) -> Option<Self> {
        let get = |name| headers.get(name)?.to_str().ok();
        // By their digests, so that the time taken tells nothing of the secret.
        let token = headers.get("x-gitlab-token");
        if token.is_some_and(|token| Sha256::digest(token.as_bytes()) == Sha256::digest(secret)) {
            return Some(Self::Token);
        }
        // GitLab's signing token. An old timestamp passes, since a replay is only another poll.
        if let (Some(key), Some(all)) = (secret.strip_prefix("whsec_"), get("webhook-signature")) {
            let key = BASE64_STANDARD
                .decode(key)
                .ok()
                .filter(|key| !key.is_empty())?;
            let start = format!("{}.{}.", get("webhook-id")?, get("webhook-timestamp")?);
            let mac = Hmac::new_from_slice(&key).ok()?.chain_update(start);
            let all = all.split(' ').filter_map(|one| one.strip_prefix("v1,"));
            let all = all.flat_map(|one| BASE64_STANDARD.decode(one));
            return Some(Self::Signature(Box::new(mac), all.collect()));
        }
        // Bitbucket has SHA-256 in the header where GitHub has SHA-1.
        let mut hubs = ["x-hub-signature-256", "x-hub-signature"].into_iter();
        let hub = hubs.find_map(|name| get(name)?.strip_prefix("sha256="));
        let hex = hub.or(get("x-gitea-signature"))?;
        let signature = HEXLOWER_PERMISSIVE.decode(hex.as_bytes()).ok()?;
        let mac = Hmac::new_from_slice(secret.as_bytes()).ok()?;
        Some(Self::Signature(Box::new(mac), vec![signature]))
    }

    fn holds(&self) -> bool {
        match self {
            Self::Token => true,
            Self::Signature(mac, all) => {
                all.iter().any(|one| mac.clone().verify_slice(one).is_ok())
            }
        }
    }
}
