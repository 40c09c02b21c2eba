//! Runs `kustomize build` on a private copy of a kustomization's files.

use std::fs;
use std::io;
use std::os::unix::fs::symlink;
use std::path::Path;

use serde_json::{Value, json};

use super::inputs::Inputs;
use crate::model::{items, members};
use crate::source::Error;
use crate::source::program::{Printed, Program};
use crate::source::tree::{clean, join};

const OPENAPI: &str = include_str!("../../../deploy/kustomize/openapi.json");
const NAME_REFERENCES: &str = include_str!("../../../deploy/kustomize/name-references.yaml");

pub fn run(program: &Program, inputs: &Inputs) -> Result<Printed, Error> {
    let printed = program.run(&inputs.file, |home, command| {
        command.arg("build").arg(home.join("wrapper"));
        lay_out(inputs, home)
    })?;
    let root = place(inputs, "");
    Ok(printed.map_err(|said| {
        let said = said.replace(&format!("../{root}/"), "");
        ["'", "\"", " "].iter().fold(said, |said, sign| {
            said.replace(&format!("{sign}{root}/"), sign)
        })
    }))
}

/// Where a path of the tree goes in the private folder.
pub fn place(inputs: &Inputs, path: &str) -> String {
    clean(&join(&root(inputs), path))
}

/// Deep enough that a path which starts with `../` stays inside.
pub fn root(inputs: &Inputs) -> String {
    let climb = |path: &str| path.split('/').take_while(|step| *step == "..").count();
    let depth = inputs.seen.iter().map(|seen| climb(&seen.path)).max();
    format!("repository{}", "/_".repeat(depth.unwrap_or(0)))
}

fn lay_out(inputs: &Inputs, home: &Path) -> io::Result<()> {
    let root = root(inputs);
    let prepare = |path: &str| {
        let path = home.join(clean(&join(&root, path)));
        fs::create_dir_all(path.parent().unwrap_or(home)).map(|()| path)
    };
    for (path, bytes) in &inputs.files {
        fs::write(prepare(path)?, bytes)?;
    }
    for (link, folder) in &inputs.links {
        symlink(prepare(folder)?, prepare(link)?)?;
    }
    // kustomize settles names, and picks its schema, in the outermost kustomization.
    let mut options = inputs.build_metadata.clone();
    options.retain(|option| option != "originAnnotations");
    options.push("originAnnotations".into());
    let wrapper = json!({
        "resources": [format!("../{}", place(inputs, &inputs.folder))],
        "configurations": ["name-references.yaml"],
        "openapi": {"path": "openapi.json"},
        "buildMetadata": options,
    });
    let folder = home.join("wrapper");
    fs::create_dir(&folder)?;
    fs::write(folder.join("kustomization.yaml"), wrapper.to_string())?;
    fs::write(folder.join("name-references.yaml"), NAME_REFERENCES)?;
    match &inputs.schema {
        Some(schema) => fs::write(folder.join("openapi.json"), with_ours(schema)?.to_string()),
        None => fs::write(folder.join("openapi.json"), OPENAPI),
    }
}

/// The user's schema, with our definitions for the kinds that it leaves out.
fn with_ours(theirs: &Value) -> io::Result<Value> {
    const KINDS: &str = "x-kubernetes-group-version-kind";
    let definitions = members(&theirs["definitions"]);
    let covered: Vec<_> = definitions
        .flat_map(|(_, one)| items(&one[KINDS]))
        .collect();
    let ours: Value = serde_json::from_str(OPENAPI)?;
    let mut schema = theirs.clone();
    for (name, definition) in members(&ours["definitions"]) {
        let is_covered = items(&definition[KINDS])
            .iter()
            .any(|kind| covered.contains(&kind));
        if !is_covered && theirs["definitions"].get(name).is_none() {
            crate::model::json::set(&mut schema, &["definitions", name], definition.clone());
        }
    }
    Ok(schema)
}
