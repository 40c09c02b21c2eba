//! Walks documents as SOPS does: to decrypt and verify their values, and to replace them.

use std::collections::BTreeMap;
use std::rc::Rc;

use serde_json::Value;
use sha2::{Digest as _, Sha256, Sha512};

use super::Keys;
use super::ciphertext::{Ciphertext, Type};
use super::metadata::{Metadata, Problem};
use crate::model::{Fault, Position, hex};
use crate::yaml::{self, Body, Member, Merges, Node, Scalar};

/// Of a file whose MAC has been verified, by their ciphertext.
pub struct Plaintexts(BTreeMap<String, Vec<u8>>);

impl Plaintexts {
    pub fn bytes(&self, value: &Ciphertext) -> &[u8] {
        self.0.get(value.text).map_or(&[], Vec::as_slice)
    }

    /// None if one of them is not text.
    pub fn put_into(&self, content: &Node) -> Option<Node> {
        let mut is_text = true;
        let node = replace(content, &mut |value, _| {
            let text = std::str::from_utf8(self.bytes(value));
            is_text &= text.is_ok();
            value.kind.body(text.unwrap_or_default())
        });
        is_text.then_some(node)
    }
}

/// `Ok(None)` where the keys are `Unneeded`.
pub type Opened = Result<Option<Plaintexts>, Fault>;

/// sops-secrets-operator decrypts its objects in the cluster, and needs them as they are.
pub fn is_for_an_operator(document: &Node) -> bool {
    let version = document.get("apiVersion").and_then(Node::text);
    version.is_some_and(|version| version.starts_with("isindir.github.com/"))
}

fn block(document: &Node) -> Option<&Node> {
    let is_metadata = |block: &&Node| {
        ["mac", "lastmodified", "age"]
            .iter()
            .any(|key| block.get(key).is_some())
    };
    document
        .get("sops")
        .filter(is_metadata)
        .filter(|_| !is_for_an_operator(document))
}

/// As kustomize would read them. None if the text does not parse.
pub fn documents(file: &str, text: &str) -> Option<Vec<Node>> {
    let mut documents = Vec::new();
    let faults = yaml::parse_with(file, text, Merges::OwnKeysWin, |one| documents.push(one));
    faults.is_empty().then_some(documents)
}

/// What SOPS makes of an empty document, such as the one after a last `---`.
pub fn is_blank(document: &Node) -> bool {
    block(document).is_some() && document.members().count() == 1
}

/// The documents that were encrypted together repeat one block, whose MAC covers them all. Those
/// of other runs of sops, and clear ones, may stand beside them.
pub fn open_all<'a>(
    file: &str,
    text: &str,
    documents: &'a [Node],
    keys: &Keys,
) -> Vec<(&'a [Node], Option<Opened>)> {
    let mac =
        |document: &'a Node| block(document).map(|block| block.get("mac").and_then(Node::text));
    // A merge key is in the path of the values below it, and the MAC covers overridden ones too.
    let mut unmerged = Vec::new();
    if text.contains("<<") {
        yaml::parse_with(file, text, Merges::None, |one| unmerged.push(one));
    }
    let mut groups = Vec::new();
    let mut rest = documents;
    while let Some(first) = rest.first() {
        let (group, later) =
            rest.split_at(rest.iter().take_while(|one| mac(one) == mac(first)).count());
        let opened = block(first).map(|block| {
            let start = documents.len() - rest.len();
            let written = unmerged.get(start..start + group.len()).unwrap_or(group);
            let trees = Vec::from_iter(written.iter().map(content));
            open(
                file,
                (&block.to_value(), Some(first.place("/sops"))),
                &trees,
                keys,
            )
        });
        groups.push((group, opened));
        rest = later;
    }
    groups
}

pub fn open(
    file: &str,
    (block, at): (&Value, Option<Position>),
    trees: &[Node],
    keys: &Keys,
) -> Opened {
    let fault = |position, (message, remedy): Problem| Fault {
        position,
        ..Fault::in_file(file, message, remedy)
    };
    let metadata = Metadata::of(block).map_err(|problem| fault(at, problem))?;
    let mut leaves = Vec::new();
    for tree in trees {
        collect(tree, &mut Vec::new(), &mut leaves);
    }
    let is_bare = |(path, leaf): &&(Vec<&str>, &Node)| {
        encrypted(leaf).is_none() && leaf.text() != Some("") && metadata.must_be_encrypted(path)
    };
    if let Some((_, leaf)) = leaves.iter().find(is_bare) {
        let message = "this value is not encrypted, though the file's `sops` metadata says it is";
        let remedy = "take it out, add it with `sops edit`, and change it if it was ever pushed";
        return Err(fault(Some(leaf.at), (message.into(), remedy)));
    }
    let Some(key) = metadata
        .data_key(keys)
        .map_err(|problem| fault(at, problem))?
    else {
        return Ok(None);
    };

    let mut mac = Sha512::new();
    if metadata.mac_covers_only_encrypted() {
        mac.update(Sha256::digest("sops"));
    }
    let mut plaintexts = BTreeMap::new();
    for (path, leaf) in leaves {
        match encrypted(leaf) {
            Some(value) if value.kind == Type::Comment => {}
            Some(value) => {
                let plain = value.decrypt(&key, &(path.join(":") + ":"));
                let plain = plain.ok_or_else(|| fault(Some(leaf.at), Metadata::undecryptable()))?;
                mac.update(&plain);
                plaintexts.insert(value.text.to_owned(), plain);
            }
            None if metadata.mac_covers_only_encrypted() => {}
            None => mac.update(as_sops_spells(leaf)),
        }
    }
    let verdict = metadata.verify(&key, &hex(&mac.finalize()));
    verdict.map_err(|problem| fault(at, problem))?;
    Ok(Some(Plaintexts(plaintexts)))
}

/// To SOPS, which reads YAML 1.2, `yes` is text.
fn as_sops_spells(leaf: &Node) -> String {
    match &leaf.body {
        Body::Scalar(Scalar::Bool(_), text) if text.eq_ignore_ascii_case("true") => "True".into(),
        Body::Scalar(Scalar::Bool(_), text) if text.eq_ignore_ascii_case("false") => "False".into(),
        Body::Scalar(Scalar::Integer(number), _) => number.to_string(),
        Body::Scalar(Scalar::Float(number), _) => number.to_string(),
        _ => leaf.written().unwrap_or_default().into(),
    }
}

pub fn in_written_order(map: &Node) -> Vec<(&String, &Member)> {
    let mut members = Vec::from_iter(map.members());
    members.sort_by_key(|(_, member)| member.key_at);
    members
}

/// The values that are not null, each with the keys above it. Lists add nothing to a path.
fn collect<'a>(
    node: &'a Node,
    path: &mut Vec<&'a str>,
    leaves: &mut Vec<(Vec<&'a str>, &'a Node)>,
) {
    if node.written().is_some() && !node.is_null() {
        leaves.push((path.clone(), node));
    }
    for item in node.items() {
        collect(item, path, leaves);
    }
    for (key, member) in in_written_order(node) {
        path.push(key);
        collect(&member.value, path, leaves);
        path.pop();
    }
}

fn encrypted(node: &Node) -> Option<Ciphertext<'_>> {
    Ciphertext::of(node.text()?)
}

pub fn first_encrypted(node: &Node) -> Option<Position> {
    let mut parts = node
        .items()
        .iter()
        .chain(node.members().map(|(_, member)| &member.value));
    encrypted(node)
        .map(|_| node.at)
        .or_else(|| parts.find_map(first_encrypted))
}

/// A document without its `sops` block.
pub fn content(document: &Node) -> Node {
    let mut content = document.clone();
    if let Body::Map(members) = &mut content.body {
        Rc::make_mut(members).remove("sops");
    }
    content
}

/// Replaces each encrypted value, given with its key, and drops the comments that became items.
pub fn replace(node: &Node, with: &mut dyn FnMut(&Ciphertext, &str) -> Body) -> Node {
    rewrite(node, "", &mut |text, key| {
        Ciphertext::of(text).map(|value| with(&value, key))
    })
}

/// Replaces the texts for which `with` gives something. Every part keeps its position.
pub fn rewrite(node: &Node, key: &str, with: &mut dyn FnMut(&str, &str) -> Option<Body>) -> Node {
    let is_comment = |item: &Node| encrypted(item).is_some_and(|value| value.kind == Type::Comment);
    let body = match &node.body {
        Body::Scalar(Scalar::Text, text) => with(text, key),
        Body::List(items) => {
            let items = items.iter().filter(|item| !is_comment(item));
            Some(Body::List(
                items.map(|item| rewrite(item, key, with)).collect(),
            ))
        }
        Body::Map(members) => {
            let members = members.iter().map(|(key, member)| {
                let value = rewrite(&member.value, key, with);
                (
                    key.clone(),
                    Member {
                        key_at: member.key_at,
                        value,
                    },
                )
            });
            Some(Body::Map(Rc::new(members.collect())))
        }
        _ => None,
    };
    Node {
        body: body.unwrap_or_else(|| node.body.clone()),
        ..node.clone()
    }
}
