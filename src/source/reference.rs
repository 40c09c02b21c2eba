//! What `--ref` says, and which of a repository's refs that means.

use std::fmt::Display;

use git2::{Oid, Repository};
use semver::{Version, VersionReq};

use super::Error;

#[derive(Clone)]
pub struct Reference {
    text: String,
    /// For `semver:`, the alternatives between `||`.
    ranges: Option<Vec<VersionReq>>,
}

/// Where a reference leads.
pub struct Tip {
    pub commit: Oid,
    /// The ref, and what it names itself, which may be a tag object. None for a commit id.
    pub through: Option<(String, Oid)>,
}

impl Reference {
    pub fn parse(text: Option<&str>) -> Result<Self, Error> {
        let text = text.unwrap_or("HEAD");
        let ranges = text.strip_prefix("semver:").map(|all| {
            let ranges = all.split("||").map(range).collect::<Option<_>>();
            ranges.ok_or_else(|| {
                Error::new(
                    format!("--ref {text} is no range of versions"),
                    "write one such as semver:1.x, semver:~1.4 or 'semver:>=1.2 <2'",
                )
            })
        });
        Ok(Self {
            text: text.into(),
            ranges: ranges.transpose()?,
        })
    }

    /// A branch goes before a tag of the same name, and a higher version before a lower one.
    pub fn choose<'a>(&self, refs: impl Iterator<Item = (&'a str, Oid)>) -> Option<(String, Oid)> {
        let chosen = match &self.ranges {
            Some(ranges) => {
                let versions = refs.filter_map(|(name, id)| Some((version(name)?, (name, id))));
                let allowed = |version| ranges.iter().any(|range| range.matches(&version));
                let fitting = versions.filter(|(version, _)| allowed(version.clone()));
                fitting.max()?.1
            }
            None => {
                let names = self.full_names();
                let rank = |name| names.iter().position(|one| one == name);
                (refs.filter_map(|(name, id)| Some((rank(name)?, (name, id)))))
                    .min()?
                    .1
            }
        };
        Some((chosen.0.to_owned(), chosen.1))
    }

    /// As `choose`, among the refs of a repository at hand.
    pub fn choose_in(&self, repository: &Repository) -> Result<Option<(String, Oid)>, git2::Error> {
        if super::refs::has_reftable(repository) {
            let all = super::refs::in_reftable(repository)?;
            return Ok(self.choose(all.iter().map(|(name, id)| (&**name, *id))));
        }
        let names = match self.ranges {
            None => self.full_names(),
            Some(_) => {
                // A tag that cannot be listed must not let a lower version win.
                let tags = repository.tag_names(None)?;
                let tags = tags.iter_bytes().flat_map(std::str::from_utf8);
                tags.map(|tag| format!("refs/tags/{tag}")).collect()
            }
        };
        let resolve = |name| repository.refname_to_id(name).ok();
        Ok(self.choose(
            names
                .iter()
                .filter_map(|name| Some((name.as_str(), resolve(name)?))),
        ))
    }

    /// None if the repository lacks the commit.
    pub fn tip(&self, repository: &Repository, chosen: &Option<(String, Oid)>) -> Option<Tip> {
        let commit = match chosen {
            Some((_, id)) => repository.find_object(*id, None).ok()?.peel_to_commit(),
            None if self.may_be_commit() => repository.find_commit_by_prefix(&self.text),
            None => return None,
        };
        Some(Tip {
            commit: commit.ok()?.id(),
            through: chosen.clone(),
        })
    }

    /// How the names start among which `choose` may choose. A commit's id needs none, and HEAD
    /// then shows that the server is there.
    pub fn prefixes(&self) -> Vec<String> {
        match self.full_names() {
            _ if self.ranges.is_some() => vec!["refs/tags/".into()],
            names if names.is_empty() => vec!["HEAD".into()],
            names => names,
        }
    }

    fn full_names(&self) -> Vec<String> {
        let prefixes: &[&str] = match self.text.as_str() {
            // Or whoever can push a branch of that name could move a pinned commit.
            id if id.len() == 40 && self.may_be_commit() => &[],
            name if name == "HEAD" || name.starts_with("refs/") => &[""],
            _ => &["refs/heads/", "refs/tags/"],
        };
        (prefixes
            .iter()
            .map(|prefix| format!("{prefix}{}", self.text)))
        .collect()
    }

    /// The branch or tag, where the text alone tells.
    pub fn name(&self) -> Option<&str> {
        match self.text.strip_prefix("refs/") {
            Some(rest) => rest.strip_prefix("heads/").or(rest.strip_prefix("tags/")),
            None if self.text == "HEAD" || self.ranges.is_some() || self.may_be_commit() => None,
            None => Some(&self.text),
        }
    }

    pub fn may_be_commit(&self) -> bool {
        (7..=40).contains(&self.text.len())
            && self.text.bytes().all(|byte| byte.is_ascii_hexdigit())
    }

    pub fn missing(&self, place: impl Display) -> Error {
        match self.text.as_str() {
            "HEAD" => Error::new(
                format!("{place} has no commit on its default branch"),
                "push one, or name another branch with --ref",
            ),
            range if self.ranges.is_some() => Error::new(
                format!("{place} has no tag that fits {range}"),
                "push a tag such as v1.2.3, or change --ref",
            ),
            name => Error::new(
                format!("{place} has no branch, tag or commit {name}"),
                "push it, or change --ref",
            ),
        }
    }
}

fn version(name: &str) -> Option<Version> {
    let tag = name.strip_prefix("refs/tags/")?;
    Version::parse(tag.strip_prefix('v').unwrap_or(tag)).ok()
}

/// The crate reads ranges as Cargo does, where spaces separate nothing and `1.2.3` allows 1.9.0.
/// People who deploy mean exactly 1.2.3.
fn range(text: &str) -> Option<VersionReq> {
    let words: Vec<_> = text
        .split([' ', ','])
        .filter(|word| !word.is_empty())
        .collect();
    let words = match words[..] {
        [low, "-", high] => vec![">=", low, "<=", high],
        _ => words,
    };
    let (mut comparators, mut operator) = (Vec::new(), String::new());
    for word in words {
        let version = word.trim_start_matches(['<', '>', '=', '~', '^']);
        operator += &word[..word.len() - version.len()];
        let version = version.strip_prefix('v').unwrap_or(version);
        if version.is_empty() {
            continue;
        }
        if operator.is_empty() && version.starts_with(|c: char| c.is_ascii_digit()) {
            operator.push('=');
        }
        comparators.push(std::mem::take(&mut operator) + version);
    }
    let range = VersionReq::parse(&comparators.join(", ")).ok();
    range.filter(|_| operator.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_branch_or_a_tag_has_a_name() {
        for (text, name) in [
            ("release/2", Some("release/2")),
            ("refs/heads/main", Some("main")),
            ("refs/tags/v1", Some("v1")),
            ("refs/merge-requests/1/head", None),
            ("HEAD", None),
            ("semver:1.x", None),
            ("3f2a9c1", None),
        ] {
            assert_eq!(Reference::parse(Some(text)).unwrap().name(), name);
        }
    }

    #[test]
    fn a_range_takes_the_highest_tag_that_fits() {
        let tags = "v1.2.3 1.2.10 v1.10.0 v1.10.0^{} v2.0.0-rc.1 v0.9.0 latest v3 app/v4.0.0";
        let refs: Vec<_> = (tags.split(' ').map(|tag| format!("refs/tags/{tag}")))
            .chain(["refs/heads/v9.0.0".into()])
            .collect();
        for (range, expected) in [
            ("*", "v1.10.0"),
            ("1.x", "v1.10.0"),
            ("1.2", "1.2.10"),
            ("1.2.x", "1.2.10"),
            ("v1.2.3", "v1.2.3"),
            ("~1.2.3", "1.2.10"),
            ("^1.2.3", "v1.10.0"),
            (">= 1.0.0 < 1.2.10", "v1.2.3"),
            (">=1, <1.10", "1.2.10"),
            ("0.1 - 1.2", "1.2.10"),
            ("0.x || 5.x", "v0.9.0"),
            (">=2.0.0-0", "v2.0.0-rc.1"),
            (">=2", ""),
        ] {
            let reference = Reference::parse(Some(&format!("semver:{range}"))).unwrap();
            let chosen = reference.choose(refs.iter().map(|name| (name.as_str(), Oid::ZERO_SHA1)));
            let name = chosen.map(|(name, _)| name).unwrap_or_default();
            assert_eq!(name.trim_start_matches("refs/tags/"), expected, "{range}");
        }
        for bad in ["semver:", "semver:latest", "semver:1 <", "semver:1 ||"] {
            assert!(Reference::parse(Some(bad)).is_err(), "{bad}");
        }
    }
}
