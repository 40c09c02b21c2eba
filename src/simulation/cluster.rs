//! A model of the API server: uids, versions, generations, preconditions and field ownership.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use serde_json::{Value, json};

use crate::engine::{State, Stored};
use crate::model::{Kind, ObjectKey, Timestamp, items, json, members, text};
use crate::plan::base::Action;

pub type Objects = BTreeMap<ObjectKey, Rc<Value>>;
type Path = Vec<String>;

#[derive(Default)]
pub struct Cluster {
    pub objects: Objects,
    /// Changes that no replica's watches have yet been given.
    pub news: BTreeSet<ObjectKey>,
    /// An admission webhook refuses the agent's writes to this kind.
    pub refusing: Option<Kind>,
    /// This kind's CRD is not installed.
    pub missing: Option<Kind>,
    pub gateway: Gateway,
    pub now: Timestamp,
    version: u64,
    /// The data of the agent's state object, and its version.
    state: (Value, Option<String>),
}

/// What the Gateway does with a route that has changed.
#[derive(Clone, Copy, Debug, Default, PartialEq, serde::Serialize, serde::Deserialize)]
pub enum Gateway {
    #[default]
    Accepts,
    IsSilent,
    Rejects,
}

#[derive(Debug, PartialEq)]
pub enum Failure {
    Conflict,
    Refused,
}

pub fn key(kind: Kind, name: &str) -> ObjectKey {
    ObjectKey::new(kind, "default", name)
}

pub fn count(value: &Value) -> u32 {
    value.as_u64().unwrap_or(0) as u32
}

impl Cluster {
    pub fn keys(&self, kind: &Kind) -> Vec<ObjectKey> {
        self.objects
            .keys()
            .filter(|key| key.kind == *kind)
            .cloned()
            .collect()
    }

    pub fn perform(&mut self, key: &ObjectKey, action: &Action) -> Result<(), Failure> {
        let live = self.objects.get(key).cloned();
        let require = |field: &str, wanted: Option<&str>| {
            let found = live
                .as_ref()
                .and_then(|live| live["metadata"][field].as_str());
            if wanted.is_none() || wanted == found {
                Ok(())
            } else {
                Err(Failure::Conflict)
            }
        };
        let is_refused = [&self.refusing, &self.missing]
            .iter()
            .any(|kind| kind.as_ref() == Some(&key.kind));
        match action {
            Action::Verify(None) if live.is_some() => return Err(Failure::Conflict),
            Action::Verify(version) => require("resourceVersion", version.as_deref())?,
            _ if is_refused => return Err(Failure::Refused),
            Action::Create(_) if live.is_some() => return Err(Failure::Conflict),
            Action::Create(object) | Action::Apply(object) => {
                require("uid", object["metadata"]["uid"].as_str())?;
                require(
                    "resourceVersion",
                    object["metadata"]["resourceVersion"].as_str(),
                )?;
                let applied = apply(live.as_deref(), object);
                if live.is_some_and(|live| {
                    live["immutable"] == true && live["data"] != applied["data"]
                }) {
                    return Err(Failure::Refused);
                }
                if self.store(key, applied) {
                    self.date(key);
                }
            }
            Action::Patch(patch) => {
                require(
                    "resourceVersion",
                    patch["metadata"]["resourceVersion"].as_str(),
                )?;
                let mut object = Value::clone(&*live.ok_or(Failure::Conflict)?);
                merge(&mut object, patch);
                self.store(key, object);
            }
            Action::Status {
                status,
                uid,
                resource_version,
            } => {
                require("uid", Some(uid))?;
                require("resourceVersion", resource_version.as_deref())?;
                self.change(key, |object| object["status"] = status.clone());
            }
            Action::Delete { uid, .. } => {
                if live.is_some() {
                    require("uid", Some(uid))?;
                }
                let now = format!("{:.0}", self.now);
                match live.is_some_and(|live| live["metadata"]["finalizers"].is_array()) {
                    true => drop(
                        self.change(key, |it| it["metadata"]["deletionTimestamp"] = now.into()),
                    ),
                    false => self.delete(key),
                }
            }
        }
        Ok(())
    }

    /// An apply that changes the object renews the time in its manager's entry.
    fn date(&mut self, key: &ObjectKey) {
        let object = Rc::make_mut(self.objects.get_mut(key).unwrap());
        let mut entries = object["metadata"]["managedFields"]
            .as_array_mut()
            .unwrap()
            .iter_mut();
        let ours = entries
            .find(|entry| entry["manager"] == "stackpull")
            .unwrap();
        ours["time"] = format!("{:.0}", self.now).into();
    }

    /// Returns whether anything changed.
    pub fn store(&mut self, key: &ObjectKey, mut object: Value) -> bool {
        if key.kind == Kind::DEPLOYMENT && object["spec"]["replicas"].is_null() {
            object["spec"]["replicas"] = 1.into();
        }
        if key.kind == Kind::SERVICE && object["spec"]["clusterIP"].is_null() {
            object["spec"]["clusterIP"] = std::net::Ipv4Addr::from(self.version as u32)
                .to_string()
                .into();
        }
        let earlier = self.objects.get(key);
        if earlier.is_some_and(|earlier| **earlier == object) {
            return false;
        }
        self.version += 1;
        let is_new_spec = earlier.is_none_or(|earlier| earlier["spec"] != object["spec"]);
        let metadata = &mut object["metadata"];
        if earlier.is_none() {
            (metadata["name"], metadata["namespace"]) = (json!(*key.name), json!(*key.namespace));
            metadata["uid"] = format!("uid-{}", self.version).into();
            metadata["creationTimestamp"] = format!("{:.0}", self.now).into();
        }
        metadata["generation"] = (count(&metadata["generation"]) + u32::from(is_new_spec)).into();
        metadata["resourceVersion"] = self.version.to_string().into();
        self.objects.insert(key.clone(), Rc::new(object));
        self.news.insert(key.clone());
        true
    }

    pub fn change(&mut self, key: &ObjectKey, change: impl FnOnce(&mut Value)) -> bool {
        let Some(mut object) = self.objects.get(key).map(|live| Value::clone(live)) else {
            return false;
        };
        change(&mut object);
        self.store(key, object)
    }

    pub fn delete(&mut self, key: &ObjectKey) {
        if self.objects.remove(key).is_some() {
            self.version += 1;
            self.news.insert(key.clone());
        }
    }

    /// What a watch tells of an object that is gone.
    pub fn tombstone(&self, key: &ObjectKey) -> Value {
        let version = self.version.to_string();
        json!({"metadata": {"name": *key.name, "namespace": *key.namespace, "resourceVersion": version}})
    }

    pub fn stored(&self) -> Stored {
        Stored {
            state: State::read(&self.state.0),
            version: self.state.1.clone(),
        }
    }

    /// Returns the new data; none if the state has changed since it was read.
    pub fn store_state(&mut self, Stored { state, version }: Stored) -> Option<Value> {
        (version == self.state.1).then(|| {
            self.version += 1;
            merge(&mut self.state.0, &state.data());
            self.state.1 = Some(self.version.to_string());
            self.state.0.clone()
        })
    }

    /// An update by someone else, who thereby takes the field from its owner. Null removes it.
    pub fn edit(
        &mut self,
        key: &ObjectKey,
        manager: &str,
        path: &[&str],
        value: impl Into<Value>,
    ) -> bool {
        let value = value.into();
        self.change(key, |object| {
            if *at(object, path) == value {
                return;
            }
            let path: Path = path.iter().map(|part| (*part).into()).collect();
            let mut owners = owners(object);
            owners
                .values_mut()
                .for_each(|owned| _ = owned.remove(&path));
            if value.is_null() {
                json::remove(object, &parts(&path));
            } else {
                json::set(object, &parts(&path), value);
                owners.entry(manager.into()).or_default().insert(path);
            }
            record(object, owners);
        })
    }
}

fn parts(path: &Path) -> Vec<&str> {
    path.iter().map(String::as_str).collect()
}

fn at<'a>(value: &'a Value, path: &[&str]) -> &'a Value {
    path.iter().fold(value, |place, part| &place[*part])
}

/// A forced server-side apply. Each label, annotation and member of `spec` or `data` is owned as a whole.
fn apply(live: Option<&Value>, applied: &Value) -> Value {
    let mut paths = BTreeSet::new();
    for (name, value) in members(applied) {
        let mut add =
            |path: &[&str]| paths.insert(path.iter().map(|part| (*part).into()).collect::<Path>());
        match name.as_str() {
            "apiVersion" | "kind" => {}
            "spec" | "data" => members(value).for_each(|(field, _)| _ = add(&[name, field])),
            "metadata" => {
                for map in ["labels", "annotations"] {
                    members(&value[map]).for_each(|(key, _)| _ = add(&["metadata", map, key]));
                }
                if !value["ownerReferences"].is_null() {
                    add(&["metadata", "ownerReferences"]);
                }
            }
            _ => _ = add(&[name]),
        }
    }
    let mut object = live.unwrap_or(applied).clone();
    let mut owners = owners(&object);
    if live.is_some() {
        for gone in owners
            .remove("stackpull")
            .unwrap_or_default()
            .difference(&paths)
        {
            json::remove(&mut object, &parts(gone));
        }
        for path in paths.iter().map(parts) {
            json::set(&mut object, &path, at(applied, &path).clone());
        }
    }
    owners
        .values_mut()
        .for_each(|owned| owned.retain(|path| !paths.contains(path)));
    owners.insert("stackpull".into(), paths);
    record(&mut object, owners);
    object
}

fn owners(object: &Value) -> BTreeMap<String, BTreeSet<Path>> {
    fn leaves(fields: &Value, path: &mut Path, found: &mut BTreeSet<Path>) {
        if members(fields).next().is_none() && !path.is_empty() {
            found.insert(path.clone());
        }
        for (field, below) in members(fields) {
            path.push(field["f:".len()..].into());
            leaves(below, path, found);
            path.pop();
        }
    }
    let mut owners = BTreeMap::new();
    for entry in items(&object["metadata"]["managedFields"]) {
        let owned = owners.entry(text(&entry["manager"]).into()).or_default();
        leaves(&entry["fieldsV1"], &mut Path::new(), owned);
    }
    owners
}

fn record(object: &mut Value, owners: BTreeMap<String, BTreeSet<Path>>) {
    let entries = owners
        .into_iter()
        .filter(|(_, owned)| !owned.is_empty())
        .map(|(manager, owned)| {
            let operation = if manager == "stackpull" {
                "Apply"
            } else {
                "Update"
            };
            let mut entry = json!({"manager": manager, "operation": operation});
            let earlier = items(&object["metadata"]["managedFields"]).iter();
            for earlier in earlier.filter(|it| it["manager"] == manager && !it["time"].is_null()) {
                entry["time"] = earlier["time"].clone();
            }
            for path in owned {
                let place = path.iter().fold(&mut entry["fieldsV1"], |place, part| {
                    &mut place[format!("f:{part}")]
                });
                *place = json!({});
            }
            entry
        });
    let entries: Value = entries.collect();
    object["metadata"]["managedFields"] = entries;
}

/// RFC 7386.
fn merge(object: &mut Value, patch: &Value) {
    for (key, value) in members(patch) {
        match value {
            Value::Null => drop(json::remove(object, &[key])),
            Value::Object(_) => merge(&mut object[key], value),
            _ => object[key] = value.clone(),
        }
    }
}
