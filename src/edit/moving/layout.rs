//! Puts the conversions together: their order, their Namespaces and their `.stackpull.yaml`.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{HELM_RELEASE, Input, Made, Obstacle, Setting, paths, values};
use crate::model::{Kind, ObjectKey, json};
use crate::yaml::to_yaml;

#[derive(Default)]
pub struct Outcome {
    /// Their text, by their path from the repository's root.
    pub files: BTreeMap<String, String>,
    pub conversions: Vec<Conversion>,
    /// Each with its input's index.
    pub obstacles: Vec<(usize, ObjectKey, Obstacle)>,
    /// Those that charts and bases come from.
    pub hosts: BTreeSet<String>,
    /// All that the agent must read.
    pub folders: BTreeSet<String>,
}

pub struct Conversion {
    pub key: ObjectKey,
    pub sources: Vec<ObjectKey>,
    /// Empty if it held only objects of Flux or Argo CD.
    pub folders: Vec<String>,
    pub notes: Vec<String>,
    pub needs_mending: bool,
}

type All = BTreeMap<ObjectKey, Made>;

pub(super) fn assemble(
    results: Vec<(usize, ObjectKey, Result<Made, Obstacle>)>,
    inputs: &[Input],
    setting: &Setting,
) -> Outcome {
    let (mut outcome, mut all, mut files) = (Outcome::default(), All::new(), BTreeMap::new());
    for (index, key, result) in results {
        let differs =
            |(path, content): (&String, &Value)| files.get(path).is_some_and(|it| it != content);
        match result {
            Ok(made) if made.files.iter().any(differs) => {
                let obstacle = Obstacle::whole(
                    "another input takes other files of the same folder",
                    "give each a folder of its own",
                );
                outcome.obstacles.push((index, key, obstacle));
            }
            Ok(made) => {
                files.extend(made.files.clone());
                all.insert(key, made);
            }
            Err(obstacle) => outcome.obstacles.push((index, key, obstacle)),
        }
    }
    let mut folders = Vec::new();
    for (key, made) in &all {
        let mut notes = made.notes.clone();
        let after = after(key, &all, &mut notes);
        for (folder, namespace) in &made.folders {
            // A `.stackpull.yaml` holds for all below it, which cannot wait for itself.
            let (within, after): (Vec<&str>, _) = after
                .iter()
                .partition(|it| paths::holds(folder, it) || paths::holds(it, folder));
            if !within.is_empty() {
                notes.push(format!("{key}: `dependsOn` is left out for a folder within or around its own: move one of them"));
            }
            folders.push((folder.clone(), namespace.as_str(), after));
        }
        let mut seen = BTreeSet::new();
        notes.retain(|it| seen.insert(it.clone()));
        outcome.hosts.extend(made.hosts.iter().cloned());
        outcome.conversions.push(Conversion {
            key: key.clone(),
            sources: made.sources.clone(),
            folders: made.folders.iter().map(|(it, _)| it.clone()).collect(),
            notes,
            needs_mending: made.needs_mending,
        });
    }
    // In a folder of their own, since several releases may share one.
    let home = paths::within(setting.into, "namespaces");
    let namespaces = namespaces(&all, inputs, setting);
    if !namespaces.is_empty() {
        folders.push((home.clone(), "", Vec::new()));
    }
    files.extend(
        namespaces
            .into_iter()
            .map(|(name, it)| (format!("{home}/{name}.yaml"), it)),
    );
    for (folder, namespace, after) in folders {
        let mut settings = json!({"adopt": true});
        if !namespace.is_empty() {
            json::set(&mut settings, &["namespace"], namespace);
        }
        if !after.is_empty() {
            json::set(
                &mut settings,
                &["after"],
                Vec::from_iter(after.iter().map(|it| paths::relative(&folder, it))),
            );
        }
        files.insert(paths::within(&folder, ".stackpull.yaml"), settings);
        outcome.folders.insert(folder);
    }
    outcome.files = files
        .into_iter()
        .map(|(path, it)| (path, to_yaml(&it)))
        .collect();
    outcome
}

/// A release leaves the folder of the Kustomization that applied it. So it must wait for what
/// that one waited for, and what waited for that one must wait for the release too.
fn after<'a>(key: &ObjectKey, all: &'a All, notes: &mut Vec<String>) -> BTreeSet<&'a str> {
    let line = std::iter::successors(all.get(key), |it| all.get(it.origin.parent.as_ref()?));
    let mut open = Vec::from_iter(line.take(all.len()).flat_map(|it| &it.depends_on));
    for missing in all
        .get(key)
        .into_iter()
        .flat_map(|it| &it.depends_on)
        .filter(|it| !all.contains_key(it))
    {
        notes.push(format!("{key}: `dependsOn` names {missing}, which is not converted with it: add its folder to `after`"));
    }
    let (mut seen, mut folders) = (BTreeSet::from([key]), BTreeSet::new());
    while let Some(other) = open.pop() {
        let Some(made) = all.get(other).filter(|_| seen.insert(other)) else {
            continue;
        };
        folders.extend(made.folders.iter().map(|(it, _)| it.as_str()));
        let children = all
            .iter()
            .filter(|(_, it)| it.origin.parent.as_ref() == Some(other));
        open.extend(
            children
                .map(|(it, _)| it)
                .filter(|it| made.waits || it.kind == HELM_RELEASE),
        );
        if made.folders.is_empty() {
            open.extend(&made.depends_on);
        }
    }
    folders
}

/// Those to create, but for any that a folder has already: an object must not be defined twice.
fn namespaces(all: &All, inputs: &[Input], setting: &Setting) -> BTreeMap<String, Value> {
    let mut wanted = BTreeMap::new();
    for (name, metadata) in all.values().flat_map(|it| &it.namespaces) {
        let new = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        values::merge(
            wanted.entry(name.clone()).or_insert(new),
            &json!({"metadata": metadata}),
        );
    }
    let repository = setting.repository;
    let folders = all.values().flat_map(|it| &it.reads);
    let files = folders.flat_map(|it| repository.reach(it).files.into_keys());
    let committed = files.flat_map(|it| repository.objects(&it));
    let keys = committed
        .map(|it| ObjectKey::of(&it))
        .chain(inputs.iter().map(|it| ObjectKey::of(&it.object)));
    for key in keys.filter(|it| it.kind == Kind::NAMESPACE) {
        wanted.remove(&*key.name);
    }
    wanted
}
