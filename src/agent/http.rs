//! The routes of `--listen`. All are read-only.

use std::net::SocketAddr;
use std::sync::Arc;

use axum::Router;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use http::header::{CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS};
use http::{StatusCode, Uri};
use jiff::Timestamp;

use super::Inbox;
use crate::engine::{Engine, Status};
use crate::report::metrics::Counters;
use crate::report::{metrics, page};

/// Should text from Git ever get into the page as markup, it could still run and load nothing.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; img-src data:; form-action 'self'; base-uri 'none'";

#[derive(Clone)]
struct Site {
    agent: Arc<str>,
    commit_url: Option<Arc<str>>,
    inbox: Inbox,
    counters: Counters,
}

pub async fn serve(
    address: SocketAddr,
    agent: &str,
    commit_url: Option<&str>,
    inbox: Inbox,
    counters: Counters,
) -> Result<(), String> {
    let refused = |error| {
        format!("cannot listen on {address}: {error}; choose another address with --listen")
    };
    let listener = tokio::net::TcpListener::bind(address)
        .await
        .map_err(refused)?;
    tracing::info!(address = %listener.local_addr().map_err(refused)?, "listening");
    let routes = Router::new()
        .route("/healthz", get(async || "ok\n"))
        .route("/readyz", get(ready))
        .route("/status.json", get(status))
        .route("/metrics", get(scrape))
        .route("/", get(front_page))
        .route("/page.css", get(async || answer("text/css", page::STYLE)))
        .route(
            "/page.js",
            get(async || answer("text/javascript", page::SCRIPT)),
        )
        .with_state(Site {
            agent: agent.into(),
            commit_url: commit_url.map(Arc::from),
            inbox,
            counters,
        });
    tokio::spawn(axum::serve(listener, routes).into_future());
    Ok(())
}

async fn ready(State(site): State<Site>) -> impl IntoResponse {
    match site.inbox.read(Engine::readiness).await {
        Some(Ok(())) => (StatusCode::OK, "ok\n".into()),
        Some(Err(why)) => (StatusCode::SERVICE_UNAVAILABLE, why + "\n"),
        None => (StatusCode::SERVICE_UNAVAILABLE, String::new()),
    }
}

/// Thousands of sets take a while to spell out, and the loop shares this thread.
async fn spell(
    inbox: &Inbox,
    content_type: &'static str,
    write: impl FnOnce(Status) -> Option<String> + Send + 'static,
) -> Response {
    let Some(status) = inbox.read(Engine::status).await else {
        return StatusCode::SERVICE_UNAVAILABLE.into_response();
    };
    match tokio::task::spawn_blocking(|| write(status)).await {
        Ok(Some(body)) => answer(content_type, body),
        _ => StatusCode::INTERNAL_SERVER_ERROR.into_response(),
    }
}

fn answer(content_type: &'static str, body: impl IntoResponse) -> Response {
    let headers = [
        (CONTENT_TYPE, content_type),
        (CONTENT_SECURITY_POLICY, POLICY),
        (X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (CACHE_CONTROL, "no-store"),
    ];
    (headers, body).into_response()
}

async fn status(State(site): State<Site>) -> Response {
    let write = |status: Status| status.json().ok();
    spell(&site.inbox, "application/json", write).await
}

async fn scrape(State(site): State<Site>) -> Response {
    let write = move |status| metrics::encode(&site.agent, status, site.counters).ok();
    spell(&site.inbox, metrics::CONTENT_TYPE, write).await
}

async fn front_page(
    State(Site {
        agent,
        commit_url,
        inbox,
        ..
    }): State<Site>,
    uri: Uri,
) -> Response {
    let filter = page::Filter::parse(uri.query().unwrap_or_default());
    let write = move |status| {
        let page = page::Page {
            agent: &agent,
            commit_url: commit_url.as_deref(),
            status: &status,
            filter: &filter,
            now: Timestamp::now(),
        };
        Some(page.render())
    };
    spell(&inbox, "text/html; charset=utf-8", write).await
}
