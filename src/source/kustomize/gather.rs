//! Follows the paths of a kustomization to all that it reads.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::complete::place_for;
use super::inputs::{Inputs, Provenance, RemoteUse};
use super::{FILE_NAMES, origin};
use crate::manifest::Report;
use crate::manifest::folder::{Folder, is_within};
use crate::model::{Fault, shown};
use crate::sops::{self, Keys, Use};
use crate::source::Error;
use crate::source::download::RemotePath;
use crate::source::helm::Content;
use crate::source::parsed::searchable;
use crate::source::scan::MAX_DEPTH;
use crate::source::tree::{DeadEnd, Kind, Sighting, Tree, clean, join, split, usable};
use crate::yaml::{self, Body, Node as Yaml};

/// The files are copied to memory, and to a folder that is memory too.
const MAX_BYTES: usize = 64 << 20;
/// What an empty file or a folder counts as.
const ENTRY_BYTES: usize = 512;

const OLD_CHART: &str = "charts are rendered only from `helmCharts`";
const NEW_CHART: &str = "move it to that field of the kustomization";
const VENDOR: &str = "commit its files to this repository, and name them by a relative path";

impl Inputs {
    pub fn gather(
        tree: &dyn Tree,
        folder: &Arc<str>,
        settings: Arc<Folder>,
        default_namespace: &str,
        keys: &Keys,
    ) -> Result<Self, Error> {
        let mut gatherer = Gatherer::new(
            tree,
            Self {
                folder: folder.clone(),
                file: folder.clone(),
                keys: keys.clone(),
                faults: settings.faults.clone(),
                default_namespace: settings
                    .namespace
                    .clone()
                    .unwrap_or(default_namespace.into()),
                settings,
                ..Self::default()
            },
        );
        if !gatherer.kustomization(folder, None)? {
            match gatherer.chart_folder(folder)? {
                Some(_) => gatherer.chart_alone(folder)?,
                None => gatherer
                    .inputs
                    .faults
                    .push(DeadEnd::Missing.fault(&join(folder, FILE_NAMES[0]))),
            }
        }
        let mut inputs = gatherer.inputs;
        inputs.hide_encrypted(&gatherer.uses, keys);
        inputs.seen.sort_by(|a, b| a.path.cmp(&b.path));
        inputs.seen.dedup();
        Ok(inputs)
    }

    /// A base of this kustomization, in the tree of another repository.
    pub fn gather_base(
        &self,
        tree: &dyn Tree,
        folder: &str,
        namespaces: &[String],
    ) -> Result<Self, Error> {
        let mut gatherer = Gatherer::new(
            tree,
            Self {
                default_namespace: self.default_namespace.clone(),
                ..Self::default()
            },
        );
        gatherer.namespaces = namespaces.into();
        let has_one = match gatherer.copy(folder)? {
            Ok((Kind::Folder, folder)) => gatherer.kustomization(&folder, None)?,
            _ => false,
        };
        let mut inputs = gatherer.inputs;
        let missing = || {
            Fault::in_file(
                &format!("/{folder}"),
                "there is no kustomization",
                "check the path and the `ref`",
            )
        };
        inputs.faults.extend((!has_one).then(missing));
        // Our keys are not for another repository's secrets.
        let encrypted = inputs
            .files
            .iter()
            .filter(|(_, it)| sops::has_ciphertext(&searchable(it)));
        let encrypted = encrypted.map(|(file, _)| {
            Fault::in_file(
                file,
                "a remote base cannot have encrypted files",
                "commit them to this repository",
            )
        });
        inputs.faults.extend(encrypted);
        Ok(inputs)
    }
}

/// What a path in a kustomization may be.
#[derive(Clone, Copy)]
enum Role<'a> {
    /// Any file, for a generator.
    Data(&'a Use),
    Yaml,
    Schema,
    /// A YAML file or a kustomization's folder.
    Resource,
    /// The same, but it configures built-in generators or transformers, whose own paths start
    /// from this folder.
    Configuration(&'a str),
}

/// Where paths are written, and where they start from.
#[derive(Clone, Copy)]
pub(super) struct Context<'a> {
    pub file: &'a str,
    pub folder: &'a str,
}

pub(super) struct Gatherer<'a> {
    pub tree: &'a dyn Tree,
    pub inputs: Inputs,
    /// Of the kustomizations on the way here, outermost first.
    pub namespaces: Vec<String>,
    pub local_charts: HashMap<String, Content>,
    visited: HashSet<(String, Option<String>, Option<String>)>,
    /// Each file that was named, by its path without links.
    uses: Vec<(Arc<str>, Use)>,
    depth: usize,
    bytes: usize,
}

impl<'a> Gatherer<'a> {
    fn new(tree: &'a dyn Tree, inputs: Inputs) -> Self {
        Self {
            tree,
            inputs,
            namespaces: Vec::new(),
            local_charts: HashMap::new(),
            visited: HashSet::new(),
            uses: Vec::new(),
            depth: 0,
            bytes: 0,
        }
    }

    /// For a chart that names none.
    pub fn namespace(&self) -> &str {
        self.namespaces
            .last()
            .unwrap_or(&self.inputs.default_namespace)
    }

    /// Counts a file or a folder. The first one too many is a fault.
    pub fn has_room(&mut self, bytes: usize) -> bool {
        let had_room = self.bytes <= MAX_BYTES;
        self.bytes += bytes + ENTRY_BYTES;
        if had_room && self.bytes > MAX_BYTES {
            let message = "this kustomization reads more than 64 MiB";
            self.inputs.faults.push(Fault::in_file(
                &self.inputs.file,
                message,
                "split it into several",
            ));
        }
        self.bytes <= MAX_BYTES
    }

    /// False if the folder has no kustomization file.
    fn kustomization(&mut self, folder: &str, configures: Option<&str>) -> Result<bool, Error> {
        // A circle ends here, and kustomize reports it.
        let visit = (
            folder.to_owned(),
            configures.map(str::to_owned),
            self.namespaces.last().cloned(),
        );
        if self.depth > MAX_DEPTH || !self.visited.insert(visit) {
            return Ok(true);
        }
        let mut any = false;
        for name in FILE_NAMES {
            let file = join(folder, name);
            match self.copy(&file)? {
                Ok((Kind::File, _)) => {}
                Ok(_) | Err(DeadEnd::Missing) => continue,
                Err(end) => self.inputs.faults.push(end.fault(&file)),
            }
            any = true;
            if self.depth == 0 {
                self.inputs.file = file.as_str().into();
            }
            let context = Context {
                file: &file,
                folder,
            };
            self.depth += 1;
            match self.parse(&file) {
                Some(documents) => (documents.iter())
                    .try_for_each(|document| self.fields(context, document, configures))?,
                None => self.guess_bases(context)?,
            }
            self.depth -= 1;
        }
        Ok(any)
    }

    fn fields(&mut self, at: Context, all: &Yaml, configures: Option<&str>) -> Result<(), Error> {
        if self.depth == 1 {
            self.inputs.is_component =
                field(all, "kind").any(|kind| kind.text() == Some("Component"));
            let options = field(all, "buildmetadata").filter_map(Yaml::text);
            self.inputs.build_metadata = options.map(str::to_owned).collect();
        }
        for path in field(all, "openapi").flat_map(|schema| field(schema, "path")) {
            self.path(at, path, Role::Schema)?;
        }
        let outer = self.namespaces.len();
        let own = field(all, "namespace")
            .filter_map(Yaml::written)
            .filter(|it| !it.is_empty());
        self.namespaces.extend(own.map(String::from));
        if all
            .members()
            .any(|(name, _)| ["helmcharts", "helmglobals"].contains(&&*folded(name)))
        {
            self.inputs.rewrites.entry(at.file.into()).or_default();
        }
        let resource = configures.map_or(Role::Resource, Role::Configuration);
        for (name, member) in all.members() {
            for value in each(&member.value) {
                match folded(name).as_str() {
                    "resources" | "bases" | "components" => self.path(at, value, resource)?,
                    "crds" | "configurations" => self.path(at, value, Role::Yaml)?,
                    "patchesstrategicmerge" if is_inline(value) => self.inline_patch(at, value),
                    "patchesstrategicmerge" => self.path(at, value, Role::Yaml)?,
                    "patches" | "patchesjson6902" | "replacements" | "configmapgenerator"
                    | "secretgenerator" => self.arguments(at, value)?,
                    "generators" | "transformers" | "validators" => self.plugin(at, value)?,
                    "helmcharts" => self.chart_entry(at, all, value)?,
                    "helmchartinflationgenerator" => {
                        self.refuse(at, value, OLD_CHART.into(), NEW_CHART)
                    }
                    _ => self.inputs.faults.extend(flaws(at.file, value)),
                }
            }
        }
        self.namespaces.truncate(outer);
        Ok(())
    }

    /// The paths in the settings of a patch, a generator or a transformer.
    fn arguments(&mut self, at: Context, settings: &Yaml) -> Result<(), Error> {
        if matches!(settings.body, Body::Flawed(_)) {
            return self.path(at, settings, Role::Yaml);
        }
        let generator = settings.get("name").or(settings.find("/metadata/name"));
        let generator = generator.and_then(Yaml::text).unwrap_or_default();
        let (whole, env) = (Use::File(generator.into()), Use::Env(generator.into()));
        for (name, member) in settings.members() {
            for value in each(&member.value) {
                match (folded(name).as_str(), value.written()) {
                    ("patch" | "patches" | "paths", _) if is_inline(value) => {
                        self.inline_patch(at, value)
                    }
                    ("path" | "paths" | "targetfilepath", _) => self.path(at, value, Role::Yaml)?,
                    ("files", Some(text)) => {
                        let path = text.split_once('=').map_or(text, |(_key, path)| path);
                        self.named_path(at, value, path, Role::Data(&whole))?;
                    }
                    ("files" | "envs" | "env", _) => self.path(at, value, Role::Data(&env))?,
                    ("replacements", _) => self.arguments(at, value)?,
                    _ => self.inputs.faults.extend(flaws(at.file, value)),
                }
            }
        }
        Ok(())
    }

    /// Its syntax is left to kustomize.
    fn inline_patch(&mut self, at: Context, value: &Yaml) {
        yaml::parse(at.file, value.text().unwrap_or_default(), |patch| {
            let found = flaws(at.file, &patch).into_iter().map(|fault| Fault {
                position: Some(value.at),
                message: format!(
                    "within this patch, at line {}: {}",
                    fault.position.map_or(1, |at| at.line),
                    fault.message
                ),
                ..fault
            });
            self.inputs.faults.extend(found);
        });
    }

    fn plugin(&mut self, at: Context, value: &Yaml) -> Result<(), Error> {
        let Some(text) = value.text().filter(|_| is_inline(value)) else {
            return self.path(at, value, Role::Configuration(at.folder));
        };
        let mut documents = Vec::new();
        let faults = yaml::parse(at.file, text, |document| documents.push(document));
        let before = self.inputs.faults.len();
        self.inputs.faults.extend(faults);
        self.configuration(at, &documents)?;
        // Positions within the string are not those of the file.
        for fault in &mut self.inputs.faults[before..] {
            if *fault.file == *at.file {
                fault.position = Some(value.at);
            }
        }
        Ok(())
    }

    fn configuration(&mut self, at: Context, documents: &[Yaml]) -> Result<(), Error> {
        for document in documents {
            let text = |name| document.get(name).and_then(Yaml::text);
            match (text("apiVersion"), text("kind")) {
                (_, Some("HelmChartInflationGenerator")) => {
                    self.refuse(at, document, OLD_CHART.into(), NEW_CHART)
                }
                (Some("builtin"), _) => self.arguments(at, document)?,
                _ => {
                    let remedy = "use kustomize's built-in fields, or commit the plugin's output";
                    self.refuse(at, document, "plugins are not run".into(), remedy);
                }
            }
        }
        Ok(())
    }

    fn path(&mut self, at: Context, value: &Yaml, role: Role) -> Result<(), Error> {
        match value.written() {
            Some("") => {}
            Some(path) => self.named_path(at, value, path, role)?,
            None => {
                let remedy = "write a path here, and each key only once";
                self.refuse(at, value, "this is not a path".into(), remedy);
            }
        }
        Ok(())
    }

    fn named_path(
        &mut self,
        at: Context,
        value: &Yaml,
        path: &str,
        role: Role,
    ) -> Result<(), Error> {
        let entry = Fault {
            position: Some(value.at),
            ..Fault::in_file(at.file, "", "")
        };
        let written = value.written().unwrap_or_default();
        let key = written.strip_suffix(path).unwrap_or_default();
        // kustomize drops `a/..` from a path before it looks at the disk.
        let place = clean(&join(at.folder, path));
        let found = match path {
            _ if path.contains("://") => Err(DeadEnd::Missing),
            _ if path.starts_with('/') => Err(DeadEnd::Outside),
            _ => self.copy(&place)?,
        };
        let (problem, remedy) = match (found, role) {
            (Ok((Kind::File, file)), _) => {
                // kustomize's own check of paths stays on, so it gets a copy in its folder.
                if let Some(bytes) = self
                    .inputs
                    .files
                    .get(&file)
                    .filter(|_| !is_within(&place, at.folder) || place.starts_with("../"))
                {
                    let copy = format!("{}/{}", place_for(&place), split(&place).1);
                    self.inputs
                        .add(join(at.folder, &copy), bytes.clone(), Provenance::of(&file));
                    self.inputs.replace(&entry, written, key, &copy);
                }
                self.uses.push(match role {
                    Role::Data(r#use) => (file, r#use.clone()),
                    _ => (file, Use::Manifest),
                });
                return self.file(&place, role);
            }
            (Ok((_, folder)), Role::Resource | Role::Configuration(_)) => {
                let configures = match role {
                    Role::Configuration(folder) => Some(folder),
                    _ => None,
                };
                if self.kustomization(&folder, configures)? {
                    return Ok(());
                }
                ("has no kustomization file", "add one, or list its files")
            }
            (Ok(_), _) => ("is a folder", "name a file"),
            (Err(DeadEnd::Missing), _) if is_remote(path) => {
                // The URL is not repeated: it may hold a token.
                match (RemotePath::parse(path), role) {
                    (Ok(RemotePath::Base(_)), Role::Data(_) | Role::Yaml | Role::Schema)
                    | (_, Role::Configuration(_)) => self.refuse(
                        at,
                        value,
                        "this cannot come from another repository".into(),
                        VENDOR,
                    ),
                    (Ok(path), _) => self.inputs.remotes.push(RemoteUse {
                        entry,
                        folder: at.folder.into(),
                        written: written.into(),
                        key: key.into(),
                        path,
                        is_yaml: !matches!(role, Role::Data(_)),
                        namespaces: self.namespaces.clone(),
                    }),
                    (Err(error), _) => self.inputs.faults.push(error.at(&entry)),
                }
                return Ok(());
            }
            (Err(DeadEnd::Missing), _) => ("does not exist", "commit it, or mend the path"),
            (Err(DeadEnd::Outside), _) => ("is outside the repository", VENDOR),
            (Err(DeadEnd::Submodule), _) => ("is in a submodule, which is not read", VENDOR),
            (Err(DeadEnd::Loop), _) => ("leads through a circle of links", "mend the links"),
        };
        // `files: [password=hunter2]` is a literal in the wrong list.
        let subject = match role {
            Role::Data(_) => "this path".to_owned(),
            _ => shown(path),
        };
        self.refuse(at, value, format!("{subject} {problem}"), remedy);
        Ok(())
    }

    /// Takes in a chart's values file, and gives its path without links.
    pub fn values_file(&mut self, at: Context, value: &Yaml) -> Result<Option<Arc<str>>, Error> {
        let path = value.written().unwrap_or_default();
        let found = match path.starts_with('/') || is_remote(path) {
            true => Err(DeadEnd::Outside),
            false => self.copy(&clean(&join(at.folder, path)))?,
        };
        let file = found
            .ok()
            .filter(|(kind, _)| *kind == Kind::File)
            .map(|(_, file)| file);
        if file.is_none() {
            let remedy = "commit the values, and write their path from this folder";
            self.refuse(
                at,
                value,
                "this is no file of the repository".into(),
                remedy,
            );
        }
        Ok(file)
    }

    /// YAML is parsed here first: our errors have positions, and our limits stop alias bombs.
    fn file(&mut self, file: &str, role: Role) -> Result<(), Error> {
        if matches!(role, Role::Data(_)) {
            return Ok(());
        }
        let documents = self.parse(file).unwrap_or_default();
        let found = documents.iter().flat_map(|document| flaws(file, document));
        self.inputs.faults.extend(found);
        match (role, documents) {
            (Role::Schema, documents) if self.inputs.schema.is_none() => {
                self.inputs.schema = documents.first().map(Yaml::to_value);
            }
            (Role::Resource, documents) => {
                let names = documents.iter().flat_map(origin::set_names);
                self.inputs.sets.insert(file.into(), names.collect());
            }
            (Role::Configuration(folder), documents) => {
                self.configuration(Context { file, folder }, &documents)?;
            }
            _ => {}
        }
        Ok(())
    }

    /// An overlay with a typo must go on hiding its base, or the base would be applied.
    fn guess_bases(&mut self, at: Context) -> Result<(), Error> {
        let text = self
            .inputs
            .files
            .get(at.file)
            .map(|bytes| searchable(bytes));
        let text = text.unwrap_or_default();
        let words = text.split(|c: char| c.is_whitespace() || "[],\"'".contains(c));
        let faults = self.inputs.faults.len();
        for path in words.filter(|word| word.starts_with("../")) {
            if let Ok((Kind::Folder, folder)) = self.copy(&clean(&join(at.folder, path)))? {
                self.kustomization(&folder, None)?;
            }
        }
        self.inputs.faults.truncate(faults);
        Ok(())
    }

    /// Takes in a file, or the way to a folder. Gives what it is, and its path without links.
    fn copy(&mut self, path: &str) -> Result<Result<(Kind, Arc<str>), DeadEnd>, Error> {
        let Inputs { seen, links, .. } = &mut self.inputs;
        let first = seen.len();
        let node = match self.tree.resolve(path, seen)? {
            Ok(node) => node,
            Err(end) => return Ok(Err(end)),
        };
        let mut copies = vec![node.path.clone()];
        for link in &seen[first..] {
            match self.tree.resolve(&link.path, &mut Vec::new())? {
                Ok(folder) if folder.kind == Kind::Folder => {
                    links.insert(link.path.clone(), folder.path);
                }
                _ => copies.push(link.path.clone()),
            }
        }
        if node.kind == Kind::Folder {
            seen.push(Sighting {
                path: node.path.clone(),
                kind: Some(Kind::Folder),
                id: None,
            });
            return Ok(Ok((node.kind, node.path)));
        }
        let bytes = usable(&node.path, self.tree.read_noting(&node, seen)?);
        let new = copies.len() - usize::from(self.inputs.files.contains_key(&node.path));
        match bytes {
            Ok(bytes) if new == 0 || self.has_room(bytes.len() * new) => {
                (self.inputs.files).extend(copies.into_iter().map(|to| (to, bytes.clone())))
            }
            Ok(_) => {}
            Err(fault) => self.inputs.faults.push(fault),
        }
        Ok(Ok((node.kind, node.path)))
    }

    /// The documents of a file that was copied. None, and a fault, if it does not parse.
    fn parse(&mut self, path: &str) -> Option<Vec<Yaml>> {
        let file = self.tree.resolve(path, &mut Vec::new()).ok()?.ok()?.path;
        let mut documents = Vec::new();
        let faults = match yaml::decode(&file, self.inputs.files.get(&file)?) {
            Ok((text, _)) => yaml::parse(&file, &text, |document| documents.push(document)),
            Err(fault) => vec![fault],
        };
        let is_good = faults.is_empty();
        self.inputs.faults.extend(faults);
        is_good.then_some(documents)
    }

    pub fn refuse(&mut self, at: Context, value: &Yaml, message: String, remedy: &str) {
        self.inputs.faults.push(Fault {
            position: Some(value.at),
            ..Fault::in_file(at.file, message, remedy)
        });
    }
}

/// Of a key that a patch has twice, kustomize takes the first and says nothing.
pub fn flaws(file: &str, document: &Yaml) -> Vec<Fault> {
    let file = file.into();
    // Any patch may be one of a Secret.
    let mut report = Report::new(&file, document, true);
    report.flaws(document, &mut String::new());
    report.faults
}

/// kustomize is written in Go, whose decoder matches field names in any case.
pub fn folded(name: &str) -> String {
    name.to_uppercase().to_lowercase()
}

pub fn field<'a>(map: &'a Yaml, name: &'a str) -> impl Iterator<Item = &'a Yaml> {
    let members = map.members().filter(move |(key, _)| folded(key) == name);
    members.flat_map(|(_, member)| each(&member.value))
}

/// The items of a list, or the value itself.
pub fn each(value: &Yaml) -> impl Iterator<Item = &Yaml> {
    let all = match &value.body {
        Body::List(items) => items,
        _ => std::slice::from_ref(value),
    };
    all.iter().filter(|item| !item.is_null())
}

/// Some lists take a path or the YAML itself.
fn is_inline(value: &Yaml) -> bool {
    (value.text())
        .is_some_and(|text| text.contains('\n') || text.contains(": ") || text.starts_with('{'))
}

/// A URL, `git@host:path`, or `github.com/org/repo`.
fn is_remote(path: &str) -> bool {
    let host = path.split('/').next().unwrap_or_default();
    host.contains([':', '@']) || host == "github.com" || path.contains("?ref=")
}
