//! `stackpull pin`: writes a version from history into `extraStacks`.

use std::process::ExitCode;
use std::sync::Arc;

use super::publish::{Edit, Publish};
use super::set_file::{Draft, SetFile, Target, overruled, unwritten};
use super::traffic::name_in_list;
use super::workspace::Refusal;
use crate::edit::pin;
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
    #[command(flatten)]
    publish: Publish,
}

impl Pin {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        self.publish.run(&self.target, |file| self.edit(file))
    }

    fn edit(&self, file: &mut SetFile) -> Result<Edit, Refusal> {
        let name = name_in_list(file, &self.name);
        let entry = file
            .spec
            .traffic
            .iter()
            .find(|entry| dashed(&entry.stack_name) == dashed(&name));
        let commit = entry.and_then(|entry| entry.commit.clone());
        let wanted = Wanted {
            commit: commit.clone(),
            ..Wanted::named(&file.set, &name)
        };
        let stack = recall(file, wanted)?;
        let draft = with_stack(file, &stack)?;
        if let Some(commit) = commit {
            eprintln!(
                "note: `traffic` still takes this version from commit {commit}; delete that `commit` before you edit the new entry"
            );
        }
        Ok(Edit {
            draft,
            result: format!("declares {} under extraStacks.", stack.name),
            title: format!("Pin {}", stack.name),
        })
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
fn with_stack(file: &mut SetFile, stack: &Stack) -> Result<Draft, Refusal> {
    let mut refusal = Refusal(String::new());
    for entry in pin::entries(stack, &file.document.labels) {
        let draft = file.draft(&["extraStacks"], |editor| {
            editor.append("/spec", "extraStacks", &entry)
        })?;
        let built = file.try_out(&draft).map(|(desired, _)| {
            desired
                .declared
                .get(file.spec.extra_stacks.len() + 1)
                .cloned()
        });
        refusal = match built {
            Ok(Some(built)) => match difference(stack, &built) {
                None => return Ok(draft),
                Some(why) => Refusal(format!(
                    "{} cannot be pinned as it is: {why}; leave it to history, or undo that change first",
                    stack.name
                )),
            },
            Ok(None) => unwritten(vec![overruled(file)]),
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
