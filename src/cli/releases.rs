//! A set's releases, as the cluster has recorded them or as Git alone can tell.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;

use super::live;
use super::workspace::{Refusal, Workspace};
use crate::cluster::{Api, Resource};
use crate::manifest::Snapshot;
use crate::model::{Kind, ObjectKey, SetId, Timestamp, marks, text};
use crate::plan::base::Live;
use crate::release::history::{History, MOST_RELEASES, Moment};
use crate::release::{self, Desired, Goal, Settings, edits};
use crate::source::Checkout;

/// Whoever is on call must soon hear that the cluster is away.
const PATIENCE: Duration = Duration::from_secs(15);

pub struct InCluster {
    pub set: SetId,
    pub history: History,
    pub stacks: Vec<Live>,
    /// The annotation for which it does not follow Git.
    pub held_by: Option<&'static str>,
}

/// False if the cluster does not tell.
pub fn is_absent(key: &ObjectKey) -> bool {
    let ask = async |api: Api| {
        let resource = Resource::known(&key.kind).ok_or(Refusal(String::new()))?;
        Ok(matches!(api.get(&resource, key).await, Ok(None)))
    };
    live::on_cluster(ask).unwrap_or(false)
}

/// `namespace` is where it is likely to be. Unless that `is_certain`, the only set of its name counts.
/// None if no agent has it.
pub fn in_cluster(
    name: &str,
    namespace: Option<&str>,
    is_certain: bool,
) -> Result<Option<InCluster>, Refusal> {
    let read = async |api: Api| {
        let Some(set) = find(&api, name, namespace, is_certain).await? else {
            return Ok(None);
        };
        let id = SetId::new(text(&set["metadata"]["namespace"]), name);
        let labels = format!("{},{}={name}", marks::AGENT, marks::SET);
        let resource = Resource::namespaced(Kind::STACK, "v1", "stacks");
        let stacks = api.list(&resource, &id.namespace, &labels).await;
        Ok(Some(InCluster {
            history: History::read(&set["status"]),
            stacks: Vec::from_iter(stacks.unwrap_or_default().into_iter().map(Live::from)),
            set: id,
            held_by: [marks::SUSPEND, marks::OVERRIDE].into_iter().find(|mark| {
                let value = set["metadata"]["annotations"][mark].as_str();
                value.is_some_and(|it| it != "false")
            }),
        }))
    };
    live::on_cluster(async |api| {
        let late = |_| Refusal(format!("the cluster has not answered in {PATIENCE:?}"));
        tokio::time::timeout(PATIENCE, read(api))
            .await
            .map_err(late)?
    })
}

async fn find(
    api: &Api,
    name: &str,
    namespace: Option<&str>,
    is_certain: bool,
) -> Result<Option<Value>, Refusal> {
    if !crate::model::is_dns_name(name) {
        return Ok(None);
    }
    let is_an_agents = |it: &Value| !it["metadata"]["labels"][marks::AGENT].is_null();
    let get = async |namespace: &str| {
        let key = ObjectKey::new(Kind::STACK_SET, namespace, name);
        match api.get(&live::stack_sets(), &key).await {
            Err(failure) if failure.code != 404 => Err(live::cannot_read("the StackSet", &failure)),
            found => Ok(found.ok().flatten().filter(is_an_agents)),
        }
    };
    if let Some(namespace) = namespace {
        match get(namespace).await {
            Ok(None) | Err(_) if !is_certain => {}
            found => return found,
        }
    }
    let all = format!(
        "{}?fieldSelector=metadata.name%3D{name}",
        live::stack_sets().collection("")
    );
    let list = match api.read(&all).await {
        Err(failure) if failure.code == 403 => return get(api.default_namespace()).await,
        Err(failure) if failure.code == 404 => return Ok(None),
        listed => listed.map_err(|failure| live::cannot_read("StackSets", &failure))?,
    };
    match Vec::from_iter(
        crate::model::items(&list["items"])
            .iter()
            .filter(|it| is_an_agents(it)),
    )[..]
    {
        [] => Ok(None),
        [only] => Ok(Some(only.clone())),
        ref several => {
            let namespaces =
                Vec::from_iter(several.iter().map(|it| text(&it["metadata"]["namespace"])));
            Err(Refusal(format!(
                "the cluster has a StackSet `{name}` in several namespaces ({}); write NAMESPACE/{name}, with --default-namespace if its file names none",
                namespaces.join(", ")
            )))
        }
    }
}

/// What a commit asks of the set. None if it is at fault there.
pub fn asked_at(
    checkout: &mut Checkout,
    set: &SetId,
    snapshot: &Snapshot,
) -> Option<(Desired, Goal)> {
    let recalled = checkout.recall(snapshot.commit.as_ref(), &release::wanted(set, snapshot));
    let desired = release::desired(set, snapshot, &recalled, &Settings::default()).ok()?;
    let goal = desired.goal(&[]).ok()?;
    Some((desired, goal))
}

/// As if each commit had served the moment it was made. Also returns whether that is all of Git's.
pub fn from_git(
    Workspace { checkout, .. }: &mut Workspace,
    set: &SetId,
) -> Result<(History, bool), Refusal> {
    let (mut revisions, mut different) = (Vec::new(), BTreeSet::new());
    let is_whole = checkout.revisions(set, |change, snapshot| {
        different.insert(edits::stacks(set, &snapshot));
        revisions.push((change, snapshot));
        different.len() > MOST_RELEASES
    })?;
    let mut history = History::default();
    for (change, snapshot) in revisions.iter().rev() {
        let Some((desired, goal)) = asked_at(checkout, set, snapshot) else {
            continue;
        };
        history.advance(&Moment {
            time: change.header.committed_at.unwrap_or(Timestamp::UNIX_EPOCH),
            split: &goal.split,
            goal: Some(&goal),
            stack: &|name| goal.stacks.get(name).map(Arc::as_ref),
            is_rejected: &|_| false,
            is_rolling_out: false,
            is_rolled_back: desired.is_rolled_back(),
            change: Some(change),
        });
    }
    Ok((history, is_whole))
}
