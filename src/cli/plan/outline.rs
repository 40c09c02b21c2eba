//! A plan in words, for the terminal and for Markdown alike.

use std::time::Duration;

use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use super::diff::{Change, Hidden, How};
use super::report::{Cause, Fate, NewStack, ObjectChange, Report, SetChange, Warning};
use crate::cli::workspace::{count, harmless};
use crate::model::CommitId;
use crate::yaml::{flow_yaml, to_yaml};

/// Of one field or key. `-o json` has the whole value.
const MOST_LINES: usize = 100;
const LONGEST_LINE: usize = 500;

pub enum Block {
    Heading(String),
    Sentence(String),
    Warning(String),
    /// Lines that hold users' text as it is, each after a sign as in a diff: `+`, `-`, `!` or a space.
    Listing(Vec<(char, String)>),
}

/// Sets a user's name or text apart, so that it cannot be taken for markup.
pub type Quote = fn(&str) -> String;

pub struct Outline {
    /// Errors and warnings.
    pub alarms: Vec<Block>,
    pub details: Vec<Block>,
    pub summary: String,
}

pub fn of(report: &Report, quote: Quote) -> Outline {
    let mut alarms = Vec::new();
    if !report.errors.is_empty() {
        alarms.push(Block::Warning(format!(
            "{}. The agent holds what is at fault, and this plan leaves it out.",
            count(report.errors.len(), "error")
        )));
        let errors = report.errors.iter();
        let lines = errors.map(|fault| ('!', harmless(&fault.to_string())));
        alarms.push(Block::Listing(lines.collect()));
    }
    let warnings = report.warnings.iter();
    alarms.extend(warnings.map(|one| Block::Warning(warning(one, quote))));

    let mut details = Vec::new();
    for set in &report.stack_sets {
        stack_set(set, quote, &mut details);
    }
    if !report.objects.is_empty() {
        details.push(Block::Heading("Other objects".into()));
        details.push(Block::Listing(
            report.objects.iter().flat_map(object).collect(),
        ));
    }
    Outline {
        alarms,
        details,
        summary: summary(report),
    }
}

fn summary(report: &Report) -> String {
    let sets = &report.stack_sets;
    let sum = |of: fn(&SetChange) -> usize| sets.iter().map(of).sum::<usize>();
    let restarting = sum(|set| set.restarts.chunk_by(|a, b| a.stack == b.stack).count());
    let parts = [
        (sum(|set| set.new_stacks.len()), "new stack", ""),
        (
            sum(|set| {
                (set.has_traffic && set.change == Fate::Changed && !set.traffic.is_empty()).into()
            }),
            "traffic move",
            "",
        ),
        (sum(|set| set.in_place.len()), "change", " in place"),
        (restarting, "restart", ""),
        (sum(|set| set.retired.len()), "stack", " retired"),
        (
            sum(|set| (set.change == Fate::Removed).into()),
            "StackSet",
            " removed",
        ),
        (
            sum(|set| (set.change == Fate::Kept).into()),
            "StackSet",
            " left behind",
        ),
        (
            sum(|set| set.rollback.iter().any(|it| it.holds_the_change).into()),
            "change",
            " held by a rollback",
        ),
        (report.objects.len(), "other object", ""),
        (report.errors.len(), "error", ""),
    ];
    let parts = parts.iter().filter(|(number, ..)| *number > 0);
    let parts = Vec::from_iter(parts.map(|(number, noun, rest)| count(*number, noun) + rest));
    let base = report.base.as_ref().map_or("the base", CommitId::short);
    match parts.is_empty() {
        true => format!("Nothing changes, compared with {base}."),
        false => format!("Compared with {base}: {}.", parts.join(", ")),
    }
}

fn warning(warning: &Warning, quote: Quote) -> String {
    match warning {
        Warning::BehindBase => "The base has commits that this checkout lacks, and the plan shows them as undone. Merge or rebase first.".into(),
        Warning::RemovalHeld { removed: 0, .. } => format!(
            "This leaves no object at all. The agent removes nothing until a commit has the trailer {}.",
            quote("Stackpull-Prune: yes")
        ),
        Warning::RemovalHeld { removed, of } => format!(
            "This removes {removed} of {}. The agent holds that until a commit has the trailer {}.",
            count(*of, "workload"),
            quote("Stackpull-Prune: yes")
        ),
        Warning::NoTraffic { stack_set, stack } => format!(
            "The change to {} reaches NO traffic: {} gives the new stack {} no weight.",
            quote(stack_set),
            quote("spec.traffic"),
            quote(stack.as_str())
        ),
        Warning::OnlyOnThisBranch { stack_set, stack_name } => format!(
            "{} of {} comes from a commit after the base, which a merge commit or a squash hides from the agent. Run {}, or merge that commit first.",
            quote(stack_name),
            quote(stack_set),
            quote("stackpull pin")
        ),
        Warning::RenamedWithoutSteps { stack_set, from } => format!(
            "{} takes the host of {} with other pods, and gets all traffic at once: a new set takes NO steps. Rename it in one commit, and release in the next.",
            quote(stack_set),
            quote(from)
        ),
        Warning::BrokenAtBase { stack_set } => format!(
            "{} has faults at the base, so all its stacks are shown as new.",
            quote(stack_set)
        ),
    }
}

fn stack_set(set: &SetChange, quote: Quote, out: &mut Vec<Block>) {
    let name = quote(&format!("{}/{}", set.namespace, set.name));
    out.push(Block::Heading(format!("StackSet {name}")));
    let fate = match set.change {
        Fate::Added => Some("It is new."),
        Fate::Changed => None,
        Fate::Removed => Some("It is removed, with its routes and all its stacks."),
        Fate::Kept => Some("It leaves Git, and stays in the cluster."),
    };
    out.extend(fate.map(|fate| Block::Sentence(fate.into())));
    out.extend(set.rollback.iter().map(|it| {
        let (from, to) = (quote(it.from.as_str()), quote(&it.to));
        let in_force = format!("The rollback from {from} to {to} is in force");
        Block::Sentence(match (it.in_force, it.holds_the_change) {
            (true, true) => format!("{in_force}, and this change does not end it: it reaches NO pod until the template changes in something in which the two differ."),
            (true, false) => format!("{in_force}: no new stack starts until the template changes in something in which the two differ."),
            (false, _) => format!("The rollback from {from} to {to} ends with this change."),
        })
    }));
    out.extend(set.frozen.iter().map(|frozen| {
        Block::Sentence(format!(
            "It is {frozen}. All but a way back or an urgent commit waits."
        ))
    }));
    for stack in &set.new_stacks {
        new_stack(stack, set.has_traffic, quote, out);
    }
    if set.has_traffic && !set.traffic.is_empty() {
        let widths = set.traffic.iter().map(|one| one.stack.as_str().len());
        let width = widths.max().unwrap_or(0);
        let lines = set.traffic.iter().map(|one| {
            let sign = match one.after.cmp(&one.before) {
                std::cmp::Ordering::Less => '-',
                std::cmp::Ordering::Equal => ' ',
                std::cmp::Ordering::Greater => '+',
            };
            (
                sign,
                format!("{:width$}  {:>4} -> {}", one.stack, one.before, one.after),
            )
        });
        out.push(Block::Sentence("Traffic moves:".into()));
        out.push(Block::Listing(lines.collect()));
    }
    out.extend(super::companions::blocks(
        &set.companions,
        &set.shares,
        quote,
    ));
    out.extend(set.rollout.iter().flat_map(|rollout| rollout.blocks(quote)));
    listed(
        "Changed in place, with no new stack:".into(),
        &set.in_place,
        out,
    );
    for restart in &set.restarts {
        let stack = quote(restart.stack.as_str());
        out.push(Block::Sentence(format!(
            "{stack} {}.",
            restarts(&restart.cause, quote)
        )));
    }
    for stack in &set.retired {
        let stack = quote(stack.as_str());
        let how = match set.recreates {
            true => "it stops before the new pods start, so the set is down in between",
            false => "it stays warm for a while, and then sleeps",
        };
        out.push(Block::Sentence(format!("{stack} retires: {how}.")));
    }
}

fn restarts(cause: &Cause, quote: Quote) -> String {
    let keys = Vec::from_iter(cause.keys.iter().map(|key| quote(key))).join(", ");
    let object = quote(&cause.because);
    match cause.certain {
        true => format!("restarts, because the live {object} changes: {keys}"),
        false => format!("restarts if the live {object} now has other values for: {keys}"),
    }
}

fn new_stack(stack: &NewStack, routed: bool, quote: Quote, out: &mut Vec<Block>) {
    let name = quote(stack.name.as_str());
    let subject = match stack.from_history {
        true => format!("Stack {name} comes from history"),
        false => format!("New stack {name} appears"),
    };
    let share = match (routed, stack.weight.is_positive()) {
        (false, _) => String::new(),
        (true, true) => format!(", and gets {} of the traffic", stack.weight),
        (true, false) => ", and gets NO traffic".into(),
    };
    out.push(Block::Sentence(format!("{subject}{share}.")));
    if let Some(other) = &stack.compared_with {
        listed(
            format!("It differs from {} in:", quote(other.as_str())),
            &stack.because,
            out,
        );
        listed("Its settings differ too:".into(), &stack.also, out);
    }
}

fn listed(lead: String, changes: &[Change], out: &mut Vec<Block>) {
    if !changes.is_empty() {
        out.push(Block::Sentence(lead));
        out.push(Block::Listing(changes.iter().flat_map(change).collect()));
    }
}

fn object(object: &ObjectChange) -> Vec<(char, String)> {
    let (sign, fate) = match object.change {
        Fate::Added => ('+', "is added"),
        Fate::Changed => ('!', "changes"),
        Fate::Removed => ('-', "is removed"),
        Fate::Kept => ('!', "leaves Git, and stays in the cluster"),
    };
    let namespace = object.namespace.as_ref().map(|name| format!("{name}/"));
    let title = format!(
        "{} {}{} {fate}",
        object.kind,
        namespace.unwrap_or_default(),
        object.name
    );
    let causes = object
        .restarts
        .iter()
        .map(|cause| ('!', format!("it {}", restarts(cause, harmless))));
    let changes = object.changes.iter().flat_map(change).chain(causes);
    std::iter::once((sign, harmless(&title)))
        .chain(changes.map(|(sign, line)| (sign, format!("  {line}"))))
        .collect()
}

fn change(change: &Change) -> Vec<(char, String)> {
    let field = match &change.of {
        Some(of) => format!("{of}: {}", change.field),
        None => change.field.clone(),
    };
    let (sign, verb) = match change.change {
        How::Added => ('+', "added"),
        How::Changed => ('!', "changed"),
        How::Removed => ('-', "removed"),
    };
    let mut lines = match (change.hidden, short(&change.before), short(&change.after)) {
        (Some(Hidden::Secret), ..) => {
            let what = change.back_from.as_ref().map_or_else(
                || format!("secret value {verb}"),
                |commit| {
                    format!(
                        "an earlier secret value comes back, last seen in {}",
                        commit.short()
                    )
                },
            );
            vec![(sign, format!("{field} ({what})"))]
        }
        (Some(Hidden::Binary), ..) => vec![(sign, format!("{field} (binary value {verb})"))],
        (None, Some(before), Some(after)) => {
            let values = match change.change {
                How::Added => after,
                How::Changed => format!("{before} -> {after}"),
                How::Removed => before,
            };
            vec![(sign, format!("{field}: {values}"))]
        }
        _ => [(sign, format!("{field}:"))]
            .into_iter()
            .chain(by_line(change))
            .collect(),
    };
    if lines.len() > MOST_LINES + 1 {
        let rest = lines.split_off(MOST_LINES).len();
        lines.push((' ', format!("  … and {rest} more lines")));
    }
    for (_, line) in &mut lines {
        if let Some((end, _)) = line.char_indices().nth(LONGEST_LINE) {
            line.replace_range(end.., "…");
        }
        *line = harmless(&line.replace('\t', "→").replace('\r', "␍"));
    }
    lines
}

/// The value on one line, if it fits.
fn short(value: &Value) -> Option<String> {
    let text = match value {
        Value::String(text) if text.trim_end().contains('\n') => return None,
        // An image's `:` needs no quotes here, as it would inside brackets.
        Value::String(text) if text.contains(':') && !text.contains(char::is_whitespace) => {
            text.clone()
        }
        _ => flow_yaml(value),
    };
    (text.len() <= 100).then_some(text)
}

fn by_line(change: &Change) -> Vec<(char, String)> {
    let text = |value: &Value| match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => to_yaml(other),
    };
    let (before, after) = (text(&change.before), text(&change.after));
    let diff = TextDiff::configure()
        .timeout(Duration::from_secs(2))
        .diff_lines(before.as_str(), after.as_str());
    let mut lines = Vec::new();
    for group in diff.grouped_ops(2) {
        if !lines.is_empty() {
            lines.push((' ', "  …".into()));
        }
        for line in group.iter().flat_map(|step| diff.iter_changes(step)) {
            let sign = match line.tag() {
                ChangeTag::Equal => ' ',
                ChangeTag::Delete => '-',
                ChangeTag::Insert => '+',
            };
            lines.push((sign, format!("  {}", line.value().trim_end_matches('\n'))));
        }
    }
    lines
}
