//! `stackpull plan`: what a change does, in terms of releases.

mod companions;
mod compare;
mod diff;
mod markdown;
mod outline;
mod renames;
mod report;
mod restarts;
mod returning;
mod rollout;
mod text;

use std::collections::BTreeMap;
use std::io::IsTerminal as _;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::ColorChoice;

use super::remote::Offline;
use super::shape::Shape;
use super::workspace::{Refusal, Workspace, catalog, print};
use crate::model::CommitId;
use crate::release::{self, IngressRouter, Recalled, Wanted};
use compare::Side;
use report::Warning;

#[derive(clap::Args)]
pub struct Plan {
    /// A folder or a file, as it is on disk
    #[arg(default_value = ".")]
    path: PathBuf,
    /// The revision to compare with, such as origin/main or HEAD
    #[arg(long, value_name = "REV")]
    base: String,
    /// How to print the plan
    #[arg(short, long, value_enum, default_value = "text")]
    output: Output,
    /// When to colour text: auto is on a terminal, unless NO_COLOR is set
    #[arg(long, value_enum, default_value = "auto", value_name = "WHEN")]
    color: ColorChoice,
    #[command(flatten)]
    shape: Shape,
    #[command(flatten)]
    offline: Offline,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Output {
    /// For a terminal
    Text,
    /// For a comment on a pull request
    Markdown,
    /// One object, for scripts
    Json,
}

impl Plan {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        let settings = self.shape.settings(IngressRouter::Plain);
        let mut workspace =
            Workspace::open(&self.path, &self.shape.default_namespace, &self.offline)?;
        let base = workspace.checkout.snapshot_at(&self.base)?.into();
        let before = catalog(&mut workspace.checkout, &base, &settings);
        let after = workspace.catalog(&settings);
        let after = Side::of(&after);
        let at_trailer = match &base.commit {
            Some(commit) => workspace.checkout.workloads_at_consent(commit)?,
            None => None,
        };
        let mut report =
            compare::report(&Side::of(&before), &after, at_trailer.as_ref(), &settings);
        if let Some(commit) = &base.commit {
            returning::mark(&mut report, &mut workspace, commit)?;
            if workspace.checkout.head_contains(commit)? {
                let hidden = hidden_by_a_merge(&mut workspace, &after, commit);
                report.warnings.extend(hidden);
            } else {
                report.warnings.insert(0, Warning::BehindBase);
            }
        }
        print(&match self.output {
            Output::Text => text::of(&report, self.is_coloured()),
            Output::Markdown => markdown::of(&report),
            Output::Json => format!("{:#}\n", serde_json::json!(report)),
        })?;
        Ok(ExitCode::from(u8::from(!report.errors.is_empty())))
    }

    fn is_coloured(&self) -> bool {
        match self.color {
            ColorChoice::Always => true,
            ColorChoice::Never => false,
            ColorChoice::Auto => {
                std::io::stdout().is_terminal()
                    && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty())
                    && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
            }
        }
    }
}

/// The agent follows first parents. After a merge commit or a squash it sees the base's history
/// and then these files, but none of the commits in between.
fn hidden_by_a_merge(workspace: &mut Workspace, after: &Side, base: &CommitId) -> Vec<Warning> {
    let sets = after.sets.keys();
    let wanted: Vec<Wanted> = sets
        .flat_map(|set| release::wanted(set, &workspace.snapshot))
        .collect();
    let here = workspace.checkout.recall(None, &wanted);
    let merged = workspace.checkout.recall(Some(base), &wanted);
    let name = |answers: &BTreeMap<Wanted, Recalled>, one: &Wanted| match answers.get(one) {
        Some(Recalled::Found(stack)) => Some(stack.name.clone()),
        _ => None,
    };
    wanted
        .iter()
        .filter(|one| name(&here, one) != name(&merged, one))
        .map(|one| Warning::OnlyOnThisBranch {
            stack_set: one.set.to_string(),
            stack_name: one.name.clone(),
        })
        .collect()
}
