//! Performs a plan's reads and writes, in order, and stops at the first that fails.

use serde_json::{Value, json};
use tokio::sync::watch;

use super::lease::Leadership;
use super::{Api, Body, Failure, Resource, Resources, ingress_nginx};
use crate::engine::{CallFailure, CallResults, Calls, FailedCall, Seen, Stop, Unit};
use crate::model::{Kind, ObjectKey, json, marks, text};
use crate::plan::base::{Action, Invalid, Look, Verb, Write};
use crate::plan::rules::removal::PodSieve;

#[derive(Clone)]
pub struct Writer {
    pub api: Api,
    pub resources: Resources,
    pub leadership: Leadership,
}

/// A unit, and the only units whose calls are to go on for now.
pub struct RightOfWay(pub Unit, pub watch::Receiver<Option<Vec<Unit>>>);

impl RightOfWay {
    async fn wait(&mut self) {
        let Self(unit, allowed) = self;
        drop((allowed.wait_for(|all| all.as_ref().is_none_or(|it| it.contains(unit)))).await);
    }
}

impl Writer {
    pub async fn perform(self, calls: Calls, mut right_of_way: RightOfWay) -> CallResults {
        let mut outcome = CallResults::default();
        let all = async {
            for look in calls.looks {
                right_of_way.wait().await;
                self.look(&look, &mut outcome.seen).await?;
                outcome.looked.push(look);
            }
            let mut has_verified = false;
            for write in calls.writes {
                // What was read afresh must still be so at the write that rests on it.
                if !has_verified {
                    right_of_way.wait().await;
                }
                has_verified |= matches!(write.action, Action::Verify(_));
                self.write(&write, calls.is_confidential, &mut outcome.seen)
                    .await?;
                outcome.done.push(write);
            }
            Ok(())
        };
        outcome.stop = all.await.err();
        outcome
    }

    fn resource(&self, key: &ObjectKey) -> Result<Resource, Stop> {
        self.resources.get(&key.kind).ok_or(Stop::Outdated)
    }

    async fn look(&self, look: &Look, seen: &mut Vec<Seen>) -> Result<(), Stop> {
        let (key, api) = (look.key(), &self.api);
        let (resource, mut found) = (self.resource(key)?, Vec::new());
        let listed = match look {
            Look::One(key) => return self.read(key, seen).await.map(drop),
            Look::All(_) => api
                .list(&resource, &key.namespace, &key.name)
                .await
                .map(|all| found = all),
            Look::Pods(_, filter) => {
                let mut sieve = PodSieve::new(filter);
                let take = |pod| {
                    sieve.add(pod);
                    !sieve.is_full()
                };
                let listed = api
                    .list_in_pages(&resource, &key.namespace, &key.name, take)
                    .await;
                listed.map(|()| found = sieve.kept)
            }
        };
        listed.map_err(|failure| unread(key, &failure))?;
        // A list has whole objects, and no value of a Secret belongs in the engine.
        for object in found.iter_mut().filter(|_| resource.is_metadata_only) {
            *object = json!({"metadata": json::remove(object, &["metadata"])});
        }
        seen.extend(found.into_iter().map(|value| Seen::Object {
            kind: key.kind.clone(),
            value,
            just_applied: false,
        }));
        Ok(())
    }

    /// Returns its metadata, which is null if it is absent.
    async fn read(&self, key: &ObjectKey, seen: &mut Vec<Seen>) -> Result<Value, Stop> {
        let found = self.api.get(&self.resource(key)?, key).await;
        let found = found.map_err(|failure| unread(key, &failure))?;
        let metadata = found.as_ref().map(|value| value["metadata"].clone());
        seen.push(match found {
            Some(value) => Seen::Object {
                kind: key.kind.clone(),
                value,
                just_applied: false,
            },
            None => Seen::Absent(key.clone()),
        });
        Ok(metadata.unwrap_or_default())
    }

    async fn write(
        &self,
        Write { key, action, .. }: &Write,
        is_confidential: bool,
        seen: &mut Vec<Seen>,
    ) -> Result<(), Stop> {
        if !self.leadership.is_held() {
            return Err(Stop::Outdated);
        }
        let resource = self.resource(key)?;
        let path = resource.path(key);
        let answer = match action {
            Action::Verify(version) => {
                let is_same =
                    self.read(key, seen).await?["resourceVersion"].as_str() == version.as_deref();
                return if is_same { Ok(()) } else { Err(Stop::Outdated) };
            }
            Action::Create(object) => {
                // No existing object has this version, and a creation ignores it.
                let mut object = object.clone();
                json::set(&mut object, &["metadata", "resourceVersion"], "1");
                self.apply(&resource, key, &object).await
            }
            Action::Apply(object) => self.apply(&resource, key, object).await,
            Action::Patch(patch) => self.api.patch(&resource, key, patch).await,
            Action::Status {
                status,
                uid,
                resource_version,
            } => {
                let mut steps = vec![
                    json!({"op": "test", "path": "/metadata/uid", "value": uid}),
                    json!({"op": "add", "path": "/status", "value": status}),
                ];
                steps.extend(resource_version.iter().map(|version| json!({"op": "replace", "path": "/metadata/resourceVersion", "value": version})));
                let (path, steps) = (format!("{path}/status"), steps.into());
                (self.api.write(&resource, &path, Body::JsonPatch(&steps))).await
            }
            Action::Delete { uid, dependents } => {
                let policy = format!("{dependents:?}");
                let options = json!({"preconditions": {"uid": uid}, "propagationPolicy": policy});
                self.api
                    .write(&resource, &path, Body::Delete(&options))
                    .await
            }
        };
        match (answer, action) {
            (Ok(_), Action::Delete { uid, .. }) => seen.push(Seen::Deleted {
                key: key.clone(),
                uid: uid.clone(),
            }),
            (Ok(value), _) => {
                let just_applied = matches!(action, Action::Create(_) | Action::Apply(_));
                seen.push(Seen::Object {
                    kind: key.kind.clone(),
                    value,
                    just_applied,
                });
            }
            (Err(mut failure), _) => {
                let is_outdated = matches!(failure.code, 404 | 409 | 422) && {
                    let live = self.read(key, seen).await?;
                    failure.code == 409 || has_been_replaced(action, &live)
                };
                if is_outdated {
                    return Err(Stop::Outdated);
                }
                let (mut holders, mut invalid) = (Vec::new(), None);
                if let Action::Create(object) | Action::Apply(object) = action {
                    if key.kind == Kind::INGRESS {
                        match ingress_nginx::holders(&self.api, (&resource, key), object, &failure)
                            .await
                        {
                            Ok(found) => holders = found,
                            Err(other) => failure = other,
                        }
                    }
                    let fields = failure.invalid_fields();
                    invalid = (fields.is_some() || !holders.is_empty()).then(|| Invalid {
                        fields: fields.unwrap_or_default(),
                        is_valid_as_new: false,
                        holders: holders.clone(),
                    });
                }
                if let (Action::Apply(object), Some(invalid)) = (action, &mut invalid) {
                    // A Service's dry run would find its own address taken.
                    invalid.is_valid_as_new = failure.is_immutable_field()
                        || self.is_valid_as_new(&resource, key, object).await;
                }
                let is_secret = is_confidential || key.kind == Kind::SECRET;
                let mut why = match is_secret && action.verb() == Verb::Write {
                    true => failure.explain_discreetly(),
                    false => failure.explain(),
                };
                for other in holders.iter().skip(1) {
                    why += &format!("; {other} has another of its hosts or paths");
                }
                return Err(stop(key, action, &failure, why, invalid));
            }
        }
        Ok(())
    }

    async fn apply(
        &self,
        resource: &Resource,
        key: &ObjectKey,
        object: &Value,
    ) -> Result<Value, Failure> {
        let path = resource.in_version(text(&object["apiVersion"])).path(key);
        self.api.write(resource, &path, Body::Apply(object)).await
    }

    /// Each kind words its refusal of a change in its own way. But the server validates a creation
    /// before it looks at the name, so "already exists" means that nothing else is wrong.
    async fn is_valid_as_new(&self, resource: &Resource, key: &ObjectKey, object: &Value) -> bool {
        // Only a plain object is ever replaced.
        if object["metadata"]["labels"][marks::MANIFEST].is_null() {
            return false;
        }
        let mut object = object.clone();
        for condition in ["uid", "resourceVersion"] {
            json::remove(&mut object, &["metadata", condition]);
        }
        let path = resource
            .in_version(text(&object["apiVersion"]))
            .collection(&key.namespace);
        let answer = self.api.write(resource, &path, Body::DryRun(&object)).await;
        answer.is_err_and(|failure| failure.code == 409)
    }
}

/// Whether the object that a write was meant for is no longer the one of its name.
fn has_been_replaced(action: &Action, live_metadata: &Value) -> bool {
    let live = live_metadata["uid"].as_str();
    match action {
        Action::Apply(object) => live != object["metadata"]["uid"].as_str(),
        Action::Status { uid, .. } | Action::Delete { uid, .. } => live != Some(uid),
        Action::Patch(_) => live.is_none(),
        // Another's object can make ours invalid before the versions are compared.
        Action::Create(_) => live.is_some(),
        Action::Verify(_) => false,
    }
}

fn unread(key: &ObjectKey, failure: &Failure) -> Stop {
    stop(key, &Action::Verify(None), failure, failure.explain(), None)
}

fn stop(
    key: &ObjectKey,
    action: &Action,
    failure: &Failure,
    why: String,
    invalid: Option<Invalid>,
) -> Stop {
    Stop::Failed(Box::new(FailedCall {
        key: key.clone(),
        verb: action.verb(),
        why: format!("cannot {action:?} {key}: {why}"),
        cause: match failure.code {
            500 => CallFailure::ServerError,
            504 => CallFailure::Timeout,
            _ if failure.is_passing() => CallFailure::Unreachable,
            _ => CallFailure::Refused(invalid),
        },
    }))
}
