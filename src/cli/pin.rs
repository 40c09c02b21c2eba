//! `stackpull pin`: writes a version from history into `extraStacks`.

use std::process::ExitCode;
use std::sync::Arc;

use super::workspace::{Refusal, SetFile, Target, print, unwritten};
use crate::edit::{pin, traffic};
use crate::model::shown;
use crate::release::identity::dashed;
use crate::release::{Recalled, Stack, Wanted};

#[derive(clap::Args)]
pub struct Pin {
    #[command(flatten)]
    target: Target,
    /// A version that the StackSet once had, or a stack's full name
    // Not called `version`, which clap keeps for --version.
    #[arg(value_name = "VERSION")]
    name: String,
}

impl Pin {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        let mut file = SetFile::open(&self.target)?;
        let name = traffic::stack_name(&file.set.name, &self.name, &[]);
        let entry = file
            .spec
            .traffic
            .iter()
            .find(|entry| dashed(&entry.stack_name) == dashed(&name));
        let commit = entry.and_then(|entry| entry.commit.clone());
        let wanted = Wanted {
            set: file.set.clone(),
            name,
            commit: commit.clone(),
        };
        let stack = recall(&mut file, wanted)?;

        let bytes = with_stack(&mut file, &stack)?;
        file.save(&bytes)?;
        print(&format!(
            "{} now declares {} under extraStacks.\n",
            file.document.file, stack.name
        ))?;
        if let Some(commit) = commit {
            eprintln!(
                "note: `traffic` still takes this version from commit {commit}; delete that `commit` before you edit the new entry"
            );
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn recall(file: &mut SetFile, wanted: Wanted) -> Result<Arc<Stack>, Refusal> {
    let name = shown(&wanted.name);
    let declared = || {
        Refusal(format!(
            "{} already declares that version; only an earlier one needs pinning",
            file.document.file
        ))
    };
    if wanted.answer(&file.workspace.snapshot).is_some() {
        return Err(declared());
    }
    let mut recalled = file
        .workspace
        .checkout
        .recall(None, std::slice::from_ref(&wanted));
    let stack = match recalled.remove(&wanted) {
        Some(Recalled::Found(stack)) => stack,
        Some(Recalled::Shallow) => {
            return Err(Refusal(format!(
                "the checkout is too shallow to find {name}; run `git fetch --unshallow`"
            )));
        }
        Some(Recalled::Failed(why)) => {
            return Err(Refusal(format!("{name} could not be looked up: {why}")));
        }
        Some(Recalled::Unknown) | None => {
            return Err(Refusal(format!(
                "no commit has a valid {name}; `git log -p {}` shows the versions",
                file.document.file
            )));
        }
    };
    if stack.version().is_none() {
        return Err(Refusal(format!(
            "{name} has no version, and an extra stack needs one; name it in `traffic` by its full name instead"
        )));
    }
    let mut templates = std::iter::once(&file.spec.stack_template).chain(&file.spec.extra_stacks);
    match templates.any(|template| template.spec.version == stack.spec.version) {
        true => Err(declared()),
        false => Ok(stack),
    }
}

/// The file with an entry that builds this very stack. Another stack would restart its pods.
fn with_stack(file: &mut SetFile, stack: &Stack) -> Result<Vec<u8>, Refusal> {
    let mut refusal = Refusal(String::new());
    for entry in pin::entries(stack, &file.document.labels) {
        let mut editor = file.editor()?;
        editor.append("/spec", "extraStacks", &entry)?;
        let bytes = editor.bytes();
        let built = file
            .try_out(&bytes)
            .map(|(desired, _)| desired.declared.last().cloned());
        refusal = match built {
            Ok(Some(built)) => match difference(stack, &built) {
                None => return Ok(bytes),
                Some(why) => Refusal(format!(
                    "{} cannot be pinned as it is: {why}; leave it to history, or undo that change first",
                    stack.name
                )),
            },
            Ok(None) => continue,
            Err(faults) => unwritten(faults),
        };
    }
    Err(refusal)
}

fn difference(old: &Stack, new: &Stack) -> Option<String> {
    if old.digest == new.digest {
        let moved = old
            .backend_port
            .zip(new.backend_port)
            .filter(|(old, new)| old != new);
        return moved.map(|(old, new)| {
            format!("it served on port {old}, and `backendPort` now means {new}")
        });
    }
    let mut copies = old.copies.iter().chain(&new.copies);
    Some(
        match copies.find(|copy| !(old.copies.contains(copy) && new.copies.contains(copy))) {
            Some(copy) if pin::is_secret(copy) => {
                format!(
                    "{} `{}` has changed since, and its secret values cannot be written inline",
                    copy.kind, copy.original
                )
            }
            Some(copy) => format!(
                "ConfigMap `{}` was live then, and would be copied now",
                copy.original
            ),
            None => "the StackSet has gained labels since, which its pods would get too".into(),
        },
    )
}
