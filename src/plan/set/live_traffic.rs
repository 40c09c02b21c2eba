//! All that sends requests to a set's stacks: its routes, its status, and the Service of its name.

use std::collections::{BTreeMap, BTreeSet};

use super::{SetContext, routes};
use crate::model::{Kind, ObjectKey, SetId, Split, StackName, items, marks, text};
use crate::plan::base::{Live, drift};
use crate::release::{identity, router};

pub struct LiveTraffic<'a> {
    /// The set's routes, each with the split that we gave it, unless that record was edited.
    pub routes: BTreeMap<ObjectKey, (&'a Live, Option<Split>)>,
    pub status: Split,
    pub service: Option<StackName>,
    /// What each other Service that follows the set selects.
    pub followers: BTreeMap<ObjectKey, StackName>,
    /// Our EndpointSlices, each with the stack of its pod.
    pub endpoints: BTreeMap<ObjectKey, StackName>,
    /// The split that we last decided on.
    pub actual: Split,
    /// Where the routes really send requests, which differs from our record after a hand edit.
    pub backends: BTreeSet<StackName>,
    /// The stacks that header rules reach. That keeps none awake, but its pods outlive its rules.
    pub previewed: BTreeSet<StackName>,
}

pub fn recorded(route: &Live) -> Option<Split> {
    let record = route
        .annotation(marks::TRAFFIC)
        .filter(|_| drift::owns(&route.value, "annotations", marks::TRAFFIC));
    record
        .and_then(Split::from_annotation)
        .filter(|split| !split.is_empty())
}

pub fn in_status(set: &Live) -> Split {
    let entries = items(&set.status()["traffic"]).iter();
    Split::of(entries.map(|entry| {
        (
            StackName::new(text(&entry["serviceName"])),
            entry["weight"].as_f64().unwrap_or(0.0),
        )
    }))
}

/// Whether the set's status and each of its routes have this split.
pub fn has_split(set: &SetId, split: &Split, get: impl Fn(&ObjectKey) -> Option<Live>) -> bool {
    let route = |kind| get(&set.beside(kind, &identity::dashed(&set.name)));
    let mut routes = router::KINDS.into_iter().filter_map(route);
    get(&set.key()).is_some_and(|it| in_status(&it) == *split)
        && routes.all(|it| recorded(&it).as_ref() == Some(split))
}

impl<'a> LiveTraffic<'a> {
    pub fn read(context: &SetContext<'a>) -> Self {
        let objects = &context.observed.objects;
        let routes: BTreeMap<_, _> = router::KINDS
            .into_iter()
            .map(|kind| context.main_key(kind))
            .filter_map(|key| objects.get(&key).map(|live| (key, (live, recorded(live)))))
            .collect();
        let status = in_status(context.live);
        let service = objects
            .get(&context.main_key(Kind::SERVICE))
            .and_then(|service| selected(context, service));

        // The first router leads: it moves first, so its record is the newest. The status follows
        // within one pass, and stands in where that route is gone or not yet made.
        let lead = context.intent.routing.as_ref().map(|routing| {
            routing
                .routers
                .first()
                .map(|router| context.main_key(router.kind()))
        });
        let any_route = || routes.values().find_map(|(_, split)| split.clone());
        let from_route = match lead {
            Some(lead) => lead.and_then(|key| routes.get(&key)?.1.clone()),
            None => any_route(),
        };
        let actual = from_route
            .or_else(|| Some(status.clone()).filter(|split| !split.is_empty()))
            .or_else(any_route)
            .or_else(|| service.as_ref().map(Split::all_to))
            .unwrap_or_default();
        let backends = routes
            .values()
            .flat_map(|(live, _)| routes::backends(&live.value))
            .collect();
        let previewed = routes
            .values()
            .flat_map(|(live, _)| routes::previews(&live.value).into_values())
            .collect();
        // Before anything has served, they point at what is to come.
        let followers = (context.observed.of_kind(Kind::SERVICE))
            .filter(|(key, live)| {
                live.is_manifest() && !actual.is_empty() && **key != context.main_key(Kind::SERVICE)
            })
            .filter_map(|(key, live)| Some((key.clone(), selected(context, live)?)));
        let endpoints =
            (context.observed.of_kind(Kind::ENDPOINT_SLICE)).filter_map(|(key, live)| {
                Some((
                    key.clone(),
                    of_version(context, live.label(marks::STACK_VERSION)?)?,
                ))
            });
        Self {
            followers: followers.collect(),
            endpoints: endpoints.collect(),
            routes,
            status,
            service,
            actual,
            backends,
            previewed,
        }
    }

    /// The stacks that we have pointed something at.
    pub fn serving(&self) -> BTreeSet<StackName> {
        let splits = self
            .routes
            .values()
            .filter_map(|(_, split)| split.as_ref())
            .chain([&self.status, &self.actual]);
        splits
            .flat_map(Split::stacks)
            .chain(&self.service)
            .chain(self.followers.values())
            .chain(self.endpoints.values())
            .cloned()
            .collect()
    }
}

pub fn selected(context: &SetContext, service: &Live) -> Option<StackName> {
    of_version(
        context,
        service.spec()["selector"][marks::STACK_VERSION].as_str()?,
    )
}

/// Whether the Service `<set>` sends connections to the stack.
pub fn is_behind_the_service(context: &SetContext, stack: &StackName) -> bool {
    let service = context.get(&context.main_key(Kind::SERVICE));
    let slices = context
        .observed
        .ours(Kind::ENDPOINT_SLICE)
        .filter(|it| !it.is_terminating());
    let mut listed = slices.filter_map(|it| of_version(context, it.label(marks::STACK_VERSION)?));
    service.and_then(|it| selected(context, it)).as_ref() == Some(stack)
        || listed.any(|it| it == *stack)
}

/// By its label `stack-version`.
fn of_version(context: &SetContext, version: &str) -> Option<StackName> {
    let candidates = context
        .observed
        .of_kind(Kind::STACK)
        .chain(context.observed.of_kind(Kind::DEPLOYMENT));
    let mut found =
        candidates.filter(|(_, live)| live.label(marks::STACK_VERSION) == Some(version));
    found.next().map(|(key, _)| StackName::new(&key.name))
}
