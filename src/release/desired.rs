//! What a commit asks for one StackSet.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::companions::{Companions, MainService, main_service};
use super::freeze::Freeze;
use super::order::Order;
use super::rollback::Rollback;
use super::rollout::Rollout;
use super::router::claims::{self, Claim, Clash};
use super::router::preview;
use super::stack::templates;
use super::{
    Mistake, Recalled, Routing, Settings, Stack, Wanted, autoscaler, identity, recreate, traffic,
};
use crate::manifest::stackset::{StackSetSpec, TrafficEntry};
use crate::manifest::{Content, Document, Lookup, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, SetId, Split, StackName, Weight, marks};

#[derive(Debug)]
pub struct Desired {
    pub id: SetId,
    pub document: Arc<Document>,
    pub spec: Arc<StackSetSpec>,
    pub routing: Routing,
    /// The stack of `stackTemplate`, then those of `extraStacks`. Never empty.
    pub declared: Vec<Arc<Stack>>,
    pub rollout: Option<Rollout>,
    pub rollback: Option<Rollback>,
    pub freeze: Freeze,
    pub order: Order,
    /// The stack that gets copies of requests.
    pub mirrored: Option<StackName>,
    /// The requests that its routes and previews take.
    pub claims: Vec<Claim>,
    /// Those that another set claims too. Only who has all sets can fill it in, from `claims::clashes`.
    pub clashes: Vec<Clash>,
    /// The same goes for these, from `companions::Index`.
    pub companions: Arc<Companions>,
    /// What Git knows of each entry of `traffic`.
    named: Vec<Option<Recalled>>,
}

/// The stacks that a commit names, and their weights.
#[derive(Clone, Debug)]
pub struct Goal {
    pub stacks: BTreeMap<StackName, Arc<Stack>>,
    pub split: Split,
    /// The stack of `stackTemplate`.
    pub current: StackName,
}

/// `recalled` holds history's answers to `wanted(set, snapshot)`. The faults are never empty.
pub fn desired(
    set: &SetId,
    snapshot: &Snapshot,
    recalled: &BTreeMap<Wanted, Recalled>,
    settings: &Settings,
) -> Result<Desired, Vec<Fault>> {
    let document = match snapshot.lookup(&set.key()) {
        Lookup::Found(document) => document,
        Lookup::Broken(fault) => return Err(vec![fault.clone()]),
        Lookup::Absent => {
            return Err(vec![Fault::in_file(
                ".",
                format!("there is no StackSet {set}"),
                "check its name and namespace",
            )]);
        }
    };
    let Content::StackSet(spec) = &document.content else {
        return Err(vec![document.fault(
            "/kind",
            "this is not a StackSet",
            "check its kind",
        )]);
    };
    let place = |mistake: Mistake| mistake.place(document, "");
    let mut mistakes = check(document, spec);
    mistakes.extend(traffic::check(&spec.traffic));
    mistakes.extend(recreate::check(spec));
    let routing = Routing::of(spec, settings)
        .map_err(|found| mistakes.extend(found))
        .ok();
    let mut faults: Vec<Fault> = mistakes.into_iter().map(place).collect();
    let locked = super::inputs(set, document).into_iter();
    faults.extend(locked.filter_map(|key| Some(snapshot.locked(&key)?.1.clone())));
    let mut declared = Vec::new();
    for (pointer, template) in templates(spec) {
        match Stack::build(set, document, spec, (&pointer, template), snapshot) {
            Ok(stack) => declared.push(Arc::new(stack)),
            Err(found) => faults.extend(found),
        }
    }
    let before = document.name_before_build.as_deref();
    let answer = |wanted: &Wanted| {
        let here = wanted
            .pick(&declared, before)
            .filter(|_| wanted.commit.is_none() && wanted.rollback.is_none());
        here.cloned()
            .map(Recalled::Found)
            .or_else(|| recalled.get(wanted).cloned())
    };
    let named = spec
        .traffic
        .iter()
        .map(|entry| answer(&Wanted::of(set, entry)));
    let named: Vec<Option<Recalled>> = named.collect();
    // Rules that build on the routing and the stacks are checked once those are sound.
    let current = declared
        .first()
        .map(Arc::as_ref)
        .filter(|_| faults.is_empty());
    let mut mistakes = Vec::new();
    let mut rollout = None;
    if let Some(routing) = &routing {
        mistakes.extend(preview::check(spec, routing, settings));
        let checked = spec
            .rollout
            .as_ref()
            .map(|written| Rollout::of(written, routing, current));
        rollout = checked.and_then(|checked| checked.map_err(|found| mistakes.extend(found)).ok());
    }
    let rollback = spec
        .rollback
        .as_ref()
        .zip(current)
        .and_then(|(written, current)| {
            let found = Rollback::of(set, written, current, answer);
            found.map_err(|mistake| mistakes.push(mistake)).ok()
        });
    let is_rolled_back = rollback.as_ref().is_some_and(|it| it.is_in_force);
    let mirrored = current.filter(|_| !is_rolled_back).and_then(|_| {
        let found = preview::mirrored(set, spec, &declared, &named, before);
        found
            .map_err(|mistake| mistakes.push(mistake))
            .ok()
            .flatten()
    });
    let order = Order::of(set, current, snapshot, &mut faults);
    faults.extend(mistakes.into_iter().map(place));
    let freeze = Freeze::of(set, document, snapshot).map_err(|fault| faults.push(fault));
    let routing = routing.unwrap_or_default();
    let returning = rollback
        .iter()
        .filter(|it| it.is_in_force)
        .map(|it| &it.found);
    let listed = named
        .iter()
        .chain(returning)
        .flatten()
        .filter_map(Recalled::found);
    let claims = claims::of(set, spec, &routing, declared.iter().chain(listed), settings);
    let desired = Desired {
        id: set.clone(),
        document: document.clone(),
        spec: spec.clone(),
        routing,
        rollout,
        rollback,
        freeze: freeze.unwrap_or_default(),
        order,
        mirrored,
        claims,
        clashes: Vec::new(),
        companions: Arc::default(),
        named,
        declared,
    };
    if faults.is_empty() {
        return Ok(desired);
    }
    // All faults in one run: a name that history does not know is wrong whatever else is.
    faults.extend(
        (0..spec.traffic.len())
            .filter(|index| !matches!(desired.named[*index], None | Some(Recalled::Found(_))))
            .map(|index| desired.unknown(index)),
    );
    faults.sort();
    faults.dedup();
    Err(faults)
}

impl Desired {
    /// `in_cluster` holds the set's own Stacks, newest first. They stand in for versions that
    /// history has lost, as after a force-push.
    pub fn goal(&self, in_cluster: &[Arc<Stack>]) -> Result<Goal, Vec<Fault>> {
        let goal = match &self.rollback {
            Some(rollback) => rollback.goal(self, in_cluster)?,
            None => self.goal_of_traffic(in_cluster)?,
        };
        let Goal { stacks, split, .. } = &goal;
        let too_many = traffic::check_count(split.len(), self.routing.can_split()).err();
        let all = stacks.values().map(Arc::as_ref);
        let mistakes =
            too_many
                .into_iter()
                .chain(recreate::check_split(self.current(), all, split));
        let faults = mistakes.map(|it| it.place(&self.document, ""));
        let dead_ends = (self.companions.dead_ends.iter()).filter(|_| split.has(&goal.current));
        let faults = (faults.chain(self.parked(stacks, split)))
            .chain(self.unsplit_steps())
            .chain(dead_ends.cloned());
        match Vec::from_iter(faults) {
            faults if faults.is_empty() => Ok(goal),
            faults => Err(faults),
        }
    }

    /// As the set would be without `rollback`.
    pub(super) fn goal_of_traffic(&self, in_cluster: &[Arc<Stack>]) -> Result<Goal, Vec<Fault>> {
        let mut stacks: BTreeMap<StackName, Arc<Stack>> = self
            .declared
            .iter()
            .map(|stack| Ok((stack.name.clone(), self.scaled(stack)?)))
            .collect::<Result<_, Vec<Fault>>>()?;
        let current = self.current().name.clone();
        let of_set = |mistake: Mistake| mistake.place(&self.document, "");
        let mut weights = Vec::new();
        let mut faults = Vec::new();
        for (index, (entry, named)) in self.spec.traffic.iter().zip(&self.named).enumerate() {
            let found = match named {
                Some(Recalled::Found(stack)) => Some(stack),
                // A pin asks for one revision, and the cluster cannot say which of its Stacks that is.
                _ if entry.commit.is_some() => None,
                Some(Recalled::Failed(_)) => None,
                _ => Wanted::of(&self.id, entry)
                    .pick(in_cluster, self.document.name_before_build.as_deref()),
            };
            let Some(found) = found else {
                faults.push(self.unknown(index));
                continue;
            };
            let place =
                |mistake: Mistake| mistake.place(&self.document, &format!("/spec/traffic/{index}"));
            let found = self.scaled(found)?;
            let slot = stacks
                .entry(found.name.clone())
                .or_insert_with(|| found.clone());
            let mut stack = Stack::clone(slot);
            faults.extend(autoscaler::rescale(&mut stack.spec, entry).err().map(place));
            let without_port = stack.give_backend_port(&self.spec).err();
            faults.extend(without_port.filter(|_| entry.weight > 0.0).map(of_set));
            weights.push((stack.name.clone(), entry.weight));
            *slot = Arc::new(stack);
        }
        let split = if self.spec.traffic.is_empty() {
            Split::all_to(&current)
        } else {
            Split::of(weights)
        };
        if faults.is_empty() {
            Ok(Goal {
                stacks,
                split,
                current,
            })
        } else {
            Err(faults)
        }
    }

    /// The stack within the bounds of the autoscaler that Git has beside the set.
    pub(super) fn scaled(&self, stack: &Arc<Stack>) -> Result<Arc<Stack>, Vec<Fault>> {
        let mut stack = stack.clone();
        if self.companions.autoscaler.is_some() {
            let spec = &mut Arc::make_mut(&mut stack).spec;
            self.companions.scale(spec).map_err(|fault| vec![fault])?;
        }
        Ok(stack)
    }

    /// Weight on a stack without pods would send requests to nothing.
    fn parked(&self, stacks: &BTreeMap<StackName, Arc<Stack>>, split: &Split) -> Option<Fault> {
        let mut weighted = stacks
            .values()
            .filter(|stack| self.routing.is_routed() && split.has(&stack.name));
        let stack = weighted.find(|stack| autoscaler::own_size(&stack.spec) == 0)?;
        let at = if stack.name == self.current().name {
            "/spec/stackTemplate/spec/replicas"
        } else {
            "/spec/traffic"
        };
        Some(self.document.fault(
            at,
            format!("{} would get traffic, but has `replicas: 0`", stack.name),
            "give it pods or move its weight; to stop the whole service, remove its routing too",
        ))
    }

    /// A canary that gets no request would pass its steps on no evidence.
    fn unsplit_steps(&self) -> Option<Fault> {
        let mut steps = self.rollout.iter().flat_map(|it| &it.steps);
        let takes_requests = !self.current().ports().is_empty() && !self.is_rolled_back();
        let is_split = self.routing.is_routed() || self.splits_service();
        (takes_requests && !is_split && steps.any(|it| it.ceiling < Weight::ALL)).then(|| {
            self.document.fault(
                "/spec/rollout/steps",
                "the set has no route, and its Service is not split, so a canary would get no requests",
                format!(
                    "remove `{}` from the set and `{}` from its Service, or keep only a step of weight 100",
                    marks::SPLIT_SERVICE,
                    marks::FOLLOW
                ),
            )
        })
    }

    pub fn current(&self) -> &Arc<Stack> {
        &self.declared[0]
    }

    pub fn is_rolled_back(&self) -> bool {
        self.rollback.as_ref().is_some_and(|it| it.is_in_force)
    }

    /// Whether `promote --now` has named the template's stack, and no other has weight.
    pub fn is_promoted(&self) -> bool {
        let current = &self.current().name;
        self.document.annotation(marks::PROMOTED) == Some(current.as_str())
            && self
                .goal(&[])
                .is_ok_and(|goal| goal.split == Split::all_to(current))
    }

    /// The entry of `traffic` that names the stack.
    pub fn entry_of(&self, stack: &StackName) -> Option<&TrafficEntry> {
        let mut entries = self.spec.traffic.iter().zip(&self.named);
        let is_it = |named: &Option<Recalled>| {
            named
                .iter()
                .flat_map(Recalled::found)
                .any(|it| it.name == *stack)
        };
        entries
            .find(|(_, named)| is_it(named))
            .map(|(entry, _)| entry)
    }

    pub fn adopts(&self) -> bool {
        self.document.annotation(marks::ADOPT) == Some("true")
    }

    /// Whether callers of the Service `<set>` get the split too.
    pub fn splits_service(&self) -> bool {
        let has_service = match self.companions.main_service {
            MainService::Git => (self.companions.services).contains_key(&main_service(&self.id)),
            _ => !self.current().ports().is_empty(),
        };
        has_service
            && self
                .routing
                .splits_service(self.document.annotation(marks::SPLIT_SERVICE))
    }

    pub fn retry(&self) -> Option<&str> {
        self.document.annotation(marks::RETRY)
    }

    /// Whether a stack gets pods for its share before it gains weight.
    pub fn prescales(&self, stack: &Stack) -> bool {
        let annotations = &self.document.annotations;
        match annotations.get(marks::PRESCALE).map(String::as_str) {
            Some(value) => value == "true",
            None => {
                annotations.contains_key(marks::PRESCALE_STACKS)
                    || autoscaler::bounds(&stack.spec).is_some()
            }
        }
    }

    /// How long a stack keeps its prescaled size once it has the weight.
    pub fn prescale_delay(&self) -> Duration {
        let written = self.document.annotations.get(marks::PRESCALE_DELAY);
        written
            .and_then(|text| crate::model::parse_duration(text).ok())
            .unwrap_or(Duration::from_secs(600))
    }

    fn unknown(&self, index: usize) -> Fault {
        let declared = self.declared.iter().map(Arc::as_ref);
        traffic::unknown(
            &self.id.name,
            &self.spec.traffic[index],
            self.named[index].as_ref(),
            declared,
        )
        .place(&self.document, &format!("/spec/traffic/{index}"))
    }

    /// The objects that are named after the set, with no hash to keep them apart from others.
    pub fn named_objects(&self) -> Vec<ObjectKey> {
        let name = identity::dashed(&self.id.name);
        let service = self
            .declared
            .iter()
            .any(|stack| !stack.ports().is_empty())
            .then_some(Kind::SERVICE);
        let kinds = self
            .routing
            .routers
            .iter()
            .map(|router| router.kind())
            .chain(service);
        kinds.map(|kind| self.id.beside(kind, &name)).collect()
    }
}

fn check(document: &Document, spec: &StackSetSpec) -> Vec<Mistake> {
    let mut mistakes = Vec::new();
    let name = &document.name;
    if name.len() > 63
        || !crate::model::is_dns_name(name)
        || !name.starts_with(|c: char| c.is_ascii_lowercase())
    {
        mistakes.push(Mistake::at(
            "/metadata/name",
            format!("`{name}` cannot name a StackSet, because it also names a Service"),
            "start with a letter, and use at most 63 lower-case letters, digits, dashes and dots",
        ));
    }
    for (key, value) in &document.annotations {
        let (message, remedy) = match key.as_str() {
            marks::FORWARD_BACKEND => (
                "needs Zalando's internal forwarding between clusters, which stackpull does not do",
                "remove it",
            ),
            marks::OVERRIDE | marks::SUSPEND => (
                "belongs on the live StackSet, not in Git",
                "remove it, and use `kubectl annotate`",
            ),
            marks::ADOPT | marks::PRESCALE | marks::SPLIT_SERVICE
                if value != "true" && value != "false" =>
            {
                (
                    "is neither \"true\" nor \"false\"",
                    "write one of the two, in quotes",
                )
            }
            marks::PRESCALE_DELAY if crate::model::parse_duration(value).is_err() => {
                ("is not a duration", "write one such as 10m or 1h30m")
            }
            _ => continue,
        };
        mistakes.push(Mistake::at(
            format!("/metadata/annotations/{}", key.replace('/', "~1")),
            format!("the annotation `{key}` {message}"),
            remedy,
        ));
    }
    let mut versions = BTreeSet::new();
    for (index, (pointer, template)) in templates(spec).enumerate() {
        let (message, remedy) = match &template.spec.version {
            None if index > 0 => (
                "an extra stack has no version, so `traffic` cannot name it".into(),
                "add `version`",
            ),
            Some(version) if !versions.insert(identity::dashed(version)) => (
                format!("the version `{version}` is declared twice"),
                "give each template a version of its own",
            ),
            _ => continue,
        };
        mistakes.push(Mistake::at(
            format!("{pointer}/spec/version"),
            message,
            remedy,
        ));
    }
    mistakes
}

/// Sets whose Service or route would be another set's, or an object that Git defines by itself.
pub fn collisions<'a>(
    sets: impl IntoIterator<Item = &'a Desired>,
    snapshot: &Snapshot,
) -> BTreeMap<SetId, Fault> {
    let mut found = BTreeMap::new();
    let mut claimed = BTreeMap::<ObjectKey, &Desired>::new();
    let mut report = |set: &Desired, key: &ObjectKey, other: &Document| {
        let place = other.fault("/metadata/name", "", "").place();
        let message = format!(
            "this StackSet needs {key}, and so does the {} at {place}",
            other.kind
        );
        found.insert(
            set.id.clone(),
            set.document
                .fault("/metadata/name", message, "rename or remove one of the two"),
        );
    };
    for set in sets {
        for key in set.named_objects() {
            let is_its_own =
                key.kind == Kind::SERVICE && set.companions.main_service == MainService::Git;
            if let Some(other) = snapshot.objects.get(&key).filter(|_| !is_its_own) {
                report(set, &key, other);
            }
            match claimed.entry(key) {
                Entry::Vacant(slot) => drop(slot.insert(set)),
                Entry::Occupied(slot) => {
                    report(set, slot.key(), &slot.get().document);
                    report(slot.get(), slot.key(), &set.document);
                }
            }
        }
    }
    found
}
