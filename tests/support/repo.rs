//! A real Git repository, changed with the git program as a user would.

use std::path::PathBuf;
use std::process::Command;

pub struct Repo {
    pub path: PathBuf,
}

/// git, without the settings of whoever runs the tests or of a hook that they run in.
pub fn git() -> Command {
    let mut git = Command::new("git");
    git.env_clear()
        .env("PATH", std::env::var_os("PATH").unwrap())
        .env("GIT_CONFIG_NOSYSTEM", "1")
        .args(["-c", "user.name=Test", "-c", "user.email=test@example.org"]);
    git
}

impl Repo {
    pub fn new(path: PathBuf) -> Self {
        std::fs::create_dir_all(&path).unwrap();
        let repo = Self { path };
        repo.git(&["init", "--initial-branch", "main"]);
        repo
    }

    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        output_of(git().current_dir(&self.path).args(arguments))
    }

    pub fn write(&self, file: &str, text: &str) {
        let file = self.path.join(file);
        std::fs::create_dir_all(file.parent().unwrap()).unwrap();
        std::fs::write(file, text).unwrap();
    }

    /// Commits all that has changed, even if that is nothing, and returns the commit's id.
    pub fn commit(&self) -> String {
        self.git(&["add", "--all"]);
        self.git(&["commit", "--allow-empty", "--message", "Change"]);
        self.head()
    }

    /// Many empty commits at once.
    pub fn commit_nothing(&self, times: usize) {
        let commit = "commit refs/heads/main\ncommitter Test <test@example.org> 0 +0000\ndata 0\n";
        let script = format!("{commit}from {}\n{}", self.head(), commit.repeat(times - 1));
        let file = self.path.join(".git/import");
        std::fs::write(&file, script).unwrap();
        let mut import = git();
        import.current_dir(&self.path).arg("fast-import");
        output_of(import.stdin(std::fs::File::open(file).unwrap()));
    }

    pub fn revert(&self, commit: &str) -> String {
        self.git(&["revert", "--no-edit", commit]);
        self.head()
    }

    /// Replaces the whole history by one commit with the present files, as a force-push can.
    pub fn squash_history(&self) -> String {
        self.git(&["add", "--all"]);
        let tree = self.git(&["write-tree"]);
        let commit = self.git(&["commit-tree", &tree, "-m", "Start again"]);
        self.git(&["update-ref", "HEAD", &commit]);
        commit
    }

    pub fn head(&self) -> String {
        self.git(&["rev-parse", "HEAD"])
    }
}

/// Runs a command that must succeed, and returns its output.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("{command:?} did not start: {error}"),
    };
    let errors = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{errors}");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
}

/// The programs that `scripts/tools` has fetched come first.
pub fn path_with_tools() -> String {
    let tools = concat!(env!("CARGO_MANIFEST_DIR"), "/.tools/env/bin");
    format!("{tools}:{}", std::env::var("PATH").unwrap())
}
