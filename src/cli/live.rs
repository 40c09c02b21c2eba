//! What `status` and `wait` share: the cluster, and the agents in it.

use serde_json::Value;

use super::shape::{id, namespace};
use super::workspace::Refusal;
use crate::cluster::{Api, Failure, Resource};
use crate::engine::journal::Journal;
use crate::model::{Kind, ObjectKey, Timestamp, agent_name, marks, parse_stamp, plain, text};
use crate::report::age;

/// Where `stackpull install` puts an agent.
const USUAL_NAMESPACE: &str = "stackpull";
/// In seconds. Well above a Lease's duration, since this clock is not the agent's.
const SILENCE: i64 = 60;

#[derive(clap::Args)]
pub struct Scope {
    /// The agent's --id [default: any agent]
    #[arg(long, value_parser = id)]
    pub id: Option<String>,
    /// Read StackSets only in this namespace [default: all that you may read]
    #[arg(long, short, value_name = "NAMESPACE", value_parser = namespace)]
    pub namespace: Option<String>,
    /// Where the agent keeps its state [default: search for it]
    #[arg(long, value_name = "NAMESPACE", value_parser = namespace)]
    state_namespace: Option<String>,
}

/// An agent, as its state object shows it.
pub struct Agent {
    pub id: String,
    pub state: ObjectKey,
    pub journal: Journal,
}

pub fn on_cluster<T>(work: impl AsyncFnOnce(Api) -> Result<T, Refusal>) -> Result<T, Refusal> {
    let connected = async { work(Api::connect().await.map_err(Refusal)?).await };
    crate::cluster::runtime::block_on(connected).map_err(Refusal)?
}

pub fn config_maps() -> Resource {
    Resource::namespaced(Kind::CONFIG_MAP, "v1", "configmaps").whole()
}

pub fn stack_sets() -> Resource {
    Resource::namespaced(Kind::STACK_SET, "v1", "stacksets")
}

pub fn cannot_read(what: &str, failure: &Failure) -> Refusal {
    Refusal(plain(&format!("cannot read {what}: {}", failure.explain())))
}

fn state_name(id: &str) -> String {
    format!("{}-state", agent_name(id))
}

impl Agent {
    /// None for any other ConfigMap.
    pub fn of(object: &Value) -> Option<Self> {
        let metadata = &object["metadata"];
        let id = metadata["labels"][marks::AGENT].as_str()?;
        (metadata["name"] == state_name(id)).then(|| Self {
            id: id.into(),
            state: ObjectKey::new(
                Kind::CONFIG_MAP,
                text(&metadata["namespace"]),
                &state_name(id),
            ),
            journal: Journal::read(&object["data"]),
        })
    }

    /// Says so if no replica has renewed the Lease lately. Without the right to read it, nothing.
    pub async fn absence(&self, api: &Api) -> Option<String> {
        let kind = Kind::LEASE;
        let key = ObjectKey::new(kind.clone(), &self.state.namespace, &agent_name(&self.id));
        let lease = api.get(&Resource::known(&kind)?, &key).await.ok()??;
        let (renewed, now) = (parse_stamp(&lease["spec"]["renewTime"])?, Timestamp::now());
        let is_absent = text(&lease["spec"]["holderIdentity"]).is_empty()
            || renewed.duration_until(now).as_secs() > SILENCE;
        is_absent.then(|| {
            format!(
                "no replica of the agent is leading; the last did {} ago",
                age(renewed, now)
            )
        })
    }
}

impl Scope {
    pub fn labels(&self) -> String {
        match &self.id {
            Some(id) => format!("{}={id}", marks::AGENT),
            None => marks::AGENT.into(),
        }
    }

    /// Searches the whole cluster, or else the places where a user with few rights may look.
    pub async fn agents(&self, api: &Api) -> Result<Vec<Agent>, Failure> {
        let labels = format!("{},!{},!{}", self.labels(), marks::SET, marks::MANIFEST);
        let places = match &self.state_namespace {
            Some(namespace) => vec![namespace.as_str()],
            None => [
                Some(""),
                self.namespace.as_deref(),
                Some(api.default_namespace()),
                Some(USUAL_NAMESPACE),
            ]
            .into_iter()
            .flatten()
            .collect(),
        };
        let name = state_name(self.id.as_deref().unwrap_or("stackpull"));
        let (resource, mut denial) = (config_maps(), None);
        for place in places {
            let found = match api.list(&resource, place, &labels).await {
                // A Role can allow this one object alone.
                Err(failure) if failure.code == 403 && !place.is_empty() => {
                    let key = ObjectKey::new(Kind::CONFIG_MAP, place, &name);
                    api.get(&resource, &key).await.map(Vec::from_iter)
                }
                listed => listed,
            };
            match found {
                Ok(objects) => {
                    let agents: Vec<Agent> = objects.iter().filter_map(Agent::of).collect();
                    if !agents.is_empty() || place.is_empty() {
                        return Ok(agents);
                    }
                }
                Err(failure) if failure.code == 403 => denial = Some(failure),
                Err(failure) => return Err(failure),
            }
        }
        denial.map_or(Ok(Vec::new()), Err)
    }

    /// The namespace whose StackSets to read; empty for all.
    pub async fn readable_namespace(&self, api: &Api) -> String {
        if let Some(namespace) = &self.namespace {
            return namespace.clone();
        }
        match api
            .read(&format!("{}?limit=1", stack_sets().collection("")))
            .await
        {
            Err(failure) if failure.code == 403 => api.default_namespace().into(),
            _ => String::new(),
        }
    }
}
