//! What a write takes from the cluster and not from Git: a chart's generated values, and ignored fields.
//! The driver reads the whole object just before the write, so no cache holds these values.

use std::collections::{BTreeMap, BTreeSet};

use base64::prelude::{BASE64_STANDARD, Engine as _};
use serde_json::Value;

use crate::manifest::generated::{Generated, GeneratedValue, Piece, Source};
use crate::model::{ObjectKey, items, json, marks, text};

#[derive(Clone, Debug, Default)]
pub struct KeptValues {
    pub generated: Generated,
    /// JSON pointers.
    pub ignored: Vec<String>,
}

impl KeptValues {
    pub fn is_empty(&self) -> bool {
        self.generated.0.is_empty() && self.ignored.is_empty()
    }

    /// The Secrets that `fill` needs.
    pub fn sources(&self) -> BTreeSet<&ObjectKey> {
        let pieces = self.generated.0.values().flat_map(|it| match it {
            GeneratedValue::Text { pieces, .. } => &pieces[..],
            _ => &[],
        });
        pieces
            .flat_map(Piece::sources)
            .map(|it| &it.secret)
            .collect()
    }

    /// `live` is null for a creation.
    pub fn fill(&self, object: &mut Value, live: &Value, secrets: &BTreeMap<&ObjectKey, Value>) {
        let checksum = |it: &Value| it["metadata"]["annotations"][marks::CONFIG_CHECKSUM].clone();
        let is_adopted = live["metadata"]["labels"][marks::MANIFEST].is_null();
        let filler = Filler {
            generated: &self.generated,
            secrets,
            has_same_config: is_adopted || checksum(object) == checksum(live),
        };
        filler.walk(object, live);
        for pointer in self.ignored.iter().filter(|_| !live.is_null()) {
            let steps = Vec::from_iter(crate::yaml::steps(pointer));
            keep(
                object,
                live,
                &Vec::from_iter(steps.iter().map(AsRef::as_ref)),
            );
        }
    }
}

/// A new version may put a variable or a webhook before the others.
fn counterpart<'a>(item: &Value, index: usize, live: &'a Value) -> &'a Value {
    match item["name"].as_str() {
        Some(name) => (items(live).iter().find(|it| it["name"] == name)).unwrap_or(&Value::Null),
        None => &live[index],
    }
}

fn keep(wanted: &mut Value, live: &Value, steps: &[&str]) {
    let Some((step, rest)) = steps.split_first() else {
        return wanted.clone_from(live);
    };
    if let (Value::Array(list), Ok(index)) = (&mut *wanted, step.parse::<usize>()) {
        // An item that is new to the cluster is being created.
        if let Some(item) = list.get_mut(index)
            && let live @ (Value::Object(_) | Value::String(_) | Value::Number(_)) =
                counterpart(item, index, live)
        {
            keep(item, live, rest);
        }
    } else if let Some(member) = wanted.get_mut(step).filter(|_| !rest.is_empty()) {
        keep(member, &live[step], rest);
    } else {
        match steps.iter().fold(live, |place, step| &place[step]) {
            Value::Null => drop(json::remove(wanted, steps)),
            found => json::set(wanted, steps, found.clone()),
        }
    }
}

struct Filler<'a> {
    generated: &'a Generated,
    secrets: &'a BTreeMap<&'a ObjectKey, Value>,
    has_same_config: bool,
}

impl Filler<'_> {
    fn walk(&self, wanted: &mut Value, live: &Value) {
        match wanted {
            Value::Object(map) => map
                .iter_mut()
                .for_each(|(key, it)| self.walk(it, &live[key])),
            Value::Array(list) => {
                for (index, item) in list.iter_mut().enumerate() {
                    self.walk(item, counterpart(item, index, live));
                }
            }
            Value::String(stand_in) if let Some(found) = self.generated.0.get(stand_in) => {
                *wanted = self.value(found, live);
            }
            _ => {}
        }
    }

    fn value(&self, generated: &GeneratedValue, live: &Value) -> Value {
        let has_one = !live.is_null() && *live != "";
        let (pieces, is_encoded) = match generated {
            GeneratedValue::Checksum(_) if has_one && self.has_same_config => return live.clone(),
            GeneratedValue::Checksum(digest) => return digest.as_str().into(),
            GeneratedValue::Other(fresh) => return if has_one { live } else { fresh }.clone(),
            GeneratedValue::Text { pieces, is_encoded } => (pieces, *is_encoded),
        };
        let old = match is_encoded {
            true => decoded(live).unwrap_or_default(),
            false => text(live).into(),
        };
        // Whoever installed it before may have set any value, even one that is no text.
        let is_all_random = pieces.iter().all(|it| match it {
            Piece::Fixed(text) => text.trim().is_empty(),
            Piece::Random { sources, .. } => is_encoded || sources.is_empty(),
            Piece::Encoded(_) => false,
        });
        if is_all_random && has_one {
            return live.clone();
        }
        let new = self.text(pieces, &old);
        match is_encoded {
            true => BASE64_STANDARD.encode(new).into(),
            false => new.into(),
        }
    }

    fn text(&self, pieces: &[Piece], mut old: &str) -> String {
        String::from_iter(pieces.iter().enumerate().map(|(index, piece)| match piece {
            Piece::Fixed(text) => text.clone(),
            Piece::Random { text, sources } => {
                let found = find(pieces, index, &mut old).map(String::from);
                let shared = sources.iter().find_map(|it| self.of_source(it, text));
                shared.or(found).unwrap_or(text.clone())
            }
            Piece::Encoded(inner) => {
                let found = find(pieces, index, &mut old).and_then(|it| decoded(&it.into()));
                BASE64_STANDARD.encode(self.text(inner, &found.unwrap_or_default()))
            }
        }))
    }

    fn of_source(&self, source: &Source, fresh: &str) -> Option<String> {
        let value = &self.secrets.get(&source.secret)?["data"][&source.key];
        let found = match source.stays_encoded {
            true => text(value).into(),
            false => decoded(value)?,
        };
        let found = if fresh.ends_with('\n') {
            &found
        } else {
            found.trim_end_matches('\n')
        };
        (!found.is_empty()).then(|| found.into())
    }
}

fn decoded(value: &Value) -> Option<String> {
    String::from_utf8(BASE64_STANDARD.decode(value.as_str()?).ok()?).ok()
}

/// The piece at `index` as the old text has it: between the fixed texts on either side.
fn find<'a>(pieces: &[Piece], index: usize, rest: &mut &'a str) -> Option<&'a str> {
    let fixed = |index: Option<usize>| match pieces.get(index?)? {
        Piece::Fixed(text) => Some(&**text),
        _ => None,
    };
    let fresh = match &pieces[index] {
        Piece::Random { text, .. } => text,
        _ => "",
    };
    let old = *rest;
    let span = if fresh.starts_with("-----BEGIN ") {
        let (first, last) = (fresh.lines().next()?, fresh.lines().last()?.trim_start());
        let start = old.find(first)?;
        start..start + old[start..].find(last)? + last.len()
    } else {
        let end = fixed(Some(index + 1)).and_then(|it| it.chars().next());
        let from = |start: usize| {
            let length = old[start..].find(|c| Some(c) == end || c == '\n');
            start..length.map_or(old.len(), |it| start + it)
        };
        let before = fixed(index.checked_sub(1)).unwrap_or_default();
        leads(before).find_map(|lead| {
            let mut spans = ends_of(lead, old).map(from);
            match lead.contains(char::is_alphanumeric) || before.trim().is_empty() {
                // The text before it may say `password=` too.
                true => spans.take(ends_of(lead, before).count().max(1)).last(),
                // A bare `:` says little, so the length must fit too.
                false => spans.find(|it| it.len() == fresh.len()),
            }
        })?
    };
    *rest = &old[span.end..];
    Some(&old[span]).filter(|it| !it.is_empty())
}

/// Ever shorter ends of the last line, for any word of it may be what has changed: `host=db password=`,
/// `db password=`, `password=` and `=`.
fn leads(before: &str) -> impl Iterator<Item = &str> {
    let line = before.trim_end().rfind('\n').map_or(0, |at| at + 1);
    let line = before[line..].trim_start();
    let later = line
        .char_indices()
        .map(|(at, _)| at)
        .filter(move |at| *at > 0 && starts_a_word(line, *at));
    [line].into_iter().chain(later.map(move |at| &line[at..]))
}

/// Where each `lead` in the text ends. `password: ` is not the end of `admin_password: `.
fn ends_of<'a>(lead: &'a str, text: &'a str) -> impl Iterator<Item = usize> + 'a {
    let starts = text
        .match_indices(lead)
        .map(|(at, _)| at)
        .take(if lead.is_empty() { 1 } else { usize::MAX });
    starts
        .filter(|at| starts_a_word(text, *at))
        .map(|at| at + lead.len())
}

fn starts_a_word(text: &str, at: usize) -> bool {
    let is_word = |c: char| c.is_alphanumeric() || "_-.".contains(c);
    !(text[at..].starts_with(is_word) && text[..at].ends_with(is_word))
}
