//! From two states of a repository to what happens between them.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Value, json};

use super::companions;
use super::diff::{self, Change};
use super::report::{
    Fate, Move, NewStack, ObjectChange, Report, Restart, Rollback, SetChange, Warning,
};
use super::restarts::Snapshots;
use crate::manifest::{ConfigData, Content, Document, Lookup, Snapshot};
use crate::model::{Fault, Kind, ObjectKey, SetId, Split, StackName, Timestamp, json};
use crate::plan::base::Live;
use crate::plan::object::generated;
use crate::plan::rules::removal::{
    self, Cause, Change as Removal, Kept, Pruning, Users, dependents, may_remove,
};
use crate::release::Settings;
use crate::release::catalog::Catalog;
use crate::release::{Desired, Goal, Stack};

pub struct Side<'a> {
    pub catalog: &'a Catalog,
    snapshot: &'a Snapshot,
    /// Those without faults.
    pub sets: BTreeMap<SetId, (&'a Desired, Goal)>,
    faults: BTreeSet<Fault>,
}

impl<'a> Side<'a> {
    pub fn of(catalog: &'a Catalog) -> Self {
        let (sets, faults) = catalog.goals();
        Self {
            catalog,
            snapshot: &catalog.snapshot,
            sets,
            faults,
        }
    }
}

/// `at_trailer` are the workloads at the newest commit after the base that has the trailer.
pub fn report(
    before: &Side,
    after: &Side,
    at_trailer: Option<&BTreeSet<ObjectKey>>,
    settings: &Settings,
) -> Report {
    let mut report = Report {
        base: before.snapshot.commit.clone(),
        errors: Vec::from_iter(after.faults.iter().cloned()),
        warnings: Vec::new(),
        stack_sets: Vec::new(),
        objects: Vec::new(),
    };
    let workloads = removal::workloads(before.snapshot);
    let live = |key: &ObjectKey| as_live(before.snapshot.objects.get(key).map(Arc::as_ref));
    let consent = removal::consent(
        &Default::default(),
        after.snapshot,
        Removal::Commit(at_trailer),
        &workloads,
        &|key| Some(live(key)),
        settings,
    );
    let cause = Cause::LeftGit(Pruning {
        faults: &after.catalog.faults,
        consent: Some(&consent),
        cluster: None,
    });
    let is_needed = needs(before.snapshot, after.snapshot);
    let mut removed = 0;
    for key in BTreeSet::from_iter(before.snapshot.keys().chain(after.snapshot.objects.keys())) {
        let old = before.snapshot.objects.get(key).map(Arc::as_ref);
        let was_there = old.is_some() || before.snapshot.held.contains_key(key);
        match after.snapshot.lookup(key) {
            Lookup::Broken(_) => {}
            Lookup::Absent => match may_remove(key, &live(key), cause) {
                Err(Kept::Held(removal::Hold::Unread(_))) => {}
                Err(Kept::Marked) => report.note_removal(key, Fate::Kept, before),
                _ if is_needed(key) => report.note_removal(key, Fate::Kept, before),
                _ => {
                    removed += usize::from(workloads.contains(key));
                    report.note_removal(key, Fate::Removed, before);
                }
            },
            Lookup::Found(_) if key.kind == Kind::STACK_SET => {
                report.note_set(&key.into(), was_there, before, after, settings);
            }
            Lookup::Found(_) if !was_there => {
                report.objects.push(object(key, Fate::Added, Vec::new()));
            }
            Lookup::Found(new) => {
                let mut object = object(key, Fate::Changed, object_changes(old, new));
                object.restarts = snapshots(before, after).of_workload(key, new);
                if !object.changes.is_empty() || !object.restarts.is_empty() {
                    report.objects.push(object);
                }
            }
        }
    }
    report
        .warnings
        .extend(super::renames::without_steps(before, after));
    if consent.is_withheld && after.catalog.faults.is_empty() && !before.snapshot.objects.is_empty()
    {
        let of = workloads.len();
        report
            .warnings
            .insert(0, Warning::RemovalHeld { removed, of });
    }
    report
}

impl Report {
    fn note_removal(&mut self, key: &ObjectKey, fate: Fate, before: &Side) {
        if key.kind != Kind::STACK_SET {
            return self.objects.push(object(key, fate, Vec::new()));
        }
        let mut set = SetChange::new(&key.into(), fate);
        if let Some((desired, goal)) = before.sets.get(&key.into()) {
            set.routed = desired.routing.is_routed();
            set.has_traffic = set.routed;
            if fate == Fate::Removed {
                set.traffic = moves(&goal.split, &Split::default());
            }
        }
        self.stack_sets.push(set);
    }

    fn note_set(
        &mut self,
        id: &SetId,
        was_there: bool,
        before: &Side,
        after: &Side,
        settings: &Settings,
    ) {
        let Some((desired, goal)) = after.sets.get(id) else {
            return;
        };
        let fate = if was_there {
            Fate::Changed
        } else {
            Fate::Added
        };
        let mut set = SetChange::new(id, fate);
        set.routed = desired.routing.is_routed();
        let old = before.sets.get(id);
        let old_goal = old.map(|(_, goal)| goal);
        let old_split = old_goal.map(|goal| goal.split.clone());
        set.traffic = moves(&old_split.unwrap_or_default(), &goal.split);
        let shares = companions::shares(desired, goal);
        let old_shares = old
            .map(|(desired, goal)| companions::shares(desired, goal))
            .unwrap_or_default();
        let has_steps = desired.rollout.iter().any(|it| !it.steps.is_empty());
        set.has_traffic = set.routed
            || !(shares.is_empty() && old_shares.is_empty())
            || (desired.splits_service() && has_steps);
        set.shares = Some(shares)
            .filter(|it| *it != old_shares)
            .unwrap_or_default();
        set.companions = companions::changed(id, before, after, settings);
        set.rollout = super::rollout::Rollout::of(desired, goal, old_goal)
            .filter(|_| !desired.is_rolled_back());
        // One that has ended is news only once.
        let was_in_force = old.is_some_and(|(old, _)| old.is_rolled_back());
        let rollback = desired
            .rollback
            .as_ref()
            .filter(|it| it.is_in_force || was_in_force);
        set.rollback = rollback.map(|it| Rollback {
            from: it.from.clone(),
            to: it.to.clone(),
            in_force: it.is_in_force,
            holds_the_change: it.is_in_force
                && old_goal.is_some_and(|old| old.current != goal.current),
        });
        let is_release = goal
            .stacks
            .keys()
            .any(|it| old_goal.is_none_or(|old| !old.stacks.contains_key(it)));
        if let Some(frozen) = desired.freeze.at(Timestamp::now()) {
            let is_held = (is_release || !set.traffic.is_empty())
                && !desired.is_rolled_back()
                && !desired.is_promoted();
            set.frozen = is_held.then(|| frozen.to_string());
        }
        if let Some((old_desired, old_goal)) = old {
            set.in_place = diff::fields(None, &set_settings(old_desired), &set_settings(desired));
            let gone = old_goal.stacks.keys();
            set.retired = Vec::from_iter(gone.filter(|s| !goal.stacks.contains_key(*s)).cloned());
        } else if was_there {
            let stack_set = id.to_string();
            self.warnings.push(Warning::BrokenAtBase { stack_set });
        }
        let restarts = |stack: &Stack| {
            let causes = snapshots(before, after).of_stack(&id.namespace, &desired.document, stack);
            let name = stack.name.clone();
            causes.into_iter().map(move |cause| Restart {
                stack: name.clone(),
                cause,
            })
        };
        for (name, stack) in &goal.stacks {
            let earlier = old_goal.and_then(|goal| goal.stacks.get(name));
            if let Some(earlier) = earlier {
                let (was, is) = (stack_settings(earlier), stack_settings(stack));
                set.in_place
                    .extend(diff::fields(Some(name.as_str()), &was, &is));
                set.restarts.extend(restarts(stack));
                continue;
            }
            let new = new_stack(stack, desired, goal, old_goal);
            if set.routed && !new.from_history && !new.weight.is_positive() {
                self.warnings.push(Warning::NoTraffic {
                    stack_set: id.to_string(),
                    stack: name.clone(),
                });
            }
            set.new_stacks.push(new);
        }
        set.recreates = (goal.stacks.values()).any(|stack| {
            stack.spec.recreates() && (goal.split.has(&stack.name) || stack.name == goal.current)
        });
        // These run until the traffic has moved, and then stay warm.
        let leaving = old_goal.iter().flat_map(|goal| goal.stacks.values());
        for stack in leaving.filter(|stack| set.retired.contains(&stack.name)) {
            set.restarts.extend(restarts(stack));
        }
        if !set.is_empty() {
            self.stack_sets.push(set);
        }
    }
}

impl SetChange {
    fn new(id: &SetId, change: Fate) -> Self {
        Self {
            namespace: id.namespace.clone(),
            name: id.name.clone(),
            change,
            routed: false,
            new_stacks: Vec::new(),
            traffic: Vec::new(),
            rollout: None,
            rollback: None,
            frozen: None,
            shares: Vec::new(),
            companions: Vec::new(),
            has_traffic: false,
            in_place: Vec::new(),
            restarts: Vec::new(),
            retired: Vec::new(),
            recreates: false,
        }
    }

    fn is_empty(&self) -> bool {
        self.new_stacks.is_empty()
            && self.traffic.is_empty()
            && !self.rollback.as_ref().is_some_and(|it| it.holds_the_change)
            && self.shares.is_empty()
            && self.companions.is_empty()
            && self.in_place.is_empty()
            && self.restarts.is_empty()
            && self.retired.is_empty()
    }
}

/// Whether what stays in the cluster needs an object, so that the agent would keep it without end.
fn needs<'a>(before: &'a Snapshot, after: &'a Snapshot) -> impl Fn(&ObjectKey) -> bool {
    let kept = before.objects.iter().filter(|(key, document)| {
        !after.objects.contains_key(key) && removal::is_kept(key, &as_live(Some(document)))
    });
    let staying = Vec::from_iter(after.objects.iter().chain(kept));
    // The stacks of a set that is kept have their own copies.
    let workloads = staying.iter().filter(|(key, _)| {
        removal::WORKLOADS.contains(&key.kind)
            && (key.kind != Kind::STACK_SET || after.objects.contains_key(key))
    });
    let users = Users::of_workloads(workloads.map(|(key, it)| ((*key).clone(), as_live(Some(it)))));
    move |key| {
        !users.of(key).is_empty()
            || (staying.iter()).any(|(other, _)| dependents::contains(key, other))
    }
}

/// The base's object as the cluster would have it, for the agent's own rules of pruning.
fn as_live(document: Option<&Document>) -> Live {
    let applied = |document: &Document| {
        let mut object = document.body.unpack();
        generated::prepare(document, None, false, &mut object);
        object
    };
    Live {
        value: document.map(applied).unwrap_or_default(),
        just_applied: true,
    }
}

fn snapshots<'a>(before: &Side<'a>, after: &Side<'a>) -> Snapshots<'a> {
    Snapshots {
        before: before.snapshot,
        after: after.snapshot,
    }
}

fn moves(before: &Split, after: &Split) -> Vec<Move> {
    let stacks = BTreeSet::from_iter(before.stacks().chain(after.stacks()));
    let one = |stack: &StackName| Move {
        stack: stack.clone(),
        before: before.get(stack),
        after: after.get(stack),
    };
    stacks
        .into_iter()
        .filter(|_| before != after)
        .map(one)
        .collect()
}

fn new_stack(stack: &Stack, desired: &Desired, goal: &Goal, old: Option<&Goal>) -> NewStack {
    let nearest = old.and_then(|old| {
        let same_version = |other: &&Arc<Stack>| other.version() == stack.version();
        let current = old.stacks.get(&old.current);
        let mut candidates = current.into_iter().chain(old.stacks.values());
        candidates.find(same_version).or(current)
    });
    let against = |view: fn(&Stack) -> Value| {
        nearest.map_or_else(Vec::new, |old| diff::fields(None, &view(old), &view(stack)))
    };
    let mut because = against(identity);
    because.extend(nearest.iter().flat_map(|old| copy_changes(old, stack)));
    NewStack {
        name: stack.name.clone(),
        version: stack.version().map(String::from),
        from_history: !desired.declared.iter().any(|one| one.name == stack.name),
        weight: goal.split.get(&stack.name),
        compared_with: nearest.map(|old| old.name.clone()),
        because,
        also: against(stack_settings),
    }
}

fn identity(stack: &Stack) -> Value {
    json!({
        "version": stack.version(),
        "podTemplate": stack.written_template(),
        "service": {"ports": stack.ports()},
    })
}

fn copy_changes(old: &Stack, new: &Stack) -> Vec<Change> {
    let mut pairs = BTreeMap::<_, [Option<&ConfigData>; 2]>::new();
    for (side, stack) in [old, new].into_iter().enumerate() {
        for copy in &stack.copies {
            pairs.entry((&copy.kind, &copy.original)).or_default()[side] = Some(&copy.data);
        }
    }
    let none = ConfigData::default();
    let mut changes = Vec::new();
    for ((kind, name), [was, is]) in pairs {
        let of = format!("{kind} {name}");
        let copied = |data: Option<_>| json!({"(copied into the stack)": data.is_some()});
        changes.extend(diff::fields(Some(&of), &copied(was), &copied(is)));
        changes.extend(diff::config(
            kind,
            Some(&of),
            was.unwrap_or(&none),
            is.unwrap_or(&none),
        ));
    }
    changes
}

/// All of a stack that its hash leaves out.
fn stack_settings(stack: &Stack) -> Value {
    let mut spec = json!(stack.spec);
    for hashed in ["version", "podTemplate", "configurationResources"] {
        json::remove(&mut spec, &[hashed]);
    }
    json::remove(&mut spec, &["service", "ports"]);
    json::set(&mut spec, &["replicas"], stack.spec.replicas.unwrap_or(1));
    json::set(&mut spec, &["annotations"], json!(stack.annotations));
    json::drop_nulls(&mut spec);
    spec
}

fn set_settings(desired: &Desired) -> Value {
    let mut spec = json::remove(&mut desired.document.body.unpack(), &["spec"]).unwrap_or_default();
    for shown_elsewhere in ["stackTemplate", "extraStacks", "traffic", "rollback"] {
        json::remove(&mut spec, &[shown_elsewhere]);
    }
    let Document {
        labels,
        annotations,
        ..
    } = &*desired.document;
    json::set(
        &mut spec,
        &["metadata"],
        json!({"labels": labels, "annotations": annotations}),
    );
    spec
}

fn object(key: &ObjectKey, change: Fate, changes: Vec<Change>) -> ObjectChange {
    ObjectChange {
        kind: key.kind.to_string(),
        namespace: Some(key.namespace.clone()).filter(|namespace| !namespace.is_empty()),
        name: key.name.clone(),
        change,
        changes,
        restarts: Vec::new(),
    }
}

/// An object that was broken at the base is compared with nothing: a mangled Secret's values may
/// be in any field.
fn object_changes(old: Option<&Document>, new: &Document) -> Vec<Change> {
    let parts = |document: &Document| {
        let mut body = document.body.unpack();
        json::remove(&mut body, &["metadata", "namespace"]);
        match &document.content {
            Content::Invalid(_) => None,
            Content::Config(data) => {
                json::remove(&mut body, &["data"]);
                json::remove(&mut body, &["binaryData"]);
                Some((body, data.clone()))
            }
            _ => Some((body, ConfigData::default())),
        }
    };
    let (was, old_data) = old.and_then(parts).unwrap_or_default();
    let (is, new_data) = parts(new).unwrap_or_default();
    let mut changes = diff::fields(None, &was, &is);
    changes.extend(diff::config(&new.kind, None, &old_data, &new_data));
    changes
}
