//! Leader election on a Lease.
//!
//! No wall clocks are compared. A standby takes the Lease when it has seen no renewal for
//! `DURATION`; the leader stops writing `TRUSTED` after it sent its last good one.

use std::time::Duration;

use futures::StreamExt;
use serde_json::{Value, json};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep_until, timeout};

use super::watch::{Change, Select, changes};
use super::{Api, Failure, Resource};
use crate::engine::LeaseNews as News;
use crate::model::{Kind, ObjectKey, Timestamp, text};

pub const DURATION: Duration = Duration::from_secs(15);
const TRUSTED: Duration = Duration::from_secs(11);
const RENEWAL: Duration = Duration::from_secs(4);
const RETRY: Duration = Duration::from_secs(1);
const MOST_TRIES: u32 = 60;
const CALL_DEADLINE: Duration = Duration::from_secs(3);
/// How long a leader that stands aside leaves the Lease to others, and how often it does so.
const ASIDE: Duration = Duration::from_secs(2);
const ASIDE_EVERY: Duration = Duration::from_secs(60);
/// A standby that gets a webhook changes this annotation, and the leader fetches.
const WAKE: &str = "stackpull.dev/wake";

/// A spell of leadership without a gap.
#[derive(Clone, Copy)]
struct Term {
    began: Instant,
    until: Instant,
}

/// The right to write during one term. What was planned in one term must not be written in the
/// next: another replica may have led in between.
#[derive(Clone)]
pub struct Leadership {
    current: watch::Receiver<Option<Term>>,
    began: Option<Instant>,
    requests: mpsc::Sender<Request>,
}

impl Leadership {
    pub fn is_held(&self) -> bool {
        (self.current.borrow())
            .is_some_and(|term| Some(term.began) == self.began && Instant::now() < term.until)
    }

    /// Follows `News::Leading`. Earlier clones stay with their own term.
    pub fn enter_term(&mut self) {
        self.began = self.current.borrow().map(|term| term.began);
    }

    /// For a leader that can do nothing, so that another replica gets the chance.
    pub fn stand_aside(&self) {
        drop(self.requests.try_send(Request::StandAside));
    }
}

pub enum Request {
    /// Tell the leader of a push.
    PassOnWake,
    StandAside,
    Resign,
}

pub struct Election {
    pub leadership: Leadership,
    pub requests: mpsc::Sender<Request>,
    /// Ends once it has resigned.
    pub task: tokio::task::JoinHandle<()>,
}

struct Elector<F> {
    api: Api,
    resource: Resource,
    key: ObjectKey,
    agent: String,
    me: String,
    /// Null if there is none; `None` if it must be read.
    lease: Option<Value>,
    /// The spec as last seen, and since when.
    unchanged: (Value, Instant),
    version: u64,
    wake: Value,
    term: watch::Sender<Option<Term>>,
    stood_aside: Option<Instant>,
    told: Option<Result<(), Option<String>>>,
    tell: F,
}

/// Where replicas with several `--namespace` meet, whatever the order of their flags: where the Lease
/// is, or else in the first of the sorted `namespaces` in which they may have one.
pub async fn find_namespace(
    api: &Api,
    namespaces: &[String],
    name: &str,
) -> Result<String, String> {
    let resource = Resource::namespaced(Kind::LEASE, "v1", "leases");
    let (mut present, mut allowed) = (Vec::new(), Vec::new());
    for namespace in namespaces {
        let key = ObjectKey::new(Kind::LEASE, namespace, name);
        for tries in 1.. {
            match api.get(&resource, &key).await {
                Ok(Some(_)) => present.push(namespace.as_str()),
                Ok(None) => allowed.push(namespace.as_str()),
                Err(failure) if failure.code == 403 => {}
                Err(failure) if tries == MOST_TRIES => {
                    return Err(format!("cannot read {key}: {}", failure.explain()));
                }
                Err(_) => {
                    tokio::time::sleep(RETRY).await;
                    continue;
                }
            }
            break;
        }
    }
    match present[..] {
        [_, _, ..] => Err(format!(
            "the Lease {name} is in the namespaces {}, so two replicas could lead at once; give them all the same --state-namespace",
            present.join(" and ")
        )),
        _ => (present
            .into_iter()
            .chain(allowed)
            .chain(namespaces.iter().map(String::as_str))
            .next())
        .map(String::from)
        .ok_or_else(|| "there is no namespace for the Lease; give --state-namespace".into()),
    }
}

pub fn start(
    api: Api,
    namespace: &str,
    name: &str,
    agent: &str,
    me: &str,
    tell: impl Fn(News) + Send + Sync + 'static,
) -> Election {
    let (term, current) = watch::channel(None);
    let (requests, incoming) = mpsc::channel(4);
    let elector = Elector {
        api,
        resource: Resource::namespaced(Kind::LEASE, "v1", "leases"),
        key: ObjectKey::new(Kind::LEASE, namespace, name),
        agent: agent.into(),
        me: me.into(),
        lease: None,
        unchanged: (Value::Null, Instant::now()),
        version: 0,
        wake: Value::Null,
        term,
        stood_aside: None,
        told: None,
        tell,
    };
    Election {
        leadership: Leadership {
            current,
            began: None,
            requests: requests.clone(),
        },
        requests,
        task: tokio::spawn(elector.run(incoming)),
    }
}

impl<F: Fn(News)> Elector<F> {
    async fn run(mut self, mut requests: mpsc::Receiver<Request>) {
        let mut watched = changes(
            &self.api,
            &self.resource,
            &self.key.namespace,
            &Select::Name(self.key.name.to_string()),
        );
        let mut next = Instant::now();
        loop {
            tokio::select! {
                () = sleep_until(next) => next = self.attempt().await,
                Some(change) = watched.next() => {
                    match change {
                        Change::Put(object) if object.version > self.version => {
                            self.observe(object.content.map(|content| content.unpack()).unwrap_or_default());
                        }
                        Change::Gone(_) => self.lease = None,
                        _ => continue,
                    }
                    if self.lease.is_none() || self.holder() != self.me {
                        next = Instant::now();
                    }
                }
                request = requests.recv() => match request {
                    Some(Request::PassOnWake) => self.pass_on_wake().await,
                    Some(Request::StandAside) => self.stand_aside().await,
                    Some(Request::Resign) | None => return self.resign().await,
                },
            }
            self.announce();
        }
    }

    fn holder(&self) -> &str {
        text(&self.unchanged.0["holderIdentity"])
    }

    fn term(&self) -> Option<Term> {
        self.term
            .borrow()
            .filter(|term| Instant::now() < term.until)
    }

    fn leads(&self) -> bool {
        self.term().is_some()
    }

    fn observe(&mut self, lease: Value) {
        // A Lease that was deleted still binds: its holder may not have noticed yet.
        if !lease.is_null() && lease["spec"] != self.unchanged.0 {
            self.unchanged = (lease["spec"].clone(), Instant::now());
        }
        if self.holder() != self.me {
            self.term.send_replace(None);
        }
        let wake = &lease["metadata"]["annotations"][WAKE];
        if *wake != std::mem::replace(&mut self.wake, wake.clone()) && self.version != 0 {
            (self.tell)(News::Wake);
        }
        self.version = text(&lease["metadata"]["resourceVersion"])
            .parse()
            .unwrap_or(0);
        self.lease = Some(lease);
    }

    fn announce(&mut self) {
        let other = Some(self.holder().to_owned())
            .filter(|holder| !holder.is_empty() && *holder != self.me);
        let role = if self.leads() { Ok(()) } else { Err(other) };
        if self.told.replace(role.clone()).as_ref() != Some(&role) {
            (self.tell)(role.map_or_else(News::Following, |()| News::Leading));
        }
    }

    /// Returns when to try again.
    async fn attempt(&mut self) -> Instant {
        // After a freeze, the agent must hear that its term ended, even if the next begins at once.
        self.announce();
        let outcome = timeout(CALL_DEADLINE, self.take_or_renew()).await;
        match outcome.unwrap_or_else(|error| Err(Failure::unanswered(&error))) {
            Ok(next) => {
                (self.tell)(News::Trouble(None));
                next
            }
            Err(failure) => {
                // Writes are conditional, so a slow server need not be asked for it again as well.
                let is_outdated = matches!(failure.code, 404 | 409);
                if self.lease.take_if(|_| is_outdated).is_some() && failure.code == 409 {
                    return Instant::now() + RETRY / 50;
                }
                (self.tell)(News::Trouble(Some(format!(
                    "cannot hold {}: {}",
                    self.key,
                    failure.explain()
                ))));
                Instant::now() + RETRY
            }
        }
    }

    async fn take_or_renew(&mut self) -> Result<Instant, Failure> {
        if self.lease.is_none() {
            let lease = self.api.get(&self.resource, &self.key).await?;
            self.observe(lease.unwrap_or_default());
        }
        let is_mine = self.holder() == self.me;
        let ends = self.unchanged.1 + DURATION;
        if !is_mine && !self.holder().is_empty() && Instant::now() < ends {
            return Ok(ends);
        }
        if let Some(ends) =
            (self.stood_aside.map(|time| time + ASIDE)).filter(|ends| Instant::now() < *ends)
        {
            return Ok(ends);
        }
        let (sent, now) = (Instant::now(), format!("{:.6}", Timestamp::now()));
        let mut spec = json!({"holderIdentity": self.me, "leaseDurationSeconds": DURATION.as_secs(), "renewTime": now});
        if !is_mine {
            spec["acquireTime"] = now.into();
            spec["leaseTransitions"] = self.unchanged.0["leaseTransitions"]
                .as_u64()
                .map_or(0, |count| count + 1)
                .into();
        }
        self.write(spec).await?;
        // If the term ran out meanwhile, the agent hears that first, and this is a new one.
        self.announce();
        let goes_on = self.term.borrow().filter(|_| self.told == Some(Ok(())));
        self.term.send_replace(Some(Term {
            began: goes_on.map_or(sent, |term| term.began),
            until: sent + TRUSTED,
        }));
        Ok(sent + RENEWAL)
    }

    async fn write(&mut self, spec: Value) -> Result<(), Failure> {
        let version =
            (self.lease.as_ref()).and_then(|it| it["metadata"]["resourceVersion"].as_str());
        let (
            Self {
                api, key, agent, ..
            },
            lease,
        ) = (&self, json!({"spec": spec}));
        let lease = api.save(&self.resource, key, agent, version, lease).await?;
        self.observe(lease);
        Ok(())
    }

    async fn pass_on_wake(&mut self) {
        if !self.leads() {
            let patch = json!({"metadata": {"annotations": {WAKE: Timestamp::now().to_string()}}});
            let call = self.api.patch(&self.resource, &self.key, &patch);
            // If this fails, the leader's next poll finds the commit.
            drop(timeout(CALL_DEADLINE, call).await);
            tokio::time::sleep(RETRY / 10).await;
        }
    }

    async fn stand_aside(&mut self) {
        if self.leads()
            && self
                .stood_aside
                .is_none_or(|time| time.elapsed() > ASIDE_EVERY)
        {
            tracing::info!("offering the Lease to another replica");
            self.resign().await;
            self.stood_aside = Some(Instant::now());
        }
    }

    async fn resign(&mut self) {
        self.term.send_replace(None);
        (self.tell)(News::Resigned);
        self.told = Some(Err(None));
        let release = async {
            loop {
                // An attempt to take it may have succeeded without an answer.
                if self.lease.is_none() || self.holder() != self.me {
                    let lease = self.api.get(&self.resource, &self.key).await?;
                    self.observe(lease.unwrap_or_default());
                }
                if self.holder() != self.me || self.lease == Some(Value::Null) {
                    return Ok(());
                }
                match self.write(json!({"holderIdentity": null})).await {
                    // A standby has passed on a wake-up, or a renewal of ours has come late.
                    Err(failure) if matches!(failure.code, 404 | 409) => self.lease = None,
                    other => return other,
                }
            }
        };
        if let Ok(Err(failure)) = timeout(CALL_DEADLINE, release).await
            && self.holder() == self.me
        {
            tracing::warn!("cannot hand over {}: {}", self.key, failure.explain());
        }
    }
}
