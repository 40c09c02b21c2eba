//! Files that SOPS has encrypted for age keys. Pure, but for reading the key file.
//!
//! Every encrypted document is read twice. As **committed**, each encrypted value is a stand-in
//! made from its ciphertext. That needs no key, and is what a stack's hash sees, so the offline
//! commands and the agent give the same names. The **plaintext** is what the agent applies.

mod ciphertext;
mod dotenv;
mod keys;
mod metadata;
mod tokens;
mod tree;
mod whole;
mod write;

pub use ciphertext::{has_ciphertext, has_stand_in};
pub use keys::Keys;
pub use tokens::{Tokens, Use};
pub use whole::{decrypt_value, is_encrypted_file};

use crate::model::Fault;
use crate::yaml::Node;
use ciphertext::Ciphertext;
use tree::Opened;

pub const ENCRYPT_ONLY_DATA: &str =
    "encrypt it with `sops --encrypted-regex '^(data|stringData)$'`";

/// One document of a file.
pub struct View {
    pub committed: Node,
    pub secrecy: Secrecy,
    /// Whether any value of it is encrypted. If not, it may still be under its file's MAC.
    pub has_secrets: bool,
}

pub enum Secrecy {
    Clear,
    /// For the offline commands, which never decrypt.
    Unopened,
    Opened(Node),
    Locked(Fault),
}

/// False for nearly every file, which can then be read one document at a time.
pub fn may_be_encrypted(text: &str) -> bool {
    text.contains("sops") || text.contains(ciphertext::START)
}

pub fn views(file: &str, text: &str, documents: &[Node], keys: &Keys) -> Vec<View> {
    let view = |document: &Node, opened: &Option<Opened>| {
        let Some(opened) = opened else {
            return unguarded(file, document);
        };
        let content = tree::content(document);
        View {
            committed: stand_ins(&content),
            has_secrets: tree::first_encrypted(&content).is_some(),
            secrecy: match opened {
                Ok(Some(plaintexts)) => (plaintexts.put_into(&content))
                    .map_or_else(|| Secrecy::Locked(not_text(file)), Secrecy::Opened),
                Ok(None) => Secrecy::Unopened,
                Err(fault) => Secrecy::Locked(fault.clone()),
            },
        }
    };
    let mut views = Vec::new();
    for (group, opened) in tree::open_all(file, text, documents, keys) {
        let documents = group.iter().filter(|one| !tree::is_blank(one));
        views.extend(documents.map(|document| view(document, &opened)));
    }
    views
}

/// A document without a `sops` block. That block comes last, so a file that was cut short has
/// none, and its ciphertext would pass for passwords.
fn unguarded(file: &str, document: &Node) -> View {
    let found = tree::first_encrypted(document).filter(|_| !tree::is_for_an_operator(document));
    match found {
        None => View {
            committed: document.clone(),
            secrecy: Secrecy::Clear,
            has_secrets: false,
        },
        Some(at) => View {
            committed: stand_ins(document),
            secrecy: Secrecy::Locked(Fault {
                position: Some(at),
                ..no_metadata(file)
            }),
            has_secrets: true,
        },
    }
}

fn stand_ins(node: &Node) -> Node {
    tree::replace(node, &mut |value: &Ciphertext, _| {
        value.kind.body(&value.stand_in())
    })
}

fn no_metadata(file: &str) -> Fault {
    Fault::in_file(
        file,
        "there is SOPS ciphertext here, but no `sops` metadata to decrypt it with",
        "restore the whole file from Git, and edit it only with `sops edit`",
    )
}

fn not_text(file: &str) -> Fault {
    Fault::in_file(
        file,
        "a decrypted value is not text",
        "give binary values in base64, or generate a Secret from them",
    )
}

/// Whether it takes a key to tell which object a committed document is, or whether it is copied.
pub fn hides_its_identity(document: &Node) -> bool {
    let identity = [
        "/apiVersion",
        "/kind",
        "/metadata/name",
        "/metadata/namespace",
        "/metadata/annotations/stackpull.dev~1copy",
    ];
    let hides = |object: &Node| {
        let mut texts = identity.iter().filter_map(|at| object.find(at)?.text());
        texts.any(|text| has_stand_in(text.as_bytes()))
    };
    let items = document.get("items").map_or(&[][..], Node::items);
    document
        .get("apiVersion")
        .and(document.get("kind"))
        .is_some()
        && (hides(document) || items.iter().any(hides))
}

#[cfg(test)]
#[path = "../../tests/support/sops.rs"]
pub mod program;
#[cfg(test)]
mod tests;
