//! The subcharts that a chart's folder names, and does not hold.

use serde_json::Value;

use super::{CHART_FILE, Files};
use crate::model::{Fault, Position, items, text};
use crate::source::download::RemoteChart;
use crate::yaml::{self, Node};

pub enum Dependency {
    /// From the chart's folder.
    Local(String),
    Remote(RemoteChart),
}

fn document(files: &Files, name: &str) -> Option<Node> {
    let (text, _) = yaml::decode(name, files.get(name)?).ok()?;
    let mut first = None;
    yaml::parse(name, &text, |it| first = first.take().or(Some(it)));
    first
}

pub fn name_of(files: &Files) -> Option<String> {
    Some(document(files, CHART_FILE)?.get("name")?.text()?.into())
}

/// Each with its name. A fault's file is a path from the chart's folder.
pub fn missing(files: &Files) -> Vec<Result<(String, Dependency, Fault), Fault>> {
    let lists = [
        (CHART_FILE, "Chart.lock"),
        ("requirements.yaml", "requirements.lock"),
    ];
    let mut found = Vec::new();
    for (file, lock) in lists {
        let locked = document(files, lock)
            .map(|it| it.to_value())
            .unwrap_or_default();
        let all = document(files, file);
        for entry in all
            .iter()
            .flat_map(|it| it.get("dependencies"))
            .flat_map(Node::items)
        {
            let field = |name| entry.get(name).and_then(Node::written).unwrap_or_default();
            let (name, repository) = (field("name"), field("repository"));
            let version = version(field("version"), items(&locked["dependencies"]), name);
            if repository.is_empty() || is_held(files, name, version) {
                continue;
            }
            let place = at(file, entry.at);
            let dependency = match repository.strip_prefix("file://") {
                Some(path) => Ok(Dependency::Local(path.into())),
                None => RemoteChart::new(repository, name, version).map(Dependency::Remote),
            };
            found.push(match dependency {
                Ok(dependency) => Ok((name.into(), dependency, place)),
                Err(error) => Err(error.at(&place)),
            });
        }
    }
    found
}

fn at(file: &str, position: Position) -> Fault {
    Fault {
        position: Some(position),
        ..Fault::in_file(file, "", "")
    }
}

/// A range counts as the version that the lock file has for it.
fn version<'a>(written: &'a str, locked: &'a [Value], name: &str) -> &'a str {
    let is_exact = semver::Version::parse(written.trim_start_matches('v')).is_ok();
    let locked = locked
        .iter()
        .find(|it| it["name"] == name)
        .filter(|_| !is_exact);
    locked.map_or(written, |it| text(&it["version"]))
}

fn is_held(files: &Files, name: &str, version: &str) -> bool {
    let is_exact = semver::Version::parse(version.trim_start_matches('v')).is_ok();
    let is_archive = |path: &String| {
        let found = path
            .strip_prefix(&format!("charts/{name}-"))
            .and_then(|it| it.strip_suffix(".tgz"));
        let found = found.map(|it| it.trim_start_matches('v'));
        found.is_some_and(|it| {
            it == version.trim_start_matches('v')
                || (!is_exact && semver::Version::parse(it).is_ok())
        })
    };
    files.contains_key(&format!("charts/{name}/{CHART_FILE}")) || files.keys().any(is_archive)
}
