//! A scratch folder to run `stackpull` and `git` in.

use std::path::Path;
use std::process::Command;

use serde_json::Value;

pub use crate::repo::path_with_tools;

pub const SHOP: &str = "\
# The shop.
apiVersion: zalando.org/v1
kind: StackSet
metadata:
  name: shop
spec:
  ingress:
    hosts: [shop.example.org]
  stackTemplate:
    spec:
      version: v1
      podTemplate:
        spec:
          containers:
          - name: app
            image: shop:1
            ports:
            - containerPort: 8080
            envFrom:
            - configMapRef:
                name: settings
";

pub const SETTINGS: &str = "\
apiVersion: v1
kind: ConfigMap
metadata:
  name: settings
data:
  COLOUR: blue
  MOTD: |
    Grüße
    {{ name }}
";

pub struct Folder(tempfile::TempDir);

#[derive(Debug)]
pub struct Run {
    pub code: Option<i32>,
    pub out: String,
    pub err: String,
}

impl Run {
    fn of(command: &mut Command, folder: &Path) -> Self {
        let output = command
            .current_dir(folder)
            .env("GIT_CONFIG_GLOBAL", "/dev/null")
            .env("GIT_CONFIG_NOSYSTEM", "1")
            .env("KUBECONFIG", "/dev/null")
            .env("XDG_CACHE_HOME", folder.join(".cache"))
            .env("PATH", path_with_tools())
            .output()
            .unwrap();
        Self {
            code: output.status.code(),
            out: String::from_utf8(output.stdout).unwrap(),
            err: String::from_utf8(output.stderr).unwrap(),
        }
    }

    /// Standard output, of a run that must have ended with `code`.
    #[track_caller]
    pub fn exits(self, code: i32) -> String {
        assert_eq!(self.code, Some(code), "{}{}", self.out, self.err);
        self.out
    }

    #[track_caller]
    pub fn refuses(self, reason: &str) {
        assert!(
            self.code == Some(1) && self.err.contains(reason),
            "{self:#?}"
        );
    }
}

impl Folder {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for (name, text) in files {
            folder.write(name, text);
        }
        folder
    }

    /// A checkout whose first commit has `files`.
    pub fn checkout(files: &[(&str, &str)]) -> Self {
        let folder = Self::with(files);
        folder.git("init -q");
        folder.git("config user.name Test");
        folder.git("config user.email test@example.org");
        folder.commit();
        folder
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        let path = self.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, bytes).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.path().join(name)).unwrap()
    }

    #[track_caller]
    pub fn replace(&self, name: &str, old: &str, new: &str) {
        let text = self.read(name);
        assert!(text.contains(old), "{old} is not in {text}");
        self.write(name, text.replace(old, new));
    }

    pub fn commit(&self) {
        self.git("add -A");
        self.git("commit -q --allow-empty -m change");
    }

    pub fn commit_at(&self, time: &str) {
        self.git("add -A");
        let mut git = Command::new("git");
        git.args(["commit", "-qm", "change"]);
        Run::of(git.env("GIT_COMMITTER_DATE", time), self.path()).exits(0);
    }

    #[track_caller]
    pub fn git(&self, arguments: &str) -> String {
        Run::of(Command::new("git").args(arguments.split(' ')), self.path()).exits(0)
    }

    /// Without the id of HEAD, which differs at each run.
    pub fn plan_for_a_snapshot(&self) -> String {
        let head = self.git("rev-parse HEAD");
        (self.run("plan --base HEAD").exits(0)).replace(&head[..8], "HEAD")
    }

    /// `arguments` are split at spaces.
    pub fn run(&self, arguments: &str) -> Run {
        stackpull(self.path(), arguments)
    }
}

pub fn stackpull(folder: &Path, arguments: &str) -> Run {
    let mut command = Command::new(env!("CARGO_BIN_EXE_stackpull"));
    Run::of(command.args(arguments.split(' ')), folder)
}

/// Of a run of `render -o json`.
#[track_caller]
pub fn objects(run: Run) -> Vec<Value> {
    let list: Value = serde_json::from_str(&run.exits(0)).unwrap();
    assert_eq!([&list["apiVersion"], &list["kind"]], ["v1", "List"]);
    list["items"].as_array().unwrap().clone()
}

pub fn of_kind<'a>(objects: &'a [Value], kind: &str) -> Vec<&'a Value> {
    objects.iter().filter(|one| one["kind"] == kind).collect()
}
