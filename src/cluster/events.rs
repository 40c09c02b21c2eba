//! Kubernetes Events on StackSets. They are sent beside the work, and never delay it.

use serde_json::{Value, json};
use tokio::sync::mpsc;

use super::{Api, Resource};
use crate::model::{Kind, SetId, Timestamp};
use crate::plan::base::Notice;

/// Beyond this, events are dropped; the log has them all.
const BACKLOG: usize = 4096;
const NOTE_LIMIT: usize = 1024;

pub struct Events {
    queue: mpsc::Sender<(SetId, String, Notice, Timestamp)>,
    sender: tokio::task::JoinHandle<()>,
}

impl Events {
    pub fn start(api: Api, instance: String) -> Self {
        let (queue, mut waiting) = mpsc::channel::<(SetId, String, Notice, Timestamp)>(BACKLOG);
        let sender = tokio::spawn(async move {
            let resource = Resource::namespaced(Kind::EVENT, "v1", "events");
            let mut has_warned = false;
            while let Some((set, uid, notice, time)) = waiting.recv().await {
                let event = event(&set, &uid, &notice, time, &instance);
                let sent = api.create(&resource, &set.namespace, &event).await;
                if let Err(failure) = sent
                    && !std::mem::replace(&mut has_warned, true)
                {
                    tracing::warn!("cannot record an Event: {}", failure.explain());
                }
            }
        });
        Self { queue, sender }
    }

    pub fn record(&self, set: &SetId, uid: &str, notice: Notice) {
        drop(
            self.queue
                .try_send((set.clone(), uid.into(), notice, Timestamp::now())),
        );
    }

    /// Ends when all have been sent.
    pub async fn flush(self) {
        drop(self.queue);
        drop(self.sender.await);
    }
}

fn event(set: &SetId, uid: &str, notice: &Notice, time: Timestamp, instance: &str) -> Value {
    json!({
        "metadata": {"generateName": format!("{}-", set.name)},
        "eventTime": format!("{time:.6}"),
        "regarding": {"apiVersion": "zalando.org/v1", "kind": "StackSet", "namespace": set.namespace, "name": set.name, "uid": uid},
        "reportingController": "stackpull.dev/agent",
        "reportingInstance": instance,
        "action": "Reconcile",
        "reason": notice.reason,
        "note": notice.message[..notice.message.floor_char_boundary(NOTE_LIMIT)],
        "type": if notice.warning { "Warning" } else { "Normal" },
    })
}
