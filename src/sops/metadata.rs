//! The `sops` block of a file: who can decrypt it, which values are encrypted, and its MAC.

use regex_lite::Regex;
use serde_json::Value;

use super::Keys;
use super::ciphertext::Ciphertext;
use crate::model::{items, members, shown, text};

/// What is wrong, and how to mend it.
pub type Problem = (String, &'static str);

const RESTORE: &str = "restore the file from Git, and edit it only with `sops edit`";

pub struct Metadata<'a> {
    block: &'a Value,
    mac: Ciphertext<'a>,
    rule: Rule<'a>,
}

/// Which keys have encrypted values below them.
enum Rule<'a> {
    Suffix {
        suffix: &'a str,
        encrypts: bool,
    },
    Pattern {
        pattern: Regex,
        encrypts: bool,
    },
    /// By comments, which we do not read, or by a pattern that only Go understands. The values
    /// then speak for themselves, and the MAC vouches for them.
    Unknown,
}

/// A file that was encrypted as binary looks like one whose only key is `data`, except that it has
/// no rule for which keys to encrypt. False is no proof: `sops rotate` and older versions add one.
pub fn says_binary(block: &Value) -> bool {
    !members(block).any(|(key, _)| key.ends_with("_suffix") || key.ends_with("_regex"))
}

impl<'a> Metadata<'a> {
    pub fn of(block: &'a Value) -> Result<Self, Problem> {
        let mac = Ciphertext::of(text(&block["mac"]));
        let mac = mac.ok_or(("the `sops` metadata has no `mac`".into(), RESTORE))?;
        if items(&block["key_groups"]).len() > 1 {
            return Err((
                "this file's key is shared out among several key groups, which stackpull cannot join".into(),
                "encrypt it with one group",
            ));
        }
        let given = |name: &str| block[name].as_str().filter(|text| !text.is_empty());
        let by_pattern = |name, encrypts| {
            let pattern = Regex::new(given(name)?);
            Some(pattern.map_or(Rule::Unknown, |pattern| Rule::Pattern { pattern, encrypts }))
        };
        let by_suffix =
            |name, encrypts| given(name).map(|suffix| Rule::Suffix { suffix, encrypts });
        let rule = by_pattern("encrypted_regex", true)
            .or_else(|| by_pattern("unencrypted_regex", false))
            .or_else(|| by_suffix("encrypted_suffix", true))
            .or_else(|| by_suffix("unencrypted_suffix", false))
            .unwrap_or(Rule::Unknown);
        let metadata = Self { block, mac, rule };
        match metadata.recipients() {
            [] => Err((
                "this file is encrypted for no age key, and stackpull uses no other kind".into(),
                "add the agent's age recipient with `sops updatekeys`",
            )),
            _ => Ok(metadata),
        }
    }

    fn recipients(&self) -> &'a [Value] {
        let group = items(&self.block["key_groups"]).first();
        items(&group.unwrap_or(self.block)["age"])
    }

    pub fn must_be_encrypted(&self, path: &[&str]) -> bool {
        let mut keys = path.iter();
        match &self.rule {
            Rule::Suffix { suffix, encrypts } => keys.any(|key| key.ends_with(suffix)) == *encrypts,
            Rule::Pattern { pattern, encrypts } => {
                keys.any(|key| pattern.is_match(key)) == *encrypts
            }
            Rule::Unknown => false,
        }
    }

    pub fn mac_covers_only_encrypted(&self) -> bool {
        let flag = &self.block["mac_only_encrypted"];
        *flag == true || *flag == "true"
    }

    /// None for the offline commands.
    pub fn data_key(&self, keys: &Keys) -> Result<Option<Vec<u8>>, Problem> {
        let mut wrapped = self.recipients().iter().map(|one| text(&one["enc"]));
        match keys {
            Keys::Unneeded => Ok(None),
            Keys::Missing => Err((
                "this file is encrypted with SOPS, and the agent has no key".into(),
                "run it with --sops-age-key-file",
            )),
            Keys::Age(_) => wrapped.find_map(|one| keys.unwrap_key(one)).map(Some).ok_or_else(|| {
                let names = self.recipients().iter().take(3);
                let names = Vec::from_iter(names.map(|one| shown(text(&one["recipient"]))));
                (
                    format!("none of the agent's age keys decrypts this file, which is for {}", names.join(", ")),
                    "add the agent's recipient with `sops updatekeys`, or add the key to --sops-age-key-file and restart the agent",
                )
            }),
        }
    }

    /// `computed` is the SHA-512 of the values, in hex.
    pub fn verify(&self, key: &[u8], computed: &str) -> Result<(), Problem> {
        let stored = self.mac.decrypt(key, text(&self.block["lastmodified"]));
        match stored.is_some_and(|stored| stored.eq_ignore_ascii_case(computed.as_bytes())) {
            true => Ok(()),
            false => Err((
                "the file does not match its MAC: it was changed or merged without sops".into(),
                RESTORE,
            )),
        }
    }

    pub fn undecryptable() -> Problem {
        (
            "this value cannot be decrypted: it is damaged, or was moved or renamed without sops"
                .into(),
            RESTORE,
        )
    }
}
