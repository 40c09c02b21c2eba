//! Tests against real repositories, made by the `git` program.

mod fetching;
mod history;
mod https;
mod incremental;
mod kustomize;
mod large_files;
mod reading;
pub mod server;
mod signatures;
mod sops;
mod ssh;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use tempfile::TempDir;

use super::{Access, Layout, Origin, Reader, Remote};
use crate::manifest::Snapshot;
use crate::model::{CommitId, Kind, ObjectKey, SetId};
use crate::release::{Recalled, Wanted};

pub struct Repo(TempDir);

fn git_in(folder: &Path) -> Command {
    let mut command = Command::new("git");
    command.current_dir(folder).env_clear();
    command.envs(std::env::var_os("PATH").map(|path| ("PATH", path)));
    command.env("GIT_CONFIG_NOSYSTEM", "1");
    command.args(["-c", "user.name=Test", "-c", "user.email=test@example.com"]);
    command.args(["-c", "maintenance.auto=false", "-c", "gc.auto=0"]);
    command
}

impl Repo {
    pub fn new() -> Self {
        let repo = Self(TempDir::new().unwrap());
        repo.git(&["init", "-q", "-b", "main"]);
        repo
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn git(&self, arguments: &[&str]) -> String {
        let output = git_in(self.0.path()).args(arguments).output().unwrap();
        assert!(output.status.success(), "git {arguments:?}: {output:?}");
        String::from_utf8(output.stdout).unwrap().trim().to_owned()
    }

    fn place(&self, path: &str) -> PathBuf {
        let path = self.path(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        let _ = fs::remove_file(&path);
        path
    }

    fn write(&self, path: &str, text: impl AsRef<[u8]>) -> &Self {
        fs::write(self.place(path), text).unwrap();
        self
    }

    fn link(&self, path: &str, target: &str) -> &Self {
        std::os::unix::fs::symlink(target, self.place(path)).unwrap();
        self
    }

    fn remove(&self, path: &str) -> &Self {
        let path = self.path(path);
        let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
        self
    }

    fn commit(&self) -> CommitId {
        self.commit_saying("Change")
    }

    fn commit_saying(&self, message: &str) -> CommitId {
        self.git(&["add", "-A"]);
        self.git(&["commit", "-q", "--allow-empty", "-m", message]);
        CommitId::new(&self.git(&["rev-parse", "HEAD"]))
    }

    fn remote(&self) -> Remote {
        open(self.0.path().to_str().unwrap(), None, Path::new("unused"))
    }

    fn reader(&self, paths: &[&str]) -> Reader {
        self.remote().reader(layout(paths)).unwrap()
    }
}

fn open(url: &str, reference: Option<&str>, cache: &Path) -> Remote {
    let origin = Origin {
        url: url.into(),
        reference: reference.map(Into::into),
        cache_dir: cache.into(),
        access: Access::default(),
    };
    Remote::open(origin).unwrap()
}

/// Runs a program in a folder, and gives what it prints.
fn run(folder: &Path, program: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(program);
    let output = command
        .current_dir(folder)
        .args(arguments)
        .output()
        .unwrap();
    assert!(
        output.status.success(),
        "{program} {arguments:?}: {output:?}"
    );
    String::from_utf8(output.stdout).unwrap()
}

/// False, after saying so, if one of the programs is missing.
pub fn have(programs: &[&str]) -> bool {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let exists =
        |name: &str| std::env::split_paths(&path).any(|folder| folder.join(name).is_file());
    let Some(missing) = programs.iter().find(|name| !exists(name)) else {
        return true;
    };
    assert!(
        std::env::var("CI").as_deref() != Ok("true"),
        "{missing} is missing"
    );
    // Straight to the stream, which the test harness does not swallow.
    let note = format!("SKIPPED: {missing} is missing\n");
    std::io::Write::write_all(&mut std::io::stderr(), note.as_bytes()).unwrap();
    false
}

fn layout(paths: &[&str]) -> Layout {
    Layout {
        paths: paths.iter().map(|path| path.to_string()).collect(),
        default_namespace: "default".into(),
        sops_keys: Default::default(),
        charts: Default::default(),
    }
}

fn config(name: &str, value: &str) -> String {
    format!("apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: {name}\ndata:\n  key: '{value}'\n")
}

/// A set whose pod needs the key `key` of the ConfigMap `settings`.
fn set(name: &str, version: &str) -> String {
    format!(
        "apiVersion: zalando.org/v1
kind: StackSet
metadata:
  name: {name}
spec:
  stackTemplate:
    spec:
      version: {version}
      podTemplate:
        spec:
          containers:
          - name: app
            image: app:{version}
            ports: [{{containerPort: 80}}]
            readinessProbe: {{httpGet: {{port: 80}}}}
            env:
            - name: KEY
              valueFrom: {{configMapKeyRef: {{name: settings, key: key}}}}
"
    )
}

fn config_key(name: &str) -> ObjectKey {
    ObjectKey::new(Kind::CONFIG_MAP, "default", name)
}

fn names(snapshot: &Snapshot) -> Vec<&str> {
    snapshot.objects.keys().map(|key| &*key.name).collect()
}

fn faults(snapshot: &Snapshot) -> String {
    let lines: Vec<_> = snapshot.faults().iter().map(ToString::to_string).collect();
    lines.join("\n")
}

fn wanted(set: &str, version: &str) -> Wanted {
    Wanted {
        set: SetId::new("default", set),
        name: format!("{set}-{version}"),
        commit: None,
        rollback: None,
    }
}

/// The stack's name, or the kind of failure.
fn outcome(recalled: &Recalled) -> String {
    match recalled {
        Recalled::Found(stack) => stack.name.to_string(),
        other => format!("{other:?}"),
    }
}

fn recall(reader: &mut Reader, tip: &CommitId, wanted: &Wanted) -> String {
    outcome(&reader.recall(tip, std::slice::from_ref(wanted))[wanted])
}

/// The name that an agent which saw this very commit gave to the stack.
fn name_at(reader: &mut Reader, commit: &CommitId, wanted: &Wanted) -> String {
    let snapshot = reader.snapshot(commit).unwrap();
    let stack = wanted.answer(&snapshot);
    stack
        .unwrap_or_else(|| panic!("{snapshot:?}"))
        .name
        .to_string()
}

#[track_caller]
fn assert_has(text: impl ToString, part: &str) {
    let text = text.to_string();
    assert!(text.contains(part), "`{part}` is not in: {text}");
}
