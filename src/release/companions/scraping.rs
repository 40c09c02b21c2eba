//! How each pod comes to be scraped once: through its stack's Service, and no other.

use std::collections::{BTreeMap, BTreeSet};

use super::part::{Monitor, Port, Service, Set};
use super::selector::{Labels, Selectable};
use crate::model::{ObjectKey, SetId};

/// The Services that lead to a set's pods, beside those of its stacks. Each has its class in the
/// label `stackpull.dev/service`, so a monitor's selector can leave it out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum ServiceClass {
    /// It is named after the set.
    Main,
    /// It follows that one.
    Other,
    /// It is there only to be scraped.
    Metrics,
}

impl ServiceClass {
    pub fn label(self) -> &'static str {
        match self {
            Self::Main => "main",
            Self::Other => "other",
            Self::Metrics => "metrics",
        }
    }
}

pub struct SetService<'a> {
    pub set: SetId,
    pub class: ServiceClass,
    /// None for the one that the set makes.
    pub key: Option<&'a ObjectKey>,
    pub labels: &'a Labels,
    ports: &'a [Port],
}

impl<'a> SetService<'a> {
    pub fn of_git(
        set: SetId,
        key: &'a ObjectKey,
        service: &'a Service,
        class: ServiceClass,
    ) -> Self {
        Self {
            set,
            class,
            key: Some(key),
            labels: &service.labels,
            ports: &service.ports,
        }
    }

    pub fn of_set(id: SetId, set: &'a Set) -> Self {
        Self {
            set: id,
            class: ServiceClass::Main,
            key: None,
            labels: &set.labels,
            ports: &set.ports,
        }
    }
}

/// An application often serves its metrics on the port of its requests. So a port that is scraped may
/// have other callers too, unless its name says otherwise.
pub fn is_only_scraped(
    key: &ObjectKey,
    service: &Service,
    set: &Set,
    monitors: &[(&ObjectKey, &Monitor)],
) -> bool {
    let is_scraped = |port: &Port| {
        service.asks_to_be_scraped
            || monitors.iter().any(|(_, monitor)| {
                monitor.scrapes(port)
                    && monitor.looks_in(&key.namespace)
                    && monitor.selector.matches(&service.labels)
            })
    };
    let says_so = |name: &str| name.contains("metrics") || name.contains("prometheus");
    let is_for_metrics = |port: &Port| {
        says_so(&port.name)
            || ((says_so(&key.name) || !set.request_targets.contains(&port.target))
                && is_scraped(port))
    };
    service.exposure == "ClusterIP"
        && !service.ports.is_empty()
        && service.ports.iter().all(is_for_metrics)
}

pub type ByNamespace<'a> = BTreeMap<&'a str, Selectable<'a, &'a SetService<'a>>>;

pub fn by_namespace<'a>(services: &'a [SetService<'a>]) -> ByNamespace<'a> {
    let mut all = ByNamespace::new();
    for service in services {
        all.entry(&service.set.namespace)
            .or_default()
            .add(service.labels, service);
    }
    all
}

/// The Services that the monitor can do without, because it finds the same ports on the stacks' own.
/// It can leave out only a whole class, so one Service that it needs keeps all of that class.
pub fn covered<'a>(
    monitor: &'a Monitor,
    services: &'a ByNamespace<'a>,
    set_of: impl Fn(&SetId) -> Option<&'a Set>,
) -> Vec<&'a SetService<'a>> {
    let visible = services
        .iter()
        .filter(|(namespace, _)| monitor.looks_in(namespace));
    let selected = visible
        .flat_map(|(_, all)| all.select(&monitor.selector))
        .copied();
    let mut selected = Vec::from_iter(selected);
    // The stacks' Services get the labels of the main one.
    let mains = selected.iter().filter(|it| it.class == ServiceClass::Main);
    let reached = BTreeSet::from_iter(mains.map(|it| it.set.clone()));
    let is_covered = |service: &SetService| {
        let Some(set) = set_of(&service.set) else {
            // While its file is at fault, the stacks' Services keep the labels that they may have had.
            return true;
        };
        let has = |port: &Port| set.ports.iter().any(|own| own.name == port.name);
        !set.ports.is_empty()
            && (reached.contains(&service.set) || monitor.selector.matches(&set.labels))
            && service
                .ports
                .iter()
                .filter(|it| monitor.scrapes(it))
                .all(has)
    };
    let needed = BTreeSet::from_iter(
        selected
            .iter()
            .filter(|it| !is_covered(it))
            .map(|it| it.class),
    );
    // Without the labels of Git's main Service, the stacks' Services may cover nothing.
    selected.retain(|it| !needed.contains(&it.class) && !needed.contains(&ServiceClass::Main));
    selected
}
