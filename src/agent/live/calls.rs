//! The reads of live objects and of the key, and what comes of them.

use std::sync::Arc;

use tokio::task::AbortHandle;

use super::key::Key;
use super::versions::{Event, Scope};
use crate::agent::{self, Agent};
use crate::cluster::Resource;
use crate::manifest::annotations::reloader::Marks;
use crate::model::names::ObjectKey;
use crate::plan::stamps::Reading;

#[derive(Clone, PartialEq)]
pub enum Version {
    Absent,
    At(String),
}

/// It ends when this is dropped, and what it has sent by then is told by its number and ignored.
pub struct Task {
    number: u64,
    handle: AbortHandle,
}

impl Drop for Task {
    fn drop(&mut self) {
        self.handle.abort();
    }
}

pub struct Message {
    task: u64,
    news: News,
}

pub enum News {
    Key(Result<Key, String>),
    Watched(Scope, Event),
    Read(ObjectKey, Version, Result<(Reading, Option<Marks>), String>),
}

type Tell = Box<dyn Fn(News) + Send + Sync>;

impl Agent {
    pub(super) fn start_task<F>(&mut self, work: impl FnOnce(Tell) -> F) -> Task
    where
        F: Future<Output = ()> + Send + 'static,
    {
        self.live.tasks_started += 1;
        let (task, inbox) = (self.live.tasks_started, self.inbox.clone());
        let tell = move |news| drop(inbox.send(agent::Message::Live(Message { task, news })));
        Task {
            number: task,
            handle: tokio::spawn(work(Box::new(tell))).abort_handle(),
        }
    }

    pub(super) fn confirm_key(&mut self) {
        if self.live.key_task.is_some() || !std::mem::take(&mut self.live.is_key_in_doubt) {
            return;
        }
        let (api, leadership) = (self.api.clone(), self.leadership.clone());
        let (place, known) = (self.live.key_place.clone(), self.live.key.clone());
        let id = self.options.settings.id.clone();
        self.live.key_task = Some(self.start_task(|tell| async move {
            tell(News::Key(
                Key::fetch(&api, &place, &id, known, &leadership).await,
            ));
        }));
    }

    pub(super) fn read_to_digest(&mut self, key: &ObjectKey, version: Version, secret: Key) {
        let Some(resource) = Resource::known(&key.kind) else {
            return;
        };
        let (api, read) = (self.api.clone(), key.clone());
        let task = self.start_task(|tell| async move {
            let reading = match api.get(&resource.whole(), &read).await {
                Ok(Some(object)) => {
                    let marks = Marks::of(&|name| object["metadata"]["annotations"][name].as_str());
                    Ok((secret.read(&read, &object), Some(marks)))
                }
                Ok(None) => Ok((Reading::Absent, None)),
                Err(failure) => Err(failure.explain()),
            };
            tell(News::Read(read, version, reading));
        });
        self.live.reads.insert(key.clone(), task);
    }

    pub(in crate::agent) fn hear_live_config(&mut self, Message { task, news }: Message) {
        let live = &mut self.live;
        let is_sender = |known: &Task| known.number == task;
        match news {
            News::Key(key) => {
                if live.key_task.take_if(|known| is_sender(known)).is_some() {
                    self.hear_key(key);
                }
            }
            News::Watched(scope, event) => {
                if (live.watches.get(&scope)).is_some_and(|watch| is_sender(&watch.task)) {
                    self.hear_versions(&scope, event);
                }
            }
            News::Read(key, version, reading) => {
                if !live.reads.get(&key).is_some_and(is_sender) {
                    return;
                }
                live.reads.remove(&key);
                let Some(object) = live.objects.get_mut(&key) else {
                    return;
                };
                (object.read, object.has_read_failed) = (Some(version), reading.is_err());
                object.set_trouble(&key, reading.as_ref().err().cloned());
                match reading {
                    Ok((reading, marks)) => {
                        object.note(reading);
                        Arc::make_mut(&mut object.source).marks =
                            marks.unwrap_or(object.source.marks);
                    }
                    Err(_) => live.retry_later(),
                }
            }
        }
    }

    fn hear_key(&mut self, key: Result<Key, String>) {
        let live = &mut self.live;
        live.has_key_failed = key.is_err();
        // A key that is known still serves: it is what the records were made with.
        let harm = match live.key {
            Some(_) => "",
            None => "no pod restarts when its config changes: ",
        };
        let error = key.as_ref().err().map(|why| format!("{harm}{why}"));
        self.board.set_error("key", error);
        match key {
            Ok(key) if live.key.as_ref() != Some(&key) => {
                live.key = Some(key);
                live.reads.clear();
                let keys: Vec<ObjectKey> = live.objects.keys().cloned().collect();
                live.objects
                    .values_mut()
                    .for_each(|object| object.read = None);
                keys.iter().for_each(|key| self.stir(key));
            }
            Ok(_) => {}
            Err(_) => live.retry_later(),
        }
    }
}
