//! Runs kustomize or helm in a private folder, with bounds on time, memory and output.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, File};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tempfile::TempDir;
use tokio::sync::Semaphore;

use super::Error;
use super::download::lock;

/// Of each program. kustomize takes some 30 MiB, and helm 60.
pub const MAX_AT_ONCE: usize = 4;
const MAX_OUTPUT_BYTES: u64 = 128 << 20;
/// No port has this number, so a download that we overlooked fails before it connects.
const NO_SUCH_PROXY: &str = "http://localhost:99999";

#[derive(Clone)]
pub struct Program {
    name: &'static str,
    pub path: OsString,
    pub deadline: Duration,
    slots: Arc<Semaphore>,
    /// For all runs together, since they share the agent's container, whose limit is 1 GiB.
    most_mib: u64,
    /// By process id.
    used_mib: Arc<Mutex<BTreeMap<u32, u64>>>,
}

/// What a program prints, or its complaint about the files.
pub type Printed = Result<String, String>;

impl Program {
    pub fn from_environment(name: &'static str, most_mib: u64) -> Self {
        let chosen = std::env::var_os(variable(name)).filter(|path| !path.is_empty());
        Self {
            name,
            most_mib,
            used_mib: Arc::default(),
            path: chosen.unwrap_or_else(|| name.into()),
            deadline: Duration::from_secs(120),
            slots: Semaphore::new(MAX_AT_ONCE).into(),
        }
    }

    /// `prepare` fills the folder, and adds the arguments. What is not the fault of `file` is an
    /// `Error`, so that it is tried again.
    pub fn run(
        &self,
        file: &str,
        prepare: impl FnOnce(&Path, &mut Command) -> io::Result<()>,
    ) -> Result<Printed, Error> {
        let _slot = futures::executor::block_on(self.slots.acquire());
        let temporary = private_folder();
        let temporary = temporary.map_err(|e| Error::io("write to", &std::env::temp_dir(), &e))?;
        let failed = |error| Error::io("write to", temporary.path(), &error);
        let home = temporary.path().canonicalize().map_err(failed)?;
        let outputs = [home.join("out"), home.join("err")];
        let mut command = Command::new(&self.path);
        command.env_clear();
        // A version manager's shim needs these two. Nothing else of ours is its business.
        for name in ["PATH", "HOME"] {
            command.envs(std::env::var_os(name).map(|value| (name, value)));
        }
        command
            .env("TMPDIR", &home)
            .env("GIT_ALLOW_PROTOCOL", "none")
            .envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|name| (name, NO_SUCH_PROXY)))
            .stdin(Stdio::null())
            .stdout(File::create(&outputs[0]).map_err(failed)?)
            .stderr(File::create(&outputs[1]).map_err(failed)?);
        prepare(&home, &mut command).map_err(failed)?;
        let (name, path) = (self.name, self.path.display());
        let mut child = command.spawn().map_err(|error| {
            Error::new(
                format!("{file} needs {name}, but `{path}` cannot be run: {error}"),
                format!("put {name} on the PATH, or name it in {}", variable(name)),
            )
        })?;
        let stopped = |why: String| {
            Error::new(
                format!("{name} did not finish {file}: {why}"),
                "split it, or give stackpull more CPU and memory",
            )
        };
        let status = self.wait(&mut child, &outputs);
        lock(&self.used_mib).remove(&child.id());
        let status = status.map_err(|why| {
            // It may have ended by itself just now.
            let _ = (child.kill(), child.wait());
            stopped(why)
        })?;
        let [out, err] = outputs.map(|path| match fs::read(&path) {
            Ok(bytes) => Ok(String::from_utf8_lossy(&bytes).into_owned()),
            Err(error) => Err(Error::io("read", &path, &error)),
        });
        match (status.code(), err?) {
            (Some(0), _) => Ok(Ok(out?)),
            (Some(1), said) if said.contains("no space left on device") => {
                Err(failed(io::ErrorKind::StorageFull.into()))
            }
            (Some(1), said) => Ok(Err(said.replace(&format!("{}/", home.display()), ""))),
            // Go exits with 2 when it panics, and some inputs make it do so.
            (Some(2), said) if said.contains("panic: ") || said.contains("stack overflow") => {
                Ok(Err("Error: it crashed".into()))
            }
            _ => Err(stopped(status.to_string())),
        }
    }

    /// Of those that are too much together, the largest.
    fn is_too_large(&self, child: &Child) -> bool {
        let (own, mut all) = (memory_kib(child).unwrap_or(0) >> 10, lock(&self.used_mib));
        all.insert(child.id(), own);
        all.values().sum::<u64>() > self.most_mib && all.values().all(|it| *it <= own)
    }

    fn wait(&self, child: &mut Child, outputs: &[PathBuf]) -> Result<ExitStatus, String> {
        let start = Instant::now();
        let is_too_long = |path| fs::metadata(path).is_ok_and(|it| it.len() > MAX_OUTPUT_BYTES);
        loop {
            let status = child.try_wait().map_err(|error| error.to_string())?;
            let limit = match status {
                _ if outputs.iter().any(is_too_long) => "128 MiB of output".into(),
                Some(status) => return Ok(status),
                None if start.elapsed() > self.deadline => format!("{} s", self.deadline.as_secs()),
                None if self.is_too_large(child) => format!("{} MiB of memory", self.most_mib),
                None => {
                    std::thread::sleep(Duration::from_millis(2));
                    continue;
                }
            };
            return Err(format!("it was stopped after {limit}"));
        }
    }
}

fn variable(program: &str) -> String {
    format!("STACKPULL_{}", program.to_uppercase())
}

/// Go reserves far more address space than it uses, so a limit on that would not do.
fn memory_kib(child: &Child) -> Option<u64> {
    let status = fs::read_to_string(format!("/proc/{}/status", child.id())).ok()?;
    let (_, rest) = status.split_once("VmRSS:")?;
    rest.split_whitespace().next()?.parse().ok()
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

pub fn write(path: &Path, bytes: &[u8]) -> io::Result<()> {
    path.parent().map_or(Ok(()), fs::create_dir_all)?;
    fs::write(path, bytes)
}

/// Works on as many items at a time as there are cores and slots.
pub fn map_at_once<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let next = std::sync::atomic::AtomicUsize::new(0);
    let take = || {
        let indexes =
            std::iter::repeat_with(|| next.fetch_add(1, std::sync::atomic::Ordering::Relaxed));
        Vec::from_iter(indexes.map_while(|index| Some((index, work(items.get(index)?)))))
    };
    let mut results = std::thread::scope(|scope| {
        let helpers =
            Vec::from_iter((1..cores.min(MAX_AT_ONCE).min(items.len())).map(|_| scope.spawn(take)));
        let mut results = take();
        for helper in helpers {
            results.extend(
                helper
                    .join()
                    .unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            );
        }
        results
    });
    results.sort_by_key(|(index, _)| *index);
    Vec::from_iter(results.into_iter().map(|(_, result)| result))
}
