//! What the engine knows of Git and of the cluster. Its other parts read this.

use super::kinds::Kinds;
use super::{Cache, Unit};
use crate::model::{CommitId, Kind, ObjectKey, SetId};
use crate::release::Settings;
use crate::release::catalog::Catalog;

/// The flags that decisions depend on.
#[derive(Clone)]
pub struct Config {
    pub settings: Settings,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// A digest of the flags that say what is read from Git.
    pub source: String,
    /// The Secret with the key that live values are digested with.
    pub key_secret: ObjectKey,
    pub once: bool,
    pub has_prometheus: bool,
    pub most_rollouts: Option<usize>,
}

pub struct Known {
    pub config: Config,
    pub catalog: Catalog,
    pub cache: Cache,
    pub kinds: Kinds,
}

impl Known {
    pub fn new(config: Config) -> Self {
        Self {
            catalog: Catalog::new(config.settings.clone(), config.namespaces.clone()),
            config,
            cache: Cache::default(),
            kinds: Kinds::default(),
        }
    }

    /// The commit that the catalog is of.
    pub fn commit(&self) -> Option<&CommitId> {
        self.catalog.snapshot.commit.as_ref()
    }

    pub fn can_plan(&self) -> bool {
        self.kinds.can_plan_sets() && self.commit().is_some()
    }

    /// No list and no answer of history is missing, so what seems absent is absent.
    pub fn is_complete(&self) -> bool {
        self.kinds.is_settled() && self.catalog.is_complete()
    }

    pub fn live_sets(&self) -> impl Iterator<Item = SetId> {
        self.cache.keys(&Kind::STACK_SET, "").map(SetId::from)
    }

    pub fn units(&self) -> Vec<Unit> {
        let sets = self.catalog.set_ids().cloned().chain(self.live_sets());
        let manifests = self.catalog.manifests.keys().cloned().map(Unit::Manifest);
        (manifests
            .chain(sets.map(Unit::Set))
            .chain([Unit::Leftovers]))
        .collect()
    }
}
