//! `stackpull promote`: gives the template's stack all traffic.

use std::process::ExitCode;

use serde_json::{Value, json};

use super::publish::{Edit, Publish};
use super::set_file::{Draft, SetFile, Target, unwritten};
use super::workspace::Refusal;
use crate::edit::Editor;
use crate::manifest::stackset::TrafficEntry;
use crate::model::{Fault, Split, StackName, marks};
use crate::release::{Stack, Wanted, identity, rollback};

#[derive(clap::Args)]
pub struct Promote {
    #[command(flatten)]
    target: Target,
    /// Skip the remaining steps and checks, and pass a freeze
    #[arg(long)]
    now: bool,
    #[command(flatten)]
    publish: Publish,
}

impl Promote {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        let mut first: Option<StackName> = None;
        self.publish.run(&self.target, |file| {
            let Some((stack, _)) = rollback::template_of(&file.set, &file.workspace.snapshot) else {
                return Err(file.try_out(&Draft::new()).err().unwrap_or_default().into());
            };
            if *first.get_or_insert_with(|| stack.name.clone()) != stack.name {
                return Err(Refusal(format!(
                    "another push has made the template's stack {}, and nothing was changed; run this again to promote that one",
                    stack.name
                )));
            }
            Ok(Edit {
                draft: self.draft(file, &stack)?,
                result: format!("asks that {} get all traffic{}", stack.name, if self.now { ", with no more steps" } else { "" }),
                title: format!("Promote {}{}", stack.name, if self.now { " now" } else { "" }),
            })
        })
    }

    /// With the list gone, the next release gets the traffic too.
    fn draft(&self, file: &mut SetFile, stack: &Stack) -> Result<Draft, Refusal> {
        let (spec, before) = (
            file.spec.clone(),
            file.document.name_before_build.as_deref(),
        );
        let own = [stack.clone().into()];
        let is_its_size = |entry: &TrafficEntry| {
            entry.commit.is_none()
                && Wanted::of(&file.set, entry).pick(&own, before).is_some()
                && (entry.replicas.or(entry.min_replicas).or(entry.max_replicas)).is_some()
        };
        if spec.traffic.iter().any(is_its_size) {
            eprintln!(
                "note: the size that `traffic` gave {} goes with the list, and its template's counts",
                stack.name
            );
        }
        let fields = [
            ("rollback", spec.rollback.is_some()),
            ("traffic", !spec.traffic.is_empty()),
        ];
        let mut faults = Vec::new();
        // A patch hides a base's `traffic`, and its later ones too. With a null in its place, the base's
        // next canary would get all traffic here.
        let name = stack.version().map_or(stack.name.to_string(), |it| {
            identity::versioned(&file.set.name, Some(it))
        });
        for hides_the_base in [false, true] {
            let edit = |editor: &mut Editor| -> Result<(), Fault> {
                for (field, _) in fields.iter().filter(|(_, is_there)| *is_there) {
                    match hides_the_base {
                        true if *field == "traffic" => {
                            let all = json!([{"stackName": name, "weight": 100}]);
                            editor.set("", "spec", &json!({"traffic": all}))?
                        }
                        true => editor.set("", "spec", &json!({*field: Value::Null}))?,
                        false => editor.remove("/spec", field)?,
                    }
                }
                match self.now
                    && file.document.annotation(marks::PROMOTED) != Some(stack.name.as_str())
                {
                    true => editor.set(
                        "/metadata",
                        "annotations",
                        &json!({marks::PROMOTED: stack.name}),
                    ),
                    false => Ok(()),
                }
            };
            let draft = file.draft(&[], edit)?;
            match file.try_out(&draft) {
                Ok((desired, goal))
                    if desired.spec.rollback.is_none()
                        && (hides_the_base || desired.spec.traffic.is_empty())
                        && goal.split == Split::all_to(&stack.name) =>
                {
                    if !desired.spec.traffic.is_empty() {
                        eprintln!(
                            "note: the base has `traffic` too, so later releases get no weight here until you remove the list from {}",
                            file.name()
                        );
                    }
                    return Ok(draft);
                }
                Ok(_) => faults = vec![super::set_file::overruled(file)],
                Err(found) => faults = found,
            }
            if !file.is_patched() {
                break;
            }
        }
        Err(unwritten(faults))
    }
}
