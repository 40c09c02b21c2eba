//! Finds what differs between two renders of one input, and puts a stand-in in its place.

use std::collections::BTreeSet;

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::{Value, json};

use super::template::Object;
use crate::manifest::generated::{Generated, GeneratedValue, Piece, STAND_IN};
use crate::model::{Digest, Kind, ObjectKey, json, members, text};

/// A shorter value could be a part of other text by chance.
const SHORTEST_SHARED: usize = 8;

/// On failure, the template whose objects cannot be told from one render to the next, and why.
pub fn stand_in(
    release: &str,
    first: &mut [Object],
    second: &mut [Object],
) -> Result<Generated, (String, &'static str)> {
    if let Some(extra) = first.get(second.len()).or(second.get(first.len())) {
        return Err((extra.source.clone(), "makes other objects at each render"));
    }
    let mut finder = Finder::default();
    for (one, other) in first.iter_mut().zip(second.iter_mut()) {
        settle_name(&mut one.body, &mut other.body).map_err(|why| (one.source.clone(), why))?;
        if one.body != other.body && ObjectKey::of(&one.body).kind == Kind::STACK_SET {
            return Err((
                one.source.clone(),
                "makes a StackSet that differs at each render, and so would be released again and again",
            ));
        }
        finder.note_secret(&mut one.body, &mut other.body);
    }
    // `token-x7Qp` looks random as a whole too, until `x7Qp` is known.
    let all = finder.shared.clone();
    (finder.shared).retain(|(it, _)| !all.iter().any(|(part, _)| part != it && it.contains(part)));
    for (one, other) in first.iter_mut().zip(second.iter()) {
        let key = ObjectKey::of(&one.body);
        finder.is_secret = key.kind == Kind::SECRET;
        finder.subject = format!("{release} {key}");
        finder.walk(&mut one.body, &other.body, &mut String::new());
    }
    Ok(finder.found)
}

/// `migrate-{{ randAlpha 5 }}` is how a chart makes Helm run a hook anew, which we do anyway.
fn settle_name(one: &mut Value, other: &mut Value) -> Result<(), &'static str> {
    let (name, others) = (
        text(&one["metadata"]["name"]).to_owned(),
        text(&other["metadata"]["name"]),
    );
    if name == others && one["kind"] == other["kind"] {
        return Ok(());
    }
    let words = name
        .split('-')
        .zip(others.split('-'))
        .filter(|(a, b)| a == b);
    let start = Vec::from_iter(words.map(|(it, _)| it)).join("-");
    if start.is_empty() || one["kind"] != "Job" || other["kind"] != "Job" {
        return Err("makes an object with another name at each render");
    }
    for object in [one, other] {
        json::set(object, &["metadata", "name"], start.as_str());
    }
    Ok(())
}

#[derive(Default)]
struct Finder {
    found: Generated,
    /// Whole values of Secrets, as each render has them.
    shared: Vec<(String, String)>,
    subject: String,
    is_secret: bool,
}

impl Finder {
    /// The cluster has a Secret's values only in `data`, so that is where their stand-ins go.
    fn note_secret(&mut self, one: &mut Value, other: &mut Value) {
        if ObjectKey::of(one).kind != Kind::SECRET {
            return;
        }
        let differing =
            members(&one["stringData"]).filter(|(key, it)| other["stringData"][key] != **it);
        for key in Vec::from_iter(differing.map(|(key, _)| key.clone())) {
            for secret in [&mut *one, &mut *other] {
                let plain = json::remove(secret, &["stringData", &key]).unwrap_or_default();
                json::set(
                    secret,
                    &["data", &key],
                    BASE64_STANDARD.encode(text(&plain)),
                );
            }
        }
        for (key, value) in members(&one["data"]) {
            let both = decoded(value).zip(decoded(&other["data"][key]));
            let is_whole = |(a, b): &(String, String)| {
                a != b
                    && a.len() >= SHORTEST_SHARED
                    && matches!(pieces(a, b, &[])[..], [Piece::Random { .. }])
            };
            self.shared.extend(
                both.filter(is_whole)
                    .map(|(a, b)| (a.trim_end().into(), b.trim_end().into())),
            );
        }
    }

    fn walk(&mut self, one: &mut Value, other: &Value, pointer: &mut String) {
        if one == other || is_reordered(one, other) {
            return;
        }
        let mut descend = |step: &str, one: &mut Value, other: &Value| {
            let length = pointer.len();
            pointer.extend(["/", step]);
            self.walk(one, other, pointer);
            pointer.truncate(length);
        };
        match (&mut *one, other) {
            (Value::Object(a), Value::Object(b)) if a.keys().eq(b.keys()) => {
                return a.iter_mut().for_each(|(key, it)| descend(key, it, &b[key]));
            }
            (Value::Array(a), Value::Array(b)) if a.len() == b.len() => {
                return a
                    .iter_mut()
                    .zip(b)
                    .enumerate()
                    .for_each(|(index, (a, b))| descend(&index.to_string(), a, b));
            }
            _ => {}
        }
        let value = self.value(one, other, pointer);
        // So a change of the text around a password changes the object.
        let fixed = match &value {
            GeneratedValue::Text { pieces, .. } => pieces.iter().map(Piece::fixed_text).collect(),
            _ => Vec::new(),
        };
        let digest = Digest::of_json(&json!([self.subject, pointer, fixed]));
        let name = String::from_iter(STAND_IN.chars().chain(digest.as_str().chars().take(16)));
        *one = name.as_str().into();
        self.found.0.insert(name, value);
    }

    fn value(&self, one: &Value, other: &Value, pointer: &str) -> GeneratedValue {
        if pointer.contains("/template/metadata/annotations/") {
            return GeneratedValue::Checksum(String::new());
        }
        let is_encoded = self.is_secret && pointer.starts_with("/data/");
        let plain = |it: &Value| {
            if is_encoded {
                decoded(it)
            } else {
                it.as_str().map(String::from)
            }
        };
        match plain(one).zip(plain(other)) {
            Some((a, b)) => GeneratedValue::Text {
                pieces: pieces(&a, &b, &self.shared),
                is_encoded,
            },
            None => GeneratedValue::Other(one.clone()),
        }
    }
}

/// The function `keys` gives its list in any order. That is no value to keep when the keys change.
fn is_reordered(one: &Value, other: &Value) -> bool {
    let words = |it: &Value| {
        let text = it.to_string().replace("\\n", " ");
        let mut words =
            Vec::from_iter(text.split(|c: char| !c.is_alphanumeric()).map(String::from));
        words.sort();
        words
    };
    !one.is_object() && words(one) == words(other)
}

fn decoded(value: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()
}

/// Splits `a` into what `b` has too, and the rest.
fn pieces(a: &str, b: &str, shared: &[(String, String)]) -> Vec<Piece> {
    let (ours, theirs) = (
        words(a, shared.iter().map(|it| &*it.0)),
        words(b, shared.iter().map(|it| &*it.1)),
    );
    let lines = |words: &[&'_ str]| {
        Vec::from_iter(
            words
                .split_inclusive(|it| *it == "\n")
                .map(|it| Vec::from_iter(it.iter().map(|it| it.to_string()))),
        )
    };
    let (ours, theirs) = (lines(&ours), lines(&theirs));
    let mut pieces = Vec::new();
    let mut add = |ours: &str, theirs: &str| match pieces.last_mut() {
        _ if ours.is_empty() => {}
        _ if ours != theirs => pieces.push(random(ours, theirs, shared)),
        Some(Piece::Fixed(last)) => *last += ours,
        _ => pieces.push(Piece::Fixed(ours.into())),
    };
    for (ours, theirs) in ours.iter().zip(&theirs) {
        let is_same = |(a, b): &(&String, &String)| a == b;
        if ours.len() == theirs.len()
            && ours
                .iter()
                .zip(theirs)
                .all(|it| is_same(&it) || !is_separator(it.0))
        {
            ours.iter().zip(theirs).for_each(|it| add(it.0, it.1));
            continue;
        }
        // The random text has separators of its own.
        let start = ours.iter().zip(theirs).take_while(is_same).count();
        let end = ours.len()
            - ours[start..]
                .iter()
                .rev()
                .zip(theirs[start..].iter().rev())
                .take_while(is_same)
                .count();
        let (before, after) = (ours[..start].concat(), ours[end..].concat());
        add(&before, &before);
        add(&ours[start..end].concat(), "");
        add(&after, &after);
    }
    // Two random passwords may well begin with the same sign.
    let has_fixed_word = pieces
        .iter()
        .any(|it| matches!(it, Piece::Fixed(text) if text.contains(char::is_alphanumeric)));
    let has_several = BTreeSet::from_iter(shared.iter().filter(|(it, _)| a.contains(it))).len() > 1;
    match ours.len() == theirs.len() && (has_fixed_word || has_several) {
        true => pieces,
        false => vec![random(a, b, shared)],
    }
}

fn random(a: &str, b: &str, shared: &[(String, String)]) -> Piece {
    let plain = decoded(&a.into())
        .zip(decoded(&b.into()))
        .filter(|(a, b)| !a.is_empty() && !b.is_empty());
    match plain.map(|(a, b)| pieces(&a, &b, shared)) {
        Some(inner) if inner.len() > 1 => Piece::Encoded(inner),
        _ => Piece::Random {
            text: a.into(),
            sources: Vec::new(),
        },
    }
}

const SEPARATORS: &str = " \t\r\n\"'`:=,;@&<>(){}[]";

fn is_separator(word: &str) -> bool {
    word.len() == 1 && SEPARATORS.contains(word)
}

/// A PEM block, a Secret's value, a time and padded base64 are one word each.
fn words<'a, 's>(text: &'a str, shared: impl Iterator<Item = &'s str> + Clone) -> Vec<&'a str> {
    let (mut words, mut rest) = (Vec::new(), text);
    while !rest.is_empty() {
        let pem = || {
            let end = rest
                .starts_with("-----BEGIN ")
                .then(|| rest.find("-----END "))??
                + 9;
            Some(end + rest[end..].find("-----")? + 5)
        };
        let bytes = rest.as_bytes();
        let ends_word = |at: &usize| {
            let (before, after) = (bytes.get(at.wrapping_sub(1)), bytes.get(at + 1));
            match bytes[*at] {
                _ if shared
                    .clone()
                    .any(|it| bytes[*at..].starts_with(it.as_bytes())) =>
                {
                    true
                }
                b':' if before
                    .zip(after)
                    .is_some_and(|(a, b)| a.is_ascii_digit() && b.is_ascii_digit()) =>
                {
                    false
                }
                b'=' if *at > SHORTEST_SHARED && after.is_none_or(|it| b"=\r\n".contains(it)) => {
                    false
                }
                byte => SEPARATORS.as_bytes().contains(&byte),
            }
        };
        let whole = shared
            .clone()
            .find(|it| rest.starts_with(it))
            .map(str::len)
            .or_else(pem);
        let length =
            whole.unwrap_or_else(|| (0..rest.len()).find(ends_word).unwrap_or(rest.len()).max(1));
        let (word, later) = rest.split_at(length);
        words.push(word);
        rest = later;
    }
    words
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_random_words_of_a_text_are_random() {
        let shared = [("p:a ss@word".to_owned(), "other,one".to_owned())];
        let pem = |it| format!("ca: -----BEGIN KEY-----\n{it}\n-----END KEY-----\nlevel: 1");
        for (a, b, expected) in [
            ("x7Qp", "x7Zz", "<x7Qp>"),
            ("/a-p:a ss@word/b", "/a-other,one/b", "/a-<p:a ss@word>/b"),
            (
                "auth: dXNlcjp4N1Fw",
                "auth: dXNlcjphOVp6",
                r#"auth: ["user:",null]"#,
            ),
            ("@x7Qp", "@a9Zz", "<@x7Qp>"),
            (
                "user: a\npassword: \"x7Qp\"\n",
                "user: a\npassword: \"x9Zz\"\n",
                "user: a\npassword: \"<x7Qp>\"\n",
            ),
            (
                "db://u:x7Qp@host?k=ab&v=1",
                "db://u:a9Zz@host?k=ab&v=1",
                "db://u:<x7Qp>@host?k=ab&v=1",
            ),
            (
                "db://u:p:a ss@word@host",
                "db://u:other,one@host",
                "db://u:<p:a ss@word>@host",
            ),
            ("KEY=a;b c\nN=1", "KEY=xy\nN=1", "KEY=<a;b c>\nN=1"),
            (
                "KEY=YWJjZGVmZw==\n",
                "KEY=eHl6eHl6eA==\n",
                "KEY=<YWJjZGVmZw==>\n",
            ),
            (
                "at 2027-01-02T08:22:12Z",
                "at 2027-01-02T08:22:13Z",
                "at <2027-01-02T08:22:12Z>",
            ),
            (
                &pem("a\nb"),
                &pem("c"),
                "ca: <-----BEGIN KEY-----\na\nb\n-----END KEY----->\nlevel: 1",
            ),
        ] {
            let shown = pieces(a, b, &shared).into_iter().map(|it| match it {
                Piece::Fixed(text) => text,
                Piece::Random { text, .. } => format!("<{text}>"),
                encoded => encoded.fixed_text().to_string(),
            });
            assert_eq!(String::from_iter(shown), expected);
        }
    }
}
