//! The file of `--remote-credentials-file`, as `docker login` and `helm registry login` write it.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use reqwest::Url;
use serde_json::Value;

use crate::model::{members, text};
use crate::source::{Error, read_text};

const FLAG: &str = "--remote-credentials-file";

/// The user and password for the URL's host and port. They never travel in the clear.
pub fn login(file: Option<&Path>, url: &Url) -> Result<Option<(String, String)>, Error> {
    let Some(file) = file.filter(|_| url.scheme() == "https" || is_loopback(url)) else {
        return Ok(None);
    };
    let malformed = || {
        Error::new(
            format!(
                "{FLAG} {} is not in the format of Docker's config.json",
                file.display()
            ),
            r#"write {"auths": {"HOST": {"username": "…", "password": "…"}}}"#,
        )
    };
    let all: Value = serde_json::from_str(&read_text(FLAG, file)?).map_err(|_| malformed())?;
    let all = all.get("auths").ok_or_else(malformed)?;
    let Some((_, entry)) = members(all).find(|(name, _)| site(name) == site(url.authority()))
    else {
        return Ok(None);
    };
    let both = match entry["password"].as_str() {
        Some(password) => format!("{}:{password}", text(&entry["username"])),
        None => {
            let bytes = BASE64_STANDARD
                .decode(text(&entry["auth"]))
                .map_err(|_| malformed())?;
            String::from_utf8(bytes).map_err(|_| malformed())?
        }
    };
    Ok(both
        .split_once(':')
        .map(|(user, password)| (user.into(), password.into())))
}

/// Docker Hub's entry is called `https://index.docker.io/v1/`.
fn site(name: &str) -> String {
    let rest = name.split_once("://").map_or(name, |(_, rest)| rest);
    match rest.split('/').next().unwrap_or(rest) {
        "index.docker.io" | "registry-1.docker.io" => "docker.io".into(),
        site => site.trim_end_matches(":443").to_lowercase(),
    }
}

pub fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost"
        || host
            .parse()
            .is_ok_and(|it: std::net::IpAddr| it.is_loopback())
}
