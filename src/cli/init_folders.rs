//! `stackpull init` for the objects of Flux and Argo CD: reads the checkout, and prints or writes folders.

use std::collections::BTreeMap;
use std::io::Write as _;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;

use serde_json::Value;

use super::init::{listed, read, say};
use super::workspace::{Refusal, count, print};
use crate::edit::moving::{self, Input, Outcome, Repository, Setting};
use crate::manifest::Document;
use crate::model::{ObjectKey, items, json};
use crate::yaml;

#[derive(clap::Args)]
#[command(next_help_heading = "From Flux and Argo CD")]
pub struct Folders {
    /// Write the files below this folder, which stands for the repository's root
    #[arg(long, value_name = "DIR")]
    write: Option<PathBuf>,
    /// Where new folders go, from the repository's root [default: stackpull]
    #[arg(long, value_name = "FOLDER", value_parser = folder)]
    into: Option<String>,
    /// A URL by which the inputs name this repository, beside its remotes; may be repeated
    #[arg(long, value_name = "URL")]
    repo: Vec<String>,
}

fn folder(text: &str) -> Result<String, &'static str> {
    let path = moving::join("", text).filter(|_| !text.starts_with('/'));
    path.ok_or("write a path from the repository's root, such as clusters/prod")
}

/// The statuses of a file's objects, which its documents no longer have.
pub fn statuses(bytes: &[u8]) -> Vec<(ObjectKey, Value)> {
    let mut found = Vec::new();
    if let Ok((text, _)) = yaml::decode("", bytes) {
        yaml::parse("", &text, |node| {
            let document = node.to_value();
            let objects = items(&document["items"]).iter().chain([&document]);
            found.extend(objects.map(|it| (ObjectKey::of(it), it["status"].clone())));
        });
    }
    found
}

impl Folders {
    pub fn is_asked_for(&self) -> bool {
        self.write.is_some() || self.into.is_some() || !self.repo.is_empty()
    }

    pub fn run(
        &self,
        documents: &[Arc<Document>],
        statuses: &BTreeMap<ObjectKey, Value>,
    ) -> Result<ExitCode, Refusal> {
        let checkout = Checkout::find(self.write.as_deref())?;
        // A Secret or an encrypted value is never copied anywhere.
        let documents = Vec::from_iter(
            documents
                .iter()
                .filter(|it| it.committed.is_none() && !it.is_encrypted),
        );
        let inputs = Vec::from_iter(documents.iter().map(|document| {
            let mut object = document.body.unpack();
            let status = statuses.get(&ObjectKey::of(&object)).cloned();
            json::set(&mut object, &["status"], status);
            Input {
                object,
                file: checkout.path_of(Path::new(&*document.file)),
            }
        }));
        let setting = Setting {
            repository: &checkout,
            urls: &[self.repo.clone(), checkout.remotes()].concat(),
            into: self.into.as_deref().unwrap_or("stackpull"),
        };
        let outcome = moving::convert(&inputs, &setting);
        match &self.write {
            Some(root) => write(root, &outcome.files)?,
            None => {
                let each = outcome
                    .files
                    .iter()
                    .map(|(path, text)| format!("# {}\n{text}", super::workspace::harmless(path)));
                print(&Vec::from_iter(each).join("---\n"))?;
            }
        }
        report(&outcome);
        let faults = outcome.obstacles.iter().map(|(index, key, it)| {
            let message = format!("{key} is not converted: {}", it.message);
            documents[*index].fault(&it.pointer, message, &it.remedy)
        });
        let mut lines = Vec::from_iter(faults.map(|it| Refusal::from(vec![it]).0));
        let unfinished = Vec::from_iter(
            outcome
                .conversions
                .iter()
                .filter(|it| it.needs_mending)
                .map(|it| &it.key),
        );
        if !unfinished.is_empty() {
            lines.push(format!(
                "the output needs mending by hand, as the notes say, for {}",
                listed(unfinished)
            ));
        }
        match lines.is_empty() {
            true => Ok(ExitCode::SUCCESS),
            false => Err(Refusal(lines.join("\n"))),
        }
    }
}

fn report(outcome: &Outcome) {
    let shown = |folder: &String| {
        if folder.is_empty() {
            ".".into()
        } else {
            folder.clone()
        }
    };
    for it in &outcome.conversions {
        let replaced = listed([&it.key].into_iter().chain(&it.sources));
        match Vec::from_iter(it.folders.iter().map(shown))
            .join(" with ")
            .as_str()
        {
            "" => say(
                "",
                format!(
                    "Nothing replaces {replaced}: its folder has only objects of Flux or Argo CD."
                ),
            ),
            folders => say("", format!("The folder {folders} replaces {replaced}.")),
        }
        it.notes.iter().for_each(|note| say("note: ", note));
    }
    if !outcome.hosts.is_empty() {
        let flags = outcome
            .hosts
            .iter()
            .map(|it| format!(" --allow-remote {it}"));
        say(
            "note: ",
            format!(
                "the agent and the commands need{}",
                String::from_iter(flags)
            ),
        );
    }
    if !outcome.folders.is_empty() {
        say(
            "",
            "Let the agent's --path cover each folder with a .stackpull.yaml. Suspend Flux or Argo CD before you commit.",
        );
    }
}

/// All files or, if one is in the way, none.
fn write(root: &Path, files: &BTreeMap<String, String>) -> Result<(), Refusal> {
    let (mut new, mut obstacles) = (Vec::new(), Vec::new());
    for (name, text) in files {
        let path = root.join(name);
        let mut way = path.ancestors().take(Path::new(name).components().count());
        let problem = match std::fs::read(&path) {
            _ if way.any(Path::is_symlink) => "is behind a symbolic link",
            Ok(found) if found == text.as_bytes() => continue,
            Ok(_) => "exists, and differs",
            Err(error) if error.kind() == std::io::ErrorKind::NotFound => {
                new.push((path, text));
                continue;
            }
            Err(error) => return Err(Refusal::io("read", &path, &error)),
        };
        obstacles.push(super::workspace::harmless(&format!(
            "{} {problem}",
            path.display()
        )));
    }
    if !obstacles.is_empty() {
        return Err(Refusal(format!(
            "{}\nnothing is written; move these away, or leave out --write and merge the output by hand",
            obstacles.join("\n")
        )));
    }
    for (path, text) in &new {
        std::fs::create_dir_all(path.parent().unwrap_or(root))
            .and_then(|()| std::fs::File::create_new(path)?.write_all(text.as_bytes()))
            .map_err(|error| Refusal::io("write", path, &error))?;
    }
    say(
        "",
        format!(
            "Wrote {} below {}.",
            count(new.len(), "file"),
            root.display()
        ),
    );
    Ok(())
}

/// By its root.
struct Checkout(PathBuf);

impl Checkout {
    /// That of `--write` if it is the root of one, or else that of the current folder.
    fn find(target: Option<&Path>) -> Result<Self, Refusal> {
        let is_root = |it: &&Path| it.join(".git").exists();
        let start = target.filter(is_root).unwrap_or(Path::new("."));
        let start = start
            .canonicalize()
            .map_err(|error| Refusal::io("read", start, &error))?;
        Ok(Self(
            start.ancestors().find(is_root).unwrap_or(&start).into(),
        ))
    }

    fn path_of(&self, file: &Path) -> Option<String> {
        Some(
            file.canonicalize()
                .ok()?
                .strip_prefix(&self.0)
                .ok()?
                .to_str()?
                .into(),
        )
    }

    /// None without the `git` program, and then `--repo` does it.
    fn remotes(&self) -> Vec<String> {
        let output = Command::new("git")
            .args(["remote", "-v"])
            .current_dir(&self.0)
            .output();
        let lines = output.map(|it| it.stdout).unwrap_or_default();
        let lines = String::from_utf8_lossy(&lines);
        lines
            .lines()
            .filter_map(|it| Some(it.split_whitespace().nth(1)?.into()))
            .collect()
    }
}

impl Repository for Checkout {
    fn files(&self, folder: &str) -> Vec<String> {
        let mut walk = ignore::WalkBuilder::new(self.0.join(folder));
        walk.standard_filters(false)
            .filter_entry(|it| it.file_name() != ".git");
        let entries = walk.sort_by_file_name(Ord::cmp).build().flatten();
        let files = entries.filter(|it| it.path().is_file());
        files
            .filter_map(|it| Some(it.path().strip_prefix(&self.0).ok()?.to_str()?.into()))
            .collect()
    }

    fn read(&self, path: &str) -> Option<String> {
        let file = self.0.join(self.path_of(&self.0.join(path))?);
        let bytes = file.is_file().then(|| read(&file))?.ok()?;
        Some(yaml::decode(path, &bytes).ok()?.0.into_owned())
    }
}
