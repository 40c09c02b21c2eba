//! Finds a chart's archive in a chart repository or an OCI registry.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use reqwest::Url;
use serde::Deserialize;
use serde_json::Value;

use super::client::{Client, as_safe, failure, shown};
use super::credentials::is_loopback;
use super::{hex_digest, lock};
use crate::model::{self, items, text};
use crate::source::Error;

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// The second is what Helm before 3.7 pushed.
const LAYERS: [&str; 2] = [
    "application/vnd.cncf.helm.chart.content.v1.tar+gzip",
    "application/tar+gzip",
];

#[derive(Default, Deserialize)]
struct Index {
    entries: HashMap<String, Vec<Entry>>,
}

#[derive(Clone, Default, Deserialize)]
#[serde(default)]
struct Entry {
    version: String,
    urls: Option<Vec<String>>,
}

/// Fifty charts of one repository need its index once.
#[derive(Default)]
pub struct Indexes(Mutex<HashMap<Url, Arc<Mutex<Index>>>>);

impl Indexes {
    pub fn chart(
        &self,
        client: &mut Client,
        repo: &Url,
        name: &str,
        version: &str,
    ) -> Result<Vec<u8>, Error> {
        let mut address = repo.clone();
        address.set_path(&format!("{}/index.yaml", repo.path().trim_end_matches('/')));
        let index = lock(&self.0).entry(address.clone()).or_default().clone();
        let mut index = lock(&index);
        let find = |index: &Index| {
            let is_it =
                |it: &&Entry| it.version.trim_start_matches('v') == version.trim_start_matches('v');
            index
                .entries
                .get(name)?
                .iter()
                .find(is_it)?
                .urls
                .as_ref()?
                .first()
                .cloned()
        };
        if find(&index).is_none() {
            *index = read_index(client, &address)?;
        }
        let place = find(&index).ok_or_else(|| {
            match index.entries.get(name).and_then(|it| it.first()) {
                Some(newest) => Error::new(
                    format!("{} has no version {version} of {name}", shown(repo)),
                    format!(
                        "name one that it has, such as {}",
                        model::shown(&newest.version)
                    ),
                ),
                None => Error::new(
                    format!("{} has no chart {name}", shown(repo)),
                    "check its `name`",
                ),
            }
        })?;
        drop(index);
        // Some repositories list charts that they have moved to a registry.
        if let Some(Ok(repo)) = place
            .strip_prefix("oci://")
            .and(place.rsplit_once('/'))
            .map(|(it, _)| it.parse())
        {
            return from_registry(client, &repo, name, version);
        }
        let url = as_safe(&address, address.join(&place).ok())?;
        (client.get(&url, "*/*")?)
            .ok_or_else(|| failure(&url, "it is not there", "name another version"))
    }
}

fn read_index(client: &mut Client, address: &Url) -> Result<Index, Error> {
    let no_repository = |why| {
        failure(
            address,
            why,
            "check that `repo` is the address of a chart repository",
        )
    };
    let bytes = client
        .get(address, "*/*")?
        .ok_or_else(|| no_repository("it is not there"))?;
    let options = serde_saphyr::options! {
        budget: None,
        duplicate_keys: serde_saphyr::DuplicateKeyPolicy::LastWins,
        with_snippet: false,
    };
    serde_saphyr::from_slice_with_options(&bytes, options)
        .map_err(|_| no_repository("it is no index of charts"))
}

/// Where an `oci://` address is served. As with Docker, a registry on this machine speaks plain HTTP.
pub fn registry_url(repo: &Url) -> Option<Url> {
    let site = match repo.authority() {
        "docker.io" => "registry-1.docker.io",
        site => site,
    };
    let scheme = if is_loopback(repo) { "http" } else { "https" };
    format!("{scheme}://{site}/v2{}/", repo.path().trim_end_matches('/'))
        .parse()
        .ok()
}

pub fn from_registry(
    client: &mut Client,
    repo: &Url,
    name: &str,
    version: &str,
) -> Result<Vec<u8>, Error> {
    let place = format!("{}/{name}:{version}", shown(repo).trim_end_matches('/'));
    let missing = |what: &str| {
        Error::new(
            format!("{place} {what}"),
            "check its `repo`, `name` and `version`",
        )
    };
    let mut get = |rest: String, accept| {
        let url = registry_url(repo).and_then(|it| it.join(&format!("{name}/{rest}")).ok());
        let found = url.map(|url| client.get(&url, accept)).transpose()?;
        found
            .flatten()
            .ok_or_else(|| missing("is not in the registry"))
    };
    // A tag cannot have a `+`.
    let manifest = get(format!("manifests/{}", version.replace('+', "_")), MANIFEST)?;
    let manifest: Value = serde_json::from_slice(&manifest).unwrap_or_default();
    let layer =
        (items(&manifest["layers"]).iter()).find(|it| LAYERS.contains(&text(&it["mediaType"])));
    let digest = layer.and_then(|it| text(&it["digest"]).strip_prefix("sha256:"));
    let digest = digest.filter(|it| it.bytes().all(|byte| byte.is_ascii_hexdigit()));
    let digest = digest.ok_or_else(|| missing("is no Helm chart"))?;
    let bytes = get(format!("blobs/sha256:{digest}"), "*/*")?;
    match hex_digest(&bytes) == digest {
        true => Ok(bytes),
        false => Err(Error::new(
            format!("{place} does not match its digest"),
            "check the registry",
        )),
    }
}
