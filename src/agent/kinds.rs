//! The kinds that the agent watches, and whether each one's cache can be trusted.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use futures::StreamExt;
use tokio::time::Instant;

use super::{Inbox, Options};
use crate::cluster::watch::{Change, Select, changes};
use crate::cluster::{Api, Cache, Failure, Resource, Resources, Touched};
use crate::model::marks;
use crate::model::names::Kind;
use crate::plan::routes;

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
/// A server that has just started refuses everyone, until it has read its RBAC rules.
const WARM_UP: Duration = Duration::from_secs(5);

pub struct Message {
    kind: Kind,
    news: News,
}

enum News {
    /// With the number of its watches.
    Found(Resource, usize),
    Change {
        namespace: Arc<str>,
        change: Change,
    },
    /// Its task has ended.
    Unavailable(Unavailable),
}

#[derive(Clone, PartialEq)]
struct Unavailable {
    why: String,
    /// The cluster has no such kind, and so no object of it.
    is_missing: bool,
}

#[derive(Default)]
struct Watched {
    is_running: bool,
    /// The watches that have not yet listed; none before it is known how many there are.
    unlisted: Option<usize>,
    /// The mark of each namespace's current list, and whether one has ended.
    listings: BTreeMap<Arc<str>, (u64, bool)>,
    /// The namespaces whose watch has broken, and has not yet listed again.
    behind: BTreeSet<Arc<str>>,
    unavailable: Option<Unavailable>,
    /// Why it is behind, while it tries again by itself.
    trouble: Option<String>,
    /// The namespaces whose list is under way.
    listing: BTreeSet<Arc<str>>,
    /// Since when others have been waiting for it, with no object coming.
    awaited: Option<Instant>,
    failures: u32,
    retry: Option<Instant>,
}

impl Watched {
    fn is_synced(&self) -> bool {
        self.unlisted == Some(0) && self.behind.is_empty()
    }

    fn is_starting(&self) -> bool {
        !self.is_synced() && self.unavailable.is_none()
    }
}

#[derive(Default)]
pub struct Heard {
    pub touched: Vec<Touched>,
    pub is_discovered: bool,
    pub is_availability_changed: bool,
}

pub struct Kinds {
    api: Api,
    inbox: Inbox,
    selector: String,
    namespaces: Vec<String>,
    watched: BTreeMap<Kind, Watched>,
    /// Only these are tried again, so that a cluster without RouteGroups is left in peace.
    needed: BTreeSet<Kind>,
    /// These may have leftovers, so they are tried again too, if the cluster has them.
    recorded: BTreeSet<Kind>,
    pub resources: Arc<Resources>,
}

impl Kinds {
    pub fn start(api: Api, options: &Options, inbox: Inbox) -> Self {
        let mut kinds = Self {
            api,
            inbox,
            selector: format!("{}={}", marks::AGENT, options.settings.id),
            namespaces: options.namespaces.clone(),
            watched: BTreeMap::new(),
            needed: BTreeSet::new(),
            recorded: BTreeSet::new(),
            resources: Arc::default(),
        };
        kinds.want(BTreeSet::new(), BTreeSet::new());
        routes::KINDS
            .into_iter()
            .for_each(|kind| kinds.launch(kind));
        kinds
    }

    pub fn want(&mut self, needed: BTreeSet<Kind>, recorded: BTreeSet<Kind>) {
        self.recorded = recorded;
        self.needed = needed.into_iter().chain(CORE).collect();
        let new: Vec<Kind> = self
            .needed
            .union(&self.recorded)
            .filter(|kind| !self.watched.contains_key(kind))
            .cloned()
            .collect();
        new.into_iter().for_each(|kind| self.launch(kind));
    }

    fn launch(&mut self, kind: Kind) {
        let watched = self.watched.entry(kind.clone()).or_default();
        (watched.is_running, watched.retry) = (true, None);
        let (api, inbox, selector, namespaces) = (
            self.api.clone(),
            self.inbox.clone(),
            self.selector.clone(),
            self.namespaces.clone(),
        );
        tokio::spawn(async move {
            let tell = |news| {
                drop(inbox.send(super::Message::Kind(Message {
                    kind: kind.clone(),
                    news,
                })))
            };
            tell(News::Unavailable(
                watch(&api, &kind, selector, &namespaces, &tell).await,
            ));
        });
    }

    fn retries(&self) -> impl Iterator<Item = (&Kind, Instant)> {
        self.watched
            .iter()
            .filter(|(kind, watched)| {
                self.needed.contains(kind)
                    || (self.recorded.contains(kind)
                        && watched
                            .unavailable
                            .as_ref()
                            .is_some_and(|it| !it.is_missing))
            })
            .filter_map(|(kind, watched)| Some((kind, watched.retry?)))
    }

    pub fn retry(&mut self, now: Instant) {
        let due: Vec<Kind> = self
            .retries()
            .filter(|(_, time)| *time <= now)
            .map(|(kind, _)| kind.clone())
            .collect();
        due.into_iter().for_each(|kind| self.launch(kind));
    }

    /// Another project's API server or conversion webhook can stay down for long. Its watch goes on
    /// trying. Returns whether a kind has become unavailable.
    pub fn give_up_on_laggards(&mut self, now: Instant) -> bool {
        let is_server_well = self.is_core_synced();
        let mut has_given_up = false;
        for (kind, watched) in &mut self.watched {
            watched.awaited =
                (is_server_well && watched.is_starting()).then(|| watched.awaited.unwrap_or(now));
            if watched
                .awaited
                .take_if(|since| now >= *since + PATIENCE)
                .is_some()
            {
                let why = watched
                    .trouble
                    .clone()
                    .unwrap_or_else(|| format!("cannot list {kind}: no answer"));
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

    pub fn next_retry(&self) -> Option<Instant> {
        let patience = self
            .watched
            .values()
            .filter_map(|watched| Some(watched.awaited? + PATIENCE));
        self.retries().map(|(_, time)| time).chain(patience).min()
    }

    pub fn hear(&mut self, Message { kind, news }: Message, cache: &mut Cache) -> Heard {
        let watched = self.watched.entry(kind.clone()).or_default();
        let mut heard = Heard::default();
        match news {
            News::Found(resource, watches) => {
                watched.unlisted = Some(watches);
                watched.listings.clear();
                heard.is_discovered = !resource.is_namespaced;
                Arc::make_mut(&mut self.resources).add(resource);
            }
            News::Change { namespace, change } => match change {
                Change::Put(object) => {
                    (watched.trouble, watched.awaited) = (None, None);
                    let listing = watched
                        .listings
                        .get(&namespace)
                        .filter(|_| watched.listing.contains(&namespace));
                    heard.touched = match listing {
                        Some((mark, _)) => cache.put_listed(object, *mark),
                        None => cache.put(object, false),
                    };
                }
                Change::Gone(object) => heard.touched = cache.bury(&object),
                Change::Listing => {
                    watched.listing.insert(namespace.clone());
                    watched.listings.entry(namespace).or_default().0 = cache.begin_listing();
                }
                Change::Listed => {
                    let (mark, has_listed) = watched.listings.entry(namespace.clone()).or_default();
                    heard.touched = cache.end_listing(&kind, &namespace, *mark);
                    watched.trouble = None;
                    watched.behind.remove(&namespace);
                    watched.listing.remove(&namespace);
                    if !std::mem::replace(has_listed, true) {
                        watched.unlisted = watched.unlisted.map(|count| count.saturating_sub(1));
                    }
                    if watched.is_synced() {
                        watched.failures = 0;
                        heard.is_availability_changed = watched.unavailable.take().is_some();
                    }
                }
                Change::Failed(failure) => {
                    tracing::debug!("the watch of {kind} broke: {}", failure.explain());
                    watched.trouble = (!watched.is_synced())
                        .then(|| format!("cannot list {kind}: {}", failure.explain()));
                    watched.behind.insert(namespace);
                }
            },
            News::Unavailable(unavailable) => {
                if unavailable.is_missing {
                    let mark = cache.begin_listing();
                    heard.touched = cache.end_listing(&kind, "", mark);
                }
                let pause = FIRST_PAUSE
                    .saturating_mul(1 << watched.failures.min(8))
                    .min(LONGEST_PAUSE);
                heard.is_availability_changed = watched.unavailable.as_ref() != Some(&unavailable);
                *watched = Watched {
                    unavailable: Some(unavailable),
                    failures: watched.failures + 1,
                    retry: Some(Instant::now() + pause),
                    ..Watched::default()
                };
            }
        }
        heard
    }

    pub fn is_starting(&self, kind: &Kind) -> bool {
        self.watched.get(kind).is_none_or(Watched::is_starting)
    }

    pub fn is_settled(&self) -> bool {
        !self.watched.values().any(Watched::is_starting)
    }

    pub fn can_plan_sets(&self) -> bool {
        self.is_core_synced() && !routes::KINDS.iter().any(|kind| self.is_starting(kind))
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
                        && !cache.manifests().any(|key| key.kind == *kind)
                        && !self.needed.contains(kind)
                }
            })
    }

    /// Why no StackSet can be planned.
    pub fn trouble(&self) -> Option<String> {
        let mut core = CORE.into_iter().filter_map(|kind| self.watched.get(&kind));
        core.find_map(|watched| {
            watched
                .unavailable
                .as_ref()
                .map(|unavailable| unavailable.why.clone())
                .or_else(|| watched.trouble.clone())
        })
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

/// Returns only when the kind cannot be watched.
async fn watch(
    api: &Api,
    kind: &Kind,
    selector: String,
    namespaces: &[String],
    tell: &impl Fn(News),
) -> Unavailable {
    let refused = |failure: &Failure| Unavailable {
        why: format!("cannot watch {kind}: {}", failure.explain()),
        is_missing: false,
    };
    let resource = match Resource::known(kind) {
        Some(resource) => resource,
        None => match Resource::discover(api, kind).await {
            Ok(Some(resource)) => resource,
            Ok(None) => return missing(kind),
            Err(failure) => return refused(&failure),
        },
    };
    let namespaces: Vec<Arc<str>> = match namespaces {
        [_, ..] if resource.is_namespaced => namespaces
            .iter()
            .map(|namespace| namespace.as_str().into())
            .collect(),
        _ => vec!["".into()],
    };
    tell(News::Found(resource.clone(), namespaces.len()));
    let select = Select::Labels(selector);
    let streams = namespaces.into_iter().map(|namespace| {
        changes(api, &resource, &namespace, &select).map(move |change| (namespace.clone(), change))
    });
    let mut all = futures::stream::select_all(streams);
    let mut broke: Option<Instant> = None;
    while let Some((namespace, change)) = all.next().await {
        if matches!(&change, Change::Failed(failure) if failure.code != 403) {
            broke = Some(Instant::now());
        }
        let may_be_starting = broke.is_some_and(|time| time.elapsed() < WARM_UP);
        match &change {
            Change::Failed(failure) if failure.code == 404 => break,
            Change::Failed(failure)
                if failure.code == 405 || (failure.code == 403 && !may_be_starting) =>
            {
                return refused(failure);
            }
            _ => tell(News::Change { namespace, change }),
        }
    }
    missing(kind)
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
