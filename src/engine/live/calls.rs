//! The reads of live objects and of the key, and what comes of them.

use std::sync::Arc;

use super::{Change, Key, LiveConfig, RETRY, Scope};
use crate::engine::known::Known;
use crate::engine::{Effect, Outbox};
use crate::manifest::annotations::reloader::Marks;
use crate::model::{Now, ObjectKey};
use crate::plan::base::config::Digests;

/// News of a call that is no longer awaited, as from an earlier term, is told by this and ignored.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct CallId(u64);

pub enum Call {
    /// If its Secret is missing, that is made: with this key, or else a new one.
    LoadKey(Option<Key>),
    Read(ObjectKey, Key),
    Watch(Scope),
    /// Ends the watch that has this id.
    Stop,
}

pub enum News {
    Key(Result<Key, String>),
    /// Without marks if the object is absent.
    Read(ObjectKey, Result<(Digests, Option<Marks>), String>),
    Watched(Scope, Change),
}

impl LiveConfig {
    pub(super) fn call(&mut self, call: Call, out: &mut Outbox) -> CallId {
        self.last_call.0 += 1;
        out.effects.push(Effect::Config(self.last_call, call));
        self.last_call
    }

    pub(super) fn confirm_key(&mut self, out: &mut Outbox) {
        if self.key_call.is_none() && !std::mem::replace(&mut self.is_key_current, true) {
            self.key_call = Some(self.call(Call::LoadKey(self.key.clone()), out));
        }
    }

    pub fn on_news(&mut self, call: CallId, news: News, known: &Known, now: Now) {
        match news {
            News::Key(key) if self.key_call == Some(call) => self.on_key(key, known, now),
            News::Watched(scope, change)
                if self.watches.get(&scope).is_some_and(|it| it.call == call) =>
            {
                self.on_change(&scope, change, known, now)
            }
            News::Read(key, reading) if self.reads.get(&key).is_some_and(|(id, _)| *id == call) => {
                let version = self.reads.remove(&key).map(|(_, version)| version);
                let Some(object) = self.objects.get_mut(&key) else {
                    return;
                };
                (object.read, object.has_read_failed) = (version, reading.is_err());
                object.set_trouble(&key, reading.as_ref().err().cloned());
                match reading {
                    Ok((reading, marks)) => {
                        object.note(reading, now.wall);
                        Arc::make_mut(&mut object.source).marks =
                            marks.unwrap_or(object.source.marks);
                    }
                    Err(_) => _ = self.retry.get_or_insert(now.tick + RETRY),
                }
            }
            _ => {}
        }
    }

    fn on_key(&mut self, key: Result<Key, String>, known: &Known, now: Now) {
        (self.key_call, self.has_key_failed) = (None, key.is_err());
        // A key that is known still serves: it is what the records were made with.
        let harm = match self.key {
            Some(_) => "",
            None => "no pod restarts when its config changes: ",
        };
        self.key_error = key.as_ref().err().map(|why| format!("{harm}{why}"));
        match key {
            Ok(key) if self.key.as_ref() != Some(&key) => {
                self.key = Some(key);
                self.reads.clear();
                self.read_again(|_| true, known, now);
            }
            Ok(_) => {}
            Err(_) => _ = self.retry.get_or_insert(now.tick + RETRY),
        }
    }
}
