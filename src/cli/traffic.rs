//! `stackpull traffic`: changes the weights of a StackSet.

use std::process::ExitCode;

use super::publish::{Edit, Publish};
use super::set_file::{SetFile, Target, overruled, unwritten};
use super::workspace::Refusal;
use crate::edit::traffic::{self, Share};
use crate::release::{self, Settings, identity};

#[derive(clap::Args)]
pub struct Traffic {
    #[command(flatten)]
    target: Target,
    /// A version or a stack's name, and its percentage, such as v2=10. What is left of 100 is
    /// shared among the other stacks that have traffic
    #[arg(required = true, value_name = "NAME=WEIGHT")]
    shares: Vec<Share>,
    #[command(flatten)]
    publish: Publish,
}

impl Traffic {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        self.publish.run(&self.target, |file| self.edit(file))
    }

    fn edit(&self, file: &mut SetFile) -> Result<Edit, Refusal> {
        let spec = file.spec.clone();
        let asked = Vec::from_iter(self.shares.iter().map(|share| Share {
            name: name_in_list(file, &share.name),
            weight: share.weight,
        }));
        let mut after = traffic::rebalance(&shares_now(file)?, &asked).map_err(Refusal)?;
        if spec.traffic.is_empty() {
            after.retain(|share| share.weight > 0.0 || asked.contains(share));
        }
        let draft = file.draft(&["traffic"], |editor| {
            traffic::write(editor, &spec.traffic, &after)
        })?;
        let (desired, _) = file.try_out(&draft).map_err(unwritten)?;
        if !desired
            .spec
            .traffic
            .iter()
            .map(|it| it.weight)
            .eq(after.iter().map(|it| it.weight))
        {
            return Err(unwritten(vec![overruled(file)]));
        }
        if desired.is_rolled_back() {
            return Err(Refusal(format!(
                "a rollback is in force, so `traffic` would move nothing; end it with the fix or with `stackpull promote {0}`, or change it with `stackpull rollback {0} --to`",
                file.set.name
            )));
        }
        let from = desired.rollback.as_ref().map(|it| &it.from);
        if let Some(from) = from.filter(|it| desired.entry_of(it).is_some_and(|it| it.weight > 0.))
        {
            eprintln!(
                "warning: {from} was rolled back, and gets no weight until `rollback` is removed"
            );
        }
        let split = Vec::from_iter(
            after
                .iter()
                .map(|share| format!("{} {}%", share.name, share.weight)),
        )
        .join(", ");
        Ok(Edit {
            draft,
            result: format!("says: {split}"),
            title: format!("Set the traffic of {}: {split}", file.set.name),
        })
    }
}

/// A list may know a set by the name that it had before kustomize built it.
pub fn name_in_list(file: &SetFile, name: &str) -> String {
    let templates = std::iter::once(&file.spec.stack_template).chain(&file.spec.extra_stacks);
    let versions =
        Vec::from_iter(templates.filter_map(|template| template.spec.version.as_deref()));
    let before = file
        .document
        .name_before_build
        .as_deref()
        .unwrap_or(&file.set.name);
    let is_own = name.starts_with(&format!("{}-", file.set.name));
    let short = name
        .strip_prefix(&format!("{before}-"))
        .filter(|_| !is_own && !versions.contains(&name));
    let full = traffic::stack_name(&file.set.name, short.unwrap_or(name), &versions);
    let earlier = before.to_owned() + full.get(file.set.name.len()..).unwrap_or_default();
    let is_listed = (file.spec.traffic.iter())
        .any(|it| identity::dashed(&it.stack_name) == identity::dashed(&earlier));
    if is_listed { earlier } else { full }
}

/// Without a list, the current template has all the traffic.
fn shares_now(file: &SetFile) -> Result<Vec<Share>, Refusal> {
    if !file.spec.traffic.is_empty() {
        let entries = file.spec.traffic.iter();
        return Ok(entries
            .map(|entry| Share {
                name: entry.stack_name.clone(),
                weight: entry.weight,
            })
            .collect());
    }
    let desired = release::desired(
        &file.set,
        &file.workspace.snapshot,
        &Default::default(),
        &Settings::default(),
    )?;
    let name = match desired.current().version() {
        Some(version) => identity::versioned(&file.set.name, Some(version)),
        None => desired.current().name.to_string(),
    };
    Ok(vec![Share {
        name,
        weight: 100.0,
    }])
}
