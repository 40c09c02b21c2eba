//! What the engine knows of Git and of the cluster. Its other parts read this.

use super::kinds::Kinds;
use super::{Cache, Unit};
use crate::model::marks;
use crate::model::{CommitId, Fault, Kind, ObjectKey, SetId};
use crate::plan::rules::removal;
use crate::release::Settings;
use crate::release::catalog::Catalog;
use crate::release::router::claims;
use serde_json::Value;
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::sync::Arc;

/// The flags that decisions depend on.
#[derive(Clone)]
pub struct Config {
    pub settings: Settings,
    /// Empty for all.
    pub namespaces: Vec<String>,
    /// `--path` and `--default-namespace`, which a command needs to find a set as we do.
    pub paths: Vec<String>,
    pub default_namespace: String,
    /// Those of `--allow-remote`.
    pub allowed_hosts: Vec<String>,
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
    /// With the generations of the cache and the catalog that it is for.
    unplanned: RefCell<([u64; 2], Arc<[ObjectKey]>)>,
}

impl Known {
    pub fn new(config: Config) -> Self {
        Self {
            catalog: Catalog::new(config.settings.clone(), config.namespaces.clone()),
            config,
            cache: Cache::default(),
            kinds: Kinds::default(),
            unplanned: RefCell::default(),
        }
    }

    /// The commit that the catalog is of.
    pub fn commit(&self) -> Option<&CommitId> {
        self.catalog.snapshot.commit.as_ref()
    }

    pub fn rollback_command(&self, set: &SetId) -> String {
        let document = self.catalog.snapshot.objects.get(&set.key());
        let is_unique = self
            .catalog
            .set_ids()
            .filter(|it| it.name == set.name)
            .count()
            == 1;
        let mut words = vec!["stackpull".to_owned(), "rollback".into()];
        words.push(if is_unique {
            set.name.to_string()
        } else {
            set.to_string()
        });
        let file = document.map_or("", |it| it.built_by.as_ref().unwrap_or(&it.file));
        let paths = self
            .config
            .paths
            .iter()
            .map(|it| it.trim_start_matches("./").trim_matches('/'));
        let holding = paths.filter(|it| std::path::Path::new(file).starts_with(it));
        if let Some(path) = holding
            .min_by_key(|it| it.len())
            .filter(|it| !it.is_empty())
        {
            words.extend(["--path".into(), crate::model::shell_word(path)]);
        }
        if self.config.default_namespace != "default"
            && document.is_some_and(|it| it.namespace.is_none() || it.chart.is_some())
        {
            words.extend([
                "--default-namespace".into(),
                self.config.default_namespace.clone(),
            ]);
        }
        if document.is_some_and(|it| it.built_by.is_some())
            && !self.catalog.snapshot.downloads.is_empty()
        {
            for host in &self.config.allowed_hosts {
                words.extend(["--allow-remote".into(), crate::model::shell_word(host)]);
            }
        }
        words.join(" ") + " --push"
    }

    pub fn can_plan(&self) -> bool {
        self.kinds.can_plan_sets() && self.commit().is_some()
    }

    /// No list and no answer of history is missing, so what seems absent is absent.
    pub fn is_complete(&self) -> bool {
        self.kinds.is_settled() && self.catalog.is_complete()
    }

    /// The set that serves a host which this one is about to take, and of which Git cannot say that it gives it up.
    pub fn occupant(&self, set: &SetId, live: Option<&Value>) -> Option<(&SetId, Fault)> {
        let Self {
            catalog,
            cache,
            config,
            ..
        } = self;
        catalog.sets_without_claims().next()?;
        let others = catalog.sets_without_claims();
        let others = others.filter_map(|it| Some((it, cache.get(&it.key())?.value)));
        claims::occupied(catalog.desired(set)?.ok()?, live, others, &config.settings)
    }

    pub fn live_sets(&self) -> impl Iterator<Item = SetId> {
        self.cache.keys(&Kind::STACK_SET, "").map(SetId::from)
    }

    pub fn is_to_be_pruned(&self, set: &SetId) -> bool {
        let is_kept = |live| removal::is_kept(&set.key(), &live);
        self.catalog.snapshot.is_whole()
            && !self.catalog.has_set(set)
            && !self.cache.get(&set.key()).is_some_and(is_kept)
    }

    /// The cluster's sets and plain objects of ours that the catalog lacks. There seldom is one, and
    /// each commit asks several times.
    pub fn unplanned(&self) -> impl Iterator<Item = ObjectKey> + use<> {
        let Self { cache, catalog, .. } = self;
        let (mut kept, now) = (
            self.unplanned.borrow_mut(),
            [cache.generation, catalog.generation],
        );
        if kept.0 != now {
            let all = cache.keys(&Kind::STACK_SET, "").chain(cache.manifests());
            *kept = (now, all.filter(|key| !catalog.has(key)).cloned().collect());
        }
        let all = kept.1.clone();
        (0..all.len()).map(move |place| all[place].clone())
    }

    /// The sets and plain objects of ours that have left Git, also those that are kept. While a chart is
    /// being rendered, nobody can tell.
    pub fn leaving(&self) -> impl Iterator<Item = ObjectKey> {
        let is_whole = self.catalog.snapshot.is_whole();
        let is_plain_leftover = |key: &ObjectKey| {
            !self.catalog.is_in_git(key)
                && !self.passes_to_its_set(key)
                && (self.cache.get(key)).is_some_and(|it| removal::is_applied(&it))
        };
        (self.unplanned())
            .filter(move |key| is_whole && (key.kind == Kind::STACK_SET || is_plain_leftover(key)))
    }

    /// The sets that may have been waiting to take over from a Deployment or autoscaler among these.
    pub fn takeovers_beside<'a>(&self, removed: impl Iterator<Item = &'a ObjectKey>) -> Vec<SetId> {
        let removed =
            removed.filter(|key| [Kind::DEPLOYMENT, Kind::AUTOSCALER].contains(&key.kind));
        let namespaces = BTreeSet::from_iter(removed.map(|key| &key.namespace));
        if namespaces.is_empty() {
            return Vec::new();
        }
        let has_taken_over = |set: &SetId| {
            let mut stacks = self.cache.keys(&Kind::STACK, &set.namespace);
            stacks.any(|stack| self.cache.set_of(stack) == Some(set))
                && !self.cache.mentions(&set.key(), marks::TAKING_OVER)
        };
        let sets = self
            .catalog
            .valid_sets()
            .filter(|set| namespaces.contains(&set.id.namespace));
        Vec::from_iter(
            sets.filter(|set| set.adopts() && !has_taken_over(&set.id))
                .map(|set| set.id.clone()),
        )
    }

    pub fn unplanned_sets(&self) -> impl Iterator<Item = ObjectKey> + use<> {
        self.unplanned().filter(|key| key.kind == Kind::STACK_SET)
    }

    pub fn removal_units(&self) -> impl Iterator<Item = Unit> {
        (self.unplanned_sets().map(|key| Unit::of(&key))).chain([Unit::Leftovers])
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
