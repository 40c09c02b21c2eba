//! Folders of manifests: what they hold, and what they need to be applied as before.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::git::Place;
use super::{Field, Job, Obstacle, paths, push};
use crate::model::{ObjectKey, items, members, text};
use crate::yaml;

const KUSTOMIZATIONS: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];

/// The checkout. Paths are from its root.
pub trait Repository {
    /// Every file in and below a folder, in order.
    fn files(&self, folder: &str) -> Vec<String>;
    fn read(&self, path: &str) -> Option<String>;
}

/// What the kustomizations on the way to a file do to its objects.
#[derive(Clone, Default)]
pub struct Way {
    pub namespace: String,
    pub is_patched: bool,
}

#[derive(Default)]
pub struct Reach {
    pub files: BTreeMap<String, Way>,
    /// Some objects are in no file: they are generated, or remote.
    has_more: bool,
    folders: Vec<String>,
}

impl dyn Repository + '_ {
    fn documents(&self, path: &str) -> Vec<Value> {
        let mut documents = Vec::new();
        yaml::parse(path, &self.read(path).unwrap_or_default(), |node| {
            documents.push(node.to_value())
        });
        documents
    }

    pub(super) fn objects(&self, path: &str) -> Vec<Value> {
        let mut documents = self.documents(path);
        documents.retain(|it| it["apiVersion"].is_string() && it["kind"].is_string());
        documents
    }

    pub(super) fn kustomization(&self, folder: &str) -> Option<Value> {
        KUSTOMIZATIONS
            .iter()
            .find_map(|name| self.documents(&paths::within(folder, name)).pop())
    }

    /// As Flux lists a folder that has no kustomization: one below it stands for its own folder.
    pub(super) fn listing(&self, folder: &str) -> Vec<String> {
        let files = self.files(folder);
        let built = files
            .iter()
            .map(|it| paths::split(it))
            .filter(|(_, name)| KUSTOMIZATIONS.contains(name));
        let built = Vec::from_iter(built.map(|(folder, _)| folder));
        let entries = files.iter().filter_map(|file| {
            let outermost = built
                .iter()
                .filter(|it| paths::holds(it, file))
                .min_by_key(|it| it.len());
            let is_manifest = || {
                (file.ends_with(".yaml") || file.ends_with(".yml"))
                    && !self.objects(file).is_empty()
            };
            outermost
                .map(|it| (*it).to_owned())
                .or_else(|| is_manifest().then(|| file.clone()))
        });
        let mut entries = Vec::from_iter(entries);
        entries.dedup();
        entries
    }

    /// Every file with objects, which is what Argo CD chooses from.
    pub(super) fn manifests(&self, folder: &str) -> Vec<String> {
        let mut files = self.files(folder);
        files.retain(|it| {
            [".yaml", ".yml", ".json"]
                .iter()
                .any(|end| it.ends_with(end))
                && !self.objects(it).is_empty()
        });
        files
    }

    pub(super) fn reach(&self, folder: &str) -> Reach {
        let mut reach = Reach::default();
        let mut open = vec![(folder.to_owned(), Way::default())];
        while let Some((path, mut way)) = open.pop() {
            if reach.folders.contains(&path) {
                continue;
            }
            if self.read(&path).is_some() {
                reach.files.insert(path, way);
                continue;
            }
            let mut entries = Vec::new();
            match self.kustomization(&path) {
                Some(it) => {
                    let has_any =
                        |names: &[&str]| names.iter().any(|name| !items(&it[name]).is_empty());
                    way.namespace = super::or(&way.namespace, text(&it["namespace"])).into();
                    way.is_patched |= has_any(&[
                        "patches",
                        "patchesStrategicMerge",
                        "patchesJson6902",
                        "replacements",
                    ]);
                    reach.has_more |= has_any(&[
                        "configMapGenerator",
                        "secretGenerator",
                        "helmCharts",
                        "generators",
                    ]);
                    for entry in ["resources", "bases", "components"]
                        .iter()
                        .flat_map(|list| items(&it[list]))
                    {
                        entries.extend(paths::join(&path, text(entry)));
                    }
                }
                None => {
                    entries = self.listing(&path);
                    let is_json = |it: &String| it.ends_with(".json");
                    reach.has_more |=
                        entries.is_empty() || self.manifests(&path).iter().any(is_json);
                }
            }
            reach.folders.push(path);
            open.extend(entries.into_iter().map(|it| (it, way.clone())));
        }
        reach
    }

    /// Whether anything is left of a file or folder once the objects of Flux and Argo CD have gone.
    fn stays(&self, path: &str) -> bool {
        let is_theirs = |it: &Value| {
            text(&it["apiVersion"]).contains(".toolkit.fluxcd.io/")
                || super::is_convertible(&ObjectKey::of(it).kind)
        };
        let reach = self.reach(path);
        reach.has_more
            || reach
                .files
                .keys()
                .any(|file| !self.objects(file).iter().all(is_theirs))
    }
}

/// Manifests as a source names them.
pub struct Manifests<'a> {
    pub place: Place,
    pub path: Field<'a>,
    /// The files that count, where not all do.
    pub only: Option<Vec<String>>,
    /// What the source adds to the folder's kustomization. Its `components` are from the folder.
    pub fields: Value,
    pub namespace: &'a str,
}

impl Job<'_> {
    pub(super) fn path(&self, folder: &str, field: &Field) -> Result<String, Obstacle> {
        let is_text = field.value.is_string() || !field.exists();
        paths::join(folder, text(field.take()))
            .filter(|_| is_text)
            .ok_or_else(|| {
                Obstacle::at(
                    field,
                    "is no path within the repository",
                    "write one such as apps/shop",
                )
            })
    }

    /// Makes the folder `overlay` only if the manifests' own cannot say it all.
    pub(super) fn manifests(&mut self, mut it: Manifests, overlay: &str) -> Result<(), Obstacle> {
        let folder = self.path("", &it.path)?;
        let components =
            crate::model::json::remove(&mut it.fields, &["components"]).unwrap_or_default();
        let components = Vec::from_iter(items(&components).iter().map(text));
        if let Place::Remote { address, revision } = &it.place {
            let url = |path: &str| format!("https://{address}//{path}?ref={revision}");
            push(&mut it.fields, "resources", url(&folder).into());
            components
                .iter()
                .for_each(|path| push(&mut it.fields, "components", url(path).into()));
            self.made
                .hosts
                .extend(address.split('/').next().map(String::from));
            self.write_kustomization(overlay, it.fields);
            self.made
                .folders
                .push((overlay.into(), it.namespace.into()));
            return Ok(());
        }
        let repository = self.setting.repository;
        let is_missing = repository.files(&folder).is_empty();
        if is_missing {
            self.demand(
                &it.path,
                "is not in this checkout, so nothing is known of its files",
            );
        } else if components.is_empty() && !repository.stays(&folder) {
            return Ok(());
        }
        self.made.reads.push(folder.clone());
        let base = repository.kustomization(&folder);
        let is_shared = self.shared.contains(&folder);
        let is_edited = members(&it.fields).next().is_some() || !components.is_empty();
        if !is_shared && !is_edited && it.only.is_none() {
            self.made.folders.push((folder, it.namespace.into()));
            return Ok(());
        }
        if paths::holds(&folder, self.setting.into) {
            return Err(Obstacle::at(
                &it.path,
                "needs a kustomization, which would hide the new folders below it",
                "move its manifests into a folder of their own, or give another --into",
            ));
        }
        let mut home = overlay;
        if base.is_none() && !is_missing {
            let entries = it
                .only
                .unwrap_or_else(|| match self.key.kind == super::APPLICATION {
                    true => repository.manifests(&folder),
                    false => repository.listing(&folder),
                });
            let entries = entries
                .iter()
                .filter(|entry| repository.stays(entry) && !components.contains(&entry.as_str()));
            let entries = Vec::from_iter(entries.map(|entry| paths::relative(&folder, entry)));
            self.note(
                &it.path,
                "gets a kustomization that lists its files: add new ones there",
            );
            if is_shared {
                self.write_kustomization(&folder, json!({"resources": entries}));
            } else {
                crate::model::json::set(&mut it.fields, &["resources"], entries);
                home = &folder;
            }
        }
        if home == overlay {
            push(
                &mut it.fields,
                "resources",
                paths::relative(overlay, &folder).into(),
            );
            self.as_an_overlay(&it.path, &base.unwrap_or_default(), &mut it.fields);
        }
        for path in components {
            push(
                &mut it.fields,
                "components",
                paths::relative(home, path).into(),
            );
        }
        self.write_kustomization(home, it.fields);
        self.made.folders.push((home.into(), it.namespace.into()));
        Ok(())
    }

    /// Flux and Argo CD edit the folder's own kustomization, where an overlay comes on top of it.
    fn as_an_overlay(&mut self, path: &Field, base: &Value, fields: &mut Value) {
        for name in ["namePrefix", "nameSuffix"] {
            if base[name] == fields[name] {
                crate::model::json::remove(fields, &[name]);
            } else if base[name].is_string() && fields[name].is_string() {
                self.demand(path, format!("has its own `{name}`, which was overridden and would now be added to: remove it there"));
            }
        }
        let images = fields.get_mut("images").and_then(Value::as_array_mut);
        for image in images.into_iter().flatten() {
            let earlier = items(&base["images"])
                .iter()
                .find(|it| it["name"] == image["name"]);
            if let Some(renamed) = earlier.and_then(|it| it["newName"].as_str()) {
                // Argo CD replaces the whole entry, and Flux only what it names.
                if self.key.kind == super::APPLICATION && image["newName"].is_null() {
                    let name = image["name"].clone();
                    crate::model::json::set(image, &["newName"], name);
                }
                crate::model::json::set(image, &["name"], renamed);
            }
        }
    }

    /// `components` of a source, which are written from its folder.
    pub(super) fn components(
        &mut self,
        of: &Field,
        path: &Field,
        place: &Place,
        fields: &mut Value,
    ) -> Result<(), Obstacle> {
        let folder = self.path("", path)?;
        let is_optional =
            super::is_on(of, "ignoreMissingComponents") && matches!(place, Place::Here);
        for component in of.at("components").items() {
            let path = self.path(&folder, &component)?;
            if text(component.value).contains("://") {
                self.demand(
                    &component,
                    "is a URL, and is left out: add it to `components` with a tag or a full commit",
                );
            } else if !is_optional || self.setting.repository.kustomization(&path).is_some() {
                push(fields, "components", path.into());
            }
        }
        Ok(())
    }
}

pub const MUST_HAVE_A_KUSTOMIZATION: &str =
    "is now a remote base, which must have a kustomization; if it has none, commit its files here";
