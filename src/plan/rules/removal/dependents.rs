//! The order in which objects go. Each step waits until the earlier ones have vanished.

use std::time::Duration;

use super::guard::WORKLOADS;
use crate::model::{Kind, ObjectKey, after, items, parse_stamp, text};
use crate::plan::base::{Live, Obstacle, PlanBuilder, Rank, Wait, rank};

/// A finalizer that takes longer has probably lost its controller.
const PATIENCE: Duration = Duration::from_secs(300);

/// The reverse of applying, but that what an operator looks after goes before any workload.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Step {
    Sets,
    /// Custom resources, routes, and whatever has another project's finalizer.
    Operated,
    Rank(std::cmp::Reverse<Rank>),
}

pub fn step(key: &ObjectKey, live: &Live) -> Step {
    let rank = rank(&key.kind);
    let is_operated = !key.kind.is_built_in()
        || key.kind.group.starts_with("gateway.")
        || key.kind == Kind::INGRESS
        || has_finalizer(live);
    match rank {
        _ if key.kind == Kind::STACK_SET => Step::Sets,
        Rank::Foundation | Rank::Workloads => Step::Rank(std::cmp::Reverse(rank)),
        _ if is_operated => Step::Operated,
        _ => Step::Rank(std::cmp::Reverse(rank)),
    }
}

fn finalizers(live: &Live) -> impl Iterator<Item = &str> {
    items(&live.value["metadata"]["finalizers"])
        .iter()
        .map(text)
}

/// One that Kubernetes itself does not remove.
fn has_finalizer(live: &Live) -> bool {
    finalizers(live).any(|name| !name.contains("kubernetes.io/") && name != "foregroundDeletion")
}

/// For an object that is being deleted.
pub fn until_gone(live: &Live, plan: &mut PlanBuilder) -> Wait {
    let since = parse_stamp(&live.value["metadata"]["deletionTimestamp"]);
    let of_namespace = items(&live.spec()["finalizers"]).iter().map(text);
    let names = Vec::from_iter(finalizers(live).chain(of_namespace).map(String::from));
    match since.filter(|_| !names.is_empty()) {
        Some(since) => Wait::Stays(Obstacle::Finalizers {
            names,
            is_overdue: plan.has_come(after(since, PATIENCE)),
        }),
        None => Wait::Pruning,
    }
}

/// An object of an earlier step that is still there.
pub struct Earlier<'a> {
    pub key: &'a ObjectKey,
    pub live: &'a Live,
    pub fetch: Option<usize>,
    pub wait: Wait,
}

/// Whether it holds up `key`, which the fetch with this number removed.
pub fn obstacle(key: &ObjectKey, fetch: Option<usize>, earlier: &Earlier) -> Option<Obstacle> {
    let needs_an_operator = has_finalizer(earlier.live);
    let holds = match &earlier.wait {
        _ if contains(key, earlier.key) => true,
        // The pods that use it must go first, and most things need nobody's help to go later.
        Wait::Stays(Obstacle::InUse { users }) if users.contains(key) || !needs_an_operator => {
            false
        }
        // Nothing tells which workload is its operator, and that may leave a commit later.
        Wait::Stays(Obstacle::Finalizers {
            is_overdue: false, ..
        }) if needs_an_operator
            && WORKLOADS.contains(&key.kind)
            && earlier.key.kind != Kind::STACK_SET =>
        {
            true
        }
        _ => {
            let namespaces = [&key.namespace, &earlier.key.namespace];
            let is_near =
                namespaces[0] == namespaces[1] || namespaces.iter().any(|it| it.is_empty());
            fetch == earlier.fetch && (is_near || needs_an_operator)
        }
    };
    holds.then(|| Obstacle::Dependent {
        key: earlier.key.clone(),
        is_stalled: earlier.wait.stalls(),
        is_in_use: matches!(&earlier.wait, Wait::Stays(obstacle) if obstacle.is_use()),
    })
}

/// Deleting a Namespace or a CRD deletes all that is in it, or of it.
pub fn contains(key: &ObjectKey, other: &ObjectKey) -> bool {
    let group = || key.name.split_once('.').map(|(_, group)| group);
    (key.kind == Kind::NAMESPACE && other.namespace == key.name)
        || (key.kind == Kind::CRD && group() == Some(&other.kind.group))
}
