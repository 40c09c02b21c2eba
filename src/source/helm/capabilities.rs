//! What a chart is told about the cluster.

use std::collections::BTreeSet;
use std::sync::Arc;

use tokio::sync::{Notify, watch};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Capabilities {
    /// None for the one that helm was built with.
    pub kube_version: Option<String>,
    /// Such as `apps/v1` and `apps/v1/Deployment`.
    pub api_versions: BTreeSet<String>,
}

/// The agent asks its cluster only once there is a chart to render.
pub struct Discovery {
    known: watch::Sender<Option<Arc<Capabilities>>>,
    is_needed: Notify,
}

impl Default for Discovery {
    fn default() -> Self {
        Self::of(Some(Capabilities::default()))
    }
}

impl Discovery {
    pub fn of(known: Option<Capabilities>) -> Self {
        Self {
            known: watch::Sender::new(known.map(Arc::new)),
            is_needed: Notify::new(),
        }
    }

    pub async fn until_needed(&self) {
        self.is_needed.notified().await;
    }

    /// An API that is away for a moment stays listed, or its objects would be pruned.
    pub fn learn(&self, mut found: Capabilities) {
        self.known.send_if_modified(|known| {
            found
                .api_versions
                .extend(known.iter().flat_map(|it| it.api_versions.clone()));
            let is_new = known.as_deref() != Some(&found);
            if is_new {
                *known = Some(found.into());
            }
            is_new
        });
    }

    pub(in crate::source) fn wait(&self) -> Arc<Capabilities> {
        self.is_needed.notify_one();
        let mut known = self.known.subscribe();
        let known = futures::executor::block_on(known.wait_for(Option::is_some));
        known.ok().and_then(|it| it.clone()).unwrap_or_default()
    }

    pub(in crate::source) fn is_current(&self, used: &Arc<Capabilities>) -> bool {
        self.known
            .borrow()
            .as_ref()
            .is_some_and(|it| Arc::ptr_eq(it, used))
    }
}
