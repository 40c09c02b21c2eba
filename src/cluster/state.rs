//! Reads and writes the agent's state object.

use serde_json::{Value, json};

use super::watch::{self, Change, Select};
use super::writer::Writer;
use super::{Api, Failure, Resource};
use crate::engine::{State, Stored};
use crate::model::{Kind, ObjectKey, agent_name};
use futures::StreamExt;

const FORBIDDEN_PAUSE: std::time::Duration = std::time::Duration::from_secs(300);

#[derive(Clone)]
pub struct Store {
    resource: Resource,
    key: ObjectKey,
    agent: String,
}

/// No error text means that the object had changed, or that we no longer lead.
type Answer = Result<Stored, Option<String>>;

impl Store {
    pub fn new(namespace: &str, agent: &str) -> Self {
        Self {
            resource: Resource::namespaced(Kind::CONFIG_MAP, "v1", "configmaps").whole(),
            key: ObjectKey::new(
                Kind::CONFIG_MAP,
                namespace,
                &format!("{}-state", agent_name(agent)),
            ),
            agent: agent.into(),
        }
    }

    /// Tells the object's version whenever that changes, and none when it is gone.
    pub async fn watch(&self, api: &Api, tell: impl Fn(Option<u64>)) {
        let metadata = Resource::namespaced(Kind::CONFIG_MAP, "v1", "configmaps");
        let name = Select::Name(self.key.name.to_string());
        let mut changes = watch::changes(api, &metadata, &self.key.namespace, &name);
        let mut version = None;
        while let Some(change) = changes.next().await {
            match change {
                Change::Listing | Change::Gone(_) => version = None,
                Change::Put(ref object) => version = Some(object.version),
                Change::Listed => {}
                // The state is then put back at the next commit.
                Change::Failed(ref failure) if failure.code == 403 => {
                    tracing::debug!("cannot watch {}: {}", self.key, failure.explain());
                    tokio::time::sleep(FORBIDDEN_PAUSE).await;
                }
                Change::Failed(_) => {}
            }
            if !matches!(change, Change::Listing | Change::Failed(_)) {
                tell(version);
            }
        }
    }

    pub async fn load(&self, api: &Api) -> Answer {
        let object = api.get(&self.resource, &self.key).await;
        self.answer("read", object.map(Option::unwrap_or_default))
    }

    pub async fn store(&self, writer: &Writer, Stored { state, version }: Stored) -> Answer {
        if !writer.leadership.is_held() {
            return Err(None);
        }
        let (object, version) = (json!({"data": state.data()}), version.as_deref());
        let object = (writer.api)
            .save(&self.resource, &self.key, &self.agent, version, object)
            .await;
        self.answer("write", object)
    }

    fn answer(&self, verb: &str, object: Result<Value, Failure>) -> Answer {
        let explain = |it: Failure| {
            (it.code != 409).then(|| format!("cannot {verb} {}: {}", self.key, it.explain()))
        };
        let object = object.map_err(explain)?;
        Ok(Stored {
            state: State::read(&object["data"]),
            version: object["metadata"]["resourceVersion"]
                .as_str()
                .map(String::from),
        })
    }
}
