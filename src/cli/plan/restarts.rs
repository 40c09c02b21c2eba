//! Whose pods restart because live config in Git changes.

use std::collections::BTreeMap;

use serde_json::Value;

use super::diff::{self, How};
use super::report::Cause;
use crate::manifest::annotations::recipe::Recipe;
use crate::manifest::annotations::reloader::Marks;
use crate::manifest::annotations::wave;
use crate::manifest::{ConfigData, Content, Document, Snapshot};
use crate::model::ObjectKey;
use crate::plan::rules::restarts::{Reason, Use, Uses};
use crate::release::Stack;
use crate::sops;

#[derive(Clone, Copy)]
pub struct Snapshots<'a> {
    pub before: &'a Snapshot,
    pub after: &'a Snapshot,
}

impl Snapshots<'_> {
    /// References to copies have been rewritten, so those that Git has by name are live.
    pub fn of_stack(self, namespace: &str, set: &Document, stack: &Stack) -> Vec<Cause> {
        self.causes(
            namespace,
            set,
            &stack.spec.pod_template.unpack(),
            Some(stack),
        )
    }

    /// Of a plain Deployment or its like, which has to opt in.
    pub fn of_workload(self, key: &ObjectKey, workload: &Document) -> Vec<Cause> {
        if !wave::WORKLOADS.contains(&key.kind) {
            return Vec::new();
        }
        let template = &workload.body.unpack()["spec"]["template"];
        self.causes(&key.namespace, workload, template, None)
    }

    fn causes(
        self,
        namespace: &str,
        workload: &Document,
        template: &Value,
        stack: Option<&Stack>,
    ) -> Vec<Cause> {
        let annotation = |name: &str| workload.annotations.get(name).map(String::as_str);
        let names = |all: &ObjectKey| {
            let keys = self.after.objects.keys();
            let keys = keys.filter(|key| key.kind == all.kind && key.namespace == all.namespace);
            keys.map(|key| key.name.clone()).collect()
        };
        let uses = Uses::of(namespace, template, &annotation, stack, &names);
        // An object's place in Reloader's list comes last, and has all the keys.
        let causes = uses
            .objects
            .iter()
            .filter_map(|(key, r#use)| Some((key, self.cause(key, r#use)?)));
        BTreeMap::from_iter(causes).into_values().collect()
    }

    fn cause(self, key: &ObjectKey, r#use: &Use) -> Option<Cause> {
        let (old, new) = (self.before.objects.get(key), self.after.objects.get(key)?);
        let marks = Marks::of(&|name| new.annotations.get(name).map(String::as_str));
        let is_new_match = old.is_none() && r#use.by_reloader == Some(Reason::Pattern);
        if !r#use.counts(true, marks) || is_new_match {
            return None;
        }
        let (was, is) = (old.and_then(|old| data(old)), data(new)?);
        let mut changes = diff::config(&key.kind, None, was.unwrap_or(&ConfigData::default()), is);
        changes.retain(|change| r#use.sees(&change.field));
        // Ciphertext changes with the key too, and an object new to Git may be in the cluster already.
        let certain = was.is_some_and(|was| {
            changes.iter().any(|change| {
                let values = [was, is].map(|data| data.0.get(&change.field));
                change.change != How::Changed
                    || !values
                        .iter()
                        .flatten()
                        .any(|value| sops::has_stand_in(value))
            })
        });
        let mut keys = Vec::from_iter(changes.into_iter().map(|change| change.field));
        // A request that has been acted on before, as after a revert, does nothing.
        let request = old.and_then(|old| Recipe::of(old)?.regenerate);
        let recipe =
            Recipe::of(new).filter(|new| new.regenerate.is_some() && new.regenerate != request);
        let renewed = recipe.iter().flat_map(Recipe::keys_to_regenerate);
        keys.extend(renewed.filter(|key| r#use.sees(key)));
        (!keys.is_empty()).then(|| Cause {
            because: format!("{} {}", key.kind, key.name),
            keys,
            certain,
        })
    }
}

fn data(document: &Document) -> Option<&ConfigData> {
    match &document.content {
        Content::Config(data) => Some(data),
        _ => None,
    }
}
