//! The kinds that the agent watches, and whether each one's cache can be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::{Cache, Effect, Object, Outbox, Unit};
use crate::model::{Kind, Tick};
use crate::release::router;

/// No StackSet is planned without these.
const CORE: [Kind; 8] = [
    Kind::STACK_SET,
    Kind::STACK,
    Kind::DEPLOYMENT,
    Kind::SERVICE,
    Kind::AUTOSCALER,
    Kind::POD,
    Kind::CONFIG_MAP,
    Kind::SECRET,
];
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(5);
/// A CRD from the same commit is served within these.
const FAIR_TRIES: u32 = 5;
/// How long all else waits for a kind that shows no sign of life, although the server is well.
const PATIENCE: Duration = Duration::from_secs(10);
/// From the watches of one kind, each of which names its namespace, or none for all.
pub enum News {
    Found {
        is_namespaced: bool,
        watches: usize,
    },
    /// Every object follows as a `Put`, and then `Listed`.
    Listing(Arc<str>),
    Listed(Arc<str>),
    Put(Arc<str>, Object),
    Gone(Object),
    /// Changes are missed until the next `Listed`. The watch tries again by itself.
    Failed(Arc<str>, String),
    /// The watches have ended, and are started again with `Effect::Watch`.
    Refused(String),
    /// The same, because the cluster has no such kind.
    Missing,
}

#[derive(Clone, PartialEq)]
struct Unavailable {
    why: String,
    /// The cluster has no such kind, and so no object of it.
    is_missing: bool,
}

#[derive(Default)]
struct Watched {
    /// The watches that have not yet listed; none before it is known how many there are.
    unlisted: Option<usize>,
    /// The mark of each namespace's current list, and whether one has ended.
    listings: BTreeMap<Arc<str>, (u32, bool)>,
    /// The namespaces whose watch has broken, and has not yet listed again.
    behind: BTreeSet<Arc<str>>,
    unavailable: Option<Unavailable>,
    /// Why it is behind, while it tries again by itself.
    trouble: Option<String>,
    /// The namespaces whose list is under way.
    listing: BTreeSet<Arc<str>>,
    /// Since when others have been waiting for it, with no object coming.
    awaited: Option<Tick>,
    failures: u32,
    retry: Option<Tick>,
}

impl Watched {
    fn fail(&mut self, unavailable: Unavailable, now: Tick) {
        let pause = FIRST_PAUSE.saturating_mul(1 << self.failures.min(8));
        *self = Self {
            unavailable: Some(unavailable),
            failures: self.failures + 1,
            retry: Some(now + pause.min(LONGEST_PAUSE)),
            ..Self::default()
        };
    }

    fn is_synced(&self) -> bool {
        self.unlisted == Some(0) && self.behind.is_empty()
    }

    fn is_starting(&self) -> bool {
        !self.is_synced() && self.unavailable.is_none()
    }
}

#[derive(Default)]
pub struct Kinds {
    watched: BTreeMap<Kind, Watched>,
    /// Only these are tried again, so that a cluster without RouteGroups is left in peace.
    needed: BTreeSet<Kind>,
    /// These may have leftovers, so they are tried again too, if the cluster has them.
    recorded: BTreeSet<Kind>,
}

impl Kinds {
    pub fn start(&mut self, out: &mut Outbox) {
        self.want(BTreeSet::new(), BTreeSet::new(), out);
        of_traffic().for_each(|kind| self.watch(kind, out));
    }

    pub fn want(&mut self, needed: BTreeSet<Kind>, recorded: BTreeSet<Kind>, out: &mut Outbox) {
        self.recorded = recorded;
        self.needed = needed.into_iter().chain(CORE).collect();
        let new =
            (self.needed.union(&self.recorded)).filter(|kind| !self.watched.contains_key(kind));
        Vec::from_iter(new.cloned())
            .into_iter()
            .for_each(|kind| self.watch(kind, out));
    }

    fn watch(&mut self, kind: Kind, out: &mut Outbox) {
        self.watched.entry(kind.clone()).or_default().retry = None;
        out.effects.push(Effect::Watch(kind));
    }

    fn retries(&self) -> impl Iterator<Item = (&Kind, Tick)> {
        self.watched.iter().filter_map(|(kind, watched)| {
            let may_exist = watched.unavailable.iter().any(|it| !it.is_missing);
            let is_wanted =
                self.needed.contains(kind) || (may_exist && self.recorded.contains(kind));
            Some((kind, watched.retry.filter(|_| is_wanted)?))
        })
    }

    /// Watches again what is due. Another project's API server or conversion webhook can stay down for
    /// long, so a kind that does not answer becomes unavailable. Returns whether one has.
    pub fn start_due_calls(&mut self, now: Tick, out: &mut Outbox) -> bool {
        let due = self.retries().filter(|(_, time)| *time <= now);
        Vec::from_iter(due.map(|(kind, _)| kind.clone()))
            .into_iter()
            .for_each(|kind| self.watch(kind, out));
        let is_server_well = self.is_core_synced();
        let mut has_given_up = false;
        for (kind, watched) in &mut self.watched {
            watched.awaited =
                (is_server_well && watched.is_starting()).then(|| watched.awaited.unwrap_or(now));
            if watched.awaited.is_some_and(|since| now >= since + PATIENCE) {
                let silence = format!("cannot list {kind}: no answer");
                let why = watched.trouble.as_ref().unwrap_or(&silence);
                watched.awaited = None;
                watched.unavailable = Some(Unavailable {
                    why: format!("{why}; check the API service or conversion webhook of that kind"),
                    is_missing: false,
                });
                has_given_up = true;
            }
        }
        has_given_up
    }

    fn is_core_synced(&self) -> bool {
        CORE.iter()
            .all(|kind| self.watched.get(kind).is_some_and(Watched::is_synced))
    }

    pub fn times(&self) -> impl Iterator<Item = Tick> {
        let patience = self
            .watched
            .values()
            .filter_map(|watched| Some(watched.awaited? + PATIENCE));
        self.retries().map(|(_, time)| time).chain(patience)
    }

    /// Returns what has changed in the cache, and whether the kind has become available or ceased to be.
    pub fn on_news(
        &mut self,
        kind: &Kind,
        news: News,
        cache: &mut Cache,
        now: Tick,
    ) -> (Vec<Unit>, bool) {
        let watched = self.watched.entry(kind.clone()).or_default();
        let before = watched.unavailable.clone();
        let mut affected = Vec::new();
        match news {
            News::Found { watches, .. } => {
                watched.unlisted = Some(watches);
                watched.listings.clear();
            }
            News::Put(namespace, object) => {
                (watched.trouble, watched.awaited) = (None, None);
                affected = match watched.listings.get(&namespace) {
                    Some((mark, _)) if watched.listing.contains(&namespace) => {
                        cache.put_listed(object, *mark)
                    }
                    _ => cache.put(object, false),
                };
            }
            News::Gone(object) => affected = cache.on_deleted(&object, now),
            News::Listing(namespace) => {
                watched.listing.insert(namespace.clone());
                watched.listings.entry(namespace).or_default().0 = cache.begin_listing();
            }
            News::Listed(namespace) => {
                let (mark, has_listed) = watched.listings.entry(namespace.clone()).or_default();
                affected = cache.end_listing(kind, &namespace, *mark);
                watched.trouble = None;
                watched.behind.remove(&namespace);
                watched.listing.remove(&namespace);
                if !std::mem::replace(has_listed, true) {
                    watched.unlisted = watched.unlisted.map(|count| count.saturating_sub(1));
                }
                if watched.is_synced() {
                    (watched.failures, watched.unavailable) = (0, None);
                }
            }
            News::Failed(namespace, why) => {
                tracing::debug!("the watch of {kind} broke: {why}");
                watched.trouble =
                    (!watched.is_synced()).then(|| format!("cannot list {kind}: {why}"));
                watched.behind.insert(namespace);
            }
            News::Refused(why) => {
                let (why, is_missing) = (format!("cannot watch {kind}: {why}"), false);
                watched.fail(Unavailable { why, is_missing }, now);
            }
            News::Missing => {
                let mark = cache.begin_listing();
                affected = cache.end_listing(kind, "", mark);
                watched.fail(missing(kind), now);
            }
        }
        (affected, watched.unavailable != before)
    }

    pub fn is_starting(&self, kind: &Kind) -> bool {
        self.watched.get(kind).is_none_or(Watched::is_starting)
    }

    pub fn is_settled(&self) -> bool {
        !self.watched.values().any(Watched::is_starting)
    }

    pub fn can_plan_sets(&self) -> bool {
        self.is_core_synced() && !of_traffic().any(|kind| self.is_starting(&kind))
    }

    pub fn unavailable(&self) -> BTreeMap<Kind, String> {
        self.watched
            .iter()
            .filter_map(|(kind, watched)| {
                Some((kind.clone(), watched.unavailable.as_ref()?.why.clone()))
            })
            .collect()
    }

    pub fn is_known_to_be_unused(&self, kind: &Kind, cache: &Cache) -> bool {
        self.watched
            .get(kind)
            .is_some_and(|watched| match &watched.unavailable {
                Some(unavailable) => unavailable.is_missing,
                None => {
                    watched.is_synced()
                        && cache.keys(kind, "").next().is_none()
                        && !self.needed.contains(kind)
                }
            })
    }

    /// Why no StackSet can be planned.
    pub fn trouble(&self) -> Option<&String> {
        let mut core = CORE.into_iter().filter_map(|kind| self.watched.get(&kind));
        core.find_map(|it| (it.unavailable.as_ref().map(|it| &it.why)).or(it.trouble.as_ref()))
    }

    pub fn has_given_up(&self) -> bool {
        CORE.iter()
            .filter_map(|kind| self.watched.get(kind))
            .any(|watched| watched.failures >= FAIR_TRIES)
    }

    pub fn is_still_trying(&self) -> bool {
        self.needed
            .iter()
            .filter_map(|kind| self.watched.get(kind))
            .any(|watched| (1..FAIR_TRIES).contains(&watched.failures))
    }
}

/// These tell where a set's requests go, whatever Git says now. A cluster may lack them.
fn of_traffic() -> impl Iterator<Item = Kind> {
    router::KINDS.into_iter().chain([Kind::ENDPOINT_SLICE])
}

fn missing(kind: &Kind) -> Unavailable {
    let remedy = match CORE.contains(kind) {
        true => "install it with `stackpull crds | kubectl apply --server-side -f -`",
        false => "install its CRD, or check the spelling",
    };
    let group = if kind.group.is_empty() {
        "core"
    } else {
        &kind.group
    };
    Unavailable {
        why: format!("the cluster has no kind {kind} in the API group {group}; {remedy}"),
        is_missing: true,
    }
}
