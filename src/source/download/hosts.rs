//! The hosts of `--allow-remote`.

use std::str::FromStr;

use crate::source::Error;
use crate::source::url::Url;

#[derive(Clone, Debug)]
pub struct AllowedHost {
    /// With a leading dot for `*.example.org`.
    host: String,
    port: Option<u16>,
}

impl FromStr for AllowedHost {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const REMEDY: &str =
            "write a host alone, such as ghcr.io, localhost:5000 or '*.example.org'";
        let url = Url::of_proxy(text);
        let is_name = |name: &str| {
            name.chars()
                .all(|c| c.is_ascii_alphanumeric() || "-_.:".contains(c))
        };
        let host = url
            .host()
            .strip_prefix('*')
            .filter(|it| it.starts_with('.'))
            .unwrap_or(url.host());
        if text.contains(['/', '@', '?'])
            || text.starts_with('.')
            || host.len() < 2
            || !is_name(host)
        {
            return Err(REMEDY);
        }
        let port = text
            .rsplit_once(':')
            .filter(|(_, port)| !port.ends_with(']'));
        Ok(Self {
            host: host.into(),
            port: port
                .map(|(_, port)| port.parse())
                .transpose()
                .map_err(|_| REMEDY)?,
        })
    }
}

impl std::fmt::Display for AllowedHost {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match &self.host {
            host if host.contains(':') => write!(f, "[{host}]")?,
            host if host.starts_with('.') => write!(f, "*{host}")?,
            host => f.write_str(host)?,
        }
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

#[derive(Clone, Debug, Default)]
pub struct Hosts(pub Vec<AllowedHost>);

impl Hosts {
    /// `port` is None for the usual one of the protocol.
    pub fn check(&self, host: &str, port: Option<u16>) -> Result<(), Error> {
        let names_it = |allowed: &AllowedHost| {
            let is_below = allowed.host.starts_with('.') && host.ends_with(&allowed.host);
            let is_usual = port.is_none() && matches!(allowed.port, Some(22 | 80 | 443));
            (is_below || allowed.host == host.trim_matches(['[', ']']))
                && (allowed.port == port || is_usual)
        };
        let name = port.map_or(host.into(), |port| format!("{host}:{port}"));
        match self.0.iter().any(names_it) {
            true => Ok(()),
            false => Err(Error::new(
                format!("this needs a download from {name}, which is not allowed"),
                format!("if you trust that host, give `--allow-remote {name}`"),
            )),
        }
    }

    pub fn check_url(&self, url: &reqwest::Url) -> Result<(), Error> {
        self.check(url.host_str().unwrap_or_default(), url.port())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_named_hosts_and_ports_are_allowed() {
        let all = ["Ghcr.io", "*.example.org", "localhost:5000", "[::1]:8080"];
        let hosts = Hosts(Vec::from_iter(all.map(|it| it.parse().unwrap())));
        for (url, is_allowed) in [
            ("https://ghcr.io/a", true),
            ("https://ghcr.io:8443/a", false),
            ("https://ghcr.io.example.com/a", false),
            ("https://ghcr.io@example.com/a", false),
            ("https://a.b.example.org", true),
            ("https://example.org", false),
            ("https://myexample.org", false),
            ("http://localhost:5000", true),
            ("http://localhost", false),
            ("http://[::1]:8080", true),
        ] {
            assert_eq!(
                hosts.check_url(&url.parse().unwrap()).is_ok(),
                is_allowed,
                "{url}"
            );
        }
        for text in [
            "",
            "*",
            "https://ghcr.io",
            "ghcr.io/charts",
            "a:b",
            "*org",
            ".org",
            "a,b",
        ] {
            assert!(text.parse::<AllowedHost>().is_err(), "{text}");
        }
    }
}
