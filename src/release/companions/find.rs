//! Which set each object names, or selects the pods of.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::part::{self, Part};
use super::ports::Ports;
use super::scraping::{self, ServiceClass, SetService};
use super::selector::{Selectable, Selector};
use super::{Companions, MainService, Original, Role, VERTICAL, main_service, may_follow};
use crate::manifest::{Document, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, SetId, items, marks};
use crate::release::order;

pub type Parts = BTreeMap<ObjectKey, (Option<Arc<Document>>, Part)>;

#[derive(Default)]
pub struct Found {
    pub sets: BTreeMap<SetId, Arc<Companions>>,
    pub roles: BTreeMap<ObjectKey, Role>,
    pub in_doubt: BTreeSet<Arc<str>>,
}

struct Finder<'a> {
    parts: &'a Parts,
    snapshot: &'a Snapshot,
    /// By namespace: each workload, once for each of its pod templates.
    pods: BTreeMap<&'a str, Selectable<'a, &'a ObjectKey>>,
    /// By the key of the Service that is named after each.
    named: BTreeMap<ObjectKey, SetId>,
    monitors: Vec<(&'a ObjectKey, &'a part::Monitor)>,
    services: Vec<SetService<'a>>,
    sets: BTreeMap<SetId, Companions>,
    found: Found,
}

pub fn all(parts: &Parts, snapshot: &Snapshot) -> Found {
    let mut finder = Finder::new(parts, snapshot);
    for (key, (document, part)) in parts {
        finder.place(key, document.as_ref(), part);
    }
    finder.finish()
}

impl<'a> Finder<'a> {
    fn new(parts: &'a Parts, snapshot: &'a Snapshot) -> Self {
        let mut this = Self {
            parts,
            snapshot,
            pods: BTreeMap::new(),
            named: snapshot
                .sets()
                .map(|set| (main_service(&set), set))
                .collect(),
            monitors: Vec::new(),
            services: Vec::new(),
            sets: BTreeMap::new(),
            found: Found::default(),
        };
        for (key, (_, part)) in parts {
            let templates = match part {
                Part::Set(set) => &set.pods[..],
                Part::Workload(labels) => std::slice::from_ref(labels),
                _ => &[],
            };
            for labels in templates {
                this.pods
                    .entry(&key.namespace)
                    .or_default()
                    .add(labels, key);
            }
            match part {
                Part::Monitor(monitor) => this.monitors.push((key, monitor)),
                Part::Broken(_) if part::is_workload(&key.kind) => {
                    this.found.in_doubt.insert(key.namespace.clone());
                }
                _ => {}
            }
        }
        this
    }

    /// None for a set that is at fault.
    fn set(&self, set: &SetId) -> Option<&'a part::Set> {
        match self.parts.get(&set.key())? {
            (_, Part::Set(set)) => Some(set),
            _ => None,
        }
    }

    fn of(&mut self, set: &SetId) -> &mut Companions {
        self.sets.entry(set.clone()).or_default()
    }

    fn selected(&self, namespace: &str, selector: &Selector) -> Vec<&'a ObjectKey> {
        let pods = self
            .pods
            .get(namespace)
            .filter(|_| selector.asks_for_a_label());
        pods.map_or_else(Vec::new, |pods| {
            pods.select(selector).into_iter().copied().collect()
        })
    }

    /// The set whose pods it selects: those of all its templates, and no others.
    fn only_set(&self, namespace: &str, selector: &Selector) -> Option<(SetId, &'a part::Set)> {
        let selected = self.selected(namespace, selector);
        let first = *selected.first().filter(|key| key.kind == Kind::STACK_SET)?;
        let set = self.set(&first.into())?;
        (selected.len() == set.pods.len() && selected.iter().all(|key| *key == first))
            .then(|| (first.into(), set))
    }

    fn place(&mut self, key: &'a ObjectKey, document: Option<&Arc<Document>>, part: &'a Part) {
        if let Some(set) = self.named.get(key).cloned() {
            return self.main_service(set, key, document.map(Arc::as_ref), part);
        }
        let Some(document) = document.filter(|it| may_follow(it)) else {
            return;
        };
        let original = || Original {
            key: key.clone(),
            document: document.clone(),
        };
        match part {
            Part::Service(service) => self.other_service(key, service),
            Part::Budget(selector) => self.budget(original(), selector),
            Part::Autoscaler(target) => self.autoscaler(original(), target),
            Part::Policy(targets) => self.policy(original(), targets),
            _ => {}
        }
    }

    fn main_service(
        &mut self,
        set: SetId,
        key: &'a ObjectKey,
        document: Option<&Document>,
        part: &'a Part,
    ) {
        self.of(&set).main_service = MainService::Git;
        let (Part::Service(service), true) = (part, document.is_some_and(may_follow)) else {
            return;
        };
        let (own, others): (Vec<_>, Vec<_>) =
            (self.selected(&key.namespace, &service.selector).into_iter())
                .partition(|it| **it == set.key());
        // To follow the set, it would take its callers from a workload that is still in Git.
        let is_anothers = |other: &&ObjectKey| {
            other.name == set.name || (own.is_empty() && self.set(&set).is_some())
        };
        if others.iter().any(is_anothers) || service.exposure == "ExternalName" {
            return self.of(&set).main_service = MainService::Taken;
        }
        self.follow(set, key, service, ServiceClass::Main);
    }

    fn other_service(&mut self, key: &'a ObjectKey, service: &'a part::Service) {
        let Some((id, set)) = self.only_set(&key.namespace, &service.selector) else {
            return;
        };
        if scraping::is_only_scraped(key, service, set, &self.monitors) {
            self.services
                .push(SetService::of_git(id, key, service, ServiceClass::Metrics));
        } else if !self.found.in_doubt.contains(&key.namespace) {
            self.follow(id, key, service, ServiceClass::Other);
        }
    }

    fn follow(
        &mut self,
        set: SetId,
        key: &'a ObjectKey,
        service: &'a part::Service,
        class: ServiceClass,
    ) {
        let document = self.snapshot.objects.get(key);
        let ports = document.zip(self.set(&set)).map(|(document, own)| Ports {
            written: items(&document.body.unpack()["spec"]["ports"]).to_vec(),
            template: items(&own.container_ports.unpack()).to_vec(),
        });
        let companions = self.of(&set);
        match (ports.as_ref().zip(document)).and_then(|(ports, it)| ports.check(it, &set)) {
            Some((fault, true)) => companions.dead_ends.push(fault),
            Some((fault, false)) => companions.warnings.push(fault),
            None => {}
        }
        companions.services.insert(key.clone(), ports);
        self.found
            .roles
            .insert(key.clone(), Role::Service(set.clone()));
        self.services
            .push(SetService::of_git(set, key, service, class));
    }

    fn budget(&mut self, original: Original, selector: &Selector) {
        let Some((set, _)) = self.only_set(&original.key.namespace, selector) else {
            return;
        };
        let is_in_doubt = self.found.in_doubt.contains(&set.namespace);
        if !is_in_doubt {
            self.template(&set, &original);
        }
        let companions = self.of(&set);
        companions.is_in_doubt = is_in_doubt;
        match &companions.budget {
            Some(first) => {
                let why = format!(
                    "so does {}, and Kubernetes evicts no pod that is under two budgets",
                    first.key
                );
                companions.warnings.push(left_out(
                    &original,
                    &format!("it selects the pods of {set}, but {why}"),
                ));
            }
            None => companions.budget = Some(original),
        }
    }

    fn autoscaler(&mut self, original: Original, target: &ObjectKey) {
        let set = order::find_set(
            &target.name,
            &target.namespace,
            &original.document,
            self.snapshot,
        );
        let Some(set) =
            set.filter(|it| it.namespace == target.namespace && !self.parts.contains_key(target))
        else {
            return;
        };
        self.template(&set, &original);
        let has_its_own = self.set(&set).is_some_and(|it| it.has_autoscaler);
        let companions = self.of(&set);
        let rival = match &companions.autoscaler {
            _ if original.key.kind == VERTICAL => return companions.verticals.push(original),
            _ if has_its_own => "the autoscaler of its template".into(),
            Some(first) => first.key.to_string(),
            None => return companions.autoscaler = Some(original),
        };
        let why = format!("it scales {set}, but so does {rival}, and a stack can have only one");
        companions.warnings.push(left_out(&original, &why));
    }

    fn template(&mut self, set: &SetId, original: &Original) {
        self.found
            .roles
            .insert(original.key.clone(), Role::Template(set.clone()));
        if original.document.annotation(marks::AFTER).is_some() {
            self.of(set).warnings.push(original.document.fault(
                "/metadata/annotations/stackpull.dev~1after",
                format!(
                    "its copies come with the stacks of {set}, and do not wait for `{}`",
                    marks::AFTER
                ),
                "move the annotation to that StackSet",
            ));
        }
    }

    fn policy(&mut self, original: Original, targets: &[ObjectKey]) {
        let mut named = BTreeMap::<SetId, BTreeSet<Kind>>::new();
        for target in targets {
            let service = ObjectKey::new(Kind::SERVICE, &target.namespace, &target.name);
            if let Some(set) = self.named.get(&service) {
                named
                    .entry(set.clone())
                    .or_default()
                    .insert(target.kind.clone());
            }
        }
        if !named.is_empty() {
            let role = Role::Policy(named.keys().cloned().collect());
            self.found.roles.insert(original.key.clone(), role);
        }
        for (set, kinds) in named {
            self.of(&set).policies.push((original.clone(), kinds));
        }
    }

    /// Gives each monitor the Services to leave out, and the stacks' Services the labels that it asks for.
    fn place_monitors(&mut self) {
        let ids = Vec::from_iter(self.named.values().cloned());
        for id in ids {
            let makes_its_own = self
                .sets
                .get(&id)
                .is_none_or(|it| it.main_service == MainService::Set);
            if let Some(set) = self
                .set(&id)
                .filter(|set| makes_its_own && !set.ports.is_empty())
            {
                self.services.push(SetService::of_set(id, set));
            }
        }
        let services = std::mem::take(&mut self.services);
        let selectable = scraping::by_namespace(&services);
        for (key, monitor) in self.monitors.clone() {
            if !self
                .snapshot
                .objects
                .get(key)
                .is_some_and(|it| may_follow(it))
            {
                continue;
            }
            let covered = scraping::covered(monitor, &selectable, |set| self.set(set));
            for service in &covered {
                match (service.class, service.key) {
                    (ServiceClass::Main, Some(_)) => {
                        self.of(&service.set).service_labels =
                            service.labels.0.iter().cloned().collect()
                    }
                    (ServiceClass::Metrics, Some(key)) => {
                        self.found
                            .roles
                            .insert(key.clone(), Role::Scraped(service.set.clone()));
                    }
                    _ => {}
                }
            }
            let sets = BTreeSet::from_iter(covered.iter().map(|it| it.set.clone()));
            if !sets.is_empty() {
                let classes = covered.iter().map(|it| it.class).collect();
                self.found
                    .roles
                    .insert(key.clone(), Role::Monitor(Vec::from_iter(sets), classes));
            }
        }
    }

    fn finish(mut self) -> Found {
        if !self.monitors.is_empty() {
            self.place_monitors();
        }
        for (key, (_, part)) in self.parts {
            if let (Part::Broken(fault), false) = (part, part::is_workload(&key.kind)) {
                for set in self
                    .named
                    .values()
                    .filter(|set| set.namespace == key.namespace)
                {
                    let companions = self.sets.entry(set.clone()).or_default();
                    companions.broken.insert(key.clone(), Fault::clone(fault));
                }
            }
        }
        let sets = self.sets.into_iter().map(|(set, it)| (set, Arc::new(it)));
        Found {
            sets: sets.collect(),
            ..self.found
        }
    }
}

fn left_out(original: &Original, why: &str) -> Fault {
    let message = format!("{} is left out: {why}", original.key);
    original
        .document
        .fault("/metadata/name", message, "remove one of the two")
}
