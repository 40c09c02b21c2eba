//! Where a built object comes from: its file, by the annotation that we have kustomize add, and
//! its name there.

use std::collections::HashSet;
use std::rc::Rc;
use std::sync::Arc;

use super::inputs::Inputs;
use crate::manifest::Document;
use crate::model::Kind;
use crate::yaml::{self, Body, Node};

const ORIGIN: &str = "config.kubernetes.io/origin";
/// kustomize keeps this one too during such a build, and takes it off an object's own metadata.
const TRANSFORMATIONS: &str = "alpha.config.kubernetes.io/transformations";

/// Takes the annotation off an object, and gives the path that it held.
pub fn take(object: &mut Node) -> Option<String> {
    let annotations = object.find("/metadata/annotations");
    let mut path = None;
    if let Some(text) = annotations.and_then(|all| all.get(ORIGIN)?.text()) {
        yaml::parse("", text, |origin| {
            let found = origin.get("path").or(origin.get("configuredIn"));
            path = found.and_then(Node::text).map(str::to_owned);
        });
    }
    if let Body::Map(members) = &mut object.body {
        for (key, member) in Rc::make_mut(members) {
            match key.as_str() {
                "metadata" => remove(&mut member.value, &[ORIGIN]),
                _ => remove(&mut member.value, &[ORIGIN, TRANSFORMATIONS]),
            }
        }
    }
    path
}

/// From all annotations below `node`, since a replacement or a patch may have copied the object's
/// own. In a pod template, it would restart the pods whenever their file is moved.
fn remove(node: &mut Node, names: &[&str]) {
    match &mut node.body {
        Body::List(items) => (Rc::make_mut(items).iter_mut()).for_each(|item| remove(item, names)),
        Body::Map(members) => Rc::make_mut(members).retain(|key, member| {
            match (key.as_str(), &mut member.value.body) {
                ("annotations", Body::Map(all)) if all.contains_key(ORIGIN) => {
                    Rc::make_mut(all).retain(|name, _| !names.contains(&name.as_str()));
                    return !all.is_empty();
                }
                _ => remove(&mut member.value, names),
            }
            true
        }),
        _ => {}
    }
}

/// The names of the StackSets in a document, which may be a List.
pub fn set_names(document: &Node) -> Vec<String> {
    let items = document.get("items").map_or(&[][..], Node::items);
    let own = document.find("/metadata/name").and_then(Node::text);
    let is_set = document.get("kind").and_then(Node::text) == Some(&*Kind::STACK_SET.name);
    let own = own.filter(|_| is_set).map(str::to_owned);
    items.iter().flat_map(set_names).chain(own).collect()
}

/// Gives each StackSet the name that its file has for it. kustomize does not tell, but renames
/// the sets of a file alike: of `api` and `prod`, it is `api` that became `prod-api`, since there
/// is a `prod-prod` beside it, and no `api-api`.
pub fn name_sets(inputs: &Inputs, documents: &mut [Arc<Document>]) {
    let is_set = |document: &Arc<Document>| document.kind == Kind::STACK_SET;
    let sets = documents.iter().filter(|one| is_set(one));
    let built: HashSet<String> = sets.map(|set| set.name.clone()).collect();
    // For a set whose origin a patch has overwritten.
    let of_all_files = Vec::from_iter(inputs.sets.values().flatten().cloned());
    for set in documents.iter_mut().filter(|one| is_set(one)) {
        let written = inputs.sets.get(&*set.file).unwrap_or(&of_all_files);
        let fits = written.iter().filter_map(|name| {
            let (prefix, suffix) = set.name.rsplit_once(name.as_str())?;
            let alike = |other: &&String| built.contains(&format!("{prefix}{other}{suffix}"));
            Some((written.iter().filter(alike).count(), name.len(), name))
        });
        let best = match &written[..] {
            [only] => Some(only),
            _ => fits.max().map(|(_, _, name)| name),
        };
        Arc::make_mut(set).name_before_build = best.cloned();
    }
}
