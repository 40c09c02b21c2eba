//! `spec.rollback`: whether it is in force, and so which stack gets the traffic.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::{Map, Value, json};

use super::{Desired, Goal, Mistake, Recalled, Stack, Wanted, autoscaler, identity, references};
use crate::manifest::stackset::Rollback as Written;
use crate::manifest::{Content, Snapshot};
use crate::model::{Digest, Fault, SetId, Split, StackName, members, text};

#[derive(Clone, Debug)]
pub struct Rollback {
    pub from: StackName,
    /// With those that `earlier` names.
    taken_back: Vec<StackName>,
    /// As it is written.
    pub to: String,
    /// What Git knows of that stack.
    pub found: Option<Recalled>,
    pub is_in_force: bool,
}

impl Written {
    /// `from`, and then `earlier`.
    pub fn taken_back(&self) -> impl Iterator<Item = &String> {
        std::iter::once(&self.from).chain(&self.earlier)
    }
}

/// What history must be asked. `template` is the stack of `stackTemplate`.
pub(super) fn questions(set: &SetId, written: &Written, template: &Stack) -> Vec<Wanted> {
    let mut all = vec![Wanted::named(set, &written.to)];
    // In an emergency the template is the bad stack, and one short search is all that it takes.
    if written.taken_back().all(|it| it != template.name.as_str()) {
        all.push(Wanted::named(set, &written.from));
        all.push(Wanted {
            rollback: Some(written.clone()),
            ..Wanted::named(set, template.name.as_str())
        });
        all.extend(written.earlier.iter().map(|it| Wanted::named(set, it)));
    }
    all
}

impl Rollback {
    /// `answer` gives a declared stack, or what history has said. Pointers are from the set's root.
    pub(super) fn of(
        set: &SetId,
        written: &Written,
        template: &Stack,
        answer: impl Fn(&Wanted) -> Option<Recalled>,
    ) -> Result<Self, Mistake> {
        let earlier = written.earlier.iter().map(|it| ("earlier", it));
        for (field, name) in earlier.chain([("from", &written.from), ("to", &written.to)]) {
            if !identity::ends_in_hash(name) {
                return Err(Mistake::at(
                    format!("/spec/rollback/{field}"),
                    format!("`{field}` is not the full name of a stack, with its hash"),
                    "take it from `stackpull history`, or let `stackpull rollback` write it",
                ));
            }
        }
        if written.taken_back().any(|it| *it == written.to) {
            let remedy = "name an earlier stack, or remove `rollback`";
            return Err(Mistake::at(
                "/spec/rollback/to",
                "`to` is the same stack as one that is taken back",
                remedy,
            ));
        }
        let answers = Vec::from_iter(questions(set, written, template).iter().map(answer));
        let is_in_force = match &answers[..] {
            [
                Some(Recalled::Found(to)),
                Some(Recalled::Found(from)),
                ending,
                earlier @ ..,
            ] => {
                let earlier = earlier.iter().flatten().filter_map(Recalled::found);
                let taken_back = Vec::from_iter(earlier.chain([from]));
                !ends(&taken_back, to, template) && !matches!(ending, Some(Recalled::Found(_)))
            }
            [Some(Recalled::Found(_)), Some(from), ..] => {
                return Err(unknown("from", &written.from, from));
            }
            [Some(to), _, ..] if to.found().is_none() => {
                return Err(unknown("to", &written.to, to));
            }
            _ => true,
        };
        Ok(Self {
            from: StackName::new(&written.from),
            taken_back: written.taken_back().map(|it| StackName::new(it)).collect(),
            to: written.to.clone(),
            found: answers.into_iter().next().flatten(),
            is_in_force,
        })
    }

    /// In force, it leaves one stack. Once it has ended, `traffic` counts again, but `from` does not get
    /// its weight back: a fix is often committed with the list left as it was.
    pub(super) fn goal(
        &self,
        desired: &Desired,
        in_cluster: &[Arc<Stack>],
    ) -> Result<Goal, Vec<Fault>> {
        let mut goal = match self.is_in_force {
            true => Goal {
                stacks: BTreeMap::new(),
                split: Split::all_to(&self.from),
                current: desired.current().name.clone(),
            },
            false => desired.goal_of_traffic(in_cluster)?,
        };
        if !self.taken_back.iter().any(|it| goal.split.has(it)) {
            return Ok(goal);
        }
        let to = self.target(desired, in_cluster)?;
        let weights = goal.split.iter().map(|(stack, weight)| {
            let stack = if self.taken_back.contains(stack) {
                &to.name
            } else {
                stack
            };
            (stack.clone(), weight.percent())
        });
        goal.split = Split::of(weights);
        goal.stacks.retain(|it, _| !self.taken_back.contains(it));
        goal.stacks.entry(to.name.clone()).or_insert(to);
        Ok(goal)
    }

    /// A Stack of the cluster stands in for one that history has lost, as after a force-push.
    fn target(
        &self,
        desired: &Desired,
        in_cluster: &[Arc<Stack>],
    ) -> Result<Arc<Stack>, Vec<Fault>> {
        let place = |mistake: Mistake| vec![mistake.place(&desired.document, "")];
        let answer = self.found.as_ref().unwrap_or(&Recalled::Unknown);
        let in_cluster = || in_cluster.iter().find(|it| it.name.as_str() == self.to);
        let found = answer.found().or_else(in_cluster);
        let mut stack =
            desired.scaled(found.ok_or_else(|| place(unknown("to", &self.to, answer)))?)?;
        let own = Arc::make_mut(&mut stack);
        own.give_backend_port(&desired.spec).map_err(place)?;
        // The list may have shrunk it for a small share. Only a larger size counts.
        let mut listed = own.spec.clone();
        let entry = desired.entry_of(&own.name);
        if entry.is_some_and(|it| autoscaler::rescale(&mut listed, it).is_ok())
            && autoscaler::own_size(&listed) > autoscaler::own_size(&own.spec)
        {
            own.spec = listed;
        }
        Ok(stack)
    }

    /// For people.
    pub fn describe(&self) -> String {
        let Self { from, to, .. } = self;
        match self.is_in_force {
            true => format!(
                "rolled back from {from} to {to}, and no new stack starts until the template changes in something in which they differ"
            ),
            false => format!("the rollback from {from} has ended, and `rollback` can be removed"),
        }
    }
}

fn unknown(field: &str, name: &str, answer: &Recalled) -> Mistake {
    let (why, remedy) = match answer {
        Recalled::Shallow => (
            "the checkout is too shallow to find it".into(),
            "fetch the history with `git fetch --unshallow`, or remove a `rollback` that has ended",
        ),
        Recalled::Failed(why) => (why.clone(), "correct the name, or remove `rollback`"),
        _ => (
            "no commit of this branch has that stack".into(),
            "correct the name, or remove `rollback`",
        ),
    };
    Mistake::at(
        format!("/spec/rollback/{field}"),
        format!("the rollback needs `{name}`, but {why}"),
        remedy,
    )
}

/// The stack of the set's `stackTemplate`, and its `rollback`. None while the set is at fault.
pub fn template_of(set: &SetId, snapshot: &Snapshot) -> Option<(Stack, Option<Written>)> {
    let document = snapshot.objects.get(&set.key())?;
    let Content::StackSet(spec) = &document.content else {
        return None;
    };
    let template = ("/spec/stackTemplate", &spec.stack_template);
    let stack = Stack::build(set, document, spec, template, snapshot).ok()?;
    Some((stack, spec.rollback.clone()))
}

/// Of the templates that the set has had under one rollback, oldest first: the one that has ended it
/// for `stack`. Once it has ended, a setting that happens to return months later must not bring back a
/// stack of that age. But the revert of the fix brings back a stack that it has held, and it holds again.
pub fn ended_by<'a>(
    (taken_back, to): (&[&Arc<Stack>], &Stack),
    mut templates: impl Iterator<Item = &'a Arc<Stack>>,
    stack: &str,
) -> Option<&'a Arc<Stack>> {
    let first = templates.find(|it| ends(taken_back, to, it) || it.name.as_str() == stack);
    first.filter(|it| ends(taken_back, to, it))
}

pub fn ends(taken_back: &[&Arc<Stack>], to: &Stack, template: &Stack) -> bool {
    taken_back.iter().all(|from| mends(from, to, template))
}

/// Whether the template has changed in something in which `from` differs from `to`.
fn mends(from: &Stack, to: &Stack, template: &Stack) -> bool {
    let mut views = [false, true].into_iter().map(|with_labels_of_version| {
        [from, to, template].map(|it| content(it, with_labels_of_version))
    });
    match views.find(|[from, to, _]| from != to) {
        Some([from, to, template]) => has_changed(&from, &to, &template),
        // With a tag such as `latest`, the version is all that tells releases apart.
        None => template.version() != from.version(),
    }
}

fn has_changed(from: &Value, to: &Value, template: &Value) -> bool {
    match (from, to) {
        _ if from == to => false,
        _ if is_made_of_parts(from) && is_made_of_parts(to) => {
            let keys = BTreeSet::from_iter(members(from).chain(members(to)).map(|(key, _)| key));
            (keys.into_iter()).any(|key| has_changed(&from[key], &to[key], &template[key]))
        }
        _ => template != from,
    }
}

/// `emptyDir: {}` has no parts, and yet differs from nothing.
fn is_made_of_parts(value: &Value) -> bool {
    value.is_null() || members(value).next().is_some()
}

/// All that feeds the stack's hash, in a form that can be compared part by part.
fn content(stack: &Stack, with_labels_of_version: bool) -> Value {
    let copies = stack.hashed_copies.as_ref().unwrap_or(&stack.copies);
    let mut template = stack.spec.pod_template.unpack();
    for reference in references::find(&template) {
        let copy = (copies.iter())
            .find(|it| identity::copy_name(&it.original, &stack.digest) == reference.name);
        if let Some((copy, name)) = copy.zip(template.pointer_mut(&reference.pointer)) {
            *name = without_kustomizes_hash(&copy.original).into();
        }
    }
    for map in ["/metadata/labels", "/metadata/annotations"] {
        if let Some(Value::Object(map)) = template.pointer_mut(map) {
            map.retain(|_, value| with_labels_of_version || value.as_str() != stack.version());
        }
    }
    let template = identity::normal_template(template, &Default::default());
    let config = copies.iter().map(|copy| {
        let keys = copy
            .data
            .0
            .iter()
            .map(|(key, bytes)| (key.clone(), json!(Digest::of(bytes))));
        let name = format!("{}/{}", copy.kind, without_kustomizes_hash(&copy.original));
        (name, Value::Object(keys.collect()))
    });
    let config = Some(Map::from_iter(config)).filter(|it| !it.is_empty());
    by_name(json!({"template": template, "ports": stack.ports(), "config": config}))
}

/// A generated ConfigMap gets a new name for a change of any of its keys.
fn without_kustomizes_hash(name: &str) -> &str {
    let is_hash = |it: &str| it.len() == 10 && it.chars().all(|c| "2456789bcdfghkmt".contains(c));
    let parts = name.rsplit_once('-').filter(|(_, end)| is_hash(end));
    parts.map_or(name, |(start, _)| start)
}

/// Containers, variables and the like become maps, so that a new one does not move the others.
fn by_name(value: Value) -> Value {
    match value {
        Value::Object(map) => map
            .into_iter()
            .map(|(key, it)| (key, by_name(it)))
            .collect(),
        Value::Array(list) => {
            let names = BTreeSet::from_iter(list.iter().filter_map(|it| it["name"].as_str()));
            if list.is_empty() || names.len() < list.len() {
                return list.into();
            }
            let order = Vec::from_iter(list.iter().map(|it| it["name"].clone()));
            let named =
                (order.iter().zip(list)).map(|(name, it)| (text(name).to_owned(), by_name(it)));
            named.collect()
        }
        scalar => scalar,
    }
}
