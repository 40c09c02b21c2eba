//! Slack's incoming webhooks, and webhooks that take our own JSON.

use hmac::{Hmac, KeyInit as _, Mac as _};
use reqwest::header::CONTENT_TYPE;
use reqwest::{Client, Url, redirect};
use serde_json::{Value, json};
use sha2::Sha256;

use super::delivery::{DEADLINE, Failure};
use super::{SecretFile, Sender};
use crate::engine::journal::{CommitState, Outcome, way_out};
use crate::model::{clip, hex};

/// Slack advises at most 4,000 characters, and cuts at 40,000, which escaping cannot reach.
const SLACK_LIMIT: usize = 3500;

pub struct Webhook {
    url: SecretFile,
    signing_key: Option<SecretFile>,
}

impl Webhook {
    pub fn new(url: SecretFile, signing_key: Option<SecretFile>) -> Result<Self, String> {
        let hook = Self { url, signing_key };
        hook.url().map(|_| hook)
    }

    fn url(&self) -> Result<Url, String> {
        let url = Url::parse(&self.url.read()?).ok();
        url.filter(|url| matches!(url.scheme(), "https" | "http"))
            .ok_or_else(|| format!("{} holds no https or http URL", self.url))
    }

    pub(super) async fn send(&self, body: &Value) -> Result<(), Failure> {
        let explain = |error: reqwest::Error| {
            format!(
                "no answer at the URL in {} ({})",
                self.url,
                crate::source::root_cause(&error.without_url())
            )
        };
        // A redirect would turn the POST into a GET, or hand the secret URL on as the referrer.
        let client = Client::builder()
            .tls_backend_rustls()
            .user_agent(concat!("stackpull/", env!("CARGO_PKG_VERSION")))
            .redirect(redirect::Policy::none())
            .timeout(DEADLINE);
        let body = body.to_string();
        let mut request = client
            .build()
            .map_err(explain)?
            .post(self.url()?)
            .header(CONTENT_TYPE, "application/json");
        if let Some(key) = &self.signing_key {
            let mac = Hmac::<Sha256>::new_from_slice(key.read()?.as_bytes())
                .map_err(|error| error.to_string())?;
            let signature = hex(&mac.chain_update(&body).finalize().into_bytes());
            request = request.header("X-Stackpull-Signature-256", format!("sha256={signature}"));
        }
        match request.body(body).send().await.map_err(explain)? {
            answer if answer.status().is_success() => Ok(()),
            answer => Err(Failure::of(
                &answer,
                &format!("check the URL in {}", self.url),
            )),
        }
    }
}

/// What a person needs to know, without the sender.
fn story(outcome: &Outcome) -> String {
    let title = Some(&outcome.title).filter(|title| !title.is_empty());
    let first = outcome.headline() + &title.map(|title| format!(": {title}")).unwrap_or_default();
    let own = outcome
        .warnings
        .items
        .iter()
        .filter(|note| note.reason == "NoWeight");
    let lines =
        (outcome.failure_lines().chain(outcome.changes.lines())).chain(own.map(|note| note.line()));
    lines.fold(first, |text, line| text + "\n• " + &line)
}

pub(super) fn slack(sender: &Sender, outcome: &Outcome) -> Value {
    let sign = if outcome.state == CommitState::Serving {
        "✅"
    } else {
        "❌"
    };
    let mut text = format!("{sign} {}: {}", sender.context(), story(outcome));
    if text.chars().count() > SLACK_LIMIT {
        let last = outcome.command().map(|it| format!("\n• {}", way_out(&it)));
        text = clip(&text, SLACK_LIMIT) + &last.unwrap_or_default();
    }
    // Otherwise `<!channel>` in a commit's title would call everyone.
    let text = text
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;");
    json!({"text": text, "mrkdwn": false, "unfurl_links": false, "unfurl_media": false})
}

pub(super) fn generic(sender: &Sender, outcome: &Outcome) -> Value {
    json!({
        "agent": sender.agent,
        "cluster": sender.cluster,
        "commit": outcome.commit,
        "title": outcome.title,
        "author": outcome.author,
        "command": outcome.command(),
        "state": outcome.state,
        "overtakenBy": outcome.overtaken_by,
        "problems": outcome.problems,
        "warnings": outcome.warnings,
        "changes": outcome.changes,
        "text": format!("{}: {}", sender.context(), story(outcome)),
    })
}
