//! One receiver's queue: in order, no faster than the receiver allows, and with retries.

use std::collections::VecDeque;
use std::time::Duration;

use jiff::Timestamp;
use prometheus_client::metrics::counter::Counter;
use reqwest::header::HeaderMap;
use reqwest::{Response, StatusCode};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep_until};

use super::{BACKLOG, Receiver, Sender};
use crate::cluster::lease::Leadership;
use crate::engine::journal::Outcome;

/// GitHub asks for a second between writes, and Slack allows one message a second.
const PACE: Duration = Duration::from_secs(1);
/// With pauses that double from `PACE`, these span eight minutes.
const TRIES: u32 = 10;
/// GitHub's limits are by the hour.
const LONGEST_PAUSE: Duration = Duration::from_secs(3600);
/// What GitHub asks for when it limits a client without saying for how long.
pub const LIMITED_PAUSE: Duration = Duration::from_secs(60);
pub const DEADLINE: Duration = Duration::from_secs(15);

/// Its text never quotes the receiver, which may echo the request.
pub struct Failure {
    pub why: String,
    /// The least time until another try. None if that would be of no use.
    pub pause: Option<Duration>,
}

impl From<String> for Failure {
    fn from(why: String) -> Self {
        Self {
            why,
            pause: Some(Duration::ZERO),
        }
    }
}

impl Failure {
    pub fn of(answer: &Response, remedy: &str) -> Self {
        let status = answer.status();
        let asked = asked_pause(answer.headers(), Timestamp::now());
        let pause = match status {
            StatusCode::TOO_MANY_REQUESTS => asked.or(Some(LIMITED_PAUSE)),
            StatusCode::FORBIDDEN => asked,
            // GitLab answers 409 while it updates another status of the commit.
            StatusCode::REQUEST_TIMEOUT | StatusCode::CONFLICT => Some(Duration::ZERO),
            _ => status.is_server_error().then(|| asked.unwrap_or_default()),
        };
        let remedy = if pause.is_none() {
            format!("; {remedy}")
        } else {
            String::new()
        };
        Self {
            why: format!("it answered {status}{remedy}"),
            pause,
        }
    }
}

fn asked_pause(headers: &HeaderMap, now: Timestamp) -> Option<Duration> {
    let header = |name: &str| headers.get(name)?.to_str().ok();
    let until = |time: Timestamp| Duration::try_from(now.duration_until(time)).unwrap_or_default();
    let after = header("retry-after").and_then(|text| match text.parse() {
        Ok(seconds) => Some(Duration::from_secs(seconds)),
        Err(_) => jiff::fmt::rfc2822::parse(text)
            .ok()
            .map(|date| until(date.timestamp())),
    });
    let reset = || {
        let reset =
            header("x-ratelimit-reset").filter(|_| header("x-ratelimit-remaining") == Some("0"))?;
        Timestamp::from_second(reset.parse().ok()?).ok().map(until)
    };
    after.or_else(reset).map(|pause| pause.min(LONGEST_PAUSE))
}

pub async fn serve(
    sender: Sender,
    receiver: Receiver,
    mut news: mpsc::Receiver<(Outcome, Leadership)>,
    failures: Counter,
) {
    let mut waiting = VecDeque::new();
    let mut next_request = Instant::now();
    while let Some((outcome, leadership)) = match waiting.pop_front() {
        None => news.recv().await,
        first => first,
    } {
        if !receiver.wants(&outcome) {
            continue;
        }
        for attempt in 1..=TRIES {
            sleep_until(next_request).await;
            let room = BACKLOG.saturating_sub(waiting.len());
            waiting.extend(std::iter::from_fn(|| news.try_recv().ok()).take(room));
            // A commit has one status, and a late one would replace a newer, perhaps the next leader's.
            let is_newer =
                |(later, _): &(Outcome, _)| later.commit == outcome.commit && receiver.wants(later);
            let may_be_outdated = attempt > 1 && outcome.is_open() && !leadership.is_held();
            if matches!(receiver, Receiver::CommitStatus(_))
                && (may_be_outdated || waiting.iter().any(is_newer))
            {
                break;
            }
            let sent = receiver.send(&sender, &outcome).await;
            next_request = Instant::now() + PACE;
            let Err(Failure { why, pause }) = sent else {
                break;
            };
            let (receiver, commit) = (receiver.kind(), &outcome.commit);
            next_request += pause.unwrap_or_default();
            if pause.is_none() || attempt == TRIES {
                tracing::warn!(%receiver, %commit, "cannot send a notification: {why}");
                failures.inc();
                break;
            }
            if attempt == 1 {
                tracing::warn!(%receiver, %commit, "a notification is delayed: {why}");
            }
            next_request = next_request.max(Instant::now() + PACE * (1 << (attempt - 1)));
        }
    }
}

impl Receiver {
    fn wants(&self, outcome: &Outcome) -> bool {
        match self {
            // A commit that only its revert has mended keeps its failure.
            Self::CommitStatus(_) => {
                outcome.is_open() || !outcome.has_stalled || outcome.overtaken_by.is_none()
            }
            // People read it, and most commits of a shared repository change nothing here.
            Self::Slack(_) => outcome.has_stalled || !outcome.changes.is_empty(),
            Self::Webhook(_) => true,
        }
    }

    async fn send(&self, sender: &Sender, outcome: &Outcome) -> Result<(), Failure> {
        match self {
            Self::CommitStatus(host) => host.send(sender, outcome).await,
            Self::Slack(hook) => hook.send(&super::webhook::slack(sender, outcome)).await,
            Self::Webhook(hook) => hook.send(&super::webhook::generic(sender, outcome)).await,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_receiver_can_ask_for_a_pause_in_three_ways() {
        let now: Timestamp = "2026-01-01T00:00:00Z".parse().unwrap();
        let reset = (now.as_second() + 90).to_string();
        let pause = |headers: &[(&'static str, &str)]| {
            let headers = headers
                .iter()
                .map(|(name, value)| (name.parse().unwrap(), value.parse().unwrap()));
            asked_pause(&headers.collect(), now).map(|pause| pause.as_secs())
        };
        assert_eq!(pause(&[("retry-after", "30")]), Some(30));
        assert_eq!(
            pause(&[("retry-after", "Thu, 01 Jan 2026 00:02:00 GMT")]),
            Some(120)
        );
        assert_eq!(
            pause(&[("retry-after", "18446744073709551615")]),
            Some(3600)
        );
        assert_eq!(
            pause(&[
                ("x-ratelimit-remaining", "0"),
                ("x-ratelimit-reset", &reset)
            ]),
            Some(90)
        );
        assert_eq!(
            pause(&[
                ("x-ratelimit-remaining", "7"),
                ("x-ratelimit-reset", &reset)
            ]),
            None
        );
    }
}
