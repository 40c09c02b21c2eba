//! Files of `KEY=value` lines, with their metadata in keys that start with `sops_`.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::{Value, json};

use super::tree::{self, Opened, Plaintexts};
use super::{Keys, metadata, whole};
use crate::model::Position;
use crate::yaml::{Body, Encoding, Member, Node, Scalar};

pub struct Dotenv<'a> {
    /// Each with its line's number. Comments are left out.
    pub entries: Vec<(u32, &'a str, &'a str)>,
    block: Value,
    /// To SOPS, a byte order mark is a part of the first key.
    mark: &'static str,
}

impl<'a> Dotenv<'a> {
    pub fn of(text: &'a str, encoding: Encoding) -> Option<Self> {
        let mut entries = Vec::new();
        let mut block = json!({});
        // Keys are flattened, as in `sops_age__list_0__map_enc`.
        let mut recipients = BTreeMap::<&str, Value>::new();
        // SOPS ends lines with LF, and takes a CR before it for a part of the value. If its own
        // lines have one, then an editor or Git has added them all.
        let is_converted =
            (text.split('\n')).any(|line| line.starts_with("sops_") && line.ends_with('\r'));
        for (line, text) in (1..).zip(text.split('\n')) {
            let text = text
                .strip_suffix('\r')
                .filter(|_| is_converted)
                .unwrap_or(text);
            let Some((key, value)) = text.split_once('=').filter(|_| !text.starts_with('#')) else {
                continue;
            };
            let Some(name) = key.strip_prefix("sops_") else {
                entries.push((line, key, value));
                continue;
            };
            match name.rsplit_once("__map_") {
                Some(_) if name.starts_with("key_groups__list_1") => {
                    block["key_groups"] = json!([{}, {}])
                }
                Some((one, field)) if one.contains("age__list_") => {
                    recipients.entry(one).or_default()[field] = unescaped(value).into();
                }
                _ => block[name] = value.into(),
            }
        }
        block["age"] = recipients.into_values().collect();
        let mark = match encoding {
            Encoding::Utf8WithBom => "\u{feff}",
            _ => "",
        };
        block.get("mac").is_some().then_some(Self {
            entries,
            block,
            mark,
        })
    }

    pub fn open(&mut self, file: &str, keys: &Keys) -> Opened {
        match self.open_as_marked(file, keys) {
            // An editor may have added the mark since.
            Err(fault) if !self.mark.is_empty() => {
                self.mark = "";
                self.open_as_marked(file, keys).or(Err(fault))
            }
            opened => opened,
        }
    }

    fn open_as_marked(&self, file: &str, keys: &Keys) -> Opened {
        let tree = |&(line, key, value): &(u32, &str, &str)| {
            let at = Position { line, column: 1 };
            let node = |body| Node {
                at,
                span: 0..0,
                flow: false,
                body,
            };
            let value = node(Body::Scalar(Scalar::Text, unescaped(value).into()));
            let mark = if line == 1 { self.mark } else { "" };
            let member = (format!("{mark}{key}"), Member { key_at: at, value });
            node(Body::Map(Rc::new([member].into())))
        };
        let trees = Vec::from_iter(self.entries.iter().map(tree));
        tree::open(file, (&self.block, None), &trees, keys)
    }

    /// The whole file, decrypted.
    pub fn plain(&self, all: &Plaintexts) -> Vec<u8> {
        if let [(_, "data", written)] = self.entries[..] {
            let bytes = whole::bytes_of(written, all);
            let reads_as_a_file = bytes.contains(&b'\n') && bytes.contains(&b'=');
            if reads_as_a_file || metadata::says_binary(&self.block) {
                return bytes.into();
            }
        }
        let mut out = Vec::from(self.mark);
        for (_, key, written) in &self.entries {
            out.extend([key.as_bytes(), b"=", &printed(written, all), b"\n"].concat());
        }
        out
    }
}

/// A value as kustomize reads it from the decrypted file, where a CR may end the line.
pub fn value(written: &str, all: &Plaintexts) -> Vec<u8> {
    let mut value = printed(written, all);
    value.pop_if(|last| *last == b'\r');
    value
}

/// A value as `sops decrypt` prints it.
fn printed(written: &str, all: &Plaintexts) -> Vec<u8> {
    let lines = whole::bytes_of(written, all).split(|byte| *byte == b'\n');
    Vec::from_iter(lines).join(&b"\\n"[..])
}

fn unescaped(value: &str) -> String {
    value.replace("\\n", "\n")
}
