use std::fmt;
use std::path::Path;

use crate::model::Fault;

/// A failure to fetch or to read. Unlike a `Fault`, it leaves no snapshot at all.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}; {remedy}")]
pub struct Error {
    cause: String,
    remedy: String,
    damage: bool,
}

impl Error {
    pub(super) fn new(cause: impl Into<String>, remedy: impl Into<String>) -> Self {
        Self {
            cause: cause.into(),
            remedy: remedy.into(),
            damage: false,
        }
    }

    pub(super) fn io(action: &str, path: &Path, error: &std::io::Error) -> Self {
        Self::new(
            format!("cannot {action} {}: {error}", path.display()),
            "check the path, its permissions and the free space on its disk",
        )
    }

    /// An object that a repository should have is missing or corrupt.
    pub(super) fn damaged(object: impl fmt::Display, why: &str) -> Self {
        Self {
            damage: true,
            ..Self::new(
                format!("cannot read the Git object {object}: {why}"),
                "a cache is rebuilt at the next fetch; check a local repository with `git fsck`, \
                 and clone it without --filter",
            )
        }
    }

    /// As the fault of what is named at `place`.
    pub(super) fn at(self, place: &Fault) -> Fault {
        Fault {
            message: self.cause,
            remedy: self.remedy,
            ..place.clone()
        }
    }

    /// For a fetch of a remote base, to which the flags for `--repo` do not apply.
    pub(super) fn about_a_base(mut self) -> Self {
        let remedy = match &self.remedy {
            it if it.contains("--ref") => {
                self.cause = self
                    .cause
                    .replace("branch, tag or commit refs/tags/", "tag ");
                "name a tag or a whole commit id; a branch could change with no commit here"
            }
            it if it.contains("--ssh-") => {
                "give --remote-ssh-key-file, and list the host in the known hosts"
            }
            it if it.contains("--git-ca") => {
                "check the URL's host, and give its CA in --remote-ca-file"
            }
            it if it.contains("--git-password") => {
                "check the URL, and its host's login in --remote-credentials-file"
            }
            it if it.contains("--repo") => "write the repository's new URL",
            _ => return self,
        };
        Self::new(self.cause, remedy)
    }

    pub(super) fn is_damage(&self) -> bool {
        self.damage
    }
}

/// Why a kustomization with charts or remote parts has not been built.
#[derive(Default)]
pub struct Setback {
    pub faults: Vec<Fault>,
    /// With no new commit, as an outage does.
    pub may_pass: bool,
}

impl Setback {
    pub fn at(place: &Fault, error: Error) -> Self {
        Self {
            faults: vec![error.at(place)],
            may_pass: true,
        }
    }

    pub fn add(&mut self, other: Self) {
        self.faults.extend(other.faults);
        self.may_pass |= other.may_pass;
    }
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self {
            faults: vec![fault],
            may_pass: false,
        }
    }
}
