//! The agent's one state object, a ConfigMap. Its keys are a stored format.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::Inbox;
use crate::cluster::{Api, Body, Failure, Resource};
use crate::model::json::text;
use crate::model::marks;
use crate::model::names::{self, CommitId, Kind, ObjectKey};
use crate::plan::prune::Consent;
use crate::report::journal::Journal;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct State {
    /// Written before the agent acts on it.
    pub commit: Option<CommitId>,
    /// A digest of the flags that say what is read.
    pub source: Option<String>,
    /// The kinds of other manifests that the cluster may hold, so that they can be pruned.
    pub kinds: BTreeSet<Kind>,
    pub consent: Consent,
    /// The Jobs that their TTL will remove, as `namespace/name`, with the digest they ran with.
    pub jobs: BTreeMap<String, String>,
    pub journal: Journal,
}

impl State {
    fn read(data: &Value) -> Self {
        let lines = |key: &str| text(&data[key]).lines();
        let kind = |line: &str| {
            let (name, group) = line.split_once('.').unwrap_or((line, ""));
            Kind {
                group: group.to_owned().into(),
                name: name.to_owned().into(),
            }
        };
        let key = |kind, place: &str| {
            let (namespace, name) = place.split_once('/')?;
            Some(ObjectKey::new(kind, namespace, name))
        };
        let sets = lines("removing").filter_map(|line| key(Kind::STACK_SET, line));
        let plain = lines("removingWorkloads").filter_map(|line| line.split_once(' '));
        let plain = plain.filter_map(|(name, place)| key(kind(name), place));
        Self {
            commit: lines("commit").next().map(CommitId::new),
            source: lines("source").next().map(String::from),
            kinds: lines("kinds").map(kind).collect(),
            journal: Journal::read(data),
            consent: Consent {
                workloads: sets.chain(plain).collect(),
                is_withheld: data["pruning"] == "held",
            },
            jobs: lines("jobs")
                .filter_map(|line| line.split_once(' '))
                .map(|(job, digest)| (job.into(), digest.into()))
                .collect(),
        }
    }

    /// As a merge patch, which leaves the keys of later releases be.
    fn data(&self) -> Value {
        let lines = |lines: Vec<String>| (!lines.is_empty()).then(|| lines.join("\n"));
        let kinds = self.kinds.iter().map(|kind| {
            format!("{}.{}", kind.name, kind.group)
                .trim_end_matches('.')
                .into()
        });
        let (sets, plain): (Vec<_>, Vec<_>) =
            (self.consent.workloads.iter()).partition(|key| key.kind == Kind::STACK_SET);
        let place = |key: &ObjectKey| format!("{}/{}", key.namespace, key.name);
        let plain = (plain.into_iter())
            .map(|key| format!("{}.{} {}", key.kind.name, key.kind.group, place(key)));
        let mut data = json!({
            "source": self.source,
            "commit": self.commit,
            "kinds": lines(kinds.collect()),
            "removing": lines(sets.into_iter().map(place).collect()),
            "removingWorkloads": lines(plain.collect()),
            "pruning": self.consent.is_withheld.then_some("held"),
            "jobs": lines(self.jobs.iter().map(|(job, digest)| format!("{job} {digest}")).collect()),
        });
        self.journal.write(&mut data);
        data
    }
}

#[derive(Clone)]
pub struct Stored {
    pub state: State,
    /// None while there is no such object.
    version: Option<String>,
}

impl Stored {
    fn of(object: &Value) -> Self {
        Self {
            state: State::read(&object["data"]),
            version: object["metadata"]["resourceVersion"]
                .as_str()
                .map(String::from),
        }
    }
}

/// The answer to a read or a write. No error text means that the object had changed.
pub struct Message(pub Result<Stored, Option<String>>);

#[derive(Clone)]
pub struct Store {
    api: Api,
    resource: Resource,
    key: ObjectKey,
    agent: String,
    inbox: Inbox,
}

impl Store {
    pub fn new(api: Api, namespace: &str, agent: &str, inbox: Inbox) -> Self {
        let key = ObjectKey::new(
            Kind::CONFIG_MAP,
            namespace,
            &format!("{}-state", names::agent_name(agent)),
        );
        let resource = Resource::namespaced(Kind::CONFIG_MAP, "v1", "configmaps").whole();
        Self {
            api,
            resource,
            key,
            agent: agent.into(),
            inbox,
        }
    }

    pub fn read(&self) {
        let store = self.clone();
        tokio::spawn(async move {
            let object = store.api.get(&store.resource, &store.key).await;
            store.answer("read", object.map(Option::unwrap_or_default));
        });
    }

    /// Conditional, so that a leader that was cut off cannot record an older commit.
    pub fn write(&self, state: &State, over: &Stored) {
        let (store, mut data, version) = (self.clone(), state.data(), over.version.clone());
        tokio::spawn(async move {
            let Self {
                api,
                resource,
                key,
                agent,
                ..
            } = &store;
            let object = match version {
                Some(version) => {
                    let patch = json!({"metadata": {"resourceVersion": version}, "data": data});
                    api.write(resource, &resource.path(key), Body::MergePatch(&patch))
                        .await
                }
                None => {
                    crate::model::json::drop_nulls(&mut data);
                    let object = json!({"metadata": {"name": key.name, "labels": {marks::AGENT: agent}}, "data": data});
                    api.write(
                        resource,
                        &resource.collection(&key.namespace),
                        Body::Post(&object),
                    )
                    .await
                }
            };
            store.answer("write", object);
        });
    }

    fn answer(&self, verb: &str, object: Result<Value, Failure>) {
        let explain = |failure: Failure| {
            (failure.code != 409)
                .then(|| format!("cannot {verb} {}: {}", self.key, failure.explain()))
        };
        let result = object.map(|object| Stored::of(&object)).map_err(explain);
        drop(self.inbox.send(super::Message::State(Message(result))));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_stored_form_is_read_and_written_whole() {
        let stored = json!({
            "commit": "4b825dc642cb6eb9a060e54bf8d69288fbee4904",
            "kinds": "ServiceAccount\nCronJob.batch\nRole.rbac.authorization.k8s.io",
            "removing": "shop/cart\nshop/search",
            "removingWorkloads": "StatefulSet.apps shop/db",
            "source": "5e0c7a41",
            "pruning": "held",
            "jobs": "shop/seed 3fa9c2d1",
        });
        let state = State::read(&stored);
        assert!(
            state
                .kinds
                .contains(&Kind::known("rbac.authorization.k8s.io", "Role"))
        );
        assert!(
            state
                .consent
                .workloads
                .contains(&ObjectKey::new(Kind::STACK_SET, "shop", "cart"))
        );
        let mut written = state.data();
        crate::model::json::drop_nulls(&mut written);
        assert_eq!(written, stored);
    }
}
