//! Folders with a kustomization file, built by the `kustomize` program.

mod charts;
mod complete;
mod gather;
mod inputs;
mod origin;
mod output;
mod program;

use std::collections::HashSet;
use std::sync::Arc;

pub use inputs::Inputs;

use super::builds::{Circumstances, Due};
use super::folders::Folders;
use super::helm::{self, Charts};
use super::parsed::{Parsed, Parser};
use super::program::{Program, map_at_once};
use super::tree::{Sighting, Tree, join};
use super::{Error, Setback};
use crate::manifest::Manifest;
use crate::model::Fault;
use crate::sops::Keys;
use complete::Completion;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// A search through history ends after so many commits that need a build. It would otherwise run
/// kustomize for every commit there is, while all else waits.
pub const MAX_BUILT_COMMITS: usize = 1000;

/// The paths that kustomizations read. A base or a file that an overlay takes in is a part of
/// that overlay: applied on its own too, it would run a second copy of the service.
#[derive(Default)]
pub struct Taken(HashSet<Arc<str>>);

impl Taken {
    pub fn by(tree: &dyn Tree, folders: &[Arc<str>]) -> Result<Self, Error> {
        let mut taken = Self::default();
        for folder in folders {
            taken.add(
                folder,
                &Inputs::gather(tree, folder, Arc::default(), "", &Keys::Unneeded)?.seen,
            );
        }
        Ok(taken)
    }

    /// Adds what the kustomization in `folder` read, other than itself.
    pub fn add(&mut self, folder: &str, seen: &[Sighting]) {
        let own = marker(folder);
        let others = seen.iter().filter(|seen| *seen.path != own);
        self.0.extend(others.map(|seen| seen.path.clone()));
    }

    pub fn has_file(&self, path: &str) -> bool {
        self.0.contains(path)
    }

    pub fn has_folder(&self, folder: &str) -> bool {
        !self.0.is_empty() && self.0.contains(marker(folder).as_str())
    }
}

/// A path that whoever reads the kustomization in `folder` looks at, whether or not it exists.
fn marker(folder: &str) -> String {
    join(folder, FILE_NAMES[0])
}

pub struct Built {
    pub parsed: Vec<Arc<Parsed>>,
    /// Those with charts or remote parts.
    pub due: Vec<Due>,
    pub taken: Taken,
}

/// Builds those of `folders` that no other takes in, and those that are `asked` for by name.
pub fn build(
    tree: &dyn Tree,
    (folders, asked): (&[Arc<str>], &HashSet<Arc<str>>),
    settings: &mut Folders,
    parser: &mut Parser,
) -> Result<Built, Error> {
    let charts = parser.charts.clone();
    let mut taken = Taken::default();
    let is_own =
        |taken: &Taken, folder: &Arc<str>| asked.contains(folder) || !taken.has_folder(folder);
    let (mut built, mut unknown, mut due) = (Vec::new(), Vec::new(), Vec::new());
    for folder in folders {
        let settings = settings.of(folder)?;
        let holds = |parsed: &Parsed| {
            let Manifest {
                folder, downloads, ..
            } = &parsed.manifest;
            let is_alike =
                parsed.is_built && *folder == settings && charts.downloads.agrees_with(downloads);
            (parsed.seen.iter()).try_fold(is_alike, |all, seen| Ok(all && tree.still_has(seen)?))
        };
        match parser.known(folder, holds)? {
            Some(parsed) if !parsed.is_stale(&charts) => built.push(parsed),
            earlier => unknown.push((folder, settings, earlier)),
        }
    }
    // What is taken in already is passed over, so of two that use each other one stays, and fails.
    for parsed in &built {
        if is_own(&taken, &parsed.path) {
            taken.add(&parsed.path, &parsed.seen);
        }
    }
    for (folder, settings, earlier) in unknown {
        if is_own(&taken, folder) {
            let inputs = Inputs::gather(
                tree,
                folder,
                settings,
                &parser.default_namespace,
                &parser.keys,
            )?;
            taken.add(folder, &inputs.seen);
            due.push((inputs, earlier));
        }
    }
    built.retain(|parsed| is_own(&taken, &parsed.path));
    due.retain(|(inputs, _)| is_own(&taken, &inputs.folder));
    let quick = due.extract_if(.., |(inputs, _)| {
        !inputs.is_slow() || inputs.verdict().is_some()
    });
    let mut quick = Vec::from_iter(quick.map(|(inputs, _)| inputs));
    quick.iter_mut().for_each(Inputs::rewrite_files);
    parser.builds += quick.len();
    let program = &parser.kustomize;
    for (inputs, manifest) in quick.iter().zip(map_at_once(&quick, |it| run(program, it))) {
        built.push(parser.keep(inputs.parsed(manifest?)));
    }
    Ok(Built {
        parsed: built,
        due,
        taken,
    })
}

fn run(program: &Program, inputs: &Inputs) -> Result<Manifest, Error> {
    Ok(match inputs.verdict() {
        Some(manifest) => manifest,
        None if inputs.is_chart() => output::of_chart(inputs),
        None => match program::run(program, inputs)? {
            Ok(yaml) => output::objects(inputs, &yaml),
            Err(complaint) => output::refusal(inputs, &complaint),
        },
    })
}

pub fn build_with_charts(
    inputs: &Inputs,
    program: &Program,
    charts: &Charts,
    circumstances: &mut Circumstances,
) -> Result<Parsed, Setback> {
    let mut whole = inputs.clone();
    let mut completion = Completion {
        charts,
        circumstances,
        downloads: Default::default(),
        generated: Default::default(),
        bases: 0,
    };
    completion.complete(&mut whole)?;
    let mut manifest = run(program, &whole)
        .map_err(|it| Setback::at(&Fault::in_file(&inputs.file, "", ""), it))?;
    helm::link(&mut manifest.documents, &completion.generated);
    manifest.downloads = completion.downloads;
    Ok(inputs.parsed(manifest))
}
