//! Saves, commits and pushes an edit. All goes through the user's own `git`, so that their identity,
//! signing key, credentials and hooks apply.

use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use super::set_file::{Draft, SetFile, Target};
use super::workspace::{Refusal, harmless, print};

const MOST_TRIES: usize = 10;

#[derive(clap::Args)]
pub struct Publish {
    /// Commit the edited files, with any other edits that they have. Nothing is pushed
    #[arg(long)]
    commit: bool,
    /// Make the edit on the newest commit of the upstream branch, and push it alone. Never forces
    #[arg(long)]
    push: bool,
}

pub struct Edit {
    /// Empty where there is nothing to change.
    pub draft: Draft,
    /// What the file says then, after its name and "now" or "already".
    pub result: String,
    /// Of the commit.
    pub title: String,
}

impl Publish {
    /// With `--push`, `edit` may be called again, for a newer commit.
    pub fn run(
        &self,
        target: &Target,
        mut edit: impl FnMut(&mut SetFile) -> Result<Edit, Refusal>,
    ) -> Result<ExitCode, Refusal> {
        if self.push {
            return Upstream::of(&target.path)?
                .push(target, &mut edit)
                .map(|()| ExitCode::SUCCESS);
        }
        let mut file = SetFile::open(target)?;
        let root = file.disk_path("");
        if self.commit {
            git(&root, &["rev-parse", "--git-dir"]).map_err(|why| failed("--commit", &why))?;
        }
        let edit = edit(&mut file)?;
        file.save(&edit.draft)?;
        report(&file, &edit)?;
        if !self.commit {
            return Ok(ExitCode::SUCCESS);
        }
        let Some(id) = commit(&file, &edit).map_err(|why| {
            Refusal(format!(
                "{}\nThe file is edited, but not committed.",
                failed("--commit", &why)
            ))
        })?
        else {
            return print("There is nothing to commit.\n").map(|()| ExitCode::SUCCESS);
        };
        print(&format!(
            "Committed {}. Push it to change the cluster.\n",
            short(&id)
        ))?;
        if git(&root, &["status", "--porcelain"]).is_ok_and(|it| !it.is_empty()) {
            eprintln!("note: other files have changes that are not in this commit");
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn report(file: &SetFile, edit: &Edit) -> Result<(), Refusal> {
    let name = match file.disk_path(&file.name()).exists() {
        true => file.name(),
        false => file.document.built_by.as_deref().unwrap_or_default().into(),
    };
    let when = if edit.draft.is_empty() {
        "already"
    } else {
        "now"
    };
    print(&(harmless(&format!("{name} {when} {}", edit.result)) + "\n"))
}

/// None if the files are as committed. An earlier run may have edited them.
fn commit(file: &SetFile, edit: &Edit) -> Result<Option<String>, String> {
    let root = file.disk_path("");
    let own = [
        Some(file.name()),
        file.document.built_by.as_deref().map(String::from),
    ];
    let paths = own.into_iter().flatten().filter_map(|it| {
        // A link is committed as it is, and the edit is in what it leads to.
        Some(
            file.disk_path(&it)
                .canonicalize()
                .ok()?
                .to_string_lossy()
                .into_owned(),
        )
    });
    let paths = Vec::from_iter(paths);
    let with_paths = |arguments: &[&str]| {
        let paths = paths.iter().map(String::as_str);
        git(
            &root,
            &Vec::from_iter(arguments.iter().copied().chain(["--"]).chain(paths)),
        )
    };
    if with_paths(&["status", "--porcelain"])?.is_empty() {
        return Ok(None);
    }
    with_paths(&["add"])?;
    with_paths(&["commit", "--only", "--message", &edit.title])?;
    git(&root, &["rev-parse", "HEAD"]).map(Some)
}

/// The branch that the checked-out one follows.
struct Upstream {
    root: PathBuf,
    remote: String,
    reference: String,
}

impl std::fmt::Display for Upstream {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        // A branch may follow a URL, which may hold a token.
        let remote = Some(&*self.remote).filter(|it| !it.contains(':'));
        let branch = self.reference.trim_start_matches("refs/heads/");
        write!(f, "{}/{branch}", remote.unwrap_or("its remote"))
    }
}

impl Upstream {
    fn of(path: &Path) -> Result<Self, Refusal> {
        let path = path
            .canonicalize()
            .map_err(|error| Refusal::io("read", path, &error))?;
        let folder = path.parent().filter(|_| path.is_file()).unwrap_or(&path);
        let root =
            git(folder, &["rev-parse", "--show-toplevel"]).map_err(|why| failed("--push", &why))?;
        let root = PathBuf::from(root);
        let branch = git(&root, &["symbolic-ref", "--short", "HEAD"]).map_err(|_| {
            Refusal("--push needs a branch, and none is checked out; run `git switch` with the one that the agent follows".into())
        })?;
        let setting = |name| git(&root, &["config", &format!("branch.{branch}.{name}")]).ok();
        Ok(Self {
            remote: setting("remote").unwrap_or("origin".into()),
            reference: setting("merge").unwrap_or(format!("refs/heads/{branch}")),
            root,
        })
    }

    fn git(&self, arguments: &[&str]) -> Result<String, String> {
        git(&self.root, arguments)
    }

    fn fetch(&self) -> Result<String, Refusal> {
        (self.git(&[
            "fetch",
            "--quiet",
            "--no-tags",
            "--",
            &self.remote,
            &self.reference,
        ]))
        .and_then(|_| self.git(&["rev-parse", "FETCH_HEAD"]))
        .map_err(|why| failed(&format!("--push to {self}"), &why))
    }

    /// An agent follows the default branch, unless it has `--ref`.
    fn warn_of_another_branch(&self) {
        let head = self.git(&["ls-remote", "--symref", "--", &self.remote, "HEAD"]);
        let default = head
            .iter()
            .find_map(|it| it.strip_prefix("ref: ")?.split_whitespace().next());
        if let Some(default) = default.filter(|it| *it != self.reference) {
            eprintln!(
                "warning: {self} is not the default branch, {}; only an agent with that --ref sees this commit",
                default.trim_start_matches("refs/heads/")
            );
        }
    }

    /// The edit is made in a work tree of its own, so nothing else of the user's can get into the push.
    fn push(
        &self,
        target: &Target,
        edit: &mut dyn FnMut(&mut SetFile) -> Result<Edit, Refusal>,
    ) -> Result<(), Refusal> {
        let path = target
            .path
            .canonicalize()
            .map_err(|error| Refusal::io("read", &target.path, &error))?;
        let inside = path.strip_prefix(&self.root).unwrap_or(Path::new(""));
        let mut head = self.fetch()?;
        let has_own = self
            .git(&["merge-base", "--is-ancestor", "HEAD", &head])
            .is_err()
            || self
                .git(&["status", "--porcelain"])
                .is_ok_and(|it| !it.is_empty());
        if has_own {
            eprintln!(
                "note: this checkout has changes that are not pushed; --push neither sees nor pushes them"
            );
        }
        for _ in 0..MOST_TRIES {
            let tree = WorkTree::at(self, &head)?;
            let mut there = target.clone();
            there.path = tree.path().join(inside);
            let mut file = SetFile::open(&there)?;
            let edit = edit(&mut file)?;
            file.save(&edit.draft)?;
            let Some(id) = commit(&file, &edit).map_err(|why| failed("--push", &why))? else {
                report(&file, &edit)?;
                return print("There is nothing to push.\n");
            };
            let refspec = format!("{id}:{}", self.reference);
            if let Err(why) = self.git(&[
                "push",
                "--quiet",
                "--no-follow-tags",
                "--",
                &self.remote,
                &refspec,
            ]) {
                let before = std::mem::replace(&mut head, self.fetch()?);
                if head == before {
                    return Err(Refusal(format!(
                        "{}\nNothing was changed. If the branch takes only pull requests, use --commit on a branch of your own.",
                        failed("--push", &why)
                    )));
                }
                // Otherwise only its answer was lost.
                if self
                    .git(&["merge-base", "--is-ancestor", &id, &head])
                    .is_err()
                {
                    eprintln!(
                        "note: another push came first; making the edit again on {}",
                        short(&head)
                    );
                    continue;
                }
            }
            report(&file, &edit)?;
            let id = short(&id);
            print(&format!(
                "Pushed {id} to {self}. To follow it: stackpull wait --commit {id}\n"
            ))?;
            self.warn_of_another_branch();
            if self
                .git(&["merge", "--quiet", "--ff-only", "--no-autostash", id])
                .is_err()
            {
                eprintln!(
                    "note: this checkout does not have that commit yet; run `git pull --rebase`"
                );
            }
            return Ok(());
        }
        Err(Refusal(format!(
            "other pushes came first {MOST_TRIES} times, and nothing was changed; try again"
        )))
    }
}

struct WorkTree<'a>(&'a Upstream, tempfile::TempDir);

impl<'a> WorkTree<'a> {
    fn at(upstream: &'a Upstream, commit: &str) -> Result<Self, Refusal> {
        let folder = tempfile::Builder::new().prefix("stackpull-").tempdir();
        let tree = Self(
            upstream,
            folder.map_err(|error| Refusal::io("write in", &std::env::temp_dir(), &error))?,
        );
        let path = tree.path().to_string_lossy();
        (upstream.git(&["worktree", "add", "--quiet", "--detach", &path, commit]))
            .map_err(|why| failed("--push", &why))?;
        Ok(tree)
    }

    fn path(&self) -> &Path {
        self.1.path()
    }
}

impl Drop for WorkTree<'_> {
    fn drop(&mut self) {
        drop(self.0.git(&[
            "worktree",
            "remove",
            "--force",
            &self.path().to_string_lossy(),
        ]));
    }
}

fn short(id: &str) -> &str {
    id.get(..12).unwrap_or(id)
}

fn failed(flag: &str, why: &str) -> Refusal {
    Refusal(format!("{flag} failed, and git says: {why}"))
}

fn git(folder: &Path, arguments: &[&str]) -> Result<String, String> {
    let output = Command::new("git")
        .current_dir(folder)
        .arg("--literal-pathspecs")
        .args(arguments)
        .output();
    let output =
        output.map_err(|error| format!("nothing, for it cannot be run ({error}); install it"))?;
    let lines = |bytes| {
        let text = String::from_utf8_lossy(bytes).replace('\t', " ");
        Vec::from_iter(text.trim().lines().map(harmless)).join("\n")
    };
    match output.status.success() {
        true => Ok(lines(&output.stdout)),
        false => Err(lines(&output.stderr)),
    }
}
