//! Folders with a kustomization file, built by the `kustomize` program.

mod inputs;
mod origin;
mod output;
mod program;

use std::collections::HashSet;
use std::sync::Arc;

pub use program::Program;

use super::Error;
use super::parsed::{Parsed, Parser};
use super::tree::{Sighting, Tree, join};
use crate::sops::Keys;
use inputs::Inputs;

pub const FILE_NAMES: [&str; 3] = ["kustomization.yaml", "kustomization.yml", "Kustomization"];
/// A search through history ends after so many commits that need a build. It would otherwise run
/// kustomize for every commit there is, while all else waits.
pub const MAX_BUILT_COMMITS: usize = 1000;
/// Each takes some 30 MiB.
const MAX_AT_ONCE: usize = 4;

/// The paths that kustomizations read. A base or a file that an overlay takes in is a part of
/// that overlay: applied on its own too, it would run a second copy of the service.
#[derive(Default)]
pub struct Taken(HashSet<Arc<str>>);

impl Taken {
    pub fn by(tree: &dyn Tree, folders: &[Arc<str>]) -> Result<Self, Error> {
        let mut taken = Self::default();
        for folder in folders {
            taken.add(folder, &Inputs::gather(tree, folder, &Keys::Unneeded)?.seen);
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

/// Builds those of `folders` that no other takes in, and those that are `asked` for by name.
pub fn build(
    tree: &dyn Tree,
    folders: &[Arc<str>],
    asked: &HashSet<Arc<str>>,
    parser: &mut Parser,
) -> Result<(Vec<Arc<Parsed>>, Taken), Error> {
    let holds = |parsed: &Parsed| {
        let mut seen = parsed.seen.iter();
        seen.try_fold(
            parsed.is_built,
            |all, seen| Ok(all && tree.still_has(seen)?),
        )
    };
    let mut taken = Taken::default();
    let is_own =
        |taken: &Taken, folder: &Arc<str>| asked.contains(folder) || !taken.has_folder(folder);
    let (mut built, mut unknown, mut due) = (Vec::new(), Vec::new(), Vec::new());
    for folder in folders {
        match parser.known(folder, holds)? {
            Some(parsed) => built.push(parsed),
            None => unknown.push(folder),
        }
    }
    // What is taken in already is passed over, so of two that use each other one stays, and fails.
    for parsed in &built {
        if is_own(&taken, &parsed.path) {
            taken.add(&parsed.path, &parsed.seen);
        }
    }
    for folder in unknown {
        if is_own(&taken, folder) {
            let inputs = Inputs::gather(tree, folder, &parser.keys)?;
            taken.add(folder, &inputs.seen);
            due.push(inputs);
        }
    }
    built.retain(|parsed| is_own(&taken, &parsed.path));
    due.retain(|inputs| is_own(&taken, &inputs.folder));
    parser.builds += due.len();
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    for batch in due.chunks(cores.min(MAX_AT_ONCE)) {
        for parsed in build_at_once(&parser.kustomize, batch) {
            built.push(parser.keep(parsed?));
        }
    }
    Ok((built, taken))
}

fn build_at_once(program: &Program, batch: &[Inputs]) -> Vec<Result<Parsed, Error>> {
    std::thread::scope(|scope| {
        let start = |inputs| scope.spawn(move || build_one(program, inputs));
        let threads: Vec<_> = batch.iter().map(start).collect();
        let results = threads.into_iter().map(|thread| thread.join());
        (results.map(|result| result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
            .collect()
    })
}

fn build_one(program: &Program, inputs: &Inputs) -> Result<Parsed, Error> {
    let manifest = match inputs.verdict() {
        Some(manifest) => manifest,
        None => match program.build(inputs)? {
            Ok(yaml) => output::objects(inputs, &yaml),
            Err(complaint) => output::refusal(inputs, &complaint),
        },
    };
    Ok(Parsed {
        path: inputs.folder.clone(),
        text: match manifest.faults.is_empty() {
            true => "".into(),
            false => inputs.text().into(),
        },
        manifest,
        seen: inputs.seen.clone(),
        is_built: true,
    })
}
