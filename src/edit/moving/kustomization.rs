//! Flux's Kustomization, and what it does to the other inputs.

use serde_json::{Value, json};

use super::folder::{MUST_HAVE_A_KUSTOMIZATION, Manifests};
use super::git::Place;
use super::ignore::metadata_patch;
use super::{
    Field, Input, Job, KUSTOMIZATION, Obstacle, Setting, copy_texts, is_on, or, paths, push,
    source_key,
};
use crate::model::{ObjectKey, items, json, text};
use crate::yaml::to_yaml;

/// How an input comes into the cluster.
#[derive(Clone, Default)]
pub struct Origin {
    /// The Kustomization that applies it.
    pub parent: Option<ObjectKey>,
    /// It is from a file, and something may change it on its way.
    pub is_patched: bool,
}

/// Finds each input's origin, and gives it the namespace that it gets on the way.
pub fn place(inputs: &mut [Input], setting: &Setting) -> Vec<Origin> {
    let repository = setting.repository;
    let mut parents = Vec::new();
    for (index, input) in inputs.iter().enumerate() {
        let (key, spec) = (ObjectKey::of(&input.object), &input.object["spec"]);
        if key.kind == KUSTOMIZATION
            && setting.is_own_source(inputs, &source_key(&spec["sourceRef"], &key.namespace))
        {
            let folder = paths::join("", text(&spec["path"]));
            parents.extend(folder.map(|it| (index, spec.clone(), repository.reach(&it))));
        }
    }
    let mut found = Vec::new();
    for (index, input) in inputs.iter_mut().enumerate() {
        let file = input.file.as_deref().unwrap_or_default();
        let mut others = parents.iter().filter(|(parent, ..)| *parent != index);
        let parent = others.find_map(|(parent, spec, reach)| {
            Some((*parent, spec, reach.files.get(file)?.clone()))
        });
        let folder = paths::split(file).0;
        let beside = || {
            repository
                .kustomization(folder)
                .and_then(|_| repository.reach(folder).files.remove(file))
        };
        let (parent, spec, way) = match parent {
            Some((parent, spec, way)) => (Some(parent), spec, way),
            None => (None, &Value::Null, beside().unwrap_or_default()),
        };
        let namespace = or(text(&spec["targetNamespace"]), &way.namespace);
        if !namespace.is_empty() && input.object["kind"] != "Namespace" {
            json::set(&mut input.object, &["metadata", "namespace"], namespace);
        }
        found.push((
            parent,
            way.is_patched || !items(&spec["patches"]).is_empty(),
        ));
    }
    let origin = |(input, (parent, is_patched)): (&Input, (Option<usize>, bool))| {
        let label = |name| {
            text(&input.object["metadata"]["labels"][format!("kustomize.toolkit.fluxcd.io/{name}")])
        };
        let labelled = ObjectKey::new(KUSTOMIZATION, label("namespace"), label("name"));
        let parent = parent.map(|it| ObjectKey::of(&inputs[it].object));
        Origin {
            parent: parent.or(Some(labelled).filter(|it| !it.name.is_empty())),
            is_patched,
        }
    };
    inputs.iter().zip(found).map(origin).collect()
}

impl Job<'_> {
    pub(super) fn kustomization(&mut self, spec: &Field) -> Result<(), Obstacle> {
        let home = self.key.namespace.clone();
        let place = self.flux_place(&spec.at("sourceRef"), &home)?;
        let path = spec.at("path");
        // Everything's health counts, and what becomes of a deleted Kustomization no longer matters.
        spec.skip(&[
            "interval",
            "retryInterval",
            "timeout",
            "deletionPolicy",
            "validation",
        ]);
        self.made.waits = is_on(spec, "wait") | !items(spec.at("healthChecks").take()).is_empty();
        if spec.get("prune") == false {
            self.note(&spec.at("prune"), "is off, but what leaves Git is now deleted, unless it has `stackpull.dev/prune: \"false\"`");
        }
        if spec.at("decryption").exists() {
            self.note(
                &spec.at("decryption"),
                "is the agent's now: give it the key with --sops-age-key-file",
            );
        }
        self.depends_on(spec);
        self.note_patches_on_the_way();
        let mut fields = json!({});
        copy_texts(spec, &["namePrefix", "nameSuffix"], &mut fields);
        if let Some(namespace) = spec
            .read("targetNamespace", Value::as_str)
            .filter(|it| !it.is_empty())
        {
            json::set(&mut fields, &["namespace"], namespace);
        }
        self.patches_and_images(spec, &mut fields);
        self.components(spec, &path, &place, &mut fields)?;
        common_metadata(spec, &mut fields);
        self.flux_ignore(&spec.at("ignore"), "", &mut fields);
        match place {
            Place::Remote { .. } => self.note(&path, MUST_HAVE_A_KUSTOMIZATION),
            Place::Here if &*self.key.name == "flux-system" => self.note(
                &path,
                "holds Flux itself: remove the folder flux-system from it",
            ),
            Place::Here => {}
        }
        let overlay = self.new_folder("overlays");
        self.manifests(
            Manifests {
                place,
                path,
                only: None,
                fields,
                namespace: "",
            },
            &overlay,
        )
    }

    pub(super) fn note_patches_on_the_way(&mut self) {
        if self.made.origin.is_patched {
            let says = "it is converted as its file has it, without the patches on its way; if any is for it, give the output of `kubectl get`";
            self.made.notes.push(format!("{}: {says}", self.key));
        }
    }

    /// With the two older lists, which Flux's beta versions have.
    pub(super) fn patches_and_images(&mut self, of: &Field, fields: &mut Value) {
        for list in ["patches", "images"] {
            for item in of.at(list).items().iter().filter(|it| it.value.is_object()) {
                push(fields, list, item.take().clone());
            }
        }
        for item in of.at("patchesStrategicMerge").items() {
            push(fields, "patches", json!({"patch": to_yaml(item.take())}));
        }
        for item in of.at("patchesJson6902").items() {
            push(
                fields,
                "patches",
                json!({"target": item.get("target"), "patch": to_yaml(&item.get("patch"))}),
            );
        }
    }
}

/// As a patch: kustomize's `commonAnnotations` would reach pod templates too, and restart the pods.
pub fn common_metadata(spec: &Field, fields: &mut Value) {
    let mut metadata = json!({});
    for name in ["labels", "annotations"] {
        if let Some(pairs) = spec.at("commonMetadata").read(name, Value::as_object) {
            json::set(&mut metadata, &[name], pairs.clone());
        }
    }
    if metadata != json!({}) {
        push(fields, "patches", metadata_patch(json!({}), metadata));
    }
}
