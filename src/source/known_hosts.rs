//! Which keys an SSH server may have, by a file in OpenSSH's known_hosts format.

use std::path::{Path, PathBuf};

use hmac::{Hmac, KeyInit, Mac};
use ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use ssh_key::{HashAlg, PublicKey};

use super::url::Url;
use super::{Error, access};

/// What the file says of one server.
pub struct KnownHost {
    file: PathBuf,
    /// As the file spells it: `host`, or `[host]:port`.
    name: String,
    scan_command: String,
    pub trusted: Vec<PublicKey>,
    revoked: Vec<PublicKey>,
}

impl KnownHost {
    pub fn read(file: &Path, url: &Url) -> Result<Self, Error> {
        let (name, scan_command) = match (url.host(), url.port()) {
            (host, "22") => (host.to_owned(), format!("ssh-keyscan {host}")),
            (host, port) => (
                format!("[{host}]:{port}"),
                format!("ssh-keyscan -p {port} {host}"),
            ),
        };
        let bytes = access::read("--ssh-known-hosts-file", file)?;
        let text = String::from_utf8_lossy(&bytes);
        let (mut trusted, mut revoked) = (Vec::new(), Vec::new());
        let lines = text.trim_start_matches('\u{feff}').lines().map(str::trim);
        // As in OpenSSH, a line that cannot be understood is passed over.
        let entries = (lines.filter(|line| !line.starts_with('#'))).flat_map(str::parse::<Entry>);
        for entry in entries.filter(|entry| covers(entry.host_patterns(), &name)) {
            let key = PublicKey::from(entry.public_key().key_data().clone());
            match entry.marker() {
                None => trusted.push(key),
                Some(Marker::Revoked) => revoked.push(key),
                // libssh2 cannot check a host certificate.
                Some(Marker::CertAuthority) => {}
            }
        }
        trusted.retain(|key| !revoked.contains(key));
        Ok(Self {
            file: file.to_owned(),
            name,
            scan_command,
            trusted,
            revoked,
        })
    }

    /// By the name of a signature algorithm. An RSA key serves for three.
    pub fn has_key_for(&self, algorithm: &str) -> bool {
        let kind = if algorithm.starts_with("rsa-") {
            "ssh-rsa"
        } else {
            algorithm
        };
        self.trusted
            .iter()
            .any(|it| it.algorithm().as_str() == kind)
    }

    pub fn check(&self, offered: Option<&[u8]>) -> Result<(), Error> {
        let key = offered.and_then(|bytes| PublicKey::from_bytes(bytes).ok());
        let problem = match &key {
            Some(key) if self.trusted.contains(key) => return Ok(()),
            Some(key) if self.revoked.contains(key) => "is revoked in",
            _ if self.trusted.is_empty() => "is refused, since that host is not in",
            _ => "differs from those in",
        };
        let key = key.map(|key| {
            format!(
                " ({} {})",
                key.algorithm(),
                key.fingerprint(HashAlg::Sha256)
            )
        });
        let Self {
            name, scan_command, ..
        } = self;
        Err(Error::new(
            format!(
                "the host key of {name}{} {problem} {}",
                key.unwrap_or_default(),
                self.file.display()
            ),
            format!(
                "check `{scan_command}` against the fingerprints that the host publishes, and put its output in that file"
            ),
        ))
    }
}

fn covers(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::Patterns(list) => {
            let list: Vec<_> = list.iter().map(|one| one.to_ascii_lowercase()).collect();
            is_listed(list.iter().map(String::as_str), name)
        }
        HostPatterns::HashedName { salt, hash } => Hmac::<sha1::Sha1>::new_from_slice(salt)
            .is_ok_and(|mac| mac.chain_update(name).verify_slice(hash).is_ok()),
    }
}

/// OpenSSH's pattern lists: one pattern must match, and none that starts with `!`.
pub fn is_listed<'a>(mut patterns: impl Iterator<Item = &'a str> + Clone, name: &str) -> bool {
    let matches = |pattern: &str| {
        let pattern = regex_lite::escape(pattern);
        let pattern = pattern.replace(r"\*", ".*").replace(r"\?", ".");
        regex_lite::Regex::new(&format!("^{pattern}$")).is_ok_and(|regex| regex.is_match(name))
    };
    let mut denied = patterns.clone().filter_map(|one| one.strip_prefix('!'));
    !denied.any(matches) && patterns.any(matches)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_have_wildcards_and_exceptions() {
        let list = "*.Example.org,!bad.example.org,[git?]:2222"
            .parse()
            .unwrap();
        for name in ["a.example.org", "[git1]:2222"] {
            assert!(covers(&list, name), "{name}");
        }
        for name in [
            "bad.example.org",
            "a.example.org.evil",
            "aXexample.org",
            "git1",
        ] {
            assert!(!covers(&list, name), "{name}");
        }
    }
}
