//! Git sources: the repository itself, or a remote base at a fixed revision.

use serde_json::Value;

use super::{Field, Job, Obstacle, Setting, find, or, source_key};
use crate::model::{ObjectKey, text};

pub enum Place {
    Here,
    Remote { address: String, revision: String },
}

pub const IF_IT_IS_THIS_ONE: &str = "if it is this repository, give its URL as --repo";

/// `host/org/repo`, whichever way the URL is written, and without any credentials.
fn address(url: &str) -> Option<String> {
    let (scheme, rest) = url.split_once("://").unwrap_or(("", url));
    let rest = rest.rsplit_once('@').map_or(rest, |(_, rest)| rest);
    let (host, path) = rest.split_once(if scheme.is_empty() { ':' } else { '/' })?;
    // SSH's port says nothing about that of HTTPS.
    let host = if scheme == "ssh" {
        host.split(':').next()?
    } else {
        host
    };
    let path = path.split(['?', '#']).next()?.trim_matches('/');
    let path = path.strip_suffix(".git").unwrap_or(path);
    (!host.is_empty() && !path.is_empty()).then(|| format!("{}/{path}", host.to_lowercase()))
}

impl Setting<'_> {
    pub(super) fn is_own(&self, url: &str) -> bool {
        let plain = |url: &str| address(url).map(|it| it.to_lowercase());
        plain(url).is_some() && self.urls.iter().any(|own| plain(own) == plain(url))
    }

    /// `flux bootstrap` and the Flux Operator both call the cluster's own source flux-system.
    pub(super) fn is_own_source(&self, inputs: &[super::Input], key: &ObjectKey) -> bool {
        let url = find(inputs, key).map(|it| text(&it["spec"]["url"]));
        match url.filter(|_| !self.urls.is_empty() && key.kind.to_string() == "GitRepository") {
            Some(url) => self.is_own(url),
            None => &*key.name == "flux-system",
        }
    }
}

/// Any other branch is likely not the one that the agent will follow.
fn is_usual(branch: &str) -> bool {
    ["", "HEAD", "main", "master"].contains(&branch)
}

fn is_commit(revision: &str) -> bool {
    matches!(revision.len(), 40 | 64) && revision.bytes().all(|it| it.is_ascii_hexdigit())
}

impl Job<'_> {
    pub(super) fn flux_place(&mut self, reference: &Field, home: &str) -> Result<Place, Obstacle> {
        let key = source_key(reference.take(), home);
        let is_own = self.setting.is_own_source(self.inputs, &key);
        if is_own && find(self.inputs, &key).is_none() {
            return Ok(Place::Here);
        }
        if !is_own
            && ["OCIRepository", "Bucket", "ExternalArtifact"]
                .contains(&text(&reference.value["kind"]))
        {
            let remedy = "commit the source's files to this one, and name it as the GitRepository flux-system, with their `path`";
            return Err(Obstacle::at(reference, "is no Git repository", remedy));
        }
        let source = self.source(reference, home)?;
        let spec = Field::spec_of(source);
        spec.skip(&["interval", "timeout", "gitImplementation"]);
        spec.skip_defaults(serde_json::json!({"provider": "generic"}));
        let pin = spec.at("ref");
        if is_own {
            spec.skip(&["url", "secretRef", "certSecretRef", "provider"]);
            if source["kind"] != "GitRepository" {
                self.note(&spec.at("url"), "is taken to hold this repository's files");
            } else if ["tag", "commit", "semver"]
                .iter()
                .any(|it| pin.at(it).exists())
                || !is_usual(text(&pin.value["branch"]))
            {
                self.note(&pin, "has no equal: every folder follows the agent's --ref");
            }
            pin.take();
            self.note_the_rest(&spec);
            return Ok(Place::Here);
        }
        // In Flux's order of precedence: commit, name, semver, tag, branch.
        let written = |name| Some(text(&pin.value[name])).filter(|it| !it.is_empty());
        let fixed = match (written("commit"), written("name"), written("semver")) {
            (Some(commit), ..) => Some(commit).filter(|it| is_commit(it)),
            (_, Some(name), _) => name.strip_prefix("refs/tags/"),
            (_, _, Some(_)) => None,
            _ => written("tag"),
        };
        // Such as `main@sha1:0123…`, and formerly `main/0123…`.
        let fetched = text(&source["status"]["artifact"]["revision"])
            .rsplit([':', '/'])
            .next();
        let place = self.remote(&spec.at("url"), &pin, fixed, fetched.unwrap_or_default());
        self.note_the_rest(&spec);
        place.ok_or_else(|| {
            Obstacle::at(
                reference,
                "names a source without a URL",
                "write its `url` as https://HOST/PATH",
            )
        })
    }

    pub(super) fn argo_place(&mut self, source: &Field, synced: &Value) -> Result<Place, Obstacle> {
        let (url, pin) = (source.at("repoURL"), source.at("targetRevision"));
        let written = text(pin.take());
        // Nothing tells a tag from a branch, but few branches are named like a whole version.
        let fixed = (written.strip_prefix("refs/tags/"))
            .or(Some(written).filter(|it| is_commit(it) || super::chart::is_exact(it)));
        if self.setting.is_own(text(url.take())) {
            if !is_usual(written) {
                self.note(&pin, "has no equal: every folder follows the agent's --ref");
            }
            return Ok(Place::Here);
        }
        self.remote(&url, &pin, fixed, text(synced)).ok_or_else(|| {
            Obstacle::at(
                &url,
                "is not the URL of a repository",
                "write it as https://HOST/PATH",
            )
        })
    }

    fn remote(
        &mut self,
        url: &Field,
        pin: &Field,
        fixed: Option<&str>,
        fetched: &str,
    ) -> Option<Place> {
        pin.take();
        let written = text(url.take());
        let address = address(written)?;
        if !written.starts_with("https://") || written.contains(['@', '?']) {
            self.note(url, "is now plain HTTPS, with no credentials");
        }
        let revision = match fixed {
            Some(fixed) => fixed,
            None if is_commit(fetched) => {
                self.note(
                    pin,
                    "may move, so the commit from the status stands in its place",
                );
                fetched
            }
            None => {
                self.demand(pin, format!("may move: write a tag or a full commit in place of TAG_OR_COMMIT; {IF_IT_IS_THIS_ONE}"));
                ""
            }
        };
        let revision = or(revision, "TAG_OR_COMMIT").replace('+', "%2B");
        Some(Place::Remote { address, revision })
    }
}
