//! Makes each flag of `run` a `STACKPULL_*` variable and a key of `--config FILE`.

use std::collections::BTreeMap;
use std::path::PathBuf;

use clap::error::ErrorKind;
use clap::{Arg, ArgAction, Command};

use crate::model::{Fault, closest};
use crate::yaml::{self, Body, Flaw, Member, Node, Scalar};

/// The whole command line, ready to parse. Ends the process if the file is at fault.
pub fn with_variables_and_file(root: Command) -> Command {
    let root = root.mut_subcommand("run", |run| run.mut_args(with_variable));
    let early = root.clone().ignore_errors(true).try_get_matches().ok();
    let path = early.as_ref().and_then(|matches| {
        let (name, flags) = matches.subcommand()?;
        Some((name, flags.try_get_one::<PathBuf>("config").ok()??))
    });
    let Some((name, path)) = path else {
        return root;
    };
    let file = path.display().to_string();
    root.mut_subcommand(name, |run| {
        let bytes = std::fs::read(path).map_err(|error| {
            Fault::in_file(&file, format!("cannot read it: {error}"), "check --config")
        });
        let filled = bytes.and_then(|bytes| with_defaults(run, &file, &bytes));
        filled.unwrap_or_else(|fault| {
            clap::Error::raw(ErrorKind::InvalidValue, format!("{fault}\n")).exit()
        })
    })
}

fn with_variable(flag: Arg) -> Arg {
    let name = format!(
        "STACKPULL_{}",
        flag.get_long()
            .unwrap_or_default()
            .to_uppercase()
            .replace('-', "_")
    );
    let is_list =
        matches!(flag.get_action(), ArgAction::Append) && std::env::var_os(&name).is_some();
    // --help must not show a password that is part of a URL.
    flag.env(name)
        .hide_env_values(true)
        .value_delimiter(is_list.then_some(','))
}

fn with_defaults(mut run: Command, file: &str, bytes: &[u8]) -> Result<Command, Fault> {
    let mut documents = Vec::new();
    let faults = yaml::parse(file, &yaml::decode(file, bytes)?.0, |node| {
        documents.push(node)
    });
    if let Some(fault) = faults.into_iter().next() {
        return Err(fault);
    }
    let mut seen = BTreeMap::new();
    for node in &documents {
        let fault = |at, message: String, remedy: &str| Fault {
            position: Some(at),
            ..Fault::in_file(file, message, remedy)
        };
        let Body::Map(keys) = &node.body else {
            return Err(fault(
                node.at,
                "this is not a map of flags".into(),
                "write lines such as `interval: 10s`",
            ));
        };
        for (key, Member { key_at, value }) in keys.iter() {
            let at = *key_at;
            let Some(flag) = run
                .get_arguments()
                .find(|flag| flag.get_long() == Some(key) && key != "config")
            else {
                let near = closest(key, run.get_arguments().filter_map(Arg::get_long));
                let remedy = near.map_or_else(
                    || "see `stackpull run --help`".into(),
                    |near| format!("did you mean `{near}`?"),
                );
                return Err(fault(
                    at,
                    format!("`{key}` is no flag of `stackpull run`"),
                    &remedy,
                ));
            };
            let first = match value.body {
                Body::Flawed(Flaw::Duplicate { first }) => Some(first),
                _ => seen.insert(key, at),
            };
            if let Some(first) = first {
                let message = format!("`{key}` is written twice, here and on line {}", first.line);
                let remedy = match flag.get_action() {
                    ArgAction::Append => "write it once, with a list such as [a, b]",
                    _ => "keep one of them",
                };
                return Err(fault(at, message, remedy));
            }
            let values = match (&value.body, flag.get_action()) {
                (Body::List(list), ArgAction::Append) => &**list,
                _ => std::slice::from_ref(value),
            };
            let texts = values.iter().map(|value| text(flag, value));
            let texts = (texts.collect::<Result<Vec<_>, _>>())
                .map_err(|(message, remedy)| fault(at, format!("`{key}` {message}"), remedy))?;
            for text in &texts {
                let alone = Command::new("run").no_binary_name(true).arg(
                    Arg::new("value")
                        .allow_hyphen_values(true)
                        .value_parser(flag.get_value_parser().clone()),
                );
                if let Err(error) = alone.try_get_matches_from([text]) {
                    let remedy = std::error::Error::source(&error)
                        .map_or_else(|| "see `stackpull run --help`".into(), ToString::to_string);
                    return Err(fault(at, format!("this is no value for `{key}`"), &remedy));
                }
            }
            let id = flag.get_id().clone();
            run = run.mut_arg(id, |flag| {
                let takes_values = flag.get_action().takes_values();
                flag.required(false)
                    .default_values(texts)
                    .hide_default_value(takes_values)
            });
        }
    }
    Ok(run)
}

/// One value as it would be typed after its flag, or else a message and a remedy.
fn text(flag: &Arg, value: &Node) -> Result<String, (&'static str, &'static str)> {
    match (&value.body, flag.get_action().takes_values()) {
        // As when a template's variable was not set. To go on would be to drop a check or a limit.
        (Body::Scalar(scalar, written), _)
            if matches!(scalar, Scalar::Null) || written.is_empty() =>
        {
            Err(("has no value", "write one, or remove the line"))
        }
        (Body::Scalar(Scalar::Bool(is_on), _), false) => Ok(is_on.to_string()),
        // As written: the commit 0123456 is an octal number to YAML.
        (Body::Scalar(Scalar::Text | Scalar::Integer(_), written), _) => Ok(written.to_string()),
        (_, true) => Err(("takes text", "write one value, in quotes")),
        (_, false) => Err(("takes true or false", "write one of them")),
    }
}
