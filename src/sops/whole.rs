//! Encrypted files that become one value of a Secret or a ConfigMap.

use super::ciphertext::{Ciphertext, has_ciphertext};
use super::dotenv::Dotenv;
use super::tree::{self, Plaintexts};
use super::{Keys, metadata, write};
use crate::model::Fault;
use crate::yaml::{self, Node};

/// None where the keys are `Unneeded`.
type Plain = Result<Option<Vec<u8>>, Fault>;

pub fn is_encrypted_file(bytes: &[u8]) -> bool {
    yaml::decode("", bytes).is_ok_and(|(text, _)| has_ciphertext(&text))
}

/// The content of a file that stands in a Secret under `key`, whose ending tells what format the
/// pod expects.
pub fn decrypt_value(key: &str, bytes: &[u8], keys: &Keys) -> Plain {
    let (text, encoding) = yaml::decode(key, bytes)?;
    let dotenv = Dotenv::of(&text, encoding);
    let may_be_binary = || {
        let documents = tree::documents(key, &text).unwrap_or_default();
        lone_data(&Vec::from_iter(documents.iter().map(tree::content))).is_some()
    };
    let fits = match key.rsplit_once('.').map(|(_, ending)| ending) {
        Some("env") => dotenv.is_some(),
        Some("json") => is_json(&text),
        Some("yaml" | "yml") => dotenv.is_none(),
        _ => true,
    };
    if !fits && !may_be_binary() {
        return Err(Fault::in_file(
            key,
            "it is in another format than its key's ending says",
            "rename the key, or encrypt it with `sops --input-type binary --output-type binary`",
        ));
    }
    match dotenv {
        Some(mut dotenv) => Ok(dotenv.open(key, keys)?.map(|all| dotenv.plain(&all))),
        None => decrypt(key, &text, keys),
    }
}

/// The content of a YAML or JSON file, or of any other, which SOPS wraps as `data`.
pub fn decrypt(file: &str, text: &str, keys: &Keys) -> Plain {
    let documents = tree::documents(file, text).unwrap_or_default();
    let mut groups = tree::open_all(file, text, &documents, keys);
    let Some((_, Some(opened))) = groups.pop().filter(|_| groups.is_empty()) else {
        return Err(Fault::in_file(
            file,
            "this file has SOPS ciphertext, but is not a whole encrypted YAML, JSON, dotenv or binary file",
            "restore it from Git, or encrypt it with `sops --input-type binary --output-type binary`",
        ));
    };
    let Some(plaintexts) = opened? else {
        return Ok(None);
    };
    let contents = Vec::from_iter(documents.iter().map(tree::content));
    if let Some(data) = lone_data(&contents) {
        let bytes = bytes_of(data, &plaintexts);
        let reads_as_a_file = match is_json(text) {
            true => {
                let start = String::from_utf8_lossy(bytes);
                let start = start.trim_start_matches('\u{feff}').trim_start();
                !file.ends_with(".json") || start.starts_with(['{', '['])
            }
            false => bytes.contains(&b'\n') && bytes.contains(&b':'),
        };
        let block = documents.first().and_then(|first| first.get("sops"));
        if reads_as_a_file || block.is_some_and(|block| metadata::says_binary(&block.to_value())) {
            return Ok(Some(bytes.into()));
        }
    }
    let opened = contents.iter().map(|content| plaintexts.put_into(content));
    let opened: Vec<Node> = opened
        .collect::<Option<_>>()
        .ok_or_else(|| super::not_text(file))?;
    Ok(Some(match &opened[..] {
        [only] if is_json(text) => (write::json(only) + "\n").into(),
        all => write::yaml(all).into(),
    }))
}

pub fn bytes_of<'a>(written: &'a str, plaintexts: &'a Plaintexts) -> &'a [u8] {
    Ciphertext::of(written).map_or(written.as_bytes(), |value| plaintexts.bytes(&value))
}

fn is_json(text: &str) -> bool {
    text.trim_start().starts_with('{')
}

fn lone_data(contents: &[Node]) -> Option<&str> {
    match contents {
        [only] if only.members().count() == 1 => only.get("data")?.text(),
        _ => None,
    }
}
