//! What kubernetes-secret-generator's annotations on a Secret ask for.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use base64::prelude::{BASE64_STANDARD, BASE64_URL_SAFE, Engine};

use crate::manifest::{ConfigData, Content, Document, Report, is_config_key};
use crate::model::{closest, marks, shown};

const PREFIX: &str = "secret-generator.v1.mittwald.de/";
pub const REGENERATE: &str = "secret-generator.v1.mittwald.de/regenerate";
/// The last two are written by that controller, and so are in manifests exported from a cluster.
const KNOWN: [&str; 8] = [
    "type",
    "autogenerate",
    "length",
    "encoding",
    "basic-auth-username",
    "regenerate",
    "secure",
    "autogenerate-generated-at",
];

pub const PRIVATE_KEY: &str = "ssh-privatekey";
pub const PUBLIC_KEY: &str = "ssh-publickey";
pub const USERNAME: &str = "username";
pub const PASSWORD: &str = "password";
pub const AUTH: &str = "auth";

const LENGTHS: RangeInclusive<usize> = 1..=65_536;
/// OpenSSH refuses fewer, and more take minutes to find.
const KEY_BITS: RangeInclusive<usize> = 1024..=8192;
/// bcrypt ignores the rest.
const LONGEST_PASSWORD: usize = 72;

#[derive(Clone, Debug, PartialEq)]
pub struct Recipe {
    pub what: What,
    /// Those of its keys to which Git gives no value.
    pub keys: BTreeSet<String>,
    pub regenerate: Option<String>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum What {
    Strings(Text),
    KeyPair { bits: usize },
    BasicAuth { username: String, password: Text },
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Text {
    pub length: usize,
    /// `length` counts random bytes, not the characters that they are written with.
    pub counts_bytes: bool,
    pub encoding: Encoding,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    Base64,
    Base64Url,
    Base32,
    Hex,
    Raw,
}

/// An annotation's full name, what is wrong with it, and the remedy.
#[derive(Debug)]
pub struct Slip(String, &'static str, String);

fn slip<T>(name: &str, message: &'static str, remedy: impl Into<String>) -> Result<T, Slip> {
    Err(Slip(format!("{PREFIX}{name}"), message, remedy.into()))
}

impl Text {
    /// Each byte is written with at least one character, so `length` bytes always suffice.
    pub fn write(&self, random: &[u8]) -> Vec<u8> {
        let mut text = match self.encoding {
            Encoding::Base64 => BASE64_STANDARD.encode(random).into_bytes(),
            Encoding::Base64Url => BASE64_URL_SAFE.encode(random).into_bytes(),
            Encoding::Base32 => data_encoding::BASE32.encode(random).into_bytes(),
            Encoding::Hex => data_encoding::HEXLOWER.encode(random).into_bytes(),
            Encoding::Raw => random.to_vec(),
        };
        if !self.counts_bytes {
            text.truncate(self.length);
        }
        text
    }

    fn read(length: Option<&str>, encoding: Option<&str>) -> Result<Self, Slip> {
        let length = length.unwrap_or("40");
        let bytes = length.strip_suffix(['B', 'b']);
        let count = bytes.unwrap_or(length).parse().ok();
        let Some(length) = count.filter(|count| LENGTHS.contains(count)) else {
            return slip(
                "length",
                "is not a length",
                "write 1 to 65536 characters, as in \"40\", or random bytes, as in \"32B\"",
            );
        };
        let encoding = match encoding.unwrap_or("base64") {
            "base64" => Encoding::Base64,
            "base64url" => Encoding::Base64Url,
            "base32" => Encoding::Base32,
            "hex" => Encoding::Hex,
            "raw" => Encoding::Raw,
            _ => {
                let remedy = "write base64, base64url, base32, hex or raw";
                return slip("encoding", "is not an encoding", remedy);
            }
        };
        Ok(Self {
            length,
            counts_bytes: bytes.is_some(),
            encoding,
        })
    }
}

impl Recipe {
    /// Of a valid Secret.
    pub fn of(document: &Document) -> Option<Self> {
        let Content::Config(data) = &document.content else {
            return None;
        };
        let is_secret = document.kind == crate::model::Kind::SECRET;
        Self::read(&document.annotations, data)
            .ok()?
            .filter(|_| is_secret)
    }

    pub fn read(
        annotations: &BTreeMap<String, String>,
        data: &ConfigData,
    ) -> Result<Option<Self>, Slip> {
        let ours = annotations
            .keys()
            .filter_map(|key| key.strip_prefix(PREFIX));
        if let Some(name) = ours.clone().find(|name| !KNOWN.contains(name)) {
            let remedy = closest(name, KNOWN).map_or("remove it".into(), |meant| {
                format!("write `{PREFIX}{meant}`")
            });
            return slip(name, "is not an annotation of the generator", remedy);
        }
        let get = |name: &str| Some(annotations.get(&format!("{PREFIX}{name}"))?.trim());
        let text = || Text::read(get("length"), get("encoding"));
        let (what, keys) = match (get("type"), get("autogenerate")) {
            (None | Some("string"), Some(list)) => (What::Strings(text()?), listed_keys(list)?),
            (None | Some("string"), None) => {
                let remedy = format!("name the keys in `{PREFIX}autogenerate`, or remove it");
                return match ours.clone().find(|name| KNOWN[..6].contains(name)) {
                    Some(name) => slip(name, "has nothing to generate", remedy),
                    None => Ok(None),
                };
            }
            (Some("ssh-keypair" | "basic-auth"), Some(_)) => {
                let remedy = "remove it, or generate those keys in another Secret";
                return slip("autogenerate", "goes only with the type `string`", remedy);
            }
            (Some("ssh-keypair"), None) => {
                (key_pair(get("length"))?, vec![PRIVATE_KEY, PUBLIC_KEY])
            }
            (Some("basic-auth"), None) => (
                basic_auth(get("basic-auth-username"), text()?)?,
                vec![USERNAME, PASSWORD, AUTH],
            ),
            _ => {
                let remedy = "write string, ssh-keypair or basic-auth";
                return slip("type", "is not a type of generated secret", remedy);
            }
        };
        let is_given = |key: &str| data.0.get(key).is_some_and(|value| !value.is_empty());
        let is_orphan = match what {
            What::Strings(_) => false,
            What::KeyPair { .. } => is_given(PUBLIC_KEY) && !is_given(PRIVATE_KEY),
            What::BasicAuth { .. } => is_given(AUTH) && !is_given(PASSWORD),
        };
        if is_orphan {
            let remedy = format!("remove `{PUBLIC_KEY}` or `{AUTH}` from the Secret");
            return slip(
                "type",
                "would generate a value that does not fit the one in Git",
                remedy,
            );
        }
        let keys = keys.into_iter().filter(|key| !is_given(key));
        let keys = keys.map(String::from).collect();
        let regenerate = get("regenerate").filter(|value| !matches!(*value, "" | "false" | "no"));
        if let (What::Strings(_), Some(request)) = (&what, regenerate) {
            check_request(request, &keys, data)?;
        }
        Ok(Some(Self {
            what,
            keys,
            regenerate: regenerate.map(String::from),
        }))
    }

    /// `password,2` names one key, and `2` none, which stands for all.
    pub fn keys_to_regenerate(&self) -> BTreeSet<String> {
        let parts = self.regenerate.iter().flat_map(|value| value.split(','));
        let named: BTreeSet<String> = parts.map(|part| part.trim().into()).collect();
        match self.what {
            What::Strings(_) if !named.is_disjoint(&self.keys) => &named & &self.keys,
            _ => self.keys.clone(),
        }
    }
}

/// A request that names no key renews all of them, so a misspelt key must not pass for a date.
fn check_request(request: &str, keys: &BTreeSet<String>, data: &ConfigData) -> Result<(), Slip> {
    let parts = request.split(',').map(str::trim);
    let others: Vec<&str> = parts
        .filter(|part| !part.is_empty() && !keys.contains(*part))
        .collect();
    // Every counter, such as `2`, is one edit from a key such as `a`.
    let near_word =
        |word: &str| closest(word, keys.iter().map(String::as_str)).filter(|_| word.len() > 2);
    // `password 2026` and `pasword-2026` lack the comma. With one key, that makes no difference.
    let near = |part: &str| {
        let stem = part.trim_matches(|c: char| !c.is_alphabetic());
        let words = part.split(|c: char| !c.is_alphanumeric()).chain([stem]);
        near_word(part).or_else(|| words.filter(|_| keys.len() > 1).find_map(near_word))
    };
    let is_like_a_key = |part: &&&str| near(part).is_some() || data.0.contains_key(**part);
    let is_date = |part: &&&str| part.starts_with(|c: char| c.is_ascii_digit());
    let typo = others
        .iter()
        .find(is_like_a_key)
        .or_else(|| (others.len() > 1).then(|| others.iter().find(|part| !is_date(part)))?);
    let Some(typo) = typo else {
        return Ok(());
    };
    let remedy = match near(typo) {
        Some(meant) if near_word(typo).is_none() => format!(
            "write {} with a comma between it and the rest of {}",
            shown(meant),
            shown(typo)
        ),
        Some(meant) => format!("write {} for {}", shown(meant), shown(typo)),
        None => format!(
            "write one of `autogenerate` for {}, or remove the annotation",
            shown(typo)
        ),
    };
    slip("regenerate", "names a key that is not generated", remedy)
}

fn listed_keys(list: &str) -> Result<Vec<&str>, Slip> {
    let keys: Vec<&str> = list.split(',').map(str::trim).collect();
    if !keys.iter().all(|key| is_config_key(key)) || BTreeSet::from_iter(&keys).len() < keys.len() {
        return slip(
            "autogenerate",
            "is not a list of different keys",
            "write each key once, in letters, digits, dashes, dots and underscores, with commas between them",
        );
    }
    Ok(keys)
}

fn key_pair(length: Option<&str>) -> Result<What, Slip> {
    match length.unwrap_or("2048").parse() {
        Ok(bits) if KEY_BITS.contains(&bits) && bits % 64 == 0 => Ok(What::KeyPair { bits }),
        _ => slip(
            "length",
            "is not the size of an RSA key",
            "write its bits, from 1024 to 8192 in steps of 64, as in \"4096\"",
        ),
    }
}

fn basic_auth(username: Option<&str>, password: Text) -> Result<What, Slip> {
    let username = username.unwrap_or("admin");
    if username.is_empty() || username.contains(|c: char| c == ':' || c.is_control()) {
        let remedy = "write a name on one line, without a colon";
        return slip("basic-auth-username", "is not a user's name", remedy);
    }
    if password.encoding == Encoding::Raw {
        let remedy = "write base64, base64url, base32 or hex";
        return slip("encoding", "would give a password that is not text", remedy);
    }
    if password.write(&vec![0; password.length]).len() > LONGEST_PASSWORD {
        let message = "gives a password of more than 72 characters, of which bcrypt checks only 72";
        return slip("length", message, "ask for a shorter one");
    }
    Ok(What::BasicAuth {
        username: username.into(),
        password,
    })
}

/// Reports a Secret's faulty recipe. The keys of a sound one join `data`, empty: a pod may require them.
pub fn check(
    report: &mut Report<'_>,
    annotations: &BTreeMap<String, String>,
    data: &mut ConfigData,
) {
    let recipe = match Recipe::read(annotations, data) {
        Ok(Some(recipe)) => recipe,
        Ok(None) => return,
        Err(Slip(name, message, remedy)) => return super::refuse(report, &name, message, &remedy),
    };
    for (name, value, message, remedy) in [
        (
            marks::COPY,
            "true",
            "cannot copy a generated Secret: a stack is named after its copies, and Git lacks these values",
            "remove it; pods restart when a generated value changes",
        ),
        (
            marks::UPDATE_STRATEGY,
            "fallback-on-replace",
            "would lose the generated values",
            "remove it; to start afresh, delete the Secret with kubectl",
        ),
    ] {
        if annotations.get(name).is_some_and(|found| found == value) {
            super::refuse(report, name, message, remedy);
        }
    }
    let empty = |key| (key, [].into());
    std::sync::Arc::make_mut(&mut data.0).extend(recipe.keys.into_iter().map(empty));
}
