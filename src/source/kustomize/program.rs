//! Runs `kustomize build` on a private copy of a kustomization's files.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::inputs::Inputs;
use crate::model::{items, members};
use crate::source::Error;
use crate::source::tree::{clean, join};

const OPENAPI: &str = include_str!("../../../deploy/kustomize/openapi.json");
const NAME_REFERENCES: &str = include_str!("../../../deploy/kustomize/name-references.yaml");
const MAX_OUTPUT_BYTES: u64 = 128 << 20;
/// No port has this number, so a download that `Inputs` overlooked fails before it connects.
const NO_SUCH_PROXY: &str = "http://localhost:99999";

pub struct Program {
    pub path: OsString,
    pub deadline: Duration,
}

impl Program {
    pub fn from_environment() -> Self {
        let chosen = std::env::var_os("STACKPULL_KUSTOMIZE").filter(|path| !path.is_empty());
        Self {
            path: chosen.unwrap_or_else(|| "kustomize".into()),
            deadline: Duration::from_secs(120),
        }
    }

    /// The objects, or kustomize's complaint. What is not the files' fault is an `Error`, so
    /// that it is tried again, and never counts as a verdict on a commit.
    pub fn build(&self, inputs: &Inputs) -> Result<Result<String, String>, Error> {
        let temporary = private_folder();
        let temporary = temporary.map_err(|e| Error::io("write to", &std::env::temp_dir(), &e))?;
        let failed = |error| Error::io("write to", temporary.path(), &error);
        let home = temporary.path().canonicalize().map_err(failed)?;
        lay_out(inputs, &home).map_err(failed)?;
        let (out, err) = (home.join("out"), home.join("err"));
        let mut command = Command::new(&self.path);
        command.arg("build").arg(home.join("wrapper")).env_clear();
        // A version manager's shim needs these two. Nothing else of ours is its business.
        for name in ["PATH", "HOME"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command
            .env("TMPDIR", &home)
            .env("GIT_ALLOW_PROTOCOL", "none")
            .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, NO_SUCH_PROXY)))
            .stdin(Stdio::null())
            .stdout(File::create(&out).map_err(failed)?)
            .stderr(File::create(&err).map_err(failed)?);
        let mut child = command.spawn().map_err(|error| {
            let program = self.path.display();
            Error::new(
                format!(
                    "{} needs kustomize, but `{program}` cannot be run: {error}",
                    inputs.file
                ),
                "put kustomize 5 on the PATH, or name it in STACKPULL_KUSTOMIZE",
            )
        })?;
        let stopped = |why: String| {
            Error::new(
                format!("kustomize did not finish {}: {why}", inputs.file),
                "split the kustomization, or give stackpull more CPU and memory",
            )
        };
        let status = self.wait(&mut child, &out).map_err(|why| {
            // It may have ended by itself just now.
            let _ = (child.kill(), child.wait());
            stopped(why)
        })?;
        let read = |path: &Path| match fs::read(path) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) => Err(Error::io("read", path, &error)),
        };
        match status.code() {
            Some(0) => Ok(Ok(read(&out)?)),
            Some(1) => {
                let complaint = read(&err)?;
                if complaint.contains("no space left on device") {
                    return Err(failed(io::ErrorKind::StorageFull.into()));
                }
                let root = place(inputs, "");
                let ours = [format!("{}/{root}/", home.display()), format!("../{root}/")];
                let complaint = ours
                    .iter()
                    .fold(complaint, |text, path| text.replace(path, ""));
                Ok(Err(complaint.replace(&format!("{}/", home.display()), "")))
            }
            // Go exits with 2 when it panics, and some inputs make kustomize do so.
            Some(2) if read(&err)?.contains("panic: ") => Ok(Err("Error: it crashed".into())),
            _ => Err(stopped(status.to_string())),
        }
    }

    fn wait(&self, child: &mut Child, out: &Path) -> Result<ExitStatus, String> {
        let start = Instant::now();
        loop {
            if let Some(status) = child.try_wait().map_err(|error| error.to_string())? {
                return Ok(status);
            }
            if start.elapsed() > self.deadline {
                return Err(format!(
                    "it was stopped after {} s",
                    self.deadline.as_secs()
                ));
            }
            if fs::metadata(out).is_ok_and(|found| found.len() > MAX_OUTPUT_BYTES) {
                return Err("it was stopped after 128 MiB of output".into());
            }
            std::thread::sleep(Duration::from_millis(2));
        }
    }
}

/// In memory where the system offers that: the files may be secret.
fn private_folder() -> io::Result<TempDir> {
    let mut builder = tempfile::Builder::new();
    builder
        .prefix("stackpull-")
        .permissions(fs::Permissions::from_mode(0o700));
    builder
        .tempdir_in("/dev/shm")
        .or_else(|_| builder.tempdir())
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
