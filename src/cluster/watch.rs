//! Lists, then watches, and starts over when it must.

use std::borrow::Cow;
use std::time::Duration;

use futures::StreamExt;
use futures::stream::BoxStream;
use kube::api::{ApiResource, ObjectMeta};
use kube::core::DynamicResourceScope;
use kube::runtime::watcher::{self, Event, watcher};
use serde::{Deserialize, Deserializer};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep_until, timeout};

use super::{Api, Failure, Resource};
use crate::engine::{Item, Object};
use crate::model::Kind;

/// A page is in memory twice, as bytes and as objects.
const PAGE_SIZE: u32 = 100;
const CRD_PAGE_SIZE: u32 = 10;
const FIRST_PAUSE: Duration = Duration::from_millis(100);
const LONGEST_PAUSE: Duration = Duration::from_secs(3);
/// The library puts no deadline on a list.
const LIST_DEADLINE: Duration = Duration::from_secs(70);
/// A connection that died without a word is noticed 5 s after its watch should have ended.
const WATCH_SECONDS: u32 = 60;
/// A failure this long after the last one starts again with the first pause.
const CALM: Duration = Duration::from_secs(30);

pub enum Select {
    All,
    Labels(String),
    Name(String),
}

pub enum Change {
    /// Every object follows as a `Put`, and then `Listed`.
    Listing,
    Listed,
    Put(Object),
    Gone(Object),
    /// Changes are missed from now until the next `Listed`. The stream lists again, after a pause.
    Failed(Failure),
}

/// An empty namespace stands for all. The stream never ends.
pub fn changes(
    api: &Api,
    resource: &Resource,
    namespace: &str,
    select: &Select,
) -> BoxStream<'static, Change> {
    let config = watcher::Config::default()
        .page_size(if resource.kind == Kind::CRD {
            CRD_PAGE_SIZE
        } else {
            PAGE_SIZE
        })
        .timeout(WATCH_SECONDS);
    let config = match select {
        Select::All => config,
        Select::Labels(labels) => config.labels(labels),
        Select::Name(name) => config.fields(&format!("metadata.name={name}")),
    };
    let (api, resource, namespace) = (api.clone(), resource.clone(), namespace.to_owned());
    let start = move || match resource.is_metadata_only {
        true => once_through::<true>(&api, &resource, &namespace, config.clone()),
        false => once_through::<false>(&api, &resource, &namespace, config.clone()),
    };
    let watch = Watch {
        stream: None,
        start,
        is_listing: false,
        failed: None,
    };
    futures::stream::unfold(watch, async |mut watch| Some((watch.next().await?, watch))).boxed()
}

struct Watch<F> {
    stream: Option<BoxStream<'static, Change>>,
    start: F,
    is_listing: bool,
    /// When it last failed, and the pause that follows.
    failed: Option<(Instant, Duration)>,
}

impl<F: Fn() -> BoxStream<'static, Change>> Watch<F> {
    async fn next(&mut self) -> Option<Change> {
        if let (None, Some((time, pause))) = (&self.stream, self.failed) {
            sleep_until(time + pause).await;
        }
        let deadline = if self.is_listing {
            LIST_DEADLINE
        } else {
            Duration::MAX
        };
        let stream = self.stream.get_or_insert_with(&self.start);
        let change = timeout(deadline, stream.next()).await;
        let change =
            change.unwrap_or_else(|error| Some(Change::Failed(Failure::unanswered(&error))))?;
        match change {
            Change::Listing => self.is_listing = true,
            Change::Listed => self.is_listing = false,
            // The library would resume, but never say when it has caught up, and it would try
            // for ever with a version that the server refuses by a status code.
            Change::Failed(_) => {
                let recent = self.failed.filter(|(time, _)| time.elapsed() < CALM);
                let pause = recent.map_or(FIRST_PAUSE, |(_, pause)| LONGEST_PAUSE.min(pause * 2));
                (self.stream, self.failed) = (None, Some((Instant::now(), pause)));
            }
            Change::Put(_) | Change::Gone(_) => {}
        }
        Some(change)
    }
}

fn once_through<const METADATA: bool>(
    api: &Api,
    resource: &Resource,
    namespace: &str,
    config: watcher::Config,
) -> BoxStream<'static, Change> {
    let described = ApiResource {
        group: resource.kind.group.to_string(),
        version: resource.version.clone(),
        api_version: String::new(),
        kind: resource.kind.name.to_string(),
        plural: resource.plural.clone(),
    };
    let objects = match namespace {
        "" => kube::Api::<Raw<METADATA>>::all_with(api.client.clone(), &described),
        _ => kube::Api::namespaced_with(api.client.clone(), namespace, &described),
    };
    let kind = resource.kind.clone();
    watcher(objects, config)
        .map(move |event| change(&kind, event))
        .boxed()
}

fn change<const METADATA: bool>(
    kind: &Kind,
    event: watcher::Result<Event<Raw<METADATA>>>,
) -> Change {
    use watcher::Error::{InitialListFailed, WatchError, WatchFailed, WatchStartFailed};
    match event {
        Ok(Event::Init) => Change::Listing,
        Ok(Event::InitDone) => Change::Listed,
        Ok(Event::InitApply(raw) | Event::Apply(raw)) => Change::Put(raw.item.of_kind(kind)),
        Ok(Event::Delete(raw)) => Change::Gone(raw.item.of_kind(kind)),
        Err(
            InitialListFailed(kube::Error::Api(status))
            | WatchStartFailed(kube::Error::Api(status))
            | WatchFailed(kube::Error::Api(status))
            | WatchError(status),
        ) => Change::Failed(Failure::of_status(status.code, &json!(status))),
        Err(error) => Change::Failed(Failure::unanswered(&error)),
    }
}

/// Any JSON is one, so a malformed object cannot break the list of the others.
#[derive(Clone, Debug)]
struct Raw<const METADATA: bool> {
    /// Only the version, from which a watch resumes.
    metadata: ObjectMeta,
    item: Item,
}

impl<'de, const METADATA: bool> Deserialize<'de> for Raw<METADATA> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        let resource_version = value["metadata"]["resourceVersion"]
            .as_str()
            .map(String::from);
        Ok(Self {
            metadata: ObjectMeta {
                resource_version,
                ..ObjectMeta::default()
            },
            item: Item::new(value),
        })
    }
}

impl<const METADATA: bool> kube::Resource for Raw<METADATA> {
    type DynamicType = ApiResource;
    type Scope = DynamicResourceScope;

    fn metadata_api() -> bool {
        METADATA
    }

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }

    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }

    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }

    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
