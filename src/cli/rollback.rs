//! `stackpull rollback`: gives an earlier stack all traffic, with an edit that cannot conflict.

use std::process::ExitCode;
use std::sync::Arc;

use serde_json::json;

use super::publish::{Edit, Publish};
use super::releases::{self, InCluster};
use super::set_file::{Draft, SetFile, Target, overruled, unwritten};
use super::workspace::{Refusal, harmless, print};
use crate::edit::traffic;
use crate::manifest::stackset::Rollback as Written;
use crate::model::{CommitId, StackName, shown};
use crate::plan::set::read_stack;
use crate::release::history::{History, Outcome, Release};
use crate::release::{Desired, Recalled, Stack, Wanted, edits, missing, rollback};
use crate::source::LocalHistory;

/// Each costs the agent a search of history.
const MOST_EARLIER: usize = 3;

#[derive(clap::Args)]
pub struct Rollback {
    #[command(flatten)]
    target: Target,
    /// A version, a stack's full name, or a commit [default: the last stack that served to the end]
    #[arg(long, value_name = "VERSION|STACK|COMMIT")]
    to: Option<String>,
    /// Ask Git alone, which does not know what was rejected
    #[arg(long)]
    offline: bool,
    #[command(flatten)]
    publish: Publish,
}

impl Rollback {
    pub fn run(&self) -> Result<ExitCode, Refusal> {
        // In the user's own checkout: `HEAD~1` means their HEAD, also with --push.
        let local = LocalHistory::around(&self.target.path);
        let commit = (local.zip(self.to.as_ref())).and_then(|(local, to)| local.resolve(to));
        let mut decided: Option<Written> = None;
        self.publish.run(&self.target, |file| {
            // After a lost race it is the same rollback, so a fix that has come meanwhile still ends it.
            let is_first = decided.is_none();
            let cluster = if is_first { self.ask_the_cluster(file)? } else { None };
            let written = match decided.take() {
                Some(written) => written,
                None => self.decide(file, cluster.as_ref(), commit.as_ref())?,
            };
            let Written { from, to, .. } = decided.insert(written.clone());
            let draft = match file.spec.rollback.as_ref() == Some(&written) {
                true => Draft::new(),
                false => with(file, &written)?,
            };
            let (desired, goal) = file.try_out(&draft).map_err(unwritten)?;
            if desired.spec.rollback.as_ref() != Some(&written) {
                return Err(unwritten(vec![overruled(file)]));
            }
            match goal.stacks.get(&StackName::new(to)).filter(|_| desired.is_rolled_back()) {
                Some(stack) if is_first => {
                    check_overlays(file, from, cluster.as_ref())?;
                    check_config(file, stack, cluster.is_some())?;
                    announce(stack, cluster.as_ref())?
                }
                Some(_) => {}
                None => eprintln!("warning: the template has changed since {from}, so this rollback has ended already"),
            }
            Ok(Edit {
                draft,
                result: format!("rolls back from {from} to {to}. That ends by itself with the fix."),
                title: format!("Roll {} back to {to}", file.set.name),
            })
        })
    }

    fn ask_the_cluster(&self, file: &mut SetFile) -> Result<Option<InCluster>, Refusal> {
        if self.offline {
            return Ok(None);
        }
        let is_certain = file.document.namespace.is_some();
        let found = releases::in_cluster(&file.set.name, Some(&file.set.namespace), is_certain);
        let why = match found {
            Ok(Some(found)) => {
                file.in_cluster = found
                    .stacks
                    .iter()
                    .filter_map(read_stack)
                    .map(Arc::new)
                    .collect();
                return Ok(Some(found));
            }
            Ok(None) => format!("the cluster has no StackSet {}", file.set),
            Err(Refusal(why)) => why,
        };
        if self.to.is_none() {
            return Err(Refusal(format!(
                "{why}; name the stack with --to, or let Git alone choose it with --offline"
            )));
        }
        eprintln!("warning: {why}");
        Ok(None)
    }

    fn decide(
        &self,
        file: &mut SetFile,
        cluster: Option<&InCluster>,
        commit: Option<&CommitId>,
    ) -> Result<Written, Refusal> {
        let desired = present(file)?;
        let history = match cluster.filter(|it| !it.history.0.is_empty()) {
            Some(cluster) => cluster.history.clone(),
            None => releases::from_git(&mut file.workspace, &file.set)?.0,
        };
        let in_force = desired
            .spec
            .rollback
            .clone()
            .filter(|_| desired.is_rolled_back());
        let to = match (&self.to, &in_force) {
            (Some(to), _) => named(file, &desired, &history, to, commit)?,
            // Whoever runs it twice, or after a colleague, must not go back two releases.
            (None, Some(written)) => {
                if let Some(next) = history.way_back(&desired) {
                    eprintln!("note: a rollback is in force; to go further back, add --to {}", next.stack);
                }
                return Ok(written.clone());
            }
            (None, _) => history.way_back(&desired).map(|it| it.stack.clone()).ok_or_else(|| {
                Refusal(format!(
                    "no earlier stack of {0} is known to have served to the end; name one from `stackpull history` with --to, or take a canary's weight away with `stackpull promote`",
                    file.set.name
                ))
            })?,
        };
        if to == desired.current().name {
            return Err(Refusal(format!(
                "{to} is the template's own stack; to give it all traffic, run `stackpull promote {}`",
                file.set.name
            )));
        }
        if let Some(outcome @ (Outcome::Rejected | Outcome::RolledBack | Outcome::NeverServed)) =
            history.newest(&to).map(|it| it.outcome)
        {
            eprintln!(
                "warning: the last outcome of {to} is {outcome:?}, and it gets all traffic with no steps"
            );
        }
        // The stack that went bad stays `from`: edits since then are not what is to be mended.
        let from = in_force.map_or(desired.current().name.to_string(), |it| it.from);
        let before = desired.spec.rollback.iter().flat_map(Written::taken_back);
        let earlier = before.filter(|it| ![&*from, to.as_str()].contains(&it.as_str()));
        let mut written = Written {
            earlier: earlier.take(MOST_EARLIER).cloned().collect(),
            from,
            to: to.to_string(),
        };
        if written.from != desired.current().name.as_str() && !holds(file, &written) {
            written.from = desired.current().name.to_string();
        }
        Ok(written)
    }
}

/// The set as it is. A fault of its `traffic` or its last `rollback` must not close the way back.
fn present(file: &mut SetFile) -> Result<Desired, Refusal> {
    let snapshot = file.workspace.snapshot.clone();
    let wanted = crate::release::wanted(&file.set, &snapshot);
    let recalled = file.workspace.checkout.recall(None, &wanted);
    let build =
        |recalled| crate::release::desired(&file.set, &snapshot, &recalled, &Default::default());
    match build(recalled) {
        Err(_) if rollback::template_of(&file.set, &snapshot).is_some() => {
            let mut desired = build(Default::default())?;
            desired.rollback = None;
            Ok(desired)
        }
        built => Ok(built?),
    }
}

fn with(file: &SetFile, written: &Written) -> Result<Draft, Refusal> {
    file.draft(&[], |editor| {
        editor.remove("/spec/rollback", "earlier")?;
        editor.set("", "spec", &json!({"rollback": written}))
    })
}

fn holds(file: &mut SetFile, written: &Written) -> bool {
    with(file, written).is_ok_and(|it| {
        file.try_out(&it)
            .is_ok_and(|(desired, _)| desired.is_rolled_back())
    })
}

/// An overlay gives its stacks other names, so a rollback in its base would put its set at fault.
fn check_overlays(file: &SetFile, from: &str, cluster: Option<&InCluster>) -> Result<(), Refusal> {
    let is_the_clusters =
        cluster.is_some_and(|it| it.history.newest(&StackName::new(from)).is_some());
    match !is_the_clusters && file.workspace.checkout.is_in_a_base(&file.document) {
        true => Err(Refusal(format!(
            "a kustomization takes in {}, and its stacks may have other names; give the cluster's overlay as --path",
            file.document
                .built_by
                .as_ref()
                .unwrap_or(&file.document.file)
        ))),
        false => Ok(()),
    }
}

/// Under `Recreate`, to go to a stack that cannot start would stop the one that serves.
fn check_config(file: &SetFile, stack: &Stack, has_cluster: bool) -> Result<(), Refusal> {
    let remedy = "bring it back from Git's history first, or name another stack with --to";
    for (key, what) in missing::of_stack(&file.set, stack, &file.workspace.snapshot) {
        let name = &stack.name;
        if has_cluster && releases::is_absent(&key) {
            return Err(Refusal(format!(
                "{name} needs {key}, which is neither in Git nor in the cluster; {remedy}"
            )));
        }
        eprintln!(
            "warning: {name} needs {what}, which has left Git; it cannot start where that is gone, so commit it again"
        );
    }
    Ok(())
}

/// Of a version's stacks, the newest that has served well goes first.
fn named(
    file: &mut SetFile,
    desired: &Desired,
    history: &History,
    to: &str,
    commit: Option<&CommitId>,
) -> Result<StackName, Refusal> {
    let name = traffic::stack_name(&file.set.name, to, &[]);
    let earlier = history.0.iter().filter(|it| {
        let is_it = it.version.as_deref() == Some(to)
            || [to, &name]
                .iter()
                .any(|name| edits::is_same(name, it.stack.as_str()));
        is_it && it.stack != desired.current().name
    });
    let is_good =
        |it: &&Release| it.completed && matches!(it.outcome, Outcome::Serving | Outcome::Replaced);
    if let Some(release) = earlier.clone().find(is_good).or(earlier.clone().next()) {
        return Ok(release.stack.clone());
    }
    let checkout = &mut file.workspace.checkout;
    let wanted = [to, &name].map(|it| Wanted::named(&file.set, it));
    let answers = checkout.recall(
        None,
        &wanted[usize::from(!crate::release::identity::ends_in_hash(to))..],
    );
    if let Some(stack) = answers.values().find_map(Recalled::found) {
        return Ok(stack.name.clone());
    }
    let Some(commit) = commit else {
        let is_shallow = answers.values().any(|it| matches!(it, Recalled::Shallow));
        let remedy = match is_shallow {
            true => "this checkout is shallow, so run `git fetch --unshallow`".into(),
            false => format!("`stackpull history {}` lists them", file.set.name),
        };
        return Err(Refusal(format!(
            "{} is no version, stack or commit of {}; {remedy}",
            shown(to),
            file.set
        )));
    };
    let snapshot = checkout.snapshot_at(commit.as_str())?;
    let asked = releases::asked_at(checkout, &file.set, &snapshot);
    // The stack of a merged branch's commit may never have been on this one.
    let asked = asked.filter(|(_, goal)| {
        let wanted = goal
            .split
            .heaviest()
            .map(|it| Wanted::named(&file.set, it.as_str()));
        let found = checkout.recall(None, wanted.as_slice());
        found.values().all(|it| it.found().is_some())
    });
    (asked.and_then(|(_, goal)| goal.split.heaviest().cloned())).ok_or_else(|| {
        Refusal(format!(
            "commit {} has no stack of {} that this branch has had; name another",
            commit.short(),
            file.set
        ))
    })
}

/// Comes before anything is written.
fn announce(stack: &Stack, cluster: Option<&InCluster>) -> Result<(), Refusal> {
    let release = Release::new(&stack.name, Some(stack), None);
    let live = cluster.map(|it| it.stacks.iter().find(|it| it.name() == stack.name.as_str()));
    let pods = live
        .flatten()
        .map_or(0, |it| it.count("/status/availableReplicas"));
    let state = match live {
        None => "Only the cluster knows whether it is warm or must wake.".into(),
        _ if let Some(mark) = cluster.and_then(|it| it.held_by) => {
            format!(
                "But no traffic moves until the annotation {mark} is removed from the StackSet in the cluster."
            )
        }
        Some(Some(live)) if pods > 0 && !live.is_asleep() => {
            let phase = if live.has_weight() {
                "serves already, so it is warm"
            } else {
                "is warm"
            };
            format!(
                "It {phase}, with {}: traffic moves at once.",
                super::workspace::count(pods as usize, "pod")
            )
        }
        Some(Some(_)) => "It must wake: traffic moves once its pods are ready.".into(),
        Some(None) => {
            "It is gone, and must wake from Git's history: traffic moves once its pods are ready."
                .into()
        }
    };
    let origin = cluster.and_then(|it| {
        it.history
            .0
            .iter()
            .rfind(|it| it.stack == stack.name)?
            .origin()
    });
    let facts = [
        release.version.map(|it| format!("  version  {it}")),
        Some(format!("  images   {}", release.images.join(", "))),
        origin.map(|it| format!("  commit   {it}")),
    ];
    let lines = [format!("{} will serve.", stack.name)]
        .into_iter()
        .chain(facts.into_iter().flatten())
        .chain([state]);
    print(&String::from_iter(lines.map(|line| harmless(&line) + "\n")))
}
