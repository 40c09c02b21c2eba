//! What a set's companions become, and the share that a split gets inside the cluster.

use serde::Serialize;
use serde_json::Value;

use super::compare::Side;
use super::outline::{Block, Quote};
use crate::model::{Kind, ObjectKey, SetId, StackName};
use crate::plan::set;
use crate::release::companions::{Role, shares};
use crate::release::{Desired, Goal, Settings, autoscaler};

#[derive(PartialEq, Serialize)]
pub struct Companion {
    kind: String,
    name: String,
    #[serde(flatten)]
    outcome: Outcome,
}

#[derive(PartialEq, Serialize)]
#[serde(tag = "becomes", rename_all = "camelCase")]
enum Outcome {
    /// A Service, with the stack that it selects.
    Follower { selects: StackName },
    /// A budget or an autoscaler.
    Copies { copies: Vec<String> },
    /// A policy.
    ItselfAndCopies { copies: Vec<String> },
    /// With the values of the label `stackpull.dev/service` that it leaves out.
    Monitor { excludes: Vec<&'static str> },
    /// It has followed the set until now.
    AsWritten,
}

#[derive(PartialEq, Serialize)]
pub struct Share {
    stack: StackName,
    pods: u32,
    /// In percent.
    share: Value,
}

/// Those that become something else than before, or that are edited.
pub fn changed(id: &SetId, before: &Side, after: &Side, settings: &Settings) -> Vec<Companion> {
    let old = all(id, before, settings);
    let mut new = all(id, after, settings);
    let body =
        |side: &Side, key: &ObjectKey| side.catalog.manifests.get(key).map(|it| it.body.clone());
    let is_same = |(key, companion): &(&ObjectKey, Companion)| {
        old.iter()
            .any(|(other, was)| other == key && was == companion)
            && body(before, key) == body(after, key)
    };
    new.retain(|it| !is_same(it));
    let has_stopped = |key: &ObjectKey| {
        after.sets.contains_key(id)
            && after.catalog.manifests.contains_key(key)
            && after.catalog.companions.role(key).is_none()
    };
    let stopped = old.into_iter().filter(|(key, _)| has_stopped(key));
    let stopped = stopped.map(|(_, was)| Companion {
        outcome: Outcome::AsWritten,
        ..was
    });
    (new.into_iter().map(|(_, it)| it)).chain(stopped).collect()
}

fn all<'a>(id: &SetId, side: &'a Side, settings: &Settings) -> Vec<(&'a ObjectKey, Companion)> {
    let Some((desired, goal)) = side.sets.get(id) else {
        return Vec::new();
    };
    let has_copies = desired.companions.originals().next().is_some();
    let rendered = has_copies
        .then(|| set::render(desired, settings).ok())
        .flatten()
        .unwrap_or_default();
    let copies = |key: &ObjectKey| {
        let own = rendered
            .iter()
            .filter(|it| it["metadata"]["annotations"][crate::model::marks::COPY_OF] == *key.name);
        let keys = own
            .map(ObjectKey::of)
            .filter(|it| it.kind == key.kind && it.kind != Kind::CONFIG_MAP);
        Vec::from_iter(keys.map(|it| it.name.to_string()))
    };
    let roles = side
        .catalog
        .companions
        .roles()
        .filter(|(_, role)| role.sets().contains(id));
    let found = roles.filter_map(|(key, role)| {
        let outcome = match role {
            Role::Service(_) => Outcome::Follower {
                selects: goal.split.heaviest()?.clone(),
            },
            Role::Template(_) => Outcome::Copies {
                copies: copies(key),
            },
            Role::Policy(_) => Outcome::ItselfAndCopies {
                copies: copies(key),
            },
            Role::Monitor(_, classes) => Outcome::Monitor {
                excludes: classes.iter().map(|it| it.label()).collect(),
            },
            Role::Scraped(_) => return None,
        };
        Some((
            key,
            Companion {
                kind: key.kind.to_string(),
                name: key.name.to_string(),
                outcome,
            },
        ))
    });
    found.collect()
}

/// With each stack at the size that it starts with. Empty where the Service has no split.
pub fn shares(desired: &Desired, goal: &Goal) -> Vec<Share> {
    let is_inside = !desired.routing.is_routed() && !desired.current().ports().is_empty();
    let counts = (desired.splits_service() || is_inside) && goal.split.len() > 1;
    let Some(selected) = goal.split.heaviest().filter(|_| counts) else {
        return Vec::new();
    };
    let size = |name: &StackName| {
        (goal.stacks.get(name))
            .filter(|_| desired.splits_service() || name == selected)
            .map_or(0, |it| autoscaler::own_size(&it.spec))
    };
    let pods = shares::pods(&goal.split, selected, size);
    let split = shares::of(pods.clone());
    let all = pods.into_iter().map(|(stack, pods)| Share {
        share: split.get(&stack).percent_json(),
        stack,
        pods,
    });
    all.collect()
}

pub fn blocks(companions: &[Companion], shares: &[Share], quote: Quote) -> Vec<Block> {
    let mut blocks = Vec::new();
    if !shares.is_empty() {
        let each = shares.iter().map(|it| {
            let pods = crate::cli::workspace::count(it.pods as usize, "pod");
            format!(
                "{} gets {}% with {pods}",
                quote(it.stack.as_str()),
                it.share
            )
        });
        let each = Vec::from_iter(each).join(", and ");
        blocks.push(Block::Sentence(format!(
            "Its Service splits by a ratio of pods: {each}."
        )));
    }
    let listed = |names: &[String]| Vec::from_iter(names.iter().map(|it| quote(it))).join(", ");
    blocks.extend(companions.iter().map(|it| {
        let outcome = match &it.outcome {
            Outcome::Follower { selects } => {
                format!("follows the set, and selects {}", quote(selects.as_str()))
            }
            Outcome::Copies { copies } if copies.is_empty() => {
                "is left out: no stack gets a copy".into()
            }
            Outcome::Copies { copies } => {
                format!("becomes a copy for each stack: {}", listed(copies))
            }
            Outcome::ItselfAndCopies { copies } if copies.is_empty() => "needs no copy".into(),
            Outcome::ItselfAndCopies { copies } => {
                format!("also covers the stacks or previews, as {}", listed(copies))
            }
            Outcome::AsWritten => "no longer follows the set, and is applied as written".into(),
            Outcome::Monitor { .. } => "scrapes each pod once, through its stack's Service".into(),
        };
        Block::Sentence(format!(
            "{} {} {outcome}.",
            quote(&it.kind),
            quote(&it.name)
        ))
    }));
    blocks
}
