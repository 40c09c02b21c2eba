//! Encrypted files on their way through kustomize.
//!
//! Each file is decrypted and verified first, but kustomize gets a token for each encrypted value,
//! and the values go into its output afterwards. So plaintext is in no file and no other process.
//! And since a token does not depend on its value, neither does the name of a generated Secret: it
//! is the same without a key, and after `sops rotate`.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine as _};

use super::ciphertext::{self, Ciphertext, Type};
use super::dotenv::{self, Dotenv};
use super::tree::{self, Opened, Plaintexts};
use super::{ENCRYPT_ONLY_DATA, Keys, Secrecy, View, whole};
use crate::model::{Digest, Fault};
use crate::yaml::{self, Body, Encoding, Node, to_yaml};

/// Tokens feed the names of generated objects, and so those of stacks: they are a stored format.
const PREFIX: &str = "sops-token-";
const LENGTH: usize = PREFIX.len() + 32;

/// What a kustomization takes a file for. Generators come with their names.
#[derive(Clone)]
pub enum Use {
    /// A resource or a patch.
    Manifest,
    File(String),
    Env(String),
}

#[derive(Clone, Default)]
pub struct Tokens {
    /// By token. A dotenv file is here as a whole too, by the text that kustomize gets.
    values: BTreeMap<String, Hidden>,
    /// By file. An object without a token may still come from a file whose MAC is wrong.
    faults: BTreeMap<String, Fault>,
}

#[derive(Clone)]
struct Hidden {
    kind: Type,
    stand_in: String,
    /// None where the keys are `Unneeded`.
    plain: Result<Option<Vec<u8>>, Fault>,
}

impl Hidden {
    fn new(
        kind: Type,
        stand_in: String,
        opened: &Opened,
        plain: impl FnOnce(&Plaintexts) -> Vec<u8>,
    ) -> Self {
        Self {
            kind,
            stand_in,
            plain: opened
                .as_ref()
                .map(|found| found.as_ref().map(plain))
                .map_err(Fault::clone),
        }
    }
}

impl Tokens {
    /// What kustomize gets in place of the file, if it is encrypted. A file that cannot be
    /// decrypted is no error here: it spoils only the objects that its tokens end up in.
    pub fn hide(
        &mut self,
        file: &str,
        bytes: &[u8],
        r#use: &Use,
        keys: &Keys,
    ) -> Result<Option<String>, Fault> {
        let (text, encoding) = yaml::decode(file, bytes).unwrap_or(("".into(), Encoding::Utf8));
        let (Use::File(generator) | Use::Env(generator)) = r#use else {
            return match super::may_be_encrypted(&text) {
                true => self.hide_manifest(file, &text, keys),
                false => Ok(None),
            };
        };
        if !ciphertext::has_ciphertext(&text) {
            return Ok(None);
        }
        if let Some(mut dotenv) = Dotenv::of(&text, encoding) {
            let opened = dotenv.open(file, keys);
            return Ok(Some(self.hide_dotenv(&dotenv, &opened, generator)));
        }
        let plain = match r#use {
            Use::Env(_) => Err(Fault::in_file(
                file,
                "this file has SOPS ciphertext, but is not a whole encrypted dotenv file",
                "encrypt it with `sops --input-type dotenv --output-type dotenv`",
            )),
            _ => whole::decrypt(file, &text, keys),
        };
        let hidden = Hidden {
            kind: Type::Text,
            stand_in: ciphertext::stand_in(text.replace("\r\n", "\n").as_bytes()),
            plain,
        };
        let token = self.add(generator, file.rsplit('/').next().unwrap_or(file), hidden);
        Ok(Some(match r#use {
            Use::Env(_) => format!("{token}={token}\n"),
            _ => token,
        }))
    }

    fn hide_manifest(
        &mut self,
        file: &str,
        text: &str,
        keys: &Keys,
    ) -> Result<Option<String>, Fault> {
        let documents = tree::documents(file, text).unwrap_or_default();
        let groups = tree::open_all(file, text, &documents, keys);
        if groups.iter().all(|(_, opened)| opened.is_none()) {
            return Ok(None);
        }
        let mut texts = Vec::new();
        for (group, opened) in &groups {
            for document in group.iter().filter(|one| !tree::is_blank(one)) {
                let Some(opened) = opened else {
                    texts.push(to_yaml(&document.to_value()));
                    continue;
                };
                let content = tree::content(document);
                if super::hides_its_identity(&super::stand_ins(&content)) {
                    let message = "this object's kind, name or namespace is encrypted, and kustomize needs them";
                    return Err(Fault::in_file(file, message, ENCRYPT_ONLY_DATA));
                }
                if let Err(fault) = opened {
                    self.faults.insert(file.into(), fault.clone());
                }
                let name = content.find("/metadata/name").and_then(Node::text);
                let hidden = tree::replace(&content, &mut |value, key| {
                    let hidden = Hidden::new(value.kind, value.stand_in(), opened, |all| {
                        all.bytes(value).into()
                    });
                    Type::Text.body(&self.add(name.unwrap_or_default(), key, hidden))
                });
                texts.push(to_yaml(&hidden.to_value()));
            }
        }
        Ok(Some(texts.join("---\n")))
    }

    fn hide_dotenv(&mut self, dotenv: &Dotenv, opened: &Opened, generator: &str) -> String {
        let (mut out, mut committed) = (String::new(), String::new());
        for &(_, key, written) in &dotenv.entries {
            let (value, stand_in) = match Ciphertext::of(written) {
                None => (written.into(), written.into()),
                Some(value) => {
                    let plain = |all: &Plaintexts| dotenv::value(written, all);
                    let hidden = Hidden::new(Type::Text, value.stand_in(), opened, plain);
                    (self.add(generator, key, hidden), value.stand_in())
                }
            };
            out += &format!("{key}={value}\n");
            committed += &format!("{key}={stand_in}\n");
        }
        if out.contains(PREFIX) {
            let whole = Hidden::new(Type::Text, committed, opened, |all| dotenv.plain(all));
            self.values.insert(out.clone(), whole);
        } else if opened.is_err() {
            let hidden = Hidden::new(Type::Text, String::new(), opened, |_| Vec::new());
            out += &format!("{0}={0}\n", self.add(generator, "", hidden));
        }
        out
    }

    /// No path goes into a token, so that moving a folder renames nothing.
    fn add(&mut self, owner: &str, key: &str, hidden: Hidden) -> String {
        let mut token = format!(
            "{PREFIX}{:.32}",
            Digest::of(format!("{owner}/{key}").as_bytes())
        );
        while self.values.contains_key(&token) {
            token = format!("{PREFIX}{:.32}", Digest::of(token.as_bytes()));
        }
        self.values.insert(token.clone(), hidden);
        token
    }

    /// Of a document that kustomize has built, and that was first defined in `file`.
    pub fn view(&self, file: &str, document: &Node) -> View {
        let unguarded = super::unguarded(file, document);
        let mut fault = self.faults.get(file).cloned();
        if unguarded.has_secrets || (self.values.is_empty() && fault.is_none()) {
            return unguarded;
        }
        let (mut has_secrets, mut is_opened) = (false, true);
        let committed = self.fill(document, &mut |hidden| {
            has_secrets = true;
            is_opened &= matches!(hidden.plain, Ok(Some(_)));
            fault = fault.take().or(hidden.plain.as_ref().err().cloned());
            hidden.stand_in.as_bytes()
        });
        let secrecy = match fault {
            Some(fault) => Secrecy::Locked(fault),
            None if !has_secrets => Secrecy::Clear,
            None if !is_opened => Secrecy::Unopened,
            None => {
                let opened = self.fill(document, &mut |hidden| match &hidden.plain {
                    Ok(Some(plain)) => plain,
                    _ => &[],
                });
                opened.map_or_else(|| Secrecy::Locked(super::not_text(file)), Secrecy::Opened)
            }
        };
        View {
            committed: committed.unwrap_or(unguarded.committed),
            secrecy,
            has_secrets,
        }
    }

    /// None if bytes that are not text would have to stand outside base64.
    fn fill<'a>(
        &'a self,
        document: &Node,
        value_of: &mut dyn FnMut(&'a Hidden) -> &'a [u8],
    ) -> Option<Node> {
        let mut is_text = true;
        let node = tree::rewrite(document, "", &mut |text, _| -> Option<Body> {
            if text.contains(PREFIX) {
                let kind = self
                    .values
                    .get(text)
                    .map_or(Type::Text, |hidden| hidden.kind);
                let filled = String::from_utf8(self.substitute(text, value_of));
                is_text &= filled.is_ok();
                return Some(kind.body(&filled.unwrap_or_default()));
            }
            // A generator has put it into a Secret's `data`.
            let decoded =
                String::from_utf8(BASE64_STANDARD.decode(text.replace('\n', "")).ok()?).ok()?;
            let filled = decoded
                .contains(PREFIX)
                .then(|| self.substitute(&decoded, value_of))?;
            Some(Type::Text.body(&BASE64_STANDARD.encode(filled)))
        });
        is_text.then_some(node)
    }

    fn substitute<'a>(
        &'a self,
        text: &str,
        value_of: &mut dyn FnMut(&'a Hidden) -> &'a [u8],
    ) -> Vec<u8> {
        if let Some(hidden) = self.values.get(text) {
            return value_of(hidden).into();
        }
        let (mut out, mut done) = (Vec::new(), 0);
        for (start, _) in text.match_indices(PREFIX) {
            if let Some(hidden) = text
                .get(start..start + LENGTH)
                .and_then(|token| self.values.get(token))
            {
                out.extend(text[done..start].bytes());
                out.extend(value_of(hidden));
                done = start + LENGTH;
            }
        }
        out.extend(text[done..].bytes());
        out
    }
}
