//! Reads and writes the agent's state object.

use serde_json::{Value, json};

use super::writer::Writer;
use super::{Api, Failure, Resource};
use crate::engine::{State, Stored};
use crate::model::{Kind, ObjectKey, agent_name};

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
