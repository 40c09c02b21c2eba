//! Which HTTP proxy a request goes through. The variables are read as git and curl read them.

use std::net::IpAddr;

use ipnet::IpNet;
use reqwest::ClientBuilder;

use super::Error;
use super::url::Url;

#[derive(Clone, Default)]
pub enum Proxy {
    #[default]
    None,
    /// `https_proxy`, `http_proxy` and `no_proxy`, or else the same in capitals.
    FromEnvironment,
    At(Box<Url>),
}

impl Proxy {
    pub fn at(text: &str) -> Result<Self, Error> {
        match Url::of_proxy(text) {
            url if url.is_http() && !text.contains('\0') => Ok(Self::At(url.into())),
            url => Err(Error::new(
                format!("--git-proxy {url} is no HTTP proxy"),
                "write http://HOST:PORT or https://HOST:PORT",
            )),
        }
    }

    /// Only a fetch over `https` uses a proxy.
    pub(super) fn for_fetch(&self, url: &Url) -> Self {
        match url.is_https() {
            true => self.clone(),
            false => Self::None,
        }
    }

    pub fn apply(&self, builder: ClientBuilder) -> reqwest::Result<ClientBuilder> {
        Ok(match self {
            Self::None => builder.no_proxy(),
            // For each request, since a redirect may lead to a host that is exempt.
            Self::FromEnvironment => builder.proxy(reqwest::Proxy::custom(|url| {
                let proxy = Self::by_variables(url, |name| std::env::var(name).ok())?;
                Some(Url::of_proxy(&proxy).with_credentials().to_owned())
            })),
            Self::At(url) => builder.proxy(reqwest::Proxy::all(url.with_credentials())?),
        })
    }

    /// The proxy for this URL, as its variable has it.
    pub fn by_variables(
        url: &reqwest::Url,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Option<String> {
        let variable = |name: &str| {
            let spellings = [name.to_owned(), name.to_uppercase()];
            (spellings.iter()).find_map(|it| variable(it).filter(|value| !value.is_empty()))
        };
        let exempt = variable("no_proxy").unwrap_or_default().to_lowercase();
        let mut entries = exempt.split([',', ' ', '\t', '\r', '\n']);
        variable(&format!("{}_proxy", url.scheme())).filter(|_| !entries.any(|it| names(it, url)))
    }

    /// Takes the proxy's credentials out of a message.
    pub fn scrub(&self, message: String) -> String {
        match self {
            Self::None => message,
            Self::At(url) => url.scrub(&message),
            Self::FromEnvironment => ["https_proxy", "HTTPS_PROXY", "http_proxy", "HTTP_PROXY"]
                .iter()
                .filter_map(|name| std::env::var(name).ok().filter(|url| !url.is_empty()))
                .fold(message, |text, url| Url::of_proxy(&url).scrub(&text)),
        }
    }
}

/// Beyond what curl reads, an entry may have a port, or start with `*.`, as for programs in Go.
fn names(entry: &str, url: &reqwest::Url) -> bool {
    let bare = |host: &str| host.trim_matches(['[', ']', '.']).to_owned();
    let host = bare(url.host_str().unwrap_or_default());
    let port = format!(":{}", url.port_or_known_default().unwrap_or_default());
    let mut spellings = [entry].into_iter().chain(entry.strip_suffix(&port));
    entry == "*"
        || spellings.any(|entry| {
            let entry = bare(entry.trim_start_matches('*'));
            match host.parse::<IpAddr>() {
                Ok(address) => {
                    entry.parse() == Ok(address)
                        || entry
                            .parse()
                            .is_ok_and(|range: IpNet| range.contains(&address))
                }
                Err(_) => format!(".{host}").ends_with(&format!(".{entry}")),
            }
        })
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;
    use std::process::Command;

    use super::*;

    fn is_exempt(host: &str, variables: &[(&str, &str)]) -> bool {
        let variable = |name: &str| {
            let mut all = variables.iter().chain(&[("HTTPS_PROXY", "proxy:3128")]);
            Some(all.find(|(it, _)| *it == name)?.1.to_owned())
        };
        Proxy::by_variables(&format!("https://{host}/").parse().unwrap(), variable).is_none()
    }

    /// Both ways lead to a closed port on loopback, and curl's error names the one that it has tried.
    fn is_exempt_for_curl(host: &str, variables: &[(&str, &str)]) -> bool {
        let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [proxy, direct] = listeners.map(|it| it.local_addr().unwrap());
        let output = Command::new("curl")
            .env_clear()
            .env("PATH", std::env::var_os("PATH").unwrap())
            .env("HTTPS_PROXY", proxy.to_string())
            .envs(variables.iter().copied())
            .args(["-q", "--verbose", "--max-time", "1"])
            .args(["--connect-to", &format!("::{direct}")])
            .arg(format!("https://{host}/"))
            .output();
        let said = String::from_utf8(output.unwrap().stderr).unwrap();
        let has_tried = |address| said.contains(&format!("Trying {address}"));
        assert_ne!(has_tried(proxy), has_tried(direct), "{said}");
        has_tried(direct)
    }

    #[test]
    fn no_proxy_is_read_as_curl_reads_it() {
        let has_curl = crate::source::tests::have(&["curl"]);
        let check = |host, variables: &[(&str, &str)], expected: bool| {
            assert_eq!(is_exempt(host, variables), expected, "{host} {variables:?}");
            if has_curl {
                assert_eq!(
                    is_exempt_for_curl(host, variables),
                    expected,
                    "{host} {variables:?}"
                );
            }
        };
        for (host, list, expected) in [
            ("git.corp.invalid", "localhost, .corp.invalid", true),
            ("git.corp.invalid", "a ,,  GIT.Corp.invalid ", true),
            ("Git.corp.invalid.", "corp.invalid", true),
            ("git.corp.invalid", "corp.invalid.", true),
            ("git.corp.invalid", "*", true),
            ("git.corp.invalid", "rp.invalid,", false),
            ("git.corp.invalid", "a.git.corp.invalid,.", false),
            ("127.1.2.3", "localhost, 127.0.0.0/8", true),
            ("127.1.2.3", "127.1.2.9/24", true),
            ("127.1.2.3", "127.1.2.3", true),
            ("127.1.2.3", "127.2.0.0/16,2.3,127.1.2.3/33", false),
            ("[::1]", "::1", true),
        ] {
            check(host, &[("NO_PROXY", list)], expected);
            check(
                host,
                &[("no_proxy", list), ("NO_PROXY", "other.invalid")],
                expected,
            );
        }
        check(
            "a.invalid",
            &[("no_proxy", "b.invalid"), ("NO_PROXY", "*")],
            false,
        );
        check("a.invalid", &[("no_proxy", ""), ("NO_PROXY", "*")], true);
    }

    #[test]
    fn no_proxy_also_takes_wildcards_ports_and_ranges_of_ipv6() {
        for (host, list, expected) in [
            ("git.corp.invalid:8443", "*.corp.invalid", true),
            ("git.corp.invalid", "*.git.corp.invalid", true),
            ("git.corp.invalid:8443", "git.corp.invalid:8443", true),
            ("git.corp.invalid", "git.corp.invalid:443", true),
            ("git.corp.invalid:8443", "git.corp.invalid:443", false),
            ("[fd00::1]:8443", "[fd00::1]:8443", true),
            ("[fd00::1]", "fc00::/7", true),
            ("[fd00::1]", "fe80::/10", false),
        ] {
            assert_eq!(is_exempt(host, &[("NO_PROXY", list)]), expected, "{list}");
        }
    }
}
