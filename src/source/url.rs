//! What `--repo` names, and how to speak of it without its credentials.

use std::fmt;
use std::path::PathBuf;

use super::Error;

pub enum Address {
    Local(PathBuf),
    Network(Url),
}

/// Displays without user, password and query: a token may be any of the three.
#[derive(Clone)]
pub struct Url {
    full: String,
    shown: String,
    without_user: String,
    user: Option<String>,
    /// Empty for `host:path`.
    scheme: String,
    host: String,
    port: String,
    path: String,
    secrets: Vec<String>,
}

impl Address {
    pub fn parse(text: &str) -> Result<Self, Error> {
        let Some((scheme, rest)) = text.split_once("://") else {
            // As in Git, a colon before any slash makes it `[user@]host:path`.
            let is_ssh = text
                .split('/')
                .next()
                .is_some_and(|head| head.contains(':'));
            return Ok(match is_ssh {
                true => Self::Network(Url::new(text, "", text)),
                false => Self::Local(text.into()),
            });
        };
        let url = Url::new(text, &format!("{scheme}://"), rest);
        let login = rest.rsplit_once('@').map_or("", |(login, _)| login);
        match scheme {
            // `https://a/b@c/d` has either the host `a` or the host `c`. A wrong guess would give
            // the token to a stranger, or show a password.
            "https" | "http" | "ssh" | "git" if login.contains(['/', '?', '#']) => Err(Error::new(
                "--repo has a /, ? or # before an @, so its host is unclear",
                "write an @ in the path as %40, and a /, ? or # in a password as %2F, %3F or %23",
            )),
            "https" | "http" | "ssh" | "git" => Ok(Self::Network(url)),
            "file" => match rest.strip_prefix("localhost").unwrap_or(rest) {
                path if path.starts_with('/') => Ok(Self::Local(percent_decode(path).into())),
                _ => Err(Error::new(
                    format!("{url} names no absolute path"),
                    "write file:///path/to/repository, or the path alone",
                )),
            },
            _ => Err(Error::new(
                format!("{url} is no kind of URL that can be fetched"),
                "give an https, ssh or file URL, or a path",
            )),
        }
    }
}

impl Url {
    fn new(full: &str, scheme: &str, rest: &str) -> Self {
        // The last `@` of all, since a password that was not escaped may hold `/` and `@`.
        let (credentials, place) = rest.rsplit_once('@').unwrap_or(("", rest));
        let without_user = format!("{scheme}{place}");
        let user = credentials.split(':').next().unwrap_or_default();
        let (place, query) = place.split_once('?').unwrap_or((place, ""));
        // A URL parser that trips over such a password quotes pieces of it. `git` is the one
        // user name that is known to be no token.
        let pieces = credentials.split([':', '/', '@', '?', '#']);
        let mut secrets: Vec<_> = (pieces.chain([query]))
            .filter(|secret| !matches!(*secret, "" | "git"))
            .flat_map(|secret| [secret.to_owned(), percent_decode(secret)])
            .collect();
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        let (host, port, path) = split_place(scheme, place);
        Self {
            full: full.to_owned(),
            shown: format!("{scheme}{place}"),
            without_user,
            user: (!user.is_empty()).then(|| percent_decode(user)),

            scheme: scheme.to_owned(),
            host: host.to_ascii_lowercase(),
            port: port.to_owned(),
            path: path.to_owned(),
            secrets,
        }
    }

    /// A proxy is often written without its scheme.
    pub fn of_proxy(text: &str) -> Self {
        let (scheme, rest) = text.split_once("://").unwrap_or(("http", text));
        Self::new(&format!("{scheme}://{rest}"), &format!("{scheme}://"), rest)
    }

    pub fn is_http(&self) -> bool {
        matches!(self.scheme.as_str(), "http://" | "https://")
    }

    pub fn is_https(&self) -> bool {
        self.scheme == "https://"
    }

    pub fn is_ssh(&self) -> bool {
        matches!(self.scheme.as_str(), "ssh://" | "")
    }

    /// In lower case, and without brackets.
    pub fn host(&self) -> &str {
        &self.host
    }

    pub fn port(&self) -> &str {
        match (self.port.as_str(), self.scheme.as_str()) {
            ("", "https://") => "443",
            ("", "http://") => "80",
            ("", "git://") => "9418",
            ("", _) => "22",
            (port, _) => port,
        }
    }

    pub fn path(&self) -> &str {
        &self.path
    }

    /// As Git has it: `ssh://host/~me/a%20b` is `~me/a b`, and `host:path` is taken as written.
    pub fn path_on_ssh_server(&self) -> String {
        match &*self.scheme {
            "" => self.path.clone(),
            _ if self.path.starts_with("/~") => percent_decode(&self.path[1..]),
            _ => percent_decode(&self.path),
        }
    }

    /// Scheme, host and port: those who share these may see each other's credentials.
    pub fn site(&self) -> String {
        match self.host.contains(':') {
            true => format!("{}[{}]:{}", self.scheme, self.host, self.port()),
            false => format!("{}{}:{}", self.scheme, self.host, self.port()),
        }
    }

    /// Never to be shown: it may be a token.
    pub fn user(&self) -> Option<&str> {
        self.user.as_deref()
    }

    /// A token may stand alone, as the user or as the password.
    pub fn login(&self) -> Option<(String, String)> {
        let credentials = self.full[self.scheme.len()..].rsplit_once('@')?.0;
        let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
        Some((percent_decode(user), percent_decode(password)))
    }

    /// Only to make requests with: its query may be a token.
    pub fn without_user(&self) -> &str {
        &self.without_user
    }

    /// Only to make requests with.
    pub fn with_credentials(&self) -> &str {
        &self.full
    }

    /// Makes a message from libgit2 or from the server safe to show.
    pub fn scrub(&self, message: &str) -> String {
        let message = message.trim().replace(&self.full, &self.shown);
        let message =
            (self.secrets.iter()).fold(message, |text, secret| text.replace(secret, "***"));
        message.replace(char::is_control, " ")
    }
}

impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.shown)
    }
}

/// Host, port and path of `host:port/path`; or, without a scheme, of `host:path`.
fn split_place<'a>(scheme: &str, place: &'a str) -> (&'a str, &'a str, &'a str) {
    let bracketed = place
        .strip_prefix('[')
        .and_then(|rest| rest.split_once(']'));
    let end = place.find([':', '/']).unwrap_or(place.len());
    let (host, rest) = bracketed.unwrap_or(place.split_at(end));
    let rest = rest.strip_prefix(':').unwrap_or(rest);
    let (port, path) = match scheme {
        "" => ("", rest),
        _ => rest.split_at(rest.find('/').unwrap_or(rest.len())),
    };
    (host, port, path)
}

fn percent_decode(text: &str) -> String {
    percent_encoding::percent_decode_str(text)
        .decode_utf8_lossy()
        .into()
}
