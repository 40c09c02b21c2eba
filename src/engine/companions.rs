//! What joins a set to its companions, which are planned as plain objects.

use std::collections::BTreeMap;

use super::known::Known;
use super::{Object, Unit};
use crate::model::{Kind, ObjectKey, SetId, marks};
use crate::plan::base::Live;
use crate::release::companions::{self, MainService, Role, ServiceClass};

impl Known {
    /// The set's objects, and the Services of Git's whose selector it decides.
    pub fn objects_of(&self, set: &SetId) -> BTreeMap<ObjectKey, Live> {
        let mut objects = self.cache.of_set(set);
        // The label of a Service that Git has given to another set is about to change.
        objects.retain(|key, live| {
            let is_anothers = matches!(self.catalog.companions.role(key), Some(Role::Service(other)) if other != set);
            !live.is_manifest() || (key.kind == Kind::SERVICE && !is_anothers)
        });
        let services = self.catalog.companions_of(set).services.keys();
        objects.extend(services.filter_map(|key| Some((key.clone(), self.cache.manifest(key)?))));
        objects
    }

    /// An object goes on following while its set is at fault or Git cannot tell what it selects, and
    /// until a set that has left Git lets it go. As written, a Service would reach stacks without weight.
    pub fn role(&self, key: &ObjectKey) -> Option<Role> {
        let catalog = &self.catalog;
        catalog.companions.role(key).cloned().or_else(|| {
            let set = self.cache.follows(key)?.clone();
            let is_in_doubt = catalog.companions.is_in_doubt(&key.namespace)
                || matches!(catalog.desired(&set), Some(Err(_)));
            let is_leaving = self.is_to_be_pruned(&set) && self.cache.contains(&set.key());
            match key.kind == Kind::SERVICE {
                _ if !companions::may_follow(catalog.manifests.get(key)?) => None,
                true => (is_in_doubt || is_leaving).then_some(Role::Service(set)),
                false => is_in_doubt.then(|| Role::Monitor(vec![set], [ServiceClass::Main].into())),
            }
        })
    }

    /// Those for which `role` may have a new answer after any commit.
    pub fn following_by_their_labels(&self) -> impl Iterator<Item = Unit> {
        let all = self.cache.followers();
        all.filter(|key| self.catalog.companions.role(key).is_none() && self.catalog.has(key))
            .map(|key| Unit::Manifest(key.clone()))
    }

    /// The sets that have a copy of the object.
    fn copiers<'a>(&'a self, key: &'a ObjectKey) -> impl Iterator<Item = &'a SetId> {
        let cache = &self.cache;
        let alike = cache.keys(&key.kind, &key.namespace);
        alike.filter_map(|copy| {
            let set = cache
                .set_of(copy)
                .filter(|_| cache.mentions(copy, &key.name))?;
            (cache.get(copy)?.original(copy)? == *key).then_some(set)
        })
    }

    pub fn is_copied(&self, key: &ObjectKey, role: Option<&Role>) -> bool {
        match role {
            Some(Role::Template(set)) => {
                let mut objects = self.cache.of_set(set).into_iter();
                objects.any(|(copy, live)| live.original(&copy).as_ref() == Some(key))
            }
            _ => key.kind == Kind::BUDGET && self.copiers(key).next().is_some(),
        }
    }

    /// The sets that have work to do when the object comes, changes or goes.
    pub fn sets_of_companion(&self, key: &ObjectKey) -> Vec<SetId> {
        match self.catalog.companions.role(key) {
            Some(role) => role.sets().to_vec(),
            None if self.catalog.is_in_git(key) || key.kind == Kind::STACK_SET => Vec::new(),
            None => Vec::from_iter(self.copiers(key).chain(self.cache.follows(key)).cloned()),
        }
    }

    /// A Service that its set made passes to Git's manifest of that name, and so keeps its address.
    pub fn passes_to_git(&self, key: &ObjectKey) -> bool {
        self.cache.set_of(key).is_some_and(|set| {
            *key == companions::main_service(set)
                && self.catalog.companions_of(set).main_service == MainService::Git
        })
    }

    /// The same the other way round, so it is not to be pruned.
    pub fn passes_to_its_set(&self, key: &ObjectKey) -> bool {
        (self.cache.follows(key))
            .is_some_and(|set| *key == companions::main_service(set) && self.catalog.has_set(set))
    }

    /// The originals that may be waiting for this object of a set's: to go once it is there, or to come
    /// once it is gone.
    pub fn originals_of(&self, object: &Object, is_gone: bool) -> Vec<ObjectKey> {
        let key = &object.key;
        match &object.content {
            _ if is_gone && key.kind == Kind::BUDGET => {
                let rest = self
                    .catalog
                    .manifests
                    .range(ObjectKey::new(Kind::BUDGET, &key.namespace, "")..);
                let beside = rest
                    .map(|(key, _)| key)
                    .take_while(|it| it.kind == key.kind && it.namespace == key.namespace);
                beside.cloned().collect()
            }
            Some(content)
                if !is_gone && object.set.is_some() && content.mentions(marks::COPY_OF) =>
            {
                Vec::from_iter(Live::from(content.unpack()).original(key))
            }
            _ => Vec::new(),
        }
    }
}
