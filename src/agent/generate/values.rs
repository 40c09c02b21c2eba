//! Makes the values of a generated Secret. RSA keys and bcrypt hashes take long, so this blocks.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;

use super::rsa;
use crate::manifest::annotations::recipe::{
    AUTH, PASSWORD, PRIVATE_KEY, PUBLIC_KEY, Recipe, Text, USERNAME, What,
};
use crate::model::{json, members, text};
use crate::plan::base::ValuesToGenerate;

/// What Go's library uses, and so the controller that we stand in for. Proxies pay it on each request.
const BCRYPT_COST: u32 = 10;
/// Each step doubles the time to check a hash.
const HIGHEST_COST_TO_CHECK: u32 = 13;

type Data = BTreeMap<String, Vec<u8>>;

fn decoded(secret: &Value) -> Data {
    members(&secret["data"])
        .filter_map(|(key, value)| Some((key.clone(), BASE64_STANDARD.decode(text(value)).ok()?)))
        .filter(|(_, bytes)| !bytes.is_empty())
        .collect()
}

impl ValuesToGenerate {
    pub fn is_slow(&self) -> bool {
        (self.recipe.iter()).any(|recipe| !matches!(recipe.what, What::Strings(_)))
    }

    /// `live` is the whole Secret as the cluster has it, or null. Returns the keys that got a new value.
    pub fn fill(&self, object: &mut Value, live: &Value) -> Result<Vec<String>, String> {
        let (mut data, before) = (decoded(object), decoded(live));
        let kept = before.iter().filter(|(key, _)| self.kept.contains(*key));
        data.extend(kept.map(|(key, value)| (key.clone(), value.clone())));
        if let Some(recipe) = &self.recipe {
            complete(recipe, &mut data)?;
        }
        let mut new = Vec::new();
        for key in self.kept.union(&self.renewed) {
            match data.get(key) {
                Some(value) => json::set(object, &["data", key], BASE64_STANDARD.encode(value)),
                None => drop(json::remove(object, &["data", key])),
            }
            if data.get(key) != before.get(key) {
                new.push(key.clone());
            }
        }
        Ok(new)
    }
}

fn complete(recipe: &Recipe, data: &mut Data) -> Result<(), String> {
    match &recipe.what {
        What::Strings(text) => {
            for key in &recipe.keys {
                or_make(data, key, || random_text(text))?;
            }
        }
        What::KeyPair { bits } => {
            let private = or_make(data, PRIVATE_KEY, || rsa::private_key(*bits))?;
            let public = rsa::public_key(&private);
            // A line that has only gained a comment is still the right one.
            let fits = |line: &Vec<u8>| {
                (public.iter()).all(|public| line.starts_with(public.trim_end().as_bytes()))
            };
            if !data.get(PUBLIC_KEY).is_some_and(fits) {
                let public = public.ok_or(format!(
                    "`{PRIVATE_KEY}` is not in the PKCS#1 or OpenSSH format; give `{PUBLIC_KEY}` too"
                ))?;
                data.insert(PUBLIC_KEY.into(), public.into_bytes());
            }
        }
        What::BasicAuth { username, password } => {
            if recipe.keys.contains(USERNAME) {
                data.insert(USERNAME.into(), username.clone().into_bytes());
            }
            let start = [data.get(USERNAME).map_or(&[][..], Vec::as_slice), b":"].concat();
            let password = or_make(data, PASSWORD, || random_text(password))?;
            let hash = data.get(AUTH).and_then(|line| line.strip_prefix(&*start));
            if !hash.is_some_and(|hash| may_be_hash_of(hash, &password)) {
                let hash = bcrypt::hash_with_result(&password, BCRYPT_COST)
                    .map_err(|_| "bcrypt cannot hash the password")?
                    .format_for_version(bcrypt::Version::TwoA);
                data.insert(AUTH.into(), [&start, hash.as_bytes()].concat());
            }
        }
    }
    Ok(())
}

fn or_make(
    data: &mut Data,
    key: &str,
    make: impl FnOnce() -> Result<Vec<u8>, String>,
) -> Result<Vec<u8>, String> {
    let value = data.get(key).cloned().map_or_else(make, Ok)?;
    data.insert(key.into(), value.clone());
    Ok(value)
}

pub fn random_bytes(count: usize) -> Result<Vec<u8>, String> {
    let mut bytes = vec![0; count];
    getrandom::fill(&mut bytes)
        .map_err(|error| format!("the system's random source failed: {error}"))?;
    Ok(bytes)
}

fn random_text(text: &Text) -> Result<Vec<u8>, String> {
    Ok(text.write(&random_bytes(text.length)?))
}

/// A hash that we cannot check is someone's own choice, and stays.
fn may_be_hash_of(hash: &[u8], password: &[u8]) -> bool {
    let hash = String::from_utf8_lossy(hash);
    let parts = hash.trim_end().parse::<bcrypt::HashParts>();
    !parts.is_ok_and(|parts| parts.get_cost() <= HIGHEST_COST_TO_CHECK)
        || bcrypt::verify(password, hash.trim_end()).unwrap_or(true)
}
