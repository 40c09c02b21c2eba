//! The refs of a repository at hand. libgit2 cannot read a reftable, which Git 3 makes by default, so
//! for such a repository the `git` program is asked.

use std::process::{Command, Stdio};

use git2::{ErrorClass, ErrorCode, Oid, Repository};

/// The extension that says how refs are stored.
pub const EXTENSION: &str = "refstorage";

pub fn has_reftable(repository: &Repository) -> bool {
    let storage =
        (repository.config()).and_then(|it| it.get_string(&format!("extensions.{EXTENSION}")));
    storage.is_ok_and(|it| it != "files")
}

/// The commit that a revision such as `HEAD~2` names. None if there is none, as before the first commit.
pub fn resolve(repository: &Repository, rev: &str) -> Result<Option<Oid>, git2::Error> {
    if has_reftable(repository) {
        // `:/text` would take a suffix for more text.
        let id = git(
            repository,
            &["rev-parse", "--verify", "--quiet", "--end-of-options", rev],
        )?;
        let object = id
            .lines()
            .next()
            .map(|id| repository.find_object(id.parse()?, None));
        return object.map(|it| Ok(it?.peel_to_commit()?.id())).transpose();
    }
    match repository.revparse_single(rev) {
        Ok(object) => Ok(Some(object.peel_to_commit()?.id())),
        Err(error)
            if error.code() == ErrorCode::NotFound && error.class() == ErrorClass::Reference =>
        {
            Ok(None)
        }
        Err(error) => Err(error),
    }
}

/// HEAD and all else, for a repository that `has_reftable`.
pub fn in_reftable(repository: &Repository) -> Result<Vec<(String, Oid)>, git2::Error> {
    let listing = git(repository, &["show-ref", "--head"])?;
    let refs = listing.lines().filter_map(|line| line.split_once(' '));
    refs.map(|(id, name)| Ok((name.into(), id.parse()?)))
        .collect()
}

/// Both commands end with 1 where they find nothing.
fn git(repository: &Repository, arguments: &[&str]) -> Result<String, git2::Error> {
    let failed = |why: &str| {
        git2::Error::from_str(&format!(
            "its refs are in a reftable, which takes git 2.45 or later on the PATH ({})",
            crate::model::plain(why.trim())
        ))
    };
    let mut git = Command::new("git");
    git.arg("--git-dir").arg(repository.path()).args(arguments);
    let output = (git.stdin(Stdio::null()).output()).map_err(|it| failed(&it.to_string()))?;
    match output.status.code() {
        Some(0 | 1) => Ok(String::from_utf8_lossy(&output.stdout).into()),
        _ => Err(failed(&String::from_utf8_lossy(&output.stderr))),
    }
}
